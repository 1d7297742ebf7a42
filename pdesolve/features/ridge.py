"""The prescribed ridge features of Bi and Deng (arXiv:2610.09338), and networks of them."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, chunks, gauss, read_only, stack_points
from pdesolve.errors import InputError
from pdesolve.features.activations import ACTIVATIONS
from pdesolve.features.checks import checked_choice, checked_count, checked_reals, checked_size
from pdesolve.features.least_squares import BLOCK_ROWS, LeastSquares
from pdesolve.features.sphere import product_rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pdesolve.geometry.domain import Domain

OFFSET_RULES = ("midpoint", "gauss_legendre")
BASES = ("polynomial", "prescribed")
"""What the patches of a solve hold: narrow ridges that sum to polynomials, or these features."""


def offset_rule(offsets: str, count: int) -> tuple[Array, Array]:
    """The nodes and weights on [0, 1] of the rule "midpoint" or "gauss_legendre"."""
    if checked_choice("offsets", offsets, OFFSET_RULES) == "gauss_legendre":
        return gauss(count)
    return (np.arange(count) + 0.5) / count, np.full(count, 1 / count)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class RidgeFeatures:
    """The N = JK features σ((ω_j · (x - center) - b_k) / ε) on a ball. Feature jK + k is (j, k).

    resolution: M, which sets the defaults of the four keywords.
    activation: σ, "gaussian" or "tanh_difference".
    offsets: the rule that places the b_k in [0, radius + margin], "midpoint" or "gauss_legendre".
    directions: J, of the form 2n^(d-1); by default n = 2M.
    offset_count: K; by default dM.
    scale, margin: ε, and the reach of the offsets beyond the ball, in the units of `radius`.

    After `mapped`, `stretch @ (x - center)` takes the place of x - center.
    """

    resolution: int
    center: Array
    radius: float
    activation: str
    offsets: str
    directions: int
    offset_count: int
    scale: float
    margin: float
    stretch: Array

    def __init__(
        self,
        resolution: int,
        center: ArrayLike,
        radius: float,
        activation: str = "gaussian",
        offsets: str = "midpoint",
        *,
        directions: int | None = None,
        offset_count: int | None = None,
        scale: float | None = None,
        margin: float | None = None,
    ) -> None:
        resolution = checked_count("resolution", resolution)
        center, radius = checked_reals("center", center), checked_size("radius", radius)
        sigma = ACTIVATIONS[checked_choice("activation", activation, ACTIVATIONS)]
        dim = len(center)
        if directions is None:
            directions = 2 * (2 * resolution) ** (dim - 1)
        else:
            _height_count(dim, checked_count("directions", directions))
        offset_count = dim * resolution if offset_count is None else offset_count
        scale = radius * sigma.scale(resolution) if scale is None else scale
        margin = radius * sigma.margin(resolution) if margin is None else margin
        vars(self).update(
            resolution=resolution,
            center=center,
            radius=radius,
            activation=activation,
            offsets=checked_choice("offsets", offsets, OFFSET_RULES),
            directions=int(directions),
            offset_count=checked_count("offset_count", offset_count),
            scale=checked_size("scale", scale),
            margin=checked_size("margin", margin, zero=True),
            stretch=read_only(np.eye(dim)),
        )

    @classmethod
    def around(
        cls,
        domain: Domain,
        resolution: int,
        activation: str = "gaussian",
        offsets: str = "midpoint",
        **overrides: Any,
    ) -> RidgeFeatures:
        """The features on the ball that circumscribes the domain's bounding box."""
        lower, upper = np.asarray(_checked_domain(domain).bounds, dtype=float)
        radius = float(np.linalg.norm(upper - lower) / 2)
        return cls(resolution, (lower + upper) / 2, radius, activation, offsets, **overrides)

    def mapped(self, origin: ArrayLike, matrix: ArrayLike) -> RidgeFeatures:
        """The features x ↦ φ(matrix @ (x - origin)), for an invertible matrix (d, d)."""
        origin = checked_reals("origin", origin, (self.dim,))
        matrix = checked_reals("matrix", matrix, (self.dim, self.dim))
        try:
            center = origin + np.linalg.solve(matrix, self.center)
        except np.linalg.LinAlgError:
            raise InputError(f"matrix must be invertible; got {matrix.tolist()}.") from None
        image = object.__new__(RidgeFeatures)
        vars(image).update({field.name: getattr(self, field.name) for field in fields(self)})
        vars(image).update(center=read_only(center), stretch=read_only(self.stretch @ matrix))
        return image

    @property
    def dim(self) -> int:
        return len(self.center)

    @property
    def unit_directions(self) -> Array:
        """The ω_j, (J, d). The second half is the negated first half."""
        return product_rule(self.dim, _height_count(self.dim, self.directions))[0]

    @property
    def direction_weights(self) -> Array:
        """Their cubature weights (J,), which sum to the area of the unit sphere."""
        return product_rule(self.dim, _height_count(self.dim, self.directions))[1]

    @cached_property
    def offset_nodes(self) -> Array:
        """The b_k, (K,), ascending."""
        nodes = offset_rule(self.offsets, self.offset_count)[0]
        return read_only((self.radius + self.margin) * nodes)

    @property
    def offset_weights(self) -> Array:
        """Their quadrature weights (K,), which sum to radius + margin."""
        return (self.radius + self.margin) * offset_rule(self.offsets, self.offset_count)[1]

    @cached_property
    def slopes(self) -> Array:
        """The distinct rows of `weights`, one per direction: (J, d)."""
        return read_only(self.unit_directions @ self.stretch / self.scale)

    @cached_property
    def weights(self) -> Array:
        """(N, d): feature i is σ(weights[i] · x + biases[i])."""
        return read_only(np.repeat(self.slopes, self.offset_count, axis=0))

    @cached_property
    def biases(self) -> Array:
        """(N,)."""
        return read_only(self._arguments(np.zeros((self.dim, 1))).ravel())

    def __len__(self) -> int:
        return self.directions * self.offset_count

    def __repr__(self) -> str:
        stretched = not np.array_equal(self.stretch, np.eye(self.dim))
        return (
            f"RidgeFeatures({self.resolution}, center={tuple(self.center.tolist())}, "
            f"radius={self.radius:.6g}, activation={self.activation!r}, offsets={self.offsets!r}, "
            f"directions={self.directions}, offset_count={self.offset_count}, "
            f"scale={self.scale:.6g}, margin={self.margin:.6g}"
            + (f", stretch={self.stretch.tolist()})" if stretched else ")")
        )

    def __call__(self, *coordinates: ArrayLike) -> Array:
        """Every feature at every point: (..., N)."""
        points, shape = stack_points(coordinates, self.dim)
        return self.apply(points, zeroth=np.ones(1)).reshape(*shape, len(self))

    def apply(
        self,
        points: Array,
        zeroth: Array | None = None,
        first: Array | None = None,
        second: Array | None = None,
    ) -> Array:
        """zeroth φ + first · ∇φ + second : ∇∇φ for each feature φ at `points` (d, m): (m, N).

        The coefficients are real or complex, of shapes (m,), (d, m) and (d, d, m). A last axis
        of length one stands for a constant, and None for zero.
        """
        count, slopes = points.shape[1], self.slopes
        factors = {}
        if zeroth is not None:
            factors[0] = np.reshape(zeroth, (-1, 1))
        if first is not None:
            factors[1] = np.transpose(first) @ slopes.T
        if second is not None:
            products = (slopes[:, :, None] * slopes[:, None, :]).reshape(self.directions, -1)
            factors[2] = np.reshape(second, (self.dim**2, -1)).T @ products.T
        sigma, dtype = ACTIVATIONS[self.activation], np.result_type(float, *factors.values())
        result = np.zeros((count, self.directions, self.offset_count), dtype)
        for rows in chunks(count, len(self)):
            arguments = self._arguments(points[:, rows])
            for order, factor in factors.items():
                local = factor if len(factor) == 1 else factor[rows]
                result[rows] += local[:, :, None] * sigma.derivative(arguments, order)
        return result.reshape(count, len(self))

    def plot(self, domain: Domain, max_memory: float | None = None) -> Figure:
        """The features' hyperplanes over `domain`, and their singular values in L²(domain)."""
        from pdesolve.features.picture import plot_features

        check_match(self, domain)
        return plot_features(self, _singular_values(self, domain, max_memory), domain)

    def _arguments(self, points: Array) -> Array:
        """What σ is applied to, (m, J, K). Centring first keeps the digits far from the origin."""
        along = (points.T - self.center) @ self.slopes.T
        return along[:, :, None] - self.offset_nodes / self.scale


