"""The initial values of a problem in time, and the moments at which its data switch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from pdesolve.arrays import Array
from pdesolve.equations.calculus import PAST
from pdesolve.equations.callables import Sampled
from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.grids import Grid
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem
from pdesolve.equations.splines import Tabled
from pdesolve.equations.symbols import symbols_in, t
from pdesolve.equations.tracing import with_traces
from pdesolve.errors import InputError
from pdesolve.results.solution import Solution
from pdesolve.solver.systems.start import by_span, formulas_of, values_of
from pdesolve.solver.systems.tables import Tables

_SCAN = 2**16
"""Times at which formulas in t alone are sampled."""
_PLAIN = sp.Piecewise, sp.sin, sp.cos
MOST_SWITCHES = 10_000


class Initial:
    """The values, and in second order the rates, at time 0. It makes the problem's `model`."""

    def __init__(self, problem: Problem, initial: Any, rate: Any) -> None:
        if initial is None:
            raise InputError("evolve needs initial=, the unknowns at t = 0, such as initial=0.")
        self._given = [_prepared(problem, initial, "initial"), _prepared(problem, rate, "rate")]
        values = [each for given in self._given for each in given.values()]
        regions = [r for each in values if isinstance(each, Expression) for r in each.regions]
        for each in (initial, rate):
            regions += each.regions if isinstance(each, Solution) else ()
        nodes = [n for each in values if isinstance(each, Expression) for n in each.walk()]
        grids = [
            n.detail[0] for n in nodes if n.kind == "callable" and isinstance(n.detail[0], Grid)
        ]
        self.model = model = Model(problem, regions, grids)
        slots = {slot for _, rows in model.all_rows() for slot in rows.slots.values()}
        self.fields = sorted({slot.field - PAST for slot in slots if slot.field // PAST == 1})
        if not self.fields:
            raise InputError(
                "This problem has no derivative in time, such as diff(u, ps.t). Substitute a "
                "number for t and use ps.solve, or ps.sweep for many."
            )
        for field in self.fields:
            if not any(field in span for span in self._given[0]):
                raise InputError(f"initial= has no value for {model.fields.owner(field).name}.")
        if model.order_in_time < 2 and not _is_zero(rate):
            raise InputError("rate= is for equations of second order in time. Leave it out.")
        model.move_to(0.0, 1.0)
        coarse = Tables(model, model.partition.cells, 2)
        model.is_complex |= any(np.iscomplexobj(each[3]) for each in self._sampled(coarse))

    def formulas(self) -> Iterator[tuple[int, Formulas]]:
        """With their regions, for `features_of`."""
        for value in (each for given in self._given for each in given.values()):
            for region in range(len(self.model.places)) if isinstance(value, Expression) else ():
                found = formulas_of(self.model, value, region, "initial")
                kept = [e.xreplace({t: sp.S.Zero}) for e in found.expressions if symbols_in(e)]
                yield region, Formulas(kept, found.numbered)

    def on(self, tables: Tables) -> tuple[Array, Array]:
        """Both (2, n, F, 1, N), and (n,): the squared norms of what that misses of the values."""
        model, missed = self.model, np.zeros(len(tables))
        model.move_to(0.0, model.eigenvalue)
        shape = 2, len(tables), model.fields.count, 1, tables.size
        found = np.zeros(shape, complex if model.is_complex else float)
        for order, span, block, values in self._sampled(tables):
            own = found[order][block.rows[:, None], np.array(span), 0] = block.projected(values)
            lost = (abs(values - block.values(own)) ** 2 * block.weights[:, None]).sum(axis=(1, 2))
            missed[block.rows] += lost * (not order)
        return found, missed * tables.measure

    def _sampled(self, tables: Tables) -> Iterator[tuple[int, range, Any, Array]]:
        for order, word in enumerate(("initial", "rate")):
            for span, value in self._given[order].items():
                for block in tables.blocks:
                    values = values_of(self.model, value, block, span, word)
                    if not np.isfinite(values).all():
                        raise InputError(f"{word}= is not finite everywhere in the domain.")
                    yield order, span, block, values


def _is_zero(value: Any) -> bool:
    return value is None or (isinstance(value, int | float) and value == 0)


def _prepared(problem: Problem, given: Any, word: str) -> dict[range, Any]:
    """By the fields, with formulas for callables, and regions where those jump."""
    fields, domain = problem.fields, problem.domain
    if _is_zero(given):
        given = dict.fromkeys(fields.expressions, 0)
    if isinstance(given, Mapping) and not given:
        return {}
    found = by_span(fields, domain.dim, given, word)
    for span, value in found.items():
        if getattr(value, "__module__", "").startswith("pdesolve.results"):  # A solution's.
            continue
        if not callable(value) or len(span) == 1 or isinstance(value, Expression):
            found[span] = outlined(
                with_traces(as_expression(value).in_time(), domain.bounds, {}), domain, True
            )
    return found


def switches(model: Model, end: float) -> Array:
    """The times within (0, end) at which data may jump or kink, or have a narrow peak.

    They are the zeros of what stands under any function, in t alone. That is smooth and wide even
    where the function is not.
    """
    formulas = [each for _, rows in model.all_rows() for each in rows.expressions]
    sources = [each for form in model.forms for each in form.sources.values()]
    formulas += [each for own in sources for each in own.expressions]
    nodes = {
        node for each in formulas if t in symbols_in(each) for node in sp.preorder_traversal(each)
    }
    times, found = np.linspace(0, end, _SCAN + 1), [np.zeros(0)]
    for argument, marks in (pair for node in nodes for pair in _arguments(node)):
        if symbols_in(argument) == {t}:
            found.append(_crossings(Formulas([argument]), marks, times))
    own = [each for _, rows in model.all_rows() for each in rows.values.callables.values()]
    found += [_jumps(model, each, times[::32]) for each in own if each.time is not None]
    moments = np.unique(np.concatenate(found))
    moments = moments[np.diff(moments, prepend=0) > 1e-13 * end]
    if len(moments) > MOST_SWITCHES:
        raise InputError(
            f"The data switch more than {MOST_SWITCHES:,} times. Smooth them, or evolve in several "
            "runs, each from the last solution of the one before."
        )
    return moments[moments < end * (1 - 1e-13)]


def _jumps(model: Model, sampled: Sampled, times: Array) -> Array:
    """Those that a scan shows, of a callable that has no formula."""
    rules = [cell.rule(3).points for cell in model.partition.cells[:8]]
    points = model.partition.frame.to_physical(np.hstack(rules))

    def values(at: Array) -> Array:
        found = []
        for sampled.time in at:
            found.append(np.nan_to_num(sampled(points, np.ones(points.shape))))
        return np.array(found).reshape(len(at), points.shape[1])

    changes = np.linalg.norm(np.diff(values(times), axis=0), axis=1)
    around = np.minimum(np.r_[np.inf, changes[:-1]], np.r_[changes[1:], np.inf])
    places = np.flatnonzero(changes > 5 * around + 1e-9 * changes.max())
    low, high = times[places], times[places + 1]
    before, after = values(low), values(high)
    for _ in range(45):
        now = values(middle := (low + high) / 2)
        is_before = np.linalg.norm(now - before, axis=1) < np.linalg.norm(now - after, axis=1)
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return high


def _arguments(node: sp.Basic) -> Iterator[tuple[sp.Expr, Array | None]]:
    """With the values at which they switch the node; None for all integers."""
    zero = np.zeros(1)
    if isinstance(node, Relational):
        yield node.lhs - node.rhs, zero
    elif isinstance(node, sp.floor | sp.ceiling | sp.frac | sp.Mod):
        yield node.args[0] / (*node.args, 1)[1], None
    elif isinstance(node, Tabled):
        yield node.args[0], node.args[1].points
    elif isinstance(node, sp.Max | sp.Min):
        yield from ((a - b, zero) for i, a in enumerate(node.args) for b in node.args[:i])
    elif isinstance(node, sp.SingularityFunction):
        yield node.args[0] - node.args[1], zero
    elif isinstance(node, sp.Function | sp.Pow) and not isinstance(node, _PLAIN):
        yield node.args[0], zero


def _crossings(formula: Formulas, marks: Array | None, times: Array) -> Array:
    """By bisection, again and again for those that are close."""

    def stretch(at: Array) -> Array:
        values = np.nan_to_num(np.real(formula(at[None], None, None, {"t": at})[0]))
        return np.floor(values) if marks is None else np.searchsorted(marks, values, "right")

    values, found = stretch(times), [np.zeros(0)]
    places = np.flatnonzero(values[1:] != values[:-1])[: MOST_SWITCHES + 1]
    starts, stops = times[places], times[places + 1]
    while len(starts) and len(found) < 8:
        low, high, first = starts, stops, stretch(starts)
        for _ in range(50):
            is_before = stretch(middle := (low + high) / 2) == first
            low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
        found.append(high)
        is_left = stretch(high) != stretch(stops)
        starts, stops = high[is_left], stops[is_left]
    return np.concatenate(found)
