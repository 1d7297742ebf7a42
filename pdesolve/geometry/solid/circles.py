"""The curved features at which solutions may be singular: edges, and the axes of bores."""

import math
from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.interface import Bore, Circle, Corner, Seam
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.corners import Ray, creases, fans_of
from pdesolve.geometry.solid.sheets import ROUND, WALL, level
from pdesolve.geometry.solid.shell import Shell, merged
from pdesolve.geometry.solid.vectors import across, clusters, cross, dot, norm, unit

_GENERIC = np.array([0.5773, 0.6931, 0.4342])  # No axis of a real shape is square to this.
_PROBE = 0.2361  # The parameter, on an arc, of a point where nothing special happens.


def circles_of(shells: Sequence[Shell]) -> list[Circle]:
    """The circular edges of the shells of all regions."""
    regions = np.repeat(np.arange(len(shells)), [len(shell.sheets) for shell in shells])
    shell = merged(shells)
    edges, centers, axes, radii = _fitted(shell, np.flatnonzero(shell.bent & creases(shell)))
    if not len(edges):
        return []
    signs = np.where(axes @ _GENERIC > 0, 1, -1)
    axes = axes * signs[:, None]
    labels, circles = clusters(np.column_stack([centers, axes, radii]), 1e-7), []
    for label in range(labels.max() + 1):
        rows = np.flatnonzero(labels == label)
        ends = shell.points[shell.ends[edges[rows]]]
        longest = rows[norm(ends[:, 1] - ends[:, 0]).argmax()]
        center, axis, radius = centers[longest], axes[longest], float(radii[longest])
        point = arcs.evaluate(shell.curves[edges[[longest]]], np.array([_PROBE]))[0]
        outward = unit(point - center)
        frame = np.array([outward, cross(axis, outward), axis])
        seen = (ends - center) @ (frame[0] + 1j * frame[1])
        first, last = np.where(signs[rows, None] > 0, seen, seen[:, ::-1]).T
        spans = np.column_stack([np.angle(first), np.angle(last / first)])
        here = rows[-spans[:, 0] % (2 * math.pi) < spans[:, 1]]
        meridian = np.array([outward, axis, -frame[1]])
        rays = _rays(shell, regions, edges[here], -signs[here], point, meridian)
        for sectors, parts, _ in fans_of(rays):
            corner = Corner(point, meridian, sectors, parts, True, radius, 2 * math.pi * radius)
            circles.append(Circle(center, frame, radius, spans, corner))
    return circles


def _fitted(shell: Shell, edges: Array) -> tuple[Array, Array, Array, Array]:
    """Those of the bent `edges` that are circular, with centres, anticlockwise axes and radii."""
    nodes = arcs.AT_NODES @ shell.curves[edges]
    middles = nodes[:, arcs.TERMS // 2]
    back, ahead = nodes[:, 0] - middles, nodes[:, -1] - middles
    normals = cross(back, ahead)
    offsets = cross(dot(back, back)[:, None] * ahead - dot(ahead, ahead)[:, None] * back, normals)
    offsets /= 2 * dot(normals, normals)[:, None] + 1e-300
    centers, axes, radii = middles + offsets, -unit(normals), norm(offsets)
    spokes = nodes - centers[:, None]
    misses = abs(norm(spokes) - radii[:, None]) + abs(dot(spokes, axes[:, None]))
    kept = (misses.max(axis=1, initial=0) < 1e-10) & (norm(ahead - back) > 0.02 * radii)
    return edges[kept], centers[kept], axes[kept], radii[kept]


def _rays(
    shell: Shell, regions: Array, edges: Array, signs: Array, point: Array, axes: Array
) -> list[Ray]:
    """The faces beside edges that pass through `point` along `signs` times the last of `axes`."""
    faces, ways = shell.sides[edges].T.ravel(), np.concatenate([signs, -signs])
    normals = level(shell.sheets, faces, np.tile(point, (len(faces), 1)))[1]
    inward = cross(normals, ways[:, None] * axes[2])
    angles = (np.arctan2(inward @ axes[1], inward @ axes[0]) + 1e-12) % (2 * math.pi)
    columns = angles, ways < 0, regions[faces], shell.sheets["part"][faces]
    rows = zip(*(column.tolist() for column in columns))
    return [Ray(angle, opens, region, part, True, 0, 0) for angle, opens, region, part in rows]


def seams_of(shell: Shell) -> list[Seam]:
    """Those of one region's shell."""
    edges = np.flatnonzero(shell.bent & creases(shell))
    edges = np.setdiff1d(edges, _fitted(shell, edges)[0])
    if not len(edges):
        return []
    nodes = arcs.AT_NODES[::3] @ shell.curves[edges]
    tangents = unit(np.gradient(nodes, axis=1)).reshape(-1, 3)
    left, right = (
        level(shell.sheets, faces.repeat(nodes.shape[1]), nodes.reshape(-1, 3))[1]
        for faces in shell.sides[edges].T
    )
    turns = np.arctan2(dot(cross(left, right), tangents), dot(left, right))
    sweeps = math.pi - turns.reshape(len(edges), -1).min(axis=1)
    return [Seam(own, sweep) for own, sweep in zip(nodes, sweeps.tolist()) if sweep > math.pi + 0.1]


def bores_of(shell: Shell, region: int) -> list[Bore]:
    """The cylinders on which a shell has concave faces."""
    sheets = shell.sheets
    drilled = sheets[(sheets["kind"] == ROUND) & (sheets["sign"] < 0) & sheets["axis"].any(axis=1)]
    lines = [np.column_stack([drilled["anchor"], drilled["axis"], drilled["radius"]])]
    walls = (sheets["kind"] == WALL)[shell.sides]
    rims = np.flatnonzero(shell.bent & (walls[:, 0] != walls[:, 1]))
    edges, centers, axes, radii = _fitted(shell, rims)
    if len(edges):
        faces, middles = shell.sides[edges][walls[edges]], shell.curves[edges, 0]
        concave = dot(level(sheets, faces, middles)[1], centers - middles) > 0.999999 * radii
        square = abs(dot(axes, sheets["axis"][faces])) > 0.999999
        lines.append(np.column_stack([centers, axes, radii])[concave & square])
    points, axes, radii = np.hsplit(np.vstack(lines), [3, 6])
    if not len(points):
        return []
    points = points - axes * dot(points, axes)[:, None]
    labels = clusters(np.hstack([points, axes * np.sign(axes @ _GENERIC)[:, None], radii]), 1e-7)
    return [
        Bore(points[row], np.array([*across(axes[row]), axes[row]]), float(radii[row, 0]), region)
        for row in np.unique(labels, return_index=True)[1]
    ]
