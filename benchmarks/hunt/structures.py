"""Problems of structures, as an engineer would write them: in SI units."""

import tempfile

import numpy as np
import sympy as sp
from common import SECONDS, command, roots
from scipy import integrate, optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, nx, ny, nz, t, u, x, y

E, NU, DENSITY = 210e9, 0.3, 7850
NORMAL = (nx, ny)
d, p, T = ps.unknown("d", 2), ps.unknown("p"), ps.unknown("T")


def spinning_disk():
    """A free steel disk with a bore, at 12,000 rpm."""
    a, b, spin = 0.025, 0.2, 12000 * np.pi / 30
    steel = ps.Elastic(E, NU, plane="stress")
    stress = steel.stress(d)
    disk = ps.Disk((0, 0), b) - ps.Disk((0, 0), a, name="bore")
    load = DENSITY * spin**2
    problem = ps.Problem(-div(stress) == (load * x, load * y), disk, stress @ NORMAL == 0)
    solution = ps.solve(problem, max_seconds=SECONDS)
    hoop = load * ((3 + NU) * b**2 + (1 - NU) * a**2) / 4
    return [
        ("peak stress", solution.max(steel.von_mises(d)), hoop, 1e-4),
        ("growth of the bore", solution[d](a, 0)[0], hoop * a / E, 1e-5),
    ]


def shrink_fit():
    """An aluminium hub that cools by 120 K on a steel shaft."""
    a, b, hub_modulus, hub_nu, misfit = 0.02, 0.045, 70e9, 0.33, 23e-6 * 120
    shaft = ps.Disk((0, 0), a)
    modulus = ps.piecewise({shaft: E, ...: hub_modulus})
    metal = ps.Elastic(modulus, ps.piecewise({shaft: NU, ...: hub_nu}), plane="stress")
    thermal = ps.piecewise({shaft: 0, ...: -misfit})
    stress = metal.stress(d, thermal=thermal)
    problem = ps.Problem(div(stress) == 0, ps.Disk((0, 0), b), stress @ NORMAL == 0)
    solution = ps.solve(problem, max_seconds=SECONDS)
    ratio = (b**2 + a**2) / (b**2 - a**2)
    grip = misfit / ((ratio + hub_nu) / hub_modulus + (1 - NU) / E)
    peak = grip * np.sqrt(ratio**2 + ratio + 1)
    radial = dot(NORMAL, stress @ NORMAL)
    return [
        ("grip", -solution.mean(radial, over=ps.outline(shaft)), grip, 1e-5),
        ("peak stress", solution.max(metal.von_mises(d, thermal=thermal)), peak, 1e-4),
    ]


def bimetal():
    """A clamped strip of Invar and brass, 30 mm by 0.5 mm, heated by 80 K."""
    length, h, soft, stiff = 0.03, 0.5e-3, 100e9, 141e9
    brass = y > h / 2
    metal = ps.Elastic(ps.piecewise({brass: soft, ...: stiff}), 0.3, plane="stress")
    stress = metal.stress(d, thermal=ps.piecewise({brass: 19e-6, ...: 1.2e-6}) * 80)
    bc = {"left": d == 0, ...: stress @ NORMAL == 0}
    problem = ps.Problem(div(stress) == 0, ps.Rectangle((0, 0), (length, h)), bc)
    solution = ps.solve(problem, max_seconds=SECONDS)
    n = soft / stiff
    curvature = 24 * 17.8e-6 * 80 / (h * (14 + n + 1 / n))
    sag = solution[d](length * np.array([0.25, 0.5, 0.75]), h / 2)[1]
    return [("curvature", -np.diff(sag, 2)[0] / (length / 4) ** 2, curvature, 1e-5)]


