"""The range that `over=` names, as charts on each of which one patch and one formula hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.expression import Equation
from pdesolve.equations.forms import PlacedForm
from pdesolve.equations.integrands import RegionIntegrand, integrand, no_rates
from pdesolve.equations.lowering import unknown
from pdesolve.equations.model import Model
from pdesolve.equations.selectors import selector
from pdesolve.equations.symbols import eigenvalue, symbols_in
from pdesolve.equations.tracing import with_traces
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.inner import Chosen, Surface, Trace
from pdesolve.geometry.interface import Cell, Charts
from pdesolve.results.climbing import lattice
from pdesolve.results.jets import axis_steps, beside_axis, jet
from pdesolve.results.overlay import cut_at_singularities, overlay, seams
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.piece import Piece


class Tile(NamedTuple):
    """Charts of a cell or of some of its faces, with the piece and the function there."""

    charts: Charts
    cell: Cell
    piece: Piece
    function: RegionIntegrand

    def values(self, points: Array, normals: Array | None, derivatives: Any = None) -> Array:
        """The function, finite or not, of the piece's `jet` or of other `derivatives`."""
        piece, function = self.piece, self.function
        if derivatives is not None:
            return function.in_frame(piece.frame, points, normals, derivatives)

        def after(steps: float) -> Array:
            moved = axis_steps(piece, points, steps)
            return self.values(moved, normals, jet(piece, moved, function.order, function.has_hoop))

        return beside_axis(after, function, bool(piece.radial))

    def amplified(
        self, derivatives: list[Array], lags: Sequence[int], factor: float
    ) -> list[Array]:
        """A `jet` with its roughest part, such as ∇w and a pressure, times `factor`."""
        tops = self.function.roughness(lags) - (np.c_[list(lags)] if len(lags) > 1 else 0)
        return [each * np.where(n == tops, factor, 1) for n, each in enumerate(derivatives)]

    def at_end(self) -> tuple[complex, Array]:
        """The value and the point, where the chart is one point of a line."""
        points, _, normals = self.charts.at(np.zeros(1, int), np.zeros((0, 1)))
        with np.errstate(all="ignore"):
            values = self.values(points, normals)
        self.function.check(self.piece.frame.to_physical(points), values)
        return values.item(), points[:, 0]


class Flux:
    """n · K∇u as an integrand, with the K of a solution's own equation, and any factor 2πx.

    Of a component of a vector, it is all that stands under div.
    """

    regions = ()

    def __init__(self, solution: Patchwork, field: int = 0) -> None:
        self._domain, self._field, self._now = solution.domain, field, solution.now
        self._statement = solution.statement(", or integrate k * dn(u) with your own k")

    def in_material(self, region: int, is_complex: bool) -> RegionIntegrand:
        if isinstance(self._statement, Model):
            weak = self._statement.forms[region]
            formula, callables = weak.reported_flux(self._field), weak.rows.callables
            if "t" in self._now and eigenvalue in symbols_in(formula):  # See `calculus`.
                raise no_rates("this flux, which holds one")
        else:
            assert isinstance(form := self._statement.fluxes[region], PlacedForm)
            formula = sp.Add(*(k * unknown(axis) for axis, k in enumerate(form.terms.groups[1])))
            callables = form.terms.callables
        return RegionIntegrand(formula, callables, self._domain, is_complex, now=self._now)

    def __repr__(self) -> str:
        return "the flux"


def is_surface(domain: Domain, over: Any) -> bool:
    """Whether `over` has a dimension less than the domain."""
    if isinstance(over, str) and over in domain.region_names and over in domain.boundary_names:
        raise InputError(
            f"{over!r} names both a region and a boundary. For the boundary use over=({over!r},); "
            f"for the region, multiply by ps.piecewise({{{over!r}: 1, ...: 0}})."
        )
    is_name = isinstance(over, str) and over in domain.region_names
    return not (over is None or isinstance(over, Domain) or is_name)


