"""The batched core, below any problem: several fields, and one factorisation for many data."""

import numpy as np
import pytest
import sympy as sp
from solver_checks import CUBE, SQUARE

import pdesolve as ps
from pdesolve.solver.energy.operators import Loads, Sides, Volume
from pdesolve.solver.energy.system import System
from pdesolve.solver.energy.tables import Patches
from pdesolve.spaces.legendre import derivatives

HOLED = SQUARE - ps.Disk((0.4, 0.55), 0.2)
AXES = sp.symbols("x y z")


class Tensor:
    """-div(K ∇u) with constant K (F, F, d, d), and with u given all round."""

    dtype = float

    def __init__(self, tensor, is_exact=False):
        self.tensor, self.fields, self.exact = tensor, len(tensor), np.array([is_exact])

    def volume(self, patches, rows, points):
        stretch = patches.stretch[rows]
        local = np.einsum(
            "nak,ijkl,nbl,m->ijabnm", stretch, self.tensor, stretch, points[0, 0] ** 0
        )
        terms = [
            -(local[:, :, *axes] + local[:, :, *axes[::-1]]) / (1 + (axes[0] == axes[1]))
            if len(axes) == 2
            else 0 * local[:, :, 0, 0]
            for axes in derivatives(patches.dim)
        ]
        return Volume(np.stack(terms, axis=2), None, local)

    def on_sides(self, patches, faces):
        normals = faces.normals[:, faces.sides[1]]
        film = np.tile(0 * faces.weights, self.fields)
        conormals = np.einsum("asq,ijab->ijbsq", normals, self.tensor)
        return Sides(conormals, 0 * normals[0], film[faces.inner :] == 0, film)


def elastic(dim, lame=3.0):
    """The stress (i, a) that the derivative of field j along axis b makes."""
    eye = np.eye(dim)
    pairs = (np.einsum(f"{axes}->ijab", eye, eye) for axes in ("ia,jb", "ij,ab", "ib,ja"))
    return lame * next(pairs) + sum(pairs)


def patches_of(domain, halvings, degree):
    partition = domain.partition()
    cells = partition.cells
    for axis in [*range(domain.dim)] * halvings:
        halves = (c.split(axis, (c.lower + c.upper)[axis] / 2) for c in cells)
        cells = [cell for both in halves for half in both for cell in half]
    return Patches(partition, cells, degree)


def sampled(formulas, points):
    """(n, 1, F m)."""
    function = sp.lambdify(AXES[: len(points)], list(formulas))
    return np.hstack([each + 0 * points[0] for each in function(*points)])[:, None]


def error_of(tensor, exact, patches, is_exact=False):
    system, faces = System(Tensor(tensor, is_exact), patches), patches.faces
    sources = [
        -sum(k * sp.diff(exact[j], AXES[a], AXES[b]) for (j, a, b), k in np.ndenumerate(row))
        for row in tensor
    ]
    given = sampled(exact, faces.points)
    given[: faces.inner] = 0
    solved = system.solve(Loads([sampled(sources, each.points) for each in system.batches], given))
    points = faces.points[:, faces.inner :]
    inner = faces.points[:, : faces.inner]
    return max(
        abs(system.values(solved.polynomials[rows], rows, at) - sampled(exact, at)).max()
        for rows, at in ((faces.left[faces.inner :], points), (faces.right, inner))
    )


@pytest.mark.parametrize("degree", [3, 5])
def test_plane_elasticity_converges_with_the_power_p_plus_one(degree):
    x, y, _ = AXES
    exact = [sp.sin(x + 2 * y), sp.exp(x) * sp.cos(y)]
    coarse, fine = (error_of(elastic(2), exact, patches_of(SQUARE, n, degree)) for n in (2, 3))
    assert np.log2(coarse / fine) > degree + 0.5
    assert fine < 10.0 ** (1 - degree)


@pytest.mark.parametrize("is_exact", [False, True])
@pytest.mark.parametrize("domain", [HOLED, CUBE], ids=["holed", "cube"])
def test_an_elastic_body_under_its_weight_is_solved_to_rounding(domain, is_exact):
    x, y, z = AXES
    exact = [x * y + y**2, x**2 - 3 * y**2 + x, z * x + z**2][: domain.dim]
    assert error_of(elastic(domain.dim), exact, patches_of(domain, 1, 4), is_exact) < 1e-9


def test_a_solution_is_the_source_of_the_next_with_the_same_factors():
    """Inverse iteration finds the lowest eigenvalue of the square [-1, 1]², which is π² / 2."""
    patches = patches_of(SQUARE, 2, 8)
    system, zero = System(Tensor(np.eye(2)[None, None]), patches), 0 * patches.faces.weights
    ((rows, points, _),) = system.batches
    values = np.ones((len(rows), 1, points.shape[2]))
    for _ in range(16):
        solved = system.solve(Loads([values], zero[:, None]))
        before, values = values, system.values(solved.polynomials[rows], rows, points)
    assert before.max() / values.max() == pytest.approx(np.pi**2 / 2, rel=1e-8)


def test_a_solution_is_the_data_of_another_problem():
    """Δ²w = 1 with w = Δw = 0 is Navier's plate, whose middle sinks by 0.00406235."""
    moment = ps.solve(ps.Problem(-ps.laplacian(ps.u) == 1, SQUARE, ps.u == 0), 1e-7)
    plate = ps.solve(ps.Problem(-ps.laplacian(ps.u) == moment, SQUARE, ps.u == 0), 1e-6)
    assert plate(0.5, 0.5) == pytest.approx(0.00406235266, rel=2e-6)
