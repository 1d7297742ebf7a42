"""What the root cells show of a problem: whether it is sound, what it leaves free, its corners."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.calculus import Slot
from pdesolve.equations.model import Model
from pdesolve.errors import InputError
from pdesolve.solver.systems.corners import Corners
from pdesolve.solver.systems.interior import Jacobian, Jets, terms_of
from pdesolve.solver.systems.linearisation import Linearisation
from pdesolve.solver.systems.modes import monomials, null_space
from pdesolve.solver.systems.norms import by_unknown
from pdesolve.solver.systems.scales import couplings, own_terms
from pdesolve.solver.systems.start import Start
from pdesolve.solver.systems.tables import Tables

_THIN = 100
"""The half-width of a cell, over the thickness of a layer that is thin in it."""


class Survey(NamedTuple):
    """modes: the `null_space`. sizes: (F,), about what the data make of each field."""

    modes: Array
    sizes: Array
    corners: Corners


@np.errstate(all="ignore")
def survey(model: Model, start: Start, tol: float) -> Survey:
    """It moves the start of a nonlinear problem off a level at which that degenerates, and
    turns a model with thin layers to all polynomials.
    """
    tables = Tables(model, model.partition.cells, 1 + 2 * max(model.halves))
    start.factors[start.loose, 0] = 1
    try:
        form = _checked(tables, start.on(tables))
    except InputError:
        if model.is_linear or not start.scalars:
            raise
        start.factors[start.scalars, 0] += 1
        form = _checked(tables, start.on(tables))
    for field in start.loose:
        start.factors[field, 0] = _balancing_level(form, start, field)
    if model.has_steep_slopes:
        _tilt(form, start)
    jets = Jets(tables, state := start.on(tables))
    form = _checked(tables, state) if start.loose or model.has_steep_slopes else form
    sizes, _, driven = _sizes(form, state)
    model.keeps_all |= _has_layers(form)
    if not model.is_linear:  # What is free only at the start is not free.
        plane = monomials(tables).sum(axis=1)[:, None, None]
        moved = state + 0.01 * (sizes + (sizes == 0))[:, None, None] * plane
        if Jacobian(tables, Jets(tables, moved), with_grams=False).is_finite:
            form = Linearisation(tables, moved, driven)
    every = [*(rows for _, rows in model.all_rows()), *(each.edge for each in model.forms)]
    typical = {slot: jets[slot][0, :, 0] for rows in every for slot in rows.slots.values()}
    gaps = 0.1 * tol * sizes + 1e-11 * (sizes + abs(state[0, :, 0, 0])) + 1e-100
    return Survey(null_space(form), driven, Corners(model, typical, gaps))


def _checked(tables: Tables, state: Array) -> Linearisation:
    model, jets = tables.model, Jets(tables, state)
    terms, jacobian = terms_of(tables, jets), Jacobian(tables, jets, with_grams=False)
    bad = [slot.field for slot, each in terms.items() if not np.isfinite(each).all()]
    if bad or not jacobian.is_finite:
        raise _not_finite(model, model.forms[0].texts[min(bad, default=0)])
    _check_elliptic(tables, jacobian)
    return Linearisation(tables, state, np.ones(model.fields.count))


def _has_layers(form: Linearisation) -> bool:
    """Whether some field dies out in a tiny share of a root cell, as in a porous bed.

    A Trefftz space must resolve that length along every axis, the whole one only across a layer.
    """
    model, tables, means = form.model, form.tables, form.jacobian.means
    for field, half in enumerate(model.halves):
        has_hoop = model.axisymmetric and field in model.fields.radial
        if half == 1 and not has_hoop and (key := (Slot(field), Slot(field))) in means:
            stiffness = means[own_terms(tables, form.jacobian, field)[0]]
            if ((means[key] / stiffness).real * tables.half.max(axis=1) ** 2 > _THIN**2).any():
                return True
    return False


def _balancing_level(form: Linearisation, start: Start, field: int) -> float:
    """Roughly the constant at which a field's sources and fluxes add up to zero; else one."""
    tables, row = form.tables, len(form.traced) + form.traced.index(Slot(field))

    def total(level: float) -> float:
        start.factors[field, 0] = level
        inside, jumps, _ = form.residual(start.on(tables))
        outer = (tables.weights[tables.outer] * jumps[tables.outer, :, row, 0]).sum()
        return (tables.measure @ inside[:, field, 0, 0] + outer).real

    first = total(1e-9)
    levels = (sign * 10.0**power for power in range(-3, 7) for sign in (1, -1))
    return next((level for level in levels if total(level) * first < 0), 1.0)


