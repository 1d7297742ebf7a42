"""Seeded problems in time whose answers are series, closed forms or manufactured solutions.

Each is stated in physical units, and its answer in those of a `Units`, where it is of size one.
"""

from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy.special import j0, j1, jn_zeros
from spectrum_cases import box, placed
from system_cases import digits, wave

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, t, u, x, y, z

d, w, p, c = (ps.unknown(*e) for e in [("d", 2), ("w", 2), ("p",), ("c",)])
KINDS, AXES, WAVES = {}, (x, y, z), np.pi * np.arange(1, 101)


class Case(NamedTuple):
    """exact: by unknown, a function of the coordinates and the time. level: that of u's data."""

    problem: ps.Problem
    tol: float
    initial: Any
    times: Any
    exact: dict
    level: float = 0
    rate: Any = 0

    def solve(self, **options):
        return ps.evolve(
            self.problem, self.initial, self.times, self.tol, rate=self.rate, **options
        )

    def error(self, history):
        """The worst L² error over the largest norm of u, or of u - level if smaller."""
        errors = []
        for unknown, exact in self.exact.items():
            rows = [self._norms(history[i], unknown, exact, e) for i, e in enumerate(self.times)]
            error, *norms = np.max(rows, axis=0)
            errors.append(error / min(norms))
        return np.max(errors)

    def _norms(self, solution, unknown, exact, time):
        count = 18 if self.problem.domain.dim < 3 else 8
        rules = [e.cells[0].rule(count + e.degree // 2) for e in solution.patches]
        points = solution.frame.to_physical(np.hstack([rule.points for rule in rules]))
        weights = np.concatenate([rule.weights for rule in rules])
        weights = weights * (points[0] if self.problem.axisymmetric else 1)
        wanted = np.array(exact(*points, time))
        parts = solution[unknown](*points) - wanted, wanted, wanted - self.level
        return [np.sqrt(np.sum(abs(part) ** 2 * weights) / weights.sum()) for part in parts]


class Units:
    """Random units of length, time and u, and an origin and a level to count from."""

    def __init__(self, random, dim, has_level=True):
        self.random, self.dim, (self.size, self.origin) = random, dim, placed(random, dim)
        self.time, self.height = 10 ** random.uniform((-6, -2), (6, 3))
        self.level = self.height * random.choice([0, 0, 3, -30]) * has_level
        self.diffusivity = self.size**2 / self.time
        self.heat = diff(u, t) == self.diffusivity * laplacian(u)

    def box(self, lower=0.0, upper=1.0):
        return box(self.origin + self.size * lower, self.size * (upper - lower) * np.ones(self.dim))

    def stretched(self, expression):
        """An expression of the scaled coordinates and time, in the physical ones."""
        scaled = {a: (a - o) / self.size for a, o in zip(AXES, self.origin)}
        return sp.sympify(expression).xreplace(scaled | {t: t / self.time})

    def value(self, expression):
        return self.level + self.height * self.stretched(expression)

    def function(self, answer):
        """A scaled answer, be it a function or expressions, as a function in physical units."""
        if isinstance(answer, sp.Expr | list):
            answer = sp.lambdify((*AXES[: self.dim], t), answer)

        def exact(*arguments):
            points = [(a - o) / self.size for a, o in zip(arguments, self.origin)]
            return self.level + self.height * np.array(answer(*points, arguments[-1] / self.time))

        return exact

    def times(self, least, most):
        return np.sort(
            np.exp(self.random.uniform(*np.log([least, most]), self.random.integers(1, 6)))
        )

    def case(self, problem, initial, times, answer, is_stepped=False, rate=0):
        finest = 4 if self.dim == 3 else 5 if self.dim == 2 and is_stepped else 7
        answers = answer if isinstance(answer, dict) else {u: answer}
        exact = {unknown: self.function(each) for unknown, each in answers.items()}
        tol = digits(self.random, 2, finest)
        return Case(problem, tol, initial, self.time * times, exact, self.level, rate)

    def closed_form(self, equation, body, answer, times, bc=None):
        """The answer gives the initial values and, by default, those on the boundary."""
        problem = ps.Problem(equation, body, bc or (u == self.value(answer)))
        return self.case(problem, self.value(answer.subs(t, 0)), times, answer, is_stepped=True)


def kind(function):
    KINDS[function.__name__] = function
    return function


def make(name, seed):
    """The seed also picks the variant, so that ten in a row hold them all."""
    return KINDS[name](np.random.default_rng([seed, *name.encode()]), seed)


def _sines(position, coefficients):
    kept = abs(coefficients) > 1e-17
    return np.sin(np.multiply.outer(position, WAVES[kept])) @ coefficients[kept]


def _stripe(a, b):
    """The sine coefficients of 1 on (a, b)."""
    return 2 * (np.cos(WAVES * a) - np.cos(WAVES * b)) / WAVES


def _slab(position, time, a=0, b=1):
    return _sines(position, _stripe(a, b) * np.exp(-(WAVES**2) * time))


def _rod(radius, time):
    k = jn_zeros(0, 60)
    return j0(np.multiply.outer(radius, k)) @ (2 / (k * j1(k)) * np.exp(-k * k * time))


def _response(position, time, frequency, decay):
    """u' = u_xx - decay u, from rest, with u = 0 at 0 and exp(i frequency t) at 1."""
    if time <= 0:
        return 0 * position
    q = np.sqrt(decay + 1j * frequency)
    steady = np.sinh(q * position) / np.sinh(q) if q else position
    start = -2 * np.cos(WAVES) * WAVES / (q * q + WAVES**2)
    fading = _sines(position, start * np.exp(-(WAVES**2 + decay) * time))
    return steady * np.exp(1j * frequency * time) - fading


def _across(units):
    """The first sine across a square: its expression, function and decay rate; 1 on a line."""
    if units.dim == 1:
        return 1, lambda rest: 1, 0
    return sp.sin(sp.pi * y), lambda rest: np.sin(np.pi * rest[0]), np.pi**2


@kind
def quench(random, seed):
    """A hot stripe, a hot block, a disk, a can by its section, and a cube."""
    units, (a, b) = Units(random, [1, 2, 2, 2, 3][seed % 5]), random.uniform((0.1, 0.6), (0.4, 0.9))
    is_can = seed % 5 == 3
    units.origin[0] *= not is_can
    body, hot = units.box(), units.level + units.height
    if seed % 5 < 2:
        block = units.box(a, b) if units.dim == 2 else abs(units.stretched(2 * x - a - b)) < b - a
        hot = ps.piecewise({block: hot, ...: units.level})
    else:
        a, b = 0, 1
        body = ps.Disk(units.origin, units.size) if seed % 5 == 2 else body

    def answer(*arguments):
        *points, time = arguments
        if seed % 5 == 2:
            return _rod(np.hypot(*points), time)
        if is_can:
            return _rod(points[0], time) * _slab(points[1], time)
        return np.prod([_slab(each, time, a, b) for each in points], axis=0)

    problem = ps.Problem(units.heat, body, {...: u == units.level}, axisymmetric=is_can)
    return units.case(problem, hot, units.times(2e-3 if units.dim < 3 else 0.02, 0.2), answer)


@kind
def driven(random, seed):
    units, frequency = Units(random, 1 + seed % 2), 10 ** random.uniform(0.5, 2)
    (shape, across, decay), phase = _across(units), random.choice([0, random.uniform(0, 6)])

    def answer(position, *rest):
        return (np.exp(1j * phase) * _response(position, rest[-1], frequency, decay)).imag * across(
            rest
        )

    bc = {"right": u == units.value(shape * sp.sin(frequency * t + phase)), ...: u == units.level}
    return units.case(
        ps.Problem(units.heat, units.box(), bc), units.level, units.times(0.02, 1), answer
    )


@kind
def pulse(random, seed):
    """A side or a heater that is on briefly, or a side that stays on, between the times."""
    units, variant, on = Units(random, 1 + seed % 2), seed // 2 % 3, random.uniform(0.05, 0.5)
    (shape, across, decay), off = _across(units), on + 10 ** random.uniform(-3.5, -1.5)
    (a, b), times = (
        random.uniform((0.1, 0.6), (0.4, 0.9)),
        np.r_[on / 2, off + units.times(3e-3, 0.1)],
    )
    is_on = (t > on * units.time) & (t < off * units.time if variant < 2 else True)
    signal, off = units.height * sp.Piecewise((1, is_on), (0, True)), off if variant < 2 else np.inf
    equation, bc = units.heat, {...: u == units.level}
    if variant == 1:
        heater = ps.piecewise({abs(units.stretched(2 * x - a - b)) < b - a: 1, ...: 0})
        power = signal * heater * units.stretched(shape) / (units.time * (off - on))
        equation = diff(u, t) == units.diffusivity * laplacian(u) + power
    else:
        bc = {"right": u == units.level + signal * units.stretched(shape)} | bc

    def answer(position, *rest):
        if variant != 1:
            first, last = (_response(position, rest[-1] - e, 0, decay).real for e in (on, off))
            return (first - last) * across(rest)
        rates = WAVES**2 + decay
        first, last = (np.exp(-rates * max(rest[-1] - e, 0)) for e in (on, off))
        return _sines(position, _stripe(a, b) * (last - first) / rates / (off - on)) * across(rest)

    return units.case(ps.Problem(equation, units.box(), bc), units.level, times, answer)


@kind
def wind(random, seed):
    units, width = Units(random, 1 + seed % 2), random.uniform(0.08, 0.15)
    speed, spread = random.uniform(0.1, 0.6, units.dim), 10 ** random.uniform(-3.5, -1.5)
    square = width**2 + 4 * spread * t
    distance = sum((a - 0.3 - v * t) ** 2 for a, v in zip(AXES, speed))
    answer = (width**2 / square) ** sp.Rational(units.dim, 2) * sp.exp(-distance / square)
    carried = dot(tuple(speed * units.size / units.time), grad(u))
    equation = diff(u, t) + carried == spread * units.diffusivity * laplacian(u)
    return units.closed_form(equation, units.box(), answer, units.times(0.2, 1))


@kind
def waves(random, seed):
    """A pulse on a string, or some modes of a membrane; released or struck, and mostly damped."""
    units, is_struck = Units(random, 1 + seed % 2), seed // 2 % 2
    damping = random.choice([0, 0.1, 1, 6]) * random.uniform(0.5, 1)
    if units.dim == 1:
        middle, width = random.uniform((0.42, 0.05), (0.58, 0.08))
        shape, k = sp.exp(-(((x - middle) / width) ** 2)), WAVES[:, None]
        sizes = (
            2 * np.pi**0.5 * width * np.exp(-((WAVES * width / 2) ** 2)) * np.sin(WAVES * middle)
        )
    else:
        k, sizes = np.pi * random.integers(1, 5, (3, 2)), random.normal(size=3)
        shape = sum(size * sp.sin(m * x) * sp.sin(n * y) for size, (m, n) in zip(sizes, k))

    def answer(*arguments):
        *points, time = arguments
        pitch = np.sqrt((k * k).sum(axis=1) - damping**2 + 0j)
        swing = np.sin(pitch * time) / pitch
        swing = swing if is_struck else np.cos(pitch * time) + damping * swing
        modes = np.sin(k[..., None] * np.array(points)).prod(axis=1)
        return np.exp(-damping * time) * (sizes * swing.real) @ modes

    left = diff(u, t, 2) + 2 * damping / units.time * diff(u, t)
    equation = left == units.diffusivity / units.time * laplacian(u)
    problem, times = (
        ps.Problem(equation, units.box(), u == units.level),
        units.times(0.1, 3 / (1 + damping)),
    )
    rate = is_struck * units.height / units.time * units.stretched(shape)
    return units.case(problem, units.value(shape * (1 - is_struck)), times, answer, rate=rate)


@kind
def quantum(random, seed):
    """A coherent state in a parabolic well, or a free packet."""
    units, is_free = Units(random, 1 + (seed % 3 == 2), has_level=False), seed % 2
    axes, a = AXES[: units.dim], random.uniform(0.3, 1.5)
    if is_free:
        square = sum(e**2 for e in axes)
        answer = sp.exp((sp.I * a * (x - a * t / 2) - square / 2) / (1 + sp.I * t))
        answer *= (1 + sp.I * t) ** -sp.Rational(units.dim, 2)
    else:
        place, push = a * sp.cos(t), -a * sp.sin(t)
        square = (x - place) ** 2 + sum(e**2 for e in axes[1:])
        answer = sp.exp(-square / 2 + sp.I * (push * (x - place / 2) - units.dim * t / 2))
    well = (1 - is_free) * units.stretched(sum(e**2 for e in axes)) / units.time
    equation = 2j * diff(u, t) == -units.diffusivity * laplacian(u) + well * u
    body, bc = (units.box(-4, 5), None) if is_free else (units.box(-8, 8), {...: u == 0})
    return units.closed_form(equation, body, answer, units.times(0.2, 3), bc)


@kind
def coupled(random, seed):
    """Two species that turn into each other, or an elastic block between slippery walls."""
    units = Units(random, 1 if seed % 3 == 0 else 2, has_level=False)
    if seed % 3 == 2:
        (m, n), nu = np.pi * random.integers(1, 3, 2), random.uniform(0, 0.45)
        shear = np.hypot(m, n) / np.sqrt(2 + 2 * nu)
        fast, slow = sp.cos(shear * np.sqrt((2 - 2 * nu) / (1 - 2 * nu)) * t), sp.cos(shear * t)
        answer = [
            (m * fast + n * slow / 2) * sp.sin(m * x) * sp.cos(n * y),
            (n * fast - m * slow / 2) * sp.cos(m * x) * sp.sin(n * y),
        ]
        stress = ps.Elastic(7800 * units.diffusivity / units.time, nu, plane="strain").stress(d)
        smooth = stress[0, 1] == 0
        bc = {("left", "right"): [d[0] == 0, smooth], ...: [d[1] == 0, smooth]}
        problem = ps.Problem(7800 * diff(d, t, 2) == div(stress), units.box(), bc)
        initial = tuple(units.value(e.subs(t, 0)) for e in answer)
        return units.case(problem, {d: initial}, units.times(0.2, 2), {d: answer}, is_stepped=True)
    (forth, back), ratio = 10 ** random.uniform(0, 2.5, 2), 10 ** random.uniform(-1, 0)
    shape, across, decay = _across(units)
    rates = np.multiply.outer(WAVES**2 + decay, np.diag([1, ratio])) + [
        [forth, -back],
        [-forth, back],
    ]
    rates, vectors = np.linalg.eig(rates)
    shares = vectors * np.linalg.inv(vectors)[:, None, :, 0] * _stripe(0, 1)[:, None, None]

    def answer(i):
        return lambda position, *rest: (
            across(rest) * _sines(position, (shares[:, i] * np.exp(-rates * rest[-1])).sum(axis=1))
        )

    turned = (forth * u - back * c) / units.time
    equations = [
        diff(u, t) == units.diffusivity * laplacian(u) - turned,
        diff(c, t) == ratio * units.diffusivity * laplacian(c) + turned,
    ]
    problem, initial = (
        ps.Problem(equations, units.box(), [u == 0, c == 0]),
        {u: units.value(shape), c: 0},
    )
    return units.case(problem, initial, units.times(0.01, 0.2), {u: answer(0), c: answer(1)}, True)


def _made(units, law):
    """A smooth answer, and the source with which u' = div(law(u) grad u) + source has it."""
    random, frequency = units.random, units.random.uniform(1, 8)
    answer = wave(random, units.dim) * sp.cos(frequency * t) + wave(random, units.dim) * t / (1 + t)
    source = answer.diff(t) - sum((law(answer) * answer.diff(a)).diff(a) for a in AXES)
    return answer, units.height / units.time * units.stretched(source)


@kind
def varying(random, seed):
    """A quench whose diffusivity swings, or a conductivity that travels."""
    units, (depth, pace) = Units(random, 1 + seed % 2), random.uniform((0.3, 3), (0.9, 10))
    if seed // 2 % 2:
        k = 1 + depth * sp.sin(3 * x - pace * t)
        answer, source = _made(units, lambda _: k)
        equation = diff(u, t) == div(units.diffusivity * units.stretched(k) * grad(u)) + source
        return units.closed_form(equation, units.box(), answer, units.times(0.1, 1))

    def answer(*arguments):
        *points, time = arguments
        age = time + depth * np.sin(10 * pace * time) / (10 * pace)
        return np.prod([_slab(each, age) for each in points], axis=0)

    k = units.diffusivity * units.stretched(1 + depth * sp.cos(10 * pace * t))
    problem = ps.Problem(diff(u, t) == k * laplacian(u), units.box(), u == units.level)
    return units.case(problem, units.value(1), units.times(0.01, 0.2), answer, is_stepped=True)


@kind
def fronts(random, seed):
    """Fisher's and Burgers' fronts, a conductivity k(u), and a side that radiates."""
    units, variant = Units(random, 1 + (seed % 3 == 2), has_level=False), seed % 4
    angle, scaled = random.uniform(0, 1) * (units.dim - 1), u / units.height
    along, spreading = x * np.cos(angle) + y * np.sin(angle), units.diffusivity * laplacian(u)
    if variant == 0:
        answer = (1 + sp.exp(along / 6**0.5 - 5 * t / 6)) ** -2
        equation = diff(u, t) == spreading + u * (1 - scaled) / units.time
        return units.closed_form(equation, units.box(-8, 12), answer, units.times(0.5, 4))
    if variant == 1:
        nu = 10 ** random.uniform(-2.3 if units.dim == 1 else -1.6, -1.3)
        answer = (1 - sp.tanh((x - 0.25 - t / 2) / (4 * nu))) / 2
        equation = diff(u, t) + units.size / units.time * scaled * diff(u, x) == nu * spreading
        return units.closed_form(equation, units.box(), answer, units.times(0.2, 1))
    if variant == 2:
        answer, source = _made(units, lambda value: 1 + value**2)
        equation = diff(u, t) == div(units.diffusivity * (1 + scaled**2) * grad(u)) + source
        return units.closed_form(equation, units.box(), answer, units.times(0.1, 1))
    (answer, source), glow = _made(units, lambda _: 1), 10 ** random.uniform(-3, -1)
    answer += 5
    gain = units.stretched(answer.diff(x) + glow * answer**4)
    bc = {
        "right": units.size / units.height * dn(u) == gain - glow * scaled**4,
        ...: u == units.value(answer),
    }
    equation = diff(u, t) == spreading + source
    case = units.closed_form(equation, units.box(), answer, units.times(0.1, 1), bc)
    return case._replace(level=5 * units.height)


@kind
def solitons(random, seed):
    """Waves that need steps: a sine-Gordon kink, and a pulse or a packet that speeds up."""
    units, variant = Units(random, 1, has_level=False), seed % 3
    pace, bending = random.uniform(0.2, 0.7), units.diffusivity / units.time * laplacian(u)
    speed, travel = units.stretched(1 + pace * t), t + pace * t**2 / 2
    if variant == 0:
        answer = 4 * sp.atan(sp.exp((x - pace * t) / np.sqrt(1 - pace**2)))
        pull = units.height / units.time**2 * sp.sin(u / units.height)
        equation, body = diff(u, t, 2) == bending - pull, units.box(-5, 8)
    elif variant == 1:
        answer = sp.exp(-(((x - travel) / random.uniform(0.3, 0.6)) ** 2))
        equation = diff(u, t, 2) - pace / units.time / speed * diff(u, t) == speed**2 * bending
        body = units.box(-1, 4)
    else:
        answer = sp.exp((sp.I * (x - travel / 2) - x**2 / 2) / (1 + sp.I * travel))
        answer /= sp.sqrt(1 + sp.I * travel)
        equation, body = 2j * diff(u, t) == -speed * units.time * bending, units.box(-5, 7)
    case = units.closed_form(equation, body, answer, units.times(0.3, 2))
    rate = units.value(answer.diff(t).subs(t, 0)) / units.time if variant < 2 else 0
    return case._replace(rate=rate, tol=max(case.tol, 1e-5))


@kind
def currents(random, seed):
    """Taylor and Green's vortex, or the start of the flow in a channel."""
    units, nu = Units(random, 2, has_level=False), 10 ** random.uniform(-1.5, 0)
    units.height = units.size / units.time
    stress = nu * units.diffusivity * grad(w) - p * ps.eye(2)
    left = diff(w, t) + grad(w) @ w - div(stress)
    if seed % 2:

        def answer(_, height, time):
            fading = _stripe(0, 1) * 8 / WAVES**2 * np.exp(-nu * WAVES**2 * time)
            return [4 * height * (1 - height) - _sines(height, fading), 0 * height]

        push, bc = (
            (8 * nu * units.height / units.time, 0),
            {"left": ps.periodic("right"), ...: w == 0},
        )
        problem = ps.Problem([left == push, div(w) == 0], units.box(), bc)
        return units.case(problem, 0, units.times(0.01, 0.5) / nu, {w: answer}, is_stepped=True)
    fading = sp.exp(-2 * nu * t)
    answer = [sp.sin(x) * sp.cos(y) * fading, -sp.cos(x) * sp.sin(y) * fading]
    pressure = units.height * (sp.cos(2 * x) + sp.cos(2 * y)) * fading**2 / 4
    given = tuple(map(units.value, answer))
    problem = ps.Problem([left == 0, div(w) == 0], units.box(0, np.pi), w == given)
    initial = {w: tuple(e.subs(t, 0) for e in given)}
    return units.case(problem, initial, units.times(0.2, 1), {w: answer, p: pressure}, True)
