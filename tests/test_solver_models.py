"""Intervals, bodies of revolution, contacts, sources on a boundary and open space."""

import pickle

import model_cases  # noqa: F401, as it adds to KINDS
import numpy as np
import pytest
import sympy as sp
from numpy import pi
from promise import closed_form_errors
from promise_cases import KINDS, make
from pytest import approx
from scipy import special
from test_extremes import SQUARE, forms

import pdesolve as ps
from pdesolve import delta, diff, div, dn, grad, laplacian, piecewise, u, x, y, z

LINE, CUBE = ps.Interval(0, 1), ps.Box((0, 0, 0), (1, 1, 1))
BALL = ps.Disk((0, 0), 1, name="far") & ps.Rectangle((0, -2), (2, 2), name="axis")
WALL = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}


def solve(equation, domain, bc, tol=None, form=None, **model):
    return ps.solve(ps.Problem(equation, domain, bc, **model), tol, form=form)


@pytest.mark.parametrize("name", [name for name, (group, _) in KINDS.items() if group == "models"])
def test_a_seeded_case(name):
    case = make(name, 4)
    tol = max(case.tol, 1e-6)
    error, flux = closed_form_errors(
        case, ps.solve(case.problem, tol, goals=case.goal and [case.goal])
    )
    assert error <= tol and (flux or 0) <= 10 * tol


@pytest.mark.parametrize(
    ("equation", "bc", "place", "value"),
    [
        (
            -laplacian(u) == sp.sin(2 * sp.pi * x),
            {"left": ps.periodic("right")},
            0.25,
            0.25 / pi**2,
        ),
        (laplacian(u) == 0, {"left": u == 0, "right": ps.floating(2)}, 1, 2),
        (laplacian(u) + 900 * u == 0, {x < 0.5: u == 1, ...: ps.outgoing()}, 1, np.exp(30j)),
        (
            -div(2 * grad(u)) == 3 * delta(1) + delta(0.5),
            {"left": u == 0, ...: dn(u) == 0},
            1,
            1.75,
        ),
        (-div(piecewise({x < 0.5: 2, ...: 1}) * grad(u)) == delta(0.5), u == 0, 0.5, 1 / 6),
        (-laplacian(u) == sp.DiracDelta(x - 0.5), u == 0, 0.5, 0.25),
        (-laplacian(u) == np.cos, u == np.cos, 0.5, np.cos(0.5)),
        (div(ps.gridded([1, 3], (0, 1), "nearest") * grad(u)) == 0, u == x, 0.5, 0.75),
        (
            1e-6 * laplacian(u) == (0.5 - x) * diff(u, x),
            u == 2 * x - 1,
            0.501,
            special.erf(0.5**0.5),
        ),
    ],
)
def test_an_interval(equation, bc, place, value):
    assert solve(equation, LINE, bc, 1e-8)(place) == approx(value, rel=1e-6)


@forms
def test_the_error_on_an_interval_falls_exponentially(form):
    equation, points = -div((1 + x) * grad(u)) == 1, np.linspace(0, 1, 50)
    for degree in (4, 6, 8):
        layout = ps.Layout(1, (degree,), form=form)
        solution = ps.solve(
            ps.Problem(equation, LINE, {"left": u == 0, ...: u == 0}), layout=layout
        )
        assert abs(solution(points) - np.log2(1 + points) + points).max() < 2 * 5.0**-degree


def test_the_papers_space_on_an_interval_and_round_an_axis():
    line = ps.Problem(-laplacian(u) == sp.sin(x), LINE, u == sp.sin(x))
    rod = ps.Problem(
        -laplacian(u) == 4, SQUARE, {"right": u == 0, ...: dn(u) == 0}, axisymmetric=True
    )
    for problem, point, value in ((line, [0.5], np.sin(0.5)), (rod, [0, 0.5], 1)):
        features = ps.RidgeFeatures.around(problem.domain, 14)
        assert ps.solve(problem, basis="prescribed")(*point) == approx(value, rel=1e-5)
        assert ps.solve(problem, features=features)(*point) == approx(value, rel=1e-5)


