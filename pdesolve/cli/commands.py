"""What the commands do. Arguments are checked before any long work starts."""

from __future__ import annotations

import math
import os
import re
import signal
import sys
import textwrap
import threading
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pdesolve as ps
from pdesolve.cli.answers import print_answer
from pdesolve.cli.output import print_json, print_table, printable, progress_bar
from pdesolve.deadline import Deadline
from pdesolve.errors import ConvergenceError, InputError, PDESolveError, ToleranceError
from pdesolve.files import atomic_path
from pdesolve.suite import catalogue

_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")


def solve(
    target: str,
    tol: float | None,
    at: list[str],
    out: Path | None,
    plot: Path | None,
    animate: Path | None,
    as_json: bool,
    options: dict[str, Any],
    changes: dict[str, dict[str, Any]],
) -> None:
    """`options` and `changes` replace the file's. Whatever fails after the solve is raised last."""
    from pdesolve.problemfile.keys import naming
    from pdesolve.problemfile.reader import Document

    is_mesh = out is not None and out.suffix.lower() != ".npz"
    if changes["fields"] and not is_mesh:
        raise InputError("--field needs a mesh file to go into. Add --out, such as --out u.vtu.")
    if changes["plot"] and plot is None and animate is None:
        raise InputError("The options of a picture need a file. Add --plot, such as --plot u.png.")
    case = Document(catalogue.locate(target)).read(**changes)
    points = [_point(text, case.problem.domain) for text in at]
    _check_kind(kind := case.problem.kind, options, animate)
    check_output(out, case.inputs, (".npz", ".pvd") if kind == "time" else ())
    if out is not None and is_mesh and (kind == "steady" or out.suffix.lower() != ".pvd"):
        from pdesolve.results.formats import format_of

        format_of(out)
    check_output(plot, case.inputs, _PICTURES)
    check_output(animate, case.inputs, (".gif",))
    options = case.options | options
    options |= {key: _saved_state(each) for key, each in options.items() if isinstance(each, Path)}
    solver = case.solver  # Loads the solver, which is no part of its time.
    start, missed = time.perf_counter(), None
    try:
        with _interruptible(), naming(case.inputs[0]):
            solution = solver(case.problem, tol=tol or case.tol, **options)
    except ToleranceError as error:
        if error.solution is None:
            raise
        solution, missed = error.solution, error
    except ConvergenceError as error:
        if as_json:
            print_json({"name": case.name, "converged": False, "reached": error.reached})
        raise
    seconds = time.perf_counter() - start
    errors = print_answer(case, solution, points, seconds, missed is None, as_json)
    if out is not None:
        with _collected(errors):
            solution.export(out, fields=case.fields) if is_mesh else solution.save(out)
    if plot is not None:
        with _collected(errors):
            _save_figure(solution.plot(**case.plot), plot)
    if animate is not None:
        with _collected(errors):
            solution.animate(animate, **case.plot)
    if missed is not None:
        errors.append(missed)
    if errors:
        failure = InputError if any(isinstance(e, InputError) for e in errors) else ToleranceError
        reasons = "\n".join(map(str, errors))
        raise failure(reasons.replace("is this error's .solution", "is the one shown"))


@contextmanager
def _collected(errors: list[PDESolveError]) -> Iterator[None]:
    try:
        yield
    except PDESolveError as error:
        errors.append(error)


@contextmanager
def _interruptible() -> Iterator[None]:
    """A first Ctrl-C ends the solve as its time limit would, and a second one at once."""
    before = signal.getsignal(signal.SIGINT)
    if (
        before is not signal.default_int_handler
        or threading.current_thread() != threading.main_thread()
    ):
        yield
        return

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, before)
        deadline.interrupt()

    with Deadline() as deadline:
        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)


def compare(
    target: str,
    tol: float | None,
    plot: Path | None,
    as_json: bool,
    options: dict[str, Any],
    parameters: dict[str, str],
) -> None:
    case = ps.read_problem(catalogue.locate(target), parameters)
    check_output(plot, case.inputs, _PICTURES)
    _check_kind(case.problem.kind, options, None)
    family = {key: value for key, value in case.options.items() if key in ("activation", "offsets")}
    options = case.posing | family | options
    is_partial = isinstance(case.exact, dict) and len(case.exact) < len(case.problem.fields.spans)
    with progress_bar() as progress:
        progress.add_task(printable(f"Comparing on {case.name}"), total=None)
        exact = None if is_partial else case.exact
        if case.problem.kind == "eigen":
            exact = [each.value for each in case.references] or None
        comparison = ps.compare(case.problem, tol or case.tol, exact, **options)
    if as_json:
        print_json(comparison.to_dict())
    else:
        print(comparison)
    if plot is not None:
        _save_figure(comparison.plot(), plot)


