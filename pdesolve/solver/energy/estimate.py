"""The error estimate of the energy form.

A residual acts in two ways. Locally it leaves an error about as wide as its own wavelength. Far
away, the form has already cancelled it against all that the patches resolve, so its effect is its
product with the residual of an adjoint solution.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array, chunks, sums
from pdesolve.discretisation.functionals import Readings
from pdesolve.discretisation.norms import flux_scales, radial_roots, value_scales
from pdesolve.solver.energy.attempt import NOISE_PROBES, Attempt
from pdesolve.solver.energy.residuals import FaceResiduals, Indicators, add_interiors
from pdesolve.solver.energy.witnesses import Witnesses
from pdesolve.spaces.legendre import degrees, tabulate

LOCAL_SAFETY = {1: 6.0, 2: 2.5, 3: 2.5}
_BALANCE = 1.3
"""On the `balance` of an attempt, which no residual shows."""
PAIRING = {1: 1.0, 2: 0.3, 3: 0.2}
"""The remote error over the product of two residuals' norms, with a margin."""
_WAVES = 1.6
"""A few modes make up both u and the adjoints, so their residuals are more alike."""
FLUX_SAFETY = 3.0
"""Where two parts with given values meet, the adjoint jumps, and its residual is understated."""
GOAL_SAFETY = 5.0
"""For one adjoint alone. In a thin wall of another material, the error is 3.4 times its pairing."""


class Estimate(NamedTuple):
    """errors: the relative error of each problem: of u or of its fluxes, whichever is worse.

    local, remote: (patches,), the shares of the worst one. Local shares add as squares.
    floor: the part of it that is rounding. tails: (patches, d), the roughness along each axis.
    ends: as in `Indicators`.
    residuals: each problem's, in the energy norm, over the L² norm of u.
    """

    errors: Array
    local: Array
    remote: Array
    floor: float
    tails: Array
    ends: Array
    residuals: Array
    readings: Readings


def estimate(attempt: Attempt, witnesses: Witnesses, sharpness: Array, tol: float) -> Estimate:
    """`sharpness` multiplies the remote part of each patch."""
    patches, assembly = attempt.patches, attempt.assembly
    found, faces, tails = Indicators.of(attempt), FaceResiduals(attempt), _tails(attempt)
    faces.add_to(found, tails.sum(axis=1))
    if len(rows := np.flatnonzero(~attempt.operator.exact[patches.region])):
        add_interiors(found, attempt, rows)
        witnesses.add_interior(found, rows)
    witnesses.add_boundary(found, faces)

    pairing = PAIRING[patches.dim] * (_WAVES if attempt.operator.has_waves else 1)
    paired = np.sqrt(found.energy[..., None] * found.dual[:, :, None]).sum(axis=0)
    paired = pairing * sharpness[:, None, None] * paired + found.hidden
    paired += _likely(found.missed)
    remote = np.sqrt((paired[..., :NOISE_PROBES] ** 2).mean(axis=2))
    probes, last = attempt.probes, paired.shape[2] - attempt.probes.count
    flux = FLUX_SAFETY * paired[..., NOISE_PROBES:last].max(axis=2, initial=0)

    owners, samples, roots = _samples(attempt)
    values, rounding, balance = np.split(samples, 3, axis=1)
    balance = sums(owners, abs(balance) ** 2, len(patches))
    local = np.sqrt(LOCAL_SAFETY[patches.dim] ** 2 * found.local + _BALANCE**2 * balance)
    stored = 2 * np.finfo(attempt.duals.dtype).eps * np.linalg.norm(values, axis=0)
    values = values + roots[:, None] * attempt.operator.levels.T
    gains = radial_roots(attempt.operator.statement, patches.center)[owners]
    norms = (
        value_scales(gains[:, None] * values, gains * roots, attempt.operator.given, tol) + 1e-300
    )
    whole = np.linalg.norm(values, axis=0)
    lost = np.linalg.norm(rounding, axis=0) + np.maximum(2e-15 * whole, stored)
    lost += np.sqrt((faces.rounding[:, :NOISE_PROBES] ** 2).mean(axis=1))
    leaked = faces.rounding[:, NOISE_PROBES:last].max(axis=1, initial=0)
    totals = np.linalg.norm(local, axis=0) + remote.sum(axis=0) + lost
    least = np.maximum(norms - totals, 1e-3 * totals + 1e-300)
    depths = patches.measure / patches.summed(assembly.weights.sum(axis=1))
    through, inner = faces.moduli[assembly.outer].sum(axis=0), depths @ patches.summed(faces.moduli)
    conductivity = assembly.conductivities.mean(axis=1).min() + 1e-300
    flows = flux_scales(through, inner, conductivity * whole, tol) + 1e-300
    read = GOAL_SAFETY * paired[:, 0, last:] + local[:, :1] * probes.gains + attempt.shifts
    read += _likely(attempt.untested)
    level, traces = attempt.operator.levels[0, 0], attempt.solved.traces[:, 0]
    sums_read = probes.totals(traces, level, owners, values[:, 0], roots)
    return Estimate(
        np.maximum(totals / least, (flux.sum(axis=0) + leaked) / flows),
        (local / least).max(axis=1),
        np.maximum(remote / least, flux / flows).max(axis=1),
        float(np.maximum(lost / norms, leaked / flows).max()),
        tails,
        found.ends,
        np.sqrt(found.energy.sum(axis=(0, 1)) / conductivity) / least,
        Readings(read, faces.rounding[0, last:] + lost[0] * probes.sizes, sums_read),
    )


