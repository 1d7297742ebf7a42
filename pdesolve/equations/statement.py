"""A problem checked and compiled for a solver."""

from __future__ import annotations

import cmath
import itertools
import pickle
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.conditions import FloatingCondition, OutgoingCondition, PeriodicCondition
from pdesolve.equations.ellipticity import check_elliptic, check_held, check_signs
from pdesolve.equations.expression import Equation
from pdesolve.equations.forms import PlacedForm, Region
from pdesolve.equations.formulas import Formulas, show_point
from pdesolve.equations.integrands import integrand
from pdesolve.equations.interface import (
    Condition,
    Floating,
    Image,
    Local,
    Outgoing,
    Periodic,
    PointSource,
    Statement,
)
from pdesolve.equations.jumps import check_continuous
from pdesolve.equations.linear import linear
from pdesolve.equations.problem import Problem, boundary_terms, check_problem, interior_terms
from pdesolve.equations.selectors import selector
from pdesolve.equations.sheets import PlacedSheets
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
    current = [problem.traced() for problem in problems]
    regions = tuple(dict.fromkeys((*extra, *(r for each in current for r in each.regions))))
    try:
        partition = current[0].domain.partition(regions, current[0].selectors, angle)
    except InputError:
        # Cutting along the jumps of a formula was our idea, so it must not be why a problem fails.
        if all(each.uncut().regions == each.regions for each in current):
            raise
        return compile_problems([each.uncut() for each in current], extra, angle)
    compilers = [_Compiler(problem, partition, regions) for problem in current]
    compilers[0].check_operator()
    for compiler in compilers[1:]:
        if any(terms.has_steps for terms in compiler.interiors):
            compiler.check_operator()
    return [compiler.statement() for compiler in compilers]


def same_operator(first: Problem, second: Problem) -> bool:
    """Whether two problems differ only in data, point sources and the fluxes of floating parts."""
    if len(first.parts) != len(second.parts) or not same_domain(first.domain, second.domain):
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


