"""The local stage of the least-squares solve: each node's columns become orthonormal."""

from dataclasses import dataclass

import numpy as np

from pdesolve.arrays import Array
from pdesolve.linalg.dense import Update, adjoint_times, eigenpairs, times

VISIBLE = 0.3
"""A direction joins the global problem if this share of its square lies on shared rows."""


@dataclass(frozen=True)
class Factor:
    """A node's rows, as Q R with coefficients R⁻¹ y. Congruent patches share one.

    visible: (n, s), the orthonormal directions of y that shared rows see, or None for all.
    block: (n + shared rows, s), Q times those. Its first n rows stand for the node's own.
    """

    triangle: Array
    visible: Array | None
    block: Array

    def lift(self, reduced: Array) -> Array:
        """y, from its components along the visible directions."""
        return reduced if self.visible is None else times(self.visible, reduced)

    def project(self, full: Array) -> Array:
        return full if self.visible is None else adjoint_times(self.visible, full)


def condense(own: Array, shared: Array, rhs: Array, noise: Array) -> tuple[Factor, Array, Array]:
    """Factor a node's `own` rows (m, n) and its `shared` ones (l, n), overwriting both.

    Returns also the part of y (n, sides) that the own rows settle alone, given their `rhs`
    (m, sides), and what it leaves on the rows of the block. The Tikhonov term is the `noise` of
    each column: it damps the combinations that rounding errors would otherwise pass for functions.
    """
    count, sides = own.shape[1], rhs.shape[1]
    triangle, target = np.diag(noise).T, np.zeros((count, sides))
    if len(own):
        first = Update(triangle, own)
        triangle, target = first.triangle, first.apply(np.vstack([target, rhs]), True)[:count]
    if not len(shared):
        return Factor(triangle, np.zeros((count, 0)), np.zeros((count, 0))), target, 0 * target
    second, total = Update(triangle, shared), count + len(shared)
    target = np.vstack([target, np.zeros((len(shared), sides))])
    if not len(own):
        return (
            Factor(second.triangle, None, second.apply(np.eye(total, count))),
            target[:count],
            target,
        )
    if count <= len(shared):
        whole = second.apply(np.eye(total, count))
        shares, directions = eigenpairs(whole[count:].conj().T @ whole[count:])
        visible = directions[:, shares > VISIBLE]
        seen, block = whole[count:], whole @ visible
    else:
        seen = second.apply(np.eye(total, len(shared), -count), True)[:count].conj().T
        shares, directions = eigenpairs(seen @ seen.conj().T)
        kept = shares > VISIBLE
        visible = seen.conj().T @ (directions[:, kept] / np.sqrt(shares[kept]))
        block = second.apply(np.vstack([visible, np.zeros((len(shared), visible.shape[1]))]))
    # The own rows' normal matrix is I - seenᴴ seen; invert it on the hidden directions.
    hidden = second.apply(target, True)[:count]
    hidden = hidden - times(visible, adjoint_times(visible, hidden))
    gains = np.where(shares > VISIBLE, 0, 1 / (1 - np.minimum(shares, VISIBLE)))[:, None]
    if count <= len(shared):
        settled = times(directions, gains * adjoint_times(directions, hidden))
    else:
        inner = times(directions, gains * adjoint_times(directions, times(seen, hidden)))
        settled = hidden + adjoint_times(seen, inner)
    left = target - second.apply(np.vstack([settled, target[count:]]))
    return Factor(second.triangle, visible, block), settled, left
