"""The keys of a problem file, and checks whose errors name one."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.program import number
from pdesolve.errors import InputError
from pdesolve.features.activations import ACTIVATIONS
from pdesolve.features.ridge import BASES, OFFSET_RULES
from pdesolve.problemfile.expressions import Evaluator, suggestion
from pdesolve.problemfile.vocabulary import VARIABLES
from pdesolve.solver.choice import FORMS

CHOICES: dict[str, Collection[str]] = {
    "basis": BASES,
    "form": FORMS,
    "activation": ACTIVATIONS,
    "offsets": OFFSET_RULES,
}
OPTIONS = (*CHOICES, "max_seconds")
KIND_KEYS = {"eigen": ("count", "near"), "time": ("initial", "rate", "times")}
KEYS = (
    "title",
    "unknowns",
    "equation",
    "domain",
    "mesh",
    "axisymmetric",
    "tol",
    *OPTIONS,
    "goals",
    "guess",
    *KIND_KEYS["eigen"],
    *KIND_KEYS["time"],
    "parameters",
    "boundary",
    "interfaces",
    "outputs",
    "fields",
    "plot",
    "answer",
)
_KINDS = {str: "text in quotes", dict: "a table", list: "an array", bool: "true or false, unquoted"}
ANSWER_KEYS = ("source", "exact", "values", "eigenvalues", "accuracy")


@contextmanager
def naming(place: Path | str) -> Iterator[None]:
    """Puts a file or a key before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except RecursionError:
        raise InputError(f"{place}: A value is too large, or nested too deeply.") from None


def checked_name(key: str, name: str) -> str:
    if name in VARIABLES or name == "rest" or keyword.iskeyword(name):
        raise InputError(f"{key}: The name {name} is taken. Choose another, like {name}0.")
    if not name.isidentifier():
        raise InputError(f"{key}: A name has only letters, digits and underscores.")
    return unicodedata.normalize("NFKC", name)  # As Python's parser does.


def check_keys(table: dict[str, Any], known: Collection[str], prefix: str) -> None:
    for key in table:
        if key in known:
            continue
        hint = suggestion(key, known)
        if key in KEYS:
            hint = " Move it above the first [table] of the file."
        elif key in ANSWER_KEYS:
            hint = " It belongs under [answer]."
        elif not prefix and key.lower().startswith(("tol", "bc")):
            hint = f" Did you mean {'boundary' if key.lower().startswith('bc') else 'tol'}?"
        raise InputError(f"Unknown key {prefix}{key}.{hint} The keys are {', '.join(known)}.")


def typed(table: dict[str, Any], key: str, kind: type, default: Any) -> Any:
    value = table.get(key, default)
    if not isinstance(value, kind):
        raise InputError(f"{key}: Expected {_KINDS[kind]}.")
    return value


def number_of(evaluator: Evaluator, key: str, given: Any) -> complex:
    value = evaluator.value(key, given)
    if not isinstance(value, sp.Expr) or not value.is_number:
        raise InputError(f"{key}: Expected a number, not {given!r}.")
    return number(value)


def reals_of(evaluator: Evaluator, key: str, given: Any) -> Array:
    value = evaluator.value(key, given)
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{key}: Expected real numbers, not {given!r}.") from None
