"""Exported meshes fill the domain, follow the solution, and hold it in every format."""

import sys

import meshio
import netCDF4
import numpy as np
import pytest
import sympy as sp
from solved_cases import CASES, INCLUSION, solved

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x, y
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


def with_fields(solution, path, size=None, **fields):
    solution.export(path, size, fields=fields)
    return meshio.read(path, "gmsh" if path.suffix == ".msh" else None)


def vector(mesh, name):
    data = mesh.point_data
    return data[name] if name in data else np.column_stack([data[f"{name}_{a}"] for a in "xyz"])


@pytest.mark.parametrize("suffix", {kind: suffix for suffix, kind in FORMATS.items()}.values())
def test_every_format_keeps_both_sides_of_a_complex_flux(suffix, tmp_path):
    k = ps.piecewise({INCLUSION: 9, ...: 1})
    mesh = with_fields(solved("materials"), tmp_path / f"out{suffix}", 0.3, q=k * grad(u), k=k)
    cells, data = mesh.cells[0].data, mesh.cell_data
    if suffix in (".ply", ".h5m"):
        regions = mesh.point_data["region"][cells[:, 0]]
    else:
        regions = data["avsucd:material" if suffix == ".avs" else "region"][0].ravel()
    inside = np.linalg.norm(mesh.points[cells].mean(axis=1), axis=1) < 0.4
    assert (regions == inside).all()
    assert (mesh.point_data["k"].ravel()[cells].T == np.where(inside, 9, 1)).all()
    flux = (vector(mesh, "q_real") + 1j * vector(mesh, "q_imag"))[cells] / (1 + 2j)
    np.testing.assert_allclose(flux[inside] - [1.8, 0, 0], 0, atol=1e-3)
    slope = 1 + 0.128 / (mesh.points[cells[~inside], :2] @ [1, 1j]) ** 2
    np.testing.assert_allclose(flux[~inside] @ [1, -1j, 0], slope, atol=1e-3)


def test_no_tetrahedron_mixes_the_sides_of_a_round_interface(tmp_path):
    core = ps.Ball((0, 0, 0), 0.4)
    k = ps.piecewise({core: 9, ...: 1})
    source = ps.piecewise({ps.Ball((0, 0, 0), 0.4): 0, ...: 0})  # The same shape again.
    solution = ps.solve(ps.Problem(div(k * grad(u)) == source, ps.Ball((0, 0, 0), 1), u == x), 1e-3)
    mesh = with_fields(solution, tmp_path / "out.vtu", 0.08, k=k, slope=grad(u))
    cells, (regions,) = mesh.cells[0].data, mesh.cell_data["region"]
    assert (mesh.point_data["k"][cells].T == 1 + 8 * regions).all()
    uniform = [3 / (11 - 8 * 0.4**3), 0, 0]
    np.testing.assert_allclose(
        mesh.point_data["slope"][cells[regions == 1]] - uniform, 0, atol=5e-3
    )


def test_regions_of_a_loaded_solution_are_numbered_by_their_names(tmp_path):
    solved("faceted").save(tmp_path / "u.npz")
    loaded = ps.load(tmp_path / "u.npz")
    mesh = with_fields(loaded, tmp_path / "out.vtu", 0.3, slope=grad(u)[2])
    cells, (regions,) = mesh.cells[0].data, mesh.cell_data["region"]
    is_upper = mesh.points[cells, 2].mean(axis=1) > 0
    names = np.array(loaded.domain.region_names)[regions - 1]
    assert (names == np.where(is_upper, "upper", "lower")).all()
    np.testing.assert_allclose(
        mesh.point_data["slope"][cells].T - np.where(is_upper, 0.25, 1), 0, atol=1e-6
    )


def test_a_step_of_a_field_gets_its_own_line_of_nodes(tmp_path):
    mesh = with_fields(solved("plain"), tmp_path / "out.vtu", 0.3, step=sp.Heaviside(x - 2.1))
    cells = mesh.cells[0].data
    assert (mesh.point_data["step"][cells].T == (mesh.points[cells, 0].mean(axis=1) > 2.1)).all()
    assert not mesh.cell_data["region"][0].any()


def test_vectors_and_matrices_have_the_axes_of_the_user(tmp_path):
    shear = np.array([[1, 2], [3, 4]])
    mesh = with_fields(solved("fibres"), tmp_path / "out.vtu", 0.3, slope=grad(u), shear=shear)
    xs, ys, zeros = mesh.points.T
    exact = [ys - 2 * 47.52 / 64.36 * xs, xs, zeros]
    np.testing.assert_allclose(mesh.point_data["slope"].T, exact, atol=1e-5)
    assert (mesh.point_data["shear"] == [1, 2, 0, 3, 4, 0, 0, 0, 0]).all()


def test_an_unbounded_flux_is_finite_at_its_corner_and_exact_elsewhere(tmp_path):
    mesh = with_fields(solved("corner"), tmp_path / "out.vtu", 0.1, slope=abs(grad(u)), root=u**0.5)
    radii, sizes = np.linalg.norm(mesh.points, axis=1), mesh.point_data["slope"]
    np.testing.assert_allclose(sizes[radii > 0], 2 / 3 * radii[radii > 0] ** (-1 / 3), rtol=1e-3)
    assert 1 < sizes[radii.argmin()] / sizes[radii > 0].max() < 3
    assert np.isfinite(mesh.point_data["root"]).all()


@pytest.mark.parametrize("suffix", [".vtu", ".xdmf"])
def test_names_stay_text(suffix, tmp_path):
    name = 'Wärme "q" <a & b>'
    mesh = with_fields(solved("plain"), tmp_path / f"out{suffix}", 0.5, **{name: x})
    np.testing.assert_allclose(mesh.point_data[name], mesh.points[:, 0])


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
        ("out.vtu", {"fields": [u]}, "by name"),
        ("out.vtu", {"fields": {1: u}}, "cannot name a field"),
        ("out.vtu", {"fields": {" ": u}}, "cannot name a field"),
        ("out.vtu", {"fields": {"a\nb": u}}, "cannot name a field"),
        ("out.vtu", {"fields": {"u": 2 * u}}, "another name"),
        ("out.vtu", {"fields": {"region": 1}}, "another name"),
        ("out.vtu", {"fields": {"q": "u"}}, "'q'.*not an expression"),
        ("out.vtu", {"fields": {"q": dn(u)}}, "'q'.*normal"),
        ("out.vtu", {"fields": {"q": sp.log(x)}}, "'q'.*not finite at"),
        ("out.vtu", {"fields": {"q": ps.piecewise({x < 0: grad(u), ...: 0})}}, "one kind"),
        ("out.vtu", {"fields": {"a": 1j * u, "a_real": u}}, "two arrays named 'a_real'"),
        ("out.vtk", {"fields": {"heat flux": u}}, "cannot hold.*vtu"),
        ("out.e", {"fields": {"q" * 31: grad(u)}}, "too long"),
        ("out.dat", {"fields": {"X": u}}, "keeps the name"),
        ("out.ply", {"fields": {"q": grad(u), "q_x": u}}, "two arrays"),
    ],
)
def test_a_refused_export_keeps_the_old_file(name, options, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / name).write_text("old")
    with pytest.raises(ps.InputError, match=message):
        solved("corner").export(tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
