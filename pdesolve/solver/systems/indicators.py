"""Where the error of functions on fixed patches lies, by their residuals and coefficients."""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array
from pdesolve.solver.systems.interior import Terms
from pdesolve.solver.systems.linearisation import Linearisation, Residual
from pdesolve.solver.systems.norms import by_unknown
from pdesolve.solver.systems.spaces import is_whole
from pdesolve.spaces.legendre import degrees


class Indicators:
    """Of functions (n, F, k, N). energy: (n, columns), the squared errors in the energy."""

    energy: Array
    is_converged = True

    def __init__(self, form: Linearisation, functions: Array) -> None:
        self.form, self.tables = form, form.tables
        self.is_whole = is_whole(form.model, self.tables.degree)
        self.roughness = self._roughness(functions)

    def _roughness(self, functions: Array) -> Array:
        """(n, N): the energy of each polynomial's part."""
        scaled = np.linalg.norm(functions, axis=2) / self.form.stiffness.units[..., None]
        sizes = by_unknown(self.form.model, (abs(scaled[..., 1:]) ** 2).sum(axis=(0, 2)))
        spans = list(map(len, self.form.model.fields.spans.values()))
        return np.einsum(
            "nfN,f->nN",
            abs(scaled) ** 2,
            (np.array(self.form.model.halves) > 0) / (sizes.repeat(spans) + 1e-300),
        )

    def of_degrees(self, low: int, high: int) -> Array:
        totals = degrees(self.tables.dim, self.tables.degree).sum(axis=0)
        return self.roughness * ((totals >= low) & (totals <= high))

    def errors_of(self, residual: Residual, missed: Terms) -> tuple[Array, Array]:
        """(n, unknowns, k). A face's residual is laid on the rougher of its patches."""
        form, tables, model = self.form, self.tables, self.form.model
        values, flows = np.split(residual.jumps, 2, axis=2)
        # A stiffness bounds that of every polynomial. The error of a flux has a softer shape.
        softness = (tables.constants / tables.degree)[tables.faces.left, None, None, None]
        slack = form.stiffness.slack[:, [slot.field for slot in form.traced]][tables.owners]
        slack = np.minimum(slack, slack[tables.faces.twins])[: tables.count, None, :, None]
        moved = (1 if self.is_whole else softness) * slack * (form.compliance @ flows)
        weights = tables.weights[: tables.count, :, None, None]
        weights = weights * (tables.faces.part != model.axis)[:, None, None, None]
        energy = (
            weights * (values.conj() * (form.penalty @ values) + flows.conj() * moved).real
        ).sum(axis=1)
        squares = (weights * (abs(values) ** 2 + abs(moved) ** 2)).sum(axis=1)
        tails = (
            self.of_degrees(tables.degree - 1, tables.degree).sum(axis=1)[tables.owners] ** 0.5
            + 1e-150
        )
        shares = tails / (
            tails + tails[tables.faces.twins] * (tables.faces.twins != np.arange(len(tails)))
        )
        depths = tables.widths.mean(axis=1)[:, None] / tables.degree
        depths = depths * (depths / tables.degree) ** np.array(
            [2 * len(slot.axes) for slot in form.traced]
        )
        into = np.eye(model.fields.count)[[slot.field for slot in form.traced]].T
        energy = into @ tables.summed(shares[:, None, None] * energy[tables.rows])
        local = into @ tables.summed((shares[:, None] * depths)[..., None] * squares[tables.rows])

        units = form.stiffness.units * np.sqrt(form.stiffness.slack)
        measure = tables.measure[:, None]
        inside = (abs(residual.inside) ** 2).sum(axis=3)
        for (field, axes), lost in missed.items():
            steps = tables.half.min(axis=1) / tables.degree
            inside[:, field, 0] += abs(form.gains[field]) ** 2 * lost / steps ** (2 * len(axes))
        inside *= ((units * measure) ** 2)[..., None]
        energy, local = energy + inside, local + inside * (units**2 * measure)[..., None]
        for field in (i for i, half in enumerate(model.halves) if not half):
            balanced = {j for (i, _), (j, axes) in form.jacobian.means if i == field and axes}
            local[:, field] += 4 * (
                abs(energy[:, list(balanced)].sum(axis=1)) / form.stiffness.sizes[:, [field]]
            )
        return abs(by_unknown(model, energy.mT).mT), by_unknown(model, local.mT).mT
