"""Whether an integral or a maximum is infinite at a spot.

Polynomial patches are finite everywhere, so their values alone do not tell. The problem says where
u may be singular, and the solution says whether it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.results.climbing import EDGE, climb, lattice
from pdesolve.results.cover import Tile
from pdesolve.results.solution import jet
from pdesolve.results.spots import Spot

_TOUCH = 1e-9
_STEPS = 2.0 ** np.r_[np.arange(-40, -8, 0.5), np.arange(-8, 0.1, 0.125)]
_RADII = np.array([1 / 2048, 0.25, 0.4, 0.63, 1])


class Contact(NamedTuple):
    """Where a tile touches a spot: a chart, its parameters and the point."""

    tile: Tile
    chart: int
    place: Array
    point: Array

    def rays(self, spot: Spot, radii: Array) -> Iterator[tuple[Array, Array | None, Array]]:
        """Along lines of the chart: points at about `radii` from the spot, normals, distances."""
        charts = self.tile.charts
        ends = lattice(charts.dim, 3).clip(EDGE, 1 - EDGE)
        start = self.place[:, None, None]
        places = (start + (ends[..., None] - start) * _STEPS).reshape(charts.dim, -1)
        points, _, normals = charts.at(np.full(places.shape[1], self.chart), places)
        distances = spot.distances(points).reshape(-1, len(_STEPS)) + 1e-300
        for ray, line in enumerate(distances):
            wanted = radii * min(1, line.max() / radii.max())
            steps = abs(np.log(line / wanted[:, None])).argmin(axis=1)
            if line.max() > 0.2 * radii.max() and len(set(steps)) == len(steps):
                rows = ray * len(_STEPS) + steps
                yield points[:, rows], None if normals is None else normals[:, rows], line[steps]


def contacts(tiles: Sequence[Tile], spot: Spot) -> Iterator[Contact]:
    lower, upper = np.array([(tile.cell.lower, tile.cell.upper) for tile in tiles]).swapaxes(0, 1)
    reaches = np.linalg.norm(upper - lower, axis=1) / 2 + _TOUCH
    half = abs(spot.axis) if not spot.radius else spot.radius * np.sqrt(abs(1 - spot.axis**2))
    is_near = (lower - _TOUCH <= spot.point + half) & (spot.point - half <= upper + _TOUCH)
    is_near = is_near.all(axis=1) & (spot.distances((lower + upper).T / 2) <= reaches)
    for row in np.flatnonzero(is_near).tolist():
        yield from _contacts(tiles[row], spot)


def _contacts(tile: Tile, spot: Spot) -> Iterator[Contact]:
    """Mostly a spot lies on the sides of charts. Otherwise the nearest nodes slide towards it."""

    def nearness(charts: Array, places: Array) -> Array:
        return -spot.distances(tile.charts.at(charts, places).points)

    nodes, count = lattice(tile.charts.dim, 5).clip(EDGE, 1 - EDGE), len(tile.charts.bent)
    charts, places = np.arange(count).repeat(nodes.shape[1]), np.tile(nodes, count)
    values = nearness(charts, places)
    if values.max() < -_TOUCH and tile.charts.dim:
        rows = np.sort(values.argsort()[-6:])
        charts, widths = charts[rows], np.full((len(nodes), len(rows)), 0.25)
        places, values = climb(nearness, charts, places[:, rows], widths, 0.1 * _TOUCH, False)
    if len(rows := np.flatnonzero(values >= -_TOUCH)):
        points = tile.charts.at(charts[rows], places[:, rows]).points
        _, firsts = np.unique(np.vstack([charts[rows], points.round(8)]), axis=1, return_index=True)
        for first in firsts[:: len(firsts) // 6 + 1]:
            yield Contact(tile, charts[rows[first]], places[:, rows[first]], points[:, first])


@np.errstate(all="ignore")
def divergence(tiles: Sequence[Tile], spots: Sequence[Spot]) -> tuple[Spot, Array] | None:
    """A jump or a flood that makes the integral of a function of ∇u infinite, and a point of it."""
    dim, codim = tiles[0].charts.dim, len(tiles[0].cell.lower) - tiles[0].charts.dim
    for spot in spots:
        if spot.kind != "jump" and not (spot.kind == "flood" and codim):
            continue
        found = [each for each in contacts(tiles, spot) if each.tile.function.order == 1]
        # A surface may cross an edge in a point or two, or hold a length of it.
        is_along = len({tuple(each.point.round(7) + 0.0) for each in found}) > 2
        for contact in found[:: len(found) // 8 + 1]:
            if spot.kind == "flood" or _is_too_steep(contact, spot, dim - is_along):
                return spot, contact.point
    return None


def _is_too_steep(contact: Contact, spot: Spot, power: int) -> bool:
    """Whether f r^power stays away from zero, for a gradient of size 1 / r round the spot."""
    tile = contact.tile
    size = (tile.cell.upper - tile.cell.lower).max()
    for points, normals, radii in contact.rays(spot, max(1e-9, 1e-5 * size) * np.array([1, 100])):
        values = jet(tile.piece, points, 0)[0]
        turning, radial = (
            abs(
                tile.values(
                    points,
                    normals,
                    [
                        values,
                        (1 + abs(values))
                        * each.reshape(len(each), *[1] * (values.ndim - 1), -1)
                        / radii,
                    ],
                )
            )
            for each in (spot.around(points), spot.offsets(points) / radii)
        )
        near, far = turning * radii**power
        if near > 0.5 * far and turning[0] > 1e-3 * radial[0]:
            return True
    return False


@np.errstate(all="ignore")
def growth(
    tiles: Sequence[Tile], spots: Sequence[Spot], sign: float, noise: float, is_graded: bool
) -> tuple[Spot, Array] | None:
    """A spot towards which `sign` times the function grows without bound, and a point of it.

    noise: a rise that the error of the solution may explain.
    is_graded: whether small polynomial patches stand in for singular functions.
    """
    for spot in spots:
        least = spot.exponent - 1e-6 if spot.kind != "jump" else 1
        if rough := [tile for tile in tiles if tile.function.order >= max(least, 0)]:
            for contact in contacts(rough, spot):
                if _rises(contact, spot, sign, noise, is_graded):
                    return spot, contact.point
    return None


def _rises(contact: Contact, spot: Spot, sign: float, noise: float, is_graded: bool) -> bool:
    """Whether the function outruns what a smooth one would do, judged from further away."""
    tile, degree = contact.tile, contact.tile.piece.degree
    size = spot.width(*tile.piece.box) * (1 if is_graded else min(0.5, 25 / degree**2))
    is_power = spot.exponent < tile.function.order - 1e-6 or spot.kind == "source"
    for points, normals, radii in contact.rays(spot, size * _RADII):
        derivatives = jet(tile.piece, points, tile.function.order, tile.function.has_hoop)
        values = sign * tile.values(points, normals, derivatives).real
        if not np.isfinite(values).all():
            continue
        smooth = np.polyfit((radii[1:] - radii[0]) / radii[-1], values[1:], 2 + (degree > 7))[-1]
        excess = values[0] - max(smooth, values[1])
        if excess > max(noise, (0.1 if is_power else 0.4) * np.ptp(values[1:])):
            # It must also follow the derivatives at the spot itself, where a weight may vanish.
            at_spot = np.tile(contact.point[:, None], len(radii))
            low, high = (
                sign * tile.values(at_spot, normals, [*derivatives[:-1], factor * derivatives[-1]])
                for factor in (1e2, 1e4)
            )
            if not (high - low).real[0] <= excess:
                return True
    return False
