"""Scalars, vectors and matrices in a solution, one material at a time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, locate
from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Equation, as_expression
from pdesolve.equations.integrands import Integrand
from pdesolve.equations.lowering import Lowering
from pdesolve.errors import InputError
from pdesolve.results.solution import Solution, jet


class Quantity:
    """An expression in a solution. Points are in unit coordinates, and components physical.

    rank: that of the values of a callable.
    cut: whether it gets `regions` along those of its jumps that are shapes.
    """

    def __init__(self, solution: Solution, given: Any, rank: int = 0, cut: bool = False) -> None:
        if isinstance(given, Equation | str):
            raise InputError(f"{given!r} is not an expression. Give one like u or -k * grad(u).")
        self._solution = solution
        self._whole = outlined(as_expression(given, rank), solution.domain, cut)
        self.regions = self._whole.regions

    def within(
        self, inside: Collection[Any], roots: Sequence[Branch], points: Array, slack: float
    ) -> Array:
        """Values (..., m) by its formula in the regions `inside`, from the patches below `roots`.

        They are NaN more than about `slack` from those patches, and need not be finite elsewhere.
        """
        solution, frame = self._solution, self._solution.frame
        shape = np.shape(Lowering(solution.domain.dim, inside)(self._whole))
        parts = [self._whole[index] for index in np.ndindex(shape)] if shape else [self._whole]
        held = [region in inside for region in self.regions]
        functions = [Integrand(part, solution.domain).within(self.regions, held) for part in parts]
        if any(function.uses_normals for function in functions):
            raise InputError(
                f"{self._whole} uses the normal, so it has no values inside the domain. Use "
                "grad(u) in place of dn(u)."
            )
        order = max(function.order for function in functions)
        found = np.zeros(points.shape[1], bool)
        derivatives = [
            np.zeros((*[len(points)] * n, len(found)), complex if solution.is_complex else float)
            for n in range(order + 1)
        ]
        with np.errstate(all="ignore"):
            for branch, indices in locate(roots, points, slack):
                found[indices] = True
                own = jet(solution.pieces[branch], points[:, indices], order)
                for whole, part in zip(derivatives, own):
                    whole[..., indices] = part
            scaled = [
                frame.along_physical(each[..., found], n) / frame.scale**n
                for n, each in enumerate(derivatives)
            ]
            places = frame.to_physical(points[:, found])
            rows = np.array([function.rows(places, None, *scaled)[0] for function in functions])
        values = np.full((len(rows), len(found)), np.nan, rows.dtype)
        values[:, found] = rows
        return values.reshape(*shape, len(found))

    def __call__(self, points: Array, slack: float = 1e-12) -> Array:
        """Values (..., m) in any material; on an interface, those of one side."""
        solution = self._solution
        if not self.regions:
            return self.within((), solution.roots, points, slack)
        partition = solution.domain.partition(self.regions, angle=solution.frame.angle)
        cells = [Branch(cell, root) for root, cell in enumerate(partition.cells)]
        owners = np.zeros(points.shape[1], int)
        for branch, indices in locate(cells, points, slack):
            owners[indices] = branch.cell.region
        parts = [
            self.within(
                set(compress(self.regions, held)), solution.roots, points[:, owners == k], slack
            )
            for k, held in enumerate(partition.memberships)
        ]
        return joined(parts, self._whole)[..., np.argsort(np.argsort(owners, kind="stable"))]


def joined(parts: Sequence[Array], name: object) -> Array:
    """The values (..., m) of several materials, end to end."""
    if len({part.ndim for part in parts}) > 1:
        raise InputError(
            f"{name} is a vector in one material and not in another. Give piecewise values of one "
            "kind, as in (0, 0) for a vector that vanishes."
        )
    return np.concatenate(parts, axis=-1)
