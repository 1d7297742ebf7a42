"""`ps.fem.solve`: from a problem to a mesh, and to the solution on it."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from pdesolve.equations.divergence import divergence_forms
from pdesolve.equations.interface import Outgoing, Statement
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem, check_kind
from pdesolve.equations.statement import compile_problem
from pdesolve.errors import ConvergenceError, InputError
from pdesolve.fem.algebra import TooLargeError, nodal_values
from pdesolve.fem.assembly import System
from pdesolve.fem.given import given_values
from pdesolve.fem.line import line_mesh
from pdesolve.fem.mesh import Mesh, Stated
from pdesolve.fem.mixed import Mixed
from pdesolve.fem.newton import solved
from pdesolve.fem.planar import planar_mesh
from pdesolve.fem.prisms import prism_axis, prism_mesh
from pdesolve.fem.residual import Residual, check_supported
from pdesolve.fem.segments import Segments
from pdesolve.fem.sizing import Sizing, expected_unknowns, suitable_size
from pdesolve.fem.solid import solid_mesh
from pdesolve.fem.solution import FEMSolution
from pdesolve.fem.space import ELEMENTS, Space
from pdesolve.memory import memory_budget, readable_size

_BYTES_PER_UNKNOWN = {1: (8e3,) * 4, 2: (8e3,) * 4, 3: (1e4, 1e4, 5e3)}
_BYTES_PER_COUPLING = 100


def highest_order(dim: int) -> int:
    """The highest order of the Lagrange elements in this dimension."""
    return len(ELEMENTS[dim])


class Meshing:
    """One problem and order, to be solved on any number of meshes.

    turn: in 3D, the largest angle through which a curved edge may turn.
    stretch: whether a long prism gets cells that are longer than the size.
    regions: those that the meshes follow besides the problem's own.
    lowest: the least order that the problem takes.
    """

    def __init__(
        self,
        problem: Problem,
        order: int,
        turn: float = 0.5,
        stretch: bool = False,
        regions: Sequence[Any] = (),
    ) -> None:
        self.statement = compile_problem(problem) if problem.is_scalar else Model(problem, regions)
        self._turn = min(turn, 0.5) if self.statement.dim == 3 else 0.5
        self.forms, self.axis, self.lowest = [], None, 1
        if isinstance(self.statement, Model):
            check_supported(self.statement)
            self.lowest += 0 in self.statement.halves
        else:
            self.forms = divergence_forms(self.statement)
            self.axis = prism_axis(self.statement, self.forms) if stretch else None
        self._problem, self._frame = problem, self.statement.partition.frame
        self._order, highest = order, highest_order(self.statement.dim)
        if isinstance(order, bool) or not isinstance(order, Integral) or not 1 <= order <= highest:
            raise InputError(
                f"order is an integer from 1 to {highest} in {self.statement.dim}D; got {order!r}."
            )
        if order < self.lowest:
            raise InputError("A pressure takes elements one order lower, so order is at least 2.")

    def default_size(self) -> float:
        return suitable_size(self.statement, self.forms, self._order) * self._frame.scale

    def sizing(self, size: float) -> Sizing:
        """For an edge length in the domain's units."""
        unit_size = min(size / self._frame.scale, 2.0)
        if self.axis is None:
            _require(memory_needed(self.statement, self._order, unit_size), f"of size {size:.3g}")
        return Sizing(self.statement, self._order, unit_size, self._turn, self.axis)

    def mesh(self, sizing: Sizing) -> Mesh:
        if self.axis is not None and isinstance(self.statement, Statement):
            return prism_mesh(self.statement, sizing, self.axis)
        if self.statement.dim == 3:
            return solid_mesh(self.statement, sizing)
        if self.statement.dim == 1:
            return line_mesh(self.statement, sizing)
        return planar_mesh(Segments(self.statement, sizing), sizing)

    def solve(self, mesh: Mesh, sizing: Sizing) -> Any:
        """On the mesh of `sizing`, or a refinement of it."""
        raise NotImplementedError

    def solve_at(self, size: float | None) -> Any:
        """On one mesh, of the size that the user gave."""
        if size is None:
            size = self.default_size()
        elif isinstance(size, bool) or not isinstance(size, Real) or not 0 < size < np.inf:
            raise InputError(f"size is a positive length, like 0.05; got {size!r}.")
        sizing = self.sizing(float(size))
        return self.solve(self.mesh(sizing), sizing)

    def _imbalance(self, sizing: Sizing) -> float:
        """Cutting corners off curves unbalances compatible data by about this much."""
        return 1e-3 + (sizing.turn**2 / 2 if self._order == 1 else sizing.turn**4 / 5)

    def _mixed(self, mesh: Mesh) -> Mixed:
        assert isinstance(self.statement, Model)
        mixed = Mixed(self.statement, mesh, self._order)
        memory = _bytes_per_unknown(self.statement, self._order) * mixed.count
        _require(memory, f"with {mixed.count:,} unknowns")
        return mixed


