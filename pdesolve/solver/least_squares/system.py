"""The sparse least-squares system that couples the condensed patches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import combinations

import numpy as np

from pdesolve.arrays import Array, squares
from pdesolve.deadline import check_time
from pdesolve.errors import InputError
from pdesolve.linalg.dense import adjoint_times, back_substitute, times
from pdesolve.linalg.dissection import Cholesky, Ordering
from pdesolve.memory import OverBudget
from pdesolve.solver.least_squares.links import Link, Node
from pdesolve.solver.least_squares.local import Condensed, Task, perform, task
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.solver.least_squares.stencil import Stencil, congruent_groups, stencils
from pdesolve.threads import one_thread, threads_for


class System:
    """The nodes' orthonormal blocks, on the rows of all shared links and then each node's own.

    `earlier` holds the condensed nodes of the last round; those whose links are unchanged are kept.
    """

    def __init__(
        self,
        patches: Sequence[Patch],
        extras: Sequence[Node],
        links: Sequence[Link],
        earlier: dict[Node, tuple[list[Link], Condensed]],
        budget: float,
        executor: Executor | None,
    ) -> None:
        self.nodes, sides = [*patches, *extras], patches[0].setting.sides
        self._itemsize = 16 if patches[0].setting.is_complex else 8
        around = stencils(links)
        self.condensed = {
            node: kept
            for node, kept in earlier.items()
            if node in around and kept[0] == around[node].links
        }
        earlier.clear()
        groups = congruent_groups(
            [around[node] for node in self.nodes if node not in self.condensed]
        )
        self.memory = self._local_memory(links, groups, sides)
        if self.memory > budget:
            raise OverBudget(self.memory)
        for group, results in zip(groups, _performed(groups, sides, executor)):
            check_time()
            self.condensed.update((s.node, (s.links, each)) for s, each in zip(group, results))
        self._links = [self.condensed[node][0] for node in self.nodes]
        self.parts = [self.condensed[node][1] for node in self.nodes]
        self._number_rows([link for link in links if link.is_shared], sides)
        self._factor(np.array([patch.center for patch in patches]), budget)

    def _local_memory(
        self, links: Sequence[Link], groups: list[list[Stencil]], sides: int
    ) -> float:
        held = {id(each.factor): each for _, each in self.condensed.values()}.values()
        entries = sum(each.factor.block.size + 2 * each.factor.triangle.size for each in held)
        working = 0
        for node in self.nodes:  # each side's source and solution, and their fresh residuals
            if isinstance(node, Patch):
                points = 2 * node.interior_rows or (not node.plain_source) * (node.degree + 24) ** 2
                entries += sides * (4 * node.field_entries + points)
                working = max(working, 24 * sides * (points + 512))
        for stencil, *_ in groups:
            count, shared = len(stencil.node), sum(x.rows for x in stencil.links if x.is_shared)
            entries += count * (2 * count + 128) + (count + shared) * min(count, shared)
            rows = sum(link.rows for link in stencil.links) + getattr(
                stencil.node, "interior_rows", 0
            )
            working = max(working, 6 * (rows + count) * (count + sides) + 1_000_000)
        for link in links:  # their weightings, here and on fresh points, and the vectors on them
            weightings = (w for _, _, w in link.traces[0][1].blocks)
            entries += 3 * sum(w.sums.size for w in weightings if w.sums is not None)
            entries += link.rows * (12 * sides + 50) + 1000
        return float(self._itemsize * (entries + working))

    def _number_rows(self, shared: Sequence[Link], sides: int) -> None:
        self.spans: dict[Link, Array] = {}
        count = 0
        for link in shared:
            self.spans[link] = np.arange(count, count + link.rows)
            count += link.rows
        self._rows = []
        for links, part in zip(self._links, self.parts):
            own = np.arange(count, count + len(part.settled))
            count += len(own)
            spans = [self.spans[link] for link in links if link in self.spans]
            self._rows.append(np.concatenate([own, *spans]))
        data = [(self.spans[link], link.data.T) for link in shared if link.data is not None]
        data += [(rows, part.rhs) for rows, part in zip(self._rows, self.parts)]
        blocks = (part.factor.block for part in self.parts)
        is_complex = any(map(np.iscomplexobj, [*blocks, *(values for _, values in data)]))
        self.rhs = np.zeros((count, sides), complex if is_complex else float)
        for rows, values in data:
            self.rhs[rows] += values
        check_magnitude(max(1.0, abs(self.rhs).max()))
        stops = np.cumsum([part.factor.block.shape[1] for part in self.parts]).tolist()
        self._columns = [slice(start, stop) for start, stop in zip([0, *stops], stops)]
        self.unknowns = stops[-1]

    def _factor(self, centers: Array, budget: float) -> None:
        pieces: dict[Link, list[tuple[int, Array]]] = {link: [] for link in self.spans}
        for index, part in enumerate(self.parts):
            start = len(part.settled)
            for link in (link for link in self._links[index] if link in pieces):
                pieces[link].append((index, part.factor.block[start : start + link.rows]))
                start += link.rows
        pairs = [pair for each in pieces.values() for pair in combinations(each, 2)]
        neighbours: list[set[int]] = [set() for _ in self.parts]
        for (i, _), (j, _) in pairs:
            neighbours[i].add(j)
            neighbours[j].add(i)
        sizes = [columns.stop - columns.start for columns in self._columns]
        ordering = Ordering(sizes, centers, neighbours)
        couplings = sum(sizes[i] * ordering.count(list(each)) for i, each in enumerate(neighbours))
        self.memory += self._itemsize * (ordering.entries + couplings)
        if self.memory > budget:
            raise OverBudget(self.memory)
        blocks: list[dict[int, Array]] = [{} for _ in self.parts]
        for (i, ours), (j, theirs) in pairs:
            check_time()
            blocks[i][j] = blocks[i].get(j, 0) + adjoint_times(ours, theirs)
            blocks[j][i] = blocks[i][j].conj().T
        for shift in (1e-13, 1e-11, 1e-8):
            try:
                with threads_for(ordering.largest**3 / 2):
                    self._cholesky = Cholesky(ordering, blocks, shift)
                return
            except np.linalg.LinAlgError:
                continue
        raise AssertionError("a Gram matrix of orthonormal blocks is positive semidefinite")

    def _times(self, reduced: Array) -> Array:
        result = np.zeros((len(self.rhs), reduced.shape[1]), np.result_type(self.rhs, reduced))
        for part, rows, columns in zip(self.parts, self._rows, self._columns):
            result[rows] += times(part.factor.block, reduced[columns])
        return result

    def _adjoint_times(self, residual: Array) -> Array:
        blocks = zip(self.parts, self._rows)
        return np.concatenate([adjoint_times(p.factor.block, residual[rows]) for p, rows in blocks])

    def solve(self, rhs: Array) -> list[Array]:
        """Each node's y. Conjugate gradients mend what the normal equations lose to rounding."""
        reduced = np.zeros((self.unknowns, rhs.shape[1]), rhs.dtype)
        residual, direction, before = rhs.copy(), reduced.copy(), np.ones(rhs.shape[1])
        floor = 1e-32 * squares(rhs) + 1e-300
        for _ in range(40 if self.unknowns else 0):
            check_time()
            gradient = self._adjoint_times(residual)
            step = self._cholesky.solve(gradient)
            gain = np.maximum((gradient.conj() * step).real.sum(axis=0), 0)
            if (gain <= 1e-8 * squares(residual) + floor).all():
                break
            direction = step + gain / before * direction
            image = self._times(direction)
            length, before = gain / (squares(image) + 1e-300), gain + 1e-300
            reduced += length * direction
            residual -= length * image
        self.residual = np.sqrt(squares(residual))
        return [p.settled + p.factor.lift(reduced[c]) for p, c in zip(self.parts, self._columns)]

    def coefficients(self, ys: Sequence[Array]) -> list[Array]:
        return [back_substitute(part.factor.triangle, y) for part, y in zip(self.parts, ys)]

    def invert_normal(self, gradients: Sequence[Array]) -> tuple[list[Array], Array]:
        """About (AᴴA)⁻¹ times the `gradients`, in y, and the squared residuals of the result."""
        visible = [part.factor.project(each) for part, each in zip(self.parts, gradients)]
        hidden = [g - p.factor.lift(v) for p, g, v in zip(self.parts, gradients, visible)]
        reduced = self._cholesky.solve(np.concatenate(visible))
        ys = [h + p.factor.lift(reduced[c]) for p, h, c in zip(self.parts, hidden, self._columns)]
        return ys, squares(self._times(reduced)) + squares(np.concatenate(hidden))


def _performed(
    groups: Sequence[Sequence[Stencil]], sides: int, executor: Executor | None
) -> Iterator[list[Condensed]]:
    """The result of each group. An executor gets a window of tasks at a time, to bound memory.

    Dask's `map` takes no generator. Its `submit` must not be used: if a worker stops just after
    handing over a result, that future takes the result for an exception.
    """
    for start in range(0, len(groups), 64):
        tasks = (task(group, sides) for group in groups[start : start + 64])
        if executor is None:
            yield from map(perform, tasks)
        else:
            yield from executor.map(_perform_alone, list(tasks))


def _perform_alone(work: Task) -> list[Condensed]:
    with one_thread():
        return perform(work)


def check_magnitude(size: float) -> None:
    """Refuse data whose squares would overflow, or vanish and hide the error."""
    if size and not 1e-120 < size < 1e120:
        raise InputError(
            f"The solution is of size {size:.0e}, too far from one to square in floating point. "
            "Scale the source and the boundary data by one factor."
        )
