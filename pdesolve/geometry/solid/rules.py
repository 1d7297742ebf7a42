"""Collocation points on and inside shells: Gauss points on the slices and chords of each."""

import numpy as np

from pdesolve.arrays import Array, gauss_rules
from pdesolve.geometry.solid.sheets import PLANE, QUADRATIC, lifted
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.slices import chords, crossings, pierced, side, slicing_axes
from pdesolve.geometry.solid.vectors import (
    AXES,
    TOLERANCE,
    cross,
    dot,
    gather,
    least,
    norm,
    spanned,
    unit,
)

_MOST_STEPS = 8


def between(groups: Array, values: Array, gap: float = TOLERANCE) -> tuple[Array, Array, Array]:
    """The intervals between neighbouring values of each group: group, start and length."""
    order = np.lexsort((values, groups))
    groups, values = groups[order], values[order]
    lengths = np.diff(values)
    real = (groups[1:] == groups[:-1]) & (lengths > gap)
    return groups[1:][real], values[:-1][real], lengths[real]


def _shared(lines: Array, lengths: Array, counts: Array | int) -> tuple[Array, Array, Array]:
    """Gauss rules on [0, 1] for intervals that share the count of their line.

    Returns interval, node and weight. The power 3/4 keeps the points at least as dense, in the
    middle of an interval, as one rule for the whole line would be.
    """
    shares = lengths / np.bincount(lines, lengths)[lines]
    counts = np.maximum(np.ceil(counts * shares**0.75 - 1e-9), np.minimum(counts, 2)).astype(int)
    return gauss_rules(counts)


def on_chords(
    shell: Shell, faces: Array, starts: Array, stops: Array, fractions: Array
) -> tuple[Array, Array, Array]:
    """Points of faces over fractions of their `chords`, their normals, and the area element."""
    spans = stops - starts
    directions = unit(cross(gather(AXES[slicing_axes(shell)], faces), spans))
    points, normals = lifted(shell.sheets, faces, starts + fractions[:, None] * spans, directions)
    # Within rounding of a pole, a line can miss its surface and seem to touch it.
    return points, normals, norm(spans) / np.maximum(abs(dot(normals, directions)), 1e-6)


def surface_rule(shell: Shell, count: int) -> tuple[Array, Array, Array, Array]:
    """About `count` points per direction over the whole: points, weights, normals and faces."""
    lower, upper = shell.face_bounds
    axes, every = slicing_axes(shell), np.arange(len(shell.sheets))
    shares = (upper - lower) / (shell.bounds[1] - shell.bounds[0] + TOLERANCE)
    sideways = (shares * (abs(cross(shell.normals, AXES[axes])) > 0.3)).max(axis=1)
    counts = np.minimum(np.ceil(count * np.array([shares[every, axes], sideways])) + 1, count)
    faces, starts, widths = _slabs(shell)
    slabs, nodes, weights = _shared(faces, widths, counts[0, faces])
    faces, weights = faces[slabs], weights * widths[slabs]
    slices, first, last = chords(shell, faces, starts[slabs] + nodes * widths[slabs])
    real = norm(last - first) > 1e-14
    slices, first, last = slices[real], first[real], last[real]
    rows, nodes, inner = _shared(slices, norm(last - first), counts[1, faces[slices]])
    slices = slices[rows]
    points, normals, elements = on_chords(shell, faces[slices], first[rows], last[rows], nodes)
    return points, weights[slices] * inner * elements, normals, faces[slices]


