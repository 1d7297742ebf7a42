"""The weak form of a problem, assembled by scikit-fem."""

from typing import Any

import numpy as np
import skfem
from scipy import sparse

from pdesolve.arrays import Array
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
from pdesolve.fem.space import Piece, Space
from pdesolve.fem.triangle_rules import collapsed_rule
from pdesolve.geometry.interface import Rule


def _flat(values: Array) -> Array:
    """(..., cells, points) as (..., m)."""
    return values.reshape(*values.shape[:-2], -1)


def _along(normals: Array, matrix: Array) -> Array:
    """The vector nᵀK."""
    return (normals[:, None] * matrix).sum(axis=0)


class System:
    """The Galerkin equations of a problem, before any unknown is eliminated.

    matrix, load: with natural conditions included.
    volumes: the integral of each shape function.
    held, values: the unknowns that Dirichlet conditions set, and to what.
    anchored: the unknowns at which some term tells u from u plus a constant.
    flux_weights: on floating parts, the factor from n · K∇u to the flux.
    """

    def __init__(self, statement: Statement, forms: list[DivergenceForm], space: Space) -> None:
        self._statement, self._forms, self._space = statement, forms, space
        self._blocks: list[sparse.csr_array] = []
        self.load = np.zeros(space.count, dtype=complex)
        self.values = np.zeros(space.count, dtype=complex)
        self.flux_weights = np.ones(space.count, dtype=complex)
        self.volumes, self._holds = np.zeros((2, space.count))
        self.anchored = np.zeros(space.count, dtype=bool)
        self._check_interfaces()
        for cells in space.batches():
            self._add_interior(Piece(space, cells))
        self._add_point_sources()
        if statement.sheets:
            self._add_sheets(statement.sheets)
        for part, condition in enumerate(statement.conditions):
            if isinstance(condition, Local):
                for piece in space.boundary(part):
                    self._add_local(piece, condition.forms[piece.region])
            elif isinstance(condition, Floating):
                self._add_floating(part, condition)
            elif isinstance(condition, Outgoing):
                self._add_outgoing(part, condition)
        self.held = self._holds > 0
        self.values[self.held] /= self._holds[self.held]
        self.matrix = self._blocks.pop()
        while self._blocks:
            self.matrix = self.matrix + self._blocks.pop()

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
        self._add_data(self.volumes, piece, np.ones(1))
        source = _shaped(terms.source, piece)
        if self._space.dim == 2 and (rough := self._rough(piece, source)).any():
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
        space, (reference, weights) = self._space, collapsed_rule(16, clustered=True)
        points, _, determinant = space.geometry(cells, reference)
        source = form(_flat(points)).source.reshape(determinant.shape)
        loads = (source * abs(determinant) * weights) @ space.shapes(reference)[0].T
        np.add.at(self.load, space.cell_dofs[cells], loads + 0j)

    def _add_point_sources(self) -> None:
        space = self._space
        for source in self._statement.sources:
            point = source.point[:, None]
            (cell,), reference = space.locate(point)
            factor = self._forms[space.regions[cell]](point).factor
            values = space.shapes(reference)[0][:, 0]
            self.load[space.cell_dofs[cell]] += source.strength / factor * values

    def _add_sheets(self, sheets: Sheets) -> None:
        space = self._space
        for piece, theirs in space.interfaces():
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
        weights = 1 / (factor * self._flux_weights(piece.region, points, normals))
        self._add_data(self.load, piece, weights * data)
        if zeroth is not None:
            self._add_form(piece, None, np.zeros(1), weights * zeroth)

    def _flux_weights(self, region: int, points: Array, normals: Array) -> Array:
        flux = self._statement.fluxes[region].coefficients(points, normals).first
        ours = _along(normals, self._forms[region](points).conductivity)
        return (flux * normals).sum(axis=0) / (ours * normals).sum(axis=0)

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
            dofs, points, normals = self._space.on_side(piece)
            self.flux_weights[dofs] = self._flux_weights(piece.region, points, normals)
        total = condition.flux / self._statement.partition.frame.scale ** (self._space.dim - 1)
        self.load[dofs[0]] += total / self.flux_weights[dofs[0]]

    def _add_outgoing(self, part: int, condition: Outgoing) -> None:
        """-∫ κ v ∂u/∂r, a dense block through the harmonics of u."""
        space = self._space
        dofs = space.boundary_dofs(part)
        moments: Any = 0
        # The top modes have a wavelength per element, and would alias the low ones.
        for piece in space.boundary(part, extra_degree={2: 20, 3: 6}[space.dim]):
            points = _flat(piece.points)
            modes, slopes = radiating_modes(condition, points, len(dofs))
            moments = moments + space.quadrature_matrix(piece)[dofs] @ modes.T
        kappa = self._forms[piece.region](points[:, :1]).conductivity[0, 0, 0]
        indices = np.array(np.meshgrid(dofs, dofs, indexing="ij")).reshape(2, -1)
        self._add_block(indices, ((moments * (-kappa * slopes)) @ moments.T).ravel())
        self.anchored[dofs] |= slopes[0] != 0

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
            if not all(np.allclose(a, b, rtol=1e-8, atol=0) for a, b in (ours, wanted)):
                raise InputError(
                    "Where materials meet, the FEM baseline needs all second derivatives in one "
                    "term div(K @ grad(u)). Write the equation that way."
                )


def _shaped(values: Array, piece: Piece) -> Array:
    """(..., m) or (..., 1), to broadcast against (cells, points)."""
    return values.reshape(*values.shape[:-1], *(piece.dx.shape if values.shape[-1] > 1 else (1, 1)))
