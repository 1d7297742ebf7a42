"""Scalar problems as an `Operator`, and their data as its `Loads`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.norms import first_levels, given_levels
from pdesolve.discretisation.setting import local_form
from pdesolve.equations.divergence import divergence_forms
from pdesolve.equations.interface import Statement
from pdesolve.geometry.interface import Rule
from pdesolve.solver.energy.operators import Loads, Sides, Volume
from pdesolve.solver.energy.system import System
from pdesolve.solver.energy.tables import Faces, Patches, Unsuited
from pdesolve.spaces.legendre import derivatives


class ScalarOperator:
    """For problems that differ only in their data.

    given: each problem's `given_levels`. Where they lie close together, its entry of `levels` is
        one of them, and the data here are those of u less that constant.
    kind: the dtype of the solutions.
    is_positive: whether the form is real, symmetric and positive.
    gain: what makes the conductivity about one, and positive, as div(-k * grad(u)) needs.
    """

    fields = 1

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements, self.statement = statements, statements[0]
        self.forms = divergence_forms(self.statement)
        self.kind: Any = complex if any(each.is_complex for each in statements) else float
        self.dtype: Any = self.kind if any(form.may_be_complex for form in self.forms) else float
        cell = self.statement.partition.cells[0]
        matrix, _ = self.forms[cell.region].transport(cell.rule(1).points)
        self.gain = math.copysign(2.0 ** -math.frexp(matrix[0, 0, 0].real)[1], matrix[0, 0, 0].real)
        self.given = np.array([given_levels(each) for each in statements])
        levels = first_levels(self.given)
        self.levels = (levels if self.kind is complex else levels.real)[:, None]
        self.has_drift = any(form.has_advection for form in self.forms)
        self.is_anisotropic = not all(form.is_isotropic for form in self.forms)
        self.has_waves = self._has_waves()
        self.is_positive = self.kind is float and not (
            self.has_waves or self.has_drift or self.statement.sheets
        )
        self.exact = np.array(
            [
                form.is_plain and all(each.equations[region].constant_data for each in statements)
                for region, form in enumerate(self.forms)
            ]
        )

    def _has_waves(self) -> bool:
        cells = [
            cell for cell in self.statement.partition.cells if not self.forms[cell.region].is_plain
        ]
        reactions = (self.forms[c.region].lower_terms(c.rule(4).points)[0] for c in cells)
        return any((self.gain * each.real < -1e-12 * abs(each)).any() for each in reactions)

    def volume(self, patches: Patches, rows: Array, points: Array) -> Volume:
        dim, shape = len(points), points.shape[1:]
        conductivity = np.empty((dim, dim, *shape))
        slopes, zeroth = np.zeros((2, dim, *shape), self.dtype), np.zeros((2, *shape), self.dtype)
        for region, chosen in _groups(patches.region[rows]):
            flat, form = points[:, chosen].reshape(dim, -1), self.forms[region]
            (matrix, advection), (spread, thinning) = form.transport(flat), form.divergences(flat)
            reaction = form.lower_terms(flat)[0]
            _fill(conductivity, chosen, matrix.real)
            _fill(slopes, chosen, np.array([advection, -advection]) - spread)
            _fill(zeroth, chosen, np.array([reaction, reaction - thinning]))
        turned = np.array([patches.mapped(rows, each) for each in conductivity])
        turned = np.array([patches.mapped(rows, each) for each in turned.swapaxes(0, 1)])
        second = [-(1 + (a != b)) * turned[a, b] for a, b in derivatives(dim)[dim + 1 :]]
        ours, *adjoint = (
            self.gain * np.array([[[zeroth[k], *patches.mapped(rows, slopes[k]), *second]]])
            for k in range(1 + self.has_drift)
        )
        return Volume(ours, adjoint[0] if adjoint else ours, self.gain * turned[None, None])

    def on_sides(self, patches: Patches, faces: Faces) -> Sides:
        owners, rows = faces.sides
        normals = faces.normals[:, rows]
        conormals, drifts = np.empty(normals.shape), np.zeros(normals.shape[1:])
        for region, chosen in _groups(patches.region[owners]):
            form, own = self.forms[region], normals[:, chosen].reshape(patches.dim, -1)
            points = faces.points[:, rows[chosen]].reshape(patches.dim, -1)
            signs = np.where(chosen < len(faces.left), 1, -1).repeat(normals.shape[2])
            matrix, advection = form.transport(points, signs * own)
            _fill(conormals, chosen, self.gain * (own[:, None] * matrix.real).sum(axis=0))
            if advection.any():
                _fill(drifts, chosen, self.gain * (own * advection.real).sum(axis=0))
        held, film = np.zeros(faces.weights.shape, bool), np.zeros(faces.weights.shape, self.kind)
        for _, chosen, _, zeroth, scale in self._conditions(patches, faces, conormals):
            if zeroth is None:
                held[chosen] = True
            else:
                _fill(film, chosen, scale * zeroth)
        for chosen, zeroth, _ in self._sheets(patches, faces, self.statement):
            _fill(film, chosen, zeroth)
        resistances = self._resistances(patches, faces)
        return Sides(conormals[None, None], drifts, held[faces.inner :], film, resistances)

    def _resistances(self, patches: Patches, faces: Faces) -> Array | None:
        if not self.statement.contacts or not faces.inner:
            return None
        table, scale = np.zeros([len(self.forms)] * 2), self.statement.partition.frame.scale
        for pair, resistance in self.statement.contacts.items():
            table[pair] = resistance * scale / self.gain
        found = table[patches.region[faces.left[: faces.inner]], patches.region[faces.right]]
        girths = self.statement.girths(faces.points[:, : faces.inner])
        return found[:, None] / np.maximum(girths, 1e-14 * scale)

    def loads(self, system: System) -> Loads:
        patches = system.patches
        sources = [self.sources(patches, each.rows, each.points) for each in system.batches]
        return Loads(
            [each if each.any() else None for each in sources],
            self.face_data(patches, patches.faces, system.assembly.sides),
            list(self._point_sources(patches)),
        )

    def sources(self, patches: Patches, rows: Array, points: Array) -> Array:
        """(n, problems, m)."""
        sources = np.empty((len(self.statements), *points.shape[1:]), self.kind)
        for region, chosen in _groups(patches.region[rows]):
            flat = points[:, chosen].reshape(patches.dim, -1)
            reaction, factor = self.forms[region].lower_terms(flat)
            given = np.array([each.equations[region].data(flat) for each in self.statements])
            _fill(sources, chosen, self.gain * (given / factor - self.levels * reaction))
        return sources.swapaxes(0, 1)

    def face_data(self, patches: Patches, faces: Faces, sides: Sides) -> Array:
        """(faces, problems, q)."""
        data = np.zeros((len(self.statements), *faces.weights.shape), self.kind)
        for key, chosen, where, _, scale in self._conditions(patches, faces, sides.conormals[0, 0]):
            given = [local_form(each, *key).data(*where) for each in self.statements]
            _fill(data, chosen, scale * np.array(given))
        for values, statement in zip(data, self.statements):
            for chosen, _, source in self._sheets(patches, faces, statement):
                _fill(values, chosen, source)
        data -= self.levels[..., None] * sides.film
        data[:, faces.inner :] -= self.levels[..., None] * sides.held
        return data.swapaxes(0, 1)

    def _conditions(
        self, patches: Patches, faces: Faces, conormals: Array
    ) -> Iterator[tuple[tuple[int, int], Array, list[Array], Array | None, Array]]:
        """For each part and region: its faces, their points and normals, the term in u (None if u
        is given), and the factor that makes the condition one on u or on the flux.
        """
        outer, regions = slice(faces.inner, None), len(self.forms)
        for code, chosen in _groups(
            faces.part[outer] * regions + patches.region[faces.left[outer]]
        ):
            key, chosen = divmod(code, regions), faces.inner + chosen
            *where, flux = (
                each[:, chosen].reshape(patches.dim, -1)
                for each in (faces.points, faces.normals, conormals)
            )
            zeroth, first, _ = local_form(self.statement, *key).coefficients(*where)
            if first is None or not first.any():
                yield key, chosen, where, None, _reciprocal(zeroth)
                continue
            across, rising = (flux * where[1]).sum(axis=0), (first * where[1]).sum(axis=0)
            scale = across * _reciprocal(np.where(across == 0, 1, rising))
            if (abs(scale * first - flux) > 1e-9 * abs(flux).sum(axis=0)).any():
                raise Unsuited("a condition on another derivative than the flux")
            yield key, chosen, where, np.zeros(1) if zeroth is None else zeroth, scale

    def _sheets(
        self, patches: Patches, faces: Faces, statement: Statement
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Inner faces, with a and g in: the jump of the flux + a u = g."""
        if not statement.sheets:
            return
        regions, scale = len(self.forms), statement.partition.frame.scale / self.gain
        pairs = patches.region[faces.left[: faces.inner]] * regions + patches.region[faces.right]
        for key, chosen in _groups(pairs):
            points, normals = (
                a[:, chosen].reshape(patches.dim, -1) for a in (faces.points, faces.normals)
            )
            rule, (ours, theirs) = Rule(points, points[0], normals), divmod(key, regions)
            if ours != theirs:
                zeroth, source = statement.sheets.between(ours, theirs, rule, rule)
                yield chosen, 0 * source if zeroth is None else zeroth / scale, source / scale

    def _point_sources(self, patches: Patches) -> Iterator[tuple[Array, Array, Array]]:
        """A source on the edge between patches is shared among them, as its surroundings are."""
        turns = 2 * np.pi * (np.arange(64) + 0.5) / 64
        for own, statement in zip(np.eye(len(self.statements)), self.statements):
            for point, strength, *_ in statement.sources if patches.dim == 2 else ():
                around = point[:, None] + 1e-12 * np.array([np.cos(turns), np.sin(turns)])
                gaps = np.maximum(patches.lower - point, point - patches.upper).max(axis=1)
                rows = np.flatnonzero(gaps < 1e-11)
                shares = np.array(
                    [patches.cells[i].contains(around, 0.0).sum() for i in rows.tolist()]
                )
                forms = [self.forms[region] for region in patches.region[rows].tolist()]
                factor = shares @ [form.lower_terms(point[:, None])[1][0] for form in forms]
                yield rows, point, np.outer(self.gain * strength / factor * shares, own)[..., None]


def _groups(keys: Array) -> Iterator[tuple[int, Array]]:
    for key in np.unique(keys).tolist():
        yield key, np.flatnonzero(keys == key)


def _fill(target: Array, rows: Array, values: Array) -> None:
    """Put values (..., points or 1) into those rows of an array (..., n, m)."""
    values = values if np.iscomplexobj(target) else values.real
    shape = (len(rows), -1) if values.shape[-1] > 1 else (1, 1)
    target[..., rows, :] = values.reshape(*values.shape[:-1], *shape)


def _reciprocal(values: Array | None) -> Array:
    if values is None or not values.all():
        raise Unsuited("a condition that holds a derivative on only some of its part")
    return 1 / values
