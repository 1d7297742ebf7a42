"""Regions along the inequalities of an expression, so that each formula is smooth within one."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean

from pdesolve.equations.expression import STEPS, Expression, as_expression, embedded
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.intervals import bounding_program, enclosures
from pdesolve.equations.lowering import matched
from pdesolve.equations.outlines import KNOWN, MOST_STRIPS, Bounds, NoShape, bounds_of, branch
from pdesolve.equations.splines import Tabled
from pdesolve.equations.symbols import COORDINATES, symbols_in
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain

_UNDEFINED = Expression("piecewise", detail=())
_YES, _NO = as_expression(1), as_expression(0)
_MOST_CUTS = 128
_MOST_POINTS = 64


def outlined(expression: Expression, domain: Domain, cut: bool = False) -> Expression:
    """`expression` with a shape for each inequality among the keys of its `piecewise`.

    cut: whether formulas also get regions where they jump or kink, if we can draw that outline.
    """
    if not expression.may_jump:
        return expression
    key = "outlined", (bounds := bounds_of(domain)), cut
    if key not in expression.compiled:
        expression.compiled[key] = _outlined(expression, bounds, cut, {})
    return expression.compiled[key]


def with_sheets(expression: Expression) -> Expression:
    """With DiracDelta(g), a source on the surface g = 0, as the derivative of a step."""

    def derivative(gap: sp.Expr) -> sp.Expr:
        slopes = {axis: gap.diff(axis) for axis in COORDINATES if gap.has(axis)}
        rises = (slope * sp.Derivative(sp.Heaviside(gap), axis) for axis, slope in slopes.items())
        return sp.Add(*rises) / sp.Add(*(slope**2 for slope in slopes.values()))

    def changed(node: Expression) -> Expression:
        if node.kind != "sympy" or node.operands or not node.detail.has(sp.DiracDelta):
            return node
        formula = matched(node.detail, 3)
        deltas = formula.atoms(sp.DiracDelta)
        marked = formula.xreplace(dict.fromkeys(deltas, mark := sp.Dummy()))
        if any(len(each.args) > 1 for each in deltas) or marked.diff(mark).has(mark):
            return node
        return as_expression(formula.xreplace({each: derivative(*each.args) for each in deltas}))

    if "sheets" not in expression.compiled:
        expression.compiled["sheets"] = expression.replaced(changed)
    return expression.compiled["sheets"]


def _outlined(
    node: Expression, bounds: Bounds, cut: bool, done: dict[int, Expression]
) -> Expression:
    """`done` keeps what stands twice in an expression one object."""
    if not node.may_jump:
        return node
    if id(node) not in done:
        operands = [_outlined(operand, bounds, cut, done) for operand in node.operands]
        result = node
        if node.kind == "piecewise" and any(isinstance(each, Boolean) for each in node.detail):
            result = _with_shapes(node.detail, operands, bounds)
        elif not all(map(operator.is_, operands, node.operands)):
            result = Expression(node.kind, *operands, detail=node.detail)
        if cut and node.kind == "sympy" and node.detail.has(*STEPS):
            result = _Cutter(bounds).cut(result)
        done[id(node)] = result
    return done[id(node)]


def _with_shapes(wheres: tuple[Any, ...], values: list[Expression], bounds: Bounds) -> Expression:
    result = _UNDEFINED
    for where, value in reversed(list(zip(wheres, values))):
        if not isinstance(where, Boolean):
            result = Expression("piecewise", value, result, detail=(where, ...))
            continue
        try:
            result = branch(matched(where, len(bounds[0])), value, result, bounds)
        except NoShape:
            raise InputError(
                f"piecewise cannot find the outline of {where}. It knows {KNOWN}. Use a shape, "
                "such as ps.Polygon or ps.Curve."
            ) from None
    return result


class _Cutter:
    """Puts a switch, which is one in a region and zero outside, for each inequality it can draw."""

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._inner: dict[sp.Expr, Expression] = {}
        self._switches: dict[Boolean, Any] = {}

    def cut(self, leaf: Expression) -> Expression:
        names = {each: self._named(o) for each, o in zip(embedded(leaf.detail), leaf.operands)}
        formula = matched(leaf.detail, len(self._bounds[0])).xreplace(names)
        formula = self._switched(formula)
        if not self._switches:
            return leaf
        return Expression("composed", *self._inner.values(), detail=(formula, tuple(self._inner)))

    def _named(self, expression: Expression) -> sp.Symbol:
        self._inner[symbol := sp.Symbol(f"part{len(self._inner)}")] = expression
        return symbol

    def _switch(self, test: Boolean) -> sp.Expr | None:
        if test not in self._switches and len(self._switches) < _MOST_CUTS:
            try:
                regions = branch(test, _YES, _NO, self._bounds)
            except NoShape:
                return None
            self._switches[test] = self._named(regions) if regions.switches else regions.detail
        return self._switches.get(test)

    def _switched(self, node: sp.Basic) -> sp.Basic:
        if not node.has(*STEPS, Relational):
            return node
        if isinstance(node, Tabled):
            self._cut_at_points(node)
        elif isinstance(node, Relational) and (switch := self._switch(node)) is not None:
            return sp.Eq(switch, 1)
        elif (
            isinstance(node, STEPS)
            and self._is_real(node)
            and (smooth := self._step(node)) is not None
        ):
            return smooth
        return node.func(*map(self._switched, node.args))

    def _cut_at_points(self, node: Tabled) -> None:
        """A table's curvature jumps at its points. It needs the regions, but not their switches."""
        argument, points = node.args[0], node.args[1].points
        if symbols_in(argument) - set(COORDINATES) or Formulas([argument]).is_complex:
            return
        low, high = self._range(argument)
        if len(within := points[(points > low) & (points < high)]) <= _MOST_POINTS:
            for point in within.tolist():
                self._switch(argument > point)

    def _range(self, value: sp.Expr) -> tuple[Any, Any]:
        program = bounding_program((value,))
        return enclosures(program, dict(zip("xyz", np.array(self._bounds).T)))[program.outputs[0]]

    def _is_real(self, node: sp.Basic) -> bool:
        if isinstance(node, sp.Piecewise) or symbols_in(node) - set(COORDINATES):
            return False
        return not Formulas(node.args).is_complex

    def _step(self, node: sp.Expr) -> sp.Expr | None:
        """A step function of real arguments, from switches and smooth functions."""
        first, *others = node.args
        if isinstance(node, sp.Max | sp.Min):
            second = node.func(*others)
            switch = self._switch(first > second if isinstance(node, sp.Max) else first < second)
            values = first, second
        elif isinstance(node, sp.floor | sp.ceiling | sp.frac | sp.Mod):
            return self._stairs(node)
        elif isinstance(node, sp.SingularityFunction):
            first -= others[0]
            switch = self._switch(first > 0) if others[1] >= 0 else None
            values = first ** others[1], sp.S.Zero
        else:
            switch = self._switch(first > 0)
            pairs = {sp.Heaviside: (1, 0), sp.sign: (1, -1), sp.Abs: (first, -first)}
            values = sp.sympify(pairs[node.func])
        if switch is None:
            return None
        then, otherwise = map(self._switched, values)
        return sp.Piecewise((then, sp.Eq(switch, 1)), (otherwise, True))

    def _stairs(self, node: sp.Expr) -> sp.Expr | None:
        first, period = (*node.args, sp.S.One)[:2]
        ratio = -first if isinstance(node, sp.ceiling) else first / period
        if ratio.has(*STEPS):
            return None
        low, high = self._range(ratio)
        if not high - low <= MOST_STRIPS:
            return None
        least = int(np.floor(low))
        switches = [self._switch(ratio > n) for n in range(least + 1, int(np.ceil(high)))]
        if None in switches:
            return None
        whole = sp.Add(least, *switches)
        if isinstance(node, sp.floor | sp.ceiling):
            return whole if isinstance(node, sp.floor) else -whole
        return first - period * whole
