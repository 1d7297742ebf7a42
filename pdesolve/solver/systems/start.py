"""Where Newton's method starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.calculus import PAST, Slot
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.fields import USUAL, Fields
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.model import Model, sampled
from pdesolve.equations.tensors import TensorLowering
from pdesolve.equations.weak import Rows
from pdesolve.errors import InputError
from pdesolve.results.solution import Solution
from pdesolve.solver.systems.modes import monomials
from pdesolve.solver.systems.tables import Block, Tables

_LEVELS = np.r_[-np.logspace(9, -9, 145), 0, np.logspace(-9, 9, 145)]
_TILT = 1e-3 * np.array([0.8, 0.5, 0.33])
"""A slope, which keeps the Jacobian of a power of the gradient regular."""


class Start:
    """The guess, and for the unknowns that it leaves out, the level to which the data hold them.

    factors: (F, 1 + d), those of the `monomials`. scalars: the fields that have a level.
    loose: those of them for which the conditions of a nonlinear problem suggest none.
    leveled: those for which the conditions suggest one.
    """

    def __init__(self, model: Model, guess: Any) -> None:
        self._model, fields = model, model.fields
        self.factors, self.scalars, self.loose = np.zeros((fields.count, 1 + model.dim)), [], []
        self.leveled: list[int] = []
        self._state: Callable[[Tables], Array] | None = None
        self._guesses = {} if guess is None else by_span(fields, model.dim, guess, "guess")
        for field in (i for i, half in enumerate(model.halves) if half):
            held, ambient = list[float](), list[float]()
            if not fields.owner(field).size and not any(field in span for span in self._guesses):
                for is_held, root in self._levels(field):
                    (held if is_held else ambient).append(root)
                self.factors[field, 0] = np.mean(held or ambient or 0)
                self.scalars.append(field)
                self.leveled += [field] * bool(held or ambient)
                self.loose += [field] * (not (held or any(ambient) or model.is_linear))
            if model.has_steep_slopes:
                size = min(np.ptp(held + ambient or 0) or 1, model.partition.frame.scale)
                self.factors[field, 1:] = size * np.roll(_TILT, field)[: model.dim]

    def begin_at(self, state: Callable[[Tables], Array]) -> None:
        """In place of the guess and the levels."""
        self._state, self.scalars, self.loose = state, [], []

    def on(self, tables: Tables) -> Array:
        if self._state:
            return (
                self._state(tables) + (self.factors[:, 1:] @ monomials(tables)[:, 1:])[:, :, None]
            )
        dtype = complex if self._model.is_complex else float
        state = (self.factors @ monomials(tables)).astype(dtype)[:, :, None]
        for span, guess in self._guesses.items():
            for block in tables.blocks:
                own = block.rows[:, None], np.array(span), 0
                values = values_of(self._model, guess, block, span, "guess")
                values = np.where(np.isfinite(values), values, block.values(state[own]))
                tilt = state[own] * (np.arange(tables.size) > 0)
                state[own] = (
                    block.projected(values if self._model.is_complex else values.real) + tilt
                )
        return state

    def _level(self, slot: Slot) -> float:
        return self.factors[slot.field, 0] if slot.field < PAST else 0.0

    def _levels(self, field: int) -> Iterator[tuple[bool, float]]:
        """Constants that would meet a condition somewhere, and whether that is one on values."""
        for cell in self._model.partition.cells:
            for face in cell.boundary[:: 1 + len(cell.boundary) // 12]:
                if isinstance(conditions := self._model.conditions[face.part], dict):
                    points, _, normals = face.rule(2)
                    yield from self._roots(
                        conditions[cell.region], field, cell.region, points, normals
                    )

    def _roots(
        self, rows: Rows, field: int, region: int, point: Array, normals: Any
    ) -> Iterator[tuple[bool, float]]:
        if not (own := {row for row, slot, _ in rows.entries if slot == Slot(field)}):
            return
        jets = {
            s: _LEVELS if s == Slot(field) else 0 * _LEVELS + (1e-100 if s.axes else self._level(s))
            for s in rows.slots.values()
        }
        points, normals = (each[:, :1].repeat(len(_LEVELS), axis=1) for each in (point, normals))
        values = sampled(self._model.places[region], rows, rows.values, points, normals, jets)
        for row in own:
            line = np.real(values[row]) + 0 * _LEVELS
            with np.errstate(all="ignore"):
                roots = _LEVELS[:-1] - line[:-1] * np.diff(_LEVELS) / np.diff(line)
                roots = roots[(np.sign(line[:-1]) * np.sign(line[1:]) <= 0) & np.isfinite(roots)]
            if len(roots):
                best = roots[np.lexsort([abs(roots), roots < 0])[0]]
                yield (
                    not any(slot.axes for at, slot, _ in rows.entries if at == row),
                    best * (abs(best) > 1e-8),
                )


def by_span(fields: Fields, dim: int, guess: Any, word: str) -> dict[range, Any]:
    """word: the name of the argument."""
    if isinstance(guess, Solution):
        shared = [e for e in fields.expressions if (e.detail or USUAL) in guess.fields.unknowns]
        given: dict[Any, Any] = dict.fromkeys(shared, guess)
    elif isinstance(guess, Mapping):
        given = dict(guess)
    else:
        given = {fields.expressions[0]: guess} if len(fields.unknowns) == 1 else {}
    if not given:
        raise InputError(
            f"{word}= needs a dict by unknown, or a solution that has some of {fields}."
        )
    by_name = {str(each): each for each in fields.expressions}
    found = {}
    for key, value in given.items():
        node = by_name.get(key, key) if isinstance(key, str) else key
        if isinstance(value, Solution):
            if value.domain.dim != dim:
                raise InputError(f"{word}= is {value.domain.dim}D, but the domain is {dim}D.")
            value = value[
                value.main(word + "={...: solution[...]}")
                if len(value.fields.unknowns) == 1
                else node
            ]
        found[fields.indices(node)] = value
    return found


def formulas_of(model: Model, node: Expression, region: int, word: str) -> Formulas:
    if node.has_unknown or not set(node.regions) <= set(model.regions):
        raise InputError(
            f"{word}={node} must be a formula in the coordinates, with no regions of its own."
        )
    lowering = TensorLowering(model.dim, model.insides[region], model.fields, model.axisymmetric)
    formulas = [lowering.expanded(each) for each in np.ravel(lowering(node))]
    return Formulas(formulas, lowering.callables)


def values_of(model: Model, guess: Any, block: Block, span: range, word: str) -> Array:
    """(n, components, m)."""
    points = block.points.reshape(model.dim, -1)
    if callable(guess) and not isinstance(guess, Expression):
        function: Callable[..., Any] = guess
        rows = function(*model.partition.frame.to_physical(points))
        is_vector = len(span) > 1 or np.ndim(rows) > 1
        rows = list(rows) if is_vector and np.iterable(rows) else [rows]
    else:
        formulas = formulas_of(model, as_expression(guess), block.region, word)
        rows = model.places[block.region].sample(formulas, points)
    try:
        values = (
            np.broadcast_to(np.broadcast_arrays(points[0], *rows)[1:], (len(span), points.shape[1]))
            + 0.0
        )
    except (TypeError, ValueError):
        name = model.fields.owner(span[0]).name
        raise InputError(
            f"{word}= for {name} must have {len(span)} numbers at each point."
        ) from None
    return values.reshape(len(span), *block.weights.shape).swapaxes(0, 1)
