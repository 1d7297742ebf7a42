"""Dividing curved faces along their silhouettes, so that the normals of each stay in one octant.

A new edge lies on its surface to rounding error, but need only be near the silhouette: missing it
by δ leaves a fold that is about δ² deep.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import PLANE, QUADRATIC, TURNED, level, stacked
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.vectors import AXES, cross, dot, extents, norm, off_axis, unit

_SAMPLES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 25)) * (1 - 1e-7)
_REACHES = np.append(0, 0.8 * 2.0 ** np.arange(-7, 1))
_BUBBLES = (1 - arcs.NODES**2)[:, None] * arcs.AT_NODES[:, :6]
_SMOOTHING = _BUBBLES @ np.linalg.pinv(_BUBBLES)
_DEEPEST = 9
_STEP = 1e-5


def in_octants(shell: Shell, roughness: float = 0.0) -> Shell:
    """The shell with its invariants, from one whose faces turn by at most about a right angle."""
    if len(_curved_halves(shell)):
        snap = max(2e-5, 0.3 * roughness**0.5)
        for view in AXES:
            # Both silhouettes of a cone run to its tip. The meridian between them tells them apart.
            for axis in np.unique(shell.sheets["axis"][_pointed(shell)], axis=0):
                chosen = _pointed(shell) & (shell.sheets["axis"] == axis).all(axis=1)
                shell = _scored(shell, cross(axis, view), snap, chosen)
            shell = _scored(shell, view, snap)
        rows = _curved_halves(shell)
        normals = _normals(shell, rows.repeat(len(_SAMPLES)), np.tile(_SAMPLES, len(rows)))
        faces = shell.halves[1][rows]
        lower, upper = extents(faces.repeat(len(_SAMPLES)), normals, len(shell.sheets))
        middles = shell.normals.copy()
        middles[faces] = unit(lower[faces] + upper[faces])
        shell = shell.tagged(normal=middles)
    return shell.monotone()


def _curved_halves(shell: Shell) -> Array:
    kinds = shell.sheets["kind"][shell.halves[1]]
    return np.flatnonzero((kinds != PLANE) & (kinds != QUADRATIC))


def _are_tips(shell: Shell, faces: Array, points: Array) -> Array:
    """Which points of faces are conical tips."""
    sheets, found = shell.sheets, np.zeros(len(faces), bool)
    rows = np.flatnonzero(sheets["kind"][faces] == TURNED)
    offsets, axes = points[rows] - sheets["anchor"][faces[rows]], sheets["axis"][faces[rows]]
    on_axis = norm(off_axis(offsets, axes)) < 1e-6
    rows, axes = rows[on_axis], axes[on_axis]
    found[rows] = norm(cross(level(sheets, faces[rows], points[rows])[1], axes)) > 1e-4
    return found


def _pointed(shell: Shell) -> Array:
    """Which faces come to a conical tip."""
    _, faces, tails, _ = shell.halves
    return np.bincount(faces, _are_tips(shell, faces, shell.points[tails]), len(shell.sheets)) > 0


def _normals(shell: Shell, rows: Array, parameters: Array, lying: Array | None = None) -> Array:
    """The normals along some of `shell.halves`; for `lying` ones, their slopes into the face."""
    numbers, faces = (column[rows] for column in shell.halves[:2])
    curves = shell.curves[numbers % len(shell.ends)]
    # Close to a tip, the direction from the axis is lost in the errors of a file.
    is_lost = _are_tips(shell, faces, arcs.evaluate(curves, np.sign(parameters)))
    parameters = np.where(is_lost, np.clip(parameters, -0.99, 0.99), parameters)
    points = arcs.evaluate(curves, parameters)
    normals = level(shell.sheets, faces, points)[1]
    if lying is None or not lying.any():
        return normals
    inward = unit(cross(normals, arcs.evaluate(arcs.derivative(curves), parameters)))
    sizes = norm(shell.face_bounds[1] - shell.face_bounds[0])[faces]
    steps = np.where(numbers < len(shell.ends), sizes, -sizes)[:, None] * inward
    slopes = (level(shell.sheets, faces, points + _STEP * steps)[1] - normals) / _STEP
    return np.where(lying[:, None], slopes, normals)


def _sampled(shell: Shell, rows: Array, view: Array, snap: float) -> tuple[Array, Array]:
    """Normal · view along half-edges, or its slope for those on the silhouette; and which are."""

    def values(rows: Array, lying: bool) -> Array:
        places, count = np.tile(_SAMPLES, len(rows)), len(_SAMPLES)
        normals = _normals(shell, rows.repeat(count), places, np.full(len(places), lying))
        return (normals @ view).reshape(-1, count)

    table = values(rows, False)
    lying = abs(table[:, 1:-1]).max(axis=1) <= snap
    table[lying] = values(rows[lying], True)
    return table, lying


def _bisected(function: Callable[[Array], Array], low: Array, high: Array, count: int) -> Array:
    """A root between each pair of limits."""
    below, above = function(low), function(high)
    for _ in range(count):
        middle = (low + high) / 2
        values = function(middle)
        same = (values > 0) == (below > 0)
        low, below = np.where(same, middle, low), np.where(same, values, below)
        high, above = np.where(same, high, middle), np.where(same, above, values)
    return low + (high - low) * abs(below) / (abs(below) + abs(above) + 1e-300)


def _scored(shell: Shell, view: Array, snap: float, chosen: Array | bool = True) -> Shell:
    """With each chosen face on which normal · view changes sign made into two."""
    rows, size = _curved_halves(shell), len(shell.sheets)
    faces = shell.halves[1][rows]
    table = _normals(shell, rows.repeat(len(_SAMPLES)), np.tile(_SAMPLES, len(rows))) @ view
    lowest, highest = extents(faces.repeat(len(_SAMPLES)), table, size)
    crossed = chosen & (lowest < -snap) & (highest > snap)
    if not crossed.any():
        return shell
    shell = _divided_at_changes(shell, rows[crossed[faces]], view, snap)
    rows = np.flatnonzero(crossed[shell.halves[1]])
    numbers, faces, tails, heads = (column[rows] for column in shell.halves)
    negative = _sampled(shell, rows, view, snap)[0].sum(axis=1) < 0
    crossed &= (np.bincount(faces, negative, size) > 0) & (np.bincount(faces, ~negative, size) > 0)
    twins = np.where(crossed, size + np.cumsum(crossed) - 1, np.arange(size))
    sides = shell.sides.T.flatten()
    sides[numbers] = np.where(negative, faces, twins[faces])
    fresh = []
    for face in np.flatnonzero(crossed).tolist():
        own = negative & (faces == face)
        starts, stops = loose_ends(tails[own], heads[own])
        stops = stops[_pairing(shell, face, view, starts, stops)]
        fresh += [(start, stop, face, twins[face]) for start, stop in zip(starts, stops)]
    table = np.array(fresh, int).reshape(-1, 4)
    result = Shell(
        shell.points,
        np.vstack([shell.ends, table[:, :2]]),
        np.vstack([sides.reshape(2, -1).T, table[:, 2:]]),
        np.concatenate([shell.curves, arcs.segments(*shell.points[table[:, :2].T])]),
        stacked(shell.sheets, shell.sheets[crossed]),
    )
    return _followed(result, len(shell.ends) + np.arange(len(table)), view, snap)


def loose_ends(tails: Array, heads: Array) -> tuple[Array, Array]:
    """The vertices from which, and those to which, new edges must run to close some half-edges."""
    vertices, numbers = np.unique(np.append(tails, heads), return_inverse=True)
    excess = np.bincount(numbers, np.repeat([-1, 1], len(tails))).astype(int)
    return vertices.repeat(np.maximum(excess, 0)), vertices.repeat(np.maximum(-excess, 0))


def _divided_at_changes(shell: Shell, rows: Array, view: Array, snap: float) -> Shell:
    table, lying = _sampled(shell, rows, view, snap)
    lines, steps = np.nonzero(abs(table) > snap)
    changes = np.flatnonzero((np.diff(lines) == 0) & np.diff(table[lines, steps] > 0))
    if not len(changes):
        return shell
    rows, lying = rows[lines[changes]], lying[lines[changes]]
    limits = _SAMPLES[steps[changes]], _SAMPLES[steps[changes + 1]]
    places = _bisected(lambda at: _normals(shell, rows, at, lying) @ view, *limits, 20)
    edges = shell.halves[0][rows] % len(shell.ends)
    order = np.lexsort((places, edges))
    order = order[np.diff((places + 4 * edges)[order], prepend=-4) > snap / 10]
    return shell.divided(edges[order], places[order])


def _pairing(shell: Shell, face: int, view: Array, starts: Array, stops: Array) -> Array:
    """The order of the stops in which they point at their starts, along the silhouette."""
    count = len(starts)
    if count < 2:
        return np.arange(count)
    points = shell.points[np.append(starts, stops)]
    step = 1e-5 * np.ptp(points, axis=0).max()
    probes = (points[:, None] + step * np.eye(4, 3, -1)).reshape(-1, 3)
    normals = level(shell.sheets, np.full(len(probes), face), probes)[1].reshape(-1, 4, 3)
    tangents = unit(cross(normals[:, 0], (normals[:, 1:] - normals[:, :1]) @ view))
    chords = points[count:] - points[:count, None]
    agreement = dot(unit(chords), tangents[:count, None] + tangents[count:])
    return linear_sum_assignment(norm(chords) * (2.1 - agreement))[1]


def _offsets(shell: Shell, faces: Array, view: Array, points: Array, sideways: Array) -> Array:
    """The multiples of `sideways`, which point left, that take points onto the silhouette."""

    def values(multiples: Array) -> Array:
        probes = points[:, None] + multiples.reshape(len(points), -1, 1) * sideways[:, None]
        normals = level(shell.sheets, faces.repeat(probes.shape[1]), probes.reshape(-1, 3))[1]
        return (normals @ view).reshape(multiples.shape)

    signs = np.where(values(np.zeros(len(points))) > 0, 1, -1)
    passed = values(signs[:, None] * _REACHES) * signs[:, None] <= 0
    first = passed.argmax(axis=1)  # Zero if there is no silhouette in reach.
    low, high = signs * _REACHES[[np.maximum(first - 1, 0), first]]
    return _bisected(values, low, high, 10)


def _followed(shell: Shell, edges: Array, view: Array, snap: float) -> Shell:
    """With straight edges bent along the silhouette on their left faces, and divided as needed."""
    for depth in range(_DEEPEST + 1):
        if not len(edges):
            break
        values, middles, good = _fitted(shell, edges, view, snap, depth == _DEEPEST)
        curves = shell.curves.copy()
        curves[edges] = arcs.through(values)
        shell = replace(shell, curves=curves)
        edges, count, size = edges[~good], len(shell.ends), len(shell.points)
        shell = shell.divided(edges, np.zeros(len(edges)))
        shell.points[size:] = middles[~good]
        edges = np.append(edges, np.arange(count, len(shell.ends)))
    return shell


def _fitted(
    shell: Shell, edges: Array, view: Array, snap: float, is_last: bool
) -> tuple[Array, Array, Array]:
    """Values at `arcs.NODES` of curves near the silhouette, its middles, and which will do."""
    faces, (starts, stops) = shell.sides[edges, 0], shell.points[shell.ends[edges].T]
    owners = faces.repeat(arcs.TERMS)
    first, last = (level(shell.sheets, faces, ends)[0][:, None] for ends in (starts, stops))
    misses = first + (last - first) * (arcs.NODES + 1) / 2

    def landed(points: Array) -> tuple[Array, Array]:
        heights, normals = level(shell.sheets, owners, points.reshape(-1, 3))
        normals = normals.reshape(points.shape)
        points = points - (heights.reshape(misses.shape) - misses)[..., None] * normals
        points[:, 0], points[:, -1] = starts, stops
        return points, normals

    def strays(normals: Array) -> Array:
        values = abs(normals @ view)
        allowed = np.minimum(values[:, [0, -1]].max(axis=1), snap) + snap / 10
        return np.asarray(values[:, 1:-1].max(axis=1) > allowed)

    middle = arcs.TERMS // 2
    chords = arcs.AT_NODES @ arcs.segments(starts, stops)
    plain, normals = landed(chords)
    sideways = cross(normals[:, middle], stops - starts)
    shifts = _offsets(shell, faces, view, chords[:, middle], sideways) * strays(normals)
    middles = landed(chords + (shifts[:, None] * sideways)[:, None])[0][:, middle]
    guesses = arcs.circular(starts, middles, stops)
    values, normals = landed(guesses)
    if (off := strays(normals)).any():
        places, steps = guesses[off].reshape(-1, 3), sideways[off].repeat(arcs.TERMS, axis=0)
        shifts = _offsets(shell, faces[off].repeat(arcs.TERMS), view, places, steps)
        guesses[off] += (shifts.reshape(-1, arcs.TERMS) @ _SMOOTHING)[..., None] * sideways[
            off, None
        ]
        values, normals = landed(guesses)
    good = ~strays(normals) & (arcs.tails(values) < 3e-12)
    # Where silhouettes cross or the normal hardly turns, a short chord on the surface must do.
    is_spent = is_last | (norm(stops - starts) < 10 * snap) | (np.bincount(faces)[faces] > 32)
    values[is_spent & ~good] = plain[is_spent & ~good]
    return values, middles, good | is_spent
