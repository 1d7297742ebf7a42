"""Surfaces as vertices, edges and faces, and the edits that keep them closed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pdesolve.arrays import Array, linked
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.sheets import PLANE, flipped, level, moved, stacked, turned
from pdesolve.geometry.solid.vectors import TOLERANCE, cross, dot, extents, norm, sums

_DEEPEST = 16

Constraints = Callable[[Array, Array], tuple[Array, Array]]
"""From indices and points (m, 3): signed distances (m, k) from k surfaces, and their normals."""

Guess = Callable[[Array, Array, Array], Array]
"""From indices and the ends of curves: points near their middles."""


@dataclass(frozen=True, eq=False)
class Shell:
    """Faces trimmed by edges. A face may have holes, and several pieces.

    points: the vertices (V, 3).
    ends: each edge's first and last vertex (E, 2).
    sides: the faces on its left and right as seen from outside (E, 2); -1 for none.
    curves: its shape, as `arcs`.
    sheets: the surface of each face.

    Half-edge h < E is edge h, and E + h is its reverse. Each has its face on the left.
    """

    points: Array
    ends: Array
    sides: Array
    curves: Array
    sheets: Array

    @cached_property
    def halves(self) -> tuple[Array, Array, Array, Array]:
        """The number, face, first and last vertex of each half-edge that has a face."""
        faces = self.sides.T.ravel()
        numbers = np.flatnonzero(faces >= 0)
        tails, heads = self.ends.T.ravel(), self.ends.T[::-1].ravel()
        return numbers, faces[numbers], tails[numbers], heads[numbers]

    @cached_property
    def bent(self) -> Array:
        """Which edges are curved."""
        return np.asarray(self.curves[:, 2:].any(axis=(1, 2)))

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return self.points.min(axis=0), self.points.max(axis=0)

    @cached_property
    def face_bounds(self) -> tuple[Array, Array]:
        _, faces, tails, _ = self.halves
        return extents(faces, self.points[tails], len(self.sheets))

    @cached_property
    def swept(self) -> Array:
        """Each half-edge's share of the area of its face, projected along the face's normal."""
        numbers, faces, _, _ = self.halves
        # Measured from a point of the face, so that tiny faces keep their precision.
        curves = self.curves[numbers % len(self.ends)]
        curves[:, 0] -= self.face_bounds[0][faces]
        vectors = arcs.swept_areas(curves)
        return np.where(numbers < len(self.ends), 1, -1) * dot(vectors, self.normals[faces])

    @cached_property
    def loops(self) -> Array:
        """For each half-edge, which connected outline of a face it belongs to."""
        _, faces, tails, heads = self.halves
        corners = np.concatenate([tails, heads]) * len(self.sheets) + np.tile(faces, 2)
        first, last = np.unique(corners, return_inverse=True)[1].reshape(2, -1)
        return linked(first.max() + 1, first, last)[first]

    @cached_property
    def projected_areas(self) -> Array:
        """The areas of flat faces, and a lower bound for those of curved ones."""
        return sums(self.halves[1], self.swept, len(self.sheets))

    @cached_property
    def quadrilaterals(self) -> dict[int, Array]:
        """The corners (4, 3) in order of each flat, convex face with three or four sides."""
        numbers, faces, tails, heads = self.halves
        counts = np.bincount(faces, 1 + 4 * self.bent[numbers % len(self.ends)])
        chosen = np.flatnonzero((counts >= 3) & (counts <= 4) & (self.sheets["kind"] == PLANE))
        keys = faces * len(self.points) + tails
        order = np.argsort(keys)
        wanted, corners = chosen * len(self.points), []
        for _ in range(4):
            rows = order[np.searchsorted(keys[order], wanted)]
            corners.append(tails[rows])
            wanted = chosen * len(self.points) + heads[rows]
        points = self.points[np.column_stack(corners)]  # A triangle's first corner is its last too.
        steps = np.roll(points, -1, axis=1) - points
        turns = dot(cross(steps, np.roll(steps, -1, axis=1)), self.normals[chosen, None])
        convex = (turns >= 0).all(axis=1) & (turns.max(axis=1) > TOLERANCE**2)
        return dict(zip(chosen[convex].tolist(), points[convex]))

    @cached_property
    def fingerprints(self) -> Array:
        """The sum of the vertices of each face."""
        return sums(self.halves[1], self.points[self.halves[2]], len(self.sheets))

    @property
    def normals(self) -> Array:
        return self.sheets["normal"]

    def roughness(self) -> float:
        """How far vertices are from the surfaces of their faces."""
        _, faces, tails, _ = self.halves
        return float(abs(level(self.sheets, faces, self.points[tails])[0]).max())

    def flipped(self) -> Shell:
        """The same surface, inside out."""
        return replace(self, sides=self.sides[:, ::-1], sheets=flipped(self.sheets))

    def moved(self, factor: float, offset: Array) -> Shell:
        """The image under x → factor · x + offset."""
        curves = self.curves * factor
        curves[:, 0] += offset
        points, sheets = factor * self.points + offset, moved(self.sheets, factor, offset)
        return Shell(points, self.ends, self.sides, curves, sheets)

    def turned(self, matrix: Array) -> Shell:
        """The image under a rotation. It has lost the invariants, until `in_octants` is applied."""
        points, curves = self.points @ matrix.T, self.curves @ matrix.T
        return Shell(points, self.ends, self.sides, curves, turned(self.sheets, matrix))

    def tagged(self, **fields: Array | int) -> Shell:
        """With new values for some fields of the sheets."""
        sheets = self.sheets.copy()
        for field, values in fields.items():
            sheets[field] = values
        return replace(self, sheets=sheets)

    def with_edges(self, edges: Array) -> Shell:
        """Only these edges, and the vertices and faces that they use."""
        return compact(
            self.points, self.ends[edges], self.sides[edges], self.curves[edges], self.sheets
        )

    def with_faces(self, faces: Array) -> Shell:
        """The open surface of these faces."""
        chosen = np.zeros(len(self.sheets) + 1, bool)
        chosen[faces] = True
        mask = chosen[self.sides]
        edges = np.flatnonzero(mask[:, 0] | mask[:, 1])
        sides = np.where(mask[edges], self.sides[edges], -1)
        return compact(self.points, self.ends[edges], sides, self.curves[edges], self.sheets)

    def divided(self, edges: Array, parameters: Array) -> Shell:
        """With a new vertex at each of these places, numbered in their order."""
        if not len(edges):
            return self
        points = np.vstack([self.points, arcs.evaluate(self.curves[edges], parameters)])
        order = np.lexsort((parameters, edges))
        edges, parameters, fresh = edges[order], parameters[order], len(self.points) + order
        last = np.append(edges[1:] != edges[:-1], True)
        first = np.append(True, last[:-1])
        after = np.minimum(np.arange(1, len(edges) + 1), len(edges) - 1)
        # Each edge shrinks to its first piece; the others are appended.
        stops = np.where(last, self.ends[edges, 1], fresh[after])
        ends = np.vstack([self.ends, np.column_stack([fresh, stops])])
        ends[edges[first], 1] = fresh[first]
        rows = np.concatenate([edges[first], len(self.ends) + np.arange(len(edges))])
        parents = np.concatenate([edges[first], edges])
        pieces = arcs.segments(points[ends[rows, 0]], points[ends[rows, 1]])
        if (bent := self.bent[parents]).any():
            lower = np.concatenate([np.full(first.sum(), -1.0), parameters])
            upper = np.concatenate([parameters[first], np.where(last, 1, parameters[after])])
            pieces[bent] = arcs.restricted(self.curves[parents[bent]], lower[bent], upper[bent])
        curves = np.concatenate([self.curves, pieces[-len(edges) :]])
        curves[rows] = pieces
        return Shell(points, ends, np.vstack([self.sides, self.sides[edges]]), curves, self.sheets)

    def monotone(self, edges: Array | None = None) -> Shell:
        """With these edges, or all, divided wherever x, y or z turns back."""
        edges = np.flatnonzero(self.bent) if edges is None else edges
        polynomials = self.curves[edges].transpose(0, 2, 1).reshape(-1, arcs.TERMS)
        rows, parameters = arcs.turns(polynomials)
        if not len(rows):
            return self
        order = np.lexsort((parameters, edges[rows // 3]))
        edges, parameters = edges[rows[order] // 3], parameters[order]
        distinct = np.diff(parameters + 4 * edges, prepend=-4) > 1e-7
        return self.divided(edges[distinct], parameters[distinct])

    def traced(self, edges: Array, constraints: Constraints, guess: Guess | None = None) -> Shell:
        """With straight edges bent onto the curves where surfaces meet, and divided as needed.

        `constraints` and `guess` are given indices into `edges`.
        """
        shell, owners, done = self, np.arange(len(edges)), []
        for depth in range(_DEEPEST + 1):
            starts, stops = shell.points[shell.ends[edges].T]
            middles = (starts + stops) / 2 if guess is None else guess(owners, starts, stops)
            values = _trace(starts, middles, stops, owners, constraints)
            curves = shell.curves.copy()
            curves[edges] = arcs.through(values)
            shell = replace(shell, curves=curves)
            # Tiny curves come from surfaces that nearly touch, which magnifies rounding errors.
            noise = 3e-12 + 1e-15 / (norm(stops - starts) + 1e-15)
            rough = (arcs.tails(values) > noise) & (depth < _DEEPEST)
            if depth >= 6:  # Only a sharp bend, as beside a saddle or a tip, is worth following.
                rough &= np.bincount(owners, rough)[owners] <= 2
            done.append(edges[~rough])
            if not rough.any():
                break
            order = np.argsort(edges[rough])
            edges, owners, count = edges[rough][order], owners[rough][order], len(shell.ends)
            shell = shell.divided(edges, np.zeros(len(edges)))
            edges, owners = np.append(edges, np.arange(count, len(shell.ends))), np.tile(owners, 2)
        return shell.monotone(np.concatenate(done))


def _trace(
    starts: Array, middles: Array, stops: Array, owners: Array, constraints: Constraints
) -> Array:
    """Values at `arcs.NODES` of the curves between these ends."""
    # Ends may miss their surfaces by a tolerance. Following them keeps the curves smooth.
    misses = constraints(np.tile(owners, 2), np.vstack([starts, stops]))[0]
    first, last = misses.reshape(2, len(owners), 1, -1)
    targets = first + (last - first) * (arcs.NODES[:, None] + 1) / 2
    middles = _settle(middles, owners, constraints, targets[:, arcs.TERMS // 2])
    guesses = arcs.circular(starts, middles, stops).reshape(-1, 3)
    rows = np.repeat(owners, arcs.TERMS)
    values = _settle(guesses, rows, constraints, targets.reshape(len(rows), -1))
    return values.reshape(-1, arcs.TERMS, 3)


def _settle(points: Array, owners: Array, constraints: Constraints, targets: Array) -> Array:
    """Newton's method with the shortest steps, onto two surfaces at once."""
    for _ in range(25):
        values, normals = constraints(owners, points)
        values = np.where(abs(values - targets) > 1e-15, values - targets, 0)
        if abs(values).max() < 4e-15:
            break
        gram = normals @ normals.transpose(0, 2, 1) + 1e-14 * np.eye(2)
        steps = (np.linalg.solve(gram, values[..., None]) * normals).sum(axis=1)
        points = points - steps
    return points


