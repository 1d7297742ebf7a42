"""The interior-penalty form at one iterate: its residual, and Newton's step for any residual.

On a face, with jumps [·] and means {·} that weigh the softer side's flux, the form has
[flux u] {v} + [u] (τ [v] - {adjoint flux v}). On the boundary, gaps take the place of jumps.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array, runs
from pdesolve.deadline import check_time
from pdesolve.equations.calculus import Slot
from pdesolve.linalg.multifrontal import Factors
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
from pdesolve.solver.systems.spaces import Spaces
from pdesolve.solver.systems.tables import Star, Tables
from pdesolve.threads import on_all_cores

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

    def __init__(self, tables: Tables, state: Array, sizes: Array) -> None:
        self.tables, self.model, jets = tables, tables.model, Jets(tables, state)
        self.traced, self.dtype = traced_slots(self.model), state.dtype
        self.jacobian = Jacobian(tables, jets)
        if not self.jacobian.is_finite:
            raise np.linalg.LinAlgError("the Jacobian is not finite")
        self.gains = scales.gains(
            tables, self.jacobian, np.maximum(sizes, abs(state[..., 0]).max(axis=(0, 2)))
        )
        self.jacobian.scale(self.gains)
        self.stiffness = scales.Stiffness(tables, self.jacobian, self.traced, self.gains)
        self.boundary = Boundary(tables, jets, self.traced, self.gains)
        self._weigh()

    def _weigh(self) -> None:
        """`_pairing` takes a side's values and adjoint fluxes to what multiplies the jumps."""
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
        self._pairing = pairing * (tables.weights * tables.factors[:, None])[..., None, None]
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
            for field, strength in enumerate(strengths) if missed is not None else ():
                lost = abs(strength) ** 2 * spike @ spike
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
        found = self._signed(self.traces(jets, flux), slice(None))
        gaps[:, :, count:] += self.boundary.by_flux @ found[tables.outer, :, count:]
        jumps = np.vstack([found[: tables.inner] + found[tables.count :], gaps])
        inside = strong(terms, flux, self.traced, jets.slopes, self.model.fields.count)
        return Residual(inside, jumps, flows=found[tables.outer, :, count:])

    def _signed(self, traces: Array, sides: Array | slice) -> Array:
        """What each side adds to the jumps."""
        if self._loosening is not None:
            traces[..., : len(self.traced), :] = self._loosening[sides] @ traces
        traces *= (self._signs / self.tables.factors)[sides][..., None, None, None]
        return traces


