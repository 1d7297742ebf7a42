"""The potentials of ring sources, which are harmonic everywhere off their rings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ellipe, ellipkm1, poch

from pdesolve.arrays import Array, chunks
from pdesolve.equations.interface import Coefficients
from pdesolve.spaces.singular.functions import Functions
from pdesolve.threads import on_all_cores

HIGHEST_ORDER = 12
"""Up to this Fourier order the recurrence in `toroidal` keeps ten digits of order zero's size."""
_SERIES_BELOW, _SERIES_TERMS = 0.4, 18


@dataclass
class RingSources(Functions):
    """Sums of coaxial ring sources, each sum with the strengths 1, cos φ, sin φ, ... to `order`.

    With (ρ cos φ, ρ sin φ, t) = axes @ (x - origin), the ring of radius a at height b gives
    √(a/ρ) Q_(m-1/2)(1 + ((ρ - a)² + (t - b)²) / 2aρ) times cos mφ or sin mφ.

    rings: a and b, (2, n). mixing: the weight of each ring in each sum, (sums, n).
    """

    origin: Array
    axes: Array
    rings: Array
    mixing: Array
    order: int

    def __len__(self) -> int:
        return len(self.mixing) * (2 * self.order + 1)

    def apply(self, points: Array, operators: Sequence[Coefficients]) -> Array:
        x, y, height = self.axes @ (points - self.origin[:, None])
        radius, angle = np.maximum(np.hypot(x, y), 1e-10), np.arctan2(y, x)
        depth = max(2 if o.second is not None else int(o.first is not None) for o in operators)
        profiles = np.empty((1 + 2 * depth, self.order + 1, len(self.mixing), len(x)))

        def fill(run: slice) -> None:
            profiles[..., run] = self._profiles(radius[run], height[run], depth)

        on_all_cores(fill, list(chunks(len(x), self.rings.shape[1], 20_000)))
        waves = np.exp(1j * np.arange(self.order + 1)[:, None, None] * angle)
        cosine, sine = np.cos(angle), np.sin(angle)
        first, second, along = self.axes[..., None]
        frame = np.array([cosine * first + sine * second, cosine * second - sine * first])
        frame = np.concatenate([frame, np.broadcast_to(along, frame[:1].shape)])
        results = []
        for operator in operators:
            even, odd = _operated(operator, profiles, frame, radius)
            cosines = even * waves.real - odd * waves.imag
            sines = even * waves.imag + odd * waves.real
            results.append(np.concatenate([cosines, sines[1:]]).reshape(len(self), -1))
        return np.array(results)

    def _profiles(self, radius: Array, height: Array, depth: int) -> Array:
        """The factor g of each sum, then g_ρ and g_t, then g_ρt and g_tt: (.., orders, sums, m)."""
        a, b = self.rings[..., None]
        rise, product = height - b, a * radius
        excess = np.maximum(((radius - a) ** 2 + rise**2) / (2 * product), 1e-60)
        q = toroidal(excess, self.order + 1) * np.sqrt(a / radius)
        profiles = [self.mixing @ q[:-1]]
        if depth:
            m, span = np.arange(self.order + 2)[:, None, None], excess * (2 + excess)
            slope = (m - 0.5) * ((1 + excess) * q - q[abs(m.ravel() - 1)]) / span
            # This form of g_ρ has no cancellation on the axis.
            radial = self.mixing @ (slope[:-1] / a - slope[1:] / radius)
            profiles += [radial + m[:-1] * profiles[0] / radius]
            profiles += [self.mixing @ (slope[:-1] * (rise / product))]
        if depth > 1:
            bend = (((m * m - 0.25) * q - 2 * (1 + excess) * slope) / span)[:-1]
            outward = ((radius - a) / a - excess) / radius
            mixed = (bend * outward - 1.5 * slope[:-1] / radius) * (rise / product)
            axial = bend * (rise / product) ** 2 + slope[:-1] / product
            profiles += [self.mixing @ mixed, self.mixing @ axial]
        return np.array(profiles)


def _operated(
    operator: Coefficients, profiles: Array, frame: Array, radius: Array
) -> tuple[Array, Array]:
    """A and B with operator(g e^(imφ)) = (A + iB) e^(imφ). `frame` holds the axes of ρ, φ and t."""
    (zeroth, first, second), value = operator, profiles[0]
    turn = np.arange(len(value))[:, None, None] / radius
    even, odd = value * (0 if zeroth is None else zeroth), np.zeros(())
    if first is not None:
        out, around, up = (frame * first).sum(axis=1)
        even, odd = even + out * profiles[1] + up * profiles[2], around * turn * value
    if second is not None:
        full = np.broadcast_to(second, (3, 3, len(radius)))
        c = np.einsum("aim,ijm,bjm->abm", frame, full + full.swapaxes(0, 1), frame)
        _, radial, axial, mixed, twice = profiles
        hoop = radial / radius - turn**2 * value
        even = even + ((c[1, 1] - c[0, 0]) * hoop + (c[2, 2] - c[0, 0]) * twice) / 2
        even = even + c[0, 2] * mixed
        odd = odd + turn * (c[0, 1] * (radial - value / radius) + c[1, 2] * axial)
    return even, odd


def toroidal(excess: Array, order: int) -> Array:
    """Legendre's Q_(m-1/2)(1 + excess) for m from 0 to `order` ≥ 1, along a new first axis."""
    gap = excess + np.sqrt(excess * (2 + excess))
    k = 1 / (1 + gap)
    # The recurrence amplifies rounding errors by 1/k an order, so far from the ring sum a series.
    far, q = k < _SERIES_BELOW, np.empty((order + 1, *excess.shape))
    for own, values in ((far, _by_series(k[far], order)), (~far, _by_recurrence(gap[~far], order))):
        for row, each in zip(q, values):
            row[own] = each
    return q


def _by_recurrence(gap: Array, order: int) -> list[Array]:
    k = 1 / (1 + gap)
    root, first, twice = np.sqrt(k), ellipkm1(gap * k * (1 + k)), k + 1 + gap
    q = [2 * root * first, 2 * (first - ellipe(k * k)) / root]
    for m in range(1, order):
        q.append((2 * m * twice * q[m] - (2 * m - 1) * q[m - 1]) / (2 * m + 1))
    return q


def _by_series(k: Array, order: int) -> Array:
    powers, square = np.ones((_SERIES_TERMS, len(k))), k * k
    for n in range(1, _SERIES_TERMS):
        np.multiply(powers[n - 1], square, out=powers[n])
    q, factor = _series(order) @ powers, np.sqrt(k)
    for row in q:
        row *= factor
        factor *= k
    return q


@lru_cache
def _series(order: int) -> Array:
    """The coefficients of Q_(m-1/2) / k^(m+1/2) in powers of k², where k + 1/k = 2 (1 + excess)."""
    m, n = np.ogrid[: order + 1, :_SERIES_TERMS]
    return np.asarray(poch(n + 1, -0.5) * poch(m + n + 1, -0.5))
