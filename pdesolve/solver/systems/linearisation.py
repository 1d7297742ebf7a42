"""The interior-penalty form at one iterate: the residuals of any function, and their Jacobian.

On a face, with jumps [·] and means {·} that weigh the softer side's flux, the form has
[flux u] {v} + [u] (τ [v] - {adjoint flux v}). On the boundary, gaps take the place of jumps.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.calculus import Slot
from pdesolve.solver.systems import scales
from pdesolve.solver.systems.boundary import Boundary
from pdesolve.solver.systems.interior import (
    Jacobian,
    Jets,
    Terms,
    fluxes,
    strong,
    terms_of,
    traced_slots,
)
from pdesolve.solver.systems.tables import Tables

PENALTY = 1.3
"""Times the least that keeps the form positive."""
_STABILISATION = 0.1
"""On the jumps of the flux. It holds the pressure of a sliver, and makes each own block regular."""


class Residual(NamedTuple):
    """Of k functions.

    inside: (n, F, k, N). jumps: (faces, q, 2V, k), of the values and of the fluxes.
    flows: (outer faces, q, V, k), the projected fluxes on the boundary.
    """

    inside: Array
    jumps: Array
    flows: Any = 0.0

    def plus(self, other: Residual, factor: float = 1.0) -> Residual:
        return Residual(*(ours + factor * theirs for ours, theirs in zip(self, other)))


class Linearisation:
    """The equations are multiplied by `gains`. Penalties and tests stay those of this iterate.

    sizes: (F,), about those of the unknowns.
    penalty: (faces, q, V, V). compliance: the like, for jumps in the flux.
    """

    def __init__(
        self, tables: Tables, state: Array, sizes: Array, gains: Array | None = None
    ) -> None:
        self.tables, self.model, jets = tables, tables.model, Jets(tables, state)
        self.traced, self.dtype = traced_slots(self.model), state.dtype
        self.jacobian = Jacobian(tables, jets)
        if not self.jacobian.is_finite:
            raise np.linalg.LinAlgError("the Jacobian is not finite")
        sizes = np.maximum(sizes, abs(state[..., 0]).max(axis=(0, 2)))
        self.gains = scales.gains(tables, self.jacobian, sizes) if gains is None else gains
        self.jacobian.scale(self.gains)
        self.stiffness = scales.Stiffness(tables, self.jacobian, self.traced, self.gains)
        self.boundary = Boundary(tables, jets, self.traced, self.gains)
        self._weigh()

    def _weigh(self) -> None:
        """`pairing` takes a side's values and adjoint fluxes to what multiplies the jumps."""
        tables, sides, count = self.tables, self.stiffness.sides, len(self.traced)
        ours, theirs, held = sides[: tables.inner], sides[tables.count :], self.boundary.held
        inverse, one = np.linalg.inv(ours + theirs), np.broadcast_to(np.eye(count), held.shape)
        self.penalty = PENALTY * np.vstack(
            [ours @ inverse @ theirs, held @ sides[tables.outer] @ held]
        )
        self.compliance = np.vstack([inverse, np.linalg.inv(sides[tables.outer])])
        self._signs = np.where(np.arange(len(sides)) < tables.count, 1.0, -1.0)
        pairing = np.zeros((*sides.shape[:2], 2 * count, 2 * count), self.dtype)
        pairing[..., :count, :count] = (
            self._signs[:, None, None, None] * self.penalty[tables.rows].mT
        )
        pairing[..., :count, count:] = -np.vstack([inverse @ theirs, one, inverse @ ours]).mT
        pairing[..., count:, :count] = np.vstack([ours @ inverse, one, theirs @ inverse]).mT
        if not min(self.model.halves):
            on_jumps = np.vstack([-inverse, 0 * one, inverse]).mT
            pairing[..., count:, count:] = _STABILISATION * on_jumps
        self.pairing = pairing * (tables.weights * tables.factors[:, None])[..., None, None]
        self._loosening = None
        if self.model.contacts:
            self._loosening = self._contacts(np.vstack([theirs @ inverse, one, ours @ inverse]))

    def _contacts(self, shares: Array) -> Array:
        """(sides, q, V, 2V): to values whose jump is ([u] + R {flux}) / (1 + τ R)."""
        tables, model, faces, count = self.tables, self.model, self.tables.faces, len(self.traced)
        table = np.zeros([len(model.forms)] * 2)
        for pair, resistance in model.contacts.items():
            table[pair] = resistance
        regions = tables.patches.region
        given = np.pad(
            table[regions[faces.left[: faces.inner]], regions[faces.right]],
            (0, len(faces.left) - faces.inner),
        )
        girths = np.maximum(model.girths(faces.points), 1e-14 * model.partition.frame.scale)
        by_row = [
            (slot.field in model.touching) / abs(self.gains[slot.field]) for slot in self.traced
        ]
        resistances = ((given[:, None] / girths)[..., None, None] * np.diag(by_row))[tables.rows]
        kept = np.linalg.inv(np.eye(count) + resistances @ self.penalty[tables.rows])
        added = self._signs[:, None, None, None] * kept @ resistances @ shares
        return np.concatenate([kept, added], axis=3)

    def residual(self, state: Array, missed: Terms | None = None) -> Residual:
        """Of one function. `missed` is as in `terms_of`, without the gains."""
        jets = Jets(self.tables, state)
        terms = {s: self.gains[s.field] * t for s, t in terms_of(self.tables, jets, missed).items()}
        found = self._residual(jets, terms, self.boundary.gaps(jets))
        for row, strengths, spike in self.tables.spikes:
            found.inside[row, :, 0] -= np.outer(self.gains * strengths, spike)
            if missed is not None:
                for field, lost in enumerate(abs(strengths) ** 2 * (spike @ spike)):
                    missed.setdefault(Slot(field), np.zeros(len(state)))[row] += lost
        return found

    def applied(self, functions: Array) -> Residual:
        """The change in the residual, to first order."""
        jets = Jets(self.tables, functions)
        gaps = self.boundary.by_jets @ self.boundary.jets(jets)
        return self._residual(jets, self.jacobian.applied(jets), gaps)

    def traces(self, jets: Jets, flux: Array) -> Array:
        """(sides, q, 2V, k)."""
        values = self.tables.on_sides(np.stack([jets[slot] for slot in self.traced], axis=1))
        across = np.einsum("sqvak,sqa->sqvk", self.tables.on_sides(flux), self.tables.normals)
        return np.concatenate([values, across], axis=2)

    def _residual(self, jets: Jets, terms: Terms, gaps: Array) -> Residual:
        tables, count = self.tables, len(self.traced)
        flux = fluxes(terms, self.traced, jets.slopes)
        found = self.signed(self.traces(jets, flux), slice(None))
        gaps[:, :, count:] += self.boundary.by_flux @ found[tables.outer, :, count:]
        jumps = np.vstack([found[: tables.inner] + found[tables.count :], gaps])
        inside = strong(terms, flux, self.traced, jets.slopes, self.model.fields.count)
        return Residual(inside, jumps, flows=found[tables.outer, :, count:])

    def signed(self, traces: Array, sides: Array | slice) -> Array:
        """What each side adds to the jumps."""
        if self._loosening is not None:
            traces[..., : len(self.traced), :] = self._loosening[sides] @ traces
        traces *= (self._signs / self.tables.factors)[sides][..., None, None, None]
        return traces
