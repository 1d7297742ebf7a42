"""A domain in the plane: its set operations, transformations and partitions."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, stack_points
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_number, as_point, frame_around
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Frame, Partition, Selector
from pdesolve.geometry.names import check_region, check_selectors
from pdesolve.geometry.planar.curves import EPSILON
from pdesolve.geometry.planar.edges import Box, Edge, Side, area, bounding_box, joined, marks, moved
from pdesolve.geometry.planar.loops import merge_collinear, trace
from pdesolve.geometry.planar.overlay import Combine, Filling, overlay
from pdesolve.geometry.planar.partition import PlanarPartition
from pdesolve.geometry.planar.records import edges_from, to_record
from pdesolve.geometry.planar.scanning import Scanner
from pdesolve.geometry.planar.selection import assign_parts
from pdesolve.geometry.planar.slits import (
    Segment,
    clipped,
    distinct,
    opened,
    parted,
    renamed,
    tolerance,
    uncovered,
)

_LONGEST_LABEL = 200
_OPERATIONS: dict[str, Combine] = {
    "|": lambda a, b: b if a is None else a if b is None else a | b,
    "&": lambda a, b: None if a is None or b is None else a | b,
    "-": lambda a, b: a if b is None else None,
}


def anchor_for(box: Box) -> complex:
    """Zero, or along an axis on which a box lies far away, its centre.

    Subtracting it is then exact, and leaves coordinates about as large as the box.
    """
    x0, y0, x1, y1 = box
    far = 16 * max(x1 - x0, y1 - y0)
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    return complex(x if abs(x) > far else 0.0, y if abs(y) > far else 0.0)


class PlanarDomain(Domain):
    """The area to the left of monotone `edges`, whose coordinates count from `anchor`.

    `noise` is the rounding error of the numbers that the domain was made from.
    `faceted` says that its straight sides come from a file, and may stand for curves.
    `slits` are straight, lie inside and do not overlap.
    """

    dim = 2
    slits: Sequence[Edge] = ()

    def __init__(
        self,
        edges: list[Edge],
        anchor: complex,
        label: str,
        noise: float = 0.0,
        faceted: bool = False,
        slits: Sequence[Edge] = (),
    ) -> None:
        self.edges, self.anchor, self.label, self.faceted = edges, anchor, label, faceted
        self.slits = slits
        self.box = x0, y0, x1, y1 = bounding_box(edges)
        self.noise = max(noise, EPSILON * (abs(anchor) + max(-x0, -y0, x1, y1)))
        if not 1e-60 < max(x1 - x0, y1 - y0) < 1e60 or min(x1 - x0, y1 - y0) < 64 * self.noise:
            raise InputError(
                f"{label} measures {x1 - x0:.3g} by {y1 - y0:.3g}, which floating-point numbers "
                "cannot resolve at its position. Move the origin near it, or change the units."
            )

    def __repr__(self) -> str:
        return self.label

    @property
    def bounds(self) -> tuple[Array, Array]:
        (x0, y0, x1, y1), x, y = self.box, self.anchor.real, self.anchor.imag
        return np.array((x + x0, y + y0)), np.array((x + x1, y + y1))

    @cached_property
    def boundary(self) -> list[Edge]:
        """The edges without the interfaces between regions."""
        return [edge for edge in self.edges if edge.side.right is None]

    @cached_property
    def measure(self) -> float:
        return math.fsum(map(area, trace(self.boundary)))

    @cached_property
    def _owners(self) -> dict[str, set[int]]:
        owners: dict[str, set[int]] = {}
        for edge in (*self.edges, *self.slits):
            for name, owner in edge.side.names:
                owners.setdefault(name, set()).add(owner)
        return owners

    @property
    def boundary_names(self) -> tuple[str, ...]:
        return tuple(self._owners)

    @property
    def ambiguous_names(self) -> frozenset[str]:
        """The default names that survive from more than one shape."""
        return frozenset(name for name, owners in self._owners.items() if len(owners) > 1)

    @property
    def region_names(self) -> tuple[str, ...]:
        sides = {edge.side for edge in self.edges}
        return tuple(sorted({name for side in sides for name in (*side.left, *(side.right or ()))}))

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self.boundary)

    def contains(self, *coordinates: ArrayLike) -> Array:
        points, shape = stack_points(coordinates, 2)
        points = points - [[self.anchor.real], [self.anchor.imag]]
        x0, y0, x1, y1 = self.box
        slack = 1e-14 * max(x1 - x0, y1 - y0) + 2 * self.noise
        return self._scanner.contains(points, slack).reshape(shape)[()]

    def near_surfaces(self, points: Array, reach: float) -> Iterator[Array]:
        points = points - [[self.anchor.real], [self.anchor.imag]]
        return self._scanner.near_edges(points, reach + 2 * self.noise)

    def __or__(self, other: Domain) -> PlanarDomain:
        return self._combined("|", other)

    def __and__(self, other: Domain) -> PlanarDomain:
        return self._combined("&", other)

    def __sub__(self, other: Domain | Segment) -> PlanarDomain:
        return self._slit(other) if isinstance(other, Segment) else self._combined("-", other)

    def _slit(self, segment: Segment) -> PlanarDomain:
        noise = max(self.noise, segment.noise)
        whole = Edge(segment.a - self.anchor, segment.b - self.anchor, segment.side)
        tol = tolerance(self.edges, noise)
        if whole.measure < 100 * tol:
            raise InputError(f"{segment} is too short to tell from a point of {self}. Lengthen it.")
        if not (inside := clipped([whole], self.boundary, noise)):
            raise InputError(
                f"{segment} lies outside {self} or along its boundary, so it makes no slit. Check "
                "its ends. To give part of a side its own condition, select it by position."
            )
        slits = distinct([*self.slits, *inside], tol)
        label = _short(f"({self.label} - {segment})", len(self.edges) + len(slits))
        return PlanarDomain(self.edges, self.anchor, label, noise, self.faceted, slits)

    def _combined(self, symbol: str, other: Domain) -> PlanarDomain:
        if not isinstance(other, Domain):
            return NotImplemented
        other = self._planar(other)
        owners = max((owner for edge in self.edges for _, owner in edge.side.names), default=0)
        theirs = []
        for edge in self._local(other.edges, other.anchor):
            names = tuple((name, owner and owner + owners) for name, owner in edge.side.names)
            theirs.append(edge.labelled(Side(names, *edge.side[1:])))
        noise = max(self.noise, other.noise)
        edges = overlay(self.edges, theirs, _OPERATIONS[symbol], noise)
        label = f"({self.label} {symbol} {other.label})"
        if not edges:
            raise InputError(f"{label} is empty. Check the positions and sizes of the two shapes.")
        ours, others = self.slits, () if symbol == "-" else self._local(other.slits, other.anchor)
        if symbol == "|" and (ours or others):
            outline = [edge for edge in theirs if edge.side.right is None]
            ours, others = (
                uncovered(ours, outline, others, noise),
                uncovered(others, self.boundary, ours, noise),
            )
        if slits := [*ours, *others]:
            tol, boundary = tolerance(edges, noise), [e for e in edges if e.side.right is None]
            edges, slits = (
                renamed(edges, slits, tol),
                distinct(clipped(slits, boundary, noise), tol),
            )
        label, faceted = _short(label, len(edges) + len(slits)), self.faceted or other.faceted
        return PlanarDomain(edges, self.anchor, label, noise, faceted, slits)

    def _planar(self, other: object) -> PlanarDomain:
        if isinstance(other, Segment):
            other.refuse()
        if not isinstance(other, PlanarDomain):
            raise InputError(
                f"{other!r} is not a planar shape, so it cannot be combined with {self!r}. Use "
                "shapes of one dimension; extrude() makes a solid of a planar one."
            )
        return other

    def _local(self, edges: Sequence[Edge], anchor: complex) -> Sequence[Edge]:
        return edges if anchor == self.anchor else moved(edges, 1, anchor - self.anchor)

    def translated(self, offset: ArrayLike) -> PlanarDomain:
        """The domain moved by `offset`."""
        shift = as_point(offset, 2, "The offset")
        return self._transformed(1, complex(*shift), f"translated({shift})")

    def scaled(self, factor: float) -> PlanarDomain:
        """The domain enlarged by a positive `factor` about the origin."""
        factor = as_length(factor, "The scale factor")
        return self._transformed(factor, 0j, f"scaled({factor})")

    def rotated(self, angle: float) -> PlanarDomain:
        """The domain turned anticlockwise about the origin, by `angle` in radians."""
        angle = as_number(angle, "The angle")
        turn = cmath.rect(1, angle)
        if min(abs(turn.real), abs(turn.imag)) < 8 * EPSILON:  # Right angles are meant exactly.
            turn = complex(round(turn.real), round(turn.imag))
        return self._transformed(turn, 0j, f"rotated({angle})")

    def _transformed(self, factor: complex, shift: complex, call: str) -> PlanarDomain:
        x0, y0, x1, y1 = self.box
        shift += factor * self.anchor
        center = factor * complex(x0 + x1, y0 + y1) / 2 + shift
        half = abs(factor) * max(x1 - x0, y1 - y0) / 2
        label = f"{self.label}.{call}"
        if not (1e-60 < half < 1e60 and abs(center) < 1e60):
            raise InputError(f"{label} is too large or small to compute with. Change the units.")
        x, y = center.real, center.imag
        anchor = anchor_for((x - half, y - half, x + half, y + half))
        edges = _turned(self.edges, factor, shift - anchor)
        slits = moved(self.slits, factor, shift - anchor)
        return PlanarDomain(edges, anchor, label, abs(factor) * self.noise, self.faceted, slits)

    def partition(
        self,
        regions: Sequence[Domain | str] = (),
        selectors: Sequence[Selector] = (),
        angle: float = 0.0,
    ) -> Partition:
        edges, noise = self._cut_into(regions)
        if self.slits:
            edges = opened(edges, self.slits, tolerance(edges, noise))
        if selectors:
            check_selectors(selectors, self.boundary_names, self.ambiguous_names)
            outer = [edge for edge in edges if edge.side.right is None]
            inner = [edge for edge in edges if edge.side.right is not None]
            edges = assign_parts(outer, selectors, self.anchor) + inner
        frame = self._frame(angle)
        factor = cmath.rect(1 / frame.scale, -angle)
        edges = _turned(edges, factor, 0j, self.anchor - complex(*frame.origin.tolist()))
        labels = [selector.label for selector in selectors]
        partition: Any = PlanarPartition(frame, edges, len(regions), labels, noise / frame.scale)
        return partition

    def _frame(self, angle: float) -> Frame:
        if not angle:
            (x0, y0, x1, y1), x, y = self.box, self.anchor.real, self.anchor.imag
            return frame_around((x + x0, y + y0), (x + x1, y + y1))
        turn = cmath.rect(1, angle)
        box = bounding_box(_turned(self.boundary, turn.conjugate(), 0j))
        middle, scale, _ = frame_around(box[:2], box[2:])
        origin = self.anchor + turn * complex(*middle.tolist())
        return Frame(np.array([origin.real, origin.imag]), scale, angle)

    @cached_property
    def _parted(self) -> list[Edge]:
        """The same for any regions, so that more regions only divide the cells further."""
        return parted(self.edges, self.slits, self.noise) if self.slits else self.edges

    def _cut_into(self, regions: Sequence[Domain | str]) -> tuple[list[Edge], float]:
        """Edges whose sides hold positions in `regions`, and their rounding error."""
        edges, noise = self._parted, self.noise
        named = [(index, name) for index, name in enumerate(regions) if isinstance(name, str)]
        if named or any(edge.side.left or edge.side.right for edge in self.edges):
            edges = self._numbered(named)
        for index, region in enumerate(regions):
            if not isinstance(region, str):
                shape, side = self._planar(region), Side((), frozenset([index]))
                outline = [
                    edge.labelled(side) for edge in self._local(shape.boundary, shape.anchor)
                ]
                noise = max(noise, shape.noise)
                edges = overlay(edges, outline, _with_region, noise)
        return edges, noise

    def _numbered(self, named: list[tuple[int, str]]) -> list[Edge]:
        known = self.region_names
        for _, name in named:
            check_region(name, known)
        sides = {}
        for side in {edge.side for edge in self._parted}:
            left, right = (
                frozenset(index for index, name in named if name in (hand or ()))
                | marks(hand or frozenset())
                for hand in side[1:]
            )
            sides[side] = Side(side.names, left, None if side.right is None else right)
        edges = [edge.labelled(sides[edge.side]) for edge in self._parted]
        return merge_collinear([e for e in edges if e.side.left != e.side.right], 4 * self.noise)

    def plot(self, ax: Any = None) -> Any:
        """Draw the domain with its named boundaries, on new axes or `ax`. Returns the figure."""
        from pdesolve.geometry.planar.plotting import plot_domain

        return plot_domain(
            self.edges, self.slits, self.anchor, self.bounds, self.ambiguous_names, ax
        )

    def record(self) -> dict[str, Any]:
        return {
            "kind": "planar",
            "label": self.label,
            "anchor": [self.anchor.real, self.anchor.imag],
            "noise": self.noise,
            "faceted": self.faceted,
            **to_record(self.edges, self.slits),
        }

    def essentials(self) -> dict[str, Any]:
        """Without the joints at the extremes of curves, which slide along them as they turn."""
        found, ends = super().essentials(), {(e.b, e.curve, e.side) for e in self.edges if e.curve}
        kept = [(edge.a, edge.curve, edge.side) not in ends for edge in self.edges]
        return found | {"ends": found["ends"][kept, 0], "links": found["links"][kept], "ranges": 0}


def from_record(record: Mapping[str, Any]) -> PlanarDomain:
    edges, slits = edges_from(record)
    anchor, label, noise = complex(*record["anchor"]), str(record["label"]), float(record["noise"])
    faceted = bool(record.get("faceted", "read_domain(" in label))
    return PlanarDomain(edges, anchor, label, noise, faceted, slits)


def _short(label: str, count: int) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"<planar domain of {count} edges>"


def _with_region(domain: Filling, region: Filling) -> Filling:
    return domain if domain is None or region is None else domain | region


def _turned(edges: list[Edge], factor: complex, shift: complex, before: complex = 0j) -> list[Edge]:
    """As `moved`, and monotone again."""
    edges = moved(edges, factor, shift, before)
    if factor.imag and factor.real:
        return [piece for run in _free_runs(edges) for piece in run.monotone()]
    return edges


def _free_runs(edges: list[Edge]) -> list[Edge]:
    """The edges, joined again at the vertices that only marked an extreme of x or y."""
    leaving: dict[complex, int] = {}
    for edge in edges:
        leaving[edge.a] = leaving.get(edge.a, 0) + 1
    plain = len(leaving) == len(edges) and all(edge.side.right is None for edge in edges)
    return joined(edges) if plain else edges
