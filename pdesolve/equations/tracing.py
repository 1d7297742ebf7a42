"""NumPy callables as formulas, found by calling them on symbols.

A formula can be bounded, differentiated and cut along its jumps, where a callable can only be
sampled. Each trace is checked against real calls before it is used.
"""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import sympy as sp
from numpy.lib.mixins import NDArrayOperatorsMixin
from sympy.logic.boolalg import Boolean

from pdesolve.arrays import Array
from pdesolve.equations.callables import Sampled
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.symbols import COORDINATES, NORMALS, t
from pdesolve.errors import InputError

_LARGEST = 4000  # Nodes of a formula, written out as a tree.
_MOST_STEPS = 2500  # Operations in all. Each costs SymPy about 0.2 ms.
_MOST_PATHS = 64  # Ways through a function's if statements.
_LONGEST_TABLE = 33


def with_traces(node: Expression, bounds: Any, found: dict[int, Expression]) -> Expression:
    """`node` with a formula for each callable that has one. The same object if none has.

    found: what became of each node so far, so that one that stands twice stays one object.
    """
    if node.may_jump and id(node) not in found:
        operands = [with_traces(each, bounds, found) for each in node.operands]
        if node.kind == "callable":
            found[id(node)] = _as_formulas(node, bounds)
        elif not all(map(operator.is_, operands, node.operands)):
            found[id(node)] = Expression(node.kind, *operands, detail=node.detail)
    return found.get(id(node), node)


def _as_formulas(node: Expression, bounds: Any) -> Expression:
    function, rank = node.detail
    entries = np.empty((len(bounds[0]),) * rank, dtype=object)
    for component in np.ndindex(entries.shape):
        if (formula := traced(function, bounds, component)) is None:
            return node
        entries[component] = _number(formula)
    return as_expression(entries.tolist())


def traced(function: Callable[..., Any], bounds: Any, component: tuple[int, ...] = ()) -> Any:
    """What a callable computes, as a SymPy expression or relation; None if that cannot be told.

    bounds: the lower and upper corner of the box in which the formula is checked.
    """
    lower, upper = np.asarray(bounds, dtype=float)
    function = function.pyfunc if isinstance(function, np.vectorize) else function
    sampled = Sampled.of(function, component, len(lower))
    symbols = COORDINATES[: len(lower)] + NORMALS[: len(lower) * sampled.takes_normals]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            formula = _Trace(sampled, symbols, len(lower)).formula()
            return formula if _agrees(formula, sampled, lower, upper) else None
        except Exception:  # Whatever the callable cannot do with symbols, it may do with arrays.
            return None


def _agrees(formula: sp.Basic, sampled: Sampled, lower: Array, upper: Array) -> bool:
    random = np.random.default_rng(0)
    points = lower[:, None] + (upper - lower)[:, None] * random.random((len(lower), 16))
    normals = random.normal(size=points.shape)
    normals /= np.linalg.norm(normals, axis=0)
    now: dict[str, Any] = {"t": np.float64(0.37)}
    sampled.time = None if sampled.time is None else now["t"]
    wanted = sampled(points, normals)
    found = np.full(len(wanted), Formulas([_number(formula)])(points, normals, None, now)[0])
    slack = 1e-11 * abs(wanted[np.isfinite(wanted)]).max(initial=0)
    same_kind = np.iscomplexobj(found) == np.iscomplexobj(wanted)
    return same_kind and np.allclose(found, wanted, rtol=1e-9, atol=slack, equal_nan=True)


class _Trace:
    """Calls a function once for each way through its branches."""

    def __init__(self, sampled: Sampled, symbols: Sequence[sp.Symbol], dim: int) -> None:
        self._sampled, self._symbols, self._dim = sampled, symbols, dim
        self._decided: dict[Boolean, bool] = {}
        self._paths, self._failed, self.steps = 0, False, 0

    def formula(self, given: Sequence[tuple[Boolean, bool]] = ()) -> sp.Basic:
        self._decided, self._paths = dict(given), self._paths + 1
        if self._sampled.time is not None:
            self._sampled.time = _Symbolic(self, t, 1)
        result = self._sampled.call([_Symbolic(self, each, 1) for each in self._symbols])
        for index in self._sampled.component:
            result = result[index] if len(result) == self._dim else self.fail()
        formula, taken = _formula(result), list(self._decided.items())
        if self._failed or self._paths > _MOST_PATHS:
            self.fail()
        for depth in reversed(range(len(given), len(taken))):
            test = taken[depth][0]
            formula = _where(test, formula, self.formula([*taken[:depth], (test, False)]))
        return formula

    def decide(self, test: Boolean) -> bool:
        if test in (sp.true, sp.false):
            return bool(test)
        if len(self._decided) > _MOST_PATHS:
            self.fail()
        return self._decided.setdefault(test, True)

    def fail(self) -> NoReturn:
        """Remembered, in case the callable catches the error."""
        self._failed = True
        raise TypeError("this has no formula")


