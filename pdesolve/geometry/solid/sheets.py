"""The exact surfaces that faces lie on, as rows of a structured array."""

from functools import cache, partial

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.projections import to_patches, to_profiles
from pdesolve.geometry.solid.vectors import clusters, dot, gather, norm, off_axis, ratio, unit

PLANE, ROUND, WALL, TURNED, PATCH, QUADRATIC = range(6)
"""The kinds of surface. A `ROUND` is a sphere or a cylinder.

A `WALL` or a `TURNED` surface is a planar arc, its profile, swept along or round an axis. With sign
1 the body lies on the left of the profile. A `PATCH` is a polynomial in two parameters, and so is a
`QUADRATIC`: a facet of a mesh, which is not divided into octants and may fold over a little.
"""


@cache
def _sheet_type(rows: int) -> np.dtype:
    return np.dtype(
        [
            ("kind", int),
            ("normal", float, 3),  # Outward; on a curved face, the middle one.
            ("anchor", float, 3),  # A point of the plane or the axis, a centre, or an origin.
            ("axis", float, 3),  # Zero for a sphere.
            ("across", float, 3),  # A profile's x. Its y is axis × across on a wall, else the axis.
            ("radius", float),
            ("sign", float),  # -1 where a curved surface is turned inside out.
            ("surface", int),  # Equal for the faces of one smooth surface; -1 on a cut.
            ("name", int),  # Which set of boundary names it has.
            ("part", int),  # As `Face.part`.
            ("beyond", int),  # The region on the outer side; -1 outside the domain.
            ("patch", float, (rows, arcs.TERMS, 3)),  # [j, i] multiplies tʲ sⁱ; or a profile.
        ]
    )


def new_sheets(kind: int, normals: Array, rows: int = 1, **fields: Array | float) -> Array:
    """A table whose patches have room for `rows` powers of t."""
    sheets = np.zeros(len(normals), _sheet_type(rows))
    sheets["kind"], sheets["normal"], sheets["sign"], sheets["beyond"] = kind, normals, 1, -1
    for field, values in fields.items():
        sheets[field] = values
    return sheets


def stacked(*tables: Array) -> Array:
    """Tables one after the other. As bytes, since NumPy is slow to join structured arrays."""
    widest = max(tables, key=lambda table: table.itemsize)
    result, start = np.zeros((sum(map(len, tables)), widest.itemsize), np.uint8), 0
    for table in tables:
        rows = table.view(np.uint8).reshape(-1, table.itemsize)
        result[start : start + len(table), : table.itemsize] = rows
        start += len(table)
    return result.reshape(-1).view(widest.dtype)


def flipped(sheets: Array, which: Array | slice = slice(None)) -> Array:
    """The sheets with the normals of some or all reversed."""
    sheets = sheets.copy()
    sheets["normal"][which] *= -1
    sheets["sign"][which] *= -1
    return sheets


def moved(sheets: Array, factor: float, offset: Array) -> Array:
    """The sheets under x → factor · x + offset, for a positive factor."""
    sheets = sheets.copy()
    for field in ("anchor", "radius", "patch"):
        sheets[field] *= factor
    sheets["anchor"] += offset
    return sheets


def turned(sheets: Array, matrix: Array) -> Array:
    """The sheets under x → matrix · x, for a rotation."""
    sheets = sheets.copy()
    for field in ("normal", "anchor", "axis", "across"):
        sheets[field] = sheets[field] @ matrix.T
    for field in ("normal", "axis"):
        sheets[field][abs(sheets[field]) < 1e-14] = 0
    spatial = sheets["kind"] >= PATCH
    sheets["patch"][spatial] = sheets["patch"][spatial] @ matrix.T
    return sheets


def level(sheets: Array, faces: Array, points: Array) -> tuple[Array, Array]:
    """Each point's signed distance from the surface of its face, and the outward normal there."""
    return _to_surfaces(sheets, faces, points, None)


def lifted(sheets: Array, faces: Array, points: Array, directions: Array) -> tuple[Array, Array]:
    """Where lines leave through the surfaces of their faces, and the outward normals there."""
    values, normals = _to_surfaces(sheets, faces, points, directions)
    return points - values[:, None] * directions, normals


def _to_surfaces(
    sheets: Array, faces: Array, points: Array, directions: Array | None
) -> tuple[Array, Array]:
    """How far points are past their surfaces, along unit directions or else along the normals."""
    kinds = sheets["kind"][faces]
    present = np.flatnonzero(np.bincount(kinds))
    if len(present) == 1:
        return _METHODS[present[0]](sheets, faces, points, directions)
    values, normals = np.empty(len(points)), np.empty((len(points), 3))
    for kind in present:
        rows = np.flatnonzero(kinds == kind)
        lines = None if directions is None else directions[rows]
        values[rows], normals[rows] = _METHODS[kind](sheets, faces[rows], points[rows], lines)
    return values, normals


def _to_planes(
    sheets: Array, faces: Array, points: Array, directions: Array | None
) -> tuple[Array, Array]:
    normals = gather(sheets["normal"], faces)
    values = dot(points - gather(sheets["anchor"], faces), normals)
    return values if directions is None else ratio(values, dot(directions, normals)), normals


def _to_rounds(
    sheets: Array, faces: Array, points: Array, directions: Array | None
) -> tuple[Array, Array]:
    axes, radii, signs = (
        gather(sheets["axis"], faces),
        sheets["radius"][faces],
        sheets["sign"][faces],
    )
    radial = off_axis(points - gather(sheets["anchor"], faces), axes)
    distances = norm(radial)
    if directions is None:
        return signs * (distances - radii), radial * (signs / (distances + 1e-300))[:, None]
    slant = off_axis(directions, axes)
    a, b, c = dot(slant, slant), dot(slant, radial), (distances - radii) * (distances + radii)
    root = signs * np.sqrt(np.maximum(b * b - a * c, 0))
    values = np.where(signs * b > 0, ratio(c, b + root), ratio(b - root, a))
    return values, unit(radial - values[:, None] * slant) * signs[:, None]


_METHODS = (
    _to_planes,
    _to_rounds,
    partial(to_profiles, turned=False),
    partial(to_profiles, turned=True),
    to_patches,
    to_patches,
)


def unified(sheets: Array, owners: Array) -> Array:
    """Surface numbers for the faces of several shapes: equal on one plane, sphere or cylinder."""
    kinds, anchors = sheets["kind"], sheets["anchor"]
    flat, simple = (kinds == PLANE)[:, None], (kinds <= ROUND)[:, None]
    directions = np.where(flat, sheets["normal"], sheets["axis"])
    others = off_axis(anchors, directions)
    # Products of components forget the sign of a direction.
    shape = [directions[:, [0, 1, 2, 0, 0, 1]] * directions[:, [0, 1, 2, 1, 2, 2]]]
    shape += [np.where(flat, anchors - others, others), sheets["radius"][:, None]]
    given = np.column_stack([owners, sheets["surface"]]) * ~simple
    return clusters(np.column_stack([kinds, np.hstack(shape) * simple, given]), 1e-10)
