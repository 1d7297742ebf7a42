"""Saved solutions come back whole, old files keep opening, and bad ones are refused."""

import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest
from numpy.polynomial import chebyshev, legendre, polynomial
from solved_cases import CASES, INCLUSION, L_SHAPE, scattered, solved, wedge

import pdesolve as ps
from pdesolve import dn, dot, grad, laplacian, u, x
from pdesolve.results import archive

STORED = Path(__file__).parent / "stored" / "format1"


def contents_of(name):
    with archive.reading(STORED / f"{name}.npz") as contents:
        return contents


def cells_in(node):
    for cell in node.get("cells", ()):
        yield cell
        yield from cells_in(cell)


@pytest.mark.parametrize("name", CASES)
def test_a_solution_comes_back_whole(name, tmp_path):
    solution = solved(name)
    solution.save(tmp_path / "saved")
    loaded, points = ps.load(tmp_path / "saved"), scattered(solution.domain)
    np.testing.assert_array_equal(loaded(*points), solution(*points))
    np.testing.assert_array_equal(loaded.grad(*points), solution.grad(*points))
    assert (loaded.layout, loaded.report) == (solution.layout, solution.report)
    assert loaded.domain.boundary_names == solution.domain.boundary_names
    assert np.isnan(loaded(*(loaded.domain.bounds[1] + 1)))
    with pytest.raises(ps.InputError, match="does not hold its equation"):
        loaded.residual(*points)


@pytest.mark.parametrize(
    "path", sorted(STORED.parent.glob("format[12]/*.npz")), ids=lambda p: p.stem
)
def test_a_stored_file_still_opens(path, tmp_path):
    loaded, exact = ps.load(path), CASES[path.stem][1]
    points = scattered(loaded.domain)
    np.testing.assert_allclose(loaded(*points), exact(*points), atol=1e-7)
    step = 1e-6 * np.eye(len(points))[:, :1]
    slopes = (exact(*points + step) - exact(*points - step)) / 2e-6
    np.testing.assert_allclose(loaded.grad(*points)[0], slopes, atol=1e-5)
    assert 0 < loaded.error_estimate < 1e-6
    for patch in loaded.patches:
        own = points[:, patch.contains(*points)][:, :3]
        rebuilt = patch.network(*own) + patch.singular_part(*own)
        np.testing.assert_allclose(rebuilt, exact(*own), atol=1e-7)
    loaded.save(tmp_path / "again.npz")
    np.testing.assert_array_equal(ps.load(tmp_path / "again.npz")(*points), loaded(*points))


def test_stored_names_and_regions_serve_integrals():
    corner, materials, faceted, drilled = (
        ps.load(STORED / f"{name}.npz") for name in ("corner", "materials", "faceted", "drilled")
    )
    assert corner.integrate(dn(u), over="a") == pytest.approx(-1)
    energy = materials.integrate(dot(grad(u), grad(u)), over=INCLUSION)
    assert energy == pytest.approx((0.2 + 0.4j) ** 2 * np.pi * 0.16)
    assert materials.integrate(dn(u), over="rim") == pytest.approx(0, abs=1e-9)
    assert faceted.integrate(u, over="upper") == pytest.approx(1 / 96)
    assert faceted.integrate(u, over="lower") == pytest.approx(-1 / 24)
    bore = drilled.integrate(1, over="bore")
    assert bore == pytest.approx(np.pi / 2)


@pytest.mark.parametrize("name", ["materials", "faceted"])
def test_a_stored_solution_plots_and_exports(name, tmp_path):
    loaded = ps.load(STORED / f"{name}.npz")
    for figure in (loaded.plot(), loaded.plot_patches()):
        assert figure.axes[0].collections
        plt.close(figure)
    loaded.export(tmp_path / "out.vtu", size=0.3)
    mesh = meshio.read(tmp_path / "out.vtu")
    exact = CASES[name][1](*mesh.points.T[: loaded.domain.dim])
    np.testing.assert_allclose(next(iter(mesh.point_data.values())), exact.real, atol=1e-9)


def test_a_stored_layout_serves_another_solve():
    loaded = ps.load(STORED / "waves.npz")
    problem = ps.Problem(laplacian(u) == 0, loaded.domain, bc=u == x)
    again = ps.solve(problem, layout=loaded.layout)
    assert len(again.patches) == len(loaded.patches) > 1
    assert again(2.5, 0.5) == pytest.approx(2.5)


