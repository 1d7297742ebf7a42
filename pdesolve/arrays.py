"""The one convention for points, Gauss rules, and work on arrays of labels."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import roots_legendre

from pdesolve.errors import InputError

Array = NDArray[Any]


def stack_points(coordinates: tuple[ArrayLike, ...], dim: int) -> tuple[Array, tuple[int, ...]]:
    """One array per coordinate as points (dim, m), and the shape that they broadcast to."""
    if len(coordinates) != dim:
        raise InputError(
            f"Expected {dim} coordinates, got {len(coordinates)}. Pass one number or array per "
            "coordinate; unpack an (m, d) array with *points.T."
        )
    try:
        arrays = np.broadcast_arrays(*coordinates)
        points = np.stack(arrays, dtype=float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"Coordinates must be real arrays that broadcast: {error}") from None
    return points.reshape(dim, -1), arrays[0].shape


@cache
def gauss(count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [0, 1]. They are shared, so read-only."""
    nodes, weights = roots_legendre(count)
    return read_only((nodes + 1) / 2), read_only(weights / 2)


def gauss_rules(counts: Array) -> tuple[Array, Array, Array]:
    """One rule for each count, end to end: the index of the count, the node and the weight."""
    owners, steps = ranges(counts)
    table = np.empty((2, counts.max(initial=0) + 1, counts.max(initial=0)))
    for count in set(counts.tolist()):
        table[:, count, :count] = gauss(count)
    nodes, weights = table[:, counts[owners], steps]
    return owners, nodes, weights


def chunks(count: int, width: int, size: int = 2**13) -> Iterator[slice]:
    """Slices that cover `count` rows of `width` entries, about `size` entries at a time."""
    step = max(1, size // width)
    return (slice(start, start + step) for start in range(0, count, step))


def ranges(counts: Array) -> tuple[Array, Array]:
    """All pairs (i, j) with j < counts[i]."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def runs(*columns: Array) -> tuple[Array, Array]:
    """Where each run of equal rows begins, and the run of each row."""
    is_first = np.ones(len(columns[0]), bool)
    is_first[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def squares(columns: Array) -> Array:
    """The squared norm of each column."""
    return np.einsum("ij,ij->j", columns.conj(), columns).real


def sums(owners: Array, terms: Array, count: int) -> Array:
    """The sum of the rows of `terms` that belong to each of `count` owners."""
    flat = terms.reshape(len(terms), math.prod(terms.shape[1:]))
    matrix = adding(owners, count, flat.real.dtype if flat.dtype.char in "fF" else float)
    return (matrix @ flat).reshape(count, *terms.shape[1:])


def adding(owners: Array, count: int, dtype: DTypeLike = float) -> sparse.csc_array:
    """The matrix of `sums`."""
    pointers = np.arange(len(owners) + 1)
    return sparse.csc_array((np.ones(len(owners), dtype), owners, pointers), (count, len(owners)))


def linked(size: int, first: Array, second: Array) -> Array:
    """Labels from zero for the connected parts of a graph, in order of first appearance."""
    if size + len(first) < 400:  # SciPy takes longer than this to check its input.
        return _linked_by_hand(size, first.tolist(), second.tolist())
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(size, size))
    return connected_components(graph, directed=False)[1].astype(int)


def _linked_by_hand(size: int, first: list[int], second: list[int]) -> Array:
    parents = list(range(size))
    for a, b in zip(first, second):
        while parents[a] != a:
            a = parents[a]
        while parents[b] != b:
            b = parents[b]
        parents[a] = parents[b] = min(a, b)
    count = 0
    for node, parent in enumerate(parents):  # Parents come first, and hold their label by now.
        parents[node], count = (count, count + 1) if parent == node else (parents[parent], count)
    return np.array(parents, int)


def read_only(array: Array) -> Array:
    """The same array, locked."""
    array.flags.writeable = False
    return array


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` of `count` indices, the last among them."""
    return np.linspace(count - 1, 0, min(count, most)).round().astype(int)[::-1].tolist()
