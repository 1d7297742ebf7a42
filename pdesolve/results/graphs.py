"""Pictures of a solution on a line."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.axes import label_axis
from pdesolve.geometry.nearest import any_point
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.quantities import Quantity
from pdesolve.results.values import along_line

_ACROSS = 4000
"""Even samples besides those that follow the patches, for the formula's own features."""


def graph_points(
    solution: Patchwork, quantity: Quantity, window: Any
) -> tuple[Array, Array | None]:
    """Ascending unit points (1, m), on both sides of each jump and in each gap; and the window."""
    cells, span = quantity.materials.partition.cells, None
    if window is not None:
        span = _span(window, solution.frame.scale)
        low, high = solution.frame.to_unit(span[None])[0]
        cells = [
            c for cell in cells for part in cell.split(0, low)[1] for c in part.split(0, high)[0]
        ]
        if not cells:
            (low,), (high,) = solution.domain.bounds
            raise InputError(
                f"The window misses the domain, which lies within x from {low:.12g} to "
                f"{high:.12g}. Choose a window that holds some of it."
            )
    runs = []
    for cell, places in along_line(solution, cells):
        margin = min(1e-13, cell.measure / 4)
        runs.append(places.clip(places[0] + margin, places[-1] - margin))
    ends = np.sort([run[[0, -1]] for run in runs], axis=None)
    gaps = [(a + b) / 2 for a, b in zip(ends[1::2], ends[2::2]) if b - a > 1e-12]
    even = np.linspace(ends[0], ends[-1], _ACROSS)
    return np.unique(np.concatenate([*runs, gaps, even]))[None], span


def draw_graph(
    ax: Any, places: Array, values: Array, label: str, span: Array | None, limits: Any
) -> Any:
    """`span` and `limits` are those of the axes, or None to fit all that they hold."""
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.plot(places, values, label=label)
    if span is not None:
        ax.set_xlim(*span)
    if limits is not None:
        ax.set_ylim(*limits)
    label_axis(ax.xaxis, "x")
    label_axis(ax.yaxis, label)
    return ax


def draw_degrees(solution: Patchwork, ax: Any) -> Figure:
    """A bar for each patch, as high as its degree."""
    ax = plt.subplots(figsize=(6.4, 3), layout="constrained")[1] if ax is None else ax
    ends = solution.frame.to_physical(np.hstack([each.cell.vertices for each in solution.pieces]))
    starts, stops = ends.reshape(-1, 2).T
    degrees = [piece.degree for piece in solution.pieces.values()]
    style = {"color": "lightblue", "edgecolor": "0.15", "linewidth": 0.6}
    ax.bar(starts, degrees, stops - starts, align="edge", **style)
    label_axis(ax.xaxis, "x")
    ax.set_ylabel("degree")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    return ax.figure


def _span(window: Any, scale: float) -> Array:
    try:
        (low,), (high,) = (any_point(end, "", 1) for end in window)
    except (TypeError, ValueError, InputError):
        raise InputError(f"In 1D, window takes two ends, like (0.9, 1); got {window!r}.") from None
    if high - low < (least := 1e-12 * max(scale, abs(low), abs(high))):
        raise InputError(
            f"The window {window!r} is reversed, empty or too small for rounding. Give the lower "
            f"end first, and make it more than {least:.1g} wide."
        )
    return np.array([low, high])
