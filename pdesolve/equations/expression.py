"""The tree that records what a user wrote, before the dimension and the regions are known."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import sympy as sp

from pdesolve.equations.callables import Timed, timed
from pdesolve.equations.splines import Tabled
from pdesolve.equations.symbols import COORDINATES, symbols_in, t
from pdesolve.errors import InputError

_INFIX = {"add": " + ", "multiply": "*", "divide": "/", "power": "**", "matmul": " @ "}
STEPS = (
    *(sp.Piecewise, sp.Heaviside, sp.sign, sp.Abs, sp.Max, sp.Min, sp.SingularityFunction),
    *(sp.floor, sp.ceiling, sp.frac, sp.Mod, Tabled),
)
"""The functions that jump, or whose derivatives do."""
_FUNCTIONS = {
    "absolute": sp.Abs,
    "conjugate": sp.conjugate,
    "square": lambda value: value**2,
    **{name: getattr(sp, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tan")},
    **{name: getattr(sp, name) for name in ("sinh", "cosh", "tanh")},
}


def _operator(kind: str, reflected: bool = False) -> Callable[[Any, Any], Expression]:
    def method(self: Any, other: Any) -> Expression:
        return combine(kind, other, self) if reflected else combine(kind, self, other)

    return method


def _comparison(relation: Any) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        return relation(Embedded(self), other, evaluate=False)

    return method


class Expression:
    """A scalar, vector or matrix built from `u`, SymPy expressions, callables and `piecewise`.

    `kind` names the operation, `operands` are its subtrees, and `detail` is whatever else it needs.
    """

    _op_priority = 100.0  # SymPy hands its operators to the operand of higher priority.

    def __init__(self, kind: str, *operands: Expression, detail: Any = None) -> None:
        self.kind, self.operands, self.detail = kind, operands, detail
        self.has_unknown: bool = kind == "u" or any(each.has_unknown for each in operands)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (sp.Lt, sp.Le, sp.Gt, sp.Ge))
    __hash__ = object.__hash__

    def __neg__(self) -> Expression:
        return Expression("negative", self)

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return Expression("function", self, detail=sp.Abs)

    def conjugate(self) -> Expression:
        return Expression("function", self, detail=sp.conjugate)

    conj, dot = conjugate, __matmul__

    @property
    def real(self) -> Expression:
        return Expression("function", self, detail=sp.re)

    @property
    def imag(self) -> Expression:
        return Expression("function", self, detail=sp.im)

    @property
    def T(self) -> Expression:
        return Expression("transpose", self)

    def diff(self, *variables: Any) -> Expression:
        """The derivative by each variable in turn; an integer repeats the one before it."""
        axes: list[int] = []
        for variable in variables:
            name = getattr(variable, "name", variable)
            if isinstance(name, str) and name in ("x", "y", "z", "t"):
                axes.append("xyzt".index(name))
            elif axes and isinstance(variable, numbers.Integral) and 1 <= int(variable) <= 8:
                axes += [axes[-1]] * (int(variable) - 1)
            else:
                raise InputError(
                    f"Cannot differentiate by {variable!r}. The variables are x, y, z and t, as in "
                    "diff(u, x) or diff(u, x, y)."
                )
        if not axes:
            raise InputError("diff needs a variable, as in diff(u, x).")
        result = self
        for axis in axes:
            result = Expression("diff" if axis < 3 else "rate", result, detail=axis)
        return result

    def __getitem__(self, index: int | tuple[int, int]) -> Expression:
        return Expression("component", self, detail=index)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self} has no length before it meets a domain. Index it: grad(u)[0].")

    def __call__(self, *arguments: Any) -> NoReturn:
        raise InputError(
            f"{self} takes no arguments. Say where a condition holds by its key, as in "
            "bc={ps.Eq(x, 0): u == 1}."
        )

    def __eq__(self, other: Any) -> Equation:  # type: ignore[override]
        return Equation(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options:
            return NotImplemented
        if name in _INFIX or name == "subtract":
            return combine(name, *inputs)
        if name == "equal":
            return Equation(*inputs)
        if name in _FUNCTIONS:
            return Expression("function", self, detail=_FUNCTIONS[name])
        raise InputError(f"numpy.{name} cannot take {self}. Use the SymPy function instead.")

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.dot:
            return combine("matmul", *arguments)
        if function in (np.real, np.imag, np.linalg.norm):
            return abs(self) if function is np.linalg.norm else getattr(self, function.__name__)
        raise InputError(f"numpy.{function.__name__} cannot take {self}. Use dot or ps.piecewise.")

    def _sympy_(self) -> Embedded:
        return Embedded(self)

    def __getattr__(self, name: str) -> None:
        # SymPy's functions query products of their argument, such as (I * u).is_real.
        if not name.startswith("is_"):
            raise AttributeError(f"An expression has no attribute {name!r}")

    def walk(self) -> Iterator[Expression]:
        """This node and all below it."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def replaced(self, change: Callable[[Expression], Expression]) -> Expression:
        """With `change` applied to each node from below. What it leaves alone stays one object."""
        operands = [each.replaced(change) for each in self.operands]
        is_same = all(new is old for new, old in zip(operands, self.operands))
        return change(self if is_same else Expression(self.kind, *operands, detail=self.detail))

    def in_time(self) -> Expression:
        """With the time for the callables that have a parameter `t`."""

        def changed(node: Expression) -> Expression:
            if node.kind != "callable" or (function := timed(node.detail[0])) is node.detail[0]:
                return node
            return Expression("callable", detail=(function, node.detail[1]))

        return self.replaced(changed)

    @cached_property
    def may_jump(self) -> bool:
        """Whether it, or a derivative of it, could be discontinuous within the domain."""
        if self.kind in ("piecewise", "composed", "callable") or self.detail is sp.Abs:
            return True
        is_step = self.kind == "sympy" and self.detail.has(*STEPS)
        return is_step or any(each.may_jump for each in self.operands)

    @cached_property
    def variables(self) -> frozenset[str]:
        """Which of "t", "eigenvalue" and "rate", a derivative in time, it holds."""
        found = {self.kind}.union(*(each.variables for each in self.operands))
        if self.kind in ("sympy", "composed"):
            found |= set(
                map(str, symbols_in(self.detail if self.kind == "sympy" else self.detail[0]))
            )
        if self.kind == "callable" and isinstance(self.detail[0], Timed):
            found.add("t")
        return frozenset(found & {"t", "eigenvalue", "rate"})

    @cached_property
    def switches(self) -> tuple[Expression, ...]:
        """Its `piecewise` nodes."""
        return tuple({id(node): node for node in self.walk() if node.kind == "piecewise"}.values())

    @cached_property
    def regions(self) -> tuple[Any, ...]:
        """The shapes and region names that it mentions."""
        named = (where for node in self.switches for where in node.detail if where is not ...)
        return tuple(dict.fromkeys(named))

    @cached_property
    def compiled(self) -> dict[Any, Any]:
        """Compiled forms of this expression, kept for as long as it lives."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

    def __repr__(self) -> str:
        if self.kind in _INFIX or self.kind == "negative":
            shown = [_bracketed(each, self.kind) for each in self.operands]
            if self.kind == "negative":
                return f"-{shown[0]}"
            return _INFIX[self.kind].join(shown).replace("+ -", "- ")
        inner = ", ".join(map(repr, self.operands))
        match self.kind:
            case "u":
                return self.detail.name if self.detail else "u"
            case "transpose":
                return f"({inner}).T" if self.operands[0].kind in _INFIX else f"{inner}.T"
            case "eye":
                return f"eye({self.detail})"
            case "named":
                return self.detail[0]
            case "sympy":
                return sp.sstr(self.detail, full_prec=False)
            case "composed":
                formula, symbols = self.detail
                names = (sp.Symbol(repr(each)) for each in self.operands)
                return sp.sstr(formula.xreplace(dict(zip(symbols, names))), full_prec=False)
            case "callable":
                return getattr(self.detail[0], "__name__", "<callable>")
            case "array" | "stack":
                return f"[{inner}]"
            case "component":
                return f"{inner}[{self.detail}]"
            case "diff" | "rate":
                return f"diff({inner}, {'xyzt'[self.detail]})"
            case "delta":
                return f"delta({self.detail})"
            case "function":
                return f"{self.detail(sp.Symbol(inner))}"
        return f"{self.kind}({inner})"


def _bracketed(operand: Expression, parent: str) -> str:
    loose = ("add", *(_INFIX if parent in ("divide", "power") else ()))
    compound = operand.kind == "sympy" and not (
        operand.detail.is_Atom or operand.detail.is_Function
    )
    return (
        f"({operand})" if parent != "add" and (operand.kind in loose or compound) else f"{operand}"
    )


class Embedded(sp.AtomicExpr):
    """An `Expression` inside SymPy, as in sin(u). Arithmetic on it gives an `Expression` back."""

    _op_priority = 100.0
    is_commutative = True
    is_number = False
    expression: Expression

    def __new__(cls, expression: Expression) -> Embedded:
        self = super().__new__(cls)
        self.expression = expression
        return self

    __radd__, __rsub__ = _operator("add", True), _operator("subtract", True)
    __rmul__, __rtruediv__ = _operator("multiply", True), _operator("divide", True)
    __rpow__ = _operator("power", True)

    def __getnewargs__(self) -> tuple[Expression]:
        return (self.expression,)

    def _hashable_content(self) -> tuple[int]:
        return (id(self.expression),)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return {*COORDINATES, t}

    def _eval_derivative(self, variable: sp.Symbol) -> Embedded:
        return Embedded(self.expression.diff(variable))

    def _sympystr(self, printer: Any) -> str:
        return _bracketed(self.expression, "power")


class Equation:
    """left == right, where `residual` is left - right.

    revolved: whether its divergences are those of a body of revolution.
    """

    def __init__(self, left: Any, right: Any, text: str = "", revolved: bool = False) -> None:
        self._text, self.revolved = text, revolved
        self.left, self.right = as_expression(left), as_expression(right)
        self.residual = Expression("add", self.left, -self.right)

    def __bool__(self) -> NoReturn:
        raise InputError(
            f"The equation {self} is neither true nor false. Write one == in each equation, and "
            "give several conditions as a dict: bc={'left': u == 0, ...: dn(u) == 0}. Several that "
            "hold in one place go in a list."
        )

    def __repr__(self) -> str:
        return self._text or f"{self.left} == {self.right}"


def combine(kind: str, left: Any, right: Any) -> Expression:
    """A binary operation. Sums are kept flat, so that long ones do not nest."""
    if kind == "multiply" and isinstance(left, sp.MatrixBase):
        kind = "matmul"
    left = as_expression(left, rank=2 if kind == "matmul" else 0)
    right = as_expression(right)
    if kind == "subtract":
        kind, right = "add", -right
    if kind == "add" and left.kind == "add":
        return Expression("add", *left.operands, right)
    return Expression(kind, left, right)


def as_expression(value: Any, rank: int = 0) -> Expression:
    """Any coefficient as a tree. A callable is taken to return an array with `rank` indices."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, Embedded):
        return value.expression
    if isinstance(value, sp.MatrixBase):
        value = list(value) if 1 in value.shape else value.tolist()
    elif isinstance(value, np.ndarray | sp.NDimArray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        if not 1 <= len(value) <= 3:
            raise InputError(
                f"An array of {len(value)} values is neither a vector nor a matrix. Give data as a "
                "function of the coordinates, for instance a SciPy interpolator in a lambda."
            )
        return Expression("array", *map(as_expression, value))
    if isinstance(value, numbers.Number) and not isinstance(value, bool | sp.Basic):
        value = _number(value)
    if isinstance(value, sp.Expr) and not isinstance(value, sp.Lambda):
        if value.has(sp.Derivative) and value.has(*STEPS):  # SymPy's own would drop the jumps.
            value = value.replace(sp.Derivative, _held_derivative)
            if isinstance(value, Embedded):
                return value.expression
        return Expression("sympy", *(each.expression for each in embedded(value)), detail=value)
    if callable(value) and not isinstance(value, type):
        return Expression("callable", detail=(value, rank))
    raise InputError(
        f"{reprlib.repr(value)} cannot be part of an equation. Use a number, a SymPy expression in "
        "ps.x and ps.y, a NumPy callable f(x, y) or ps.piecewise."
    )


def _held_derivative(value: sp.Expr, *counts: Any) -> Embedded:
    return Embedded(as_expression(value).diff(*(each for pair in counts for each in pair)))


def embedded(value: sp.Expr) -> list[Embedded]:
    """The expressions inside `value`, in the order of its node's operands."""
    nodes = sp.preorder_traversal(value) if value.args else ()
    return list(dict.fromkeys(node for node in nodes if isinstance(node, Embedded)))


def _number(value: Any) -> sp.Expr:
    if isinstance(value, numbers.Rational):
        return sp.Rational(int(value.numerator), int(value.denominator))
    number = complex(value)
    if not np.isfinite(number):
        raise InputError(f"The number {value} in an equation is not finite.")
    # Whole numbers stay exact, so that 2.0 * u and 2 * u compare equal.
    real, imaginary = (
        sp.Integer(int(part)) if part.is_integer() and abs(part) < 2**53 else sp.Float(part)
        for part in (number.real, number.imag)
    )
    return real + sp.I * imaginary if number.imag else real
