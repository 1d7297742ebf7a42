"""Rotated solids and bodies of revolution."""

import json
from math import pi

import meshio
import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.spatial.transform import Rotation
from solid_checks import check_divergence, check_tiling, random_shape, split_at_random

import pdesolve as ps
from pdesolve import dn, laplacian, u, x, y, z
from pdesolve.geometry.records import restore

CUBE = ps.Box((0, 0, 0), (1, 1, 1))
RIGHT = ps.Rectangle((0, -9), (9, 9))
t = sp.Symbol("t")
RADIUS = 1 + sp.cos(3 * t) / 5
WAVY = ps.Curve(2 + RADIUS * sp.cos(t), RADIUS * sp.sin(t), (t, 0, 2 * sp.pi))
SECTIONS = {
    "torus": (ps.Disk((2, 0), 0.5), pi**2),
    "thin torus": (ps.Disk((2, 0), 0.05), pi**2 / 100),
    "cone": (ps.Polygon([(0, 0), (1, 0), (0, 2)]), 2 * pi / 3),
    "funnel": (ps.Polygon([(0, 0), (1, 0), (1, 2), (0, 1)]), 5 * pi / 3),
    "ball": (ps.Disk((0, 1), 2) & RIGHT, 32 * pi / 3),
    "spheroid": (ps.Ellipse((0, 0), (1, 2)) & RIGHT, 8 * pi / 3),
    "tunnel": (ps.Rectangle((0, 0), (2, 1)) - ps.Disk((1, 0.5), 0.25), 4 * pi - pi**2 / 8),
    "wavy": (WAVY, 4 * pi**2 * 1.02),
}


def area(solid):
    partition = solid.partition()
    faces = [face for cell in partition.cells for face in cell.boundary]
    return sum(face.measure for face in faces) * partition.frame.scale**2


def check_cuts(solid, rng, regions=(), count=5):
    partition = solid.partition(regions)
    cells = split_at_random(partition.cells, rng, count)
    check_tiling(solid, partition, cells, rng, [r for r in regions if not isinstance(r, str)])
    return cells


@pytest.mark.parametrize("name", SECTIONS)
def test_a_body_of_revolution_has_its_volume_and_its_section(name):
    section, volume = SECTIONS[name]
    solid = ps.revolve(section)
    assert solid.measure == approx(volume, rel=1e-10)
    points = np.random.default_rng(0).uniform(*solid.bounds, (3000, 3)).T
    expected = section.contains(np.hypot(*points[:2]), points[2])
    assert np.array_equal(solid.contains(*points), expected)


@pytest.mark.parametrize("name", ["torus", "funnel", "spheroid", "tunnel"])
@pytest.mark.parametrize("angle", [0, 1.1])
def test_cells_tile_a_body_of_revolution(name, angle):
    section, volume = SECTIONS[name]
    solid = ps.revolve(section).rotated(angle, (1, -2, 0.5))
    assert solid.measure == approx(volume, rel=1e-10)
    cells = check_cuts(solid, np.random.default_rng(1), count=4)
    check_divergence(min(cells, key=lambda cell: cell.measure))
    assert len(solid.partition().triangulate(0.3).triangles) > 20


@pytest.mark.parametrize("position", [1.5, 1.5 + 1e-6, 1.5 - 1e-4, 2, 2.5 - 1e-7])
def test_a_torus_is_cut_at_its_saddle_and_near_its_rim(position):
    partition = ps.revolve(ps.Disk((2, 0), 0.5)).partition()
    (cell,) = partition.cells
    below, above = cell.split(0, position / partition.frame.scale)
    assert len(below) == len(above) == 1
    assert below[0].measure + above[0].measure == approx(cell.measure, rel=1e-10)


def test_revolution_keeps_names_but_not_the_axis():
    rod = ps.revolve(ps.Rectangle((0, 0), (1, 2)) - ps.Disk((1, 1), 0.25, name="groove"))
    assert set(rod.boundary_names) == {"bottom", "top", "right", "groove"}
    assert ps.revolve(ps.Disk((2, 0), 1), name="coil").boundary_names == ("coil",)
    assert len(rod.partition().circles) == 4
    moved = rod.scaled(2).translated((1, 2, 3))
    assert np.allclose(moved.bounds, [(-1, 0, 3), (3, 4, 7)])
    assert moved.measure == approx(8 * rod.measure)


def test_revolution_refuses_a_negative_radius_and_a_solid():
    with pytest.raises(ps.InputError, match="radius.*x = -0.5"):
        ps.revolve(ps.Disk((0.5, 0), 1))
    with pytest.raises(ps.InputError, match="planar domain"):
        ps.revolve(CUBE)


def two_squares(tmp_path):
    points = [(i, j) for j in (0, 1) for i in (0, 1, 2)]
    cells = [("quad", [[0, 1, 4, 3], [1, 2, 5, 4]])]
    meshio.Mesh(points, cells, cell_data={"material": [[1, 2]]}).write(tmp_path / "two.vtu")
    return ps.read_domain(tmp_path / "two.vtu")


@pytest.mark.parametrize("angle", [0, 0.8])
def test_regions_are_revolved_and_rotated(tmp_path, angle):
    solid = ps.revolve(two_squares(tmp_path)).rotated(angle, (1, 1, 0))
    assert set(solid.region_names) == {"1", "2"}
    partition = solid.partition(["1"])
    volumes = {
        partition.memberships[cell.region]: cell.measure * partition.frame.scale**3
        for cell in partition.cells
    }
    assert volumes == approx({(True,): pi, (False,): 3 * pi})
    check_cuts(solid, np.random.default_rng(2), ["1"], 3)


