"""`pdesolve sweep`: a row of outputs for each combination of values."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pdesolve.cli.commands import check_output
from pdesolve.cli.output import print_json, print_table, printable, progress_bar, shown
from pdesolve.errors import InputError, PDESolveError
from pdesolve.files import atomic_path
from pdesolve.problemfile.reader import Document
from pdesolve.problemfile.syntax import between_commas
from pdesolve.solver.sweeps.api import Job, Step
from pdesolve.suite import catalogue
from pdesolve.suite.reasons import reason

MOST_ROWS = 100_000


@dataclass
class _Row:
    parameters: dict[str, Any]
    outputs: dict[str, Any]
    error_estimate: float | None = None
    failure: str | None = "The sweep was interrupted before this row."


def sweep(
    target: str,
    varied: dict[str, str],
    out: Path | None,
    tol: float | None,
    as_json: bool,
    changes: dict[str, dict[str, Any]],
) -> None:
    """The table is shown and written whatever fails, and the failures are raised last."""
    document, fixed = Document(catalogue.locate(target)), changes.pop("parameters")
    if twice := varied.keys() & fixed.keys():
        raise InputError(f"{', '.join(twice)} cannot be both set and varied. Keep one.")
    combinations = _combinations(varied)
    base = document.read(**changes, parameters=fixed | dict.fromkeys(varied))
    if base.problem.kind != "steady":
        raise InputError(
            "sweep takes steady problems only, with no t or eigenvalue. Run pdesolve solve for "
            "each value, with --set."
        )
    if not base.outputs:
        raise InputError("There is nothing to tabulate. Add [outputs], or --output 'peak=max(u)'.")
    check_output(out, inputs := list(base.inputs), (".csv",))

    def step(values: dict[str, Any]) -> Step:
        case = document.read(**changes, parameters=fixed | values)
        inputs.extend(set(case.inputs).difference(inputs))

        def measure(solution: Any) -> _Row:
            outputs, errors = case.outputs.measured(solution)
            return _Row(values, outputs, solution.error_estimate, _reasons(errors))

        return Step(case.problem, tol or case.tol, measure, case.options)

    rows = [_Row(values, dict.fromkeys(base.outputs)) for values in combinations]
    with suppress(KeyboardInterrupt), progress_bar() as progress:
        task = progress.add_task("Starting", total=len(rows))
        for done, (place, row, error) in enumerate(Job(step).run([*enumerate(combinations)]), 1):
            rows[place].failure = _reasons([error] if error else [])
            rows[place] = row or rows[place]
            progress.update(task, completed=done, description=f"{done:,} of {len(rows):,} rows")
    try:
        if out is not None:
            check_output(out, inputs)
            _write(out, rows)
    finally:
        print_json({"name": base.name, "rows": list(map(asdict, rows))}) if as_json else _show(rows)
    if failed := [row for row in rows if row.failure]:
        raise PDESolveError(_summary(failed, len(rows)))


def _combinations(varied: dict[str, str]) -> list[dict[str, Any]]:
    """The last parameter changes fastest."""
    values = [_values(name, text) for name, text in varied.items()]
    if math.prod(map(len, values)) > MOST_ROWS:
        raise InputError(f"That makes over {MOST_ROWS:,} rows. Vary fewer values.")
    return [dict(zip(varied, each)) for each in itertools.product(*values)]


def _values(name: str, text: str) -> list[Any]:
    if ":" not in text or re.search(r"['\"{]", text):
        return list(map(_number_or_text, between_commas(text)))
    match list(map(_number_or_text, text.split(":"))):
        case [float(first), float(last), float(count), *scale] if (
            count.is_integer() and 2 <= count <= MOST_ROWS
        ) and (not scale or (scale == ["log"] and first * last > 0)):
            spaced = (np.geomspace if scale else np.linspace)(first, last, int(count))
            return [float(f"{each:.15g}") for each in spaced]
    raise InputError(
        f"--vary {name}={text}: A range is FIRST:LAST:COUNT in numbers, like 0:1:11, with a count "
        f"from 2 to {MOST_ROWS:,}. Add :log for equal ratios, between ends of one sign."
    )


def _number_or_text(text: str) -> float | str:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    return text


def _reasons(errors: Sequence[BaseException]) -> str | None:
    return " ".join(map(reason, errors)).replace(", and is this error's .solution", "") or None


def _summary(failed: Sequence[_Row], count: int) -> str:
    lines = [f"{len(failed)} of {count} rows failed. The others are in the table."]
    for row in failed[:10]:
        values = ", ".join(f"{name}={_text(value)}" for name, value in row.parameters.items())
        lines.append(f"  {values}: {row.failure}")
    return "\n".join(lines)


def _text(value: float | str) -> str:
    return value if isinstance(value, str) else shown(value, 15)


def _show(rows: Sequence[_Row]) -> None:
    def cells(row: _Row) -> list[str]:
        outputs = (shown(each, 10) for each in row.outputs.values())
        return [*map(_text, row.parameters.values()), *outputs, shown(row.error_estimate, 2)]

    names = [*rows[0].parameters, *rows[0].outputs, "error estimate"]
    print_table(names, map(cells, rows), words=len(rows[0].parameters))


def _write(path: Path, rows: Sequence[_Row]) -> None:
    """The names of its own columns hold a space or a dot, so no output can take them."""
    columns: dict[str, Sequence[Any]] = {
        name: [row.parameters[name] for row in rows] for name in rows[0].parameters
    }
    for name in rows[0].outputs:
        columns.update(_split(name, [row.outputs[name] for row in rows]))
    columns["error estimate"] = [row.error_estimate for row in rows]
    columns["what failed"] = [row.failure for row in rows]
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(_inert, row) for row in (columns, *zip(*columns.values())))


def _split(name: str, values: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    """Columns of real numbers: one for each component, and for each part of a complex one."""
    if any(isinstance(each, tuple) for each in values):
        tuples = (each if isinstance(each, tuple) else (each,) for each in values)
        components = list(itertools.zip_longest(*tuples))
        for label, own in zip("xyz" if len(components) <= 3 else itertools.count(), components):
            yield from _split(f"{name}.{label}", own)
    elif any(isinstance(each, complex) for each in values):
        for part in ("real", "imag"):
            yield f"{name}.{part}", [getattr(each, part, None) for each in values]
    else:
        yield name, values


def _inert(cell: Any) -> Any:
    """A spreadsheet takes text for a formula or a date unless it starts with a letter or a '.

    Where the decimal mark is a comma, it starts a new cell after each semicolon too.
    """
    if not isinstance(cell, str):
        return cell
    text = printable(cell.replace("\n", " "))
    return re.sub(r"^(?=[\W\d])|(?<=;)(?=[\s\"]*[=+\-@])", "'", text)
