"""Maxima and minima, and expressions as functions of points, against closed forms."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, u, x, y, z

SQUARE, DISK = ps.Rectangle((0, 0), (1, 1)), ps.Disk((0, 0), 1)
CUBE = ps.Box((0, 0, 0), (1, 1, 1))
ELL = ps.Polygon([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)])
WALL = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
forms = pytest.mark.parametrize("form", ["least_squares", "energy"])


def solve(equation, domain, bc, tol=None, **options):
    return ps.solve(ps.Problem(equation, domain, bc), tol, **options)


@cache
def dome(form=None):
    """u = 1 - r²."""
    return solve(-laplacian(u) == 4, DISK, u == 0, 1e-8, form=form)


@cache
def ell(form):
    return solve(-laplacian(u) == 1, ELL, u == 0, form=form)


@forms
def test_extremes_inside_on_the_boundary_and_over_a_shape(form):
    solution = dome(form)
    assert solution.max(u + x) == approx(1.25, rel=1e-8)
    assert solution.argmax(u + x) == approx((0.5, 0), abs=1e-4)
    assert solution.min(u + 3 * x + 4 * y) == approx(-5, rel=1e-8)
    assert solution.argmin(u + 3 * x + 4 * y) == approx((-0.6, -0.8), abs=1e-4)
    assert solution.max(abs(grad(u))) == approx(2, rel=1e-7)
    assert solution.min(abs(grad(u))) == approx(0, abs=1e-7)
    assert solution.max(u, over=ps.Disk((0.3, 0.4), 0.2)) == approx(0.91, rel=1e-8)
    assert solution.max(dn(u) * x, over=...) == approx(2, rel=1e-7)
    assert solution.max(3) == 3


@forms
def test_extremes_in_a_ball(form):
    solution = solve(-laplacian(u) == 6, ps.Ball((0, 0, 0), 1), u == 0, 1e-5, form=form)
    assert solution.max(u + z + x) == approx(1.5, rel=1e-5)
    assert solution.argmin(u + x + 2 * y + 2 * z) == approx((-1 / 3, -2 / 3, -2 / 3), abs=1e-3)
    assert solution.min(dn(u) + y, over=...) == approx(-3, rel=1e-4)
    assert solution[grad(u)](0.1, 0.2, 0.3) == approx([-0.2, -0.4, -0.6], abs=1e-4)


def test_the_highest_of_many_peaks():
    exact = sp.sin(20 * x) * sp.sin(15 * y)
    solution = solve(laplacian(u) + 625 * u == 0, SQUARE, u == exact, 1e-8)
    a, b = 4.5 * np.pi / 20, 2.5 * np.pi / 15
    tilted = u - 1e-3 * ((x - a) ** 2 + (y - b) ** 2)
    assert solution.max(tilted) == approx(1, abs=1e-7)
    assert solution.argmax(tilted) == approx((a, b), abs=1e-4)


@pytest.mark.parametrize("width", [1e-2, 1e-4, 1e-6])
def test_a_narrow_peak_of_the_expression(width):
    bump = 2 * sp.exp(-((x - 0.3) ** 2 + (y + 0.4) ** 2) / width**2)
    assert dome().max(u + bump) == approx(2.75, abs=width**2 + 1e-8)


def test_a_narrow_peak_of_the_solution():
    exact = x + 2 * sp.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 0.003**2)
    solution = solve(laplacian(u) == laplacian(exact), SQUARE, u == exact)
    assert solution.max() == approx(2.3 + 0.003**2 / 8, abs=1e-4)


def test_a_ridge_a_kink_and_a_jump():
    solution = dome()
    assert solution.max(x - 1e4 * (u - 0.75) ** 2) == approx(0.500025, abs=1e-7)
    assert solution.max(y - 5 * abs(u - 0.75)) == approx(0.5, abs=1e-6)
    assert solution.max(u * sp.Heaviside(x + y - 1)) == approx(0.5, abs=1e-7)


@forms
def test_each_side_of_an_interface_keeps_its_own_coefficient(form):
    for k in ps.piecewise({x < 0.5: 9, ...: 1}), sp.Piecewise((9, x < 0.5), (1, True)):
        solution = solve(div(k * grad(u)) == 0, SQUARE, WALL, form=form)
        assert solution.max(k * diff(u, x)) == approx(1.8, rel=1e-6)
        assert solution.min(k * diff(u, x)) == approx(1.8, rel=1e-6)
        assert solution.max(abs(grad(u))) == approx(1.8, rel=1e-6)
        assert solution.max(u - x / 2 - 2 * abs(x - 0.5)) == approx(-0.15, rel=1e-6)
    assert solution[ps.piecewise({x < 0.5: 9, ...: 1}) * grad(u)](0.5, 0.3)[0] == approx(1.8)


def test_a_gridded_coefficient_is_taken_from_the_same_cell():
    a = np.exp(np.random.default_rng(0).normal(size=7))
    k = ps.gridded(np.outer(a, np.ones(3)), ((0, 0), (1, 1)), method="nearest")
    solution = solve(div(k * grad(u)) == 0, SQUARE, WALL)
    assert solution.max(k * diff(u, x)) == approx(1 / (1 / a).mean(), rel=1e-6)
    assert solution.min(k * diff(u, x)) == approx(1 / (1 / a).mean(), rel=1e-6)


@forms
def test_the_gradient_at_a_reentrant_corner_has_no_maximum(form, tmp_path):
    ell(form).save(tmp_path / "ell.npz")
    for solution in ell(form), ps.load(tmp_path / "ell.npz"):
        with pytest.raises(ps.InputError, match=r"infinite.*\(1, 1\).*singular corner"):
            solution.max(abs(grad(u)))
        with pytest.raises(ps.InputError, match=r"minimum.*infinite.*\(1, 1\)"):
            solution.min(dn(u), over=...)
        assert solution.max(dn(u), over=...) == approx(0, abs=1e-3)
        assert solution.min(abs(grad(u))) == approx(0, abs=1e-5)
        assert 0.5 < solution.max(abs(grad(u)), over=ELL - ps.Disk((1, 1), 0.1)) < 1


@forms
def test_a_corner_that_the_solution_leaves_alone_has_a_maximum(form):
    solution = solve(laplacian(u) == 0, ELL, u == sp.exp(x) * sp.cos(y), form=form)
    assert solution.max(abs(grad(u))) == approx(np.exp(2), rel=1e-4)
    assert solution.max(abs(grad(u)) - 9 * ((x - 1) ** 2 + (y - 1) ** 2)) < 3


@forms
def test_a_logarithm_at_a_right_angle(form):
    solution = solve(laplacian(u) == 0, SQUARE, {"top": dn(u) == 1, ...: u == 0}, form=form)
    with pytest.raises(ps.InputError, match=r"infinite.*\([01], 1\)"):
        solution.max(abs(grad(u)))
    assert solution.max(dn(u), over="top") == approx(1, rel=0.5)


@forms
@pytest.mark.parametrize(("domain", "tol"), [(SQUARE, 1e-3), (SQUARE, 1e-7), (CUBE, 1e-3)])
@pytest.mark.parametrize("rate", [2, 8, 30])
def test_a_smooth_layer_at_a_right_angle_is_no_logarithm(form, domain, tol, rate):
    bc = {"left": u == 1, ...: dn(u) == 0}
    solution = solve(laplacian(u) == rate**2 * u, domain, bc, tol, form=form)
    assert solution.max(abs(grad(u))) == approx(rate * np.tanh(rate), rel=100 * tol)


def test_singular_edges_of_solids():
    step = CUBE - ps.Box((0.5, 0.5, -1), (2, 2, 2))
    with pytest.raises(ps.InputError, match=r"infinite.*\(0.5, 0.5, "):
        solve(-laplacian(u) == 1, step, u == 0, 1e-2).max(abs(grad(u)))
    shaft = ps.Cylinder((0, 0, 0), (0, 0, 1), 1, name="a") | ps.Cylinder((0, 0, 1), (0, 0, 2), 0.5)
    bc = {ps.Eq(z, 0): u == 0, ps.Eq(z, 2): u == 1, ...: dn(u) == 0}
    with pytest.raises(ps.InputError, match=r"infinite.*, 1\).*edge"):
        solve(laplacian(u) == 0, shaft, bc, 1e-2).max(abs(grad(u)))


def test_a_point_source_and_a_pole():
    solution = solve(-laplacian(u) == ps.delta((0.25, 0)), DISK, u == 0)
    with pytest.raises(ps.InputError, match=r"\(0.25, 0\).*point source"):
        solution.max()
    assert solution.min() == approx(0, abs=1e-6)
    for pole in 1 / ((x - 0.5) ** 2 + y**2), -sp.log((x - 0.5) ** 2 + y**2):
        with pytest.raises(ps.InputError, match=r"infinite.*\(0.5, 0\)"):
            dome().max(pole)


@forms
def test_values_that_jump_bound_the_solution(form):
    solution = solve(laplacian(u) == 0, SQUARE, {"top": u == 1, ...: u == 0}, form=form)
    assert (solution.min(), solution.max()) == approx((0, 1), abs=1e-3)


def test_a_complex_solution():
    solution = solve(laplacian(u) + 4 * u == 0, SQUARE, u == sp.exp(2 * sp.I * x), 1e-8)
    with pytest.raises(ps.InputError, match="complex"):
        solution.max()
    assert solution.max(u.imag) == approx(1, rel=1e-7)
    assert solution.min(abs(u + 1)) == approx(2 * np.cos(1), rel=1e-7)
    assert solution[grad(u)](0.5, 0.5) == approx([2j * np.exp(1j), 0], abs=1e-6)
    assert solution[abs(u)](0.5, 0.5).dtype == float


def test_expressions_as_functions():
    solution, xs = dome(), np.array([[0.1, 0.2, 5.0]])
    assert solution[u * x](xs, [[0], [0.5]]).shape == (2, 3)
    assert solution[-3 * grad(u)](xs, 0.5)[:, 0, 1] == approx([1.2, 3])
    assert np.isnan(solution[grad(u)](xs, 0.5)[:, 0, 2]).all()
    assert solution[[grad(diff(u, x)), grad(diff(u, y))]](0, 0) == approx(-2 * np.eye(2), abs=1e-6)
    assert solution[lambda x, y: x + y](0.1, 0.2) == approx(0.3)
    for bad in dn(u), u == 0, "u", z, slice(1):
        with pytest.raises(ps.InputError):
            solution[bad]
    with pytest.raises(ps.InputError, match="vector"):
        solution.max(grad(u))
    with pytest.raises(TypeError):
        list(solution)
