"""Orthonormal polynomials on patches: their derivatives, and their values inside and on sides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from pdesolve.arrays import Array, adding, chunks, gauss
from pdesolve.deadline import check_time
from pdesolve.equations.interface import Image, Periodic
from pdesolve.equations.model import Model
from pdesolve.geometry.interface import Rule
from pdesolve.geometry.solid.contacts import Meeting
from pdesolve.solver.energy.tables import Faces, Patches, sampled_faces
from pdesolve.spaces.legendre import (
    degrees,
    derivative_moments,
    tabulate,
    tensor_rule,
    tensor_tables,
)

_DAMPING = 1e-13
"""What is smaller than this on a cut cell, against its box, is not scaled up any further."""


class Block(NamedTuple):
    """Patches of one region, with points (d, n, m) and weights (n, m) that add up to one.

    table: (n, N, m), the polynomials there; boxes share (N, m).
    """

    rows: Array
    region: int
    points: Array
    weights: Array
    table: Array

    def taken(self, kept: Array) -> Block:
        table = self.table[kept] if self.table.ndim == 3 else self.table
        return Block(self.rows[kept], self.region, self.points[:, kept], self.weights[kept], table)

    def values(self, coefficients: Array) -> Array:
        """(n, k, m), from (n, k, N)."""
        return coefficients @ self.table

    def projected(self, values: Array) -> Array:
        """On a cut cell, a second pass takes rounding errors out of the highest degrees."""
        found = (values * self.weights[:, None]) @ self.table.mT
        if self.table.ndim == 3:
            found += ((values - self.values(found)) * self.weights[:, None]) @ self.table.mT
        return found


class Star(NamedTuple):
    """Patches with equally many `sides` (n, s), and their polynomials there: (n, s q, N)."""

    rows: Array
    sides: Array
    table: Array


class Tables:
    """The polynomials have a mean square of one on their cell, and ascend in degree.

    Lengths are physical, but points are in unit coordinates. Faces are sorted by their patches.
    legendre: (n, N, N), the Legendre coefficients of each polynomial.
    slopes: (d, n, N, N), the coefficients of each one's derivatives.
    owners, rows: the patch and the face of each side: first all left ones, then the right ones.
    normals, weights, widths: (sides, q, d) and (sides, q). A width is half of the patch's.
    factors: (sides,), by which u on a periodic side exceeds its twin.
    constants: (n,), c in Σ ∫ width q² ≤ c ∫ q² over sides and cell, for q of a degree less.
    past: in a step of time, the functions v and w of `calculus`. Otherwise they are zero.
    """

    past: Sequence[Array] = ()

    def __init__(
        self, model: Model, cells: Sequence[Any], degree: int, earlier: Tables | None = None
    ) -> None:
        self.model, self.dim, self.degree = model, model.dim, degree
        known = earlier.patches if earlier else None
        self.patches: Patches = Patches(model.partition, cells, degree, known)
        patches = self.patches
        self.size, scale = degrees(self.dim, degree).shape[1], model.partition.frame.scale
        self.measure, self.half = patches.measure * scale**self.dim, patches.half * scale
        self.faces, shifts, factors = _joined(model, patches)
        self.owners, self.rows = self.faces.sides
        self.inner, self.count = self.faces.inner, len(self.faces.left)
        self.outer = slice(self.inner, self.count)
        self.factors = np.r_[np.ones(self.count), factors]
        self._adding = adding(self.owners, len(cells))
        points, normals = self.faces.points[:, self.rows], self.faces.normals[:, self.rows]
        points[:, self.count :] += shifts.T[..., None]
        self.widths = scale / np.linalg.norm(patches.mapped(self.owners, normals), axis=0)
        self.weights = self.faces.weights[self.rows] * scale ** (self.dim - 1)
        self.normals = np.moveaxis(normals, 0, -1).copy()
        self.legendre = np.tile(np.eye(self.size), (len(cells), 1, 1))
        reference = derivative_moments(self.dim, degree)[1 : 1 + self.dim]
        self.slopes = np.tensordot(patches.stretch.transpose(2, 0, 1) / scale, reference, 1)
        self.blocks = [*self._boxes(), *self._cut_cells()]
        self.stars = list(self._stars(points))
        self.constants = self._constants()
        self._defects = self._rule_defects(points)
        self._deltas = list(self._spikes())

    def __len__(self) -> int:
        return len(self.patches)

    @property
    def spikes(self) -> list[tuple[int, Any, Array]]:
        """For each patch of each point source: its row, its strengths and its delta function."""
        sources = self.model.sources
        return [(row, sources[i].strength / among, delta) for row, i, among, delta in self._deltas]

    def lowered(self, degree: int) -> Tables:
        """The same patches and points, with the polynomials up to a lower degree."""
        lower, size = copy(self), degrees(self.dim, degree).shape[1]
        lower.degree, lower.size = degree, size
        lower.legendre, lower.slopes = (
            a[..., :size, :size].copy() for a in (self.legendre, self.slopes)
        )
        lower.blocks = [each._replace(table=each.table[..., :size, :]) for each in self.blocks]
        lower.stars = [each._replace(table=each.table[..., :size]) for each in self.stars]
        lower._defects = self._defects[:, :size, :size]
        lower.constants = lower._constants()
        lower._deltas = list(lower._spikes())
        return lower

    def carried(self, other: Tables, function: Array, parents: Array) -> Array:
        """Functions on `other` patches, of which the `parents` hold these, projected here."""
        found = np.zeros((len(self), *function.shape[1:3], self.size), function.dtype)
        legendre = function.reshape(len(other), -1, other.size) @ other.legendre
        for block in self.blocks:
            rows = parents[block.rows]
            table = tabulate(other.patches.local(rows, block.points), other.degree, [()])[0]
            own = legendre[rows] @ block.projected(table.swapaxes(0, 1))
            found[block.rows] = own.reshape(-1, *found.shape[1:])
        return found

    def moments(self, functions: Array, rows: Any = slice(None)) -> Array:
        """The integrals of functions (n, F, k, N) times each polynomial."""
        found, defects = functions * self.measure[rows, None, None, None], self._defects[rows]
        found[..., : defects.shape[2]] += found @ defects[:, None]
        return found

    def summed(self, by_side: Array) -> Array:
        return (self._adding @ by_side.reshape(len(by_side), -1)).reshape(-1, *by_side.shape[1:])

    def on_sides(self, coefficients: Array) -> Array:
        """(sides, q, ...), from (n, ..., N)."""
        shape = self.weights.shape[1], *coefficients.shape[1:-1]
        found = np.empty((len(self.owners), *shape), coefficients.dtype)
        flat = coefficients.reshape(len(self), -1, self.size)
        for rows, sides, table in self.stars:
            found[sides] = (table @ flat[rows].mT).reshape(*sides.shape, *shape)
        return found

    def _spikes(self) -> Iterator[tuple[int, int, int, Array]]:
        """A source on the edge between patches is shared among them."""
        patches, low = self.patches, self._defects.shape[2]
        for index, (point, *_) in enumerate(self.model.sources):
            gaps = np.maximum(patches.lower - point, point - patches.upper).max(axis=1)
            near = np.flatnonzero(gaps < 1e-11).tolist()
            rows = [row for row in near if patches.cells[row].contains(point[:, None], 1e-11)[0]]
            for row in rows:
                local = patches.local(np.array([row]), point[:, None, None])
                values = self.legendre[row] @ tabulate(local, self.degree, [()]).ravel()
                gram = np.eye(self.size) + np.pad(
                    self._defects[row], [(0, 0), (0, self.size - low)]
                )
                yield (
                    row,
                    index,
                    len(rows),
                    np.linalg.solve(gram.T, values) / self.measure[row],
                )

    def _boxes(self) -> Iterator[Block]:
        # On a line, one spare point would show too little of what initial values hide.
        is_dense = self.dim == 1 and not self.model.is_steady
        patches, count = self.patches, self.degree * (1 + 2 * is_dense) + 2
        nodes, unit = tensor_rule(self.dim, count)
        table = tensor_tables(self.dim, self.degree, count)[0]
        for region in np.unique(patches.region[patches.full]).tolist():
            alike = np.flatnonzero(patches.full & (patches.region == region))
            for rows in (alike[run] for run in chunks(len(alike), len(unit), 16_000)):
                points = (
                    patches.center[rows].T[..., None]
                    + patches.half[rows].T[..., None] * nodes[:, None]
                )
                yield Block(rows, region, points, np.tile(unit, (len(rows), 1)), table)

    def _cut_cells(self) -> Iterator[Block]:
        patches, cut = self.patches, np.flatnonzero(~self.patches.full).tolist()
        rule = _exact_rule if self.dim == 2 and not self.model.is_steady else patches.rule
        rules = {row: rule(patches.cells[row], patches.count) for row in cut}
        order = sorted(cut, key=lambda row: (patches.region[row], -len(rules[row].weights)))
        while order:
            check_time()
            region, length = patches.region[order[0]], len(rules[order[0]].weights)
            rows = [
                row
                for row in order[: 1 + 8000 // length]
                if patches.region[row] == region and len(rules[row].weights) > 0.6 * length
            ]
            order = order[len(rows) :]
            points, weights = np.empty((self.dim, len(rows), length)), np.zeros((len(rows), length))
            for place, (own, mass, _) in enumerate(rules[row] for row in rows):
                points[:, place] = own[:, :1]
                points[:, place, : len(mass)], weights[place, : len(mass)] = own, mass / mass.sum()
            table = tabulate(patches.local(np.array(rows), points), self.degree, [()])[0].swapaxes(
                0, 1
            )
            for row, values, roots in zip(rows, table, np.sqrt(weights)):
                self._orthonormalise(row, values * roots)
            yield Block(np.array(rows), int(region), points, weights, self.legendre[rows] @ table)

    def _orthonormalise(self, row: int, sampled: Array) -> None:
        damped = np.hstack([sampled, _DAMPING * np.eye(self.size)]).T
        triangle = np.triu(lapack.dgeqrt(min(32, self.size), damped, 1)[0][: self.size])
        triangle *= np.sign(triangle.diagonal())[:, None]
        self.legendre[row] = lapack.dtrtri(triangle)[0].T
        self.slopes[:, row] = self.legendre[row] @ self.slopes[:, row] @ triangle.T

    def _stars(self, points: Array) -> Iterator[Star]:
        counts, order = np.bincount(self.owners), np.argsort(self.owners, kind="stable")
        starts, patches = np.cumsum(counts) - counts, self.patches
        for count in np.unique(counts).tolist():
            alike = np.flatnonzero(counts == count)
            for run in chunks(len(alike), count * points.shape[2] * self.size, 50_000):
                rows = alike[run]
                sides = order[starts[rows, None] + np.arange(count)]
                local = patches.local(rows, points[:, sides].reshape(self.dim, len(rows), -1))
                table = np.moveaxis(tabulate(local, self.degree, [()])[0], 0, -1)
                yield Star(rows, sides, table @ self.legendre[rows].mT)

    def _rule_defects(self, points: Array) -> Array:
        """(n, N, low): what the rough rules of cut cells miss of the means of products.

        With E = (x - centroid) · ∇, ∮ (x - centroid) · n f g = ∫ d f g + g Ef + f Eg. That gives
        them for the g up to degree two, which keeps the form conservative.
        """
        patches, low, dim = self.patches, degrees(self.dim, 2).shape[1], self.dim
        found, centroids = np.zeros((len(self), self.size, low)), np.zeros((len(self), dim))
        euler, scale = np.zeros((len(self), self.size, self.size)), self.model.partition.frame.scale
        for block in (each for each in self.blocks if each.table.ndim == 3):
            rows = block.rows
            centroids[rows] = (block.points * block.weights).sum(axis=2).T
            for axis, offsets in enumerate(scale * (block.points - centroids[rows].T[..., None])):
                products = block.table * (offsets * block.weights)[:, None] @ block.table.mT
                euler[rows] += np.tril(self.slopes[axis, rows] @ products)
        signs = np.where(np.arange(len(self.owners)) < self.count, scale, -scale)[:, None]
        heights = np.einsum(
            "asq,sqa->sq", points - centroids[self.owners].T[..., None], self.normals
        )
        heights *= signs * self.weights / self.measure[self.owners, None]
        for rows, sides, table in self.stars:
            if (cut := ~patches.full[rows]).any():
                weighted = table[cut, :, :low] * heights[sides[cut]].reshape(cut.sum(), -1, 1)
                found[rows[cut]] = table[cut].mT @ weighted
        for row in np.flatnonzero(~patches.full).tolist():
            gram, own = found[row], euler[row]
            for order, span in enumerate((slice(1), slice(1, 1 + dim), slice(1 + dim, low))):
                given = gram[:, span] - gram[:, : span.start or 0] @ own[span, : span.start or 0].T
                gram[:, span] = lapack.dtrtrs(own + (dim + order) * np.eye(self.size), given, 1)[0]
            gram -= np.eye(self.size, low)
        return np.where(abs(found).max(axis=2, keepdims=True) < 1, found, 0)

    def _constants(self) -> Array:
        """All boxes have the same."""
        found, size = np.zeros(len(self)), degrees(self.dim, self.degree - 1).shape[1]
        is_wanted, box = ~self.patches.full, self.patches.full.argmax()
        is_wanted[box] = True
        for rows, sides, table in self.stars:
            if (kept := is_wanted[rows]).any():
                weights = (self.weights[sides[kept]] * self.widths[sides[kept]]).reshape(
                    kept.sum(), -1
                )
                scaled = (
                    table[kept, :, :size]
                    * np.sqrt(weights / self.measure[rows[kept], None])[..., None]
                )
                power = np.linalg.matrix_power(scaled.mT @ scaled, 8)
                found[rows[kept]] = np.linalg.norm(power, axis=(1, 2)) ** 0.125
        return np.where(is_wanted, found, found[box])


def _exact_rule(cell: Any, count: int) -> Rule:
    """For products of polynomials in the plane. A rough rule would spoil the symmetry."""
    (strips,), found = cell.charts(), []
    for index, is_bent in enumerate(strips.bent[:, 0]):
        (across, wide), (up, high) = gauss(2 * count + 2 if is_bent else count), gauss(count - 1)
        parameters = np.array([across.repeat(len(up)), np.tile(up, len(across))])
        points, weights, _ = strips.at(np.full(parameters.shape[1], index), parameters)
        found.append((points, abs(weights) * np.outer(wide, high).ravel()))
    return Rule(*(np.concatenate(each, -1) for each in zip(*found)))


def _joined(model: Model, patches: Patches) -> tuple[Faces, Array, Array]:
    """All faces, with periodic ones as inner ones, and the shift and factor of each inner one."""
    faces, extents = patches.faces, patches.upper - patches.lower
    parts, shifts, factors = [faces], [np.zeros((faces.inner, model.dim))], [np.ones(faces.inner)]
    for index, condition in enumerate(model.conditions):
        if isinstance(condition, Periodic):
            found: list[Any] = model.partition.matches(patches.cells, index, condition.image)
            if model.dim == 3:
                found = [Meeting(i, j, face, face.lower, face.upper) for i, j, face in found]
            parts.append(sampled_faces(found, extents, patches.count))
            shifts.append(np.tile(condition.shift, (parts[-1].inner, 1)))
            factors.append(np.full(parts[-1].inner, condition.factor))
    left, part = (np.concatenate([getattr(f, name) for f in parts]) for name in ("left", "part"))
    right = np.concatenate([np.r_[f.right, np.full(len(f.left) - f.inner, -1)] for f in parts])
    paired = [i for i, each in enumerate(model.conditions) if isinstance(each, Periodic | Image)]
    inner, outer = np.flatnonzero(right >= 0), np.flatnonzero((right < 0) & ~np.isin(part, paired))
    by_pair = np.lexsort((right[inner], left[inner]))
    order = np.r_[inner[by_pair], outer]
    points, weights, normals = (
        np.concatenate([getattr(f, name) for f in parts], -2)[..., order, :]
        for name in ("points", "weights", "normals")
    )
    joined = Faces(left[order], right[order[: len(inner)]], part[order], points, weights, normals)
    return joined, np.vstack(shifts)[by_pair], np.concatenate(factors)[by_pair]
