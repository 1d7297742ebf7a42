"""The finite element baseline converges to closed forms, at the order of its elements."""

import numpy as np
import pytest
import sympy as sp
from scipy.special import hankel1
from solver_checks import relative_distance

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, nx, ny, nz, u, x, y, z
from pdesolve.equations.statement import compile_problem
from pdesolve.fem.convergence import sample_points
from pdesolve.fem.planar import planar_mesh
from pdesolve.fem.segments import Segments
from pdesolve.fem.sizing import Sizing

SMOOTH = sp.sin(2 * x + y) * sp.exp(y) + 1
R2 = x**2 + y**2


def square():
    return ps.Rectangle((0, 0), (1, 1))


def ring():
    return ps.Disk((0, 0), 1, name="rim") - ps.Disk((0, 0), 0.4, name="hole")


def ell():
    return ps.Polygon([(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)])


def laplace(f):
    return sum(f.diff(v, 2) for v in (x, y, z))


def normal(f, normals=(nx, ny)):
    return sum(f.diff(v) * n for v, n in zip((x, y, z), normals))


def curved_dirichlet():
    domain = ps.Ellipse((0, 0), (1, 0.7)) - ps.Disk((0.1, 0), 0.35)
    exact = SMOOTH * (R2 / 0.49 - x**2 * (1 / 0.49 - 1) - 1) * ((x - 0.1) ** 2 + y**2 - 0.35**2)
    return ps.Problem(laplacian(u) == laplace(exact), domain, u == 0), exact


def neumann_and_robin():
    bc = {
        "rim": dn(u) == normal(SMOOTH),
        "hole": 3 * dn(u) + 2 * u == 3 * normal(SMOOTH) + 2 * SMOOTH,
    }
    return ps.Problem(laplacian(u) == laplace(SMOOTH), ring(), bc), SMOOTH


def complex_impedance():
    wave = sp.exp(sp.I * (3 * x + 4 * y))
    bc = dn(u) - 5j * u == normal(wave) - 5j * wave
    return ps.Problem(laplacian(u) + 25 * u == 0, square(), bc), wave


def oblique_under_anisotropy():
    matrix = sp.Matrix([[2 + x, 0.7], [0.3, 1 + x * y]])
    flux = matrix * sp.Matrix([SMOOTH.diff(x), SMOOTH.diff(y)])
    source = -flux[0].diff(x) - flux[1].diff(y) + y * SMOOTH.diff(x) + x * SMOOTH
    left = -div(matrix.tolist() @ grad(u)) + dot((y, 0), grad(u)) + x * u
    bc = {("top", "right"): dn(u) == normal(SMOOTH), ...: u == SMOOTH}
    return ps.Problem(left == source, square(), bc), SMOOTH


def without_div():
    def operator(f, d):
        return (2 + x) * d(f, x, x) + y * d(f, x, y) + d(f, y, y)

    bc = {"rim": u == SMOOTH, "hole": dn(u) == normal(SMOOTH)}
    return ps.Problem(operator(u, diff) == operator(SMOOTH, sp.diff), ring(), bc), SMOOTH


def pure_neumann():
    exact = sp.cos(sp.pi * x) * sp.cos(sp.pi * y) + x**2 - sp.Rational(1, 3)
    bc = {"right": dn(u) == 2, ...: dn(u) == 0}
    return ps.Problem(laplacian(u) == laplace(exact), square(), bc), exact


def periodic_with_factors():
    exact = sp.exp(2 * sp.I * x + y) * (2 + sp.sin(2 * sp.pi * (x + y)) / 4)
    bc = {"left": ps.periodic("right", np.exp(2j)), "bottom": ps.periodic("top", np.e)}
    return ps.Problem(laplacian(u) - 9 * u == laplace(exact) - 9 * exact, square(), bc), exact


