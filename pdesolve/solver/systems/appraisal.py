"""A solve on fixed patches, with the sizes of its residuals and with its fluxes."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pdesolve.arrays import Array, sums
from pdesolve.solver.systems.indicators import Indicators
from pdesolve.solver.systems.interior import Jets, Terms
from pdesolve.solver.systems.linearisation import Residual
from pdesolve.solver.systems.modes import centred
from pdesolve.solver.systems.newton import Iterate, Newton
from pdesolve.solver.systems.norms import by_unknown, is_firm
from pdesolve.solver.systems.tables import Tables

_PASSES = 3
"""In which nonlinear fluxes are balanced."""
_MOST_SIDES = 300
"""Beyond so many, the sides of a part that face the same way are balanced together."""
_NOISE = 2e-15
"""About the relative rounding error of a polynomial on a face, over its degree."""


class Appraisal(Indicators):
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
        super().__init__(iterate.system.form, iterate.state)
        self.iterate, self.system, missed = iterate, iterate.system, Terms()
        self.is_converged = iterate.is_converged
        residual = newton.residual(self.system, iterate.state, iterate.share, missed)
        if len(iterate.multiples):
            residual = self.system.with_sources(residual, iterate.multiples)
        self.energy, self.local = (each[..., 0] for each in self.errors_of(residual, missed))
        levels = np.linalg.norm(iterate.state, axis=(2, 3)) / self.form.stiffness.units
        noise = _NOISE * levels * float(self.tables.degree) ** np.array(self.form.model.halves)
        self.is_rounded = (self.energy <= by_unknown(self.form.model, noise**2))[
            :, is_firm(self.form.model)
        ].all(axis=1)
        self.state = centred(
            self.tables, iterate.state + self._balance(residual), self.system.modes
        )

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
