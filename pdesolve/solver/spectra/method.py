"""The rounds of an eigenproblem."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdesolve.arrays import Array
from pdesolve.equations.model import Model
from pdesolve.errors import InputError
from pdesolve.solver.spectra.bounds import bounds_of, excess
from pdesolve.solver.spectra.ritz import Spectrum, spectrum
from pdesolve.solver.systems.features import features_of
from pdesolve.solver.systems.grading import SystemGrader
from pdesolve.solver.systems.modes import centred
from pdesolve.solver.systems.pairs import Level, Pairs, remainder
from pdesolve.solver.systems.pencil import Pencil, dependence
from pdesolve.solver.systems.start import Start
from pdesolve.solver.systems.survey import survey
from pdesolve.solver.systems.tables import Tables

_SHARE = 1.5
"""The error of a value, over the energy of its mode's residuals."""
_ROUGH_RULES = 0.07
"""On a cut cell of a solid, quadrature adds this share of the residual itself."""
_NOISE = 300
"""A value under so many times its rounding error is a zero, as in a slender free body."""
_BALLS = {1: 2.0, 2: math.pi, 3: 4 * math.pi / 3}


class Modal(Level):
    """The `wanted` ones of a spectrum, with their `functions` and the `scales` of their errors."""

    def __init__(self, pencil: Pencil, found: Spectrum, wanted: Array, unit: float) -> None:
        self.spectrum, self.values, vectors = found, found.values[wanted], found.vectors[:, wanted]
        powers = pencil.powers[1:]
        roots = self.values if powers != (2,) else np.sqrt(self.values + 0j)
        rates = [vectors * roots**power for power in range(1 + max(powers))]
        slopes = pencil.parts[powers[0]] @ vectors
        if len(powers) == 2:
            slopes = slopes + 2 * (pencil.parts[2] @ rates[1])
        masses = abs((vectors.conj() * slopes).sum(axis=0))
        weighted = pencil.parts[powers[-1]] @ vectors
        norms = np.sqrt(abs((vectors.conj() * weighted).sum(axis=0)) / _weight(pencil))
        self.functions = centred(
            pencil.tables, pencil.functions(vectors / norms), pencil.assembly.modes
        )
        sizes = abs(found.values)
        zero = (1e-9 * min(sizes.max(), 1e3 * unit) + 1e-13 * unit) * (
            1e4 if len(powers) > 1 else 1
        )
        rounding = 1e-17 * abs(pencil.parts[0].diagonal()) @ abs(vectors) ** 2 / masses
        is_zero = sizes <= zero
        is_zero[wanted] |= sizes[wanted] < _NOISE * rounding
        nearest = unit if is_zero.all() else sizes[~is_zero].min()
        self.scales = np.where(is_zero[wanted], nearest, sizes[wanted])
        units = np.sqrt(masses * self.scales)
        super().__init__(pencil.form, pencil.functions(vectors / units))
        shares = self.errors_of(pencil.residual([each / units for each in rates]), {})[0].sum(
            axis=1
        )
        patches = pencil.tables.patches
        if patches.dim == 3:
            cut = patches.measure * ~patches.full / patches.measure.sum()
            shares += _ROUGH_RULES * np.sqrt(cut[:, None] * shares)
        errors = _SHARE * shares.sum(axis=0)
        is_close = abs(self.values - self.values[:, None]) < 10 * errors * self.scales
        self.errors = np.maximum(errors, (is_close * errors).max(axis=1))
        self.energy = (shares @ self.errors**2)[:, None] / (self.errors @ self.errors + 1e-300)
        self.remote = self.energy[:, 0] * self.errors.max() / (self.energy.sum() + 1e-300)
        self.local = 0 * self.remote
        self.floor = float((rounding / self.scales).max()) + 2e-13


def _weight(pencil: Pencil) -> float:
    """By what the weight that multiplies the eigenvalue was scaled."""
    factor = pencil.tables.model.forms[0].factors[field := int(np.argmax(pencil.form.model.halves))]
    is_inside = bool(dependence(pencil.tables.model).keys) and factor.is_number
    return float(abs(pencil.form.gains[field]) / (abs(complex(factor)) if is_inside else 1))


