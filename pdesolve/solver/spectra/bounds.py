"""The size of an eigenproblem's values, and a number below them, ahead of any solve."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pdesolve.equations.model import Model, sampled
from pdesolve.solver.systems.pencil import Coefficients, Dependence
from pdesolve.solver.systems.tables import Tables


class Bounds(NamedTuple):
    """unit: about the value of a mode as long as the domain. lowest: below all, as a rule."""

    unit: float
    lowest: float


def bounds_of(tables: Tables, kind: Dependence) -> Bounds:
    """A well lowers the values, and so does a side that feeds u: dn(u) == a * u with a > 0."""
    model = tables.model
    found = _coefficients(tables, kind)
    unit, feed = found.unit, 0.0
    for plain, weight, gap in _robin_terms(model):
        feed = max(feed, -plain.real)
        unit = min(unit, 1 / abs(weight) / model.partition.frame.scale**gap) if weight else unit
    mass = found.factors[1].real
    widths = 8 * tables.half.max(axis=1, keepdims=True)  # A narrow well binds but weakly.
    binding = np.minimum(abs(found.lowest) * widths**2, 1)
    potential = found.lowest * binding
    wells = (potential - 4 * feed**2)[mass < 0] / -mass[mass < 0]
    unit = unit if 0 < unit < np.inf else 1.0
    return Bounds(unit, float(wells.min(initial=0)) - 1e-4 * unit)


def excess(tables: Tables, kind: Dependence, value: complex) -> float:
    """The most by which the terms in u itself outweigh a stiffness at that eigenvalue.

    In unit coordinates, it is the wavenumber to the power of the equation's order.
    """
    model = tables.model
    terms = np.polynomial.polynomial.polyval(value, _coefficients(tables, kind).factors)
    terms = terms * model.partition.frame.scale ** (2 * np.array(model.halves))
    return float(np.maximum(-terms.real, abs(terms.imag)).max())


def _coefficients(tables: Tables, kind: Dependence) -> Coefficients:
    shape = len(tables), tables.model.fields.count, 1, tables.size
    return Coefficients(
        tables, np.zeros(shape, complex if tables.model.is_complex else float), kind
    )


def _robin_terms(model: Model) -> Iterator[tuple[complex, complex, int]]:
    """At points of the boundary, a and b of conditions like dn(u) + (a + b s) u == 0, and by how
    much the orders of those two terms differ. Where the higher order exceeds one, a is left out.
    """
    for cell in model.partition.cells:
        for face in cell.boundary[:: 1 + len(cell.boundary) // 12]:
            if not isinstance(conditions := model.conditions[face.part], dict):
                continue
            rows, (points, _, normals) = conditions[cell.region], face.rule(1)
            if not any(slot.axes for _, slot, _ in rows.entries):
                continue
            point, normal = points[:, :1], np.asarray(normals)[:, :1]
            jets, terms = dict.fromkeys(rows.slots.values(), np.zeros(1)), []
            for value in (0.0, 1.0):
                model.move_to(0.0, value)
                slopes = sampled(model.places[cell.region], rows, rows.slopes, point, normal, jets)
                terms.append(
                    own := np.zeros((len(rows.expressions), model.fields.count, 4), complex)
                )
                for row, (field, axes), place in rows.entries:
                    term = np.ravel(slopes[place])[0] * normal[list(axes)].prod()
                    own[row, field, len(axes)] += term
            for plain, moved in zip(*(each.reshape(-1, 4) for each in terms)):
                highest = int(np.flatnonzero(plain).max(initial=0))
                for order in range(highest):
                    value, more = np.array([plain[order], moved[order]]) / plain[highest]
                    if np.isfinite(value):
                        yield value * (highest == 1), more - value, highest - order
