"""A solve on fixed patches, with the sizes of its residuals and with its fluxes."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pdesolve.arrays import Array, sums
from pdesolve.solver.systems.interior import Jets, Terms
from pdesolve.solver.systems.linearisation import Residual
from pdesolve.solver.systems.modes import centred
from pdesolve.solver.systems.newton import Iterate, Newton
from pdesolve.solver.systems.norms import by_unknown, is_firm
from pdesolve.solver.systems.spaces import is_whole
from pdesolve.solver.systems.tables import Tables
from pdesolve.spaces.legendre import degrees

_PASSES = 3
"""In which nonlinear fluxes are balanced."""
_MOST_SIDES = 300
"""Beyond so many, the sides of a part that face the same way are balanced together."""
_NOISE = 2e-15
"""About the relative rounding error of a polynomial on a face, over its degree."""


class Appraisal:
    """What the residuals of an iterate show. Arrays are (n, unknowns).

    state: the iterate, changed least so that its own fluxes are those of the form.
    energy, local: the squared errors that the residuals leave, in the energy and in L².
    totals: (parts, fields), the fluxes. moduli: (unknowns,), the integrals of their sizes.
    is_rounded: (n,), where that is no more than rounding leaves.
    finite: the parts whose flux is.
    goals: their values, once they have been read.
    """

    goals: Array | None = None

    def __init__(self, newton: Newton, iterate: Iterate, infinite: set[int]) -> None:
        model = iterate.system.form.model
        self.finite = [
            part for part in range(len(model.keys)) if part not in (*infinite, model.axis)
        ]
        self.iterate, self.system, self.form = iterate, iterate.system, iterate.system.form
        self.tables, missed = self.form.tables, Terms()
        residual = newton.residual(self.system, iterate.state, iterate.share, missed)
        if len(iterate.multiples):
            residual = self.system.with_sources(residual, iterate.multiples)
        self.is_whole = is_whole(model, self.tables.degree)
        self.roughness = self._roughness()
        self.energy, self.local = (each[..., 0] for each in self.errors(residual, missed))
        levels = np.linalg.norm(iterate.state, axis=(2, 3)) / self.form.stiffness.units
        noise = _NOISE * levels * float(self.tables.degree) ** np.array(self.form.model.halves)
        self.is_rounded = (self.energy <= by_unknown(self.form.model, noise**2))[
            :, is_firm(self.form.model)
        ].all(axis=1)
        self.state = centred(
            self.tables, iterate.state + self._balance(residual), self.system.modes
        )

    def _roughness(self) -> Array:
        """(n, N): the energy of each polynomial's part."""
        scaled = self.iterate.state[:, :, 0] / self.form.stiffness.units[..., None]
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

    def errors(self, residual: Residual, missed: Terms) -> tuple[Array, Array]:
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

        units, measure = (
            form.stiffness.units * np.sqrt(form.stiffness.slack),
            tables.measure[:, None],
        )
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

    def _balance(self, residual: Residual) -> Array:
        """The form's fluxes balance exactly, and their error is of the second order.

        Each part takes them over on each of its sides, mostly where the residuals are large.
        """
        form, tables, count = self.form, self.tables, len(self.form.traced)
        rows = [row for row, slot in enumerate(form.traced) if not slot.axes]
        fields, faces = [form.traced[row].field for row in rows], tables.faces
        gaps, weights = residual.jumps[tables.outer], tables.weights[tables.outer, :, None]
        own = (
            residual.flows - gaps[:, :, count:] - form.penalty[tables.outer] @ gaps[:, :, :count]
        )[..., rows, 0]
        parts = faces.part[tables.outer]
        is_real = np.isin(parts, self.finite)[:, None, None]
        self.totals = np.zeros((len(form.model.keys), form.model.fields.count), own.dtype)
        self.totals[:, fields] = sums(parts, (weights * own).sum(axis=1), len(self.totals)) / abs(
            form.gains[fields]
        )
        by_field = np.zeros((*own.shape[:2], form.model.fields.count))
        by_field[..., fields] = abs(own / form.gains[fields]) ** 2
        self.moduli = (weights * np.sqrt(by_unknown(form.model, by_field))).sum(axis=(0, 1))
        found = np.zeros_like(self.iterate.state)
        if not len(parts):
            return found
        sides, size = _sides(tables), self.system.spaces.size
        entries, shape = self.system.effects[:, rows] * is_real, (sides.max() + 1, len(rows))
        down = (sides[:, None] * len(rows) + np.arange(len(rows)))[..., None]
        across = faces.left[tables.outer, None, None] * size + np.arange(size)
        places = [each.ravel() for each in np.broadcast_arrays(down, across)]
        effects = sparse.csr_array((entries.ravel(), places), (np.prod(shape), len(tables) * size))
        doubts = (self.energy / (self.energy.sum(axis=0) + 1e-300)).sum(axis=1) + 1e-20
        changes = sparse.diags_array(doubts.repeat(size)) @ effects.conj().T
        gram = (effects @ changes).toarray()
        scales = np.sqrt(abs(gram.diagonal())) + 1e-150
        inverse = np.linalg.pinv(gram / scales / scales[:, None], 1e-9) / scales / scales[:, None]
        for _ in range(1 if form.model.is_linear else _PASSES):
            plain = form.boundary.fluxes(Jets(tables, self.iterate.state + found))[..., rows, 0]
            gaps = np.nan_to_num(weights * is_real * (own - plain), posinf=0, neginf=0).sum(axis=1)
            mixes = changes @ (inverse @ sums(sides, gaps, shape[0]).ravel())
            found = found + mixes.reshape(len(tables), 1, 1, size) @ self.system.spaces.functions
        return found


def _sides(tables: Tables) -> Array:
    """Labels of the outer faces, equal along each stretch of a part that faces one way."""
    faces, normals = tables.faces, tables.normals[tables.outer].sum(axis=1)
    facing = np.c_[normals, -normals].argmax(axis=1)
    kinds = np.unique([faces.part[tables.outer], facing], axis=1, return_inverse=True)[1]
    owners = sparse.eye_array(len(tables), format="csr")
    outer = owners[faces.left[tables.outer]]
    near = owners + owners[faces.left[: faces.inner]].T @ owners[faces.right]
    links = (outer @ near @ outer.T).tocoo()
    links.data *= kinds[links.row] == kinds[links.col]
    links.eliminate_zeros()
    count, labels = connected_components(links, directed=False)
    return labels if count <= _MOST_SIDES else kinds
