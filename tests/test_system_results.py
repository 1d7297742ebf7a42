"""Values, integrals, extremes, files and pictures of systems and plates, against closed forms."""

import copy
import pickle
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest
from matplotlib.collections import LineCollection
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
    return ps.solve(case(), {block: 1e-2, cavity: 1e-3}.get(case, 1e-4))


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


def test_stresses_have_their_limits_on_the_axis():
    solution, radii = solved(heated), np.array([0, 1e-9, 1e-3, 0.5])
    stress = solution[HOT](radii, 0.2)
    assert stress[0, 0] == approx(THERMAL * (radii**2 - 1))
    assert stress[2, 2] == approx(THERMAL * (3 * radii**2 - 1))
    assert solution.min(HOT[2, 2]) == approx(-THERMAL)
    assert solution[d[0] / x](0, 0.2) == approx(solution[grad(d)[0, 0]](0, 0.2))
    assert abs(solution.residual(radii, 0.2)[:2]).max() < 1e-6 * THERMAL


def test_a_plate_has_third_derivatives_up_to_the_axis():
    solution, radii = solved(plate), np.array([0, 1e-9, 1e-3, 0.5])
    assert solution[grad(laplacian(u))](radii, 0.3)[0] == approx(32 * radii, abs=1e-5)
    assert solution.residual(radii, 0.3) == approx(0, abs=1e-3)
    assert solution.max(abs(grad(laplacian(u)))) == approx(32, rel=1e-5)
    assert solution.flux("right") == approx(64 * np.pi)


def test_vectors_and_matrices_are_integrated_by_components():
    solution = solved(channel)
    assert solution.mean(w) == approx([1 / 6, 0], abs=1e-6)
    assert solution.integrate(FLUID) == approx(-np.eye(2), abs=1e-6)
    assert solution.integrate((p * nx, p * ny), over=...) == approx([-2, 0], abs=1e-5)
    assert solution.flux(ps.section((0.25, 0), (1, 0)), of=w) == approx([-1.5, 0], abs=1e-5)
    assert solution.flux(ps.outline(ps.Disk((0.5, 0.5), 0.3)), of=w) == approx([0, 0], abs=1e-5)
    assert solved(block).flux("right") == approx([2e8, 0, 0], abs=1e3)
    assert solved(hanging).integrate(bar) == approx([1 / 3])


def test_unknowns_of_very_different_size_mix():
    solution = solved(heated)
    assert solution.integrate(T * HOT[2, 2]) == approx(0, abs=1e-6 * 1000 * THERMAL)
    assert solution.max(T + HOT[0, 0] * 2000 / THERMAL) == approx(0, abs=1e-5)
    assert solution.flux("right", of=T) == approx(-2000 * np.pi)


def test_a_scalar_may_have_any_name():
    solution = solved(named)
    assert (solution(0, 0), solution.max(), solution.mean()) == approx((1, 1, 0.5))
    assert solution.flux(...) == solution.flux(..., of=T) == approx(-4 * np.pi)


def test_the_stress_at_a_hole_is_a_number():
    """Kirsch's field is given on the outer arc."""
    ring = ps.Disk((0, 0), 3, name="outer") - ps.Disk((0, 0), 1, name="hole")
    r2, cos2, sin2 = x**2 + y**2, (x**2 - y**2) / 9, 2 * x * y / 9
    radial = (1 - 1 / r2 + (1 - 4 / r2 + 3 / r2**2) * cos2) / 2
    shear = -(1 + 2 / r2 - 3 / r2**2) * sin2 / 2
    load = (radial * x - shear * y) / 3, (radial * y + shear * x) / 3
    bc = {"outer": PLANE @ N == load, "hole": PLANE @ N == 0}
    bc |= {"left": [d[0] == 0, PLANE[0, 1] == 0], "bottom": [d[1] == 0, PLANE[0, 1] == 0]}
    solution = ps.solve(ps.Problem(-div(PLANE) == 0, ring & ps.Rectangle((0, 0), (9, 9)), bc))
    assert solution.max(SHEET.von_mises(d)) == approx(3, rel=1e-3)
    assert solution.argmax(PLANE[0, 0]) == approx((0, 1), abs=1e-2)


@pytest.mark.parametrize(
    "case, call",
    [
        (cantilever, lambda s: s.max(SHEET.von_mises(d))),
        (cantilever, lambda s: s.integrate(SHEET.von_mises(d) ** 12)),
        (cavity, lambda s: s.max(p)),
        (cavity, lambda s: s.min(p)),
        (cavity, lambda s: s.integrate(p**2)),
        (cavity, lambda s: s.integrate(p, over="left")),
    ],
)
def test_infinities_are_named(case, call, tmp_path):
    solved(case).save(tmp_path / "a.npz")
    for solution in (solved(case), ps.load(tmp_path / "a.npz")):
        with pytest.raises(ps.InputError, match="infinite"):
            call(solution)


def test_what_is_finite_beside_a_jump_is_a_number():
    assert solved(cavity).max(abs(w)) == approx(1, abs=5e-3)
    assert solved(cavity).mean(p) == approx(0, abs=1e-3)


def test_a_logarithm_is_told_from_a_bounded_gradient():
    bc = {"top": w == (x * (1 - x), 0), ...: w == 0}
    solution = ps.solve(ps.Problem(STOKES, SQUARE, bc), 1e-3)
    with pytest.raises(ps.InputError, match="infinite"):
        solution.max(p)
    assert solution.max(grad(w)[0, 0]) == approx(1, abs=0.1)


