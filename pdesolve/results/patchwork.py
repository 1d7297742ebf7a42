"""The functions on the patches of a solved problem, and what is known of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, Layout, leaves, locate
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.fields import LONE, USUAL
from pdesolve.equations.formulas import show_point
from pdesolve.equations.integrands import RegionIntegrand
from pdesolve.equations.interface import Statement
from pdesolve.equations.language import u
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem
from pdesolve.equations.statement import compile_problem
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.results.piece import Piece, slack
from pdesolve.results.report import Report
from pdesolve.results.spots import Spot, spots_of

Estimator = Callable[[Any], tuple[float, float | None]]
"""Gives the error estimate and the residual of a solution."""


class Patchwork:
    """All that integrals, extremes, pictures and files read of a `Solution`."""

    axisymmetric = has_contacts = False
    fields = LONE
    lags: tuple[int, ...] = ()
    time: float | None = None
    eigenvalue: complex | None = None

    def __init__(
        self,
        domain: Domain,
        regions: Sequence[Any],
        roots: Sequence[Branch],
        pieces: Sequence[Piece],
        layout: Layout | None,
        report: Report,
        is_complex: bool,
        origin: tuple[Problem, Statement | Model] | None = None,
        estimator: Estimator | None = None,
    ) -> None:
        """`pieces` go with the leaves of `roots`. `estimator` serves if `report` has none."""
        self.domain, self.regions, self.layout, self.report = domain, regions, layout, report
        self.roots, self.is_complex, self.frame = roots, is_complex, pieces[0].frame
        self.pieces = dict(zip(leaves(roots), pieces, strict=True))
        self.problem = origin[0] if origin else None
        self._statement = origin[1] if origin else None
        self._estimator = estimator
        self.axisymmetric = bool(origin and origin[1].axisymmetric)
        self.has_contacts = bool(origin and origin[1].contacts)
        if origin:
            self.fields = origin[0].fields
        if origin and isinstance(model := origin[1], Model):
            self.lags = tuple(max(model.halves) - half for half in model.halves)

    @property
    def now(self) -> dict[str, Any]:
        """What t and the eigenvalue stand for in expressions."""
        given = {"t": self.time, "eigenvalue": self.eigenvalue}
        return {name: np.asarray(each)[()] for name, each in given.items() if each is not None}

    @property
    def field_axis(self) -> tuple[int, ...]:
        """The shape that several fields add to the values of a piece."""
        return (self.fields.count,) * (self.fields.count > 1)

    def main(self, usage: str) -> Expression:
        """The unknown that is meant where none is named."""
        unknowns = self.fields.expressions
        if len(unknowns) > 1 and USUAL not in self.fields.unknowns:
            raise InputError(f"This solution has the unknowns {self.fields}. Name one, in {usage}.")
        return unknowns[0] if len(unknowns) == 1 else u

    @property
    def leading(self) -> Expression:
        """The unknown that pictures show by default: u, or the first vector, or the first."""
        pairs = zip(self.fields.unknowns, self.fields.expressions)
        return min(pairs, key=lambda pair: (pair[0] != USUAL, not pair[0].size))[1]

    @property
    def patches(self) -> list[Piece]:
        """Each has `contains`, `network` and `singular_part`; u is the sum of the last two."""
        return list(dict.fromkeys(self.pieces.values()))

    @property
    def error_estimate(self) -> float:
        """An upper estimate of the relative error that `tol` bounds, in u and in its fluxes."""
        if self.report.error_estimate is None:
            assert self._estimator is not None
            estimate, residual = self._estimator(self)
            self.report = replace(self.report, error_estimate=estimate, residual=residual)
            self._estimator = None
            return estimate
        return self.report.error_estimate

    @property
    def goal_errors(self) -> tuple[float, ...]:
        """An estimate of the relative error of each of the `goals` of the solve."""
        return self.report.goal_errors

    @property
    def tol(self) -> float:
        """The tolerance that the solve was held to, or the default one."""
        return self.report.tol or DEFAULT_TOL[self.domain.dim]

    @cached_property
    def spots(self) -> Sequence[Spot] | None:
        """Where u may be singular; None if it was loaded from a file that does not say."""
        return spots_of(self.statement(""), self.tol) if self.problem else None

    @cached_property
    def spread(self) -> tuple[Any, Any]:
        """About the mean of each field and that of |field - mean|, from some of the patches."""
        branches = sorted(self.pieces, key=lambda each: -np.prod(each.cell.upper - each.cell.lower))
        rules = {each: each.cell.rule(4) for each in branches[:: len(branches) // 12 + 1]}
        values = np.hstack(
            [self.pieces[b].derivatives(r.points, [()])[0] for b, r in rules.items()]
        )
        weights = np.concatenate([rule.weights for rule in rules.values()])
        level = np.average(values, -1, weights)
        return level, np.average(abs(values.T - level), 0, weights)

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code stays behind, so the estimate is computed now if it is still owed."""
        _ = self.error_estimate
        return {**vars(self), "_estimator": None, "_statement": None}

    def understood(self, value: Any, rank: int = 0) -> Expression:
        """As `as_expression`. In a history, callables with a parameter `t` get the time."""
        found = as_expression(value, rank)
        return found if self.time is None else found.in_time()

    def holders(self, points: Array) -> Iterator[tuple[Branch, Array]]:
        """The leaves that hold some of the unit `points`, with their indices."""
        return locate(self.roots, points, slack(self.frame))

    def statement(self, remedy: str) -> Any:
        """The `Statement` or `Model`. A loaded solution raises, and offers the `remedy`."""
        if self.problem is None:
            raise InputError(
                f"A loaded solution does not hold its equation. Solve the problem again{remedy}."
            )
        if self._statement is None and self.problem.is_scalar:
            self._statement = compile_problem(self.problem, self.regions, self.frame.angle)
        self._statement = self._statement or Model(self.problem, self.regions)
        return self._statement

    def floods_axis(self, spot: Spot) -> bool:
        radius = spot.point[0] + self.frame.origin[0] / self.frame.scale
        return bool(self.axisymmetric and spot.kind == "flood" and radius < 1e-12)

    def fitted(self, function: RegionIntegrand) -> RegionIntegrand:
        """Under a source like 1 / x, u has a slope on the axis, and its hoop term no limit."""
        if function.has_hoop and any(map(self.floods_axis, self.spots or ())):
            function.has_hoop = False
        return function

    def to_unit(self, points: Array) -> Array:
        """Points far outside come closer, so that the geometry meets no NaN or overflow."""
        unit = self.frame.to_unit(points)
        unit[:, ~(abs(unit) < 2).all(axis=0)] = 2
        return unit

    def show(self, point: Array) -> str:
        """A point in unit coordinates, for a message."""
        physical = self.frame.to_physical(point.round(7)[:, None])[:, 0]
        return show_point(np.where(abs(physical) < 1e-7 * self.frame.scale, 0.0, physical))
