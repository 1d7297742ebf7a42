"""Patches that are graded towards corners and resolve the data, ahead of any solve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.layers import split_off_layer
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.discretisation.setting import Setting
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.singular import places_of
from pdesolve.solver.energy.tables import Patches, boxes
from pdesolve.spaces.legendre import tensor_rule

SMALLEST = 1e-10
"""The least width of a patch that is split. Below it, rounded points spoil the estimate."""
_AMPLITUDE = {1: 30.0, 2: 30.0, 3: 0.2}
"""Of a corner's term against u. With the next two, it was set on the everyday benchmark."""
_POLLUTION = {1: 0.1, 2: 0.1, 3: 10.0}
_STEEPEST = 10.0
"""The most times that a patch is wider than its distance from a corner."""


class Nearest(NamedTuple):
    """For each patch, the least exponent among the corners that it touches, and one of the points.

    That is the corner with this exponent, or else the nearest, with its distance.
    """

    exponents: Array
    points: Array
    distances: Array


class Grader:
    """The branches of a solve, and the points or edges at which u behaves like r^`exponents`.

    innermost: the width that a patch at each point may have.
    metric: the factors on lengths along each axis that make the conductivity isotropic.
    """

    def __init__(self, setting: Setting, operator: ScalarOperator, degree: int, tol: float) -> None:
        self.setting, self.operator, self.degree, self.tol = setting, operator, degree, tol
        self.roots = [
            Branch(cell, root, degree) for root, cell in enumerate(setting.partition.cells)
        ]
        self.metric = _metric(setting)
        places, dim = places_of(setting), setting.dim
        self.points, self._halves = np.reshape(
            [each[:2] for each in places], (-1, 2, dim)
        ).swapaxes(0, 1)
        self._is_across = self._halves <= 1e-9 * self._halves.max(axis=1, keepdims=True, initial=0)
        table = np.reshape([each[2:] for each in places], (-1, 4))
        self.exponents, self._strengths, reaches, is_hole = table.T
        self._is_corner = is_corner = is_hole == 0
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
        """The first patches: strips for boundary layers, and then the grading."""
        pending = [root for root in self.roots if self.setting.medium(root.cell).decay > 10]
        while pending:
            children = split_off_layer(self.setting, pending.pop(), self.tol)
            pending += children if len(children) > 1 else []
        self.settle(list(leaves(self.roots)))

    def settle(self, branches: Sequence[Branch]) -> None:
        """Split leaves until each is small enough for the points near it and for its data."""
        pending = list(branches)
        while pending:
            lower, upper = boxes([branch.cell for branch in pending])
            check_time()
            axes, places = self.setting.grid_cuts(lower, upper)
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
        if self.setting.dim == 3:  # Every patch must become a box.
            margins = np.full(margins.shape, 1e-13)
            touches &= (is_across | (depths + halves > 1e-13)).all(axis=2)
        # A corner within a patch comes first, and the deepest of those.
        # One near a side waits, or its cut would leave a long sliver.
        urgency = np.where(depths > 0.1 * extents[:, None], 1e30 * depths, 1.06)
        forced = np.where(touches[..., None] & (depths > margins), urgency, 0)
        excess = np.maximum(extents[:, None] / allowed[..., None], forced) * is_across
        excess = excess.reshape(len(lower), -1)
        rows = np.flatnonzero((excess.max(axis=1) > 1.05) & (extents.max(axis=1) > SMALLEST))
        point, axis = np.divmod(excess[rows].argmax(axis=1), self.setting.dim)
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
            _AMPLITUDE[self.setting.dim]
            * self._strengths[points]
            * np.maximum(distances, self.tol**0.5)
        )
        rates = np.maximum(size / self.tol, 2) ** (1 / (self.degree + 1))
        return np.clip((2.5 / (rates - 1)) ** 1.5, 0.8, _STEEPEST)

    def _cuts_for_data(self, cells: Sequence, lower: Array, upper: Array) -> tuple[Array, Array]:
        axes, places = np.full(len(cells), -1), np.zeros(len(cells))
        regions, extents = np.array([cell.region for cell in cells]), upper - lower
        is_open = ~self.operator.exact[regions] & (extents.max(axis=1) > 1e-9)
        for region in np.unique(regions[is_open]).tolist():
            rows = np.flatnonzero(is_open & (regions == region))
            if region in self.setting.narrow_regions:
                for row in rows.tolist():
                    widths = self.setting.suspects(cells[row]).widths
                    if (
                        widths.size
                        and (thinness := (extents[row] / (widths.T + 1e-300)).max(axis=0)).max() > 8
                    ):
                        axes[row] = axis = int(np.argmax(extents[row] * (thinness > 8)))
                        places[row] = lower[row, axis] + extents[row, axis] / 2
            rows = np.array(
                [row for row in rows.tolist() if axes[row] < 0 and cells[row].full], int
            )
            if len(rows) and not self.operator.statement.fluxes[region].constant:
                axes[rows], places[rows] = self._cuts_for_scales(region, lower[rows], extents[rows])
        return axes, places

    def _cuts_for_scales(self, region: int, lower: Array, extents: Array) -> tuple[Array, Array]:
        """Where the conductivity changes manyfold across a box, u is unlike a polynomial."""
        count, dim = 6, self.setting.dim
        nodes = (tensor_rule(dim, count)[0] + 1) / 2
        points = lower.T[..., None] + extents.T[..., None] * nodes[:, None]
        matrix = self.operator.forms[region].transport(points.reshape(dim, -1))[0]
        sizes = np.log(
            abs(matrix.trace()) / self.operator.statement.girths(points).ravel() + 1e-300
        )
        sizes = sizes.reshape(-1, *[count] * dim)
        lines = [
            np.moveaxis(sizes, 1 + axis, 1).reshape(len(lower), count, -1) for axis in range(dim)
        ]
        steps = abs(np.diff(lines, axis=2)).max(axis=3)
        axes, rows = steps.sum(axis=2).argmax(axis=0), np.arange(len(lower))
        rises = steps[axes, rows].cumsum(axis=1)
        line = nodes[-1, :count]
        middles = ((line[1:] + line[:-1]) / 2)[(rises < rises[:, -1:] / 2).sum(axis=1)]
        places = lower[rows, axes] + extents[rows, axes] * np.clip(middles, 0.3, 0.7)
        is_steep = (rises[:, -1] > np.log(3)) & (extents[rows, axes] > 1e-3)
        return np.where(is_steep, axes, -1), places

    def nearest(self, patches: Patches) -> Nearest:
        """In the plane."""
        count = len(patches)
        found = Nearest(np.full(count, np.inf), np.zeros(count, int), np.full(count, np.inf))
        for run, nearby in self._neighbourhoods(np.arange(count), patches.lower, patches.upper):
            lower, upper = patches.lower[run, None], patches.upper[run, None]
            gaps = np.maximum(lower - self.points[nearby], self.points[nearby] - upper)
            gaps = np.maximum(gaps, 0)
            touches = (gaps < 0.05 * (upper - lower)).all(axis=2) & self._is_corner[nearby]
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


def _metric(setting: Setting) -> Array:
    """By how much lengths along each axis count, where fibres run along it in all materials."""
    whitenings = np.array([setting.medium(cell).whiten for cell in setting.partition.cells])
    scales = np.einsum("nii->ni", whitenings)
    is_aligned = abs(whitenings).sum(axis=(1, 2)) < 1.001 * scales.sum(axis=1)
    scales = scales / scales.max(axis=1, keepdims=True)
    return scales.max(axis=0) if is_aligned.all() else np.ones(setting.dim)
