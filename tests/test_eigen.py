"""Eigenvalues and modes."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.special import jn_zeros

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, nx, ny, u, x, y
from pdesolve import eigenvalue as lam

LINE, SQUARE, DISK = ps.Interval(0, 1), ps.Rectangle((0, 0), (1, 1)), ps.Disk((0, 0), 1)
DRUM = -laplacian(u) == lam * u
d, w, p = ps.unknown("d", 2), ps.unknown("w", 2), ps.unknown("p")


def values(equation, domain, bc, *arguments, **options):
    return ps.eigen(ps.Problem(equation, domain, bc), *arguments, **options).values


def box(sides, count):
    numbers = np.indices([12] * len(sides)).reshape(len(sides), -1).T + 1
    return np.sort(((np.pi * numbers / sides) ** 2).sum(axis=1))[:count]


@pytest.mark.parametrize("seed", range(6))
def test_the_promise_holds_on_boxes(seed):
    random = np.random.default_rng(seed)
    sides, tol = 10 ** random.uniform(-4, 3) * random.uniform(0.5, 1, 2), 10.0 ** (-3 - seed)
    modes = ps.eigen(ps.Problem(DRUM, ps.Rectangle((0, 0), sides), u == 0), 8, tol=tol)
    assert (abs(modes.values / box(sides, 8) - 1) <= modes.errors).all()
    assert modes.error_estimate == modes.errors.max() <= tol


def test_work_grows_slowly_with_the_digits():
    runs = [ps.eigen(ps.Problem(DRUM, DISK, u == 0), 1, tol=tol) for tol in (1e-3, 1e-10)]
    assert runs[1].values == approx(jn_zeros(0, 1) ** 2, rel=1e-10)
    assert runs[1].report.unknowns < 12 * runs[0].report.unknowns


def test_a_sixfold_value_is_found_whole():
    cube = ps.Box((0, 0, 0), (1, 1, 1))
    assert values(DRUM, cube, u == 0, 17) == approx(box(np.ones(3), 17), rel=1e-3)


def test_a_singular_corner():
    shape = ps.Rectangle((-1, -1), (1, 1)) - ps.Rectangle((0, 0), (2, 2))
    assert values(DRUM, shape, u == 0, 1) == approx([9.6397238440219], rel=1e-6)


def test_values_near_a_target():
    assert values(DRUM, LINE, u == 0, 2, 400) == approx(np.pi**2 * np.r_[36, 49], rel=1e-6)


@pytest.mark.parametrize(
    ("equation", "domain", "bc", "wanted"),
    [
        (-laplacian(u) == lam**2 * u, LINE, dn(u) == 0, np.pi * np.r_[0:3]),
        (laplacian(u) == lam * u, LINE, u == 0, -(np.pi**2) * np.r_[4, 1]),
        (laplacian(u) == 0, DISK, dn(u) == lam * u, [0, 1, 1, 2, 2]),
        (DRUM, LINE, dn(u) == 30 * u, [-900, -900]),
        (
            -laplacian(u) - 600 * u / sp.cosh(10 * x) ** 2 == lam * u,
            ps.Interval(-5, 5),
            u == 0,
            [-400, -100],
        ),
        (-laplacian(u) + 4 * diff(u, x) == lam * u, LINE, u == 0, 4 + np.pi**2 * np.r_[1, 4]),
        (DRUM, LINE, {"left": ps.periodic("right", factor=1j)}, (np.pi / 2 * np.r_[1, 3]) ** 2),
        (diff(u, x, 4) + lam * diff(u, x, 2) == 0, LINE, [u == 0, diff(u, x, 2) == 0], [np.pi**2]),
        ([-laplacian(w) + grad(p) == lam * w, div(w) == 0], SQUARE, w == 0, [52.3446912]),
    ],
    ids=["squared", "falling", "steklov", "fed", "well", "drift", "bloch", "buckling", "stokes"],
)
def test_real_spectra(equation, domain, bc, wanted):
    found = values(equation, domain, bc, len(wanted))
    assert np.isrealobj(found) and found == approx(wanted, rel=1e-6, abs=1e-6)


def test_damping_makes_pairs():
    found = values(lam**2 * u + 0.2 * lam * u == laplacian(u), LINE, u == 0, 2)
    assert found == approx(-0.1 + np.r_[-1j, 1j] * np.sqrt(np.pi**2 - 0.01), rel=1e-6)


def test_a_hydrogen_atom():
    half = ps.Disk((0, 0), 30) & ps.Rectangle((0, -40), (40, 40))
    equation = -laplacian(u) - 2 * u / sp.sqrt(x**2 + y**2) == lam * u
    modes = ps.eigen(ps.Problem(equation, half, u == 0, axisymmetric=True), 3, tol=1e-3)
    assert modes.values == approx([-1, -0.25, -0.25], rel=1e-3)
    assert modes[0].integrate(u**2) == approx(1, rel=1e-3)


def test_a_free_steel_beam():
    """Three rigid motions, and then nearly Euler and Bernoulli's first mode."""
    stress, beam = ps.Elastic(2e11, 0.3, plane="stress").stress(d), ps.Rectangle((0, 0), (1, 0.02))
    found = values(-div(stress) == lam * 7800 * d, beam, stress @ (nx, ny) == 0, 4, tol=1e-4)
    assert abs(found[:3]).max() < 1e-4 * found[3]
    assert found[3] == approx(4.73004**4 * 2e11 * 0.02**2 / 12 / 7800, rel=5e-3)


