"""SymPy expressions as a straight line of NumPy calls.

Walking the expressions is far quicker than `lambdify`, keeps every digit of a float, and computes
each repeated subexpression once.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy import special
from sympy.logic.boolalg import BooleanAtom, BooleanFunction

from pdesolve.arrays import Array
from pdesolve.equations import overflow
from pdesolve.equations.functions import Snapped, Tighter
from pdesolve.equations.splines import Spline, Tabled
from pdesolve.equations.symbols import symbols_in
from pdesolve.errors import InputError

_CHUNK = 8192  # Points at a time, so that the intermediate arrays stay in cache.
_LARGEST_PRODUCT = 16  # Powers up to this are multiplied out; `pow` is some 20 times slower.


def _bessel(general: Any, quick: Sequence[Any], order: Any, argument: Array) -> Array:
    """SciPy's routines for orders 0 and 1 and a real argument are several times quicker."""
    if np.ndim(order) == 0 and order in (-1, 0, 1) and np.isrealobj(argument):
        return -quick[1](argument) if order < 0 else quick[int(order)](argument)
    return general(order, argument)


_besselj = functools.partial(_bessel, special.jv, (special.j0, special.j1))
_bessely = functools.partial(_bessel, special.yv, (special.y0, special.y1))


def _hankel(sign: int, order: Any, argument: Array) -> Array:
    if (
        np.ndim(order)
        or order not in (-1, 0, 1)
        or np.iscomplexobj(argument)
        or (argument < 0).any()
    ):
        return (special.hankel1 if sign > 0 else special.hankel2)(order, argument)
    return _besselj(order, argument) + sign * 1j * _bessely(order, argument)


def _select(*pairs: Any) -> Array:
    result: Any = np.nan
    for value, condition in zip(pairs[-2::-2], pairs[::-2]):
        result = np.where(condition, value, result)
    return result


def _singularity(variable: Array, offset: Array, power: Any) -> Array:
    if np.any(power < 0):
        raise InputError("A SingularityFunction of negative order is a point source: use ps.delta.")
    return np.where(variable >= offset, abs(variable - offset) ** power, 0.0)


def _lambert(argument: Array, branch: float = 0) -> Array:
    values = special.lambertw(argument, int(branch))
    return values if np.iscomplexobj(argument) else np.where(values.imag, np.nan, values.real)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(sp, name): getattr(np, name) for name in ("exp", "log", "sin", "cos", "tan")},
    **{getattr(sp, name): getattr(np, name) for name in ("sinh", "cosh", "tanh", "atan", "atan2")},
    sp.Abs: np.abs,
    sp.conjugate: np.conjugate,
    sp.re: np.real,
    sp.im: np.imag,
    sp.sign: np.sign,
    sp.floor: np.floor,
    sp.ceiling: np.ceil,
    sp.Heaviside: np.heaviside,
    sp.besselj: _besselj,
    sp.bessely: _bessely,
    sp.hankel1: functools.partial(_hankel, 1),
    sp.hankel2: functools.partial(_hankel, -1),
    sp.LambertW: _lambert,
    sp.factorial: lambda value: special.gamma(value + 1),
    sp.SingularityFunction: _singularity,
    Tighter: lambda first, second: first,
    Tabled: lambda value, spline, order: spline.at(value, order),
    sp.Mod: np.mod,
    Snapped: lambda value, margin: np.where(abs(value) <= margin, 0.0, value),
    sp.Lt: operator.lt,
    sp.Le: operator.le,
    sp.Gt: operator.gt,
    sp.Ge: operator.ge,
    sp.Eq: operator.eq,
    sp.Ne: operator.ne,
    sp.Not: np.logical_not,
    sp.ITE: np.where,
}
_FOLDS: dict[Any, Callable[..., Any]] = {
    sp.Add: operator.add,
    sp.Mul: operator.mul,
    sp.Max: np.maximum,
    sp.Min: np.minimum,
    sp.And: np.logical_and,
    sp.Or: np.logical_or,
    sp.Xor: np.logical_xor,
}


@functools.cache
def _library_function(function: Any, count: int) -> Callable[..., Any]:
    """SymPy's own translation of one function to SciPy."""
    arguments = sp.symbols(f"a:{count}")
    try:
        translated = sp.lambdify(arguments, function(*arguments), ["scipy", "numpy"])
        with np.errstate(all="ignore"):
            translated(*np.ones((count, 2)))
    except (NameError, TypeError, ValueError, NotImplementedError):
        raise InputError(
            f"SymPy's {function.__name__} has no NumPy form. Give that term as a callable f(x, y)."
        ) from None
    return translated


def number(expression: sp.Expr) -> float | complex:
    """A constant as a float if it is real."""
    if expression.is_Number:
        return float(expression)
    try:
        value = complex(expression.evalf(20))
    except TypeError:
        raise InputError(f"{expression} cannot be evaluated as a number.") from None
    return value if value.imag else value.real


