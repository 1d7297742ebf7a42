"""Problems of electromagnetics, as an engineer would write them: in SI units."""

import tempfile
from pathlib import Path

import numpy as np
import sympy as sp
from common import SECONDS, roots
from scipy import integrate, optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, nx, ny, t, u, x, y

MU, EPSILON = 4e-7 * np.pi, 8.854e-12
STEEL = ps.table(
    [0, 0.5, 1.0, 1.2, 1.4, 1.5, 1.6, 1.8, 2.0, 2.2],
    [0, 100, 220, 350, 800, 1600, 3500, 12000, 50000, 209000],
)
"""H of B."""


def magnet_in_a_sleeve():
    """A round magnet saturates a steel sleeve with a B-H table, against finite elements."""
    magnet, centre = ps.Disk((0, 0), 0.01), (0, 0)
    sleeve = ps.Disk(centre, 0.016) - ps.Disk(centre, 0.011)
    b = sp.sqrt(dot(grad(u), grad(u)))
    nu = ps.piecewise({sleeve: STEEL(b) / b, magnet: 1 / (1.05 * MU), ...: 1 / MU})
    coercive = ps.piecewise({magnet: (0, 1.2 / (1.05 * MU)), ...: (0, 0)})
    quarter = ps.Disk(centre, 0.04) & ps.Rectangle(centre, (1, 1))
    bc = {ps.Eq(x, 0): dn(u) == 0, ...: u == 0}
    problem = ps.Problem(div(nu * grad(u) - coercive) == 0, quarter, bc)
    found = ps.solve(problem, max_seconds=SECONDS)
    reference = ps.fem.solve(problem, order=3, size=1e-3)
    return [(f"flux at {r} m", found(0, r), reference(0, r), 1e-4) for r in (0.005, 0.011, 0.014)]


def skin_effect():
    """The impedance of a copper wire of 1 mm at 10 MHz, in a coaxial return."""
    a, b, sigma, omega = 1e-3, 5e-3, 5.8e7, 2 * np.pi * 1e7
    wire = ps.Disk((0, 0), a)
    current = ps.piecewise({wire: sigma, ...: 0}) * (1 - 1j * omega * u)
    problem = ps.Problem(-div(grad(u) / MU) == current, ps.Disk((0, 0), b), u == 0)
    impedance = 1 / ps.solve(problem, max_seconds=SECONDS).integrate(current)
    k = np.sqrt(-1j * omega * MU * sigma)
    inner = k / (2 * np.pi * a * sigma) * special.jve(0, k * a) / special.jve(1, k * a)
    exact = inner + 1j * omega * MU / (2 * np.pi) * np.log(b / a)
    return [("impedance", impedance, exact, 2e-5), ("resistance", impedance.real, exact.real, 1e-3)]


