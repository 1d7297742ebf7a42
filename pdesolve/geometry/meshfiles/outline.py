"""From cells to all that a domain needs of them: the boundary and the interfaces."""

from typing import NamedTuple

import meshio
import numpy as np

from pdesolve.arrays import Array, linked
from pdesolve.geometry.meshfiles import overlaps
from pdesolve.geometry.meshfiles.cells import (
    Block,
    block_of,
    edge_middles,
    simplices,
    surface_triangles,
)
from pdesolve.geometry.meshfiles.errors import MeshError, place
from pdesolve.geometry.meshfiles.groups import Groups, cell_groups
from pdesolve.geometry.meshfiles.topology import (
    WELD_DISTANCE,
    find_rows,
    orient,
    pair_up,
    proper,
    set_keys,
    weld,
)

SIDES = {2: [[0, 1]], 3: [[0, 1], [1, 2], [2, 0]]}
"""The edges of a facet, by dimension."""


class Outline(NamedTuple):
    """Oriented segments or triangles. A zone is a set of cells that lie in the same regions.

    points: (n, d).
    facets: (m, d), anticlockwise around their first zone, or as seen from outside it.
    middles: (m, edges, d), the mid-nodes in the order of `SIDES`.
    curved: (m,), whether any mid-node is off its chord.
    zones: (m, 2), on the two sides. The second is -1 on the boundary.
    boundaries: for each name, a mask of the facets.
    regions: for each name, its zones.
    """

    points: Array
    facets: Array
    middles: Array
    curved: Array
    zones: Array
    boundaries: dict[str, Array]
    regions: dict[str, Array]


def outline_of(mesh: meshio.Mesh) -> Outline:
    """The outline of the cells of highest dimension, or of the solid that a surface encloses."""
    top = max((cells.dim for cells in mesh.cells if len(cells)), default=0)
    if top < 2:
        raise MeshError("it holds no surface or volume cells. Export those too.")
    blocks = {
        index: block_of(cells, len(mesh.points))
        for index, cells in enumerate(mesh.cells)
        if len(cells) and cells.dim >= top - 1
    }
    cells = {index: block for index, block in blocks.items() if block.shape.dim == top}
    points = _coordinates(mesh.points, list(cells.values()))
    welded = weld(points, [block.corners for block in cells.values()])
    for block in blocks.values():
        block.nodes[:] = welded[block.nodes]
    groups = cell_groups(mesh)
    if points.shape[1] > top:
        return _enclosed(points, cells, groups)
    node_sets = {name: welded[np.asarray(nodes, int)] for name, nodes in mesh.point_sets.items()}
    marked = {index: block for index, block in blocks.items() if index not in cells}
    return _filled(points, cells, marked, groups, node_sets)


def _coordinates(points: Array, blocks: list[Block]) -> Array:
    """Points in double precision, without the coordinate that is constant on a flat mesh."""
    points, dim = np.asarray(points, dtype=float), blocks[0].shape.dim
    if points.ndim != 2 or not dim <= points.shape[1] <= 3:
        raise MeshError(
            f"its points of shape {points.shape} do not fit its cells. Export it again."
        )
    used = np.zeros(len(points), dtype=bool)
    for block in blocks:
        used[block.nodes] = True
    if not (abs(points[used]) < 1e100).all():
        raise MeshError("some coordinates are not finite. Export it again.")
    extent = np.ptp(points[used], axis=0)
    points = np.where(used[:, None], points, points[used.argmax()])
    if len(extent) > dim and extent.min() <= 1e-9 * extent.max() + 1e-14 * abs(points).max():
        return np.delete(points, 2 - extent[::-1].argmin(), axis=1)
    return points