class _Symbolic(NDArrayOperatorsMixin):
    """Stands for the value at any one point, as an array with no axes would."""

    shape, ndim, size, dtype = (), 0, 1, np.dtype(float)

    def __init__(self, trace: _Trace, formula: sp.Basic, nodes: int) -> None:
        trace.steps += 1
        if nodes > _LARGEST or trace.steps > _MOST_STEPS:
            trace.fail()
        self.trace, self.formula, self.nodes = trace, formula, nodes

    def _applied(self, function: Any, *arguments: Any) -> Any:
        if function is None:
            self.trace.fail()
        arrays = [
            _boxed(a) if isinstance(a, _Symbolic) else np.asarray(a, object) for a in arguments
        ]
        if any(each.ndim for each in arrays):
            return np.frompyfunc(functools.partial(self._applied, function), len(arrays), 1)(
                *arrays
            )
        values = [each[()] for each in arrays]
        nodes = 1 + sum(getattr(each, "nodes", 1) for each in values)
        return _Symbolic(self.trace, sp.sympify(function(*map(_formula, values))), nodes)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        if method != "__call__" or options:
            self.trace.fail()
        result = self._applied(_UFUNCS.get(ufunc.__name__), *inputs)
        if out is None:
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("stack", "column_stack", "broadcast_arrays"):
            return np.array(arguments if len(arguments[:2]) > 1 else arguments[0], dtype=object)
        if name in ("shape", "ndim", "size"):
            return getattr(self, name)
        if name.endswith("_like") and np.dtype(options.pop("dtype", float)).kind not in "fcb":
            self.trace.fail()
        if name in _LISTING:
            nodes = 50 * self.nodes
            return _Symbolic(self.trace, _LISTING[name](*arguments, **options), nodes)
        rule = _FUNCTIONS.get(name)
        return self._applied(rule and functools.partial(rule, **options), *arguments)

    def __getitem__(self, mask: Any) -> _Symbolic:
        is_whole = mask is ... or mask is None or isinstance(mask, slice | tuple)
        return self.copy() if is_whole or _is_test(_formula(mask)) else self.trace.fail()

    def __setitem__(self, mask: Any, value: Any) -> None:
        is_whole = mask is ... or isinstance(mask, slice)
        result = self._applied(_where, is_whole or mask, value, self)
        self.formula, self.nodes = result.formula, result.nodes

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """A mask that indexes a real array takes each of its values in turn."""
        if _is_test(self.formula) and dtype != np.dtype(object):
            return np.array(bool(self), dtype)
        return _boxed(self)

    def __iter__(self) -> NoReturn:
        self.trace.fail()

    def __bool__(self) -> bool:
        return self.trace.decide(_test(self.formula))

    def __float__(self) -> float:
        return float(bool(self)) if _is_test(self.formula) else self.trace.fail()

    def __int__(self) -> int:
        return int(bool(self)) if _is_test(self.formula) else self.trace.fail()

    def copy(self) -> _Symbolic:
        return _Symbolic(self.trace, self.formula, self.nodes)

    def astype(self, kind: Any) -> _Symbolic:
        letter = np.dtype(kind).kind
        truncates = letter in "iu" and not _is_test(self.formula)
        rule = _UFUNCS["trunc"] if truncates else _test if letter == "b" else _number
        return self._applied(rule, self)

    def __getattr__(self, name: str) -> Any:
        """NumPy applies a function to an array of objects through their method of its name."""
        if name in ("real", "imag"):
            return self._applied(_FUNCTIONS[name], self)
        rule = _UFUNCS.get(name) or _FUNCTIONS.get(name)
        if rule is None:
            raise AttributeError(name)
        return functools.partial(self._applied, rule, self)


def _boxed(value: _Symbolic) -> Array:
    return np.fromiter([value], dtype=object).reshape(())


def _formula(value: Any) -> sp.Basic:
    value = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(value, _Symbolic):
        return value.formula
    if isinstance(value, bool | np.bool_):
        return sp.true if value else sp.false
    if isinstance(value, float) and np.isinf(value):
        return sp.Float(value)
    if not isinstance(value, int | float | complex | np.number):
        raise InputError(f"{type(value).__name__} is no number")
    return as_expression(value).detail


def _is_test(formula: sp.Basic) -> bool:
    return not isinstance(formula, sp.Expr)


def _number(formula: sp.Basic) -> sp.Expr:
    return sp.Piecewise((1, formula), (0, True)) if _is_test(formula) else formula


def _test(formula: sp.Basic) -> Boolean:
    return formula if _is_test(formula) else sp.Ne(formula, 0)


def _where(test: sp.Basic, then: sp.Basic, otherwise: sp.Basic) -> sp.Basic:
    test = _test(test)
    if _is_test(then) and _is_test(otherwise):
        return (test & then) | (~test & otherwise)
    return sp.Piecewise((_number(then), test), (_number(otherwise), True))


