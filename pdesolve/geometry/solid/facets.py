"""Solids bounded by flat or second-order triangles, as mesh files give them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import frame_around
from pdesolve.geometry.solid.domain import Solid
from pdesolve.geometry.solid.imported import Imported
from pdesolve.geometry.solid.merging import REVERSED, shells_of_triangles
from pdesolve.geometry.solid.shell import Shell

Names = frozenset[str]


def solid_from_facets(
    points: Array,
    triangles: Array,
    names: Sequence[Names] | None = None,
    inside: Sequence[Names] | None = None,
    outside: Sequence[Names | None] | None = None,
) -> Solid:
    """The solid inside welded triangles (m, 3), or (m, 6) with mid-nodes on sides 01, 12, 20.

    Each triangle has boundary `names`, and its normal points from the regions `inside` to those
    `outside`, which are None on the boundary.
    """
    blank = [frozenset[str]()] * len(triangles)
    name_sets: dict[Names, int] = {}
    region_sets: dict[Names | None, int] = {None: -1}
    columns = [
        [
            name_sets.setdefault(each, len(name_sets))
            for each in (blank if names is None else names)
        ],
        *(
            [region_sets.setdefault(each, len(region_sets) - 1) for each in column]
            for column in (
                blank if inside is None else inside,
                [None] * len(triangles) if outside is None else outside,
            )
        ),
    ]
    used, triangles = np.unique(triangles, return_inverse=True)
    points = np.asarray(points, float)[used]
    with np.errstate(over="ignore"):
        single = np.array_equal(points, points.astype(np.float32))
    # Single precision leaves coplanar facets this far out of their plane.
    tolerance = (2.0**-22 if single else 2e-15) * abs(points).max(initial=0)
    regions = [sorted(each) for each in region_sets if each is not None]
    triangles, tags = triangles.reshape(len(blank), -1), np.array(columns, int).T
    return Facets(points, triangles, tags, [*map(sorted, name_sets)], regions, float(tolerance))


class Facets(Imported):
    """A solid bounded by triangles.

    tags: for each triangle, its index into `names`, and into `regions` on its inside and outside;
    the last is -1 on the boundary.
    tolerance: facets this close to one plane become one face.
    """

    kind = "Facets"

    def __init__(
        self,
        points: Array,
        triangles: Array,
        tags: Array,
        names: list[list[str]],
        regions: list[list[str]],
        tolerance: float,
    ) -> None:
        if (
            triangles.shape[1:] not in ((3,), (6,))
            or len(triangles) < 4
            or points.shape[1:] != (3,)
        ):
            raise InputError(
                "A closed surface needs at least four triangles, of 3 or 6 nodes each."
            )
        if not (abs(points) < 1e100).all() or not np.ptp(points, axis=0).min() > 0:
            raise InputError("The surface is flat, or has coordinates that are not finite.")
        self._points, self._triangles, self._tags = points, triangles, tags
        self._regions, self._tolerance = regions, tolerance
        self.names = [frozenset(each) for each in names]
        self.own_regions = tuple(dict.fromkeys(name for each in regions for name in each))
        self._frame = frame_around(points.min(axis=0).tolist(), points.max(axis=0).tolist())

    def arguments(self) -> dict[str, Any]:
        return {
            "points": self._points,
            "triangles": self._triangles,
            "tags": self._tags,
            "names": [sorted(each) for each in self.names],
            "regions": self._regions,
            "tolerance": self._tolerance,
        }

    def __repr__(self) -> str:
        return f"<solid of {len(self._triangles):,} facets>"

    def mapped(self, factor: float, offset: Array) -> Facets:
        points = factor * self._points + offset
        tolerance = max(factor * self._tolerance, 2e-15 * float(abs(points).max()))
        names = [sorted(each) for each in self.names]
        return Facets(points, self._triangles, self._tags, names, self._regions, tolerance)

    def region(self, name: str) -> Facets:
        held = np.array([name in each for each in self._regions] + [False])[self._tags[:, 1:]]
        rows = held[:, 0] != held[:, 1]
        turned = self._triangles[:, REVERSED[: self._triangles.shape[1]]]
        triangles = np.where(held[:, :1], self._triangles, turned)[rows]
        tags = np.tile([0, 0, -1], (len(triangles), 1))
        return Facets(self._points, triangles, tags, [[]], [[]], self._tolerance)

    def _shells(self, names: Sequence[str]) -> tuple[list[Shell], list[tuple[bool, ...]]]:
        sides, memberships = self._pieces(names, self._tags[:, 1:])
        tags = np.column_stack([self._tags[:, 0], sides])
        rows = tags[:, 1] != tags[:, 2]
        points = (self._points - self._frame.origin) / self._frame.scale
        tolerance = max(self._tolerance / self._frame.scale, 1e-13)
        return shells_of_triangles(
            points, self._triangles[rows], tags[rows], tolerance
        ), memberships

    @cached_property
    def roughness(self) -> float:  # type: ignore[override]
        return 2 * self._shell.roughness() * self._frame.scale
