"""Faces in one piece each, and a point on each face."""

from dataclasses import replace

import numpy as np
import shapely

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.rules import surface_rule
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.vectors import across, least

_SAMPLES = arcs.powers(np.linspace(-1, 1, 65))


def separated(shell: Shell) -> Shell:
    """With a face of its own for each connected piece of a face."""
    numbers, faces, _, _ = shell.halves
    areas, owners = np.bincount(shell.loops, shell.swept), np.zeros(shell.loops.max() + 1, int)
    owners[shell.loops] = faces
    divided = np.flatnonzero(np.bincount(owners[areas > 0]) > 1)
    if not len(divided):
        return shell
    parents, renumbered = list(range(len(shell.sheets))), owners.copy()
    for face in divided.tolist():
        loops = np.flatnonzero(owners == face)
        outers = loops[areas[loops] > 0]
        outers = outers[np.argsort(areas[outers], kind="stable")]
        renumbered[outers[1:]] = len(parents) + np.arange(len(outers) - 1)
        parents += [face] * (len(outers) - 1)
        if len(outers) < len(loops):
            shadows = {loop: _shadow(shell, face, loop) for loop in loops.tolist()}
            for hole in loops[areas[loops] <= 0].tolist():
                larger = [loop for loop in outers[:-1].tolist() if areas[loop] > -areas[hole]]
                inside = shadows[hole].representative_point()
                around = next((k for k in larger if shadows[k].contains(inside)), outers[-1])
                renumbered[hole] = renumbered[around]
    sides = shell.sides.T.flatten()
    sides[numbers] = renumbered[shell.loops]
    return replace(shell, sides=sides.reshape(2, -1).T.copy(), sheets=shell.sheets[parents])


def _shadow(shell: Shell, face: int, loop: int) -> shapely.Geometry:
    """What an outline encloses, seen along the normal of its face."""
    edges = shell.halves[0][shell.loops == loop] % len(shell.ends)
    paths = _SAMPLES @ shell.curves[edges]
    paths[:, [0, -1]] = shell.points[shell.ends[edges]]
    flat = paths @ np.vstack(across(shell.normals[[face]])).T
    return shapely.build_area(shapely.multilinestrings(shapely.linestrings(flat)))


def inner_points(shell: Shell) -> Array:
    """A point (n, 3) of each face, away from its edges if it has any area."""
    _, owners, tails, _ = shell.halves
    result = np.empty((len(shell.sheets), 3))
    result[owners] = shell.points[tails]
    points, weights, _, faces = surface_rule(shell, 1)
    rows = least(faces, -weights)
    result[faces[rows]] = points[rows]
    return result
