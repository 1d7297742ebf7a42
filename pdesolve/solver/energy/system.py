"""An operator on fixed patches: factored once, and then solved for any data."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.linalg.multifrontal import Factors, mirrored
from pdesolve.linalg.twolevel import TwoLevel
from pdesolve.solver.energy.assembly import Assembly, in_precision
from pdesolve.solver.energy.operators import Loads, Operator
from pdesolve.solver.energy.tables import Patches
from pdesolve.solver.energy.traces import flat, products, traces
from pdesolve.spaces.legendre import tabulate

_SOFTEST = 1e5
"""How many times larger than its data a solution in single precision may be, and be believed."""
_COARSE = 10
"""How many functions of each patch an iteration solves for directly."""


class Rough(NamedTuple):
    """accuracy: the relative one that solutions need.

    iterates: whether to do without factors of the whole matrix, which must then be positive.
    """

    accuracy: float
    iterates: bool = False


class Solved(NamedTuple):
    """polynomials: (patches, k, F N), the Legendre coefficients of k solutions.

    rounding: the like of what rounding has added to them.
    traces, jumps: theirs, and their `residuals` on the faces.
    inside: (patches, k, F), their interior residuals times the particular solutions.
    adjoints: the mixes (patches, probes, tests) of the functions that solve for any probes.
    """

    polynomials: Array
    rounding: Array
    traces: Array
    jumps: Array
    inside: Array
    adjoints: Array | None = None


class System:
    """batches: where `Loads` give their sources.

    rough: if it is given, the factors are in single precision. Passes restore the accuracy, or
        else raise a `LinAlgError`.
    """

    def __init__(self, operator: Operator, patches: Patches, rough: Rough | None = None) -> None:
        self.patches, self._rough = patches, rough
        self.assembly = Assembly(operator, patches, rough is not None)
        self.spaces, self.batches = self.assembly.spaces, self.assembly.spaces.batches

    @cached_property
    def factors(self) -> Factors | TwoLevel:
        assembly, count = self.assembly, len(self.patches)
        rows, columns, blocks = assembly.blocks()
        if not assembly.is_symmetric:
            return Factors(rows, columns, blocks)
        own, is_real = blocks[:count], not np.iscomplexobj(blocks)
        if not self._rough:
            asymmetry = abs(own - own.mT).max(axis=(1, 2)) / abs(own).max(axis=(1, 2))
            return Factors(*mirrored(rows, columns, blocks), is_real and asymmetry.max() < 1e-11)
        own += own.mT  # Quadrature has left these a little off, which the passes mend.
        own /= 2
        if is_real and self._rough.iterates:
            return TwoLevel(rows, columns, blocks, self.spaces.slowest(_COARSE))
        return Factors(*mirrored(rows, columns, blocks), is_real)

    def solve(self, loads: Loads, passes: int = 8, probes: Array | None = None) -> Solved:
        """Later `passes` mend, and measure, what the first lost to rounding.

        probes: from `adjoint_loads`.
        """
        assembly, spaces, size = self.assembly, self.spaces, self.spaces.size
        film = assembly.sides.film
        dtype = np.result_type(spaces.functions, film if film.imag.any() else float)
        mixes, others, inside = spaces.particular_solutions(loads, dtype)
        for rows, point, strengths in loads.points:
            places = np.broadcast_to(point[:, None, None], (len(point), len(rows), 1))
            tests = self.values(spaces.functions[rows], rows, places)
            inside[rows] -= strengths @ tests.mT
        found = self.traces(mixes if mixes.any() else mixes[..., :1])
        if others.any():
            found += traces(self.patches, self.patches.faces, others, assembly.sides.conormals)
        if loads.known is not None:
            found += loads.known
        before, adjoints = np.inf, None
        for _ in range(passes):
            left = assembly.tested(assembly.residuals(found, loads.faces))
            left += inside + mixes[..., :size] @ spaces.volume.mT
            if probes is not None and adjoints is None:
                step, adjoints = self._with_adjoints(-left[..., :size], probes)
            else:
                step = self.factors.solve(-left[..., :size].mT).mT
            mixes[..., :size] += step
            found += self.traces(step)
            change, is_settled = float(np.linalg.norm(step)), self._is_settled(step, mixes)
            if is_settled or not change < before / 3:
                break
            before = change
        if self._rough and passes > 1:
            if not is_settled:
                raise np.linalg.LinAlgError("the passes do not settle")
            step *= self._shares_left(step, mixes)[:, None]
        rounding = step @ spaces.functions[:, :size]
        jumps = assembly.residuals(found, loads.faces)
        inside = inside[..., size:] + mixes[..., :size] @ spaces.volume[:, size:].mT
        return Solved(mixes @ spaces.functions + others, rounding, found, jumps, inside, adjoints)

    def _shares_left(self, step: Array, mixes: Array) -> Array:
        """Of each problem's last step. A level must not hide the error in the fluxes."""
        steps, sizes = (
            np.linalg.norm(a, axis=(0, 2)) for a in (step, mixes[..., 1 : step.shape[2]])
        )
        return 3 * steps / (np.maximum(sizes, steps) + 1e-300)

    def _is_settled(self, step: Array, mixes: Array) -> bool:
        if self._rough:  # Each pass gains about as much as the first.
            return bool((self._shares_left(step, mixes) ** 2 / 3 <= self._rough.accuracy).all())
        return bool(np.linalg.norm(step) <= 1e-10 * np.linalg.norm(mixes[..., : step.shape[2]]))

    def adjoint_loads(self, sources: Array, duals: Array) -> Array:
        """Those (patches, k, tests) of k quantities that are linear in u.

        Each is the integral of u times constant `sources` (patches, k, F), plus the sum of its
        traces on the boundary times `duals` (outer faces, k, 2, Q).
        """
        assembly, spaces, size = self.assembly, self.spaces, self.spaces.size
        data = (assembly.paired(duals) - assembly.tried(sources))[..., :size]
        data = data + sources @ (spaces.totals.mT - spaces.volume[:, size:])
        return np.concatenate([data, sources], axis=2)

    def _with_adjoints(self, data: Array, probes: Array) -> tuple[Array, Array]:
        theirs, sources = np.split(probes, [self.spaces.size], axis=2)
        if isinstance(self.factors, TwoLevel):  # One iteration serves both.
            both = self.factors.solve(np.hstack([data, theirs]).mT).mT
            step, found = np.split(both, [data.shape[1]], axis=1)
        else:
            step = self.factors.solve(data.mT).mT
            found = self.factors.solve(theirs.mT, transposed=True).mT
        if self._rough and np.linalg.norm(found) > _SOFTEST * np.linalg.norm(theirs):
            raise np.linalg.LinAlgError("a mode is too soft for single precision")
        mixes = np.concatenate([found, sources], axis=2)
        return step, mixes.astype(in_precision(mixes.dtype, self.assembly.single))

    def traces(self, mixes: Array) -> Array:
        """Of mixes (patches, k, n) of the first n functions."""
        both = self.assembly.both[:, : mixes.shape[2]]
        owners = self.patches.faces.sides[0]
        found = products(lambda run: mixes[owners[run]], flat(both))
        return found.reshape(*found.shape[:2], *both.shape[2:])

    def values(self, polynomials: Array, rows: Array, points: Array) -> Array:
        """(n, k, F m), of `polynomials` on those rows. Thus a solution is the source of another."""
        table = tabulate(self.patches.local(rows, points), self.patches.degree, [()])[0]
        values = polynomials.reshape(len(rows), -1, len(table)) @ table.swapaxes(0, 1)
        return values.reshape(*polynomials.shape[:2], -1)
