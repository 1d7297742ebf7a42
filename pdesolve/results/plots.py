"""Pictures of a solution and of its patches."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection
from scipy.ndimage import distance_transform_edt

from pdesolve.arrays import Array
from pdesolve.equations.expression import Expression
from pdesolve.errors import InputError
from pdesolve.features.checks import checked_choice
from pdesolve.geometry.axes import fit_flat, fit_solid, is_to_scale, label_axis
from pdesolve.geometry.checks import as_number
from pdesolve.results.deformed import FAINT, Deformed, creases, displacements, magnification
from pdesolve.results.graphs import draw_degrees, draw_graph, graph_points
from pdesolve.results.lines import as_contours, draw_contours, draw_streamlines, flow_of
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.quantities import Quantity, near
from pdesolve.results.sections import Box
from pdesolve.results.values import value_range
from pdesolve.results.views import View, path_of

if TYPE_CHECKING:
    from pdesolve.results.nodes import Nodes

_PARTS: dict[str, tuple[Callable[[Array], Array], str]] = {
    "real": (np.real, "Re {}"),
    "imag": (np.imag, "Im {}"),
    "abs": (np.abs, "|{}|"),
    "angle": (np.angle, "arg {}"),
}
_LONGEST_LABEL = 50
_MOST_SPOTS = 40
_FLAT = 0.35
"""The height of a picture, over its width, below which the colour bar lies under it."""


class Extent(NamedTuple):
    """What the scales of one or several pictures must hold.

    span: the range for the colours. ends: that of all values.
    moves: (d, m), displacements that include the farthest in each direction.
    """

    span: tuple[float, float]
    ends: tuple[float, float]
    moves: Array | None
    label: str


class Picture:
    """The checked arguments of `Solution.plot`. It can draw any solution of the same problem."""

    def __init__(
        self,
        solution: Patchwork,
        expression: Any = None,
        part: str = "real",
        x: float | None = None,
        y: float | None = None,
        z: float | None = None,
        surface: bool = False,
        window: Any = None,
        contours: Any = None,
        streamlines: Any = None,
        deform: Any = None,
        scale: Any = None,
        cmap: Any = None,
        vmin: Any = None,
        vmax: Any = None,
    ) -> None:
        self._solution, self._part = solution, checked_choice("part", part, _PARTS)
        self._expression, self._window = _colored(solution, expression), window
        self._streamlines, self._deform, self._factor = streamlines, deform, scale
        self._colors, cuts = (cmap, vmin, vmax), (x, y, z)
        self.view: View | None = None
        self.is_graph, self.is_surface = solution.domain.dim == 1, surface
        if deform is None and scale is not None:
            raise InputError("scale= magnifies a displacement. Give that too, as in deform=d.")
        if self.is_graph:
            others = {"contours": contours, "streamlines": streamlines, "cmap": cmap}
            _check_graph(cuts, surface=surface or None, deform=deform, **others)
            return
        if surface and (solution.domain.dim == 2 or any(cut is not None for cut in cuts)):
            raise InputError("surface=True shows the whole boundary of a solid. Give no x, y or z.")
        if surface and any(each is not None for each in (window, contours, streamlines)):
            raise InputError(
                "window, contours and streamlines are drawn on a slice. Leave out surface=True."
            )
        if deform is not None and streamlines is not None:
            raise InputError("streamlines are drawn on the undeformed body. Leave out deform=.")
        self._contours, quantity = as_contours(contours), Quantity(solution, self._expression)
        if surface:
            self._skins = {solution.roots[0]: _skin(solution, quantity)}
        else:
            self.view = View(solution, cuts, window)

    def extent(self, solutions: Iterable[Patchwork]) -> Extent:
        """One that serves them all."""
        spans, ends, farthest, labels = list[float](), list[float](), [], list[str]()
        for solution in solutions:
            span, own, moves, label = self._sampled(solution)[-1]
            spans, ends, labels = [*spans, *span], [*ends, *own], [*labels, label]
            if moves is not None:
                sizes = np.vstack([moves, -moves, np.linalg.norm(moves, axis=0)])
                farthest.append(moves[:, np.nanargmax(sizes, axis=1)])
        moves = np.hstack(farthest) if farthest else None
        return Extent((min(spans), max(spans)), (min(ends), max(ends)), moves, max(labels, key=len))

    def scale(self, extent: Extent) -> ScalarMappable:
        return _color_scale(*extent.span, self._is_flat(extent), self._part, *self._colors)

    def shared_bar(self, axes: Sequence[Any], extent: Extent) -> Any:
        scale = self.scale(extent)
        extend = _overflow(extent.ends, scale)
        bar = axes[0].figure.colorbar(scale, ax=axes, extend=extend, aspect=30, pad=0.03)
        label_axis(bar.ax.yaxis, extent.label)
        return bar

    def draw(
        self, solution: Patchwork, ax: Any, shared: Extent | None = None, bar: Any = None
    ) -> Any:
        """On `ax` or on new axes, which it returns.

        bar: a `shared_bar`; or "beside", for one of its own that never lies below.
        """
        points, values, shown, moves, own = self._sampled(solution)
        extent, view, wraps = shared or own, self.view, self._part == "angle"
        if self.is_graph:
            limits = self._heights(extent, ax is None, shared is not None)
            places = solution.frame.to_physical(points)[0]
            return draw_graph(ax, places, shown, extent.label, self._along, limits)
        scale, caption, reach = self.scale(extent), "", None
        lower, upper = view.extent if view else solution.domain.bounds
        if moves is not None and extent.moves is not None:
            factor = magnification(extent.moves, (upper - lower).max(), self._factor)
            moves, caption = factor * moves, f"displacement × {factor:g}"
            if shared:
                far = np.c_[np.zeros(len(moves)), factor * extent.moves]
                far = far[view.plane.axes] if view else far
                reach = lower + far.min(axis=1), upper + far.max(axis=1)
        if view is None:
            nodes = self._nodes(solution)
            colors = scale.to_rgba(shown[nodes.mesh.cells].mean(1))
            ax = _draw_surface(solution, nodes, colors, moves, ax, reach)
        else:
            shape: View | Deformed = view
            lines = self._streamlines
            flow = None if lines is None else flow_of(solution, view, lines, self._part)
            shown = shown.reshape(view.counts[::-1])
            pixels = np.where(np.isinf(values).reshape(shown.shape), np.nan, _continued(shown))
            if moves is None:
                ax = _flat_axes(view, ax)
                scale = _draw_image(ax, view, pixels, scale, wraps)
            else:
                planar = moves[view.plane.axes].reshape(2, *shown.shape)
                shape = Deformed(view, np.array(list(map(_continued, planar))))
                ax = _flat_axes(view, ax, reach or shape.extent)
                pixels[distance_transform_edt(np.isnan(planar[0])) > 3] = np.nan
                scale = _draw_deformed(ax, view, shape, pixels, scale)
        if caption:
            ax.set_title(f"{view.title}, {caption}" if view and view.title else caption)
        if bar in (None, "beside"):
            bar = _color_bar(ax, scale, extent.label, _overflow(extent.ends, scale), bool(bar))
        if self._contours is not None and not self._is_flat(extent):
            span = np.clip(extent.span, *scale.get_clim())
            draw_contours(ax, shape, shown, self._contours, span, wraps, bar)
        if view and flow is not None:
            draw_streamlines(ax, view, flow)
        return ax

    def _sampled(self, solution: Patchwork) -> tuple[Array, Array, Array, Array | None, Extent]:
        """Unit points; there the expression, the part to show and any moves; and their extent."""
        quantity, moves = Quantity(solution, self._expression, cut=self.is_graph), None
        if self.is_graph:
            points, self._along = graph_points(solution, quantity, self._window)
            values = _scalars(quantity(points, near(0.0)).squeeze())  # As of a gradient.
        else:
            if self.view:
                points = self.view.pixels()
                sample: Any = partial(Quantity.__call__, points=points, find=self.view.holders)
            else:
                points, sample = (nodes := self._nodes(solution)).mesh.points, nodes.samples
            if np.isnan(values := _scalars(sample(quantity))).all():
                raise InputError(
                    "The domain is too thin here to show. Use a window, or another plane."
                )
        shown = _shown(values, self._part, self._expression)
        if self._deform is not None:
            given = sample(Quantity(solution, self._deform, rank=1))
            moves = displacements(given, len(points), self._deform, self._part)
        ends = float(np.nanmin(shown)), float(np.nanmax(shown))
        span = ends if self.is_graph else _span(solution, quantity, points, shown)
        label = _label(self._expression, self._part, values)
        return points, values, shown, moves, Extent(span, ends, moves, label)

    def _nodes(self, solution: Patchwork) -> Nodes:
        """They serve all solutions on the same patches."""
        if (root := solution.roots[0]) not in self._skins:
            self._skins = {root: _skin(solution, Quantity(solution, self._expression))}
        return self._skins[root]

    def _heights(self, extent: Extent, is_alone: bool, is_shared: bool) -> Any:
        """The limits of a graph, unless Matplotlib may choose them."""
        (low, high), (_, vmin, vmax), is_flat = extent.span, self._colors, self._is_flat(extent)
        if not (is_shared or (is_flat and is_alone) or vmin is not None or vmax is not None):
            return None
        margin = ((max(-low, high) or 1) if is_flat else high - low) / 20
        return _limits(low - margin, high + margin, vmin, vmax, "graph")

    def _is_flat(self, extent: Extent) -> bool:
        """Across a window, the error varies as little as the solution does."""
        (low, high), most = extent.span, 1e-6 if self._window is None else 1e-11
        noise = np.clip(self._solution.report.error_estimate or 0, 1e-11, most)
        return bool(high - low <= noise * max(-low, high))


def plot_patches(solution: Patchwork, cuts: Sequence[float | None], ax: Any) -> Figure:
    if solution.domain.dim == 1:
        _check_graph(cuts)
        return draw_degrees(solution, ax)
    view = View(solution, cuts)
    ax = _flat_axes(view, ax)
    paths, degrees = [], []
    for branch, piece in solution.pieces.items():
        if rings := view.rings_of(branch.cell):
            paths.append(path_of(rings))
            degrees.append(piece.degree)
    levels = np.arange(min(degrees), max(degrees) + 2) - 0.5
    cmap = plt.get_cmap("YlGnBu")(np.linspace(0.25, 0.75, len(levels) - 1))
    shapes = PathCollection(
        paths,
        array=degrees,
        cmap=ListedColormap(cmap),
        norm=BoundaryNorm(levels, len(cmap)),
        edgecolors="0.15",
        linewidths=0.6 if len(paths) < 300 else 0.3,
    )
    ax.add_collection(shapes, autolim=False)
    bar = _color_bar(ax, shapes, "degree")
    bar.set_ticks(MaxNLocator(6, integer=True, min_n_ticks=1))
    bar.minorticks_off()
    return ax.figure


def _colored(solution: Patchwork, expression: Any) -> Any:
    """What the colours show: of a vector unknown, its length."""
    expression = solution.leading if expression is None else expression
    is_unknown = isinstance(expression, Expression) and expression.kind == "u"
    return abs(expression) if is_unknown and solution.fields.indices(expression)[1:] else expression


def _check_graph(cuts: Sequence[float | None], **options: Any) -> None:
    for name, value in (dict(zip("xyz", cuts)) | options).items():
        if value is not None:
            raise InputError(
                f"{name}= has no meaning for the graph of a 1D solution. Leave it out."
            )


def _span(
    solution: Patchwork, quantity: Quantity, points: Array, shown: Array
) -> tuple[float, float]:
    """The range for the colours."""
    low, high = value_range(solution, points, shown)
    if not quantity.has_slopes:
        return low, high
    is_steep = solution.lags and any(each.kind == "jump" for each in solution.spots or ())
    if solution.lags:
        low, high = _off_corners(solution, points, shown, low, high)
    return _without_spikes(shown, low, high, 0.02 if is_steep else 0.001)


def _shown(values: Array, part: str, expression: Any) -> Array:
    if not np.isfinite(values).any():
        raise InputError(f"{expression} is not finite anywhere in the picture. Check its formula.")
    return np.where(np.isfinite(values), _PARTS[part][0](values), np.nan)


def _label(expression: Any, part: str, values: Array) -> str:
    name = re.sub(r"Abs\((\w+)\)", r"|\1|", str(expression))
    name = name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"
    if part == "real" and not np.iscomplexobj(values):
        return name
    return _PARTS[part][1].format(f"({name})" if " " in name and part != "abs" else name)


def _scalars(values: Array) -> Array:
    """Real if all are."""
    if values.ndim > 1:
        raise InputError(
            "Colours show a scalar, and this expression has components. Plot its size or one of "
            "them, as in abs(grad(u)) or grad(u)[0], or give it as streamlines=."
        )
    return values if values.imag.any() else values.real


def _off_corners(
    solution: Patchwork, points: Array, values: Array, low: float, high: float
) -> tuple[float, float]:
    """The range a hundredth of the picture away from the most singular places."""
    usable, radius = np.isfinite(values), 0.01 * np.ptp(points, axis=1).max()
    for spot in (solution.spots or ())[:_MOST_SPOTS]:
        usable &= spot.distances(points) > radius
    if not usable.any():
        return low, high
    return max(low, values[usable].min()), min(high, values[usable].max())


def _without_spikes(values: Array, low: float, high: float, share: float) -> tuple[float, float]:
    """The range of all but the extreme `share`, at each end where that would double it."""
    least, most = np.nanquantile(values, [share, 1 - share]).clip(low, high).tolist()
    if (bulk := most - least) <= 1e-3 * (high - low):  # The spike is all that there is to see.
        return low, high
    return least if least - low > bulk else low, most if high - most > bulk else high


def _color_scale(
    low: float, high: float, is_flat: bool, part: str, cmap: Any, vmin: Any, vmax: Any
) -> ScalarMappable:
    """Values of both signs get white at zero. Flat ones get one colour."""
    size, default = max(-low, high), "viridis"
    if part == "angle":
        low, high, default = -np.pi, np.pi, "twilight"
    elif min(-low, high) > 0.2 * size:
        low, high, default = -size, size, "RdBu_r"
    elif is_flat:
        low, high = low - (size or 1) / 20, high + (size or 1) / 20
    limits = _limits(low, high, vmin, vmax, "colours")
    return ScalarMappable(Normalize(*limits), default if cmap is None else cmap)


def _limits(low: float, high: float, vmin: Any, vmax: Any, what: str) -> tuple[float, float]:
    low = low if vmin is None else as_number(vmin, "vmin")
    high = high if vmax is None else as_number(vmax, "vmax")
    if low > high:
        raise InputError(
            f"The {what} would run from {low:g} down to {high:g}. Give a vmin below vmax."
        )
    return low, high


def _overflow(ends: Sequence[float], scale: ScalarMappable) -> str:
    """Which ends of the colour bar need an arrow."""
    low, high = np.asarray(scale.norm(np.array(ends))).tolist()
    return (("neither", "max"), ("min", "both"))[low < -0.001][high > 1.001]


def _flat_axes(view: View, ax: Any, extent: Box | None = None) -> Any:
    lower, upper = extent or view.window or view.extent
    if ax is None:
        width, height = widths = upper - lower
        ratio = height / width if is_to_scale(widths) else (0.3 if width > height else 3)
        inches = np.array([1, ratio]) * min(5.6, 4 / ratio)
        border = [1, 1.6] if ratio < _FLAT else [1.9, 0.8]
        ax = plt.subplots(figsize=inches + border, layout="compressed")[1]
        ax.figure.get_layout_engine().set(w_pad=0.1)  # Ticks may gain a digit after the layout.
    fit_flat(ax, lower, upper, view.names, 0 if view.window else 0.015)
    if view.title:
        ax.set_title(view.title)
    return ax


def _draw_image(ax: Any, view: View, values: Array, scale: ScalarMappable, wraps: bool) -> Any:
    (left, bottom), (right, top) = view.extent
    image = ax.imshow(
        values,
        scale.cmap,
        scale.norm,
        aspect=ax.get_aspect(),
        interpolation="hanning",
        interpolation_stage="rgba" if wraps else "data",  # The mean of π and -π is not zero.
        origin="lower",
        extent=(left, right, bottom, top),
    )
    image.set_clip_path(path_of(view.rings), ax.transData)
    ax.add_collection(LineCollection(view.outlines(), colors="0.1", linewidths=0.9), autolim=False)
    return image


def _draw_deformed(ax: Any, view: View, shape: Deformed, values: Array, scale: Any) -> Any:
    ax.add_collection(LineCollection(view.outlines(), zorder=0.5, **FAINT), autolim=False)
    colors = {"cmap": scale.cmap, "norm": scale.norm, "shading": "gouraud", "rasterized": True}
    mesh = ax.pcolormesh(*shape.grid, values, **colors)
    mesh.set_clip_path(path_of(shape.rings), ax.transData)
    ax.add_collection(LineCollection(shape.lines, colors="0.1", linewidths=0.9), autolim=False)
    return mesh


def _continued(values: Array) -> Array:
    """Pixels outside continue those inside, so that the exact outline can trim the image.

    Next to it they do so linearly. Copies of their neighbours would show as a staircase.
    """
    distances, nearest = distance_transform_edt(np.isnan(values), return_indices=True)
    result, rim = values[tuple(nearest)], np.nonzero((distances > 0) & (distances < 3))
    mirrored = (2 * nearest[:, *rim] - rim).clip(0, np.array(values.shape)[:, None] - 1)
    result[rim] += np.nan_to_num(result[rim] - values[tuple(mirrored)])
    return result.clip(np.nanmin(values), np.nanmax(values))


def _color_bar(
    ax: Any, scale: Any, label: str, extend: str = "neither", beside: bool = False
) -> Any:
    """Beside the picture, or below one that is too flat for that."""
    box = ax.get_position().transformed(ax.figure.transSubfigure)
    is_below = not beside and ax.name != "3d" and box.height < _FLAT * box.width
    options: dict[str, Any] = {"aspect": min(25, 30 * box.height / box.width), "pad": 0.03}
    if ax.name == "3d":
        options = {"shrink": 0.7, "pad": 0.1}
    elif is_below:
        options = {"location": "bottom", "aspect": 35, "fraction": 0.4}
        if ax.figure.get_layout_engine() is None:  # Nothing else keeps it off the labels of x.
            slot = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
            options.update(pad=min(0.4, 0.55 * ax.figure.dpi / slot.height), fraction=0.15)
    elif box.height > 3 * box.width:
        options["fraction"] = 0.5
    bar = ax.figure.colorbar(scale, ax=ax, extend=extend, **options)
    label_axis(bar.ax.xaxis if is_below else bar.ax.yaxis, label)
    return bar


def _skin(solution: Patchwork, quantity: Quantity) -> Nodes:
    """Those of triangles that are small enough to be sorted by depth."""
    from pdesolve.results.meshes import Mesh
    from pdesolve.results.nodes import Nodes

    partition: Any = quantity.materials.partition
    area = sum(face.measure for cell in partition.cells for face in cell.boundary)
    mesh = partition.triangulate(np.sqrt(area / 16_000), np.pi / 16)
    is_outer = mesh.outside < 0
    skin = Mesh(mesh.points, mesh.triangles[is_outer], mesh.inside[is_outer], mesh.points.shape[1])
    return Nodes(solution, quantity.materials, skin)


def _draw_surface(
    solution: Patchwork,
    nodes: Nodes,
    colors: Array,
    moves: Array | None,
    ax: Any,
    reach: Box | None,
) -> Any:
    if ax is None:
        ax = plt.figure(layout="constrained").add_subplot(projection="3d")
    elif ax.name != "3d":
        raise InputError("surface=True needs axes made with projection='3d'.")
    points, (lower, upper) = solution.frame.to_physical(nodes.mesh.points), solution.domain.bounds
    if moves is not None:
        edges = Line3DCollection(creases(points, nodes.mesh.cells), **FAINT)
        ax.add_collection(edges, autolim=False)
        points = points + np.nan_to_num(moves)
        lower, upper = np.minimum(lower, points.min(axis=1)), np.maximum(upper, points.max(axis=1))
    corners = points.T[nodes.mesh.cells]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = normals @ [0.2, -0.5, 0.84] / np.linalg.norm(normals, axis=1).clip(1e-300)
    colors[:, :3] *= (0.8 + 0.2 * facing)[:, None]
    ax.add_collection3d(Poly3DCollection(corners, facecolors=colors, antialiased=False))
    fit_solid(ax, *(reach or (lower, upper)), 0.9)
    return ax
