"""The cells that solvers see: boxes, and bodies bounded by a shell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.geometry.integration import integral
from pdesolve.geometry.interface import Charts, Corner, Integrand, Rule
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.bodies import bodies
from pdesolve.geometry.solid.corners import clear_angle
from pdesolve.geometry.solid.cutting import halves_of
from pdesolve.geometry.solid.faces import (
    BoxFace,
    SolidFace,
    Tag,
    faces_of,
    rectangles,
    tensor_rule,
)
from pdesolve.geometry.solid.integrals import Blocks, Tiles, volume
from pdesolve.geometry.solid.rules import surface_rule, volume_rule
from pdesolve.geometry.solid.sheets import level
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.slices import beside, side
from pdesolve.geometry.solid.stars import View
from pdesolve.geometry.solid.templates import CUBE_CORNERS, CUBE_EDGES
from pdesolve.geometry.solid.vectors import TOLERANCE, norm


class Material(NamedTuple):
    """What the cells of one region share.

    side: as `slices.side`, for the whole region, if that is quicker than asking a shell.
    fuzz: how far the vertices of a mesh may be from the planes that its facets were merged into.
    """

    region: int
    side: Callable[[Array, float], Array] | None = None
    fuzz: float = 0.0


class _Cell:
    """What both kinds of cell share."""

    lower: Array
    upper: Array
    material: Material

    @property
    def region(self) -> int:
        return self.material.region

    @property
    def faces(self) -> Sequence[SolidFace]:
        """Its whole surface."""
        raise NotImplementedError

    @cached_property
    def boundary(self) -> list[SolidFace]:
        return [face for face in self.faces if face.tag.part >= 0]

    def charts(self) -> list[Charts]:
        raise NotImplementedError

    def integral(self, integrand: Integrand, degree: int, tol: float) -> complex:
        return integral(self.charts(), self.upper - self.lower, integrand, degree, tol)

    def snapped(self, axis: int, position: float, slack: float) -> float:
        """A place within `slack` for a cut that leaves no thin wing along a face."""
        return position

    def _box_distances(self, points: Array) -> Array:
        return norm(np.maximum(np.maximum(self.lower - points.T, points.T - self.upper), 0))

    def _in_box(self, points: Array, slack: float) -> Array:
        lower, upper = self.lower[:, None] - slack, self.upper[:, None] + slack
        return np.asarray(((lower <= points) & (points <= upper)).all(axis=0))


class BoxCell(_Cell):
    """A box with one face on each side. `tags` run -x, +x, -y, +y, -z, +z."""

    full = True

    def __init__(self, lower: Array, upper: Array, material: Material, tags: list[Tag]) -> None:
        self.lower, self.upper, self.material, self.tags = lower, upper, material, tags

    @property
    def measure(self) -> float:
        return float((self.upper - self.lower).prod())

    @property
    def vertices(self) -> Array:
        return np.where(CUBE_CORNERS, self.upper, self.lower).T

    @cached_property
    def faces(self) -> list[BoxFace]:
        faces = []
        for index, tag in enumerate(self.tags):
            axis, high = divmod(index, 2)
            lower, upper = self.lower.copy(), self.upper.copy()
            lower[axis] = upper[axis] = (upper if high else lower)[axis]
            faces.append(BoxFace(lower, upper, axis, 2 * high - 1, tag))
        return faces

    def rule(self, count: int) -> Rule:
        return Rule(*tensor_rule(self.lower, self.upper, (0, 1, 2), count))

    def charts(self) -> list[Charts]:
        return [Blocks(self.lower[None], self.upper[None])]

    def boundary_charts(self, part: int | None) -> list[Charts]:
        faces = [face for face in self.faces if face.part >= 0 and part in (None, face.part)]
        return [rectangles(faces)]

    def contains(self, points: Array, slack: float = 1e-12) -> Array:
        return self._in_box(points, slack + self.material.fuzz)

    def distances(self, points: Array) -> Array:
        return self._box_distances(points)

    def split(self, axis: int, position: float) -> tuple[list[SolidCell], list[SolidCell]]:
        if position >= self.upper[axis] - TOLERANCE:
            return [self], []
        if position <= self.lower[axis] + TOLERANCE:
            return [], [self]
        below = BoxCell(self.lower, self.upper.copy(), self.material, list(self.tags))
        above = BoxCell(self.lower.copy(), self.upper, self.material, list(self.tags))
        below.upper[axis] = above.lower[axis] = position
        cut = Tag(-1, self.region, (int(axis), float(position)))
        below.tags[2 * axis + 1] = above.tags[2 * axis] = cut
        return [below], [above]

    def branch_angle(self, corner: Corner) -> float | None:
        outline = self.vertices.T[CUBE_EDGES]
        return clear_angle(corner, outline, self.region, self.contains)


class ShellCell(_Cell):
    """A body of any shape. It is `alone` if no other body of its region enters its box."""

    def __init__(self, shell: Shell, material: Material, alone: bool) -> None:
        self.shell, self.material, self.alone = shell, material, alone
        self.lower, self.upper = shell.bounds

    @cached_property
    def measure(self) -> float:
        return volume(self.shell)

    @property
    def vertices(self) -> Array:
        return self.shell.points.T

    @cached_property
    def full(self) -> bool:
        lower, upper = self.shell.face_bounds
        on_box = (upper <= self.lower + TOLERANCE) | (lower >= self.upper - TOLERANCE)
        return bool(on_box.any(axis=1).all()) and not self.shell.sheets["kind"].any()

    @cached_property
    def faces(self) -> list[SolidFace]:
        return faces_of(self.shell)

    def rule(self, count: int) -> Rule:
        if self.full:
            return Rule(*tensor_rule(self.lower, self.upper, (0, 1, 2), count))
        points, weights = volume_rule(self.shell, count)
        return Rule(points.T.copy(), weights)

    def contains(self, points: Array, slack: float = 1e-12) -> Array:
        slack += self.material.fuzz
        inside = self._in_box(points, slack)
        if self.full:
            return inside
        rows = np.flatnonzero(inside)
        if self.alone and self.material.side is not None:
            sides = self.material.side(points[:, rows].T, slack)
            inside[rows] = sides > 0
            rows = rows[sides == 0]
        inside[rows] = side(self.shell, points[:, rows].T, slack) >= 0
        return inside

    @cached_property
    def _samples(self) -> tuple[KDTree, Array]:
        points, _, _, faces = surface_rule(self.shell, 12)
        _, owners, tails, _ = self.shell.halves
        return KDTree(np.vstack([points, self.shell.points[tails]])), np.append(faces, owners)

    def distances(self, points: Array) -> Array:
        if self.full:
            return self._box_distances(points)
        return np.where(self.contains(points), 0, self.surface_distances(points))

    def surface_distances(self, points: Array) -> Array:
        """Roughly how far each point is from the surface, on either side."""
        tree, faces = self._samples
        distances, nearest = tree.query(points.T)
        # Close to a face, the nearest sample is too far: try the foot on that face.
        values, normals = level(self.shell.sheets, faces[nearest], points.T)
        feet = points - values * normals.T
        landed = beside(self.shell, feet.T, 1e-10, 1e-10)[0]
        distances[landed] = np.minimum(abs(values), distances)[landed]
        return distances

    def snapped(self, axis: int, position: float, slack: float) -> float:
        (lower, upper), facings = self.shell.face_bounds, self.shell.normals[:, axis]
        is_near = (lower[:, axis] > position - slack) & (upper[:, axis] < position + slack)
        if not len(faces := np.flatnonzero(is_near & (abs(facings) > 0.999))):
            return position
        face = faces[(upper - lower)[faces].sum(axis=1).argmax()]
        return float((upper if facings[face] > 0 else lower)[face, axis])

    def split(self, axis: int, position: float) -> tuple[list[SolidCell], list[SolidCell]]:
        if position >= self.upper[axis] - 2 * TOLERANCE:
            return [self], []
        if position <= self.lower[axis] + 2 * TOLERANCE:
            return [], [self]
        below, above = (
            cells_of(bodies(half), self.material, self.alone)
            for half in halves_of(self.shell, axis, float(position), self.region, (1, -1))
        )
        return below, above

    def branch_angle(self, corner: Corner) -> float | None:
        shell = self.shell
        samples = arcs.AT_NODES[::2] @ shell.curves[shell.bent]
        chords = np.stack([samples[:, :-1], samples[:, 1:]], axis=2).reshape(-1, 2, 3)
        outline = np.concatenate([shell.points[shell.ends[~shell.bent]], chords])
        return clear_angle(corner, outline, self.region, self.contains)

    def charts(self, depth: int = 0) -> list[Charts]:
        """Cones, of pieces that are small enough for one point to see all of their surface."""
        if self.full:
            return [Blocks(self.lower[None], self.upper[None])]
        tiles = Tiles(self.shell)
        if not len(tiles.faces):
            return []
        view = View(tiles, depth)
        if view.is_clear:
            return [view.cones()]
        below, above = self.split(*view.dividing_plane())
        return [
            charts
            for piece in below + above
            for charts in (
                piece.charts(depth + 1) if isinstance(piece, ShellCell) else piece.charts()
            )
        ]

    def boundary_charts(self, part: int | None) -> list[Charts]:
        parts = self.shell.sheets["part"]
        is_taken = parts >= 0 if part is None else parts == part
        # Degenerate cuts can leave faces without area.
        faces = np.flatnonzero(is_taken & (self.shell.projected_areas > 1e-14))
        return [Tiles(self.shell.with_faces(faces))] if len(faces) else []


SolidCell = BoxCell | ShellCell


def cells_of(shells: list[Shell], material: Material, alone: bool = True) -> list[SolidCell]:
    """The cells inside the shells of separate bodies, in the order of their boxes."""
    shells = [shell for shell in shells if (shell.bounds[1] - shell.bounds[0]).min() > TOLERANCE]
    shells.sort(key=lambda shell: np.round(shell.bounds, 9).tolist())
    lower, upper = np.reshape([shell.bounds for shell in shells], (-1, 2, 3)).transpose(1, 0, 2)
    neighbours = ((lower[:, None] < upper + 1e-6) & (lower < upper[:, None] + 1e-6)).all(axis=2)
    return [
        _plainest(ShellCell(shell, material, alone and row.sum() == 1))
        for shell, row in zip(shells, neighbours)
    ]


def _plainest(cell: ShellCell) -> SolidCell:
    if cell.shell.bent.any() or not cell.full or len(cell.faces) != 6:
        return cell
    tags = {(f.axis, f.facing): f.tag for f in cell.faces if isinstance(f, BoxFace)}
    if len(tags) != 6:
        return cell
    return BoxCell(cell.lower, cell.upper, cell.material, [tags[key] for key in sorted(tags)])