def cover(
    solution: Patchwork, expression: Any, over: Any, cut: bool, weighted: bool = False
) -> list[Tile]:
    """cut: whether to cut the domain along the expression's jumps, where those are shapes.

    weighted: whether they serve an integral. In a body of revolution they then hold the factor
        2πx, and the axis has none. Otherwise it has them if it is named, or is all of `over`.
    """
    domain = solution.domain
    if isinstance(over, Surface) and over.dim != domain.dim:
        raise InputError(f"{over!r} is {over.dim}D, but the domain is {domain.dim}D.")
    if not isinstance(expression, Equation | Flux):
        expression = with_traces(solution.understood(expression), domain.bounds, {})
    try:
        tiles = list(_tiles(solution, expression, over, cut, weighted))
    except InputError:
        if not cut:
            raise
        tiles = list(_tiles(solution, expression, over, False, weighted))
    if not tiles:
        raise InputError(f"{over!r} does not overlap the domain. Check its position.")
    if not solution.axisymmetric or not is_surface(domain, over):
        return tiles
    rest = [tile for tile in map(_off_axis, tiles) if len(tile.charts.bent)]
    is_named = not (over is ... or isinstance(over, Surface) or selector(over, domain).test)
    return rest if weighted or (rest and not is_named) else tiles


def _off_axis(tile: Tile) -> Tile:
    count, frame = len(tile.charts.bent), tile.piece.frame
    points = tile.charts.at(np.arange(count).repeat(3), np.tile(lattice(1, 3), count)).points
    is_off = frame.to_physical(points)[0].reshape(count, 3).max(axis=1) > 1e-12 * frame.scale
    return tile if is_off.all() else tile._replace(charts=Chosen(tile.charts, is_off))


def _tiles(solution: Patchwork, given: Any, over: Any, cut: bool, weighted: bool) -> Iterator[Tile]:
    domain, is_complex, revolved = solution.domain, solution.is_complex, solution.axisymmetric
    whole = (
        given
        if isinstance(given, Flux)
        else integrand(given, domain, cut, revolved, solution.fields)
    )
    on_surface, is_inner = is_surface(domain, over), isinstance(over, Surface)
    shapes = [over.behind(domain)] if is_inner else [] if on_surface or over is None else [over]
    regions = list(dict.fromkeys([*solution.regions, *whole.regions, *shapes]))
    selectors = [selector(over, domain)] if on_surface and not is_inner and over is not ... else []
    is_finer, part = len(regions) > len(solution.regions), 0 if selectors else None
    statement = solution.statement("") if solution.problem and not is_finer else None
    if statement and selectors and isinstance(over, str | sp.Basic) and over in statement.keys:
        partition, part = statement.partition, statement.keys.index(over)  # The patches know it.
    else:
        partition = domain.partition(regions, selectors, solution.frame.angle)
        is_finer |= bool(selectors)
    held = partition.memberships

    trace = Trace(shapes[0], partition, regions.index(shapes[0])) if is_inner else None

    def is_wanted(cell: Cell) -> bool:
        if trace:
            return trace.may_touch(cell)
        if on_surface:
            return any(part in (None, face.part) for face in cell.boundary)
        return not shapes or held[cell.region][regions.index(over)]

    def charts(cell: Cell) -> Sequence[Charts]:
        if trace:
            return trace.charts(cell)
        return cell.boundary_charts(part) if on_surface else cell.charts()

    @cache
    def function(material: int, region: int, gaps: tuple[Any, ...] = ()) -> RegionIntegrand:
        if isinstance(whole, Flux):
            return whole.in_material(material, is_complex).with_seams(gaps, is_complex)
        plain = whole.within(regions, held[region], is_complex, weighted, solution.now)
        return solution.fitted(plain).with_seams(gaps, is_complex)

    if is_finer:
        pairs = list(overlay(solution.roots, partition.cells, is_wanted))
    else:
        pairs = [(branch, branch.cell) for branch in solution.pieces if is_wanted(branch.cell)]
    poles = is_inner or not on_surface or not statement or bool(statement.sources)
    for branch, uncut in pairs:
        piece, place = solution.pieces[branch], (branch.cell.region, uncut.region)
        order = function(*place, ()).order
        for cell in cut_at_singularities(uncut, piece, poles) if order >= 0 else [uncut]:
            own = function(*place, seams(cell, piece) if order > 0 else ())
            yield from (Tile(each, cell, piece, own) for each in charts(cell) if len(each.bent))
