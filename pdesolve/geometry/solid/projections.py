"""From points to polynomial surfaces by Newton's method, along the normals or along given lines.

Each step meets the osculating quadric. That tells where a line leaves from where it enters, and
keeps the convergence fast where the line all but touches.
"""

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.solid import arcs
from pdesolve.geometry.solid.vectors import cross, dot, gather, off_axis, ratio, unit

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
    values, normals = np.empty(len(points)), np.empty((3, len(points)))
    offsets, facing = (
        (points - gather(sheets["anchor"], faces)).T,
        gather(sheets["normal"], faces).T,
    )
    for start in range(0, len(points), _BATCH):
        rows = slice(start, start + _BATCH)
        is_present = np.bincount(faces[rows]) > 0
        patches = sheets["patch"][np.flatnonzero(is_present)]
        high, wide = np.argwhere(patches.any(axis=0))[:, :2].max(axis=0) + 1
        terms = patches[:, :high, :wide].transpose(1, 2, 3, 0)
        terms = terms.take((np.cumsum(is_present) - 1)[faces[rows]], axis=3)
        lines = None if directions is None else directions[rows].T.copy()
        columns = (each[:, rows].copy() for each in (offsets, facing))
        values[rows], normals[:, rows] = _patch_feet(terms, lines, *columns)
    return values, normals.T


def _inner(first: Array, second: Array) -> Array:
    """Sums over the last axis but one: here points are columns, which is quicker."""
    return np.einsum("...km,...km->...m", first, second)


def _outer(first: Array, second: Array) -> Array:
    """Cross products of columns."""
    result = np.empty_like(first)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        np.subtract(first[j] * second[k], first[k] * second[j], out=result[i])
    return result


def _monomials(values: Array, count: int) -> Array:
    """1, x, x², ... and their first two derivatives: (3, count, m)."""
    table = np.ones((count, len(values)))
    for power in range(1, count):
        np.multiply(table[power - 1], values, out=table[power])
    return _DERIVATIVES[:, :count, :count] @ table


def _patch_feet(
    terms: Array, lines: Array | None, offsets: Array, facing: Array
) -> tuple[Array, Array]:
    """How far points (3, m) are past their patches, and the normals there, about as `facing`."""
    (high, wide, _, count), sizes = terms.shape, abs(terms[[0, 1], [1, 0]]).max(axis=(0, 1))
    values, result = np.empty(count), np.empty((3, count))
    rows, places = np.arange(count), np.zeros((2, count))
    for _ in range(_ITERATIONS):
        # A side of a patch may have collapsed to a point, where it has no normal.
        places = np.where(abs(abs(places) - 1) < 5e-8, np.sign(places) * (1 - 5e-8), places)
        lanes = np.einsum("jikm,ajm->aikm", terms, _monomials(places[1], high))
        powers = _monomials(places[0], wide)
        point, along_s, ss = np.einsum("ikm,bim->bkm", lanes[0], powers)
        along_t, st = np.einsum("ikm,bim->bkm", lanes[1], powers[:2])
        tt = np.einsum("ikm,im->km", lanes[2], powers[0])
        normals = _outer(along_s, along_t)
        normals /= (areas := np.sqrt(_inner(normals, normals)) + 1e-100)
        duals = np.array([_outer(along_t, normals), _outer(normals, along_s)]) / areas
        normals *= np.where(_inner(normals, facing) < 0, -1, 1)
        bends = np.array([_inner(each, normals) for each in (ss, st, tt)])[[[0, 1], [1, 2]],]
        gaps = offsets - point
        steps, heights = _inner(duals, gaps), _inner(gaps, normals)
        if lines is None:
            (a, b), (c, d) = heights * _inner(_inner(duals[:, None], duals)[:, None], bends)
            determinants = (1 - a) * (1 - d) - b * c
            exact = np.array([(1 - d) * steps[0] + b * steps[1], c * steps[0] + (1 - a) * steps[1]])
            is_tame = (determinants > 0.1) & (a + d < 2)
            steps = np.where(is_tame, ratio(exact, determinants), steps)
        else:
            rates = _inner(duals, lines)
            pulls, sags = _inner(bends, rates), _inner(_inner(bends, steps), steps) / 2
            a, b = -_inner(pulls, rates) / 2, _inner(lines, normals) - _inner(pulls, steps)
            reach = np.sqrt(_inner(gaps, gaps)) + 6 * sizes
            moves = _leaving(a, b, heights - sags, reach)
            steps = steps + rates * moves
        steps = np.clip(places + steps, -_BEYOND, _BEYOND) - places
        tilts, shifts = _inner(bends, steps), steps[0] * along_s + steps[1] * along_t
        normals -= tilts[0] * duals[0] + tilts[1] * duals[1]
        normals /= np.sqrt(_inner(normals, normals)) + 1e-100
        result[:, rows] = normals
        values[rows] = _inner(gaps - shifts, normals) if lines is None else -moves
        moving = np.flatnonzero(_inner(shifts, shifts) > (_SETTLED * sizes / 3) ** 2)
        places = places + steps
        if not len(moving):
            break
        if 2 * len(moving) < len(rows):
            rows, sizes, places = rows[moving], sizes[moving], places.take(moving, axis=1)
            offsets, facing, terms = (each.take(moving, -1) for each in (offsets, facing, terms))
            lines = None if lines is None else lines.take(moving, axis=-1)
    return values, result
