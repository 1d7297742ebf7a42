"""`compare` runs every method and measures them against the right reference."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
from solver_checks import relative_distance

import pdesolve as ps
from pdesolve import dn, laplacian, u, x, y
from pdesolve.comparison.runs import refinements
from pdesolve.fem.convergence import sample_points

EXACT = sp.exp(2 * x) * sp.sin(2 * y)
METHODS = [
    "pdesolve",
    "prescribed",
    "one network",
    *(f"scikit-fem P{order}" for order in range(1, 5)),
]


def harmonic():
    return ps.Problem(laplacian(u) == 0, ps.Disk((0, 0), 1), u == EXACT)


def test_errors_are_measured_against_an_exact_solution():
    result = ps.compare(harmonic(), 1e-7, EXACT, seconds=0)
    errors = {row.method: row.error for row in result.rows}
    assert list(errors) == METHODS
    assert max(errors["pdesolve"], errors["prescribed"]) < 1e-7
    assert errors["scikit-fem P4"] < errors["scikit-fem P2"] < errors["scikit-fem P1"] < 0.05
    assert result.difference == pytest.approx(errors["scikit-fem P4"], abs=2e-7)
    assert "relative L² error" in str(result)


def test_without_one_the_methods_are_measured_against_pdesolve():
    plate = ps.Rectangle((0, 0), (2, 1)) - ps.Disk((1, 0.5), 0.2, name="hole")
    problem = ps.Problem(-laplacian(u) == 1, plate, {"left": u == 0, ...: dn(u) == 0})
    result = ps.compare(problem, seconds=0)
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert 0 < data["difference"] < 1e-4
    assert data["difference"] < 1e-6 + data["fem_estimate"] < 1e-3
    assert data["reference"] == "pdesolve"
    assert [row["method"] for row in data["rows"] if row["error"] is None] == ["pdesolve"]
    assert "distance to pdesolve" in str(result)
    figure = result.plot()
    assert [axis.get_xlabel() for axis in figure.axes] == ["seconds", "unknowns"]
    assert set(METHODS) <= {line.get_label() for line in figure.axes[0].lines}
    plt.close(figure)


def test_refinements_grow():
    runs = refinements(harmonic(), 2, seconds=1e3)
    first, second, third = (next(runs).unknowns for _ in range(3))
    assert 1.5 * first < second < third / 1.5


def test_the_sampled_distance_is_the_relative_l2_distance():
    points = sample_points(ps.Rectangle((0, 0), (1, 1)))
    assert relative_distance(lambda x, y: 1 + x, 1, points) == pytest.approx(3**-0.5, rel=1e-3)
    assert relative_distance(sp.Symbol("y"), 0, points) == pytest.approx(3**-0.5, rel=1e-3)


def test_a_steep_exact_solution_does_not_overflow():
    points = sample_points(ps.Rectangle((0, 0), (1, 1)))
    layer = 1 - sp.exp((x - 1) / 0.001)
    assert relative_distance(1 - np.exp((points[0] - 1) / 0.001), layer, points) < 1e-12


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"exact": "x"}, "SymPy expression"),
        ({"exact": x * sp.Symbol("k")}, "holds k"),
        ({"exact": lambda x, y: np.sqrt(x)}, "not finite"),
        ({"seconds": -1}, "seconds"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_arguments_are_refused(options, word):
    with pytest.raises(ps.InputError, match=word):
        ps.compare(harmonic(), **options)
