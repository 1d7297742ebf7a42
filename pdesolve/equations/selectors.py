"""Keys of `bc`, and of `over=`, as parts of the boundary."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean, BooleanAtom

from pdesolve.arrays import Array
from pdesolve.equations.callables import Sampled
from pdesolve.equations.expression import Embedded, Equation, Expression
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.intervals import bounding_program, enclosures
from pdesolve.equations.lowering import derivative, matched
from pdesolve.equations.symbols import COORDINATES, NORMALS
from pdesolve.equations.tracing import traced
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Selector
from pdesolve.geometry.nearest import NearestFace, covering

_EPSILON = float(np.finfo(float).eps)


def selector(key: Any, domain: Domain) -> Selector:
    """The part that names, faces, a relation, a predicate or a shape selects."""
    if isinstance(key, str):
        return Selector(repr(key), (key,))
    if isinstance(key, bool | np.bool_ | BooleanAtom):
        raise InputError(
            f"{key} cannot select a boundary. Python evaluates x == 1 to False: write "
            "ps.Eq(x, 1). Use ... for the rest of the boundary."
        )
    members = key if isinstance(key, tuple | list | set | frozenset) else (key,)
    names = [
        str(each) for each in members if isinstance(each, str | np.integer) or type(each) is int
    ]
    faces = [each for each in members if isinstance(each, NearestFace)]
    if members and len(names) + len(faces) == len(members):
        return Selector(repr(key), tuple(names), covers=covering(domain, faces) if faces else None)
    if isinstance(key, Boolean) and not key.is_Symbol and not key.has(Embedded):
        label, formulas = _relation(key, domain.dim)
        lower, upper = np.asarray(domain.bounds)
        rounding = 4 * _EPSILON * max(np.abs(lower).max(), np.abs(upper).max())
        margins = rounding, rounding + 1e-12 * (upper - lower).max()
        test = functools.partial(_holds, formulas, margins)
        return Selector(label, (), test, _doubts_of(formulas.expressions[0], margins))
    if isinstance(key, Domain):
        return Selector(
            repr(key), (), functools.partial(_within, key), functools.partial(_near, key)
        )
    if callable(key) and not isinstance(key, Expression | Equation | sp.Basic):
        predicate = Sampled.of(key, (), domain.dim)
        label = f"the predicate {getattr(key, '__name__', key)}"
        doubts = _doubts_of(traced(key, domain.bounds), ())
        return Selector(label, (), functools.partial(_accepts, predicate), doubts)
    raise InputError(
        f"{key!r} cannot select a boundary. Use a name, ps.face(point), a tuple of those, a "
        "relation such as (y > 0) & ps.Eq(x, 1), a predicate such as lambda x, y: y > 0, or ... "
        "for the rest."
    )


@functools.lru_cache(maxsize=256)
def _relation(key: Boolean, dim: int) -> tuple[str, Formulas]:
    """The relation with a margin, so that a side which lies on its edge does not flicker.

    The margins are distances, and enter as the symbols u_0 (inequalities) and u_1 (equalities).
    """
    relation = matched(key, dim)
    replacements = {}
    for each in relation.atoms(sp.core.relational.Relational):
        gap = each.lhs - each.rhs
        is_equality = isinstance(each, sp.Eq | sp.Ne)
        slope = sp.Add(*(abs(derivative(gap, axis)) for axis in range(dim)))
        # The slope of a distance is 0/0 at its centre, where no margin is needed.
        margin = sp.Symbol(f"u_{int(is_equality)}") * sp.Piecewise(
            (slope, sp.Lt(slope, 1e300, evaluate=slope.is_number)), (0, True)
        )
        if gap.has(*NORMALS):
            margin += 1e-9
        if is_equality:
            test = (sp.Le if isinstance(each, sp.Eq) else sp.Gt)(abs(gap), margin, evaluate=False)
        else:
            above = each.gts - each.lts
            is_strict = isinstance(each, sp.Lt | sp.Gt)
            test = (sp.Gt if is_strict else sp.Ge)(
                above, margin if is_strict else -margin, evaluate=False
            )
        replacements[each] = test
    return sp.sstr(key, full_prec=False), Formulas([relation.xreplace(replacements)])


def _holds(formulas: Formulas, margins: tuple[float, ...], points: Array, normals: Array) -> Array:
    count = points.shape[1]
    given = {f"u_{index}": np.full(count, margin) for index, margin in enumerate(margins)}
    return np.full(count, formulas(points, normals, unknowns=given)[0], dtype=bool)


def _doubts_of(formula: sp.Basic | None, margins: tuple[float, ...]) -> Any:
    """`Selector.doubts` for a relation or a number that is 0 or 1, if it can be bounded."""
    if formula is None or not formula.free_symbols or formula.has(sp.I):
        return None
    return functools.partial(_undecided, formula, margins)


def _undecided(formula: sp.Basic, margins: tuple[float, ...], lower: Array, upper: Array) -> Array:
    """The reason for doubt is the set of steps that may change their sign or their truth."""
    dim = len(lower) // 2
    names = (symbol.name for symbol in COORDINATES[:dim] + NORMALS[:dim])
    given = dict(zip(names, zip(lower, upper)))
    given |= {f"u_{index}": (margin, margin) for index, margin in enumerate(margins)}
    program = bounding_program((formula,))
    bounds = enclosures(program, given)
    low, high = bounds[program.outputs[0]]
    reasons = np.zeros(lower.shape[1], np.int64)
    if np.any(low != high):
        for least, most in bounds:
            if np.ndim(least):
                reasons = 3 * reasons + ((least <= 0) & (most > 0))
    return (2 * reasons + 1) * (low != high)


def _near(shape: Domain, lower: Array, upper: Array) -> Array:
    """The reason for doubt is the set of the shape's surfaces that may pass through a box."""
    halves = (upper - lower)[: shape.dim] / 2
    reach = float(np.linalg.norm(halves, axis=0).max(initial=0))
    reasons = np.zeros(lower.shape[1], np.int64)
    for number, rows in enumerate(shape.near_surfaces(lower[: shape.dim] + halves, reach), 1):
        reasons[rows] = 1_000_003 * reasons[rows] + number
    return reasons


def _within(shape: Domain, points: Array, normals: Array) -> Array:
    return shape.contains(*points)


def _accepts(predicate: Sampled, points: Array, normals: Array) -> Array:
    with np.errstate(all="ignore"):
        values = predicate(points, normals)
    if not ((values == 0) | (values == 1)).all():
        raise InputError(f"{predicate.name} selects a boundary, so it must return True or False.")
    return values == 1
