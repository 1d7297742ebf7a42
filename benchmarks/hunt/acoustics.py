"""Problems of acoustics, as an engineer would write them: in SI units."""

import numpy as np
import sympy as sp
from common import SECONDS, roots
from scipy import optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, t, u, y

SPEED, DENSITY = 343, 1.2


def muffler():
    """The transmission of an expansion chamber at three frequencies, against mode matching."""
    a, b, length = 0.025, 0.1, 0.4
    pipe = ps.Polygon(
        [(0, -0.2), (a, -0.2), (a, 0.6), (0, 0.6)], names=["inlet", None, "outlet", None]
    )
    body = pipe | ps.Rectangle((0, 0), (b, length))

    def build(k):
        bc = {"inlet": dn(u) - 1j * k * u == -2j * k, "outlet": dn(u) == 1j * k * u}
        bc[...] = dn(u) == 0
        return ps.Problem(laplacian(u) + k**2 * u == 0, body, bc, axisymmetric=True)

    def matched(k):
        narrow, wide = (np.r_[0, special.jnp_zeros(0, n)] for n in (200, 800))
        alpha, beta = narrow[:, None] / a, wide / b
        gaps = np.where(np.isclose(alpha, beta), 1, beta**2 - alpha**2)
        overlap = 2 * beta * special.j1(beta * a) / (gaps * b * special.j0(wide))
        overlap[0, 0] = a / b
        inner, outer = np.sqrt(k**2 - alpha[:, 0] ** 2 + 0j), np.sqrt(k**2 - beta**2 + 0j)
        tangent, echoes = np.tan(outer * length / 2), []
        for slope in (outer * tangent, -outer / tangent):
            impedance = (overlap / slope) @ overlap.T * (1j * inner)
            one = np.eye(len(inner))
            echoes.append(np.linalg.solve(one + impedance, (impedance - one)[:, 0])[0])
        return abs(echoes[0] - echoes[1]) / 2

    frequencies = np.array([200, 650, 1500])
    numbers = 2 * np.pi * frequencies / SPEED
    found = ps.sweep(build, numbers, measure=lambda s: abs(s.mean(u, over="outlet")))
    return [(f"at {frequencies[i]} Hz", found[i], matched(numbers[i]), 1e-4) for i in range(3)]


def room_modes():
    """The damped modes near 100 Hz of a room with one absorbing wall."""
    length, width, admittance, s = 6.2, 4.1, 0.1, ps.eigenvalue
    bc = {"right": dn(u) == 1j * s / SPEED * admittance * u, ...: dn(u) == 0}
    room = ps.Rectangle((0, 0), (length, width))
    problem = ps.Problem(-laplacian(u) == (s / SPEED) ** 2 * u, room, bc)
    values = ps.eigen(problem, 5, near=200 * np.pi, max_seconds=SECONDS).values

    def balance(k, across):
        along = np.sqrt(k**2 - across**2)
        return along * np.sin(along * length) + 1j * k * admittance * np.cos(along * length)

    roots = []
    for m, n in np.ndindex(7, 5):
        start = np.pi * np.hypot(m / length, n / width) - 0.01j
        if m + n:
            roots.append(SPEED * optimize.newton(balance, start, args=(n * np.pi / width,)))
    exact = np.sort_complex(sorted(roots, key=lambda root: abs(root - 200 * np.pi))[:5])
    return [(f"mode {i + 1}", values[i], exact[i], 1e-6) for i in range(5)]


