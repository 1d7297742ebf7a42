"""A problem checked and compiled for a solver."""

from __future__ import annotations

import itertools
import math
import pickle
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.axis import ON_AXIS
from pdesolve.equations.conditions import FloatingCondition, OutgoingCondition, PeriodicCondition
from pdesolve.equations.contacts import check_ends, resistances
from pdesolve.equations.ellipticity import check_elliptic, check_held, check_signs
from pdesolve.equations.expression import Equation
from pdesolve.equations.forms import PlacedForm, Region
from pdesolve.equations.grids import Grid
from pdesolve.equations.integrands import integrand
from pdesolve.equations.interface import (
    Condition,
    Floating,
    Image,
    Local,
    Periodic,
    Statement,
)
from pdesolve.equations.jumps import check_continuous
from pdesolve.equations.linear import linear
from pdesolve.equations.open_space import has_waves, outgoing_on
from pdesolve.equations.problem import (
    Problem,
    boundary_terms,
    check_problem,
    check_scalar,
    interior_terms,
)
from pdesolve.equations.selectors import selector
from pdesolve.equations.sheets import PlacedSheets
from pdesolve.equations.sources import with_sources
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Face, Partition

__all__ = ["compile_problem", "compile_problems", "integrand", "same_operator", "selector"]


def compile_problem(
    problem: Problem, extra_regions: Sequence[Any] = (), angle: float = 0.0
) -> Statement:
    """Partition the domain, check the problem on it, and place its forms there."""
    return compile_problems([problem], extra_regions, angle)[0]


def compile_problems(
    problems: Sequence[Problem], extra: Sequence[Any] = (), angle: float = 0.0
) -> list[Statement]:
    """For problems with the `same_operator`, which share one partition, in a frame at `angle`."""
    for problem in problems:
        check_problem(problem)
        check_scalar(problem, "This", "Use ps.solve with its defaults.")
    current, partition, regions = partitioned(problems, extra, angle)
    compilers = [_Compiler(problem, partition, regions) for problem in current]
    compilers[0].check_operator()
    for compiler in compilers[1:]:
        if any(terms.has_steps for terms in compiler.interiors):
            compiler.check_operator()
    return [compiler.statement() for compiler in compilers]


def partitioned(
    problems: Sequence[Problem], extra: Sequence[Any] = (), angle: float = 0.0
) -> tuple[list[Problem], Partition, tuple[Any, ...]]:
    """The problems as they are traced, their partition, and the regions along which that is cut."""
    current = [problem.traced() for problem in problems]
    regions = tuple(dict.fromkeys((*extra, *(r for each in current for r in each.regions))))
    try:
        return current, current[0].domain.partition(regions, current[0].selectors, angle), regions
    except InputError:
        # Cutting along the jumps of a formula was our idea, so it must not be why a problem fails.
        if all(each.uncut().regions == each.regions for each in current):
            raise
        return partitioned([each.uncut() for each in current], extra, angle)


def same_operator(first: Problem, second: Problem) -> bool:
    """Whether two problems differ only in data, point sources and the fluxes of floating parts."""
    if not (first.is_scalar and second.is_scalar):
        return False
    if len(first.parts) != len(second.parts) or not same_domain(first.domain, second.domain):
        return False
    if (first.axisymmetric, first.interfaces) != (second.axisymmetric, second.interfaces):
        return False

    def agree(insides: Iterable[Collection[Any]]) -> bool:
        try:
            return all(_operator(first, each) == _operator(second, each) for each in insides)
        except InputError:  # A piecewise without a value somewhere: compiling will judge it.
            return False

    regions = tuple(dict.fromkeys(first.regions + second.regions))
    # With few regions, trying every overlap is quicker than finding those that occur.
    if len(regions) <= 2 and agree({(), regions[:1], regions[1:], regions}):
        return True
    with suppress(InputError):
        return bool(regions) and agree(_insides(first.domain.partition(regions), regions))
    return False


def same_domain(first: Domain, second: Domain) -> bool:
    """Also for a domain that was built again in the same way."""
    with suppress(InputError):
        return first is second or pickle.dumps(first.record()) == pickle.dumps(second.record())
    return False


