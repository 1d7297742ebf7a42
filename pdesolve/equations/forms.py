"""Compiled terms placed in one region of a partition: the `Form` that solvers use."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.formulas import Formulas, show_point
from pdesolve.equations.interface import Coefficients, Suspects
from pdesolve.equations.linear import Linear, Terms
from pdesolve.equations.suspects import Detector
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Cell, Face, Frame, Rule

_EPSILON = float(np.finfo(float).eps)
_OBLIQUE = np.sqrt([0.7, 0.2, 0.1])  # Along no line that a formula is likely to hold.


class Region:
    """The cells of one region, on which formulas are evaluated and checked."""

    def __init__(self, frame: Frame, cells: Sequence[Cell], bounds: Any) -> None:
        """`bounds` are those of the domain, as the user gave them."""
        self.frame, self.cells, self._bounds = frame, cells, np.asarray(bounds)[..., None]
        self.is_complex = True  # Until the whole problem is known to be real.
        self.now: Mapping[str, Any] = {}  # The values of t and of the eigenvalue.

    @property
    def box(self) -> tuple[Array, Array]:
        """The bounding box, in unit coordinates."""
        if len(self.cells) == 1:
            return self.cells[0].lower, self.cells[0].upper
        lowers, uppers = zip(*((cell.lower, cell.upper) for cell in self.cells))
        return np.min(lowers, axis=0), np.max(uppers, axis=0)

    @property
    def rounding(self) -> float:
        """The spacing of physical floats here, in unit coordinates."""
        return _EPSILON * (1 + np.abs(self.frame.origin).max() / self.frame.scale)

    def contains(self, points: Array) -> Array:
        """Which points, in unit coordinates, lie in the closed region."""
        slack = max(1e-12, 4 * self.rounding)
        return np.any([cell.contains(points, slack) for cell in self.cells], axis=0)

    def _contains_physical(self, points: Array) -> Array:
        return self.contains(self.frame.to_unit(points))

    def sample(
        self,
        formulas: Formulas,
        points: Array,
        normals: Array | None = None,
        unknowns: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        """Values at points in unit coordinates, finite or not."""
        region = self._contains_physical, self.frame.scale
        physical = self.frame.to_physical(points)
        for bound in self._bounds if formulas.opaque else ():
            # The side x = a must have just that x, or a callable may take it for the outside.
            is_on = abs(physical - bound) <= 4 * self.rounding * self.frame.scale
            physical = np.where(is_on, bound, physical)
        normals = None if normals is None else self.frame.along_physical(normals)
        return formulas(physical, normals, region, {**self.now, **(unknowns or {})})

    def detector(self, formulas: Formulas) -> Detector:
        return Detector(formulas, partial(self._rows, formulas), self.frame, *self.box)

    def _rows(self, formulas: Formulas, points: Array, normals: Array | None) -> Array:
        return stacked(self.sample(formulas, points, normals), points.shape[1])

    def evaluate(
        self, formulas: Formulas, points: Array, normals: Array | None = None
    ) -> list[Any]:
        """As `sample`, but finite, and real in a real problem."""
        values = self.sample(formulas, points, normals)
        for index, value in enumerate(values):
            if not (
                np.isfinite(value).all() if isinstance(value, np.ndarray) else value - value == 0
            ):
                values[index] = value = self._rescued(formulas, index, value, points, normals)
            if formulas.callables and not self.is_complex and np.iscomplexobj(value):
                if value.imag.any():
                    where = self.frame.to_physical(points)[:, np.abs(value.imag).argmax()]
                    raise InputError(
                        f"{formulas.describe(index)} is complex at {show_point(where)} but real "
                        "elsewhere. Make it return complex values everywhere, by adding 0j."
                    )
                values[index] = value.real
        return values

    def _rescued(
        self, formulas: Formulas, index: int, value: Any, points: Array, normals: Array | None
    ) -> Array:
        """Values from close by, for points that happen to fall on a singularity or just outside.

        sin(r) / r is NaN at its centre, and sqrt(1 - x² - y²) on a circle rounded outwards.
        """
        value = np.array(np.broadcast_to(value, points.shape[1:]))
        if normals is not None:
            for steps in (2, 16, 256):
                lost = np.isnan(value)
                moved = points[:, lost] - steps * self.rounding * normals[:, lost]
                value[lost] = self.sample(formulas, moved, normals[:, lost])[index]
        else:
            for signs in itertools.product((1, -1), repeat=len(points)):
                shift = max(1e-9, 16 * self.rounding) * _OBLIQUE[: len(points)] * signs
                lost = np.flatnonzero(~np.isfinite(value))
                lost = lost[self.contains(points[:, lost] + shift[:, None])]
                value[lost] = self.sample(formulas, points[:, lost] + shift[:, None])[index]
        bad = ~np.isfinite(value)
        if bad.any():
            where = self.frame.to_physical(points)[:, bad.argmax()]
            raise InputError(
                f"{formulas.describe(index)} is not finite at {show_point(where)}: it gives "
                f"{value[bad][0]}. Coefficients and data must be finite throughout the domain; "
                "roots and logarithms of negative numbers count as NaN, and so can overflow."
            )
        return value


class PlacedForm:
    """`Terms` in the unit coordinates of a region. `origin` is the equation they come from."""

    def __init__(self, terms: Terms, region: Region, origin: Linear) -> None:
        self.terms, self.region, self.origin = terms, region, origin
        self.constant = terms.coefficients.constant
        self.constant_data = terms.data.constant and not terms.data.uses_normals
        self._fixed = Coefficients(
            *[None if each is None else self._placed(each, k) for k, each in enumerate(terms.fixed)]
        )

    def _placed(self, term: Array, order: int) -> Array:
        """The coefficient of a physical derivative, as that of the unit one."""
        return self.region.frame.along_unit(term, order) / self.region.frame.scale**order

    def coefficients(self, points: Array, normals: Array | None = None) -> Coefficients:
        terms = self.terms
        if not terms.varying:
            return self._fixed
        if normals is not None and terms.conormal is not None:
            first = terms.conormal @ self.region.frame.along_physical(normals)
            return Coefficients(self._fixed.zeroth, self._placed(first, 1))
        values = self.region.evaluate(terms.coefficients, points, normals)
        result, dim = list(self._fixed), terms.dim
        for order in terms.varying:
            start = (0, 1, 1 + dim)[order]
            group = stacked(values[start : start + dim**order], points.shape[1])
            result[order] = self._placed(group.reshape((dim,) * order + points.shape[1:]), order)
        return Coefficients(*result)

    def operator(self, points: Array) -> Coefficients:
        zeroth, first, second = plain = self.coefficients(points)
        if self._hoop is None:
            return plain
        frame = self.region.frame
        radii = frame.to_physical(points)[0]
        hoop = np.asarray(self._hoop.coefficients(points).first)
        if (is_axis := radii < 1e-14 * frame.scale).any():  # There u_x / x is u_xx.
            second = second + np.diag([1, 0])[..., None] * (is_axis * hoop[0] / frame.scale)
        hoop = hoop / np.where(is_axis, np.inf, radii)
        return Coefficients(zeroth, hoop if first is None else first + hoop, second)

    @cached_property
    def _hoop(self) -> PlacedForm | None:
        if self.origin.girth == 1 or self.origin.hoop.order < 0:
            return None
        return PlacedForm(self.origin.hoop, self.region, self.origin)

    def data(self, points: Array, normals: Array | None = None) -> Array:
        value = self.terms.fixed_data
        if value is None:
            (value,) = self.region.evaluate(self.terms.data, points, normals)
        # Always a new array: a program may hand back one of its inputs.
        return np.full(points.shape[1], value)

    @property
    def opaque(self) -> bool:
        return self.terms.varied.opaque

    def suspects(self, cell: Cell) -> Suspects:
        return self._detector.inside(cell)

    def suspects_along(self, face: Face) -> Array:
        return self._detector.along(face)

    def suspects_on(self, face: Face) -> Rule:
        return self._detector.on_surface(face)

    @cached_property
    def _detector(self) -> Detector:
        return self.region.detector(self.terms.varied)


def stacked(values: Sequence[Any], count: int) -> Array:
    """Numbers and arrays (count,) as the rows of one array."""
    rows = np.empty((len(values), count), dtype=np.result_type(float, *values))
    for row, value in zip(rows, values):
        row[:] = value
    return rows
