"""Integrals of expressions in a solution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Expression
from pdesolve.errors import InputError, ToleranceError
from pdesolve.geometry.integration import Goal, Outcome, adaptive_integral
from pdesolve.results.cover import Flux, Tile, cover, is_surface
from pdesolve.results.hidden import Watch
from pdesolve.results.infinities import divergence
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.quantities import shape_of
from pdesolve.results.sampling import Sampler, SolutionTerm, Uncertainty
from pdesolve.results.spots import KINDS, Spot
from pdesolve.results.values import by_unknown


def integrate(solution: Patchwork, expression: Any, over: Any) -> Any:
    if shape := tensor_shape(solution, expression):
        whole = solution.understood(expression)
        return np.reshape([integrate(solution, whole[i], over) for i in np.ndindex(shape)], shape)
    # Within a solid, shapes follow a jump more cheaply than level sets do, if they can be cut out.
    is_cut = solution.domain.dim == 3 and not is_surface(solution.domain, over)
    tiles = cover(solution, expression, over, is_cut, weighted=True)
    if not tiles:
        return 0.0
    order = max(tile.function.roughness(solution.lags) for tile in tiles)
    is_exposed = order >= 0 if solution.lags else order == 1
    if is_exposed and (found := divergence(solution, tiles, _spots(solution))):
        cause = KINDS[found[0].kind].removeprefix("there ")
        raise InputError(
            f"The integral of {expression} diverges at {solution.show(found[1])}, so it is "
            f"infinite: there {cause}, or leave its surroundings out, with over=."
        )
    if not tiles[0].charts.dim:
        return sum(tile.at_end()[0] for tile in tiles)
    goal = _goal(solution, order)
    if any(core.gaps and not core.is_continuous for t in tiles for core in t.function.cores):
        goal = goal._replace(offset=1)  # A step that holds nearly everywhere is no offset.
    accuracy, every = (goal.aim * goal.need) ** 0.5, samplers(solution, tiles, goal.need)
    terms = [SolutionTerm(tile.charts, sampler, accuracy) for tile, sampler in zip(tiles, every)]
    outcome = adaptive_integral(terms, goal)
    if solution.goal_errors and 1e-6 < (share := abs(outcome.value) / (outcome.modulus or 1)) < 0.5:
        # The error of a goal is relative to its value, however much cancels in that.
        finer = adaptive_integral(
            terms, goal._replace(aim=goal.aim * share, need=goal.need * share)
        )
        outcome = finer if finer.is_reached else outcome
    if not outcome.is_reached:
        # A flux is infinite only at one of the spots, which would have shown by now.
        is_finite = isinstance(expression, Flux) and not solution.statement("").sources
        raise _failure(
            solution, expression, outcome._replace(diverges=outcome.diverges and not is_finite)
        )
    value = outcome.value * solution.frame.scale ** tiles[0].charts.dim
    return complex(value) if any(tile.function.is_complex for tile in tiles) else value.real


def mean(solution: Patchwork, expression: Any, over: Any) -> Any:
    total, measure = integrate(solution, expression, over), integrate(solution, 1, over)
    if not measure:
        raise InputError(
            f"{over!r} lies on the axis, which has no area, so there is no mean over it. Use max, "
            "min or the values solution(0, y)."
        )
    return total / measure


def flux(solution: Patchwork, over: Any, of: Any) -> Any:
    found = [integrate(solution, each, over) for each in fluxes(solution, over, of)]
    unknown = solution.main("") if of is None else of
    is_vector = solution.fields.owner(solution.fields.indices(unknown)[0]).size
    return np.array(found) if is_vector else found[0]


def fluxes(solution: Patchwork, over: Any, of: Any) -> list[Flux]:
    """The integrand for each component of an unknown."""
    if not is_surface(solution.domain, over):
        raise InputError(
            f"A flux passes through a boundary or a surface, and {over!r} is neither. Give a "
            "boundary's name, ... for the whole boundary, ps.outline(shape) or ps.section."
        )
    span = solution.fields.indices(solution.main("flux(over, of=...)") if of is None else of)
    if solution.lags and not solution.statement(", or integrate your own flux").halves[span[0]]:
        raise InputError(
            f"{of} has no flux, as no div holds its gradient. For the force on a boundary, give "
            "the velocity or the displacement as of=."
        )
    return [Flux(solution, field) for field in span]


def is_affine(solution: Patchwork, expression: Any, over: Any) -> bool:
    """Whether an integrand is so in the unknowns, and holds neither t nor the eigenvalue."""
    if shape := tensor_shape(solution, expression):
        whole = solution.understood(expression)
        return all(is_affine(solution, whole[index], over) for index in np.ndindex(shape))
    tiles = cover(solution, expression, over, False, weighted=True)
    return all(tile.function.is_linear and not tile.function.is_varying for tile in tiles)


def tensor_shape(solution: Patchwork, expression: Any) -> tuple[int, ...]:
    """That of a vector or a matrix, whose integral goes by components."""
    if not solution.lags or not isinstance(expression, Expression | tuple | list):
        return ()
    whole = outlined(solution.understood(expression), solution.domain)
    return shape_of(solution, whole, whole.regions)


def samplers(solution: Patchwork, tiles: Sequence[Tile], tol: float) -> list[Sampler]:
    """One for each tile. They share a watch on each core, to a relative `tol`."""
    has_unknown = any(tile.function.order >= 0 for tile in tiles)
    uncertainty = _uncertainty(solution) if has_unknown else Uncertainty(0, 0)
    cores = {core for tile in tiles for core in tile.function.cores}
    watches = {core: Watch(core, tol) for core in cores}
    return [
        Sampler(cell, piece, function, [watches[core] for core in function.cores], uncertainty)
        for _, cell, piece, function in tiles
    ]


def _spots(solution: Patchwork) -> list[Spot]:
    """A source that floods a side of the section may well be integrable round the axis."""
    return [spot for spot in solution.spots or () if not solution.floods_axis(spot)]


def _accuracy(solution: Patchwork) -> float:
    """A goal may be far more accurate than u, and its integrals must then be so too."""
    report = solution.report
    return min(report.error_estimate or 0.0, max(report.goal_errors, default=np.inf))


def _goal(solution: Patchwork, order: int) -> Goal:
    """Well within the tolerance of the solve, and within its error if that costs little more."""
    report, frame = solution.report, solution.frame
    estimate = _accuracy(solution)
    tol = max(solution.tol, estimate)
    need = min(tol if order > 0 else 0.3 * tol, 1e-3)  # Fluxes are only good to 10 tol.
    need = min(need, 0.03 * solution.tol) if report.goal_errors else need
    rounding = 1e-15 * (1 + float(abs(frame.origin).max()) / frame.scale)
    if order < 0:
        return Goal(1e-12, need, 100_000, rounding)
    return Goal(max(0.03 * estimate, 1e-12), need, 4000 + 5 * report.unknowns, rounding)


def _uncertainty(solution: Patchwork) -> Uncertainty:
    level, spread = (np.array(each)[..., None] for each in solution.spread)
    if solution.field_axis:  # A component that vanishes is as uncertain as the others.
        level, spread = (by_unknown(solution, abs(each)) for each in (level, spread))
    return Uncertainty(_accuracy(solution) * spread, 1e-13 * (abs(level) + spread))


def _failure(solution: Patchwork, expression: Any, outcome: Outcome) -> Exception:
    place = solution.show(outcome.place)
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
