"""Singular functions in the energy form, by the method of the singular complement.

The patches near a circular edge share its functions. Each function is solved for as data, which
gives what the polynomials miss of it. The multiples of those that leave the least residual are then
added to u. The data are smooth, so no integral needs a graded rule. A point source in a solid is
added likewise, to all patches of its material, with the multiple that is known. In the plane, only
the small patches round a source get its logarithm.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.discretisation.setting import Setting
from pdesolve.equations.interface import Coefficients
from pdesolve.geometry.interface import Circle
from pdesolve.solver.energy.operators import Operator, Sides
from pdesolve.solver.energy.scalar import ScalarOperator
from pdesolve.solver.energy.tables import Faces, Patches
from pdesolve.solver.energy.traces import flat
from pdesolve.spaces.ridges import VALUE
from pdesolve.spaces.singular.functions import Functions, PointSources, Powers
from pdesolve.spaces.singular.rounds import Rim

_ORDER = 3
"""The highest Fourier order round an edge."""
_NEAR = 0.6
"""A patch has the functions of an edge within this many times its width."""
_WIDEST = 3.0
"""In radii of an edge."""
_CLEAR = 0.25
"""The faces round the patches with a logarithm keep this share of their lengths from its source."""
_REACHES = 1e-3, 3e-4, 1e-4, 1e-5, 0.0
"""Of a logarithm. The further, the less steep are the polynomials, and the less they round."""
_MOST_EDGES = 40
_ON_A_RIM = 96


class Edge(NamedTuple):
    """Harmonic functions for one region, and points (n, 3) along an edge of some radius.

    A point source has a radius of zero, and its `strengths` (1, problems).
    """

    radius: float
    functions: Functions
    region: int
    points: Array
    strengths: Array | None = None


def edges_of(setting: Setting, operator: ScalarOperator, tol: float) -> list[Edge]:
    """The largest sharp circular edges that have one isotropic material, and room for rings.

    Where materials meet, the singular flux on their interface would need a graded rule.
    """
    found: list[Edge] = []
    for point, dim, strengths, _, _, frames in setting.singularities.sources:
        for region, (whiten, _) in frames.items():
            if dim == 3:
                functions: Functions = PointSources(point[None], np.ones(1), whiten, 0.0)
            elif len(frames) == 1 and operator.forms[region].is_isotropic:
                functions = _logarithm(point)
            else:
                continue
            found.append(Edge(0.0, functions, region, point[None], strengths[None]))
    for circle, wedge in sorted(setting.singularities.rims.sharp, key=lambda each: -each[0].radius):
        region = wedge.sector.region
        if len(circle.corner.sectors) > 1 or not wedge.medium.is_isotropic:
            continue
        rims = (
            Rim(circle, wedge, c, circle.radius)
            for c in setting.partition.cells
            if c.region == region
        )
        rim = min((each for each in rims if each.share), key=lambda each: each.depth, default=None)
        if rim and rim.depth:
            found.append(Edge(circle.radius, rim.leading(_ORDER, tol), region, _points_on(circle)))
        if len(found) == _MOST_EDGES:
            break
    return found


def _logarithm(point: Array) -> Powers:
    zero, series = np.zeros((1, 1), int), np.reshape([1.0, 0.0], (2, 1, 1, 1, 1))
    return Powers(point[None], np.eye(2)[None], None, zero, 0.0 * zero, 1 + 0j * zero, series)


def _points_on(circle: Circle) -> Array:
    """(n, 3), on those of its arcs that are edges."""
    angles = 2 * np.pi * (np.arange(_ON_A_RIM) + 0.5) / _ON_A_RIM
    starts, sweeps = circle.spans.T[..., None]
    angles = angles[((angles - starts) % (2 * np.pi) < sweeps).any(axis=0)]
    return circle.at(angles)


def is_resolved(edge: Edge, patches: Patches) -> bool:
    """Whether the patches along an edge are small enough for its functions to help."""
    if patches.dim == 2:
        return bool(_zone(edge, patches).any())
    if not edge.radius:
        return True
    lower, upper = patches.lower[:, None], patches.upper[:, None]
    holds: Any = ((lower - 1e-9 <= edge.points[::8]) & (edge.points[::8] <= upper + 1e-9)).all(
        axis=2
    )
    widths = np.median((patches.upper - patches.lower)[holds.sum(axis=1) > 0], axis=1)
    return bool(widths.max(initial=0) < _WIDEST * edge.radius)


def _zone(source: Edge, patches: Patches) -> Array:
    """The patches with a planar source's logarithm: the most whose outline keeps clear of it."""
    faces, below, above = (
        patches.faces,
        patches.lower - source.points,
        source.points - patches.upper,
    )
    gaps, widths = np.maximum(below, above).max(axis=1), (patches.upper - patches.lower).max(axis=1)
    is_close = (gaps < _NEAR * widths) & (widths < 10 * widths[gaps.argmin()])
    for reach in _REACHES:
        have = (is_close | (gaps + widths < reach)) & (patches.region == source.region)
        is_around = have[faces.left]
        is_around[: faces.inner] ^= have[faces.right]
        offsets = faces.points[:, is_around] - source.points.T[..., None]
        lengths = faces.weights[is_around].sum(axis=1, keepdims=True)
        if (np.linalg.norm(offsets, axis=0) > _CLEAR * lengths).all():
            return have
    return np.zeros(len(patches), bool)


