"""Interval arithmetic: bounds on every step of a formula, over many boxes at once.

A truth value lies in [0, 1], and is undecided if its bounds differ. Rounding is not directed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.equations.functions import Snapped, Tighter
from pdesolve.equations.program import Program, compiled
from pdesolve.equations.splines import Tabled
from pdesolve.equations.symbols import COORDINATES, symbols_in

Interval = tuple[Any, Any]
_GROWING = (sp.exp, sp.cosh, sp.sinh)


def enclosures(program: Program, inputs: Mapping[str, Interval]) -> list[Interval]:
    """Bounds for each place of the program's memory. Infinite where nothing is known."""
    memory: list[Interval] = [(value, value) for value in program.memory]
    for place, name in zip(program.input_places, program.inputs):
        if name.startswith("middle"):
            memory[place] = (sum(inputs[name[-1]]) / 2,) * 2
        else:
            memory[place] = inputs[name]
    with np.errstate(all="ignore"):
        for place, kind, function, arguments in program.steps:
            given = [memory[argument] for argument in arguments]
            if kind is sp.Mul and arguments[0] == arguments[1]:
                memory[place] = _sampled(np.square, given[0])
            elif kind in _RULES:
                memory[place] = _RULES[kind](*given)
            else:
                memory[place] = _sampled(function, *given, steps=1 if kind in _SIMPLE else 8)
    return memory


@lru_cache(maxsize=256)
def bounding_program(expressions: tuple[sp.Basic, ...]) -> Program:
    """A real program with the features of `expressions`, in a form that gives tight bounds."""
    return compiled(tuple(map(_prepared, expressions)))


@lru_cache(maxsize=4096)
def _prepared(expression: sp.Basic) -> sp.Basic:
    """With 1 for i. Then real and imaginary parts add up, and each keeps its peaks and poles."""
    if not symbols_in(expression):
        return expression.xreplace({sp.I: sp.S.One})
    if expression.is_Symbol:
        return expression
    if isinstance(expression, sp.hankel1 | sp.hankel2):
        return _prepared(sp.besselj(*expression.args) + sp.bessely(*expression.args))
    if isinstance(expression, sp.exp) and expression.has(sp.I):
        exponent = expression.args[0]
        turning, still = (exponent.xreplace({sp.I: sp.Integer(unit)}) for unit in (1, 0))
        return _prepared(sp.exp(still) * sp.cos(turning - still))
    if expression.is_Mul and expression.has(*_GROWING):
        constant, rest = expression.as_independent(*symbols_in(expression))
        growing = [each for each in sp.Mul.make_args(rest) if isinstance(each, _GROWING)]
        if growing and not 1e-30 < abs(constant.evalf()) < 1e30:  # as in cosh(k x) / cosh(k)
            plain = [each for each in growing if isinstance(each, sp.exp)]
            both = [each for each in growing if each not in plain][:1]
            shift = sp.Add(sp.log(abs(constant.evalf())), *(each.args[0] for each in plain))
            exponents = [shift + s * each.args[0] for each in both for s in (1, -1)] or [shift]
            waves = (_prepared(sp.exp(each, evaluate=False)) for each in exponents)
            others = (_prepared(e) for e in sp.Mul.make_args(rest) if e not in plain + both)
            return sp.Mul(sp.Add(*waves), *others, evaluate=False)
    arguments = [_prepared(each) for each in expression.args]
    if not (expression.is_Add or expression.is_Mul):
        arguments = [_centred(each) if each.is_Add else each for each in arguments]
    if tuple(arguments) == expression.args:
        return expression
    return expression.func(*arguments)


def _centred(total: sp.Expr) -> sp.Expr:
    """Terms that share a variable overstate their sum, unless it is taken in mean-value form."""
    variables = [each for each in COORDINATES if each in symbols_in(total)]
    shared = any(sum(each in symbols_in(term) for term in total.args) > 1 for each in variables)
    if not shared or not total.is_polynomial(*variables):
        return total
    middles = {each: sp.Symbol(f"middle_{each}") for each in variables}
    steps = (
        sp.Mul(total.diff(each), each - middle, evaluate=False) for each, middle in middles.items()
    )
    return Tighter(total, sp.Add(total.xreplace(middles), *steps, evaluate=False))


def _hull(*values: Any) -> Interval:
    """NaN counts for nothing: it comes from 0 × ∞, or from outside a function's domain."""
    return reduce(np.fmin, values), reduce(np.fmax, values)


