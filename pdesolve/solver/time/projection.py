"""Linear problems with steady coefficients, solved exactly in a rational Krylov space."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pdesolve.arrays import Array, sums
from pdesolve.discretisation.norms import FLUX_SLACK
from pdesolve.errors import ConvergenceError, InputError
from pdesolve.linalg.arnoldi import Arnoldi, Basis
from pdesolve.memory import OverBudget
from pdesolve.solver.systems.interior import Jets, Terms
from pdesolve.solver.systems.linearisation import Residual
from pdesolve.solver.systems.method import degrees_for
from pdesolve.solver.systems.norms import by_unknown, tapers
from pdesolve.solver.systems.pairs import Level, Pairs, remainder
from pdesolve.solver.systems.pencil import Pencil
from pdesolve.solver.systems.scales import own_terms
from pdesolve.solver.systems.tables import Tables
from pdesolve.solver.time.following import Following
from pdesolve.solver.time.panels import Panels, fitted, response, steady
from pdesolve.solver.time.setup import Setup

_REMOTE = 0.3
"""The relative error, over the energy of the residuals as a share of the solution's."""
_HIGHER = {True: {1: 2, 2: 2, 3: 0}, False: {1: 4, 2: 4, 3: 2}}
"""By `is_diffusive` and dimension, over the degree of a steady problem. Low ones disperse waves."""
_SETTLED = 0.25
"""The share of the error that the basis may leave."""
_WIDER = 1.3
"""Than those that first hold a pulse, the patches may be where it goes."""
_ABOVE = 3.5
"""The shift, over the typical frequency."""
_PROBES = 6
"""At about twice so many times the residuals are read."""
_MOST_SHAPES = 48
"""Each shape of the loads adds about a dozen vectors, whose cost grows with their cube."""
_JUST_BEFORE = 1 - 1e-14
"""At a time when data switch, the solution and its rates belong to the data from before."""


class NeedsSteps(Exception):
    """The loads have too many shapes."""


class Motion(Level):
    """The solution at the `times`: pencil.functions(basis @ mixes), above the `level`."""

    def __init__(
        self,
        setup: Setup,
        pencil: Pencil,
        basis: Array,
        rates: list[Array],
        probes: Array,
        times: Array,
    ) -> None:
        self.basis, tables, form = pencil.functions(basis), pencil.tables, pencil.form
        self._level = setup.level(tables)
        self.mixes = rates[0][:, np.searchsorted(times, setup.times)]
        at = [basis @ each[:, np.searchsorted(times, probes)] for each in rates]
        functions = pencil.functions(at[0])
        super().__init__(form, functions)
        self.scales = setup.scales(setup.sizes(tables, self.states(_spread(len(setup.times), 40))))
        data, missed = [], Terms()
        for time in probes if setup.has_timed_data else probes[:1]:
            setup.model.move_to(_JUST_BEFORE * time, 0.0)
            data.append(form.residual(self._level, own := Terms()).jumps)
            missed = {slot: np.maximum(each, missed.get(slot, 0)) for slot, each in own.items()}
        inside, jumps, _ = pencil.residual(at)
        energy, local = self.errors_of(Residual(inside, jumps + np.concatenate(data, 3)), missed)
        local = (local / self.scales[:, None] ** 2).sum(axis=1)
        energy = (energy / self._energies(functions)[:, None]).sum(axis=1)
        self.energy = _worst(energy)[:, None]
        self.local, self.remote = np.sqrt(_worst(local)), _REMOTE * self.energy[:, 0]

    @property
    def parts(self) -> Array:
        return np.array([np.linalg.norm(self.local), self.remote.sum()])

    def states(self, columns: Array | slice) -> Array:
        """(n, F, k, N), at some of the times."""
        return self.mixes[:, columns].T @ self.basis + self._level

    def fluxes(self, columns: Array) -> tuple[Array, Array]:
        """(parts, F, k): the totals at some times. And (F, 1), what their errors count against.

        That is the largest integral of |flux|, or on an insulated body a share of a typical one.
        """
        form, tables, model = self.form, self.tables, self.tables.model
        rows = [row for row, slot in enumerate(form.traced) if not slot.axes]
        fields = [form.traced[row].field for row in rows]
        flows = form.applied(self.states(columns)).flows[:, :, rows]
        flows = flows * tables.weights[tables.outer, :, None, None]
        spans = list(map(len, model.fields.spans.values()))
        sizes = self.scales.repeat(spans) / tables.measure.sum() ** 0.5
        typical = form.stiffness.sizes.min(axis=0) * sizes
        typical *= model.partition.frame.scale ** (tables.dim - 2)
        moduli = np.maximum(abs(flows).sum(axis=(0, 1)).max(axis=1), typical[fields])
        totals = sums(tables.faces.part[tables.outer], flows.sum(axis=1), len(model.keys))
        gains = abs(form.gains[fields, None])
        return totals / gains, FLUX_SLACK * moduli[:, None] / gains

    def _energies(self, functions: Array) -> Array:
        """(unknowns,): the largest of each, but no less than a smooth one of its scale has."""
        tables, jacobian, jets = self.tables, self.form.jacobian, Jets(self.tables, functions)
        found, least = np.zeros((2, functions.shape[1]))
        for field, half in enumerate(tables.model.halves):
            for key in own_terms(tables, jacobian, field):
                weights = abs(jacobian.means[key]) * tables.measure
                found[field] += (weights @ (abs(jets[key[0]]) ** 2).sum(axis=2)).max()
                least[field] = weights.sum() / tables.model.partition.frame.scale ** (2 * half)
        found, least = (by_unknown(tables.model, each) for each in (found, least))
        return np.maximum(found, least * self.scales**2 / tables.measure.sum()) + 1e-300


