"""Cutting shells with planes, and scoring their faces along planes and conics.

Vertices on the cutter count as removed, so every face is cut along intervals that start where its
outline leaves the kept side and stop where it returns. The result is closed however degenerate the
cut is: rounding can only make the intervals short.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import (
    PATCH,
    PLANE,
    QUADRATIC,
    ROUND,
    TURNED,
    level,
    lifted,
    new_sheets,
    stacked,
)
from pdesolve.geometry.solid.shell import Shell, compact
from pdesolve.geometry.solid.vectors import AXES, TOLERANCE, across, cross, dot, norm, unit


class Cutter(NamedTuple):
    """The surface d · (matrix d + slope) + constant = 0 for d = x - origin; its slope is near 1."""

    origin: Array
    slope: Array
    constant: float = 0.0
    matrix: Array | None = None

    def values(self, points: Array) -> Array:
        offsets = points - self.origin
        values = offsets @ self.slope + self.constant
        return values if self.matrix is None else values + dot(offsets @ self.matrix, offsets)

    def gradients(self, points: Array) -> Array:
        if self.matrix is None:
            return np.broadcast_to(self.slope, points.shape)
        return self.slope + 2 * (points - self.origin) @ self.matrix


class _Interval(NamedTuple):
    """A run of the cut across a face, between the edges `leaving` and `returning`.

    steps: (from, to, the half-edge that already runs there or -1).
    """

    face: int
    leaving: int
    returning: int
    start: int
    stop: int
    steps: list[tuple[int, int, int]]


def halves_of(
    shell: Shell, axis: int, position: float, region: int | None, directions: tuple[int, ...]
) -> list[Shell]:
    """The parts below (direction 1) and above (-1) a plane that runs between the vertices.

    Each is closed by a new face with `region` beyond it, or left open if that is None.
    """
    heights = shell.points[:, axis] - position
    signs = np.sign(heights) * (abs(heights) > TOLERANCE)
    crossing = np.flatnonzero(signs[shell.ends[:, 0]] * signs[shell.ends[:, 1]] < 0)
    shell = shell.divided(crossing, parameters_at(shell, crossing, axis, position))
    shell.points[len(signs) :, axis] = position
    signs = np.append(signs, np.zeros(len(crossing)))
    origin = position * AXES[axis]
    return [
        _kept(shell, direction * signs, Cutter(origin, direction * AXES[axis] + 0.0), region)
        for direction in directions
    ]


def parameters_at(shell: Shell, edges: Array, axes: Array | int, values: Array | float) -> Array:
    """Where edges reach these values of a coordinate."""
    first, last = shell.points[shell.ends[edges].T, axes]
    parameters = 2 * (values - first) / (last - first) - 1
    if (bent := shell.bent[edges]).any():
        polynomials = shell.curves[edges, :, axes]
        polynomials[:, 0] -= values
        parameters[bent] = arcs.roots(polynomials[bent])
    return parameters


def clipped(shell: Shell, lower: Array, upper: Array) -> Shell | None:
    """The part of an open surface inside a box, if any."""
    for axis in range(3):
        for direction, limit in ((1, upper[axis]), (-1, lower[axis])):
            heights = direction * (shell.points[:, axis] - limit)
            if heights.max() > TOLERANCE:
                if heights.min() >= -TOLERANCE:
                    return None
                (shell,) = halves_of(shell, axis, limit, None, (direction,))
    return shell


def _kept(shell: Shell, signs: Array, cutter: Cutter, region: int | None) -> Shell:
    """The part with negative signs, and the faces in the plane that bound it."""
    count, cap = len(shell.ends), -1 if region is None else len(shell.sheets)
    numbers, faces, tails, heads = shell.halves
    off_plane = np.bincount(faces, abs(signs[tails]), len(shell.sheets))
    lids = np.flatnonzero(((off_plane == 0) & (shell.normals @ cutter.slope > 0))[faces])
    intervals = _intervals(shell, signs, cutter, np.ones(len(faces), bool))
    ends = shell.ends.copy()
    copies: list[int] = []
    steps = _separated(intervals, ends, set(tails[lids].tolist()), len(shell.points), copies)
    steps += zip(*(column[lids].tolist() for column in (faces, tails, heads, numbers)))
    # Two half-edges of one old edge join up again; any other borders the new face.
    joined: dict[tuple[int, int, int], list[int]] = {}
    fresh = []
    for face, tail, head, half in steps:
        if half < 0:
            fresh.append((tail, head, face, cap))
        else:
            key = (half, tail, head) if half < count else (half - count, head, tail)
            joined.setdefault(key, [cap, cap])[half >= count] = face
    table = np.array([(*key[1:], *pair) for key, pair in joined.items()] + fresh, int)
    table = table.reshape(-1, 4)
    points = np.vstack([shell.points, shell.points[copies]]) if copies else shell.points
    body = np.flatnonzero(signs[shell.ends].min(axis=1) < 0)
    old = np.concatenate([body, np.array([key[0] for key in joined], int)])
    curves = [shell.curves[old], arcs.segments(*points[table[len(joined) :, :2].T])]
    sheets = shell.sheets
    if region is not None:
        lid = new_sheets(PLANE, cutter.slope[None], anchor=cutter.origin, beyond=region)
        lid["part"] = lid["surface"] = -1
        sheets = stacked(sheets, lid)
    ends, sides = (
        np.vstack([ends[body], table[:, :2]]),
        np.vstack([shell.sides[body], table[:, 2:]]),
    )
    return _bend(compact(points, ends, sides, np.concatenate(curves), sheets), len(old), cutter)


def _separated(
    intervals: list[_Interval], ends: Array, shared: set[int], count: int, copies: list[int]
) -> list[tuple[int, int, int, int]]:
    """The steps as (face, from, to, half-edge), with each loop of the cut on vertices of its own.

    So pieces that only touch in the plane, as at the tip of a notch, come apart. `ends` is
    renumbered, and `copies` lists the originals of the vertices added after the first `count`.
    """
    following = {interval.leaving: interval for interval in intervals}
    openings = following.keys() - {interval.returning for interval in intervals}
    steps: list[tuple[int, int, int, int]] = []
    taken: set[int] = set()
    for first in sorted(following, key=lambda edge: edge not in openings):
        loop, edge = [], first
        while edge in following:
            loop.append(following.pop(edge))
            edge = loop[-1].returning
        used = {step[0] for interval in loop for step in interval.steps}
        used.update(vertex for interval in loop for vertex in (interval.start, interval.stop))
        renamed = {}
        for vertex in sorted((used & taken) - shared):
            renamed[vertex] = count + len(copies)
            copies.append(vertex)
        taken |= used
        for interval in loop:
            for row in (interval.leaving, interval.returning) if renamed else ():
                ends[row] = [renamed.get(vertex, vertex) for vertex in ends[row].tolist()]
            steps += [
                (interval.face, renamed.get(tail, tail), renamed.get(head, head), half)
                for tail, head, half in interval.steps
            ]
    return steps


def _intervals(shell: Shell, signs: Array, cutter: Cutter, active: Array) -> list[_Interval]:
    """The cut across the faces of the `active` half-edges, with negative signs on its left."""
    numbers, faces, tails, heads = shell.halves
    before, after = signs[tails], signs[heads]
    rows = np.flatnonzero(active & (np.maximum(before, after) == 0))
    events: dict[int, tuple[list, list, dict]] = defaultdict(lambda: ([], [], {}))
    columns = (column[rows].tolist() for column in (numbers, faces, tails, heads, before, after))
    for half, face, tail, head, first, last in zip(*columns):
        if first < 0:
            events[face][0].append((head, half % len(shell.ends)))
        elif last < 0:
            events[face][1].append((tail, half % len(shell.ends)))
        else:
            events[face][2][tail, head] = half
    intervals = []
    for face, (starts, stops, lying) in events.items():
        keys = {}
        if len(starts) > 1 or (starts and lying and (starts[0][0], stops[0][0]) not in lying):
            keys = _put_in_order(shell, cutter, face, starts, stops, lying)
        on_edges = sorted(
            {vertex for pair in lying for vertex in pair if keys}, key=keys.__getitem__
        )
        for (start, leaving), (stop, returning) in zip(starts, stops):
            path = [start, *(v for v in on_edges if keys[start] < keys[v] < keys[stop]), stop]
            steps = [(a, b, lying.get((a, b), -1)) for a, b in zip(path, path[1:]) if a != b]
            intervals.append(_Interval(face, leaving, returning, start, stop, steps))
    return intervals


def _put_in_order(
    shell: Shell, cutter: Cutter, face: int, starts: list, stops: list, lying: dict
) -> dict[int, float]:
    """Sort starts and stops so that they pair up. Returns each vertex's place along the cut."""
    vertices = [event[0] for event in starts + stops] + [v for pair in lying for v in pair]
    points, kind = shell.points[vertices], shell.sheets["kind"][face]
    gradients = cutter.gradients(points)
    direction = cross(shell.normals[face], unit(gradients).sum(axis=0))
    keys = dict(zip(vertices, (points @ direction).tolist()))
    starts.sort(key=lambda event: keys[event[0]])
    stops.sort(key=lambda event: keys[event[0]])
    count, oblique = len(starts), np.count_nonzero(cutter.slope) != 1
    if count > 1 and (kind == QUADRATIC or (kind != PLANE and oblique)):
        # The cut may have several branches: pair the ends that point at each other.
        points = shell.points[[event[0] for event in starts + stops]]
        normals = level(shell.sheets, np.full(len(points), face), points)[1]
        tangents = unit(cross(normals, cutter.gradients(points)))
        chords = points[count:] - points[:count, None]
        agreement = dot(unit(chords), tangents[:count, None] + tangents[count:])
        order = linear_sum_assignment(norm(chords) * (2.1 - agreement))[1]
        stops[:] = [stops[row] for row in order]
    return keys


