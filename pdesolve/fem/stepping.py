"""`ps.fem.evolve`: the method of lines, with an implicit Runge-Kutta method of order four."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from pdesolve.arrays import Array
from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.problem import Problem, check_kind
from pdesolve.errors import ConvergenceError, InputError
from pdesolve.features.checks import checked_count
from pdesolve.fem.api import Meshing
from pdesolve.fem.constraints import Constraints
from pdesolve.fem.given import given_values
from pdesolve.fem.mesh import Mesh
from pdesolve.fem.mixed import Batch
from pdesolve.fem.newton import solved
from pdesolve.fem.residual import Residual
from pdesolve.fem.sizing import Sizing
from pdesolve.fem.solution import FEMHistory, FEMSolution
from pdesolve.fem.spectrum import pencil
from pdesolve.fem.tangent import Tangent

# Butcher's rows without their diagonal. Both methods are L-stable and end on their last stage.
_DIAGONAL = 1 / 4
_FIRST: list[list[float]] = [
    [],
    [1 / 2],
    [17 / 50, -1 / 25],
    [371 / 1360, -137 / 2720, 15 / 544],
    [25 / 24, -49 / 48, 125 / 16, -85 / 12],
]
"""Hairer and Wanner's SDIRK4, which needs no rate to start from."""
_LATER = [
    [1 / 4],
    [8611 / 62500, -1743 / 31250],
    [5012029 / 34652500, -654441 / 2922500, 174375 / 388108],
    [15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912],
    [82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211],
]
"""Kennedy and Carpenter's ESDIRK of ARK4(3)6L, which loses less order to moving boundary values."""


def evolve(
    problem: Problem,
    initial: Any,
    times: ArrayLike,
    *,
    rate: Any = 0,
    order: int = 2,
    size: float | None = None,
    steps: int = 100,
) -> FEMHistory:
    """From t = 0 to each of the `times`, as `ps.evolve`. There is no estimate of the error.

    order, size: as for `solve`.
    steps: no step is longer than the last time over this. Early times get shorter ones.
    """
    return Stepping(problem, order, initial, times, rate, steps, is_single=True).solve_at(size)


class Stepping(Meshing):
    """Unless a mesh `is_single`, `steps` are for the first, and grow as its error falls."""

    def __init__(
        self,
        problem: Problem,
        order: int,
        initial: Any,
        times: Any,
        rate: Any = 0,
        steps: int | None = None,
        is_single: bool = False,
    ) -> None:
        check_kind(problem, "time")
        found = np.atleast_1d(times)
        if not (
            found.dtype.kind in "iuf"
            and found.ndim == 1
            and len(found)
            and np.isfinite(found).all()
            and (np.diff(found) > 0).all()
            and found[0] >= 0 < found[-1]
        ):
            raise InputError(f"times must rise from 0 or later, like [0.1, 1]; got {times!r}.")
        self._times, self._is_single = found.astype(float), is_single
        regions: list[Any] = []

        def drawn(given: Any) -> Any:
            if isinstance(given, Mapping):
                return {key: drawn(each) for key, each in given.items()}
            if isinstance(given, Expression | sp.Expr | tuple | list):
                given = outlined(as_expression(given), problem.domain, cut=True)
                regions.extend(given.regions)
            return given

        self._given = {"initial": drawn(initial), "rate": drawn(rate)}
        super().__init__(problem, order, regions=regions)
        self._steps = 8 * order if steps is None else checked_count("steps", steps)

    def solve(self, mesh: Mesh, sizing: Sizing) -> FEMHistory:
        mixed, size = self._mixed(mesh), sizing.size * self._frame.scale
        refinement = 1 if self._is_single else 3 * self.default_size() / size
        steps = self._steps * refinement ** ((self._order + 1) / 4)
        residual, members, taken = Residual(mixed), [], 0
        with np.errstate(all="ignore"):
            names = list(self._given)[: max(mixed.model.order_in_time, 1)]
            states = np.array([self._start(residual, name) for name in names], mixed.dtype)
            stages = _Stages(residual, states, self._imbalance(sizing))
            for start, end in zip([0.0, *self._times], self._times):
                # In powers of two, so that evenly spaced times share their factors.
                share = min(1, 2 ** np.ceil(np.log2(4 * end / self._times[-1]))) or 1
                count = int(np.ceil((end - start) / (share * self._times[-1]) * steps * (1 - 1e-9)))
                for index in range(count):
                    stages.step(start + index * (end - start) / count, (end - start) / count)
                state, taken = stages.checked(), taken + count
                members.append(FEMSolution(self._problem, mixed.model, mixed, state, size))
        return FEMHistory(members, self._times, taken)

    def _start(self, residual: Residual, name: str) -> Array:
        """The projection of what is given. It may make the elements complex."""
        model, mixed = residual.model, residual.mixed

        def values(batch: Batch) -> dict[int, Array]:
            inside = set(compress(model.regions, model.partition.memberships[batch.region]))
            points = self._frame.to_physical(batch.points)
            found = given_values(model.fields, self._given[name], points, name, inside)
            if not np.isfinite(list(found.values())).all():
                raise InputError(f"{name}= is not finite everywhere in the domain. Check it.")
            if any(map(np.iscomplexobj, found.values())):
                mixed.dtype = complex
            return found

        return residual.projected(values)


