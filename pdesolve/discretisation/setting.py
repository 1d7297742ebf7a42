"""What all patches of a solve share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pdesolve.arrays import Array
from pdesolve.discretisation.probes import interior_witnesses, joined
from pdesolve.discretisation.scans import probe_boundary
from pdesolve.equations.interface import (
    Coefficients,
    Floating,
    Form,
    Local,
    Outgoing,
    Periodic,
    Statement,
    Suspects,
)
from pdesolve.geometry.interface import Cell, Corner, Partition, Rule
from pdesolve.spaces.basis import Compression, wave_compression
from pdesolve.spaces.media import Media, Medium
from pdesolve.spaces.profiles import Family
from pdesolve.spaces.singular.enrichment import Singularities


class Setting:
    """Problems that differ only in their data, each a right-hand side.

    prescribed: whether patches hold the paper's own features.
    free_bodies: groups of root cells on which u is fixed only up to a constant.
    logarithms: see `open_levels`.
    may_jump: whether to look for jumps in the boundary data.
    sides: the number of right-hand sides. With free bodies there is one more than the problems:
        a unit source, whose multiple that cancels the residual measures the data's imbalance.
    """

    def __init__(
        self, statements: Sequence[Statement], family: Family, prescribed: bool = False
    ) -> None:
        self.prescribed = prescribed
        self.statements, self.statement, self.family = statements, statements[0], family
        self.partition, self.dim = self.statement.partition, self.statement.dim
        self.is_complex = any(statement.is_complex for statement in statements)
        self.media = Media(self.statement)
        self.free_bodies, self.logarithms = _levels(self.statement)
        self.sides = len(statements) + bool(self.free_bodies)
        self.may_jump = True
        self._waves: dict[tuple[int, str], Compression] = {}
        self._sources: dict[int, Array] = {}
        self._suspects: dict[Cell, Suspects] = {}

    @cached_property
    def singularities(self) -> Singularities:
        return Singularities(self.statements, self.media, self.jumps, self.sides)

    @property
    def jumps(self) -> list[Corner]:
        return self._boundary[0] if self.may_jump else []

    @property
    def boundary_witnesses(self) -> dict[tuple[int, int], Rule]:
        return self._boundary[1]

    @cached_property
    def _boundary(self) -> tuple[list[Corner], dict[tuple[int, int], Rule]]:
        return probe_boundary(self.statements)

    @cached_property
    def scanned(self) -> dict[int, Rule]:
        return interior_witnesses(self.statements)

    def suspects(self, cell: Cell) -> Suspects:
        """Where the formulas of sources and coefficients are narrow for a cell."""
        if cell not in self._suspects:
            found = (each.equations[cell.region].suspects(cell) for each in self.statements)
            self._suspects[cell] = Suspects(*map(np.hstack, zip(*found)))
        return self._suspects[cell]

    @cached_property
    def narrow_regions(self) -> list[int]:
        return [cell.region for cell in self.partition.cells if self.suspects(cell).points.size]

    def witnesses(self, cell: Cell) -> Rule | None:
        """The suspects in a cell, and what the scan found in its whole region."""
        if (scanned := self.scanned.get(cell.region)) is None:
            return None
        points, widths = self.suspects(cell)
        return joined([scanned, Rule(points, widths.prod(axis=0))])

    @cached_property
    def lines(self) -> list[Array]:
        """For each axis, where gridded data kink or jump; empty if there are none."""
        found = [each.lines for each in self.statements if len(each.lines)]
        return [np.unique(np.concatenate(places)) for places in zip(*found)]

    def grid_cuts(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return grid_cuts(self.lines, lower, upper)

    def infinite_parts(self, tol: float) -> list[int]:
        """The parts through which the flux is infinite, so that no tolerance can bound it."""
        return [*self.singularities.infinite_parts(tol), *self.flooded]

    @cached_property
    def flooded(self) -> set[int]:
        """The parts towards which a source grows too fast to be integrable."""
        found = set()
        for cell in self.partition.cells:
            if self.has_constant_source(cell.region) or cell.region not in self.narrow_regions:
                continue
            for face in cell.boundary[:: 1 + len(cell.boundary) // 64]:
                points, _, normals = face.rule(2)
                places = [points - depth * np.asarray(normals) for depth in (1e-9, 1e-7)]
                if cell.contains(np.hstack(places), 0.0).all():
                    near, far = (abs(self.source(cell.region, each)) for each in places)
                    if (near > 95 * far).all(axis=1).any():
                        found.add(face.part)
        return found

    def medium(self, cell: Cell) -> Medium:
        return self.media.known(cell.region) or self.media.at(cell.region, cell.rule(4).points)

    @cached_property
    def conductivities(self) -> Array:
        """Of each root cell."""
        return np.array([self.medium(cell).conductivity for cell in self.partition.cells])

    @cached_property
    def is_boxy(self) -> bool:
        return is_boxy(self.partition)

    def waves(self, degree: int, wave: complex) -> Compression:
        """Shared by patches that differ in size only by rounding."""
        key = degree, f"{wave:.14e}"
        if key not in self._waves:
            self._waves[key] = wave_compression(self.family, self.dim, degree, wave)
        return self._waves[key]

    def has_constant_source(self, region: int) -> bool:
        return all(statement.equations[region].constant_data for statement in self.statements)

    @property
    def has_constant_data(self) -> bool:
        conditions = [
            c for each in self.statements for c in each.conditions if isinstance(c, Local)
        ]
        forms = [form for each in conditions for form in each.forms]
        forms += [form for each in self.statements for form in each.equations]
        return all(form.constant_data for form in forms)

    @cached_property
    def surface_waves(self) -> dict[int, float]:
        """By part, the wavenumber with which a Robin term of the wrong sign guides waves."""
        found: dict[int, float] = {}
        for cell in self.partition.cells:
            for face in {face.part: face for face in cell.boundary}.values():
                condition = self.statement.conditions[face.part]
                if isinstance(condition, Local):
                    points, _, normals = face.rule(5)
                    zeroth, first, _ = condition.forms[cell.region].coefficients(points, normals)
                    if zeroth is not None and first is not None:
                        slopes = (first * normals).sum(axis=0)
                        rates = -zeroth / np.where(slopes, slopes, np.inf)
                        rate = np.where(rates.real > abs(rates.imag), rates.real, 0).max()
                        found[face.part] = max(found.get(face.part, 0.0), float(rate))
        return {part: rate for part, rate in found.items() if rate}

    def constant_source(self, cell: Cell) -> Array:
        if cell.region not in self._sources:
            self._sources[cell.region] = self.source(cell.region, cell.lower[:, None])[:, 0]
        return self._sources[cell.region]

    def source(self, region: int, points: Array) -> Array:
        """The right-hand sides of the equation, (sides, m)."""
        return self._stack(lambda each: each.equations[region].data(points), 1.0)

    def boundary_data(self, part: int, region: int, rule: Rule) -> Array:
        """The right-hand sides of a local condition, (sides, m)."""
        points, _, normals = rule
        return self._stack(lambda each: local_form(each, part, region).data(points, normals), 0.0)

    def sheet(
        self, ours: Cell, theirs: Cell, here: Rule, there: Rule, factor: complex
    ) -> tuple[Array | None, Array | None]:
        """As `Sheets.between`, with right-hand sides (sides, m), or None if there are none."""
        if ours.region == theirs.region or not any(each.sheets for each in self.statements):
            return None, None

        def terms(statement: Statement) -> tuple[Array | None, Array]:
            if statement.sheets is None:
                return None, np.zeros(len(here.weights))
            return statement.sheets.between(ours.region, theirs.region, here, there, factor)

        return terms(self.statement)[0], self._stack(lambda each: terms(each)[1], 0.0)

    def total_flux(self, part: int) -> Array:
        """What flows through a floating part, in unit coordinates: (sides, 1)."""

        def flux(statement: Statement) -> Array:
            condition = statement.conditions[part]
            assert isinstance(condition, Floating)
            return np.array([condition.flux / self.partition.frame.scale ** (self.dim - 1)])

        return self._stack(flux, 0.0)

    def _stack(self, values: Callable[[Statement], Array], extra: float) -> Array:
        rows = [values(statement) for statement in self.statements]
        return np.array(rows + [np.full(len(rows[0]), extra)] * bool(self.free_bodies))


def local_form(statement: Statement, part: int, region: int) -> Form:
    condition = statement.conditions[part]
    assert isinstance(condition, Local)
    return condition.forms[region]


def free_bodies(statement: Statement) -> list[list[int]]:
    """The connected groups of root cells in which nothing fixes the level of u."""
    return _levels(statement)[0]


def open_levels(statement: Statement) -> dict[int, float]:
    """The outgoing parts of Laplace's equation in the plane beyond which u is a log r + o(1), with
    the logarithm of their physical radius. Those of a body that is otherwise held keep u bounded.
    """
    return _levels(statement)[1]


def _levels(statement: Statement) -> tuple[list[list[int]], dict[int, float]]:
    free, logarithms, partition = [], dict[int, float](), statement.partition
    for body in _unheld_bodies(statement):
        parts = {face.part for root in body for face in partition.cells[root].boundary}
        rims = {p: c for p in parts if isinstance(c := statement.conditions[p], Outgoing)}
        logarithms |= {p: math.log(c.radius * partition.frame.scale) for p, c in rims.items()}
        free += [] if rims else [body]
    return free, logarithms


def _unheld_bodies(statement: Statement) -> list[list[int]]:
    partition, cells = statement.partition, statement.partition.cells
    held = [_is_held(statement, cell) for cell in cells]
    if all(held):
        return []
    bodies, joints = DisjointSet(range(len(cells))), partition.interfaces(cells)
    pairs = [(i, j) for i, j, _ in joints]
    for part, condition in enumerate(statement.conditions):
        if isinstance(condition, Periodic):
            pairs += [(i, j) for i, j, _ in partition.matches(cells, part, condition.image)]
        elif isinstance(condition, Floating):
            touching = [i for i, c in enumerate(cells) if any(f.part == part for f in c.boundary)]
            pairs += zip(touching, touching[1:])
    for pair in pairs:
        bodies.merge(*pair)
    return [sorted(body) for body in bodies.subsets() if not any(held[i] for i in body)]


def _is_held(statement: Statement, cell: Cell) -> bool:
    """Whether a term in u itself acts on the cell."""
    for part, face in {face.part: face for face in cell.boundary}.items():
        condition = statement.conditions[part]
        if isinstance(condition, Local):
            form, (points, _, normals) = condition.forms[cell.region], face.rule(2)
            if _has_term(form.coefficients(points, normals)):
                return True
        elif (
            isinstance(condition, Periodic)
            and condition.factor != 1
            or isinstance(condition, Outgoing)
            and (condition.wavenumber or statement.dim + statement.axisymmetric == 3)
        ):
            return True
    return has_reaction(statement, cell)


def has_reaction(statement: Statement, cell: Cell) -> bool:
    """Whether a constant is no solution of the equation without its source."""
    if statement.sheets and cell.region in statement.sheets.holding:
        return True
    return _has_term(statement.equations[cell.region].coefficients(cell.rule(2).points))


def _has_term(coefficients: Coefficients) -> bool:
    zeroth = coefficients.zeroth
    return zeroth is not None and (len(zeroth) > 1 or bool(zeroth.any()))


def grid_cuts(lines: Sequence[Array], lower: Array, upper: Array) -> tuple[Array, Array]:
    """For boxes (n, d), the axis and place of the middle one of the `lines` across each, or -1."""
    axes, places, most = np.full(len(lower), -1), np.zeros(len(lower)), np.zeros(len(lower))
    for axis, own in enumerate(lines):
        first, last = own.searchsorted([lower[:, axis] + 1e-11, upper[:, axis] - 1e-11])
        more = last - first > most
        axes[more], most[more] = axis, (last - first)[more]
        places[more] = own[(first + last)[more] // 2]
    return axes, places


def is_boxy(partition: Partition) -> bool:
    """Whether it is a solid whose faces are all normal to axes."""
    cells = partition.cells
    if len(partition.frame.origin) < 3 or partition.circles:
        return False
    if any(abs(edge.axes[2]).max() < 1 - 1e-14 for edge in partition.corners):
        return False
    faces = [face for cell in cells for face in cell.boundary]
    faces += [face for _, _, face in partition.interfaces(cells)]
    return all((face.upper - face.lower).min() < 1e-14 for face in faces)