def pressure_vessel():
    """Half of a vessel with round heads, 1 m across and 12 mm thick, at 20 bar."""
    a, b, length, pressure = 0.5, 0.512, 1.5, 2e6

    def capsule(radius, name):
        head = ps.Disk((0, length), radius, name=name)
        return head | ps.Rectangle((-radius, -1), (radius, length), name=name)

    wall = (capsule(b, "outside") - capsule(a, "inside")) & ps.Rectangle((0, 0), (1, 3))
    stress = ps.Elastic(E, NU).stress(d)
    bc = {
        "inside": stress @ NORMAL == (-pressure * nx, -pressure * ny),
        "bottom": [d[1] == 0, stress[0, 1] == 0],
        ...: stress @ NORMAL == 0,
    }
    solution = ps.solve(
        ps.Problem(div(stress) == 0, wall, bc, axisymmetric=True), max_seconds=SECONDS
    )
    hoop = pressure * (b**2 + a**2) / (b**2 - a**2)
    return [
        ("hoop stress", solution[stress[2, 2]](a, 0), hoop, 1e-4),
        ("reaction", solution.flux("bottom", of=d)[1], -np.pi * a**2 * pressure, 1e-5),
    ]


def edge_crack():
    """A strip in tension, cracked halfway across: K from the J integral."""
    width, a, pull = 0.05, 0.025, 100e6
    steel = ps.Elastic(E, NU, plane="strain")
    stress = steel.stress(d)
    strip = ps.Rectangle((0, -0.15), (width, 0.15)) - ps.Segment((0, 0), (a, 0), name="crack")
    bc = {("top", "bottom"): stress @ NORMAL == (0, pull * ny), ...: stress @ NORMAL == 0}
    solution = ps.solve(ps.Problem(div(stress) == 0, strip, bc), max_seconds=SECONDS)
    release = dot(stress, steel.strain(d)) / 2 * nx - dot(stress @ NORMAL, diff(d, x))
    j = solution.integrate(release, over=ps.outline(ps.Disk((a, 0), 0.01)))
    return [("K", np.sqrt(j * E / (1 - NU**2)), 2.825 * pull * np.sqrt(np.pi * a), 1e-3)]


def panel_buckling():
    """A simply supported steel panel, 2.4 m by 0.8 m by 8 mm, pushed along its length."""
    a, b = 2.4, 0.8
    rigidity = E * 0.008**3 / (12 * (1 - NU**2))
    equation = rigidity * laplacian(laplacian(u)) + ps.eigenvalue * diff(u, x, 2) == 0
    problem = ps.Problem(equation, ps.Rectangle((0, 0), (a, b)), [u == 0, laplacian(u) == 0])
    loads = ps.eigen(problem, 4, max_seconds=SECONDS).values
    m = np.arange(1, 9)
    exact = np.sort(rigidity * (np.pi / b) ** 2 * (m * b / a + a / (m * b)) ** 2)
    return [(f"load {i + 1}", loads[i], exact[i], 1e-6) for i in range(4)]


def slab_on_soil():
    """A wheel load of 50 kN in the middle of a wide concrete slab on a Winkler foundation."""
    rigidity, soil, force = 30e9 * 0.2**3 / (12 * (1 - 0.15**2)), 50e6, 50e3
    equation = rigidity * laplacian(laplacian(u)) + soil * u == force * ps.delta((0, 0))
    slab = ps.Rectangle((-15, -15), (15, 15))
    solution = ps.solve(ps.Problem(equation, slab, [u == 0, dn(u) == 0]), max_seconds=SECONDS)
    reach = (rigidity / soil) ** 0.25
    sag = force / (8 * soil * reach**2)
    return [
        ("sag", solution(0, 0), sag, 1e-5),
        ("sag at 1 m", solution(1, 0), -4 / np.pi * sag * special.kei(1 / reach), 1e-5),
        ("soil's reaction", solution.integrate(soil * u), force, 1e-5),
    ]


