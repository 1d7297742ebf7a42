"""One solve in the energy form on fixed patches, with the adjoint solutions of its estimate."""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array, sums
from pdesolve.discretisation.norms import flux_signs
from pdesolve.linalg.multifrontal import Factors
from pdesolve.solver.energy.assembly import Assembly, Traces, boundary_residuals
from pdesolve.solver.energy.operators import Operator
from pdesolve.solver.energy.tables import Patches

NOISE_PROBES = 5
_MOST_LONE_PARTS = 4


class Attempt:
    """solutions: (patches, problems, N), Legendre coefficients of u less its level.

    mixes: their coefficients in the functions of the spaces.
    rounding: the like of what rounding has added to them.
    adjoints: (patches, probes, test functions). The first `NOISE_PROBES` have white `noise`
        (patches, probes) as their source, so the mean square of their pairing with an error is
        its L² norm squared. The others have `levels` (outer faces, probes) on the boundary, and
        pair with it to give the error in a signed sum of fluxes.
    """

    def __init__(self, operator: Operator, patches: Patches, unbounded: set[int]) -> None:
        """`unbounded` are the parts whose flux is infinite."""
        self.operator, self.patches, faces = operator, patches, patches.faces
        self.assembly = assembly = Assembly(operator, patches)
        size, own, near = assembly.size, np.arange(len(patches)), faces.left[: faces.inner]
        places = np.r_[near, faces.right] * len(own) + np.r_[faces.right, near]
        places, twins = np.unique(places, return_inverse=True)
        self._rows, self._columns = (np.r_[own, each] for each in np.divmod(places, len(own)))
        self._blocks = np.concatenate(
            [assembly.diagonal, sums(twins, assembly.couplings, len(places))]
        )
        del assembly.diagonal, assembly.couplings
        factors = Factors(self._rows, self._columns, self._blocks[:, :size, :size])
        problems = len(operator.statements)
        self.mixes = np.zeros((len(patches), problems, size + 1 + problems), operator.dtype)
        self.mixes[..., size + 1 :] = np.eye(problems)
        before = np.inf
        for _ in range(6):  # Later passes mend, and measure, what the first lost to rounding.
            step = factors.solve(-self._residual(self.mixes)).mT
            self.mixes[..., :size] += step
            change = float(np.linalg.norm(step))
            if change <= 1e-10 * np.linalg.norm(self.mixes[..., :size]) or change > before / 3:
                break
            before = change
        self.solutions = self.mixes @ assembly.spaces.functions
        self.rounding = step @ assembly.spaces.functions[:, :size]
        self.noise, self.levels = self._probes(unbounded)
        found = factors.solve(self._adjoint_data(), transposed=True).mT
        self.adjoints = np.concatenate([found, self.noise[..., None]], axis=2)
        del self._blocks

    def adjoint_polynomials(self, rows: Array) -> Array:
        """The Legendre coefficients (rows, probes, N) of the adjoint solutions on some patches."""
        return self.adjoints[rows] @ self.assembly.spaces.functions[rows, : self.assembly.size + 1]

    def _residual(self, mixes: Array) -> Array:
        terms = self._blocks[:, : self.assembly.size] @ mixes[self._columns].mT
        return sums(self._rows, terms, len(mixes))

    def _probes(self, unbounded: set[int]) -> tuple[Array, Array]:
        random, conditions = np.random.default_rng(0), self.assembly.conditions
        parts = self.patches.faces.part[self.assembly.outer]
        is_open = conditions.held | conditions.film.any(axis=1)
        probed = sorted(set(parts[is_open].tolist()) - unbounded)
        count = len(probed)
        mixtures = np.eye(count) if count <= _MOST_LONE_PARTS else flux_signs(count)
        signs = np.zeros((parts.max() + 1, NOISE_PROBES + mixtures.shape[1]))
        signs[probed, NOISE_PROBES:] = mixtures
        noise = np.zeros((len(self.patches), signs.shape[1]))
        noise[:, :NOISE_PROBES] = random.standard_normal((len(noise), NOISE_PROBES))
        return noise / np.sqrt(self.patches.measure)[:, None], signs[parts]

    def _adjoint_data(self) -> Array:
        assembly, size, outer = self.assembly, self.assembly.size, self.assembly.outer
        terms = self._blocks[:, size, :size, None] * self.noise[self._rows, None]
        data = assembly.spaces.totals[..., None] * self.noise[:, None]
        data -= sums(self._columns, terms, len(data))
        values, fluxes = (each[outer, :size] for each in assembly.trial)
        held, film = assembly.conditions.held[:, None], assembly.conditions.film
        drawn = np.where(held, assembly.hold + assembly.drifts[outer], film)
        terms = drawn[:, None] * values - held[..., None] * fluxes
        terms = terms @ assembly.weights[outer, :, None] * self.levels[:, None]
        return data + sums(self.patches.faces.left[outer], terms, len(data))

    def conserving(self) -> Array:
        """The whole solutions, changed as little as gives their gradients the form's fluxes.

        Those balance exactly, and their error is of the second order; a gradient's is not.
        """
        assembly, faces, outer = self.assembly, self.patches.faces, self.assembly.outer
        size, owners, weights = assembly.size, faces.left[outer], assembly.weights[outer]
        own = Traces.of(assembly.both[outer])
        residuals = boundary_residuals(
            Traces.of(self.mixes[owners] @ assembly.both[outer]), assembly.conditions
        )
        gains = np.where(assembly.conditions.held[:, None], assembly.hold, 1) * weights
        pairs, rows = np.unique([owners, faces.part[outer]], axis=1, return_inverse=True)
        touching, first, slots = np.unique(pairs[0], return_index=True, return_inverse=True)
        places = slots[rows], (np.arange(len(slots)) - first[slots])[rows]
        shape = len(touching), places[1].max() + 1
        effects = np.zeros((*shape, size), self.mixes.dtype)
        wanted = np.zeros((*shape, residuals.shape[1]), self.mixes.dtype)
        np.add.at(effects, places, (own.fluxes[:, :size] @ weights[..., None])[..., 0])
        np.add.at(wanted, places, -(residuals @ gains[..., None])[..., 0])
        changes = np.linalg.pinv(effects, rtol=1e-8) @ wanted
        solutions = self.solutions.copy()
        solutions[touching] += changes.mT @ assembly.spaces.functions[touching, :size]
        solutions[..., 0] += self.operator.levels.T
        return solutions