def _near(edge: Edge, patches: Patches) -> Array:
    """Which patches have an edge's functions."""
    if patches.dim == 2:
        return _zone(edge, patches)
    if not edge.radius:
        return patches.region == edge.region
    extents = patches.upper - patches.lower
    reach, have = (
        _NEAR * extents.max(axis=1) + edge.radius / 30,
        np.zeros(len(patches), bool),
    )
    gaps = KDTree(edge.points).query(patches.center)[0] - np.linalg.norm(extents, axis=1) / 2
    rows = np.flatnonzero((gaps < reach) & (patches.region == edge.region))
    gaps = np.maximum(
        patches.lower[rows, None] - edge.points, edge.points - patches.upper[rows, None]
    )
    have[rows] = np.linalg.norm(gaps.clip(0), axis=2).min(axis=1) < reach[rows]
    return have


class Enrichment:
    """The functions of some edges on the patches that `have` (edges, patches) them.

    is_near: (edges, faces), which faces belong to those patches.
    columns: those of each edge's functions. Edges that lie apart share theirs, and so their solves.
    weights: for each edge, its multiples (functions, k). With none, the functions stand alone.
    """

    def __init__(self, edges: Sequence[Edge], patches: Patches) -> None:
        self.edges, self._patches, faces = edges, patches, patches.faces
        self.have = np.reshape([_near(each, patches) for each in edges], (-1, len(patches))) > 0
        self.is_on: Array = self.have.sum(axis=0) > 0
        self.is_near = self.have[:, faces.left]
        self.is_near[:, : faces.inner] |= self.have[:, faces.right]
        self.columns: list[slice] = []
        for edge, own in zip(edges, self.is_near):
            start, count = 0, len(edge.functions)
            rivals = [each for each, near in zip(self.columns, self.is_near) if (near & own).any()]
            for rival in sorted(rivals, key=lambda each: each.start):
                start = max(start, rival.stop) if start + count > rival.start else start
            self.columns.append(slice(start, start + count))
        self.weights = [each.strengths for each in edges if each.strengths is not None]

    def __len__(self) -> int:
        """The number of its columns."""
        return self.weights[0].shape[1] if self.weights else max(each.stop for each in self.columns)

    def fit(self, missed: Array, left: Array, rows: Array) -> Array:
        """Choose the weights that leave the least residuals on some `rows` of the faces.

        missed: (columns, rows, q), what each column leaves. left: the like of k problems.
        Returns the multiples (patches, k, columns) on each patch.
        """
        edges = list(zip(self.columns, self.is_near[:, rows]))

        def paired(columns: slice, others: Array, is_taken: Array) -> Array:
            return np.tensordot(
                missed[columns, is_taken].conj(), others[:, is_taken], ((1, 2), (1, 2))
            )

        gram = np.block([[paired(a, missed[b], i & j) for b, j in edges] for a, i in edges])
        gram += np.diag(1e-6 * gram.diagonal() + (gram.diagonal() == 0))
        weights = -np.linalg.solve(gram, np.vstack([paired(a, left, i) for a, i in edges]))
        found = np.zeros((len(self.is_on), len(left), len(missed)), weights.dtype)
        self.weights = np.split(weights, np.cumsum([len(e.functions) for e in self.edges])[:-1])
        for has, columns, own in zip(self.have, self.columns, self.weights):
            found[has, :, columns] = own.T
        return found

    def terms(self, row: int, column: int) -> list[tuple[Functions, Array]]:
        """As in a `Field`."""
        every = zip(self.edges, self.have[:, row], self.weights)
        return [(edge.functions, weights[:, [column]]) for edge, has, weights in every if has]

    def values(self, rows: Array, points: Array) -> Array:
        """(n, k, m), at points (3, n, m) of those patches."""
        # A point near a source would stand for far more than is there.
        clear = 0.15 * self._patches.half[rows].min(axis=1, keepdims=True)
        return self._applied(self.have[:, rows], points, [VALUE], clear)[:, :, 0]

    def sources(self, operator: Operator, rows: Array, points: Array) -> Array:
        """The same of the operator on them. They are harmonic, so its second order drops out."""
        have = self.have[:, rows]
        if not have.any():
            return np.zeros((len(rows), len(self), points.shape[2]))
        terms = operator.volume(self._patches, rows, points).terms[0, 0]
        first = np.einsum(
            "nab,bnm->anm", np.linalg.inv(self._patches.stretch[rows]), terms[1 : 1 + len(points)]
        )
        return self._applied(
            have, points, [Coefficients(terms[0], first if first.any() else None)]
        )[:, :, 0]

    def traces(self, faces: Faces, sides: Sides) -> Array:
        """Those that do not cancel, across a face between two patches that have them."""
        owners, rows = faces.sides
        have, inner, count = self.have[:, owners], faces.inner, len(faces.left)
        is_within = have[:, :inner] & have[:, count:]
        have[:, :inner] &= ~is_within
        have[:, count:] &= ~is_within
        return self._applied(
            have, faces.points[:, rows], [VALUE, Coefficients(first=sides.conormals[0, 0])]
        )

    def _applied(
        self, have: Array, points: Array, operators: Sequence[Coefficients], clear: Any = 1e-9
    ) -> Array:
        """(n, k, operators, m), for coefficients on all rows of points or on none.

        clear: the distance from a source within which it counts as zero.
        """
        parts = [each for o in operators for each in o if each is not None]
        dtype = np.result_type(float, *parts, *self.weights)
        found = np.zeros((points.shape[1], len(self), len(operators), points.shape[2]), dtype)
        for edge, rows, columns, weights in self._groups(have):
            own = [
                Coefficients(
                    *(a if a is None or a.ndim < 2 else flat(a[..., rows, :]) for a in each)
                )
                for each in operators
            ]
            values = edge.functions.apply(flat(points[:, rows]), own)
            if not edge.radius:
                is_clear = abs(points - edge.points.T[..., None]).max(axis=0) > clear
                values = values * is_clear[rows].ravel()
            values = values if weights is None else weights.T @ values
            found[rows, columns] += values.reshape(*values.shape[:2], len(rows), -1).transpose(
                2, 1, 0, 3
            )
        return found

    def _groups(self, have: Array) -> Iterator[tuple[Edge, Array, slice, Array | None]]:
        for index, (edge, own) in enumerate(zip(self.edges, self.columns)):
            if len(rows := np.flatnonzero(have[index])):
                yield (
                    (edge, rows, slice(None), self.weights[index])
                    if self.weights
                    else (edge, rows, own, None)
                )