def _filled(
    points: Array,
    cells: dict[int, Block],
    marked: dict[int, Block],
    groups: Groups,
    node_sets: dict[str, Array],
) -> Outline:
    """The outline of cells that fill their dimension. `marked` are facets that carry names."""
    blocks, zone_of, regions = _distinct_cells(cells, groups)
    facets, sides = _oriented_facets(points, blocks, zone_of)
    starts = np.cumsum([0, *(len(block.nodes) for block in blocks)])
    touching = np.unique(sides[:, 0])
    blocks = [
        Block(block.shape, block.nodes[touching[(touching >= start) & (touching < stop)] - start])
        for block, start, stop in zip(blocks, starts, starts[1:])
    ]
    zones = np.where(sides < 0, -1, zone_of[sides])
    boundaries = _node_set_masks(facets, node_sets, cells) | _masks(facets, marked, groups)
    outline = Outline(points, facets, *_middles(points, facets, blocks), zones, boundaries, regions)
    if points.shape[1] == 2:
        outline = _without_hanging_nodes(outline)
    outer = outline.zones[:, 1] < 0
    if points.shape[1] == 2:
        overlaps.check_planar(points, outline.facets[outer])
    else:
        shells = linked(len(points), *facets[outer][:, SIDES[3]].reshape(-1, 2).T)
        shells = np.unique(shells[facets[outer, 0]], return_inverse=True)[1]
        overlaps.check_solid(points, facets[outer], shells)
    return _compacted(outline)


def _distinct_cells(
    cells: dict[int, Block], groups: Groups
) -> tuple[list[Block], Array, dict[str, Array]]:
    """Each cell once (gmsh repeats it for each group), its zone, and the zones of each region."""
    numbers: dict[int, Array] = {}
    blocks, count = [], 0
    for kind in dict.fromkeys(block.nodes.shape[1:] + block.shape[:2] for block in cells.values()):
        alike = {i: b for i, b in cells.items() if b.nodes.shape[1:] + b.shape[:2] == kind}
        shape = next(iter(alike.values())).shape
        nodes = np.concatenate([block.nodes for block in alike.values()])
        keys = set_keys(nodes[:, : shape.corners])
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        ends = np.cumsum([len(block.nodes) for block in alike.values()])
        numbers.update(zip(alike, np.split(inverse + count, ends)))
        blocks.append(Block(shape, nodes[first]))
        count += len(first)
    members = {
        name: np.concatenate([numbers[index][found[index]] for index in found if index in cells])
        for name, found in groups.items()
        if found.keys() & cells.keys()
    }
    zones, fresh = np.zeros(count, dtype=np.int64), 1
    for found in members.values():
        earlier, inverse = np.unique(zones[found], return_inverse=True)
        zones[found], fresh = fresh + inverse, fresh + len(earlier)
    zones = np.unique(zones, return_inverse=True)[1]
    return blocks, zones, {name: np.unique(zones[found]) for name, found in members.items()}


def _oriented_facets(points: Array, blocks: list[Block], zones: Array) -> tuple[Array, Array]:
    """The facets on the boundary or between zones, and the cells (m, 2) behind and before them."""
    tables = [block.facets() for block in blocks]
    counts = np.concatenate([np.full(len(table), table.shape[1]) for table in tables])
    owners = np.repeat(np.arange(len(zones), dtype=np.int32), counts)
    facets = np.concatenate([table.reshape(-1, points.shape[1]) for table in tables])
    del tables
    whole = proper(facets)
    facets, owners = facets[whole], owners[whole]
    measures = np.bincount(owners, overlaps.cone_measures(points, facets), len(zones))
    if abs(measures).sum() <= 1e-12 * np.ptp(points, axis=0).max() ** points.shape[1]:
        raise MeshError("its cells are all flat. Check the nodes' coordinates.")
    alone, pairs, crowded = pair_up(facets)
    if len(crowded):
        raise overlaps.overlap_error(points[facets[crowded[0]]])
    # Neighbours decide a cell's orientation, because a flat sliver has none of its own.
    signs, bodies = orient(points, facets, owners, pairs, len(zones))
    signs *= np.where(np.bincount(bodies, signs * measures) < 0, -1, 1)[bodies]
    if (signs * measures).min() < -1e-3 * abs(measures).mean():
        raise overlaps.overlap_error(points[facets[owners == (signs * measures).argmin(), 0]])
    pairs = pairs[:, zones[owners[pairs[0]]] != zones[owners[pairs[1]]]]
    kept = np.concatenate([alone, pairs[0]])
    sides = np.column_stack([owners[kept], np.append(np.full(len(alone), -1), owners[pairs[1]])])
    return np.where(signs[sides[:, :1]] > 0, facets[kept], facets[kept, ::-1]), sides


