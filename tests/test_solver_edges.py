"""The singular functions of solids: circular edges, box vertices, bores, cavities and images."""

import numpy as np
import pytest
from scipy import integrate, special

import pdesolve as ps
from pdesolve import laplacian, u, x, y
from pdesolve.equations.interface import Coefficients
from pdesolve.spaces.singular.fins import LineSources
from pdesolve.spaces.singular.rings import HIGHEST_ORDER, RingSources, toroidal
from pdesolve.spaces.singular.vertices import Octants

VALUE = Coefficients(zeroth=np.ones(1))
CUBE = ps.Box((0, 0, 0), (1, 1, 1))
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
RINGS = RingSources(np.zeros(3), TURN, np.array([[0.8, 1.5], [-0.3, -0.1]]), np.eye(2) + 0.5, 5)
LINES = -np.random.default_rng(4).uniform(0.1, 1, (2, 2, 3, 3)) @ TURN
FINS = LineSources(*LINES, np.ones((2, 1, 3)))


def inside(domain, lower, upper):
    points = np.random.default_rng(1).uniform(lower, upper, (1500, 3)).T
    return points[:, domain.contains(*points)]


def assert_meets(solution, exact, points):
    error = np.linalg.norm(solution(*points) - exact) / np.linalg.norm(exact)
    assert error <= solution.error_estimate / 2


def assert_survives_saving(solution, points, folder):
    solution.save(folder / "saved.npz")
    np.testing.assert_allclose(
        ps.load(folder / "saved.npz")(*points), solution(*points), atol=1e-11
    )


@pytest.mark.parametrize("excess", [1e-3, 0.1, 0.44, 0.46, 3.0, 1e4])
def test_toroidal_functions_match_their_integral(excess):
    def integrand(angle):
        return np.cos(orders * angle) / np.sqrt(2 * (1 + excess - np.cos(angle)))

    orders = np.arange(HIGHEST_ORDER + 2)
    exact = integrate.quad_vec(integrand, 0, np.pi, epsrel=1e-13)[0]
    found = toroidal(np.array([excess]), orders[-1])[:, 0]
    np.testing.assert_allclose(found, exact, rtol=0, atol=1e-10 * exact[0])


@pytest.mark.parametrize(
    "functions",
    [RINGS, FINS, *(Octants(np.zeros((1, 3)), 2 * TURN[None], each) for each in (0, 1))],
)
def test_functions_are_harmonic_with_the_derivatives_of_their_values(functions):
    rng = np.random.default_rng(2)
    points = TURN.T @ rng.uniform(0.1, 1, (3, 30))
    if functions is RINGS:
        points[:, 0] = 0.3 * TURN[2]  # on the axis
    a, b = rng.normal(size=(2, 3, 30))

    def difference(operator, way):
        ahead, behind = (functions.apply(points + h * way, [operator])[0] for h in (1e-5, -1e-5))
        return (ahead - behind) / 2e-5

    slope = Coefficients(first=a)
    operators = (
        slope,
        Coefficients(second=a[:, None] * b),
        Coefficients(second=np.eye(3)[..., None]),
    )
    first, second, trace = functions.apply(points, operators)
    np.testing.assert_allclose(first, difference(VALUE, a), atol=1e-5)
    np.testing.assert_allclose(second, difference(slope, b), atol=1e-4)
    np.testing.assert_allclose(trace, 0, atol=1e-9)


def test_a_tilted_cylinder_with_a_hot_lid_needs_one_patch(tmp_path):
    can = ps.Cylinder((3, 0, 0), (3, 0, 0) + 2 * TURN[2], 1)
    solution = ps.solve(ps.Problem(laplacian(u) == 0, can, {"top": u == 1, ...: u == 0}), 1e-3)
    local = np.random.default_rng(3).uniform((-0.7, -0.7, 0), (0.7, 0.7, 1.95), (500, 3)).T
    zeros = special.jn_zeros(0, 100)[:, None]
    terms = special.j0(zeros * np.hypot(*local[:2])) * np.sinh(zeros * local[2])
    exact = (2 * terms / (zeros * special.j1(zeros) * np.sinh(2 * zeros))).sum(axis=0)
    points = TURN.T @ local + [[3], [0], [0]]
    assert len(solution.patches) == 1
    assert_meets(solution, exact, points)
    assert_survives_saving(solution, points, tmp_path)


