"""One solve in the energy form on fixed patches, with the adjoint solutions of its estimate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array, chunks
from pdesolve.discretisation.functionals import Functional
from pdesolve.discretisation.norms import flux_signs
from pdesolve.solver.energy.enrichment import Edge, Enrichment
from pdesolve.solver.energy.operators import Loads
from pdesolve.solver.energy.probes import Probes
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.system import System
from pdesolve.solver.energy.traces import flat, products

NOISE_PROBES = 5
_MOST_LONE_PARTS = 4
_BY_VOLUME, _BY_COUNT = 48, 24
"""In a solid the noise is constant on runs of patches, as finer errors are local. None has more
than about one in so many of the volume, or of the patches."""


class Attempt:
    """solved: the problems, each less its level. Its polynomials lack the `enrichment`.

    adjoints: (patches, probes, tests). The first `NOISE_PROBES` have white `noise`
        (patches, probes) as their source, so the mean square of their pairing with an error is
        its L² norm squared. The others have `levels` (outer faces, probes) on the boundary, and
        pair with it to give the error in a signed sum of fluxes. `duals` are their traces.
        Last come the `probes` of any functionals.
    """

    def __init__(
        self,
        system: System,
        operator: ScalarOperator,
        edges: Sequence[Edge],
        unbounded: set[int],
        functionals: Sequence[Functional] = (),
    ) -> None:
        """`unbounded` are the parts whose flux is infinite."""
        self.operator, self.patches = operator, system.patches
        self.assembly, self.enrichment = system.assembly, Enrichment(edges, self.patches)
        loads = operator.loads(system)
        self.noise, self.levels = self._probes(unbounded)
        self.probes = more = Probes(
            functionals, system, operator.statement.partition.frame.scale / operator.gain
        )
        self.noise, self.levels = np.c_[self.noise, more.means], np.c_[self.levels, more.levels]
        duals = self._fluxes()
        duals[:, len(self.noise.T) - len(functionals) :, 0] += more.weighted
        probes = system.adjoint_loads(self.noise[..., None], duals)
        probes[:, len(self.noise.T) - len(functionals) :, : self.assembly.size] += more.offsets
        self.solved = system.solve(self._enriched(system, loads) if edges else loads, probes=probes)
        assert self.solved.adjoints is not None
        self.adjoints = self.solved.adjoints
        del system.factors  # What follows needs their room, and the estimate that of the traces.
        self.duals, self.balance = system.traces(self.adjoints), self._balance()
        self.untested = more.untested(self.assembly, self.solved)
        del self.assembly.both, self.assembly.lifting

    def _enriched(self, system: System, loads: Loads) -> Loads:
        """With the singular functions' part of each solution taken as known."""
        assembly, enrichment, faces = self.assembly, self.enrichment, self.patches.faces
        known = enrichment.traces(faces, assembly.sides)
        sources = [
            None
            if each.particular is None
            else -enrichment.sources(self.operator, each.rows, each.points)
            for each in system.batches
        ]
        if enrichment.weights:  # Those of point sources, which then are no loads.
            sources = [
                given if more is None else more + (0 if given is None else given)
                for given, more in zip(loads.sources, sources)
            ]
            added = {tuple(each.points[0]) for each in enrichment.edges}
            points = [each for each in loads.points if tuple(each[1]) not in added]
            return Loads(sources, loads.faces, points, known)
        rows = np.flatnonzero(enrichment.is_near.any(axis=0))
        roots = np.sqrt(faces.weights[:, None] * assembly.penalty[:, None] ** np.array([[1], [-1]]))

        def residuals(data: Loads) -> Array:
            """In the energy norm, near the edges."""
            jumps = system.solve(data, 1).jumps[rows] * roots[rows, None]
            return flat(jumps).swapaxes(0, 1)

        def alone(run: slice) -> Loads:
            own = [None if each is None else each[:, run] for each in sources]
            return Loads(own, np.zeros((len(roots), known[:, run].shape[1], 1)), (), known[:, run])

        runs = chunks(len(enrichment), known[:, 0].size, 2_000_000)
        missed, left = np.vstack([residuals(alone(run)) for run in runs]), residuals(loads)
        weights = enrichment.fit(missed, left, rows)
        sources = [
            given if more is None else weights[each.rows] @ more + (0 if given is None else given)
            for each, given, more in zip(system.batches, loads.sources, sources)
        ]
        mixed = products(lambda run: weights[faces.sides[0][run]], flat(known))
        return Loads(sources, loads.faces, loads.points, mixed.reshape(*mixed.shape[:2], 2, -1))

    def sources(self, rows: Array, points: Array) -> Array:
        """(n, problems, m): those that the polynomials of some patches must meet."""
        sources = self.operator.sources(self.patches, rows, points)
        if self.enrichment.edges:
            return sources - self.enrichment.sources(self.operator, rows, points)
        return sources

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
        measure, groups = self.patches.measure, np.arange(len(noise))
        if self.patches.dim == 3:
            shares = _BY_VOLUME * measure / measure.sum() + _BY_COUNT / len(measure)
            groups = (shares.cumsum() - shares / 2).astype(int)
        noise[:, :NOISE_PROBES] = random.standard_normal((groups[-1] + 1, NOISE_PROBES))[groups]
        return noise / np.sqrt(np.bincount(groups, measure))[groups, None], signs[parts]

    def _fluxes(self) -> Array:
        """What the traces are multiplied by in each probe's sum of the form's own fluxes."""
        assembly, outer, held = self.assembly, self.assembly.outer, self.assembly.sides.held
        levels = self.levels[..., None] * np.ones(held.shape[1])
        passing = held * assembly.drifts[outer] + assembly.sides.film[outer]
        gains = [assembly.drawn(levels) + passing[:, None] * levels, -levels * held[:, None]]
        return np.stack(gains, axis=2) * assembly.weights[outer, None, None]

    def whole(self) -> Array:
        """The polynomials of the solutions, with their levels and their `balance`."""
        solutions = self.solved.polynomials + self.balance
        solutions[..., 0] += self.operator.levels.T
        return solutions

    def _balance(self) -> Array:
        """The least change to the polynomials that gives their gradients the form's fluxes.

        Those balance exactly, and their error is of the second order; a gradient's is not.
        `shifts` (patches, functionals) is by how much that moves each functional.
        """
        assembly, faces, outer = self.assembly, self.patches.faces, self.assembly.outer
        size, owners, weights = assembly.size, faces.left[outer], assembly.weights[outer, :, None]
        jumps = self.solved.jumps[outer]
        gaps = assembly.drawn(jumps[:, :, 0]) + jumps[:, :, 1]
        pairs, rows = np.unique([owners, faces.part[outer]], axis=1, return_inverse=True)
        touching, first, slots = np.unique(pairs[0], return_index=True, return_inverse=True)
        places = slots[rows], (np.arange(len(slots)) - first[slots])[rows]
        shape = len(touching), places[1].max() + 1
        effects = np.zeros((*shape, size), gaps.dtype)
        wanted = np.zeros((*shape, gaps.shape[1]), gaps.dtype)
        np.add.at(effects, places, products(weights.mT, assembly.both[outer, :size, 1].mT)[:, 0])
        np.add.at(wanted, places, -(gaps @ weights)[..., 0])
        changes = np.linalg.pinv(effects, rtol=1e-8) @ wanted
        self.shifts = np.zeros((len(self.patches), self.probes.count))
        self.shifts[touching] = abs(self.probes.effects[touching] @ changes[..., :1])[..., 0]
        balance = np.zeros_like(self.solved.polynomials)
        balance[touching] = changes.mT @ assembly.spaces.functions[touching, :size]
        return balance
