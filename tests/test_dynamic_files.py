"""Eigenproblems and problems in time, in problem files and on the command line."""

import json
import pickle
from pathlib import Path

import meshio
import numpy as np
import pytest
from pytest import approx

import pdesolve as ps
from pdesolve.suite import catalogue
from pdesolve.suite.runner import Options, run_suite

LINE = 'domain = "Interval(0, 1)"\nboundary = "u = 0"\n'
STEADY = LINE + 'equation = "-laplacian(u) = 2"\n'
STRING = LINE + 'equation = "-laplacian(u) = eigenvalue*u"\n'
HEAT = LINE + 'equation = "diff(u, t) = laplacian(u)"\n'
ROD = HEAT + 'initial = "sin(pi*x)"\ntimes = [0.1, 0.2]\ntol = 1e-7\n'
SQUARES = np.pi**2 * np.arange(1, 6) ** 2
DECAYS = np.exp(-(np.pi**2) * np.array([0.1, 0.2]))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.toml").write_text(text)
        return ps.read_problem(tmp_path / "a.toml")

    return read


@pytest.fixture
def run(cli):
    def run(text, command, *arguments, status=0):
        Path("a.toml").write_text(text)
        found, out, error = cli(command, "a.toml", *arguments)
        assert found == status, error
        return error if status else json.loads(out) if "--json" in arguments else out

    return run


@pytest.mark.parametrize("name", ["t", "eigenvalue", "count", "near", "initial", "rate", "times"])
def test_a_steady_file_may_use_the_names_for_its_own_ends(run, name):
    texts = [
        f'{LINE}equation = "-laplacian(u) = {name}"\nparameters.{name} = 2\noutputs.a = "u(0.5)"',
        f'{STEADY}[outputs]\n{name} = "u(0.5)"\na = "{name}"',
        f'domain = "Interval(0, 1)"\nboundary = "{name} = 0"\nunknowns.{name} = "scalar"\n'
        f'equation = "-laplacian({name}) = 2"\noutputs.a = "{name}(0.5)"',
    ]
    for text in texts[: 2 if name == "t" else 3]:  # No unknown could ever be named t.
        found = run(text, "solve", "--json", "--out", "a.npz")
        assert found["outputs"]["a"] == approx(0.25) == ps.load("a.npz")(0.5)


def test_a_curve_keeps_its_own_t(read):
    shape = """domain = "Curve(r*cos(t), r*sin(t), (t, 0, 2*pi))"\nparameters.r = "2 + cos(t)"\n"""
    steady = read(shape + 'equation = "-laplacian(u) = 1"\nboundary = "u = 0"').problem
    timed = read(shape + ROD.replace('domain = "Interval(0, 1)"', "")).problem
    assert (steady.kind, timed.kind) == ("steady", "time")
    assert steady.domain.measure == approx(4.5 * np.pi) == timed.domain.measure


