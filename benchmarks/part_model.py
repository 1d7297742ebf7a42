"""A solid part as plain data, from which pdesolve and NGSolve each build their own problem."""

import operator
import zlib
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
import sympy as sp
from scipy.stats import qmc

import pdesolve as ps
from pdesolve import div, dn, grad, u, x, y, z

STORE = Path(__file__).with_name("part_references.npz")
POINTS = 600


class Block(NamedTuple):
    lower: tuple
    upper: tuple
    name: str | None = None

    def solid(self):
        return ps.Box(self.lower, self.upper, name=self.name)

    def bounds(self):
        return self.lower, self.upper

    def holds(self, points):
        return ((points > self.lower) & (points < self.upper)).all(axis=1)


class Rod(NamedTuple):
    start: tuple
    end: tuple
    radius: float
    name: str | None = None

    def solid(self):
        return ps.Cylinder(self.start, self.end, self.radius, name=self.name)

    def bounds(self):
        axis = np.subtract(self.end, self.start)
        reach = self.radius * np.sqrt(1 - axis**2 / (axis @ axis))
        return np.minimum(self.start, self.end) - reach, np.maximum(self.start, self.end) + reach

    def holds(self, points):
        axis, offsets = np.subtract(self.end, self.start), points - self.start
        along = offsets @ axis / (axis @ axis)
        across = np.linalg.norm(offsets - np.outer(along, axis), axis=1)
        return (along > 0) & (along < 1) & (across < self.radius)


class Sphere(NamedTuple):
    center: tuple
    radius: float
    name: str | None = None

    def solid(self):
        return ps.Ball(self.center, self.radius, name=self.name)

    def bounds(self):
        return np.subtract(self.center, self.radius), np.add(self.center, self.radius)

    def holds(self, points):
        return np.linalg.norm(points - self.center, axis=1) < self.radius


class Prism(NamedTuple):
    """A counterclockwise profile, extruded from z = 0. `sides` names some by their first vertex."""

    vertices: tuple
    height: float
    sides: dict

    def solid(self):
        names = [self.sides.get(index) for index in range(len(self.vertices))]
        return ps.extrude(ps.Polygon(self.vertices, names=names), self.height)

    def bounds(self):
        return (*np.min(self.vertices, axis=0), 0), (*np.max(self.vertices, axis=0), self.height)

    def holds(self, points):
        within = shapely.contains_xy(shapely.Polygon(self.vertices), points[:, :2])
        return within & (points[:, 2] > 0) & (points[:, 2] < self.height)


class Plane(NamedTuple):
    axis: int
    at: float

    def selector(self):
        return ps.Eq((x, y, z)[self.axis], self.at)


class Spot(NamedTuple):
    """A disc on the part's top face."""

    center: tuple
    radius: float

    def selector(self):
        a, b, c = self.center
        return (z > c - 1e-9) & ((x - a) ** 2 + (y - b) ** 2 < self.radius**2)


class Held(NamedTuple):
    value: float


class Film(NamedTuple):
    """k dn(u) = inflow + h (ambient - u)."""

    h: complex = 0
    ambient: float = 0
    inflow: float = 0


class Insert(NamedTuple):
    shape: Block | Rod | Sphere
    k: float
    source: float = 0


