"""From closed triangle meshes, with a face number on each triangle, to the edges between faces."""

import numpy as np

from pdesolve.arrays import Array, linked
from pdesolve.errors import InputError
from pdesolve.geometry.solid.vectors import across, cross, dot, least, norm, unit


def borders(points: Array, triangles: Array, faces: Array) -> tuple[Array, Array, Array, Array]:
    """The sides of triangles that separate faces, each directed with the lower face on its left.

    Returns vertices as indices into `points`, ends, sides, and which side 3 · triangle + k each is.
    Where the surface touches itself, each sheet of it gets a vertex of its own.
    """
    first, second = _twins(points, triangles)
    following = np.arange(triangles.size) + np.tile([1, 1, -2], len(triangles))
    joins = np.append(first, second), np.append(following[second], following[first])
    fans = linked(triangles.size, *joins)
    vertices = np.empty(fans.max() + 1, int)
    vertices[fans] = triangles.ravel()
    swap = faces[first // 3] > faces[second // 3]
    first, second = np.where(swap, second, first), np.where(swap, first, second)
    sides = faces[np.column_stack([first, second]) // 3]
    real = sides[:, 0] != sides[:, 1]
    ends = fans[np.column_stack([first, following[first]])]
    return vertices, ends[real], sides[real], first[real]


def _twins(points: Array, triangles: Array) -> tuple[Array, Array]:
    """The sides of triangles in opposite pairs, each pair enclosing one wedge of material."""
    tails, heads = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    keys = np.minimum(tails, heads) * len(points) + np.maximum(tails, heads)
    forward, backward = np.flatnonzero(tails < heads), np.flatnonzero(tails > heads)
    forward, backward = (rows[np.argsort(keys[rows])] for rows in (forward, backward))
    if not np.array_equal(keys[forward], keys[backward]):
        raise InputError("The surface is not closed, or not oriented alike all over. Repair it.")
    thirds, ordered = np.roll(triangles, -2, axis=1).ravel(), keys[forward]
    for key in np.unique(ordered[1:][ordered[1:] == ordered[:-1]]):
        span = slice(*np.searchsorted(ordered, [key, key + 1]))
        start, stop = points[list(divmod(key, len(points)))]
        first, second = across(unit(stop - start))
        closers, openers = (
            np.angle((points[thirds[rows[span]]] - start) @ (first + 1j * second))
            for rows in (forward, backward)
        )
        order = np.argsort((closers - openers.min()) % (2 * np.pi))
        forward[span], backward[span] = forward[span][order], backward[span][np.argsort(openers)]
    return forward, backward


def simplified(
    points: Array, ends: Array, labels: Array, bulges: Array, tolerance: float
) -> tuple[Array, Array]:
    """Runs of edges with equal labels (rows) as single edges: their ends, and one old edge of each.

    A run strays from its chord by at most `tolerance`, plus `bulges` times the chord's length.
    """
    count, every = len(points), np.arange(len(ends))
    leaving, arriving = np.zeros((2, count), int)
    leaving[ends[:, 0]], arriving[ends[:, 1]] = every, every
    loose = (np.bincount(ends[:, 0], minlength=count) == 1) & (
        np.bincount(ends[:, 1], minlength=count) == 1
    )
    loose &= (labels[leaving] == labels[arriving]).all(axis=1)
    while True:
        runs = linked(len(ends), arriving[loose], leaving[loose])
        limits = np.full((runs.max() + 1, 2), -1)
        for column in (0, 1):
            fixed = ~loose[ends[:, column]]
            limits[runs[fixed], column] = ends[fixed, column]
        vertices = np.flatnonzero(loose)
        owners = runs[leaving[vertices]]
        starts, stops = points[limits[owners].T]
        lengths, offsets = norm(stops - starts), points[vertices] - starts
        strays = np.where(lengths > 0, norm(cross(offsets, unit(stops - starts))), norm(offsets))
        beyond = dot(offsets, points[vertices] - stops) > tolerance * lengths
        excess = strays - tolerance - bulges[leaving[vertices]] * lengths
        excess[limits[owners, 0] < 0] = 1  # A closed loop needs a first vertex.
        excess[beyond & (excess <= 0) & (strays > tolerance)] = tolerance
        worst = least(owners, -excess)
        if not (excess[worst] > 0).any():
            real = limits[:, 0] != limits[:, 1]
            return limits[real], least(runs, every)[real]
        loose[vertices[worst[excess[worst] > 0]]] = False
