"""pdesolve in both bases, one plain network and finite elements on the same problem."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

import pdesolve as ps
from pdesolve import fem
from pdesolve.arrays import Array
from pdesolve.comparison.distances import exact_history, exact_values, largest_distance, paired
from pdesolve.comparison.runs import network_runs, prescribed_runs, refinements, tolerance_runs
from pdesolve.comparison.table import Comparison, Row
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.equations.problem import Problem
from pdesolve.errors import ConvergenceError, InputError
from pdesolve.fem import highest_order
from pdesolve.fem.adaptive import baseline_for, checked_options
from pdesolve.fem.convergence import by_unknown, remaining_error, sample_points, worst_remaining
from pdesolve.solver.api import solve

_PATIENCE = 10.0
"""The least seconds that the prescribed basis may take over one tolerance."""


def compare(
    problem: Problem,
    tol: float | None = None,
    exact: Any = None,
    *,
    seconds: float = 4.0,
    guess: Any = None,
    count: int | None = None,
    near: complex | None = None,
    initial: Any = None,
    times: Any = None,
    rate: Any = None,
    steps: int | None = None,
    activation: str = "gaussian",
    offsets: str = "midpoint",
) -> Comparison:
    """Solve in both bases, in one plain network and at each FEM order, and measure all of them.

    tol: as for `solve`. Two looser tolerances are run too.
    exact: a SymPy expression or a callable, or a dict of them by unknown. Without it, errors are
        distances to pdesolve's answer. In time a callable takes t last; eigenvalues are a list.
    count, near: as for `eigen`. initial, times, rate: as for `evolve`.
    steps: those of the finite elements on their first mesh. By default, eight times the order.
    guess: where both pdesolve and the finite elements start on a nonlinear problem.
    seconds: about the time to give to the other methods, which refine while it lasts.
    activation, offsets: those of the prescribed basis and of the plain network.
    """
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 <= seconds < np.inf:
        raise InputError(f"seconds is a time, like 10; got {seconds!r}.")
    options = checked_options(
        problem, guess=guess, count=count, near=near, initial=initial, times=times, rate=rate
    )
    kind = problem.kind
    dim, points = problem.domain.dim, sample_points(problem.domain, revolved=problem.axisymmetric)
    wanted = (
        exact_values(problem, exact, points) if exact is not None and kind == "steady" else None
    )
    fem.require_mesher(dim)
    highest, lowest, is_real = highest_order(dim), 1, False
    if not problem.is_scalar:
        baseline = baseline_for(problem, 2, steps=steps, **options)
        lowest, is_real = baseline.lowest, not (baseline.statement.is_complex or np.imag(near or 0))
    tol = DEFAULT_TOL[dim] if tol is None else tol
    family: dict[str, Any] = {"activation": activation, "offsets": offsets}
    if kind == "steady":
        solver = partial(solve, problem, **options, **family)
    else:
        solver = partial(ps.eigen if kind == "eigen" else ps.evolve, problem, **options)
    runs = tolerance_runs(lambda level: solver(tol=level), tol)
    solution = runs[-1].solution
    if problem.is_scalar:
        runs += prescribed_runs(solver, tol, max(seconds, _PATIENCE))
        runs += network_runs(problem, family, seconds / 8)

    def sampled(answer: Any) -> list[Array]:
        if kind == "eigen":
            return paired(answer.values, solution.values, is_real)
        return by_unknown(answer, points)

    if exact is not None and kind == "eigen":
        wanted = paired(exact, solution.values, is_real)
    elif exact is not None and kind == "time":
        wanted = exact_history(problem, exact, points, solution.times)
    ours = sampled(solution)
    reference = wanted or ours
    itself = None if wanted else solution
    records = [(run[:3], None if run.solution is itself else sampled(run.solution)) for run in runs]
    for order in range(lowest, highest + 1):
        # The highest order is the check on pdesolve, so it gets more meshes and time.
        share, least = (1 / 2, 3) if order == highest else (3 / 8 / (highest - lowest), 1)
        samples = []
        try:
            for run in refinements(problem, order, share * seconds, least, steps=steps, **options):
                samples.append(sampled(finest := run.solution))
                records.append((run[:3], samples[-1]))
                error = largest_distance(samples[-1], reference, finest.floors)
                if len(samples) >= max(2, least) and error < max(tol / 10, 1e-13):
                    break
        except ConvergenceError:  # Coarse elements of a low order may have no solution.
            if order == highest:
                raise
    distance = partial(largest_distance, floors=finest.floors)
    if kind == "eigen":  # Together, since the changes of one value need not fall at each step.
        scales = np.maximum(abs(np.ravel(samples[-1])), finest.floors)
        changes = [np.ravel(each) / scales for each in samples]
        estimate = remaining_error(changes, 1.0) * len(scales) ** 0.5
    else:
        estimate = worst_remaining(samples, finest.floors)
    return Comparison(
        [Row(*cost, distance(found, reference) if found else None) for cost, found in records],
        "pdesolve" if wanted is None else "exact solution",
        distance(ours, samples[-1]),
        distance(samples[-2], samples[-1]) if len(samples) > 1 else None,
        estimate if estimate < np.inf else None,
        solution,
        finest,
        problem.is_scalar,
        kind,
    )
