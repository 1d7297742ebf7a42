"""Planar domains from DXF drawings."""

import codecs
import io
from pathlib import Path
from typing import Any

import ezdxf
from ezdxf.enums import InsertUnits
from ezdxf.filemanagement import dxf_stream_info
from ezdxf.lldxf.validator import is_binary_dxf_file

from pdesolve.errors import InputError
from pdesolve.geometry.cad.dxf_entities import Drawing
from pdesolve.geometry.cad.units import UNITS
from pdesolve.geometry.planar.domains import PlanarDomain
from pdesolve.geometry.planar.drawings import enclosed

_METRES = {
    InsertUnits.Inches: 0.0254,
    InsertUnits.Feet: 0.3048,
    InsertUnits.Miles: 1609.344,
    InsertUnits.Millimeters: 1e-3,
    InsertUnits.Centimeters: 1e-2,
    InsertUnits.Meters: 1.0,
    InsertUnits.Kilometers: 1e3,
    InsertUnits.Microinches: 2.54e-8,
    InsertUnits.Mils: 2.54e-5,
    InsertUnits.Yards: 0.9144,
    InsertUnits.Angstroms: 1e-10,
    InsertUnits.Nanometers: 1e-9,
    InsertUnits.Microns: 1e-6,
    InsertUnits.Decimeters: 0.1,
    InsertUnits.Decameters: 10.0,
    InsertUnits.Hectometers: 100.0,
    InsertUnits.USSurveyFeet: 1200 / 3937,
}
"""Exact, which ezdxf's own factors are not."""


def read_dxf(path: Path, unit: str | None) -> PlanarDomain:
    """What the outlines in model space enclose. Errors are clauses about the file."""
    if not path.stat().st_size:
        raise InputError("it is empty. Export it again.")
    try:
        document = _document(path)
        edges = Drawing(document).edges()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A parser can fail in any way.
        detail = (
            f" ({' '.join(str(error).split()).strip('.'):.120})"
            if isinstance(error, ezdxf.DXFError)
            else ""
        )
        raise InputError(
            f"it is damaged, cut short or not a DXF file{detail}. Export it again as DXF."
        ) from None
    if not edges:
        raise InputError(
            "its model space shows no lines or curves. Hatches, text, centre lines, and layers "
            "that are off or frozen do not count: draw the outline, or turn its layer on."
        )
    if unit is None:
        return enclosed(edges, f"read_domain({path.name!r})")
    factor, label = _metres(document) / UNITS[unit], f"read_domain({path.name!r}, unit={unit!r})"
    domain = enclosed(edges, label).scaled(factor)
    domain.label = label
    return domain


def _document(path: Path) -> Any:
    if is_binary_dxf_file(str(path)):
        return ezdxf.readfile(path, errors="replace")
    # Some programs pad their lines, which ezdxf takes for damage.
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    content = b"".join(line.strip() + b"\n" for line in lines)
    stated = dxf_stream_info(io.StringIO(content.decode("ascii", "replace"))).encoding
    return ezdxf.read(io.StringIO(content.decode(stated, "replace")))


def _metres(document: Any) -> float:
    # A file without a header gets one from ezdxf that says metres, and has too new a variable.
    is_invented = document.dxfversion == "AC1009" and "$SHADOWPLANELOCATION" in document.header
    if is_invented or document.units not in _METRES:
        raise InputError(
            "it states no unit ($INSUNITS) to convert from. Leave out unit=, and use "
            ".scaled(factor)."
        )
    return _METRES[document.units]