def floating_electrode():
    domain = ps.Disk((0, 0), 5, name="case") - ps.Disk((0, 0), 2, name="electrode")
    exact = x * (1 - 4 / R2) - sp.log(R2) / (4 * sp.pi)
    bc = {"case": u == exact, "electrode": ps.floating(flux=2)}
    return ps.Problem(3 * div(2 * grad(u)) == 0, domain, bc), exact


def outgoing_wave():
    def exact(x, y):
        return hankel1(0, 4 * np.hypot(x - 0.1, y))

    bc = {"rim": ps.outgoing(), "hole": u == exact}
    return ps.Problem(laplacian(u) + 16 * u == 0, ring(), bc), exact


def round_inclusion():
    k, contrast = ps.piecewise({ps.Disk((0, 0), 0.5): 1, ...: 100}), 99 / 101
    far = x * (1 + contrast / (4 * R2))
    exact = sp.Piecewise(((1 + contrast) * x, R2 < 0.25), (far, True))
    return ps.Problem(-div(k * grad(u)) == 0, ps.Rectangle((-1, -1), (1, 1)), u == far), exact


def reentrant_corner():
    def exact(x, y):
        angle = np.mod(np.arctan2(y, x) + np.pi / 4, 2 * np.pi) - np.pi / 4
        return np.hypot(x, y) ** (2 / 3) * np.sin(2 * angle / 3)

    return ps.Problem(laplacian(u) == 0, ell(), u == exact), exact


def change_of_condition():
    def exact(x, y):
        return np.sqrt(x + 1j * abs(y)).imag

    bc = {(x < 0) & (y < 1e-9): dn(u) == 0, ...: u == exact}
    return ps.Problem(laplacian(u) == 0, ps.Rectangle((-1, 0), (1, 1)), bc), exact


def point_source():
    exact = sp.log((R2 / 4 - x + 1) / ((x - 0.5) ** 2 + y**2)) / (4 * sp.pi)
    equation = -2 * laplacian(u) == 2 * ps.delta((0.5, 0))
    return ps.Problem(equation, ps.Disk((0, 0), 1), u == 0), exact


KINDS = [
    neumann_and_robin,
    complex_impedance,
    oblique_under_anisotropy,
    without_div,
    pure_neumann,
    periodic_with_factors,
    floating_electrode,
    outgoing_wave,
    round_inclusion,
    reentrant_corner,
    change_of_condition,
    point_source,
]


def convergence(problem, exact, order, divisions):
    """The observed order in the size, and the error on the finer mesh."""
    points, side = sample_points(problem.domain, 2000), np.ptp(problem.domain.bounds, axis=0).max()
    solutions = [ps.fem.solve(problem, order, side / count) for count in divisions]
    coarse, fine = (relative_distance(solution, exact, points) for solution in solutions)
    return np.log(coarse / fine) / np.log(divisions[1] / divisions[0]), fine


@pytest.mark.parametrize(
    ("case", "order"),
    [(curved_dirichlet, order) for order in (1, 2, 3, 4)]
    + [(reentrant_corner, 1), (outgoing_wave, 4)]
    + [(case, 3) for case in KINDS],
)
def test_planar_convergence(case, order):
    rate, error = convergence(*case(), order, (12, 36))
    assert rate > order + 0.5
    assert error < (5e-2, 1e-3, 3e-5, 1e-6)[order - 1]


def test_four_materials_meet_at_a_point():
    dark = [ps.Rectangle((0, 0), (0.5, 0.5)), ps.Rectangle((0.5, 0.5), (1, 1))]
    k = ps.piecewise({dark[0]: 9, dark[1]: 9, ...: 1})
    bc = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
    solution = ps.fem.solve(ps.Problem(-div(k * grad(u)) == 0, square(), bc), order=3)
    heights = (np.arange(400) + 0.5) / 400
    # By Keller's duality the board conducts as the geometric mean of its phases.
    current = np.mean(np.where(heights < 0.5, 9, 1) * solution(1e-6, heights)) / 1e-6
    assert current == pytest.approx(3, rel=1e-4)


