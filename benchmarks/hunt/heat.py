"""Problems of heat, as an engineer would write them: in SI units."""

import tempfile
from pathlib import Path

import numpy as np
import sympy as sp
from common import DAY, SECONDS, YEAR, command, inverted, lines, roots, similar
from scipy import integrate, optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, t, u, x, y

STEFAN = 5.670374e-8


def cartridge_heater():
    """A ceramic core heats up in a steel sheath, across a contact, and the sheath radiates."""
    a, b, resistance, power, times = 4e-3, 5e-3, 5e-4, 2e7, [5, 30, 120, 600]
    core = ps.Rectangle((0, 0), (a, 0.02))
    k, c = ps.piecewise({core: 3, ...: 16}), ps.piecewise({core: 2.7e6, ...: 3.9e6})
    problem = ps.Problem(
        c * diff(u, t) == div(k * grad(u)) + ps.piecewise({core: power, ...: 0}),
        ps.Rectangle((0, 0), (b, 0.02)),
        {"right": -k * dn(u) == 0.8 * STEFAN * (u**4 - 293.0**4), ...: dn(u) == 0},
        axisymmetric=True,
        interfaces={core: ps.contact(resistance)},
    )
    history = ps.evolve(problem, 293, times, max_seconds=SECONDS)

    r = np.r_[np.linspace(0, a, 201), np.linspace(a, b, 51)]
    faces = np.r_[0, (r[1:] + r[:-1]) / 2, b]
    volumes, inner = np.diff(faces**2) / 2, np.arange(len(r)) <= 200
    gaps = np.diff(r) / np.where(inner[1:], 3, 16)
    gaps[200] = resistance

    def rate(_, T):
        flows = np.r_[0, faces[1:-1] * np.diff(T) / gaps, -b * 0.8 * STEFAN * (T[-1] ** 4 - 293**4)]
        return (np.diff(flows) / volumes + power * inner) / np.where(inner, 2.7e6, 3.9e6)

    rises = lines(rate, np.full(len(r), 293.0), times) - 293
    lost = 2 * np.pi * b * 0.02 * 0.8 * STEFAN * ((rises[-1, -1] + 293) ** 4 - 293**4)
    return [
        ("peak at 30 s", history[1].max() - 293, rises[1, 0], 1e-3),
        ("sheath at 120 s", history[2].mean(u, "right") - 293, rises[2, -1], 1e-3),
        ("radiated at 600 s", -history[3].flux("right"), lost, 1e-3),
    ]


def radiator_sweep():
    """The heat that a fin radiates to deep space, for twelve temperatures of its root."""
    k, thickness, length = 167, 1e-3, 0.4
    loss = 2 * 0.85 * STEFAN / thickness

    def fin(root):
        bc = {"left": u == root, "right": dn(u) == 0}
        return ps.Problem(div(k * grad(u)) == loss * (u**4 - 3**4), ps.Interval(0, length), bc)

    def reference(root):
        def slopes(_, s):
            return np.array([s[1], loss / k * (s[0] ** 4 - 81)])

        mesh = np.linspace(0, length, 200)
        start = np.array([root + 0 * mesh, 0 * mesh])
        ends = lambda a, b: np.array([a[0] - root, b[1]])  # noqa: E731
        return -k * integrate.solve_bvp(slopes, ends, mesh, start, tol=1e-7, max_nodes=1e5).y[1, 0]

    roots = np.linspace(250, 1100, 12)
    found = ps.sweep(fin, roots, measure=lambda s: s.flux("left"))
    return [(f"heat at {T:.0f} K", q, reference(T), 1e-5) for T, q in zip(roots, found)]


def fuse_link():
    """Joule heat in a notched link under Wiedemann and Franz's law: Kohlrausch gives the peak."""
    V, T, lorenz, volts = ps.unknown("V"), ps.unknown("T"), 2.44e-8, 0.25
    sigma = 5.96e7 / (1 + 0.0039 * (T - 293))
    link = ps.Rectangle((0, 0), (6e-3, 2e-3)) - ps.Disk((3e-3, 2e-3), 1.4e-3)
    equations = [
        div(sigma * grad(V)) == 0,
        -div(lorenz * sigma * T * grad(T)) == sigma * dot(grad(V), grad(V)),
    ]
    bc = {
        "left": [V == 0, T == 293],
        "right": [V == volts, T == 293],
        ...: [dn(V) == 0, dn(T) == 0],
    }
    found = ps.solve(ps.Problem(equations, link, bc), max_seconds=SECONDS)
    return [
        ("peak", found.max(T), np.sqrt(293**2 + volts**2 / (4 * lorenz)), 1e-5),
        ("heat out", -found.flux(("left", "right"), of=T), volts * found.flux("right", of=V), 3e-5),
    ]


