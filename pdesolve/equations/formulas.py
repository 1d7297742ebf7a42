"""Lowered expressions evaluated at physical points, callables included."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.callables import Inside, Sampled, gradient
from pdesolve.equations.grids import Grid
from pdesolve.equations.program import compiled
from pdesolve.errors import InputError

_AXES = {"x": 0, "y": 1, "z": 2}


class Formulas:
    """Several SymPy expressions in the coordinates, the normal, callables and possibly u."""

    def __init__(self, expressions: Sequence[sp.Basic], callables: Sequence[Sampled] = ()) -> None:
        self.expressions, self.numbered = tuple(expressions), callables
        self.program = compiled(self.expressions)
        names = self.program.inputs
        self.callables = {
            name: callables[int(name[1:].partition("_")[0])] for name in names if name[0] == "f"
        }
        self.constant = all(name[0] == "n" for name in names)
        self.uses_normals = any(name[0] == "n" for name in names) or any(
            each.takes_normals for each in self.callables.values()
        )

    @cached_property
    def grids(self) -> list[Grid]:
        return [
            each.function for each in self.callables.values() if isinstance(each.function, Grid)
        ]

    @property
    def has_time(self) -> bool:
        timed = (each.time is not None for each in self.callables.values())
        return "t" in self.program.inputs or any(timed)

    @property
    def opaque(self) -> bool:
        """Whether it holds callables that can only be sampled."""
        return len(self.grids) < len(self.callables)

    @cached_property
    def is_complex(self) -> bool:
        """Whether any value is complex, given real callables."""
        with np.errstate(all="ignore"):
            return any(map(np.iscomplexobj, self.program([np.ones(1)] * len(self.program.inputs))))

    @cached_property
    def identity(self) -> Hashable:
        """Equal for the same expressions of the same callables, however those are numbered."""
        renamed = {
            sp.Symbol(name): sp.Symbol(f"{_identity(each)}{name.partition('_')[2]}")
            for name, each in self.callables.items()
        }
        return tuple(expression.xreplace(renamed) for expression in self.expressions)

    def __call__(
        self,
        points: Array,
        normals: Array | None = None,
        region: tuple[Inside, float] | None = None,
        unknowns: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        """A number or an array (m,) for each expression, not necessarily finite.

        `region` is where callables may be sampled for their gradients, and its size.
        `unknowns` has arrays by the name of their symbol, and numbers for t and the eigenvalue.
        """
        if self.uses_normals and normals is None:
            raise InputError(
                "dn, nx, ny and nz exist only on the boundary. Name one, as in over='left'."
            )
        arrays, gradients = [], {}
        for each in self.callables.values():
            each.time = None if each.time is None else _given(unknowns, "t")
        with np.errstate(all="ignore"):
            for name in self.program.inputs:
                if name in _AXES:
                    arrays.append(points[_AXES[name]])
                elif name[0] == "n" and normals is not None:
                    arrays.append(normals[_AXES[name[1]]])
                elif name[0] != "f":
                    arrays.append(_given(unknowns, name))
                elif isinstance(grid := self.callables[name].function, Grid):
                    arrays.append(grid.at(points, normals, _AXES.get(name.partition("_")[2])))
                elif "_" not in name:
                    arrays.append(self.callables[name](points, normals))
                else:
                    assert region is not None
                    base, _, axis = name.partition("_")
                    if base not in gradients:
                        gradients[base] = gradient(self.callables[name], points, *region)
                    arrays.append(gradients[base][_AXES[axis]])
            try:
                return self.program(arrays)
            except TypeError as error:
                raise InputError(f"{self.describe()} cannot be evaluated: {error}") from None

    def describe(self, index: int = 0) -> str:
        """One expression, shortened for a message."""
        names = {
            sp.Symbol(name): sp.Symbol(getattr(each.function, "__name__", "<callable>"))
            for name, each in self.callables.items()
        }
        text = sp.sstr(self.expressions[index].xreplace(names), full_prec=False)
        return text if len(text) <= 100 else f"{text[:97]}..."


def _given(unknowns: Mapping[str, Array] | None, name: str) -> Array:
    if name not in (unknowns or ()):
        raise InputError(f"{name} has no value here. Substitute a number for it.")
    return unknowns[name]  # type: ignore[index]


def _identity(sampled: Sampled) -> tuple[Any, ...]:
    """A bound method is a new object on each access, so it is known by its two halves."""
    function = sampled.function
    halves = getattr(function, "__func__", function), getattr(function, "__self__", None)
    return (*map(id, halves), sampled.component)


def show_point(point: Array) -> str:
    return f"({', '.join(f'{coordinate:.6g}' for coordinate in point)})"