@pytest.mark.parametrize(
    ("given", "times"),
    [
        ("2", [2]),
        ('[0, "pi/2"]', [0, np.pi / 2]),
        ("{ stop = 1, count = 4 }", [0.25, 0.5, 0.75, 1]),
        ('{ start = 0, stop = "2*3", count = 3 }', [0, 3, 6]),
    ],
)
def test_times_are_a_list_or_a_range(read, given, times):
    assert read(f"{HEAT}initial = 0\ntimes = {given}").options["times"] == approx(times)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAT + "initial = 0", "needs times"),
        (HEAT + "times = 1", "needs initial"),
        (HEAT + "initial = 0\n[parameters]\ntimes = [1]", "parameters.times: Move"),
        (HEAT + "times = 1\n[answer]\ninitial = 0", "answer.initial. Move"),
        (ROD + "[parameters]\nrate = 1", "parameters.rate: Move"),
        (STRING + "[parameters]\ncount = 3", "parameters.count: Move"),
        (STRING + "[outputs]\nnear = 3", "outputs.near: Move"),
        (ROD + "parameters.t = 2", "parameters.t: .* taken"),
        (STEADY + "times = 1", r"times: .* steady problem. Write .*diff\(u, t\)"),
        (STEADY + "count = 1", "count: That is for an eigenproblem"),
        (STEADY + "answer.eigenvalues = [1]", "answer.eigenvalues: That is for"),
        (ROD + "near = 1", "near: That is for an eigenproblem"),
        (ROD + "guess = 1", "guess: That is for a steady"),
        (STRING + 'form = "energy"', "form: That is for a steady"),
        (STRING + "count = 2.5", "count: Expected a whole number"),
        (STRING + "count = 1001", "count: .* to 1,000"),
        (STRING + 'near = "x"', "near: Expected a number"),
        (STRING + "answer.eigenvalues = [1]", "There are 1, but count is 10"),
        (STRING + 'answer.exact = "x"', "answer.exact: For an eigenproblem"),
        (HEAT + "initial = 0\ntimes = [2, 1]", "must rise"),
        (HEAT + "initial = 0\ntimes = [-1, 1]", "starts at 0"),
        (HEAT + "initial = 0\ntimes = []", "Expected 1 to"),
        (HEAT + 'initial = 0\ntimes = ["1j"]', "real numbers"),
        (HEAT + "initial = 0\ntimes = { stop = 1 }", "needs stop and count"),
        (HEAT + "initial = 0\ntimes = { stop = 1, step = 0.1 }", "Unknown key times.step"),
        (HEAT + "initial = 0\ntimes = { stop = 1, count = 1e9 }", "times.count: .* to 10,000"),
        (HEAT + 'times = 1\ninitial = "u"', "initial: Expected an expression in the coord"),
        (HEAT + "times = 1\ninitial = { w = 1 }", "initial.w: That is no unknown"),
        (ROD + "answer.values = [{ at = 0.5, time = 0.15, value = 1 }]", "not among the times"),
        (STEADY + "answer.values = [{ at = 0.5, time = 1, value = 1 }]", "is steady"),
        (ROD + 'outputs.a = "integral(diff(u, t))"', "outputs.a: A derivative in time"),
        (STEADY + 'outputs.a = "integral(t*u)"', "outputs.a: t has no value"),
        (STEADY + 'answer.exact = "t*x"', "answer.exact: t has no value"),
        (ROD + 'fields.a = "eigenvalue*u"', "fields.a: eigenvalue has no value"),
    ],
    ids=lambda value: value.splitlines()[-1],
)
def test_a_mistake_names_its_key(read, text, message):
    with pytest.raises(ps.InputError, match=message):
        read(text)


def test_a_parameter_that_is_used_may_be_named_like_a_key(read):
    case = read(ROD.replace("= laplacian(u)", "= laplacian(u) - rate*u") + "parameters.rate = 2")
    assert "rate" not in pickle.loads(pickle.dumps(case)).options


def test_solve_lists_the_eigenvalues_with_their_outputs(run):
    text = STRING + 'count = 3\n[outputs]\npitch = "sqrt(eigenvalue)/pi"\n'
    text += 'balance = "integral(dot(grad(u), grad(u)))/integral(eigenvalue*u^2)"'
    modes = run(text, "solve", "--json", "--at", "0.5")["modes"]
    assert [each["eigenvalue"] for each in modes] == approx(SQUARES[:3], rel=1e-8)
    assert [each["outputs"] for each in modes] == [
        approx({"pitch": n, "balance": 1}, rel=1e-3) for n in (1, 2, 3)
    ]
    assert abs(modes[0]["values"][0]) == approx(2**0.5, rel=1e-4) and modes[0]["error"] < 1e-6
    lines = run(text, "solve", "--count", "2", "--near", "200").splitlines()
    assert lines[1].split() == ["mode", "eigenvalue", "error", "pitch", "balance"]
    assert [float(line.split()[1]) for line in lines[3:5]] == approx(SQUARES[3:])


def test_solve_tabulates_the_outputs_by_time(run):
    text = ROD + '[parameters]\ngrowth = "exp(pi^2*t)"\n[outputs]\nfirst = "growth*u(0.5)"\n'
    text += 'moving = "u(2.5*t)"\nheat = "integral(growth*u)"'
    rows = run(text, "solve", "--json", "--at", "0.5")["times"]
    assert [row["t"] for row in rows] == [0.1, 0.2]
    assert [row["values"][0] for row in rows] == approx(DECAYS)
    assert rows[0]["outputs"] == approx(
        {"first": 1, "moving": DECAYS[0] / 2**0.5, "heat": 2 / np.pi}
    )
    lines = run(ROD, "solve", "--times", "0:0.2:3", "--at", "0.5").splitlines()
    assert lines[1].split() == ["t", "u(0.5)"]
    assert [float(line.split()[1]) for line in lines[3:6]] == approx([1, *DECAYS], rel=1e-5)
    assert "Reached t = 0.2" in run(ROD, "solve")


def test_an_initial_state_may_vary_by_region(run):
    text = HEAT.replace("u = 0", "dn(u) = 0") + 'times = 3\ntol = 1e-4\noutputs.end = "u(1)"\n'
    text += 'initial = "piecewise({Interval(0, 0.3): 1, rest: 0})"'
    assert run(text, "solve", "--json")["times"][0]["outputs"]["end"] == approx(0.3, rel=1e-3)


