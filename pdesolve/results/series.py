"""Many solutions of one problem, which share patches where they can."""

from __future__ import annotations

import math
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr, solve_triangular

from pdesolve.arrays import Array, chunks, stack_points
from pdesolve.results.integrals import fluxes, is_affine
from pdesolve.results.polynomial import PolynomialPiece
from pdesolve.results.report import Report
from pdesolve.results.solution import Solution

_FEW = 16
"""So many members are integrated one by one."""
_MOST_SPANNING = 200
_SPAN_ERROR = 1e-6
"""What the span of some members may miss of the others, as a share of the tolerance."""


class Stack(NamedTuple):
    """Solutions like `first`, with the Legendre `coefficients` (k, patches, [fields,] N)."""

    first: Solution
    coefficients: Array

    def solution(self, coefficients: Array) -> Solution:
        found = copy(self.first)
        vars(found).update(_statement=self.first.problem and self.first.statement(""), pieces={})
        vars(found).pop("spread", None)
        for (branch, piece), own in zip(self.first.pieces.items(), coefficients, strict=True):
            like = cast(PolynomialPiece, piece)
            polynomial = like.polynomial._replace(coefficients=own)
            found.pieces[branch] = PolynomialPiece(
                like.frame, like.cells[0], like.family, polynomial, ()
            )
            found.pieces[branch].radial = like.radial
        return found

    def at(self, points: Array) -> Array:
        """(k, [fields,] m), at physical points (d, m); NaN outside."""
        shape = len(self.coefficients), *self.coefficients.shape[2:-1], points.shape[1]
        found = np.full(shape, np.nan, self.coefficients.dtype)
        unit, rows = self.first.to_unit(points), {b: i for i, b in enumerate(self.first.pieces)}
        for branch, indices in self.first.holders(unit):
            polynomial = cast(PolynomialPiece, self.first.pieces[branch]).polynomial
            for run in chunks(len(indices), self.coefficients.shape[-1], 2**20):
                table = polynomial.terms(unit[:, indices[run]])
                found[..., indices[run]] = self.coefficients[:, rows[branch]] @ table
        return found

    def skeleton(self) -> tuple[Array, Array] | None:
        """r members, and weights (k, r) that sum to one and give all k; None unless r is small.

        This is an interpolative decomposition of a random sketch (Halko, Martinsson and Tropp).
        """
        count, patches, *_, size = self.coefficients.shape
        if count <= _FEW:
            return None
        most, random = min(count // 2, _MOST_SPANNING), np.random.default_rng(0)
        given = self.coefficients.reshape(count, patches, -1, size)
        sketch = np.zeros((given.shape[2], count, most + 10), given.dtype)
        for own in given.transpose(1, 2, 0, 3):
            sketch += (own - own[:, :1]) @ random.normal(size=(len(own), size, most + 10))
        sizes = abs(sketch).max(axis=(1, 2), keepdims=True)  # Fields have units of their own.
        upper, order = qr(np.hstack(sketch / sizes.clip(1e-300)).T, mode="r", pivoting=True)
        pivots = abs(upper.diagonal())
        rank = int((pivots > max(_SPAN_ERROR * self.first.tol, 1e-14) * pivots[0]).sum())
        if rank > most:
            return None
        weights = np.zeros((count, rank), given.dtype)
        if rank:
            weights[order] = solve_triangular(upper[:rank, :rank], upper[:rank]).T
        return np.r_[0, order[:rank]], np.c_[1 - weights.sum(axis=1), weights]


class Series:
    """Its methods are those of a `Solution`, with the members along a first axis."""

    _saved: tuple[str, ...]  # The attributes that tell the members apart.

    def __init__(self, stacks: Sequence[Stack], report: Report) -> None:
        self.stacks, self.report, self._latest = stacks, report, dict[int, Solution]()
        self.starts = np.cumsum([0, *(len(each.coefficients) for each in stacks)]).tolist()
        first = stacks[0].first
        self.problem, self.domain, self.fields = first.problem, first.domain, first.fields

    @property
    def error_estimate(self) -> float:
        """An upper estimate of the relative error that `tol` bounds, for the worst member."""
        return math.inf if self.report.error_estimate is None else self.report.error_estimate

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[Solution]:
        return map(self._member, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """A member by its number, a list of them by a slice, or an expression as a function."""
        if isinstance(key, slice):
            return list(map(self._member, range(len(self))[key]))
        if isinstance(key, int | np.integer):
            return self._member(range(len(self))[key])
        return lambda *coordinates: self._each(lambda each: each[key](*coordinates))

    def __call__(self, *coordinates: ArrayLike) -> Array:
        """The values; NaN outside the closed domain."""
        first = self.stacks[0].first
        span = first.fields.indices(first.main("[...](x, y)"))
        points, shape = stack_points(coordinates, self.domain.dim)
        found = np.concatenate([each.at(points) for each in self.stacks])
        found = found.reshape(len(self), first.fields.count, *shape)
        return found[:, span if first.fields.owner(span[0]).size else span[0]]

    def grad(self, *coordinates: ArrayLike) -> Array:
        """The gradient of each member at the points."""
        return self._each(lambda each: each.grad(*coordinates))

    def integrate(self, expression: Any, over: Any = None) -> Array:
        """For each member, the integral over the domain or the place `over`."""
        return self._integrals(lambda each: each.integrate(expression, over), [expression], over)

    def flux(self, over: Any, of: Any = None) -> Array:
        """For each member, the flux of the unknown `of` through a surface."""
        return self._integrals(lambda each: each.flux(over, of), fluxes(self[0], over, of), over)

    def mean(self, expression: Any = None, over: Any = None) -> Array:
        """For each member, the mean of the unknown or of an expression."""
        given = self[0].main("mean(...)") if expression is None else expression
        return self._integrals(lambda each: each.mean(given, over), [given], over)

    def max(self, expression: Any = None, over: Any = None) -> Array:
        """For each member, the greatest value of the unknown or of an expression."""
        return self._each(lambda each: each.max(expression, over))

    def min(self, expression: Any = None, over: Any = None) -> Array:
        """For each member, the least value of the unknown or of an expression."""
        return self._each(lambda each: each.min(expression, over))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all members, but not their equation, to a .npz file for `ps.load`."""
        from pdesolve.results.saving import save_series

        save_series(self.stacks, self.report, {n: getattr(self, n) for n in self._saved}, path)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": {}}

    def _each(self, method: Callable[[Solution], Any]) -> Array:
        return np.array([method(each) for each in self])

    @cached_property
    def _skeletons(self) -> list[tuple[Array, Array] | None]:
        return [each.skeleton() for each in self.stacks]

    def _integrals(
        self, method: Callable[[Solution], Any], integrands: Sequence[Any], over: Any
    ) -> Array:
        """Those that are affine in the unknowns follow from a few members that span the rest."""
        if len(self) <= _FEW or not all(is_affine(self[0], each, over) for each in integrands):
            return self._each(method)
        parts = []
        for start, stop, skeleton in zip(self.starts, self.starts[1:], self._skeletons):
            indices = start + skeleton[0] if skeleton else range(start, stop)
            found = np.array([method(self[index]) for index in indices])
            parts.append(
                found[0] + np.tensordot(skeleton[1], found - found[0], 1) if skeleton else found
            )
        return np.concatenate(parts)

    def _member(self, index: int) -> Solution:
        """Only the latest is kept, as each has an object for every patch."""
        if (found := self._latest.get(index)) is None:
            place = bisect_right(self.starts, index) - 1
            stack = self.stacks[place]
            found = stack.solution(stack.coefficients[index - self.starts[place]])
            self._label(found, index)
            self._latest = {index: found}
        return found

    def _label(self, solution: Solution, index: int) -> None:
        raise NotImplementedError
