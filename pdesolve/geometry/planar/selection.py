"""Dividing the boundary among selectors."""

import math
from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.doubts import filled_with_doubt, followed, normal_bounds
from pdesolve.geometry.interface import Selector
from pdesolve.geometry.names import empty_error, overlap_error, readable_point
from pdesolve.geometry.planar.edges import Edge, bounding_box

_SNAP = 1e-8
_PARTS = 40
_SECTIONS = np.linspace(0, 1, 65)
_Verdict = tuple[bool, list[float]]
"""Whether a selector takes the start of an edge, and the fractions at which that changes."""


def assign_parts(
    edges: Sequence[Edge], selectors: Sequence[Selector], anchor: complex
) -> list[Edge]:
    """Boundary edges, cut where a selector changes, each with the number of its part.

    Tests see the user's own coordinates, `anchor` + z, so that x <= 0.1 holds on a side at 0.1.
    """
    x0, y0, x1, y1 = bounding_box(edges)
    diameter = math.hypot(x1 - x0, y1 - y0)
    snap = max(_SNAP * diameter, 4 * math.ulp(abs(anchor)))
    tests = [selector for selector in selectors if selector.test is not None]
    survey = _Survey(edges, anchor, snap, diameter / 2000) if tests else None
    verdicts = []
    for selector in selectors:
        if survey is None or selector.test is None:
            names = set(selector.names)
            chosen = np.array([not names.isdisjoint(edge.names) for edge in edges])
            if selector.covers is not None:
                middles = np.array([edge.middle for edge in edges]) + anchor
                chosen |= selector.covers(np.array([middles.real, middles.imag]))
            found: list[_Verdict] = [(taken, []) for taken in chosen.tolist()]
        else:
            found = survey.verdicts(selector)
            if selector.doubts is None and not any(taken or cuts for taken, cuts in found):
                spacing = sum(abs(edge.b - edge.a) for edge in edges) / 1e6
                found = _Survey(edges, anchor, snap, spacing).verdicts(selector)
        verdicts.append(found)
    result = []
    for index, edge in enumerate(edges):
        for piece, takers in _pieces(edge, [found[index] for found in verdicts], snap):
            if len(takers) > 1:
                where = " and ".join(map(repr, piece.names)) or describe(
                    piece, anchor + piece.middle
                )
                raise overlap_error(selectors[takers[0]], selectors[takers[1]], where)
            result.append(piece.labelled(piece.side, takers[0] if takers else len(selectors)))
    used = {edge.part for edge in result}
    for part, selector in enumerate(selectors):
        if part not in used:
            x, y = anchor.real, anchor.imag
            raise empty_error(selector, (x + x0, y + y0), (x + x1, y + y1))
    return result


def describe(edge: Edge, point: complex) -> str:
    """An edge that has no name, for messages, by one of its physical points."""
    kind = "side" if edge.flat else "curve"
    return f"the unnamed {kind} through {readable_point((point.real, point.imag))}"


def _pieces(edge: Edge, verdicts: list[_Verdict], snap: float) -> list[tuple[Edge, list[int]]]:
    """An edge cut at every change, and the selectors that take each piece."""
    changes = sorted(cut for _, cuts in verdicts for cut in cuts)
    if not changes:
        return [(edge, [part for part, (taken, _) in enumerate(verdicts) if taken])]
    groups = [[changes[0]]]
    for cut in changes[1:]:
        if (cut - groups[-1][-1]) * abs(edge.b - edge.a) > snap:
            groups.append([])
        groups[-1].append(cut)
    stops, takers = [], [[part for part, (taken, _) in enumerate(verdicts) if taken]]
    for group in groups:
        after = [
            part
            for part, (taken, cuts) in enumerate(verdicts)
            if taken != sum(cut <= group[-1] for cut in cuts) % 2
        ]
        if after != takers[-1]:
            t = edge.t0 + (edge.t1 - edge.t0) * (group[0] + group[-1]) / 2
            stops.append((t, edge.point(t)))
            takers.append(after)
    return list(zip(edge.divided(stops), takers))


