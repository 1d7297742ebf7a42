"""What solvers ask of a solid: cells, faces, selectors, corners and interfaces."""

import numpy as np
import pytest
from numpy import pi
from pytest import approx
from solid_checks import check_divergence, check_tiling, random_shape, split_at_random

import pdesolve as ps
from pdesolve.geometry.interface import Selector

CUBE, BALL = ps.Box((0, 0, 0), (1, 1, 1)), ps.Ball((0, 0, 0), 1)
ROD = ps.Cylinder((0, 0, 0), (0, 0, 1), 1)
ELL = ps.extrude(ps.Polygon([(-1, -1), (1, -1), (1, 0), (0, 0), (0, 1), (-1, 1)]), 1)


def where(test):
    return Selector("the part", test=lambda points, normals: test(*points))


def named(*names):
    return [Selector(name, (name,)) for name in names]


@pytest.mark.parametrize("seed", range(8))
def test_cells_tile_random_solids(seed):
    rng = np.random.default_rng(seed)
    first, second, third, region = (random_shape(rng, on_grid=seed % 2) for _ in range(4))
    both = first | second
    domain = both - third.scaled(0.5)
    partition = domain.partition([region])
    cells = split_at_random(partition.cells, rng, 5)
    check_tiling(domain, partition, cells, rng, [region])
    check_divergence(cells[0])


@pytest.mark.parametrize("seed", range(4))
def test_a_solid_is_the_sum_of_its_parts_in_and_out_of_another(seed):
    rng = np.random.default_rng(seed)
    other = ps.Cylinder(rng.uniform(-1, 0, 3), rng.uniform(0, 1, 3), 0.6)
    assert (BALL & other).measure + (BALL - other).measure == approx(BALL.measure, rel=1e-9)


def test_regions_that_only_touch_share_their_common_face():
    layer, stud = ps.Box((0, 0, 0), (1, 1, 0.3)), ps.Box((0.2, 0.2, 0.1 + 0.2), (0.22, 0.22, 0.6))
    regions = [layer, stud, ps.Cylinder((0.6, 0.6, 0.3), (0.6, 0.6, 1), 0.1)]
    partition, rng = CUBE.partition(regions), np.random.default_rng(0)
    check_tiling(CUBE, partition, split_at_random(partition.cells, rng, 6), rng, regions)
    junctions = [c for c in partition.corners if c.parts is None and len(c.sectors) == 3]
    assert len(junctions) == 4
    assert sorted(sector.sweep for sector in junctions[0].sectors) == approx([pi / 2, pi / 2, pi])


def test_a_cut_through_the_tip_of_a_notch_separates_its_sides():
    notched = ps.extrude(ps.Polygon([(-1, -1), (1, -1), (1, 1), (0, 0), (-1, 1)]), 1)
    below, above = notched.partition().cells[0].split(1, 0.0)
    assert [cell.full for cell in below] == [True]
    assert [cell.measure for cell in above] == approx([0.5, 0.5])


def test_a_cut_along_a_face_leaves_it_on_the_boundary():
    partition = ELL.partition()
    (below,), (above,) = partition.cells[0].split(1, 0.0)
    assert below.full and above.full
    assert sum(face.measure for face in below.boundary) == approx(9)
    ((_, _, face),) = partition.interfaces([below, above])
    assert face.measure == approx(1) and face.part == -1


