"""Domains from mesh files."""

from pathlib import Path

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.meshfiles.errors import MeshError
from pdesolve.geometry.meshfiles.formats import load
from pdesolve.geometry.meshfiles.outline import Outline, outline_of


def read_mesh(path: Path) -> Domain:
    """What a mesh's cells fill, or its closed surface encloses. Errors are clauses about it."""
    try:
        return _domain(outline_of(load(path)), path.name)
    except MeshError as error:
        raise InputError(str(error)) from None


def _domain(outline: Outline, filename: str) -> Domain:
    points, facets, middles, curved, zones, boundaries, regions = outline
    names = _name_sets(len(facets), {name: np.flatnonzero(m) for name, m in boundaries.items()})
    in_zone = _name_sets(zones.max() + 1, regions)
    inside = [in_zone[zone] for zone in zones[:, 0]]
    outside = [in_zone[zone] if zone >= 0 else None for zone in zones[:, 1]]
    if points.shape[1] == 2:
        from pdesolve.geometry.planar.outlines import domain_from_edges

        bends = np.where(curved[:, None], middles[:, 0], np.nan)
        label = f"read_domain({filename!r})"
        return domain_from_edges(points, facets, names, inside, outside, bends, label)
    from pdesolve.geometry.solid.facets import solid_from_facets

    if curved.any():
        extra, numbers = np.unique(middles.reshape(-1, 3), axis=0, return_inverse=True)
        facets = np.hstack([facets, len(points) + numbers.reshape(-1, 3)])
        points = np.vstack([points, extra])
    return solid_from_facets(points, facets, names, inside, outside)


def _name_sets(count: int, members: dict[str, Array]) -> list[frozenset[str]]:
    """For each of `count` items, the names that list it."""
    names: list[frozenset[str]] = [frozenset()] * count
    for name, items in members.items():
        for item in items.tolist():
            names[item] |= {name}
    return names
