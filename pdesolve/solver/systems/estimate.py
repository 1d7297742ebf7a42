"""The error estimate of a system.

A residual acts in two ways, as in the scalar energy form: locally, and through its product with the
residual of a probing solution. A solve of lower degree then tests that, and can only raise it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.norms import FLUX_SLACK
from pdesolve.results.spots import Spot
from pdesolve.solver.systems.appraisal import Appraisal
from pdesolve.solver.systems.interior import Jets
from pdesolve.solver.systems.linearisation import Linearisation, Residual
from pdesolve.solver.systems.modes import monomials
from pdesolve.solver.systems.norms import by_unknown, is_firm, norms, spreads, tapers, varying
from pdesolve.solver.systems.system import System

LOCAL_SAFETY = {False: 2.5, True: 1.5}
"""By `is_whole`. The error of a Trefftz space lies further from its residuals."""
PAIRING = {1: 0.5, 2: 2.0}
"""On products of residuals, by half the order of the equations."""
SAFETY = 3.5
"""On what a lower degree reveals."""
_LEAST_GAIN = 0.15
"""The share of its error that a lower degree is taken to exceed the higher one's by, at least."""
_ROUNDING = 1e-12
_FAINT, _LEVEL = 1e-3, 0.1
"""A pressure is held to no less than the first share of the terms that it balances. Its mean counts
up to the second."""


class Shares(NamedTuple):
    """Relative errors (n,). Local ones add as squares. `firm` is `local` without the pressures."""

    local: Array
    firm: Array
    remote: Array

    @property
    def total(self) -> float:
        return float(np.linalg.norm(self.local) + self.remote.sum())

    @property
    def firm_total(self) -> float:
        return float(self.parts.sum())

    @property
    def parts(self) -> Array:
        return np.array([np.linalg.norm(self.firm), self.remote.sum()])


