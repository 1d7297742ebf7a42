"""A solution as values on a mesh, in the formats of other programs."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

import meshio
import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.files import atomic_path
from pdesolve.geometry.checks import as_length
from pdesolve.memory import memory_budget, readable_size
from pdesolve.results.archive import as_path
from pdesolve.results.meshes import surface_triangles, tetrahedra, triangles
from pdesolve.results.solution import Solution
from pdesolve.results.spacing import Spacing
from pdesolve.results.values import sources_of, surface_values, values_at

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
_BYTES_PER_POINT = {2: 1500, 3: 6000}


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


def export(
    solution: Solution, path: str | os.PathLike[str], size: float | None, fields: object = None
) -> None:
    name = format_of(target := as_path(path))
    with atomic_path(target) as scratch:
        mesh = sampled_mesh(solution, size, surface=name == "ply")
        try:
            _write(scratch, mesh, name)
        except ImportError as error:
            raise InputError(
                f"Cannot export to {target}: that format needs `pip install {error.name}`. "
                "A .vtu file needs nothing more."
            ) from None


def _write(path: Path, mesh: meshio.Mesh, name: str) -> None:
    if name == "xdmf":
        _write_xdmf(path, mesh)
        return
    meshio.write(path, mesh, name)
    if name == "exodus":
        import netCDF4

        # meshio mixes two layouts, and the Exodus library then reads zeros. Complete the newer one.
        with netCDF4.Dataset(path, "a") as file:
            file.file_size, file["eb_prop1"][0] = np.int32(1), 1
            for axis, column in zip("xyz", mesh.points.T):
                file.createVariable(f"coord{axis}", "f8", "num_nodes")[:] = column


def _write_xdmf(path: Path, mesh: meshio.Mesh) -> None:
    """One text file. meshio's writer needs h5py even for that."""
    (cells,) = mesh.cells
    kind = "Triangle" if cells.type == "triangle" else "Tetrahedron"
    arrays = [
        ("Geometry", 'GeometryType="XYZ"', mesh.points),
        ("Topology", f'TopologyType="{kind}" NumberOfElements="{len(cells)}"', cells.data),
        *(("Attribute", f'Name="{k}" Center="Node"', v) for k, v in mesh.point_data.items()),
    ]
    with path.open("w", encoding="ascii") as file:
        file.write('<Xdmf Version="3.0"><Domain><Grid Name="Grid">\n')
        for tag, attributes, values in arrays:
            number = "Float" if values.dtype.kind == "f" else "Int"
            file.write(
                f'<{tag} {attributes}><DataItem Format="XML" DataType="{number}" '
                f'Precision="{values.itemsize}" Dimensions="{" ".join(map(str, values.shape))}">\n'
            )
            np.savetxt(file, values, "%.17g")
            file.write(f"</DataItem></{tag}>\n")
        file.write("</Grid></Domain></Xdmf>\n")


def sampled_mesh(solution: Solution, size: float | None, surface: bool = False) -> meshio.Mesh:
    """Triangles or tetrahedra that follow the boundary and the materials, with u at their nodes.

    surface: whether a solid gives only the triangles of its boundary.
    """
    dim, frame = solution.domain.dim, solution.frame
    spacing = Spacing(solution, None if size is None else as_length(size, "size") / frame.scale)
    needed = _BYTES_PER_POINT[dim] * spacing.measure * min(1 / spacing.typical, 1e50) ** dim
    if needed > memory_budget():
        raise InputError(f"So fine a mesh needs about {readable_size(needed)}. Give a larger size.")
    mesher = triangles if dim == 2 else surface_triangles if surface else tetrahedra
    points, cells = mesher(solution.domain.partition(solution.regions, angle=frame.angle), spacing)
    _avoid(sources_of(solution), points, cells)
    values = surface_values(partial(values_at, solution), points)
    data = {"u_real": values.real, "u_imag": values.imag} if solution.is_complex else {"u": values}
    return meshio.Mesh(
        np.pad(frame.to_physical(points), ((0, 3 - dim), (0, 0))).T.copy(),
        [("triangle" if cells.shape[1] == 3 else "tetra", cells.astype(np.int32))],
        {name: np.ascontiguousarray(column) for name, column in data.items()},
    )


def _avoid(poles: Array, points: Array, cells: Array) -> None:
    """Move any node that lies on a point source, where u is infinite, a little into a cell."""
    if len(poles):
        for node in np.flatnonzero(KDTree(poles).query(points.T)[0] < 1e-9):
            cell = cells[(cells == node).any(axis=1).argmax()]
            points[:, node] += 0.3 * (points[:, cell].mean(axis=1) - points[:, node])