def _rejoined(factors: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
    """SymPy splits exp(1000.0 (x - 1)) into 5e-435 exp(1000.0 x), which is 0 times infinity."""
    constant, growing = factors[0], [each for each in factors if isinstance(each, sp.exp)]
    if not growing or not constant.is_Float or 1e-30 < abs(constant) < 1e30:
        return factors
    exponent = sp.Add(sp.log(abs(constant)), *(each.args[0] for each in growing))
    others = (each for each in factors[1:] if each not in growing)
    return sp.sign(constant), sp.exp(exponent, evaluate=False), *others


class Step(NamedTuple):
    """memory[place] = function(*memory[arguments]). `kind` is the SymPy class that it computes."""

    place: int
    kind: Any
    function: Callable[..., Any]
    arguments: tuple[int, ...]


class Program:
    """Evaluates `expressions` from one array per symbol, in the order of `inputs`.

    Other arithmetics run the same `steps`, on a `memory` that starts with the constants.
    exact: by place, the SymPy form of each constant, which may be beyond the range of floats.
    """

    def __init__(self, expressions: Sequence[sp.Basic]) -> None:
        self.memory: list[Any] = []
        self.steps: list[Step] = []
        self.exact: dict[int, sp.Expr] = {}
        self._places: dict[sp.Basic, int] = {}
        self.outputs = [self._place(expression) for expression in expressions]
        symbols = {key.name: place for key, place in self._places.items() if key.is_Symbol}
        self.inputs, self.input_places = tuple(symbols), tuple(symbols.values())
        self._may_overflow = any(step.kind in overflow.GROWING for step in self.steps)
        del self._places

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        """A number for each constant expression, and an array for each other. May warn."""
        count = max(map(np.size, arrays), default=0)
        if count <= _CHUNK:
            return self._run(arrays)
        runs = (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))
        chunks = [self._run(_taken(arrays, run)) for run in runs]
        return [np.concatenate(parts) if np.ndim(parts[0]) else parts[0] for parts in zip(*chunks)]

    def _run(self, arrays: Sequence[Any]) -> list[Any]:
        memory = self.memory.copy()
        for place, array in zip(self.input_places, arrays):
            memory[place] = array
        for place, _, function, arguments in self.steps:
            memory[place] = function(*[memory[argument] for argument in arguments])
        values = [memory[place] for place in self.outputs]
        if self._may_overflow:
            # An infinite denominator leaves a wrong zero, so the values alone do not tell.
            lost: Any = False
            for step in self.steps:
                if step.kind in overflow.GROWING:
                    lost = lost | np.isinf(memory[step.place])
            if np.any(lost) or any(not 0 < abs(self.memory[p]) < np.inf for p in self.exact):
                return overflow.rescaled_run(self.steps, memory, self.exact, self.outputs)
        return values

    def _store(self, value: Any) -> int:
        self.memory.append(value)
        return len(self.memory) - 1

    def _constant(self, expression: sp.Expr) -> int:
        value = number(expression)
        place = self._store(
            np.complex128(value) if isinstance(value, complex) else np.float64(value)
        )
        if not 1e-300 < abs(value) < 1e300 and _is_ordinary(expression.evalf(20)):
            self.exact[place] = expression
        return place

    def _step(self, kind: Any, function: Callable[..., Any], *arguments: int) -> int:
        self.steps.append(Step(place := self._store(None), kind, function, arguments))
        return place

    def _place(self, expression: sp.Basic) -> int:
        if expression not in self._places:
            self._places[expression] = self._compile(expression)
        return self._places[expression]

    def _compile(self, expression: sp.Basic) -> int:
        kind, arguments = expression.func, expression.args
        if expression.is_Symbol:
            return self._store(None)
        if isinstance(expression, Spline):
            return self._store(expression)
        if isinstance(expression, BooleanAtom):
            return self._store(bool(expression))
        if isinstance(expression, sp.Expr) and not symbols_in(expression):
            return self._constant(expression)
        if expression.is_Pow:
            return self._power(*arguments)
        if kind in _FOLDS:
            return self._fold(expression)
        if kind is sp.Piecewise:
            return self._step(kind, _select, *(self._place(a) for pair in arguments for a in pair))
        if kind not in _FUNCTIONS and not isinstance(expression, sp.Function | BooleanFunction):
            raise InputError(f"{expression} cannot be evaluated. Give it as a callable f(x, y).")
        known = _FUNCTIONS.get(kind) or _library_function(kind, len(arguments))
        return self._step(kind, known, *map(self._place, arguments))

    def _fold(self, expression: sp.Basic) -> int:
        """Constants are merged and applied last, which keeps real work out of complex numbers."""
        kind = expression.func
        parts = _rejoined(expression.args) if expression.is_Mul else expression.args
        places = [self._place(each) for each in parts if symbols_in(each)]
        if constants := [each for each in parts if not symbols_in(each)]:
            places.append(self._place(kind(*constants)))
        return functools.reduce(functools.partial(self._step, kind, _FOLDS[kind]), places)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> int:
        doubled = 2 * float(exponent) if exponent.is_Number else 0.5
        if not doubled.is_integer() or not 0 < abs(doubled) <= 2 * _LARGEST_PRODUCT:
            return self._step(sp.Pow, operator.pow, self._place(base), self._place(exponent))
        halves = int(doubled)

        def power(count: int) -> int:
            return self._place(sp.Pow(base, sp.Rational(count, 2), evaluate=False))

        if halves < 0:
            return self._step(np.reciprocal, functools.partial(np.divide, 1.0), power(-halves))
        if halves <= 2:
            place = self._place(base)
            return place if halves == 2 else self._step(sp.sqrt, np.sqrt, place)
        first = 1 if halves % 2 else 2 * (halves // 4)
        return self._step(sp.Mul, operator.mul, power(first), power(halves - first))


def _is_ordinary(value: sp.Expr) -> bool:
    return bool(value.is_finite and not value.is_zero)


def _taken(arrays: Sequence[Any], run: slice) -> list[Any]:
    return [each[run] if np.ndim(each) else each for each in arrays]


@functools.lru_cache(maxsize=512)
def compiled(expressions: tuple[sp.Basic, ...]) -> Program:
    """The program for `expressions`, shared by all equations that hold them."""
    return Program(expressions)
