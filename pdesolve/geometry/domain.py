"""What every domain offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Partition, Rule, Selector


class Domain(ABC):
    """An immutable, bounded domain with named boundaries."""

    dim: int

    @property
    @abstractmethod
    def bounds(self) -> tuple[Array, Array]:
        """The lower and upper corner of the bounding box."""

    @property
    @abstractmethod
    def measure(self) -> float:
        """The length, area or volume."""

    @property
    @abstractmethod
    def boundary_names(self) -> tuple[str, ...]:
        """The names that select parts of the boundary."""

    @property
    def region_names(self) -> tuple[str, ...]:
        """The names of the regions of a mesh file."""
        return ()

    def record(self) -> dict[str, Any]:
        """The domain as plain data for `restore`: each value is an array or fits in JSON."""
        raise InputError(f"{self!r} cannot be saved.")

    def essentials(self) -> dict[str, Any]:
        """What fixes its shape and its names, out of its `record`."""
        return {k: v for k, v in self.record().items() if not k.endswith(("label", "noise"))}

    @abstractmethod
    def contains(self, *coordinates: ArrayLike) -> Array:
        """Which points lie in the closed domain."""

    @abstractmethod
    def near_surfaces(self, points: Array, reach: float) -> Iterator[Array]:
        """For each curve or surface that it is made from, the indices of the points (d, m) near it.

        They include all that are within `reach`.
        """

    @abstractmethod
    def partition(
        self,
        regions: Sequence[Domain | str] = (),
        selectors: Sequence[Selector] = (),
        angle: float = 0.0,
    ) -> Partition:
        """The domain cut along `regions` (shapes or region names), for a solver.

        `angle` is that of the `Frame`; a solid takes none.
        Raises an `InputError` for an unknown or ambiguous name, and for selectors that overlap or
        select nothing.
        """

    def rule(self, count: int) -> Rule:
        """About `count` Gauss points per direction in each body, in physical coordinates."""
        partition = self.partition()
        rules = [cell.rule(count) for cell in partition.cells]
        points = partition.frame.to_physical(np.hstack([rule.points for rule in rules]))
        weights = np.concatenate([rule.weights for rule in rules])
        return Rule(points, weights * partition.frame.scale**self.dim)
