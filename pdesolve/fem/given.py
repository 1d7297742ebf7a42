"""Values that the user gives for the unknowns: a guess, a start in time, or an exact solution."""

from collections.abc import Collection, Mapping
from numbers import Number
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.fields import Fields
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.tensors import TensorLowering
from pdesolve.errors import InputError


def given_values(
    fields: Fields,
    given: Any,
    points: Array,
    name: str,
    inside: Collection[Any] | None = None,
    time: float = 0.0,
) -> dict[int, Array]:
    """By field, at physical points. `given` is a solution, a dict by unknown, or a lone one's.

    inside: the regions that hold the points, if a formula may have any.
    """
    nodes = {str(each): each for each in fields.expressions}
    if hasattr(given, "fields"):
        shared = [n for n, e in zip(nodes, fields.unknowns) if e in given.fields.unknowns]
        given = dict.fromkeys(shared, given)
    elif not isinstance(given, Mapping):
        given = dict.fromkeys(nodes, given) if len(nodes) == 1 or isinstance(given, Number) else {}
    if not given:
        raise InputError(f"{name}= needs a dict by unknown, or a solution with some of {fields}.")
    found: dict[int, Array] = {}
    for key, value in given.items():
        span = fields.indices(node := nodes.get(key, key) if isinstance(key, str) else key)
        if hasattr(value, "fields") and len(value.fields.unknowns) > 1:
            value = value[node]
        if callable(value) and not isinstance(value, Expression):
            rows = value(*points)
            rows = list(rows) if len(span) > 1 and np.iterable(rows) else [rows]
        elif (formula := as_expression(value)).has_unknown or (formula.regions and inside is None):
            raise InputError(f"{name}= must be a formula in the coordinates; got {formula}.")
        else:
            lowering = TensorLowering(len(points), inside or (), fields)
            parts = list(map(lowering.expanded, np.ravel(lowering(formula))))
            rows = Formulas(parts, lowering.callables)(points, unknowns={"t": np.array(time)})
        try:
            table = np.array([np.broadcast_to(row, points.shape[1]) for row in rows]) + 0.0
            found.update(zip(span, np.broadcast_to(table, (len(span), points.shape[1]))))
        except (TypeError, ValueError):
            raise InputError(
                f"{name}= needs {len(span)} numbers at each point for {node}."
            ) from None
    return found
