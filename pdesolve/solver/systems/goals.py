"""The errors of goals, from their change between degrees, and where they read the solution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.results.solution import Solution
from pdesolve.solver.ladder import Goal, value_of
from pdesolve.solver.systems.appraisal import Appraisal
from pdesolve.solver.systems.estimate import Estimate
from pdesolve.solver.systems.tables import Tables

_BY_CHANCE = 0.5
"""The weight of a third degree, which shows where two agree only by chance."""
_FEW = 4
"""A patch that is read at no more points at once is read pointwise."""
_ELSEWHERE = 0.05
"""The weight of the local errors far from all points that are read."""


class Goals:
    """ratio: their largest error over the total of the shares, as last seen, and at least one."""

    def __init__(
        self, goals: Sequence[Goal], tol: float, solution: Callable[[Appraisal], Solution]
    ) -> None:
        self._goals, self._tol, self._solution, self.ratio = goals, tol, solution, 1.0
        self._before: tuple[Array, float] | None = None
        self._points: set[tuple[int, tuple[float, ...]]] = set()
        self._is_spread = False

    def values(self, level: Appraisal) -> Array:
        if level.goals is None:
            solution, self._points = self._solution(level), set()
            for piece in solution.patches:
                self._watch(piece)
            level.goals = np.array([value_of(*each, solution) for each in enumerate(self._goals)])
        return level.goals

    def _watch(self, piece: Any) -> None:
        def derivatives(points: Array, orders: Sequence[tuple[int, ...]]) -> Array:
            if points.shape[1] > _FEW:
                self._is_spread = True
            else:
                self._points |= {(max(map(len, orders)), tuple(each)) for each in points.T.tolist()}
            return type(piece).derivatives(piece, points, orders)

        piece.derivatives = derivatives

    def emphasis(self, tables: Tables) -> Array:
        """(n,): about how much more than its share of the L² error each patch does to the goals."""
        patches = tables.patches
        found = np.full(len(tables), _ELSEWHERE if self._points and not self._is_spread else 1.0)
        widths = 2 * patches.half.max(axis=1)
        for order, point in self._points if len(self._points) < 30 else ():
            gaps = np.maximum(patches.lower - point, point - patches.upper).clip(0)
            gains = (
                2
                * (patches.measure.sum() / patches.measure) ** 0.5
                * (0.2 * tables.degree**2 / widths) ** order
            )
            found = np.maximum(
                found,
                gains / (1 + 3 * np.linalg.norm(gaps, axis=1) / widths) ** (tables.degree / 2),
            )
        return found

    def errors(
        self,
        level: Appraisal,
        estimate: Estimate,
        has_coarse: bool,
        coarse: Callable[[int], Appraisal | None],
    ) -> tuple[Array, bool]:
        """With whether they were measured on these patches. Else the last round foretells them.

        coarse: gives the solve of so many degrees less. has_coarse: whether two less is done.
        """
        ours = self.values(level)
        estimate.emphasise(self.emphasis(level.tables))
        size, scales = estimate.shares.firm_total + 1e-300, abs(ours) + 1e-300
        before, self._before = self._before, (ours, size)
        if before and before[1] > 3 * size:
            change = 3 * (abs(before[0] - ours) / scales).max() / before[1]
            self.ratio = max(min(change, 1e3 / size), 1.0)
        errors = np.full(len(ours), self.ratio * size)
        if not (has_coarse or errors[0] <= self._tol) or not (second := coarse(2)):
            return errors, False
        errors = estimate.remainder(second) * abs(self.values(second) - ours) / scales
        if errors.max() <= self._tol and (third := coarse(4) or coarse(3)):
            gaps = abs(self.values(third) - ours) / scales
            errors = np.maximum(errors, _BY_CHANCE * estimate.remainder(third) * gaps)
        errors = errors.clip(size + 1e-14, 1e3) + estimate.unsettled
        self.ratio = errors.max() / size
        return errors, True
