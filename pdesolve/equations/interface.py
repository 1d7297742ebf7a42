"""What solvers ask of a problem: arrays, in the unit coordinates of its partition.

Coefficients carry the frame's scale, so applying them to derivatives in unit coordinates gives the
value of the expression as the user wrote it.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.interface import Cell, Face, Partition, Rule


class Coefficients(NamedTuple):
    """zeroth u + first · ∇u + second : ∇∇u at m points, with None for an absent term.

    Shapes are (m,), (d, m) and, symmetric, (d, d, m). The last axis is 1 for a constant term.
    Arrays are real unless the term is complex.
    """

    zeroth: Array | None = None
    first: Array | None = None
    second: Array | None = None


class Suspects(NamedTuple):
    """Points (d, n) at the highs and lows of narrow features, and the features' widths (d, n)."""

    points: Array
    widths: Array


class Form(Protocol):
    """A linear equation within one region: coefficients applied to u = data.

    Both methods raise an `InputError` where a value is not finite.
    """

    @property
    def constant(self) -> bool:
        """Whether the coefficients are the same everywhere, but for their use of the normal."""

    @property
    def constant_data(self) -> bool: ...

    def coefficients(self, points: Array, normals: Array | None = None) -> Coefficients: ...

    def operator(self, points: Array) -> Coefficients:
        """Those of an equation, with the hoop term of a body of revolution, which they lack."""

    def data(self, points: Array, normals: Array | None = None) -> Array:
        """The right-hand side (m,), without point sources."""

    @property
    def opaque(self) -> bool:
        """Whether it holds callables, whose features only sampling can find."""

    def suspects(self, cell: Cell) -> Suspects:
        """Where the formulas have features that are narrow for a cell."""

    def suspects_along(self, face: Face) -> Array:
        """The same on a face in 2D, as its parameters."""

    def suspects_on(self, face: Face) -> Rule:
        """The same on a face in 3D. The weights are the features' areas."""


class Sheets(Protocol):
    """The sources on interfaces."""

    @property
    def holding(self) -> Collection[int]:
        """The regions next to one that depends on u."""

    def between(
        self, ours: int, theirs: int, here: Rule, there: Rule, factor: complex = 1.0
    ) -> tuple[Array | None, Array]:
        """a and g in: factor × our flux - their flux + a × our u = g, along our normals.

        `there` differs from `here`, and `factor` from one, only between periodic sides.
        """


class Local(NamedTuple):
    """A boundary equation in u and its first derivatives, as a form for each region."""

    forms: Sequence[Form]


class Periodic(NamedTuple):
    """On the part `image`, which is this one moved by `shift`, u and ∇u are `factor` times ours."""

    image: int
    shift: Array
    factor: complex


class Image(NamedTuple):
    """The far side of the periodic condition on the part `source`."""

    source: int


class Floating(NamedTuple):
    """u is one unknown constant, and the physical flux totals `flux`."""

    flux: complex


class Outgoing(NamedTuple):
    """The radiation condition on a circle or sphere, outside which Δu + wavenumber² u = 0.

    At the end of a line it is a `Local` one instead.
    """

    center: Array
    radius: float
    wavenumber: complex


Condition = Local | Periodic | Image | Floating | Outgoing


class PointSource(NamedTuple):
    """`strength` times the delta function of unit coordinates, on the right-hand side.

    faces: how many faces of the boundary meet there. All of it enters the domain.
    is_on_axis: whether it is a point of a body of revolution, with the delta function of space.
    tail: on the boundary, the normal, and the density of a line source along it that makes 1/r
        meet the condition, if one does: half the mean curvature, less any Robin term.
    """

    point: Array
    strength: Any
    faces: int = 0
    is_on_axis: bool = False
    tail: tuple[Array, complex] | None = None


@dataclass(frozen=True)
class Statement:
    """A checked and compiled problem.

    equations, fluxes: by `Cell.region`. A flux form is n · K∇u, so it needs normals.
    conditions, keys: by `Face.part`; `keys` are those of the user's `bc`.
    regions: what the partition was asked to cut along.
    lines: for each axis, the sorted places where gridded data kink or jump, if there are any.
    contacts: by the regions on either side, R in: their u - our u = R × n · K∇u along our normal.
    axisymmetric: whether x is a radius. The flux forms then hold the factor 2πx, as `girths`.
    axis: the part that lies on the axis, if any. It needs no rows, as bounded functions meet it.
    """

    partition: Partition
    equations: Sequence[Form]
    fluxes: Sequence[Form]
    conditions: Sequence[Condition]
    keys: Sequence[Hashable]
    sources: Sequence[PointSource]
    regions: Sequence[object]
    is_complex: bool
    sheets: Sheets | None = None
    lines: Sequence[Array] = ()
    contacts: Mapping[tuple[int, int], float] = field(default_factory=dict)
    axisymmetric: bool = False
    axis: int = -1

    @property
    def dim(self) -> int:
        return len(self.partition.frame.origin)

    def girths(self, points: Array) -> Array:
        """The length of the circle that each point of a body of revolution stands for; else one."""
        if not self.axisymmetric:
            return np.ones(points.shape[1:])
        frame = self.partition.frame
        return 2 * np.pi * abs(frame.origin[0] + frame.scale * points[0])
