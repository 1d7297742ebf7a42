"""An equation within one region, sorted into its coefficients and data. Compiled once."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesolve.arrays import Array
from pdesolve.equations.callables import Sampled
from pdesolve.equations.expression import Equation, Expression
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.lowering import Lowering, region_key, symbols_named, unknown
from pdesolve.equations.program import number
from pdesolve.equations.symbols import COORDINATES, NORMALS
from pdesolve.errors import InputError

ZERO, ONE = sp.S.Zero, sp.S.One
_LINEAR = ("u", "div", "delta")


class Terms:
    """zeroth u + first · ∇u + second : ∇∇u = data, as SymPy expressions in physical coordinates.

    groups: the entries of the three coefficients, flattened.
    fixed: by order, the array of a coefficient that is a nonzero constant, else None.
    varying: the orders whose coefficients vary.
    """

    def __init__(
        self,
        dim: int,
        groups: Sequence[Sequence[sp.Expr]],
        data: sp.Expr,
        callables: Sequence[Sampled],
    ) -> None:
        self.dim, self.groups, self.callables = dim, groups, callables
        self.coefficients = Formulas([entry for group in groups for entry in group], callables)
        self.data = Formulas([data], callables)
        self.fixed: list[Array | None] = [None, None, None]
        self.varying: list[int] = []
        self.order = -1
        for order, group in enumerate(groups):
            if not all(entry.is_number for entry in group):
                self.varying.append(order)
            elif any(values := [number(entry) for entry in group]):
                if not np.isfinite(values).all():
                    raise InputError(f"A coefficient is not finite: {', '.join(map(str, group))}.")
                self.fixed[order] = np.reshape(values, (dim,) * order + (1,))
            else:
                continue
            self.order = order
        self.fixed_data = number(data) if data.is_number else None
        if self.fixed_data is not None and not np.isfinite(self.fixed_data):
            raise InputError(
                f"The data are not finite: {data}. A Piecewise ends with (default, True)."
            )
        self.is_complex = self.coefficients.is_complex or self.data.is_complex

    @cached_property
    def conormal(self) -> Array | None:
        """The matrix A, if the one varying coefficient is first = A n, as in any constant flux."""
        if self.varying != [1]:
            return None
        normals = NORMALS[: self.dim]
        matrix = np.array([[entry.coeff(n) for n in normals] for entry in self.groups[1]])
        if list(matrix @ normals) != list(self.groups[1]) or any(
            e.free_symbols for e in matrix.flat
        ):
            return None
        values = np.reshape([number(entry) for entry in matrix.flat], matrix.shape)
        return values if np.isfinite(values).all() else None

    @cached_property
    def varied(self) -> Formulas:
        """The coefficients and data that are not constants."""
        entries = (*self.coefficients.expressions, *self.data.expressions)
        return Formulas(list(dict.fromkeys(e for e in entries if not e.is_number)), self.callables)


class Step(NamedTuple):
    """A term w div(V) of an equation, where V may jump, in units of the flux.

    formulas: w and V · n, each as its part without u and its factor of u.
    may_jump: whether a jump in V would have a meaning. It has none under a further derivative
        (`is_nested`), or beside a derivative of u.
    """

    formulas: Formulas
    may_jump: bool
    is_nested: bool


class Linear:
    """A linear equation within one region: its terms, point sources and flux.

    girth: the length of the circle that a point of a body of revolution stands for; else one.
    """

    def __init__(self, equation: Equation, dim: int, inside: Collection[Any]) -> None:
        self.dim, self._equation = dim, equation
        self._lowering = lowering = Lowering(dim, inside, revolved=equation.revolved)
        self.girth = math.tau * COORDINATES[0] if equation.revolved else ONE
        residual = lowering.scalar(equation.left) - lowering.scalar(equation.right)
        self.callables = lowering.callables
        self._residual, self._written = residual, self._split(lowering.unstepped(residual))
        terms = self._written
        if lowering.vectors:
            terms = self._split(lowering.expanded(residual, hoops=False))
        groups = [[terms[unknown()]], self._first(terms), list(self._second(terms).flat)]
        self.terms = Terms(dim, groups, -terms[ONE], self.callables)
        self.sources = {
            point: Formulas([-terms[sp.Symbol(f"delta{index}")]], self.callables)
            for index, point in enumerate(lowering.points)
        }
        self.verdicts: dict[str, Any] = {}  # The results of checks that need no domain.

    def _split(self, expression: sp.Expr) -> dict[sp.Expr, sp.Expr]:
        """The coefficient of each symbol of u and each point source; under 1, what is left."""
        collected = defaultdict(list)
        pending = [(ONE, expression)]
        while pending:
            factor, term = pending.pop()
            if term.is_Add and symbols_named(_LINEAR, term):
                pending += [(factor, each) for each in term.args]
                continue
            factors = sp.Mul.make_args(term)
            active = [each for each in factors if symbols_named(_LINEAR, each)]
            rest = sp.Mul(factor, *(each for each in factors if each not in active))
            if not active or (len(active) == 1 and active[0].is_Symbol):
                collected[active[0] if active else ONE].append(rest)
            elif len(active) == 1 and active[0].is_Add:
                pending.append((rest, active[0]))
            else:
                raise InputError(
                    f"{self._equation} is not linear in u: it has the term "
                    f"{self._lowering.expanded(sp.Mul(*active))}. A point source must stand "
                    "alone, times a number or a formula."
                )
        return defaultdict(lambda: ZERO, {key: sp.Add(*each) for key, each in collected.items()})

    def _first(self, terms: dict[sp.Expr, sp.Expr]) -> list[sp.Expr]:
        return [terms[unknown(axis)] for axis in range(self.dim)]

    def _second(self, terms: dict[sp.Expr, sp.Expr]) -> Array:
        pairs = itertools.product(range(self.dim), repeat=2)
        entries = [terms[unknown(i, j)] if i == j else terms[unknown(i, j)] / 2 for i, j in pairs]
        return np.array(entries, dtype=object).reshape(self.dim, self.dim)

    @cached_property
    def _divergences(self) -> list[tuple[sp.Expr, list[dict[sp.Expr, sp.Expr]]]]:
        """For each div of ∇u, the factor outside it and the terms of each component inside."""
        return [
            (self._written[symbol], [self._split(component) for component in vector])
            for symbol, vector in self._lowering.vectors.items()
            if self._written[symbol] != 0
        ]

    @cached_property
    def principal(self) -> tuple[sp.Expr, Array]:
        """The factor φ and matrix K that write the second-order terms as φ div(K ∇u).

        The first div sets φ. Without one, K has a trace of d.
        """
        bare = self._second(self._written)
        factor = self._divergences[0][0] if self._divergences else bare.trace() / self.dim
        if not self._divergences and len(set(bare.diagonal())) == 1:
            factor = bare[0, 0]
        matrix = np.where(bare == factor, ONE, bare / factor)  # SymPy tells 1.0 from 1.
        for outside, components in self._divergences:
            inner = np.array([self._first(terms) for terms in components], dtype=object)
            matrix = matrix + inner * (outside / factor)
        radius = COORDINATES[0]
        is_over_radius = (
            self.girth != 1 and factor.has(radius) and not (factor * radius).has(radius)
        )
        if is_over_radius and not self._lowering.hoops:
            return factor * radius, matrix / radius  # As in diff(x * diff(u, x), x) / x.
        return factor, matrix

    @cached_property
    def conductivity(self) -> Array:
        """The K of the flux n · K∇u: what is inside div, or the identity."""
        return self.principal[1] if self._divergences else np.array(sp.eye(self.dim), dtype=object)

    @cached_property
    def hoop(self) -> Terms:
        """x times the terms in ∇u that `terms` lack in a body of revolution."""
        parts = (self._written[symbol] * each for symbol, each in self._lowering.hoops.items())
        first = self._first(self._split(sp.Add(*parts)))
        return Terms(self.dim, [[ZERO], first], ZERO, self.callables)

    @cached_property
    def flux(self) -> Terms:
        """n · K∇u, times the `girth`."""
        first = np.array(NORMALS[: self.dim], dtype=object) @ self.conductivity * self.girth
        return Terms(self.dim, [[ZERO], list(first)], ZERO, self.callables)

    @cached_property
    def carried(self) -> dict[sp.Symbol, list[sp.Expr]]:
        """For each divergence of what may jump, the vector inside it less any K∇u."""
        lowering, slopes = self._lowering, {unknown(axis): ZERO for axis in range(self.dim)}
        vectors = lowering.vectors | lowering.steps
        return {s: [e.xreplace(slopes) for e in vectors[s]] for s in lowering.rough.values()}

    @cached_property
    def steps(self) -> dict[Hashable, Step]:
        """By a key that is the same in every region."""
        normals, (factor, matrix) = np.array(NORMALS[: self.dim]), self.principal
        if (matrix != self.conductivity).any():
            factor *= normals @ matrix @ normals
        found = {}
        for key, symbol in self._lowering.rough.items():
            weight, is_nested = self._residual.diff(symbol), symbol in self._lowering.nested
            may_jump = not is_nested and not symbols_named(("u_", "div", "step", "delta"), weight)
            parts = (
                self.girth * weight / factor if may_jump else ONE,
                normals @ self.carried[symbol],
            )
            entries = [e for p in parts for e in (p.xreplace({unknown(): ZERO}), p.diff(unknown()))]
            found[key] = Step(Formulas(entries, self.callables), may_jump, is_nested)
        return found

    @property
    def has_steps(self) -> bool:
        return any(entry != 0 for vector in self.carried.values() for entry in vector)

    @cached_property
    def materials(self) -> Formulas:
        """Each varying coefficient as it was written, inside and outside div."""
        entries = [v for key, v in self._written.items() if str(key).startswith(("u", "div"))]
        for _, components in self._divergences:
            entries += [value for terms in components for value in terms.values()]
        for vector in self._lowering.steps.values():
            entries += [value for entry in vector for value in self._split(entry).values()]
        found = {entry: None for entry in entries if not entry.is_number}
        # The gradient of a callable may jump at a kink, but the callable itself may not.
        plain = [entry for entry in found if not any("_" in s.name for s in entry.free_symbols)]
        bases = {s.name.partition("_")[0] for s in symbols_named("f", *found) if "_" in s.name}
        return Formulas([*plain, *map(sp.Symbol, sorted(bases))], self.callables)


def linear(equation: Equation, dim: int, inside: Collection[Any] = ()) -> Linear:
    """The equation within the regions `inside`, compiled on first use."""
    residual = equation.residual
    key = (dim, region_key(residual, inside)) if residual.switches else dim
    if key not in residual.compiled:
        is_plain = all(map(_is_plain, residual.walk()))
        residual.compiled[key] = (
            _shared(_Written(equation), dim) if is_plain else Linear(equation, dim, inside)
        )
    return residual.compiled[key]


def _is_plain(node: Expression) -> bool:
    """Whether it means the same wherever and whenever it is written."""
    if node.kind == "sympy":
        return not node.operands and not node.detail.has(AppliedUndef)
    return node.detail is None or node.kind in ("diff", "component")


class _Written:
    """Equal for equations that are written alike, as they are in each step of a loop."""

    def __init__(self, equation: Equation) -> None:
        nodes = ((n.kind, n.detail, len(n.operands)) for n in equation.residual.walk())
        self.equation, self._key = equation, (equation.revolved, equation._text, *nodes)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Written) and self._key == other._key


@lru_cache(maxsize=64)
def _shared(written: _Written, dim: int) -> Linear:
    return Linear(written.equation, dim, ())
