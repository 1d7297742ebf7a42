"""Patches that are graded towards corners and resolve the data, ahead of any solve."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.discretisation.setting import grid_cuts
from pdesolve.geometry.interface import Partition
from pdesolve.solver.energy.creases import Creases
from pdesolve.solver.energy.singular import Place
from pdesolve.solver.energy.tables import Patches, boxes

SMALLEST = 1e-10
"""The least width of a patch that is split. Below it, rounded points spoil the estimate."""
_AMPLITUDE = {1: 30.0, 2: 30.0, 3: 0.2}
"""Of a corner's term against u. With the next two, it was set on the everyday benchmark."""
_POLLUTION = {1: 0.1, 2: 0.1, 3: 10.0}
_STEEPEST = 10.0
"""The most times that a patch is wider than its distance from a corner."""


class Errors(Protocol):
    """What a refinement needs of an `Estimate`."""

    @property
    def local(self) -> Array: ...

    @property
    def remote(self) -> Array: ...

    @property
    def tails(self) -> Array: ...

    @property
    def ends(self) -> Array: ...


class Nearest(NamedTuple):
    """For each patch, the least exponent among the corners that it touches, and one of the points.

    That is the corner with this exponent, or else the nearest, with its distance.
    """

    exponents: Array
    points: Array
    distances: Array