def coaxial_cut_offs():
    """The TE cut-offs of a line filled with PTFE, from a problem file, with omega squared."""
    text = """
        equation = "-div(grad(u)/(2.1*8.854e-12)) = eigenvalue*4e-7*pi*u"
        domain = "Disk((0, 0), 1.49e-3) - Disk((0, 0), 0.455e-3)"
        boundary = "dn(u) = 0"
        count = 7
        outputs = { hertz = "sqrt(eigenvalue)/(2*pi)" }
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "line.toml").write_text(text)
        read = ps.read_problem(Path(folder, "line.toml"))
    modes = ps.eigen(read.problem, max_seconds=SECONDS, **read.options)
    rows = []
    for n in (1, 2, 3):

        def cross(k, n=n):
            a, b = 0.455e-3 * k, 1.49e-3 * k
            return special.jvp(n, a) * special.yvp(n, b) - special.jvp(n, b) * special.yvp(n, a)

        hertz = roots(cross, 100, 5000)[0] / (2 * np.pi * np.sqrt(2.1 * EPSILON * MU))
        rows += [(f"TE{n}1", read.outputs["hertz"](modes[2 * n - i]), hertz, 1e-6) for i in (0, 1)]
    return rows


def optical_fibre():
    """The guided mode of a step-index fibre at 1550 nm, with the effective index as eigenvalue."""
    a, core, cladding, k = 4.1e-6, 1.4504, 1.4447, 2 * np.pi / 1.55e-6
    n = ps.piecewise({ps.Disk((0, 0), a): core, ...: cladding})
    equation = laplacian(u) + k**2 * n**2 * u == ps.eigenvalue * k**2 * u
    problem = ps.Problem(equation, ps.Disk((0, 0), 62.5e-6), u == 0)
    modes = ps.eigen(problem, 1, near=core**2, max_seconds=SECONDS)
    v = k * a * np.sqrt(core**2 - cladding**2)

    def mismatch(p):
        w = np.sqrt(v**2 - p**2)
        return p * special.j1(p) / special.j0(p) - w * special.k1(w) / special.k0(w)

    exact = core**2 - (roots(mismatch, 0.1, 0.999 * v)[0] / (k * a)) ** 2
    return [("index squared", modes.values[0], exact, 1e-6)]


def double_layer():
    """Poisson and Boltzmann: 200 mV across a layer of 3 nm, in a cell of 10 microns."""
    thermal, charge, epsilon = 0.025693, 96485 * 10, 78.5 * EPSILON
    equation = div(epsilon * grad(u)) == 2 * charge * sp.sinh(u / thermal)
    problem = ps.Problem(equation, ps.Interval(0, 10e-6), {"left": u == 0.2, "right": u == 0})
    found = ps.solve(problem, max_seconds=SECONDS)
    debye = np.sqrt(epsilon * thermal / (2 * charge))
    grahame = 2 * epsilon * thermal / debye * np.sinh(0.1 / thermal)
    there = 4 * thermal * np.arctanh(np.tanh(0.05 / thermal) / np.e)
    return [("charge", found.flux("left"), grahame, 1e-5), ("u", found(debye), there, 1e-5)]


def field_soaks_into_a_bar():
    """A transverse field is switched on round an aluminium bar, in air that has no rate."""
    a, b, sigma, field = 0.02, 0.1, 3.5e7, 0.5
    conductivity = ps.piecewise({ps.Disk((0, 0), a): sigma, ...: 0})
    equation = conductivity * diff(u, t) == div(grad(u) / MU)
    problem = ps.Problem(equation, ps.Disk((0, 0), b), u == field * y)
    times = np.array([1e-3, 3e-3, 1e-2])
    history = ps.evolve(problem, 0, times, max_seconds=SECONDS)
    ratio = (a**2 + b**2) / (a**2 - b**2)
    z = np.array(roots(lambda z: z * special.jvp(1, z) - ratio * special.j1(z), 0.1, 100))
    norms = (special.jvp(1, z) ** 2 + (1 - 1 / z**2) * special.j1(z) ** 2) / 2
    decays = np.exp(-np.outer(times, z**2) / (MU * sigma * a**2))
    exact = field * a * (0.5 - decays @ (special.jv(2, z) / z / norms * special.j1(z / 2)))
    return [(f"A at {s} s", history(0, a / 2)[i], exact[i], 3e-3) for i, s in enumerate(times)]


def induction_billet():
    """The loss in a steel billet in a long coil at 10 kHz, as a body of revolution."""
    a, b, height, sigma, mu, omega, h = 0.025, 0.04, 0.05, 5e6, 100 * MU, 2e4 * np.pi, 5e4
    billet = ps.Rectangle((0, 0), (a, height))
    nu, conductivity = (
        ps.piecewise({billet: 1 / mu, ...: 1 / MU}),
        ps.piecewise({billet: sigma, ...: 0}),
    )
    # The unknown is the flux function r A.
    equation = -div(nu / x**2 * grad(u)) + 1j * omega * conductivity * u / x**2 == 0
    bc = {"right": dn(u) == MU * h * b, ...: dn(u) == 0}
    problem = ps.Problem(equation, ps.Rectangle((1e-3, 0), (b, height)), bc, axisymmetric=True)
    found = ps.solve(problem, max_seconds=SECONDS)
    loss = found.integrate(conductivity * omega**2 * abs(u) ** 2 / x**2 / 2)
    k = np.sqrt(1j * omega * mu * sigma)
    surface = k / sigma * special.ive(1, k * a) / special.ive(0, k * a)
    return [("loss", loss, np.pi * a * height * h**2 * surface.real, 1e-4)]


def etalon():
    """A slab of silicon of 200 microns at 1550 nm, near a resonance of its 450 waves."""
    k, n, thickness = 2 * np.pi / 1.55e-6, 3.48, 898.001 * 1.55e-6 / (2 * 3.48)
    index = ps.piecewise({ps.Interval(0, thickness): n, ...: 1})
    bc = {"left": dn(u) - 1j * k * u == -2j * k, "right": dn(u) - 1j * k * u == 0}
    line = ps.Interval(-5e-6, thickness + 5e-6)
    problem = ps.Problem(laplacian(u) + k**2 * index**2 * u == 0, line, bc)
    found = ps.solve(problem, max_seconds=SECONDS)
    exact = 1 / (1 + ((n**2 - 1) / (2 * n) * np.sin(k * n * thickness)) ** 2)
    return [("transmission", abs(found(thickness + 5e-6)) ** 2, exact, 1e-5)]


def lamination():
    """Eddy currents in a sheet of saturating steel at 400 Hz, with its flux given."""
    half, sigma, omega, peak, n = 0.25e-3, 2e6, 800 * np.pi, 1.6, 200
    slope = diff(u, x)
    field = 100 * slope + 80 * slope**9
    bc = {"left": u == 0, "right": u == peak * half * sp.sin(omega * t)}
    problem = ps.Problem(sigma * diff(u, t) == diff(field, x), ps.Interval(0, half), bc)
    times = np.array([0.25, 0.6, 1.1]) / 400
    history = ps.evolve(problem, 0, times, max_seconds=SECONDS)

    def rate(time, A):
        b = np.diff(np.r_[0, A, peak * half * np.sin(omega * time)]) * n / half
        return np.diff(100 * b + 80 * b**9) * n / half / sigma

    options = {"t_eval": times, "rtol": 1e-8, "atol": 1e-13}
    exact = integrate.solve_ivp(rate, (0, times[-1]), np.zeros(n - 1), "LSODA", **options).y
    return [(f"A at {s}", history[i](half / 2), exact[99, i], 1e-3) for i, s in enumerate(times)]


def slab_waveguide():
    """The guided modes of 220 nm of silicon in oxide, as the lowest values of -beta squared."""
    half, k = 110e-9, 2 * np.pi / 1.55e-6
    n = ps.piecewise({ps.Interval(-half, half): 3.476, ...: 1.444})
    equation = -div(grad(u) / n**2) - k**2 * u == ps.eigenvalue * u / n**2
    modes = ps.eigen(ps.Problem(equation, ps.Interval(-5e-6, 5e-6), u == 0), 1, max_seconds=SECONDS)

    def mismatch(beta):
        p, q = np.sqrt((3.476 * k) ** 2 - beta**2), np.sqrt(beta**2 - (1.444 * k) ** 2)
        return p * np.sin(p * half) / 3.476**2 - q * np.cos(p * half) / 1.444**2

    return [("TM0", -modes.values[0], roots(mismatch, 1.45 * k, 3.47 * k)[-1] ** 2, 1e-6)]


def pillbox_cavity():
    """The monopole modes of an accelerating cavity, from its azimuthal magnetic field."""
    a, length = 0.0883, 0.1
    equation = -laplacian(u) + u / x**2 == MU * EPSILON * ps.eigenvalue**2 * u
    bc = {"right": dn(u) + u / x == 0, ...: dn(u) == 0}
    problem = ps.Problem(equation, ps.Rectangle((0, 0), (a, length)), bc, axisymmetric=True)
    modes = ps.eigen(problem, 5, max_seconds=SECONDS)
    waves = np.hypot(special.jn_zeros(0, 4)[:, None] / a, np.arange(5) * np.pi / length)
    exact = np.sort(waves.ravel()) / np.sqrt(MU * EPSILON)
    return [(f"mode {i}", modes.values[i], exact[i], 1e-6) for i in range(5)]


def ring_over_a_plate():
    """The loss in a thick aluminium plate under a current ring at 100 kHz, after Dodd and Deeds."""
    a, lift, sigma, omega = 5e-3, 1e-3, 3.5e7, 2e5 * np.pi
    conductivity = ps.piecewise({y < 0: sigma, ...: 0})
    ring = 2 * np.pi * a * MU * ps.delta((a, lift))
    equation = -laplacian(u) + u / x**2 + 1j * omega * MU * conductivity * u == ring
    space = ps.Rectangle((0, -0.01), (0.5, 0.5))
    found = ps.solve(ps.Problem(equation, space, u == 0, axisymmetric=True), max_seconds=SECONDS)

    def reflected(k):
        inner = np.sqrt(k**2 + 1j * omega * MU * sigma)
        return (special.j1(k * a) ** 2 * np.exp(-2 * k * lift) * (k - inner) / (k + inner)).imag

    exact = -omega * np.pi * MU * a**2 / 2 * integrate.quad(reflected, 0, 2e4, limit=500)[0]
    return [("loss", found.integrate(conductivity * omega**2 * abs(u) ** 2 / 2), exact, 1e-4)]


def cable_under_direct_voltage():
    """The field of a 320 kV cable, whose conductivity rises with temperature and with the field."""
    V, T, a, b = ps.unknown("V"), ps.unknown("T"), 0.02, 0.04
    field = sp.sqrt(dot(grad(V), grad(V)))
    sigma = 1e-16 * sp.exp(0.084 * (T - 273) + 6.45e-8 * field)
    wall = ps.Disk((0, 0), b) - ps.Disk((0, 0), a, name="core")
    bc = {"core": [V == 320e3, T == 343], ...: [V == 0, T == 323]}
    problem = ps.Problem([div(sigma * grad(V)) == 0, div(0.3 * grad(T)) == 0], wall, bc)
    found = ps.solve(problem, max_seconds=SECONDS)

    def stress(r, leak):
        cold = 1e-16 * np.exp(0.084 * (70 - 20 * np.log(r / a) / np.log(b / a)))
        return special.lambertw(6.45e-8 * leak / (2 * np.pi * r * cold)).real / 6.45e-8

    leak = optimize.brentq(
        lambda leak: integrate.quad(stress, a, b, (leak,))[0] - 320e3, 1e-10, 1e-4, xtol=1e-20
    )
    return [
        ("leak", found.flux("core", of=V), leak, 2e-5),
        ("greatest field", found.max(field), stress(b, leak), 1e-4),
    ]


def pn_junction():
    """The equilibrium of an abrupt silicon junction, with exponentials over 16 decades."""
    thermal, q, intrinsic, epsilon = 0.025852, 1.602e-19, 1e16, 11.7 * EPSILON
    doping = ps.piecewise({x < 0: -1e24, ...: 1e22})
    low, high = thermal * np.arcsinh(np.array([-1e24, 1e22]) / (2 * intrinsic))
    equation = -div(epsilon * grad(u)) == q * (doping - 2 * intrinsic * sp.sinh(u / thermal))
    problem = ps.Problem(equation, ps.Interval(-2e-6, 5e-6), {"left": u == low, "right": u == high})
    found = ps.solve(problem, max_seconds=SECONDS)

    def energy(v, bulk, density):
        carriers = 2 * intrinsic * thermal * (np.cosh(v / thermal) - np.cosh(bulk / thermal))
        return carriers - density * (v - bulk)

    middle = optimize.brentq(lambda v: energy(v, low, -1e24) - energy(v, high, 1e22), low, high)
    field = np.sqrt(2 * q / epsilon * energy(middle, high, 1e22))
    return [("u", found(0), middle, 1e-5), ("field", found.max(diff(u, x)), field, 1e-3)]


def resistivity_sounding():
    """An electrode on 5 m of clay over granite, in 20 km of ground, against its images."""
    top, bottom, depth, reach = 20, 2000, 5, 2e4
    ratio, n = (bottom - top) / (bottom + top), np.arange(1, 1500)

    def exact(r):
        return top / (2 * np.pi) * (1 / r + 2 * (ratio**n / np.hypot(r, 2 * n * depth)).sum())

    sigma = ps.piecewise({y > -depth: 1 / top, ...: 1 / bottom})
    ground = ps.Rectangle((0, -reach), (reach, 0))
    bc = {"top": dn(u) == 0, ...: u == bottom / (2 * np.pi * sp.sqrt(x**2 + y**2))}
    problem = ps.Problem(-div(sigma * grad(u)) == ps.delta((0, 0)), ground, bc, axisymmetric=True)
    found = ps.solve(problem, max_seconds=SECONDS)
    return [
        (f"Wenner at {a} m", found(a, 0) - found(2 * a, 0), exact(a) - exact(2 * a), 1e-4)
        for a in (1, 10, 100)
    ]


def solenoid():
    """The field of a thick coil in a large box of air, on its axis."""
    a, b, half, J = 0.02, 0.03, 0.025, 3e6
    current = ps.piecewise({ps.Rectangle((a, -half), (b, half)): J, ...: 0})
    air = ps.Rectangle((0, -5), (5, 5))
    problem = ps.Problem(-laplacian(u) + u / x**2 == MU * current, air, u == 0, axisymmetric=True)
    found = ps.solve(problem, max_seconds=SECONDS)
    exact = MU * J * half * np.log((b + np.hypot(b, half)) / (a + np.hypot(a, half)))
    return [("B", 2 * found.grad(0, 0)[0], exact, 1e-4)]


def wire_chamber():
    """A wire of 10 microns off the axis of a straw, swept over its offset, for the capacitance."""
    a, b = 10e-6, 5e-3

    def straw(offset):
        gas = ps.Disk((0, 0), b) - ps.Disk((offset, 0), a, name="wire")
        return ps.Problem(div(EPSILON * grad(u)) == 0, gas, {"wire": u == 1500, ...: u == 0})

    offsets = np.linspace(0, 4.9e-3, 30)
    found = ps.sweep(straw, offsets, measure=lambda s: s.flux("wire") / 1500)
    exact = 2 * np.pi * EPSILON / np.arccosh((a**2 + b**2 - offsets**2) / (2 * a * b))
    return [(f"at {d:.2g} m", c, e, 2e-5) for d, c, e in zip(offsets, found, exact)]


def saturated_toroid():
    """A steel ring with a B-H table round a conductor, from 10 A to 20 kA, for its flux."""
    wire, ring = ps.Disk((0, 0), 0.005), ps.Disk((0, 0), 0.05) - ps.Disk((0, 0), 0.02)
    b = sp.sqrt(dot(grad(u), grad(u)))
    nu = ps.piecewise({ring: STEEL(b) / b, ...: 1 / MU})

    def problem(amperes):
        J = ps.piecewise({wire: amperes / wire.measure, ...: 0})
        return ps.Problem(-div(nu * grad(u)) == J, ps.Disk((0, 0), 0.06), u == 0)

    def flux(amperes):
        def density(r):
            return optimize.brentq(lambda B: STEEL(B) - amperes / (2 * np.pi * r), 0, 5)

        return integrate.quad(density, 0.02, 0.05, epsrel=1e-8)[0]

    currents = [10, 200, 2e4]
    found = ps.sweep(problem, currents, measure=lambda s: s(0.02, 0) - s(0.05, 0))
    return [(f"at {i} A", each, flux(i), 1e-5) for i, each in zip(currents, found)]


def pulse_on_a_line():
    """A pulse of 1 ns meets a change of dielectric on a cable, between absorbing ends."""
    speed, width = 1 / np.sqrt(MU * EPSILON), 1e-9
    epsilon = ps.piecewise({x < 3: EPSILON, ...: 4 * EPSILON})
    pulse = sp.exp(-(((t - 5 * width) / width) ** 2))
    bc = {
        "left": dn(u) + diff(u, t) / speed == 2 * pulse.diff(t) / speed,
        "right": dn(u) + 2 * diff(u, t) / speed == 0,
    }
    problem = ps.Problem(MU * epsilon * diff(u, t, 2) == laplacian(u), ps.Interval(0, 6), bc)
    history = ps.evolve(problem, 0, np.linspace(0, 25e-9, 51), max_seconds=SECONDS)
    beyond = speed * 20e-9 - 3
    return [
        ("passed", history[-1](3 + beyond / 2), 2 / 3, 1e-3),
        ("reflected", history[-1](3 - beyond), -1 / 3, 1e-3),
    ]


def helmholtz_pair():
    """Two rings of current in a shield, for the field between them, with its gradient as goal."""
    a, amperes = 0.1, 50
    rings = 2 * np.pi * a * MU * amperes * (ps.delta((a, a / 2)) + ps.delta((a, -a / 2)))
    air = ps.Disk((0, 0), 20) & ps.Rectangle((0, -30), (30, 30))
    problem = ps.Problem(-laplacian(u) + u / x**2 == rings, air, u == 0, axisymmetric=True)
    found = ps.solve(problem, 1e-5, goals=[lambda s: s.grad(0, 0)[0]], max_seconds=SECONDS)
    return [("B", 2 * found.grad(0, 0)[0], 0.8**1.5 * MU * amperes / a, 1.1e-5)]


def switched_line():
    """A pulse runs down a cable whose leakage is switched on, with its series loss to match."""
    speed, width = 2e8, 1e-9
    rate = 1e8 * sp.Heaviside(t - 12e-9)
    pulse = sp.exp(-(((t - 5 * width) / width) ** 2))
    equation = diff(u, t, 2) + rate * diff(u, t) == speed**2 * laplacian(u)
    problem = ps.Problem(equation, ps.Interval(0, 4), {"left": u == pulse, "right": u == 0})
    history = ps.evolve(problem, 0, [18e-9], max_seconds=SECONDS)
    k = np.linspace(0, 100, 20001)[1:] - 0.0025
    root, omega = np.sqrt(0.25e16 - (speed * k) ** 2 + 0j), speed * k
    factor = np.cosh(root * 6e-9) + (0.5e8 - 1j * omega) * np.sinh(root * 6e-9) / root
    spectrum = 0.2 / np.sqrt(np.pi) * np.exp(-((0.1 * k) ** 2) - 0.3 + 1.2j * k) * factor
    return [("peak", history[0](2.6), 0.005 * spectrum.real.sum(), 1e-3)]


def nanoparticle():
    """A gold sphere of 20 nm in a uniform field, with a complex permittivity of negative sign."""
    a, b, inside, outside = 20e-9, 400e-9, -4.7 + 2.4j, 1.77
    epsilon = EPSILON * ps.piecewise({ps.Disk((0, 0), a): inside, ...: outside})
    water = ps.Disk((0, 0), b) & ps.Rectangle((0, -2 * b), (2 * b, 2 * b))
    problem = ps.Problem(div(epsilon * grad(u)) == 0, water, u == -1e6 * y, axisymmetric=True)
    found = ps.solve(problem, max_seconds=SECONDS)
    factor = (inside - outside) / (inside + 2 * outside)
    exact = -1e6 * (1 - factor) / (1 - factor * (a / b) ** 3)
    return [("field", found.grad(0, 0)[1], exact, 1e-4)]


def induction_transient():
    """A ring's current is cut off over a conducting earth, with air that has no rate."""
    a, sigma, times = 50, 0.05, np.array([1e-4, 1e-3])
    conductivity = ps.piecewise({y < 0: sigma, ...: 0})
    ring = 2 * np.pi * a * ps.delta((a, 0))
    equation = MU * conductivity * diff(u, t) - laplacian(u) + u / x**2 == MU * ring
    problem = ps.Problem(equation, ps.Rectangle((0, -5e3), (5e3, 5e3)), u == 0, axisymmetric=True)
    history = ps.evolve(problem, 0, times, max_seconds=SECONDS)
    z = a * np.sqrt(MU * sigma / (4 * times))
    left = 3 * np.exp(-(z**2)) / (np.sqrt(np.pi) * z) + (1 - 1.5 / z**2) * special.erf(z)
    exact = MU / (2 * a) * (1 - left)
    return [
        (f"B at {s} s", 2 * history[i].grad(0, 0)[0], exact[i], 3e-3) for i, s in enumerate(times)
    ]


