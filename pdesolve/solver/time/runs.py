"""Runs of steps at ever tighter local tolerances and higher degrees, until two agree."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pdesolve.deadline import OutOfTime
from pdesolve.errors import ToleranceError
from pdesolve.memory import OverBudget
from pdesolve.results.history import History
from pdesolve.results.report import Round
from pdesolve.results.series import Stack
from pdesolve.solver.loop import obstacle_of
from pdesolve.solver.progress import Display
from pdesolve.solver.systems.method import degrees_for
from pdesolve.solver.time.following import projected
from pdesolve.solver.time.march import March
from pdesolve.solver.time.setup import Setup

_TIGHTER = 8.0
"""Each run's local tolerance is at least so much below that of the last."""
_SHARE, _LEAST = 0.8, 2.5
"""The error of a run: this share of its change from the last, and so many local tolerances."""
_KEPT = 40.0
"""Waves keep the errors of all steps, so their local tolerance starts so much lower."""
_TIGHTEST = 1e-13


def stepped(setup: Setup, budget: float, display: Display) -> tuple[History, str | None]:
    """With why it falls short, if it does."""
    start, tol, rounds = time.perf_counter(), min(0.8 * setup.tol, 2e-3), list[Round]()
    tol /= 1 if setup.is_diffusive else _KEPT
    usual, highest = degrees_for(setup.model, tol)
    last: March | None = None
    degree, obstacle = usual - (2 if setup.model.dim == 3 else 1), None
    while not obstacle and not (rounds and rounds[-1].estimate <= setup.tol):
        known = setup.scales(last.sizes) if last else None
        run = None
        try:
            run = March(setup, degree, tol, known, budget, display.say)
            run.run()
        except (OutOfTime, OverBudget) as error:
            obstacle = obstacle_of(error, budget)
            if last is None:
                raise ToleranceError(
                    f"The run stopped at t = {run.time if run else 0:.6g}: {obstacle}. The history "
                    "so far, whose error was not checked, is this error's .solution.",
                    run and run.history(),
                ) from None
            break
        estimate = _SHARE * _change(setup, run, last) + _LEAST * tol if last else math.inf
        last = run
        report = max((each.first.report for each in run.stacks), key=lambda each: each.patches)
        rounds.append(Round(report.patches, report.unknowns, estimate, time.perf_counter() - start))
        tol /= _TIGHTER if len(rounds) == 1 else np.clip(estimate / setup.tol, _TIGHTER, 100)
        degree = min(max(degree + 1, degrees_for(setup.model, tol)[0] - 2), highest)
        if estimate > setup.tol and (tol < _TIGHTEST or _is_stuck(rounds)):
            obstacle = "tighter runs do not agree any better, as where a solution is chaotic"
    assert last is not None and (found := last.history()) is not None
    found.report = replace(found.report, error_estimate=rounds[-1].estimate, history=tuple(rounds))
    return found, obstacle


def _is_stuck(rounds: list[Round]) -> bool:
    return len(rounds) > 3 and rounds[-1].estimate > rounds[-3].estimate / 2


def _between(stacks: list[Stack], start: int, stop: int) -> Iterator[Stack]:
    for first, coefficients in stacks:
        if len(own := coefficients[max(start, 0) : max(stop, 0)]):
            yield Stack(first, own)
        start, stop = start - len(coefficients), stop - len(coefficients)


def _change(setup: Setup, fine: March, coarse: March) -> float:
    """The largest relative difference at any time, by the finer run's quadrature."""
    scales, first, worst = setup.scales(fine.sizes, True), 0, 0.0
    for tables, functions in zip(fine.tables, fine.answers):
        for stack in _between(coarse.stacks, first, first + functions.shape[2]):
            ours, functions = np.split(functions, [len(stack.coefficients)], axis=2)
            gaps = ours - projected(stack, tables, np.ones(len(tables), bool))
            worst = max(worst, (setup.norms(tables, gaps) / scales).max())
            first = first + ours.shape[2]
    return worst
