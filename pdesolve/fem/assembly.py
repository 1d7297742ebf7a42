"""The weak form of a problem, assembled by scikit-fem."""

from typing import Any, NamedTuple

import numpy as np
import skfem
from scipy import sparse

from pdesolve.arrays import Array
from pdesolve.equations.axis import AXIS
from pdesolve.equations.divergence import DivergenceForm
from pdesolve.equations.interface import (
    Floating,
    Form,
    Local,
    Outgoing,
    Periodic,
    Sheets,
    Statement,
)
from pdesolve.errors import InputError
from pdesolve.fem.radiation import radiating_modes
from pdesolve.fem.space import Piece, Space, located
from pdesolve.fem.triangle_rules import simplex_rule
from pdesolve.geometry.interface import Rule


def _flat(values: Array) -> Array:
    """(..., cells, points) as (..., m)."""
    return values.reshape(*values.shape[:-2], -1)


def _along(normals: Array, matrix: Array) -> Array:
    """The vector nᵀK."""
    return (normals[:, None] * matrix).sum(axis=0)


def flux_weights(
    statement: Statement, forms: list[DivergenceForm], region: int, points: Array, normals: Array
) -> Array:
    """The factor from the n · K∇u of the weak form to the problem's flux."""
    flux = statement.fluxes[region].coefficients(points, normals).first
    ours = _along(normals, forms[region](points).conductivity)
    return (flux * normals).sum(axis=0) / (ours * normals).sum(axis=0)


class Rim(NamedTuple):
    """A circle in the plane beyond which u may be a log r + o(1), with r in the domain's units.

    load: what a = 1 adds to the load. mean: the weights of the mean of u there.
    logarithm: that of its radius.
    """

    load: Array
    mean: Array
    logarithm: float


