"""The singular functions of short re-entrant edges on which u is given, as round a faceted bore.

r^λ is the potential of sources of density s^(λ-1) on a fin that leaves the edge along its exterior
bisector, where s is the distance from the edge. The trapezoidal rule in log s turns the fin into
line sources. Unlike z^λ they end with the edge, and need no branch cut.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.interface import Coefficients
from pdesolve.geometry.interface import Cell
from pdesolve.spaces.singular.functions import Functions
from pdesolve.spaces.singular.wedges import Wedge

_DEPTHS = np.exp(-0.85 * np.arange(8))
_FREE = 1
"""How many of the outer lines have a strength of their own."""


@dataclass
class LineSources(Functions):
    """For each fin, sums of the potentials log((r₁ + r₂ + ℓ) / (r₁ + r₂ - ℓ)) of its lines.

    starts, stops: (fins, lines, 3), the ends of each line; r₁ and r₂ are the distances to them.
    mixing: (fins, functions, lines).
    """

    starts: Array
    stops: Array
    mixing: Array

    def __len__(self) -> int:
        return self.mixing.shape[0] * self.mixing.shape[1]

    def apply(self, points: Array, operators: Sequence[Coefficients]) -> Array:
        blocks = [self._apply(fin, points, operators) for fin in range(len(self.starts))]
        return np.concatenate(blocks, axis=1)

    def _apply(self, fin: int, points: Array, operators: Sequence[Coefficients]) -> Array:
        ends = np.array([self.starts[fin], self.stops[fin]])
        offsets = points - ends[..., None]
        radii = np.sqrt(np.einsum("elim,elim->elm", offsets, offsets))
        total, length = radii.sum(axis=0), np.linalg.norm(ends[1] - ends[0], axis=1)[:, None]
        slope = -2 * length / ((total - length) * (total + length))
        results = []
        for zeroth, first, second in operators:
            value = 0 if zeroth is None else zeroth * np.log((total + length) / (total - length))
            if first is not None:
                value = value + slope * ((offsets * first).sum(axis=2) / radii).sum(axis=0)
            if second is not None:
                units = offsets / radii[:, :, None]
                bends = (second.trace() - _quadratic(second, units)) / radii
                along = _quadratic(second, units.sum(axis=0))
                value = value + slope * (bends.sum(axis=0) + slope * total / length * along)
            results.append(self.mixing[fin] @ value)
        return np.array(results)


def _quadratic(matrix: Array, vectors: Array) -> Array:
    return ((matrix * vectors[..., None, :, :]).sum(axis=-2) * vectors).sum(axis=-2)


def suits_fins(wedge: Wedge) -> bool:
    """Whether the leading singularity is strong, and even about the bisector."""
    is_even = abs(wedge.exponents[0] * wedge.sweep - math.pi) < 1e-9
    return wedge.is_held and is_even and 1.15 * math.pi < wedge.sweep < 1.75 * math.pi


def fins(wedges: Sequence[Wedge], cell: Cell) -> list[Functions]:
    """Sources along the parts of these edges near the cell, as deep as stays clear of it."""
    center, half = (cell.lower + cell.upper) / 2, (cell.upper - cell.lower) / 2
    size, starts, stops, mixings = float(half.max()), [], [], []
    for wedge in wedges:
        corner, opening = wedge.corner, math.pi - wedge.sweep / 2
        tangent = corner.axes[2]
        outward = math.cos(opening) * wedge.axes[0] - math.sin(opening) * wedge.axes[1]
        middle, reach = (center - corner.point) @ tangent, abs(tangent) @ half + 0.4 * size
        low, high = max(middle - reach, -corner.length / 2), min(middle + reach, corner.length / 2)
        knots = np.linspace(low, high, math.ceil((high - low) / (0.6 * size)) + 1)
        joints = corner.point + knots[:, None] * tangent
        # Each depth is tried at the joints, and needs every lesser one to be clear too.
        trials = 0.6 * size * 0.7 ** np.arange(8, -1, -1)
        probes = corner.point + np.linspace(low, high, 2 * len(knots) - 1)[:, None] * tangent
        gaps = cell.distances((probes + trials[:, None, None] * outward).reshape(-1, 3).T)
        clear = gaps.reshape(len(trials), -1).min(axis=1) > 0.5 * math.sin(opening) * trials
        if count := int(np.cumprod(clear).sum()):
            lines = joints[:, None] + trials[count - 1] * _DEPTHS[:, None] * outward
            tied = _DEPTHS ** wedge.exponents[0] * (np.arange(len(_DEPTHS)) >= _FREE)
            tied[-1] /= 1 - _DEPTHS[1] ** wedge.exponents[0]  # stands for all closer lines too
            starts += list(lines[:-1])
            stops += list(lines[1:])
            mixings += [np.vstack([np.eye(_FREE, len(tied)), tied])] * (len(lines) - 1)
    return [LineSources(np.array(starts), np.array(stops), np.array(mixings))] if starts else []
