"""Elements and meshes of an interval."""

import numpy as np
from numpy.polynomial import polynomial
from skfem.element import ElementH1
from skfem.refdom import RefLine

from pdesolve.arrays import Array
from pdesolve.fem.mesh import Mesh, Stated, parabolas
from pdesolve.fem.sizing import Sizing


class ElementLine(ElementH1):
    """Lagrange's, which scikit-fem has only up to order two."""

    nodal_dofs, refdom = 1, RefLine

    def __init__(self, order: int) -> None:
        self.interior_dofs, self.maxdeg, self.dofnames = order - 1, order, ["u"] * order
        self.doflocs = np.r_[0, order, 1:order][:, None] / order

    def lbasis(self, X: Array, i: int) -> tuple[Array, Array]:
        others = np.delete(self.doflocs, i)
        shape = polynomial.polyfromroots(others) / np.prod(self.doflocs[i] - others)
        return polynomial.polyval(X[0], shape), polynomial.polyval(X, polynomial.polyder(shape))


def line_mesh(statement: Stated, sizing: Sizing) -> Mesh:
    """With a node at each interface, point source and line of gridded data."""
    cells, lines = statement.partition.cells, np.concatenate([[], *statement.lines])
    places = []
    for cell in cells:
        (low,), (high,) = cell.lower, cell.upper
        even = np.linspace(low, high, int((high - low) / sizing.size + 0.5) + 2)
        inner = lines[(lines > low + 1e-12) & (lines < high - 1e-12)]
        clear = abs(even[:, None] - inner).min(axis=1, initial=np.inf) > sizing.size / 4
        places.append(np.unique(np.r_[low, even[clear], inner, high]))
    points = np.unique(np.concatenate(places))
    starts = np.searchsorted(points, np.concatenate([each[:-1] for each in places]))
    ends = [end for cell in cells for end in cell.boundary]
    mesh = Mesh(
        points[None],
        starts[:, None] + [0, 1],
        np.repeat([cell.region for cell in cells], [len(each) - 1 for each in places]),
        np.searchsorted(points, [end.lower for end in ends]),
        np.array([end.part for end in ends]),
        np.zeros((0, 2), dtype=int),
        parabolas(np.zeros((0, 1))),
    )
    line = RefinableLine(mesh)
    while True:
        low, high = line.mesh.points[0, line.mesh.cells.T]
        marked = np.flatnonzero(high - low > 1.5 * sizing((low + high)[:, None] / 2))
        if not len(marked):
            return line.mesh
        line.refine(marked)


class RefinableLine:
    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    def refine(self, marked: Array) -> Array:
        """Halve the marked cells. Gives each cell's parent."""
        points, cells, regions = self.mesh[:3]
        parents = np.append(np.arange(len(cells)), marked)
        children = cells[parents]
        children[marked, 1] = children[len(cells) :, 0] = points.size + np.arange(len(marked))
        points = np.hstack([points, points[:, cells[marked]].mean(axis=2)])
        self.mesh = self.mesh._replace(points=points, cells=children, regions=regions[parents])
        return parents