class Spectra(Pairs[Modal]):
    """Where only the eigenvalue's square occurs, the values are those of that square."""

    def __init__(
        self, model: Model, count: int, near: complex | None, tol: float, budget: float
    ) -> None:
        self.kind, self._count, self._near = dependence(model), count, near
        if not self.kind.powers or not self.kind.has_steady_holds:
            raise InputError(
                "ps.eigenvalue must multiply an unknown: in an equation, or in a condition on a "
                "flux, as in dn(u) == ps.eigenvalue * u."
            )
        tables = Tables(model, model.partition.cells, 3)
        self._unit, self._lowest = bounds_of(tables, self.kind)
        self._power = 2 if self.kind.powers == (2,) else 1
        self._shift: Any = (
            self._lowest if near is None else near + 1.7e-5 * (abs(near) + self._unit)
        )
        if self.kind.powers != (1,) and near is None:
            self._shift = 0.0137 * self._unit
        self._target = None if near is None else near**self._power
        model.move_to(0.0, 0.377 * self._unit)
        found, digits = survey(model, Start(model, None), tol), -math.log10(tol)
        if found.sizes.any():
            raise InputError(
                "An eigenproblem has no source and no given values other than zero: each term must "
                "hold an unknown. Remove the others, or use ps.solve for a given frequency."
            )
        more = 2 * (max(model.halves) - 1)
        wanted, most = (3.5, 7) if model.dim == 3 else (5.9 - more / 2, 13)
        usual = more + int(np.clip(round(wanted + 0.75 * digits), 6, most))
        grader = SystemGrader(model, found.corners, usual, tol, features_of(model))
        super().__init__(model, found, grader, usual + 4, budget)
        grader.innermost *= 0.2 if model.dim == 2 and not more else 1
        grader.widest = (0.9 if model.dim == 3 else 0.6) * (usual - more) / self._wavenumber(tables)

    def _wavenumber(self, tables: Tables) -> float:
        """That of the highest mode by Weyl's law, in unit coordinates."""
        model, dim, order = self.model, tables.dim, 2 * max(self.model.halves)
        density = _BALLS[dim] * tables.patches.measure.sum() * np.count_nonzero(model.halves)
        found = math.tau * ((self._count + 2) / density) ** (1 / dim)
        found = min(found, math.pi * (self._count + 2) / 2)
        if self._near and not self.kind.has_derivatives and self.kind.keys:
            found = max(found, excess(tables, self.kind, self._near) ** (1 / order))
        return found

    def solved(self, tables: Tables, modes: Array) -> Modal:
        pencil = Pencil(tables, modes, self.survey.sizes, self.kind, self._unit)
        has_mass = bool(pencil.weights.any())
        if not has_mass:  # The eigenvalue only couples unknowns, as at the onset of convection.
            pencil.weights = np.ones(len(pencil.weights))
        is_rising = has_mass and self._target is None and self.kind.powers == (1,)
        is_rising = is_rising and bool((pencil.parts[1].diagonal().real <= 0).all())
        if is_rising and (lowest := bounds_of(tables, self.kind).lowest) < 1.3 * self._lowest:
            self._shift = self._lowest = lowest
        found = self._spectrum(pencil)
        while is_rising and (least := found.values.real.min()) < np.real(self._shift):
            self._shift = least - np.ptp(found.values.real) - self._unit
            found = self._spectrum(pencil)
        centre = self._shift**self._power if self._target is None else self._target
        order = found.values.real if is_rising else abs(found.values - centre)
        if is_rising:
            self._shift = order.min() - 0.05 * np.ptp(order) - 1e-4 * self._unit
        wanted = np.argsort(order, kind="stable")[: self._count]
        level = Modal(pencil, found, wanted, self._unit**self._power)
        level.floor += 2e-3 * self.tol  # What the iteration leaves.
        return level

    def _spectrum(self, pencil: Pencil) -> Spectrum:
        skew = min(max(self.tol, self.best[1].max() if self.best else 1e-5) ** 0.5, 1e-2)
        unit = self._unit + abs(self._shift)
        found = spectrum(pencil, self._shift, unit, self._count, self.tol, skew)
        if len(found.values) < self._count:
            raise InputError(
                f"Only {len(found.values)} eigenvalues were found, and count is {self._count}. "
                "Ask for fewer."
            )
        return found

    def measured(self, fine: Modal, coarse: Modal) -> Array:
        """Each value must have its own partner, which shows if either solve has missed one."""
        gaps = abs(fine.values[:, None] - coarse.spectrum.values)
        partners = linear_sum_assignment(gaps**2)[1]
        changes = gaps[np.arange(len(gaps)), partners] / fine.scales - 10 * fine.floor
        known = abs(fine.values[:, None] - coarse.values).argmin(axis=1)
        factors = remainder(fine.errors, coarse.errors[known])
        is_odd = changes > 1e3 * (coarse.errors.max() + fine.floor)
        return np.where(is_odd, 1, factors) * changes
