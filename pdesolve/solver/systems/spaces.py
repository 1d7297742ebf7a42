"""Embedded Trefftz spaces of a system: the polynomials whose residuals have no low moments.

With the highest order 2m*, a field of order 2m has the degree p - m* + m, and its equation no
moments up to 2m below that. So the divergence of a velocity vanishes exactly.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from scipy.linalg import get_lapack_funcs

from pdesolve.arrays import Array, chunks
from pdesolve.equations.model import Model
from pdesolve.solver.systems.interior import Jacobian
from pdesolve.solver.systems.tables import Tables
from pdesolve.spaces.legendre import degrees
from pdesolve.threads import on_all_cores


def is_whole(model: Model, degree: int) -> bool:
    """Whether all polynomials are kept.

    A Trefftz space that changes much with each iterate makes Newton's method stall. That of a flow
    does so only until the patches resolve it, which a failure of the method belies.
    """
    is_rough = model.is_advective and degree <= {1: 20, 2: 5, 3: 3}[model.dim]
    return model.is_steep or is_rough or model.keeps_all or not model.is_steady


def sizes_of(model: Model, degree: int) -> tuple[list[int], list[int]]:
    """For each field, its number of polynomials, and that of the moments which it loses."""

    def count(degree: int) -> int:
        return degrees(model.dim, degree).shape[1] if degree >= 0 else 0

    own = [degree - max(model.halves) + half for half in model.halves]
    lost = [
        0 if is_whole(model, degree) else count(p - 2 * half) for p, half in zip(own, model.halves)
    ]
    return list(map(count, own)), lost


class Spaces:
    """functions: (n, F, size, N), orthonormal in the `units` of each field."""

    def __init__(self, tables: Tables, jacobian: Jacobian, units: Array, dtype: np.dtype) -> None:
        self._tables, self._jacobian, self._units = tables, jacobian, units
        kept, self._lost = sizes_of(tables.model, tables.degree)
        self._kept, self._tested = (
            np.arange(tables.size) < np.c_[each] for each in (kept, self._lost)
        )
        self.size, count = sum(kept) - sum(self._lost), len(tables)
        self.functions = np.zeros((count, len(kept), self.size, tables.size), dtype)
        self._factors: list = [None] * count
        self._routines = get_lapack_funcs(("geqrt", "gemqrt", "trtrs"), dtype=dtype)
        if any(self._lost):
            on_all_cores(
                self._fill,
                list(chunks(count, sum(kept) ** 2, 200_000)),
                count * sum(kept) ** 3 > 1e9,
            )
        else:
            self.functions[...] = self._spread(np.eye(self.size)[None], slice(None))

    def _spread(self, packed: Array, rows: slice) -> Array:
        """From (n, k, kept), in units."""
        found = np.zeros((*packed.shape[:2], *self._kept.shape), packed.dtype)
        found[:, :, self._kept] = packed
        return found.swapaxes(1, 2) * self._units[rows, :, None, None]

    def _moments(self, rows: slice) -> Array:
        """(n, kept, lost): those of the operator on each polynomial."""
        slopes, kept = self._tables.slopes[:, rows], self._kept.sum(axis=1)
        starts, firsts = np.cumsum([0, *kept]), np.cumsum([0, *self._lost])
        terms: dict = defaultdict(float)
        for key in self._jacobian.means:
            test, (field, axes) = key
            derived = (
                slopes[axes[0], :, : kept[field]]
                if axes
                else np.eye(kept[field], slopes.shape[2])[None]
            )
            for axis in axes[1:]:
                derived = derived @ slopes[axis]
            terms[test, field] += self._jacobian.times(key, derived, rows)
        found = np.zeros((slopes.shape[1], starts[-1], firsts[-1]), self.functions.dtype)
        for ((i, axes), j), term in terms.items():
            for axis in axes[1:]:
                term = -term @ slopes[axis]
            block = found[:, starts[j] : starts[j + 1], firsts[i] : firsts[i + 1]]
            block += (
                -(term @ slopes[axes[0], ..., : self._lost[i]])
                if axes
                else term[..., : self._lost[i]]
            )
        return found * self._units[rows].repeat(kept, axis=1)[..., None]

    def _fill(self, rows: slice) -> None:
        factor, multiply, _ = self._routines
        moments = self._moments(rows)
        count, (length, lost) = len(moments), moments.shape[1:]
        norms = np.linalg.norm(moments, axis=1) + 1e-300
        last, found = np.eye(length, self.size, -lost, moments.dtype, "F"), []
        for row, matrix, norm in zip(range(rows.start, rows.start + count), moments, norms):
            reflectors, triangles, _ = factor(min(16, lost), matrix / norm)
            self._factors[row] = reflectors, triangles, norm
            found.append(multiply(reflectors, triangles, last)[0].T.conj())
        self.functions[rows] = self._spread(np.array(found), rows)

    def particular(self, inside: Array) -> Array | None:
        """The least functions that cancel the moments of residuals, if those have any."""
        moments = inside.swapaxes(1, 2)[:, :, self._tested]
        if not moments.any():
            return None
        _, multiply, solve = self._routines
        found = np.zeros((*moments.shape[:2], self._kept.sum()), moments.dtype)
        for (reflectors, triangles, norm), given, own in zip(self._factors, moments, found):
            own[:, : len(norm)] = solve(reflectors, (given / -norm).T, trans=1)[0].T.conj()
            own[...] = multiply(reflectors, triangles, own.T)[0].T.conj()
        return self._spread(found, slice(None))
