"""The words that equations are written in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanFunction

from pdesolve.equations.expression import Equation, Expression, as_expression
from pdesolve.equations.fields import USUAL, Unknown
from pdesolve.equations.grids import Grid
from pdesolve.equations.lowering import Lowering, matched
from pdesolve.equations.symbols import BY_NAME, COORDINATES
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain

u = Expression("u")
"""The usual unknown."""


def unknown(name: str, size: int | None = None) -> Expression:
    """A scalar unknown, or a vector of `size` components. Those of one name are the same."""
    if not isinstance(name, str) or not name.isidentifier() or name in BY_NAME:
        raise InputError(
            f"An unknown needs a name like 'd' or 'pressure' that is no coordinate; got {name!r}."
        )
    if size is not None and (not isinstance(size, int | np.integer) or not 1 <= size <= 3):
        raise InputError(
            f"The unknown {name} can have 1 to 3 components, not {size!r}. For more, make several."
        )
    is_usual = (name, size) == USUAL
    return u if is_usual else Expression("u", detail=Unknown(name, size and int(size)))


def eye(size: int) -> Expression:
    """The identity matrix of `size` rows. In a body of revolution it has the hoop entry too."""
    if not isinstance(size, int | np.integer) or not 1 <= size <= 3:
        raise InputError(f"eye takes the dimension, 1, 2 or 3; got {size!r}.")
    return Expression("eye", detail=int(size))


def trace(matrix: Any) -> Expression:
    """The sum of the diagonal of a square `matrix`."""
    return Expression("trace", as_expression(matrix, rank=2))


def Eq(left: Any, right: Any) -> Any:
    """The equation left = right. Without `u` it is a SymPy relation, to select a boundary."""
    equation = Equation(left, right)
    if _is_sympy(equation.left) and _is_sympy(equation.right):
        return sp.Eq(left, right)
    return equation


def laplacian(value: Any) -> Any:
    """The sum of the second derivatives of `value`. Of a SymPy expression it is one too.

    That one is Cartesian; in a body of revolution, write div(grad(expression)).
    """
    return _settled(Expression("laplacian", as_expression(value)))


def grad(value: Any) -> Expression:
    """The gradient of `value`: a vector or, of a vector w, the matrix with ∂wᵢ/∂xⱼ at [i, j]."""
    return Expression("grad", as_expression(value))


def div(vector: Any) -> Expression:
    """The divergence of `vector`, or of each row of a matrix. Its argument defines the flux."""
    return Expression("div", as_expression(vector, rank=1))


def dot(left: Any, right: Any) -> Expression:
    """The scalar product of `left` and `right`, without conjugation.

    Each is a vector, a matrix, or a callable that returns one array per component.
    """
    return Expression("dot", as_expression(left, rank=1), as_expression(right, rank=1))


def diff(value: Any, *variables: Any) -> Any:
    """The partial derivative of `value` by each of the `variables` in turn.

    A number repeats the one before it: diff(u, x), diff(u, x, y), diff(u, x, 2) or diff(u, t).
    """
    return _settled(as_expression(value).diff(*variables))


def dn(value: Any) -> Any:
    """The derivative of `value` along the outward normal."""
    return _settled(Expression("dn", as_expression(value)))


def piecewise(pieces: Mapping[Any, Any]) -> Expression:
    """A value by region.

    pieces: {shape, region name or inequality: value, ...: default}. The first match wins.
    """
    if not isinstance(pieces, Mapping) or not pieces:
        raise InputError("piecewise takes a dict, such as {ps.Disk((0, 0), 1): 5, ...: 1}.")
    wheres, values = [], []
    for key in sorted(pieces, key=lambda key: key is ...):
        value = as_expression(pieces[key])
        for where in key if isinstance(key, tuple) else (key,):
            wheres.append(_region(where))
            values.append(value)
    return _switch(wheres, values)


def _switch(wheres: list[Any], values: list[Expression]) -> Expression:
    """An inequality in t has no outline, so it is read point by point."""
    timed = [isinstance(each, sp.Basic) and "t" in map(str, each.free_symbols) for each in wheres]
    if not any(timed):
        return Expression("piecewise", *values, detail=tuple(wheres))
    if wheres[-1] is not ...:
        raise InputError(
            "A piecewise in t needs a default, as in ps.piecewise({t < 1: 5, ...: 0})."
        )
    rest = _switch(wheres[1:], values[1:]) if len(wheres) > 2 else values[1]
    if not timed[0]:
        return Expression("piecewise", values[0], rest, detail=(wheres[0], ...))
    parts = sp.symbols("part0 part1")
    formula = sp.Piecewise((parts[0], matched(wheres[0], 3)), (parts[1], True))
    return Expression("composed", values[0], rest, detail=(formula, parts))


def gridded(values: ArrayLike, box: ArrayLike, method: str = "linear") -> Expression:
    """Data on a regular grid over `box` = (lower, upper), with i along x in values[i, j].

    method: "linear" for nodes from corner to corner, or "nearest" for cells that fill the box.
    """
    return as_expression(Grid(values, box, method))


def delta(point: ArrayLike, *rest: float) -> Expression:
    """A unit source at `point`, as a term of the equation: delta((1, 2)) or delta(1, 2)."""
    try:
        position = np.array((point, *rest) if rest else point, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        position = np.empty(0)
    if position.shape not in ((1,), (2,), (3,)) or not np.isfinite(position).all():
        raise InputError(f"delta takes a point of 1 to 3 finite numbers, not {point!r}.")
    return Expression("delta", detail=tuple(position.tolist()))


def _region(where: Any) -> Any:
    if where is ... or isinstance(where, str | Domain | Relational | BooleanFunction):
        return where
    if isinstance(where, int | np.integer) and not isinstance(where, bool):
        return str(where)
    raise InputError(
        f"{where!r} cannot be a key of piecewise. Use a shape such as ps.Disk((0, 0), 1), "
        "a region name from a mesh file, an inequality such as x < 0.5, or ... for the default."
    )


def _is_sympy(node: Expression) -> bool:
    return node.kind == "sympy" and not node.operands


def _settled(node: Expression) -> Any:
    """A derivative of plain SymPy as plain SymPy, which is the same in either dimension."""
    leaves = (each for each in node.walk() if each.kind not in ("laplacian", "diff", "dn", "rate"))
    if not all(map(_is_sympy, leaves)):
        return node
    if node.kind in ("dn", "rate") or not node.may_jump:
        return Lowering(3, check=False).scalar(node)
    return _unevaluated(node)


def _unevaluated(node: Expression) -> sp.Expr:
    """Derivatives of a step wait for the domain, where its jumps become sources."""
    if node.kind == "sympy":
        return Lowering(3, check=False).scalar(node)
    value = _unevaluated(node.operands[0])
    orders = [(node.detail, 1)] if node.kind == "diff" else [(axis, 2) for axis in range(3)]
    used = [(COORDINATES[axis], order) for axis, order in orders if value.has(COORDINATES[axis])]
    return sp.Add(*(sp.Derivative(value, each, evaluate=False) for each in used))
