"""Adaptive finite elements converge where uniform ones stall, and `bench` judges them strictly."""

from itertools import islice

import numpy as np
import pytest
import sympy as sp

import pdesolve as ps
from pdesolve import dn, laplacian, u, x, y
from pdesolve.fem.api import Baseline
from pdesolve.fem.bisection import RefinableMesh
from pdesolve.fem.indicator import indicators
from pdesolve.fem.triangle_rules import simplex_rule
from pdesolve.suite import catalogue
from pdesolve.suite.confirmation import verdict
from pdesolve.suite.measures import Sample


@pytest.mark.parametrize(
    ("name", "meshes", "level"),
    [("nist11_kellogg", 4, 3e-5), ("nist04_sharp_peak", 4, 3e-5), ("nist07_edge", 3, 1e-3)],
)
def test_singularities_and_peaks_are_resolved(name, meshes, level):
    case = ps.read_problem(catalogue.locate(name))
    sample = Sample(case)
    solutions = list(islice(ps.fem.refinements(case.problem, 4), meshes))
    errors = np.array([sample.distance(solution, sample.exact) for solution in solutions])
    assert (errors[1:] < errors[:-1] / 2).all()
    assert errors[-1] < level
    assert solutions[-1].dofs < 40_000


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_the_indicator_falls_at_the_order_of_the_elements(order):
    exact, k = sp.exp(x + 1j * y) * y**2, 2 + x * y
    source = sum((k * exact.diff(v)).diff(v) for v in (x, y))
    problem = ps.Problem(ps.div(k * ps.grad(u)) == source, ps.Disk((0, 0), 1), u == exact)
    baseline = Baseline(problem, order)
    sizing = baseline.sizing(0.3)
    refinable, totals = RefinableMesh(baseline.statement, baseline.mesh(sizing)), []
    for _ in range(2):
        solution = baseline.solve(refinable.mesh, sizing)
        totals.append(
            np.linalg.norm(
                indicators(baseline.statement, baseline.forms, solution.space, solution.values)
            )
        )
        refinable.refine(np.arange(len(refinable.mesh.cells)))
    assert np.log2(totals[0] / totals[1]) == pytest.approx(order, abs=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_random_refinement_keeps_curves_and_periodic_sides(seed):
    domain = ps.Rectangle((-1, -1), (1, 1)) - ps.Disk((0.2, 0), 0.5, name="hole")
    bc = {"left": ps.periodic("right"), "hole": u == 1 + 2 * y, ...: dn(u) == 0}
    baseline = Baseline(ps.Problem(laplacian(u) == 0, domain, bc), 3)
    sizing, random = baseline.sizing(0.5), np.random.default_rng(seed)
    refinable = RefinableMesh(baseline.statement, baseline.mesh(sizing))
    for _ in range(4):
        refinable.refine(np.flatnonzero(random.random(len(refinable.mesh.cells)) < 0.1))
    solution = baseline.solve(refinable.mesh, sizing)
    space, frame = solution.space, baseline.statement.partition.frame
    assert (space.topology.f2t[1] < 0).sum() == len(refinable.mesh.facets)
    rim = frame.to_physical(
        space.nodes[:, space.boundary_dofs(baseline.statement.keys.index("hole"))]
    )
    assert np.hypot(rim[0] - 0.2, rim[1]) == pytest.approx(0.5, abs=1e-13)
    heights = np.linspace(-1, 1, 50)
    assert solution(-1, heights) == pytest.approx(solution(1, heights), abs=1e-12)


def test_a_zero_solution_is_refined_uniformly():
    problem = ps.Problem(laplacian(u) == 0, ps.Rectangle((0, 0), (1, 1)), u == 0)
    coarse, fine = islice(ps.fem.refinements(problem, 2), 2)
    assert fine.dofs > 1.5 * coarse.dofs
    assert fine(0.3, 0.4) == 0


def test_the_clustered_rule_integrates_a_singular_side():
    (first, second), weights = simplex_rule(2, 16, clustered=True)
    for distance in (first, second, 1 - first - second):
        assert weights @ distance**-0.5 == pytest.approx(4 / 3, rel=1e-8)


@pytest.mark.parametrize(
    ("errors", "dim", "word"),
    [
        ([], 2, "not run"),
        ([1e-2, 1e-3, 9e-5], 2, "confirms"),
        ([1e-15, 3e-15, 2e-15], 2, "confirms"),
        ([1e-2, 3e-3, 9e-4], 3, "confirms"),
        ([1e-2, 3e-3, 9e-4], 2, "converging"),
        ([1e-3, 1e-5], 2, "unresolved"),
        ([1e-3, 5e-5, 4.9e-5], 2, "unresolved"),
        ([1e-2, 1e-3, float("nan")], 2, "unresolved"),
    ],
)
def test_only_a_steady_fall_to_the_level_confirms(errors, dim, word):
    assert verdict(errors, dim) == word


def test_the_distance_need_not_fall_below_the_doubt_in_the_answer():
    assert verdict([1e-2, 5e-4, 5e-4], 2, doubt=1e-3) == "confirms"
