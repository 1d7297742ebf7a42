"""Points at the hearts of a form's narrow features, where a solver must check its residual."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.interface import Suspects
from pdesolve.equations.intervals import Interval
from pdesolve.equations.narrow import narrow_features, search
from pdesolve.geometry.interface import Cell, Face, Frame, Rule

Sample = Callable[[Array, Array | None], Array]
"""The formulas (n, m), finite or not, from unit points and normals."""


class Detector:
    """For `formulas` within the box `lower` to `upper`. Coordinates are those of `frame`.

    Formulas are bounded on boxes along the physical axes, which do not turn with it.
    """

    def __init__(
        self, formulas: Formulas, sample: Sample, frame: Frame, lower: Array, upper: Array
    ) -> None:
        self._formulas, self._sample, self._frame = formulas, sample, frame
        self._upright = frame._replace(angle=0.0)
        self._box = self._upright_box(lower, upper)

    def _upright_box(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return Frame(0 * lower, 1.0, self._frame.angle).physical_box(lower, upper)

    def _boxes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The corners (n, d) of the features that are narrow for a box, cut to it."""
        low, high, share = self._features(*self._box)
        # Features along a curve are too many to list, so the search starts again in the box.
        if np.isinf(share[(high - low < (upper - lower) / 8).any(axis=1)]).any():
            low, high, _ = self._features(lower, upper)
        is_narrow = (high - low < (upper - lower) / 8).any(axis=1)
        low, high = np.maximum(low, lower), np.minimum(high, upper)
        kept = is_narrow & (high >= low).all(axis=1)
        return low[kept], high[kept]

    def _features(self, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
        corners = self._upright.to_physical(np.array([lower, upper]).T)
        found = narrow_features(self._formulas, *corners.T)
        low, high = (self._upright.to_unit(each.T).T for each in (found.lower, found.upper))
        return low, high, found.share

    def inside(self, cell: Cell) -> Suspects:
        low, high = self._boxes(*self._upright_box(lower := cell.lower, cell.upper))
        grid = low.T[..., None] + (high - low).T[..., None] * _lattice(len(lower))[:, None]
        points, owners = grid.reshape(len(lower), -1), np.arange(len(low)).repeat(grid.shape[2])
        points = self._frame.along_unit(points)
        kept = np.flatnonzero(cell.contains(points, 0.0)) if len(low) else owners
        kept = kept[self._extremes(points[:, kept], None, owners[kept])]
        return Suspects(points[:, kept], (high - low).T[:, owners[kept]])

    def on_surface(self, face: Face) -> Rule:
        """Features are found in the face's box, and the face is followed into each."""
        low, high, _ = self._features(face.lower, face.upper)
        is_aligned = (face.upper - face.lower).min() < 1e-14
        # A plain rule on the face sees what is wider, and most features may lie off it.
        kept = np.flatnonzero(np.where(high > low, high - low, np.inf).min(axis=1) < 1 / 40)
        if len(kept):
            reach = np.linalg.norm(high - low, axis=1)[kept] + 1e-9
            near = face.projected(Rule((low + high)[kept].T / 2, kept), reach).weights.astype(int)
            kept = np.union1d(near, kept[reach > 0.1])
        if not len(kept):
            return Rule(np.zeros((3, 0)), np.zeros(0), np.zeros((3, 0)))
        low, high = (each[kept[:: 1 + len(kept) // 256]] for each in (low, high))
        middles, halves = (low + high).T / 2, (high - low).T / 2
        starts = face.rule(3).points
        owners = np.arange(len(low)).repeat(starts.shape[1])
        rule = Rule(np.tile(starts, len(low)), owners)  # The weights carry the owners along.
        for _ in range(1 if is_aligned else 24):
            check_time()
            owners = rule.weights.astype(int)
            nearest = rule.points.clip(low.T[:, owners], high.T[:, owners])
            slack = np.linalg.norm(nearest - rule.points, axis=0) + 1e-9
            rule = face.projected(Rule(nearest, owners), slack)
        owners = rule.weights.astype(int)
        misses = (abs(rule.points - middles[:, owners]) - halves[:, owners]).max(axis=0)
        widths = np.where(halves > 1e-14, 2 * halves, np.inf).min(axis=0)
        order = np.argsort(misses)
        order = order[misses[order] < 2 * widths[owners[order]]]
        owners, first = np.unique(owners[order], return_index=True)
        centers = np.where(is_aligned, middles[:, owners], rule.points[:, order[first]])
        spans = 2 * halves[:, owners] if is_aligned else np.tile(4 * widths[owners], (3, 1))
        grid = centers[..., None] + spans[..., None] * (_lattice(3)[:, None] - 0.5)
        rows = np.arange(len(owners)).repeat(grid.shape[2])
        slack = np.linalg.norm(spans, axis=0)[rows] + 1e-9
        points, rows, normals = face.projected(Rule(grid.reshape(3, -1), rows), slack)
        assert normals is not None
        kept = self._extremes(points, normals, rows := rows.astype(int))
        areas = np.sort(spans, axis=0)[1:].prod(axis=0)
        return Rule(points[:, kept], areas[rows[kept]], normals[:, kept])

    def along(self, face: Face) -> Array:
        """The parameters of a planar face at which something is narrow."""

        def ranges(low: Array, high: Array) -> dict[str, Interval]:
            points, _, normals = face.at(np.concatenate([low[0], (low[0] + high[0]) / 2, high[0]]))
            assert normals is not None
            normals = self._frame.along_physical(normals)
            values = np.vstack([self._frame.to_physical(points), normals]).reshape(4, 3, -1)
            sag = abs(values[:, 1] - values[:, ::2].mean(axis=1)) * (not face.flat)
            return dict(zip(names, zip(values.min(axis=1) - sag, values.max(axis=1) + sag)))

        names = ("x", "y", "nx", "ny")
        axes = dict.fromkeys(names[: 2 if face.flat else 4], (0,))
        found = search(self._formulas.expressions, ranges, np.zeros(1), np.ones(1), axes)
        grid = (found.lower + (found.upper - found.lower) * _lattice(1)).ravel()
        owners = np.arange(len(found.lower)).repeat(_lattice(1).shape[1])
        owners, grid = (each[(grid > 0) & (grid < 1)] for each in (owners, grid))
        if not len(grid):
            return grid
        points, _, normals = face.at(grid)
        return grid[self._extremes(points, normals, owners)]

    def _extremes(self, points: Array, normals: Array | None, owners: Array) -> Array:
        """Which points have, among those of their owner, the least or most of some formula."""
        if not len(owners):
            return owners
        values = self._sample(points, normals)
        usable = np.flatnonzero(np.isfinite(values).all(axis=0))
        values, owners, found = values[:, usable], owners[usable], [usable[:0]]
        starts = np.flatnonzero(np.diff(np.sort(owners), prepend=-1, append=-1))
        for row in values.real + values.imag if len(usable) else ():
            order = np.lexsort((row, owners))
            least, most = order[starts[:-1]], order[starts[1:] - 1]
            varies = row[most] > row[least]
            found += [least[varies], most[varies]]
        return usable[np.unique(np.concatenate(found))]


@cache
def _lattice(dim: int) -> Array:
    """Points (d, n) of the unit cube, off its middle and its sides."""
    count = {1: 16, 2: 8, 3: 6}[dim]
    return (np.indices([count] * dim).reshape(dim, -1) + 0.47) / count
