"""The interior-penalty form, written as residuals times tests.

On a face, with jumps [·] from left to right and means {·} that weigh the poorer conductor's flux:
[flux u] {v} + [u] (τ [v] - {flux v}), and upwinding. The exact solution leaves no residual at any
point, so the form is consistent whatever the quadrature.

Traces are arrays (sides, functions, 2, Q) of values, and of fluxes along the normal of the face.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from pdesolve.arrays import Array
from pdesolve.deadline import check_time
from pdesolve.features.ridge import chunks
from pdesolve.solver.energy.operators import Operator, Sides
from pdesolve.solver.energy.polynomials import degrees, profiles
from pdesolve.solver.energy.spaces import Spaces
from pdesolve.solver.energy.tables import Faces, Patches

PENALTY = 1.5
"""Times the least that keeps the form positive. More only adds to the error."""


def traces(patches: Patches, faces: Faces, functions: Array, conormals: Array) -> Array:
    """Of the `functions` (patches, k, F N) of each side's patch."""
    (owners, rows), (fields, _, _, _, count) = faces.sides, conormals.shape
    first, *others = powers = degrees(patches.dim, patches.degree)
    local, length = patches.local(owners, faces.points[:, rows]), powers.shape[1]
    slopes = [[patches.mapped(owners, each) for each in row] for row in conormals]
    found = np.empty((len(owners), functions.shape[1], 2, fields, count), functions.dtype)
    for run in chunks(len(owners), length * count, 50_000):
        check_time()
        lines, rises = profiles(local[:, run], patches.degree, 1)
        own = functions[owners[run]].reshape(-1, functions.shape[1], fields, length)
        for i, j in product(range(fields), repeat=2):
            steps = rises * slopes[i][j][:, run]
            values, rising = lines[first, 0], steps[first, 0]
            for axis, each in enumerate(others, 1):
                line, step = lines[each, axis], steps[each, axis]
                step *= values
                values *= line
                rising *= line
                rising += step
            if j == 0:
                np.matmul(own[:, :, i], values.swapaxes(0, 1), out=found[run, :, 0, i])
                np.matmul(own[:, :, j], rising.swapaxes(0, 1), out=found[run, :, 1, i])
            else:
                found[run, :, 1, i] += own[:, :, j] @ rising.swapaxes(0, 1)
    return found.reshape(*found.shape[:3], -1)


def residuals(found: Array, sides: Sides, data: Array | None = None) -> Array:
    """From traces, the jumps (faces, k, 2, Q) of u and of its flux, less the `data` (faces, k, Q).

    On the boundary, one is that of the condition, and the other is zero.
    """
    count, held = len(sides.film), sides.held[:, None]
    inner, jumps = count - len(held), found[:count].copy()
    jumps[:, :, 1] += sides.film[:, None] * jumps[:, :, 0]
    jumps[:inner] -= found[count:]
    if data is not None:
        jumps[:, :, 1] -= data
        jumps[inner:, :, 0] -= data[inner:]
    jumps[inner:] *= np.stack([held, ~held], axis=2)
    return jumps


