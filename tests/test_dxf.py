"""Domains from DXF drawings, against closed forms."""

import subprocess
import sys

import ezdxf
import numpy as np
import pytest
import shapely
from ezdxf.addons import r12writer
from ezdxf.math import rational_bspline_from_arc
from pytest import approx

import pdesolve as ps
from pdesolve import dn, laplacian, u, x, y

PI = np.pi
SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
MIRRORED = {"extrusion": (0, 0, -1)}


@pytest.fixture
def doc():
    return ezdxf.new(units=4)


@pytest.fixture
def space(doc):
    return doc.modelspace()


@pytest.fixture
def read(doc, tmp_path):
    def read(unit=None, fmt="asc"):
        doc.saveas(tmp_path / "part.DXF", fmt=fmt)
        return ps.read_domain(tmp_path / "part.DXF", unit=unit)

    return read


def box(domain):
    return np.concatenate(domain.bounds)


def flattened(entity):
    return np.array([(p.x, p.y) for p in entity.construction_tool().approximate(20_000)])


def test_layers_name_the_sides_of_a_problem(space, read, tmp_path):
    space.add_arc((0, 0), 2, 0, 90, dxfattribs={"layer": "Außen $1$"})
    space.add_arc((0, 0), 1, 0, 90, dxfattribs={"layer": "inner"})
    space.add_line((0, 2), (0, 1))
    space.add_line((2, 0), (1, 0))
    sector = read()
    assert set(sector.boundary_names) == {"Außen $1$", "inner", "0"}
    assert sector.measure == approx(0.75 * PI, rel=1e-14) == read(fmt="bin").measure
    bc = {"inner": u == 0, "Außen $1$": u == 1, ...: dn(u) == 0}
    ps.solve(ps.Problem(laplacian(u) == 0, sector, bc)).save(tmp_path / "u.npz")
    script = (
        "import sys; sys.modules['ezdxf'] = None; import pdesolve as ps\n"
        "print(ps.load(sys.argv[1])(1, 1)); ps.read_domain(sys.argv[2])"
    )
    paths = tmp_path / "u.npz", tmp_path / "part.DXF"
    run = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert float(run.stdout) == approx(0.5, rel=1e-5)
    assert 'pip install "pdesolve-lsq[cad]"' in run.stderr


@pytest.mark.parametrize("kind", ["add_lwpolyline", "add_polyline2d"])
@pytest.mark.parametrize("bulge", [1, -0.3, 3, 1e-5, 1e-10])
def test_bulges(space, read, kind, bulge):
    corners = [(0, 0, 0), (2, 0, bulge), (2, 2, 0), (0, 2, 0)]
    getattr(space, kind)(corners, format="xyb", close=True, dxfattribs=MIRRORED)
    angle = 4 * np.arctan(bulge)
    segment = (
        (angle - np.sin(angle)) / 2 / np.sin(angle / 2) ** 2 if abs(bulge) > 0.1 else angle / 3
    )
    assert read().measure == approx(4 + segment, rel=1e-10)
    assert read().bounds[0][0] == approx(-2 - max(bulge, 0), abs=1e-9)


def test_mirrored_arcs_and_ellipses(space, read):
    space.add_arc((1, 0), 1, 0, 180, dxfattribs=MIRRORED)
    space.add_ellipse((-1, 0), (1, 0), 0.5, 0, PI, dxfattribs=MIRRORED)
    assert read().measure == approx(0.75 * PI, rel=1e-14)
    assert box(read()) == approx([-2, -0.5, 0, 1])


def test_nested_outlines_alternate(space, read):
    for radius in (2, 4, 1, 3):
        space.add_circle((0, 0), radius)
    space.add_ellipse((10, 0), (1, 1), 0.5)
    assert read().measure == approx(11 * PI, rel=1e-14)
    assert list(read().contains([0.5, 1.5, 2.5, 3.5, 10], 0)) == [False, True, False, True, True]


def test_rational_splines_are_exact(space, read):
    space.add_spline().apply_construction_tool(rational_bspline_from_arc((1, 2), 3, 0, 360))
    disk = read()
    assert disk.measure == approx(9 * PI, rel=1e-13)
    assert ps.solve(ps.Problem(-laplacian(u) == 4, disk, u == 0))(1, 2) == approx(9, rel=1e-6)
    assert ps.extrude(disk, 2).measure == approx(18 * PI, rel=1e-10)


