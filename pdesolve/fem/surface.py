"""The curved surface triangles of a solid: graded at edges, and alike on periodic sides."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.equations.interface import Periodic
from pdesolve.errors import PDESolveError
from pdesolve.fem.mesh import Stated
from pdesolve.fem.sizing import Sizing
from pdesolve.geometry.meshfiles.outline import SIDES
from pdesolve.geometry.meshfiles.topology import find_rows, set_keys

_LARGEST_TURN = 1 / 3
"""Netgen leaves the inside of a ball unrefined if its surface is any coarser."""


class Surface(NamedTuple):
    """Quadratic triangles.

    points, triangles: (n, 3) and (m, 3).
    middles: (m, 3, 3), the mid-nodes of the sides 01, 12 and 20.
    labels: (m, 3), the boundary part and the regions behind and before each triangle.
    """

    points: Array
    triangles: Array
    middles: Array
    labels: Array


def surface_mesh(statement: Stated, sizing: Sizing) -> Surface:
    partition: Any = statement.partition
    found = partition.triangulate(sizing.size, min(sizing.turn, _LARGEST_TURN))
    labels = np.column_stack([found.parts, found.inside, found.outside])
    surface = Surface(found.points.T, found.triangles, found.midpoints.transpose(1, 2, 0), labels)
    periodic = [item for item in enumerate(statement.conditions) if isinstance(item[1], Periodic)]
    for part, condition in periodic:
        surface = _repeated(surface, part, condition)  # type: ignore[arg-type]
    while not periodic and (finer := _refined(surface, sizing)) is not None:
        surface = finer
    used, triangles = np.unique(surface.triangles, return_inverse=True)
    return surface._replace(points=surface.points[used], triangles=triangles)


def _repeated(surface: Surface, part: int, condition: Periodic) -> Surface:
    """The surface with the triangles of `part`, moved, in place of those of its image."""
    points, triangles, middles, labels = surface
    source, image = labels[:, 0] == part, labels[:, 0] == condition.image
    nodes, local = np.unique(triangles[source], return_inverse=True)
    gaps, nearest = KDTree(points).query(points[nodes] + condition.shift)
    copies = np.where(gaps < 1e-9, nearest, len(points) + np.arange(len(nodes)))[local][:, ::-1]
    points = np.vstack([points, points[nodes] + condition.shift])
    rim = triangles[~image][:, SIDES[3]].reshape(-1, 2)
    rim = rim[find_rows(triangles[image][:, SIDES[3]].reshape(-1, 2), rim) >= 0]
    facing = KDTree(points[triangles[image]].mean(axis=1)).query(points[copies].mean(axis=1))[1]
    regions = set(labels[source, 1]), set(labels[image, 1])
    if (find_rows(copies[:, SIDES[3]].reshape(-1, 2), rim) < 0).any() or (
        regions[0] != regions[1] and max(map(len, regions)) > 1
    ):
        raise PDESolveError("The FEM baseline cannot mesh these periodic sides alike.")
    moved = labels[image][facing]
    if regions[0] == regions[1]:
        moved[:, 1] = labels[source, 1]
    return Surface(
        points,
        np.vstack([triangles[~image], copies]),
        np.vstack([middles[~image], middles[source][:, [1, 0, 2]] + condition.shift]),
        np.vstack([labels[~image], moved]),
    )


def _refined(surface: Surface, sizing: Sizing) -> Surface | None:
    """Halve the edges that are too long near singularities, and the longest edges beside them."""
    points, triangles, middles, labels = surface
    edges = triangles[:, SIDES[3]].reshape(-1, 2)
    _, first, numbers = np.unique(set_keys(edges), return_index=True, return_inverse=True)
    numbers, centers = numbers.reshape(-1, 3), middles.reshape(-1, 3)[first]
    lengths = np.linalg.norm(np.subtract(*points[edges[first].T]), axis=1)
    sizes = sizing(centers)
    marked = (sizes < sizing.size) & (lengths > 1.6 * sizes)
    if not marked.any():
        return None
    longest = numbers[np.arange(len(numbers)), lengths[numbers].argmax(axis=1)]
    while (pending := marked[numbers].any(axis=1) & ~marked[longest]).any():
        marked[longest[pending]] = True
    # For each side the node that will halve it, or -1, and its claim to be halved first.
    halves = np.where(marked, len(points) + np.cumsum(marked) - 1, -1)[numbers]
    points, claims = np.vstack([points, centers[marked]]), lengths[numbers]
    while (chosen := (halves >= 0).any(axis=1)).any():
        turn = (np.where(halves >= 0, claims, 0).argmax(axis=1)[:, None] + np.arange(3)) % 3
        rows = np.flatnonzero(chosen)[:, None], turn[chosen]
        children = _bisected(points, triangles[rows], middles[rows], halves[rows])
        triangles, middles, halves, labels = (
            np.concatenate([old[~chosen], new])
            for old, new in zip(
                (triangles, middles, halves, labels), (*children, np.tile(labels[chosen], (2, 1)))
            )
        )
        claims = np.ones(halves.shape)
    return Surface(points, triangles, middles, labels)


def _bisected(
    points: Array, triangles: Array, middles: Array, halves: Array
) -> tuple[Array, Array, Array]:
    """Triangles abc cut from the middle of ab to c, on their quadratic patches."""
    (a, b, c), (ab, bc, ca) = triangles.T, middles.swapaxes(0, 1)
    new, none = halves[:, 0], np.full(len(a), -1)
    near_a = (3 * points[a] + 6 * ab - points[b]) / 8
    near_b = (3 * points[b] + 6 * ab - points[a]) / 8
    across = (4 * (bc + ca) + 2 * ab - points[a] - points[b]) / 8
    return (
        np.hstack([[a, new, c], [new, b, c]]).T,
        np.hstack([[near_a, across, ca], [near_b, bc, across]]).swapaxes(0, 1),
        np.hstack([[none, none, halves[:, 2]], [none, halves[:, 1], none]]).T,
    )
