"""The first patches of a scalar problem: its corners, layers and scales."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layers import split_off_layer
from pdesolve.discretisation.setting import Setting
from pdesolve.solver.energy.creases import Creases, pieces_of
from pdesolve.solver.energy.grading import Grader, narrow_cut
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.singular import corner_laws, leading_term, places_of
from pdesolve.spaces.legendre import tensor_rule


class ScalarGrader(Grader):
    def __init__(self, setting: Setting, operator: ScalarOperator, degree: int, tol: float) -> None:
        self.setting, self.operator, self.has_drift = setting, operator, operator.has_drift
        places = places_of(setting)
        super().__init__(setting.partition, places, setting.lines, _metric(setting), degree, tol)

    def lay_out(self) -> None:
        """The first patches: strips for boundary layers, and then the grading."""
        pending = [root for root in self.roots if self.setting.medium(root.cell).decay > 10]
        while pending:
            children = split_off_layer(self.setting, pending.pop(), self.tol)
            pending += children if len(children) > 1 else []
        super().lay_out()

    def creases(self) -> Creases:
        singularities = self.setting.singularities
        rims = singularities.rims.sharp
        held = {
            id(wedge.corner)
            for wedge in [*singularities.wedges, *(wedge for _, wedge in rims)]
            if wedge.is_held and abs(wedge.exponents[0] * wedge.sweep - np.pi) < 1e-6
        }
        edges = [(c, *law, id(c) in held) for c, *law in corner_laws(self.setting)]
        circles = [
            (circle, *leading_term(wedge.exponents, False), id(wedge.corner) in held)
            for circle, wedge in rims
        ]
        return Creases(list(pieces_of(edges, circles, self.setting.partition.seams)))

    def _cuts_for_data(self, cells: Sequence, lower: Array, upper: Array) -> tuple[Array, Array]:
        axes, places = np.full(len(cells), -1), np.zeros(len(cells))
        regions, extents = np.array([cell.region for cell in cells]), upper - lower
        is_open = ~self.operator.exact[regions] & (extents.max(axis=1) > 1e-9)
        for region in np.unique(regions[is_open]).tolist():
            rows = np.flatnonzero(is_open & (regions == region))
            if region in self.setting.narrow_regions:
                for row in rows.tolist():
                    widths = self.setting.suspects(cells[row]).widths
                    axes[row], places[row] = narrow_cut(widths, lower[row], extents[row])
            rows = np.array(
                [row for row in rows.tolist() if axes[row] < 0 and cells[row].full], int
            )
            if len(rows) and not self.operator.statement.fluxes[region].constant:
                axes[rows], places[rows] = self._cuts_for_scales(region, lower[rows], extents[rows])
        return axes, places

    def _cuts_for_scales(self, region: int, lower: Array, extents: Array) -> tuple[Array, Array]:
        """Where the conductivity changes manyfold across a box, u is unlike a polynomial."""
        count, dim = 6, self.setting.dim
        nodes = (tensor_rule(dim, count)[0] + 1) / 2
        points = lower.T[..., None] + extents.T[..., None] * nodes[:, None]
        matrix = self.operator.forms[region].transport(points.reshape(dim, -1))[0]
        sizes = np.log(
            abs(matrix.trace()) / self.operator.statement.girths(points).ravel() + 1e-300
        )
        sizes = sizes.reshape(-1, *[count] * dim)
        lines = [
            np.moveaxis(sizes, 1 + axis, 1).reshape(len(lower), count, -1) for axis in range(dim)
        ]
        steps = abs(np.diff(lines, axis=2)).max(axis=3)
        axes, rows = steps.sum(axis=2).argmax(axis=0), np.arange(len(lower))
        rises = steps[axes, rows].cumsum(axis=1)
        line = nodes[-1, :count]
        middles = ((line[1:] + line[:-1]) / 2)[(rises < rises[:, -1:] / 2).sum(axis=1)]
        places = lower[rows, axes] + extents[rows, axes] * np.clip(middles, 0.3, 0.7)
        is_steep = (rises[:, -1] > np.log(3)) & (extents[rows, axes] > 1e-3)
        return np.where(is_steep, axes, -1), places


def _metric(setting: Setting) -> Array:
    """By how much lengths along each axis count, where fibres run along it in all materials."""
    whitenings = np.array([setting.medium(cell).whiten for cell in setting.partition.cells])
    scales = np.einsum("nii->ni", whitenings)
    is_aligned = abs(whitenings).sum(axis=(1, 2)) < 1.001 * scales.sum(axis=1)
    scales = scales / scales.max(axis=1, keepdims=True)
    return scales.max(axis=0) if is_aligned.all() else np.ones(setting.dim)
