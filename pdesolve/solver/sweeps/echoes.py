"""Further boundary data that show where a family of wave problems resonates.

A mode that the data hardly excite leaves no trace in the solves on either side of its resonance.
The traces of a standing wave that does not solve the equation, and shares no symmetry with the
domain, excite them all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.expression import Equation, Expression, as_expression
from pdesolve.equations.problem import Problem
from pdesolve.equations.statement import compile_problem
from pdesolve.equations.symbols import COORDINATES
from pdesolve.results.solution import Solution
from pdesolve.solver.runs import Options, solve_group

_DIRECTION = np.array([0.79, 0.47, 0.39])
_POINTS = 40
_FEWEST_POINTS = 8


class Echoes:
    """Solves problems of a family together with the response to those data, at a few points."""

    def __init__(self, problems: Sequence[Problem], first: Solution, tol: float) -> None:
        self._points = _shared_points(problems)
        self._wave = _faint_wave([problems[0], problems[-1]], first, tol)
        self.is_audible = self._points.shape[1] >= _FEWEST_POINTS

    def solved(self, problem: Problem, options: Options) -> tuple[Solution, Array]:
        def shifted(condition: Any) -> Any:
            if not isinstance(condition, Equation):
                return condition
            residual = condition.residual.replaced(lambda n: n - self._wave if n.kind == "u" else n)
            return Equation(residual, 0)

        given = problem.bc if isinstance(problem.bc, Mapping) else {...: problem.bc}
        bc = {key: shifted(condition) for key, condition in given.items()}
        plain, disturbed = solve_group([problem, replace(problem, bc=bc)], options)
        return plain, disturbed(*self._points) - plain(*self._points)


def _shared_points(problems: Sequence[Problem]) -> Array:
    points, weights, _ = problems[0].domain.rule(8)
    points = np.random.default_rng(0).choice(points.T, _POINTS, p=weights / weights.sum()).T
    for problem in problems:
        points = points[:, problem.domain.contains(*points)]
    return points


def _faint_wave(ends: Sequence[Problem], first: Solution, tol: float) -> Expression:
    """For all problems between the `ends`, a little shorter than their shortest wave.

    It is so faint that their patches need only resolve its response to a thousandth.
    """
    wavenumber = 0.0
    for statement in map(compile_problem, ends):
        for cell in statement.partition.cells:
            zeroth, _, second = statement.equations[cell.region].coefficients(cell.rule(2).points)
            own = 0 if zeroth is None or second is None else abs(zeroth / second[0, 0]).max() ** 0.5
            wavenumber = max(wavenumber, (1.15 * own + 1) / statement.partition.frame.scale)
    origin, (level, spread) = first.frame.origin, first.spread
    slopes = wavenumber * _DIRECTION[: len(origin)] / np.linalg.norm(_DIRECTION[: len(origin)])
    phases = [
        k * x + 0.6 - k * at for k, x, at in zip(slopes.tolist(), COORDINATES, origin.tolist())
    ]
    if first.axisymmetric:  # A slope on the axis would be singular.
        phases[0] = slopes[0] * COORDINATES[0]
    size = min(0.1, 1e3 * tol) * (abs(level) + spread)
    return as_expression(size * sp.prod(map(sp.cos, phases)))
