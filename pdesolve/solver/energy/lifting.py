"""Given values on cut cells, held by the energy of the lifted gap in place of a large penalty.

A penalty that keeps the form positive also fights gaps that no polynomial can close, as at a
re-entrant edge, and so pulls the whole patch to the given value. The lifting sees only what the
patch resolves. See Lehrenfeld, Removing the stabilization parameter in fitted and unfitted
symmetric Nitsche formulations (2016).
"""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array, sums
from pdesolve.solver.energy.tables import Patches
from pdesolve.solver.energy.traces import products

_WEIGHT = 3.0
"""The form is positive if this and the `PENALTY` have reciprocals that add up to at most one."""


class Lifting:
    """On some `rows` of the faces. Complex functions have none."""

    def __init__(self, patches: Patches, held: Array, traces: Array, weights: Array) -> None:
        owners = patches.faces.left[patches.faces.inner :]
        is_lifted = held.all(axis=1) & ~patches.full[owners]
        is_lifted &= patches.dim == 3 and not np.iscomplexobj(traces)
        self.rows = rows = patches.faces.inner + np.flatnonzero(is_lifted)
        self._patches, self._owners = np.unique(owners[is_lifted], return_inverse=True)
        self._weights = weights[rows, None]
        self._fluxes = np.empty((len(rows), *traces.shape[1::2]), traces.dtype)
        self._places = np.full(len(traces), -1)
        self._places[rows] = np.arange(len(rows))

    def keep(self, sides: Array, fluxes: Array, whitening: Array) -> None:
        """Take `fluxes` (n, k, s, Q) on `sides` (n, s), made orthonormal in the energy."""
        if (is_own := self._places[sides] >= 0).any():
            turned = whitening[is_own.nonzero()[0]] @ fluxes.swapaxes(1, 2)[is_own]
            self._fluxes[self._places[sides[is_own]]] = turned

    def _moments(self, gaps: Array) -> Array:
        found = products(gaps * self._weights.astype(gaps.real.dtype), self._fluxes.mT)
        return sums(self._owners, found, len(self._patches))

    def __call__(self, gaps: Array) -> Array:
        """What `gaps` (rows, k, Q) in the values add to the flux."""
        if not len(gaps):
            return gaps
        moments = _WEIGHT * self._moments(gaps)
        return products(lambda run: moments[self._owners[run]], self._fluxes)

    def block(self, sides: Array, values: Array) -> Array | float:
        """What it adds to the matrices of functions with `values` (n, s, k, Q) on those sides."""
        if not (is_own := self._places[sides] >= 0).any():
            return 0.0
        places = self._places[sides]
        weights = (self._weights[places] * is_own[..., None, None]).astype(values.dtype)
        moments = (values * weights @ self._fluxes[places].mT).sum(axis=1)
        return _WEIGHT * moments @ moments.mT
