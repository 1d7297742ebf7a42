"""Quadrature on the reference simplices, beyond scikit-fem's tables."""

import numpy as np

from pdesolve.arrays import Array, gauss


def _interval_rule(count: int, clustered: bool) -> tuple[Array, Array]:
    """Gauss points and weights on [0, 1].

    clustered: crowd the points towards the ends by t = sin²(πs/2), which makes an inverse square
        root of the distance to an end smooth. The rule is then no longer exact.
    """
    points, weights = gauss(count)
    if clustered:
        return np.sin(np.pi / 2 * points) ** 2, weights * np.pi / 2 * np.sin(np.pi * points)
    return points, weights


def simplex_rule(dim: int, count: int, clustered: bool = False) -> tuple[Array, Array]:
    """Points (dim, count^dim) and weights, exact to degree 2 count - dim unless `clustered`."""
    heights, shares = _interval_rule(count, clustered)
    if dim == 1:
        return heights[None], shares
    points, weights = simplex_rule(dim - 1, count, clustered)
    rest = ((1 - heights)[:, None] * points[:, None]).reshape(dim - 1, -1)
    weights = np.outer(shares * (1 - heights) ** (dim - 1), weights).ravel()
    return np.vstack([heights.repeat(count ** (dim - 1)), rest]), weights
