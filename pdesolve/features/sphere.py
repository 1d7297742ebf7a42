"""Positive, antipodal product cubatures on the unit sphere."""

from functools import lru_cache

import numpy as np
from scipy.special import roots_gegenbauer

from pdesolve.arrays import Array, read_only
from pdesolve.errors import InputError


@lru_cache(maxsize=64)
def product_rule(dim: int, count: int) -> tuple[Array, Array]:
    """`2 * count` azimuths times `count` Gauss-Jacobi heights on each further axis.

    The rule is exact up to degree 2 count - 1. Its second half is the negated first half, which
    has the azimuths (i + ½)π / count, i < count, fastest and the last axis's height slowest.
    On a line it is the two directions. The arrays are shared, so read-only.
    """
    if dim < 1 or count < 1:
        raise InputError(f"A sphere rule needs dim ≥ 1 and a count ≥ 1; got {dim} and {count}.")
    azimuths = (np.arange(count) + 0.5) * np.pi / count
    half = np.column_stack([np.cos(azimuths), np.sin(azimuths)])
    weights = np.full(count, np.pi / count)
    if dim == 1:
        half, weights = np.ones((1, 1)), np.ones(1)
    for axis in range(2, dim):
        heights, height_weights = roots_gegenbauer(count, (axis - 1) / 2)
        rings = np.kron(np.sqrt((1 - heights) * (1 + heights))[:, None], half)
        half = np.column_stack([rings, np.repeat(heights, len(half))])
        weights = np.kron(height_weights, weights)
    return read_only(np.vstack([half, -half])), read_only(np.tile(weights, 2))
