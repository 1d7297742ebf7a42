"""The eigenvalues of a `Pencil` near a shift."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from pdesolve.arrays import Array
from pdesolve.linalg.arnoldi import Arnoldi
from pdesolve.solver.systems.pencil import Operator, Pencil

_GUARD = 2
"""So many more values are found than are wanted."""


class Spectrum(NamedTuple):
    """Those nearest to the shift, with `vectors` in columns. A self-adjoint one `is_real`."""

    values: Array
    vectors: Array
    is_real: bool


def spectrum(
    pencil: Pencil, shift: complex, unit: float, count: int, tol: float, skew: float
) -> Spectrum:
    """skew: how far from Hermitian the errors of quadrature may leave a matrix.

    A block of random vectors finds no more copies of a value than it has vectors. So it is doubled
    if a cluster fills it.
    """
    inverse, block = pencil.inverse(shift), 4 + count // 16
    operator, copies = pencil.operator(inverse, shift, unit), len(pencil.powers) - 1
    weights = np.tile(pencil.weights, copies)
    while True:
        random = np.random.default_rng([len(weights), block])
        start = random.standard_normal((len(weights), block)) / np.sqrt(weights)[:, None]
        process = Arnoldi(operator, weights, operator(start + 0 * shift + 0 * pencil.zero.flat[0]))
        found = None
        if copies == 1:
            found = _hermitian(
                pencil, _ritz(process, count, 0.02 * tol**0.5)[1], operator, tol, skew
            )
        if found is None:
            inverses, vectors = _ritz(process, count, max(1e-3 * tol, 1e-14))
            values = shift ** (pencil.powers[1] if copies == 1 else 1) + 1 / inverses
            found = Spectrum(values, _applied(operator, vectors)[: len(pencil.weights)], False)
        gaps = abs(found.values - found.values[:, None]) / abs(found.values - shift)
        if (gaps < 0.1 * tol**0.5).sum(axis=1).max(initial=0) < block or block > count + _GUARD:
            return found
        block *= 2


def _applied(operator: Callable[[Array], Array], vectors: Array) -> Array:
    """That clears what the norm does not see, such as a pressure."""
    return operator(vectors) if vectors.size else vectors


def _ritz(process: Arnoldi, count: int, accuracy: float) -> tuple[Array, Array]:
    """The largest values and their vectors, once their relative residuals are so small."""
    count, size = count + _GUARD, max(2 * count + 20, process.done)
    while True:
        process.grow(size)
        square, below = np.split(process.matrix, [process.done])
        is_hermitian = (
            abs(square - square.conj().T).max() < max(1e-13, 0.1 * accuracy) * abs(square).max()
        )
        values, mixes = np.linalg.eigh(square) if is_hermitian else np.linalg.eig(square)
        order = np.argsort(-abs(values))[:count]
        order = order[abs(values[order]) > 1e-13 * abs(values).max()]
        values, mixes = values[order], mixes[:, order]
        residuals = np.linalg.norm(below @ mixes, axis=0) / abs(values)
        if (residuals[:-_GUARD] <= accuracy).all() and residuals.max() <= max(accuracy, 1e-2):
            return values, process.vectors(0, process.done) @ mixes
        size = 1 + int(1.25 * process.done)


def _hermitian(
    pencil: Pencil, vectors: Array, operator: Operator, tol: float, skew: float
) -> Spectrum | None:
    """Rayleigh and Ritz's values, if the problem is self-adjoint on these vectors."""
    if np.isrealobj(pencil.zero):  # Rounding makes a pair of a double value.
        vectors = vectors.real + vectors.imag
    vectors = operator(vectors)
    vectors /= np.sqrt(pencil.weights @ abs(vectors) ** 2)
    stiffness, mass = (vectors.conj().T @ (each @ vectors) for each in pencil.parts.values())
    quotients = -stiffness.diagonal() / mass.diagonal()
    size, sign = abs(quotients).max(), np.sign(mass[0, 0].real)
    if (abs(quotients.imag) > 0.1 * tol * abs(quotients) + 1e-13 * size).any() or any(
        abs(each - each.conj().T).max() > skew * abs(each).max() for each in (stiffness, mass)
    ):
        return None
    try:
        stiffness, mass = (sign * (each + each.conj().T) for each in (-stiffness, mass))
        values, mixes = scipy.linalg.eigh(stiffness, mass)
    except np.linalg.LinAlgError:  # The weight changes its sign.
        return None
    return Spectrum(values, vectors @ mixes, True)
