"""The lines and curves of DXF entities, as edges in the plane of the drawing."""

import cmath
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from ezdxf.math import Matrix44, Vec3

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.cad.dxf_splines import control_spline, fitted_spline
from pdesolve.geometry.planar.curves import Conic, Spline, cross, dot
from pdesolve.geometry.planar.edges import Edge, Side

_TILT = 1e-4  # Seen from above, lengths are then right to 1e-8.
_FRAME_VERTEX = 16


def _level(vectors: Iterable[Any]) -> Array:
    """Points or directions as complex numbers, if they lie at one height."""
    table = np.array([Vec3(each).xyz for each in vectors]).reshape(-1, 3)
    if not (abs(table) < 1e60).all():
        raise InputError("has a number that is not finite, or too large. Export it again.")
    if len(table):
        x, y, z = np.ptp(table, axis=0)
        if z > _TILT * max(x, y) + 1e-12 * abs(table).max():
            raise InputError("is not parallel to the xy plane. Export a flat view or sketch.")
    return table[:, 0] + 1j * table[:, 1]


def _points(points: Iterable[Any], matrix: Matrix44) -> Array:
    return _level(matrix.transform_vertices(Vec3.generate(points)))


def _own_plane(entity: Any, matrix: Matrix44) -> Matrix44:
    """For entities whose coordinates go by their extrusion vector."""
    ocs = entity.ocs()
    return Matrix44.ucs(ocs.ux, ocs.uy, ocs.uz) @ matrix


def _conic(center: Vec3, first: Vec3, second: Vec3, t0: float, t1: float, matrix: Matrix44) -> Edge:
    """The image of center + first cos t + second sin t."""
    arms = _level([Vec3(), *matrix.transform_directions([first, second])])[1:].tolist()
    (middle,), (one, other) = _points([center], matrix).tolist(), arms
    if cross(one, other) < 0:
        other, t0, t1 = -other, -t0, -t1
    if not cross(one, other) > 1e-12 * (abs(one) + abs(other)) ** 2:
        raise InputError("has no width. Delete it, or draw it as a line.")
    # Stretching leaves conjugate diameters, from which a shift of the parameter gives the axes.
    if abs(other - 1j * one) < 1e-14 * abs(one):
        shift, curve = -cmath.phase(one), Conic(middle, complex(abs(one)), 1j * abs(one))
    else:
        shift = math.atan2(2 * dot(one, other), abs(one) ** 2 - abs(other) ** 2) / 2
        cosine, sine = math.cos(shift), math.sin(shift)
        curve = Conic(middle, one * cosine + other * sine, other * cosine - one * sine)
    t0, t1 = (0.0, math.tau) if abs(t1 - t0) > math.tau - 1e-12 else (t0 - shift, t1 - shift)
    edge = Edge(curve.jet(t0)[0], curve.jet(t1)[0], Side(), curve, t0, t1)
    return edge if abs(t1 - t0) > 1e-3 else _shallow(edge, curve)


def _shallow(edge: Edge, curve: Conic) -> Edge:
    """As a Taylor series, because a far centre would cost digits at each evaluation."""
    point, slope, bend = curve.jet((edge.t0 + edge.t1) / 2)
    half, derivatives = (edge.t1 - edge.t0) / 2, (point, slope, bend, -slope, -bend)
    terms = [each * half**order / math.factorial(order) for order, each in enumerate(derivatives)]
    return Edge(edge.a, edge.b, Side(), Spline(np.array([-1.0, 1.0]), np.array([terms])), -1.0, 1.0)


def _sweep(start: float, stop: float, turn: float) -> float:
    """Anticlockwise. Ends that are a whole turn apart, but for rounding, give a whole turn."""
    if not math.isfinite(stop - start):
        raise InputError("has an angle that is not finite. Export it again.")
    return turn if abs(abs(stop - start) / turn - 1) < 1e-6 else (stop - start) % turn


def _line(entity: Any, matrix: Matrix44) -> Iterator[Edge]:
    a, b = _points([entity.dxf.start, entity.dxf.end], matrix).tolist()
    yield Edge(a, b, Side())


