"""Planar shapes, their set operations, names and records."""

import json
import pickle

import numpy as np
import pytest
import sympy as sp
from planar_checks import combined, l_shape, random_domain, star, t
from sympy import cos, pi, sin

import pdesolve as ps
from pdesolve.geometry.interface import Selector
from pdesolve.geometry.planar.outlines import domain_from_edges
from pdesolve.geometry.records import restore

SQUARE = ps.Rectangle((0, 0), (1, 1))
TURN = (t, 0, 2 * pi)


def polar(radius):
    return ps.Curve(radius * cos(t), radius * sin(t), TURN)


def half_disk():
    x = sp.Piecewise((cos(t), t < pi), (t - pi - 1, True))
    return ps.Curve(x, sp.Piecewise((sin(t), t < pi), (0, True)), (t, 0, pi + 2))


def layered_mesh():
    """Two unit squares side by side, the right one closed by a parabola."""
    vertices = [(0, 0), (0.5, 0), (1, 0), (2, 0), (2, 1), (1, 1), (0, 1)]
    edges = [(k, (k + 1) % 7) for k in range(7)] + [(2, 5)]
    middles = np.full((8, 2), np.nan)
    middles[3] = 2.3, 0.5
    names = [["floor"]] * 3 + [["cap", "wall"], [], [], ["wall"], []]
    left = [["a"], ["a"], ["b"], ["b"], ["b"], ["a"], ["a"], ["a"]]
    return domain_from_edges(vertices, edges, names, left, [None] * 7 + [["b"]], middles)


@pytest.mark.parametrize(
    ("build", "measure", "corners"),
    [
        (lambda: ps.Ellipse((1, 2), (3, 0.01)).rotated(0.4), 0.03 * np.pi, 0),
        (lambda: ps.Polygon([(0, 0), (0, 1), (0.5, 0.5), (1, 0), (0, 0)]), 0.5, 3),
        (star, 1.045 * np.pi, 0),
        (lambda: star(0.1, 40).rotated(1), 1.005 * np.pi, 0),
        (lambda: ps.Curve(5e6 + sin(t), cos(t), TURN), np.pi, 0),
        (lambda: polar(1 / (abs(cos(t)) + abs(sin(t)))), 2, 4),
        (lambda: polar(1 + abs(sin(t - 0.3)) / 2), 2 + 1.125 * np.pi, 2),
        (lambda: polar(1 + sp.sqrt(sin(t + 1) ** 2 + sin(t + 1) ** 4)), 2 + 23 * np.pi / 8, 2),
        (lambda: polar(sp.sqrt(1 + sp.exp(-1e6 * (t - 1.234) ** 2))), np.pi + np.pi**0.5 / 2e3, 0),
        (half_disk, np.pi / 2, 2),
        (lambda: ps.Curve(t**2 - 1, t**3 - t, (t, -1, 1)), 8 / 15, 1),
        (lambda: SQUARE | SQUARE.translated((1, 0)), 2, 4),
        (lambda: SQUARE | SQUARE.translated((1, 1)), 2, 8),
        (lambda: ps.Rectangle((0, 0), (0.3, 1)) | ps.Rectangle((0.1 + 0.2, 0), (1, 1)), 1, 4),
        (lambda: SQUARE | ps.Disk((1, 0.5), 0.5), 1 + np.pi / 8, 4),
        (lambda: SQUARE - ps.Disk((0.5, 0.5), 0.5), 1 - np.pi / 4, 12),
        (lambda: ps.Disk((0, 0), 1) & ps.Disk((1, 0), 1), 2 * np.pi / 3 - 3**0.5 / 2, 2),
        (lambda: ps.Disk((0, 0), 3) - ps.Disk((0, 0), 2) | ps.Disk((0, 0), 1), 6 * np.pi, 0),
        (lambda: ps.Ellipse((0, 0), (2, 1)) & ps.Ellipse((0, 0), (1, 2)), 8 * np.arctan(0.5), 4),
        (lambda: star() | star().rotated(2 * np.pi / 5), 1.045 * np.pi, 0),
        (lambda: star() & ps.Rectangle((-2, 0), (2, 2)), 1.045 * np.pi / 2, 2),
        (lambda: (SQUARE - ps.Disk((1, 1), 0.5)).scaled(1e-9), 1e-18 * (1 - np.pi / 16), 5),
        (lambda: SQUARE.translated((5e5, 5e6)) - ps.Disk((5e5, 5e6), 0.3), 1 - 0.0225 * np.pi, 5),
        (layered_mesh, 2.2, 4),
    ],
)
def test_measures_and_corners_match_closed_forms(build, measure, corners):
    domain = build()
    assert domain.measure == pytest.approx(measure, rel=1e-12, abs=0)
    assert len(domain.partition().corners) == corners


