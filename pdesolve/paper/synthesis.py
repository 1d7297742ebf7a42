"""The explicit Fourier formula for a network's coefficients."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, chunks, gauss
from pdesolve.equations.callables import Sampled
from pdesolve.equations.formulas import show_point
from pdesolve.errors import InputError
from pdesolve.features.activations import ACTIVATIONS
from pdesolve.features.ridge import Network, RidgeFeatures, checked_features

GAP = 1e-6
"""How near to a zero of σ̂ the radial integral goes."""


def synthesize(transform: Callable[..., ArrayLike], features: RidgeFeatures) -> Network:
    """The network of the function u with transform(ξ1, ..., ξd) = ∫ u(x) exp(-iξ·x) dx.

    No system is solved. Coefficient (j, k) is the two cubature weights times a(ω_j, b_k), where

        a(ω, b) = ∫ û(rω) exp(ir(b + ω·c)) |r|^(d-1) / (ε σ̂(εr)) dr / (2π)^d

    over |r| < M/R, without the neighbourhoods of the zeros of σ̂. On the ball, the network tends
    to u cut off at the frequency M/R. Its coefficients are real if u is.
    """
    checked_features(features)
    if not callable(transform):
        raise InputError(
            f"transform must be a function of one array per frequency component; got {transform!r}."
        )
    radii, weights = _radial_rule(features)
    # With y = stretch (x - c), the frequency η in y is ξ = stretchᵀη in x.
    axes = features.unit_directions @ features.stretch
    weights = weights * abs(np.linalg.det(features.stretch)) / (2 * np.pi) ** features.dim
    waves = weights[:, None] * np.exp(1j * np.outer(radii, features.offset_nodes))
    forward, backward = np.empty((2, len(axes), features.offset_count), complex)
    for rows in chunks(len(axes), len(radii)):
        xi = (axes[rows].T[:, :, None] * radii).reshape(features.dim, -1)
        values = _sample(transform, xi) * np.exp(1j * features.center @ xi)
        values = values.reshape(-1, len(radii))
        forward[rows], backward[rows] = values @ waves, values @ waves.conj()
    # Negative r along ω is positive r along the antipode, half the directions further on.
    density = forward + np.roll(backward, len(axes) // 2, axis=0)
    coefficients = np.outer(features.direction_weights, features.offset_weights) * density
    if np.abs(coefficients.imag).max() <= 1e-13 * np.abs(coefficients).max():
        coefficients = coefficients.real
    return Network(features, coefficients.ravel())


def _sample(transform: Callable[..., ArrayLike], xi: Array) -> Array:
    with np.errstate(all="ignore"):
        values = Sampled(transform, (), takes_normals=False)(xi)
    if not np.isfinite(values).all():
        where = show_point(xi[:, np.isfinite(values).argmin()])
        raise InputError(f"The transform is not finite at {where}. u must be integrable.")
    return values


def _radial_rule(features: RidgeFeatures) -> tuple[Array, Array]:
    """Nodes r in (0, M/R), and weights that include r^(d-1) / (ε σ̂(εr)).

    Each stretch between zeros of σ̂ has its own Gauss rule. Its weights shrink towards a zero as
    σ̂ does, so the gap can be narrow, and little of û is lost.
    """
    sigma, scale = ACTIVATIONS[features.activation], features.scale
    # Beyond 25, either σ̂ is below the rounding error of σ̂(0).
    top = min(scale * features.resolution / features.radius, 25)
    zeros = sigma.zero_spacing * np.arange(1, (top - GAP) // sigma.zero_spacing + 1)
    ends = list(zip([0, *(zeros + GAP)], [*(zeros - GAP), top]))
    # The phase r(b + ω·(c - x)) runs through up to M(B + R)/R, and more if u lies outside the ball.
    nodes, weights = gauss(int(features.resolution * (4 + features.margin / features.radius)) + 32)
    radii = np.concatenate([start + (stop - start) * nodes for start, stop in ends]) / scale
    weights = np.concatenate([(stop - start) * weights for start, stop in ends]) / scale
    divisor = sigma.transform(scale * radii)
    kept = np.abs(divisor) > 1e-14
    radii, weights, divisor = radii[kept], weights[kept], divisor[kept]
    return radii, weights * radii ** (features.dim - 1) / (scale * divisor)
