"""Faces and sides selected by a point."""

import pickle

import meshio
import numpy as np
import pytest
from pytest import approx

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x
from pdesolve.equations.selectors import selector
from pdesolve.geometry.records import restore

SQUARE, CUBE = ps.Rectangle((0, 0), (1, 1)), ps.Box((0, 0, 0), (1, 1, 1))


def size(domain, point, regions=()):
    partition = domain.partition(regions, [selector(ps.face(point), domain)])
    faces = [face for cell in partition.cells for face in cell.boundary if face.part == 0]
    return sum(face.measure for face in faces) * partition.frame.scale ** (domain.dim - 1)


def half_disk(count):
    angles = np.linspace(0, np.pi, count + 1)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def meshed(vertices, path):
    fan = [(0, k, k + 1) for k in range(1, len(vertices) - 1)]
    meshio.Mesh(np.pad(vertices, [(0, 0), (0, 1)]), [("triangle", fan)]).write(path)
    return ps.read_domain(path)


def test_sides_of_planar_shapes():
    plate = ps.Rectangle((0, 0), (3, 1)) - ps.Disk((1, 0.5), 0.2)
    assert size(plate, (2, -5)) == approx(3)
    assert size(plate, (1, 0.5)) == approx(0.4 * np.pi)
    assert size(plate.translated((1e6, 0)), (1e6 + 2.9, 0.5)) == approx(1)
    slot = ps.Rectangle((0, -1), (2, 1)) | ps.Disk((2, 0), 1)
    assert size(slot, (3, 0)) == approx(4 + np.pi)


def test_facets_spread_but_the_sides_of_a_polygon_do_not(tmp_path):
    side = 2 * np.sin(np.pi / 32)
    assert size(ps.Polygon(half_disk(16)), (0.1, 1)) == approx(side)
    assert size(ps.extrude(ps.Polygon(half_disk(16)), 2), (0.1, 1, 1)) == approx(2 * side)
    mesh = meshed(half_disk(16), tmp_path / "half.vtu")
    for domain in (mesh, restore(mesh.record()), mesh.rotated(0.2) - ps.Disk((0, 0.5), 0.1)):
        assert size(domain, (0, 1)) == approx(16 * side)
    assert size(mesh, (0, 0)) == approx(2)
    assert size(ps.extrude(mesh, 2), (0, 1, 1)) == approx(32 * side)


def test_faces_of_solids():
    assert size(ps.Ball((0, 0, 0), 1), (0, 0, 0)) == approx(4 * np.pi)
    rod = ps.extrude(ps.Disk((0, 0), 1), 3)
    assert size(rod, (0, 0, 1.5)) == approx(6 * np.pi)
    assert size(rod, (0.3, 0, 9)) == approx(np.pi)
    assert size(rod | ps.Ball((0, 0, 3), 1), (0, 0, 4)) == approx(8 * np.pi)
    assert size(ps.extrude(ps.Ellipse((0, 0), (2, 1)), 1), (5, 4, 0.5)) == approx(9.688448220)


def test_faces_of_turned_solids():
    assert size(ps.revolve(ps.Disk((2, 0), 0.5)), (0, 0, 0)) == approx(4 * np.pi**2)
    cone = ps.revolve(ps.Polygon([(0, 0), (3, 0), (0, 4)]))
    assert size(cone, (4, 1, 4)) == approx(15 * np.pi)
    assert size(cone.rotated(np.pi / 2, axis=(0, 1, 0)), (0.2, 0, 0)) == approx(9 * np.pi)


def test_separate_pieces_of_one_plane_are_separate_faces():
    fork = ps.Box((0, 0, 0), (4, 1, 2)) - ps.Box((1, -1, 1), (2, 2, 3))
    fork -= ps.Box((0.25, 0.25, 1.5), (0.75, 0.75, 3))
    assert size(fork, (0.1, 0.5, 2)) == approx(0.75)
    assert size(fork, (3, 0.5, 2)) == approx(2)


def test_regions_do_not_divide_a_face():
    assert size(SQUARE, (0.5, 0), [ps.Rectangle((0.5, -1), (2, 2))]) == approx(1)
    regions = [ps.Box((0.5, -1, -1), (2, 2, 2)), ps.Ball((0.25, 0.5, 0), 0.2)]
    assert size(CUBE, (0.5, 0.5, 0), regions) == approx(1)
    assert size(CUBE, (0.5, 0.5, 0), [ps.Ball((0.5, 0.5, 0.5), 0.2)]) == approx(1)


@pytest.mark.parametrize("dim", [2, 3])
def test_random_points_find_the_nearest_face_of_a_box(dim):
    rng = np.random.default_rng(dim)
    for _ in range(15):
        upper = rng.uniform(0.5, 2, dim)
        box, point = (ps.Rectangle, ps.Box)[dim - 2](0 * upper, upper), upper * rng.random(dim)
        axis = np.minimum(point, upper - point).argmin()
        assert size(box, point) == approx(upper.prod() / upper[axis])


