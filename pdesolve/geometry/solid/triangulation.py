"""Triangles with their vertices on the exact faces of a shell."""

from typing import Any, NamedTuple

import numpy as np
import pythoncdt
from scipy.spatial import KDTree

from pdesolve.arrays import Array, ranges
from pdesolve.errors import InputError
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import PATCH, PLANE, ROUND, TURNED, WALL, level, lifted
from pdesolve.geometry.solid.shell import Shell, merged
from pdesolve.geometry.solid.vectors import across, clusters, dot, extents, joined, norm, unit

_SAME = 1e-8
_UNTANGLINGS = 7
_TOO_THIN = (
    "Cannot cover this solid with triangles: two edges of a face touch, or all but touch. Move a "
    "shape a little."
)


class Triangulation(NamedTuple):
    """A conforming mesh of the boundary and the interfaces of a partition.

    points: (3, n), on the exact surfaces.
    triangles: (m, 3), with normals from the region `inside` to the one `outside`, or to -1.
    parts: as `Face.part`.
    midpoints: (3, m, 3), the points of the exact surface over the sides 01, 12 and 20.
    """

    points: Array
    triangles: Array
    parts: Array
    inside: Array
    outside: Array
    midpoints: Array


class TangledError(Exception):
    """The chords of the edges cross each other on the faces in `args[0]`."""


def turning(curves: Array) -> Array:
    """The angle that each curve turns through."""
    tangents = unit(arcs.AT_NODES @ arcs.derivative(curves))
    return 2 * np.arcsin(np.minimum(norm(np.diff(tangents, axis=1)) / 2, 1)).sum(axis=1)


def curvature_radii(shell: Shell) -> Array:
    """About the least radius of curvature of each face."""
    sheets, kinds = shell.sheets, shell.sheets["kind"]
    radii = np.where(kinds == ROUND, sheets["radius"], np.inf)
    rows = np.flatnonzero(kinds > ROUND)
    terms, kinds = norm(sheets["patch"][rows]), kinds[rows]
    found = terms[:, 0, 1] ** 2 / (2 * terms[:, 0, 2:].sum(axis=1) + 1e-100)
    if terms.shape[1] > 1:
        along_t = terms[:, 1, 0] ** 2 / (2 * terms[:, 2:, 0].sum(axis=1) + 1e-100)
        twists = terms[:, 0, 1] * terms[:, 1, 0] / (terms[:, 1, 1] + 1e-100)
        found = np.where(kinds >= PATCH, np.min([found, along_t, twists], axis=0), found)
    found = np.where(kinds == TURNED, np.minimum(found, sheets["patch"][rows, 0, 0, 0]), found)
    # A thin fillet would need a vast number of points, if all triangles had equal sides.
    lower, upper = shell.face_bounds
    radii[rows] = np.maximum(found, (kinds != WALL) * norm(upper - lower)[rows] / 20)
    return radii


def edge_divisions(shell: Shell, angle: float, spacings: Array) -> tuple[Array, Array]:
    """Edges and parameters that divide them evenly, by `angle` and the `spacings` of faces."""
    speeds = norm(arcs.AT_NODES @ arcs.derivative(shell.curves))
    series = arcs.through(speeds[..., None])[:, :-1, 0]
    lengths = np.column_stack([np.zeros(len(series)), series / np.arange(1, arcs.TERMS)])
    first, last = arcs.AT_NODES[[0, -1]] @ lengths.T
    finest = np.append(spacings, np.inf)[shell.sides].min(axis=1)
    counts = np.maximum((last - first) / finest, turning(shell.curves) / angle)
    counts = np.maximum(np.ceil(counts - 0.0137).astype(int), 1)
    edges, steps = ranges(counts - 1)
    polynomials = lengths[edges]
    polynomials[:, 0] = -(first[edges] + (last - first)[edges] * (steps + 1) / counts[edges])
    return edges, arcs.roots(polynomials)