def _tilt(form: Linearisation, start: Start) -> None:
    """Where a flux goes like a power of the gradient, give the start a slope to suit the data.

    Elsewhere next to none is left: even a slight strain stiffens or buckles a slender body.
    """
    tables, state, slopes = form.tables, start.on(form.tables), start.factors[:, 1:]
    (given, loaded, _), sizes = _sizes(form, state), np.linalg.norm(slopes, axis=1)
    steep = couplings(tables, Jacobian(tables, Jets(tables, state), False)).diagonal()
    slopes /= 10
    gentle = couplings(tables, Jacobian(tables, Jets(tables, start.on(tables)), False)).diagonal()
    powers = np.log10(steep / gentle)
    gains = np.maximum(
        (0.3 * loaded / sizes) ** (1 / (1 + powers)), 0.3 * (given - 3 * sizes) / sizes
    )
    gains = np.where((gains > 0) & np.isfinite(gains), gains, 1)
    slopes *= 10 * np.where(abs(powers) <= 0.1, 1e-6, gains)[:, None]


def _sizes(form: Linearisation, state: Array) -> tuple[Array, Array, Array]:
    """(F,) each: how far from a state the given values are, and the loads drive; and all sizes."""
    tables, model, count = form.tables, form.model, len(form.traced)
    inside, jumps, _ = form.residual(state)
    gaps, scale = jumps[tables.outer, :, :, 0], model.partition.frame.scale
    for part in tables.faces.part[tables.outer][~np.isfinite(gaps).all(axis=(1, 2))]:
        raise _not_finite(model, f"The condition on {model.name(part)}")
    given, loads = np.zeros(model.fields.count), abs(inside).max(axis=(0, 2, 3))
    for row, (field, axes) in enumerate(form.traced):
        value, flux = abs(gaps[..., [row, count + row]]).max(axis=(0, 1), initial=0)
        given[field] = max(given[field], value * scale ** len(axes))
        loads[field] += flux / scale ** (1 + len(axes))
    terms, lengths = couplings(tables, form.jacobian), [len(s) for s in model.fields.spans.values()]
    own = terms.diagonal() * (np.array(model.halves) > 0)
    driven = given + abs(state).max(axis=(0, 2, 3))
    for _ in model.fields.unknowns:
        others = np.where(own > 0, (loads + (terms - np.diag(terms.diagonal())) @ driven) / own, 0)
        driven = by_unknown(model, np.maximum(driven, others)).repeat(lengths)
    given, loaded = (by_unknown(model, each).repeat(lengths) for each in (given, loads / own))
    return given, loaded, driven


def _not_finite(model: Model, what: str) -> InputError:
    advice = " It was tried where Newton's method starts; give a guess= at which it is."
    return InputError(
        f"{what} is not finite everywhere. Roots and logarithms of negative numbers count as NaN."
        + advice * (not model.is_linear)
    )


def _check_elliptic(tables: Tables, jacobian: Jacobian) -> None:
    """The principal symbol, in the sense of Douglis and Nirenberg, must be regular."""
    model = tables.model
    directions = np.random.default_rng(0).standard_normal((400, model.dim))
    directions = np.vstack(
        [np.eye(model.dim), directions / np.linalg.norm(directions, axis=1)[:, None]]
    )
    symbols = np.zeros(
        (len(tables), len(directions), model.fields.count, model.fields.count), complex
    )
    for ((i, first), (j, second)), mean in jacobian.means.items():
        is_whole = not model.forms[0].is_quasilinear and not first and len(second) == 2
        if (len(first), len(second)) == (model.halves[i], model.halves[j]) or is_whole:
            symbols[..., i, j] += (1 - 2 * is_whole) * np.outer(
                mean, directions[:, [*first, *second]].prod(axis=1)
            )
    determinants = np.linalg.det(symbols / (abs(symbols).max(axis=(1, 3), keepdims=True) + 1e-300))
    turned = (determinants * determinants[:, :1].conj()).real
    is_bad = (turned < 0) if not model.is_complex else np.zeros(turned.shape, bool)
    is_bad = (
        is_bad | (abs(determinants) <= 1e-14 * abs(determinants).max(axis=1, keepdims=True))
    ).any(axis=1)
    for field in (i for i, half in enumerate(model.halves) if half):
        keys = own_terms(tables, jacobian, field)
        least, most = (
            np.array([table[key] for key in keys]) for table in (jacobian.least, jacobian.most)
        )
        if len(keys) < model.dim or (least.min() < 0 < most.max() and not model.is_complex):
            raise InputError(
                f"{model.forms[0].texts[field]} is not elliptic: the factors of the highest "
                f"derivatives of {model.fields.labels[field]} must all have one sign, along every "
                f"axis and in every material.{_advice(model)}"
            )
    if is_bad.any():
        texts = dict.fromkeys(model.forms[tables.patches.region[is_bad.argmax()]].texts)
        raise InputError(
            f"The system {', '.join(texts)} is not elliptic: along some direction its highest "
            f"derivatives are dependent. Check their signs and factors.{_advice(model)}"
        )


def _advice(model: Model) -> str:
    return "" if model.is_linear else " If it is elliptic near its solution, give a guess=."
