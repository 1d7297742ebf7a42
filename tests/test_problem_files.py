"""Problem files: what they can state, and what they must refuse."""

import pytest
import sympy as sp

import pdesolve as ps
from pdesolve import x, y
from pdesolve.equations.linear import linear
from pdesolve.equations.model import Model
from pdesolve.equations.statement import compile_problem
from pdesolve.suite.catalogue import bundled

TEMPLATE = """
equation = "-div(k*grad(u)) = f"
domain = "Rectangle((0, 0), (1, 1))"
tol = 1e-8
[parameters]
k = 2
f = "1"
[boundary]
rest = "u = 0"
"""


@pytest.fixture
def read(tmp_path):
    def read(old="", new="", encoding="utf-8"):
        path = tmp_path / "my plate.toml"
        path.write_bytes(TEMPLATE.replace(old, new).encode(encoding))
        return ps.read_problem(path)

    return read


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("-x^2 + 2*y^2^2", -(x**2) + 2 * y**4),
        ("1/2 + 2j*k", sp.Rational(1, 2) + 4 * sp.I),
        ("ln(abs(x)) − 2×π", sp.log(abs(x)) - 2 * sp.pi),
        ("sum(x^n/n for n in range(1, 4))", x + x**2 / 2 + x**3 / 3),
        (
            "1 if 0 < x < 1 or not y > 0 else 0",
            sp.Piecewise((1, (x > 0) & (x < 1) | (y <= 0)), (0, True)),
        ),
        ("dot(2*(1, k), [x, y])", 2 * x + 4 * y),
        ("x  # a comment\\n + y", x + y),
        (" + ".join(["x"] * 400), 400 * x),
        ("cbrt(-8) + cbrt(27)*x + cbrt(-1 - y^2)", 3 * x - 2 - sp.cbrt(1 + y**2)),
        ("sum(x/n if n > 0 and 1/n < 1 else 1 for n in range(3))", 2 + x / 2),
        ("k*(x > 0)", 2 * sp.Piecewise((1, x > 0), (0, True))),
        ("factorial(3)", 6.0),
    ],
    ids=range(12),
)
def test_expressions_mean_what_they_say(read, text, wanted):
    equation = read('"1"', f'"{text}"').problem.equation
    assert linear(equation, 2).terms.data.expressions == (wanted,)


@pytest.mark.parametrize(
    ("condition", "centre"),
    [
        ("u = 1 if y > 0 else 0", 1 / 2),
        ("1 if y > 0 else 0 == u", 1 / 2),
        ("u = 4 if x > 0 and y > 0 else 2 if not y > 0 else 0", 2),
        ("u = 3 if -1/2 < y < 1/2 else 0", 1),
        ("u = 1 if (x > 0) != (y > 0) else 0", 1 / 2),
        ("u = (x > 0) * (y > 0) - (y < 0)", -1 / 4),
        ("u = 1 + cbrt(x^3 - 3*x^2 + 3*x - 1)/2 + cbrt(y)", 1 / 2),
        ("u = cbrt(8*I)", 3**0.5 + 1j),
        ("u = factorial(-0.5)^2", 3.141593),
    ],
)
def test_cases_and_roots_as_boundary_data(tmp_path, condition, centre):
    text = f'equation = "laplacian(u) = 0"\ndomain = "Disk((0, 0), 1)"\nboundary = "{condition}"'
    (tmp_path / "disk.toml").write_text(text)
    solution = ps.solve(ps.read_problem(tmp_path / "disk.toml").problem, 1e-3)
    assert solution(0, 0) == pytest.approx(centre, rel=3e-3)


def test_cases_may_hold_the_unknown_and_vectors(read):
    terms = "- u - dot((1, 0) if y > 0.5 else (0, 1), grad(u)) if x > 0.5 else 1"
    spelled = ps.solve(read("= f", f"= f {terms}").problem, 1e-4)
    wind = ps.piecewise({y > 0.5: (1, 0), ...: (0, 1)})
    source = ps.piecewise({x > 0.5: 1 - ps.u - ps.dot(wind, ps.grad(ps.u)), ...: 1})
    problem = ps.Problem(-2 * ps.laplacian(ps.u) == source, spelled.domain, ps.u == 0)
    assert spelled(0.7, 0.6) == pytest.approx(ps.solve(problem, 1e-4)(0.7, 0.6), rel=1e-3)


