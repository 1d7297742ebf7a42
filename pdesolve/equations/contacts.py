"""Interfaces across which u jumps in proportion to its flux."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean, BooleanAtom

from pdesolve.equations.cuts import outlined
from pdesolve.equations.expression import Expression
from pdesolve.equations.interface import Outgoing, Periodic
from pdesolve.equations.language import piecewise
from pdesolve.equations.lowering import Lowering
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_number
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Partition


@dataclass(frozen=True)
class Contact:
    resistance: float


def contact(resistance: float) -> Contact:
    """The flux is continuous, and u jumps by `resistance` times it: 1/h for a conductance h."""
    number = as_number(resistance, "The resistance of a contact")
    if number < 0:
        raise InputError(f"The resistance of a contact cannot be negative; got {resistance!r}.")
    return Contact(number)


class Joint(NamedTuple):
    """A contact between the regions in which `sides` is 1 and those in which it is 2."""

    where: Any
    sides: Expression
    resistance: float


def joints_of(interfaces: Any, domain: Domain) -> tuple[Joint, ...]:
    if not isinstance(interfaces, Mapping) or not all(
        isinstance(each, Contact) for each in interfaces.values()
    ):
        raise InputError(
            f"interfaces= takes a dict like {{ps.Eq(x, 1): ps.contact(0.1)}}, not {interfaces!r}."
        )
    return tuple(
        Joint(where, outlined(piecewise(_sides(where)), domain), each.resistance)
        for where, each in interfaces.items()
    )


def _sides(where: Any) -> dict[Any, int]:
    if isinstance(where, tuple) and len(where) == 2:
        return {where[0]: 1, where[1]: 2, ...: 0}
    if isinstance(where, sp.Eq):
        return {where.lhs < where.rhs: 1, ...: 2}
    is_inequality = isinstance(where, Boolean) and not (
        isinstance(where, BooleanAtom | sp.Symbol) or where.has(sp.Eq, sp.Ne)
    )
    if is_inequality or isinstance(where, Domain | str):
        return {where: 1, ...: 2}
    raise InputError(
        f"{where!r} cannot be a key of interfaces. Use a shape or a region's name for its outline, "
        "a plane such as ps.Eq(x, 1), or a pair of regions for where they meet."
    )


def resistances(
    joints: Sequence[Joint], partition: Partition, insides: Sequence[Collection[Any]]
) -> dict[tuple[int, int], float]:
    """Those that are not zero, for the regions on the two sides, in either order."""
    cells, dim = partition.cells, len(partition.frame.origin)
    pairs = {(cells[i].region, cells[j].region) for i, j, _ in partition.interfaces(cells)}
    found: dict[tuple[int, int], Joint] = {}
    for joint in joints:
        sides = [Lowering(dim, inside).scalar(joint.sides) for inside in insides]
        crossing = [(a, b) for a, b in pairs if sides[a] * sides[b] == 2]
        if not crossing:
            raise InputError(
                f"The contact at {joint.where!r} lies on no interface within the domain. On the "
                "boundary, write a Robin condition instead."
            )
        for a, b in crossing:
            other = found[a, b] = found[b, a] = found.get((a, b), joint)
            if other.resistance != joint.resistance:
                raise InputError(
                    f"The contacts at {other.where!r} and {joint.where!r} overlap, with different "
                    "resistances. Name each interface by the pair of regions that meet there."
                )
    return {pair: joint.resistance for pair, joint in found.items() if joint.resistance}


def check_ends(
    pairs: Collection[tuple[int, int]], partition: Partition, conditions: Sequence[object]
) -> None:
    """Refuse a contact that runs into open space, or stops short at a periodic side."""
    cells = partition.cells
    for part, condition in enumerate(conditions):
        if isinstance(condition, Outgoing):
            rim = {cell.region for cell in cells for face in cell.boundary if face.part == part}
            if any({*pair} <= rim for pair in pairs):
                raise InputError("A contact reaches the boundary of ps.outgoing(). Enclose it.")
        elif isinstance(condition, Periodic):
            matches = partition.matches(cells, part, condition.image)
            if len({(cells[i].region, cells[j].region) in pairs for i, j, _ in matches}) > 1:
                raise InputError(
                    "A contact meets a periodic side, and does not go on from the opposite one. "
                    "Shift the periodic cell, so that the contact lies within it or runs through."
                )
