"""Tetrahedral meshes of a solid partition, by Netgen."""

from importlib.util import find_spec

import numpy as np
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.errors import PDESolveError
from pdesolve.fem.mesh import Mesh, Stated, parabolas
from pdesolve.fem.sizing import Sizing
from pdesolve.fem.surface import Surface, surface_mesh
from pdesolve.geometry.meshfiles.outline import SIDES
from pdesolve.geometry.meshfiles.topology import find_rows

_GRADING = 0.3


def require_mesher(dim: int) -> None:
    """Raise if the baseline cannot run in this dimension."""
    if dim == 3 and not (find_spec("netgen") and find_spec("pyamg")):
        raise PDESolveError(
            "The FEM baseline in 3D needs netgen-mesher and pyamg. Install the extra `fem3d`: "
            "in a clone, pip install '.[fem3d]'."
        )


def solid_mesh(statement: Stated, sizing: Sizing) -> Mesh:
    """Tetrahedra that keep the partition's surface triangles, and grow away from the small ones."""
    require_mesher(3)
    surface = surface_mesh(statement, sizing)
    points, cells, regions = _filled(statement, surface, sizing)
    gaps, numbers = KDTree(points).query(surface.points)
    triangles, outer = numbers[surface.triangles], surface.labels[:, 2] < 0
    sides = cells[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3)
    if gaps.max() > 1e-12 or (find_rows(sides, triangles) < 0).any():
        raise PDESolveError("Netgen could not fill this solid with tetrahedra. Try another size.")
    edges = triangles[:, SIDES[3]].reshape(-1, 2)
    offsets = surface.middles.reshape(-1, 3) - points[edges].mean(axis=1)
    bent = abs(offsets).max(axis=1) > 1e-13
    parts, bulge = surface.labels[outer, 0], parabolas(offsets[bent])
    return Mesh(points.T, cells, regions, triangles[outer], parts, edges[bent], bulge)


def _filled(statement: Stated, surface: Surface, sizing: Sizing) -> tuple[Array, Array, Array]:
    """Netgen's points (n, 3), tetrahedra and regions. It counts from one, with 0 for outside."""
    from netgen import meshing

    meshing.SetMessageImportance(0)
    mesh = meshing.Mesh(dim=3)
    mesh.AddPoints(np.ascontiguousarray(surface.points))
    pairs, faces = np.unique(surface.labels[:, 1:], axis=0, return_inverse=True)
    for face, (inside, outside) in enumerate((pairs + 1).tolist()):
        index = mesh.Add(meshing.FaceDescriptor(surfnr=face + 1, domin=inside, domout=outside))
        nodes = surface.triangles[faces == face].astype(np.int32)
        mesh.AddElements(dim=2, index=index, data=nodes, base=0)
    if statement.sources:
        mesh.CalcLocalH(_GRADING, 1)
        for source in statement.sources:
            mesh.RestrictLocalH(meshing.Pnt(*source.point), sizing.size / 16)
    try:
        # Netgen's edges come out about a third longer than maxh.
        mesh.GenerateVolumeMesh(
            maxh=0.75 * sizing.size,
            grading=_GRADING,
            filldist=0.0,
            optsteps3d=2,
            optimize3d="cmdmustm",
            parallel_meshing=False,
        )
    except Exception as error:  # Netgen's own exceptions derive from nothing narrower.
        raise PDESolveError(
            f"Netgen could not mesh this solid ({error}). Try another size."
        ) from None
    table = mesh.Elements3D().NumPy()
    return mesh.Coordinates().copy(), table["nodes"][:, :4] - 1, table["index"] - 1
