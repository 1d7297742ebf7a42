"""`read_domain`: which reader takes a file."""

import os
from importlib.util import find_spec
from pathlib import Path

from pdesolve.errors import InputError
from pdesolve.geometry.cad.units import UNITS
from pdesolve.geometry.domain import Domain

_CONVERSIONS = {
    ".dwg": "DXF",
    **dict.fromkeys((".igs", ".iges", ".brep", ".sldprt", ".ipt", ".x_t", ".fcstd"), "STEP"),
}


def read_domain(path: str | os.PathLike[str], unit: str | None = None) -> Domain:
    """The domain in a mesh file, a DXF drawing or a STEP file, with the names that it gives.

    Of a mesh, only the outline and the interfaces between regions are kept, so fine cells cost
    nothing later. A numbered group is named like "1". Lengths are in the file's own unit, unless
    `unit` ("m", "mm", "in", ...) converts those of a drawing or a STEP file.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_domain takes the path of a mesh file or a CAD file; got {path!r}.")
    try:
        return _read(Path(path).expanduser(), unit)
    except InputError as error:
        raise InputError(f"Cannot read a domain from {os.fspath(path)}: {error}") from None


def _read(path: Path, unit: str | None) -> Domain:
    if unit not in (None, *UNITS):
        raise InputError(f"unit= is one of {', '.join(map(repr, UNITS))}; got {unit!r}.")
    if not os.path.isfile(path):
        raise InputError("there is no such file. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError("it is locked. Check permissions.")
    extension = path.suffix.lower()
    if extension in _CONVERSIONS:
        raise InputError(f"this format is not supported. Export it as {_CONVERSIONS[extension]}.")
    if extension == ".dxf":
        if find_spec("ezdxf") is None:
            raise InputError('DXF files need an extra. Run pip install "pdesolve-lsq[cad]".')
        from pdesolve.geometry.cad.dxf import read_dxf

        return read_dxf(path, unit)
    if extension in (".step", ".stp"):
        from pdesolve.geometry.cad.step import read_step

        return read_step(path, unit)
    if unit is not None:
        raise InputError(
            f"a mesh file states no unit to convert to {unit!r}. Leave out unit=, and use "
            ".scaled(factor)."
        )
    from pdesolve.geometry.meshfiles import read_mesh

    return read_mesh(path)
