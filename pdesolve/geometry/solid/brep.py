"""Solids given by their boundary representation, as CAD files give them, in plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array, linked
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_point
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.names import readable_point
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.imported import Imported
from pdesolve.geometry.solid.mending import mended, misses, pinned, settled
from pdesolve.geometry.solid.octants import in_octants
from pdesolve.geometry.solid.sheets import PATCH, PLANE, flipped, new_sheets, unified
from pdesolve.geometry.solid.shell import Shell, compact

VECTORS, NUMBERS = ("normal", "anchor", "axis", "across"), ("radius", "sign")
"""The fields of the sheets that are kept in `vectors` and `numbers`."""

_ROUGHEST = 1e-3


class Brep(Imported):
    """Bodies that may share faces, in the unit coordinates of `origin` and `scale`.

    points, ends, curves: as in a `Shell`, but edges need not be monotone, nor exactly on faces.
    uses: rows of an edge, a face, and 1 if that face is on its right as seen along the normal.
    vectors, numbers, patches: the surface of each face, which turns by a right angle at most.
    tags: each face's kind, smooth surface, index into `names`, and into `regions` behind and
    before it; -1 is outside.
    """

    kind = "Brep"

    def __init__(
        self,
        origin: Sequence[float],
        scale: float,
        names: list[list[str]],
        regions: list[list[str]],
        **arrays: Array,
    ) -> None:
        self._frame = Frame(
            np.array(as_point(origin, 3, "The origin")), as_length(scale, "A scale")
        )
        self._arrays, self._regions = arrays, regions
        self.names = [frozenset(each) for each in names]
        self.own_regions = tuple(dict.fromkeys(name for each in regions for name in each))
        self._ends, self._uses, self._tags = arrays["ends"], arrays["uses"], arrays["tags"]
        kinds, surfaces, name, *_ = self._tags.T
        limits = [PATCH + 1, np.inf, len(names), len(regions), len(regions)]
        if not (
            all(np.isfinite(each).all() for each in arrays.values())
            and (self._tags >= [0, 0, 0, -1, -1]).all()
            and (self._tags < limits).all()
            and arrays["curves"].shape[1:] == (arcs.TERMS, 3)
        ):
            raise ValueError("the tables of a CAD solid are out of range")
        patches = arrays["patches"]
        sheets = new_sheets(PLANE, np.zeros((len(kinds), 3)), patches.shape[1], patch=patches)
        sheets["kind"], sheets["surface"], sheets["name"] = kinds, surfaces, name
        for fields, table in ((VECTORS, arrays["vectors"]), (NUMBERS, arrays["numbers"])):
            for field, column in zip(fields, table.swapaxes(0, 1), strict=True):
                sheets[field] = column
        sheets["surface"] = unified(sheets, np.zeros(len(sheets)))
        edges, faces, _ = self._uses.T
        self._points = settled(arrays["points"], sheets, self._ends[edges].ravel(), faces.repeat(2))
        self._sheets, self._curves = sheets, pinned(arrays["curves"], *self._points[self._ends.T])

    def arguments(self) -> dict[str, Any]:
        return {
            "origin": self._frame.origin.tolist(),
            "scale": self._frame.scale,
            "names": [sorted(each) for each in self.names],
            "regions": self._regions,
            **self._arrays,
        }

    def __repr__(self) -> str:
        return f"<CAD solid of {len(set(self._tags[:, 1].tolist())):,} faces>"

    def _changed(self, **changes: Any) -> Brep:
        return Brep(**self.arguments() | changes)

    def mapped(self, factor: float, offset: Array) -> Brep:
        origin, scale = factor * self._frame.origin + offset, factor * self._frame.scale
        return self._changed(origin=origin, scale=scale)

    def region(self, name: str) -> Brep:
        held = np.array([name in each for each in self._regions] + [False])
        tags = self._tags.copy()
        tags[:, 3:] = np.where(held[tags[:, 3:]], tags[:, 3:], -1)
        return self._changed(tags=tags)

    def _shells(self, names: Sequence[str]) -> tuple[list[Shell], list[tuple[bool, ...]]]:
        sides, memberships = self._pieces(names, self._tags[:, 3:])
        return [self._shell_of(sides, region) for region in range(len(memberships))], memberships

    def _shell_of(self, regions: Array, region: int) -> Shell:
        """The shell of one region, from the `regions` behind and before each face."""
        behind, before = (regions == region).T
        sheets = flipped(self._sheets, before)
        sheets["beyond"] = np.where(before, *regions.T)
        edges, faces, right = self._uses[(behind != before)[self._uses[:, 1]]].T
        # Where bodies touch along an edge, each keeps a copy of it.
        bodies = self._tags[faces, 3 + before[faces]]
        right = right != before[faces]
        order = np.lexsort((bodies, edges, right))
        counts = np.bincount(edges, np.where(right, 1, -1))
        if counts.any():
            where = self._where(self._curves[abs(counts).argmax(), 0])
            raise InputError(f"the faces do not close up near {where}. Heal the model in CAD.")
        sides, edges = faces[order].reshape(2, -1).T, edges[order[: len(order) // 2]]
        sides, edges = (each[sides[:, 0] != sides[:, 1]] for each in (sides, edges))
        points, ends = _fans(self._points, self._ends[edges], sides)
        shell = mended(compact(points, ends, sides, self._curves[edges], sheets))
        return in_octants(shell, self._roughness(shell))

    def _where(self, point: Array) -> str:
        return readable_point(self._frame.origin + self._frame.scale * point)

    def _roughness(self, shell: Shell) -> float:
        gaps = abs(misses(shell, np.arange(len(shell.ends)))[0]).max(axis=(1, 2))
        if not gaps.max() < _ROUGHEST:
            where = self._where(shell.curves[gaps.argmax(), 0])
            raise InputError(
                f"an edge near {where} strays from its faces, or they bend too sharply to be "
                "followed. Heal the model in CAD, or simplify it there."
            )
        return float(gaps.max())

    @cached_property
    def roughness(self) -> float:  # type: ignore[override]
        gap = self._roughness(self._shell)
        return 2 * gap * self._frame.scale if gap > 1e-12 else 0.0


def _fans(points: Array, ends: Array, sides: Array) -> tuple[Array, Array]:
    """Points and ends, with a vertex of its own for each fan of faces that meets at a point."""
    corners = sides.T[:, :, None] * len(points) + ends
    numbers = np.unique(corners, return_inverse=True)[1].reshape(2, -1)
    fans = linked(numbers.max() + 1, *numbers)[numbers[0]]
    originals = np.empty(fans.max() + 1, int)
    originals[fans] = ends.ravel()
    return points[originals], fans.reshape(-1, 2)
