"""Least squares on the box (-1, 1)^d for many targets at once, split by the box's symmetry.

Features are sampled on a Gauss grid and compared with the targets in Legendre coefficients. The
targets' are exact, so their roughness cannot alias, and the grid need only resolve the features.

A prescribed space is unchanged by the reflections x_i → -x_i. It is thus the orthogonal sum of 2^d
parts, each even or odd in every coordinate, and spanned by those parts of the features that point
into the positive orthant. The swap x ↔ y then halves a part, or pairs it with another. This saves
a factor 43 in 2D and 171 in 3D, and leaves the minimiser as it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from pdesolve.arrays import Array, chunks, gauss
from pdesolve.features.activations import ACTIVATIONS, Activation
from pdesolve.features.least_squares import BLOCK_ROWS, LeastSquares
from pdesolve.features.ridge import RidgeFeatures
from pdesolve.paper.targets import FourierSum, along_axes


class Ridges(NamedTuple):
    """The functions σ(weights · x + biases) and, if `mirrored`, their reflections.

    If `mirrored`, the second half of them is the first with x and y swapped.
    """

    sigma: Activation
    weights: Array
    biases: Array
    mirrored: bool

    @classmethod
    def prescribed(cls, features: RidgeFeatures) -> Ridges:
        """`features`, which must be centred at the origin and have the default directions."""
        weights = features.weights.copy()
        # A diagonal direction must be exactly its own image, or the fit feeds on the difference.
        diagonal = np.isclose(weights[:, 0], weights[:, 1], rtol=1e-12, atol=0)
        weights[diagonal, 1] = weights[diagonal, 0]
        wedge = (weights > 0).all(axis=1) & (weights[:, 1] <= weights[:, 0])
        swapped = weights[wedge][:, [1, 0, *range(2, features.dim)]]
        weights, biases = np.vstack([weights[wedge], swapped]), np.tile(features.biases[wedge], 2)
        return cls(ACTIVATIONS[features.activation], weights, biases, mirrored=True)

    @classmethod
    def random(cls, features: RidgeFeatures, seed: int) -> Ridges:
        """As many features of the same width, each with its own uniform direction and offset."""
        generator = np.random.default_rng([len(features), seed])
        directions = generator.normal(size=(len(features), features.dim))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        offsets = generator.uniform(0, features.radius + features.margin, len(features))
        sigma = ACTIVATIONS[features.activation]
        return cls(sigma, directions / features.scale, -offsets / features.scale, mirrored=False)


class Spectra(NamedTuple):
    """Legendre coefficients of T targets; the component is the value, then each derivative.

    heads: those of low degree, (1 + d, n, ..., n, T).
    tails: the sum of squares of all the others, (1 + d, T).
    """

    heads: Array
    tails: Array

    @classmethod
    def of(cls, targets: Sequence[FourierSum], size: int) -> Spectra:
        """With heads of n = `size` degrees per axis."""
        dim = targets[0].dim
        heads = np.zeros((1 + dim, *[size] * dim, len(targets)))
        tails = np.zeros((1 + dim, len(targets)))
        for index, target in enumerate(targets):
            for component, coefficients in enumerate(target.legendre()):
                low = (slice(min(size, len(coefficients))),) * dim
                heads[component, ..., index][low] = coefficients[low]
                coefficients[low] = 0
                tails[component, index] = np.sum(coefficients**2)
        return cls(heads, tails)

    def distances(self, approximations: Iterable[Array]) -> Array:
        """The relative errors (T,) of coefficients (n, ..., n, T) for the leading components."""
        errors, norms = np.zeros((2, self.tails.shape[1]))
        for approximation, head, tail in zip(approximations, self.heads, self.tails):
            difference = head.copy()
            difference[tuple(map(slice, approximation.shape))] -= approximation
            errors += tail + np.sum(difference.reshape(-1, len(tail)) ** 2, axis=0)
            norms += tail + np.sum(head.reshape(-1, len(tail)) ** 2, axis=0)
        return np.sqrt(errors / norms)


class Errors(NamedTuple):
    """Relative errors (T,): `measured` on a separate, finer grid, and as the fit itself saw them.

    An undersampled fit sees too small an error.
    """

    measured: Array
    seen: Array


def measuring_count(count: int) -> int:
    """Points per axis of the grid that measures a fit made on `count`."""
    return math.ceil(1.2 * count)


def fit_errors(ridges: Ridges, spectra: Spectra, norm: str, count: int) -> Errors:
    """Fit each target in the norm "L2" or "H1", on `count` Gauss points per axis."""
    components = 1 + ridges.weights.shape[1] if norm == "H1" else 1
    system = _System(ridges, spectra, components, count)
    coefficients = system.solve()
    seen = spectra.distances(system.fitted(coefficients))
    del system
    measured = _measure(ridges, coefficients, components, measuring_count(count))
    return Errors(spectra.distances(measured), seen)


class _System:
    """The least-squares matrix, with a row for each component and kept Legendre coefficient."""

    def __init__(self, ridges: Ridges, spectra: Spectra, components: int, count: int) -> None:
        dim = ridges.weights.shape[1]
        self.mirrored, self.part_count = ridges.mirrored, 2**dim if ridges.mirrored else 1
        # Ridges are band-limited alike in all directions, so they hardly reach the corner degrees.
        kept = reduce(np.add.outer, [np.arange(count) ** 2] * dim) < count**2
        self.kept = np.broadcast_to(kept, (components, *kept.shape))
        self.rhs = spectra.heads[tuple(map(slice, self.kept.shape))][self.kept]
        self.parts = _parts(ridges, components, count)[self.kept]
        # The row that each row becomes when x and y are swapped.
        numbers = (np.cumsum(self.kept) - 1).reshape(self.kept.shape).swapaxes(1, 2)
        self.partners = numbers[[0, 2, 1, 3][:components]][self.kept]
        columns = slice(len(ridges.biases) // 2 if ridges.mirrored else None)
        own = ridges._replace(weights=ridges.weights[columns], biases=ridges.biases[columns])
        self.factors = _factors(own)
        self.tables = _tabulate(own, min(components, 2), kept)
        squares = np.einsum("omn,omn->on", self.tables, self.tables)[[0, 1, 1, 1][:components]]
        self.squared_norm = np.sum(squares * self.factors[:components] ** 2)

    def solve(self) -> Array:
        """The coefficients of each part of the ridges, for each target: (parts, columns, T)."""
        if not self.mirrored:
            return self._solve(np.arange(len(self.rhs)), self._plain, 1)[None]
        half, sides = self.tables.shape[-1], self.rhs.shape[1]
        coefficients = np.zeros((self.part_count, 2 * half, sides))
        for part in range(self.part_count):
            rows = np.flatnonzero(self.parts == part)
            image = self.parts[self.partners[rows[0]]]
            if image > part:
                both = self._solve(rows, self._paired, 2)
                coefficients[part] = both[:, :sides]
                coefficients[image] = np.roll(both[:, sides:], half, axis=0)
            elif image == part:
                rows = rows[rows <= self.partners[rows]]
                for sign in (1, -1):
                    first = self._solve(rows, partial(self._folded, sign), 4)
                    coefficients[part] += np.vstack([first, sign * first])
        return coefficients

    def fitted(self, coefficients: Array) -> Array:
        """The networks' Legendre coefficients as the rows see them: (components, n, ..., n, T)."""
        values, block = np.empty_like(self.rhs), self._paired if self.mirrored else self._plain
        for part, terms in enumerate(coefficients):
            rows = np.flatnonzero(self.parts == part)
            for chunk in chunks(len(rows), 1, BLOCK_ROWS):
                values[rows[chunk]] = block(rows[chunk])[0] @ terms
        result = np.zeros((*self.kept.shape, values.shape[1]))
        result[self.kept] = values
        return result

    def _plain(self, rows: Array) -> tuple[Array, Array]:
        component, mode = np.divmod(rows, self.tables.shape[1])
        return self.tables[np.minimum(component, 1), mode] * self.factors[component], self.rhs[rows]

    def _paired(self, rows: Array) -> tuple[Array, Array]:
        """The ridges beside their swapped copies, and the targets beside theirs."""
        matrices, sides = zip(self._plain(rows), self._plain(self.partners[rows]))
        return np.hstack(matrices), np.hstack(sides)

    def _folded(self, sign: int, rows: Array) -> tuple[Array, Array]:
        """What is even or odd under the swap. A row stands for its partner too, if it has one."""
        (matrix, rhs), (image, image_rhs) = self._plain(rows), self._plain(self.partners[rows])
        weights = np.where(rows == self.partners[rows], 1, math.sqrt(2))[:, None]
        return weights * (matrix + sign * image), weights * (rhs + sign * image_rhs) / 2

    def _solve(
        self, rows: Array, block: Callable[[Array], tuple[Array, Array]], copies: int
    ) -> Array:
        """The solution (columns, sides) of one block, damped as `ps.fit` damps the whole.

        In the block's unknowns, the whole has the squared norm of `copies` of the tabulated ridges.
        """
        columns, sides = (array.shape[1] for array in block(rows[:1]))
        system = LeastSquares(columns, sides=sides)
        for chunk in chunks(len(rows), 1, BLOCK_ROWS):
            system.add(*block(rows[chunk]))
        return system.solve(norm=math.sqrt(copies * self.squared_norm)).reshape(columns, sides)