def _masks(facets: Array, marked: dict[int, Block], groups: Groups) -> dict[str, Array]:
    """For each group of `marked` cells, which facets it holds."""
    dim = facets.shape[1]
    pieces = {
        name: np.concatenate(
            [simplices(marked[i].corners[found[i], :4]).reshape(-1, dim) for i in indices]
        )
        for name, found in groups.items()
        if (indices := found.keys() & marked.keys())
    }
    ends = np.cumsum([len(facets), *map(len, pieces.values())])
    ours, *theirs = np.split(set_keys(np.concatenate([facets, *pieces.values()])), ends)
    return {name: np.isin(ours, keys) for name, keys in zip(pieces, theirs)}


def _node_set_masks(
    facets: Array, node_sets: dict[str, Array], cells: dict[int, Block]
) -> dict[str, Array]:
    """The facets between the nodes of each set, unless it reaches into the interior."""
    if not node_sets:
        return {}
    corners = np.concatenate([block.corners.ravel() for block in cells.values()])
    interior = np.setdiff1d(np.flatnonzero(np.bincount(corners)), facets)
    return {
        name: np.all(np.isin(facets, nodes), axis=1)
        for name, nodes in node_sets.items()
        if not np.isin(nodes, interior).any()
    }


def _middles(points: Array, facets: Array, blocks: list[Block]) -> tuple[Array, Array]:
    """The mid-nodes (m, edges, d) of the facets, and which facets they bend."""
    dim = points.shape[1]
    edges = facets[:, SIDES[dim]].reshape(-1, 2)
    middles, bent = points[edges].mean(axis=1), np.zeros(len(edges), dtype=bool)
    ends, nodes = map(np.concatenate, zip(*(edge_middles(points, block) for block in blocks)))
    if len(ends):
        found = find_rows(ends, edges)
        offsets = np.where(found[:, None] >= 0, nodes[found] - middles, 0)
        chords = points[edges[:, 1]] - points[edges[:, 0]]
        lengths = np.linalg.norm(chords, axis=1)
        along = np.einsum("nd,nd->n", offsets, chords) / lengths**2
        across = np.linalg.norm(offsets - along[:, None] * chords, axis=1)
        bent = across > np.minimum(WELD_DISTANCE * np.ptp(points, axis=0).max(), 1e-4 * lengths)
        if dim == 3:
            bent &= ~_within_flat_facets(points, facets, edges, offsets)
        if (astray := bent & ((abs(along) > 0.45) | (across > lengths))).any():
            raise MeshError(
                f"the mid-node of the edge at {place(points[edges[astray.argmax()]])} is far from "
                "it. Check the order of the cells' nodes, or export it in another format."
            )
        middles[bent] += offsets[bent]
    return middles.reshape(len(facets), -1, dim), np.any(bent.reshape(len(facets), -1), axis=1)


def _within_flat_facets(points: Array, facets: Array, edges: Array, offsets: Array) -> Array:
    """Which edges bend only within the plane of all their facets, and so change no shape."""
    a, b, c = points[facets.T]
    normals = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    slack = WELD_DISTANCE * np.ptp(points, axis=0).max() * np.linalg.norm(normals, axis=1)
    lifted = abs(np.einsum("nd,nd->n", offsets, normals)) > slack
    keys = set_keys(edges)
    return ~np.isin(keys, keys[lifted])


