"""The edges of a solid at which u is singular, as straight pieces that cuts can follow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.geometry.interface import Seam
from pdesolve.geometry.solid.slices import boxes_meeting
from pdesolve.solver.energy.singular import leading_term, sharpness
from pdesolve.solver.energy.tables import boxes

_SHARP = 0.9
"""An edge with a lower exponent is cut through before the first solve."""
_LOOSE = 4.0
"""The `sharpness` of an edge that no cuts can follow. It is not needed where u is given on both
faces, thanks to the lifting, nor where the patches have its singular functions."""
_ON_A_RIM = 48
_NEAR = 0.05
"""A patch feels an edge within this share of its width."""
_GRADING = 0.22
"""The share of a patch that is cut off towards edges on its side."""
_THIN = 0.12
"""Edges lie together if their standard deviation along an axis is below this share of a patch."""
_WORTH = 0.1
"""The least merit of a cut through edges: their share of a patch's, and less near its sides."""
_MARGIN = 0.03
"""An edge within this share of a patch from its side counts as on that side."""
_SNAP = 0.04
"""A cut moves by up to this share of a patch, so as to leave no thin wing along a face."""


class Met(NamedTuple):
    """The `pieces` in the boxes `rows`: their ends (2, n, 3) as shares of those, and weights."""

    rows: Array
    pieces: Array
    ends: Array
    weights: Array


class Creases:
    """A piece's weight is its length times about the square of its singular term."""

    def __init__(self, pieces: Sequence[tuple[float, ...]]) -> None:
        table = np.reshape(pieces, (-1, 9))
        self._starts, self._stops = table[:, :3], table[:, 3:6]
        self._exponents, self._strengths, is_held = table[:, 6:].T
        steps = np.sort(abs(self._stops - self._starts), axis=1)
        is_askew = steps[:, 1] > 1e-3 * steps[:, 2]
        self._is_loose = is_askew & (self._exponents < _SHARP) & (is_held == 0)

    def _within(self, lower: Array, upper: Array) -> Met:
        extents = upper - lower
        low, high = lower - _NEAR * extents, upper + _NEAR * extents
        bounds = np.minimum(self._starts, self._stops), np.maximum(self._starts, self._stops)
        rows, pieces = boxes_meeting(low, high, *bounds)
        starts = self._starts[pieces]
        steps = self._stops[pieces] - starts
        lengths = np.linalg.norm(steps, axis=1)
        # A piece that only ends on the box does not count.
        is_level = abs(steps) < 1e-3 * lengths[:, None]
        limits = np.where(is_level, [low[rows], high[rows]], [lower[rows], upper[rows]])
        times = np.sort((limits - starts) / np.where(steps == 0, 1e-100, steps), axis=0)
        first, last = times[0].max(axis=1).clip(0, 1), times[1].min(axis=1).clip(0, 1)
        ends = (starts + np.array([first, last])[..., None] * steps - lower[rows]) / extents[rows]
        weights, kept = (last - first) * lengths * self._strengths[pieces] ** 2, last > first + 1e-9
        return Met(rows[kept], pieces[kept], ends[:, kept], weights[kept])

    def weights(self, lower: Array, upper: Array) -> Array:
        """How much singular edge each box has."""
        met = self._within(lower, upper)
        return np.bincount(met.rows, met.weights, len(lower))

    def sharpness(self, lower: Array, upper: Array, is_enriched: Array) -> Array:
        """The greatest in each box."""
        met, found = self._within(lower, upper), np.ones(len(lower))
        found[met.rows[self._is_loose[met.pieces] & ~is_enriched[met.rows]]] = _LOOSE
        np.maximum.at(found, met.rows, sharpness(self._exponents[met.pieces]))
        return found

    def shares(self, lower: Array, upper: Array, axes: Array) -> Array:
        """Where to cut boxes along those axes: through edges, towards them, or else in half."""
        (rows, _, ends, weights), count = self._within(lower, upper), len(lower)
        ends = ends[:, np.arange(len(rows)), axes[rows]]
        weights = weights / np.bincount(rows, weights, count)[rows]
        places, spans = ends.mean(axis=0), ends[1] - ends[0]
        means = np.bincount(rows, weights * places, count)
        spreads = np.bincount(rows, weights * ((places - means[rows]) ** 2 + spans**2 / 12), count)
        is_thin = (spreads < _THIN**2) & (np.bincount(rows, None, count) > 0)
        graded = np.select([means < 0.1, means > 0.9], [_GRADING, 1 - _GRADING], means)
        merits, planes = _best_planes(rows, ends, weights, count)
        return np.select([merits > _WORTH, is_thin], [planes, graded], 0.5)

    def cut_through(self, roots: Sequence[Branch]) -> None:
        """Split until no sharp edge that lies in a plane of the axes runs through a patch."""
        pending = list(leaves(roots))
        while pending:
            check_time()
            lower, upper = boxes([branch.cell for branch in pending])
            rows, pieces, ends, weights = self._within(lower, upper)
            is_inside = (abs(ends.mean(axis=0) - 0.5) < 0.5 - _MARGIN).all(axis=1)
            kept = is_inside & (self._exponents[pieces] < _SHARP)
            rows, ends, weights = rows[kept], np.moveaxis(ends[:, kept], 2, 0), weights[kept]
            found = np.array([_best_planes(rows, each, weights, len(lower)) for each in ends])
            merits, planes = found[:, 0] * (upper - lower).T, found[:, 1]
            rows = np.flatnonzero(merits.any(axis=0))
            axes = merits.argmax(axis=0)[rows]
            cuts = zip(rows.tolist(), axes.tolist(), planes[axes, rows].tolist())
            splits = [split_at(pending[row], axis, share) for row, axis, share in cuts]
            pending = [child for children in splits if len(children) > 1 for child in children]


