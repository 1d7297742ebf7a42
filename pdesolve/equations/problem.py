"""An equation, a domain and boundary conditions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import sympy as sp
from sympy.logic.boolalg import BooleanAtom

from pdesolve.equations.axis import AXIS, ON_AXIS, with_axis
from pdesolve.equations.conditions import SPECIAL_CONDITIONS, PeriodicCondition
from pdesolve.equations.contacts import Contact, Joint, joints_of
from pdesolve.equations.cuts import outlined, with_sheets
from pdesolve.equations.expression import Equation, Expression
from pdesolve.equations.fields import Fields, classified, stacked
from pdesolve.equations.linear import Linear, linear
from pdesolve.equations.lowering import MissingPieceError
from pdesolve.equations.selectors import selector
from pdesolve.equations.sides import grazes, on_sides
from pdesolve.equations.tracing import with_traces
from pdesolve.equations.weak import check_counts
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Selector
from pdesolve.geometry.planar.slits import Segment


@dataclass(frozen=True, eq=False)
class Problem:
    """A boundary value problem: steady, in time, or with an eigenvalue. Immutable.

    An equation or a condition may be a list of them. `bc` is one condition for the whole boundary,
    or a dict whose keys are names, faces, tuples of those, SymPy relations, predicates, or ... for
    the rest.

    axisymmetric: whether a planar domain is the section of a body of revolution, with x as the
        radius and y along the axis.
    interfaces: a `contact` for the outline of a shape, a plane, or a pair of regions.

    fields: its unknowns.
    is_linear: whether the equations and the conditions are.
    kind: "steady"; "eigen" if it holds `ps.eigenvalue`; "time" if it holds `ps.t`.
    is_scalar: whether it is steady, linear, of second order, and has one scalar unknown.
    interior: the equation, with shapes in place of inequalities.
    parts: (key, condition) for each of `selectors`, then for the rest. The far side of a periodic
        condition has None.
    regions: the shapes and names in every `piecewise` and among the `interfaces`.
    """

    equation: Any
    domain: Domain
    bc: Any = None
    axisymmetric: bool = field(default=False, kw_only=True)
    interfaces: Mapping[Any, Contact] | None = field(default=None, kw_only=True)
    fields: Fields = field(init=False, repr=False)
    is_linear: bool = field(init=False, repr=False)
    kind: str = field(init=False, repr=False)
    is_scalar: bool = field(init=False, repr=False)
    joints: tuple[Joint, ...] = field(init=False, repr=False)
    interior: Equation = field(init=False, repr=False)
    parts: tuple[tuple[Any, Any], ...] = field(init=False, repr=False)
    selectors: tuple[Selector, ...] = field(init=False, repr=False)
    regions: tuple[Any, ...] = field(init=False, repr=False)

    _cuts_data: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if isinstance(self.domain, Segment):
            self.domain.refuse()
        if not isinstance(self.domain, Domain):
            raise InputError(
                f"The domain must be a shape such as ps.Rectangle((0, 0), (1, 1)), not "
                f"{self.domain!r}. The order is Problem(equation, domain, bc)."
            )
        equation = _as_equation(self.equation, "The equation", "-laplacian(u) == 1")
        if not isinstance(self.axisymmetric, bool | np.bool_):
            raise InputError(f"axisymmetric= is True or False, not {self.axisymmetric!r}.")
        joints = joints_of({} if self.interfaces is None else self.interfaces, self.domain)
        is_mapping = isinstance(self.bc, Mapping)
        given = {
            key: _as_condition(condition, key)
            for key, condition in (self.bc.items() if is_mapping else [(..., self.bc)])
        }
        stated = [each.residual for each in given.values() if isinstance(each, Equation)]
        fields, is_linear, is_scalar = classified(equation.residual, stated)
        kind = _kind(equation.residual.variables.union(*(each.variables for each in stated)))
        if kind == "time":
            equation = _changed(equation, Expression.in_time)
            for key, each in given.items():
                given[key] = (
                    _changed(each, Expression.in_time) if isinstance(each, Equation) else each
                )
        vars(self).update(fields=fields, is_linear=is_linear, is_scalar=is_scalar, kind=kind)
        interior = _changed(equation, self._interior_side, self.axisymmetric)
        keyed = {
            key: self._on_boundary(each, equation) if isinstance(each, Equation) else each
            for key, each in given.items()
        }
        parts = [(key, condition) for key, condition in keyed.items() if key is not ...]
        rest = [(..., keyed[...])] if ... in keyed else []
        parts += [(c.image, None) for _, c in parts + rest if isinstance(c, PeriodicCondition)]
        selectors = tuple(selector(key, self.domain) for key, _ in parts)
        if self.axisymmetric:
            selectors = with_axis(selectors, self.domain)
            parts += [(AXIS, ON_AXIS)] * (len(selectors) - len(parts))

        conditions = [each for each in keyed.values() if isinstance(each, Equation)]
        cut = [*(each.residual for each in (interior, *conditions)), *(j.sides for j in joints)]
        regions = dict.fromkeys(region for each in cut for region in each.regions)
        # Mistakes that need no geometry show up now, at least in the first piece of a piecewise.
        with suppress(MissingPieceError):
            if is_scalar:
                interior_terms(interior, self.domain.dim, regions)
            else:
                check_counts(interior, keyed, fields, self.domain.dim, regions)
            for condition in conditions if is_scalar else ():
                boundary_terms(condition, self.domain.dim, regions)
        vars(self).update(
            equation=equation,
            bc=MappingProxyType(given) if is_mapping else given[...],
            interfaces=MappingProxyType(dict(self.interfaces or {})),
            joints=joints,
            interior=interior,
            parts=(*parts, *rest),
            selectors=selectors,
            regions=tuple(regions),
        )

    def _interior_side(self, side: Expression) -> Expression:
        for node in side.walk() if self.domain.dim == 1 else ():
            for delta in node.detail.atoms(sp.DiracDelta) if node.kind == "sympy" else ():
                gap = delta.args[0]
                if grazes(gap >= 0, self.domain) or grazes(gap <= 0, self.domain):
                    raise InputError(
                        f"{delta} lies on an end of the domain. For a source whose whole strength "
                        "enters there, write ps.delta(point)."
                    )
        return outlined(with_sheets(side), self.domain, self._cuts_data)

    def _on_boundary(self, condition: Equation, equation: Equation) -> Equation:
        def placed(side: Expression) -> Expression:
            # In the plane a scan finds the jumps of a scalar's data, with no need for regions.
            cut = self.domain.dim == 3 or not self.is_scalar
            side = on_sides(side, self.domain, equation.residual.switches, cut)
            return outlined(side, self.domain, cut and self._cuts_data)

        return _changed(condition, placed, self.axisymmetric)

    def traced(self) -> Problem:
        """The same problem, with formulas for the callables that have one as they are now."""

        def traced(value: Any) -> Any:
            if not isinstance(value, Equation):
                return value
            return _changed(value, lambda side: with_traces(side, self.domain.bounds, found))

        found: dict[int, Expression] = {}
        is_mapping = isinstance(self.bc, Mapping)
        given = [self.equation, *(self.bc.values() if is_mapping else [self.bc])]
        equation, *conditions = changed = list(map(traced, given))
        if all(new is old for new, old in zip(changed, given)):
            return self
        bc = dict(zip(self.bc, conditions)) if is_mapping else conditions[0]
        return self._remade(type(self))(equation, self.domain, bc)

    def __reduce__(self) -> tuple[Any, ...]:
        bc = dict(self.bc) if isinstance(self.bc, Mapping) else self.bc
        return self._remade(type(self)), (self.equation, self.domain, bc)

    def _remade(self, kind: type[Problem]) -> Callable[..., Problem]:
        return partial(kind, axisymmetric=self.axisymmetric, interfaces=dict(self.interfaces or {}))

    def uncut(self) -> Problem:
        """The same problem, without regions along the jumps of its formulas."""
        is_cut = self._cuts_data and self.regions
        return self._remade(_UncutProblem)(self.equation, self.domain, self.bc) if is_cut else self


class _UncutProblem(Problem):
    _cuts_data = False


def _changed(
    equation: Equation, change: Callable[[Expression], Expression], revolved: bool = False
) -> Equation:
    """With each side changed, and its text as it was. The same object if nothing changes."""
    left, right = change(equation.left), change(equation.right)
    if left is equation.left and right is equation.right and not revolved:
        return equation
    return Equation(left, right, repr(equation), revolved)


def check_problem(problem: object) -> None:
    """Refuse anything but a `Problem`."""
    if not isinstance(problem, Problem):
        raise InputError(f"Expected a ps.Problem(equation, domain, bc), not {problem!r}.")


def _kind(variables: frozenset[str]) -> str:
    if "eigenvalue" in variables and len(variables) > 1:
        raise InputError(
            "A problem cannot hold both ps.eigenvalue and t. For the modes of a problem in time, "
            "write -ps.eigenvalue * u in place of its derivative in time."
        )
    return "eigen" if "eigenvalue" in variables else "time" if variables else "steady"


def check_kind(problem: Problem, kind: str) -> None:
    """Refuse all but problems of one `Problem.kind`."""
    check_problem(problem)
    if problem.kind != kind:
        found = {
            "steady": "holds neither ps.eigenvalue nor ps.t. Use ps.solve(problem)",
            "eigen": "holds ps.eigenvalue. Use ps.eigen(problem, count)",
            "time": "holds t. Use ps.evolve(problem, initial, times), or substitute a number for t",
        }
        raise InputError(f"This problem {found[problem.kind]}.")


def check_scalar(problem: Problem, what: str, remedy: str) -> None:
    check_kind(problem, "steady")
    if not problem.is_scalar:
        raise InputError(
            f"{what} takes linear problems of second order in one scalar unknown. {remedy}"
        )


def interior_terms(equation: Equation, dim: int, inside: Collection[Any]) -> Linear:
    """The equation within the regions `inside`, if it can hold in the interior."""
    result = linear(equation, dim, inside)
    if result.terms.coefficients.uses_normals or result.terms.data.uses_normals:
        raise InputError(
            f"{equation} uses the normal (dn, nx, ny, nz, or a callable of {2 * dim} arguments), "
            "which exists only in boundary conditions."
        )
    if result.terms.order < 2 and not equation.residual.switches:
        raise InputError(
            f"{equation} is not elliptic: it has no second derivative of u, such as laplacian(u)."
        )
    return result


def boundary_terms(condition: Equation, dim: int, inside: Collection[Any]) -> Linear:
    """The condition within the regions `inside`, if it can hold on a boundary."""
    result = linear(condition, dim, inside)
    if result.terms.order == 2:
        raise InputError(
            f"The boundary condition {condition} has second derivatives. Use u, dn(u) and grad(u)."
        )
    if result.terms.order < 0 and not condition.residual.switches:
        raise InputError(f"The boundary condition {condition} says nothing about u.")
    if result.sources:
        raise InputError(
            f"{condition}: a point source belongs in the equation, even on the boundary."
        )
    return result


def _as_condition(value: Any, key: Any) -> Any:
    if isinstance(value, (Equation, *SPECIAL_CONDITIONS)):
        return value
    if getattr(value, "__name__", "") in ("floating", "outgoing", "periodic"):
        raise InputError(f"Call ps.{value.__name__}(...) to make the condition.")
    name = "The boundary condition" + ("" if key is ... else f" for {key!r}")
    return _as_equation(value, name, "u == 0, or a dict such as {'left': u == 0, ...: dn(u) == 0}")


def _as_equation(value: Any, name: str, example: str) -> Equation:
    if isinstance(value, Equation):
        return value
    if isinstance(value, sp.Eq):
        return Equation(value.lhs, value.rhs)
    if isinstance(value, list | tuple) and value:
        return stacked([_as_equation(each, name, example) for each in value])
    if isinstance(value, bool | np.bool_ | BooleanAtom):
        raise InputError(
            f"{name} is {value}, because Python compared its two sides. Put the side that holds u "
            "on the left of ==, or write ps.Eq(left, right)."
        )
    if isinstance(value, Expression):
        raise InputError(f"{name} has no right-hand side. Write {value} == 0 if that is meant.")
    raise InputError(f"{name} must be an equation such as {example}, not {value!r}.")
