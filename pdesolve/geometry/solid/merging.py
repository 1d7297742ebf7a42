"""Shells from the triangles of a mesh, with coplanar ones merged."""

import numpy as np

from pdesolve.arrays import Array, linked
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.outlines import borders, simplified
from pdesolve.geometry.solid.sheets import PLANE, QUADRATIC, flipped, level, new_sheets, unified
from pdesolve.geometry.solid.shell import Shell, compact
from pdesolve.geometry.solid.vectors import cross, dot, least, norm, sums, unit

REVERSED = [0, 2, 1, 5, 4, 3]
"""The order of the nodes of a triangle that is turned over."""

_CORNERS = np.array([[-0.5, -0.5], [1.0, -0.5], [-0.5, 1.0]])
_NODES = np.vstack([_CORNERS, (_CORNERS + np.roll(_CORNERS, -1, axis=0)) / 2])
_SMOOTH = np.cos(0.2)
"""Second-order facets whose normals agree this well along a side count as one surface."""


def _monomials(places: Array) -> Array:
    s, t = np.moveaxis(places, -1, 0)
    return np.stack([np.ones_like(s), s, s * s, t, s * t, t * t], axis=-1)


_POWERS = [0, 0, 0, 1, 1, 2], [0, 1, 2, 0, 1, 0]  # Of t and of s.
_TO_PATCH = np.linalg.inv(_monomials(_NODES))


