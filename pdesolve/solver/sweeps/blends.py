"""A reduced basis: most problems of a family are solved by blending a few.

If u_i solves L_i u = f_i, then Σ w_i u_i with Σ w_i = 1 leaves two residuals in L u = f. One is
the blend of the u_i's own, whose effect their estimates bound. The other is

    Σ w_i ((L - L_i) u_i - (f - f_i)),

which is sampled, and which the weights minimise. Where the geometry moves, the patches follow it,
and L depends on numbers g that describe them. So each Σ w_i (g - g_i) u_i is a residual too. How
much error all that causes is measured at each problem whose blend is turned down, against the full
solve that follows.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, Layout, landmarks, moved
from pdesolve.discretisation.norms import DEFAULT_TOL, FLUX_SLACK
from pdesolve.discretisation.setting import Setting
from pdesolve.equations.interface import Local, Statement
from pdesolve.equations.problem import Problem
from pdesolve.errors import PDESolveError
from pdesolve.results.solution import Solution
from pdesolve.solver.choice import forms_for
from pdesolve.solver.loop import COARSEST
from pdesolve.solver.runs import Options, held_to, setting_of, solve_group
from pdesolve.solver.sweeps.likeness import FEWEST, alike, may_resonate
from pdesolve.solver.sweeps.members import Span, span_of
from pdesolve.solver.sweeps.neighbours import solved_from
from pdesolve.solver.sweeps.samples import Sampled, Samples
from pdesolve.threads import one_thread

_TIGHTER = 4
"""Blends add up the errors of their members, by about this factor."""
_SAFETY = 10
"""On the worst ratio of error to residual so far, or on one if that is more."""
_LEAST_TRIALS = 3
_QUICKENING = 1.7
"""How much faster than the first members the later ones lower the residuals."""
_FEWEST_A_DIGIT = 7
"""Problems that repay the members where the geometry moves."""
_MOST_GROWTH = 2
"""Of the shared layout. Beyond it a few hard values would make all the others dear."""
_DEAR = {2: 90, 3: 60}
"""Unknowns of least squares for each digit, over all rounds, from which the energy form pays."""
_MOST_DIGITS = {2: 7.5, 3: 4}
_STREAK = 10
"""After so many blends in a row, the others are each made in their turn, so as not to pile up."""

Makers = dict[int, Callable[[], Solution]]


class _Case(NamedTuple):
    """A problem's samples, its patches, and the numbers that describe those and its contacts."""

    sampled: Sampled
    roots: Sequence[Branch]
    shape: Array


class _Member(NamedTuple):
    """A full solve, with what its span keeps, its samples, and its residual on those."""

    place: int
    estimate: float
    amounts: Any
    jets: Array
    residual: Array
    shape: Array


class _Fit(NamedTuple):
    """The best blend, its `scales`, the error that it takes over, and its own relative residual."""

    weights: Array
    jets: Array
    scales: Array
    inherited: float
    residual: float


def blended(problems: Sequence[Problem], options: Options, is_moving: bool) -> Makers:
    """By index, makers of the solutions of as many `problems` as pays.

    A problem that is refused is left out, and its own solve will tell why.
    """
    found: Makers = {}
    tol = options.tol or DEFAULT_TOL[problems[0].domain.dim]
    fewest = max(FEWEST, -np.log10(tol) * _FEWEST_A_DIGIT * is_moving)
    with one_thread():
        if is_moving and (len(problems) < fewest or not _is_dear(problems, options, found)):
            return found
        for settings in alike(dict(enumerate(problems)), options, is_moving, Local):
            if len(settings) >= fewest and not any(map(may_resonate, settings.values())):
                with suppress(PDESolveError):
                    _Family(problems, settings, options, is_moving).solve(found)
    return found


