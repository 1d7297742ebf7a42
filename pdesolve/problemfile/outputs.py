"""The named outputs of a problem file: formulas in what can be measured of a solution."""

from __future__ import annotations

import ast
import itertools
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.equations.expression import Equation, Expression, as_expression
from pdesolve.equations.fields import LONE, USUAL
from pdesolve.equations.language import u
from pdesolve.equations.lowering import MissingPieceError
from pdesolve.equations.problem import Problem
from pdesolve.equations.program import number
from pdesolve.equations.selectors import selector
from pdesolve.equations.symbols import eigenvalue, t
from pdesolve.equations.tables import Table
from pdesolve.equations.tensors import TensorLowering, lowering_for
from pdesolve.errors import InputError, PDESolveError
from pdesolve.problemfile.expressions import Evaluator, suggestion
from pdesolve.problemfile.keys import naming
from pdesolve.problemfile.vocabulary import MATHEMATICS, is_mathematical, replacements

Value = float | complex | tuple[Any, ...]
_METHODS = {"integral": "integrate", **{n: n for n in ("mean", "max", "min", "argmax", "argmin")}}


class Outputs(Mapping[str, Callable[[Any], Value]]):
    """By name, a function of a solution that gives a number, or a tuple for a point or a vector."""

    def __init__(
        self,
        texts: Mapping[str, Any],
        parameters: Mapping[str, tuple[Any, int]],
        names: Mapping[str, Any],
        problem: Problem,
    ) -> None:
        """`parameters` and `names` are an `Evaluator`'s. Mistakes show up here, with no solve.

        numbers: the outputs that are single numbers.
        """
        self._texts, self._parameters = dict(texts), dict(parameters)
        self._names, self._fields = dict(names), problem.fields
        self._replacements = replacements(problem.axisymmetric)
        rehearsed = {name: self._one(name, _Rehearsal(problem)) for name in texts}
        self.numbers = [name for name in texts if not isinstance(rehearsed[name], tuple)]

    def __getitem__(self, name: str) -> Callable[[Any], Value]:
        if name not in self._texts:
            raise KeyError(name)
        return partial(self._one, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def checked_number(self, given: Any) -> str:
        """The name of an output that is a single number."""
        if (name := unicodedata.normalize("NFKC", str(given))) not in self.numbers:
            raise InputError(
                f"{name} is not among the [outputs] that are single numbers: "
                f"{', '.join(self.numbers) or 'there are none'}."
            )
        return name

    def measured(self, solution: Any) -> tuple[dict[str, Value | None], list[PDESolveError]]:
        """All of them, with None for each that fails, and the errors of those."""
        evaluator, errors = self._evaluator(solution), {}
        values: dict[str, Value | None] = dict.fromkeys(self)
        for name in self:
            try:
                values[name] = _plain(name, evaluator, solution)
            except PDESolveError as error:
                errors[str(error)] = error
        return values, list(errors.values())

    def _one(self, name: str, solution: Any) -> Value:
        return _plain(name, self._evaluator(solution), solution)

    def _evaluator(self, solution: Any) -> Evaluator:
        texts = {name: (f"outputs.{name}", text) for name, text in self._texts.items()}
        main = self._fields.expressions[0] if len(self._fields.unknowns) == 1 else u
        functions: dict[str, Any] = {n: partial(_measure, solution, n, main) for n in _METHODS}
        functions |= {"flux": partial(_flux, solution), "value": partial(_value, solution)}
        evaluator = _Measuring(texts, functions | self._replacements, self._parameters)
        evaluator.names = self._names
        return evaluator


class _Measuring(Evaluator):
    """An expression in the unknowns may be called at a point, as in stress[1, 1](2, 0)."""

    def _callee(self, node: ast.expr) -> Callable[..., Any]:
        name = node.id if isinstance(node, ast.Name) else None
        is_named = name not in self._functions and name in (*self._parameters, *self.names)
        if is_named or not isinstance(node, ast.Name | ast.Attribute):
            field = self._visit(node)
            if isinstance(field, Table):
                return field
            if is_mathematical(field) and as_expression(field).has_unknown:
                return lambda *at: self._functions["value"](field, at[0] if len(at) == 1 else at)
            if name is None:
                raise InputError("Only unknowns take a point, as in d[0](1, 0). Products need *.")
        return super()._callee(node)


def _plain(name: str, evaluator: Evaluator, solution: Any) -> Value:
    def plain(value: Any) -> Value:
        if isinstance(value := _dated(_worked_out(value), solution), tuple):
            return tuple(map(plain, value))
        if not isinstance(value, sp.Expr) or not value.is_number:
            raise InputError(
                f"Expected a number, but {value} is none. Measure it, as in "
                "u(0.5, 0.5), integral(u^2), flux('left'), mean(u) or max(u)."
            )
        return number(value)

    value = evaluator.parameter(name)
    with naming(f"outputs.{name}"):
        return plain(value)


def substituted(value: Any, numbers: Mapping[sp.Symbol, Any]) -> Any:
    """A formula, or a tuple of them, with numbers for some symbols."""
    if isinstance(value, tuple):
        return tuple(substituted(each, numbers) for each in value)
    return value.subs(numbers) if isinstance(value, sp.Expr) and numbers else value


def _dated(value: Any, solution: Any) -> Any:
    """With the time or the eigenvalue that is the solution's own."""
    own = {t: getattr(solution, "time", None), eigenvalue: getattr(solution, "eigenvalue", None)}
    return substituted(value, {key: each for key, each in own.items() if each is not None})


def _worked_out(value: Any) -> Any:
    """Arithmetic on measured vectors, as a number or a tuple."""
    if not isinstance(value, sp.Expr | Expression):
        return value
    if (node := as_expression(value)).has_unknown or node.switches:
        return value
    return _exact(TensorLowering(3, (), LONE)(node))


def _exact(value: Any) -> Any:
    """A result as the evaluator's kind of number, or a tuple of those."""
    return tuple(map(_exact, value)) if np.ndim(value) else sp.sympify(np.asarray(value).item())


def _measure(
    solution: Any,
    name: str,
    main: Expression,
    /,
    expression: Any = None,
    *others: Any,
    over: Any = None,
) -> Any:
    expression = main if expression is None else expression
    if others and name in MATHEMATICS and over is None and is_mathematical((expression, *others)):
        return MATHEMATICS[name](expression, *others)
    if others or not is_mathematical(expression):
        raise InputError(f"{name} takes an expression and a place, as in {name}(u, over='left').")
    return _exact(getattr(solution, _METHODS[name])(expression, over=over))


def _flux(solution: Any, over: Any = None, of: Any = None) -> Any:
    if over is None:
        raise InputError("flux needs a place, as in flux('left'), or flux(...) for all sides.")
    return _exact(solution.flux(over, of))


def _value(solution: Any, expression: Any, at: Any = None) -> Any:
    domain = solution.domain
    given = at if isinstance(at := _worked_out(at), tuple) else (at,)
    at = _dated(given, solution)
    is_real = all(isinstance(c, sp.Expr) and c.is_number and c.is_real for c in at)
    if len(at) != domain.dim or not is_real:
        example = ", ".join(["0.5"] * domain.dim)
        raise InputError(f"Give a point, as in u({example}) or value(grad(u), at=({example})).")
    point = tuple(map(number, at))
    # A point that moves, or follows from other outputs, is not known until there is a solution.
    is_known = not isinstance(solution, _Rehearsal) or (at == given and not solution.has_answered)
    if is_known and not domain.contains(*point):
        raise InputError(f"The point {point} is outside the domain. Choose one in it.")
    return _exact((solution if expression is u else solution[expression])(*point))


class _Rehearsal:
    """Stands in for a solution. It checks what it is asked, and answers with unrelated numbers."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.domain, self.has_answered = problem, problem.domain, False
        self._numbers = (1 + n**-0.5 for n in itertools.count(2))
        self.time = next(self._numbers) if problem.kind == "time" else None
        self.eigenvalue = next(self._numbers) if problem.kind == "eigen" else None

    def __call__(self, *point: float) -> Any:
        return self[u](*point)

    def _answer(self, shape: tuple[int, ...]) -> Any:
        self.has_answered = True
        return np.reshape([next(self._numbers) for _ in np.ndindex(shape)], shape)

    def __getitem__(self, expression: Any) -> Callable[..., Any]:
        shape = np.shape(checked_expression(expression, self.problem))
        return lambda *point: self._answer(shape)

    def flux(self, over: Any, of: Any) -> Any:
        unknowns = (fields := self.problem.fields).expressions
        if of is None and len(unknowns) > 1 and USUAL not in fields.unknowns:
            raise InputError(f"Name one of {fields}, as in flux('left', of={unknowns[0]}).")
        of = (unknowns[0] if len(unknowns) == 1 else u) if of is None else of
        fields.indices(of)
        return self.integrate(of, over)

    def integrate(self, expression: Any, over: Any, is_extreme: bool = False) -> Any:
        shape = np.shape(checked_expression(expression, self.problem))
        if shape and (is_extreme or self.problem.fields.count == 1):
            raise InputError(f"{expression} is a vector. Take abs(...), or a component like [0].")
        names = (*self.domain.boundary_names, *self.domain.region_names)
        for name in over if isinstance(over, tuple) else [over]:
            if isinstance(name, str) and name not in names:
                raise InputError(
                    f"Nothing is named {name!r}.{suggestion(name, names)} The names are "
                    f"{', '.join(names[-30:])}, and ... is the whole boundary."
                )
        if isinstance(over, sp.Basic | Expression | Equation | bool):
            selector(over, self.domain)
        return self._answer(shape)

    def max(self, expression: Any, over: Any) -> Any:
        return self.integrate(expression, over, is_extreme=True)

    mean, min = integrate, max

    def argmax(self, expression: Any, over: Any) -> Any:
        self.max(expression, over)
        return self.domain.rule(2).points[:, 0]

    argmin = argmax


def check_variables(expression: Expression, problem: Problem) -> None:
    """Refuse a time or an eigenvalue that the problem does not have."""
    for name, kind in (("t", "time"), ("eigenvalue", "eigen")):
        if name in expression.variables and problem.kind != kind:
            raise InputError(
                f"{name} has no value, as no equation or condition holds it. Define it under "
                "[parameters]."
            )
    if any(each.kind == "rate" and each.has_unknown for each in expression.walk()):
        raise InputError("A derivative in time is not kept. Write what the equation gives for it.")


def checked_expression(value: Any, problem: Problem) -> Any:
    """Refuse what no solution of this problem could be put into. Gives a formula of its shape."""
    if not is_mathematical(value):
        raise InputError(f"Expected an expression such as u or -grad(u), not {value!r}.")
    expression, dim = as_expression(value), problem.domain.dim
    check_variables(expression, problem)
    lowering = lowering_for(
        expression, problem.fields, dim, expression.regions, problem.axisymmetric
    )
    with suppress(MissingPieceError):
        return lowering(expression)
    return sp.S.Zero
