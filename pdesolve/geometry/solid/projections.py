"""From points to polynomial surfaces by Newton's method, along the normals or along given lines.

Each step meets the osculating quadric. That tells where a line leaves from where it enters, and
keeps the convergence fast where the line all but touches.
"""

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.vectors import cross, dot, gather, norm, off_axis, ratio, unit

_ITERATIONS = 24
_BEYOND = 1.4  # How far surfaces are prolonged past parameter 1.
_SETTLED = 3e-7  # The last step is taken to second order.
_BATCH = 2000
_SLOPES = np.diag(np.arange(1.0, arcs.TERMS), -1)
_DERIVATIVES = np.array([np.eye(arcs.TERMS), _SLOPES, _SLOPES @ _SLOPES])


def _leaving(a: Array, b: Array, c: Array, reach: Array) -> Array:
    """Where a x² + b x + c rises through zero; failing that within `reach`, where it is nearest."""
    squares = b * b - 4 * a * c
    root = np.sqrt(np.maximum(squares, 0))
    near, far = ratio(-2 * c, b + np.copysign(root, b)), ratio(root - b, 2 * a)
    is_near = (squares > 0) & ((b > 0) | (root - b > 2 * abs(a) * reach))
    return np.clip(np.where(is_near, near, far), -reach, reach)


def _jets(terms: Array, s: Array) -> tuple[Array, Array, Array]:
    """Values, slopes and half the second derivatives of polynomials (terms, m)."""
    value, slope, bend = terms[-1], 0 * terms[-1], 0 * terms[-1]
    for term in terms[-2::-1]:
        value, slope, bend = value * s + term, slope * s + value, bend * s + slope
    return value, slope, bend


def to_profiles(
    sheets: Array, faces: Array, points: Array, directions: Array | None, turned: bool
) -> tuple[Array, Array]:
    """For a planar arc swept along its axis, or `turned` round it. Its plane is complex."""
    profiles = sheets["patch"][:, 0]
    terms = (profiles[..., 0] + 1j * profiles[..., 1]).T.take(faces, axis=1)
    terms = terms if terms[2:].any() else terms[:2]
    anchors, axes, across = (gather(sheets[key], faces) for key in ("anchor", "axis", "across"))
    offsets, signs = points - anchors, -1j * sheets["sign"][faces]

    def plane(offsets: Array, rows: Array | slice) -> Array:
        if not turned:
            return across[rows] + 1j * cross(axes[rows], across[rows])
        # Twice, or rounding would leave no right angle for a point on the axis.
        radial = off_axis(off_axis(offsets, axes[rows]), axes[rows])
        return unit(radial + 1e-20 * across[rows]) + 1j * axes[rows]

    basis = plane(offsets, slice(None))
    targets = dot(offsets, basis)
    s = np.clip(((targets - terms[0]) / terms[1::2].sum(axis=0)).real, -1, 1)
    if directions is None:
        values, outward = _profile_feet(terms, targets, s, signs)
        return values, (basis * outward.conj()[:, None]).real
    values, outward, rows = np.zeros(len(s)), np.empty(len(s), complex), np.arange(len(s))
    lines, sizes = dot(directions, basis), abs(terms[1])
    reach = 3 * sizes + 2 * turned * abs(terms[0].real)
    if not turned:
        reach = reach / (abs(lines) + 1e-100)
    for _ in range(_ITERATIONS):
        value, slope, bend = _jets(terms, s)
        speeds = abs(slope) + 1e-300
        normals = (signs[rows] * slope / speeds).conj()
        gaps, dual, curving = targets - value, slope.conj() / speeds**2, (bend * normals).real
        start, rate = (gaps * dual).real, (lines * dual).real
        a = -curving * rate**2
        if turned:
            a += normals.real * np.maximum(1 - abs(lines) ** 2, 0) / (2 * targets.real + 1e-14)
        b = (lines * normals).real - 2 * curving * start * rate
        moves = _leaving(a, b, (gaps * normals).real - curving * start**2, reach[rows])
        steps = np.clip(s + start + rate * moves, -_BEYOND, _BEYOND) - s
        values[rows] -= moves
        outward[rows] = slope + 2 * steps * bend
        moving = np.flatnonzero(abs(steps) + turned * abs(moves) / sizes[rows] > _SETTLED / 10)
        if not len(moving):
            break
        rows, s, terms = rows[moving], (s + steps)[moving], terms[:, moving]
        moved = offsets[rows] - values[rows, None] * directions[rows]
        basis = plane(moved, rows)
        targets, lines = dot(moved, basis), dot(directions[rows], basis)
    basis = plane(offsets - values[:, None] * directions, slice(None))
    return values, unit((basis * (signs * outward).conj()[:, None]).real)


