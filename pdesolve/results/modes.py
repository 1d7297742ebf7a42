"""The answer of `eigen`."""

from __future__ import annotations

import os
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.features.checks import checked_count
from pdesolve.results.archive import as_path
from pdesolve.results.report import Report
from pdesolve.results.series import Series, Stack
from pdesolve.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Modes(Series):
    """Eigenvalues in ascending order, with a `Solution` for each: `modes[0]`.

    errors: an estimate of the relative error of each of the `values`.
    """

    _saved = "values", "errors"

    def __init__(self, values: Array, errors: Array, stack: Stack, report: Report) -> None:
        super().__init__([stack], report)
        self.values, self.errors = values, errors

    def plot(
        self, expression: Any = None, *, which: Any = 12, columns: int | None = None, **options: Any
    ) -> Figure:
        """A gallery, titled by eigenvalue. The `options` are those of `Solution.plot`.

        which: how many to draw, from the first, or a list of their numbers.
        """
        from pdesolve.results.galleries import gallery

        if isinstance(which, Integral):
            which = range(min(checked_count("which", which), len(self)))
        try:
            indices = [range(len(self))[each] for each in which]
        except (TypeError, IndexError):
            indices = []
        if not indices:
            raise InputError(
                f"which takes a count, or a list of numbers from 0 to {len(self) - 1}; "
                f"got {which!r}."
            )
        titles = {i: f"λ = {self.values[i]:.6g}" for i in indices}
        return gallery(self, titles, columns, expression=expression, **options)

    def export(
        self, path: str | os.PathLike[str], size: float | None = None, *, fields: Any = None
    ) -> None:
        """As `Solution.export`, with `u_0`, `u_1` and so on. A .pvd has a step for each mode."""
        from pdesolve.results.export import export_collection, export_together

        if (target := as_path(path)).suffix.lower() == ".pvd":
            export_collection(self._member, self.starts, range(len(self)), target, size, fields)
        else:
            export_together({f"_{i}": each for i, each in enumerate(self)}, target, size, fields)

    def __repr__(self) -> str:
        return f"<{len(self)} modes from {self.values[0]:.6g} to {self.values[-1]:.6g}>"

    def _label(self, solution: Solution, index: int) -> None:
        solution.eigenvalue = self.values[index].item()
