"""The FEM baseline on intervals, axisymmetry, contacts, boundary sources and open space."""

import itertools

import numpy as np
import pytest
import sympy as sp
from numpy import pi
from pytest import approx
from solver_checks import relative_distance

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, u, x, y, z
from pdesolve.fem.api import Baseline
from pdesolve.fem.convergence import sample_points
from pdesolve.fem.indicator import indicators

LINE, SQUARE, DISK = ps.Interval(0, 1), ps.Rectangle((0, 0), (1, 1)), ps.Disk((0, 0), 1)
WALL = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
RHO = sp.sqrt(x**2 + y**2)


def half(shape):
    return shape & ps.Rectangle((0, -99), (99, 99), name="axis")


def revolved(*arguments, **options):
    return ps.Problem(*arguments, axisymmetric=True, **options)


def error(problem, exact, order=3, size=None):
    points = sample_points(problem.domain, 1500, problem.axisymmetric)
    return relative_distance(ps.fem.solve(problem, order, size), exact, points)


def rate(problem, exact, order, size):
    return np.log2(error(problem, exact, order, size) / error(problem, exact, order, size / 4)) / 2


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_the_rate_on_an_interval(order):
    exact, k = sp.sin(3 * x), 1 + x**2
    source = -sp.diff(k * exact.diff(x), x) + exact.diff(x)
    bc = {"left": u == exact, "right": dn(u) + 2 * u == exact.diff(x) + 2 * exact}
    problem = ps.Problem(-div(k * grad(u)) + diff(u, x) == source, ps.Interval(1, 4), bc)
    assert rate(problem, exact, order, 0.2) == approx(order + 1, abs=0.25)


@pytest.mark.parametrize(
    "equation, bc, exact",
    [
        (-laplacian(u) == pi**2 * sp.cos(pi * x), dn(u) == 0, sp.cos(pi * x)),
        (laplacian(u) == 0, {"left": u == 1, "right": ps.floating(3)}, 1 + 3 * x),
        (laplacian(u) + 400 * u == 0, {"left": u == 1, ...: ps.outgoing()}, sp.exp(20j * x)),
        (laplacian(u) == 4 * u, {"left": u == 1, ...: ps.outgoing()}, sp.exp(-2 * x)),
        (-laplacian(u) == ps.delta((0.3,)), u == 0, sp.Min(0.7 * x, 0.3 * (1 - x))),
        (-2 * laplacian(u) == ps.delta((0,)), {"left": dn(u) == 0, ...: u == 0}, (1 - x) / 2),
        (-laplacian(u) == 0.75 / sp.sqrt(x), u == 0, x - x**1.5),
        (
            -laplacian(u) == sp.exp(1j * x),
            {"left": ps.periodic("right", np.exp(1j))},
            sp.exp(1j * x),
        ),
    ],
)
def test_each_condition_on_an_interval(equation, bc, exact):
    assert error(ps.Problem(equation, LINE, bc), exact, 4, 0.01) < 1e-7


def test_two_intervals_and_a_step_under_a_derivative():
    line = ps.Interval(0, 1, name="a") | ps.Interval(2, 3, name="b")
    problem = ps.Problem(div(grad(u)) == diff(ps.piecewise({x < 0.5: 0, ...: 2}), x), line, u == 0)
    values = ps.fem.solve(problem)([0.25, 0.5, 1.5, 2.5])
    assert values == approx([-0.25, -0.5, np.nan, 0], nan_ok=True)


def test_an_interval_adapts_to_a_layer():
    problem = ps.Problem(-1e-5 * diff(u, x, 2) + diff(u, x) == 1, LINE, u == 0)
    solution = next(s for s in ps.fem.refinements(problem, 4) if s.dofs > 30_000)
    assert solution([0.5, 1 - 1e-5]) == approx([0.5, 1 - 1e-5 - np.exp(-1)], rel=1e-8)
    steep = ps.Problem(-laplacian(u) == 0.24 * x**-1.4, LINE, u == x**0.6)
    solution = ps.fem.converge(steep, 1e-6)
    assert solution(0.01) == approx(0.01**0.6, rel=1e-5) and solution.dofs < 20_000


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_rate_in_a_ball_with_a_robin_condition(order):
    exact = sp.exp(y) * sp.cos(x**2)
    source = -(x * exact.diff(x)).diff(x) / x - exact.diff(y, 2)
    data = ps.nx * exact.diff(x) + ps.ny * exact.diff(y) + 3 * exact
    problem = revolved(-laplacian(u) == source, half(DISK), {...: dn(u) + 3 * u == data})
    assert rate(problem, exact, order, 0.25) > order + 0.6


