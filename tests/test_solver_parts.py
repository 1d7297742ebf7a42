"""Real parts in the energy form: cuts that follow edges, rough solves, and the lifting."""

import numpy as np
import pytest
from pytest import approx
from solver_checks import CUBE, checked, distance, samples, torsion

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x, y, z
from pdesolve.solver.energy import method
from pdesolve.solver.energy.system import Rough


def polygon(radius, sides):
    angles = 2 * np.pi * (np.arange(sides) + 0.3) / sides
    return ps.Polygon(radius * np.c_[np.cos(angles), np.sin(angles)])


def prism_torsion(section, length):
    """With insulated ends it is the planar one, which least squares solves to many digits."""
    bc = {abs(ps.nz) > 0.5: dn(u) == 0, ...: u == 0}
    planar = ps.solve(torsion(section), 1e-7, form="least_squares")
    problem = ps.Problem(-laplacian(u) == 1, ps.extrude(section, length), bc)
    return problem, lambda x, y, z: planar(x, y)


def test_a_long_faceted_tube_is_cut_along_its_edges_and_never_across():
    problem, exact = prism_torsion(polygon(1, 9) - polygon(0.7, 9), 20)
    solution = checked(problem, exact, 1e-3)
    assert solution.report.form == "energy"
    assert all(np.ptp(patch.bounds, axis=0)[2] == approx(20) for patch in solution.patches)


def test_the_error_at_a_slanted_edge_falls_faster_than_the_patches_grow():
    notched = ps.Polygon([(-1, -1), (0, -1), (0, 0), (1, 0), (1, 1), (-1, 1)])
    upright, planar = prism_torsion(notched, 0.5)
    cosine, sine = np.cos(0.3), np.sin(0.3)
    ends = abs(cosine * ps.nz - sine * ps.ny) > 0.5
    tilted = upright.domain.rotated(0.3, (1, 0, 0))
    problem = ps.Problem(-laplacian(u) == 1, tilted, {ends: dn(u) == 0, ...: u == 0})

    def exact(x, y, z):
        return planar(x, cosine * y + sine * z, 0)

    coarse, fine = (checked(problem, exact, tol) for tol in (1e-2, 1e-3))
    assert fine.report.patches < 8 * coarse.report.patches


@pytest.mark.parametrize("k", [8.9e-12, 0.044, 3e9])
def test_the_conductivity_s_size_changes_nothing(k):
    boss = ps.Box((0, 0, 0), (3, 3, 1)) | ps.Cylinder((1.4, 1.5, 1), (1.4, 1.5, 2), 0.5)

    def solved(k):
        bc = {z < 1e-9: u == 0, z > 2 - 1e-9: k * dn(u) == k, ...: dn(u) == 0}
        return ps.solve(ps.Problem(div(k * grad(u)) == 0, boss, bc), 3e-3)

    solution, plain = solved(k), solved(1)
    assert any(patch.field.terms for patch in solution.patches)
    assert distance(solution, plain) < 1e-3


def test_rims_that_lie_apart_share_their_solves():
    pins = [ps.Cylinder((at, 1, 1), (at, 1, 2), 0.4) for at in (1, 5, 9)]
    body = ps.Box((0, 0, 0), (10, 2, 1)) | pins[0] | pins[1] | pins[2]
    bc = {z < 1e-9: u == 0, z > 2 - 1e-9: dn(u) == 1, ...: dn(u) == 0}
    problem = ps.Problem(laplacian(u) == 0, body, bc)
    solution = checked(problem, ps.solve(problem, 7e-4), 3e-3)
    assert solution.integrate(dn(u), over=z < 1e-9) == approx(-0.48 * np.pi, rel=3e-3)


@pytest.mark.parametrize("iterates", [False, True])
@pytest.mark.parametrize("film", [1, 1e-4, 1e-8])
def test_single_precision_is_mended_or_given_up(film, iterates, monkeypatch):
    """A weak film leaves the level of u beyond its digits."""

    def rough(self, patches):
        return Rough(0.25 * self.tol, iterates) if self._may_be_rough else None

    monkeypatch.setattr(method.Energy, "_rough", rough)
    body = (CUBE - ps.Box((0.5, 0.5, -1), (2, 2, 2))).rotated(0.2, (1, 2, 0))
    problem = ps.Problem(-laplacian(u) == 1, body, dn(u) + film * u == 0)
    solution, surface = ps.solve(problem), 5.5
    assert solution.report.form == "energy"
    assert film * solution.integrate(u, over=...) == approx(body.measure, rel=1e-3)
    if film < 1:
        assert solution(*samples(body, 50)) == approx(body.measure / surface / film, rel=1e-3)


def test_a_cut_beside_a_face_that_is_nearly_level_leaves_no_wing():
    step = ps.Polygon([(0, 0), (2, 0), (2, 1.0001), (1, 1), (1, 2), (0, 2)])
    (cell,) = ps.extrude(step, 1).partition().cells
    middle = (cell.lower[1] + cell.upper[1]) / 2
    (below,), (above,) = cell.split(1, cell.snapped(1, middle, 0.01))
    assert (above.upper - above.lower)[0] == approx((below.upper - below.lower)[0] / 2)


def test_given_values_on_a_curved_body_are_met_through_the_lifting():
    exact = 1 / ((x - 0.5) ** 2 + (y - 0.5) ** 2 + (z - 1) ** 2) ** 0.5
    dented = CUBE - ps.Ball((0.5, 0.5, 1), 0.3)
    checked(ps.Problem(laplacian(u) == 0, dented, u == exact), exact, 1e-4, form="energy")


@pytest.mark.parametrize("seed", range(6))
def test_the_estimate_holds_on_a_slanted_plate_with_a_film(seed):
    """Only residuals in the flux show the error, and the patches are few and jagged."""
    random = np.random.default_rng(seed)
    angles = 2 * np.pi * (np.arange(7) + random.uniform(-0.3, 0.3, 7)) / 7
    corners = random.uniform(0.35, 1, (7, 1)) * np.c_[1.5 * np.cos(angles), np.sin(angles)]
    section, film = ps.Polygon(corners, name="rim"), dn(u) + 0.1 * u == 0
    planar = ps.solve(ps.Problem(-laplacian(u) == 1, section, film))
    plate = ps.extrude(section, 0.1).rotated(0.1, (1, 0, 0))
    solution = ps.solve(ps.Problem(-laplacian(u) == 1, plate, {"rim": film, ...: dn(u) == 0}))
    error = distance(solution, lambda x, y, z: planar(x, np.cos(0.1) * y + np.sin(0.1) * z))
    assert 1.2 * error < solution.error_estimate <= 1e-3


def test_the_estimate_holds_where_two_pipes_meet():
    tee = ps.Cylinder((-2, 0, 0), (2, 0, 0), 1) | ps.Cylinder((0, 0, 0), (0, 0, 3), 0.4)
    sweeps = [seam.sweep for seam in tee.partition().seams]
    assert max(sweeps) == approx(1.5 * np.pi, abs=0.01) and min(sweeps) > 4.2
    assert not (tee & ps.Box((-3, -3, -2), (3, 3, 0.5))).partition().seams
    bc = {z < -0.5: dn(u) + 3 * u == 0, z > 2: dn(u) == 1, ...: dn(u) == 0}
    coarse, fine = (ps.solve(ps.Problem(laplacian(u) == 0, tee, bc), tol) for tol in (1e-2, 2e-3))
    assert 1.5 * distance(coarse, fine) < coarse.error_estimate