class Part(NamedTuple):
    """-div(k grad u) + reaction u = source, in the union of `bodies` less the `cuts`.

    bc: by a shape's name, a Plane, a Spot and, last, `...`. Held parts do not touch one another.
    ripple: a wave vector w, with which k is multiplied by 1 + sin(w · x) / 2.
    """

    bodies: list
    cuts: list
    bc: dict
    k: float = 1
    source: float = 0
    reaction: float = 0
    inserts: tuple = ()
    ripple: tuple | None = None
    tol: float = 1e-3

    def holds(self, points):
        """For points (m, 3)."""
        inside = np.any([body.holds(points) for body in self.bodies], axis=0)
        return inside & ~np.any([cut.holds(points) for cut in self.cuts], axis=0)

    def bounds(self):
        lower, upper = zip(*(body.bounds() for body in self.bodies))
        return np.min(lower, axis=0), np.max(upper, axis=0)

    def points(self):
        """(3, POINTS), spread evenly. The shift keeps them off faces at round coordinates."""
        unit = (qmc.Halton(3, scramble=False).random(30 * POINTS) + np.sqrt([2, 3, 5])) % 1
        cloud = qmc.scale(unit, *self.bounds())
        return cloud[self.holds(cloud)][:POINTS].T

    def fingerprint(self):
        return zlib.crc32(repr(self).encode())

    def conductivity(self):
        k = self._by_material("k")
        return k * (1 + sp.sin(np.dot(self.ripple, (x, y, z))) / 2) if self.ripple else k

    def _by_material(self, field):
        pieces = {insert.shape.solid(): getattr(insert, field) for insert in self.inserts}
        return (
            ps.piecewise({**pieces, ...: getattr(self, field)}) if pieces else getattr(self, field)
        )

    def problem(self):
        solid = reduce(operator.or_, (body.solid() for body in self.bodies))
        solid = reduce(operator.sub, (cut.solid() for cut in self.cuts), solid)
        k, bc = self.conductivity(), {}
        for key, each in self.bc.items():
            if isinstance(each, Held):
                bc[_selector(key)] = u == each.value
            else:
                bc[_selector(key)] = k * dn(u) + each.h * u == each.inflow + each.h * each.ambient
        equation = -div(k * grad(u)) + self.reaction * u == self._by_material("source")
        return ps.Problem(equation, solid, bc)

    def fluxes(self, solution):
        """pdesolve's total flux through each part of `bc`."""
        density = self.conductivity() * dn(u)
        *named, whole = (solution.integrate(density, over=_selector(key)) for key in self.bc)
        return np.array([*named, whole - sum(named)])

    def errors(self, solution, reference):
        """Those of a pdesolve solution's values and fluxes."""
        error = self.error(solution(*self.points()), reference.values)
        return error, reference.flux_error(self.fluxes(solution))

    def error(self, values, wanted):
        """The root mean square error over that of u, or of u - c if smaller.

        Among the given and ambient values c is the nearest to the mean of u, as is strictest.
        """
        values, wanted = values[np.isfinite(wanted)], wanted[np.isfinite(wanted)]
        levels = [each.value for each in self.bc.values() if isinstance(each, Held)]
        films = [each for each in self.bc.values() if isinstance(each, Film) and each.h]
        levels += [each.ambient for each in films]
        levels += [self.source / self.reaction] if self.reaction else []
        level = np.clip(wanted.mean().real, min(levels), max(levels))
        scale = min(np.linalg.norm(wanted), np.linalg.norm(wanted - level))
        return float(np.linalg.norm(values - wanted) / scale)


def _selector(key):
    return key.selector() if isinstance(key, Plane | Spot) else key


class Reference(NamedTuple):
    """values: at the part's points, with NaN for the odd one left out.

    fluxes: of k dn(u), in the order of `bc`.
    modulus: the integral of |flux| over the boundary.
    doubt, flux_doubt: the errors of the next coarser resolution, measured against this one.
    """

    values: np.ndarray
    fluxes: np.ndarray
    modulus: float
    doubt: float
    flux_doubt: float
    method: str
    fingerprint: int

    def flux_error(self, fluxes):
        return float(abs(fluxes - self.fluxes).max() / self.modulus)


@cache
def references():
    """By name. The file has one array of values for each, and one table of all the rest."""
    with np.load(STORE) as stored:
        return {
            name: Reference(stored[name] + np.float64(level), fluxes[np.isfinite(fluxes)], *rest)
            for name, level, fluxes, *rest in stored["table"].tolist()
        }
