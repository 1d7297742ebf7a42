"""Legendre polynomials of total degree p on the box [-1, 1]^d, with a mean square of one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from numpy.polynomial import legendre

from pdesolve.arrays import Array, gauss


@cache
def degrees(dim: int, degree: int) -> Array:
    """(d, N): the degree of each polynomial along each axis. The total degrees ascend."""
    found = (each for each in np.ndindex(*[degree + 1] * dim) if sum(each) <= degree)
    return np.array(sorted(found, key=lambda each: (sum(each), each[::-1]))).T


def trefftz_size(dim: int, degree: int) -> int:
    """How many polynomials have one of the two highest degrees."""
    return (2, 2 * degree + 1, (degree + 1) ** 2)[dim - 1]


@cache
def derivatives(dim: int) -> list[tuple[int, ...]]:
    """The axes of each derivative up to the second, in the order of every list of coefficients."""
    return [a for n in range(3) for a in itertools.combinations_with_replacement(range(dim), n)]


@cache
def _differentiation(degree: int) -> Array:
    norms, matrix = np.sqrt(2 * np.arange(degree + 1) + 1), np.zeros((degree + 1, degree + 1))
    matrix[:degree] = legendre.legder(np.eye(degree + 1))[:degree]
    return (matrix * norms / norms[:, None]).T


def profiles(t: Array, degree: int, order: int) -> list[Array]:
    """The polynomials of one variable (degree + 1, ...), and their derivatives up to `order`."""
    values = np.empty((degree + 1, *t.shape))
    values[0], values[1] = 1, 3**0.5 * t
    for n in range(1, degree):
        rise = ((2 * n + 1) * (2 * n + 3)) ** 0.5 / (n + 1)
        fall = n / (n + 1) * ((2 * n + 3) / (2 * n - 1)) ** 0.5
        values[n + 1] = rise * t * values[n] - fall * values[n - 1]
    found = [values]
    for _ in range(order):
        slopes = _differentiation(degree) @ found[-1].reshape(degree + 1, -1)
        found.append(slopes.reshape(values.shape))
    return found


def tabulate(local: Array, degree: int, orders: Sequence[tuple[int, ...]]) -> Array:
    """The derivatives along those axes of all polynomials, at points (d, ...): (orders, N, ...)."""
    lines, powers = profiles(local, degree, max(map(len, orders))), degrees(len(local), degree)
    tables = np.empty((len(orders), powers.shape[1], *local.shape[1:]))
    for table, axes in zip(tables, orders):
        *first, last = (lines[axes.count(axis)][n, axis] for axis, n in enumerate(powers))
        np.multiply(reduce(np.multiply, first) if first else 1, last, out=table)
    return tables


@cache
def tensor_rule(dim: int, count: int) -> tuple[Array, Array]:
    """Gauss points (d, count^d) of the box, and weights that add up to one."""
    (nodes, weights), index = gauss(count), np.indices([count] * dim).reshape(dim, -1)
    return 2 * nodes[index] - 1, weights[index].prod(axis=0)


@cache
def tensor_tables(dim: int, degree: int, count: int) -> Array:
    return tabulate(tensor_rule(dim, count)[0], degree, derivatives(dim))


@cache
def tensor_modes(dim: int, count: int) -> Array:
    """From values on the tensor rule to the coefficients of all count^d products."""
    nodes, weights = gauss(count)
    return reduce(np.kron, [profiles(2 * nodes - 1, count - 1, 0)[0] * weights] * dim).T


@cache
def derivative_moments(dim: int, degree: int) -> Array:
    """(derivatives, N, N): the coefficients of each derivative of each polynomial."""
    tables = tensor_tables(dim, degree, degree + 1)
    moments = tables @ (tables[0] * tensor_rule(dim, degree + 1)[1]).T
    return np.where(abs(moments) > 1e-9, moments, 0)
