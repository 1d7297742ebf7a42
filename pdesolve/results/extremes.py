"""The greatest and least values of an expression in a solution.

An adaptive rule resolves the expression, with whatever hides between nodes. Its interpolants point
to the peaks, and those that may be the highest are climbed on the expression itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.ndimage import maximum_filter

from pdesolve.arrays import Array
from pdesolve.errors import InputError, ToleranceError
from pdesolve.geometry.boxes import Boxes, Measures, Term, moments
from pdesolve.geometry.integration import Goal, adaptive_integral
from pdesolve.geometry.level_sets import misfits
from pdesolve.results.climbing import around, climb, lattice, polish
from pdesolve.results.cover import Tile, cover
from pdesolve.results.infinities import contacts, divergence, feels, growth, noise_of
from pdesolve.results.integrals import samplers, tensor_shape
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.piece import Piece
from pdesolve.results.sampling import Sampler, SolutionTerm
from pdesolve.results.spots import KINDS, Spot

_MOST_STARTS = 24


class _Grids(NamedTuple):
    """The values (n, q_0, q_1, ...) at the Gauss nodes of some boxes."""

    scout: _Scout
    boxes: Boxes
    values: Array


@dataclass
class _Survey:
    """What the rules have seen of `sign` times the function."""

    sign: float
    grids: list[_Grids] = field(default_factory=list)
    top: float = -np.inf


class _Scout(SolutionTerm):
    """A term that reports its values, and weighs what may hide by its height, not its integral."""

    def __init__(self, tile: Tile, sampler: Sampler, survey: _Survey, cuts: int = 0) -> None:
        super().__init__(tile.charts, sampler, 1e-6, cuts)
        self.tile, self._survey, self._overhangs = tile, survey, False

    @np.errstate(all="ignore")
    def reduced(self, boxes: Boxes, points: Array, jacobians: Array, values: Array) -> Measures:
        found, survey = super().reduced(boxes, points, jacobians, values), self._survey
        heights = np.nan_to_num(survey.sign * values[0, 0].real, posinf=1e300, neginf=-1e300)
        self._overhangs |= bool(jacobians.min() < -1e-9 * jacobians.max())
        survey.grids.append(_Grids(self, boxes, heights))
        flat = heights.reshape(len(heights), -1)
        survey.top = survey.top if self._overhangs else max(survey.top, flat.max())
        hidden = found.doubt / (found.volume[:, None] + 1e-300)
        is_wide = boxes.spans.max(axis=(1, 2)) > 1e-9
        may_win = flat.max(axis=1) + np.ptp(flat, axis=1) + hidden.sum(axis=1) > survey.top
        found.doubt = np.where((may_win & is_wide)[:, None], hidden, 0)
        return found

    def cut(self, boxes: Boxes) -> tuple[Array, Term | None]:
        is_cut, term = super().cut(boxes)
        if term is None:
            return is_cut, None
        tile = self.tile._replace(charts=term.charts)
        return is_cut, _Scout(tile, self._sampler, self._survey, self._cuts + 1)

    @np.errstate(all="ignore")
    def height(self, charts: Array, places: Array) -> Array:
        """A cone may overhang its cell, and has no height there."""
        points, _, normals = self.charts.at(charts, places)
        values = self._survey.sign * self.tile.values(points, normals).real
        if self._overhangs:
            values[~self.tile.cell.contains(points)] = -np.inf
        return np.where(np.isnan(values), -np.inf, values)


class _Starts(NamedTuple):
    """Peaks of interpolants: a bound on each height, charts, parameters (k, n) and spacings."""

    scout: _Scout
    bounds: Array
    charts: Array
    places: Array
    widths: Array


class _Peak(NamedTuple):
    height: float
    scout: _Scout
    chart: int
    place: Array

    @property
    def point(self) -> Array:
        return self.scout.charts.at(np.array([self.chart]), self.place[:, None]).points[:, 0]


def extreme(solution: Patchwork, expression: Any, over: Any, sign: float) -> tuple[float, Array]:
    """The maximum, or with `sign` -1 the minimum, and a point at which it is taken."""
    if tensor_shape(solution, expression):
        raise InputError(
            f"{expression} has components, so it has no extremes. Take its size or one of them, "
            "as in abs(d) or d[0]."
        )
    whole, survey = cover(solution, expression, over, True), _Survey(sign)
    name = f"The {'maximum' if sign > 0 else 'minimum'} of {expression}"

    def infinite(point: Array, cause: str) -> InputError:
        return InputError(
            f"{name} is infinite: it grows without bound towards {solution.show(point)}, "
            f"where {cause}, or leave its surroundings out with over=."
        )

    if not whole[0].charts.dim:
        if found := divergence(solution, whole, solution.spots or ()):
            raise infinite(found[1], KINDS[found[0].kind])
        ends = [tile.at_end() for tile in whole]
        _check_real(whole, name)
        value, point = max(ends, key=lambda end: sign * end[0].real)
        return value.real, solution.frame.to_physical(point[:, None])[:, 0]
    tiles, overshooting = _without_overshoots(solution, whole)
    scouts, total = _explored(solution, tiles, survey)
    _check_real(tiles, name)
    size, level = total.modulus.sum() / total.volume.sum(), total.value.sum() / total.volume.sum()
    estimate = solution.report.error_estimate or 0.0
    order = max(tile.function.roughness(solution.lags) for tile in tiles)
    noise = noise_of(solution, tiles, size)
    if order >= 0:
        spots = _spots(solution, order, name)
        if found := growth(solution, whole, spots, sign, noise):
            raise infinite(found[1], KINDS[found[0].kind])
    doubt = None
    if any(tile.function.cores or not tile.function.is_linear for tile in tiles):
        outcome = adaptive_integral(scouts, Goal(1e-3, 1e-3))
        doubt = None if outcome.is_reached or outcome.diverges else outcome.place
    spread = abs(survey.top - sign * level.real)
    enough = max(0.003 * estimate * min(spread, abs(survey.top)), 1e-14 * size, 1e-300)
    peak = _highest(survey, enough)
    if all(tile.function.is_linear for tile in tiles):  # Where u vanishes, rounding is all of it.
        noise += total.noise[:, 1].sum() / total.volume.sum()
    if _is_pole(peak, size + noise):
        raise infinite(peak.point, "it has a pole. Bound the formula")
    if found := growth(solution, whole, _corners(solution, peak, order), sign, noise):
        raise infinite(found[1], KINDS["corner"])
    if peak.scout.tile.piece in overshooting:
        raise ToleranceError(
            f"{name} cannot be found: near {solution.show(peak.point)} the given values jump, and "
            "the patches overshoot them. Leave that part out with over=, or let them change "
            "gradually.",
            solution,
        )
    if doubt is not None:
        raise ToleranceError(
            f"{name} cannot be found: it varies too quickly near {solution.show(doubt)} to be "
            "resolved. Leave that part out with over=, or smooth the formula.",
            solution,
        )
    return sign * peak.height + 0.0, solution.frame.to_physical(peak.point[:, None])[:, 0]


def _explored(
    solution: Patchwork, tiles: Sequence[Tile], survey: _Survey
) -> tuple[list[_Scout], Measures]:
    """The tiles that may hold the extreme, and what a first rule finds on them."""
    ceilings = [
        piece.ceiling(function.slots[0][0], survey.sign) if function.is_bare else np.inf
        for _, _, piece, function in tiles
    ]
    every, scouts, found = samplers(solution, tiles, 1e-6), [], []
    for row in np.argsort(np.negative(ceilings), kind="stable"):
        if ceilings[row] < survey.top:
            break
        scouts.append(scout := _Scout(tiles[row], every[row], survey))
        found.append(scout.measure(scout.whole()))
    return scouts, Measures.joined(found)


def _check_real(tiles: Sequence[Tile], name: str) -> None:
    if any(tile.function.is_complex for tile in tiles):
        raise InputError(f"{name} is not defined: it is complex. Take abs(...), .real or .imag.")


def _without_overshoots(solution: Patchwork, tiles: list[Tile]) -> tuple[list[Tile], set[Piece]]:
    """Polynomials overshoot a jump at any size. Tiny patches there are left out; others returned.

    The values that u takes on a tiny one, it takes on its neighbours too.
    """
    widths: dict[Piece, float] = {}
    orders = {tile.function.roughness(solution.lags) for tile in tiles}
    for spot in (
        solution.spots or () if solution.report.form == "energy" and min(orders) >= 0 else ()
    ):
        if spot.kind == "jump" and orders == {spot.exponent}:
            found = [each.tile for each in contacts(tiles, spot) if feels(solution, each.tile)]
            own = {tile.piece: spot.width(*tile.piece.box) for tile in found}
            widths.update(own)
            # Those of a system pass some of it on, and the error at a distance r is about tol / r.
            if solution.lags and own and max(own.values()) <= 10 * solution.tol:
                for piece in (tile.piece for tile in tiles):
                    if spot.distances(np.transpose(piece.box)).max() < solution.tol**0.5:
                        widths[piece] = 0
    kept = [tile for tile in tiles if widths.get(tile.piece, np.inf) > 10 * solution.tol]
    return kept or tiles, set(widths)


def _spots(solution: Patchwork, order: int, name: str) -> Sequence[Spot]:
    if solution.spots is None and order > 0:
        raise InputError(
            f"{name} may be infinite at a corner, and this solution's file is too old to say which "
            "are singular. Solve the problem again."
        )
    return solution.spots or ()


def _corners(solution: Patchwork, peak: _Peak, order: int) -> list[Spot]:
    """Those of a system in a tiny patch at the peak. Its data may drive a logarithm there."""
    lower, upper = peak.scout.tile.piece.box
    if not solution.lags or order < 1 or len(lower) != 2 or (upper - lower).max() > 0.01:
        return []
    corners = solution.domain.partition(solution.regions, angle=solution.frame.angle).corners
    held = (each.point for each in corners if peak.scout.tile.cell.contains(each.point[:, None])[0])
    return [Spot("corner", order, point, 0 * point) for point in held]


def _highest(survey: _Survey, enough: float) -> _Peak:
    best: _Peak | None = None
    every = [starts for grids in survey.grids for starts in _starts(grids, survey.top)]
    for scout, bounds, *rest in sorted(every, key=lambda each: -each.bounds.max()):
        rows = np.flatnonzero(bounds > (best.height + enough if best else -np.inf))
        if not len(rows):
            break
        rows = np.sort(rows[np.argsort(-bounds[rows])[:_MOST_STARTS]])
        charts, starts, widths = (each[..., rows] for each in rest)
        places, tops = climb(scout.height, charts, starts, widths, enough, True)
        row = tops.argmax()
        place, top = places[:, row], float(tops[row])
        if np.isfinite(top):
            place, top = polish(scout.height, charts[row], place, top, widths[:, row], enough)
        if best is None or top > best.height:
            best = _Peak(top, scout, charts[row], place)
    assert best is not None
    return best


def _starts(grids: _Grids, top: float) -> Iterator[_Starts]:
    """The local maxima, sides included, of the interpolants that may reach `top`."""
    scout, boxes, values = grids
    flat = values.reshape(len(values), -1)
    rows = np.flatnonzero(flat.max(axis=1) + np.ptp(flat, axis=1) >= top)
    if not len(rows):
        return
    fine, axes = values[rows], range(1, values.ndim)
    doubts = misfits(fine).sum(axis=1)
    for _ in axes:
        fine = np.tensordot(fine, _interpolation(fine.shape[1])[1], (1, 0))
    bounds = fine + doubts.reshape(-1, *[1] * len(axes))
    for axis in axes:  # What a parabola through three nodes may rise between them.
        bends = abs(np.diff(fine, 2, axis)) / 4
        bounds += np.pad(bends, [(int(a == axis),) * 2 for a in range(fine.ndim)], "edge")
    is_peak = fine == maximum_filter(fine, (1, *[3] * len(axes)), mode="nearest")
    is_peak &= bounds >= min(top, bounds[is_peak].max())
    owners, *indices = np.nonzero(is_peak)
    nodes = [_interpolation(count)[0] for count in values.shape[1:]]
    places = np.array([line[index] for line, index in zip(nodes, indices)])
    steps = np.array([np.gradient(line)[index] for line, index in zip(nodes, indices)])
    own = boxes.take(rows[owners])
    places, widths = own.lower.T + own.width.T * places, own.width.T * steps
    yield _Starts(scout, bounds[is_peak], own.chart, places, widths)


@cache
def _interpolation(count: int) -> tuple[Array, Array]:
    """Chebyshev points of [0, 1] with its ends, and the matrix from Gauss nodes to them."""
    nodes = -np.cos(np.linspace(0, np.pi, 2 * count + 1))
    series = moments(count) * (2 * np.arange(count) + 1)
    return (nodes + 1) / 2, series @ legvander(nodes, count - 1).T


@np.errstate(all="ignore")
def _is_pole(peak: _Peak, size: float) -> bool:
    """Whether in some direction each thousandth of the distance adds as much again."""
    directions = 2 * lattice(len(peak.place), 3)[:, None] - 1
    beside = partial(around, peak.scout.height, np.array([peak.chart]), peak.place[:, None])
    near, middle, far = (beside(step * directions)[1] for step in (1e-9, 1e-6, 1e-3))
    rise = near - middle
    is_steep = (rise > 0.5 * (middle - far)) & (peak.height - near > 0.2 * rise)
    return not np.isfinite(peak.height) or bool((is_steep & (rise > 0.05 * size)).any())
