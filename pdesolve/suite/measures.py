"""How far a solution is from a problem's known answer, without the solver's own estimate."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import qmc

from pdesolve.arrays import Array
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.narrow import narrow_features
from pdesolve.equations.symbols import t
from pdesolve.errors import InputError
from pdesolve.fem.convergence import sample_points
from pdesolve.problemfile.answers import Reference, has_one_scalar
from pdesolve.problemfile.outputs import substituted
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

    Values at them are an array or, unless the one unknown is a scalar, arrays by its name. In a
    problem in time, their first axis is the time.
    """

    def __init__(self, case: ProblemFile) -> None:
        domain = case.problem.domain
        lower, upper = np.asarray(domain.bounds)
        self.points = sample_points(domain, _SAMPLES)
        self.weights = np.full(self.points.shape[1], domain.measure / self.points.shape[1])
        self.exact: Any = None
        self.times = case.options.get("times")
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
        last = {t: self.times[-1]} if self.times else {}
        final = [substituted(each, last) for own in formulas.values() for each in own]
        features = narrow_features(Formulas(final), lower, upper)
        is_peak = (features.upper - features.lower).max(axis=1) <= 2.01 * reach
        centers = (features.lower + features.upper)[is_peak] / 2
        for center in centers[: 8 * (len(centers) <= 8)]:
            far = np.abs(self.points - center[:, None]).max(axis=0) > reach
            near = center[:, None] + cloud
            near = near[:, domain.contains(*near)]
            weights = np.full(near.shape[1], (2 * reach) ** domain.dim / cloud.shape[1])
            self.points = np.hstack([self.points[:, far], near])
            self.weights = np.concatenate([self.weights[far], weights])
        values = {name: self._sampled(exact[name]) for name in exact}
        self.exact = values if isinstance(case.exact, dict) else values[""]
        if not all(np.isfinite(each).all() for each in values.values()):
            raise InputError(f"answer.exact of {case.name} is not finite throughout the domain.")

    def _sampled(self, exact: Any) -> Array:
        """([times,] [components,] points)."""
        formulas, count = Formulas(list(np.ravel(exact))), len(self.weights)
        rows = (formulas(self.points, unknowns={"t": np.array(each)}) for each in self.times or [0])
        found = np.array([[np.full(count, row) for row in own] for own in rows])
        found = found.reshape(-1, *np.shape(exact), count)
        return found if self.times else found[0]

    def values(self, solution: Any) -> Any:
        """Without a pressure or other constraint force, which need not be square-integrable."""
        if has_one_scalar(solution.problem):
            return solution(*self.points)
        halves, fields = (
            (solution[0] if self.times else solution).statement("").halves,
            solution.fields,
        )
        kept = (name for name, each in self._unknowns.items() if halves[fields.indices(each)[0]])
        return {name: solution[self._unknowns[name]](*self.points) for name in kept}

    def size(self, values: Array) -> float:
        """The root mean square, of the length of a vector; the largest over the times."""
        shape = len(self.times or [0]), -1, len(self.weights)
        squares = (np.abs(values) ** 2).reshape(shape).sum(axis=1)
        return float(np.sqrt(np.average(squares, axis=1, weights=self.weights).max()))

    def distance(self, solution: Any, wanted: Any) -> float:
        """The relative L² distance to `wanted`, in the worst unknown; absolute if that vanishes."""
        if isinstance(wanted, dict):
            parts = [self.distance(solution[self._unknowns[n]], own) for n, own in wanted.items()]
            return float(np.max(parts))
        return self.size(solution(*self.points) - wanted) / (self.size(wanted) or 1)


class Spectrum(Sample):
    """For an eigenproblem, the values that are compared are the eigenvalues."""

    def __init__(self, case: ProblemFile) -> None:
        self.exact = np.array([each.value for each in case.references]) if case.references else None

    def values(self, solution: Any) -> Any:
        return solution.values

    def distance(self, solution: Any, wanted: Any) -> float:
        """The largest relative error; for a value of zero, relative to the largest value."""
        sizes = np.abs(wanted)
        sizes = np.where(sizes > 1e-9 * sizes.max(), sizes, sizes.max() or 1)
        gaps = abs(solution.values[:, None] - wanted) / sizes
        return float(gaps[linear_sum_assignment(gaps**2)].max())  # Complex ones have no firm order.


def sample_for(case: ProblemFile) -> Sample:
    return Spectrum(case) if case.problem.kind == "eigen" else Sample(case)


def checks(case: ProblemFile, solution: Any, tol: float, sample: Sample) -> list[Check]:
    """One check for the exact solution, and one for each reference value."""
    if isinstance(sample, Spectrum) and case.references:
        allowed = tol + case.references[0].accuracy
        return [Check("eigenvalues", sample.distance(solution, sample.exact), allowed)]
    found = [_reference(case, each, solution, tol, sample) for each in case.references]
    if sample.exact is None:
        return found
    return [Check("L² error", sample.distance(solution, sample.exact), tol), *found]


def _reference(
    case: ProblemFile, reference: Reference, solution: Any, tol: float, sample: Sample
) -> Check:
    member = solution if reference.member is None else solution[reference.member]
    if reference.output is not None:
        value = case.outputs[reference.output](member)
        allowance = 1 if reference.output in case.goals else INTEGRAL_ALLOWANCE
    elif reference.at is not None:
        value, allowance = member(*reference.at), POINT_ALLOWANCE
    else:
        value = member.integrate(reference.integral, over=reference.over)
        allowance = INTEGRAL_ALLOWANCE
    size = abs(reference.value)
    if not size and has_one_scalar(case.problem):
        size = sample.size(solution(*sample.points))
    error = float(abs(np.subtract(value, reference.value)) / (size or 1))
    return Check(reference.label, error, allowance * tol + reference.accuracy)
