"""Exact solutions at sample points, and distances between samples."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy as sp
from scipy.optimize import linear_sum_assignment

from pdesolve.arrays import Array
from pdesolve.equations.expression import Expression
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.problem import Problem
from pdesolve.errors import InputError
from pdesolve.fem.convergence import norm_of
from pdesolve.fem.given import given_values


def largest_distance(found: list[Array], wanted: list[Array], floors: Array) -> float:
    """The largest relative one, between values by unknown."""
    gaps = [np.linalg.norm(a - b) / norm_of(b, floor) for a, b, floor in zip(found, wanted, floors)]
    return float(np.max(gaps))


def paired(values: Any, ours: Array, is_real: bool) -> list[Array]:
    """Eigenvalues one by one, in the order of `ours`, since rounding may swap complex ones.

    If the problem `is_real`, the count may cut a conjugate pair, and either half will do.
    """
    values = np.asarray(values)
    if (
        values.dtype.kind not in "iufc"
        or values.shape != ours.shape
        or not np.isfinite(values).all()
    ):
        raise InputError(f"exact= needs the {len(ours)} eigenvalues, as numbers; got {values}.")
    if is_real and values.imag.sum() * ours.imag.sum() < 0:
        values = values.conj()
    return list(values[linear_sum_assignment(abs(ours[:, None] - values) ** 2)[1], None])


def exact_history(problem: Problem, exact: Any, points: Array, times: Array) -> list[Array]:
    """Its values by unknown, with time on the first axis."""

    def at(time: float, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: at(time, each) for key, each in given.items()}
        is_function = callable(given) and not isinstance(given, Expression)
        return (lambda *coordinates: given(*coordinates, time)) if is_function else given

    found = [exact_values(problem, at(time, exact), points, time) for time in times]
    return [np.array(each) for each in zip(*found)]


def exact_values(problem: Problem, exact: Any, points: Array, time: float = 0.0) -> list[Array]:
    """Its values by unknown."""
    fields = problem.fields
    if problem.is_scalar:
        values = {0: values_of(exact, points)}
    elif len(values := given_values(fields, exact, points, "exact", None, time)) < fields.count:
        raise InputError(f"exact= needs a value for each of {fields}. Give all of them, or none.")
    if not np.isfinite(list(values.values())).all():
        raise InputError("The exact solution is not finite everywhere in the domain. Check it.")
    found = [np.array([values[field] for field in span]) for span in fields.spans.values()]
    return [rows if each.size else rows[0] for rows, each in zip(found, fields.unknowns)]


def values_of(function: Any, points: Array) -> Array:
    if isinstance(function, sp.Expr):
        if unknown := {*map(str, function.free_symbols)} - {*"xyz"[: len(points)]}:
            raise InputError(f"The exact solution holds {min(unknown)}. Give that a value.")
        (function,) = Formulas([function])(points)
    with np.errstate(all="ignore"):  # The branches of np.where are evaluated everywhere.
        values = np.asarray(function(*points) if callable(function) else function)
    if values.dtype.kind not in "iufc" or values.shape not in ((), points.shape[1:]):
        raise InputError(
            "The exact solution is a SymPy expression, or a function that takes one array per "
            f"coordinate and returns one value per point; got {function!r}."
        )
    return np.broadcast_to(values, points.shape[1:])