class _Survey:
    """Points at most `spacing` apart along the edges, no nearer than `snap` to their ends."""

    def __init__(self, edges: Sequence[Edge], anchor: complex, snap: float, spacing: float) -> None:
        self.edges, self.anchor, self.snap, self.spacing = edges, anchor, snap, spacing
        fractions = []
        for edge in edges:
            ends = np.array([0.0, 1.0])
            speeds = [abs(edge.b - edge.a)] * 2 if edge.flat else abs(edge.trace(ends)[1]).tolist()
            first, last = (snap / max(speed, 2 * snap) for speed in speeds)
            steps = math.ceil(abs(edge.b - edge.a) / spacing) + 1
            fractions.append(first + (1 - first - last) / steps * np.arange(steps + 1))
        self.starts = np.cumsum([0, *map(len, fractions)])
        self.fractions = np.concatenate(fractions)
        self.owners = np.arange(len(edges)).repeat(np.diff(self.starts))
        self.places = self._at(self.owners, self.fractions)

    def _places(self, points: Array, velocity: Array) -> tuple[Array, Array]:
        points = points + self.anchor
        normals = np.array([velocity.imag, -velocity.real]) / np.maximum(abs(velocity), 1e-300)
        return np.array([points.real, points.imag]), normals

    def _at(self, owners: Array, fractions: Array) -> tuple[Array, Array]:
        """Points and normals at fractions of the edges `owners`, which ascend."""
        indices, starts = np.unique(owners, return_index=True)
        grids = zip(indices.tolist(), np.split(fractions, starts[1:]))
        traces = [self.edges[index].trace(grid) for index, grid in grids]
        return self._places(*map(np.concatenate, zip(*traces)))

    def verdicts(self, selector: Selector) -> list[_Verdict]:
        taken = _holds(selector, *self.places)
        found: list[_Verdict] = [(first, []) for first in taken[self.starts[:-1]].tolist()]
        samples = self.owners, self.fractions, taken
        if selector.doubts is not None and (closer := self._closer(selector, taken)):
            merged = [np.concatenate(each) for each in zip(samples, *closer)]
            order = np.lexsort((merged[1], merged[0]))
            if len(_changes(merged[0][order], merged[2][order])) > len(
                _changes(self.owners, taken)
            ):
                samples = merged[0][order], merged[1][order], merged[2][order]
        owners, fractions, taken = samples
        rows = _changes(owners, taken)
        for index in set(owners[rows].tolist()):
            own = rows[owners[rows] == index]
            bracket = fractions[own], fractions[own + 1]
            found[index][1].extend(self._locate(selector, self.edges[index], *bracket, taken[own]))
        return found

    def _closer(self, selector: Selector, taken: Array) -> list[tuple[Array, Array, Array]]:
        """More samples (edge, fraction, taken), between neighbours that could hide a piece."""
        assert selector.doubts is not None
        owners, fractions, (points, normals) = self.owners, self.fractions, self.places
        rows, found, length = np.flatnonzero(owners[1:] == owners[:-1]), [], self.spacing
        while length > self.snap:
            # Edges are monotone, so the ends of a stretch bound it.
            first, last = points[:, rows], points[:, rows + 1]
            least, most = normal_bounds(np.array([normals[:, rows], normals[:, rows + 1]]))
            reasons = selector.doubts(
                np.vstack([np.minimum(first, last), least]),
                np.vstack([np.maximum(first, last), most]),
            )
            changes = taken[rows] != taken[rows + 1]
            filled = filled_with_doubt(reasons, np.arange(len(rows)) // _PARTS)
            rows = rows[followed(reasons, changes, filled)]
            if not len(rows):
                break
            owners = owners[rows].repeat(_PARTS + 1)
            fractions = np.linspace(
                fractions[rows], fractions[rows + 1], _PARTS + 1, axis=1
            ).ravel()
            points, normals = self._at(owners, fractions)
            taken, length = _holds(selector, points, normals), length / _PARTS
            found.append((owners, fractions, taken))
            rows = np.arange(len(owners)).reshape(len(rows), -1)[:, :-1].ravel()
        return found

    def _locate(
        self, selector: Selector, edge: Edge, low: Array, high: Array, before: Array
    ) -> list[float]:
        """The changes inside brackets, to rounding error."""
        rows = np.arange(len(low))
        for level in range(9):
            grid = low[:, None] + (high - low)[:, None] * _SECTIONS
            places = self._places(*edge.trace(grid.ravel()))
            changed = _holds(selector, *places).reshape(grid.shape) != before[:, None]
            changed[:, 0], changed[:, -1] = False, True
            if level == 0 and (changed[:, 1:] != changed[:, :-1]).sum(axis=1).max() > 4:
                raise InputError(
                    f"{selector.label} changes along the boundary itself, near "
                    f"{readable_point(places[0][:, 0])}, so rounding decides what it selects. "
                    "Leave a margin, like x**2 + y**2 > 0.99 for the unit circle."
                )
            step = changed.argmax(axis=1)
            low, high = grid[rows, step - 1], grid[rows, step]
            if (high - low).max() < 2e-16:
                break
        return ((low + high) / 2).tolist()


def _changes(owners: Array, taken: Array) -> Array:
    """The samples whose successor on the same edge differs."""
    return np.flatnonzero((taken[1:] != taken[:-1]) & (owners[1:] == owners[:-1]))


def _holds(selector: Selector, points: Array, normals: Array) -> Array:
    assert selector.test is not None
    return np.broadcast_to(np.asarray(selector.test(points, normals), dtype=bool), points.shape[1])
