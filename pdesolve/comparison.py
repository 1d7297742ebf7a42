"""pdesolve in both bases, one plain network and finite elements on the same problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sympy as sp
from scipy.optimize import linear_sum_assignment

import pdesolve as ps
from pdesolve import fem
from pdesolve.arrays import Array
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.equations.expression import Expression
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.problem import Problem
from pdesolve.errors import ConvergenceError, InputError, PDESolveError
from pdesolve.features.ridge import RidgeFeatures
from pdesolve.fem import highest_order
from pdesolve.fem.adaptive import baseline_for, checked_options
from pdesolve.fem.convergence import (
    by_unknown,
    norm_of,
    remaining_error,
    sample_points,
    worst_remaining,
)
from pdesolve.fem.given import given_values
from pdesolve.solver.api import solve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RESOLUTIONS = {1: (), 2: (2, 3, 4, 6, 8, 11, 16, 22), 3: (2, 3, 4, 5, 6)}
_NETWORK, _PRESCRIBED = "one network", "prescribed"
_PATIENCE = 10.0
"""The least seconds that the prescribed basis may take over one tolerance."""


class Run(NamedTuple):
    """One solve, with its wall time."""

    method: str
    unknowns: int
    seconds: float
    solution: Any


class Row(NamedTuple):
    """A run and its relative L² distance to the reference; None for the reference itself."""

    method: str
    unknowns: int
    seconds: float
    error: float | None


def relative_distance(function: Any, reference: Any, points: Array) -> float:
    """The sampled relative L² distance; absolute if the reference is zero.

    Each of the two is a callable, a SymPy expression, a number or its values at the points.
    """
    wanted = _values(reference, points)
    return _distance([_values(function, points)], [wanted], np.zeros(1))


def _distance(found: list[Array], wanted: list[Array], floors: Array) -> float:
    """The largest relative one, between values by unknown."""
    gaps = [np.linalg.norm(a - b) / norm_of(b, floor) for a, b, floor in zip(found, wanted, floors)]
    return float(np.max(gaps))


def _paired(values: Any, ours: Array, is_real: bool) -> list[Array]:
    """Eigenvalues one by one, in the order of `ours`, since rounding may swap complex ones.

    If the problem `is_real`, the count may cut a conjugate pair, and either half will do.
    """
    values = np.asarray(values)
    if (
        values.dtype.kind not in "iufc"
        or values.shape != ours.shape
        or not np.isfinite(values).all()
    ):
        raise InputError(f"exact= needs the {len(ours)} eigenvalues, as numbers; got {values}.")
    if is_real and values.imag.sum() * ours.imag.sum() < 0:
        values = values.conj()
    return list(values[linear_sum_assignment(abs(ours[:, None] - values) ** 2)[1], None])


def _exact_history(problem: Problem, exact: Any, points: Array, times: Array) -> list[Array]:
    """Its values by unknown, with time on the first axis."""

    def at(time: float, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: at(time, each) for key, each in given.items()}
        is_function = callable(given) and not isinstance(given, Expression)
        return (lambda *coordinates: given(*coordinates, time)) if is_function else given

    found = [_exact(problem, at(time, exact), points, time) for time in times]
    return [np.array(each) for each in zip(*found)]


def _exact(problem: Problem, exact: Any, points: Array, time: float = 0.0) -> list[Array]:
    """Its values by unknown."""
    fields = problem.fields
    if problem.is_scalar:
        values = {0: _values(exact, points)}
    elif len(values := given_values(fields, exact, points, "exact", None, time)) < fields.count:
        raise InputError(f"exact= needs a value for each of {fields}. Give all of them, or none.")
    if not np.isfinite(list(values.values())).all():
        raise InputError("The exact solution is not finite everywhere in the domain. Check it.")
    found = [np.array([values[field] for field in span]) for span in fields.spans.values()]
    return [rows if each.size else rows[0] for rows, each in zip(found, fields.unknowns)]


def _values(function: Any, points: Array) -> Array:
    if isinstance(function, sp.Expr):
        if unknown := {*map(str, function.free_symbols)} - {*"xyz"[: len(points)]}:
            raise InputError(f"The exact solution holds {min(unknown)}. Give that a value.")
        (function,) = Formulas([function])(points)
    with np.errstate(all="ignore"):  # The branches of np.where are evaluated everywhere.
        values = np.asarray(function(*points) if callable(function) else function)
    if values.dtype.kind not in "iufc" or values.shape not in ((), points.shape[1:]):
        raise InputError(
            "The exact solution is a SymPy expression, or a function that takes one array per "
            f"coordinate and returns one value per point; got {function!r}."
        )
    return np.broadcast_to(values, points.shape[1:])


def _timed(method: str, solve: Callable[[], Any]) -> Run:
    start = perf_counter()
    solution = solve()
    seconds = perf_counter() - start
    unknowns = solution.dofs if method.startswith("scikit") else solution.report.unknowns
    return Run(method, int(unknowns), seconds, solution)


def _next_fits(runs: list[Run], growth: float, seconds: float) -> bool:
    """Whether there is time for a run that costs at most `growth` times the last."""
    if len(runs) > 1:  # While fixed costs dominate, the time grows more slowly.
        growth = min(growth, max(1.0, runs[-1].seconds / runs[-2].seconds) * np.sqrt(growth))
    return sum(run.seconds for run in runs) + growth * runs[-1].seconds <= seconds


def refinements(
    problem: Problem,
    order: int,
    seconds: float = 2.0,
    least: int = 1,
    guess: Any = None,
    **options: Any,
) -> Iterator[Run]:
    """`fem.refinements`, timed, for about `seconds` in all, but on `least` meshes.

    A mesh that fine details of the outline keep from growing is left out.
    """
    solutions, unknowns = fem.refinements(problem, order, guess=guess, **options), 0
    runs: list[Run] = []
    while len(runs) < least or _next_fits(runs, 5.0 if problem.kind == "time" else 3.0, seconds):
        try:
            runs.append(_timed(f"scikit-fem P{order}", partial(next, solutions)))
        except (fem.TooLargeError, StopIteration):
            if runs:
                return
            raise
        if runs[-1].unknowns > 1.3 * unknowns:
            unknowns = runs[-1].unknowns
            yield runs[-1]


def _prescribed(solve: Callable[..., Any], tol: float, seconds: float) -> Iterator[Run]:
    """The paper's features on patches, at tolerances that fall to `tol`, as far as they get."""
    for level in (*_looser(tol), tol):
        try:
            yield _timed(_PRESCRIBED, partial(solve, level, basis=_PRESCRIBED, max_seconds=seconds))
        except PDESolveError:
            return


