"""Planar domains swept upwards."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_number
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.solid import templates
from pdesolve.geometry.solid.sections import circles_through, outline_of, smooth_runs
from pdesolve.geometry.solid.shapes import Shape
from pdesolve.geometry.solid.sheets import ROUND
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.vectors import AXES

_UPRIGHT = {"bottom": "front", "top": "back"}


def extrude(domain: Domain, height: float, name: str | None = None) -> Extrusion:
    """A planar domain swept from z = 0 to z = `height`.

    The ends are `bottom` and `top`. Walls keep their planar names, except that a planar `bottom`
    and `top` become `front` and `back`, as on a box. Walls without a name are `side`.
    """
    return Extrusion(domain, height, name=name)


class Extrusion(Shape):
    """A planar domain, or one `region` of it, between z = `base` and `base` + `height`."""

    kind = "Extrusion"
    quick = False

    def __init__(
        self,
        domain: Any,
        height: float,
        base: float = 0.0,
        region: str | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(domain, Domain) or domain.dim != 2:
            raise InputError(f"extrude takes a planar domain, like a Polygon; got {domain!r}.")
        self._domain: Any = domain
        if getattr(domain, "slits", ()):
            raise InputError(
                f"{domain!r} has a slit, and a solid cannot have a plate of no thickness. Solve "
                "in the plane, or subtract a thin Rectangle in place of the Segment."
            )
        self._height, self._base = as_length(height, "The height"), as_number(base, "The base")
        self._region, self.own_regions = region, domain.region_names
        lower, upper = domain.bounds
        lower, upper = np.append(lower, base), np.append(upper, self._base + self._height)
        super().__init__(lower, upper, name, ("bottom", "top"))
        self._check_size(float((upper - lower).min()))
        partition = domain.partition([] if region is None else [region])
        cells: list[Any] = [c for c in partition.cells if all(partition.memberships[c.region])]
        self._frame, self._loops = partition.frame, [loop for c in cells for loop in c.outline()]
        walls = [frozenset(face.names) for loop in self._loops for face in loop]
        numbers = {names: 2 + index for index, names in enumerate(dict.fromkeys(walls))}
        self._wall_names = np.array([numbers[names] for names in walls])
        self._name_walls(list(numbers))
        self._surfaces = smooth_runs(self._loops, [corner.point for corner in partition.corners])

    def _name_walls(self, walls: list[frozenset[str]]) -> None:
        if self.name is not None:
            self.names += self.names[:1] * len(walls)
            return
        taken = frozenset().union(*walls)
        renamed = {old: new for old, new in _UPRIGHT.items() if new not in taken}
        self.names += [frozenset(renamed.get(n, n) for n in names or ["side"]) for names in walls]
        defaults = {"left", "right", "side", *renamed.values()} - (taken & {"side"})
        self.defaults |= defaults
        ambiguous = {renamed.get(name, name) for name in self._domain.ambiguous_names}
        self.clashes = frozenset(ambiguous | (taken & _UPRIGHT.keys() - renamed.keys()))

    def arguments(self) -> dict[str, Any]:
        return {
            "domain": self._domain,
            "height": self._height,
            "base": self._base,
            "name": self.name,
        }

    def __repr__(self) -> str:
        return f"extrude({self._domain!r}, {self._height:g})"

    def mapped(self, factor: float, offset: Array) -> Extrusion:
        section = self._domain.scaled(factor).translated(offset[:2])
        base = factor * self._base + offset[2]
        return Extrusion(section, factor * self._height, base, self._region, self.name)

    def region(self, name: str) -> Extrusion:
        return Extrusion(self._domain, self._height, self._base, name)

    @cached_property
    def _outline(self) -> Shell:
        """The section at z = 0 in its own frame. The left side of an edge is its planar face."""
        return outline_of(self._loops)

    def shell(self, frame: Frame) -> Shell:
        offset = (np.append(self._frame.origin, self._base) - frame.origin) / frame.scale
        outline = self._outline.moved(self._frame.scale / frame.scale, offset)
        rise = AXES[2] * self._height / frame.scale
        shell = templates.prism(outline.points, outline.ends, outline.curves, rise)
        faces = outline.sides[:, 0]
        _find_cylinders(shell.sheets[2:], outline.curves)
        names, surfaces = (
            np.append([0, 1], self._wall_names[faces]),
            np.append([0, 1], 2 + self._surfaces[faces]),
        )
        return shell.tagged(name=names, surface=surfaces)


def _find_cylinders(sheets: Array, curves: Array) -> None:
    """Give walls over circular arcs their closed form, which is quicker and can be recognised."""
    rows, centers, radii, signs = circles_through(curves)
    sheets["kind"][rows], sheets["axis"][rows], sheets["sign"][rows] = ROUND, AXES[2], signs
    sheets["anchor"][rows], sheets["radius"][rows] = centers, radii
