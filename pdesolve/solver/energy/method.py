"""The energy form as an adaptive `Method`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.functionals import Functional
from pdesolve.discretisation.layout import Layout, leaves, replay
from pdesolve.discretisation.setting import Setting
from pdesolve.memory import OverBudget
from pdesolve.results.piece import Piece
from pdesolve.results.polynomial import Polynomial, PolynomialPiece
from pdesolve.results.report import Report
from pdesolve.solver.energy.attempt import Attempt
from pdesolve.solver.energy.enrichment import Enrichment, edges_of, is_resolved
from pdesolve.solver.energy.estimate import Estimate, estimate
from pdesolve.solver.energy.forecast import SolidRefiner
from pdesolve.solver.energy.limits import check_suited
from pdesolve.solver.energy.refinement import PlanarRefiner
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.scalar_grading import ScalarGrader
from pdesolve.solver.energy.system import Rough, System
from pdesolve.solver.energy.tables import Patches, boxes
from pdesolve.solver.energy.witnesses import Witnesses
from pdesolve.solver.loop import COARSEST, Trial
from pdesolve.spaces.legendre import trefftz_size


class Energy:
    """With a `layout`, it keeps those patches, at the highest of their degrees."""

    is_prescribed = False

    def __init__(
        self,
        setting: Setting,
        tol: float,
        budget: float,
        layout: Layout | None = None,
        functionals: Sequence[Functional] = (),
    ) -> None:
        self._functionals = functionals
        self._operator = operator = ScalarOperator(setting.statements)
        check_suited(setting, operator)
        self.tol, self.budget, self._setting = tol, budget, setting
        self._degree = max(3, *layout.degrees) if layout else _degree(setting, tol)
        grader, self._edges = (
            ScalarGrader(setting, operator, self._degree, tol),
            edges_of(setting, operator, tol),
        )
        if layout is not None:
            grader.roots = replay(layout, setting.partition.cells)
        self.roots, self._is_laid_out = grader.roots, layout is not None
        self._refiner = PlanarRefiner(grader) if setting.dim < 3 else SolidRefiner(grader)
        self._may_be_rough = setting.dim == 3 and tol >= 1e-5
        self._last: tuple[Patches, Estimate] | None = None

    def trial(self) -> Trial:
        setting, degree = self._setting, self._degree
        if not self._is_laid_out:
            self._reserve(_grid_cells(setting))
            self._refiner.lay_out()
            self._is_laid_out = True
        branches = list(leaves(self.roots))
        for branch in branches:
            branch.degree = degree
        self._reserve(len(branches))
        check_time()
        cells, earlier = [branch.cell for branch in branches], self._last and self._last[0]
        patches = Patches(setting.partition, cells, degree, earlier)
        attempt = self._attempt(patches)
        witnesses = Witnesses(attempt, setting, self.roots)
        sharpness = self._refiner.sharpness(patches, attempt.enrichment.is_on)
        found = estimate(attempt, witnesses, sharpness, self.tol)
        self._last, unknowns = (patches, found), len(patches) * patches.size
        plans, memory = tuple(root.plan() for root in self.roots), self._reserve(len(patches))
        return Trial(
            found.errors,
            found.residuals.tolist(),
            found.floor,
            True,
            Layout(setting.dim, plans, form="energy", angle=setting.partition.frame.angle),
            Report(
                len(patches), (degree, degree), unknowns, 0, unknowns, memory, 0.0, form="energy"
            ),
            partial(self._pieces, patches, attempt.whole(), attempt.enrichment),
            found.readings,
        )

    def refine(self, shares: Array | None = None) -> bool:
        assert self._last is not None
        patches, found = self._last
        if shares is not None:
            share = self.tol / COARSEST
            found = found._replace(local=share * found.local, remote=share * found.remote + shares)
        return self._refiner.refine(patches, found)

    def _attempt(self, patches: Patches) -> Attempt:
        """Once single precision has failed, it is not tried again."""
        operator, unbounded = self._operator, set(self._setting.infinite_parts(self.tol))
        edges = [edge for edge in self._edges if is_resolved(edge, patches)]
        if rough := self._rough(len(patches)):
            try:
                return Attempt(
                    System(operator, patches, rough), operator, edges, unbounded, self._functionals
                )
            except np.linalg.LinAlgError:
                self._may_be_rough = False
            self._reserve(len(patches))
        return Attempt(System(operator, patches), operator, edges, unbounded, self._functionals)

    def _rough(self, patches: float) -> Rough | None:
        if not self._may_be_rough or patches < 30:
            return None
        # Singular functions need many solves, and accurate ones.
        is_large = patches * trefftz_size(3, self._degree) > (120_000 if self._edges else 20_000)
        return Rough(0.25 * self.tol, is_large and self._operator.is_positive)

    def _reserve(self, patches: float) -> float:
        """A bound on the bytes of a round: the tables on each patch's sides, and the factors."""
        degree, problems, dim = self._degree, len(self._setting.statements), self._setting.dim
        size, length = trefftz_size(dim, degree) + 1, math.comb(degree + dim, dim)
        points, rough = (degree + 2) ** (dim - 1), self._rough(patches)
        columns = problems + max((len(edge.functions) for edge in self._edges), default=0)
        tables = 3 * dim * ((size + problems) * (2 * points + 4 * size) + 25 * points * columns)
        factors = 5 * size**2 * (math.log2(patches + 1) if dim < 3 else 2.5 * patches ** (1 / 3))
        held = (
            (tables + factors * (0.05 if rough.iterates else 1)) / 2 if rough else tables + factors
        )
        entries = patches * (held + 3 * length * (size + problems)) + 4e4 * length
        if (memory := entries * (16 if self._setting.is_complex else 8)) > self.budget:
            raise OverBudget(memory)
        return memory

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
    """It is lower where patches are many anyway, as on a fine grid, or need interior points."""
    digits = -math.log10(tol)
    if setting.dim == 3:
        is_plain = all(
            setting.medium(cell).uniform and not setting.medium(cell).wave
            for cell in setting.partition.cells
        )
        is_crowded = setting.is_boxy and len(setting.singularities.wedges) > 40
        more = -1 if _grid_cells(setting) > 100 else 0 if is_crowded else 1 + is_plain
        return int(np.clip(round(1.2 * digits + 0.5 + more), 3, 8))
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