def frost_depth():
    """Wet soil freezes for 60 days, with the latent heat as an apparent capacity."""

    def properties(T, lib):
        thawed = (1 + lib.tanh((T - 272.65) / 0.25)) / 2
        return 2.2 - 0.7 * thawed, 1.9e6 + 0.9e6 * thawed + 1e8 * 8 * thawed * (1 - thawed)

    k, c = properties(u, sp)
    bc = {"left": u == 258.15, "right": dn(u) == 0}
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), ps.Interval(0, 15), bc)
    history = ps.evolve(problem, 278.15, [10 * DAY, 60 * DAY], max_seconds=SECONDS)
    exact = similar(
        lambda T: properties(T, np)[0], lambda T: properties(T, np)[1], 258.15, 278.15, 7e-3
    )
    root = np.sqrt(60 * DAY)
    depth = root * optimize.brentq(lambda s: exact(s)[0] - 272.65, 0, 7e-3)
    return [
        ("depth", history[1].integrate(sp.Heaviside(272.65 - u)), depth, 2e-3),
        ("cooling at 0.5 m", 278.15 - history[1](0.5), 278.15 - exact(0.5 / root)[0], 1e-3),
        ("heat drawn", -history[1].flux("left"), exact(0)[1] / root, 2e-3),
    ]


def cryostat_neck():
    """A thin steel tube from 300 K to 4.2 K, with k(T) from a table; saved and loaded."""
    points = [4, 6, 10, 20, 40, 80, 150, 300]
    k = ps.table(points, [0.27, 0.47, 0.9, 2.2, 4.7, 8.3, 11.5, 15.3])
    tube = ps.Rectangle((0.025, 0), (0.0255, 0.3))
    bc = {"bottom": u == 4.2, "top": u == 300, ...: dn(u) == 0}
    problem = ps.Problem(div(k(u) * grad(u)) == 0, tube, bc, axisymmetric=True)
    found = ps.solve(problem, max_seconds=SECONDS)

    def potential(T):
        return integrate.quad(k, 4.2, T, points=[p for p in points if 4.2 < p < T])[0]

    middle = optimize.brentq(lambda T: potential(T) - potential(300) / 2, 5, 300)
    with tempfile.TemporaryDirectory() as folder:
        found.save(Path(folder, "neck.npz"))
        found.export(Path(folder, "neck.vtu"), fields={"q": -k(u) * grad(u)})
        loaded = ps.load(Path(folder, "neck.npz"))
    leak = np.pi * (0.0255**2 - 0.025**2) / 0.3 * potential(300)
    return [
        ("leak", -found.flux("bottom"), leak, 2e-5),
        ("leak, loaded", loaded.integrate(k(u) * dn(u), "top"), leak, 2e-5),
        ("middle", loaded(0.0252, 0.15), middle, 1e-5),
    ]


def furnace_tube():
    """A tube from a STEP file, with hot gas inside and radiation outside."""
    from OCP.BRepAlgoAPI import BRepAlgoAPI_Cut
    from OCP.BRepPrimAPI import BRepPrimAPI_MakeCylinder
    from OCP.STEPControl import STEPControl_AsIs, STEPControl_Writer

    outer, bore = (BRepPrimAPI_MakeCylinder(radius, 100).Solid() for radius in (40, 25))
    with tempfile.TemporaryDirectory() as folder:
        writer = STEPControl_Writer()
        writer.Transfer(BRepAlgoAPI_Cut(outer, bore).Shape(), STEPControl_AsIs)
        writer.Write(f"{folder}/tube.step")
        tube = ps.read_domain(f"{folder}/tube.step", unit="m")
    inside, outside, k = ps.face((0.025, 0, 0.05)), ps.face((0.04, 0, 0.05)), 2.5
    bc = {
        inside: k * dn(u) == 150 * (1400 - u),
        outside: k * dn(u) == 0.9 * STEFAN * (300**4 - u**4),
        ...: dn(u) == 0,
    }
    found = ps.solve(ps.Problem(div(k * grad(u)) == 0, tube, bc), max_seconds=SECONDS)
    resistance = 1 / (150 * 0.025) + np.log(40 / 25) / k
    skin = optimize.brentq(
        lambda T: (1400 - T) / resistance - 0.04 * 0.9 * STEFAN * (T**4 - 300**4), 300, 1400
    )
    return [
        ("heat", found.flux(inside), 0.2 * np.pi * (1400 - skin) / resistance, 1e-2),
        ("skin", found.mean(u, outside), skin, 1e-3),
    ]


def laser_pulse():
    """A pulse of 100 ns on a spot of 10 microns, on a wafer of silicon."""
    k, c, w, power, pulse = 148, 1.66e6, 10e-6, 5.0, 100e-9
    beam = power / (np.pi * w**2) * sp.exp(-(x**2) / w**2) * sp.Heaviside(pulse - t)
    wafer = ps.Rectangle((0, -500e-6), (2e-3, 0))
    bc = {"top": k * dn(u) == beam, ...: u == 300}
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), wafer, bc, axisymmetric=True)
    history = ps.evolve(problem, 300, [50e-9, 100e-9, 1e-6], max_seconds=SECONDS)

    def rise(time):
        return power / (k * w * np.pi**1.5) * np.arctan(2 * np.sqrt(k / c * time) / w)

    return [
        ("peak", history[1].max() - 300, rise(pulse), 1e-3),
        ("later", history[2](0, 0) - 300, rise(1e-6) - rise(0.9e-6), 3e-3),
        ("energy", c * history[2].integrate(u - 300), power * pulse, 1e-3),
    ]