def test_a_tiny_hole_is_resolved():
    domain = ps.Disk((0, 0), 1, name="rim") - ps.Disk((0, 0), 1e-5, name="wire")
    solution = ps.fem.solve(ps.Problem(laplacian(u) == 0, domain, {"rim": u == 0, "wire": u == 5}))
    assert solution(0.1, 0) == pytest.approx(1, rel=1e-3)


def test_a_thin_strip_is_resolved():
    strip = ps.Rectangle((0, 0), (1, 0.01))
    solution = ps.fem.solve(ps.Problem(-laplacian(u) == 8e4, strip, u == 0), order=1)
    assert solution(0.5, 0.005) == pytest.approx(1, rel=0.05)


def test_each_loose_body_gets_mean_zero():
    domain = ps.Rectangle((0, 0), (1, 1), name="a") | ps.Rectangle((2, 0), (3, 1), name="b")
    problem = ps.Problem(laplacian(u) == 0, domain, {"a": u == 1, "b": dn(u) == nx})
    np.testing.assert_allclose(ps.fem.solve(problem, 1, 0.3)([0.5, 2.9], 0.3), [1, 0.4])


def test_fluxes_that_miss_the_source_by_a_percent_are_refused():
    with pytest.raises(ps.IllPosedError, match="balance"):
        ps.fem.solve(ps.Problem(-laplacian(u) == 1, square(), dn(u) == -0.247))


def test_the_default_size_follows_the_wavenumber():
    wave = sp.exp(sp.I * (36 * x + 48 * y))
    problem = ps.Problem(
        laplacian(u) + 3600 * u == 0, square(), dn(u) - 60j * u == normal(wave) - 60j * wave
    )
    assert relative_distance(ps.fem.solve(problem, 4), wave, sample_points(square())) < 1e-3


def test_values_broadcast_and_are_nan_outside():
    solution = ps.fem.solve(ps.Problem(-laplacian(u) == 4, ring(), u == 1 - R2), order=3)
    values = solution([[0.0], [0.4], [1.0], [1.01]], [0.0, 0.0])
    np.testing.assert_allclose(values[:, 1], [np.nan, 0.84, 0, np.nan], atol=1e-5)
    angles = np.linspace(0, 7, 500)
    np.testing.assert_allclose(solution(np.cos(angles), np.sin(angles)), 0, atol=1e-5)
    assert np.ndim(solution(0.5, 0.5)) == 0


def test_points_beside_a_narrow_slot_take_the_value_of_their_own_side():
    domain = ps.Rectangle((-1, -1), (1, 1), name="box") - ps.Rectangle(
        (0, 0), (2, 1e-4), name="slot"
    )

    def exact(x, y):
        return np.arctan2(5e-5 - y, -x - 1e-9 + 0.05)

    solution = ps.fem.solve(ps.Problem(laplacian(u) == 0, domain, u == exact), 2, 0.2)
    along, across = np.linspace(0.3, 1, 200), np.array([[-1e-6], [1.01e-4]])
    np.testing.assert_allclose(solution(along, across), exact(along, across), atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_meshes_of_random_polygons_fill_them_with_good_triangles(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0.7, 1, 9) * np.exp(2j * np.pi * (np.arange(9) + rng.random(9) / 2) / 9)
    hole = ps.Rectangle((0, 0), rng.uniform(0.02, 0.2, 2))
    domain = ps.Polygon(np.column_stack([corners.real, corners.imag])) - hole
    statement = compile_problem(ps.Problem(-laplacian(u) == 1, domain, u == 0))
    sizing = Sizing(statement, 3, 0.2)
    mesh = planar_mesh(Segments(statement, sizing), sizing)
    vertices = (mesh.points[0] + 1j * mesh.points[1])[mesh.cells]
    sides = np.roll(vertices, -1, axis=1) - vertices
    area = (sides[:, 0].conj() * sides[:, 1]).imag.sum() / 2
    assert area * statement.partition.frame.scale**2 == pytest.approx(domain.measure)
    assert np.angle(-np.roll(sides, 1, axis=1) / sides, deg=True).min() > 20


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"order": 5}, "order"),
        ({"order": 1.5}, "order"),
        ({"size": 0}, "size"),
        ({"size": 1e-7}, "memory"),
    ],
)
def test_bad_options_are_refused(options, word):
    with pytest.raises(ps.InputError, match=word):
        ps.fem.solve(ps.Problem(-laplacian(u) == 1, square(), u == 0), **options)


