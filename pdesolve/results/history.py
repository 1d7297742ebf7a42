"""The answer of `evolve`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pdesolve.arrays import Array, evenly
from pdesolve.errors import InputError
from pdesolve.features.checks import checked_count, checked_reals
from pdesolve.results.archive import as_path
from pdesolve.results.report import Report
from pdesolve.results.series import Series, Stack
from pdesolve.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(Series):
    """A `Solution` for each of the `times`: `history[-1]` is the last."""

    _saved = ("times",)

    def __init__(self, times: Array, stacks: Sequence[Stack], report: Report) -> None:
        super().__init__(stacks, report)
        self.times = times

    def plot(
        self, expression: Any = None, *, times: Any = 6, columns: int | None = None, **options: Any
    ) -> Figure:
        """A gallery on one colour scale, or in 1D one graph. See `Solution.plot` for `options`.

        times: how many of its times to draw, or a list, for each of which the nearest is drawn.
        """
        from pdesolve.results.galleries import shared_gallery

        return shared_gallery(self, self._titles(times), columns, expression=expression, **options)

    def animate(
        self,
        path: str | os.PathLike[str],
        expression: Any = None,
        *,
        times: Any = 100,
        fps: float = 10,
        dpi: float = 100,
        **options: Any,
    ) -> None:
        """Write a .gif whose frames have the same scales. The other arguments are as in `plot`."""
        from pdesolve.results.galleries import animate

        titles = self._titles(times)
        animate(self, titles, as_path(path), fps, dpi, expression=expression, **options)

    def export(
        self, path: str | os.PathLike[str], size: float | None = None, *, fields: Any = None
    ) -> None:
        """Write a .pvd for ParaView, and beside it a .vtu for each time, as `Solution.export`."""
        from pdesolve.results.export import export_collection

        if (target := as_path(path)).suffix.lower() != ".pvd":
            raise InputError(
                f"Cannot export a history to {target}. Use .pvd for ParaView, history.save for "
                "a .npz, or history[-1].export for one time in another format."
            )
        export_collection(self._member, self.starts, self.times.tolist(), target, size, fields)

    def _titles(self, times: Any) -> dict[int, str]:
        if isinstance(times, Integral):
            indices = evenly(len(self), checked_count("times", times))
        else:
            wanted = checked_reals("times", times)
            indices = [int(abs(self.times - each).argmin()) for each in wanted]
        return {index: f"t = {self.times[index]:.6g}" for index in indices}

    def __repr__(self) -> str:
        return f"<History at {len(self)} times from {self.times[0]:.6g} to {self.times[-1]:.6g}>"

    def _label(self, solution: Solution, index: int) -> None:
        solution.time = float(self.times[index])
