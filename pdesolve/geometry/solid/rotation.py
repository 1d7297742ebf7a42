"""Solids turned about the origin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_number, as_point, frame_around
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.solid.domain import Pieces, Primitive, Solid
from pdesolve.geometry.solid.octants import in_octants
from pdesolve.geometry.solid.shell import Shell, reframed
from pdesolve.geometry.solid.vectors import AXES, cross, unit

_ROUNDING = 1e-14


def rotation_matrix(angle: float, axis: Sequence[float]) -> Array:
    """Anticlockwise as seen from the tip of the axis."""
    angle, direction = as_number(angle, "The angle"), np.array(as_point(axis, 3, "The axis"))
    if not direction.any():
        raise InputError("The axis of a rotation cannot be zero. Give a direction, like (0, 0, 1).")
    skew = cross(AXES, unit(direction / abs(direction).max()))
    return _tidied(AXES + np.sin(angle) * skew + (1 - np.cos(angle)) * skew @ skew)


def _tidied(matrix: Array) -> Array:
    """With axes that go to axes doing so exactly."""
    matrix = np.where(abs(matrix) < _ROUNDING, 0.0, matrix)
    return np.where(np.count_nonzero(matrix, axis=0) == 1, np.sign(matrix), matrix)


class Rotated(Primitive):
    """The image of a solid under x → matrix · x.

    Set operations are done before the rotation, where faces that coincide do so exactly.
    """

    def __init__(self, domain: Solid, matrix: Sequence[Sequence[float]] | Array) -> None:
        self.original, self.matrix = domain, np.array(matrix, float)
        if not abs(self.matrix @ self.matrix.T - AXES).max() < 1e-12 < np.linalg.det(self.matrix):
            raise ValueError("the matrix of a rotated solid is not a rotation")
        self.roughness, self.quick, self.depth = domain.roughness, domain.quick, domain.depth
        self.own_regions = domain.region_names
        self.defaults = frozenset().union(*(each.defaults for each in domain.primitives()))

    @cached_property
    def names(self) -> list[frozenset[str]]:  # type: ignore[override]
        return self.original.whole.names

    @cached_property
    def clashes(self) -> frozenset[str]:  # type: ignore[override]
        return self.original.ambiguous_names

    def arguments(self) -> dict[str, Any]:
        return {"domain": self.original, "matrix": self.matrix.tolist()}

    def __repr__(self) -> str:
        return f"{self.original!r}.rotated(...)"

    def mapped(self, factor: float, offset: Array) -> Rotated:
        return Rotated(self.original.mapped(factor, offset @ self.matrix), self.matrix)

    def turned(self, matrix: Array) -> Solid:
        product = _tidied(matrix @ self.matrix)
        return self.original if (product == AXES).all() else Rotated(self.original, product)

    def region(self, name: str) -> Solid:
        return Rotated(self.original.named_region(name), self.matrix)

    def side(self, points: Array, slack: float) -> Array:
        return self.original.side(points @ self.matrix, slack)

    def near_surfaces(self, points: Array, reach: float) -> Iterator[Array]:
        return self.original.near_surfaces(self.matrix.T @ points, reach)

    def _images(self, pieces: Pieces) -> tuple[Frame, list[Shell]]:
        origin, scale, _ = pieces.frame
        shells = [in_octants(s.turned(self.matrix), self.roughness / scale) for s in pieces.shells]
        return Frame(self.matrix @ origin, scale), shells

    @cached_property
    def _image(self) -> tuple[Frame, list[Shell]]:
        return self._images(self.original.whole)

    @cached_property
    def hull(self) -> tuple[Array, Array]:  # type: ignore[override]
        frame, (shell,) = self._image
        lower, upper = frame.origin + frame.scale * np.array(shell.bounds)
        return lower, upper

    def shell(self, frame: Frame) -> Shell:
        return reframed(self._image[1][0], self._image[0], frame)

    def _unturned(self, other: Solid) -> Solid | None:
        """The solid that this rotation takes to another, if that needs no rotation itself."""
        before = other.turned(self.matrix.T)
        return None if isinstance(before, Rotated) else before

    def cut_along(self, regions: Sequence[Solid | str]) -> Pieces:
        before = [each if isinstance(each, str) else self._unturned(each) for each in regions]
        if not regions or None in before:
            return super().cut_along(regions)
        pieces = self.original.cut_along([each for each in before if each is not None])
        old, shells = self._images(pieces)
        frame = frame_around(*np.array(self.hull).tolist())
        return pieces._replace(frame=frame, shells=[reframed(s, old, frame) for s in shells])

    def _combined(self, operator: str, other: Solid) -> Solid:
        if isinstance(other, Solid) and (before := self._unturned(other)) is not None:
            return Rotated(self.original._combined(operator, before), self.matrix)
        return super()._combined(operator, other)