def baffled_piston():
    """The radiation impedance of a 20 cm piston in a wall, at 2 kHz, with its mirror image."""
    a, k = 0.1, 2 * np.pi * 2000 / SPEED
    air = ps.Disk((0, 0), 0.3, name="far") & ps.Rectangle((0, -1), (1, 1))
    air = air - ps.Segment((0, 0), (a, 0), name="piston")
    bc = {"far": ps.outgoing(), "piston": dn(u) == -1j * k * DENSITY * SPEED}
    problem = ps.Problem(laplacian(u) + k**2 * u == 0, air, bc, axisymmetric=True)
    solution = ps.solve(problem, max_seconds=SECONDS)
    exact = 1 - (special.j1(2 * k * a) + 1j * special.struve(1, 2 * k * a)) / (k * a)
    return [("impedance", solution.mean(u, over="piston") / (DENSITY * SPEED), exact, 1e-5)]


def conical_horn():
    """The impedance at the throat of a cone, 600 mm long, at 5 kHz, with no echo from its mouth."""
    near, far, k = 0.04, 0.64, 2 * np.pi * 5000 / SPEED
    shell = ps.Disk((0, 0), far, name="mouth") - ps.Disk((0, 0), near, name="throat")
    horn = shell & ps.Polygon([(0, 0), (0.35, 1), (0, 1)])
    bc = {"throat": dn(u) == -1j * k * DENSITY * SPEED, "mouth": dn(u) == (1j * k - 1 / far) * u}
    bc[...] = dn(u) == 0
    problem = ps.Problem(laplacian(u) + k**2 * u == 0, horn, bc, axisymmetric=True)
    solution = ps.solve(problem, goals=[lambda s: s.mean(u, over="throat")], max_seconds=SECONDS)
    exact = DENSITY * SPEED * 1j * k / (1j * k - 1 / near)
    level = abs(exact) * near / far
    return [
        ("impedance", solution.mean(u, over="throat"), exact, 1e-6),
        ("pressure at the mouth", solution.max(abs(u), over="mouth"), level, 1e-4),
    ]


def hearing_aid_tube():
    """Viscous and thermal losses in a tube of 1 by 40 mm at 2 kHz, against Zwikker and Kosten."""
    a, length, omega = 0.5e-3, 0.04, 2 * np.pi * 2000
    viscosity, k, heat, ambient, kelvin = 1.8e-5, 0.026, 1005, 101325, 293
    w, p, warmth = ps.unknown("w", 2), ps.unknown("p"), ps.unknown("T")
    stress = viscosity * (grad(w) + grad(w).T) - (p + 2 / 3 * viscosity * div(w)) * ps.eye(2)
    equations = [
        -1j * omega * DENSITY * w == div(stress),
        div(w) == 1j * omega * (p / ambient - warmth / kelvin),
        -1j * omega * (DENSITY * heat * warmth - p) == k * laplacian(warmth),
    ]
    bc = {
        "bottom": [w[0] == 0, stress[1, 1] == -1, dn(warmth) == 0],
        "right": [w == 0, warmth == 0],
    }
    bc["top"] = [w[1] == 0, stress[0, 1] == 0, dn(warmth) == 0]
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (a, length)), bc, axisymmetric=True)
    solution = ps.solve(problem, max_seconds=SECONDS)

    def core(diffusivity):
        z = a * np.sqrt(1j * omega / diffusivity)
        return -special.jv(2, z) / special.jv(0, z)

    softness = 1 / ambient - core(k / (DENSITY * heat)) / (DENSITY * heat * kelvin)
    number = omega * np.sqrt(DENSITY / core(viscosity / DENSITY) * softness)
    return [
        ("pressure at the end", solution.mean(p, over="top"), 1 / np.cos(number * length), 1e-3)
    ]


def hall_modes():
    """The modes of a hard room, 12 m by 8.3 m, near 800 Hz, which is about the 1,700th."""
    wanted, room = (1600 * np.pi) ** 2, ps.Rectangle((0, 0), (12, 8.3))
    problem = ps.Problem(-(SPEED**2) * laplacian(u) == ps.eigenvalue * u, room, dn(u) == 0)
    values = ps.eigen(problem, 6, near=wanted, max_seconds=SECONDS).values
    n = np.arange(80) * np.pi * SPEED
    exact = np.sort(
        sorted(((n / 12) ** 2 + (n[:, None] / 8.3) ** 2).flat, key=lambda v: abs(v - wanted))[:6]
    )
    return [(f"mode {i + 1}", values[i], exact[i], 1e-6) for i in range(6)]


