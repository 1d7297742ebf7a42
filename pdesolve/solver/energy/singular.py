"""The places towards which patches are graded: corners, edges, holes and point sources."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.setting import Setting
from pdesolve.geometry.interface import Circle
from pdesolve.solver.energy.limits import is_along_an_axis, is_made_of_boxes

CORNER, HOLE, RIM = range(3)
_ON_A_RIM = 96


class Place(NamedTuple):
    """Near it, u behaves like `strength` × distance^`exponent`, for about its `reach`.

    half: half of an edge along an axis, or zeros for a point. A circular edge is many points.
    """

    point: Array
    half: Array
    exponent: float
    strength: float
    reach: float
    kind: int = CORNER


def places_of(setting: Setting) -> list[Place]:
    found: dict[tuple[float, ...], Place] = {}
    for place in sorted(_corners(setting), key=lambda each: each[2:]):
        found.setdefault((*place.point.tolist(), *place.half.tolist()), place)
    holes = setting.partition.holes if setting.dim == 2 else ()
    places = [
        *found.values(),
        *(Place(h.point, 0 * h.point, 0.0, 1.0, h.distance, HOLE) for h in holes),
    ]
    for circle, wedge in setting.singularities.rims.sharp:
        exponent, reach = wedge.exponents[0], circle.radius
        places += [Place(p, np.zeros(3), exponent, 1.0, reach, RIM) for p in points_on(circle)]
    return places


def _corners(setting: Setting) -> Iterator[Place]:
    """In a solid, cuts can follow only edges along an axis. Among boxes they follow all."""
    has_sheets, wedges = bool(setting.statement.sheets), setting.singularities.wedges
    is_boxy = setting.dim == 2 or is_made_of_boxes(setting.partition)
    laws = [(wedge.corner, *_leading(wedge.exponents, has_sheets)) for wedge in wedges]
    for corner, exponent, strength in laws + [(jump, 1.0, 1.0) for jump in setting.jumps]:
        if is_boxy or (exponent < 0.9 and is_along_an_axis(corner)):
            half = abs(corner.axes[-1]) * corner.length / 2
            yield Place(corner.point, half, exponent, strength, corner.reach)
    for source in (each for statement in setting.statements for each in statement.sources):
        yield Place(source.point, 0 * source.point, 0.0, 1.0, 0.1)


def _leading(exponents: Sequence[float], has_sheets: bool) -> tuple[float, float]:
    """The first exponent that no polynomial follows, and about how strong its term is."""
    first = exponents[0]
    if first == 0 or (has_sheets and abs(first - 1) < 1e-6):
        return first, 1.0
    if abs(first - round(first)) < 1e-6:
        return max(first, 2.0), 0.3
    return first, min(1.0, 3 * abs(first - round(first))) if first > 0.5 else 1.0


def points_on(circle: Circle) -> Array:
    """(n, 3), on those of its arcs that are edges."""
    angles = 2 * np.pi * (np.arange(_ON_A_RIM) + 0.5) / _ON_A_RIM
    starts, sweeps = circle.spans.T[..., None]
    angles = angles[((angles - starts) % (2 * np.pi) < sweeps).any(axis=0)]
    return circle.center + circle.radius * np.c_[np.cos(angles), np.sin(angles)] @ circle.axes[:2]
