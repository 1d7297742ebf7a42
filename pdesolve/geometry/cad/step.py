"""STEP files. Open CASCADE reads them in a process of its own, as it prints and may crash."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pdesolve.errors import InputError
from pdesolve.geometry.cad.units import UNITS
from pdesolve.geometry.solid.brep import Brep
from pdesolve.geometry.solid.domain import Solid
from pdesolve.geometry.solid.integrals import Tiles
from pdesolve.geometry.solid.vectors import dot

_INSTALL = 'pip install "pdesolve-lsq[cad]"'
_TEXT = re.compile(rb"'[^']*'|/\*.*?\*/", re.DOTALL)


def read_step(path: Path, unit: str | None) -> Solid:
    """The bodies of a STEP file, in `unit` or else in the file's own."""
    if find_spec("OCP") is None:
        raise InputError(f"STEP files need an extra. Run {_INSTALL}.")
    text = _checked(path.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "model.step"), Path(folder, "tables")
        source.write_bytes(text)
        millimetres = 1000 * UNITS[unit] if unit else 0
        command = [sys.executable, "-Pm", __name__, *map(str, (source, target, millimetres))]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        run = subprocess.run(command, capture_output=True, env=environment, check=False)
        if run.returncode:
            reason = [
                f"exit code {run.returncode}",
                *run.stderr.decode(errors="replace").splitlines(),
            ]
            raise InputError(
                f"the reader failed on it ({reason[-1]}). Heal the model in CAD, and export it "
                "again."
            )
        result = pickle.loads(target.read_bytes())
    if isinstance(result, str):
        raise InputError(result)
    return _solid(*result)


def _checked(text: bytes) -> bytes:
    """The text from its first keyword on, if it is whole. Open CASCADE would skip what is lost."""
    start = text.find(b"ISO-10303-21;", 0, 4096)
    if start < 0:
        raise InputError(
            "it does not start with ISO-10303-21, so it is no STEP file. Unpack it if it is "
            "compressed, or export it again."
        )
    bare = _TEXT.sub(b"", text)
    if b"END-ISO-10303-21" not in bare:
        lines = len(text.splitlines())
        raise InputError(
            f"it is cut short, or a quote is not closed: it ends at line {lines:,} without "
            "END-ISO-10303-21. Copy or export it again."
        )
    bare = b"".join(bare.partition(b"END-ISO-10303-21")[0].split())
    if match := re.search(rb".{0,20}[\x80-\xff].{0,20}", bare[bare.find(b"DATA;") :]):
        raise InputError(
            f"it has a character that is not ASCII outside a name, in {match[0]!r}. Export it "
            "again, and do not pass it through a word processor."
        )
    defined = set(re.findall(rb"#(\d+)=", bare))
    for match in re.finditer(rb"#(\d+)", bare):
        if match[1] not in defined:
            raise InputError(
                f"it refers to entity #{match[1].decode()}, which is missing. Copy or export it "
                "again."
            )
    return text[start:]


def _solid(arguments: dict[str, Any], volume: float) -> Solid:
    """The solid, checked against the volume that Open CASCADE found."""
    solid = Brep(**arguments)
    frame, (shell,), *_ = solid.whole
    points, weights, normals = Tiles(shell).samples(9)
    quick = (weights * dot(points, normals)).sum() / 3 * frame.scale**3
    slack = 2e-4 * abs(volume) + 1e-5 * weights.sum() * frame.scale**3
    if not (abs(quick - volume) < slack or abs(solid.measure - volume) < slack):
        raise InputError(
            f"its faces could not be followed: they enclose {solid.measure:.6g} instead "
            f"of {volume:.6g}. Simplify its freeform faces in CAD, or export it as a mesh."
        )
    return solid


def _convert(source: str, target: str, millimetres: str) -> None:
    """The work of the other process."""
    result: object
    try:
        from pdesolve.geometry.cad.step_bodies import Model

        result = Model(Path(source), float(millimetres)).arguments()
    except InputError as error:
        result = str(error)
    except ImportError as error:
        result = f"STEP files need Open CASCADE 8 ({error}). Run {_INSTALL} --upgrade."
    Path(target).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _convert(*sys.argv[1:])