def _is_dear(problems: Sequence[Problem], options: Options, found: Makers) -> bool:
    """Whether blends of the energy form would beat least squares, for the middle one."""
    problem = problems[middle := len(problems) // 2]
    digits = -np.log10(tol := options.tol or DEFAULT_TOL[problem.domain.dim])
    if (dim := problem.domain.dim) == 1:
        return False
    try:
        if forms_for(setting := setting_of([problem], options), tol, None)[0] == "energy":
            return True
        # Least squares resumes cheaply in the plane, if its bases solve the equation.
        is_cheap = dim == 2 and all(each.constant for each in setting.statement.equations)
        if is_cheap or digits > _MOST_DIGITS[dim]:
            return False
        (solution,) = solve_group([problem], options)
    except PDESolveError:
        return False
    found[middle] = lambda: solution
    return bool(sum(each.unknowns for each in solution.report.history) >= _DEAR[dim] * digits)


class _Family:
    def __init__(
        self,
        problems: Sequence[Problem],
        settings: dict[int, Setting],
        options: Options,
        is_moving: bool,
    ) -> None:
        self._problems, self._settings, self._is_moving = problems, settings, is_moving
        self._options, self._tol = options, options.tol or DEFAULT_TOL[problems[0].domain.dim]
        self._tight = replace(options, tol=min(self._tol, COARSEST) / _TIGHTER)
        self._tight = replace(self._tight, form="energy") if is_moving else self._tight
        self._members: list[_Member] = []
        self._ratios: list[float] = []
        self._ceilings: list[float] = []
        self._misses: list[float] = []

    def solve(self, found: Makers) -> None:
        """Those that are left when blending stops paying are not `found`."""
        places, target = _sorted(self._settings), min(self._tol, COARSEST)
        pending, budget = deque(places[i] for i in _spread_order(len(places))), len(places) // 2
        # All members have one layout, which starts as that of the harder end.
        # Where it moves, that of the middle is stretched least.
        tried = [len(places) // 2] if self._is_moving else [0, -1]
        trials = [solve_group([self._problems[places[i]]], self._tight)[0] for i in tried]
        first = max(trials, key=lambda each: (each.report.form == "energy", each.report.unknowns))
        self._tight, most = replace(self._tight, form=first.report.form), first.report.unknowns
        span, streak = self._start(first), 0
        while span and pending and budget and streak < _STREAK:
            began, place = time.perf_counter(), pending.popleft()
            statement = self._settings[place].statement
            try:
                case = self._case(span, statement)
            except PDESolveError:
                continue
            fit, streak = self._fit(case) if self._members else None, streak + 1
            if fit and (maker := self._blend(span, place, case, fit, began)):
                found[place] = maker
                continue
            streak = 0
            if fit and self._forecast(fit, target) > len(places) / 2:
                return
            solution, layout = self._solved(first, place)
            if not solution or solution.report.unknowns > _MOST_GROWTH * most:
                return
            found[place], budget = partial(held_to, solution, self._tol, ""), budget - 1
            if solution.layout != layout:  # The others are solved again on this one.
                pending.extendleft(each.place for each in self._members)
                if not (span := self._start(first := solution)):
                    return
                case, fit = self._case(span, statement), None
            if not (member := self._member(span, place, solution, case)):
                return
            if fit:
                self._calibrate(fit, member, case.sampled)
            self._join(member)
        if span and streak == _STREAK:
            found.update({place: partial(self._later, span, place) for place in pending})

    def _later(self, span: Span, place: int) -> Solution:
        began, maker = time.perf_counter(), None
        with one_thread(), suppress(PDESolveError):
            case = self._case(span, self._settings[place].statement)
            maker = self._blend(span, place, case, self._fit(case), began)
        return maker() if maker else solve_group([self._problems[place]], self._options)[0]

    def _blend(
        self, span: Span, place: int, case: _Case, fit: _Fit, began: float
    ) -> Callable[[], Solution] | None:
        """What makes its solution, or None if it misses the tolerance."""
        if not (estimate := self._estimate(fit)) <= min(self._tol, COARSEST):
            return None
        first, amounts, roots = self._first, [each.amounts for each in self._members], case.roots
        problem, statement = origin = self._problems[place], self._settings[place].statement
        figures: Any = {"error_estimate": estimate, "seconds": time.perf_counter() - began}
        report = replace(first.report, residual=None, history=(), tol=self._tol, **figures)

        def solution() -> Solution:
            pieces = span.pieces(amounts, fit.weights, roots, statement.partition.frame)
            layout = first.layout
            if layout and roots is not first.roots:
                layout = replace(layout, plans=tuple(root.plan() for root in roots))
            regions = statement.regions
            return Solution(problem.domain, regions, roots, pieces, layout, report, False, origin)

        return solution

    def _forecast(self, fit: _Fit, target: float) -> float:
        """How many members would do, if the residuals of the blends turned down fall as so far."""
        self._misses.append(np.log(fit.residual + 1e-300))
        if (count := len(self._members)) <= _LEAST_TRIALS:
            return count
        rate = (max(self._misses) - (least := min(self._misses[-3:]))) / count + 1e-3
        return count + (least - np.log(target / _SAFETY)) / (_QUICKENING * rate)

    def _start(self, first: Solution) -> Span | None:
        self._first, self._members, statement = first, [], first.statement("")
        self._samples, self._contacts = Samples(statement, first.roots), statement.contacts
        return span_of(first, self._is_moving)

    def _case(self, span: Span, statement: Statement) -> _Case:
        roots, shape = span.placed(statement)
        ratios = np.array([statement.contacts[key] / r for key, r in self._contacts.items() if r])
        return _Case(self._samples.of_problem(statement), roots, np.r_[shape, ratios, 1 / ratios])

    def _solved(self, first: Solution, place: int) -> tuple[Solution | None, Layout | None]:
        """A full solve, and the layout that it started from."""
        problem, setting = self._problems[place], self._settings[place]
        if first.problem is problem or not first.layout:
            return first, first.layout
        before = landmarks([root.cell for root in first.roots])
        layout = moved(first.layout, before, landmarks(setting.partition.cells))
        found = layout and solved_from(layout, [problem], setting, self._tight, time.perf_counter())
        return found[0] if found else None, layout

    def _member(self, span: Span, place: int, solution: Solution, case: _Case) -> _Member | None:
        """It is sampled on the patches of the first solution."""
        if (amounts := span.amounts(solution)) is None:
            return None
        pieces = span.pieces([amounts], np.ones(1), self._first.roots, self._first.frame)
        jets, (factors, data, *_) = self._samples.of_pieces(pieces), case.sampled
        residual = (factors * jets).sum(0) - data
        return _Member(place, solution.error_estimate, amounts, jets, residual, case.shape)

    def _join(self, member: _Member) -> None:
        self._members.append(member)
        self._jets = np.array([each.jets for each in self._members])
        values, ones = self._samples.values(self._jets), self._samples.values(0 * self._jets[0] + 1)
        values -= values[0] @ ones / (ones @ ones) * ones  # A constant suits any geometry.
        self._values = np.linalg.qr(
            np.c_[values, np.full(len(values), np.linalg.norm(values[0]))].T, "r"
        )

    @np.errstate(all="ignore")
    def _fit(self, case: _Case) -> _Fit:
        (problem, _, shape), jets, samples = case, self._jets, self._samples
        scales = samples.scales(problem, jets, self._tol)
        rows = np.einsum("itm,tm->im", jets, problem.factors) - problem.data
        rows -= [each.residual for each in self._members]
        rows *= samples.roots / abs(problem.factors).sum(axis=0)
        if len(shape):
            changes: Any = np.linalg.qr((shape - [each.shape for each in self._members]).T, "r")
            rows = np.hstack([rows, (changes[:, None] * self._values).reshape(-1, len(jets)).T])
        # A small price on the weights keeps them from magnifying the members' errors.
        estimates = np.array([each.estimate for each in self._members])
        prices = np.diag((estimates * len(jets) ** 0.5 + 0.01 * self._tol) / _SAFETY * scales[0])
        triangle: Any = np.linalg.qr(np.vstack([rows.T, prices]), "r")
        weights = np.linalg.solve(triangle, np.linalg.solve(triangle.T, np.ones(len(jets))))
        weights /= weights.sum()
        own = samples.scales(problem, (blend := np.tensordot(weights, jets, 1))[None], self._tol)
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
        noise = fit.inherited + member.estimate
        (self._ceilings if error < noise else self._ratios).append((error + noise) / fit.residual)


def _spread_order(count: int) -> list[int]:
    """The ends, and then the middles of ever shorter gaps, as among Chebyshev points."""
    angles = np.hstack([0, 1, *(np.arange(1, 2**n, 2) / 2**n for n in range(1, 11))])
    places = np.rint(np.sin(angles * np.pi / 2) ** 2 * (count - 1)).astype(int).tolist()
    return list(dict.fromkeys([*places, *range(count)]))


def _sorted(settings: dict[int, Setting]) -> list[int]:
    """The places, by the coordinate of a landmark that moves furthest."""
    frames = [(each.partition.frame, each.partition.cells) for each in settings.values()]
    marks = np.array([frame.to_physical(landmarks(cells)).ravel() for frame, cells in frames])
    order = marks[:, np.ptp(marks, axis=0).argmax()].argsort(kind="stable")
    return np.array(list(settings))[order].tolist()