def magnetic_shield():
    """The earth's field inside a tube of mu-metal, with a wall of half a millimetre."""
    a, b, mu, field = 0.05, 0.0505, 5e4, 40
    shell = ps.Disk((0, 0), b) - ps.Disk((0, 0), a)
    equation = div(ps.piecewise({shell: mu, ...: 1}) * (grad(u) - (field, 0))) == 0
    problem = ps.Problem(equation, ps.Disk((0, 0), 0.2), ps.outgoing())
    found = ps.solve(problem, goals=[lambda s: field - s.grad(0, 0)[0]], tol=1e-4)
    exact = 4 * mu * field / ((mu + 1) ** 2 - (a / b * (mu - 1)) ** 2)
    return [("field", field - found.grad(0, 0)[0], exact, 1e-4)]


def stripline():
    """Cohn's capacitance of a strip with no thickness between two planes."""
    width, gap, permittivity = 150e-6, 400e-6, 4.3 * EPSILON
    strip = ps.Segment((-width / 2, 0), (width / 2, 0), name="strip")
    board = ps.Rectangle((-3e-3, -gap / 2), (3e-3, gap / 2)) - strip
    problem = ps.Problem(div(permittivity * grad(u)) == 0, board, {"strip": u == 1, ...: u == 0})
    m = np.tanh(np.pi * width / (2 * gap)) ** 2
    exact = 4 * permittivity * special.ellipk(m) / special.ellipk(1 - m)
    return [("capacitance", ps.solve(problem).flux("strip"), exact, 1e-5)]


