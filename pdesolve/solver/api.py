"""`solve` and `solve_many`."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from typing import Any

from pdesolve.discretisation.layout import Layout
from pdesolve.equations.problem import Problem, check_kind, check_scalar
from pdesolve.equations.statement import same_operator
from pdesolve.errors import InputError
from pdesolve.features.ridge import RidgeFeatures
from pdesolve.results.solution import Solution
from pdesolve.solver.goals import solve_for
from pdesolve.solver.ladder import Goal, checked_goals
from pdesolve.solver.runs import Options, deadline_of, held_to, solve_group, solve_plain
from pdesolve.solver.systems.run import solve_model


def solve(
    problem: Problem,
    tol: float | None = None,
    *,
    goals: Iterable[Goal] | None = None,
    guess: Any = None,
    basis: str = "polynomial",
    form: str | None = None,
    activation: str = "gaussian",
    offsets: str = "midpoint",
    layout: Layout | None = None,
    features: RidgeFeatures | None = None,
    max_memory: float | None = None,
    max_seconds: float | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Solution:
    """Solve `problem` to a relative L² error of at most `tol`, or raise.

    The error is relative to u, or to u - c if that is smaller, where c lies among the given and
    ambient values. The flux through each part of `bc` is within 10 `tol` of the integral of |flux|.

    tol: by default 1e-6 in 1D and 2D, and 1e-3 in 3D; none with `layout` or `features`.
    goals: functions from a solution to a number. `tol` then bounds the relative error of each, in
        place of the above, and `solution.goal_errors` has the estimates.
    guess: where Newton's method starts: a number, an expression, a callable or a solution, or a
        dict of them by unknown. A linear problem ignores it.
    basis: "polynomial", or "prescribed" for the paper's own `RidgeFeatures` on each patch.
    form: "least_squares" or "energy"; by default whichever should be the faster.
    activation: "gaussian" or "tanh_difference".
    offsets: "midpoint" or "gauss_legendre". With `activation`, it chooses the form of
        `patch.network`. With the polynomial basis they change the solution only by rounding.
    layout: that of an earlier solution. Solves once on its patches, with no adaptation.
    features: solves in exactly this network, with no patches and no singular functions.
    max_memory: bytes for the solve's own arrays; by default half of what is available.
    max_seconds: wall time after which the round in progress is abandoned.
    executor: runs the work on the patches of least squares, through its `map`.
    progress: whether to show each round; by default, on a terminal when the solve runs long.

    Raises an `IllPosedError` if there is no unique solution, and a `ToleranceError`, which carries
    the best attempt, if `tol` is out of reach. If no solution of a nonlinear problem is found, it
    raises a `ConvergenceError`.
    """
    options = Options(tol, activation, offsets, layout, max_memory, executor, progress, basis, form)
    if goals is not None and (layout is not None or features is not None):
        raise InputError("goals= needs to refine, so it takes no layout= and no features=.")
    if not _checked(problem).is_scalar and features is None:
        with deadline_of(max_seconds):
            return solve_model(
                problem, options, [] if goals is None else checked_goals(goals), guess
            )
    if goals is not None:
        with deadline_of(max_seconds):
            return solve_for(checked_goals(goals), _checked(problem), options)
    if features is None:
        with deadline_of(max_seconds):
            return solve_group([_checked(problem)], options)[0]
    check_scalar(problem, "features=", "Leave it out.")
    if form == "energy":
        raise InputError("features= solves by least squares. Leave out form=, or features=.")
    if layout is not None or basis == "prescribed":
        other = "basis" if layout is None else "layout"
        raise InputError(f"{other}= and features= each choose the discretisation. Give only one.")
    with deadline_of(max_seconds):
        return held_to(solve_plain(_checked(problem), features, options), tol, "these features")


def solve_many(
    problems: Iterable[Problem],
    tol: float | None = None,
    *,
    basis: str = "polynomial",
    form: str | None = None,
    activation: str = "gaussian",
    offsets: str = "midpoint",
    layout: Layout | None = None,
    max_memory: float | None = None,
    max_seconds: float | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> list[Solution]:
    """`solve` for each problem. Those that differ only in their data share one factorisation.

    It returns a solution for each of the `problems`. `tol` and the options are those of `solve`,
    but `max_seconds` covers all the problems together.
    """
    options = Options(tol, activation, offsets, layout, max_memory, executor, progress, basis, form)
    deadline = deadline_of(max_seconds)
    if not isinstance(problems, Iterable):
        raise InputError(f"solve_many takes a list of problems; got {type(problems).__name__}.")
    given = [_checked(problem) for problem in problems]
    groups: list[list[int]] = []
    for index, problem in enumerate(given):
        group = next((each for each in groups if same_operator(given[each[0]], problem)), None)
        if group is None:
            groups.append([index])
        else:
            group.append(index)
    solutions: dict[int, Solution] = {}
    with deadline:
        for group in groups:
            alike = [given[index] for index in group]
            found = (
                solve_group(alike, options)
                if alike[0].is_scalar
                else [solve_model(alike[0], options)]
            )
            solutions.update(zip(group, found))
    return [solutions[index] for index in range(len(given))]


def _checked(problem: Problem) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(
            f"Expected a Problem, got {type(problem).__name__}. Build one with "
            "ps.Problem(equation, domain, bc)."
        )
    check_kind(problem, "steady")
    return problem
