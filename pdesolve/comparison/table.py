"""The outcome of a comparison, as a table and as a picture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pdesolve.comparison.runs import NETWORK, PRESCRIBED

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Row(NamedTuple):
    """A run and its relative L² distance to the reference; None for the reference itself."""

    method: str
    unknowns: int
    seconds: float
    error: float | None


@dataclass(frozen=True)
class Comparison:
    """The runs of `compare`. It prints as a table.

    reference: what the errors are measured against, "exact solution" or "pdesolve".
    difference: the relative L² distance between pdesolve and the finest FEM solution. With several
        unknowns, it and all errors are the largest over them.
    fem_change: how far that FEM solution moved in its last refinement, or None if it had none.
    fem_estimate: its error, from the last two such changes; None unless they fell.
    is_scalar: whether the problem is, as the prescribed basis and the plain network need.
    kind: that of the problem. For eigenvalues each distance is the largest relative one between
        the values, and in time it is taken over all the times together.
    """

    rows: list[Row]
    reference: str
    difference: float
    fem_change: float | None
    fem_estimate: float | None
    solution: Any
    finest: Any
    is_scalar: bool = True
    kind: str = "steady"

    @property
    def error_estimate(self) -> float:
        """pdesolve's own."""
        solution = self.solution
        return float(max(solution.errors) if self.kind == "eigen" else solution.error_estimate)

    @property
    def _error_label(self) -> str:
        if self.reference == "pdesolve":
            return "distance to pdesolve"
        return "error of the values" if self.kind == "eigen" else "relative L² error"

    def __str__(self) -> str:
        lines = [f"{'method':<14}{'unknowns':>10}{'seconds':>10}{self._error_label:>23}"]
        for method, unknowns, seconds, error in self.rows:
            shown = "-" if error is None else f"{error:.1e}"
            lines.append(f"{method:<14}{unknowns:>10,}{seconds:>10.3f}{shown:>23}")
        lines += [
            "",
            f"pdesolve and the finest FEM solution (P{self.finest.order}, {self.finest.dofs:,} "
            f"unknowns) differ by {self.difference:.1e}.",
            f"pdesolve estimates its own error at {self.error_estimate:.1e}.",
        ]
        if self.fem_change is not None:
            lines.append(f"The last FEM refinement changed that solution by {self.fem_change:.1e}.")
        if self.fem_estimate is None:
            lines.append("The FEM is not yet seen to converge; give it more seconds.")
        else:
            lines.append(f"Its own error is estimated at {self.fem_estimate:.1e}.")
        methods = [row.method for row in self.rows]
        if self.is_scalar and methods.count(PRESCRIBED) < methods.count("pdesolve"):
            lines.append("The prescribed basis did not reach the tolerance in its time.")
        if self.is_scalar and NETWORK not in methods:
            lines.append("One plain network cannot solve this problem.")
        return "\n".join(lines)

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "reference": self.reference,
            "difference": self.difference,
            "fem_change": self.fem_change,
            "fem_estimate": self.fem_estimate,
            "error_estimate": self.error_estimate,
            "rows": [row._asdict() for row in self.rows],
        }

    def plot(self) -> Figure:
        """Error against time and against unknowns, as a Matplotlib figure."""
        import matplotlib.pyplot as plt

        figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
        for method in dict.fromkeys(row.method for row in self.rows):
            rows = [row for row in self.rows if row.method == method]
            estimate = self.error_estimate
            errors = [max(estimate if row.error is None else row.error, 1e-16) for row in rows]
            costs = np.transpose([(row.seconds, row.unknowns) for row in rows])
            for axis, cost in zip(axes, costs):
                rising = np.argsort(cost)
                axis.loglog(cost[rising], np.take(errors, rising), label=method, **_style(method))
                if rows[-1].error is None:
                    axis.loglog(
                        cost[-1], errors[-1], "oC3", mfc="white", label="pdesolve's estimate"
                    )
        for axis, label in zip(axes, ("seconds", "unknowns")):
            axis.set_xlabel(label)
            axis.set_xlim(*10.0 ** np.floor(np.log10(axis.dataLim.intervalx) + [-0.03, 1.03]))
            axis.tick_params(which="minor", labelbottom=False, labelleft=False)
            axis.grid(alpha=0.3)
        axes[0].set_ylabel(self._error_label)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
        return figure


def _style(method: str) -> dict[str, Any]:
    if method == "pdesolve":
        return {"color": "C3", "marker": "o", "linewidth": 2.2}
    if method == PRESCRIBED:
        return {"color": "C4", "marker": "o", "markersize": 4}
    if method == NETWORK:
        return {"color": "C1", "marker": "x", "linestyle": "--"}
    index = int(method[-1]) - 1
    color = ("#9ecae1", "#5ba3d0", "#2171b5", "#08306b")[index]
    return {"color": color, "marker": "v^sD"[index], "markersize": 4}
