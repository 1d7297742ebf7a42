"""The surface of a CAD face, as a grid of tiles in its parameters with one sheet on each."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from OCP.BRepAdaptor import BRepAdaptor_Surface
from OCP.BRepTools import BRepTools
from OCP.collections import Array1_double
from OCP.GeomAbs import GeomAbs_Shape
from OCP.gp import gp_Pnt, gp_Vec

from pdesolve.arrays import Array
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import PATCH, PLANE, ROUND, TURNED, WALL, level, new_sheets
from pdesolve.geometry.solid.templates import seam_angles, sector_count
from pdesolve.geometry.solid.triangulation import turning
from pdesolve.geometry.solid.vectors import across, cross, dot, norm, off_axis, unit

_TURNED = ("Cone", "Torus", "SurfaceOfRevolution")
_PROBES = (1 - np.cos(np.linspace(0, np.pi, 8))) / 2
_PATCH_TURN = 0.85


def nodes(start: float, stop: float) -> Array:
    return start + (stop - start) * (arcs.NODES + 1) / 2


def knots_of(count: Callable[..., int], intervals: Callable[..., None]) -> Array:
    """Where a curve or surface is not analytic, from the two methods of its adaptor."""
    table = Array1_double(1, count(GeomAbs_Shape.GeomAbs_CN) + 1)
    intervals(table, GeomAbs_Shape.GeomAbs_CN)
    return np.array([table.Value(index) for index in range(2, table.Length())])


def breaks(fits: Callable[[float, float], bool], limits: Array, knots: Array) -> Array:
    """The limits, and more between them until every interval fits. Knots are taken first."""
    shortest, found = 1e-5 * (limits[-1] - limits[0]), [limits[0]]
    pending = list(pairwise(limits))[::-1]
    while pending:
        start, stop = pending.pop()
        inner = knots[(knots > start + shortest) & (knots < stop - shortest)]
        if stop - start < 10 * shortest or fits(start, stop):
            found.append(stop)
            continue
        middle = inner[len(inner) // 2] if len(inner) else (start + stop) / 2
        pending += [(middle, stop), (start, middle)]
    return np.array(found)


def misfit(at: Callable[[Array], Array], start: float, stop: float, knots: Array) -> float:
    """How far polynomials stray from the curves (n, m, 3) that `at` gives for m parameters."""
    values = at(nodes(start, stop))
    error = arcs.tails(values).max()
    spans = np.r_[start, knots[(knots > start) & (knots < stop)], stop]
    if len(spans) > 2:  # A short span can hide between the nodes.
        places = (spans[1:] + spans[:-1]) / 2
        fitted = arcs.powers(2 * (places - start) / (stop - start) - 1) @ arcs.through(values)
        error = max(error, abs(fitted - at(places)).max())
    return float(error)


def _direction(direction: Any) -> Array:
    """Files round their numbers, which must not tilt what was meant to lie along an axis."""
    vector = np.array(direction)
    return unit(np.where(abs(vector) < 1e-9, 0.0, vector))


class Chart:
    """A face's map from parameters (m, 2) to the unit coordinates of a frame.

    lines: for each parameter, the limits of the tiles, from one side of the face to the other.
    noise: the least error that a fit can be asked for.
    """

    def __init__(self, face: Any, frame: Frame) -> None:
        self._surface, self._frame = BRepAdaptor_Surface(face), frame
        self.noise = 3e-12 + 1e-14 * abs(frame.origin).max() / frame.scale
        self.lines = list(np.reshape(BRepTools.UVBounds_s(face), (2, 2)))
        self._lower, upper = np.transpose(self.lines)
        self.widths, self._middle = upper - self._lower, (self._lower + upper) / 2
        shape = self._surface.GetType().name.removeprefix("GeomAbs_")
        point, along_u, along_v = self.jets(self._middle[None])[:, 0]
        self._fields = {"anchor": point, "normal": _direction(unit(cross(along_u, along_v)))}
        if shape == "Plane" or self._is_flat():
            self.kind = PLANE
        elif shape in ("Cylinder", "Sphere"):
            self._set_round(shape)
        elif shape in _TURNED:
            self._set_turned(shape)
        elif shape == "SurfaceOfExtrusion":
            self.kind, axis = WALL, _direction(self._surface.Direction().Coord())
            self._fields |= {"axis": axis, "across": across(axis)[0]}
            self.lines[0] = self._profile_breaks(0)
        else:
            self.kind, self.lines = PATCH, [self._patch_breaks(axis) for axis in (0, 1)]

    def at(self, places: Array) -> Array:
        points = [self._surface.Value(u, v).Coord() for u, v in places.reshape(-1, 2).tolist()]
        return self._to_unit(points).reshape(*places.shape[:-1], 3)

    def _to_unit(self, points: Any) -> Array:
        return (np.array(points) - self._frame.origin) / self._frame.scale

    def jets(self, places: Array) -> Array:
        """Points, and their derivatives by both parameters: (3, m, 3)."""
        results, rows = (gp_Pnt(), gp_Vec(), gp_Vec()), []
        for u, v in places.tolist():
            self._surface.D1(u, v, *results)
            rows.append([each.Coord() for each in results])
        table = np.array(rows).swapaxes(0, 1)
        table[0] -= self._frame.origin
        return table / self._frame.scale

    def located(self, points: Array, places: Array) -> Array:
        """The parameters of the feet of points, from a close guess."""
        for _ in range(3):
            feet, *slopes = self.jets(places)
            if abs(points - feet).max() < self.noise:
                break
            # At a pole one parameter has no effect, and keeps its guess.
            inverses = np.linalg.pinv(np.stack(slopes, axis=2) * self.widths, 1e-4)
            steps = (inverses @ (points - feet)[..., None])[..., 0]
            places = places + self.widths * np.clip(steps, -0.01, 0.01)
        return places

    def gaps(self, points: Array, places: Array | None) -> Array:
        """How far points are from the surface. A plane needs no guess for their parameters."""
        if places is None:
            return abs((points - self._fields["anchor"]) @ self._fields["normal"])
        return norm(points - self.at(self.located(points, places)))

    def snaps(self, gap: float) -> Array:
        """For each parameter, what counts as on a line if edges miss the surface by `gap`."""
        speeds = norm(self.jets(self._middle[None])[1:, 0])
        return np.clip(10 * gap / (speeds + 1e-100), 2e-7 * self.widths, 1e-3 * self.widths)

    def _grid(self, axis: int, values: Array, others: Array | None = None) -> Array:
        """Parameters (lines, values, 2) along `axis`, at `others` or on lines all over the face."""
        if others is None:
            others = self._lower[1 - axis] + self.widths[1 - axis] * _PROBES
        grid = np.stack(np.meshgrid(values, others), axis=2)
        return grid[..., ::-1] if axis else grid

    def _knots(self, axis: int) -> Array:
        surface = self._surface
        if axis:
            return knots_of(surface.NbVIntervals, surface.VIntervals)
        return knots_of(surface.NbUIntervals, surface.UIntervals)

    def _is_flat(self) -> bool:
        u, v = (np.r_[nodes(*self.lines[axis]), self._knots(axis)] for axis in (0, 1))
        return all(
            self.gaps(self.at(self._grid(0, u, others)), None).max() < self.noise
            for others in (v[3:4], v)
        )

    def _set_axis(self, axis: Any) -> None:
        direction, origin = _direction(axis.Direction().Coord()), axis.Location().Coord()
        exact, origin = np.array(axis.Direction().Coord()), self._to_unit(origin)
        anchor = origin + exact * ((self._fields["anchor"] - origin) @ exact)
        spoke = unit(off_axis((self._fields["anchor"] - anchor)[None], direction[None]))[0]
        self._fields |= {"anchor": anchor, "axis": direction, "across": spoke}

    def _seams(self, every: bool, count: int = 1) -> Array:
        """The limits of u, and the meridians between: `count` to a quarter, or at `every` seam."""
        onward = unit(self.jets(self._middle[None])[1, 0])
        angles = seam_angles(self._fields["across"], onward)
        if not every:
            angles = angles[0] + np.pi / 2 * np.arange(count) / count
        return self._with(0, self._middle[0] + angles + np.pi / 2 * np.arange(-4, 4)[:, None])

    def _with(self, axis: int, values: Array) -> Array:
        (low, high), values = self.lines[axis][[0, -1]], np.sort(values, axis=None)
        margin = 1e-6 * (high - low)
        return np.r_[low, values[(values > low + margin) & (values < high - margin)], high]

    def _set_round(self, shape: str) -> None:
        self.kind, round_ = ROUND, getattr(self._surface, shape)()
        self._set_axis(round_.Position().Axis())
        self.lines[0] = self._seams(shape == "Cylinder")
        self._fields["radius"] = round_.Radius() / self._frame.scale
        if shape == "Sphere":
            self._fields |= {
                "anchor": self._to_unit(round_.Location().Coord()),
                "axis": np.zeros(3),
            }
            self.lines[1] = self._with(1, np.zeros(1))

    def _set_turned(self, shape: str) -> None:
        self.kind, surface = TURNED, self._surface
        is_general = shape == "SurfaceOfRevolution"
        self._set_axis(
            surface.AxeOfRevolution() if is_general else getattr(surface, shape)().Axis()
        )
        if shape == "Torus":
            self.lines[1] = self._with(1, np.pi / 2 * np.arange(-8, 12))
        self.lines[1] = self._profile_breaks(1)
        curves = arcs.through(np.array([self._profile(nodes(*v)) for v in pairwise(self.lines[1])]))
        self.lines[0] = self._seams(False, sector_count(curves))

    def _profile(self, values: Array) -> Array:
        """Points (m, 3) of the profile of a wall or a turned surface, in its own plane."""
        along, fields = int(self.kind == TURNED), self._fields
        offsets = (
            self.at(self._grid(along, values, self._middle[[1 - along]]))[0] - fields["anchor"]
        )
        axis, first = fields["axis"], fields["across"]
        if self.kind == TURNED:
            return np.column_stack([norm(cross(offsets, axis)), offsets @ axis, 0 * values])
        return offsets @ np.array([first, cross(axis, first), 0 * axis]).T

    def _profile_breaks(self, axis: int) -> Array:
        knots = self._knots(axis)

        def fits(start: float, stop: float) -> bool:
            curves = arcs.through(self._profile(nodes(start, stop))[None])
            error = misfit(lambda values: self._profile(values)[None], start, stop, knots)
            return bool(error < self.noise and turning(curves)[0] < 1.6)

        return breaks(fits, self.lines[axis], knots)

    def _patch_breaks(self, axis: int) -> Array:
        knots, crosswise = self._knots(axis), self._grid(1 - axis, nodes(*self.lines[1 - axis]))
        curves = arcs.through(self.at(crosswise))
        radius = np.median(2 * norm(curves[:, 1]) / (turning(curves) + 1e-9))

        def fits(start: float, stop: float) -> bool:
            places = self._grid(axis, nodes(start, stop))[1:-1]
            points, *slopes = self.jets(places.reshape(-1, 2)).reshape(3, len(places), -1, 3)
            curves, normals = arcs.through(points), unit(cross(*slopes))[:, 1:-1]
            # As for `sector_count`, chords must stay close for the curvature across them.
            return bool(
                turning(curves).max() < _PATCH_TURN
                and dot(normals, normals[:, :1]).min() > np.cos(_PATCH_TURN)
                and norm(curves[:, 2]).max() < 0.4 * radius
                and misfit(lambda values: self.at(self._grid(axis, values)), start, stop, knots)
                < 10 * self.noise
            )

        return breaks(fits, self.lines[axis], knots)

    def sheet(self, column: int, row: int) -> Array:
        """The surface of one tile, facing as the cross product of the derivatives does."""
        u, v = nodes(*self.lines[0][column : column + 2]), nodes(*self.lines[1][row : row + 2])
        fields = dict(self._fields)
        if self.kind == PLANE:
            return new_sheets(PLANE, fields.pop("normal")[None], 1, **fields)
        point, *slopes = self.jets(np.array([[u.mean(), v.mean()]]))
        normals, terms = unit(cross(*slopes)), np.zeros((1, arcs.TERMS, 3))
        if self.kind == PATCH:
            fields["anchor"] = point[0]
            terms = arcs.patch_through(self.at(self._grid(0, u, v)) - point, self.noise / 100)
        elif self.kind != ROUND:
            terms = arcs.through(self._profile(u if self.kind == WALL else v)[None])
        sheets = new_sheets(self.kind, fields.pop("normal")[None], len(terms), **fields)
        sheets["patch"], sheets["normal"] = terms, normals
        sheets["sign"] = np.sign(dot(level(sheets, np.zeros(1, int), point)[1], normals))
        return sheets