def _operator(problem: Problem, inside: Collection[Any]) -> list[Hashable]:
    dim = problem.domain.dim
    interior = linear(problem.interior, dim, inside)
    found = [interior.terms.coefficients.identity, interior.flux.coefficients.identity]
    found += [interior.hoop.coefficients.identity] if problem.axisymmetric else []
    for step in interior.steps.values() if interior.has_steps else ():
        _, scaling, _, carrying = step.formulas.expressions
        found += [step.formulas.identity] * (scaling != 0 or carrying != 0)
    for key, condition in problem.parts:
        if isinstance(condition, Equation):
            condition = linear(condition, dim, inside).terms.coefficients.identity
        found += [key, FloatingCondition if isinstance(condition, FloatingCondition) else condition]
    return found


def _insides(partition: Partition, regions: Sequence[Any]) -> list[Collection[Any]]:
    return [set(itertools.compress(regions, row)) for row in partition.memberships]


class Placing:
    """A problem's regions and parts on a partition."""

    def __init__(self, problem: Problem, partition: Partition, requested: Sequence[Any]) -> None:
        self.problem, self.partition, self.requested = problem, partition, requested
        self.dim, self.frame = problem.domain.dim, partition.frame
        if problem.axisymmetric and self.frame.angle:
            raise InputError("This layout was made for a planar problem. Solve once without it.")
        self.insides = _insides(partition, requested)
        cells: list[list[Any]] = [[] for _ in self.insides]
        for cell in partition.cells:
            cells[cell.region].append(cell)
        self.regions = [Region(self.frame, each, problem.domain.bounds) for each in cells]

    def existing_parts(self) -> Sequence[tuple[Any, Any]]:
        parts, count = self.problem.parts, len(self.problem.selectors)
        if len(parts) > count and (not count or self.partition.rest):
            return parts
        if rest := self.partition.rest:
            raise InputError(
                f"No boundary condition covers {', '.join(rest)}. Add one, or cover the rest of "
                "the boundary with the key ..., as in {...: dn(u) == 0}."
            )
        if len(parts) > count and isinstance(parts[-1][1], PeriodicCondition):
            raise InputError("The periodic condition under ... has no boundary left to act on.")
        return parts[:count]

    @cached_property
    def faces(self) -> dict[int, dict[int, list[Face]]]:
        """The boundary faces, by part and region."""
        faces: dict[int, dict[int, list[Face]]] = {}
        for cell in self.partition.cells:
            for face in cell.boundary:
                faces.setdefault(face.part, {}).setdefault(cell.region, []).append(face)
        return faces

    def paired(self, part: int, condition: PeriodicCondition | None) -> Periodic | Image:
        parts = self.problem.parts
        sources = [i for i, (_, each) in enumerate(parts) if isinstance(each, PeriodicCondition)]
        images = [index for index, (_, each) in enumerate(parts) if each is None]
        if condition is None:
            return Image(sources[images.index(part)])
        image = images[sources.index(part)]
        shift = self.partition.translation(part, image)
        if self.problem.axisymmetric and abs(shift[0]) > 1e-9:
            raise InputError("A body of revolution can be periodic only along its axis, y.")
        return Periodic(image, shift, condition.factor)

    def lines(self, grids: Collection[Grid]) -> list[Array]:
        if grids and self.frame.angle:
            raise InputError(
                "This layout follows slanted fibres, and gridded data need patches along the axes. "
                "Solve once without layout=."
            )
        places = map(np.concatenate, zip(*(grid.lines for grid in grids)))
        return [np.unique((a - o) / self.frame.scale) for a, o in zip(places, self.frame.origin)]