def test_a_cube_with_a_hot_lid_has_a_sixth_of_its_heat(tmp_path):
    solution = ps.solve(ps.Problem(laplacian(u) == 0, CUBE, {"top": u == 1, ...: u == 0}), 1e-4)
    points = inside(CUBE, 0, 1)
    turns = [np.roll(each, n, axis=0) for each in (points, 1 - points) for n in range(3)]
    assert np.std(sum(solution(*each) for each in turns) - 1) < solution.error_estimate
    assert solution(0.5, 0.5, 0.5) == pytest.approx(1 / 6, rel=1e-4)
    assert solution.report.unknowns < 3000
    assert_survives_saving(solution, points, tmp_path)


def test_a_faceted_pocket_is_within_its_estimate_of_a_finer_solve(tmp_path):
    turns = np.exp(2j * np.pi * np.arange(12) / 12)
    pocket = ps.extrude(ps.Polygon(0.2 * np.column_stack([turns.real, turns.imag])), 1)
    block = CUBE - pocket.translated((0.5, 0.5, 0.6))
    problem = ps.Problem(-laplacian(u) == 1, block, u == 0)
    coarse, fine = ps.solve(problem, 0.5, form="least_squares"), ps.solve(problem, 3e-3)
    assert any(isinstance(each, LineSources) for p in coarse.patches for each, _ in p.field.terms)
    points = inside(block, 0, 1)
    assert_meets(coarse, fine(*points), points)
    assert_survives_saving(coarse, points, tmp_path)


def test_a_thin_wire_needs_one_patch():
    domain = ps.Box((-1, -1, 0), (1, 1, 1)) - ps.Cylinder((0, 0, -1), (0, 0, 2), 0.01)
    solution = ps.solve(ps.Problem(laplacian(u) == 0, domain, u == 0.01 * x / (x**2 + y**2)), 1e-4)
    points = inside(domain, (-1, -1, 0), 1)
    assert len(solution.patches) == 1
    assert_meets(solution, 0.01 * points[0] / (points[:2] ** 2).sum(axis=0), points)


def test_a_tiny_cavity_needs_one_patch():
    domain = ps.Ball((0, 0, 0), 1) - ps.Ball((0, 0, 0), 1e-3, name="core")
    solution = ps.solve(ps.Problem(laplacian(u) == 0, domain, {"core": u == 1, ...: u == 0}), 1e-4)
    points = inside(domain, -1, 1)
    assert len(solution.patches) == 1
    assert_meets(solution, (1 / np.linalg.norm(points, axis=0) - 1) / 999, points)


def test_a_source_near_a_wall_matches_its_sine_series():
    source = np.array([0.5, 0.5, 0.02])
    solution = ps.solve(ps.Problem(-laplacian(u) == ps.delta(tuple(source)), CUBE, u == 0), 1e-3)
    points = np.random.default_rng(4).uniform((0, 0, 0.1), 1, (300, 3)).T
    m, n = np.pi * np.mgrid[1:80:2, 1:80:2].reshape(2, -1, 1)
    rate = np.hypot(m, n)
    across = np.sin(m * points[0]) * np.sin(m / 2) * np.sin(n * points[1]) * np.sin(n / 2)
    along = np.sinh(rate * source[2]) * np.sinh(rate * (1 - points[2])) / (rate * np.sinh(rate))
    assert solution.report.unknowns < 2000
    error = np.sqrt(np.mean((solution(*points) - 4 * (across * along).sum(axis=0)) ** 2))
    norm = np.sqrt(source[2] / (4 * np.pi))  # that of the source and its first image
    assert error / norm <= solution.error_estimate / 2


def test_a_source_on_a_sample_point_does_not_hide_the_error():
    problem = ps.Problem(-laplacian(u) == ps.delta((0.5, 0.5, 0.5)), CUBE, u == 0)
    points = np.random.default_rng(5).uniform(0, 1, (3, 300))
    coarse, fine = (ps.solve(problem, tol) for tol in (1e-2, 1e-5))
    assert fine.report.unknowns > coarse.report.unknowns
    assert_meets(coarse, fine(*points), points)


def functions_on(domain):
    solution = ps.solve(ps.Problem(laplacian(u) == 0, domain, u == 1), 1e-2, form="least_squares")
    return [functions for piece in solution.patches for functions, _ in piece.field.terms]


def test_no_source_runs_through_the_material():
    # The axis of a blind hole goes on through its floor, and a half rim's circle through the wall.
    blind = CUBE - ps.Cylinder((0.5, 0.5, 0.5), (0.5, 0.5, 2), 0.3)
    assert all(getattr(each, "cuts", 0) is not None for each in functions_on(blind))
    assert sum(isinstance(each, RingSources) for each in functions_on(blind)) == 2
    buttress = CUBE | ps.Cylinder((0.5, 0, 0), (0.5, 0, 0.5), 0.3)
    assert not any(isinstance(each, RingSources) for each in functions_on(buttress))
