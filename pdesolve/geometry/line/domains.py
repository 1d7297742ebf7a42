"""Intervals, and the sets that are made of them."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, stack_points
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_number, as_point, frame_around
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Partition, Selector
from pdesolve.geometry.line.cells import End, LineCell
from pdesolve.geometry.line.partition import LinePartition
from pdesolve.geometry.names import (
    check_name,
    check_region,
    check_selectors,
    empty_error,
    overlap_error,
)

_SIDES = ("left", "right")


class LineDomain(Domain):
    """What lies between each pair of the ascending `places`, which have `names`."""

    dim = 1

    def __init__(self, places: ArrayLike, names: Sequence[str], label: str) -> None:
        self.places, self.names, self.label = np.array(places, float), tuple(names), label
        self.noise = 4 * float(np.finfo(float).eps * abs(self.places).max())
        length = self.places[-1] - self.places[0]
        if not (1e-60 < length < 1e60 and length > 64 * self.noise):
            raise InputError(
                f"{label} is {length:.3g} long, which floating-point numbers cannot resolve at "
                "its position. Move the origin near it, or change the units."
            )

    def __repr__(self) -> str:
        return self.label

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.places[:1].copy(), self.places[-1:].copy()

    @property
    def measure(self) -> float:
        return float(np.diff(self.places)[::2].sum())

    @property
    def boundary_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.names))

    def contains(self, *coordinates: ArrayLike) -> Array:
        points, shape = stack_points(coordinates, 1)
        starts, stops = self.places[::2, None] - self.noise, self.places[1::2, None] + self.noise
        return ((points >= starts) & (points <= stops)).any(axis=0).reshape(shape)[()]

    def near_surfaces(self, points: Array, reach: float) -> Iterator[Array]:
        return (np.flatnonzero(abs(points[0] - each) <= reach + self.noise) for each in self.places)

    def __or__(self, other: Domain) -> LineDomain:
        return self._combined("|", operator.or_, other)

    def __and__(self, other: Domain) -> LineDomain:
        return self._combined("&", operator.and_, other)

    def __sub__(self, other: Domain) -> LineDomain:
        return self._combined("-", np.greater, other)

    def _combined(self, symbol: str, keeps: Callable[..., Array], other: Domain) -> LineDomain:
        other = self._linear(other)
        places, middles = self._cuts([other])
        is_end = np.diff(np.pad(keeps(self.contains(middles), other.contains(middles)), 1))
        label = f"({self} {symbol} {other})"
        if not is_end.any():
            raise InputError(f"{label} is empty. Check the positions and sizes of the two shapes.")
        names = dict(zip(other.places, other.names)) | dict(zip(self.places, self.names))
        return LineDomain(places[is_end], [names[each] for each in places[is_end]], label[:200])

    def _linear(self, other: object) -> LineDomain:
        if isinstance(other, str):
            check_region(other, ())
        if not isinstance(other, LineDomain):
            raise InputError(f"{other!r} cannot be combined with {self!r}. Use ps.Interval(a, b).")
        return other

    def _cuts(self, others: Sequence[LineDomain]) -> tuple[Array, Array]:
        """Our places with theirs, less those that differ only by rounding; and the middles."""
        places = self.places
        for other in others:
            is_new = abs(other.places[:, None] - places).min(axis=1) > 4 * self.noise
            places = np.sort(np.r_[places, other.places[is_new]])
        return places, (places[1:] + places[:-1]) / 2

    def translated(self, offset: Any) -> LineDomain:
        """The domain moved by `offset`."""
        (shift,) = as_point(np.ravel(offset).tolist(), 1, "The offset")
        return LineDomain(self.places + shift, self.names, f"{self}.translated({shift})")

    def scaled(self, factor: float) -> LineDomain:
        """The domain enlarged by a positive `factor` about the origin."""
        factor = as_length(factor, "The scale factor")
        return LineDomain(self.places * factor, self.names, f"{self}.scaled({factor})")

    def partition(
        self,
        regions: Sequence[Domain | str] = (),
        selectors: Sequence[Selector] = (),
        angle: float = 0.0,
    ) -> Partition:
        shapes, frame = list(map(self._linear, regions)), frame_around(*map(list, self.bounds))
        (places, middles), parts = self._cuts(shapes), self._parts(selectors)
        part_at = dict(zip(self.places.tolist(), parts))
        units = frame.to_unit(places[None])[0].tolist()
        ends = [(unit, part_at.get(place, -1)) for unit, place in zip(units, places.tolist())]
        table = np.transpose([each.contains(middles) for each in (self, *shapes)]).tolist()
        memberships = sorted({tuple(row[1:]) for row in table if row[0]})
        cells = [
            LineCell(End(a, -1.0, first), End(b, 1.0, last), memberships.index(tuple(row[1:])))
            for ((a, first), (b, last)), row in zip(pairwise(ends), table)
            if row[0]
        ]
        rest = [name for name, part in zip(self.names, parts) if part == len(selectors)]
        labels = [*(selector.label for selector in selectors), "the rest of the boundary"]
        partition: Any = LinePartition(frame, cells, memberships, rest, labels)
        return partition

    def _parts(self, selectors: Sequence[Selector]) -> list[int]:
        counts, points = Counter(self.names), self.places[None]
        check_selectors(selectors, counts, [name for name in _SIDES if counts[name] > 1])
        parts = np.full(len(self.names), len(selectors))
        for part, selector in enumerate(selectors):
            taken = np.isin(self.names, selector.names)
            if selector.test:
                taken |= selector.test(points, np.resize([-1.0, 1.0], points.shape))
            if selector.covers:
                taken |= selector.covers(points)
            if not taken.any():
                raise empty_error(selector, *self.bounds)
            for end in np.flatnonzero(taken & (parts < part)):
                raise overlap_error(selectors[parts[end]], selector, self.names[end])
            parts[taken] = part
        return parts.tolist()

    def plot(self, ax: Any = None) -> Any:
        """Draw the domain with its named ends, on new axes or `ax`. Returns the figure."""
        from pdesolve.geometry.line.plotting import plot_domain

        return plot_domain(self.places, self.names, ax)

    def record(self) -> dict[str, Any]:
        return {"kind": "line", "places": self.places, "names": self.names, "label": self.label}


class Interval(LineDomain):
    """a ≤ x ≤ b. Its ends are `left` and `right`, or both have the `name`."""

    def __init__(self, a: float, b: float, name: str | None = None) -> None:
        a, b = (as_number(end, "The end of an Interval") for end in (a, b))
        if a >= b:
            raise InputError(f"An Interval needs a < b; got {a} and {b}.")
        names = _SIDES if name is None else [check_name(name)] * 2
        super().__init__([a, b], names, f"Interval({a}, {b})")


class Ends:
    """The `SmoothFaces` of a line."""

    def __init__(self, domain: LineDomain) -> None:
        self._places = domain.places
        self.tolerance = 1e-12 * float(np.ptp(domain.places)) + domain.noise

    def feet(self, point: Array) -> tuple[Array, Array]:
        return np.arange(len(self._places)), self._places[None]

    def numbers_at(self, points: Array) -> Array:
        return abs(points[0] - self._places[:, None]).argmin(axis=0)


def from_record(record: Mapping[str, Any]) -> LineDomain:
    places, names = np.asarray(record["places"], float), list(map(str, record["names"]))
    if places.shape != (len(names),) or len(names) % 2 or not (np.diff(places) > 0).all():
        raise ValueError("its ends are out of order")
    return LineDomain(places, names, str(record["label"]))
