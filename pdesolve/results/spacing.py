"""How fine a mesh must be for straight lines between its values to follow a solution."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.fem.sizing import Sizing
from pdesolve.results.jets import jet
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.values import box_of, by_unknown, value_range

ERRORS = (1e-3, 3e-2)
"""Interpolation errors as shares of the range of u: the aim, and the most for a smaller file."""
POINTS = {2: (100_000, 2_000_000), 3: (60_000, 400_000)}
"""The number of points from which each of those errors gives way."""
_ACROSS = {2: 40, 3: 14}
_DENSITY = {2: 1.4, 3: 2.2}
"""About how many points the meshers put in a square or cube of side h."""
_SAMPLES = (20_000, 200_000)
"""The fewest samples of the curvature, and the number from which each patch gets fewer."""
_GROWTH = 0.4
"""How fast lengths grow beyond the reach of the sample that asked for them."""


class Spacing(Sizing):
    """Edge lengths h in unit coordinates: `size` if it is given, or from h² |∇∇u| / 8 = error.

    It serves the solution and any `others` on the same patches.
    size: the longest. typical: that of a uniform mesh with as many points.
    """

    def __init__(
        self, solution: Patchwork, size: float | None, others: Sequence[Patchwork] = ()
    ) -> None:
        dim, (lower, upper) = solution.domain.dim, box_of(solution)
        self.measure = measure = sum(root.cell.measure for root in solution.roots)
        self.turn, self._tree = (0.1 if dim == 2 else 0.25), None
        self.size = self.typical = size or measure ** (1 / dim) / _ACROSS[dim]
        if size is not None:
            return
        points, weights, curvatures = _curvatures([solution, *others])
        # On the boundary of a solid the spacing is uniform, so much finer points gain nothing.
        finest = (upper - lower).max() * (1e-5 if dim == 2 else 4e-3)

        def lengths(error: float) -> Array:
            return np.sqrt(8 * error / curvatures.clip(1e-30)).clip(
                min(finest, self.size), self.size
            )

        def count(error: float) -> float:
            return _DENSITY[dim] * weights @ lengths(error) ** -dim

        error, (modest, most) = ERRORS[0], POINTS[dim]
        while count(error) > (modest if error < ERRORS[1] else most):
            error *= 1.2
        self.typical = (_DENSITY[dim] * measure / count(error)) ** (1 / dim)
        self._tree, self._lengths = KDTree(points.T), lengths(error)
        self._reaches = np.maximum(2 * self._lengths, weights ** (1 / dim))

    def __call__(self, points: Array) -> Array:
        """At points (m, d)."""
        if self._tree is None:
            return np.full(len(points), self.size)
        distances, near = self._tree.query(points, 4)
        beyond = (distances - self._reaches[near]).clip(0)
        return (self._lengths[near] + _GROWTH * beyond).min(axis=1).clip(max=self.size)


def _curvatures(solutions: Sequence[Patchwork]) -> tuple[Array, Array, Array]:
    """Points (d, m) and weights that resolve each patch, and |∇∇u| / the range of u there.

    Among several fields or solutions it is the largest. Pressures, which may be mere error, have
    no say.
    """
    first = solutions[0]
    least, most = (round((n / len(first.pieces)) ** (1 / first.domain.dim)) for n in _SAMPLES)
    rules = [
        branch.cell.rule(max(least, piece.degree // 2 + 1, min(piece.degree + 2, most)))
        for branch, piece in first.pieces.items()
    ]
    where = np.hstack([rule.points for rule in rules])
    spreads, norms = np.zeros(first.fields.count), np.zeros((first.fields.count, where.shape[1]))
    for solution in solutions:
        values, curvatures = [], []
        for rule, piece in zip(rules, solution.pieces.values()):
            value, _, hessian = jet(piece, rule.points, 2)
            values.append(np.atleast_2d(value))
            curvatures.append(np.hypot.reduce(abs(hessian).reshape(-1, *values[-1].shape)))
        norms = np.maximum(norms, np.hstack(curvatures))
        spreads = np.maximum(spreads, [_spread(solution, where, row) for row in np.hstack(values)])
    ranges = by_unknown(first, spreads)
    ranges[(ranges == 0) | (np.array(first.lags or 0) > 0)] = np.inf
    sizes = (norms / ranges[:, None]).max(axis=0)
    # A sample that falls on a pole says nothing of the cell around it.
    areas = np.concatenate([rule.weights for rule in rules])
    return where, areas, np.minimum(sizes, 1 / areas ** (2 / len(where)))


def _spread(solution: Patchwork, points: Array, values: Array) -> float:
    limits = np.array([value_range(solution, points, part) for part in (values.real, values.imag)])
    noise = np.clip(100 * (solution.report.error_estimate or 0), 1e-9, 1e-4)
    return max(np.diff(limits).max(), noise * abs(limits).max())
