"""Conditions on the values of several fields, imposed at the nodes."""

from types import SimpleNamespace

import numpy as np
from scipy import sparse

from pdesolve.arrays import Array
from pdesolve.fem.mixed import tabulated
from pdesolve.fem.residual import Residual, value_rows


class Constraints:
    """Linearised at a state, which meets them after any step `lift + trial @ x`.

    A node takes the conditions of all its facets, in least squares. Those that differ only as the
    normals of a curved mesh do count as one.

    is_held: (count,), whether a value's node has any condition.
    misses: (count,), how far each value is from the furthest of its conditions.
    slack: the largest angle between two conditions that count as one.
    """

    def __init__(self, residual: Residual, state: Array) -> None:
        self._mixed = mixed = residual.mixed
        self._leaders, self._factors = mixed.links[mixed.seconds[0]]
        self._rows = mixed.starts[mixed.seconds] + np.arange(mixed.space.count)[:, None]
        self.misses = np.zeros(len(state))
        sums, wanted, bends = self._gathered(residual, state)
        held = np.flatnonzero(sums.any(axis=(1, 2)))
        # Rounding must not mix unknowns, whose units may be far apart.
        squares, axes = np.linalg.eigh(sums[held] * (abs(sums[held]) > 1e-14))
        is_fixed = squares > bends[held, None]
        self.slack = float(np.sqrt(2 * squares[~is_fixed & (squares > 1e-13)].max(initial=0)))
        along = np.einsum("nij,ni->nj", axes.conj(), wanted[held]) / np.where(
            is_fixed, squares, np.inf
        )
        wanted[held] = np.einsum("nij,nj->ni", axes, along)
        self.lift, self.is_held = np.zeros_like(state), np.zeros(len(state), bool)
        self.lift[self._rows], self.is_held[self._rows[held]] = wanted, True
        self.lift = mixed.periodic(self.lift)
        self._held = held, axes, is_fixed

    def _gathered(self, residual: Residual, state: Array) -> tuple[Array, Array, Array]:
        """By node, the sums of the projections on what is held, and of the steps that ask for."""
        mixed, model, space = self._mixed, residual.model, self._mixed.space
        values = np.array([state[mixed.spans[field]] for field in mixed.seconds])
        sums = np.zeros((space.count, len(values), len(values)), state.dtype)
        wanted, bends = np.zeros_like(values.T), np.full(space.count, 1e-12)
        for _, piece, rows in residual.sides:
            if not (chosen := value_rows(model, rows)).any():
                continue
            dofs, points, normals = space.on_side(piece)
            states = state, *residual.past
            tables = np.zeros(
                (len(states), len(model.halves), 1 + space.dim, len(dofs)), state.dtype
            )
            tables[:, mixed.seconds, 0] = [each[self._rows[dofs].T] for each in states]
            jets, *past = tables
            at = SimpleNamespace(region=piece.region, points=points, normals=normals, past=past)
            misses, slopes = (each[:, chosen] for each in tabulated(model, at, rows, jets))
            slopes = np.nan_to_num(slopes[:, :, mixed.seconds, 0], posinf=0, neginf=0)
            sizes = np.linalg.norm(slopes, axis=2, keepdims=True).clip(1e-300)
            inverse, nodes = np.linalg.pinv(slopes / sizes), self._leaders[dofs]
            steps = (inverse @ (misses[..., None] / sizes))[..., 0]
            np.maximum.at(self.misses, self._rows[nodes], abs(steps))
            np.add.at(sums, nodes, inverse @ (slopes / sizes))
            np.add.at(wanted, nodes, -steps / self._factors[dofs, None])
            np.maximum.at(
                bends, nodes, mixed.bends[piece.cells].repeat(len(dofs) // len(piece.cells))
            )
        nodes = np.unique(self._leaders[space.boundary_dofs(model.axis)])
        for index in np.flatnonzero(np.isin(mixed.seconds, model.fields.radial)):
            sums[nodes, index, index] += 1
            wanted[nodes, index] -= values[index, nodes]
        return sums, wanted, bends

    def bases(self) -> tuple[sparse.csr_array, sparse.csr_array, Array]:
        """`trial`; the rows that test the residual; and the node of each x, -1 for a pressure."""
        mixed, (held, axes, is_fixed) = self._mixed, self._held
        count, width = self._rows.shape
        frames = np.tile(np.eye(width, dtype=axes.dtype), (count, 1, 1))
        is_free = np.tile((self._leaders == np.arange(count))[:, None], width)
        frames[held], is_free[held] = axes, ~is_fixed
        nodes, rows, columns = np.nonzero(frames * is_free[:, None])
        numbers = is_free.cumsum().reshape(is_free.shape) - 1
        where = self._rows[nodes, rows], numbers[nodes, columns]
        parts = [
            sparse.csr_array((frames[nodes, rows, columns], where), (mixed.count, is_free.sum()))
        ]
        leaders = np.hstack([start + at for start, (at, _) in zip(mixed.starts, mixed.links)])
        factors = np.hstack([by for _, by in mixed.links])
        pressures = np.setdiff1d(leaders, self._rows)
        parts.append(sparse.eye_array(mixed.count, format="csc")[:, pressures])
        free = sparse.hstack(parts, format="csr")[leaders]
        # The fluxes through periodic sides cancel if the test functions take the inverse factor.
        trial, test = free * factors[:, None], (free.conj() / factors[:, None]).T
        nodes = np.append(np.nonzero(is_free)[0], np.full(len(pressures), -1))
        return sparse.csr_array(trial), sparse.csr_array(test), nodes