def consolidation():
    """Biot's equations for 5 m of clay under 100 kPa, drained at the top."""
    depth, load, mobility, storage = 5.0, 1e5, 1e-9 / 9810, 0.4 / 2.2e9
    stress = ps.Elastic(5e6, 0.3, plane="strain").stress(d) - p * ps.eye(2)
    equations = [div(stress) == 0, diff(storage * p + div(d), t) == div(mobility * grad(p))]
    bc = {
        "top": [stress @ NORMAL == (0, -load), p == 0],
        "bottom": [d == 0, dn(p) == 0],
        ...: [d[0] == 0, stress[0, 1] == 0, dn(p) == 0],
    }
    times = 86400 * np.array([10, 100, 365])
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (2, depth)), bc)
    history = ps.evolve(problem, initial=0, times=times, max_seconds=SECONDS)
    modulus = 5e6 * 0.7 / (1.3 * 0.4)
    first = load / (1 + storage * modulus)
    m = np.pi * (np.arange(200) + 0.5)
    decay = np.exp(-np.outer(times, m**2) * mobility / (storage + 1 / modulus) / depth**2)
    settlement = depth * (load - first * decay @ (2 / m**2)) / modulus
    base = first * decay @ (2 * np.sin(m) / m)
    return [
        ("settlement at 100 days", -history[1][d](1, depth)[1], settlement[1], 1e-3),
        ("settlement at a year", -history[2][d](1, depth)[1], settlement[2], 1e-3),
        ("pressure at the base", history[1][p](1, 0), base[1], 1e-3),
    ]


def mems_switch():
    """A sweep of the voltage on a clamped silicon beam, to 98% of pull-in."""
    length, gap, bending = 300e-6, 2e-6, 169e9 * (2e-6) ** 3 / 12

    def build(volts):
        equation = bending * diff(u, x, 4) == 8.854e-12 * volts**2 / (2 * (gap - u) ** 2)
        return ps.Problem(equation, ps.Interval(0, length), [u == 0, dn(u) == 0])

    def shot(volts):
        load = 8.854e-12 * volts**2 * length**4 / (2 * bending * gap**3)
        found = integrate.solve_bvp(
            lambda _, w: np.vstack([w[1:], load / (1 - w[0]) ** 2]),
            lambda a, b: np.r_[a[:2], b[:2]],
            np.linspace(0, 1, 50),
            np.zeros((4, 50)),
            tol=1e-8,
            max_nodes=20000,
        )
        return gap * found.sol(0.5)[0]

    voltages = [5, 15, 25, 35, 40, 41.2]
    sags = ps.sweep(build, voltages, measure=lambda solution: solution(length / 2))
    return [(f"sag at {v} V", sag, shot(v), 1e-5) for v, sag in zip(voltages, sags, strict=True)]


def step_roller():
    """The modes of a free steel roller from a STEP file, whose first torsion is exact."""
    from OCP.BRepPrimAPI import BRepPrimAPI_MakeCylinder
    from OCP.STEPControl import STEPControl_AsIs, STEPControl_Writer

    with tempfile.TemporaryDirectory() as folder:
        writer = STEPControl_Writer()
        writer.Transfer(BRepPrimAPI_MakeCylinder(20, 120).Solid(), STEPControl_AsIs)
        writer.Write(f"{folder}/roller.step")
        roller = ps.read_domain(f"{folder}/roller.step", unit="m")
        motion = ps.unknown("d", 3)
        stress = ps.Elastic(E, NU).stress(motion)
        equation = -div(stress) == ps.eigenvalue * DENSITY * motion
        problem = ps.Problem(equation, roller, stress @ (nx, ny, nz) == 0)
        modes = ps.eigen(problem, max_seconds=90)
        modes.save(f"{folder}/modes.npz")
        values = ps.load(f"{folder}/modes.npz").values
    torsion = (np.pi / 0.12) ** 2 * E / (2 * (1 + NU) * DENSITY)
    return [
        ("rigid motions", np.sum(abs(values) < 1e-3 * torsion), 6, 0),
        ("twin bending modes", values[6], values[7], 2e-3),
        ("torsion", values[8], torsion, 1e-3),
    ]


