"""What the conditions leave free: constants and rigid motions, found among the linear functions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pdesolve.arrays import Array
from pdesolve.errors import IllPosedError
from pdesolve.solver.systems.interior import Jets, terms_of
from pdesolve.solver.systems.linearisation import Linearisation
from pdesolve.solver.systems.system import System
from pdesolve.solver.systems.tables import Tables

_FREE = 1e-11
"""A function is free if its residual is less than this share of its terms."""


def monomials(tables: Tables) -> Array:
    """(n, 1 + d, N): one, and the unit coordinates."""
    found = np.zeros((len(tables), 1 + tables.dim, tables.size))
    found[:, 0, 0] = 1
    for block in tables.blocks:
        found[block.rows, 1:, : 1 + tables.dim] = block.projected(block.points.swapaxes(0, 1))[
            ..., : 1 + tables.dim
        ]
    return found


def null_space(form: Linearisation) -> Array:
    """(patches, F, modes, 1 + d): the factors of the `monomials`."""
    tables, fields, faces = form.tables, form.model.fields.count, form.tables.faces
    plain = monomials(tables)
    candidates = np.einsum("fg,nmN->nfgmN", np.eye(fields, dtype=form.dtype), plain)
    candidates = candidates.reshape(len(tables), fields, -1, tables.size)
    inside, jumps, *_ = form.applied(candidates)
    units = form.stiffness.units[..., None, None]
    stiff = abs(np.einsum("sqii->sqi", form.stiffness.sides))
    stiff[: tables.inner] = np.minimum(stiff[: tables.inner], stiff[tables.count :])
    weights = (
        np.concatenate([stiff, 1 / stiff], axis=2)[: tables.count]
        * tables.weights[: tables.count, :, None]
    )
    jumps = jumps * np.sqrt(weights)[..., None]
    inside = (inside * units * tables.measure[:, None, None, None]).swapaxes(2, 3)
    sizes = (abs(candidates / units) ** 2).sum(axis=(1, 3))
    graph = sparse.coo_array(
        (np.ones(tables.inner), (faces.left[: tables.inner], faces.right)), [len(tables)] * 2
    )
    labels, found = connected_components(graph, directed=False)[1], []
    for body in (labels == label for label in range(labels.max() + 1)):
        norms = np.sqrt(sizes[body].sum(axis=0))
        rows = [each.reshape(-1, len(norms)) for each in (inside[body], jumps[body[faces.left]])]
        _, values, vectors = np.linalg.svd(np.linalg.qr(np.vstack(rows) / norms, "r"))
        for mode in _echelon(vectors[values < _FREE].conj()):
            found.append(np.zeros((len(tables), fields, 1 + tables.dim), form.dtype))
            found[-1][body] = (mode / norms).reshape(fields, -1)
    return np.moveaxis(np.reshape(found, (-1, len(tables), fields, 1 + tables.dim)), 0, 2)


def _echelon(vectors: Array) -> Iterator[Array]:
    """A basis that keeps apart what is not coupled, with no rounding errors between the fields."""
    for row in range(len(vectors)):
        vectors[row] /= vectors[row, pivot := abs(vectors[row]).argmax()]
        others = np.arange(len(vectors)) != row
        vectors[others] -= np.outer(vectors[others, pivot], vectors[row])
    return iter(np.where(abs(vectors) > 1e-11, vectors, 0))


def centred(tables: Tables, functions: Array, modes: Array) -> Array:
    """Less their projection on the `modes`, in L² of the body."""
    if not modes.shape[2]:
        return functions
    weighted = modes.conj() * tables.measure[:, None, None, None]
    for block in tables.blocks if tables.model.axisymmetric else ():
        values = block.values(weighted[block.rows].reshape(len(block.rows), -1, tables.size))
        found = block.projected(values * tables.model.girths(block.points)[:, None])
        weighted[block.rows] = found.reshape(-1, *modes.shape[1:])
    gram, moments = (np.einsum("nfiN,nfjN->ij", weighted, each) for each in (modes, functions))
    return functions - np.einsum("nfiN,ik->nfkN", modes, np.linalg.solve(gram, moments))


def check_balance(
    system: System, state: Array, multiples: Array, driven: Array, error: float
) -> None:
    """A free body needs a source of its own if its loads do not balance, beyond their `error`.

    driven: (F,), about the sizes that the data give the fields.
    """
    if not len(multiples):
        return
    form, tables, modes = system.form, system.tables, system.modes
    lacking = (multiples.T @ system.unit_sources.inside)[:, :, 0]
    needed = abs(np.einsum("n,nfkN,nfN->fk", tables.measure, modes, lacking))
    # The work of each term on its own, of which the loads are a part.
    jets, works = Jets(tables, state), np.zeros(needed.shape)
    sizes = np.linalg.norm(modes, axis=3) * tables.measure[:, None, None]
    scale = form.model.partition.frame.scale
    for (field, axes), term in terms_of(tables, jets).items():
        works[field] += (
            abs(form.gains[field])
            * np.linalg.norm(term, axis=(1, 2))
            @ sizes[:, field]
            / scale ** len(axes)
        )
    for row, strengths, _ in tables.spikes:
        works += abs(form.gains * strengths)[:, None] * sizes[row] / tables.measure[row]
    rounding = np.zeros(needed.shape)
    for (test, trial), mean in form.jacobian.means.items():
        whole = np.linalg.norm(
            state[:, form.model.fields.spans[form.model.fields.owner(trial.field)], 0], axis=(1, 2)
        )
        own = (
            abs(mean) * (whole + 1e-8 * driven[trial.field]) / scale ** len(test.axes + trial.axes)
        )
        share = 1 if not form.model.halves[test.field] else 1e-11 / error
        rounding[test.field] += share * own @ sizes[:, test.field]
    shares = needed.sum(axis=0) / ((works + rounding).sum(axis=0) + 1e-300)
    if shares.max() > 3 * error and error < 0.03:
        field = int(needed[:, shares.argmax()].argmax())
        unknown, text = form.model.fields.owner(field), form.model.forms[0].texts[field]
        if not form.model.halves[field]:
            raise IllPosedError(
                f"{text} cannot hold: more enters through the boundary than leaves, or less. Make "
                "the given values balance, or leave an outlet with a given traction."
            )
        cause = (
            "the loads on it do not balance"
            if unknown.size
            else "its sources and fluxes do not add up to zero"
        )
        raise IllPosedError(
            f"There is no solution: no condition holds {unknown.name} on some body, and {cause} in "
            f"{text}. Support it, as with {unknown.name} == 0 on a part of its boundary."
        )
