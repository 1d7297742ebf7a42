"""After a solve: a higher degree on the same patches, or else which of them to split."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import leaves
from pdesolve.solver.energy.forecast import SolidRefiner
from pdesolve.solver.energy.grading import SMALLEST
from pdesolve.solver.energy.refinement import (
    PlanarRefiner,
    graded,
    halved,
    level,
    shrinking,
    turned_roughness,
)
from pdesolve.solver.systems.grading import SystemGrader
from pdesolve.solver.systems.indicators import Indicators
from pdesolve.spaces.legendre import degrees

_GOAL = 0.6
"""The share of the tolerance at which a refinement aims."""
_MOST_GAIN = 3000
"""By more than this one round does not try to lower the error."""
_ROUGH = 0.05
"""A patch is cut along each axis on which it has this share of its greatest roughness."""
_PLANE = 2e-3
"""With less than this share along one axis, it holds a layer, which no corner has caused."""
_ROUGHLY = 0.05
"""The error to which the first rounds of a nonlinear problem refine, at their low degree."""
_STUCK = 0.7
"""After two degrees that left this share of the error, no more are tried on the same patches."""
_SETTLED = 1e-4
"""Below this error all is resolved, so that a round of splits should gain much."""
_COSTS = {1: 1.0, 2: 2.5, 3: 3.8}
"""The power of the degree with which the time of a solve grows."""


class Marks(NamedTuple):
    """The `Errors` of the patches."""

    local: Array
    remote: Array
    tails: Array
    ends: Array

    @property
    def total(self) -> float:
        return float(np.linalg.norm(self.local) + self.remote.sum())

    def raised(self, decays: Array, steps: int) -> Marks:
        return self._replace(
            local=self.local * decays**steps, remote=self.remote * decays ** (2 * steps)
        )


class Refiner:
    """A layout is made for the grader's degree, and tried at two less.

    The solve that meets the tolerance then finds the one that checks it already done.
    """

    def __init__(self, grader: SystemGrader, highest: int) -> None:
        self._grader, self._highest = grader, highest
        self._correction, self._is_measured, self._foretold = 1.3, False, np.ones(1)
        self._total = math.inf
        self._scalar = PlanarRefiner(grader) if grader.dim < 3 else SolidRefiner(grader)
        self.lay_out, self.sharpness = self._scalar.lay_out, self._scalar.sharpness

    def refine(
        self, solved: Indicators, local: Array, remote: Array, before: Indicators | None
    ) -> int | None:
        """The next degree, or None if nothing can change."""
        grader, tables, degree = self._grader, solved.tables, solved.tables.degree
        tails = (
            solved.of_degrees(degree - 1, degree) @ (degrees(tables.dim, degree).T / degree) ** 4
        )
        marks = Marks(local, remote, tails, np.zeros((len(tables), tables.dim, 2)))
        decays, grader.degree = self._decays(solved, marks, before), max(grader.degree, degree)
        planned, after = marks.raised(decays, (grader.degree - degree) // 2), grader.degree - 2
        may_raise, last, self._total = solved.is_converged, self._total, marks.total
        if degree < after and may_raise:
            if marks.total < _ROUGHLY:
                return after
            gain = grader.tol * min(1 / _ROUGHLY, 10 / marks.total)
            planned = marks._replace(local=gain * local, remote=gain * remote)
            after, may_raise = degree, False
        if may_raise and degree < grader.degree and _STUCK * last < marks.total < _SETTLED:
            return degree + 2  # Splits gained little, so the decays were foretold badly.
        if tables.dim < 3:
            excesses = self._excesses(solved, planned, decays)
            growth = 1 + (2**tables.dim - 1) * (excesses.max(axis=0) > 1).mean()
        else:
            growth = max(1.2, planned.total / grader.tol) ** 1.2
        is_stuck = before is not None and marks.total > _STUCK * last and degree >= grader.degree
        if may_raise and not is_stuck and self._pays_to_raise(marks, decays, degree, growth):
            return degree + 2
        if isinstance(self._scalar, SolidRefiner):
            is_split = self._scalar.refine(
                tables.patches, planned.raised(np.full(len(tables), 1.2), 1)
            )
        else:
            is_split = self._split(solved, excesses, tails)
        if is_split:
            return after
        return degree + 2 if degree + 2 <= self._highest else None

    def _decays(self, solved: Indicators, marks: Marks, before: Indicators | None) -> Array:
        """(n,): the share of each patch's error that two more degrees would leave.

        Its coefficients foretell that. How far they were off the last time corrects them.
        """
        tables, degree = solved.tables, solved.tables.degree
        top, below = (
            solved.of_degrees(max(degree - k - 1, 1), degree - k).sum(axis=1) for k in (0, 2)
        )
        decays, slowest = np.sqrt(top / (below + 1e-300)).clip(0, 1), (degree / (degree + 2)) ** 0.7
        foretold, self._foretold = self._foretold, decays
        if before is not None:
            seen = np.sqrt((solved.energy / (before.energy + 1e-300)).max(axis=1)).clip(
                0.02, slowest
            )
            weights = marks.local**2 / (marks.total + 1e-300) + marks.remote + 1e-300
            self._correction = np.clip(
                weights @ (seen / (foretold + 1e-3)) / weights.sum(),
                0.4 if tables.dim < 3 else 0.1,
                2,
            )
            self._is_measured = True
            return seen
        decays = self._correction * decays
        if tables.dim == 2:
            exponents = self._grader.nearest(tables.patches).exponents
            decays = np.maximum(
                decays, (exponents < 1) * (degree / (degree + 2)) ** (2 * exponents)
            )
        return decays.clip(0.02, slowest)

    def _pays_to_raise(self, marks: Marks, decays: Array, degree: int, growth: float) -> bool:
        """In a solid it pays once anyway, while patches are few, to see what a degree gains."""
        grader, power, spent = self._grader, _COSTS[self._grader.dim], 0.0
        if grader.dim == 3 and not self._is_measured and marks.total < 4 * _ROUGHLY:
            return degree + 2 <= self._highest
        for higher in range(degree + 2, self._highest + 1, 2):
            spent += higher**power
            if marks.raised(decays, (higher - degree) // 2).total < 0.75 * grader.tol:
                return spent < growth * (grader.degree**power + (grader.degree - 2) ** power)
        return False

    def _excesses(self, solved: Indicators, marks: Marks, decays: Array) -> Array:
        """(2, n): by how much the local and the remote errors should fall.

        A smooth patch loses nearly all its error when it is split, so others may keep more.
        """
        grader, errors = self._grader, np.array(marks[:2])
        goal = max(_GOAL * min(grader.tol, marks.total), marks.total / _MOST_GAIN)
        limits = np.array(
            [[level(errors[0] ** 2, (0.7 * goal) ** 2) ** 0.5], [level(errors[1], 0.5 * goal)]]
        )
        excesses, nearest = errors / limits, grader.nearest(solved.tables.patches)
        is_touching = (excesses.max(axis=0) > 1) & (nearest.exponents < np.inf)
        grader.steepen(nearest.points[is_touching & (decays > 0.55) & (errors[0] < 1e-3)])
        self._nearest = nearest = grader.nearest(solved.tables.patches)
        self._is_tip = is_tip = (nearest.exponents < 1.5) | (is_touching & (decays > 0.2))
        is_coarse = decays > 0.3
        for slack in (10, 5, 2.5, 1.5, 1):
            found = np.where(is_tip, excesses, excesses / slack)
            left = errors / np.where(
                is_tip | is_coarse,
                found.clip(1),
                np.where(found.max(axis=0) > 1, 10 * excesses.clip(1), 1),
            )
            if np.linalg.norm(left[0]) + left[1].sum() < 1.2 * goal:
                break
        return found

    def _shrinking(self, exponent: float, local: float, remote: float) -> float:
        if self._grader.has_pressure and exponent:  # Its error falls only as fast as a gradient's.
            local **= (1 + exponent) / exponent
        if self._grader.is_plate and exponent > 1:  # That of a side's shear force, like r^(λ - 1).
            remote **= exponent / max(exponent - 1, 0.2)
        return max(shrinking(exponent, local, remote), 1e-4)

    def _split(self, solved: Indicators, excesses: Array, tails: Array) -> bool:
        grader, patches = self._grader, solved.tables.patches
        branches, extents = list(leaves(grader.roots)), patches.upper - patches.lower
        roughness, worst = turned_roughness(patches, tails, extents), excesses.max(axis=0)
        changed, is_deepened = [], False
        for row in np.flatnonzero((worst > 1) & (extents.max(axis=1) > SMALLEST)).tolist():
            exponent, point, distance = (each[row].item() for each in self._nearest)
            axes = np.flatnonzero(roughness[row] >= _ROUGH * roughness[row].max()).tolist()
            is_plane = grader.dim > 1 and roughness[row].min() < _PLANE * roughness[row].max()
            is_long = len(axes) > 1 or extents[row].argmax() == axes[0]
            if self._is_tip[row] and is_long and not is_plane:
                factor = self._shrinking(exponent, *excesses[:, row])
                grader.deepen(point, extents[row].max() * factor)
                is_deepened = True
                continue
            is_near = (
                exponent > 2.5
                and distance < 0.4 * extents[row, axes].max()
                and grader.is_corner[point]
            )
            split = partial(graded, grader, point, distance) if is_near else halved
            parts = [branches[row]]
            for axis in axes * (
                1 + (math.log2(worst[row]) > grader.degree or (grader.dim == 1 and worst[row] > 30))
            ):
                parts = [child for part in parts for child in split(part, axis)]
            changed += parts
        grader.settle(list(leaves(grader.roots)) if is_deepened else changed)
        return any(branch.children for branch in branches)
