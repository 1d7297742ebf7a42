"""The connected pieces of a shell."""

import numpy as np

from pdesolve.arrays import Array, linked
from pdesolve.geometry.solid.rules import surface_rule
from pdesolve.geometry.solid.shell import Shell, merged
from pdesolve.geometry.solid.slices import crossings, pierced, side, slicing_axes
from pdesolve.geometry.solid.vectors import AXES, cross, dot, extents, least


def connected(shell: Shell) -> list[Shell]:
    """The connected surfaces that make up a shell."""
    labels = linked(len(shell.points), *shell.ends.T)
    if labels.max() > 0:
        labels = linked(labels.max() + 1, *labels[_holes(shell)])[labels]
    if labels.max() == 0:
        return [shell]
    edges = labels[shell.ends[:, 0]]
    return [shell.with_edges(edges == label) for label in range(labels.max() + 1)]


def _holes(shell: Shell) -> Array:
    """A vertex of each hole in a face, and one of the outline round it: (2, n)."""
    _, faces, tails, heads = shell.halves
    loops = shell.loops
    areas, axes = np.bincount(loops, shell.swept), slicing_axes(shell)[faces]
    starts, stops = shell.points[tails, axes], shell.points[heads, axes]
    probes = least(loops, -abs(stops - starts))[areas < 0]
    if not len(probes):
        return np.empty((2, 0), int)
    # Slice each face through the middle of an edge of the hole, and wind along that slice.
    rows, middles = np.arange(len(faces)), (starts + stops)[probes] / 2
    holes, hit, points, rising = crossings(shell, rows, axes, faces, faces[probes], middles)
    places = dot(points, cross(shell.normals[faces[hit]], AXES[axes[hit]]))
    own = np.zeros(len(probes))
    own[holes[hit == probes[holes]]] = places[hit == probes[holes]]
    before = (places < own[holes]) & (areas[loops[hit]] > 0)
    holes, hit = holes[before], hit[before]
    pairs = np.unique(holes * len(areas) + loops[hit], return_inverse=True)[1]
    inside = (np.bincount(pairs, np.where(rising[before], 1, -1)) > 0)[pairs]
    holes, hit = holes[inside], hit[inside]
    tightest = least(holes, areas[loops[hit]])
    return np.array([tails[probes[holes[tightest]]], tails[hit[tightest]]])


def nested(shell: Shell) -> list[list[Shell]]:
    """For each body inside a closed shell, its outer surface and then those of its cavities."""
    surfaces = connected(shell)
    if len(surfaces) == 1:
        return [surfaces]
    owners = np.repeat(np.arange(len(surfaces)), [len(surface.points) for surface in surfaces])
    lower, upper = extents(owners, np.vstack([s.points for s in surfaces]), len(surfaces))
    around = np.asarray(((lower[:, None] >= lower) & (upper[:, None] <= upper)).all(axis=2))
    np.fill_diagonal(around, False)
    hollow = np.array([row.any() and _inside_out(s) for row, s in zip(around, surfaces)])
    found = {index: [surfaces[index]] for index in np.flatnonzero(~hollow)}
    for index in np.flatnonzero(hollow):
        hosts = sorted(
            np.flatnonzero(around[index] & ~hollow),
            key=lambda host: np.sum(upper[host] - lower[host]),
        )
        point = surfaces[index].points[:1]
        for host in hosts:
            if host == hosts[-1] or side(surfaces[host], point, 0)[0] > 0:
                found[host].append(surfaces[index])
                break
    return list(found.values())


def _inside_out(surface: Shell) -> bool:
    """Whether a closed surface faces down where a vertical line last meets it."""
    points, weights, normals, _ = surface_rule(surface, 1)
    if not len(points):
        return False
    _, z, windings = pierced(surface, points[[(weights * normals[:, 2] ** 2).argmax()]])
    return bool(len(z) and windings[z.argmax()] < 0)


def bodies(shell: Shell) -> list[Shell]:
    """The connected bodies inside a closed shell."""
    return [merged(surfaces) for surfaces in nested(shell)]
