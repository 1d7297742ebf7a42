"""Curves as polynomials on [-1, 1], many at once: monomial coefficients (n, TERMS, 3)."""

import numpy as np
from numpy.polynomial import chebyshev

from pdesolve.arrays import Array
from pdesolve.geometry.solid.vectors import TOLERANCE, cross, dot, norm

TERMS = 13
"""Enough to give a quarter circle to rounding error."""

NODES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, TERMS))
_ORDERS = np.arange(TERMS)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(NODES, TERMS - 1))
_TO_MONOMIALS = np.array(
    [np.pad(chebyshev.cheb2poly(np.eye(TERMS)[k]), (0, TERMS - 1 - k)) for k in range(TERMS)]
).T
_SUMS = _ORDERS[:, None] + _ORDERS
_SWEEPS = np.where(_SUMS % 2, _ORDERS / np.maximum(_SUMS, 1), 0)  # ∫ t^i (t^j)' dt / 2


def powers(parameters: Array) -> Array:
    """1, t, t², ... along a new last axis."""
    table = np.empty((TERMS, *parameters.shape))
    table[0], table[1] = 1, parameters
    for known in (2, 4, 8):
        top = min(2 * known, TERMS)
        np.multiply(table[: top - known], table[known - 1] * parameters, out=table[known:top])
    return table.transpose(*range(1, table.ndim), 0)


AT_NODES = powers(NODES)


def evaluate(curves: Array, parameters: Array) -> Array:
    """The point of each curve at its own parameter."""
    return (powers(parameters)[:, None] @ curves)[:, 0]


def derivative(curves: Array) -> Array:
    """The derivatives of curves, or of scalar polynomials (n, TERMS)."""
    slopes = np.zeros_like(curves)
    slopes[:, :-1] = curves[:, 1:] * _ORDERS[1:].reshape(-1, *[1] * (curves.ndim - 2))
    return slopes


def segments(starts: Array, stops: Array) -> Array:
    curves = np.zeros((len(starts), TERMS, 3))
    curves[:, 0], curves[:, 1] = (starts + stops) / 2, (stops - starts) / 2
    return curves


def through(values: Array) -> Array:
    """The curves with these values at `NODES`. Those straight to rounding become exactly so."""
    # Passing through Chebyshev coefficients keeps the rounding errors near 1e-16.
    series = _TO_CHEBYSHEV @ values
    series[abs(series[:, 2:]).max(axis=(1, 2), initial=0) < 2e-14, 2:] = 0
    return _TO_MONOMIALS @ series


def patch_through(values: Array, noise: float) -> Array:
    """The polynomial in two parameters with these values (TERMS, TERMS, 3) on the grid of `NODES`.

    Its degrees are as low as `noise` allows.
    """
    series = _TO_CHEBYSHEV @ values.transpose(2, 0, 1) @ _TO_CHEBYSHEV.T
    high, wide = np.argwhere((abs(series) > noise).any(axis=0)).max(axis=0, initial=1) + 1
    terms = _TO_MONOMIALS[:high, :high] @ series[:, :high, :wide] @ _TO_MONOMIALS[:, :wide].T
    return terms.transpose(1, 2, 0)


def tails(values: Array) -> Array:
    """About how far the curves `through` these values stray between them."""
    return abs(_TO_CHEBYSHEV[-2:] @ values).max(axis=(1, 2))


def restricted(curves: Array, starts: Array, stops: Array) -> Array:
    """The part of each curve between two parameters."""
    parameters = starts[:, None] + (stops - starts)[:, None] * (NODES + 1) / 2
    return through(powers(parameters) @ curves)