def test_a_file_saved_on_windows_is_the_same(read):
    case = read("\n", "\r\n", "utf-8-sig")
    assert (case.name, case.tol) == ("my plate", 1e-8)
    with pytest.raises(ps.InputError, match="UTF-8"):
        read(encoding="utf-16")


def test_every_kind_of_boundary_key(read):
    keys = """left = "periodic('right', factor=-1)"
    "x < 0.5 and y = 0" = "floating(flux=k)"
    "(x >= 0.5) & Eq(y, 0)" = "u == x"
    rest"""
    compiled = compile_problem(read("rest", keys).problem)
    kinds = [type(each).__name__ for each in compiled.conditions]
    assert kinds == ["Periodic", "Floating", "Local", "Image", "Local"]


def test_shapes_combine_and_move(read):
    shape = "(Disk((0, 0), k) - Ellipse((0, 0), (1, 0.5), name='a^b=c')).rotated(pi/2).scaled(2)"
    domain = read("Rectangle((0, 0), (1, 1))", shape).problem.domain
    assert domain.measure == pytest.approx(float(14 * sp.pi))
    assert "a^b=c" in domain.boundary_names


DOUBLING = "\n".join(f'a{i + 1} = "sin(a{i}) + cos(a{i})"' for i in range(40))


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("tol =", "tolerence =", "tolerence.*mean tol"),
        ("tol = 1e-8", "tol = 5", "tol: .*between"),
        ("k = 2", "k = 2\ntol = 1e-3", "parameters.tol: Move"),
        ("k = 2", 'k = "sinn(x)"', "parameters.k: .*sinn.*mean sin"),
        ("k = 2", "kk = 2", "equation: Unknown name k.*kk"),
        ("k = 2", 'k = "2x"', r"2\*x"),
        ("k = 2", 'k = "1,5"', "decimals"),
        ("k = 2", "k = true", "parameters.k"),
        ("k = 2", "k = nan", "finite"),
        ("k = 2", "k = 2\nx = 1", "taken"),
        ("k = 2", 'k = "j"\nj = "k"', "k -> j -> k"),
        ("k = 2", "k = x + 1", "line 6"),
        ("rest", "lefft", "boundary.lefft: .*mean left"),
        ('"u = 0"', "0", "boundary.rest: Expected an equation"),
        ("= f", "= f = 1", "exactly one"),
        ('"u = 0"', '"u = 1 if y > 0 else dn(u) = 0"', "its own key"),
        ("domain", "mesh", "Rectangle"),
        ("k = 2", 'k = "9**9**9**9"', "large"),
        ("k = 2", 'k = "(2*x)^(10^18)"', "large"),
        ("k = 2", 'k = "exp(exp(exp(100)))"', "large"),
        ("k = 2", 'k = "gamma(10^12)"', "large"),
        ("k = 2", 'k = "sum(n for n in range(10^12))"', "large"),
        ("k = 2", f'a0 = "x"\n{DOUBLING}', "large"),
        ("k = 2", f'k = "{"laplacian(" * 9}exp(sin(x*y)){")" * 9}"', "large"),
        ("k = 2", f'k = "{"sin(" * 100}x{")" * 100}"', "deep"),
        ("k = 2", f'k = "{"-" * 100_000}1"', "large"),
        ("k = 2", f"k = {'[' * 5000}{']' * 5000}", "deep"),
        ("k = 2", "#" * 1_000_001, "1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_with_its_key(read, old, new, word):
    with pytest.raises(ps.InputError, match=f"my plate.toml: .*{word}"):
        read(old, new)


@pytest.mark.parametrize(
    "wrap",
    [
        "{0}",
        "sin({0!r})",
        "Piecewise(({0!r}, True))",
        "Curve({0!r}, t, (t, 0, 1))",
        "x + {0!r}",
        "x.subs(x, {0!r})",
        "(lambda: {0})()",
        "[{0} for n in (1,)]",
        "Disk((0, 0), {0!r})",
    ],
)
def test_nothing_in_a_file_runs(read, wrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = wrap.format("open('touched', 'w').close()")
    with pytest.raises(ps.InputError):
        read("k = 2", f"k = ''' {text} '''")
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("path", bundled(), ids=lambda path: path.stem)
def test_each_bundled_problem_is_well_stated_and_says_where_its_answer_is_from(path):
    case = ps.read_problem(path)
    assert (compile_problem if case.problem.is_scalar else Model)(case.problem).conditions
    assert case.title and case.source and case.tol
    assert case.exact is not None or case.references