def _worst(shares: Array) -> Array:
    """(n,), from (n, k): mostly those of the worst columns, with the sum of the worst."""
    totals = shares.sum(axis=0)
    mixed = shares @ (totals / (totals.max() + 1e-300))
    return mixed * totals.max() / (mixed.sum() + 1e-300)


def _carried_width(setup: Setup, tables: Tables, state: Array) -> float:
    """That of the patches which hold a narrow pulse, if it will travel over the whole domain."""
    weights = tables.measure * (abs(state[..., 1:]) ** 2).sum(axis=(1, 2, 3))
    is_narrow = len(tables) > len(setup.model.partition.cells) and weights.any()
    if not is_narrow or setup.unit * setup.end < 1:
        return np.inf
    return _WIDER * float(np.average(2 * tables.patches.half.max(axis=1), weights=weights))


def _spread(count: int, most: int) -> Array:
    """Indices from the first to the last, which are closer at first."""
    even, early = np.linspace(0, count - 1, most), np.geomspace(1, count, most // 2) - 1
    return np.unique(np.r_[even, early].round().astype(int))


class Projection(Pairs[Motion]):
    def __init__(self, setup: Setup, budget: float) -> None:
        self._setup = setup
        self._edges = setup.edges
        (usual, highest) = degrees_for(setup.model, setup.tol)
        between = np.linspace(0, setup.end, _PROBES + 1)[1:]
        probes = setup.times[np.r_[_spread(len(setup.times), _PROBES), setup.waits().argmin()]]
        self._probes = np.union1d(probes, between[between > setup.times[0] * setup.is_diffusive])
        more = _HIGHER[setup.is_diffusive][setup.model.dim]
        usual, highest = usual + more, highest + more // 2
        if setup.is_diffusive and not setup.has_drift:
            grader = setup.grader(usual, setup.tol)
        else:
            state = (patches := Following(setup, usual - 2, setup.tol, budget)).resolve_initial()
            (grader := patches.grader).degree = usual
            if setup.model.order_in_time == 2:
                grader.widest = _carried_width(setup, patches.tables, state)
        super().__init__(setup.model, setup.survey, grader, highest, budget)
        self._frequency: float | None = None
        self._size = 0

    def solved(self, tables: Tables, modes: Array) -> Motion:
        setup = self._setup
        self.model.move_to(0.0, 0.0)
        pencil = Pencil(tables, modes, setup.survey.sizes, setup.kind, setup.unit)
        start, missed = setup.initial.on(tables)
        start[0] -= setup.level(tables)
        first = np.hstack([pencil.vectors(each) for each in start[: max(pencil.powers)]])
        times = np.union1d(setup.times, self._probes)
        expected, before = self.best[1].max() if self.best else 1.0, np.inf
        # Where two degrees differ by more than was foretold, the bases may be the cause.
        settled = _SETTLED / np.clip(self._excess, 1, 30)
        for basis, rates, change in self._projected(pencil, first, self._loads(pencil), times):
            # What the patches do not resolve of a wave never settles.
            is_level, before = 0.6 * before < change < 0.01, change
            if is_level or change <= settled * max(setup.tol, expected):
                found = Motion(setup, pencil, basis, rates, self._probes, times)
                found.remote *= tapers(tables, self.grader.spots())
                misses = setup.misses(tables, missed) / found.scales.max() ** 2
                found.local = np.sqrt(found.local**2 + misses)
                found.errors, found.floor = found.parts.sum(keepdims=True) + change, 1e-13
                expected = found.parts.sum()
                if change <= max(settled * max(setup.tol, expected), is_level * 2 * expected):
                    self._size *= bool(expected < 0.03)
                    return found
        raise AssertionError

    def measured(self, fine: Motion, coarse: Motion) -> Array:
        worst = 0.0
        for run in np.array_split(
            np.arange(len(self._setup.times)), len(self._setup.times) // 64 + 1
        ):
            gaps = fine.states(run)
            theirs = coarse.states(run)
            if fine.tables.patches is not coarse.tables.patches:
                theirs = fine.tables.carried(coarse.tables, theirs, np.arange(len(gaps)))
            gaps[..., : theirs.shape[3]] -= theirs
            worst = max(worst, (self._setup.norms(fine.tables, gaps) / fine.scales).max())
        worst = max(worst - fine.floor - coarse.floor, 0)
        ours, before = fine.parts + 0.1 * fine.errors, coarse.parts + 0.1 * coarse.errors
        factor = remainder(ours, before).max(keepdims=True)
        if not self._has_smooth_fluxes():
            return factor * worst
        columns = _spread(len(self._setup.times), 40)
        (totals, scales), (others, _) = fine.fluxes(columns), coarse.fluxes(columns)
        moved = (abs(totals - others) / scales).max(initial=0)
        return np.maximum(factor * worst, factor.clip(0.2, 1) * moved)

    def _has_smooth_fluxes(self) -> bool:
        """Whether those of the polynomials converge quickly: in diffusion, with no sharp corner."""
        is_plain = self._setup.is_diffusive and max(self.model.halves) == 1
        spots = (each for each in self.grader.spots() if each.kind != "source")
        is_finite = not self.grader.infinite_parts
        return is_plain and is_finite and all(each.exponent > 0.99 for each in spots)

    def _loads(self, pencil: Pencil) -> Panels:
        def load(time: float) -> Array:
            self.model.move_to(time, 0.0)
            found = -pencil.assembly.tested(pencil.form.residual(level)).ravel()
            if not np.isfinite(found).all():
                raise InputError(f"The data are not finite everywhere at t = {time:g}.")
            return found

        setup, level = self._setup, self._setup.level(pencil.tables)
        if not setup.has_timed_data:
            return steady(load(0.0), setup.end)
        found = fitted(load, self._edges, setup.times, 0.05 * setup.tol)
        if setup.is_diffusive and found.shapes.shape[1] > _MOST_SHAPES:  # As of a moving source.
            raise NeedsSteps
        self._edges = found.edges
        return found

    def _shift(self, pencil: Pencil, first: Array, panels: Panels) -> float:
        """Between the fastest and slowest rates that matter, or about the frequency of waves."""
        setup, order = self._setup, max(pencil.powers)
        quickest = min(
            setup.waits().min(),
            np.median(np.diff(panels.edges)) / 4 if setup.has_timed_data else np.inf,
        )
        found = 3 / np.sqrt(max(quickest, 1e-6 * setup.end) * setup.end)
        if setup.is_diffusive:
            return max(found, setup.has_drift * 40 / setup.end)
        if self._frequency is None:
            stiffness, mass = (abs(np.vdot(first, pencil.parts[k] @ first)) for k in (0, order))
            self._frequency = (stiffness / (mass + 1e-300)) ** (1 / order)
        return max(found, _ABOVE * self._frequency)

    def _projected(
        self, pencil: Pencil, first: Array, panels: Panels, times: Array
    ) -> Iterator[tuple[Array, list[Array], float]]:
        """Ever larger bases, each with the `response`, and its relative change."""
        setup, shift, order = self._setup, self._shift(pencil, first, panels), max(pencil.powers)
        inverse, length, copies = pencil.inverse(shift), len(first), len(pencil.powers) - 1
        moments, level = pencil.parts[order] @ first, setup.level(pencil.tables)
        damping = [pencil.parts[1] @ first[:, :1]] if copies > 1 else []
        start = np.hstack([moments, *damping, panels.shapes])
        if not (start := start[:, start.any(axis=0)]).size:
            yield first[:, :1], [np.zeros((1, len(times)))] * (order + 1), 0.0
        start = np.pad(inverse(start), [(0, length * (copies - 1)), (0, 0)])
        process = Arnoldi(
            pencil.operator(inverse, shift, shift), np.tile(pencil.weights, copies), start
        )
        space, used = process if copies == 1 else Basis(pencil.weights, start.dtype), 0
        size, last = max(8, 0.8 * self._size), np.zeros((0, len(times)))
        while True:
            if (needed := 8 * size * start.itemsize * (length + 10 * size)) > self.budget:
                raise OverBudget(needed)
            process.grow(size)
            if copies > 1:
                space.extend(process.vectors(used)[:length])
            basis, used = np.ascontiguousarray(space.vectors()), process.size
            small = {k: basis.conj().T @ (each @ basis) for k, each in pencil.parts.items()}
            begin = np.linalg.solve(small[order], basis.conj().T @ moments).T.ravel()
            matrices = [small.get(k, 0 * small[0]) for k in range(order + 1)]
            loads = basis.conj().T @ panels.shapes
            with np.errstate(all="ignore"):
                rates, frequency = response(
                    matrices, loads, panels, begin, _JUST_BEFORE * times, setup.tol
                )
            rates = rates if np.iscomplexobj(basis) else [each.real for each in rates]
            if not np.isfinite(rates[0]).all() or abs(rates[0]).max() > 1e140:
                raise ConvergenceError(
                    "The solution blows up: it grows beyond the range of numbers before t = "
                    f"{setup.end:g}. Check the signs of its terms, or ask for earlier times."
                )
            is_first = not len(last)
            gaps, last = rates[0] - np.pad(last, [(0, space.size - len(last)), (0, 0)]), rates[0]
            wanted = np.searchsorted(times, setup.times)
            worst = wanted[np.linalg.norm(gaps[:, wanted], axis=0).argmax()]
            states = pencil.functions(
                basis @ np.c_[gaps[:, worst], last[:, wanted[_spread(len(wanted), 8)]]]
            )
            scales = setup.scales(setup.sizes(pencil.tables, states[:, :, 1:] + level))
            change = (setup.norms(pencil.tables, states[:, :, :1]) / scales).max()
            self._size, self._frequency = process.done * (not process.is_exhausted), frequency
            yield basis, rates, 0.0 if process.is_exhausted else float(change)
            size = process.done * (1.2 if change < 0.03 or is_first else 1.4) + 2
