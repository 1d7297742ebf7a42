"""Domains from lists of edges, and the check that an outline does not cross itself."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import shapely

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.names import readable_point
from pdesolve.geometry.planar.curves import EPSILON, Spline, cross, dot
from pdesolve.geometry.planar.domains import PlanarDomain, anchor_for
from pdesolve.geometry.planar.edges import Edge, Side, area
from pdesolve.geometry.planar.loops import bodies, encloses, merge_collinear, trace
from pdesolve.geometry.planar.scanning import polyline

_UNIT_RANGE = np.array([-1.0, 1.0])


def check_simple(points: Array, anchor: complex, label: str) -> None:
    """Refuse a closed polyline of complex `points` that crosses or touches itself."""
    ring = shapely.linearrings(points.view(float).reshape(-1, 2))
    if not shapely.is_simple(ring):
        if shapely.convex_hull(ring).area == 0:
            raise InputError(f"{label} has no area: it lies on one line.")
        reason = shapely.is_valid_reason(shapely.polygons(ring))
        place = re.search(r"\[(\S+) (\S+)\]", reason)
        point = complex(float(place[1]), float(place[2])) if place else points[0]
        raise InputError(
            f"The outline of {label} crosses or touches itself near {_place(point + anchor)}. It "
            "must go round once, in order; make holes with - and join pieces with |."
        )


def _place(point: complex) -> str:
    return readable_point((point.real, point.imag))


def domain_from_edges(
    vertices: Array,
    edges: Array,
    names: Sequence[Collection[str]],
    left: Sequence[Collection[str]],
    right: Sequence[Collection[str] | None],
    middles: Array | None = None,
    label: str = "mesh",
) -> PlanarDomain:
    """The domain to the left of directed `edges` (m, 2), which index `vertices` (n, 2).

    names: each edge's boundary names.
    left, right: the region names on either hand of each edge. `right` is None on the outline; any
        other edge is an interface, listed once.
    middles: the mid-nodes (m, 2) of second-order edges; NaN for a straight one.

    Collinear runs with equal names become one side. Facets are never smoothed.
    """
    table = np.ascontiguousarray(np.asarray(vertices, dtype=float)[np.asarray(edges, dtype=int)])
    if not table.size or not abs(table).max() < 1e60:
        raise InputError(f"{label} has no outline with finite coordinates.")
    anchor = anchor_for((*table.min(axis=(0, 1)).tolist(), *table.max(axis=(0, 1)).tolist()))
    noise = EPSILON * float(abs(table).max())
    ends = table.view(complex)[:, :, 0] - anchor
    nodes = ends.mean(axis=1) if middles is None else middles[:, 0] + 1j * middles[:, 1] - anchor
    pieces = []
    for (a, b), node, own, inner, outer in zip(ends.tolist(), nodes.tolist(), names, left, right):
        if outer is None:
            side = Side(tuple((str(name), 0) for name in sorted(own)), frozenset(inner))
        else:
            side = Side((), frozenset(inner), frozenset(outer))
        if a != b and side.left != side.right:
            pieces += _second_order(Edge(a, b, side), node, noise, label).monotone()
    pieces = merge_collinear(pieces, 8 * noise)
    _check_outlines(pieces, anchor, label)
    return PlanarDomain(pieces, anchor, label, faceted=True)


def _second_order(edge: Edge, node: complex, noise: float, label: str) -> Edge:
    half, bow = (edge.b - edge.a) / 2, (edge.a + edge.b) / 2 - node
    if not abs(cross(half, bow)) > (8 * noise + 1e-12 * abs(half)) * abs(half):
        return edge
    if abs(dot(half, bow)) > abs(half) ** 2 and abs(cross(half, bow)) < 1e-3 * abs(half) ** 2:
        raise InputError(f"{label} has a second-order side that folds back on itself.")
    parabola = Spline(_UNIT_RANGE, np.array([[node, half, bow]]))
    return Edge(edge.a, edge.b, edge.side, parabola, -1.0, 1.0)


def _check_outlines(edges: list[Edge], anchor: complex, label: str) -> None:
    balance = Counter[tuple[complex, object]]()
    for edge in edges:
        for filling, sign in ((edge.side.left, 1), (edge.side.right, -1)):
            balance[edge.a, filling] += sign
            balance[edge.b, filling] -= sign
    for (point, _), excess in balance.items():
        if excess:
            raise InputError(
                f"The outline of {label}, or of one of its regions, is open at "
                f"{_place(point + anchor)}. Check for cells that overlap or are missing there."
            )
    paths = [[*polyline(edge, 4), edge.b] for edge in edges]
    points = np.array([point for path in paths for point in path]).view(float).reshape(-1, 2)
    owners = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    lines = shapely.linestrings(points, indices=owners)
    if not shapely.is_simple(shapely.multilinestrings(lines)):
        first, second = shapely.STRtree(lines).query(lines, predicate="intersects")
        clash = (first < second) & ~shapely.relate_pattern(lines[first], lines[second], "FF*F*****")
        point = edges[first[clash.argmax()]].middle
        raise InputError(
            f"The outline of {label} crosses or runs along itself near {_place(point + anchor)}. "
            "Cells overlap there, or meet without sharing their nodes; a slit needs some width."
        )
    _check_nesting([edge for edge in edges if edge.side.right is None], anchor, label)


def _check_nesting(boundary: list[Edge], anchor: complex, label: str) -> None:
    loops = trace(boundary)
    nested = bodies(loops)
    if not loops or sum(map(len, nested)) < len(loops) or area(boundary) <= 0:
        raise InputError(f"{label} encloses no area to the left of its outline.")
    if len(nested) == 1:
        return
    boxes = shapely.envelope(
        [shapely.multipoints([(edge.a.real, edge.a.imag) for edge in body[0]]) for body in nested]
    )
    for inner, outer in shapely.STRtree(boxes).query(boxes, predicate="within").T.tolist():
        point = nested[inner][0][0].middle
        if inner != outer and encloses([edge for loop in nested[outer] for edge in loop], point):
            raise InputError(
                f"Two bodies of {label} overlap near {_place(point + anchor)}. Cut one out of the "
                "other before meshing."
            )
