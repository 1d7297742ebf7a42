"""Pictures of domains show the names that select."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import pdesolve as ps

WALL = Path(__file__).parent.parent / "geometry" / "wall.msh"


def texts(legend):
    return [text.get_text() for text in legend.get_texts()]


def planar_texts(domain):
    ax = Figure().subplots()
    domain.plot(ax).canvas.draw()
    return texts(ax.get_legend())


def test_regions_are_listed():
    wall, names = ps.read_domain(WALL), {"inside", "outside", "region brick", "region wool"}
    assert set(planar_texts(wall)) == names
    solid = ps.extrude(wall, 0.2)
    (legend,) = solid.plot().legends
    assert set(texts(legend)) == names | {"bottom", "top", "side"}


def test_ambiguous_names_are_marked():
    frame = ps.Rectangle((0, 0), (3, 3)) - ps.Rectangle((1, 1), (2, 2))
    assert "left (ambiguous)" in planar_texts(frame)


def test_many_names_are_counted():
    angles, names = np.arange(25) * 2 * np.pi / 25, [f"_{k}$^$" for k in range(25)]
    polygon = ps.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]), names)
    assert planar_texts(polygon) == [*names[:18], "and 7 more"]
