"""The outlines of planar domains, as the edges that extrusion and revolution sweep."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked
from pdesolve.geometry.interface import Face
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import WALL, new_sheets
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.triangulation import turning
from pdesolve.geometry.solid.vectors import AXES, cross, dot, norm


def outline_of(loops: list[list[Any]]) -> Shell:
    """Loops of planar faces at z = 0. The left side of an edge is the number of its face."""
    pieces = [[list(_pieces(face)) for face in loop] for loop in loops]
    values = np.array([each for loop in pieces for face in loop for each in face])
    counts = [len(face) for loop in pieces for face in loop]
    sizes = np.array([sum(map(len, loop)) for loop in pieces])
    ends = np.arange(len(values))[:, None] + [0, 1]
    ends[np.cumsum(sizes) - 1, 1] -= sizes
    sides = np.repeat(np.arange(len(counts)), counts)[:, None] * [1, 0] - [0, 1]
    sheets = new_sheets(WALL, np.zeros((0, 3)))
    return Shell(values[:, 0], ends, sides, arcs.through(values), sheets).monotone()


def smooth_runs(loops: list[list[Any]], corners: list[Array]) -> Array:
    """For the faces of all loops, a number that changes only at corners."""
    sizes = np.array([len(loop) for loop in loops])
    following = np.arange(sizes.sum()) + 1
    following[np.cumsum(sizes) - 1] -= sizes
    stops = [(face.b.real, face.b.imag) for loop in loops for face in loop]
    smooth = KDTree(np.reshape(corners, (-1, 2))).query(stops)[0] > 1e-9
    return linked(len(following), np.flatnonzero(smooth), following[smooth])


def _pieces(face: Face, start: float = 0.0, stop: float = 1.0) -> Iterator[Array]:
    """Values at `arcs.NODES` of pieces of a planar face that polynomials follow to rounding."""
    values = np.zeros((1, arcs.TERMS, 3))
    values[0, :, :2] = face.at(start + (stop - start) * (arcs.NODES + 1) / 2).points.T
    if face.flat:
        yield arcs.AT_NODES @ arcs.segments(values[:, 0], values[:, -1])[0]
    elif stop - start < 1e-6 or (
        arcs.tails(values)[0] < 1e-12 and turning(arcs.through(values)) < 1.6
    ):
        yield values[0]
    else:
        yield from _pieces(face, start, (start + stop) / 2)
        yield from _pieces(face, (start + stop) / 2, stop)


def circles_through(curves: Array) -> tuple[Array, Array, Array, Array]:
    """Which planar curves are circular; their centres, radii, and 1 if they run anticlockwise."""
    values = arcs.AT_NODES @ curves
    first, second = (
        values[:, 0] - values[:, arcs.TERMS // 2],
        values[:, -1] - values[:, arcs.TERMS // 2],
    )
    twist = cross(first, second)[:, 2]
    bent = abs(twist) > 1e-3 * norm(first) * norm(second)
    mixed = dot(first, first)[:, None] * second - dot(second, second)[:, None] * first
    centers = (
        values[:, arcs.TERMS // 2] + cross(mixed, AXES[2]) / (2 * np.where(bent, twist, 1))[:, None]
    )
    radii = norm(values - centers[:, None])
    rows = bent & (np.ptp(radii, axis=1) < 1e-14)
    return rows, centers[rows], radii[rows].mean(axis=1), -np.sign(twist[rows])