def checked_features(features: object) -> RidgeFeatures:
    """Refuse anything but a feature space."""
    if not isinstance(features, RidgeFeatures):
        raise InputError(
            f"Expected features, like RidgeFeatures.around(domain, 8); got {features!r}."
        )
    return features


def check_match(features: RidgeFeatures, domain: Domain) -> None:
    """Refuse anything but a feature space and a domain of the same dimension."""
    if checked_features(features).dim != _checked_domain(domain).dim:
        raise InputError(
            f"The features are {features.dim}D and the domain is {domain.dim}D. "
            "Use RidgeFeatures.around(domain, resolution)."
        )


def sampling_count(features: RidgeFeatures) -> int:
    """Gauss points per direction that resolve the features on a domain inside their ball."""
    return math.ceil(1.5 * len(features) ** (1 / features.dim)) + 8


def _singular_values(features: RidgeFeatures, domain: Domain, max_memory: float | None) -> Array:
    """Those of the map from coefficients to L²(domain), descending."""
    system = LeastSquares(len(features), max_memory=max_memory)
    points, weights, _ = domain.rule(sampling_count(features))
    for rows in chunks(len(weights), 1, BLOCK_ROWS):
        system.add(features(*points[:, rows]), np.zeros_like(weights[rows]), np.sqrt(weights[rows]))
    return system.singular_values()


