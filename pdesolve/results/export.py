"""A solution and its fields as values on a mesh, for other programs."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array, evenly
from pdesolve.errors import InputError
from pdesolve.files import atomic_path
from pdesolve.geometry.checks import as_length
from pdesolve.geometry.interface import Cell, Partition
from pdesolve.memory import memory_budget, readable_size
from pdesolve.results.archive import as_path
from pdesolve.results.formats import (
    WITHOUT_CELL_DATA,
    check_columns,
    check_name,
    columns,
    format_of,
    write,
)
from pdesolve.results.meshes import Mesh, surface_triangles, tetrahedra, triangles
from pdesolve.results.nodes import Nodes
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.quantities import Materials, Quantity
from pdesolve.results.spacing import Spacing
from pdesolve.results.values import along_line, sources_of, surface_values, values_at

_BYTES_PER_POINT = {1: 500, 2: 1500, 3: 6000}
_MOST_GUIDES = 24
"""How many members of a stack have a say in its mesh."""


def export(
    solution: Patchwork, path: str | os.PathLike[str], size: float | None, fields: object = None
) -> None:
    export_together({"": solution}, as_path(path), size, fields)


def export_together(
    solutions: Mapping[str, Patchwork], target: Path, size: float | None, fields: object
) -> None:
    """One file for solutions on the same patches, by the ending of their names."""
    kind = format_of(target)
    with atomic_path(target) as scratch:
        _Meshed(list(solutions.values()), target, kind, size, fields).write(scratch, solutions)


def export_collection(
    member: Callable[[int], Patchwork],
    starts: Sequence[int],
    steps: Sequence[float],
    target: Path,
    size: float | None,
    fields: object,
) -> None:
    """A .pvd file, and beside it a .vtu for each member. None changes until all are complete.

    starts: the numbers at which the members change their patches, and last their count.
    """
    root = Element("VTKFile", type="Collection", version="0.1")
    collection = SubElement(root, "Collection")
    with ExitStack() as files:
        index = files.enter_context(atomic_path(target))
        for start, stop in pairwise(starts):
            guides = [member(start + each) for each in evenly(stop - start, _MOST_GUIDES)]
            meshed = _Meshed(guides, target, "vtu", size, fields)
            for each in range(start, stop):
                name = f"{target.stem}_{each:04}.vtu"
                scratch = files.enter_context(atomic_path(target.with_name(name)))
                meshed.write(scratch, {"": member(each)})
                SubElement(collection, "DataSet", timestep=repr(steps[each]), file=name)
        indent(root)
        ElementTree(root).write(index, "utf-8", xml_declaration=True)


class _Meshed:
    """A mesh that follows some solutions on the same patches, for files of one kind."""

    def __init__(
        self, guides: Sequence[Patchwork], target: Path, kind: str, size: Any, fields: object
    ) -> None:
        self._target, self._kind, self._fields, first = target, kind, fields, guides[0]
        if kind == "ply" and first.domain.dim == 1:
            raise InputError(f"Cannot export to {target}: PLY holds no line cells. Use .vtu.")
        own = list(dict.fromkeys([*first.domain.region_names, *first.regions]))
        others = (r for each in _quantities(first, fields, kind).values() for r in each.regions)
        materials = Materials(first, [*own, *others])
        self._mesh = _mesh(guides, materials.partition, size, surface=kind == "ply")
        self._numbers = _numbers([held[: len(own)] for held in materials.partition.memberships])
        may_jump = fields is not None or first.has_contacts or any(first.lags)
        self._nodes = Nodes(first, materials, self._mesh) if may_jump else None
        self._frame = first.frame

    def write(self, path: Path, solutions: Mapping[str, Patchwork]) -> None:
        kind, nodes, numbers = self._kind, self._nodes, self._numbers
        named = [
            column
            for ending, solution in solutions.items()
            for name, values in self._arrays(solution)
            for column in columns(name + ending, values, kind)
        ]
        check_columns(["region", *(name for name, _ in named)], kind)
        if nodes and kind in WITHOUT_CELL_DATA:
            named.append(("region", numbers[nodes.regions]))
        mesh = nodes.mesh if nodes else self._mesh
        points = np.pad(self._frame.to_physical(mesh.points), ((0, 3 - len(mesh.points)), (0, 0)))
        try:
            write(path, kind, points.T.copy(), mesh.cells, dict(named), numbers[mesh.regions])
        except ImportError as error:
            raise InputError(
                f"Cannot export to {self._target}: that format needs `pip install {error.name}`. "
                "A .vtu file needs nothing more."
            ) from None

    def _arrays(self, solution: Patchwork) -> list[tuple[str, Array]]:
        arrays = list(_unknowns(solution, self._mesh, self._nodes))
        if self._nodes:
            for name, quantity in _quantities(solution, self._fields, self._kind).items():
                with _about(name):
                    arrays.append((name, self._nodes.values(quantity)))
        return arrays


def _unknowns(solution: Patchwork, mesh: Mesh, nodes: Nodes | None) -> Iterator[tuple[str, Array]]:
    """Their values by name. A pressure may jump between materials, as may all at a contact."""
    whole = surface_values(partial(values_at, solution), mesh.points)
    for (unknown, span), node in zip(solution.fields.spans.items(), solution.fields.expressions):
        values = whole[span if unknown.size else span[0]]
        if nodes and (solution.has_contacts or any(solution.lags[span[0] :][:1])):
            values = nodes.samples(Quantity(solution, node))
        elif nodes:
            values = values[..., nodes.originals]
        yield unknown.name, values


def _quantities(solution: Patchwork, fields: object, kind: str) -> dict[str, Quantity]:
    if not isinstance(fields, Mapping | None):
        raise InputError(
            f"fields takes expressions by name, like {{'q': -k * grad(u)}}; got {fields!r}."
        )
    quantities, taken = {}, [each.name for each in solution.fields.unknowns]
    for name in taken:
        check_name(name, kind)
    for name, expression in (fields or {}).items():
        check_name(name, kind)
        if name in (*taken, "region"):
            raise InputError(f"{name!r} is in every export already. Give that field another name.")
        with _about(name):
            quantities[name] = Quantity(solution, expression, cut=True)
    return quantities


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The field {name!r} cannot be exported. {error}") from None


def _numbers(memberships: Sequence[tuple[bool, ...]]) -> Array:
    """Zero outside all regions, k in the k-th alone, and further numbers where they overlap."""
    held = np.array(memberships, bool)
    count, first = held.shape[1], np.unique(held, axis=1, return_index=True)[1]
    held[:, np.setdiff1d(np.arange(count), first)] = False  # A shape that was given again.
    memberships = list(map(tuple, held.tolist()))
    plain = [tuple(k == index for k in range(count)) for index in range(-1, count)]
    known = list(dict.fromkeys([*plain, *memberships]))
    return np.array([known.index(each) for each in memberships], np.int32)


def _mesh(
    guides: Sequence[Patchwork], partition: Partition, size: float | None, surface: bool
) -> Mesh:
    """surface: whether a solid gives only the triangles of its boundary."""
    solution, *others = guides
    dim, frame = solution.domain.dim, solution.frame
    size = None if size is None else as_length(size, "size") / frame.scale
    if dim == 1 and size is None:
        return _lines(list(along_line(solution, partition.cells)))
    spacing = Spacing(solution, size, others)
    needed = _BYTES_PER_POINT[dim] * spacing.measure * min(1 / spacing.typical, 1e50) ** dim
    if needed > memory_budget():
        raise InputError(f"So fine a mesh needs about {readable_size(needed)}. Give a larger size.")
    if dim == 1:
        counts = (
            (cell, 1 + math.ceil(cell.measure / spacing.size - 1e-9)) for cell in partition.cells
        )
        return _lines([(c, np.linspace(c.lower[0], c.upper[0], max(n, 2))) for c, n in counts])
    mesher = triangles if dim == 2 else surface_triangles if surface else tetrahedra
    mesh = mesher(partition, spacing)
    _avoid(sources_of(solution), mesh.points, mesh.cells)
    return mesh


def _lines(runs: Sequence[tuple[Cell, Array]]) -> Mesh:
    """Segments between the ascending places of each cell of a line."""
    ends = np.vstack([np.c_[places[:-1], places[1:]] for _, places in runs])
    regions = np.concatenate([np.full(len(places) - 1, cell.region) for cell, places in runs])
    is_real = ends[:, 0] < ends[:, 1]
    points, cells = np.unique(ends[is_real], return_inverse=True)
    return Mesh(points[None], cells.reshape(-1, 2), regions[is_real], len(points))


def _avoid(poles: Array, points: Array, cells: Array) -> None:
    """Move any node that lies on a point source, where u is infinite, a little into a cell."""
    if len(poles):
        for node in np.flatnonzero(KDTree(poles).query(points.T)[0] < 1e-9):
            cell = cells[(cells == node).any(axis=1).argmax()]
            points[:, node] += 0.3 * (points[:, cell].mean(axis=1) - points[:, node])
