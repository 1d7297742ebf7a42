"""Seeded eigenvalue problems whose values are closed forms, or roots of one equation."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq, linear_sum_assignment
from scipy.special import ive, jn_zeros, jv, jvp, spherical_jn, yv, yvp
from system_cases import digits

import pdesolve as ps
from pdesolve import div, dn, eigenvalue, grad, laplacian, u, x

KINDS, DRUM, ORDERS = {}, -laplacian(u) == eigenvalue * u, np.arange(40)


class Case(NamedTuple):
    """spectrum: the wanted values and more, in any order."""

    problem: ps.Problem
    tol: float
    spectrum: Any
    count: int
    near: Any = None

    @property
    def exact(self):
        nearest = np.argsort(abs(self.spectrum - (self.near or 0)), kind="stable")
        return np.sort(self.spectrum[nearest[: self.count]])

    def solve(self, **options):
        return ps.eigen(self.problem, self.count, self.near, self.tol, **options)

    def error(self, modes):
        """The worst relative error of a value; for a zero, relative to the next."""
        found, exact = np.asarray(modes.values), self.exact
        if len(found) != len(exact):
            return np.inf
        if np.iscomplexobj(exact):  # rounding decides the order of a conjugate pair
            found = found[linear_sum_assignment(abs(exact[:, None] - found))[1]]
        least = abs(self.spectrum[self.spectrum != 0]).min()
        return max(abs(found - exact) / np.maximum(abs(exact), least))


def kind(function):
    KINDS[function.__name__] = function
    return function


def make(name, seed):
    """The seed also picks the variant, so that ten in a row hold them all."""
    return KINDS[name](np.random.default_rng([seed, *name.encode()]), seed)


def placed(random, dim):
    """A length, and an origin up to 30 lengths away."""
    size = 10 ** random.uniform(-4, 3)
    return size, size * random.uniform(-1, 1, dim) * random.choice([0, 1, 30])


def box(origin, sides):
    if len(origin) == 1:
        return ps.Interval(origin[0], origin[0] + sides[0])
    return (ps.Rectangle if len(origin) == 2 else ps.Box)(origin, origin + sides)


def _case(random, statement, spectrum, most=12, finest=9, **options):
    problem, count = ps.Problem(*statement, **options), int(random.integers(2, most + 1))
    tol = digits(random, 2, 4) if problem.domain.dim == 3 else digits(random, 3, finest)
    return Case(problem, tol, np.ravel(spectrum), count)


def _roots(function, upper, lower=1e-3, samples=2000):
    grid = np.linspace(lower, upper, samples)
    signs = np.sign(function(grid))
    changes = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    return np.array([brentq(function, *grid[i : i + 2], xtol=1e-15) for i in changes])


def _around(function, upper):
    """The roots in k of function(m, k), twice each for the angular orders m > 0."""
    found = [_roots(partial(function, m), upper, 0.1) for m in range(16)]
    return np.concatenate(found + found[1:])


def _sums(first, *others):
    return np.add.outer(first, _sums(*others)).ravel() if others else first


def _held(length):
    return ((ORDERS + 1) * np.pi / length) ** 2


def _layers(random, count):
    """An equation, its interval, the unit of λ, and the transfer matrix of (u, k u') at √λ."""
    (size, origin), widths = placed(random, 1), random.dirichlet([3] * count)
    (k, rho), units = 10 ** random.uniform(-0.7, 0.7, (2, count)), 10 ** random.uniform(0, (11, 4))
    keys = [*(x < origin[0] + size * end for end in np.cumsum(widths)[:-1]), ...]
    stiffness, density = (ps.piecewise(dict(zip(keys, e))) for e in (k * units[0], rho * units[1]))
    delays = widths * np.sqrt(rho / k)

    def transfer(root):
        matrix = np.eye(2)
        for delay, impedance in zip(delays / delays.sum(), np.sqrt(k * rho)):
            c, s = np.cos(root * delay), np.sin(root * delay)
            matrix = np.array([[c, -s * impedance], [s / impedance, c]]).T @ matrix
        return matrix

    equation = -div(stiffness * grad(u)) == eigenvalue * density * u
    return equation, box(origin, [size]), units[0] / units[1] / (size * delays.sum()) ** 2, transfer


@kind
def strings(random, seed):
    equation, line, unit, transfer = _layers(random, random.integers(2, 6))
    left, right, ends = seed % 2, seed // 2 % 2, [u == 0, dn(u) == 0]
    roots = _roots(lambda k: transfer(k)[..., right, 1 - left], 90, samples=20000)
    bc = {"left": ends[left], "right": ends[right]}
    return _case(random, (equation, line, bc), unit * np.r_[[0] * left * right, roots**2], 20)


@kind
def rectangles(random, seed):
    size, origin = placed(random, 2)
    sides, bc, spectra = size * np.array([1, random.choice([1, random.uniform(0.3, 3)])]), {}, []
    for length, names in zip(sides, [("left", "right"), ("bottom", "top")]):
        films = random.choice([0, np.inf, 10 ** random.uniform(-1, 2)], 2)
        for name, h in zip(names, films):
            bc[name] = u == 0 if h == np.inf else dn(u) + h / length * u == 0

        def phase(k, n, films=films):
            return k - n * np.pi - np.arctan2(films, k).sum()

        roots = [brentq(phase, 0, 200, (n,), xtol=1e-15) for n in ORDERS]
        spectra.append((np.array(roots) / length) ** 2)
    case = _case(random, (DRUM, box(origin, sides), bc), _sums(*spectra))
    return case._replace(near=random.uniform(100, 600) / sides.prod()) if seed % 2 else case


@kind
def sectors(random, seed):
    (size, origin), half = placed(random, 2), random.uniform(0.05, 1.4)
    disk = ps.Disk(origin, size)
    if seed % 3 == 2:
        a = random.uniform(0.1, 0.6)
        roots = _around(lambda m, k: jv(m, k) * yv(m, k * a) - yv(m, k) * jv(m, k * a), 17)
        return _case(random, (DRUM, disk - ps.Disk(origin, a * size), u == 0), (roots / size) ** 2)
    c, s, is_free = 2 * np.cos(half), 2 * np.sin(half), seed % 3
    corners = np.array([(0, 0), (c, -s), (3, -s), (3, s), (c, s)])
    body = disk - ps.Polygon(origin + size * corners, name="cut")
    orders = np.arange(1 - is_free, 24) * np.pi / (2 * np.pi - 2 * half)
    roots = np.concatenate([_roots(partial(jv, order), 16, 1) for order in orders])
    bc = {"cut": dn(u) == 0 if is_free else u == 0, ...: u == 0}
    return _case(random, (DRUM, body, bc), (roots / size) ** 2)


@kind
def triangles(random, seed):
    """Lamé's equilateral triangle, its half, and half a square."""
    (size, origin), is_free = placed(random, 2), seed % 2
    m, n = np.mgrid[1 - is_free : 20, 1 - is_free : 20]
    lame, half, top = 16 / 9 * (m * m + m * n + n * n), m + is_free > n, 0.5 + 0.75**0.5 * 1j
    corners, spectrum = [
        ([0, 1, top], lame),
        ([0, 0.5, top], lame[half]),
        ([0, 1, 1j], (m * m + n * n)[half]),
    ][seed % 3]
    corners = size * np.array(corners) * np.exp(1j * random.uniform(0, 6))
    body = ps.Polygon(origin + np.c_[corners.real, corners.imag])
    bc = dn(u) == 0 if is_free else u == 0
    return _case(random, (DRUM, body, bc), spectrum * (np.pi / size) ** 2, 20)


@kind
def coated(random, _):
    (size, origin), a = placed(random, 2), random.uniform(0.25, 0.75)
    (k, rho), unit = 10 ** random.uniform(-1, 1, 2), 10 ** random.uniform(-3, 9)
    core, slowness = ps.Disk(origin, a * size), np.sqrt(rho / k)

    def mismatch(m, root):
        value = jv(m, root * a) * yv(m, root) - yv(m, root * a) * jv(m, root)
        slope = jvp(m, root * a) * yv(m, root) - yvp(m, root * a) * jv(m, root)
        inner = root * a * slowness
        return k * slowness * jvp(m, inner) * value - jv(m, inner) * slope

    stiffness, density = (
        ps.piecewise({core: k * unit, ...: unit}),
        ps.piecewise({core: rho, ...: 1}),
    )
    equation = -div(stiffness * grad(u)) == eigenvalue * density * u
    spectrum = unit * (_around(mismatch, 20) / size) ** 2
    return _case(random, (equation, ps.Disk(origin, size), u == 0), spectrum)


@kind
def bands(random, seed):
    phases = random.uniform(0.3, 2.8, 2)
    factors = np.exp(1j * phases)
    bc = {"left": ps.periodic("right", factor=factors[0])}
    if seed % 2:
        equation, line, unit, transfer = _layers(random, random.integers(2, 4))
        level = 2 * np.cos(phases[0])
        roots = _roots(lambda k: np.einsum("...ii", transfer(k)) - level, 60, samples=60000)
        return _case(random, (equation, line, bc), unit * roots**2)
    size, origin = placed(random, 2)
    sides, turns = size * random.uniform(0.5, 1.5, 2), 2 * np.pi * (ORDERS - 20)
    bc["bottom"] = ps.periodic("top", factor=factors[1])
    spectra = [((phase + turns) / side) ** 2 for phase, side in zip(phases, sides)]
    return _case(random, (DRUM, box(origin, sides), bc), _sums(*spectra))


@kind
def steklov(random, seed):
    """A disk, a ring held inside, and sloshing in a tank."""
    (size, origin), a, m = placed(random, 2), random.uniform(0.2, 0.7), ORDERS[1:]
    disk, surface = ps.Disk(origin, size), dn(u) == eigenvalue * u
    ring, tank = disk - ps.Disk(origin, a * size, name="hole"), box(origin, [size, a * size])
    outer, k = m / np.tanh(-m * np.log(a)), np.pi * ORDERS
    body, bc, spectrum = [
        (disk, surface, np.r_[0, m, m]),
        (ring, {"hole": u == 0, ...: surface}, np.r_[-1 / np.log(a), outer, outer]),
        (tank, {"top": 9.81 * dn(u) == eigenvalue * u, ...: dn(u) == 0}, 9.81 * k * np.tanh(k * a)),
    ][seed % 3]
    return _case(random, (laplacian(u) == 0, body, bc), spectrum / size)


@kind
def bodies(random, seed):
    """A can and a ball by their sections, then a brick and a ball in 3D."""
    size, origin = placed(random, 3)
    sides, foot = size * random.uniform(0.6, 1.6, 3), np.array([0, origin[2]])
    balls = [(_roots(partial(spherical_jn, n), 20, 1) / size) ** 2 for n in range(14)]
    match seed % 4:
        case 0:
            body = box(foot, sides[:2])
            spectrum = _sums((jn_zeros(0, 20) / sides[0]) ** 2, _held(sides[1]))
        case 1:
            body = ps.Disk(foot, size) & box(foot - (0, 2 * size), [2 * size, 4 * size])
            spectrum = np.concatenate(balls)
        case 2:
            body, spectrum = box(origin, sides), _sums(*map(_held, sides))
        case _:
            body = ps.Ball(origin, size)
            spectrum = np.concatenate([np.tile(e, 2 * n + 1) for n, e in enumerate(balls)])
    return _case(random, (DRUM, body, {...: u == 0}), spectrum, 8, axisymmetric=body.dim == 2)


@kind
def vibrations(random, seed):
    """A block between slippery walls, a clamped beam, a resting plate and a clamped one."""
    (size, origin), d = placed(random, 2), ps.unknown("d", 2)
    sides, nu = size * random.uniform(0.6, 1.6, 2), random.choice([0, 0.3, 0.45])
    modulus, rho = 10 ** random.uniform((6, 2), (11, 4))
    equation, bc = modulus * laplacian(laplacian(u)) == eigenvalue * rho * u, [u == 0, dn(u) == 0]
    body, inner = box(origin, sides), _sums(*map(_held, sides))
    match seed % 4:
        case 0:
            stress = ps.Elastic(modulus, nu, plane="strain").stress(d)
            equation, smooth = -div(stress) == eigenvalue * rho * d, stress[0, 1] == 0
            bc = {("left", "right"): [d[0] == 0, smooth], ...: [d[1] == 0, smooth]}
            pressure = np.concatenate([inner, *map(_held, sides)]) * (2 - 2 * nu) / (1 - 2 * nu)
            spectrum = np.r_[inner, pressure] / (2 + 2 * nu)
        case 1:
            body = box(origin[:1], [size])
            spectrum = (_roots(lambda k: np.cos(k) - 1 / np.cosh(k), 40, 1) / size) ** 4
        case 2:
            bc, spectrum = [u == 0, laplacian(u) == 0], inner**2
        case _:
            roots = _around(lambda m, k: jv(m, k) * ive(m + 1, k) + ive(m, k) * jv(m + 1, k), 14)
            body, spectrum = ps.Disk(origin, size), (roots / size) ** 4
    return _case(random, (equation, body, bc), spectrum * modulus / rho, 8, 7)


@kind
def lossy(random, seed):
    """A damped membrane, drift between walls, and drift around a loop."""
    size, origin = placed(random, 2)
    sides, speed = size * random.uniform(0.6, 1.6, 2), random.uniform(1, 8) / size
    body, drum = box(origin, sides), _sums(*map(_held, sides))
    drift = -laplacian(u) + speed * u.diff(x) == eigenvalue * u
    if seed % 3 == 0:
        modulus, drag = 1 + 1j * 10 ** random.uniform(-3, 0), 1j * speed / size
        equation = -modulus * laplacian(u) + drag * u == eigenvalue * u
        return _case(random, (equation, body, u == 0), modulus * drum + drag)
    if seed % 3 == 1:
        return _case(random, (drift, body, u == 0), drum + speed**2 / 4)
    k, bc = 2 * np.pi * (ORDERS - 20) / sides[0], {"left": ps.periodic("right"), ...: u == 0}
    case = _case(random, (drift, body, bc), _sums(k * k + 1j * speed * k, _held(sides[1])))
    # A target off the real axis parts the conjugate pairs.
    return case._replace(near=complex(*random.uniform((20, 5), (150, 30))) / size**2)
