"""How much one patch can resolve, and how smooth its data and its solution are."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.weights import principal_size
from pdesolve.geometry.interface import Cell
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.spaces.field import Field
from pdesolve.spaces.lift import Expansion, expand
from pdesolve.spaces.ridges import VALUE


class Limits(NamedTuple):
    """For one patch. Beyond these, smaller patches are cheaper or more accurate.

    phase: radians of oscillation from the centre to the rim.
    """

    phase: float
    degree: int
    degree_per_digit: float


# By dimension, and then for a general basis and for one of exact solutions.
_LIMITS = {
    1: (Limits(20.0, 48, 1.8),) * 2,
    2: (Limits(9.0, 30, 1.3), Limits(60.0, 44, 1.7)),
    3: (Limits(6.0, 14, 1.0), Limits(27.0, 22, 1.3)),
}
# At higher degrees the paper's features cancel too many digits.
_PRESCRIBED = {1: Limits(10.0, 25, 1.5), 2: Limits(10.0, 25, 1.5), 3: Limits(8.0, 17, 1.0)}
_MOST_FACES = {1: 2, 2: 100, 3: 400}
_MOST_SINGULAR = {1: 0, 2: 200, 3: 400}
_MOST_HOLES = 9
_BEAD = {False: 3.0, True: 1.2}
"""The widest patch by a bead, over the bead's width or distance. In waves, a bead may resonate."""
_BEAD_TOL = 1e-5
"""A bead's resonance shows only in patches that are this good, whatever the tolerance."""
_MOST_LIFTED = 26  # a source's ridge form amplifies rounding errors exponentially in its degree


def _limits(patch: Patch) -> Limits:
    if patch.setting.prescribed:
        return _PRESCRIBED[len(patch.center)]
    return _LIMITS[len(patch.center)][patch.is_trefftz]


def _stretches(patch: Patch) -> bool:
    """Whether thin parts would resolve more across. The paper's features fill a ball regardless."""
    return patch.cell.full and not patch.setting.prescribed


def _phase(patch: Patch) -> float:
    rate = abs(cmath.sqrt(patch.medium.wave).real)
    if along := patch.setting.surface_waves:
        rate += 2 * max((along.get(face.part, 0.0) for face in patch.cell.boundary), default=0.0)
    return rate * patch.reach if rate else 0.0


def most_degree(patch: Patch) -> int:
    if not patch.is_trefftz:
        return _limits(patch).degree
    most = _limits(patch).degree
    if len(patch.center) == 3 and (patch.enrichment.sharpest < 1 or len(patch.cell.boundary) > 12):
        most = 11  # towards vertices and among facets, higher degrees gain too little
    return (most if patch.plain_source else min(most, _MOST_LIFTED)) + round(_phase(patch))


def first_degree(patch: Patch, tol: float, inherited: int | None) -> int:
    if _phase(patch) and any(size < 0.1 and gap < 10 * size for size, gap in _beads(patch)):
        tol = min(tol, _BEAD_TOL)
    usual = 6 - len(patch.center) - math.log10(max(tol, 1e-13)) * _limits(patch).degree_per_digit
    waves = _phase(patch) * (0.9 if patch.is_trefftz else 0.7)
    if waves and len(patch.center) < 3:  # errors add up over the wavelengths across the domain
        waves += 3 * math.log10(max(1.0, waves / patch.size / 10))
    degree = min(inherited or usual, usual) + waves
    if inherited:  # the halves of a patch of high degree must not be worse than it
        degree = max(degree, 0.75 * (inherited - 2 * waves) + waves)
    return min(round(degree), most_degree(patch))


def least_memory(patch: Patch) -> float:
    """Bytes that the waves on a patch need at the very least, however it is split."""
    dim, wavenumber = len(patch.center), abs(cmath.sqrt(patch.medium.wave).real)
    return (
        (1e5 if dim == 1 else 4e6)
        * patch.cell.measure
        * (wavenumber / (2 * _LIMITS[dim][1].phase)) ** dim
    )


def resolves_waves(patch: Patch) -> bool:
    """Whether the degree is enough for a resonance to show at all."""
    return patch.degree >= 0.6 * _phase(patch)