def test_a_free_ball_has_mean_zero_over_its_volume():
    problem = revolved(laplacian(u) == 6, half(ps.Disk((0, 0), 3)), {...: dn(u) == 6})
    assert error(problem, RHO**2 - 5.4) < 1e-5


def test_a_charged_sphere_in_open_space():
    shell = half(ps.Disk((0, 0), 5, name="far") - ps.Disk((0, 1), 2, name="ball"))
    problem = revolved(div(3 * grad(u)) == 0, shell, {"ball": ps.floating(6), ...: ps.outgoing()})
    assert error(problem, 0.5 / pi / sp.sqrt(x**2 + (y - 1) ** 2), 4, 0.3) < 1e-7


def test_waves_from_a_point_of_the_axis():
    equation = -laplacian(u) - 4 * u == ps.delta((0, 1))
    problem = revolved(equation, half(ps.Disk((0, 0), 3)), {...: ps.outgoing()})
    distance = sp.sqrt(x**2 + (y - 1) ** 2)
    assert error(problem, sp.exp(2j * distance) / (4 * pi * distance), 4, 0.25) < 2e-6


@pytest.mark.parametrize(
    "equation, exact",
    [
        (-laplacian(u) == ps.delta((0, 0)), 1 / (4 * pi * RHO)),
        (
            laplacian(u) == diff(ps.piecewise({ps.Disk((0, 0), 0.5): 3, ...: 0}), y),
            sp.Piecewise((y, RHO < 0.5), (y * (0.5 / RHO) ** 3, True)),
        ),
    ],
)
def test_a_source_does_not_capture_the_refinement(equation, exact):
    problem = revolved(equation, half(DISK), {...: ps.outgoing()})
    points = sample_points(problem.domain, revolved=True)
    solution = ps.fem.converge(problem, 1e-5)
    assert relative_distance(solution, exact, points) < 1e-5 and solution.dofs < 20_000


def test_a_ring_source():
    equation = -laplacian(u) == ps.delta((2, 0))
    solution = ps.fem.solve(revolved(equation, half(ps.Disk((0, 0), 3)), {...: ps.outgoing()}), 3)
    assert solution(0, 1) == approx(1 / (4 * pi * np.sqrt(5)), rel=1e-5)


@pytest.mark.parametrize("resistance", [1e-12, 1e-8, 1, 1e8])
@pytest.mark.parametrize("domain", [LINE, SQUARE, ps.Box((0, 0, 0), (1, 1, 1))])
def test_an_island_between_two_contacts(domain, resistance):
    interfaces = {ps.Eq(x, 0.25): ps.contact(resistance), ps.Eq(x, 0.5): ps.contact(2 * resistance)}
    bc = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
    problem = ps.Problem(div(-2 * grad(u)) == 0, domain, bc, interfaces=interfaces)
    places = np.array([0.25 - 1e-12, 0.25 + 1e-12, 0.5 + 1e-12])
    exact = (places + 2 * resistance * np.array([0, 1, 3])) / (1 + 6 * resistance)
    solution = ps.fem.solve(problem, 2, 0.3)
    assert solution(places, *[0.3] * (domain.dim - 1)) == approx(exact, abs=1e-10)


