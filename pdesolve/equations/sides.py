"""Boundary data on sides that lie along the edge of one of their own pieces.

By area, the top of a square is outside y >= 1; and rounding puts half its points on either side.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean

from pdesolve.arrays import Array
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.functions import Snapped
from pdesolve.equations.lowering import derivative, matched
from pdesolve.equations.outlines import NoShape, bounds_of, branch
from pdesolve.equations.selectors import selector
from pdesolve.equations.symbols import COORDINATES, NORMALS, symbols_in
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain

_SIGNED = (sp.Heaviside, sp.sign)


def on_sides(
    side: Expression, domain: Domain, materials: Collection[Expression], cut: bool
) -> Expression:
    """One side of a condition, with its data read point by point wherever that matters.

    `materials`, and whatever multiplies a derivative of u, belong to the body next to the boundary.
    cut: whether jumps that cross the boundary are left to become regions.
    """
    if not side.may_jump or any(side is each for each in materials):
        return side
    if side.kind in ("multiply", "divide", "matmul", "dot") and any(map(_has_slope, side.operands)):
        return side
    operands = [on_sides(each, domain, materials, cut) for each in side.operands]
    if side.kind == "sympy":
        formula = matched(side.detail, domain.dim)
        if side.operands or (cut and _may_be_cut(formula, domain)):
            return side
        return Expression("sympy", detail=_snapped(formula, domain))
    wheres = side.detail if side.kind == "piecewise" else ()
    if any(isinstance(each, str) for each in wheres) or not any(
        grazes(each, domain) for each in wheres if each is not ...
    ):
        return Expression(side.kind, *operands, detail=side.detail)
    inner = {sp.Symbol(f"part{index}"): each for index, each in enumerate(operands)}
    tests = [_test(where, domain, inner) for where in wheres]
    formula = _snapped(sp.Piecewise(*zip(inner, tests)), domain)
    return Expression("composed", *inner.values(), detail=(formula, tuple(inner)))


def _has_slope(node: Expression) -> bool:
    return any(each.has_unknown and each.kind in ("dn", "grad", "diff") for each in node.walk())


def _may_be_cut(formula: sp.Expr, domain: Domain) -> bool:
    """Whether all its jumps have outlines that cross the boundary, as those of regions do."""
    tests = [*formula.atoms(Relational), *(step.args[0] > 0 for step in formula.atoms(*_SIGNED))]
    try:
        for test in tests:
            branch(test, as_expression(1), as_expression(0), bounds_of(domain))
    except NoShape:
        return False
    return not any(grazes(test, domain) for test in tests)


def grazes(where: Boolean | Domain, domain: Domain) -> bool:
    """Whether it holds some side but not the body behind it, or the body but not the side."""
    if isinstance(where, Boolean):
        if symbols_in(matched(where, domain.dim)) & set(NORMALS):
            return True
        # The edge of one relation holds all of a face or none of it.
        parts, dividers = [selector(each, domain) for each in where.atoms(Relational)], []
    else:
        parts = dividers = [selector(where, domain)]
    try:
        partition = domain.partition((), dividers)
    except InputError:  # It selects nothing.
        return False
    rules = [face.rule(6) for cell in partition.cells for face in cell.boundary]
    points, normals = (np.hstack([np.asarray(rule[index]) for rule in rules]) for index in (0, 2))
    on, behind = (partition.frame.to_physical(points - depth * normals) for depth in (0, 1e-7))
    tests = (part.test for part in parts if part.test)
    return any(
        (test(on, normals) != test(behind, normals)).sum() > (domain.dim > 1) for test in tests
    )


def _test(where: Any, domain: Domain, inner: dict[sp.Symbol, Expression]) -> Any:
    """A key of `piecewise` as a relation. A shape's box is part of it, to show where it lies."""
    if not isinstance(where, Domain):
        return True if where is ... else matched(where, domain.dim)
    inner[symbol := sp.Symbol(f"part{len(inner)}")] = as_expression(_Within(where))
    box = ((c >= low) & (c <= high) for c, low, high in zip(COORDINATES, *where.bounds))
    return sp.And(*box, symbol > 0.5)


class _Within:
    def __init__(self, shape: Domain) -> None:
        self._shape, self.__name__ = shape, repr(shape)

    def __call__(self, *coordinates: Array) -> Array:
        return self._shape.contains(*coordinates)


def _snapped(formula: sp.Basic, domain: Domain) -> sp.Basic:
    """With each comparison a tie where its sides differ by no more than rounding the point."""
    rounding = 8 * np.finfo(float).eps * float(np.abs(domain.bounds).max())

    def gap(value: sp.Expr) -> sp.Expr:
        if not symbols_in(value) & set(COORDINATES) or value.has(sp.I):
            return value
        slope = sp.Add(*(abs(derivative(value, axis)) for axis in range(domain.dim)))
        return Snapped(value, rounding * slope)

    def snapped(node: sp.Basic) -> sp.Basic:
        if isinstance(node, Relational):
            return node.func(gap(node.lhs - node.rhs), 0, evaluate=False)
        return node.func(gap(node.args[0]), *node.args[1:])

    return formula.replace(lambda node: isinstance(node, (Relational, *_SIGNED)), snapped)
