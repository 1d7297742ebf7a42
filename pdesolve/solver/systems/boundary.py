"""Any boundary conditions, as gaps in the values that are held and in the fluxes that are free.

A condition without the highest derivatives holds a combination of values. The others are solved,
by their principal parts, for the fluxes in the remaining directions.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.calculus import Slot
from pdesolve.equations.model import sampled
from pdesolve.equations.weak import Rows
from pdesolve.errors import InputError
from pdesolve.solver.systems.interior import Jets
from pdesolve.solver.systems.tables import Tables


class Group(NamedTuple):
    """The outer faces of one part in one region, with their points and normals (d, m)."""

    part: int
    region: int
    faces: Array
    points: Array
    normals: Array
    rows: Rows | None


class Boundary:
    """The conditions, linearised at one function. Arrays are (outer faces, q, ...).

    A gap has 2V rows: of the values of the traced slots, and of their fluxes.
    slots: those of the jets that they read.
    held: (V, V), projects on the values that are held.
    by_jets, by_flux: (2V, slots) and (V, V), from those jets and from projected fluxes to the gap.
    """

    def __init__(self, tables: Tables, jets: Jets, traced: Sequence[Slot], gains: Array) -> None:
        self._tables, self._model, self._traced = tables, tables.model, traced
        halves = self._model.halves
        self._reduced = [(i, order) for i, half in enumerate(halves) for order in range(half)]
        self._highest = [(i, order + halves[i]) for i, order in self._reduced]
        self._highest += [(i, 0) for i, half in enumerate(halves) if not half]
        self._gains = gains[[field for field, _ in self._highest]]
        self.groups = list(self._groups())
        every = [
            r for g in self.groups if g.rows for r in (g.rows, self._model.forms[g.region].edge)
        ]
        self.slots = sorted({slot for rows in every for slot in rows.slots.values()}) or [Slot(0)]
        shape, count, dtype = tables.weights[tables.outer].shape, len(traced), jets[Slot(0)].dtype
        self.held, self.by_flux = np.zeros((2, *shape, count, count), dtype)
        self.by_jets = np.zeros((*shape, 2 * count, len(self.slots)), dtype)
        at = self.jets(jets)[..., 0]
        self._maps = [self._linearised(group, at) for group in self.groups]

    def jets(self, jets: Jets) -> Array:
        """(outer faces, q, slots, k)."""
        stacked = np.stack([jets[slot] for slot in self.slots], axis=1)
        return self._tables.on_sides(stacked)[self._tables.outer]

    def gaps(self, jets: Jets) -> Array:
        """Those of one function, less the part that `by_flux` gives."""
        at = self.jets(jets)[..., 0]
        found = np.zeros((*self.by_jets.shape[:3], 1), at.dtype)
        for group, (by_data, by_edge) in zip(self.groups, self._maps):
            if group.rows:
                gaps = by_data @ self._values(group, group.rows, at)
                if by_edge is not None:
                    gaps[:, len(self._traced) :] -= by_edge @ self._fluxes(group, at)
                found[group.faces] = gaps.reshape(len(group.faces), *found.shape[1:])
        return found

    def fluxes(self, jets: Jets) -> Array:
        """(outer faces, q, V, 1): those of one function by the formulas, with no projection."""
        at = self.jets(jets)[..., 0]
        found = np.zeros((*self.held.shape[:3], 1), at.dtype)
        for group in (each for each in self.groups if each.rows):
            own = self._embedding(group) @ self._fluxes(group, at)
            found[group.faces] = own.reshape(len(group.faces), *found.shape[1:])
        return found

    def _groups(self) -> Iterator[Group]:
        tables, faces = self._tables, self._tables.faces
        keys = np.array([faces.part, tables.patches.region[faces.left]])[:, tables.outer]
        for part, region in np.unique(keys, axis=1).T.tolist():
            chosen = np.flatnonzero((keys.T == (part, region)).all(axis=1))
            points, normals = (
                a[:, tables.inner + chosen].reshape(tables.dim, -1)
                for a in (faces.points, faces.normals)
            )
            condition: Any = self._model.conditions[part]
            yield Group(part, region, chosen, points, normals, condition and condition[region])

    def _sampled(self, group: Group, rows: Rows, formulas: Any, at: Array) -> list[Any]:
        jets = dict(zip(self.slots, at[group.faces].reshape(-1, len(self.slots)).T))
        return sampled(
            self._model.places[group.region], rows, formulas, group.points, group.normals, jets
        )

    def _values(self, group: Group, rows: Rows, at: Array) -> Array:
        found = np.empty((group.points.shape[1], len(rows.expressions), 1), at.dtype)
        for place, value in enumerate(self._sampled(group, rows, rows.values, at)):
            found[:, place, 0] = value
        return found

    def _fluxes(self, group: Group, at: Array) -> Array:
        values = self._values(group, self._model.forms[group.region].edge, at)
        return (self._gains[:, None] * values)[:, : len(self._reduced)]

    def _slopes(self, group: Group, rows: Rows, at: Array) -> Array:
        """(m, rows, slots)."""
        found = np.zeros((group.points.shape[1], len(rows.expressions), len(self.slots)), at.dtype)
        slopes = self._sampled(group, rows, rows.slopes, at)
        for row, slot, place in rows.entries:
            found[:, row, self.slots.index(slot)] = slopes[place]
        return np.where(np.isfinite(found), found, 0)

    def _along_normal(self, group: Group, slots: Sequence[Slot], wanted: Sequence[Any]) -> Array:
        """(m, slots, wanted): what each (field, order) of normal derivative adds to each slot."""
        found = np.zeros((group.points.shape[1], len(slots), len(wanted)))
        for row, (field, axes) in enumerate(slots):
            if (field, len(axes)) in wanted:
                found[:, row, wanted.index((field, len(axes)))] = group.normals[list(axes)].prod(
                    axis=0
                )
        return found

    def _embedding(self, group: Group) -> Array:
        return self._along_normal(group, self._traced, self._reduced)

    def _linearised(self, group: Group, at: Array) -> tuple[Array, Array | None]:
        """Fills the arrays. The maps from the conditions and from the `edge` to the gaps remain."""
        count, size, halves = len(self._traced), len(self._reduced), self._model.halves
        embedding, shape = self._embedding(group), (len(group.faces), self.held.shape[1])
        by_data = np.zeros((len(embedding), 2 * count, size), at.dtype)
        if not group.rows:  # The axis.
            self.by_flux[group.faces] = np.eye(count)
            return by_data, None
        slopes, is_flux = self._slopes(group, group.rows, at), np.zeros(size, bool)
        for row, (field, axes), _ in group.rows.entries:
            is_flux[row] |= len(axes) >= halves[field]
        values = slopes[:, ~is_flux] @ self._along_normal(group, self.slots, self._reduced)
        turn = np.linalg.qr(values.conj().mT, "complete")[0] if values.size else np.eye(size)
        held, free = np.split(turn, [size - is_flux.sum()], axis=-1)
        by_data[:, :count, ~is_flux] = embedding @ held @ self._inverse(group, values @ held)
        held, by_edge = embedding @ held, None
        self.held[group.faces] = (held @ held.conj().mT).reshape(*shape, count, count)
        by_jets: Any = 0
        if is_flux.any():
            edge = self._gains[:, None] * self._slopes(
                group, self._model.forms[group.region].edge, at
            )
            highest = self._along_normal(group, self.slots, self._highest)
            mixes = (
                slopes[:, is_flux]
                @ highest
                @ np.linalg.inv(edge @ highest + 1e-300 * np.eye(len(self._highest)))
            )
            by_data[:, count:, is_flux] = (
                embedding @ free @ self._inverse(group, mixes[..., :size] @ free)
            )
            by_edge = embedding @ free @ free.conj().mT
            self.by_flux[group.faces] = (by_edge @ embedding.mT).reshape(*shape, count, count)
            by_jets = np.pad(by_edge @ edge[:, :size], [(0, 0), (count, 0), (0, 0)])
        self.by_jets[group.faces] = (by_data @ slopes - by_jets).reshape(*shape, 2 * count, -1)
        return by_data, by_edge

    def _inverse(self, group: Group, matrices: Array) -> Array:
        scaled = matrices / (np.linalg.norm(matrices, axis=2, keepdims=True) + 1e-300)
        scaled /= np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300
        if not (abs(np.linalg.det(scaled)) > 1e-9).all():
            raise Dependent(
                f"The conditions on {self._model.name(group.part)} are not independent. In each "
                "direction give either the value or the flux under div, such as a traction, and "
                "not both."
            )
        return np.linalg.inv(matrices)


class Dependent(InputError):
    """Conditions that do not fix a solution, at least where they were linearised."""
