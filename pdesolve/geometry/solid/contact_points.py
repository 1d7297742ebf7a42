"""Where the stand-ins of shapes need vertices, so that they meet as the exact shapes do.

A stand-in sags between its vertices. Wherever another shape comes within that sag, at a vertex, at
the closest point of an edge or opposite the centre of a ball, both get a vertex.
"""

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.cutting import Cutter, scored
from pdesolve.geometry.solid.sheets import PLANE, ROUND, WALL, level
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.slices import boxes_meeting
from pdesolve.geometry.solid.triangulation import (
    curvature_radii,
    distinct_places,
    edge_divisions,
    turning,
)
from pdesolve.geometry.solid.vectors import TOLERANCE, cross, joined, norm


def scored_balls(shell: Shell, owners: Array) -> tuple[Shell, Array]:
    """The shells with an edge wherever a cylinder touches a ball all round, and the new owners.

    Axis-aligned cylinders touch along edges that a ball has anyway.
    """
    sheets = shell.sheets
    _, first = np.unique(sheets["surface"], return_index=True)
    rounds = sheets[first[sheets["kind"][first] == ROUND]]
    counts = np.count_nonzero(rounds["axis"], axis=1)
    for tube in rounds[counts > 1]:
        balls = rounds[(counts == 0) & (abs(rounds["radius"] - tube["radius"]) < TOLERANCE)]
        for ball in balls[norm(cross(balls["anchor"] - tube["anchor"], tube["axis"])) < TOLERANCE]:
            chosen = shell.sheets["surface"] == ball["surface"]
            shell, crossed = scored(shell, chosen, Cutter(ball["anchor"], tube["axis"]), TOLERANCE)
            owners = np.append(owners, owners[crossed])
    return shell, owners


def refined(
    shell: Shell, owners: Array, angle: float
) -> tuple[Shell, Array, Array, tuple[Array, Array]]:
    """The shells of several shapes, whose faces have these `owners`, ready to triangulate.

    Returns the shell with its edges divided, the parent of each edge, and the spacings and marks
    that `triangulated` takes.
    """
    kinds, radii = shell.sheets["kind"], curvature_radii(shell)
    ruled = (kinds == WALL) | ((kinds == ROUND) & shell.sheets["axis"].any(axis=1))
    spacings = np.where(ruled, np.inf, angle * radii)
    edges, parameters = edge_divisions(shell, angle, spacings)
    if not shell.bent.any():
        return shell, np.arange(len(shell.ends)), spacings, (edges, np.empty((0, 3)))
    lower, upper = shell.face_bounds
    sags = np.where(
        kinds == PLANE, 0, np.minimum(radii * angle**2, norm(upper - lower) * angle) / 2
    )
    points, sources = _landmarks(shell, owners, sags, edges, parameters)

    faces, rows = boxes_meeting(lower - sags[:, None], upper + sags[:, None], points, points)
    foreign = owners[faces] != sources[rows]
    faces, points = faces[foreign], points[rows[foreign]]
    values, normals = level(shell.sheets, faces, points)
    near = (abs(values) <= sags[faces] + 1e-12) & (kinds[faces] != PLANE)
    faces, points = faces[near], (points - values[:, None] * normals)[near]

    # On a ruled face a vertex becomes a whole ruling, between the nearest points of its rims.
    numbers, holders, _, _ = shell.halves
    bent = shell.bent[numbers % len(shell.ends)]
    rows, hit = joined(faces, holders[bent])
    rims = numbers[bent][hit] % len(shell.ends)
    places, feet, _ = arcs.nearest(shell.curves[rims], points[rows])
    gaps = norm(feet - points[rows])
    wanted = ruled[faces[rows]] | (gaps < spacings[faces[rows]] / 2)
    inner = ~ruled[faces]
    inner[rows[gaps < spacings[faces[rows]] * angle]] = False
    edges, parameters = distinct_places(
        np.append(edges, rims[wanted]), np.append(parameters, places[wanted])
    )
    parents = np.append(np.arange(len(shell.ends)), edges)
    return shell.divided(edges, parameters), parents, spacings, (faces[inner], points[inner])


def _landmarks(
    shell: Shell, owners: Array, sags: Array, edges: Array, parameters: Array
) -> tuple[Array, Array]:
    """Points that stand-ins near them should pass, and the shape that has each already, or -1."""
    lower, upper = shell.face_bounds
    lower, upper = lower - sags[:, None] - 1e-9, upper + sags[:, None] + 1e-9
    sheets, edge_owners = shell.sheets, owners[shell.sides[:, 0]]
    edge_sags = sags[shell.sides].max(axis=1) * (turning(shell.curves) > 0)
    tips = np.sort(shell.points[shell.ends], axis=1)
    faces, others = boxes_meeting(lower, upper, tips[:, 0], tips[:, 1])
    foreign = (owners[faces] != edge_owners[others]) & (sags[faces] + edge_sags[others] > 0)
    faces, others = faces[foreign], others[foreign]
    nodes = (arcs.AT_NODES @ shell.curves[others]).reshape(-1, 3)
    values = level(sheets, faces.repeat(arcs.TERMS), nodes)[0].reshape(-1, arcs.TERMS)
    # On a round face, this is a polynomial with the same extrema.
    radii = (sheets["sign"] * sheets["radius"] * (sheets["kind"] == ROUND))[faces, None]
    smooth = np.where(radii != 0, (values + radii) ** 2, values)
    rows, places = arcs.turns(arcs.through(smooth[..., None])[..., 0])
    closest = [arcs.evaluate(shell.curves[others[rows]], places)]
    targets, allowed = [faces[rows]], [edge_sags[others[rows]]]

    balls = np.flatnonzero((sheets["kind"] == ROUND) & ~sheets["axis"].any(axis=1))
    faces, rows = boxes_meeting(lower, upper, lower[balls], upper[balls])
    foreign = owners[faces] != owners[balls[rows]]
    faces, balls = faces[foreign], balls[rows[foreign]]
    spokes = level(sheets, faces, sheets["anchor"][balls])[1] * sheets["radius"][balls, None]
    for sign in (-1, 1):
        closest.append(sheets["anchor"][balls] + sign * spokes)
        targets.append(faces)
        allowed.append(sags[balls])
    points, faces = np.vstack(closest), np.concatenate(targets)
    near = abs(level(sheets, faces, points)[0]) <= sags[faces] + np.concatenate(allowed)

    on_rims = arcs.evaluate(shell.curves[edges], parameters)
    marks = [points[near], shell.points[shell.ends[:, 0]], on_rims]
    sources = [np.full(near.sum(), -1), edge_owners, edge_owners[edges]]
    return np.vstack(marks), np.concatenate(sources)
