"""One solve in the energy form on fixed patches, with the adjoint solutions of its estimate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.norms import flux_signs
from pdesolve.features.ridge import chunks
from pdesolve.solver.energy.enrichment import Edge, Enrichment
from pdesolve.solver.energy.operators import Loads
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.system import System
from pdesolve.solver.energy.tables import Patches

NOISE_PROBES = 5
_MOST_LONE_PARTS = 4


class Attempt:
    """solved: the problems, each less its level. Its polynomials lack the `enrichment`.

    adjoints: (patches, probes, tests). The first `NOISE_PROBES` have white `noise`
        (patches, probes) as their source, so the mean square of their pairing with an error is
        its L² norm squared. The others have `levels` (outer faces, probes) on the boundary, and
        pair with it to give the error in a signed sum of fluxes. `duals` are their traces.
    """

    def __init__(
        self, operator: ScalarOperator, patches: Patches, edges: Sequence[Edge], unbounded: set[int]
    ) -> None:
        """`unbounded` are the parts whose flux is infinite."""
        self.operator, self.patches, system = operator, patches, System(operator, patches)
        self.assembly, self.enrichment = system.assembly, Enrichment(edges, patches)
        loads = operator.loads(system)
        self.solved = system.solve(self._enriched(system, loads) if edges else loads)
        self.noise, self.levels = self._probes(unbounded)
        self.adjoints = system.adjoints(self.noise[..., None], self._fluxes())
        self.duals = system.traces(self.adjoints)

    def _enriched(self, system: System, loads: Loads) -> Loads:
        """With the singular functions' part of each solution taken as known."""
        assembly, enrichment, faces = self.assembly, self.enrichment, self.patches.faces
        known = enrichment.traces(faces, assembly.sides)
        sources = [
            None
            if each.lifting is None
            else -enrichment.sources(self.operator, each.rows, each.points)
            for each in system.batches
        ]
        rows = np.unique(faces.sides[1][enrichment.is_on[faces.sides[0]]])
        roots = np.sqrt(faces.weights[:, None] * assembly.penalty[:, None] ** np.array([[1], [-1]]))

        def residuals(data: Loads) -> Array:
            """In the energy norm, near the edges."""
            jumps = system.solve(data, 1).jumps[rows] * roots[rows, None]
            return jumps.swapaxes(0, 1).reshape(jumps.shape[1], -1)

        def alone(run: slice) -> Loads:
            own = [None if each is None else each[:, run] for each in sources]
            return Loads(own, np.zeros((len(roots), known[:, run].shape[1], 1)), (), known[:, run])

        runs = chunks(len(enrichment), known[:, 0].size, 1_000_000)
        missed, left = np.vstack([residuals(alone(run)) for run in runs]), residuals(loads)
        gram = missed.conj() @ missed.T
        gram += np.diag(1e-6 * gram.diagonal() + (gram.diagonal() == 0))
        enrichment.mix(weights := -np.linalg.solve(gram, missed.conj() @ left.T))
        sources = [
            given if more is None else weights.T @ more + (0 if given is None else given)
            for given, more in zip(loads.sources, sources)
        ]
        return Loads(
            sources,
            loads.faces,
            loads.points,
            np.einsum("sjaq,jk->skaq", known, weights, optimize=True),
        )

    def adjoint_polynomials(self, rows: Array) -> Array:
        """The Legendre coefficients (rows, probes, N) of the adjoint solutions on some patches."""
        return self.adjoints[rows] @ self.assembly.spaces.functions[rows]

    def _probes(self, unbounded: set[int]) -> tuple[Array, Array]:
        random, sides, outer = np.random.default_rng(0), self.assembly.sides, self.assembly.outer
        parts = self.patches.faces.part[outer]
        is_open = sides.held.any(axis=1) | sides.film[outer].any(axis=1)
        probed = sorted(set(parts[is_open].tolist()) - unbounded)
        count = len(probed)
        mixtures = np.eye(count) if count <= _MOST_LONE_PARTS else flux_signs(count)
        signs = np.zeros((parts.max() + 1, NOISE_PROBES + mixtures.shape[1]))
        signs[probed, NOISE_PROBES:] = mixtures
        noise = np.zeros((len(self.patches), signs.shape[1]))
        noise[:, :NOISE_PROBES] = random.standard_normal((len(noise), NOISE_PROBES))
        return noise / np.sqrt(self.patches.measure)[:, None], signs[parts]

    def _fluxes(self) -> Array:
        """What the traces are multiplied by in each probe's sum of the form's own fluxes."""
        assembly, outer, held = self.assembly, self.assembly.outer, self.assembly.sides.held
        drawn = assembly.holding[outer] + held * assembly.drifts[outer] + assembly.sides.film[outer]
        gains = np.stack([drawn, -1.0 * held], axis=1) * assembly.weights[outer, None]
        duals = np.zeros((len(assembly.both), self.levels.shape[1], *gains.shape[1:]), gains.dtype)
        duals[outer] = self.levels[..., None, None] * gains[:, None]
        return duals

    def conserving(self) -> Array:
        """The whole solutions, changed as little as gives their gradients the form's fluxes.

        Those balance exactly, and their error is of the second order; a gradient's is not.
        """
        assembly, faces, outer = self.assembly, self.patches.faces, self.assembly.outer
        size, owners, weights = assembly.size, faces.left[outer], assembly.weights[outer, :, None]
        jumps = self.solved.jumps[outer]
        gaps = assembly.holding[outer, None] * jumps[:, :, 0] + jumps[:, :, 1]
        pairs, rows = np.unique([owners, faces.part[outer]], axis=1, return_inverse=True)
        touching, first, slots = np.unique(pairs[0], return_index=True, return_inverse=True)
        places = slots[rows], (np.arange(len(slots)) - first[slots])[rows]
        shape = len(touching), places[1].max() + 1
        effects = np.zeros((*shape, size), gaps.dtype)
        wanted = np.zeros((*shape, gaps.shape[1]), gaps.dtype)
        np.add.at(effects, places, (assembly.both[outer, :size, 1] @ weights)[..., 0])
        np.add.at(wanted, places, -(gaps @ weights)[..., 0])
        changes = np.linalg.pinv(effects, rtol=1e-8) @ wanted
        solutions = self.solved.polynomials.copy()
        solutions[touching] += changes.mT @ assembly.spaces.functions[touching, :size]
        solutions[..., 0] += self.operator.levels.T
        return solutions
