"""Choosing patches: the first layout, and where to raise the degree or to split."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.layers import split_off_layer
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.discretisation.probes import scan_memory
from pdesolve.discretisation.setting import Setting
from pdesolve.geometry.interface import Cell
from pdesolve.memory import OverBudget
from pdesolve.solver.least_squares import sizing
from pdesolve.solver.least_squares.attempt import Attempt
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.spaces.singular.enrichment import STRONG

SMALLEST = 1e-13
"""The half-width below which coordinates are too coarse to split a patch."""


class Refiner:
    """The branches of a solve, with a patch on each leaf."""

    def __init__(
        self, setting: Setting, roots: Sequence[Branch], tol: float, budget: float
    ) -> None:
        self.setting, self.roots, self._tol, self._budget = setting, roots, max(tol, 1e-14), budget
        if (needed := scan_memory(setting.statements)) > budget:
            raise OverBudget(needed)
        self._patches: dict[Branch, Patch] = {}
        self._expected: dict[Branch, float] = {}
        self._tried_bends = False
        # Data that are all constant were not made to be compatible at corners.
        setting.singularities.mild = setting.has_constant_data
        self._norm = 0.0  # the L² norm of the solution, as far as it is known

    def patch(self, branch: Branch) -> Patch:
        known = self._patches.get(branch)
        if known is None or known.degree != branch.degree:
            known = self._patches[branch] = Patch(self.setting, branch.cell, branch.degree)
        return known

    def settle(self, branches: Sequence[Branch], degree: int | None = None) -> None:
        """Give new leaves a degree, and split those that waves, geometry or data would overtax."""
        pending, count = deque((branch, 0) for branch in branches), 0
        while pending:
            check_time()
            branch, depth = pending.popleft()
            blank, count = Patch(self.setting, branch.cell, 1), count + 1
            if (needed := max(sizing.least_memory(blank), count * 5e4)) > self._budget:
                raise OverBudget(needed)
            branch.degree = sizing.first_degree(blank, self._tol, degree)
            children = (
                self._split_at_line(branch)
                or self._split_at_jump(branch)
                or self._split_between_rims(branch)
            )
            if not (children or self.setting.prescribed) and blank.medium.decay * blank.size >= 10:
                children = split_off_layer(self.setting, branch, self._tol)
            if not children and depth < 20 and (axis := sizing.steep_axis(blank)) is not None:
                children = self.split(branch, [axis])
            if not children and blank.size > SMALLEST:
                children = self._split_for_source(branch, blank, depth)
                if not children and self._is_overtaxed(branch, blank, depth):
                    children = self.split(branch)
            pending += [(child, depth + 1) for child in children if child is not branch]

    def _is_overtaxed(self, branch: Branch, blank: Patch, depth: int) -> bool:
        if sizing.has_too_many_waves(blank) or sizing.dwarfs_a_bead(blank):
            return True
        return depth < 14 and (
            sizing.has_too_many_faces(blank) or sizing.has_too_many_corners(self.patch(branch))
        )

    def _split_for_source(self, branch: Branch, blank: Patch, depth: int) -> list[Branch]:
        """Resolve a source ahead of any solve: by the degree if that will do, else by splits."""
        if blank.plain_source or depth >= 14 or sizing.has_too_many_waves(blank):
            return []
        if blank.half.min() < 1e3 * SMALLEST:  # rounded coordinates make any source look rough
            return []
        if not sizing.hides_a_peak(blank, branch.degree):
            if not blank.cell.full:
                return []
            errors = sizing.source_errors(blank)
            # An unresolved source overstates the solution that it drives.
            self._norm = max(self._norm, errors[0] * (1 if errors[-1] < 0.01 * errors[0] else 0.01))
            enough = np.flatnonzero(errors <= 0.1 * self._tol * self._norm)
            if len(enough):
                branch.degree = max(branch.degree, int(enough[0]))
                return []
            is_smooth = errors[-1] < 0.2 * errors[-5]
            if depth >= 2 and not is_smooth and errors[-1] < 1e-3 * self._norm:
                return []
        return self.split(branch, sizing.rough_axes(blank, branch.degree))

    def _split_at_line(self, branch: Branch) -> list[Branch]:
        if not self.setting.lines:
            return []
        (axis,), (place,) = self.setting.grid_cuts(branch.cell.lower[None], branch.cell.upper[None])
        return branch.split(int(axis), place) if axis >= 0 else []

    def _split_between_rims(self, branch: Branch) -> list[Branch]:
        """Parallel circular edges get a patch each, or their rings would run into each other."""
        cell, places = branch.cell, defaultdict(set)
        for circle, _ in self.setting.singularities.rims.sharp:
            axis, center = int(abs(circle.axes[2]).argmax()), circle.center
            reach = circle.radius * np.sqrt(1 - circle.axes[2] ** 2)
            if (
                reach[axis] < 1e-7
                and (np.maximum(cell.lower - center, center - cell.upper) < reach + 1e-9).all()
            ):
                places[axis].add(round(float(center[axis]), 9))
        for axis, found in places.items():
            if len(found) > 1:
                ordered = sorted(found)
                return branch.split(axis, sum(ordered[len(found) // 2 - 1 :][:2]) / 2)
        return []

    def _split_at_jump(self, branch: Branch) -> list[Branch]:
        """A jump in the boundary data must fall between faces."""
        for corner in self.setting.jumps:
            axis = int(abs(math.sin(corner.sectors[0].start)) > 0.7)
            position, cell = corner.point[axis], branch.cell
            inside = cell.lower[axis] + 1e-14 < position < cell.upper[axis] - 1e-14
            if inside and cell.contains(corner.point[:, None])[0]:
                return branch.split(axis, position)
        return []

    def split(self, branch: Branch, axes: Sequence[int] | None = None) -> list[Branch]:
        """Halve a leaf along its longer axes, through corners that lie near the middle."""
        cell, parts = branch.cell, [branch]
        center, half = (cell.lower + cell.upper) / 2, (cell.upper - cell.lower) / 2
        corners = self.setting.singularities.touching(cell)
        for axis in axes or sizing.long_axes(cell):
            options = [(0.45, center[axis])]
            for wedge, point in corners:
                if wedge.corner.length == 0 or abs(wedge.corner.axes[2, axis]) < 1e-9:
                    offset = abs(point[axis] - center[axis]) / half[axis]
                    options.append((offset - 0.25 * (wedge.exponents[0] < STRONG), point[axis]))
                elif wedge.exponents[0] < STRONG:
                    reach = wedge.corner.axes[2, axis] * wedge.corner.length / 2
                    ends = wedge.corner.point[axis] + np.array([-reach, reach])
                    options += zip(abs(ends - center[axis]) / half[axis], ends)
            position = min(options)[1] if len(options) > 1 else self._between_holes(cell, axis)
            parts = [child for part in parts for child in part.split(axis, position)]
        if branch.children:
            self._patches.pop(branch, None)
        return parts

    def _between_holes(self, cell: Cell, axis: int) -> float:
        """A place near the middle that cuts few holes, and grazes fewer."""
        center, half = (cell.lower + cell.upper) / 2, (cell.upper - cell.lower) / 2
        holes = [
            (hole.point[axis], hole.distance)
            for hole in self.setting.partition.holes
            if hole.distance < half[axis]
            and (abs(hole.point - center) < half + hole.distance).all()
        ]
        if not holes:
            return center[axis]
        offsets = np.linspace(-0.36, 0.36, 25)
        places, radii = np.transpose(holes)
        gaps = abs(center[axis] + half[axis] * offsets[:, None] - places) / radii
        costs = np.interp(gaps, [0, 0.5, 1, 1.5, 2.5], [0.5 * (len(holes) > 1), 1, 2, 0.3, 0])
        return center[axis] + half[axis] * offsets[(costs.sum(axis=1) + abs(offsets)).argmin()]

    def refine(self, attempt: Attempt, excess: Array, ys: Sequence[Array]) -> bool:
        """Aim to divide each patch's error by its `excess`. False if nothing can change.

        ys: the orthonormal coefficients whose decay shows how smooth the solution is.
        """
        changed, branches = False, list(leaves(self.roots))
        self._norm = float(min(filter(None, attempt.norms), default=0))
        for index in np.flatnonzero(excess > 1).tolist():
            check_time()
            branch, patch = branches[index], attempt.patches[index]
            residual = float(np.linalg.norm(attempt.shares.residual[index]))
            rate = sizing.decay_rate(patch, ys[index])
            needed = math.log(excess[index]) / -math.log(rate)
            stride = math.log(min(excess[index], 1e3)) / -math.log(rate)
            room = sizing.most_degree(patch) - patch.degree
            stalled = residual > self._expected.get(branch, np.inf)
            if (stalled or rate > 0.7) and self._add_mild(patch):
                return True
            is_smooth = stride <= 1.2 * room and not stalled
            if room >= 2 and is_smooth and not sizing.has_unbounded_source(patch):
                step = min(max(2, math.ceil(needed)), room, max(4, patch.degree * 2 // 3))
                branch.degree += step
                self._expected[branch] = residual * max(rate ** (step / 2), 0.05)
                changed = True
            elif self._add_bends(patch):
                return True
            elif patch.size > SMALLEST:
                axes = sizing.rough_axes(patch, patch.degree, attempt.fields[index])
                levels = 0 if axes or rate < 0.75 else min(4, int(math.log(excess[index], 6)))
                children = self._grade(self.split(branch, axes), patch, levels)
                if branch.children:
                    self.settle(children, patch.degree)
                    changed = True
        return changed

    def _grade(self, children: list[Branch], parent: Patch, levels: int) -> list[Branch]:
        """Split on towards a lone corner or source, a tight group of them, or a boundary layer.

        One level a round would take many rounds.
        """
        touching = self.setting.singularities.points_in
        points = np.array(touching(parent.cell))
        is_spot = len(points) and np.ptp(points, axis=0).max() < 0.05 * parent.size < 0.02
        is_layer = parent.medium.decay * parent.size > 4 * parent.degree and not parent.cell.full

        def goes_on(cell: Cell) -> bool:
            if is_layer:
                return (
                    bool(cell.boundary) and parent.medium.decay * max(cell.upper - cell.lower) > 40
                )
            return bool(touching(cell)) and max(cell.upper - cell.lower) > 4 * SMALLEST

        for _ in range(levels if is_layer or (is_spot and self.setting.dim == 2) else 0):
            children = [
                each
                for child in children
                for each in (self.split(child) if goes_on(child.cell) else [child])
            ]
        return children

    def _add_mild(self, patch: Patch) -> bool:
        """Give mild corners their functions, when a patch that touches one converges slowly."""
        singular = self.setting.singularities
        wedges = [wedge for wedge, _ in singular.touching(patch.cell)]
        wedges += [rim.wedge for rim in singular.rims.nearby(patch.cell)]
        if singular.mild or not any(wedge.is_mild for wedge in wedges):
            return False
        singular.mild = True
        self._patches = {
            branch: each
            for branch, each in self._patches.items()
            if not (singular.nearby(each.cell) or singular.rims.nearby(each.cell))
        }
        self._expected.clear()
        return True

    def _add_bends(self, patch: Patch) -> bool:
        """Try poles behind tight bends, before the first split of a curved patch."""
        if self._tried_bends or all(face.flat for face in patch.cell.boundary):
            return False
        self._tried_bends = True
        if not patch.medium.uniform or not (bends := self.setting.partition.bends()):
            return False
        self.setting.singularities.bends = list(bends)
        self._patches.clear()
        self._expected.clear()
        return True
