"""Loose edges, as people draw them, made to share their ends and to occur once."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import shapely
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked
from pdesolve.geometry.planar.contacts import passes
from pdesolve.geometry.planar.edges import Edge, Side

_NEIGHBOURS = 6


def degrees(edges: list[Edge]) -> Counter[complex]:
    """How many edges end at each vertex."""
    return Counter(end for edge in edges for end in (edge.a, edge.b))


def welded(edges: list[Edge], same: float, gap: float) -> list[Edge]:
    """Monotone edges with ends within `same` merged, and then loose ends within `gap`.

    The ends of a curved edge may then miss its curve by that much.
    """
    edges = _merged(edges, list(degrees(edges)), same)
    edges = _distinct(_divided(edges, list(degrees(edges)), same), same)
    if loose := _loose(edges):
        # Two copies of an arc are divided at its extremes, which must merge as its ends do.
        curves = {e.curve for e in edges if e.a in loose or e.b in loose} - {None}
        movable = loose | degrees([edge for edge in edges if edge.curve in curves])
        edges = _distinct(_merged(edges, list(movable), gap), gap)
        edges = _distinct(_divided(edges, list(_loose(edges)), gap), gap)
    return edges


def _loose(edges: list[Edge]) -> dict[complex, int]:
    return {vertex: count for vertex, count in degrees(edges).items() if count != 2}


def _table(points: Collection[complex]) -> Array:
    return np.array(list(points), complex).view(float).reshape(-1, 2)


def _merged(edges: list[Edge], movable: list[complex], reach: float) -> list[Edge]:
    """With the `movable` vertices merged with each other, or else with the nearest of the rest."""
    vertices = list(dict.fromkeys([*movable, *degrees(edges)]))
    table, count = _table(vertices), len(movable)
    _, near = KDTree(table[:count]).query(table[:count], _NEIGHBOURS, distance_upper_bound=reach)
    _, other = KDTree(table).query(table[:count], [2], distance_upper_bound=reach)
    other[near[:, 1] < count] = len(table)
    near = np.hstack([np.where(near < count, near, len(table)), other])
    rows, columns = np.nonzero(near < len(table))
    groups = dict(zip(vertices, linked(len(table), rows, near[rows, columns]).tolist()))
    places = _places(edges, groups)
    return [
        Edge(places[groups[e.a]], places[groups[e.b]], e.side, e.curve, e.t0, e.t1)
        for e in edges
        if groups[e.a] != groups[e.b]
    ]


def _places(edges: list[Edge], groups: dict[complex, int]) -> dict[int, complex]:
    """Where each group of ends meets. Lines keep their ends, and stay along an axis if they are."""
    offers: dict[int, list[tuple[complex, bool, bool, bool]]] = {}
    for edge in edges:
        flat, chord = edge.flat and groups[edge.a] != groups[edge.b], edge.b - edge.a
        for end in (edge.a, edge.b):
            offer = end, flat, flat and not chord.real, flat and not chord.imag
            offers.setdefault(groups[end], []).append(offer)
    return {
        group: complex(
            max(ends, key=lambda offer: (offer[2], offer[1]))[0].real,
            max(ends, key=lambda offer: (offer[3], offer[1]))[0].imag,
        )
        for group, ends in offers.items()
    }


def _divided(edges: list[Edge], vertices: list[complex], reach: float) -> list[Edge]:
    """With each edge divided at the vertices that lie on it, so that overlaps become copies."""
    boxes = np.reshape([edge.box for edge in edges], (-1, 4)) + reach * np.array([-1, -1, 1, 1])
    pairs = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.points(_table(vertices)))
    stops: dict[Edge, list[tuple[float, complex]]] = {}
    for row, index in pairs.T.tolist():
        edge, vertex = edges[index], vertices[row]
        is_inner = min(abs(vertex - edge.a), abs(vertex - edge.b)) > reach
        if is_inner and (found := passes(edge, vertex, reach)):
            stops.setdefault(edge, []).append((found[0], vertex))
    for edge, found_on in stops.items():
        found_on.sort(key=lambda stop: stop[0], reverse=edge.t0 > edge.t1)
    return [piece for edge in edges for piece in edge.divided(stops.get(edge, ()))]


def _distinct(edges: list[Edge], reach: float) -> list[Edge]:
    """The first of each set of copies, with the names of all."""
    kept: dict[frozenset[complex], list[Edge]] = {}
    for edge in edges:
        rivals = kept.setdefault(frozenset((edge.a, edge.b)), [])
        for index, rival in enumerate(rivals):
            if passes(rival, edge.middle, 2 * reach):
                names = dict.fromkeys(rival.side.names + edge.side.names)
                rivals[index] = rival.labelled(Side(tuple(names)))
                break
        else:
            rivals.append(edge)
    return [edge for rivals in kept.values() for edge in rivals]