def _sampled(function: Callable[..., Any], *arguments: Interval, steps: int = 1) -> Interval:
    """From values across each range, and at zero. Exact for a function that turns only there."""

    def across(low: Any, high: Any) -> list[Any]:
        if low is high:
            return [low]
        inner = [low + (high - low) * step / steps for step in range(1, steps)]
        return [low, high, np.minimum(np.maximum(0.0, low), high), *inner]

    points = [across(*each) for each in arguments]
    if len(points) == 1:
        return _hull(*(np.real(function(each)) for each in points[0]))
    picks = np.ndindex(*map(len, points))
    return _hull(*(np.real(function(*(p[i] for p, i in zip(points, at)))) for at in picks))


def _product(first: Interval, second: Interval) -> Interval:
    ends = second[:1] if second[0] is second[1] else second
    return _hull(*(a * b for a in first for b in ends))


def _reciprocal(value: Interval) -> Interval:
    low, high = value
    crosses = (low <= 0) & (high >= 0)
    below = np.where(crosses & (low < 0), -np.inf, np.divide(1.0, high))
    return below, np.where(crosses & (high > 0), np.inf, np.divide(1.0, low))


def _cosine(value: Interval, shift: float = 0.0) -> Interval:
    low, high = (each - shift for each in value)
    least, most = _hull(np.cos(low), np.cos(high))
    first, last = np.ceil(low / np.pi), np.floor(high / np.pi)
    several, one, odd = ~(last <= first), last == first, first % 2 == 1
    return np.where(several | one & odd, -1.0, least), np.where(several | one & ~odd, 1.0, most)


def _remainder(value: Interval, period: Interval = (1.0, 1.0)) -> Interval:
    wraps = np.floor(value[0] / period[0]) != np.floor(value[1] / period[0])
    low, high = (each % period[0] for each in value)
    return np.where(wraps, 0.0, low), np.where(wraps, period[0], high)


def _below(first: Interval, second: Interval, test: Callable[[Any, Any], Any]) -> Interval:
    return 1.0 * test(first[1], second[0]), 1.0 * test(first[0], second[1])


def _equal(first: Interval, second: Interval) -> Interval:
    return _least(_below(first, second, np.less_equal), _below(second, first, np.less_equal))


def _negation(value: Interval) -> Interval:
    return 1.0 - value[1], 1.0 - value[0]


def _least(first: Interval, second: Interval) -> Interval:
    return np.minimum(first[0], second[0]), np.minimum(first[1], second[1])


def _most(first: Interval, second: Interval) -> Interval:
    return np.maximum(first[0], second[0]), np.maximum(first[1], second[1])


def _pieces(*pairs: Interval) -> Interval:
    low: Any = np.nan
    high: Any = np.nan
    for value, (surely, maybe) in zip(pairs[-2::-2], pairs[::-2]):
        low = np.where(surely, value[0], np.where(maybe, np.fmin(low, value[0]), low))
        high = np.where(surely, value[1], np.where(maybe, np.fmax(high, value[1]), high))
    return low, high


def _snapped(value: Interval, margin: Interval) -> Interval:
    low, high = (np.where(abs(each) <= margin[1], 0.0, each) for each in value)
    return low, high


_SIMPLE = {
    *(sp.exp, sp.log, sp.sqrt, sp.Pow, sp.Abs, sp.sign, sp.floor, sp.ceiling, sp.Heaviside),
    *(sp.tanh, sp.sinh, sp.cosh, sp.sech, sp.atan, sp.atan2, sp.asinh, sp.erf, sp.erfc),
    *(sp.re, sp.conjugate),
}
_RULES: dict[Any, Callable[..., Interval]] = {
    sp.Add: lambda first, second: (first[0] + second[0], first[1] + second[1]),
    sp.Mul: _product,
    np.reciprocal: _reciprocal,
    sp.cos: _cosine,
    sp.sin: lambda value: _cosine(value, np.pi / 2),
    sp.im: lambda value: value,
    sp.Mod: _remainder,
    sp.frac: _remainder,
    sp.Min: _least,
    sp.Max: _most,
    sp.And: _least,
    sp.Or: _most,
    sp.Not: _negation,
    sp.Lt: lambda first, second: _below(first, second, np.less),
    sp.Le: lambda first, second: _below(first, second, np.less_equal),
    sp.Gt: lambda first, second: _below(second, first, np.less),
    sp.Ge: lambda first, second: _below(second, first, np.less_equal),
    sp.Eq: _equal,
    sp.Ne: lambda first, second: _negation(_equal(first, second)),
    sp.Piecewise: _pieces,
    sp.ITE: lambda test, then, otherwise: _pieces(then, test, otherwise, (1.0, 1.0)),
    Snapped: _snapped,
    Tabled: lambda value, spline, order: spline[0].bounds(*value, order[0]),
    Tighter: lambda first, second: (np.fmax(first[0], second[0]), np.fmin(first[1], second[1])),
}
