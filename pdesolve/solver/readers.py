"""What a goal reads from a solution, found by handing it a stand-in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pdesolve.arrays import Array, stack_points
from pdesolve.discretisation.functionals import Functional
from pdesolve.equations.forms import PlacedForm
from pdesolve.equations.integrands import RegionIntegrand, integrand
from pdesolve.equations.interface import Local, Statement
from pdesolve.equations.language import u
from pdesolve.equations.problem import Problem
from pdesolve.geometry.domain import Domain

_MOST_POINTS = 16


class Unreadable(BaseException):
    """A goal asks for more than functionals. No `except Exception` within it may catch this."""


class Reader:
    """Has the linear methods of a `Solution`, and passes each call to `answer`."""

    def __init__(self, answer: Callable[..., Any]) -> None:
        self._answer = answer

    def __call__(self, *coordinates: Any) -> Any:
        return self._answer("__call__", *coordinates)

    def flux(self, over: Any, of: Any = None) -> Any:
        if of is not None:
            raise Unreadable
        return self._answer("flux", over)

    def integrate(self, expression: Any, over: Any = None) -> Any:
        return self._answer("integrate", expression, over)

    def mean(self, expression: Any = u, over: Any = None) -> Any:
        return self.integrate(expression, over) / self.integrate(1, over)

    def __getattr__(self, name: str) -> Any:
        raise Unreadable


def functionals_of(
    problem: Problem, statement: Statement, method: str, *arguments: Any
) -> tuple[list[Functional], tuple[int, ...]]:
    """One for each number that a call returns, and the shape of those."""
    frame = statement.partition.frame
    if method == "__call__":
        points, shape = stack_points(arguments, statement.dim)
        if points.shape[1] > _MOST_POINTS or not np.all(problem.domain.contains(*points)):
            raise Unreadable
        return [Functional(point) for point in frame.to_unit(points).T], shape
    if method == "flux":
        parts = _parts(statement, arguments[0])
        return [Functional(parts=parts, factor=frame.scale ** (statement.dim - 1))], ()
    return [_integral(problem, statement, *arguments)], ()


def _parts(statement: Statement, over: Any) -> Sequence[int]:
    """Whole parts of `bc`: the adjoint of anything less would jump where no patch expects it."""
    keys = [key if isinstance(key, tuple) else (key,) for key in statement.keys]
    wanted = over if isinstance(over, tuple) else (over,)
    parts = [part for part, key in enumerate(keys) if over is ... or all(k in wanted for k in key)]
    if over is not ... and sum(len(keys[part]) for part in parts) != len(wanted):
        raise Unreadable
    return parts


def _integral(problem: Problem, statement: Statement, expression: Any, over: Any) -> Functional:
    domain, regions, partition = problem.domain, statement.regions, statement.partition
    whole = integrand(expression, domain, revolved=statement.axisymmetric, fields=problem.fields)
    if any(region not in regions for region in whole.regions):
        raise Unreadable
    functions = [whole.within(regions, row, weighted=True) for row in partition.memberships]
    order = max(function.order for function in functions)
    if order > 1 or not all(each.is_linear and each.is_smooth for each in functions):
        raise Unreadable
    is_inside = over is None or isinstance(over, Domain) or over in domain.region_names
    density = partial(
        _density, statement, functions, partition.frame.scale ** (domain.dim - 1 + is_inside)
    )
    if not is_inside:
        parts = _parts(statement, over)
        if order > 0:
            return Functional(parts=parts, factor=_flux_factor(statement, functions, parts))
        if order == 0 and any(_is_given(statement, part) for part in parts):
            raise Unreadable  # The error is that of the data's fit, which no adjoint follows.
        return Functional(density=density, parts=parts)
    if order > 0 or not (over is None or over in regions):
        raise Unreadable
    held = [over is None or row[regions.index(over)] for row in partition.memberships]
    return Functional(density=density, regions=np.flatnonzero(held).tolist())


def _is_given(statement: Statement, part: int) -> bool:
    condition = statement.conditions[part]
    return isinstance(condition, Local) and any(
        isinstance(form, PlacedForm) and form.terms.order == 0 for form in condition.forms
    )


def _slopes(statement: Statement, function: RegionIntegrand, points: Array, normals: Any) -> Array:
    """Its constant term, and its factors of u and of the gradient in unit coordinates."""
    frame, jets = statement.partition.frame, np.eye(len(points) + 2)[:, 1:, None] + 0 * points[0]
    jets = jets if function.order > 0 else jets[:2]
    values = np.array([function.in_frame(frame, points, normals, [j[0], j[1:]]) for j in jets])
    if np.iscomplexobj(values) or not np.isfinite(values).all():
        raise Unreadable
    values[1:] -= values[0]
    return np.pad(values, [(0, len(points) + 2 - len(values)), (0, 0)])


def _density(
    statement: Statement,
    functions: Sequence[RegionIntegrand],
    scale: float,
    region: int,
    points: Array,
    normals: Array | None,
) -> Array:
    return scale * _slopes(statement, functions[region], points, normals)[:2]


def _flux_factor(
    statement: Statement, functions: Sequence[RegionIntegrand], parts: Sequence[int]
) -> float:
    """Of an integrand such as k * dn(u), if it is a multiple of the flux."""
    ours, fluxes = [], []
    for cell in statement.partition.cells:
        for points, _, normals in (face.rule(3) for face in cell.boundary if face.part in parts):
            ours.append(_slopes(statement, functions[cell.region], points, normals))
            first = statement.fluxes[cell.region].coefficients(points, normals).first
            fluxes.append(np.pad(first + 0 * points, [(2, 0), (0, 0)]))
    given, flux = np.hstack(ours), np.hstack(fluxes)
    factor = np.vdot(flux, given) / (np.vdot(flux, flux) + 1e-300)
    if abs(given - factor * flux).max() > 1e-9 * abs(given).max() or factor.imag:
        raise Unreadable
    return float(factor.real) * statement.partition.frame.scale ** (statement.dim - 1)
