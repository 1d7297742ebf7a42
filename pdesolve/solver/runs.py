"""From problems to solutions: adaptively, on a given layout, or in one plain network."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

from pdesolve.deadline import Deadline
from pdesolve.discretisation.functionals import Functional
from pdesolve.discretisation.layout import Branch, Layout, leaves, replay
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.discretisation.setting import Setting
from pdesolve.equations.interface import Statement
from pdesolve.equations.problem import Problem
from pdesolve.equations.statement import compile_problems
from pdesolve.errors import InputError, ToleranceError
from pdesolve.features.activations import ACTIVATIONS
from pdesolve.features.checks import checked_choice, checked_size
from pdesolve.features.ridge import BASES, OFFSET_RULES, RidgeFeatures
from pdesolve.memory import OverBudget, memory_budget, readable_size
from pdesolve.results.patchwork import Estimator
from pdesolve.results.piece import Piece, WholePiece
from pdesolve.results.report import Report, Round
from pdesolve.results.series import Series
from pdesolve.results.solution import Solution
from pdesolve.solver.choice import FORMS, fibre_angle, forms_for
from pdesolve.solver.distance import distance
from pdesolve.solver.energy.method import Energy
from pdesolve.solver.energy.tables import Unsuited
from pdesolve.solver.least_squares.adapt import LeastSquares, estimate_error, pieces_of, report_of
from pdesolve.solver.least_squares.attempt import Attempt
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.solver.loop import COARSEST, Method, OutOfReach, Trial, adapt
from pdesolve.solver.plain import ResidualSystem
from pdesolve.solver.progress import Display
from pdesolve.spaces.profiles import Family
from pdesolve.threads import one_thread

LIMITS = ("max_memory", "max_seconds")


@dataclass(frozen=True)
class Options:
    """The checked options of `solve`."""

    tol: float | None
    activation: str = "gaussian"
    offsets: str = "midpoint"
    layout: Layout | None = None
    max_memory: float | None = None
    executor: Executor | None = None
    progress: bool | None = None
    basis: str = "polynomial"
    form: str | None = None

    def __post_init__(self) -> None:
        tol = self.tol
        if tol is not None and (
            isinstance(tol, bool) or not isinstance(tol, Real) or not 0 < tol < 1
        ):
            raise InputError(f"tol is a relative error between 0 and 1, like 1e-6; got {tol!r}.")
        checked_choice("activation", self.activation, ACTIVATIONS)
        checked_choice("basis", self.basis, BASES)
        checked_choice("offsets", self.offsets, OFFSET_RULES)
        if (self.basis, self.form) == ("prescribed", "energy"):
            raise InputError("basis='prescribed' solves by least squares. Leave out form=.")
        if self.form is not None:
            checked_choice("form", self.form, FORMS)
        if not isinstance(self.layout, Layout | None):
            raise InputError(f"layout= takes the .layout of a solution; got {self.layout!r}.")
        if self.executor is not None and not hasattr(self.executor, "map"):
            raise InputError(
                f"executor= takes a concurrent.futures executor; got {self.executor!r}."
            )


def deadline_of(seconds: float | None) -> Deadline:
    return Deadline(None if seconds is None else checked_size("max_seconds", seconds))


def solve_group(problems: Sequence[Problem], options: Options) -> list[Solution]:
    start, budget = time.perf_counter(), memory_budget(options.max_memory)
    with one_thread():
        setting = setting_of(problems, options)
        tol = options.tol or DEFAULT_TOL[setting.dim]
        if options.layout is None:
            return solve_to(tol, problems, setting, options, start)
        if setting.prescribed or (options.form or options.layout.form) == "least_squares":
            return _solve_on(options.layout, problems, setting, options, budget, start)
        method = Energy(setting, tol, budget, options.layout)
        try:
            trial = method.trial()
        except OverBudget as over:
            raise _too_large(over, budget) from None
    solutions = from_trial(problems, setting, method.roots, trial, start)
    return [held_to(solution, options.tol, "this layout") for solution in solutions]


def method_for(
    form: str,
    setting: Setting,
    tol: float,
    options: Options,
    functionals: Sequence[Functional] = (),
) -> Method:
    budget = memory_budget(options.max_memory)
    if form == "energy":
        return Energy(setting, tol, budget, functionals=functionals)
    return LeastSquares(setting, tol, budget, options.executor, functionals=functionals)


def setting_of(problems: Sequence[Problem], options: Options) -> Setting:
    """In the frame of the given layout, or else in one that follows slanted fibres."""
    layout, is_prescribed = options.layout, options.basis == "prescribed"
    statements = compile_problems(
        problems, angle=layout.angle if layout and layout.dim == problems[0].domain.dim else 0.0
    )
    if not layout and not is_prescribed and (angle := fibre_angle(statements)):
        statements = compile_problems(problems, angle=angle)
    return Setting(statements, Family(options.activation, options.offsets), is_prescribed)


def solve_to(
    tol: float,
    problems: Sequence[Problem],
    setting: Setting,
    options: Options,
    start: float,
    forms: Sequence[str] = (),
) -> list[Solution]:
    """Adaptively, in the first of the `forms` that gets there; by default, of those that suit."""
    target, outcomes = min(tol, COARSEST), []
    with Display(options.progress, f"Solving to {tol:.0e}") as display:
        for form in forms or forms_for(setting, target, options.form):
            try:
                method = method_for(form, setting, target, options)
                outcomes.append(outcome := adapt(method, display.show))
            except Unsuited:
                if options.form:
                    raise
                continue
            if outcome.best and not outcome.obstacle:
                found = from_trial(
                    problems, setting, method.roots, outcome.best, start, outcome.history
                )
                return [held_to(solution, tol, "") for solution in found]
    outcome = min(outcomes, key=lambda each: each.best.estimates.max() if each.best else math.inf)
    if outcome.best is None:
        message = f"The tolerance {tol:g} is out of reach: {outcome.obstacle}."
        raise OutOfReach(message, None, str(outcome.obstacle))
    roots, obstacle = replay(outcome.best.layout, setting.partition.cells), str(outcome.obstacle)
    solutions = from_trial(problems, setting, roots, outcome.best, start, outcome.history)
    worst = solutions[int(outcome.best.estimates.argmax())]
    if outcome.best.contrast > 1e8:
        obstacle += f", with conductivities that differ by {outcome.best.contrast:.0e}"
    worst.report = replace(worst.report, tol=float(tol))
    raise short_of(tol, worst, obstacle)


def short_of(tol: float, best: Solution | Series, obstacle: str) -> OutOfReach:
    return OutOfReach(
        f"The tolerance {tol:g} is out of reach: {obstacle}. The best attempt has an "
        f"estimated error of {best.report.error_estimate:.1e}, and is this error's .solution. Ask "
        f"for less{''.join(f', or raise {n}' for n in LIMITS if n in obstacle)}.",
        best,
        obstacle,
    )


def _too_large(over: OverBudget, budget: float) -> ToleranceError:
    return ToleranceError(
        f"This layout needs about {readable_size(over.needed)} of memory, and max_memory "
        f"allows {readable_size(budget)}. Raise it, or use a coarser layout."
    )


def _solve_on(
    layout: Layout,
    problems: Sequence[Problem],
    setting: Setting,
    options: Options,
    budget: float,
    start: float,
) -> list[Solution]:
    """One solve on a given layout. Unless it is needed now, the estimate waits to be used."""
    roots, tol = replay(layout, setting.partition.cells), options.tol or DEFAULT_TOL[setting.dim]
    # Jumps fall between patches, so a layout with no split has room for none.
    setting.may_jump = len(layout) > len(roots)
    setting.singularities.mild = layout.mild
    if layout.bends:
        setting.singularities.bends = list(setting.partition.bends())

    def attempted() -> Attempt:
        branches = list(leaves(roots))
        patches = [Patch(setting, branch.cell, branch.degree) for branch in branches]
        try:
            return Attempt(
                setting, patches, [b.root for b in branches], None, tol, budget, options.executor
            )
        except OverBudget as over:
            raise _too_large(over, budget) from None

    figures: list[tuple[float, float]] = []

    def estimate(
        index: int, solution: Solution | None, attempt: Attempt | None = None
    ) -> tuple[float, float]:
        if not figures:
            with one_thread():  # solving again spares each solution from holding the factors
                attempt = attempt or attempted()
                estimates = estimate_error(attempt).estimates
            figures.extend(zip(estimates.tolist(), attempt.residuals))
        return figures[index]

    attempt = attempted()
    if options.tol or setting.free_bodies:
        estimate(0, None, attempt)
    pieces = [pieces_of(attempt, options.tol or 1e-10, index) for index in range(len(problems))]
    report = replace(report_of(attempt), seconds=time.perf_counter() - start)
    solutions = [
        _solution(
            problem, statement, roots, pieces[index], layout, report, partial(estimate, index)
        )
        for index, (problem, statement) in enumerate(zip(problems, setting.statements))
    ]
    return [held_to(solution, options.tol, "this layout") for solution in solutions]


def from_trial(
    problems: Sequence[Problem],
    setting: Setting,
    roots: Sequence[Branch],
    trial: Trial,
    start: float,
    history: Sequence[Round] = (),
) -> list[Solution]:
    pieces = [trial.pieces(index) for index in range(len(problems))]
    shared = replace(trial.report, seconds=time.perf_counter() - start, history=tuple(history))
    reports = (
        replace(shared, error_estimate=estimate, residual=residual)
        for estimate, residual in zip(trial.estimates.tolist(), trial.residuals)
    )
    return [
        _solution(problem, statement, roots, own, trial.layout, report)
        for problem, statement, own, report in zip(problems, setting.statements, pieces, reports)
    ]


def _solution(
    problem: Problem,
    statement: Statement,
    roots: Sequence[Branch],
    pieces: Sequence[Piece],
    layout: Layout,
    report: Report,
    estimator: Estimator | None = None,
) -> Solution:
    domain, regions, origin = problem.domain, statement.regions, (problem, statement)
    return Solution(
        domain, regions, roots, pieces, layout, report, statement.is_complex, origin, estimator
    )


def held_to(solution: Solution, tol: float | None, choice: str) -> Solution:
    if tol is not None and not solution.error_estimate <= tol:
        raise ToleranceError(
            f"The tolerance {tol:g} is out of reach on {choice}: the estimated error is "
            f"{solution.error_estimate:.1e}. Let solve choose the patches, or ask for less. The "
            "attempt is this error's .solution.",
            solution,
        )
    solution.report = replace(solution.report, tol=tol and float(tol))
    return solution


def solve_plain(problem: Problem, features: RidgeFeatures, options: Options) -> Solution:
    start = time.perf_counter()
    system = ResidualSystem(problem, features, options.max_memory)
    network, statement = system.solve(), system.statement
    cells = statement.partition.cells
    piece = WholePiece(statement.partition.frame, cells, network)
    count, seconds = len(features), time.perf_counter() - start
    memory = 2 * count**2 * network.coefficients.itemsize
    return Solution(
        problem.domain,
        statement.regions,
        [Branch(cell, root) for root, cell in enumerate(cells)],
        [piece] * len(cells),
        None,
        Report(1, (piece.degree, piece.degree), count, 0, count, memory, seconds),
        statement.is_complex,
        (problem, statement),
        partial(_distance_to_adaptive, problem, options),
    )


def _distance_to_adaptive(
    problem: Problem, options: Options, solution: Solution
) -> tuple[float, None]:
    """The error of a plain network, measured against the patched solver at a finer tolerance.

    Its own residual says too little: at a corner it is small on any points that avoid the corner.
    """
    statements, family = compile_problems([problem]), Family(options.activation, options.offsets)
    tol, reached = 1e-3, True
    while True:
        setting, quiet = (
            Setting(statements, family),
            Options(tol, max_memory=options.max_memory, progress=False),
        )
        try:
            with one_thread():
                (reference,) = solve_to(tol, [problem], setting, quiet, 0.0)
        except ToleranceError as error:
            if error.solution is None:
                raise
            reference, reached = error.solution, False
        gap = distance(solution, reference, setting, options.tol or DEFAULT_TOL[setting.dim])
        if gap >= reference.error_estimate or not reached or tol <= 1e-12:
            return 1.5 * gap + reference.error_estimate, None
        tol = max(min(gap, tol / 100), 1e-12)