def circular(starts: Array, middles: Array, stops: Array) -> Array:
    """Values at `NODES` of circular arcs at constant speed; exact if `middles` lie halfway."""
    centers, halves = (starts + stops) / 2, (stops - starts) / 2
    bulges = middles - centers
    angles = np.maximum(2 * np.arctan2(norm(bulges), norm(halves)), 1e-9)[:, None]
    along = np.sin(angles * NODES) / np.sin(angles)
    out = 1 - (np.sin(angles * NODES / 2) / np.sin(angles / 2)) ** 2
    return centers[:, None] + along[..., None] * halves[:, None] + out[..., None] * bulges[:, None]


def swept_areas(curves: Array) -> Array:
    """∫ x × dx / 2 along each curve. Round a loop these add up to its vector area."""
    return cross(curves, _SWEEPS @ curves).sum(axis=1)


def roots(polynomials: Array, lower: Array | float = -1.0, upper: Array | float = 1.0) -> Array:
    """A root of each polynomial (n, TERMS) that changes sign between the limits, else a limit."""
    rows = np.arange(len(polynomials))
    grid = np.broadcast_to(
        np.asarray(lower)[..., None] + np.asarray(upper - lower)[..., None] * (NODES + 1) / 2,
        polynomials.shape,
    )
    table = (
        polynomials @ AT_NODES.T if np.isscalar(lower) else dot(powers(grid), polynomials[:, None])
    )
    signs = np.where(table[:, -1] >= table[:, 0], 1, -1)[:, None]
    table, polynomials = table * signs, polynomials * signs
    step = (table[:, 1:-1] < 0).sum(axis=1)
    low, high = grid[rows, step], grid[rows, step + 1]
    below, above = table[rows, step], table[rows, step + 1]
    guess = low + (high - low) * np.clip(-below / np.maximum(above - below, 1e-200), 0, 1)
    both = np.stack([polynomials, derivative(polynomials)], axis=-1)
    for _ in range(60):  # Newton's method halves the error at a double root.
        value, slope = evaluate(both[rows], guess[rows]).T
        moved = np.clip(guess[rows] - value / np.maximum(slope, 1e-100), low[rows], high[rows])
        moved = np.where(abs(value) < 3e-16, guess[rows], moved)
        unsettled = abs(moved - guess[rows]) > 1e-9
        guess[rows] = moved
        rows = rows[unsettled]
        if not len(rows):
            break
    return guess


def turns(polynomials: Array) -> tuple[Array, Array]:
    """The extrema of polynomials (n, TERMS) inside (-1, 1), as rows and parameters."""
    slopes = derivative(polynomials)
    table = slopes @ AT_NODES.T
    before, after = table[:, :-1], table[:, 1:]
    change = ((before > 0) != (after > 0)) & (abs(before - after) > TOLERANCE)
    change[:, 0] &= abs(before[:, 0]) > TOLERANCE
    change[:, -1] &= abs(after[:, -1]) > TOLERANCE
    rows, steps = np.nonzero(change)
    if not len(rows):
        return rows, np.empty(0)
    parameters = roots(slopes[rows], NODES[steps], NODES[steps + 1])
    heights = dot(powers(parameters), polynomials[rows])
    rises = abs(heights[:, None] - polynomials[rows] @ AT_NODES[[0, -1]].T)
    real = rises.min(axis=1) > TOLERANCE / 100
    return rows[real], parameters[real]


def nearest(curves: Array, points: Array) -> tuple[Array, Array, Array]:
    """The parameter, point and velocity of each curve, slightly prolonged, next to a near point."""
    parameters = NODES[norm(AT_NODES @ curves - points[:, None]).argmin(axis=1)]
    both = np.concatenate([curves, derivative(curves)], axis=2)
    for _ in range(30):
        feet, velocities = np.hsplit(evaluate(both, parameters), 2)
        steps = dot(points - feet, velocities) / (dot(velocities, velocities) + 1e-300)
        moved = np.clip(parameters + steps, -1.3, 1.3)
        if abs(moved - parameters).max(initial=0) < 1e-14:
            break
        parameters = moved
    return parameters, feet, velocities