def _of_numbers(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *formulas: rule(*map(_number, formulas))


def _of_tests(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *formulas: rule(*map(_test, formulas))


def _select(tests: Sequence[Any], values: Sequence[Any], default: Any = 0) -> sp.Expr:
    pieces = []
    for value, test in zip([*values, default], [*tests, True], strict=True):
        pieces.append((_number(_formula(value)), _test(_formula(test))))
        if test is True:  # what follows is never used, and is often NaN
            break
    return sp.Piecewise(*pieces)


def _piecewise(argument: Any, tests: Sequence[Any], pieces: Sequence[Any]) -> sp.Expr:
    values = [each(argument) if callable(each) else each for each in pieces]
    return _select(tests[::-1], values[: len(tests)][::-1], *values[len(tests) :])


def _interp(argument: Any, points: Any, values: Any) -> sp.Expr:
    if len(points) > _LONGEST_TABLE:
        raise InputError("the table is too long")
    at, (points, values) = _formula(argument), np.array([points, values], dtype=float)
    slopes = np.diff(values) / np.diff(points)
    lines = [values[0], *(v + s * (at - p) for p, v, s in zip(points, values, slopes))]
    return sp.Piecewise(*zip(lines, (at < each for each in points)), (values[-1], True))


def _modulus(value: sp.Expr) -> sp.Expr:
    """SymPy's own would multiply out the squares of a complex value, and lose digits."""
    if value.has(sp.I, sp.hankel1, sp.hankel2):
        return sp.sqrt(sp.re(value) ** 2 + sp.im(value) ** 2)
    return sp.Abs(value) if value.is_real else sp.Piecewise((value, value > 0), (-value, True))


def _clip(value: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    return sp.Piecewise((low, value < low), (high, value > high), (value, True))


_NUMERIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(sp, name) for name in ("exp", "log", "sqrt", "sign", "floor", "conjugate")},
    **{name: getattr(sp, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": getattr(sp, f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh")},
    **{name: getattr(sp, name) for name in ("erf", "erfc", "gamma", "hankel1", "hankel2")},
    **{f"{kind}v": getattr(sp, f"bessel{kind}") for kind in "jyik"},
    **{f"{k}{n}": functools.partial(getattr(sp, f"bessel{k}"), n) for k in "jyik" for n in (0, 1)},
    **dict.fromkeys(("absolute", "fabs"), _modulus),
    **dict.fromkeys(("power", "float_power"), operator.pow),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": operator.pos,
    "remainder": lambda a, b: a - b * sp.floor(a / b),
    "floor_divide": lambda a, b: sp.floor(a / b),
    "ceil": sp.ceiling,
    "rint": lambda a: sp.floor(a + sp.S.Half),
    "trunc": lambda a: sp.sign(a) * sp.floor(abs(a)),
    "maximum": lambda a, b: sp.Piecewise((a, a > b), (b, True)),
    "minimum": lambda a, b: sp.Piecewise((a, a < b), (b, True)),
    "heaviside": sp.Heaviside,
    "square": lambda a: a**2,
    "reciprocal": lambda a: 1 / a,
    "hypot": lambda a, b: sp.sqrt(a**2 + b**2),
    "exp2": lambda a: 2**a,
    "log2": lambda a: sp.log(a, 2),
    "log10": lambda a: sp.log(a, 10),
    "expit": lambda a: 1 / (1 + sp.exp(-a)),
    "less": sp.Lt,
    "less_equal": sp.Le,
    "greater": sp.Gt,
    "greater_equal": sp.Ge,
    "equal": sp.Eq,
    "not_equal": sp.Ne,
}
_LOGICAL = {
    **dict.fromkeys(("logical_and", "bitwise_and"), sp.And),
    **dict.fromkeys(("logical_or", "bitwise_or"), sp.Or),
    **dict.fromkeys(("logical_not", "invert"), sp.Not),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: _where(a, ~b, b)),
}
_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: _of_numbers(rule) for name, rule in _NUMERIC.items()},
    **{name: _of_tests(rule) for name, rule in _LOGICAL.items()},
    # NumPy adds two masks by joining them.
    "add": lambda a, b: a | b if _is_test(a) and _is_test(b) else _number(a) + _number(b),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "clip": _clip,
    "real": sp.re,
    "imag": sp.im,
    "angle": lambda a: sp.atan2(sp.im(a), sp.re(a)),
    "sinc": lambda a: sp.Piecewise((1, sp.Eq(a, 0)), (sp.sin(sp.pi * a) / (sp.pi * a), True)),
    "isclose": lambda a, b, rtol=1e-5, atol=1e-8: abs(a - b) <= atol + rtol * abs(b),
    "zeros_like": lambda a: 0,
    "empty_like": lambda a: 0,
    "ones_like": lambda a: 1,
    "full_like": lambda a, value: value,
    **dict.fromkeys(("copy", "ravel", "atleast_1d", "squeeze"), lambda a: a),
}
_LISTING: dict[str, Callable[..., Any]] = {
    "select": _select,
    "piecewise": _piecewise,
    "interp": _interp,
}
