"""A mesh of triangles or tetrahedra, as both meshers hand it over."""

from collections.abc import Callable
from typing import NamedTuple

from pdesolve.arrays import Array
from pdesolve.equations.interface import Statement
from pdesolve.equations.model import Model

Stated = Statement | Model
"""A compiled problem of either kind. Meshes need only what the two share."""


class Mesh(NamedTuple):
    """Straight simplices in unit coordinates, and how some of their edges bend.

    points: (d, n).
    cells, regions: (m, d + 1) and (m,).
    facets, parts: (k, d) and (k,), on the boundary.
    curved: (e, 2), the ends of the edges that follow a curve.
    bulge: from rising indices (n,) into `curved`, and fractions (q,) or (n, q) along those edges,
        to the offsets (d, n, q) from chord to curve.
    """

    points: Array
    cells: Array
    regions: Array
    facets: Array
    parts: Array
    curved: Array
    bulge: Callable[[Array, Array], Array]


def parabolas(offsets: Array) -> Callable[[Array, Array], Array]:
    """The `bulge` of quadratic edges, whose middles lie `offsets` (e, d) from their chords."""
    return lambda chosen, fractions: offsets[chosen].T[:, :, None] * 4 * fractions * (1 - fractions)
