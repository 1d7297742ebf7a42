"""The residuals of an attempt and of its adjoint solutions, summed by patch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from pdesolve.arrays import Array
from pdesolve.solver.energy.assembly import Assembly
from pdesolve.solver.energy.attempt import Attempt
from pdesolve.solver.energy.scales import Scales
from pdesolve.solver.energy.tables import Interior, Patches
from pdesolve.solver.energy.traces import flat
from pdesolve.spaces.legendre import derivatives, tensor_modes

_ON_FACES = {1: 1.0, 2: 1.0, 3: 0.56}
"""The share of the local margin that the residuals on faces need."""
_BUNDLE = 10.0
"""From the end of a needle, an error reaches as far as in a patch so many times wider than it."""
_LOCKING = 2.0
"""On the energy of the jumps of u round the cut cells of a solid. Edges run through those, and the
jumps of u and of an adjoint are then alike."""


@dataclass
class Indicators:
    """local: (patches, problems), the squared L² error that a patch's residual leaves about it.

    energy, dual: (2, patches, problems or probes), the squared residuals in the energy norm: first
        their coarse parts, and then their fine ones.
    missed: (patches, problems, probes), what quadrature has missed, times each adjoint.
    hidden: a bound on the same at features that it has not seen at all.
    highest: (patches, problems), the largest interior residual.
    ends: (patches, d, 2), the share of the error from faces that is at each end of each axis.
    """

    local: Array
    energy: Array
    dual: Array
    missed: Array
    hidden: Array
    highest: Array
    ends: Array

    @classmethod
    def of(cls, attempt: Attempt) -> Indicators:
        shape, probes = attempt.solved.polynomials.shape[:2], attempt.noise.shape[1]
        (local, highest), energy = np.zeros((2, 2, *shape))
        missed, dual = (
            np.zeros((*shape, probes), attempt.operator.kind),
            np.zeros((2, *attempt.noise.shape)),
        )
        ends = np.zeros((shape[0], attempt.patches.dim, 2))
        return cls(local, energy, dual, missed, np.zeros(missed.shape), highest, ends)


class FaceResiduals:
    """edge: (outer faces, problems, q), those of the conditions.

    tests: what the adjoints multiply them by, with the weights.
    moduli: (sides, problems), the integral of |flux|.
    rounding: (problems, probes), what rounding the form's entries and points does to each pairing.
    """

    def __init__(self, attempt: Attempt) -> None:
        self._assembly = assembly = attempt.assembly
        self._is_anisotropic = attempt.operator.is_anisotropic
        left, outer, right, held = (
            assembly.left,
            assembly.outer,
            assembly.right,
            assembly.sides.held,
        )
        ours, self._jumps = attempt.solved.traces, attempt.solved.jumps
        duals, drifts = attempt.duals, assembly.drifts
        self.edge = self._jumps[outer].sum(axis=2)
        self.moduli = (abs(ours[:, :, 1]) @ assembly.weights[..., None])[..., 0]
        self.rounding = _rounding(assembly, ours, duals)
        gaps = duals.copy()
        gaps[outer, :, 0] -= attempt.levels[..., None]
        self.tests = assembly.tests(gaps[outer], outer).sum(axis=2)
        self._duals = assembly.residuals(gaps)
        carried = np.vstack([drifts[left] - drifts[right], drifts[outer] * ~held])
        self._duals[outer, len(attempt.noise.T) - attempt.probes.count :, 1] -= attempt.probes.pulls
        self._duals[:, :, 1] += carried[:, None] * duals[: right.start, :, 0]

    def add_to(self, found: Indicators, roughness: Array) -> None:
        """Of two patches, the one with more `roughness` takes more of the blame."""
        assembly, patches = self._assembly, self._assembly.patches
        left, right, owners = assembly.left, assembly.right, patches.faces.sides[0]
        roughness, shares = roughness[owners] + 1e-300, np.ones((len(owners), 1))
        shares[left, 0] = 0.02 + 0.96 * roughness[left] / (roughness[left] + roughness[right])
        shares[right] = 1 - shares[left]
        # An error reaches a wavelength deep, and further along fibres or downstream.
        depths = assembly.widths.mean(axis=1) / patches.degree
        along, locking = _fibres(assembly) if self._is_anisotropic else np.ones((2, len(owners)))
        along = np.maximum(1 / (1 / along + depths), 1)
        depths *= np.maximum(along, 1 / (1 / locking + 2.5 * depths**2))
        softening = along[: right.start, None].copy()
        softening[left, 0] = np.minimum(along[left], along[right])
        if patches.dim == 3:
            softening *= _spreading(assembly)
        gains, scales = partial(self._gains, softening), Scales(patches)
        (local, *ours), rows = scales.squares(self._jumps), patches.faces.sides[1]
        theirs, stiff = scales.squares(self._duals)[1:], gains(1)
        if patches.dim == 3:
            is_cut = ~patches.full[owners]
            stiff[np.flatnonzero(is_cut[left] | is_cut[right]), 0] *= _LOCKING
        stiff = flat(stiff)[..., None]
        for total, sizes in zip([*found.energy, *found.dual], [*ours, *theirs]):
            total += patches.summed(shares * (flat(sizes) @ stiff)[rows, :, 0])
        peclet = (abs(assembly.drifts) * assembly.compliance).mean(axis=1)
        depths *= np.minimum(1 + 8 * peclet, 8 * patches.degree)
        local = (local * gains(0)[:, None])[rows]
        if patches.dim == 3:
            reach = np.minimum(_bundled(assembly) * along, 1)
            local *= (reach[:, None] ** [1, 3])[:, None, :, None]
        local = local.sum(axis=2) * (shares * depths[:, None])[..., None]
        local *= _ON_FACES[patches.dim] ** 2
        found.local += patches.summed(local.sum(axis=2))
        if patches.dim == 3:
            found.ends += _at_ends(
                patches, (local / (found.local.sum(axis=0)[:, None] + 1e-300)).sum(axis=1)
            )

    def _gains(self, softening: Array, power: int) -> Array:
        """(faces, 2, q): from squared jumps to squared errors, times a `power` of the stiffness.

        softening: by how much more a flux moves u, as it has far to go along fibres.
        """
        assembly, patches = self._assembly, self._assembly.patches
        faces = patches.faces
        left, outer, right = assembly.left, assembly.outer, assembly.right
        stiffness = assembly.penalty + abs(assembly.drifts[: right.start])
        if patches.dim == 3:  # The penalty of a cut cell is far stiffer than its unresolved modes.
            is_free = ~patches.full[faces.left[outer]] & ~assembly.sides.held.any(axis=1)
            rows = outer.start + np.flatnonzero(is_free)
            stiffness[rows] -= (assembly.penalty[rows] - assembly.stiffness(rows)).clip(0)
        stiffness[outer] += abs(assembly.sides.film[outer])
        on_value = faces.weights * stiffness**power
        # A jump in u opens in the poorer conductor, but one in the flux drains into the better.
        ratios = (assembly.conductivities[left] + 1e-300) / (
            assembly.conductivities[right] + 1e-300
        )
        stiffness[left] *= (2 + ratios + 1 / ratios) / 4
        stiffness /= softening
        stiffness[outer] += abs(assembly.sides.film[outer]) * (1 - 1 / softening[outer])
        on_flux = faces.weights * stiffness ** (power - 2)
        return np.stack([on_value, on_flux], axis=1)


def _bundled(assembly: Assembly) -> Array:
    """(sides,): the reach of `_BUNDLE` over the usual one, by the wider of two patches."""
    patches, faces = assembly.patches, assembly.patches.faces
    across = np.median(patches.half, axis=1)[faces.sides[0]]
    return _BUNDLE * np.maximum(across, across[faces.twins]) / assembly.widths.mean(axis=1)


def _spreading(assembly: Assembly) -> Array:
    """(faces, 1): the softening on the broad side of an exposed plate, where a flux must spread."""
    patches, outer, owners = assembly.patches, assembly.outer, assembly.patches.faces.sides[0]
    slenderness = np.median(patches.half, axis=1)[owners] / assembly.widths.mean(axis=1)
    softening = np.maximum(0.7 * slenderness / np.tanh(2 * patches.degree / slenderness), 1)
    areas, is_free = assembly.weights.sum(axis=1), np.zeros(len(owners), bool)
    is_free[outer] = ~assembly.sides.held.any(axis=1)
    exposure = patches.summed(areas * is_free) / patches.summed(areas)
    softening **= np.where(is_free, 1, (3 * exposure[owners] - 1).clip(0, 1))
    softening[assembly.left] = np.maximum(softening[assembly.left], softening[assembly.right])
    return softening[: assembly.right.start, None]


def _at_ends(patches: Patches, density: Array) -> Array:
    """The shares of a density (sides, q) that lie near each end of each patch."""
    (owners, rows), faces = patches.faces.sides, patches.faces
    lower, upper = (each[owners].T[..., None] for each in (patches.lower, patches.upper))
    places = (faces.points[:, rows] - lower) / (upper - lower)
    shares = np.array(
        [(is_near * density).sum(axis=2) for is_near in (places < 0.12, places > 0.88)]
    )
    return patches.summed(shares.T) / (patches.summed(density.sum(axis=1)) + 1e-300)[:, None, None]


def _fibres(assembly: Assembly) -> Array:
    """(2, sides): how many times further an error reaches along them, and where patches lock."""
    patches = assembly.patches
    # K, fitted to n · K round the patch.
    normals = patches.faces.normals[:, patches.faces.sides[1]].swapaxes(0, 1)
    both = np.hstack([normals, assembly.sides.conormals[0, 0].swapaxes(0, 1)])
    sums = patches.summed((normals * assembly.weights[:, None]) @ both.mT)
    matrices = np.linalg.solve(*np.split(sums, 2, axis=2))
    stretched = patches.stretch @ matrices @ patches.stretch.mT
    owners, determinants = patches.faces.sides[0], abs(np.linalg.det(stretched)) + 1e-300
    # Patches that are slanted against the fibres lock: they cannot stay constant along them.
    locking = np.einsum("nii->ni", stretched).prod(axis=1) / determinants
    across = (assembly.conductivities * assembly.widths**-2).mean(axis=1)
    along = across / determinants[owners] ** (1 / patches.dim)
    # So do those that a side which is not held cuts aslant.
    most, is_cut = np.sqrt(np.linalg.cond(matrices))[owners], np.zeros(len(patches), bool)
    is_slanted = abs(normals).max(axis=1).min(axis=1) < 1 - 1e-9
    is_slanted[assembly.outer] &= ~assembly.sides.held.all(axis=1)
    is_cut[owners[is_slanted]] = True
    along = np.where(is_cut[owners], most, np.minimum(along, most))
    return np.array([along, 16 * locking[owners] - 15]).clip(1, 1e30)


def _rounding(assembly: Assembly, ours: Array, duals: Array) -> Array:
    """Entries are rounded, and so are points: that moves given values, and unbalances fluxes.

    Patches of one shape round alike, so nothing cancels.
    """
    stiffness = (assembly.penalty[assembly.patches.faces.sides[1]] * assembly.weights).sum(axis=1)
    moved = 0.2 * (assembly.weights / assembly.widths).sum(axis=1)
    held = assembly.outer.start + np.flatnonzero(assembly.sides.held.any(axis=1))
    moved[held] = stiffness[held] / assembly.conductivities[held].max(axis=1)
    noise = stiffness * abs(ours[:, :, 0]).max(axis=2).T + moved * abs(ours[:, :, 1]).max(axis=2).T
    return 2e-15 * noise @ np.sqrt((abs(duals[:, :, 0]) ** 2).mean(axis=2))


def add_interiors(found: Indicators, attempt: Attempt, rows: Array) -> None:
    """For the patches in `rows`, on a finer rule than that of the solve."""
    patches, count = attempt.patches, attempt.patches.degree + 3
    for interior in patches.interiors(rows, count):
        own, weights = interior.patches, interior.weights[:, None]
        terms, adjoint, _ = attempt.operator.volume(patches, own, interior.points)
        sources = attempt.sources(own, interior.points)
        applied, adjoints = interior.combined(terms), attempt.adjoint_polynomials(own)
        left = attempt.solved.polynomials[own] @ applied - sources
        duals = adjoints @ (applied if adjoint is terms else interior.combined(adjoint))
        duals -= attempt.noise[own, :, None]
        means = adjoints @ (interior.table(0) @ weights.mT) / patches.measure[own, None, None]
        found.missed[own] += (left @ weights.mT) * means.mT
        found.highest[own] = abs(left).max(axis=2)
        if interior.is_box:
            modes, weights = tensor_modes(patches.dim, count), patches.measure[own, None, None]
            left, duals = left @ modes, duals @ modes
        symbols = _symbols(interior, terms[0, 0], patches.degree)[:, None]
        energies = abs(left) ** 2 * weights / symbols
        found.energy[0, own] += energies.sum(axis=2)
        found.local[own] += (energies / symbols).sum(axis=2)
        found.dual[0, own] += (abs(duals) ** 2 * weights / symbols).sum(axis=2)


def _symbols(interior: Interior, terms: Array, degree: int) -> Array:
    """By how much the operator multiplies each mode of a box, or else an error at each point."""
    dim = len(interior.points)
    zeroth, first = abs(terms[0]), abs(terms[1 : dim + 1])
    second = dict(zip(derivatives(dim)[dim + 1 :], abs(terms[dim + 1 :])))
    pure = np.array([second[axis, axis] for axis in range(dim)])
    skews = (c**2 / (4 * pure[a] * pure[b] + 1e-300) for (a, b), c in second.items() if a != b)
    pure = pure * np.maximum(1 - sum(skews), 1e-6)
    if not interior.is_box:
        return zeroth + degree * first.mean(axis=0) + degree**2 * pure.prod(axis=0) ** (1 / dim)
    orders = np.indices([degree + 3] * dim).reshape(dim, -1)
    # Only quadrature leaves the low modes, and they count as missed.
    orders = np.where(orders.sum(axis=0) < degree - 1, degree / dim, orders)
    factors = np.vstack([np.ones(orders.shape[1]), orders + 1, 2 * orders**2])
    return np.array([zeroth, *first, *pure]).mean(axis=2).T @ factors
