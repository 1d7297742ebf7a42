"""Several unknowns and nonlinear equations, in problem files and on the command line."""

import csv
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

BAR = """
unknowns = { d = "vector" }
equation = "-div(stress) = 0"
domain = "Rectangle((0, 0), (2, 1))"
tol = 1e-4
[parameters]
pull = 10
steel = "Elastic(1000, 0.25, plane='stress')"
stress = "steel.stress(d)"
[boundary]
left = ["d[0] = 0", "stress[0, 1] = 0"]
bottom = ["d[1] = 0", "stress[0][1] = 0"]
right = "stress @ n = pull*n"
top = "stress @ n = 0"
[outputs]
force = "flux('left', of=d)"
"""
CHANNEL = """
unknowns = { u = "vector", p = "scalar" }
equation = ["grad(u) @ u - div(grad(u) + grad(u).T - p*eye(2)) = 0", "trace(grad(u)) = 0"]
domain = "Rectangle((0, 0), (1, 1))"
boundary = { right = "(grad(u) + grad(u).T - p*eye(2)) @ n = (1, 1 - 2*y)", rest = "u = flow" }
parameters.flow = "(y*(1 - y), 0)"
guess = { u = "(y, 0)" }
tol = 1e-4
[answer]
exact = { u = "(y*(1 - y), 0)", p = "1 - 2*x" }
"""
IGNITION = """
equation = "-laplacian(u) = load*exp(u)"
domain = "Interval(0, 1)"
boundary = "u = 0"
[parameters]
load = 1
[outputs]
peak = "max(u)"
"""
BRANCHES = 0.1405392144, 4.0914672462  # 2 log cosh(s/4) for the roots of s = √2 cosh(s/4).


@pytest.fixture
def run(cli):
    def run(text, command, *arguments, status=0):
        Path("a.toml").write_text(text)
        found, out, error = cli(command, "a.toml", "--json", *arguments)
        assert found == status, error
        return (out and json.loads(out), error) if status else json.loads(out)

    return run


def test_outputs_of_an_elastic_bar(run):
    wanted = {
        "d(2, 1)": [0.02, -0.0025],
        "d[0](1, 1)": 0.01,
        "stress(1, 0.5)[0, 0]": 10,
        "value(trace(steel.strain(d)), at=2*(0.5, 0.25))": 0.0075,
        "steel.von_mises(d)(1, 1)": 10,
        "max(steel.von_mises(d))": 10,
        "argmax(abs(d))": [2, 1],
        "mean()": [0.01, -0.00125],
        "integral(stress @ n, over='right')": [10, 0],
        "-2*force": [20, 0],
        "abs(force) + sqrt(dot(force, force)) + (force/2)[0]": 15,
    }
    arguments = [f"--output=o{i}={text}" for i, text in enumerate(wanted)]
    found = run(BAR, "solve", "--at", "2,0", *arguments)
    assert found["values"] == [approx([0.02, 0], abs=1e-6)]
    for index, value in enumerate(wanted.values()):
        assert found["outputs"][f"o{index}"] == approx(value, rel=1e-4, abs=1e-6)


def test_heat_expands_a_body_of_revolution(run):
    text = """
    unknowns = { d = "vector", T = "scalar" }
    equation = ["-div(stress) = 0", "laplacian(T) = 0"]
    domain = "Rectangle((0, 0), (1, 1))"
    axisymmetric = true
    boundary = ["stress @ n = 0", "T = 200*y"]
    parameters.stress = "Elastic(1, 0.3).stress(d, thermal=1e-4*T)"
    """
    (found,) = run(text, "solve", "--at", "1,0.5", "--tol", "1e-4")["values"]
    assert (found["d"][0], found["T"]) == approx((0.01, 100), rel=1e-3)


def test_a_clamped_plate_with_a_goal(run):
    text = """
    unknowns = { w = "scalar" }
    equation = "laplacian(laplacian(w)) = 64"
    domain = "Disk((0, 0), 1)"
    boundary = "clamped"
    goals = ["sag"]
    parameters.clamped = ["w = 0", "dn(w) = 0"]
    outputs.sag = "w(0, 0)"
    """
    assert run(text, "solve", "--tol", "1e-4")["outputs"]["sag"] == approx(1, rel=1e-4)


def test_a_table_of_u(run):
    text = IGNITION.replace(
        "laplacian(u) = load*exp(u)", "div(table([0, 9], [1, 19])(u)*grad(u)) = 16"
    )
    assert run(text, "solve")["outputs"]["peak"] == approx(1, rel=1e-5)


