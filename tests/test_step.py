"""STEP files, written here by Open CASCADE."""

import re
import subprocess
import sys
from math import pi

import numpy as np
import pytest
import step_models as cad
from OCP.BRepAdaptor import BRepAdaptor_Curve
from OCP.BRepGProp import BRepGProp
from OCP.GProp import GProp_GProps
from OCP.TopAbs import TopAbs_FACE
from pytest import approx
from solid_checks import check_tiling, split_at_random

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x, y, z
from pdesolve.geometry.cad import step
from pdesolve.geometry.cad.step_tables import parts_of


@pytest.fixture
def read(tmp_path):
    return lambda *shape, **options: step.read_step(
        cad.write(tmp_path / "part.step", *shape, **options), None
    )


def volumes(solid, regions):
    partition = solid.partition(regions)
    found = [(partition.memberships[cell.region], cell.measure) for cell in partition.cells]
    return {
        held: sum(size for each, size in found if each == held) * partition.frame.scale**3
        for held, _ in found
    }


@pytest.mark.parametrize("name", cad.MODELS)
def test_surfaces_are_exact(read, name):
    make, volume = cad.MODELS[name]
    assert read(cad.tilted(make())).measure == approx(volume, rel=1e-9)


@pytest.mark.parametrize("name", ["cone", "twisted", "rounded box", "spline cylinder"])
def test_cells_tile_a_model(read, name):
    solid, rng = read(cad.tilted(cad.MODELS[name][0]())), np.random.default_rng(0)
    partition = solid.partition()
    check_tiling(solid, partition, split_at_random(partition.cells, rng, 4), rng)
    assert len(partition.triangulate(0.3).triangles) > 20


def test_a_freeform_fillet_is_as_good_as_its_file(read):
    tee = cad.fused(cad.cylinder(1, 4, (0, 0, -2)), cad.cylinder(0.5, 2, axis=(1, 0, 0.2)))
    shape = cad.filleted(tee, 0.15, lambda edge: "Spline" in BRepAdaptor_Curve(edge).GetType().name)
    BRepGProp.VolumeProperties_s(shape, properties := GProp_GProps(), 1e-9)
    solid = read(shape)
    assert solid.measure == approx(properties.Mass(), rel=1e-6)
    (cell,) = solid.partition().cells
    cells = split_at_random([cell], np.random.default_rng(0), 4)
    assert sum(each.measure for each in cells) == approx(cell.measure, rel=1e-6)


def drilled():
    shape = cad.cut(cad.box((0, 0, 0), (4, 4, 2)), cad.cylinder(1, 2, (2, 2, 0)))
    return shape, [(parts_of(shape, TopAbs_FACE)[-1], "bore")]


def test_a_drilled_block_is_an_ordinary_solid(read):
    solid = read(*drilled())
    assert solid.boundary_names == ("bore",) and solid.region_names == ()
    assert np.allclose(solid.bounds, [(0, 0, 0), (4, 4, 2)], rtol=0, atol=1e-13)
    assert solid.contains([0.5, 2, 1], 2, 1).tolist() == [True, False, True]
    partition = solid.partition()
    assert (len(partition.corners), len(partition.circles), len(partition.bores)) == (12, 2, 1)
    assert (solid | ps.Cylinder((2, 2, 0), (2, 2, 2), 1)).measure == approx(32)
    assert solid.scaled(2).rotated(1, (1, 1, 0)).measure == approx(8 * (32 - 2 * pi))
    assert solid.plot().legends


@pytest.mark.parametrize("name", ["torus", "twisted", "spline cylinder"])
def test_set_operations_with_other_solids(read, name):
    make, volume = cad.MODELS[name]
    solid, ball = read(make()), ps.Ball((1.2, 0.3, 0.4), 0.7)
    assert (solid - ball).measure + (solid & ball).measure == approx(volume, rel=1e-8)
    assert sum(volumes(solid, [ball]).values()) == approx(volume, rel=1e-8)


@pytest.mark.parametrize("digits", [7, 15])
def test_a_fillet_with_rounded_numbers_can_be_drilled(tmp_path, digits):
    path = cad.write(tmp_path / "part.step", cad.tilted(cad.filleted(cad.cylinder(1, 1), 0.2)))
    head, data = path.read_text().split("DATA;")
    data = re.sub(r"\d+\.\d+(E[-+]?\d+)?", lambda match: f"{float(match[0]):.{digits}f}", data)
    path.write_text(f"{head}DATA;{data}")
    solid, ball = ps.read_domain(path), ps.Ball((0.9, 0.3, 0.1), 0.5)
    volume = pi - 4 * pi * (0.04 * 0.9 - pi / 100 * 0.8 - 0.008 / 3)
    assert (solid - ball).measure + (solid & ball).measure == approx(volume, rel=1e-6)


def test_units(tmp_path):
    path = cad.write(tmp_path / "inch.step", cad.box((0, 0, 0), (25.4, 50.8, 25.4)), unit="INCH")
    for unit, size in [(None, 1), ("m", 0.0254)]:
        assert step.read_step(path, unit).bounds[1] == approx(size * np.array([1, 2, 1]))


