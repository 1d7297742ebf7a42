"""A reduced basis: on one geometry, most problems of a family are solved by blending a few.

If u_i solves L_i u = f_i, then Σ w_i u_i with Σ w_i = 1 leaves two residuals in L u = f. One is
the blend of the u_i's own, whose effect their estimates bound. The other is

    Σ w_i ((L - L_i) u_i - (f - f_i)),

which is sampled, and which the weights minimise. How much error it causes is measured at each
problem whose blend is turned down, against the full solve that follows.
"""

from __future__ import annotations

import pickle
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.norms import DEFAULT_TOL, FLUX_SLACK
from pdesolve.discretisation.setting import Setting
from pdesolve.equations.expression import STEPS
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.interface import Local, Statement
from pdesolve.equations.problem import Problem
from pdesolve.errors import PDESolveError
from pdesolve.results.piece import PatchPiece, Piece
from pdesolve.results.solution import Solution
from pdesolve.solver.loop import COARSEST
from pdesolve.solver.neighbours import resumed
from pdesolve.solver.runs import Options, held_to, setting_of, solve_group
from pdesolve.solver.samples import Sampled, Samples
from pdesolve.spaces.field import Field
from pdesolve.threads import one_thread

FEWEST = 24
"""Fewer problems do not repay the tighter solves."""
_TIGHTER = 4
"""Blends add up the errors of their members, by about this factor."""
_SAFETY = 10
"""On the worst ratio of error to residual so far, or on one if that is more."""
_LEAST_TRIALS = 3
_MOST_GROWTH = 2
"""Of the shared layout. Beyond it a few hard values would make all the others dear."""


class _Member(NamedTuple):
    """A full solve, with its samples, its residual on those, and the keys of its singular terms."""

    place: int
    solution: Solution
    jets: Array
    residual: Array
    keys: list[list[bytes]]


class _Fit(NamedTuple):
    """The best blend, its `scales`, the error that it takes over, and its own relative residual."""

    weights: Array
    jets: Array
    scales: Array
    inherited: float
    residual: float


def blended(problems: Sequence[Problem], options: Options) -> dict[int, Callable[[], Solution]]:
    """By index, makers of the solutions of as many `problems` as pays. They share one geometry."""
    family = _Family(problems, options)
    with suppress(Exception), one_thread():  # A problem's own solve will raise it again.
        family.solve()
    return family.found


class _Family:
    def __init__(self, problems: Sequence[Problem], options: Options) -> None:
        self.found: dict[int, Callable[[], Solution]] = {}
        self._problems, self._options = problems, options
        self._tol = options.tol or DEFAULT_TOL[problems[0].domain.dim]
        self._members: list[_Member] = []
        self._ratios: list[float] = []
        self._ceilings: list[float] = []

    def solve(self) -> None:
        """Those that are left when blending stops paying are not `found`."""
        pending, target = deque(_spread_order(len(self._problems))), min(self._tol, COARSEST)
        ends = [self._setting(place) for place in (0, -1)]
        first, tight = ends[0].statement, replace(self._options, tol=target / _TIGHTER)
        if not all(_is_suited(each, first) for each in ends):
            return
        self._samples, budget = Samples(first), len(pending) // 3
        # All members have one layout, which starts as that of the harder end.
        trials = [solve_group([self._problems[place]], tight)[0] for place in (0, -1)]
        last = max(trials, key=lambda each: (each.report.form == "energy", each.report.unknowns))
        tight, most = replace(tight, form=last.report.form), _MOST_GROWTH * last.report.unknowns
        while pending and budget:
            began, problem = time.perf_counter(), self._problems[place := pending.popleft()]
            try:
                setting = self._setting(place)
                sampled = (
                    self._samples.of_problem(setting.statement)
                    if _is_suited(setting, first)
                    else None
                )
            except PDESolveError:  # Its own solve will tell.
                continue
            if sampled is None:
                continue
            fit = self._fit(sampled) if self._members else None
            if fit and (estimate := self._estimate(fit)) <= target:
                figures = estimate, time.perf_counter() - began, self._tol
                blend = problem, setting.statement, tuple(self._members), fit.weights
                self.found[place] = partial(_solution, *blend, *figures)
                continue
            solved = [last] if last.problem is problem else resumed(last, [problem], tight)
            if not solved or solved[0].report.unknowns > most:
                return
            self.found[place], budget = partial(held_to, solved[0], self._tol, ""), budget - 1
            member = self._member(place, solved[0], sampled)
            if fit:
                self._calibrate(fit, member, sampled)
            if last.layout != solved[0].layout:  # The others are solved again on this one.
                pending.extendleft(each.place for each in self._members)
                self._members, last = [], solved[0]
            elif not all(map(_have_one_space, last.patches, solved[0].patches)):
                return
            self._members.append(member)

    def _setting(self, place: int) -> Setting:
        return setting_of([self._problems[place]], self._options)

    def _member(self, place: int, solution: Solution, sampled: Sampled) -> _Member:
        jets = self._samples.of_solution(solution)
        pieces: list[Any] = solution.patches
        keys = [[pickle.dumps(functions) for functions, _ in each.terms] for each in pieces]
        return _Member(place, solution, jets, (sampled.factors * jets).sum(0) - sampled.data, keys)

    @np.errstate(all="ignore")
    def _fit(self, problem: Sampled) -> _Fit:
        jets, samples = np.array([each.jets for each in self._members]), self._samples
        scales = samples.scales(problem, jets, self._tol)
        rows = np.einsum("itm,tm->im", jets, problem.factors) - problem.data
        rows -= [each.residual for each in self._members]
        rows *= samples.roots / abs(problem.factors).sum(axis=0)
        # A small price on the weights keeps them from magnifying the members' errors.
        prices = np.diag(0.01 * self._tol * scales[0])
        triangle: Any = np.linalg.qr(np.vstack([rows.T, prices]), "r")
        weights = np.linalg.solve(triangle, np.linalg.solve(triangle.T, np.ones(len(jets))))
        weights /= weights.sum()
        own = samples.scales(problem, (blend := np.tensordot(weights, jets, 1))[None], self._tol)
        estimates = [each.solution.error_estimate for each in self._members]
        inherited = (scales / own) @ (abs(weights) * estimates)
        residual = np.linalg.norm(weights @ rows) / own[0, 0]
        return _Fit(weights, blend, own[:, 0], float(inherited.max()), float(residual))

    def _estimate(self, fit: _Fit) -> float:
        if len(self._ratios) + len(self._ceilings) < _LEAST_TRIALS:
            return np.inf
        ratio = np.max([1.0, *(self._ratios or [np.min(self._ceilings)])])
        return fit.inherited + _SAFETY * float(ratio) * fit.residual

    @np.errstate(all="ignore")
    def _calibrate(self, fit: _Fit, member: _Member, problem: Sampled) -> None:
        """An error that does not stand above those of the solves only bounds the ratio."""
        errors = self._samples.errors(problem, fit.jets - member.jets)
        error = (errors / fit.scales / [1, FLUX_SLACK]).max()
        noise = fit.inherited + member.solution.error_estimate
        (self._ceilings if error < noise else self._ratios).append((error + noise) / fit.residual)


