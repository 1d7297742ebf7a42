"""Which problems of a sweep have the same cells, faces and kinds of data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from pdesolve.discretisation.layout import landmarks, outline, ranks
from pdesolve.discretisation.setting import Setting, local_form
from pdesolve.equations.expression import STEPS
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.interface import Local, Statement
from pdesolve.equations.problem import Problem
from pdesolve.errors import PDESolveError
from pdesolve.solver.runs import Options, setting_of
from pdesolve.threads import one_thread

FEWEST = 24
"""Fewer problems do not repay the tighter solves."""


def alike(
    problems: Mapping[int, Problem], options: Options, is_moving: bool, conditions: Any
) -> list[dict[int, Setting]]:
    """Families of the problems, by index. One that is refused is in none: its solve tells why.

    conditions: the kinds that are allowed.
    """
    families: dict[Hashable, dict[int, Setting]] = defaultdict(dict)
    for place, problem in problems.items():
        with one_thread(), suppress(PDESolveError):
            setting = setting_of([problem], options)
            if kind := _likeness(setting, is_moving, conditions):
                families[kind, may_resonate(setting)][place] = setting
    return list(families.values())


def _likeness(setting: Setting, is_moving: bool, conditions: Any) -> Hashable:
    """Equal if the samples and the shapes see all that differs. None if they may not."""
    statement, cells = setting.statement, setting.partition.cells
    if (
        not all(isinstance(each, conditions) for each in statement.conditions)
        or (statement.sheets or statement.sources or setting.lines)
        or (setting.free_bodies or setting.surface_waves or setting.narrow_regions)
    ):
        return None
    outer = _formulas(f for c in statement.conditions if isinstance(c, Local) for f in c.forms)
    inner = [f for f in _formulas(statement.equations) if any(e.has(*STEPS) for e in f.expressions)]
    if is_moving and (inner or not _is_smooth(statement)):
        return None
    return (
        (
            statement.partition.frame.angle,
            statement.axisymmetric,
            ranks(landmarks(cells)).tobytes(),
        ),
        tuple((cell.region, *((f.part, f.flat) for f in outline(cell))) for cell in cells),
        tuple((pair, bool(resistance)) for pair, resistance in statement.contacts.items()),
        # These could change between the samples.
        tuple(None if each.constant else each.identity for each in (*outer, *inner)),
    )


def _formulas(forms: Iterable[Any]) -> list[Formulas]:
    return [each for form in forms for each in (form.terms.coefficients, form.terms.data)]


def may_resonate(setting: Setting) -> bool:
    statement = setting.statement
    return statement.is_complex or any(_feeds(statement, c) for c in setting.partition.cells)


def _feeds(statement: Statement, cell: Any) -> bool:
    """Whether the term in u has the sign of a wave."""
    form = statement.equations[cell.region]
    zeroth, _, second = form.coefficients(cell.rule(2 if form.constant else 8).points)
    return zeroth is not None and second is not None and bool((zeroth * second[0, 0] > 0).any())


def _is_smooth(statement: Statement) -> bool:
    """Whether the local conditions have no feature that could hide between points."""
    for cell in statement.partition.cells:
        for face in (f for f in cell.boundary if isinstance(statement.conditions[f.part], Local)):
            form: Any = local_form(statement, face.part, cell.region)
            if form.constant and form.constant_data:
                continue
            varied = form.terms.varied
            if varied.callables or any(each.has(*STEPS) for each in varied.expressions):
                return False
            if len(form.suspects_along(face) if statement.dim == 2 else form.suspects_on(face)[1]):
                return False
    return True
