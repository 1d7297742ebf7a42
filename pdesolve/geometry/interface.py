"""What solvers ask of a domain, in any dimension.

Everything here is in the unit coordinates of a `Frame`. Points are arrays of shape (d, m).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from pdesolve.arrays import Array

Integrand = Callable[[Array, Array | None], Array]
"""Real or complex values (m,), from points and, on a face, normals."""


class Frame(NamedTuple):
    """physical = origin + scale * unit. The domain lies in [-1, 1]^d; `scale` is a power of two.

    angle: by how much the unit axes of a planar domain are turned anticlockwise.
    """

    origin: Array
    scale: float
    angle: float = 0.0

    def to_unit(self, points: Array) -> Array:
        return self.along_unit(points - self.origin[:, None]) / self.scale

    def to_physical(self, points: Array) -> Array:
        return self.origin[:, None] + self.scale * self.along_physical(points)

    def along_unit(self, tensor: Array, order: int = 1) -> Array:
        """The components along the unit axes of a tensor whose first `order` axes are physical."""
        return _turned(tensor, order, -self.angle)

    def along_physical(self, tensor: Array, order: int = 1) -> Array:
        return _turned(tensor, order, self.angle)

    def physical_box(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The least box along the physical axes that holds one along the unit axes."""
        corners = self.to_physical(np.array(list(product(*zip(lower, upper)))).T)
        return corners.min(axis=1), corners.max(axis=1)


def _turned(tensor: Array, order: int, angle: float) -> Array:
    cosine, sine = math.cos(angle), math.sin(angle)
    for axis in range(order if angle else 0):
        a, b = np.moveaxis(tensor, axis, 0)
        tensor = np.stack([cosine * a - sine * b, sine * a + cosine * b], axis)
    return tensor


class Rule(NamedTuple):
    """Points, positive weights and, on a face, unit normals."""

    points: Array
    weights: Array
    normals: Array | None = None


class Selector(NamedTuple):
    """A part of the boundary: what has one of `names`, what it `covers`, or where `test` holds.

    `test` takes physical points and outward normals. `label` names the part in messages.
    `doubts` takes the lower and upper corners (2d, m) of boxes of points and normals. It gives 0
    where `test` is constant on a box, and equal integers where it may vary for the same reason.
    `covers` takes physical points of the boundary, and is constant on each smooth face.
    """

    label: str
    names: tuple[str, ...] = ()
    test: Callable[[Array, Array], Array] | None = None
    doubts: Callable[[Array, Array], Array] | None = None
    covers: Callable[[Array], Array] | None = None


class Sector(NamedTuple):
    """The angles that one region fills at a corner, anticlockwise from `start`."""

    region: int
    start: float
    sweep: float


class Corner(NamedTuple):
    """Where a solution may be singular: a vertex in 2D, a straight edge in 3D.

    Boundaries or interfaces meet there at an angle, or the curvature or the boundary part changes.

    point: the vertex, or the middle of the edge.
    axes: orthonormal rows. Angles run from the first to the second; a third lies along the edge.
    sectors: adjacent and anticlockwise. Bodies that only touch have a corner each.
    parts: the boundary parts on the first and last ray, or None inside the domain.
    curved: whether any side that ends here is curved.
    reach: the distance to the nearest other corner along those sides.
    length: the length of the edge; zero in 2D.
    """

    point: Array
    axes: Array
    sectors: tuple[Sector, ...]
    parts: tuple[int, int] | None
    curved: bool
    reach: float
    length: float = 0.0


class Pole(NamedTuple):
    """A point outside `region`, at `distance` from it, where its solution may be singular."""

    point: Array
    distance: float
    region: int


class Circle(NamedTuple):
    """A circular edge in 3D.

    axes: orthonormal rows, the last along the circle's axis.
    spans: the start and sweep (n, 2) of its arcs that are edges, in angles from the first axis.
    corner: its section at angle zero, whose first two axes are the outward one and the circle's.
    """

    center: Array
    axes: Array
    radius: float
    spans: Array
    corner: Corner

    def at(self, angles: Array) -> Array:
        """Its points (n, 3)."""
        return self.center + self.radius * np.c_[np.cos(angles), np.sin(angles)] @ self.axes[:2]


class Seam(NamedTuple):
    """An arc of a re-entrant edge in 3D that is neither straight nor circular, as where pipes meet.

    points: (n, 3), along it. sweep: the widest angle that a region fills round it.
    """

    points: Array
    sweep: float


class Bore(NamedTuple):
    """A cylinder on which `region` has a concave face. The last of the `axes` runs along it."""

    point: Array
    axes: Array
    radius: float
    region: int


class Charts(Protocol):
    """Smooth maps from unit intervals, squares or cubes, whose images add up to a cell or a face.

    Corners and edges of the geometry lie on the sides of those cubes.
    """

    @property
    def dim(self) -> int:
        """The number of parameters."""

    @property
    def bent(self) -> Array:
        """For each chart and parameter, whether the map is far from linear."""

    def at(self, charts: Array, parameters: Array) -> Rule:
        """The images of parameters (dim, m) under charts (m,). Weights are the Jacobians.

        These are negative where a chart takes back what another adds outside the cell.
        """


