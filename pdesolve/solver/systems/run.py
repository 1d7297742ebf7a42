"""From a problem that is not scalar and linear to its solution."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdesolve.discretisation.layout import replay
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.equations.problem import Problem, check_scalar
from pdesolve.errors import IllPosedError
from pdesolve.results.solution import Solution
from pdesolve.solver.ladder import Goal, out_of_reach
from pdesolve.solver.loop import COARSEST, Outcome, OutOfReach, adapt
from pdesolve.solver.progress import Display
from pdesolve.solver.runs import Options, held_to, short_of
from pdesolve.solver.systems.method import Rounds
from pdesolve.threads import one_thread


def solve_model(
    problem: Problem, options: Options, goals: Sequence[Goal] = (), guess: Any = None
) -> Solution:
    if options.basis == "prescribed" or options.form == "least_squares":
        check_scalar(problem, "Least squares", "Leave out basis= and form=.")
    start, tol = time.perf_counter(), options.tol or DEFAULT_TOL[problem.domain.dim]
    with one_thread(), Display(options.progress, f"Solving to {tol:.0e}") as display:
        try:
            method = Rounds(problem, min(tol, COARSEST), options, goals, guess, display.say)
            outcome = (
                Outcome(best=method.trial()) if options.layout else adapt(method, display.show)
            )
        except np.linalg.LinAlgError as error:
            raise IllPosedError(
                f"The problem has no unique solution: {error}. Check that the conditions hold each "
                "unknown, and that it is not at resonance."
            ) from None
    if (best := outcome.best) is None:
        raise OutOfReach(
            f"The tolerance {tol:g} is out of reach: {outcome.obstacle}.",
            None,
            str(outcome.obstacle),
        )
    roots = (
        replay(best.layout, [root.cell for root in method.roots])
        if outcome.obstacle
        else method.roots
    )
    report = replace(
        best.report,
        seconds=time.perf_counter() - start,
        history=tuple(outcome.history),
        tol=float(tol),
    )
    found = method.solution(roots, best.pieces(0), best.layout, report)
    if outcome.obstacle:
        raise (
            out_of_reach(goals, tol, found, outcome.obstacle)
            if goals
            else short_of(tol, found, outcome.obstacle)
        )
    return held_to(found, options.tol, "this layout") if options.layout else found
