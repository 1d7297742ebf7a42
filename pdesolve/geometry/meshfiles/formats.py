"""Which reader takes a file, and what its failure means."""

import codecs
import re
from collections.abc import Callable
from pathlib import Path

import meshio

from pdesolve.geometry.meshfiles import meshio_formats
from pdesolve.geometry.meshfiles.abaqus import read_abaqus
from pdesolve.geometry.meshfiles.errors import MeshError
from pdesolve.geometry.meshfiles.exodus import read_exodus
from pdesolve.geometry.meshfiles.gmsh import read_gmsh
from pdesolve.geometry.meshfiles.groups import skfem_facets
from pdesolve.geometry.meshfiles.med import read_med
from pdesolve.geometry.meshfiles.medit import read_binary_medit, read_freefem, read_medit
from pdesolve.geometry.meshfiles.nastran import read_nastran
from pdesolve.geometry.meshfiles.surface_formats import read_obj, read_off, read_stl, read_wkt
from pdesolve.geometry.meshfiles.vtk_legacy import read_legacy_vtk
from pdesolve.geometry.meshfiles.vtk_xml import read_xml_vtk
from pdesolve.geometry.meshfiles.xdmf import read_xdmf

_READERS: dict[str, Callable[[Path], meshio.Mesh]] = {
    "abaqus": read_abaqus,
    "exodus": read_exodus,
    "freefem": read_freefem,
    "gmsh": read_gmsh,
    "med": read_med,
    "medit": read_medit,
    "meshb": read_binary_medit,
    "nastran": read_nastran,
    "obj": read_obj,
    "off": read_off,
    "stl": read_stl,
    "vtk": read_legacy_vtk,
    "vtu": read_xml_vtk,
    "wkt": read_wkt,
    "xdmf": read_xdmf,
}
_FORMATS = {end: names[0] for end, names in meshio.extension_to_filetypes.items() if end != ".svg"}
_FORMATS |= {f".{p}vt{kind}": "vtu" for p in ("", "p") for kind in "upsri"} | {".meshb": "meshb"}
_CONVERT = "save it as .msh with gmsh or as .vtu with ParaView"


def load(path: Path) -> meshio.Mesh:
    """The contents of a mesh file, whose format is known by its extension."""
    name = ""
    try:
        name = _format_of(path)
        mesh = _READERS[name](path) if name in _READERS else meshio_formats.read(path, name)
        mesh.cells += list(skfem_facets(mesh))
    except MeshError:
        raise
    except ImportError as error:
        raise MeshError(f"the {name} format needs `pip install {error.name}`.") from None
    except PermissionError:
        raise MeshError("it or a file that it refers to is locked. Check permissions.") from None
    except FileNotFoundError:
        raise MeshError("a file that it refers to is missing. Copy all of its files.") from None
    except MemoryError:
        raise MeshError("it states more cells than fit in memory. Export a coarser mesh.") from None
    except Exception:  # A parser can fail in any way, and its words mean nothing to a user.
        kind = meshio_formats.LIMITS.get(name, "this layout")
        raise MeshError(
            f"{name} files with {kind} are not supported, or this one is damaged. Export it "
            f"again, or {_CONVERT}."
        ) from None
    return mesh


def _format_of(path: Path) -> str:
    extension = next((end for end in _FORMATS if path.name.lower().endswith(end)), None)
    if extension is None:
        known = " ".join(sorted([*_FORMATS, ".dxf", ".step", ".stp"]))
        raise MeshError(f"its extension is none of {known}. Rename it, or {_CONVERT}.")
    with path.open("rb") as file:
        start = file.read(256).removeprefix(codecs.BOM_UTF8).lstrip()
    if not path.stat().st_size:
        raise MeshError("it is empty. Export it again.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MeshError("it is UTF-16 text. Save it as UTF-8.")
    if extension != ".msh":
        return _FORMATS[extension]
    if re.match(rb"\d+\s+\d+\s+\d+\s", start):
        return "freefem"
    return "ansys" if start.startswith(b"(") else "gmsh"
