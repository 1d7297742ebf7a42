"""Pictures show the right values in the right places."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
from solved_cases import CASES, INCLUSION, solved

import pdesolve as ps
from pdesolve import diff, dn, grad, laplacian, u, x

WHITE = [255, 255, 255]


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def color_at(figure, point):
    figure.canvas.draw()
    column, row = figure.axes[0].transData.transform(point).astype(int)
    return np.asarray(figure.canvas.buffer_rgba())[-1 - row, column, :3].tolist()


def assert_shows(figure, point, value):
    expected = figure.axes[0].images[0].to_rgba(np.array(value), bytes=True)[:3]
    np.testing.assert_allclose(color_at(figure, point), expected, atol=10)


@pytest.mark.parametrize(
    ("part", "take"), [("real", np.real), ("imag", np.imag), ("abs", abs), ("angle", np.angle)]
)
def test_each_part_of_a_complex_solution_is_shown(part, take):
    figure = solved("materials").plot(part=part)
    assert_shows(figure, (0.7, 0.3), take(CASES["materials"][1](0.7, 0.3)))
    assert color_at(figure, (0.9, 0.8)) == WHITE


def test_holes_are_blank_and_interfaces_drawn():
    assert color_at(solved("waves").plot(part="abs"), (1.35, 0.5)) == WHITE
    lines = solved("materials").plot().axes[0].collections[0].get_segments()
    assert any(np.allclose(np.hypot(*line.T), 0.4) for line in lines)


def test_an_expression_is_drawn_on_given_axes():
    figure, ax = plt.subplots()
    flux = ps.piecewise({INCLUSION: 9, ...: 1}) * diff(u, x)
    assert solved("materials").plot(flux, ax=ax, vmin=0, vmax=2, cmap="gray") is figure
    assert_shows(figure, (0.1, 0.1), 1.8)


def test_a_pole_does_not_take_the_colours():
    image = solved("drilled").plot(z=0.5).axes[0].images[0]
    assert image.get_clim()[1] < 1 < image.get_array().max()
    assert image.colorbar.extend == "max"


def test_a_narrow_peak_keeps_its_height():
    peak = sp.exp(-400 * (x**2 + ps.y**2))
    source = peak.diff(x, 2) + peak.diff(ps.y, 2)
    problem = ps.Problem(laplacian(u) == source, ps.Rectangle((-1, -1), (1, 1)), bc=u == 0)
    assert ps.solve(problem, 1e-2).plot().axes[0].images[0].get_clim()[1] > 0.97


def test_short_waves_get_enough_pixels():
    wave, strip = sp.exp(700 * sp.I * x), ps.Rectangle((0, 0), (2, 0.01))
    bc = dn(u) - 700j * u == 700j * (ps.nx - 1) * wave
    solution = ps.solve(ps.Problem(laplacian(u) + 700**2 * u == 0, strip, bc), 1e-3)
    columns = solution.plot().axes[0].images[0].get_array().shape[1]
    assert columns > 8 * 700 * 2 / (2 * np.pi)


def test_a_constant_is_one_colour():
    solution = ps.solve(ps.Problem(laplacian(u) == 0, ps.Disk((1e6, 0), 1), bc=u == 3))
    low, high = solution.plot().axes[0].images[0].get_clim()
    assert low < 2.9 < 3.1 < high


def test_slices_cut_the_solid_where_asked():
    solution, exact = solved("drilled"), CASES["drilled"][1]
    through, face = solution.plot(y=0.5), solution.plot(z=1)
    assert through.axes[0].get_title() == "y = 0.5"
    assert_shows(through, (1.0, 0.2), exact(1.0, 0.5, 0.2))
    assert_shows(face, (0.6, 0.3), exact(0.6, 0.3, 1))
    assert color_at(through, (1.5, 0.2)) == color_at(face, (1.5, 0.5)) == WHITE


def test_the_default_slice_shows_variation():
    figure = solved("faceted").plot()
    assert figure.axes[0].get_ylabel() == "z"


def test_the_surface_is_coloured_by_the_values():
    figure = solved("faceted").plot(surface=True)
    assert figure.axes[0].name == "3d"
    np.testing.assert_allclose(figure.axes[1].get_ylim(), (-1, 1), atol=1e-6)


@pytest.mark.parametrize("name", ["waves", "plain", "faceted"])
def test_patches_are_coloured_by_degree(name):
    solution = solved(name)
    shapes = solution.plot_patches().axes[0].collections[0]
    assert shapes.get_array().tolist() == [patch.degree for patch in solution.patches]


def streamlines_of(figure):
    found = [each for each in figure.axes[0].collections if each.get_label() == "_streamlines"]
    return [line for each in found for line in each.get_segments()]


def test_a_small_window_is_sampled_afresh():
    figure = solved("corner").plot(window=((-1e-3, -1e-3), (1e-3, 1e-3)))
    assert figure.axes[0].get_xlim() == figure.axes[0].get_ylim() == (-1e-3, 1e-3)
    assert min(figure.axes[0].images[0].get_array().shape) >= 500
    assert_shows(figure, (-2e-4, 5e-4), CASES["corner"][1](-2e-4, 5e-4))
    assert color_at(figure, (1e-4, -1e-4)) == WHITE


@pytest.mark.parametrize(
    ("name", "center", "radius", "plane"),
    [("fibres", (1, 1), 0.4, {}), ("drilled", (1.5, 0.5), 0.25, {"z": 0.7})],
)
def test_round_outlines_stay_exact_in_a_window(name, center, radius, plane):
    outward = np.array([np.cos(3.8), np.sin(3.8)])
    place = center + radius * outward
    figure = solved(name).plot(window=(place - 1e-5, place + 1e-5), **plane)
    assert color_at(figure, place - 3e-7 * outward) == WHITE
    beside = place + 3e-7 * outward
    assert_shows(figure, beside, solved(name)(*beside, *plane.values()))


def test_a_box_chooses_a_slice_through_itself():
    ax = solved("prism").plot(window=((-0.2, -0.1, 0.3), (0.1, 0.2, 0.3))).axes[0]
    assert (ax.get_title(), ax.get_xlim(), ax.get_ylim()) == ("z = 0.3", (-0.2, 0.1), (-0.1, 0.2))


def test_a_slice_along_an_interface_shows_the_side_below():
    image = solved("faceted").plot(diff(u, ps.z), z=0).axes[0].images[0]
    np.testing.assert_allclose(image.get_array(), 1, atol=1e-6)


def test_colours_have_no_staircase_at_a_round_outline():
    image = solved("drilled").plot(x + 2 * ps.y, z=0.7).axes[0].images[0]
    left, right, bottom, top = image.get_extent()
    rows, columns = image.get_array().shape
    xs, ys = np.meshgrid(
        left + (right - left) * (np.arange(columns) + 0.5) / columns,
        bottom + (top - bottom) * (np.arange(rows) + 0.5) / rows,
    )
    rim = abs(np.hypot(xs - 1.5, ys - 0.5) - 0.25) < 2 / columns
    np.testing.assert_allclose(image.get_array()[rim], (xs + 2 * ys)[rim], atol=1e-9)


def test_where_an_expression_is_undefined_the_picture_is_blank():
    figure = solved("corner").plot(sp.sqrt(x))
    assert color_at(figure, (-0.5, 0.5)) == WHITE
    assert_shows(figure, (0.25, 0.5), 0.5)


def test_the_flux_at_a_corner_does_not_take_the_colours():
    image = solved("corner").plot(abs(grad(u)) ** 2).axes[0].images[0]
    assert image.get_clim()[1] < image.get_array().max() / 2
    assert image.colorbar.extend == "max"


@pytest.mark.parametrize(("contours", "count"), [(7, 7), ([1, -0.5, 0.25], 3)])
def test_contours_lie_at_their_levels(contours, count):
    figure = solved("materials").plot(part="imag", contours=contours)
    (lines,) = (each for each in figure.axes[0].collections if hasattr(each, "levels"))
    assert len(lines.levels) == count
    for level, path in zip(lines.levels, lines.get_paths()):
        assert len(path) > 100
        np.testing.assert_allclose(CASES["materials"][1](*path.vertices.T).imag, level, atol=5e-3)


def test_streamlines_follow_the_flux_of_a_loaded_solution(tmp_path):
    solved("materials").save(tmp_path / "u.npz")
    flux = -ps.piecewise({INCLUSION: 9, ...: 1}) * grad(u)
    lines = streamlines_of(ps.load(tmp_path / "u.npz").plot(streamlines=flux))
    assert len(lines) > 15
    for xs, ys in map(np.transpose, lines):
        stream_function = ys * (1 + 0.8 * 0.16 / np.maximum(xs**2 + ys**2, 0.16))
        assert np.ptp(stream_function) < 0.03
        assert xs[-1] < xs[0]


def test_streamlines_reach_a_thin_slit_and_do_not_cross_it():
    plate = ps.Rectangle((0, 0), (1, 1)) - ps.Rectangle((0.5, 0.1), (0.5005, 0.9), name="slit")
    solution = ps.solve(ps.Problem(laplacian(u) == 0, plate, u == x), 1e-2)
    lines = streamlines_of(solution.plot(streamlines=grad(u)))
    inner = [line[:, 0] for line in lines if 0.1 < line[0, 1] < 0.9]
    assert all(xs.max() < 0.5 + 1e-8 or xs.min() > 0.5005 - 1e-8 for xs in inner)
    assert sum(abs(xs.max() - 0.5) < 1e-8 for xs in inner) > 10


def test_streamlines_on_a_slice_show_the_part_in_its_plane():
    lines = streamlines_of(solved("prism").plot(y=0.5, streamlines=(2, 7, 1)))
    assert len(lines) > 10
    np.testing.assert_allclose([np.divide(*(line[-1] - line[0])) for line in lines], 2)
    assert not streamlines_of(solved("faceted").plot(z=0.2, streamlines=grad(u)))


@pytest.mark.parametrize(
    ("lower", "widths", "label"),
    [
        ((-2e-3, 0), (4e-3, 3e-3), "x / 10⁻³"),
        ((0, 0), (3e-6, 3e-7), "x / 10⁻⁶"),
        ((1e6, -4321.5), (1e-2, 1e-2), "(x − 1000000) / 10⁻³"),
        ((0.123, 0), (1e-3, 1.1e-2), "x"),
        ((5e6, 4.1e6), (400, 2), "x − 5000000"),
    ],
)
def test_labels_are_short_apart_and_in_the_figure(lower, widths, label):
    plate = ps.Rectangle(lower, np.add(lower, widths))
    rise = 293.15 + 1e-2 * (x - lower[0]) / widths[0]
    solution = ps.solve(ps.Problem(laplacian(u) == 0, plate, u == rise), 1e-3)
    for figure in solution.plot(), plate.plot():
        figure.canvas.draw()
        assert figure.axes[0].get_xlabel() == label
        texts = []
        for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
            low, high = axis.get_view_interval()
            pairs = zip(axis.get_ticklocs(), axis.get_ticklabels())
            ticks = [text for place, text in pairs if low <= place <= high]
            assert len({text.get_text() for text in ticks if len(text.get_text()) < 8}) == len(
                ticks
            )
            texts += [*ticks, axis.label]
        boxes = [text.get_window_extent() for text in texts if text.get_text()]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_label_of_the_user_is_kept_and_the_scale_shown_beside_it():
    ax = ps.Disk((0, 0), 2e-3).plot().axes[0]
    ax.set_xlabel("width in m")
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.xaxis.get_offset_text().get_text()) == ("width in m", "×10⁻³")


def test_shared_axes_all_show_their_scale_until_the_user_turns_it_off():
    figure, axes = plt.subplots(1, 2, sharey=True)
    for ax in axes:
        ps.Disk((0, 0), 2e-3).plot(ax)
    figure.canvas.draw()
    assert [ax.get_ylabel() for ax in axes] == ["y / 10⁻³"] * 2
    axes[0].ticklabel_format(style="plain")
    figure.canvas.draw()
    assert [ax.get_ylabel() for ax in axes] == ["y"] * 2
    assert "0.0010" in [text.get_text() for text in axes[0].get_yticklabels()]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("corner", {"part": "modulus"}, "abs"),
        ("corner", {"x": 0.5}, "slice of a solid"),
        ("corner", {"surface": True}, "boundary of a solid"),
        ("corner", {"expression": dn(u)}, "normal"),
        ("prism", {"x": 0.5, "y": 0.5}, "Give one"),
        ("prism", {"z": 2}, "misses the solid.*from 0 to 1"),
        ("prism", {"z": "top"}, "number"),
        ("corner", {"expression": grad(u)}, "has components.*streamlines="),
        ("corner", {"expression": "u"}, "not an expression"),
        ("corner", {"expression": sp.log(x - 2)}, "not finite anywhere"),
        ("corner", {"window": (0, 1)}, "a lower and an upper corner"),
        ("corner", {"window": ((0, 0), (1, np.nan))}, "a lower and an upper corner"),
        ("corner", {"window": ((0, 0, 0), (1, 1, 1))}, "a lower and an upper corner"),
        ("corner", {"window": ((1, 0), (0, 1))}, r"reversed.*\(0.0, 0.0\), \(1.0, 1.0\)"),
        ("corner", {"window": ((0, 0.5), (1, 0.5))}, "empty.*y runs"),
        ("corner", {"window": ((2, 2), (3, 3))}, "misses the domain.*x from -1 to 1"),
        ("corner", {"window": ((0, -1), (1, 0))}, "misses the domain"),
        ("waves", {"window": ((1.3, 0.45), (1.4, 0.55))}, "misses the domain"),
        ("prism", {"window": ((0, 0), (1, 1))}, "needs a plane"),
        ("prism", {"window": ((0, 0, 0), (1, 1, 0.2)), "z": 0.5}, "misses the window"),
        ("prism", {"window": ((5, 5, 5), (6, 6, 6))}, "misses the"),
        ("prism", {"surface": True, "contours": 3}, "on a slice"),
        ("corner", {"contours": 0.5}, "count.*or a list"),
        ("corner", {"contours": -1}, "count.*or a list"),
        ("corner", {"contours": True}, "count.*or a list"),
        ("corner", {"contours": [1j]}, "real levels"),
        ("corner", {"vmin": 5}, "vmin below vmax"),
        ("corner", {"streamlines": True}, "a vector to follow"),
        ("corner", {"streamlines": u}, "is a scalar.*-grad"),
        ("corner", {"streamlines": (1, 0, 0)}, "2 entries"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(name, options, message):
    with pytest.raises(ps.InputError, match=message):
        solved(name).plot(**options)
    assert not plt.get_fignums()
