"""Accurate rules on many faces in one call, with as many points as each one's size needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdesolve.arrays import Array, gauss_rules, ranges
from pdesolve.geometry.interface import Rule
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.contacts import Meeting
from pdesolve.geometry.solid.faces import BoxFace, ShellFace, SolidFace
from pdesolve.geometry.solid.rules import between, on_chords
from pdesolve.geometry.solid.sheets import PLANE
from pdesolve.geometry.solid.shell import Shell, merged
from pdesolve.geometry.solid.slices import chords, crossings, slicing_axes
from pdesolve.geometry.solid.vectors import TOLERANCE, norm


def face_rules(meetings: Sequence[Meeting], extents: Array, count: int) -> tuple[Array, Rule]:
    """The meeting of each point, and the rule. One as wide as its `extents` (n, 3) gets `count`."""
    faces: list[Any] = [_clippable(meeting) for meeting in meetings]
    boxes = np.array([meeting[3:] for meeting in meetings]).swapaxes(0, 1)
    found = []
    for kind, rule_of in ((BoxFace, _on_boxes), (ShellFace, _on_shells)):
        if len(rows := np.flatnonzero([isinstance(face, kind) for face in faces])):
            chosen = [faces[row] for row in rows.tolist()]
            owners, *rule = rule_of(chosen, boxes[:, rows], extents[rows], count)
            found.append((rows[owners], *rule))
    owners, points, weights, normals = map(np.concatenate, zip(*found))
    return owners, Rule(points.T, weights, normals.T)


def _clippable(meeting: Meeting) -> SolidFace | None:
    """The rules here follow a box only across a face that is normal to an axis."""
    _, far, face, lower, upper = meeting
    is_plain = far < 0 or isinstance(face, BoxFace) or isinstance(face.tag.contact, tuple)
    return face if is_plain else face.within(lower, upper)


def _gauss_points(shares: Array, count: int, spare: Array | int = 0) -> tuple[Array, Array, Array]:
    """Interval, node and weight, for intervals that are these `shares` of a whole.

    A polynomial may wave most at the end of the whole, so the counts fall slowly.
    """
    counts = np.ceil(np.minimum((count + spare) * shares**0.6 + 0.3, count + spare)).astype(int)
    return gauss_rules(counts)


def _on_boxes(faces: Sequence[Any], boxes: Array, extents: Array, count: int) -> tuple[Array, ...]:
    lower, upper = np.array([(face.lower, face.upper) for face in faces]).swapaxes(0, 1)
    lower, upper = (np.where(upper > lower, each.clip(*boxes), each) for each in (lower, upper))
    axes, facings = np.array([(face.axis, face.facing) for face in faces]).T
    owners, points, weights = np.arange(len(faces)), lower, np.ones(len(faces))
    for turn in (1, 2):
        along = (axes[owners] + turn) % 3
        widths = (upper - lower)[owners, along]
        rows, nodes, inner = _gauss_points(widths / extents[owners, along], count)
        owners, points, weights = owners[rows], points[rows], (weights * widths)[rows] * inner
        points[np.arange(len(rows)), along[rows]] += widths[rows] * nodes
    return owners, points, weights, (np.eye(3)[axes] * facings[:, None])[owners]


def _on_shells(faces: Sequence[Any], boxes: Array, extents: Array, count: int) -> tuple[Array, ...]:
    """On the chords of slices, which are Gauss points between each two vertices of a face."""
    shell, sheets, sources = _gathered(faces)
    is_cut = np.array([isinstance(face.tag.contact, tuple) for face in faces])[sources, None]
    is_cut = is_cut & (abs(shell.normals[sheets]) < 0.5)
    lower, upper = np.where(is_cut, boxes[:, sources], np.array([-3.0, 3.0])[:, None, None])
    items, starts, widths = _slabs(shell, sheets, lower, upper)
    extents, is_eased = extents[sources], _has_a_turn(shell, sheets[items], starts, widths)
    shares = widths / extents[items, slicing_axes(shell)[sheets[items]]]
    spare = np.isin(sheets[items], shell.sides[shell.bent]).astype(int) + is_eased
    slabs, nodes, weights = _gauss_points(np.maximum(shares, 0.1 * is_eased), count, spare)
    # Near a turning point of an edge, chords grow like a square root. The sine undoes that.
    weights = weights * np.where(is_eased[slabs], np.pi / 2 * np.sin(np.pi * nodes), 1)
    nodes = np.where(is_eased[slabs], np.sin(np.pi / 2 * nodes) ** 2, nodes)
    items, weights = items[slabs], weights * widths[slabs]
    slices, *ends = chords(shell, sheets[items], starts[slabs] + nodes * widths[slabs])
    first, last = np.clip(ends, lower[items[slices]], upper[items[slices]])
    real = norm(last - first) > 1e-14
    items, weights, first, last = (
        items[slices[real]],
        weights[slices[real]],
        first[real],
        last[real],
    )
    shares, is_curved = (
        (abs(last - first) / extents[items]).max(axis=1),
        shell.sheets["kind"] != PLANE,
    )
    rows, nodes, inner = _gauss_points(shares, count, 2 * is_curved[sheets[items]])
    points, normals, elements = on_chords(
        shell, sheets[items[rows]], first[rows], last[rows], nodes
    )
    return sources[items[rows]], points, weights[rows] * inner * elements, normals


def _gathered(faces: Sequence[ShellFace]) -> tuple[Shell, Array, Array]:
    """One shell that holds all the faces, their sheets in it, and the face that each is of."""
    shells = list(dict.fromkeys(face._whole for face in faces))
    starts = dict(zip(shells, np.cumsum([0] + [len(each.sheets) for each in shells]).tolist()))
    sheets = [starts[face._whole] + sheet for face in faces for sheet in face._faces]
    sources = np.arange(len(faces)).repeat([len(face._faces) for face in faces])
    return merged(shells), np.array(sheets), sources


def _slabs(shell: Shell, sheets: Array, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """Index, start and width of the ranges in which the chords of sheets in boxes vary smoothly."""
    (_, owners, tails, _), every = shell.halves, np.arange(len(sheets))
    axes, counts = slicing_axes(shell), np.bincount(owners, minlength=len(shell.sheets))
    items, steps = ranges(counts[sheets])
    halves = np.argsort(owners, kind="stable")[(counts.cumsum() - counts)[sheets[items]] + steps]
    points = shell.points[tails[halves]]
    # On a cut, the axis of the chords. Its outline crosses the box's sides there.
    across = (3 - axes - abs(shell.normals).argmax(axis=1)).clip(0, 2)
    limits = np.concatenate([each[every, across[sheets]] for each in (lower, upper)])
    planes, _, crossed, _ = crossings(
        shell, np.arange(len(owners)), across[owners], owners, np.tile(sheets, 2), limits
    )
    places = points[np.arange(len(items)), across[sheets[items]]]
    is_within = (limits[items] - TOLERANCE < places) & (
        places < limits[len(sheets) + items] + TOLERANCE
    )
    items = np.concatenate([items[is_within], planes % len(sheets)])
    along = axes[sheets[items]]
    places = np.vstack([points[is_within], crossed])[np.arange(len(items)), along]
    return between(items, places.clip(lower[items, along], upper[items, along]), 1e-14)


def _has_a_turn(shell: Shell, sheets: Array, starts: Array, widths: Array) -> Array:
    """Which slabs end where a curved edge runs nearly along the slices."""
    numbers, owners, _, _ = shell.halves
    edges = numbers % len(shell.ends)
    edges, owners = edges[shell.bent[edges]], owners[shell.bent[edges]]
    rows, axes = np.arange(len(edges)), slicing_axes(shell)[owners]
    slopes = abs(arcs.AT_NODES[[0, -1]] @ arcs.derivative(shell.curves[edges]))[rows, :, axes]
    places = shell.points[shell.ends[edges], axes[:, None]]
    turns = (4 * owners[:, None] + places)[slopes < 0.4 * slopes[:, ::-1]].round(9)
    is_turn = np.isin((4 * sheets + [starts, starts + widths]).round(9), turns)
    return is_turn[0] | is_turn[1]
