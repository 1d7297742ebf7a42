"""The check that an equation is elliptic throughout a region."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.expression import Equation
from pdesolve.equations.forms import Region, stacked
from pdesolve.equations.formulas import Formulas, show_point
from pdesolve.equations.linear import Linear
from pdesolve.errors import IllPosedError, InputError
from pdesolve.geometry.interface import Face

_DEGENERATE = 1e-14


def check_elliptic(equation: Equation, terms: Linear, region: Region) -> None:
    """Refuse unless, at every point, some multiple of the second-order matrix is positive."""
    dim, verdicts = terms.dim, terms.verdicts
    if "second" not in verdicts:
        verdicts["second"] = Formulas(terms.terms.groups[2], terms.callables)
    second = verdicts["second"]
    if second.constant:
        if "elliptic" not in verdicts:
            verdicts["elliptic"] = not _failures(second(np.zeros((dim, 1))), dim, 1).any()
        if verdicts["elliptic"]:
            return
    elif not second.callables:
        # A formula that passes on the bounding box needs no points fitted to the domain.
        lower, upper = region.box
        grid = lower[:, None] + (upper - lower)[:, None] * _grid(dim)
        if not _failures(region.sample(second, grid), dim, grid.shape[1]).any():
            return
    for cell in region.cells:
        points = cell.rule(24 if dim == 2 else 10).points
        failures = _failures(region.evaluate(second, points), dim, points.shape[1])
        if failures.any():
            where = region.frame.to_physical(points)[:, failures.argmax()]
            raise InputError(
                f"{equation} is not elliptic near {show_point(where)}. The matrix of second-order "
                "coefficients must be definite, and keep its sign; here it is indefinite, "
                "vanishes or changes sign. Wave and heat equations are not supported."
            )


def check_signs(equation: Equation, materials: list[tuple[Linear, Region]]) -> None:
    """Refuse a real conductivity whose sign differs between regions."""
    signs = set()
    for terms, region in materials:
        entry = Formulas([terms.conductivity[0, 0]], terms.callables)
        point = np.zeros((terms.dim, 1)) if entry.constant else region.cells[0].rule(2).points
        value = complex(np.ravel(region.evaluate(entry, point)[0])[0])
        signs.add(0 if value.imag else np.sign(value.real))
    if {1, -1} <= signs:
        raise InputError(
            f"{equation} is not elliptic: the coefficient inside div is positive in one region and "
            "negative in another. A lossy metamaterial needs an imaginary part."
        )


def check_held(key: object, terms: Linear, region: Region, faces: Sequence[Face]) -> None:
    """Refuse a given value on faces towards which the conductivity falls like the distance."""
    rules = [face.rule(2) for face in faces[:: 1 + len(faces) // 64]]
    points, normals = (np.hstack([np.asarray(rule[index]) for rule in rules]) for index in (0, 2))

    def conductivity(depth: float) -> Array:
        values = region.sample(terms.flux.coefficients, points - depth * normals, normals)
        outward = region.frame.along_physical(normals)
        return abs((stacked(values[1:], points.shape[1]) * outward).sum(axis=0))

    depth = 1e-12 + 400 * region.rounding
    if (vanishes := conductivity(depth) < 0.02 * conductivity(100 * depth)).sum() > 1:
        where = show_point(region.frame.to_physical(points)[:, vanishes.argmax()])
        part = "the boundary" if key is ... else repr(key)
        raise IllPosedError(
            f"The conductivity vanishes on {part}, at {where}, so no flux can hold u to a value "
            "there. Give that part dn(u) == 0, as for an axis of symmetry, or keep the domain "
            "away from it."
        )


@functools.cache
def _grid(dim: int) -> Array:
    count = 24 if dim == 2 else 10
    return np.indices((count,) * dim).reshape(dim, -1) / (count - 1)


def _failures(entries: list, dim: int, count: int) -> Array:
    """Which of `count` matrices, given entry by entry, break ellipticity."""
    with np.errstate(all="ignore"):
        first = entries[0]
        if isinstance(first, np.ndarray) and first.dtype == float:
            diagonal = entries[:: dim + 1]
            others = [each for index, each in enumerate(entries) if index % (dim + 1)]
            if all(each is first for each in diagonal) and not any(map(np.any, others)):
                return ~(first * np.sign(first[0]) > 0)
        matrices = stacked(entries, count).T.reshape(count, dim, dim)
        matrices = np.nan_to_num(matrices / np.abs(matrices).max(axis=(1, 2), keepdims=True))
        traces = np.trace(matrices, axis1=1, axis2=2)
        failures = ~_positive(matrices * np.exp(-1j * np.angle(traces))[:, None, None])
        if np.iscomplexobj(matrices):
            for turn in np.exp(2j * np.pi * np.arange(360) / 360) if failures.any() else ():
                failures[failures] = ~_positive(turn * matrices[failures])
        turns = traces / traces[0]
        if (np.abs(turns.imag) <= 1e-12 * np.abs(turns)).all():
            failures |= turns.real < 0
    return failures


def _positive(matrices: Array) -> Array:
    return np.linalg.eigvalsh(matrices.real)[:, 0] > _DEGENERATE
