"""From the user's tree to SymPy, for one dimension and one region.

What SymPy cannot hold becomes a symbol: `u`, the callables `f0`, `f1`, their derivatives (`u_xy`,
`f0_x`), the point sources `delta0`, the divergences `div0` that hold ∇u, and those of other terms
that may jump, `step0`. Users' own symbols are matched or refused first, so no names clash.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesolve.arrays import Array
from pdesolve.equations.calculus import raised, slot_of
from pdesolve.equations.callables import Sampled
from pdesolve.equations.expression import Expression, embedded
from pdesolve.equations.fields import Fields
from pdesolve.equations.symbols import BY_NAME, COORDINATES, NORMALS, symbols_in, t
from pdesolve.errors import InputError

_NOUNS = ("scalar", "vector", "matrix", "tensor")
_SPACES = {1: "one-dimensional", 2: "two-dimensional"}


class MissingPieceError(InputError):
    """A `piecewise` has no value in a region."""


@functools.cache
def unknown(*axes: int) -> sp.Symbol:
    """The symbol of u, differentiated along `axes`."""
    return sp.Symbol("u_" + "".join("xyz"[axis] for axis in sorted(axes)) if axes else "u")


def symbols_named(prefix: str | tuple[str, ...], *expressions: sp.Basic) -> list[sp.Symbol]:
    """The symbols whose names start with `prefix`, in order of name."""
    found = {symbol for each in expressions for symbol in symbols_in(each)}
    return sorted((each for each in found if each.name.startswith(prefix)), key=lambda s: s.name)


def derivative(expression: sp.Expr, axis: int) -> sp.Expr:
    """The derivative along an axis, through u and callables, away from any jumps."""
    if expression.is_Number:
        return sp.S.Zero
    if expression.has(sp.Mod):
        expression = expression.replace(sp.Mod, lambda a, p: a - p * sp.floor(a / p))
    terms = (
        []
        if expression.is_Symbol and expression not in COORDINATES
        else [expression.diff(COORDINATES[axis])]
    )
    for symbol in symbols_named(("u", "f", "delta"), expression):
        if symbol.name[0] == "u" and len(slot_of(symbol.name).axes) == 2:
            raise InputError("Derivatives of u above second order are not supported.")
        higher = raised(symbol, axis)
        terms.append(higher if expression == symbol else expression.diff(symbol) * higher)
    total = sp.Add(*terms)
    steps = [
        each
        for each in total.atoms(sp.DiracDelta, sp.Subs, sp.Derivative)
        if isinstance(each, sp.DiracDelta) or each.has(sp.floor, sp.ceiling, sp.sign)
    ]
    return total.xreplace(dict.fromkeys(steps, sp.S.Zero)) if steps else total


def matched(value: sp.Basic, dim: int) -> sp.Basic:
    """`value` in our own symbols, which users' symbols match by name. Any other is refused."""
    names = {str(getattr(symbol, "name", symbol)) for symbol in value.free_symbols}
    strangers = sorted(names - BY_NAME.keys())
    strangers += sorted(map(str, value.atoms(AppliedUndef)))
    if strangers:
        raise InputError(
            f"Unknown symbol {', '.join(strangers)} in {value}. Only x, y, z, nx, ny, nz and t may "
            "remain: substitute a number for each parameter, and use ps.u for the unknown."
        )
    used = {symbol.name for symbol in value.atoms(sp.Symbol)} if dim < 3 else set()
    for axis in "xyz"[dim:]:
        if used & {axis, f"n{axis}"}:
            raise InputError(f"{value} uses {axis} or n{axis}, but the domain is {_SPACES[dim]}.")
    return _renamed(value)


def _renamed(value: sp.Basic) -> sp.Basic:
    twins = {s: BY_NAME.get(getattr(s, "name", ""), s) for s in value.free_symbols}
    twins = {symbol: twin for symbol, twin in twins.items() if symbol != twin}
    return value.xreplace(twins) if twins else value


