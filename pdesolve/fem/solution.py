"""Finite element solutions, as functions of points."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, stack_points
from pdesolve.equations.expression import Expression
from pdesolve.equations.fields import USUAL
from pdesolve.equations.problem import Problem
from pdesolve.errors import InputError
from pdesolve.fem.mesh import Stated
from pdesolve.fem.mixed import Mixed
from pdesolve.fem.space import Space, located

_POINTS_PER_BATCH = 20_000


class FEMSolution:
    """A finite element solution, called like a pdesolve one.

    dofs: the number of nodal values, those on the boundary included.
    order, size: the elements' degree, and their edge length away from singularities.
    error_estimate: of the relative L² error, from `converge`; otherwise infinite.
    floors: for each unknown that is nearly zero, the size of what it balances; else zero.
    elements, values: in unit coordinates, and the nodal values. space: the elements of `order`.
    """

    def __init__(
        self,
        problem: Problem,
        statement: Stated,
        elements: Space | Mixed,
        values: Array,
        size: float,
    ) -> None:
        self.domain, self.fields, self._statement = problem.domain, problem.fields, statement
        self.elements, self.values, self.dofs, self.size = elements, values, elements.count, size
        self.space = elements.space if isinstance(elements, Mixed) else elements
        self.order, self.error_estimate = self.space.order, np.inf
        self.floors = np.zeros(len(self.fields.unknowns))

    def __repr__(self) -> str:
        return f"FEMSolution(order={self.order}, size={self.size:.3g}, dofs={self.dofs})"

    def __call__(self, *coordinates: ArrayLike) -> Array:
        """The values at points, one array per coordinate; NaN outside the closed domain."""
        unknowns = self.fields.unknowns
        if len(unknowns) > 1 and USUAL not in unknowns:
            raise InputError(
                f"This solution has the unknowns {self.fields}. Name one, in solution[...](x, y)."
            )
        index = unknowns.index(USUAL) if USUAL in unknowns else 0
        return self[self.fields.expressions[index]](*coordinates)

    def __getitem__(self, unknown: Any) -> Callable[..., Array]:
        """An unknown or a component as a function of points, with components on the first axis."""
        is_part = isinstance(unknown, Expression) and unknown.kind == "component"
        whole = unknown.operands[0] if is_part else unknown
        fields = np.array(self.fields.indices(whole))
        fields = fields if self.fields.owner(fields[0]).size else fields[0]
        try:
            return partial(self._sampled, fields[unknown.detail] if is_part else fields)
        except IndexError:
            raise InputError(f"{unknown} does not exist. Check the size of {whole}.") from None

    __iter__ = None  # Python would otherwise count through __getitem__.

    def _sampled(self, fields: Array, *coordinates: ArrayLike) -> Array:
        points, shape = stack_points(coordinates, self.domain.dim)
        values = np.full((self.fields.count, points.shape[1]), np.nan, dtype=self.values.dtype)
        inside = self.domain.contains(*points)
        values[:, inside] = self.in_frame(
            self._statement.partition.frame.to_unit(points[:, inside])
        )
        return values[fields].reshape(fields.shape + shape)[()]

    def in_frame(self, points: Array) -> Array:
        """All fields (fields, m), at points of the domain in unit coordinates."""
        found = [np.zeros((self.fields.count, 0))]
        for start in range(0, points.shape[1], _POINTS_PER_BATCH):
            batch = points[:, start : start + _POINTS_PER_BATCH]
            cells, reference = located(self._statement, self.space, batch)
            shapes = self.space.shapes(reference)[0]
            found.append(np.einsum("fmn,nm->fm", self.local(cells), shapes))
        return np.hstack(found)

    def local(self, cells: Array) -> Array:
        """(fields, c, n): the factors of the shape functions in some cells."""
        if isinstance(self.elements, Mixed):
            return self.elements.local(self.values, cells)
        return self.values[self.space.cell_dofs[cells]][None]


class FEMSeries:
    """`FEMSolution`s on one mesh: `series[-1]` is the last. Calls put them on a first axis."""

    def __init__(self, members: list[FEMSolution]) -> None:
        self._members, first = members, members[0]
        self.domain, self.fields, self.floors = first.domain, first.fields, first.floors
        self.dofs, self.order, self.size = first.dofs, first.order, first.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} × {self._members[0]}>"

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[FEMSolution]:
        return iter(self._members)

    def __getitem__(self, key: Any) -> Any:
        """A member by its number, a list of them by a slice, or an unknown as a function."""
        if isinstance(key, slice | int | np.integer):
            return self._members[key]
        return lambda *coordinates: np.array([each[key](*coordinates) for each in self])

    def __call__(self, *coordinates: ArrayLike) -> Array:
        return np.array([each(*coordinates) for each in self])


class FEMModes(FEMSeries):
    """values: in ascending order. floors: for each that is zero, the least that is not."""

    def __init__(self, members: list[FEMSolution], values: Array, floors: Array) -> None:
        super().__init__(members)
        self.values, self.floors = values, floors


class FEMHistory(FEMSeries):
    """A member for each of the `times`. steps: how many were taken in all."""

    def __init__(self, members: list[FEMSolution], times: Array, steps: int) -> None:
        super().__init__(members)
        self.times, self.steps = times, steps
