"""A solved problem."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, chunks, stack_points
from pdesolve.discretisation.layout import Branch, Layout, leaves, locate
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.fields import LONE, USUAL, members_of
from pdesolve.equations.formulas import show_point
from pdesolve.equations.integrands import LEAST_RADIUS, RegionIntegrand, no_rates
from pdesolve.equations.interface import Statement
from pdesolve.equations.language import grad, u
from pdesolve.equations.model import Model
from pdesolve.equations.statement import compile_problem
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.results.piece import Piece, slack
from pdesolve.results.report import Report
from pdesolve.results.spots import Spot, spots_of
from pdesolve.threads import on_all_cores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pdesolve.equations.problem import Problem

Estimator = Callable[["Solution"], tuple[float, float | None]]
"""Gives the error estimate and the residual of a solution."""


class Solution:
    """The function that solves a problem. Call it with one array per coordinate.

    problem: what was solved, or None for a solution that was loaded from a file.
    layout: its patches and resolutions, or None for one plain network.
    regions: the shapes and names along which the domain was cut into materials.
    axisymmetric: whether the domain is the section of a body of revolution, with x as the radius.
    has_contacts: whether u may jump between materials.
    fields: its unknowns. Where a method names none, it takes the only one, or else u.
    lags: for each field, by how many derivatives it is rougher than the `spots` say: one for a
        pressure. A linear problem in one scalar has none.
    time, eigenvalue: its own, if it is one of a `History` or of `Modes`.
    """

    axisymmetric = has_contacts = False
    fields = LONE
    lags: tuple[int, ...] = ()
    time: float | None = None
    eigenvalue: complex | None = None

    def __init__(
        self,
        domain: Domain,
        regions: Sequence[Any],
        roots: Sequence[Branch],
        pieces: Sequence[Piece],
        layout: Layout | None,
        report: Report,
        is_complex: bool,
        origin: tuple[Problem, Statement | Model] | None = None,
        estimator: Estimator | None = None,
    ) -> None:
        """`pieces` go with the leaves of `roots`. `estimator` serves if `report` has none."""
        self.domain, self.regions, self.layout, self.report = domain, regions, layout, report
        self.roots, self.is_complex, self.frame = roots, is_complex, pieces[0].frame
        self.pieces = dict(zip(leaves(roots), pieces, strict=True))
        self.problem = origin[0] if origin else None
        self._statement = origin[1] if origin else None
        self._estimator = estimator
        self.axisymmetric = bool(origin and origin[1].axisymmetric)
        self.has_contacts = bool(origin and origin[1].contacts)
        if origin:
            self.fields = origin[0].fields
        if origin and isinstance(model := origin[1], Model):
            self.lags = tuple(max(model.halves) - half for half in model.halves)

    @property
    def now(self) -> dict[str, Any]:
        """What t and the eigenvalue stand for in expressions."""
        given = {"t": self.time, "eigenvalue": self.eigenvalue}
        return {name: np.asarray(each)[()] for name, each in given.items() if each is not None}

    @property
    def field_axis(self) -> tuple[int, ...]:
        """The shape that several fields add to the values of a piece."""
        return (self.fields.count,) * (self.fields.count > 1)

    def main(self, usage: str) -> Expression:
        """The unknown that is meant where none is named."""
        unknowns = self.fields.expressions
        if len(unknowns) > 1 and USUAL not in self.fields.unknowns:
            raise InputError(f"This solution has the unknowns {self.fields}. Name one, in {usage}.")
        return unknowns[0] if len(unknowns) == 1 else u

    @property
    def leading(self) -> Expression:
        """The unknown that pictures show by default: u, or the first vector, or the first."""
        pairs = zip(self.fields.unknowns, self.fields.expressions)
        return min(pairs, key=lambda pair: (pair[0] != USUAL, not pair[0].size))[1]

    @property
    def patches(self) -> list[Piece]:
        """Each has `contains`, `network` and `singular_part`; u is the sum of the last two."""
        return list(dict.fromkeys(self.pieces.values()))

    @property
    def error_estimate(self) -> float:
        """An upper estimate of the relative error that `tol` bounds, in u and in its fluxes."""
        if self.report.error_estimate is None:
            assert self._estimator is not None
            estimate, residual = self._estimator(self)
            self.report = replace(self.report, error_estimate=estimate, residual=residual)
            self._estimator = None
            return estimate
        return self.report.error_estimate

    @property
    def goal_errors(self) -> tuple[float, ...]:
        """An estimate of the relative error of each of the `goals` of the solve."""
        return self.report.goal_errors

    @property
    def tol(self) -> float:
        """The tolerance that the solve was held to, or the default one."""
        return self.report.tol or DEFAULT_TOL[self.domain.dim]

    @cached_property
    def spots(self) -> Sequence[Spot] | None:
        """Where u may be singular; None if it was loaded from a file that does not say."""
        return spots_of(self.statement(""), self.tol) if self.problem else None

    @cached_property
    def spread(self) -> tuple[Any, Any]:
        """About the mean of each field and that of |field - mean|, from some of the patches."""
        branches = sorted(self.pieces, key=lambda each: -np.prod(each.cell.upper - each.cell.lower))
        rules = {each: each.cell.rule(4) for each in branches[:: len(branches) // 12 + 1]}
        values = np.hstack(
            [self.pieces[b].derivatives(r.points, [()])[0] for b, r in rules.items()]
        )
        weights = np.concatenate([rule.weights for rule in rules.values()])
        level = np.average(values, -1, weights)
        return level, np.average(abs(values.T - level), 0, weights)

    def __getitem__(self, expression: Any) -> Callable[..., Array]:
        """An expression in u as a function of points, with its components on the first axes."""
        from pdesolve.results.quantities import evaluator

        return evaluator(self, expression)

    __iter__ = None  # Python would otherwise count through __getitem__ for ever.

    def __call__(self, *coordinates: ArrayLike) -> Array:
        """The values; NaN outside the closed domain."""
        if self.fields.unknowns[0].size or self.field_axis:
            return self[self.main("solution[...](x, y)")](*coordinates)
        return self._derivatives(coordinates, [()])[0]

    def grad(self, *coordinates: ArrayLike) -> Array:
        """The gradient, with the component on the first axis."""
        if self.fields.unknowns[0].size or self.field_axis:
            return self[grad(self.main("solution[grad(...)](x, y)"))](*coordinates)
        orders = [(axis,) for axis in range(self.domain.dim)]
        return self.frame.along_physical(self._derivatives(coordinates, orders)) / self.frame.scale

    def residual(self, *coordinates: ArrayLike) -> Array:
        """The left side of the equation minus its right side, point sources apart.

        The components of several equations lie in turn along the first axis.
        """
        if self.time is not None:
            raise no_rates("its residual")
        statement = self.statement(" to see its residual")
        if self.problem and not self.problem.is_scalar:
            from pdesolve.results.quantities import evaluator

            members = members_of(self.problem.equation)
            parts = [evaluator(self, each, True)(*coordinates) for _, each in members]
            if len(parts) == 1:
                return parts[0]
            shape = stack_points(coordinates, self.domain.dim)[1]
            rows = (each if np.ndim(each) > len(shape) else [each] for each in parts)
            return np.array([row for each in rows for row in each])
        equations = statement.equations

        def residual(branch: Branch, points: Array) -> Array:
            form = equations[branch.cell.region]
            terms = zip(form.operator(points), jet(self.pieces[branch], points, 2))
            parts = [(c * d).reshape(-1, points.shape[1]).sum(0) for c, d in terms if c is not None]
            return sum(parts) - form.data(points)

        return self._everywhere(coordinates, 1, residual)[0]

    def integrate(self, expression: Any, over: Any = None) -> Any:
        """The integral of an expression in u: over the domain, a region or part of the boundary.

        `over` is a region or a boundary by name, a shape, `...` for the whole boundary, any
        other key that `bc` takes, a `ps.section` or a `ps.outline`. For an axisymmetric
        solution these stand for what they sweep round the axis.
        """
        from pdesolve.results.integrals import integrate

        return integrate(self, expression, over)

    def flux(self, over: Any, of: Any = None) -> Any:
        """The integral of n · K∇u over a boundary, a section or an outline, with n outward.

        K is what stands inside the equation's `div`, and one if there is none.
        of: the unknown. For a vector the integrand is all that stands inside `div`: a force.
        """
        from pdesolve.results.integrals import flux

        return flux(self, over, of)

    def mean(self, expression: Any = None, over: Any = None) -> Any:
        """The integral of an expression, divided by the length, area or volume of `over`."""
        from pdesolve.results.integrals import mean

        return mean(self, self.main("mean(...)") if expression is None else expression, over)

    def max(self, expression: Any = None, over: Any = None) -> float:
        """The greatest value of a real expression on the closure of `over`, as in `integrate`."""
        return self._extreme(expression, over, 1)[0]

    def min(self, expression: Any = None, over: Any = None) -> float:
        """As `max`, the least value."""
        return self._extreme(expression, over, -1)[0]

    def argmax(self, expression: Any = None, over: Any = None) -> tuple[float, ...]:
        """A point at which the expression has its `max`."""
        return tuple(self._extreme(expression, over, 1)[1].tolist())

    def argmin(self, expression: Any = None, over: Any = None) -> tuple[float, ...]:
        """A point at which the expression has its `min`."""
        return tuple(self._extreme(expression, over, -1)[1].tolist())

    def plot(
        self,
        expression: Any = None,
        *,
        part: str = "real",
        x: float | None = None,
        y: float | None = None,
        z: float | None = None,
        surface: bool = False,
        window: Any = None,
        contours: Any = None,
        streamlines: Any = None,
        deform: Any = None,
        scale: float | None = None,
        ax: Any = None,
        cmap: Any = None,
        vmin: float | None = None,
        vmax: float | None = None,
    ) -> Figure:
        """Draw u, or an expression in it, on new axes or on `ax`. In 1D it is a graph.

        Of a vector unknown it draws the length. Among several, it takes u or the first vector.
        part: "real", "imag", "abs" or "angle".
        x, y, z: for a solid, the plane to slice it along; by default one on which u varies much.
        surface: show a solid from outside instead.
        window: the lower and upper corners of the part to draw, at full resolution.
        contours: how many level lines to draw, or their values.
        streamlines: a vector, such as `-grad(u)`, whose lines are drawn.
        deform: a displacement, by `scale` times which the body is moved. By default the largest
            is about a tenth of the picture. The title gives the scale.
        cmap, vmin, vmax: as in Matplotlib. For a graph, vmin and vmax bound its height.
        """
        from pdesolve.results.plots import Picture

        extras = window, contours, streamlines, deform, scale, cmap, vmin, vmax
        return Picture(self, expression, part, x, y, z, surface, *extras).draw(self, ax).figure

    def plot_patches(
        self,
        *,
        x: float | None = None,
        y: float | None = None,
        z: float | None = None,
        ax: Any = None,
    ) -> Figure:
        """Draw the patches, coloured by degree. A solid is sliced as in `plot`."""
        from pdesolve.results.plots import plot_patches

        return plot_patches(self, (x, y, z), ax)

    def export(
        self, path: str | os.PathLike[str], size: float | None = None, *, fields: Any = None
    ) -> None:
        """Write each unknown on a mesh, as `u` or as `u_real` and `u_imag`. Use .vtu for ParaView.

        size: a uniform length for the mesh's edges. By default they follow the solution.
        fields: expressions by name, such as `{"q": -k * grad(u)}`, to write beside them.
        """
        from pdesolve.results.export import export

        export(self, path, size, fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole solution, but not its equation, to a .npz file for `ps.load`."""
        from pdesolve.results.storage import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code stays behind, so the estimate is computed now if it is still owed."""
        _ = self.error_estimate
        return {**vars(self), "_estimator": None, "_statement": None}

    def __repr__(self) -> str:
        estimate = self.report.error_estimate
        known = "" if estimate is None else f", error estimate {estimate:.1e}"
        return f"<Solution on {self.report.patches} patches{known}>"

    def understood(self, value: Any, rank: int = 0) -> Expression:
        """As `as_expression`. In a history, callables with a parameter `t` get the time."""
        found = as_expression(value, rank)
        return found if self.time is None else found.in_time()

    def holders(self, points: Array) -> Iterator[tuple[Branch, Array]]:
        """The leaves that hold some of the unit `points`, with their indices."""
        return locate(self.roots, points, slack(self.frame))

    def statement(self, remedy: str) -> Any:
        """The `Statement` or `Model`. A loaded solution raises, and offers the `remedy`."""
        if self.problem is None:
            raise InputError(
                f"A loaded solution does not hold its equation. Solve the problem again{remedy}."
            )
        if self._statement is None and self.problem.is_scalar:
            self._statement = compile_problem(self.problem, self.regions, self.frame.angle)
        self._statement = self._statement or Model(self.problem, self.regions)
        return self._statement

    def floods_axis(self, spot: Spot) -> bool:
        radius = spot.point[0] + self.frame.origin[0] / self.frame.scale
        return bool(self.axisymmetric and spot.kind == "flood" and radius < 1e-12)

    def fitted(self, function: RegionIntegrand) -> RegionIntegrand:
        """Under a source like 1 / x, u has a slope on the axis, and its hoop term no limit."""
        if function.has_hoop and any(map(self.floods_axis, self.spots or ())):
            function.has_hoop = False
        return function

    def to_unit(self, points: Array) -> Array:
        """Points far outside come closer, so that the geometry meets no NaN or overflow."""
        unit = self.frame.to_unit(points)
        unit[:, ~(abs(unit) < 2).all(axis=0)] = 2
        return unit

    def show(self, point: Array) -> str:
        """A point in unit coordinates, for a message."""
        physical = self.frame.to_physical(point.round(7)[:, None])[:, 0]
        return show_point(np.where(abs(physical) < 1e-7 * self.frame.scale, 0.0, physical))

    def _extreme(self, expression: Any, over: Any, sign: float) -> tuple[float, Array]:
        from pdesolve.results.extremes import extreme

        expression = self.main("max(...) or min(...)") if expression is None else expression
        return extreme(self, expression, over, sign)

    def _derivatives(
        self, coordinates: tuple[ArrayLike, ...], orders: Sequence[tuple[int, ...]]
    ) -> Array:
        def values(branch: Branch, points: Array) -> Array:
            return self.pieces[branch].derivatives(points, orders)

        return self._everywhere(coordinates, len(orders), values)

    def _everywhere(
        self,
        coordinates: tuple[ArrayLike, ...],
        count: int,
        function: Callable[[Branch, Array], Array],
    ) -> Array:
        """`count` values per point, from the patch that holds it."""
        points, shape = stack_points(coordinates, self.domain.dim)
        outside = complex(np.nan, np.nan) if self.is_complex else np.nan
        result = np.full((count, points.shape[1]), outside)

        def fill(run: slice) -> None:
            unit = self.to_unit(points[:, run])
            for branch, indices in self.holders(unit):
                result[:, run][:, indices] = function(branch, unit.take(indices, axis=1))

        on_all_cores(fill, list(chunks(points.shape[1], 1, max(2**17, 1024 * len(self.pieces)))))
        return result.reshape(count, *shape)


def jet(piece: Piece, points: Array, order: int, has_hoop: bool = False) -> list[Array]:
    """u (m,), its gradient (d, m) and its Hessian (d, d, m) up to `order`, in unit coordinates.

    Several fields lie along a further axis, before the last.
    has_hoop: whether u_x, or a radial component, is to be divided by the radius x.
    """
    dim = len(points)
    orders = [axes for n in range(order + 1) for axes in product(range(dim), repeat=n)]
    values = piece.derivatives(points, orders) if orders else np.zeros(0)
    starts = np.cumsum([0, *(dim**n for n in range(order))])[: order + 1]
    for field in piece.radial if has_hoop and orders else ():
        values[0, field] = _vanishing(piece, points, values[0, field], (), (field,))
    for index in np.ndindex(values.shape[1:-1]) if has_hoop and order >= 2 else ():
        if not set(index) & set(piece.radial):
            values[1, *index] = _vanishing(piece, points, values[1, *index], (0,), index)
    return [
        values[at : at + dim**n].reshape(*[dim] * n, *values.shape[1:])
        for n, at in enumerate(starts)
    ]


def beside_axis(
    values: Callable[[float], Array], function: RegionIntegrand, has_radial: bool
) -> Array:
    """`values(0)`, unless terms in 1 / x² must cancel. Then they come from further off the axis.

    values: at points that have taken so many `axis_steps`.
    """
    if not function.has_hoop or function.order + has_radial < 3:
        return values(0)
    first = values(1)
    return first + sum(k * (values(steps) - first) for steps, k in ((2, -6), (3, 4), (4, -1)))


def axis_steps(piece: Piece, points: Array, count: float) -> Array:
    """The points, with those close to the axis moved outwards."""
    if not count:
        return points
    lower, upper = piece.box
    step = 0.005 * (upper - lower)[0]
    is_close = piece.frame.to_physical(points)[0] < step * piece.frame.scale
    return points + np.outer([count * step, 0], is_close)


def _vanishing(
    piece: Piece, points: Array, values: Array, axes: tuple[int, ...], index: tuple[int, ...]
) -> Array:
    """A derivative less its value on the axis, which is mere error, ready to be divided by x."""
    frame, (lower, upper) = piece.frame, piece.box
    feet = np.array([np.full(len(values), -frame.origin[0] / frame.scale), points[1]])
    is_held = np.any([cell.contains(feet) for cell in piece.cells], axis=0)
    if not is_held.any():
        return values
    radii = np.maximum(frame.to_physical(points)[0], LEAST_RADIUS) / frame.scale
    errors = piece.derivatives(feet, [axes])[0][index]
    rises = piece.derivatives((feet + points) / 2, [(*axes, 0)])[0][index]
    is_held &= abs(errors) <= 2 * (abs(values) + radii * abs(rises))  # Not at a pole.
    is_close = radii < 1e-5 * (upper - lower)[0]  # There the difference is all rounding.
    return np.where(is_close, radii * rises, values - np.where(is_held, errors, 0))
