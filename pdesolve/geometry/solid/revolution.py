"""Planar domains swept round the z axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_point, frame_around
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.assembly import Pieces
from pdesolve.geometry.solid.domain import Solid
from pdesolve.geometry.solid.sections import circles_through, outline_of, smooth_runs
from pdesolve.geometry.solid.shapes import Shape
from pdesolve.geometry.solid.sheets import PLANE, ROUND, TURNED, new_sheets, stacked, unified
from pdesolve.geometry.solid.shell import Shell, compact, reframed
from pdesolve.geometry.solid.templates import sector_count
from pdesolve.geometry.solid.vectors import AXES, TOLERANCE, cross, unit


def revolve(section: Domain, name: str | None = None) -> Revolution:
    """A planar domain swept round the z axis. Its x is the radius, and its y becomes z.

    Boundaries and regions keep their names. What lies on the axis is no longer a boundary.
    """
    return Revolution(section, name=name)


class Revolution(Shape):
    """A planar domain, or one `region` of it, round the vertical through (x, y) = `center`."""

    kind = "Revolution"
    quick = False

    def __init__(
        self,
        domain: Any,
        center: Sequence[float] = (0, 0),
        region: str | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(domain, Domain) or domain.dim != 2:
            raise InputError(f"revolve takes a planar domain, like a Polygon; got {domain!r}.")
        section: Any = domain
        if section.slits:
            raise InputError(
                f"{domain!r} has a slit, and a solid cannot have a plate of no thickness. Solve on "
                "the section with Problem(..., axisymmetric=True), or subtract a thin Rectangle."
            )
        self._domain = section
        self._center = np.array(as_point(center, 2, "The centre"))
        self._region, self.own_regions = region, domain.region_names
        (inner, bottom), (outer, top) = domain.bounds
        if inner < -TOLERANCE / 2 * outer:
            raise InputError(
                f"revolve takes x as the radius, but this section reaches x = {inner:.9g}. Move it "
                "to x ≥ 0, or keep that half: intersect it with a Rectangle that starts at x = 0."
            )
        lower, upper = np.append(self._center - outer, bottom), np.append(self._center + outer, top)
        super().__init__(lower, upper, name, ())
        self._check_size(float(min(outer - inner, top - bottom)))
        self._frame = frame_around(lower.tolist(), upper.tolist())
        faces = [face for cell in section.partition().cells for face in cell.boundary]
        self.names = list(dict.fromkeys(map(self._names_of, faces)))
        if name is None:
            self.defaults = frozenset(n for face in faces for n, owner in face.side.names if owner)
            self.clashes = section.ambiguous_names

    def _names_of(self, face: Any) -> frozenset[str]:
        return frozenset(face.names if self.name is None else [self.name])

    def arguments(self) -> dict[str, Any]:
        return {"domain": self._domain, "center": self._center.tolist(), "name": self.name}

    def __repr__(self) -> str:
        return f"revolve({self._domain!r})"

    def mapped(self, factor: float, offset: Array) -> Revolution:
        section = self._domain.scaled(factor).translated((0, offset[2]))
        return Revolution(section, factor * self._center + offset[:2], self._region, self.name)

    def region(self, name: str) -> Revolution:
        return Revolution(self._domain, tuple(self._center), name, self.name)

    @cached_property
    def _shell(self) -> Shell:
        shells, memberships = self._shells([] if self._region is None else [self._region])
        return next(s for s, held in zip(shells, memberships) if all(held)).tagged(beyond=-1)

    def shell(self, frame: Frame) -> Shell:
        return reframed(self._shell, self._frame, frame)

    def _section_of(self, region: Solid | str) -> Domain | str | None:
        if isinstance(region, Revolution) and region._region is None:
            return region._domain if (region._center == self._center).all() else None
        return region if isinstance(region, str) else None

    def cut_along(self, regions: Sequence[Solid | str]) -> Pieces:
        sections = [each for each in map(self._section_of, regions) if each is not None]
        if not regions or len(sections) < len(regions):
            return super().cut_along(regions)
        return Pieces(self._frame, *self._shells(sections), self.names)

    def _shells(self, regions: list[Domain | str]) -> tuple[list[Shell], list[tuple[bool, ...]]]:
        """The shell of each piece, from the section cut along regions."""
        partition = self._domain.partition(regions)
        (x, y), scale = partition.frame.origin, partition.frame.scale
        offset = np.array([x, y - self._frame.origin[2], 0]) / self._frame.scale
        corners, shells = [corner.point for corner in partition.corners], []
        numbers = {names: index for index, names in enumerate(self.names)}
        fillings = {
            frozenset(np.flatnonzero(held).tolist()): region
            for region, held in enumerate(partition.memberships)
        }
        for region in range(len(fillings)):
            loops = [loop for c in partition.cells if c.region == region for loop in c.outline()]
            faces = [face for loop in loops for face in loop]
            outline = outline_of(loops).moved(scale / self._frame.scale, offset)
            sheets, rows = _sheets(outline.curves), outline.sides[:, 0]
            sheets["name"] = np.array([numbers.get(self._names_of(f), 0) for f in faces])[rows]
            sheets["beyond"] = np.array([fillings.get(f.side.right, -1) for f in faces])[rows]
            sheets["surface"] = smooth_runs(loops, corners)[rows]
            shells.append(_swept(outline, sheets))
        counts = [len(shell.sheets) for shell in shells]
        owners = np.repeat(np.arange(len(shells)), counts)
        surfaces = unified(stacked(*(shell.sheets for shell in shells)), owners)
        shells = [s.tagged(surface=surfaces[owners == index]) for index, s in enumerate(shells)]
        return shells, partition.memberships


def _sheets(curves: Array) -> Array:
    """The surface that each curve sweeps, with its middle normal as (radial, axial, 0)."""
    chords = curves[:, 1::2].sum(axis=1)
    sheets = new_sheets(TURNED, unit(cross(chords, AXES[2])), axis=AXES[2])
    sheets["patch"][:, 0] = curves
    straight = ~curves[:, 2:].any(axis=(1, 2))
    upright, flat = straight & (abs(chords[:, :2]) < 1e-14).T
    sheets["normal"][upright | flat] = np.round(sheets["normal"][upright | flat])
    sheets["kind"][flat], sheets["axis"][flat] = PLANE, 0
    sheets["anchor"][flat, 2] = curves[flat, 0, 1]
    sheets["kind"][upright], sheets["radius"][upright] = ROUND, curves[upright, 0, 0]
    sheets["sign"][upright] = np.sign(chords[upright, 1])
    circular, centers, radii, signs = circles_through(curves)
    on_axis = abs(centers[:, 0]) < 1e-13
    rows = np.flatnonzero(circular)[on_axis]
    sheets["kind"][rows], sheets["axis"][rows], sheets["sign"][rows] = ROUND, 0, signs[on_axis]
    sheets["anchor"][rows, 2], sheets["radius"][rows] = centers[on_axis, 1], radii[on_axis]
    return sheets


def _spokes(curves: Array) -> Array:
    """Directions that divide the turn into sectors, for the surfaces that these profiles sweep."""
    count = sector_count(curves)
    turns = np.outer([1, 1j, -1, -1j], np.exp(0.5j * np.pi * np.arange(count) / count)).ravel()
    return np.column_stack([turns.real, turns.imag, np.zeros(len(turns))])


def _swept(outline: Shell, sheets: Array) -> Shell:
    """A ring of faces for each edge of an outline; one face if it is level, none on the axis."""

    def placed(rows: Array, spokes: Array) -> Array:
        return rows[..., :1] * spokes + rows[..., 1:2] * AXES[2]

    spokes = _spokes(outline.curves[sheets["kind"] == TURNED])
    following = np.roll(spokes, -1, axis=0)
    middles, sectors = unit(spokes + following), np.arange(len(spokes))
    size, count = len(outline.points), len(outline.ends)
    on_axis, flat = outline.points[:, 0] < TOLERANCE, sheets["kind"] == PLANE
    section = np.where(on_axis[:, None], outline.points * [0, 1, 0], outline.points)
    vertices = len(spokes) * np.arange(size)[:, None] + sectors * ~on_axis[:, None]
    faces = len(spokes) * np.arange(count)[:, None] + sectors * ~flat[:, None]
    leaving, arriving = np.argsort(outline.ends, axis=0).T
    walls = ~flat & (outline.bent | ~on_axis[outline.ends].all(axis=1))
    meridians = placed(outline.curves[walls, None], spokes[:, None])
    rims = section[~on_axis, 0, None, None, None] * arcs.through(
        arcs.circular(spokes, middles, following)
    )
    rims[:, :, 0, 2] = section[~on_axis, 1, None]
    ends = [
        vertices[outline.ends[walls]].transpose(0, 2, 1),
        np.stack([vertices, np.roll(vertices, -1, axis=1)], axis=2)[~on_axis],
    ]
    sides = [
        np.stack([np.roll(faces, 1, axis=1), faces], axis=2)[walls],
        np.stack([faces[leaving], faces[arriving]], axis=2)[~on_axis],
    ]
    sheets = sheets.repeat(len(spokes))
    sheets["across"] = np.tile(middles, (count, 1))
    sheets["normal"] = placed(sheets["normal"], sheets["across"])
    return compact(
        placed(section[:, None], spokes).reshape(-1, 3),
        np.concatenate(ends).reshape(-1, 2),
        np.concatenate(sides).reshape(-1, 2),
        np.concatenate([meridians, rims]).reshape(-1, arcs.TERMS, 3),
        sheets,
    )
