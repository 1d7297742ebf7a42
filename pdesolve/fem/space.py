"""Lagrange elements on a curved mesh: the map to each cell, scikit-fem's bases, point location."""

from collections.abc import Collection, Iterator
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import skfem
from scipy import sparse
from scipy.spatial import KDTree
from skfem.assembly import Dofs
from skfem.quadrature import get_quadrature

from pdesolve.arrays import Array, linked
from pdesolve.fem.cubic import ElementTetP3
from pdesolve.fem.line import ElementLine
from pdesolve.fem.mesh import Mesh, Stated
from pdesolve.geometry.meshfiles.topology import find_rows

ELEMENTS: dict[int, tuple[Any, ...]] = {
    1: tuple(partial(ElementLine, order) for order in range(1, 5)),
    2: (skfem.ElementTriP1, skfem.ElementTriP2, skfem.ElementTriP3, skfem.ElementTriP4),
    3: (skfem.ElementTetP1, skfem.ElementTetP2, ElementTetP3),
}
_POINTS_PER_BATCH = 30_000


def barycentric(reference: Array) -> Array:
    return np.concatenate([1 - reference.sum(axis=0, keepdims=True), reference])


class Piece(skfem.CellBasis):
    """scikit-fem's basis on some cells of one region, or on one side of each.

    Its isoparametric meshes end at order two, so the piece serves as its own mapping.
    """

    def __init__(
        self, space: "Space", cells: Array, side: int | None = None, extra_degree: int = 1
    ) -> None:
        refdom, degree = space.element.refdom, 2 * space.order + extra_degree
        reference, weights = get_quadrature(refdom if side is None else refdom.brefdom, degree)
        if side is not None:
            reference = refdom.p[:, refdom.facets[side]] @ barycentric(reference)
        self.cells, self.side = cells, side
        self.region = int(space.regions[cells[0]])
        self.points, self._inverse, self._measure = space.geometry(cells, reference)
        if side is not None:
            self.normals, stretch = space.normals(self._inverse, side)
            self._measure = self._measure * stretch
        super().__init__(
            space.topology,
            space.element,
            mapping=self,
            elements=cells,
            quadrature=(reference, weights),
            dofs=space.dofs,
            disable_doflocs=True,
        )

    def invDF(self, *_: Any, **__: Any) -> Array:
        return self._inverse

    def detDF(self, *_: Any, **__: Any) -> Array:
        return self._measure

    def default_parameters(self) -> dict[str, Any]:
        return {}


