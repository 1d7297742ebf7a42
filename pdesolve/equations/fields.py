"""The unknowns of a problem, and what kind of problem they make."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sympy as sp

from pdesolve.equations.expression import Embedded, Equation, Expression
from pdesolve.errors import InputError

_ORDERS = {"grad": 1, "div": 1, "diff": 1, "dn": 1, "laplacian": 2}
_PRODUCTS = ("multiply", "matmul", "dot")
_MOST_FIELDS = 12


class Unknown(NamedTuple):
    """size: None for a scalar."""

    name: str
    size: int | None = None


USUAL = Unknown("u")


class Fields:
    """Unknowns, whose components are numbered in turn.

    spans: the numbers of each. labels: a name for each number, such as d[0].
    """

    def __init__(self, unknowns: Iterable[Unknown] = (USUAL,)) -> None:
        self.unknowns = tuple(unknowns)
        self.spans: dict[Unknown, range] = {}
        self.labels: list[str] = []
        for each in self.unknowns:
            self.spans[each] = range(len(self.labels), len(self.labels) + (each.size or 1))
            self.labels += [f"{each.name}[{i}]" for i in range(each.size or 0)] or [each.name]
        self.count = len(self.labels)

    def __repr__(self) -> str:
        return ", ".join(each.name for each in self.unknowns)

    @property
    def expressions(self) -> list[Expression]:
        return [Expression("u", detail=None if each == USUAL else each) for each in self.unknowns]

    @property
    def radial(self) -> list[int]:
        """The first component of each vector."""
        return [span[0] for each, span in self.spans.items() if each.size]

    def indices(self, node: Any) -> range:
        """Those of an unknown's own node."""
        if not isinstance(node, Expression) or node.kind != "u":
            raise InputError(f"{node!r} is not an unknown. This problem has {self}.")
        if (node.detail or USUAL) not in self.spans:
            raise InputError(f"{node} is not among the unknowns of this problem, which has {self}.")
        return self.spans[node.detail or USUAL]

    def owner(self, field: int) -> Unknown:
        return next(each for each, span in self.spans.items() if field in span)


LONE = Fields()


def stacked(equations: Sequence[Equation]) -> Equation:
    """Several equations as one."""
    if len(equations) == 1:
        return equations[0]
    members = [member for each in equations for member in members_of(each)]
    texts, residuals = zip(*members)
    return Equation(Expression("stack", *residuals, detail=texts), 0, f"[{', '.join(texts)}]")


def members_of(equation: Equation) -> list[tuple[str, Expression]]:
    """The text and the residual of each equation that is `stacked` in one."""
    if equation.left.kind == "stack":
        return list(zip(equation.left.detail, equation.left.operands))
    return [(repr(equation), equation.residual)]


def classified(equation: Expression, conditions: Sequence[Expression]) -> tuple[Fields, bool, bool]:
    """The unknowns of residuals, whether those are linear, and whether `Problem.is_scalar`."""
    found = list(dict.fromkeys(n.detail or USUAL for n in equation.walk() if n.kind == "u"))
    fields = Fields(found or [USUAL])
    names = [each.name for each in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two unknowns of different sizes are named {twice}. Rename one.")
    if fields.count > _MOST_FIELDS:
        raise InputError(
            f"The unknowns have {fields.count} components; the most is {_MOST_FIELDS}."
        )
    for node in (node for each in conditions for node in each.walk() if node.kind == "u"):
        if (node.detail or USUAL) not in fields.spans and found:
            raise InputError(
                f"A boundary condition holds {node}, which is in no equation. They have {fields}."
            )
    residuals = equation, *conditions
    is_linear = max(map(_degree, residuals)) <= 1
    is_lone = [each.size for each in fields.unknowns] == [None]
    has_lists = any(each.operands[0].kind == "stack" for each in residuals)
    is_plain = not has_lists and not any(each.variables for each in residuals)
    return fields, is_linear, is_linear and is_lone and is_plain and order_of(equation) <= 2


def order_of(node: Expression) -> int:
    if node.kind == "u" or not node.has_unknown:
        return 0
    return _ORDERS.get(node.kind, 0) + max(map(order_of, node.operands))


def _degree(node: Expression) -> int:
    """In the unknowns, or at least two if it is not linear in them."""
    if node.kind == "u" or not node.has_unknown:
        return int(node.has_unknown)
    degrees = list(map(_degree, node.operands))
    if node.kind == "sympy":
        return _formula_degree(node.detail, {})
    if node.kind == "composed":
        return _formula_degree(node.detail[0], dict(zip(node.detail[1], degrees)))
    if node.kind in ("power", "function") or (node.kind == "divide" and degrees[1]):
        return 2
    return sum(degrees) if node.kind in _PRODUCTS else max(degrees)


def _formula_degree(formula: sp.Basic, known: dict[sp.Basic, int]) -> int:
    if isinstance(formula, Embedded):
        return _degree(formula.expression)
    degrees = [_formula_degree(each, known) for each in formula.args] or [known.get(formula, 0)]
    if formula.is_Mul:
        return sum(degrees)
    return max(degrees) * (1 if formula.is_Add or formula.is_Derivative or formula.is_Symbol else 2)
