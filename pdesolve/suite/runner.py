"""Running problem files with each method, here or on a Dask cluster."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pdesolve
from pdesolve.comparison.runs import refinements
from pdesolve.comparison.table import Row
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.errors import InputError
from pdesolve.fem import highest_order
from pdesolve.problemfile.reader import ProblemFile, read_problem
from pdesolve.suite.confirmation import verdict
from pdesolve.suite.measures import Check, Sample, checks, sample_for
from pdesolve.suite.pictures import pictures
from pdesolve.suite.reasons import reason

_CHEAP = 0.2  # While a mesh takes fewer seconds, scikit-fem goes on towards the tolerance.
_PATIENCE = 20  # Seconds to wait for a scheduler, or for a cluster that has no worker.


class Options(NamedTuple):
    """How to run a suite.

    tol: replaces each file's own. fem_seconds: the most time to give scikit-fem on each problem.
    draw: whether to make pictures. dim: the only dimension to run.
    prescribed_seconds: the most time to give `basis="prescribed"` on each problem.
    """

    tol: float | None = None
    fem_seconds: float = 60.0
    draw: bool = False
    dim: int | None = None
    prescribed_seconds: float = 0.0


@dataclass
class Result:
    """What one problem gave.

    status: "passed"; "solved" if there is no answer to check; "failed"; or "invalid" input.
    fem: scikit-fem's runs, with their distance to the exact solution or else to pdesolve's.
    fem_verdict: a word of `confirmation.verdict`.
    prescribed: what that basis gave. Its status is "stopped" if it raised a `ToleranceError`.
    """

    name: str
    title: str = ""
    source: str = ""
    text: str = ""
    status: str = "failed"
    message: str = ""
    tol: float | None = None
    seconds: float | None = None
    unknowns: int | None = None
    error_estimate: float | None = None
    checks: list[Check] = field(default_factory=list)
    fem: list[Row] = field(default_factory=list)
    fem_verdict: str = "not run"
    fem_message: str = ""
    pictures: dict[str, bytes] = field(default_factory=dict)
    prescribed: Result | None = None

    @property
    def notes(self) -> list[str]:
        """What went wrong with each method."""
        prescribed = self.prescribed.message if self.prescribed else ""
        notes = {"": self.message, "prescribed: ": prescribed, "scikit-fem: ": self.fem_message}
        return [method + note for method, note in notes.items() if note]

    @property
    def error(self) -> float | None:
        """The L² error if the exact solution is known; else that of the first reference value."""
        return self.checks[0].error if self.checks else None

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        plain = {key: value for key, value in vars(self).items() if key not in ("text", "pictures")}
        return plain | {
            "error": self.error,
            "checks": [check._asdict() | {"passed": check.passed} for check in self.checks],
            "fem": [row._asdict() for row in self.fem],
            "prescribed": self.prescribed and self.prescribed._outcome(),
        }

    def _outcome(self) -> dict[str, Any]:
        keys = ("status", "message", "error", "error_estimate", "unknowns", "seconds")
        return {key: getattr(self, key) for key in keys}


def run_suite(
    paths: Sequence[Path], options: Options, scheduler: str | None = None
) -> Iterator[tuple[int, Result | None]]:
    """(index in `paths`, result) as each problem ends, with None for one that is left out.

    One that fails does not stop the others.
    """
    if scheduler is not None:
        yield from _on_cluster(paths, options, scheduler)
        return
    for index, path in enumerate(paths):
        case = _loaded(path, options)
        yield index, run_case(case, options) if isinstance(case, ProblemFile) else case


def run_case(case: ProblemFile, options: Options) -> Result:
    """Solve one problem with each method, and check each against the known answer."""
    tol = options.tol or case.tol or DEFAULT_TOL[case.problem.domain.dim]
    result = Result(case.name, case.title, case.source, case.text, tol=tol)
    try:
        sample = sample_for(case)
        solution = _run(case, sample, tol, case.options, result, "failed")
        if case.problem.is_scalar and (seconds := options.prescribed_seconds):
            result.prescribed = other = Result(case.name)
            choices = case.options | {"basis": "prescribed", "max_seconds": seconds}
            try:
                _run(case, sample, tol, choices, other, "stopped")
            except Exception as error:
                other.message = reason(error)
        _run_fem(case, solution, sample, options.fem_seconds, result)
        if options.draw and solution is not None:
            result.pictures = pictures(
                solution, case.plot, result.fem, result.checks, sample.exact is not None
            )
    except Exception as error:
        result.status = "invalid" if isinstance(error, InputError) else "failed"
        result.message = reason(error)
    return result


def _run(
    case: ProblemFile,
    sample: Sample,
    tol: float,
    choices: dict[str, Any],
    result: Result,
    short: str,
) -> Any:
    """The best solution, with its figures in `result`. `short` is the status if it misses `tol`."""
    solve = case.solver  # Loads the solver, which is no part of its time.
    start = time.perf_counter()
    try:
        solution = solve(case.problem, tol=tol, progress=False, **choices)
    except pdesolve.ToleranceError as error:
        solution, result.status, result.message = error.solution, short, str(error)
    result.seconds = time.perf_counter() - start
    if solution is not None:
        result.unknowns = int(solution.report.unknowns)
        result.error_estimate = solution.error_estimate
        result.checks = checks(case, solution, tol, sample)
    missed = [check.label for check in result.checks if not check.passed]
    if missed and not result.message:
        result.message = f"Too far from the known answer: {'; '.join(missed)}."
    if not result.message:
        result.status = "passed" if result.checks else "solved"
    return solution


def _run_fem(
    case: ProblemFile, solution: Any, sample: Sample, seconds: float, result: Result
) -> None:
    if not seconds or (sample.exact is None and solution is None):
        return
    dim, tol = case.problem.domain.dim, result.tol or 0.0
    doubt = tol if sample.exact is None else 0.0
    try:
        if sample.exact is None and case.goals and solution.error_estimate > tol:
            solution = _in_norm(case, tol) or solution
        wanted = sample.values(solution) if sample.exact is None else sample.exact
        for run in refinements(case.problem, highest_order(dim), seconds, least=3, **case.posing):
            error = sample.distance(run.solution, wanted)
            result.fem.append(Row(run.method, run.unknowns, run.seconds, error))
            result.fem_verdict = verdict([row.error or 0.0 for row in result.fem], dim, doubt)
            cheap = run.seconds < _CHEAP and error > tol
            if result.fem_verdict == "confirms" and not cheap:
                break
    except Exception as error:
        result.fem_message = reason(error)


def _in_norm(case: ProblemFile, tol: float) -> Any:
    """The best solution without the goals, since those put no bound on its L² error."""
    try:
        return pdesolve.solve(case.problem, tol, progress=False, **case.options | {"goals": None})
    except pdesolve.ToleranceError as error:
        return error.solution


def _loaded(path: Path, options: Options) -> ProblemFile | Result | None:
    try:
        case = read_problem(path)
    except Exception as error:
        return Result(path.stem, status="invalid", message=reason(error))
    return case if options.dim in (None, case.problem.domain.dim) else None


def _on_cluster(
    paths: Sequence[Path], options: Options, address: str
) -> Iterator[tuple[int, Result | None]]:
    """Files are read here and sent whole, so workers need no shared disk."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'pdesolve-lsq[dask]'.") from None
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give its address, like tcp://127.0.0.1:8786."
        ) from None
    with client:
        pending = {}
        for index, path in enumerate(paths):
            case = _loaded(path, options)
            if not isinstance(case, ProblemFile):
                yield index, case
            else:
                pending[client.submit(run_case, case, options, pure=False)] = index, case
        staffed = time.monotonic()
        while pending:
            time.sleep(0.1)
            for future in [future for future in pending if future.done()]:
                index, case = pending.pop(future)
                try:
                    result = future.result(timeout=_PATIENCE)
                except TimeoutError:  # Its worker left before handing it over, so it runs again.
                    pending[future] = index, case
                    continue
                except Exception as error:
                    result = Result(case.name, case.title, message=reason(error))
                yield index, result
            if pending and _has_workers(client):
                staffed = time.monotonic()
            elif time.monotonic() - staffed > _PATIENCE:
                message = f"The cluster at {address} has no workers. Start some with `dask worker`."
                for index, case in pending.values():
                    yield index, Result(case.name, case.title, message=message)
                return


def _has_workers(client: Any) -> bool:
    try:
        return client.status == "running" and bool(client.nthreads())
    except OSError:
        return False
