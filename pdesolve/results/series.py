"""Many solutions of one problem, which share patches where they can."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, chunks, stack_points
from pdesolve.results.polynomial import PolynomialPiece
from pdesolve.results.report import Report
from pdesolve.results.solution import Solution


class Stack(NamedTuple):
    """Solutions like `first`, with the Legendre `coefficients` (k, patches, [fields,] N)."""

    first: Solution
    coefficients: Array

    def solution(self, coefficients: Array) -> Solution:
        found = copy(self.first)
        vars(found).update(_statement=self.first._statement, pieces={})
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


class Series:
    """Its methods are those of a `Solution`, with the members along a first axis."""

    def __init__(self, stacks: Sequence[Stack], report: Report) -> None:
        self.stacks, self.report, self._made = stacks, report, dict[int, Solution]()
        self._starts = np.cumsum([0, *(len(each.coefficients) for each in stacks)]).tolist()
        first = stacks[0].first
        self.problem, self.domain, self.fields = first.problem, first.domain, first.fields

    def __len__(self) -> int:
        return self._starts[-1]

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
        return self._each(lambda each: each.grad(*coordinates))

    def integrate(self, expression: Any, over: Any = None) -> Array:
        return self._each(lambda each: each.integrate(expression, over))

    def flux(self, over: Any, of: Any = None) -> Array:
        return self._each(lambda each: each.flux(over, of))

    def mean(self, expression: Any = None, over: Any = None) -> Array:
        return self._each(lambda each: each.mean(expression, over))

    def max(self, expression: Any = None, over: Any = None) -> Array:
        return self._each(lambda each: each.max(expression, over))

    def min(self, expression: Any = None, over: Any = None) -> Array:
        return self._each(lambda each: each.min(expression, over))

    def _each(self, method: Callable[[Solution], Any]) -> Array:
        return np.array([method(each) for each in self])

    def _member(self, index: int) -> Solution:
        if index not in self._made:
            place = bisect_right(self._starts, index) - 1
            stack = self.stacks[place]
            self._made[index] = stack.solution(stack.coefficients[index - self._starts[place]])
            self._label(self._made[index], index)
        return self._made[index]

    def _label(self, solution: Solution, index: int) -> None:
        raise NotImplementedError
