"""Cutting a face along the lines of its chart, in the plane of its parameters."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.solid.octants import loose_ends
from pdesolve.geometry.solid.vectors import clusters, unit

_MIDDLE = 6


class Half(NamedTuple):
    """An edge with a face on its left, or on its `right`. `places` are its parameters at nodes."""

    edge: int
    right: bool
    tail: int
    head: int
    places: Array


class OpenError(Exception):
    """The outline of a face is not closed in its parameters."""


class Tiling:
    """The half-edges of each tile of a face, from those of its outline, which cross no line.

    Corners are vertices as the face sees them: one on a seam or at a pole is several corners.
    snaps: for each parameter, within what distance a corner is on a line.
    new_vertex, new_edge: add to the model, from parameters; the second also takes two vertices.
    """

    def __init__(
        self,
        halves: list[Half],
        lines: list[Array],
        snaps: Array,
        new_vertex: Callable[[Array], int],
        new_edge: Callable[[int, int, Array, Array], int],
    ) -> None:
        self._lines, self._snaps = lines, snaps
        self._new_vertex, self._new_edge = new_vertex, new_edge
        widths = np.array([np.ptp(each) for each in lines])
        places = np.array([half.places for half in halves])
        vertices = np.array([(half.tail, half.head) for half in halves]).ravel()
        tips = places[:, [0, -1]].reshape(-1, 2)
        corners = clusters(np.column_stack([vertices, tips / widths]), 0.02)
        first = np.unique(corners, return_index=True)[1]
        self._vertices, self._places = vertices[first].tolist(), list(tips[first])
        corners = corners.reshape(-1, 2)
        if len(loose_ends(*corners.T)[0]):
            raise OpenError
        # An edge along a line belongs to the tile on its left.
        onward = unit((places[:, _MIDDLE + 1] - places[:, _MIDDLE - 1]) / widths)
        probes = places[:, _MIDDLE] + 2 * snaps * onward[:, ::-1] * [-1, 1]
        tiles = [np.searchsorted(each[1:-1], values) for each, values in zip(lines, probes.T)]
        uses = [(half.edge, half.right) for half in halves]
        self._rows = np.column_stack([*tiles, corners, uses])
        for line in range(1, len(lines[0]) - 1):
            self._cut(self._rows, 0, line)
        for column in np.unique(self._rows[:, 0]):
            for line in range(1, len(lines[1]) - 1):
                self._cut(self._rows[self._rows[:, 0] == column], 1, line)

    @property
    def uses(self) -> Array:
        """Rows of a tile's column and row, an edge, and whether the tile is on its right."""
        return self._rows[:, [0, 1, 4, 5]]

    def _cut(self, rows: Array, axis: int, line: int) -> None:
        """Close the outline of what lies below a line, among these half-edges."""
        below, position, other = rows[rows[:, axis] < line], self._lines[axis][line], 1 - axis
        starts, stops = loose_ends(below[:, 2], below[:, 3])
        places, snap, way = np.array(self._places), self._snaps[other], 1 - 2 * axis
        keys, present = way * places[:, other], np.unique(rows[:, 2:4])
        touching = present[abs(places[present, axis] - position) <= self._snaps[axis]]
        fresh = []
        for start, stop in zip(*(each[np.argsort(keys[each])] for each in (starts, stops))):
            low, high = keys[start] + snap, keys[stop] - snap
            path = {keys[each]: each for each in touching if low < keys[each] < high}
            for value in self._lines[1][1:-1] if axis == 0 else ():
                if low < value < high and all(abs(value - key) > snap for key in path):
                    path[value] = len(self._places)
                    self._places.append(np.array([position, value]))
                    self._vertices.append(self._new_vertex(self._places[-1]))
            for tail, head in pairwise([start, *(path[key] for key in sorted(path)), stop]):
                first, last = self._places[tail], self._places[head]
                edge = self._new_edge(self._vertices[tail], self._vertices[head], first, last)
                beside = np.searchsorted(self._lines[1][1:-1], (first[1] + last[1]) / 2)
                for right, corners in enumerate([(tail, head), (head, tail)]):
                    tile = (rows[0, 0], line - 1 + right) if axis else (line - 1 + right, beside)
                    fresh.append((*tile, *corners, edge, right))
        self._rows = np.vstack([self._rows, np.array(fresh, int).reshape(-1, 6)])
