"""Timed solves of each method, ever finer while their time lasts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from pdesolve import fem
from pdesolve.equations.problem import Problem
from pdesolve.errors import PDESolveError
from pdesolve.features.ridge import RidgeFeatures
from pdesolve.solver.api import solve

_RESOLUTIONS = {1: (), 2: (2, 3, 4, 6, 8, 11, 16, 22), 3: (2, 3, 4, 5, 6)}
NETWORK, PRESCRIBED = "one network", "prescribed"


class Run(NamedTuple):
    """One solve, with its wall time."""

    method: str
    unknowns: int
    seconds: float
    solution: Any


def _timed(method: str, solve: Callable[[], Any]) -> Run:
    start = perf_counter()
    solution = solve()
    seconds = perf_counter() - start
    unknowns = solution.dofs if method.startswith("scikit") else solution.report.unknowns
    return Run(method, int(unknowns), seconds, solution)


def _next_fits(runs: list[Run], growth: float, seconds: float) -> bool:
    """Whether there is time for a run that costs at most `growth` times the last."""
    if len(runs) > 1:  # While fixed costs dominate, the time grows more slowly.
        growth = min(growth, max(1.0, runs[-1].seconds / runs[-2].seconds) * np.sqrt(growth))
    return sum(run.seconds for run in runs) + growth * runs[-1].seconds <= seconds


def tolerance_runs(solve: Callable[[float], Any], tol: float) -> list[Run]:
    """pdesolve at tolerances that fall to `tol`.

    A first solve compiles the formulas that all methods share, so a quick one is timed again.
    """
    final = _timed("pdesolve", partial(solve, tol))
    if final.seconds < 2:
        final = _timed("pdesolve", partial(solve, tol))
    return [*(_timed("pdesolve", partial(solve, level)) for level in _looser(tol)), final]


def _looser(tol: float) -> list[float]:
    return np.geomspace(0.03, tol, 3)[:2].tolist() if tol < 0.01 else []


def refinements(
    problem: Problem,
    order: int,
    seconds: float = 2.0,
    least: int = 1,
    guess: Any = None,
    **options: Any,
) -> Iterator[Run]:
    """`fem.refinements`, timed, for about `seconds` in all, but on `least` meshes.

    A mesh that fine details of the outline keep from growing is left out.
    """
    solutions, unknowns = fem.refinements(problem, order, guess=guess, **options), 0
    runs: list[Run] = []
    while len(runs) < least or _next_fits(runs, 5.0 if problem.kind == "time" else 3.0, seconds):
        try:
            runs.append(_timed(f"scikit-fem P{order}", partial(next, solutions)))
        except (fem.TooLargeError, StopIteration):
            if runs:
                return
            raise
        if runs[-1].unknowns > 1.3 * unknowns:
            unknowns = runs[-1].unknowns
            yield runs[-1]


def prescribed_runs(solve: Callable[..., Any], tol: float, seconds: float) -> Iterator[Run]:
    """The paper's features on patches, at tolerances that fall to `tol`, as far as they get."""
    for level in (*_looser(tol), tol):
        try:
            yield _timed(PRESCRIBED, partial(solve, level, basis=PRESCRIBED, max_seconds=seconds))
        except PDESolveError:
            return


def network_runs(problem: Problem, family: dict[str, Any], seconds: float) -> Iterator[Run]:
    """One plain network at rising resolutions, as far as it can state the problem."""
    runs = []
    for resolution in _RESOLUTIONS[problem.domain.dim]:
        features = RidgeFeatures.around(problem.domain, resolution, **family)
        try:
            runs.append(_timed(NETWORK, partial(solve, problem, features=features)))
        except PDESolveError:
            return
        yield runs[-1]
        if not _next_fits(runs, 6.0, seconds):
            return
