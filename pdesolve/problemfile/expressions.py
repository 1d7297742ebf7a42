"""Text to values, by walking its syntax tree. Only the constructs below exist, and all are bounded.

SymPy computes exactly and eagerly, so a short text could otherwise cost hours: 9^9^9^9, or thirty
parameters that each use the last one twice.
"""

from __future__ import annotations

import ast
import difflib
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from pdesolve.equations.elastic import Elastic
from pdesolve.equations.expression import Embedded, Equation, Expression, as_expression
from pdesolve.equations.language import piecewise
from pdesolve.equations.tables import Table
from pdesolve.errors import InputError, PDESolveError
from pdesolve.geometry.domain import Domain
from pdesolve.problemfile import vocabulary
from pdesolve.problemfile.operands import (
    COMPARISONS,
    as_operand,
    checked_number,
    compared,
    counted,
    is_condition,
    tamed,
)
from pdesolve.problemfile.syntax import parse, show

MOST_NODES = 50_000
"""With parameters written out, and each derivative counted as a fivefold growth."""
MOST_DEPTH = 50
MOST_TERMS = 500

_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}


class LocatedError(InputError):
    """An error that already names its key."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or nothing."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""


class Evaluator:
    """Evaluates the expressions of one file. Parameters may use each other in any order."""

    def __init__(
        self,
        parameters: Mapping[str, tuple[str, Any]],
        functions: Mapping[str, Callable[..., Any]],
        known: Mapping[str, tuple[Any, int]] | None = None,
    ) -> None:
        """`parameters` holds, for each name, its key in the file and its TOML value.

        functions: those beyond the vocabulary, which open other files or measure a solution.
        known: the value and the size of parameters that another evaluator has found.
        """
        self.known = dict(known or {})
        self.used: set[str] = set()  # The parameters that some expression has named.
        self.names = vocabulary.VARIABLES | vocabulary.CONSTANTS
        self._parameters = {**dict.fromkeys(self.known, ("", None)), **parameters}
        self._functions = {**vocabulary.FUNCTIONS, **functions}
        self._open: list[str] = []
        self._indices: dict[str, sp.Integer] = {}
        self._size = self._depth = 0

    def value(self, key: str, given: Any) -> Any:
        """The meaning of a TOML value: a number, an expression, an array, or a table by region."""
        if not self._open:
            self._size = 0
        try:
            return self._from_toml(given)
        except LocatedError:
            raise
        except InputError as error:
            raise LocatedError(f"{key}: {error}") from None
        except RecursionError:
            raise LocatedError(f"{key}: The expression is too large or too deep.") from None

    def parameter(self, name: str) -> Any:
        if name in self._open:
            circle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"Parameters depend on each other in a circle: {circle}.")
        if name not in self.known:
            outer = self._size, self._indices
            self._size, self._indices = 0, {}
            self._open.append(name)
            try:
                self.known[name] = self.value(*self._parameters[name]), self._size
            finally:
                self._open.pop()
                self._size, self._indices = outer
        value, size = self.known[name]
        is_atom = isinstance(value, sp.Number | Table)
        self._grow(size if self._depth and not is_atom else 0)
        return value

    def _from_toml(self, given: Any) -> Any:
        if isinstance(given, str):
            return self._visit(parse(given))
        if isinstance(given, list):
            return tuple(map(self._from_toml, given))
        if isinstance(given, dict):
            pieces = {... if k in ("rest", "...") else k: v for k, v in given.items()}
            return vocabulary.FUNCTIONS["piecewise"](
                {k: self._from_toml(v) for k, v in pieces.items()}
            )
        if isinstance(given, bool) or not isinstance(given, int | float):
            raise InputError(f"Expected a number or an expression in quotes, not {given}.")
        return self._visit(ast.Constant(given))

    def _grow(self, nodes: int) -> None:
        self._size += nodes
        if self._size > MOST_NODES:
            raise InputError(
                f"The expression is too large: over {MOST_NODES:,} operations once its parameters "
                "and derivatives are written out."
            )

    def _visit(self, node: ast.expr) -> Any:
        method = getattr(self, f"_on_{type(node).__name__}", None)
        if method is None:
            raise InputError(f"{show(node)} is not allowed in a problem file.")
        if self._depth >= MOST_DEPTH:
            raise InputError(f"The expression is nested too deeply: over {MOST_DEPTH} levels.")
        self._grow(1)
        self._depth += 1
        try:
            return checked_number(method(node), node)
        except (PDESolveError, RecursionError):
            raise
        except Exception as error:  # SymPy refuses bad arguments with errors of many kinds.
            raise InputError(f"Cannot evaluate {show(node)}: {str(error).strip()}") from None
        finally:
            self._depth -= 1

    def _on_Constant(self, node: ast.Constant) -> Any:
        value = node.value
        if isinstance(value, str | bool) or value is ... or value is None:
            return value
        if not isinstance(value, int | float | complex):
            raise InputError(f"{show(node)} is not allowed in a problem file.")
        if not abs(value) < 1e308:
            raise InputError("A number is too large, or not finite.")
        return as_expression(value).detail

    def _on_Name(self, node: ast.Name) -> Any:
        name = node.id
        if name in self._indices:
            return self._indices[name]
        if name in self._parameters:
            self.used.add(name)
            return self.parameter(name)
        if name in self.names:
            return self.names[name]
        if name in self._functions:
            raise InputError(f"{name} is a function. Call it, as in {name}(...).")
        hint = suggestion(name, [*self._parameters, *self.names])
        if name in ("i", "j", "e"):
            hint = " Write exp(1) or E for Euler's number, and I or 1j for the imaginary unit."
        hint = hint or " Define it under [parameters], or [unknowns]."
        raise InputError(f"Unknown name {name}.{hint}")

    def _on_Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return tuple(map(self._visit, node.elts))

    _on_List = _on_Tuple

    def _on_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        pieces: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values):
            if key is None:
                raise InputError("** is not allowed in braces.")
            is_rest = isinstance(key, ast.Name) and key.id == "rest"
            pieces.setdefault(... if is_rest else self._visit(key), self._visit(value))
        return pieces

    def _on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not | ast.Invert):
            return sp.Not(self._condition(node.operand))
        value = counted(as_operand(self._visit(node.operand)))
        return -value if isinstance(node.op, ast.USub) else +value

    def _on_BinOp(self, node: ast.BinOp) -> Any:
        """A long sum leans left, and is walked in a loop so that it does not count as deep."""
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        if len(chain) > MOST_TERMS:
            raise InputError(f"The expression is too large: over {MOST_TERMS} terms in a row.")
        value = self._visit(chain[-1].left)
        for link in reversed(chain):
            if type(link.op) not in _BINARY:
                raise InputError(f"The operator in {show(link)} is not allowed.")
            left, right = as_operand(value), as_operand(self._visit(link.right))
            is_logical = isinstance(link.op, ast.BitAnd | ast.BitOr)
            if is_logical and any(isinstance(each, sp.Expr | Expression) for each in (left, right)):
                raise InputError(
                    "& and | join shapes, or conditions in brackets: (x > 0) & (y > 0)."
                )
            if not is_logical:
                left, right = counted(left), counted(right)
            if isinstance(link.op, ast.Pow):
                left, right = tamed(left), tamed(right)
            value = checked_number(_BINARY[type(link.op)](left, right), link)
        return value

    def _on_BoolOp(self, node: ast.BoolOp) -> Boolean:
        join, decisive = (sp.And, sp.false) if isinstance(node.op, ast.And) else (sp.Or, sp.true)
        result = ~decisive
        for each in node.values:
            if result != decisive:
                result = join(result, self._condition(each))
        return result

    def _on_IfExp(self, node: ast.IfExp) -> Any:
        test = sp.sympify(self._condition(node.test))
        if test in (sp.true, sp.false):  # The other case may have no value, as 1/n at n = 0.
            return self._visit(node.body if test else node.orelse)
        first, otherwise = (as_operand(self._visit(each)) for each in (node.body, node.orelse))
        if is_condition(first) and is_condition(otherwise):
            return test & first | ~test & otherwise
        first, otherwise = counted(first), counted(otherwise)
        if Expression in (type(first), type(otherwise)) and not test.has(Embedded):
            return piecewise({test: first, ...: otherwise})
        return sp.Piecewise((first, test), (otherwise, True))

    def _on_Compare(self, node: ast.Compare) -> Any:
        sides = [as_operand(self._visit(each)) for each in (node.left, *node.comparators)]
        if not all(type(each) in COMPARISONS for each in node.ops):
            raise InputError(f"The comparison in {show(node)} is not allowed.")
        parts = [compared(op, *pair) for op, *pair in zip(node.ops, sides, sides[1:])]
        if len(parts) > 1 and any(isinstance(each, Equation) for each in parts):
            raise InputError("An equation has exactly one =.")
        return sp.And(*parts) if len(parts) > 1 else parts[0]

    def _on_Subscript(self, node: ast.Subscript) -> Any:
        whole, index = self._visit(node.value), self._visit(node.slice)
        indices = index if isinstance(index, tuple) else (index,)
        is_index = len(indices) in (1, 2) and all(isinstance(i, sp.Integer) for i in indices)
        if not isinstance(whole, tuple | Expression) or not is_index:
            raise InputError(
                f"{show(node)}: only a vector or a matrix takes indices, which count from 0, as "
                "in grad(u)[0] or stress[0, 1]."
            )
        if isinstance(whole, tuple):
            try:
                return reduce(operator.getitem, map(int, indices), whole)
            except (IndexError, TypeError):
                raise InputError(f"{show(node)} does not exist. Indices count from 0.") from None
        first, *second = map(int, indices)
        return whole[(first, second[0]) if second else first]

    def _on_Attribute(self, node: ast.Attribute) -> Expression:
        before = self._size
        if node.attr != "T" or not isinstance(
            matrix := self._visit(node.value), tuple | Expression
        ):
            raise InputError(
                f"{show(node)} is not allowed in a problem file. A matrix has .T, and components "
                "are numbered, as in d[0]."
            )
        self._grow(self._size - before)  # Its text takes twice the work.
        return as_expression(matrix).T

    def _on_Call(self, node: ast.Call) -> Any:
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if name == "sum":
            return self._sum(node)
        before, function = self._size, self._callee(node.func)
        arguments = list(map(self._visit, node.args))
        options = {keyword.arg or "**": self._visit(keyword.value) for keyword in node.keywords}
        is_formula = function is vocabulary.MATHEMATICS.get(name) or function is sp.Piecewise
        if is_formula or isinstance(function, Table):
            if options or not all(map(vocabulary.is_mathematical, arguments)):
                raise InputError(
                    f"{show(node)}: {name or 'it'} takes numbers and expressions only."
                )
            arguments = list(map(tamed, arguments))
        order = vocabulary.DERIVATIVE_ORDERS.get(name, 0)
        if isinstance(node.func, ast.Attribute):
            order = vocabulary.MATERIAL_ORDERS.get(node.func.attr, 0)
        if name == "diff":
            order = sum(
                int(each) - 1 if isinstance(each, sp.Integer) else 1 for each in arguments[1:]
            )
        self._grow((self._size - before) * (5 ** min(max(order, 0), 8) - 1))
        return function(*arguments, **options)

    def _callee(self, node: ast.expr) -> Callable[..., Any]:
        if isinstance(node, ast.Attribute):
            if isinstance(node.value, ast.Name) and node.value.id in ("np", "sp", "ps", "math"):
                raise InputError(f"Write {node.attr} without the prefix {node.value.id}.")
            owner = self._visit(node.value)
            if (isinstance(owner, Domain) and node.attr in vocabulary.METHODS) or (
                isinstance(owner, Elastic) and node.attr in vocabulary.MATERIAL_ORDERS
            ):
                return getattr(owner, node.attr)
            raise InputError(
                f".{node.attr} is not allowed. Shapes have {', '.join(vocabulary.METHODS)}, and "
                f"materials have {', '.join(vocabulary.MATERIAL_ORDERS)}."
            )
        if not isinstance(node, ast.Name) or node.id in self._parameters.keys() - self._functions:
            if isinstance(node, ast.Name | ast.Call) and isinstance(
                table := self._visit(node), Table
            ):
                return table
            raise InputError(f"{show(node)} is not a function. Write products with *.")
        is_own = node.id in vocabulary.UNRESERVED and node.id in self._parameters
        if is_own and node.id not in self._open and isinstance(table := self._visit(node), Table):
            return table
        if node.id in self.names.keys() - self._functions:
            raise InputError(f"{node.id} is not a function. Write products with *.")
        if node.id not in self._functions:
            raise InputError(f"Unknown function {node.id}.{suggestion(node.id, self._functions)}")
        return self._functions[node.id]

    def _sum(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(
                args=[
                    ast.GeneratorExp(
                        elt=term,
                        generators=[
                            ast.comprehension(
                                target=ast.Name(id=index),
                                iter=ast.Call(func=ast.Name(id="range"), args=limits, keywords=[]),
                                ifs=[],
                            )
                        ],
                    )
                ],
                keywords=[],
            ):
                counts = range(*map(self._visit, limits))
            case _:
                raise InputError("Write a series as sum(term for n in range(start, stop)).")
        if counts[MOST_TERMS:]:
            raise InputError(f"The series is too large: over {MOST_TERMS} terms.")
        outer, terms = self._indices, []
        for count in counts:
            self._indices = {**outer, index: sp.Integer(count)}
            terms.append(counted(as_operand(self._visit(term))))
        self._indices = outer
        return sp.Add(*terms) if all(isinstance(t, sp.Expr) for t in terms) else sum(terms)

    def _condition(self, node: ast.expr) -> Boolean:
        value = self._visit(node)
        if isinstance(value, Equation):
            raise InputError('Write several equations as an array: ["u = 0", "dn(u) = 0"].')
        if not is_condition(value):
            raise InputError(f"{show(node)} is not a condition, such as x > 0.")
        return value
