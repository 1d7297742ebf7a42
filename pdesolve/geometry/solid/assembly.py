"""The shells of a tree of set operations, cut along regions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from manifold3d import Manifold

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import frame_around
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.names import readable_point
from pdesolve.geometry.solid.booleans import UNNAMED, Tidy, combined
from pdesolve.geometry.solid.rules import surface_rule
from pdesolve.geometry.solid.selection import Labeller, UncutError, labelled
from pdesolve.geometry.solid.shell import Shell, reframed
from pdesolve.geometry.solid.slices import beside

_MARGIN = 5e-5  # Where surfaces touch, a probe can step right through what is between them.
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


class Operand(Protocol):
    """What set operations need of a `Solid`."""

    hull: tuple[Array, Array]
    roughness: float
    operator: str

    @property
    def operands(self) -> Sequence[Operand]: ...

    @property
    def whole(self) -> Pieces: ...

    def side(self, points: Array, slack: float) -> Array: ...

    def primitives(self) -> Iterator[Any]: ...


def distinct_primitives(solids: Sequence[Operand]) -> list[Any]:
    """The primitives of solids in order, each once."""
    return list({id(each): each for solid in solids for each in solid.primitives()}.values())


def empty_result(operator: str) -> InputError:
    return InputError(_EMPTY.get(operator, _EMPTY["&"]))


def assembled(domain: Operand, shapes: Sequence[Operand]) -> Pieces:
    """The domain cut along the shapes."""
    frame = domain.whole.frame if shapes else frame_around(*map(list, domain.hull))
    names: list[frozenset[str]] = []
    primitives, shells = distinct_primitives([domain, *shapes]), []
    foreign = {id(primitive) for primitive in distinct_primitives(shapes)}
    for primitive in primitives:
        shell = primitive.shell(frame)
        numbers = UNNAMED if id(primitive) in foreign else shell.sheets["name"] + len(names)
        shells.append(shell.tagged(name=numbers))
        names += primitive.names
    memberships: list[tuple[bool, ...]] = []

    def operate(stand_ins: list[Manifold], tidy: Tidy) -> list[Manifold]:
        known = {id(primitive): each for primitive, each in zip(primitives, stand_ins)}
        pieces: dict[tuple[bool, ...], Manifold] = {(): _stand_in(domain, known, tidy)}
        for shape in shapes:
            cutter = _stand_in(shape, known, tidy)
            pieces = {
                (*held, inside): tidy(part)
                for held, piece in pieces.items()
                for inside, part in zip((True, False), piece.split(cutter))
                if not part.is_empty()
            }
        memberships[:] = pieces
        return list(pieces.values())

    def describe(point: Array) -> str:
        return readable_point(frame.origin + frame.scale * point)

    rounding = 1e-13 + 1e-15 * abs(frame.origin).max() / frame.scale
    roughness = max(shape.roughness for shape in [domain, *shapes]) / frame.scale
    results = combined(shells, operate, rounding, roughness, describe)
    memberships = [held for held, shell in zip(memberships, results) if shell is not None]
    shells = [shell for shell in results if shell is not None]
    if not shells:
        raise empty_result(domain.operator)
    if not shapes:
        tight = frame_around(*(frame.origin + frame.scale * np.array(shells[0].bounds)).tolist())
        return Pieces(tight, [reframed(shells[0], frame, tight)], memberships, names)
    pieces = Pieces(frame, shells, memberships, names)
    try:
        return pieces._replace(shells=_with_neighbours(pieces, domain, shapes, roughness))
    except UncutError as error:
        raise InputError(
            f"Regions touch near {describe(*error.args)} along a curve that cannot be followed "
            "exactly. Let them overlap there instead: the first region that matches wins."
        ) from None


def _stand_in(solid: Operand, known: dict[int, Manifold], tidy: Tidy) -> Manifold:
    """The triangulated likeness of a solid, from those of its primitives by `id`."""
    if not solid.operands:
        return known[id(solid)]

    def folded(parts: list[Manifold], operation: Callable[..., Manifold]) -> Manifold:
        if len(parts) == 1:
            return parts[0]
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        return tidy(operation(*(folded(half, operation) for half in halves)))

    parts = [_stand_in(operand, known, tidy) for operand in solid.operands]
    if solid.operator == "-":
        return tidy(parts[0] - folded(parts[1:], operator.add))
    return folded(parts, operator.add if solid.operator == "|" else operator.xor)


def _with_neighbours(
    pieces: Pieces, domain: Operand, shapes: Sequence[Operand], roughness: float
) -> list[Shell]:
    """The shells with what lies beyond each face, divided where that changes.

    A region's face has another region beyond it, or else lies in the boundary and takes its name.
    """
    frame, shells, memberships, names = pieces
    numbers = {(True, *held): region for region, held in enumerate(memberships)}
    outer, count = domain.whole.shells[0], len(memberships)
    step = 4 * roughness + 1e-10 + 1e-14 * abs(frame.origin).max() / frame.scale

    def labels(points: Array, normals: Array) -> Array:
        """A region, or `count` plus a name."""
        probes = frame.origin + frame.scale * (points + step * normals)
        held = np.array([shape.side(probes, 0) >= 0 for shape in [domain, *shapes]])
        packed = np.ascontiguousarray(np.packbits(held, axis=0).T)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
        found = np.array([numbers.get(tuple(held[:, row].tolist()), -1) for row in first])[rows]
        if len(outside := np.flatnonzero(found < 0)):
            rows, faces, _ = beside(outer, points[outside], 10 * step, 10 * step)
            found[outside[rows]] = count + outer.sheets["name"][faces]
        return found

    # A small face against a large one could fall between the samples of that.
    seeds = np.vstack([surface_rule(shell, 2)[0] for shell in shells])
    labeller = Labeller(labels, 100 * step, _MARGIN, 6, partial(_seeds, seeds, step))
    result = []
    for shell in shells:
        shell, found = labelled(shell, np.flatnonzero(shell.sheets["name"] == UNNAMED), labeller)
        own = shell.sheets["name"]
        if ((found < 0) & (own == UNNAMED)).any():
            raise UncutError(shell.face_bounds[0][((found < 0) & (own == UNNAMED)).argmax()])
        name = np.where(found >= count, found - count, np.maximum(own, 0))
        result.append(shell.tagged(name=name, beyond=np.where(found < count, found, -1)))
    return result


def _seeds(points: Array, reach: float, shell: Shell) -> tuple[Array, Array]:
    rows, faces, _ = beside(shell, points, reach, 0)
    return points[rows], faces
