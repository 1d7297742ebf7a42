"""Multifrontal LU or Cholesky factors of a sparse matrix of equal dense blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import get_blas_funcs, get_lapack_funcs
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
    and Cholesky's method is tried first. The work is done in the precision of the blocks.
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
        kind = np.result_type(self._dtype, np.complex64 if np.iscomplexobj(rhs) else np.float32)
        scales = np.ldexp(1.0, np.frexp(abs(rhs).max(axis=(0, 1)))[1])
        result = (rhs / scales).astype(kind, order="C")
        shape, sides, passed = (-1, *rhs.shape[1:]), rhs.shape[2], []
        for own, border, first, lower, _, _ in steps:
            given = result[own].reshape(-1, sides)
            passed.append(given if first is None else times(first, given))
            result[border] -= times(lower, passed[-1]).reshape(shape)
        for own, border, _, _, upper, last in reversed(steps):
            found = passed.pop() - times(upper, result[border].reshape(-1, sides))
            result[own] = (found if last is None else times(last, found)).reshape(shape)
        return result * scales


def mirrored(rows: Array, columns: Array, blocks: Array) -> tuple[Array, Array, Array]:
    """All of a symmetric matrix, from its diagonal blocks and then one of each other pair."""
    count = int((rows == columns).sum())
    whole = np.concatenate([blocks, blocks[count:].mT])
    return np.r_[rows, columns[count:]], np.r_[columns, rows[count:]], whole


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
    room = _room(fronts, size, blocks.dtype)
    for (key, front), own in zip(fronts.items(), np.split(entries, stops[:-1])):
        check_time()
        count, border = len(front.nodes), order[np.sort(ranks[list(front.border)])]
        nodes, given = np.concatenate([front.nodes, border]), blocks[own]
        places[nodes] = np.arange(len(nodes))
        given = given if np.iscomplexobj(given) and given.imag.any() else given.real
        dtype = np.result_type(given, *(updates[child][1] for child in front.children))
        n, m = count * size, len(border) * size
        shapes = (n, n), (n, m), (m, n * (not is_symmetric))
        pivot, upper, lower = (np.zeros(shape, dtype) for shape in shapes)
        rest = room[key].view(dtype)[: m * m].reshape(m, m)
        rest.fill(0)
        (is_below, i), (is_beside, j) = (
            (each >= count, each - count * (each >= count))
            for each in (places[rows[own]], places[columns[own]])
        )
        for part, taken in ((pivot, is_below == is_beside), (upper, is_beside), (lower, is_below)):
            if part.size:
                part.reshape(len(part) // size, size, -1, size)[i[taken], :, j[taken]] = given[
                    taken
                ]
        for child in front.children:
            below, update = updates.pop(child)
            runs = _runs(places[below], count, size)
            _add(update, runs, ((pivot, upper), (lower, rest)), is_symmetric)
        with threads_for(n * (n + m) ** 2):
            found = (
                _cholesky(pivot, upper, rest) if is_symmetric else _lu(pivot, upper, lower, rest)
            )
        updates[key] = border, rest
        yield Step(nodes[:count], border, *found)


def _room(fronts: dict[int, Front], size: int, dtype: np.dtype) -> dict[int, Array]:
    """Where each front leaves its update: on two stacks in turn, as fresh memory is slow."""
    places: dict[int, tuple[int, int, int]] = {}
    lengths = {key: (size * len(front.border)) ** 2 for key, front in fronts.items()}
    for key in reversed(fronts):
        stack, start, other = places.setdefault(key, (0, 0, 0))
        for child in fronts[key].children:
            places[child], other = (1 - stack, other, start), other + lengths[child]
    stacks = np.empty((2, max(place[1] + lengths[key] for key, place in places.items())), dtype)
    return {
        key: stacks[row, start : start + lengths[key]] for key, (row, start, _) in places.items()
    }


def _runs(places: Array, count: int, size: int) -> list[tuple[slice, bool, slice]]:
    """Rows of a child that follow each other in its parent: whether in the border, and where."""
    own = places.tolist()
    breaks = [k for k, at in enumerate(own) if not k or at != own[k - 1] + 1 or at == count]
    runs = []
    for a, b in pairwise([*breaks, len(own)]):
        start = own[a] - count * (own[a] >= count)
        there = slice(start * size, (start + b - a) * size)
        runs.append((slice(a * size, b * size), own[a] >= count, there))
    return runs


def _add(
    update: Array,
    runs: list[tuple[slice, bool, slice]],
    parts: Sequence[Sequence[Array]],
    is_symmetric: bool,
) -> None:
    pairs = combinations_with_replacement(runs, 2) if is_symmetric else product(runs, runs)
    for (rows, is_below, i), (columns, is_beside, j) in pairs:
        part = parts[is_below][is_beside][i, j]
        part += update[rows, columns]


def _cholesky(pivot: Array, upper: Array, rest: Array) -> tuple[Array, Array, Array, Array | None]:
    """The matrices of a `Step`, in place. What it leaves goes into `rest`."""
    factor, invert = get_lapack_funcs(("potrf", "trtri"), (pivot,))
    triangle, has_failed = factor(pivot.T, lower=True, overwrite_a=True)
    if has_failed:
        raise np.linalg.LinAlgError("a front is not positive")
    first = invert(triangle, lower=True, overwrite_c=True)[0]
    if len(rest):
        multiply, update = get_blas_funcs(("trmm", "syrk"), (pivot,))
        multiply(1.0, first, upper.T, side=1, lower=True, trans_a=1, overwrite_b=True)
        update(-1.0, upper.T, 1.0, rest.T, lower=True, overwrite_c=True)
    return first, upper.T, upper, first.T


def _lu(
    pivot: Array, upper: Array, lower: Array, rest: Array
) -> tuple[Array, Array, Array, Array | None]:
    factor, invert = get_lapack_funcs(("getrf", "getri"), (pivot,))
    factors, pivots, is_singular = factor(pivot.T, overwrite_a=True)
    if is_singular:
        raise np.linalg.LinAlgError("a front is singular")
    inverse = invert(factors, pivots, lwork=64 * len(pivot), overwrite_lu=True)[0].T
    upper = inverse @ upper
    if len(rest):
        get_blas_funcs("gemm", (pivot,))(-1.0, upper.T, lower.T, 1.0, rest.T, overwrite_c=True)
    return inverse, lower, upper, None


def _fronts(rows: Array, columns: Array, count: int, size: int) -> dict[int, Front]:
    """In a minimum-degree order, depth first. A child joins its parent where that is cheaper."""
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
    pending, order = [key for key, front in fronts.items() if not front.border], []
    while pending:
        order.append(pending.pop())
        pending += fronts[order[-1]].children
    return {key: fronts[key] for key in reversed(order)}