def _profile_feet(terms: Array, targets: Array, s: Array, signs: Array) -> tuple[Array, Array]:
    """Signed distances from arcs in the complex plane, and their normals."""
    for _ in range(_ITERATIONS):
        value, slope, bend = _jets(terms, s)
        gaps, squares = targets - value, abs(slope) ** 2
        stiffness = np.maximum(squares - 2 * (gaps * bend.conj()).real, squares / 4)
        steps = np.clip(s + ratio((gaps * slope.conj()).real, stiffness), -_BEYOND, _BEYOND) - s
        if abs(steps).max(initial=0) < 1e-8:
            break
        s = s + steps
    gaps, slope = gaps - steps * slope, slope + 2 * steps * bend
    outward = signs * slope / (abs(slope) + 1e-300)
    return (gaps * outward.conj()).real, outward


def to_patches(
    sheets: Array, faces: Array, points: Array, directions: Array | None
) -> tuple[Array, Array]:
    """For polynomials in two parameters. Reliable near a patch that turns little."""
    values, normals = np.empty(len(points)), np.empty((len(points), 3))
    for start in range(0, len(points), _BATCH):
        rows = slice(start, start + _BATCH)
        present, local = np.unique(faces[rows], return_inverse=True)
        patches = sheets["patch"][present]
        high, wide = np.argwhere(patches.any(axis=(0, 3))).max(axis=0) + 1
        terms = patches[:, :high, :wide].transpose(1, 2, 3, 0).take(local, axis=3)
        offsets = points[rows] - gather(sheets["anchor"], faces[rows])
        lines = None if directions is None else directions[rows]
        values[rows], normals[rows] = _patch_feet(
            terms, offsets, lines, gather(sheets["normal"], faces[rows])
        )
    return values, normals


def _patch_feet(
    terms: Array, offsets: Array, lines: Array | None, facing: Array
) -> tuple[Array, Array]:
    high, wide = terms.shape[:2]
    values, result = np.empty(len(offsets)), np.empty((len(offsets), 3))
    rows, places = np.arange(len(offsets)), np.zeros((2, len(offsets)))
    sizes = np.maximum(norm(terms[0, 1].T), norm(terms[1, 0].T))
    for _ in range(_ITERATIONS):
        # A side of a patch may have collapsed to a point, where it has no normal.
        places = np.where(abs(abs(places) - 1) < 5e-8, np.sign(places) * (1 - 5e-8), places)
        s, t = arcs.powers(places).transpose(0, 2, 1)
        lanes = np.einsum("jikm,ajm->aikm", terms, _DERIVATIVES[:, :high, :high] @ t[:high])
        jets = np.einsum("aikm,bim->abkm", lanes, _DERIVATIVES[:, :wide, :wide] @ s[:wide])
        (point, along_s, ss), (along_t, st, _), (tt, _, _) = jets.transpose(0, 1, 3, 2)
        normals = cross(along_s, along_t)
        duals = np.array([cross(along_t, normals), cross(normals, along_s)])
        duals /= dot(normals, normals)[:, None] + 1e-300
        normals = unit(normals) * np.where(dot(normals, facing) < 0, -1, 1)[:, None]
        bends = dot(np.array([[ss, st], [st, tt]]), normals)
        gaps = offsets - point
        steps, heights = dot(duals, gaps), dot(gaps, normals)
        if lines is None:
            (a, b), (c, d) = heights * (dot(duals[:, None], duals)[:, :, None] * bends).sum(axis=1)
            determinants = (1 - a) * (1 - d) - b * c
            exact = np.array([(1 - d) * steps[0] + b * steps[1], c * steps[0] + (1 - a) * steps[1]])
            is_tame = (determinants > 0.1) & (a + d < 2)
            steps = np.where(is_tame, ratio(exact, determinants), steps)
        else:
            rates, slopes = dot(duals, lines), dot(lines, normals)
            pulls = (bends * rates).sum(axis=1)
            sags = (bends * steps * steps[:, None]).sum(axis=(0, 1)) / 2
            a, b = -(pulls * rates).sum(axis=0) / 2, slopes - (pulls * steps).sum(axis=0)
            moves = _leaving(a, b, heights - sags, norm(gaps) + 4 * sizes)
            steps = steps + rates * moves
        steps = np.clip(places + steps, -_BEYOND, _BEYOND) - places
        tilts = (bends * steps).sum(axis=1)
        shifts = steps[0, :, None] * along_s + steps[1, :, None] * along_t
        normals = unit(normals - (tilts[..., None] * duals).sum(axis=0))
        result[rows] = normals
        values[rows] = dot(gaps - shifts, normals) if lines is None else -moves
        moving = np.flatnonzero(norm(shifts) > _SETTLED * sizes / 3)
        places = places + steps
        if not len(moving):
            break
        if 2 * len(moving) < len(rows):
            rows, offsets, facing, sizes = (each[moving] for each in (rows, offsets, facing, sizes))
            terms, places = terms[..., moving], places[:, moving]
            lines = None if lines is None else lines[moving]
    return values, result
