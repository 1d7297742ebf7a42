"""An expression in a solution on one cell, as a term of an integral."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.integrands import RegionIntegrand
from pdesolve.geometry.boxes import Boxes, Measures, Term, mean
from pdesolve.geometry.interface import Cell, Charts
from pdesolve.geometry.level_sets import Graph, Sides, graph, nets
from pdesolve.results.hidden import Suspects, Watch
from pdesolve.results.jets import jet
from pdesolve.results.piece import PatchPiece, Piece
from pdesolve.spaces.singular.functions import Powers

_SHIFTS = np.sqrt([2.0, 3, 5, 7, 11, 13, 17, 19, 23]) % 1 + 0.5
"""Unrelated factors, so that the shifts of different derivatives do not cancel."""
_MOST_CUTS = 10


class Uncertainty(NamedTuple):
    """How far off the values of a solution may be, by its error and by rounding: (fields, 1)."""

    error: Any
    rounding: Any


class Sampler(NamedTuple):
    """`function` of `piece` on a cell, with a watch on each of its cores."""

    cell: Cell
    piece: Piece
    function: RegionIntegrand
    watches: Sequence[Watch]
    uncertainty: Uncertainty

    @property
    def extent(self) -> Array:
        lower, upper = self.piece.box
        return upper - lower

    def values(self, points: Array, normals: Array | None) -> Array:
        """The function's `rows`, and those if u is off by its error or by rounding: (3, r, m)."""
        derivatives = jet(self.piece, points, self.function.order, self.function.has_hoop)
        rows = self._defined(points, normals, derivatives)
        if not derivatives:
            return np.broadcast_to(rows, (3, *rows.shape))
        error, rounding = self.uncertainty
        rounding = np.maximum(
            rounding, 1e-13 * np.median(abs(derivatives[0][..., ::7]), -1, keepdims=True)
        )
        shifts = (error, 1), (rounding, self.piece.degree**2 / self.extent.min())
        return np.array([rows, *(self._shifted(points, normals, derivatives, *s) for s in shifts)])

    def _defined(self, points: Array, normals: Array | None, derivatives: list[Array]) -> Array:
        """Rows where f may be undefined by no more than the error of u, as √u is where u = 0."""
        rows = self._shifted(points, normals, derivatives, 0, 1)
        lost = np.flatnonzero(np.isnan(rows[0]))
        for factor in (1, -1, 30, -30, 1e3, -1e3) if derivatives else ():
            if len(lost):
                rows[0, lost] = self._shifted(
                    points[:, lost],
                    None if normals is None else normals[:, lost],
                    [each[..., lost] for each in derivatives],
                    factor * sum(self.uncertainty),
                    1,
                )[0]
                lost = lost[np.isnan(rows[0, lost])]
        if len(lost):
            inside = lost[self.cell.contains(points[:, lost], 0.0)] if normals is None else lost
            self.function.check(self.piece.frame.to_physical(points[:, inside]), rows[0, inside])
            rows[0, lost] = 0
        return rows

    def _shifted(
        self,
        points: Array,
        normals: Array | None,
        derivatives: list[Array],
        shift: Any,
        steepness: float,
    ) -> Array:
        """Rows with u moved by `shift`, and each derivative by `steepness` times as much again."""
        frame = self.piece.frame
        moved = [
            (each + shift * steepness**n * np.resize(_SHIFTS, (*each.shape[:-1], 1)))
            / frame.scale**n
            for n, each in enumerate(derivatives)
        ]
        moved = [frame.along_physical(each, n) for n, each in enumerate(moved)]
        normals = None if normals is None else frame.along_physical(normals)
        return self.function.rows(frame.to_physical(points), normals, *moved)


