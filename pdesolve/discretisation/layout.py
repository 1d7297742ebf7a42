"""How a domain is divided into patches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Cell

Plan = int | tuple[int, float, tuple[Any, ...], tuple[Any, ...]]
"""The degree of a patch, or a split: its axis, its position, and the plans below and above."""


@dataclass(frozen=True)
class Layout:
    """The patches and resolutions of a solution, for `solve(problem, layout=...)`.

    plans: one for each connected piece of a material, in coordinates scaled to the domain.
    bends: whether patches have poles behind the tight bends of curves.
    mild: whether they have the functions of corners that smooth solutions leave alone.
    form: the one that it was made for.
    angle: that of its axes in the plane.
    """

    dim: int
    plans: tuple[Plan, ...]
    bends: bool = False
    mild: bool = True
    form: str = "least_squares"
    angle: float = 0.0

    @property
    def degrees(self) -> list[int]:
        """The degree of each patch."""
        found, pending = [], list(self.plans[::-1])
        while pending:
            plan = pending.pop()
            if isinstance(plan, int):
                found.append(plan)
            else:
                pending += [*plan[2], *plan[3]][::-1]
        return found

    def __len__(self) -> int:
        return len(self.degrees)

    def __repr__(self) -> str:
        degrees = self.degrees
        return f"Layout({len(degrees)} patches, degrees {min(degrees)} to {max(degrees)})"


@dataclass(eq=False)
class Branch:
    """A cell, and the branches on either side of the plane that splits it, if one does."""

    cell: Cell
    root: int
    degree: int = 0
    axis: int = 0
    position: float = 0.0
    below: Sequence[Branch] = field(default_factory=tuple)
    above: Sequence[Branch] = field(default_factory=tuple)

    @property
    def children(self) -> list[Branch]:
        return [*self.below, *self.above]

    def split(self, axis: int, position: float) -> list[Branch]:
        """The new leaves: this branch itself, if the plane leaves its cell whole."""
        halves = self.cell.split(axis, position)
        if sum(map(len, halves)) < 2:
            return [self]
        self.axis, self.position = axis, float(position)
        self.below, self.above = ([Branch(c, self.root, self.degree) for c in h] for h in halves)
        return self.children

    def plan(self) -> Plan:
        if not self.children:
            return self.degree
        below, above = (tuple(each.plan() for each in half) for half in (self.below, self.above))
        return self.axis, self.position, below, above


def leaves(branches: Sequence[Branch]) -> Iterator[Branch]:
    pending = list(branches[::-1])
    while pending:
        branch = pending.pop()
        if children := branch.children:
            pending += children[::-1]
        else:
            yield branch


def replay(layout: Layout, cells: Sequence[Cell]) -> list[Branch]:
    """The branches that `layout` makes of a partition's cells."""
    roots = [Branch(cell, root) for root, cell in enumerate(cells)]
    pending: list[tuple[Sequence[Branch], Sequence[Plan]]] = [(roots, layout.plans)]
    while pending:
        branches, plans = pending.pop()
        if len(branches) != len(plans) or layout.dim != len(cells[0].lower):
            raise InputError(
                "This layout was made for another domain or other materials. Solve once without "
                "layout=, and reuse the layout of that solution."
            )
        for branch, plan in zip(branches, plans):
            if isinstance(plan, int):
                branch.degree = plan
            else:
                branch.split(*plan[:2])
                pending += [(branch.below, plan[2]), (branch.above, plan[3])]
    return roots


def landmarks(cells: Sequence[Cell]) -> Array:
    """The points (d, n) that a layout's splits were placed by: vertices and corners of boxes."""
    return np.column_stack([each for c in cells for each in (c.vertices, c.lower, c.upper)])


def moved(layout: Layout, before: Array, after: Array) -> Layout | None:
    """`layout` with each axis stretched so that its splits follow the `landmarks`.

    None if no such stretch exists, as when a corner appears or passes another.
    """
    if before.shape != after.shape:
        return None
    stretches = []
    for old, new in zip(before, after):
        old, new = np.array([old, new])[:, old.argsort()]
        is_apart, rises = np.diff(old) > 1e-12, np.diff(new)
        if np.where(is_apart, rises <= 1e-12, abs(rises) > 1e-12).any():
            return None
        stretches.append((old[np.r_[True, is_apart]], new[np.r_[True, is_apart]]))

    def follow(plan: Plan) -> Plan:
        if isinstance(plan, int):
            return plan
        axis, position, below, above = plan
        position = float(np.interp(position, *stretches[axis]))
        return axis, position, tuple(map(follow, below)), tuple(map(follow, above))

    if np.array_equal(before, after):
        return layout
    return replace(layout, plans=tuple(map(follow, layout.plans)))


def locate(roots: Sequence[Branch], points: Array, slack: float) -> Iterator[tuple[Branch, Array]]:
    """The leaves that hold some of `points` (d, m), with their indices. Others are left out."""
    pending = list(_assign(roots, points, np.arange(points.shape[1]), slack, False))
    while pending:
        branch, indices = pending.pop()
        if not branch.children:
            yield branch, indices
            continue
        offsets = points[branch.axis, indices] - branch.position
        # A boundary may run along the plane, so a point on it can belong to either side.
        sides = (offsets < -slack, offsets > slack, abs(offsets) <= slack)
        for children, side in zip((branch.below, branch.above, branch.children), sides):
            pending += _assign(children or branch.children, points, indices[side], slack, True)


def _assign(
    branches: Sequence[Branch], points: Array, indices: Array, slack: float, inside: bool
) -> Iterator[tuple[Branch, Array]]:
    """Share points among sibling branches. If known to be `inside`, the last takes what is left."""
    for branch in branches:
        if not len(indices):
            return
        if inside and branch is branches[-1]:
            yield branch, indices
            return
        held = branch.cell.contains(points[:, indices], slack)
        if held.any():
            yield branch, indices[held]
            indices = indices[~held]