def air_bubble():
    """A bubble of 1 mm in water, near its resonance, beside a point source."""
    a, omega = 1e-3, 2 * np.pi * 3200
    bubble, k, inner = ps.Disk((0, 0), a), omega / 1480, omega / SPEED
    density = ps.piecewise({bubble: DENSITY, ...: 1000})
    number = ps.piecewise({bubble: inner, ...: k})
    equation = div(grad(u) / density) + number**2 / density * u == -ps.delta((0, 0.05))
    water = ps.Disk((0, 0), 0.1, name="far") & ps.Rectangle((0, -1), (1, 1))
    problem = ps.Problem(equation, water, {"far": ps.outgoing()}, axisymmetric=True)
    solution = ps.solve(problem, max_seconds=SECONDS)

    def hankel(z, slope=False):
        return special.spherical_jn(0, z, slope) + 1j * special.spherical_yn(0, z, slope)

    ratio = 1000 * inner / (DENSITY * k)
    value, slope = (special.spherical_jn(0, inner * a, each) for each in (False, True))
    gain = 1j / (k * a) ** 2 / (value * hankel(k * a, True) - ratio * slope * hankel(k * a))
    exact = gain * 1000 * np.exp(0.05j * k) / (4 * np.pi * 0.05)
    return [("pressure in the bubble", solution(0, 0), exact, 1e-4)]


def spherical_resonator():
    """The axisymmetric modes of a rigid sphere of argon, as in acoustic thermometry."""
    radius, speed = 0.0889, 307.8
    ball = ps.Disk((0, 0), radius) & ps.Rectangle((0, -1), (1, 1))
    equation = -(speed**2) * laplacian(u) == (2 * np.pi * ps.eigenvalue) ** 2 * u
    modes = ps.eigen(ps.Problem(equation, ball, dn(u) == 0, axisymmetric=True), 8)
    zeros = [roots(lambda s, n=n: special.spherical_jn(n, s, True), 1, 9) for n in range(8)]
    exact = np.sort(np.concatenate([[0], *zeros]))[:8] * speed / (2 * np.pi * radius)
    return [("hertz", modes.values, exact, 1e-6)]


def impedance_tube():
    """The reflection of 50 mm of mineral wool, after Delany and Bazley, at 40 frequencies."""
    wool, hertz = ps.Rectangle((0.3, 0), (0.35, 0.03)), np.linspace(200, 4000, 40)

    def medium(f):
        s, k = 1.2 * f / 2e4, 2 * np.pi * f / SPEED
        wave = k * (1 + 0.0978 * s**-0.7 + 0.189j * s**-0.595)
        return k, wave, 1 + 0.0571 * s**-0.754 + 0.087j * s**-0.732

    def build(f):
        k, wave, impedance = medium(f)
        density = ps.piecewise({wool: impedance * wave / k, ...: 1})
        equation = (
            div(grad(u) / density) + ps.piecewise({wool: wave, ...: k}) ** 2 / density * u == 0
        )
        bc = {"left": dn(u) - 1j * k * u == -2j * k, ...: dn(u) == 0}
        return ps.Problem(equation, ps.Rectangle((0, 0), (0.35, 0.03)), bc)

    found = np.array(ps.sweep(build, hertz, measure=lambda s: s.mean(u, "left") - 1))
    k, wave, impedance = medium(hertz)
    surface = 1j * impedance / np.tan(wave * 0.05)
    return [("reflection", found, (surface - 1) / (surface + 1) * np.exp(0.6j * k), 1e-5)]


