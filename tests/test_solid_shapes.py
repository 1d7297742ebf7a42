"""Solids as users meet them: measures, names, points, records and refusals."""

import json

import numpy as np
import pytest
from numpy import pi
from pytest import approx

import pdesolve as ps
from pdesolve.geometry.interface import Selector
from pdesolve.geometry.records import restore

CUBE, BALL = ps.Box((0, 0, 0), (1, 1, 1)), ps.Ball((0, 0, 0), 1)
BORE = ps.Cylinder((0.5, 0.5, -1), (0.5, 0.5, 2), 0.25, name="bore")


def rod(start, end, radius=1):
    return ps.Cylinder(start, end, radius)


VOLUMES = {
    "oblique cylinder": (lambda: rod((0, 0, 0), (1, 2, 2), 0.5), 3 * pi / 4),
    "drilled block": (lambda: CUBE - BORE, 1 - pi / 16),
    "thin shell": (lambda: BALL - ps.Ball((3e-4, 0, 2e-4), 0.999), 4 * pi / 3 * (1 - 0.999**3)),
    "octant": (lambda: CUBE & BALL, pi / 6),
    "lens": (lambda: BALL & ps.Ball((0.6, 0, 0.8), 1), 5 * pi / 12),
    "crossed rods": (lambda: rod((0, 0, -2), (0, 0, 2)) & rod((-2, 0, 0), (2, 0, 0)), 16 / 3),
    "napkin ring": (lambda: BALL - rod((-1, -2, -2), (1, 2, 2), 0.6), pi * 1.6**3 / 6),
    "oblique capsule": (lambda: rod((0, 0, 0), (1, 2, 2)) | BALL, 11 * pi / 3),
    "stacked rods": (lambda: rod((0, 0, 0), (0, 0, 2)) | rod((0, 0, 3), (0, 0, 1)), 3 * pi),
    "shallow dent": (lambda: CUBE - ps.Ball((0.5, 0.5, 100.999), 100), 1 - pi * 1e-6 * 299.999 / 3),
    "elliptic prism": (lambda: ps.extrude(ps.Ellipse((0, 0), (2, 1)), 1).scaled(2), 16 * pi),
    "far away": (lambda: (CUBE - BORE).translated((1e5, -3e4, 0.1)), 1 - pi / 16),
}


@pytest.mark.parametrize("name", VOLUMES)
def test_volumes_match_closed_forms(name):
    build, volume = VOLUMES[name]
    assert build().measure == approx(volume, rel=1e-9)


def test_bounds_are_those_of_the_result():
    lens = BALL & ps.Ball((1, 0, 0), 1)
    rim = 3**0.5 / 2
    assert np.array(lens.bounds) == approx(np.array([[0, -rim, -rim], [1, rim, rim]]), abs=1e-13)


def test_solids_are_closed_and_have_no_ghost_faces():
    pocket = CUBE - ps.Box((0.25, 0.25, 0.5), (0.75, 0.75, 1))
    assert pocket.contains([0.5, 0.25, 0.25, 0], 0.5, [0.5, 0.7, 1, 0]).all()
    assert not pocket.contains(0.5, 0.5, [1, 0.5 + 1e-9, np.nan, np.inf]).any()
    assert (CUBE | CUBE.translated((1, 0, 0))).contains(1, 0.5, 0.5)
    assert BALL.contains(np.zeros((2, 1)), np.zeros(3), 1).shape == (2, 3)


def test_an_extrusion_holds_the_points_of_its_section():
    section, angles = ps.Ellipse((0, 0), (2, 1)), np.linspace(0, 2 * pi, 201)
    prism, (x, y) = ps.extrude(section, 1), np.random.default_rng(0).uniform(-2, 2, (2, 2000))
    assert np.array_equal(prism.contains(x, y, 0.3), section.contains(x, y))
    assert prism.contains(2 * np.cos(angles), np.sin(angles), [[0], [0.4], [1]]).all()
    assert not prism.contains(2 * np.cos(angles), np.sin(angles), 1 + 1e-9).any()


def test_names_survive_set_operations_and_extrusion():
    sides = {"left", "right", "front", "back", "bottom", "top"}
    assert set((CUBE - BORE).boundary_names) == sides | {"bore"}
    assert set((CUBE & BALL).boundary_names) == {"left", "front", "bottom"}
    assert set(ps.extrude(ps.Rectangle((0, 0), (1, 1)), 1).boundary_names) == sides
    assert set(ps.extrude(ps.Disk((0, 0), 1), 1).boundary_names) == {"bottom", "top", "side"}
    assert ps.extrude(ps.Disk((0, 0), 1, name="rim"), 1, name="all").boundary_names == ("all",)


def test_a_default_name_of_two_operands_is_ambiguous():
    steps = CUBE | ps.Box((1, 0, 0), (2, 1, 0.5))
    assert steps.partition((), [Selector("left", ("left",))]).rest
    with pytest.raises(ps.InputError, match="ambiguous.*name="):
        steps.partition((), [Selector("top", ("top",))])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ps.Box((0, 0), (1, 1)), "3 finite"),
        (lambda: ps.Box((0, 0, 0), (1, 0, 1)), "exceed"),
        (lambda: ps.Box((0, 0, 0), (1, 1e-12, 1)), "too thin"),
        (lambda: ps.Ball((0, 0, 0), -1), "positive"),
        (lambda: ps.Ball((0, 0, 0), 1e200), "too large"),
        (lambda: ps.Ball((0, 0, 0), 1, name=3), "name"),
        (lambda: ps.Cylinder((0, 0, 0), (0, 0, 0), 1), "differ"),
        (lambda: ps.extrude(CUBE, 1), "planar"),
        (lambda: CUBE - ps.Disk((0, 0), 1), "dimension"),
        (lambda: CUBE - ps.Ball((0, 0, 0), 2), "empty"),
        (lambda: CUBE - CUBE, "empty"),
        (lambda: CUBE & ps.Ball((1.8, 1.8, 1.8), 1), "empty"),
        (lambda: CUBE.scaled(0), "positive"),
        (lambda: CUBE.partition([ps.Disk((0, 0), 1)]), "extrude"),
        (lambda: CUBE.partition(["steel"]), "steel"),
    ],
)
def test_impossible_solids_are_refused(build, message):
    with pytest.raises(ps.InputError, match=message):
        build()


def test_a_record_is_plain_data_and_gives_the_solid_back():
    solid = (ps.extrude(ps.Disk((0, 0), 1, name="rim"), 2).translated((0, 0, -1)) | CUBE) - BORE
    record = solid.record()
    plain = {
        k: v if isinstance(v, np.ndarray) else json.loads(json.dumps(v)) for k, v in record.items()
    }
    again = restore(plain)
    assert again.measure == solid.measure and again.boundary_names == solid.boundary_names
    with pytest.raises(ps.InputError, match="damaged"):
        restore(plain | {"tree": ["^", 0, 1]})


def test_a_plot_lists_the_names():
    (legend,) = (CUBE - BORE).plot().legends
    assert {text.get_text() for text in legend.get_texts()} == set((CUBE - BORE).boundary_names)
