"""Implicit steps with Newton's method: backward differentiation, or stages for waves.

Backward differences above the second order amplify some fast oscillations, which only diffusion
damps again. The stages, of an L-stable Runge-Kutta method of fourth order, amplify none.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.solver.systems.boundary import Dependent
from pdesolve.solver.systems.linearisation import Linearisation
from pdesolve.solver.systems.system import System
from pdesolve.solver.systems.tables import Tables
from pdesolve.solver.time.setup import Setup

HIGHEST = 5
_MISMATCH = 0.3
"""Factors serve for steps that differ by up to this share from their own."""
_SETTLED = {False: 0.1, True: 0.03}
"""The share of a step's allowed error that the iteration may leave. Waves keep what it leaves."""
_DIAGONAL = 0.25
_STAGES = (
    (1 / 4,),
    (8611 / 62500, -1743 / 31250),
    (5012029 / 34652500, -654441 / 2922500, 174375 / 388108),
    (15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912),
    (82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211),
)
"""The implicit part of ARK4(3)6L[2]SA, of Kennedy and Carpenter (2003), below its diagonal."""
_DEFECTS = np.subtract(
    (*_STAGES[-1], _DIAGONAL),
    (4586570599 / 29645900160, 0, 178811875 / 945068544, 814220225 / 1159782912)
    + (-3700637 / 11593932, 61727 / 225920),
)
"""Its weights, less those of its embedded method of third order."""

Norm = Callable[[Array], float]


def lagrange(nodes: Sequence[float], time: float) -> Array:
    gaps = np.subtract.outer(nodes, nodes) + np.eye(len(nodes))
    return np.where(np.eye(len(nodes)), 1, (time - np.array(nodes)) / gaps).prod(axis=1)


class Past:
    """The latest first. states: (n, F, order in time, N), the values and then their rates.

    rate: that of the latest state, once a step has led to it.
    """

    def __init__(self, time: float, state: Array) -> None:
        self.start, self.times, self.states, self.rate = time, [time], [state], 0 * state

    def add(self, time: float, state: Array, rate: Array) -> None:
        self.times = [time, *self.times[: HIGHEST + 1]]
        self.states, self.rate = [state, *self.states[: HIGHEST + 1]], rate

    def at(self, time: float, order: int) -> Array:
        """By the polynomial of that degree, or of the highest that there is."""
        return self.mixed(lagrange(self.times[: order + 1], time))

    def formula(self, time: float, order: int) -> tuple[float, Array]:
        """a and b, such that the rate at that time is a × state + b @ the earlier states."""
        gaps = time - np.array(self.times[:order])
        return (1 / gaps).sum(), -lagrange(self.times[:order], time) / gaps

    def error(self, time: float, state: Array, order: int) -> Array:
        """What a step of that order to this state would add to the values' error."""
        gaps = time - np.array(self.times[: order + 1])
        return (state - self.at(time, order))[:, :, :1] / (gaps[-1] * (1 / gaps[:order]).sum())

    def mixed(self, weights: Array) -> Array:
        return np.tensordot(weights, self.states[: len(weights)], 1)


class Stepper:
    """On fixed patches. It keeps its `system` for as long as the iteration converges with it."""

    def __init__(self, setup: Setup, tables: Tables, modes: Array) -> None:
        self._setup, self.tables, self.modes = setup, tables, modes
        self.system: System | None = None
        self._shift, self._contraction = 0.0, 1.0
        self._jumps: dict[float, Array] = {}

    def stepped(self, past: Past, time: float, read: float, order: int, norm: Norm) -> Array | None:
        """The state at `time`, with the data at `read`; None if the iteration fails.

        norm: of a change, given the values, over what is allowed.
        """
        shift, weights = past.formula(time, order)
        self._before = past, weights
        return self._solved(shift, past.mixed(weights), past.at(time, order), read, norm)

    def staged(self, past: Past, time: float, read: float, order: int, norm: Norm) -> Array | None:
        """The same by stages, which leave their `defect`. The `order` only foretells them."""
        step, rates = time - past.times[0], [past.rate]
        shift = 1 / (_DIAGONAL * step)
        for weights in _STAGES:
            rest = -shift * (past.states[0] + step * np.tensordot(weights, rates, 1))
            at = min(past.times[0] + step * (sum(weights) + _DIAGONAL), read)
            if (state := self._solved(shift, rest, past.at(at, order), at, norm)) is None:
                return None
            rates.append(self.rate)
        self.defect = step * np.tensordot(_DEFECTS, rates, 1)[:, :, :1]
        return state

    @np.errstate(all="ignore")
    def _solved(
        self, shift: float, rest: Array, guess: Array, read: float, norm: Norm
    ) -> Array | None:
        """The state whose `rate` is shift × state + rest."""
        self.tables.model.move_to(read, shift)
        self.tables.past = np.split(rest, rest.shape[2], axis=2)
        guess = guess[:, :, :1]
        found = None
        if self.system and (gap := abs((shift / self._shift) ** rest.shape[2] - 1)) < _MISMATCH:
            found = self._iterated(guess, norm, max(self._contraction, gap))
        for _ in range(2 if found is None else 0):
            try:
                form = Linearisation(self.tables, guess, self._setup.survey.sizes)
                self.system = System(form, self.modes)
            except (np.linalg.LinAlgError, Dependent):
                return None
            self._shift, self._contraction = shift, 1e-6 if self._setup.is_constant else 0.3
            if (found := self._iterated(guess, norm, self._contraction)) is not None:
                break
            if not np.isfinite(guess := self._last).all():
                break
        if found is None:
            return None
        if rest.shape[2] == 2:
            found = np.concatenate([found, shift * found + rest[:, :, :1]], axis=2)
        self.rate = shift * found + rest
        return found

    def _rate_of_jumps(self) -> tuple[float, Array]:
        """As in `Past.formula`. At its start, a state met the conditions that held until then."""
        assert self.system is not None
        (past, weights), form, model = self._before, self.system.form, self.tables.model
        now, shift = model.time, -weights.sum()
        self._jumps = {time: self._jumps[time] for time in past.times if time in self._jumps}
        for time, state in zip(past.times[: len(weights)], past.states):
            if time not in self._jumps:
                model.move_to(time, shift)
                self._jumps[time] = form.residual(state[:, :, :1]).jumps[:, :, : len(form.traced)]
                self._jumps[time][self.tables.inner :] *= time != past.start
        model.move_to(now, shift)
        return shift, np.tensordot(weights, [self._jumps[t] for t in past.times[: len(weights)]], 1)

    def _iterated(self, state: Array, norm: Norm, rate: float) -> Array | None:
        assert self.system is not None
        shift, rest = self._rate_of_jumps() if self.tables.model.has_jump_rates else (0.0, None)
        before, settled = None, _SETTLED[not self._setup.is_diffusive]
        for count in range(5):
            check_time()
            residual, earlier = self.system.form.residual(state), None
            if rest is not None:
                jumps = residual.jumps[:, :, : rest.shape[2]]
                earlier = jumps - (shift * jumps + rest) / self._shift
            step, self.multiples = self.system.step(residual, earlier)
            self._last = state = state + step
            size = norm(np.concatenate([step, state], axis=2))
            rate = rate if before is None else size / before
            if size < 1e-3 * settled or (rate < 0.9 and size * rate / (1 - rate) < settled):
                if not self._setup.is_constant:  # A rate that is not measured grows, until it is.
                    self._contraction = min(rate * (1 if count else 1.5) + 0.01, 0.5)
                return state
            if not rate < 0.9 or (count and size * rate ** (5 - count) > settled):
                return None
            before = size
        return None
