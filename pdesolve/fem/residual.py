"""The Galerkin residual of any `Model`, and its Jacobian."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from pdesolve.arrays import Array
from pdesolve.equations.calculus import PAST, Slot
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.model import Model
from pdesolve.equations.weak import Rows
from pdesolve.errors import InputError
from pdesolve.fem.mixed import Batch, Mixed, evaluated, place, tabulated
from pdesolve.fem.sizing import extent
from pdesolve.fem.space import Piece


def check_supported(model: Model) -> None:
    if 2 in model.halves:
        raise InputError(
            "The FEM baseline has no elements for equations of fourth order. Write a simply "
            "supported plate as two equations of second order, or check ps.solve at a tighter tol."
        )
    if model.contacts:
        raise InputError(
            "The FEM baseline takes contacts only in linear problems of one scalar. Model the "
            "contact as a thin layer of its own material."
        )
    for form in model.forms:
        if any(len(slot.axes) > 1 for slot in form.rows.slots.values()):
            raise InputError(
                f"The FEM baseline needs the second derivatives of {form.texts[0]} in divergence "
                "form. Write them as div(flux), where the flux may hold the gradients."
            )


def value_rows(model: Model, rows: Rows) -> Array:
    """Which conditions hold neither a derivative nor a pressure."""
    others = [row for row, slot, _ in rows.entries if slot.axes or not model.halves[slot.field]]
    return ~np.isin(np.arange(len(rows.expressions)), others)


class Residual:
    """Σ ∫ F · ∂v - ∮ flux · v, before the conditions on values are imposed.

    sides: the pieces of the boundary, with their parts and conditions. The axis has none.
    past: the states v and w of a step in time, as in `equations.calculus`.
    """

    def __init__(self, mixed: Mixed) -> None:
        self.mixed, self.model, space = mixed, mixed.model, mixed.space
        # Exact for x p div(v) on a curved cell, so that a constant pressure is seen to be free.
        extra = max(1, space.order - 2)
        self._batches = [Batch(Piece(space, c, None, extra), mixed.scale) for c in space.batches()]
        self.sides = [
            (part, piece, each[piece.region])
            for part, each in enumerate(self.model.conditions)
            if isinstance(each, dict)
            for piece in space.boundary(part)
        ]
        self._natural = [
            (part, Batch(piece, mixed.scale), rows)
            for part, piece, rows in self.sides
            if not value_rows(self.model, rows).all()
        ]
        self._sources = [space.locate(each.point[:, None]) for each in self.model.sources]
        self.past: Sequence[Array] = ()

    @cached_property
    def held_inputs(self) -> set[str]:
        """Which of "t" and "eigenvalue" the conditions on values hold."""
        found = set()
        for rows in {rows for _, _, rows in self.sides}:
            if chosen := list(compress(rows.expressions, value_rows(self.model, rows))):
                formulas = Formulas(chosen, rows.callables)
                found |= {"eigenvalue"} & {*formulas.program.inputs}
                found |= {"t"} if formulas.has_time else set()
        return found

    def recall(self, past: Sequence[Array]) -> None:
        self.past = past
        for batch in (*self._batches, *(each for _, each, _ in self._natural)):
            batch.past = [self.mixed.jets(each, batch) for each in past]

    def __call__(self, state: Array) -> Array:
        mixed, found = self.mixed, np.zeros(self.mixed.count, self.mixed.dtype)
        for source, (cells, reference) in zip(self.model.sources, self._sources):
            for field, strength in enumerate(np.ravel(source.strength)):
                shapes = mixed.spaces[field].shapes(reference)[0].T
                found[mixed.dofs(field, cells)] -= strength * shapes
        for batch in self._batches:
            form = self.model.forms[batch.region]
            values = evaluated(self.model, batch, form.rows, mixed.jets(state, batch))
            mixed.add_load(found, batch, zip(form.tests, values))
        for part, batch, rows in self._natural:
            fluxes, _, misses, _, weights = self._boundary(
                part, batch, rows, mixed.jets(state, batch)
            )
            rest = np.einsum("mij,mj->im", weights, misses) - fluxes.T
            mixed.add_load(found, batch, zip(map(Slot, mixed.seconds.tolist()), rest))
        return found

    def jacobian(self, state: Array) -> sparse.csr_array:
        mixed, blocks = self.mixed, []
        for batch in self._batches:
            blocks.append(mixed.matrix(batch, self._slopes(batch, mixed.jets(state, batch))))
        for part, batch, rows in self._natural:
            jets = mixed.jets(state, batch)
            _, slopes, misses, changes, weights = self._boundary(part, batch, rows, jets)
            table = np.einsum("mij,mjfa->mifa", weights, changes) - slopes
            slots = {*rows.slots.values(), *self.model.forms[batch.region].edge.slots.values()}
            slots = {slot for slot in slots if slot.field < PAST}
            # The slopes of the weights would take second derivatives, so these are differences.
            for slot in () if self.model.is_linear else slots:
                moved = jets.copy()
                moved[place(slot)] += (step := 1e-7 * (abs(jets[place(slot)]).max() + 1e-3))
                change = self._boundary(part, batch, rows, moved)[-1] - weights
                change[abs(change) < 1e-13 * abs(weights).max(axis=2, keepdims=True)] = 0
                table[:, :, *place(slot)] += np.einsum("mij,mj->mi", change, misses) / step
            tests = enumerate(map(Slot, mixed.seconds.tolist()))
            terms = ((test, s, table[:, i, *place(s)]) for i, test in tests for s in slots)
            blocks.append(mixed.matrix(batch, terms))
        return _summed(blocks)

    def _slopes(self, batch: Batch, jets: Array) -> Iterable[tuple[Slot, Slot, Array]]:
        form = self.model.forms[batch.region]
        slopes = evaluated(self.model, batch, form.rows, jets, of_slopes=True)
        return [(form.tests[row], slot, slopes[index]) for row, slot, index in form.rows.entries]

    def _boundary(self, part: int, batch: Batch, rows: Rows, jets: Array) -> tuple[Array, ...]:
        """The fluxes and their slopes; what should vanish and its slopes; and weights for that.

        What should vanish are the conditions on fluxes and the equations of the pressures. Taken
        off the fluxes with these weights, they leave no normal derivative and no pressure.
        """
        model, count = self.model, len(self.mixed.seconds)
        edge, edge_slopes = tabulated(model, batch, model.forms[batch.region].edge, jets)
        given, given_slopes = tabulated(model, batch, rows, jets)
        table = np.nan_to_num(
            np.hstack([edge_slopes[:, :count], given_slopes, edge_slopes[:, count:]]),
            posinf=0,
            neginf=0,
        )
        assert batch.normals is not None
        across = np.einsum("mifa,am->mif", table[..., 1:], batch.normals)
        leading = np.where(model.halves, across, table[..., 0])
        held = count + np.flatnonzero(value_rows(model, rows))
        leading[:, held] = table[..., 0][:, held]
        leading /= _lengths(leading[:, :count], 1)
        wanted, known, sizes = (
            leading[:, :count],
            leading[:, count:],
            _lengths(leading[:, count:], 2),
        )
        weights = wanted @ np.linalg.pinv(known / sizes, 1e-12) / sizes.swapaxes(1, 2)
        if (abs(wanted - weights @ known)[..., self.mixed.seconds].max(axis=(1, 2)) > 1e-3).all():
            raise InputError(
                f"The FEM baseline cannot take the conditions on {model.name(part)}: they leave "
                "some component with neither a value nor a flux. Give one of the two for each."
            )
        weights[..., held - count] = 0
        misses = np.hstack([given, edge[:, count:]])
        return edge[:, :count], edge_slopes[:, :count], misses, table[:, count:], weights

    @cached_property
    def mass(self) -> sparse.csr_array:
        """Of the body, scaled so that a constant has its own size as its norm."""
        blocks = []
        for batch in self._batches:
            girths = self.model.girths(batch.points)
            slots = map(Slot, range(len(self.model.halves)))
            blocks.append(self.mixed.matrix(batch, ((slot, slot, girths) for slot in slots)))
        return (mass := _summed(blocks)) * (len(self.model.halves) / mass.sum())

    def projected(self, values: Callable[[Batch], Mapping[int, Array]]) -> Array:
        """The state that is nearest in L² to the values of some fields."""
        load, measure = np.zeros(self.mixed.count, complex), 0.0
        for batch in self._batches:
            girths = self.model.girths(batch.points)
            terms = [(Slot(field), girths * each) for field, each in values(batch).items()]
            self.mixed.add_load(load, batch, terms)
            measure += girths @ batch.weights.ravel()
        scales = sparse.diags_array(self.mass.diagonal() ** -0.5)
        load = load if load.imag.any() else load.real
        return scales @ cg(scales @ self.mass @ scales, scales @ load / measure, rtol=1e-14)[0]

    def norms(self, state: Array) -> Array:
        """The root mean square of each unknown."""
        squares = np.add.reduceat((state.conj() * (self.mass @ state)).real, self.mixed.starts[:-1])
        return np.sqrt(abs(np.bincount(self.mixed.owners, squares)))

    def balances(self, state: Array) -> Array:
        """For each unknown, the size at which it would match all the terms of its equation.

        That of a pressure is the equation in which it weighs most.
        """
        owners, length = self.mixed.owners, extent(self.model) * self.mixed.scale
        terms, factors = np.zeros(owners[-1] + 1), np.zeros((owners[-1] + 1,) * 2)
        for batch in self._batches:
            form, jets = self.model.forms[batch.region], self.mixed.jets(state, batch)
            weights = batch.weights.ravel()
            for test, value in zip(form.tests, evaluated(self.model, batch, form.rows, jets)):
                terms[owners[test.field]] += abs(value) @ weights / length ** len(test.axes)
            for test, trial, slope in self._slopes(batch, jets):
                size = abs(slope) @ weights / length ** len(test.axes + trial.axes)
                factors[owners[test.field], owners[trial.field]] += size
        own = np.arange(len(terms))
        rows = np.where(factors[own, own] > 0, own, factors.argmax(axis=0))
        return np.nan_to_num(
            (terms + factors @ self.norms(state))[rows] / factors[rows, own], posinf=0
        )


def _lengths(table: Array, axis: int) -> Array:
    lengths = np.linalg.norm(table, axis=axis, keepdims=True)
    return np.where(lengths, lengths, 1)


def _summed(blocks: list[sparse.csr_array]) -> sparse.csr_array:
    half = len(blocks) // 2
    return _summed(blocks[:half]) + _summed(blocks[half:]) if half else blocks[0]
