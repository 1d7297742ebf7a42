"""`ps.outgoing()` on a part of the boundary: the space beyond it, and the waves there."""

from __future__ import annotations

import cmath
import math
from collections.abc import Mapping, Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.forms import PlacedForm
from pdesolve.equations.formulas import Formulas
from pdesolve.equations.interface import Local, Outgoing
from pdesolve.equations.linear import ZERO, Terms
from pdesolve.equations.symbols import nx
from pdesolve.errors import InputError
from pdesolve.geometry.interface import Face, Partition, Rule

Faces = Mapping[int, Sequence[Face]]
"""Those of one part, by region."""


def outgoing_on(
    faces: Faces, equations: Sequence[PlacedForm], partition: Partition, part: int
) -> Outgoing | Local:
    rules = {region: [face.rule(12) for face in each] for region, each in faces.items()}
    if len(partition.frame.origin) == 1:
        forms = {r: _absorbing(equations[r], _wavenumber(equations, {r: rules[r]})) for r in rules}
        return Local([forms.get(r, next(iter(forms.values()))) for r in range(len(equations))])
    every = [rule for each in rules.values() for rule in each]
    is_revolved = equations[0].origin.girth != 1
    center, radius = _meridian(every, partition) if is_revolved else partition.sphere(part)
    if any((r.points[:, 0] - center) @ np.asarray(r.normals)[:, 0] < 0 for r in every):
        raise InputError("ps.outgoing() belongs on the outer boundary, not on a hole.")
    sizes = np.hstack([_conductivity(equations[r], each[0]) for r, each in rules.items()])
    if abs(sizes - sizes[0]).max() > 1e-9 * abs(sizes[0]):
        raise InputError(
            "ps.outgoing() needs one material all along its boundary. Enclose the others, or for "
            "layers that go on for ever, hold u on a distant boundary."
        )
    return Outgoing(center, radius, _wavenumber(equations, rules))


def has_waves(condition: Outgoing | Local) -> bool:
    if isinstance(condition, Outgoing):
        return condition.wavenumber != 0
    return any(isinstance(f, PlacedForm) and f.terms.is_complex for f in condition.forms)


def _absorbing(equation: PlacedForm, wavenumber: complex) -> PlacedForm:
    """dn(u) = i k u, which is exact at the end of a line."""
    rate = 1j * wavenumber / equation.region.frame.scale
    terms = Terms(1, [[ZERO - (rate if rate.imag else rate.real)], [nx]], ZERO, ())
    return PlacedForm(terms, equation.region, equation.origin)


def _meridian(rules: Sequence[Rule], partition: Partition) -> tuple[Array, float]:
    """The centre and the radius of a part that is half a circle, from the axis to the axis."""
    points, weights, normals = (np.hstack(each) for each in zip(*rules))
    axis, widest = -partition.frame.origin[0] / partition.frame.scale, abs(normals[0]).argmax()
    radius = (points[0, widest] - axis) / (normals[0, widest] or 1.0)
    centers = points - radius * normals
    if np.ptp(centers, axis=1).max() > 1e-9 or abs(weights.sum() - math.pi * abs(radius)) > 1e-7:
        raise InputError(
            "With axisymmetric=True, ps.outgoing() needs a whole sphere: a half circle with its "
            "centre on the axis. Enclose the section in a Disk there, and keep the half with "
            "x ≥ 0. For a half space, add its mirror image; a piston in a rigid wall is then a "
            "Segment."
        )
    return centers.mean(axis=1), abs(radius)


def _conductivity(equation: PlacedForm, rule: Rule) -> Array:
    entry = Formulas([equation.origin.conductivity[0, 0]], equation.origin.callables)
    return np.ravel(equation.region.evaluate(entry, rule.points)[0])


def _wavenumber(equations: Sequence[PlacedForm], rules: Mapping[int, Sequence[Rule]]) -> complex:
    squares = [_squares(equations[r], rule.points) for r, each in rules.items() for rule in each]
    values = np.concatenate(squares)
    square = complex(values[0])
    if not (np.abs(values - square) <= 1e-10 * max(abs(square), 1)).all():
        raise InputError(
            "ps.outgoing() needs the equation to be Δu + k²u with one constant k at that "
            "boundary, with no advection or anisotropy. Enclose all that varies."
        )
    if square.imag < -1e-14 * abs(square):
        raise InputError(
            "ps.outgoing() assumes time dependence exp(-iωt), where a lossy medium has "
            "Im k² > 0, but here it is negative. Conjugate the coefficients and the data."
        )
    wavenumber = cmath.sqrt(complex(square.real, abs(square.imag)))
    return wavenumber if wavenumber.imag else wavenumber.real


def _squares(equation: PlacedForm, points: Array) -> Array:
    """At each point, the k² of Δu + k²u; NaN where the equation has another form."""
    zeroth, first, second = equation.operator(points)
    assert second is not None
    scale, frame = second[0, 0], equation.region.frame
    drift = np.zeros(points.shape) + (0 if first is None else first / scale)
    if equation.origin.girth != 1:
        drift[0] -= frame.scale / frame.to_physical(points)[0]
    stray = max(abs(second / scale - np.eye(len(points))[..., None]).max(), abs(drift).max())
    return (0 if zeroth is None else zeroth) / scale + (np.nan if stray > 1e-9 else 0)
