"""Solids: primitives, and trees of set operations on them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, stack_points
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_point, frame_around
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Frame, Selector
from pdesolve.geometry.names import check_region, check_selectors
from pdesolve.geometry.solid.cells import Material
from pdesolve.geometry.solid.integrals import volume
from pdesolve.geometry.solid.partition import SolidPartition
from pdesolve.geometry.solid.shell import Shell
from pdesolve.geometry.solid.slices import side

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEEPEST = 100
"""How deeply different set operations may nest."""

_EMPTY = {
    "&": "The intersection is empty: the shapes do not overlap. Check their positions.",
    "-": "The difference is empty: the second shape covers the first. Check their order and sizes.",
}


class Pieces(NamedTuple):
    """A solid cut along regions: a shell for each, in the unit coordinates of `frame`.

    names: the boundary names for each value of the sheets' field `name`.
    """

    frame: Frame
    shells: list[Shell]
    memberships: list[tuple[bool, ...]]
    names: list[frozenset[str]]


class Solid(Domain):
    """A three-dimensional domain. Combine solids with `|`, `&` and `-`.

    hull: a box round it, which need not be tight.
    roughness: how far the vertices of its meshes may be from the planes of their faces.
    quick: whether `side` has a closed form.
    """

    dim = 3
    hull: tuple[Array, Array]
    roughness = 0.0
    quick = True
    depth = 0

    @abstractmethod
    def side(self, points: Array, slack: float) -> Array:
        """For physical points (m, 3): 1 inside, -1 outside, 0 within `slack` of a surface."""

    @abstractmethod
    def primitives(self) -> Iterator[Primitive]: ...

    @abstractmethod
    def mapped(self, factor: float, offset: Array) -> Solid:
        """The image under x → factor · x + offset."""

    def turned(self, matrix: Array) -> Solid:
        """The image under x → matrix · x, for a rotation."""
        from pdesolve.geometry.solid.rotation import Rotated

        return Rotated(self, matrix)

    def named_region(self, name: str) -> Solid:
        """A solid that holds one of `region_names`, and no other part of this one."""
        parts = [p.region(name) for p in distinct_primitives([self]) if name in p.own_regions]
        return parts[0] if len(parts) == 1 else Combination("|", parts)

    @cached_property
    def witnesses(self) -> Array:
        """Some points inside; perhaps none."""
        lower, upper = self.hull
        points = lower + (upper - lower) * np.random.default_rng(0).random((200, 3))
        return points[self.side(points, 0) > 0]

    def cut_along(self, regions: Sequence[Solid | str]) -> Pieces:
        from pdesolve.geometry.solid.assembly import assembled  # It needs the classes here.

        return assembled(self, regions)

    @cached_property
    def whole(self) -> Pieces:
        """Its boundary, as one shell."""
        return self.cut_along(())

    @property
    def slack(self) -> float:
        """The distance within which a point counts as on the boundary."""
        lower, upper = self.hull
        rounding = 1e-15 * max(abs(lower).max(), abs(upper).max())
        return float(1e-12 * (upper - lower).max() + rounding + self.roughness)

    def shell_side(self, points: Array, slack: float) -> Array:
        """As `side`, from the boundary itself."""
        frame, (shell,), *_ = self.whole
        return side(shell, (points - frame.origin) / frame.scale, slack / frame.scale)

    @property
    def bounds(self) -> tuple[Array, Array]:
        frame, (shell,), *_ = self.whole
        lower, upper = frame.origin + frame.scale * np.array(shell.bounds)
        return lower, upper

    @cached_property
    def measure(self) -> float:
        return volume(self.whole.shells[0]) * self.whole.frame.scale**3

    @cached_property
    def _surviving(self) -> list[frozenset[str]]:
        """The sets of names that some face has."""
        _, (shell,), _, names = self.whole
        return [names[index] for index in sorted(set(shell.sheets["name"].tolist()))]

    @property
    def boundary_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self._surviving for name in sorted(names)))

    @property
    def ambiguous_names(self) -> frozenset[str]:
        """The default names that survive from two operands."""
        alive, offset = set(self.whole.shells[0].sheets["name"].tolist()), 0
        seen: set[str] = set()
        repeated: set[str] = set()
        for primitive in distinct_primitives([self]):
            own = {
                n for i, names in enumerate(primitive.names, offset) if i in alive for n in names
            }
            repeated |= own & (primitive.clashes | (seen & primitive.defaults))
            seen |= own & primitive.defaults
            offset += len(primitive.names)
        return frozenset(repeated)

    @property
    def region_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for p in self.primitives() for name in p.own_regions))

    def contains(self, *coordinates: ArrayLike) -> Array:
        points, shape = stack_points(coordinates, 3)
        with np.errstate(invalid="ignore", over="ignore"):
            sides = self.side(points.T, self.slack)
        # The surface of an operand need not be that of the result.
        if self.depth and len(rows := np.flatnonzero(sides == 0)):
            sides[rows] = self.shell_side(points.T[rows], 2 * self.slack)
        return (sides >= 0).reshape(shape)[()]

    def near_surfaces(self, points: Array, reach: float) -> Iterator[Array]:
        for each in self.primitives():
            lower, upper = each.hull
            rows = np.flatnonzero(
                ((lower - reach <= points.T) & (points.T <= upper + reach)).all(1)
            )
            yield rows[each.side(points.T[rows], reach + each.slack) == 0] if len(rows) else rows

    def partition(
        self,
        regions: Sequence[Domain | str] = (),
        selectors: Sequence[Selector] = (),
        angle: float = 0.0,
    ) -> SolidPartition:
        if any(selector.names for selector in selectors):
            check_selectors(selectors, self.boundary_names, self.ambiguous_names)
        checked = [self._as_region(region) for region in regions]
        frame, shells, memberships, names = self.cut_along(checked) if checked else self.whole
        shapes = [self, *(region for region in checked if isinstance(region, Solid))]
        quick = len(shapes) > len(checked) and all(shape.quick for shape in shapes)
        fuzz = max(shape.roughness for shape in shapes) / frame.scale
        materials = [
            Material(region, _RegionSide(frame, shapes, (True, *held)) if quick else None, fuzz)
            for region, held in enumerate(memberships)
        ]
        return SolidPartition(frame, shells, materials, memberships, names, selectors)

    def _as_region(self, region: Domain | str) -> Solid | str:
        if isinstance(region, str):
            check_region(region, self.region_names)
        elif not isinstance(region, Solid):
            raise InputError(
                f"A region of a solid is a solid or a region name; got {region!r}. Give a planar "
                "shape its height with extrude."
            )
        return region

    def translated(self, offset: Sequence[float]) -> Solid:
        """A copy moved by `offset`."""
        return self.mapped(1.0, np.array(as_point(offset, 3, "The offset")))

    def scaled(self, factor: float) -> Solid:
        """A copy scaled about the origin."""
        return self.mapped(as_length(factor, "The scale factor"), np.zeros(3))

    def rotated(self, angle: float, axis: Sequence[float] = (0, 0, 1)) -> Solid:
        """A copy turned by `angle` radians about `axis` through the origin, by the right hand."""
        from pdesolve.geometry.solid.rotation import rotation_matrix

        return self.turned(rotation_matrix(angle, axis))

    def plot(self) -> Figure:
        """A picture of the surface, coloured by boundary name."""
        from pdesolve.geometry.solid.pictures import picture

        return picture(self.whole.frame, self.whole.shells[0], self.whole.names, self)

    def record(self) -> dict[str, Any]:
        from pdesolve.geometry.solid.records import to_record

        return to_record(self)

    def __or__(self, other: Solid) -> Solid:
        return self._combined("|", other)

    def __and__(self, other: Solid) -> Solid:
        return self._combined("&", other)

    def __sub__(self, other: Solid) -> Solid:
        return self._combined("-", other)

    def _combined(self, operator: str, other: Solid) -> Solid:
        if not isinstance(other, Solid):
            raise InputError(
                f"Both sides of {operator} must have the same dimension, but one is a solid and "
                f"the other is {other!r}. Give a planar shape its height with extrude."
            )
        chained = isinstance(self, Combination) and self.operator == operator
        result = Combination(operator, (*(self.operands if chained else [self]), other))  # type: ignore[attr-defined]
        points = self.witnesses
        if operator != "|":
            points = points[other.side(points, other.slack) == (1 if operator == "&" else -1)]
        result.witnesses = points
        if not len(points):
            _ = result.whole  # Raises if nothing is left.
        return result


@dataclass(frozen=True)
class _RegionSide:
    """`Solid.side` in unit coordinates, for the points in some shapes and not in the others."""

    frame: Frame
    shapes: list[Solid]
    held: tuple[bool, ...]

    def __call__(self, points: Array, slack: float) -> Array:
        points = self.frame.origin + self.frame.scale * points
        slack = slack * self.frame.scale + self.shapes[0].slack
        sides = (s.side(points, slack) * (2 * held - 1) for s, held in zip(self.shapes, self.held))
        return reduce(np.minimum, sides)


class Primitive(Solid):
    """A solid with a shell of its own.

    names: the boundary names for each value of its sheets' field `name`.
    defaults: those that the user did not choose.
    clashes: those that it gives to unrelated faces.
    """

    names: list[frozenset[str]]
    defaults: frozenset[str] = frozenset()
    clashes: frozenset[str] = frozenset()
    own_regions: tuple[str, ...] = ()

    @abstractmethod
    def shell(self, frame: Frame) -> Shell:
        """Its boundary in the unit coordinates of `frame`."""

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The keywords that construct it again."""

    def region(self, name: str) -> Solid:
        """One of `own_regions` as a solid."""
        raise KeyError(name)

    def primitives(self) -> Iterator[Primitive]:
        yield self

    def side(self, points: Array, slack: float) -> Array:
        return self.shell_side(points, slack)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.hull[0].copy(), self.hull[1].copy()

    def cut_along(self, regions: Sequence[Solid | str]) -> Pieces:
        if regions:
            return super().cut_along(regions)
        frame = frame_around(self.hull[0].tolist(), self.hull[1].tolist())
        return Pieces(frame, [self.shell(frame)], [()], self.names)