class _Compiler(Placing):
    def __init__(self, problem: Problem, partition: Partition, requested: Sequence[Any]) -> None:
        super().__init__(problem, partition, requested)
        self.interiors = [interior_terms(problem.interior, self.dim, i) for i in self.insides]
        self.equations = [
            PlacedForm(each.terms, region, each)
            for each, region in zip(self.interiors, self.regions)
        ]
        self.is_complex = False

    def check_operator(self) -> None:
        equation = self.problem.equation
        for terms, region in zip(self.interiors, self.regions):
            check_continuous(terms, region)
            check_elliptic(equation, terms, region)
        if len(set(self.interiors)) > 1:
            check_signs(equation, list(zip(self.interiors, self.regions)))

    def statement(self) -> Statement:
        parts = self.existing_parts()
        for form in self.equations:
            self._note_complex(form, None)
        conditions = [self._condition(part, each) for part, (_, each) in enumerate(parts)]
        sheets = self._sheets()
        statement = Statement(
            partition=self.partition,
            equations=self.equations,
            fluxes=[
                PlacedForm(i.flux, region, i) for i, region in zip(self.interiors, self.regions)
            ],
            conditions=conditions,
            keys=[key for key, _ in parts],
            sources=(),
            regions=self.requested,
            is_complex=self.is_complex,
            sheets=sheets,
            lines=self._lines(conditions),
            contacts=self._contacts(sheets, conditions),
            axisymmetric=bool(self.problem.axisymmetric),
            axis=next((part for part, (_, each) in enumerate(parts) if each is ON_AXIS), -1),
        )
        statement = with_sources(statement, self.equations)
        for region in self.regions:
            region.is_complex = statement.is_complex
        return statement

    def _contacts(
        self, sheets: PlacedSheets | None, conditions: Sequence[Condition]
    ) -> dict[tuple[int, int], float]:
        if not self.problem.joints:
            return {}
        found = resistances(self.problem.joints, self.partition, self.insides)
        if sheets and any(sheets.lies_between(*pair) for pair in found):
            raise InputError(
                f"{self.problem.equation} differentiates a step, and so puts a source on an "
                "interface that is also a contact. Spread that source over a thin region."
            )
        check_ends(found, self.partition, conditions)
        # In div(-k * grad(u)), the flux has the other sign.
        region, normal = self.regions[0], np.eye(self.dim, 1)
        flux = PlacedForm(self.interiors[0].flux, region, self.interiors[0])
        first = flux.coefficients(region.cells[0].rule(1).points[:, :1], normal).first
        assert first is not None
        sign = math.copysign(1, (normal.T @ first).real.item())
        return {pair: sign * resistance for pair, resistance in found.items()}

    def _lines(self, conditions: Sequence[Condition]) -> list[Array]:
        forms = [*self.equations, *(f for c in conditions if isinstance(c, Local) for f in c.forms)]
        terms = [form.terms for form in forms if isinstance(form, PlacedForm)]
        grids = {grid: None for each in terms if each.callables for grid in each.varied.grids}
        return self.lines(grids)

    def _sheets(self) -> PlacedSheets | None:
        if len(self.regions) == 1 or not any(each.has_steps for each in self.interiors):
            return None
        sheets = PlacedSheets(self.interiors, self.regions)
        jumps = sheets.check(self.problem.equation, self.partition)
        self.is_complex |= sheets.is_complex
        return sheets if jumps else None

    def _note_complex(self, form: PlacedForm, faces: tuple[int, int] | None) -> None:
        """Formulas say whether they are complex; callables are asked on points where they apply."""
        terms = form.terms
        self.is_complex |= terms.is_complex
        if self.is_complex or not terms.callables:
            return
        pieces = form.region.cells if faces is None else self.faces[faces[0]][faces[1]]
        rules = [piece.rule(8) for piece in pieces[:: 1 + len(pieces) // 32]]
        points = self.frame.to_physical(np.hstack([rule.points for rule in rules]))
        normals = None if faces is None else np.hstack([np.asarray(r.normals) for r in rules])
        used = [*terms.coefficients.callables.values(), *terms.data.callables.values()]
        with np.errstate(all="ignore"):
            self.is_complex = any(np.iscomplexobj(each(points, normals)) for each in used)

    def _condition(self, part: int, condition: Any) -> Condition:
        if isinstance(condition, Equation):
            return self._local(part, condition)
        if isinstance(condition, FloatingCondition):
            self.is_complex |= isinstance(condition.flux, complex)
            return Floating(condition.flux)
        if isinstance(condition, OutgoingCondition):
            found = outgoing_on(self.faces[part], self.equations, self.partition, part)
            self.is_complex |= has_waves(found)
            return found
        self.is_complex |= isinstance(getattr(condition, "factor", 1), complex)
        return self.paired(part, condition)

    def _local(self, part: int, condition: Equation) -> Local:
        forms = {}
        for index in self.faces[part] if len(self.regions) > 1 else (0,):
            origin = boundary_terms(condition, self.dim, self.insides[index])
            if origin.terms.order < 0:
                raise InputError(f"{condition} says nothing about u on part of its boundary.")
            if origin.terms.order == 0 and not self.interiors[index].flux.coefficients.constant:
                key, faces = self.problem.parts[part][0], self.faces[part][index]
                check_held(key, self.interiors[index], self.regions[index], faces)
            forms[index] = PlacedForm(origin.terms, self.regions[index], origin)
            self._note_complex(forms[index], (part, index))
        # A region that this part does not touch needs no value from a piecewise.
        spare = next(iter(forms.values()))
        return Local([forms.get(index, spare) for index in range(len(self.regions))])