def documented_value(function, point):
    """The formulas of docs/formats.md, with nothing from the package."""
    count = function["azimuths"]
    angles = (np.arange(count) + 0.5) * np.pi / count
    directions = [(np.cos(angle), np.sin(angle)) for angle in angles]
    if len(point) == 3:
        heights = legendre.leggauss(count)[0]
        directions = [(*np.sqrt(1 - h**2) * np.array(d), h) for h in heights for d in directions]
    along = np.array(directions) @ function["stretch"] @ (point - function["center"])
    total = chebyshev.chebval(along, function["coefficients"], tensor=False).sum()
    for term in function["singular"]:
        values = [
            value for c in range(len(term["origins"])) for value in documented_terms(term, c, point)
        ]
        total += term["weights"] @ values
    return total


def documented_terms(term, c, point):
    if term["kind"] == "monopoles":
        r = np.linalg.norm(term["metric"] @ (point - term["origins"][c]))
        return [term["sizes"][c] * np.cos(np.sqrt(term["wave"] + 0j) * r) / r]
    local = term["axes"][c] @ (point - term["origins"][c])
    z, t, deltas = complex(*local[:2]), local[-1], term["deltas"][c]
    factors = np.log(abs(z))
    if term["cuts"] is not None:
        logarithm = factors + 1j * (term["cuts"][c] - (term["cuts"][c] - np.angle(z)) % (2 * np.pi))
        factors = np.array([np.expm1(d * logarithm) / d if d else logarithm for d in deltas])
    first, second = polynomial.polyval2d(abs(z) ** 2, t, term["series"][:, c].transpose(2, 3, 0, 1))
    leading = term["phases"][c] * z ** term["powers"][c]
    return (leading * factors).real * first + leading.real * second


@pytest.mark.parametrize("name", ["corner", "materials", "waves", "drilled", "prism"])
def test_the_documented_formulas_give_the_solution(name):
    contents = contents_of(name)
    for cell in cells_in(contents):
        if "function" in cell:
            exact = CASES[name][1](*contents["origin"] + contents["scale"] * cell["inside"])
            assert documented_value(cell["function"], cell["inside"]) == pytest.approx(
                exact, abs=1e-7
            )


@pytest.mark.parametrize("name", ["materials", "waves", "drilled"])
def test_neither_the_order_of_cells_nor_the_coordinates_matter(name, tmp_path):
    contents = contents_of(name)

    def move(record, points, matrices=()):
        record.update({key: (record[key] - 0.25) / 2 for key in points if key in record})
        record.update({key: record[key] * 2 for key in matrices if key in record})

    for cell in [contents, *cells_in(contents)]:
        cell.get("cells", []).reverse()
        move(cell, ["box", "inside", "position"])
        move(function := cell.get("function", {}), ["center"], ["stretch"])
        for term in function.get("singular", ()):
            move(term, ["origins"], ["axes", "metric"])
    contents.update(origin=contents["origin"] + contents["scale"] / 4, scale=2 * contents["scale"])
    archive.write(tmp_path / "other.npz", contents)
    loaded = ps.load(tmp_path / "other.npz")
    points = scattered(loaded.domain)
    np.testing.assert_allclose(loaded(*points), CASES[name][1](*points), atol=1e-7)


def test_cells_with_the_same_box_are_told_apart(tmp_path):
    square, half = ps.Rectangle((0, 0), (1, 1)), ps.Polygon([(0, 0), (1, 0), (0, 1)])
    source = ps.piecewise({half: 1, ...: 0})
    solution = ps.solve(ps.Problem(-laplacian(u) == source, square, bc=u == 0), 1e-3)
    solution.save(tmp_path / "halves.npz")
    with archive.reading(tmp_path / "halves.npz") as contents:
        contents["cells"].reverse()
    archive.write(tmp_path / "halves.npz", contents)
    points = scattered(square)
    np.testing.assert_array_equal(ps.load(tmp_path / "halves.npz")(*points), solution(*points))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]
)
def test_solutions_can_be_copied(duplicate):
    problem = ps.Problem(laplacian(u) == 0, L_SHAPE, bc=u == wedge)
    unestimated = ps.solve(problem, layout=solved("corner").layout)
    for solution in (unestimated, *map(solved, ["materials", "plain", "faceted"])):
        twin, points = duplicate(solution), scattered(solution.domain, 20)
        np.testing.assert_array_equal(twin(*points), solution(*points))
        np.testing.assert_array_equal(twin.residual(*points), solution.residual(*points))
        assert twin.error_estimate == solution.error_estimate
    assert duplicate(ps.load(STORED / "corner.npz")).integrate(dn(u), "a") == pytest.approx(-1)


