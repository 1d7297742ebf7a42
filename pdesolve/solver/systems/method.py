"""The rounds of a `Model`, as an adaptive `Method`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, Layout, leaves, replay
from pdesolve.equations.calculus import Slot
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem
from pdesolve.errors import ConvergenceError, InputError
from pdesolve.memory import OverBudget
from pdesolve.results.polynomial import Polynomial, PolynomialPiece
from pdesolve.results.report import Report
from pdesolve.results.solution import Solution
from pdesolve.solver.energy.forecast import SolidRefiner
from pdesolve.solver.energy.refinement import PlanarRefiner
from pdesolve.solver.ladder import Goal, value_of
from pdesolve.solver.loop import COARSEST, Trial
from pdesolve.solver.runs import Options
from pdesolve.solver.systems.corners import Corners
from pdesolve.solver.systems.estimate import Appraisal, Estimate
from pdesolve.solver.systems.grading import SystemGrader
from pdesolve.solver.systems.interior import Jacobian, Jets, terms_of
from pdesolve.solver.systems.linearisation import Linearisation
from pdesolve.solver.systems.modes import check_balance, monomials, null_space
from pdesolve.solver.systems.newton import Newton
from pdesolve.solver.systems.spaces import sizes_of
from pdesolve.solver.systems.start import Start, check_elliptic
from pdesolve.solver.systems.tables import Tables
from pdesolve.spaces.legendre import degrees, tabulate
from pdesolve.spaces.profiles import Family

_MOST_STALLS = 5
"""Rounds in which continuation may stop short, before it is believed."""


class Marks(NamedTuple):
    """The `Errors` by which patches are refined."""

    local: Array
    remote: Array
    tails: Array
    ends: Array


class Rounds:
    """With `goals`, its estimates are their errors. `solution` makes that of a trial."""

    is_prescribed = False

    def __init__(
        self,
        problem: Problem,
        tol: float,
        budget: float,
        options: Options,
        goals: Sequence[Goal],
        guess: Any,
        say: Callable[[str], None],
    ) -> None:
        self._problem, self._goals, self._say = problem, goals, say
        self._model = model = Model(problem)
        self.tol, self.budget, self._family = (
            tol,
            budget,
            Family(options.activation, options.offsets),
        )
        least, layout = 1 + 2 * max(model.halves), options.layout
        self._degree = max(least + 1, *layout.degrees) if layout else _degree(model, tol)
        self._start = Start(model, None if model.is_linear else guess)
        corners = self._survey(Tables(model, model.partition.cells, least))
        self._grader = grader = SystemGrader(model, corners, self._degree, tol)
        self._refiner = PlanarRefiner(grader) if model.dim < 3 else SolidRefiner(grader)
        if layout:
            grader.roots = replay(layout, model.partition.cells)
        self.roots, self._is_laid_out = grader.roots, layout is not None
        self._last: tuple[list[Branch], Tables, Array, float] | None = None
        self._excess, self._stalls, self._is_fixed = 1.0, 0, layout is not None

    def _survey(self, tables: Tables) -> Corners:
        """Check the problem on its root cells, and find what it leaves free."""
        model, state = self._model, self._start.on(tables)
        jets = Jets(tables, state)
        with np.errstate(all="ignore"):
            terms, jacobian = terms_of(tables, jets), Jacobian(tables, jets, with_grams=False)
            bad = [slot.field for slot, each in terms.items() if not np.isfinite(each).all()]
            if bad or not jacobian.is_finite:
                raise InputError(
                    f"{model.forms[0].texts[min(bad, default=0)]} {_not_finite(model)}"
                )
            check_elliptic(tables, jacobian)
            form = Linearisation(tables, state)
            gaps = form.residual(state).jumps[tables.outer, :, :, 0]
            if len(wrong := np.flatnonzero(~np.isfinite(gaps).all(axis=(1, 2)))):
                part = tables.faces.part[tables.outer][wrong[0]]
                raise InputError(f"The condition on {model.name(part)} {_not_finite(model)}")
            sizes = np.zeros(model.fields.count)
            for row, (field, axes) in enumerate(form.traced):
                span = model.fields.spans[model.fields.owner(field)]
                sizes[span] = np.maximum(
                    sizes[span], abs(gaps[..., row]).max(initial=0) * (not axes)
                )
            if not model.is_linear:  # What is free only at the start is not free.
                moved = (
                    state
                    + 0.01
                    * (sizes + (sizes == 0))[:, None, None]
                    * monomials(tables).sum(axis=1)[:, None, None]
                )
                form = (
                    Linearisation(tables, moved)
                    if Jacobian(tables, Jets(tables, moved), False).is_finite
                    else form
                )
        self._modes = null_space(form, np.arange(len(tables)))
        slots: dict[Slot, Array] = {
            s: jets[s][0, :, 0] for _, rows in model.all_rows() for s in rows.slots.values()
        }
        slots |= {s: jets[s][0, :, 0] for each in model.forms for s in each.edge.slots.values()}
        return Corners(
            model, slots, 0.1 * self.tol * sizes + 1e-11 * (sizes + abs(state[0, :, 0, 0])) + 1e-100
        )

    def trial(self) -> Trial:
        model, degree = self._model, self._degree
        if not self._is_laid_out:
            self._refiner.lay_out()
            self._is_laid_out = True
        branches = list(leaves(self.roots))
        for branch in branches:
            branch.degree = degree
        memory = self._reserve(len(branches))
        tables = Tables(
            model, [branch.cell for branch in branches], degree, self._last and self._last[1]
        )
        plans = tuple(root.plan() for root in self.roots)
        kept, lost = map(sum, sizes_of(model, degree))
        layout, unknowns = Layout(model.dim, plans, form="energy"), (kept - lost) * len(tables)
        report = Report(
            len(tables),
            (degree, degree),
            unknowns,
            0,
            unknowns,
            memory,
            0.0,
            tol=self.tol,
            form="energy",
        )
        fine = self._solved(tables, branches, *self._first_guess(tables, branches))
        self._last, share = (
            (branches, tables, fine.iterate.state, fine.iterate.share),
            fine.iterate.share,
        )
        sharpness = self._refiner.sharpness(tables.patches, np.zeros(len(tables), bool))
        estimate = Estimate(
            fine, sharpness, self._taper(tables), self._grader.infinite_parts, self.tol
        )
        fine.system.release()
        shares, error = estimate.shares, self._excess * estimate.shares.total
        local, factor, errors = shares.local, self._excess, None
        if not fine.iterate.is_converged:
            self._stalls += 1
            wanted = max(self.tol, 0.02 * (1 - share))
            if (share and shares.parts.sum() < wanted) or self._stalls > (
                _MOST_STALLS if share else 2
            ):
                raise self._no_convergence(fine, layout, replace(report, error_estimate=math.inf))
            local, factor = (
                shares.firm,
                self.tol * np.clip(1 / wanted, 3 / shares.parts.sum(), 100 / shares.parts.sum()),
            )
            error = max(error, 1.0)
        elif self._goals and shares.parts.sum() < COARSEST:
            errors = self._goal_errors(
                fine, estimate, branches, layout, replace(report, error_estimate=error)
            )
            local, factor = shares.firm, errors.max() / (shares.parts.sum() + 1e-300)
        elif self._goals:
            local = shares.firm
        elif error <= self.tol or self._is_fixed:
            coarse = self._coarse(fine, branches, 2)
            self._excess = factor = max(1.0, estimate.excess(coarse) if coarse else 10 * factor)
            error = factor * shares.total if coarse else max(factor * shares.total, 2 * self.tol)
        if fine.iterate.is_converged:
            check_balance(
                fine.system,
                fine.iterate.state,
                fine.iterate.multiples,
                max(shares.parts.sum(), self.tol),
            )
        self._marks = self._marked(fine, factor * local, factor * shares.remote)
        report = replace(
            report,
            error_estimate=error + estimate.floor,
            goal_errors=() if errors is None else tuple(errors.tolist()),
        )
        errors = (
            np.array([max(error, 2 * self.tol * bool(self._goals))]) if errors is None else errors
        )
        pieces = self._pieces(tables, fine.state)
        return Trial(
            errors + estimate.floor,
            [],
            estimate.floor,
            True,
            layout,
            report,
            lambda _: pieces,
            None,
        )

    def refine(self, shares: Array | None = None) -> bool:
        assert self._last is not None
        return self._refiner.refine(self._last[1].patches, self._marks)

    def solution(
        self, roots: Sequence[Branch], pieces: Any, layout: Layout, report: Report
    ) -> Solution:
        model, problem = self._model, self._problem
        found = Solution(
            problem.domain,
            model.regions,
            roots,
            pieces,
            layout,
            report,
            model.is_complex,
            (problem, model),
        )
        found.spots = self._grader.spots()
        return found

    def _newton(self, tables: Tables, branches: Sequence[Branch]) -> Newton:
        modes = self._modes[[branch.root for branch in branches]] @ monomials(tables)[:, None]
        return Newton(tables, modes, self._start.on(tables), self._say)

    def _solved(
        self, tables: Tables, branches: Sequence[Branch], state: Array, share: float
    ) -> Appraisal:
        newton = self._newton(tables, branches)
        return Appraisal(newton, newton.solved(state, 0.01 * self.tol, share))

    def _first_guess(self, tables: Tables, branches: Sequence[Branch]) -> tuple[Array, float]:
        """With the share of the loads that it balances. Newton's first steps have a low degree."""
        state = self._start.on(tables)
        if self._model.is_linear:
            return state, 0.0
        if self._last is None:
            lower = tables.lowered(
                max(self._degree // 2, min(self._degree - 1, 1 + 2 * max(self._model.halves)))
            )
            found = self._newton(lower, branches).solved(state[..., : lower.size], 3e-3, 0.0)
            return np.pad(found.state, [(0, 0)] * 3 + [(0, tables.size - lower.size)]), found.share
        earlier, old, coefficients, share = self._last
        parents = np.array([row for row, branch in enumerate(earlier) for _ in leaves([branch])])
        legendre = coefficients[:, :, 0] @ old.legendre
        for block in tables.blocks:
            rows = parents[block.rows]
            table = tabulate(old.patches.local(rows, block.points), old.degree, [()])[0]
            state[block.rows, :, 0] = block.projected(legendre[rows] @ table.swapaxes(0, 1))
        return state, share

    def _coarse(self, fine: Appraisal, branches: Sequence[Branch], drop: int) -> Appraisal | None:
        lower = fine.tables.lowered(max(self._degree - drop, 2 * max(self._model.halves)))
        newton = self._newton(lower, branches)
        found = newton.iterated(fine.iterate.state[..., : lower.size], 0.1 * self.tol, 1.0, 8)
        return Appraisal(newton, found) if found.is_converged else None

    def _goal_errors(
        self,
        fine: Appraisal,
        estimate: Estimate,
        branches: Sequence[Branch],
        layout: Layout,
        report: Report,
    ) -> Array:
        """Two degrees may agree by chance, so a goal that passes is compared with a third."""
        report = replace(report, goal_errors=(self.tol,))

        def values(level: Appraisal) -> Array:
            solution = self.solution(
                self.roots, self._pieces(level.tables, level.state), layout, report
            )
            return np.array([value_of(*each, solution) for each in enumerate(self._goals)])

        ours, errors = values(fine), np.zeros(len(self._goals))
        for drop in (2, 3):
            if (coarse := self._coarse(fine, branches, drop)) is None:
                return errors + max(2 * self.tol, 10 * estimate.shares.parts.sum())
            gaps = abs(values(coarse) - ours) / (abs(ours) + 1e-300)
            errors = np.maximum(errors, (estimate.remainder(coarse) * gaps).clip(1e-14, 1e3))
            if errors.max() > self.tol:
                break
        return errors

    def _marked(self, fine: Appraisal, local: Array, remote: Array) -> Marks:
        tables, degree = fine.tables, self._degree
        top = fine.of_degrees(degree - 1, degree)
        if tables.dim == 2:
            is_slow = top.sum(axis=1) > 0.05 * fine.of_degrees(degree - 3, degree - 2).sum(axis=1)
            nearest = self._grader.nearest(tables.patches)
            is_marked = np.maximum(local, remote) > self.tol / len(tables)
            self._grader.steepen(nearest.points[is_slow & is_marked & (nearest.exponents < np.inf)])
            self._refiner.sharpness(tables.patches, is_slow)
        tails = top @ (degrees(tables.dim, degree).T / degree) ** 4
        return Marks(local, remote, tails, np.zeros((len(tables), tables.dim, 2)))

    def _taper(self, tables: Tables) -> Array:
        """At a jump a pressure goes like 1 / r, and has no norm."""
        found = np.ones(len(tables))
        for spot in (each for each in self._grader.spots() if each.kind in ("jump", "source")):
            found = np.minimum(found, (10 * spot.distances(tables.patches.center.T)) ** 2)
        return found

    def _pieces(self, tables: Tables, state: Array) -> list[PolynomialPiece]:
        model, patches = self._model, tables.patches
        coefficients = state[:, :, 0] @ tables.legendre
        coefficients = coefficients if model.fields.count > 1 else coefficients[:, 0]
        rows = zip(patches.cells, patches.center, patches.stretch, coefficients)
        found = [
            PolynomialPiece(
                model.partition.frame,
                cell,
                self._family,
                Polynomial(center, stretch, tables.degree, own),
                (),
            )
            for cell, center, stretch, own in rows
        ]
        for piece in found if model.axisymmetric else ():
            piece.radial = model.fields.radial
        return found

    def _no_convergence(self, fine: Appraisal, layout: Layout, report: Report) -> ConvergenceError:
        share, pieces = fine.iterate.share, self._pieces(fine.tables, fine.iterate.state)
        got = (
            f"stopped at {math.floor(1000 * share) / 10:g}% of the load"
            if share
            else "could not start"
        )
        return ConvergenceError(
            f"No solution was found: Newton's method did not converge, and continuation {got}. There "
            "may be none, as beyond a fold or at thermal runaway. Lower the load, or give a guess=. "
            "The last iterate is this error's .solution.",
            self.solution(self.roots, pieces, layout, report),
            share,
        )

    def _reserve(self, patches: int) -> float:
        """A bound on the bytes of a round: the tables, the traces and the factors."""
        model, dim = self._model, self._model.dim
        kept, lost = map(sum, sizes_of(model, self._degree))
        size, length, points = (
            kept - lost,
            degrees(dim, self._degree).shape[1],
            (self._degree + 2) ** dim,
        )
        traces = 3 * dim * points / (self._degree + 2) * (length + 4 * sum(model.halves) * size)
        grams = max(
            len(form.rows.entries) * (not form.rows.slopes.constant) for form in model.forms
        )
        factors = 5 * size**2 * (math.log2(patches + 1) if dim < 3 else 2.5 * patches ** (1 / 3))
        entries = traces + factors + kept**2 + length * (points + (grams + dim + 1) * length)
        if (memory := patches * entries * (16 if model.is_complex else 8)) > self.budget:
            raise OverBudget(memory)
        return memory


def _degree(model: Model, tol: float) -> int:
    digits, more = -math.log10(tol), 2 * (max(model.halves) - 1)
    if model.dim == 3:
        return more + int(np.clip(round(2.1 + digits) - model.is_steep, 4, 7))
    if model.is_steep and model.dim == 2:
        return more + int(np.clip(round(2.5 + 0.9 * digits), 5, 10))
    return more + int(np.clip(round(3.3 + 1.1 * digits), 6, 12))


def _not_finite(model: Model) -> str:
    cause = "is not finite everywhere. Roots and logarithms of negative numbers count as NaN."
    return cause + " It was tried at the start of Newton's method; give a guess= where it is." * (
        not model.is_linear
    )
