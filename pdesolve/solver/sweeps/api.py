"""`sweep`: one problem at many values of a parameter."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from pdesolve.equations.expression import Equation
from pdesolve.equations.problem import Problem, check_problem
from pdesolve.equations.statement import same_domain, same_operator
from pdesolve.errors import InputError, SweepError
from pdesolve.results.solution import Solution
from pdesolve.solver.api import solve
from pdesolve.solver.progress import Display
from pdesolve.solver.runs import Options
from pdesolve.solver.sweeps.blends import blended
from pdesolve.solver.sweeps.likeness import FEWEST
from pdesolve.solver.sweeps.neighbours import Neighbours
from pdesolve.solver.sweeps.readings import interpolated

_MOST_HELD = 256
"""Problems that are built before any is solved."""
_MOST_SHARING = 16
"""Problems on one factorisation. Their patches must suit them all."""
_TASKS = 12
"""More would balance the workers better, but each starts without a neighbour."""
_MOST_NAMED = 10

Numbered = Sequence[tuple[int, Any]]


class Step(NamedTuple):
    """What to do for one value. With further `keywords` for `solve`, it is solved afresh."""

    problem: Problem
    tol: float | None
    measure: Callable[[Solution], Any] | None
    keywords: Mapping[str, Any]


class _Result(NamedTuple):
    place: int
    value: Any = None
    error: BaseException | None = None


def sweep(
    build: Callable[[Any], Problem],
    values: Iterable[Any],
    tol: float | None = None,
    *,
    measure: Callable[[Solution], Any] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> list[Any]:
    """`[measure(solve(build(v), tol)) for v in values]`, with less work.

    Each answer is held to `tol` by an estimate. Most are blends of a few full solves, share a
    factorisation, or are fitted on the patches of the value before. If `measure` reads only fluxes,
    integrals and means, those are interpolated between a few solves.

    measure: what to keep of each solution; by default the solution.
    executor: builds, solves and measures runs of neighbouring values.
    progress: whether to count the values; by default, on a terminal when the sweep runs long.

    If values fail, the others are still solved. A `SweepError` then carries all the results.
    """
    job = Job(partial(_step, build, Options(tol).tol, measure))
    if not callable(build) or not (measure is None or callable(measure)):
        raise InputError(
            "sweep takes functions: build(value) makes a Problem, and measure(solution) what you "
            "want of it, as in sweep(build, [1, 2, 3], measure=lambda s: s(0, 0))."
        )
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor= takes a concurrent.futures executor; got {executor!r}. With Dask, pass "
            "client.get_executor()."
        )
    if not np.iterable(values) or isinstance(values, str):
        raise InputError(f"sweep takes a list of values, such as [1, 2, 3]; got {values!r}.")
    given, done = list(enumerate(values)), {}
    running = job.run(given) if executor is None else _spread(job, given, executor)
    display = Display(progress, "Sweeping")
    with display, closing(running):
        for result in running:
            done[result.place] = result
            display.say(f"{len(done):,} of {len(given):,} values done")
    results = [done[place].value for place, _ in given]
    errors = {place: error for place, _ in given if (error := done[place].error) is not None}
    if errors:
        raise SweepError(_summary(given, errors), results, errors) from errors[min(errors)]
    return results


def _step(build: Callable[[Any], Problem], tol: float | None, measure: Any, value: Any) -> Step:
    check_problem(problem := build(value))
    return Step(problem, tol, measure, {})


@dataclass(frozen=True)
class Job:
    """Takes the `step` of each value in turn, and yields its result or its error."""

    step: Callable[[Any], Step]

    def run(self, given: Numbered) -> Generator[_Result]:
        neighbours = Neighbours()
        group: list[tuple[int, Step]] = []
        for place, value in given:
            try:
                step = self.step(value)
            except Exception as error:
                yield _Result(place, error=error)
                continue
            # What a callable reads may change when the next value is built.
            is_lone = (
                bool(step.keywords) or _has_callables(step.problem) or not step.problem.is_scalar
            )
            if group and (is_lone or len(group) == _MOST_HELD or group[0][1].tol != step.tol):
                yield from _measured(group, neighbours)
                group = []
            group.append((place, step))
            if is_lone:
                yield from _measured(group, neighbours)
                group = []
        yield from _measured(group, neighbours)

    def finished(self, given: Numbered) -> list[_Result]:
        return list(self.run(given))


def _measured(group: Sequence[tuple[int, Step]], neighbours: Neighbours) -> Iterator[_Result]:
    steps = [step for _, step in group]

    def solved(places: Iterable[int]) -> Iterator[Solution | Exception]:
        return _solved([steps[each] for each in places], neighbours)

    answers = solved(range(len(steps)))
    if len(steps) >= FEWEST and all(step.measure and not step.keywords for step in steps):
        options = Options(steps[0].tol, progress=False)
        answers = interpolated([step.problem for step in steps], options, solved)
    for (place, step), found in zip(group, answers):
        try:
            if isinstance(found, Exception):
                raise found
            yield _Result(place, found if step.measure is None else step.measure(found))
        except Exception as error:
            yield _Result(place, error=error)


def _solved(steps: Sequence[Step], neighbours: Neighbours) -> Iterator[Solution | Exception]:
    """In order. A long run on one geometry is a family, and so are the short ones in between."""
    runs: list[list[Step]] = []
    for step in steps:
        if not runs or not _is_alike(runs[-1][0].problem, step.problem):
            runs.append([])
        runs[-1].append(step)
    for is_long, alike in groupby(runs, lambda run: len(run) >= FEWEST):
        for family in ([run] for run in alike) if is_long else [list(alike)]:
            yield from _family(family, neighbours)


def _family(
    runs: Sequence[Sequence[Step]], neighbours: Neighbours
) -> Iterator[Solution | Exception]:
    """What is not blended shares a factorisation within its run, if it can."""
    steps, ends = [step for run in runs for step in run], np.cumsum([*map(len, runs)])
    problems, start, makers = [step.problem for step in steps], 0, {}
    others = (same_operator(problems[0], problems[place]) for place in (len(steps) // 2, -1))
    if len(steps) >= FEWEST and (len(runs) > 1 or not all(others)):
        makers = blended(problems, Options(steps[0].tol, progress=False), len(runs) > 1)
    while start < len(steps):
        stop = start + 1
        if start in makers:
            try:
                yield makers.pop(start)()
            except Exception as error:
                yield error
        else:
            last = min(ends[ends > start][0], start + _MOST_SHARING)
            while (
                stop < last and stop not in makers and _may_share(problems[start], problems[stop])
            ):
                stop += 1
            yield from _together(steps[start:stop], neighbours)
        start = stop


def _together(steps: Sequence[Step], neighbours: Neighbours) -> Sequence[Solution | Exception]:
    first = steps[0]
    try:
        if first.keywords or not first.problem.is_scalar:
            return [solve(first.problem, first.tol, progress=False, **first.keywords)]
        return neighbours.solve([s.problem for s in steps], Options(first.tol, progress=False))
    except Exception as error:
        if len(steps) == 1:
            return [error]
    return [found for step in steps for found in _together([step], neighbours)]


def _is_alike(first: Problem, second: Problem) -> bool:
    """Whether they have one geometry, with the same materials and parts."""
    ours, theirs = ([each.domain, *each.regions] for each in (first, second))
    keys = ([key for key, _ in each.parts] for each in (first, second))
    return (
        len(ours) == len(theirs)
        and operator.eq(*keys)
        and all(
            a == b if str in (type(a), type(b)) else same_domain(a, b) for a, b in zip(ours, theirs)
        )
    )


def _may_share(first: Problem, second: Problem) -> bool:
    """Not if their shapes were built anew: the domain would be cut along every copy."""
    return first.regions == second.regions and same_operator(first, second)


def _has_callables(problem: Problem) -> bool:
    given = problem.equation, *(condition for _, condition in problem.parts)
    nodes = (n for each in given if isinstance(each, Equation) for n in each.residual.walk())
    keys = (key for key, _ in problem.parts)
    return any(node.kind == "callable" for node in nodes) or any(map(callable, keys))


def _spread(job: Job, given: Numbered, executor: Executor) -> Generator[_Result]:
    """A task that is lost as a whole, as when it kills its worker, is tried value by value."""
    pending: dict[Future[list[_Result]], Numbered] = {}

    def submit(run: Numbered) -> None:
        try:
            # Dask would look into a list of arguments for tasks of its own.
            future = executor.submit(partial(job.finished, run))
        except Exception as error:
            (future := Future()).set_exception(error)
        pending[future] = run

    length = len(given) // _TASKS + 1
    try:
        for start in range(0, len(given), length):
            submit(given[start : start + length])
        while pending:
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                run = pending.pop(future)
                try:
                    yield from future.result()
                except Exception as error:
                    if len(run) == 1:
                        yield _Result(run[0][0], error=error)
                    else:
                        for each in run:
                            submit([each])
    finally:
        for future in pending:
            future.cancel()


def _summary(given: Numbered, errors: Mapping[int, BaseException]) -> str:
    names: dict[str, list[str]] = {}
    for place, error in errors.items():
        value = given[place][1]
        shown = reprlib.repr(value.item() if isinstance(value, np.generic) else value)
        names.setdefault(f"{type(error).__name__}: {error}", []).append(shown)
    lines = [f"  {', '.join(values)}: {reason}" for reason, values in names.items()]
    if others := [value for values in list(names.values())[_MOST_NAMED:] for value in values]:
        lines[_MOST_NAMED:] = [f"  and {', '.join(others)}."]
    return (
        f"{len(errors)} of {len(given)} values failed. This error's .results has the others, and "
        "its .errors each failure by index.\n" + "\n".join(lines)
    )
