"""Traces: arrays (sides, functions, 2, Q) of values, and of fluxes along the normal of the face."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np

from pdesolve.arrays import Array, chunks
from pdesolve.solver.energy.operators import Sides
from pdesolve.solver.energy.tables import Faces, Patches
from pdesolve.spaces.legendre import degrees, profiles
from pdesolve.threads import on_all_cores


def traced(
    patches: Patches, faces: Faces, conormals: Array, functions: Array, sides: Array
) -> Array:
    """Those (n, k, 2, s, Q) of the `functions` (n, k, F N) of patches on their `sides` (n, s)."""
    (owners, rows), (fields, _, dim, _, count) = faces.sides, conormals.shape
    owners, shape = owners[sides[:, 0]], (dim, len(sides), -1)
    own = functions.reshape(*functions.shape[:2], fields, -1)[..., _order(dim, patches.degree)]
    found = np.empty((*own.shape[:2], 2, fields, sides.shape[1] * count), own.dtype)
    local = patches.local(owners, faces.points[:, rows[sides]].reshape(shape))
    lines, rises = profiles(local, patches.degree, 1)
    for i, j in product(range(fields), repeat=2):
        steps = rises * patches.mapped(owners, conormals[i, j][:, sides].reshape(shape))
        values, rising = (each.swapaxes(0, 1) for each in _products(lines, steps))
        if j == 0:
            np.matmul(own[:, :, i], values, out=found[:, :, 0, i])
            np.matmul(own[:, :, j], rising, out=found[:, :, 1, i])
        else:
            found[:, :, 1, i] += own[:, :, j] @ rising
    found = found.reshape(*found.shape[:4], -1, count).swapaxes(3, 4)
    return found.reshape(*found.shape[:4], -1)


def _products(lines: Array, steps: Array) -> tuple[Array, Array]:
    """All polynomials (N, ...) in their `_order` and their slopes, from `profiles`."""
    values, slopes = lines[:, 0], steps[:, 0]
    if lines.shape[1] == 1:
        return values, slopes
    if lines.shape[1] == 3:
        i, j = degrees(2, len(lines) - 1)
        values, slopes, line = values[i], slopes[i], lines[j, 1]
        slopes *= line
        slopes += values * steps[j, 1]
        values *= line
    counts = np.bincount(degrees(lines.shape[1], len(lines) - 1)[-1]).tolist()
    found, start = np.empty((2, sum(counts), *lines.shape[2:])), 0
    for count, line, step in zip(counts, lines[:, -1], steps[:, -1]):
        own, rising = found[:, start : start + count]
        np.multiply(values[:count], step, out=own)
        np.multiply(slopes[:count], line, out=rising)
        rising += own
        np.multiply(values[:count], line, out=own)
        start += count
    return found[0], found[1]


@cache
def _order(dim: int, degree: int) -> Array:
    """Of the polynomials, by their degree along the last axis."""
    return np.argsort(degrees(dim, degree)[-1], kind="stable")


def traces(patches: Patches, faces: Faces, functions: Array, conormals: Array) -> Array:
    """Of the `functions` (patches, k, F N) of each side's patch."""
    owners, width = faces.sides[0], conormals[:, 0, 0, 0].size
    found = np.empty((len(owners), functions.shape[1], 2, width), functions.dtype)
    sides = np.arange(len(owners))[:, None]
    for run in chunks(len(owners), functions.shape[2] * conormals.shape[4], 50_000):
        found[run] = traced(patches, faces, conormals, functions[owners[run]], sides[run])[
            :, :, :, 0
        ]
    return found


def residuals(found: Array, sides: Sides, data: Array | None = None) -> Array:
    """From traces, the jumps (faces, k, 2, Q) of u and of its flux, less the `data` (faces, k, Q).

    On the boundary, one is that of the condition, and the other is zero.
    """
    count, held = len(sides.film), sides.held[:, None]
    inner, jumps = count - len(held), found[:count].copy()
    if sides.film.any():
        jumps[:, :, 1] += sides.film[:, None] * jumps[:, :, 0]
    jumps[:inner] -= found[count:]
    if data is not None:
        jumps[:, :, 1] -= data
        jumps[inner:, :, 0] -= data[inner:]
    jumps[inner:] *= np.stack([held, ~held], axis=2)
    return jumps


def products(left: Array | Callable[[slice], Array], table: Array) -> Array:
    """left @ table, a run of rows at a time, so that neither is ever made or converted whole."""
    rows_of = left if callable(left) else left.__getitem__
    sample = rows_of(slice(0))
    kind, is_split = np.result_type(sample, table), np.iscomplexobj(sample) and np.isrealobj(table)
    found = np.empty((len(table), sample.shape[1], table.shape[2]), kind)

    def fill(run: slice) -> None:
        own = rows_of(run)
        if is_split:
            both = np.hstack([own.real, own.imag]) @ table[run].astype(own.real.dtype, copy=False)
            found[run].real, found[run].imag = np.split(both, 2, axis=1)
        else:
            np.matmul(own, table[run].astype(kind, copy=False), out=found[run])

    on_all_cores(fill, list(chunks(len(table), table[:1].size + 1, 150_000)), table.size > 2e6)
    return found


def flat(found: Array) -> Array:
    """With the last two axes as one, such as the values and the fluxes of traces."""
    return found.reshape(*found.shape[:-2], found.shape[-2] * found.shape[-1])
