"""Pictures of several members of a series: side by side, or one after another."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from pdesolve.errors import InputError
from pdesolve.features.checks import checked_count, checked_size
from pdesolve.files import atomic_path
from pdesolve.geometry.axes import is_to_scale
from pdesolve.results.plots import Picture
from pdesolve.results.series import Series

Titles = Mapping[int, str]
"""The members to draw, by their numbers."""
_FASTEST = 50
"""Frames per second. Browsers slow down any GIF that asks for more."""


def gallery(series: Series, titles: Titles, columns: Any, **options: Any) -> Figure:
    """Each member with its own scales, and in a solid on its own slice."""
    pictures = {index: Picture(series[index], **_without_axes(options)) for index in titles}

    def fill(axes: list[Any]) -> None:
        for ax, (index, picture) in zip(axes, pictures.items()):
            _entitle(picture.draw(series[index], ax, bar="beside"), titles[index])

    return _grid(pictures[min(pictures)], len(titles), columns, 1.1, fill)


def shared_gallery(series: Series, titles: Titles, columns: Any, **options: Any) -> Figure:
    """On common scales. Graphs share their axes, unless `columns` are given."""
    is_one = series.domain.dim == 1 and columns is None
    given: Any = options.pop("ax", None) if is_one else None
    picture = Picture(series[max(titles)], **_without_axes(options))
    extent = picture.extent(series[index] for index in titles)
    if is_one:
        ax, colors = given, plt.get_cmap("viridis")(np.linspace(0, 0.9, len(titles)))
        for color, (index, title) in zip(colors, titles.items()):
            ax = picture.draw(series[index], ax, extent if given is None else None)
            ax.lines[-1].set(label=title, color=color)
        ax.legend()
        return ax.figure

    def fill(axes: list[Any]) -> None:
        bar = None if picture.is_graph else picture.shared_bar(axes, extent)
        for ax, (index, title) in zip(axes, titles.items()):
            _entitle(picture.draw(series[index], ax, extent, bar), title)

    return _grid(picture, len(titles), columns, 0.3, fill)


def animate(
    series: Series, titles: Titles, target: Path, fps: Any, dpi: Any, **options: Any
) -> None:
    if target.suffix.lower() != ".gif":
        raise InputError(
            f"Cannot animate to {target}: only .gif is written. For a video, export to .pvd and "
            "use ParaView."
        )
    fps, dpi = checked_size("fps", fps), checked_size("dpi", dpi)
    if not 0.01 <= fps <= _FASTEST:
        raise InputError(f"A GIF plays at 0.01 to {_FASTEST} frames a second; got fps={fps:g}.")
    picture, frames = Picture(series[max(titles)], **_without_axes(options)), []
    with atomic_path(target) as scratch, plt.ioff(), plt.rc_context({"savefig.bbox": None}):
        extent = picture.extent(series[index] for index in titles)
        for index, title in titles.items():
            ax = picture.draw(series[index], None, extent)
            plt.close(ax.figure)
            _entitle(ax, title)
            ax.figure.savefig(buffer := BytesIO(), format="png", dpi=dpi)
            frames.append(Image.open(buffer).convert("RGB").quantize())
        first, *rest = frames
        first.save(scratch, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)


def _without_axes(options: dict[str, Any]) -> dict[str, Any]:
    if "ax" in options:
        raise InputError("These pictures make their own axes. Give ax= to the plot of one member.")
    return options


def _entitle(ax: Any, title: str) -> None:
    ax.set_title("\n".join(filter(None, [title, ax.get_title()])), fontsize="medium")


def _grid(
    picture: Picture, count: int, columns: Any, margin: float, fill: Callable[[list[Any]], None]
) -> Figure:
    """A figure with axes of about the picture's shape. margin: further inches beside each."""
    ratio = 0.9 if picture.is_surface else 0.6
    if picture.view:
        lower, upper = picture.view.window or picture.view.extent
        width, height = widths = upper - lower
        ratio = height / width if is_to_scale(widths) else (0.3 if width > height else 3)
    if columns is None:
        most = min(math.ceil(math.sqrt(count * ratio)), 6)
        columns = math.ceil(count / math.ceil(count / most))
    columns = min(checked_count("columns", columns), count)
    rows, width = math.ceil(count / columns), min(2.4 / math.sqrt(ratio), 5)
    size = columns * (width + 0.5 + margin) + 0.5, rows * (width * ratio + 1.1)
    figure = plt.figure(figsize=size, layout="constrained")
    kind = "3d" if picture.is_surface else None
    try:
        fill([figure.add_subplot(rows, columns, 1 + k, projection=kind) for k in range(count)])
    except BaseException:
        plt.close(figure)
        raise
    return figure
