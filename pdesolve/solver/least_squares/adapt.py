"""Least squares as an adaptive method: its estimate, and where that sends refinement."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.functionals import Functional, Readings
from pdesolve.discretisation.layout import Branch, Layout, leaves, replay
from pdesolve.discretisation.norms import ROUNDING
from pdesolve.discretisation.setting import Setting
from pdesolve.errors import IllPosedError
from pdesolve.results.piece import PatchPiece, Piece
from pdesolve.results.report import Report
from pdesolve.solver.least_squares.attempt import Attempt
from pdesolve.solver.least_squares.refine import Refiner
from pdesolve.solver.least_squares.sizing import resolves_waves
from pdesolve.solver.loop import COARSEST, OutOfReach, Trial


class Verdict(NamedTuple):
    """The relative error of each problem, and each patch's share of the worst of them.

    An error is that of u or that of its fluxes, whichever is the larger part of what it may be.

    floor: the part of each estimate that no refinement removes.
    doubts: each patch's part in leaving the least stable mode unresolved, if it is.
    """

    estimates: Array
    errors: Array
    floor: float
    doubts: Array | None
    readings: Readings


def estimate_error(attempt: Attempt, functionals: Sequence[Functional] = ()) -> Verdict:
    """Estimate the error of an attempt. Raises if that shows the problem to be ill-posed."""
    attempt.assess(functionals)
    shares, tol = attempt.shares, attempt.tol
    # The local error oscillates and the remote one is smooth, so they add as squares.
    remote = shares.remote.sum(axis=0)
    both = np.hypot(np.linalg.norm(shares.local, axis=0), remote) + 1e-300
    errors = np.hstack([(shares.local**2 + shares.remote * remote) / both, shares.flux])
    totals, norms = errors.sum(axis=0), np.concatenate([attempt.norms, attempt.flux_norms])
    _check_balance(attempt, tol)
    probes = attempt.probes
    read, sizes, values = (
        shares.functionals + shares.local[:, :1] * probes.gains,
        probes.sizes,
        probes.totals,
    )
    errors /= np.maximum(norms - totals, 1e-3 * totals + 1e-300)
    if not totals.any() and not attempt.whole.any():
        return Verdict(
            attempt.whole, errors.max(axis=1), 0.0, None, Readings(read, 0 * sizes[0], values)
        )
    _check_stability(attempt, tol)
    lost = attempt.computed * (1 + 1 / attempt.adjoint.stability) + 0.4 * attempt.whole
    rounded = ROUNDING * np.concatenate([lost, attempt.carried])
    floors = rounded / (norms + 1e-300)
    if not all(map(resolves_waves, attempt.patches)):  # only a layout from another problem is so
        floors += 1
    doubts = _doubts(attempt)
    if doubts is not None:
        errors, read = (each * (1 + doubts.sum()) ** 0.5 for each in (errors, read))
    readings = Readings(read, rounded[[0, attempt.count]] @ sizes, values)
    estimates = (errors.sum(axis=0) + floors).reshape(2, -1).max(axis=0)
    return Verdict(estimates, errors.max(axis=1), float(floors.max()), doubts, readings)


def _doubts(attempt: Attempt) -> Array | None:
    """A weak mode that the patches cannot resolve may be far less stable than it looks."""
    adjoint = attempt.adjoint
    if adjoint.stability > 0.1:
        return None
    spectra = (patch.spectrum(y, False) for patch, y in zip(attempt.patches, adjoint.ys))
    tails = np.array([spectrum[-2:].sum(axis=0) for spectrum in spectra])
    doubts = (tails / adjoint.residuals**2).mean(axis=1)
    return doubts if doubts.sum() > 0.1 else None


def _check_balance(attempt: Attempt, tol: float) -> None:
    for imbalance in attempt.imbalances:
        refused = imbalance.certain & (imbalance.effect > tol * attempt.norms)
        if refused.any():
            raise IllPosedError(
                "The data are not compatible: nothing holds u to a level, so the source must "
                "balance the flux through the boundary, but its integral is off by "
                f"{imbalance.total[refused][0]:.6g}. Correct the data, or give u (or a Robin "
                "condition) on part of the boundary."
            )


def _swamped(tol: float, what: str) -> OutOfReach:
    obstacle = f"rounding errors swamp {what}"
    return OutOfReach(f"The tolerance {tol:g} is out of reach: {obstacle}.", obstacle=obstacle)


def _check_stability(attempt: Attempt, tol: float) -> None:
    stability = attempt.adjoint.stability
    if stability >= np.clip(ROUNDING / tol, 1e-10, 1e-8):
        return
    if attempt.contrast > 1e6:
        raise _swamped(
            tol,
            "the level of a good conductor that only poor ones hold, as the conductivities differ "
            f"by a factor of {attempt.contrast:.0e}. Lower the contrast, or cut the conductor out "
            "and give its outline the condition ps.floating()",
        )
    statement = attempt.setting.statement
    best = max(p.medium.conductivity / statement.girths(p.center) for p in attempt.patches)
    if any(abs(resistance) * best > 1e6 for resistance in statement.contacts.values()):
        raise _swamped(
            tol,
            "the level of a piece that only very poor contacts hold. Lower their resistance, or "
            "cut the piece out",
        )
    waves = np.real([patch.medium.wave for patch in attempt.patches])
    is_fed = attempt.setting.is_complex or attempt.setting.surface_waves or statement.sheets
    if not is_fed and (waves < 0).all():  # Then u decays everywhere, and nothing can resonate.
        raise _swamped(
            tol, "the solution, as its scales lie too far apart. Make the domain smaller"
        )
    raise IllPosedError(
        f"The problem is at resonance: to a relative {stability:.0e}, the equation has a "
        "nonzero solution with zero data (zero is an eigenvalue), so no answer is unique. "
        "Change the wavenumber, add damping, or hold u more firmly on the boundary."
    )


class LeastSquares:
    """The `Method` that minimises the residuals, with singular functions.

    start: the layout of a like problem, to refine in place of the bare cells.
    """

    def __init__(
        self,
        setting: Setting,
        tol: float,
        budget: float,
        executor: Executor | None,
        start: Layout | None = None,
        functionals: Sequence[Functional] = (),
    ):
        self.tol, self.budget, self._setting, self._executor = tol, budget, setting, executor
        self.roots = [Branch(cell, root) for root, cell in enumerate(setting.partition.cells)]
        self._start, self._functionals = start, functionals
        self._last: tuple[Attempt, Verdict] | None = None
        self._suspected, self.is_prescribed = np.inf, setting.prescribed

    def trial(self) -> Trial:
        setting = self._setting
        if self._last is None:
            self._lay_out()
        branches, previous = list(leaves(self.roots)), self._last and self._last[0]
        patches, roots = [self._refiner.patch(b) for b in branches], [b.root for b in branches]
        attempt = Attempt(setting, patches, roots, previous, self.tol, self.budget, self._executor)
        verdict, stability = estimate_error(attempt, self._functionals), attempt.adjoint.stability
        # A doubt is laid to rest when finer patches leave the stability much as it was.
        is_sure = verdict.doubts is None or stability > self._suspected / 1.5
        self._suspected = stability if verdict.estimates.max() <= self.tol else np.inf
        self._last, singular = (attempt, verdict), setting.singularities
        plans = tuple(root.plan() for root in self.roots)
        return Trial(
            verdict.estimates,
            attempt.residuals,
            verdict.floor,
            is_sure,
            Layout(
                setting.dim,
                plans,
                bool(singular.bends),
                singular.mild,
                angle=setting.partition.frame.angle,
            ),
            report_of(attempt),
            partial(pieces_of, attempt, verdict.estimates.min()),
            verdict.readings,
            attempt.contrast,
        )

    def _lay_out(self) -> None:
        """A layout to start from is still split wherever a fresh one would have to be."""
        setting, start = self._setting, self._start
        if start is not None:
            self.roots = replay(start, setting.partition.cells)
        self._refiner = Refiner(setting, self.roots, self.tol, self.budget)
        degrees = {branch: branch.degree for branch in leaves(self.roots)}
        self._refiner.settle(list(degrees))
        if start is not None:
            singular = setting.singularities
            singular.mild |= start.mild
            singular.bends = list(setting.partition.bends()) if start.bends else singular.bends
            for branch, degree in degrees.items():
                branch.degree = max(degree, branch.degree)

    def refine(self, shares: Array | None = None) -> bool:
        assert self._last is not None
        attempt, verdict = self._last
        if shares is not None:
            errors = self.tol / COARSEST * verdict.errors + shares
            verdict = verdict._replace(
                estimates=errors.sum(keepdims=True), errors=errors, floor=0.0
            )
        return _refine(self._refiner, attempt, verdict, self.tol)


def report_of(attempt: Attempt) -> Report:
    degrees = [patch.degree for patch in attempt.patches]
    singular = sum(patch.singular_count for patch in attempt.patches)
    sizes = attempt.unknowns, singular, attempt.coupled, attempt.memory
    return Report(len(degrees), (min(degrees), max(degrees)), *sizes, 0.0)


def pieces_of(attempt: Attempt, tol: float, index: int) -> list[Piece]:
    frame, fields = attempt.setting.partition.frame, attempt.solution(index, max(tol / 100, 1e-15))
    return [PatchPiece(frame, p.cell, p.degree, f) for p, f in zip(attempt.patches, fields)]


def _refine(refiner: Refiner, attempt: Attempt, verdict: Verdict, target: float) -> bool:
    errors, doubts = verdict.errors, verdict.doubts
    goal = max(target - verdict.floor, verdict.floor / 2)
    excess, ys = errors / _goals(errors, goal), list(attempt.ys)
    if doubts is not None and (doubts.sum() > 1 or verdict.estimates.max() <= target):
        for index in np.flatnonzero((doubts > 0.03 * doubts.max()) & (excess < 10)):
            excess[index], ys[index] = 10, attempt.adjoint.ys[index]
    return refiner.refine(attempt, excess, ys)


def _goals(errors: Array, target: float) -> Array:
    """An equal error for the worst patches that would meet the target; no limit for the others.

    A bad patch raises its neighbours' residuals, so those far below the worst wait their turn.
    """
    ascending = np.sort(errors)
    kept = np.cumsum(ascending) - ascending
    levels = (0.5 * target - kept) / np.arange(len(errors), 0, -1)
    level = levels[np.argmax(levels < ascending)]
    return np.where(errors > 0.03 * errors.max(), level, np.inf)
