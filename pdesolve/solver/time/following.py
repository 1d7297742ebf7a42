"""Patches that are split where a solution has become rough, and joined again behind it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.results.series import Stack
from pdesolve.solver.systems.indicators import Indicators
from pdesolve.solver.systems.levels import memory_of
from pdesolve.solver.systems.linearisation import Linearisation
from pdesolve.solver.systems.norms import by_unknown
from pdesolve.solver.systems.pairs import free_modes, stack_of
from pdesolve.solver.systems.refinement import Refiner
from pdesolve.solver.systems.tables import Tables
from pdesolve.solver.time.setup import Setup
from pdesolve.spaces.legendre import degrees

_AHEAD = 3.0
"""A refinement aims so far below what is allowed, so that the next is not soon."""
_PLANE = 0.05
"""Along a plane front, the roughness is below this share of that across it."""


class _FrontRefiner(Refiner):
    """A front that passes a mild corner is cut along itself, and not towards the corner."""

    def _split(self, solved: Indicators, excesses: Array, tails: Array) -> bool:
        is_plane = tails.min(axis=1) < _PLANE * tails.max(axis=1)
        self._is_tip &= ~is_plane | (self._nearest.exponents < 1)
        return super()._split(solved, excesses, tails)


class Following:
    """The first patches, which follow the corners and the data, are never joined."""

    def __init__(self, setup: Setup, degree: int, tol: float, budget: float) -> None:
        self._setup, self._degree, self._budget = setup, degree, budget
        self.grader = setup.grader(degree, tol)
        self._refiner, self.roots = _FrontRefiner(self.grader, degree), self.grader.roots
        self._refiner.lay_out()
        self._first, self._totals = set(leaves(self.roots)), degrees(setup.model.dim, degree).sum(0)
        self._tabulate(None)

    def _tabulate(self, earlier: Tables | None) -> None:
        model, self._leaves = self._setup.model, list(leaves(self.roots))
        memory_of(model, len(self._leaves), self._degree, self._budget)
        self.tables = Tables(model, [each.cell for each in self._leaves], self._degree, earlier)
        self.modes = free_modes(self._setup.survey, self._leaves, self.tables)
        self._frozen = copied(self.roots)

    def resolve_initial(self) -> Array:
        """Split until the initial values are resolved. They are returned, with any rates."""
        setup = self._setup
        for remaining in reversed(range(12)):
            both, missed = setup.initial.on(self.tables)
            state = np.concatenate(both[: setup.model.order_in_time], axis=2)
            size = setup.scales(setup.sizes(self.tables, both[0]), True).max()
            errors = np.sqrt(setup.misses(self.tables, missed)) / (0.3 * self.grader.tol * size)
            if np.linalg.norm(errors) < 1 or not remaining:
                break
            form = Linearisation(self.tables, both[0], setup.survey.sizes)
            if self.adapt(form, state, errors) is None:
                break
        return state

    def stack(self, functions: Array) -> Stack:
        return stack_of(self._setup.problem, self.grader, self._frozen, self.tables, functions)

    def errors(self, state: Array, scales: Array) -> Array:
        """(n,): the relative errors that the highest degrees of the values foretell."""
        squares, lags = abs(state[:, :, 0]) ** 2, self._degree - self._totals
        top, below = (
            (
                by_unknown(self.tables.model, squares[..., lags // 2 == k].sum(axis=2)) / scales**2
            ).sum(1)
            for k in (0, 1)
        )
        return np.sqrt(self.tables.measure * top * np.clip(top / (below + 1e-300), 1e-4, 1) ** 0.5)

    def lags(self, form: Linearisation, state: Array, scales: Array, elapsed: float) -> Array:
        """(n,): the relative errors of layers that are too thin for the patches to show.

        The values then lag behind those given, or those of a neighbour, and stay smooth.
        """
        tables, model = self.tables, self._setup.model
        rows = [row for row, slot in enumerate(form.traced) if not slot.axes]
        jumps = form.residual(state[:, :, :1]).jumps[tables.rows][:, :, rows, 0]
        squares = np.zeros((len(jumps), model.fields.count))
        squares[:, [form.traced[row].field for row in rows]] = np.einsum(
            "sq,sqv->sv", tables.weights, abs(jumps) ** 2
        )
        reach = model.partition.frame.scale * self._setup.reach(elapsed)
        depths = np.minimum(tables.widths.mean(axis=1) / self._degree**2, reach)
        shares = (by_unknown(model, squares) / scales**2).sum(axis=1)
        return np.sqrt(tables.summed(depths * shares))

    def adapt(self, form: Linearisation, functions: Array, errors: Array) -> Array | None:
        """The functions on better patches, if there are any. errors: over what is allowed."""
        before, old = self.tables, self.stack(functions)
        rows = {branch: row for row, branch in enumerate(self._leaves)}
        least = 0.1 / len(rows) ** 0.5 / 2.0**self._degree
        least *= min(self.tables.model.halves) > 0  # A pressure would jump, to mend the divergence.
        idle = [
            each
            for each in self._twigs(self.roots)
            if max(errors[rows[child]] for child in each.children) < least
        ]
        is_split = False
        if np.linalg.norm(errors) > 1:
            shown = Indicators(form, functions[:, :, :1])
            marks = _AHEAD * self.grader.tol * errors + 1e-30
            is_split = bool(self._refiner.refine(shown, marks, np.full(len(rows), 1e-30), None))
        if not is_split and len(idle) < 0.1 * len(rows):
            return None
        for branch in idle:
            if not any(each.children for each in branch.children):
                branch.below = branch.above = ()
        self._tabulate(before)
        known = np.array([rows.get(each, -1) for each in self._leaves])
        found = projected(old, self.tables, known < 0)
        found[known >= 0] = functions[known[known >= 0]]
        return found

    def _twigs(self, branches: Sequence[Branch], is_ours: bool = False) -> Iterator[Branch]:
        """Those that were split since the first patches, into leaves alone."""
        for branch in (each for each in branches if each.children):
            if any(each.children for each in branch.children):
                yield from self._twigs(branch.children, is_ours or branch in self._first)
            elif is_ours or branch in self._first:
                yield branch


def copied(branches: Sequence[Branch]) -> list[Branch]:
    return [replace(each, below=copied(each.below), above=copied(each.above)) for each in branches]


def projected(stack: Stack, tables: Tables, is_wanted: Array) -> Array:
    """(n, F, k, N): solutions on other patches, on some of these."""
    shape = tables.model.fields.count, len(stack.coefficients)
    found = np.zeros((len(tables), *shape, tables.size), stack.coefficients.dtype)
    for block in (each.taken(is_wanted[each.rows]) for each in tables.blocks):
        if len(block.rows):
            points = stack.first.frame.to_physical(block.points.reshape(tables.dim, -1))
            values = stack.at(points).reshape(*shape[::-1], *block.weights.shape)
            values = values.transpose(2, 1, 0, 3).reshape(len(block.rows), np.prod(shape), -1)
            found[block.rows] = block.projected(values).reshape(-1, *found.shape[1:])
    return found
