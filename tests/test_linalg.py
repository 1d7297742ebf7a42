"""The factorisations, against dense references."""

import numpy as np
import pytest

from pdesolve.linalg.condense import condense
from pdesolve.linalg.dense import Update, back_substitute
from pdesolve.linalg.dissection import Cholesky, Ordering
from pdesolve.linalg.multifrontal import Factors, mirrored
from pdesolve.linalg.twolevel import TwoLevel

pytestmark = pytest.mark.parametrize("is_complex", [False, True])


def normal(random, is_complex, *shape):
    values = random.standard_normal((2, *shape))
    return values[0] + 1j * values[1] if is_complex else values[0]


def test_an_update_solves_stacked_least_squares(is_complex):
    random = np.random.default_rng(0)
    triangle, rows = np.triu(normal(random, is_complex, 9, 9)), normal(random, is_complex, 30, 9)
    rhs = normal(random, True, 39, 2)
    expected = np.linalg.lstsq(np.vstack([triangle, rows]), rhs)[0]
    update = Update(triangle, rows)
    found = back_substitute(update.triangle, update.apply(rhs, adjoint=True)[:9])
    assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("shared_rows", [0, 5, 40])
def test_a_condensed_node_keeps_its_least_squares_solution(is_complex, shared_rows):
    """Shared rows that see only a few columns leave the other directions to the node alone."""
    random = np.random.default_rng(1)
    own, shared = normal(random, is_complex, 50, 12), np.zeros((shared_rows, 12))
    shared = shared + 30 * normal(random, is_complex, shared_rows, 12) * (np.arange(12) < 4)
    rhs, data = normal(random, is_complex, 50, 2), normal(random, is_complex, shared_rows, 2)
    expected = np.linalg.lstsq(np.vstack([own, shared]), np.vstack([rhs, data]))[0]
    factor, y, left = condense(own, shared, rhs, np.full(12, 1e-14))
    if shared_rows:
        assert factor.visible.shape == (12, 4)
        left[12:] += data
        y = y + factor.lift(np.linalg.lstsq(factor.block, left)[0])
    assert back_substitute(factor.triangle, y) == pytest.approx(expected, abs=1e-11)


def test_nested_dissection_inverts_a_grid_of_blocks(is_complex):
    random = np.random.default_rng(2)
    centers = np.indices((9, 8)).reshape(2, -1).T.astype(float)
    sizes = random.integers(5, 20, len(centers)).tolist()
    ends = np.cumsum([0, *sizes])
    dense = np.eye(ends[-1], dtype=complex if is_complex else float) * 1.01
    blocks = [{} for _ in sizes]
    for i, j in np.argwhere(np.triu(abs(centers[:, None] - centers).sum(axis=2) == 1)).tolist():
        blocks[i][j] = block = 0.02 * normal(random, is_complex, sizes[i], sizes[j])
        blocks[j][i] = block.conj().T
        rows, columns = slice(*ends[i : i + 2]), slice(*ends[j : j + 2])
        dense[rows, columns], dense[columns, rows] = block, block.conj().T
    ordering = Ordering(sizes, centers, [set(row) for row in blocks])
    assert len(ordering.fronts) > 3
    rhs = normal(random, True, ends[-1], 3)
    found = Cholesky(ordering, blocks, 0.01).solve(rhs)
    assert found == pytest.approx(np.linalg.solve(dense, rhs), abs=1e-11)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["general", "positive", "indefinite"])
def test_the_multifrontal_factors_agree_with_a_dense_solve(kind, seed, is_complex):
    random, count, size = np.random.default_rng(seed), 60, 1 + 4 * seed
    places = random.random((count, 2))
    rows, columns = np.nonzero(np.linalg.norm(places - places[:, None], axis=2) < 0.2)
    blocks = random.normal(size=(len(rows), size, size)) * (1j if is_complex else 1)
    if kind != "general":
        blocks = blocks + blocks[np.lexsort((rows, columns))].mT
    signs = np.where((kind == "indefinite") & (np.arange(count) % 9 == 0), -1, 1)
    blocks[rows == columns] += 20 * size * np.eye(size) * signs[:, None, None]
    dense = np.zeros((count, size, count, size), blocks.dtype)
    dense[rows, :, columns] = blocks
    dense, rhs = dense.reshape(count * size, -1), random.normal(size=(count, size, 3))
    factors = Factors(rows, columns, blocks, kind != "general" and not is_complex)
    for matrix, transposed in ((dense, False), (dense.T, True)):
        wanted = np.linalg.solve(matrix, rhs.reshape(-1, 3)).reshape(rhs.shape)
        np.testing.assert_allclose(factors.solve(rhs, transposed), wanted, atol=1e-12)


def grid_of_blocks(count, size):
    """The upper blocks of a positive matrix on a square grid. Each first unknown is soft."""
    nodes, random = np.arange(count**2).reshape(count, -1), np.random.default_rng(0)
    first = np.r_[nodes[:-1].ravel(), nodes[:, :-1].ravel()]
    second = np.r_[nodes[1:].ravel(), nodes[:, 1:].ravel()]
    links = random.normal(size=(len(first), size, size))
    links = links @ links.mT / size + np.eye(size)
    own = np.tile(np.diag([1e-4] + [5.0] * (size - 1)), (count**2, 1, 1))
    np.add.at(own, np.r_[first, second], np.r_[links, links])
    return np.r_[: count**2, first], np.r_[: count**2, second], np.r_[own, -links]


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_single_precision_and_two_levels_come_close_at_any_scale(scale, is_complex):
    rows, columns, blocks = grid_of_blocks(30, 5)
    rhs = scale * normal(np.random.default_rng(1), is_complex, 900, 5, 3)
    rhs[:, 0] += scale
    rhs[..., 2] = 0
    wanted, single = Factors(*mirrored(rows, columns, blocks), True).solve(rhs), blocks.astype("f")
    coarse = np.tile(np.eye(5, 1, dtype="f"), (900, 1, 1))
    direct = Factors(*mirrored(rows, columns, single), True)
    for inverse in (direct, TwoLevel(rows, columns, single, coarse)):
        assert np.linalg.norm(inverse.solve(rhs) - wanted) < 1e-2 * np.linalg.norm(wanted)
