"""Red-green-blue refinement of a planar mesh, with new nodes on the exact curves."""

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.equations.interface import Periodic
from pdesolve.fem.mesh import Mesh, Stated
from pdesolve.fem.segments import halves
from pdesolve.geometry.meshfiles.outline import SIDES


class RefinableMesh:
    """Holds `mesh`, and which span of a curved edge of the first mesh each curved edge is."""

    def __init__(self, statement: Stated, mesh: Mesh) -> None:
        self.mesh, self._first_bulge = mesh, mesh.bulge
        self._periodic = [
            (part, condition)
            for part, condition in enumerate(statement.conditions)
            if isinstance(condition, Periodic)
        ]
        self._origins = np.arange(len(mesh.curved))
        self._spans = np.tile([0.0, 1.0], (len(mesh.curved), 1))

    def refine(self, marked: Array) -> Array:
        """Quarter the marked cells, and cut their neighbours to match. Gives each cell's parent."""
        points, cells, regions, facets, parts, curved, bulge = self.mesh
        count = points.shape[1]

        def keys(ends: Array) -> Array:
            return ends.min(axis=-1).astype(np.int64) * count + ends.max(axis=-1)

        # Turn each cell so that its longest side is first.
        lengths = np.hypot(*(points[:, cells] - points[:, np.roll(cells, -1, axis=1)]))
        cells = np.take_along_axis(cells, (lengths.argmax(axis=1)[:, None] + [0, 1, 2]) % 3, 1)
        edges, sides = np.unique(keys(cells[:, SIDES[3]]), return_inverse=True)
        outer, bent = (np.searchsorted(edges, keys(ends)) for ends in (facets, curved))
        halved = _closure(sides, marked, outer[self._twins()])
        middles = np.where(halved, count + np.cumsum(halved) - 1, -1)
        fresh = points[:, np.divmod(edges[halved], count)].mean(axis=1)
        moved = np.flatnonzero(halved[bent])
        fresh[:, middles[bent[moved]] - count] += bulge(moved, np.array([0.5]))[..., 0]

        cells, parents = _children(cells, middles[sides])
        self._spans, sources = halves(self._spans, self._spans.mean(axis=1), halved[bent])
        self._origins = self._origins[sources]
        facets, sources = halves(facets, middles[outer], halved[outer])
        curved = halves(curved, middles[bent], halved[bent])[0]
        points = np.hstack([points, fresh])
        self.mesh = Mesh(
            points, cells, regions[parents], facets, parts[sources], curved, self._bulge
        )
        return parents

    def _bulge(self, edges: Array, fractions: Array) -> Array:
        low, high = self._spans[edges].T[..., None]
        along = np.hstack([low, high, low + fractions * (high - low)])
        start, stop, between = np.split(self._first_bulge(self._origins[edges], along), [1, 2], 2)
        return between - start - fractions * (stop - start)

    def _twins(self) -> Array:
        """(n, 2): the boundary facets that periodic conditions pair."""
        centers, parts = self.mesh.points.T[self.mesh.facets].mean(axis=1), self.mesh.parts
        pairs = [np.empty((0, 2), dtype=int)]
        for part, condition in self._periodic:
            sources, images = (np.flatnonzero(parts == each) for each in (part, condition.image))
            nearest = KDTree(centers[images]).query(centers[sources] + condition.shift)[1]
            pairs.append(np.column_stack([sources, images[nearest]]))
        return np.concatenate(pairs)


def _closure(sides: Array, marked: Array, twins: Array) -> Array:
    """The edges to halve. A cell that is cut at all is cut at its longest side, to keep angles."""
    halved = np.zeros(sides.max() + 1, dtype=bool)
    pending = sides[marked].ravel()
    while len(pending):
        halved[pending] = True
        needed = np.append(sides[halved[sides].any(axis=1), 0], twins[halved[twins].any(axis=1)])
        pending = needed[~halved[needed]]
    return halved


def _children(cells: Array, middles: Array) -> tuple[Array, Array]:
    """The new cells and their parents, from the new node on each side (m, 3), or -1."""
    (a, b, c), (ab, bc, ca) = cells.T, middles.T
    cut, at_bc, at_ca = middles.T >= 0
    red = at_bc & at_ca
    kinds = [
        (~cut, (a, b, c)),
        (at_ca, (a, ab, ca)),
        (at_bc, (ab, b, bc)),
        (red, (ca, bc, c)),
        (red, (ab, bc, ca)),
        (at_ca & ~red, (ca, ab, c)),
        (at_bc & ~red, (ab, bc, c)),
        (cut & ~at_ca, (a, ab, c)),
        (cut & ~at_bc, (ab, b, c)),
    ]
    return (
        np.concatenate([np.column_stack(corners)[chosen] for chosen, corners in kinds]),
        np.concatenate([np.flatnonzero(chosen) for chosen, _ in kinds]),
    )