def afm_probe():
    """The modes of a silicon cantilever with a mass at its tip, from the command line."""
    printed = command(
        """
        equation = "EI*diff(u, x, 4) = eigenvalue*m*u"
        domain = "Interval(0, 225e-6)"
        count = 4
        max_seconds = 40
        parameters = { EI = "169e9*30e-6*(3e-6)^3/12", m = "2330*30e-6*3e-6", tip = 2e-12 }
        outputs = { frequency = "sqrt(eigenvalue)/(2*pi)" }
        [boundary]
        left = ["u = 0", "dn(u) = 0"]
        right = ["diff(u, x, 2) = 0", "EI*diff(u, x, 3) = -eigenvalue*tip*u"]
    """,
        "solve",
    )
    bending, mass, length = 169e9 * 30e-6 * 27e-18 / 12, 2330 * 90e-12, 225e-6

    def determinant(k):
        tip = 2e-12 / (mass * length) * k * (np.cos(k) * np.tanh(k) - np.sin(k))
        return 1 / np.cosh(k) + np.cos(k) + tip

    roots = [optimize.brentq(determinant, i * np.pi, (i + 1) * np.pi) for i in range(4)]
    exact = (np.array(roots) / length) ** 2 * np.sqrt(bending / mass) / (2 * np.pi)
    found = [mode["outputs"]["frequency"] for mode in printed["modes"]]
    return [(f"frequency {i + 1}", found[i], exact[i], 1e-6) for i in range(4)]


def leaf_spring():
    """A steel strip, 200 mm by 1 mm, that a load on its tip bends by half its length."""
    length, h = 0.2, 1e-3
    stretch = ps.eye(2) + grad(d)
    strain = (stretch.T @ stretch - ps.eye(2)) / 2
    stress = stretch @ (E / (1 + NU) * (strain + NU / (1 - NU) * ps.trace(strain) * ps.eye(2)))
    force = 2 * E * h**3 / 12 / length**2
    bc = {"left": d == 0, "right": stress @ NORMAL == (0, -force / h), ...: stress @ NORMAL == 0}
    problem = ps.Problem(div(stress) == 0, ps.Rectangle((0, 0), (length, h)), bc)
    solution = ps.solve(problem, max_seconds=SECONDS)
    tip = -solution[d](length, h / 2) / length
    return [
        ("shortening, against the elastica", tip[0], 0.16064, 1e-3),
        ("sag, against the elastica", tip[1], 0.49346, 1e-3),
        ("reaction", solution.flux("left", of=d)[1], force, 1e-4),
    ]


def piezo_plate():
    """The thickness resonances of 2 mm of PZT with shorted electrodes."""
    h, stiffness, coupling, permittivity, density = 2e-3, 115e9, 15.1, 5.62e-9, 7500
    volts = ps.unknown("V")
    stress = stiffness * grad(u) + coupling * grad(volts)
    charge = coupling * grad(u) - permittivity * grad(volts)
    equations = [-div(stress) == ps.eigenvalue * density * u, div(charge) == 0]
    problem = ps.Problem(equations, ps.Interval(0, h), [stress[0] == 0, volts == 0])
    values = ps.eigen(problem, 4, max_seconds=SECONDS).values
    stiffened = stiffness + coupling**2 / permittivity
    first, third = (
        optimize.brentq(lambda a: np.tan(a) * (1 - stiffness / stiffened) - a, b, b + 1.57)
        for b in (1e-4, np.pi)
    )
    exact = (2 * np.array([first, np.pi, third]) / h) ** 2 * stiffened / density
    return [(f"mode {i + 1}", values[i + 1], exact[i], 1e-6) for i in range(3)]


