"""The error indicators of a finite element solution."""

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.divergence import DivergenceForm
from pdesolve.equations.interface import Statement
from pdesolve.fem.assembly import flux_weights
from pdesolve.fem.mixed import Mixed
from pdesolve.fem.solution import FEMSolution
from pdesolve.fem.space import Space, barycentric
from pdesolve.fem.triangle_rules import simplex_rule
from pdesolve.geometry.interface import Rule


def indicators(
    statement: Statement, forms: list[DivergenceForm], space: Space, values: Array
) -> Array:
    """Each cell's share of the error in energy, for order p, size h and conductivity κ:

        η² = (h / p)² ‖f + div(K∇u) - b · ∇u - c u‖² / κ + (h / p) ‖[n · K∇u]‖² / 2κ,

    with the jumps on its inner sides, less any source there. Across a change of material, κ is the
    larger one. A contact adds the misfit of its law. On an interval the first term is enough.
    """
    count, topology = len(space.regions), space.topology
    squares, kappas = np.empty((2, count))
    if space.dim == 1:
        for cells in space.batches():
            form, nodal = forms[space.regions[cells[0]]], values[space.cell_dofs[cells]]
            squares[cells] = _interior(form, space, cells, nodal)[0]
        return np.sqrt(squares)
    along, weights = simplex_rule(space.dim - 1, space.order + 1)
    outflows = np.zeros((2, topology.facets.shape[1], len(weights)), dtype=values.dtype)
    for cells in space.batches():
        form, nodal = forms[space.regions[cells[0]]], values[space.cell_dofs[cells]]
        squares[cells], kappas[cells], flux = _interior(form, space, cells, nodal)
        for side, ends in enumerate(space.element.refdom.facets):
            reference = space.element.refdom.p[:, ends] @ barycentric(along)
            normals = space.normals(space.geometry(cells, reference)[1], side)[0]
            outflow = (normals * (flux @ space.shapes(reference)[0])).sum(axis=0)
            facets = topology.t2f[side, cells]
            outflows[(topology.f2t[0, facets] != cells).astype(int), facets] = outflow
    spans = np.diff(topology.p[:, topology.facets], axis=1).swapaxes(0, 1)
    across = spans[0] if space.dim == 2 else np.cross(spans[0], spans[1], axis=0)
    stretch = np.linalg.norm(across, axis=0)
    sizes, kappas = stretch ** (1 / (space.dim - 1)), kappas[topology.f2t].max(axis=0)
    misfits = outflows.sum(axis=0) - _sheets(statement, forms, space, values, along)
    shares = stretch * sizes * (abs(misfits) ** 2 @ weights) / kappas
    if len(facets := space.contacts):
        jumps, conductances = _contacts(statement, space, values, along)
        misfits = (outflows[0, facets] - outflows[1, facets]) / 2 - conductances * jumps
        stiffness = (kappas / sizes)[facets, None] + abs(conductances)
        shares[facets] += stretch[facets] * (abs(misfits) ** 2 / stiffness @ weights)
    shares[topology.f2t[1] < 0] = 0
    return np.sqrt(squares + shares[topology.t2f].sum(axis=0) / (2 * space.order))


def kinks(mixed: Mixed, solution: FEMSolution) -> Array:
    """For any equations: how far each cell's gradients are from their means at its nodes.

    The means are by region, and each unknown counts relative to the norm of its own gradient.
    """
    model, space, cells = mixed.model, mixed.space, np.arange(len(mixed.parents))
    reference, local = space.element.doflocs.T, solution.local(cells)
    _, inverse, determinant = space.geometry(cells, reference)
    keys = space.cell_dofs * len(model.forms) + space.regions[:, None]
    groups = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    slopes, squares = space.shapes(reference)[1].swapaxes(0, 1), np.zeros(len(cells))
    measures, counts = abs(determinant).mean(axis=1), np.bincount(groups.ravel())
    for span, floor in zip(model.fields.spans.values(), solution.floors):
        if model.halves[span[0]]:
            gradients = np.einsum("jicn,fjcn->cnfi", inverse, local[span, None] @ slopes)
            sums = np.zeros((len(counts), *gradients.shape[2:]), gradients.dtype)
            np.add.at(sums, groups, gradients)
            misfits = gradients - sums[groups] / counts[groups, None, None]
            own, whole = (
                measures * (abs(e) ** 2).mean(axis=(1, 2, 3)) for e in (misfits, gradients)
            )
            least = (floor + 1e-8 * abs(local[span]).max()) ** 2 * measures.sum()
            squares += own / (whole.sum() + least or 1)
    return np.sqrt(np.bincount(mixed.parents, squares))


def _sheets(
    statement: Statement, forms: list[DivergenceForm], space: Space, values: Array, along: Array
) -> Array:
    """The jumps of n · K∇u that sources on interfaces ask for, at points of each facet."""
    refdom = space.element.refdom
    wanted = np.zeros((space.topology.facets.shape[1], along.shape[1]), dtype=values.dtype)
    if statement.sheets is None:
        return wanted
    for piece, theirs, facets in space.interfaces():
        assert piece.side is not None
        reference = refdom.p[:, refdom.facets[piece.side]] @ barycentric(along)
        points, inverse, _ = space.geometry(piece.cells, reference)
        normals = space.normals(inverse, piece.side)[0].reshape(space.dim, -1)
        rule = Rule(points.reshape(space.dim, -1), np.ones(normals.shape[1]), normals)
        zeroth, data = statement.sheets.between(piece.region, theirs, rule, rule)
        if zeroth is not None:
            data = data - zeroth * np.ravel(
                values[space.cell_dofs[piece.cells]] @ space.shapes(reference)[0]
            )
        scales = flux_weights(statement, forms, piece.region, rule.points, normals)
        wanted[facets] = (data / scales).reshape(len(facets), -1)
    return wanted


def _contacts(
    statement: Statement, space: Space, values: Array, along: Array
) -> tuple[Array, Array]:
    """At points of the contacts (k, q): the jump of u, and the flux that a jump of one drives."""
    refdom, dofs = space.element.refdom, space.cell_dofs.ravel()
    shapes = space.shapes(refdom.p[:, refdom.facets[0]] @ barycentric(along))[0]
    shapes = shapes[space.side_nodes[0]]
    ours, theirs = (dofs[space.slots(space.contacts, which)] for which in (0, 1))
    pairs = space.regions[space.topology.f2t[:, space.contacts]].T.tolist()
    resistances = np.array([[statement.contacts[a, b]] for a, b in pairs])
    girths = statement.girths(space.nodes[:, ours] @ shapes)
    conductances = girths / (resistances * statement.partition.frame.scale)
    return (values[theirs] - values[ours]) @ shapes, conductances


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