def seasons_in_the_ground():
    """Twenty years of the yearly wave over a geothermal flux, from the command line."""
    text = """
        equation = "2.2e6*diff(u, t) = div(1.8*grad(u))"
        domain = "Interval(0, 100)"
        initial = "283 + 0.065/1.8*x + 12*exp(-x/d)*sin(-x/d)"
        times = ["19.25*year", "20*year"]
        parameters = { year = "365.25*86400", d = "sqrt(1.8/2.2e6*year/pi)" }
        boundary = { left = "u = 283 + 12*sin(2*pi*t/year)", right = "1.8*dn(u) = 0.065" }
        outputs = { cellar = "u(3) - 283", loss = "flux('left')" }
    """
    printed = command(text, "solve", "--max-seconds", str(SECONDS))
    summer, spring = (each["outputs"] for each in printed["times"])
    d = np.sqrt(1.8 / 2.2e6 * YEAR / np.pi)
    return [
        ("cellar", summer["cellar"], 0.065 / 1.8 * 3 + 12 * np.exp(-3 / d) * np.cos(3 / d), 1e-3),
        ("loss", spring["loss"], 1.8 * 12 / d - 0.065, 2e-3),
    ]


def transistor_hot_spot():
    """A source of 2 microns on a die of 1 mm, with k(T), and its peak as the goal."""
    k, half, width, depth, q = 148 * (300 / u) ** 1.3, 1e-6, 500e-6, 300e-6, 4e9
    die = ps.Rectangle((0, 0), (width, depth))
    bc = {"bottom": u == 300, ps.Eq(y, depth) & (x < half): k * dn(u) == q, ...: dn(u) == 0}
    problem = ps.Problem(div(k * grad(u)) == 0, die, bc)
    found = ps.solve(problem, goals=[lambda s: s(0, depth) - 300], max_seconds=SECONDS)
    m = np.pi / width * np.arange(1, 4_000_000)
    potential = (
        q / width * (half * depth + 2 * np.sum(np.sin(m * half) * np.tanh(m * depth) / m**2))
    )
    peak = 300 * (1 - 0.3 * potential / (148 * 300)) ** (-1 / 0.3)
    return [("rise", found(0, depth) - 300, peak - 300, 1e-6)]


def quenched_ball():
    """A steel ball falls into water, with a boiling curve from a table as its condition."""
    R, k, c, times = 0.02, 30, 4.5e6, [5, 20, 40, 60]
    boiling = ps.table([300, 373, 400, 450, 550, 700, 1150], [0, 1e5, 8e5, 2e6, 6e5, 2e5, 4e5])
    ball = ps.Disk((0, 0), R) & ps.Rectangle((0, -1), (1, 1))
    bc = -k * dn(u) == boiling(u)
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), ball, bc, axisymmetric=True)
    history = ps.evolve(problem, 1120, times, max_seconds=SECONDS)
    r = np.linspace(0, R, 401)
    faces = np.r_[0, (r[1:] + r[:-1]) / 2, R]

    def rate(_, T):
        flows = faces**2 * np.r_[0, k * np.diff(T) / np.diff(r), -boiling(T[-1])]
        return np.diff(flows) / np.diff(faces**3 / 3) / c

    exact = lines(rate, np.full(len(r), 1120.0), times)
    rows = [(f"core at {s} s", history[i](0, 0), exact[i, 0], 1e-3) for i, s in enumerate(times)]
    return [*rows, ("heat", -history[1].flux(...), 4 * np.pi * R**2 * boiling(exact[1, -1]), 1e-3)]


def wall_in_a_fire():
    """Concrete under the standard fire for two hours, with moisture in its capacity."""
    times, n = [600, 1800, 7200], 1600
    k = ps.table([20, 200, 600, 1200], [1.95, 1.55, 0.91, 0.6])
    c = ps.table([20, 99, 105, 115, 200, 400, 1200], [2.07, 2.07, 4.6, 4.6, 2.25, 2.4, 2.23])

    def gain(T, time, lib):
        gas = 20 + 345 * lib.log(8 * time / 60 + 1) / np.log(10)
        return 25 * (gas - T) + 0.7 * STEFAN * ((gas + 273) ** 4 - (T + 273) ** 4)

    bc = {"left": k(u) * dn(u) == gain(u, t, sp), "right": k(u) * dn(u) == 9 * (20 - u)}
    problem = ps.Problem(1e6 * c(u) * diff(u, t) == div(k(u) * grad(u)), ps.Interval(0, 0.2), bc)
    history = ps.evolve(problem, 20, times, max_seconds=SECONDS)
    widths = np.r_[0.5, np.ones(n - 1), 0.5] * 0.2 / n

    def rate(time, T):
        inner = k((T[1:] + T[:-1]) / 2) * np.diff(T) * n / 0.2
        return np.diff(np.r_[-gain(T[0], time, np), inner, 9 * (20 - T[-1])]) / widths / 1e6 / c(T)

    exact = lines(rate, np.full(n + 1, 20.0), times)
    return [
        ("face", history[0].max(), exact[0, 0], 1e-3),
        ("reinforcement", history[2](0.03), exact[2, 240], 1e-3),
        ("heat in", history[2].flux("left"), gain(exact[2, 0], 7200, np), 1e-3),
    ]