def mindlin_cover():
    """A simply supported round cover, 600 mm by 6 mm, by Mindlin's theory."""
    a, h, load = 0.3, 6e-3, 2e4
    turn, rigidity = ps.unknown("turn", 2), E * h**3 / (12 * (1 - NU**2))
    shear = 5 / 6 * E / (2 + 2 * NU) * h
    moment = h**3 / 12 * ps.Elastic(E, NU, plane="stress").stress(turn)
    force = shear * (grad(u) - turn)
    equations = [-div(force) == load, -div(moment) == force]
    problem = ps.Problem(equations, ps.Disk((0, 0), a), [u == 0, moment @ NORMAL == 0])
    solution = ps.solve(problem, max_seconds=SECONDS)
    sag = load * a**4 * (5 + NU) / (64 * rigidity * (1 + NU)) + load * a**2 / (4 * shear)
    return [
        ("sag", solution.max(u), sag, 1e-5),
        ("moment", solution.max(abs(moment[0, 0])), load * a**2 * (3 + NU) / 16, 1e-4),
        ("reaction", solution.flux(..., of=u), -load * np.pi * a**2, 1e-5),
    ]


def rotor_blade():
    """The flapping modes of a blade that spins at 12 times its own unit of frequency."""
    length, bending, mass = 5.0, 4e4, 6.0
    unit = np.sqrt(bending / (mass * length**4))
    tension = mass * (12 * unit) ** 2 * (length**2 - x**2) / 2
    inner = bending * diff(u, x, 4) - diff(tension * diff(u, x), x)
    bc = {"left": [u == 0, dn(u) == 0], "right": [diff(u, x, 2) == 0, diff(u, x, 3) == 0]}
    problem = ps.Problem(inner == ps.eigenvalue**2 * mass * u, ps.Interval(0, length), bc)
    values = ps.eigen(problem, 3, max_seconds=SECONDS).values / unit
    return [
        (f"mode {i + 1}", values[i], r, 1e-5) for i, r in enumerate([13.1702, 37.6031, 79.6145])
    ]


def ring_gyroscope():
    """The modes of a free silicon ring, 4 mm across and 10 µm wide."""
    radius, h, modulus, density = 2e-3, 10e-6, 165e9, 2330
    stress = ps.Elastic(modulus, 0.22, plane="stress").stress(d)
    ring = ps.Disk((0, 0), radius + h / 2) - ps.Disk((0, 0), radius - h / 2)
    problem = ps.Problem(-div(stress) == ps.eigenvalue * density * d, ring, stress @ NORMAL == 0)
    values = ps.eigen(problem, 7, max_seconds=SECONDS).values
    unit = modulus * h**2 / (12 * density * radius**4)
    return [
        ("twins", values[3], values[4], 2e-6),
        ("two waves, against a thin ring", values[3], unit * 36 / 5, 2e-4),
        ("three waves, against a thin ring", values[5], unit * 576 / 10, 2e-4),
    ]


def beam_on_springs():
    """The modes of a micro-cantilever whose tip rests on a sample of 40 N/m."""
    bending, mass, length, spring = 1.14e-11, 2.1e-7, 225e-6, 40
    bc = {"left": [u == 0, dn(u) == 0]}
    bc["right"] = [diff(u, x, 2) == 0, bending * diff(u, x, 3) == spring * u]
    equation = bending * diff(u, x, 4) == ps.eigenvalue * mass * u
    values = ps.eigen(ps.Problem(equation, ps.Interval(0, length), bc), max_seconds=SECONDS).values

    def determinant(k):
        tip = spring * length**3 / bending * (np.sin(k) - np.cos(k) * np.tanh(k))
        return k**3 * (1 / np.cosh(k) + np.cos(k)) + tip

    roots = [optimize.brentq(determinant, (i + 0.3) * np.pi, (i + 1.3) * np.pi) for i in range(10)]
    exact = (np.array(roots) / length) ** 4 * bending / mass
    return [(f"mode {i + 1}", values[i], exact[i], 1e-6) for i in (0, 1, 9)]


def free_ruler():
    """The modes of a free steel blade in its plane, 1 m by 1 mm."""
    stress = ps.Elastic(E, NU, plane="stress").stress(d)
    equation = -div(stress) == ps.eigenvalue * DENSITY * d
    problem = ps.Problem(equation, ps.Rectangle((0, 0), (1, 1e-3)), stress @ NORMAL == 0)
    values = ps.eigen(problem, 5, tol=1e-4, max_seconds=SECONDS).values
    unit = E * 1e-6 / (12 * DENSITY)
    return [(f"mode {i}", values[i], unit * k**4, 1e-4) for i, k in ((3, 4.730041), (4, 7.853205))]


