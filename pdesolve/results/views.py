"""What a flat picture shows: a plane, a rectangle in it, and the outlines and pixels there."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.axes import LONGEST_ASPECT
from pdesolve.geometry.checks import as_number, as_point
from pdesolve.geometry.interface import Cell
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.sections import Box, Plane, PlaneFinder
from pdesolve.results.values import box_of, values_at

_PIXELS = {2: (500, 2000), 3: (500, 800)}
"""The fewest and the most samples along the side of a square picture."""


class View:
    """From the x, y, z and window of `Solution.plot`. Its attributes are in physical coordinates.

    window: the corners that were asked for, in the plane.
    rings: the outline of each material, cut off a little outside the window.
    extent: the corners of the image, which has `counts` pixels along each axis.
    holders: finds the patches of pixels.
    """

    def __init__(
        self, solution: Patchwork, cuts: Sequence[float | None], window: Any = None
    ) -> None:
        self._solution, self._frame = solution, solution.frame
        corners = None if window is None else _corners(window, solution.domain.dim)
        self.plane = _plane(solution, cuts, corners)
        self._flat = self._frame._replace(origin=self._frame.origin[self.plane.axes])
        self.names = ["xyz"[axis] for axis in self.plane.axes]
        self.window = None if corners is None else self._in_plane(corners)
        self.rings = [ring for root in solution.roots for ring in self.rings_of(root.cell)]
        if not self.rings:
            low, high = (corner[self.plane.axis] for corner in solution.domain.bounds)
            raise InputError(
                f"The plane {self.title} misses the solid, which reaches from {low:g} to "
                f"{high:g} on that axis. Choose one that cuts it."
            )
        self.extent = _extent(self.rings)
        if self.window:
            self._crop(*self.window)
        self.counts = self._counts()
        self.holders = PlaneFinder(self.plane, self._unit_box(*self.extent))

    @property
    def title(self) -> str:
        if (axis := self.plane.axis) is None:
            return ""
        position = self._frame.origin[axis] + self._frame.scale * self.plane.position
        digits = 6 - int(np.log10(self._frame.scale))
        return f"{'xyz'[axis]} = {round(position, digits) + 0:.15g}"

    def rings_of(self, cell: Cell) -> list[Array]:
        rings = self.plane.rings(cell, self._unit_box(*self.window) if self.window else None)
        return [self._flat.to_physical(ring.T).T for ring in rings]

    @property
    def slits(self) -> Array:
        """The ends (n, 2, 2) of those of a planar domain."""
        domain: Any = self._solution.domain
        ends = [(e.a + domain.anchor, e.b + domain.anchor) for e in getattr(domain, "slits", ())]
        return np.array(ends, complex).view(float).reshape(-1, 2, 2)

    def outlines(self) -> list[Array]:
        """The lines along the boundary and between materials."""
        if self.plane.axis is not None:
            return self.rings
        box = self._unit_box(*self.window) if self.window else None
        lines = (line for root in self._solution.roots for line in self.plane.lines(root.cell, box))
        return [self._flat.to_physical(line.T).T for line in lines]

    @property
    def grid(self) -> Array:
        """The centres (2, rows, columns) of the pixels."""
        return Plane().grid(*self.extent, self.counts).reshape(2, *self.counts[::-1])

    def pixels(self, counts: Array | None = None) -> Array:
        """Their centres (d, m) in unit coordinates, row by row."""
        lower, upper = (self.extent - self._flat.origin) / self._frame.scale
        grid = self.plane.grid(lower, upper, self.counts if counts is None else counts)
        return self._frame.along_unit(grid)

    def _unit_box(self, lower: Array, upper: Array) -> Box:
        corners = self._flat.to_unit(np.array(list(product(*zip(lower, upper)))).T)
        return corners.min(axis=1), corners.max(axis=1)

    def _in_plane(self, corners: Array) -> Box:
        if corners.shape[1] == 3:
            corners = corners[:, self.plane.axes]
        least = np.maximum(1e-9 * self._frame.scale, 1e-12 * abs(corners).max(axis=0))
        for name, low, high, limit in zip(self.names, *corners, least):
            if high - low < limit:
                raise InputError(
                    f"The window is empty, or too small for rounding: {name} runs from {low:.15g} "
                    f"to {high:.15g}. Make it more than {limit:.1g} wide."
                )
        return corners[0], corners[1]

    def _crop(self, lower: Array, upper: Array) -> None:
        spans = zip(self.names, *self.extent)
        reach = " and ".join(f"{name} from {low:.12g} to {high:.12g}" for name, low, high in spans)
        seen = _clipped(self.rings, lower, upper)
        if seen:
            low, high = self.extent = _extent(seen)
            loops = (ring - low for ring in seen)
            area = sum(x[:-1] @ y[1:] - x[1:] @ y[:-1] for x, y in map(np.transpose, loops))
        rounding = 1e-12 * self._frame.scale + 1e-15 * abs(lower)
        if not seen or area <= 1e-9 * (high - low).prod() or (high - low < rounding).any():
            raise InputError(
                f"The window misses the domain{' at ' + self.title if self.title else ''}, which "
                f"lies within {reach}. Choose a window that holds some of it."
            )
        # Matplotlib cannot trim an image along lines that end millions of pixels away.
        self.rings = _clipped(self.rings, lower - (upper - lower) / 4, upper + (upper - lower) / 4)

    def _counts(self) -> Array:
        """About ten samples per wavelength: a patch of degree p holds under p/3 waves."""
        solution, dim = self._solution, self._solution.domain.dim
        widths = (self.extent[1] - self.extent[0]) / self._frame.scale
        filled = sum(root.cell.measure for root in solution.roots)
        density = (sum(piece.degree**dim for piece in solution.patches) / filled) ** (1 / dim)
        fewest, most = _PIXELS[dim]
        stretch = np.sqrt(np.clip(widths / widths[::-1], 1 / LONGEST_ASPECT, LONGEST_ASPECT))
        counts = np.maximum(fewest * stretch, 2.5 * density * widths)
        counts *= min(1, most / np.sqrt(counts.prod()), 10 * most / counts.max())
        return 2 * np.ceil(counts / 2).astype(int)  # Even, to miss a pole at the centre.


def path_of(rings: list[Array]) -> Path:
    return Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))


def _extent(rings: list[Array]) -> Box:
    points = np.vstack(rings)
    return points.min(axis=0), points.max(axis=0)


def _clipped(rings: list[Array], lower: Array, upper: Array) -> list[Array]:
    """Rings that wind round the same points of a rectangle, and round none outside it."""
    paths = (Path(ring, closed=True).clip_to_bbox(Bbox([lower, upper])) for ring in rings)
    return [np.asarray(path.vertices) for path in paths if len(path) > 3]


def _corners(window: Any, dim: int) -> Array:
    try:
        lower, upper = window
        count = 3 if len(lower) == dim == 3 else 2
        corners = np.array([as_point(corner, count, "") for corner in (lower, upper)])
    except (TypeError, ValueError, InputError):
        raise InputError(
            f"window takes a lower and an upper corner, like ((0, 0), (2, 1)); got {window!r}."
        ) from None
    if (corners[0] > corners[1]).any():
        ordered = tuple(map(tuple, np.sort(corners, axis=0).tolist()))
        raise InputError(
            f"The window {window!r} is reversed. Give the lower corner first, as in {ordered}."
        )
    return corners


def _plane(solution: Patchwork, cuts: Sequence[float | None], corners: Array | None) -> Plane:
    frame = solution.frame
    given = [(k, as_number(cut, "xyz"[k])) for k, cut in enumerate(cuts) if cut is not None]
    if len(given) > solution.domain.dim - 2:
        raise InputError("x=, y= and z= choose a slice of a solid. Give one, and none in 2D.")
    if solution.domain.dim == 2:
        return Plane()
    if given:
        ((axis, cut),) = given
        is_box = corners is not None and corners.shape[1] == 3
        if corners is not None and is_box and not corners[0, axis] <= cut <= corners[1, axis]:
            raise InputError(
                f"The plane {'xyz'[axis]} = {cut:g} misses the window. Move one of them, or "
                "give the window only the two coordinates in the plane."
            )
        return Plane(axis, (cut - frame.origin[axis]) / frame.scale)
    if corners is None:
        return _liveliest_plane(solution, *box_of(solution))
    if corners.shape[1] == 2:
        raise InputError(
            "A window with two coordinates needs a plane. Give x=, y= or z=, or corners with three."
        )
    lower, upper = frame.to_unit(corners.T).T
    if (lower == upper).any():
        return Plane(axis := int((upper - lower).argmin()), lower[axis])
    low, high = box_of(solution)
    return _liveliest_plane(solution, low.clip(lower, upper), high.clip(lower, upper))


def _liveliest_plane(solution: Patchwork, lower: Array, upper: Array) -> Plane:
    """The slice of a box on which the solution varies most, with a preference for the middle."""
    scores, span = {}, solution.fields.indices(solution.leading)
    for fraction, preference in ((0.5, 1), (0.25, 0.5), (0.75, 0.49)):
        for axis in (2, 1, 0):
            plane = Plane(axis, lower[axis] + fraction * (upper - lower)[axis])
            box = lower[plane.axes], upper[plane.axes]
            values = values_at(solution, plane.grid(*box, np.full(2, 24)))[span].T
            values = values[~np.isnan(values[:, 0])]
            variation = abs(values - values.mean(axis=0)).sum() if len(values) else -1
            scores[plane] = variation * np.subtract(*box).prod() * preference * (1 + 0.02 * axis)
    # The samples can miss thin walls, and all these planes can miss small bodies.
    largest = max((root.cell for root in solution.roots), key=lambda cell: cell.measure)
    middle = np.clip((largest.lower[2] + largest.upper[2]) / 2, lower[2], upper[2])
    planes = sorted(scores, key=lambda plane: -scores[plane])
    cutting = (plane for plane in planes if any(plane.rings(root.cell) for root in solution.roots))
    return next(cutting, Plane(2, middle))