def split_at(branch: Branch, axis: int, share: float) -> list[Branch]:
    """At about that share of its width."""
    cell: Any = branch.cell
    low, width = cell.lower[axis], cell.upper[axis] - cell.lower[axis]
    slack = width * min(_SNAP, share / 2, (1 - share) / 2)
    return branch.split(axis, cell.snapped(axis, low + share * width, slack))


def _best_planes(rows: Array, ends: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """In each box, the merit and the place of the best cut that holds whole pieces."""
    places, (merits, best) = ends.mean(axis=0), np.zeros((2, count))
    level = np.flatnonzero((abs(ends[1] - ends[0]) < 5e-3) & (abs(places - 0.5) < 0.5 - _MARGIN))
    _, leaders, planes = np.unique(2 * rows[level] + places[level].round(3), True, True)
    rows, places = rows[level[leaders]], places[level[leaders]]
    found = np.bincount(planes, weights[level], len(rows)) * np.sqrt(places * (1 - places))
    order = np.argsort(found)
    merits[rows[order]], best[rows[order]] = found[order], places[order]
    return merits, best


def pieces_of(
    edges: Sequence[tuple[Any, ...]], circles: Sequence[tuple[Any, ...]], seams: Sequence[Seam]
) -> Iterator[tuple[float, ...]]:
    """The start and stop of each, and then what follows its `Corner` or `Circle`.

    That is its exponent, its strength, and whether u is given on both its faces.
    """
    for corner, *law in edges:
        if law[0] <= 1:
            half = corner.axes[2] * corner.length / 2
            yield *(corner.point - half), *(corner.point + half), *law
    for circle, *law in circles:
        for start, sweep in circle.spans:
            angles = start + np.linspace(0, sweep, 2 + int(_ON_A_RIM * sweep / (2 * np.pi)))
            for first, last in pairwise(circle.at(angles)):
                yield *first, *last, *law
    for points, sweep in seams:
        for first, last in pairwise(points):
            yield *first, *last, *leading_term([np.pi / sweep], False), False
