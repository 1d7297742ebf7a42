"""Expressions in a solution, linear or not, for integrals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.calculus import slot_of
from pdesolve.equations.callables import Sampled
from pdesolve.equations.cores import bounds, cores_of
from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Equation, Expression, as_expression
from pdesolve.equations.fields import LONE, Fields
from pdesolve.equations.formulas import Formulas, show_point
from pdesolve.equations.lowering import region_key, symbols_named
from pdesolve.equations.symbols import BY_NAME, symbols_in, x
from pdesolve.equations.tensors import lowering_for
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Frame

LEAST_RADIUS = 1e-100
"""Stands for the axis in a hoop term, which is 0 / 0 there."""


class RegionIntegrand:
    """An integrand within one region.

    order: the highest derivative of u that it uses, or -1 if it has no u.
    slots: the fields and the derivatives of them that it uses.
    uses_normals: whether it makes sense on a boundary only.
    is_bare: whether it is the value of one field, and no more.
    is_linear: whether it is so in u and its derivatives.
    is_smooth: whether it is a formula with no jumps, kinks or narrow parts.
    is_complex: whether any of its values so far has been.
    cores: the quantities in which it may jump, kink or vary sharply.
    has_hoop: whether it holds a hoop term of a body of revolution, with a limit on the axis.
    is_varying: whether it holds t or the eigenvalue.
    """

    def __init__(
        self,
        formula: sp.Expr,
        callables: Sequence[Sampled],
        domain: Domain,
        is_complex: bool,
        has_hoop: bool = False,
        now: Mapping[str, Any] | None = None,
        seams: Sequence[sp.Expr] = (),
    ) -> None:
        """is_complex: whether u may be. now: the values of t and the eigenvalue, by name."""
        self.has_hoop, self._now = has_hoop, now or {}
        self._domain, self._callables = domain, callables
        watched = formula, *(sp.sign(seam, evaluate=False) for seam in seams)
        if (cores := cores_of(watched, is_complex)) and self._now:  # x - t is a function of x.
            numbers = {BY_NAME[name]: sp.sympify(value) for name, value in self._now.items()}
            with suppress(TypeError, ValueError):  # As for x / t > 1, when t is zero.
                cores = cores_of(tuple(each.xreplace(numbers) for each in watched), is_complex)
        self.cores = cores
        self._inputs = sorted(symbols_in(formula), key=str) if self.cores else []
        rows = formula, *(core.expression for core in self.cores), *self._inputs
        self._formulas = Formulas(rows, callables)
        slots = {name: slot_of(name) for name in self._formulas.program.inputs if name[0] == "u"}
        self._places = {
            name: (len(axes), (*axes, field) if name[1:2].isdigit() else axes)
            for name, (field, axes) in slots.items()
        }
        self.slots = list(slots.values())
        self.order = max((order for order, _ in self._places.values()), default=-1)
        self.is_smooth = not (cores or self._formulas.callables)
        self.is_bare = formula.is_Symbol and self.order == 0
        self.is_linear = _power(formula) <= 1
        self.uses_normals, self.is_complex = self._formulas.uses_normals, False
        self.is_varying = self._formulas.has_time or "eigenvalue" in self._formulas.program.inputs

    def __call__(self, points: Array, normals: Array | None = None, *derivatives: Array) -> Array:
        """Values (m,), from physical points (d, m) and u (m,), ∇u (d, m) and ∇∇u (d, d, m).

        Several fields lie along a further axis, before the last.
        """
        values = self.rows(points, normals, *derivatives)[0]
        self.check(points, values)
        return values

    def roughness(self, lags: Sequence[int]) -> int:
        """Its `order`, where each field counts as `lags` further derivatives."""
        return max((len(axes) + (lags[f] if lags else 0) for f, axes in self.slots), default=-1)

    def rows(self, points: Array, normals: Array | None, *derivatives: Array) -> Array:
        """Its values, finite or not; then those of its cores, if any, and of its inputs."""
        unknowns = {name: derivatives[n][index] for name, (n, index) in self._places.items()}
        lower, upper = self._domain.bounds
        region = self._contains, float(np.max(np.subtract(upper, lower)))
        if self.has_hoop:
            points = np.array([np.maximum(points[0], LEAST_RADIUS), points[1]])
        rows = self._formulas(points, normals, region, {**unknowns, **self._now})
        self.is_complex |= np.iscomplexobj(rows[0])
        table = np.array(np.broadcast_arrays(points[0], *rows)[1:]) + 0.0
        if self.has_hoop:  # A radial component that does not vanish on the axis.
            table[0, (points[0] == LEAST_RADIUS) & (abs(table[0]) > 1e-30 / LEAST_RADIUS)] *= np.inf
        return table

    def in_frame(
        self, frame: Frame, points: Array, normals: Array | None, derivatives: Sequence[Array]
    ) -> Array:
        """Its values, finite or not, from arguments in unit coordinates."""
        scaled = [frame.along_physical(d, n) / frame.scale**n for n, d in enumerate(derivatives)]
        normals = None if normals is None else frame.along_physical(normals)
        return self.rows(frame.to_physical(points), normals, *scaled)[0]

    def with_seams(self, seams: Sequence[sp.Expr], is_complex: bool) -> RegionIntegrand:
        """The same, for a u that may be singular at the zeros of these formulas."""
        if not seams:
            return self
        given = self._formulas.expressions[0], self._callables, self._domain
        return RegionIntegrand(*given, is_complex, self.has_hoop, self._now, seams)

    def spread(self, ranges: Sequence[tuple[Array, Array]]) -> Array:
        """A bound on how much it varies while each of its inputs stays in its range."""
        names = (each.name for each in self._inputs)
        low, high = bounds(self._formulas.expressions[0], dict(zip(names, ranges)))
        return high - low

    def check(self, points: Array, values: Array) -> None:
        if not np.isfinite(values).all():
            where = show_point(points[:, np.isfinite(values).argmin()])
            raise InputError(f"The integrand {self._formulas.describe()} is not finite at {where}.")

    def _contains(self, points: Array) -> Array:
        return self._domain.contains(*points)


def no_rates(what: object) -> InputError:
    return InputError(
        f"A solution keeps no derivatives in time, so it cannot give {what}. Write them by means "
        "of the equation, or take differences between close times."
    )


def _divides_by_radius(formula: sp.Expr) -> bool:
    return any(each.base == x and each.exp.is_negative for each in formula.atoms(sp.Pow))


def _power(node: sp.Basic) -> int:
    """The degree of a formula in u and its derivatives, or at least two if it is not linear."""
    if not any(each.name[0] == "u" for each in symbols_in(node)):
        return 0
    if node.is_Add or node.is_Mul:
        return (max if node.is_Add else sum)(map(_power, node.args))
    return 1 if node.is_Symbol else 2


class Integrand:
    """An expression to integrate. `regions` are the shapes and names that it depends on.

    revolved: whether x is a radius, so that divergences have a hoop term.
    fields: the unknowns that it may hold.
    skips_deltas: whether point sources count as zero.
    """

    def __init__(
        self,
        expression: Expression,
        domain: Domain,
        revolved: bool = False,
        fields: Fields = LONE,
        skips_deltas: bool = False,
    ) -> None:
        if "rate" in expression.variables and any(
            node.kind == "rate" and node.has_unknown for node in expression.walk()
        ):
            raise no_rates(expression)
        self._expression, self._domain, self._revolved = expression, domain, revolved
        self._fields, self._skips_deltas = fields, skips_deltas
        self.regions = expression.regions

    def within(
        self,
        regions: Sequence[Any],
        membership: Sequence[bool],
        is_complex: bool = True,
        weighted: bool = False,
        now: Mapping[str, Any] | None = None,
    ) -> RegionIntegrand:
        """Its form in the region that lies in those of `regions` that `membership` marks.

        is_complex: whether u may be.
        weighted: whether to include the factor 2πx of a body of revolution.
        now: the values of t and the eigenvalue, by name.
        """
        inside = set(itertools.compress(regions, membership))
        dim, expression = self._domain.dim, self._expression
        key = (
            "integrand",
            dim,
            self._revolved,
            self._fields.unknowns,
            region_key(expression, inside),
        )
        if key not in expression.compiled:
            lowering = lowering_for(expression, self._fields, dim, inside, self._revolved)
            lowered = lowering.expanded(lowering.scalar(expression))
            expression.compiled[key] = lowered, lowering.callables, bool(lowering.points)
        formula, callables, has_deltas = expression.compiled[key]
        if has_deltas and not self._skips_deltas:
            raise InputError("delta cannot be integrated. Evaluate the solution at its point.")
        if has_deltas:
            formula = formula.xreplace(dict.fromkeys(symbols_named("delta", formula), sp.S.Zero))
        has_hoop = self._revolved and (
            any(node.kind in ("div", "laplacian") for node in expression.walk())
            or bool(self._fields.radial and _divides_by_radius(formula))
        )
        if weighted and self._revolved:
            formula *= math.tau * x
        if not is_complex:  # The square of a real length has no kink where that vanishes.
            inner = (each.args[0] for each in formula.atoms(sp.Abs))
            real = (e for e in inner if not e.has(sp.I) and not symbols_named("f", e))
            formula = formula.xreplace({sp.Abs(e, evaluate=False) ** 2: e**2 for e in real})
        return RegionIntegrand(formula, callables, self._domain, is_complex, has_hoop, now)


def integrand(
    expression: Any,
    domain: Domain,
    cut: bool = False,
    revolved: bool = False,
    fields: Fields = LONE,
) -> Integrand:
    """A scalar expression in u, its derivatives, the coordinates and the normal.

    cut: whether it gets regions along those of its jumps and kinks that are shapes.
    """
    if isinstance(expression, Equation):
        raise InputError(f"{expression} is an equation. Give an expression, such as dn(u).")
    return Integrand(outlined(as_expression(expression), domain, cut), domain, revolved, fields)