def rubber_hose():
    """A neo-Hookean hose, whose bore a pressure widens by a half."""
    a, b, shear, wider = 5e-3, 8e-3, 0.5e6, 7.5e-3
    stretch = ps.eye(2) + grad(d)
    (f00, f01), (f10, f11) = ([stretch[i, j] for j in range(2)] for i in range(2))
    cofactor = ps.trace(stretch) * ps.eye(2) - stretch.T
    stress = shear * stretch - (p + shear) * cofactor
    inner, outer = (wider / a) ** 2, 1 + (wider**2 - a**2) / b**2
    pressure = shear / 2 * (np.log(inner / outer) + 1 / outer - 1 / inner)
    ring = ps.Disk((0, 0), b, name="skin") - ps.Disk((0, 0), a, name="bore")
    bc = {
        "bore": stress @ NORMAL == -pressure * cofactor @ NORMAL,
        "skin": stress @ NORMAL == 0,
        "left": [d[0] == 0, stress[1, 0] == 0],
        "bottom": [d[1] == 0, stress[0, 1] == 0],
    }
    equations = [div(stress) == 0, f00 * f11 - f01 * f10 == 1]
    problem = ps.Problem(equations, ring & ps.Rectangle((0, 0), (1, 1)), bc)
    solution = ps.solve(problem, max_seconds=SECONDS)
    return [("growth of the bore", solution[d](a, 0)[0], wider - a, 1e-5)]


def ball_on_flat():
    """Hertz's pressure on a patch of 0.2 mm in a block of 50 mm: the shear below it."""
    a, peak = 0.2e-3, 1.5e9
    steel = ps.Elastic(E, NU)
    stress = steel.stress(d)
    pressure = peak * sp.sqrt(sp.Max(1 - (x / a) ** 2, 0))
    bc = {"top": stress @ NORMAL == (0, -pressure), "bottom": d == 0, ...: stress @ NORMAL == 0}
    problem = ps.Problem(
        div(stress) == 0, ps.Rectangle((0, -0.05), (0.05, 0)), bc, axisymmetric=True
    )
    solution = ps.solve(problem, max_seconds=SECONDS)
    z = np.linspace(0.4, 0.6, 2001)
    worst = peak * (1.5 / (1 + z**2) - (1 + NU) * (1 - z * np.arctan(1 / z))).max()
    return [
        ("stress below", solution[steel.von_mises(d)](0, -0.481 * a), worst, 1e-3),
        ("reaction", solution.flux("bottom", of=d)[1], 2 / 3 * np.pi * a**2 * peak, 1e-5),
    ]


def pressure_sensor():
    """A round silicon diaphragm, 1 mm by 10 µm, as a plate of revolution from a problem file."""
    printed = command(
        """
        equation = "D*laplacian(laplacian(u)) - tension*laplacian(u) = 1e3"
        domain = "Rectangle((0, 0), (0.5e-3, 0.1e-3))"
        axisymmetric = true
        max_seconds = 40
        parameters = { D = 1.5e-5, tension = 2000 }
        outputs = { sag = "max(u)" }
        [boundary]
        right = ["u = 0", "dn(u) = 0"]
        rest = ["dn(u) = 0", "dn(laplacian(u)) = 0"]
    """,
        "solve",
    )
    k = 0.5e-3 * np.sqrt(2000 / 1.5e-5)
    sag = 0.5 * 0.25e-6 * (0.25 + (1 - special.i0(k)) / (2 * k * special.i1(k)))
    return [("sag", printed["outputs"]["sag"], sag, 1e-5)]