def test_touching_bodies_are_regions_with_an_interface(read):
    base, chip = cad.box((0, 0, 0), (3, 3, 1)), cad.box((1, 1, 1), (2, 2, 2))
    solid = read(cad.compound(base, chip), [(base, "base"), (chip, "chip")])
    assert solid.region_names == ("base", "chip")
    assert volumes(solid, ["chip"]) == approx({(True,): 1, (False,): 9})
    partition = solid.partition(["chip"])
    ((_, _, face),) = partition.interfaces(partition.cells)
    assert face.measure * partition.frame.scale**2 == approx(1)
    cut = solid - ps.Box((0, 0, 0.5), (1.5, 3, 3))
    assert volumes(cut, ["chip"]) == approx({(True,): 0.5, (False,): 6.75})


def test_bodies_may_share_a_curved_face(read):
    core, rng = cad.torus(), np.random.default_rng(0)
    solid = read(cad.compound(core, cad.cut(cad.box((-3, -3, -1), (3, 3, 0.2)), core)))
    assert solid.region_names == ("body1", "body2")
    assert volumes(solid, ["body1"])[True,] == approx(pi**2)
    partition = solid.partition(["body1"])
    check_tiling(solid, partition, split_at_random(partition.cells, rng, 3), rng)


def test_bodies_that_overlap_or_touch_along_an_edge(read):
    cube = cad.box((0, 0, 0), (1, 1, 1))
    solid = read(cad.compound(cube, cad.box((0.5, 0, 0), (2, 1, 1))))
    expected = {(True, False): 0.5, (True, True): 0.5, (False, True): 1}
    assert volumes(solid, solid.region_names) == approx(expected)
    assert len(read(cad.compound(cube, cad.box((1, 1, 0), (2, 2, 1)))).partition().cells) == 2


def test_an_assembly_is_named_by_its_parts(tmp_path):
    path = cad.write_assembly(tmp_path / "both.step")
    path.write_text(path.read_text().replace("ADVANCED_FACE(''", "ADVANCED_FACE('skin'"))
    solid = ps.read_domain(path)
    assert solid.whole.names == [{"skin"}]
    assert solid.region_names == ("plate", "pin")
    assert volumes(solid, ["pin"]) == approx({(True,): 2 * pi / 4, (False,): 8})


def test_heat_crosses_two_bodies(read):
    solid = read(cad.compound(cad.cylinder(1, 1), cad.cylinder(1, 1, (0, 0, 1))))
    k = ps.piecewise({"body1": 1, "body2": 3})
    bc = {z < 1e-9: u == 0, z > 2 - 1e-9: u == 4, ...: dn(u) == 0}
    solution = ps.solve(ps.Problem(div(k * grad(u)) == 0, solid, bc))
    assert solution(0.1, 0.2, 1) == approx(3, abs=1e-3)


def test_a_solution_loads_without_open_cascade(read, tmp_path):
    solid, exact = read(cad.MODELS["twisted"][0]()), x * y + z
    ps.solve(ps.Problem(laplacian(u) == 0, solid, u == exact)).save(tmp_path / "u.npz")
    script = (
        "import sys; sys.modules['OCP'] = None; import pdesolve as ps; s = ps.load(sys.argv[1]); "
        "print(s(0.2, 0.3, 0.5), s.integrate(1))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "u.npz"])
    assert [*map(float, printed.split())] == approx([0.56, solid.measure], rel=1e-4)


def without_a_face(text):
    return re.sub(r"(CLOSED_SHELL\('',\()#\d+,", r"\1", text)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "no STEP file"),
        (lambda text: text[: len(text) // 2], r"cut short.*line \d+"),
        (lambda text: re.sub(r"#23 = .*\n", "", text), "#23, which is missing"),
        (lambda text: re.sub(r"(#23 = .*)0\.", r"\1'a'", text), "entity #23 is damaged"),
        (lambda text: text.replace("#23 = ", "#23 = ((;"), "syntax|damaged"),
        (lambda text: text.replace("#23 = ", "#23\xa0= "), "not ASCII"),
        (without_a_face, r"open at \(0, "),
    ],
)
def test_a_damaged_file_is_refused_quietly(tmp_path, capfd, damage, message):
    path = cad.write(tmp_path / "part.step", *drilled())
    path.write_text(damage(path.read_text()), "utf-8")
    capfd.readouterr()
    with pytest.raises(ps.InputError, match=message):
        step.read_step(path, None)
    assert capfd.readouterr() == ("", "")


def test_a_surface_or_a_curve_is_no_solid(read):
    with pytest.raises(ps.InputError, match="no closed solid"):
        read(parts_of(cad.cylinder(1, 1), TopAbs_FACE)[0])
    with pytest.raises(ps.InputError, match="no solid"):
        read(cad.circle(1, (0, 0, 0)))


def test_a_body_that_crosses_itself_is_refused(read):
    with pytest.raises(ps.InputError, match=r"(intersects itself|not valid) near \("):
        read(cad.prism(cad.polygon((0, 0, 0), (2, 2, 0), (2, 0, 0), (0, 1, 0)), (0, 0, 1)))


def test_a_crash_of_the_reader_is_an_error(tmp_path, monkeypatch):
    crashed = subprocess.CompletedProcess([], -11, b"", b"")
    monkeypatch.setattr(subprocess, "run", lambda *command, **options: crashed)
    with pytest.raises(ps.InputError, match="part.step.*exit code -11"):
        ps.read_domain(cad.write(tmp_path / "part.step", *drilled()))


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(step, "find_spec", lambda name: None)
    with pytest.raises(ps.InputError, match=re.escape('pip install "pdesolve-lsq[cad]"')):
        step.read_step(tmp_path / "part.step", None)
