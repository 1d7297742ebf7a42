"""How far a solution is from a problem's known answer, without the solver's own estimate."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from pdesolve.arrays import Array
from pdesolve.comparison import sample_points
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.narrow import narrow_features
from pdesolve.errors import InputError
from pdesolve.problemfile.answers import Reference, has_one_scalar
from pdesolve.problemfile.reader import ProblemFile

_SAMPLES = 4000
# The tolerance bounds the L² error only. These are the allowances on it for other quantities.
POINT_ALLOWANCE, INTEGRAL_ALLOWANCE = 10, 100


class Check(NamedTuple):
    """A relative error, and the most that passes."""

    label: str
    error: float
    allowed: float

    @property
    def passed(self) -> bool:
        return self.error <= self.allowed


class Sample:
    """Weighted quasi-random points for L² norms, denser at narrow peaks of the exact solution.

    Values at them are an array or, unless the one unknown is a scalar, arrays by its name.
    """

    def __init__(self, case: ProblemFile) -> None:
        domain = case.problem.domain
        lower, upper = np.asarray(domain.bounds)
        self.points = sample_points(domain, _SAMPLES)
        self.weights = np.full(self.points.shape[1], domain.measure / self.points.shape[1])
        self.exact: Any = None
        self._unknowns = {str(each): each for each in case.problem.fields.expressions}
        if case.exact is not None:
            self._add_exact(case, lower, upper)
        if case.problem.axisymmetric:
            self.weights = self.weights * 2 * np.pi * self.points[0]

    def _add_exact(self, case: ProblemFile, lower: Array, upper: Array) -> None:
        domain = case.problem.domain
        reach = (upper - lower).max() / 64
        cloud = reach * (2 * qmc.Halton(domain.dim, seed=0).random(_SAMPLES // 4).T - 1)
        exact: dict[str, Any] = case.exact if isinstance(case.exact, dict) else {"": case.exact}
        formulas = {name: list(np.ravel(each)) for name, each in exact.items()}
        features = narrow_features(Formulas(sum(formulas.values(), [])), lower, upper)
        is_peak = (features.upper - features.lower).max(axis=1) <= 2.01 * reach
        centers = (features.lower + features.upper)[is_peak] / 2
        for center in centers[: 8 * (len(centers) <= 8)]:
            far = np.abs(self.points - center[:, None]).max(axis=0) > reach
            near = center[:, None] + cloud
            near = near[:, domain.contains(*near)]
            weights = np.full(near.shape[1], (2 * reach) ** domain.dim / cloud.shape[1])
            self.points = np.hstack([self.points[:, far], near])
            self.weights = np.concatenate([self.weights[far], weights])
        values = {
            name: np.array([np.full(len(self.weights), row) for row in Formulas(own)(self.points)])
            for name, own in formulas.items()
        }
        self.exact = values if isinstance(case.exact, dict) else values[""][0]
        if not all(np.isfinite(each).all() for each in values.values()):
            raise InputError(f"answer.exact of {case.name} is not finite throughout the domain.")

    def values(self, solution: Any) -> Any:
        """Without a pressure or other constraint force, which need not be square-integrable."""
        if has_one_scalar(solution.problem):
            return solution(*self.points)
        halves, fields = solution.statement("").halves, solution.fields
        kept = (name for name, each in self._unknowns.items() if halves[fields.indices(each)[0]])
        return {name: solution[self._unknowns[name]](*self.points) for name in kept}

    def size(self, values: Array) -> float:
        """The root mean square, of the length of a vector."""
        squares = np.atleast_2d(np.abs(values) ** 2).sum(axis=0)
        return float(np.sqrt(np.average(squares, weights=self.weights)))

    def distance(self, solution: Any, wanted: Any) -> float:
        """The relative L² distance to `wanted`, in the worst unknown; absolute if that vanishes."""
        if isinstance(wanted, dict):
            parts = [self.distance(solution[self._unknowns[n]], own) for n, own in wanted.items()]
            return float(np.max(parts))
        return self.size(solution(*self.points) - wanted) / (self.size(wanted) or 1)


def checks(case: ProblemFile, solution: Any, tol: float, sample: Sample) -> list[Check]:
    """One check for the exact solution, and one for each reference value."""
    found = [_reference(case, each, solution, tol, sample) for each in case.references]
    if sample.exact is None:
        return found
    return [Check("L² error", sample.distance(solution, sample.exact), tol), *found]


def _reference(
    case: ProblemFile, reference: Reference, solution: Any, tol: float, sample: Sample
) -> Check:
    if reference.output is not None:
        value = case.outputs[reference.output](solution)
        allowance = 1 if reference.output in case.goals else INTEGRAL_ALLOWANCE
    elif reference.at is not None:
        value, allowance = solution(*reference.at), POINT_ALLOWANCE
    else:
        value = solution.integrate(reference.integral, over=reference.over)
        allowance = INTEGRAL_ALLOWANCE
    size = abs(reference.value)
    if not size and has_one_scalar(case.problem):
        size = sample.size(solution(*sample.points))
    error = float(abs(np.subtract(value, reference.value)) / (size or 1))
    return Check(reference.label, error, allowance * tol + reference.accuracy)