@pytest.mark.parametrize(
    ("domain", "test", "area"),
    [
        (CUBE, lambda x, y, z: z > 1 - 1e-9, 1),
        (CUBE, lambda x, y, z: z > 1 - 1e-6, 1 + 4e-6),
        (CUBE, lambda x, y, z: (x > 0.3) & (y > 0.5), 1.9),
        (CUBE, lambda x, y, z: x + y + z > 1.5, 3),
        (CUBE, lambda x, y, z: (z > 0.5) & ((x - 0.5) ** 2 + 4 * (y - 0.4) ** 2 < 0.04), pi / 50),
        (BALL, lambda x, y, z: x + 2 * y + 2 * z > 2.9, 2 * pi / 30),
        (ROD, lambda x, y, z: z > 0.5 + 0.2 * x + 0.1 * y, 2 * pi),
        (ROD, lambda x, y, z: x * x + y * y > 1 - 1e-9, 2 * pi),
    ],
)
def test_predicates_cut_faces_exactly(domain, test, area):
    partition = domain.partition((), [where(test)])
    chosen = sum(face.measure for face in partition.cells[0].boundary if face.part == 0)
    assert chosen * partition.frame.scale**2 == approx(area, rel=1e-11)


@pytest.mark.parametrize(
    ("selectors", "message"),
    [
        ([where(lambda x, y, z: z > 2)], "selects no part"),
        ([*named("top"), where(lambda x, y, z: x > 0.5)], "overlap on top"),
        (named("tpo"), "Did you mean 'top'"),
        ([where(lambda x, y, z: np.sin(5 * x) > y)], "cannot be followed"),
    ],
)
def test_bad_selectors_are_refused(selectors, message):
    with pytest.raises(ps.InputError, match=message):
        CUBE.partition((), selectors)


def test_corners_are_maximal_edges_with_their_wedges():
    corners = ELL.partition().corners
    (notch,) = [corner for corner in corners if corner.sectors[0].sweep > pi]
    assert len(corners) == 18 and (notch.length, notch.reach) == approx((1, 1))
    assert notch.sectors[0].sweep == approx(1.5 * pi) and np.linalg.det(notch.axes) == approx(1)
    angle = ELL.partition().cells[0].branch_angle(notch)
    assert [np.cos(angle), np.sin(angle)] @ notch.axes[:2] == approx([0.5**0.5, 0.5**0.5, 0])
    assert not BALL.partition().corners and not ROD.partition().corners


def test_a_change_of_part_is_a_corner():
    corners = CUBE.partition((), [where(lambda x, y, z: x > 0.3)]).corners
    level = [corner for corner in corners if corner.sectors[0].sweep == approx(pi)]
    assert len(level) == 4 and all(set(corner.parts) == {0, 1} for corner in level)


def test_an_edge_that_points_into_a_cell_has_no_branch_cut():
    partition = (ps.Box((-1, -1, -1), (1, 1, 1)) - CUBE).partition()
    edge = next(c for c in partition.corners if c.sectors[0].sweep > pi and c.axes[2, 2])
    (below,), (above,) = partition.cells[0].split(2, 0.0)
    assert partition.cells[0].branch_angle(edge) is None and below.branch_angle(edge) is None
    assert above.branch_angle(edge) is not None


def test_holes_are_deep_in_cavities_and_at_concave_centres():
    block = ps.Box((-1, -1, -1), (1, 1, 1)) - ps.Box((0, 0, 0), (0.2, 0.4, 0.2))
    cavity, dent = (block - ps.Ball((-1, -1, -1.1), 0.5)).partition().holes
    assert (*cavity.point, cavity.distance) == approx((0.1, 0.2, 0.1, 0.1), abs=0.11)
    assert cavity.distance == approx(0.1) and (*dent.point, dent.distance) == approx(
        (-1, -1, -1.1, 0.5)
    )


def test_periodic_faces_match_across_unequal_cells():
    block = CUBE - ps.Cylinder((-1, 0.5, 0.5), (2, 0.5, 0.5), 0.2, name="bore")
    partition = block.partition((), named("left", "right", "bore"))
    cells = split_at_random(partition.cells, np.random.default_rng(1), 12)
    shift, pieces = partition.translation(0, 1), partition.matches(cells, 0, 1)
    assert shift == approx([2, 0, 0])
    assert sum(face.measure for *_, face in pieces) == approx(4 - pi * 0.16)
    for _, other, face in pieces:
        assert cells[other].contains(face.rule(4).points + shift[:, None]).all()
    with pytest.raises(ps.InputError, match="No translation"):
        partition.translation(0, 2)