class _Compiler:
    def __init__(self, problem: Problem, partition: Partition, requested: Sequence[Any]) -> None:
        self.problem, self.partition, self.requested = problem, partition, requested
        self.dim, self.frame = problem.domain.dim, partition.frame
        self.insides = _insides(partition, requested)
        cells: list[list[Any]] = [[] for _ in self.insides]
        for cell in partition.cells:
            cells[cell.region].append(cell)
        self.regions = [Region(self.frame, each, problem.domain.bounds) for each in cells]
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
        parts = self._existing_parts()
        for form in self.equations:
            self._note_complex(form, None)
        conditions = [self._condition(part, each) for part, (_, each) in enumerate(parts)]
        sources, sheets = self._sources(), self._sheets()
        for region in self.regions:
            region.is_complex = self.is_complex
        return Statement(
            partition=self.partition,
            equations=self.equations,
            fluxes=[
                PlacedForm(i.flux, region, i) for i, region in zip(self.interiors, self.regions)
            ],
            conditions=conditions,
            keys=[key for key, _ in parts],
            sources=sources,
            regions=self.requested,
            is_complex=self.is_complex,
            sheets=sheets,
            lines=self._lines(conditions),
        )

    def _lines(self, conditions: Sequence[Condition]) -> list[Array]:
        forms = [*self.equations, *(f for c in conditions if isinstance(c, Local) for f in c.forms)]
        terms = [form.terms for form in forms if isinstance(form, PlacedForm)]
        grids = {grid: None for each in terms if each.callables for grid in each.varied.grids}
        if grids and self.frame.angle:
            raise InputError(
                "This layout follows slanted fibres, and gridded data need patches along the axes. "
                "Solve once without layout=."
            )
        places = map(np.concatenate, zip(*(grid.lines for grid in grids)))
        return [np.unique((a - o) / self.frame.scale) for a, o in zip(places, self.frame.origin)]

    def _sheets(self) -> PlacedSheets | None:
        if len(self.regions) == 1 or not any(each.has_steps for each in self.interiors):
            return None
        sheets = PlacedSheets(self.interiors, self.regions)
        jumps = sheets.check(self.problem.equation, self.partition)
        self.is_complex |= sheets.is_complex
        return sheets if jumps else None

    def _existing_parts(self) -> Sequence[tuple[Any, Any]]:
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
    def _faces(self) -> dict[int, dict[int, list[Face]]]:
        """The boundary faces, by part and region."""
        faces: dict[int, dict[int, list[Face]]] = {}
        for cell in self.partition.cells:
            for face in cell.boundary:
                faces.setdefault(face.part, {}).setdefault(cell.region, []).append(face)
        return faces

    def _note_complex(self, form: PlacedForm, faces: tuple[int, int] | None) -> None:
        """Formulas say whether they are complex; callables are asked on points where they apply."""
        terms = form.terms
        self.is_complex |= terms.is_complex
        if self.is_complex or not terms.callables:
            return
        pieces = form.region.cells if faces is None else self._faces[faces[0]][faces[1]]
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
            return self._outgoing(part)
        parts = self.problem.parts
        sources = [i for i, (_, each) in enumerate(parts) if isinstance(each, PeriodicCondition)]
        images = [index for index, (_, each) in enumerate(parts) if each is None]
        if condition is None:
            return Image(sources[images.index(part)])
        image = images[sources.index(part)]
        self.is_complex |= isinstance(condition.factor, complex)
        return Periodic(image, self.partition.translation(part, image), condition.factor)

    def _local(self, part: int, condition: Equation) -> Local:
        forms = {}
        for index in self._faces[part] if len(self.regions) > 1 else (0,):
            origin = boundary_terms(condition, self.dim, self.insides[index])
            if origin.terms.order < 0:
                raise InputError(f"{condition} says nothing about u on part of its boundary.")
            if origin.terms.order == 0 and not self.interiors[index].flux.coefficients.constant:
                key, faces = self.problem.parts[part][0], self._faces[part][index]
                check_held(key, self.interiors[index], self.regions[index], faces)
            forms[index] = PlacedForm(origin.terms, self.regions[index], origin)
            self._note_complex(forms[index], (part, index))
        # A region that this part does not touch needs no value from a piecewise.
        spare = next(iter(forms.values()))
        return Local([forms.get(index, spare) for index in range(len(self.regions))])

    def _outgoing(self, part: int) -> Outgoing:
        center, radius = self.partition.sphere(part)
        squares = []
        for index, faces in self._faces[part].items():
            rules = [face.rule(12) for face in faces]
            points = np.hstack([rule.points for rule in rules])
            if (points[:, 0] - center) @ np.asarray(rules[0].normals)[:, 0] < 0:
                raise InputError("ps.outgoing() belongs on the outer boundary, not on a hole.")
            squares.append(self._wavenumber_squared(index, points))
        values = np.concatenate(squares)
        square = complex(values[0])
        if not (np.abs(values - square) <= 1e-10 * max(abs(square), 1)).all():
            raise InputError(
                "ps.outgoing() needs the equation to be Δu + k²u with one constant k at that "
                "boundary, with no advection or anisotropy. Enclose all that varies."
            )
        if square.imag < -1e-14 * abs(square):
            raise InputError(
                "ps.outgoing() assumes time dependence exp(-iωt), where a lossy medium has "
                "Im k² > 0, but here it is negative. Conjugate the coefficients and the data."
            )
        wavenumber = cmath.sqrt(complex(square.real, abs(square.imag)))
        self.is_complex |= wavenumber != 0
        return Outgoing(center, radius, wavenumber if wavenumber.imag else wavenumber.real)

    def _wavenumber_squared(self, region: int, points: np.ndarray) -> np.ndarray:
        """At each point, the k² of Δu + k²u; NaN where the equation has another form."""
        zeroth, first, second = self.equations[region].coefficients(points)
        assert second is not None
        scale = second[0, 0]
        stray = np.abs(second / scale - np.eye(self.dim)[..., None]).max()
        if first is not None:
            stray = max(stray, np.abs(first / scale).max())
        return (0 if zeroth is None else zeroth) / scale + (np.nan if stray > 1e-9 else 0)

    def _sources(self) -> list[PointSource]:
        sources = []
        for position in dict.fromkeys(p for terms in self.interiors for p in terms.sources):
            point = self.frame.to_unit(np.array(position)[:, None])
            around = point + 1e-9 * np.hstack([np.eye(self.dim), -np.eye(self.dim)])
            if not np.any([region.contains(around) for region in self.regions], axis=0).all():
                raise InputError(
                    f"The point source at {show_point(np.array(position))} is outside the domain "
                    "or on its boundary. Move it inside."
                )
            index = next(i for i, each in enumerate(self.regions) if each.contains(point)[0])
            formulas: Formulas | None = self.interiors[index].sources.get(position)
            if formulas is not None:
                strength = np.ravel(self.regions[index].evaluate(formulas, point)[0])[0].item()
                self.is_complex |= isinstance(strength, complex)
                sources.append(PointSource(point[:, 0], strength / self.frame.scale**self.dim))
        return sources
