"""Matrices of rotations about the origin."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_number, as_point
from pdesolve.geometry.solid.vectors import AXES, cross, unit

_ROUNDING = 1e-14


def rotation_matrix(angle: float, axis: Sequence[float]) -> Array:
    """Anticlockwise as seen from the tip of the axis."""
    angle, direction = as_number(angle, "The angle"), np.array(as_point(axis, 3, "The axis"))
    if not direction.any():
        raise InputError("The axis of a rotation cannot be zero. Give a direction, like (0, 0, 1).")
    skew = cross(AXES, unit(direction / abs(direction).max()))
    return tidied(AXES + np.sin(angle) * skew + (1 - np.cos(angle)) * skew @ skew)


def tidied(matrix: Array) -> Array:
    """With axes that go to axes doing so exactly."""
    matrix = np.where(abs(matrix) < _ROUNDING, 0.0, matrix)
    return np.where(np.count_nonzero(matrix, axis=0) == 1, np.sign(matrix), matrix)