def test_a_faceted_pipe_bend_has_two_caps_and_a_wall(tmp_path):
    n, m = 16, 24
    t, a = np.meshgrid(np.linspace(0, np.pi, m + 1), np.arange(n) * 2 * np.pi / n, indexing="ij")
    r = 1 + 0.3 * np.cos(a)
    points = np.stack([r * np.cos(t), r * np.sin(t), 0.3 * np.sin(a)], -1).reshape(-1, 3)
    index = np.arange(len(points)).reshape(m + 1, n)
    ahead = np.roll(index, -1, axis=1)
    quads = np.stack([index[:-1], ahead[:-1], ahead[1:], index[1:]], -1).reshape(-1, 4)
    wall = np.vstack([quads[:, :3], quads[:, [0, 2, 3]]])
    caps = [(o, o + j, o + j + 1) for o in (0, m * n) for j in range(1, n - 1)]
    meshio.Mesh(points, [("triangle", [*wall, *caps])]).write(tmp_path / "bend.stl", binary=True)
    bend = ps.read_domain(tmp_path / "bend.stl")
    assert size(bend, (1, 0, 0)) == approx(0.72 * np.sin(np.pi / 8), rel=1e-5)
    first, second = (points[wall[:, k]] - points[wall[:, 0]] for k in (1, 2))
    area = np.linalg.norm(np.cross(first, second), axis=1).sum() / 2
    assert size(bend, (0, 1, 0)) == approx(area, rel=1e-5)
    with pytest.raises(ps.InputError, match="ambiguous"):
        size(bend, (1.3, 0, 0))


def two_materials(value=4):
    k = ps.piecewise({ps.Rectangle((0.5, -1), (2, 2)): 3, ...: 1})
    bc = {
        ps.face((0, 0.5)): u == 0,
        ps.face([1, 0.5]): u == value,
        (ps.face((0.5, 0)), "top"): dn(u) == 0,
    }
    return ps.Problem(-div(k * grad(u)) == 0, SQUARE, bc)


def test_faces_in_solves_copies_and_saved_solutions(tmp_path):
    first, second = ps.solve_many([two_materials(), pickle.loads(pickle.dumps(two_materials(8)))])
    assert (first(0.5, 0.5), second(0.5, 0.5)) == approx((3, 6))
    first.save(tmp_path / "saved.npz")
    for solution in (ps.load(tmp_path / "saved.npz"), pickle.loads(pickle.dumps(first))):
        assert solution.integrate(u, over=ps.face((0.2, 1))) == approx(2.5)
        assert solution.integrate(1, over=(ps.face((0.2, 1)), "left")) == approx(2)
    assert ps.fem.solve(two_materials())(0.5, 0.5) == approx(3)


@pytest.mark.parametrize("domain", [SQUARE, CUBE])
def test_periodic_faces(domain):
    middle = (0.5,) * (domain.dim - 1)
    bc = {ps.face((0, *middle)): ps.periodic(ps.face((1, *middle)), factor=2), ...: dn(u) == 0}
    exact = 2**x
    problem = ps.Problem(-laplacian(u) + u == (1 - np.log(2) ** 2) * exact, domain, bc)
    assert ps.solve(problem)(0.5, *middle) == approx(2**0.5, rel=1e-3)


@pytest.mark.parametrize(
    "domain, point, message",
    [
        (SQUARE, (1, 1), r"ambiguous: two sides are equally near, at \(1, 1\)\."),
        (SQUARE, (0.5, 0.5), "ambiguous"),
        (SQUARE, (1e200, 0.5), "ambiguous"),
        (CUBE, (2, 2, 0.3), r"two faces are equally near, at \(1, 1, 0.3"),
        (CUBE, (0.5, 0), "has 2 coordinates, but the domain has 3"),
        (SQUARE, (0.5, 0, 0), "has 3 coordinates"),
        (SQUARE, "left", "finite real numbers"),
        (SQUARE, (np.nan, 0), "finite real numbers"),
    ],
)
def test_unclear_points_are_refused(domain, point, message):
    with pytest.raises(ps.InputError, match=message):
        ps.Problem(laplacian(u) == 0, domain, {ps.face(point): u == 0, ...: u == 1})


def test_a_face_cannot_take_two_conditions():
    bc = {ps.face((0, 0.5, 0.5)): u == 0, "left": u == 1, ...: u == 2}
    with pytest.raises(ps.InputError, match=r"face\(\(0, 0.5, 0.5\)\) and 'left' overlap"):
        ps.solve(ps.Problem(laplacian(u) == 0, CUBE, bc))
