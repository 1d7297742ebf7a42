"""The shells of boxes, balls and prisms."""

from functools import cache
from itertools import product

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import PLANE, ROUND, WALL, new_sheets, stacked
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.triangulation import turning
from pdesolve.geometry.solid.vectors import AXES, across, cross, norm, unit

CUBE_CORNERS = np.array(list(product((False, True), repeat=3)))
_CUBE_SIDES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
_CUBE_NORMALS = np.kron(AXES, [[-1], [1]]) + 0.0


def _edges(loops: tuple[tuple[int, ...], ...]) -> tuple[Array, Array]:
    """The ends and sides of the edges between faces given as anticlockwise loops."""
    owner = {
        (tail, head): face
        for face, loop in enumerate(loops)
        for tail, head in zip(loop, loop[1:] + loop[:1])
    }
    ends = [pair for pair in owner if pair[0] < pair[1]]
    return np.array(ends), np.array([(owner[a, b], owner[b, a]) for a, b in ends])


CUBE_EDGES, _CUBE_EDGE_SIDES = _edges(_CUBE_SIDES)


def box(lower: Array, upper: Array) -> Shell:
    """Its faces have the names 0 to 5, in the order -x, +x, -y, +y, -z, +z."""
    points, numbers = np.where(CUBE_CORNERS, upper, lower), np.arange(6)
    anchors = np.array([lower, upper] * 3)
    sheets = new_sheets(PLANE, _CUBE_NORMALS, anchor=anchors, surface=numbers, name=numbers)
    return Shell(points, CUBE_EDGES, _CUBE_EDGE_SIDES, arcs.segments(*points[CUBE_EDGES.T]), sheets)


@cache
def unit_ball() -> Shell:
    """Eight octants, all with the name 0."""
    loops = tuple(
        (int(x), 2 + int(y), 4 + int(z))[:: 1 if (int(x) + y + z) % 2 else -1]
        for x, y, z in CUBE_CORNERS
    )
    ends, sides = _edges(loops)
    starts, stops = _CUBE_NORMALS[ends.T]
    curves = arcs.through(arcs.circular(starts, unit(starts + stops), stops))
    sheets = new_sheets(ROUND, unit(CUBE_CORNERS - 0.5), radius=1.0)
    return Shell(_CUBE_NORMALS, ends, sides, curves, sheets)


def prism(points: Array, ends: Array, curves: Array, rise: Array) -> Shell:
    """An outline, with the base on its left as seen from the top, swept along `rise`.

    Faces 0 and 1 are the bottom and the top. Then comes a flat face or a wall for each edge.
    """
    count, size, axis = len(ends), len(points), unit(rise)
    walls, arriving = 2 + np.arange(count), np.zeros(size, int)
    arriving[ends[:, 1]] = walls
    raised = curves.copy()
    raised[:, 0] += rise
    starts, stops = points[ends.T]
    sheets = new_sheets(PLANE, unit(cross(stops - starts, axis)), anchor=starts)
    sheets["kind"][curves[:, 2:].any(axis=(1, 2))] = WALL
    walled, (first, second) = sheets["kind"] == WALL, across(axis)
    sheets["axis"][walled], sheets["across"][walled] = axis, first
    sheets["anchor"][walled] = curves[walled, 0]
    sheets["patch"][walled, 0, 1:, :2] = curves[walled, 1:] @ np.array([first, second]).T
    lids = new_sheets(
        PLANE, np.array([-axis, axis]), anchor=np.array([points[0], points[0] + rise])
    )
    sides = [(walls, 0 * walls), (0 * walls + 1, walls), (arriving[ends[:, 0]], walls)]
    return Shell(
        np.vstack([points, points + rise]),
        np.vstack([ends, ends + size, ends[:, :1] + [0, size]]),
        np.hstack(sides).T,
        np.concatenate([curves, raised, arcs.segments(starts, starts + rise)]),
        stacked(lids, sheets),
    )


def seam_angles(first: Array, second: Array) -> Array:
    """Those in a quarter turn, from `first` towards `second`, at which cylinders are divided.

    Seams run wherever a component of the normal changes sign, and at right angles to those.
    """
    tilted = np.hypot(first, second) > 1e-9
    angles = np.sort((np.arctan2(second, first)[tilted] + 1e-9) % (np.pi / 2)) - 1e-9
    return angles[np.diff(angles, prepend=-1) > 1e-9]


def sector_count(profiles: Array) -> int:
    """Faces in a quarter turn, for surfaces of revolution with these profiles (radius, height).

    The chords of a face then stay nearer to it than to the far side of the ring's tube.
    """
    radii = 2 * norm(profiles[:, 1]) / (turning(profiles) + 1e-9)
    slenderness = (abs(profiles[:, 0, 0]) / radii).max(initial=0)
    return int(np.clip(np.ceil(np.pi / 2 * np.sqrt(slenderness / 3.5)), 1, 32))


def cylinder(start: Array, end: Array, radius: float) -> Shell:
    """Its bottom, top and side have the names 0, 1 and 2."""
    axis = unit(end - start)
    first, second = across(axis)
    angles = (seam_angles(first, second) + np.pi / 2 * np.arange(4)[:, None]).ravel()
    turns = angles[:, None] + np.diff(angles, append=angles[0] + 2 * np.pi)[:, None] * (
        arcs.NODES / 2 + 0.5
    )
    outward = np.cos(turns)[..., None] * first + np.sin(turns)[..., None] * second
    outward[abs(outward) < 1e-15] = 0
    ends = np.column_stack([np.arange(len(angles)), np.roll(np.arange(len(angles)), -1)])
    curves = radius * arcs.through(outward)
    curves[:, 0] += start
    shell = prism(start + radius * outward[:, 0], ends, curves, end - start)
    side = shell.sheets[2:]
    side["kind"], side["anchor"], side["axis"], side["radius"] = ROUND, start, axis, radius
    side["normal"] = outward[:, arcs.TERMS // 2]
    numbers = np.minimum(np.arange(len(shell.sheets)), 2)
    return shell.tagged(name=numbers, surface=numbers)
