"""Steps in formulas: as materials, under derivatives, and in boundary data."""

import numpy as np
import pytest
import sympy as sp
from solver_checks import BALL, CUBE, DISK, SQUARE, checked, distance, opaque

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, u, x, y, z

WALL = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
RIGHT = ps.piecewise({x > 0.4: 1, ...: 0})
KINKED = 0.4 * x + sp.Max(x - 0.4, 0)
SHEETS = {
    "Piecewise": div((sp.Piecewise((1, x > 0.4), (0, True)), 0)),
    "Heaviside": diff(sp.Heaviside(x - 0.4), x),
    "Abs": laplacian(abs(x - 0.4)) / 2,
    "Max": diff(diff(sp.Max(x, 0.4), x), x),
    "piecewise": diff(RIGHT, x),
    "grad": dot((2.5 * x, 7), grad(RIGHT)),
    "div of grad": div(grad(KINKED)),
    "Derivative": sp.Derivative(sp.Piecewise((0, x < 0.4), (1, True)), x),
    "DiracDelta": sp.DiracDelta(2 * x - 0.8) * 2,
    "callable": div(lambda x, y: (1.0 * (x > 0.4), 0 * x)),
    "floor": diff(sp.floor((x + 0.6) / 1.0), x),
    "times u": u * diff(RIGHT, x) / 0.16,
}


@pytest.mark.parametrize("name", SHEETS)
def test_the_derivative_of_a_step_is_a_source(name):
    checked(ps.Problem(laplacian(u) == SHEETS[name], SQUARE, WALL), KINKED, 1e-8)


def magnet(domain):
    """A round magnet of half the radius, inside a grounded shell; and its potential."""
    dim = domain.dim
    square = x**2 + y**2 + (dim - 2) * z**2
    inside = sp.Piecewise((1, square < 0.25), (0, True))
    field = sp.Piecewise((1, square < 0.25), ((0.25 / square) ** (dim / 2), True))
    problem = ps.Problem(div(grad(u) - (inside, 0, 0)[:dim]) == 0, domain, u == 0)
    return problem, x * (field - 0.5**dim) / dim


@pytest.mark.parametrize(("domain", "tol"), [(DISK, 1e-9), (BALL, 1e-4)], ids=["2D", "3D"])
def test_a_round_magnet(domain, tol):
    checked(*magnet(domain), tol)


def test_finite_elements_converge_on_a_magnet():
    problem, exact = magnet(DISK)
    errors = [distance(ps.fem.solve(problem, size=h, order=2), exact, DISK) for h in (0.2, 0.05)]
    assert errors[1] < min(1e-4, errors[0] / 4**2.5)


def test_a_bar_magnet_of_another_material_agrees_with_finite_elements():
    bar = ps.Rectangle((0.3, 0.4), (0.7, 0.6))
    mu, remanence = ps.piecewise({bar: 3, ...: 1}), ps.piecewise({bar: (1, y), ...: (0, 0)})
    problem = ps.Problem(-div(mu * grad(u)) == -div(remanence), SQUARE, u == 0)
    assert distance(ps.solve(problem, 1e-6), ps.fem.solve(problem, size=0.03, order=3)) < 2e-5


def test_a_drift_that_jumps_conserves_the_total_flux():
    """u' - b u is zero throughout."""
    bc = {"left": u == 1, "right": dn(u) == 2 * u, ...: dn(u) == 0}
    problem = ps.Problem(laplacian(u) - diff(2 * RIGHT * u, x) == 0, SQUARE, bc)
    exact = sp.exp(2 * sp.Max(x - 0.4, 0))
    checked(problem, exact, 1e-8)
    assert distance(ps.fem.solve(problem, size=0.1, order=3), exact, SQUARE) < 1e-6


def test_the_cell_problem_of_a_laminate():
    """One of its interfaces lies on the periodic sides."""
    k = ps.piecewise({x < 0.5: 1, ...: 3})
    bc = {"left": ps.periodic("right"), "bottom": ps.periodic("top")}
    problem = ps.Problem(div(k * (grad(u) + (1, 0))) == 0, SQUARE, bc)
    exact = 0.125 - abs(x - 0.5) / 2
    checked(problem, exact, 1e-8)
    assert distance(ps.fem.solve(problem, size=0.2, order=2), exact, SQUARE) < 1e-9


def test_a_sheet_in_an_equation_without_div():
    equation = 4 * diff(u, x, x) + diff(u, y, y) == 4 * diff(RIGHT, x)
    checked(ps.Problem(equation, SQUARE, WALL), KINKED, 1e-8)


def test_problems_with_different_sheets_share_a_solve():
    sources = (0, diff(RIGHT, x), 1j * diff(sp.Heaviside(x - 0.7), x))
    solutions = ps.solve_many([ps.Problem(laplacian(u) == f, SQUARE, WALL) for f in sources])
    for solution, exact in zip(solutions, (x, KINKED, x + 1j * (sp.Max(x - 0.7, 0) - 0.3 * x))):
        assert distance(solution, exact) < 1e-6