def test_intervals_combine():
    bar = (ps.Interval(0, 0.3) | ps.Interval(0.1 + 0.2, 2)) - ps.Interval(1, 1.5, name="gap")
    assert bar.measure == approx(1.5) and bar.boundary_names == ("left", "gap", "right")
    assert solve(laplacian(u) == 0, bar, {"gap": u == 1, ...: u == 0})([0.5, 1.9]) == approx(
        [0.5, 0.2]
    )


@forms
@pytest.mark.parametrize(
    "operator",
    [
        laplacian(u),
        div(grad(u)),
        diff(u, x, 2) + diff(u, x) / x + diff(u, y, 2),
        diff(x * diff(u, x), x) / x + diff(u, y, 2),
    ],
)
def test_each_spelling_of_a_well(operator, form):
    aquifer = ps.Rectangle((0.1, 0), (100, 20))
    solution = solve(operator == 0, aquifer, WALL, form=form, axisymmetric=True)
    assert solution.flux("right") == approx(40 * pi / np.log(1000), rel=1e-5)


@forms
def test_a_vector_potential_needs_no_condition_on_the_axis(form):
    solution = solve(laplacian(u) == u / x**2, SQUARE, u == x * y, form=form, axisymmetric=True)
    assert solution([0, 0.1], 0.5) == approx([0, 0.05], abs=1e-7)


def test_a_relation_leaves_the_axis_out_and_a_free_body_has_mean_zero():
    bc = {y > 0.5: u == x**2 - 2 * y**2, ...: dn(u) == dn(x**2 - 2 * y**2)}
    assert solve(laplacian(u) == 0, SQUARE, bc, axisymmetric=True)(0, 0.7) == approx(-0.98)
    rod = ps.Problem(-laplacian(u) == 4, SQUARE, dn(u) == dn(-(x**2)), axisymmetric=True)
    assert ps.solve(pickle.loads(pickle.dumps(rod)))(0, 0.5) == approx(0.5)


@forms
def test_a_ring_source_has_unit_strength(form):
    ring = solve(-laplacian(u) == delta(0.3, 0.5), SQUARE, u == 0, 1e-4, form, axisymmetric=True)
    assert ring.flux(...) == approx(-1, rel=1e-3)


@pytest.mark.parametrize("radius", [1, 3])
def test_open_space_in_the_plane(radius):
    disk = ps.Disk((0, 0.2), radius)
    line = solve(-laplacian(u) == delta(0.3, 0), disk, ps.outgoing())
    assert line(0.8, 0) == approx(-np.log(0.5) / (2 * pi), rel=1e-6)
    pair = solve(-laplacian(u) == delta(0.3, 0) - delta(0.1, 0), disk, ps.outgoing())
    assert pair(0.8, 0) == approx(np.log(0.7 / 0.5) / (2 * pi), rel=1e-6)


def test_a_cylindrical_magnet_in_open_space():
    magnet = (0, piecewise({ps.Rectangle((0, -0.1), (0.2, 0.1)): 1, ...: 0}))
    solution = solve(div(grad(u) - magnet) == 0, BALL, ps.outgoing(), 1e-4, axisymmetric=True)
    assert solution.grad(0, 0)[1] == approx(1 - 0.1 / np.hypot(0.1, 0.2), rel=1e-4)


def test_the_corners_of_a_magnet_have_their_functions():
    magnet = (0, piecewise({ps.Rectangle((0, -0.1), (0.2, 0.1)): 1, ...: 0}))
    solution = solve(div(grad(u) - magnet) == 0, BALL, u == 0, form="least_squares")
    assert solution.report.patches < 6


@forms
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("resistance", [0, 1e-9, 0.3, 1e4])
def test_contacts_add_up_in_a_wall(resistance, sign, form):
    k = sign * piecewise({x < 0.4: 8, ...: 2})
    interfaces = {ps.Eq(x, 0.4): ps.contact(resistance), x > 0.7: ps.contact(1)}
    for domain in (LINE, SQUARE, CUBE):
        wall = solve(div(k * grad(u)) == 0, domain, WALL, form=form, interfaces=interfaces)
        assert wall.flux("left") == approx(-sign / (1.35 + resistance), rel=1e-3)


