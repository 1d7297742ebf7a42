"""What users write, and the coefficients that solvers get for it."""

import math
import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import special
from solver_checks import opaque

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, nx, u, x, y, z
from pdesolve.equations.divergence import divergence_forms
from pdesolve.equations.program import Program
from pdesolve.equations.statement import compile_problem, integrand, same_operator, selector

SQUARE = ps.Rectangle((0, 0), (1, 1))
CORE = ps.Disk((0.5, 0.5), 0.25)
POINTS = np.array([[0.1, 0.9, 0.8], [0.2, 0.15, 0.95]])
NORMALS = np.array([[0.6, 1, 0], [0.8, 0, -1]])
PROBE = sp.sin(x + 2 * y) * sp.exp(x * y)
K = sp.Matrix([[2 + x, y / 2], [sp.Rational(1, 4), 3]])


def statement(equation, bc=None, domain=SQUARE):
    return compile_problem(ps.Problem(equation, domain, u == 0 if bc is None else bc))


def at(expression, points=POINTS):
    return sp.lambdify((x, y), expression)(*points) + np.zeros(points.shape[1])


def region_of(compiled, point):
    unit = compiled.partition.frame.to_unit(np.array(point, dtype=float)[:, None])
    return next(cell.region for cell in compiled.partition.cells if cell.contains(unit)[0])


def residual(compiled, form, points=POINTS, normals=None):
    """The form applied to PROBE, less its data."""
    frame = compiled.partition.frame
    unit = frame.to_unit(points)
    zeroth, first, second = form.coefficients(unit, normals)
    total = -form.data(unit, normals) + (0 if zeroth is None else zeroth * at(PROBE, points))
    for i, a in enumerate((x, y)):
        if first is not None:
            total = total + first[i] * frame.scale * at(PROBE.diff(a), points)
        for j, b in enumerate((x, y) if second is not None else ()):
            total = total + second[i, j] * frame.scale**2 * at(PROBE.diff(a, b), points)
    return total


def divergence(matrix):
    flux = matrix * sp.Matrix([PROBE.diff(x), PROBE.diff(y)])
    return flux[0].diff(x) + flux[1].diff(y)