def freeze_pipe():
    """Ground freezes round a pipe for a month, as a body of revolution with latent heat."""

    def properties(T, lib):
        latent = 1.2e8 * lib.exp(-(((T + 1) / 0.5) ** 2)) / (0.5 * np.sqrt(np.pi))
        return 1.9 - 0.4 * lib.tanh((T + 1) / 0.5), 2.4e6 + latent

    k, c = properties(u, sp)
    ground, times = ps.Rectangle((0.05, 0), (10, 1)), [DAY, 30 * DAY]
    bc = {"left": u == -25, ...: dn(u) == 0}
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), ground, bc, axisymmetric=True)
    history = ps.evolve(problem, 10, times, max_seconds=SECONDS)
    r = np.geomspace(0.05, 10, 1201)
    faces = np.r_[r[0], np.sqrt(r[1:] * r[:-1]), r[-1]]

    def flows(T):
        return properties((T[1:] + T[:-1]) / 2, np)[0] * np.diff(T) / np.diff(np.log(r))

    def rate(_, T):
        gains = np.diff(np.r_[flows(T), 0]) / np.diff(faces**2 / 2)[1:]
        return np.r_[0, gains / properties(T[1:], np)[1]]

    exact = lines(rate, np.r_[-25, np.full(1200, 10.0)], times)[1]
    return [
        ("at 0.3 m", history[1](0.3, 0.5), np.interp(0.3, r, exact), 2e-3),
        ("cooling power", -history[1].flux("left"), 2 * np.pi * flows(exact)[0], 1e-3),
    ]


def pulsed_power_module():
    """A chip, solder and copper under 50 pulses, read at the end of pulses and pauses."""
    edges, ks, cs = [0, 2e-4, 2.5e-4, 3.25e-3], [120, 50, 390], [1.7e6, 1.6e6, 3.4e6]
    layers = [ps.Interval(a, b) for a, b in zip(edges, edges[1:])]
    k, c = (ps.piecewise(dict(zip(layers, each))) for each in (ks, cs))
    power = ps.piecewise({sp.Mod(t, 0.02) < 0.005: 4e6, ...: 0})
    bc = {"left": k * dn(u) == power, "right": k * dn(u) == 2e4 * (338 - u)}
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), ps.Interval(0, edges[-1]), bc)
    times = np.array([0.005, 0.02, 0.985, 1.0])
    history = ps.evolve(problem, 338, times, max_seconds=SECONDS)

    def impedance(s):
        found = 1 / 2e4
        for width, k, c in zip(np.diff(edges)[::-1], ks[::-1], cs[::-1]):
            own, slope = 1 / np.sqrt(s * c * k), np.tanh(width * np.sqrt(s * c / k))
            found = own * (found + own * slope) / (own + found * slope)
        return found

    def step(time):
        return inverted(lambda s: 4e6 * impedance(s) / s, time) if time > 1e-9 else 0

    def rise(time):
        return sum(step(time - on) - step(time - on - 0.005) for on in 0.02 * np.arange(50))

    return [(f"at {s} s", history[i](0) - 338, rise(s), 1e-3) for i, s in enumerate(times)]


def moving_torch():
    """A Gaussian torch crosses a thin steel sheet at 5 mm/s, against its Green's function."""
    k, c, w, v, power = 30, 4.5e6, 2e-3, 5e-3, 2e5
    source = power / (np.pi * w**2) * sp.exp(-((x - v * t) ** 2 + y**2) / w**2)
    sheet = ps.Rectangle((-0.06, 0), (0.12, 0.06))
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)) + source, sheet, dn(u) == 0)
    history = ps.evolve(problem, 293, [5, 10], max_seconds=SECONDS)

    def rise(a, b):
        def puff(s):
            spread = w**2 + 4 * k / c * (10 - s)
            return power / (c * np.pi * spread) * np.exp(-((a - v * s) ** 2 + b**2) / spread)

        return integrate.quad(puff, 0, 10, points=[9, 9.9])[0]

    places = (0.05, 0), (0.03, 0.004)
    return [(f"at {p}", history[1](*p) - 293, rise(*p), 1e-3) for p in places]


def cable_and_its_soil():
    """A cable whose loss rises with its temperature, a metre deep in 200 m of soil."""
    a, depth, k, loss = 0.015, 1.0, 0.8, 40
    core = ps.Disk((0, -depth), a)
    heat = ps.piecewise({core: loss / (np.pi * a**2), ...: 0}) * (1 + 0.0039 * (u - 293))
    soil = ps.Rectangle((-100, -100), (100, 0))
    equation = -div(ps.piecewise({core: 400, ...: k}) * grad(u)) == heat
    found = ps.solve(ps.Problem(equation, soil, u == 288), max_seconds=SECONDS)
    resistance = np.arccosh(depth / a) / (2 * np.pi * k) + 1 / (8 * np.pi * 400)
    rise = loss * resistance * (1 - 5 * 0.0039) / (1 - 0.0039 * loss * resistance)
    return [
        ("rise", found.mean(u, core) - 288, rise, 1e-4),
        ("balance", -found.flux(...), found.integrate(heat), 1e-5),
    ]


