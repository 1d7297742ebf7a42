"""Cubic tetrahedra, their refinement, and the baseline's estimate of its own error."""

from itertools import islice

import numpy as np
import pytest
import sympy as sp
from solver_checks import relative_distance

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x, y, z
from pdesolve.fem.api import Baseline
from pdesolve.fem.convergence import remaining_error, sample_points
from pdesolve.fem.space import Piece, Space
from pdesolve.fem.tetrahedra import bisected, layered

CUBE = ps.Box((0, 0, 0), (1, 1, 1))


def error(solution, exact):
    return relative_distance(solution, exact, sample_points(solution.domain, 1000))


def test_cubic_elements_hold_a_cubic():
    exact = x**3 - 2 * x * y * z + y**2 * z + 1
    bc = {"top": dn(u) == exact.diff(z), ...: u == exact}
    solution = ps.fem.solve(ps.Problem(laplacian(u) == 6 * x + 2 * z, CUBE, bc), 3, 0.25)
    assert error(solution, exact) < 1e-8


@pytest.mark.parametrize("reaction", [0, -40])
def test_cubic_elements_converge_at_fourth_order(reaction):
    exact = sp.cos(sp.pi * x) * sp.cos(sp.pi * y) * sp.cos(sp.pi * z)
    equation = -laplacian(u) + reaction * u == (3 * sp.pi**2 + reaction) * exact
    problem = ps.Problem(equation, CUBE, dn(u) == 0)
    coarse, fine = (ps.fem.solve(problem, 3, size) for size in (1 / 3, 1 / 6))
    cells = len(fine.space.regions) / len(coarse.space.regions)
    assert np.log(error(coarse, exact) / error(fine, exact)) / np.log(cells) * 3 > 3.3
    assert error(fine, exact) < 1e-3


def measures(mesh):
    """Of each region and each boundary part, once the cells are seen to match."""
    space = Space(mesh, 2)
    assert (space.topology.f2t[1] < 0).sum() == len(mesh.facets)
    cells = [np.flatnonzero(mesh.regions == region) for region in np.unique(mesh.regions)]
    areas = [sum(piece.dx.sum() for piece in space.boundary(i)) for i in np.unique(mesh.parts)]
    return [Piece(space, each).dx.sum() for each in cells] + areas


def test_bisection_and_layers_keep_a_curved_solid_with_its_regions_and_parts():
    solid = CUBE - ps.Cylinder((0.5, 0.5, 0.6), (0.5, 0.5, 2), 0.3, name="pit")
    k = ps.piecewise({z < 0.3: 2, ...: 1})
    baseline = Baseline(ps.Problem(div(k * grad(u)) == 0, solid, {"pit": u == 1, ...: u == 0}), 1)
    mesh = baseline.mesh(baseline.sizing(0.7))
    wanted = measures(mesh)
    for _ in range(2):
        marked = np.arange(0, len(mesh.cells), 17)
        mesh, parents = bisected(mesh, marked)
        assert (np.bincount(parents)[marked] > 1).all()
    thin, _ = layered(mesh)
    assert len(thin.cells) > len(mesh.cells)
    assert measures(thin) == pytest.approx(wanted, rel=1e-8)


def test_a_reentrant_edge_converges_within_the_estimate():
    def exact(x, y, z):
        return (
            np.hypot(x, y) ** (2 / 3) * np.sin(2 / 3 * (np.arctan2(y, x) % (2 * np.pi))) * (1 + z)
        )

    ell = ps.Box((-1, -1, 0), (1, 1, 1)) - ps.Box((0, -2, -1), (2, 0, 2))
    solution = ps.fem.converge(ps.Problem(laplacian(u) == 0, ell, u == exact), 1e-3)
    assert error(solution, exact) < solution.error_estimate <= 1e-3


def test_a_long_prism_gets_stretched_cells():
    def exact(x, y, z):
        """The double sine series of a square bar's torsion, with its layers at the ends."""
        m, n = np.pi * (2 * np.indices((60, 60)).reshape(2, -1, 1) + 1)
        rate = np.hypot(m, n)
        along = 1 - np.exp(-rate * y) - np.exp(-rate * (30 - y))
        return (16 * np.sin(m * x) * np.sin(n * z) * along / (m * n * rate**2)).sum(axis=0)

    problem = ps.Problem(-laplacian(u) == 1, ps.Box((0, 0, 0), (1, 30, 1)), u == 0)
    solution = ps.fem.converge(problem, 3e-3)
    assert error(solution, exact) < solution.error_estimate
    assert solution.dofs < 30_000


def test_a_prism_keeps_its_materials_and_the_parts_of_its_walls():
    k = ps.piecewise({x < 0.5: 1, ...: 3})
    bc = {"left": u == 0, "right": u == 2, ...: dn(u) == 0}
    problem = ps.Problem(div(k * grad(u)) == 0, ps.Box((0, 0, 0), (1, 1, 30)), bc)
    assert Baseline(problem, 2, stretch=True).axis == 2
    for solution in islice(ps.fem.refinements(problem, 2), 2):
        assert error(solution, sp.Min(3 * x, 1 + x)) < 1e-7


@pytest.mark.parametrize(
    ("equation", "value"), [(laplacian(u) + u == 1, 0), (laplacian(u) == 0, z)]
)
def test_waves_and_varying_data_are_not_stretched(equation, value):
    problem = ps.Problem(equation, ps.Box((0, 0, 0), (1, 1, 30)), u == value)
    assert Baseline(problem, 3, stretch=True).axis is None


def test_the_estimate_sums_a_slow_series_and_distrusts_a_rising_one():
    def estimate(*errors):
        return remaining_error([np.array([1 + each]) for each in errors])

    assert estimate(1e-3, 8e-4, 6.4e-4) == pytest.approx(6.4e-4, rel=1e-3)
    assert estimate(1e-2, 1e-3, 1e-4) > 1e-4
    assert estimate(1e-3, 9e-4, 1e-4) == estimate(1e-3, 1e-4) == np.inf


def test_running_out_of_memory_is_reported_with_the_finest_solution(monkeypatch):
    monkeypatch.setattr("pdesolve.fem.api.memory_budget", lambda: 4e7)
    with pytest.raises(ps.ToleranceError, match="memory") as caught:
        ps.fem.converge(ps.Problem(-laplacian(u) == 1, CUBE, u == 0), 1e-8)
    assert caught.value.solution(0.5, 0.5, 0.5) == pytest.approx(0.0562128, rel=1e-2)


@pytest.mark.parametrize("tol", [0, 2, "tight"])
def test_a_bad_tolerance_is_refused(tol):
    with pytest.raises(ps.InputError, match="tol"):
        ps.fem.converge(ps.Problem(-laplacian(u) == 1, CUBE, u == 0), tol)
