"""From the shapes of Open CASCADE to the arrays of a `Brep`."""

from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from OCP.BRep import BRep_Tool
from OCP.BRepAdaptor import BRepAdaptor_Curve, BRepAdaptor_Curve2d
from OCP.collections import IndexedMap_TopoDS_Shape_TopTools_ShapeMapHasher as ShapeMap
from OCP.TopAbs import TopAbs_EDGE, TopAbs_FORWARD, TopAbs_REVERSED
from OCP.TopExp import TopExp, TopExp_Explorer
from OCP.TopoDS import TopoDS

from pdesolve.arrays import Array, linked
from pdesolve.errors import InputError
from pdesolve.geometry.cad.step_surfaces import Chart, breaks, knots_of, misfit, nodes
from pdesolve.geometry.cad.step_tiles import Half, OpenError, Tiling
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.names import readable_point
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.brep import NUMBERS, VECTORS
from pdesolve.geometry.solid.sheets import PLANE, stacked
from pdesolve.geometry.solid.triangulation import turning
from pdesolve.geometry.solid.vectors import norm

_SHORTEST = 1e-9


def parts_of(shape: Any, kind: Any) -> list[Any]:
    """The parts of one kind, each as often as it is used."""
    explorer, found = TopExp_Explorer(shape, kind), []
    while explorer.More():
        found.append(explorer.Current())
        explorer.Next()
    return found


class _Curve:
    """An edge in space, and in the parameters of each curved face that uses it.

    gap: how far it is from the surfaces.
    """

    def __init__(self, uses: list[tuple[Any, Any, Chart]], frame: Frame) -> None:
        edge, self._frame = uses[0][0], frame
        self.is_pole, self._first = BRep_Tool.Degenerated_s(edge), TopExp.FirstVertex_s(edge)
        self.charts = [chart for _, _, chart in uses]
        self._traces = [
            None if chart.kind == PLANE else BRepAdaptor_Curve2d(used, face)
            for used, face, chart in uses
        ]
        self._limits, self._knots = np.array(BRep_Tool.Range_s(edge, uses[0][1])), np.empty(0)
        self.gap = self.charts[0].noise
        if not self.is_pole:
            self._curve = BRepAdaptor_Curve(edge)
            self._limits = np.array([self._curve.FirstParameter(), self._curve.LastParameter()])
            self._knots = knots_of(self._curve.NbIntervals, self._curve.Intervals)
            values = nodes(*self._limits)
            points = self.points(values)
            for use, chart in enumerate(self.charts):
                self.gap = max(self.gap, chart.gaps(points, self._guesses(use, values)).max())

    def points(self, values: Array) -> Array:
        if self.is_pole:
            points = [BRep_Tool.Pnt_s(self._first).Coord()] * len(values)
        else:
            points = [self._curve.Value(value).Coord() for value in values.tolist()]
        return (np.array(points) - self._frame.origin) / self._frame.scale

    def _guesses(self, use: int, values: Array) -> Array | None:
        if (trace := self._traces[use]) is None:
            return None
        return np.array([trace.Value(value).Coord() for value in values.tolist()])

    def places(self, use: int, values: Array) -> Array:
        """The parameters on one of the faces; zero on a plane."""
        if (guesses := self._guesses(use, values)) is None:
            return np.zeros((len(values), 2))
        return guesses if self.is_pole else self.charts[use].located(self.points(values), guesses)

    def _fits(self, start: float, stop: float) -> bool:
        values = nodes(start, stop)
        if not self.is_pole and (
            misfit(lambda at: self.points(at)[None], start, stop, self._knots) > self.gap
            or turning(arcs.through(self.points(values)[None]))[0] > 1.6
        ):
            return False
        return stop - start < np.ptp(self._limits) / 32 or all(
            arcs.tails(self.places(use, values)[None] / chart.widths)[0] < 1e-7 + 10 * self.gap
            for use, chart in enumerate(self.charts)
        )

    def pieces(self, snaps: list[Array]) -> list[Array]:
        """The parameters at the nodes of pieces that polynomials fit, and that cross no line."""
        limits, found = breaks(self._fits, self._limits, self._knots), []
        for use, chart in enumerate(self.charts):
            if sum(map(len, chart.lines)) > 4:
                for start, stop in pairwise(limits):
                    series = arcs.through(self.places(use, nodes(start, stop))[None])[0]
                    for terms, lines, snap in zip(series.T, chart.lines, snaps[use]):
                        places = _crossings(terms, lines[1:-1], snap)
                        found += list(start + (stop - start) * (places + 1) / 2)
        kept = list(limits)
        for value in found:
            if abs(np.subtract(kept, value)).min() > 1e-9 * np.ptp(limits):
                kept.append(value)
        kept.sort()
        if found and not self.is_pole:  # Both faces may have found the same place.
            steps = norm(np.diff(self.points(np.array(kept)), axis=0))
            apart = steps > 4 * self.gap + _SHORTEST
            apart[-2:-1] &= apart[-1]
            kept = [kept[0], *np.array(kept[1:-1])[apart[:-1]], kept[-1]]
        return [nodes(start, stop) for start, stop in pairwise(kept)]