def test_a_guess_picks_the_branch(run):
    peaks = [run(each + IGNITION, "solve") for each in ("", 'guess = "16*x*(1 - x)"')]
    assert [each["outputs"]["peak"] for each in peaks] == approx(BRANCHES, rel=1e-5)


def test_a_saved_solution_is_a_guess(run):
    run('guess = "16*x*(1 - x)"' + IGNITION, "solve", "--out", "hot.npz")
    found = run(IGNITION, "solve", "--guess", "hot.npz")
    assert found["outputs"]["peak"] == approx(BRANCHES[1], rel=1e-5)


def test_finite_elements_start_from_the_guess_too(run):
    text = 'guess = "16*x*(1 - x)"' + IGNITION
    assert run(text, "compare", "--tol", "1e-4")["difference"] < 1e-3
    assert run(text, "bench")["problems"][0]["fem_verdict"] == "confirms"


def test_a_system_is_saved_exported_and_drawn(run):
    picture = "--plot", "a.svg", "--show", "steel.von_mises(d)", "--deform", "d", "--scale", "7"
    run(BAR, "solve", "--out", "a.npz", *picture)
    assert ps.load("a.npz")(2, 1) == approx([0.02, -0.0025])
    assert "× 7" in Path("a.svg").read_text("utf-8")
    run(BAR, "solve", "--out", "a.vtu", "--field", "s=stress", "--plot", "a.png", "--streamlines=d")
    data = meshio.read("a.vtu").point_data
    assert (data["d"].max(), data["s"].max()) == approx((0.02, 10), rel=1e-4)


def test_no_solution_gets_a_message_and_no_file(run):
    found, error = run(IGNITION, "solve", "--set", "load=5", "--out", "u.npz", status=1)
    assert found["converged"] is False and 0 < found["reached"] < 1
    assert "No solution was found" in error and ".solution" not in error
    assert not Path("u.npz").exists()


def test_a_sweep_goes_on_past_a_fold(run):
    found, error = run(IGNITION, "sweep", "--vary", "load=5,1", status=1)
    assert [row["outputs"]["peak"] for row in found["rows"]] == [None, approx(BRANCHES[0])]
    assert "load=5: No solution" in error and ".solution" not in error


def test_a_sweep_has_a_column_for_each_component(run):
    run(BAR, "sweep", "--vary", "pull=1,3", "--output", "s=stress(1, 1)", "--out", "a.csv")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    columns = [[float(row[name]) for row in rows] for name in ("force.x", "s.x.x")]
    assert np.array(columns) == approx(np.array([[-1, -3], [1, 3]]), rel=1e-4)


def test_each_unknown_meets_its_exact_solution(run):
    (result,) = run(CHANNEL, "bench", "--report", "a.html")["problems"]
    assert (result["status"], result["prescribed"]) == ("passed", None)
    assert result["fem_verdict"] == "confirms"
    assert Path("a.html").read_text("utf-8").count("data:image/png") == 3


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (CHANNEL.replace("1 - 2*x", "1.01 - 2*x"), "L² error"),
        (CHANNEL.replace('0)", p', '0.01)", p'), "L² error"),
        (
            f'goals = ["s"]{BAR}s = "d[0](2, 0)"\n[answer]\n'
            'values = [{ output = "s", value = 0.02001 }]',
            "s",
        ),
    ],
    ids=["pressure", "component", "goal"],
)
def test_a_wrong_answer_fails(run, text, label):
    assert f"known answer: {label}." in run(text, "bench", "--fem-seconds", "0", status=1)[1]


@pytest.mark.parametrize("name", ["nafems_t2", "cook", "kirsch", "kovasznay", "cavity"])
def test_the_suite_meets_its_known_answers(name):
    ((_, result),) = run_suite([catalogue.locate(name)], Options(fem_seconds=0))
    assert result.status == "passed", result.message


def test_a_case_can_be_sent_to_a_worker(tmp_path):
    (tmp_path / "a.toml").write_text(BAR)
    case = pickle.loads(pickle.dumps(ps.read_problem(tmp_path / "a.toml")))
    assert case.outputs["force"](ps.solve(case.problem, 1e-3)) == approx((-10, 0), abs=1e-3)


def test_the_new_words_remain_free_for_parameters(run):
    text = """
    equation = "-laplacian(u) = n*trace(x)*eye*guess*unknowns"
    domain = "Interval(0, 1)"
    boundary = "u = 0"
    parameters = { n = 2, trace = "table([0, 1], [4, 4])", eye = 1, guess = 1, unknowns = 1 }
    outputs = { Elastic = "u(0.5)*trace(0)" }
    """
    assert run(text, "solve")["outputs"] == {"Elastic": approx(4)}


