"""Where planes and vertical lines meet a shell, and which side of it points are on."""

import numpy as np
import shapely

from pdesolve.arrays import Array, ranges
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.cutting import parameters_at
from pdesolve.geometry.solid.sheets import QUADRATIC, level, lifted
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.vectors import AXES, cross, dot, least, norm, spanned

_BATCH = 40_000
_JITTER = np.array([1.1e-13, 0.7e-13, 0])  # Off the planes of vertical faces.


def slicing_axes(shell: Shell) -> Array:
    """For each face, the axis that it is most nearly parallel to."""
    return (abs(shell.normals) - [0, 1e-9, 2e-9]).argmin(axis=1)


def crossings(
    shell: Shell, rows: Array, axes: Array, groups: Array | int, queries: Array | int, values: Array
) -> tuple[Array, Array, Array, Array]:
    """Where some of `shell.halves` cross the planes coordinate = value that are in their group.

    Returns the index of the plane, that into `rows`, the point, and whether the half-edge rises.
    """
    numbers, _, tails, heads = shell.halves
    first, last = shell.points[tails[rows], axes], shell.points[heads[rows], axes]
    hit, planes = spanned(groups, np.minimum(first, last), np.maximum(first, last), queries, values)
    points = _points_at(shell, numbers[rows[hit]] % len(shell.ends), axes[hit], values[planes])
    return planes, hit, points, (last > first)[hit]


def _points_at(shell: Shell, edges: Array, axes: Array, values: Array) -> Array:
    parameters = parameters_at(shell, edges, axes, values)
    points = shell.curves[edges, 0] + parameters[:, None] * shell.curves[edges, 1]
    if (bent := shell.bent[edges]).any():
        points[bent] = arcs.evaluate(shell.curves[edges[bent]], parameters[bent])
    points[np.arange(len(edges)), axes] = values
    return points


def chords(shell: Shell, faces: Array, positions: Array) -> tuple[Array, Array, Array]:
    """The slices of faces at positions along their `slicing_axes`, as intervals in order.

    Returns the index of the slice, and the two ends of the interval.
    """
    owners, axes = shell.halves[1], slicing_axes(shell)
    rows = np.arange(len(owners))
    planes, hit, points, rising = crossings(shell, rows, axes[owners], owners, faces, positions)
    places = dot(points, cross(shell.normals, AXES[axes])[owners[hit]])
    starts, stops = np.lexsort((places, planes, ~rising)).reshape(2, -1)
    return planes[starts], points[starts], points[stops]


def _candidates(lower: Array, upper: Array, spans: Array, points: Array) -> tuple[Array, Array]:
    """The pairs (box, point) with x in the box's span (2, n), and y between its limits."""
    strips = int(np.sqrt(len(lower)) / 2) + 1
    low, width = lower[:, 1].min(), (upper[:, 1].max() - lower[:, 1].min()) / strips + 1e-100

    def strip(y: Array) -> Array:
        return np.clip((y - low) / width, 0, strips - 1).astype(int)

    first = strip(lower[:, 1])
    boxes, steps = ranges(strip(upper[:, 1]) - first + 1)
    hit, rows = spanned(
        first[boxes] + steps, spans[0, boxes], spans[1, boxes], strip(points[:, 1]), points[:, 0]
    )
    boxes, y = boxes[hit], points[rows, 1]
    within = (lower[boxes, 1] <= y) & (y <= upper[boxes, 1])
    return boxes[within], rows[within]


def pierced(shell: Shell, points: Array) -> tuple[Array, Array, Array]:
    """Where the verticals through points meet the shell: the point, z, and 1 to leave or -1."""
    numbers, faces, tails, heads = shell.halves
    lower, upper = shell.face_bounds
    first, last = shell.points[tails], shell.points[heads]
    spans = np.sort([first[:, 0], last[:, 0]], axis=0)
    points = points + _JITTER
    hit, rows = _candidates(lower[faces], upper[faces], spans, points)
    # A face's winding number counts the edges that pass on the side of smaller y.
    y = points[rows, 1]
    passes = y > np.maximum(first[:, 1], last[:, 1])[hit]
    close = np.flatnonzero(~passes & (y > np.minimum(first[:, 1], last[:, 1])[hit]))
    edges = numbers[hit[close]] % len(shell.ends)
    nearby = _points_at(shell, edges, np.zeros_like(edges), points[rows[close], 0])
    passes[close] = y[close] > nearby[:, 1]
    hit, rows = hit[passes], rows[passes]
    keys, inverse = np.unique(rows * len(lower) + faces[hit], return_inverse=True)
    windings = np.bincount(inverse, np.sign(last[:, 0] - first[:, 0])[hit], len(keys))
    (rows, faces), windings = np.divmod(keys[windings != 0], len(lower)), windings[windings != 0]
    feet, lowest, highest = points[rows], lower[faces, 2], upper[faces, 2]
    feet[:, 2] = (lowest + highest) / 2
    z = lifted(shell.sheets, faces, feet, np.sign(windings)[:, None] * AXES[2])[0][:, 2]
    return rows, np.clip(z, lowest, highest), windings


