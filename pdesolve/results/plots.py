"""Pictures of a solution and of its patches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from scipy.ndimage import distance_transform_edt

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.features.checks import checked_choice
from pdesolve.geometry.checks import as_number
from pdesolve.geometry.interface import Cell
from pdesolve.results.sections import Plane
from pdesolve.results.solution import Solution
from pdesolve.results.values import box_of, sampler, surface_values, value_range, values_at

_PARTS: dict[str, tuple[Callable[[Array], Array], str]] = {
    "real": (np.real, "Re {}"),
    "imag": (np.imag, "Im {}"),
    "abs": (np.abs, "|{}|"),
    "angle": (np.angle, "arg {}"),
}
_PIXELS = {2: (400, 2000), 3: (240, 600)}
"""The fewest and the most samples along the side of a square picture."""
_LONGEST_ASPECT = 12
_LONGEST_LABEL = 50


def plot_values(
    solution: Solution,
    expression: Any,
    part: str,
    cuts: Sequence[float | None],
    surface: bool,
    ax: Any,
    colors: dict[str, Any],
    window: Any,
    contours: Any,
    streamlines: Any,
) -> Figure:
    """`cuts` holds the x, y and z of `Solution.plot`, and `colors` its cmap, vmin and vmax."""
    take, label = _PARTS[checked_choice("part", part, _PARTS)]
    if surface and (solution.domain.dim == 2 or any(cut is not None for cut in cuts)):
        raise InputError("surface=True shows the whole boundary of a solid. Give no x, y or z.")
    sample = sampler(solution, expression)
    if surface:
        points, triangles = _skin(solution)
        values = surface_values(sample, points)
    else:
        plane = _plane(solution, cuts)
        rings = _outline(solution, plane)
        counts = _pixel_counts(solution, rings)
        points = solution.frame.along_unit(plane.grid(*_extent(rings), counts))
        values = sample(points)
        if np.isnan(values).all():
            raise InputError("The domain is too thin here to show. Use export, or another plane.")
    shown = np.where(np.isnan(values), np.nan, take(values))
    scale = _color_scale(solution, points, shown, part, **colors)
    if surface:
        ax = _draw_surface(solution, points, triangles, scale.to_rgba(shown[triangles].mean(1)), ax)
    else:
        ax = _flat_axes(solution, plane, rings, ax)
        scale = _draw_image(ax, shown.reshape(counts[::-1]), _placed(solution, plane, rings), scale)
    name = "u" if expression is None else str(expression)
    name = name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"
    plain = part == "real" and not np.iscomplexobj(values)
    if " " in name and not plain and part != "abs":
        name = f"({name})"
    _color_bar(ax, scale, name if plain else label.format(name), extend=_overflow(shown, scale))
    return ax.figure


def plot_patches(solution: Solution, cuts: Sequence[float | None], ax: Any) -> Figure:
    plane = _plane(solution, cuts)
    ax = _flat_axes(solution, plane, _outline(solution, plane), ax)
    paths, degrees = [], []
    for branch, piece in solution.pieces.items():
        if rings := _rings(solution, plane, branch.cell):
            paths.append(_path(_placed(solution, plane, rings)))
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
    bar = _color_bar(ax, shapes, "degree", ticks=MaxNLocator(6, integer=True, min_n_ticks=1))
    bar.minorticks_off()
    return ax.figure


def _plane(solution: Solution, cuts: Sequence[float | None]) -> Plane:
    given = [(axis, cut) for axis, cut in enumerate(cuts) if cut is not None]
    if len(given) > solution.domain.dim - 2:
        raise InputError("x=, y= and z= choose a slice of a solid. Give one, and none in 2D.")
    if not given:
        return Plane() if solution.domain.dim == 2 else _liveliest_plane(solution)
    (axis, cut), frame = given[0], solution.frame
    return Plane(axis, (as_number(cut, "xyz"[axis]) - frame.origin[axis]) / frame.scale)


def _liveliest_plane(solution: Solution) -> Plane:
    """The slice on which the solution varies most, with a preference for the middle."""
    lower, upper = box_of(solution)
    scores = {}
    for fraction, preference in ((0.5, 1), (0.25, 0.5), (0.75, 0.49)):
        for axis in (2, 1, 0):
            plane = Plane(axis, lower[axis] + fraction * (upper - lower)[axis])
            box = lower[plane.axes], upper[plane.axes]
            values = values_at(solution, plane.grid(*box, np.full(2, 24)))
            values = values[~np.isnan(values)]
            variation = abs(values - values.mean()).sum() if len(values) else 0
            scores[plane] = variation * np.subtract(*box).prod() * preference * (1 + 0.02 * axis)
    # The samples can miss thin walls, and all these planes can miss small bodies.
    largest = max((root.cell for root in solution.roots), key=lambda cell: cell.measure)
    planes = sorted(scores, key=lambda plane: -scores[plane])
    cutting = (plane for plane in planes if any(plane.rings(root.cell) for root in solution.roots))
    return next(cutting, Plane(2, (largest.lower[2] + largest.upper[2]) / 2))


def _rings(solution: Solution, plane: Plane, cell: Cell) -> list[Array]:
    """At the scale of unit coordinates, but along the physical axes."""
    return [solution.frame.along_physical(ring.T).T for ring in plane.rings(cell)]


def _outline(solution: Solution, plane: Plane) -> list[Array]:
    """The rings round each material."""
    rings = [ring for root in solution.roots for ring in _rings(solution, plane, root.cell)]
    if not rings:
        low, high = (corner[plane.axis] for corner in solution.domain.bounds)
        raise InputError(
            f"The plane {_title(solution, plane)} misses the solid, which reaches from {low:g} to "
            f"{high:g} on that axis. Choose one that cuts it."
        )
    return rings


def _title(solution: Solution, plane: Plane) -> str:
    if plane.axis is None:
        return ""
    position = solution.frame.origin[plane.axis] + solution.frame.scale * plane.position
    return (
        f"{'xyz'[plane.axis]} = {position * (abs(position) > 1e-9 * solution.frame.scale) + 0:.6g}"
    )


def _extent(rings: list[Array]) -> tuple[Array, Array]:
    points = np.vstack(rings)
    return points.min(axis=0), points.max(axis=0)


def _placed(solution: Solution, plane: Plane, rings: list[Array]) -> list[Array]:
    return [solution.frame.origin[plane.axes] + solution.frame.scale * ring for ring in rings]


def _path(rings: list[Array]) -> Path:
    return Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))


def _pixel_counts(solution: Solution, rings: list[Array]) -> Array:
    """Enough for about ten samples per wavelength: a patch of degree p holds under p/3 waves."""
    dim, (lower, upper) = solution.domain.dim, _extent(rings)
    widths = upper - lower
    filled = sum(root.cell.measure for root in solution.roots)
    density = (sum(piece.degree**dim for piece in solution.patches) / filled) ** (1 / dim)
    fewest, most = _PIXELS[dim]
    stretch = np.sqrt(np.clip(widths / widths[::-1], 1 / _LONGEST_ASPECT, _LONGEST_ASPECT))
    counts = np.maximum(fewest * stretch, 2.5 * density * widths)
    counts *= min(1, most / np.sqrt(counts.prod()), 10 * most / counts.max())
    return 2 * np.ceil(counts / 2).astype(int)  # Even, to miss a pole at the centre.


def _color_scale(
    solution: Solution,
    points: Array,
    values: Array,
    part: str,
    cmap: Any,
    vmin: float | None,
    vmax: float | None,
) -> ScalarMappable:
    """Values of both signs get white at zero. Variation below the error gets no colour."""
    low, high = value_range(solution, points, values)
    size, default = max(-low, high), "viridis"
    if part == "angle":
        low, high, default = -np.pi, np.pi, "twilight"
    elif min(-low, high) > 0.2 * size:
        low, high, default = -size, size, "RdBu_r"
    elif high - low <= size * np.clip(solution.report.error_estimate or 0, 1e-11, 1e-6):
        low, high = low - (size or 1) / 20, high + (size or 1) / 20
    norm = Normalize(low if vmin is None else vmin, high if vmax is None else vmax)
    return ScalarMappable(norm, default if cmap is None else cmap)


def _overflow(values: Array, scale: ScalarMappable) -> str:
    """Which ends of the colour bar need an arrow."""
    low, high = np.asarray(scale.norm(np.nanquantile(values, [0, 1]))).tolist()
    return (("neither", "max"), ("min", "both"))[low < -0.001][high > 1.001]


def _flat_axes(solution: Solution, plane: Plane, rings: list[Array], ax: Any) -> Any:
    """Axes that fit the rings, to scale unless they would be a mere line."""
    lower, upper = _extent(_placed(solution, plane, rings))
    width, height = upper - lower
    to_scale = 1 / _LONGEST_ASPECT <= height / width <= _LONGEST_ASPECT
    if ax is None:
        ratio = height / width if to_scale else (0.3 if width > height else 3)
        inches = np.array([1, ratio]) * min(5.6, 4 / ratio)
        ax = plt.subplots(figsize=inches + [1.7, 0.8], layout="compressed")[1]
    margins = 0.015 * (np.full(2, max(width, height)) if to_scale else upper - lower)
    xlim, ylim = zip(lower - margins, upper + margins)
    xlabel, ylabel = ("xyz"[axis] for axis in plane.axes)
    ax.set(xlim=xlim, ylim=ylim, xlabel=xlabel, ylabel=ylabel, aspect=1 if to_scale else "auto")
    if plane.axis is not None:
        ax.set_title(_title(solution, plane))
    return ax


def _draw_image(ax: Any, values: Array, rings: list[Array], scale: ScalarMappable) -> Any:
    # Pixels outside copy their nearest neighbour, so that the exact outline can trim the image.
    nearest = distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True)
    (left, bottom), (right, top) = _extent(rings)
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    image = ax.imshow(
        values[tuple(nearest)],
        scale.cmap,
        scale.norm,
        aspect=ax.get_aspect(),
        interpolation="hanning",
        interpolation_stage="data",
        origin="lower",
        extent=(left, right, bottom, top),
    )
    image.set_clip_path(_path(rings), ax.transData)
    ax.add_collection(LineCollection(rings, colors="0.1", linewidths=0.9), autolim=False)
    ax.set(**limits)
    return image


def _color_bar(ax: Any, scale: Any, label: str, **options: Any) -> Any:
    if ax.name == "3d":
        options.update(shrink=0.7, pad=0.1)
    else:  # Keep the bar's width however flat the picture is.
        box = ax.get_position().transformed(ax.figure.transSubfigure)
        options.update(aspect=min(25, 30 * box.height / box.width), pad=0.03)
    bar = ax.figure.colorbar(scale, ax=ax, **options)
    bar.set_label(label, parse_math=False)
    return bar


def _skin(solution: Solution) -> tuple[Array, Array]:
    """Points (3, n) and triangles, small enough to be sorted by depth and to show the values."""
    partition: Any = solution.domain.partition()
    area = sum(face.measure for cell in partition.cells for face in cell.boundary)
    mesh = partition.triangulate(np.sqrt(area / 16_000), np.pi / 16)
    return mesh.points, mesh.triangles


def _draw_surface(
    solution: Solution, points: Array, triangles: Array, colors: Array, ax: Any
) -> Any:
    if ax is None:
        ax = plt.figure(layout="constrained").add_subplot(projection="3d")
    elif ax.name != "3d":
        raise InputError("surface=True needs axes made with projection='3d'.")
    corners = solution.frame.to_physical(points).T[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = normals @ [0.2, -0.5, 0.84] / np.linalg.norm(normals, axis=1).clip(1e-300)
    colors[:, :3] *= (0.8 + 0.2 * facing)[:, None]
    ax.add_collection3d(Poly3DCollection(corners, facecolors=colors, antialiased=False))
    lower, upper = solution.domain.bounds
    ax.set(xlabel="x", ylabel="y", zlabel="z")
    ax.set(**{f"{axis}lim": limits for axis, *limits in zip("xyz", lower, upper)})
    ax.set_box_aspect(upper - lower, zoom=0.9)
    ax.locator_params(nbins=4)
    return ax
