"""Slits of no width, and the cuts that leave each cell on one side of them.

A patch's function cannot jump. So each slit's line divides the pieces of the domain that the slit
runs through, as the outline of a region would, under a negative number. Only the stretch along
the slit then becomes boundary. Earlier cuts end later ones, which keeps the pieces few.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NoReturn

from numpy.typing import ArrayLike

from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_point
from pdesolve.geometry.names import check_name
from pdesolve.geometry.planar.contacts import close_pairs
from pdesolve.geometry.planar.curves import EPSILON, dot
from pdesolve.geometry.planar.edges import Edge, Regions, Side, bounding_box, marks
from pdesolve.geometry.planar.loops import merge_collinear, too_close_error
from pdesolve.geometry.planar.overlay import Filling, overlay


class Segment:
    """The line from `a` to `b`. `domain - Segment(a, b)` has a slit there, with two faces.

    name: the boundary name of both faces.
    """

    def __init__(self, a: ArrayLike, b: ArrayLike, name: str | None = None) -> None:
        start, stop = as_point(a, 2, "A Segment's start"), as_point(b, 2, "A Segment's end")
        self.a, self.b = complex(*start), complex(*stop)
        self.side = Side(() if name is None else ((check_name(name), 0),))
        self.label = f"Segment({start}, {stop}{'' if name is None else f', name={name!r}'})"
        self.noise = EPSILON * max(abs(self.a), abs(self.b))
        if abs(self.b - self.a) <= 64 * self.noise:
            raise InputError(f"{self.label} has no length. Give two different points.")

    def __repr__(self) -> str:
        return self.label

    def refuse(self, *_: object) -> NoReturn:
        raise InputError(
            f"{self.label} has no area, so it is no domain and no region. Subtract it from a "
            "planar domain to make a slit, as in domain - first - second."
        )

    __or__ = __ror__ = __and__ = __rand__ = __sub__ = __rsub__ = refuse


def clipped(slits: Sequence[Edge], boundary: Sequence[Edge], noise: float) -> list[Edge]:
    """The stretches of slits that have the inside of `boundary` on both hands."""
    tol, found = tolerance(boundary, noise), []
    boundary = [edge.labelled(Side()) for edge in boundary]
    for slit in slits:
        chords = [e for e in _halved(boundary, slit, -1, None, noise) if e.side.right is not None]
        found += [piece for piece, over in stretches([slit], chords, tol) if over]
    return found


def uncovered(
    slits: Sequence[Edge], boundary: Sequence[Edge], others: Sequence[Edge], noise: float
) -> list[Edge]:
    """What is left of slits in a union with the inside of `boundary`, which has slits `others`."""
    tol = tolerance(boundary, noise)
    covers = stretches(clipped(slits, boundary, noise), others, tol)
    filled = [piece for piece, over in covers if not over]
    return [piece for piece, over in stretches(slits, filled, tol) if not over]


def distinct(slits: Sequence[Edge], tol: float) -> list[Edge]:
    """Where slits overlap, one stretch with the names of all."""
    found = [
        piece.labelled(Side(_names(over)))
        for slit in slits
        for piece, over in stretches([slit], slits, tol)
        if not over or over[0] is slit
    ]
    return merge_collinear(found, 1e-4 * tol)


def renamed(edges: Sequence[Edge], slits: Sequence[Edge], tol: float) -> list[Edge]:
    """Edges whose boundary has the names of the slits that it runs along, as their faces had."""
    outer = stretches([edge for edge in edges if edge.side.right is None], slits, tol)
    pieces = [e.labelled(e.side._replace(names=_names(over))) if over else e for e, over in outer]
    return pieces + [edge for edge in edges if edge.side.right is not None]


def parted(edges: list[Edge], slits: Sequence[Edge], noise: float) -> list[Edge]:
    """With cuts, so that the two hands of every slit have different `marks`."""
    tol = tolerance(edges, noise)
    for number, slit in enumerate(sorted(slits, key=lambda slit: -slit.measure), 1):
        inner = [e for e in _halved(edges, slit, -number, None, noise) if e.side.right is not None]
        hands = [
            (marks(piece.side.left), marks(piece.side.right or frozenset()))
            for piece, over in stretches(inner, [slit], tol)
            if over
        ]
        if crossed := {left & right for left, right in hands if left ^ right == {-number}}:
            edges = _halved(edges, slit, -number, crossed, noise)
    return edges


def opened(edges: Sequence[Edge], slits: Sequence[Edge], tol: float) -> list[Edge]:
    """`parted` edges, with two faces of boundary in place of each stretch along a slit."""
    result, length = [edge for edge in edges if edge.side.right is None], 0.0
    for piece, over in stretches([e for e in edges if e.side.right is not None], slits, tol):
        _, left, right = piece.side
        if over and right is not None and marks(left) != marks(right):
            names, length = _names(over), length + piece.measure
            result += [piece.labelled(Side(names, left)), piece.reversed(Side(names, right))]
        else:
            result.append(piece)
    if abs(length - sum(slit.measure for slit in slits)) > 4 * tol * len(slits):
        raise too_close_error()
    return result


def tolerance(edges: Sequence[Edge], noise: float) -> float:
    """How near a slit must be to an edge to lie on it: a little more than `overlay` moves it."""
    x0, y0, x1, y1 = bounding_box(edges)
    return 2e-10 * min(x1 - x0, y1 - y0) + 60 * noise


def stretches(
    edges: Sequence[Edge], slits: Sequence[Edge], tol: float
) -> Iterator[tuple[Edge, list[Edge]]]:
    """The edges, divided at the ends of the slits along them, with the slits over each piece."""
    near: dict[int, list[Edge]] = {}
    for index, other in close_pairs(edges, slits, tol) if edges and slits else ():
        if edges[index].flat:
            near.setdefault(index, []).append(slits[other])
    for index, edge in enumerate(edges):
        if index in near:
            yield from _stretches(edge, near[index], tol)
        else:
            yield edge, []


def _stretches(edge: Edge, slits: list[Edge], tol: float) -> Iterator[tuple[Edge, list[Edge]]]:
    tangent, length = edge.heading(0)[0], edge.measure
    spans, ends = [], list[tuple[float, complex]]()
    for slit in slits:
        places = [dot(tangent, end - edge.a) for end in (slit.a, slit.b)]
        low, high = max(min(places), 0.0), min(max(places), length)
        if low < high and all(abs(slit.offset(edge.a + s * tangent)) <= tol for s in (low, high)):
            spans.append((low, high, slit))
            ends += zip(places, (slit.a, slit.b))
    stops = [(0.0, edge.a)]
    for place, end in sorted(ends, key=lambda each: each[0]):
        if stops[-1][0] + tol < place < length - tol:
            stops.append((place, end - 1j * tangent * edge.offset(end)))
    for (start, a), (stop, b) in pairwise([*stops, (length, edge.b)]):
        over = [slit for low, high, slit in spans if low < (start + stop) / 2 < high]
        yield edge.piece(a, b, 0.0, 1.0), over


def _names(slits: Sequence[Edge]) -> tuple[tuple[str, int], ...]:
    return tuple(dict.fromkeys(name for slit in slits for name in slit.side.names))


def _halved(
    edges: Sequence[Edge], slit: Edge, mark: int, pieces: Collection[Regions] | None, noise: float
) -> list[Edge]:
    """With a `mark` to the left of the slit's line: in some `pieces`, or in all."""
    x0, y0, x1, y1 = bounding_box(edges)
    tangent = slit.heading(0)[0]
    foot = slit.a + tangent * dot(tangent, complex(x0 + x1, y0 + y1) / 2 - slit.a)
    reach = tangent * abs(complex(x1 - x0, y1 - y0))
    corners = [foot + reach * step for step in (-1, 1, 1 + 2j, -1 + 2j, -1)]
    half = [Edge(a, b, Side((), frozenset([mark]))) for a, b in pairwise(corners)]
    return overlay(edges, half, partial(_marked, pieces), noise)


def _marked(pieces: Collection[Regions] | None, own: Filling, half: Filling) -> Filling:
    if own is None or half is None or (pieces is not None and marks(own) not in pieces):
        return own
    return own | half
