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
from pdesolve.solver.systems.linearisation import Linearisation, Residual
from pdesolve.solver.systems.modes import centred
from pdesolve.solver.systems.norms import by_unknown, is_firm, norms, spreads
from pdesolve.solver.systems.scales import own_terms
from pdesolve.solver.systems.system import System
from pdesolve.solver.systems.tables import Tables

_REUSE = 0.2
"""Factors serve for as long as each correction is so much smaller than the last."""
_MOST_FACTORS = 40
_LEAST_SHARE = 1e-3
"""Continuation gives up at steps of less than this share of the way."""


class Iterate(NamedTuple):
    """state: (n, F, 1, N). error: the like of what the iteration, or rounding, has left in it.

    share: how much of the start's residual it has cancelled.
    multiples: of the sources that free modes need.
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
        self, tables: Tables, modes: Array, sizes: Array, start: Array, say: Callable[[str], None]
    ) -> None:
        self._tables, self._modes, self._start, self._say = tables, modes, start, say
        self._sizes = sizes
        self._faintest = (
            1e-8 * np.sqrt(by_unknown(tables.model, sizes**2) * tables.measure.sum()) + 1e-300
        )
        self._model, self._is_firm = tables.model, is_firm(tables.model)

    def solved(self, state: Array, accuracy: float, share: float, is_patient: bool) -> Iterate:
        """From a `state` that has come that `share` of the way, or had on other patches.

        is_patient: whether to try continuation if a solution from there is lost.
        """
        found = self.iterated(state, accuracy, 1.0, 6 if share else _MOST_FACTORS)
        if found.is_converged or self._model.is_linear:
            return found
        near = self._undamped(state) if self._model.has_steep_slopes else None
        if near is not None and (again := self.iterated(near, accuracy, 1.0, 12)).is_converged:
            return again
        if share == 1 and not is_patient:
            return found._replace(state=state)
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
        """With at most so many factorisations."""
        system, damping = self._system(state), 1.0
        for count in range(most):
            step, multiples = self._step(system, state, share)
            if not self._model.is_linear:
                self._say(
                    f"Newton step {count + 1} at {share:.0%} of the way, on {len(state):,} patches"
                )
            found = Iterate(state, step, system, multiples, False, share)
            damping, ratio, moved = self._damped(found, min(1.0, 30 * damping))
            if not moved:  # Rounding has the last word, or else damping has failed.
                if not self._is_small(found):
                    return found
                error, multiples = self._step(system, state + step, share)
                return Iterate(state + step, error, system, multiples, True, share)
            is_settled = False
            while moved and damping == 1 and ratio < (0.5 if self._model.is_linear else _REUSE):
                found = moved
                errors = (
                    2
                    * ratio
                    * norms(self._tables, found.error)
                    / self._scales(found.state, found.error)
                )
                if (
                    is_settled := errors[self._is_firm].max() < accuracy
                ) and errors.max() < accuracy:
                    return found._replace(
                        state=found.state + found.error,
                        error=2 * ratio * found.error,
                        is_converged=True,
                    )
                ratio, moved = self._tried(found, 1.0)
            if is_settled:  # But for a pressure that is all rounding.
                return found._replace(state=found.state + found.error, is_converged=True)
            state = (found := moved or found).state
            if self._model.is_linear or count + 1 == most:
                break
            try:
                system = self._system(state)
            except (np.linalg.LinAlgError, Dependent):
                break
        return found._replace(is_converged=self._is_small(found))

    @np.errstate(all="ignore")
    def _undamped(self, state: Array) -> Array | None:
        """Where whole steps settle, if they do.

        A step that turns a slender body also stretches it. Only new factors undo that, so the
        test of damping rejects a step that is good.
        """
        for _ in range(_MOST_FACTORS):
            check_time()
            try:
                system = self._system(state)
            except (np.linalg.LinAlgError, Dependent):
                return None
            step, multiples = self._step(system, state, 1.0)
            found = Iterate(state, step, system, multiples, False)
            is_near = self._size(step, self._scales(state, step)) < 1e-3
            if self._is_small(found) or (is_near and self._tried(found, 1.0)[0] < _REUSE):
                return state
            if not self._is_admissible(state := state + step, system):
                return None
        return None

    def _is_small(self, found: Iterate) -> bool:
        return (
            self._model.is_linear
            or self._size(found.error, self._scales(found.state, found.error)) < 1e-7
        )

    def _tried(self, found: Iterate, damping: float) -> tuple[float, Iterate | None]:
        """The next correction over the step in `found.error`, and the iterate if that is less."""
        check_time()
        state, scales = found.state + damping * found.error, self._scales(found.state, found.error)
        if not self._is_admissible(state, found.system):
            return np.inf, None
        step, multiples = self._step(found.system, state, found.share)
        ratio = self._size(step, scales) / (self._size(found.error, scales) + 1e-300)
        moved = found._replace(state=state, error=step, multiples=multiples)
        return ratio, moved if ratio < 1 - damping / 10 else None

    def _damped(self, found: Iterate, damping: float) -> tuple[float, float, Iterate | None]:
        """A tiny share of a step may do, if it still changes the state."""
        while True:
            ratio, moved = self._tried(found, damping)
            step = damping * found.error
            is_idle = (
                damping < 0.02 and not self._size(step, self._scales(found.state, step)) > 2e-3
            )
            if moved or is_idle or self._is_small(found):
                return damping, ratio, moved
            damping *= 0.5 if ratio < 3 else 0.15

    def _system(self, state: Array) -> System:
        return System(Linearisation(self._tables, state, self._sizes), self._modes)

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
        tables, sizes = self._tables, []
        for each in state, state + step:
            sizes.append(spreads(tables, each) + 1e-5 * norms(tables, each))
        return np.maximum(*sizes) + self._faintest

    def _size(self, step: Array, scales: Array) -> float:
        """That of the worst unknown. A pressure only follows the others."""
        return float(np.linalg.norm((norms(self._tables, step) / scales)[self._is_firm]))
