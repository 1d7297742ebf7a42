"""The energy form on the cut cells of solids, at circular edges and with waves."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from solid_checks import split_at_random
from solver_checks import CUBE, SMOOTH_SOLID, SQUARE, checked, distance

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x, y, z
from pdesolve.geometry.solid.contacts import Meeting, meetings_of
from pdesolve.geometry.solid.tables import face_rules

ANGLES = np.arange(40) * np.pi / 20
SOLIDS = {
    "ball": ps.Ball((0, 0, 0), 1),
    "bored": CUBE - ps.Cylinder((0.4, 0.5, -1), (0.4, 0.5, 2), 0.2),
    "slanted": CUBE.rotated(0.5, (1, 2, 3)),
    "faceted": ps.extrude(ps.Polygon(np.c_[np.cos(ANGLES), np.sin(ANGLES)]), 1),
}


@pytest.mark.parametrize("name", SOLIDS)
def test_cut_cells_meet_the_tolerance(name):
    k, exact = 3 + x, SMOOTH_SOLID
    bc = {ps.nz > 0.5: dn(u) + u == dn(exact) + exact, ...: u == exact}
    problem = ps.Problem(div(k * grad(u)) == div(k * grad(exact)), SOLIDS[name], bc)
    checked(problem, exact, 1e-3, form="energy")


@pytest.mark.parametrize("domain", [SQUARE, SOLIDS["bored"]], ids=["square", "bored"])
def test_a_plane_wave(domain):
    wave = sp.exp(1j * (3 * x + 4 * y))
    problem = ps.Problem(laplacian(u) + 25 * u == 0, domain, dn(u) - 5j * u == dn(wave) - 5j * wave)
    checked(problem, wave, 1e-3, form="energy")


def test_the_rim_of_a_rod_agrees_with_least_squares_and_is_saved(tmp_path):
    tank = ps.Cylinder((0, 0, 0), (0, 0, 2), 1.5) - ps.Cylinder((0, 0, 1), (0, 0, 3), 0.5, "rod")
    problem = ps.Problem(
        laplacian(u) == 0, tank, {"rod": u == 1, z < 1e-9: u == 0, ...: dn(u) == 0}
    )
    reference = ps.solve(problem, 2e-3, form="least_squares")
    solution = checked(problem, reference, 5e-3, form="energy")
    current = solution.integrate(dn(u), over="rod")
    assert current == approx(reference.integrate(dn(u), over="rod"), rel=1e-2)
    solution.save(tmp_path / "rod.npz")
    assert distance(ps.load(tmp_path / "rod.npz"), solution) < 1e-10


@pytest.mark.parametrize("name", SOLIDS)
def test_the_rules_of_many_faces_obey_the_divergence_theorem(name):
    cells = split_at_random(SOLIDS[name].partition().cells, np.random.default_rng(0), 6)
    meetings = meetings_of(cells) + [
        Meeting(index, -1, face, face.lower, face.upper)
        for index, cell in enumerate(cells)
        for face in cell.boundary
    ]
    near, far = np.array([each[:2] for each in meetings]).T
    extents = np.array([cell.upper - cell.lower for cell in cells])
    owners, (points, weights, normals) = face_rules(meetings, extents[near], 8)
    flux = weights * (points * normals).sum(axis=0) / 3
    volumes = (
        np.bincount(near[owners], flux) - np.bincount(far[owners] + 1, flux, len(cells) + 1)[1:]
    )
    assert volumes == approx([cell.measure for cell in cells], abs=1e-4 * volumes.sum())