class Baseline(Meshing):
    """For a steady problem.

    guess: where Newton's method starts on the first mesh. Later ones start from the last solution.
    """

    def __init__(
        self,
        problem: Problem,
        order: int,
        turn: float = 0.5,
        stretch: bool = False,
        guess: Any = None,
    ) -> None:
        check_kind(problem, "steady")
        super().__init__(problem, order, turn, stretch)
        self._guess = guess
        self._last: FEMSolution | None = None

    def solve(self, mesh: Mesh, sizing: Sizing) -> FEMSolution:
        size, imbalance = sizing.size * self._frame.scale, self._imbalance(sizing)
        if isinstance(self.statement, Model):
            return self._solve_mixed(self._mixed(mesh), size, imbalance)
        space = Space(mesh, self._order, self.statement.contacts)
        memory = _bytes_per_unknown(self.statement, self._order) * space.count
        for part, condition in enumerate(self.statement.conditions):
            if isinstance(condition, Outgoing):
                memory += _BYTES_PER_COUPLING * len(space.boundary_dofs(part)) ** 2
        _require(memory, f"with {space.count:,} unknowns")
        system = System(self.statement, self.forms, space)
        values = nodal_values(self.statement, space, system, imbalance)
        return FEMSolution(self._problem, self.statement, space, values, size)

    def _solve_mixed(self, mixed: Mixed, size: float, imbalance: float) -> FEMSolution:
        model, last, guess = mixed.model, self._last, None
        if last is not None:
            guess = mixed.interpolated(lambda points: dict(enumerate(last.in_frame(points))))
        elif self._guess is not None and not model.is_linear:
            placed = self._frame.to_physical
            guess = mixed.interpolated(
                lambda points: given_values(model.fields, self._guess, placed(points), "guess")
            )
        residual = Residual(mixed)
        with np.errstate(all="ignore"):
            try:
                state = solved(residual, guess, imbalance)
            except ConvergenceError as error:
                if error.solution is not None:
                    error.solution = FEMSolution(self._problem, model, mixed, error.solution, size)
                raise
            norms, balances = residual.norms(state), residual.balances(state)
        self._last = solution = FEMSolution(self._problem, model, mixed, state, size)
        # What is small, and keeps no digit from mesh to mesh, is a zero with an error.
        is_unsettled = last is None or 10 * residual.norms(state - guess) > norms
        shares = [1e-10 if model.halves[span[0]] else 1e-3 for span in model.fields.spans.values()]
        solution.floors = balances * (norms < np.where(is_unsettled, 1e-2, shares) * balances)
        return solution


def solve(
    problem: Problem, order: int = 2, size: float | None = None, *, guess: Any = None
) -> FEMSolution:
    """Solve with isoparametric Lagrange elements. There is no estimate of the error.

    order: 1 to 4 on an interval and in the plane, 1 to 3 in space.
    size: the edge length in the domain's units, away from corners. By default it follows the
        domain's extent and the wavenumber.
    guess: where Newton's method starts, as for `ps.solve`.
    """
    return Baseline(problem, order, guess=guess).solve_at(size)


def _bytes_per_unknown(statement: Stated, order: int) -> float:
    sizes = _BYTES_PER_UNKNOWN[statement.dim]
    if isinstance(statement, Model):
        return max(sizes) * statement.fields.count**0.75
    return sizes[order - 1]


def memory_needed(statement: Stated, order: int, unit_size: float) -> float:
    """Roughly, in bytes. A radiation condition couples all the unknowns on its boundary."""
    unknowns = expected_unknowns(statement, order, unit_size)
    needed = _bytes_per_unknown(statement, order) * unknowns
    for condition in statement.conditions:
        if isinstance(condition, Outgoing):
            across = condition.radius * min(order / unit_size, 1e50)
            on_boundary = 2 * np.pi * across if statement.dim == 2 else 20 * across**2
            needed += _BYTES_PER_COUPLING * on_boundary**2
    return needed


def _require(memory: float, which: str) -> None:
    if memory > memory_budget():
        raise TooLargeError(
            f"Elements {which} need about {readable_size(memory)}, more than half the free "
            "memory. Choose a larger size."
        )