def head_shadow():
    """The pressure before and behind a rigid sphere of the size of a head, at 8 kHz."""
    a, k, n = 0.0875, 2 * np.pi * 8000 / SPEED, np.arange(50)
    air = ps.Disk((0, 0), 0.15, name="far") - ps.Disk((0, 0), a, name="head")
    bc = {"far": ps.outgoing(), "head": dn(u) == -dn(sp.exp(1j * k * y))}
    air &= ps.Rectangle((0, -1), (1, 1))
    found = ps.solve(ps.Problem(laplacian(u) + k**2 * u == 0, air, bc, axisymmetric=True))
    slopes = special.spherical_jn(n, k * a, True) + 1j * special.spherical_yn(n, k * a, True)
    terms = 1j ** (n + 1) * (2 * n + 1) / ((k * a) ** 2 * slopes)
    return [
        (f"at {side}", found(0, side * a) + np.exp(1j * k * side * a), terms @ side**n, 1e-5)
        for side in (1, -1)
    ]


def lined_duct():
    """The least damped mode across a duct of 0.2 m, with a liner on one wall, at 1 kHz."""
    height, k, admittance = 0.2, 2 * np.pi * 1000 / SPEED, 1 / (2 + 1j)
    bc = {"left": dn(u) == 0, "right": dn(u) == 1j * k * admittance * u}
    problem = ps.Problem(-laplacian(u) == ps.eigenvalue * u, ps.Interval(0, height), bc)
    found = ps.eigen(problem, 3, max_seconds=SECONDS).values

    def gap(q):
        return q * np.tan(q * height) + 1j * k * admittance

    exact = np.array([optimize.newton(gap, q, tol=1e-13) for q in np.sqrt(found)]) ** 2
    return [("wavenumbers", found, exact, 2e-6)]


def sonar_target():
    """A ping of 20 kHz scattered straight back by a ball of oil of 10 cm in water."""
    radius, k, ratio, density = 0.1, 2 * np.pi * 2e4 / 1480, 1480 / 1300, 0.85
    ball = ps.Disk((0, 0), radius)
    lightness = ps.piecewise({ball: 1 / density, ...: 1})
    wave = ps.piecewise({ball: (k * ratio) ** 2 / density, ...: k**2})
    water = ps.Disk((0, 0), 0.3, name="far") & ps.Rectangle((0, -1), (1, 1))
    equation = -div(lightness * grad(u)) - wave * u == ps.delta((0, 0.2))
    found = ps.solve(
        ps.Problem(equation, water, ps.outgoing(), axisymmetric=True), max_seconds=SECONDS
    )
    n, j = np.arange(60), special.spherical_jn

    def h(z, slope=False):
        return j(n, z, slope) + 1j * special.spherical_yn(n, z, slope)

    z = k * radius
    g = ratio / density * j(n, z * ratio, True) / j(n, z * ratio)
    echo = -(j(n, z, True) - g * j(n, z)) / (h(z, True) - g * h(z))
    exact = (
        1j * k * ((2 * n + 1) * echo * h(0.2 * k) * h(0.25 * k)).sum() + np.exp(0.05j * k) / 0.05
    )
    return [("pressure", found(0, 0.25), exact / (4 * np.pi), 1e-4)]


def water_hammer():
    """A valve closes in half a second at the end of 1 km of pipe."""
    speed, length, closing = 1200, 1000, 0.5
    slope = sp.Piecewise(
        (1000 * 2 / closing * (1 - sp.cos(2 * sp.pi * t / closing)), t < closing), (0, True)
    )
    bc = {"left": u == 5e5, "right": dn(u) == slope}
    problem = ps.Problem(diff(u, t, 2) == speed**2 * laplacian(u), ps.Interval(0, length), bc)
    history = ps.evolve(problem, 5e5, [1, 2.8, 4.4], max_seconds=SECONDS)
    return [("surge", history(length) - 5e5, 2000 * speed * np.array([1, -1, 1]), 5e-4)]
