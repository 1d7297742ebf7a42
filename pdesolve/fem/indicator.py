"""The standard residual error indicator of a finite element solution."""

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.divergence import DivergenceForm
from pdesolve.fem.space import Space, barycentric
from pdesolve.fem.triangle_rules import simplex_rule


def indicators(forms: list[DivergenceForm], space: Space, values: Array) -> Array:
    """Each cell's share of the error in energy, for order p, size h and conductivity κ:

        η² = (h / p)² ‖f + div(K∇u) - b · ∇u - c u‖² / κ + (h / p) ‖[n · K∇u]‖² / 2κ,

    with the jumps on its inner sides. Across a change of material, κ is the larger one.
    """
    count, topology = len(space.regions), space.topology
    squares, kappas = np.empty((2, count))
    along, weights = simplex_rule(space.dim - 1, space.order + 1)
    jumps = np.zeros((topology.facets.shape[1], len(weights)), dtype=values.dtype)
    for cells in space.batches():
        form, nodal = forms[space.regions[cells[0]]], values[space.cell_dofs[cells]]
        squares[cells], kappas[cells], flux = _interior(form, space, cells, nodal)
        for side, ends in enumerate(space.element.refdom.facets):
            reference = space.element.refdom.p[:, ends] @ barycentric(along)
            normals = space.normals(space.geometry(cells, reference)[1], side)[0]
            outflow = (normals * (flux @ space.shapes(reference)[0])).sum(axis=0)
            np.add.at(jumps, topology.t2f[side, cells], outflow)
    spans = np.diff(topology.p[:, topology.facets], axis=1).swapaxes(0, 1)
    across = spans[0] if space.dim == 2 else np.cross(spans[0], spans[1], axis=0)
    stretch = np.linalg.norm(across, axis=0)
    shares = (
        stretch ** (space.dim / (space.dim - 1))
        * (abs(jumps) ** 2 @ weights)
        / kappas[topology.f2t].max(axis=0)
    )
    shares[topology.f2t[1] < 0] = 0
    return np.sqrt(squares + shares[topology.t2f].sum(axis=0) / (2 * space.order))


def _interior(
    form: DivergenceForm, space: Space, cells: Array, nodal: Array
) -> tuple[Array, Array, Array]:
    """The first term of η², κ, and K∇u (d, c, n) projected on each cell's shape functions."""
    reference, weights = simplex_rule(space.dim, space.order + 1)
    shapes, slopes = space.shapes(reference)
    points, inverse, determinant = space.geometry(cells, reference)
    matrix, advection, reaction, source, _ = (
        term.reshape(*term.shape[:-1], *determinant.shape)
        for term in form(points.reshape(space.dim, -1))
    )
    slopes = slopes.swapaxes(0, 1)
    gradient = np.einsum("jicq,jcq->icq", inverse, (nodal - nodal[:, :1]) @ slopes)
    projection = np.linalg.solve(shapes * weights @ shapes.T, shapes * weights).T
    flux = (matrix * gradient).sum(axis=1) @ projection
    divergence = (inverse * (flux @ slopes[:, None])).sum(axis=(0, 1))
    lower = (advection * gradient).sum(axis=0) + reaction * (nodal @ shapes)
    measures = abs(determinant) * weights
    norms = (abs(source + divergence - lower) ** 2 * measures).sum(axis=1)
    kappas = abs(matrix.trace()).mean(axis=1) / space.dim
    sizes = (measures.sum(axis=1) / weights.sum()) ** (1 / space.dim)
    return (sizes / space.order) ** 2 * norms / kappas, kappas, flux
