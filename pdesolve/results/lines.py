"""Contours and streamlines, on top of the colours of a flat picture."""

from __future__ import annotations

from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
import shapely
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.patheffects import withStroke
from scipy.ndimage import distance_transform_edt

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.axes import is_to_scale
from pdesolve.geometry.checks import as_number
from pdesolve.results.deformed import Deformed
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.quantities import Quantity
from pdesolve.results.views import View, path_of

_MOST_CONTOURS = 1000
_ACROSS = 30
"""How many streamlines fit along the longer side of a picture."""


def as_contours(contours: Any) -> int | Array | None:
    """A count, or levels in order; None for no lines."""
    if contours is None:
        return None
    try:
        if isinstance(contours, Integral) and not isinstance(contours, bool):
            if 0 <= int(contours) <= _MOST_CONTOURS:
                return int(contours) or None
        elif not isinstance(contours, bytes | dict | str):
            levels = np.unique([as_number(level, "") for level in contours])
            return levels if len(levels) else None
    except (TypeError, InputError):
        pass
    raise InputError(
        f"contours takes a count up to {_MOST_CONTOURS}, like 12, or a list of real levels, like "
        f"[0.5]; got {contours!r}."
    )


def draw_contours(
    ax: Any,
    view: View | Deformed,
    values: Array,
    contours: int | Array,
    span: Array,
    wraps: bool,
    bar: Any,
) -> None:
    """A count divides `span` evenly. wraps: whether the values are angles, which jump by 2π."""
    if isinstance(contours, int):
        contours = np.unique(np.linspace(span[0], span[1], contours + 2)[1:-1])
    hidden = np.isnan(values)
    if wraps:
        hidden[1:] |= abs(np.diff(values, axis=0)) > np.pi
        hidden[:, 1:] |= abs(np.diff(values, axis=1)) > np.pi
        hidden[1:, 1:] |= abs(values[1:, 1:] - values[:-1, :-1]) > np.pi
    brightness = bar.mappable.to_rgba(contours)[:, :3] @ [0.3, 0.6, 0.1]
    colors = ["0.05" if each > 0.35 else "0.65" for each in brightness]
    lines = ax.contour(
        *view.grid,
        np.ma.array(values, mask=hidden),
        contours,
        colors=colors,
        linewidths=0.6,
        linestyles="solid",
    )
    lines.set_clip_path(path_of(view.rings), ax.transData)
    bar.add_lines(contours, colors, [0.6] * len(contours))


def flow_of(solution: Patchwork, view: View, vector: Any, part: str) -> Array | None:
    """The part (2, rows, columns) of a vector that lies in the plane, unless it is mere error."""
    if isinstance(vector, bool):
        raise InputError(f"streamlines takes a vector to follow, like -grad(u); got {vector}.")
    counts = view.counts // 2
    values = Quantity(solution, vector, rank=1)(view.pixels(counts), view.holders)
    if values.ndim != 2:
        raise InputError(
            f"streamlines follow a vector, and {vector} is a "
            f"{'scalar' if values.ndim == 1 else 'matrix'}. Give one like -grad(u)."
        )
    if len(values) != solution.domain.dim:
        raise InputError(
            f"streamlines follow a vector of {solution.domain.dim} components, and {vector} has "
            f"{len(values)}. Choose some, in a tuple."
        )
    known = np.isfinite(values).all(axis=0)
    values = np.where(known, values.imag if part == "imag" else values.real, 0)
    flow, error = values[view.plane.axes], min(solution.report.error_estimate or 0, 1e-4)
    if abs(flow).sum() <= max(error, 1e-10) * abs(values).sum():
        return None
    return np.where(known, flow / abs(flow).max(), np.nan).reshape(2, *counts[::-1])


def draw_streamlines(ax: Any, view: View, flow: Array) -> None:
    """White with a dark edge, which shows on any colours."""
    lower, upper = view.extent
    rings = [(ring - lower) / (upper - lower) for ring in view.rings]
    slits = (view.slits - lower) / (upper - lower)
    paths = [lower + (upper - lower) * line for line in _within(_traced(view, flow), rings, slits)]
    edged = [withStroke(linewidth=1.7, foreground=(0, 0, 0, 0.45))]
    style: dict[str, Any] = {"color": "w", "linewidth": 0.8, "path_effects": edged, "zorder": 2.5}
    ax.add_collection(LineCollection(paths, label="_streamlines", **style), autolim=False)
    for line in paths:
        tail, head = line[(len(line) - 1) // 2 :][:2]
        arrow = FancyArrowPatch(
            tail, (tail + head) / 2, arrowstyle="-|>", mutation_scale=7, shrinkA=0, shrinkB=0
        )
        ax.add_artist(arrow).set(**style)


def _traced(view: View, flow: Array) -> list[Array]:
    """Lines (n, 2) in the image as a unit square. They run a little past the outline.

    Matplotlib ends a line up to a whole step before a gap in the values, so those are continued.
    """
    widths, (rows, columns) = view.extent[1] - view.extent[0], flow.shape[1:]
    distances, nearest = distance_transform_edt(np.isnan(flow[0]), return_indices=True)
    flow = np.where(distances < max(rows, columns) / 20, flow[:, *nearest], np.nan)
    # Where the flow meets itself, as at a sink, a line would go to and fro.
    flow[:, :-1][:, (flow[:, 1:] * flow[:, :-1]).sum(axis=0) < 0] = np.nan
    flow[:, :, :-1][:, (flow[:, :, 1:] * flow[:, :, :-1]).sum(axis=0) < 0] = np.nan
    flow = np.pad(flow, ((0, 0), (1, 1), (1, 1)), "edge") * (widths.max() / widths)[:, None, None]
    xs, ys = ((np.arange(count + 2) - 0.5) / count for count in (columns, rows))
    shares = (
        widths / widths.max() if is_to_scale(widths) else np.where(widths == widths.max(), 1, 0.3)
    )
    density = np.maximum(_ACROSS * shares, 6) / 30
    traced = Figure().add_subplot().streamplot(xs, ys, flow[0], flow[1], density=tuple(density))
    return traced.lines.get_segments()


def _within(lines: list[Array], rings: list[Array], slits: Array) -> list[Array]:
    """The pieces of lines that `rings` wind round. Steps may have crossed a thin gap."""
    shapes = (
        shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)
        for ring in rings
    )
    # The buffer closes the cracks that rounding leaves between materials.
    area = reduce(shapely.symmetric_difference, shapes).buffer(1e-9) & shapely.box(0, 0, 1, 1)
    area -= shapely.MultiLineString(slits.tolist()).buffer(1e-6)
    cut = shapely.intersection([shapely.LineString(line) for line in lines], area)
    pieces = shapely.get_parts(shapely.line_merge(cut, directed=True))
    return [shapely.get_coordinates(piece) for piece in pieces if piece.length > 0.02]