class System:
    """The Galerkin equations of a problem, before any unknown is eliminated.

    matrix, load: with natural conditions and contacts included.
    volumes: the integral of each shape function over the body.
    held, values: the unknowns that Dirichlet conditions set, and to what.
    anchored: the unknowns at which some term tells u from u plus a constant.
    flux_weights: on floating parts, the factor from n · K∇u to the flux.
    tight: rows that take the jumps across contacts that conduct better than the cells there.
    rims: those of the outgoing parts that do not anchor u.
    """

    def __init__(self, statement: Statement, forms: list[DivergenceForm], space: Space) -> None:
        self._statement, self._forms, self._space = statement, forms, space
        self._blocks: list[sparse.csr_array] = []
        self.load = np.zeros(space.count, dtype=complex)
        self.values = np.zeros(space.count, dtype=complex)
        self.flux_weights = np.ones(space.count, dtype=complex)
        self.volumes, self._holds = np.zeros((2, space.count))
        self.anchored = np.zeros(space.count, dtype=bool)
        self.rims: list[Rim] = []
        self._check_interfaces()
        for cells in space.batches():
            self._add_interior(Piece(space, cells))
        self._add_point_sources()
        if statement.sheets:
            self._add_sheets(statement.sheets)
        for part, condition in enumerate(statement.conditions):
            if statement.axisymmetric and statement.keys[part] is AXIS:
                continue
            if isinstance(condition, Local):
                for piece in space.boundary(part):
                    self._add_local(piece, condition.forms[piece.region])
            elif isinstance(condition, Floating):
                self._add_floating(part, condition)
            elif isinstance(condition, Outgoing):
                self._add_outgoing(part, condition)
        self.held = self._holds > 0
        self.values[self.held] /= self._holds[self.held]
        self.matrix = self._bulk = self._summed()
        self.tight = sparse.csr_array((0, space.count))
        if statement.contacts:
            self._jumps = self._add_contacts()
            self._contacts = self._summed()
            self.matrix = self._bulk + self._jumps.T @ self._contacts @ self._jumps
            cells = abs(self._jumps) @ abs(self._bulk.diagonal())
            self.tight = self._jumps[np.flatnonzero(abs(self._contacts.diagonal()) > cells)]

    def applied(self, values: Array) -> Array:
        """`matrix` times `values`, from their differences.

        So rounding hides neither the bulk beside a good contact, nor a poor contact beside it.
        """
        bulk = self._bulk
        rows = np.arange(len(values)).repeat(np.diff(bulk.indptr))
        terms = bulk.data * (values[bulk.indices] - values[rows])
        total = sparse.csr_array((terms, bulk.indices, bulk.indptr), bulk.shape).sum(axis=1)
        total = total + self.anchored * bulk.sum(axis=1) * values
        if self._statement.contacts:
            total = total + self._jumps.T @ (self._contacts @ (self._jumps @ values))
        return total

    def _summed(self) -> sparse.csr_array:
        matrix = self._blocks.pop()
        while self._blocks:
            matrix = matrix + self._blocks.pop()
        return matrix

    def _add_block(self, indices: Array, entries: Array) -> None:
        """Blocks of like size are summed at once: repeated entries would take much memory."""
        block = sparse.csr_array(
            (entries, tuple(indices.astype(np.int32))), (self._space.count,) * 2
        )
        while self._blocks and self._blocks[-1].nnz < 2 * block.nnz:
            block = block + self._blocks.pop()
        self._blocks.append(block)

    def _add_form(
        self, piece: Piece, diffusion: Array | None, advection: Array, reaction: Array
    ) -> None:
        """∫ K∇u · ∇v + (b · ∇u + c u) v, from coefficients at the piece's points."""
        terms = [t if t is not None and t.any() else None for t in (diffusion, advection, reaction)]
        present = [term for term in terms if term is not None]
        if not present:
            return
        a, b, c = (None if term is None else _shaped(term, piece) for term in terms)
        trial: dict[str, Any] = {"function": None}

        def integrand(u: Any, v: Any, _: Any) -> Array:
            # Each trial function meets all test functions in turn: apply the operator once.
            if trial["function"] is not u:
                flux = None if a is None else (a * u.grad).sum(axis=1)
                lower = (0 if b is None else (b * u.grad).sum(axis=0)) + (0 if c is None else c * u)
                trial.update(function=u, flux=flux, lower=lower)
            total = 0 if a is None else np.einsum("icq,icq->cq", trial["flux"], v.grad)
            return total if b is None and c is None else total + trial["lower"] * v  # type: ignore[return-value]

        block = skfem.BilinearForm(integrand, dtype=np.result_type(float, *present)).elemental(
            piece
        )
        self._add_block(block.indices, block.data)
        self.anchored[piece.element_dofs] |= c is not None

    def _add_data(self, target: Array, piece: Piece, density: Array) -> None:
        """∫ density v."""
        if density.any():
            shaped, kind = _shaped(density, piece), np.result_type(float, density)
            block = skfem.LinearForm(lambda v, _: shaped * v, dtype=kind).elemental(piece)
            np.add.at(target, block.indices[0], block.data.astype(target.dtype))

    def _add_interior(self, piece: Piece) -> None:
        terms = self._forms[piece.region](_flat(piece.points))
        self._add_form(piece, terms.conductivity, terms.advection, terms.reaction)
        self._add_data(self.volumes, piece, self._statement.girths(_flat(piece.points)))
        source = _shaped(terms.source, piece)
        if self._space.dim < 3 and (rough := self._rough(piece, source)).any():
            source = source * ~rough[:, None]
            for cells in np.array_split(piece.cells[rough], rough.sum() // 500 + 1):
                self._add_rough_source(cells, self._forms[piece.region])
        self._add_data(self.load, piece, source.ravel())

    def _rough(self, piece: Piece, source: Array) -> Array:
        """The cells where the source matters, and is far from any sum of shape functions."""
        shapes = self._space.shapes(piece.X)[0]
        misfits = abs(source - source @ (np.linalg.pinv(shapes) @ shapes)).max(axis=1)
        sizes, areas = abs(source).max(axis=1), piece.dx.sum(axis=1)
        return (misfits > 1e-3 * sizes) & (misfits * areas > 1e-10 * (sizes @ areas))

    def _add_rough_source(self, cells: Array, form: DivergenceForm) -> None:
        """With a fine rule: a load that is wrong near a singularity shifts u everywhere."""
        space = self._space
        reference, weights = simplex_rule(space.dim, 16, clustered=True)
        points, _, determinant = space.geometry(cells, reference)
        source = form(_flat(points)).source.reshape(determinant.shape)
        loads = (source * abs(determinant) * weights) @ space.shapes(reference)[0].T
        np.add.at(self.load, space.cell_dofs[cells], loads + 0j)

    def _add_point_sources(self) -> None:
        """All of a source enters the domain, on the boundary too."""
        space, statement = self._space, self._statement
        for source in statement.sources:
            cells, reference = located(statement, space, source.point[:, None])
            point = space.inset(source.point[:, None], cells)
            factor = self._forms[space.regions[cells[0]]].lower_terms(point)[1]
            if source.is_on_axis:
                factor = factor * statement.girths(point) / statement.partition.frame.scale
            values = space.shapes(reference)[0][:, 0]
            self.load[space.cell_dofs[cells[0]]] += source.strength / factor * values

    def _add_contacts(self) -> sparse.csr_array:
        """∫ [u] [v] / R. Its blocks act on the jumps, and this gives the matrix that takes those.

        Each pair of unknowns that face each other has one jump.
        """
        space, statement = self._space, self._statement
        dofs = space.cell_dofs.ravel()
        facing = np.array([dofs[space.slots(space.contacts, which)] for which in (0, 1)])
        pairs, numbers = np.unique(facing.reshape(2, -1), axis=1, return_inverse=True)
        numbers = numbers.reshape(facing.shape[1:])
        for piece, theirs, facets in space.interfaces():
            if resistance := statement.contacts.get((piece.region, theirs)):
                weights = piece.dx * statement.girths(piece.points) / resistance
                shapes = space.shapes(piece.X)[0][space.side_nodes[piece.side]]
                entries = np.einsum("cq,iq,jq->cij", weights, shapes, shapes)
                own = numbers[np.searchsorted(space.contacts, facets)]
                where = np.reshape(np.broadcast_arrays(own[:, :, None], own[:, None]), (2, -1))
                self._add_block(where, entries.ravel() / statement.partition.frame.scale)
        count = pairs.shape[1]
        where = np.array([np.tile(np.arange(count), 2), pairs.ravel()], np.int32)
        return sparse.csr_array((np.repeat([1.0, -1.0], count), tuple(where)), (space.count,) * 2)

    def _add_sheets(self, sheets: Sheets) -> None:
        space = self._space
        for piece, theirs, _ in space.interfaces():
            self._add_sheet(sheets, piece, theirs, np.zeros(1), 1.0)
        for part, each in enumerate(self._statement.conditions):
            for side in space.boundary(part) if isinstance(each, Periodic) else ():
                assert isinstance(each, Periodic)
                images = side.points.mean(axis=2) + each.shift[:, None]
                beyond = space.regions[space.locate(images)[0]]
                for theirs in set(beyond.tolist()) - {side.region}:
                    piece = Piece(space, side.cells[beyond == theirs], side.side, 3)
                    self._add_sheet(sheets, piece, theirs, each.shift, each.factor)

    def _add_sheet(
        self, sheets: Sheets, piece: Piece, theirs: int, shift: Array, factor: complex
    ) -> None:
        points, normals = _flat(piece.points), _flat(piece.normals)
        here = Rule(points, piece.dx.ravel(), normals)
        there = here._replace(points=points + shift[:, None])
        zeroth, data = sheets.between(piece.region, theirs, here, there, factor)
        weights = 1 / (
            factor * flux_weights(self._statement, self._forms, piece.region, points, normals)
        )
        self._add_data(self.load, piece, weights * data)
        if zeroth is not None:
            self._add_form(piece, None, np.zeros(1), weights * zeroth)

    def _add_local(self, piece: Piece, form: Form) -> None:
        """α u + β · ∇u = g.

        With γ = nᵀKn / β · n, the conormal derivative is γ (g - α u) plus a tangential one.
        """
        points, normals = _flat(piece.points), _flat(piece.normals)
        zeroth, first, _ = form.coefficients(points, normals)
        if first is None or not first.any():
            self._add_dirichlet(piece, form)
            return
        across = (first * normals).sum(axis=0)
        if (abs(across) <= 1e-12 * np.linalg.norm(first, axis=0)).any():
            raise InputError(
                "The FEM baseline needs a boundary condition to hold a normal derivative on all "
                "of a part or on none of it. Give the rest a condition of its own."
            )
        conormal = _along(normals, self._forms[piece.region](points).conductivity)
        factor = (conormal * normals).sum(axis=0) / across
        tangent = factor * first - conormal
        tangent = np.where(abs(tangent) > 1e-13 * abs(conormal).max(), tangent, 0)
        self._add_form(piece, None, tangent, np.zeros(1) if zeroth is None else factor * zeroth)
        self._add_data(self.load, piece, factor * form.data(points, normals))

    def _add_dirichlet(self, piece: Piece, form: Form) -> None:
        """Interpolate the data; a node shared by several facets takes their mean."""
        dofs, points, normals = self._space.on_side(piece)
        zeroth = form.coefficients(points, normals).zeroth
        if zeroth is None or not zeroth.all():
            raise InputError(
                "A boundary condition has no u in it at some points. Check its factor."
            )
        np.add.at(self.values, dofs, form.data(points, normals) / zeroth + 0j)
        np.add.at(self._holds, dofs, 1)

    def _add_floating(self, part: int, condition: Floating) -> None:
        for piece in self._space.boundary(part):
            dofs, points, normals = self._space.on_side(piece, inset=True)
            self.flux_weights[dofs] = flux_weights(
                self._statement, self._forms, piece.region, points, normals
            )
        total = condition.flux / self._statement.partition.frame.scale ** (self._space.dim - 1)
        self.load[dofs[0]] += total / self.flux_weights[dofs[0]]

    def _add_outgoing(self, part: int, condition: Outgoing) -> None:
        """-∫ κ v ∂u/∂r, a dense block through the harmonics of u."""
        space, revolved = self._space, self._statement.axisymmetric
        dofs = space.boundary_dofs(part)
        trial: Any = 0
        test: Any = 0
        # The top modes have a wavelength per element, and would alias the low ones.
        for piece in space.boundary(part, extra_degree={2: 20, 3: 6}[space.dim]):
            points, rule = _flat(piece.points), space.quadrature_matrix(piece)[dofs]
            modes, weights, slopes = radiating_modes(condition, points, len(dofs), revolved)
            kappas = self._forms[piece.region](points).conductivity[0, 0]
            trial, test = trial + rule * weights @ modes.T, test + rule * kappas @ modes.T
        indices = np.array(np.meshgrid(dofs, dofs, indexing="ij")).reshape(2, -1)
        self._add_block(indices, (test * -slopes @ trial.T).ravel())
        self.anchored[dofs] |= slopes[0] != 0
        if not slopes[0]:
            load, mean = np.zeros((2, space.count), test.dtype)
            load[dofs] = test[:, 0] / (modes[0, 0] * condition.radius)
            mean[dofs] = trial[:, 0] / trial[:, 0].sum()
            radius = condition.radius * self._statement.partition.frame.scale
            self.rims.append(Rim(load, mean, np.log(radius)))

    def _check_interfaces(self) -> None:
        """The weak form keeps n · K∇u continuous, which must be the same as keeping the flux."""
        if all(form.matches_flux for form in self._forms):
            return
        partition, fluxes = self._statement.partition, self._statement.fluxes
        for i, j, face in partition.interfaces(partition.cells):
            points, _, normals = face.rule(2)
            regions = partition.cells[i].region, partition.cells[j].region
            ours = [self._forms[region](points).conductivity for region in regions]
            wanted: list[Any] = [
                fluxes[region].coefficients(points, normals).first for region in regions
            ]
            is_alike = all(np.allclose(a, b, rtol=1e-8, atol=0) for a, b in (ours, wanted))
            if regions in self._statement.contacts or not is_alike:
                raise InputError(
                    "Where materials meet, the FEM baseline needs all second derivatives in one "
                    "term div(K @ grad(u)). Write the equation that way."
                )


def _shaped(values: Array, piece: Piece) -> Array:
    """(..., m) or (..., 1), to broadcast against (cells, points)."""
    return values.reshape(*values.shape[:-1], *(piece.dx.shape if values.shape[-1] > 1 else (1, 1)))