def compact(points: Array, ends: Array, sides: Array, curves: Array, sheets: Array) -> Shell:
    """The shell of these edges, without unused vertices and faces."""
    vertices, faces = np.zeros(len(points), bool), np.zeros(len(sheets) + 1, bool)
    vertices[ends] = faces[sides] = True
    numbers = np.cumsum(faces) - 1
    numbers[-1] = -1
    ends = (np.cumsum(vertices) - 1)[ends]
    return Shell(points[vertices], ends, numbers[sides], curves, sheets[faces[:-1]])


def reframed(shell: Shell, old: Frame, new: Frame) -> Shell:
    """A shell in the unit coordinates of another frame."""
    return shell.moved(old.scale / new.scale, (old.origin - new.origin) / new.scale)


def merged(shells: Sequence[Shell]) -> Shell:
    """Several shells as one, with nothing welded."""
    if len(shells) == 1:
        return shells[0]
    vertices = np.cumsum([0] + [len(shell.points) for shell in shells])
    faces = np.cumsum([0] + [len(shell.sheets) for shell in shells])
    return Shell(
        np.vstack([shell.points for shell in shells]),
        np.vstack([shell.ends + offset for shell, offset in zip(shells, vertices)]),
        np.vstack([np.where(s.sides < 0, -1, s.sides + shift) for s, shift in zip(shells, faces)]),
        np.concatenate([shell.curves for shell in shells]),
        stacked(*(shell.sheets for shell in shells)),
    )
