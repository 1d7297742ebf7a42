"""The singular functions of circular edges in a solid, and the points that resolve them.

Near such an edge r^λ is the potential of sources and dipoles of density about s^λ on a cone that
leaves the edge away from the material, where s is the distance from the edge. The trapezoidal rule
in log s turns the cone into rings. Those that a patch's points can tell apart are free; the closer
ones are tied into one sum for each exponent.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdesolve.arrays import Array
from pdesolve.equations.interface import Statement
from pdesolve.geometry.interface import Cell, Circle, Face, Rule
from pdesolve.spaces.media import Media, Medium
from pdesolve.spaces.singular.rings import HIGHEST_ORDER, RingSources
from pdesolve.spaces.singular.wedges import Wedge, find_wedges

_ANGLES = 2 * np.pi * (np.arange(96) + 0.382) / 96
_SPLAY = 0.03
"""Half the angle between the two cones of sources whose difference stands in for dipoles."""


class Rims:
    """The circular edges of a problem. At the `sharp` ones the gradient is far from bounded."""

    def __init__(self, statements: Sequence[Statement], media: Media) -> None:
        circles = {id(circle.corner): circle for circle in statements[0].partition.circles}
        wedges = find_wedges(statements, media, [circle.corner for circle in circles.values()])
        self.jumps = [each for wedge in wedges for each in wedge.jumps.items()]
        self._edges = [
            (circles[id(wedge.corner)], wedge)
            for wedge in wedges
            if any(wedge.exponents) and wedge.sector.sweep < 2 * math.pi - 0.4
        ]
        self.sharp = [(circle, wedge) for circle, wedge in self._edges if wedge.exponents[0] < 0.9]
        self._nearby: dict[Cell, list[Rim]] = {}

    def nearby(self, cell: Cell) -> list[Rim]:
        """The edges that `cell` feels, and is small enough to resolve."""
        if not self._edges:
            return []
        if cell not in self._nearby:
            size = float((cell.upper - cell.lower).max() / 2)
            rims = [
                Rim(circle, wedge, cell, size)
                for circle, wedge in self._edges
                if wedge.sector.region == cell.region and circle.radius > 0.18 * size
            ]
            self._nearby[cell] = [rim for rim in rims if rim.share]
        return self._nearby[cell]

    def usable(self, cell: Cell, medium: Medium, mild: bool) -> list[Rim]:
        """Those whose harmonic functions can serve the cell; `mild` ones only if wanted."""
        if (medium.uniform and medium.wave) or (medium.whiten != np.eye(3)).any():
            return []
        return [rim for rim in self.nearby(cell) if (mild or not rim.wedge.is_mild) and rim.depth]


@dataclass(eq=False)
class Rim:
    """One sector of a circular edge, as seen by a cell of half-width `size`.

    A section through the edge is the complex plane of radius + i height.
    """

    circle: Circle
    wedge: Wedge
    cell: Cell
    size: float

    @cached_property
    def _own_gaps(self) -> Array:
        return self._gaps(np.zeros(1), 0.4 * self.size)

    @cached_property
    def share(self) -> float:
        """About how much of the circle runs along the cell; zero if it keeps away."""
        gaps = self._own_gaps
        return float((gaps < min(gaps.min() + 0.05 * self.size, 0.4 * self.size)).mean())

    @cached_property
    def depth(self) -> float:
        """How far the cone stays clear of the cell and of its own axis; zero if hardly at all."""
        radius, margin = self.circle.radius, 2 * math.pi / len(_ANGLES)
        longest = min(1.2 * self.size, radius * 0.85 / max(-self._direction.real, 0.425))
        steps = np.r_[0.0, longest * 1.5 ** np.arange(-10, 1)]
        needed = 0.5 * math.sin(min(self._opening, math.pi / 2)) * steps[:, None]
        # Where the edge is only an arc, no wall may cross the rest of its circle between points.
        starts, sweeps = self.circle.spans.T[..., None]
        on_edge = ((_ANGLES - starts + margin) % (2 * math.pi) < sweeps + 2 * margin).any(axis=0)
        needed = np.maximum(needed, 0.55 * margin * radius * ~on_edge)
        count = np.cumprod((self._gaps(steps, needed.max()) >= needed).all(axis=1)).sum()
        return float(steps[count - 1]) if count > 5 else 0.0

    def rings(self, degree: int) -> RingSources:
        """Functions whose quadrature errors fall with the degree as those of the basis do."""
        first = self.wedge.exponents[0]
        accuracy = 2 + 0.75 * degree  # the negative logarithm of the relative error
        # Where a face prescribes an unbounded flux, the rule's ripples must be smaller still.
        extra = 4 * (first < 1 and not self.wedge.is_held)
        step = min(2 * math.pi * self._opening / (accuracy + extra), 5 / max(degree, 5))
        # Where the gradient is unbounded, rings must lie closer than any point that samples a flux.
        span = min(max(1.2 * accuracy / (first + 0.6) + 4, (7 + degree) * (first < 1)), 20)
        if 0 < first < 0.6:  # The flux within the last ring is misplaced, and falls like its root.
            span = min(9 + 1.5 * degree, 29)
        if (gap := self._own_gaps.min()) > 0.02 * self.size:  # From afar, close rings look alike.
            span = min(span, max(math.log(2 * self.depth / gap), 0) + 3 * step)
        steps = self.depth * np.exp(-step * np.arange(math.ceil(span / step) + 1))
        free = int(np.clip((steps > max(1.3 * self._scale / degree, gap)).sum(), 1, len(steps) - 3))
        order = min(round(0.4 * degree * max(self.share, 0.15) ** 0.35), HIGHEST_ORDER)
        return self._summed(steps, free, 1.1 + (degree > 8), order)

    def leading(self, order: int, tol: float) -> RingSources:
        """The lowest singular terms alone, for patches that leave the rest to their polynomials."""
        step = min(0.45 * self._opening, 0.6)  # Coarser rings leave ripples in the flux on a face.
        # The flux within the last ring is misplaced.
        span = np.clip(1 - math.log(tol) / (self.wedge.exponents[0] or 1), 13, 29)
        return self._summed(self.depth * np.exp(-np.arange(0, span, step)), 0, 0.7, order)

    def _summed(self, steps: Array, free: int, spread: float, order: int) -> RingSources:
        """The `free` outer rings, and sums of the others for exponents within a `spread`."""
        circle, step, outer = self.circle, math.log(steps[0] / steps[1]), np.eye(free, len(steps))
        sources, dipoles = [*outer, *0 * outer], [*0 * outer, *outer / _SPLAY]
        for power, phase in _tied_terms(self.wedge, spread):
            density = (steps / steps[free]) ** power * (steps <= steps[free])
            dipoles.append(-phase.imag * density / math.tan((power or 1) * _SPLAY))
            # The rings that are left out, closer still, look like one source at the last.
            density[-1] /= -math.expm1(-step * power) or 1
            sources.append(phase.real * density)
        mixing = 2 * np.hstack([np.add(sources, dipoles), np.subtract(sources, dipoles)])
        turns = np.exp([1j * _SPLAY, -1j * _SPLAY])
        section = circle.radius + np.outer(turns * self._direction, steps).ravel()
        return RingSources(
            circle.center, circle.axes, np.array([section.real, section.imag]), mixing, order
        )

    def graded(self, face: Face, rule: Rule, degree: int, fresh: bool) -> Rule:
        """A face's rule, with its weight near the edge handed to points that crowd towards it."""
        width, radius = self._scale * min(2.4 / degree, 0.35), self.circle.radius
        count = math.ceil(1.3 * (degree + 2) / self.share**0.65) + fresh
        levels, span = np.arange(degree + 3)[:, None], 6 + 0.4 * degree
        places = (levels + 0.2 + fresh / 2) / len(levels)
        distances = 2.2 * width * np.exp(-span * places * (0.4 + 0.6 * places))
        weights = distances * span * (0.4 + 1.2 * places) / len(levels) * (2 * np.pi / count)
        # Each level turns a little, so that together they see more Fourier orders.
        angles = 2 * np.pi * (np.arange(count) + 0.27 + 0.382 * levels) / count
        section = radius + self._rays[:, None, None] * distances
        points = self._placed(section, angles)
        weights, slack = (
            np.broadcast_to(each, points.shape[1:]).ravel()
            for each in (weights * section.real, 0.4 * distances)
        )
        collar = face.projected(Rule(points.reshape(3, -1), weights), slack)
        shares = self._nearness(collar, width)
        if not (kept := shares > 0).any():
            return rule
        assert collar.normals is not None and rule.normals is not None
        weights = rule.weights * (1 - self._nearness(rule, width))
        return Rule(
            np.hstack([rule.points, collar.points[:, kept]]),
            np.concatenate([weights, (collar.weights * shares)[kept]]),
            np.hstack([rule.normals, collar.normals[:, kept]]),
        )

    @property
    def _scale(self) -> float:
        return min(self.size, self.circle.radius)

    @property
    def _opening(self) -> float:
        """The angle between the cone and the material."""
        return math.pi - self.wedge.sector.sweep / 2

    @property
    def _direction(self) -> complex:
        """That of the cone, in a section."""
        return cmath.exp(1j * (self.wedge.sector.start - self._opening))

    @property
    def _rays(self) -> Array:
        """The directions of the two faces, in a section."""
        sector = self.wedge.sector
        return np.exp(1j * (sector.start + np.array([0, sector.sweep])))

    def _placed(self, section: Array, angles: Array) -> Array:
        """Points (3, ...) from their places in a section, and their angles round the axis."""
        around = section.real * np.exp(1j * angles)
        local = np.broadcast_arrays(around.real, around.imag, section.imag)
        return np.asarray(np.transpose(local) @ self.circle.axes + self.circle.center).T

    def _gaps(self, steps: Array, reach: float) -> Array:
        """From the cell to points round the rings at `steps` up the cone; infinite beyond reach."""
        points = self._placed(self.circle.radius + self._direction * steps[:, None], _ANGLES)
        rows = points.T
        near = (np.maximum(self.cell.lower - rows, rows - self.cell.upper) < reach).all(axis=-1).T
        gaps = np.full(near.shape, np.inf)
        if near.any():
            gaps[near] = self.cell.distances(points[:, near])
        return gaps

    def _nearness(self, rule: Rule, width: float) -> Array:
        """Nearly one at the edge and fading over `width`, but zero off the faces that end there."""
        assert rule.normals is not None
        x, y, height = self.circle.axes @ (rule.points - self.circle.center[:, None])
        along, across, up = self.circle.axes @ rule.normals
        radius, rays = np.hypot(x, y) + 1e-300, self._rays[:, None]
        offsets = radius - self.circle.radius + 1j * height
        normals = (along * x + across * y) / radius + 1j * up
        on_ray = ((offsets / rays).real > 0.9 * abs(offsets)) & (abs((normals / rays).imag) > 0.8)
        return np.asarray(on_ray.any(axis=0) * np.exp(-1e-6 - (abs(offsets) / width) ** 2))


def _tied_terms(wedge: Wedge, spread: float) -> list[tuple[float, complex]]:
    """The lowest terms Re(phase z^power), with arg z measured from the middle of the sector.

    Curvature adds whole numbers to each exponent, and those terms come in both phases.
    """
    raised = {round(each + n, 6) for each in wedge.exponents for n in (1, 2)}
    powers = sorted(raised | {round(each, 6) for each in wedge.exponents})
    terms = []
    for power in (each for each in powers[:4] if each <= powers[0] + spread):
        if power == 0:  # log r is unbounded, so only the angle can follow a jump in the data
            terms.append((0.0, 1j))
        elif wedge.phase is None or power in raised:
            terms += [(power, 1 + 0j), (power, 1j)]
        else:
            terms.append((power, wedge.phase * cmath.exp(0.5j * power * wedge.sweep)))
    return terms