def thermistor_switches_on():
    """A ceramic disc whose resistance soars with its temperature, coupled to its current."""
    V, T, volts, length, n = ps.unknown("V"), ps.unknown("T"), 24, 2e-3, 400

    def conductivity(T, lib):
        return 2 / (1 + lib.exp((T - 393) / 8))

    sigma, times = conductivity(T, sp), [0.2, 1, 10]
    heat = 3e6 * diff(T, t) == div(2.5 * grad(T)) + sigma * dot(grad(V), grad(V))
    cooled = 2.5 * dn(T) == 2000 * (293 - T)
    bc = {"left": [V == 0, cooled], "right": [V == volts, cooled]}
    problem = ps.Problem([div(sigma * grad(V)) == 0, heat], ps.Interval(0, length), bc)
    history = ps.evolve(problem, {T: 293}, times, max_seconds=SECONDS)
    widths = np.r_[0.5, np.ones(n - 1), 0.5] * length / n

    def current(T):
        return volts / (widths @ (1 / conductivity(T, np)))

    def rate(_, T):
        flows = np.r_[2000 * (T[0] - 293), 2.5 * np.diff(T) * n / length, 2000 * (293 - T[-1])]
        return (np.diff(flows) / widths + current(T) ** 2 / conductivity(T, np)) / 3e6

    options = {"t_eval": times, "rtol": 1e-8, "atol": 1e-8}
    exact = integrate.solve_ivp(rate, (0, 10), np.full(n + 1, 293.0), "BDF", **options).y.T
    return [
        ("peak", history[1].max(T) - 293, exact[1].max() - 293, 1e-3),
        ("current at 1 s", history[1].flux("right", of=V), current(exact[1]), 1e-3),
        ("current at 10 s", history[2].flux("right", of=V), current(exact[2]), 1e-3),
    ]


def ingot_cools():
    """A block of steel cools in air; the run goes on from a saved file."""
    half, k, c, h = np.array([0.1, 0.15, 0.4]), 35, 4.8e6, 400
    block = ps.Box(tuple(-half), tuple(half))
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), block, k * dn(u) == h * (300 - u))
    with tempfile.TemporaryDirectory() as folder:
        ps.evolve(problem, 1200, [60, 600], max_seconds=SECONDS).save(Path(folder, "run.npz"))
        start = ps.load(Path(folder, "run.npz"))[-1]
    later = ps.evolve(problem, start, [1200], max_seconds=SECONDS)[0]

    def slab(width):
        def mismatch(z):
            return z * np.sin(z) - h * width / k * np.cos(z)

        z = np.array([optimize.brentq(mismatch, n * np.pi, (n + 0.5) * np.pi) for n in range(20)])
        terms = 4 * np.sin(z) / (2 * z + np.sin(2 * z)) * np.exp(-(z**2) * k / c * 1800 / width**2)
        return terms.sum(), terms @ (np.sin(z) / z), terms @ np.cos(z)

    core, mean, corner = 900 * np.prod([slab(each) for each in half], axis=0)
    return [
        ("core", later.max() - 300, core, 1e-2),
        ("mean", later.mean() - 300, mean, 2e-3),
        ("corner", later.min() - 300, corner, 1e-2),
    ]


def hand_on_steel():
    """Two bodies at different temperatures touch, one of them with k and c that grow alike."""
    skin = ps.Rectangle((-0.02, 0), (0, 0.01))
    growth = 1 + 0.002 * (u - 273)
    k, c = (ps.piecewise({skin: a, ...: b}) * growth for a, b in ((0.37, 16), (3.6e6, 3.9e6)))
    both = ps.Rectangle((-0.02, 0), (0.1, 0.01))
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), both, dn(u) == 0)
    history = ps.evolve(problem, ps.piecewise({skin: 306, ...: 353}), [1, 10], max_seconds=SECONDS)
    soft, hard = np.sqrt(0.37 * 3.6e6), np.sqrt(16 * 3.9e6)
    cold, hot = (T + 0.001 * T**2 for T in (33, 80))
    shared = (soft * cold + hard * hot) / (soft + hard)
    flow = 0.01 * soft * (shared - cold) / np.sqrt(10 * np.pi)
    return [
        ("contact", history[0](0, 0.005) - 273, (np.sqrt(1 + 0.004 * shared) - 1) / 0.002, 1e-3),
        ("flow", history[1].flux(ps.section((0, 0), (1, 0))), flow, 1e-3),
    ]


def waste_repository():
    """A ball of decaying waste in granite, from one year to ten thousand."""
    k, c, a, power, life = 3.0, 2.2e6, 10, 50, 43 * YEAR
    source = ps.piecewise({ps.Disk((0, 0), a): power, ...: 0}) * sp.exp(-t / life)
    rock, times = ps.Rectangle((0, -5000), (5000, 5000)), np.geomspace(1, 1e4, 9) * YEAR
    equation = c * diff(u, t) == div(k * grad(u)) + source
    problem = ps.Problem(equation, rock, u == 300, axisymmetric=True)
    history = ps.evolve(problem, 300, times, max_seconds=SECONDS)

    def centre(s):
        z = a * np.sqrt(s * c / k)
        return power / (c * s * (s + 1 / life)) * (1 - (1 + z) * np.exp(-z))

    rises = history(0, 0) - 300
    return [(f"rise {i}", rises[i], inverted(centre, times[i]), 2e-3) for i in range(7)]


