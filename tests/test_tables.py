"""Tables: their curve, and their use in every kind of term."""

import pickle

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.integrate import quad

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, u, x, y, z
from pdesolve.equations.splines import Spline
from pdesolve.problemfile.columns import read_columns

POINTS, VALUES = [0, 0.2, 0.35, 0.7, 0.9], [1, 1.1, 4, 4, 6]
K = ps.table(POINTS, VALUES)
SQUARE = ps.Rectangle((0, 0), (1, 1))
WALL = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
ALONG = np.linspace(0.03, 0.97, 9)


def integral(function, stop=1.0):
    return quad(function, 0, stop, points=[p for p in POINTS if p < stop], epsabs=1e-13)[0]


def test_the_curve_is_monotone_smooth_and_straight_beyond_its_ends():
    assert K(POINTS) == approx(VALUES, abs=1e-14)
    assert np.diff(K(np.linspace(-1, 2, 3001))).min() >= -1e-14
    assert K([-2, 0.5, 1.9]) == approx([0, 4, 16])
    for point in POINTS:
        before, after = np.diff(K(point + np.array([-1e-8, 0, 1e-8]))) / 1e-8
        assert before == approx(after, abs=1e-4)
    assert ps.table(POINTS[::-1], VALUES[::-1])(0.3) == K(0.3)
    assert ps.table([0, 300, 1000], [1, 4, 11])([-50, 123, 2000]) == approx([0.5, 2.23, 21])


def test_formulas_differentiate_substitute_and_pickle():
    slope = (K(0.25 + 1e-6) - K(0.25 - 1e-6)) / 2e-6
    assert float(K(x**2).diff(x).subs(x, 0.5)) == approx(slope, rel=1e-8)
    assert pickle.loads(pickle.dumps(K(x))) == K(x) != ps.table(POINTS, POINTS)(x)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_bounds_are_tight(order):
    spline = Spline(np.array(POINTS), np.array([1.0, 3, -2, 4, 0]))
    low, high = np.sort(np.random.default_rng(0).uniform(-0.3, 1.3, (2, 50)), axis=0)
    values = spline.at(np.linspace(low, high, 20_001), order)
    wanted = np.array([values.min(axis=0), values.max(axis=0)])
    assert np.array(spline.bounds(low, high, order)) == approx(wanted, abs=1e-3 * np.ptp(values))


@pytest.mark.parametrize("form", ["least_squares", "energy"])
def test_a_conductivity(form):
    solution = ps.solve(ps.Problem(div(K(x) * grad(u)) == 0, SQUARE, WALL), 1e-8, form=form)
    wanted = [integral(lambda s: 1 / K(s), stop) / integral(lambda s: 1 / K(s)) for stop in ALONG]
    assert solution(ALONG, 0.3) == approx(wanted, abs=1e-7)


def test_a_conductivity_in_a_solid_and_in_the_baseline():
    wanted = integral(lambda s: 1 / K(s), 0.5) / integral(lambda s: 1 / K(s))
    bc = {"bottom": u == 0, "top": u == 1, ...: dn(u) == 0}
    solid = ps.Problem(div(K(z) * grad(u)) == 0, ps.Box((0, 0, 0), (1, 1, 1)), bc)
    assert ps.solve(solid)(0.5, 0.5, 0.5) == approx(wanted, rel=2e-3)
    plane = ps.Problem(div(K(x) * grad(u)) == 0, SQUARE, WALL)
    assert ps.fem.solve(plane, size=0.03, order=3)(0.5, 0.5) == approx(wanted, rel=1e-4)


def test_a_radial_source():
    problem = ps.Problem(-laplacian(u) == K(sp.sqrt(x**2 + y**2)), ps.Disk((0, 0), 1), u == 0)
    assert ps.solve(problem)(0, 0) == approx(integral(lambda r: -r * np.log(r) * K(r)), rel=1e-5)


def test_a_table_under_derivatives_and_as_boundary_data():
    solution = ps.solve(ps.Problem(laplacian(u) == laplacian(K(x)), SQUARE, u == K(x)))
    assert solution(ALONG, 0.4) == approx(K(ALONG), rel=1e-5)
    bc = {"left": u == 0, "right": dn(u) == K(y), ...: dn(u) == 0}
    solution = ps.solve(ps.Problem(laplacian(u) == 0, SQUARE, bc))
    assert solution.integrate(u, over="right") == approx(integral(K), rel=1e-5)


def test_a_narrow_peak_in_a_long_table_is_not_missed():
    points = np.linspace(0, 1, 2001)
    peak = ps.table(points, 1.0 * (points == points[613]))
    bc = {"left": u == 0, ...: dn(u) == 0}
    solution = ps.solve(ps.Problem(-laplacian(u) == 2000 * peak(x), SQUARE, bc), 1e-4)
    assert solution(1, 0.5) == approx(points[613], rel=1e-3)
    assert solution.integrate(2000 * peak(y)) == approx(1, rel=1e-4)


def test_integrands_may_hold_a_table_of_u_or_of_a_callable():
    solution = ps.solve(ps.Problem(laplacian(u) == 0, SQUARE, WALL), 1e-9)
    for argument in (x, u, y * diff(u, x), lambda x, y: x):
        assert solution.integrate(K(argument)) == approx(integral(K), rel=1e-8)
    assert solution.integrate(lambda x, y: K(x)) == approx(integral(K), rel=1e-8)


def test_a_table_needs_one_real_argument():
    for source, cause in ((K, "one quantity"), (K(sp.I * x), "real argument")):
        with pytest.raises(ps.InputError, match=cause):
            ps.solve(ps.Problem(laplacian(u) == source, SQUARE, WALL))


@pytest.mark.parametrize(
    ("points", "values", "cause"),
    [
        ([0, 1], [1, 2, 3], "2 points and 3 values"),
        ([0], [1], "at least two"),
        ([0, 2, 1, 3], [1, 2, 3, 4], "1 follows 2 at index 2. Sort"),
        ([0, 1, 1, 2], [1, 2, 3, 4], "jump"),
        ([0, 1], [1, np.nan], "index 1 has nan"),
        ([0, 1], np.ma.array([1, 2], mask=[0, 1]), "finite"),
        ([0, 1], [1, 2j], "real numbers"),
        (["0", "1"], [1, 2], "real numbers"),
        ([0, 1], [1, x], "real numbers"),
        ([[0, 1]], [1, 2], "one list"),
        ([0, 1e-300], [0, 1e300], "overflow"),
    ],
)
def test_bad_data_are_named(points, values, cause):
    with pytest.raises(ps.InputError, match=cause):
        ps.table(points, values)


@pytest.mark.parametrize(
    "text",
    ["T,k\n0,1\n2,4\n", "T;k\n0;1\n2;4\n", "T\tk\r\n0\t1\r\n2\t4", "# a; b\nT,k,\n0,1,\n2,4,\n"],
)
def test_columns_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "k.csv").write_text(text)
    assert read_columns(tmp_path / "k.csv", None) == ([0, 2], [1, 4])


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#NAME?"])
def test_a_spreadsheet_s_error_is_no_comment(cell, tmp_path):
    (tmp_path / "k.csv").write_text(f"0,1\n{cell},2\n2,4\n")
    with pytest.raises(ps.InputError, match="Line 2"):
        read_columns(tmp_path / "k.csv", None)
