"""Faces, drawings and turned solids in problem files."""

import json
import math
import subprocess
import sys

import ezdxf
import pytest
from OCP.BRepPrimAPI import BRepPrimAPI_MakeCylinder
from OCP.STEPControl import STEPControl_AsIs, STEPControl_Writer
from pytest import approx

import pdesolve as ps


def written(folder, domain, boundary, parameters=""):
    (folder / "case.toml").write_text(
        f'equation = "laplacian(u) = 0"\ndomain = "{domain}"\n'
        f'[parameters]\n{parameters}\n[boundary]\n{boundary}\nrest = "dn(u) = 0"\n'
    )
    return folder / "case.toml"


def test_a_drawing_with_faces_on_the_command_line(tmp_path):
    doc = ezdxf.new(units=4)
    doc.modelspace().add_lwpolyline([(0, 0), (2000, 0), (2000, 1000), (0, 1000)])
    doc.modelspace().add_line((0, 0), (0, 1000), dxfattribs={"layer": "Inlet (ISO)"})
    doc.saveas(tmp_path / "bar.dxf")
    boundary = '"Inlet (ISO), face((L/2, 0))" = "u = x"\n"face((L, 0.5))" = "u = 2"'
    path = written(tmp_path, "read_domain('bar.dxf', unit='m')", boundary, "L = 2")
    command = [sys.executable, "-m", "pdesolve", "solve", path, "--at", "0.5,0.5", "--json"]
    output = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert output["values"] == approx([0.5])
    assert tmp_path / "bar.dxf" in ps.read_problem(path).inputs


def test_a_revolved_and_rotated_solid(tmp_path):
    domain = "revolve(Rectangle((1, 0), (2, 3))).rotated(pi/2, axis=(0, 1, 0))"
    boundary = 'bottom = "u = 0"\n"face((3, 1.5, 0))" = "u = 3"'
    case = ps.read_problem(written(tmp_path, domain, boundary))
    assert ps.solve(case.problem)(1, 0, 1.5) == approx(1, rel=1e-3)


def test_a_step_file_in_another_unit(tmp_path):
    writer = STEPControl_Writer()
    writer.Transfer(BRepPrimAPI_MakeCylinder(500, 2000).Shape(), STEPControl_AsIs)
    writer.Write(str(tmp_path / "rod.STP"))
    boundary = '"face((0, 0, 0))" = "u = 0"\n"face((0, 0, 2))" = "u = 2"'
    case = ps.read_problem(written(tmp_path, "read_domain('rod.STP', unit='m')", boundary))
    solution = ps.solve(case.problem)
    assert solution(0, 0, 0.5) == approx(0.5, rel=1e-3)
    assert solution.integrate(1, over=ps.face((0, 0, 1))) == approx(math.tau)


def test_parameters_may_be_faces_or_be_called_face(tmp_path):
    parameters = 'face = 3\nrevolve = 1\nend = "face((1, 0.5))"'
    boundary = 'left = "u = revolve"\nend = "u = face"'
    case = ps.read_problem(written(tmp_path, "Rectangle((0, 0), (1, 1))", boundary, parameters))
    assert ps.solve(case.problem)(0.5, 0.5) == approx(2)


@pytest.mark.parametrize(
    "domain, key, message",
    [
        ("Disk((0, 0), 1)", "face((0, 0, 1))", "has 3 coordinates"),
        ("Disk((0, 0), 1)", "face((x, 1))", "finite real numbers"),
        ("Disk((0, 0), 1)", "face((0, 1)), x > 0", "comma joins names and faces"),
        ("read_domain(3)", "x > 0", "path in quotes"),
        ("read_domain('a.dxf', unit='yard')", "x > 0", "a.dxf: unit= is one of"),
    ],
)
def test_mistakes_are_named(tmp_path, domain, key, message):
    with pytest.raises(ps.InputError, match=message):
        ps.read_problem(written(tmp_path, domain, f'"{key}" = "u = 0"'))
