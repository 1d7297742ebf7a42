"""The equation near a point, in the terms that bases, weights and singular functions need."""

import cmath
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.interface import Statement


class Medium(NamedTuple):
    """The operator is about size (Δ + drift ∂ + wave), in the coordinates `whiten` @ x.

    whiten: real, with determinant one.
    conductivity: the size of the coefficient inside `div`.
    least: the share of that which the poorest point has.
    uniform: whether the operator is exactly size (Δ + wave), throughout the region.
    """

    size: complex
    whiten: Array
    wave: complex
    drift: float
    conductivity: float
    least: float
    uniform: bool
    is_isotropic: bool

    @property
    def wavenumber(self) -> float:
        """The fastest rate at which solutions oscillate or decay."""
        return abs(self.wave) ** 0.5 + self.drift

    def frequency(self, resolved: float) -> float:
        """What divides a residual of frequency `resolved` to give its H^-1 norm.

        Under a strong drift that is the streamline norm of upwind methods.
        """
        return (resolved * (resolved + self.drift)) ** 0.5 + abs(self.wave) ** 0.5

    @property
    def decay(self) -> float:
        """The fastest rate at which they decay: one over the width of a boundary layer."""
        return abs(cmath.sqrt(self.wave).imag) + self.drift


class Media:
    """The medium of each region, worked out once where its coefficients are constant."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._constant: dict[int, Medium] = {}

    def is_constant(self, region: int) -> bool:
        statement = self._statement
        return statement.equations[region].constant and statement.fluxes[region].constant

    def known(self, region: int) -> Medium | None:
        return self._constant.get(region)

    def at(self, region: int, points: Array) -> Medium:
        """The mean medium over `points`, with the largest of their wavenumbers."""
        if region in self._constant:
            return self._constant[region]
        medium = self._measure(region, points)
        if self.is_constant(region):
            self._constant[region] = medium
        return medium

    def _measure(self, region: int, points: Array) -> Medium:
        zeroth, first, second = self._statement.equations[region].coefficients(points)
        assert second is not None
        dim, mean = len(points), second.sum(axis=2) / second.shape[2]
        size = mean.trace().item() / dim
        shape, whiten = mean / size, np.eye(dim)
        is_isotropic = bool(abs(shape - whiten).max() < 1e-15)
        if not is_isotropic:
            stretches, axes = np.linalg.eigh(shape.real)
            stretches = np.maximum(stretches, 1e-14)
            volume = stretches.prod() ** (1 / dim)
            size, whiten = size * volume, axes * np.sqrt(volume / stretches) @ axes.T
        wave = 0.0 if zeroth is None else zeroth[abs(zeroth).argmax()].item() / size
        drift = 0.0 if first is None else float(abs(whiten @ first).max() / abs(size))
        normals = np.repeat(np.eye(dim, 1), points.shape[1], axis=1)
        flux = self._statement.fluxes[region].coefficients(points, normals).first
        assert flux is not None
        conductivity = abs(flux[0].sum() / flux.shape[1] * (size / mean[0, 0]))
        sizes = abs(second.trace())
        uniform = self.is_constant(region) and not drift and abs(shape.imag).max() < 1e-15
        return Medium(
            size,
            whiten,
            wave if wave.imag else wave.real,
            drift,
            conductivity,
            float(sizes.min() / (sizes.mean() or 1.0)),
            uniform,
            is_isotropic,
        )