def hall_plate():
    """A square of InSb at 0.2 T, whose conductance follows from its being its own dual."""
    sigma, beta = 2e4, 7.7 * 0.2
    current = sigma / (1 + beta**2) * np.array([[1, -beta], [beta, 1]]) @ grad(u)
    bc = {"left": u == 0, "right": u == 0.01, ...: dot((nx, ny), current) == 0}
    found = ps.solve(ps.Problem(div(current) == 0, ps.Rectangle((0, 0), (2e-4, 2e-4)), bc), 1e-4)
    return [("current", found.flux("right"), 0.01 * sigma / np.hypot(1, beta), 1e-3)]


def quantum_well():
    """The levels in joules of 10 nm of GaAs, whose barriers have another mass."""
    hbar, inner, outer, depth, a = 1.0546e-34, 0.067 * 9.109e-31, 0.092 * 9.109e-31, 4e-20, 5e-9
    well = ps.Interval(-a, a)
    mass, step = ps.piecewise({well: inner, ...: outer}), ps.piecewise({well: 0, ...: depth})
    equation = -div(hbar**2 / (2 * mass) * grad(u)) + step * u == ps.eigenvalue * u
    modes = ps.eigen(ps.Problem(equation, ps.Interval(-5e-8, 5e-8), u == 0), 2)

    def mismatch(energy):
        k, q = np.sqrt(2 * inner * energy) / hbar, np.sqrt(2 * outer * (depth - energy)) / hbar
        return np.sin(2 * k * a - 2 * np.arctan(q * inner / (k * outer)))

    return [("levels", modes.values, np.array(roots(mismatch, 1e-23, 0.99 * depth)[:2]), 1e-6)]


