"""Patches, their faces and their interior points, as rows of arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from pdesolve.arrays import Array, adding, chunks, gauss, ranges
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Cell, Partition, Rule
from pdesolve.geometry.solid.contacts import Meeting, meetings_of
from pdesolve.geometry.solid.tables import face_rules
from pdesolve.spaces.legendre import (
    derivatives,
    tabulate,
    tensor_rule,
    tensor_tables,
    trefftz_size,
)
from pdesolve.threads import on_all_cores


class Unsuited(InputError):
    """The energy form cannot take a problem."""

    def __init__(self, what: str) -> None:
        super().__init__(f"The energy form cannot take {what}. Use form='least_squares'.")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


@dataclass(frozen=True)
class Faces:
    """Rows of q points each. The `inner` ones come first, and have a patch on their right too.

    points, normals: (d, faces, q), with normals out of the left patch. weights: (faces, q).
    """

    left: Array
    right: Array
    part: Array
    points: Array
    weights: Array
    normals: Array

    @property
    def inner(self) -> int:
        return len(self.right)

    @cached_property
    def sides(self) -> tuple[Array, Array]:
        """The patch and the face of each left side, and then of each right one."""
        return np.r_[self.left, self.right], np.r_[: len(self.left), : self.inner]

    @cached_property
    def twins(self) -> Array:
        """The other side of each side's face, or on the boundary that side itself."""
        count = len(self.left)
        return np.r_[count : count + self.inner, self.inner : count, : self.inner]

    def taken(self, rows: Array) -> Faces:
        """Some of the faces on the boundary."""
        points, normals = self.points[:, rows], self.normals[:, rows]
        return Faces(
            self.left[rows], rows[:0], self.part[rows], points, self.weights[rows], normals
        )


