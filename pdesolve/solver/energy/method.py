"""The energy form as an adaptive `Method`."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.layout import Layout, leaves, replay
from pdesolve.discretisation.setting import Setting
from pdesolve.memory import OverBudget
from pdesolve.results.piece import Piece
from pdesolve.results.report import Report
from pdesolve.solver.energy.attempt import Attempt
from pdesolve.solver.energy.enrichment import Enrichment, edges_of
from pdesolve.solver.energy.estimate import Estimate, estimate
from pdesolve.solver.energy.grading import Grader, Nearest
from pdesolve.solver.energy.limits import check_suited
from pdesolve.solver.energy.piece import Polynomial, PolynomialPiece
from pdesolve.solver.energy.polynomials import trefftz_size
from pdesolve.solver.energy.refinement import refine
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.tables import Patches, boxes
from pdesolve.solver.energy.witnesses import Witnesses
from pdesolve.solver.loop import Trial


class Energy:
    """With a `layout`, it keeps those patches, at the highest of their degrees."""

    is_prescribed = False

    def __init__(self, setting: Setting, tol: float, budget: float, layout: Layout | None = None):
        self._operator = ScalarOperator(setting.statements)
        check_suited(setting, self._operator)
        self.tol, self.budget, self._setting = tol, budget, setting
        self._degree = max(3, *layout.degrees) if layout else _degree(setting, tol)
        self._grader = Grader(setting, self._operator, self._degree, tol)
        self._edges, self._is_laid_out = edges_of(setting), layout is not None
        self._last: tuple[Patches, Nearest, Estimate] | None = None
        if layout is not None:
            self._grader.roots = replay(layout, setting.partition.cells)
        self.roots = self._grader.roots

    def trial(self) -> Trial:
        setting, degree = self._setting, self._degree
        if not self._is_laid_out:
            self._reserve(_grid_cells(setting))
            self._grader.lay_out()
            self._is_laid_out = True
        branches = list(leaves(self.roots))
        for branch in branches:
            branch.degree = degree
        memory = self._reserve(len(branches))
        check_time()
        patches = Patches(
            setting.partition,
            [branch.cell for branch in branches],
            degree,
            self._last and self._last[0],
        )
        unbounded = set(setting.infinite_parts(self.tol))
        attempt = Attempt(self._operator, patches, self._edges, unbounded)
        nearest = self._grader.nearest(patches)
        witnesses = Witnesses(attempt, setting, self.roots)
        found = estimate(attempt, witnesses, nearest.sharpness, self.tol)
        self._last, unknowns = (patches, nearest, found), len(patches) * patches.size
        plans = tuple(root.plan() for root in self.roots)
        return Trial(
            found.errors,
            found.residuals.tolist(),
            found.floor,
            True,
            Layout(setting.dim, plans, form="energy", angle=setting.partition.frame.angle),
            Report(
                len(patches), (degree, degree), unknowns, 0, unknowns, memory, 0.0, form="energy"
            ),
            partial(self._pieces, patches, attempt.conserving(), attempt.enrichment),
        )

    def _reserve(self, patches: float) -> float:
        """A bound on the bytes of a round: the tables on each patch's sides, and the factors."""
        degree, problems, dim = self._degree, len(self._setting.statements), self._setting.dim
        size, length = trefftz_size(dim, degree) + 1, math.comb(degree + dim, dim)
        points = (degree + 2) ** (dim - 1)
        tables = 3 * dim * ((size + problems) * (2 * points + 4 * size) + 25 * points * problems)
        factors = 5 * size**2 * (math.log2(patches + 1) if dim == 2 else 2.5 * patches ** (1 / 3))
        entries = patches * (tables + factors + 3 * length * (size + problems)) + 4e4 * length
        if (memory := entries * (16 if self._setting.is_complex else 8)) > self.budget:
            raise OverBudget(memory)
        return memory

    def refine(self) -> bool:
        assert self._last is not None
        return refine(self._grader, *self._last)

    def _pieces(
        self, patches: Patches, solutions: Array, enrichment: Enrichment, index: int
    ) -> list[Piece]:
        setting, polynomials = self._setting, zip(patches.center, patches.stretch)
        kept = np.asarray if setting.statements[index].is_complex else np.real
        return [
            PolynomialPiece(
                setting.partition.frame,
                patches.cells[row],
                setting.family,
                Polynomial(center, stretch, patches.degree, kept(solutions[row, index])),
                [(functions, kept(weights)) for functions, weights in enrichment.terms(row, index)],
            )
            for row, (center, stretch) in enumerate(polynomials)
        ]


def _degree(setting: Setting, tol: float) -> int:
    """Layers want a higher one. The cells of a fine grid are patches already, and want a lower."""
    digits = -math.log10(tol)
    if setting.dim == 3:
        return int(np.clip(round(1.2 * digits + 0.5 - (_grid_cells(setting) > 100)), 3, 8))
    if _grid_cells(setting) > 200:
        return int(np.clip(round(digits), 4, 10))
    return int(np.clip(round(3.5 + 1.15 * digits), 5, 13))


def _grid_cells(setting: Setting) -> float:
    """About how many cells of gridded data the domain holds."""
    lower, upper = boxes(setting.partition.cells)
    low, high = lower.min(axis=0), upper.max(axis=0)
    counts = [
        1 + ((lines > a) & (lines < b)).sum() for lines, a, b in zip(setting.lines, low, high)
    ]
    filled = sum(cell.measure for cell in setting.partition.cells) / (high - low).prod()
    return float(math.prod(counts) * filled)
