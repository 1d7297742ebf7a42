"""Errors in words for someone who has a problem file, and no Python."""

import pdesolve
from pdesolve.errors import ConvergenceError, PDESolveError


def reason(error: BaseException) -> str:
    if isinstance(error, ConvergenceError) and isinstance(error.solution, pdesolve.Solution):
        share = int(1000 * error.reached) / 10
        return (
            f"No solution was found: continuation stopped at {share:g}% of the way from its start. "
            "There may be none, as beyond a fold or at thermal runaway. Lower the loads, or give "
            "the file a guess that is nearer to the solution."
        )
    return str(error) if isinstance(error, PDESolveError) else f"{type(error).__name__}: {error}"