def flash_on_a_film():
    """A Gaussian pulse of 10 ps on a crystal at 20 K, whose k and c both grow like T cubed."""
    width, k, c, peak = 1e-11, 0.05 * u**3, 0.6e3 * u**3, 1e10
    beam = peak * sp.exp(-(((t - 6 * width) / width) ** 2) - x**2 / 1e-6**2)
    crystal = ps.Rectangle((0, -1e-5), (1e-5, 0))
    bc = {"top": k * dn(u) == beam, ...: dn(u) == 0}
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), crystal, bc, axisymmetric=True)
    history = ps.evolve(problem, 20, [6 * width, 20 * width], max_seconds=SECONDS)
    spread = 0.05 / 0.6e3

    def heated(root, time):
        pulse = peak * np.exp(-(((time - root**2) / width - 6) ** 2))
        return 2 * pulse / (0.6e3 * np.sqrt(np.pi * spread)) / (1 + 4 * spread * root**2 / 1e-12)

    def centre(time):
        return (20**4 + 4 * integrate.quad(heated, 0, time**0.5, (time,), epsabs=0)[0]) ** 0.25 - 20

    return [
        (f"at {s:g} s", history[i](0, 0) - 20, centre(s), 1e-3) for i, s in enumerate(history.times)
    ]


def oven_programme():
    """A resin slab follows an oven's table of temperatures, and cures with its own heat."""
    T, cure, half, n, times = ps.unknown("T"), ps.unknown("a"), 0.01, 100, [2400, 3600, 9000]
    oven = ps.table([0, 1800, 4000, 5400, 9000], [293, 393, 393, 450, 450])

    def speed(T, a, lib):
        return 2e5 * lib.exp(-7500 / T) * (1 - a)

    equations = [
        1.6e6 * diff(T, t) == div(0.4 * grad(T)) + 1.5e8 * speed(T, cure, sp),
        diff(cure, t) == speed(T, cure, sp),
    ]
    bc = {"left": dn(T) == 0, "right": 0.4 * dn(T) == 50 * (oven(t) - T)}
    problem = ps.Problem(equations, ps.Interval(0, half), bc)
    history = ps.evolve(problem, {T: 293, cure: 0}, times, max_seconds=SECONDS)
    widths = np.r_[0.5, np.ones(n - 1), 0.5] * half / n

    def rate(time, state):
        T, a = np.split(state, 2)
        flows = np.r_[0, 0.4 * np.diff(T) * n / half, 50 * (oven(time) - T[-1])]
        return np.r_[(np.diff(flows) / widths + 1.5e8 * speed(T, a, np)) / 1.6e6, speed(T, a, np)]

    options = {"t_eval": times, "rtol": 1e-8, "atol": 1e-9}
    exact = integrate.solve_ivp(rate, (0, 9000), np.repeat([293.0, 0], n + 1), "BDF", **options).y
    return [
        ("core", history[1][T](0) - 293, exact[0, 1] - 293, 1e-3),
        ("cure", history[0][cure](0), exact[n + 1, 0], 1e-3),
    ]


def thermostat_duty():
    """A pipe's wall meets a film that switches every minute; it is read at the switches."""
    a, b, k, c, times = 0.05, 0.07, 20, 4e6, 60.0 * np.arange(1, 11)
    h = ps.piecewise({sp.Mod(t, 120) < 60: 5000, ...: 200})
    bc = {"left": k * dn(u) == h * (800 - u), "right": u == 300, ...: dn(u) == 0}
    wall = ps.Rectangle((a, 0), (b, 0.5))
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), wall, bc, axisymmetric=True)
    history = ps.evolve(problem, 300, times, max_seconds=SECONDS)
    r, T = np.linspace(a, b, 301), np.full(301, 300.0)
    faces = np.r_[a, (r[1:] + r[:-1]) / 2]
    for film in [5000, 200] * 5:

        def rate(_, T, film=film):
            flows = faces * np.r_[film * (T[0] - 800), k * np.diff(T) / np.diff(r)]
            return np.r_[np.diff(flows) / np.diff(faces**2 / 2) / c, 0]

        T = lines(rate, T, [60])[0]
    return [
        ("inside", history[-1].max() - 300, T[0] - 300, 1e-3),
        ("heat in", history[-1].flux("left"), np.pi * a * 200 * (800 - T[0]), 1e-3),
    ]


def satellite_panel():
    """A panel with no fixed temperature takes sunlight on one face and radiates from both."""
    k, thickness, sun = 0.05, 0.03, 0.9 * 1361
    bc = {
        "top": k * dn(u) == sun - 0.8 * STEFAN * u**4,
        "bottom": k * dn(u) == -0.1 * STEFAN * u**4,
        ...: dn(u) == 0,
    }
    panel = ps.Box((0, 0, 0), (1, 2, thickness))
    found = ps.solve(ps.Problem(div(k * grad(u)) == 0, panel, bc), max_seconds=SECONDS)

    def front(back):
        return back + 0.1 * STEFAN * back**4 * thickness / k

    back = optimize.brentq(lambda T: sun - STEFAN * (0.8 * front(T) ** 4 + 0.1 * T**4), 100, 500)
    return [
        ("drop", found.max() - found.min(), front(back) - back, 1e-2),
        ("through", -found.flux("bottom"), 0.2 * STEFAN * back**4, 1e-2),
    ]


