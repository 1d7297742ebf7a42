"""How residuals are weighted.

The weights make the sum of squares follow the energy norm of the error: H^-1 for the equation,
H^(1/2) for values on a face and H^(-1/2) for fluxes.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array, gauss
from pdesolve.equations.interface import Coefficients
from pdesolve.geometry.interface import Rule
from pdesolve.spaces.lift import legendre_transform

INTERIOR_WEIGHT = 15.0
"""How much more the equation counts in the solve than in the norm."""
CONSERVATION = 3.0
"""How much more the lowest modes of a flux count. What they miss is felt far away."""
BALANCE = 30.0
"""The further gain on the total flux through a face, which makes patches nearly conserve it."""


class Weighting(NamedTuple):
    """A linear map from values at m points to rows.

    Without `gains`, the rows are the values times `pointwise` (m,), if given, and then their
    `sums` (m, n), if given. With `gains`, the scaled values are split into modes, which those
    multiply: into the orthonormal columns of `sums`, after the rest that they leave, or else into
    all the Legendre modes.
    """

    pointwise: Array | None
    sums: Array | None = None
    gains: Array | None = None

    def __call__(self, values: Array) -> Array:
        if self.pointwise is None:
            return values @ self.sums
        scaled = values * self.pointwise
        if self.sums is None:
            gains = self.gains
            return scaled if gains is None else scaled @ _legendre_modes(len(gains)) * gains
        if self.gains is None:
            return np.concatenate([scaled, values @ self.sums], axis=-1)
        modes = scaled @ self.sums
        return np.concatenate([scaled - modes @ self.sums.T, modes * self.gains], axis=-1)

    @property
    def rows(self) -> int:
        pointwise, sums, _ = self
        return (0 if pointwise is None else len(pointwise)) + (0 if sums is None else sums.shape[1])

    @property
    def bands(self) -> tuple[int, int]:
        """The lengths of two runs of rows, of which one holds the smooth modes."""
        first = self.rows - (self.rows * 2 // 3 if self.sums is None else self.sums.shape[1])
        return first, self.rows - first


class Samples(NamedTuple):
    """A rule on a face, and modes on it with their frequencies.

    modes: orthonormal columns (m, n), or None for all the Legendre modes of a Gauss rule.
    crowding: how much closer the points lie than those of a plain Gauss rule.
    finest: the highest frequency that the patches on the face resolve.
    balance: the gain on the mean of a flux.
    """

    rule: Rule
    modes: Array | None
    frequencies: Array
    crowding: Array | float
    finest: float
    balance: float = 1.0

    def weighting(self, value: Array | float, flux: Array | float, factor: float) -> Weighting:
        """For rows of size `value` × u + `flux` × ∂u/∂n, with `factor` on top."""
        pointwise, share = _point_weights(self.rule, value, flux, self.finest, self.crowding)
        roots = np.sqrt(self.frequencies)
        if share == 1:
            gains = roots * (factor / self.finest)
        else:
            boosts = _boosts(len(roots)) if share == 0 else _boosts(len(roots)) ** (1 - share)
            gains = factor * boosts / (share * self.finest / roots + (1 - share) * roots)
            gains[0] *= self.balance ** (1 - share)
        if self.modes is None:
            return Weighting(pointwise, None, gains)
        plain = factor / self.finest**0.5
        return Weighting(pointwise * plain, self.modes, np.hypot(1, gains / plain))


@lru_cache(maxsize=1024)
def _legendre_modes(count: int) -> Array:
    return legendre_transform(count).T / np.sqrt(gauss(count)[1])[:, None]


@lru_cache(maxsize=1024)
def _boosts(count: int) -> Array:
    return CONSERVATION ** np.maximum(0, 1 - np.arange(count) / (0.3 * count))


def _point_weights(
    rule: Rule, value: Array | float, flux: Array | float, frequency: float, crowding: Array | float
) -> tuple[Array, float]:
    """Root weights that bring rows to the size of a flux, and the share that u has in them.

    Both trace norms are nearly invariant under crowding, if a flux is taken as a density.
    """
    roots = np.sqrt(rule.weights * crowding)
    if isinstance(flux, float) and not flux:
        return roots * (frequency / (value + 1e-300)), 1.0
    if isinstance(value, float) and not value:
        return roots / (flux * crowding + 1e-300), 0.0
    size = value / frequency + flux * crowding + 1e-300
    return roots / size, float(np.mean(value / frequency / size))


def sizes(operator: Coefficients) -> tuple[Array | float, Array | float]:
    """How large a boundary operator is in u, and in its derivative."""
    zeroth, first, _ = operator
    value = 0.0 if zeroth is None else abs(zeroth)
    return value, 0.0 if first is None else np.hypot.reduce(abs(first), axis=0)


def principal_size(operator: Coefficients) -> Array:
    assert operator.second is not None
    return abs(operator.second.trace()) / len(operator.second)


def interior_weights(operator: Coefficients, rule: Rule, frequency: float) -> Array:
    """Pointwise weights for the equation, whose residual is taken to oscillate at `frequency`."""
    return np.sqrt(rule.weights) / (frequency * principal_size(operator))


def boundary_weights(operator: Coefficients, rule: Rule, frequency: float) -> Array:
    """The same for a boundary condition."""
    return _point_weights(rule, *sizes(operator), frequency, 1.0)[0] / frequency**0.5
