"""`table`: a function of one quantity, from measured pairs."""

from __future__ import annotations

import numbers
import reprlib
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from pdesolve.arrays import Array
from pdesolve.equations.expression import Embedded, as_expression
from pdesolve.equations.splines import Spline, Tabled
from pdesolve.errors import InputError


class Table:
    """Call it with an expression for a term of an equation, or with numbers for its values."""

    __name__ = "table"

    def __init__(self, spline: Spline) -> None:
        self._spline = spline

    def __call__(self, argument: Any, *others: Any) -> Any:
        if others:
            raise InputError(
                "A table is a function of one quantity. Say which, as in table(x) or "
                "table(sqrt(x**2 + y**2)). For data on a grid, use gridded."
            )
        if isinstance(argument, sp.Expr):
            return Tabled(argument, self._spline, 0)
        if isinstance(argument, numbers.Number | np.ndarray | list | tuple):
            return self._spline.at(_numbers(argument, "argument"))[()]
        return Tabled(Embedded(as_expression(argument)), self._spline, 0)

    def __repr__(self) -> str:
        points = self._spline.points
        return f"<table of {len(points)} points from {points[0]:g} to {points[-1]:g}>"


def table(points: ArrayLike, values: ArrayLike) -> Table:
    """The curve through `values` at `points`, to call with an expression: table(...)(x).

    It has a continuous slope, never overshoots between two points, and goes on straight beyond
    its ends. The points may rise or fall.
    """
    places, heights = _column(points, "points"), _column(values, "values")
    if len(places) != len(heights):
        raise InputError(
            f"A table needs one value for each point, but has {len(places)} points and "
            f"{len(heights)} values."
        )
    if len(places) < 2:
        raise InputError("A table needs at least two points. Write a constant as a number.")
    direction = 1 if places[-1] >= places[0] else -1
    with np.errstate(all="ignore"):
        if len(wrong := np.flatnonzero(direction * np.diff(places) <= 0)):
            before, after = places[wrong[0] :][:2]
            remedy = "Sort the pairs" if before != after else "Drop one; a jump needs piecewise"
            raise InputError(
                f"The points of a table must rise, or fall, strictly, but {after:g} follows "
                f"{before:g} at index {wrong[0] + 1}. {remedy}."
            )
        places, heights = places[::direction].copy(), heights[::direction].copy()
        if not np.isfinite(np.diff(heights) / np.diff(places) ** 3).all():
            raise InputError("The slopes of this table overflow. Give it in other units.")
    return Table(Spline(places, heights))


def _numbers(given: Any, name: str) -> Array:
    try:
        array: Any = np.ma.asarray(given)
        if array.dtype.kind in "iufO":
            return array.astype(float).filled(np.nan)
    except (TypeError, ValueError):
        pass
    raise InputError(f"The {name} of a table must be real numbers, not {reprlib.repr(given)}.")


def _column(given: Any, name: str) -> Array:
    array = _numbers(given, name)
    if array.ndim != 1:
        raise InputError(
            f"The {name} of a table are one list of numbers, as in table([0, 1, 2], [5, 7, 8]); "
            f"got the shape {array.shape}."
        )
    if len(gaps := np.flatnonzero(~np.isfinite(array))):
        raise InputError(
            f"The {name} of a table must be finite, but index {gaps[0]} has {array[gaps[0]]}. "
            "Leave that pair out."
        )
    return array