def npz(**changes):
    with np.load(STORED / "corner.npz") as stored:
        members = {**stored, **changes}
    file = io.BytesIO()
    np.savez(file, **{name: value for name, value in members.items() if value is not None})
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: b"", "empty"),
        (lambda: b"equation = 'u = 0'", "no saved solution"),
        (lambda: pickle.dumps({}), "no saved solution"),
        (lambda: npz(format=None), "no saved solution"),
        (lambda: npz(format="weights"), "no saved solution"),
        (lambda: npz(version=4, reals=None), "format 4.*Upgrade"),
        (lambda: npz(version="one"), "damaged"),
        (lambda: npz(reals=None), "damaged"),
        (lambda: npz(reals=np.zeros(3)), "damaged"),
        (lambda: npz(reals=np.array([{}])), "damaged"),
        (lambda: npz(contents=np.frombuffer(b"[" * 100_000, np.uint8)), "damaged"),
        (lambda: npz(contents=np.frombuffer(json.dumps({}).encode(), np.uint8)), "damaged"),
        (lambda: npz()[:-200], "damaged or incomplete"),
    ],
)
def test_a_bad_file_is_refused_by_name(data, message, tmp_path):
    (tmp_path / "bad.npz").write_bytes(data())
    with pytest.raises(ps.InputError, match=f"bad.npz.*{message}"):
        ps.load(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda cell: cell.update(degree=10**9),
        lambda cell: cell.update(box=cell["box"] / 2),
        lambda cell: cell["function"].update(azimuths=3),
        lambda cell: cell["function"].update(activation="relu"),
        lambda cell: cell["function"]["coefficients"].fill(np.nan),
        lambda cell: cell["function"]["singular"][0]["powers"].fill(10**9),
        lambda cell: cell["function"]["singular"][0].update(kind="bessel"),
    ],
)
def test_impossible_contents_are_refused_on_loading(spoil, tmp_path):
    contents = contents_of("corner")
    spoil(contents["cells"][0])
    archive.write(tmp_path / "bad.npz", contents)
    with pytest.raises(ps.InputError, match="damaged"):
        ps.load(tmp_path / "bad.npz")


def test_a_changed_byte_never_changes_the_answer(tmp_path):
    original, rng = (STORED / "corner.npz").read_bytes(), np.random.default_rng(0)
    refused = 0
    for place in rng.integers(len(original), size=150):
        data = bytearray(original)
        data[place] ^= int(rng.integers(1, 256))
        (tmp_path / "bad.npz").write_bytes(data)
        try:
            assert ps.load(tmp_path / "bad.npz")(0.3, 0.4) == pytest.approx(wedge(0.3, 0.4), 1e-12)
        except ps.InputError:
            refused += 1
    assert refused > 100


def test_an_oversized_file_is_refused_before_it_is_unpacked(tmp_path):
    (tmp_path / "large.npz").write_bytes(npz(reals=None))
    with zipfile.ZipFile(tmp_path / "large.npz", "a") as file:
        file.writestr("reals.npy", b"")
        file.getinfo("reals.npy").file_size = 10**11
    with pytest.raises(ps.InputError, match="unpacks to 100.0 GB"):
        ps.load(tmp_path / "large.npz")


def test_paths_that_cannot_serve_are_named(tmp_path):
    with pytest.raises(ps.InputError, match="no such file"):
        ps.load(tmp_path)
    with pytest.raises(ps.InputError, match="Expected the path"):
        ps.load(None)
    with pytest.raises(ps.InputError, match="Cannot write"):
        solved("corner").save(tmp_path / "missing" / "corner.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(file, **members):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    (tmp_path / "kept.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(ps.InputError, match="No space left"):
        solved("corner").save(tmp_path / "kept.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