def _meetings(partition: Partition, cells: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The faces between cells, and those on the boundary."""
    outline = [(i, -1, face) for i, cell in enumerate(cells) for face in cell.boundary]
    if len(cells[0].lower) < 3:
        return partition.interfaces(cells), outline
    return meetings_of(cells), [Meeting(*each, each[2].lower, each[2].upper) for each in outline]


def sampled_faces(meetings: Sequence[Any], extents: Array, count: int) -> Faces:
    """From (left, right or -1, face), with the inner ones first, on patches of these `extents`.

    A curve takes two rows, and a surface as many as its points fill.
    """
    if extents.shape[1] == 3:
        return _surfaces(meetings, extents, count)
    if extents.shape[1] == 1:
        return _points(meetings)
    rows: list[Any] = [
        (*m, half) for m in meetings for half in ((0,) if m[2].curve is None else (0, 1))
    ]
    left, right, edges, _ = zip(*rows)
    (nodes, unit), starts = gauss(count), np.array([edge.a for edge in edges])
    chords = np.array([edge.b for edge in edges]) - starts
    points = starts[:, None] + chords[:, None] * nodes
    speeds = chords[:, None].repeat(count, axis=1)
    for row, (_, _, edge, half) in enumerate(rows):
        if edge.curve is not None:
            points[row], velocity = edge.trace((nodes + half) / 2)
            speeds[row] = velocity / 2
    lengths, rights = abs(speeds), np.array(right)
    return Faces(
        np.array(left),
        rights[rights >= 0],
        np.array([edge.part for edge in edges]),
        np.array([points.real, points.imag]),
        lengths * unit,
        np.array([speeds.imag, -speeds.real]) / lengths,
    )


def _points(meetings: Sequence[Any]) -> Faces:
    left, right, parts = np.array([(i, j, end.part) for i, j, end in meetings]).T
    places, normals = np.array([(end.place, end.normal) for *_, end in meetings]).T[
        :, None, :, None
    ]
    return Faces(left, right[right >= 0], parts, places, abs(normals[0]), normals)


def _surfaces(meetings: Sequence[Any], extents: Array, count: int) -> Faces:
    """Faces with the same patches and part share rows, so that small facets cost little."""
    left, right, faces, *_ = zip(*meetings)
    keys = np.array([np.less(right, 0), left, right, [face.part for face in faces]])
    smaller = np.minimum(extents[keys[1]], extents[np.where(keys[0], keys[1], keys[2])])
    owners, (points, weights, normals) = face_rules(meetings, smaller, count)
    keys, groups = np.unique(keys, axis=1, return_inverse=True)
    order, sizes = (
        np.argsort(groups[owners], kind="stable"),
        np.bincount(groups[owners], None, len(keys.T)),
    )
    length = -(-(count**2) // 2)
    rows, steps = ranges(-(-sizes // length))
    steps = steps[:, None] * length + np.arange(length)
    taken = order[(np.cumsum(sizes) - sizes)[rows, None] + steps % sizes[rows, None]]
    _, left, right, parts = keys[:, rows]
    weights = weights[taken] * (steps < sizes[rows, None])
    return Faces(
        left, right[right >= 0], parts, points[:, taken], weights, np.asarray(normals)[:, taken]
    )


@dataclass(frozen=True)
class Interior:
    """Rows of points (d, n, m) and weights (n, m) in `patches`, padded with zero weights.

    tables: the `derivatives` of each polynomial, (terms, N, n, m); boxes share (terms, N, m).
    """

    patches: Array
    points: Array
    weights: Array
    tables: Array

    @property
    def is_box(self) -> bool:
        return self.tables.ndim == 3

    def table(self, index: int) -> Array:
        """(n, N, m), or (N, m) for boxes."""
        return self.tables[index] if self.is_box else self.tables[index].swapaxes(0, 1)

    def combined(self, terms: Array) -> Array:
        """(n, F N, F m): the operator with coefficients (F, F, terms, n, m) on each polynomial."""
        blocks = [[self._applied(each) for each in column] for column in terms.swapaxes(0, 1)]
        return np.block(blocks) if len(terms) > 1 else blocks[0][0]

    def _applied(self, terms: Array) -> Array:
        if self.is_box:
            products = np.ascontiguousarray(terms.T) @ np.ascontiguousarray(self.tables.T.mT)
            return np.ascontiguousarray(products.transpose(1, 2, 0))
        return np.einsum("tnm,tanm->nam", terms, self.tables)


class Patches:
    """Cells with polynomials of one `degree`, in coordinates ξ = stretch @ (x - center).

    size: that of each Trefftz space. count: the points of a rule along each axis.
    The rules of cut cells are taken over from `earlier` patches.
    """

    def __init__(
        self,
        partition: Partition,
        cells: Sequence[Any],
        degree: int,
        earlier: Patches | None = None,
    ) -> None:
        self.cells, self.degree, kept = cells, degree, set(cells)
        known = earlier._rules.items() if earlier else ()
        self._rules: dict[tuple[Cell, int], Rule] = {key: r for key, r in known if key[0] in kept}
        self.region = np.array([cell.region for cell in cells])
        self.full = np.array([cell.full for cell in cells])
        self.lower, self.upper = boxes(cells)
        self.dim = dim = self.lower.shape[1]
        self.size = trefftz_size(dim, degree)
        self.count = degree + (2 if dim == 2 else 1)
        inner, self.outline = _meetings(partition, cells)
        self.faces = sampled_faces([*inner, *self.outline], self.upper - self.lower, self.count)
        self._adding = adding(self.faces.sides[0], len(cells))
        self.center, half = (self.lower + self.upper) / 2, (self.upper - self.lower) / 2
        self.stretch, self.measure = np.eye(dim) / half[:, None], (2 * half).prod(axis=1)
        if not self.full.all():
            measures = self._measures()
            for index in np.flatnonzero(measures < 0.6**dim * self.measure).tolist():
                self._turn(index)
            self.measure = np.where(self.full, self.measure, measures)
        self.half = 1 / np.linalg.norm(self.stretch, axis=2)

    def __len__(self) -> int:
        return len(self.cells)

    def _measures(self) -> Array:
        """By the divergence theorem."""
        faces, (owners, rows) = self.faces, self.faces.sides
        offsets = faces.points[:, rows] - self.center[owners].T[..., None]
        heights = np.einsum("isq,isq,sq->s", offsets, faces.normals[:, rows], faces.weights[rows])
        heights[len(faces.left) :] *= -1
        return np.maximum(self.summed(heights) / self.dim, 1e-9 * self.measure)

    def _turn(self, index: int) -> None:
        """Fit the frame to a slanted sliver, whose box would leave the polynomials dependent."""
        owners, faces = self.faces.sides
        points = self.faces.points[:, faces[owners == index]].reshape(self.dim, -1)
        axes = np.linalg.eigh(np.cov(points))[1].T
        low, high = (axes @ points).min(axis=1), (axes @ points).max(axis=1)
        if (high - low).prod() < 0.5 * self.measure[index]:
            self.center[index] = (low + high) / 2 @ axes
            self.stretch[index] = axes / (0.51 * (high - low) + 1e-15)[:, None]

    def summed(self, by_side: Array) -> Array:
        """The sum over the sides of each patch."""
        return (self._adding @ by_side.reshape(len(by_side), -1)).reshape(-1, *by_side.shape[1:])

    def by_stars(self, work: Callable[[Array, Array], None], width: int) -> None:
        """Do `work` on rows (n,) with their sides (n, s), in runs that stay in the cache.

        width: how many numbers go with a side.
        """
        owners, stars = self.faces.sides[0], []
        counts, order = np.bincount(owners), np.argsort(owners, kind="stable")
        starts = np.cumsum(counts) - counts
        for count in np.unique(counts)[::-1].tolist():
            alike = np.flatnonzero(counts == count)
            for run in chunks(len(alike), count * width, 200_000 if self.dim == 3 else 100_000):
                stars.append((alike[run], order[starts[alike[run], None] + np.arange(count)]))
        on_all_cores(lambda star: work(*star), stars, len(owners) * width > 1e6)

    def mapped(self, patches: Array, vectors: Array) -> Array:
        """Vectors (d, n, m) in the coordinates of their patches."""
        stretch = self.stretch[patches].T[..., None]
        return reduce(np.add, (column * vector for column, vector in zip(stretch, vectors)))

    def local(self, patches: Array, points: Array) -> Array:
        return self.mapped(patches, points - self.center[patches].T[..., None])

    def at(self, patches: Array, points: Array, weights: Array) -> Interior:
        tables = tabulate(self.local(patches, points), self.degree, derivatives(self.dim))
        return Interior(patches, points, weights, tables)

    def rule(self, cell: Cell, count: int) -> Rule:
        if (cell, count) not in self._rules:
            self._rules[cell, count] = cell.rule(count)
        return self._rules[cell, count]

    def interiors(self, patches: Array, count: int) -> Iterator[Interior]:
        """Rules of about count^d points, in batches that stay in the processor's cache."""
        nodes, unit = tensor_rule(self.dim, count)
        full = patches[self.full[patches]]
        for rows in np.array_split(full, len(full) * len(unit) // 8000 + 1) if len(full) else ():
            points = self.center[rows].T[..., None] + self.half[rows].T[..., None] * nodes[:, None]
            weights = self.measure[rows, None] * unit
            yield Interior(rows, points, weights, tensor_tables(self.dim, self.degree, count))
        rules = {
            index: self.rule(self.cells[index], count) for index in patches[~self.full[patches]]
        }
        order = sorted(rules, key=lambda index: -len(rules[index].weights))
        while order:
            size = len(rules[order[0]].weights)
            rows, order = np.array(order[: 1 + 2000 // size]), order[1 + 2000 // size :]
            points, weights = np.empty((self.dim, len(rows), size)), np.zeros((len(rows), size))
            for row, index in enumerate(rows):
                own, mass, _ = rules[index]
                points[:, row] = own[:, :1]
                points[:, row, : len(mass)], weights[row, : len(mass)] = own, mass
            yield self.at(rows, points, weights)


def boxes(cells: Sequence[Cell]) -> tuple[Array, Array]:
    """The lower and upper corners (n, d) of cells."""
    if len(cells[0].lower) != 2:
        return np.array([cell.lower for cell in cells]), np.array([cell.upper for cell in cells])
    corners = np.array([cell.box for cell in cells])  # type: ignore[attr-defined]
    return corners[:, :2], corners[:, 2:]
