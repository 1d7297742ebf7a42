"""The pictures of one solved problem, as PNG bytes."""

from __future__ import annotations

import io
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pdesolve.comparison.table import Row
from pdesolve.results.report import Report
from pdesolve.results.series import Series
from pdesolve.suite.measures import Check

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWING = threading.Lock()  # Matplotlib is not thread-safe, and Dask's workers have threads.


def pictures(
    solution: Any,
    plot: dict[str, Any],
    fem: Sequence[Row],
    checks: Sequence[Check],
    has_exact: bool,
) -> dict[str, bytes]:
    """The solution as `plot` asks, its patches, and the convergence of both methods."""
    with _DRAWING:
        error = checks[0].error if has_exact else None
        last = solution[-1] if isinstance(solution, Series) else solution
        return {
            "solution": png(solution.plot(**plot)),
            "patches": png(last.plot_patches()),
            "convergence": png(_convergence(solution.report, error, fem)),
        }


def png(figure: Figure, width: int = 520) -> bytes:
    """The figure, about `width` pixels wide, in 256 colours to keep pages small. It is closed."""
    import matplotlib.pyplot as plt
    from PIL import Image

    drawn, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=width / figure.get_figwidth(), bbox_inches="tight")
    plt.close(figure)
    Image.open(drawn).convert("RGB").quantize().save(packed, format="png")
    return packed.getvalue()


def _convergence(report: Report, error: float | None, fem: Sequence[Row]) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.2, 4), layout="constrained")
    axis = figure.subplots()
    rounds = [each for each in report.history if np.isfinite(each.estimate)]
    estimates = [max(each.estimate, 1e-16) for each in rounds]
    axis.loglog([each.unknowns for each in rounds], estimates, "o-C3", label="pdesolve, estimate")
    if error is not None:
        axis.loglog(report.unknowns, max(error, 1e-16), "*C3", ms=12, label="pdesolve, error")
    if fem:
        kind = "distance to pdesolve" if error is None else "error"
        errors = [max(row.error or 0, 1e-16) for row in fem]
        axis.loglog([row.unknowns for row in fem], errors, "s-C0", label=f"{fem[0].method}, {kind}")
    low, high = np.log10(axis.get_xlim())
    axis.set(xlabel="unknowns", ylabel="relative error")
    axis.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    axis.tick_params(which="minor", labelbottom=False, labelleft=False)
    axis.grid(alpha=0.3)
    axis.legend()
    return figure
