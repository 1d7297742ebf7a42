"""Histories and modes as results: their expressions, files and pictures.

Most are made by hand, as multiples of one known solution, so that they do not rest on a solver.
"""

import pickle
import re
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest
import sympy as sp
from PIL import Image
from pytest import approx

import pdesolve as ps
from pdesolve import diff, div, eigenvalue, grad, laplacian, t, u, x, y, z
from pdesolve.results import archive
from pdesolve.results.series import Stack

SQUARE = ps.Rectangle((0, 0), (1, 1))
TIMES = np.array([0.25, 0.5, 1, 2])
d, v = ps.unknown("d", 2), ps.unknown("v")


@cache
def solved(name, tol=1e-6):
    """In each, u or the first component is x², and any other is small or a multiple of it."""
    pair, given = [laplacian(u) == 2, laplacian(v) == 0], [u == x**2, v == 1e-9 * x]
    problems = {
        "line": lambda: ps.Problem(laplacian(u) == 2 + u**2 - x**4, ps.Interval(0, 1), u == x**2),
        "plane": lambda: ps.Problem(laplacian(u) == 2 + u**2 - x**4, SQUARE, u == x**2),
        "pair": lambda: ps.Problem(pair, SQUARE - ps.Disk((0.7, 0.7), 0.1), given),
        "complex": lambda: ps.Problem(pair, SQUARE, [u == x**2, v == 1j * x]),
        "vector": lambda: ps.Problem(laplacian(d) == (2, 0), SQUARE, d == (x**2, x)),
        "solid": lambda: ps.Problem(pair, ps.Box((0, 0, 0), (1, 1, 1)), given),
        "revolved": lambda: ps.Problem(
            [laplacian(u) == 4, laplacian(v) == 0], SQUARE, [u == x**2, v == y], axisymmetric=True
        ),
    }
    return ps.solve(problems[name](), tol)


def stack(solution, factors):
    own = np.array([piece.polynomial.coefficients for piece in solution.pieces.values()])
    return Stack(solution, np.multiply.outer(factors, own))


def history_of(name, times=TIMES):
    """t times the solution, on two layouts."""
    halves = zip((1e-2, 1e-3 if name == "solid" else 1e-6), np.array_split(times, 2))
    stacks = [stack(solved(name, tol), part) for tol, part in halves]
    return ps.History(times, stacks, stacks[0].first.report)


def modes_of(name, values=(1.0, -2.0, 3.0)):
    values, solution = np.array(values), solved(name)
    return ps.Modes(values, 1e-8 * abs(values), stack(solution, values), solution.report)


@pytest.fixture(autouse=True)
def closed_figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def test_expressions_take_each_members_time():
    history = history_of("plane")

    def opaque(x, y, t):
        return np.interp(t, [0, 4], [0, 4]) + 0 * x

    for factor in (t, lambda x, y, t: t + 0 * x, opaque, lambda t: t):
        assert history.integrate(factor * u) == approx(TIMES**2 / 3, rel=1e-4)
        assert history[factor * u](0.5, 0.5) == approx(TIMES**2 / 4, rel=1e-4)
    assert history.mean(sp.exp(-t) * u) == approx(np.exp(-TIMES) * TIMES / 3, rel=1e-4)
    assert history.max(u + t) == approx(2 * TIMES, rel=1e-4)
    assert history.integrate(sp.Heaviside(t - x)) == approx(TIMES.clip(max=1))
    assert history.integrate(sp.Heaviside(t - 0.7) * u) == approx((TIMES > 0.7) * TIMES / 3)
    narrow = sp.exp(-1e8 * (x - t / 3) ** 2)
    assert history.integrate(narrow) == approx(np.full(4, np.pi**0.5 / 1e4))


def test_expressions_take_each_modes_eigenvalue():
    modes = modes_of("complex", [1, 2 + 1j])
    assert modes.integrate(u / eigenvalue) == approx([1 / 3, 1 / 3])
    assert modes.integrate(abs(u - eigenvalue / 4)) == approx(abs(modes.values) / 4, rel=1e-5)
    with pytest.raises(ps.InputError, match="t has no value"):
        modes.integrate(t * u)


