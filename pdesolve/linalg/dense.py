"""Thin wrappers of LAPACK that keep real factors real when their operands are complex."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, lapack

from pdesolve.arrays import Array


def by_parts(operation: Callable[[Array], Array], matrix: Array, columns: Array) -> Array:
    """A linear `operation` of `matrix`'s type, on columns (n, s) of either type."""
    if matrix.dtype.kind == "c" or columns.dtype.kind != "c":
        return operation(columns)
    found = operation(np.ascontiguousarray(columns).view(columns.real.dtype))
    return np.ascontiguousarray(found).view(np.result_type(found, 1j))


def times(matrix: Array, columns: Array) -> Array:
    return by_parts(matrix.__matmul__, matrix, columns)


def adjoint_times(matrix: Array, columns: Array) -> Array:
    if matrix.dtype.kind == "c":
        return (matrix.T @ columns.conj()).conj()
    return times(matrix.T, columns)


def back_substitute(triangle: Array, columns: Array, adjoint: bool = False) -> Array:
    """R⁻¹ or R⁻ᴴ times `columns`, for the upper triangle R."""
    trtrs = lapack.ztrtrs if triangle.dtype.kind == "c" else lapack.dtrtrs
    return by_parts(lambda each: trtrs(triangle, each, trans=2 * adjoint)[0], triangle, columns)


def eigenpairs(gram: Array) -> tuple[Array, Array]:
    """Of a Hermitian matrix. On tight clusters divide and conquer can fail, where QR does not."""
    try:
        return np.linalg.eigh(gram)
    except np.linalg.LinAlgError:
        return eigh(gram, driver="ev")


class Update:
    """The QR factorisation of an upper triangle with `rows` stacked below. Overwrites both."""

    def __init__(self, triangle: Array, rows: Array) -> None:
        self._complex = "c" in (triangle.dtype.kind, rows.dtype.kind)
        tpqrt = lapack.ztpqrt if self._complex else lapack.dtpqrt
        panel = min(len(triangle), 8 if len(triangle) < 128 else 16 if len(triangle) < 512 else 48)
        self.triangle, self._vectors, self._factors, _ = tpqrt(0, panel, triangle, rows, 1, 1)

    def apply(self, columns: Array, adjoint: bool = False) -> Array:
        """Q or Qᴴ times `columns`, whose rows are those of the stack."""
        if not columns.size:
            return columns
        tpmqrt = lapack.ztpmqrt if self._complex else lapack.dtpmqrt
        count, trans = len(self.triangle), "NTNC"[adjoint + 2 * self._complex]

        def operation(each: Array) -> Array:
            parts = tpmqrt(0, self._vectors, self._factors, each[:count], each[count:], "L", trans)
            return np.concatenate(parts[:2])

        return by_parts(operation, self.triangle, columns)
