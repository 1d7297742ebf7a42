"""Any equations within one region, as a weak form: Σ ∫ F(x, u, ∇u, ...) × a derivative of v.

An equation of order 2m goes with a field, and gives up m of its derivatives to that field's test
function. A pressure has m = 0. See docs/systems.md.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from scipy.optimize import linear_sum_assignment

from pdesolve.equations.calculus import PAST, Slot, raised, slope, slot_of, unknowns_in
from pdesolve.equations.callables import Sampled
from pdesolve.equations.expression import Equation
from pdesolve.equations.fields import Fields, members_of
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.lowering import region_key, symbols_named
from pdesolve.equations.symbols import NORMALS, symbols_in, x
from pdesolve.equations.tensors import TensorLowering
from pdesolve.errors import InputError

ZERO = sp.S.Zero
_NOT_GIVEN = set("uvwne")
"""The first letters of the unknowns, their past, the normal and the eigenvalue."""


class Rows:
    """Formulas in the unknowns, with their derivatives.

    slots: by the name of its symbol, each that they hold.
    entries: the row, the slot, and the place among the `slopes` of each derivative.
    """

    def __init__(self, expressions: Sequence[sp.Expr], callables: Sequence[Sampled]) -> None:
        self.expressions, self.callables = expressions, callables
        self.values = Formulas(expressions, callables)
        self.slots = {s.name: slot_of(s.name) for s in symbols_named(("u", "v", "w"), *expressions)}
        places: dict[sp.Expr, int] = {}
        self.entries = [
            (row, slot_of(symbol.name), places.setdefault(found, len(places)))
            for row, each in enumerate(expressions)
            for symbol in unknowns_in(each)
            if (found := slope(each, symbol)) != 0
        ]
        self.slopes = Formulas(list(places), callables)

    @cached_property
    def data(self) -> Formulas:
        """Their largest parts that vary, and hold no unknown and no normal."""
        found = {part: None for each in self.expressions for part in _given_parts(each)}
        return Formulas(
            [each for each in found if not each.is_Symbol or each.name[0] in "ft"], self.callables
        )


def _given_parts(formula: sp.Basic) -> Iterator[sp.Expr]:
    kinds = {each.name[0] for each in symbols_in(formula)}
    if kinds and not kinds & _NOT_GIVEN and isinstance(formula, sp.Expr):
        yield formula
    elif kinds - _NOT_GIVEN:
        for each in formula.args:
            yield from _given_parts(each)


class Lowered:
    """The scalar residuals of an equation within the regions `inside`, with a text for each."""

    def __init__(
        self, equation: Equation, fields: Fields, dim: int, inside: Collection[Any]
    ) -> None:
        self.lowering = TensorLowering(dim, inside, fields, equation.revolved)
        self.residuals: list[sp.Expr] = []
        self.texts: list[str] = []
        self.places: list[tuple[int, int]] = []  # The component, and the size of its vector.
        for text, node in members_of(equation):
            if np.ndim(value := self.lowering(node)) > 1:
                raise InputError(f"{text} is between matrices. Write it for their rows or entries.")
            count = np.size(value)
            self.residuals += list(np.ravel(value))
            self.texts += [text] * count
            self.places += [(each, count * np.ndim(value)) for each in range(count)]
        self.forms: dict[Any, WeakForm] = {}

    def slots(self, formula: sp.Expr) -> set[Slot]:
        """Those that it holds when it is written out."""
        found = set(unknowns_in(formula))
        return {slot_of(each.name) for each in found | self._held_symbols(formula)}

    def _held_symbols(self, formula: sp.Expr) -> set[sp.Symbol]:
        found: set[sp.Symbol] = set()
        for symbol in symbols_named("held", formula):
            inner, axis, *_ = self.lowering.held[symbol]
            found |= {raised(s, axis) for s in (*unknowns_in(inner), *self._held_symbols(inner))}
        return found

    @cached_property
    def rows(self) -> Rows:
        return Rows(list(map(self.lowering.expanded, self.residuals)), self.lowering.callables)


def lowered(equation: Equation, fields: Fields, dim: int, inside: Collection[Any]) -> Lowered:
    key = "lowered", dim, fields.unknowns, region_key(equation.residual, inside)
    if key not in equation.residual.compiled:
        equation.residual.compiled[key] = Lowered(equation, fields, dim, inside)
    return equation.residual.compiled[key]


def matching(pieces: Sequence[Lowered], fields: Fields) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For each field, the equation that has its highest derivatives, and half of their order."""
    first, count = pieces[0], fields.count
    if any(len(each.residuals) != count for each in pieces):
        raise InputError(
            f"There are {_counted(len(first.residuals), 'scalar equation')} for "
            f"{_counted(count, 'unknown component')} ({', '.join(fields.labels)}). "
            "Give one for each."
        )
    orders, merits = np.full((count, count), -1), 0.01 * np.eye(count)
    for piece in pieces:
        for row, residual in enumerate(piece.residuals):
            for field, axes in piece.slots(residual):
                orders[row, field] = max(orders[row, field], len(axes))
                is_pure = len(axes) > 1 and len(set(axes)) == 1
                merits[row, field] = max(merits[row, field], 0.3 * is_pure + 0.01 * (row == field))
    own = [(i, each.size or 0) for each in fields.unknowns for i in range(each.size or 1)]
    merits += 0.1 * np.array([[place == each for each in own] for place in first.places])
    rows = linear_sum_assignment((orders.clip(0) ** 2 + merits).T, maximize=True)[1]
    orders, texts = orders[rows], [first.texts[row] for row in rows]
    halves = orders.diagonal().clip(0) // 2
    for i, j in np.ndindex(count, count):
        if orders[i].max() < 0:
            raise InputError(f"{texts[i]} says nothing about {fields}.")
        if orders[i, j] > max(halves[i] + halves[j], 0) or not 0 < halves.max() <= 2:
            raise InputError(
                f"{texts[i]} is not elliptic, or is of more than fourth order: it has a derivative "
                f"of order {orders[i].max()} of {fields.labels[orders[i].argmax()]}. Each unknown "
                "needs an equation with its second or fourth derivatives, unless it is a pressure."
            )
    return tuple(rows.tolist()), tuple(halves.tolist())


