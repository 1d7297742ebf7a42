"""Elements for several fields: Lagrange's, one order lower for a pressure (Taylor and Hood)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations, permutations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked
from pdesolve.equations.calculus import PAST, Slot
from pdesolve.equations.model import Model, sampled
from pdesolve.equations.weak import Rows
from pdesolve.fem.algebra import links
from pdesolve.fem.mesh import Mesh
from pdesolve.fem.space import Piece, Space
from pdesolve.fem.tetrahedra import unwedged


def place(slot: Slot) -> tuple[int, int]:
    """Where jets (fields, 1 + d, m), which are values and then gradients, hold a slot."""
    return slot.field, slot.axes[0] + 1 if slot.axes else 0


def evaluated(
    model: Model, at: Any, rows: Rows, jets: Array, of_slopes: bool = False
) -> list[Array]:
    """The values or the slopes of `rows`, `at` something like a `Batch`."""
    tables = [jets, *at.past]
    found = {s: tables[s.field // PAST][s.field % PAST, place(s)[1]] for s in rows.slots.values()}
    # Not quite zero, where the slope of a length such as |∇u| is 0 / 0.
    held = {slot: np.where(each, each, 1e-30) for slot, each in found.items()}
    formulas = rows.slopes if of_slopes else rows.values
    values = sampled(model.places[at.region], rows, formulas, at.points, at.normals, held)
    return [np.broadcast_to(each, jets.shape[2]) for each in values]


def tabulated(model: Model, at: Any, rows: Rows, jets: Array) -> tuple[Array, Array]:
    """The values (m, rows), and their derivatives by the jets (m, rows, fields, 1 + d)."""
    values, slopes = (
        np.transpose(evaluated(model, at, rows, jets)),
        evaluated(model, at, rows, jets, True),
    )
    table = np.zeros((*values.shape, *jets.shape[:2]), jets.dtype)
    for row, slot, index in rows.entries:
        table[:, row, *place(slot)] = slopes[index]
    return values, table


class Batch:
    """A `Piece` as arrays. shapes: (1 + d, c, n, q) and weights: (c, q), in the domain's units.

    past: the jets of what a step in time takes from the earlier ones.
    """

    def __init__(self, piece: Piece, scale: float) -> None:
        self.past: list[Array] = []
        dim, is_side = len(piece.points), piece.side is not None
        self.cells, self.region, self.points = (
            piece.cells,
            piece.region,
            piece.points.reshape(dim, -1),
        )
        self.normals = piece.normals.reshape(dim, -1) if is_side else None
        self.weights = piece.dx * scale ** (dim - is_side)
        self.shapes = np.stack([[each, *each.grad / scale] for (each,) in piece.basis], axis=2)


class Mixed:
    """A state is a vector of `count` nodal values, field after field.

    space: that of the `seconds`, the fields of second order. A pressure may jump between regions.
    spans: for each field, its slice of a state. owners: the number of its unknown.
    links: for each field, its nodes' leaders and factors under periodic conditions.
    parents: for each cell, that of the given mesh in which it lies.
    bends: for each cell, 1 - cos θ for the angle θ up to which a kink may be the mesh's own.
    """

    def __init__(self, model: Model, mesh: Mesh, order: int) -> None:
        self.parents = np.arange(len(mesh.cells))
        if model.dim == 3 and 0 in model.halves:
            mesh, self.parents = unwedged(mesh)
        self.model, self.space, self.scale = model, Space(mesh, order), model.partition.frame.scale
        self.dtype, self.seconds = (
            complex if model.is_complex else float,
            np.flatnonzero(model.halves),
        )
        pairs = list(permutations(np.unique(mesh.regions).tolist(), 2))
        lower = self.space if all(model.halves) else Space(mesh, order - 1, pairs)
        self.spaces = [self.space if half else lower for half in model.halves]
        self.starts = np.cumsum([0, *(each.count for each in self.spaces)])
        self.count, self.spans = (
            int(self.starts[-1]),
            list(map(slice, self.starts, self.starts[1:])),
        )
        sizes = [each.size or 1 for each in model.fields.unknowns]
        self.owners = np.arange(len(sizes)).repeat(sizes)
        pairings = [links(model, each, np.zeros(each.count, bool)) for each in self.spaces]
        self.links = [(at, by if model.is_complex else by.real) for at, by in pairings]
        self.bends = 1e-12 + 0.03 * self.space.bent + 0.4 * (order == 1 and len(mesh.curved) > 0)
        self._embeddings = [each.shapes(self.space.element.doflocs.T)[0] for each in self.spaces]

    def dofs(self, field: int, cells: Array) -> Array:
        return self.starts[field] + self.spaces[field].cell_dofs[cells]

    def local(self, state: Array, cells: Array) -> Array:
        """(fields, c, n): all fields in the shape functions of `space`."""
        return np.array(
            [state[self.dofs(i, cells)] @ each for i, each in enumerate(self._embeddings)]
        )

    def jets(self, state: Array, batch: Batch) -> Array:
        found = self.local(state, batch.cells)[:, None, :, None] @ batch.shapes
        return found.reshape(*found.shape[:2], -1)

    def add_load(self, load: Array, batch: Batch, terms: Iterable[tuple[Slot, Array]]) -> None:
        """Σ ∫ factor × a slot of the test function."""
        for test, factor in terms:
            field, axis = place(test)
            weighted = factor.reshape(batch.weights.shape) * batch.weights
            local = np.einsum("cnq,cq->cn", batch.shapes[axis], weighted)
            np.add.at(load, self.dofs(field, batch.cells), local @ self._embeddings[field].T)

    def matrix(self, batch: Batch, terms: Iterable[tuple[Slot, Slot, Array]]) -> sparse.csr_array:
        """Σ ∫ factor × a slot of the test function × one of the trial function."""
        applied: dict[tuple[Slot, int], Any] = defaultdict(int)
        for test, trial, factor in terms:
            weighted = factor.reshape(batch.weights.shape) * batch.weights
            applied[test, trial.field] += batch.shapes[place(trial)[1]] * weighted[:, None]
        blocks: dict[tuple[int, int], Any] = defaultdict(int)
        for (test, field), each in applied.items():
            blocks[test.field, field] += batch.shapes[place(test)[1]] @ each.swapaxes(1, 2)
        entries, where = [np.zeros(0)], [np.zeros((2, 0), np.int32)]
        for (i, j), block in blocks.items():
            entries.append(np.ravel(self._embeddings[i] @ block @ self._embeddings[j].T))
            pair = self.dofs(i, batch.cells)[:, :, None], self.dofs(j, batch.cells)[:, None]
            where.append(np.array(np.broadcast_arrays(*pair), np.int32).reshape(2, -1))
        return sparse.csr_array((np.hstack(entries), tuple(np.hstack(where))), (self.count,) * 2)

    def interpolated(self, values: Callable[[Array], Mapping[int, Array]]) -> Array:
        """From the values of some fields at unit points. A NaN takes those of the nearest node."""
        state = np.zeros(self.count, self.dtype)
        for space in dict.fromkeys(self.spaces):
            for field, found in values(space.nodes).items():
                if self.spaces[field] is space and (known := np.isfinite(found)).any():
                    near = KDTree(space.nodes.T[known]).query(space.nodes.T[~known])[1]
                    nodal = state[self.spans[field]]
                    nodal[known] = found[known]
                    nodal[~known] = found[known][near]
        return state

    def periodic(self, state: Array) -> Array:
        """With the values on periodic images taken from their sources."""
        return np.hstack([state[span][at] * by for span, (at, by) in zip(self.spans, self.links)])

    def motions(self) -> Array:
        """(count, k): for each body, a constant in each field and the rotations of each vector."""
        found, dim = [], self.space.dim
        corners, leaders = self.space.topology.t, self.links[self.seconds[0]][0]
        vertices = np.arange(corners.max() + 1)
        joined = np.hstack(
            [*(corners[[0, i + 1]] for i in range(dim)), [vertices, leaders[vertices]]]
        )
        bodies = linked(len(vertices), *joined)[corners[0]]
        for cells in (np.flatnonzero(bodies == body) for body in np.unique(bodies)):
            nodes = self.space.nodes[:, self.space.cell_dofs[cells]]
            arms = nodes - nodes.mean(axis=(1, 2), keepdims=True)
            motions: list[dict[int, Any]] = [{field: 1} for field in range(len(self.spaces))]
            for span in self.model.fields.spans.values():
                if len(span) == dim and all(self.model.halves[i] for i in span):
                    planes = combinations(range(dim), 2)
                    motions += [{span[a]: -arms[b], span[b]: arms[a]} for a, b in planes]
            for motion in motions:
                found.append(np.zeros(self.count))
                for field, values in motion.items():
                    found[-1][self.dofs(field, cells)] = values
        return np.transpose(found)
