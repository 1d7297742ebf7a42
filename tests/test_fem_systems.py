"""The finite element baseline on systems and nonlinear problems, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import pdesolve as ps
from pdesolve import div, dn, dot, grad, laplacian, nx, ny, nz, u, x, y, z
from pdesolve.fem.convergence import sample_points

d, w, p, c = ps.unknown("d", 2), ps.unknown("w", 2), ps.unknown("p"), ps.unknown("c")
N, R2, SLOPE2 = (nx, ny), x**2 + y**2, dot(grad(u), grad(u))
SQUARE, DISK, LINE = ps.Rectangle((0, 0), (1, 1)), ps.Disk((0, 0), 1), ps.Interval(0, 1)
RING = ps.Disk((0, 0), 2, name="outer") - ps.Disk((0, 0), 1, name="inner")
VISCOUS = grad(w) + grad(w).T - p * ps.eye(2)
STOKES = [-div(VISCOUS) == 0, div(w) == 0]


def solve(equation, domain, bc, order=3, size=0.3, guess=None, **model):
    return ps.fem.solve(ps.Problem(equation, domain, bc, **model), order, size, guess=guess)


def error(solution, unknown, exact):
    points = sample_points(solution.domain, 500)
    parts = exact if isinstance(exact, tuple) else (exact,)
    functions = [sp.lambdify((x, y, z)[: len(points)], part, "scipy") for part in parts]
    wanted = np.array([function(*points) + 0 * points[0] for function in functions])
    return np.linalg.norm(solution[unknown](*points) - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("order, bound", [(1, 2e-2), (2, 2e-4), (3, 1e-5)])
def test_a_free_pipe_under_pressure_converges_at_full_order(order, bound):
    stress = ps.Elastic(1000, 0.3, plane="strain").stress(d)
    bc = {"inner": stress @ N == (-nx, -ny), "outer": stress @ N == 0}
    radial = 1.3 / 3000 * (0.4 + 4 / R2)
    solutions = [solve(-div(stress) == 0, RING, bc, order, size) for size in (0.3, 0.15)]
    coarse, fine = (error(each, d, (radial * x, radial * y)) for each in solutions)
    assert fine < bound
    assert np.log2(coarse / fine) > order + 0.5


def test_a_hot_pipe_that_is_free_to_move():
    stress = ps.Elastic(2e11, 0.3, plane="strain").stress(d, thermal=1.2e-5 * u)
    bc = {"inner": [stress @ N == 0, u == 100], "outer": [stress @ N == 0, u == 0]}
    solution = solve([-div(stress) == 0, -div(50 * grad(u)) == 0], RING, bc)

    def heat(r2):
        return 100 * (r2 * (sp.log(4 / r2) + 1) - np.log(4) - 1) / (2 * np.log(4))

    radial = 1.2e-5 * 1.3 / 0.7 * (heat(R2) / R2 + heat(sp.S(4)) / 3 * (0.4 + 1 / R2))
    assert error(solution, d, (radial * x, radial * y)) < 1e-4
    assert solution(1.5, 0) == approx(100 * np.log(2 / 1.5) / np.log(2), rel=1e-4)


def test_two_materials_on_rollers():
    stress = ps.Elastic(ps.piecewise({x < 0.4: 7e10, ...: 2e11}), 0, plane="stress").stress(d)
    roller = [dot(d, N) == 0, 5 * stress[0, 1] == 0]
    bc = {("left", "bottom"): roller, "right": stress @ N == (1e6, 0), ...: stress @ N == 0}
    solution = solve(-div(stress) == 0, SQUARE, bc, 1)
    assert solution[d[0]](1, 0.5) == approx(0.4e6 / 7e10 + 0.6e6 / 2e11, rel=1e-9)
    assert solution(np.ones((3, 4)), 0.5).shape == (2, 3, 4)
    assert np.isnan(solution[d](2, 2)).all()


def test_a_disk_that_slides_in_its_rim_may_still_turn():
    stress = ps.Elastic(1, 0, plane="stress").stress(d)
    bc = [dot(d, N) == 0, dot(stress @ N, (-ny, nx)) == 0]
    solution = solve(-div(stress) == (8 * x, 8 * y), DISK, bc)
    assert error(solution, d, (x * (1 - R2), y * (1 - R2))) < 1e-3


def test_a_hollow_sphere_as_a_body_of_revolution():
    stress = ps.Elastic(1000, 0.3).stress(d)
    half = RING & ps.Rectangle((0, -3), (3, 3))
    bc = {"inner": stress @ N == (-nx, -ny), ...: stress @ N == 0}
    solution = solve(-div(stress) == 0, half, bc, axisymmetric=True)
    radial = (0.4 + 5.2 / R2**1.5) / 7000
    assert error(solution, d, (radial * x, radial * y)) < 5e-4


def test_a_solid_that_is_stretched_and_free():
    pytest.importorskip("netgen")
    v, normal = ps.unknown("v", 3), (nx, ny, nz)
    stress, box = ps.Elastic(10, 0.3).stress(v), ps.Box((-1, -1, -1), (1, 1, 1))
    solution = solve(-div(stress) == 0, box, stress @ normal == (10 * nx, 0, 0), 2, 0.4)
    assert solution.dofs > 4000
    assert error(solution, v, (x, -0.3 * y, -0.3 * z)) < 1e-6


def test_stokes_flow_in_a_solid():
    pytest.importorskip("netgen")
    v, exact = ps.unknown("v", 3), (y**2, z**2, x**2)
    equations = [-laplacian(v) + grad(p) == 0, div(v) == 0]
    solution = solve(equations, ps.Box((-1, -1, -1), (1, 1, 1)), v == exact, 2, 0.4)
    assert solution.dofs > 4000
    assert error(solution, v, exact) < 1e-6
    assert error(solution, p, 2 * (x + y + z)) < 1e-5


@pytest.mark.parametrize("order", [2, 3])
def test_no_pressure_is_left_free_in_the_corners_of_a_solid(order):
    pytest.importorskip("netgen")
    v, exact = ps.unknown("v", 3), (sp.sin(3 * y), sp.exp(z), x**3)
    equations = [-laplacian(v) + grad(p) == (9 * exact[0], -exact[1], -6 * x), div(v) == 0]
    solution = solve(equations, ps.Box((0, 0, 0), (1, 1, 1)), v == exact, order, 0.3)
    assert error(solution, v, exact) < 3e-3


def test_a_lid_that_leaks_at_its_edges_is_no_imbalance():
    pytest.importorskip("netgen")
    v = ps.unknown("v", 3)
    equations = [-laplacian(v) + grad(p) == 0, div(v) == 0]
    bc = {z > 0.999: v == (1, 0, 0), ...: v == 0}
    assert solve(equations, ps.Box((0, 0, 0), (1, 1, 1)), bc, 2)[v[0]](0.5, 0.5, 0.5) < -0.15


@pytest.mark.parametrize("outlet", [[w[1] == 0, p == 0], [w[1] == 0, VISCOUS[0, 0] == 0]])
def test_a_channel_with_an_outlet(outlet):
    bc = {"left": w == (y * (1 - y), 0), "right": outlet, ...: w == 0}
    solution = solve(STOKES, SQUARE, bc, 2)
    assert error(solution, w, (y * (1 - y), 0)) < 1e-9
    assert error(solution, p, 2 - 2 * x) < 1e-7


def test_a_periodic_channel():
    bc = {"left": ps.periodic("right"), ...: w == 0}
    solution = solve([-div(VISCOUS) == (2, 1), div(w) == 0], SQUARE, bc, 2)
    assert error(solution, w, (y * (1 - y), 0)) < 1e-9
    assert error(solution, p, y - 0.5) < 1e-7


def test_a_pressure_jumps_between_two_fluids():
    stress = ps.piecewise({y < 0.5: 1, ...: 4}) * (grad(w) + grad(w).T) - p * ps.eye(2)
    solution = solve([-div(stress) == 0, div(w) == 0], SQUARE, w == (x, -y), 2)
    assert solution[p](0.3, [0.49, 0.51]) == approx([3, -3])


@pytest.mark.parametrize("revolved", [False, True])
def test_a_fluid_at_rest_in_a_round_vessel(revolved):
    domain = DISK & ps.Rectangle((0, -2), (2, 2))
    problem = ps.Problem(
        [-div(VISCOUS) == (0, -1), div(w) == 0], domain, w == 0, axisymmetric=revolved
    )
    for _, solution in zip(range(3), ps.fem.refinements(problem, 4)):
        assert error(solution, p, -y) < 1e-3
        assert list(solution.floors > 0) == [True, False]


def test_continuation_reaches_a_fast_flow():
    equations = [-laplacian(w) / 2000 + grad(p) + grad(w) @ w == 0, div(w) == 0]
    solution = solve(equations, SQUARE, {"top": w == (1, 0), ...: w == 0}, 3, 0.15)
    assert -0.45 < solution[w[0]](0.5, 0.12) < -0.3


def test_kovasznay_flow_converges_at_the_orders_of_taylor_and_hood():
    k, domain = 20 - np.sqrt(400 + 4 * np.pi**2), ps.Rectangle((0, 0), (1, 1))
    decay, angle = sp.exp(k * x), 2 * sp.pi * y
    exact = 1 - decay * sp.cos(angle), k / (2 * np.pi) * decay * sp.sin(angle)
    pressure = ((np.exp(2 * k) - 1) / (2 * k) - decay**2) / 2
    equations = [-laplacian(w) / 40 + grad(p) + grad(w) @ w == 0, div(w) == 0]
    solutions = [solve(equations, domain, w == exact, 2, size) for size in (0.1, 0.05)]
    coarse, fine = np.array([[error(s, w, exact), error(s, p, pressure)] for s in solutions])
    assert (fine < [2e-4, 1e-3]).all()
    assert (np.log2(coarse / fine) > [2.6, 1.7]).all()


def test_conditions_that_mix_two_species():
    equations = [-laplacian(u) + u == 0, -laplacian(c) + c == 0]
    bc = {"left": [u == 1, c == 0], "right": [u == c, dn(u) + 2 * dn(c) == 0]}
    solution = solve(equations, LINE, bc, 4, 0.05)
    end = 1 / (3 * np.cosh(1))
    assert error(solution, c, end * sp.sinh(x) / np.sinh(1)) < 1e-7


def test_a_complex_system_with_a_point_source():
    equations = [-laplacian(u) == ps.delta(0.25), -laplacian(c) == 6j * u]
    solution = solve(equations, LINE, [u == 0, c == 0])
    assert solution[u](0.25) == approx(3 / 16)
    assert solution[c](0.25) == approx(2j * (3 / 16) ** 2)


@pytest.mark.parametrize("radius", [0, 0.4])
def test_a_source_in_a_body_of_revolution_is_that_of_a_scalar(radius):
    equation, bc = -laplacian(u) == ps.delta((radius, 0.5)), u == 0
    scalar = solve(equation, SQUARE, bc, axisymmetric=True)
    pair = solve([equation, laplacian(c) == u], SQUARE, [bc, c == 0], axisymmetric=True)
    assert pair(0.7, 0.3) == approx(scalar(0.7, 0.3), rel=1e-3)


@pytest.mark.parametrize("b, guess", [(3 - 8**0.5, None), (3 + 8**0.5, 4 * (1 - R2) ** 2)])
def test_a_guess_picks_the_branch(b, guess):
    solution = solve(-laplacian(u) == sp.exp(u), DISK, u == 0, size=0.2, guess=guess)
    assert error(solution, u, sp.log(8 * b / (1 + b * R2) ** 2)) < 2e-4


def test_there_is_no_solution_past_a_fold():
    with pytest.raises(ps.ConvergenceError, match="guess=") as caught:
        solve(-laplacian(u) == 4 * sp.exp(u), LINE, u == 0)
    assert 0.5 < caught.value.reached < 1
    assert caught.value.solution(0.5) > 0.5


@pytest.mark.parametrize("guess", [None, 0])
def test_radiation_alone_fixes_the_level(guess):
    bc = {"left": 400 * dn(u) == 1e4, "right": 400 * dn(u) == -5.67e-8 * u**4}
    solution = solve(laplacian(u) == 0, ps.Interval(0, 0.01), bc, size=1e-3, guess=guess)
    assert solution(0.01) == approx((1e4 / 5.67e-8) ** 0.25, rel=1e-8)


def test_a_condition_that_is_a_varying_multiple_of_the_flux():
    bc = {"left": u == 0, "right": dn(u) == 5 / (1 + u) ** 2 + 3 - u}
    solution = solve(div((1 + u) ** 2 * grad(u)) == 0, LINE, bc, 4, 0.01)
    end = solution(1)
    assert ((1 + end) ** 3 - 1) / 3 == approx(5 + (3 - end) * (1 + end) ** 2, rel=1e-6)


def test_iron_that_saturates():
    reluctivity = 1000 / (2 - sp.sqrt(SLOPE2))
    bc = {"inner": reluctivity * dn(u) == 2000, ...: u == 0}
    solution = solve(div(reluctivity * grad(u)) == 0, RING, bc)
    assert error(solution, u, 4 * sp.log(4 / (sp.sqrt(R2) + 2))) < 1e-4


def test_a_flux_that_degenerates_at_rest():
    solution = solve(-div(sp.sqrt(SLOPE2) * grad(u)) == 2, DISK, u == 0)
    assert error(solution, u, (1 - R2**0.75) / 1.5) < 1e-3


def test_a_conserved_level_has_mean_zero():
    solution = solve(div(sp.exp(u) * grad(u)) == 0, LINE, sp.exp(u) * dn(u) == nx, 4, 0.05)
    places = np.linspace(0, 1, 2001)
    assert np.trapezoid(solution(places), places) == approx(0, abs=1e-6)
    assert np.exp(solution(1)) - np.exp(solution(0)) == approx(1)


def test_refinement_finds_a_layer():
    equations = [-laplacian(u) + 1e6 * u == 0, -laplacian(c) == u**2]
    problem = ps.Problem(equations, LINE, {"left": [u == 1, c == 0], ...: [u == 0, dn(c) == 0]})
    solution = ps.fem.converge(problem, 1e-6)
    assert solution.dofs < 5000
    assert solution(1e-3) == approx(np.exp(-1), rel=1e-5)
    assert solution[c](1) == approx(0.25e-6, rel=1e-5)


def test_a_pressure_of_zero_does_not_spoil_a_comparison():
    problem = ps.Problem(STOKES, RING, {"inner": w == (-y, x), ...: w == 0})
    spin = (4 / R2 - 1) / 3
    comparison = ps.compare(problem, 1e-4, {w: (-spin * y, spin * x), p: 0}, seconds=0)
    assert comparison.difference < 1e-4
    assert comparison.rows[-1].error < 1e-4
    assert list(comparison.finest.floors > 0) == [False, True]
    assert "network" not in str(comparison)


def test_a_comparison_gives_its_guess_to_both():
    problem = ps.Problem(-laplacian(u) == sp.exp(u), LINE, u == 0)
    comparison = ps.compare(problem, seconds=0, guess=16 * x * (1 - x))
    assert comparison.finest(0.5) > 4
    assert comparison.difference < 1e-5


@pytest.mark.parametrize(
    "equations, bc",
    [
        (STOKES, w == (x, 0)),
        (STOKES, {"left": w == (1, 0), ...: w == 0}),
        (-div(grad(d) + grad(d).T) == (0, -1), (grad(d) + grad(d).T) @ N == 0),
        (-div(grad(d) + grad(d).T) == (0.5 - y, x - 0.5), (grad(d) + grad(d).T) @ N == 0),
    ],
)
def test_unbalanced_data_are_refused(equations, bc):
    with pytest.raises(ps.IllPosedError, match="out of balance"):
        solve(equations, SQUARE, bc)


@pytest.mark.parametrize(
    "equations, bc, options, message",
    [
        (laplacian(laplacian(u)) == 1, [u == 0, dn(u) == 0], {}, "fourth order"),
        ([laplacian(u) == c, laplacian(c) == 1], [u == 0, dn(u) == 0], {}, "neither a value"),
        (laplacian(u) + u.diff(x) ** 2 * u.diff(x, 2) == 1, u == 0, {}, "divergence"),
        (laplacian(u) == u**2, u == 1, {"interfaces": {ps.Eq(x, 0.5): ps.contact(1)}}, "thin"),
        (STOKES, w == 0, {"order": 1}, "at least 2"),
        (laplacian(u) == u**2, u == 1, {"guess": (x, y)}, "guess="),
        (laplacian(w) == (sp.sqrt(x - 0.5), 0), w == 0, {}, "not finite"),
    ],
)
def test_refusals_name_their_cause(equations, bc, options, message):
    with pytest.raises(ps.InputError, match=message):
        solve(equations, SQUARE, bc, **options)