def inclusion(dim, radius=0.5, k=5, resistance=0.3):
    """A round core in a uniform field along y: the problem's parts, and its solution."""
    core = ps.Disk((0, 0), radius)
    effective = k / (1 + k * resistance / radius)
    dipole = (1 - effective) / (dim - 1 + effective)
    outside = y * (1 + dipole * (radius / RHO) ** dim)
    exact = sp.Piecewise(((1 + dipole) * effective / k * y, RHO < radius), (outside, True))
    equation = div(ps.piecewise({core: k, ...: 1}) * grad(u)) == 0
    return equation, {...: u == outside}, {core: ps.contact(resistance)}, exact


@pytest.mark.parametrize("dim, order", [(2, 1), (2, 2), (2, 3), (3, 2)])
def test_the_rate_at_a_round_contact(dim, order):
    equation, bc, interfaces, exact = inclusion(dim)
    domain = DISK if dim == 2 else half(DISK)
    problem = ps.Problem(equation, domain, bc, interfaces=interfaces, axisymmetric=dim == 3)
    assert rate(problem, exact, order, 0.2) > order + 0.6


def test_a_good_contact_does_not_stall_the_iterations():
    cube, interfaces = ps.Box((0, 0, 0), (1, 1, 1)), {x < 0.5: ps.contact(1e-10)}
    solution = ps.fem.solve(
        ps.Problem(laplacian(u) == 0, cube, WALL, interfaces=interfaces), 3, 0.2
    )
    assert solution.dofs > 10_000
    assert np.diff(solution([0.5 - 1e-12, 0.5 + 1e-12], 0.3, 0.3)) == approx(1.02e-10, rel=1e-3)


def test_points_keep_their_side_of_a_curved_contact():
    equation, bc, interfaces, exact = inclusion(2)
    solution = ps.fem.solve(ps.Problem(equation, DISK, bc, interfaces=interfaces), 1, 0.1)
    angles = np.random.default_rng(0).uniform(0, 2 * pi, 200)
    for radius in (0.5 - 1e-10, 0.5 + 1e-10):
        points = radius * np.array([np.cos(angles), np.sin(angles)])
        assert relative_distance(solution, exact, points) < 0.02


def test_a_round_contact_in_a_solid():
    core = ps.Ball((0, 0, 0), 0.5)
    equation = -laplacian(u) == ps.piecewise({core: 6, ...: 0})
    problem = ps.Problem(equation, ps.Ball((0, 0, 0), 1), u == 0, interfaces={core: ps.contact(2)})
    solution = ps.fem.solve(problem, 3, 0.3)
    radii = np.array([0, 0.5 - 1e-9, 0.5 + 1e-9])
    assert solution(0.6 * radii, 0, 0.8 * radii) == approx([2.5, 2.25, 0.25], rel=2e-3)


def test_points_in_the_bulge_of_a_slender_cell():
    ball = ps.Ball((0, 0, 0), 1)
    problem = ps.Problem(laplacian(u) == 0, ball, u == x, interfaces={z < 0.3: ps.contact(1)})
    points = sample_points(ball)
    assert next(ps.fem.refinements(problem, 3))(*points) == approx(points[0], abs=1e-3)


def stepped(t, resistance):
    """cos t, with the jump that a contact at t = 1/2 gives it."""
    return sp.cos(t) + sp.Piecewise((0, t < 0.5), (-resistance * sp.sin(0.5), True))


def test_contacts_that_cross_and_end_on_a_held_boundary():
    exact = stepped(x, 2) * stepped(y, 3)
    source = sp.cos(x) * stepped(y, 3) + stepped(x, 2) * sp.cos(y)
    interfaces = {ps.Eq(x, 0.5): ps.contact(2), ps.Eq(y, 0.5): ps.contact(3)}
    data = np.vectorize(sp.lambdify((x, y), exact, "math"))
    problem = ps.Problem(-laplacian(u) == source, SQUARE, u == data, interfaces=interfaces)
    assert error(problem, exact) < 1e-8


def test_a_checkerboard_is_not_joined_at_its_middle():
    black = ps.Rectangle((0, 0), (0.5, 0.5)) | ps.Rectangle((0.5, 0.5), (1, 1))
    problem = ps.Problem(laplacian(u) == 0, SQUARE, WALL, interfaces={black: ps.contact(1)})
    assert error(problem, x / 2 + sp.Piecewise((0, x < 0.5), (0.5, True)), 1) < 1e-9


