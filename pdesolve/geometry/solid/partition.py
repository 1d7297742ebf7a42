"""A solid cut along its regions, with its boundary divided among selectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Bore, Circle, Corner, Frame, Pole, Seam, Selector
from pdesolve.geometry.names import empty_error, overlap_error, readable_point
from pdesolve.geometry.solid import contacts
from pdesolve.geometry.solid.bodies import nested
from pdesolve.geometry.solid.cells import Material, ShellCell, cells_of
from pdesolve.geometry.solid.circles import bores_of, circles_of, seams_of
from pdesolve.geometry.solid.corners import corners_of
from pdesolve.geometry.solid.integrals import area
from pdesolve.geometry.solid.islands import with_islands
from pdesolve.geometry.solid.pieces import inner_points, separated
from pdesolve.geometry.solid.rules import surface_rule
from pdesolve.geometry.solid.selection import Labeller, UncutError, labelled
from pdesolve.geometry.solid.sheets import ROUND, level
from pdesolve.geometry.solid.shell import Shell, merged
from pdesolve.geometry.solid.slices import beside
from pdesolve.geometry.solid.triangulation import Triangulation, surface_mesh
from pdesolve.geometry.solid.vectors import dot, norm

_SNAP = 1e-8
_DENSITIES = (48, 500)
"""Samples of a predicate along a diameter; the second only if the first finds nothing."""


class SolidPartition:
    """The `Partition` of a solid, from a shell for each region.

    names: the boundary names for each value of the sheets' field `name`.
    """

    def __init__(
        self,
        frame: Frame,
        shells: Sequence[Shell],
        materials: Sequence[Material],
        memberships: Sequence[tuple[bool, ...]],
        names: Sequence[frozenset[str]],
        selectors: Sequence[Selector],
    ) -> None:
        self.frame, self.memberships = frame, memberships
        self._names, self._labels = names, [selector.label for selector in selectors]
        rest = len(selectors)
        self._shells = [s.tagged(part=np.where(s.sheets["beyond"] < 0, rest, -1)) for s in shells]
        if any(selector.covers for selector in selectors):
            self._shells = list(map(separated, self._shells))
        for part in range(rest):
            self._select(selectors, part)
        self._bodies = [nested(shell) for shell in self._shells]
        self.cells = [
            cell
            for bodies, material in zip(self._bodies, materials)
            for cell in cells_of([merged(surfaces) for surfaces in bodies], material)
        ]

    def _physical(self, point: Array) -> Array:
        return self.frame.to_physical(point[:, None])[:, 0]

    def _where(self, shell: Shell, face: int) -> str:
        if names := self._names[shell.sheets["name"][face]]:
            return " / ".join(sorted(names))
        points = surface_rule(shell.with_faces(np.array([face])), 1)[0]
        point = points[0] if len(points) else shell.face_bounds[0][face]
        return f"the face through {readable_point(self._physical(point))}"

    def _select(self, selectors: Sequence[Selector], part: int) -> None:
        """Give this part the faces that its selector takes."""
        selector = selectors[part]
        named = np.array([not names.isdisjoint(selector.names) for names in self._names])
        for density in _DENSITIES:
            found = False
            for index, shell in enumerate(self._shells):
                shell, passed = self._tested(shell, selector, density)
                parts = shell.sheets["part"]
                chosen = (parts >= 0) & (named[shell.sheets["name"]] | passed)
                for face in np.flatnonzero(chosen & (parts < part))[:1]:
                    raise overlap_error(selectors[parts[face]], selector, self._where(shell, face))
                if chosen.any():
                    self._shells[index], found = (
                        shell.tagged(part=np.where(chosen, part, parts)),
                        True,
                    )
            if found:
                return
        raise empty_error(selector, *map(self._physical, self._bounds))

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        return merged(self._shells).bounds

    def _tested(self, shell: Shell, selector: Selector, density: int) -> tuple[Shell, Any]:
        """The shell divided where a selector's test changes, and which faces pass it."""
        if selector.covers is not None:
            outer = np.flatnonzero(shell.sheets["part"] >= 0)
            covered = np.zeros(len(shell.sheets), bool)
            if len(outer):
                points = inner_points(shell.with_faces(outer))
                covered[outer] = selector.covers(self.frame.to_physical(points.T))
            return shell, covered
        if (test := selector.test) is None:
            return shell, False

        def labels(points: Array, normals: Array) -> Array:
            return np.broadcast_to(test(self.frame.to_physical(points.T), normals.T), len(points))

        def doubts(*corners: Array) -> Array:
            assert selector.doubts is not None
            return selector.doubts(
                *(np.vstack([self.frame.to_physical(each[:3]), each[3:]]) for each in corners)
            )

        diameter = float(norm(self._bounds[1] - self._bounds[0]))
        labeller = Labeller(labels, _SNAP * diameter, _SNAP * diameter, 2 * density / diameter)
        try:
            shell, passed = labelled(shell, np.flatnonzero(shell.sheets["part"] >= 0), labeller)
            if selector.doubts is not None:
                shell, passed = with_islands(shell, passed, labeller, doubts)
        except UncutError as error:
            where = readable_point(self._physical(*error.args))
            raise InputError(
                f"{selector.label} cuts a face, near {where}, "
                "along a curve that cannot be followed exactly, or is too small. A selector may "
                "cut along planes and, on a flat face, along circles and other conics. Combine "
                "such conditions, or build that part from a shape with its own name=."
            ) from None
        return shell, passed > 0

    @cached_property
    def rest(self) -> list[str]:
        descriptions: dict[int, str] = {}
        for shell in self._shells:
            faces = np.flatnonzero(shell.sheets["part"] == len(self._labels))
            for name, first in zip(*np.unique(shell.sheets["name"][faces], return_index=True)):
                descriptions.setdefault(name, self._where(shell, faces[first]))
        return list(dict.fromkeys(descriptions.values()))

    @cached_property
    def corners(self) -> list[Corner]:
        return corners_of(self._shells)

    @cached_property
    def circles(self) -> list[Circle]:
        return circles_of(self._shells) if any(shell.bent.any() for shell in self._shells) else []

    @cached_property
    def seams(self) -> list[Seam]:
        return [seam for shell in self._shells if shell.bent.any() for seam in seams_of(shell)]

    @cached_property
    def bores(self) -> list[Bore]:
        curved = [(shell, region) for region, shell in enumerate(self._shells) if shell.bent.any()]
        return [bore for each in curved for bore in bores_of(*each)]

    @cached_property
    def holes(self) -> list[Pole]:
        poles = []
        for region, (shell, bodies) in enumerate(zip(self._shells, self._bodies)):
            for cavity in (surface for surfaces in bodies for surface in surfaces[1:]):
                if len(set(cavity.sheets["surface"])) > 1 or not _spherical(cavity).all():
                    point, depth = _deep_point(cavity)
                    # Poles in a flat cavity only spike between the points on its wall.
                    if 6 * depth > (cavity.bounds[1] - cavity.bounds[0]).max():
                        poles.append(Pole(point, depth, region))
            concave = shell.sheets[_spherical(shell) & (shell.sheets["sign"] < 0)]
            concave = concave[np.unique(concave["surface"], return_index=True)[1]]
            if len(concave):
                distances = ShellCell(shell, Material(region), False).distances(concave["anchor"].T)
                poles += [
                    Pole(center, float(distance), region)
                    for center, distance in zip(concave["anchor"], distances)
                    if distance > 0
                ]
        return poles

    def bends(self) -> list[Pole]:
        """None: behind a bend of a solid lie singular lines, not points."""
        return []

    def interfaces(self, cells: Sequence[Any]) -> list[Any]:
        return contacts.interfaces(cells)

    def _part(self, part: int) -> Shell:
        faces = [np.flatnonzero(shell.sheets["part"] == part) for shell in self._shells]
        pieces = [shell.with_faces(rows) for shell, rows in zip(self._shells, faces) if len(rows)]
        if not pieces:
            raise InputError("No boundary is left for the condition under `...`. Remove it.")
        return merged(pieces)

    def _label(self, part: int) -> str:
        return [*self._labels, "the rest of the boundary"][part]

    def translation(self, part: int, image: int) -> Array:
        first, second = self._part(part), self._part(image)
        shift = second.bounds[0] - first.bounds[0]
        points, _, normals, _ = surface_rule(first, 6)
        rows, faces, _ = beside(second, points + shift, _SNAP, _SNAP)
        opposite = level(second.sheets, faces, points[rows] + shift)[1]
        if not (
            len(rows) == len(points)
            and (dot(normals, opposite) < _SNAP - 1).all()
            and norm(second.bounds[1] - first.bounds[1] - shift) < _SNAP
            and abs(area(first) / area(second) - 1) < 10 * _SNAP
        ):
            raise InputError(
                f"No translation carries {self._label(part)} onto {self._label(image)}. Periodic "
                "parts need the same shape and size, on opposite sides of the domain."
            )
        return shift

    def matches(self, cells: Sequence[Any], part: int, image: int) -> list[Any]:
        near, far = (
            [
                (i, face)
                for i, cell in enumerate(cells)
                for face in cell.boundary
                if face.part == which
            ]
            for which in (part, image)
        )
        pieces = list(contacts.shared(cells, near, far, shift := self.translation(part, image)))
        if len(self._shells) > 1 and not contacts.conforming(cells, near, pieces, shift):
            raise InputError(
                f"The materials on {self._label(part)} and {self._label(image)} do not line up. "
                "Let each region that reaches one periodic side continue from the other."
            )
        return pieces

    def sphere(self, part: int) -> tuple[Array, float]:
        shell = self._part(part)
        sheets, radius = shell.sheets, float(shell.sheets["radius"][0])
        if (
            len(set(sheets["surface"])) > 1
            or not _spherical(shell).all()
            or abs(area(shell) / (4 * np.pi * radius**2) - 1) > 1e-7
        ):
            raise InputError(
                f"{self._label(part)} is not a whole sphere. Enclose the domain in a Ball, and "
                "select all of its surface."
            )
        return sheets["anchor"][0].copy(), radius

    def triangulate(self, size: float, angle: float = np.pi / 6) -> Triangulation:
        """Triangles of about `size`, smaller where surfaces would turn by more than `angle`."""
        return surface_mesh(self._shells, size, angle)


def _spherical(shell: Shell) -> Array:
    return (shell.sheets["kind"] == ROUND) & ~shell.sheets["axis"].any(axis=1)


def _deep_point(cavity: Shell) -> tuple[Array, float]:
    """A point inside the surface of a cavity and far from it, and that distance."""
    filling = ShellCell(cavity.flipped(), Material(0), False)
    points = filling.rule(7).points
    depths = filling.surface_distances(points)
    return points[:, depths.argmax()], float(depths.max())