class Space:
    """Isoparametric elements of one order.

    cell_dofs: (m, n), the unknowns of each cell.
    nodes: (d, N), where each unknown sits.
    cells, sides, parts: (k,), the cell, its local facet and the part of each boundary facet.
    contacts: the facets between the pairs of regions that are `apart`, where unknowns are doubled.
    is_doubled: (N,), whether an unknown shares its place with another.
    """

    def __init__(self, mesh: Mesh, order: int, apart: Collection[tuple[int, int]] = ()) -> None:
        self.dim, self.order, self.regions = len(mesh.points), order, mesh.regions
        self.element = ELEMENTS[self.dim][order - 1]()
        # Sorted corners make two cells agree on the order of the nodes along an edge.
        corners = np.ascontiguousarray(np.sort(mesh.cells, axis=1).T)
        kind = (skfem.MeshLine1, skfem.MeshTri1, skfem.MeshTet1)[self.dim - 1]
        self.topology = kind(np.ascontiguousarray(mesh.points), corners)
        self.dofs = Dofs(self.topology, self.element)
        self.cell_dofs, self.count = self.dofs.element_dofs.T, int(self.dofs.N)
        self.contacts, self.is_doubled = np.zeros(0, dtype=int), np.zeros(self.count, dtype=bool)
        if apart:
            self._separate(apart)
        self.nodes, self.bent = self._placed_nodes(mesh)
        facets = find_rows(self.topology.facets.T, mesh.facets)
        self.cells, self.sides = self.facet_owners(facets, 0)
        self.parts = mesh.parts

    def facet_owners(self, facets: Array, which: int) -> tuple[Array, Array]:
        """The first or second cell at each of scikit-fem's facets, and its local facet there."""
        cells = self.topology.f2t[which, facets]
        return cells, (self.topology.t2f[:, cells] == facets).argmax(axis=0)

    def _separate(self, apart: Collection[tuple[int, int]]) -> None:
        """Let cells share an unknown only if facets round it that are no contacts join them.

        The unknowns keep their order.
        """
        inner = np.flatnonzero(self.topology.f2t[1] >= 0)
        table = np.zeros((self.regions.max() + 1,) * 2, dtype=bool)
        table[*np.transpose(list(apart))] = True
        is_contact = table[*self.regions[self.topology.f2t[:, inner]]]
        self.contacts, dofs = inner[is_contact], self.cell_dofs.ravel()
        slots = np.array([self.slots(inner[~is_contact], which).ravel() for which in (0, 1)])
        on_contact = np.isin(dofs, dofs[self.slots(self.contacts, 0)])
        groups = linked(len(dofs), *slots[:, on_contact[slots[0]]]) * on_contact
        keys, numbers = np.unique(dofs.astype(np.int64) * len(dofs) + groups, return_inverse=True)
        self.is_doubled = np.bincount(keys // len(dofs))[keys // len(dofs)] > 1
        self.cell_dofs, self.count = numbers.reshape(self.cell_dofs.shape), len(keys)
        self.dofs.element_dofs, self.dofs.N = self.cell_dofs.T, self.count

    def slots(self, facets: Array, which: int) -> Array:
        """(k, n): where the flat `cell_dofs` hold the unknowns of facets, alike from both cells."""
        cells, sides = self.facet_owners(facets, which)
        return cells[:, None] * self.cell_dofs.shape[1] + self.side_nodes[sides]

    def _placed_nodes(self, mesh: Mesh) -> tuple[Array, Array]:
        """The nodes, and which cells are curved.

        An edge ab that bulges by d(s) moves a cell's nodes by λa λb d(s) / (s (1 - s)), where
        s = (1 + λb - λa) / 2. That keeps the map's derivatives small enough for the full order.
        """
        corners, weights = self.topology.t, barycentric(self.element.doflocs.T)
        positions = mesh.points[:, corners.T] @ weights
        bent = np.zeros(corners.shape[1], dtype=bool)
        for a, b in combinations(range(self.dim + 1), 2):
            moved = np.flatnonzero(weights[a] * weights[b] > 1e-9)
            if len(moved) and len(mesh.curved):
                edges = find_rows(mesh.curved, corners[[a, b]].T)
                cells, edges = np.flatnonzero(edges >= 0), edges[edges >= 0]
                along = (1 + weights[b, moved] - weights[a, moved]) / 2
                bulges = mesh.bulge(np.arange(len(mesh.curved)), np.append(along, 1 - along))
                forward, backward = np.split(bulges[:, edges], 2, 2)
                offsets = np.where(
                    mesh.curved[edges, :1] == corners[a, cells, None], forward, backward
                )
                blend = weights[a, moved] * weights[b, moved] / (along * (1 - along))
                positions[:, cells[:, None], moved] += blend * offsets
                bent[cells] = True
        nodes = np.empty((self.dim, self.count))
        nodes[:, self.cell_dofs] = positions
        return nodes, bent

    def shapes(self, reference: Array) -> tuple[Array, Array]:
        """The shape functions (n, q) and their reference gradients (n, d, q)."""
        pairs = [self.element.lbasis(reference, index) for index in range(self.cell_dofs.shape[1])]
        return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])

    def geometry(self, cells: Array, reference: Array) -> tuple[Array, Array, Array]:
        """Points (d, c, q), inverse Jacobians (d, d, c, q) and determinants at reference points."""
        values, gradients = self.shapes(reference)
        nodes = self.nodes[:, self.cell_dofs[cells]]
        columns = [(nodes - nodes[..., :1]) @ gradients[:, axis] for axis in range(self.dim)]
        return nodes @ values, *_inverted(np.array(columns))

    def normals(self, inverse: Array, side: int) -> tuple[Array, Array]:
        """Outward unit normals on a local facet, and its measure over the cell's determinant."""
        normals = np.tensordot(self.element.refdom.normals[side], inverse, axes=1)
        stretch = np.linalg.norm(normals, axis=0)
        return normals / stretch, stretch

    @cached_property
    def side_nodes(self) -> Array:
        """The local nodes of each local facet, sorted by their place on it."""
        weights = barycentric(self.element.doflocs.T).round(9)
        orders = [np.lexsort(weights[sorted(ends)]) for ends in self.element.refdom.facets]
        on = [weights[ends].sum(axis=0) > 1 - 1e-6 for ends in self.element.refdom.facets]
        return np.array([order[chosen[order]] for order, chosen in zip(orders, on)])

    def batches(self) -> Iterator[Array]:
        """All cells, in batches of one region that fit the processor's cache."""
        for region in np.unique(self.regions):
            cells = np.flatnonzero(self.regions == region)
            batches = -(-len(cells) * self.cell_dofs.shape[1] // _POINTS_PER_BATCH)
            yield from np.array_split(cells, batches)

    def boundary(self, part: int, extra_degree: int = 3) -> Iterator[Piece]:
        cells, sides = self.cells[self.parts == part], self.sides[self.parts == part]
        for region, side in np.unique([self.regions[cells], sides], axis=1).T:
            yield Piece(
                self, cells[(self.regions[cells] == region) & (sides == side)], side, extra_degree
            )

    def interfaces(self) -> Iterator[tuple[Piece, int, Array]]:
        """The facets between regions, once each, with the region on their far side."""
        inner = np.flatnonzero(self.topology.f2t[1] >= 0)
        (cells, sides), beyond = self.facet_owners(inner, 0), self.topology.f2t[1, inner]
        kinds = np.array([self.regions[cells], self.regions[beyond], sides])
        for kind in np.unique(kinds[:, kinds[0] != kinds[1]], axis=1).T:
            chosen = (kinds.T == kind).all(axis=1)
            yield Piece(self, cells[chosen], kind[2], 3), int(kind[1]), inner[chosen]

    def on_side(self, piece: Piece, inset: bool = False) -> tuple[Array, Array, Array]:
        """The unknowns on the facets of a boundary piece, with their points and normals.

        Doubled points lie just inside their cells, as data may jump there. With `inset` all do.
        """
        local = self.side_nodes[piece.side]
        inverse = self.geometry(piece.cells, self.element.doflocs[local].T)[1]
        dofs = self.cell_dofs[piece.cells][:, local].ravel()
        points = self.nodes[:, dofs]
        inner = self.inset(points, piece.cells.repeat(len(local)))
        assert piece.side is not None
        normals = self.normals(inverse, piece.side)[0].reshape(self.dim, -1)
        return dofs, np.where(self.is_doubled[dofs] | inset, inner, points), normals

    def inset(self, points: Array, cells: Array) -> Array:
        """Points of cells, moved a little more than rounding towards their middles."""
        steps = self.topology.p[:, self.topology.t[:, cells]].mean(axis=1) - points
        return points + 1e-12 * steps / np.linalg.norm(steps, axis=0).clip(1e-12)

    def quadrature_matrix(self, piece: Piece) -> sparse.csr_array:
        """(N, m): from values at a piece's points to their integrals against the shapes."""
        entries = self.shapes(piece.X)[0][:, None] * piece.dx
        where = np.broadcast_arrays(
            piece.element_dofs[..., None], np.arange(piece.dx.size).reshape(piece.dx.shape)
        )
        return sparse.csr_array(
            (entries.ravel(), tuple(w.ravel() for w in where)), (self.count, piece.dx.size)
        )

    def hats(self) -> sparse.csr_array:
        """(N, vertices): the linear elements' shape functions at the nodes. Vertices come first."""
        first = np.unique(self.cell_dofs, return_index=True)[1]
        cells, local = np.divmod(first, self.cell_dofs.shape[1])
        weights = barycentric(self.element.doflocs.T).T[local]
        rows, corners = np.nonzero(weights > 1e-9)
        where = rows.astype(np.int32), self.cell_dofs[cells[rows], corners].astype(np.int32)
        return sparse.csr_array((weights[rows, corners], where), (self.count, where[1].max() + 1))

    def boundary_dofs(self, part: int) -> Array:
        return np.unique(self.facet_dofs(part))

    def facet_dofs(self, part: int) -> Array:
        """(k, n), for each facet of a part."""
        chosen = self.parts == part
        return self.cell_dofs[self.cells[chosen, None], self.side_nodes[self.sides[chosen]]]

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The cell and reference point for points of the domain, also just outside the mesh."""
        cells = self._centroids.query(points.T)[1]
        reference, misses = self._walk(points, cells)
        # A walk ends at the boundary, so it cannot get around a slot: start from further cells.
        for rank in 2 ** np.arange(1, int(np.log2(self._centroids.n)) + 1):
            lost = np.flatnonzero(misses > (1e-9 if rank <= 16 else 0.2))
            if not len(lost):
                break
            starts = self._centroids.query(points[:, lost].T, [rank])[1][:, 0]
            found, gaps = self._walk(points[:, lost], starts)
            better = gaps < misses[lost]
            lost = lost[better]
            cells[lost], reference[:, lost], misses[lost] = (
                starts[better],
                found[:, better],
                gaps[better],
            )
        return cells, reference

    def beside_contact(self, points: Array, region: int) -> tuple[Array, Array]:
        """As `locate`, for points of a region that its cells miss, since a contact is curved."""
        cells = np.flatnonzero((self.regions == region) & self.touches_contact)
        tree = KDTree(self._centroids.data[cells])
        near = cells[tree.query(points.T, [*range(1, min(24, tree.n) + 1)])[1]]
        reference = self._pulled_back(points.repeat(near.shape[1], axis=1), near.ravel())
        best = barycentric(reference).min(axis=0).reshape(near.shape).argmax(axis=1)
        best += np.arange(len(best)) * near.shape[1]
        return near.ravel()[best], reference[:, best]

    @cached_property
    def touches_contact(self) -> Array:
        """For each cell."""
        corners = np.isin(self.topology.t, self.topology.facets[:, self.contacts])
        return corners.sum(axis=0) > 0

    @cached_property
    def _centroids(self) -> KDTree:
        return KDTree(self.topology.p[:, self.topology.t].mean(axis=1).T, balanced_tree=False)

    @cached_property
    def _affine(self) -> tuple[Array, Array]:
        corners = self.topology.p[:, self.topology.t]
        return corners[:, 0], _inverted((corners[:, 1:] - corners[:, :1]).swapaxes(0, 1))[0]

    @cached_property
    def _opposite(self) -> Array:
        """(d + 1, m): the neighbour across from each corner, or -1."""
        facets = self.topology.t2f
        sides = [
            self.element.refdom.facets.index(sorted({*range(self.dim + 1)} - {corner}))
            for corner in range(self.dim + 1)
        ]
        return self.topology.f2t[:, facets[sides]].sum(axis=0) - np.arange(facets.shape[1])

    def _walk(self, points: Array, cells: Array) -> tuple[Array, Array]:
        """Move `cells` towards the points. Gives reference points, and how far outside they are."""
        reference, active = np.empty_like(points), np.arange(len(cells))
        for steps_left in range(200, -1, -1):
            reference[:, active] = self._pulled_back(points[:, active], cells[active])
            weights = barycentric(reference[:, active])
            neighbours = self._opposite[:, cells[active]]
            weights[neighbours < 0] = 0
            moving = weights.min(axis=0) < -1e-9
            if not (moving.any() and steps_left):
                break
            active = active[moving]
            cells[active] = neighbours[weights.argmin(axis=0)[moving], np.flatnonzero(moving)]
        return reference, -barycentric(reference).min(axis=0)

    def _pulled_back(self, points: Array, cells: Array) -> Array:
        """Reference points: by the affine map, then by Newton's method in and near curved cells."""
        origins, inverses = self._affine
        reference = np.einsum("ijm,jm->im", inverses[..., cells], points - origins[:, cells])
        # A slender cell can bulge by more than its height.
        near = np.flatnonzero(self.bent[cells] & (barycentric(reference).min(axis=0) > -1.5))
        straight = reference.copy()
        for _ in range(12):
            if not len(near):
                break
            nodes = self.nodes[:, self.cell_dofs[cells[near]]] - points[:, near, None]
            values, gradients = self.shapes(reference[:, near])
            inverse = _inverted(np.einsum("imn,njm->jim", nodes, gradients))[0]
            steps = np.einsum("ijm,jm->im", inverse, np.einsum("imn,nm->im", nodes, values))
            reference[:, near] -= steps.clip(-0.3, 0.3)
            near = near[abs(steps).max(axis=0) > 1e-8]
        reference[:, near] = straight[:, near]
        return reference


def located(statement: Stated, space: Space, points: Array) -> tuple[Array, Array]:
    """`Space.locate`, with each point on the side of a contact where the exact shapes put it."""
    cells, reference = space.locate(points)
    near = np.flatnonzero(space.touches_contact[cells])
    for root in statement.partition.cells if len(near) else ():
        apart = [theirs for ours, theirs in statement.contacts if ours == root.region]
        others = near[np.isin(space.regions[cells[near]], apart)]
        strays = others[root.contains(points[:, others], 0.0)] if len(others) else others
        if len(strays):
            cells[strays], reference[:, strays] = space.beside_contact(
                points[:, strays], root.region
            )
    return cells, reference


def _inverted(columns: Array) -> tuple[Array, Array]:
    """The inverses (d, d, ...) and determinants of the matrices with these columns."""
    if len(columns) == 1:
        return 1 / columns, columns[0, 0]
    if len(columns) == 2:
        (a, c), (b, d) = columns
        adjugate = np.array([[d, -b], [-c, a]])
    else:
        adjugate = np.cross(columns[[1, 2, 0]], columns[[2, 0, 1]], axis=1)
    determinant = (adjugate[0] * columns[0]).sum(axis=0)
    return adjugate / determinant, determinant
