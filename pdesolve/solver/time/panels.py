"""Loads as polynomials on panels of time, and the exact response of a small system to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from pdesolve.arrays import Array, chunks
from pdesolve.deadline import check_time
from pdesolve.solver.time.exponential import propagated

DEGREE = 12
_NODES = chebyshev.chebpts2(DEGREE + 1)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, DEGREE))
_STIFF = 20.0
"""Beyond this rate times half a step, quadrature gives way to integration by parts."""
_ROUNDING = 3e-13
"""Of the terms of a sum of modes, with a margin. Strong drift and absorbing sides make the modes
nearly dependent, and so the terms far larger than their sum."""


class Panels(NamedTuple):
    """Between `edges` (m + 1,), loads are `shapes` (length, r) @ `series` (m, r, DEGREE + 1)."""

    edges: Array
    shapes: Array
    series: Array

    def at(self, panels: Array, times: Array) -> Array:
        """(k, r, j): the multiples at times (k, j) within some panels (k,)."""
        low, high = self.edges[panels, None], self.edges[panels + 1, None]
        table = chebyshev.chebvander((2 * times - low - high) / (high - low), DEGREE)
        return self.series[panels] @ table.mT


def fitted(load: Callable[[float], Array], edges: Array, times: Array, accuracy: float) -> Panels:
    """Panels are halved until their last terms are small, against how much the load varies.

    A panel that is short against the wait for the next of the `times` matters less.
    """
    end, first = edges[-1], load(0.0)
    pending, kept, whole = list(pairwise(edges)), [], 0.0
    while pending:
        tried, scale = [], whole
        for low, high in pending:
            check_time()
            inset = min(4 * np.spacing(high) + 1e-15 * end, (high - low) / 1e3)
            nodes = np.clip(low + (high - low) * (_NODES + 1) / 2, low + inset, high - inset)
            series = _TO_SERIES @ (values := np.array([load(each) for each in nodes]))
            size = min(np.median(np.linalg.norm(values - each, axis=1)) for each in (first, 0))
            tail = np.linalg.norm(series[-2:]) - 1e-13 * np.linalg.norm(series)
            scale += size * (high - low) / end
            tried.append((low, high, _compressed(series), tail, size))
        pending = []
        for low, high, pair, tail, size in tried:
            wait = times[np.searchsorted(times, high * (1 - 1e-14))] - low
            allowed = accuracy * max(size, scale * max(1, wait / (high - low) / 8))
            if tail > allowed and high - low > 1e-12 * end:
                pending += [(low, (low + high) / 2), ((low + high) / 2, high)]
            else:
                kept.append((low, *pair))
                whole += size * (high - low) / end
    kept.sort(key=lambda each: each[0])
    shapes = _compressed(np.vstack([own for _, _, own in kept]), 1e-3 * accuracy, True)[1]
    shapes = (shapes / np.linalg.norm(shapes, axis=1, keepdims=True)).T
    found = np.array([(mixes @ (own @ shapes.conj())).T for _, mixes, own in kept])
    return Panels(np.array([*(each[0] for each in kept), end]), shapes, found)


def _compressed(
    rows: Array, share: float = 1e-14, is_relative: bool = False
) -> tuple[Array, Array]:
    """Two factors, of which the second has as few orthogonal rows as will do.

    is_relative: whether the share is of the second largest, as the largest may be a mere level.
    """
    if not rows.size:
        return rows[:, :0], rows[:0]
    left, values, right = np.linalg.svd(rows, full_matrices=False)
    least = max(share * values[min(int(is_relative), len(values) - 1)], 1e-14 * values[0])
    return left[:, values > least], (values[:, None] * right)[values > least]


def steady(load: Array, end: float) -> Panels:
    shapes = load[:, None][:, : int(load.any())]
    return Panels(
        np.array([0, end]), shapes, np.tile(np.eye(1, DEGREE + 1), (1, shapes.shape[1], 1))
    )


def response(
    matrices: Sequence[Array], loads: Array, panels: Panels, start: Array, times: Array, tol: float
) -> tuple[list[Array], float]:
    """y and its derivatives (size, times), if Σ matrices[k] y⁽ᵏ⁾ = loads @ the panels' multiples.

    start: y, and in second order its rate below it. The typical frequency of y comes too.
    """
    *lower, mass = matrices
    size, order = len(mass), len(lower)
    loads, *lower = (np.linalg.solve(mass, each) for each in (loads, *lower))
    vectors = np.c_[np.pad(loads, [(size * (order - 1), 0), (0, 0)]), start]
    rates, modes, given = _diagonalised(lower, vectors)
    rates -= rates.real * (0 < rates.real) * (rates.real < 1e-9 * abs(rates))  # That is rounding.
    loads, state = given[:, :-1], given[:, -1]
    moments = np.union1d(panels.edges, times)
    places = np.searchsorted(panels.edges, moments[:-1], "right") - 1
    steps = np.diff(moments)
    nodes = moments[:-1, None] + steps[:, None] * (_NODES + 1) / 2
    multiples = panels.at(places, nodes)
    changes = np.exp(steps[:, None] * rates)
    gains = np.zeros(changes.shape, complex)
    if loads.size:
        kinds, labels = np.unique(np.round(np.log(steps), 11), return_inverse=True)
        is_steady = not panels.series[..., 1:].any()
        for run in chunks(len(kinds), len(rates) * 40, 2**20):
            halves = np.exp(kinds[run])[:, None] / 2
            weights = halves[..., None] * _weights(halves * rates, is_steady)
            rows = np.flatnonzero((labels >= run.start) & (labels < run.stop))
            own = loads @ multiples[rows, :, : weights.shape[2]]
            gains[rows] = (weights[labels[rows] - run.start] * own).sum(axis=2)
    states = np.empty(changes.shape, complex)
    for row, (change, gain) in enumerate(zip(changes, gains)):
        state = states[row] = change * state + gain
    rows = np.searchsorted(moments, times) - 1
    states = states[rows].T
    slopes = rates[:, None] * states + loads @ multiples[rows, :, -1].T
    found = [*np.split(modes @ states, order), modes[-size:] @ slopes]
    terms = np.linalg.norm(abs(modes[:size]) @ abs(states), axis=0).max()
    if not _ROUNDING * terms <= tol * np.linalg.norm(found[0], axis=0).max():
        matrix, units = _first_order(lower)
        given, series = vectors / units, multiples @ _TO_SERIES.T
        exact = propagated(matrix, given[:, :-1], given[:, -1], steps, series)[rows].T
        last = units * (matrix @ exact + given[:, :-1] @ multiples[rows, :, -1].T)
        found = [*np.split(units * exact, order), last[-size:]]
    powers = (abs(states) ** 2).max(axis=1) * (abs(modes[:size]) ** 2).sum(axis=0)
    ascending = np.argsort(abs(rates.imag))
    middle = np.searchsorted(powers[ascending].cumsum(), 0.6 * powers.sum())
    return found, float(abs(rates.imag[ascending[min(middle, len(rates) - 1)]]))


def _first_order(lower: Sequence[Array]) -> tuple[Array, Array]:
    """The matrix of the system in first order, and the units (size, 1) in which its state counts.

    That of a rate is a typical frequency, so that the unit of time does not matter.
    """
    size = len(lower[0])
    if len(lower) == 1:
        return -lower[0], np.ones((size, 1))
    unit = np.median(abs(lower[0].diagonal())) ** 0.5 or abs(lower[1]).max() or 1.0
    rows = unit * np.eye(size, 2 * size, size), -np.hstack([lower[0] / unit, lower[1]])
    return np.vstack(rows), np.repeat([1, unit], size)[:, None]


def _diagonalised(lower: Sequence[Array], vectors: Array) -> tuple[Array, Array, Array]:
    """The rates and modes of the system in first order, and the vectors in terms of those."""
    if len(lower) == 1 or lower[1].any():
        matrix, units = _first_order(lower)
        rates, modes = np.linalg.eig(matrix)
        return rates + 0j, units * modes, np.linalg.solve(modes, vectors / units)
    squares, shapes = np.linalg.eig(-lower[0])
    roots = np.sqrt(squares + 0j)
    roots += 1e-12j * abs(roots).max() * (roots == 0)
    values, slopes = (np.linalg.solve(shapes, each) for each in np.split(vectors, 2))
    slopes = slopes / roots[:, None]
    modes = np.block([[shapes, shapes], [shapes * roots, -shapes * roots]])
    return np.r_[roots, -roots], modes, np.vstack([values + slopes, values - slopes]) / 2


def _weights(rates: Array, is_steady: bool) -> Array:
    """(..., nodes): the integrals over (-1, 1) of exp(rate (1 - x)) times the Lagrange basis."""
    if is_steady:
        return np.where(rates == 0, 2, np.expm1(2 * rates) / (rates + (rates == 0)))[..., None]
    points, inside, ends = _tables()
    found, is_stiff = np.empty((*rates.shape, DEGREE + 1), complex), abs(rates) > _STIFF
    found[~is_stiff] = np.exp(rates[~is_stiff, None] * (1 - points)) @ inside
    powers = (1 / rates[is_stiff, None]) ** np.arange(1, DEGREE + 2)
    found[is_stiff] = np.exp(2 * rates[is_stiff, None]) * (powers @ ends[0]) - powers @ ends[1]
    return found


@cache
def _tables() -> tuple[Array, Array, Array]:
    """Gauss's points, the weighted basis there, and all its derivatives at both ends."""
    points, weights = legendre.leggauss(36)
    derivatives = [chebyshev.chebder(_TO_SERIES, k) for k in range(DEGREE + 1)]
    ends = np.array([[chebyshev.chebval(end, each) for each in derivatives] for end in (-1, 1)])
    return points, weights[:, None] * chebyshev.chebvander(points, DEGREE) @ _TO_SERIES, ends