def test_a_history_is_written_and_a_run_goes_on_from_it(run):
    run(ROD, "solve", "--out", "a.pvd", "--field", "q=t*u", "--plot", "a.png", "--animate", "a.gif")
    assert Path("a.pvd").read_text().count("timestep=") == 2
    assert Path("a.gif").read_bytes().startswith(b"GIF8") and Path("a.png").exists()
    data = meshio.read(max(Path().rglob("*.vtu"))).point_data
    assert data["q"] == approx(0.2 * data["u"])
    run(ROD, "solve", "--out", "a.npz")
    found = run(HEAT, "solve", "--initial", "a.npz", "--times", "0.1", "--at", "0.5", "--json")
    assert found["times"][0]["values"] == approx([DECAYS.prod()], rel=1e-3)


def test_a_system_in_time_is_checked_and_goes_on_from_a_saved_run(run):
    text = """
    unknowns = { w = "vector", c = "scalar" }
    equation = ["diff(w, t) = laplacian(w)", "diff(c, t) = laplacian(c) + w[0]"]
    domain = "Rectangle((0, 0), (1, 1))"
    tol = 1e-4
    boundary = ["w = 0", "c = 0"]
    initial = { w = "(mode, 0)", c = 0 }
    times = [0, 0.1]
    parameters.mode = "sin(pi*x)*sin(pi*y)*exp(-2*pi^2*t)"
    answer.exact = { w = "(mode, 0)", c = "t*mode" }
    """
    assert "1 passed" in run(text, "bench", "--fem-seconds", "0")
    run(text, "solve", "--out", "a.npz")
    last = run(text, "solve", "--initial", "a.npz", "--at", "0.5,0.5", "--json")["times"][-1]
    assert last["values"][0]["c"] == approx(0.2 * DECAYS[1] ** 2, rel=1e-2)


def test_modes_are_written_and_the_first_is_a_guess(run):
    run(STRING + "count = 2", "solve", "--out", "a.vtu", "--plot", "a.png")
    assert len(meshio.read("a.vtu").point_data) >= 2 and Path("a.png").exists()
    run(STRING + "count = 2", "solve", "--out", "a.npz")
    assert ps.load("a.npz").values == approx(SQUARES[:2])
    buckled = LINE + 'equation = "-laplacian(u) = 20*u - 10*u^3"'
    assert abs(run(buckled, "solve", "--guess", "a.npz", "--at", "0.5", "--json")["values"][0]) > 1


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (ROD, ["solve", "--out", "a.vtu"], ".pvd"),
        (ROD, ["solve", "--animate", "a.txt"], ".gif"),
        (ROD, ["solve", "--times", "0:1"], "FIRST:LAST:COUNT"),
        (ROD, ["solve", "--basis", "prescribed"], "--basis is for steady"),
        (STRING, ["solve", "--animate", "a.gif"], "--animate is for problems in time"),
        (STEADY, ["solve", "--count", "3"], "count: That is for an eigenproblem"),
        (STEADY, ["solve", "--initial", "a.npz"], "initial: That is for a problem in time"),
        (STRING + "parameters.k = 1", ["sweep", "--vary", "k=1,2"], "steady problems only"),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_an_option_of_another_kind_is_refused(run, text, arguments, message):
    assert message in run(text, *arguments, status=2)


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (STRING + 'count = 2\nanswer.eigenvalues = ["pi^2", "4*pi^2"]', "4*pi", "4.001*pi"),
        (ROD + 'answer.exact = "sin(pi*x)*exp(-pi^2*t)"', "2*t", "2.001*t"),
        (ROD + 'answer.values = [{ at = 0.5, time = 0.1, value = "exp(-pi^2/10)" }]', "/10", "/5"),
    ],
    ids=["eigenvalues", "exact", "values"],
)
def test_bench_and_compare_measure_against_the_answer(run, text, right, wrong):
    (result,) = run(text, "bench", "--json", "--report", "a.html")["problems"]
    assert (result["status"], result["fem_verdict"]) == ("passed", "confirms")
    assert Path("a.html").read_text(encoding="utf-8").count("data:image/png") == 3
    assert "Too far" in run(text.replace(right, wrong), "bench", "--fem-seconds", "0", status=1)
    found = run(text, "compare", "--json")
    assert found["difference"] < 1e-4 and (found["reference"] == "pdesolve") == ("at =" in text)


@pytest.mark.parametrize("name", ["lshape_modes", "drum2", "nafems_t3", "membrane", "fisher"])
def test_the_suite_meets_its_known_answers(name):
    ((_, result),) = run_suite([catalogue.locate(name)], Options(fem_seconds=0))
    assert result.status == "passed", result.message