def test_bezier_curves_with_repeated_points(space, read):
    space.add_open_spline([(0, 0), (0, 0), (1 / 3, 0), (1, 1)][::-1])  # (t², t³)
    space.add_open_spline([(0, 0), (0, 0), (0, 1), (0, 1)])
    space.add_line((0, 1), (1, 1))
    assert read().measure == approx(0.6, rel=1e-9)
    solution = ps.solve(ps.Problem(laplacian(u) == 0, read(), u == x * y))
    assert solution(0.3, 0.6) == approx(0.18, rel=1e-5)


@pytest.mark.parametrize("tangents", [None, [(0, 2), (1, -1)]])
def test_splines_by_fit_points(space, read, tangents):
    spline = space.add_spline([(0, 0), (1, 2), (2.5, 1.5), (4, 2), (5, 0)])
    if tangents:
        spline.dxf.start_tangent, spline.dxf.end_tangent = tangents
    space.add_line((0, 0), (5, 0))
    assert read().measure == approx(shapely.Polygon(flattened(spline)).area, rel=1e-7)


def test_closed_splines(space, read):
    angles = np.arange(24) * PI / 12
    space.add_spline(3 * np.column_stack([np.cos(angles), np.sin(angles)])).closed = True
    assert read().measure == approx(9 * PI, rel=1e-4)
    assert not read().partition().corners
    space.add_spline().set_closed([(*corner, 0) for corner in SQUARE], degree=2)
    assert read().measure == approx(9 * PI - 5 / 6, rel=1e-4)


def test_blocks(doc, space, read):
    hole = doc.blocks.new("hole", base_point=(5, 5))
    hole.add_arc((5, 5), 1, 0, 180)
    hole.add_line((4, 5), (6, 5), dxfattribs={"layer": "flat"})
    doc.blocks.new("turned").add_blockref("hole", (0, 0), dxfattribs={"rotation": 30})
    space.add_lwpolyline(40 * np.array(SQUARE) - 20, close=True)
    options = {"xscale": -2, "yscale": 0.5, "layer": "holes"}
    space.add_blockref("turned", (0, 0), dxfattribs=options).grid((2, 3), (5, 6))
    space.add_blockref("hole", (10, -10), dxfattribs=MIRRORED)
    plate = read()
    assert plate.measure == approx(1600 - 3.5 * PI, rel=1e-14)
    assert set(plate.boundary_names) == {"0", "holes", "flat"}
    assert list(plate.contains([13, 11, -10], [5.05, 5.05, -9.5])) == [False, True, False]


def test_annotations_and_hidden_layers_are_ignored(doc, space, read):
    space.add_lwpolyline(SQUARE, close=True)
    space.add_text("part"), space.add_mtext("part"), space.add_point((3, 3))
    space.add_linear_dim((0, -1), (0, 0), (1, 0)).render()
    space.add_hatch().paths.add_polyline_path([(0, 0), (5, 0), (0, 5)])
    doc.layers.add("Frozen").freeze(), doc.layers.add("Off").off()
    doc.layers.add("Axes", linetype="CENTER")
    for layer in ("frozen", "OFF", "Axes", "Defpoints"):
        space.add_line((-1, 0.5), (2, 0.5), dxfattribs={"layer": layer})
    doc.paperspace().add_circle((0, 0), 9)
    assert read().measure == 1


def test_units(doc, space, read, tmp_path):
    space.add_lwpolyline(SQUARE, close=True)
    doc.units = 1
    assert (read().measure, read("mm").measure) == approx((1, 25.4**2), rel=1e-14)
    with pytest.raises(ps.InputError, match="one of 'm', .*got 'metres'"):
        read("metres")
    doc.units = 0
    with pytest.raises(ps.InputError, match="part.DXF: it states no unit"):
        read("m")
    with r12writer(tmp_path / "bare.dxf") as bare:
        bare.add_circle((0, 0), 1)
    assert ps.read_domain(tmp_path / "bare.dxf").measure == approx(PI)
    (tmp_path / "a.stl").touch()
    for name in ("bare.dxf", "a.stl"):
        with pytest.raises(ps.InputError, match=f"{name}: .* states no unit"):
            ps.read_domain(tmp_path / name, unit="mm")