def _checked_domain(domain: Domain) -> Domain:
    if not hasattr(domain, "bounds"):
        raise InputError(f"Expected a domain, like Rectangle((0, 0), (1, 1)); got {domain!r}.")
    return domain


def _height_count(dim: int, directions: int) -> int:
    """The n of the product rule with 2n^(d-1) directions."""
    if dim == 1:
        if directions != 2:
            raise InputError(f"A line has 2 directions, not {directions}. Use directions=2.")
        return 1
    root = (directions / 2) ** (1 / (dim - 1))
    if 2 * round(root) ** (dim - 1) != directions:
        below = max(1, int(root))
        raise InputError(
            f"An antipodal product rule in {dim}D cannot have {directions} directions. "
            f"Use directions={2 * below ** (dim - 1)} or {2 * (below + 1) ** (dim - 1)}."
        )
    return round(root)


@dataclass(frozen=True, repr=False, eq=False)
class Network:
    """The function Σ coefficients[i] features[i], with real or complex coefficients (N,)."""

    features: RidgeFeatures
    coefficients: Array

    def __post_init__(self) -> None:
        checked_features(self.features)
        given = np.asarray(self.coefficients)
        if given.shape != (len(self.features),) or given.dtype.kind not in "iufc":
            raise InputError(
                f"A Network needs one number per feature, shape ({len(self.features)},); "
                f"got shape {given.shape} of type {given.dtype}."
            )
        vars(self)["coefficients"] = read_only(given.astype(np.result_type(given, float)))

    def __repr__(self) -> str:
        return f"Network({len(self.features)} {self.coefficients.dtype} terms, {self.features!r})"

    def __call__(self, *coordinates: ArrayLike) -> Array:
        """The values, in the shape that the coordinates broadcast to."""
        points, shape = stack_points(coordinates, self.features.dim)
        ones = np.ones((self.features.directions, 1))
        return self._sum(points, 0, ones).reshape(shape)[()]

    def grad(self, *coordinates: ArrayLike) -> Array:
        """The gradient, with the component on the first axis."""
        points, shape = stack_points(coordinates, self.features.dim)
        return self._sum(points, 1, self.features.slopes).reshape(len(points), *shape)

    def _sum(self, points: Array, order: int, factors: Array) -> Array:
        """Σ coefficients[j, k] factors[j] σ^(order), for factors (J, r): (r, m)."""
        features, sigma = self.features, ACTIVATIONS[self.features.activation]
        terms = np.repeat(factors, features.offset_count, axis=0) * self.coefficients[:, None]
        result = np.empty((points.shape[1], factors.shape[1]), terms.dtype)
        for rows in chunks(len(result), len(features)):
            hidden = sigma.derivative(features._arguments(points[:, rows]), order)
            # Viewed as pairs of reals, complex terms need no complex copy of the hidden layer.
            result.view(float)[rows] = hidden.reshape(-1, len(features)) @ terms.view(float)
        return result.T