@pytest.mark.parametrize("name", ["plane", "pair"])
def test_rates_are_refused(name):
    member = history_of(name)[1]
    for call in (lambda: member.integrate(diff(u, t)), lambda: member.residual(0.5, 0.5)):
        with pytest.raises(ps.InputError, match="no derivatives in time|only while"):
            call()


@pytest.mark.parametrize("name", ["pair", "complex"])
def test_linear_integrals_come_from_a_few_members(name, monkeypatch):
    solution, times = solved(name), np.linspace(0, 1, 200)
    varied = stack(solution, np.ones(200, complex if solution.is_complex else float))
    varied.coefficients[:, :, 0] *= np.cos(9 * times)[:, None, None]
    varied.coefficients[:, :, 1] *= np.exp(times)[:, None, None]
    history, calls = ps.History(times, [varied], solution.report), []
    area, first, second = (solution.integrate(each) for each in (1, u, v))
    flux, mean, square = solution.flux("right"), solution.mean(), solution.integrate(u**2, "top")
    monkeypatch.setattr(history, "_label", lambda *given: calls.append(given))
    assert history.integrate(u + 1) == approx(first * np.cos(9 * times) + area)
    assert history.integrate(v) / second == approx(np.exp(times))
    assert history.flux("right") == approx(flux * np.cos(9 * times))
    assert history.mean() == approx(mean * np.cos(9 * times))
    assert len(calls) < 25
    assert history.integrate(u**2, "top") == approx(square * np.cos(9 * times) ** 2)


def test_many_members_with_vectors_time_or_no_change():
    times = np.linspace(1, 2, 40)
    history = history_of("vector", times)
    assert history.integrate(d) == approx(np.outer(times, [1 / 3, 1 / 2]))
    assert history.flux("right") == approx(np.outer(times, [2, 1]))
    assert history.integrate(t * d[1]) == approx(times**2 / 2)
    still = ps.History(times, [stack(solved("line"), np.ones(40))], history.report)
    assert still.mean() == approx(np.full(40, 1 / 3))


@pytest.mark.parametrize(
    "name", ["line", "plane", "pair", "complex", "vector", "solid", "revolved"]
)
def test_a_history_comes_back_whole(name, tmp_path):
    history = history_of(name)
    history.save(tmp_path / "run.npz")
    points = np.random.default_rng(0).uniform(0, 0.5, (history.domain.dim, 9))
    last = history.fields.expressions[-1]
    for back in (ps.load(tmp_path / "run.npz"), pickle.loads(pickle.dumps(history))):
        assert isinstance(back, ps.History) and back.report == history.report
        assert back.times.tolist() == [each.time for each in back] == TIMES.tolist()
        assert back(*points) == approx(history(*points), rel=1e-13, abs=1e-15)
        assert back.integrate(t * last) == approx(history.integrate(t * last), rel=1e-12)
    assert back.flux("right") == approx(history.flux("right"))


def test_modes_and_single_members_come_back(tmp_path):
    modes = modes_of("complex", [1, 2 + 1j])
    modes.save(tmp_path / "modes.npz")
    back = ps.load(tmp_path / "modes.npz")
    assert np.array_equal([back.values, back.errors], [modes.values, modes.errors])
    assert back[v](0.5, 0.5) == approx(0.5j * modes.values)
    back[1].save(tmp_path / "mode.npz")
    history_of("line")[1].save(tmp_path / "time.npz")
    assert ps.load(tmp_path / "mode.npz").eigenvalue == 2 + 1j
    assert ps.load(tmp_path / "time.npz")[u / t](1) == approx(1)
    assert [np.load(tmp_path / f"{each}.npz")["version"] for each in ("mode", "modes")] == [2, 3]


def contents_of(series, path):
    series.save(path)
    with archive.reading(path) as contents:
        return contents


def patches_in(record):
    return [
        p for each in record["cells"] for p in (patches_in(each) if "cells" in each else [each])
    ]