class _Stages:
    """Each stage is a steady problem, with the same matrix for as long as that serves.

    If no coefficient varies in time, products with the matrices of the `pencil` replace assembly.

    states: (k, count), u and, for an equation of second order, its rate.
    """

    def __init__(self, residual: Residual, states: Array, imbalance: float) -> None:
        self._residual, self._model, self._imbalance = residual, residual.model, imbalance
        self.states, self._zero = states, np.zeros_like(states[0])
        self._rates: list[Array] = []
        self._tangent: Tangent | None = None
        self._last: tuple[Array, Array] | None = None
        formulas = [rows for _, rows in self._model.all_rows()]
        formulas += [form.edge for form in self._model.forms]
        self._is_fixed = self._model.is_linear and not any(r.slopes.has_time for r in formulas)
        self._is_driven = any(rows.values.has_time for rows in formulas) or any(
            each.has_time for form in self._model.forms for each in form.sources.values()
        )
        residual.recall(list(0 * states))
        has_rates = any(
            "eigenvalue" in form.edge.values.program.inputs for form in self._model.forms
        )
        is_plain = self._is_fixed and not has_rates and "eigenvalue" not in residual.held_inputs
        self._terms = found[0] if is_plain and (found := pencil(residual)) else None
        self._data: tuple[Array, Array] | None = None

    def step(self, time: float, length: float) -> None:
        shift, rates, start = 1 / (_DIAGONAL * length), self._rates[-1:], self.states
        if not np.isclose(shift, self._model.eigenvalue, rtol=1e-9, atol=0):
            self._tangent = None
        shift = shift if self._tangent is None else self._model.eigenvalue.real
        for row in _LATER if rates else _FIRST:
            known = start + length * sum(weight * each for weight, each in zip(row, rates))
            self._model.move_to(time + length * (sum(row) + _DIAGONAL), shift)
            state = self._stage(-shift * known, known[0] + (rates[-1][0] / shift if rates else 0))
            if not np.isfinite(state).all():
                raise InputError(
                    f"The finite elements are not finite at t = {self._model.time:.4g}. Check the "
                    "data there, and the sign of the equation."
                )
            self.states = np.array([state, shift * (state - known[0])][: len(start)])
            rates.append(shift * (self.states - known))
        self._rates = rates

    def checked(self) -> Array:
        """The latest state, if its loads balance."""
        if self._tangent and self._last:
            self._tangent.check_balance(*self._last, self._imbalance)
        return self.states[0]

    def _stage(self, past: Array, guess: Array) -> Array:
        residual, zero = self._residual, self._zero
        if self._terms is None:
            residual.recall(list(past))
        if not self._model.is_linear:
            return self._iterated(residual.mixed.periodic(guess))
        if self._tangent is None or not self._is_fixed:
            self._tangent = Tangent(residual, zero)
        if self._data is None or self._is_driven or self._terms is None:
            held = Constraints(residual, zero) if residual.held_inputs else self._tangent.held
            self._data = residual(zero), held.lift
        misses, lift = self._data
        if self._terms is not None:
            misses = misses + self._terms[1] @ past[0]
            if len(self._terms) > 2:
                misses += self._terms[2] @ (self._model.eigenvalue * past[0] + past[1])
        self._last = self._tangent.step(zero, misses, lift)
        return self._last[0]

    def _iterated(self, guess: Array) -> Array:
        """By the last matrix while that converges fast, and else by Newton's method."""
        residual, state, before = self._residual, guess, np.inf
        while (tangent := self._tangent) and tangent.is_finite:
            misses, lift = residual(state), Constraints(residual, state).lift
            if not np.isfinite(misses + lift).all():
                break
            step = tangent.step(state, misses, lift)[0]
            state, sizes = state + step, residual.norms(state + step)
            change = (residual.norms(step) / (sizes + 1e-4 * sizes.max() + 1e-300)).max()
            if change * (min(1, change / before) if before < np.inf else 1) < 1e-11:
                return state
            if not change < before / 10:
                break
            before = change
        try:
            state = solved(residual, guess, self._imbalance)
        except ConvergenceError:
            raise ConvergenceError(
                f"Newton's method finds no finite element solution at t = {self._model.time:.4g}. "
                "It may blow up there. Otherwise take more steps."
            ) from None
        self._tangent = Tangent(residual, state)
        return state
