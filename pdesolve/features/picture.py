"""The picture of a feature space."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from pdesolve.arrays import Array
from pdesolve.features.least_squares import REGULARIZATION

if TYPE_CHECKING:
    from pdesolve.geometry.domain import Domain


class Features(Protocol):
    """Functions of weights · x + biases."""

    @property
    def weights(self) -> Array: ...

    @property
    def biases(self) -> Array: ...

    def __call__(self, *coordinates: Array) -> Array: ...


def plot_features(features: Features, values: Array, domain: Domain) -> Figure:
    """Two panels: the hyperplanes (in 3D cut at mid-height, in 1D the graphs), and the spectrum."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
    (_draw_profiles if domain.dim == 1 else _draw_hyperplanes)(left, features, domain)
    damping = REGULARIZATION * np.linalg.norm(values)
    right.semilogy(np.arange(1, len(values) + 1), np.maximum(values, 1e-300))
    right.axhline(max(damping, 1e-300), color="gray", linestyle="--", label="default damping")
    right.set(xlabel="index", title=f"Singular values: {np.sum(values > damping):,} above damping")
    right.legend()
    return figure


def _draw_profiles(axes: Axes, features: Features, domain: Domain) -> None:
    (lower,), (upper,) = domain.bounds
    x = lower + (upper - lower) * np.linspace(-0.1, 1.1, 600)
    axes.plot(x, features(x), color="tab:blue", linewidth=0.5)
    height = axes.get_xaxis_transform()
    axes.fill_between(x, 0, 1, domain.contains(x), color="tab:orange", alpha=0.3, transform=height)
    axes.set(xlim=(x[0], x[-1]), xlabel="x", title=f"{len(features.biases):,} features")


def _draw_hyperplanes(axes: Axes, features: Features, domain: Domain) -> None:
    lower, upper = np.asarray(domain.bounds, dtype=float)
    middle, size = (lower + upper) / 2, np.linalg.norm(upper - lower)
    # In the plane of the picture, a hyperplane is normal · (point - middle) + level = 0.
    normals, levels = features.weights[:, :2], features.weights @ middle + features.biases
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    feet = middle[:2] - levels[:, None] * normals / lengths**2
    along = 2 * size * normals[:, ::-1] * (1, -1) / lengths
    lines = np.stack([feet - along, feet + along], axis=1)
    opacity = min(1.0, 8 / np.sqrt(len(features.biases)))
    axes.add_collection(LineCollection(list(lines), linewidths=0.5, alpha=opacity))
    x, y = np.meshgrid(*(middle[:2, None] + size * np.linspace(-0.6, 0.6, 400)))
    inside = domain.contains(x, y, *middle[2:]).astype(float)
    if inside.any():
        axes.contourf(x, y, inside, [0.5, 1.5], colors="tab:orange", alpha=0.3)
        axes.contour(x, y, inside, [0.5], colors="black", linewidths=1.2, zorder=3)
    cut = f", cut at z = {middle[2]:.3g}" if domain.dim == 3 else ""
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), aspect="equal")
    axes.set(xlabel="x", ylabel="y", title=f"{len(features.biases):,} hyperplanes{cut}")
