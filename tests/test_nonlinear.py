"""Nonlinear equations and conditions."""

import pickle

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import pdesolve as ps
from pdesolve import div, dn, dot, eye, grad, laplacian, nx, ny, u, x, y

w, p, T, V = ps.unknown("w", 2), ps.unknown("p"), ps.unknown("T"), ps.unknown("V")
R2, SLOPE2 = x**2 + y**2, dot(grad(u), grad(u))
SQUARE, DISK, LINE = ps.Rectangle((0, 0), (1, 1)), ps.Disk((0, 0), 1), ps.Interval(0, 1)


def solve(equation, domain, bc, tol=None, **options):
    return ps.solve(ps.Problem(equation, domain, bc), tol, **options)


def bratu(b):
    """Its centre is at 2 log(1 + b). The branches b and 1 / b meet at one."""
    return ps.Problem(-laplacian(u) == 8 * b / (1 + b) ** 2 * sp.exp(u), DISK, u == 0)


@pytest.mark.parametrize("b", [0.2, 0.9, 0.995])
@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_the_promise_holds_near_a_fold(b, tol):
    solution = ps.solve(bratu(b), tol)
    assert (
        solution(0, 0) == approx(2 * np.log(1 + b), rel=2 * tol) and solution.error_estimate <= tol
    )


@pytest.mark.parametrize(
    "guess",
    [
        4 * (1 - R2) ** 2,
        {u: 4 * (1 - R2) ** 2},
        lambda x, y: 4 * (1 - x**2 - y**2) ** 2,
        "solution",
    ],
)
def test_a_guess_picks_the_branch(guess):
    if isinstance(guess, str):
        guess = ps.solve(bratu(4), 1e-2, guess=3 * (1 - R2) ** 2)
    assert ps.solve(bratu(5), guess=guess)(0, 0) == approx(2 * np.log(6), rel=1e-5)


