"""Splines as edges, one for each span between knots, so that each edge is smooth."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, CubicSpline

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.planar.curves import EPSILON, Spline
from pdesolve.geometry.planar.edges import Edge, Side

_HIGHEST_DEGREE = 15
_TERMS = 18
_FEWEST_TERMS = 10  # `Spline` looks for turns at about as many points as it has terms.
_MOST_PANELS = 256
_STALL = 1e-5


def control_spline(points: Array, weights: Any, knots: Any, degree: int) -> Iterator[Edge]:
    """A B-spline with complex control points, which is rational if it has weights."""
    count = len(points)
    if not 1 <= degree <= _HIGHEST_DEGREE:
        raise InputError(f"has degree {degree}. Rebuild it with one from 1 to {_HIGHEST_DEGREE}.")
    weights = np.array(weights, float) if len(weights) else np.ones(count)
    uniform = np.arange(-degree, count + 1.0).clip(0, count - degree)
    knots = np.array(knots, float) if len(knots) else uniform
    if (
        count <= degree
        or (len(weights), len(knots)) != (count, count + degree + 1)
        or not np.isfinite([*weights, *knots]).all()
        or (np.diff(knots) < 0).any()
        or knots[degree] == knots[count]
        or weights.min() <= 0
    ):
        raise InputError("has knots or weights that do not fit its points. Export it again.")
    arms, weights = points - points[0], weights / weights.max()
    table = np.column_stack([weights * arms.real, weights * arms.imag, weights])
    spline = BSpline(knots, table, degree)
    return _spans(spline, knots[degree : count + 1], degree, points[0], weights.min() < 1)


def fitted_spline(
    points: Array, chords: Array, tangents: Sequence[complex | None], closed: bool
) -> Iterator[Edge]:
    """The cubic through points, `chords` apart. An end without a tangent has no curvature."""
    distinct = chords > 1e-12 * chords.sum()
    if not closed:
        distinct[-1:] = True
    points, chords = points[distinct], chords[distinct]
    if len(points) < 2:
        raise InputError("has fewer than two points. Delete it.")
    knots = np.append(0, np.cumsum(chords if closed else chords[:-1]))
    arms = np.resize(points, len(knots)) - points[0]
    ends = [(2, (0, 0, 0)) if t is None else (1, (t.real, t.imag, 0)) for t in tangents]
    is_periodic = closed and all(tangent is None for tangent in tangents)
    table = np.column_stack([arms.real, arms.imag, np.ones(len(arms))])
    spline = CubicSpline(knots, table, bc_type="periodic" if is_periodic else ends)
    return _spans(spline, knots, 3, points[0], False)


def _spans(
    spline: Any, knots: Array, degree: int, origin: complex, rational: bool
) -> Iterator[Edge]:
    """`spline` gives weighted x and y from `origin`, and the weight."""
    for low, high in pairwise(knots.tolist()):
        if high - low <= 1e-10 * (knots[-1] - knots[0]):
            continue
        panels = 1
        series = _series(spline, low, high, degree, panels)
        if rational:
            while not _has_converged(terms := _quotient(series)):
                panels *= 2
                if panels > _MOST_PANELS:
                    raise InputError("has weights that differ too much. Rebuild it.")
                series = _series(spline, low, high, degree, panels)
        else:
            terms = (series[..., 0] + 1j * series[..., 1])[:, : max(degree + 1, _FEWEST_TERMS)]
        yield _edge(Spline(np.linspace(0, 1, panels + 1), terms).moved(1, complex(origin)))


def _series(spline: Any, low: float, high: float, degree: int, panels: int) -> Array:
    """The Taylor coefficients (panels, terms, 3) on equal parts of a span."""
    half = (high - low) / panels / 2
    middles, series = low + half * np.arange(1, 2 * panels, 2), np.zeros((panels, _TERMS, 3))
    for order in range(degree + 1):
        series[:, order] = spline(middles, order) * (half**order / math.factorial(order))
    return series


def _quotient(series: Array) -> Array:
    terms, weights = series[..., 0] + 1j * series[..., 1], series[..., 2]
    for order in range(_TERMS):
        known = (terms[:, :order] * weights[:, order:0:-1]).sum(axis=1)
        terms[:, order] = (terms[:, order] - known) / weights[:, 0]
    return terms


def _has_converged(terms: Array) -> bool:
    return bool(abs(terms[:, -2:]).max() <= 4 * EPSILON * abs(terms).max())


def _edge(curve: Spline) -> Edge:
    """Straight if it is. Where control points repeat it stops short, while it has a tangent."""
    points, velocity = curve.sample(np.linspace(0, 1, 17))
    a, b = complex(points[0]), complex(points[-1])
    noise = 1e-12 * abs(b - a) + 16 * EPSILON * abs(a)
    if abs(points - a).max() <= noise or (
        a != b and abs(((points - a) / (b - a)).imag).max() * abs(b - a) <= noise
    ):
        return Edge(a, b, Side())
    stalls = abs(velocity[[0, -1]]) < _STALL * abs(velocity).max()
    return Edge(a, b, Side(), curve, _STALL * bool(stalls[0]), 1 - _STALL * bool(stalls[1]))
