"""The values of fields at the nodes of a mesh, on each side of its interfaces."""

from __future__ import annotations

from functools import partial

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.formulas import show_point
from pdesolve.errors import InputError
from pdesolve.results.meshes import Mesh
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.quantities import Materials, Quantity, joined, near


class Nodes:
    """The nodes of a mesh, once for each material that uses them, so that a field may jump.

    mesh: on those nodes. originals, regions: for each, the node that it copies, and its region.
    """

    def __init__(self, solution: Patchwork, materials: Materials, mesh: Mesh) -> None:
        self._solution, self._materials, count = solution, materials, mesh.points.shape[1]
        # The two sides of a slit are regions of one material, and the mesh parts them already.
        kinds = np.array([materials.insides.index(inside) for inside in materials.insides])
        keys = kinds[mesh.regions, None] * count + mesh.cells
        keys, uses, cells = np.unique(keys, return_index=True, return_inverse=True)
        self.regions, self.originals = mesh.regions[uses // cells.shape[1]], keys % count
        self.mesh = mesh._replace(points=mesh.points[:, self.originals], cells=cells)
        self._centers = mesh.points[:, mesh.cells[uses // cells.shape[1]]].mean(axis=2)

    def samples(self, quantity: Quantity) -> Array:
        """(..., n), finite or not."""
        points, regions = self.mesh.points, np.unique(self.regions)
        parts = [self._sampled(quantity, each, points[:, self.regions == each]) for each in regions]
        return self._in_order(parts, "The expression")

    def _in_order(self, parts: list[Array], name: str) -> Array:
        """From the values in each region, ascending."""
        return joined(parts, name)[..., np.argsort(np.argsort(self.regions, kind="stable"))]

    def values(self, quantity: Quantity) -> Array:
        """(..., n), complex only if some are."""
        parts = [self._within(quantity, region) for region in np.unique(self.regions)]
        values = self._in_order(parts, "It")
        if values.ndim > 3:
            raise InputError("It has more than two indices. Give a scalar, a vector or a matrix.")
        if (lost := np.isnan(_sizes(values))).any():
            place = self._solution.frame.to_physical(self.mesh.points[:, lost])[:, 0]
            raise InputError(
                f"It is not finite at {show_point(place)}. Bound it, as in sqrt(Max(u, 0))."
            )
        is_complex = values.imag.any() or (self._solution.is_complex and np.iscomplexobj(values))
        return values if is_complex else values.real

    @np.errstate(invalid="ignore")
    def _within(self, quantity: Quantity, region: int) -> Array:
        """Where a field is unbounded, as a flux at a corner, it is taken from inside a cell."""
        own = self.regions == region
        points, steps = self.mesh.points[:, own], (self._centers - self.mesh.points)[:, own]
        sample = partial(self._sampled, quantity, region)
        values = sample(points)
        rows = np.flatnonzero((self.originals[own] < self.mesh.outer) | np.isnan(_sizes(values)))
        beside = sample(points[:, rows] + 1e-4 * steps[:, rows])
        typical = np.median(np.nan_to_num(_sizes(values)))
        steady = _sizes(values[..., rows] - beside) <= 0.1 * (_sizes(beside) + typical)
        rows = rows[~steady]
        inside = sample(points[:, rows] + 0.3 * steps[:, rows])
        # Beside a zero, a bounded field also changes by much of its own size.
        changes = _sizes(values[..., rows] - beside[..., ~steady])
        wild = ~(changes <= 0.1 * _sizes(inside - beside[..., ~steady]))
        values = values.astype(np.result_type(values, inside))
        values[..., rows[wild]] = inside[..., wild]
        return values

    def _sampled(self, quantity: Quantity, region: int, points: Array) -> Array:
        """Nodes miss curved faces by a little, and a tetrahedron may reach into the next region."""
        inside, roots = self._materials.insides[region], self._materials.roots[region]
        within = partial(quantity.within, inside, roots)
        values = within(points, near(1e-12))
        for sample, slack in ((within, 1e-9), (within, 1e-6), (within, 1e-3), (quantity, 1e-3)):
            if (missed := np.isnan(_sizes(values))).any():
                found = sample(points[:, missed], near(slack))
                values = values.astype(np.result_type(values, found))
                values[..., missed] = found
        return values


def _sizes(values: Array) -> Array:
    """The largest modulus among the components at each point; NaN unless all are finite."""
    sizes = abs(values).max(axis=tuple(range(values.ndim - 1)))
    return np.where(np.isfinite(sizes), sizes, np.nan)
