"""The rounds of a `Model`, as an adaptive `Method`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, Layout, leaves, replay
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem
from pdesolve.errors import ConvergenceError
from pdesolve.memory import memory_budget
from pdesolve.results.piece import Piece
from pdesolve.results.report import Report
from pdesolve.results.solution import Solution
from pdesolve.solver.ladder import Goal, value_of
from pdesolve.solver.loop import COARSEST, Trial
from pdesolve.solver.runs import Options
from pdesolve.solver.systems.estimate import Appraisal, Estimate
from pdesolve.solver.systems.grading import SystemGrader
from pdesolve.solver.systems.levels import Levels, pieces_of, rough_degree
from pdesolve.solver.systems.modes import check_balance
from pdesolve.solver.systems.refinement import Refiner
from pdesolve.solver.systems.start import Start
from pdesolve.solver.systems.survey import survey
from pdesolve.spaces.profiles import Family

_MOST_STALLS = 6
"""Rounds in which continuation may stop short, before that is believed."""
_BY_CHANCE = 0.2
"""The weight of a goal's third degree. It shows where two agree only by chance."""


class Rounds:
    """With `goals`, its estimates are their errors."""

    is_prescribed = False

    def __init__(
        self,
        problem: Problem,
        tol: float,
        options: Options,
        goals: Sequence[Goal],
        guess: Any,
        say: Callable[[str], None],
    ) -> None:
        self._problem, self._goals, self.tol = problem, goals, tol
        self._model = model = Model(problem)
        self.budget, self._family = (
            memory_budget(options.max_memory),
            Family(options.activation, options.offsets),
        )
        start, self._least = Start(model, None if model.is_linear else guess), 2 * max(model.halves)
        modes, corners = survey(model, start, tol)
        self._levels = Levels(model, start, modes, 0.01 * tol, self.budget, say)
        usual, highest = _degrees(model, tol)
        self._grader = grader = SystemGrader(model, corners, usual, tol)
        grader.has_pressure = not goals and not min(model.halves)
        self._refiner, self._degree = Refiner(grader, highest), usual - 2
        if not model.is_linear:
            self._degree = min(self._degree, rough_degree(model))
        if layout := options.layout:
            grader.roots, self._degree = (
                replay(layout, model.partition.cells),
                max(self._least + 2, *layout.degrees),
            )
        self.roots, self._is_fixed, self._is_laid_out = grader.roots, bool(layout), bool(layout)
        self._below: Appraisal | None = None  # On the same patches, at two degrees less.
        self._before: tuple[Array, float] | None = (
            None  # The goals and the error of the last round.
        )
        self._excess = self._ratio = 1.0  # The error of u, and that of the goals, over the shares.
        self._stalls = 0

    def trial(self) -> Trial:
        if not self._is_laid_out:
            self._refiner.lay_out()
            self._is_laid_out = True
        is_rough = self._degree < self._grader.degree - 2 and not self._is_fixed
        self._level = level = self._levels.solved(self.roots, self._degree, is_rough)
        sharpness = self._refiner.sharpness(level.tables.patches, np.zeros(len(level.tables), bool))
        estimate = Estimate(
            level, sharpness, self._grader.spots(), self._grader.infinite_parts, self.tol
        )
        level.system.release()
        shares, (layout, report) = estimate.shares, self._levels.described(self.roots, self._degree)
        report = replace(
            report, tol=self.tol, error_estimate=self._excess * shares.total + estimate.unsettled
        )
        local, is_sure = shares.firm, False
        if not level.iterate.is_converged:
            factor, errors = self._after_stall(estimate, layout, report), np.ones(1)
        elif is_rough:
            factor, errors = 1.0, np.array([max(shares.total, COARSEST)])
        elif self._goals:
            errors, is_sure = self._goal_errors(estimate, layout, report)
            factor, report = self._ratio, replace(report, goal_errors=tuple(errors.tolist()))
        else:
            is_due = self._below or self._is_fixed or self._excess * shares.total <= self.tol
            if is_due and (coarse := self._coarse(2)):
                self._excess, is_sure = max(1.0, estimate.excess(coarse)), True
            local, factor = shares.local, self._excess
            errors = np.array([factor * shares.total + estimate.unsettled])
            report = replace(
                report,
                error_estimate=float(errors[0]) if is_sure or not self._is_fixed else math.inf,
            )
        if level.iterate.is_converged:
            check_balance(
                level.system,
                level.iterate.state,
                level.iterate.multiples,
                max(shares.firm_total, self.tol),
            )
        self._marks = factor * local * ~level.is_rounded, factor * shares.remote * ~level.is_rounded
        pieces = partial(pieces_of, level.tables, level.state, self._family)
        return Trial(
            errors,
            [],
            estimate.floor * (not is_rough and level.iterate.is_converged),
            is_sure,
            layout,
            report,
            lambda _: pieces(),
            None,
        )

    def refine(self, shares: Array | None = None) -> bool:
        level, count = self._level, len(self._level.tables)
        degree = self._refiner.refine(level, *self._marks, self._below)
        is_same = degree == self._degree + 2 and sum(1 for _ in leaves(self.roots)) == count
        self._below, self._degree = (
            level if is_same and level.iterate.is_converged else None,
            degree or self._degree,
        )
        return degree is not None

    def solution(
        self, roots: Sequence[Branch], pieces: Sequence[Piece], layout: Layout, report: Report
    ) -> Solution:
        model, problem = self._model, self._problem
        found = Solution(
            problem.domain,
            model.regions,
            roots,
            pieces,
            layout,
            report,
            model.is_complex,
            (problem, model),
        )
        found.spots = self._grader.spots()
        return found

    def _coarse(self, drop: int) -> Appraisal | None:
        if drop == 2 and self._below:
            return self._below
        return (
            self._levels.lower(self._degree - drop) if self._degree - drop >= self._least else None
        )

    def _values(self, level: Appraisal, layout: Layout, report: Report) -> Array:
        if level.goals is None:
            pieces, report = (
                pieces_of(level.tables, level.state, self._family),
                replace(report, goal_errors=(self.tol,)),
            )
            solution = self.solution(self.roots, pieces, layout, report)
            level.goals = np.array([value_of(*each, solution) for each in enumerate(self._goals)])
        return level.goals

    def _goal_errors(
        self, estimate: Estimate, layout: Layout, report: Report
    ) -> tuple[Array, bool]:
        """With whether they were measured on these patches. Else the last round foretells them."""
        size = estimate.shares.firm_total + 1e-300
        if size > COARSEST:
            return np.full(len(self._goals), size), False
        ours = self._values(self._level, layout, report)
        scales, before, self._before = abs(ours) + 1e-300, self._before, (ours, size)
        if before and before[1] > 3 * size:
            self._ratio = min(3 * (abs(before[0] - ours) / scales).max() / before[1], 1e3 / size)
        errors = np.full(len(ours), self._ratio * size)
        if not (self._below or errors[0] <= self.tol) or not (coarse := self._coarse(2)):
            return errors, False
        errors = (
            estimate.remainder(coarse) * abs(self._values(coarse, layout, report) - ours) / scales
        )
        if errors.max() <= self.tol and (
            third := self._coarse(max(3, min(4, self._degree - self._least - 1)))
        ):
            gaps = abs(self._values(third, layout, report) - ours) / scales
            errors = np.maximum(errors, _BY_CHANCE * estimate.remainder(third) * gaps)
        errors = errors.clip(1e-14, 1e3) + estimate.unsettled
        self._ratio = errors.max() / size
        return errors, True

    def _after_stall(self, estimate: Estimate, layout: Layout, report: Report) -> float:
        """The factor on the shares by which to refine, unless it is not the patches' fault."""
        level, size = self._level, estimate.shares.firm_total
        self._stalls += level.iterate.share < 1
        wanted, share = max(self.tol, 0.02 * (1 - level.iterate.share)), level.iterate.share
        if (
            not (0 < share < 1 and size < wanted)
            and self._stalls <= (_MOST_STALLS if share else 2)
            and not self._is_fixed
        ):
            return self.tol * np.clip(size / wanted, 10, 100) / (size + 1e-300)
        got = (
            f"stopped at {math.floor(1000 * share) / 10:g}% of the load"
            if share
            else "could not start"
        )
        pieces = pieces_of(level.tables, level.iterate.state, self._family)
        raise ConvergenceError(
            f"No solution was found: Newton's method did not converge, and continuation {got}. "
            "There may be none, as beyond a fold or at thermal runaway. Lower the load, or give a "
            "guess=. The last iterate is this error's .solution.",
            self.solution(self.roots, pieces, layout, replace(report, error_estimate=math.inf)),
            share,
        )


def _degrees(model: Model, tol: float) -> tuple[int, int]:
    """The usual one and the highest."""
    digits, more = -math.log10(tol), 2 * (max(model.halves) - 1)
    if model.dim == 3:
        usual = more + int(np.clip(round(2.1 + digits), 5, 7))
        return usual, usual + 4
    usual = 2.5 + 0.9 * digits if model.is_steep and model.dim == 2 else 3.3 + 1.1 * digits
    usual = more + int(np.clip(round(usual), 6, 12))
    return usual, min(usual + 6, 14 + more)
