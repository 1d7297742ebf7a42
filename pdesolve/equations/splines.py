"""Monotone cubics through tabulated data, as terms of formulas."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.errors import InputError


class Spline(sp.Atom):
    """Cubics between increasing `points`, and beyond each end the line through its last two.

    The inner slopes are those of PCHIP. Its rule for the ends may give a rising curve a slope of
    zero, and a B-H curve would then stay flat for ever.
    """

    is_commutative = True
    points: Array
    values: Array
    _digest: str
    _curve: Any

    def __new__(cls, points: Array, values: Array) -> Spline:
        from scipy.interpolate import CubicHermiteSpline, PchipInterpolator, PPoly

        self = super().__new__(cls)
        self.points, self.values = points, values
        self._digest = hashlib.sha256(points.tobytes() + values.tobytes()).hexdigest()
        slopes, widths = PchipInterpolator(points, values)(points, 1), np.diff(points)
        slopes[[0, -1]] = (np.diff(values) / widths)[[0, -1]]
        cubics = CubicHermiteSpline(points, values, slopes).c
        before = 0, 0, slopes[0], values[0] - slopes[0] * widths[0]
        self._curve = PPoly(
            np.column_stack([before, cubics, (0, 0, slopes[-1], values[-1])]),
            np.r_[points[0] - widths[0], points, points[-1] + widths[-1]],
        )
        return self

    def __getnewargs__(self) -> tuple[Array, Array]:
        return self.points, self.values

    def _hashable_content(self) -> tuple[str]:
        return (self._digest,)

    def _sympystr(self, printer: Any) -> str:
        return f"Spline({self._digest[:12]})"

    def at(self, places: Any, order: Any = 0) -> Array:
        """The values, or their derivative of some `order`."""
        if np.iscomplexobj(places) and np.any(np.imag(places)):
            raise InputError("A table takes a real argument. Give it a real part or a modulus.")
        return self._curve(np.real(places), int(order))

    def bounds(self, low: Any, high: Any, order: Any) -> tuple[Array, Array]:
        """The least and the greatest of `at` on each range."""
        low, high = np.broadcast_arrays(*(np.clip(each, -1e100, 1e100) for each in (low, high)))
        turns = self._curve.derivative(int(order) + 1).roots(False, False)
        sides = self.points, np.nextafter(self.points, -np.inf)
        turns = np.unique(np.concatenate([*sides, turns[np.isfinite(turns)]]))
        heights = np.r_[self.at(turns, order), 0]
        first, last = turns.searchsorted(low), turns.searchsorted(high, "right")
        runs, ends = np.stack([first, last], -1).ravel(), self.at([low, high], order)
        least, most = (
            np.where(first < last, pick.reduceat(heights, runs)[::2].reshape(low.shape), ends[0])
            for pick in (np.minimum, np.maximum)
        )
        return np.fmin(least, ends.min(axis=0)), np.fmax(most, ends.max(axis=0))


class Tabled(sp.Function):
    """Tabled(g, spline, n) is the nth derivative of a `Spline` at g."""

    is_real = True

    @classmethod
    def eval(cls, argument: sp.Expr, spline: Spline, order: sp.Integer) -> sp.Expr | None:
        if argument.is_number:
            return sp.Float(float(spline.at(complex(argument), order)))
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        argument, spline, order = self.args
        return Tabled(argument, spline, order + 1)

    def _eval_derivative(self, variable: sp.Symbol) -> sp.Expr:
        return self.fdiff() * self.args[0].diff(variable)

    def _eval_evalf(self, precision: int) -> None:
        return None

    def _sympystr(self, printer: sp.StrPrinter) -> str:
        primes = "'" * int(self.args[2])
        return f"table{primes}({printer.doprint(self.args[0])})"
