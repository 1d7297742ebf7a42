"""Multifrontal LU or Cholesky factors of a sparse matrix of equal dense blocks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs, lapack
from scipy.sparse.linalg import splu

from pdesolve.arrays import Array
from pdesolve.deadline import check_time


class Front(NamedTuple):
    """Nodes that are eliminated together, the later ones that they touch, and the fronts below."""

    nodes: list[int]
    border: set[int]
    children: list[int]


class Step(NamedTuple):
    """A front's rows of the factors. `first` and `last` multiply to the inverse of its own block.

    None stands for the identity.
    """

    own: Array
    border: Array
    first: Array | None
    lower: Array
    upper: Array
    last: Array | None

    def transposed(self) -> Step:
        last, first = (None if each is None else each.T for each in (self.first, self.last))
        return Step(self.own, self.border, first, self.upper.T, self.lower.T, last)


class Factors:
    """Of the matrix with `blocks` (m, size, size) at `rows` and `columns`, no two at one place.

    Its pattern is symmetric, and its symmetric part is positive, so fronts pivot only within.
    """

    def __init__(
        self, rows: Array, columns: Array, blocks: Array, is_symmetric: bool = False
    ) -> None:
        count, size = int(rows.max()) + 1, blocks.shape[1]
        fronts = _fronts(rows, columns, count, size)
        home, places = np.empty(count, int), np.empty(count, int)
        for index, front in enumerate(fronts.values()):
            home[front.nodes] = index
        order = np.argsort(homes := np.minimum(home[rows], home[columns]), kind="stable")
        rows, columns, stops = rows[order], columns[order], np.bincount(homes).cumsum().tolist()
        updates: dict[int, tuple[Array, Array]] = {}
        self._steps: list[Step] = []
        for (key, front), start, stop in zip(fronts.items(), [0, *stops], stops):
            check_time()
            nodes = np.array([*front.nodes, *front.border])
            places[nodes] = np.arange(len(nodes))
            grid = np.zeros((len(nodes), size, len(nodes), size), blocks.dtype)
            grid[places[rows[start:stop]], :, places[columns[start:stop]]] = blocks[
                order[start:stop]
            ]
            for child in front.children:
                border, update = updates.pop(child)
                grid[places[border, None], :, places[border]] += update.transpose(0, 2, 1, 3)
            matrix, own = grid.reshape(len(nodes) * size, -1), len(front.nodes)
            first, lower, upper, last = _eliminated(matrix, own * size, is_symmetric)
            update = lower @ upper
            np.subtract(matrix[own * size :, own * size :], update, out=update)
            updates[key] = (
                nodes[own:],
                update.reshape(len(nodes) - own, size, len(nodes) - own, size),
            )
            self._steps.append(Step(nodes[:own], nodes[own:], first, lower, upper, last))

    def solve(self, rhs: Array, transposed: bool = False) -> Array:
        """For right-hand sides (count, size, sides)."""
        steps = [step.transposed() for step in self._steps] if transposed else self._steps
        result = rhs.astype(np.result_type(rhs, steps[0].lower), order="C")
        shape, sides, passed = (-1, *rhs.shape[1:]), rhs.shape[2], []
        for own, border, first, lower, _, _ in steps:
            given = result[own].reshape(-1, sides)
            passed.append(given if first is None else first @ given)
            result[border] -= (lower @ passed[-1]).reshape(shape)
        for own, border, _, _, upper, last in reversed(steps):
            found = passed.pop() - upper @ result[border].reshape(-1, sides)
            result[own] = (found if last is None else last @ found).reshape(shape)
        return result


def _eliminated(
    matrix: Array, count: int, is_symmetric: bool
) -> tuple[Array, Array, Array, Array | None]:
    """The matrices of the `Step` that takes the first `count` unknowns."""
    own, beside = matrix[:count, :count], matrix[:count, count:]
    if is_symmetric:
        triangle, has_failed = lapack.dpotrf(own.T)
        if not has_failed:
            first = lapack.dtrtri(triangle, overwrite_c=True)[0].T
            upper = first @ beside
            return first, upper.T, upper, first.T
    factor, invert = get_lapack_funcs(("getrf", "getri"), (own,))
    factors, pivots, is_singular = factor(own.T)
    if is_singular:
        raise np.linalg.LinAlgError("a front is singular")
    inverse = invert(factors, pivots, lwork=64 * count, overwrite_lu=True)[0].T
    return inverse, matrix[count:, :count].copy(), inverse @ beside, None


def _fronts(rows: Array, columns: Array, count: int, size: int) -> dict[int, Front]:
    """In a minimum-degree order, children first. A child joins its parent where that is cheaper."""
    graph = sparse.csc_array((np.where(rows == columns, len(rows), -1.0), (rows, columns)))
    options = {"SymmetricMode": True}
    ranks = splu(graph, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).perm_c
    later: list[set[int]] = [set() for _ in range(count)]
    is_later = ranks[columns] > ranks[rows]
    for row, column in zip(rows[is_later].tolist(), columns[is_later].tolist()):
        later[row].add(column)

    def cost(own: int, border: int) -> float:
        """In operations. Moving a number costs 120, and a front's bookkeeping 3 million."""
        return size**2 * (own + border) ** 2 * (2 * size * own + 120) + 3e6

    fronts: dict[int, Front] = {}
    below: list[list[int]] = [[] for _ in range(count)]
    rank = ranks.tolist().__getitem__
    for node in np.argsort(ranks).tolist():
        border = later[node].union(*(fronts[child].border for child in below[node])) - {node}
        front = Front([node], border, [])
        for child in below[node]:
            theirs, own = len(fronts[child].nodes), len(front.nodes)
            apart = cost(own, len(border)) + cost(theirs, len(fronts[child].border))
            if cost(own + theirs, len(border)) < apart:
                joining = fronts.pop(child)
                front.nodes.extend(joining.nodes)
                front.children.extend(joining.children)
            else:
                front.children.append(child)
        fronts[node] = front
        if border:
            below[min(border, key=rank)].append(node)
    return fronts
