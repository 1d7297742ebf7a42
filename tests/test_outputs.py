"""Tables, outputs, parameters and pictures in problem files and on the command line."""

import csv
import json
import pickle
from pathlib import Path

import meshio
import numpy as np
import pytest
from pytest import approx

import pdesolve as ps

DISK = """
equation = "-div(k*grad(u)) = f"
domain = "Disk((0, 0), radius, name='rim')"
boundary = "u = 0"
tol = 1e-8
[parameters]
k = 1
f = 4
radius = 1
[outputs]
centre = "u(0, 0)"
total = "integral(k*dn(u), over='rim')"
"""


@pytest.fixture
def run(cli):
    Path("disk.toml").write_text(DISK)
    return lambda command, *arguments: cli(command, "disk.toml", *arguments)


def rows():
    with open("t.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


OUTPUTS = {
    "ratio": ("total/centre", -4 * np.pi),
    "heat": ("flux('rim')", -4 * np.pi),
    "inner": ("flux(outline(Disk((0.1, 0), 0.5)))", -np.pi),
    "across": ("flux(section((0.6, 0), (1, 0)))", -1.92),
    "line": ("mean(u, over=section((0, 0), (0, 1)))", 2 / 3),
    "core": ("mean(over=Disk((0, 0), 0.5))", 0.875),
    "variance": ("mean((u - mean(u))^2)", 1 / 12),
    "peak": ("max(u) - min(dn(u), over=...)", 3),
    "larger": ("max(centre, 2, f)", 4),
    "where": ("argmax(u + x)", [0.5, 0]),
    "there": ("u(where)", 0.75),
    "slope": ("value(grad(u), at=(0.25, 0.5))", [-0.5, -1]),
    "upper": ("integral(1, over=y > 0)", np.pi),
    "wave": ("I*centre", [0, 1]),
}


def test_outputs_are_printed(run):
    Path("disk.toml").write_text(DISK + "".join(f'{n} = "{t}"\n' for n, (t, _) in OUTPUTS.items()))
    status, out, error = run("solve", "--json")
    assert (status, error) == (0, "")
    for name, (_, wanted) in OUTPUTS.items():
        margin = 1e-3 if name in ("where", "there") else 1e-6
        assert json.loads(out)["outputs"][name] == approx(wanted, abs=margin), name
    assert "\nlarger = 4\n" in run("solve")[1]


def test_parameters_are_set(run):
    out = run("solve", "--set", "k=f/2", "--set", "f = 3", "--output", "own=k", "--json")[1]
    assert json.loads(out)["outputs"] == approx({"centre": 0.5, "total": -3 * np.pi, "own": 1.5})
    case = pickle.loads(pickle.dumps(ps.read_problem("disk.toml", {"radius": np.int64(2)})))
    assert case.outputs["centre"](ps.solve(case.problem)) == approx(4)


def test_an_output_as_a_goal(run):
    Path("disk.toml").write_text('goals = ["centre"]' + DISK)
    case = ps.read_problem("disk.toml", {"f": "exp(x)"})
    solution = ps.solve(case.problem, case.tol, **case.options)
    assert len(solution.goal_errors) == 1 and solution.goal_errors[0] <= 1e-8
    assert solution(0, 0) == approx(np.i0(1) - 1, rel=1e-8)
    assert run("sweep", "--vary", "k=1,2", "--out", "t.csv")[0] == 0
    assert [float(row["centre"]) for row in rows()] == approx([1, 0.5])


def test_an_output_that_fails_loses_nothing_else(run):
    status, out, error = run("solve", "--output", "bad=u(5*centre, 0)", "--out", "u.npz", "--json")
    assert status == 2 and "outputs.bad" in error and "outside" in error
    assert json.loads(out)["outputs"] == {
        "centre": approx(1),
        "total": approx(-4 * np.pi),
        "bad": None,
    }
    assert ps.load("u.npz")(0, 0) == approx(1)


def test_tables_inline_and_from_a_file(run):
    Path("f.csv").write_text("\ufeff# Measured\nr, other, f\n0, a, 0\n0.5, b, 4.5\n\n2, c, 18\n")
    Path("two.csv").write_text("0,0\n1,9\n")
    for curve in ("[0, 1], [0, 9*k]", "'f.csv', columns=('r', 'f')", "'two.csv'"):
        text = f'curve = "table({curve})"\nf = "curve(sqrt(x^2 + y^2))"'
        Path("disk.toml").write_text(DISK.replace("f = 4", text))
        out = run("solve", "--tol", "1e-5", "--output", "own=curve(centre)", "--json")[1]
        assert json.loads(out)["outputs"]["own"] == approx(9, rel=1e-4)
    out = run("solve", "--set", "f=table([0, 1], [2, 4])(1)", "--json")[1]
    assert json.loads(out)["outputs"]["centre"] == approx(1)


def test_older_files_keep_the_names_that_are_now_words(run):
    names = "table = 1\nflux = 1\nmean = 1\nsection = 1\ngoals = 0\n"
    text = DISK.partition("[outputs]")[0].replace("f = 4", names + 'f = "table+flux+mean+section"')
    Path("disk.toml").write_text(text)
    assert json.loads(run("solve", "--at", "0,0", "--json")[1])["values"] == approx([1])


def test_fields_and_pictures(run, monkeypatch):
    figures = []
    monkeypatch.setattr("pdesolve.cli.commands._save_figure", lambda f, _: figures.append(f))
    more = '[fields]\nq = "-k*grad(u)"\n[plot]\nwindow = [[0, 0], ["radius/2", 0.25]]\ncontours = 5'
    Path("disk.toml").write_text(DISK + more)
    assert run("solve", "--out", "u.vtu", "--field", "w=2*u", "--plot", "u.png")[0] == 0
    mesh = meshio.read("u.vtu")
    assert mesh.point_data["q"][:, :2] == approx(2 * mesh.points[:, :2], abs=1e-5)
    assert mesh.point_data["w"] == approx(2 * mesh.point_data["u"])
    options = "--window -0.5,0,0,0.5 --contours 0.3,0.6 --streamlines -grad(u) --show abs(grad(u))"
    assert run("solve", "--plot", "u.png", *options.split())[0] == 0
    first, second = (figure.axes[0] for figure in figures)
    assert [*first.get_xlim(), *second.get_xlim()] == approx([0, 0.5, -0.5, 0], abs=0.02)
    assert [0.3, 0.6] in [list(getattr(each, "levels", ())) for each in second.collections]


def test_a_sweep_tabulates_every_combination(run):
    varied = "--vary", "radius=1:2:2", "--vary", "f=1:100:3:log"
    status, out, _ = run(
        "sweep", *varied, "--output", "v=(k, I*f)", "--set", "k=2", "--out", "t.csv"
    )
    assert status == 0 and "centre" in out
    found = [[float(row[name]) for name in ("radius", "f", "centre", "v.y.imag")] for row in rows()]
    assert found == [approx([r, f, f * r**2 / 8, f]) for r in (1, 2) for f in (1, 10, 100)]
    assert all(float(row["error estimate"]) < 1e-8 and not row["what failed"] for row in rows())


def test_a_sweep_keeps_its_rows_and_its_text_inert(run):
    texts = "-1,=cmd|' /C calc'!A0,+k,@SUM(1),-k,1/2,x;=1+1,2"
    status, _, error = run("sweep", "--vary", f"f={texts}", "--out", "t.csv")
    assert status == 1 and "3 of 8 rows failed" in error
    inert = ["'=cmd|' /C calc'!A0", "'+k", "'@SUM(1)", "'-k", "'1/2", "x;'=1+1"]
    assert [row["f"] for row in rows()] == ["-1.0", *inert, "2.0"]
    good = [row for row in rows() if not row["what failed"]]
    assert [float(row["centre"]) for row in good] == approx([-0.25, 0.25, -0.25, 0.125, 0.5])


def test_an_interrupted_sweep_writes_what_it_has(run, monkeypatch):
    integrate = ps.Solution.integrate

    def interrupted(solution, *arguments, **options):
        if solution.domain.contains(2.5, 0):
            raise KeyboardInterrupt
        return integrate(solution, *arguments, **options)

    monkeypatch.setattr(ps.Solution, "integrate", interrupted)
    status, out, _ = run("sweep", "--vary", "radius=1,2,3", "--out", "t.csv", "--json")
    centres = [row["outputs"]["centre"] for row in json.loads(out)["rows"]]
    assert (status, centres) == (1, [approx(1), approx(4), None])
    assert "interrupted" in rows()[2]["what failed"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("solve --set k", "takes a name"),
        ("solve --set radus=2", "mean radius"),
        ("solve --set k=1 --set k=2", "twice"),
        ("solve --set k=__import__('os')", "Unknown function"),
        ("solve --set k=table([0,1],[1,2])", "needs an argument"),
        ("solve --set k=table([0,1],[1,2])('x')", "numbers and expressions only"),
        ("solve --set k=table([0,0],[1,2])(x)", "parameters.k: The points"),
        ("solve --set k=table('none.csv')(x)", "Cannot read"),
        ("solve --set k=table('bad.csv')(x)", "Line 3"),
        ("solve --set k=table('bad.csv',columns=('T','c'))(x)", "names: T, k"),
        ("solve --output a=u", "Expected a number"),
        ("solve --output a=a", "circle"),
        ("solve --output k=1", "A parameter has"),
        ("solve --output a=flux('rin')", "mean rim"),
        ("solve --output a=flux()", "needs a place"),
        ("solve --output a=u(2,0)", "outside"),
        ("solve --output a=u(0)", "Give a point"),
        ("solve --output a=max(grad(u))", "vector"),
        ("solve --output a=max('x',1)", "takes an expression"),
        ("solve --output a=mean(z)", "two-dimensional"),
        ("solve --field q=u --out u.npz", "mesh file"),
        ("solve --field q='u' --out u.vtu", "fields.q"),
        ("solve --contours 3", "--plot"),
        ("solve --plot u.png --contours 0", "count"),
        ("solve --plot u.png --window 0,0,1", "two corners"),
        ("solve --plot u.png --window 1,0,0,1", "lower and an upper"),
        ("solve --plot u.png --streamlines u", "vector"),
        ("sweep --vary kk=1,2", "no parameter kk"),
        ("sweep --vary k=1:2", "FIRST:LAST:COUNT"),
        ("sweep --vary k=-1:2:3:log", "one sign"),
        ("sweep --vary k=1:2:999 --vary f=1:2:999", "100,000 rows"),
        ("sweep --vary k=1,2 --set k=3", "both set and varied"),
        ("sweep --vary k=1,2 --out t.xlsx", ".csv"),
        ("sweep --vary k=1,2 --set f=table('good.csv')(x) --out good.csv", "is an input"),
    ],
)
def test_mistakes_are_named_before_any_solve(run, arguments, cause):
    Path("bad.csv").write_text("T,k\n0,1\n1,2,5\n")
    Path("good.csv").write_text("0,1\n1,2\n")
    status, out, error = run(*arguments.split())
    assert (status, out) == (2, "")
    assert cause in error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('goals = ["centr"]' + DISK, "centre, total"),
        ('goals = ["both"]' + DISK + 'both = "(centre, total)"', "single numbers"),
        (DISK + 'goals = ["centre"]', "Move goals"),
        (DISK + "[plot]\ncontour = 3", "mean contours"),
    ],
)
def test_mistakes_in_a_file(run, text, cause):
    Path("disk.toml").write_text(text)
    assert cause in run("solve")[2]
