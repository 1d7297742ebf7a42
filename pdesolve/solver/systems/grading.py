"""The first patches of a `Model`: its corners, holes, point sources and narrow features."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.setting import is_boxy
from pdesolve.equations.model import Model
from pdesolve.results.spots import Spot
from pdesolve.solver.energy.creases import Creases, pieces_of
from pdesolve.solver.energy.grading import Grader, narrow_cut
from pdesolve.solver.energy.singular import Place, leading_term
from pdesolve.solver.systems.corners import Corners
from pdesolve.solver.systems.features import Features

_FIRST_DEPTH = 1e-4
"""The least width of a patch before the first solve."""


class SystemGrader(Grader):
    """has_pressure: whether the error of one counts. widest: the most that a patch may be."""

    has_pressure, widest = False, np.inf

    def __init__(
        self, model: Model, corners: Corners, degree: int, tol: float, features: Iterable[Features]
    ) -> None:
        self._model, partition, self.is_plate = model, model.partition, max(model.halves) > 1
        self.laws = list(map(corners.law, partition.corners)) if model.dim > 1 else []
        self._rims = [(circle, corners.law(circle.corner).exponent) for circle in partition.circles]
        self._features = list(features)
        super().__init__(
            partition, list(self._places()), model.lines, np.ones(model.dim), degree, tol
        )

        # The data may not excite a corner. In a plate, rounding would then spoil the shear.
        least = (1e-10 / tol) ** 0.5 if self.is_plate else _FIRST_DEPTH
        self.innermost = np.maximum(self.innermost, least * self.is_corner)

    def _places(self) -> Iterator[Place]:
        model = self._model
        for corner, exponent in self.laws if model.dim == 2 or is_boxy(model.partition) else ():
            half = abs(corner.axes[-1]) * corner.length / 2
            if model.dim == 2 or exponent < 1:
                yield Place(corner.point, half, *leading_term([exponent], True), corner.reach)
        for point, *_ in model.sources:
            yield Place(point, 0 * point, max(model.halves) - min(model.dim / 2, 1), 1.0, 0.1)
        for hole in model.partition.holes if model.dim == 2 else ():
            yield Place(hole.point, 0 * hole.point, 0.0, 1.0, hole.distance / 2, True)

    def _ratios(self, distances: Array, points: Array) -> Array:
        """A small hole hardly shows in the norm, but its stresses are what is asked for."""
        steepest = np.maximum(1.5, distances / self.innermost[points])
        return np.minimum(
            super()._ratios(distances, points), np.where(self.is_corner[points], np.inf, steepest)
        )

    def creases(self) -> Creases:
        edges, circles = (
            [
                (each, *leading_term([exponent], False), False)
                for each, exponent in laws
                if exponent < 1
            ]
            for laws in (self.laws, self._rims)
        )
        return Creases(list(pieces_of(edges, circles, self._model.partition.seams)))

    def steepen(self, points: Array) -> None:
        """Expect r log r at corners whose exponents gave no cause to, but whose data may."""
        mild = points[self.exponents[points] > 1.5]
        self.exponents[mild], self._strengths[mild] = 1.0, 0.3

    def spots(self) -> list[Spot]:
        model, shift, found = self._model, max(self._model.halves) - 1, []
        rough = {tuple(point) for point in self.points[self.exponents == 1]}
        for corner, exponent in self.laws:
            exponent = min(exponent, 1.0) if tuple(corner.point) in rough else exponent
            kind, axis = "corner" if exponent else "jump", corner.axes[-1] * corner.length / 2
            found.append(Spot(kind, exponent + shift, corner.point, axis))
        for circle, exponent in self._rims:
            kind = "corner" if exponent else "jump"
            found.append(Spot(kind, exponent + shift, circle.center, circle.axes[2], circle.radius))
        for point, *_ in model.sources if model.dim > 1 else ():
            found.append(Spot("source", 2.0 + 2 * shift - model.dim, point, 0 * point))
        return sorted(
            (each for each in found if each.exponent < 2 + shift), key=lambda each: each.exponent
        )

    @property
    def infinite_parts(self) -> set[int]:
        """Those next to a jump, under a point source, or at a singular corner of a plate."""
        laws = [*self.laws, *((circle.corner, exponent) for circle, exponent in self._rims)]
        found = {
            part
            for corner, exponent in laws
            if not exponent
            or (self.is_plate and exponent <= 1 and len(set(corner.parts or ())) > 1)
            for part in corner.parts or ()
        }
        steps = 1e-9 * np.c_[np.eye(self.dim), -np.eye(self.dim)]
        for point, *_ in self._model.sources:
            faces = (face for cell in self._model.partition.cells for face in cell.boundary)
            if not np.any(
                [each.contains(point[:, None] + steps) for each in self._model.places], axis=0
            ).all():
                found |= {
                    f.part
                    for f in faces
                    if (np.maximum(f.lower - point, point - f.upper) < 1e-9).all()
                }
        return found

    def _cuts_for_data(self, cells: Sequence, lower: Array, upper: Array) -> tuple[Array, Array]:
        axes, places, extents = np.full(len(cells), -1), np.zeros(len(cells)), upper - lower
        rows = np.flatnonzero(extents.max(axis=1) > self.widest)
        axes[rows] = axis = extents[rows].argmax(axis=1)
        counts = np.ceil(extents[rows, axis] / self.widest)
        places[rows] = lower[rows, axis] + extents[rows, axis] * (counts // 2) / counts
        for features in self._features:
            for row in np.flatnonzero((axes < 0) & (extents.max(axis=1) > 1e-6)).tolist():
                axes[row], places[row] = narrow_cut(
                    features.widths(cells[row]), lower[row], extents[row]
                )
        return axes, places
