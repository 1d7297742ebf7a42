"""Strong anisotropy on a slant, which is solved along turned axes."""

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest
import sympy as sp
from solver_checks import SQUARE, checked, distance

import pdesolve as ps
from pdesolve import diff, div, dot, grad, nx, ny, u, x, y

FIBRE = np.array([np.cos(0.5), np.sin(0.5)])
K = np.eye(2) + 99 * np.outer(FIBRE, FIBRE)
HOLE = ps.Ellipse((3.4, 1.5), (0.2, 0.1), name="hole")
PLATE = ps.Rectangle((3, 1), (4, 2)) - HOLE
EXACT = sp.sin(2 * x + y) + x * y


def planted(scale=1):
    def operator(f):
        return -div(scale * K @ grad(f)) + dot((y, 2), grad(f)) + 3 * f

    def robin(f):
        return dot((nx, ny), K @ grad(f)) + (2 + nx) * f

    bc = {"hole": robin(u) == robin(EXACT), "top": robin(u) == robin(EXACT), ...: u == EXACT}
    return ps.Problem(operator(u) == operator(EXACT), PLATE, bc)


@pytest.fixture(scope="module", params=["energy", "least_squares"])
def solution(request):
    return checked(planted(1 + x / 4), EXACT, 1e-7, form=request.param)


def test_the_axes_follow_the_fibres(solution):
    assert solution.layout.angle == pytest.approx(0.5)


def test_derivatives_are_along_the_user_s_axes(solution):
    point = {x: 3.7, y: 1.2}
    wanted = [float(EXACT.diff(axis).subs(point)) for axis in (x, y)]
    assert solution.grad(3.7, 1.2) == pytest.approx(wanted, rel=1e-5)
    assert abs(solution.residual(3.7, 1.2)) < 1e-2
    (patch,) = (each for each in solution.patches if each.contains(3.7, 1.2))
    rebuilt = patch.network(3.7, 1.2) + patch.singular_part(3.7, 1.2)
    assert rebuilt == pytest.approx(solution(3.7, 1.2), abs=1e-8)
    assert (patch.bounds[0] <= (3.7, 1.2)).all() and (patch.bounds[1] >= (3.7, 1.2)).all()


def test_integrals_with_normals_derivatives_and_regions(solution):
    top = sp.integrate((EXACT.diff(x) + EXACT.diff(y)).subs(y, 2), (x, 3, 4))
    assert solution.integrate(diff(u, x) + ny * diff(u, y), "top") == pytest.approx(
        float(top), rel=1e-5
    )
    inside = sp.integrate(EXACT.diff(x, y), (x, 3.7, 4), (y, 1, 2))
    found = solution.integrate(diff(diff(u, x), y), ps.Rectangle((3.7, 0), (5, 3)))
    assert found == pytest.approx(float(inside), rel=1e-4)


def test_pictures_meshes_and_files(solution, tmp_path):
    figure = solution.plot(diff(u, x))
    (image,) = figure.axes[0].images
    assert image.get_extent() == pytest.approx([3, 4, 1, 2])
    assert image.get_array()[0, -1] == pytest.approx(2 * np.cos(9) + 1, abs=0.02)
    plt.close(figure)
    plt.close(solution.plot_patches())
    solution.export(tmp_path / "u.vtu", size=0.1)
    mesh = meshio.read(tmp_path / "u.vtu")
    wanted = sp.lambdify((x, y), EXACT)(*mesh.points.T[:2])
    np.testing.assert_allclose(mesh.point_data["u"], wanted, atol=1e-5)
    solution.save(tmp_path / "u.npz")
    loaded = ps.load(tmp_path / "u.npz")
    assert loaded.layout == solution.layout
    assert distance(loaded, solution) < 1e-11
    assert distance(ps.solve(planted(2), layout=loaded.layout), EXACT) < 1e-6


def test_a_turned_layout_is_refused_for_gridded_data(solution):
    source = ps.gridded(np.eye(3), ((3, 1), (4, 2)))
    with pytest.raises(ps.InputError, match="slanted fibres"):
        ps.solve(ps.Problem(ps.laplacian(u) == source, PLATE, u == 0), layout=solution.layout)


def test_narrow_data_are_found_along_turned_axes():
    """All of a thin sheet of source leaves through the boundary."""
    sheet = sp.exp(-(((x - 0.3) / 0.01) ** 2)) / (0.01 * np.pi**0.5)
    solution = ps.solve(ps.Problem(-div(K @ grad(u)) == sheet, SQUARE, u == 0), 1e-3)
    assert solution.integrate(dot((nx, ny), K @ grad(u)), ...) == pytest.approx(-1, rel=1e-2)


def test_ten_thousand_to_one_takes_few_patches():
    """Between the fibres through two corners, u is the parabola along each."""
    tensor = np.eye(2) + 9999 * np.outer(FIBRE, FIBRE)
    solution = ps.solve(ps.Problem(-div(tensor @ grad(u)) == 1e4, SQUARE, u == 0), 1e-5)
    assert solution(0.5, 0.5) == pytest.approx(1e4 / tensor[0, 0] / 8, rel=1e-5)
    assert len(solution.patches) < 100
