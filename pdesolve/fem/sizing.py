"""How large the elements should be: overall, and near singularities."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree

from pdesolve.arrays import Array
from pdesolve.equations.divergence import DivergenceForm
from pdesolve.equations.interface import Floating, Local, Statement
from pdesolve.equations.model import Model
from pdesolve.fem.mesh import Stated
from pdesolve.geometry.interface import Corner

_SMALLEST = 1e-8
_THICKNESSES = {1: np.inf, 2: 10, 3: 4}
_ELEMENTS_ACROSS = {1: (400, 100, 50, 30), 2: (48, 24, 16, 12), 3: (20, 10, 7)}
_RADIANS_PER_ELEMENT = {1: (0.02, 0.15, 0.4, 0.8), 2: (0.15, 0.6, 1.2, 1.8), 3: (0.4, 0.9, 1.4)}
_DEFAULT_UNKNOWNS = {1: 50_000, 2: 200_000, 3: 100_000}


def extent(statement: Stated) -> float:
    """The length to resolve: the bounding box's longest side, or less for a thin domain."""
    cells = statement.partition.cells
    lower, upper = np.min([c.lower for c in cells], 0), np.max([c.upper for c in cells], 0)
    surface = sum(face.measure for cell in cells for face in cell.boundary)
    thickness = statement.dim * sum(cell.measure for cell in cells) / surface
    return float(min((upper - lower).max(), _THICKNESSES[statement.dim] * thickness))


def expected_unknowns(statement: Stated, order: int, size: float) -> float:
    """About how many unknowns a uniform mesh has."""
    measure = sum(cell.measure for cell in statement.partition.cells)
    measure *= statement.fields.count if isinstance(statement, Model) else 1
    return (1, 1.3, 2.2)[statement.dim - 1] * measure * min(order / size, 1e50) ** statement.dim


def suitable_size(statement: Stated, forms: list[DivergenceForm], order: int) -> float:
    """A size that resolves the domain, waves and layers, as far as a quick solve allows.

    Waves are resolved at any price, since a mesh that misses them is wrong everywhere.
    """
    dim = statement.dim
    wavenumber, rate = (0.0, 0.0) if isinstance(statement, Model) else rates(statement, forms)
    size = extent(statement) / _ELEMENTS_ACROSS[dim][order - 1]
    size /= max(1, size * rate / _RADIANS_PER_ELEMENT[dim][order - 1])
    size *= max(1, expected_unknowns(statement, order, size) / _DEFAULT_UNKNOWNS[dim]) ** (1 / dim)
    return size / max(1, size * wavenumber / (0.6 * order))


def rates(statement: Statement, forms: list[DivergenceForm]) -> tuple[float, float]:
    """The largest typical wavenumber of a cell, and the top rate of waves, decay or drift."""
    wavenumber = rate = 0.0
    for cell in statement.partition.cells:
        matrix, advection, reaction, *_ = forms[cell.region](cell.rule(6).points)
        weakest = np.linalg.svdvals(np.moveaxis(matrix, 2, 0))[:, -1]
        roots = np.sqrt(-reaction / (weakest * np.sign(matrix.trace())) + 0j)
        waves = np.where(abs(roots.imag) < roots.real, roots.real, 0)
        wavenumber = max(wavenumber, np.median(waves))
        drift = np.median(np.linalg.norm(advection, axis=0) / weakest)
        rate = max(rate, abs(roots).max(), drift / 2)
    return wavenumber, rate


class _Singularity(NamedTuple):
    """u behaves as strength * r^exponent near `point`, or near the edge `point` ± `half_edge`."""

    point: Array
    exponent: float
    strength: float = 1.0
    half_edge: Array | float = 0.0


