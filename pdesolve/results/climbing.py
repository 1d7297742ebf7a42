"""Local maxima of a function on charts, found without derivatives."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from scipy.optimize import minimize

from pdesolve.arrays import Array

Height = Callable[[Array, Array], Array]
"""Values (m,) on charts (m,) at parameters (k, m); -inf where there are none."""

EDGE = 1e-13
"""How close parameters come to the sides of their cube, where a chart may be degenerate."""


@cache
def lattice(dim: int, count: int) -> Array:
    """Evenly spaced points (dim, count^dim) of the closed unit cube."""
    return np.array(list(product(np.linspace(0, 1, count), repeat=dim))).T


def around(height: Height, charts: Array, centers: Array, steps: Array) -> tuple[Array, Array]:
    """The parameters (k, n, m) at `steps` (k, n, m) from `centers` (k, n), and the heights."""
    places = np.clip(centers[..., None] + steps, EDGE, 1 - EDGE)
    values = height(charts.repeat(places.shape[2]), places.reshape(len(places), -1))
    return places, values.reshape(places.shape[1:])


def climb(
    height: Height, charts: Array, starts: Array, widths: Array, enough: float, is_race: bool
) -> tuple[Array, Array]:
    """Uphill from `starts` (k, n), on stencils that shrink until they are level to `enough`.

    is_race: whether those that cannot catch up with the highest may stop.
    """
    stencil = 2 * lattice(len(starts), 5) - 1
    stencil = stencil[:, abs(stencil).sum(axis=0).argsort()]  # Ties stay at the centre.
    places, widths, tops = starts.copy(), widths.copy(), np.full(len(charts), -np.inf)
    rows = np.arange(len(charts))
    for _ in range(60):
        steps = widths[:, rows, None] * stencil[:, None]
        tried, values = around(height, charts[rows], places[:, rows], steps)
        best, every = values.argmax(axis=1), np.arange(len(rows))
        moves = abs(tried[:, every, best] - places[:, rows]) / widths[:, rows]
        places[:, rows], tops[rows] = tried[:, every, best], values[every, best]
        widths[:, rows] *= np.where(moves.max(axis=0) > 0.99, 1.5, 0.3)
        # On a side of the cube only the slopes along it count. `polish` looks inwards again.
        is_pinned = abs(places[:, rows, None] - 0.5) > 0.5 - 2 * EDGE
        is_along = ((tried == places[:, rows, None]) | ~is_pinned).all(axis=0)
        lows = values.min(axis=1, where=is_along, initial=np.inf)
        with np.errstate(invalid="ignore"):
            may_win = (
                2 * tops[rows] - lows
                > np.maximum(tops[rows], tops.max() if is_race else -np.inf) + enough
            )
        rows = rows[may_win & (widths[:, rows].max(axis=0) > EDGE)]
        if not len(rows):
            break
    return places, tops


def polish(
    height: Height, chart: int, start: Array, top: float, width: Array, enough: float
) -> tuple[Array, float]:
    """Quasi-Newton steps from the end of a climb. They follow ridges on which a stencil stalls."""
    dim, best = len(start), [(start, top)]
    steps = 1e-5 * width[:, None] * np.c_[np.zeros(dim), np.eye(dim), -np.eye(dim)]

    def depth(scaled: Array) -> tuple[float, Array]:
        center = (start + width * scaled)[:, None]
        places, (values,) = around(height, np.array([chart]), center, steps[:, None])
        if not np.isfinite(values).all():
            return 1.0, np.zeros(dim)
        best.append((places[:, 0, 0], float(values[0])))
        gaps = (places[:, 0, 1 : dim + 1] - places[:, 0, dim + 1 :]).diagonal() + 1e-300
        slopes = (values[1 : dim + 1] - values[dim + 1 :]) / gaps * width
        return (top - values[0]) / enough, -slopes / enough

    bounds = np.c_[-start, 1 - start] / width[:, None]
    options = {"maxfun": 40, "maxls": 6, "ftol": 1e-3, "gtol": 1e-2}
    minimize(depth, np.zeros(dim), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return max(best, key=lambda each: each[1])
