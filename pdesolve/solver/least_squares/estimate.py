"""What the estimate rests on: adjoint solutions, and the residuals on fresh points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pdesolve.arrays import Array, squares
from pdesolve.deadline import check_time
from pdesolve.linalg.dense import adjoint_times, back_substitute, times
from pdesolve.solver.least_squares.interior import fresh_interior
from pdesolve.solver.least_squares.links import Link, Mosaic, Node, evaluate
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.solver.least_squares.stencil import congruent_groups, stencils
from pdesolve.solver.least_squares.system import System
from pdesolve.spaces.field import Field

PROBES = 3
"""The number of adjoint solutions."""


@dataclass(frozen=True)
class Adjoint:
    """Solutions for the least stable directions of the error, scaled to data of unit L² norm.

    fluxes: those for the probes of the boundary's fluxes.
    stability: the least residual per unit of L² norm, in units of the operator's own size.
    """

    ys: list[Array]
    fluxes: list[Array]
    residuals: Array
    stability: float


def adjoint(
    system: System, bodies: Sequence[Sequence[int]], fluxes: Mapping[Node, Array]
) -> Adjoint:
    """By inverse iteration from fixed random vectors, and from the gradients of the `fluxes`."""
    random = np.random.default_rng(0)
    starts = [random.standard_normal((len(node), PROBES)) for node in system.nodes]
    errors = sampled(system, system.invert_normal(starts)[0])
    # The least stable modes may all vanish somewhere. The last probe asks for the mean error.
    faint = 1e-3 / np.sqrt(squares(np.concatenate(errors)))[-1]
    for part, error in zip(system.parts, errors):
        error[:, -1] = faint * error[:, -1] + part.roots
    for body in bodies:
        remove_mean(system, errors, body)
    norms = np.sqrt(squares(np.concatenate(errors)))
    gradients, probes = [], max((each.shape[1] for each in fluxes.values()), default=0)
    for node, part, error in zip(system.nodes, system.parts, errors):
        flux = fluxes[node].conj() if node in fluxes else np.zeros((len(node), probes))
        both = np.hstack([adjoint_times(part.samples, error / norms), flux])
        gradients.append(back_substitute(part.factor.triangle, both, True))
    ys, residuals = system.invert_normal(gradients)
    # The factorisation is shifted, and so damps a mode near resonance. This restores its size.
    gains = abs((np.concatenate(gradients).conj() * np.concatenate(ys)).sum(axis=0))
    gains /= residuals + 1e-300
    fluxes_ys = [y[:, PROBES:] * gains[PROBES:] for y in ys]
    ys, residuals, gains = [y[:, :PROBES] for y in ys], residuals[:PROBES], gains[:PROBES]
    stiffness: dict[Node | None, float] = {}
    for node in system.nodes:
        if isinstance(node, Patch):
            stiffness[node] = node.medium.conductivity * (1 + node.medium.wavenumber) ** 2
            stiffness[node.island] = node.medium.conductivity / node.boost**2
    sizes = sum(
        squares(values) * stiffness.get(node, 0.0)
        for node, values in zip(system.nodes, sampled(system, ys))
    )
    stability = float(np.sqrt(residuals / sizes).min())
    return Adjoint([y * gains for y in ys], fluxes_ys, np.sqrt(residuals) * gains, stability)


def remove_mean(system: System, values: list[Array], body: Sequence[int]) -> None:
    """Shift the `sampled` values on a free body to mean zero."""
    roots = {index: system.parts[index].roots for index in body}
    mean = sum(r @ values[i] for i, r in roots.items()) / sum(r @ r for r in roots.values())
    for index, root in roots.items():
        values[index] = values[index] - root[:, None] * mean


def sampled(system: System, ys: Sequence[Array]) -> list[Array]:
    return [times(p.samples, c) for p, c in zip(system.parts, system.coefficients(ys))]


@dataclass(frozen=True)
class Residuals:
    """Weighted residuals (columns, rows) on fresh points; the adjoint columns come last.

    faces: with the patches that each belongs to, and its link.
    inside: for each patch, those of the equation, and then their lowest moments.
    """

    faces: list[tuple[list[int], Array, Link]]
    inside: list[Array]

    def within(self, body: Sequence[int]) -> list[Array]:
        members = set(body)
        on_faces = [rows for owners, rows, _ in self.faces if owners[0] in members]
        return on_faces + [self.inside[index] for index in body]


def fresh_residuals(
    mosaic: Mosaic, columns: dict[Node, Array], fields: Sequence[Field], extra: Sequence[Link]
) -> Residuals:
    """For the nodes' coefficient `columns`, which make the patches' `fields`."""
    sides, dtype = mosaic.setting.sides, complex if mosaic.setting.is_complex else float
    index = {patch: number for number, patch in enumerate(mosaic.patches)}
    links = [*mosaic.links(fresh=True), *extra]
    sums: dict[Link, Array] = {}
    for link in links:
        sums[link] = np.zeros((columns[mosaic.patches[0]].shape[1], link.rows), dtype)
        if link.data is not None:
            sums[link][:sides] = -link.data
    for group in congruent_groups(list(stencils(links).values())):
        check_time()
        matrices = evaluate(group[0].node.apply, group[0].traces)
        for stencil in group:
            node, own = stencil.node, [stencil.links[slot] for slot in stencil.slots]
            for link, matrix in zip(own, matrices):
                sums[link] += times(matrix.T, columns[node]).T
            if isinstance(node, Patch) and node.known is not None:
                for link, rows in zip(own, evaluate(node.known.apply, stencil.traces)):
                    sums[link][:sides] += rows
    faces = [
        ([index[n] for n, _ in link.traces if n in index], rows, link)
        for link, rows in sums.items()
    ]
    return Residuals(
        faces,
        [
            fresh_interior(patch, field).astype(dtype)
            for patch, field in zip(mosaic.patches, fields)
        ],
    )
