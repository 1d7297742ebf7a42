"""Embedded Trefftz spaces: the polynomials whose residual has no moments up to degree p - 2.

See Lehrenfeld and Stocker, Embedded Trefftz discontinuous Galerkin methods (2023).
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array, chunks
from pdesolve.solver.energy.operators import Loads, Operator
from pdesolve.solver.energy.tables import Interior, Patches
from pdesolve.spaces.legendre import degrees, derivative_moments
from pdesolve.threads import on_all_cores


class Inverse(NamedTuple):
    """The QR factors of the moments (n, N, M) of an operator on each polynomial."""

    scales: Array
    turn: Array
    triangle: Array

    @classmethod
    def of(cls, moments: Array) -> tuple[Inverse, Array]:
        """With a basis of the c with c @ moments = 0."""
        count, scales = moments.shape[2], 1 / np.linalg.norm(moments, axis=1, keepdims=True)
        # Last rows that are zero stay untouched. So a constant comes out exact, and first, and the
        # level of a good conductor carries no flux by rounding.
        turn, triangle = np.linalg.qr(moments[:, ::-1] * scales, "complete")
        turn = np.ascontiguousarray(turn.conj().mT[..., ::-1])
        return cls(scales, turn[:, :count], triangle[:, :count]), turn[:, : count - 1 : -1].copy()

    def __call__(self, data: Array) -> Array:
        """The least c with c @ moments = each of `data` (n, k, M)."""
        return np.linalg.solve(self.triangle.mT, (data * self.scales).mT).mT @ self.turn


class Particular(NamedTuple):
    """What turns sources into particular solutions, and tests their residuals.

    lower: (m, M) or (n, m, M), from values to the moments that the `inverse` takes.
    weighted: (n, tests, F m), the functions times the weights.
    tested: (n, tests, F N), those times the operator on each polynomial.
    """

    lower: Array
    inverse: Inverse
    weighted: Array
    tested: Array


class Batch(NamedTuple):
    """Some `rows` of the patches, and the `points` (d, n, m) at which they take their sources.

    Where the equation holds exactly, that is one point, and there is no `particular`.
    """

    rows: Array
    points: Array
    particular: Particular | None = None


class Spaces:
    """Functions as rows of Legendre coefficients. They depend on no data.

    functions: (patches, tests, F N): the space, of that `size`, and then a particular solution for
        a unit source in each field.
    volume: (patches, tests, size), the interior residuals times all functions. It is zero where the
        equation holds exactly.
    energy: (patches, size, size), ∫ K∇u · ∇v, and
    totals: (patches, size, F), ∫ u. There, both come `by_green`.
    """

    def __init__(self, operator: Operator, patches: Patches) -> None:
        self._operator, self._patches, fields = operator, patches, operator.fields
        self.size = size = fields * patches.size
        length = fields * degrees(patches.dim, patches.degree).shape[1]
        shapes = (size + fields, length), (size + fields, size), (size, size), (size, fields)
        self.functions, self.volume, self.energy, self.totals = (
            np.zeros((len(patches), *shape), operator.dtype) for shape in shapes
        )
        self._turns: dict[int, Array] = {}
        self.is_exact = operator.exact[patches.region]
        self.batches = [self._exact(np.flatnonzero(self.is_exact))] if self.is_exact.any() else []
        general = np.flatnonzero(~self.is_exact)
        self.batches += map(self._general, patches.interiors(general, patches.degree + 2))

    def by_green(self, rows: Array, pairs: Array) -> None:
        """Take the integrals on exact patches from `pairs`: ∮ flux × value."""
        is_exact, size = self.is_exact[rows], self.size
        rows, pairs = rows[is_exact], pairs.real[is_exact]
        self.energy[rows] = (pairs + pairs.mT)[:, :size, :size] / 2
        self.totals[rows] = (pairs - pairs.mT)[:, :size, size:]

    def turn(self, rows: Array, turns: Array) -> None:
        """Replace some spaces by these combinations (n, size, size) of them."""
        size = self.size
        self.functions[rows, :size] = turns @ self.functions[rows, :size]
        self.totals[rows] = turns @ self.totals[rows]
        self.energy[rows] = turns @ self.energy[rows] @ turns.conj().mT
        if not self.is_exact[rows].all():
            self._turns.update(zip(rows.tolist(), turns))
            self.volume[rows] = self.volume[rows] @ turns.mT
            self.volume[rows, :size] = turns @ self.volume[rows, :size]

    def slowest(self, count: int) -> Array:
        """(patches, size, count): the combinations of least energy, which is then given up."""
        found = np.empty((*self.energy.shape[:2], count), np.float32)

        def fill(run: slice) -> None:
            found[run] = np.linalg.eigh(self.energy[run].astype(found.dtype))[1][..., :count]

        on_all_cores(fill, list(chunks(len(found), self.size**2, 100_000)))
        del self.energy
        return found

    def particular_solutions(self, loads: Loads, dtype: np.dtype) -> tuple[Array, Array, Array]:
        """Particular solutions of k problems, and their residuals times the functions.

        Each is a mix (patches, k, tests) of the functions, plus another polynomial.
        """
        (patches, tests, length), count, sources = (
            self.functions.shape,
            loads.faces.shape[1],
            loads.sources,
        )
        dtype = np.result_type(
            dtype, loads.faces, *(a for a in (*sources, loads.known) if a is not None)
        )
        mixes, residuals = np.zeros((2, patches, count, tests), dtype)
        others = np.zeros((patches, count, length), dtype)
        for (rows, _, particular), values in zip(self.batches, sources, strict=True):
            if values is not None and particular is None:
                mixes[rows, :, self.size :] = values
            elif values is not None and particular is not None:
                lower, inverse, weighted, tested = particular
                others[rows] = found = inverse(_by_field(values, lower))
                residuals[rows] = found @ tested.mT - values @ weighted.mT
                if self._turns:
                    residuals[rows, :, : self.size] @= np.array([self._turns[i].T for i in rows])
        return mixes, others, residuals

    def _exact(self, rows: Array) -> Batch:
        """Patches of one shape, whatever their size, share their space."""
        patches, fields, dim = self._patches, self._operator.fields, self._patches.dim
        centers = patches.center[rows].T[..., None]
        second = self._operator.volume(patches, rows, centers).terms[:, :, dim + 1 :, :, 0].real
        scales = abs(second).sum(axis=(0, 1, 2))
        shapes = np.moveaxis(second / scales, 3, 0)
        fractions, powers = np.frexp(shapes.reshape(len(rows), -1))
        keys = np.ldexp(fractions.round(14), powers)
        _, first, twins = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        tables = derivative_moments(dim, patches.degree)[dim + 1 :, :, : -patches.size]
        units = np.kron(np.eye(fields), np.eye(1, tables.shape[2]))

        def fill(run: slice) -> None:
            moments = np.tensordot(shapes[first[run]], tables, 1).transpose(0, 2, 3, 1, 4)
            inverse, space = Inverse.of(moments.reshape(len(moments), -1, units.shape[1]))
            own = np.flatnonzero((twins >= run.start) & (twins < run.stop))
            self.functions[rows[own], : self.size] = space[twins[own] - run.start]
            found = inverse(units)[twins[own] - run.start]
            self.functions[rows[own], self.size :] = found / scales[own, None, None]

        on_all_cores(fill, list(chunks(len(first), self.functions.shape[2] ** 2, 300_000)))
        return Batch(rows, centers)

    def _general(self, interior: Interior) -> Batch:
        patches, fields, size = self._patches, self._operator.fields, self.size
        rows, weights, values = interior.patches, interior.weights[:, None], interior.table(0)
        terms, _, conductivity = self._operator.volume(patches, rows, interior.points)
        if interior.is_box:
            lower = (values[: -patches.size] * interior.weights[0]).T
        else:  # On a part of its box, only orthogonalised polynomials keep their moments apart.
            roots = np.sqrt(weights).mT
            lower = roots * np.linalg.qr(roots * values[:, : -patches.size].mT)[0]
        applied, tiled = interior.combined(terms), np.tile(weights, fields)
        inverse, space = Inverse.of(_by_field(applied, lower))
        if not interior.is_box:  # Some of the space is nearly zero on the cell: scale it up.
            damping = 1e-7 * np.sqrt(weights.sum(axis=2, keepdims=True)) * np.eye(size)
            sampled = np.hstack([(np.sqrt(tiled) * _by_field(space, values)).mT, damping])
            space = np.linalg.solve(np.asarray(np.linalg.qr(sampled, "r")).mT, space)
        units = np.tile(np.eye(fields).repeat(weights.shape[2], axis=1), (len(rows), 1, 1))
        self.functions[rows] = functions = np.hstack([space, inverse(_by_field(units, lower))])
        weighted = _by_field(functions, values) * tiled
        tested = weighted @ applied.mT
        self.volume[rows] = tested @ space.mT
        self.totals[rows] = weighted[:, :size] @ units.mT
        self.energy[rows] = _energy(interior, conductivity, space)
        return Batch(rows, interior.points, Particular(lower, inverse, weighted, tested))


def _energy(interior: Interior, conductivity: Array, space: Array) -> Array:
    fields, _, dim = conductivity.shape[:3]
    slopes = [np.split(_by_field(space, interior.table(1 + a)), fields, 2) for a in range(dim)]
    weighted = (conductivity * interior.weights)[..., None, :]
    energy = np.zeros((len(space), space.shape[1], space.shape[1]), space.dtype)
    for i, j, a, b in product(range(fields), range(fields), range(dim), range(dim)):
        if (i, a) <= (j, b) and (term := weighted[i, j, a, b]).any():
            energy += (1 + ((i, a) < (j, b))) * term * slopes[a][i] @ slopes[b][j].conj().mT
    return (energy + energy.conj().mT) / 2


def _by_field(rows: Array, table: Array) -> Array:
    """Each field's part of rows (n, k, F a) times a table (a, b) or (n, a, b): (n, k, F b)."""
    shape = (len(rows), -1, table.shape[1]) if table.ndim == 3 else (-1, len(table))
    return (rows.reshape(shape) @ table).reshape(*rows.shape[:2], -1)
