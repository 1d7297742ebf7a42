"""Backward differentiation formulas of orders 1 to 5, on any past times, with Newton's method."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.solver.systems.boundary import Dependent
from pdesolve.solver.systems.linearisation import Linearisation
from pdesolve.solver.systems.system import System
from pdesolve.solver.systems.tables import Tables

HIGHEST = 5
_MISMATCH = 0.3
"""Factors serve for steps that differ by up to this share from their own."""
_SETTLED = {1: 0.1, 2: 0.003}
"""By the order in time, the share of a step's allowed error that the iteration may leave."""

Norm = Callable[[Array], float]


def lagrange(nodes: Sequence[float], time: float) -> Array:
    gaps = np.subtract.outer(nodes, nodes) + np.eye(len(nodes))
    return np.where(np.eye(len(nodes)), 1, (time - np.array(nodes)) / gaps).prod(axis=1)


class Past:
    """The latest first. states: (n, F, order in time, N), the values and then their rates."""

    def __init__(self, time: float, state: Array) -> None:
        self.times, self.states = [time], [state]

    def add(self, time: float, state: Array) -> None:
        self.times = [time, *self.times[: HIGHEST + 1]]
        self.states = [state, *self.states[: HIGHEST + 1]]

    def at(self, time: float, order: int) -> Array:
        """By the polynomial of that degree, or of the highest that there is."""
        return self._mixed(lagrange(self.times[: order + 1], time))

    def formula(self, time: float, order: int) -> tuple[float, Array]:
        """a and b, such that the rate at that time is a × state + b."""
        gaps = time - np.array(self.times[:order])
        return (1 / gaps).sum(), self._mixed(-lagrange(self.times[:order], time) / gaps)

    def error(self, time: float, state: Array, order: int) -> Array:
        """What a step of that order to this state would add to the values' error."""
        gaps = time - np.array(self.times[: order + 1])
        return (state - self.at(time, order))[:, :, :1] / (gaps[-1] * (1 / gaps[:order]).sum())

    def _mixed(self, weights: Array) -> Array:
        return np.tensordot(weights, self.states[: len(weights)], 1)


class Stepper:
    """On fixed patches. It keeps its `system` for as long as the iteration converges with it."""

    def __init__(self, tables: Tables, modes: Array, sizes: Array, is_constant: bool) -> None:
        """is_constant: whether the Jacobian depends on the step alone."""
        self.tables, self.modes, self._sizes, self._is_constant = tables, modes, sizes, is_constant
        self.system: System | None = None
        self._shift, self._rate = 0.0, 1.0

    @np.errstate(all="ignore")
    def stepped(self, past: Past, time: float, read: float, order: int, norm: Norm) -> Array | None:
        """The state at `time`, with the data at `read`; None if the iteration fails.

        norm: of a change, given the values, over what is allowed.
        """
        shift, rest = past.formula(time, order)
        self.tables.model.move_to(read, shift)
        self.tables.past = np.split(rest, rest.shape[2], axis=2)
        guess = past.at(time, order)[:, :, :1]
        found = None
        if self.system and (gap := abs((shift / self._shift) ** rest.shape[2] - 1)) < _MISMATCH:
            found = self._iterated(guess, norm, max(self._rate, gap))
        for _ in range(2 if found is None else 0):
            try:
                self.system = System(Linearisation(self.tables, guess, self._sizes), self.modes)
            except (np.linalg.LinAlgError, Dependent):
                return None
            self._shift, self._rate = shift, 1e-6 if self._is_constant else 0.3
            if (found := self._iterated(guess, norm, self._rate)) is not None:
                break
            if not np.isfinite(guess := self._last).all():
                break
        if found is None or rest.shape[2] == 1:
            return found
        return np.concatenate([found, shift * found + rest[:, :, :1]], axis=2)

    def _iterated(self, state: Array, norm: Norm, rate: float) -> Array | None:
        assert self.system is not None
        before, settled = None, _SETTLED[self.tables.model.order_in_time]
        for count in range(5):
            check_time()
            step, self.multiples = self.system.step(self.system.form.residual(state))
            self._last = state = state + step
            size = norm(np.concatenate([step, state], axis=2))
            rate = rate if before is None else size / before
            if size < 1e-3 * settled or (rate < 0.9 and size * rate / (1 - rate) < settled):
                if not self._is_constant:  # A rate that is not measured grows, until it is.
                    self._rate = min(rate * (1 if count else 1.5) + 0.01, 0.5)
                return state
            if not rate < 0.9 or (count and size * rate ** (5 - count) > settled):
                return None
            before = size
        return None
