"""The solution on one patch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array, chunks, stack_points
from pdesolve.equations.interface import Coefficients
from pdesolve.errors import InputError
from pdesolve.features.ridge import Network
from pdesolve.geometry.interface import Cell, Frame
from pdesolve.spaces.field import Field
from pdesolve.spaces.ridges import VALUE
from pdesolve.spaces.singular.functions import Functions


class Piece(ABC):
    """One patch of a solution, on which u = `network` + `singular_part`.

    radial: the fields that are radial components in a body of revolution.
    """

    radial: Sequence[int] = ()

    def __init__(self, frame: Frame, cells: Sequence[Cell], degree: int) -> None:
        self.frame, self.cells, self.degree = frame, cells, degree

    @property
    @abstractmethod
    def network(self) -> Network:
        """The ridge network of this patch, in physical coordinates."""

    @abstractmethod
    def derivatives(self, points: Array, orders: Sequence[tuple[int, ...]]) -> Array:
        """For each tuple of axes, that derivative of u in unit coordinates: (orders, m).

        With several fields it is (orders, fields, m).
        """

    def ceiling(self, field: int, sign: float) -> float:
        """A bound on `sign` times a real field, if one is cheap."""
        return np.inf

    @property
    def box(self) -> tuple[Array, Array]:
        """The bounding box in unit coordinates."""
        corners = np.array([(cell.lower, cell.upper) for cell in self.cells])
        return corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The lower and upper corner of a box that holds the patch."""
        return self.frame.physical_box(*self.box)

    def contains(self, *coordinates: ArrayLike) -> Array:
        """Which points lie in the closed patch."""
        points, shape = stack_points(coordinates, len(self.frame.origin))
        unit = self.frame.to_unit(points)
        held = [cell.contains(unit, slack(self.frame)) for cell in self.cells]
        return np.any(held, axis=0).reshape(shape)[()]

    def singular_part(self, *coordinates: ArrayLike) -> Array:
        """What the functions of corners, holes and point sources add to the network."""
        points, shape = stack_points(coordinates, len(self.frame.origin))
        return self._singular(self.frame.to_unit(points), [VALUE])[0].reshape(shape)[()]

    def _singular(self, points: Array, operators: Sequence[Coefficients]) -> Array:
        return np.zeros((len(operators), points.shape[1]))

    def __repr__(self) -> str:
        lower, upper = (tuple(corner.round(12).tolist()) for corner in self.bounds)
        return f"<patch of degree {self.degree} from {lower} to {upper}>"


class PatchPiece(Piece):
    """The solver's `field` on one cell."""

    def __init__(self, frame: Frame, cell: Cell, degree: int, field: Field) -> None:
        super().__init__(frame, [cell], degree)
        self.field = field

    @property
    def network(self) -> Network:
        frame, ridges, function = self.frame, self.field.ridges, self.field.networks[..., 0]
        if not frame.angle:
            return ridges.network(function, frame)
        upright = ridges.network(function, Frame(np.zeros(2), frame.scale))
        features = upright.features.mapped(frame.origin, frame.along_unit(np.eye(2)))
        return Network(features, upright.coefficients)

    def derivatives(self, points: Array, orders: Sequence[tuple[int, ...]]) -> Array:
        operators = [derivative_operator(axes, len(points)) for axes in orders]
        smooth = self.field.ridges.apply(self.field.networks, points, operators)[:, 0]
        return smooth + self._singular(points, operators) if self.field.terms else smooth

    @property
    def terms(self) -> Sequence[tuple[Functions, Array]]:
        """Its singular functions, with their weights."""
        return self.field.terms

    def _singular(self, points: Array, operators: Sequence[Coefficients]) -> Array:
        dtype = np.result_type(float, *(weights for _, weights in self.terms))
        result = np.zeros((len(operators), points.shape[1]), dtype)
        for functions, coefficients in self.terms:
            for run in chunks(points.shape[1], len(functions), 2**17):
                result[:, run] += functions.combine(coefficients, points[:, run], operators)[:, 0]
        return result


class WholePiece(Piece):
    """One plain network on the whole domain."""

    def __init__(self, frame: Frame, cells: Sequence[Cell], network: Network) -> None:
        super().__init__(frame, cells, 2 * network.features.resolution)
        self._network = network

    @property
    def network(self) -> Network:
        return self._network

    def derivatives(self, points: Array, orders: Sequence[tuple[int, ...]]) -> Array:
        features, coefficients = self._network.features, self._network.coefficients
        physical = self.frame.to_physical(points)
        result = np.empty((len(orders), points.shape[1]), coefficients.dtype)
        for row, axes in zip(result, orders):
            operator = derivative_operator(axes, len(points))
            for run in chunks(len(row), len(features)):
                row[run] = features.apply(physical[:, run], *operator) @ coefficients
            row *= self.frame.scale ** len(axes)
        return result


def derivative_operator(axes: tuple[int, ...], dim: int) -> Coefficients:
    if not axes:
        return VALUE
    unit = np.eye(dim)
    if len(axes) == 1:
        return Coefficients(first=unit[:, axes])
    if len(axes) > 2:
        raise InputError(
            "This solution has no derivatives above second order. Use its equation to write them "
            "with lower ones."
        )
    pair = np.outer(*unit[list(axes)])
    return Coefficients(second=(pair + pair.T)[:, :, None] / 2)


def slack(frame: Frame) -> float:
    """How far outside, in unit coordinates, a point counts as on the boundary."""
    return 1e-12 + 4e-16 * float(abs(frame.origin).max()) / frame.scale