@pytest.mark.parametrize("seed", range(40))
def test_set_operations_agree_with_their_operands(seed):
    rng = np.random.default_rng(seed)
    first, second = random_domain(rng), random_domain(rng, 2)
    results = [combined(first, symbol, second) for symbol in "|&-"]
    union, common, rest = (domain.measure if domain else 0 for domain in results)
    assert union + common == pytest.approx(first.measure + second.measure, abs=1e-12)
    assert rest + common == pytest.approx(first.measure, abs=1e-12)
    points = rng.uniform(-1, 1, (2, 500))
    one, other = first.contains(*points), second.contains(*points)
    for domain, wanted in zip(results, (one | other, one & other, one & ~other)):
        np.testing.assert_array_equal(domain.contains(*points) if domain else False, wanted)


@pytest.mark.parametrize("gap", 10.0 ** np.arange(-16, -6.9, 0.5))
def test_nearly_coincident_outlines_are_either_joined_or_kept_apart(gap):
    domain = (SQUARE | ps.Disk((1, 0.5), 0.5)).rotated(0.3)
    for twin in (domain.translated((gap, 0.7 * gap)), domain.rotated(gap)):
        for result in (domain | twin, domain & twin):
            assert result.measure == pytest.approx(domain.measure, abs=4 * gap + 1e-14)


def test_the_sliver_between_two_all_but_equal_ellipses_has_no_area():
    ellipse = ps.Ellipse((-0.2, -0.1), (0.4, 0.3))
    sliver = combined(ellipse, "-", ellipse.translated((-8.508629e-12, -5.700636e-12)))
    assert sliver is None or abs(sliver.measure) < 1e-10


def test_contains_is_closed_and_exact_on_curves():
    angle = np.linspace(0, 2 * np.pi, 1001)
    outlines = [
        (star(), (1 + 0.3 * np.cos(5 * angle)) * np.exp(1j * angle)),
        (ps.Disk((0, 0), 0.7), 0.7 * np.exp(1j * angle)),
        (
            ps.Ellipse((0, 0), (2, 0.5)).rotated(1),
            np.exp(1j) * (2 * np.cos(angle) + 0.5j * np.sin(angle)),
        ),
    ]
    for domain, rim in outlines:
        for factor in (1 - 1e-12, 1, 1 + 1e-12):
            assert (domain.contains(factor * rim.real, factor * rim.imag) == (factor <= 1)).all()
    wanted = [[True, True, True], [True, True, False]]
    assert l_shape().contains([0, 1, 2], [[1], [2]]).tolist() == wanted
    assert not SQUARE.contains([np.nan, np.inf], 0.5).any()


def test_slight_bends_of_a_far_off_outline_do_not_add_up_to_a_line():
    angle = np.linspace(0, 2 * np.pi, 3001)
    ring = ps.Polygon(np.column_stack([5e6 + 1e-3 * np.cos(angle), 1e-3 * np.sin(angle)]))
    assert ring.measure == pytest.approx(np.pi * 1e-6, rel=1e-5)


def test_bounds_are_the_numbers_given():
    lower, upper = ps.Rectangle((0.1, 5e6 + 0.1), (0.7, 5e6 + 0.3)).bounds
    assert (*lower, *upper) == (0.1, 5e6 + 0.1, 0.7, 5e6 + 0.3)