def triangulated(
    shell: Shell, spacings: Array, marks: tuple[Array, Array] | None = None
) -> tuple[Array, Array, Array]:
    """Points, triangles and their faces. Each edge of the shell is the side of a triangle.

    Faces get inner points `spacings` apart, and the `marks` (faces, points) that fall inside.
    """
    _, owners, tails, heads = shell.halves
    counts = np.bincount(owners, minlength=len(shell.sheets))
    order, starts = np.argsort(owners, kind="stable"), np.cumsum(counts) - counts
    plain = (counts == 3) & (shell.sheets["kind"] == PLANE)
    rows = order[starts[plain, None] + np.arange(3)]
    third = np.where(tails[rows[:, 1]] == heads[rows[:, 0]], heads[rows[:, 1]], heads[rows[:, 2]])
    triangles = [np.column_stack([tails[rows[:, 0]], heads[rows[:, 0]], third])]
    points, faces, total = [shell.points], [np.flatnonzero(plain)], len(shell.points)
    frames = np.stack([*across(shell.normals), shell.normals], axis=1)
    tangled = []
    for face in np.flatnonzero(~plain):
        rows = order[starts[face] : starts[face] + counts[face]]
        vertices, sides = np.unique([tails[rows], heads[rows]], return_inverse=True)
        outline = shell.points[vertices] @ frames[face].T
        extra = np.empty((0, 3)) if marks is None else marks[1][marks[0] == face]
        inner = _inner_points(outline, spacings[face], extra @ frames[face].T)
        local = _delaunay(np.vstack([outline, inner])[:, :2], sides.reshape(2, -1).T)
        if local is None:
            tangled.append(face)
            continue
        used = np.unique(local[local >= len(outline)])
        numbers = np.append(vertices, np.zeros(len(inner), int))
        numbers[used] = total + np.arange(len(used))
        if len(used):
            inner = inner[used - len(outline)] @ frames[face]
            directions = np.broadcast_to(frames[face, 2], inner.shape)
            points.append(lifted(shell.sheets, np.full(len(used), face), inner, directions)[0])
        triangles.append(numbers[local])
        faces.append(np.full(len(local), face))
        total += len(used)
    if tangled:
        raise TangledError(np.array(tangled))
    return np.vstack(points), np.vstack(triangles), np.concatenate(faces)


def _inner_points(outline: Array, spacing: float, extra: Array) -> Array:
    """A hexagonal grid over an outline but clear of it, and the `extra` points."""
    lower, upper = outline.min(axis=0), outline.max(axis=0)
    if not len(extra) and not spacing < (upper - lower)[:2].min():
        return extra
    tree, grid = KDTree(outline[:, :2]), np.empty((0, 3))
    if np.isfinite(spacing):
        steps = spacing * np.array([1, 0.866])
        i, j = np.indices(np.ceil((upper - lower)[:2] / steps + 0.01).astype(int)).reshape(2, -1)
        grid = lower + np.column_stack([(i + j % 2 / 2) * steps[0], j * steps[1], 0 * i])
        grid = grid[tree.query(grid[:, :2])[0] > 0.7 * spacing]
        grid[:, 2] = upper[2]
    if len(extra):
        known = KDTree(np.vstack([outline, grid])[:, :2])
        extra = extra[known.query(extra[:, :2])[0] > 100 * _SAME]
        extra = extra[np.unique(np.round(extra / (100 * _SAME)), axis=0, return_index=True)[1]]
    return np.vstack([grid, extra])


def _delaunay(points: Array, sides: Array) -> Array | None:
    """The constrained Delaunay triangles inside anticlockwise loops; None if they are tangled."""
    distinct, originals, numbers = np.unique(
        points[:, 0] + 1j * points[:, 1], return_index=True, return_inverse=True
    )
    sides = numbers[sides]
    sides = sides[sides[:, 0] != sides[:, 1]]
    mesh: Any = pythoncdt.Triangulation(
        pythoncdt.VertexInsertionOrder.AUTO, pythoncdt.IntersectingConstraintEdges.NOT_ALLOWED, 0.0
    )
    mesh.insert_vertices(distinct.view(float).reshape(-1, 2))
    try:
        mesh.insert_edges(sides.astype(np.uint32))
    except RuntimeError:
        return None
    mesh.erase_outer_triangles_and_holes()
    triangles = mesh.triangles_array()["vertices"]
    # A loop that a chord has turned over, or left outside, counts with the wrong sign.
    first, second, third = (distinct - distinct[0])[triangles.T]
    start, stop = (distinct - distinct[0])[sides.T]
    excess = ((second - first).conj() * (third - first)).imag.sum() - (
        start.conj() * stop
    ).imag.sum()
    return originals[triangles] if abs(excess) < 1e-12 * abs(start).max(initial=1e-9) else None


