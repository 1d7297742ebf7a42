"""A picture of a planar domain."""

from collections.abc import Collection, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from pdesolve.arrays import Array
from pdesolve.geometry.axes import fit_flat
from pdesolve.geometry.legends import add_legend, colours, label_of
from pdesolve.geometry.planar.edges import Edge
from pdesolve.geometry.planar.loops import trace
from pdesolve.geometry.planar.scanning import polyline


def plot_domain(
    edges: Sequence[Edge],
    slits: Sequence[Edge],
    anchor: complex,
    bounds: tuple[Array, Array],
    ambiguous: Collection[str],
    ax: Any,
) -> Any:
    """Each named boundary and region in a colour of its own. Overlapping names share an entry."""
    if ax is None:
        ax = plt.subplots(layout="constrained")[1]

    def points(*edges: Edge) -> Array:
        places = [point for edge in edges for point in polyline(edge, 32)] + [edges[-1].b]
        return (np.array(places) + anchor).view(float).reshape(-1, 2)

    def fill(edges: list[Edge], **style: Any) -> None:
        loops = [Path(points(*loop), closed=True) for loop in trace(edges)]
        ax.add_patch(PathPatch(Path.make_compound_path(*loops), **style))

    boundary = [edge for edge in edges if edge.side.right is None]
    fill(boundary, facecolor="0.92", edgecolor="none")
    regions, boundaries = _regions(edges), _boundaries([*boundary, *slits], ambiguous)
    handles: dict[str, Any] = {}
    for label, colour in colours(boundaries).items():
        lines = list(map(points, boundaries[label]))
        ax.add_collection(LineCollection(lines, colors=[colour], linewidths=2.5, zorder=3))
        handles[label] = Line2D([], [], color=colour, linewidth=2.5)
    for label, colour in colours(regions, pale=True).items():
        fill(regions[label], facecolor=colour, edgecolor="none")
        handles[f"region {label}"] = Patch(color=colour)
    fill(boundary, facecolor="none", edgecolor="0.2")
    ax.add_collection(LineCollection(list(map(points, slits)), colors="0.2", linewidths=1))
    interfaces = [points(edge) for edge in edges if edge.side.right is not None]
    ax.add_collection(LineCollection(interfaces, colors="0.4", linestyles="dashed", linewidths=1))
    if handles:
        total = len(boundaries) + len(regions)
        add_legend(ax, handles, total, loc="upper left", bbox_to_anchor=(1, 1))
    fit_flat(ax, *bounds, "xy", 0.04)
    return ax.figure


def _boundaries(edges: Sequence[Edge], ambiguous: Collection[str]) -> dict[str, list[Edge]]:
    found: dict[str, list[Edge]] = {}
    for edge in edges:
        if edge.names:
            found.setdefault(label_of(edge.names, ambiguous), []).append(edge)
    return found


def _regions(edges: Sequence[Edge]) -> dict[str, list[Edge]]:
    """The outline of each combination of regions."""
    found: dict[str, list[Edge]] = {}
    for edge in edges:
        _, left, right = edge.side
        if left:
            found.setdefault(label_of(left), []).append(edge)
        if right:
            found.setdefault(label_of(right), []).append(edge.reversed(edge.side))
    return dict(sorted(found.items()))
