"""Solve until some numbers that depend on the solution are each within a relative tolerance.

This serves any function of a solution, with no adjoint. The problem is solved to a ladder of
tolerances, each rung with its own patches and degrees, and the goals are compared.
"""

from __future__ import annotations

import cmath
import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import OutOfTime
from pdesolve.errors import InputError, ToleranceError
from pdesolve.results.solution import Solution
from pdesolve.solver.loop import COARSEST, OutOfReach

Goal = Callable[[Solution], complex]

_FINEST, _ROUNDED = 1e-13, 1e-10
"""The least L² tolerance, and the error below which rounding may stop a run."""
_GAINS = {1: (10.0, 1e3), 2: (10.0, 1e3), 3: (2.5, 10.0)}
"""The least and the most by which the L² error falls from rung to rung."""
_RATE, _SAFETY = 0.6, 3.0
"""A goal is taken to converge like this power of the L² error, with this margin."""


class _Rung(NamedTuple):
    solution: Solution
    values: Array

    @property
    def error(self) -> float:
        return max(self.solution.error_estimate, 1e-15)


def checked_goals(goals: Any) -> list[Goal]:
    found = list(goals) if isinstance(goals, Iterable) else []
    if not found or not all(map(callable, found)):
        raise InputError(
            "goals= takes a list of functions of the solution, like [lambda s: s.flux('hole')]; "
            f"got {reprlib.repr(goals)}."
        )
    return found


def pursue(
    goals: Sequence[Goal], tol: float, dim: int, solve_to: Callable[[float], Solution]
) -> Solution:
    """`solve_to` meets an L² tolerance, or raises `OutOfReach`."""
    (least, most), rungs = _GAINS[dim], list[_Rung]()
    target = min(COARSEST, max(tol * most, _FINEST * least**3))
    while True:
        obstacle = None
        try:
            solution = solve_to(target)
        except OutOfReach as error:
            solution, obstacle = error.solution, error.obstacle
        worst = max(rungs[-1].error, _ROUNDED) if rungs else np.inf
        if solution and (not obstacle or solution.error_estimate < worst):
            try:
                values = np.array([value_of(*each, solution) for each in enumerate(goals)])
            except OutOfTime as late:
                raise out_of_reach(
                    goals, tol, rungs[-1].solution if rungs else solution, late.reason
                ) from None
            if rungs and solution.layout == rungs[-1].solution.layout:
                rungs.pop()
            rungs.append(_Rung(solution, values))
        if not rungs:
            raise ToleranceError(f"The goals are out of reach: {obstacle}.")
        errors, best = _errors(rungs), rungs[-1].solution
        best.report = replace(best.report, goal_errors=tuple(errors.tolist()))
        if target <= _FINEST:
            obstacle = obstacle or "u itself is as accurate as rounding errors allow"
        # Two rungs may agree by chance, so there must be a third unless rounding forbids it.
        is_final = obstacle and rungs[-1].error < _ROUNDED
        if errors.max() <= tol and (len(rungs) > 2 or is_final):
            return best
        if obstacle:
            raise out_of_reach(goals, tol, best, obstacle)
        wanted = 2 * errors.max() / tol if len(rungs) > 1 else most**0.5
        gain = float(np.clip(wanted if wanted <= most else wanted**0.5, least, most))
        target = max(min(target, rungs[-1].error) / gain, _FINEST)


def _errors(rungs: Sequence[_Rung]) -> Array:
    """Of the last rung: its distance from each of the two before, less what it must have gained."""
    *earlier, last = rungs[-3:]
    if not earlier:
        return np.full(len(last.values), np.inf)
    gaps = [
        abs(each.values - last.values) * _SAFETY * min(last.error / each.error, 1) ** _RATE
        for each in earlier
    ]
    return np.max(gaps, axis=0) / (abs(last.values) + 1e-300) + 1e-14


def _name(index: int, goal: Goal) -> str:
    name = getattr(goal, "__name__", "<lambda>")
    return f"goals[{index}]" + f" ({name})" * (name != "<lambda>")


def value_of(index: int, goal: Goal, solution: Any) -> complex:
    try:
        value = goal(solution)
    except OutOfTime:
        raise
    except Exception as error:
        raise InputError(f"{_name(index, goal)} raised {type(error).__name__}: {error}") from error
    try:
        number = np.asarray(value, object).item()
        number = complex("nan" if isinstance(number, str | bool | np.bool_) else number)
    except (TypeError, ValueError):
        number = cmath.nan
    if not cmath.isfinite(number):
        raise InputError(
            f"{_name(index, goal)} must return one finite number; got {reprlib.repr(value)}. Give "
            "each number its own goal, and note that a solution is NaN outside its domain."
        )
    return number


def out_of_reach(
    goals: Sequence[Goal], tol: float, best: Solution, obstacle: str
) -> ToleranceError:
    errors = best.goal_errors or (np.inf,)
    worst = int(np.argmax(errors))
    error = errors[worst]
    state = f"has an estimated error of {error:.1e}" if tol < error < np.inf else "is unconfirmed"
    advice = "Ask for less"
    # A goal looks like zero if it has no correct digit, or ten fewer than u and at most four.
    if np.clip(1e10 * best.error_estimate, 1e-4, 0.1) < error < np.inf:
        advice = "A goal that is zero has no relative error: add its typical size to it"
    return ToleranceError(
        f"The tolerance {tol:g} is out of reach for {_name(worst, goals[worst])}: {obstacle}. It "
        f"{state}, and the best attempt is this error's .solution. {advice}.",
        best,
    )
