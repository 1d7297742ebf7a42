"""The terms of the weak form and their Jacobian, projected on the polynomials of each patch.

Terms are dicts from test slots to coefficients (n, k, N). Being polynomials, they can be
integrated by parts exactly, whatever the quadrature and however rough the formulas.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.calculus import PAST, Slot
from pdesolve.equations.model import Model, sampled
from pdesolve.solver.systems.tables import Block, Tables

Terms = dict[Slot, Array]
EVERY: Any = slice(None)


def traced_slots(model: Model) -> list[Slot]:
    """What is continuous across a face: values, and in fourth order the gradient too."""
    axes = [(), *((axis,) for axis in range(model.dim))]
    return [Slot(i, a) for i, half in enumerate(model.halves) for a in axes if len(a) < half]


class Jets:
    """The derivatives of functions (n, F, k, N) on some rows of the patches, made on demand."""

    def __init__(self, tables: Tables, functions: Array, rows: Any = EVERY) -> None:
        self.slopes, self.rows = tables.slopes[:, rows], rows
        self._tables, self._past = tables, dict[int, Jets]()
        self._found: dict[tuple[int, ...], Array] = {(): functions}

    def along(self, axes: tuple[int, ...]) -> Array:
        if axes not in self._found:
            lower = self.along(axes[:-1])
            flat = lower.reshape(len(lower), -1, lower.shape[-1])
            self._found[axes] = (flat @ self.slopes[axes[-1]]).reshape(lower.shape)
        return self._found[axes]

    def __getitem__(self, slot: Slot) -> Array:
        lag, field = divmod(slot.field, PAST)
        if not lag:
            return self.along(slot.axes)[:, field]
        like, past = self[Slot(0)], self._tables.past
        if not past:
            return np.zeros_like(like)
        if lag not in self._past:
            own = past[lag - 1][self.rows, ..., : like.shape[-1]]
            self._past[lag] = Jets(self._tables, own, self.rows)
        return np.broadcast_to(self._past[lag][Slot(field, slot.axes)], like.shape)


def _evaluated(tables: Tables, jets: Jets, kind: str) -> Iterator[tuple[Block, Any, list[Any]]]:
    """The "values" or the "slopes" of the rows of each block's form."""
    model = tables.model
    for block in tables.blocks:
        form = model.forms[block.region]
        formulas = getattr(form.rows, kind)
        at: dict[Slot, Any] = dict.fromkeys(form.rows.slots.values())
        if slots := [
            slot for name, slot in form.rows.slots.items() if name in formulas.program.inputs
        ]:
            values = block.values(np.hstack([jets[slot][block.rows] for slot in slots]))
            at.update(zip(slots, values.swapaxes(0, 1).reshape(len(slots), -1)))
        points = block.points.reshape(tables.dim, -1)
        yield (
            block,
            form,
            sampled(model.places[block.region], form.rows, formulas, points, None, at),
        )


def terms_of(tables: Tables, jets: Jets, missed: Terms | None = None) -> Terms:
    """Of one function. `missed` is filled with the mean squares (n,) of what projection loses."""
    slots = {slot for form in tables.model.forms for slot in form.tests}
    found = {slot: np.zeros_like(jets[Slot(0)]) for slot in slots}
    for block, form, rows in _evaluated(tables, jets, "values"):
        values = np.empty((len(block.rows), len(rows), block.weights.shape[1]), jets[Slot(0)].dtype)
        for place, row in enumerate(rows):
            values[:, place] = np.reshape(row, block.weights.shape) if np.ndim(row) else row
        projected = block.projected(values)
        for place, slot in enumerate(form.tests):
            found[slot][block.rows, 0] = projected[:, place]
        if missed is not None:
            lost = (abs(values - block.values(projected)) ** 2 * block.weights[:, None]).sum(axis=2)
            for place, slot in enumerate(form.tests):
                missed.setdefault(slot, np.zeros(len(tables)))[block.rows] = lost[:, place]
    return found


