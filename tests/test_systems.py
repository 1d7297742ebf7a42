"""Several unknowns: elasticity, flow, plates and species, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import pdesolve as ps
from pdesolve import diff, div, dn, dot, eye, grad, laplacian, nx, ny, nz, u, x, y

d, w, p, T = ps.unknown("d", 2), ps.unknown("w", 2), ps.unknown("p"), ps.unknown("T")
N, R2 = (nx, ny), x**2 + y**2
SQUARE, DISK, LINE = ps.Rectangle((0, 0), (1, 1)), ps.Disk((0, 0), 1), ps.Interval(0, 1)
RING = ps.Disk((0, 0), 2, name="outer") - ps.Disk((0, 0), 1, name="inner")
SHEET = ps.Elastic(1, 0.3, plane="stress").stress(d)
FLUID = grad(w) + grad(w).T - p * eye(2)
STOKES = [div(FLUID) == 0, div(w) == 0]
CLAMPED = [u == 0, dn(u) == 0]


def solve(equation, domain, bc, tol=None, axisymmetric=False, **options):
    return ps.solve(ps.Problem(equation, domain, bc, axisymmetric=axisymmetric), tol, **options)


def error(solution, unknown, exact):
    points, weights, _ = solution.domain.rule(24)
    wanted = np.array(sp.lambdify((x, y), list(exact))(*points))
    gaps = solution[unknown](*points) - wanted
    return np.sqrt((gaps**2 @ weights).sum() / (wanted**2 @ weights).sum())


@pytest.mark.parametrize("nu", [0.0, 0.3, 0.4999])
def test_a_free_pipe_under_pressure_does_not_lock(nu):
    stress = ps.Elastic(2e11, nu, plane="strain").stress(d)
    bc = {"inner": stress @ N == (-1e6 * nx, -1e6 * ny), "outer": stress @ N == 0}
    solution, radial = (
        solve(div(stress) == 0, RING, bc, 1e-5),
        (1 + nu) / 6e5 * (1 - 2 * nu + 4 / R2),
    )
    assert error(solution, d, [radial * x, radial * y]) <= solution.error_estimate <= 1e-5


def test_the_error_falls_exponentially_with_the_degree():
    exact = [sp.exp(x) * sp.cos(y), -sp.exp(x) * sp.sin(y)]
    layouts = [ps.Layout(2, ((0, 0.0, (n,), (n,)),), form="energy") for n in (4, 6, 8)]
    found = [solve(div(SHEET) == 0, SQUARE, d == exact, layout=each) for each in layouts]
    errors = np.array([error(each, d, exact) for each in found])
    assert errors[0] < 1e-3 and (errors[:-1] / errors[1:] > 150).all()
    assert all(own <= each.error_estimate < 100 * own for own, each in zip(errors, found))


@pytest.mark.parametrize("length", [10, 100, 1000])
def test_a_slender_beam(length):
    stress = ps.Elastic(1, 0, plane="stress").stress(d)
    bc = {"left": d == 0, "right": stress @ N == (0, 1.5 - 6 * y**2), ...: stress @ N == 0}
    solution = solve(div(stress) == 0, ps.Rectangle((0, -0.5), (length, 0.5)), bc, 1e-4)
    assert solution.mean(d[1], "right") == approx(4 * length**3 + 2.4 * length, rel=1e-4)
    assert solution.flux("left") == approx([0, -1], abs=1e-3)


def test_cooks_membrane_as_a_goal():
    stress = ps.Elastic(1, 1 / 3, plane="stress").stress(d)
    panel = ps.Polygon([(0, 0), (48, 44), (48, 60), (0, 44)], names=[None, "tip", None, "root"])
    bc = {"root": d == 0, "tip": stress @ N == (0, 1 / 16), ...: stress @ N == 0}
    solution = solve(div(stress) == 0, panel, bc, 1e-5, goals=[lambda s: s(48, 52)[1]])
    assert abs(solution(48, 52)[1] / 23.96774118 - 1) <= solution.goal_errors[0] <= 1e-5


def test_a_bimetallic_strip_bends_as_timoshenko_says():
    alpha = ps.piecewise({y > 0: 2e-5, ...: 1e-5})
    stress = ps.Elastic(1e11, 0, plane="stress").stress(d, thermal=alpha * T)
    equations, strip = [div(stress) == 0, laplacian(T) == 0], ps.Rectangle((-20, -1), (20, 1))
    sag = solve(equations, strip, [stress @ N == 0, T == 100], 1e-4)[d[1]]
    assert 2 * (sag(0, 0) - sag(10, 0)) / 100 == approx(1.5 * 1e-3 / 2, rel=1e-3)


def test_each_free_body_keeps_its_own_centre():
    stress = ps.Elastic(1, 0.3, plane="stress").stress(d, thermal=1)
    solution = solve(div(stress) == 0, SQUARE | ps.Disk((3, 0), 1), stress @ N == 0)
    assert solution([1, 4], [1, 0]) == approx(np.array([[0.5, 1], [0.5, 0]]), abs=1e-9)


def test_a_disk_between_two_point_loads():
    loads = ps.delta((0, -1)) - ps.delta((0, 1))
    solution = solve(-div(SHEET) == (0, loads), DISK, SHEET @ N == 0, 1e-3)
    assert solution[SHEET](0, 0) == approx(np.diag([1, -3]) / np.pi, abs=2e-3)


def test_a_sphere_by_axisymmetry():
    steel, half = ps.Elastic(1000, 0.3), RING & ps.Rectangle((0, -3), (3, 3))
    bc = {"inner": steel.stress(d) @ N == (-nx, -ny), "outer": steel.stress(d) @ N == 0}
    solution = solve(div(steel.stress(d)) == 0, half, bc, 1e-5, True)
    radial = (0.4 + 5.2 / R2**1.5) / 7000
    assert error(solution, d, [radial * x, radial * y]) < 1e-5
    assert solution[steel.von_mises(d)](0, 1) == approx(12 / 7, rel=2e-3)


def test_a_block_under_its_own_weight():
    v = ps.unknown("v", 3)
    stress = ps.Elastic(5, 0).stress(v)
    bc = {"bottom": v == 0, ...: stress @ (nx, ny, nz) == 0}
    solution = solve(-div(stress) == (0, 0, -2), ps.Box((0, 0, 0), (1, 2, 3)), bc)
    assert solution(0.3, 0.4, 3) == approx([0, 0, -1.8], abs=1e-6)
    assert solution.flux("bottom") == approx([0, 0, 12], abs=1e-6)


def test_a_bar_with_a_point_load():
    e = ps.unknown("e", 1)
    stress = ps.Elastic(2, 0.3).stress(e)
    bc = {"left": e == 0, "right": stress @ (nx,) == 0}
    assert solve(-div(stress) == (ps.delta(0.3),), LINE, bc)(1) == approx([0.15])


def test_damped_vibration_is_complex():
    stress = ps.Elastic(1 + 0.1j, 0, plane="stress").stress(d)
    solution = solve(div(stress) + 9 * d == 0, SQUARE, {"left": d == (1, 0), ...: stress @ N == 0})
    assert solution[d[0]](1, 0.5) == approx(1 / np.cos(3 / np.sqrt(1 + 0.1j)))


def test_couette_flow_has_a_pressure_of_zero():
    solution, spin = (
        solve(STOKES, RING, {"inner": w == (-y, x), ...: w == 0}, 1e-4),
        (4 / R2 - 1) / 3,
    )
    assert error(solution, w, [-spin * y, spin * x]) < 1e-4 and abs(solution[p](1.5, 0)) < 1e-4


def test_a_wall_that_slips():
    slip = [dot(w, N) == 0, dot((-ny, nx), FLUID @ N) == 0]
    assert error(solve(STOKES, RING, {"inner": w == (-y, x), "outer": slip}), w, [-y, x]) < 1e-6


def test_the_pressure_of_a_closed_channel_has_mean_zero():
    solution = solve([laplacian(w) == grad(p), div(w) == 0], SQUARE, w == (y * (1 - y), 0))
    assert solution[p]([0, 1], 0.3) == approx([1, -1])


@pytest.mark.parametrize("inertia", [0, grad(w) @ w])
def test_a_fluid_at_rest(inertia):
    solution = solve([inertia - div(FLUID) == (0, -9.8), div(w) == 0], SQUARE, w == 0)
    assert solution[p](0.1, 0.9) == approx(-3.92) and abs(solution[w](0.1, 0.9)).max() < 1e-12


def test_a_pipe_between_two_pressures():
    bc = {"right": w == 0, "bottom": [w[0] == 0, p == 80], "top": [w[0] == 0, p == 0]}
    solution = solve(STOKES, ps.Rectangle((0, 0), (1, 10)), bc, axisymmetric=True)
    assert solution.integrate(w[1], "top") == approx(np.pi)


def test_a_periodic_array_of_cylinders_bears_its_load():
    cell = SQUARE - ps.Disk((0.5, 0.5), 0.25, name="rod")
    bc = {"left": ps.periodic("right"), "bottom": ps.periodic("top"), "rod": w == 0}
    solution = solve([-div(FLUID) == (1, 0), div(w) == 0], cell, bc, 1e-3)
    assert solution.flux("rod", of=w) == approx([np.pi / 16 - 1, 0], abs=1e-6)
    assert solution[w](0, 0.2) == approx(solution[w](1, 0.2), abs=1e-5)


@pytest.mark.parametrize(
    "left, load, domain, bc, point, exact",
    [
        (laplacian(laplacian(u)), 1, SQUARE, CLAMPED, (0.5, 0.5), 0.001265319087),
        (
            laplacian(laplacian(u)),
            1,
            SQUARE,
            [u == 0, laplacian(u) == 0],
            (0.5, 0.5),
            0.004062352661,
        ),
        (laplacian(laplacian(u)), ps.delta((0, 0)), DISK, CLAMPED, (0, 0), 1 / 16 / np.pi),
        (diff(u, x, 4) + 2 * diff(u, x, 2, y, 2) + diff(u, y, 4), 64, DISK, CLAMPED, (0, 0), 1),
    ],
)
def test_plates(left, load, domain, bc, point, exact):
    assert solve(left == load, domain, bc, 1e-5)(*point) == approx(exact, rel=2e-5)


def test_a_stepped_beam():
    moment = ps.piecewise({x < 0.5: 2, ...: 1}) * diff(u, x, 2)
    bc = {"left": CLAMPED, "right": [moment == 0, diff(moment, x) == -1]}
    assert solve(diff(moment, x, 2) == 0, LINE, bc)(1) == approx(7 / 48 + 1 / 24)


@pytest.mark.parametrize("large, small", [(1, 1), (2e9, 6e-9), (1e-9, 1e9)])
def test_each_unknown_keeps_the_promise_at_its_own_size(large, small):
    equations = [-laplacian(T) == large + p, -laplacian(p) == small * sp.sin(sp.pi * x)]
    solution = solve(equations, LINE, [T == 0, p == 0])
    assert solution[p](0.5) == approx(small / np.pi**2, rel=2e-6, abs=0)
    assert solution[T](0.5) == approx(large / 8 + small / np.pi**4, rel=2e-6, abs=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_and_the_factors_of_equations_do_not_matter(seed):
    random = np.random.default_rng(seed)
    factors = 10 ** random.uniform(-8, 8, 3) * random.choice([-1, 1], 3)
    sides = [div(FLUID)[0] - 1, div(FLUID)[1] - x, div(w)]
    equations = [factors[k] * sides[k] == 0 for k in random.permutation(3)]
    ours, plain = (solve(e, DISK, w == 0) for e in (equations, [div(FLUID) == (1, x), div(w) == 0]))
    assert ours[w](0.3, 0.2) == approx(plain[w](0.3, 0.2), rel=1e-5)
    assert ours[p](0.3, 0.2) == approx(plain[p](0.3, 0.2), rel=1e-5)


def test_a_narrow_load_is_found_in_formulas_and_in_callables():
    peak = sp.exp(-4e4 * ((x - 0.3) ** 2 + (y - 0.6) ** 2))
    opaque = lambda x, y: np.array(sp.lambdify((ps.x, ps.y), peak)(np.array(x), np.array(y)))  # noqa: E731
    for load in peak, opaque:
        solution = solve(-div(SHEET) == (0, load), SQUARE, d == 0, 1e-2)
        assert solution.flux(...)[1] == approx(-np.pi / 4e4, rel=1e-2)


def test_a_lone_scalar_of_any_name_goes_to_the_scalar_solver():
    solution = solve(-laplacian(T) == 4, DISK, T == 0, basis="prescribed")
    assert solution[T](0, 0) == approx(1)


def test_sweeps_and_lists_of_systems():
    def build(modulus):
        stress = ps.Elastic(modulus, 0, plane="stress").stress(d)
        bc = {"left": d == 0, "right": stress @ N == (1, 0), ...: stress @ N == 0}
        return ps.Problem(div(stress) == 0, SQUARE, bc)

    assert ps.sweep(build, [1, 2, 4], measure=lambda s: s(1, 0)[0]) == approx([1, 0.5, 0.25])
    assert [s(1, 0)[0] for s in ps.solve_many([build(2), build(2)])] == approx([0.5, 0.5])


FREE_EDGE = [diff(u, x, 2) == 0, diff(u, x, 3) == 0]


@pytest.mark.parametrize(
    "equation, bc, message",
    [
        (div(FLUID) == 0, w == 0, r"2 scalar equations for 3 unknown components \(w\[0\]"),
        ([*STOKES, p == 0], w == 0, "4 scalar equations for 3"),
        (div(SHEET) == 0, {"left": d[0] == 0, ...: d == 0}, "1 scalar condition on 'left'"),
        (STOKES, {"top": [w == 0, p == 0], ...: w == 0}, "3 scalar conditions on 'top'"),
        (laplacian(laplacian(u)) == 1, u == 0, "need 2: 2 for u"),
        (div(SHEET) == 1, d == 0, "a vector of 2 and a scalar"),
        (div(SHEET) == 0, d == (0, 0, 0), "a vector of 2 and a vector of 3"),
        (SHEET == 0, d == 0, "between matrices"),
        (div(SHEET) == 0, w == 0, "holds w, which is in no equation"),
        (
            div(SHEET) == 0,
            {"top": [d[0] == 0, SHEET[0, 1] == 0], ...: d == 0},
            "'top' are not indep",
        ),
        (STOKES, {"right": dn(w) == 0, ...: w == 0}, "'right' are not independent"),
        (grad(div(d)) == 0, d == 0, "not elliptic"),
        ([diff(u, x, 2) == diff(u, y, 2), laplacian(T) == u], [u == 0, T == 0], "not elliptic"),
        ([w + grad(p) == 0, div(w) == 0], p == 0, "not elliptic"),
        (div(ps.Elastic(1, 0.3).stress(d)) == 0, d == 0, "plane='stress'"),
        (div(SHEET) == 0, ps.floating(), "ps.floating and ps.outgoing"),
        (
            laplacian(laplacian(u)) == 1,
            {"left": CLAMPED, "right": FREE_EDGE, ...: [laplacian(u) == 0, dn(laplacian(u)) == 0]},
            "free edges",
        ),
    ],
)
def test_what_is_badly_stated_is_named(equation, bc, message):
    with pytest.raises(ps.InputError, match=message):
        solve(equation, SQUARE, bc)


@pytest.mark.parametrize(
    "equation, bc, message",
    [
        (-div(SHEET) == (0, -1), SHEET @ N == 0, "no condition holds d"),
        (
            -div(SHEET) == (1, 0),
            {"bottom": [d[1] == 0, SHEET[0, 1] == 0], ...: SHEET @ N == 0},
            "holds d",
        ),
        (-div(SHEET) == (0.5 - y, x - 0.5), SHEET @ N == 0, "loads on it do not balance"),
        (STOKES, w == (x, 0), "more enters through the boundary"),
    ],
)
def test_loads_with_no_support_are_refused(equation, bc, message):
    with pytest.raises(ps.IllPosedError, match=message):
        solve(equation, SQUARE, bc)


@pytest.mark.parametrize("options", [{"basis": "prescribed"}, {"form": "least_squares"}])
def test_least_squares_is_for_scalars(options):
    with pytest.raises(ps.InputError, match="one scalar unknown"):
        solve(div(SHEET) == 0, SQUARE, d == 0, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ps.unknown("x"),
        lambda: ps.unknown("a", 0),
        lambda: ps.Elastic(-1, 0.3),
        lambda: ps.Elastic(1, 0.5),
        lambda: ps.Elastic(1, 0.3, plane="x"),
        lambda: ps.Elastic(1, 0.3).stress(u),
    ],
)
def test_bad_words_are_refused(make):
    with pytest.raises(ps.InputError):
        make()


def test_the_flux_of_a_scalar_keeps_what_other_unknowns_drive():
    turn = ps.unknown("turn", 2)
    shear = 100 * (grad(u) - turn)
    plate = solve([-div(shear) == 1, -laplacian(turn) == shear], DISK, [u == 0, turn == 0])
    assert plate.flux(..., of=u) == approx(-np.pi, rel=1e-5)


def test_a_slender_strip_bends_far():
    stretch = eye(2) + grad(d)
    stress = stretch @ (stretch.T @ stretch - eye(2)) / 2
    bc = {"left": d == 0, "right": stress @ N == (0, 0.005**2 / 6), ...: stress @ N == 0}
    strip = solve(div(stress) == 0, ps.Rectangle((0, 0), (1, 0.005)), bc, 1e-4)
    assert strip[d](1, 0.0025) == approx([-0.16064, 0.49346], rel=1e-3)  # The elastica.


def test_a_fast_flow_develops_in_a_long_pipe():
    bc = {"right": w == 0, "bottom": w == (0, 1), "top": [w[0] == 0, p == 0]}
    equations = [250 * grad(w) @ w == div(FLUID), div(w) == 0]
    flow = solve(equations, ps.Rectangle((0, 0), (1, 300)), bc, 1e-4, axisymmetric=True)
    assert flow[w](0, 280)[1] == approx(2, rel=1e-3)


def test_the_layers_of_a_porous_bed_are_cut_only_along_themselves():
    bc = {"left": [w[1] == 0, p == 10], "right": [w[1] == 0, p == 0], ...: w == 0}
    bed = solve([div(FLUID) == 150**2 * w, div(w) == 0], ps.Rectangle((0, -1), (10, 1)), bc, 1e-4)
    assert bed.integrate(w[0], "right") == approx(2 * (1 - 1 / 150) / 150**2, rel=1e-4)
    assert bed.report.patches < 200