def has_too_many_waves(patch: Patch) -> bool:
    return _phase(patch) > _limits(patch).phase


def dwarfs_a_bead(patch: Patch) -> bool:
    """Whether it is far wider than a material on the axis, and than its distance from that.

    No function of the patch falls off like 1/r there. A good conductor would rather leak its flux,
    which leaves too small a residual to show what is missed, and leaves it on the wrong side.
    """
    width = max(patch.cell.upper - patch.cell.lower)
    return any(width > _BEAD[_phase(patch) > 0] * max(each) for each in _beads(patch))


def _beads(patch: Patch) -> Iterator[tuple[float, float]]:
    """The width of each material on the axis of a body of revolution, and its distance."""
    cell, partition = patch.cell, patch.setting.partition
    axis = -partition.frame.origin[0] / partition.frame.scale
    for root in partition.cells if patch.setting.statement.axisymmetric else ():
        if root.lower[0] < axis + 1e-9:
            gap = np.maximum(cell.lower - root.upper, root.lower - cell.upper).max()
            yield max(root.upper - root.lower), gap


def has_too_many_faces(patch: Patch) -> bool:
    return len(patch.cell.boundary) > _MOST_FACES[len(patch.center)]


def has_too_many_corners(patch: Patch) -> bool:
    holes = sum(anchor.weight > 2 for anchor in patch.enrichment.anchors)
    # Each part of a split patch would keep most of the functions of its circular edges.
    most = _MOST_SINGULAR[len(patch.center)] + 150 * min(len(patch.enrichment.rims), 4)
    is_crowded = patch.singular_count > most or holes > _MOST_HOLES
    return patch.enrichment.blocked or is_crowded


def hides_a_peak(patch: Patch, degree: int) -> bool:
    """Whether the source at a witness is far beyond all that the patch's own points show."""
    setting, region = patch.setting, patch.cell.region
    witnesses = None if patch.plain_source else setting.witnesses(patch.cell)
    if witnesses is None or (rule := patch.share_of(witnesses)) is None:
        return False
    peaks, own = (
        abs(setting.source(region, points)).max(axis=1)
        for points in (rule.points, patch.cell.rule(degree + 2).points)
    )
    tallest = abs(setting.source(region, witnesses.points)).max(axis=1)
    return bool(((peaks > 3 * own) & (peaks > 1e-3 * tallest)).any())


def _narrow_axes(patch: Patch) -> list[int] | None:
    """The axes across the narrow features of a box's formulas, if those run along the others."""
    if patch.plain_source and patch.medium.uniform:
        return None
    widths = patch.setting.suspects(patch.cell).widths
    axes = np.flatnonzero((widths.T < patch.half / 2).any(axis=0)).tolist()
    return axes if 0 < len(axes) < len(widths) else None


