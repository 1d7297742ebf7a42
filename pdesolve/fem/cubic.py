"""The cubic Lagrange tetrahedron, which scikit-fem lacks."""

import numpy as np
from skfem.element import ElementH1
from skfem.refdom import RefTet

from pdesolve.arrays import Array

_NODES = [
    *([corner] * 3 for corner in range(4)),
    *(node for a, b in RefTet.edges for node in ([a, a, b], [a, b, b])),
    *RefTet.facets,
]
"""Each node is the mean of three corners."""


class ElementTetP3(ElementH1):
    """For cells with sorted corners, so that neighbours agree on the two nodes of an edge."""

    nodal_dofs, edge_dofs, facet_dofs = 1, 2, 1
    maxdeg = 3
    dofnames = ["u"] * 4
    doflocs = RefTet.p.T[_NODES].mean(axis=1)
    refdom = RefTet

    def lbasis(self, X: Array, i: int) -> tuple[Array, Array]:
        """A product of (3λ - j) / (j + 1) for the node's corners, where j counts their repeats."""
        weights, slopes = [1 - X.sum(axis=0), *X], np.vstack([-np.ones(3), np.eye(3)])
        value, gradient = np.ones_like(X[0]), np.zeros_like(X)
        for place, corner in enumerate(_NODES[i]):
            repeats = _NODES[i][:place].count(corner)
            factor = (3 * weights[corner] - repeats) / (repeats + 1)
            gradient = gradient * factor + np.multiply.outer(
                3 * slopes[corner] / (repeats + 1), value
            )
            value = value * factor
        return value, gradient
