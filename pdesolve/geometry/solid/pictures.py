"""Pictures of solids."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from pdesolve.arrays import Array
from pdesolve.geometry.axes import fit_solid
from pdesolve.geometry.legends import UNNAMED, add_legend, colours, label_of
from pdesolve.geometry.solid.assembly import Pieces
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.triangulation import Triangulation, surface_mesh
from pdesolve.geometry.solid.vectors import cross, norm, unit

_VIEWS = ((28, -55), (-28, 125))
"""Elevation and azimuth. They are opposite, so each face of a convex body shows in one."""


def picture(
    whole: Pieces, ambiguous: Collection[str], regions: Sequence[str], cut: Pieces | None
) -> Figure:
    """The surface from two sides, coloured by name; and the solid `cut` along its `regions`."""
    frame, (shell,), _, names = whole
    figure = Figure(figsize=(13 if regions else 9.5, 5), layout="constrained")
    panels = figure.subplots(1, 2 + bool(regions), subplot_kw={"projection": "3d"})
    mesh = _mesh([shell.tagged(part=shell.sheets["name"])])
    labels = [label_of(each, ambiguous) for each in names]
    shown = dict.fromkeys(labels[index] for index in np.unique(mesh.parts) if labels[index])
    palette = colours(shown)
    colors = np.array([palette.get(label, UNNAMED) for label in labels])[mesh.parts]
    for axes, view in zip(panels, _VIEWS):
        _draw(axes, frame.to_physical(mesh.points).T[mesh.triangles], colors, view)
    handles = {label: Patch(color=colour) for label, colour in palette.items()}
    total = len(shown)
    if cut:
        marks, count = _draw_regions(panels[2], regions, cut)
        handles, total = handles | marks, total + count
    if handles:
        add_legend(figure, handles, total, loc="outside right upper")
    return figure


def _mesh(shells: list[Shell]) -> Triangulation:
    # Matplotlib draws triangles from back to front, which needs them small.
    size = float(norm(np.ptp(np.vstack([shell.points for shell in shells]), axis=0))) / 40
    return surface_mesh(shells, size, np.pi / 16)


def _draw_regions(axes: Any, regions: Sequence[str], cut: Pieces) -> tuple[dict[str, Patch], int]:
    """Translucent, so that inclusions show. Returns the legend's marks, and how many are due."""
    frame, shells, memberships, _ = cut
    labels = [label_of(np.compress(held, regions).tolist()) for held in memberships]
    shown = sorted(filter(None, labels))
    palette, mesh = colours(shown, pale=True), _mesh(shells)
    # An interface takes the colour of the region that has less of the outer surface.
    exposed = np.bincount(mesh.inside[mesh.outside < 0], minlength=len(shells))
    is_turned = (mesh.outside >= 0) & (exposed[mesh.outside] < exposed[mesh.inside])
    colors = np.array([palette.get(label, UNNAMED) for label in labels])
    colors = colors[np.where(is_turned, mesh.outside, mesh.inside)]
    colors[mesh.outside < 0, 3] = 0.55
    triangles = np.where(is_turned[:, None], mesh.triangles[:, ::-1], mesh.triangles)
    _draw(axes, frame.to_physical(mesh.points).T[triangles], colors, _VIEWS[0])
    axes.set_title("Regions")
    return {f"region {label}": Patch(color=each) for label, each in palette.items()}, len(shown)


def _draw(axes: Any, triangles: Array, colors: Array, view: tuple[float, float]) -> None:
    """Only what faces the eye, lit from there and gently, so that colours match the legend."""
    up, around = np.radians(view)
    eye = np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    facing = unit(cross(*(triangles[:, 1:] - triangles[:, :1]).transpose(1, 0, 2))) @ eye
    shaded = colors.copy()
    shaded[:, :3] *= 0.6 + 0.4 * facing.clip(0, 1)[:, None]
    seen = facing > -1e-9
    axes.add_collection3d(
        Poly3DCollection(triangles[seen], facecolors=shaded[seen], linewidths=0, antialiased=False)
    )
    fit_solid(axes, triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1)), 0.85)
    axes.set_proj_type("ortho")
    axes.view_init(*view)
