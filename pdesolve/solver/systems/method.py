"""The rounds of a `Model`, as an adaptive `Method`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.functionals import Readings
from pdesolve.discretisation.layout import Branch, Layout, leaves, replay
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem
from pdesolve.errors import ConvergenceError
from pdesolve.memory import memory_budget
from pdesolve.results.piece import Piece
from pdesolve.results.report import Report
from pdesolve.results.solution import Solution
from pdesolve.solver.ladder import Goal
from pdesolve.solver.loop import COARSEST, Trial
from pdesolve.solver.runs import Options
from pdesolve.solver.systems.appraisal import Appraisal
from pdesolve.solver.systems.estimate import Estimate
from pdesolve.solver.systems.features import features_of
from pdesolve.solver.systems.goals import Goals
from pdesolve.solver.systems.grading import SystemGrader
from pdesolve.solver.systems.levels import Levels, described, pieces_of, rough_degree
from pdesolve.solver.systems.modes import check_balance
from pdesolve.solver.systems.refinement import Refiner
from pdesolve.solver.systems.start import Start
from pdesolve.solver.systems.survey import survey
from pdesolve.spaces.profiles import Family

_MOST_STALLS = 6
"""Rounds in which continuation may stop short, before that is believed."""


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
        self._problem, self.tol = problem, tol
        self._goals = Goals(goals, tol, self._for_goals) if goals else None
        self._model = model = Model(problem)
        self.budget = memory_budget(options.max_memory)
        self._family = Family(options.activation, options.offsets)
        start, self._least = Start(model, None if model.is_linear else guess), 2 * max(model.halves)
        found, (usual, highest) = survey(model, start, tol), degrees_for(model, tol)
        self._grader = grader = SystemGrader(model, found.corners, usual, tol, features_of(model))
        self._levels = Levels(
            model, start, found, grader.infinite_parts, 0.01 * tol, self.budget, say
        )
        self._sizes = found.sizes
        grader.has_pressure = not goals and not min(model.halves)
        self._refiner, self._degree = Refiner(grader, highest), usual - 2
        if not model.is_linear:
            self._degree = min(self._degree, rough_degree(model))
        if layout := options.layout:
            grader.roots = replay(layout, model.partition.cells)
            self._degree = max(self._least + 2, *layout.degrees)
        self.roots, self._is_fixed, self._is_laid_out = grader.roots, bool(layout), bool(layout)
        self._below: Appraisal | None = None  # On the same patches, at two degrees less.
        self._excess = 1.0  # The error of u over its shares.
        self._stalls = 0

    def trial(self) -> Trial:
        if not self._is_laid_out:
            self._refiner.lay_out()
            self._is_laid_out = True
        is_rough = self._degree < self._grader.degree - 2 and not self._is_fixed
        self._level = level = self._levels.solved(self.roots, self._degree, is_rough)
        sharpness = self._refiner.sharpness(level.tables.patches, np.zeros(len(level.tables), bool))
        estimate = Estimate(level, sharpness, self._grader.spots(), self._sizes, self.tol)
        level.system.release()
        if level.iterate.is_converged:
            check_balance(
                level.system,
                level.iterate.state,
                level.iterate.multiples,
                self._sizes,
                max(estimate.shares.firm_total, self.tol),
            )
        shares, (layout, report) = estimate.shares, described(self._model, self.roots, self._degree)
        self._error, is_sure = self._excess * shares.total + estimate.unsettled, False
        local, factor, errors = shares.firm, 1.0, np.array([max(shares.firm_total, COARSEST)])
        if not level.iterate.is_converged:
            factor, errors = self._after_stall(estimate, layout, report), np.ones(1)
        elif self._goals and not is_rough and shares.firm_total < COARSEST:
            errors, is_sure = self._goals.errors(level, estimate, bool(self._below), self._coarse)
            shares, report = estimate.shares, replace(report, goal_errors=tuple(errors.tolist()))
            local, factor = shares.firm, self._goals.ratio
        elif not self._goals and not is_rough:
            if (self._below or self._is_fixed or self._error <= self.tol) and (
                coarse := self._coarse(2)
            ):
                self._excess, is_sure = max(1.0, estimate.excess(coarse)), True
            self._error = self._excess * shares.total + estimate.unsettled
            local, factor, errors = shares.local, self._excess, np.array([self._error])
        report = replace(
            report,
            tol=self.tol,
            error_estimate=self._error if is_sure or not self._is_fixed else math.inf,
        )
        is_counted = factor * ~level.is_rounded
        self._marks = is_counted * local, is_counted * shares.remote
        pieces = partial(pieces_of, level.tables, level.state, self._family)
        return Trial(
            errors,
            [],
            estimate.floor * (not is_rough and level.iterate.is_converged),
            is_sure,
            layout,
            report,
            lambda _: pieces(),
            Readings(*np.zeros((3, 0))),
        )

    def refine(self, shares: Array | None = None) -> bool:
        level, count = self._level, len(self._level.tables)
        degree = self._refiner.refine(level, *self._marks, self._below)
        is_same = degree == self._degree + 2 and sum(1 for _ in leaves(self.roots)) == count
        self._below = level if is_same and level.iterate.is_converged else None
        self._degree = degree or self._degree
        self._excess = self._excess if is_same else min(self._excess, 10)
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

    def _for_goals(self, level: Appraisal) -> Solution:
        layout, report = described(self._model, self.roots, self._degree)
        report = replace(report, tol=self.tol, error_estimate=self._error, goal_errors=(self.tol,))
        return self.solution(
            self.roots, pieces_of(level.tables, level.state, self._family), layout, report
        )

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
            f"stopped at {math.floor(1000 * share) / 10:g}% of the way from its start"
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


def degrees_for(model: Model, tol: float) -> tuple[int, int]:
    """The usual one and the highest."""
    digits, more = -math.log10(tol), 2 * (max(model.halves) - 1)
    if model.dim == 3:
        usual = more + int(np.clip(round(2.1 + digits), 5, 7))
        return usual, usual + 4
    wanted = 2.5 + 0.9 * digits if model.is_steep and model.dim == 2 else 3.3 + 1.1 * digits
    usual = more + int(np.clip(round(wanted), 6, 12))
    return usual, min(usual + 6, 14 + more)
