"""A node's rows, assembled and condensed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.weights import INTERIOR_WEIGHT, Weighting
from pdesolve.equations.interface import Coefficients
from pdesolve.linalg.condense import Factor, condense
from pdesolve.solver.least_squares.interior import Interior, interior
from pdesolve.solver.least_squares.links import Node, Trace, evaluate
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.solver.least_squares.sampling import interior_rule
from pdesolve.solver.least_squares.stencil import Stencil
from pdesolve.spaces.exterior import Level
from pdesolve.spaces.field import Field
from pdesolve.threads import threads_for


class Member(NamedTuple):
    """What one node of a congruent group adds: where its rows lie, and their data."""

    traces: Sequence[Trace]
    data: Sequence[Array | None]
    known: Field | None
    inside: Interior | None


@dataclass(frozen=True)
class Task:
    """The work on one group of congruent nodes. It holds only arrays, so any executor can run it.

    slots: for each trace but the last, which samples the node, the index of its link.
    owned: how many of the first links are the node's own.
    """

    functions: Node
    noise: Array
    slots: Sequence[int]
    owned: int
    sides: int
    members: Sequence[Member]


def task(group: Sequence[Stencil], sides: int) -> Task:
    node, owned = group[0].node, sum(not link.is_shared for link in group[0].links)
    members = [_member(stencil, owned) for stencil in group]
    if isinstance(node, Patch):
        return Task(node.functions, node.noise, group[0].slots, owned, sides, members)
    return Task(node, np.full(len(node), 1e-100), group[0].slots, owned, sides, members)


def _member(stencil: Stencil, owned: int) -> Member:
    node, known, inside = stencil.node, None, None
    points, weights = stencil.traces[0].points[:, :1], np.zeros(1)
    if isinstance(node, Level):
        weights += node.measure
    if isinstance(node, Patch):
        known, (points, weights, _) = node.known, node.samples
        if not node.is_trefftz:
            inside = interior(node, interior_rule(node, fresh=False), node.cell.full)
    sampler = Trace(points, None, [(1.0, None, Weighting(np.sqrt(weights)))])
    data = [link.data for link in stencil.links[:owned]]
    return Member([*stencil.traces, sampler], data, known, inside)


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


def perform(task: Task) -> list[Condensed]:
    """Assemble the rows of a group once, and condense all its members with one factorisation."""
    count, sides, first = len(task.noise), task.sides, task.members[0]
    *rows, samples = _by_link(task, evaluate(task.functions.apply, first.traces))
    own, shared = rows[: task.owned], rows[task.owned :]
    if first.inside is not None:
        points, operator, weighting, _ = first.inside
        if weighting.sums is None:  # weighting the operator spares a pass over the matrix
            weights = INTERIOR_WEIGHT * weighting(np.ones(1))
            weighted = Coefficients(
                *(None if each is None else each * weights for each in operator)
            )
            own.append(task.functions.apply(points, [weighted])[0])
        else:
            own.append(INTERIOR_WEIGHT * weighting(task.functions.apply(points, [operator])[0]))
    rights = [_right_sides(task, member, [*rows, samples]) for member in task.members]
    rhs = np.concatenate([_joined(each[0], sides) for each in rights]).T
    with threads_for(count**2 * sum(block.shape[1] for block in own + shared)):
        factor, settled, left = condense(
            _joined(own, count).T, _joined(shared, count).T, rhs, task.noise
        )
    results, samples = [], samples.T
    for index, (member, (_, known, sampled)) in enumerate(zip(task.members, rights)):
        mine = slice(index * sides, (index + 1) * sides)
        remainder = left[:, mine] - _joined([np.zeros((sides, count)), *known], sides).T
        roots = member.traces[-1].blocks[0][2].pointwise
        assert roots is not None
        results.append(Condensed(factor, settled[:, mine], remainder, samples, sampled.T, roots))
    return results


def _by_link(task: Task, evaluated: Sequence[Array]) -> list[Array]:
    """The evaluated traces, summed by link, and last the samples."""
    sums: dict[int, Array] = {}
    for slot, rows in zip(task.slots, evaluated):
        sums[slot] = sums[slot] + rows if slot in sums else rows
    return [*sums.values(), evaluated[-1]]


def _right_sides(
    task: Task, member: Member, like: Sequence[Array]
) -> tuple[list[Array], list[Array], Array]:
    """The data of the own rows less the known part; that part on shared rows, and on samples."""
    if member.known is None:
        known = [np.zeros((task.sides, rows.shape[1])) for rows in like]
    else:
        known = _by_link(task, evaluate(member.known.apply, member.traces))
    own = [-rows if data is None else data - rows for data, rows in zip(member.data, known)]
    if member.inside is not None:
        points, operator, weighting, data = member.inside
        if member.known is not None:
            data = data - member.known.apply(points, [operator])[0]
        own.append(INTERIOR_WEIGHT * weighting(data))
    return own, known[task.owned : -1], known[-1]


def _joined(blocks: Sequence[Array], count: int) -> Array:
    return np.concatenate([np.zeros((count, 0)), *blocks], axis=1)
