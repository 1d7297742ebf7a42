"""What is narrow in the data of a `Model`, and so could lie between the points of a patch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.discretisation.probes import joined
from pdesolve.equations.callables import Sampled
from pdesolve.equations.forms import Region, stacked
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.model import Model
from pdesolve.equations.symbols import symbols_in, t
from pdesolve.geometry.interface import Cell

_SCAN = {1: 16_384, 2: 384, 3: 48}
"""Points across a body, or along a face, at which a callable with no formula is sampled."""


class Features:
    """Those of some formulas in a region, or on one `part` of its boundary."""

    def __init__(self, region: int, place: Region, part: int | None, data: Formulas) -> None:
        self._region, self._place, self._part, self._data = region, place, part, data
        self._detector = place.detector(data)
        if data.opaque:
            self._points = np.hstack(
                [self._spread(each, _SCAN[len(each.lower)]) for each in place.cells]
            )
            self._values = self._sampled(self._points)

    def widths(self, cell: Cell) -> Array:
        """(d, n): of those that are narrow for a cell."""
        dim = len(cell.lower)
        if cell.region != self._region or self._part not in (
            None,
            *(f.part for f in cell.boundary),
        ):
            return np.zeros((dim, 0))
        if self._data.opaque and self._hides(cell):
            return np.zeros((dim, 1))
        return self._detector.inside(cell).widths

    def _hides(self, cell: Cell) -> bool:
        """Whether the scan finds a far greater range in it than a plain rule does."""
        is_inside = ((self._points.T >= cell.lower) & (self._points.T <= cell.upper)).all(axis=1)
        rows = np.flatnonzero(is_inside)
        if len(rows := rows[cell.contains(self._points[:, rows])]) < 4:
            return False
        seen = self._sampled(cell.rule(6).points if self._part is None else self._spread(cell, 6))
        ranges = [np.ptp(each, axis=1) for each in (self._values[:, rows], seen, self._values)]
        return bool((ranges[0] > 2 * ranges[1] + 1e-6 * ranges[2]).any())

    def _spread(self, cell: Cell, count: int) -> Array:
        if self._part is not None:
            rules = [face.rule(count) for face in cell.boundary if face.part == self._part]
            return joined(rules).points if rules else np.zeros((len(cell.lower), 0))
        shares = (np.indices([count] * len(cell.lower)).reshape(len(cell.lower), -1) + 0.47) / count
        points = (cell.lower + (cell.upper - cell.lower) * shares.T).T
        return points[:, cell.contains(points, 0.0)]

    def _sampled(self, points: Array) -> Array:
        values = np.nan_to_num(stacked(self._place.sample(self._data, points), points.shape[1]))
        return values.real + values.imag


def features_of(
    model: Model, times: Sequence[float] = (), others: Iterable[tuple[int, Formulas]] = ()
) -> Iterator[Features]:
    """Those that have any, at any of the `times`. others: more formulas, with their regions."""
    given: list[tuple[int | None, int, Formulas]] = [(None, *each) for each in others]
    interior = dict(enumerate(form.rows for form in model.forms))
    for part, by_region in [(None, interior), *enumerate(model.conditions)]:
        for region, rows in by_region.items() if isinstance(by_region, dict) else ():
            given.append((part, region, _at(rows.data, rows.callables, times)))
    for part, region, data in given:
        if data.expressions and not data.uses_normals:
            found = Features(region, model.places[region], part, data)
            if data.opaque or any(found.widths(c).size for c in model.places[region].cells):
                yield found


def _at(data: Formulas, callables: Sequence[Sampled], times: Sequence[float]) -> Formulas:
    if "t" not in data.program.inputs:
        return data
    varying = [each for each in data.expressions if symbols_in(each) != {t}]
    found = (each.xreplace({t: sp.Float(time)}) for each in varying for time in times)
    return Formulas([each for each in dict.fromkeys(found) if symbols_in(each)], callables)
