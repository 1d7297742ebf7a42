"""One run of implicit steps, whose length, order and patches follow local errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import ConvergenceError
from pdesolve.results.history import History
from pdesolve.results.series import Stack
from pdesolve.solver.systems.modes import centred, check_balance
from pdesolve.solver.systems.tables import Tables
from pdesolve.solver.time.following import Following
from pdesolve.solver.time.onset import Onset
from pdesolve.solver.time.setup import Setup
from pdesolve.solver.time.steps import HIGHEST, Past, Stepper

_PER_STEP = 0.15
"""The share of the tolerance that one step may add."""
_LENIENCE = {False: 0.75, True: 0.25}
"""Soon after a start, errors may be larger by this power of the wait for the next answer.

Waves keep more of them than diffusion does.
"""
_FADING = 0.75
"""What the patches miss is finer than the solution, and diffuses away sooner by this power."""
_GLIMPSE = 1e-8
"""So much of a rejected step's size counts as a scale. All of a first one in diffusion does."""
_IN_A_FLOW = 3
"""The highest order there. Those above it amplify the ripples that a quick flow carries."""
_TIDY = 20
"""After so many steps, patches are joined even if none needs splitting."""


class March:
    """stacks, tables: the answers so far, and their patches. sizes: as in `Setup.sizes`.

    known: the scales of the errors that an earlier run found.
    """

    def __init__(
        self,
        setup: Setup,
        degree: int,
        tol: float,
        known: Array | None,
        budget: float,
        say: Callable[[str], None],
    ) -> None:
        self._setup, self._tol, self._known, self._say = setup, tol, known, say
        self._patches = Following(setup, degree, tol, budget)
        self.stacks = list[Stack]()
        self.tables = list[Tables]()
        self.answers: list[Array] = []
        self._pending: list[Array] = []
        self.sizes = self._peaks = np.zeros((2, len(setup.model.fields.unknowns)))
        self.time, self.steps, self._count, self._step = 0.0, 0, 0, np.inf

    def run(self) -> None:
        setup = self._setup
        try:
            state = self._patches.resolve_initial()
            self._onset = Onset(setup, self._patches.tables, state)
            self._start_stepper()
            self._pending += [state[:, :, :1]] * setup.starts_at_zero
            for start, stop in zip(setup.edges[:-1], setup.edges[1:]):
                state = self._cross(Past(start, state), stop)
        finally:
            self._flush()

    def history(self) -> History | None:
        if not self.stacks:
            return None
        count = sum(len(each.coefficients) for each in self.stacks)
        largest = max((each.first.report for each in self.stacks), key=lambda each: each.patches)
        return History(self._setup.wanted[:count], self.stacks, largest)

    def _start_stepper(self) -> None:
        self._stepper = Stepper(self._setup, self._patches.tables, self._patches.modes)

    def _scales(self, values: Array) -> Array:
        """The largest so far. What has died down counts as far as the answers still show it."""
        now = self._setup.sizes(self._patches.tables, values)
        found = self._setup.scales(np.maximum(now, self._peaks))
        if self._setup.is_rotating:  # One that starts from nothing will be as large as the other.
            found[self._setup.has_rate] = found[self._setup.has_rate].max()
        if self._known is None:
            return found
        return np.minimum(found, np.maximum(self._setup.scales(now), self._known))

    def _cross(self, past: Past, stop: float) -> Array:
        """To the next time at which data switch."""
        setup, start, order, held = self._setup, past.times[0], 1, 0
        wait = min(setup.times[self._count], stop) - start
        least = max(0.01 * self._tol * wait, 100 * np.spacing(stop))
        step, refined = max(min(1e-3 * wait, self._step), least), 0
        while self.time < stop:
            left = stop - self.time
            time = stop if left < 1.05 * step else self.time + min(step, left / 2)
            ahead = setup.times[min(self._count, len(setup.times) - 1)] - start
            read = min(time, stop - 4 * np.spacing(stop))
            earliness = max(ahead / (time - start), 1)
            allowed = self._tol * earliness ** _LENIENCE[not setup.is_diffusive]
            allowed *= self._onset.lenience(read)
            step = time - self.time
            is_forced = time - self.time <= 1.1 * least and len(past.times) < 4

            def norm(pair: Array, allowed: float = allowed) -> float:
                sizes = setup.norms(self._patches.tables, pair[:, :, :1])
                return float((sizes / self._scales(pair[:, :, 1:2])).max() / (_PER_STEP * allowed))

            method = self._stepper.staged if self._is_staged(past) else self._stepper.stepped
            if (state := method(past, time, read, order, norm)) is None:
                step, held, order = self._shortened(step / 4, past), 0, max(1, order - 1)
                continue
            scales = self._scales(state[:, :, :1])
            gains = self._gains(past, time, state, order, scales * _PER_STEP * allowed)
            if gains[order] < 1 and not is_forced:
                # The far tail of a pulse need not be followed digit by digit.
                share = 1 if setup.is_diffusive and len(past.times) == 1 else _GLIMPSE
                glimpse = share * setup.sizes(self._patches.tables, state[:, :, :1])
                self._peaks = np.maximum(self._peaks, glimpse)
                order = max((k for k in gains if k <= order), key=gains.__getitem__)
                step, held = self._shortened(step * np.clip(0.8 * gains[order], 0.1, 0.7), past), 0
                continue
            scales = scales * allowed * earliness ** (_FADING * setup.is_diffusive)
            errors = self._patches.errors(state, scales)
            may_lag = step > 0.2 * (time - start) or not self.steps % 4
            if may_lag and (system := self._stepper.system):
                lags = self._patches.lags(system.form, state, scales, time - start)
                errors = np.maximum(errors, lags)
            is_rough = np.linalg.norm(errors) > 1 and refined < 6
            if (is_rough or not (self.steps + 1) % _TIDY) and self._adapted(past, state, errors):
                refined += 1
                continue
            past.add(time, state, self._stepper.rate)
            self._accept(past, order)
            self._onset.passed(read)
            held, refined, self._step = held + 1, 0, step
            best = max(gains, key=gains.__getitem__) if held > order or gains[order] > 4 else order
            if (gain := 0.8 * gains[best]) > (1.5 if held > order else 3) or gain < 0.9:
                step, held = step * min(gain, 8 if best < 3 else 2.5), 0
            step, order = min(step, (stop - start) / 6), best
        return past.states[0]

    def _is_staged(self, past: Past) -> bool:
        """The first steps find the rate that stages start from."""
        setup = self._setup
        return not (setup.is_diffusive or setup.model.has_jump_rates) and len(past.times) > 2

    def _gains(
        self, past: Past, time: float, state: Array, order: int, allowed: Array
    ) -> dict[int, float]:
        """By this order and those next to it, how much longer the step could have been."""
        highest = _IN_A_FLOW if self._setup.is_flow else HIGHEST
        orders = [k for k in (order - 1, order + 1) if 0 < k <= min(highest, len(past.times) - 1)]
        if len(past.times) < HIGHEST + 2:  # What has no rate may have jumped at the start.
            allowed = np.where(self._setup.has_rate, allowed, np.inf)
        if self._is_staged(past):
            excess = (self._setup.norms(self._patches.tables, self._stepper.defect) / allowed).max()
            return dict.fromkeys(sorted((order, *orders))[::-1], (excess + 1e-30) ** -0.25)
        found = {}
        for k in (order, *orders):
            sizes = self._setup.norms(self._patches.tables, past.error(time, state, k))
            found[k] = ((sizes / allowed).max() + 1e-30) ** (-1 / min(k + 1, len(past.times)))
        return found

    def _shortened(self, step: float, past: Past) -> float:
        if step < 1e-10 * self.time + 1e-18 * self._setup.end or step < 8 * np.spacing(self.time):
            self._fail(past)
        return step

    def _fail(self, past: Past) -> NoReturn:
        peak = abs(past.states[0][:, :, 0, 0]).max()
        cause = (
            f"The solution blows up near t = {self.time:.3g}, where it has reached {peak:.1e}"
            if peak > 1.01 * abs(past.states[-1][:, :, 0, 0]).max()
            else f"No step beyond t = {self.time:.6g} converges: the solution may blow up there, "
            "or a formula may cease to be finite or elliptic"
        )
        self._flush()
        raise ConvergenceError(
            f"{cause}. Ask for earlier times. The history so far, whose error was not checked, is "
            "this error's .solution.",
            self.history(),
            self.time / self._setup.end,
        )

    def _adapted(self, past: Past, state: Array, errors: Array) -> bool:
        assert self._stepper.system is not None
        self._flush()
        functions = np.concatenate([state, past.rate, *past.states], axis=2)
        if (found := self._patches.adapt(self._stepper.system.form, functions, errors)) is None:
            return False
        _, past.rate, *past.states = np.split(found, 2 + len(past.states), axis=2)
        self._start_stepper()
        return True

    def _accept(self, past: Past, order: int) -> None:
        setup, tables, self.time = self._setup, self._patches.tables, past.times[0]
        self.steps += 1
        self._peaks = np.maximum(self._peaks, setup.sizes(tables, past.states[0][:, :, :1]))
        if self._peaks.max() > 1e140:
            self._fail(past)
        count = np.searchsorted(setup.times, self.time * (1 + 1e-14), "right")
        for time in setup.times[self._count : count]:
            self._pending.append(
                centred(tables, past.at(time, order)[:, :, :1], self._patches.modes)
            )
        if count > self._count and self._stepper.system:
            state, error = past.states[0][:, :, :1], max(self._tol, 1e-3)
            check_balance(
                self._stepper.system, state, self._stepper.multiples, setup.survey.sizes, error
            )
        self._count = int(count)
        self._say(
            f"t = {self.time:.4g} of {setup.end:.4g}, step {self.steps:,}, {len(tables):,} patches"
        )

    def _flush(self) -> None:
        if self._pending:
            functions = np.concatenate(self._pending, 2)
            tables = self._patches.tables
            self._pending = []
            self.stacks.append(self._patches.stack(functions))
            self.tables.append(tables)
            self.answers.append(functions)
            self.sizes = np.maximum(self.sizes, self._setup.sizes(tables, functions))
