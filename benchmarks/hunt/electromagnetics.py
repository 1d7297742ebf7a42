"""Problems of electromagnetics in SI units. Each gives rows of (what, value, reference, allowed)."""

import tempfile
from pathlib import Path

import numpy as np
import sympy as sp
from scipy import integrate, optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, t, u, x, y

CASES = {}
SECONDS = 40
MU, EPSILON = 4e-7 * np.pi, 8.854e-12
STEEL = ps.table(
    [0, 0.5, 1.0, 1.2, 1.4, 1.5, 1.6, 1.8, 2.0, 2.2],
    [0, 100, 220, 350, 800, 1600, 3500, 12000, 50000, 209000],
)
"""H of B."""


def case(function):
    CASES[function.__name__] = function
    return function


def roots(function, low, high, count=4000):
    grid = np.linspace(low, high, count)
    changes = np.flatnonzero(np.diff(np.sign(function(grid))))
    return [optimize.brentq(function, grid[i], grid[i + 1], xtol=1e-15 * high) for i in changes]


@case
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


@case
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


@case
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


@case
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


@case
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


@case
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


@case
def induction_billet():
    """The loss in a steel billet in a long coil at 10 kHz, as a body of revolution."""
    a, b, height, sigma, mu, omega, h = 0.025, 0.04, 0.05, 5e6, 100 * MU, 2e4 * np.pi, 5e4
    billet = ps.Rectangle((0, 0), (a, height))
    nu, conductivity = ps.piecewise({billet: 1 / mu, ...: 1 / MU}), ps.piecewise({billet: sigma, ...: 0})
    # The unknown is the flux function r A.
    equation = -div(nu / x**2 * grad(u)) + 1j * omega * conductivity * u / x**2 == 0
    bc = {"right": dn(u) == MU * h * b, ...: dn(u) == 0}
    problem = ps.Problem(equation, ps.Rectangle((1e-3, 0), (b, height)), bc, axisymmetric=True)
    found = ps.solve(problem, max_seconds=SECONDS)
    loss = found.integrate(conductivity * omega**2 * abs(u) ** 2 / x**2 / 2)
    k = np.sqrt(1j * omega * mu * sigma)
    surface = k / sigma * special.ive(1, k * a) / special.ive(0, k * a)
    return [("loss", loss, np.pi * a * height * h**2 * surface.real, 1e-4)]


@case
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
