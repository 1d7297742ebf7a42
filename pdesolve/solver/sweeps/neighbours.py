"""Solves in a row, each of which starts from the patches of the one before."""

from __future__ import annotations

import time
from collections.abc import Sequence

from pdesolve.discretisation.layout import Layout, landmarks, moved
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.discretisation.setting import Setting
from pdesolve.equations.problem import Problem
from pdesolve.errors import PDESolveError
from pdesolve.memory import memory_budget
from pdesolve.results.solution import Solution
from pdesolve.solver.choice import forms_for
from pdesolve.solver.energy.method import Energy
from pdesolve.solver.least_squares.adapt import LeastSquares
from pdesolve.solver.loop import COARSEST, Method, adapt
from pdesolve.solver.runs import Options, from_trial, held_to, setting_of, solve_group
from pdesolve.threads import one_thread

_MOST_GROWTH = 1.5
"""Layouts only grow. At this many times the unknowns of a fresh one, a solve starts afresh."""
_MOST_SURPLUS = 100
"""So it does once the problems have grown so easy that the estimate has fallen by this factor."""
_MANY_UNKNOWNS, _FEW_USES = 300, 4
"""So large a layout may be needed no longer. A fresh solve finds out, first after so many uses."""


class Neighbours:
    """Each answer meets the tolerance by its own estimate. Only its patches serve the next."""

    def __init__(self) -> None:
        self._last: Solution | None = None
        self._fresh_unknowns, self._fresh_estimate = 0, 0.0
        self._uses = 0
        self._patience = _FEW_USES

    def solve(self, problems: Sequence[Problem], options: Options) -> list[Solution]:
        """As `solve_group`, to which it falls back whenever the last layout leads nowhere."""
        last, self._last = self._last, None
        is_stale = self._uses >= self._patience and self._fresh_unknowns > _MANY_UNKNOWNS
        found = resumed(last, problems, options) if last and not is_stale else None
        is_fresh, found = found is None, found or solve_group(problems, options)
        first, estimate = found[0], max(each.error_estimate for each in found)
        self._uses += 1
        if is_fresh:
            is_as_large = _MOST_GROWTH * first.report.unknowns > self._fresh_unknowns > 0
            self._uses, self._patience = 0, 2 * self._patience if is_as_large else _FEW_USES
            self._fresh_unknowns, self._fresh_estimate = first.report.unknowns, estimate
        is_oversized = (
            first.report.unknowns > _MOST_GROWTH * self._fresh_unknowns
            or estimate < self._fresh_estimate / _MOST_SURPLUS
        )
        # Where one round does from scratch, there is nothing to save.
        if not is_oversized and not (is_fresh and len(first.report.history) < 2):
            self._last = first
        return found


def resumed(last: Solution, problems: Sequence[Problem], options: Options) -> list[Solution] | None:
    """Solved adaptively from the layout of `last`, or None if that does not fit or falls short."""
    with one_thread():
        began, setting = time.perf_counter(), setting_of(problems, options)
        before = landmarks([root.cell for root in last.roots])
        layout = last.layout and moved(last.layout, before, landmarks(setting.partition.cells))
        return solved_from(layout, problems, setting, options, began) if layout else None


def solved_from(
    layout: Layout, problems: Sequence[Problem], setting: Setting, options: Options, began: float
) -> list[Solution] | None:
    tol = options.tol or DEFAULT_TOL[setting.dim]
    try:
        if not (method := _method(setting, layout, min(tol, COARSEST), options)):
            return None
        outcome = adapt(method, lambda latest: None)
    except PDESolveError:  # If the layout was not the cause, the fresh solve raises it again.
        return None
    if outcome.obstacle or not outcome.best:
        return None
    found = from_trial(problems, setting, method.roots, outcome.best, began, outcome.history)
    return [held_to(solution, tol, "") for solution in found]


def _method(setting: Setting, layout: Layout, tol: float, options: Options) -> Method | None:
    """None if a fresh solve would not take the form or the axes of this layout."""
    budget, forms = memory_budget(options.max_memory), forms_for(setting, tol, options.form)
    if layout.form != forms[0] or layout.angle != setting.partition.frame.angle:
        return None
    if layout.form == "least_squares":
        return LeastSquares(setting, tol, budget, None, layout)
    # The energy form takes a layout as it is, and would not cut it along the lines of a grid.
    return None if setting.lines else Energy(setting, tol, budget, layout)
