"""Refinement in solids: many cuts for one solve, by a forecast of the error that each leaves."""

from __future__ import annotations

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.discretisation.layout import Branch, leaves
from pdesolve.solver.energy.creases import Creases, split_at
from pdesolve.solver.energy.grading import SMALLEST, Errors, Grader
from pdesolve.solver.energy.tables import Patches, boxes

# These were set on real parts, for the fewest patches over all rounds.
_GOAL = 0.88
"""The share of the tolerance at which the last round aims."""
_GAIN, _GROWTH = 4.0, 4
"""About the most by which one round lowers the error, and multiplies the patches."""
_WAVE = 0.3
"""Patches with this share of the worst one's error are cut at one time."""
_AT_EDGES = np.array([3.3, 1.3])
"""The powers of its width with which a patch's squared local error and its remote error fall."""
_ASIDE = 0.15
"""The share of a singular patch's error that goes by volume, and not with its edges."""
_CAP = 1.3
"""The length of an end that is cut off a long patch, over its mean width."""


class Forecast(NamedTuple):
    """For some patches.

    errors: (n, 2, 3), the squared local error and the remote one, by the axis that mends them.
    ends: (n, 3, 2), the share at each end of a long patch. Its polynomial cannot show that.
    """

    branches: Array
    lower: Array
    upper: Array
    errors: Array
    ends: Array

    @property
    def total(self) -> float:
        local, remote = self.errors.sum(axis=(0, 2))
        return float(local**0.5 + remote)

    def taken(self, rows: Array) -> Forecast:
        return Forecast(*(each[rows] for each in self))


class SolidRefiner:
    """Where its last forecast proved too hopeful, it aims lower."""

    def __init__(self, grader: Grader) -> None:
        self._grader, self._expected = grader, math.inf
        self._creases = grader.creases()

    def lay_out(self) -> None:
        self._grader.lay_out()
        self._creases.cut_through(self._grader.roots)

    def sharpness(self, patches: Patches, is_enriched: Array) -> Array:
        return self._creases.sharpness(patches.lower, patches.upper, is_enriched)

    def refine(self, patches: Patches, estimate: Errors) -> bool:
        """False if nothing can be split."""
        grader, first = self._grader, list(leaves(self._grader.roots))
        now = _present(first, patches, estimate, grader.metric)
        caution = np.clip(now.total / self._expected, 1, 1.15)
        excess = max(caution * now.total / (_GOAL * grader.tol), 1.3)
        goal = now.total / excess ** (1 / max(1, math.ceil(math.log(excess, _GAIN) - 0.35)))
        while now.total > goal and len(now.branches) < _GROWTH * len(first) + 20:
            check_time()
            rows, axes = _worst(now, now.total - goal, grader.metric)
            if not len(rows):
                break
            children = _split(now.taken(rows), axes, self._creases, grader)
            rest = now.taken(np.delete(np.arange(len(now.branches)), rows))
            now = Forecast(*map(np.concatenate, zip(rest, children)))
        self._expected, known = now.total + 1e-300, set(first)
        grader.settle([branch for branch in now.branches if branch not in known])
        return any(branch.children for branch in first)


def _present(branches: list[Branch], patches: Patches, estimate: Errors, metric: Array) -> Forecast:
    extents = patches.upper - patches.lower
    # A sliver's own axes may be turned against those of the cuts.
    turns = (patches.stretch * extents[:, None]) ** 2
    turns = (turns / turns.max(axis=2, keepdims=True)) ** 2
    roughness = np.einsum("na,nab->nb", estimate.tails, turns) + 1e-300
    # While the error is large, the adjoints are too poor to lead anywhere.
    errors = np.c_[estimate.local**2, estimate.remote * (estimate.local.max() < 0.1)]
    errors = errors[..., None] * (roughness / roughness.sum(axis=1, keepdims=True))[:, None]
    is_long = extents * metric > 4 * (extents * metric).min(axis=1, keepdims=True)
    is_end = (estimate.ends > 0.3) & (is_long & (estimate.ends.sum(axis=2) > 0.8))[..., None]
    ends = np.where(is_end, estimate.ends, 0)
    return Forecast(np.array(branches), patches.lower, patches.upper, errors, ends)


def _worst(now: Forecast, excess: float, metric: Array) -> tuple[Array, Array]:
    """The patches to cut next, and their axes."""
    local, remote = now.errors.swapaxes(0, 1)
    blames = local / (2 * local.sum() ** 0.5 + 1e-300) + remote
    blames *= (now.upper - now.lower) * metric > SMALLEST
    is_capped = now.ends.sum(axis=(1, 2)) > 0
    worst = np.where(is_capped, blames.sum(axis=1), blames.max(axis=1))
    rows = np.argsort(-worst)[: (worst > _WAVE * worst.max()).sum()]
    rows = rows[: 1 + np.searchsorted(worst[rows].cumsum(), 1.5 * excess)]
    return rows, np.where(is_capped[:, None], now.ends.max(axis=2), blames)[rows].argmax(axis=1)


def _split(parents: Forecast, axes: Array, creases: Creases, grader: Grader) -> Forecast:
    """Cut each patch once, and share its error among the parts."""
    every, extents = np.arange(len(axes)), (parents.upper - parents.lower) * grader.metric
    sides, at_end = parents.ends[every, axes].argmax(axis=1), parents.ends[every, axes].max(axis=1)
    caps = np.minimum(np.sqrt(extents.min(axis=1) / extents[every, axes]), 0.35)
    caps = np.minimum(caps, _CAP * np.sqrt(extents.prod(axis=1) / extents[every, axes] ** 3))
    shares = creases.shares(parents.lower, parents.upper, axes)
    shares = np.where(at_end > 0, abs(sides - caps), shares)
    found = list(map(split_at, parents.branches, axes.tolist(), shares.tolist()))
    counts, branches = np.array([len(each) for each in found]), np.array([*chain(*found)])
    rows, (lower, upper) = every.repeat(counts), boxes([branch.cell for branch in branches])
    old, every = parents.taken(rows), np.arange(len(rows))
    axes, sides, at_end = axes[rows], sides[rows], at_end[rows]

    ratios, weights = (upper - lower) / (old.upper - old.lower), creases.weights(lower, upper)
    by_volume, by_edge = (
        each / (np.bincount(rows, each)[rows] + 1e-300) for each in (ratios.prod(axis=1), weights)
    )
    is_singular = np.bincount(rows, weights)[rows] > 0
    masses = np.where(is_singular, (1 - _ASIDE) * by_edge + _ASIDE * by_volume, by_volume)
    powers = np.where(is_singular[:, None], _AT_EDGES, grader.degree + 1)
    errors = old.errors * masses[:, None, None] * ratios[:, None] ** powers[..., None]

    is_cap = np.where(sides[:, None], upper >= old.upper, lower <= old.lower)[every, axes]
    in_cap = old.errors.sum(axis=2, keepdims=True) * np.eye(3)[axes, None] * 0.3
    capped = np.where(
        is_cap[:, None, None],
        in_cap * at_end[:, None, None],
        old.errors * (1 - at_end[:, None, None]),
    )
    errors = np.where(at_end[:, None, None] > 0, capped, errors) * (counts[rows] > 1)[:, None, None]
    ends = old.ends * (~is_cap / (1.001 - at_end))[:, None, None]
    ends[every, axes, sides] = 0
    return Forecast(branches, lower, upper, errors, ends.clip(0, 1))