def _factors(ridges: Ridges) -> Array:
    """What multiplies σ in the value, and σ′ in each derivative: (1 + d, columns)."""
    return np.vstack([np.ones(len(ridges.biases)), ridges.weights.T])


def _parts(ridges: Ridges, components: int, count: int) -> Array:
    """The part of a function that each component and degree belongs to: (components, n, ..., n)."""
    component, *degrees = np.indices((components, *[count] * ridges.weights.shape[1]))
    odd = [(degree + (component == axis + 1)) % 2 for axis, degree in enumerate(degrees)]
    return ridges.mirrored * np.tensordot(2 ** np.arange(len(odd)), odd, axes=1)


def _grid(dim: int, count: int) -> tuple[Array, list[Array]]:
    """The Gauss grid (m, d), and the matrices that take its values to Legendre coefficients."""
    nodes, weights = gauss(count)
    nodes = 2 * nodes - 1
    analysis = (legvander(nodes, count - 1) * np.sqrt(np.arange(count) + 0.5)).T * 2 * weights
    points = np.stack(np.meshgrid(*[nodes] * dim, indexing="ij"), axis=-1)
    return points.reshape(-1, dim), [analysis] * dim


def _tabulate(ridges: Ridges, orders: int, kept: Array) -> Array:
    """The `kept` Legendre coefficients of σ, and perhaps σ′, of each ridge: (orders, kept, N)."""
    points, analysis = _grid(kept.ndim, len(kept))
    tables = np.empty((orders, np.count_nonzero(kept), len(ridges.biases)))
    for column, (weight, bias) in enumerate(zip(ridges.weights, ridges.biases)):
        arguments = (points @ weight + bias).reshape(kept.shape)
        for order, table in enumerate(tables):
            table[:, column] = along_axes(analysis, ridges.sigma.derivative(arguments, order))[kept]
    return tables


def _measure(ridges: Ridges, coefficients: Array, components: int, count: int) -> list[Array]:
    """All Legendre coefficients (n, ..., n, T) of each component, from the values on a new grid."""
    dim, (part_count, columns, sides) = ridges.weights.shape[1], coefficients.shape
    points, analysis = _grid(dim, count)
    terms = np.einsum("cn,pnt->cnpt", _factors(ridges), coefficients).reshape(1 + dim, columns, -1)
    values = np.empty((components, len(points), part_count * sides))
    for rows in chunks(len(points), columns, 2**17):
        arguments = points[rows] @ ridges.weights.T + ridges.biases
        values[0, rows] = ridges.sigma.derivative(arguments) @ terms[0]
        if components > 1:
            values[1:, rows] = ridges.sigma.derivative(arguments, 1) @ terms[1:]
    expansions = []
    for sums, parts in zip(values, _parts(ridges, components, count)):
        expansion = along_axes(analysis, sums.reshape(*parts.shape, part_count, sides))
        expansions.append(
            np.moveaxis(np.take_along_axis(expansion, parts[None, None], 0)[0], 0, -1)
        )
    return expansions
