"""The domain that the lines and curves of a drawing enclose."""

import math

import numpy as np
import shapely

from pdesolve.errors import InputError
from pdesolve.geometry.planar.contacts import close_pairs, meeting_points, passes
from pdesolve.geometry.planar.curves import EPSILON, Spline
from pdesolve.geometry.planar.domains import PlanarDomain, anchor_for
from pdesolve.geometry.planar.edges import Edge, area, bounding_box, joined, moved
from pdesolve.geometry.planar.loops import Loop, encloses, merge_collinear
from pdesolve.geometry.planar.welding import degrees, welded

_SAME, _GAP = 1e-6, 1e-4
"""In diameters: how near points are one, and how wide a gap between loose ends is closed."""


def enclosed(edges: list[Edge], label: str) -> PlanarDomain:
    """The points inside an odd number of outlines. Edges come in any order and direction.

    Their names are those of their layers. Errors are clauses about the drawing.
    """
    edges = [piece for edge in edges for piece in edge.monotone()]
    x0, y0, x1, y1 = box = bounding_box(edges)
    anchor, size = anchor_for(box), math.hypot(x1 - x0, y1 - y0)
    noise = EPSILON * max(-x0, -y0, x1, y1)
    edges = welded(moved(edges, 1, -anchor), _SAME * size, _GAP * size) if size else []
    if not edges:
        raise InputError("its lines have no length. Draw a closed outline.")
    _check_ends(edges, anchor)
    loops = [
        [piece for run in joined(loop) for edge in _fitted(run, size) for piece in edge.monotone()]
        for loop in _loops(edges)
    ]
    _check_crossings([edge for loop in loops for edge in loop], anchor, size)
    edges = []
    for loop, depth in zip(loops, _depths(loops)):
        is_forward = (area(loop) > 0) == (depth % 2 == 0)
        edges += loop if is_forward else [edge.reversed(edge.side) for edge in reversed(loop)]
    return PlanarDomain(merge_collinear(edges, 8 * noise), anchor, label, noise, faceted=True)


def _where(point: complex, edges: list[Edge], anchor: complex) -> str:
    x0, y0, x1, y1 = bounding_box(edges)
    digits = 6 - math.floor(math.log10(max(x1 - x0, y1 - y0)))
    x, y = (round(value, digits) + 0.0 for value in ((point + anchor).real, (point + anchor).imag))
    layers = dict.fromkeys(name for edge in edges for name in edge.names)
    return f"({x:.12g}, {y:.12g}), on layer {' and '.join(map(repr, layers))}"


def _check_ends(edges: list[Edge], anchor: complex) -> None:
    counts = degrees(edges)

    def where(vertex: complex) -> str:
        return _where(vertex, [edge for edge in edges if vertex in (edge.a, edge.b)], anchor)

    for vertex, count in counts.items():
        if count > 2:
            raise InputError(
                f"its outline branches at {where(vertex)}: {count} lines meet there. Outlines must "
                "not touch. Delete the lines that bound nothing, or turn their layer off."
            )
    if ends := [vertex for vertex, count in counts.items() if count == 1]:
        gap = min(abs(other - ends[0]) for other in ends[1:])
        raise InputError(
            f"its outline is open at {where(ends[0])}; the nearest other loose end is {gap:.3g} "
            "away. Close the gap or, if that line is no outline, delete it or turn its layer off."
        )


def _loops(edges: list[Edge]) -> list[Loop]:
    """Of edges that meet in pairs, each turned to follow the one before."""
    meeting: dict[complex, list[Edge]] = {}
    for edge in edges:
        for end in (edge.a, edge.b):
            meeting.setdefault(end, []).append(edge)
    loops, used = [], set()
    for edge in edges:
        loop, vertex = [], edge.a
        while edge not in used:
            used.add(edge)
            loop.append(edge if edge.a == vertex else edge.reversed(edge.side))
            vertex = loop[-1].b
            first, second = meeting[vertex]
            edge = second if first is edge else first
        loops += [loop] * bool(loop)
    return loops


def _fitted(run: Edge, size: float) -> list[Edge]:
    """With its curve moved, turned and scaled to pass through its ends. A circle stays one."""
    start, stop = run.point(run.t0), run.point(run.t1)
    if run.curve is None or abs(start - run.a) + abs(stop - run.b) <= 1e-14 * size:
        return [run]
    if abs(stop - start) < abs(run.middle - start) / 2:  # A short chord would magnify the change.
        halves = run.divided([((run.t0 + run.t1) / 2, run.middle)])
        return [edge for half in halves for edge in _fitted(half, size)]
    factor = (run.b - run.a) / (stop - start)
    curve = run.curve.moved(factor, run.a - factor * start)
    return [Edge(run.a, run.b, run.side, curve, run.t0, run.t1)]


def _check_crossings(edges: list[Edge], anchor: complex, size: float) -> None:
    tol = 1e-10 * size
    for index, other in close_pairs(edges, edges, tol):
        first, second = edges[index], edges[other]
        if index >= other:
            continue
        if first.curve is second.curve and isinstance(first.curve, Spline):
            (second,) = moved([second], 1, 0)  # On a copy, as a curve is taken not to cross itself.
        for point in meeting_points(first, second, tol):
            shared = {first.a, first.b} & {second.a, second.b}
            is_joint = any(abs(point - vertex) <= _GAP * size for vertex in shared)
            if not is_joint and passes(first, point, 2 * tol) and passes(second, point, 2 * tol):
                raise InputError(
                    f"its outlines cross or touch at {_where(point, [first, second], anchor)}. "
                    "Trim them to one outline, or turn off the layers that bound nothing."
                )


def _depths(loops: list[Loop]) -> list[int]:
    """How many of the others enclose each loop."""
    points = [max(loop, key=lambda edge: abs(edge.b - edge.a)).middle for loop in loops]
    tree = shapely.STRtree(shapely.box(*np.transpose([bounding_box(loop) for loop in loops])))
    depths = [0] * len(loops)
    for inner, outer in tree.query(shapely.points(np.real(points), np.imag(points))).T.tolist():
        depths[inner] += inner != outer and encloses(loops[outer], points[inner])
    return depths
