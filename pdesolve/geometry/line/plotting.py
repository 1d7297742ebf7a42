"""The picture of a domain on a line."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.axes import label_axis
from pdesolve.geometry.legends import add_legend, colours


def plot_domain(places: Array, names: Sequence[str], ax: Any) -> Any:
    """The ends of each name in a colour of their own."""
    if ax is None:
        ax = plt.subplots(figsize=(6.4, 1.6), layout="constrained")[1]
        ax.set_yticks([])
    distinct, handles = dict.fromkeys(names), {}
    ax.hlines(np.zeros(len(places) // 2), places[::2], places[1::2], colors="0.7", linewidths=4)
    for name, colour in colours(distinct).items():
        ends = places[np.equal(names, name)]
        (handles[name],) = ax.plot(ends, 0 * ends, "o", color=colour)
    label_axis(ax.xaxis, "x")
    add_legend(ax, handles, len(distinct), loc="center left", bbox_to_anchor=(1, 0.5))
    return ax.figure
