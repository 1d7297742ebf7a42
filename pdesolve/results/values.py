"""A solution's values, and those of expressions in it, at points in unit coordinates."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from pdesolve.arrays import Array, stack_points
from pdesolve.discretisation.layout import Branch, locate
from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Equation, as_expression
from pdesolve.equations.integrands import integrand
from pdesolve.equations.lowering import Lowering
from pdesolve.errors import InputError
from pdesolve.results.overlay import holder
from pdesolve.results.piece import PatchPiece, slack
from pdesolve.results.solution import Solution, jet
from pdesolve.spaces.singular.functions import PointSources, Powers

_POLE_RADIUS = {2: 0.02, 3: 0.08}


def values_at(solution: Solution, points: Array, slack: float = 1e-12) -> Array:
    """u at `points`, or NaN if they are more than about `slack` outside."""
    values = np.full(points.shape[1], np.nan, complex if solution.is_complex else float)
    for branch, indices in locate(solution.roots, points, slack):
        values[indices] = solution.pieces[branch].derivatives(points[:, indices], [()])[0]
    return values


def surface_values(sample: Callable[..., Array], points: Array) -> Array:
    """Values at the vertices of a mesh, which miss curved surfaces by a little."""
    values = sample(points)
    for margin in (1e-9, 1e-6, 1e-3):
        if (missed := np.isnan(values)).any():
            values[missed] = sample(points[:, missed], margin)
    return values


def sampler(solution: Solution, expression: Any, strict: bool = True) -> Callable[..., Array]:
    """As `values_at`, for an expression in u, or None for u itself.

    strict: whether a value that is not finite is an error.
    """
    if expression is None:
        return partial(values_at, solution)
    whole, frame = integrand(expression, solution.domain), solution.frame
    regions = list(dict.fromkeys([*solution.regions, *whole.regions]))
    partition = solution.domain.partition(regions, angle=frame.angle)
    # On an interface, the formula and u must come from the same side.
    homes = {root: root for root in solution.roots}
    if len(regions) > len(solution.regions):
        homes = {Branch(cell, 0): holder(solution.roots, cell) for cell in partition.cells}
    functions = [whole.within(regions, held) for held in partition.memberships]
    if any(function.uses_normals for function in functions):
        raise InputError(f"{expression} uses the normal, so it has no values inside the domain.")
    roots = [Branch(each.cell, index) for index, each in enumerate(homes)]
    owners = list(homes.values())

    def sample(points: Array, slack: float = 1e-12) -> Array:
        values, is_complex = np.full(points.shape[1], np.nan, complex), False
        for root, held in locate(roots, points, slack):
            function = functions[root.cell.region]
            for branch, indices in locate([owners[root.root]], points[:, held], slack):
                own = points[:, held[indices]]
                derivatives = jet(solution.pieces[branch], own, function.order)
                values[held[indices]] = found = function.in_frame(frame, own, None, derivatives)
                is_complex |= np.iscomplexobj(found)
                if strict:
                    function.check(frame.to_physical(own), found)
        return values if is_complex and (not strict or values.imag.any()) else values.real

    return sample


def evaluator(solution: Solution, expression: Any) -> Callable[..., Array]:
    """An expression of any rank as a function of the coordinates."""
    domain = solution.domain
    if isinstance(expression, Equation | str):
        raise InputError(f"A solution takes an expression, like grad(u); got {expression!r}.")
    whole = outlined(as_expression(expression), domain)
    shape = np.shape(Lowering(domain.dim, whole.regions)(whole))
    parts = [whole[index] for index in np.ndindex(shape)] if shape else [whole]
    samplers = [sampler(solution, part, strict=False) for part in parts]

    def evaluate(*coordinates: ArrayLike) -> Array:
        points, layout = stack_points(coordinates, domain.dim)
        unit = solution.to_unit(points)
        values = np.array([sample(unit, slack(solution.frame)) for sample in samplers])
        return values.reshape((*shape, *layout))[()]

    return evaluate


def box_of(solution: Solution) -> tuple[Array, Array]:
    """The domain's bounding box."""
    cells = [root.cell for root in solution.roots]
    return np.min([c.lower for c in cells], axis=0), np.max([c.upper for c in cells], axis=0)


def value_range(solution: Solution, points: Array, values: Array) -> tuple[float, float]:
    """The least and greatest of real `values`, away from point sources, where u is unbounded."""
    usable = np.isfinite(values)
    if len(poles := sources_of(solution)):
        lower, upper = box_of(solution)
        distances = KDTree(poles).query(points.T)[0]
        radius = _POLE_RADIUS[len(points)] * (upper - lower).max()
        usable &= distances >= min(radius, float(np.quantile(distances[usable], 0.1)))
    return float(values[usable].min()), float(values[usable].max())


def sources_of(solution: Solution) -> Array:
    """The point sources (n, d): the poles of singular functions that lie in their own patch."""
    origins = [
        functions.origins[piece.cells[0].contains(functions.origins.T)]
        for piece in solution.patches
        if isinstance(piece, PatchPiece)
        for functions, _ in piece.terms
        if isinstance(functions, PointSources)
        or (isinstance(functions, Powers) and functions.cuts is None)
    ]
    return np.vstack([np.empty((0, solution.domain.dim)), *origins])
