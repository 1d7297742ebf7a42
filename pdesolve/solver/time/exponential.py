"""The response of a small system to polynomial loads, by scaling and squaring."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import chebyshev

from pdesolve.arrays import Array
from pdesolve.deadline import check_time

_TERMS = 22


def propagated(matrix: Array, loads: Array, start: Array, steps: Array, series: Array) -> Array:
    """(steps, size): y after each step, if y' = matrix @ y + loads @ f.

    series: (steps, r, terms), the Chebyshev coefficients of f on each step.

    The derivatives of f join the state. A step is then a product of exponentials for the binary
    digits of its length, so it does not matter how nearly dependent the modes are.
    """
    size, (_, count, terms), end = len(matrix), series.shape, steps.sum()
    whole = np.zeros((size + count * terms,) * 2, np.result_type(matrix, loads, start, series))
    whole[:size, :size], whole[:size, size::terms] = end * matrix, end * loads
    whole[size:, size:] = np.kron(np.eye(count), np.eye(terms, k=1))
    digits = math.ceil(math.log2(1 + end * np.linalg.norm(matrix, 1)))
    whole /= 2.0**digits
    powers = [_taylor(whole, np.eye(len(whole)), 1.0)]
    for _ in range(digits):
        check_time()
        powers.append(powers[-1] @ powers[-1])
    orders = np.arange(terms)
    at_start = np.array(
        [chebyshev.chebval(-1, chebyshev.chebder(np.eye(terms), k)) for k in orders]
    )
    found = [start]
    for step, own in zip(steps / end, series):
        check_time()
        state = np.r_[found[-1], (own @ at_start.T * (2 / step) ** orders).ravel()]
        length, rest = divmod(step * 2.0**digits, 1)
        for digit, power in enumerate(powers):
            if int(length) >> digit & 1:
                state = power @ state
        found.append(_taylor(whole, state, rest)[:size])
    return np.array(found[1:])


def _taylor(matrix: Array, vectors: Array, time: float) -> Array:
    """exp(time × matrix) @ vectors, for a norm of up to one."""
    found = vectors
    for order in range(_TERMS, 0, -1):
        found = vectors + time / order * (matrix @ found)
    return found
