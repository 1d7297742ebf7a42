"""The formats that hold values on a mesh: what each can take, and how it is written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from html import escape
from itertools import product
from pathlib import Path

import meshio
import numpy as np

from pdesolve.arrays import Array
from pdesolve.errors import InputError

FORMATS = {
    ".vtu": "vtu",
    ".vtk": "vtk42",  # ParaView before 5.9 cannot read the newer version.
    ".xdmf": "xdmf",
    ".xmf": "xdmf",
    ".e": "exodus",
    ".exo": "exodus",
    ".ex2": "exodus",
    ".ply": "ply",
    ".msh": "gmsh",  # By extension alone, meshio would write an ANSYS file without the values.
    ".med": "med",
    ".h5m": "h5m",
    ".hmf": "hmf",
    ".avs": "avsucd",
    ".dat": "tecplot",
    ".tec": "tecplot",
}
"""The writers of meshio that keep point data. The others drop it in silence."""
WITHOUT_CELL_DATA = ("ply", "h5m")
_WITHOUT_VECTORS = ("ply", "exodus", "tecplot")
_XML = ("vtu", "xdmf")
_XDMF_TYPES = {(): "Scalar", (3,): "Vector", (9,): "Tensor"}
_LONGEST_NAME = 32
"""What Exodus holds, with any ending. The other formats outside XML are held to it too."""
_RESERVED = {
    "ply": ("x", "y", "z"),
    "tecplot": (*"xyzXYZIJK", "CoordinateX", "CoordinateY", "CoordinateZ"),
    "med": ("point_tags",),
    "h5m": ("GLOBAL_ID",),
}


def format_of(path: Path) -> str:
    """meshio's name for the format that a file's extension asks for."""
    suffix = path.suffix.lower()
    if suffix in FORMATS:
        return FORMATS[suffix]
    cause = "its extension names no format that holds values at points"
    if suffix == ".npz":
        cause = "that extension is for solution.save"
    raise InputError(
        f"Cannot export to {path}: {cause}. Use .vtu for ParaView, or one of "
        f"{' '.join(list(FORMATS)[1:])}."
    )


def check_name(name: object, kind: str) -> None:
    """Refuse a name that a file of this kind would change, drop or be spoilt by."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} cannot name a field. Use a line of text, like 'flux'.")
    if kind not in _XML and not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(
            f"This format cannot hold a field named {name!r}. Use ASCII letters, digits and "
            "underscores, with a letter first, or export to .vtu, which takes any text."
        )
    if name in _RESERVED.get(kind, ()):
        raise InputError(f"This format keeps the name {name!r} for itself. Rename that field.")


def columns(name: str, values: Array, kind: str) -> Iterator[tuple[str, Array]]:
    """Real arrays (n,), (n, 3) or (n, 9) by name, from a scalar, vector or matrix (..., n)."""
    if np.iscomplexobj(values):
        yield from columns(f"{name}_real", values.real, kind)
        yield from columns(f"{name}_imag", values.imag, kind)
        return
    *shape, _ = values.shape
    rank = len(shape)
    rows = np.pad(values, [*((0, 3 - each) for each in shape), (0, 0)]).reshape(3**rank, -1)
    if rank and kind in _WITHOUT_VECTORS:
        yield from zip((f"{name}_{''.join(axes)}" for axes in product("xyz", repeat=rank)), rows)
    else:
        yield name, np.ascontiguousarray(rows.T if rank else rows[0])


def check_columns(names: Collection[str], kind: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"The file would hold two arrays named {name!r}. Rename that field.")
        if kind not in _XML and len(name) > _LONGEST_NAME:
            raise InputError(
                f"The name {name!r} has more than {_LONGEST_NAME} letters, which is too long for "
                "this format. Shorten it, or export to .vtu."
            )
        seen.add(name)


def write(
    path: Path,
    kind: str,
    points: Array,
    cells: Array,
    at_points: Mapping[str, Array],
    regions: Array,
) -> None:
    """Points (n, 3), simplices, and the region of each if the format can hold it."""
    if kind in _XML:  # meshio copies names into its XML as they are.
        at_points = {
            escape(name).encode("ascii", "xmlcharrefreplace").decode(): values
            for name, values in at_points.items()
        }
    blocks = [(("line", "triangle", "tetra")[cells.shape[1] - 2], cells.astype(np.int32))]
    # MED declares every field as real.
    numbers = regions.astype(float if kind == "med" else np.int32)
    at_cells = {} if kind in WITHOUT_CELL_DATA else {"region": [numbers]}
    mesh = meshio.Mesh(points, blocks, dict(at_points), at_cells)
    if kind == "xdmf":
        _write_xdmf(path, mesh)
    else:
        meshio.write(path, mesh, kind)
    if kind == "exodus":
        _complete_exodus(path, points, regions)


def _complete_exodus(path: Path, points: Array, regions: Array) -> None:
    import netCDF4

    with netCDF4.Dataset(path, "a") as file:
        # meshio mixes two layouts, and the Exodus library then reads zeros. Complete the newer one.
        file.file_size, file["eb_prop1"][0] = np.int32(1), 1
        for axis, column in zip("xyz", points.T):
            file.createVariable(f"coord{axis}", "f8", "num_nodes")[:] = column
        # It also leaves out the data of cells.
        file.createDimension("num_elem_var", 1)
        names = file.createVariable("name_elem_var", "S1", ("num_elem_var", "len_string"))
        names[0] = np.frombuffer(b"region".ljust(names.shape[1], b"\0"), "S1")
        file.createVariable("elem_var_tab", "i4", ("num_el_blk", "num_elem_var"))[:] = 1
        file.createVariable("vals_elem_var1eb1", "f8", ("time_step", "num_el_in_blk1"))[0] = regions


def _write_xdmf(path: Path, mesh: meshio.Mesh) -> None:
    """One text file. meshio's writer needs h5py even for that."""
    (cells,) = mesh.cells
    kind = {"line": "Polyline", "triangle": "Triangle", "tetra": "Tetrahedron"}[cells.type]
    counts = f'NumberOfElements="{len(cells)}" NodesPerElement="{cells.data.shape[1]}"'
    arrays = [
        ("Geometry", 'GeometryType="XYZ"', mesh.points),
        ("Topology", f'TopologyType="{kind}" {counts}', cells.data),
        *(("Attribute", f'Name="{k}" Center="Node"', v) for k, v in mesh.point_data.items()),
        *(("Attribute", f'Name="{k}" Center="Cell"', v) for k, (v,) in mesh.cell_data.items()),
    ]
    with path.open("w", encoding="ascii") as file:
        file.write('<Xdmf Version="3.0"><Domain><Grid Name="Grid">\n')
        for tag, attributes, values in arrays:
            number = "Float" if values.dtype.kind == "f" else "Int"
            if tag == "Attribute":
                attributes += f' AttributeType="{_XDMF_TYPES[values.shape[1:]]}"'
            file.write(
                f'<{tag} {attributes}><DataItem Format="XML" DataType="{number}" '
                f'Precision="{values.itemsize}" Dimensions="{" ".join(map(str, values.shape))}">\n'
            )
            np.savetxt(file, values, "%.17g")
            file.write(f"</DataItem></{tag}>\n")
        file.write("</Grid></Domain></Xdmf>\n")
