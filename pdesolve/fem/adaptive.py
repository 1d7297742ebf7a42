"""A sequence of ever finer meshes, steered by the residual indicator."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.equations.interface import Periodic, Statement
from pdesolve.equations.problem import Problem, check_problem
from pdesolve.errors import InputError
from pdesolve.fem.api import Baseline, Meshing
from pdesolve.fem.bisection import RefinableMesh
from pdesolve.fem.indicator import indicators, kinks
from pdesolve.fem.line import RefinableLine
from pdesolve.fem.mesh import Mesh, Stated
from pdesolve.fem.mixed import Mixed
from pdesolve.fem.sizing import corner_singularity
from pdesolve.fem.solution import FEMSeries, FEMSolution
from pdesolve.fem.spectrum import Spectrum
from pdesolve.fem.stepping import Stepping
from pdesolve.fem.tetrahedra import bisected, layered

GROWTH = 2.5
_OPTIONS = {
    "steady": ("guess",),
    "eigen": ("count", "near"),
    "time": ("initial", "times", "rate", "steps"),
}


def refinements(problem: Problem, order: int = 2, **options: Any) -> Iterator[Any]:
    """Solutions with about 2.5 times the unknowns of the last, until a `TooLargeError`.

    The first mesh is three times as coarse as that of `solve`. Each next one is made afresh with a
    smaller size until adapting promises to halve the unknowns. From then on the cells with the
    largest indicators are split. In 3D, each mesh gets thin cells along its re-entrant edges.

    options: `guess` as for `solve`; `count` and `near` as for `eigen`; or `initial`, `times`,
        `rate` and the first mesh's `steps` as for `evolve`. In time no mesh adapts.
    """
    yield from refined(baseline_for(problem, order, **options))


def baseline_for(problem: Problem, order: int, **options: Any) -> Meshing:
    """For a problem of any kind. An option that is None counts as absent."""
    options = checked_options(problem, **options)
    if problem.kind == "steady":
        return Baseline(problem, order, stretch=True, **options)
    return (Spectrum if problem.kind == "eigen" else Stepping)(problem, order, **options)


def checked_options(problem: Problem, **options: Any) -> dict[str, Any]:
    """Those that are not None, which must suit the kind of the problem."""
    check_problem(problem)
    given, names = {k: v for k, v in options.items() if v is not None}, _OPTIONS[problem.kind]
    if others := [name for name in given if name not in names]:
        raise InputError(f"This problem takes no {others[0]}=, only {'=, '.join(names)}=.")
    if problem.kind == "time" and not {"initial", "times"} <= set(given):
        raise InputError(
            "This problem holds t, so it needs initial= and times=, as ps.evolve does."
        )
    return given


def refined(baseline: Meshing) -> Iterator[Any]:
    statement, sizing = baseline.statement, baseline.sizing(3 * baseline.default_size())
    periodic = any(isinstance(each, Periodic) for each in statement.conditions)
    adapts = statement.dim < 3 or not (periodic or baseline.axis is not None)
    adapts &= not isinstance(baseline, Stepping)

    mesh = baseline.mesh(sizing)
    while True:
        elements, parents = layered(mesh) if adapts and statement.dim == 3 else (mesh, None)
        yield (solution := baseline.solve(elements, sizing))
        if adapts:
            errors = _errors(baseline, solution, parents)
            if _needed_share(errors, solution.order, statement.dim) < 0.5:
                break
        # Fine details of the outline can keep a mesh from growing at first.
        size, count = solution.size, len(mesh.cells)
        while len(mesh.cells) < 2 * count:
            size /= (GROWTH * count / len(mesh.cells)) ** (1 / statement.dim)
            mesh = baseline.mesh(sizing := baseline.sizing(size))
    if statement.dim < 3:
        refinable = RefinableMesh(statement, mesh) if statement.dim == 2 else RefinableLine(mesh)
        while _adapt(statement, refinable, errors, solution.order):
            yield (solution := baseline.solve(refinable.mesh, sizing))
            errors = _errors(baseline, solution)
        return
    while errors.any():
        elements, parents = layered(mesh := _adapted_solid(mesh, errors))
        yield (solution := baseline.solve(elements, sizing))
        errors = _errors(baseline, solution, parents)


def _errors(
    baseline: Meshing, solution: FEMSolution | FEMSeries, parents: Array | None = None
) -> Array:
    """The indicator of each element, or of each of the `parents` that a layer has cut.

    A point source has infinite energy, so in the plane the distance to it weights the indicators.
    """
    if isinstance(solution, FEMSeries):
        # A constant mode has no error but rounding, which its indicators would blow up.
        varying = [
            each for each in solution if np.ptp(abs(each.values)) > 1e-6 * abs(each.values).max()
        ]
        return np.linalg.norm(
            [_errors(baseline, each, parents) for each in varying or solution], axis=0
        )
    statement, topology = baseline.statement, solution.space.topology
    if isinstance(solution.elements, Mixed):
        errors = kinks(solution.elements, solution)
    else:
        assert isinstance(statement, Statement)
        errors = indicators(statement, baseline.forms, solution.space, solution.values)
    if statement.dim == 2 and statement.sources:
        tree = KDTree([source.point for source in statement.sources])
        errors *= tree.query(topology.p.T)[0][topology.t].max(axis=0)
    return errors if parents is None else np.sqrt(np.bincount(parents, errors**2))


def _needed_share(errors: Array, order: int, dim: int) -> float:
    """The share of these cells with which the best mesh has the same error, if η ∝ h^(p+d/2)."""
    if not errors.any():
        return 1.0
    squares, power = (errors / errors.max()) ** 2, 1 + 2 * order / dim
    return (np.mean(squares ** (1 / power)) ** power / squares.mean()) ** (1 / (power - 1))


def _adapted_solid(mesh: Mesh, errors: Array) -> Mesh:
    """With the worst cells halved until there are `GROWTH` times as many.

    Indicators are weighted by √h, since the L² error is the aim. A child's is forecast to fall as
    h³: more slowly than in a smooth solution, and faster than at a singular edge.
    """
    start, densities = len(errors), errors * _sizes(mesh) ** -2.5
    while (missing := GROWTH * start - len(densities)) > 0.2 * start:
        errors = densities * _sizes(mesh) ** 3
        worst = np.argsort(-errors)[: int(missing / 5) + 1]
        mesh, parents = bisected(mesh, worst[errors[worst] > errors.max() / 4])
        densities = densities[parents]
    return mesh


def _adapt(
    statement: Stated, refinable: RefinableMesh | RefinableLine, errors: Array, order: int
) -> bool:
    """Split the worst cells until there are `GROWTH` times as many. False if none can be split.

    A child's indicator is forecast to fall as h^(p+1), but as h^λ at a corner where u is like r^λ.
    So one step can add dozens of layers there.
    """
    corners = [corner_singularity(statement, corner) for corner in statement.partition.corners]
    exponents = np.full(refinable.mesh.points.shape[1] + 1, order + 1.0)
    tree = KDTree(refinable.mesh.points.T)
    for point, exponent, *_ in corners:
        if exponent < 0.99:
            exponents[tree.query(point)[1]] = exponent

    def rates(mesh: Mesh) -> Array:
        return exponents.take(mesh.cells, mode="clip").min(axis=1)

    frame, start = statement.partition.frame, len(errors)
    sizes, before = _sizes(refinable.mesh), rates(refinable.mesh)
    while (missing := GROWTH * start - len(errors)) > 0.1 * start:
        # Rounding must leave some digits to a cell's shape, in unit and in physical coordinates.
        places = abs(refinable.mesh.points[:, refinable.mesh.cells[:, 0]]).max(axis=0)
        errors = errors * (sizes > 1e-10 * (places + abs(frame.origin).max() / frame.scale) + 1e-40)
        if not errors.any():
            break
        worst = np.argsort(-errors)[: int(missing / 5) + 1]
        parents = refinable.refine(worst[errors[worst] > errors.max() / 4])
        smaller, after = _sizes(refinable.mesh), rates(refinable.mesh)
        # Nothing is known of a child that has left the corner, so it waits for the next solve.
        errors = (after == before[parents]) * errors[parents] * (smaller / sizes[parents]) ** after
        sizes, before = smaller, after
    return len(errors) > start


def _sizes(mesh: Mesh) -> Array:
    """The side of a right-angled cell with the same measure."""
    spans = np.diff(mesh.points.T[mesh.cells], axis=1)
    return abs(np.linalg.det(spans)) ** (1 / len(mesh.points))
