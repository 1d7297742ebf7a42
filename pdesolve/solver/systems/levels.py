"""Solves on one layout, at any degree."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, Layout, leaves
from pdesolve.equations.model import Model
from pdesolve.memory import OverBudget
from pdesolve.results.piece import Piece
from pdesolve.results.polynomial import Polynomial, PolynomialPiece
from pdesolve.results.report import Report
from pdesolve.solver.systems.appraisal import Appraisal
from pdesolve.solver.systems.modes import monomials
from pdesolve.solver.systems.newton import Newton
from pdesolve.solver.systems.spaces import is_whole, sizes_of
from pdesolve.solver.systems.start import Start
from pdesolve.solver.systems.survey import Survey
from pdesolve.solver.systems.tables import Tables
from pdesolve.spaces.legendre import degrees
from pdesolve.spaces.profiles import Family


class Levels:
    """Each solve of a nonlinear problem starts from the one before, on this layout or the last.

    infinite: the parts whose flux is. accuracy: that of Newton's method.
    """

    def __init__(
        self,
        model: Model,
        start: Start,
        survey: Survey,
        infinite: set[int],
        accuracy: float,
        budget: float,
        say: Callable[[str], None],
    ) -> None:
        self._model, self._start, self._survey, self._infinite = model, start, survey, infinite
        self._accuracy, self._budget, self._say = accuracy, budget, say
        self._last: tuple[list[Branch], Appraisal] | None = None

    def solved(self, roots: Sequence[Branch], degree: int, is_rough: bool) -> Appraisal:
        branches = list(leaves(roots))
        memory_of(self._model, len(branches), degree, self._budget)
        earlier = self._last and self._last[1].tables
        tables = Tables(self._model, [branch.cell for branch in branches], degree, earlier)
        self._roots = [branch.root for branch in branches]
        state, share = self._first_guess(tables)
        newton = self._newton(tables)
        is_patient = not self._last or not self._last[1].iterate.is_converged
        accuracy = 1e-3 if is_rough else self._accuracy
        if self._model.is_advective and not is_whole(self._model, degree):
            if not (found := newton.iterated(state, accuracy, 1.0, 4)).is_converged:
                del found
                self._model.keeps_all = True
                return self.solved(roots, degree, is_rough)
        else:
            found = newton.solved(state, accuracy, share, is_patient)
        self._last = branches, Appraisal(newton, found, self._infinite)
        return self._last[1]

    def lower(self, degree: int) -> Appraisal | None:
        """Like the last solve, if Newton's method converges at that degree too."""
        assert self._last is not None
        newton = self._newton(tables := self._last[1].tables.lowered(degree))
        state = self._last[1].iterate.state[..., : tables.size]
        if not (found := newton.iterated(state, 10 * self._accuracy, 1.0, 8)).is_converged:
            return None
        level = Appraisal(newton, found, self._infinite)
        level.system.release()
        return level

    def _newton(self, tables: Tables) -> Newton:
        modes = self._survey.modes[self._roots] @ monomials(tables)[:, None]
        return Newton(tables, modes, self._survey.sizes, self._start.on(tables), self._say)

    def _first_guess(self, tables: Tables) -> tuple[Array, float]:
        """With its `Iterate.share`."""
        if self._model.is_linear or self._last is None:
            return self._start.on(tables), 0.0
        branches, level = self._last
        parents = np.array([row for row, branch in enumerate(branches) for _ in leaves([branch])])
        return tables.carried(level.tables, level.iterate.state, parents), level.iterate.share


def memory_of(model: Model, patches: int, degree: int, budget: float) -> float:
    """A bound on the bytes of a solve: the tables, the traces and the factors."""
    dim = model.dim
    kept, lost = map(sum, sizes_of(model, degree))
    size, length, points = kept - lost, degrees(dim, degree).shape[1], (degree + 2) ** dim
    traces = 3 * dim * points / (degree + 2) * (length + 4 * sum(model.halves) * size)
    grams = max(len(f.rows.entries) * (not f.rows.slopes.constant) for f in model.forms)
    factors = 5 * size**2 * (math.log2(patches + 1) if dim < 3 else 2.5 * patches ** (1 / 3))
    entries = traces + factors + kept**2 + length * (points + (grams + dim + 1) * length)
    if (memory := patches * entries * (16 if model.is_complex else 8)) > budget:
        raise OverBudget(memory)
    return memory


def described(model: Model, roots: Sequence[Branch], degree: int) -> tuple[Layout, Report]:
    branches = list(leaves(roots))
    for branch in branches:
        branch.degree = degree
    kept, lost = map(sum, sizes_of(model, degree))
    count, memory = (kept - lost) * len(branches), memory_of(model, len(branches), degree, math.inf)
    return (
        Layout(model.dim, tuple(root.plan() for root in roots), form="energy"),
        Report(len(branches), (degree, degree), count, 0, count, memory, 0.0, form="energy"),
    )


def rough_degree(model: Model) -> int:
    """That of the first rounds of a nonlinear problem."""
    return 2 * max(model.halves) + (1 if model.dim == 3 else 2)


def pieces_of(tables: Tables, state: Array, family: Family) -> list[Piece]:
    model, patches, found = tables.model, tables.patches, list[Piece]()
    for row, own in enumerate(state[:, :, 0] @ tables.legendre):
        own = own if len(own) > 1 else own[0]
        polynomial = Polynomial(patches.center[row], patches.stretch[row], tables.degree, own)
        found.append(
            PolynomialPiece(model.partition.frame, patches.cells[row], family, polynomial, ())
        )
        found[-1].radial = model.fields.radial if model.axisymmetric else ()
    return found
