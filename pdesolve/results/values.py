"""A solution's values at points in unit coordinates, and their range."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import locate
from pdesolve.geometry.interface import Cell
from pdesolve.results.overlay import cut_at_singularities, overlay
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.piece import PatchPiece
from pdesolve.spaces.singular.functions import PointSources, Powers

_POLE_RADIUS = {2: 0.02, 3: 0.08}


def values_at(solution: Patchwork, points: Array, slack: float = 1e-12) -> Array:
    """(fields, m) at `points`, or NaN if they are more than about `slack` outside."""
    shape = solution.fields.count, points.shape[1]
    values = np.full(shape, np.nan, complex if solution.is_complex else float)
    for branch, indices in locate(solution.roots, points, slack):
        values[:, indices] = solution.pieces[branch].derivatives(points[:, indices], [()])[0]
    return values


def surface_values(sample: Callable[..., Array], points: Array) -> Array:
    """Values at the vertices of a mesh, which miss curved surfaces by a little."""
    values = sample(points)
    for margin in (1e-9, 1e-6, 1e-3):
        if (missed := np.isnan(values[0])).any():
            values[:, missed] = sample(points[:, missed], margin)
    return values


def by_unknown(solution: Patchwork, sizes: Array) -> Array:
    """For each field, the largest of `sizes` among the components of its unknown."""
    spans = solution.fields.spans.values()
    return np.array([sizes[span].max(axis=0) for span in spans for _ in span])


def along_line(solution: Patchwork, cells: Sequence[Cell]) -> Iterator[tuple[Cell, Array]]:
    """`cells` of a line cut by its patches, each with places from end to end that resolve u."""
    for branch, whole in overlay(solution.roots, cells, lambda cell: True):
        piece = solution.pieces[branch]
        shares = np.sin(np.linspace(0, np.pi / 2, 32 * max(piece.degree, 2) + 1)) ** 2
        for cell in cut_at_singularities(whole, piece):
            yield cell, cell.lower * (1 - shares) + cell.upper * shares


def box_of(solution: Patchwork) -> tuple[Array, Array]:
    """The domain's bounding box."""
    cells = [root.cell for root in solution.roots]
    return np.min([c.lower for c in cells], axis=0), np.max([c.upper for c in cells], axis=0)


def value_range(solution: Patchwork, points: Array, values: Array) -> tuple[float, float]:
    """The least and greatest of real `values`, away from point sources, where u is unbounded."""
    usable = np.isfinite(values)
    if len(poles := sources_of(solution)):
        lower, upper = box_of(solution)
        distances = KDTree(poles).query(points.T)[0]
        radius = _POLE_RADIUS[len(points)] * (upper - lower).max()
        usable &= distances >= min(radius, float(np.quantile(distances[usable], 0.1)))
    return float(values[usable].min()), float(values[usable].max())


def sources_of(solution: Patchwork) -> Array:
    """The point sources (n, d): the poles of singular functions that lie in their own patch."""
    if solution.domain.dim == 1:  # There u only has kinks.
        return np.empty((0, 1))
    if solution.lags:
        places = [spot.point for spot in solution.spots or () if spot.kind == "source"]
        return np.reshape(places, (-1, solution.domain.dim))
    origins = [
        functions.origins[piece.cells[0].contains(functions.origins.T)]
        for piece in solution.patches
        if isinstance(piece, PatchPiece)
        for functions, _ in piece.terms
        if isinstance(functions, PointSources)
        or (isinstance(functions, Powers) and functions.cuts is None)
    ]
    return np.vstack([np.empty((0, solution.domain.dim)), *origins])
