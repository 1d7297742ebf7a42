"""Moving the vertices and edges of a CAD model onto its surfaces, which they miss a little."""

from dataclasses import replace

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import PLANE, level
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.vectors import cross, norm, sums

_GLANCING = 0.03
"""Surfaces that meet at a smaller angle do not settle where their edge lies."""


def settled(points: Array, sheets: Array, vertices: Array, faces: Array) -> Array:
    """The points, with each of `vertices` as near as can be to its face, and in it if flat."""
    pairs = np.unique(np.column_stack([vertices, faces]), axis=0)
    flat = pairs[sheets["kind"][pairs[:, 1]] == PLANE]
    for vertices, faces in (pairs.T, pairs.T, pairs.T, flat.T):
        values, normals = level(sheets, faces, points[vertices])
        pulls = sums(vertices, values[:, None] * normals, len(points))
        stiffness = sums(vertices, normals[:, None] * normals[..., None], len(points))
        inverses = np.linalg.pinv(stiffness, _GLANCING**2 / 4, hermitian=True)
        points = points - (inverses @ pulls[..., None])[..., 0]
    rows, axes = np.nonzero(abs(sheets["normal"][flat[:, 1]]) == 1)
    points[flat[rows, 0], axes] = sheets["anchor"][flat[rows, 1], axes]
    return points


def pinned(curves: Array, starts: Array, stops: Array) -> Array:
    """The curves, sheared to have these ends."""
    curves = curves.copy()
    curves[:, 0] = (starts + stops) / 2 - curves[:, 2::2].sum(axis=1)
    curves[:, 1] = (stops - starts) / 2 - curves[:, 3::2].sum(axis=1)
    return curves


def misses(shell: Shell, edges: Array) -> tuple[Array, Array]:
    """From the surfaces on both sides of edges: distances (n, 2, TERMS) at nodes, and normals."""
    # Not quite at the ends, where a tip has no normal.
    nodes = (arcs.powers(arcs.NODES * (1 - 1e-7)) @ shell.curves[edges]).repeat(2, axis=0)
    faces = shell.sides[edges].repeat(arcs.TERMS)
    values, normals = level(shell.sheets, faces, nodes.reshape(-1, 3))
    return values.reshape(-1, 2, arcs.TERMS), normals.reshape(-1, 2, arcs.TERMS, 3)


def mended(shell: Shell) -> Shell:
    """With each curved edge where its surfaces cross; if they only touch, on the simpler one."""
    edges = np.flatnonzero(shell.bent)
    values, normals = misses(shell, edges)
    rough = abs(values).max(axis=(1, 2)) > 2e-12
    crossing = norm(cross(normals[:, 0], normals[:, 1])).min(axis=1) > _GLANCING
    rows = np.flatnonzero(rough & ~crossing)
    simpler = shell.sheets["kind"][shell.sides[edges[rows]]].argmin(axis=1)
    curves = shell.curves.copy()
    curves[edges[rows]] -= arcs.through(values[rows, simpler, :, None] * normals[rows, simpler])
    shell = replace(shell, curves=pinned(curves, *shell.points[shell.ends.T]))
    edges = edges[rough & crossing]
    sheets, sides, guides = shell.sheets, shell.sides[edges], shell.curves[edges]

    def constraints(rows: Array, points: Array) -> tuple[Array, Array]:
        values, normals = level(sheets, sides[rows].ravel(), points.repeat(2, 0))
        return values.reshape(-1, 2), normals.reshape(-1, 2, 3)

    def middles(rows: Array, starts: Array, stops: Array) -> Array:
        return arcs.nearest(guides[rows], (starts + stops) / 2)[1]

    return shell.traced(edges, constraints, middles) if len(edges) else shell
