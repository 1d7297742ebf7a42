"""Graded quality triangulations of a planar partition, by Delaunay refinement in batches."""

from typing import Any, NamedTuple

import numpy as np
import pythoncdt as cdt
import shapely
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked
from pdesolve.errors import PDESolveError
from pdesolve.fem.mesh import Mesh
from pdesolve.fem.segments import Segments
from pdesolve.fem.sizing import Sizing

_SMALLEST_ANGLE = np.radians(24)
_MOST_ROUNDS = 60
_HEXAGON = np.array([0, 1, 1j, -1 + 1j, -1, -1j, 1 - 1j])


class _Triangulation(NamedTuple):
    """Points are complex numbers. Triangles are anticlockwise, and region -1 is outside.

    ends: (s, 2), the nodes of each segment.
    apexes: (s, 2), the third node of the triangles on its left and right.
    """

    points: Array
    triangles: Array
    regions: Array
    ends: Array
    apexes: Array


def planar_mesh(segments: Segments, sizing: Sizing) -> Mesh:
    """Triangles of about the size asked for, with no angle under 24° if the outline allows."""
    resolve_curves(segments, sizing)
    floor = _Floor(segments, sizing)
    free = _lattice(segments, sizing)
    for attempt in range(2 * _MOST_ROUNDS):
        if (crossing := _crossing(segments)).any():
            segments.split(crossing)
            continue
        result = _triangulate(segments, free)
        folded = _folded(segments, result)
        marked, fresh = _improvements(segments, result, sizing, floor)
        if not folded.any() and (attempt >= _MOST_ROUNDS or not (marked.any() or len(fresh))):
            return _finished(segments, result)
        segments.split(marked | folded)
        free = np.concatenate([free, fresh])
        free = free[~_encroached(segments, free)[1]]
    raise PDESolveError("The FEM baseline cannot mesh this domain: two curves touch in a cusp.")


def resolve_curves(segments: Segments, sizing: Sizing) -> None:
    """Split until each segment is short enough and turns little."""
    for _ in range(_MOST_ROUNDS):
        chords = segments.stops - segments.starts
        sizes = sizing(_pairs(segments.starts + chords / 2))
        marked = (abs(chords) > 1.4 * sizes) | (segments.turns() > sizing.turn)
        marked &= abs(chords) > 1e-8
        if not marked.any():
            return
        segments.split(marked)


def _pairs(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])


class _Floor:
    """Lengths not to refine below. It ends the refinement in sharp corners and thin gaps."""

    def __init__(self, segments: Segments, sizing: Sizing) -> None:
        self._tree = KDTree(_pairs(segments.starts + segments.stops) / 2)
        self._lengths = abs(segments.stops - segments.starts)
        self._sizing = sizing

    def __call__(self, points: Array) -> Array:
        distances, near = self._tree.query(_pairs(points), min(6, self._tree.n))
        local = (self._lengths[near] + distances / 2).min(axis=1)
        return np.minimum(local, self._sizing(_pairs(points))) / 6


def _lattice(segments: Segments, sizing: Sizing) -> Array:
    """Nested equilateral lattices inside the domain, each where the coarser one is too coarse."""
    points, ends = segments.nodes()
    nodes = KDTree(_pairs(points))
    boundary = _pairs(points)[ends[segments.regions[:, 1] < 0]]
    area = shapely.build_area(shapely.node(shapely.multilinestrings(boundary)))
    shapely.prepare(area)
    spacing = sizing.size * 2 ** np.ceil(np.log2(4 / sizing.size))
    indices, kept = _HEXAGON, [np.empty(0, dtype=complex)]
    while len(indices):
        indices, spacing = np.unique(2 * indices[:, None] + _HEXAGON), spacing / 2
        points = spacing * (indices.real + indices.imag * np.exp(1j * np.pi / 3))
        sizes = sizing(_pairs(points))
        inside = shapely.contains_xy(area, points.real, points.imag)
        reach = 2 * max(spacing, sizing.size)
        clearances = nodes.query(_pairs(points), distance_upper_bound=reach)[0]
        kept.append(points[inside & (spacing > 0.7 * sizes) & (clearances > 0.7 * sizes)])
        indices = indices[(inside | (clearances < reach)) & (spacing > 1.4 * sizes)]
    points = np.unique(np.concatenate(kept))
    return points[~_encroached(segments, points)[1]]


def _encroached(segments: Segments, points: Array) -> tuple[Array, Array]:
    """The segments with one of `points` in their diametral circle, and which points those are."""
    centers = _pairs(segments.starts + segments.stops) / 2
    radii = abs(segments.stops - segments.starts) / 2
    tree = KDTree(centers)
    distances, near = tree.query(_pairs(points), min(4, tree.n), distance_upper_bound=radii.max())
    within = distances < np.append(radii, 0)[near]
    return np.bincount(near[within], minlength=len(radii)) > 0, within.any(axis=1)


def _crossing(segments: Segments) -> Array:
    """The chords that cross another, as those of two close curves may."""
    crossing = np.zeros(len(segments.starts), dtype=bool)
    if segments.curved.any():
        points, ends = segments.nodes()
        lines = shapely.linestrings(_pairs(points)[ends])
        crossing[shapely.STRtree(lines).query(lines[segments.curved], "crosses")[1]] = True
    return crossing