def _likely(errors: Array) -> Array:
    """Shares in the sum of the patches' errors, which largely cancel unless they share a sign."""
    sizes = abs(errors)
    likely = abs(errors.sum(axis=0)) + np.linalg.norm(sizes, axis=0)
    return sizes * (2 * likely / (sizes.sum(axis=0) + 1e-300))


def _tails(attempt: Attempt) -> Array:
    degree, sizes = attempt.patches.degree, abs(attempt.solved.polynomials)
    orders = degrees(attempt.patches.dim, degree)
    top = ((sizes / (sizes.max(axis=(0, 2), keepdims=True) + 1e-300)) ** 2).sum(axis=1)
    return top * (orders.sum(axis=0) >= degree - 1) @ (orders.T / degree) ** 4


def _samples(attempt: Attempt) -> tuple[Array, Array, Array]:
    """Patches (m,), values (m, 3 k) of solutions, their rounding and their balance, and the roots
    (m,) of rough weights, by which the values are multiplied.
    """
    patches, enrichment, functions = (
        attempt.patches,
        attempt.enrichment,
        np.hstack([*attempt.solved[:2], attempt.balance]),
    )
    is_box = patches.full & ~enrichment.is_on
    boxes, roots = functions[is_box], np.sqrt(patches.measure[is_box])
    means, swings = boxes[..., 0], np.linalg.norm(boxes[..., 1:], axis=2)
    values, found = [means * roots[:, None], swings * roots[:, None]], [roots, 0 * roots]
    homes = [np.flatnonzero(is_box)] * 2
    # A small cut cell is about as large inside as on its outline.
    is_large = ~is_box & (patches.measure > 0.02 * patches.measure.sum())
    (owners, rows), faces = patches.faces.sides, patches.faces
    is_small = (~is_box & ~is_large)[owners]
    owners, rows = owners[is_small], rows[is_small]
    points, weights = faces.points[:, rows, 1::3], faces.weights[rows, 1::3] + 1e-100
    weights *= (patches.measure[owners] / np.bincount(owners, weights.sum(axis=1))[owners])[:, None]
    runs = chunks(len(owners), functions.shape[2] * weights.shape[1] + 1, 200_000)
    batches = [(owners[run], points[:, run], weights[run]) for run in runs]
    for row in np.flatnonzero(is_large).tolist():
        points, weights, _ = patches.cells[row].rule(4)
        batches.append((np.array([row]), points[:, None], weights[None]))
    for owners, points, weights in batches:
        tables = tabulate(patches.local(owners, points), patches.degree, [()])[0]
        sampled = functions[owners] @ tables.swapaxes(0, 1)
        if enrichment.edges:
            sampled[:, : len(enrichment)] += enrichment.values(owners, points)
        sampled *= np.sqrt(weights)[:, None]
        values.append(sampled.mT.reshape(-1, functions.shape[1]))
        found.append(np.sqrt(weights).ravel())
        homes.append(owners.repeat(weights.shape[1]))
    return np.concatenate(homes), np.concatenate(values), np.concatenate(found)