@pytest.mark.parametrize(
    ("gap", "domain", "tol"),
    [
        (y - 0.5 - sp.sin(5 * x) / 5, SQUARE, 1e-6),
        (x - y**2 - 0.2, SQUARE, 1e-6),
        (sp.cos(9 * y), SQUARE, 1e-6),
        ((x - 0.5) ** 2 + (x - 0.5) * (y - 0.5) + (y - 0.5) ** 2 - 0.05, SQUARE, 1e-6),
        (x + y / 2 + z / 4 - 0.9, CUBE, 1e-4),
        ((x - 0.5) ** 2 + (z - 0.5) ** 2 - 0.1, CUBE, 1e-4),
        (y - 0.3 - x**2 / 2, CUBE, 1e-3),
    ],
)
def test_a_kink_along_each_kind_of_outline(gap, domain, tol):
    exact = sp.Max(gap, 0) + y
    checked(ps.Problem(laplacian(u) == laplacian(exact), domain, u == exact), exact, tol)


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        (laplacian(u) == laplacian(sp.Heaviside(x - 0.4)), "two derivatives"),
        (laplacian((1 + RIGHT) * u) == 1, "two derivatives"),
        (laplacian(u) + dot(grad(RIGHT), grad(u)) == 0, "no meaning"),
        ((1 + RIGHT) * laplacian(u) == diff(RIGHT, x), "no meaning"),
        (laplacian(u) == diff(sp.Heaviside(x * y - 0.2), x), "ps.piecewise"),
        (laplacian(u) == div(opaque(lambda x, y: (1.0 * (x > 0.4), 0 * x))), "ps.piecewise"),
    ],
)
def test_a_step_that_cannot_be_solved_is_refused(equation, words):
    with pytest.raises(ps.InputError, match=words):
        ps.solve(ps.Problem(equation, SQUARE, WALL))


@pytest.mark.parametrize(
    ("k", "domain", "resistances"),
    [
        (sp.Piecewise((0.01, (x > 0.41) & (x < 0.42)), (1, True)), CUBE, 1.99),
        (lambda x, y: np.where(abs(x - 0.4137) < 5e-5, 1e-4, 1.0), SQUARE, 1.9999),
        (lambda x, y: 1 + np.floor(4 * x) % 2, SQUARE, 0.75),
        (lambda x, y: 1.0 if x < 0.5 else 4.0, SQUARE, 0.625),
    ],
)
def test_a_coefficient_that_jumps_makes_materials(k, domain, resistances):
    solution = ps.solve(ps.Problem(div(k * grad(u)) == 0, domain, WALL), 1e-6)
    assert solution(0.2, *[0.5] * (domain.dim - 1)) == pytest.approx(0.2 / resistances, rel=1e-5)


@pytest.mark.parametrize(
    "data",
    [
        ps.piecewise({y >= 3: 1, ...: 0}),
        ps.piecewise({y > 0.3: 0, ...: 1}),
        ps.piecewise({ps.Eq(x, 0.3): 1, ...: 0}),
        ps.piecewise({ps.nx > 0.5: 1, ...: 0}),
        ps.piecewise({ps.Rectangle((3, 0), (4, 4)): 1, ...: 0}),
        sp.Piecewise((1, x <= 0.3), (0, True)),
        2 * sp.Heaviside(0.3 - x),
        lambda x, y: x == 0.3,
        opaque(lambda x, y: x <= 0.3),
    ],
)
def test_data_that_hold_one_side_and_no_area(data):
    problem = ps.Problem(laplacian(u) == 0, ps.Rectangle((0.3, 0.3), (3, 3)), u == data)
    assert ps.solve(problem, 1e-5)(1.65, 1.65) == pytest.approx(0.25, rel=1e-4)


def test_a_material_in_a_condition_is_that_of_the_body():
    """The outer shape touches the right side, and has no say there."""
    k = ps.piecewise({ps.Rectangle((1, 0), (2, 1)): 5, ...: 2})
    bc = {**WALL, "right": k * dn(u) == 2}
    checked(ps.Problem(div(k * grad(u)) == 0, SQUARE, bc), x, 1e-8)


def test_a_small_shape_that_touches_a_side():
    heater = ps.piecewise({ps.Rectangle((0.41, 1), (0.41001, 2)): 1e5, ...: 1})
    bc = {"bottom": u == 0, "top": dn(u) == heater, ...: dn(u) == 0}
    solution = ps.solve(ps.Problem(laplacian(u) == 0, SQUARE, bc), 1e-4)
    assert solution.integrate(dn(u), over="bottom") == pytest.approx(-2, rel=1e-3)


@pytest.mark.parametrize("place", [0.123, 0.3, 0.74])
def test_a_step_in_a_given_flux_that_takes_half_its_height_at_the_jump(place):
    def series(x, y):
        k = np.pi * np.arange(1, 6000)[:, None]
        rise = (np.exp(k * (y - 1)) - np.exp(-k * (y + 1))) / (1 + np.exp(-2 * k))
        return (2 * (np.cos(k * place) - np.cos(k)) / k**2 * np.sin(k * x) * rise).sum(axis=0)

    bc = {"top": dn(u) == sp.Heaviside(x - place), ...: u == 0}
    checked(ps.Problem(laplacian(u) == 0, SQUARE, bc), series, 1e-5)