@pytest.mark.parametrize("resistance", [1e-6, 0.1])
def test_the_forms_agree_at_the_corners_of_a_contact(resistance):
    block, half = ps.Rectangle((0.3, 0), (0.6, 0.7)), ps.Rectangle((0, 0), (0.5, 1))
    equation = -div(piecewise({block: 10, ...: 1}) * grad(u)) == 1
    interfaces, points = (
        {(block, half): ps.contact(resistance)},
        np.random.default_rng(0).random((2, 50)),
    )
    first, second = (
        solve(equation, SQUARE, WALL, 1e-5, form, interfaces=interfaces)(*points)
        for form in ("energy", "least_squares")
    )
    assert first == approx(second, abs=3e-5)


def test_problems_with_other_contacts_share_no_factors():
    problems = [
        ps.Problem(laplacian(u) == 0, LINE, WALL, interfaces={ps.Eq(x, 0.5): ps.contact(each)})
        for each in (1, 3)
    ]
    assert [each.flux("right") for each in ps.solve_many(problems)] == approx([0.5, 0.25])


def test_electrodes_on_a_ball():
    def pole(height):
        return (2 / abs(1 - height) - np.log(2 * abs(1 - height))) / (4 * pi)

    ball = solve(
        -laplacian(u) == delta(0, 0, 1) - delta(0, 0, -1), ps.Ball((0, 0, 0), 1), dn(u) == 0, 1e-2
    )
    assert ball(0, 0, 0.5) == approx(pole(0.5) - pole(-0.5), rel=1e-4)


@pytest.mark.parametrize("point", [(0.4, 0.5, 1), (0.4, 1, 1), (1, 1, 1), (0.5, 0.5, 1 - 1e-10)])
def test_all_of_a_source_enters_a_solid(point, tmp_path):
    k = 1 + 2 * z if point == (0.4, 0.5, 1) else 1
    solution = solve(-div(k * grad(u)) == delta(point), CUBE, {"bottom": u == 0, ...: dn(u) == 0})
    assert solution.flux("bottom") == approx(-1, rel=2e-3)
    solution.save(tmp_path / "ground.npz")
    assert ps.load(tmp_path / "ground.npz")(0.4, 0.5, 0.9) == approx(solution(0.4, 0.5, 0.9))


def test_four_electrodes_on_two_layers():
    """The apparent resistivity of Wenner's array, against the series of images."""
    k = piecewise({z > -5: 1 / 100, ...: 1 / 20})
    ground, source = ps.Box((-300, -300, -300), (300, 300, 0)), delta(-15, 0, 0) - delta(15, 0, 0)
    solution = solve(-div(k * grad(u)) == source, ground, {"top": dn(u) == 0, ...: u == 0}, 1e-2)
    n = np.arange(1, 60)
    series = 100 + 400 * (-2 / 3) ** n @ (1 / np.hypot(1, n) - 1 / np.hypot(2, n))
    assert 20 * pi * (solution(-5, 0, 0) - solution(5, 0, 0)) == approx(series, rel=5e-3)
    assert solution.report.form == "energy"


def test_a_square_pad_goes_to_the_energy_form():
    pad = (z > 0.999) & (abs(x - 0.5) < 0.3) & (abs(y - 0.5) < 0.3)
    block = solve(laplacian(u) == 0, CUBE, {pad: dn(u) == 1, "bottom": u == 0, ...: dn(u) == 0})
    assert block.report.form == "energy" and block.mean() == approx(0.18, rel=1e-3)


def test_all_of_a_source_leaves_through_a_strong_film():
    solution = solve(-laplacian(u) == delta(0.3, 0), SQUARE, dn(u) + 100 * u == 0, 1e-4)
    assert 100 * solution.integrate(u, over=...) == approx(1, rel=1e-4)


DISK, FLAT, ONE = ps.Disk((0, 0), 1), laplacian(u) == 0, ps.contact(1)
ROUND = {"axisymmetric": True}