class Sizing:
    """The edge length h(x): `size`, and `size` (r / R)^(1 - μ) near a singularity r^λ.

    The L² error of order p is O(h^(p+1)) if both the error in the innermost element, of size
    h^(1/μ), and its pollution are: μ ≤ (λ + 1) / (p + 1) and μ ≤ 2λ / (p + 1). Along an edge in
    3D that would take too many elements, so there they stop at a quarter of `size`.

    turn: the largest angle through which a curved edge may turn.
    axis: that of a prism. Sizes are then those of its section, at points in the plane.
    """

    def __init__(
        self,
        statement: Stated,
        order: int,
        size: float,
        turn: float = 0.5,
        axis: int | None = None,
    ) -> None:
        radius = extent(statement) / 3
        self.size, self.turn = size, min(turn, 2 * size / radius)
        smallest = _SMALLEST if statement.dim < 3 else size / (4 if axis is None else 30)
        centers, laws = [], []
        for point, exponent, strength, half_edge in _singularities(statement, radius):
            if axis is not None:
                if np.linalg.norm(np.delete(half_edge * np.ones(3), axis)) > 1e-8:
                    continue
                point, half_edge = np.delete(point, axis), 0.0
            grade = min(1.8 * exponent, exponent + 1) / (order + 1)
            factor = size * max(strength, 1e-30) ** (-1 / (order + 1)) / radius ** (1 - grade)
            innermost = max(min(factor, 10) ** (1 / grade), smallest)
            if grade < 1 and innermost < size:
                count = 1 + 2 * int(np.linalg.norm(half_edge) / innermost + 0.99)
                centers += [point + step * half_edge for step in np.linspace(-1, 1, count)]
                laws += [(factor, 1 - grade, innermost)] * count
        self._tree, self._laws = KDTree(centers) if centers else None, np.array(laws).T

    def __call__(self, points: Array) -> Array:
        """At points (m, d)."""
        if self._tree is None:
            return np.full(len(points), self.size)
        distances, near = self._tree.query(points, [*range(1, min(4, self._tree.n) + 1)])
        factors, powers, innermost = self._laws[:, near]
        return np.maximum(factors * distances**powers, innermost).min(axis=1).clip(max=self.size)


def _singularities(statement: Stated, radius: float) -> list[_Singularity]:
    """Corners, point sources, holes and peaks.

    A source's logarithm leaves an error like that of r^(1/2); that of a small hole pollutes more.
    """
    partition = statement.partition
    found = [corner_singularity(statement, corner) for corner in partition.corners]
    for source in statement.sources if statement.dim > 1 else ():
        found.append(_Singularity(source.point, 0.3 if source.is_on_axis else 0.5))
    for hole in partition.holes:
        found.append(_Singularity(hole.point, 2 / max(2, np.log(radius / hole.distance))))
    if isinstance(statement, Model):
        return found
    for cell in partition.cells:
        points, widths = statement.equations[cell.region].suspects(cell)
        peaks = points[:, widths.max(axis=0) < radius / 16].T
        found += [_Singularity(point, 0.75) for point in peaks[: 32 * (len(peaks) <= 32)]]
    return found


def corner_singularity(statement: Stated, corner: Corner) -> _Singularity:
    turn = max(abs(sector.sweep / np.pi - 1) for sector in corner.sectors)
    strength = min(1.0, max(3 * turn, 1e-3 * corner.curved))
    half_edge = corner.axes[-1] * corner.length / 2
    if isinstance(statement, Model):
        return _Singularity(corner.point, *_guessed_law(corner, strength), half_edge)
    held: list[complex | None] = []
    if corner.parts is not None:
        ends = corner.sectors[0], corner.sectors[-1]
        held = [_held_value(statement, p, s.region, corner) for p, s in zip(corner.parts, ends)]
        is_tip = sum(sector.sweep for sector in corner.sectors) > 1.5 * np.pi
        strength = 1.0 if is_tip or corner.parts[0] != corner.parts[1] else strength
    exponent = _leading_exponent(statement, corner, [value is not None for value in held])
    values = [value for value in held if value is not None]
    if len(values) == 2 and not np.isclose(values[0], values[1], rtol=1e-6, atol=1e-12):
        exponent = min(exponent, 0.5)
    return _Singularity(corner.point, float(np.clip(exponent, 0.1, 20)), strength, half_edge)


