"""The linearised equations of a `Model`: what they leave free, and their solution."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from pdesolve.arrays import Array
from pdesolve.errors import IllPosedError
from pdesolve.fem.algebra import LARGEST_FACTORED_SOLID, system_solver
from pdesolve.fem.constraints import Constraints
from pdesolve.fem.residual import Residual


class Tangent:
    """At one state. modes: (count, k), the constants and rigid motions that nothing fixes."""

    def __init__(
        self, residual: Residual, state: Array, modes: Array | None = None, jacobian: Any = None
    ) -> None:
        self._residual, self._mixed = residual, residual.mixed
        jacobian = residual.jacobian(state) if jacobian is None else jacobian
        self.jacobian = jacobian.astype(np.result_type(jacobian.dtype, state.dtype), copy=False)
        self.held = Constraints(residual, state)
        trial, test, self._nodes = self.held.bases()
        matrix, self._plain = test @ self.jacobian @ trial, trial
        sizes = abs(matrix.diagonal())
        count = int((self._nodes >= 0).sum())
        couplings = abs(matrix[count:, :count] * matrix[:count, count:].T)
        sizes[count:] += couplings @ (1 / sizes[:count].clip(1e-300))
        self._scales = sparse.diags_array(np.where(sizes, sizes, 1) ** -0.5)
        self._trial, self._test = trial @ self._scales, self._scales @ test
        self._matrix = self._scales @ matrix @ self._scales
        self.is_finite = bool(np.isfinite(self._matrix.data).all())
        self.modes = np.zeros((len(state), 0)) if modes is None else modes
        if modes is None and self.is_finite:
            # A law of conservation frees a constant too, though adding it gives no solution.
            pairs = (self._test, self.jacobian), (self._trial.T, self.jacobian.T)
            motions = self._mixed.motions()
            found = [self._unfelt(motions, *pair) for pair in pairs]
            self.modes = max(found, key=lambda each: each.shape[1])

    def _unfelt(self, motions: Array, test: sparse.sparray, jacobian: sparse.sparray) -> Array:
        """The combinations of motions that meet the constraints, and change no equation."""
        gross = abs(test) @ (abs(jacobian) @ abs(motions))
        units = gross.max(axis=0, initial=0)
        motions, gross = (each / np.where(units, units, 1) for each in (motions, gross))
        misses = np.vstack([test @ (jacobian @ motions), self._forbidden(motions)])
        owners = self._mixed.owners.repeat(np.diff(self._mixed.starts))
        peaks = np.array([abs(motions[owners == each]).max() for each in range(owners[-1] + 1)])
        sizes = np.append(gross.sum(axis=1), peaks[owners]).clip(1e-300)
        is_held = np.append(abs(test) @ self.held.is_held > 0, self.held.is_held)
        misses /= (sizes * (1e-12 + 2 * self.held.slack * is_held))[:, None]
        mixes = np.linalg.svd(misses, full_matrices=False)[2].conj().T
        mixes = mixes[:, abs(misses @ mixes).max(axis=0) < 1]
        # As few motions in each as can be, since those of two unknowns have different units.
        mixes = mixes @ np.linalg.inv(mixes[_pivots(mixes.T)])
        return motions @ (mixes * (abs(mixes) > 1e-10))

    def _forbidden(self, states: Array) -> Array:
        """Their parts that break the constraints."""
        counts = (abs(self._plain) ** 2).sum(axis=0)[:, None]
        return states - self._plain @ (self._plain.conj().T @ states / counts)

    @cached_property
    def _inverse(self) -> Callable[[Array, Array], tuple[Array, Array]]:
        """From loads and the wanted means of the modes, to a step and to the modes' loads.

        Springs hold the modes while the matrix is factored, and a small system releases them.
        """
        count, size = self.modes.shape[1], self._matrix.shape[0]
        moments = self._residual.mass @ self.modes
        means, loads = moments.conj().T @ self._trial, self._test @ moments
        pins = _pivots(moments.T @ self._plain)
        springs = np.zeros((size, count))
        springs[pins, range(count)] = np.where(self._matrix.diagonal()[pins].real < 0, -1, 1)
        matrix = sparse.csr_array(self._matrix + sparse.diags_array(springs.sum(axis=1)))
        solve = system_solver(matrix, int((self._nodes >= 0).sum()), self._linear())
        responses = np.array([solve(each) for each in np.hstack([springs, -loads]).T])
        responses = responses.reshape(2 * count, size).T
        small = np.vstack([responses[pins] - np.eye(count, 2 * count), means @ responses])

        def inverse(load: Array, wanted: Array) -> tuple[Array, Array]:
            found = solve(load)
            shares = np.linalg.solve(small, np.append(-found[pins], wanted - means @ found))
            return self._trial @ (found + responses @ shares), moments @ shares[count:]

        return inverse

    def _linear(self) -> sparse.csr_array | None:
        """In a solid, the linear elements in terms of the free values of second order.

        None asks for factors, which pay where one matrix is solved with many times.
        """
        space = self._mixed.space
        is_reused = not self._mixed.model.is_steady and self._mixed.model.is_linear
        if space.dim < 3 or (is_reused and self._mixed.count <= LARGEST_FACTORED_SOLID):
            return None
        hats = space.hats()
        coarse = self._plain[:, (self._nodes >= 0) & (self._nodes < hats.shape[1])]
        hats.resize(space.count, space.count)
        blocks = [hats if e is space else sparse.eye_array(e.count) for e in self._mixed.spaces]
        fine = self._plain.conj().T @ (sparse.block_diag(blocks, "csr") @ coarse)
        counts = (abs(self._plain) ** 2).sum(axis=0) * self._scales.diagonal()
        return sparse.csr_array(fine / counts[:, None])[self._nodes >= 0]

    def step(self, state: Array, misses: Array, lift: Array) -> tuple[Array, Array]:
        """Newton's, which also brings the modes to mean zero; and the load that this takes."""
        wanted = -self.modes.conj().T @ (self._residual.mass @ (state + lift))
        found, load = self._inverse(-self._test @ (misses + self.jacobian @ lift), wanted)
        return lift + found, load

    def check_balance(self, state: Array, load: Array, imbalance: float) -> None:
        """Refuse if holding the modes takes more `load` than the discretisation explains."""
        if not self.modes.shape[1]:
            return
        mixed, counts = self._mixed, np.diff(self._mixed.starts)
        owners, halves = mixed.owners.repeat(counts), np.repeat(mixed.model.halves, counts)
        sizes = abs(np.nan_to_num(self._residual(0 * state), posinf=0, neginf=0))
        sizes += sum(abs(self.jacobian @ (state * (owners == i))) for i in range(owners[-1] + 1))
        # Interpolating velocities, and averaging them at a jump, lets a little through the walls.
        errors = Constraints(self._residual, state).misses
        errors += (self.held.slack + 1e-2) * self.held.is_held * abs(state)
        errors += 1e-10 * self._residual.balances(state)[owners]
        leaks = abs(self.jacobian) @ errors * (halves == 0)
        allowed = imbalance * sizes + leaks + 1e-14 * (abs(self.jacobian) @ abs(state))
        excess = abs(load @ self.modes.conj()) > allowed @ abs(self.modes)
        if excess.any():
            owner = owners[abs(self.modes[:, excess.argmax()]).argmax()]
            name = mixed.model.fields.unknowns[owner].name
            raise IllPosedError(
                f"Nothing fixes a constant or a rigid motion of {name}, and the loads or the "
                "fluxes are out of balance. Make them compatible, hold it on some part of the "
                "boundary or, if they do balance, choose a size that resolves them."
            )


def _pivots(rows: Array) -> Array:
    """As many independent columns as there are rows."""
    return qr(rows, mode="r", pivoting=True)[1][: len(rows)]
