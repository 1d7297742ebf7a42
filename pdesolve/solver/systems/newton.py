"""Newton's method on fixed patches: damped, with factors reused, and by continuation if it must.

A step is accepted if the next correction, from the same factors, is smaller. See Deuflhard, Newton
Methods for Nonlinear Problems (2004). A linear problem takes the same path, which mends rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.solver.systems.boundary import Dependent
from pdesolve.solver.systems.interior import Jacobian, Jets, Terms
from pdesolve.solver.systems.linearisation import Linearisation, Residual, System
from pdesolve.solver.systems.modes import centred
from pdesolve.solver.systems.norms import norms, spreads
from pdesolve.solver.systems.scales import own_terms
from pdesolve.solver.systems.tables import Tables

_REUSE = 0.2
"""Factors serve for as long as each correction is so much smaller than the last."""
_MOST_FACTORS = 40
_LEAST_SHARE = 1e-3
"""Continuation gives up at steps of less than this share of the load."""


class Iterate(NamedTuple):
    """state: (n, F, 1, N). error: the like of what the iteration, or rounding, has left in it.

    share: that of the loads which it balances. multiples: of the sources that free modes need.
    """

    state: Array
    error: Array
    system: System
    multiples: Array
    is_converged: bool
    share: float = 1.0


class Newton:
    """start: the function from whose residual continuation sets out."""

    def __init__(
        self, tables: Tables, modes: Array, start: Array, say: Callable[[str], None]
    ) -> None:
        self._tables, self._modes, self._start, self._say = tables, modes, start, say
        self._model, self.factorisations = tables.model, 0

    def solved(self, state: Array, accuracy: float, share: float = 1.0) -> Iterate:
        """From a `state` that balances that `share` of the loads, or is thought to."""
        found = self.iterated(state, accuracy, 1.0, _MOST_FACTORS if share in (0, 1) else 6)
        if found.is_converged or self._model.is_linear:
            return found
        last, step = found._replace(state=self._start, share=0.0), 0.25
        if 0 < share < 1 and (again := self.iterated(state, 1e-3, share, 6)).is_converged:
            last, step = again, 1 - share
        before = last
        while step >= _LEAST_SHARE:
            goal = min(1.0, last.share + step)
            slope = (last.state - before.state) / (last.share - before.share or 1)
            guess = last.state + (goal - last.share) * slope
            guess = guess if self._is_admissible(guess, last.system) else last.state
            found = self.iterated(guess, accuracy if goal == 1 else 1e-3, goal, 6)
            if found.is_converged and goal == 1:
                return found
            step = (goal - last.share) * (1.5 if found.is_converged else 0.3)
            before, last = (last, found) if found.is_converged else (before, last)
        return last._replace(is_converged=False)

    @np.errstate(all="ignore")
    def iterated(self, state: Array, accuracy: float, share: float, most: int) -> Iterate:
        system = self._system(state)
        step, multiples = self._step(system, state, share)
        is_fresh, count, damping = True, 1, 1.0
        for _ in range(200):
            scales = self._scales(state, step)
            if not (size := self._size(step, scales)) > 0:
                break
            if not self._model.is_linear:
                self._say(
                    f"Newton step {size:.0e} at {share:.0%} of the load on {len(state):,} patches"
                )
            damping = min(1.0, 30 * damping) if is_fresh else 1.0
            while True:
                check_time()
                trial, ratio = state + damping * step, np.inf
                if self._is_admissible(trial, system):
                    after, multiples = self._step(system, trial, share)
                    ratio = np.nan_to_num(self._size(after, scales) / size, nan=np.inf)
                is_hopeless = (
                    damping < 0.02
                    and damping * self._size(step, self._scales(state, damping * step)) < 2e-3
                )
                if (
                    ratio < 1 - damping / 10
                    or is_hopeless
                    or not is_fresh
                    or size < 1e-7
                    or self._model.is_linear
                ):
                    break
                damping *= 0.5 if ratio < 3 else 0.15
            if ratio < 1 - damping / 10:
                state = trial
                if damping == 1 and ratio < (0.5 if self._model.is_linear else _REUSE):
                    step, is_fresh = after, False
                    if self._size(after, self._scales(state, 0 * step)) * 2 * ratio < accuracy:
                        return Iterate(
                            state + after, 2 * ratio * after, system, multiples, True, share
                        )
                    continue
            elif is_fresh or self._model.is_linear:  # Rounding has the last word, or damping fails.
                return Iterate(
                    state, step, system, multiples, size < 1e-7 or self._model.is_linear, share
                )
            if self._model.is_linear or (count := count + 1) > most:
                return Iterate(state, after, system, multiples, self._model.is_linear, share)
            try:
                system, is_fresh = self._system(state), True
            except (np.linalg.LinAlgError, Dependent):
                return Iterate(state, step, system, multiples, False, share)
            step, multiples = self._step(system, state, share)
        return Iterate(state, step, system, multiples, size == 0, share)

    def _system(self, state: Array) -> System:
        self.factorisations += 1
        return System(Linearisation(self._tables, state), self._modes)

    def residual(
        self, system: System, state: Array, share: float, missed: Terms | None = None
    ) -> Residual:
        found = system.form.residual(state, missed)
        return found.plus(system.form.residual(self._start), share - 1) if share < 1 else found

    def _step(self, system: System, state: Array, share: float) -> tuple[Array, Array]:
        step, multiples = system.step(self.residual(system, state, share))
        return centred(self._tables, state + step, self._modes) - state if len(
            multiples
        ) else step, multiples

    def _is_admissible(self, state: Array, system: System) -> bool:
        """Whether the equation is still elliptic, as it is not beyond saturation."""
        if not self._model.is_steep:
            return True
        jacobian = Jacobian(self._tables, Jets(self._tables, state), with_grams=False)
        for field, gain in enumerate(system.form.gains):
            for key in (
                own_terms(self._tables, jacobian, field) if self._model.halves[field] else ()
            ):
                if (jacobian.least[key] < 0 if gain > 0 else jacobian.most[key] > 0).any():
                    return False
        return jacobian.is_finite

    def _scales(self, state: Array, step: Array) -> Array:
        sizes = [
            spreads(self._tables, each) + 1e-7 * norms(self._tables, each)
            for each in (state, state + step, self._start)
        ]
        return np.maximum(np.maximum(*sizes[:2]), 1e-9 * sizes[2]) + 1e-300

    def _size(self, step: Array, scales: Array) -> float:
        """That of the worst unknown. A pressure only follows the others."""
        halves = [self._model.halves[span[0]] for span in self._model.fields.spans.values()]
        return float(np.linalg.norm((norms(self._tables, step) / scales)[np.array(halves) > 0]))
