"""A solved problem."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, chunks, stack_points
from pdesolve.discretisation.layout import Branch
from pdesolve.equations.fields import members_of
from pdesolve.equations.integrands import no_rates
from pdesolve.equations.language import grad
from pdesolve.results.jets import jet
from pdesolve.results.patchwork import Patchwork
from pdesolve.threads import on_all_cores

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Solution(Patchwork):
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
        from pdesolve.results.saving import save

        save(self, path)

    def __repr__(self) -> str:
        estimate = self.report.error_estimate
        known = "" if estimate is None else f", error estimate {estimate:.1e}"
        return f"<Solution on {self.report.patches} patches{known}>"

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