LAPLACE = divergence(sp.eye(2))
OWN_X = sp.Symbol("x")
SPELLINGS = {
    "numbers on the left": (
        lambda: np.float64(2) * laplacian(u) + sp.Integer(3) * u + 1j * u == np.int32(4),
        2 * LAPLACE + (3 + sp.I) * PROBE - 4,
    ),
    "both sides": (lambda: laplacian(u) / 2 == x * (1 - u), LAPLACE / 2 - x * (1 - PROBE)),
    "Eq": (lambda: ps.Eq(sp.sin(x), -laplacian(u)), sp.sin(x) + LAPLACE),
    "SymPy's Eq": (lambda: sp.Eq(laplacian(u), y), LAPLACE - y),
    "own symbols": (lambda: diff(u, OWN_X, 2) + sp.diff(u, y, y) == OWN_X, LAPLACE - x),
    "lists": (lambda: div(K.tolist() @ grad(u)) == 0, divergence(K)),
    "Matrix": (lambda: div(K * grad(u)) + div(K @ grad(u)) == 0, 2 * divergence(K)),
    "array": (lambda: div(np.diag([1, 2]) @ grad(u)) == 0, divergence(sp.diag(1, 2))),
    "callable matrix": (
        lambda: div((lambda x, y: [[2 + x, y / 2], [0.25, 3]]) @ grad(u)) == 0,
        divergence(K),
    ),
    "callable products": (
        lambda: div((1 + y) * ((lambda x, y: np.exp(x)) * grad(u))) == x * u + (lambda x, y: 2),
        divergence((1 + y) * sp.exp(x) * sp.eye(2)) - x * PROBE - 2,
    ),
    "scalar callable": (lambda: laplacian(u) == (lambda x, y: math.sin(x)), LAPLACE - sp.sin(x)),
    "advection": (
        lambda: laplacian(u) + dot(lambda x, y: (y, 1), grad(u)) + div(np.array([1, 0]) * u) == 0,
        LAPLACE + (y + 1) * PROBE.diff(x) + PROBE.diff(y),
    ),
    "mixed": (
        lambda: laplacian(u) + diff(u, x, y) + grad(u)[1] == laplacian(x**2),
        LAPLACE + PROBE.diff(x, y) + PROBE.diff(y) - 2,
    ),
    "steep": (
        lambda: div((lambda x, y: 2 + np.tanh(1e4 * (x - 0.5))) * grad(u)) == 0,
        (2 + sp.sign(x - 0.5)) * LAPLACE,
    ),
    "kink": (
        lambda: div(opaque(lambda x, y: 1 + abs(x - 0.5)) * grad(u)) == 0,
        (1 + abs(x - 0.5)) * LAPLACE + sp.sign(x - 0.5) * PROBE.diff(x),
    ),
    "sampled matrix": (
        lambda: div(opaque(lambda x, y: [[2 + x, y / 2], [0.25, 3]]) @ grad(u)) == 0,
        divergence(K),
    ),
    "absorbing layer": (
        lambda: div([[1 / (1 + 5j * x), 0], [0, 1 + 5j * x]] @ grad(u)) == 0,
        divergence(sp.diag(1 / (1 + 5 * sp.I * x), 1 + 5 * sp.I * x)),
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_gives_its_operator(name):
    build, wanted = SPELLINGS[name]
    compiled = statement(build())
    np.testing.assert_allclose(residual(compiled, compiled.equations[0]), at(wanted), rtol=1e-10)
    assert compiled.is_complex == wanted.has(sp.I)


@pytest.mark.parametrize(
    ("equation", "matrix"),
    [
        (-3 * laplacian(u) == 1, sp.eye(2)),
        (-(1 + y) * div(K @ grad(u)) == 1, K),
        (diff(2 * diff(u, x), x) + diff(5 * diff(u, y), y) == 0, sp.diag(2, 5)),
    ],
)
def test_the_flux_is_what_stands_inside_div(equation, matrix):
    compiled = statement(equation)
    flux = matrix * sp.Matrix([PROBE.diff(x), PROBE.diff(y)])
    wanted = NORMALS[0] * at(flux[0]) + NORMALS[1] * at(flux[1])
    np.testing.assert_allclose(residual(compiled, compiled.fluxes[0], normals=NORMALS), wanted)


def test_the_divergence_form_divides_out_the_factor():
    compiled = statement(2 * div(K @ grad(u)) + diff(u, y) + 4 * u == x)
    frame = compiled.partition.frame
    terms = divergence_forms(compiled)[0](frame.to_unit(POINTS))
    np.testing.assert_allclose(terms.conductivity[0, 1] * frame.scale**2, POINTS[1] / 2)
    np.testing.assert_allclose(terms.advection[:, 0] * frame.scale, [0, -0.5], atol=1e-15)
    np.testing.assert_allclose([terms.reaction, terms.source], [[-2] * 3, -POINTS[0] / 2])


def test_piecewise_nests_and_mixes_with_everything():
    inner = ps.piecewise({ps.Disk((0.5, 0.5), 0.1): [[4, 0], [0, 4]], ...: 2})
    k = ps.piecewise({CORE: inner, ...: lambda x, y: 1 + 0 * x})
    source = x * sp.sqrt(ps.piecewise({CORE: 4, ...: 9}))
    compiled = statement(div(k * grad(u)) == source, ps.piecewise({SQUARE - CORE: 7}) * dn(u) == nx)
    for point, factor, root in [((0.5, 0.5), 4, 2), ((0.5, 0.7), 2, 2), ((0.1, 0.1), 1, 3)]:
        points = np.array(point)[:, None]
        found = residual(compiled, compiled.equations[region_of(compiled, point)], points)
        np.testing.assert_allclose(found, at(factor * LAPLACE - root * x, points))


@pytest.mark.parametrize(
    "source",
    [
        sp.Piecewise((1, (x - 0.5) ** 2 + (y - 0.4) ** 2 < 0.04), (y, x + 2 * y > 2), (0, True)),
        sp.Piecewise((1, (abs(x - 0.5) < 0.2) & (y >= 0.3)), (2, True)),
        x * sp.Heaviside(0.3 - sp.sqrt(x**2 + 4 * y**2)) + sp.Max(y - 0.6, 0),
    ],
)
def test_a_source_is_cut_where_it_jumps(source):
    compiled = statement(laplacian(u) == source)
    assert len(compiled.equations) > 2
    assert ps.Problem(laplacian(u) == source, SQUARE, u == 0).uncut().regions == ()
    for cell in compiled.partition.cells:
        unit, form = cell.rule(5).points, compiled.equations[cell.region]
        assert not form.terms.data.expressions[0].has(sp.Piecewise, sp.Heaviside, sp.Max)
        wanted = at(source, compiled.partition.frame.to_physical(unit))
        np.testing.assert_allclose(form.data(unit), wanted)


def test_an_inequality_can_key_a_material():
    compiled = statement(div(ps.piecewise({x < 0.3: 5, x >= 0.3: 1}) * grad(u)) == 0)
    scale = compiled.partition.frame.scale
    for point, wanted in [((0.29, 0.5), 5), ((0.31, 0.5), 1)]:
        second = compiled.equations[region_of(compiled, point)].coefficients(POINTS).second
        assert second[0, 0, 0] * scale**2 == wanted


@pytest.mark.parametrize(
    "domain", [CORE, ps.Polygon([(0, 0), (1, 0), (1, 0.4), (0.5, 0.3), (0.4, 1)])]
)
def test_a_callable_is_differentiated_from_inside_its_region(domain):
    def k(x, y):
        assert domain.contains(x, y).all()
        return 3 + np.sin(9 * x) * np.exp(y)

    compiled = statement(div(k * grad(u)) == 0, domain=domain)
    (cell,), frame = compiled.partition.cells, compiled.partition.frame
    unit = np.hstack([cell.rule(12).points, *(face.rule(9).points for face in cell.boundary)])
    a, b = frame.to_physical(unit)
    wanted = np.array([9 * np.cos(9 * a), np.sin(9 * a)]) * np.exp(b)
    found = compiled.equations[0].coefficients(unit).first * frame.scale
    assert np.abs(found - wanted).max() < 2e-11 * np.abs(wanted).max()


@pytest.mark.parametrize(
    "k",
    [
        opaque(lambda x, y: np.where(x + 0.3 * y < 0.71, 1, 10)),
        opaque(lambda x, y: 1 + (np.hypot(x - 0.613, y - 0.27) < 0.003)),
        opaque(lambda x, y: np.exp(3 * x) - 1e-6 * (x > 0.4321)),
        opaque(lambda x, y: 1 + (y < 1e-5)),
        sp.Piecewise((5, (x - 0.31) ** 4 + (y - 0.77) ** 4 < 1e-20), (1, True)),
        lambda x, y: 1 + (abs(x * y - 0.3) < 1e-6),
        2 + sp.sign(sp.sin(9 * x * y)),
    ],
)
def test_a_jump_with_no_known_outline_is_refused(k):
    for equation in (-div(k * grad(u)) == 1, laplacian(u) + k * u == 1):
        with pytest.raises(ps.InputError, match="ps.piecewise"):
            statement(equation)


def test_coarse_coordinates_are_not_taken_for_jumps():
    far = ps.Disk((5e5, 5e6), 1)
    assert statement(div(opaque(lambda x, y: 2 + np.sin(30 * x + y)) * grad(u)) == 1, domain=far)
    with pytest.raises(ps.InputError, match="ps.piecewise"):
        statement(div(opaque(lambda x, y: 2 + (y > 5e6 + 0.1)) * grad(u)) == 1, domain=far)


@pytest.mark.parametrize(
    ("build", "word"),
    [
        (lambda: statement(laplacian(u) == sp.Symbol("alpha")), "alpha"),
        (lambda: statement(laplacian(u) == sp.Function("f")(x)), r"f\(x\)"),
        (lambda: statement(laplacian(u) == z), "two-dimensional"),
        (lambda: statement(laplacian(u) == nx), "only in boundary"),
        (lambda: statement(x == laplacian(u)), "ps.Eq"),
        (lambda: statement(laplacian(u)), "right-hand side"),
        (lambda: statement(laplacian(u) == "1"), "cannot be part"),
        (lambda: statement(laplacian(u) == np.nan), "not finite"),
        (lambda: statement(laplacian(u) == sp.DiracDelta(x) * sp.DiracDelta(y)), "ps.delta"),
        (lambda: statement(laplacian(u) == ps.delta((2, 0))), "outside"),
        (lambda: statement(grad(u) == 0), "vector"),
        (lambda: statement(div(np.eye(3) @ grad(u)) == 0), "2 entries"),
        (lambda: statement(laplacian(laplacian(u)) == 0), "need 2"),
        (lambda: statement(diff(u, x) == 1), "elliptic"),
        (lambda: statement(diff(u, x, x) == 1), "elliptic"),
        (lambda: statement(1j * diff(u, x, x) - 1j * diff(u, y, y) == 1), "elliptic"),
        (lambda: statement(div((x - 0.9) * grad(u)) == 1), "elliptic"),
        (lambda: statement(div(ps.piecewise({CORE: 0, ...: 1}) * grad(u)) == 1), "elliptic"),
        (lambda: statement(div(ps.piecewise({CORE: -1, ...: 1}) * grad(u)) == 1), "elliptic"),
        (lambda: statement(laplacian(ps.piecewise({CORE: 2, ...: 1}) * u) == 1), "jumps"),
        (lambda: statement(laplacian(u) == ps.piecewise({CORE: 1})), "default"),
        (lambda: statement(laplacian(u) == ps.piecewise({x * y < 0.1: 1, ...: 0})), "outline"),
        (lambda: statement(laplacian(u) == dot(lambda x, y: x * y, grad(u))), "a vector"),
        (lambda: statement(laplacian(u) == np.sin), "lambda x, y"),
        (lambda: statement(laplacian(u) == (lambda x: x)), r"per point \(x, y\)"),
        (lambda: statement(laplacian(u) == (lambda x, y: None)), "NoneType"),
        (lambda: statement(laplacian(u) == 0, laplacian(u) == 0), "second derivatives"),
        (lambda: statement(laplacian(u) == 0, {"left": 0}), "u == 0"),
        (lambda: statement(laplacian(u) == 0, {x == 1: u == 0}), r"Eq\(x, 1\)"),
        (lambda: statement(laplacian(u) == 0, {"left": u == 0}), "top"),
        (lambda: statement(laplacian(u) == 0, (u == 0) and (dn(u) == 0)), "dict"),
        (lambda: statement(laplacian(u) + x * u == 0, ps.outgoing(), CORE), "constant k"),
        (lambda: statement(laplacian(u) - 1j * u == 0, ps.outgoing(), CORE), "Conjugate"),
    ],
)
def test_a_mistake_is_named(build, word):
    with pytest.raises(ps.InputError, match=word):
        build()


def test_data_are_real_finite_and_exact():
    def data(source, points):
        compiled = statement(laplacian(u) == source)
        return compiled.equations[0].data(compiled.partition.frame.to_unit(np.array(points)))

    assert data(0.1234567890123456789 * x, [[1.0], [0.5]])[0] == 0.1234567890123456789
    with pytest.raises(ps.InputError, match="not finite at"):
        data(sp.sqrt(x - 0.5), [[0.25], [0.5]])
    with pytest.raises(ps.InputError, match="complex"):
        data(lambda x, y: np.emath.sqrt(x - 1e-6), [[0.0], [0.5]])


@pytest.mark.parametrize(
    "source",
    [
        sp.exp((x - 1) / 1e-5) * sp.exp((y - 0.5) / 1e-3),
        sp.exp(-((x - 0.99999) ** 2)) * sp.exp(1e4 * (0.5 - y)),
        sp.sin(y - 0.5) / (y - 0.5),
        sp.cosh(1000 * x) / sp.cosh(1000) + (1 / (1 + sp.exp(2000 * x))).diff(x),
        sp.sinh(100_000 * x) / sp.sinh(100_000),
        sp.besseli(0, 2000 * x) / sp.besseli(0, 2000),
        sp.factorial(x - 1.5) + sp.SingularityFunction(x, 0.25, 2),
    ],
)
def test_finite_data_survive_overflow_and_removable_singularities(source):
    compiled = statement(laplacian(u) == source)
    (found,) = compiled.equations[0].data(
        compiled.partition.frame.to_unit(np.array([[0.99999], [0.5]]))
    )
    wanted = source.evalf(30, subs={x: 0.99999, y: sp.Rational(1, 2) + sp.Rational(1, 10**20)})
    assert found == pytest.approx(float(wanted), rel=1e-9)


def test_rounding_does_not_push_boundary_data_outside():
    compiled = statement(laplacian(u) == 0, u == sp.sqrt(1 - x**2 - y**2), ps.Disk((0, 0), 1))
    points, _, normals = compiled.partition.cells[0].boundary[0].rule(200)
    assert compiled.conditions[0].forms[0].data(points, normals).max() < 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_programs_agree_with_sympy(seed):
    random = np.random.default_rng(seed)
    functions = [
        sp.sin,
        sp.atan,
        sp.erf,
        lambda a: sp.hankel1(int(random.integers(-1, 3)), 1 + abs(a)),
    ]
    pool = [x, y, sp.Float(random.normal()) * x + y]
    for _ in range(5):
        a, b = (pool[i] for i in random.integers(len(pool), size=2))
        power = sp.Rational(int(random.integers(-9, 10)), int(random.integers(1, 4)))
        choices = [a + 1j * b, a * b, (1 + abs(a)) ** power, functions[random.integers(4)](a)]
        pool.append(choices[random.integers(4)])
    program = Program([total := sum(pool)])
    (found,) = program([np.array([{"x": 0.3, "y": 0.7}[name]]) for name in program.inputs])
    assert found[0] == pytest.approx(complex(total.subs({x: 0.3, y: 0.7}).evalf()), rel=1e-12)


def test_hankel_functions_keep_their_accuracy_at_large_arguments():
    arguments = np.linspace(0.01, 1500, 20_000)
    (found,) = Program([sp.hankel1(1, x)])([arguments])
    np.testing.assert_allclose(found, special.hankel1(1, arguments), rtol=1e-12)


@pytest.mark.parametrize(
    "source",
    [
        sp.exp(-1e7 * ((x - 0.51) ** 2 + (y - 0.117) ** 2)),
        1 / (1e-8 + sp.sin(x - 0.51) ** 2 + (y - 0.117) ** 2),
        sp.exp(1e7 * (sp.cos(x - 0.51) + sp.cos(y - 0.117) - 2)),
    ],
)
def test_narrow_peaks_are_reported_and_broad_ones_are_not(source):
    compiled = statement(laplacian(u) == source + 1 / (1 + x**2 + y**2) + sp.exp(-(x**4) - y**2))
    (cell,), frame = compiled.partition.cells, compiled.partition.frame
    points = frame.to_physical(compiled.equations[0].suspects(cell).points)
    distances = np.linalg.norm(points.T - (0.51, 0.117), axis=1)
    assert distances.min() < 3e-4 and distances.max() < 0.1


def test_special_conditions_are_placed_in_unit_coordinates():
    bc = {"bottom": ps.periodic("top", 1j), "left": ps.periodic("right"), ...: u == 0}
    compiled = statement(laplacian(u) == 3 * x * ps.delta((0.25, 0.5)), bc)
    scale = compiled.partition.frame.scale
    assert compiled.keys == ["bottom", "left", "top", "right"]
    assert [each[0] for each in compiled.conditions] == [2, 3, 0, 1]
    np.testing.assert_allclose(compiled.conditions[0].shift * scale, [0, 1])
    assert compiled.is_complex
    assert compiled.sources[0].strength * scale**2 == 0.75

    compiled = statement(-2 * laplacian(u) == 18 * u, ps.outgoing(), CORE)
    assert compiled.conditions[0].wavenumber == pytest.approx(3 * compiled.partition.frame.scale)


def test_relations_forgive_rounding():
    points = np.array([[1 - 1e-16, 1, 0.999], [1e-17, 1e-14, -1e-17]])

    def selected(key):
        return selector(key, SQUARE).test(points, NORMALS).tolist()

    assert selected(ps.Eq(x, 1)) == selected(x >= 1) == [True, True, False]
    assert selected(y > 0) == selected(ps.Eq(nx, 1)) == [False, True, False]
    assert selected(lambda x, y: x > 0.9999 and y > 1e-15) == [False, True, False]


def test_problems_that_differ_in_data_share_an_operator():
    k = ps.piecewise({CORE: lambda x, y: 1 + x, ...: 2})

    def problem(k=k, source=1, robin=1, flux=0):
        bc = {"top": ps.floating(flux), ...: dn(u) + robin * u == source}
        return ps.Problem(ps.Eq(source, -div(k * grad(u))), SQUARE, bc)

    assert same_operator(problem(), problem(source=lambda x, y: x, robin=1.0, flux=2))
    assert not same_operator(problem(), problem(robin=2))
    disks = [ps.Problem(laplacian(u) == r, ps.Disk((0, 0), r), u == 0) for r in (1, 1, 2)]
    assert [same_operator(disks[0], each) for each in disks] == [True, True, False]
    assert not same_operator(problem(), problem(k=ps.piecewise({CORE: lambda x, y: 2 + x, ...: 2})))


def test_integrands_may_be_nonlinear():
    k = ps.piecewise({CORE: 2, ...: 3})
    value, gradient = np.array([1j, 2, -1]), POINTS * 1j
    expression = k * abs(u) ** 2 + dot(grad(u), np.conj(grad(u))) + sp.sin(u) * x + dn(u)
    function = integrand(expression, SQUARE).within([CORE], [False])
    wanted = 3 * abs(value) ** 2 + (POINTS**2).sum(0) + np.sin(value) * POINTS[0]
    assert function.order == 1
    found = function(POINTS, NORMALS, value, gradient)
    np.testing.assert_allclose(found, wanted + (NORMALS * gradient).sum(0))
    with pytest.raises(ps.InputError, match="boundary"):
        function(POINTS, None, value, gradient)


def test_a_problem_is_immutable_and_can_be_pickled():
    bc = {"left": u == x, ...: dn(u) == 0}
    problem = ps.Problem(-div(ps.piecewise({CORE: 2, ...: 1}) * grad(u)) == y, SQUARE, bc)
    bc.clear()
    with pytest.raises(AttributeError):
        problem.domain = CORE
    compiled = compile_problem(pickle.loads(pickle.dumps(problem)))
    assert compiled.keys == ["left", ...]
    form = compiled.equations[region_of(compiled, (0.1, 0.2))]
    np.testing.assert_allclose(residual(compiled, form), at(-LAPLACE - y))
