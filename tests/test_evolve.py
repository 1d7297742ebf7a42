"""Problems in time."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.special import erfc

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, t, u, x, y
from pdesolve.solver.time.panels import fitted, response
from pdesolve.solver.time.steps import _DEFECTS, _DIAGONAL, _STAGES, Past

LINE, SQUARE = ps.Interval(0, 1), ps.Rectangle((0, 0), (1, 1))
HEAT, ARCH = diff(u, t) == laplacian(u), sp.sin(sp.pi * x)
c, w, p = ps.unknown("c"), ps.unknown("w", 2), ps.unknown("p")


def evolve(equation, domain, bc, *arguments, **options):
    return ps.evolve(ps.Problem(equation, domain, bc), *arguments, **options)


def error(history, exact):
    """As the promise has it."""
    gap, size = (history.integrate(abs(e) ** 2).max() for e in (u - exact, u))
    return np.sqrt(gap / size)


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize(
    "side",
    [
        lambda e: diff(e, t) - laplacian(e),
        lambda e: diff(e, t) + 30 * diff(e, x) - laplacian(e) / 10,
        lambda e: diff(e, t, 2) - laplacian(e),
        lambda e: diff(e, t, 2) + (1 + x) * diff(e, t) - laplacian(e),
        lambda e: 1j * diff(e, t) + laplacian(e),
        lambda e: diff(e, t) - (2 + sp.cos(5 * t)) * laplacian(e),
        lambda e: diff(e + e**3, t) - diff((1 + e**2) * diff(e, x), x),
    ],
    ids=["heat", "drift", "wave", "damped", "quantum", "varying", "nonlinear"],
)
def test_the_promise_holds(side, tol):
    exact = sp.sin(4 * x - 3 * t) * sp.exp(-t * x)
    equation = side(u) == side(exact)
    rate = exact.diff(t) if "diff(diff(u, t), t)" in repr(equation) else 0
    history = evolve(equation, LINE, u == exact, exact, [0.1, 0.5, 1], tol, rate=rate)
    assert history.error_estimate <= tol and error(history, exact) <= tol


def test_a_quenched_square_with_an_offset():
    history = evolve(HEAT, SQUARE, u == 293, 294, [0, 0.002], 1e-5)
    edges = 1 - erfc(np.r_[0.05, 0.1] / 2 / 0.002**0.5)
    assert history(0.05, 0.1) == approx([294, 293 + edges.prod()], abs=5e-5)


def test_a_cooling_cylinder_keeps_its_first_mode():
    shape, root = ps.Rectangle((0, 0), (1, 1)), 2.404825557695773
    problem = ps.Problem(HEAT, shape, {"right": u == 0, ...: dn(u) == 0}, axisymmetric=True)
    history = ps.evolve(problem, sp.besselj(0, root * x), [0.1, 0.3], 1e-6)
    assert history(0, 0.5) == approx(np.exp(-(root**2) * history.times), rel=1e-5)


def test_a_solid():
    initial = sp.prod(sp.cos(sp.pi * axis) for axis in (x, y, ps.z))
    history = evolve(HEAT, ps.Box((0, 0, 0), (1, 1, 1)), dn(u) == 0, initial, [0.05])
    assert error(history, initial * sp.exp(-3 * sp.pi**2 * t)) < 1e-3


@pytest.mark.parametrize("reaction", [0, 1e-12 * u**2], ids=["projected", "stepped"])
@pytest.mark.parametrize(
    "power",
    [
        ps.piecewise({(t > 0.3137) & (t < 0.3147): 1000, ...: 0}),
        sp.exp(-(((t - 0.31) / 1e-5) ** 2)) / 1e-5 / sp.sqrt(sp.pi),
        sp.Heaviside(sp.sin(4 * sp.pi * t)),
        ps.table([0, 1, 1.1, 1.2, 9], [0, 0, 10, 0, 0])(t),
        lambda t: np.interp(t, [1, 1.1, 1.2], [0, 10, 0]),
        lambda x, t: 20 * x * float(1 < float(t) < 1.1),
        ps.delta(0.3) * ps.piecewise({t < 0.1: 10, ...: 0}),
    ],
    ids=["switch", "peak", "square", "table", "traced", "opaque", "point"],
)
def test_no_pulse_is_lost(power, reaction):
    history = evolve(diff(u, t) == laplacian(u) + reaction + power, LINE, dn(u) == 0, 0, [2], 1e-3)
    assert history.integrate(u) == approx([1], rel=1e-3)


@pytest.mark.parametrize(
    ("initial", "total"),
    [
        (ps.piecewise({ps.Interval(0.2, 0.3): 1, ...: 0}), 0.1),
        (lambda x: np.where(x < 1 / 3, 3, 0), 1),
        (sp.exp(-(((x - 0.37) / 1e-4) ** 2)), 1e-4 * np.pi**0.5),
        (ps.gridded(np.linspace(0, 1, 9) ** 2, (0, 1)), 1 / 3 + 1 / 384),
    ],
)
def test_rough_initial_values_keep_their_heat(initial, total):
    history = evolve(HEAT, LINE, dn(u) == 0, initial, [0.01, 1], 1e-6)
    assert history.integrate(u) == approx([total] * 2, rel=2e-6)


def test_a_run_goes_on_from_a_solution():
    first = evolve(HEAT, LINE, u == 0, ARCH, [0.05], 1e-7)
    second = evolve(HEAT, LINE, u == 0, first[-1], [0.05], 1e-7)
    assert second(0.5) == approx([np.exp(-0.1 * np.pi**2)], rel=1e-6)


def test_a_wave_leaves_through_absorbing_ends():
    equation, pulse = diff(u, t, 2) == laplacian(u), sp.exp(-100 * (x - 0.5) ** 2)
    history = evolve(equation, LINE, dn(u) + diff(u, t) == 0, pulse, [0.25, 2])
    assert history(0.75) == approx([0.5, 0], abs=1e-4)


def test_patches_follow_a_front():
    front = (1 - sp.tanh((x - 0.2 - t / 2) / 0.008)) / 2
    equation = diff(u, t) + u * diff(u, x) == 0.002 * laplacian(u)
    history = evolve(equation, LINE, u == front, front, [0.2, 1.2], 1e-3)
    assert error(history, front) < 1e-3
    for each, middle in zip(history, (0.3, 0.8)):
        low, high = min((piece.bounds for piece in each.patches), key=np.ptp)
        assert abs((low[0] + high[0]) / 2 - middle) < 0.1


def test_an_unknown_with_no_diffusion():
    equations = [diff(u, t) == laplacian(u) - u, diff(c, t) == u]
    history = evolve(equations, LINE, dn(u) == 0, {u: 1, c: 0}, [1])
    assert history[c](0.5) == approx([1 - np.exp(-1)], rel=1e-4)


def test_a_viscous_string():
    equations = [diff(u, t, 2) == laplacian(c), c == u + diff(u, t) / 50]
    history = evolve(equations, LINE, c == 0, {u: ARCH}, [2], 1e-6)
    decay = np.pi**2 / 100
    pitch = np.sqrt(np.pi**2 - decay**2)
    wanted = np.exp(-2 * decay) * (np.cos(2 * pitch) + decay / pitch * np.sin(2 * pitch))
    assert history(0.5) == approx([wanted], rel=3e-6)


def test_taylor_and_greens_vortex():
    swirl = sp.Matrix([sp.sin(x) * sp.cos(y), -sp.cos(x) * sp.sin(y)]) * sp.exp(-t / 5)
    equations = [diff(w, t) + grad(w) @ w + grad(p) == laplacian(w) / 10, div(w) == 0]
    history = evolve(
        equations, ps.Rectangle((0, 0), (np.pi, np.pi)), w == swirl, {w: swirl}, [1], 1e-3
    )
    assert history[w[0]](np.pi / 2, 0.0) == approx([np.exp(-0.2)], rel=2e-3)
    assert history[p](np.pi / 2, np.pi / 2) == approx([-np.exp(-0.4) / 2], rel=5e-3)


def test_a_steady_problem_may_name_any_argument_t():
    problem = ps.Problem(-laplacian(u) == (lambda t: 6 * t), LINE, u == (lambda x, t=2: t))
    assert ps.solve(problem)(0.5) == approx(2.375)


def test_a_solution_that_blows_up_carries_its_history():
    with pytest.raises(ps.ConvergenceError, match=r"blows up near t = (1|0\.99)") as caught:
        evolve(diff(u, t) == laplacian(u) + u**2, LINE, dn(u) == 0, 1, [0.5, 2])
    assert caught.value.solution(0.3) == approx([2], rel=1e-3)
    with pytest.raises(ps.ConvergenceError, match="blows up"):
        evolve(diff(u, t) == laplacian(u) + 1000 * u, LINE, u == 0, 1, [2])


@pytest.mark.parametrize("order", [1, 2])
def test_time_does_not_run_backwards(order):
    with pytest.raises(ps.IllPosedError, match="backwards"):
        evolve(diff(u, t, order) == -laplacian(u), LINE, u == 0, 1, [1])


@pytest.mark.parametrize(
    ("equation", "options", "word"),
    [
        (HEAT, {"initial": None}, "needs initial="),
        (HEAT, {"initial": sp.log(x - 2)}, "not finite"),
        (HEAT, {"times": [1, 0.5]}, "increasing"),
        (HEAT, {"times": [-1, 1]}, "starts at 0"),
        (HEAT, {"times": None}, "times="),
        (HEAT, {"rate": 1}, "second order"),
        (diff(u, t, 3) == laplacian(u), {}, "above the second"),
        (diff(u, t, 2) == laplacian(u + diff(u, t)), {}, "Make that an unknown"),
        (laplacian(u) == t, {}, "no derivative in time"),
        (laplacian(u) == 1, {}, "ps.solve"),
        ([HEAT, diff(c, t) == u], {"initial": {u: 1}}, "no value for c"),
    ],
)
def test_a_mistake_is_named(equation, options, word):
    with pytest.raises(ps.InputError, match=word):
        evolve(equation, LINE, u == 0, **{"initial": 0, "times": [1], **options})


def test_solve_points_to_evolve():
    with pytest.raises(ps.InputError, match=r"ps\.evolve\("):
        ps.solve(ps.Problem(HEAT, LINE, u == 0))


@pytest.mark.parametrize("order", range(1, 6))
def test_each_formula_converges_at_its_order(order):
    def gap(step):
        times = -step * np.cumsum([1, 1.5, 0.7, 1.2, 1])[::-1]
        past = Past(times[0], np.exp(times[0]))
        for time in times[1:]:
            past.add(time, np.exp(time), np.exp(time))
        shift, weights = past.formula(0.0, order)
        return abs(shift + past.mixed(weights) - 1)

    assert np.log2(gap(0.02) / gap(0.01)) == approx(order, abs=0.1)


@pytest.mark.parametrize("rate", [1e-9, 3, 70, 1e9, 40j])
def test_a_mode_is_integrated_exactly(rate):
    times = np.r_[0.1, 0.35, 1]
    panels = fitted(lambda time: np.exp([2 * time]), np.r_[0.0, 1], times, 1e-13)
    matrices = [np.array([[rate]]), np.eye(1)]
    found = response(matrices, panels.shapes, panels, np.zeros(1), times, 1e-9)[0][0][0]
    assert found == approx((np.exp(2 * times) - np.exp(-rate * times)) / (2 + rate), rel=1e-10)


def test_the_stages_are_of_fourth_order_and_amplify_nothing():
    table = np.array([np.zeros(6), *(np.pad([*e, _DIAGONAL], (0, 5 - len(e))) for e in _STAGES)])
    weights, nodes = table[-1], table.sum(axis=1)
    assert [weights @ nodes**k for k in range(4)] == approx([1, 1 / 2, 1 / 3, 1 / 4], abs=1e-14)
    assert table @ nodes == approx(nodes**2 / 2, abs=1e-14)
    assert weights @ table @ nodes**2 == approx(1 / 12, abs=1e-14)
    assert [_DEFECTS @ nodes**k for k in range(3)] == approx([0, 0, 0], abs=1e-14)
    rates = 1j * np.geomspace(0.1, 1e6, 200)
    growth = abs(np.linalg.inv(np.eye(6) - rates[:, None, None] * table)[:, -1].sum(axis=1))
    assert growth.max() <= 1 and growth[-1] < 1e-4


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_a_kink_of_sine_gordon_travels(tol):
    exact = 4 * sp.atan(sp.exp((x + 8 - 0.6 * t) / 0.8))
    equation, line = diff(u, t, 2) == laplacian(u) - sp.sin(u), ps.Interval(-25, 25)
    first, rate = (each.subs(t, 0) for each in (exact, exact.diff(t)))
    assert error(evolve(equation, line, dn(u) == 0, first, [10, 25], tol, rate=rate), exact) < tol


def test_clay_consolidates_as_biot_has_it():
    d, times = ps.unknown("d"), np.array([0.03, 0.3])
    stress = diff(d, x) - p
    equations = [diff(stress, x) == 0, diff(1e-3 * p + diff(d, x), t) == laplacian(p)]
    bc = {"left": [d == 0, dn(p) == 0], "right": [stress == -1, p == 0]}
    k = np.pi * (np.arange(100) + 0.5)
    settled = 1 - np.exp(-np.outer(times, k**2) / 1.001) @ (2 / k**2) / 1.001
    history = evolve(equations, LINE, bc, 0, times)
    assert -history[d](1) == approx(settled, rel=1e-4)
    assert len(history.report.history) == 2