def _bend(shell: Shell, first: int, cutter: Cutter) -> Shell:
    """Bend the edges from `first` on along the cutter's way across their left faces."""
    curved = shell.sheets["kind"][shell.sides[first:, 0]] != PLANE
    edges = first + np.flatnonzero(curved | (cutter.matrix is not None))
    if not len(edges):
        return shell
    faces = shell.sides[edges, 0]

    def constraints(rows: Array, points: Array) -> tuple[Array, Array]:
        values, normals = np.empty((len(rows), 2)), np.empty((len(rows), 2, 3))
        values[:, 0], normals[:, 0] = level(shell.sheets, faces[rows], points)
        values[:, 1], normals[:, 1] = cutter.values(points), cutter.gradients(points)
        return values, normals

    def middles(rows: Array, starts: Array, stops: Array) -> Array:
        # From the chord, the nearest branch of the cut may be that beyond a silhouette.
        directions = unit(cross(cutter.slope, stops - starts))
        directions *= np.sign(dot(directions, shell.normals[faces[rows]]))[:, None]
        return lifted(shell.sheets, faces[rows], (starts + stops) / 2, directions)[0]

    kinds = shell.sheets["kind"][faces]
    is_general = cutter.matrix is None and ((kinds == TURNED) | (kinds == PATCH)).any()
    return shell.traced(edges, constraints, middles if is_general else None)


