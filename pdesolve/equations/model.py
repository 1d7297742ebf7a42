"""Any problem that is not steady, scalar and linear, checked and placed on its partition."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from pdesolve.arrays import Array
from pdesolve.equations.axis import ON_AXIS
from pdesolve.equations.calculus import PAST, Slot, unknowns_in
from pdesolve.equations.conditions import FloatingCondition, OutgoingCondition
from pdesolve.equations.contacts import check_ends, resistances
from pdesolve.equations.expression import Equation
from pdesolve.equations.forms import Region
from pdesolve.equations.formulas import Formulas, show_point
from pdesolve.equations.grids import Grid
from pdesolve.equations.interface import Image, Periodic, PointSource
from pdesolve.equations.problem import Problem
from pdesolve.equations.statement import Placing, partitioned
from pdesolve.equations.symbols import eigenvalue, symbols_in
from pdesolve.equations.weak import Rows, check_condition, lowered, matching, weak_form
from pdesolve.errors import InputError

_REAL_ONLY = (sp.Abs, sp.conjugate, sp.re, sp.im, sp.sign, sp.Heaviside, sp.Max, sp.Min)


class Model:
    """halves: for each field, half the order of its equation.

    forms, places, insides: by `Cell.region`, the `WeakForm`, the `Region` that evaluates formulas,
        and the shapes that hold it.
    conditions, keys: by `Face.part`. A condition has its `Rows` by region; the axis has None.
    sources: their strengths are arrays, by field.
    regions, lines, contacts: as in a `Statement`. A contact's resistance is positive.
    is_steady: whether its formulas are the same whatever `move_to` sets.
    keeps_all: whether its solver has turned from Trefftz spaces to all polynomials.
    """

    keeps_all = False

    def __init__(
        self, problem: Problem, extra: Sequence[Any] = (), grids: Sequence[Grid] = ()
    ) -> None:
        """extra, grids: more regions and samples, whose lines the patches are to follow."""
        (current,), self.partition, self.regions = partitioned([problem], extra)
        placing = Placing(current, self.partition, self.regions)
        self.fields, self.dim, self.places = problem.fields, placing.dim, placing.regions
        self.axisymmetric, self.is_linear = bool(problem.axisymmetric), problem.is_linear
        self.insides = placing.insides
        self.is_steady, self.sources = problem.kind == "steady", list[PointSource]()
        self.move_to(0.0, 1.0)
        pieces = [lowered(current.interior, self.fields, self.dim, i) for i in placing.insides]
        order, self.halves = matching(pieces, self.fields)
        self.forms = [weak_form(piece, order, self.halves) for piece in pieces]
        parts = placing.existing_parts()
        self.keys = [key for key, _ in parts]
        self.conditions = [self._condition(placing, part, *each) for part, each in enumerate(parts)]
        self.axis = next((part for part, (_, each) in enumerate(parts) if each is ON_AXIS), -2)
        self.contacts = (
            resistances(current.joints, self.partition, placing.insides) if current.joints else {}
        )
        if self.contacts:
            check_ends(self.contacts, self.partition, self.conditions)
            if not self.touching:
                raise InputError(
                    "A contact acts on scalar unknowns of second order. There is none."
                )
        formulas = [rows.values for _, rows in self.all_rows()]
        self.lines = placing.lines(dict.fromkeys([*grids, *(g for f in formulas for g in f.grids)]))
        self.sources = list(self._sources())
        self.is_complex = (
            any(self._is_complex(*each) for each in self.all_rows())
            or any(np.iscomplexobj(each.strength) for each in self.sources)
            or any(isinstance(getattr(each, "factor", 1), complex) for each in self.conditions)
        )
        if self.is_complex and not self.is_linear:
            self._check_analytic()

    def move_to(self, time: float, eigenvalue: complex) -> None:
        """Evaluate all formulas at these from now on. See `calculus` for the latter in time."""
        self.time, self.eigenvalue = time, eigenvalue
        for place in () if self.is_steady else self.places:
            place.now = {"t": np.float64(time), "eigenvalue": np.asarray(eigenvalue + 0.0)[()]}
        self.sources = list(self._sources()) if self.sources else []

    @cached_property
    def order_in_time(self) -> int:
        slots = (slot for _, rows in self.all_rows() for slot in rows.slots.values())
        return max(slot.field // PAST for slot in slots)

    @property
    def touching(self) -> list[int]:
        """The fields that jump at a contact."""
        fields = enumerate(self.halves)
        return [i for i, half in fields if half == 1 and not self.fields.owner(i).size]

    @cached_property
    def is_steep(self) -> bool:
        """Whether the factors of the highest derivatives depend on the unknowns, under div."""
        return any(
            test.axes and len(trial.axes) == self.halves[trial.field]
            for test, trial, _ in self._nonlinear_terms()
        )

    @cached_property
    def is_advective(self) -> bool:
        """Whether those of any derivatives do."""
        return any(test.axes or trial.axes for test, trial, _ in self._nonlinear_terms())

    @cached_property
    def has_steep_slopes(self) -> bool:
        """Whether the derivatives of a flux depend on those of the unknowns."""
        terms = self._nonlinear_terms()
        return any(test.axes and any("_" in s.name for s in held) for test, _, held in terms)

    @cached_property
    def rates_of_slopes(self) -> set[tuple[Slot, Slot]]:
        """The test and trial slots of terms in time like diff(div(d), t)."""
        return {
            (form.tests[row], slot)
            for form in (self.forms if self.order_in_time else ())
            for row, slot, place in form.rows.entries
            if slot.axes and eigenvalue in symbols_in(form.rows.slopes.expressions[place])
        }

    @property
    def has_jump_rates(self) -> bool:
        """Whether those also act on the rates of jumps. Without inertia, stability needs that."""
        return bool(self.rates_of_slopes) and self.order_in_time == 1

    def _nonlinear_terms(self) -> Iterator[tuple[Slot, Slot, list[sp.Symbol]]]:
        """The entries of the Jacobian that hold unknowns, in divergence forms."""
        for form in (each for each in self.forms if each.is_quasilinear):
            for row, slot, place in form.rows.entries:
                if held := unknowns_in(form.rows.slopes.expressions[place]):
                    yield form.tests[row], slot, held

    def girths(self, points: Array) -> Array:
        """As in a `Statement`."""
        frame = self.partition.frame
        radii = abs(frame.origin[0] + frame.scale * points[0])
        return 2 * np.pi * radii if self.axisymmetric else np.ones(radii.shape)

    def name(self, part: int) -> str:
        return "the rest of the boundary" if self.keys[part] is ... else repr(self.keys[part])

    def all_rows(self) -> Iterator[tuple[int, Rows]]:
        """Of the equations and the conditions, each with its region."""
        yield from enumerate(form.rows for form in self.forms)
        for condition in self.conditions:
            yield from condition.items() if isinstance(condition, dict) else ()

    def _condition(
        self, placing: Placing, part: int, key: Any, condition: Any
    ) -> dict[int, Rows] | Periodic | Image | None:
        if condition is ON_AXIS:
            return None
        if isinstance(condition, FloatingCondition | OutgoingCondition):
            raise InputError(
                f"On {self.name(part)}: ps.floating and ps.outgoing are for steady linear problems "
                "in one scalar. Model a floating part as a very good conductor, and open space as "
                "a larger domain or with an absorbing condition."
            )
        if not isinstance(condition, Equation):
            return placing.paired(part, condition)
        found = {}
        for region in placing.faces.get(part, ()):
            piece = lowered(condition, self.fields, self.dim, placing.insides[region])
            check_condition(key, piece, self.fields, self.halves)
            found[region] = piece.rows
        return found

    def _sources(self) -> Iterator[PointSource]:
        for point in {point: None for form in self.forms for point in form.sources}:
            unit = self.partition.frame.to_unit(np.array(point)[:, None])
            region = next((i for i, each in enumerate(self.places) if each.contains(unit)[0]), None)
            if region is None:
                raise InputError(
                    f"The point source at {show_point(np.array(point))} lies outside the domain."
                )
            if point in self.forms[region].sources:
                values = self.places[region].sample(self.forms[region].sources[point], unit)
                yield PointSource(unit[:, 0], np.hstack(values))

    def _is_complex(self, region: int, rows: Rows) -> bool:
        place = self.places[region]
        points = place.cells[0].rule(3).points
        jets = dict.fromkeys(rows.slots.values(), np.ones(points.shape[1]))
        normals = np.ones(points.shape) / self.dim**0.5
        return any(map(np.iscomplexobj, sampled(place, rows, rows.values, points, normals, jets)))

    def _check_analytic(self) -> None:
        for _, rows in self.all_rows():
            for call in (call for each in rows.expressions for call in each.atoms(*_REAL_ONLY)):
                if any(symbol.name[0] == "u" for symbol in call.free_symbols):
                    raise InputError(
                        f"A complex problem must be analytic in its unknowns, and this one holds "
                        f"{call.func}. Make the real and imaginary parts two unknowns."
                    )


def sampled(
    place: Region,
    rows: Rows,
    formulas: Formulas,
    points: Array,
    normals: Array | None,
    jets: Mapping[Slot, Array],
) -> list[Any]:
    """The values or the slopes of `rows`: numbers, or arrays (m,) that may not be finite.

    points: (d, m), in unit coordinates. jets: (m,), physical derivatives.
    """
    unknowns = {name: jets[slot] for name, slot in rows.slots.items()}
    values = place.sample(formulas, points, normals, unknowns)
    if normals is not None and any(np.isnan(each).any() for each in values):
        # Rounding may have put a point just outside, where a root is of a negative number.
        inner = place.sample(formulas, points - 16 * place.rounding * normals, normals, unknowns)
        return [np.where(np.isnan(each), other, each) for each, other in zip(values, inner)]
    return values