def steep_axis(patch: Patch) -> int | None:
    """The one axis along which the conductivity of a box changes many times over, if any.

    The gradient of u follows its inverse. Where it vanishes on a side, no flux needs to pass.
    """
    dim, region = len(patch.center), patch.cell.region
    if not _stretches(patch) or patch.setting.media.is_constant(region):
        return None
    # A grid through the sides, the centre and a few narrow features.
    suspects = patch.setting.suspects(patch.cell).points
    offsets = suspects[:, :: 1 + suspects.shape[1] // 6] - patch.center[:, None]
    lines = np.hstack([np.outer(patch.half, [-1, 0, 1]), offsets]) * (1 - 1e-9)
    grid = np.array(np.meshgrid(*(lines + patch.center[:, None]), indexing="ij"))
    points, equation = grid.reshape(dim, -1), patch.setting.statement.equations[region]
    sizes, inside = (
        principal_size(equation.coefficients(each)) * patch.setting.statement.girths(each)
        for each in (points, points + 1e-7 * (patch.center[:, None] - points))
    )
    if (inside > 2 * sizes).any():
        return None
    sizes = sizes.reshape(grid[0].shape)
    axes = [axis for axis in range(dim) if (sizes.max(axis) > 8 * sizes.min(axis)).any()]
    return axes[0] if len(axes) == 1 else None


def has_unbounded_source(patch: Patch) -> bool:
    """Whether the source goes on growing on finer rules. Then higher degrees do harm."""
    if patch.plain_source or len(patch.center) == 3:
        return False
    rules = (patch.cell.rule(count) for count in (12, 30, 75))
    sizes = [abs(patch.setting.source(patch.cell.region, rule.points)).max() for rule in rules]
    return bool(sizes[2] > 1.4 * sizes[1] > 2 * sizes[0])


def source_errors(patch: Patch) -> Array:
    """The L² error that a box's source leaves at each degree. The first is all that it drives."""
    count = most_degree(patch) + 2
    coefficients = patch.expansion(count).coefficients
    size = abs(coefficients).max() or 1.0  # Taken out, or its square could overflow.
    spectrum = Expansion(coefficients / size).spectrum().max(axis=1)
    frequencies = (np.arange(len(spectrum)) + 2) / patch.size + patch.medium.wavenumber
    energies = spectrum * patch.cell.measure / abs(frequencies) ** 4
    # Degree p of the solution follows the source up to degree p - 2.
    tails = np.sqrt(np.cumsum(energies[::-1])[::-1]) * (size / abs(patch.medium.size))
    return np.r_[tails[0], tails[: count - 2]]


def decay_rate(patch: Patch, y: Array) -> float:
    """The factor per degree by which the highest coefficients fall, between 0.2 and 0.97."""
    spectrum = patch.spectrum(y)
    spectrum = (spectrum / (spectrum.max(axis=0) + 1e-300)).sum(axis=1)
    gap = 2 if patch.degree < 8 else 4 if patch.degree < 20 else 6
    ratio = spectrum[-2:].sum() / (spectrum[-2 - gap : -gap].sum() + 1e-300)
    return float(np.clip(ratio ** (0.5 / gap), 0.2, 0.97))


def long_axes(cell: Cell) -> list[int]:
    """The axes worth halving. A prism's own axis counts for less: nothing changes along it."""
    extents = cell.upper - cell.lower
    if len(extents) == 3 and cell.boundary:
        spans = np.array([face.upper - face.lower for face in cell.boundary])
        for axis in np.flatnonzero((spans > 0.999 * extents).all(axis=0)):
            normals = (face.rule(2).normals for face in cell.boundary)
            if all(each is not None and abs(each[axis]).max() < 1e-6 for each in normals):
                is_edge = len(cell.boundary) > 1 or not cell.boundary[0].flat
                extents[axis] /= 4 if is_edge else 1
    return np.flatnonzero(extents >= 0.6 * extents.max()).tolist()


def rough_axes(patch: Patch, degree: int, solution: Field | None = None) -> list[int] | None:
    """The axes across a layer, if a box's data or solution are far smoother along others."""
    if not _stretches(patch):
        return None
    if axes := _narrow_axes(patch):
        return axes
    dim, count = len(patch.center), degree + 1
    points = patch.cell.rule(count).points
    candidates = []
    if not patch.plain_source:
        candidates.append(patch.setting.source(patch.cell.region, points))
    if not patch.setting.media.is_constant(patch.cell.region):
        terms = patch.setting.statement.equations[patch.cell.region].coefficients(points)
        rows = [term.reshape(-1, term.shape[-1]) for term in terms if term is not None]
        candidates += [each for each in rows if each.shape[1] > 1]
    if solution is not None and not patch.is_trefftz:
        candidates.append(solution.apply(points, [VALUE])[0])
    for values in candidates:
        values = values / (abs(values).max() or 1.0)
        energy = (abs(expand(values.T, dim, count).coefficients) ** 2).sum(axis=-1)
        spectra = np.array(
            [np.moveaxis(energy, a, 0).reshape(count, -1).sum(1) for a in range(dim)]
        )
        tails, before = spectra[:, -2:].sum(axis=1), spectra[:, -4:-2].sum(axis=1)
        if tails.max() > max(1e-24 * energy.sum(), 0.03 * before[tails.argmax()]):
            axes = np.flatnonzero(tails >= 1e-4 * tails.max()).tolist()
            return axes if len(axes) < dim and patch.half[axes].min() > 1e-13 else None
    return None
