"""Solids from flat and second-order triangles."""

import numpy as np
import pytest
from pytest import approx
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from solid_checks import check_divergence, check_tiling, split_at_random

import pdesolve as ps
from pdesolve.geometry.records import restore
from pdesolve.geometry.solid.facets import solid_from_facets

TURN = Rotation.from_rotvec([0.3, 0.5, 0.7]).as_matrix()


def voxels(materials):
    """The arguments for the unit cubes with a material above zero."""
    padded, rows = np.pad(materials, 1), []
    for cell in np.ndindex(*(np.array(padded.shape) - 1)):
        for step, first, second in (np.roll(np.eye(3, dtype=int), -k, axis=0) for k in range(3)):
            inside, outside = padded[cell], padded[tuple(cell + step)]
            square = cell + step + np.array([0 * step, first, first + second, second]) - 1
            if not inside:
                inside, outside, square = outside, inside, square[::-1]
            if inside != outside:
                regions = frozenset({str(inside)}), frozenset({str(outside)}) if outside else None
                rows += [(square[nodes], *regions) for nodes in ([0, 1, 2], [0, 2, 3])]
    corners, inside, outside = zip(*rows)
    points, triangles = np.unique(np.vstack(corners), axis=0, return_inverse=True)
    return points.astype(float), triangles.reshape(-1, 3), None, inside, outside


def quadratic_ball(count):
    heights, angles = np.linspace(-1, 1, 2 * count + 1)[1::2], 2.399963 * np.arange(count)
    points = np.column_stack([np.cos(angles), np.sin(angles), heights / (1 - heights**2) ** 0.5])
    points /= np.linalg.norm(points, axis=1)[:, None]
    corners = ConvexHull(points).simplices
    corners = np.where(np.linalg.det(points[corners])[:, None] > 0, corners, corners[:, ::-1])
    sides = np.sort(np.stack([corners, np.roll(corners, -1, axis=1)], axis=2)).reshape(-1, 2)
    sides, numbers = np.unique(sides, axis=0, return_inverse=True)
    middles = points[sides].sum(axis=1)
    points = np.vstack([points, middles / np.linalg.norm(middles, axis=1)[:, None]])
    return solid_from_facets(points, np.hstack([corners, count + numbers.reshape(-1, 3)]))


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_coplanar_facets_become_one_face(precision):
    points, *rest = voxels(np.ones((5, 5, 5), int))
    points = (points @ TURN).astype(precision)
    cube = solid_from_facets(points, *rest)
    partition = cube.partition()
    assert (len(partition.cells[0].boundary), len(partition.corners)) == (6, 12)
    assert cube.measure == approx(125, rel=1e-6) and cube.contains(*points.T).all()


@pytest.mark.parametrize("turn", [np.eye(3), TURN])
def test_regions_that_touch_along_edges_are_separate_cells(turn):
    points, *rest = voxels(1 + np.indices((2, 2, 2)).sum(axis=0) % 2)
    board, rng = solid_from_facets(points @ turn, *rest), np.random.default_rng(0)
    partition = board.partition(["1"])
    assert set(board.region_names) == {"1", "2"} and len(partition.cells) == 8
    assert sum(len(corner.sectors) == 4 for corner in partition.corners) == 6
    check_tiling(board, partition, split_at_random(partition.cells, rng, 6), rng)
    assert restore(board.record()).partition(["2"]).memberships == [(True,), (False,)]


def test_mesh_regions_survive_set_operations():
    layers = solid_from_facets(*voxels(np.array([[[1, 2]]])))
    partition = (layers - ps.Cylinder((0.5, 0.5, 1.5), (0.5, 0.5, 3), 0.2)).partition(["2"])
    volumes = {partition.memberships[cell.region]: cell.measure for cell in partition.cells}
    assert volumes == approx({(True,): 1 - 0.02 * np.pi, (False,): 1})


def test_second_order_facets_converge_at_fourth_order():
    coarse, fine = (1 - quadratic_ball(count).measure / (4 * np.pi / 3) for count in (40, 160))
    assert fine < 2e-4 and coarse / fine > 12


def test_cells_tile_a_second_order_solid():
    ball, rng = quadratic_ball(30), np.random.default_rng(2)
    partition = ball.partition()
    cells = split_at_random(partition.cells, rng, 6)
    check_tiling(ball, partition, cells, rng)
    check_divergence(cells[0])


def test_an_open_surface_is_refused():
    points, triangles, *_ = voxels(np.ones((1, 1, 1), int))
    with pytest.raises(ps.InputError, match="not closed"):
        solid_from_facets(points, triangles[1:]).partition()
