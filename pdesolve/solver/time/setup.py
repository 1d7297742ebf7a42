"""What both methods in time need to know of a problem before they start."""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.problem import Problem
from pdesolve.errors import IllPosedError, InputError
from pdesolve.solver.systems.features import features_of
from pdesolve.solver.systems.grading import SystemGrader
from pdesolve.solver.systems.interior import Jacobian, Jets
from pdesolve.solver.systems.norms import by_unknown, is_firm
from pdesolve.solver.systems.pencil import Coefficients, dependence
from pdesolve.solver.systems.scales import couplings
from pdesolve.solver.systems.start import Start
from pdesolve.solver.systems.survey import survey
from pdesolve.solver.systems.tables import Tables
from pdesolve.solver.time.data import Initial, switches


class Setup:
    """times: those that are `wanted`, but for 0. edges: 0, the `switches`, and the last time.

    unit: the rate of a mode about as long as the domain.
    is_rotating: whether two fields drive each other's rates, as the parts of a complex one do.
    is_diffusive: whether all that is fine dies out quickly.
    is_flow: whether it has a pressure, and carries itself along.
    has_rate: for each unknown, whether it has a derivative in time.
    is_constant: whether it is linear, with steady coefficients.
    is_projected: whether it also has a mass for every field, with no derivatives in it.
    """

    def __init__(self, problem: Problem, initial: Initial, times: Array, tol: float) -> None:
        self.problem, self.initial, self.wanted, self.tol = problem, initial, times, tol
        self.times, self.starts_at_zero = times[times > 0], bool(times[0] == 0)
        self.model = model = initial.model
        self.end, self.kind = float(times[-1]), dependence(model)
        for test, trial in self.kind.keys:
            if test.axes and len(trial.axes) == model.halves[trial.field] > 0:
                raise InputError(
                    f"{model.forms[0].texts[test.field]} has a rate under its highest derivatives. "
                    "Make that an unknown, as in [diff(u, t, 2) == laplacian(q), "
                    "q == u + 0.01 * diff(u, t)], and give the conditions on it."
                )
        self.edges = np.r_[0, switches(model, self.end), self.end]
        tables = Tables(model, model.partition.cells, 1 + 2 * max(model.halves))
        state = initial.on(tables)[0][0]
        found = Coefficients(tables, state, self.kind)
        self.unit = found.unit if 0 < found.unit < np.inf else 1 / self.end
        masses = found.factors[model.order_in_time]
        self._check_direction(found.factors)
        pairs = {(test.field, trial.field) for test, trial in self.kind.keys}
        self.is_rotating = any((j, i) in pairs and (i, i) not in pairs for i, j in pairs)
        self.is_diffusive = model.order_in_time == 1 and not (masses.imag.any() or self.is_rotating)
        self.has_drift = any(
            form.tests[row].field == slot.field and len(form.tests[row].axes + slot.axes) == 1
            for form in model.forms
            for row, slot, _ in form.rows.entries
        ) and not (model.axisymmetric and model.fields.radial)
        self.is_flow = model.is_advective and not min(model.halves)
        rows = [each for _, each in model.all_rows()]
        self.has_timed_data = any(each.values.has_time for each in rows) or any(
            each.has_time for form in model.forms for each in form.sources.values()
        )
        self.is_constant = model.is_linear and not any(each.slopes.has_time for each in rows)
        self.is_projected = (
            self.is_constant
            and not self.kind.has_derivatives
            and self.kind.has_steady_holds
            and bool(masses.all())
        )
        model.move_to(0.0, 0.377 * self.unit)
        start = Start(model, None)
        is_held = np.isin(np.arange(model.fields.count), start.leveled)
        means = np.average(state[:, :, 0, 0], 0, tables.measure)
        self._levels = np.where(is_held, start.factors[:, 0], means)
        self._first = self.norms(tables, state).max(axis=0)
        start.begin_at(lambda own: initial.on(own)[0][0])
        self.survey = survey(model, start, tol)
        firsts = [span[0] for span in model.fields.spans.values()]
        self.has_rate = np.isin(firsts, initial.fields)
        self._is_free = is_firm(model) | self.has_rate
        model.move_to(0.0, 1 / self.end)
        terms = couplings(tables, Jacobian(tables, Jets(tables, state), False))[
            np.ix_(firsts, firsts)
        ]
        self._balances = np.where(terms > 0, terms.diagonal()[:, None] / (terms + 1e-300), 0)

    def _check_direction(self, factors: Array) -> None:
        model = self.model
        highest = np.where(factors[2].any(axis=0), factors[2], factors[1])
        for field in np.flatnonzero((highest.real < -1e-9 * abs(highest)).any(axis=0)):
            raise IllPosedError(
                f"{model.forms[0].texts[field]} runs diffusion backwards, or is elliptic in space "
                "and time together: fine ripples would grow without bound. Check the signs, as in "
                "diff(u, t) == laplacian(u)."
            )

    def grader(self, degree: int, tol: float) -> SystemGrader:
        """For the initial values, and for the data at some times."""
        self.model.move_to(0.0, self.unit)
        times = np.r_[np.linspace(0, self.end, 17), (self.edges[1:] + self.edges[:-1])[:16] / 2]
        features = features_of(self.model, times.tolist(), self.initial.formulas())
        return SystemGrader(self.model, self.survey.corners, degree, tol, features)

    def norms(self, tables: Tables, functions: Array) -> Array:
        """(k, unknowns), in L² of the section."""
        squares = np.einsum("n,nfk->kf", tables.measure, (abs(functions) ** 2).sum(axis=3))
        return np.sqrt(by_unknown(self.model, squares))

    def level(self, tables: Tables) -> Array:
        """(n, F, 1, N): the levels to which the data hold the fields, or their first means."""
        return np.tile(self._levels[:, None, None] * np.eye(1, tables.size), (len(tables), 1, 1, 1))

    def sizes(self, tables: Tables, functions: Array) -> Array:
        """(2, unknowns): the largest norms of functions, and of those less the `level`."""
        moved = functions - self.level(tables)
        return np.array([self.norms(tables, each).max(axis=0) for each in (functions, moved)])

    def scales(self, sizes: Array, with_pressures: bool = False) -> Array:
        """What errors are held against. A pressure gets at least a share of what it balances."""
        found = np.maximum(sizes.min(axis=0), 1e-12 / self.tol * np.maximum(sizes[0], self._first))
        pressures = np.maximum(found, 0.03 * found @ self._balances) if with_pressures else np.inf
        return np.where(self._is_free, found, pressures) + 1e-150

    def waits(self) -> Array:
        """From the last of the `edges` before each of the times."""
        return self.times - self.edges[np.searchsorted(self.edges, self.times * (1 - 1e-12)) - 1]

    def reach(self, time: float) -> float:
        """How far a change spreads in that time, in unit coordinates."""
        return (self.unit * time) ** (0.5 * self.model.order_in_time / max(self.model.halves))

    def misses(self, tables: Tables, missed: Array) -> Array:
        """(n,): the squared errors that remain of what is `missed` of the initial values."""
        widths = 2 * tables.patches.half.max(axis=1)
        reach = self.reach(self.times[0]) * self.is_diffusive
        return 0.1 * missed * np.minimum(widths / (3 * reach + 1e-100), 1) ** tables.dim
