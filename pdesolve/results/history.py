"""The answer of `evolve`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pdesolve.arrays import Array
from pdesolve.results.report import Report
from pdesolve.results.series import Series, Stack
from pdesolve.results.solution import Solution


class History(Series):
    """A `Solution` for each of the `times`: `history[-1]` is the last."""

    def __init__(self, times: Array, stacks: Sequence[Stack], report: Report) -> None:
        super().__init__(stacks, report)
        self.times = times

    @property
    def error_estimate(self) -> float:
        """An upper estimate of the relative error that `tol` bounds, at the worst of the times."""
        return math.inf if self.report.error_estimate is None else self.report.error_estimate

    def __repr__(self) -> str:
        return f"<History at {len(self)} times from {self.times[0]:.6g} to {self.times[-1]:.6g}>"

    def _label(self, solution: Solution, index: int) -> None:
        solution.time = float(self.times[index])
