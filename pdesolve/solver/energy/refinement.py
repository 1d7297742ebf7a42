"""Where the planar patches of the energy form are split after a solve, and by how much."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.solver.energy.grading import SMALLEST, Errors, Grader, Nearest
from pdesolve.solver.energy.singular import sharpness
from pdesolve.solver.energy.tables import Patches

# These were set on the everyday benchmark, for the fewest patches over all rounds.
_GOAL = 0.7
"""The share of the tolerance at which a refinement aims."""
_SPARE = 0.1
"""The share of patches that is split anyway: a few more cost less than a further round."""
_WAITING = 0.003
"""Below this share of the worst error a patch waits, as a bad one spoils the residuals of others.
That reaches three times as far in a flow."""
_ORDER = 0.75
"""About the power of its width, over its degree, with which the error of a patch falls."""
_NEAR = 0.67
"""Within this many widths of a singular point, a patch is cut towards it."""
_ROUGH = 0.02
"""A patch is cut along each axis on which u has this share of its greatest roughness."""


class PlanarRefiner:
    """`refine` follows `sharpness`, on the same patches."""

    def __init__(self, grader: Grader) -> None:
        self._grader, self.lay_out = grader, grader.lay_out

    def sharpness(self, patches: Patches, is_enriched: Array) -> Array:
        self._nearest = self._grader.nearest(patches)
        return sharpness(self._nearest.exponents)

    def refine(self, patches: Patches, estimate: Errors) -> bool:
        """False if nothing can be split."""
        return _refine(self._grader, patches, self._nearest, estimate)


def _refine(grader: Grader, patches: Patches, nearest: Nearest, estimate: Errors) -> bool:
    branches, (local, remote) = list(leaves(grader.roots)), _excesses(grader, estimate)
    excess, extents = np.maximum(local, remote), (patches.upper - patches.lower) * grader.metric
    waiting = _WAITING * (3 if grader.has_drift else 1)
    is_marked = (excess > max(1, waiting * excess.max())) & (extents.max(axis=1) > SMALLEST)
    roughness = turned_roughness(patches, estimate.tails, extents)
    changed, is_deepened = [], False
    for row in np.flatnonzero(is_marked).tolist():
        exponent, point, distance = (each[row].item() for each in nearest)
        tails, widest = roughness[row], extents[row].max()
        axes = np.flatnonzero(tails >= _ROUGH * tails.max()).tolist()
        order, parts = _ORDER * patches.degree, [branches[row]]
        if exponent < 1.5 and (len(axes) > 1 or extents[row, axes[0]] == widest):
            grader.deepen(point, widest * max(shrinking(exponent, local[row], remote[row]), 1e-4))
            is_deepened = True
            continue
        split: Callable[[Branch, int], list[Branch]] = halved
        if exponent > 2.5 and distance < _NEAR * extents[row, axes].max():
            split, order = partial(graded, grader, point, distance), 2 * order
        for axis in axes * (1 + (excess[row] > 2**order)):
            parts = [child for part in parts for child in split(part, axis)]
        changed += parts
    grader.settle(list(leaves(grader.roots)) if is_deepened else changed)
    return any(branch.children for branch in branches)


def turned_roughness(patches: Patches, tails: Array, extents: Array) -> Array:
    """Along the axes of the cuts. A sliver's own axes may be turned against those."""
    is_aligned = patches.full | (patches.measure > 2.4 * patches.half.prod(axis=1))
    return np.where(is_aligned[:, None], tails, extents**8)


def _excesses(grader: Grader, estimate: Errors) -> tuple[Array, Array]:
    """By how much the local and the remote error of each patch should fall."""
    goal = _GOAL * grader.tol
    local = estimate.local / level(estimate.local**2, (0.6 * goal) ** 2) ** 0.5
    remote = estimate.remote / level(estimate.remote, 0.5 * goal)
    if estimate.local.max() > 0.1:  # The adjoints are then too poor to lead anywhere.
        remote = 0 * remote
    boost = np.clip(1 / (np.quantile(np.maximum(local, remote), 1 - _SPARE) + 1e-300), 1, 10)
    return boost * local, boost * remote


def halved(branch: Branch, axis: int, share: float = 0.5) -> list[Branch]:
    low, high = branch.cell.lower[axis], branch.cell.upper[axis]
    return branch.split(axis, low + share * (high - low))


def shrinking(exponent: float, local: float, remote: float) -> float:
    """By how much a patch at a corner must shrink to lose these excesses."""
    factors = max(local, 1) ** (-1 / (exponent + 1)), max(remote, 1) ** (-1 / (2 * exponent or 1))
    return min(0.7 * min(factors), 0.45)


def graded(grader: Grader, point: int, least: float, branch: Branch, axis: int) -> list[Branch]:
    """Into parts that are equally wide for their distances from a point, of at `least` so much."""
    low, high, place = branch.cell.lower, branch.cell.upper, grader.points[point]
    gaps = np.maximum(low - place, place - high).clip(0) * grader.metric
    near = max(least, math.hypot(*gaps)) / ((high - low) * grader.metric)[axis]
    if near > _NEAR:
        return [branch]
    side = ((place - low) / (high - low))[axis]
    share = max(math.sqrt(near * (near + 1)) - near, 0.1)
    return halved(branch, axis, share if side < 0.1 else 1 - share if side > 0.9 else 0.5)


def level(errors: Array, target: float) -> float:
    """The error above which patches must fall to it, for all to add up to `target`."""
    ascending = np.sort(errors)
    levels = (target - np.cumsum(ascending) + ascending) / np.arange(len(errors), 0, -1)
    is_cut = levels < ascending
    return max(float(levels[is_cut.argmax()]), target / len(errors)) if is_cut.any() else np.inf