@pytest.mark.parametrize("seed", range(12))
def test_sloppy_drawings(space, read, seed):
    """A rounded plate with a hole: shuffled, partly drawn twice, with gaps, perhaps far away."""
    rng = np.random.default_rng(seed)
    error, turn = [0, 1e-9, 1e-6, 5e-5][seed % 4], rng.choice([0, rng.uniform(0, 360)])
    origin = rng.choice([0, 1e5])

    def at(z):
        z = z * np.exp(1j * np.radians(turn)) + origin + complex(*rng.uniform(-error, error, 2))
        return z.real, z.imag

    def side(k):
        ends = [(3 - 2j) * 1j**k, (3 + 2j) * 1j**k]
        space.add_line(*map(at, rng.permutation(ends)))

    def part_of_side(k):
        space.add_line(at((3 - 1j) * 1j**k), at((3 + 0.5j) * 1j**k))

    def fillet(k):
        space.add_arc(at((2 + 2j) * 1j**k), 1, turn + 90 * k, turn + 90 * k + 90)

    def hole(k):
        space.add_arc(at(0), 1, turn + 90 * k, turn + 90 * k + 90)

    jobs = [(draw, k) for draw in (side, fillet, hole) for k in range(4)]
    jobs += [jobs[k] for k in rng.choice(12, 3)] + [(part_of_side, seed % 4)]
    for index in rng.permutation(len(jobs)):
        jobs[index][0](jobs[index][1])
    plate = read()
    assert plate.measure == approx(32, abs=1e-8 + 30 * error)
    assert ps.extrude(plate, 1).measure == approx(plate.measure, rel=1e-8)
    if seed < 4:
        solution = ps.solve(ps.Problem(-laplacian(u) == 1, plate, u == 0), 1e-4)
        assert -solution.integrate(dn(u), over=...) == approx(plate.measure, rel=1e-3)


@pytest.mark.parametrize("version", ["R12", "R2000", "R2018"])
def test_padded_lines_and_code_pages(tmp_path, version):
    doc, path = ezdxf.new(version), tmp_path / "a.dxf"
    doc.modelspace().add_circle((0, 0), 1, dxfattribs={"layer": "Maß Ω"})
    doc.saveas(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"  \r\n"))
    disk = ps.read_domain(path)
    assert disk.boundary_names == ("Maß Ω",) and disk.measure == approx(PI)


def self_holding(space):
    space.doc.blocks.new("a").add_blockref("a", (0, 0))
    space.add_blockref("a", (0, 0))


def huge_array(space):
    space.doc.blocks.new("a").add_circle((0, 0), 1)
    space.add_blockref("a", (0, 0)).grid((30_000, 30_000), (3, 3))


@pytest.mark.parametrize(
    "draw, message",
    [
        (
            lambda s: s.add_lwpolyline([(5, 0), (6, 0), (6, 1), (5, 0.01)]),
            r"open at \(5, 0\).*0.01 ",
        ),
        (lambda s: s.add_line((0.5, 0), (0.5, 1)), r"branches at \(0.5, 0\), on layer '0'"),
        (lambda s: s.add_circle((1, 1), 0.25), r"at \((1, 0.75|0.75, 1)\)"),
        (lambda s: s.add_circle((0.9, 0.5), 0.2), r"cross or touch at \(1, 0.(32|67)"),
        (
            lambda s: s.add_lwpolyline([(2, 0), (3, 1), (3, 0), (2, 1)], close=True),
            r"cross or touch at \(2.5, 0.5\)",
        ),
        (
            lambda s: (
                s.add_open_spline([(2, 0), (6, 2), (0, 2), (4, 0)]) and s.add_line((2, 0), (4, 0))
            ),
            r"cross or touch at \(3, ",
        ),
        (lambda s: s.add_circle((5, 5), 1, dxfattribs={"extrusion": (0, 1, 1)}), "not parallel"),
        (lambda s: s.add_line((0, 0), (np.nan, 1)), "LINE on layer '0' .* not finite"),
        (lambda s: s.add_3dface([(0, 0), (1, 0), (0, 1)]), "3DFACE .* not supported"),
        (lambda s: s.add_blockref("gone", (0, 0)), "'gone', which is not in the file"),
        (lambda s: s.delete_all_entities(), "no lines or curves"),
        (self_holding, "nest more than 20 deep"),
        (huge_array, "more than 100,000"),
    ],
)
def test_faulty_drawings_are_refused(space, read, draw, message):
    space.add_lwpolyline(SQUARE, close=True)
    draw(space)
    with pytest.raises(ps.InputError, match=f"part.DXF: .*{message}"):
        read()


@pytest.mark.parametrize("fmt", ["asc", "bin"])
def test_damaged_files_are_refused(space, read, tmp_path, fmt):
    space.add_circle((0, 0), 1)
    read(fmt=fmt)
    whole = (tmp_path / "part.DXF").read_bytes()
    for content in (b"prose", *(whole[:stop] for stop in range(0, len(whole) - 20, 997))):
        (tmp_path / "cut.dxf").write_bytes(content)
        with pytest.raises(
            ps.InputError, match=f"cut.dxf: it is {'damaged' if content else 'empty'}"
        ):
            ps.read_domain(tmp_path / "cut.dxf")
