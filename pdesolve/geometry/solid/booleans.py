"""Set operations on shells.

Manifold does them on triangulated stand-ins, which settles the topology. The vertices and edges
of its result are then moved onto the exact surfaces, and the stand-ins are forgotten.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np
from manifold3d import Manifold, ManifoldError, Mesh64
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked
from pdesolve.errors import InputError
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.contact_points import refined, scored_balls
from pdesolve.geometry.solid.outlines import borders, simplified
from pdesolve.geometry.solid.sheets import PLANE, flipped, level, unified
from pdesolve.geometry.solid.shell import Shell, compact, merged
from pdesolve.geometry.solid.triangulation import TangledError, triangulated
from pdesolve.geometry.solid.vectors import (
    AXES,
    TOLERANCE,
    clusters,
    cross,
    dot,
    least,
    norm,
    off_axis,
    sums,
    unit,
)

_DIVISIONS = (48, 128, 400)
"""Sides of the stand-in for a circle. The next is tried if the exact surfaces disagree."""

_NO_MATCH = 1e-10

UNNAMED = -1
"""The name of faces that are labelled afterwards."""


Tidy = Callable[[Manifold], Manifold]
"""To be applied after each operation: it puts new vertices exactly into the axis-aligned faces."""


class _Mismatch(Exception):
    """The exact surfaces do not meet as their stand-ins do, near the point in `args[0]`."""


def combined(
    shells: Sequence[Shell],
    operate: Callable[[list[Manifold], Tidy], list[Manifold]],
    rounding: float,
    roughness: float,
    describe: Callable[[Array], str],
) -> list[Shell | None]:
    """The exact shells of what `operate` makes of stand-ins for `shells`; None where it is empty.

    Coordinates within `rounding` are taken as equal, and vertices may miss their faces by
    `roughness`. `describe` words a point for a message.
    """
    owners = np.repeat(np.arange(len(shells)), [len(shell.sheets) for shell in shells])
    source = merged(shells)
    source, owners = scored_balls(source.tagged(surface=unified(source.sheets, owners)), owners)
    for divisions in _DIVISIONS:
        try:
            fine, parents, spacings, marks = refined(source, owners, 2 * np.pi / divisions)
            points, triangles, faces = triangulated(fine, spacings, marks)
            points = _aligned(points, rounding)
            stand_ins = [
                _manifold(points, triangles[rows], faces[rows])
                for rows in np.split(
                    np.argsort(owners[faces], kind="stable"),
                    np.cumsum(np.bincount(owners[faces]))[:-1],
                )
            ]
            results = operate(stand_ins, partial(_tidied, np.sort(points.T), rounding))
            fuzz = rounding + roughness
            return [_exact(result, source, fine, parents, fuzz) for result in results]
        except _Mismatch as mismatch:
            where = f" near {describe(mismatch.args[0])}"
        except (ManifoldError, TangledError):
            where = ""
    raise InputError(
        f"Cannot tell how the surfaces of these shapes meet{where}: they touch, or all but touch. "
        "Move a shape a little, so that they clearly cross or clearly stay apart."
    )


def _aligned(points: Array, fuzz: float) -> Array:
    """With coordinates that differ by rounding made equal, so that faces meet as was meant."""
    points = points.copy()
    for values in points.T:
        order = np.argsort(values)
        fresh = np.diff(values[order], prepend=-np.inf) > fuzz
        values[order] = values[order][fresh][np.cumsum(fresh) - 1]
    return points


def _tidied(values: Array, fuzz: float, body: Manifold) -> Manifold:
    """With coordinates within `fuzz` of these sorted values (3, n) made equal to them."""

    def snap(points: Array) -> Array:
        points = np.array(points)
        for column, known in zip(points.T, values):
            nearest = known[np.minimum(np.searchsorted(known, column - fuzz), len(known) - 1)]
            column[:] = np.where(abs(nearest - column) <= fuzz, nearest, column)
        return points

    return body if body.is_empty() else body.warp_batch(snap)


def _manifold(points: Array, triangles: Array, faces: Array) -> Manifold:
    used, triangles = np.unique(triangles, return_inverse=True)
    triangles = triangles.reshape(-1, 3).astype(np.uint64)
    # Only a mesh with a run of its own is told which triangles a subtraction turns over.
    run, label = (
        np.array([0, triangles.size], np.uint64),
        np.array([Manifold.reserve_ids(1)], np.uint32),
    )
    faces = faces.astype(np.uint64)
    mesh = Mesh64(points[used], triangles, run_index=run, run_original_id=label, face_id=faces)
    return Manifold(mesh)


def _triangles(bodies: list[Manifold]) -> tuple[Array, Array, Array]:
    """Points, triangles and faces. Face f of an operand is 2f, or 2f + 1 if it is turned over."""
    points, triangles, faces, count = [], [], [], 0
    for mesh in (body.to_mesh64() for body in bodies):
        runs = np.diff(np.array(mesh.run_index, int)) // 3
        turned = np.repeat([mesh.backside(run) for run in range(len(runs))], runs)
        points.append(np.array(mesh.vert_properties))
        triangles.append(np.array(mesh.tri_verts, int) + count)
        faces.append(2 * np.array(mesh.face_id, int) + turned)
        count += len(points[-1])
    return np.vstack(points), np.vstack(triangles), np.concatenate(faces)


def _exact(
    result: Manifold, source: Shell, fine: Shell, parents: Array, fuzz: float
) -> Shell | None:
    """The shell that a stand-in stands for. Edges of `fine` are pieces of their `parents`."""
    solid = [
        body for body in result.decompose() if body.volume() > 100 * fuzz * body.surface_area()
    ]
    if not solid:
        return None
    points, triangles, faces = _triangles(solid)
    sheets = flipped(source.sheets.repeat(2), slice(1, None, 2))
    if source.bent.any():
        faces = _absorbed(faces, sheets)
    vertices, ends, sides, _ = borders(points, triangles, faces)
    points, originals = points[vertices], sides // 2
    guides = _guides(fine, parents, points[ends], originals)
    curved = (source.sheets["kind"][originals] != PLANE).sum(axis=1)
    bulges = np.where(guides < 0, np.array([0, 0.21, 0.08])[curved], 1.0)
    ends, rows = simplified(points, ends, np.column_stack([sides, guides]), bulges, 10 * fuzz)
    rough = compact(points, ends, sides[rows], arcs.segments(*points[ends.T]), sheets)
    return _snapped(rough, source.curves, guides[rows], fuzz)


def _absorbed(faces: Array, sheets: Array) -> Array:
    """The faces, with each `UNNAMED` one taking over the others of its surface and direction.

    The border between them could be the outline of a stand-in that this body does not touch.
    """
    present, inverse = np.unique(faces, return_inverse=True)
    groups = clusters(
        np.column_stack([sheets["surface"][present], sheets["normal"][present]]), 1e-9
    )
    leaders = present[least(groups, sheets["name"][present])][groups]
    return np.where(sheets["name"][leaders] == UNNAMED, leaders, present)[inverse]


def _guides(fine: Shell, parents: Array, segments: Array, faces: Array) -> Array:
    """For each segment (n, 2, 3) between two faces, the original edge that it is part of, or -1."""
    edges = np.flatnonzero(fine.bent | (fine.sheets["kind"][fine.sides] != PLANE).any(axis=1))
    starts, stops = fine.points[fine.ends[edges].T]
    reaches = norm(stops - starts) / 2 + 1e-14
    nearby = KDTree(segments.mean(axis=1)).query_ball_point((starts + stops) / 2, reaches)
    rows = np.fromiter(chain.from_iterable(nearby), int)
    edges = edges.repeat([len(each) for each in nearby])
    owners = fine.sides[edges]
    needed = (fine.sheets["kind"][owners] != PLANE) | fine.bent[edges, None]
    shared = (needed & (owners[:, :, None] == faces[rows, None]).any(axis=2)).any(axis=1)
    rows, edges = rows[shared], edges[shared]
    starts, stops = fine.points[fine.ends[edges].T]
    offsets = cross(segments[rows] - starts[:, None], unit(stops - starts)[:, None])
    on_edge = norm(offsets).max(axis=1) < _NO_MATCH
    rows, found = rows[on_edge], parents[edges[on_edge]]
    guides, first = np.full(len(segments), -1), least(rows, found)
    guides[rows[first]] = found[first]
    return guides


def _snapped(rough: Shell, curves: Array, guides: Array, fuzz: float) -> Shell | None:
    """The shell moved onto its surfaces, and onto the `curves` that guide some edges."""
    _, faces, tails, _ = rough.halves
    guided = np.flatnonzero(guides >= 0)
    tips, rails = rough.ends[guided].T.ravel(), curves[np.tile(guides[guided], 2)]
    points, count = rough.points, len(rough.points)
    for _ in range(30):
        values, normals = level(rough.sheets, faces, points[tails])
        parameters, feet, velocities = arcs.nearest(rails, points[tips])
        tangents, gaps = unit(velocities), points[tips] - feet
        pulls = sums(tails, values[:, None] * normals, count)
        pulls += sums(tips, off_axis(gaps, tangents), count)
        stiffness = sums(tails, normals[:, None] * normals[..., None], count)
        stiffness += sums(tips, AXES - tangents[:, None] * tangents[..., None], count)
        misses = np.zeros(count)
        np.maximum.at(misses, np.append(tails, tips), np.append(abs(values), norm(gaps)))
        steps = np.linalg.solve(stiffness + 1e-11 * AXES, pulls[..., None])[..., 0]
        # Between tangent faces, the errors of a file would push a vertex far along its edge.
        steps[misses < (fuzz if fuzz > 1e-12 and rough.sheets["kind"].any() else 2e-15)] = 0
        if abs(steps).max() < 2e-15:
            break
        points = points - steps
    if misses.max() > _NO_MATCH + 10 * fuzz:
        raise _Mismatch(rough.points[misses.argmax()])
    starts, stops = points[rough.ends.T]
    # A vertex that passed its neighbour lies on another face than its stand-in did.
    overtaken = dot(stops - starts, unit(rough.curves[:, 1])) < -_NO_MATCH
    if overtaken.any():
        raise _Mismatch(starts[overtaken.argmax()])
    shapes = arcs.segments(starts, stops)
    shapes[guided] = arcs.restricted(curves[guides[guided]], *parameters.reshape(2, -1))
    real = norm(stops - starts) > TOLERANCE
    if not real.any():
        return None
    welded = linked(count, *rough.ends[~real].T)
    points, ends = points[least(welded, misses)], welded[rough.ends[real]]
    shell, guides = (
        compact(points, ends, rough.sides[real], shapes[real], rough.sheets),
        guides[real],
    )
    sheets, sides = shell.sheets, shell.sides
    free = np.flatnonzero((guides < 0) & shell.sheets["kind"][shell.sides].any(axis=1))

    def constraints(rows: Array, points: Array) -> tuple[Array, Array]:
        values, normals = level(sheets, sides[free[rows]].ravel(), points.repeat(2, 0))
        return values.reshape(-1, 2), normals.reshape(-1, 2, 3)

    shell = (shell.traced(free, constraints) if len(free) else shell).monotone()
    probes = arcs.evaluate(shell.curves, np.full(len(shell.ends), 0.37)).repeat(2, axis=0)
    misses = abs(level(shell.sheets, shell.sides.ravel(), probes)[0])
    if not misses.max() < 10 * (_NO_MATCH + fuzz):
        raise _Mismatch(probes[misses.argmax()])
    # A fin without thickness would count as surface, though it bounds nothing.
    left, right = shell.sheets[shell.sides.T]
    fins = (left["surface"] == right["surface"]) & (dot(left["normal"], right["normal"]) < -0.999)
    fins &= shell.projected_areas[shell.sides].min(axis=1) > 1e-12
    if fins.any():
        raise _Mismatch(shell.curves[fins.argmax(), 0])
    return shell
