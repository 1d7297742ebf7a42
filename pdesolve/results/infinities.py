"""Whether an integral or a maximum is infinite at a spot.

Polynomial patches are finite everywhere, so their values alone do not tell. The problem says where
u may be singular, and the solution says whether it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import locate
from pdesolve.results.climbing import EDGE, climb, lattice
from pdesolve.results.cover import Tile
from pdesolve.results.jets import jet
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.spots import Spot
from pdesolve.results.values import by_unknown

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
def divergence(
    solution: Patchwork, tiles: Sequence[Tile], spots: Sequence[Spot]
) -> tuple[Spot, Array] | None:
    """A spot that makes an integral infinite, and a point of it.

    A linear problem in one scalar has singular functions at its sources, which tell by themselves.
    """
    dim, codim = tiles[0].charts.dim, len(tiles[0].cell.lower) - tiles[0].charts.dim
    for spot in spots:
        found = list(contacts(rough, spot)) if (rough := _exposed(solution, tiles, spot)) else []
        # A surface may cross an edge in a point or two, or hold a length of it.
        is_along = len({tuple(each.point.round(7) + 0.0) for each in found}) > 2
        if spot.kind == "corner" and codim and _goes_round(found):
            continue
        for contact in found[:: len(found) // 8 + 1]:
            if spot.kind != "flood" and not _is_too_steep(solution, contact, spot, dim - is_along):
                continue
            if spot.kind != "corner" or _is_excited(solution, contact, spot, tiles):
                return spot, contact.point
    return None


def _is_excited(solution: Patchwork, contact: Contact, spot: Spot, tiles: Sequence[Tile]) -> bool:
    """Whether the function does change ever faster towards a corner."""
    size, noise = spot.width(*contact.tile.piece.box), noise_of(solution, tiles)
    rays = contact.rays(spot, size * _RADII)
    gains = (abs(_increments(solution, contact, size, *ray)) for ray in rays)
    return any(near > far and near > noise for near, _, far in gains)


def _exposed(solution: Patchwork, tiles: Sequence[Tile], spot: Spot) -> list[Tile]:
    """Those whose integrals the spot may make infinite."""
    is_surface = tiles[0].charts.dim < len(spot.point)
    if not solution.lags:
        is_steep = spot.kind == "jump" or (spot.kind == "flood" and is_surface)
        return [tile for tile in tiles if is_steep and tile.function.order == 1]
    if spot.kind == "source" and is_surface:
        return []
    return [
        tile
        for tile in tiles
        if tile.function.order >= 0
        and tile.function.roughness(solution.lags) - spot.exponent > 0.999 * tile.function.is_linear
    ]


def _goes_round(found: Sequence[Contact]) -> bool:
    """Whether both sides of a corner take part in a flux, so that their infinite parts cancel."""
    sides = set()
    for tile, chart, place, _ in (each for each in found if each.tile.function.is_linear):
        normals = tile.charts.at(np.array([chart]), place[:, None]).normals
        sides.add(tuple(np.asarray(normals)[:, 0].round(3)))
    return len(sides) > 1


def _is_too_steep(solution: Patchwork, contact: Contact, spot: Spot, power: int) -> bool:
    """Whether f r^power stays away from zero, for gradients round a jump or away from a source."""
    tile, lags = contact.tile, np.array(solution.lags or [0])[:, None]
    size, is_singular = (tile.cell.upper - tile.cell.lower).max(), _singular(solution, tile)

    def modelled(points: Array, normals: Array | None, radii: Array, direction: Array) -> Array:
        derivatives = jet(tile.piece, points, tile.function.order)
        steep = np.atleast_2d(1 + abs(derivatives[0])) * np.sqrt(np.arange(len(lags)) + 1)[:, None]
        for n, each in enumerate(derivatives):
            excess = (n + lags - spot.exponent) * is_singular
            model = (steep / radii**excess).reshape(each.shape)
            derivatives[n] = np.where((excess > 0).reshape(*solution.field_axis, 1), model, each)
            steep = np.array([component * steep for component in direction])
        return abs(tile.values(points, normals, derivatives))

    for points, normals, radii in contact.rays(spot, max(1e-9, 1e-5 * size) * np.array([1, 100])):
        directions = spot.around(points), spot.offsets(points) / radii
        own, across = (modelled(points, normals, radii, each) for each in directions)
        own = np.maximum(own, across) if spot.kind == "corner" else own
        own, across = (across, own) if spot.kind == "source" else (own, across)
        near, far = own * radii**power
        if near > (0.99 if spot.kind == "corner" else 0.5) * far and own[0] > 1e-3 * across[0]:
            return True
    return False


def feels(solution: Patchwork, tile: Tile) -> bool:
    """Whether the function on a tile at a jump holds a field that jumps."""
    is_singular = _singular(solution, tile)
    return any(is_singular[field, 0] for field, _ in tile.function.slots)


def _singular(solution: Patchwork, tile: Tile) -> Array:
    """(fields, 1): those that vary much on the patch at a spot, and the pressures of those."""
    if not solution.field_axis:
        return np.ones((1, 1), bool)
    values = tile.piece.derivatives(tile.piece.cells[0].rule(6).points, [()])[0]
    changes = by_unknown(solution, abs(values - values[:, :1]).max(axis=1))
    is_lagging = np.array(solution.lags) > 0
    shares = np.where(is_lagging, 0, changes / (by_unknown(solution, solution.spread[1]) + 1e-300))
    found = shares >= 0.1 * shares.max()
    return (found | (is_lagging & found[solution.fields.radial].any()))[:, None]


@np.errstate(all="ignore")
def noise_of(solution: Patchwork, tiles: Sequence[Tile], size: float = 0.0) -> float:
    """What the solution's error may do to a function of this size, or of that of its terms."""
    changes = [0.0]
    for tile in tiles[:: len(tiles) // 12 + 1]:
        if (order := tile.function.order) >= 0:
            places = 0.13 + 0.7 * lattice(tile.charts.dim, 3)
            points, _, normals = tile.charts.at(np.zeros(places.shape[1], int), places)
            own = jet(tile.piece, points, order)
            more = tile.amplified(own, solution.lags, 1.01)
            if solution.lags and order:  # A component that vanishes errs as much as the others.
                shape = -1, solution.fields.count, points.shape[1]
                least = 10 ** (order - 1) * np.reshape(solution.spread[1], (-1, 1))
                sizes = np.maximum(abs(own[-1]).reshape(shape).max(axis=0), least)
                factors = np.cos(np.arange(own[-1][..., 0].size)).reshape(*own[-1].shape[:-1], 1)
                more[-1] = more[-1] + 0.01 * factors * by_unknown(solution, sizes)
            change = tile.values(points, normals, more) - tile.values(points, normals, own)
            changes += np.nan_to_num(100 * abs(change), posinf=0).tolist()
    share = min(30 * (solution.report.error_estimate or 0.0) + 1e-9, 0.03)
    return share * max(size, float(np.median(changes)))


@np.errstate(all="ignore")
def growth(
    solution: Patchwork, tiles: Sequence[Tile], spots: Sequence[Spot], sign: float, noise: float
) -> tuple[Spot, Array] | None:
    """A spot towards which `sign` times the function grows without bound, and a point of it.

    noise: a rise that the error of the solution may explain.
    """
    orders = np.array([tile.function.roughness(solution.lags) for tile in tiles])
    for spot in spots:
        least = max(spot.exponent + (1 if spot.kind == "jump" else -1e-6), 0)
        if rough := [tiles[row] for row in np.flatnonzero(orders >= least).tolist()]:
            for contact in contacts(rough, spot):
                if _rises(solution, contact, spot, sign, noise):
                    return spot, contact.point
    return None


def _increments(
    solution: Patchwork,
    contact: Contact,
    size: float,
    ray: Array,
    normals: Array | None,
    radii: Array,
) -> Array:
    """What the function gains in three quarterings of the distance: for a logarithm, the same.

    The patch at the spot, of this `size`, cannot tell that from a cusp. So they go on past it.
    """
    reach = min(64 * size, 0.15) / radii[-1] * (ray[:, -1] - contact.point)
    points = contact.point[:, None] + np.outer(reach, 4.0 ** np.arange(-3, 1))
    values = np.full(4, np.nan)
    for branch, rows in locate(solution.roots, points, 0.1 * float(np.linalg.norm(reach))):
        tile = contact.tile._replace(piece=solution.pieces[branch])
        own = None if normals is None else normals[:, [-1] * len(rows)]
        values[rows] = tile.values(points[:, rows], own).real
    return -np.diff(values)


def _rises(solution: Patchwork, contact: Contact, spot: Spot, sign: float, noise: float) -> bool:
    """Whether the function outruns what a smooth one would do, judged from further away."""
    tile, degree, lags = contact.tile, contact.tile.piece.degree, solution.lags
    is_graded = solution.report.form == "energy"  # Small patches stand in for singular functions.
    size = spot.width(*tile.piece.box) * (1 if is_graded else min(0.5, 25 / degree**2))
    is_power = spot.exponent < tile.function.roughness(lags) - 1e-6 or spot.kind == "source"
    for points, normals, radii in contact.rays(spot, size * _RADII):
        derivatives = jet(tile.piece, points, tile.function.order, tile.function.has_hoop)
        values = sign * tile.values(points, normals, derivatives).real
        if not np.isfinite(values).all():
            continue
        smooth = np.polyfit((radii[1:] - radii[0]) / radii[-1], values[1:], 2 + (degree > 7))[-1]
        excess = values[0] - max(smooth, values[1])
        is_steep = excess > max(noise, (0.1 if is_power else 0.4) * np.ptp(values[1:]))
        if lags and not is_power:
            gains = sign * _increments(solution, contact, size, points, normals, radii)
            excess, is_even = gains[0], (gains > np.array([0.5, 0.7, 0.7]) * gains.max()).all()
            is_steep = is_even and noise < excess < 3 * (values[0] - values[1])
        if is_steep:
            # It must also follow the derivatives at the spot itself, where a weight may vanish.
            at_spot = np.tile(contact.point[:, None], len(radii))
            low, high = (
                sign * tile.values(at_spot, normals, tile.amplified(derivatives, lags, factor))
                for factor in (1e2, 1e4)
            )
            if not (high - low).real[0] <= excess:
                return True
    return False