def test_a_file_may_order_its_terms_in_any_way(tmp_path):
    contents = contents_of(modes := modes_of("pair"), path := tmp_path / "modes.npz")
    (record,) = contents["stacks"]
    record["terms"] = np.roll(record["terms"], 2, axis=1)
    for patch in patches_in(record):
        patch["members"] = np.roll(patch["members"], 2, axis=2)
    archive.write(path, contents, 3)
    assert ps.load(path)(0.3, 0.4) == approx(modes(0.3, 0.4), rel=1e-13)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole, patch: whole.update(times=TIMES[:3]),
        lambda whole, patch: whole.update(stacks=[]),
        lambda whole, patch: whole["stacks"][0]["terms"].fill(0),
        lambda whole, patch: patch.pop("members"),
        lambda whole, patch: patch["members"].fill(np.nan),
        lambda whole, patch: patch.update(members=patch["members"][..., 1:]),
    ],
)
def test_a_damaged_history_is_refused(damage, tmp_path):
    contents = contents_of(history_of("plane"), path := tmp_path / "run.npz")
    damage(contents, patches_in(contents["stacks"][0])[0])
    archive.write(path, contents, 3)
    with pytest.raises(ps.InputError, match=r"run\.npz: it is damaged"):
        ps.load(path)


@pytest.mark.parametrize("name", ["line", "pair", "complex", "solid"])
def test_a_collection_has_a_file_for_each_time(name, tmp_path):
    history_of(name).export(path := tmp_path / 'R&D <"é">.pvd', fields={"timed": t * u})
    steps = ElementTree.parse(path).findall("Collection/DataSet")
    assert [float(each.get("timestep")) for each in steps] == TIMES.tolist()
    for time, step in zip(TIMES, steps):
        mesh, ending = meshio.read(tmp_path / step.get("file")), "_real" * (name == "complex")
        for field, factor in (("u", time), ("timed", time**2)):
            wanted = factor * mesh.points[:, 0] ** 2
            assert abs(mesh.point_data[field + ending] - wanted).max() < 1e-4


def test_a_failed_export_changes_no_file(tmp_path):
    history = history_of("line")
    history.export(tmp_path / "run.pvd")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    with pytest.raises(ps.InputError, match="not finite"):
        history.export(tmp_path / "run.pvd", fields={"root": sp.log(sp.Max(1.5 - t, 0))})
    with pytest.raises(ps.InputError, match=r"Use \.pvd"):
        history.export(tmp_path / "run.vtu")
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_modes_share_one_file(tmp_path):
    modes = modes_of("vector")
    modes.export(tmp_path / "modes.vtu", 0.2, fields={"unit": d[1] / eigenvalue})
    mesh = meshio.read(tmp_path / "modes.vtu")
    for index, value in enumerate(modes.values):
        assert mesh.point_data[f"d_{index}"][:, 1] == approx(value * mesh.points[:, 0], abs=1e-6)
        assert mesh.point_data[f"unit_{index}"] == approx(mesh.points[:, 0], abs=1e-6)
    modes.export(tmp_path / "modes.pvd", 0.2)
    assert (tmp_path / "modes.pvd").read_text().count("timestep=") == 3


def titles(figure):
    return [ax.get_title() for ax in figure.axes if ax.get_title()]


def test_a_gallery_of_modes_is_titled_by_value():
    assert titles(modes_of("line").plot()) == ["λ = 1", "λ = -2", "λ = 3"]
    figure = modes_of("vector").plot(which=[-1], deform=d, scale=0.1)
    assert titles(figure) == ["λ = 3\ndisplacement × 0.1"]
    assert titles(modes_of("complex", [2 + 1j]).plot(part="abs")) == ["λ = 2+1j"]


def test_the_pictures_of_a_history_share_their_scales():
    figure = history_of("plane").plot(t * u, times=[0.3, 2], contours=3)
    assert titles(figure) == ["t = 0.25", "t = 2"] and len(figure.axes) == 3
    for ax, top in zip(figure.axes, (1 / 16, 4)):
        assert ax.images[0].get_clim() == approx((0, 4), abs=0.02)
        assert ax.images[0].get_array().max() == approx(top, rel=0.01)
    first, last, _ = history_of("vector").plot(times=2, deform=d).axes
    assert first.get_xlim() == last.get_xlim()
    assert first.get_title().split("\n")[1] == last.get_title().split("\n")[1]


def test_a_history_on_a_line_is_one_graph():
    (ax,) = history_of("line").plot().axes
    assert [each.get_label() for each in ax.lines] == [f"t = {each:g}" for each in TIMES]
    assert [each.get_ydata().max() for each in ax.lines] == approx(TIMES)


