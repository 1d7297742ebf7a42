"""The charts of boxes, of the faces of a shell, and of the volume that it encloses."""

import numpy as np

from pdesolve.arrays import Array, gauss, runs
from pdesolve.geometry.integration import integral
from pdesolve.geometry.interface import Integrand, Rule
from pdesolve.geometry.solid.rules import between, on_chords
from pdesolve.geometry.solid.sheets import PATCH, PLANE, QUADRATIC
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.slices import chords, slicing_axes
from pdesolve.geometry.solid.vectors import dot


class Blocks:
    """The `Charts` of boxes (n, 3), or of rectangles with these normals along axes."""

    def __init__(self, lower: Array, upper: Array, normals: Array | None = None) -> None:
        self._lower, self._normals, self.dim = lower, normals, 3 if normals is None else 2
        is_along = np.ones(lower.shape, bool) if normals is None else normals == 0
        self._axes = is_along.nonzero()[1].reshape(-1, self.dim)
        self._widths = (upper - lower)[is_along].reshape(-1, self.dim)
        self.bent = np.zeros(self._axes.shape, bool)

    def at(self, charts: Array, parameters: Array) -> Rule:
        points = self._lower.T[:, charts]
        points[self._axes.T[:, charts], np.arange(len(charts))] += (
            self._widths.T[:, charts] * parameters
        )
        normals = None if self._normals is None else self._normals.T[:, charts]
        return Rule(points, self._widths.prod(axis=1)[charts], normals)


class Tiles:
    """The `Charts` of the faces of a shell.

    A tile is the k-th chord of all slices between two neighbouring vertices of a face.
    """

    dim = 2

    def __init__(self, shell: Shell) -> None:
        numbers, owners, tails, _ = shell.halves
        faces, starts, widths = between(
            owners, shell.points[tails, slicing_axes(shell)[owners]], 1e-14
        )
        slabs = chords(shell, faces, starts + widths / 2)[0]
        self.shell, self.faces = shell, faces[slabs]
        self._starts, self._widths = starts[slabs], widths[slabs]
        self._ranks = np.arange(len(slabs)) - np.searchsorted(slabs, slabs)
        bent = np.bincount(owners, shell.bent[numbers % len(shell.ends)], len(shell.sheets))
        self.bent = np.column_stack([bent > 0, shell.sheets["kind"] != PLANE])[self.faces]

    def at(self, charts: Array, parameters: Array) -> Rule:
        rows, line = runs(charts, parameters[0])
        tiles, across = charts[rows], parameters[0, rows]
        bent, starts, widths = self.bent[tiles, 0], self._starts[tiles], self._widths[tiles]
        # Near a turning point of an edge, chords grow like a square root. The sine undoes that.
        fractions = np.where(bent, np.sin(np.pi / 2 * across) ** 2, across)
        speeds = widths * np.where(bent, np.pi / 2 * np.sin(np.pi * across), 1)
        positions = np.clip(starts + widths * fractions, starts + 2e-15, starts + widths - 2e-15)
        slices, first, last = chords(self.shell, self.faces[tiles], positions)
        chosen = (np.searchsorted(slices, np.arange(len(tiles))) + self._ranks[tiles])[line]
        points, normals, elements = on_chords(
            self.shell, self.faces[charts], first[chosen], last[chosen], parameters[1]
        )
        return Rule(points.T, elements * speeds[line], normals.T)

    def samples(self, count: int) -> tuple[Array, Array, Array]:
        """Points (tiles, count², 3), weights and normals of a Gauss rule on each tile."""
        (nodes, weights), tiles = gauss(count), np.arange(len(self.faces))
        grid = np.tile([nodes.repeat(count), np.tile(nodes, count)], len(tiles))
        points, elements, normals = self.at(tiles.repeat(count**2), grid)
        assert normals is not None
        shape = (len(tiles), count**2, 3)
        elements = elements.reshape(shape[:2]) * np.outer(weights, weights).ravel()
        return points.T.reshape(shape), elements, normals.T.reshape(shape)


class Cones:
    """The `Charts` of the cones from an apex to the `chosen` tiles.

    Those to tiles that face the apex count negative, so any apex gives the right sum.
    """

    dim = 3

    def __init__(self, tiles: Tiles, chosen: Array, apex: Array) -> None:
        self._tiles, self._chosen, self._apex = tiles, chosen, apex[:, None]
        self.bent = np.pad(tiles.bent[chosen], ((0, 0), (0, 1)))

    def at(self, charts: Array, parameters: Array) -> Rule:
        rows, ray = runs(charts, *parameters[:2])
        points, elements, normals = self._tiles.at(self._chosen[charts[rows]], parameters[:2, rows])
        assert normals is not None
        rays, radii = points - self._apex, parameters[2]
        heights = elements * dot(rays.T, normals.T)
        return Rule(self._apex + rays[:, ray] * radii, heights[ray] * radii**2)


def area(shell: Shell) -> float:
    """The total area of the faces."""
    return _over_faces(shell, lambda points, normals: np.ones(points.shape[1]))


def volume(shell: Shell) -> float:
    """The volume that a closed shell encloses, by the divergence theorem."""
    center = np.mean(shell.bounds, axis=0)[:, None]
    return _over_faces(shell, lambda points, normals: ((points - center) * normals).sum(axis=0)) / 3


def _over_faces(shell: Shell, integrand: Integrand) -> float:
    """The integral of a function that is constant on each flat face."""
    flat = shell.sheets["kind"] == PLANE
    values = integrand(shell.sheets["anchor"][flat].T, shell.normals[flat].T)
    total = float(values @ shell.projected_areas[flat])
    if flat.all():
        return total
    tiles = Tiles(shell.with_faces(np.flatnonzero(~flat)))
    tol = {PATCH: 1e-9, QUADRATIC: 1e-7}.get(shell.sheets["kind"].max(), 1e-12)
    extent = shell.bounds[1] - shell.bounds[0]
    # Edges that miss their faces leave kinks of that size, which are not worth resolving.
    tol = max(tol, min(tiles.shell.roughness() / extent.max(), 1e-6))
    return total + integral([tiles], extent, integrand, 1, tol).real