class Estimate:
    """spots: towards jumps and point sources among them, the weight of a pressure fades.

    driven: as in `check_balance`. unsettled: what the iteration leaves.
    floor: that, and the part of the shares that is rounding.
    """

    def __init__(
        self,
        fine: Appraisal,
        sharpness: Array,
        spots: Sequence[Spot],
        driven: Array,
        tol: float,
    ) -> None:
        taper = tapers(fine.tables, spots)
        self._fine, self._sharpness, self._taper, self._tol = fine, sharpness, taper, tol
        self._tables, self._model = fine.tables, fine.form.model
        self._is_firm = is_firm(self._model)
        self._weights = np.where(np.array(self._model.halves) > 0, 1, taper[:, None])
        driven = driven[[span[0] for span in self._model.fields.spans.values()]]
        self._finite, self._driven = fine.finite, driven + (driven == 0)
        self._sizes, self._flows = self._scales()
        self._duals = self._probed(fine.system)
        self._emphasis = np.ones(len(taper))
        self.shares = self._shares(fine)
        self.unsettled = self._relative(fine.iterate.error)
        self.floor = self.unsettled + self.shares.remote[fine.is_rounded].sum()

    def emphasise(self, weights: Array) -> None:
        """Weigh the `firm` shares."""
        self._emphasis = weights
        self.shares = self._shares(self._fine)

    def _relative(self, change: Array) -> float:
        return float((norms(self._tables, change, self._weights) / self._sizes).max())

    def _scales(self) -> tuple[Array, Array]:
        """What the errors of each unknown and of its fluxes are held against."""
        fine, tables, model, tol = self._fine, self._tables, self._model, self._tol
        girths = model.girths(tables.patches.center.T)[:, None]
        weights = self._weights * girths / girths.max()
        whole, spread = norms(tables, fine.state, weights), spreads(tables, fine.state, weights)
        balanced = self._balanced(fine.form)
        least = np.maximum(_ROUNDING / tol * whole, _LEVEL * balanced * ~self._is_firm)
        sizes = np.clip(least, spread, whole)
        is_zero = whole <= np.maximum(tol * balanced, 3 * np.sqrt(self._taper @ fine.local))
        sizes = np.where(
            is_zero & (balanced > whole),
            balanced,
            np.maximum(sizes, _FAINT * balanced * ~self._is_firm),
        )
        unit = tables.measure.sum() ** 0.5
        sizes = np.where(
            whole < 1e-12 * unit * self._driven, np.maximum(sizes, unit * self._driven), sizes
        )
        steep = (
            (fine.form.stiffness.sizes / girths).min(axis=0) * girths.max() / abs(fine.form.gains)
        )
        steep /= model.partition.frame.scale ** (2 * np.array(model.halves) - 1)
        inner = by_unknown(model, steep) * tables.weights[tables.outer].sum() / unit
        least = inner * np.maximum(1e-4 * sizes, _ROUNDING / tol * whole)
        return sizes, FLUX_SLACK * np.maximum(fine.moduli, least) + 1e-300

    def _balanced(self, form: Linearisation) -> Array:
        """The size that each unknown would have, if it alone balanced the others' terms."""
        model, tables, jets = self._model, self._tables, Jets(self._tables, self._fine.state)
        count, scale = model.fields.count, model.partition.frame.scale
        terms, factors = np.zeros((2, count, count))
        for (test, trial), mean in (
            form.jacobian.means.items() if len(model.fields.unknowns) > 1 else ()
        ):
            squares = tables.measure * abs(mean) ** 2 / scale ** (2 * len(test.axes))
            terms[test.field, trial.field] += (squares * self._taper) @ (abs(jets[trial]) ** 2).sum(
                axis=(1, 2)
            )
            factors[test.field, trial.field] += (
                squares.sum() / tables.measure.sum() / scale ** (2 * len(trial.axes))
            )
        terms, factors = (
            by_unknown(model, by_unknown(model, each).T).T for each in (terms, factors)
        )
        with np.errstate(all="ignore"):
            ratios = np.sqrt((terms @ (1 - np.eye(len(terms)))) / factors)
        least = np.where(ratios > 0, ratios, np.inf).min(axis=0)
        return np.nan_to_num(np.where(self._is_firm, ratios.diagonal(), least), posinf=0)

    def _probed(self, system: System) -> Array:
        """(n, unknowns, 3): the energy norms of the probes' residuals, for relative errors.

        Two have sources like u and like a plane. The third has values on the parts that are held.
        """
        form, tables, model = system.form, self._tables, self._model
        random, spans = np.random.default_rng(0), list(model.fields.spans.values())
        firm, count = np.flatnonzero(self._is_firm), len(form.traced)
        plane = (random.uniform(0.5, 1, (model.fields.count, 1 + model.dim)) @ monomials(tables))[
            :, :, None
        ]
        shapes = [varying(tables, self._fine.state), plane]
        sources = np.concatenate(
            [
                s
                / (norms(tables, s) * self._sizes + 1e-300).repeat(list(map(len, spans)))[
                    :, None, None
                ]
                for s in shapes
            ],
            axis=2,
        )
        levels = np.zeros((len(model.keys), count))
        levels[self._finite] = (-1.0) ** random.permutation(len(self._finite))[
            :, None
        ] * random.uniform(0.7, 1, (len(self._finite), count))
        inside = np.zeros((*sources.shape[:2], len(firm), 3, tables.size), form.dtype)
        jumps = np.zeros(
            (tables.count, tables.weights.shape[1], 2 * count, len(firm), 3), form.dtype
        )
        for column, index in enumerate(firm):
            inside[:, spans[index], column, :2] = sources[:, spans[index]]
            gains = [
                (slot.field in spans[index] and not slot.axes) / abs(form.gains[slot.field])
                for slot in form.traced
            ]
            own = levels[tables.faces.part[tables.outer]] * gains / self._flows[index]
            jumps[tables.outer, :, :count, column, 2] = (
                form.boundary.held @ own[:, None, :, None]
            )[..., 0]
        given = Residual(
            inside.reshape(*inside.shape[:2], -1, tables.size), jumps.reshape(*jumps.shape[:3], -1)
        )
        probes, multiples = system.step(given)
        energy = self._fine.errors_of(
            system.with_sources(given.plus(form.applied(probes)), multiples), {}
        )[0]
        found = np.zeros((len(tables), len(spans), 3))
        found[:, firm] = energy.reshape(len(tables), len(spans), -1, 3)[
            :, firm, np.arange(len(firm))
        ]
        return np.sqrt(found)

    def _shares(self, level: Appraisal) -> Shares:
        """A lower degree's probes are taken to be worse by as much as its solution is."""
        local = (
            LOCAL_SAFETY[level.is_whole] ** 2
            * level.local
            * np.where(self._is_firm, 1, self._taper[:, None])
            / self._sizes**2
        )
        worse = np.sqrt(level.energy / (self._fine.energy + 1e-300)).clip(1, 10)
        paired = (
            PAIRING[max(self._model.halves)]
            * (self._sharpness[:, None] * np.sqrt(level.energy) * worse)[..., None]
            * self._duals
        )
        remote = np.maximum(np.linalg.norm(paired[..., :2], axis=2), paired[..., 2]).sum(axis=1)
        return Shares(
            np.sqrt(local.sum(axis=1)),
            self._emphasis * np.sqrt(local[:, self._is_firm].sum(axis=1)),
            remote,
        )

    def excess(self, coarse: Appraisal) -> float:
        """By how much the change from a lower degree shows the error to exceed the `shares`."""
        same = np.arange(len(self._tables))
        change = self._fine.state - self._tables.carried(coarse.tables, coarse.state, same)
        flows = abs(self._fine.totals - coarse.totals)[self._finite] ** 2
        flows = np.sqrt(by_unknown(self._model, flows)).max(axis=0, initial=0) / self._flows
        gap = max(self._relative(change), flows.max())
        gap -= 3 * (self.unsettled + self._relative(coarse.iterate.error))
        theirs = self._shares(coarse).total
        return SAFETY * gap / (max(abs(theirs - self.shares.total), _LEAST_GAIN * theirs) + 1e-300)

    def remainder(self, coarse: Appraisal) -> float:
        """The error of any number over its change from a lower degree, if it converges as the
        slower part of the shares does.
        """
        ours, theirs = self.shares.parts, self._shares(coarse).parts
        return float(
            SAFETY * (ours / (np.maximum(theirs - ours, _LEAST_GAIN * theirs) + 1e-300)).max()
        )
