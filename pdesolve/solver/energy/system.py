"""An operator on fixed patches: factored once, and then solved for any data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.linalg.multifrontal import Factors
from pdesolve.solver.energy.assembly import Assembly, flat, products, residuals, traces
from pdesolve.solver.energy.operators import Loads, Operator
from pdesolve.solver.energy.polynomials import tabulate
from pdesolve.solver.energy.tables import Patches


class Solved(NamedTuple):
    """polynomials: (patches, k, F N), the Legendre coefficients of k solutions.

    rounding: the like of what rounding has added to them.
    traces, jumps: theirs, and their `residuals` on the faces.
    """

    polynomials: Array
    rounding: Array
    traces: Array
    jumps: Array


class System:
    """batches: where `Loads` give their sources."""

    def __init__(self, operator: Operator, patches: Patches) -> None:
        self.patches, self.assembly = patches, Assembly(operator, patches)
        self.spaces, self.batches = self.assembly.spaces, self.assembly.spaces.batches
        rows, columns, blocks = self.assembly.blocks()
        self._dtype = blocks.dtype
        own, sides = blocks[: len(patches)], self.assembly.sides
        asymmetry = abs(own - own.mT).max(axis=(1, 2)) / abs(own).max(axis=(1, 2))
        has_sheets = sides.film[self.assembly.left].any()
        is_symmetric = asymmetry.max() < 1e-11 and not (sides.drifts.any() or has_sheets)
        self._factors = Factors(rows, columns, blocks, is_symmetric and not np.iscomplexobj(blocks))

    def solve(self, loads: Loads, passes: int = 6) -> Solved:
        """Later `passes` mend, and measure, what the first lost to rounding."""
        assembly, spaces, size = self.assembly, self.spaces, self.spaces.size
        mixes, others, inside = spaces.lifted(loads, self._dtype)
        for rows, point, strengths in loads.points:
            places = np.broadcast_to(point[:, None, None], (len(point), len(rows), 1))
            tests = self.values(spaces.functions[rows], rows, places)
            inside[rows] -= strengths @ tests.mT
        found = self.traces(mixes if mixes.any() else mixes[..., :1])
        if others.any():
            found += traces(self.patches, self.patches.faces, others, assembly.sides.conormals)
        if loads.known is not None:
            found += loads.known
        before = np.inf
        for _ in range(passes):
            left = assembly.tested(residuals(found, assembly.sides, loads.faces))
            left += inside + mixes[..., :size] @ spaces.volume.mT
            step = self._factors.solve(-left[..., :size].mT).mT
            mixes[..., :size] += step
            found += self.traces(step)
            change = float(np.linalg.norm(step))
            if change <= 1e-10 * np.linalg.norm(mixes[..., :size]) or change > before / 3:
                break
            before = change
        rounding = step @ spaces.functions[:, :size]
        jumps = residuals(found, assembly.sides, loads.faces)
        return Solved(mixes @ spaces.functions + others, rounding, found, jumps)

    def adjoints(self, sources: Array, duals: Array) -> Array:
        """Mixes (patches, k, tests) of the functions, for k quantities that are linear in u.

        Each is the integral of u times constant `sources` (patches, k, F), plus the sum of its
        traces times `duals` (sides, k, 2, Q).
        """
        assembly, spaces, size = self.assembly, self.spaces, self.spaces.size
        mixes = np.zeros((*sources.shape[:2], spaces.functions.shape[1]))
        mixes[..., size:] = sources
        data = (assembly.paired(duals) - assembly.tried(self.traces(mixes)))[..., :size]
        data = data + sources @ spaces.totals.mT - mixes @ spaces.volume
        return np.concatenate([self._factors.solve(data.mT, transposed=True).mT, sources], axis=2)

    def traces(self, mixes: Array) -> Array:
        """Of mixes (patches, k, n) of the first n functions."""
        both = self.assembly.both[:, : mixes.shape[2]]
        found = products(mixes[self.patches.faces.sides[0]], flat(both))
        return found.reshape(*found.shape[:2], *both.shape[2:])

    def values(self, polynomials: Array, rows: Array, points: Array) -> Array:
        """(n, k, F m), of `polynomials` on those rows. Thus a solution is the source of another."""
        table = tabulate(self.patches.local(rows, points), self.patches.degree, [()])[0]
        values = polynomials.reshape(len(rows), -1, len(table)) @ table.swapaxes(0, 1)
        return values.reshape(*polynomials.shape[:2], -1)