@pytest.mark.parametrize(
    ("equation", "domain", "bc", "model", "message"),
    [
        (FLAT, DISK, u == 0, ROUND, "radius and cannot be negative"),
        (FLAT, SQUARE, WALL, ROUND, "'left' puts a condition on the axis"),
        (FLAT, SQUARE, {ps.Eq(x, 0): u == 1, ...: u == 0}, ROUND, "on the axis"),
        (FLAT, LINE, u == 0, ROUND, "planar section"),
        (FLAT, SQUARE, u == 0, {"axisymmetric": "yes"}, "True or False"),
        (FLAT, SQUARE, ps.outgoing(), ROUND, "whole sphere"),
        (
            FLAT,
            SQUARE.translated((1, 0)),
            {"left": ps.periodic("right"), ...: u == 0},
            ROUND,
            "along",
        ),
        (laplacian(u) == y, LINE, u == 0, {}, "one-dimensional"),
        (laplacian(u) == sp.DiracDelta(x - 1), LINE, WALL, {}, "ps.delta"),
        (laplacian(u) == piecewise({DISK: 1, ...: 0}), LINE, u == 0, {}, "ps.Interval"),
        (FLAT, SQUARE, WALL, {"interfaces": {ps.Eq(x, 1): ONE}}, "no interface"),
        (FLAT, SQUARE, WALL, {"interfaces": {x == 1: ONE}}, "cannot be a key"),
        (FLAT, SQUARE, WALL, {"interfaces": {DISK: 1}}, "takes a dict"),
        (FLAT, SQUARE, WALL, {"interfaces": {x < 0.5: ONE, x > 0.5: ps.contact(2)}}, "overlap"),
        (FLAT, DISK, ps.outgoing(), {"interfaces": {x < 0: ONE}}, "reaches"),
        (
            FLAT,
            SQUARE,
            {"bottom": ps.periodic("top"), ...: u == 0},
            {"interfaces": {2 * x < 0.5 + y: ONE}},
            "periodic",
        ),
        (
            laplacian(u) == sp.DiracDelta(x - 0.5),
            SQUARE,
            WALL,
            {"interfaces": {x < 0.5: ONE}},
            "also a contact",
        ),
        (
            laplacian(u) == delta(0.5, 0.5),
            SQUARE,
            WALL,
            {"interfaces": {x < 0.5: ONE}},
            "on a contact",
        ),
        (laplacian(u) == delta(0, 0.5), SQUARE, WALL, {}, "'left', whose condition"),
        (laplacian(u) == delta(2, 0.5), SQUARE, WALL, {}, "outside"),
        (
            laplacian(u) == delta(1, 0, 1),
            ps.Cylinder((0, 0, 0), (0, 0, 1), 1),
            dn(u) == -u,
            {},
            "curved edge",
        ),
        (
            div(piecewise({y < 0: 5, ...: 1}) * grad(u)) == 1,
            DISK,
            ps.outgoing(),
            {},
            "one material",
        ),
    ],
)
def test_bad_models(equation, domain, bc, model, message):
    with pytest.raises(ps.InputError, match=message):
        solve(equation, domain, bc, **model)


@pytest.mark.parametrize(
    "build", [lambda: ps.contact(-1), lambda: ps.contact(x), lambda: ps.Interval(1, 0)]
)
def test_bad_numbers(build):
    with pytest.raises(ps.InputError, match="resistance|a < b"):
        build()


@pytest.mark.parametrize("tol", [1e-2, 1e-5])
def test_a_tiny_bubble_on_the_axis_resonates(tol):
    a, k, inner, ratio = 0.01, 1.36, 5.86, 833.0
    bubble = ps.Disk((0, 0), a)
    size, number = (ps.piecewise({bubble: b, ...: c}) for b, c in ((ratio, 1), (inner, k)))
    equation = div(size * grad(u)) + size * number**2 * u == -ps.delta((0, 0.5))
    water = ps.Disk((0, 0), 1, name="far") & ps.Rectangle((0, -2), (2, 2))
    solution = ps.solve(ps.Problem(equation, water, {"far": ps.outgoing()}, axisymmetric=True), tol)
    slope = ratio * (inner * a / np.tan(inner * a) - 1)
    gain = np.exp(-1j * k * a) * inner * a / np.sin(inner * a) / (1 + slope - 1j * k * a)
    assert abs(solution(0, 0) * 2 * np.pi / np.exp(0.5j * k) / gain - 1) < 10 * tol