def beside(shell: Shell, points: Array, reach: float, slack: float) -> tuple[Array, Array, Array]:
    """The points within `reach` of a face and over it, give or take `slack`.

    Returns their indices, their nearest such face, and their signed distance from it.
    """
    lower, upper = shell.face_bounds
    low, high = lower - reach, upper + reach
    faces, rows = _candidates(low, high, np.array([low[:, 0], high[:, 0] + 1e-15]), points)
    within = (low[faces, 2] <= points[rows, 2]) & (points[rows, 2] <= high[faces, 2])
    faces, rows = faces[within], rows[within]
    values, normals = level(shell.sheets, faces, points[rows])
    near = abs(values) <= reach
    faces, rows, values, normals = faces[near], rows[near], values[near], normals[near]
    if not len(rows):
        return rows, faces, values
    feet, axes = points[rows] - values[:, None] * normals, slicing_axes(shell)[faces]
    positions = feet[np.arange(len(feet)), axes]
    ends = lower[faces, axes], np.nextafter(upper[faces, axes], -np.inf)
    tries = np.clip(positions + slack * np.array([[-1], [0], [1]]), *ends)
    slices, starts, stops = chords(shell, np.tile(faces, 3), tries.ravel())
    pairs = slices % len(faces)
    along = cross(shell.normals[faces], AXES[axes])[pairs]
    over = dot(feet[pairs] - starts, along) >= -slack
    over &= dot(stops - feet[pairs], along) >= -slack
    over &= abs(tries.ravel()[slices] - positions[pairs]) <= 1.5 * slack
    pairs = pairs[over & (dot(normals, shell.normals[faces]) > 0)[pairs]]
    pairs = pairs[least(rows[pairs], abs(values[pairs]))]
    return rows[pairs], faces[pairs], values[pairs]


def side(shell: Shell, points: Array, slack: float) -> Array:
    """1 inside a closed shell, -1 outside, and 0 within `slack` of it."""
    lower, upper = shell.bounds
    # A quadratic face can fold over, unseen by vertical lines. Its own side decides near it.
    facets, reach = shell.sheets["patch"][shell.sheets["kind"] == QUADRATIC], slack
    if len(facets):
        reach = max(slack, norm(facets[:, [0, 1, 2], [2, 1, 0]]).sum(axis=1).max() / 4)
    sides = np.full(len(points), -1, np.int8)
    within = np.flatnonzero(((lower - reach <= points) & (points <= upper + reach)).all(axis=1))
    for start in range(0, len(within), _BATCH):
        batch = within[start : start + _BATCH]
        chunk = points[batch]
        rows, z, windings = pierced(shell, chunk)
        sides[batch[np.bincount(rows, windings * (z > chunk[rows, 2]), len(batch)) > 0]] = 1
        if reach > 0:
            rows, _, values = beside(shell, chunk, reach, max(slack, 1e-13))
            sides[batch[rows]] = -np.sign(values) * (abs(values) > slack)
    return sides


def boxes_meeting(
    lower: Array, upper: Array, other_lower: Array, other_upper: Array
) -> tuple[Array, Array]:
    """The pairs of boxes, one from each list, that touch or overlap."""
    tree = shapely.STRtree(shapely.box(*other_lower.T[:2], *other_upper.T[:2]))
    rows, others = tree.query(shapely.box(*lower.T[:2], *upper.T[:2]))
    meet = (lower[rows, 2] <= other_upper[others, 2]) & (other_lower[others, 2] <= upper[rows, 2])
    return rows[meet], others[meet]