def shells_of_triangles(
    points: Array, triangles: Array, tags: Array, tolerance: float
) -> list[Shell]:
    """The shell of each region. `tags` are a triangle's name, and regions inside and outside."""
    turn = (tags[:, 2] >= 0) & (tags[:, 2] < tags[:, 1])
    triangles = np.where(turn[:, None], triangles[:, REVERSED[: triangles.shape[1]]], triangles)
    tags = np.where(turn[:, None], tags[:, [0, 2, 1]], tags)
    tags[tags[:, 2] >= 0, 0] = 0
    pairs = _neighbours(triangles[:, :3], len(points))
    faces, sheets = _faces(points, triangles, tags, pairs, tolerance)
    parents = np.arange(len(triangles))
    if triangles.shape[1] == 6:
        for axis in range(3):
            points, triangles, parents = _divided_at_peaks(points, triangles, parents, axis)
        # The pieces of a triangle are faces of their own on its patch.
        pieces = np.where(sheets["kind"][faces[parents]] == PLANE, 0, np.arange(len(parents)))
        keys, faces = np.unique(faces[parents] * len(parents) + pieces, return_inverse=True)
        sheets, tags = sheets[keys // len(parents)], tags[parents]
    shells = []
    for region in range(tags[:, 1:].max() + 1):
        own, other = tags[:, 1] == region, tags[:, 2] == region
        turned = triangles[other][:, REVERSED[: triangles.shape[1]]]
        table = flipped(sheets, faces[other])
        table["beyond"][faces[own]], table["beyond"][faces[other]] = tags[own, 2], tags[other, 1]
        numbers = np.append(faces[own], faces[other])
        shells.append(
            _shell(points, np.vstack([triangles[own], turned]), numbers, table, tolerance)
        )
    return shells


def _divided_at_peaks(
    points: Array, triangles: Array, parents: Array, axis: int
) -> tuple[Array, Array, Array]:
    """Second-order triangles, each made into three if a coordinate peaks inside it."""
    patches = _TO_PATCH @ points[triangles]
    _, s, ss, t, st, tt = patches[..., axis].T
    determinants = 4 * ss * tt - st * st
    places = np.column_stack([st * t - 2 * tt * s, st * s - 2 * ss * t])
    places /= np.maximum(determinants, 1e-24)[:, None]
    inner = (places.min(axis=1) > -0.499) & (places.sum(axis=1) < 0.499)
    rows = np.flatnonzero(inner & (determinants > 1e-14))
    peaks = places[rows, None]
    added = _monomials(np.concatenate([peaks, (peaks + _CORNERS) / 2], axis=1)) @ patches[rows]
    nodes = np.hstack([triangles[rows], len(points) + np.arange(4 * len(rows)).reshape(-1, 4)])
    thirds = nodes[:, [[0, 1, 6, 3, 8, 7], [1, 2, 6, 4, 9, 8], [2, 0, 6, 5, 7, 9]]].reshape(-1, 6)
    return (
        np.vstack([points, added.reshape(-1, 3)]),
        np.vstack([np.delete(triangles, rows, axis=0), thirds]),
        np.append(np.delete(parents, rows), parents[rows].repeat(3)),
    )


def _neighbours(corners: Array, count: int) -> Array:
    """The pairs (2, n) of sides, 3 · triangle + k, that only two triangles share."""
    following = np.roll(corners, -1, axis=1)
    keys = (np.minimum(corners, following) * count + np.maximum(corners, following)).ravel()
    order = np.argsort(keys)
    _, first, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return order[first[counts == 2] + np.array([[0], [1]])]


def _faces(
    points: Array, triangles: Array, tags: Array, pairs: Array, tolerance: float
) -> tuple[Array, Array]:
    """The face of each triangle, and the sheets of the faces."""
    nodes = points[triangles]
    steps = np.roll(nodes[:, :3], -1, axis=1) - nodes[:, :3]
    areas, lengths = cross(steps[:, 0], steps[:, 1]), norm(steps)
    normals, sliver = unit(areas), norm(areas) < tolerance * lengths.max(axis=1)
    flat = abs(dot(nodes - nodes[:, :1], normals[:, None])).max(axis=1) <= tolerance
    first, second = pairs // 3
    either = [
        abs(dot(nodes[a] - nodes[b, :1], normals[b, None])).max(axis=1) + sliver[b]
        for a, b in ((first, second), (second, first))
    ]
    gaps = np.minimum(*either) + (dot(normals[first], normals[second]) < 0.5)
    # A sliver has no plane of its own: it joins the triangle across its longest side.
    adopted = (sliver[pairs // 3] & (lengths.argmax(axis=1)[pairs // 3] == pairs % 3)).any(axis=0)
    gaps = np.where(adopted, 0, gaps + sliver[first] + sliver[second])
    gaps += ~(flat[first] & flat[second] & (tags[first] == tags[second]).all(axis=1))
    # Fine facets of a gently curved surface pass in pairs, but not as a whole.
    for stricter in (tolerance / 30, 1e-15, 0, 0):
        faces = linked(len(triangles), *pairs[:, gaps <= tolerance] // 3)
        count = faces.max() + 1
        planes = unit(sums(faces, areas, count))
        anchors = nodes[least(faces, -norm(areas)), :3].mean(axis=1)
        heights = abs(dot(nodes - anchors[faces, None], planes[faces, None])).max(axis=1)
        warped = np.bincount(faces, flat & (heights > 2 * tolerance), count) > 0
        if not warped.any():
            break
        gaps[warped[faces[first]] & (gaps >= stricter) & ~adopted] = 1
    planes[abs(planes) < 1e-14] = 0
    sheets = new_sheets(PLANE, planes, 1 if flat.all() else 3, anchor=anchors)
    sheets["name"][faces] = tags[:, 0]
    if not flat.all():
        sheets["kind"][faces[~flat]] = QUADRATIC
        patches = _TO_PATCH @ (nodes - anchors[faces, None])[~flat]
        sheets["patch"][faces[~flat, None], *_POWERS] = patches
        both = pairs[:, ~flat[first] & ~flat[second]]
        middles = nodes[:, 3:].reshape(-1, 3)[both[0]]
        smooth = dot(*(level(sheets, faces[sides // 3], middles)[1] for sides in both)) > _SMOOTH
        sheets["surface"] = linked(count, *faces[both[:, smooth] // 3])
    sheets["surface"] = unified(sheets, np.zeros(count))
    return faces, sheets


def _shell(points: Array, triangles: Array, faces: Array, sheets: Array, tolerance: float) -> Shell:
    vertices, ends, sides, halves = borders(points, triangles[:, :3], faces)
    starts, stops = points[vertices[ends.T]]
    middles = (starts + stops) / 2
    if triangles.shape[1] == 6:
        middles = points[triangles[:, 3:].ravel()[halves]]
    bent = norm(cross(middles - starts, unit(stops - starts))) > tolerance
    labels = np.column_stack([sides, np.where(bent, np.arange(len(ends)), -1)])
    points = points[vertices]
    ends, rows = simplified(points, ends, labels, np.zeros(len(ends)), tolerance)
    curves, bent = arcs.segments(*points[ends.T]), bent[rows]
    curves[bent, 2] = curves[bent, 0] - middles[rows[bent]]
    curves[bent, 0] = middles[rows[bent]]
    return compact(points, ends, sides[rows], curves, sheets).monotone()
