"""Derivatives of lowered formulas, away from any jumps. They are far quicker than SymPy's own.

In time, the rate of u is `eigenvalue` × u + v, and that of v is w. An implicit step gives the first
a number, and v and w from its past. With v = w = 0, u goes like exp(eigenvalue × t).
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple

import sympy as sp

from pdesolve.equations.functions import Snapped, Tighter
from pdesolve.equations.symbols import COORDINATES, eigenvalue, symbols_in, t
from pdesolve.errors import InputError

TIME = 3
"""The axis of t."""
PAST = 100
"""The fields of v are so much beyond those of u, and those of w beyond those of v."""
_FLAT = (sp.sign, sp.Heaviside, sp.floor, sp.ceiling, sp.im, sp.arg)
_PASSING = (sp.re, sp.conjugate, sp.Mod, sp.frac, Snapped, Tighter)


class Slot(NamedTuple):
    """A field, differentiated along sorted `axes`."""

    field: int
    axes: tuple[int, ...] = ()


@cache
def slot_of(name: str) -> Slot:
    """From the name of a symbol: u or u_xy for a lone scalar, and else u0 or u1_xy."""
    base, _, axes = name.partition("_")
    return Slot(int(base[1:] or 0) + PAST * "uvw".index(base[0]), tuple(map("xyz".index, axes)))


def unknowns_in(formula: sp.Basic) -> list[sp.Symbol]:
    return sorted((s for s in symbols_in(formula) if s.name[0] == "u"), key=lambda s: s.name)


@cache
def raised(symbol: sp.Symbol, axis: int) -> sp.Expr:
    """The derivative of a symbol along an axis."""
    base, _, axes = symbol.name.partition("_")
    if base.startswith("delta"):
        raise InputError("A point source cannot be differentiated. Use two nearby deltas.")
    if base[0] not in "uvwf":
        return sp.Integer(int(symbol == (*COORDINATES, t)[axis]))
    if axis == TIME:
        if base[0] == "w":
            raise InputError("Derivatives in time above the second are not supported.")
        past = sp.Symbol("vw"[base[0] == "v"] + symbol.name[1:])
        return {"u": eigenvalue * symbol + past, "v": past, "f": sp.S.Zero}[base[0]]
    if base[0] == "f" and axes:
        raise InputError(
            "A callable cannot be differentiated twice. Write it as a SymPy expression."
        )
    return sp.Symbol(f"{base}_{''.join(sorted(axes + 'xyz'[axis]))}")


@lru_cache(maxsize=20_000)
def slope(formula: sp.Expr, by: sp.Symbol | int) -> sp.Expr:
    """The partial derivative by a symbol, or the total one along an axis.

    Where a function is not analytic, its argument is taken to be real.
    """
    symbols, terms = symbols_in(formula), formula.args
    if not symbols or not (isinstance(by, int) or by in symbols) or isinstance(formula, _FLAT):
        return sp.S.Zero
    if formula.is_Symbol:
        return raised(formula, by) if isinstance(by, int) else sp.S.One
    if formula.is_Piecewise:
        return sp.Piecewise(*((slope(value, by), test) for value, test in terms))
    if isinstance(formula, _PASSING):
        return slope(terms[0], by)
    inner = [(k, each) for k, term in enumerate(terms) if (each := slope(term, by)) != 0]
    if formula.is_Add:
        return sp.Add(*(each for _, each in inner))
    return sp.Add(*(sp.Mul(each, *_outer(formula, k)) for k, each in inner))


def _outer(formula: sp.Expr, index: int) -> list[sp.Expr]:
    """The factors of its derivative by one of its arguments."""
    terms = formula.args
    if formula.is_Mul:
        return [*terms[:index], *terms[index + 1 :]]
    if formula.is_Pow:
        return [formula, sp.log(terms[0])] if index else [terms[1], terms[0] ** (terms[1] - 1)]
    if isinstance(formula, sp.Abs):
        return [sp.sign(terms[0], evaluate=False)]
    if isinstance(formula, sp.Max | sp.Min):
        others = formula.func(*terms[:index], *terms[index + 1 :])
        gap = (terms[index] - others) * (1 if isinstance(formula, sp.Max) else -1)
        return [sp.Heaviside(gap, evaluate=False)]
    if (found := formula.fdiff(index + 1)).has(sp.Derivative):
        raise InputError(f"SymPy knows no derivative of {formula.func}. Use a ps.table of it.")
    return [found]
