"""Rounds whose error is measured between two degrees on the same patches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.functionals import Readings
from pdesolve.discretisation.layout import Branch, leaves, replay
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem
from pdesolve.memory import OverBudget
from pdesolve.results.report import Report
from pdesolve.results.series import Stack
from pdesolve.results.solution import Solution
from pdesolve.solver.loop import OutOfReach, Trial, adapt
from pdesolve.solver.progress import Display
from pdesolve.solver.systems.grading import SystemGrader
from pdesolve.solver.systems.indicators import Indicators
from pdesolve.solver.systems.levels import described, memory_of, pieces_of
from pdesolve.solver.systems.modes import monomials
from pdesolve.solver.systems.refinement import Refiner
from pdesolve.solver.systems.survey import Survey
from pdesolve.solver.systems.tables import Tables
from pdesolve.spaces.profiles import Family

SAFETY = 3.0
"""On what a lower degree reveals."""
_MOST_RATIO = 0.85
"""Of the errors at two degrees."""
_BOTH_DEGREES = 1.5
"""Their memory, over that of the higher."""


class Level(Indicators):
    """A solve. errors: (k,), as its residuals foretell. local, remote: their shares (n,)."""

    errors: Array
    local: Array
    remote: Array
    floor = 0.0


Solved = TypeVar("Solved", bound=Level)


def remainder(ours: Array, theirs: Array) -> Array:
    """An error over its change from a lower degree, if it falls as these do."""
    ratios = np.minimum(ours / (theirs + 1e-300), _MOST_RATIO)
    return SAFETY * ratios / (1 - ratios)


class Pairs(ABC, Generic[Solved]):
    """An adaptive `Method`. best: its level with the least errors, and those."""

    is_prescribed = False
    best: tuple[Solved, Array, Trial] | None = None

    def __init__(
        self, model: Model, found: Survey, grader: SystemGrader, highest: int, budget: float
    ) -> None:
        self.model, self.survey, self.grader, self.budget = model, found, grader, budget
        self.roots, self.tol, self._degree = grader.roots, grader.tol, grader.degree - 2
        self._refiner, self._excess = Refiner(grader, highest), 1.0
        self._level: Solved | None = None
        self._below: Solved | None = None

    @abstractmethod
    def solved(self, tables: Tables, modes: Array) -> Solved:
        """modes: what is free whatever s is, such as the constant of a pressure."""

    @abstractmethod
    def measured(self, fine: Solved, coarse: Solved) -> Array:
        """The errors of the first, by the change from the second."""

    def run(self, display: Display) -> tuple[Solved, Array, Sequence[Branch], Report, str | None]:
        """The best level with its errors, branches and report, and why it falls short, if so."""
        outcome = adapt(self, display.show)
        if self.best is None:
            message = f"The tolerance {self.tol:g} is out of reach: {outcome.obstacle}."
            raise OutOfReach(message, None, str(outcome.obstacle))
        level, errors, trial = self.best
        roots = replay(trial.layout, self.model.partition.cells) if outcome.obstacle else self.roots
        report = replace(trial.report, history=tuple(outcome.history))
        return level, errors, roots, report, outcome.obstacle

    def trial(self) -> Trial:
        if self._level is None:
            self._refiner.lay_out()
        branches = list(leaves(self.roots))
        needed = _BOTH_DEGREES * memory_of(self.model, len(branches), self._degree, np.inf)
        if needed > self.budget:
            raise OverBudget(needed)
        earlier = self._level.tables if self._level else None
        tables = Tables(self.model, [each.cell for each in branches], self._degree, earlier)
        self._level = level = self.solved(tables, free_modes(self.survey, branches, tables))
        errors, coarse = self._excess * level.errors, self._below
        if errors.max() <= self.tol and not coarse:
            lower = tables.lowered(self._degree - 2)
            coarse = self.solved(lower, free_modes(self.survey, branches, lower))
        if coarse:
            errors = np.maximum(level.errors, self.measured(level, coarse))
            self._excess = errors.max() / (level.errors.max() + 1e-300)
        errors = errors + level.floor
        layout, report = described(self.model, self.roots, self._degree)
        report = replace(report, error_estimate=float(errors.max()), tol=self.tol)
        none = Readings(*np.zeros((3, 0)))
        found = Trial(errors, [], level.floor, bool(coarse), layout, report, lambda _: [], none)
        if self.best is None or errors.max() <= max(self.tol, self.best[1].max()):
            self.best = level, errors, found
        return found

    def refine(self, shares: Array | None = None) -> bool:
        assert (level := self._level) is not None
        marks = self._excess * level.local + 1e-30, self._excess * level.remote + 1e-30
        degree = self._refiner.refine(level, *marks, self._below)
        count = sum(1 for _ in leaves(self.roots))
        is_same = degree == self._degree + 2 and count == len(level.tables)
        self._below, self._degree = level if is_same else None, degree or self._degree
        self._excess = self._excess if is_same else min(self._excess, 10)
        return degree is not None


def free_modes(found: Survey, branches: Sequence[Branch], tables: Tables) -> Array:
    return found.modes[[each.root for each in branches]] @ monomials(tables)[:, None]


def stack_of(
    problem: Problem,
    grader: SystemGrader,
    roots: Sequence[Branch],
    tables: Tables,
    functions: Array,
) -> Stack:
    """Of functions (n, F, k, N) on the leaves of `roots`."""
    model, (layout, report) = tables.model, described(tables.model, roots, tables.degree)
    pieces = pieces_of(tables, functions[:, :, :1], Family("gaussian", "midpoint"))
    given = roots, pieces, layout, report, np.iscomplexobj(functions), (problem, model)
    first = Solution(problem.domain, model.regions, *given)
    first.spots = grader.spots()
    coefficients = np.moveaxis(functions @ tables.legendre[:, None], 2, 0)
    return Stack(first, coefficients if first.field_axis else coefficients[:, :, 0])
