"""What `pdesolve solve` prints: lines for a solution, and a table for modes or a history."""

from __future__ import annotations

from typing import Any

from pdesolve.cli.output import print_json, print_table, printable, shown
from pdesolve.errors import PDESolveError


def print_answer(
    case: Any,
    answer: Any,
    points: list[list[float]],
    seconds: float,
    converged: bool,
    as_json: bool,
) -> list[PDESolveError]:
    """Gives the errors of the outputs that failed."""
    kind = case.problem.kind
    members = [answer] if kind == "steady" else list(answer)
    values = [[_values(each, point) for point in points] for each in members]
    outputs, failures = zip(*map(case.outputs.measured, members))
    estimate, unknowns = answer.error_estimate, int(answer.report.unknowns)
    if as_json:
        rows = [
            {
                "values": [each if len(each) > 1 else each.popitem()[1] for each in at],
                "outputs": own,
            }
            for at, own in zip(values, outputs)
        ]
        found = rows[0]
        if kind != "steady":
            rows = [label | row for label, row in zip(_labels(answer, kind), rows)]
            found = {"modes" if kind == "eigen" else "times": rows}
        head = {"name": case.name, "converged": converged, "error_estimate": estimate}
        costs = {"unknowns": unknowns, "patches": answer.report.patches, "seconds": seconds}
        print_json(head | found | costs)
    else:
        print(printable(f"{case.name}: {case.title}" if case.title else case.name))
        named = [[*_named(points, at), *own.items()] for at, own in zip(values, outputs)]
        if kind == "steady":
            for name, value in named[0]:
                print(printable(f"{name} = {shown(value)}"))
        else:
            _print_series(answer, kind, named)
        print(f"error estimate {estimate:.1e}, {unknowns:,} unknowns, {seconds:.3g} s")
    return list({str(error): error for own in failures for error in own}.values())


def _print_series(series: Any, kind: str, named: list[list[tuple[str, Any]]]) -> None:
    if kind == "time" and not named[0]:
        print(f"Reached t = {shown(series.times[-1])}. Add --at or --output for a table by time.")
        return
    labels = _labels(series, kind)
    rows = (
        [
            *(f"{value:.1e}" if key == "error" else shown(value) for key, value in label.items()),
            *(shown(value, 10) for _, value in own),
        ]
        for label, own in zip(labels, named)
    )
    print_table([*labels[0], *(name for name, _ in named[0])], rows)


def _labels(series: Any, kind: str) -> list[dict[str, Any]]:
    if kind == "time":
        return [{"t": time} for time in series.times.tolist()]
    pairs = enumerate(zip(series.values.tolist(), series.errors.tolist()))
    return [{"mode": i, "eigenvalue": value, "error": error} for i, (value, error) in pairs]


def _named(points: list[list[float]], values: list[dict[str, Any]]) -> list[tuple[str, Any]]:
    return [
        (f"{name}{shown(tuple(point), 15)}", value)
        for point, found in zip(points, values)
        for name, value in found.items()
    ]


def _values(solution: Any, point: list[float]) -> dict[str, Any]:
    """Each unknown, as a number or a tuple."""
    unknowns = solution.fields.expressions
    found = {str(u): (solution[u] if unknowns[1:] else solution)(*point).tolist() for u in unknowns}
    return {name: tuple(each) if isinstance(each, list) else each for name, each in found.items()}
