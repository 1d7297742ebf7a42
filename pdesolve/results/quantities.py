"""Scalars, vectors and matrices in a solution, one material at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, stack_points
from pdesolve.discretisation.layout import Branch, locate
from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Equation, Expression
from pdesolve.equations.integrands import Integrand
from pdesolve.equations.tensors import lowering_for
from pdesolve.errors import InputError
from pdesolve.results.jets import axis_steps, beside_axis, jet
from pdesolve.results.overlay import holder
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.piece import slack

Finder = Callable[[Sequence[Branch], Array], Iterator[tuple[Branch, Array]]]
"""Gives the leaves below some roots that hold points, as `locate` does."""


def near(slack: float) -> Finder:
    return partial(locate, slack=slack)


class Materials:
    """The domain cut along `regions`, which include those of the solution.

    insides, roots: for each region of the `partition`, the `regions` and the roots that hold it.
    """

    def __init__(self, solution: Patchwork, regions: Iterable[Any]) -> None:
        self.regions = list(dict.fromkeys(regions))
        self.partition = solution.domain.partition(self.regions, angle=solution.frame.angle)
        self.insides = [set(compress(self.regions, held)) for held in self.partition.memberships]
        self.roots: list[list[Branch]] = [[] for _ in self.insides]
        for cell in self.partition.cells:
            root = holder(solution.roots, cell)
            if root not in self.roots[cell.region]:
                self.roots[cell.region].append(root)


class Quantity:
    """An expression in a solution. Points are in unit coordinates, and components physical.

    rank: that of the values of a callable.
    cut: whether it gets `regions` along those of its jumps that are shapes.
    skips_deltas: whether point sources count as zero.
    """

    skips_deltas = False

    def __init__(self, solution: Patchwork, given: Any, rank: int = 0, cut: bool = False) -> None:
        if isinstance(given, Equation | str):
            raise InputError(f"{given!r} is not an expression. Give one like u or -k * grad(u).")
        self._solution = solution
        self._whole = outlined(solution.understood(given, rank), solution.domain, cut)
        self.regions = self._whole.regions

    @cached_property
    def materials(self) -> Materials:
        return Materials(self._solution, [*self._solution.regions, *self.regions])

    @property
    def has_slopes(self) -> bool:
        """Whether it holds derivatives or a pressure, which corners can make unbounded."""
        kinds = ("grad", "diff", "div", "laplacian")
        fields, lags = self._solution.fields, self._solution.lags
        return any(
            lags[fields.indices(node)[0]] if node.kind == "u" and lags else node.kind in kinds
            for node in self._whole.walk()
            if node.has_unknown
        )

    def within(
        self, inside: Collection[Any], roots: Sequence[Branch], points: Array, find: Finder
    ) -> Array:
        """Values (..., m) by its formula in the regions `inside`, from the patches below `roots`.

        They are NaN where no patch is found, and inf where it is undefined.
        """
        solution, frame = self._solution, self._solution.frame
        shape = shape_of(solution, self._whole, inside)
        parts = [self._whole[index] for index in np.ndindex(shape)] if shape else [self._whole]
        held = [region in inside for region in self.regions]
        wholes = [
            Integrand(
                part, solution.domain, solution.axisymmetric, solution.fields, self.skips_deltas
            )
            for part in parts
        ]
        functions = [
            solution.fitted(each.within(self.regions, held, now=solution.now)) for each in wholes
        ]
        if any(function.uses_normals for function in functions):
            raise InputError(
                f"{self._whole} uses the normal, so it has no values inside the domain. Use "
                "grad(u) in place of dn(u)."
            )
        order = max(function.order for function in functions)
        has_hoop = any(function.has_hoop for function in functions)
        found, dtype = np.zeros(points.shape[1], bool), complex if solution.is_complex else float

        def after(steps: float) -> Array:
            moved, tail = points.copy(), (*solution.field_axis, len(found))
            derivatives = [np.zeros((*[len(points)] * n, *tail), dtype) for n in range(order + 1)]
            for branch, indices in find(roots, points):
                found[indices], piece = True, solution.pieces[branch]
                moved[:, indices] = own = axis_steps(piece, points[:, indices], steps)
                for whole, part in zip(derivatives, jet(piece, own, order, has_hoop)):
                    whole[..., indices] = part
            scaled = [
                frame.along_physical(each[..., found], n) / frame.scale**n
                for n, each in enumerate(derivatives)
            ]
            places = frame.to_physical(moved[:, found])
            return np.array([function.rows(places, None, *scaled)[0] for function in functions])

        with np.errstate(all="ignore"):
            deepest = max(functions, key=lambda each: (each.has_hoop, each.order))
            rows = beside_axis(after, deepest, bool(solution.fields.radial))
        values = np.full((len(rows), len(found)), np.nan, rows.dtype)
        values[:, found] = np.where(np.isfinite(rows), rows, np.inf)
        return values.reshape(*shape, len(found))

    def __call__(self, points: Array, find: Finder) -> Array:
        """Values (..., m) in any material; on an interface, those of one side."""
        if not self.regions:
            return self.within((), self._solution.roots, points, find)
        materials, owners = self.materials, np.zeros(points.shape[1], int)
        for branch, indices in find(
            [Branch(cell, 0) for cell in materials.partition.cells], points
        ):
            owners[indices] = branch.cell.region
        parts = [
            self.within(inside, roots, points[:, owners == region], find)
            for region, (inside, roots) in enumerate(zip(materials.insides, materials.roots))
        ]
        return joined(parts, self._whole)[..., np.argsort(np.argsort(owners, kind="stable"))]


def shape_of(solution: Patchwork, whole: Expression, inside: Collection[Any]) -> tuple[int, ...]:
    """That of an expression's values in the regions `inside`."""
    dim, revolved = solution.domain.dim, solution.axisymmetric
    return np.shape(lowering_for(whole, solution.fields, dim, inside, revolved)(whole))


def evaluator(
    solution: Patchwork, expression: Any, skips_deltas: bool = False
) -> Callable[..., Array]:
    """An expression of any rank as a function of the coordinates."""
    quantity, find = Quantity(solution, expression), near(slack(solution.frame))
    quantity.skips_deltas = skips_deltas

    def evaluate(*coordinates: ArrayLike) -> Array:
        points, shape = stack_points(coordinates, solution.domain.dim)
        values = quantity(solution.to_unit(points), find)
        return values.reshape((*values.shape[:-1], *shape))[()]

    evaluate(*np.zeros((solution.domain.dim, 0)))  # So that a bad expression fails at once.
    return evaluate


def joined(parts: Sequence[Array], name: object) -> Array:
    """The values (..., m) of several materials, end to end."""
    if len({part.ndim for part in parts}) > 1:
        raise InputError(
            f"{name} is a vector in one material and not in another. Give piecewise values of one "
            "kind, as in (0, 0) for a vector that vanishes."
        )
    return np.concatenate(parts, axis=-1)