class System:
    """A linearisation, factored. It is pinned at each of the `modes` (n, F, k, N) of a null space.

    effects: (outer faces, V, size), the total fluxes of the spaces' functions.
    """

    def __init__(self, form: Linearisation, modes: Array) -> None:
        self.form, self.tables, self.modes = form, form.tables, modes
        tables, count = form.tables, len(form.traced)
        self.spaces = Spaces(tables, form.jacobian, form.stiffness.units, form.dtype)
        size, self._is_symmetric = self.spaces.size, form.jacobian.is_symmetric
        shape = len(tables.owners), tables.weights.shape[1], 2 * count, size
        self._tests, self._trials = np.empty(shape, form.dtype), np.empty(shape, form.dtype)
        self.effects = np.empty((tables.count - tables.inner, count, size), form.dtype)
        self._own = np.empty((len(tables), size, size), form.dtype)
        on_all_cores(self._fill, tables.stars, self._tests.size > 3e6)
        self._pins = self._pinned()
        self._factors = self._factored()
        del self._trials, self._own
        if modes.shape[2]:
            sources = modes / (form.stiffness.units**2 * tables.measure[:, None])[
                ..., None, None
            ].mean(axis=0)
            self.unit_sources = Residual(
                sources, np.zeros((tables.count, *shape[1:3], modes.shape[2]))
            )
            self._responses, self._reactions = self._pinned_step(self.unit_sources)

    def _fill(self, star: Star) -> None:
        (rows, sides, table), form, tables = star, self.form, self.tables
        functions, count, size = self.spaces.functions[rows], len(form.traced), self.spaces.size
        jets, shape = (
            Jets(tables, functions, rows),
            (*sides.shape, tables.weights.shape[1], -1, size),
        )
        normals = tables.normals[sides].reshape(len(rows), -1, tables.dim, 1)
        crossing = (normals * table[:, :, None]).reshape(len(rows), 1, -1, tables.dim * tables.size)

        def traces(flux: Array) -> Array:
            flat = flux.swapaxes(2, 3).reshape(len(rows), count * size, -1)
            return (crossing[:, 0] @ flat.mT).reshape(shape)

        def values(slots: list) -> Array:
            return (table @ np.hstack([jets[slot] for slot in slots]).mT).reshape(shape)

        terms = form.jacobian.applied(jets)
        flux, own = fluxes(terms, form.traced, jets.slopes), values(form.traced)
        trials = both = np.concatenate([own, traces(flux)], axis=3)
        if not self._is_symmetric:
            adjoint = fluxes(form.jacobian.applied(jets, True), form.traced, jets.slopes)
            both = np.concatenate([own, traces(adjoint)], axis=3)
        self._tests[sides] = tests = form._pairing[sides] @ both
        trials = form._signed(trials, sides)
        if (is_outer := (sides >= tables.inner) & (sides < tables.count)).any():
            faces, flows = sides[is_outer] - tables.inner, trials[is_outer][:, :, count:]
            self.effects[faces] = np.einsum("sq,sqvk->svk", tables.weights[sides[is_outer]], flows)
            gaps = form.boundary.by_jets[faces] @ values(form.boundary.slots)[is_outer]
            gaps[:, :, count:] += form.boundary.by_flux[faces] @ flows
            trials[is_outer] = gaps
        self._trials[sides] = trials
        block = tests.reshape(len(rows), -1, size).mT @ trials.reshape(len(rows), -1, size)
        inside = strong(terms, flux, form.traced, jets.slopes, functions.shape[1])
        self._own[rows] = block + (functions @ tables.moments(inside, rows).mT).sum(axis=1)

    def _pinned(self) -> Array:
        """(n, size, k): each mode on a large, stiff patch, added to the matrix."""
        units, found = self.form.stiffness.units[..., None, None], []
        scaled, functions = self.modes / units, self.spaces.functions
        for mode in np.moveaxis(scaled, 2, 0):
            row = ((abs(mode) ** 2).sum(axis=(1, 2)) * self.tables.measure).argmax()
            pin = np.zeros((len(mode), self.spaces.size), functions.dtype)
            pin[row] = np.einsum("fkN,fN->k", functions[row] / units[row], mode[row].conj())
            pin /= np.linalg.norm(pin)
            self._own[row] += (
                np.outer(pin[row].conj(), pin[row]) * abs(self._own[row].diagonal()).mean()
            )
            found.append(pin)
        return np.moveaxis(np.reshape(found, (-1, *self._own.shape[:2])), 0, 2)

    def _factored(self) -> Factors:
        tables, faces, size = self.tables, self.tables.faces, self.spaces.size
        blocks = {(row, row): block for row, block in enumerate(self._own)}
        starts = runs(faces.left[: tables.inner], faces.right)[0].tolist() if tables.inner else []
        for start, stop in zip(starts, [*starts[1:], tables.inner]):
            check_time()
            left, right = slice(start, stop), slice(tables.count + start, tables.count + stop)
            for ours, theirs in (left, right), (right, left):
                key = tables.owners[ours.start], tables.owners[theirs.start]
                block = self._tests[ours].reshape(-1, size).T @ self._trials[theirs].reshape(
                    -1, size
                )
                blocks[key] = blocks[key] + block if key in blocks else block
        own = self._own
        asymmetry = abs(own - own.mT).max(axis=(1, 2)) / abs(own).max(axis=(1, 2))
        is_positive = self._is_symmetric and min(tables.model.halves) > 0 and np.isrealobj(own)
        is_positive = is_positive and asymmetry.max() < 1e-11 and (tables.factors == 1).all()
        return Factors(
            *np.array(list(blocks)).T, np.array(list(blocks.values())), bool(is_positive)
        )

    def step(self, residual: Residual) -> tuple[Array, Array]:
        """The functions that cancel a residual, with the multiples (modes, k) of `unit_sources`
        that they need to.
        """
        found, reactions = self._pinned_step(residual)
        if not len(reactions):
            return found, reactions
        multiples = -np.linalg.solve(self._reactions, reactions)
        return found + np.einsum("nfmN,mk->nfkN", self._responses, multiples), multiples

    def with_sources(self, residual: Residual, multiples: Array) -> Residual:
        if not len(multiples):
            return residual
        return residual._replace(inside=residual.inside + multiples.T @ self.unit_sources.inside)

    def release(self) -> None:
        """Give up the room of all that only steps need."""
        del self._factors, self._tests, self.spaces

    def _pinned_step(self, residual: Residual) -> tuple[Array, Array]:
        tables, functions = self.tables, self.spaces.functions
        particular = self.spaces.particular(residual.inside)
        if particular is not None:
            residual = residual.plus(self.form.applied(particular))
        inside = tables.moments(residual.inside)
        jumps = residual.jumps[tables.rows].reshape(len(tables.rows), -1, residual.jumps.shape[3])
        tested = tables.summed(self._tests.reshape(*jumps.shape[:2], -1).mT @ jumps)
        mixes = -self._factors.solve(tested + (functions @ inside.mT).sum(axis=1))
        found = mixes.mT[:, None] @ functions
        return found if particular is None else found + particular, np.einsum(
            "nsm,nsk->mk", self._pins, mixes
        )
