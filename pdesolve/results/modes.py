"""The answer of `eigen`."""

from __future__ import annotations

from pdesolve.arrays import Array
from pdesolve.results.report import Report
from pdesolve.results.series import Series, Stack
from pdesolve.results.solution import Solution


class Modes(Series):
    """Eigenvalues in ascending order, with a `Solution` for each: `modes[0]`.

    errors: an estimate of the relative error of each of the `values`.
    """

    def __init__(self, values: Array, errors: Array, stack: Stack, report: Report) -> None:
        super().__init__([stack], report)
        self.values, self.errors = values, errors

    def __repr__(self) -> str:
        return f"<{len(self)} modes from {self.values[0]:.6g} to {self.values[-1]:.6g}>"

    def _label(self, solution: Solution, index: int) -> None:
        solution.eigenvalue = self.values[index].item()
