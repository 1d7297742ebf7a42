"""A linear `Model` as matrices: K + s C + s² M, where s is the eigenvalue or the rate of growth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from pdesolve.arrays import Array, adding
from pdesolve.equations.calculus import Slot, slope
from pdesolve.equations.model import Model
from pdesolve.equations.symbols import eigenvalue, symbols_in
from pdesolve.errors import InputError
from pdesolve.linalg.multifrontal import Factors
from pdesolve.solver.systems.interior import Jacobian, Jets
from pdesolve.solver.systems.linearisation import Linearisation, Residual
from pdesolve.solver.systems.scales import couplings, own_terms
from pdesolve.solver.systems.system import Assembly
from pdesolve.solver.systems.tables import Tables

_FAR = 1024.0
"""The s at which coefficients are sampled, to tell its powers apart."""
Operator = Callable[[Array], Array]


class Dependence(NamedTuple):
    """How a Jacobian depends on s.

    powers: those that occur, of 1 and 2.
    keys: the test and trial slots of its terms in the equations.
    rows: for each condition that holds it, the highest order of a slot with s, and of any slot.
    """

    powers: tuple[int, ...]
    keys: frozenset[tuple[Slot, Slot]]
    rows: frozenset[tuple[int, int]]

    @property
    def has_derivatives(self) -> bool:
        return any(test.axes or trial.axes for test, trial in self.keys)

    @property
    def has_steady_holds(self) -> bool:
        """Whether what the conditions hold, and how they give the fluxes, is free of s."""
        return all(ours < highest for ours, highest in self.rows)


def dependence(model: Model) -> Dependence:
    powers, keys, found = set(), set(), set()
    for index, (region, rows) in enumerate(model.all_rows()):
        for row, slot, place in rows.entries:
            if eigenvalue not in symbols_in(formula := rows.slopes.expressions[place]):
                continue
            for power in (1, 2, 3):
                formula = slope(formula, eigenvalue)
                if (formula if power == 3 else formula.xreplace({eigenvalue: sp.S.Zero})) != 0:
                    powers.add(power)
            if index < len(model.forms):
                keys.add((model.forms[region].tests[row], slot))
            else:
                orders = [len(each.axes) for at, each, _ in rows.entries if at == row]
                found.add((len(slot.axes), max(orders)))
    if 3 in powers:
        raise InputError(
            "ps.eigenvalue may stand only as a factor, or squared, and not on the highest "
            "derivatives. Multiply the equation out, or solve for the inverse of the eigenvalue."
        )
    return Dependence(tuple(sorted(powers)), frozenset(keys), frozenset(found))


class Coefficients:
    """The means on some patches of the terms of each field in its own equation.

    factors: (3, n, F), those of u times each power of s, over that of its stiffness.
    lowest: (n, F), the least value anywhere of the first of those.
    unit: about the s at which any of its terms in the equations matches a stiffness, or infinity.
    """

    def __init__(self, tables: Tables, state: Array, kind: Dependence) -> None:
        model, found = tables.model, []
        for value in (_FAR, -_FAR, 0.0):
            model.move_to(model.time, value)
            tables.past = [-value * state, 0 * state]  # At rest, or a rate would add to its factor.
            found.append(jacobian := Jacobian(tables, Jets(tables, state), False))
        tables.past = ()
        count, scale = model.fields.count, model.partition.frame.scale
        self.factors, self.unit = np.zeros((3, len(tables), count), state.dtype), np.inf
        self.lowest = np.zeros((len(tables), count))
        sizes, occurs = couplings(tables, jacobian).diagonal(), np.isin(range(3), (0, *kind.powers))
        for key in (k for k in jacobian.means if k[0].field == k[1].field):
            up, down, plain = (each.means[key] for each in found)
            parts, field = np.array([plain, (up - down) / 2, (up + down) / 2 - plain]), key[0].field
            parts[~occurs] = 0
            parts[1:] *= (key in kind.keys) & (abs(parts[1:]) > 1e-15 * abs(up))
            parts /= _FAR ** np.c_[:3]
            if not (own := own_terms(tables, jacobian, field)) or not model.halves[field]:
                continue
            if not (order := len(key[0].axes + key[1].axes)):
                self.factors[..., field] = parts / (stiffness := jacobian.means[own[0]] + 1e-300)
                ends = np.array([jacobian.least[key], jacobian.most[key]])
                self.lowest[:, field] = (ends / stiffness).real.min(axis=0)
            masses = abs(parts[1:]) @ tables.measure / tables.measure.sum() / scale**order
            for power, mass in enumerate(masses.tolist(), 1):
                if mass:
                    self.unit = min(self.unit, (sizes[field] / mass) ** (1 / power))


class Blocks:
    """A matrix with `blocks` at the first of some rows and columns. The diagonal comes first."""

    def __init__(self, rows: Array, columns: Array, blocks: Array) -> None:
        self._count, self._columns, self._blocks = rows.max() + 1, columns[: len(blocks)], blocks
        self._adding = adding(rows[: len(blocks)], self._count)

    def __matmul__(self, vectors: Array) -> Array:
        given = np.ascontiguousarray(vectors).reshape(self._count, -1, vectors.shape[1])
        if len(self._blocks) == self._count:
            return (self._blocks @ given).reshape(vectors.shape)
        found = (self._blocks @ given[self._columns]).reshape(len(self._blocks), -1)
        return (self._adding @ found).reshape(vectors.shape)

    def diagonal(self) -> Array:
        return np.einsum("nii->ni", self._blocks[: self._count]).ravel()


class Pencil:
    """Vectors (n × size, k) mix the functions of the spaces. `unit` is a typical s.

    parts: by the power of s.
    weights: (n × size,), those of a norm like the one that the highest power gives.
    """

    def __init__(
        self, tables: Tables, modes: Array, sizes: Array, kind: Dependence, unit: float
    ) -> None:
        self.tables, model, self.powers = tables, tables.model, (0, *kind.powers)
        shape = len(tables), model.fields.count, 1, tables.size
        self.zero = np.zeros(shape, complex if model.is_complex else float)
        model.move_to(model.time, 0.0)
        self.form = form = Linearisation(tables, self.zero, sizes)
        self.assembly, self._forms = Assembly(form, modes), [form]
        self._rows, self._columns, blocks, self._may_be_positive = self.assembly.blocks()
        self._functions, nodes = self.assembly.spaces.functions, np.arange(len(self.powers))
        is_local = not kind.rows and not kind.has_derivatives
        found = [self._masses(form.jacobian, kind) if is_local else blocks]
        for node in nodes[1:]:
            model.move_to(model.time, unit * node)
            if is_local:
                (jacobian := Jacobian(tables, Jets(tables, self.zero))).scale(form.gains)
                found.append(self._masses(jacobian, kind))
            else:
                self._forms.append(Linearisation(tables, self.zero, sizes, form.gains))
                found.append(Assembly(self._forms[-1], modes, self.assembly.spaces).blocks()[2])
        model.move_to(model.time, 0.0)
        self._mixes = np.linalg.inv(nodes[:, None] ** self.powers) / unit ** np.c_[[*self.powers]]
        changes = np.array(found[1:]) - found[0]
        self._blocks = [blocks, *np.tensordot(self._mixes[1:, 1:], changes, 1)]
        self.parts = {
            k: Blocks(self._rows, self._columns, b) for k, b in zip(self.powers, self._blocks)
        }
        weights = np.sum([abs(self.parts[k].diagonal()) * unit**k for k in kind.powers], axis=0)
        self.weights = weights + 1e-14 * weights.max() * (weights == 0)

    def _masses(self, jacobian: Jacobian, kind: Dependence) -> Array:
        inside = np.zeros_like(self._functions)
        for key in (each for each in kind.keys if each in jacobian.means):
            inside[:, key[0].field] += jacobian.times(key, self._functions[:, key[1].field])
        return (self._functions @ self.tables.moments(inside).mT).sum(axis=1)

    def inverse(self, shift: complex) -> Operator:
        blocks = self._blocks[0] + 0 * shift
        for power, own in zip(self.powers[1:], self._blocks[1:]):
            blocks[: len(own)] += shift**power * own
        is_positive = self._may_be_positive and np.isrealobj(blocks) and self._is_symmetric()
        factors = Factors(self._rows, self._columns, blocks, is_positive)
        return lambda loads: factors.solve(self._by_patch(loads)).reshape(loads.shape)

    def _is_symmetric(self) -> bool:
        own = (blocks[: len(self.tables)] for blocks in self._blocks[1:])
        return all(abs(each - each.mT).max() <= 1e-11 * abs(each).max() for each in own)

    def operator(self, inverse: Operator, shift: complex, unit: float) -> Operator:
        """With the eigenvalues 1 / (s - shift), or 1 / (s² - shift²) if that is the only power.

        With both powers it acts on pairs x, x (s - shift) / unit, one above the other.
        """
        if len(self.powers) == 2:
            return lambda vectors: -inverse(self.parts[self.powers[1]] @ vectors)

        def applied(vectors: Array) -> Array:
            first, second = np.split(vectors, 2)
            loads = self.parts[1] @ first + self.parts[2] @ (2 * shift * first + unit * second)
            return np.vstack([-inverse(loads), first / unit])

        return applied

    def functions(self, vectors: Array) -> Array:
        """(n, F, k, N)."""
        return self._by_patch(vectors).mT[:, None] @ self._functions

    def vectors(self, functions: Array) -> Array:
        """The other way round."""
        squares = (abs(self._functions) ** 2).sum(axis=(1, 3))[..., None]
        found = (self._functions @ functions.mT).sum(axis=1) / squares
        return found.reshape(-1, functions.shape[2])

    def residual(self, rates: Sequence[Array]) -> Residual:
        """The jumps that functions leave, given as vectors times each power of s."""
        if len(self._forms) == 1:
            found = self.form.applied(self.functions(rates[0]))
            return Residual(0 * found.inside, found.jumps)
        mixed = np.tensordot(self._mixes.T, [rates[power] for power in self.powers], 1)
        each = [form.applied(self.functions(own)) for form, own in zip(self._forms, mixed)]
        return Residual(0 * each[0].inside, np.sum([own.jumps for own in each], axis=0))

    def _by_patch(self, vectors: Array) -> Array:
        return vectors.reshape(len(self.tables), -1, vectors.shape[1])