def ball_with_robin():
    exact = SMOOTH * sp.cos(z)
    bc = dn(u) + u == normal(exact, (nx, ny, nz)) + exact
    return ps.Problem(laplacian(u) == laplace(exact), ps.Ball((0, 0, 0), 1), bc), exact


def ball_with_zero_data():
    exact = (1 - R2 - z**2) * sp.exp(x)
    return ps.Problem(laplacian(u) == laplace(exact), ps.Ball((0, 0, 0), 1), u == 0), exact


def periodic_layers():
    k = ps.piecewise({ps.Box((0, 0, 0), (1, 1, 0.5)): 1, ...: 4})
    exact = sp.exp(2 * sp.I * x) * (z - 0.5) * sp.Piecewise((4, z < 0.5), (1, True))
    bc = {"left": ps.periodic("right", np.exp(2j)), ("top", "bottom"): u == exact, ...: dn(u) == 0}
    equation = -div(k * grad(u)) == 16 * sp.exp(2 * sp.I * x) * (z - 0.5)
    return ps.Problem(equation, ps.Box((0, 0, 0), (1, 1, 1)), bc), exact


def outgoing_sphere():
    distance = sp.sqrt((x - 0.1) ** 2 + y**2 + z**2)
    exact = sp.exp(2 * sp.I * distance) / distance
    shell = ps.Ball((0, 0, 0), 1, name="far") - ps.Ball((0, 0, 0), 0.6, name="body")
    return ps.Problem(
        laplacian(u) + 4 * u == 0, shell, {"far": ps.outgoing(), "body": u == exact}
    ), exact


@pytest.mark.parametrize(
    ("case", "order"),
    [(ball_with_robin, 1), (ball_with_zero_data, 2), (periodic_layers, 2), (periodic_layers, 3)],
)
def test_solid_convergence(case, order):
    rate, error = convergence(*case(), order, (5, 10) if order < 3 else (3, 6))
    assert rate > order + 0.3
    assert error < (5e-2, 3e-3, 1e-4)[order - 1]


def test_an_outgoing_wave_leaves_a_sphere():
    problem, exact = outgoing_sphere()
    solution = ps.fem.solve(problem, 2, 0.4)
    assert relative_distance(solution, exact, sample_points(problem.domain)) < 5e-3


def test_a_point_source_between_a_grounded_and_a_floating_sphere():
    shell = ps.Ball((0, 0, 0), 3, name="case") - ps.Ball((0, 0, 0), 1, name="core")
    bc = {"core": u == 0, "case": ps.floating(flux=2)}
    solution = ps.fem.solve(ps.Problem(-laplacian(u) == ps.delta((2, 0, 0)), shell, bc), 2, 1)
    # By reciprocity, a source at radius r raises the case by (1 - 1 / r) / 4π.
    assert solution(0, 3, 0) == pytest.approx((2 * 2 / 3 + 1 / 2) / (4 * np.pi), rel=1e-2)


def test_a_reentrant_edge_is_graded():
    planar = reentrant_corner()[1]

    def exact(x, y, z):
        return planar(x, y) * (1 + z)

    problem = ps.Problem(laplacian(u) == 0, ps.extrude(ell(), 1), u == exact)
    solution = ps.fem.solve(problem, 2, 0.25)
    assert relative_distance(solution, exact, sample_points(problem.domain)) < 1e-3


def test_the_missing_mesher_is_named(monkeypatch):
    monkeypatch.setattr("pdesolve.fem.solid.find_spec", lambda name: None)
    with pytest.raises(ps.PDESolveError, match="fem3d"):
        ps.fem.solve(ball_with_robin()[0])