def _spread_order(count: int) -> list[int]:
    """The ends, and then the middles of ever shorter gaps."""
    order, gaps = [0, count - 1], deque([(0, count - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            order.append(middle := (low + high) // 2)
            gaps += [(low, middle), (middle, high)]
    return order


def _is_suited(setting: Setting, first: Statement) -> bool:
    """Whether the samples see all that differs from the `first` problem, and nothing resonates."""
    statement, cells = setting.statement, setting.partition.cells
    is_plain = all(isinstance(each, Local) for each in statement.conditions) and not (
        statement.is_complex or statement.sheets or statement.sources or setting.lines
    )
    return (
        is_plain
        and statement.partition.frame.angle == first.partition.frame.angle
        and _rough_formulas(statement) == _rough_formulas(first)
        and not (setting.free_bodies or setting.surface_waves or setting.narrow_regions)
        and not any(_feeds(statement, cell) for cell in cells)
    )


def _feeds(statement: Statement, cell: Any) -> bool:
    """Whether the term in u has the sign of a wave."""
    form = statement.equations[cell.region]
    zeroth, _, second = form.coefficients(cell.rule(2 if form.constant else 8).points)
    return zeroth is not None and second is not None and bool((zeroth * second[0, 0] > 0).any())


def _rough_formulas(statement: Statement) -> list[Hashable]:
    """Those that could change between the samples: with steps, or varying along the boundary."""

    def formulas(forms: Iterable[Any]) -> list[Formulas]:
        return [each for form in forms for each in (form.terms.coefficients, form.terms.data)]

    outer = formulas(f for c in statement.conditions if isinstance(c, Local) for f in c.forms)
    return [None if each.constant else each.identity for each in outer] + [
        each.identity if any(term.has(*STEPS) for term in each.expressions) else None
        for each in formulas(statement.equations)
    ]


def _have_one_space(first: Any, second: Any) -> bool:
    ours, theirs = first.field.ridges, second.field.ridges
    return (
        (ours.count, ours.degree) == (theirs.count, theirs.degree)
        and abs(ours.stretch - theirs.stretch).max() <= 1e-14 * abs(ours.stretch).max()
        and abs(ours.stretch @ (ours.center - theirs.center)).max() <= 1e-14
    )


def _solution(
    problem: Problem,
    statement: Statement,
    members: Sequence[_Member],
    weights: Array,
    estimate: float,
    seconds: float,
    tol: float,
) -> Solution:
    first = members[0].solution
    columns = zip(*(zip(each.solution.patches, each.keys) for each in members))
    pieces: list[Piece] = [_Blend(column, weights) for column in columns]
    figures = {"error_estimate": estimate, "seconds": seconds, "tol": float(tol)}
    report = replace(first.report, residual=None, history=(), **figures)  # type: ignore[arg-type]
    origin = problem, statement
    return Solution(
        problem.domain, statement.regions, first.roots, pieces, first.layout, report, False, origin
    )


class _Blend(PatchPiece):
    """Of pieces on one cell, each with the keys of its terms. Its field is made on demand."""

    def __init__(self, pieces: Sequence[tuple[Any, list[bytes]]], weights: Array) -> None:
        first = pieces[0][0]
        Piece.__init__(self, first.frame, first.cells, first.degree)
        self._pieces, self._weights = pieces, weights

    @cached_property
    def field(self) -> Field:  # type: ignore[override]
        fields = [piece.field for piece, _ in self._pieces]
        terms: dict[bytes, tuple[Any, Array]] = {}
        for field, (_, keys), weight in zip(fields, self._pieces, self._weights):
            for key, (functions, amounts) in zip(keys, field.terms):
                terms[key] = functions, weight * amounts + terms.get(key, (None, 0))[1]
        networks = np.tensordot(self._weights, [field.networks for field in fields], 1)
        return Field(fields[0].ridges, networks, list(terms.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return PatchPiece, (self.frame, self.cells[0], self.degree, self.field)
