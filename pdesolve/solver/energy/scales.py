"""The parts of a residual that vary on scales far below a patch's own, as on small facets."""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array, sums
from pdesolve.solver.energy.tables import Patches

STEP, LEVELS = 2.0, 5
_MARGIN = 3.0
"""On the energy of fine parts. Those of u and of an adjoint come from the same facets, and so pair
in full."""
_DEPTH = 0.14
"""How deep the error from a fine part reaches, over the depth that is allowed for a resolved one of
the same wavelength. It is calibrated on faceted balls."""


class Scales:
    """Means over the cubes of nested grids, on the faces that have many points.

    The first cubes are about as wide as the wavelength that the patch resolves.
    """

    def __init__(self, patches: Patches) -> None:
        faces = patches.faces
        others = np.r_[faces.right, len(patches) + faces.part[faces.inner :]]
        _, groups, counts = np.unique(faces.left * (others.max() + 1) + others, False, True, True)
        self._rows = rows = np.flatnonzero((counts[groups] > 4) & (patches.dim == 3))
        self._weights, self._cubes = faces.weights[rows].ravel(), []
        normals = faces.normals[:, rows].reshape(patches.dim, -1)
        local = patches.local(faces.left[rows], faces.points[:, rows]).reshape(patches.dim, -1)
        # The two sides of a thin wall must not cancel.
        facing = 2 * abs(normals).argmax(axis=0) + (normals.max(axis=0) > -normals.min(axis=0))
        keys = 6 * groups[rows].repeat(faces.weights.shape[1]) + facing
        for level in range(LEVELS if len(rows) else 0):
            cubes = ((local + 1.1).clip(0, 2.2) * (STEP**level * patches.degree / 2)).astype(int)
            codes = np.ravel_multi_index((keys, *cubes), (keys.max() + 1, *[cubes.max() + 1] * 3))
            self._cubes.append(np.unique(codes, return_inverse=True)[1])

    def squares(self, jumps: Array) -> tuple[Array, Array, Array]:
        """What stands for |jumps|² (faces, k, 2, q) in the local error, and in the energy of the
        coarse and of the fine parts. Only parts of one kind pair with each other.
        """
        local = abs(jumps) ** 2
        if not len(self._rows):
            return local, local, np.zeros(local.shape)
        values = np.moveaxis(jumps[self._rows], 3, 1).reshape(-1, *jumps.shape[1:3])
        weighted, coarser = values * self._weights[:, None, None], np.zeros(1)
        found = np.zeros((3, *values.shape))
        for level, cubes in enumerate([*self._cubes, None]):
            means = values
            if cubes is not None:
                areas = np.bincount(cubes, self._weights) + 1e-300
                means = (sums(cubes, weighted, len(areas)) / areas[:, None, None])[cubes]
            # The change from one level to the next has this share of the resolved wavelength.
            scale, change, coarser = STEP ** -max(level - 1, 0), abs(means - coarser) ** 2, means
            found[0] += change * (scale * (1, 0.5, _DEPTH)[min(level, 2)] * np.array([1, scale**2]))
            found[1 + (level > 2)] += change * (
                min(1 / scale, _MARGIN) * np.array([1 / scale, scale])
            )
        results = local, local.copy(), np.zeros(local.shape)
        for result, each in zip(results, found):
            result[self._rows] = np.moveaxis(
                each.reshape(len(self._rows), -1, *each.shape[1:]), 1, 3
            )
        return results
