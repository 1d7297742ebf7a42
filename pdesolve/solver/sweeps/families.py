"""Which problems of a sweep differ only by one parameter."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.conditions import FloatingCondition
from pdesolve.equations.contacts import Contact
from pdesolve.equations.expression import Equation, Expression
from pdesolve.equations.problem import Problem
from pdesolve.geometry.domain import Domain

_MOST_NUMBERS = 2000
"""A longer array, such as that of a mesh, must stay as it is."""
_DEGREES = 1, 2, 4, 8, 16


def parameters(problems: Sequence[Problem], tol: float) -> dict[int, float]:
    """By index, a parameter of those problems that have the `skeleton` of the first.

    It is one of their numbers, or else the index. All their numbers are smooth functions of it.
    """
    rows: dict[int, list[float]] = {}
    for place, problem in enumerate(problems):
        given = problem.equation, problem.domain, problem.bc, problem.interfaces
        form = problem.axisymmetric, skeleton(given, numbers := list[float]())
        if not place:
            first = form
        if form == first:
            rows[place] = numbers
    table = np.array(list(rows.values()))
    ranges, sizes = np.ptp(table, axis=0), abs(table).max(axis=0)
    table = table[:, ranges > 1e-14 * sizes]
    if not table.size:
        return {}
    slack = 1e-3 * tol * np.minimum(abs(table), np.ptp(table, axis=0)) + 1e-13 * abs(table).max(0)
    # The number that changes most evenly is likely to be the user's own.
    unevenness = abs(np.diff(table, 2, axis=0)).sum(axis=0) / np.ptp(table, axis=0)
    for column in (*table.T[unevenness.argsort()[:3]], np.array(list(rows), float)):
        if _follow(column, table, slack):
            return dict(zip(rows, column.tolist()))
    return {}


def _follow(parameter: Array, table: Array, slack: Array) -> bool:
    """Whether a polynomial through the others foretells each entry of each column."""
    is_smooth = np.zeros(table.shape[1], bool)
    unit = 2 * (parameter - parameter.min()) / np.ptp(parameter) - 1
    for degree in (each for each in _DEGREES if 3 * each <= len(np.unique(parameter))):
        basis = np.linalg.qr(np.polynomial.chebyshev.chebvander(unit, degree))[0]
        misfit, leverage = table - basis @ (basis.T @ table), (basis**2).sum(axis=1)
        is_smooth |= (abs(misfit) < slack * (1 - 1e-9 - leverage[:, None])).all(axis=0)
    return bool(is_smooth.all())


def skeleton(thing: Any, numbers: list[float]) -> Hashable:
    """What is left when its sizes, places and factors are moved to `numbers`.

    Numbers inside a function stay, as they could move a narrow feature.
    """
    match thing:
        case str() | bool() | None:
            return thing
        case complex():
            return skeleton((thing.real, thing.imag), numbers)
        case int() | float() | sp.Number():
            numbers.append(float(thing))
            return float
        case list() | tuple():
            return tuple(skeleton(each, numbers) for each in thing)
        case Mapping():
            return skeleton(list(thing.items()), numbers)
        case np.ndarray():
            if thing.dtype.kind not in "fc" or thing.size > _MOST_NUMBERS:
                return thing.shape, thing.tobytes()
            numbers += thing.ravel().view(float).tolist()
            return thing.shape
        case Domain():
            return skeleton(thing.essentials(), numbers)
        case Contact() | FloatingCondition():
            return type(thing).__name__, skeleton(vars(thing), numbers)
        case Equation():
            return skeleton((thing.left, thing.right), numbers)
        case Expression():
            inner: list[float] = []
            is_function = thing.kind in ("function", "power", "composed")
            found = skeleton((thing.operands, thing.detail), inner if is_function else numbers)
            return thing.kind, found, *inner
        case sp.Expr():
            terms = sorted(thing.as_coefficients_dict().items(), key=lambda term: hash(term[0]))
            numbers += [float(factor) for _, factor in terms]
            return tuple(term for term, _ in terms)
        case sp.Rel() | sp.And() | sp.Or():
            return type(thing).__name__, skeleton(thing.args, numbers)
    return thing if isinstance(thing, Hashable) else id(thing)
