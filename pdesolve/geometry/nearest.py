"""Smooth faces and sides, selected by a point near them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_point
from pdesolve.geometry.names import readable_point
from pdesolve.geometry.smoothness import SmoothFaces


@dataclass(frozen=True)
class NearestFace:
    """What `face` returns."""

    point: tuple[float, ...]

    def __repr__(self) -> str:
        return f"face({readable_point(self.point)})"


def face(point: ArrayLike) -> NearestFace:
    """The smooth face, or in 2D the side, nearest to `point`: a key of `bc`, or a value of `over=`.

    It goes on across tangent joints. On facets from a file it spreads up to creases of 35° or more.
    """
    given: Any = point
    dim = 3 if hasattr(given, "__len__") and len(given) > 2 else 2
    return NearestFace(as_point(given, dim, "The point of a face"))


def covering(domain: Any, faces: Sequence[NearestFace]) -> Callable[[Array], Array]:
    """`Selector.covers` for these faces of a domain."""
    for each in faces:
        if len(each.point) != domain.dim:
            raise InputError(
                f"{each} has {len(each.point)} coordinates, but the domain has {domain.dim}. "
                f"Give a point like {(0, 1, 2)[: domain.dim]}."
            )
    smooth: SmoothFaces
    if domain.dim == 2:
        from pdesolve.geometry.planar.smooth_sides import SmoothSides

        smooth = SmoothSides(domain)
    else:
        from pdesolve.geometry.solid.smooth_faces import SmoothSheets

        smooth = SmoothSheets(domain)
    return functools.partial(_covers, smooth, [_nearest(smooth, each) for each in faces])


def _nearest(smooth: SmoothFaces, wanted: NearestFace) -> int:
    point = np.array(wanted.point)
    numbers, feet = smooth.feet(point)
    distances = np.hypot.reduce(feet - point[:, None])
    best = distances.argmin()
    rivals = (numbers != numbers[best]) & (distances <= distances[best] + smooth.tolerance)
    if rivals.any():
        kind = "side" if len(point) == 2 else "face"
        pair = feet[:, [best, np.where(rivals, distances, np.inf).argmin()]].T
        pair = pair.round(-3 - int(np.log10(smooth.tolerance)))
        places = " and ".join(dict.fromkeys(map(readable_point, pair)))
        raise InputError(
            f"{wanted} is ambiguous: two {kind}s are equally near, at {places}. Give a point in "
            f"the middle of the {kind} that you mean."
        )
    return int(numbers[best])


def _covers(smooth: SmoothFaces, numbers: list[int], points: Array) -> Array:
    return np.isin(smooth.numbers_at(points), numbers)
