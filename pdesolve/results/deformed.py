"""The shape of a body that is moved by a multiple of its displacement, for pictures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely
from scipy.ndimage import map_coordinates

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_number
from pdesolve.results.views import View

FAINT: dict[str, Any] = {"colors": "0.6", "linewidths": 0.7, "label": "_undeformed"}
"""The style of the outline before the move."""


def displacements(values: Array, dim: int, deform: Any, part: str) -> Array:
    """Real moves (d, m), from the values of `deform`."""
    if values.shape[:-1] != (dim,):
        raise InputError(
            f"deform takes a displacement with {dim} components, and {deform} is none. Give a "
            "vector unknown, or components in a tuple."
        )
    values = np.where(np.isfinite(values), values.imag if part == "imag" else values.real, np.nan)
    if np.isnan(values).any(axis=0).all():
        raise InputError(f"{deform} is not finite anywhere in the picture. Check its formula.")
    return values


def magnification(moves: Array, size: float, scale: Any) -> float:
    """`scale`, or by default a round number that suits a picture of this size."""
    if scale is None:
        largest = np.nanmax(np.linalg.norm(moves, axis=0))
        wanted = 0.15 * size / largest if largest else 1.0
        power = 10 ** np.floor(np.log10(wanted))
        scale = power * max(k for k in (1, 2, 5) if k == 1 or k * power <= wanted)
    return as_number(scale, "scale")


class Deformed:
    """A `View` after `moves` (2, rows, columns), which continue past its outline."""

    def __init__(self, view: View, moves: Array) -> None:
        self._moves, self._lower = moves, view.extent[0]
        self._pixel = (view.extent[1] - view.extent[0]) / view.counts
        self.grid = view.grid + moves
        self.rings = list(self._moved(map(self._in_pixels, view.rings)))
        seen = shapely.clip_by_rect(
            list(map(self._in_pixels, view.outlines())), -1, -1, *view.counts + 1
        )
        self.lines = list(self._moved(shapely.get_parts(seen)))
        corners = np.vstack([*view.extent, *self.lines])
        if view.window:
            corners = np.vstack([corners, self.grid.reshape(2, -1).T])
        self.extent = corners.min(axis=0), corners.max(axis=0)

    def _in_pixels(self, line: Array) -> Any:
        return shapely.LineString((line - self._lower) / self._pixel)

    def _moved(self, lines: Iterator[Any] | Sequence[Any]) -> Iterator[Array]:
        """Each goes with the material on its left, so that the faces of a slit can part."""
        for line in lines:
            points = shapely.get_coordinates(shapely.segmentize(line, 3))
            along = np.gradient(points, axis=0)
            left = along[:, ::-1] * [-1, 1] / (np.hypot(*along.T)[:, None] + 1e-300)
            near, far = (self._at(points + depth * left) for depth in (1.5, 3))
            yield self._lower + self._pixel * points + 2 * near - far

    def _at(self, points: Array) -> Array:
        indices = (points - 0.5).T[::-1]
        return np.column_stack(
            [map_coordinates(each, indices, order=1, mode="nearest") for each in self._moves]
        )


def creases(points: Array, triangles: Array) -> Array:
    """The ends (n, 2, 3) of the sharp edges of a closed surface."""
    corners = points.T[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    edges = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
    order = np.lexsort(edges.T)
    edges, normals = edges[order], normals[order // 3]
    is_shared = (edges[1:] == edges[:-1]).all(axis=1)
    return points.T[edges[1:][is_shared & ((normals[1:] * normals[:-1]).sum(axis=1) < 0.85)]]
