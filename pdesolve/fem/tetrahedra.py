"""Refining curved tetrahedra: by longest-edge bisection, and by a layer at re-entrant edges."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.fem.mesh import Mesh, parabolas
from pdesolve.geometry.meshfiles.topology import find_rows

_EDGES = np.array(list(combinations(range(4), 2)))
_OPPOSITE = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
_REENTRANT = np.radians(215)
"""Above the angles that chords make on a curved face."""
_LAYER = 0.25


class _Cells(NamedTuple):
    """corners: (m, 4). parents: (m,), in the mesh that is being refined.

    parts: (m, 4), that of the side opposite each corner, or -1 inside.
    offsets: (m, 4, 4, 3), from the middle of the chord between two corners to that of the edge.
    """

    corners: Array
    parents: Array
    parts: Array
    offsets: Array

    def taken(self, chosen: Array) -> "_Cells":
        return _Cells(*(field[chosen] for field in self))


def bisected(mesh: Mesh, marked: Array) -> tuple[Mesh, Array]:
    """The mesh with the marked cells halved, and each new cell's parent.

    Any cell with a halved edge is cut through its own longest edge, until none is left. So a side
    is always cut through its longest edge, alike from both its cells. The solid keeps its shape.
    """
    points, cells = mesh.points.T, _cells_of(mesh)
    due = np.isin(cells.parents, marked)
    halved, middles = np.zeros((2, 0), dtype=np.int64)
    while due.any():
        cut = cells.taken(due)
        (a, b), rows = _longest_edges(points, cut.corners).T, np.arange(due.sum())
        edges = cut.corners[rows, [a, b]].T
        keys, first = np.unique(_keys(edges), return_index=True)
        first = first[~np.isin(keys, halved)]
        halved = np.append(halved, _keys(edges[first]))
        middles = np.append(middles, len(points) + np.arange(len(first)))
        halved, middles = halved[order := np.argsort(halved)], middles[order]
        bulges = cut.offsets[rows, a, b]
        points = np.vstack([points, points[edges[first]].mean(axis=1) + bulges[first]])
        new = middles[np.searchsorted(halved, _keys(edges))]
        children = _child(cut, a, b, new, 0.5), _child(cut, b, a, new, 0.5)
        cells = _Cells(*map(np.concatenate, zip(cells.taken(~due), *children)))
        due = _hanging(cells.corners, halved, len(points))
    return _mesh_of(points, cells, mesh.regions), cells.parents


def layered(mesh: Mesh) -> tuple[Mesh, Array]:
    """The mesh with thin cells along its re-entrant edges, and each new cell's parent.

    The edges that leave those are cut at a quarter of their length, in one order for all cells.
    """
    points, cells, singular = mesh.points.T, _cells_of(mesh), _on_reentrant_edges(mesh)
    edges = cells.corners[:, _EDGES]
    leaving = singular[edges].sum(axis=2) == 1
    keys, first = np.unique(_keys(edges[leaving]), return_index=True)
    ends, bulges = edges[leaving][first], cells.offsets[:, *_EDGES.T][leaving][first]
    weights = np.where(singular[ends], 1 - _LAYER, _LAYER)
    added = (weights[..., None] * points[ends]).sum(axis=1) + 4 * _LAYER * (1 - _LAYER) * bulges
    kinds, done = np.append(np.where(singular, 1, -1), np.zeros(len(keys), dtype=int)), []
    while len(cells.corners):
        leaving = kinds[cells.corners[:, _EDGES]].prod(axis=2) < 0
        due = leaving.any(axis=1)
        done.append(cells.taken(~due))
        cut = cells.taken(due)
        turns = np.where(leaving[due], _keys(cut.corners[:, _EDGES]), -1)
        a, b = _EDGES[turns.argmax(axis=1)].T
        new = len(points) + np.searchsorted(keys, turns.max(axis=1))
        near, far = np.where(kinds[cut.corners[np.arange(len(a)), a]] > 0, [a, b], [b, a])
        children = _child(cut, near, far, new, _LAYER), _child(cut, far, near, new, 1 - _LAYER)
        cells = _Cells(*map(np.concatenate, zip(*children)))
    cells = _Cells(*map(np.concatenate, zip(*done)))
    return _mesh_of(np.vstack([points, added]), cells, mesh.regions), cells.parents


def _on_reentrant_edges(mesh: Mesh) -> Array:
    """For each point. The dihedral angles of the cells around an edge add up to the solid's."""
    spans = mesh.points.T[mesh.cells[:, 1:]] - mesh.points.T[mesh.cells[:, :1]]
    normals = np.linalg.inv(spans).swapaxes(1, 2)
    normals = np.concatenate([-normals.sum(axis=1, keepdims=True), normals], axis=1)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    # Edge k lies in the sides opposite the ends of edge 5 - k.
    angles = np.arccos(-normals[:, _EDGES[::-1]].prod(axis=2).sum(axis=2).clip(-1, 1))
    outer = mesh.facets[:, [[0, 1], [0, 2], [1, 2]]].reshape(-1, 2)
    rows = find_rows(outer, mesh.cells[:, _EDGES].reshape(-1, 2))
    totals = np.bincount(rows + 1, angles.ravel(), len(outer) + 1)[1:]
    return np.isin(np.arange(mesh.points.shape[1]), outer[totals > _REENTRANT])


