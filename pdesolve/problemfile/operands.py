"""The values that arithmetic in a problem file acts on, and the bounds on their size."""

from __future__ import annotations

import ast
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from pdesolve.equations.elastic import Elastic
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.language import Eq
from pdesolve.equations.tables import Table
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.planar.slits import Segment
from pdesolve.problemfile.syntax import shortened, show

_LARGEST_EXACT = 10_000  # In powers and functions, larger integers become floats.
_LARGEST_NUMBER = sp.Float(10) ** 4900  # The cosh(1000) of a boundary layer must pass,
_LARGEST_FACTOR = sp.Float(10) ** 10**8  # and so must what SymPy takes out of exp(1e6 (1 - x)).
COMPARISONS = {ast.Eq: Eq, ast.NotEq: sp.Ne, ast.Lt: sp.Lt, ast.LtE: sp.Le}
COMPARISONS |= {ast.Gt: sp.Gt, ast.GtE: sp.Ge}


def as_operand(value: Any) -> Any:
    """What arithmetic may act on. Tuples are vectors: Python would repeat and join them."""
    if isinstance(value, tuple):
        return as_expression(value)
    if isinstance(value, Table):
        raise InputError("A table needs an argument, as in k(x).")
    if isinstance(value, Elastic):
        raise InputError("A material has no value itself. Write steel.stress(d), for instance.")
    if not isinstance(value, sp.Basic | Expression | Domain | Segment):
        raise InputError(f"{shortened(repr(value))} cannot be used in arithmetic.")
    return value


def is_condition(value: Any) -> bool:
    return isinstance(value, Boolean | bool) and not isinstance(value, sp.Symbol)


def counted(value: Any) -> Any:
    """In arithmetic, a condition is 1 where it holds and 0 elsewhere."""
    return sp.Piecewise((1, value), (0, True)) if is_condition(value) else value


def compared(kind: ast.cmpop, left: Any, right: Any) -> Any:
    if is_condition(left) and is_condition(right) and isinstance(kind, ast.Eq | ast.NotEq):
        differ = left & ~right | ~left & right
        return differ if isinstance(kind, ast.NotEq) else ~differ
    return COMPARISONS[type(kind)](counted(left), counted(right))


def tamed(value: Any) -> Any:
    """`value` with large integers and fractions as floats, which SymPy never expands."""
    if not isinstance(value, sp.Expr):
        return value
    large = (each for each in value.atoms(sp.Rational) if max(abs(each.p), each.q) > _LARGEST_EXACT)
    return value.xreplace({each: sp.Float(each, precision=53) for each in large})


def checked_number(value: Any, node: ast.expr) -> Any:
    if not isinstance(value, sp.Expr):
        return value
    constant = value if value.is_number else value.as_coeff_Mul()[0]
    size = abs(constant if constant.is_Number else constant.evalf())
    if not size.is_finite or size > (_LARGEST_NUMBER if value.is_number else _LARGEST_FACTOR):
        raise InputError(f"{show(node)} is too large for a number, or not finite.")
    is_long = constant.is_Rational and max(abs(constant.p), constant.q).bit_length() > 256
    return tamed(value) if is_long else value