def test_the_shear_force_on_one_side_of_a_notch_is_infinite():
    notched = ps.Rectangle((-1, -1), (1, 1)) - SQUARE
    bc = [u == 0, dn(u) == 0]
    solution = ps.solve(ps.Problem(laplacian(laplacian(u)) == 1, notched, bc), 1e-3)
    assert solution.flux(...) == approx(3, rel=1e-2)
    assert solution.integrate(laplacian(u) ** 2) == approx(solution.integrate(u), rel=1e-2)
    with pytest.raises(ps.InputError, match="infinite"):
        solution.flux(ps.Eq(x, 0))


def test_a_stress_that_vanishes_is_not_infinite():
    bc = {"left": d == (x, -0.3 * y), "right": PLANE @ N == (1, 0), ...: PLANE @ N == 0}
    solution = ps.solve(ps.Problem(-div(PLANE) == 0, SQUARE, bc), 1e-4)
    assert (solution.max(PLANE[0, 1]), solution.max(PLANE[1, 1])) == approx((0, 0), abs=1e-8)


def test_a_point_source_spoils_only_its_own_unknown():
    equations = [-laplacian(T) == ps.delta((0, 0)), -laplacian(p) == T]
    solution = ps.solve(ps.Problem(equations, DISK, [T == 0, p == 0]), 1e-3)
    with pytest.raises(ps.InputError, match="point source"):
        solution.integrate(abs(grad(T)) ** 2)
    assert solution.integrate(abs(grad(p)) ** 2) == approx(5 / (256 * np.pi), rel=3e-3)
    assert solution.max(p) == approx(1 / (8 * np.pi), rel=3e-3)
    assert solution.residual(0.5, 0.1) == approx([0, 0], abs=1e-2)


@pytest.mark.parametrize(
    "case, call, message",
    [
        (channel, lambda s: s[u], "u is not among.*w, p"),
        (channel, lambda s: s.integrate(T), "T is not among"),
        (channel, lambda s: s.plot(d), "d is not among"),
        (channel, lambda s: s.flux("top", of=d), "d is not among"),
        (channel, lambda s: s.flux("top", of=p), "p has no flux"),
        (channel, lambda s: s(0.5, 0.5), "Name one"),
        (channel, lambda s: s.max(w), "has components"),
        (channel, lambda s: s.plot(deform=p), "displacement with 2 components"),
        (channel, lambda s: s.plot(scale=2), "deform=d"),
        (channel, lambda s: s.plot(deform=w, streamlines=w), "undeformed"),
        (channel, lambda s: s.export("a.vtu", fields={"p": 2 * p}), "in every export"),
        (hanging, lambda s: s.plot(deform=bar), "graph"),
        (named, lambda s: s.max(u), "u is not among.*T"),
    ],
)
def test_mistakes_are_explained(case, call, message):
    with pytest.raises(ps.InputError, match=message):
        call(solved(case))


def exported(solution, path, **options):
    solution.export(path, **options)
    mesh = meshio.read(path)
    return mesh.points.T, mesh.point_data


def test_exports_hold_each_unknown(tmp_path):
    path = tmp_path / "a.vtu"
    (xs, ys, _), data = exported(solved(channel), path)
    assert data["w"] == approx(np.c_[ys * (1 - ys), 0 * ys, 0 * ys], abs=1e-6)
    assert data["p"] == approx(2 * (1 - xs), abs=1e-5) and list(data) == ["w", "p"]
    (xs, _, _), data = exported(ps.load(STORED), path, fields={"stress": HOT, "u": T}, size=0.2)
    assert data["stress"][:, 8] == approx(THERMAL * (3 * xs**2 - 1), abs=1e-6 * THERMAL)
    points, data = exported(solved(block), path, size=0.5)
    assert data["v"] == approx(points.T * [1e-3, -3e-4, -3e-4], abs=1e-8)
    (xs, _, _), data = exported(solved(hanging), path)
    assert data["bar"] == approx(np.outer(xs - xs**2 / 2, [1, 0, 0]), abs=1e-9)
    assert list(exported(solved(named), path, size=0.3)[1]) == ["T"]
    assert list(exported(solved(waves), path)[1]) == ["T_real", "T_imag", "p_real", "p_imag"]


@pytest.fixture
def figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "case, label", [(channel, "|w|"), (heated, "|d|"), (named, "T"), (hanging, "bar")]
)
def test_a_picture_has_a_default(case, label, figures):
    assert label in solved(case).plot().axes[-1].get_ylabel()
    solved(case).plot_patches()


def test_the_corners_of_a_cavity_do_not_take_all_colours(figures):
    solution = solved(cavity)
    (image,) = solution.plot(p, streamlines=w).axes[0].images
    assert solution[p](0.75, 0.9) < image.get_clim()[1] < solution[p](0.95, 0.95)


def test_a_deformed_picture_follows_the_displacement(figures):
    solution = solved(cantilever)
    ax = solution.plot(SHEET.von_mises(d), deform=d, contours=3).axes[0]
    assert ax.get_title() == "displacement × 2000"
    outline = next(each for each in ax.collections[2:] if isinstance(each, LineCollection))
    lowest = min(np.vstack(outline.get_segments()), key=lambda point: point[1])
    assert lowest == approx([4, -0.5] + 2000 * solution[d](4, -0.5), abs=3e-3)


def test_a_solid_is_deformed_on_its_surface_or_on_a_slice(figures):
    solution = solved(block)
    ax = solution.plot(deform=v, scale=500, surface=True).axes[0]
    assert ax.get_title() == "displacement × 500" and ax.get_xlim() == approx((0, 3), abs=0.1)
    ax = solution.plot(deform=v, scale=500, y=0.5).axes[0]
    assert ax.get_title() == "y = 0.5, displacement × 500"
    assert ax.get_xlim() == approx((0, 3), abs=0.1)