def _mesh_of(points: Array, cells: _Cells, regions: Array) -> Mesh:
    outer = cells.parts >= 0
    edges, offsets = cells.corners[:, _EDGES], cells.offsets[:, *_EDGES.T]
    bent = abs(offsets).max(axis=2) > 1e-13
    once = np.unique(_keys(edges[bent]), return_index=True)[1]
    return Mesh(
        points.T,
        cells.corners,
        regions[cells.parents],
        cells.corners[:, _OPPOSITE][outer],
        cells.parts[outer],
        edges[bent][once],
        parabolas(offsets[bent][once]),
    )


def _keys(edges: Array) -> Array:
    a, b = edges[..., 0].astype(np.int64), edges[..., 1].astype(np.int64)
    return np.minimum(a, b) << 32 | np.maximum(a, b)


def _cells_of(mesh: Mesh) -> _Cells:
    corners = mesh.cells
    facets = find_rows(mesh.facets, corners[:, _OPPOSITE].reshape(-1, 3)).reshape(-1, 4)
    curved = find_rows(mesh.curved, corners[:, _EDGES].reshape(-1, 2)).reshape(-1, 6)
    bulges = mesh.bulge(np.arange(len(mesh.curved)), np.array([0.5]))[..., 0].T
    offsets = np.zeros((len(corners), 4, 4, 3))
    offsets[:, *_EDGES.T] = offsets[:, *_EDGES.T[::-1]] = np.vstack([bulges, np.zeros(3)])[curved]
    return _Cells(corners, np.arange(len(corners)), np.append(mesh.parts, -1)[facets], offsets)


def _longest_edges(points: Array, corners: Array) -> Array:
    """(m, 2), as local corners. All cells break ties in the same way."""
    edges = corners[:, _EDGES]
    squares = ((points[edges[..., 0]] - points[edges[..., 1]]) ** 2).sum(axis=2)
    longest = squares == squares.max(axis=1, keepdims=True)
    return _EDGES[np.where(longest, _keys(edges), -1).argmax(axis=1)]


def _child(cells: _Cells, kept: Array, moved: Array, new: Array, share: float) -> _Cells:
    """The pieces in which corner `moved` becomes `new`, at `share` of the way from `kept`."""
    corners, parents, parts, offsets = (field.copy() for field in cells)
    rows = np.arange(len(new))
    corners[rows, moved], parts[rows, kept] = new, -1
    bulges = (1 - share) * offsets[rows, kept] + share * offsets[rows, moved]
    bulges -= share * (1 - share) * offsets[rows, kept, moved, None]
    bulges[rows, moved] = 0
    offsets[rows, moved] = offsets[rows, :, moved] = bulges
    return _Cells(corners, parents, parts, offsets)


def _hanging(corners: Array, halved: Array, count: int) -> Array:
    """Whether each cell has an edge whose key is among the sorted `halved`."""
    ends = np.zeros(count, dtype=bool)
    ends[halved >> 32] = ends[halved & 0xFFFFFFFF] = True
    near = ends[corners].sum(axis=1) > 1
    keys = _keys(corners[near][:, _EDGES])
    near[near.copy()] = (halved.take(np.searchsorted(halved, keys), mode="clip") == keys).any(
        axis=1
    )
    return near


def unwedged(mesh: Mesh) -> tuple[Mesh, Array]:
    """With a vertex inside each cell that has two faces on its region's surface; and the parents.

    Such a cell has too few free velocities to fix its pressure.
    """
    faces = np.sort(mesh.cells[:, list(combinations(range(4), 3))], axis=2).reshape(-1, 3)
    keys = np.column_stack([faces, mesh.regions.repeat(4)])
    _, numbers, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    is_wedged = (counts[numbers].reshape(-1, 4) == 1).sum(axis=1) > 1
    wedged, kept = np.flatnonzero(is_wedged), np.flatnonzero(~is_wedged)
    middles = mesh.points.shape[1] + np.arange(len(wedged)).repeat(4)
    children = np.column_stack([faces.reshape(-1, 4, 3)[wedged].reshape(-1, 3), middles])
    points = np.hstack([mesh.points, mesh.points[:, mesh.cells[wedged]].mean(axis=2)])
    cells, parents = np.vstack([mesh.cells[kept], children]), np.append(kept, wedged.repeat(4))
    return mesh._replace(points=points, cells=cells, regions=mesh.regions[parents]), parents