def check_counts(
    equation: Equation,
    conditions: Mapping[Any, Any],
    fields: Fields,
    dim: int,
    inside: Collection[Any],
) -> None:
    """Refuse too few or too many equations or conditions, and shapes that do not match."""
    piece = lowered(equation, fields, dim, inside)
    if len(piece.residuals) == fields.count and equation.residual.switches:
        return  # Other materials may have other terms.
    halves = matching([piece], fields)[1]
    for key, condition in conditions.items():
        if isinstance(condition, Equation):
            check_condition(key, lowered(condition, fields, dim, inside), fields, halves)


def check_condition(key: Any, condition: Lowered, fields: Fields, halves: Sequence[int]) -> None:
    place = "the rest of the boundary" if key is ... else repr(key)
    if (count := len(condition.residuals)) != sum(halves):
        wanted = ", ".join(f"{n} for {label}" for n, label in zip(halves, fields.labels) if n)
        raise InputError(
            f"There {'is' if count == 1 else 'are'} {_counted(count, 'scalar condition')} on "
            f"{place}, where the equations need {sum(halves)}: {wanted}. Give them as a list."
        )
    if condition.lowering.points:
        raise InputError(
            f"On {place}: a point source belongs in the equation, even on the boundary."
        )
    for text, residual in zip(condition.texts, condition.residuals):
        if not (slots := condition.slots(residual)):
            raise InputError(f"The condition {text} on {place} says nothing about {fields}.")
        for field, axes in slots:
            if len(axes) >= max(2 * halves[field], 1):
                raise InputError(
                    f"The condition {text} on {place} has a derivative of {fields.labels[field]} "
                    "that is too high. Its order must be less than that of the equation."
                )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class WeakForm:
    """`rows` has the factor of each of the `tests`, with the girth 2πx of a body of revolution.

    sources: for each point source, its strengths in the equations of all fields.
    factors: by what each field's equation was divided, so that -div of its flux is left.
    """

    def __init__(self, piece: Lowered, order: Sequence[int], halves: Sequence[int]) -> None:
        self.piece, self.halves, self.texts = piece, halves, [piece.texts[row] for row in order]
        self._lowering = lowering = piece.lowering
        self._terms: dict[Slot, list[sp.Expr]] = defaultdict(list)
        self.girth = math.tau * x if lowering.revolved else sp.S.One
        self.is_quasilinear = True
        self.residuals = [piece.residuals[row] for row in order]
        self.factors = [self._add(field, each) for field, each in enumerate(self.residuals)]
        deltas = [sp.Symbol(f"delta{index}") for index in range(len(lowering.points))]
        self.terms = {slot: sp.Add(*each) for slot, each in sorted(self._terms.items())}
        self.sources = {
            point: self._strengths(delta) for point, delta in zip(lowering.points, deltas)
        }
        if deltas:
            self.terms = {s: e.xreplace(dict.fromkeys(deltas, ZERO)) for s, e in self.terms.items()}
        self.tests = [slot for slot, each in self.terms.items() if each != 0]
        self.rows = Rows([self.girth * self.terms[slot] for slot in self.tests], lowering.callables)
        if self.rows.values.uses_normals:
            raise InputError(
                f"{self.texts[0]} uses the normal (dn, nx, ny or nz), which exists only in "
                "boundary conditions."
            )

    def _strengths(self, delta: sp.Symbol) -> Formulas:
        found = [-slope(self.terms.get(Slot(i), ZERO), delta) for i in range(len(self.halves))]
        inner = [each for slot, each in self.terms.items() if slot.axes]
        if symbols_named(("u", "delta"), *found) or delta in symbols_named("delta", *inner):
            raise InputError(
                f"In {self.texts[0]}, a point source must stand alone, times a number or a "
                "formula, and no unknown may multiply the div."
            )
        return Formulas(found, self._lowering.callables)

    def _divergences(self, formula: sp.Expr) -> tuple[sp.Expr, dict[sp.Symbol, sp.Expr]]:
        """With the weight of each derivative that can pass to the test function."""
        kept, others = [], {}
        for symbol in symbols_named("held", formula):
            inner, _, _, may_jump = self._lowering.held[symbol]
            slots = self.piece.slots(inner)
            if may_jump or any(axes or not self.halves[field] for field, axes in slots):
                kept.append(symbol)
        # One that multiplies a derivative, as in |∇(k u)|², has no flux.
        for symbol in symbols_named("held", formula):
            is_flat = not any(
                axes for _, axes in self.piece.slots(self._lowering.held[symbol].inner)
            )
            if symbol not in kept or (
                is_flat and symbols_named(("held", "u"), slope(formula, symbol))
            ):
                others[symbol] = self._lowering.expanded(symbol)
        formula = formula.xreplace(others)
        return formula, {s: slope(formula, s) for s in kept if s not in others}

    def _add(self, field: int, residual: sp.Expr) -> sp.Expr:
        if not self.halves[field]:
            self._terms[Slot(field)].append(self._lowering.expanded(residual))
            return sp.S.One
        residual, weights = self._divergences(residual)
        highest = self.halves[field] * 2
        own = [
            weight
            for symbol, weight in weights.items()
            if any(f == field and len(axes) == highest for f, axes in self.piece.slots(symbol))
        ]
        if not own:
            raise InputError(
                f"{self.texts[field]} is not elliptic in part of the domain: it has no derivative "
                f"of order {highest} there."
            )
        factor = -own[0]
        if self._lowering.fields.owner(field).size and len(set(weights.values())) > 1:
            factor = sp.Integer(-1 if factor.could_extract_minus_sign() else 1)  # It is a force.
        scaled = {s: sp.S.NegativeOne if w == -factor else w / factor for s, w in weights.items()}
        is_steep = any(axes for w in scaled.values() for _, axes in self.piece.slots(w))
        if is_steep or symbols_named("held", factor):
            return self._add_whole(field, self._lowering.expanded(residual))
        rest = residual.xreplace(dict.fromkeys(weights, ZERO)) / factor
        self._by_parts(Slot(field), rest, scaled)
        return factor

    def _by_parts(self, slot: Slot, rest: sp.Expr, weights: Mapping[sp.Symbol, sp.Expr]) -> None:
        for symbol, weight in weights.items():
            inner, axis, is_radial, _ = self._lowering.held[symbol]
            higher, flux = Slot(slot.field, tuple(sorted((*slot.axes, axis)))), -weight * inner
            rest -= slope(self._lowering.expanded(weight), axis) * inner
            if self._lowering.revolved and not axis and not is_radial:
                rest += flux / x
            further: dict[sp.Symbol, sp.Expr] = {}
            if len(higher.axes) < self.halves[slot.field]:
                flux, further = self._divergences(flux)
            self._by_parts(higher, flux.xreplace(dict.fromkeys(further, ZERO)), further)
        self._terms[slot].append(self._lowering.expanded(rest))

    def _add_whole(self, field: int, residual: sp.Expr) -> sp.Expr:
        """An equation in no divergence form, as a Laplacian and the rest. See Smears and Süli."""
        if self.halves[field] > 1:
            raise InputError(f"Write {self.texts[field]} with laplacian or div outermost.")
        self.is_quasilinear = False
        name, axes = f"u{field}" if len(self.halves) > 1 else "u", range(self._lowering.dim)
        firsts = [raised(sp.Symbol(name), axis) for axis in axes]
        seconds = [raised(first, axis) for axis, first in enumerate(firsts)]
        factor = -sp.Add(*(slope(residual, each) for each in seconds)) / len(axes)
        hoop = firsts[0] / x if self._lowering.revolved else 0
        self._terms[Slot(field)].append(residual / factor + sp.Add(*seconds) + hoop)
        for axis, first in enumerate(firsts):
            self._terms[Slot(field, (axis,))].append(first)
        return factor

    def fluxes(self, field: int) -> list[sp.Expr]:
        """What goes with v on a boundary, and in fourth order then with its normal derivative."""
        normals, axes = NORMALS[: self._lowering.dim], range(self._lowering.dim)

        def term(*along: int) -> sp.Expr:
            value = self.terms.get(Slot(field, tuple(sorted(along))), ZERO)
            return self.girth * value / len(set(along))

        first = [term(a) - sp.Add(*(slope(term(a, b), b) for b in axes)) for a in axes]
        second = (term(a, b) * normals[a] * normals[b] for a in axes for b in axes)
        return [sp.Add(*map(sp.Mul, first, normals)), sp.Add(*second)][: self.halves[field]]

    def reported_flux(self, field: int) -> sp.Expr:
        """That of a scalar leaves out what is carried, as in a linear problem.

        What other unknowns alone drive is not carried, such as the shear of a plate's rotation.
        """
        flux = self.fluxes(field)[0] if self.halves[field] else ZERO
        if self._lowering.fields.owner(field).size:
            return flux
        carried = sp.Add(
            *(
                self.girth * NORMALS[axis] * _carried(self.terms.get(Slot(field, (axis,)), ZERO))
                for axis in range(self._lowering.dim)
            )
        )
        drivers = {slot_of(each.name).field % PAST for each in unknowns_in(carried)}
        return flux if drivers and field not in drivers else flux - carried

    @cached_property
    def edge(self) -> Rows:
        """All `fluxes`, and then the equations of the pressures."""
        fields = range(len(self.halves))
        found = [each for field in fields for each in self.fluxes(field)]
        found += [self.girth * self.terms[Slot(i)] for i in fields if not self.halves[i]]
        return Rows(found, self._lowering.callables)


def _carried(term: sp.Expr) -> sp.Expr:
    """Its parts that hold no derivative of an unknown."""
    if not any("_" in each.name for each in unknowns_in(term)):
        return term
    if term.is_Add or term.is_Mul:
        return term.func(*map(_carried, term.args))
    return ZERO


def weak_form(piece: Lowered, order: tuple[int, ...], halves: tuple[int, ...]) -> WeakForm:
    if (order, halves) not in piece.forms:
        piece.forms[order, halves] = WeakForm(piece, order, halves)
    return piece.forms[order, halves]
