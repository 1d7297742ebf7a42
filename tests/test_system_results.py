"""Values, integrals, extremes, files and pictures of systems and plates, against closed forms."""

import copy
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial import legendre
from pytest import approx

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, nx, ny, nz, u, x, y
from pdesolve.results import archive

STORED = Path(__file__).parent / "stored" / "systems" / "heated.npz"
d, w, v = ps.unknown("d", 2), ps.unknown("w", 2), ps.unknown("v", 3)
p, T, bar = ps.unknown("p"), ps.unknown("T"), ps.unknown("bar", 1)
N, SQUARE, DISK = (nx, ny), ps.Rectangle((0, 0), (1, 1)), ps.Disk((0, 0), 1)
STEEL, SHEET = ps.Elastic(2e11, 0.3), ps.Elastic(1, 0.3, plane="stress")
HOT, PLANE = STEEL.stress(d, thermal=1e-5 * T), SHEET.stress(d)
FLUID = grad(w) - p * ps.eye(2)
STOKES = [-div(FLUID) == 0, div(w) == 0]
THERMAL = 2e11 * 1e-5 * 1000 / (4 * 0.7)
"""In the heated rod the hoop stress is this times 3x² - 1, and the radial one times x² - 1."""


def heated():
    """A long rod with T = 1000 (1 - x²)."""
    ends = [d[1] == 0, HOT[0, 1] == 0, dn(T) == 0]
    bc = {"right": [HOT @ N == 0, T == 0], ("top", "bottom"): ends}
    equations = [-div(HOT) == 0, -laplacian(T) == 4000]
    return ps.Problem(equations, ps.Rectangle((0, 0), (1, 0.5)), bc, axisymmetric=True)


def plate():
    """u = (1 - x²)², as a body of revolution."""
    bc = {"right": [u == 0, dn(u) == 0], ...: [u == (1 - x**2) ** 2, dn(u) == 0]}
    return ps.Problem(laplacian(laplacian(u)) == 64, SQUARE, bc, axisymmetric=True)


def channel():
    """w = (y (1 - y), 0) and p = 2 (1 - x)."""
    return ps.Problem(STOKES, SQUARE, {"right": FLUID @ N == 0, ...: w == (y * (1 - y), 0)})


def block():
    """v = (x, -0.3 y, -0.3 z) / 1000."""
    stress, exact = STEEL.stress(v), (x / 1000, -3e-4 * y, -3e-4 * ps.z)
    bc = {("left", "right"): v == exact, ...: stress @ (nx, ny, nz) == 0}
    return ps.Problem(-div(stress) == 0, ps.Box((0, 0, 0), (2, 1, 1)), bc)


def cantilever():
    bc = {"left": d == 0, "right": PLANE @ N == (0, -1e-6 * (1.5 - 6 * y**2)), ...: PLANE @ N == 0}
    return ps.Problem(-div(PLANE) == 0, ps.Rectangle((0, -0.5), (4, 0.5)), bc)


def cavity():
    return ps.Problem(STOKES, SQUARE, {"top": w == (1, 0), ...: w == 0})


def hanging():
    """bar = x - x² / 2."""
    bc = {"left": bar == 0, "right": dn(bar) == 0}
    return ps.Problem(-div(STEEL.stress(bar)) == (2e11,), ps.Interval(0, 1), bc)


def named():
    """T = 1 - x² - y²."""
    return ps.Problem(-laplacian(T) == 4, DISK, T == 0)


def waves():
    """T = i (1 - x² - y²)."""
    return ps.Problem([-laplacian(T) == 4j, -laplacian(p) == T], DISK, [T == 0, p == 0])


@cache
def solved(case):
    return ps.solve(case(), 1e-2 if case in (block, cavity) else 1e-4)


@pytest.mark.parametrize("case", [heated, plate, channel, block, hanging, named, waves])
def test_a_solution_comes_back_whole(case, tmp_path):
    solution = solved(case)
    solution.save(tmp_path / "once.npz")
    ps.load(tmp_path / "once.npz").save(tmp_path / "twice.npz")
    loaded, points = ps.load(tmp_path / "twice.npz"), [[0.1, 0.4]] * solution.domain.dim
    for other in (loaded, pickle.loads(pickle.dumps(solution)), copy.deepcopy(loaded)):
        assert (other.fields.unknowns, other.lags) == (solution.fields.unknowns, solution.lags)
        for each in solution.fields.expressions:
            assert other[grad(each)](*points) == approx(solution[grad(each)](*points), abs=1e-12)


def test_the_stored_system_still_opens():
    loaded, radii = ps.load(STORED), np.linspace(0, 1, 5)
    assert loaded[T](radii, 0.2) == approx(1000 * (1 - radii**2), abs=1e-7)
    assert loaded[HOT[2, 2]](radii, 0.2) == approx(THERMAL * (3 * radii**2 - 1))
    assert loaded.mean(T) == approx(500)
    assert loaded.max(HOT[2, 2]) == approx(2 * THERMAL)


def first_patch(node):
    return first_patch(node["cells"][0]) if "cells" in node else node


def test_the_documented_series_gives_the_solution():
    with archive.reading(STORED) as contents:
        patch = first_patch(contents)
    assert contents["unknowns"] == [{"name": "d", "size": 2}, {"name": "T", "size": None}]
    function, norms = patch["function"], np.sqrt(2 * np.arange(patch["degree"] + 1) + 1)
    local = function["stretch"] @ (patch["inside"] - function["center"])
    radius = contents["origin"][0] + contents["scale"] * patch["inside"][0]
    value = legendre.legval2d(*local, function["legendre"][2] * np.outer(norms, norms))
    assert value == approx(1000 * (1 - radius**2))


@pytest.mark.parametrize(
    "damage",
    [
        lambda contents: contents.pop("lags"),
        lambda contents: contents.pop("unknowns"),
        lambda contents: contents["unknowns"][0].update(size=3),
        lambda contents: contents["unknowns"][0].update(size=10**12),
        lambda contents: contents["unknowns"][0].update(name="T"),
        lambda contents: contents["unknowns"][0].update(name=None),
        lambda contents: first_patch(contents).update(degree=3),
        lambda contents: first_patch(contents)["function"]["legendre"].fill(1),
        lambda contents: first_patch(contents)["function"]["legendre"].fill(np.nan),
    ],
)
def test_a_damaged_system_is_refused(damage, tmp_path):
    with archive.reading(STORED) as contents:
        damage(contents)
    archive.write(tmp_path / "bad.npz", contents)
    with pytest.raises(ps.InputError, match="damaged"):
        ps.load(tmp_path / "bad.npz")