def test_only_a_whole_sphere_is_one():
    center, radius = BALL.partition().sphere(0)
    assert (*center, radius) == approx((0, 0, 0, 1))
    with pytest.raises(ps.InputError, match="whole sphere"):
        BALL.partition((), [where(lambda x, y, z: z > 0)]).sphere(0)


def test_rules_lie_on_the_surface_and_determine_polynomials():
    (cell,), _ = (BALL - ps.Ball((0, 0, 0), 0.9)).partition().cells[0].split(0, 0.3)
    for face in cell.boundary:
        points, weights, normals = face.rule(8)
        radii = np.linalg.norm(points, axis=0)
        assert abs(abs(radii - 0.95) - 0.05).max() < 1e-14
        assert normals == approx(np.sign(radii - 0.95) * points / radii, abs=1e-13)
        assert weights.sum() == approx(face.measure, rel=0.03)

    def basis(count):
        points, weights, _ = cell.rule(count)
        orders = [order for order in np.ndindex(6, 6, 6) if sum(order) < 6]
        return np.array([weights**0.5 * np.prod(points.T**order, axis=1) for order in orders]).T

    stretches = np.linalg.svdvals(basis(20) @ np.linalg.inv(np.linalg.qr(basis(8), mode="r")))
    assert 0.3 < stretches.min() and stretches.max() < 3


def test_integrals_follow_a_singular_edge():
    def density(points, _):
        return np.hypot(*points[:2]) ** (-2 / 3)

    wedge = ps.Cylinder((0, 0, -1), (0, 0, 1), 1) - ps.Box((0, 0, -2), (2, 2, 2))
    assert wedge.partition().cells[0].integral(density, 4, 1e-7) == approx(9 * pi / 4, rel=1e-6)


def test_the_triangulation_closes_each_region_and_converges():
    partition = ROD.partition([ps.Ball((0.8, 0, 0.2), 0.5), ps.Box((-2, -2, 0.8), (2, 2, 2))])
    errors = []
    for size in (0.2, 0.1):
        mesh = partition.triangulate(size)
        for region in range(len(partition.memberships)):
            own, other = (
                mesh.triangles[mesh.inside == region],
                mesh.triangles[mesh.outside == region],
            )
            triangles = np.vstack([own, other[:, ::-1]])
            sides = np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=2).reshape(-1, 2)
            assert sorted(sides.tolist()) == sorted(sides[:, ::-1].tolist())
        outer = mesh.outside < 0
        errors.append(pi - np.linalg.det(mesh.points.T[mesh.triangles[outer]]).sum() / 6)
        x, y, z = mesh.midpoints[:, outer]
        assert abs(np.maximum(np.hypot(x, y) - 1, abs(z) - 0.5)).max() < 1e-12
    assert errors[1] < 0.01 and errors[0] / errors[1] > 3


def test_a_face_in_small_distant_pieces_has_points_on_each():
    corners = ps.Box((-1, -1, 0), (1, 1, 1)) - ps.Cylinder((0, 0, 0.5), (0, 0, 2), 1.41)
    (top,) = [f for f in corners.partition((), named("top")).cells[0].boundary if f.part == 0]
    assert len(set(map(tuple, np.sign(top.rule(4).points[:2].T)))) == 4


@pytest.mark.parametrize("side", [-1, 1])
def test_a_cut_that_touches_a_tunnel_is_shared_once(side):
    low, high = sorted([side, -side / 4])
    domain = ps.Box((-1, -1, low), (1, 1, high)) - ps.Cylinder((-2, -1.7, 0), (2, 2.3, 0), 0.5)
    partition = domain.partition()
    height = partition.frame.to_unit(np.array([[0], [0], [side / 2]]))[2, 0]
    below, above = partition.cells[0].split(2, height)
    check_tiling(domain, partition, [*below, *above], np.random.default_rng(0))
