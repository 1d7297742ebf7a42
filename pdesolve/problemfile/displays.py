"""The tables [plot] and [fields], which say what pictures and exports show."""

from __future__ import annotations

from typing import Any

import numpy as np

from pdesolve.equations.problem import Problem
from pdesolve.errors import InputError
from pdesolve.problemfile.expressions import Evaluator
from pdesolve.problemfile.keys import check_keys, naming, reals_of, typed
from pdesolve.problemfile.outputs import checked_expression

_PLOT_KEYS = ("expression", "window", "contours", "streamlines", "deform", "scale")


def export_fields(evaluator: Evaluator, table: dict[str, Any], problem: Problem) -> dict[str, Any]:
    fields = typed(table, "fields", dict, {}).items()
    return {name: _expression(evaluator, f"fields.{name}", each, problem) for name, each in fields}


def plot_options(evaluator: Evaluator, table: dict[str, Any], problem: Problem) -> dict[str, Any]:
    domain = problem.domain
    check_keys(given := typed(table, "plot", dict, {}), _PLOT_KEYS, "plot.")
    for key in ("contours", "streamlines", "deform"):
        if key in given and domain.dim == 1:
            raise InputError(f"plot.{key}: A graph over an interval has none. Leave them out.")
    options = {
        key: _expression(evaluator, f"plot.{key}", given[key], problem, key != "expression")
        for key in ("expression", "streamlines", "deform")
        if key in given
    }
    if "scale" in given:
        scale = reals_of(evaluator, "plot.scale", given["scale"])
        if scale.ndim or not 0 < scale < np.inf or "deform" not in given:
            raise InputError('plot.scale: Expected a positive number, beside deform = "d".')
        options["scale"] = float(scale)
    if "window" in given:
        corners = reals_of(evaluator, "plot.window", given["window"])
        options["window"] = corners = corners[:, None] if corners.ndim == 1 else corners
        shapes = (2, min(domain.dim, 2)), (2, domain.dim)
        if corners.shape not in shapes or (corners[0] >= corners[1]).any():
            ends = "end, like [0, 1]" if domain.dim == 1 else "corner of a box"
            raise InputError(f"plot.window: Expected a lower and an upper {ends}.")
    if "contours" in given:
        levels = reals_of(evaluator, "plot.contours", given["contours"])
        if levels.ndim > 1 or not (levels.ndim or (levels % 1 == 0 and 0 < levels <= 1000)):
            raise InputError("plot.contours: Expected a count up to 1000, or a list of levels.")
        options["contours"] = levels.tolist() if levels.ndim else int(levels)
    return options


def _expression(
    evaluator: Evaluator, key: str, given: Any, problem: Problem, is_vector: bool | None = None
) -> Any:
    value = evaluator.value(key, given)
    with naming(key):
        rank = np.ndim(checked_expression(value, problem))
    if is_vector is not None and rank != is_vector:
        wanted = "vector, such as -grad(u)" if is_vector else "scalar, such as abs(grad(u))"
        raise InputError(f"{key}: Expected a {wanted}.")
    return value