def scored(shell: Shell, chosen: Array, cutter: Cutter, snap: float) -> tuple[Shell, Array]:
    """The shell with each `chosen` face that the cutter crosses made into two; and their numbers.

    Vertices within `snap` count as on the cutter, which must not close a loop inside a face.
    """
    chosen = np.append(chosen, False)

    def along_edges(shell: Shell) -> tuple[Array, Array]:
        edges = np.flatnonzero(chosen[shell.sides].any(axis=1))
        values = cutter.values(arcs.AT_NODES @ shell.curves[edges])
        return edges, arcs.through(values[..., None])[..., 0]

    edges, polynomials = along_edges(shell)
    rows, parameters = arcs.turns(polynomials)
    shell = shell.divided(edges[rows], parameters)
    edges, polynomials = along_edges(shell)
    values = cutter.values(shell.points)
    signs = np.sign(values) * (abs(values) > snap)
    crossing = signs[shell.ends[edges]].prod(axis=1) < 0
    shell = shell.divided(edges[crossing], arcs.roots(polynomials[crossing]))
    signs = np.append(signs, np.zeros(crossing.sum()))
    numbers, faces, tails, heads = shell.halves
    size = len(shell.sheets)
    below, above = (np.bincount(faces, signs[tails] == sign, size) > 0 for sign in (-1, 1))
    crossed = below & above & chosen[:-1]
    twins = np.where(crossed, size + np.cumsum(crossed) - 1, np.arange(size))
    sides = shell.sides.T.flatten()
    sides[numbers] = np.where(np.minimum(signs[tails], signs[heads]) < 0, faces, twins[faces])
    fresh = []
    for interval in _intervals(shell, signs, cutter, crossed[faces]):
        for tail, head, half in interval.steps:
            if half < 0:
                fresh.append((tail, head, interval.face, twins[interval.face]))
            else:
                sides[half] = interval.face
    table = np.array(fresh, int).reshape(-1, 4)
    result = replace(
        shell,
        ends=np.vstack([shell.ends, table[:, :2]]),
        sides=np.vstack([sides.reshape(2, -1).T, table[:, 2:]]),
        curves=np.concatenate([shell.curves, arcs.segments(*shell.points[table[:, :2].T])]),
        sheets=stacked(shell.sheets, shell.sheets[crossed]),
    )
    return _bend(result, len(shell.ends), cutter), np.flatnonzero(crossed)


def preparations(cutter: Cutter, sheet: Array) -> list[Cutter]:
    """Planes to cut along first, so that the cutter is monotone on each piece."""
    if cutter.matrix is not None:
        values, vectors = np.linalg.eigh(cutter.matrix)
        return [
            Cutter(cutter.origin, vector, vector @ cutter.slope / (2 * value))
            for value, vector in zip(values, vectors.T)
            if abs(value) > 1e-9 * abs(values).max()
        ]
    if sheet["kind"] == ROUND and not sheet["axis"].any() and np.count_nonzero(cutter.slope) > 1:
        return [Cutter(sheet["anchor"], direction) for direction in across(cutter.slope)]
    return []
