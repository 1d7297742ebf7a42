"""Solve, estimate, refine, until the tolerance is met or shown to be out of reach."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import OutOfTime
from pdesolve.discretisation.functionals import Readings
from pdesolve.discretisation.layout import Branch, Layout
from pdesolve.errors import ToleranceError
from pdesolve.memory import OverBudget, readable_size
from pdesolve.results.piece import Piece
from pdesolve.results.report import Report, Round

COARSEST = 1e-2
"""Above this the estimate is not trusted, whatever the tolerance."""
MOST_ROUNDS = 120


class Trial(NamedTuple):
    """One round: the estimate and the residual of each problem, and its `pieces` on demand.

    floor: the part of an estimate that no refinement removes.
    is_sure: whether an estimate that meets the tolerance can be believed.
    contrast: the ratio of the best conductivity to the poorest, where that may matter.
    readings: the errors of the method's functionals, for the first problem.
    """

    estimates: Array
    residuals: Sequence[float]
    floor: float
    is_sure: bool
    layout: Layout
    report: Report
    pieces: Callable[[int], list[Piece]]
    readings: Readings
    contrast: float = 1.0


class Method(Protocol):
    """A discretisation that can be refined towards `tol`, within a memory `budget`."""

    tol: float
    budget: float
    is_prescribed: bool

    @property
    def roots(self) -> Sequence[Branch]: ...

    def trial(self) -> Trial:
        """Solve on the present patches. The first call chooses them."""

    def refine(self, shares: Array | None = None) -> bool:
        """Refine by the last trial. False if nothing can change.

        shares: those of the patches in another error to bring to `tol`. The usual one then need
            only fall to `COARSEST`.
        """


@dataclass
class Outcome:
    """The best trial of a run, and why it stopped short, if it did."""

    history: list[Round] = field(default_factory=list)
    best: Trial | None = None
    obstacle: str | None = None


class OutOfReach(ToleranceError):
    """An adaptive run stopped short, for the reason in `obstacle`."""

    def __init__(self, message: str, solution: Any = None, obstacle: str = "") -> None:
        super().__init__(message, solution)
        self.obstacle = obstacle


def adapt(method: Method, show: Callable[[Round], None]) -> Outcome:
    start, outcome, target = time.perf_counter(), Outcome(), method.tol
    try:
        while outcome.obstacle is None:
            trial = method.trial()
            estimate, report = float(trial.estimates.max()), trial.report
            if outcome.best is None or estimate <= max(target, outcome.best.estimates.max()):
                outcome.best = trial
            seconds = time.perf_counter() - start
            outcome.history.append(Round(report.patches, report.unknowns, estimate, seconds))
            show(outcome.history[-1])
            if estimate <= target and trial.is_sure:
                break
            outcome.obstacle = _stagnation(
                outcome.history, target, trial.floor, method.is_prescribed
            )
            if not outcome.obstacle and not method.refine():
                outcome.obstacle = "the patches that hold the error are too small to split"
    except (OverBudget, OutOfTime) as error:
        outcome.obstacle = obstacle_of(error, method.budget)
    return outcome


def obstacle_of(error: OverBudget | OutOfTime, budget: float) -> str:
    if isinstance(error, OutOfTime):
        return error.reason
    return (
        f"the next step needs about {readable_size(error.needed)} of memory, and max_memory "
        f"allows {readable_size(budget)}"
    )


def _stagnation(
    history: Sequence[Round], target: float, floor: float, prescribed: bool
) -> str | None:
    """Why further rounds are futile, if they are."""
    best = np.minimum.accumulate([each.estimate for each in history])
    if len(history) >= MOST_ROUNDS:
        return f"{MOST_ROUNDS} rounds of refinement did not reach it"
    last = history[-1]
    if floor > target and last.estimate < 20 * floor:
        return f"rounding errors alone may reach {floor:.0e} in this problem"
    for index in range(len(history) - 4, -1, -1):
        growth, gain = last.unknowns / history[index].unknowns, best[index] / best[-1]
        is_stuck = gain < 2 and (growth > 3 or len(history) - index > 8)
        if is_stuck and prescribed and best[-1] < 1e-8:
            return "what the prescribed features miss of a constant outweighs what refinement gains"
        if is_stuck and best[-1] < 1e-10:
            return "rounding errors now outweigh what refinement gains"
        if growth > 4 and last.unknowns > (30_000 if best[index] < 0.1 else 200_000):
            if np.log(best[-1] / target) * np.log(growth) > np.log(gain) * np.log(1000):
                return (
                    "the error falls too slowly under refinement, as it does for rough data "
                    "(where data jump, ps.piecewise lets the patches follow the jump)"
                )
            break
    return None