def microwave_heating():
    """A wave at 2.45 GHz enters a slab of food, and its loss is the source of a transient."""
    k0, n, depth, field = 2 * np.pi * 2.45e9 / 299792458, np.sqrt(50 + 15j), 0.03, 3000
    slab, loss = ps.Interval(0, depth), np.pi * 2.45e9 * 8.854e-12 * 15
    bc = {"left": dn(u) - 1j * k0 * u == -2j * k0 * field, "right": u == 0}
    wave = ps.solve(ps.Problem(laplacian(u) + (k0 * n) ** 2 * u == 0, slab, bc))
    equation = 3.8e6 * diff(u, t) - div(0.55 * grad(u)) == wave[loss * abs(u) ** 2]
    history = ps.evolve(ps.Problem(equation, slab, dn(u) == 0), 278, [60], max_seconds=SECONDS)
    slope = 1j * np.tan(k0 * n * depth) / n
    absorbed = field**2 * 8.854e-12 * 299792458 / 2 * (1 - abs((1 + slope) / (1 - slope)) ** 2)
    return [("mean rise", history[0].mean() - 278, 60 * absorbed / (3.8e6 * depth), 1e-4)]


def annular_fins():
    """The heat that a fin of 0.4 mm sheds, for 30 outer radii."""
    a, k, h, thickness = 0.0125, 200, 60, 4e-4
    m, radii = np.sqrt(2 * h / (k * thickness)), np.linspace(0.015, 0.06, 30)

    def build(b):
        bc = {"left": u == 373, "right": dn(u) == 0}
        equation = div(k * thickness * x * grad(u)) == 2 * h * x * (u - 293)
        return ps.Problem(equation, ps.Interval(a, b), bc)

    found = 2 * np.pi * np.array(ps.sweep(build, radii, measure=lambda s: s.flux("left")))
    top = special.k1(m * a) * special.i1(m * radii) - special.i1(m * a) * special.k1(m * radii)
    bottom = special.k0(m * a) * special.i1(m * radii) + special.i0(m * a) * special.k1(m * radii)
    return [("heat", found, 2 * np.pi * k * a * thickness * 80 * m * top / bottom, 1e-5)]


def brake_stop():
    """A thick disk takes a flux that falls to zero in 4 s, and then rests."""
    k, c, q, stop, times = 50, 3.6e6, 2e6, 4, np.array([0.5, 2, 4, 6])
    flux = ps.piecewise({t < stop: q * (1 - t / stop), ...: 0})
    bc = {"top": k * dn(u) == flux, ...: dn(u) == 0}
    disk = ps.Rectangle((0.09, -0.06), (0.15, 0))
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), disk, bc, axisymmetric=True)
    rises = ps.evolve(problem, 293, times, max_seconds=SECONDS)(0.12, 0) - 293
    ramps = times**1.5 - np.maximum(times - stop, 0) ** 1.5
    return [("rise", rises, 2 * q / np.sqrt(np.pi * k * c) * (times**0.5 - ramps / 6), 1e-3)]


def brick_cools():
    """A fired brick in still air, against the product of three slabs."""
    k, c, h, halves, times = 0.9, 1.6e6, 25, (0.1075, 0.051, 0.0325), np.array([600, 3600, 7200])
    brick = ps.Box(np.negative(halves), halves)
    problem = ps.Problem(c * diff(u, t) == div(k * grad(u)), brick, -k * dn(u) == h * (u - 300))
    history, exact = ps.evolve(problem, 1200, times, max_seconds=SECONDS), 900.0
    for half in halves:
        s = np.array(roots(lambda s, b=h * half / k: s * np.sin(s) - b * np.cos(s), 0, 150))
        shares = 2 * np.sin(s) ** 2 / (s * (s + np.sin(s) * np.cos(s)))
        exact = exact * (np.exp(-np.outer(times, s**2) * k / c / half**2) @ shares)
    return [("mean", history.mean() - 300, exact, 1e-3)]


def tumour_heating():
    """Pennes' equation round a heated ball of tissue, with perfusion."""
    k, perfusion, power, a = 0.5, 2e4, 1e6, 5e-3
    tissue = ps.Disk((0, 0), 0.1) & ps.Rectangle((0, -1), (1, 1))
    source = ps.piecewise({ps.Disk((0, 0), a): power, ...: 0})
    equation = -div(k * grad(u)) + perfusion * (u - 310.15) == source
    found = ps.solve(ps.Problem(equation, tissue, u == 310.15, axisymmetric=True))
    m = np.sqrt(perfusion / k) * a
    return [("peak", found.max() - 310.15, power / perfusion * (1 - (1 + m) * np.exp(-m)), 1e-5)]


def regenerator():
    """Hot air enters a packed bed, whose stones and air have temperatures of their own."""
    air, stones = ps.unknown("air"), ps.unknown("stones")
    length, flow, exchange, capacity = 1.0, 500.0, 4e3, 1.3e6
    equations = [
        400 * diff(air, t) + flow * diff(air, x) == 2 * laplacian(air) + exchange * (stones - air),
        capacity * diff(stones, t) == 0.5 * laplacian(stones) + exchange * (air - stones),
    ]
    bc = {"left": [air == 600, dn(stones) == 0], "right": [dn(air) == 0, dn(stones) == 0]}
    problem = ps.Problem(equations, ps.Interval(0, length), bc)
    history = ps.evolve(problem, {air: 300, stones: 300}, [1800], max_seconds=SECONDS)

    def outlet(s):
        first, second = [2, -flow, -exchange - 400 * s], [0.5, 0, -exchange - capacity * s]
        k = np.roots(np.polysub(np.polymul(first, second), [exchange**2]))
        ratio, origin = -np.polyval(first, k) / exchange, length * (k.real > 0)
        near, far = np.exp(-k * origin), np.exp(k * (length - origin))
        rows = [near, ratio * k * near, k * far, ratio * k * far]
        return far @ np.linalg.solve(rows, [300 / s, 0, 0, 0])

    return [("outlet", history[0][air](length) - 300, inverted(np.vectorize(outlet), 1800), 1e-3)]


