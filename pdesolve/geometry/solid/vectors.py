"""Rows of vectors, and the joins and groupings that shells are searched with."""

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked, ranges

TOLERANCE = 1e-11
"""Lengths below this, in unit coordinates, are rounding errors."""

AXES = np.eye(3)
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


def gather(rows: Array, indices: Array) -> Array:
    """As `rows[indices]`, several times quicker."""
    return rows.take(indices, axis=0)


def dot(first: Array, second: Array) -> Array:
    return np.einsum("...i,...i", first, second)


def cross(first: Array, second: Array) -> Array:
    """As `np.cross`, which is several times slower on few rows."""
    return first[..., _NEXT] * second[..., _LAST] - first[..., _LAST] * second[..., _NEXT]


def norm(vectors: Array) -> Array:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    """Vectors of length one; zero stays zero."""
    return vectors / (norm(vectors)[..., None] + 1e-300)


def ratio(top: Array, bottom: Array) -> Array:
    """The quotient, or zero where there is none, as for a line parallel to its surface."""
    return top * bottom / (bottom * bottom + 1e-100)


def off_axis(vectors: Array, axes: Array) -> Array:
    return vectors - axes * dot(vectors, axes)[:, None]


def across(direction: Array) -> tuple[Array, Array]:
    """Unit vectors with first × second = `direction`."""
    first = unit(cross(AXES[abs(direction).argmin(axis=-1)], direction))
    return first, cross(direction, first)


def spanned(
    groups: Array | int, lower: Array, upper: Array, queries: Array | int, values: Array
) -> tuple[Array, Array]:
    """All pairs (i, j) with groups[i] == queries[j] and lower[i] <= values[j] < upper[i]."""
    keys = queries + 1j * values  # Complex numbers sort by their real part first.
    order = np.argsort(keys)
    keys = keys[order]
    first = np.searchsorted(keys, groups + 1j * lower)
    spans, steps = ranges(np.searchsorted(keys, groups + 1j * upper) - first)
    return spans, order[first[spans] + steps]


def joined(first: Array, second: Array) -> tuple[Array, Array]:
    """All pairs (i, j) with first[i] == second[j]."""
    order = np.argsort(second, kind="stable")
    start = np.searchsorted(second[order], first)
    rows, steps = ranges(np.searchsorted(second[order], first, side="right") - start)
    return rows, order[start[rows] + steps]


def clusters(rows: Array, tolerance: float = TOLERANCE) -> Array:
    """Labels from zero that are equal for rows within `tolerance` of each other."""
    distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
    pairs = KDTree(distinct).query_pairs(tolerance, output_type="ndarray")
    return linked(len(distinct), *pairs.T)[inverse.ravel()]


def sums(labels: Array, rows: Array, size: int) -> Array:
    """The sum of the rows with each label."""
    total = np.zeros((size, *rows.shape[1:]))
    np.add.at(total, labels, rows)
    return total


def extents(labels: Array, rows: Array, size: int) -> tuple[Array, Array]:
    """The least and greatest of the rows with each label."""
    lower, upper = (np.full((size, *rows.shape[1:]), value) for value in (np.inf, -np.inf))
    np.minimum.at(lower, labels, rows)
    np.maximum.at(upper, labels, rows)
    return lower, upper


def least(labels: Array, values: Array) -> Array:
    """For each label that occurs, in order, the index of its smallest value."""
    order = np.lexsort((values, labels))
    return order[np.diff(labels[order], prepend=-1) != 0]