FORCE, TOL = "flux('left', of=d)", "tol = 1e-4"
NESTED = "\n".join(f'm{i + 1} = "Elastic(m{i}.stress(d)[0, 0], 0.3)"' for i in range(30))


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (BAR, '"vector"', "2", 'unknowns.d: Expected "scalar" or "vector"'),
        (BAR, 'unknowns = { d = "vector" }', "", r"Unknown name d.*\[unknowns\]"),
        (BAR, '"vector"', '"vector", T = "scalar"', "unknowns.T: It is in no equation"),
        (BAR, '"vector"', '"vector", pull = "scalar"', "unknowns.pull: A parameter"),
        (BAR, '"vector"', '"vector", x = "scalar"', "unknowns.x: .*taken"),
        (BAR, '"vector"', '"scalar"', "parameters.stress: A displacement is a vector"),
        (BAR, "pull = 10", 'unknowns = { d = "vector" }', "parameters.unknowns: Move"),
        (BAR, "0.25,", "'x',", "parameters.steel: Elastic takes"),
        (BAR, "0.25,", "0.7,", "parameters.steel: Poisson"),
        (BAR, "steel.stress", "steel._stresses", "not allowed.*von_mises"),
        (BAR, "steel.stress(d)", "steel.modulus", "parameters.stress: .*not allowed"),
        (BAR, "steel.stress(d)", "steel*grad(d)", r"steel.stress\(d\)"),
        (BAR, '"d[0] = 0"', '"d.x = 0"', r"boundary.left: .*d\[0\]"),
        (BAR, '"d[0] = 0"', '"d[0]"', "boundary.left: Expected an equation"),
        (BAR, '0", "stress[0, 1]', "0, stress[0, 1]", "boundary.left: .*an array"),
        (BAR, '0", "stress[0, 1]', "0 and stress[0, 1]", "boundary.left: .*an array"),
        (BAR, ', "stress[0, 1] = 0"', "", "1 scalar condition on 'left'"),
        (BAR, '"-div(stress) = 0"', "[]", "equation: Expected"),
        (BAR, FORCE, "max(d)", r"outputs.force: .*abs"),
        (BAR, FORCE, "u(1, 1)", "outputs.force: u is not among the unknowns"),
        (BAR, FORCE, "d(3, 1)", "outputs.force: .*outside"),
        (BAR, FORCE, "d[2](1, 1)", "outputs.force: .*does not exist"),
        (BAR, FORCE, "d(1, 1)[2]", "outputs.force: .*count from 0"),
        (BAR, "steel.stress(d)", "grad(d)" + ".T" * 40, "too large"),
        (BAR, FORCE, "2*d", "outputs.force: Expected a number"),
        (BAR, "of=d", "of=stress", "outputs.force: .*not an unknown"),
        (BAR, "force =", "d =", "outputs.d: An unknown"),
        (BAR, TOL, 'goals = ["force"]', "goals: force is not"),
        (BAR, TOL, 'plot.deform = "d[0]"', "plot.deform: Expected a vector"),
        (BAR, TOL, "plot.scale = 2", "plot.scale: .*deform"),
        (BAR, TOL, "answer.values = [{ at = [1, 1], value = 1 }]", r"at: .*\[outputs\]"),
        (BAR, "pull = 10", f'm0 = "steel"\n{NESTED}', "too large"),
        (BAR, "steel.stress(d)", "steel.stress(" * 20 + "d" + ")[0]" * 20, "too large"),
        (CHANNEL, TOL, "outputs.f = \"flux('left')\"", "outputs.f: .*of="),
        (CHANNEL, '{ u = "(y, 0)" }', "1", "guess: Expected a table by unknown"),
        (CHANNEL, '{ u = "(y, 0)" }', "{ v = 1 }", "guess.v: That is no unknown"),
        (CHANNEL, '"(y, 0)"', '"y"', "guess.u: Expected a vector of 2"),
        (CHANNEL, "1 - 2*x", "u[0]", "answer.exact.p: Expected an expression in the coord"),
        (IGNITION, "load = 1", "load = 1\nguess = 4", "parameters.guess: Move"),
    ],
    ids=lambda value: value.strip()[:16],
)
def test_a_mistake_is_named_with_its_key(tmp_path, text, old, new, message):
    assert old in text
    (tmp_path / "a.toml").write_text(text.replace(old, new))
    with pytest.raises(ps.InputError, match=message):
        ps.read_problem(tmp_path / "a.toml")