def lagged_pipe_sweep():
    """The loss of a steam pipe against its lagging, which radiates, and conducts more when hot."""

    def surface(outer):
        def gap(T):
            flow = (0.03 * (450 - T) + 5e-5 * (450**2 - T**2)) / np.log(outer / 0.03)
            return flow - outer * (8 * (T - 290) + 0.9 * STEFAN * (T**4 - 290.0**4))

        T = optimize.brentq(gap, 290, 450, xtol=1e-12)
        return 2 * np.pi * (0.03 * (450 - T) + 5e-5 * (450**2 - T**2)) / np.log(outer / 0.03)

    def lagged(outer):
        k, ring = 0.03 + 1e-4 * u, ps.Disk((0, 0), outer) - ps.Disk((0, 0), 0.03, name="pipe")
        loss = 8 * (u - 290) + 0.9 * STEFAN * (u**4 - 290.0**4)
        return ps.Problem(div(k * grad(u)) == 0, ring, {"pipe": u == 450, ...: -k * dn(u) == loss})

    radii = np.linspace(0.035, 0.1, 8)
    found = [abs(each.flux("pipe")) for each in ps.sweep(lagged, radii)]
    return [("loss", np.array(found), np.array([surface(each) for each in radii]), 1e-5)]


def fuel_rod():
    """A pellet in its cladding, after the power trips to 7%."""
    a, b, film, power = 4.1e-3, 4.7e-3, 3e4, 3.5e8
    k = ps.piecewise({x < a: 3.0, ...: 17.0})
    capacity = ps.piecewise({x < a: 3.3e6, ...: 2.1e6})
    source = ps.piecewise({x < a: power, ...: 0})
    rod, bc = (
        ps.Rectangle((0, 0), (b, 0.01)),
        {"right": -k * dn(u) == film * (u - 580), ...: dn(u) == 0},
    )
    hot = ps.solve(ps.Problem(-div(k * grad(u)) == source, rod, bc, axisymmetric=True))
    tripped = capacity * diff(u, t) - div(k * grad(u)) == 0.07 * source
    history = ps.evolve(
        ps.Problem(tripped, rod, bc, axisymmetric=True), hot, [5], max_seconds=SECONDS
    )
    rise = power * a**2 * (1 / 12 + np.log(b / a) / 34 + 1 / (2 * b * film))

    def centre(s):
        m, n = np.sqrt(s * 3.3e6 / 3), np.sqrt(s * 2.1e6 / 17)
        i, q, even = special.iv, special.kv, power / (3.3e6 * s**2)
        rows = [
            [i(0, m * a), -i(0, n * a), -q(0, n * a)],
            [3 * m * i(1, m * a), -17 * n * i(1, n * a), 17 * n * q(1, n * a)],
            [
                0,
                17 * n * i(1, n * b) + film * i(0, n * b),
                film * q(0, n * b) - 17 * n * q(1, n * b),
            ],
        ]
        return even + np.linalg.solve(rows, [-even, 0, 0])[0]

    later = rise - 0.93 * inverted(np.vectorize(centre), 5)
    return [
        ("steady", hot(0, 0.005) - 580, rise, 1e-5),
        ("later", history[0](0, 0.005) - 580, later, 5e-4),
    ]


def compost_runs_away():
    """Frank-Kamenetskii's cylinder at 97% of its critical heating."""
    radius, k, scale, delta = 2.0, 0.3, 12.0, 1.94
    source = delta * k * scale / radius**2 * sp.exp((u - 293) / scale)
    found = ps.solve(ps.Problem(-k * laplacian(u) == source, ps.Disk((0, 0), radius), u == 293))
    b = (4 - delta - np.sqrt(16 - 8 * delta)) / delta
    return [("centre", found(0, 0) - 293, 2 * scale * np.log(1 + b), 1e-5)]


def graphite_spreader():
    """A chip on a sheet of graphite that conducts 300 times better along itself than across."""
    side, thick, chip, flux, film = 0.02, 2e-4, 0.004, 2e4, 500
    k = sp.diag(1500, 1500, 5)
    sheet = ps.Box((0, 0, 0), (side, side, thick))
    heated = ps.piecewise({(x < chip) & (y < chip): flux, ...: 0})
    bc = {"top": 5 * dn(u) == heated, "bottom": -5 * dn(u) == film * u, ...: dn(u) == 0}
    found = ps.solve(ps.Problem(div(k @ grad(u)) == 0, sheet, bc), 1e-3, max_seconds=SECONDS)
    n = np.arange(400)
    shape = np.where(n, 2, 1) * chip / side * np.sinc(n * chip / side)
    m = np.hypot(*np.meshgrid(n, n)) * np.pi / side * np.sqrt(300) + 1e-6
    slope = np.tanh(m * thick)
    exact = flux * shape @ ((5 * m + film * slope) / (5 * m * (film + 5 * m * slope))) @ shape
    return [("hot spot", found(0, 0, thick), exact, 5e-3)]
