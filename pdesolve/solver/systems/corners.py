"""The exponents of a system at corners and edges.

r^λ φ(θ) is put into the principal parts of the equations and conditions. Collocation at Chebyshev
angles gives a polynomial eigenproblem in λ. A field of order 2m goes like r^(λ + m - 1).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from pdesolve.arrays import Array
from pdesolve.equations.calculus import Slot
from pdesolve.equations.formulas import show_point
from pdesolve.equations.model import Model, sampled
from pdesolve.equations.weak import Rows
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Corner, Sector

_SHIFT = 0.377
"""No exponent is likely to lie here."""
_REGULAR = 2.0
"""A source may drive r² log r at any corner."""
_STEP = 1e-6
_MANY = 24
"""Among more corners, those of one angle share their exponent, whichever way they point."""


class Law(NamedTuple):
    """exponent: the least that no polynomial follows; zero where the given values jump."""

    corner: Corner
    exponent: float


class Term(NamedTuple):
    row: int
    slot: Slot
    factor: complex


class Corners:
    """jets: typical values of the slots. gaps: (F,), jumps in given values that do not matter."""

    def __init__(self, model: Model, jets: Mapping[Slot, Array], gaps: Array) -> None:
        self._model, self._jets, self._gaps = model, jets, gaps
        self._known: dict[Any, float] = {}

    def law(self, corner: Corner) -> Law:
        conditions = [self._model.conditions[part] for part in corner.parts or ()]
        if not all(isinstance(each, dict) for each in conditions):  # The axis, or a periodic side.
            sweep = sum(each.sweep for each in corner.sectors)
            return Law(corner, 0.7 if None in conditions and sweep > 1.6 else _REGULAR)
        self._check_twist(corner)
        if corner.parts and self._jumps(corner):
            return Law(corner, 0.0)
        is_few = len(self._model.partition.corners) <= _MANY
        angles = tuple((s.region, round(s.sweep, 3 if is_few else 2)) for s in corner.sectors)
        key = corner.parts, angles, is_few and (corner.sectors[0].start, *corner.axes.flat)
        if key not in self._known:
            self._known[key] = self._exponent(corner)
        exponent = self._known[key]
        return Law(corner, 1.0 if exponent > 1 and self._clashes(corner) else exponent)

    def _ends(self, corner: Corner) -> Iterator[tuple[Sector, int, Rows, Array]]:
        """The sector, the end, the conditions and the normal of each side."""
        for end, part in zip((0, -1), corner.parts or ()):
            sector, conditions = corner.sectors[end], self._model.conditions[part]
            assert isinstance(conditions, dict)
            angle = (
                sector.start - np.pi / 2 if end == 0 else sector.start + sector.sweep + np.pi / 2
            )
            yield sector, end, conditions[sector.region], _direction(corner, angle)

    def _sampled(
        self, rows: Rows, kind: str, region: int, point: Array, normal: Array | None
    ) -> Array:
        normals = None if normal is None else normal[:, None]
        found = sampled(
            self._model.places[region],
            rows,
            getattr(rows, kind),
            point[:, None],
            normals,
            self._jets,
        )
        return np.nan_to_num(np.hstack([0.0, *found])[1:], posinf=0, neginf=0)

    def _check_twist(self, corner: Corner) -> None:
        """Two free edges of a plate need a condition at their corner, which cannot be written."""
        for field in (i for i, half in enumerate(self._model.halves) if half == 2 and corner.parts):
            orders = [
                max(len(slot.axes) for at, slot, _ in rows.entries if at == row)
                for _, _, rows, _ in self._ends(corner)
                for row in {row for row, slot, _ in rows.entries if slot.field == field}
            ]
            if (
                min(orders, default=0) > 1
                and abs(sum(s.sweep for s in corner.sectors) - np.pi) > 1e-6
            ):
                where = show_point(
                    self._model.partition.frame.to_physical(corner.point[:, None])[:, 0]
                )
                raise InputError(
                    f"Two free edges of a plate meet at {where}, where their conditions leave its "
                    "twist open. Hold one of them, or model the plate as an elastic solid."
                )

    def _jumps(self, corner: Corner) -> bool:
        """Whether no values meet the conditions of both sides."""
        matrix, data = [], []
        for sector, end, rows, normal in self._ends(corner):
            point = corner.point + 1e-13 * _direction(corner, sector.start - end * sector.sweep)
            values, slopes = (
                self._sampled(rows, k, sector.region, point, normal) for k in ("values", "slopes")
            )
            for row, value in enumerate(values):
                own = [(slot, slopes[place]) for at, slot, place in rows.entries if at == row]
                if all(not slot.axes and self._model.halves[slot.field] for slot, _ in own):
                    factors = (
                        sum(np.eye(len(self._gaps))[slot.field] * each for slot, each in own)
                        * self._gaps
                    )
                    matrix.append(factors / (size := np.linalg.norm(factors) + 1e-300))
                    data.append(value / size)
        if len(data) < 2:
            return False
        return bool(np.linalg.norm(matrix @ np.linalg.lstsq(matrix, data, 1e-6)[0] - data) > 1)

    def _clashes(self, corner: Corner) -> bool:
        """Whether no plane meets the conditions of both sides, so that u goes like r log r."""
        model, sector = self._model, corner.sectors[0]
        if model.dim != 2 or len(corner.sectors) > 1 or not corner.parts or max(model.halves) > 1:
            return False
        slots = [
            Slot(i, a)
            for i, half in enumerate(model.halves)
            for a in [(), (0,), (1,)]
            if len(a) <= half
        ]
        at = np.hstack([self._jets.get(slot, 0) for slot in slots])
        lines: list[Array] = []

        def linearised(rows: Rows, point: Array, normal: Array) -> Array:
            """The factors of the slots, and then the constant."""
            values, slopes = (
                self._sampled(rows, k, sector.region, point, normal) for k in ("values", "slopes")
            )
            found = np.zeros((len(values), len(slots)), slopes.dtype)
            for row, slot, place in (each for each in rows.entries if each[1] in slots):
                found[row, slots.index(slot)] = slopes[place]
            return np.c_[found, values - found @ at]

        is_steep = np.array(
            [len(slot.axes) == model.halves[slot.field] for slot in slots] + [False]
        )
        for _, end, rows, normal in self._ends(corner):
            along = _direction(corner, sector.start - end * sector.sweep)
            here, there = (
                linearised(rows, corner.point + k * along, normal) for k in (1e-12, _STEP)
            )
            for line, rise in zip(here, (there - here) / (_STEP * model.partition.frame.scale)):
                if not line[is_steep].any():
                    for column, (field, axes) in enumerate(slots):
                        rise[column] += line[slots.index(Slot(field))] * along[axes] if axes else 0
                    lines.append(rise)
                lines.append(line)
        lines += list(
            linearised(model.forms[sector.region].edge, corner.point, normal)[sum(model.halves) :]
        )
        matrix, data = np.split(np.array(lines), [len(slots)], axis=1)
        matrix = matrix / (abs(matrix).max(axis=0) + 1e-300)
        sizes = abs(matrix).max(axis=1, keepdims=True) + 1e-300
        gaps = (
            matrix / sizes @ np.linalg.lstsq(matrix / sizes, data / sizes, 1e-8)[0] - data / sizes
        )
        return bool(np.linalg.norm(gaps) > 1e-3 * np.linalg.norm(data / sizes))

    def _principal(
        self, rows: Rows, corner: Corner, sector: Sector, normal: Array | None
    ) -> list[Term]:
        point = corner.point + 1e-7 * _direction(corner, sector.start + sector.sweep / 2)
        slopes = self._sampled(rows, "slopes", sector.region, point, normal)
        halves = self._model.halves
        terms = [
            Term(row, slot, slopes[place]) for row, slot, place in rows.entries if slopes[place]
        ]
        weights = [len(term.slot.axes) - halves[term.slot.field] for term in terms]
        tops = {
            term.row: weight
            for weight, term in sorted(zip(weights, terms), key=lambda pair: pair[0])
        }
        if normal is None:
            return [term for term, weight in zip(terms, weights) if weight == 0]
        return [term for term, weight in zip(terms, weights) if weight == tops[term.row]]

    def _exponent(self, corner: Corner) -> float:
        order = 2 * max(self._model.halves)
        steps = np.arange(order + 1) - order / 2
        samples = _Pencil(self, corner, _SHIFT + steps).matrices
        samples /= abs(samples).max(axis=(0, 2), keepdims=True) + 1e-300
        samples /= abs(samples).max(axis=(0, 1), keepdims=True) + 1e-300
        first, *others = np.tensordot(np.linalg.inv(np.vander(steps, increasing=True)), samples, 1)
        companion = np.eye(order * len(first), k=-len(first), dtype=first.dtype)
        try:
            companion[: len(first)] = -np.linalg.solve(first, np.hstack(others))
            inverses = np.linalg.eigvals(companion)
        except np.linalg.LinAlgError:
            return 0.5
        found = _SHIFT + 1 / inverses[abs(inverses) > 0.3]
        is_whole = abs(found - found.real.round()) < np.where(found.real < 0.5, 0.03, 4e-3)
        return float(found.real[~is_whole & (found.real > 0.01)].min(initial=_REGULAR))


class _Pencil:
    """matrices: at each of the `exponents`, for φ by sector, field and angle."""

    def __init__(self, corners: Corners, corner: Corner, exponents: Array) -> None:
        self._model, self._corner, self._exponents = corners._model, corner, exponents
        model, sectors = self._model, corner.sectors
        self._count = 9 + 2 * max(model.halves) + int(1.5 * max(each.sweep for each in sectors))
        self._shape = len(sectors), model.fields.count, self._count
        self._operators: dict[Any, Array] = {}
        found = np.zeros(
            (len(exponents), *self._shape, *self._shape), complex if model.is_complex else float
        )
        for index, sector in enumerate(sectors):
            form = model.forms[sector.region]
            for row, (field, axes), factor in corners._principal(form.rows, corner, sector, None):
                if len((test := form.tests[row]).axes) == model.halves[test.field]:
                    operator = self._operator(index, field, (*axes, *test.axes))
                    found[:, index, test.field, :, index, field] += (
                        (-1) ** len(test.axes) * factor * operator
                    )
        places = [(field, k) for field, half in enumerate(model.halves) for k in range(half)]

        def replace(index: int, end: int, terms: list[tuple[int, int, list[Term]]]) -> None:
            for row, (field, k) in enumerate(places):
                target = found[:, index, field, end - k if end else k]
                target[...] = 0
                for other, at, own in terms:
                    for term in (each for each in own if each.row == row):
                        target[:, other, term.slot.field] += (
                            term.factor * self._operator(other, *term.slot)[:, at]
                        )

        for sector, end, rows, normal in corners._ends(corner):
            replace(end, end, [(end, end, corners._principal(rows, corner, sector, normal))])
        for index in range(0 if corner.parts is None else 1, len(sectors)):
            pair = (index - 1, -1), (index, 0)
            normal = _direction(corner, sectors[index].start + np.pi / 2)
            values = [
                Term(row, Slot(f, (a,) * k), n**k)
                for row, (f, k) in enumerate(places)
                for a, n in enumerate(normal)
                if k or not a
            ]
            flux = [
                corners._principal(model.forms[sectors[i].region].edge, corner, sectors[i], normal)
                for i, _ in pair
            ]
            for (own, end), (ours, theirs) in zip(pair, ((values, values), flux)):
                replace(
                    own,
                    end,
                    [(*pair[0], ours), (*pair[1], [t._replace(factor=-t.factor) for t in theirs])],
                )
        self.matrices = found.reshape(len(exponents), np.prod(self._shape), -1)

    def _operator(self, index: int, field: int, axes: tuple[int, ...]) -> Array:
        """(exponents, angles, angles): from φ to that of a derivative."""
        if not axes:
            return np.eye(self._count)[None]
        if (key := (index, self._model.halves[field], axes)) not in self._operators:
            sector, (nodes, matrix) = self._corner.sectors[index], _chebyshev(self._count)
            angles = sector.start + sector.sweep * nodes
            radial, turning = (
                _direction(self._corner, angles + turn)[:, axes[-1], None]
                for turn in (0, np.pi / 2)
            )
            powers = self._exponents[:, None, None] + self._model.halves[field] - len(axes)
            step = powers * radial * np.eye(self._count) + turning * matrix / sector.sweep
            self._operators[key] = step @ self._operator(index, field, axes[:-1])
        return self._operators[key]


def _direction(corner: Corner, angles: Any) -> Array:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1) @ corner.axes[:2]


@cache
def _chebyshev(count: int) -> tuple[Array, Array]:
    """Points of [0, 1] with its ends, and the matrix that differentiates on them."""
    nodes = chebyshev.chebpts2(count)
    slopes = chebyshev.chebval(nodes, chebyshev.chebder(np.eye(count))).T
    return (nodes + 1) / 2, 2 * slopes @ np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
