"""The `[answer]` of a problem file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.lowering import matched
from pdesolve.equations.problem import Problem
from pdesolve.errors import InputError
from pdesolve.problemfile.expressions import Evaluator
from pdesolve.problemfile.keys import check_keys, naming, number_of, typed
from pdesolve.problemfile.outputs import Outputs, check_variables, checked_expression
from pdesolve.problemfile.unknowns import by_unknown

_MEASURES = ("at", "integral", "output")


class Reference(NamedTuple):
    """A known value of u `at` a point, an `integral` or an `output`, to a relative `accuracy`.

    member: its place among the times. With none of the three, it is the eigenvalue at that place.
    """

    label: str
    value: complex
    accuracy: float
    at: tuple[float, ...] | None = None
    integral: Any = None
    over: Any = None
    output: str | None = None
    member: int | None = None


def has_one_scalar(problem: Problem) -> bool:
    return [each.size for each in problem.fields.unknowns] == [None]


def exact_of(evaluator: Evaluator, answer: dict[str, Any], problem: Problem) -> Any:
    if "exact" not in answer:
        return None
    if not has_one_scalar(problem) or isinstance(answer["exact"], dict):
        formulas = by_unknown(evaluator, "answer.exact", answer["exact"], problem)
        return formulas.popitem()[1] if has_one_scalar(problem) else formulas
    exact = evaluator.parameter("exact")
    if not isinstance(exact, sp.Expr):
        raise InputError("answer.exact: Expected an expression in the coordinates.")
    with naming("answer.exact"):
        check_variables(as_expression(exact), problem)
        return matched(exact, problem.domain.dim)


def eigenvalues_of(evaluator: Evaluator, answer: dict[str, Any], count: int) -> list[Reference]:
    for key in answer.keys() & ("exact", "values"):
        raise InputError(f"answer.{key}: For an eigenproblem, write eigenvalues = [9.87, 39.5].")
    with naming("answer"):
        given = typed(answer, "eigenvalues", list, [])
    if "eigenvalues" in answer and len(given) != count:
        raise InputError(
            f"answer.eigenvalues: There are {len(given)}, but count is {count}. Give one for each "
            "mode, in ascending order."
        )
    accuracy = _accuracy(evaluator, "answer", answer)
    values = (number_of(evaluator, "answer.eigenvalues", each) for each in given)
    return [Reference(f"eigenvalue {i}", each, accuracy, member=i) for i, each in enumerate(values)]


def timed(
    evaluator: Evaluator, key: str, given: Any, reference: Reference, times: list[float] | None
) -> Reference:
    """The reference at the `time` that its table gives, or else at the last."""
    if times is None:
        if "time" in given:
            raise InputError(f"{key}.time: The problem is steady. Leave it out.")
        return reference
    time = number_of(evaluator, f"{key}.time", given.get("time", times[-1]))
    member = int(abs(np.subtract(times, time)).argmin())
    if abs(times[member] - time) > 1e-12 * times[-1]:
        raise InputError(f"{key}.time: {time:g} is not among the times. Add it to them.")
    return reference._replace(label=f"{reference.label} at t = {time:g}", member=member)


def reference_of(
    evaluator: Evaluator,
    key: str,
    given: Any,
    problem: Problem,
    outputs: Outputs,
    part: Callable[[str, str], Any],
) -> Reference:
    """part: gives the part of the boundary for a key and its text."""
    if isinstance(given, dict):
        check_keys(given, (*_MEASURES, "over", "time", "value", "accuracy"), f"{key}.")
    if not isinstance(given, dict) or "value" not in given or len(given.keys() & _MEASURES) != 1:
        raise InputError(f"{key}: Expected a table with value, and either at, integral or output.")
    value = number_of(evaluator, f"{key}.value", given["value"])
    accuracy = _accuracy(evaluator, key, given)
    if "output" in given:
        with naming(f"{key}.output"):
            name = outputs.checked_number(given["output"])
        return Reference(name, value, accuracy, output=name)
    if "at" in given:
        point = _point(evaluator, f"{key}.at", given["at"], problem)
        label = f"{problem.fields}({', '.join(f'{c:g}' for c in point)})"
        return Reference(label, value, accuracy, at=point)
    expression = evaluator.value(f"{key}.integral", given["integral"])
    with naming(f"{key}.integral"):
        is_expression = isinstance(expression, Expression | sp.Expr)
        if not is_expression or np.ndim(checked_expression(expression, problem)):
            raise InputError('Expected a scalar expression such as "u" or "dn(u)".')
    text = typed(given, "over", str, "")
    over = part(f"{key}.over", text) if text else None
    label = f"∫ {given['integral']}" + (f" over {text}" if text else "")
    return Reference(label, value, accuracy, integral=expression, over=over)


def fraction(evaluator: Evaluator, key: str, given: Any) -> float:
    value = number_of(evaluator, key, given)
    if isinstance(value, complex) or not 0 < value < 1:
        raise InputError(f"{key}: Expected a relative error between 0 and 1, such as 1e-6.")
    return value


def _accuracy(evaluator: Evaluator, key: str, table: dict[str, Any]) -> float:
    return fraction(evaluator, f"{key}.accuracy", table["accuracy"]) if "accuracy" in table else 0


def _point(evaluator: Evaluator, key: str, given: Any, problem: Problem) -> tuple[float, ...]:
    if not has_one_scalar(problem):
        raise InputError(
            f'{key}: That is for one scalar unknown. Add to [outputs], and write output = "name".'
        )
    at = given if isinstance(given, list) else [given]
    point = tuple(number_of(evaluator, key, each) for each in at)
    real = tuple(each.real for each in point)
    if point != real or len(real) != problem.domain.dim or not problem.domain.contains(*real):
        raise InputError(f"{key}: Expected a point of the domain, not {given}.")
    return real
