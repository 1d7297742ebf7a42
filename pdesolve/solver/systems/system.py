"""The matrix of a `Linearisation`, factored once, and Newton's step for any residual."""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array, runs
from pdesolve.deadline import check_time
from pdesolve.linalg.multifrontal import Factors
from pdesolve.solver.systems.interior import (
    Jets,
    fluxes,
    strong,
)
from pdesolve.solver.systems.linearisation import Linearisation, Residual
from pdesolve.solver.systems.spaces import Spaces
from pdesolve.solver.systems.tables import Star
from pdesolve.threads import on_all_cores


class Assembly:
    """A linearisation's matrix. It is pinned at each of the `modes` (n, F, k, N) of a null space.

    effects: (outer faces, V, size), the total fluxes of the spaces' functions.
    """

    def __init__(self, form: Linearisation, modes: Array, spaces: Spaces | None = None) -> None:
        self.form, self.tables, self.modes = form, form.tables, modes
        tables, count = form.tables, len(form.traced)
        self.spaces = spaces or Spaces(tables, form.jacobian, form.stiffness.units, form.dtype)
        size, self._is_symmetric = self.spaces.size, form.jacobian.is_symmetric
        shape = len(tables.owners), tables.weights.shape[1], 2 * count, size
        self._tests, self._trials = np.empty(shape, form.dtype), np.empty(shape, form.dtype)
        if tables.model.has_jump_rates:
            self._on_rates = np.empty((*shape[:2], count, size), form.dtype)
        self.effects = np.empty((tables.count - tables.inner, count, size), form.dtype)
        self._own = np.empty((len(tables), size, size), form.dtype)
        on_all_cores(self._fill, tables.stars, self._tests.size > 3e6)
        self._pins = self._pinned()

    def _fill(self, star: Star) -> None:
        (rows, sides, table), form, tables = star, self.form, self.tables
        functions, count, size = self.spaces.functions[rows], len(form.traced), self.spaces.size
        jets = Jets(tables, functions, rows)
        shape = (*sides.shape, tables.weights.shape[1], -1, size)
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
        tests = form.pairing[sides] @ both
        if tables.model.has_jump_rates:
            adjoint = fluxes(form.jacobian.applied(jets, True, True), form.traced, jets.slopes)
            self._on_rates[sides] = form.pairing[sides][..., :count, count:] @ traces(adjoint)
            tests[..., :count, :] += self._on_rates[sides]
        self._tests[sides] = tests
        trials = form.signed(trials, sides)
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

    def blocks(self) -> tuple[Array, Array, Array, bool]:
        """Rows, columns and blocks, the diagonal first, and whether they may be positive. Once."""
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
        rows, columns = np.array(list(blocks)).T
        del self._trials, self._own
        return rows, columns, np.array(list(blocks.values())), bool(is_positive)

    def tested(self, residual: Residual, earlier: Array | None = None) -> Array:
        """(n, size, k). earlier: (faces, q, V, k), taken off the jumps where rates act on them."""
        found = self._on_faces(self._tests, residual.jumps)
        if earlier is not None:
            found -= self._on_faces(self._on_rates, earlier)
        return found + (self.spaces.functions @ self.tables.moments(residual.inside).mT).sum(axis=1)

    def _on_faces(self, tests: Array, jumps: Array) -> Array:
        jumps = jumps[self.tables.rows].reshape(len(tests), -1, jumps.shape[3])
        return self.tables.summed(tests.reshape(*jumps.shape[:2], -1).mT @ jumps)


class System(Assembly):
    """Factored."""

    def __init__(self, form: Linearisation, modes: Array) -> None:
        super().__init__(form, modes)
        self._factors, tables = Factors(*self.blocks()), form.tables
        if modes.shape[2]:
            sizes = (form.stiffness.units**2 * tables.measure[:, None]).mean(axis=0)
            jumps = np.zeros((tables.count, *self._tests.shape[1:3], modes.shape[2]))
            self.unit_sources = Residual(modes / sizes[:, None, None], jumps)
            self._responses, self._reactions = self._pinned_step(self.unit_sources)

    def step(self, residual: Residual, earlier: Array | None = None) -> tuple[Array, Array]:
        """The functions that cancel a residual, with the multiples (modes, k) of `unit_sources`
        that they need to.
        """
        found, reactions = self._pinned_step(residual, earlier)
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

    def _pinned_step(self, residual: Residual, earlier: Array | None = None) -> tuple[Array, Array]:
        particular = self.spaces.particular(residual.inside)
        if particular is not None:
            residual = residual.plus(self.form.applied(particular))
        mixes = -self._factors.solve(self.tested(residual, earlier))
        found = mixes.mT[:, None] @ self.spaces.functions
        return found if particular is None else found + particular, np.einsum(
            "nsm,nsk->mk", self._pins, mixes
        )