def fibre_soliton():
    """A pulse of 10 ps keeps its shape over 20 km, as a pair of real fields. Here t is distance."""
    a, b = ps.unknown("a"), ps.unknown("b")
    width, dispersion, kerr, length = 1e-11, 2e-26, 1.3e-3, 2e4
    power = dispersion / (kerr * width**2)
    phase = kerr * (a**2 + b**2)
    equations = [
        diff(b, t) == dispersion / 2 * laplacian(a) + phase * a,
        -diff(a, t) == dispersion / 2 * laplacian(b) + phase * b,
    ]
    problem = ps.Problem(equations, ps.Interval(-20 * width, 20 * width), [a == 0, b == 0])
    start = {a: np.sqrt(power) / sp.cosh(x / width), b: 0}
    end = ps.evolve(problem, start, [length], max_seconds=SECONDS)[0]
    exact = np.sqrt(power) * np.exp(0.5j * kerr * power * length)
    return [("peak", end[a](0) + 1j * end[b](0), exact, 3e-4)]


def haynes_shockley():
    """A narrow cloud of holes drifts along 1 cm of silicon under 60 V, and recombines."""
    diffusivity, speed, life, width = 1.2e-3, 290, 2e-5, 2e-5
    equation = diff(u, t) + speed * diff(u, x) == diffusivity * laplacian(u) - u / life
    problem = ps.Problem(equation, ps.Interval(0, 0.01), u == 0)
    times = np.array([1e-5, 2.5e-5])
    start = 1e18 * sp.exp(-(((x - 1e-3) / width) ** 2))
    history = ps.evolve(problem, start, times, max_seconds=SECONDS)
    peaks = 1e18 * np.exp(-times / life) / np.sqrt(1 + 4 * diffusivity * times / width**2)
    found = np.array([history[i](1e-3 + speed * times[i]) for i in range(2)])
    return [("peaks", found, peaks, 3e-4)]


