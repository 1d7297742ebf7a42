"""The links around one node. Congruent patches have equal stencils, and share their work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from pdesolve.arrays import Array
from pdesolve.solver.least_squares.links import Link, Node, Trace
from pdesolve.solver.least_squares.patch import Patch


class Stencil:
    """The links that `node` takes part in, its own first, and its `traces` in them.

    slots: for each trace, the index of its link.
    """

    def __init__(self, node: Node, entries: list[tuple[Link, Trace]]) -> None:
        self.node = node
        self._box = node if isinstance(node, Patch) and node.is_plain_box else None
        places = [(link.is_shared, *self._place(trace)) for link, trace in entries]
        order = sorted(range(len(entries)), key=places.__getitem__)
        self._places = [places[index] for index in order]
        self.traces = [entries[index][1] for index in order]
        slots: dict[Link, int] = {}
        self.slots = [slots.setdefault(entries[index][0], len(slots)) for index in order]
        self.links = list(slots)

    def _place(self, trace: Trace) -> list[float]:
        """Where a trace starts on the box, which orders those of congruent patches alike."""
        box = self._box
        if box is None:
            return []
        offsets = zip(trace.points[:, 0].tolist(), box.center.tolist())
        return [*(round((point - center) / box.size, 6) for point, center in offsets), trace.rows]

    @property
    def shape(self) -> Hashable:
        """Equal for congruent stencils, and seldom otherwise."""
        box = self._box
        if box is None:
            return id(self.node)
        return box.degree, box.cell.region, box.half.astype(np.float32).tobytes(), *self._places

    @cached_property
    def _numbers(self) -> tuple[Array, Array]:
        """All that the rows depend on, and the size against which each number is compared."""
        assert self._box is not None
        arrays = [self._box.half]
        for points, direction, blocks in self.traces:
            arrays.append((points.T - self._box.center).ravel())
            parts = [direction, *(part for a, b, w in blocks for part in (a, b, *w))]
            arrays += [np.ravel(0 if part is None else part) for part in parts]
        numbers, lengths = np.concatenate(arrays), list(map(len, arrays))
        starts = np.cumsum([0, *lengths[:-1]])
        return numbers, np.maximum.reduceat(abs(numbers), starts).repeat(lengths)

    def matches(self, other: Stencil) -> bool:
        """Whether two stencils of one shape have the same rows, but for rounding in coordinates."""
        assert self._box is not None
        (ours, sizes), (theirs, _) = self._numbers, other._numbers
        slack = 2e-15 / self._box.half.min()
        return len(ours) == len(theirs) and bool((abs(ours - theirs) <= slack * sizes).all())


def stencils(links: Sequence[Link]) -> dict[Node, Stencil]:
    entries = defaultdict(list)
    for link in links:
        for node, trace in link.traces:
            entries[node].append((link, trace))
    return {node: Stencil(node, each) for node, each in entries.items()}


def congruent_groups(each: Sequence[Stencil]) -> list[list[Stencil]]:
    by_shape: dict[Hashable, list[list[Stencil]]] = defaultdict(list)
    for stencil in each:
        groups = by_shape[stencil.shape]
        group = next((group for group in groups if group[0].matches(stencil)), None)
        if group is None:
            groups.append([stencil])
        else:
            group.append(stencil)
    return [group for groups in by_shape.values() for group in groups]
