"""The pieces of surface that cells share, across cuts, materials and periodic sides."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.interface import Rule
from pdesolve.geometry.solid.cells import SolidCell
from pdesolve.geometry.solid.faces import BoxFace, SolidFace
from pdesolve.geometry.solid.vectors import TOLERANCE, extents

Owned = list[tuple[int, SolidFace]]
"""Faces, each after the index of its cell."""

_NO_SHIFT = np.zeros(3)


class Meeting(NamedTuple):
    """The part of a face of the cell `near` that lies in a box, and so on the cell `far`.

    It may be empty.
    """

    near: int
    far: int
    face: SolidFace
    lower: Array
    upper: Array


def interfaces(cells: Sequence[SolidCell]) -> list[tuple[int, int, SolidFace]]:
    """As `Partition.interfaces`."""
    return list(_cut_out(meetings_of(cells)))


def meetings_of(cells: Sequence[SolidCell]) -> list[Meeting]:
    """The same before the faces are clipped, which takes far longer than finding them."""
    groups: dict[Hashable, tuple[Owned, Owned]] = defaultdict(lambda: ([], []))
    for index, cell in enumerate(cells):
        region = cell.region
        for face in cell.faces:
            part, beyond, contact = face.tag
            if part < 0:
                far = face.facing < 0 if beyond == region else beyond < region
                groups[contact, min(region, beyond), max(region, beyond)][far].append((index, face))
    return [each for near, far in groups.values() for each in _met(cells, near, far, _NO_SHIFT)]


def shared(
    cells: Sequence[SolidCell], near: Owned, far: Owned, shift: Array
) -> Iterator[tuple[int, int, SolidFace]]:
    """The pieces of `near` faces that, moved by `shift`, lie on the `far` faces of each cell."""
    return _cut_out(_met(cells, near, far, shift))


def _cut_out(found: Iterable[Meeting]) -> Iterator[tuple[int, int, SolidFace]]:
    for near, far, face, lower, upper in found:
        piece = face.within(lower, upper)
        if piece is not None and (not piece.flat or piece.measure > TOLERANCE**2):
            yield near, far, piece


def _met(cells: Sequence[SolidCell], near: Owned, far: Owned, shift: Array) -> Iterator[Meeting]:
    """A cell is a connected piece of a box. So each connected piece of a face inside that box lies
    on the cell entirely, or not at all. The exception is a cut that touches a tunnel, so that two
    cells meet along a line. There the far cell's faces serve, and near and far change places.
    """
    if not near or not far:
        return
    owners, rows = np.unique([index for index, _ in far], return_inverse=True)
    lower = extents(rows, np.array([face.lower for _, face in far]), len(owners))[0] - shift
    upper = extents(rows, np.array([face.upper for _, face in far]), len(owners))[1] - shift
    boxes = np.array([face.lower for _, face in near]), np.array([face.upper for _, face in near])
    meeting = _overlaps(*boxes, lower, upper)
    rows, columns = np.nonzero(meeting)
    low, high = (
        np.maximum(boxes[0][rows], lower[columns]),
        np.minimum(boxes[1][rows], upper[columns]),
    )
    has_rivals = (_overlaps(low, high, lower, upper) & meeting[rows]).sum(axis=1) > 1
    for row, column, is_doubtful in zip(rows.tolist(), columns.tolist(), has_rivals.tolist()):
        (index, face), other = near[row], int(owners[column])
        piece = face.within(lower[column], upper[column]) if is_doubtful else face
        if is_doubtful and piece is not None:
            piece, is_pinched = _on_cell(piece, cells[other], shift)
            if is_pinched and not shift.any():
                yield from _met(cells, [e for e in far if e[0] == other], [near[row]], shift)
                continue
        if piece is not None:
            yield Meeting(index, other, piece, lower[column], upper[column])


def _overlaps(lower: Array, upper: Array, other_lower: Array, other_upper: Array) -> Array:
    """Which boxes overlap which others, in all the directions in which the first have width."""
    needed = np.where(upper - lower > TOLERANCE, TOLERANCE, -TOLERANCE)
    found = np.ones((len(lower), len(other_lower)), bool)
    for a, b, c, d, least in zip(lower.T, upper.T, other_lower.T, other_upper.T, needed.T):
        found &= np.minimum.outer(b, d) - np.maximum.outer(a, c) > least[:, None]
    return found


def _on_cell(face: SolidFace, cell: SolidCell, shift: Array) -> tuple[SolidFace | None, bool]:
    """The connected pieces that lie mostly on the cell, and whether any lies on it only in part."""
    shares = []

    def lies_on(rule: Rule) -> bool:
        inside = cell.contains(rule.points + shift[:, None], TOLERANCE)
        shares.append(float(rule.weights @ inside / (rule.weights.sum() + 1e-300)))
        return shares[-1] > 0.5

    if isinstance(face, BoxFace):
        kept: SolidFace | None = face if lies_on(face.rule(6)) else None
    else:
        kept = face.pieces_where(lies_on)
    return kept, any(1e-3 < share < 1 - 1e-3 for share in shares)


def conforming(
    cells: Sequence[SolidCell], near: Owned, pieces: list[tuple[int, int, SolidFace]], shift: Array
) -> bool:
    """Whether the pieces cover the near faces, and each lies on its far cell entirely."""
    covered = sum(piece.measure for *_, piece in pieces) / sum(face.measure for _, face in near)
    return abs(covered - 1) < 1e-7 and all(
        cells[other].contains(piece.rule(6).points + shift[:, None], 1e-9).all()
        for _, other, piece in pieces
    )
