"""Choosing patches: graded towards corners and resolving the data at first, and then by errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.layers import split_off_layer
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.discretisation.setting import Setting
from pdesolve.solver.energy.estimate import Estimate
from pdesolve.solver.energy.polynomials import tensor_rule
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.tables import Patches, boxes

SMALLEST = 1e-10
"""The least width of a patch that is split. Below it, rounded points spoil the estimate."""
_AMPLITUDE = {2: 3.0, 3: 0.1}
"""Of a corner's term against u. With the next three, it was set on the everyday benchmark."""
_POLLUTION = {2: 0.1, 3: 10.0}
_GOAL = 0.7
_STEEPEST = 10.0
"""The most times that a patch is wider than its distance from a corner."""


class Grader:
    """The branches of a solve, and the points or edges at which u behaves like r^`exponents`.

    innermost: the width that a patch at each point may have.
    """

    def __init__(self, setting: Setting, operator: ScalarOperator, degree: int, tol: float) -> None:
        self.setting, self.operator, self.degree, self.tol = setting, operator, degree, tol
        self.roots = [
            Branch(cell, root, degree) for root, cell in enumerate(setting.partition.cells)
        ]
        found: dict[tuple[float, ...], tuple[float, float, float]] = {}
        has_sheets, dim = bool(setting.statement.sheets), setting.dim
        laws = [
            (w.corner, *_leading(w.exponents, has_sheets)) for w in setting.singularities.wedges
        ]
        for corner, exponent, strength in laws + [(jump, 1.0, 1.0) for jump in setting.jumps]:
            key = (*corner.point.tolist(), *(abs(corner.axes[-1]) * corner.length / 2).tolist())
            found[key] = min(found.get(key, (np.inf, 0, 0)), (exponent, strength, corner.reach))
        for source in (each for statement in setting.statements for each in statement.sources):
            found[*source.point.tolist(), 0.0, 0.0] = 0.0, 1.0, 0.1
        holes = setting.partition.holes if dim == 2 else ()
        places = np.array([*found, *((*hole.point, 0, 0) for hole in holes)]).reshape(-1, 2 * dim)
        self.points, self._halves = places[:, :dim], places[:, dim:]
        self._is_across = self._halves <= 1e-9 * self._halves.max(axis=1, keepdims=True, initial=0)
        table = np.array([*found.values(), *((0.0, 1.0, hole.distance) for hole in holes)])
        self.exponents, self._strengths, reaches = table.reshape(-1, 3).T
        self._is_corner = np.arange(len(self.points)) < len(found)
        self._scales = np.clip(4 * reaches, 0.05, 2)
        # The energy of a corner's unresolved part pollutes all; near a jump it is the area.
        powers = np.where(self.exponents > 0, 2 * self.exponents, 1.0)
        allowed = _POLLUTION[dim] * tol / self._strengths**2 / np.sqrt(len(found) + 1)
        polluting = self._scales * degree**2 * allowed ** (1 / powers)
        local = (
            tol
            * degree ** (2 * self.exponents + 2)
            / self._strengths
            * self._scales**self.exponents
        )
        innermost = np.minimum(polluting, local ** (1 / (self.exponents + 1)))
        self.innermost = np.where(
            self._is_corner, np.maximum(innermost, 10 * SMALLEST), 1.5 * reaches
        )
        self._is_forced = self._is_corner & ((self.innermost < 30 * reaches) | (dim == 3))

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
            reach = 1.3 * (upper[run] - lower[run]).max(axis=1, keepdims=True) + SMALLEST
            low, high = (lower[run] - reach).min(axis=0), (upper[run] + reach).max(axis=0)
            is_near = (self.points + self._halves >= low) & (self.points - self._halves <= high)
            if len(nearby := np.flatnonzero(is_near.all(axis=1))):
                yield run, nearby

    def _cuts_for_points(self, lower: Array, upper: Array, nearby: Array) -> tuple[Array, Array]:
        axes, places, extents = np.full(len(lower), -1), np.zeros(len(lower)), upper - lower
        points, halves, innermost = (
            self.points[nearby],
            self._halves[nearby],
            self.innermost[nearby],
        )
        is_across = self._is_across[nearby]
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
        return axes, places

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
        sizes = np.log(abs(matrix.trace()) + 1e-300) + np.zeros(points[0].size)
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

    def sharpness(self, patches: Patches) -> Array:
        """By how much the residuals of each patch understate the energy of a corner that it has."""
        exponents = self._exponents_at(patches)[0]
        return np.where(exponents > 0, np.maximum(1, 0.5 / np.maximum(exponents, 1e-3)) ** 2, 1)

    def _exponents_at(self, patches: Patches) -> tuple[Array, Array]:
        """The least exponent among the corners that each patch touches, and that corner."""
        least, corners = np.full(len(patches), np.inf), np.zeros(len(patches), int)
        for run, nearby in self._neighbourhoods(
            np.arange(len(least)), patches.lower, patches.upper
        ):
            lower, upper = patches.lower[run, None], patches.upper[run, None]
            gaps = np.maximum(lower - self.points[nearby], self.points[nearby] - upper)
            touches = (gaps - self._halves[nearby] < 0.05 * (upper - lower)).all(axis=2)
            exponents = np.where(touches & self._is_corner[nearby], self.exponents[nearby], np.inf)
            least[run], corners[run] = exponents.min(axis=1), nearby[exponents.argmin(axis=1)]
        return least, corners

    def refine(self, patches: Patches, estimate: Estimate) -> bool:
        """Aim a little below the tolerance. False if nothing can be split."""
        branches, goal = list(leaves(self.roots)), _GOAL * self.tol
        local = estimate.local / _level(estimate.local**2, (0.6 * goal) ** 2) ** 0.5
        remote = estimate.remote / _level(estimate.remote, 0.5 * goal)
        if estimate.local.max() > 0.1:  # The adjoints are then too poor to lead anywhere.
            remote = 0 * remote
        excess = np.maximum(local, remote)
        # A few more patches cost less than a further round.
        boost = np.clip(1 / (np.quantile(excess, 0.85) + 1e-300), 1, 10)
        local, remote, excess = boost * local, boost * remote, boost * excess
        # A bad patch spoils the residuals of others, and most of all downstream.
        excess[excess < (0.05 if self.operator.has_drift else 0.02) * excess.max()] = 0
        (exponents, corners), extents = self._exponents_at(patches), patches.upper - patches.lower
        is_trusted = patches.dim == 2 and estimate.errors.max() < 0.1
        twice = 0.6 * 2.0**self.degree if is_trusted else np.inf
        changed, innermost = [], self.innermost.copy()
        for row in np.flatnonzero((excess > 1) & (extents.max(axis=1) > SMALLEST)).tolist():
            branch, exponent, corner = branches[row], exponents[row], corners[row]
            tails = estimate.tails[row] if self._is_aligned(patches, row) else extents[row] ** 8
            axes = np.flatnonzero(tails >= 0.02 * tails.max())
            is_lopsided = len(axes) == 1 and extents[row, axes[0]] < extents[row].max()
            if exponent < 1.5 and not is_lopsided and patches.dim == 2:
                shrinking = min(
                    max(local[row], 1) ** (-1 / (exponent + 1)),
                    max(remote[row], 1) ** (-1 / (2 * exponent or 1)),
                )
                shrinking = float(np.clip(0.7 * shrinking, 1e-4, 0.45))
                innermost[corner] = min(innermost[corner], extents[row].max() * shrinking)
                self._is_forced[corner] = True
                continue
            # A cut towards an edge gains more than a cut through the middle.
            is_near = exponent < 1.5 and patches.dim == 3
            towards = (
                np.where(self._is_across[corner], self.points[corner], np.nan) if is_near else None
            )
            parts = [branch]
            for _ in range(1 + (excess[row] > twice)):
                for axis in axes.tolist():
                    parts = [child for part in parts for child in _halved(part, axis, towards)]
            changed += parts
        is_graded = (innermost < self.innermost).any()
        self.innermost = np.maximum(innermost, SMALLEST)
        self.settle(list(leaves(self.roots)) if is_graded else changed)
        return any(branch.children for branch in branches)

    def _is_aligned(self, patches: Patches, row: int) -> bool:
        return bool(patches.full[row] or patches.measure[row] > 2.4 * patches.half[row].prod())


def _halved(branch: Branch, axis: int, towards: Array | None) -> list[Branch]:
    low, high = branch.cell.lower[axis], branch.cell.upper[axis]
    place = np.nan if towards is None else (towards[axis] - low) / (high - low)
    share = 0.3 if abs(place) < 0.05 else 0.7 if abs(place - 1) < 0.05 else 0.5
    return branch.split(axis, low + share * (high - low))


def _leading(exponents: Sequence[float], has_sheets: bool) -> tuple[float, float]:
    """The first exponent that no polynomial follows, and about how strong its term is."""
    first = exponents[0]
    if first == 0 or (has_sheets and abs(first - 1) < 1e-6):
        return first, 1.0
    if abs(first - round(first)) < 1e-6:
        return max(first, 2.0), 0.3
    return first, min(1.0, 3 * abs(first - round(first))) if first > 0.5 else 1.0


def _level(errors: Array, target: float) -> float:
    """The error above which patches must fall to it, for all to add up to `target`."""
    ascending = np.sort(errors)
    levels = (target - np.cumsum(ascending) + ascending) / np.arange(len(errors), 0, -1)
    is_cut = levels < ascending
    return max(float(levels[is_cut.argmax()]), target / len(errors)) if is_cut.any() else np.inf