def _slabs(shell: Shell) -> tuple[Array, Array, Array]:
    """Ranges of each face to slice: face, start and width.

    They end with each piece of a face and at long edges parallel to the slices. Otherwise slices
    could miss an island or a thin arm.
    """
    _, owners, tails, heads = shell.halves
    sizes, axes = norm(shell.face_bounds[1] - shell.face_bounds[0]), slicing_axes(shell)[owners]
    places, lengths = shell.points[tails, axes], norm(shell.points[heads] - shell.points[tails])
    breaks = abs(shell.points[heads, axes] - places) < 1e-3 * lengths
    breaks &= lengths > sizes[owners] / _MOST_STEPS
    outer = np.bincount(shell.loops, shell.swept) > 0
    breaks[least(shell.loops, places)[outer]] = breaks[least(shell.loops, -places)[outer]] = True
    faces, starts, widths = between(owners[breaks], places[breaks], 0)
    real = widths > 1e-6 * np.bincount(faces, widths)[faces]
    return faces[real], starts[real], widths[real]


def volume_rule(shell: Shell, count: int) -> tuple[Array, Array]:
    """About `count` points per direction inside a closed shell, and their weights."""
    walls = (abs(shell.normals[:, 0]) > 0.999) & (shell.sheets["kind"] == PLANE)
    sizes = shell.face_bounds[1] - shell.face_bounds[0]
    tallest = np.flatnonzero(walls)[np.argsort(-sizes[walls, 2], kind="stable")[:_MOST_STEPS]]
    (low, _, _), (high, _, _) = shell.bounds
    breaks = np.append(shell.face_bounds[0][tallest, 0], [low, high])
    lines, starts, widths = between(np.zeros(len(breaks), int), breaks, 1e-6 * (high - low))
    slabs, nodes, weights = _shared(lines, widths, count)
    x, weights = starts[slabs] + nodes * widths[slabs], weights * widths[slabs]

    lines, starts, widths = _shadow(shell, x)
    strips, nodes, inner = _shared(lines, widths, count)
    lines = lines[strips]
    feet = np.column_stack([x[lines], starts[strips] + nodes * widths[strips], 0 * nodes])
    weights = weights[lines] * inner * widths[strips]

    lines, starts, widths = _covered(*pierced(shell, feet), -1)
    runs, nodes, inner = _shared(lines, widths, count)
    points = feet[lines[runs]]
    points[:, 2] = starts[runs] + nodes * widths[runs]
    weights = weights[lines[runs]] * inner * widths[runs]
    if (shell.sheets["kind"] == QUADRATIC).any():
        inside = side(shell, points, 0) > 0
        return points[inside], weights[inside]
    return points, weights


def _covered(lines: Array, places: Array, steps: Array, sign: int) -> tuple[Array, Array, Array]:
    """The intervals of each line on which the running sum of the steps has this sign."""
    order = np.lexsort((places, lines))
    lines, places = lines[order], places[order]
    inside = sign * np.cumsum(steps[order]) > 0
    changes = np.flatnonzero(np.diff(inside, prepend=False))
    first, last = changes[::2], changes[1::2]
    real = places[last] - places[first] > 1e-13
    return lines[first][real], places[first][real], (places[last] - places[first])[real]


def _shadow(shell: Shell, x: Array) -> tuple[Array, Array, Array]:
    """The intervals of y that the shell covers at each x, divided at its vertical walls."""
    slopes = shell.normals[shell.halves[1], 2]
    rows = np.flatnonzero(slopes > -0.02)
    lines, hit, points, rising = crossings(shell, rows, np.zeros_like(rows), 0, 0, x)
    slopes, y = slopes[rows[hit]], points[:, 1]
    top, signs = slopes > 0, np.where(rising, 1, -1)
    # Widened a little, so that neighbouring faces leave no gap.
    owners, starts, widths = _covered(lines[top], (y - 1e-14 * signs)[top], signs[top], 1)
    wall = np.flatnonzero(abs(slopes) < 0.02)
    runs, inner = spanned(owners, starts, starts + widths, lines[wall], y[wall])
    every = np.arange(len(owners))
    breaks = np.hstack([starts, starts + widths, y[wall[inner]]])
    runs, starts, lengths = between(np.hstack([every, every, runs]), breaks, 1e-13)
    real = lengths > 1e-4 * widths[runs]
    return owners[runs[real]], starts[real], lengths[real]
