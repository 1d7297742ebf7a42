"""Exported meshes fill the domain, follow the solution, and hold it in every format."""

import sys

import meshio
import netCDF4
import numpy as np
import pytest
from solved_cases import CASES, solved

import pdesolve as ps
from pdesolve import laplacian, u, x, y
from pdesolve.geometry.meshfiles.topology import pair_up
from pdesolve.results.formats import FORMATS


def exported(solution, path, **options):
    """Points (n, d), cells and values."""
    solution.export(path, **options)
    mesh = meshio.read(path, "gmsh" if path.suffix == ".msh" else None)
    data = mesh.point_data
    assert ("u" in data) != ("u_real" in data)
    values = data["u_real"] + 1j * data["u_imag"] if solution.is_complex else data["u"]
    return mesh.points[:, : solution.domain.dim], mesh.cells[0].data, values.ravel()


def measures(points, cells):
    return np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]) / (4 * points.shape[1] - 6)


@pytest.mark.parametrize("name", ["corner", "materials", "waves", "plain", "prism", "faceted"])
def test_the_mesh_fills_the_domain_and_follows_the_solution(name, tmp_path):
    solution, exact = solved(name), CASES[name][1]
    points, cells, values = exported(solution, tmp_path / "out.vtu")
    np.testing.assert_allclose(values, exact(*points.T), atol=1e-5)
    sizes = measures(points, cells)
    assert sizes.min() > 0
    assert sizes.sum() == pytest.approx(solution.domain.measure, rel=2e-3)
    errors = abs(values[cells].mean(axis=1) - exact(*points[cells].mean(axis=1).T))
    assert errors @ sizes / sizes.sum() < 2e-3 * np.ptp(np.quantile(values.real, [0.01, 0.99]))


def test_tetrahedra_join_up_and_leave_holes_empty(tmp_path):
    solution = solved("drilled")
    points, cells, _ = exported(solution, tmp_path / "out.vtu", size=0.15)
    faces = cells[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3)
    a, b, c = points[faces[pair_up(faces)[0]].T]
    area = 10 - 2 * np.pi / 16 + np.pi / 2 - np.pi * 0.09 / 4
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(area, 5e-3)
    assert measures(points, cells).sum() == pytest.approx(solution.domain.measure, rel=3e-3)


@pytest.mark.parametrize(
    "domain",
    [
        ps.Rectangle((0, 0), (1, 1)) - ps.Disk((1, 1), 1),
        ps.Rectangle((0, 0), (1, 1)) - ps.Polygon([(0.3, 0.5), (2, 0.6), (2, 0.601), (0.41, 0.51)]),
        ps.Disk((1e6, 0), 1e-2) | ps.Disk((1e6, 1), 2e-2),
    ],
    ids=["cusps", "slit", "specks"],
)
def test_awkward_outlines_are_filled(domain, tmp_path):
    features = ps.RidgeFeatures.around(domain, 2)
    solution = ps.solve(ps.Problem(laplacian(u) == 0, domain, bc=u == y), features=features)
    points, cells, values = exported(solution, tmp_path / "out.vtu")
    assert measures(points, cells).sum() == pytest.approx(domain.measure, rel=2e-3)
    assert domain.contains(*points[cells].mean(axis=1).T).all()
    assert np.isfinite(values).all()


def test_a_jump_in_the_data_is_graded_locally(tmp_path):
    square = ps.Rectangle((0, 0), (1, 1))
    solution = ps.solve(ps.Problem(laplacian(u) == 0, square, {"top": u == 1, ...: u == 0}), 1e-3)
    points, cells, _ = exported(solution, tmp_path / "out.vtu")
    assert len(points) < 20_000
    assert 0 < measures(points, cells).min() < 1e-8


def test_halving_the_size_quarters_the_error(tmp_path):
    errors = []
    for size in (0.1, 0.05):
        points, cells, values = exported(solved("plain"), tmp_path / "out.vtu", size=size)
        middles, means = points[cells[:, :2]].mean(axis=1), values[cells[:, :2]].mean(axis=1)
        errors.append(np.quantile(abs(means - middles.prod(axis=1) - 1), 0.7))
    assert errors[1] < 0.05**2 / 8
    assert errors[1] < errors[0] / 3


def test_no_node_sits_on_a_point_source(tmp_path):
    problem = ps.Problem(-laplacian(u) == ps.delta((0, 0)), ps.Disk((0, 0), 1), bc=u == 0)
    points, _, values = exported(ps.solve(problem), tmp_path / "out.vtu")
    np.testing.assert_allclose(values, -np.log(np.hypot(*points.T)) / (2 * np.pi), atol=1e-5)
    assert 1 < values.max() < 2.5


@pytest.mark.parametrize("value", [0, 3, 1e-30 * x * y])
def test_flat_and_tiny_solutions_get_small_meshes(value, tmp_path):
    problem = ps.Problem(laplacian(u) == 0, ps.Rectangle((0, 0), (1, 1)), bc=u == value)
    _, _, values = exported(ps.solve(problem), tmp_path / "out.vtu")
    assert len(values) < 3000
    assert np.isfinite(values).all()


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("name", ["materials", "faceted"])
def test_every_format_keeps_the_values(name, suffix, tmp_path):
    points, cells, values = exported(solved(name), tmp_path / f"out{suffix}", size=0.5)
    np.testing.assert_allclose(values, CASES[name][1](*points.T), atol=1e-9)
    assert len(cells) > 10
    assert [path.name for path in tmp_path.iterdir()] == [f"out{suffix}"]


@pytest.mark.parametrize("name", ["materials", "prism"])
def test_xdmf_is_written_and_read_without_h5py(name, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    solved(name).export(tmp_path / "out.xdmf", size=0.5)
    measure = ps.read_domain(tmp_path / "out.xdmf").measure
    assert measure == pytest.approx(solved(name).domain.measure, rel=2e-2)


def test_exodus_files_have_the_layout_that_they_declare(tmp_path):
    solved("plain").export(tmp_path / "out.e", size=0.5)
    with netCDF4.Dataset(tmp_path / "out.e") as file:
        assert file.file_size == 1
        expected = file["coordx"][:] * file["coordy"][:] + 1
        np.testing.assert_allclose(file["vals_nod_var1"][0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.stl", {}, "no format that holds values.*vtu"),
        ("out.mesh", {}, "no format that holds values"),
        ("out", {}, "no format"),
        ("out.npz", {}, "solution.save"),
        ("out.vtu", {"size": -1}, "size"),
        ("out.vtu", {"size": 1e-9}, "larger size"),
        ("out.med", {}, "pip install h5py"),
    ],
)
def test_a_refused_export_keeps_the_old_file(name, options, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / name).write_text("old")
    with pytest.raises(ps.InputError, match=message):
        solved("corner").export(tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
