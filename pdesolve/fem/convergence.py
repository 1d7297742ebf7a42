"""How far a sequence of finite element solutions has converged, and refining until it has."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import qmc

from pdesolve.arrays import Array
from pdesolve.equations.problem import Problem, check_problem
from pdesolve.errors import InputError, ToleranceError
from pdesolve.fem.adaptive import refined
from pdesolve.fem.algebra import TooLargeError
from pdesolve.fem.api import Baseline, highest_order
from pdesolve.fem.solution import FEMSolution
from pdesolve.geometry.domain import Domain

_NOISE = 1e-8
"""Where the elements hold the solution exactly, the sparse solve leaves changes up to this."""


def sample_points(domain: Domain, count: int = 4000, revolved: bool = False) -> Array:
    """Fixed quasi-random points (d, m), uniform in the domain; fewer if it is very thin.

    revolved: make them uniform in the body of revolution that has this section.
    """
    lower, upper = np.asarray(domain.bounds, dtype=float)
    share = domain.measure / np.prod(upper - lower) / (1 + revolved)
    cloud = qmc.Halton(domain.dim, rng=0).random(min(int(1.2 * count / share), 2_000_000))
    points = (lower + cloud * (upper - lower)).T
    if revolved:
        points[0] = np.sqrt(lower[0] ** 2 + cloud[:, 0] * (upper[0] ** 2 - lower[0] ** 2))
    return points[:, domain.contains(*points)][:, :count]


def by_unknown(solution: Any, points: Array) -> list[Array]:
    """The values of a solution of either kind."""
    return [solution[unknown](*points) for unknown in solution.fields.expressions]


def norm_of(values: Array, floor: float = 0.0) -> float:
    """What an error in these values (..., m) is relative to; absolute if they are zero."""
    unit = np.sqrt(values.shape[-1])
    return float(max(np.linalg.norm(values), floor * unit) or unit)


def worst_remaining(samples: Sequence[list[Array]], floors: Array) -> float:
    """The largest `remaining_error` of solutions that are sampled `by_unknown`."""
    return max(map(remaining_error, zip(*samples), floors))


def remaining_error(samples: Sequence[Array], floor: float = 0.0) -> float:
    """The relative L² error of the last of these solutions, given by their values at some points.

    It is the sum of the changes to come, if they fall as the last two did, but by 2.5 times
    at best. That is infinite if they did not fall, or if there are fewer than three solutions.
    """
    if len(samples) < 3:
        return np.inf
    changes = np.diff(samples[-3:], axis=0).reshape(2, -1)
    before, last = (np.linalg.norm(changes, axis=1) / norm_of(samples[-1], floor)).tolist()
    if last <= _NOISE:
        return last
    return last * max(2 / 3, last / (before - last)) if last < before else np.inf


def converge(problem: Problem, tol: float, *, guess: Any = None) -> FEMSolution:
    """The first of the `refinements` at the highest order whose `error_estimate` is within `tol`.

    tol: bounds the estimate of the relative L² error.
    Raises `ToleranceError`, with the finest solution, if the memory runs out first.
    """
    check_problem(problem)
    if isinstance(tol, bool) or not isinstance(tol, Real) or not 1e-12 <= tol < 1:
        raise InputError(f"tol is a relative error from 1e-12 to below 1, like 1e-3; got {tol!r}.")
    # Quadratic patches that turn by θ stray by about θ⁴ / 200 radii, and bisection keeps them.
    turn = (10 * float(tol)) ** 0.25
    baseline = Baseline(problem, highest_order(problem.domain.dim), turn, stretch=True, guess=guess)
    points = sample_points(problem.domain, revolved=problem.axisymmetric)
    reason = "The cells cannot be split any further."
    samples: list[list[Array]] = []
    solution = None
    try:
        for solution in refined(baseline):
            samples.append(by_unknown(solution, points))
            solution.error_estimate = worst_remaining(samples, solution.floors)
            if solution.error_estimate <= tol:
                return solution
    except TooLargeError:
        if solution is None:
            raise
        reason = "A finer mesh is too large for the memory or the sparse solver."
    assert solution is not None
    raise ToleranceError(
        f"Finite elements reach an estimated error of {solution.error_estimate:.1e}, "
        f"not {tol:.1e}, with {solution.dofs:,} unknowns. {reason} Loosen tol.",
        solution,
    )
