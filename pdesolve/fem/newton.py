"""Newton's method with damping and continuation, for the elements of a `Model`."""

from collections.abc import Iterator

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import ConvergenceError, IllPosedError, InputError
from pdesolve.fem.constraints import Constraints
from pdesolve.fem.residual import Residual
from pdesolve.fem.tangent import Tangent

_SMALLEST_SHARE = 1 / 256


def solved(residual: Residual, guess: Array | None, imbalance: float) -> Array:
    """The state that solves the equations. A `ConvergenceError` holds the last one instead."""
    if residual.model.is_linear:
        state = np.zeros(residual.mixed.count, residual.mixed.dtype)
        tangent, misses = Tangent(residual, state), residual(state)
        if not (tangent.is_finite and np.isfinite(misses + tangent.held.lift).all()):
            raise InputError(
                "A coefficient or a given value is not finite at some point of the finite "
                "elements. Check the formulas for a division by zero or a negative root."
            )
        state, load = tangent.step(state, misses, tangent.held.lift)
        tangent.check_balance(state, load, imbalance)
        return state
    best, furthest = guess, 0.0
    for start, tangent in _starts(residual, guess):
        origin, state = (residual(start), tangent.held.lift), start
        reached, share = 0.0, 1.0
        while share >= _SMALLEST_SHARE:
            rest = 1 - min(reached + share, 1)
            found = _newton(residual, state, tangent, [rest * each for each in origin])
            if found is None:
                share /= 4 if share == 1 else 2
                continue
            state, tangent, load = found
            if not rest:
                tangent.check_balance(state, load, imbalance)
                return state
            reached, share = 1 - rest, min(1.5 * share, rest)
            if reached > furthest:
                best, furthest = state, reached
    raise ConvergenceError(
        f"Newton's method finds no finite element solution beyond {furthest:.0%} of the loads. "
        "There may be none. Otherwise give a guess=, or a smaller size.",
        best,
        furthest,
    )


def _starts(residual: Residual, guess: Array | None) -> Iterator[tuple[Array, Tangent]]:
    """The guess, or else zero and two sloping states.

    One that frees more modes than another is passed over: it has lost a term, as u⁴ is at zero.
    """
    mixed, found = residual.mixed, []
    slope = np.hstack([1 + each.nodes.sum(axis=0) / 10 for each in mixed.spaces])
    for state in [*([] if guess is None else [guess]), 0 * slope, slope, 1000 * slope]:
        state = mixed.periodic(state.astype(mixed.dtype))
        tangent = Tangent(residual, state)
        if tangent.is_finite and np.isfinite(residual(state) + tangent.held.lift).all():
            found.append((state, tangent))
            if not tangent.modes.shape[1]:
                yield state, tangent
                if guess is not None:
                    return
    if fewest := min((tangent.modes.shape[1] for _, tangent in found), default=0):
        found = [each for each in found if each[1].modes.shape[1] == fewest]
        yield from found if guess is None else found[:1]


def _newton(
    residual: Residual, state: Array, tangent: Tangent, offsets: list[Array]
) -> tuple[Array, Tangent, Array] | None:
    """Bring the residual and the lift to their `offsets`, or give None.

    A step is cut until the next one, by the same matrix, is shorter (Deuflhard's test).
    """

    def step_from(state: Array) -> tuple[Array, Array]:
        misses = residual(state) - offsets[0]
        lift = Constraints(residual, state).lift - offsets[1]
        if not np.isfinite(misses + lift).all():
            return np.full_like(state, np.inf), misses
        return tangent.step(state, misses, lift)

    def is_small(step: Array, tol: float) -> bool:
        sizes = residual.norms(state) + 1e-4 * balances
        return bool((residual.norms(step) <= tol * sizes + 1e-25).all())

    stalls = 0
    for _ in range(40):
        try:
            step, load = step_from(state)
        except IllPosedError:
            return None
        weights, balances = np.sqrt(abs(tangent.jacobian.diagonal())), residual.balances(state)
        length, damping = np.linalg.norm(weights * step), 1.0
        while damping > 1e-12:
            following, load = step_from(state + damping * step)
            if damping == 1 and np.isfinite(following).all() and is_small(step, 1e-6):
                return state + step + following, tangent, load
            ratio = np.linalg.norm(weights * following) / length
            if ratio <= 1 - damping / 4:
                break
            damping /= 2 if ratio < 10 else 4
        stalls += damping < 0.05
        if damping <= 1e-12 or stalls > 3:
            return None
        state = state + damping * step
        if damping == 1 and is_small(following, 1e-10):
            return state + following, tangent, load
        if not (tangent := Tangent(residual, state, tangent.modes)).is_finite:
            return None
    return None