def test_a_contact_that_meets_periodic_sides():
    bc = {"left": u == 0, "right": u == 1, "bottom": ps.periodic("top")}
    problem = ps.Problem(laplacian(u) == 0, SQUARE, bc, interfaces={x < 0.5: ps.contact(1)})
    assert error(problem, x / 2 + sp.Piecewise((0, x < 0.5), (0.5, True)), 2) < 1e-9


def test_the_tip_of_a_contact_is_resolved():
    """A contact that all but insulates is a crack."""
    upper, lower = ps.Rectangle((-2, 0), (0, 2)), ps.Rectangle((-2, -2), (0, 0))

    def exact(x, y):
        return np.sqrt(np.hypot(x, y)) * np.sin(np.arctan2(y, x) / 2)

    interfaces = {(upper, lower): ps.contact(1e10)}
    problem = ps.Problem(laplacian(u) == 0, DISK, u == exact, interfaces=interfaces)
    assert error(problem, exact) < 1e-5
    *_, refined = itertools.islice(ps.fem.refinements(problem, 3), 3)
    assert relative_distance(refined, exact, sample_points(DISK)) < 1e-5


def test_the_indicator_sees_the_law_of_a_contact():
    problem = ps.Problem(laplacian(u) == 0, SQUARE, WALL, interfaces={x < 0.5: ps.contact(1)})
    baseline = Baseline(problem, 1)
    solution = ps.fem.solve(problem, 1, 0.25)
    assert (
        indicators(baseline.statement, baseline.forms, solution.space, solution.values).max() < 1e-9
    )
    wrong = solution.values + (solution.values > 0.5)
    errors = indicators(baseline.statement, baseline.forms, solution.space, wrong)
    assert errors.max() > 0.1 and errors[~solution.space.touches_contact].max() < 1e-9


def test_a_contact_needs_the_flux_to_be_conormal():
    equation = diff(u, x, 2) + 3 * diff(u, y, 2) == 0
    with pytest.raises(ps.InputError, match="div"):
        ps.fem.solve(ps.Problem(equation, SQUARE, WALL, interfaces={x < 0.5: ps.contact(1)}))


def test_sources_on_a_curved_boundary():
    equation = -laplacian(u) == ps.delta((0.6, 0.8)) - ps.delta((-1, 0))
    exact = sp.log(((x + 1) ** 2 + y**2) / ((x - 0.6) ** 2 + (y - 0.8) ** 2)) / (2 * pi)
    assert error(ps.Problem(equation, DISK, dn(u) == 0), exact) < 1e-4


def test_a_source_on_a_face_of_a_solid():
    exact = 1 / (2 * pi * sp.sqrt(x**2 + y**2 + z**2))
    box, bc = ps.Box((-1, -1, -1), (1, 1, 0)), {"top": dn(u) == 0, ...: u == exact}
    solution = ps.fem.solve(ps.Problem(-laplacian(u) == ps.delta((0, 0, 0)), box, bc), 2, 0.3)
    assert solution(0.3, 0, -0.4) == approx(1 / pi, rel=5e-3)


@pytest.mark.parametrize("radius", [1e-3, 1, 40])
def test_a_charge_in_the_open_plane(radius):
    equation = -div(3 * grad(u)) == ps.delta((0.3 * radius, 0))
    problem = ps.Problem(equation, ps.Disk((0, 0), radius), ps.outgoing())
    assert error(problem, -sp.log((x - 0.3 * radius) ** 2 + y**2) / (12 * pi), 4) < 1e-5


def test_compare_on_an_interval_and_a_body_of_revolution():
    wall = ps.Problem(-laplacian(u) == sp.exp(x), LINE, u == 0, interfaces={x < 0.3: ps.contact(1)})
    ball = revolved(-laplacian(u) == 6, half(DISK), {...: u == 0})
    for problem in (wall, ball):
        assert ps.compare(problem, 1e-6, seconds=0.2).difference < 1e-6