class Assembly:
    """The form of an operator on the functions of its `spaces`, whose traces are `both`.

    Arrays are (sides, Q), or (faces, Q) for the `penalty`.
    compliance: c such that the energy of a patch's functions bounds Σ ∫ c flux².
    holding: what a jump in u adds to the flux. share: that of each side in the mean flux.
    """

    def __init__(self, operator: Operator, patches: Patches) -> None:
        self.patches, faces, fields = patches, patches.faces, operator.fields
        (owners, rows), inner, count = faces.sides, faces.inner, len(faces.left)
        self.left, self.outer, self.right = slice(inner), slice(inner, count), slice(count, None)
        self.sides = sides = operator.on_sides(patches, faces)
        normals = faces.normals[:, rows]
        widths = 1 / np.linalg.norm(patches.mapped(owners, normals), axis=0)
        self.weights, self.widths, self.drifts = (
            np.tile(each, fields) for each in (faces.weights[rows], widths, sides.drifts)
        )
        self.conductivities = np.hstack(np.einsum("iiasq,asq->isq", sides.conormals, normals))
        self.signs = np.where(np.arange(len(owners)) < count, 1.0, -1.0)[:, None]
        self.spaces = Spaces(operator, patches)
        self.size = self.spaces.size
        self.both = traces(patches, faces, self.spaces.functions, sides.conormals)
        self.compliance = self._compliance()
        total = self.compliance[:count].copy()
        total[:inner] += self.compliance[self.right]
        self.penalty, self.share = PENALTY / total, self.compliance / total[rows]
        upwinding = np.maximum(-self.signs * self.drifts, 0)
        self.holding = self.signs * (self.penalty[rows] + upwinding)
        self.holding[self.outer] *= sides.held
        self.share[self.outer] = sides.held

    def tests(self, found: Array, sides: Array | slice) -> Array:
        """What the `residuals` of their faces are multiplied by, for the traces on some sides."""
        values, fluxes, share = found[..., 0, :], found[..., 1, :], self.share[sides]
        gains = self.weights[sides] * np.array([self.holding[sides], share, 1 - share])
        holding, own, other = gains[..., None, :]
        tests = np.empty(found.shape, found.dtype)
        np.subtract(holding * values, own * fluxes, out=tests[..., 0, :])
        np.multiply(other, values, out=tests[..., 1, :])
        return tests

    def tested(self, jumps: Array) -> Array:
        """(patches, k, tests): the form, from the `residuals` of k functions."""
        values, fluxes = np.moveaxis(jumps[self.patches.faces.sides[1]], 2, 0)
        share = self.share[:, None]
        duals = [self.holding[:, None] * values + (1 - share) * fluxes, -share * values]
        return self.paired(np.stack(duals, axis=2) * self.weights[:, None, None])

    def tried(self, found: Array) -> Array:
        """(patches, k, tests): the form, with the traces of k functions as the tests."""
        tests = self.tests(found.astype(np.result_type(found, self.sides.film)), slice(None))
        tests[self.left] += tests[self.right]
        tests[self.right] = -tests[self.left]
        faces = slice(self.right.start)
        tests[faces, :, 0] += self.sides.film[:, None] * tests[faces, :, 1]
        return self.paired(tests)

    def paired(self, duals: Array) -> Array:
        """The sum, over the sides of each patch, of its traces times `duals` of the same shape."""
        return self.patches.summed(products(flat(duals), flat(self.both).mT))

    def blocks(self) -> tuple[Array, Array, Array]:
        """Rows, columns and blocks (test, trial) of the matrix. The diagonal comes first."""
        count, size, faces = len(self.patches), self.size, self.patches.faces
        owners, twins = faces.sides[0], np.arange(len(self.both))
        twins[self.left], twins[self.right] = twins[self.right].copy(), twins[self.left].copy()
        is_shared = owners != owners[twins]
        codes = np.where(is_shared, count * (owners + 1) + owners[twins], owners)
        codes, first, places = np.unique(
            np.r_[codes, :count], return_index=True, return_inverse=True
        )
        is_first = np.isin(np.arange(len(twins)), first)
        film = np.zeros(self.weights.shape, self.sides.film.dtype)
        film[: self.right.start] = self.sides.film
        film = film if film.imag.any() else film.real

        def trials(sides: Array) -> Array:
            found = self.both[sides, :size]
            if (own := film[sides][..., None, :]).any():
                found = found.astype(np.result_type(found, own), copy=False)
                found[..., 1, :] += own * found[..., 0, :]
            return found

        blocks = np.empty((len(codes), size, size), np.result_type(self.both, film))
        for rows, sides in self.patches.stars(self.both[0].size):
            tests = flat(self.tests(self.both[sides, :size], sides))
            tests *= self.signs[sides, None]
            own = (tests @ flat(trials(sides)).mT).sum(axis=1)
            blocks[rows] = own + self.spaces.volume[rows, :size]
            couplings, shared = tests @ flat(trials(twins[sides])).mT, is_shared[sides]
            new, again = shared & is_first[sides], shared & ~is_first[sides]
            blocks[places[sides[new]]] = -couplings[new]
            np.subtract.at(blocks, places[sides[again]], couplings[again])
        return np.where(codes < count, codes, codes // count - 1), codes % count, blocks

    def _compliance(self) -> Array:
        """From the largest eigenvalue of each patch's trace inequality."""
        patches, owners, size = self.patches, self.patches.faces.sides[0], self.size
        spaces, fields = self.spaces, self.both.shape[1] - size
        lengths = patches.summed(self.weights.sum(axis=1))
        mean = patches.summed((self.weights * self.conductivities).sum(axis=1)) / lengths
        natural = self.widths / np.maximum(self.conductivities, 1e-3 * mean[owners, None])
        # A constant has no energy, so its mean stands in for that.
        scale = np.sqrt(mean * patches.measure) / (2 * patches.half.max(axis=1) * lengths)
        largest = np.empty(len(patches))
        for rows, sides in patches.stars(self.both[0].size):
            shape = len(rows), self.both.shape[1], -1
            values, fluxes = (
                self.both[sides, :, kind].swapaxes(1, 2).reshape(shape) for kind in (0, 1)
            )
            energy, own = spaces.energy[rows], self.weights[sides]
            if (is_exact := spaces.is_exact[rows]).any():  # by Green's formula
                green = fluxes * (own * self.signs[sides]).reshape(len(rows), 1, -1) @ values.mT
                green, exact = green.real[is_exact], rows[is_exact]
                energy[is_exact] = (green + green.mT)[:, :size, :size] / 2
                spaces.totals[exact] = (green - green.mT)[:, :size, size:]
            by_field = own[..., None] * np.eye(fields).repeat(own.shape[2] // fields, axis=0)
            level = scale[rows, None, None] * (
                values[:, :size] @ by_field.reshape(len(rows), -1, fields)
            )
            gains, fluxes = (own * natural[sides]).reshape(len(rows), 1, -1), fluxes[:, :size]
            largest[rows] = _largest(
                fluxes * gains @ fluxes.conj().mT, energy + level @ level.conj().mT
            )
        return natural / largest[owners, None]


def _largest(bound: Array, energy: Array) -> Array:
    """A close upper bound on the eigenvalues of `bound` against `energy`."""
    diagonal = np.einsum("nii->ni", energy)
    diagonal += 1e-12 * diagonal.real.max(axis=1, keepdims=True)
    try:
        whitening = np.linalg.inv(np.linalg.cholesky(energy))
    except np.linalg.LinAlgError:
        sizes, turn = np.linalg.eigh(energy)
        sizes = np.maximum(abs(sizes), 1e-12 * sizes[:, -1:])
        whitening = (turn.conj() / np.sqrt(sizes)[:, None]).mT
    bound = whitening @ bound @ whitening.conj().mT
    squared = bound @ bound
    return np.linalg.norm(squared @ squared, axis=(1, 2)) ** 0.25


def products(left: Array, right: Array) -> Array:
    """left @ right, where a real `right` is not copied into a complex one."""
    if np.iscomplexobj(right) or not np.iscomplexobj(left):
        return left @ right
    both = np.concatenate([left.real, left.imag], axis=-2) @ right
    return both[..., : left.shape[-2], :] + 1j * both[..., left.shape[-2] :, :]


def flat(found: Array) -> Array:
    """Traces with their values and fluxes in one row."""
    return found.reshape(*found.shape[:-2], -1)