def _without_hanging_nodes(outline: Outline) -> Outline:
    """Join planar cells that touch along straight edges with different nodes."""
    points, facets, middles, curved, zones, boundaries, regions = outline
    loose = (zones[:, 1] < 0) & ~curved
    if not loose.any():
        return outline
    pieces, parents = overlaps.split_at_hanging_nodes(points, facets[loose])
    parents = np.flatnonzero(loose)[parents]
    alone, pairs, crowded = pair_up(pieces)
    parallel = pairs[0, pieces[pairs[0], 0] == pieces[pairs[1], 0]]
    for piece in (*crowded, *parallel):
        raise overlaps.overlap_error(points[pieces[piece]])
    pairs = pairs[:, zones[parents[pairs[0]], 0] != zones[parents[pairs[1]], 0]]
    kept = np.concatenate([alone, pairs[0]])
    sources = np.concatenate([np.flatnonzero(~loose), parents[kept]])
    new_zones = zones[sources]
    new_zones[len(sources) - pairs.shape[1] :, 1] = zones[parents[pairs[1]], 0]
    return Outline(
        points,
        np.concatenate([facets[~loose], pieces[kept]]),
        np.concatenate([middles[~loose], points[pieces[kept]].mean(axis=1, keepdims=True)]),
        curved[sources],
        new_zones,
        {name: mask[sources] for name, mask in boundaries.items()},
        regions,
    )


def _enclosed(points: Array, cells: dict[int, Block], groups: Groups) -> Outline:
    """The outline of the solid inside a closed surface; a shell within another is a cavity."""
    split = {index: surface_triangles(points, block.corners) for index, block in cells.items()}
    every = np.concatenate([triangles for triangles, _ in split.values()])
    keys = set_keys(every)
    first = np.unique(keys, return_index=True)[1]
    first = first[proper(every[first])]
    facets = _outward(points, every[first])
    block_keys = dict(zip(split, np.split(keys, np.cumsum([len(t) for t, _ in split.values()]))))
    boundaries = {
        name: np.isin(
            keys[first],
            np.concatenate([block_keys[i][np.isin(split[i][1], found[i])] for i in indices]),
        )
        for name, found in groups.items()
        if (indices := found.keys() & cells.keys())
    }
    zones = np.tile([0, -1], (len(facets), 1))
    middles = _middles(points, facets, list(cells.values()))
    return _compacted(Outline(points, facets, *middles, zones, boundaries, {}))


def _outward(points: Array, triangles: Array) -> Array:
    """The triangles of a closed surface, turned so that their normals leave the solid."""
    edges = triangles[:, SIDES[3]].reshape(-1, 2)
    alone, pairs, crowded = pair_up(edges)
    if len(alone):
        start, end = (place(points[[node]]) for node in edges[alone[0]])
        raise MeshError(
            f"its surface is not closed: it is open along {len(alone)} edges, one from {start} to "
            f"{end}. Close it or, for a planar domain, lay it in a coordinate plane."
        )
    if len(crowded):
        raise MeshError(
            "its surface is not a closed manifold: more than two faces share the edge at "
            f"{place(points[edges[crowded[0]]])}. Remove inner faces and join bodies that touch."
        )
    if not len(triangles):
        raise MeshError("its cells are all flat. Check the nodes' coordinates.")
    signs, shells = orient(points, edges, np.arange(len(edges)) // 3, pairs, len(triangles))
    volumes = np.bincount(shells, signs * overlaps.cone_measures(points, triangles))
    triangles = np.where((signs * volumes[shells])[:, None] > 0, triangles, triangles[:, ::-1])
    probes = points[triangles[np.unique(shells, return_index=True)[1]]].mean(axis=1)
    depths = overlaps.windings(points[triangles], shells, probes, np.arange(len(probes)))
    triangles = np.where(depths[shells, None] % 2, triangles[:, ::-1], triangles)
    overlaps.check_solid(points, triangles, shells)
    return triangles


def _compacted(outline: Outline) -> Outline:
    """Without unused points, and with names on the boundary only."""
    used, facets = np.unique(outline.facets, return_inverse=True)
    masks = {name: mask & (outline.zones[:, 1] < 0) for name, mask in outline.boundaries.items()}
    return outline._replace(
        points=outline.points[used],
        facets=facets,
        boundaries={name: mask for name, mask in masks.items() if mask.any()},
    )