def surface_mesh(shells: list[Shell], size: float, angle: float) -> Triangulation:
    """The mesh of the shells of all regions; sides are about `size`, or turn by about `angle`."""
    own = [
        np.flatnonzero((shell.sheets["beyond"] < 0) | (shell.sheets["beyond"] > region))
        for region, shell in enumerate(shells)
    ]
    regions = np.repeat(np.arange(len(shells)), [len(faces) for faces in own])
    shell = merged([shell.with_faces(faces) for shell, faces in zip(shells, own) if len(faces)])
    spacings = np.minimum(size, angle * curvature_radii(shell))
    if len(shells) > 1:
        shell = _conforming(shell, shell.points)
    shell = shell.divided(*edge_divisions(shell, angle, spacings))
    lone = np.flatnonzero(shell.bent & (np.bincount(shell.halves[1])[shell.sides] == 2).any(axis=1))
    shell = shell.divided(lone, np.zeros(len(lone)))
    for attempt in range(_UNTANGLINGS + 1):
        if len(shells) > 1:
            shell = _conforming(shell, shell.points)
        try:
            points, triangles, faces = triangulated(shell, spacings)
            break
        except TangledError as error:
            if attempt == _UNTANGLINGS:
                raise InputError(_TOO_THIN) from None
            shell = _untangled(shell, error.args[0], attempt > 1)

    following = np.roll(triangles, -1, axis=1)
    middles = ((points[triangles] + points[following]) / 2).reshape(-1, 3)
    values, normals = level(shell.sheets, faces.repeat(3), middles)
    middles -= values[:, None] * normals
    keys = np.minimum(triangles, following) * len(points) + np.maximum(triangles, following)
    sides, edges = joined(keys.ravel(), np.sort(shell.ends, axis=1) @ [len(points), 1])
    middles[sides] = shell.curves[edges, 0]

    labels = clusters(points, _SAME / 10)
    triangles = labels[triangles]
    real = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    sheets, welded = shell.sheets, extents(labels, points, labels.max() + 1)[0]
    tags = (tag[faces[real]] for tag in (sheets["part"], regions, sheets["beyond"]))
    midpoints = middles.reshape(-1, 3, 3)[real].transpose(2, 0, 1)
    return Triangulation(welded.T, triangles[real], *tags, midpoints)  # type: ignore[call-arg]


def _untangled(shell: Shell, faces: Array, halve: bool) -> Shell:
    """With a vertex on each curved edge of these faces opposite the vertices close to it."""
    numbers, owners, tails, _ = shell.halves
    edges, chosen = numbers % len(shell.ends), np.isin(owners, faces)
    bent = chosen & shell.bent[edges]
    rows, others = joined(owners[bent], owners[chosen])
    edges, points = edges[bent][rows], shell.points[tails[chosen][others]]
    near = norm(points - shell.curves[edges, 0]) < 1.2 * norm(shell.curves[edges, 1])
    edges, points = edges[near], points[near]
    parameters, feet, _ = arcs.nearest(shell.curves[edges], points)
    close = (norm(feet - points) < 4 * norm(shell.curves[edges, 2])) & (abs(parameters) < 0.999)
    halved = np.unique(edges) if halve else edges[:0]
    places = np.append(edges[close], halved), np.append(parameters[close], 0.0 * halved)
    return shell.divided(*distinct_places(*places))


def _conforming(shell: Shell, points: Array) -> Shell:
    """The shell with its edges divided at those of the points that lie on them."""
    starts, stops = shell.points[shell.ends.T]
    nearby = KDTree(points).query_ball_point((starts + stops) / 2, norm(stops - starts) / 2)
    edges = np.repeat(np.arange(len(nearby)), [len(rows) for rows in nearby])
    points = points[np.concatenate(nearby).astype(int)]
    inner = np.minimum(norm(points - starts[edges]), norm(points - stops[edges])) > _SAME / 10
    edges, points = edges[inner], points[inner]
    parameters, feet, _ = arcs.nearest(shell.curves[edges], points)
    on_edge = (dot(feet - points, feet - points) < 1e-20) & (abs(parameters) < 1)
    return shell.divided(*distinct_places(edges[on_edge], parameters[on_edge]))


def distinct_places(edges: Array, parameters: Array) -> tuple[Array, Array]:
    """Places on edges, without repeats and ends."""
    inner = abs(parameters) < 1 - 10 * _SAME
    edges, parameters = edges[inner], parameters[inner]
    order = np.lexsort((parameters, edges))
    order = order[np.diff((parameters + 4 * edges)[order], prepend=-4) > 10 * _SAME]
    return edges[order], parameters[order]
