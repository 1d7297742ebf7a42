"""The keys of eigenproblems and of problems in time, as keywords for `eigen` and `evolve`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from pdesolve.equations.problem import Problem
from pdesolve.errors import InputError
from pdesolve.problemfile.expressions import Evaluator
from pdesolve.problemfile.keys import CHOICES, KIND_KEYS, check_keys, number_of, reals_of, typed
from pdesolve.problemfile.unknowns import initial_of

MOST_MODES, MOST_TIMES = 1000, 10_000
_OWN = {
    "steady": (*CHOICES, "goals", "guess"),
    "eigen": (*KIND_KEYS["eigen"], "answer.eigenvalues", "answer.accuracy"),
    "time": KIND_KEYS["time"],
}
_NOUNS = {"steady": "a steady problem", "eigen": "an eigenproblem", "time": "a problem in time"}
_REMEDIES = {
    "eigen": 'Write the equation like "-laplacian(u) = eigenvalue*u", or leave the key out.',
    "time": 'Write the equation like "diff(u, t) = laplacian(u)", or leave the key out.',
}
_TIMES = "times = [0.1, 1] or times = { start = 0.1, stop = 1, count = 10 }"


def check_unhidden(table: dict[str, Any]) -> None:
    """Only in a steady problem may t and eigenvalue mean something else."""
    for kind, name in (("time", "t"), ("eigen", "eigenvalue")):
        for section in ("parameters", "unknowns") if table.keys() & KIND_KEYS[kind] else ():
            if isinstance(entries := table.get(section), dict) and name in entries:
                raise InputError(
                    f"{section}.{name}: In {_NOUNS[kind]} the name {name} is taken. Choose "
                    f"another, like {name}0."
                )


def check_own_keys(table: dict[str, Any], kind: str) -> None:
    given = {*table, *(f"answer.{key}" for key in table.get("answer", ()))}
    for other, keys in _OWN.items():
        for key in keys if other != kind else ():
            if key in given:
                remedy = _REMEDIES[other] if kind == "steady" else "Leave it out."
                raise InputError(
                    f"{key}: That is for {_NOUNS[other]}, and this is {_NOUNS[kind]}. {remedy}"
                )


def kind_options(evaluator: Evaluator, table: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """A parameter that is named like a missing key, and that nothing uses, is that key."""
    options: dict[str, Any] = {}
    if problem.kind == "eigen":
        options["count"] = _count(evaluator, "count", table.get("count", 10), 1, MOST_MODES)
    if "near" in table:
        options["near"] = number_of(evaluator, "near", table["near"])
    if "times" in table:
        options["times"] = _times(evaluator, table["times"])
    for key in table.keys() & ("initial", "rate"):
        is_saved = isinstance(given := table[key], Path)  # The command line loads it.
        options[key] = given if is_saved else initial_of(evaluator, key, given, problem)
    outputs = typed(table, "outputs", dict, {})
    later = str([*outputs.values(), *(table.get(each) for each in ("fields", "plot", "answer"))])
    for key in (key for key in KIND_KEYS.get(problem.kind, ()) if key not in table):
        is_used = key in evaluator.used or key in later
        is_stray = key in table.get("parameters", ()) and not is_used
        if is_stray or not isinstance(outputs.get(key, ""), str):
            section = "parameters" if is_stray else "outputs"
            raise InputError(f"{section}.{key}: Move it above the first [table] of the file.")
    for key, example in (("times", _TIMES), ("initial", "initial = 0")):
        if problem.kind == "time" and key not in table:
            raise InputError(
                f"The problem holds the time t, so it needs {example}, above the first [table] of "
                "the file. If t is a constant, define it under [parameters]."
            )
    return options


def _count(evaluator: Evaluator, key: str, given: Any, least: int, most: int) -> int:
    value = number_of(evaluator, key, given)
    if isinstance(value, complex) or value % 1 or not least <= value <= most:
        raise InputError(f"{key}: Expected a whole number from {least} to {most:,}, not {given!r}.")
    return int(value)


def _times(evaluator: Evaluator, given: Any) -> list[float]:
    if isinstance(given, dict):
        check_keys(given, ("start", "stop", "count"), "times.")
        if not given.keys() >= {"stop", "count"}:
            raise InputError(f"times: A range needs stop and count. Write {_TIMES}.")
        count = _count(evaluator, "times.count", given["count"], 1 + ("start" in given), MOST_TIMES)
        stop = number_of(evaluator, "times.stop", given["stop"])
        start = number_of(evaluator, "times.start", given.get("start", 0))
        times = np.linspace(start if "start" in given else stop / count, stop, count)
    else:
        times = np.atleast_1d(reals_of(evaluator, "times", given))
    if times.ndim > 1 or np.iscomplexobj(times) or not 1 <= len(times) <= MOST_TIMES:
        raise InputError(f"times: Expected 1 to {MOST_TIMES:,} real numbers. Write {_TIMES}.")
    is_rising = np.isfinite(times).all() and (np.diff(times) > 0).all()
    if not is_rising or times[0] < 0 or times[-1] == 0:
        raise InputError(f"times: Time starts at 0, and they must rise from there. Write {_TIMES}.")
    return times.tolist()
