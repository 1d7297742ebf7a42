"""`basis="prescribed"`: the paper's own features on each patch."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest
import sympy as sp
from solver_checks import (
    BALL,
    CUBE,
    DISK,
    L_SHAPE,
    SMOOTH,
    SMOOTH_SOLID,
    SQUARE,
    checked,
    distance,
    laplace,
    normal,
    planted,
    rectangle_torsion,
    samples,
    torsion,
)

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x, y
from pdesolve.discretisation.layout import Layout
from pdesolve.equations.interface import Coefficients
from pdesolve.spaces.prescribed import prescribed_basis
from pdesolve.spaces.profiles import Family

FAMILIES = [
    Family(activation, offsets)
    for activation in ("gaussian", "tanh_difference")
    for offsets in ("midpoint", "gauss_legendre")
]
R2 = x**2 + y**2
WAVE = sp.exp(12 * sp.I * (0.6 * x + 0.8 * y))


def assert_is_the_papers(solution, family=FAMILIES[0]):
    """On each patch, u is the singular part plus a sum of the default features of a ball."""
    points = samples(solution.domain, 300)
    for patch in solution.patches:
        used, here = patch.network.features, points[:, patch.contains(*points)]
        paper = ps.RidgeFeatures(used.resolution, used.center, used.radius, *family)
        assert repr(used) == repr(paper)
        by_hand = paper(*here) @ patch.network.coefficients + patch.singular_part(*here)
        rounding = 1e-16 * abs(patch.network.coefficients).sum()
        rounding = min(solution.error_estimate, rounding) + 1e-11
        assert by_hand == pytest.approx(solution(*here), rel=1e-14, abs=rounding)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("family", FAMILIES[::3], ids="-".join)
def test_operators_on_the_basis_are_those_on_its_features(family, dim):
    random, center = np.random.default_rng(0), np.arange(dim) / 4
    basis = prescribed_basis(family, center, np.full(dim, 0.3), 4)
    points = center[:, None] + random.uniform(-0.3, 0.3, (dim, 40))
    operators = [
        Coefficients(random.normal(size=40), 1j * random.normal(size=(dim, 40))),
        Coefficients(second=random.normal(size=(dim, dim, 1))),
    ]
    amounts = random.normal(size=(len(basis), 2)) + 1j * random.normal(size=(len(basis), 2))
    networks = basis.networks(amounts)
    features = ps.RidgeFeatures(basis.ridges.resolution, center, 0.3 * dim**0.5, *family)
    wanted = np.array([(features.apply(points, *each) @ networks).T for each in operators])
    for found in (
        basis.combine(amounts, points, operators),
        basis.ridges.apply(networks, points, operators),
    ):
        assert abs(found - wanted).max() < 1e-11 * abs(wanted).max()


@pytest.mark.parametrize("family", FAMILIES, ids="-".join)
def test_the_error_falls_exponentially_with_the_degree(family):
    problem, options = planted(SMOOTH), {"basis": "prescribed", **family._asdict()}
    solutions = [
        ps.solve(problem, layout=Layout(2, (p,), mild=False), **options) for p in (5, 9, 13)
    ]
    errors = np.array([distance(each, SMOOTH) for each in solutions])
    assert (errors[1:] < errors[:-1] / 200).all() and errors[-1] < 1e-8
    assert (errors < [each.error_estimate for each in solutions]).all()
    assert_is_the_papers(solutions[1], family)
    assert not solutions[1].patches[0].singular_part(0.5, 0.5)


def test_the_error_falls_with_the_width_of_the_patches_to_the_power_of_their_degree():
    def quartered(lower, width, levels):
        if not levels:
            return 5
        half = width / 2
        below, above = (
            (
                1,
                lower[1] + half,
                *((quartered((a, b), half, levels - 1),) for b in lower[1] + np.array([0, half])),
            )
            for a in (lower[0], lower[0] + half)
        )
        return 0, lower[0] + half, (below,), (above,)

    frame = ps.solve(torsion(SQUARE), 0.1).frame
    lower, width = frame.to_unit(np.zeros((2, 1)))[:, 0], 1 / frame.scale
    layouts = [Layout(2, (quartered(lower, width, levels),), mild=False) for levels in (1, 2)]
    coarse, fine = (
        distance(ps.solve(planted(SMOOTH), layout=each, basis="prescribed"), SMOOTH)
        for each in layouts
    )
    assert np.log2(coarse / fine) > 5 and fine < 1e-5


def inclusion():
    k, core = ps.piecewise({ps.Disk((0, 0), 0.5): 9, ...: 1}), x / 5
    exact = sp.Piecewise((core, R2 < 0.25), (x * (1 - 0.2 / R2), True))
    return ps.Problem(div(k * grad(u)) == 0, DISK, u == 0.8 * x), exact


def variable():
    k, first = 1 + x * y, 3 * sp.diff(SMOOTH, x)
    source = first - sum(sp.diff(k * sp.diff(SMOOTH, v), v) for v in (x, y))
    bc = {"left": u == SMOOTH, ...: dn(u) + u == normal(SMOOTH) + SMOOTH}
    return ps.Problem(3 * ps.diff(u, x) - div(k * grad(u)) == source, SQUARE, bc), SMOOTH


def periodic():
    bc = {"left": ps.periodic("right", factor=complex(WAVE.subs({x: 1, y: 0}))), ...: u == WAVE}
    return ps.Problem(laplacian(u) + 144 * u == 0, SQUARE, bc), WAVE


def outgoing():
    exact = sp.I / 4 * sp.hankel1(0, 3 * sp.sqrt((x - 0.2) ** 2 + y**2))
    return ps.Problem(-laplacian(u) - 9 * u == ps.delta((0.2, 0)), DISK, ps.outgoing()), exact


def floating():
    ring = DISK - ps.Disk((0, 0), 0.4, name="core")
    bc = {"core": ps.floating(flux=2 * np.pi), ...: u == 0}
    return ps.Problem(laplacian(u) == 0, ring, bc), -sp.log(R2) / 2


def insulated():
    exact = sp.cos(sp.pi * x) + y**2 - sp.Rational(1, 3)
    return ps.Problem(laplacian(u) == laplace(exact), SQUARE, dn(u) == normal(exact)), exact


def sheet():
    exact = sp.Piecewise((0.6 * x, x < 0.4), (0.4 * (1 - x), True))
    equation = -laplacian(u) == ps.diff(ps.piecewise({x > 0.4: 1, ...: 0}), x)
    return ps.Problem(equation, SQUARE, {("left", "right"): u == 0, ...: dn(u) == 0}), exact


def corners():
    return torsion(ps.Rectangle((0, 0), (3, 1))), rectangle_torsion(3)


def thin():
    exact = sp.sin(100 * y + x)
    return planted(exact, ps.Rectangle((0, 0), (1, 0.03))), exact


def far_away():
    exact = sp.exp((x - 1e4) / 50) * sp.sin(y / 50)
    return planted(exact, ps.Disk((1e4, 0), 40)), exact


CASES = [
    inclusion,
    variable,
    periodic,
    outgoing,
    floating,
    insulated,
    sheet,
    corners,
    thin,
    far_away,
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_closed_forms_are_met_and_saved(case, tmp_path):
    solution = checked(*case(), 1e-7, basis="prescribed")
    assert_is_the_papers(solution)
    solution.save(tmp_path / "u.npz")
    loaded = ps.load(tmp_path / "u.npz")
    assert distance(loaded, solution) < 1e-11
    assert_is_the_papers(loaded)


@pytest.mark.parametrize("domain", [BALL, CUBE], ids=["ball", "cube"])
def test_solids(domain, tmp_path):
    solution = checked(planted(SMOOTH_SOLID, domain), SMOOTH_SOLID, 1e-4, basis="prescribed")
    solution.save(tmp_path / "u.npz")
    assert_is_the_papers(ps.load(tmp_path / "u.npz"))
    assert distance(ps.load(tmp_path / "u.npz"), solution) < 1e-11


def test_a_large_constant_costs_no_digits():
    """The features hold a constant only roughly, so it joins the singular part."""
    options = {"basis": "prescribed", **FAMILIES[3]._asdict()}
    solution = ps.solve(planted(1e8 + SMOOTH), 1e-4, **options)
    assert distance(lambda *at: solution(*at) - 1e8, SMOOTH, SQUARE) < 1e-4
    assert solution.patches[0].singular_part(0.5, 0.5) == pytest.approx(1e8, rel=1e-7)
    assert_is_the_papers(solution, FAMILIES[3])


def test_many_right_sides_share_a_layout_that_serves_again():
    exacts = [SMOOTH, sp.exp(sp.I * x * y)]
    with ThreadPoolExecutor(2) as pool:
        solutions = ps.solve_many(map(planted, exacts), 1e-7, basis="prescribed", executor=pool)
    assert solutions[0].layout == solutions[1].layout
    for solution, exact in zip(solutions, exacts):
        assert distance(solution, exact) < 1e-7
        assert_is_the_papers(solution)
    assert not solutions[0].is_complex
    again = checked(
        planted(2 * SMOOTH), 2 * SMOOTH, 1e-7, basis="prescribed", layout=solutions[0].layout
    )
    assert_is_the_papers(again)


def test_a_solution_has_all_its_uses(tmp_path):
    solution = ps.solve(torsion(L_SHAPE), 1e-8, basis="prescribed")
    assert solution(-0.5, 0.5) == pytest.approx(0.13105296203056, rel=1e-7)
    assert solution.integrate(dn(u), over=...) == pytest.approx(-3, rel=1e-7)
    assert abs(solution.residual(*samples(L_SHAPE, 50))).max() < 1e-4
    assert solution.grad(-0.5, 0.5).sum() == pytest.approx(0, abs=1e-7)
    assert np.isnan(solution(0.5, -0.5)) and solution([], []).shape == (0,)
    assert pickle.loads(pickle.dumps(solution))(0.3, 0.4) == solution(0.3, 0.4)
    solution.export(tmp_path / "u.vtu", size=0.2)
    mesh = meshio.read(tmp_path / "u.vtu")
    assert mesh.point_data["u"] == pytest.approx(solution(*mesh.points.T[:2]), abs=1e-7)
    plt.close(solution.plot())
    plt.close(solution.plot_patches())


def test_a_tolerance_below_what_the_features_hold_is_refused():
    with pytest.raises(ps.ToleranceError, match="prescribed features") as caught:
        ps.solve(planted(SMOOTH), 1e-12, basis="prescribed", activation="tanh_difference")
    best = caught.value.solution
    assert distance(best, SMOOTH) < best.error_estimate < 1e-8


def test_bad_choices_are_refused():
    with pytest.raises(ps.InputError, match="'polynomial' or 'prescribed'"):
        ps.solve(torsion(SQUARE), basis="paper")
    with pytest.raises(ps.InputError, match="only one"):
        ps.solve(torsion(SQUARE), basis="prescribed", features=ps.RidgeFeatures.around(SQUARE, 3))