class Jacobian:
    """By test slot and trial slot.

    means, least, most: (n,), of each coefficient on each patch; the last two of its real part.
    harmonic: (n,), the harmonic mean of its size.
    grams: (n, N, N), for those that vary: multiplication by it, and then projection.
    """

    def __init__(self, tables: Tables, jets: Jets, with_grams: bool = True) -> None:
        self.means: dict[tuple[Slot, Slot], Array] = {}
        self.least: dict[tuple[Slot, Slot], Array] = {}
        self.most: dict[tuple[Slot, Slot], Array] = {}
        self.harmonic: dict[tuple[Slot, Slot], Array] = {}
        self.grams: dict[tuple[Slot, Slot], Array] = {}
        self._rates = tables.model.rates_of_slopes
        self.is_finite, count, dtype = True, len(tables), jets[Slot(0)].dtype
        for block, form, slopes in _evaluated(tables, jets, "slopes"):
            found = [self._summary(block, each, with_grams) for each in slopes]
            for row, slot, place in form.rows.entries:
                key, (mean, least, most, harmonic, gram) = (form.tests[row], slot), found[place]
                self.means.setdefault(key, np.zeros(count, dtype))[block.rows] = mean
                self.least.setdefault(key, np.zeros(count))[block.rows] = least
                self.most.setdefault(key, np.zeros(count))[block.rows] = most
                self.harmonic.setdefault(key, np.zeros(count))[block.rows] = harmonic
                if gram is not None:
                    if key not in self.grams:
                        self.grams[key] = np.zeros((count, tables.size, tables.size), dtype)
                    self.grams[key][block.rows] = gram
        for key, gram in self.grams.items():  # In other regions it may be constant.
            is_plain = ~gram[:, 0].any(axis=1)
            np.einsum("nii->ni", gram)[is_plain] += self.means[key][is_plain, None]

    def _summary(self, block: Block, slope: Any, with_gram: bool) -> tuple[Any, ...]:
        if not np.ndim(slope):
            return slope, slope.real, slope.real, abs(slope), None
        # A slope is 0 / 0 where the length of a gradient vanishes.
        values = np.where(np.isnan(slope), 0, slope).reshape(block.weights.shape)
        self.is_finite &= bool(np.isfinite(values).all())
        weighted = values * block.weights
        gram = block.table * weighted[:, None] @ block.table.mT if with_gram else None
        harmonic = 1 / (block.weights / (abs(values) + 1e-100)).sum(axis=1)
        return (
            weighted.sum(axis=1),
            values.real.min(axis=1),
            values.real.max(axis=1),
            harmonic,
            gram,
        )

    def scale(self, gains: Array) -> None:
        """Multiply the equation of each field."""
        for table in (self.means, self.grams):
            for (test, _), each in table.items():
                each *= gains[test.field]

    def times(self, key: tuple[Slot, Slot], functions: Array, rows: Any = EVERY) -> Array:
        if key in self.grams:
            return functions @ self.grams[key][rows]
        return functions * self.means[key][rows, None, None]

    def applied(self, jets: Jets, transposed: bool = False, rates: bool = False) -> Terms:
        """The transposed terms act on jumps. Those with `rates` of slopes do so apart."""
        found: Terms = {}
        for key in (k for k in self.means if not transposed or (k in self._rates) == rates):
            test, trial = key[::-1] if transposed else key
            term = self.times(key, jets[trial], jets.rows)
            found[test] = np.add(found[test], term, out=term) if test in found else term
        return found

    @property
    def is_symmetric(self) -> bool:
        def agree(table: dict[tuple[Slot, Slot], Array], key: tuple[Slot, Slot]) -> bool:
            ours, theirs = table[key], table.get(key[::-1], 0)
            return bool(abs(ours - theirs).max() <= 1e-13 * abs(ours).max())

        tables = self.means, self.grams
        return not self._rates and all(agree(table, key) for table in tables for key in table)


def fluxes(terms: Terms, traced: Sequence[Slot], slopes: Array) -> Array:
    """(n, V, d, k, N): the vector whose normal part goes with each of the `traced` slots."""
    sample, dim = next(iter(terms.values())), len(slopes)
    found = np.zeros((len(sample), len(traced), dim, *sample.shape[1:]), sample.dtype)
    for row, (field, axes) in enumerate(traced):
        for axis in range(dim):
            if (slot := Slot(field, tuple(sorted((*axes, axis))))) in terms:
                found[:, row, axis] += terms[slot] / 2 if axes and axes[0] != axis else terms[slot]
                if axes:
                    found[:, traced.index(Slot(field)), axes[0]] -= (
                        found[:, row, axis] @ slopes[axis]
                    )
    return found


def strong(terms: Terms, flux: Array, traced: Sequence[Slot], slopes: Array, fields: int) -> Array:
    """(n, F, k, N): the residuals of the equations."""
    found = np.zeros((len(flux), fields, *flux.shape[3:]), flux.dtype)
    rows = [row for row, slot in enumerate(traced) if not slot.axes]
    own = [traced[row].field for row in rows]
    for axis, slope in enumerate(slopes):
        flat = flux[:, rows, axis].reshape(len(flux), -1, flux.shape[-1])
        found[:, own] -= (flat @ slope).reshape(len(flux), len(rows), *flux.shape[3:])
    for slot, term in terms.items():
        if not slot.axes:
            found[:, slot.field] += term
    return found
