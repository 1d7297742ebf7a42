"""Conjugate gradients on a sparse positive matrix of equal dense blocks, in linear memory."""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array, adding, chunks
from pdesolve.deadline import check_time
from pdesolve.linalg.dense import by_parts
from pdesolve.linalg.multifrontal import Factors, mirrored
from pdesolve.threads import on_all_cores

_ACCURACY = 6e-3
"""About the relative error of a solution, in the norm of the matrix."""
_MOST_STEPS = 400


class TwoLevel:
    """A rough inverse, in place of `Factors`, from the blocks that `mirrored` takes.

    It is preconditioned by the inverses of the diagonal ones, plus the inverse on the `coarse`
    (count, size, m) vectors of all nodes, which should be those of least energy.
    """

    def __init__(self, rows: Array, columns: Array, blocks: Array, coarse: Array) -> None:
        self._rows, self._columns, self._blocks, self._coarse = rows, columns, blocks, coarse
        count, self._runs = len(coarse), list(chunks(len(rows), blocks[0].size, 400_000))
        self._adding = adding(np.r_[rows, columns], count, blocks.dtype).tocsr()
        self._inverses = np.empty_like(blocks[:count])
        reduced = np.empty((len(rows), coarse.shape[2], coarse.shape[2]), blocks.dtype)

        def fill(run: slice) -> None:
            self._inverses[run] = np.linalg.inv(blocks[:count][run])
            reduced[run] = coarse[rows[run]].mT @ blocks[run] @ coarse[columns[run]]

        on_all_cores(fill, self._runs)
        self._factors = Factors(*mirrored(rows, columns, reduced), True)

    def solve(self, rhs: Array) -> Array:
        """For right-hand sides (count, size, sides)."""
        return by_parts(self._solved, self._blocks, rhs)

    def _times(self, vectors: Array, terms: Array) -> Array:
        def fill(run: slice) -> None:
            np.matmul(self._blocks[run], vectors[self._columns[run]], out=terms[0, run])
            np.matmul(self._blocks[run].mT, vectors[self._rows[run]], out=terms[1, run])

        on_all_cores(fill, self._runs)
        terms[1, : len(vectors)] = 0
        return (self._adding @ terms.reshape(-1, vectors[0].size)).reshape(vectors.shape)

    def _preconditioned(self, residual: Array) -> Array:
        coarse = self._factors.solve(self._coarse.mT @ residual).astype(residual.dtype)
        return self._inverses @ residual + self._coarse @ coarse

    def _solved(self, rhs: Array) -> Array:
        scales = abs(rhs).max(axis=(0, 1)) + 1e-300
        residual = (rhs / scales).astype(self._blocks.dtype, order="C")
        found, direction = np.zeros_like(residual), self._preconditioned(residual)
        terms = np.empty((2, len(self._blocks), *rhs.shape[1:]), residual.dtype)
        first = size = _dot(residual, direction)
        for _ in range(_MOST_STEPS):
            if not (size >= 0).all():
                break
            if (size <= _ACCURACY**2 * first).all():
                return found * scales
            check_time()
            image = self._times(direction, terms)
            step = size / (_dot(direction, image) + 1e-30)
            found += step * direction
            residual -= step * image
            smoothed, before = self._preconditioned(residual), size
            size = _dot(residual, smoothed)
            direction = smoothed + size / (before + 1e-30) * direction
        raise np.linalg.LinAlgError("conjugate gradients do not converge")


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("nik,nik->ik", left, right).sum(axis=0)
