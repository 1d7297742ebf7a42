"""The L² norms of each unknown of one function (n, F, 1, N)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.model import Model
from pdesolve.results.spots import Spot
from pdesolve.solver.systems.tables import Tables


def by_unknown(model: Model, by_field: Array) -> Array:
    """Sums over the components, along the last axis."""
    return np.add.reduceat(by_field, [span[0] for span in model.fields.spans.values()], axis=-1)


def is_firm(model: Model) -> Array:
    """Which unknowns are no pressures."""
    return by_unknown(model, np.array(model.halves)) > 0


def norms(tables: Tables, function: Array, weights: Array | float = 1.0) -> Array:
    """weights: (n, F), on the squares."""
    squares = (abs(function) ** 2).sum(axis=(2, 3)) * weights
    return np.sqrt(by_unknown(tables.model, tables.measure @ squares))


def varying(tables: Tables, function: Array) -> Array:
    """Less the mean of each field."""
    found = function.copy()
    found[..., 0] -= np.average(function[..., 0], 0, tables.measure)
    return found


def spreads(tables: Tables, function: Array, weights: Array | float = 1.0) -> Array:
    return norms(tables, varying(tables, function), weights)


def tapers(tables: Tables, spots: Sequence[Spot]) -> Array:
    """(n,): weights that fade towards jumps and point sources, where the energy is infinite."""
    gaps = [s.distances(tables.patches.center.T) for s in spots if s.kind in ("jump", "source")]
    return np.min([np.full(len(tables), 0.1), *gaps], axis=0) ** 2 * 100
