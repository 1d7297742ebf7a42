"""Lowering for any unknowns: gradients of vectors, divergences of matrices, and any order."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.calculus import TIME, slope
from pdesolve.equations.expression import Expression
from pdesolve.equations.fields import Fields, order_of
from pdesolve.equations.lowering import Lowering, symbols_named
from pdesolve.equations.symbols import NORMALS, symbols_in, x
from pdesolve.errors import InputError


class Held(NamedTuple):
    """The derivative of `inner` along an axis. If it `is_radial`, that is ∂(x inner)/∂x / x."""

    inner: sp.Expr
    axis: int
    is_radial: bool
    may_jump: bool


class TensorLowering(Lowering):
    """Derivatives of the unknowns and of what may jump stay symbols, `held0001`, until `expanded`.

    In a body of revolution, a vector is (radial, axial), and a matrix has the hoop entry last.
    """

    fields: Fields

    def __init__(
        self, dim: int, inside: Collection[Any], fields: Fields, revolved: bool = False
    ) -> None:
        super().__init__(dim, inside, revolved=revolved)
        self.fields = fields
        self.held: dict[sp.Symbol, Held] = {}
        self._symbols: dict[Held, sp.Symbol] = {}
        self._expansions: dict[sp.Symbol, sp.Expr] = {}
        self._values: dict[int, tuple[Expression, Any]] = {}

    def __call__(self, node: Expression) -> Any:
        if id(node) not in self._values:
            self._values[id(node)] = node, super().__call__(node)
        return self._values[id(node)][1]

    def expanded(self, value: sp.Expr, hoops: bool = True) -> sp.Expr:
        symbols = symbols_named("held", value)
        for symbol in (each for each in symbols if each not in self._expansions):
            inner, axis, is_radial, _ = self.held[symbol]
            inner = self.expanded(inner)
            self._expansions[symbol] = slope(inner, axis) + (inner / x if is_radial else 0)
        return value.xreplace(self._expansions) if symbols else value

    def _derivative(self, value: Any, axis: int, node: Expression, is_radial: bool = False) -> Any:
        if np.ndim(value):
            return _array([self._derivative(each, axis, node, is_radial) for each in value])
        if not node.may_jump and not any(s.name[0] in "uh" for s in symbols_in(value)):
            return slope(value, axis) + (value / x if is_radial else 0)
        held = Held(value, axis, is_radial, node.may_jump)
        if held not in self._symbols:
            self._symbols[held] = symbol = sp.Symbol(f"held{len(self.held):04}")
            self.held[symbol] = held
        return self._symbols[held]

    def _u(self, node: Expression) -> Any:
        span, is_vector = self.fields.indices(node), node.detail and node.detail.size
        if is_vector and self.revolved and len(span) != 2:
            raise InputError(
                f"With axisymmetry a vector is (radial, axial), but {node} has {len(span)} "
                "components. Make any other one a scalar unknown."
            )
        symbols = [sp.Symbol(f"u{field}" if self.fields.count > 1 else "u") for field in span]
        return _array(symbols) if is_vector else symbols[0]

    def _eye(self, node: Expression) -> Array:
        return np.array(sp.eye(3 if self.revolved else node.detail), dtype=object)

    def _array(self, node: Expression, *entries: Expression) -> Array:
        values = [self(entry) for entry in entries]
        if len(set(map(np.shape, values))) > 1:
            raise InputError(f"The entries of {node} must have one shape.")
        return _array(values)

    def _component(self, node: Expression, whole: Expression) -> Any:
        try:
            return (value := self(whole))[node.detail]
        except (IndexError, TypeError):
            raise InputError(f"{node} does not exist, as {whole} is {_shown(value)}.") from None

    def _add(self, node: Expression, *terms: Expression) -> Any:
        values = [self._whole(each) for each in map(self, terms) if np.ndim(each) or each != 0]
        if len(set(map(np.shape, values))) > 1:
            raise InputError(
                f"The shapes in {node} do not match: it has "
                f"{' and '.join(dict.fromkeys(map(_shown, values)))}."
            )
        if values and np.ndim(values[0]):
            return np.frompyfunc(sp.Add, len(values), 1)(*values)
        return sp.Add(*values)

    def _whole(self, value: Any) -> Any:
        """A matrix of a body of revolution, with a hoop entry of zero if it has none."""
        if not self.revolved or np.shape(value) != (2, 2):
            return value
        return np.pad(value, (0, 1), constant_values=sp.S.Zero)

    def _multiply(self, node: Expression, *factors: Expression) -> Any:
        left, right = map(self, factors)
        ranks = np.ndim(left), np.ndim(right)
        if not min(ranks):
            return np.multiply(left, right) if max(ranks) else left * right
        if self.revolved and 1 in ranks:
            left, right = (each[:2, :2] if each.ndim == 2 else each for each in (left, right))
        left, right = (self._whole(each) if min(ranks) > 1 else each for each in (left, right))
        is_by_entry = node.kind == "multiply" and ranks == (1, 1)
        is_double = node.kind == "dot" and ranks == (2, 2)
        if left.shape[-1] != len(right) or (is_double and left.shape != right.shape):
            raise InputError(
                f"The shapes in {node} do not match: it has {_shown(left)} and {_shown(right)}."
            )
        if node.kind == "multiply" and ranks == (2, 2):
            raise InputError(f"{node} is ambiguous. Write a @ b, or dot(a, b) for Σ aᵢⱼ bᵢⱼ.")
        return left * right if is_by_entry else (left * right).sum() if is_double else left @ right

    _matmul = _multiply

    def _dot(self, node: Expression, left: Expression, right: Expression) -> Any:
        if not (np.ndim(self(left)) and np.ndim(self(right))):
            raise InputError(f"{node} needs two vectors, as in dot((1, 0), grad(u)).")
        return self._multiply(node, left, right)

    def _slopes(self, value: Any, node: Expression) -> Array:
        columns = [self._derivative(value, axis, node) for axis in range(self.dim)]
        return np.moveaxis(_array(columns), 0, -1)

    def _gradient(self, value: Any, node: Expression) -> Array:
        if np.ndim(value) > 1:
            raise InputError(f"{node} is the gradient of a matrix. Take it by components.")
        found = self._whole(self._slopes(value, node))
        if self.revolved and np.ndim(value):
            found[2, 2] = value[0] / x
        return found

    def _spread(self, vector: Any, node: Expression) -> Any:
        value = self._whole(vector)
        width = self.dim + (self.revolved and np.ndim(value) == 2)
        if np.ndim(value) not in (1, 2) or value.shape[-1] != width:
            raise InputError(
                f"{node} needs a vector of {self.dim} components, or a matrix with such rows, but "
                f"has {_shown(value)}."
            )
        rows = np.atleast_2d(value)[: 2 if self.revolved else None, : self.dim]
        found = [
            sp.Add(
                *(self._derivative(e, a, node, self.revolved and not a) for a, e in enumerate(r))
            )
            for r in rows
        ]
        if self.revolved and value.ndim == 2:
            found[0] -= value[2, 2] / x
        return _array(found) if value.ndim == 2 else found[0]

    def _grad(self, node: Expression, operand: Expression) -> Array:
        return self._gradient(self(operand), node)

    def _div(self, node: Expression, operand: Expression) -> Any:
        return self._spread(self(operand), node)

    def _laplacian(self, node: Expression, operand: Expression) -> Any:
        return self._spread(self._gradient(self(operand), node), node)

    def _dn(self, node: Expression, operand: Expression) -> Any:
        return self._slopes(self(operand), node) @ _array(NORMALS[: self.dim])

    def _rate(self, node: Expression, operand: Expression) -> Any:
        if any(each.kind == "callable" and each.variables for each in operand.walk()):
            raise InputError(f"{node} differentiates a callable in t. Write it with SymPy.")
        return np.frompyfunc(lambda value: self._in_time(value, node), 1, 1)(self(operand))

    def _in_time(self, value: sp.Expr, node: Expression) -> sp.Expr:
        found = slope(value, TIME)
        for symbol in symbols_named("held", value):
            inner, axis, is_radial, _ = self.held[symbol]
            rate = self._derivative(self._in_time(inner, node), axis, node, is_radial)
            found += slope(value, symbol) * rate
        return found

    def _diff(self, node: Expression, operand: Expression) -> Any:
        if node.detail >= self.dim:
            raise InputError(f"{node} uses {'xyz'[node.detail]}, but the domain is {self.dim}D.")
        return self._derivative(self(operand), node.detail, node)


def lowering_for(
    expression: Expression, fields: Fields, dim: int, inside: Collection[Any], revolved: bool
) -> Lowering:
    """For an expression in a solution."""
    if fields.unknowns[0].size or fields.count > 1 or order_of(expression) > 2:
        return TensorLowering(dim, inside, fields, revolved)
    lowering = Lowering(dim, inside, revolved=revolved)
    lowering.fields = fields
    return lowering


def _array(entries: Any) -> Array:
    return np.array(entries, dtype=object)


def _shown(value: Any) -> str:
    shape = np.shape(value)
    if len(shape) < 2:
        return f"a vector of {shape[0]}" if shape else "a scalar"
    return f"a {' × '.join(map(str, shape))} matrix"