def eccentric_cable():
    """A core of 1 mm that lies 20 microns from its screen, and the force that pulls it there."""
    a, b, offset, volts = 1e-3, 3e-3, 1.98e-3, 100
    gap = ps.Disk((0, 0), b) - ps.Disk((offset, 0), a, name="core")
    found = ps.solve(ps.Problem(laplacian(u) == 0, gap, {"core": u == volts, ...: u == 0}))
    c = (a**2 + b**2 - offset**2) / (2 * a * b)
    pull = np.pi * volts**2 / np.arccosh(c) ** 2 * offset / (a * b * np.sqrt(c**2 - 1))
    return [
        ("charge", abs(found.flux("core")), 2 * np.pi * volts / np.arccosh(c), 1e-5),
        ("force", -found.integrate(dn(u) ** 2 * nx / 2, "core"), pull, 1e-4),
    ]


def wire_at_a_megahertz():
    """The impedance of a copper wire of 2 mm, whose skin is 66 microns deep."""
    radius, sigma = 1e-3, 5.8e7
    k = np.sqrt(-2j * np.pi * 1e6 * MU * sigma)
    found = ps.solve(ps.Problem(laplacian(u) + k**2 * u == 0, ps.Disk((0, 0), radius), u == 1))
    exact = 2 * np.pi * radius * special.jv(1, k * radius) / (k * special.jv(0, k * radius))
    return [("current", found.integrate(u), exact, 1e-5)]