def distinct_primitives(solids: Sequence[Solid]) -> list[Primitive]:
    """The primitives of solids in order, each once."""
    return list({id(each): each for solid in solids for each in solid.primitives()}.values())


class Combination(Solid):
    """The union or intersection of solids, or the first without the others."""

    def __init__(self, operator: str, operands: Sequence[Solid]) -> None:
        self.operator, self.operands = operator, tuple(operands)
        self.depth = 1 + max(operand.depth for operand in operands)
        if self.depth > DEEPEST:
            raise InputError(
                f"Set operations nest more than {DEEPEST} deep. Group them: join all that is to "
                "be added, then subtract the rest."
            )
        self.roughness = max(operand.roughness for operand in operands)
        self.quick = all(operand.quick for operand in operands)
        lower, upper = np.array([operand.hull for operand in operands]).transpose(1, 0, 2)
        self.hull = {
            "|": (lower.min(axis=0), upper.max(axis=0)),
            "&": (lower.max(axis=0), upper.min(axis=0)),
            "-": (lower[0], upper[0]),
        }[operator]
        if (self.hull[0] >= self.hull[1]).any():
            raise self.empty_error()

    def empty_error(self) -> InputError:
        return InputError(_EMPTY.get(self.operator, _EMPTY["&"]))

    def side(self, points: Array, slack: float) -> Array:
        sides = self.operands[0].side(points, slack)
        order = np.argsort(points[:, 0]) if len(self.operands) > 8 else None
        x = None if order is None else points[order, 0]
        for operand in self.operands[1:]:
            if self.operator == "&":
                sides = np.minimum(sides, operand.side(points, slack))
                continue
            rows: Array | slice = slice(None)
            if order is not None and x is not None:  # Each of many operands is near few points.
                span = operand.hull[0][0] - 2 * slack, operand.hull[1][0] + 2 * slack + 1e-300
                rows = order[slice(*np.searchsorted(x, span))]
            other = operand.side(points[rows], slack)
            union = self.operator == "|"
            sides[rows] = (
                np.maximum(sides[rows], other) if union else np.minimum(sides[rows], -other)
            )
        return sides

    def primitives(self) -> Iterator[Primitive]:
        for operand in self.operands:
            yield from operand.primitives()

    def mapped(self, factor: float, offset: Array) -> Solid:
        return Combination(self.operator, [each.mapped(factor, offset) for each in self.operands])

    def __repr__(self) -> str:
        shown = [repr(operand) for operand in self.operands[:4]] + ["..."] * (
            len(self.operands) > 4
        )
        return "(" + f" {self.operator} ".join(shown) + ")"
