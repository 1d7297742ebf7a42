"""A piece with its derivatives at points, and their limits on the axis of a revolved body."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.integrands import LEAST_RADIUS, RegionIntegrand
from pdesolve.results.piece import Piece


def jet(piece: Piece, points: Array, order: int, has_hoop: bool = False) -> list[Array]:
    """u (m,), its gradient (d, m) and its Hessian (d, d, m) up to `order`, in unit coordinates.

    Several fields lie along a further axis, before the last.
    has_hoop: whether u_x, or a radial component, is to be divided by the radius x.
    """
    dim = len(points)
    orders = [axes for n in range(order + 1) for axes in product(range(dim), repeat=n)]
    values = piece.derivatives(points, orders) if orders else np.zeros(0)
    starts = np.cumsum([0, *(dim**n for n in range(order))])[: order + 1]
    for field in piece.radial if has_hoop and orders else ():
        values[0, field] = _vanishing(piece, points, values[0, field], (), (field,))
    for index in np.ndindex(values.shape[1:-1]) if has_hoop and order >= 2 else ():
        if not set(index) & set(piece.radial):
            values[1, *index] = _vanishing(piece, points, values[1, *index], (0,), index)
    return [
        values[at : at + dim**n].reshape(*[dim] * n, *values.shape[1:])
        for n, at in enumerate(starts)
    ]


def beside_axis(
    values: Callable[[float], Array], function: RegionIntegrand, has_radial: bool
) -> Array:
    """`values(0)`, unless terms in 1 / x² must cancel. Then they come from further off the axis.

    values: at points that have taken so many `axis_steps`.
    """
    if not function.has_hoop or function.order + has_radial < 3:
        return values(0)
    first = values(1)
    return first + sum(k * (values(steps) - first) for steps, k in ((2, -6), (3, 4), (4, -1)))


def axis_steps(piece: Piece, points: Array, count: float) -> Array:
    """The points, with those close to the axis moved outwards."""
    if not count:
        return points
    lower, upper = piece.box
    step = 0.005 * (upper - lower)[0]
    is_close = piece.frame.to_physical(points)[0] < step * piece.frame.scale
    return points + np.outer([count * step, 0], is_close)


def _vanishing(
    piece: Piece, points: Array, values: Array, axes: tuple[int, ...], index: tuple[int, ...]
) -> Array:
    """A derivative less its value on the axis, which is mere error, ready to be divided by x."""
    frame, (lower, upper) = piece.frame, piece.box
    feet = np.array([np.full(len(values), -frame.origin[0] / frame.scale), points[1]])
    is_held = np.any([cell.contains(feet) for cell in piece.cells], axis=0)
    if not is_held.any():
        return values
    radii = np.maximum(frame.to_physical(points)[0], LEAST_RADIUS) / frame.scale
    errors = piece.derivatives(feet, [axes])[0][index]
    rises = piece.derivatives((feet + points) / 2, [(*axes, 0)])[0][index]
    is_held &= abs(errors) <= 2 * (abs(values) + radii * abs(rises))  # Not at a pole.
    is_close = radii < 1e-5 * (upper - lower)[0]  # There the difference is all rounding.
    return np.where(is_close, radii * rises, values - np.where(is_held, errors, 0))