def test_a_solid_is_sliced_or_seen_from_outside():
    history = history_of("solid")
    assert titles(history.plot(times=1, z=0.5)) == ["t = 2\nz = 0.5"]
    figure = history.plot(times=2, surface=True, deform=(0, 0, u * z))
    assert [ax.name for ax in figure.axes[:2]] == ["3d", "3d"]


@pytest.mark.parametrize("name", ["line", "plane"])
def test_an_animation_keeps_its_scale(name, tmp_path):
    history_of(name).animate(tmp_path / "run.gif", times=2, fps=5, dpi=40)
    with Image.open(tmp_path / "run.gif") as film:
        assert (film.n_frames, film.info["duration"]) == (2, 200) and not plt.get_fignums()
        first = np.array(film.convert("L"), float)
        film.seek(1)
        last = np.array(film.convert("L"), float)
    assert (abs(last - first) > 30).mean() > (0.005 if name == "line" else 0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: history_of("line").animate("run.mp4"), "only .gif"),
        (lambda: history_of("line").animate("run.gif", fps=0), "fps must"),
        (lambda: history_of("line").animate("absent/run.gif"), "Cannot write"),
        (lambda: history_of("line").plot(times=0), "times must"),
        (lambda: history_of("plane").plot(ax=None), "own axes"),
        (lambda: modes_of("line").plot(which=[3]), "from 0 to 2"),
        (lambda: modes_of("plane").plot(grad(u)), "has components"),
    ],
)
def test_bad_requests_for_pictures_are_refused(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ps.InputError, match=message):
        call()
    assert not plt.get_fignums() and not list(tmp_path.iterdir())


def test_solved_modes_know_their_eigenvalues(tmp_path):
    ends = {"left": u == 0, "right": ps.dn(u) == eigenvalue * u}
    modes = ps.eigen(ps.Problem(-laplacian(u) == eigenvalue * u, ps.Interval(0, 1), ends), 3)
    modes.save(tmp_path / "modes.npz")
    energies = ps.load(tmp_path / "modes.npz").integrate(abs(grad(u)) ** 2 / eigenvalue)
    assert energies == approx(np.ones(3), rel=1e-3)
    assert modes.flux("right") == approx(
        modes.values * modes(1), rel=1e-3
    )  # Modes are good to √tol.
    assert abs(modes[2].residual(0.3)) < 1e-3 * modes.values[2]


def test_a_flux_takes_the_conductivity_of_its_time():
    def opaque(x, t):
        return np.interp(t, [0, 4], [1, 5]) + 0 * x

    for k in (1 + t, opaque):
        problem = ps.Problem(diff(u, t) == div(k * grad(u)), ps.Interval(0, 1), u == x)
        times = np.linspace(0.1, 2, 20)
        assert ps.evolve(problem, x, times).flux("right") == approx(1 + times, rel=1e-3)


def test_a_flux_that_holds_a_rate_is_refused():
    moving = diff(u, t, 2) == diff(diff(u, x) - 0.1 * diff(u, t), x)
    history = ps.evolve(ps.Problem(moving, ps.Interval(0, 1), u == 0), sp.sin(sp.pi * x), [0.1])
    with pytest.raises(ps.InputError, match="this flux"):
        history.flux("left")


def test_stored_series_still_open():
    folder = Path(__file__).parent / "stored" / "format3"
    modes, history = (ps.load(folder / f"{name}.npz") for name in ("modes", "history"))
    assert modes.values / np.pi**2 == approx([2, 5, 5], rel=1e-6)
    assert modes[0](0.5, 0.5) == approx(2, rel=1e-4)
    assert history(0.5) == approx(np.exp(-(np.pi**2) * np.r_[0.1, 0.2]), rel=1e-5)


@pytest.mark.parametrize("budget", [1e7, 2e7, 3e7, 4e7])
def test_a_refusal_for_memory_names_more_than_is_allowed(budget):
    corner = ps.Rectangle((-1, -1), (1, 1)) - ps.Rectangle((0, 0), (2, 2))
    problem = ps.Problem(-ps.laplacian(u) == ps.eigenvalue * u, corner, u == 0)
    with pytest.raises(ps.ToleranceError) as caught:
        ps.eigen(problem, 3, max_memory=budget)
    needed, allowed = map(float, re.findall(r"([\d.]+) MB", str(caught.value)))
    assert needed > allowed
