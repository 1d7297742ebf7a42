"""Hooke's law, written out. No solver knows of it."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import sympy as sp

from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.language import dot, eye, grad, trace
from pdesolve.errors import InputError

_ADVICE = (
    "A planar body needs plane='stress' or plane='strain' and a displacement of 2 components. A "
    "body of revolution has 2 and no plane, a solid 3 and a bar 1."
)


@dataclass(frozen=True, eq=False)
class Elastic:
    """An isotropic, linear elastic material.

    modulus, poisson: Young's modulus and Poisson's ratio. Both may be formulas or `piecewise`.
    plane: "stress" for a thin plate, "strain" for a long prism; none in 1D, 3D or with axisymmetry.
    """

    modulus: Any
    poisson: Any
    plane: str | None = None

    def __post_init__(self) -> None:
        if self.plane not in (None, "stress", "strain"):
            raise InputError(f"plane= is 'stress', 'strain' or None; got {self.plane!r}.")
        for value in _constants(self.modulus):
            if not value > 0:
                raise InputError(f"Young's modulus must be positive; got {value:g}.")
        for value in _constants(self.poisson):
            if not (-1 < value < 0.5 or (value == 0.5 and self.plane == "stress")):
                raise InputError(
                    f"Poisson's ratio must lie between -1 and 0.5; got {value:g}. For an "
                    "incompressible solid, add a pressure as in Stokes flow."
                )

    def strain(self, displacement: Any) -> Expression:
        """The symmetric part of the gradient of `displacement`."""
        slopes = grad(displacement)
        return self._named("strain", displacement, (slopes + slopes.T) / 2)

    def stress(self, displacement: Any, thermal: Any = 0) -> Expression:
        """The stress matrix of a `displacement`, by Hooke's law.

        thermal: the strain of free expansion in each direction, such as α (T - T₀).
        """
        return self._named("stress", displacement, self._stresses(displacement, thermal)[0])

    def von_mises(self, displacement: Any, thermal: Any = 0) -> Expression:
        """The von Mises measure of `stress`. In plane strain it counts that across the plane."""
        stress, across = self._stresses(displacement, thermal)
        size = 3 if self.plane is None and _size(displacement) > 1 else _size(displacement)
        mean = (trace(stress) + across) / 3
        deviator = stress - mean * eye(size)
        square = dot(deviator, deviator) + (3 - size) * (across - mean) ** 2
        return self._named("von_mises", displacement, (sp.Rational(3, 2) * square) ** sp.S.Half)

    def _stresses(self, displacement: Any, thermal: Any) -> tuple[Expression, Any]:
        modulus, nu, strain = self.modulus, self.poisson, self.strain(displacement)
        if (size := _size(displacement)) == 1:
            return modulus * (strain - thermal * eye(1)), 0
        is_thin = self.plane == "stress"
        bulk = modulus / (1 - (1 if is_thin else 2) * nu)
        pressure = bulk * nu / (1 + nu) * trace(strain) - bulk * as_expression(thermal)
        stress = modulus / (1 + nu) * strain + pressure * eye(size)
        return stress, pressure if self.plane == "strain" else 0

    def _named(self, what: str, displacement: Any, value: Expression) -> Expression:
        size = _size(displacement)
        detail = f"{what}({displacement})", size, size == 2 and not self.plane, _ADVICE
        if self.plane and size != 2:
            raise InputError(f"{displacement} has {size} components. {_ADVICE}")
        return Expression("named", value, detail=detail)


def _size(displacement: Any) -> int:
    nodes = as_expression(displacement).walk()
    for node in nodes:
        if node.kind == "array":
            return len(node.operands)
        if node.kind == "u" and node.detail and node.detail.size:
            return node.detail.size
    raise InputError(f"A displacement is a vector, like ps.unknown('d', 2); got {displacement!r}.")


def _constants(value: Any) -> list[float]:
    """The real numbers that it is, anywhere."""
    node = as_expression(value)
    if node.kind == "piecewise":
        return [each for piece in node.operands for each in _constants(piece)]
    is_real = node.kind == "sympy" and isinstance(node.detail, numbers.Number | sp.Number)
    return [float(node.detail)] if is_real else []