def _arc(entity: Any, matrix: Matrix44) -> Iterator[Edge]:
    start, sweep, radius = 0.0, 360.0, abs(entity.dxf.radius)
    if entity.dxftype() == "ARC":
        start = entity.dxf.start_angle
        sweep = _sweep(start, entity.dxf.end_angle, 360)
    if radius and sweep:
        angles = math.radians(start % 360), math.radians(start % 360 + sweep)
        plane = _own_plane(entity, matrix)
        yield _conic(entity.dxf.center, Vec3(radius, 0), Vec3(0, radius), *angles, plane)


def _ellipse(entity: Any, matrix: Matrix44) -> Iterator[Edge]:
    dxf = entity.dxf
    sweep = _sweep(dxf.start_param, dxf.end_param, math.tau) or math.tau
    start = dxf.start_param % math.tau
    yield _conic(dxf.center, dxf.major_axis, entity.minor_axis, start, start + sweep, matrix)


def _light_polyline(entity: Any, matrix: Matrix44) -> Iterator[Edge]:
    corners = [(Vec3(x, y, entity.dxf.elevation), b) for x, y, b in entity.get_points("xyb")]
    return _segments(corners, entity.closed, _own_plane(entity, matrix))


def _polyline(entity: Any, matrix: Matrix44) -> Iterator[Edge]:
    vertices = [each.dxf for each in entity.vertices if not each.dxf.flags & _FRAME_VERTEX]
    if entity.is_3d_polyline:
        return _segments([(each.location, 0) for each in vertices], entity.is_closed, matrix)
    if not entity.is_2d_polyline:
        raise InputError("is a surface mesh. Export its outline, or save it as STL.")
    height = Vec3(entity.dxf.elevation).z
    corners = [(each.location.replace(z=height), each.bulge) for each in vertices]
    return _segments(corners, entity.is_closed, _own_plane(entity, matrix))


def _segments(corners: list[tuple[Vec3, float]], closed: bool, matrix: Matrix44) -> Iterator[Edge]:
    """A bulge is the tangent of a quarter of the angle that the next segment turns through."""
    corners = corners + corners[: bool(closed)]
    places = _points([point for point, _ in corners], matrix).tolist()
    for ((start, bulge), (stop, _)), (a, b) in zip(pairwise(corners), pairwise(places)):
        if abs(bulge) < 1e-8 or abs(b - a) <= 1e-14 * abs(a):
            yield Edge(a, b, Side())
        else:
            arm = (start - stop) / 2 - (stop - start).orthogonal() * ((1 / bulge - bulge) / 4)
            yield _conic(start - arm, arm, arm.orthogonal(), 0, 4 * math.atan(bulge), matrix)


def _spline(entity: Any, matrix: Matrix44) -> Iterator[Edge]:
    if len(entity.control_points):
        points = _points(entity.control_points, matrix)
        return control_spline(points, entity.weights, entity.knots, entity.dxf.degree)
    # The parameter is the length of the chords before any block stretches them.
    own = np.array(entity.fit_points, float).reshape(-1, 3)
    given = [Vec3(entity.dxf.get(f"{end}_tangent", Vec3())) for end in ("start", "end")]
    images = [
        None if each.is_null else matrix.transform_direction(each.normalize()) for each in given
    ]
    tangents = [None if each is None else complex(each.x, each.y) for each in images]
    chords = np.linalg.norm(own - np.roll(own, -1, axis=0), axis=1)
    return fitted_spline(_points(own.tolist(), matrix), chords, tangents, entity.closed)


CURVES: dict[str, Callable[[Any, Matrix44], Iterator[Edge]]] = {
    "LINE": _line,
    "ARC": _arc,
    "CIRCLE": _arc,
    "ELLIPSE": _ellipse,
    "LWPOLYLINE": _light_polyline,
    "POLYLINE": _polyline,
    "SPLINE": _spline,
}
"""By type, the edges of an entity under the transformation of the blocks that hold it.

An error is a clause about the entity.
"""