def chosen(switch: Expression, inside: Collection[Any]) -> Expression | None:
    """The piece of a `piecewise` that applies within the regions `inside`."""
    pairs = zip(switch.detail, switch.operands)
    return next((value for where, value in pairs if where is ... or where in inside), None)


def region_key(expression: Expression, inside: Collection[Any]) -> tuple[Any, ...]:
    """Equal for regions where the expression is the same."""
    pieces = (chosen(switch, inside) for switch in expression.switches)
    return tuple(
        piece.detail if piece and piece.kind == "sympy" and not piece.operands else id(piece)
        for piece in pieces
    )


class Lowering:
    """Turns trees into SymPy scalars, or object arrays of them, and records what symbols mean.

    revolved: whether x is a radius. A divergence then gains its hoop term, the radial component
        over x. What that holds of ∇u stays with the symbol of the divergence, in `hoops`.
    fields: the unknowns that may occur, if that is still to be checked.
    """

    fields: Fields | None = None

    def __init__(
        self, dim: int, inside: Collection[Any] = (), check: bool = True, revolved: bool = False
    ) -> None:
        self.dim, self.inside, self.check, self.revolved = dim, inside, check, revolved
        self.hoops: dict[sp.Symbol, sp.Expr] = {}
        self.callables: list[Sampled] = []
        self.points: list[tuple[float, ...]] = []
        self.vectors: dict[sp.Symbol, Array] = {}
        self.steps: dict[sp.Symbol, Array] = {}
        self.rough: dict[Hashable, sp.Symbol] = {}  # By node, the divergences of what may jump.
        self.nested: set[sp.Symbol] = set()  # The steps that stand under another derivative.

    def __call__(self, node: Expression) -> Any:
        return getattr(self, f"_{node.kind}")(node, *node.operands)

    def scalar(self, node: Expression) -> sp.Expr:
        return self._ranked(node, 0)

    def expanded(self, value: sp.Expr, hoops: bool = True) -> sp.Expr:
        """`value` with each divergence written out."""
        if hoops and self.hoops:
            value = value.xreplace({s: s + each / COORDINATES[0] for s, each in self.hoops.items()})
        symbols = symbols_named("div", value) if self.vectors else []
        value = value.xreplace({each: self._divergence(self.vectors[each]) for each in symbols})
        return self.unstepped(value)

    def unstepped(self, value: sp.Expr) -> sp.Expr:
        """`value` with the derivatives of steps as they are between the jumps."""
        symbols = symbols_named("step", value) if self.steps else []
        return value.xreplace({each: self._divergence(self.steps[each]) for each in symbols})

    def _ranked(self, node: Expression, rank: int) -> Any:
        value = self(node)
        if _rank(value) != rank:
            raise InputError(
                f"{node} is a {_NOUNS[min(_rank(value), 3)]} where a {_NOUNS[rank]} belongs. "
                "Typical terms are div(k * grad(u)), div(K @ grad(u)) and dot(b, grad(u))."
            )
        return value

    def _divergence(self, vector: Array) -> sp.Expr:
        return sp.Add(*(derivative(self.expanded(each), i) for i, each in enumerate(vector)))

    def _held(self, vector: Array, node: Expression, axis: int = 0) -> sp.Expr:
        """A divergence. It stays a symbol if its inside defines the flux, or may jump."""
        vector = _vector(map(self._differentiable, vector)) if node.may_jump else vector
        has_slope = bool(symbols_named("u_", *vector))
        if not has_slope and not node.may_jump:
            return self._divergence(vector)
        if (id(node), axis) in self.rough:
            return self.rough[id(node), axis]
        held, name = (self.vectors, "div") if has_slope else (self.steps, "step")
        held[symbol := sp.Symbol(f"{name}{len(held):04}")] = vector
        if node.may_jump:
            self.rough[id(node), axis] = symbol
        return symbol

    def _along(self, value: sp.Expr, axis: int) -> Array:
        return _vector(value * int(each == axis) for each in range(self.dim))

    def _differentiable(self, value: sp.Expr) -> sp.Expr:
        self.nested.update(symbols_named("step", value) if self.steps else ())
        return self.expanded(value)

    def _u(self, node: Expression) -> Any:
        if self.fields:
            self.fields.indices(node)
        return unknown()

    def _named(self, node: Expression, operand: Expression) -> Any:
        """Its detail is its text, its dimension, whether it is revolved, and advice if not."""
        text, dim, revolved, advice = node.detail
        if (dim, revolved) != (self.dim, self.revolved):
            raise InputError(f"{text} does not fit this domain. {advice}")
        return self(operand)

    def _eye(self, node: Expression) -> Array:
        return np.array(sp.eye(node.detail), dtype=object)

    def _transpose(self, node: Expression, operand: Expression) -> Any:
        return np.transpose(value) if _rank(value := self(operand)) else value

    def _trace(self, node: Expression, operand: Expression) -> sp.Expr:
        return sp.Add(*self._ranked(operand, 2).diagonal())

    def _sympy(self, node: Expression, *operands: Expression) -> sp.Expr:
        value = node.detail
        if value.is_Rational:
            return value
        if not self.check:
            return _renamed(value)
        value = matched(_evaluated(value), self.dim)
        if operands:
            inner = dict(zip(embedded(node.detail), operands))
            value = value.xreplace(
                {each: self.scalar(inner.get(each, each.expression)) for each in embedded(value)}
            )
        return value

    def _composed(self, node: Expression, *operands: Expression) -> sp.Expr:
        formula, symbols = node.detail
        return _evaluated(formula.xreplace(dict(zip(symbols, map(self.scalar, operands)))))

    def _callable(self, node: Expression) -> Any:
        function, rank = node.detail
        symbols = np.empty((self.dim,) * rank, dtype=object)
        for component in np.ndindex(symbols.shape):
            sampled = Sampled.of(function, component, self.dim)
            if sampled not in self.callables:
                self.callables.append(sampled)
            symbols[component] = sp.Symbol(f"f{self.callables.index(sampled)}")
        return symbols[()]

    def _delta(self, node: Expression) -> sp.Expr:
        if len(node.detail) != self.dim:
            raise InputError(f"{node} needs {self.dim} coordinates, as the domain has.")
        if node.detail not in self.points:
            self.points.append(node.detail)
        return sp.Symbol(f"delta{self.points.index(node.detail)}")

    def _piecewise(self, node: Expression, *_: Expression) -> Any:
        piece = chosen(node, self.inside)
        if piece is None:
            raise MissingPieceError(
                f"{node if node.operands else 'A piecewise'} has no value on part of the domain. "
                "Add a default under the key ..., as in ps.piecewise({shape: 5, ...: 1})."
            )
        return self(piece)

    def _array(self, node: Expression, *entries: Expression) -> Array:
        values = [self(entry) for entry in entries]
        if len(values) != self.dim or len(set(map(_rank, values))) > 1:
            raise InputError(
                f"{node} must have {self.dim} entries of one kind, as the domain has {self.dim} "
                "dimensions."
            )
        return np.array(values, dtype=object)

    def _component(self, node: Expression, whole: Expression) -> Any:
        try:
            return self(whole)[node.detail]
        except (IndexError, TypeError):
            raise InputError(f"{node}: there is no such component in {self.dim}D.") from None

    def _add(self, node: Expression, *terms: Expression) -> Any:
        values = [self(term) for term in terms]
        ranks = set(map(_rank, values))
        if ranks == {0}:
            return sp.Add(*values)
        if len(ranks) > 1:
            raise InputError(
                f"{node} mixes a {' and a '.join(_NOUNS[min(rank, 3)] for rank in ranks)}. "
                "Make a scalar of a vector with dot(b, grad(u)), div(...) or dn(u)."
            )
        return sum(values[1:], values[0])

    def _negative(self, node: Expression, operand: Expression) -> Any:
        return -self(operand)

    def _multiply(self, node: Expression, *factors: Expression) -> Any:
        left, right = map(self, factors)
        ranks = _rank(left), _rank(right)
        if ranks == (0, 0):
            return left * right
        if min(ranks) and (node.kind != "multiply" or max(ranks) > 1):
            return left @ right
        return np.multiply(left, right)

    _matmul = _multiply

    def _divide(self, node: Expression, above: Expression, below: Expression) -> Any:
        return self(above) / self.scalar(below)

    def _power(self, node: Expression, base: Expression, exponent: Expression) -> sp.Expr:
        return self.scalar(base) ** self.scalar(exponent)

    def _function(self, node: Expression, argument: Expression) -> Any:
        value = self(argument)
        if _rank(value) and node.detail is sp.Abs:
            return sp.sqrt(sp.Add(*(sp.Abs(each) ** 2 for each in value.flat)))
        return np.frompyfunc(node.detail, 1, 1)(value)

    def _dot(self, node: Expression, left: Expression, right: Expression) -> Any:
        values = self(left), self(right)
        if not all(map(_rank, values)):
            raise InputError(f"{node} needs two vectors, as in dot((1, 0), grad(u)).")
        return values[0] @ values[1]

    def _grad(self, node: Expression, operand: Expression) -> Array:
        value = self._differentiable(self.scalar(operand))
        if operand.may_jump and not symbols_named("u_", value):
            return _vector(self._held(self._along(value, i), node, i + 1) for i in range(self.dim))
        return _vector(derivative(value, axis) for axis in range(self.dim))

    def _rate(self, node: Expression, operand: Expression) -> sp.Expr:
        if operand.has_unknown:
            raise InputError(f"{node} is known only while ps.evolve runs. Use the equation for it.")
        return self.scalar(operand).diff(t)

    def _dn(self, node: Expression, operand: Expression) -> sp.Expr:
        return self.unstepped(self._grad(node, operand) @ _vector(NORMALS[: self.dim]))

    def _laplacian(self, node: Expression, operand: Expression) -> sp.Expr:
        slopes = self._grad(node, operand)
        is_held = operand.may_jump or self.revolved
        return self._spread(slopes, node) if is_held else self._divergence(slopes)

    def _div(self, node: Expression, operand: Expression) -> sp.Expr:
        return self._spread(self._ranked(operand, 1), node)

    def _spread(self, vector: Array, node: Expression) -> sp.Expr:
        planar = self._held(vector, node)
        if not self.revolved:
            return planar
        radial = self.expanded(vector[0])
        plain = radial.xreplace(dict.fromkeys(symbols_named("u_", radial), sp.S.Zero))
        if planar in self.vectors:
            self.hoops[planar] = radial - plain
        return planar + plain / COORDINATES[0]

    def _diff(self, node: Expression, operand: Expression) -> sp.Expr:
        if node.detail >= self.dim:
            axis = "xyz"[node.detail]
            raise InputError(f"{node} uses {axis}, but the domain is {_SPACES[self.dim]}.")
        value = self._differentiable(self.scalar(operand))
        if operand.kind == "diff" and not operand.may_jump:
            return derivative(value, node.detail)
        # diff(k * diff(u, x), x) is a divergence written out, and defines the flux as one.
        return self._held(self._along(value, node.detail), node)


def _evaluated(value: sp.Expr) -> sp.Expr:
    if value.has(sp.Derivative, sp.Sum, sp.Product, sp.Integral, sp.UnevaluatedExpr):
        value = value.doit()
    if value.has(sp.DiracDelta):
        raise InputError(
            f"{value} holds DiracDelta. Write a point source as ps.delta((x, y)), and a source on "
            "a line or surface as a term of the equation with one DiracDelta."
        )
    return value


def _rank(value: Any) -> int:
    return value.ndim if isinstance(value, np.ndarray) else 0


def _vector(entries: Iterable[sp.Expr]) -> Array:
    return np.fromiter(entries, dtype=object)
