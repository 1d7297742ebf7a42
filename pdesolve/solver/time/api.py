"""`evolve`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array
from pdesolve.equations.problem import Problem, check_kind
from pdesolve.errors import IllPosedError, InputError
from pdesolve.memory import memory_budget
from pdesolve.results.history import History
from pdesolve.solver.loop import COARSEST
from pdesolve.solver.progress import Display
from pdesolve.solver.runs import Options, deadline_of, short_of
from pdesolve.solver.systems.pairs import stack_of
from pdesolve.solver.time.data import Initial
from pdesolve.solver.time.projection import NeedsSteps, Projection
from pdesolve.solver.time.runs import stepped
from pdesolve.solver.time.setup import Setup
from pdesolve.threads import one_thread

MOST_TIMES = 100_000


def evolve(
    problem: Problem,
    initial: Any = None,
    times: ArrayLike | None = None,
    tol: float | None = None,
    *,
    rate: Any = 0,
    max_memory: float | None = None,
    max_seconds: float | None = None,
    progress: bool | None = None,
) -> History:
    """The solution at the `times`, from its `initial` values at t = 0.

    initial, rate: a number, an expression, a callable or a solution, or a dict of them by unknown.
        `rate` is the derivative in time, for an equation of second order.
    tol: on the L² error at each of the times, over the largest norm among them, as in `solve`. By
        default 1e-4, and 1e-3 in 3D.
    max_memory, max_seconds, progress: as in `solve`.

    A `ToleranceError` or a `ConvergenceError` carries the history so far as its `.solution`.
    """
    check_kind(problem, "time")
    tol = Options(tol).tol or (1e-3 if problem.domain.dim == 3 else 1e-4)
    wanted, start = _checked_times(times), time.perf_counter()
    display, budget = Display(progress, f"Evolving to {tol:.0e}"), memory_budget(max_memory)
    with deadline_of(max_seconds), one_thread(), display:
        try:
            setup = Setup(problem, Initial(problem, initial, rate), wanted, min(tol, COARSEST))
            method = _projected if setup.is_projected else stepped
            history, obstacle = method(setup, budget, display)
        except np.linalg.LinAlgError as error:
            raise IllPosedError(
                f"The problem has no unique solution: {error}. Check that the conditions hold each "
                "unknown that has no derivative in time."
            ) from None
    history.report = replace(history.report, seconds=time.perf_counter() - start, tol=tol)
    for stack in history.stacks:
        stack.first.report = history.report
    if obstacle:
        raise short_of(tol, history, obstacle)
    return history


def _projected(setup: Setup, budget: float, display: Display) -> tuple[History, str | None]:
    method = Projection(setup, budget)
    try:
        level, _, roots, report, obstacle = method.run(display)
    except NeedsSteps:
        return stepped(setup, budget, display)
    states = level.states(slice(None))
    if setup.starts_at_zero:
        states = np.concatenate([setup.initial.on(level.tables)[0][0], states], axis=2)
    stack = stack_of(setup.problem, method.grader, roots, level.tables, states)
    return History(setup.wanted, [stack], report), obstacle


def _checked_times(times: Any) -> Array:
    example = "as in times=np.linspace(0.1, 1, 10)"
    try:
        found = np.atleast_1d(np.array(np.nan if np.iscomplexobj(times) else times, dtype=float))
    except (TypeError, ValueError):
        found = np.full(1, np.nan)
    if found.ndim > 1 or not found.size or not np.isfinite(found).all():
        raise InputError(f"times= needs a list of finite numbers, {example}.")
    if found[0] < 0 or found[-1] <= 0:
        raise InputError(f"Time starts at 0, so times= must come after that, {example}.")
    if len(late := np.flatnonzero(np.diff(found) <= 0)):
        first, second = found[late[0] : late[0] + 2]
        raise InputError(f"times= must be increasing, but {second:g} follows {first:g}. Sort them.")
    if len(found) > MOST_TIMES:
        raise InputError(f"There are {len(found):,} times; the most is {MOST_TIMES:,}.")
    return found
