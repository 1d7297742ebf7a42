"""Block Arnoldi, with a diagonal inner product."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time

_LOST = 1e-12
"""What orthogonalisation leaves of a vector is dropped, if it is less than this share of it."""


class Basis:
    """Orthonormal `vectors` (length, size)."""

    def __init__(self, weights: Array, dtype: np.dtype) -> None:
        self._roots, self.size = np.sqrt(weights), 0
        self._rows = np.empty((64, len(weights)), dtype)

    def vectors(self, start: int = 0, stop: int | None = None) -> Array:
        return (self._rows[: self.size][start:stop] / self._roots).T

    def extend(self, block: Array) -> Array:
        """Add what is new in some vectors. Their coordinates (size, k) are returned."""
        rows, known = block.T * self._roots, self.size
        if known + len(rows) > len(self._rows):
            self._rows = np.vstack([self._rows, np.empty((known + len(rows), rows.shape[1]))])
        found = np.zeros((len(rows), known + len(rows)), self._rows.dtype)
        sizes = np.linalg.norm(rows, axis=1)
        for _ in range(2):
            found[:, :known] += (parts := (rows.conj() @ self._rows[:known].T).conj())
            rows = rows - parts @ self._rows[:known]
        for row, own, size in zip(rows, found, sizes):
            before = np.linalg.norm(row)
            for start in (known, 0):
                others = self._rows[start : self.size]
                own[start : self.size] += (parts := (others @ row.conj()).conj())
                if (rest := np.linalg.norm(row := row - parts @ others)) > 0.1 * before:
                    break
            if rest > _LOST * size and self.size < len(self._roots):
                self._rows[self.size], own[self.size] = row / rest, rest
                self.size += 1
        return found[:, : self.size].T


class Arnoldi(Basis):
    """operator(vectors(0, done)) = vectors() @ matrix."""

    def __init__(self, operator: Callable[[Array], Array], weights: Array, start: Array) -> None:
        super().__init__(weights, start.dtype)
        self._operator, self._columns, self.done = operator, list[Array](), 0
        self.extend(start)

    @property
    def is_exhausted(self) -> bool:
        return self.done == self.size

    def grow(self, done: float) -> None:
        while self.done < done and not self.is_exhausted:
            check_time()
            block, self.done = self.vectors(self.done), self.size
            self._columns.append(self.extend(self._operator(block)))

    @property
    def matrix(self) -> Array:
        found, start = np.zeros((self.size, self.done), self._rows.dtype), 0
        for each in self._columns:
            found[: len(each), start : start + each.shape[1]] = each
            start += each.shape[1]
        return found
