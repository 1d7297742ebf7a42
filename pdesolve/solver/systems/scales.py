"""The sizes that follow from a Jacobian: gains of the equations, and stiffnesses of the patches."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.calculus import Slot
from pdesolve.solver.systems.interior import Jacobian
from pdesolve.solver.systems.tables import Tables


def own_terms(tables: Tables, jacobian: Jacobian, field: int) -> list[tuple[Slot, Slot]]:
    """The keys of a field's highest derivatives along each axis, in its own equation."""
    slots = (Slot(field, (axis,) * tables.model.halves[field]) for axis in range(tables.dim))
    return [(slot, slot) for slot in dict.fromkeys(slots) if (slot, slot) in jacobian.means]


def couplings(tables: Tables, jacobian: Jacobian) -> Array:
    """(F, F): the typical size of each field's terms in each equation, on the domain's scale."""
    count, scale = tables.model.fields.count, tables.model.partition.frame.scale
    found, shares = np.zeros((count, count)), tables.measure / tables.measure.sum()
    for (test, trial), means in jacobian.means.items():
        key, order = (test, trial), len(test.axes) + len(trial.axes)
        if test.field != trial.field or order == 2 * tables.model.halves[test.field]:
            sizes = np.max(abs(np.array([means, jacobian.least[key], jacobian.most[key]])), axis=0)
            found[test.field, trial.field] += shares @ sizes / scale**order
    return found


def gains(tables: Tables, jacobian: Jacobian, magnitudes: Array) -> Array:
    """Factors (F,) that make the equations positive, and symmetric where they act on each other.

    Otherwise unknowns of these `magnitudes` get equal energies, so that none drowns another.
    """
    model, sizes = tables.model, couplings(tables, jacobian)
    count, is_firm = len(sizes), np.array(model.halves) > 0
    energies = np.log(sizes.diagonal() + 1e-300) + 2 * np.log(magnitudes + (magnitudes == 0))
    weights = np.where(is_firm, 1e-3, 1e-7)
    signs = np.ones(count)
    rows = [np.diag(weights)]
    wanted = [-weights * np.where(is_firm, energies, 0)]
    for field in range(count):
        keys = own_terms(tables, jacobian, field)
        signs[field] = -1 if sum(jacobian.means[k].real @ tables.measure for k in keys) < 0 else 1
    for field in (i for i, half in enumerate(model.halves) if not half):
        pairs = [
            k
            for k in jacobian.means
            if k[0].field == field and k[1].axes and k[::-1] in jacobian.means
        ]
        products = (signs[k[1].field] * jacobian.means[k] @ jacobian.means[k[::-1]] for k in pairs)
        signs[field] = (-1 if sum(products).real < 0 else 1) if pairs else signs[field]
    is_strong = sizes * sizes.T > 1e-6 * np.outer(*[sizes.diagonal() * is_firm] * 2)
    for i, j in zip(*np.nonzero(is_strong)):
        if model.fields.owner(i) != model.fields.owner(j):
            rows.append(np.eye(count)[[i]] - np.eye(count)[[j]])
            wanted.append(np.log([sizes[j, i] / sizes[i, j]]))
    for span in model.fields.spans.values():
        rows.append(1e3 * np.diff(np.eye(count)[span], axis=0))
        wanted.append(np.zeros(len(span) - 1))
    logarithms = np.linalg.lstsq(np.vstack(rows), np.concatenate(wanted), 1e-14)[0]
    firsts = [model.fields.spans[model.fields.owner(i)][0] for i in range(count)]
    return signs * np.exp(logarithms[firsts] - logarithms[np.argmax(model.halves)])


class Stiffness:
    """From a Jacobian that has its gains.

    sizes: (n, F), the greatest coefficient of each field's highest derivatives; for a pressure,
        the inverse of that which it balances.
    slack: (n, F), by how much that exceeds its harmonic mean.
    units: (n, F), the size of each field that has an energy of about one on each patch.
    sides: (sides, q, V, V), which bounds the fluxes' squares by the energy, with upwinding.
    """

    def __init__(
        self, tables: Tables, jacobian: Jacobian, traced: Sequence[Slot], signs: Array
    ) -> None:
        halves, means = tables.model.halves, jacobian.means
        self.sizes = np.zeros((len(tables), len(halves)))
        peaks = np.ones((len(tables), len(halves)))
        self.slack = np.ones(peaks.shape)
        for field in (i for i, half in enumerate(halves) if half):
            keys = own_terms(tables, jacobian, field)
            highs = [
                np.maximum(jacobian.most[k] * signs[field], jacobian.least[k] * signs[field])
                for k in keys
            ]
            ratios = [high / (abs(means[k].real) + 1e-300) for high, k in zip(highs, keys)]
            peaks[:, field] = np.max(ratios, axis=0).clip(1)
            self.sizes[:, field] = peaks[:, field] * np.max([abs(means[k]) for k in keys], axis=0)
            softest = np.max([jacobian.harmonic[k] for k in keys], axis=0) * abs(signs[field])
            self.slack[:, field] = (self.sizes[:, field] / (softest + 1e-300)).clip(1, 1e12)
        self.sizes += 1e-30 * self.sizes.max(axis=0)
        for (test, trial), mean in means.items():
            if not halves[test.field] and len(trial.axes) == halves[trial.field]:
                term = (
                    abs(mean) ** 2 / self.sizes[:, trial.field]
                    if trial.axes
                    else abs(mean) * (trial == test)
                )
                self.sizes[:, test.field] = np.maximum(self.sizes[:, test.field], term)
            softest = np.max([jacobian.harmonic[k] for k in keys], axis=0) * abs(signs[field])
            self.slack[:, field] = (self.sizes[:, field] / (softest + 1e-300)).clip(1, 1e12)
        self.sizes += 1e-300
        steps = (tables.half.min(axis=1) / tables.degree)[:, None] ** np.array(halves)
        self.units = steps / np.sqrt(self.sizes * tables.measure[:, None])
        self.sides = self._on_sides(tables, jacobian, traced, peaks)

    def _on_sides(
        self, tables: Tables, jacobian: Jacobian, traced: Sequence[Slot], peaks: Array
    ) -> Array:
        halves, owners, normals = tables.model.halves, tables.owners, tables.normals
        dtype = np.result_type(*jacobian.means.values())
        found = np.zeros((*tables.weights.shape, len(traced), len(traced)), dtype)
        inverse = tables.constants[owners, None] / tables.widths
        drifts = np.zeros((len(tables), len(traced), tables.dim, tables.size))
        for key, mean in jacobian.means.items():
            (i, first), (j, second) = key
            if (halves[i], halves[j]) != (1, 1):
                continue
            row, column = traced.index(Slot(i)), traced.index(Slot(j))
            if len(first) == len(second) == 1:
                peak = mean * np.sqrt(peaks[:, i] * peaks[:, j])
                found[..., row, column] += (
                    peak[owners, None] * normals[..., *first] * normals[..., *second] * inverse
                )
            elif i == j and len(first + second) == 1:
                own = jacobian.times(key, np.eye(1, tables.size)[None])[:, 0].real
                drifts[:, row, (first + second)[0]] += -own if first else own
        diagonal = np.einsum("sqii->sqi", found)
        if drifts.any():
            diagonal += abs(np.einsum("sqva,sqa->sqv", tables.on_sides(drifts), normals))
        for row, (field, axes) in enumerate(traced):
            size = self.sizes[owners, field, None]
            if halves[field] == 2:
                diagonal[..., row] = 2 * size * (inverse if axes else inverse**3 / 3)
            diagonal[..., row] += 1e-9 * size * inverse
        return found