class SolutionTerm(Term):
    """A sampler on charts of its cell, which have been cut along `cuts` level sets."""

    def __init__(self, charts: Charts, sampler: Sampler, accuracy: float, cuts: int = 0) -> None:
        degree = sampler.piece.degree
        if not sampler.function.is_linear:  # High degrees hold waves, whose squares are shorter.
            degree += max(degree - 18, 0)
        super().__init__(charts, sampler.values, degree, sampler.extent, accuracy)
        self._sampler, self._cuts = sampler, cuts

    def whole(self) -> Boxes:
        """A curve that ends at a corner starts with the halvings towards it, to spare rounds."""
        boxes, (_, piece, function, *_) = super().whole(), self._sampler
        terms = piece.terms if isinstance(piece, PatchPiece) and len(self.extent) == 2 else ()
        corners = [f for f, _ in terms if isinstance(f, Powers) and f.cuts is not None]
        if self.charts.dim != 1 or self._cuts or not corners or function.order != 1:
            return boxes
        ends = self.charts.at(boxes.chart.repeat(2), np.tile([[0.0, 1.0]], len(boxes.chart))).points
        is_met = abs(ends.T[:, None] - np.vstack([f.origins for f in corners])).max(axis=2) < 1e-12
        exponents = np.concatenate([(f.powers + f.deltas).min(axis=1) for f in corners])
        # Below an exponent of one, extrapolation needs the digits that many halvings would lose.
        needed = (3 - np.log2(self.accuracy)) / exponents.clip(1) ** 2
        depths = (is_met * np.where(exponents < 0.9, 8, needed)).max(axis=1)
        depths = np.minimum(depths.reshape(-1, 2), np.log2(1e8 * boxes.spans.max(axis=2) + 1))
        cuts = [
            np.unique([0.0, 1.0, *0.5 ** np.arange(1, start), *(1 - 0.5 ** np.arange(1, stop))])
            for start, stop in depths
        ]
        chart = boxes.chart.repeat([len(each) - 1 for each in cuts])
        lower, width = np.hstack([[each[:-1], np.diff(each)] for each in cuts])[..., None]
        self.accuracy /= 1e3 if depths.any() else 1
        return Boxes(chart, lower, width, boxes.spans[chart] * width[..., None])

    @np.errstate(all="ignore")
    def reduced(self, boxes: Boxes, points: Array, jacobians: Array, values: Array) -> Measures:
        found = super().reduced(boxes, points, jacobians, values[0, 0])
        changes = np.nan_to_num(abs((values[1:, 0] - values[0, 0]) * jacobians), posinf=0)
        found.noise = np.column_stack(list(map(mean, changes))) * boxes.width.prod(axis=1)[:, None]
        # What a shift by rounding shrinks tenfold at every node is a division by zero.
        shifted = abs(values[2, 0]).reshape(len(found.tails), -1)
        given = abs(values[0, 0]).reshape(shifted.shape)
        if not self._sampler.function.is_linear:
            found.tails[((shifted > 0) & (shifted < 0.1 * given)).all(axis=1)] = np.inf
        for _, suspects in self._suspects(values):
            axes = suspects.axes + 1e-300
            found.doubt += suspects.share[:, None] * axes / axes.sum(axis=1, keepdims=True)
        if len(rows := np.flatnonzero(found.doubt.any(axis=1))):
            inputs = values[0, 1 + len(self._sampler.watches) :, rows].swapaxes(0, 1)
            stake = self._sampler.function.spread(list(map(_range, inputs))) * found.volume[rows]
            # Where bounds fail, as beside a pole, the samples must do, unless they are all zero.
            seen = np.where(found.modulus[rows] > 0, 4 * found.modulus[rows], np.inf)
            doubt = found.doubt[rows] * np.where(np.isfinite(stake), stake, seen)[:, None]
            found.doubt[rows] = np.where(found.doubt[rows] > 0, doubt, 0)
        return found

    def cut(self, boxes: Boxes) -> tuple[Array, Term | None]:
        graphs: dict[int, Graph] = {}
        for rows, _, _, values in self.sampled(boxes) if self._cuts < _MOST_CUTS else ():
            every = self._suspects(values)
            most = np.max([each.share for _, each in every], axis=0)
            for grids, (level, share, _, slack, may_cut) in every:
                for k in np.flatnonzero(may_cut & (share > 0.1 * most)):
                    if rows[k] not in graphs and (found := graph(grids[k] - level[k], slack[k])):
                        graphs[rows[k]] = found
        is_cut = np.isin(np.arange(len(boxes.chart)), list(graphs))
        if not graphs:
            return is_cut, None
        charts = Sides(self.charts, boxes.take(np.array(list(graphs))), list(graphs.values()))
        return is_cut, SolutionTerm(charts, self._sampler, self.accuracy, self._cuts + 1)

    @np.errstate(all="ignore")
    def _suspects(self, values: Array) -> list[tuple[Array, Suspects]]:
        """Each with the grids of its core."""
        found = []
        for row, watch in enumerate(self._sampler.watches, 1):
            core, by_error, by_rounding = np.nan_to_num(values[:, row].real, posinf=0, neginf=0)
            blur = mean(0.3 * abs(by_error - core) + abs(by_rounding - core))
            found += [(core, each) for each in watch.suspects(core, blur)]
        return found


def _range(grids: Array) -> tuple[Array, Array]:
    """Of the interpolant of each grid, or of the modulus either way if it is complex."""
    if grids.imag.any():
        size = 1.5 * abs(grids).reshape(len(grids), -1).max(axis=1)
        return -size, size
    flat = nets(grids.real).reshape(len(grids), -1)
    return flat.min(axis=1), flat.max(axis=1)
