"""A solution of the energy form on one patch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array, chunks
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Cell, Frame
from pdesolve.results.piece import PatchPiece, Piece, derivative_operator
from pdesolve.spaces.basis import Basis, general_basis
from pdesolve.spaces.field import Field
from pdesolve.spaces.legendre import degrees, profiles, tabulate, tensor_rule, tensor_tables
from pdesolve.spaces.profiles import Family
from pdesolve.spaces.ridges import VALUE, Ridges
from pdesolve.spaces.singular.functions import Functions


class Polynomial(NamedTuple):
    """Legendre `coefficients`, (N,) or (fields, N), in ξ = stretch @ (x - center)."""

    center: Array
    stretch: Array
    degree: int
    coefficients: Array

    def terms(self, points: Array) -> Array:
        """(N, m): what each coefficient multiplies."""
        return tabulate(self.stretch @ (points - self.center[:, None]), self.degree, [()])[0]

    def table(self) -> Array:
        """The coefficients by their degree along each axis."""
        dim, given = len(self.center), self.coefficients
        table = np.zeros([*given.shape[:-1], *[self.degree + 1] * dim], given.dtype)
        table[..., *degrees(dim, self.degree)] = given
        return table


class PolynomialPiece(PatchPiece):
    """With the singular `terms` of a `Field`. Its ridge form is made on demand."""

    def __init__(
        self,
        frame: Frame,
        cell: Cell,
        family: Family,
        polynomial: Polynomial,
        terms: Sequence[tuple[Functions, Array]],
    ) -> None:
        Piece.__init__(self, frame, [cell], polynomial.degree)
        self.family, self._terms = family, terms
        self.polynomial = polynomial
        self._center, self._stretch, _, self._coefficients = polynomial

    @property
    def terms(self) -> Sequence[tuple[Functions, Array]]:
        return self._terms

    @cached_property
    def field(self) -> Field:  # type: ignore[override]
        if self._coefficients.ndim > 1:
            raise InputError(
                "A patch with several components is no single network. For the values of an "
                "unknown d, use solution[d]."
            )
        basis, conversion = _conversion(self.family, len(self._center), self.degree)
        stretch = basis.ridges.stretch @ self._stretch
        ridges = Ridges(self.family, self._center, stretch, self.degree + 1, self.degree)
        return Field(
            ridges, basis.networks((self._coefficients @ conversion)[:, None]), self._terms
        )

    def ceiling(self, field: int, sign: float) -> float:
        lower, upper = self.box
        reach = abs(self._stretch) @ np.maximum(upper - self._center, self._center - lower)
        if self._terms or reach.max() > 1 + 1e-12 or np.iscomplexobj(self._coefficients):
            return np.inf
        own = np.atleast_2d(self._coefficients)[field]
        heights = np.sqrt(2 * degrees(len(lower), self.degree) + 1).prod(axis=0)
        return sign * own[0] + abs(own[1:]) @ heights[1:]

    def derivatives(self, points: Array, orders: Sequence[tuple[int, ...]]) -> Array:
        dim, count, stretch = len(points), self.degree + 1, self._stretch.tolist()
        fields, table = self._coefficients.shape[:-1], self.polynomial.table()
        result = np.zeros((len(orders), *fields, points.shape[1]), table.dtype)
        for run in chunks(points.shape[1], count ** (dim - 1), 2**16):
            local = self._stretch @ (points[:, run] - self._center[:, None])
            lines = profiles(local, self.degree, max(map(len, orders)))
            sums: dict[tuple[int, ...], Array] = {}
            for row, axes in zip(result, orders):
                for turns in product(range(dim), repeat=len(axes)):
                    if factor := math.prod(stretch[turn][axis] for turn, axis in zip(turns, axes)):
                        if (counts := tuple(map(turns.count, range(dim)))) not in sums:
                            sums[counts] = _summed(table, lines, counts)
                        row[..., run] += factor * sums[counts]
        if self._terms:
            return result + self._singular(points, [derivative_operator(a, dim) for a in orders])
        return result


def _summed(table: Array, lines: Sequence[Array], counts: Sequence[int]) -> Array:
    """A table of coefficients at the points of `profiles`, with these derivatives on the axes."""
    *others, last = (lines[count][:, axis] for axis, count in enumerate(counts))
    summed = table @ last
    for line in others[::-1]:
        summed = np.einsum("...im,im->...m", summed, line)
    return summed


@cache
def _conversion(family: Family, dim: int, degree: int) -> tuple[Basis, Array]:
    """The ridge polynomials of the box, and the matrix from Legendre coefficients to theirs."""
    basis = general_basis(family, -np.ones(dim), np.ones(dim), degree)
    (points, weights), values = (
        tensor_rule(dim, degree + 1),
        tensor_tables(dim, degree, degree + 1)[0],
    )
    return basis, np.linalg.inv(basis.apply(points, [VALUE])[0] * weights @ values.T)
