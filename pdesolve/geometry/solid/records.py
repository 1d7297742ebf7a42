"""Solids from plain data: a tree that fits in JSON, and the arrays that it names."""

from collections.abc import Mapping
from typing import Any

from pdesolve.geometry.planar import domains as planar
from pdesolve.geometry.solid.brep import Brep
from pdesolve.geometry.solid.domain import DEEPEST, Combination, Rotated, Solid
from pdesolve.geometry.solid.extrusion import Extrusion
from pdesolve.geometry.solid.facets import Facets
from pdesolve.geometry.solid.revolution import Revolution
from pdesolve.geometry.solid.shapes import Ball, Box, Cylinder

_SHAPES = {
    shape.kind: shape
    for shape in (Box, Ball, Cylinder, Extrusion, Facets, Revolution, Rotated, Brep)
}


def from_record(record: Mapping[str, Any]) -> Solid:
    """The inverse of `Solid.record`."""
    arguments: list[dict[str, Any]] = [{} for _ in record["shapes"]]
    for key in record:
        number, dot, rest = key.partition(".")
        if dot:
            arguments[int(number)][rest] = record[key]
    primitives = [_primitive(*pair) for pair in zip(record["shapes"], arguments)]

    def solid(tree: Any, depth: int) -> Solid:
        if isinstance(tree, int):
            return primitives[tree]
        if depth > DEEPEST:
            raise ValueError("its set operations nest too deeply")
        return Combination(tree[0], [solid(branch, depth + 1) for branch in tree[1:]])

    return solid(record["tree"], 0)


def _primitive(kind: str, arguments: dict[str, Any]) -> Solid:
    nested = [key for key in arguments if key.startswith("domain.")]
    if section := {key.removeprefix("domain."): arguments.pop(key) for key in nested}:
        if section["kind"] != ("solid" if kind == "Rotated" else "planar"):
            raise ValueError(f"a shape of kind {kind} is made from the wrong kind of domain")
        if any(key.count(".") > 2 * DEEPEST for key in section):
            raise ValueError("its rotations nest too deeply")
        arguments["domain"] = (from_record if kind == "Rotated" else planar.from_record)(section)
    return _SHAPES[kind](**arguments)
