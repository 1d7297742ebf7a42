"""How the solutions of a family, which share one layout, are added up."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, landmarks, leaves, moved, outline, replay
from pdesolve.equations.interface import Statement
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Frame
from pdesolve.results.piece import PatchPiece, Piece
from pdesolve.results.polynomial import Polynomial, PolynomialPiece
from pdesolve.results.solution import Solution
from pdesolve.solver.energy.tables import boxes
from pdesolve.spaces.field import Field
from pdesolve.spaces.legendre import tensor_rule, tensor_tables


class Span(Protocol):
    """The functions on the patches of a first solution."""

    def placed(self, statement: Statement) -> tuple[Sequence[Branch], Array]:
        """The patches on a problem's geometry, and numbers of size one that describe both."""

    def amounts(self, solution: Solution) -> Any:
        """What to keep of a solution on such patches, or None if it has other functions."""

    def pieces(
        self, amounts: Sequence[Any], weights: Array, roots: Sequence[Branch], frame: Frame
    ) -> list[Piece]:
        """A blend, on the leaves of `roots`."""


def span_of(first: Solution, is_moving: bool) -> Span | None:
    pieces: list[Any] = first.patches
    if all(isinstance(each, PolynomialPiece) and not each.terms for each in pieces):
        return _Polynomials(first, is_moving)
    return None if is_moving else _Fields(first)


class _Polynomials:
    """Those of the energy form. Each follows the box of its patch."""

    def __init__(self, first: Solution, is_moving: bool) -> None:
        pieces: list[Any] = first.patches
        self._first, self._is_moving, self._piece = first, is_moving, pieces[0]
        self._marks = landmarks([root.cell for root in first.roots])
        middles, self._halves = _boxes(first.roots)
        self._offsets = ([each._center for each in pieces] - middles) / self._halves
        self._stretches = np.array([each._stretch for each in pieces]) * self._halves[:, None]

    def placed(self, statement: Statement) -> tuple[Sequence[Branch], Array]:
        first, cells, frame = self._first, statement.partition.cells, statement.partition.frame
        if not self._is_moving:
            return first.roots, np.zeros(0)
        layout = first.layout and moved(first.layout, self._marks, marks := landmarks(cells))
        if (
            not layout
            or (middles := _boxes(roots := replay(layout, cells)))[0].shape != self._halves.shape
        ):
            raise InputError("The patches do not follow this geometry.")
        ratio, faces = frame.scale / first.frame.scale, [f for c in cells for f in outline(c)]
        sizes = [cell.measure ** (1 / statement.dim) for cell in cells]
        sizes += [face.measure ** (1 / (statement.dim - 1)) for face in faces]
        if statement.dim == 2:
            faces += [face for *_, face in statement.partition.interfaces(cells)]
            marks = np.hstack([marks, *(face.at(_ALONG).points for face in faces if not face.flat)])
        growth = ratio * middles[1] / self._halves
        local = [growth, 1 / growth, growth / np.roll(growth, 1, 1), np.roll(growth, 1, 1) / growth]
        # Each change shows in some ten of these.
        return roots, 0.3 * np.concatenate(
            [
                (frame.to_physical(marks) - first.frame.origin[:, None]).ravel()
                / first.frame.scale,
                ratio * np.array(sizes),
                np.ravel(local) / growth.size**0.5,
            ]
        )

    def _frames(self, roots: Sequence[Branch]) -> tuple[Array, Array]:
        middles, halves = _boxes(roots)
        return middles + self._offsets * halves, self._stretches / halves[:, None]

    def amounts(self, solution: Solution) -> Array | None:
        """Legendre coefficients. A sliver has axes of its own, from which they are converted."""
        pieces: list[Any] = solution.patches
        if len(pieces) != len(self._halves) or any(each.terms for each in pieces):
            return None
        found = np.array([each._coefficients for each in pieces])
        dim, degree = solution.domain.dim, self._piece.degree
        nodes, weights = tensor_rule(dim, degree + 1)
        table = tensor_tables(dim, degree, degree + 1)[0]
        for own, piece, center, stretch in zip(found, pieces, *self._frames(solution.roots)):
            gap = abs(piece._stretch - stretch).max() / abs(stretch).max()
            if max(gap, abs(piece._center - center).max()) > 1e-12:
                values = piece.derivatives(center[:, None] + np.linalg.solve(stretch, nodes), [()])
                own[:] = table @ (weights * values[0]) / (table**2 @ weights)
        return found

    def pieces(
        self, amounts: Sequence[Array], weights: Array, roots: Sequence[Branch], frame: Frame
    ) -> list[Piece]:
        family, degree = self._piece.family, self._piece.degree
        rows = zip(leaves(roots), *self._frames(roots), np.tensordot(weights, amounts, 1))
        return [
            PolynomialPiece(
                frame, branch.cell, family, Polynomial(center, stretch, degree, own), []
            )
            for branch, center, stretch, own in rows
        ]


_ALONG = np.array([0.2, 0.45, 0.7])


def _boxes(roots: Sequence[Branch]) -> tuple[Array, Array]:
    """The middles and the half widths of the leaves."""
    lower, upper = boxes([branch.cell for branch in leaves(roots)])
    return (lower + upper) / 2, (upper - lower) / 2


class _Fields:
    """Any functions, on one geometry. A blend has the singular terms of all its members."""

    def __init__(self, first: Solution) -> None:
        self._first = first

    def placed(self, statement: Statement) -> tuple[Sequence[Branch], Array]:
        return self._first.roots, np.zeros(0)

    def amounts(self, solution: Solution) -> list[tuple[Any, list[bytes]]] | None:
        pieces: list[Any] = solution.patches
        if not all(map(_have_one_space, self._first.patches, pieces)):
            return None
        return [(each, [pickle.dumps(functions) for functions, _ in each.terms]) for each in pieces]

    def pieces(
        self, amounts: Sequence[Any], weights: Array, roots: Sequence[Branch], frame: Frame
    ) -> list[Piece]:
        return [_Blend(column, weights) for column in zip(*amounts)]


def _have_one_space(first: Any, second: Any) -> bool:
    ours, theirs = first.field.ridges, second.field.ridges
    return (
        (ours.count, ours.degree) == (theirs.count, theirs.degree)
        and abs(ours.stretch - theirs.stretch).max() <= 1e-14 * abs(ours.stretch).max()
        and abs(ours.stretch @ (ours.center - theirs.center)).max() <= 1e-14
    )


class _Blend(PatchPiece):
    """Of pieces on one cell, each with the keys of its terms. Its field is made on demand."""

    def __init__(self, pieces: Sequence[tuple[Any, list[bytes]]], weights: Array) -> None:
        first = pieces[0][0]
        Piece.__init__(self, first.frame, first.cells, first.degree)
        self._pieces, self._weights = pieces, weights

    @cached_property
    def field(self) -> Field:  # type: ignore[override]
        fields = [piece.field for piece, _ in self._pieces]
        terms: dict[bytes, tuple[Any, Array]] = {}
        for field, (_, keys), weight in zip(fields, self._pieces, self._weights):
            for key, (functions, amounts) in zip(keys, field.terms):
                terms[key] = functions, weight * amounts + terms.get(key, (None, 0))[1]
        networks = np.tensordot(self._weights, [field.networks for field in fields], 1)
        return Field(fields[0].ridges, networks, list(terms.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return PatchPiece, (self.frame, self.cells[0], self.degree, self.field)