def _crossings(terms: Array, lines: Array, snap: float) -> Array:
    """Where a polynomial passes or touches these values, away from its ends."""
    if not len(lines):
        return lines
    stops = np.r_[-1, np.sort(arcs.turns(terms[None])[1]), 1]
    heights = (arcs.powers(stops) @ terms)[:, None] - lines
    signs = np.sign(heights) * (abs(heights) > snap)
    runs, crossed = np.nonzero(signs[1:] * signs[:-1] < 0)
    polynomials = np.tile(terms, (len(runs), 1))
    polynomials[:, 0] -= lines[crossed]
    touching = ((signs[1:-1] == 0) & ((signs[:-2] != 0) | (signs[2:] != 0))).any(axis=1)
    return np.append(arcs.roots(polynomials, stops[runs], stops[runs + 1]), stops[1:-1][touching])


class Tables:
    """The vertices, edges and tiles of some faces, each taken in its forward sense."""

    def __init__(self, faces: list[Any], frame: Frame, millimetres: float) -> None:
        self._frame, self._charts = frame, [Chart(face, frame) for face in faces]
        self._millimetres = millimetres
        self._points: list[Array] = []
        self._ends: list[tuple[int, int]] = []
        self._values: list[Array] = []
        self._vertices, self._numbers = ShapeMap(), dict[int, int]()
        edges, uses = ShapeMap(), defaultdict(list)
        for number, face in enumerate(faces):
            for edge in map(TopoDS.Edge, parts_of(face, TopAbs_EDGE)):
                if edge.Orientation() in (TopAbs_FORWARD, TopAbs_REVERSED):
                    uses[edges.Add(edge)].append((edge, number))
        curves = [
            _Curve([(edge, faces[face], self._charts[face]) for edge, face in each], frame)
            for each in uses.values()
        ]
        gaps = np.zeros(len(faces))
        for curve, each in zip(curves, uses.values()):
            np.maximum.at(gaps, [face for _, face in each], curve.gap)
        self._snaps = [chart.snaps(gap) for chart, gap in zip(self._charts, gaps)]
        self._halves: list[list[Half]] = [[] for _ in faces]
        for curve, each in zip(curves, uses.values()):
            self._add_curve(curve, each)

    def _vertex(self, vertex: Any) -> int:
        key = self._vertices.Add(vertex)
        if key not in self._numbers:
            point = np.array(BRep_Tool.Pnt_s(vertex).Coord())
            self._numbers[key] = self._add_point((point - self._frame.origin) / self._frame.scale)
        return self._numbers[key]

    def _add_point(self, point: Array) -> int:
        self._points.append(point)
        return len(self._points) - 1

    def _add_edge(self, tail: int, head: int, values: Array) -> int:
        self._ends.append((tail, head))
        self._values.append(values)
        return len(self._ends) - 1

    def _add_curve(self, curve: _Curve, uses: list[tuple[Any, int]]) -> None:
        pieces, edge = curve.pieces([self._snaps[face] for _, face in uses]), uses[0][0]
        inner = [self._add_point(curve.points(values[:1])[0]) for values in pieces[1:]]
        first, last = (self._vertex(f(edge)) for f in (TopExp.FirstVertex_s, TopExp.LastVertex_s))
        for values, ends in zip(pieces, pairwise([first, *inner, last])):
            number = self._add_edge(*ends, curve.points(values))
            for use, (used, face) in enumerate(uses):
                way = -1 if used.Orientation() == TopAbs_REVERSED else 1
                (tail, head), places = ends[::way], curve.places(use, values)[::way]
                self._halves[face].append(Half(number, way < 0, tail, head, places))

    def _tiled(self, face: int) -> Array:
        """As `Tiling.uses`."""
        chart, halves = self._charts[face], self._halves[face]
        if sum(map(len, chart.lines)) == 4:
            return np.array([(0, 0, half.edge, half.right) for half in halves], int)
        new_edge = partial(self._add_line, chart)
        try:
            return Tiling(
                halves,
                chart.lines,
                self._snaps[face],
                lambda place: self._add_point(chart.at(place)),
                new_edge,
            ).uses
        except OpenError:
            where = self._frame.origin + self._frame.scale * self._points[halves[0].tail]
            raise InputError(
                f"the outline of a face through {readable_point(where / self._millimetres)} is "
                "not closed. Heal the model in CAD, and export it again."
            ) from None

    def _add_line(self, chart: Chart, tail: int, head: int, first: Array, last: Array) -> int:
        return self._add_edge(tail, head, chart.at(first + np.outer(nodes(0, 1), last - first)))

    def arrays(self, tags: Array) -> dict[str, Array]:
        """For a `Brep`, given each face's name, and the bodies behind and before it."""
        uses, tiles, owners = [], list[Array](), []
        for face, chart in enumerate(self._charts):
            rows = self._tiled(face)
            present, numbers = np.unique(rows[:, :2], axis=0, return_inverse=True)
            uses.append(np.column_stack([rows[:, 2], len(tiles) + numbers.ravel(), rows[:, 3]]))
            tiles += [chart.sheet(*tile) for tile in present]
            owners += [face] * len(present)
        sheets, table = stacked(*tiles), np.vstack(uses)
        _align_planes(sheets)
        points, ends, values = map(np.array, (self._points, self._ends, self._values))
        real = np.ptp(values, axis=1).max(axis=1) > _SHORTEST
        labels = linked(len(points), *ends[~real].T)
        points, ends = points[np.unique(labels, return_index=True)[1]], labels[ends[real]]
        curves = arcs.through(values[real])
        curves[abs(curves[:, 2:]).sum(axis=(1, 2)) < 100 * self._charts[0].noise, 2:] = 0
        table = table[real[table[:, 0]]]
        table[:, 0] = (np.cumsum(real) - 1)[table[:, 0]]
        return {
            "points": points,
            "ends": ends,
            "curves": curves,
            "uses": table,
            "vectors": np.stack([sheets[field] for field in VECTORS], axis=1),
            "numbers": np.stack([sheets[field] for field in NUMBERS], axis=1),
            "patches": sheets["patch"].copy(),
            "tags": np.column_stack([sheets["kind"], owners, tags[owners]]),
        }


def _align_planes(sheets: Array) -> None:
    """Make planes across an axis equal, where they differ only by the rounding in the file."""
    for axis in range(3):
        rows = np.flatnonzero((sheets["kind"] == PLANE) & (abs(sheets["normal"][:, axis]) == 1))
        rows = rows[np.argsort(sheets["anchor"][rows, axis])]
        values = sheets["anchor"][rows, axis]
        fresh = np.diff(values, prepend=-np.inf) > _SHORTEST
        sheets["anchor"][rows, axis] = values[fresh][np.cumsum(fresh) - 1]