def test_names_survive_merge_and_clash():
    hole = ps.Rectangle((0.4, 0.4), (0.6, 0.6))
    with pytest.raises(ps.InputError, match="name="):
        (SQUARE - hole).partition([], [Selector("'left'", ("left",))])
    with pytest.raises(ps.InputError, match="Did you mean 'left'"):
        SQUARE.partition([], [Selector("'Lefft'", ("Lefft",))])
    wide = SQUARE | SQUARE.translated((1, 0))
    assert set(wide.ambiguous_names) == {"bottom", "top"}
    plate = SQUARE - ps.Disk((0.3, 0.5), 0.1, name="hole") - ps.Disk((0.7, 0.5), 0.1, name="hole")
    (cell,) = plate.partition([], [Selector("'hole'", ("hole",))]).cells
    assert sum(f.measure for f in cell.boundary if f.part == 0) == pytest.approx(0.8 * np.pi)
    clockwise = ps.Polygon([(0, 0), (0, 1), (1, 0)], names=["west", None, "south"])
    normals = {f.names: f.rule(1).normals[:, 0] for f in clockwise.partition().cells[0].boundary}
    assert tuple(normals["west",]) == (-1, 0) and tuple(normals["south",]) == (0, -1)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ps.Rectangle((1, 1), (0, 2)), "lower left"),
        (lambda: ps.Rectangle((0, np.nan), (1, 1)), "finite"),
        (lambda: ps.Rectangle((0, 0, 0), (1, 1, 1)), "2 finite"),
        (lambda: ps.Disk((0, 0), -1), "positive"),
        (lambda: ps.Disk((0, 0), 1, name=3), "string"),
        (lambda: ps.Disk((1e20, 0), 1), "origin"),
        (lambda: ps.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), r"crosses.*\(0.5, 0.5\)"),
        (lambda: ps.Polygon([(0, 0), (1, 1), (2, 2)]), "no area"),
        (lambda: ps.Polygon([(0, 0)] * 3), "no area"),
        (lambda: ps.Polygon([(0, 0), (1, np.inf), (0, 1)]), "Vertex 1"),
        (lambda: ps.Polygon([[0, 1, 0], [0, 0, 1]]), "column_stack"),
        (lambda: ps.Polygon([(0, 0), (1, 0), (0, 1)], names=["a"]), "3 sides but 1"),
        (lambda: ps.Curve(cos(t), sin(t), (t, 0, 6.28)), "not closed"),
        (lambda: ps.Curve(cos(t), sin(t), (t, 0, 4 * pi)), "itself"),
        (lambda: ps.Curve(cos(t), sin(2 * t), TURN), "itself"),
        (lambda: ps.Curve(cos(t) ** 3, sin(t) ** 3, TURN), "cusp"),
        (lambda: polar(1 + cos(t - 0.2)), "cusp"),
        (lambda: polar(sp.sqrt(cos(t))), "real and finite"),
        (lambda: polar(sp.Symbol("a")), "depends on a"),
        (lambda: polar(2 + sp.sign(sin(t))), "not closed"),
        (lambda: ps.Curve(sp.sign(cos(t)) * abs(cos(t)) ** 0.5, sin(t), TURN), "infinitely fast"),
        (lambda: ps.Curve(1, 2, TURN), "no area"),
        (lambda: ps.Curve("cos(t)", "sin(t)", TURN), "SymPy"),
        (lambda: SQUARE - ps.Disk((0, 0), 2), "empty"),
        (lambda: SQUARE & SQUARE.translated((1, 0)), "empty"),
        (lambda: SQUARE | ps.Box((0, 0, 0), (1, 1, 1)), "dimension"),
        (lambda: SQUARE.scaled(0), "positive"),
        (lambda: SQUARE.partition(["steel"]), "no region named 'steel'"),
        (lambda: domain_from_edges(np.eye(2), [(0, 1)], [[]], [[]], [None]), "open"),
        (lambda: restore({"kind": "planar"}), "damaged"),
    ],
)
def test_an_impossible_domain_is_refused_with_its_cause(build, words):
    with pytest.raises(ps.InputError, match=words):
        build()


def test_a_mesh_outline_keeps_its_regions_and_merges_collinear_sides():
    domain = layered_mesh()
    assert domain.region_names == ("a", "b")
    assert set(domain.boundary_names) == {"floor", "cap", "wall"}
    assert len(domain.partition().cells[0].boundary) == 4
    partition = (domain - ps.Disk((1, 0.5), 0.2)).partition(["b"])
    areas = {
        partition.memberships[c.region]: c.measure * partition.frame.scale**2
        for c in partition.cells
    }
    assert areas == pytest.approx({(False,): 1 - 0.02 * np.pi, (True,): 1.2 - 0.02 * np.pi})


def test_a_record_restores_the_domain_bit_for_bit():
    domain = layered_mesh() | star(name="$star") - ps.Ellipse((-0.3, 0), (0.2, 0.1))
    plain = {
        key: value.copy() if isinstance(value, np.ndarray) else json.loads(json.dumps(value))
        for key, value in domain.record().items()
    }
    for copy in (restore(plain), pickle.loads(pickle.dumps(domain))):
        assert (copy.boundary_names, copy.region_names) == (domain.boundary_names, ("a", "b"))
        np.testing.assert_array_equal(copy.rule(8).points, domain.rule(8).points)


def test_the_plot_lists_the_boundary_names():
    from matplotlib.figure import Figure

    ax = Figure().subplots()
    (SQUARE - ps.Disk((0.5, 0.5), 0.2, name="$_hole^")).plot(ax).canvas.draw()
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["bottom", "right", "top", "left", "$_hole^"]
