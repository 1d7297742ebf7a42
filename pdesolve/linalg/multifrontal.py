"""Multifrontal LU or Cholesky factors of a sparse matrix of equal dense blocks."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas, get_blas_funcs, get_lapack_funcs, lapack
from scipy.sparse.linalg import splu

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.linalg.dense import times
from pdesolve.threads import threads_for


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

    Its pattern is symmetric, and fronts pivot only within. If it `is_symmetric`, it must be real,
    and Cholesky's method is tried first.
    """

    def __init__(
        self, rows: Array, columns: Array, blocks: Array, is_symmetric: bool = False
    ) -> None:
        fronts = _fronts(rows, columns, int(rows.max()) + 1, blocks.shape[1])
        try:
            self._steps = list(_steps(fronts, rows, columns, blocks, is_symmetric))
        except np.linalg.LinAlgError:
            if not is_symmetric:
                raise
            self._steps = list(_steps(fronts, rows, columns, blocks, False))
        self._dtype = blocks.dtype

    def solve(self, rhs: Array, transposed: bool = False) -> Array:
        """For right-hand sides (count, size, sides)."""
        steps = [step.transposed() for step in self._steps] if transposed else self._steps
        result = rhs.astype(np.result_type(rhs, self._dtype), order="C")
        shape, sides, passed = (-1, *rhs.shape[1:]), rhs.shape[2], []
        for own, border, first, lower, _, _ in steps:
            given = result[own].reshape(-1, sides)
            passed.append(given if first is None else times(first, given))
            result[border] -= times(lower, passed[-1]).reshape(shape)
        for own, border, _, _, upper, last in reversed(steps):
            found = passed.pop() - times(upper, result[border].reshape(-1, sides))
            result[own] = (found if last is None else times(last, found)).reshape(shape)
        return result


def _steps(
    fronts: dict[int, Front], rows: Array, columns: Array, blocks: Array, is_symmetric: bool
) -> Iterator[Step]:
    """A front stays real until it meets a complex block. If symmetric, it holds its upper half."""
    order = np.concatenate([front.nodes for front in fronts.values()])
    ranks, places, size = np.argsort(order), np.empty(len(order), int), blocks.shape[1]
    first = np.minimum(ranks[rows], ranks[columns])
    entries = np.argsort(first, kind="stable")
    entries = entries[(ranks[rows] <= ranks[columns])[entries]] if is_symmetric else entries
    stops = first[entries].searchsorted(np.cumsum([len(each.nodes) for each in fronts.values()]))
    updates: dict[int, tuple[Array, Array]] = {}
    for (key, front), own in zip(fronts.items(), np.split(entries, stops[:-1])):
        check_time()
        count, border = len(front.nodes), order[np.sort(ranks[list(front.border)])]
        nodes, given = np.concatenate([front.nodes, border]), blocks[own]
        places[nodes] = np.arange(len(nodes))
        given = given if np.iscomplexobj(given) and given.imag.any() else given.real
        dtype = np.result_type(given, *(updates[child][1] for child in front.children))
        shapes = (count, len(nodes)), (len(border), count * (not is_symmetric)), (len(border),) * 2
        top, left, rest = (np.zeros((a * size, b * size), dtype) for a, b in shapes)
        i, j = places[rows[own]], places[columns[own]]
        top.reshape(count, size, -1, size)[i[i < count], :, j[i < count]] = given[i < count]
        if (is_below := i >= count).any():
            grid = left.reshape(-1, size, count, size)
            grid[i[is_below] - count, :, j[is_below]] = given[is_below]
        for child in front.children:
            below, update = updates.pop(child)
            _add(update, _runs(places[below], count, size), (top, left, rest), is_symmetric)
        with threads_for(len(top) * top.shape[1] ** 2):
            found = _cholesky(top, rest) if is_symmetric else _lu(top, left, rest)
        updates[key] = border, rest
        yield Step(nodes[:count], border, *found)


def _runs(places: Array, count: int, size: int) -> list[tuple[slice, int, int]]:
    """Rows of a child that follow each other in its parent too, and their start and stop there."""
    own = places.tolist()
    breaks = [k for k, at in enumerate(own) if not k or at != own[k - 1] + 1 or at == count]
    return [
        (slice(a * size, b * size), own[a] * size, (own[a] + b - a) * size)
        for a, b in pairwise([*breaks, len(own)])
    ]


def _add(
    update: Array, runs: list[tuple[slice, int, int]], front: tuple[Array, ...], is_symmetric: bool
) -> None:
    top, left, rest = front
    n = len(top)
    for (rows, a, b), (columns, c, d) in product(runs, runs):
        if is_symmetric and c < a:
            continue
        if a < n:
            top[a:b, c:d] += update[rows, columns]
        elif c < n:
            left[a - n : b - n, c:d] += update[rows, columns]
        else:
            rest[a - n : b - n, c - n : d - n] += update[rows, columns]


def _cholesky(top: Array, rest: Array) -> tuple[Array, Array, Array, Array | None]:
    """The matrices of a `Step`. What it leaves goes into `rest`."""
    triangle, has_failed = lapack.dpotrf(top[:, : len(top)].T, lower=True)
    if has_failed:
        raise np.linalg.LinAlgError("a front is not positive")
    first = lapack.dtrtri(triangle, lower=True, overwrite_c=True)[0]
    upper = first @ top[:, len(top) :]
    if len(rest):
        blas.dsyrk(-1.0, upper.T, 1.0, rest.T, lower=True, overwrite_c=True)
    return first, upper.T, upper, first.T


def _lu(top: Array, left: Array, rest: Array) -> tuple[Array, Array, Array, Array | None]:
    factor, invert = get_lapack_funcs(("getrf", "getri"), (top,))
    factors, pivots, is_singular = factor(top[:, : len(top)].T)
    if is_singular:
        raise np.linalg.LinAlgError("a front is singular")
    inverse = invert(factors, pivots, lwork=64 * len(top), overwrite_lu=True)[0].T
    upper = inverse @ top[:, len(top) :]
    if len(rest):
        get_blas_funcs("gemm", (top,))(-1.0, upper.T, left.T, 1.0, rest.T, overwrite_c=True)
    return inverse, left, upper, None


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
