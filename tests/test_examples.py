"""Every example runs, and gives a number that something else confirms."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest

import pdesolve as ps
from pdesolve import dn, dot, grad, u

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def example(request, tmp_path, monkeypatch):
    """The variables of the script that the test is named for."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield runpy.run_path(str(EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"))
    plt.close("all")


def test_every_example_has_a_test():
    assert [
        path.name for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()
    ] == []


def test_lshape(capsys, example):
    assert example["solution"](0.99, 0.99) == pytest.approx(1.0267919261073, abs=2e-9)
    assert example["solution"].error_estimate <= 1e-10
    assert "1.0267919" in capsys.readouterr().out


def test_heat_sink(example):
    assert example["heat_lost"] == pytest.approx(5e4 * 0.014, rel=1e-5)
    baseline = ps.fem.solve(example["problem"], order=2)
    assert example["hottest"] == pytest.approx(baseline(0.022, 0), abs=1e-3)


def test_magnet(example):
    """By separation of variables, from the charges on the bar's two ends."""
    k = np.pi * np.arange(1, 200, 2) / 6
    modes = 2 * np.sin(k / 4) / (3 * k) * np.sinh(3 * k) / np.sinh(4 * k)
    assert example["field"] == pytest.approx(-modes.sum(), rel=1e-5)


def test_capacitor(example):
    solution = example["solution"]
    assert example["potential"] == pytest.approx(
        ps.fem.solve(example["problem"])(1, 0.65), abs=1e-5
    )
    assert solution.integrate(dn(u), over="rod") == pytest.approx(0, abs=1e-6)
    assert example["capacitance"] == pytest.approx(solution.integrate(dot(grad(u), grad(u))), 1e-6)


def test_microstrip(example):
    """By the Hammerstad-Jensen formula, which docs/howto/microstrip.md works out."""
    assert example["impedance"] == pytest.approx(50.617, rel=3e-4)
    assert example["loaded"] / example["empty"] == pytest.approx(3.3255, rel=3e-4)


def test_scattering(example):
    solution = example["solution"]
    radiated = solution.integrate(u.conjugate() * dn(u), "far")
    assert example["width"] == pytest.approx(radiated.imag / example["K"], rel=1e-4)
    baseline, points = ps.fem.solve(example["problem"], order=3), ([-1.5, 1], [0.3, 0.9])
    np.testing.assert_allclose(solution(*points), baseline(*points), atol=2e-3)


def test_gmsh_bracket(example):
    solution = example["solution"]
    assert example["shape_factor"] == pytest.approx(-solution.integrate(dn(u), "cold") / 80, 1e-4)
    mesh = meshio.read("bracket.vtu")
    middle = np.linalg.norm(mesh.points - [12, 12, 0], axis=1).argmin()
    baseline = ps.fem.solve(example["problem"])(*mesh.points[middle, :2])
    assert mesh.point_data["u"][middle] == pytest.approx(baseline, abs=1e-2)


def test_step_elbow(example):
    """A straight pipe of the same length loses almost the same."""
    straight = 2 * np.pi * 0.04 * 50 * (0.015 * np.pi) / np.log(12 / 8)
    assert example["loss"] == pytest.approx(straight, rel=1e-2)


def test_stl_knob(example):
    baseline = ps.fem.solve(example["problem"], order=2, size=3)
    assert example["top"] == pytest.approx(baseline(0, 0, 24), rel=1e-2)
    assert meshio.read("knob.vtu").cells[0].type == "tetra"


def test_lug(example):
    assert example["solution"].flux("left") == pytest.approx([0, 500], abs=0.5)
    assert ps.compare(example["problem"], tol=1e-3).difference < 3e-3


def test_convection(example):
    assert example["nusselt"] == pytest.approx(2.2448, abs=2e-4)


def test_tuning_fork(example):
    baseline = ps.fem.eigen(example["problem"], 4, order=3, size=1e-3)
    assert example["modes"].values == pytest.approx(baseline.values, rel=2e-3)


def test_quench(example):
    history = example["history"]
    baseline = ps.fem.evolve(example["problem"], 1120, history.times, size=3e-3)
    assert history(0, 0) == pytest.approx(baseline(0, 0), rel=3e-3)
