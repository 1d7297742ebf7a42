"""A node's rows, assembled and condensed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.weights import INTERIOR_WEIGHT, Weighting
from pdesolve.equations.interface import Coefficients
from pdesolve.linalg.condense import Factor, condense
from pdesolve.solver.least_squares.interior import Interior, interior
from pdesolve.solver.least_squares.links import Node, Stencil, Trace, rows_of
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.solver.least_squares.sampling import interior_rule
from pdesolve.spaces.exterior import Level
from pdesolve.spaces.field import Field
from pdesolve.threads import threads_for


@dataclass(frozen=True)
class Task:
    """The work on one node. It holds only arrays, so any executor can run it.

    traces: those in each link, the node's own first. data: that of each of its own links.
    sampler: the trace that gives L² norms.
    """

    functions: Node
    noise: Array
    sides: int
    traces: list[list[Trace]]
    data: Sequence[Array | None]
    sampler: Trace
    known: Field | None
    inside: Interior | None


def task(node: Node, stencil: Stencil, sides: int) -> Task:
    functions, noise, known, inside = node, np.full(len(node), 1e-100), None, None
    points, weights = stencil.traces[0][0].points[:, :1], np.zeros(1)
    if isinstance(node, Level):
        weights += node.measure
    if isinstance(node, Patch):
        functions, noise, known = node.functions, node.noise, node.known
        points, weights, _ = node.samples
        if not node.is_trefftz:
            inside = interior(node, interior_rule(node, fresh=False), node.cell.full)
    sampler = Trace(points, None, [(1.0, None, Weighting(np.sqrt(weights)))])
    data = [link.data for link in stencil.links if not link.is_shared]
    return Task(functions, noise, sides, stencil.traces, data, sampler, known, inside)


@dataclass(frozen=True)
class Condensed:
    """One node's part of the system.

    settled: the part of y that its own rows decide. rhs: what is left, on the rows of the block.
    samples: root weights × each function at points of the patch, (m, n). They give L² norms.
    known_samples: the same of the known part, (m, sides).
    roots: those root weights, (m,).
    """

    factor: Factor
    settled: Array
    rhs: Array
    samples: Array
    known_samples: Array
    roots: Array


def perform(task: Task) -> Condensed:
    count, sides, owned = len(task.noise), task.sides, len(task.data)
    *rows, samples = rows_of(task.functions.apply, [*task.traces, [task.sampler]])
    own, shared = rows[:owned], rows[owned:]
    if task.known is None:
        known = [np.zeros((sides, each.shape[1])) for each in (*rows, samples)]
    else:
        known = rows_of(task.known.apply, [*task.traces, [task.sampler]])
    rights = [-each if data is None else data - each for data, each in zip(task.data, known)]
    if task.inside is not None:
        points, operator, weighting, data = task.inside
        if task.known is not None:
            data = data - task.known.apply(points, [operator])[0]
        rights.append(INTERIOR_WEIGHT * weighting(data))
        own.append(_interior_rows(task.functions, task.inside))
    with threads_for(count**2 * sum(block.shape[1] for block in own + shared)):
        factor, settled, left = condense(
            _joined(own, count).T, _joined(shared, count).T, _joined(rights, sides).T, task.noise
        )
    left = left - _joined([np.zeros((sides, count)), *known[owned:-1]], sides).T
    roots = task.sampler.blocks[0][2].pointwise
    assert roots is not None
    return Condensed(factor, settled, left, samples.T, known[-1].T, roots)


def _interior_rows(functions: Node, inside: Interior) -> Array:
    points, operator, weighting, _ = inside
    if weighting.sums is not None:
        return INTERIOR_WEIGHT * weighting(functions.apply(points, [operator])[0])
    weights = INTERIOR_WEIGHT * weighting(np.ones(1))  # On the operator, they spare a pass.
    weighted = Coefficients(*(None if each is None else each * weights for each in operator))
    return functions.apply(points, [weighted])[0]


def _joined(blocks: Sequence[Array], count: int) -> Array:
    return np.concatenate([np.zeros((count, 0)), *blocks], axis=1)