def quantum_dot():
    """The ground state of an electron in a ball of 5 nm, under a barrier of 0.3 eV."""
    radius, barrier, inner, outer = 5e-9, 0.3, 3.81e-20 / 0.067, 3.81e-20 / 0.092
    dot_ = ps.Disk((0, 0), radius)
    stiffness = ps.piecewise({dot_: inner, ...: outer})
    level = ps.piecewise({dot_: 0, ...: barrier})
    half = ps.Disk((0, 0), 8 * radius) & ps.Rectangle((0, -1), (1, 1))
    equation = -div(stiffness * grad(u)) + level * u == ps.eigenvalue * u
    found = ps.eigen(ps.Problem(equation, half, u == 0, axisymmetric=True), 1, max_seconds=SECONDS)

    def gap(energy):
        k, q = radius * np.sqrt(energy / inner), radius * np.sqrt((barrier - energy) / outer)
        return inner * (k * np.cos(k) - np.sin(k)) + outer * (q + 1) * np.sin(k)

    return [("energy", found.values[0], roots(gap, 1e-3, 0.299)[0], 2e-6)]


def solar_cell_base():
    """The current that blue light yields, when it is absorbed in 1/2,000 of the wafer."""
    thick, absorption, diffusivity, length, back = 2e-4, 1e7, 3e-3, 3e-4, 5.0
    light = 1e21 * absorption * sp.exp(-absorption * x)
    equation = diffusivity * u / length**2 - div(diffusivity * grad(u)) == light
    bc = {"left": u == 0, "right": -diffusivity * dn(u) == back * u}
    found = ps.solve(ps.Problem(equation, ps.Interval(0, thick), bc), max_seconds=SECONDS)
    s, slope, a = back * length / diffusivity, np.tanh(thick / length), absorption * length
    ratio = (s + slope) / (s * slope + 1)
    size = 1e21 * a / (a**2 - 1)
    return [
        ("current", abs(found.flux("left")), size * (a - ratio), 1e-5),
        (
            "density",
            found(thick),
            size * length / diffusivity / np.cosh(thick / length) / (1 + s * slope),
            1e-5,
        ),
    ]
