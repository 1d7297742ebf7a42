"""Boxes, balls and cylinders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_point
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.names import check_name, readable_point
from pdesolve.geometry.solid import templates
from pdesolve.geometry.solid.domain import Primitive
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.vectors import dot, norm, unit

_THINNEST = 1e-9


class Shape(Primitive):
    """A primitive given by a few numbers. `name` replaces the default names of its faces."""

    def __init__(
        self, lower: Array, upper: Array, name: str | None, defaults: Sequence[str]
    ) -> None:
        self.hull, self.name = (lower, upper), None if name is None else check_name(name)
        self.names = [frozenset({name or default} - {""}) for default in defaults]
        self.defaults = frozenset(() if name else defaults)

    def _check_size(self, thinnest: float) -> None:
        """Refuse a shape that floating point cannot tell from a flat one."""
        values = np.abs(self.hull).max(axis=0).tolist()
        widths = [high - low for low, high in zip(*np.array(self.hull).tolist())]
        if not 1e-100 < thinnest < max(values) * 4 < 1e100:
            raise InputError(f"{self!r} is too large or too small to compute with. Change units.")
        if thinnest < _THINNEST * max(*widths, 1e-3 * max(values)):
            raise InputError(
                f"{self!r} is too thin for its size or its distance from the origin. Make it "
                "thicker, or move it closer."
            )

    def __repr__(self) -> str:
        arguments = self.arguments()
        name = arguments.pop("name")
        shown = [readable_point(v) if isinstance(v, list) else repr(v) for v in arguments.values()]
        return f"{type(self).__name__}({', '.join(shown + [f'name={name!r}'] * bool(name))})"


def _sides(distances: Array, slack: float) -> Array:
    """From signed distances, which are positive outside; NaN is outside too."""
    return (distances < -slack).astype(np.int8) - ~(distances <= slack)


class Box(Shape):
    """The box between two corners.

    Its sides are `left` and `right` (x), `front` and `back` (y), `bottom` and `top` (z).
    """

    kind = "Box"

    def __init__(self, lower: Sequence[float], upper: Sequence[float], name: str | None = None):
        low, high = as_point(lower, 3, "The lower corner"), as_point(upper, 3, "The upper corner")
        if (thinnest := min(b - a for a, b in zip(low, high))) <= 0:
            raise InputError(
                f"Each coordinate of a box's upper corner must exceed that of its lower one; got "
                f"{readable_point(low)} and {readable_point(high)}."
            )
        sides = ("left", "right", "front", "back", "bottom", "top")
        super().__init__(np.array(low), np.array(high), name, sides)
        self._check_size(thinnest)

    def arguments(self) -> dict[str, Any]:
        return {"lower": self.hull[0].tolist(), "upper": self.hull[1].tolist(), "name": self.name}

    def mapped(self, factor: float, offset: Array) -> Box:
        lower, upper = factor * np.array(self.hull) + offset
        return Box(lower, upper, self.name)

    def shell(self, frame: Frame) -> Shell:
        return templates.box(*(np.array(self.hull) - frame.origin) / frame.scale)

    def side(self, points: Array, slack: float) -> Array:
        lower, upper = np.array(self.hull)[..., None]
        return _sides(np.maximum(lower - points.T, points.T - upper).max(axis=0), slack)


class Ball(Shape):
    """The ball of a radius about a centre. Its surface has no name unless it is given one."""

    kind = "Ball"

    def __init__(self, center: Sequence[float], radius: float, name: str | None = None):
        self._center = np.array(as_point(center, 3, "The centre"))
        self._radius = as_length(radius, "The radius")
        super().__init__(self._center - self._radius, self._center + self._radius, name, [""])
        self._check_size(self._radius)

    def arguments(self) -> dict[str, Any]:
        return {"center": self._center.tolist(), "radius": self._radius, "name": self.name}

    def mapped(self, factor: float, offset: Array) -> Ball:
        return Ball(tuple(factor * self._center + offset), factor * self._radius, self.name)

    def turned(self, matrix: Array) -> Ball:
        return Ball(tuple(matrix @ self._center), self._radius, self.name)

    def shell(self, frame: Frame) -> Shell:
        center = (self._center - frame.origin) / frame.scale
        return templates.unit_ball().moved(self._radius / frame.scale, center)

    def side(self, points: Array, slack: float) -> Array:
        return _sides(norm(points - self._center) - self._radius, slack)


class Cylinder(Shape):
    """The cylinder round the axis from `start` (its `bottom`) to `end` (`top`), with a `side`."""

    kind = "Cylinder"

    def __init__(
        self, start: Sequence[float], end: Sequence[float], radius: float, name: str | None = None
    ):
        self._ends = np.array([as_point(start, 3, "The start"), as_point(end, 3, "The end")])
        self._radius = as_length(radius, "The radius")
        step = self._ends[1] - self._ends[0]
        if not step.any():
            raise InputError(f"A cylinder's start and end must differ; both are {start!r}.")
        self._axis = unit(step / abs(step).max())
        self._length = float(step @ self._axis)
        spread = self._radius * np.hypot(np.roll(self._axis, 1), np.roll(self._axis, 2))
        lower, upper = self._ends.min(axis=0) - spread, self._ends.max(axis=0) + spread
        super().__init__(lower, upper, name, ("bottom", "top", "side"))
        self._check_size(min(self._radius, self._length))

    def arguments(self) -> dict[str, Any]:
        start, end = self._ends.tolist()
        return {"start": start, "end": end, "radius": self._radius, "name": self.name}

    def mapped(self, factor: float, offset: Array) -> Cylinder:
        start, end = factor * self._ends + offset
        return Cylinder(start, end, factor * self._radius, self.name)

    def turned(self, matrix: Array) -> Cylinder:
        start, end = self._ends @ matrix.T
        end = np.where(abs(end - start) < 1e-14 * self._length, start, end)
        return Cylinder(start, end, self._radius, self.name)

    def shell(self, frame: Frame) -> Shell:
        start, end = (self._ends - frame.origin) / frame.scale
        return templates.cylinder(start, end, self._radius / frame.scale)

    def side(self, points: Array, slack: float) -> Array:
        offsets = points - self._ends.mean(axis=0)
        along = dot(offsets, self._axis)
        radial = norm(offsets - along[:, None] * self._axis) - self._radius
        return _sides(np.maximum(radial, abs(along) - self._length / 2), slack)
