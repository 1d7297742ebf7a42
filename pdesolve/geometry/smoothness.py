"""What counts as one smooth face or side."""

import math
from typing import Protocol

import numpy as np

from pdesolve.arrays import Array

_CREASE = math.radians(35)  # Between the turns of a circle of twelve facets and one of ten.
_TANGENT = math.radians(0.5)  # Drawings and CAD files hold tangency only roughly.
_STRAIGHT = 1e-7


def is_smooth(turns: Array, faceted: Array, flat: Array) -> Array:
    """Which joints are smooth, from the angles between their normals.

    faceted, flat: whether that holds on both sides of a joint.
    """
    return np.asarray(turns < np.where(faceted, _CREASE, np.where(flat, _STRAIGHT, _TANGENT)))


class SmoothFaces(Protocol):
    """The numbered smooth faces of a domain, in physical coordinates.

    tolerance: distances that differ by less are equal.
    """

    tolerance: float

    def feet(self, point: Array) -> tuple[Array, Array]:
        """Faces and points (d, m) on them, with the nearest of each face that may be nearest."""

    def numbers_at(self, points: Array) -> Array:
        """The faces that points (d, m) of the boundary lie on."""