def _networks(problem: Problem, family: dict[str, Any], seconds: float) -> Iterator[Run]:
    """One plain network at rising resolutions, as far as it can state the problem."""
    runs = []
    for resolution in _RESOLUTIONS[problem.domain.dim]:
        features = RidgeFeatures.around(problem.domain, resolution, **family)
        try:
            runs.append(_timed(_NETWORK, partial(solve, problem, features=features)))
        except PDESolveError:
            return
        yield runs[-1]
        if not _next_fits(runs, 6.0, seconds):
            return


@dataclass(frozen=True)
class Comparison:
    """The runs of `compare`. It prints as a table.

    reference: what the errors are measured against, "exact solution" or "pdesolve".
    difference: the relative L² distance between pdesolve and the finest FEM solution. With several
        unknowns, it and all errors are the largest over them.
    fem_change: how far that FEM solution moved in its last refinement, or None if it had none.
    fem_estimate: its error, from the last two such changes; None unless they fell.
    is_scalar: whether the problem is, as the prescribed basis and the plain network need.
    kind: that of the problem. For eigenvalues each distance is the largest relative one between
        the values, and in time it is taken over all the times together.
    """

    rows: list[Row]
    reference: str
    difference: float
    fem_change: float | None
    fem_estimate: float | None
    solution: Any
    finest: Any
    is_scalar: bool = True
    kind: str = "steady"

    @property
    def error_estimate(self) -> float:
        """pdesolve's own."""
        solution = self.solution
        return float(max(solution.errors) if self.kind == "eigen" else solution.error_estimate)

    @property
    def _error_label(self) -> str:
        if self.reference == "pdesolve":
            return "distance to pdesolve"
        return "error of the values" if self.kind == "eigen" else "relative L² error"

    def __str__(self) -> str:
        lines = [f"{'method':<14}{'unknowns':>10}{'seconds':>10}{self._error_label:>23}"]
        for method, unknowns, seconds, error in self.rows:
            shown = "-" if error is None else f"{error:.1e}"
            lines.append(f"{method:<14}{unknowns:>10,}{seconds:>10.3f}{shown:>23}")
        lines += [
            "",
            f"pdesolve and the finest FEM solution (P{self.finest.order}, {self.finest.dofs:,} "
            f"unknowns) differ by {self.difference:.1e}.",
            f"pdesolve estimates its own error at {self.error_estimate:.1e}.",
        ]
        if self.fem_change is not None:
            lines.append(f"The last FEM refinement changed that solution by {self.fem_change:.1e}.")
        if self.fem_estimate is None:
            lines.append("The FEM is not yet seen to converge; give it more seconds.")
        else:
            lines.append(f"Its own error is estimated at {self.fem_estimate:.1e}.")
        methods = [row.method for row in self.rows]
        if self.is_scalar and methods.count(_PRESCRIBED) < methods.count("pdesolve"):
            lines.append("The prescribed basis did not reach the tolerance in its time.")
        if self.is_scalar and _NETWORK not in methods:
            lines.append("One plain network cannot solve this problem.")
        return "\n".join(lines)

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "reference": self.reference,
            "difference": self.difference,
            "fem_change": self.fem_change,
            "fem_estimate": self.fem_estimate,
            "error_estimate": self.error_estimate,
            "rows": [row._asdict() for row in self.rows],
        }

    def plot(self) -> Figure:
        """Error against time and against unknowns, as a Matplotlib figure."""
        import matplotlib.pyplot as plt

        figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
        for method in dict.fromkeys(row.method for row in self.rows):
            rows = [row for row in self.rows if row.method == method]
            estimate = self.error_estimate
            errors = [max(estimate if row.error is None else row.error, 1e-16) for row in rows]
            costs = np.transpose([(row.seconds, row.unknowns) for row in rows])
            for axis, cost in zip(axes, costs):
                rising = np.argsort(cost)
                axis.loglog(cost[rising], np.take(errors, rising), label=method, **_style(method))
                if rows[-1].error is None:
                    axis.loglog(
                        cost[-1], errors[-1], "oC3", mfc="white", label="pdesolve's estimate"
                    )
        for axis, label in zip(axes, ("seconds", "unknowns")):
            axis.set_xlabel(label)
            axis.set_xlim(*10.0 ** np.floor(np.log10(axis.dataLim.intervalx) + [-0.03, 1.03]))
            axis.tick_params(which="minor", labelbottom=False, labelleft=False)
            axis.grid(alpha=0.3)
        axes[0].set_ylabel(self._error_label)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
        return figure