class Face(Protocol):
    """A smooth piece of a cell's surface. Normals point out of that cell."""

    @property
    def part(self) -> int:
        """The index of its selector, `len(selectors)` for the rest, or -1 between cells."""

    @property
    def key(self) -> Hashable:
        """Equal for the same piece of one partition, however often it is asked for."""

    @property
    def measure(self) -> float: ...

    @property
    def lower(self) -> Array: ...

    @property
    def upper(self) -> Array: ...

    @property
    def flat(self) -> bool: ...

    def rule(self, count: int) -> Rule:
        """About `count` Gauss-like points per direction, on the exact surface."""

    def projected(self, rule: Rule, slack: Array) -> Rule:
        """In 3D: the points of a rule that lie within their `slack` of the face, moved onto it."""

    def at(self, parameters: Array) -> Rule:
        """In 2D: the smooth map from [0, 1], with the cell on its left. Weights are its speed."""

    def integral(self, integrand: Integrand, degree: int, tol: float) -> complex:
        """The integral of a function of about `degree`, to a relative `tol` if bounded work allows.

        It may be singular at corners.
        """


class Cell(Protocol):
    """A connected piece of a box, inside the domain and in one region. Immutable."""

    @property
    def region(self) -> int: ...

    @property
    def lower(self) -> Array:
        """With `upper`, the tight bounding box."""

    @property
    def upper(self) -> Array: ...

    @property
    def measure(self) -> float: ...

    @property
    def full(self) -> bool:
        """Whether the cell fills its bounding box."""

    @property
    def vertices(self) -> Array:
        """The ends of its edges, (d, n)."""

    @property
    def boundary(self) -> Sequence[Face]:
        """Its faces on the boundary of the domain."""

    def rule(self, count: int) -> Rule:
        """About `count` Gauss points per direction on chords, strictly inside, slivers included.

        A polynomial of degree below `count` that is small on them is small on the cell. The weights
        are exact on a full cell, where this is the tensor rule with the last axis fastest.
        """

    def integral(self, integrand: Integrand, degree: int, tol: float) -> complex:
        """As `Face.integral`."""

    def charts(self) -> Sequence[Charts]:
        """Those of its inside."""

    def boundary_charts(self, part: int | None) -> Sequence[Charts]:
        """Those of its faces on one part of the boundary, or on any."""

    def contains(self, points: Array, slack: float = 1e-12) -> Array:
        """Which points lie in the cell, or within about `slack` of it."""

    def split(self, axis: int, position: float) -> tuple[Sequence[Cell], Sequence[Cell]]:
        """The cells below and above a plane, in a repeatable order. Either list may be empty."""

    def distances(self, points: Array) -> Array:
        """Roughly how far each point is from the cell; zero inside."""

    def branch_angle(self, corner: Corner) -> float | None:
        """The angle of a ray (in 3D a half-plane) from `corner` that stays clear of the cell.

        It lies outside the corner's sectors of this cell's region where the cell touches the
        corner, and as far from the cell as is easy to find. None if there is no such ray.
        """


class Partition(Protocol):
    """A domain cut along the outlines of regions, its boundary divided among selectors."""

    @property
    def frame(self) -> Frame: ...

    @property
    def cells(self) -> Sequence[Cell]:
        """The connected pieces of each region, in a repeatable order."""

    @property
    def memberships(self) -> Sequence[tuple[bool, ...]]:
        """For each value of `Cell.region`, which of the requested regions hold it."""

    @property
    def rest(self) -> Sequence[str]:
        """Descriptions (names, where there are any) of the boundary that no selector took."""

    @property
    def corners(self) -> Sequence[Corner]: ...

    @property
    def circles(self) -> Sequence[Circle]: ...

    @property
    def seams(self) -> Sequence[Seam]: ...

    @property
    def bores(self) -> Sequence[Bore]: ...

    @property
    def holes(self) -> Sequence[Pole]:
        """A deep point of each hole in a cell, and the centre of each concave round face."""

    def bends(self) -> Sequence[Pole]:
        """Poles behind the tight concave bends of free curves. Costly, so computed on demand."""

    def interfaces(self, cells: Sequence[Cell]) -> list[tuple[int, int, Face]]:
        """Each piece that two of `cells` share, once: (i, j, the face as one of cell i).

        `cells` tile the domain and come from `self.cells` by splitting.
        """

    def translation(self, part: int, image: int) -> Array:
        """The shift that carries one boundary part onto another; an `InputError` if none does."""

    def matches(self, cells: Sequence[Cell], part: int, image: int) -> list[tuple[int, int, Face]]:
        """As `interfaces`, for pieces of `part` on cell i whose translates lie on cell j."""

    def sphere(self, part: int) -> tuple[Array, float]:
        """Centre and radius of a part that is a whole circle or sphere; else an `InputError`."""