def test_modes_are_orthonormal_in_their_weight():
    modes = ps.eigen(ps.Problem(-3 * laplacian(u) == lam * (1 + x) * u, SQUARE, u == 0), 3)
    assert modes.integrate((1 + x) * u * modes[1]) == approx([0, 1, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("equation", "bc", "options", "word"),
    [
        (-laplacian(u) == lam * u + 1, u == 0, {}, "no source"),
        (DRUM, u == 1, {}, "no source"),
        (-laplacian(u) == 1, u == 0, {}, "ps.solve"),
        (-laplacian(u) == lam * u**2, u == 0, {}, "linear"),
        (-laplacian(u) == sp.exp(lam) * u, u == 0, {}, "factor"),
        (diff(u, ps.t) == laplacian(u) + lam * u, u == 0, {}, "both"),
        (laplacian(u) == 0, dn(u) == lam * u, {"count": 5}, "Only 2"),
        (DRUM, u == 0, {"count": 0}, "count"),
        (DRUM, u == 0, {"count": 10**6}, "the most"),
        (DRUM, u == 0, {"near": "5"}, "near="),
    ],
)
def test_a_mistake_is_named(equation, bc, options, word):
    with pytest.raises(ps.InputError, match=word):
        values(equation, LINE, bc, **options)


def test_solve_points_to_eigen():
    with pytest.raises(ps.InputError, match=r"ps\.eigen\("):
        ps.solve(ps.Problem(DRUM, LINE, u == 0))


def test_a_tolerance_out_of_reach_carries_the_best_modes():
    with pytest.raises(ps.ToleranceError, match="rounding") as caught:
        values(DRUM, LINE, u == 0, 1, tol=1e-15)
    assert caught.value.solution.values == approx([np.pi**2], rel=1e-11)


def test_a_mass_on_the_tip_of_a_tiny_beam():
    length, bending, mass = 2e-4, 1e-11, 2e-7
    tip = [diff(u, x, 2) == 0, bending * diff(u, x, 3) == -lam * mass * length * u]
    bc = {"left": [u == 0, dn(u) == 0], "right": tip}
    found = values(bending * diff(u, x, 4) == lam * mass * u, ps.Interval(0, length), bc, 4)
    k = length * (found * mass / bending) ** 0.25
    assert k[0] == approx(1.24792, rel=1e-5)
    assert abs(1 / np.cosh(k) + np.cos(k) + k * (np.cos(k) * np.tanh(k) - np.sin(k))).max() < 1e-4


def test_the_rigid_motions_of_a_thin_ring_count_as_zeros():
    stress = ps.Elastic(1, 0.22, plane="stress").stress(d)
    ring = ps.Disk((0, 0), 1.0025) - ps.Disk((0, 0), 0.9975)
    found = values(-div(stress) == lam * d, ring, stress @ (nx, ny) == 0, 5)
    assert found / (0.6 * 0.005**2) == approx([0, 0, 0, 1, 1], abs=1e-4)


def test_an_eigenvalue_that_only_couples_two_unknowns():
    equations = [-laplacian(u) == p, -laplacian(p) == lam * u]
    assert values(equations, LINE, [u == 0, p == 0], 2) == approx(np.pi**4 * np.array([1, 16]))