def bench(
    targets: list[str],
    tol: float | None,
    report: Path | None,
    as_json: bool,
    scheduler: str | None,
    dim: int | None,
    fem_seconds: float,
    prescribed_seconds: float,
) -> int:
    """The exit status: 2 if any file was invalid, else 1 if any problem failed."""
    paths = catalogue.collect(targets)
    check_output(report, paths, (".html", ".htm"))

    from pdesolve.suite.report import GROUPS, HEADER, LEGEND, cells, html_report, summary
    from pdesolve.suite.runner import Options, run_suite

    options, finished = Options(tol, fem_seconds, report is not None, dim, prescribed_seconds), {}
    with progress_bar() as progress:
        task = progress.add_task("Starting", total=len(paths))
        for index, result in run_suite(paths, options, scheduler):
            progress.advance(task)
            if result is not None:
                finished[index] = result
                progress.update(task, description=printable(f"{result.name} {result.status}"))
    if not (results := [finished[index] for index in sorted(finished)]):
        raise InputError(f"None of these problems is {dim}D. Leave out --dim.")
    if as_json:
        print_json({"summary": summary(results), "problems": [r.to_dict() for r in results]})
    else:
        methods = [each for name, span in GROUPS.items() for each in (name, *[""] * (span - 1))]
        print_table([f"{a}\n{b}" for a, b in zip(methods, HEADER)], map(cells, results), words=2)
        print("", textwrap.fill(LEGEND, 100), "", f"{summary(results)}.", sep="\n")
    for result in results:
        for note in result.notes:
            print(printable(f"{result.name}: {note}"), file=sys.stderr)
    if report is not None:
        with atomic_path(report) as scratch:
            scratch.write_text(html_report(results), encoding="utf-8", errors="replace")
    statuses = [each.status for r in results for each in (r, r.prescribed) if each is not None]
    return max({"invalid": 2, "failed": 1}.get(status, 0) for status in statuses)


def paper(quick: bool, out: Path, as_json: bool) -> None:
    from pdesolve.paper.experiments import reproduce

    with progress_bar() as progress:
        task = progress.add_task("Starting", total=1)
        report = reproduce(
            quick, out, lambda done, step: progress.update(task, completed=done, description=step)
        )
    if as_json:
        print_json(report.results)
        return
    for table in report.tables:
        print(table.title)
        print_table(table.header, table.rows)
        print()
    print(printable(f"Wrote {len(report.files)} files to {out}."))


def list_problems(as_json: bool) -> None:
    rows = []
    for path in catalogue.bundled():
        table = tomllib.loads(path.read_text(encoding="utf-8"))
        answer = "exact" if "exact" in table["answer"] else "values"
        rows.append((path.stem, table["title"], answer, table["tol"], str(path)))
    if as_json:
        print_json([dict(zip(("name", "title", "answer", "tol", "path"), row)) for row in rows])
    else:
        shown = ((*row[:3], f"{row[3]:.0e}") for row in rows)
        print_table(("name", "problem", "answer", "tol"), shown, words=3)


def _point(text: str, domain: Any) -> list[float]:
    try:
        point = [float(each) for each in re.sub(r"^\s*[(\[]|[)\]]\s*$", "", text).split(",")]
    except ValueError:
        point = []
    if len(point) != domain.dim or not all(map(math.isfinite, point)):
        example = ",".join(["0.5"] * domain.dim)
        count = "one number" if domain.dim == 1 else f"{domain.dim} numbers"
        raise InputError(f"--at takes {count}, like --at {example}, not {text!r}.")
    if not domain.contains(*point):
        raise InputError(f"--at {text} is outside the domain. Choose a point in it.")
    return point


def _saved_state(path: Path) -> Any:
    """A saved solution, the last of a history, or the first of some modes."""
    saved = ps.load(path)
    return saved if isinstance(saved, ps.Solution) else saved[-isinstance(saved, ps.History)]


def _check_kind(kind: str, options: dict[str, Any], animate: Path | None) -> None:
    for key in () if kind == "steady" else options.keys() - {"max_seconds"}:
        raise InputError(f"--{key} is for steady problems, with no t or eigenvalue. Leave it out.")
    if animate is not None and kind != "time":
        raise InputError("--animate is for problems in time. Draw this one with --plot.")


def check_output(path: Path | None, inputs: Sequence[Path], suffixes: Sequence[str] = ()) -> None:
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(suffixes)}.")
    folder = os.path.dirname(os.path.realpath(path))
    needed = [folder, str(path)] if os.path.exists(path) else [folder]
    is_locked = not all(os.access(each, os.W_OK) for each in needed)
    if os.path.isdir(path) or not os.path.isdir(folder) or is_locked:
        raise InputError(
            f"Cannot write {path}. Name a file in a folder that exists and is writable."
        )
    if os.path.exists(path) and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is an input of this problem. Write to another file.")


def _save_figure(figure: Any, path: Path) -> None:
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=150)
