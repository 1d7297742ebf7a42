"""Fluxes, integrals and means that are interpolated between a few solves of a sweep.

Where no corner appears or passes another, they are analytic in a parameter but for the poles of
resonances, so rational interpolation converges fast.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.discretisation.probes import joined
from pdesolve.discretisation.setting import Setting, open_levels
from pdesolve.equations.expression import as_expression
from pdesolve.equations.interface import Floating, Local, Outgoing
from pdesolve.equations.problem import Problem
from pdesolve.errors import PDESolveError
from pdesolve.results.solution import Solution
from pdesolve.solver.loop import COARSEST
from pdesolve.solver.runs import Options, held_to, solve_group
from pdesolve.solver.sweeps.echoes import Echoes
from pdesolve.solver.sweeps.families import parameters, skeleton
from pdesolve.solver.sweeps.interpolation import Row, fill
from pdesolve.solver.sweeps.likeness import FEWEST, alike, may_resonate

_TIGHTER = 2
"""The solves get half of the tolerance, and the interpolation the rest."""
_FAINTEST = 0.01
"""A flux is held to `tol` of itself, down to this share of the flux through the whole boundary."""
_SMOOTH = {"u", "sympy", "add", "subtract", "negative", "multiply", "grad", "dn", "dot", "diff"}

Found = Solution | Exception


class _Reading(NamedTuple):
    method: str
    arguments: tuple[Any, ...]


def interpolated(
    problems: Sequence[Problem], options: Options, solved: Callable[[list[int]], Iterator[Found]]
) -> Generator[Found]:
    """In order, a stand-in for each problem that can have one, and the others as `solved`.

    What the caller reads from the first, before it asks for the second, is what is interpolated.
    """
    places, tol = list(range(len(problems))), options.tol or DEFAULT_TOL[problems[0].domain.dim]
    tight, first, line = replace(options, tol=min(tol, COARSEST) / _TIGHTER), None, {}
    with suppress(PDESolveError):
        if len(line := parameters(problems, tol)) >= FEWEST:
            first = _families({0: problems[0]}, options) and _solved(problems[0], tight, tol)
    if not isinstance(first, Solution):
        yield from solved(places)
        return

    readings: dict[Hashable, _Reading] = {}
    known: dict[Hashable, float] = {}
    keys = set.intersection(*({key for key, _ in each.parts} for each in problems))

    def noted(reading: _Reading) -> float | None:
        if (key := _key(reading, keys)) is None:
            return None
        readings[key], known[key] = reading, _read(first, reading)
        return known[key]

    yield (watched := StandIn(problems[0], first.error_estimate, noted, lambda: first))

    def row_of(echoes: Echoes | None, place: int) -> Row:
        echo: Any = ()
        if echoes:
            solution, echo = echoes.solved(problems[place], tight)
        else:
            solution = _solved(problems[place], tight, tol) if place else first
        numbers = [_read(solution, each) for each in wanted] if place else list(known.values())
        level, spread = solution.spread
        share = min(1.0, spread / (abs(level) + 1e-300))  # So kelvin are as good as Celsius.
        flux = _FAINTEST * _total_flux(solution) if is_flux.any() else 0
        return Row(numbers, solution.error_estimate, share, flux, echo)

    rows: dict[int, Row] = {}
    wanted, names = list(readings.values()), list(readings)
    is_flux = np.array([each.method == "flux" for each in wanted])
    if wanted and isinstance(watched, StandIn):
        for settings in _families({place: problems[place] for place in line}, options):
            if len(family := {place: line[place] for place in settings}) < FEWEST:
                continue
            with suppress(PDESolveError):  # The solve of that value will raise it again.
                ordered = sorted(family, key=family.__getitem__)
                is_wave = may_resonate(settings[ordered[0]])
                echoes = Echoes([problems[i] for i in ordered], first, tol) if is_wave else None
                if not echoes or echoes.is_audible:
                    fill(rows, family, partial(row_of, echoes), is_flux, min(tol, COARSEST))

    def looked_up(row: Row, reading: _Reading) -> complex | None:
        return dict(zip(names, row.numbers)).get(_key(reading, keys))

    others = solved([place for place in places[1:] if place not in rows])
    for place in places[1:]:
        if row := rows.get(place):
            solve = partial(_solved, problems[place], options, tol)
            yield StandIn(problems[place], row.estimate, partial(looked_up, row), solve)
        else:
            yield next(others)


class StandIn(Solution):
    """Knows some readings and their estimate. Asked for more, it turns into the full solution."""

    def __init__(
        self,
        problem: Problem,
        estimate: float,
        answer: Callable[[_Reading], complex | None],
        solve: Callable[[], Solution],
    ) -> None:
        self.problem, self.domain, self.axisymmetric = problem, problem.domain, problem.axisymmetric
        self.fields = problem.fields
        self._estimate, self._answer, self._solve = estimate, answer, solve

    @property
    def error_estimate(self) -> float:
        return self._estimate

    @property
    def has_contacts(self) -> bool:  # type: ignore[override]
        return self._opened().has_contacts

    def flux(self, over: Any, of: Any = None) -> Any:
        if of is not None:
            self.fields.indices(of)
        return self._read(_Reading("flux", (over,)))

    def integrate(self, expression: Any, over: Any = None) -> float | complex:
        return self._read(_Reading("integrate", (expression, over)))

    def mean(self, expression: Any = None, over: Any = None) -> float | complex:
        expression = self.main("") if expression is None else expression
        return self._read(_Reading("mean", (expression, over)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._opened().__reduce_ex__(protocol)

    def _read(self, reading: _Reading) -> float | complex:
        number = self._answer(reading)
        return _read(self._opened(), reading) if number is None else number

    def _opened(self) -> Solution:
        self.__dict__, self.__class__ = dict(vars(self._solve())), Solution  # type: ignore[assignment]
        return self


def _families(problems: dict[int, Problem], options: Options) -> list[dict[int, Setting]]:
    """Without problems that have `open_levels`: at one size, those have no solution."""
    found = alike(problems, options, True, Local | Floating | Outgoing)
    kept = ({i: s for i, s in each.items() if not open_levels(s.statement)} for each in found)
    return list(filter(None, kept))


def _total_flux(solution: Solution) -> float:
    """Roughly, the integral of |flux| over the boundary."""
    total, statement, dim = 0.0, solution.statement(""), solution.domain.dim
    held = [(branch, piece) for branch, piece in solution.pieces.items() if branch.cell.boundary]
    for branch, piece in held[:: len(held) // 12 + 1]:
        points, weights, normals = joined([face.rule(3) for face in branch.cell.boundary])
        along = statement.fluxes[branch.cell.region].coefficients(points, normals).first
        slopes = piece.derivatives(points, [(axis,) for axis in range(dim)])
        total += abs((along * slopes).sum(axis=0)) @ weights
    return total * solution.frame.scale ** (dim - 1)


def _solved(problem: Problem, options: Options, tol: float) -> Solution:
    return held_to(solve_group([problem], options)[0], tol, "")


def _read(solution: Solution, reading: _Reading) -> Any:
    return getattr(solution, reading.method)(*reading.arguments)


def _key(reading: _Reading, keys: Collection[Any]) -> Hashable:
    """None if it may not be smooth: if its place is no name and none of the `keys` of `bc`."""
    *integrands, over = reading.arguments
    names = over if isinstance(over, tuple) else (over,)
    is_named = all(each is None or each is ... or isinstance(each, str) for each in names)
    if not is_named and not (isinstance(over, sp.Basic) and over in keys):
        return None
    try:
        expressions = [as_expression(each) for each in integrands]
    except PDESolveError:
        return None
    for node in (node for each in expressions for node in each.walk()):
        if node.kind not in _SMOOTH or (node.kind == "sympy" and not _is_plain(node.detail)):
            return None
    return reading.method, over, skeleton(expressions, numbers := list[float]()), *numbers


def _is_plain(formula: Any) -> bool:
    return bool(formula.is_polynomial()) and all(each.is_real for each in formula.atoms())
