"""Solids: primitives, and trees of set operations and rotations on them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, stack_points
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_point, frame_around
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Frame, Selector
from pdesolve.geometry.names import check_region, check_selectors
from pdesolve.geometry.solid.assembly import Pieces, assembled, distinct_primitives, empty_result
from pdesolve.geometry.solid.cells import Material
from pdesolve.geometry.solid.integrals import volume
from pdesolve.geometry.solid.octants import in_octants
from pdesolve.geometry.solid.partition import SolidPartition
from pdesolve.geometry.solid.rotation import rotation_matrix, tidied
from pdesolve.geometry.solid.shell import Shell, reframed
from pdesolve.geometry.solid.slices import side
from pdesolve.geometry.solid.vectors import AXES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEEPEST = 100
"""How deeply different set operations may nest."""


class Solid(Domain):
    """A three-dimensional domain. Combine solids with `|`, `&` and `-`.

    hull: a box round it, which need not be tight.
    roughness: how far the vertices of its meshes may be from the planes of their faces.
    quick: whether `side` has a closed form.
    operator, operands: those of the set operation that made it, if one did.
    """

    dim = 3
    hull: tuple[Array, Array]
    roughness = 0.0
    quick = True
    depth = 0
    operator = ""
    operands: Sequence[Solid] = ()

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
        shapes = [self.named_region(each) if isinstance(each, str) else each for each in regions]
        return assembled(self, shapes)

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
        return self.turned(rotation_matrix(angle, axis))

    def plot(self) -> Figure:
        """A picture of the surface, coloured by boundary name."""
        from pdesolve.geometry.solid.pictures import picture

        regions = self.region_names
        return picture(
            self.whole, self.ambiguous_names, regions, self.cut_along(regions) if regions else None
        )

    def record(self) -> dict[str, Any]:
        return _record(self)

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
        ours = self.operands if self.operator == operator else [self]
        result = Combination(operator, (*ours, other))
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

    kind: its name in saved files.
    names: the boundary names for each value of its sheets' field `name`.
    defaults: those that the user did not choose.
    clashes: those that it gives to unrelated faces.
    """

    kind: str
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
            raise empty_result(operator)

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


class Rotated(Primitive):
    """The image of a solid under x → matrix · x.

    Set operations are done before the rotation, where faces that coincide do so exactly.
    """

    kind = "Rotated"

    def __init__(self, domain: Solid, matrix: Sequence[Sequence[float]] | Array) -> None:
        self.original, self.matrix = domain, np.array(matrix, float)
        if not abs(self.matrix @ self.matrix.T - AXES).max() < 1e-12 < np.linalg.det(self.matrix):
            raise ValueError("the matrix of a rotated solid is not a rotation")
        self.roughness, self.quick, self.depth = domain.roughness, domain.quick, domain.depth
        self.own_regions = domain.region_names
        self.defaults = frozenset().union(*(each.defaults for each in domain.primitives()))

    @cached_property
    def names(self) -> list[frozenset[str]]:  # type: ignore[override]
        return self.original.whole.names

    @cached_property
    def clashes(self) -> frozenset[str]:  # type: ignore[override]
        return self.original.ambiguous_names

    def arguments(self) -> dict[str, Any]:
        return {"domain": self.original, "matrix": self.matrix.tolist()}

    def __repr__(self) -> str:
        return f"{self.original!r}.rotated(...)"

    def mapped(self, factor: float, offset: Array) -> Rotated:
        return Rotated(self.original.mapped(factor, offset @ self.matrix), self.matrix)

    def turned(self, matrix: Array) -> Solid:
        product = tidied(matrix @ self.matrix)
        return self.original if (product == AXES).all() else Rotated(self.original, product)

    def region(self, name: str) -> Solid:
        return Rotated(self.original.named_region(name), self.matrix)

    def side(self, points: Array, slack: float) -> Array:
        return self.original.side(points @ self.matrix, slack)

    def near_surfaces(self, points: Array, reach: float) -> Iterator[Array]:
        return self.original.near_surfaces(self.matrix.T @ points, reach)

    def _images(self, pieces: Pieces) -> tuple[Frame, list[Shell]]:
        origin, scale, _ = pieces.frame
        shells = [in_octants(s.turned(self.matrix), self.roughness / scale) for s in pieces.shells]
        return Frame(self.matrix @ origin, scale), shells

    @cached_property
    def _image(self) -> tuple[Frame, list[Shell]]:
        return self._images(self.original.whole)

    @cached_property
    def hull(self) -> tuple[Array, Array]:  # type: ignore[override]
        frame, (shell,) = self._image
        lower, upper = frame.origin + frame.scale * np.array(shell.bounds)
        return lower, upper

    def shell(self, frame: Frame) -> Shell:
        return reframed(self._image[1][0], self._image[0], frame)

    def _unturned(self, other: Solid) -> Solid | None:
        """The solid that this rotation takes to another, if that needs no rotation itself."""
        before = other.turned(self.matrix.T)
        return None if isinstance(before, Rotated) else before

    def cut_along(self, regions: Sequence[Solid | str]) -> Pieces:
        before = [each if isinstance(each, str) else self._unturned(each) for each in regions]
        if not regions or None in before:
            return super().cut_along(regions)
        pieces = self.original.cut_along([each for each in before if each is not None])
        old, shells = self._images(pieces)
        frame = frame_around(*np.array(self.hull).tolist())
        return pieces._replace(frame=frame, shells=[reframed(s, old, frame) for s in shells])

    def _combined(self, operator: str, other: Solid) -> Solid:
        if isinstance(other, Solid) and (before := self._unturned(other)) is not None:
            return Rotated(self.original._combined(operator, before), self.matrix)
        return super()._combined(operator, other)


def _record(solid: Solid) -> dict[str, Any]:
    """Primitive n keeps its arguments under "n.argument", and a domain under "n.domain.key"."""
    record: dict[str, Any] = {"kind": "solid", "shapes": []}
    numbers: dict[int, int] = {}

    def tree(node: Solid) -> Any:
        if isinstance(node, Combination):
            return [node.operator, *map(tree, node.operands)]
        assert isinstance(node, Primitive)
        if id(node) not in numbers:
            number = numbers[id(node)] = len(numbers)
            record["shapes"].append(node.kind)
            for key, value in node.arguments().items():
                if isinstance(value, Domain):
                    record.update({f"{number}.{key}.{k}": v for k, v in value.record().items()})
                else:
                    record[f"{number}.{key}"] = (
                        value.copy() if isinstance(value, np.ndarray) else value
                    )
        return numbers[id(node)]

    record["tree"] = tree(solid)
    return record