def test_past_a_fold_the_error_says_how_far_it_got():
    with pytest.raises(ps.ConvergenceError, match=r"stopped at \d+.?\d*% of the way") as caught:
        solve(-laplacian(u) == 2.1 * sp.exp(u), DISK, u == 0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert 0.8 < error.reached < 1 and 1 < error.solution(0, 0) < 1.5


@pytest.mark.parametrize("power, scale", [(4, 1), (1.5, 1), (4 / 3, 1e-6), (3, 1e6)])
def test_the_p_laplacian_needs_no_guess(power, scale):
    solution = solve(-div(SLOPE2 ** (power / 2 - 1) * grad(u)) == scale, DISK, u == 0, 1e-4)
    exact = (
        (power - 1) / power * (scale / 2) ** (1 / (power - 1)) * (1 - 0.5 ** (power / (power - 1)))
    )
    assert solution(0.5, 0) == approx(exact, rel=2e-4, abs=0)


def test_damping_tames_an_exponential():
    assert solve(laplacian(u) + 1000 == sp.sinh(u), SQUARE, u == 0, 1e-4)(0.5, 0.5) == approx(
        np.arcsinh(1000), rel=1e-4
    )


def test_continuation_reaches_a_fast_flow():
    """Botella and Peyret (1998), Re = 1000."""
    stress = 1e-3 * grad(w) - p * eye(2)
    solution = solve(
        [grad(w) @ w == div(stress), div(w) == 0], SQUARE, {"top": w == (1, 0), ...: w == 0}, 3e-3
    )
    assert solution[w[0]](0.5, 0.1717) == approx(-0.3885698, rel=3e-3)


def test_a_body_that_only_radiates():
    plate = ps.Rectangle((0, 0), (0.1, 0.02))
    solution = solve(-200 * laplacian(u) == 1e5, plate, -200 * dn(u) == 4e-8 * u**4)
    assert solution.integrate(4e-8 * u**4, ...) == approx(200)


def test_a_table_of_iron_in_a_ring():
    flux, field = [0, 0.5, 1, 1.3, 1.5, 1.7, 1.9, 2.1], [0, 100, 250, 600, 1500, 6000, 25e3, 15e4]
    curve, ring = ps.table(flux, field), ps.Disk((0, 0), 0.2) - ps.Disk((0, 0), 0.1, name="bore")
    reluctivity = curve(sp.sqrt(SLOPE2)) / sp.sqrt(SLOPE2)
    bc = {"bore": reluctivity * dn(u) == 9000, ...: u == 0}
    solution = solve(div(reluctivity * grad(u)) == 0, ring, bc, 1e-4)
    assert solution[sp.sqrt(SLOPE2)](0.15, 0) == approx(1.7, rel=1e-3)
    assert solution.flux("bore") == approx(9000 * 0.2 * np.pi, rel=1e-3)


def test_joule_heating_obeys_kohlrausch():
    sigma = 5e7 / (1 + 0.004 * (T - 293))
    equations = [div(sigma * grad(V)) == 0, -div(400 * grad(T)) == sigma * dot(grad(V), grad(V))]
    bc = {"left": [V == 0, T == 293], "right": [V == 0.1, T == 293]}
    rise = solve(equations, ps.Interval(0, 0.1), bc)[T](0.05) - 293
    assert rise + 0.002 * rise**2 == approx(5e7 * 0.01 / 8 / 400)


def test_a_contact_in_a_nonlinear_wall():
    bc, joints = {"left": u == 0, "right": (1 + u) * dn(u) == 4}, {ps.Eq(x, 0.5): ps.contact(0.25)}
    solution = ps.solve(ps.Problem(div((1 + u) * grad(u)) == 0, LINE, bc, interfaces=joints))
    assert solution(1) == approx(np.sqrt((5**0.5 + 1) ** 2 + 4) - 1)


def test_an_equation_in_no_divergence_form():
    exact, (a, b) = sp.log(sp.cos(y) / sp.cos(x)), (u.diff(x), u.diff(y))
    left = (1 + b**2) * a.diff(x) - 2 * a * b * a.diff(y) + (1 + a**2) * b.diff(y)
    assert solve(left == 0, SQUARE, u == exact)(0.7, 0.2) == approx(
        float(exact.subs({x: 0.7, y: 0.2}))
    )


def test_a_solid_and_its_section_agree():
    equation = -div((1 + u) * grad(u)) == 6
    half = DISK & ps.Rectangle((0, -2), (2, 2))
    solid = solve(equation, ps.Ball((0, 0, 0), 1), u == 0, 1e-2)
    section = ps.solve(ps.Problem(equation, half, u == 0, axisymmetric=True))
    assert section(0, 0) == approx(3**0.5 - 1) and solid(0, 0, 0) == approx(3**0.5 - 1, rel=1e-2)
    assert section.flux(...) == approx(-8 * np.pi)


def test_a_large_stretch():
    d = ps.unknown("d", 2)
    deformation = eye(2) + grad(d)
    stress = deformation @ (deformation.T @ deformation - eye(2)) / 2
    bc = {"left": d == 0, "right": stress @ (nx, ny) == (3, 0), ...: stress @ (nx, ny) == 0}
    assert solve(div(stress) == 0, SQUARE, bc)(1, 0.5) == approx([1, 0], abs=1e-6)


def test_the_trivial_solution():
    assert solve(-laplacian(u) == u**3, SQUARE, u == 0)(0.5, 0.5) == 0


def test_progress_shows_newtons_steps(capsys):
    ps.solve(bratu(0.5), 1e-3, progress=True)
    assert "Newton step 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    "equation, guess, message",
    [
        (laplacian(u) == 1j * abs(u) * u, None, "analytic"),
        (laplacian(u) == sp.sqrt(u - 5), None, "give a guess="),
        (laplacian(u) == u**2, (1, 2), "guess= for u must have 1"),
        (laplacian(u) == u**2, {T: 1}, "T is not among the unknowns"),
        (laplacian(u) == u**2, u, "formula in the coordinates"),
    ],
)
def test_bad_input(equation, guess, message):
    with pytest.raises(ps.InputError, match=message):
        solve(equation, SQUARE, u == 1, guess=guess)
