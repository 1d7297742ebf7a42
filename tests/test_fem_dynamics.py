"""Finite elements for eigenvalues and for problems in time, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.special import jn_zeros

import pdesolve as ps
from pdesolve import diff, div, dn, eigenvalue, grad, laplacian, t, u, x, y
from pdesolve.fem.convergence import sample_points

SQUARE, LINE, DISK = ps.Rectangle((0, 0), (1, 1)), ps.Interval(0, 1), ps.Disk((0, 0), 1)
DRUM, HEAT = -laplacian(u) == eigenvalue * u, diff(u, t) == laplacian(u)
MODE = sp.sin(sp.pi * x) * sp.sin(sp.pi * y)
BOX = np.sort([m * m + n * n for m in range(1, 20) for n in range(1, 20)]) * np.pi**2
D, W, P = ps.unknown("d", 2), ps.unknown("w", 2), ps.unknown("p")
STRESS = ps.Elastic(2.5, 0.25, plane="strain").stress(D)
SLIPPERY = {
    ("left", "right"): [D[0] == 0, STRESS[0, 1] == 0],
    ...: [D[1] == 0, STRESS[0, 1] == 0],
}
BLOCH = {"left": ps.periodic("right", factor=np.exp(0.7j))}
VISCOUS = -div(grad(W) - P * ps.eye(2))
WELL = -laplacian(u) - 12 / sp.cosh(x) ** 2 * u == eigenvalue * u
SPECTRA = {
    "square": (DRUM, SQUARE, u == 0, BOX[:12]),
    "free square": (DRUM, SQUARE, dn(u) == 0, np.array([0, 1, 1, 2, 4, 4]) * np.pi**2),
    "disk": (DRUM, DISK, u == 0, np.array([jn_zeros(n, 1)[0] for n in (0, 1, 1, 2, 2)]) ** 2),
    "Steklov": (laplacian(u) == 0, DISK, dn(u) == eigenvalue * u, [0, 1, 1, 2, 2]),
    "well": (WELL, ps.Interval(-12, 12), u == 0, [-9, -4, -1]),
    "drift": (-laplacian(u) + 4 * diff(u, x) == eigenvalue * u, LINE, u == 0, [4 + np.pi**2]),
    "Bloch": (DRUM, LINE, BLOCH, (0.7 + 2 * np.pi * np.array([0, -1, 1])) ** 2),
    "elastic": (
        -div(STRESS) == eigenvalue * D,
        SQUARE,
        SLIPPERY,
        np.array([2, 3, 3, 5, 5]) * np.pi**2,
    ),
    "Stokes": ([VISCOUS == eigenvalue * W, div(W) == 0], DISK, W == 0, jn_zeros(1, 1) ** 2),
    "frequencies": (-laplacian(u) == eigenvalue**2 * u, LINE, dn(u) == 0, np.pi * np.arange(3)),
    "steel": (-2e11 * laplacian(u) == 8e3 * eigenvalue * u, LINE, u == 0, [2.5e7 * np.pi**2]),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_the_lowest_values(name):
    *statement, exact = SPECTRA[name]
    problem = ps.Problem(*statement)
    modes = ps.fem.eigen(problem, len(exact), order=4, size=0.15)
    assert np.isrealobj(modes.values) and modes.values == approx(exact, rel=2e-5, abs=1e-8)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_values_converge_at_twice_the_order(order):
    problem = ps.Problem(DRUM, LINE, u == 0)
    found = [ps.fem.eigen(problem, 2, order=order, size=h).values[1] for h in (1 / 16, 1 / 32)]
    coarse, fine = np.array(found) / (4 * np.pi**2) - 1
    assert np.log2(coarse / fine) == approx(2 * order, abs=0.4) and 0 < fine < 0.02**order


def test_a_fourfold_value_near_a_target():
    modes = ps.fem.eigen(ps.Problem(DRUM, SQUARE, u == 0), 4, 642, order=4, size=0.08)
    assert modes.values == approx([65 * np.pi**2] * 4, rel=1e-4)


def test_modes_are_orthonormal():
    modes = ps.fem.eigen(ps.Problem(-3 * laplacian(u) == eigenvalue * u, SQUARE, u == 0), 3)
    values = modes(*sample_points(SQUARE))
    assert values @ values.T / values.shape[1] == approx(np.eye(3), abs=5e-3)
    assert len(modes) == 3 and modes[0](0.5, 0.5) == approx(2, rel=1e-3)


def test_a_damped_string_is_quadratic():
    problem = ps.Problem((eigenvalue**2 + eigenvalue) * u == laplacian(u), LINE, u == 0)
    first, second = -0.5 + 1j * np.sqrt((np.pi * np.array([1, 2])) ** 2 - 0.25)
    assert ps.fem.eigen(problem, 2, order=4).values == approx([first.conjugate(), first])
    assert ps.fem.eigen(problem, 1, 6j, order=4).values == approx([second])


def test_a_body_of_revolution():
    problem = ps.Problem(DRUM, SQUARE, u == 0, axisymmetric=True)
    exact = jn_zeros(0, 1) ** 2 + np.pi**2
    assert ps.fem.eigen(problem, 1, order=3, size=0.15).values == approx(exact, rel=1e-6)


def test_a_cube():
    pytest.importorskip("netgen")
    cube = ps.Box((0, 0, 0), (1, 1, 1))
    modes = ps.fem.eigen(ps.Problem(DRUM, cube, dn(u) == 0), 4, order=3, size=0.4)
    assert modes.values / np.pi**2 == approx([0, 1, 1, 1], abs=1e-3)
    problem = ps.Problem(HEAT, cube, dn(u) == 0)
    history = ps.fem.evolve(problem, modes[1], [0.1], order=3, size=0.4, steps=5)
    assert history(0.1, 0.3, 0.2) == approx(modes[1](0.1, 0.3, 0.2) * np.exp(-0.1 * np.pi**2), 1e-3)


def error_of(problem, exact, times=(0.5, 1), **options):
    options.setdefault("rate", exact.diff(t))
    history = ps.fem.evolve(problem, exact, times, **options)
    points = sample_points(problem.domain, 200)
    function = sp.lambdify((*(x, y)[: len(points)], t), exact)
    wanted = np.array([function(*points, time) for time in times])
    return np.linalg.norm(history(*points) - wanted) / np.linalg.norm(wanted)


STRING, FRONT = sp.sin(sp.pi * x), (1 + sp.exp(x / sp.sqrt(6) - 5 * t / 6)) ** -2
WAVE, TRAVELLING = diff(u, t, 2) == laplacian(u), sp.sin(3 * (x - t))
HISTORIES = {
    "heat": (10 * diff(u, t) == laplacian(u), u == 0, STRING * sp.exp(-(sp.pi**2) * t / 10)),
    "wave": (WAVE, u == 0, STRING * sp.sin(sp.pi * t + 1)),
    "absorbed": (WAVE, {"left": u == TRAVELLING, ...: dn(u) + diff(u, t) == 0}, TRAVELLING),
    "driven": (HEAT, u == sp.exp(x) * sp.sin(x + 2 * t), sp.exp(x) * sp.sin(x + 2 * t)),
    "moving end": (WAVE, diff(u, t) == TRAVELLING.diff(t), TRAVELLING),
    "varying": (diff(u, t) == t * laplacian(u), u == 0, STRING * sp.exp(-((sp.pi * t) ** 2) / 2)),
    "viscous": (
        diff(u, t, 2) == laplacian(u + 2 * diff(u, t) / sp.pi),
        dn(u) == 0,
        sp.cos(sp.pi * x) * t * sp.exp(-sp.pi * t),
    ),
    "quantum": (
        sp.I * diff(u, t) == -laplacian(u) / 4,
        u == 0,
        STRING * sp.exp(-sp.I * sp.pi**2 * t / 4),
    ),
    "Fisher": (diff(u, t) == laplacian(u) + u * (1 - u), u == FRONT, FRONT),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_steps_converge(name):
    equation, bc, exact = HISTORIES[name]
    problem = ps.Problem(equation, LINE, bc)
    coarse, fine = (error_of(problem, exact, order=4, steps=steps) for steps in (8, 16))
    assert np.log2(coarse / fine) > 2.9 and fine < 1e-4


@pytest.mark.parametrize("order", [1, 2, 3])
def test_elements_converge_in_time(order):
    problem, exact = ps.Problem(HEAT, SQUARE, u == 0), MODE * sp.exp(-2 * sp.pi**2 * t)
    coarse, fine = (
        error_of(problem, exact, [0.05], order=order, size=h, steps=20) for h in (0.2, 0.1)
    )
    assert np.log2(coarse / fine) > order + 0.5 and fine < 0.04**order


def test_a_hot_block_and_a_source_keep_their_heat():
    initial = ps.piecewise({ps.Rectangle((0.3, 0.3), (0.6, 0.6)): 1, ...: 0})
    source = sp.exp(-5 * t) * ps.delta((0.8, 0.2))
    problem = ps.Problem(diff(u, t) == laplacian(u) + source, SQUARE, dn(u) == 0)
    history = ps.fem.evolve(problem, initial, [0, 4], size=0.3, steps=60)
    assert history[0]([0.4, 0.8], 0.5) == approx([1, 0], abs=0.2)
    assert history[-1](0.1, 0.1) == approx(0.09 + 0.2, rel=1e-4)


@pytest.mark.parametrize(
    "initial", [ps.piecewise({x < 0.31: 1, ...: 0}), sp.Heaviside(0.31 - x), 0.31j * x * 2]
)
def test_the_mean_of_any_start_is_kept(initial):
    history = ps.fem.evolve(ps.Problem(HEAT, LINE, dn(u) == 0), initial, 5, size=0.2, steps=20)
    assert abs(history(0.5)) == approx([0.31], rel=1e-8)


def test_a_decaying_vortex():
    swirl = sp.Matrix([sp.sin(x) * sp.cos(y), -sp.cos(x) * sp.sin(y)]) * sp.exp(-2 * t)
    flow = [diff(W, t) + grad(W) @ W + VISCOUS == 0, div(W) == 0]
    problem = ps.Problem(flow, SQUARE, W == tuple(swirl))
    history = ps.fem.evolve(problem, {W: tuple(swirl)}, [0.2], order=3, size=0.3, steps=4)
    assert history[W](0.3, 0.6)[0] == approx(
        np.ravel(swirl.subs({x: 0.3, y: 0.6, t: 0.2})).astype(float), abs=1e-4
    )
    drop = (np.cos(0.4) - np.cos(1.6)) / 4 * np.exp(-0.8)
    assert history[0][P](0.2, 0.5) - history[0][P](0.8, 0.5) == approx(drop, rel=1e-2)


def test_a_linear_problem_is_factored_once(monkeypatch):
    made, solver = [], ps.fem.tangent.system_solver
    monkeypatch.setattr(ps.fem.tangent, "system_solver", lambda *a: made.append(1) or solver(*a))
    history = ps.fem.evolve(ps.Problem(HEAT, LINE, u == t), 0, [0.2, 0.4, 0.6], steps=9)
    assert (len(made), history.steps) == (1, 9)


def test_refinements_take_more_steps():
    found = ps.fem.refinements(ps.Problem(HEAT, LINE, u == 0), 3, initial=1, times=[1], steps=5)
    first, second = next(found), next(found)
    assert first.steps == 5 and second.steps / 5 == approx(second.dofs / first.dofs, rel=0.2)


def test_comparing_eigenvalues():
    problem, exact = ps.Problem(DRUM, SQUARE, dn(u) == 0), np.array([0, 1, 1, 2]) * np.pi**2
    result = ps.compare(problem, 1e-6, exact, count=4, seconds=0)
    assert result.difference < 1e-6 and result.rows[-1].error < 1e-6
    assert "error of the values" in str(result) and result.to_dict()["error_estimate"] <= 1e-6


@pytest.mark.parametrize("as_given", [lambda f: f, lambda f: sp.lambdify((x, t), f)])
def test_comparing_histories(as_given):
    equation, bc, exact = HISTORIES["wave"]
    start = {"initial": exact.subs(t, 0), "rate": exact.diff(t).subs(t, 0), "times": [0.5, 1]}
    result = ps.compare(ps.Problem(equation, LINE, bc), 1e-6, as_given(exact), seconds=0, **start)
    assert result.difference < 2e-6 and result.rows[-1].error < 1e-6


STEADY, MODAL = ps.Problem(-laplacian(u) == 1, LINE, u == 0), ps.Problem(DRUM, LINE, u == 0)
TIMED = ps.Problem(HEAT, LINE, u == 0)
REFUSALS = {
    "ps.eigen": lambda: ps.fem.solve(MODAL),
    "ps.evolve": lambda: ps.fem.converge(TIMED, 1e-3),
    "ps.solve": lambda: ps.fem.eigen(STEADY),
    "count must": lambda: ps.fem.eigen(MODAL, 0),
    "near is": lambda: ps.fem.eigen(MODAL, near="low"),
    "too coarse": lambda: ps.fem.eigen(MODAL, 10, order=1, size=0.2),
    "no sources": lambda: ps.fem.eigen(ps.Problem(DRUM, LINE, u == 1)),
    "second power": lambda: ps.fem.eigen(
        ps.Problem(laplacian(u) == eigenvalue**3 * u, LINE, u == 0)
    ),
    "steps must": lambda: ps.fem.evolve(TIMED, 0, [1], steps=0),
    "times must": lambda: ps.fem.evolve(TIMED, 0, [1, 0.5]),
    "not finite": lambda: ps.fem.evolve(TIMED, sp.sqrt(x - 0.5), [1]),
    "needs initial": lambda: ps.compare(TIMED),
    "takes no count": lambda: ps.compare(STEADY, count=3),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(ps.InputError, match=message):
        REFUSALS[message]()