def test_a_revolved_region_may_share_a_curved_surface():
    tube = ps.Disk((2, 0), 0.5)
    half = ps.revolve(tube & ps.Rectangle((0, 0.1), (3, 1)))
    check_cuts(ps.revolve(tube), np.random.default_rng(3), [half], 2)


def test_set_operations_on_bodies_of_revolution():
    torus, cone = (ps.revolve(SECTIONS[name][0]) for name in ("torus", "cone"))
    assert (torus & ps.Box((0, 0, -1), (3, 3, 1))).measure == approx(pi**2 / 4, rel=1e-10)
    assert (cone - ps.Box((-1, -1, 1), (1, 1, 3))).measure == approx(7 * pi / 12, rel=1e-10)
    drill = ps.Cylinder((2, 0.3, -1), (1.9, 0.2, 1), 0.2)
    assert (torus - drill).measure + (torus & drill).measure == approx(pi**2, rel=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_rotation_keeps_volume_area_and_points(seed):
    rng = np.random.default_rng(seed)
    solid = (random_shape(rng, seed % 2) | random_shape(rng, seed % 2)) - ps.Ball((0.4, 0, 0), 0.3)
    angle, axis = rng.uniform(0, 7), rng.normal(size=3)
    turned = solid.rotated(angle, axis)
    assert (turned.measure, area(turned)) == approx((solid.measure, area(solid)), rel=1e-9)
    points = rng.uniform(-1, 1, (1000, 3))
    images = Rotation.from_rotvec(angle * axis / np.linalg.norm(axis)).apply(points)
    assert np.array_equal(turned.contains(*images.T), solid.contains(*points.T))
    check_cuts(turned, rng, count=3)


@pytest.mark.parametrize("angle", [1e-9, 1e-6, 1e-5, 1e-3, 0.3])
def test_the_bounds_of_a_tilted_torus_are_tight(angle):
    solid = ps.revolve(ps.Disk((2, 0), 0.5)).rotated(angle, (1, 0, 0))
    upper = 0.5 + 2 * np.array([1, np.cos(angle), np.sin(angle)])
    assert np.allclose(solid.bounds, [-upper, upper], rtol=0, atol=1e-9)
    assert solid.measure == approx(pi**2, rel=1e-10)


def test_an_extrusion_can_lie_along_any_axis():
    bar = ps.extrude(ps.Ellipse((0, 0), (1, 2)) - ps.Disk((0, 0), 0.5), 3)
    assert np.allclose(bar.rotated(pi / 2, (0, 1, 0)).bounds, [(0, -2, -1), (3, 2, 1)])
    turned = bar.rotated(1, (1, 2, 3)).translated((1, 0, 0))
    assert turned.measure == approx(3 * 1.75 * pi, rel=1e-10)
    assert len(turned.partition().bores) == 1
    check_cuts(turned, np.random.default_rng(0), count=3)


def test_solids_rotated_alike_still_share_their_faces():
    first, second = (each.rotated(0.4, (1, 2, 3)) for each in (CUBE, CUBE.translated((1, 0, 0))))
    assert area(first | second) == approx(10)
    assert len((first | second).partition([first]).cells) == 2
    assert "top" in (first | second).ambiguous_names
    assert first.rotated(-0.4, (1, 2, 3)) is CUBE
    assert (CUBE.rotated(pi / 4) & CUBE).measure == approx(np.tan(pi / 8))


def test_a_rotated_box_keeps_its_names():
    turned = ps.Box((0, 0, 0), (2, 1, 1)).rotated(2 * pi / 3, axis=(1, 1, 1))
    assert turned.partition().cells[0].full
    bc = {"left": u == 0, "right": u == 2, ...: dn(u) == 0}
    solution = ps.solve(ps.Problem(laplacian(u) == 0, turned, bc))
    assert solution(0.5, 1.3, 0.2) == approx(1.3, abs=1e-6)


def test_a_harmonic_function_in_a_cone_with_a_selected_tip():
    exact = x * y + z * z - x * x
    bc = {z > 1.2: u == exact, ...: u == exact}
    solution = ps.solve(ps.Problem(laplacian(u) == 0, ps.revolve(SECTIONS["cone"][0]), bc))
    assert solution(0.2, 0.1, 1) == approx(0.98, abs=1e-4)
    assert solution.integrate(1, over=z > 1.2) == approx(0.16 * pi * 5**0.5)


def test_turned_solids_are_restored_from_plain_data():
    cone = ps.revolve(SECTIONS["cone"][0]).translated((0.2, 0.3, 0))
    solid = (CUBE.rotated(0.3).translated((0, 0, -0.5)) | cone).rotated(1, (1, 0, 0))
    record = {
        key: value if isinstance(value, np.ndarray) else json.loads(json.dumps(value))
        for key, value in solid.record().items()
    }
    assert restore(record).measure == approx(solid.measure, rel=1e-12)
    assert restore(record).boundary_names == solid.boundary_names
    with pytest.raises(ps.InputError, match="damaged"):
        restore(record | {"0.matrix": (2 * np.eye(3)).tolist()})


def test_a_rotation_needs_an_angle_and_a_direction():
    with pytest.raises(ps.InputError, match="axis of a rotation cannot be zero"):
        CUBE.rotated(1, (0, 0, 0))
    with pytest.raises(ps.InputError, match="The angle"):
        CUBE.rotated("90")
