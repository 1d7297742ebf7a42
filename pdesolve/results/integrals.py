"""Integrals of expressions in a solution."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.equations.expression import Equation, as_expression
from pdesolve.equations.formulas import show_point
from pdesolve.equations.integrands import Integrand, RegionIntegrand, integrand
from pdesolve.equations.selectors import selector
from pdesolve.equations.tracing import with_traces
from pdesolve.errors import InputError, ToleranceError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.integration import Goal, Outcome, adaptive_integral
from pdesolve.geometry.interface import Cell
from pdesolve.results.hidden import Watch
from pdesolve.results.overlay import cut_at_singularities, overlay, seams
from pdesolve.results.piece import Piece
from pdesolve.results.sampling import Sampler, SolutionTerm, Uncertainty
from pdesolve.results.solution import Solution

_SAMPLED_PATCHES = 12


def integrate(solution: Solution, expression: Any, over: Any) -> float | complex:
    domain = solution.domain
    if not isinstance(expression, Equation):
        expression = with_traces(as_expression(expression), domain.bounds, {})
    on_boundary = over is not None and not _is_region(domain, over)
    # Within a solid, shapes follow a jump more cheaply than level sets do, if they can be cut out.
    is_cut = domain.dim == 3 and not on_boundary
    try:
        cells = list(_cells(solution, integrand(expression, domain, is_cut), over, on_boundary))
    except InputError:
        if not is_cut:
            raise
        cells = list(_cells(solution, integrand(expression, domain), over, on_boundary))
    if not cells:
        raise InputError(f"{over!r} does not overlap the domain, so there is nothing to integrate.")
    order = max(function.order for *_, function in cells)
    goal = _goal(solution, order)
    uncertainty = _uncertainty(solution) if order >= 0 else Uncertainty(0, 0)
    cores = {core for *_, function in cells for core in function.cores}
    if any(core.gaps and not core.is_continuous for core in cores):
        goal = goal._replace(offset=1)  # A step that holds nearly everywhere is no offset.
    watches, terms = {core: Watch(core, goal.need) for core in cores}, []
    for cell, piece, function in cells:
        sampler = Sampler(cell, piece, function, [watches[c] for c in function.cores], uncertainty)
        every = cell.boundary_charts(None if over is ... else 0) if on_boundary else cell.charts()
        accuracy = (goal.aim * goal.need) ** 0.5
        terms += [SolutionTerm(charts, sampler, accuracy) for charts in every if len(charts.bent)]
    outcome = adaptive_integral(terms, goal)
    if not outcome.is_reached:
        raise _failure(solution, expression, outcome)
    value = outcome.value * solution.frame.scale ** (domain.dim - on_boundary)
    return complex(value) if any(function.is_complex for *_, function in cells) else value.real


def _is_region(domain: Domain, over: Any) -> bool:
    if isinstance(over, str) and over in domain.region_names and over in domain.boundary_names:
        raise InputError(
            f"{over!r} names both a region and a boundary. For the boundary use over=({over!r},); "
            f"for the region, multiply by ps.piecewise({{{over!r}: 1, ...: 0}})."
        )
    return isinstance(over, Domain) or (isinstance(over, str) and over in domain.region_names)


def _cells(
    solution: Solution, whole: Integrand, over: Any, on_boundary: bool
) -> Iterator[tuple[Cell, Piece, RegionIntegrand]]:
    """Cells that cover the range of the integral, each with what holds on it."""
    domain, is_region = solution.domain, over is not None and not on_boundary
    regions = list(dict.fromkeys([*solution.regions, *whole.regions, *[over] * is_region]))
    selectors = [selector(over, domain)] if on_boundary and over is not ... else []
    partition = domain.partition(regions, selectors, solution.frame.angle)
    held = partition.memberships
    if selectors or len(regions) > len(solution.regions):
        cells = [c for c in partition.cells if not is_region or held[c.region][regions.index(over)]]
        pairs = list(overlay(solution.roots, cells, 0 if selectors else None))
    else:
        pairs = [(branch, branch.cell) for branch in solution.pieces]
        pairs = [p for p in pairs if not is_region or held[p[1].region][regions.index(over)]]

    @cache
    def function(region: int, gaps: tuple[Any, ...] = ()) -> RegionIntegrand:
        return whole.within(regions, held[region], solution.is_complex, gaps)

    for branch, uncut in pairs:
        if not on_boundary or uncut.boundary:
            piece, order = solution.pieces[branch], function(uncut.region).order
            for cell in cut_at_singularities(uncut, piece) if order >= 0 else [uncut]:
                yield cell, piece, function(cell.region, seams(cell, piece) if order > 0 else ())


def _goal(solution: Solution, order: int) -> Goal:
    """Well within the tolerance of the solve, and within its error if that costs little more."""
    report, frame = solution.report, solution.frame
    estimate = report.error_estimate or 0.0
    tol = max(report.tol or DEFAULT_TOL[solution.domain.dim], estimate)
    need = min(tol if order > 0 else 0.3 * tol, 1e-3)  # Fluxes are only good to 10 tol.
    rounding = 1e-15 * (1 + float(abs(frame.origin).max()) / frame.scale)
    if order < 0:
        return Goal(1e-12, need, 100_000, rounding)
    return Goal(max(0.03 * estimate, 1e-12), need, 4000 + 5 * report.unknowns, rounding)


def _uncertainty(solution: Solution) -> Uncertainty:
    """From the values on some patches, the largest among them."""
    branches = sorted(solution.pieces, key=lambda each: -np.prod(each.cell.upper - each.cell.lower))
    branches = branches[:: len(branches) // _SAMPLED_PATCHES + 1]
    rules = [branch.cell.rule(4) for branch in branches]
    values = np.concatenate(
        [solution.pieces[b].derivatives(rule.points, [()])[0] for b, rule in zip(branches, rules)]
    )
    weights = np.concatenate([rule.weights for rule in rules])
    level = np.average(values, weights=weights)
    spread = float(np.average(abs(values - level), weights=weights))
    return Uncertainty(
        (solution.report.error_estimate or 0) * spread, 1e-13 * (abs(level) + spread)
    )


def _failure(solution: Solution, expression: Any, outcome: Outcome) -> Exception:
    frame = solution.frame
    place = show_point(frame.to_physical(outcome.place.round(7)[:, None])[:, 0] + 0.0)
    if outcome.diverges:
        return InputError(
            f"The integral of {expression} diverges at {place}: each halving of the distance to "
            "that point adds as much again. Leave its surroundings out, with over=."
        )
    share = outcome.error / max(outcome.modulus, outcome.error)
    return ToleranceError(
        f"The integral of {expression} did not converge: its error is still about {share:.0e} of "
        f"the integral of its modulus, most of it near {place}. It may diverge there, or vary too "
        "quickly. Leave that part out with over=, or solve to a looser tol, which asks less of "
        "integrals too.",
        solution,
    )
