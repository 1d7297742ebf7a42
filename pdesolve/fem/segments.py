"""The boundaries and interfaces of a planar partition, cut into segments that can be split."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array, linked, ranges
from pdesolve.equations.interface import Image, Periodic
from pdesolve.errors import InputError
from pdesolve.fem.mesh import Stated
from pdesolve.fem.sizing import Sizing
from pdesolve.geometry.interface import Face
from pdesolve.geometry.planar.neighbours import part_edges

_PROBES = np.array([0.02, 0.25, 0.5, 0.75, 0.98])


class _Curve(NamedTuple):
    """A face moved by `shift`, between two regions. A periodic image repeats its `source`.

    back: on a slit, the part of the face on its right.
    """

    face: Face
    left: int
    right: int
    part: int
    shift: complex = 0
    source: int = -1
    back: int = -1

    def at(self, parameters: Array) -> Array:
        x, y = self.face.at(parameters.ravel()).points
        return (x + 1j * y + self.shift).reshape(parameters.shape)

    def pieces(self, sizing: Sizing) -> int:
        """How many equal segments to start with, by its length and by how far it turns."""
        length, turn = self.face.measure, 0.0
        if not self.face.flat:
            chords = np.diff(self.at(np.linspace(0, 1, 33)))
            turn = abs(np.angle(chords[1:] * chords[:-1].conj())).sum()
        count = max(1, round(length / sizing.size), int(np.ceil(1.1 * turn / sizing.turn)))
        return count if length > 1e-10 else 0


def _curves(statement: Stated) -> list[_Curve]:
    partition: Any = statement.partition
    conditions, cells, slits = statement.conditions, partition.cells, partition.slits()
    paired = {face for _, *faces in slits for face in faces}
    curves = [
        _Curve(face, cell.region, -1, face.part)
        for cell in cells
        for face in cell.boundary
        if not isinstance(conditions[face.part], Periodic | Image) and face not in paired
    ]
    glued = [p for p, each in enumerate(conditions) if isinstance(each, Periodic | Image)]
    ends = {end for part in glued for e in part_edges(cells, part)[1] for end in (e.a, e.b)}
    for (i, j, piece), face, twin in slits:
        if piece.a in ends or piece.b in ends:
            raise InputError(
                "The FEM baseline cannot mesh a slit that touches a periodic side. Shift the "
                "period so that the slit lies inside it."
            )
        curves.append(_Curve(piece, cells[i].region, cells[j].region, face.part, back=twin.part))
    for i, j, face in partition.interfaces(cells):
        curves.append(_Curve(face, cells[i].region, cells[j].region, -1))
    for part, condition in enumerate(conditions):
        if isinstance(condition, Periodic):
            for i, j, face in partition.matches(cells, part, condition.image):
                shift = complex(*condition.shift)
                image = _Curve(face, -1, cells[j].region, condition.image, shift, len(curves))
                curves += [_Curve(face, cells[i].region, -1, part), image]
    return curves


class Segments:
    """Chords in the order of their curves. Points are complex numbers.

    A periodic image is split with its source, so that their nodes match.
    """

    def __init__(self, statement: Stated, sizing: Sizing) -> None:
        self._curves = curves = _curves(statement)
        self._flat = np.array([curve.face.flat for curve in curves])
        self._sources = np.array([curve.source for curve in curves])
        self._tips = np.array([curve.at(np.array([0.0, 1.0])) for curve in curves])
        tips = self._tips.ravel()
        close = KDTree(np.column_stack([tips.real, tips.imag])).query_pairs(
            1e-10, output_type="ndarray"
        )
        joints = linked(len(tips), *close.T)
        self._tips = tips[np.unique(joints, return_index=True)[1][joints]].reshape(-1, 2)
        counts = np.array([curve.pieces(sizing) for curve in curves])
        self._owners, steps = ranges(counts)
        self._spans = (steps[:, None] + [0, 1]) / counts[self._owners, None]
        self._ends = self._at(self._owners, self._spans)
        self._probes = self._probed(slice(None))

    @property
    def _backwards(self) -> Array:
        """An image has the domain on its right, so it is handed out in reverse."""
        return self._sources[self._owners] >= 0

    @property
    def starts(self) -> Array:
        return np.where(self._backwards, self._ends[:, 1], self._ends[:, 0])

    @property
    def stops(self) -> Array:
        return np.where(self._backwards, self._ends[:, 0], self._ends[:, 1])

    @property
    def regions(self) -> Array:
        """(s, 2), on the left and right; -1, the outside, is always on the right."""
        table = [(c.left, c.right) if c.source < 0 else (c.right, c.left) for c in self._curves]
        return np.array(table)[self._owners]

    @property
    def parts(self) -> Array:
        return np.array([curve.part for curve in self._curves])[self._owners]

    @property
    def backs(self) -> Array:
        """The parts on the right of slits, and -1 elsewhere."""
        return np.array([curve.back for curve in self._curves])[self._owners]

    @property
    def curved(self) -> Array:
        return np.asarray(self._probes.any(axis=1))

    def nodes(self) -> tuple[Array, Array]:
        """The distinct ends, and the two of each segment."""
        return np.unique(np.column_stack([self.starts, self.stops]), return_inverse=True)

    def doubled(self, count: int) -> tuple[Array, Array]:
        """For `count` points that start with the `nodes`, a copy on each side of the slits.

        Gives the number of each point in each region (count, r), and the point that each copies.
        """
        ends, regions, is_slit = self.nodes()[1], self.regions, self.backs >= 0
        size = regions.max() + 1
        numbers = np.broadcast_to(np.arange(count)[:, None], (count, size))
        if not is_slit.any():
            return numbers, np.arange(count)
        keys = ends[:, :, None] * size + regions[:, None]
        on_slit = np.isin(ends, ends[is_slit])
        used = np.unique(keys[on_slit[:, :, None] & (regions[:, None] >= 0)])
        links = np.searchsorted(used, keys[on_slit & (self.parts < 0)[:, None]])
        _, firsts, copies = np.unique(linked(len(used), *links.T), True, True)
        originals = used[firsts] // size
        is_new = np.ones(len(originals), bool)
        is_new[np.unique(originals, return_index=True)[1]] = False
        numbers = numbers.copy()
        numbers.flat[used] = np.where(is_new, count + np.cumsum(is_new) - 1, originals)[copies]
        return numbers, np.append(np.arange(count), originals[is_new])

    def bulges(self, chosen: Array, fractions: Array) -> Array:
        """As `Mesh.bulge`: `chosen` counts the curved segments only."""
        offsets = self._bulges(np.flatnonzero(self.curved)[chosen], fractions)
        return np.array([offsets.real, offsets.imag])

    def slopes(self) -> Array:
        """(s, 2): how steeply the curve rises to the left of the chord, seen from its two ends."""
        heights = (self._probes / (self.stops - self.starts)[:, None]).imag
        slopes = np.stack([heights / _PROBES, heights / (1 - _PROBES)], axis=1)
        return np.take_along_axis(slopes, abs(slopes).argmax(axis=2)[..., None], axis=2)[..., 0]

    def turns(self) -> Array:
        """The angle that an arc turns through; a curve's uneven speed counts as turning too."""
        lengths = abs(self.stops - self.starts)
        return 2 * (abs(self._probes) / (_PROBES * (1 - _PROBES))).max(axis=1) / lengths

    def split(self, marked: Array) -> None:
        """Halve the marked segments."""
        images = np.flatnonzero(self._backwards)
        firsts = np.searchsorted(self._owners, np.arange(len(self._curves)))
        owners = self._owners[images]
        sources = images - firsts[owners] + firsts[self._sources[owners]]
        marked = marked.copy()
        marked[images] = marked[sources] = marked[images] | marked[sources]
        middles = self._spans.mean(axis=1)
        points = np.zeros(len(marked), complex)
        points[marked] = self._at(self._owners[marked], middles[marked, None])[:, 0]
        self._spans, parents = halves(self._spans, middles, marked)
        self._ends = halves(self._ends, points, marked)[0]
        self._owners, self._probes = self._owners[parents], self._probes[parents]
        self._probes[marked[parents]] = self._probed(marked[parents])

    def _at(self, owners: Array, parameters: Array) -> Array:
        """Points (s, q) on the curves `owners`, which are sorted. Joints come out bit for bit."""
        starts, stops = self._tips[owners].T[..., None]
        points = starts + parameters * (stops - starts)
        for owner in np.unique(owners[~self._flat[owners]]):
            rows = slice(*np.searchsorted(owners, [owner, owner + 1]))
            points[rows] = self._curves[owner].at(parameters[rows])
        return np.where(parameters == 0, starts, np.where(parameters == 1, stops, points))

    def _probed(self, chosen: Array | slice) -> Array:
        """An arc that all but lies on its chord counts as straight, or a cusp would never end."""
        probes = self._bulges(chosen, _PROBES)
        return probes * (abs(probes).max(axis=1, keepdims=True) > 1e-12)

    def _bulges(self, chosen: Array | slice, fractions: Array) -> Array:
        fractions = np.where(self._backwards[chosen, None], 1 - fractions, fractions)
        (low, high), (start, stop) = self._spans[chosen].T, self._ends[chosen].T
        points = self._at(self._owners[chosen], low[:, None] + fractions * (high - low)[:, None])
        offsets = points - start[:, None] - fractions * (stop - start)[:, None]
        return offsets * ~self._flat[self._owners[chosen], None]


def halves(intervals: Array, middles: Array, halved: Array) -> tuple[Array, Array]:
    """Intervals (n, 2) with the `halved` ones cut at `middles`, in order; and their parents."""
    parents = np.repeat(np.arange(len(halved)), 1 + halved)
    lower = np.flatnonzero(halved) + np.arange(halved.sum())
    intervals = intervals[parents]
    intervals[lower, 1] = intervals[lower + 1, 0] = middles[halved]
    return intervals, parents