def _guessed_law(corner: Corner, strength: float) -> tuple[float, float]:
    """An exponent and a strength for any system, from the angle and the changes there alone."""
    sweep = sum(sector.sweep for sector in corner.sectors)
    if corner.parts is None:
        return 0.7, strength
    if corner.parts[0] == corner.parts[1] and len(corner.sectors) == 1:
        return min(np.pi / sweep, 20), 1.0 if sweep > 1.5 * np.pi else strength
    return float(np.clip(np.pi / sweep / 2, 0.4, 0.7)), 1.0


def _held_value(statement: Statement, part: int, region: int, corner: Corner) -> complex | None:
    """The value that a Dirichlet condition sets beside the corner; None for other conditions."""
    condition = statement.conditions[part]
    if not isinstance(condition, Local):
        return 0 if isinstance(condition, Floating) else None
    # The data may be singular at the corner itself, and a jump shows just as well next to it.
    sector = corner.sectors[0 if corner.parts and part == corner.parts[0] else -1]
    angle = sector.start + sector.sweep / 2
    inward = (np.array([np.cos(angle), np.sin(angle)]) @ corner.axes[:2])[:, None]
    point, form = corner.point[:, None] + 1e-13 * inward, condition.forms[region]
    zeroth, first, _ = form.coefficients(point, -inward)
    if zeroth is None or not zeroth[0] or (first is not None and first.any()):
        return None
    return form.data(point, -inward)[0] / zeroth[0]


def _leading_exponent(statement: Statement, corner: Corner, held: list[bool]) -> float:
    """The least λ > 0 with -(κ φ')' = λ² κ φ around the corner, for isotropic conductivities κ.

    A contact acts as a perfect one far from the corner and as a gap close to it, so both count.
    """
    if len(corner.sectors) == 1 and held:
        return np.pi / corner.sectors[0].sweep / (1 if held[0] == held[1] else 2)
    steps, kappas = [], []
    for sector in corner.sectors:
        angle = sector.start + sector.sweep / 2
        inward = np.array([np.cos(angle), np.sin(angle)]) @ corner.axes[:2]
        point, normal = (corner.point + 1e-9 * inward)[:, None], inward[:, None]
        flux = statement.fluxes[sector.region].coefficients(point, normal).first
        steps += [sector.sweep / 8] * 8
        kappas += [abs((normal * flux).sum())] * 8
    regions = [sector.region for sector in corner.sectors]
    gaps = [pair in statement.contacts for pair in zip(regions, np.roll(regions, 1).tolist())]
    gaps[0] &= not held
    weights = np.maximum(kappas, 1e-8 * max(kappas))
    exponent = _fan_exponent(np.array(steps), weights, held)
    cuts = 8 * np.flatnonzero(gaps)
    if not len(cuts):
        return exponent
    order = np.roll(np.arange(len(steps)), 0 if held else -cuts[0])
    for fan in np.split(order, cuts if held else cuts[1:] - cuts[0]):
        ends = [held[0] and fan[0] == 0, held[1] and fan[-1] == order[-1]] if held else [False] * 2
        exponent = min(exponent, _fan_exponent(np.take(steps, fan), weights[fan], ends))
    return exponent


def _fan_exponent(steps: Array, kappas: Array, held: list[bool]) -> float:
    """By linear elements of these angles. Without ends to be `held` or not, the fan is closed."""
    count = len(steps) + bool(held)
    stiffness, mass = np.zeros((2, count, count))
    for index, (step, kappa) in enumerate(zip(steps, kappas)):
        ends = np.ix_(*[[index, (index + 1) % count]] * 2)
        stiffness[ends] += kappa / step * np.array([[1, -1], [-1, 1]])
        mass[ends] += kappa * step / 12 * np.array([[5, 1], [1, 5]])
    free = slice(int(held[0]), count - int(held[1])) if held else slice(None)
    squares = eigh(stiffness[free, free], mass[free, free], eigvals_only=True)
    return float(np.sqrt(abs(squares[0 if any(held) else 1])))
