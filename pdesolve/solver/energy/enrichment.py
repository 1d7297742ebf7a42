"""Singular functions in the energy form, by the method of the singular complement.

The patches near a circular edge share its functions. Each function is solved for as data, which
gives what the polynomials miss of it. The multiples of those that leave the least residual are then
added to u. The data are smooth, so no integral needs a graded rule.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.discretisation.setting import Setting
from pdesolve.equations.interface import Coefficients
from pdesolve.solver.energy.operators import Operator, Sides
from pdesolve.solver.energy.singular import points_on
from pdesolve.solver.energy.tables import Faces, Patches
from pdesolve.spaces.ridges import VALUE
from pdesolve.spaces.singular.functions import Functions
from pdesolve.spaces.singular.rounds import Rim

_ORDER = 3
"""The highest Fourier order round an edge."""
_NEAR = 0.6
"""A patch has the functions of an edge within this many times its width."""
_MOST_EDGES = 12


class Edge(NamedTuple):
    """Harmonic functions for one region, and points (n, 3) within `spacing` of all the edge."""

    functions: Functions
    region: int
    points: Array
    spacing: float


def edges_of(setting: Setting) -> list[Edge]:
    """The largest sharp circular edges that have one isotropic material, and room for rings.

    Where materials meet, the singular flux on their interface would need a graded rule.
    """
    found: list[Edge] = []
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
            found.append(Edge(rim.leading(_ORDER), region, points_on(circle), circle.radius / 30))
        if len(found) == _MOST_EDGES:
            break
    return found


def _near(edge: Edge, patches: Patches) -> Array:
    """Which patches have an edge's functions."""
    extents = patches.upper - patches.lower
    reach, have = _NEAR * extents.max(axis=1) + edge.spacing, np.zeros(len(patches), bool)
    gaps = KDTree(edge.points).query(patches.center)[0] - np.linalg.norm(extents, axis=1) / 2
    rows = np.flatnonzero((gaps < reach) & (patches.region == edge.region))
    gaps = np.maximum(
        patches.lower[rows, None] - edge.points, edge.points - patches.upper[rows, None]
    )
    have[rows] = np.linalg.norm(gaps.clip(0), axis=2).min(axis=1) < reach[rows]
    return have


class Enrichment:
    """The functions of some edges on the patches that `have` (edges, patches) them.

    weights: for each edge, its multiples (functions, k). With none, the functions stand alone.
    """

    def __init__(self, edges: Sequence[Edge], patches: Patches) -> None:
        self.edges, self._patches = edges, patches
        self.have = np.array([_near(each, patches) for each in edges], bool).reshape(
            -1, len(patches)
        )
        self.is_on: Array = self.have.sum(axis=0) > 0
        self.weights: Sequence[Array] | None = None

    def __len__(self) -> int:
        """The number of its columns."""
        if self.weights:
            return self.weights[0].shape[1]
        return sum(len(edge.functions) for edge in self.edges)

    def mix(self, weights: Array) -> None:
        self.weights = np.split(weights, np.cumsum([len(e.functions) for e in self.edges])[:-1])

    def terms(self, row: int, column: int) -> list[tuple[Functions, Array]]:
        """As in a `Field`."""
        every = zip(self.edges, self.have[:, row], self.weights or ())
        return [(edge.functions, weights[:, [column]]) for edge, has, weights in every if has]

    def values(self, rows: Array, points: Array) -> Array:
        """(n, k, m), at points (3, n, m) of those patches."""
        return self._applied(self.have[:, rows], points, [VALUE])[:, :, 0]

    def sources(self, operator: Operator, rows: Array, points: Array) -> Array:
        """The same of the operator on them. They are harmonic, so its second order drops out."""
        have = self.have[:, rows]
        if not have.any():
            return np.zeros((len(rows), len(self), points.shape[2]))
        terms = operator.volume(self._patches, rows, points).terms[0, 0]
        first = np.einsum("nab,bnm->anm", np.linalg.inv(self._patches.stretch[rows]), terms[1:4])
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

    def _applied(self, have: Array, points: Array, operators: Sequence[Coefficients]) -> Array:
        """(n, k, operators, m), for coefficients on all rows of points or on none."""
        parts = [each for o in operators for each in o if each is not None]
        dtype = np.result_type(float, *parts, *(self.weights or ()))
        found = np.zeros((points.shape[1], len(self), len(operators), points.shape[2]), dtype)
        for edge, rows, columns, weights in self._groups(have):
            flat = [
                Coefficients(
                    *(a if a is None or a.ndim < 2 else _flat(a[..., rows, :]) for a in each)
                )
                for each in operators
            ]
            values = edge.functions.apply(_flat(points[:, rows]), flat)
            values = values if weights is None else weights.T @ values
            found[rows, columns] += values.reshape(*values.shape[:2], len(rows), -1).transpose(
                2, 1, 0, 3
            )
        return found

    def _groups(self, have: Array) -> Iterator[tuple[Edge, Array, slice, Array | None]]:
        start = 0
        for index, edge in enumerate(self.edges):
            own, start = slice(start, start + len(edge.functions)), start + len(edge.functions)
            if len(rows := np.flatnonzero(have[index])):
                yield (
                    (edge, rows, slice(None), self.weights[index])
                    if self.weights
                    else (edge, rows, own, None)
                )


def _flat(values: Array) -> Array:
    return values.reshape(*values.shape[:-2], -1)
