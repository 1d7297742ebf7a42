"""The surface of a solid as smooth faces, each of one or more sheets."""

import numpy as np

from pdesolve.arrays import Array, linked
from pdesolve.geometry.planar.domains import PlanarDomain
from pdesolve.geometry.smoothness import is_smooth
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.assembly import distinct_primitives
from pdesolve.geometry.solid.domain import Solid
from pdesolve.geometry.solid.facets import Facets
from pdesolve.geometry.solid.pieces import separated
from pdesolve.geometry.solid.rules import surface_rule
from pdesolve.geometry.solid.sheets import PLANE, ROUND, level
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.slices import beside
from pdesolve.geometry.solid.vectors import norm

_ALONG_EDGES = arcs.powers(np.array([-0.6, 0.1, 0.7]))


class SmoothSheets:
    """The `SmoothFaces` of a solid."""

    def __init__(self, solid: Solid) -> None:
        self._frame, (shell,), *_ = solid.whole
        self._shell = shell = separated(shell)
        by_name = [_is_faceted(each) for each in distinct_primitives([solid]) for _ in each.names]
        kinds = shell.sheets["kind"]
        faceted = np.array(by_name)[shell.sheets["name"]] & (kinds != ROUND)
        smooth = is_smooth(
            _turns(shell), faceted[shell.sides].all(axis=1), (kinds[shell.sides] == PLANE).all(1)
        )
        smooth |= np.equal(*shell.sheets["surface"][shell.sides.T])
        self._numbers = linked(len(kinds), *shell.sides[smooth].T)
        share = 1e-6 if faceted.any() else 1e-9  # Files may be in single precision.
        self.tolerance = share * self._frame.scale + 2 * solid.slack

    def feet(self, point: Array) -> tuple[Array, Array]:
        target, slack = self._frame.to_unit(point[:, None])[:, 0], self._slack
        lower, upper = self._shell.face_bounds
        # A curved face can bulge beyond the box of its vertices.
        bulges = (self._shell.sheets["kind"] != PLANE) * norm(upper - lower) / 2
        gaps = norm(np.maximum(np.maximum(lower - target, target - upper), 0)) - bulges
        near = np.flatnonzero(gaps <= norm(self._shell.points - target).min() * (1 + 1e-14) + slack)
        shell = self._shell.with_faces(near)
        faces, feet = map(np.concatenate, zip(_on_edges(shell, target), _within(shell, target)))
        return self._numbers[near[faces]], self._frame.to_physical(feet.T)

    def numbers_at(self, points: Array) -> Array:
        rows, faces, _ = beside(self._shell, self._frame.to_unit(points).T, 10 * self._slack, 1e-12)
        numbers = np.full(points.shape[1], -1)
        numbers[rows] = self._numbers[faces]
        for row in np.flatnonzero(numbers < 0):  # Over a joint between rough facets.
            candidates, feet = self.feet(points[:, row])
            numbers[row] = candidates[norm(feet.T - points[:, row]).argmin()]
        return numbers

    @property
    def _slack(self) -> float:
        return self.tolerance / self._frame.scale


def _is_faceted(value: object) -> bool:
    """Whether it is a domain that was made, at least in part, from facets in a file."""
    if isinstance(value, Solid):
        return any(
            isinstance(each, Facets) or any(map(_is_faceted, each.arguments().values()))
            for each in value.primitives()
        )
    return isinstance(value, PlanarDomain) and value.faceted


def _turns(shell: Shell) -> Array:
    """The largest angle between the normals on the two sides of each edge."""
    points = (_ALONG_EDGES @ shell.curves).reshape(-1, 3)
    left, right = (
        level(shell.sheets, faces.repeat(len(_ALONG_EDGES)), points)[1] for faces in shell.sides.T
    )
    chords = norm(left - right).reshape(len(shell.ends), -1).max(axis=1)
    return np.asarray(2 * np.arcsin(np.minimum(chords / 2, 1)))


def _on_edges(shell: Shell, target: Array) -> tuple[Array, Array]:
    """Faces, and the points of their edges that are nearest to the target."""
    low, high, rows = -np.ones(len(shell.ends)), np.ones(len(shell.ends)), np.r_[: len(shell.ends)]
    for _ in range(13):
        grid = np.linspace(low, high, 17, axis=1)
        places = arcs.powers(grid) @ shell.curves
        best = norm(places - target).argmin(axis=1)
        low, high = grid[rows, np.maximum(best - 1, 0)], grid[rows, np.minimum(best + 1, 16)]
    numbers, faces, _, _ = shell.halves
    return faces, places[rows, best][numbers % len(rows)]


def _within(shell: Shell, target: Array) -> tuple[Array, Array]:
    """Faces, and the feet of the target that land on them.

    Far from a free surface its foot may not be found, so samples stand in.
    """
    every = np.arange(len(shell.sheets))
    values, normals = level(shell.sheets, every, np.tile(target, (len(every), 1)))
    feet = target - values[:, None] * normals
    rows, faces, _ = beside(shell, feet, 1e-10, 1e-12)
    samples, _, _, owners = surface_rule(shell, 12)
    return np.append(faces, owners), np.vstack([feet[rows], samples])