class Grader(ABC):
    """The branches of a solve, and the points or edges at which u behaves like r^`exponents`.

    innermost: the width that a patch at each point may have.
    metric: the factors on lengths along each axis that make the conductivity isotropic.
    """

    has_drift = False

    def __init__(
        self,
        partition: Partition,
        places: Sequence[Place],
        lines: Sequence[Array],
        metric: Array,
        degree: int,
        tol: float,
    ) -> None:
        self.degree, self.tol, self.metric, self._lines = degree, tol, metric, lines
        self.roots = [Branch(cell, root, degree) for root, cell in enumerate(partition.cells)]
        self.dim = dim = len(metric)
        self.points, self._halves = np.reshape(
            [each[:2] for each in places], (-1, 2, dim)
        ).swapaxes(0, 1)
        self._is_across = self._halves <= 1e-9 * self._halves.max(axis=1, keepdims=True, initial=0)
        table = np.reshape([each[2:] for each in places], (-1, 4))
        self.exponents, self._strengths, reaches, is_hole = table.T
        self.is_corner = is_corner = is_hole == 0
        self._scales = np.clip(4 * reaches, 0.05, 2)
        # The energy of a corner's unresolved part pollutes all; near a jump it is the area.
        powers = np.where(self.exponents > 0, 2 * self.exponents, 1.0)
        allowed = _POLLUTION[dim] * tol / self._strengths**2 / np.sqrt(is_corner.sum() + 1)
        polluting = self._scales * degree**2 * allowed ** (1 / powers)
        local = (
            tol
            * degree ** (2 * self.exponents + 2)
            / self._strengths
            * self._scales**self.exponents
        )
        innermost = np.minimum(polluting, local ** (1 / (self.exponents + 1)))
        self.innermost = np.where(is_corner, np.maximum(innermost, 10 * SMALLEST), 1.5 * reaches)
        self._is_forced = is_corner & ((self.innermost < 30 * reaches) | (dim == 3))

    def lay_out(self) -> None:
        self.settle(list(leaves(self.roots)))

    def settle(self, branches: Sequence[Branch]) -> None:
        """Split leaves until each is small enough for the points near it and for its data."""
        pending = list(branches)
        while pending:
            lower, upper = boxes([branch.cell for branch in pending])
            check_time()
            axes, places = grid_cuts(self._lines, lower, upper)
            for rest, nearby in self._neighbourhoods(np.flatnonzero(axes < 0), lower, upper):
                axes[rest], places[rest] = self._cuts_for_points(lower[rest], upper[rest], nearby)
            if len(rest := np.flatnonzero(axes < 0)):
                cells = [pending[row].cell for row in rest]
                axes[rest], places[rest] = self._cuts_for_data(cells, lower[rest], upper[rest])
            cuts = zip(pending, axes.tolist(), places.tolist())
            splits = [branch.split(axis, place) for branch, axis, place in cuts if axis >= 0]
            pending = [child for children in splits if len(children) > 1 for child in children]

    def _neighbourhoods(
        self, rows: Array, lower: Array, upper: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Runs of boxes, which lie together as leaves do, with the points that can affect them."""
        length = max(16, 20_000 // (len(self.points) + 1))
        for start in range(0, len(rows), length):
            run = rows[start : start + length]
            widths = ((upper[run] - lower[run]) * self.metric).max(axis=1, keepdims=True)
            reach = 1.3 * widths / self.metric + SMALLEST
            low, high = (lower[run] - reach).min(axis=0), (upper[run] + reach).max(axis=0)
            is_near = (self.points + self._halves >= low) & (self.points - self._halves <= high)
            if len(nearby := np.flatnonzero(is_near.all(axis=1))):
                yield run, nearby

    def _cuts_for_points(self, lower: Array, upper: Array, nearby: Array) -> tuple[Array, Array]:
        lower, upper, points, halves = (
            each * self.metric for each in (lower, upper, self.points[nearby], self._halves[nearby])
        )
        axes, places, extents = np.full(len(lower), -1), np.zeros(len(lower)), upper - lower
        innermost, is_across = self.innermost[nearby], self._is_across[nearby]
        below, above = points - lower[:, None], upper[:, None] - points
        depths = np.minimum(below, above)
        gaps = np.maximum(-depths - halves, 0)
        distances = np.sqrt((gaps**2).sum(axis=2))
        allowed = np.maximum(innermost, distances * self._ratios(distances, nearby))
        margins = 0.02 * np.minimum(innermost[:, None], extents[:, None]) + SMALLEST
        touches = (distances < margins.min(axis=2)) & self._is_forced[nearby]
        if self.dim == 3:  # Every patch must become a box.
            margins = np.full(margins.shape, 1e-13)
            touches &= (is_across | (depths + halves > 1e-13)).all(axis=2)
        # A corner within a patch comes first, and the deepest of those.
        # One near a side waits, or its cut would leave a long sliver.
        urgency = np.where(depths > 0.1 * extents[:, None], 1e30 * depths, 1.06)
        forced = np.where(touches[..., None] & (depths > margins), urgency, 0)
        excess = np.maximum(extents[:, None] / allowed[..., None], forced) * is_across
        excess = excess.reshape(len(lower), -1)
        rows = np.flatnonzero((excess.max(axis=1) > 1.05) & (extents.max(axis=1) > SMALLEST))
        point, axis = np.divmod(excess[rows].argmax(axis=1), self.dim)
        at, extent = (rows, point, axis), extents[rows, axis]
        near, far = -depths[at], np.maximum(below[at], above[at])
        reach = np.maximum(near, 0) + np.minimum(allowed[rows, point], extent / 2)
        ratio = self._ratios(far[:, None] / 3, nearby[point, None])[:, 0]
        levels = np.maximum(1, np.ceil(np.log(far / reach) / np.log1p(ratio) - 0.05))
        step = far * (reach / far) ** (1 / levels) * np.where(above[at] > below[at], 1, -1)
        through = (forced[at] >= excess[rows].max(axis=1)) | (depths[at] > 0.15 * extent)
        axes[rows], places[rows] = axis, points[point, axis] + np.where(through, 0, step)
        return axes, places / self.metric[axes]

    def _ratios(self, distances: Array, points: Array) -> Array:
        """How many times wider than its distance from a point a patch may be."""
        size = np.minimum(distances / self._scales[points], 1) ** self.exponents[points]
        size *= (
            _AMPLITUDE[self.dim] * self._strengths[points] * np.maximum(distances, self.tol**0.5)
        )
        rates = np.maximum(size / self.tol, 2) ** (1 / (self.degree + 1))
        return np.clip((2.5 / (rates - 1)) ** 1.5, 0.8, _STEEPEST)

    @abstractmethod
    def _cuts_for_data(self, cells: Sequence, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The axis, or -1, and the place of a cut for each."""

    @abstractmethod
    def creases(self) -> Creases: ...

    def nearest(self, patches: Patches) -> Nearest:
        """In the plane."""
        count = len(patches)
        found = Nearest(np.full(count, np.inf), np.zeros(count, int), np.full(count, np.inf))
        for run, nearby in self._neighbourhoods(np.arange(count), patches.lower, patches.upper):
            lower, upper = patches.lower[run, None], patches.upper[run, None]
            gaps = np.maximum(lower - self.points[nearby], self.points[nearby] - upper)
            gaps = np.maximum(gaps, 0)
            touches = (gaps < 0.05 * (upper - lower)).all(axis=2) & self.is_corner[nearby]
            exponents = np.where(touches, self.exponents[nearby], np.inf)
            distances = np.linalg.norm(gaps * self.metric, axis=2)
            distances[:, self.exponents[nearby] > 2.5] = np.inf
            best = np.where(touches.any(axis=1), exponents.argmin(axis=1), distances.argmin(axis=1))
            found.exponents[run], found.points[run] = exponents.min(axis=1), nearby[best]
            found.distances[run] = distances[np.arange(len(run)), best]
        return found

    def deepen(self, point: int, width: float) -> None:
        """Grade down to `width` at a point."""
        self.innermost[point] = max(min(self.innermost[point], width), SMALLEST)
        self._is_forced[point] = True


def narrow_cut(widths: Array, lower: Array, extents: Array) -> tuple[int, float]:
    """The axis, or -1, and the place that halve a box which is too wide for features (d, n)."""
    is_thin = (extents / (widths.T + 1e-300)).max(axis=0, initial=0) > 8
    axis = int(np.argmax(extents * is_thin))
    return axis if is_thin.any() else -1, lower[axis] + extents[axis] / 2
