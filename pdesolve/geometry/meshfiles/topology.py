"""Sorting and graph work on tables of node numbers, with no loop over cells."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked
from pdesolve.geometry.meshfiles.errors import MeshError, place

WELD_DISTANCE = 1e-6
"""In diameters: a few roundings of the single precision that many formats store."""


def set_keys(rows: Array) -> Array:
    """An integer for each row (n, k) of numbers from 0, equal for rows that hold the same set."""
    base = int(rows.max(initial=0)) + 1
    keys = np.zeros(len(rows), dtype=np.int64)
    for column in np.sort(rows, axis=1).T:
        if (int(keys.max(initial=0)) + 1) * base >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys *= base
        keys += column
    return keys


def parity(rows: Array) -> Array:
    """Whether each row is an odd permutation of its sorted self."""
    odd = np.zeros(len(rows), dtype=bool)
    for first, second in combinations(rows.T, 2):
        odd ^= first > second
    return odd


def proper(rows: Array) -> Array:
    """Which rows repeat no node."""
    return np.all([first != second for first, second in combinations(rows.T, 2)], axis=0)


def pair_up(facets: Array) -> tuple[Array, Array, Array]:
    """The rows that are alone, the pairs (2, n) with equal nodes, and rows of larger crowds."""
    keys = set_keys(facets)
    order = np.argsort(keys).astype(np.int32)
    keys = keys[order]
    same = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
    before, after = same[:-1], same[1:]
    return order[~before & ~after], np.stack([order[after], order[before]]), order[before & after]


def orient(
    points: Array, facets: Array, owners: Array, pairs: Array, count: int
) -> tuple[Array, Array]:
    """Signs that make `count` cells cross each shared facet in opposite ways, and their bodies.

    Each cell enters a graph twice, as it is and flipped, joined to the neighbours that fit it.
    """
    odd = parity(facets)
    first, second = 2 * owners[pairs]
    second += odd[pairs[0]] == odd[pairs[1]]
    links = np.stack([first, second])
    kept, flipped = linked(2 * count, *np.hstack([links, links ^ 1])).reshape(-1, 2).T
    if (twisted := (kept == flipped)[owners]).any():
        raise MeshError(
            f"its cells around {place(points[facets[twisted.argmax()]])} have no consistent "
            "orientation. Repair the mesh."
        )
    bodies = np.unique(np.minimum(kept, flipped), return_inverse=True)[1]
    return np.where(kept < flipped, 1, -1), bodies


def weld(points: Array, blocks: Sequence[Array]) -> Array:
    """For each point, the first corner of `blocks` at the same place. No real edge collapses."""
    used = np.zeros(len(points), dtype=bool)
    for corners in blocks:
        used[corners] = True
    numbers = np.flatnonzero(used)
    diameter = np.linalg.norm(np.ptp(points[numbers], axis=0))
    order = numbers[np.lexsort(points[numbers].T)]
    fresh = np.concatenate([[True], np.diff(points[order], axis=0).any(axis=1)])
    target = np.arange(len(points), dtype=np.int32)
    distinct = order[fresh]
    target[order] = distinct[np.cumsum(fresh) - 1]
    tree = KDTree(points[distinct], balanced_tree=False, compact_nodes=False)
    close = tree.query_pairs(WELD_DISTANCE * diameter, output_type="ndarray")
    if not len(close):
        return target
    gaps = np.linalg.norm(np.subtract(*points[distinct[close.T]]), axis=1)
    close = close[gaps < _shortest_edge(points, blocks, 1e-12 * diameter) / 4]
    clusters = linked(len(distinct), *close.T)
    leaders = np.arange(len(points), dtype=np.int32)
    leaders[distinct] = distinct[np.unique(clusters, return_index=True)[1]][clusters]
    return leaders[target]


def _shortest_edge(points: Array, blocks: Sequence[Array], floor: float) -> float:
    lengths = (
        np.linalg.norm(points[first] - points[second], axis=1)
        for corners in blocks
        for first, second in zip(corners.T, [*corners.T[1:], corners.T[0]])
    )
    return min(length.min(initial=np.inf, where=length > floor) for length in lengths)


def find_rows(table: Array, rows: Array) -> Array:
    """For each row, the row of `table` with the same nodes in any order, or -1."""
    if not len(table):
        return np.full(len(rows), -1)
    known, wanted = np.split(set_keys(np.concatenate([table, rows])), [len(table)])
    order = np.argsort(known)
    found = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(order) - 1)]
    return np.where(known[found] == wanted, found, -1)