def microphone_plate():
    """The lowest modes of a clamped disk of polysilicon, 1 micron thick."""
    a, thickness = 4e-4, 1e-6
    rigidity, mass = 160e9 * thickness**3 / (12 * (1 - 0.22**2)), 2330 * thickness
    equation = rigidity * laplacian(laplacian(u)) == ps.eigenvalue * mass * u
    modes = ps.eigen(ps.Problem(equation, ps.Disk((0, 0), a), [u == 0, dn(u) == 0]), 6)

    def cross(n):
        return lambda s: special.jv(n, s) * special.ivp(n, s) - special.iv(n, s) * special.jvp(n, s)

    zeros = np.sort(np.concatenate([roots(cross(abs(n)), 2, 7) for n in range(-2, 3)]))[:6]
    return [("squared frequencies", modes.values, (zeros / a) ** 4 * rigidity / mass, 1e-6)]


def steam_pipe():
    """The thermal stress in a thick pipe, with its temperature solved alongside."""
    a, b, alpha, rise = 0.1, 0.16, 1.2e-5, 80
    stress = ps.Elastic(E, NU, plane="strain").stress(d, thermal=alpha * (T - 700))
    pipe = ps.Disk((0, 0), b) - ps.Disk((0, 0), a, name="bore")
    free = stress @ NORMAL == 0
    bc = {"bore": [free, T == 700 + rise], ...: [free, T == 700]}
    found = ps.solve(ps.Problem([div(stress) == 0, div(30 * grad(T)) == 0], pipe, bc))
    log = np.log(b / a)
    hoop = alpha * E * rise / (2 * (1 - NU) * log) * (1 - 2 * b**2 / (b**2 - a**2) * log)
    return [("hoop stress", found.min(stress[1, 1]), hoop, 1e-3)]


def keyway():
    """The peak shear in a twisted shaft with a round groove, after Weber."""
    a, b, twist = 0.02, 0.002, 81e9 * 0.01
    section = ps.Disk((a, 0), a) - ps.Disk((0, 0), b)
    found = ps.solve(ps.Problem(-laplacian(u) == 2 * twist, section, u == 0))
    return [("shear", found.max(sp.sqrt(dot(grad(u), grad(u)))), twist * (2 * a - b), 1e-4)]


def hopkinson_bar():
    """A smooth blow of 100 microseconds runs down a bar, and doubles its speed at the free end."""
    length, peak, span, speed = 1.5, 2e8, 1e-4, np.sqrt(E / DENSITY)
    blow = ps.piecewise({t < span: peak * sp.sin(sp.pi * t / span) ** 2, ...: 0})
    bc = {"left": E * dn(u) == blow, "right": dn(u) == 0}
    problem = ps.Problem(DENSITY * diff(u, t, 2) == div(E * grad(u)), ps.Interval(0, length), bc)
    times = length / speed + span * np.array([0.5, 2])
    moved = ps.evolve(problem, 0, times, rate=0, max_seconds=SECONDS)(length)
    return [("travel", moved, peak * span / (DENSITY * speed) * np.array([0.5, 1]), 1e-3)]


def cryer_ball():
    """The pressure at the centre of a squeezed ball of clay first rises above the load."""
    radius, load, mobility, young, nu = 0.05, 1e5, 1e-13, 5e6, 0.2
    stress = ps.Elastic(young, nu).stress(d) - p * ps.eye(2)
    equations = [div(stress) == 0, diff(div(d), t) == div(mobility * grad(p))]
    ball = ps.Disk((0, 0), radius, name="skin") & ps.Rectangle((0, 0), (1, 1))
    bc = {
        "skin": [stress @ NORMAL == (-load * nx, -load * ny), p == 0],
        "bottom": [d[1] == 0, stress[0, 1] == 0, dn(p) == 0],
    }
    scale = radius**2 * (1 + nu) * (1 - 2 * nu) / (mobility * young * (1 - nu))
    times = scale * np.array([0.05, 0.15])
    problem = ps.Problem(equations, ball, bc, axisymmetric=True)
    history = ps.evolve(problem, 0, times, max_seconds=SECONDS)
    eta = (1 - nu) / (2 * (1 - 2 * nu))
    z = np.array(roots(lambda z: (1 - eta * z**2) * np.sin(z) - z * np.cos(z), 0.1, 60))
    weights = eta * (np.sin(z) - z) / (eta * z * np.cos(z) / 2 + (eta - 0.5) * np.sin(z))
    exact = load * np.exp(-np.outer(times / scale, z**2)) @ weights
    return [("pressure", history[p](0, 0), exact, 1e-3)]