def _triangulate(segments: Segments, free: Array) -> _Triangulation:
    nodes, ends = segments.nodes()
    mesher: Any = cdt.Triangulation(
        cdt.VertexInsertionOrder.AUTO, cdt.IntersectingConstraintEdges.NOT_ALLOWED, 0.0
    )
    # Four far points give each segment a triangle on both sides.
    points = np.concatenate([nodes, free, 4 * np.array([1, 1j, -1, -1j])])
    mesher.insert_vertices(_pairs(points))
    mesher.insert_edges(np.ascontiguousarray(ends, np.uintc))
    mesher.erase_super_triangle()
    table = mesher.triangles_array()
    triangles, neighbours = table["vertices"].astype(int), table["neighbors"].astype(int).ravel()
    tails, heads = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    near = np.flatnonzero((tails < len(nodes)) & (heads < len(nodes)))
    keys = tails[near] * len(nodes) + heads[near]
    order = np.argsort(keys)
    wanted = ends * len(nodes) + ends[:, ::-1]
    sides = near[order[np.searchsorted(keys, wanted, sorter=order)]]
    passable = neighbours < len(triangles)
    passable[sides] = False
    links = np.stack([np.flatnonzero(passable) // 3, neighbours[passable]])
    pieces = linked(len(triangles), *links)
    regions = np.full(pieces.max() + 1, -1)
    regions[pieces[sides // 3]] = segments.regions
    apexes = triangles[sides // 3, (sides + 2) % 3]
    return _Triangulation(points, triangles, regions[pieces], ends, apexes)


def _folded(segments: Segments, result: _Triangulation) -> Array:
    """The segments whose curve takes up more than half an angle of the triangle it bulges into."""
    starts, stops = result.points[result.ends.T, None]
    apexes = result.points[result.apexes]
    angles = np.angle([(apexes - starts) / (stops - starts), (starts - stops) / (apexes - stops)])
    shares = segments.slopes().T[:, :, None] / np.where(angles, angles, 1e-300)
    return shares.max(axis=(0, 2)) > 0.5


def _improvements(
    segments: Segments, result: _Triangulation, sizing: Sizing, floor: _Floor
) -> tuple[Array, Array]:
    """Segments to split and points to add: the circumcentres of large or thin triangles."""
    a, b, c = result.points[result.triangles[result.regions >= 0].T]
    b, c = b - a, c - a
    offsets = 1j * (b * abs(c) ** 2 - c * abs(b) ** 2) / (2 * (b.conj() * c).imag).clip(1e-300)
    radii, centers, centroids = abs(offsets), a + offsets, a + (b + c) / 3
    lengths = abs(np.array([b, c, c - b]))
    shortest, where = lengths.min(axis=0), a + lengths.argmin(axis=0).choose([b, c, b + c]) / 2
    bad = shortest < 2 * np.sin(_SMALLEST_ANGLE) * radii
    bad[bad] = shortest[bad] > floor(where[bad])
    bad |= radii > 0.85 * sizing(_pairs(centroids))
    bad &= abs(centers) < 2
    centers, radii = centers[bad], radii[bad]
    marked, blocked = _encroached(segments, centers)
    starts, stops = result.points[result.ends.T, None]
    apexes = result.points[result.apexes]
    obtuse = ((starts - apexes) * (stops - apexes).conj()).real < 0
    marked |= (obtuse & (segments.regions >= 0)).any(axis=1)
    marked[marked] = abs(stops - starts)[marked, 0] > 2 * floor((starts + stops)[marked, 0] / 2)
    centers, radii = centers[~blocked], radii[~blocked]
    if len(centers):
        clear = KDTree(_pairs(result.points), balanced_tree=False).query(_pairs(centers))[0]
        centers, radii = centers[clear > radii / 2], radii[clear > radii / 2]
    return marked, _spread(centers, radii)


def _spread(centers: Array, radii: Array) -> Array:
    """The circumcentres with none of a larger circle nearby, which can all be inserted at once."""
    centers, first = np.unique(centers, return_index=True)
    if len(centers) < 2:
        return centers
    radii = radii[first]
    ranks = np.argsort(np.argsort(radii))
    distances, near = KDTree(_pairs(centers)).query(_pairs(centers), min(12, len(centers)))
    return centers[~((distances < 0.8 * radii[:, None]) & (ranks[near] > ranks[:, None])).any(1)]


def _finished(segments: Segments, result: _Triangulation) -> Mesh:
    inside = result.regions >= 0
    numbers, originals = segments.doubled(len(result.points))
    cells = numbers[result.triangles[inside], result.regions[inside, None]]
    used, cells = np.unique(cells, return_inverse=True)
    ends, behind = np.searchsorted(used, numbers[result.ends, segments.regions.T[..., None]])
    parts, backs = segments.parts, segments.backs
    return Mesh(
        _pairs(result.points[originals[used]]).T,
        cells,
        result.regions[inside],
        np.vstack([ends[parts >= 0], behind[backs >= 0, ::-1]]),
        np.append(parts[parts >= 0], backs[backs >= 0]),
        ends[segments.curved],
        segments.bulges,
    )