def _style(method: str) -> dict[str, Any]:
    if method == "pdesolve":
        return {"color": "C3", "marker": "o", "linewidth": 2.2}
    if method == _PRESCRIBED:
        return {"color": "C4", "marker": "o", "markersize": 4}
    if method == _NETWORK:
        return {"color": "C1", "marker": "x", "linestyle": "--"}
    index = int(method[-1]) - 1
    color = ("#9ecae1", "#5ba3d0", "#2171b5", "#08306b")[index]
    return {"color": color, "marker": "v^sD"[index], "markersize": 4}


def compare(
    problem: Problem,
    tol: float | None = None,
    exact: Any = None,
    *,
    seconds: float = 4.0,
    guess: Any = None,
    count: int | None = None,
    near: complex | None = None,
    initial: Any = None,
    times: Any = None,
    rate: Any = None,
    steps: int | None = None,
    activation: str = "gaussian",
    offsets: str = "midpoint",
) -> Comparison:
    """Solve in both bases, in one plain network and at each FEM order, and measure all of them.

    tol: as for `solve`. Two looser tolerances are run too.
    exact: a SymPy expression or a callable, or a dict of them by unknown. Without it, errors are
        distances to pdesolve's answer. In time a callable takes t last; eigenvalues are a list.
    count, near: as for `eigen`. initial, times, rate: as for `evolve`.
    steps: those of the finite elements on their first mesh. By default, eight times the order.
    guess: where both pdesolve and the finite elements start on a nonlinear problem.
    seconds: about the time to give to the other methods, which refine while it lasts.
    activation, offsets: those of the prescribed basis and of the plain network.
    """
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 <= seconds < np.inf:
        raise InputError(f"seconds is a time, like 10; got {seconds!r}.")
    options = checked_options(
        problem, guess=guess, count=count, near=near, initial=initial, times=times, rate=rate
    )
    kind = problem.kind
    dim, points = problem.domain.dim, sample_points(problem.domain, revolved=problem.axisymmetric)
    wanted = _exact(problem, exact, points) if exact is not None and kind == "steady" else None
    fem.require_mesher(dim)
    highest, lowest, is_real = highest_order(dim), 1, False
    if not problem.is_scalar:
        baseline = baseline_for(problem, 2, steps=steps, **options)
        lowest, is_real = baseline.lowest, not (baseline.statement.is_complex or np.imag(near or 0))
    tol = DEFAULT_TOL[dim] if tol is None else tol
    family: dict[str, Any] = {"activation": activation, "offsets": offsets}
    if kind == "steady":
        solver = partial(solve, problem, **options, **family)
    else:
        solver = partial(ps.eigen if kind == "eigen" else ps.evolve, problem, **options)
    runs = _tolerances(lambda level: solver(tol=level), tol)
    solution = runs[-1].solution
    if problem.is_scalar:
        runs += _prescribed(solver, tol, max(seconds, _PATIENCE))
        runs += _networks(problem, family, seconds / 8)

    def sampled(answer: Any) -> list[Array]:
        if kind == "eigen":
            return _paired(answer.values, solution.values, is_real)
        return by_unknown(answer, points)

    if exact is not None and kind == "eigen":
        wanted = _paired(exact, solution.values, is_real)
    elif exact is not None and kind == "time":
        wanted = _exact_history(problem, exact, points, solution.times)
    ours = sampled(solution)
    reference = wanted or ours
    itself = None if wanted else solution
    records = [(run[:3], None if run.solution is itself else sampled(run.solution)) for run in runs]
    for order in range(lowest, highest + 1):
        # The highest order is the check on pdesolve, so it gets more meshes and time.
        share, least = (1 / 2, 3) if order == highest else (3 / 8 / (highest - lowest), 1)
        samples = []
        try:
            for run in refinements(problem, order, share * seconds, least, steps=steps, **options):
                samples.append(sampled(finest := run.solution))
                records.append((run[:3], samples[-1]))
                error = _distance(samples[-1], reference, finest.floors)
                if len(samples) >= max(2, least) and error < max(tol / 10, 1e-13):
                    break
        except ConvergenceError:  # Coarse elements of a low order may have no solution.
            if order == highest:
                raise
    distance = partial(_distance, floors=finest.floors)
    if kind == "eigen":  # Together, since the changes of one value need not fall at each step.
        scales = np.maximum(abs(np.ravel(samples[-1])), finest.floors)
        changes = [np.ravel(each) / scales for each in samples]
        estimate = remaining_error(changes, 1.0) * len(scales) ** 0.5
    else:
        estimate = worst_remaining(samples, finest.floors)
    return Comparison(
        [Row(*cost, distance(found, reference) if found else None) for cost, found in records],
        "pdesolve" if wanted is None else "exact solution",
        distance(ours, samples[-1]),
        distance(samples[-2], samples[-1]) if len(samples) > 1 else None,
        estimate if estimate < np.inf else None,
        solution,
        finest,
        problem.is_scalar,
        kind,
    )


def _tolerances(solve: Callable[[float], Any], tol: float) -> list[Run]:
    """pdesolve at tolerances that fall to `tol`.

    A first solve compiles the formulas that all methods share, so a quick one is timed again.
    """
    final = _timed("pdesolve", partial(solve, tol))
    if final.seconds < 2:
        final = _timed("pdesolve", partial(solve, tol))
    return [*(_timed("pdesolve", partial(solve, level)) for level in _looser(tol)), final]


def _looser(tol: float) -> list[float]:
    return np.geomspace(0.03, tol, 3)[:2].tolist() if tol < 0.01 else []