def mandel_slab():
    """Sandstone, drained at its sides, is squeezed by 50 microns between smooth platens."""
    a, b, squeeze, mobility, young, nu, storage = 0.1, 0.05, 5e-5, 2e-13, 1e10, 0.2, 8e-11
    stress = ps.Elastic(young, nu, plane="strain").stress(d) - p * ps.eye(2)
    equations = [div(stress) == 0, diff(storage * p + div(d), t) == div(mobility * grad(p))]
    bc = {
        "left": [d[0] == 0, stress[0, 1] == 0, dn(p) == 0],
        "right": [stress @ NORMAL == 0, p == 0],
        "bottom": [d[1] == 0, stress[0, 1] == 0, dn(p) == 0],
        "top": [d[1] == -squeeze, stress[0, 1] == 0, dn(p) == 0],
    }
    times = np.array([1.0, 4.0])
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (a, b)), bc)
    history = ps.evolve(problem, 0, times, max_seconds=SECONDS)
    modulus, shear = young * (1 - nu) / ((1 + nu) * (1 - 2 * nu)), young / (2 + 2 * nu)
    capacity, m = storage + 1 / modulus, np.pi * (np.arange(50) + 0.5)
    decay = np.exp(-np.outer(times, m**2) * mobility / capacity / a**2) @ (2 * np.sin(m) / m)
    first = 2 * shear / modulus * squeeze / b / capacity
    return [("pressure", history[p](0, b / 2), first * decay, 3e-4)]


def tunnel_lining():
    """A ring of concrete of 30 cm in rock, under the pressure of 2 MPa of water inside it."""
    a, b, far, load = 3.0, 3.3, 60.0, 2e6
    young = ps.piecewise({ps.Disk((0, 0), b): 3e10, ...: 5e9})
    stress = ps.Elastic(young, 0.25, plane="strain").stress(d)
    rock = ps.Disk((0, 0), far) - ps.Disk((0, 0), a, name="bore")
    bc = {"bore": stress @ NORMAL == (-load * nx, -load * ny), ...: d == 0}
    found = ps.solve(ps.Problem(div(stress) == 0, rock, bc), max_seconds=SECONDS)

    def radial(young, r):
        return [1.6 * young, -0.8 * young / r**2]

    rows = [[*radial(3e10, a), 0, 0], [*radial(3e10, b), *radial(-5e9, b)]]
    rows += [[b, 1 / b, -b, -1 / b], [0, 0, far, 1 / far]]
    A, B = np.linalg.solve(rows, [-load, 0, 0, 0])[:2]
    return [("opening", found[d](a, 0)[0], A * a + B / a, 1e-5)]


def hatch_cover():
    """The lowest notes of a clamped steel disk of 30 cm, with their pairs."""
    radius, thick = 0.15, 2e-3
    stiffness = E * thick**3 / (12 * (1 - NU**2))
    equation = stiffness * laplacian(laplacian(u)) == ps.eigenvalue * DENSITY * thick * u
    found = ps.eigen(
        ps.Problem(equation, ps.Disk((0, 0), radius), [u == 0, dn(u) == 0]), 6, max_seconds=SECONDS
    )
    k = []
    for n in range(3):
        own = roots(
            lambda z, n=n: (
                special.jv(n, z) * special.iv(n + 1, z) + special.iv(n, z) * special.jv(n + 1, z)
            ),
            1,
            7,
        )
        k += own * (2 if n else 1)
    exact = (np.sort(k)[:6] / radius) ** 4 * stiffness / (DENSITY * thick)
    return [("values", found.values, exact, 2e-6)]
