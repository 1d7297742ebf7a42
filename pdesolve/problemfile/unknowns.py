"""The `[unknowns]` of a problem file, and formulas for them: a start, or the exact solution."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.fields import Unknown
from pdesolve.equations.language import unknown
from pdesolve.equations.problem import Problem
from pdesolve.equations.symbols import NORMALS, symbols_in, t
from pdesolve.equations.tensors import TensorLowering
from pdesolve.errors import InputError
from pdesolve.problemfile.expressions import Evaluator
from pdesolve.problemfile.keys import KEYS, checked_name, naming, typed
from pdesolve.problemfile.outputs import check_variables, checked_expression, substituted
from pdesolve.problemfile.vocabulary import FUNCTIONS, is_mathematical


def declared(table: dict[str, Any], parameters: Collection[str], dim: int) -> dict[str, Expression]:
    """By name. A vector has as many components as the domain has dimensions."""
    unknowns = {}
    for name, kind in typed(table, "unknowns", dict, {}).items():
        key = f"unknowns.{name}"
        if name in KEYS and kind not in ("scalar", "vector"):
            raise InputError(f"{key}: Move {name} above the first [table] of the file.")
        if kind not in ("scalar", "vector"):
            raise InputError(f'{key}: Expected "scalar" or "vector", not {kind!r}.')
        name = name if name == "u" else checked_name(key, name)
        if name in parameters or name in FUNCTIONS:
            owner = "parameter" if name in parameters else "function"
            raise InputError(f"{key}: A {owner} has that name. Choose another.")
        size = dim if kind == "vector" else None
        with naming(key):
            is_free = name == "eigenvalue"  # In a file, though not in Python.
            unknowns[name] = (
                Expression("u", detail=Unknown(name, size)) if is_free else unknown(name, size)
            )
    return unknowns


def check_used(unknowns: Collection[str], problem: Problem) -> None:
    for name in unknowns:
        if name not in (each.name for each in problem.fields.unknowns):
            raise InputError(f"unknowns.{name}: It is in no equation. Add one, or leave it out.")


def guess_of(evaluator: Evaluator, given: Any, problem: Problem) -> dict[str, Expression]:
    formulas = by_unknown(evaluator, "guess", given, problem)
    return {name: as_expression(each) for name, each in formulas.items()}


def initial_of(evaluator: Evaluator, key: str, given: Any, problem: Problem) -> dict[str, Any]:
    """Unlike a guess, it may vary by region or come from a grid, and a t in it is 0."""
    return by_unknown(evaluator, key, given, problem, _initial)


def by_unknown(
    evaluator: Evaluator,
    key: str,
    given: Any,
    problem: Problem,
    checked: Callable[[Any, int | None, Problem], Any] | None = None,
) -> dict[str, Any]:
    """A formula, or a tuple of them, for each unknown in a table. A lone unknown needs no table."""
    fields, found = problem.fields, {}
    sizes = {each.name: each.size for each in fields.unknowns}
    is_table = isinstance(given, dict)
    if (not is_table and len(sizes) > 1) or given == {}:
        example = ", ".join(f"{name} = ..." for name in sizes)
        raise InputError(f"{key}: Expected a table by unknown, like {{ {example} }}.")
    for name, text in (given if is_table else dict.fromkeys(sizes, given)).items():
        own = f"{key}.{name}" if is_table else key
        if name not in sizes:
            raise InputError(f"{own}: That is no unknown. This problem has {fields}.")
        value = evaluator.value(own, text)
        with naming(own):
            found[name] = (checked or _formula)(value, sizes[name], problem)
    return found


def _initial(value: Any, size: int | None, problem: Problem) -> Expression:
    if is_mathematical(value) and not (node := as_expression(value)).has_unknown:
        is_sampled = node.regions or any(each.kind == "callable" for each in node.walk())
        if is_sampled and np.shape(checked_expression(node, problem)) in ((), (size,)):
            return node
    return as_expression(substituted(_formula(value, size, problem), {t: 0}))


def _formula(value: Any, size: int | None, problem: Problem) -> Any:
    wanted = f"a vector of {size} expressions" if size else "an expression"
    refusal = InputError(f"Expected {wanted} in the coordinates.")
    if not is_mathematical(value) or (node := as_expression(value)).has_unknown or node.regions:
        raise refusal
    check_variables(node, problem)
    lowering = TensorLowering(problem.domain.dim, (), problem.fields, problem.axisymmetric)
    entries = lowering(node)
    formulas = [lowering.expanded(each) for each in np.ravel(entries)]
    if size and formulas == [0]:
        return tuple(formulas * size)
    has_normals = any(symbols_in(each) & set(NORMALS) for each in formulas)
    if np.shape(entries) != ((size,) if size else ()) or has_normals or lowering.callables:
        raise refusal
    return tuple(formulas) if size else formulas[0]
