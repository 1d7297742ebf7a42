"""Problems of flow, as an engineer would write them: in SI units."""

import tempfile

import numpy as np
import sympy as sp
from common import SECONDS
from scipy import integrate, optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, nx, ny, t, u, x, y

NORMAL = (nx, ny)
w, p, T = ps.unknown("w", 2), ps.unknown("p"), ps.unknown("T")


def _stress(viscosity):
    return viscosity * (grad(w) + grad(w).T) - p * ps.eye(2)


def pipe_start():
    """Water at rest in a pipe of 4 mm, when 20 Pa is put across it."""
    radius, length, drop = 2e-3, 0.05, 20
    equations = [1000 * (diff(w, t) + grad(w) @ w) == div(_stress(1e-3)), div(w) == 0]
    bc = {"right": w == 0, "bottom": [w[0] == 0, p == drop], "top": [w[0] == 0, p == 0]}
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (radius, length)), bc, axisymmetric=True)
    times = np.array([0.1, 0.5, 2])
    rates = ps.evolve(problem, initial=0, times=times, max_seconds=SECONDS).integrate(w[1], "top")
    roots = special.jn_zeros(0, 50)
    lag = np.exp(-np.outer(times, roots**2) * 1e-6 / radius**2) @ (32 / roots**4)
    exact = np.pi * radius**4 * drop / (8e-3 * length) * (1 - lag)
    return [(f"flow at {times[i]} s", rates[i], exact[i], 1e-3) for i in range(3)]


def artery():
    """Womersley's flow of blood in the aorta at 72 beats a minute, as a complex amplitude."""
    radius, length, density, viscosity, pulse = 0.0125, 0.1, 1060, 3.5e-3, 2.4 * np.pi
    equations = [1j * pulse * density * w == div(_stress(viscosity)), div(w) == 0]
    bc = {"right": w == 0, "bottom": [w[0] == 0, p == 200], "top": [w[0] == 0, p == 0]}
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (radius, length)), bc, axisymmetric=True)
    solution = ps.solve(problem, max_seconds=SECONDS)
    k = 1j**1.5 * radius * np.sqrt(pulse * density / viscosity)
    wall = 2 * special.jv(1, k) / (k * special.jv(0, k))
    force = 200 * np.pi * radius**2
    rate = force / (1j * pulse * density * length) * (1 - wall)
    return [
        ("flow", solution.integrate(w[1], "top"), rate, 1e-5),
        ("drag", solution.flux("right", of=w)[1], -force * wall, 1e-4),
    ]


def polymer_die():
    """A Carreau melt, pushed through a die of 2 mm by 50 bar."""
    radius, length, drop = 1e-3, 0.02, 5e6

    def viscosity(squared_rate):
        return 5000 * (1 + 0.25 * squared_rate) ** -0.3

    strain = grad(w) + grad(w).T
    equations = [div(_stress(viscosity(dot(strain, strain) / 2))) == 0, div(w) == 0]
    bc = {"right": w == 0, "bottom": [w[0] == 0, p == drop], "top": [w[0] == 0, p == 0]}
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (radius, length)), bc, axisymmetric=True)
    solution = ps.solve(problem, max_seconds=SECONDS)

    def shear(r):
        return optimize.brentq(lambda g: viscosity(g**2) * g - drop * r / (2 * length), 0, 1e7)

    rate = integrate.quad(lambda r: np.pi * r**2 * shear(r), 0, radius, epsabs=0)[0]
    return [("flow", solution.integrate(w[1], "top"), rate, 1e-5)]


def air_cavity():
    """Natural convection of air in a square of 5 cm, at Ra = 1e5 and Pr = 0.71."""
    side, density, viscosity, heat = 0.05, 1.2, 1.8e-5, 1005
    k = viscosity * heat / 0.71
    rise = 1e5 * viscosity * k * 293 / (9.81 * side**3 * density**2 * heat)
    lift = (0, density * 9.81 * (T - 293) / 293)
    equations = [
        density * grad(w) @ w - div(_stress(viscosity)) == lift,
        div(w) == 0,
        density * heat * dot(w, grad(T)) == div(k * grad(T)),
    ]
    bc = {
        "left": [w == 0, T == 293 + rise],
        "right": [w == 0, T == 293],
        ...: [w == 0, dn(T) == 0],
    }
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (side, side)), bc)
    solution = ps.solve(problem, max_seconds=SECONDS)
    return [("Nusselt number", solution.flux("left", of=T) / (k * rise), 4.5216, 3e-5)]


def journal_bearing():
    """Reynolds' equation for a bearing of 50 mm at eccentricity 0.9, with its load as goal."""
    radius, width, clearance, oil, speed = 0.025, 0.04, 40e-6, 0.03, 7.85
    film = clearance * (1 + 0.9 * sp.cos(x / radius))
    equation = div(film**3 / (12 * oil) * grad(u)) == speed / 2 * diff(film, x)
    shell = ps.Rectangle((0, 0), (2 * np.pi * radius, width))
    problem = ps.Problem(equation, shell, {"left": ps.periodic("right"), ...: u == 0})

    def load(solution):
        return solution.integrate(u * sp.sin(x / radius))

    solution = ps.solve(problem, goals=[load], max_seconds=SECONDS)
    # Galerkin's method in sines, both around and across.
    angle, n = np.linspace(0, 2 * np.pi, 1024, endpoint=False), np.arange(1, 81)[:, None]
    cube, sines, slopes = (1 + 0.9 * np.cos(angle)) ** 3, np.sin(n * angle), n * np.cos(n * angle)
    stiffness, mass = cube * slopes @ slopes.T, cube * sines @ sines.T
    source, total = 0.9 * sines @ np.sin(angle), 0
    for m in np.pi * np.arange(1, 2000, 2):
        total += 8 / m**2 * np.linalg.solve(stiffness + (m * radius / width) ** 2 * mass, source)[0]
    exact = total * 6 * oil * speed * radius**2 * np.pi * width / clearance**2
    return [("load", load(solution), exact, 1e-6)]


def falling_ball():
    """The drag of a ball in a tube of twice its radius, read from a saved solution."""
    a, speed, viscosity = 1e-3, 5e-3, 1.41
    tube = ps.Rectangle((0, -15 * a), (2 * a, 15 * a)) - ps.Disk((0, 0), a, name="ball")
    stress = _stress(viscosity)
    bc = {"ball": w == (0, -speed), ...: w == 0}
    problem = ps.Problem([div(stress) == 0, div(w) == 0], tube, bc, axisymmetric=True)
    solution = ps.solve(problem, max_seconds=SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        solution.export(f"{folder}/ball.vtu", fields={"stress": stress})
        solution.save(f"{folder}/ball.npz")
        loaded = ps.load(f"{folder}/ball.npz")
    drag, stokes = -solution.flux("ball", of=w)[1], 6 * np.pi * viscosity * a * speed
    return [
        ("wall factor", drag / stokes, 5.947, 2e-4),
        ("drag, loaded", -loaded.integrate(stress @ NORMAL, "ball")[1], drag, 1e-5),
    ]


def channel_stability():
    """Orr and Sommerfeld's growing wave in a channel of water at Re = 10,000 (Orszag, 1971)."""
    half, speed, nu = 0.01, 1.0, 1e-6
    k, profile = 1 / half, speed * (1 - (x / half) ** 2)
    vorticity = diff(u, x, 2) - k**2 * u
    viscous = nu * (diff(u, x, 4) - 2 * k**2 * diff(u, x, 2) + k**4 * u)
    inertia = (profile - ps.eigenvalue) * vorticity + 2 * speed / half**2 * u
    problem = ps.Problem(
        viscous == 1j * k * inertia, ps.Interval(-half, half), [u == 0, dn(u) == 0]
    )
    values = ps.eigen(problem, 3, near=0.25, max_seconds=SECONDS).values
    return [("wave speed", values[values.imag.argmax()], 0.23752649 + 0.00373967j, 1e-6)]


def air_slider():
    """A disk drive's slider, 1 mm long, on a film of air that narrows from 200 to 100 nm."""
    length, ambient, drag = 1e-3, 101325, 6 * 1.8e-5 * 20
    film = 200e-9 - 100e-9 * x / length
    equation = div(film**3 * u * grad(u)) == drag * diff(film * u, x)
    solution = ps.solve(
        ps.Problem(equation, ps.Interval(0, length), u == ambient), max_seconds=SECONDS
    )
    number = drag * length / (ambient * 1e-14)

    def backwards(flow):
        def slopes(s, state):
            return [number * (state[0] * (2 - s) - flow) / ((2 - s) ** 3 * state[0]), 1 - state[0]]

        return integrate.solve_ivp(slopes, (1, 0), [1, 0], "LSODA", rtol=1e-11, atol=1e-13).y[:, -1]

    lift = backwards(optimize.brentq(lambda flow: backwards(flow)[0] - 1, 1.5, 2.5))[1]
    return [("lift", solution.integrate(u - ambient), lift * ambient * length, 1e-5)]


def pipe_entrance():
    """Water that enters a tube of 4 mm evenly at Re = 500, against the atmosphere."""
    radius, length, speed = 2e-3, 0.6, 0.125
    equations = [1000 * grad(w) @ w == div(_stress(1e-3)), div(w) == 0]
    bc = {"right": w == 0, "bottom": w == (0, speed), "top": [w[0] == 0, p == 101325]}
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (radius, length)), bc, axisymmetric=True)
    solution = ps.solve(problem, max_seconds=SECONDS)
    drop = solution[p](0, 0.5) - solution[p](0, 0.55)
    return [
        ("speed on the axis", solution[w](0, 0.55)[1], 2 * speed, 1e-5),
        ("developed drop", drop, 0.05 * 8e-3 * speed / radius**2, 1e-4),
    ]


def drilling_mud():
    """A power-law fluid with n = 0.5 in a slot of 10 mm, driven by its pressure."""
    half, length, drop, consistency = 5e-3, 0.1, 400, 2.0
    strain = grad(w) + grad(w).T
    viscosity = consistency * (dot(strain, strain) / 2 + 1e-6) ** -0.25
    equations = [div(_stress(viscosity)) == 0, div(w) == 0]
    bc = {"left": [w[1] == 0, p == drop], "right": [w[1] == 0, p == 0], ...: w == 0}
    slot = ps.Rectangle((0, -half), (length, half))
    solution = ps.solve(ps.Problem(equations, slot, bc), max_seconds=SECONDS)
    rate = (drop / length / consistency) ** 2 * half**4 / 2
    return [("flow", solution.integrate(w[0], "right"), rate, 1e-5)]


def benard_onset():
    """The heating from below at which 5 mm of water starts to roll: Ra = 1707.762."""
    depth, viscosity, diffusivity, lift = 5e-3, 1e-3, 1.43e-7, 1000 * 9.81 * 2.07e-4
    equations = [
        -div(_stress(viscosity)) == (0, lift * T),
        div(w) == 0,
        -diffusivity * laplacian(T) == ps.eigenvalue / depth * w[1],
    ]
    cell = ps.Rectangle((0, 0), (np.pi / 3.11632 * depth, depth))
    bc = {("left", "right"): [w[0] == 0, dn(w[1]) == 0, dn(T) == 0], ...: [w == 0, T == 0]}
    rise = ps.eigen(ps.Problem(equations, cell, bc), 1, max_seconds=SECONDS).values[0]
    return [("Rayleigh number", rise * lift * depth**3 / (viscosity * diffusivity), 1707.762, 2e-6)]


def filter_bed():
    """Brinkman's flow of water along a channel of 1 mm whose lower half is porous."""
    h, length, viscosity, permeability, drop = 0.5e-3, 5e-3, 1e-3, 1e-11, 10
    drag = ps.piecewise({y < 0: viscosity / permeability, ...: 0})
    equations = [div(_stress(viscosity)) == drag * w, div(w) == 0]
    bc = {"left": [w[1] == 0, p == drop], "right": [w[1] == 0, p == 0], ...: w == 0}
    solution = ps.solve(
        ps.Problem(equations, ps.Rectangle((0, -h), (length, h)), bc), max_seconds=SECONDS
    )
    push, layer = drop / (length * viscosity), np.sqrt(permeability)
    slip = push * (h / 2 + layer) / (1 / h + 1 / layer)
    free = push * h**3 / 12 + slip * h / 2
    rate = free + push * permeability * (h - 2 * layer) + slip * layer
    return [("flow", solution.integrate(w[0], "right"), rate, 1e-5)]


def viscometer():
    """The torque on a bob in oil, across a gap of 1 mm, and the pressure that inertia raises."""
    a, b, spin, viscosity, density = 0.0125, 0.0135, 30, 0.05, 900
    gap = ps.Disk((0, 0), b) - ps.Disk((0, 0), a, name="bob")
    equations = [density * grad(w) @ w == div(_stress(viscosity)), div(w) == 0]
    problem = ps.Problem(equations, gap, {"bob": w == (-spin * y, spin * x), ...: w == 0})
    found = ps.solve(problem, max_seconds=SECONDS)
    c = spin * a**2 / (b**2 - a**2)
    rise = integrate.quad(lambda r: density * c**2 * (b**2 / r - r) ** 2 / r, a, b)[0]
    torque = found.integrate(dot((-y, x), _stress(viscosity) @ NORMAL), "bob")
    return [
        ("torque", torque, 4 * np.pi * viscosity * c * b**2, 1e-5),
        ("pressure", found[p](b, 0) - found[p](a, 0), rise, 1e-4),
    ]


def electroosmotic_pump():
    """A field drives salt water along a channel of 2 microns, by a double layer of 30 nm."""
    half, debye, zeta, field, permittivity = 1e-6, 3e-8, -0.02, 1e4, 80 * 8.854e-12
    charge = -permittivity * T / debye**2
    equations = [
        -div(_stress(1e-3)) == (charge * field, 0),
        div(w) == 0,
        laplacian(T) == T / debye**2,
    ]
    channel = ps.Rectangle((0, -half), (1e-5, half))
    bc = {("left", "right"): [w[1] == 0, p == 0, dn(T) == 0], ...: [w == 0, T == zeta]}
    found = ps.solve(ps.Problem(equations, channel, bc), max_seconds=SECONDS)
    exact = -permittivity * zeta * field / 1e-3 * 2 * (half - debye * np.tanh(half / debye))
    return [("flow", found.integrate(w[0], "right"), exact, 1e-5)]


def shaken_wall():
    """Oil between two plates, one of which starts to shake at 50 Hz."""
    gap, nu, pulse = 4e-3, 1e-4, 100 * np.pi
    equations = [900 * (diff(w, t) + grad(w) @ w) == div(_stress(900 * nu)), div(w) == 0]
    bc = {"bottom": w == (0.2 * sp.sin(pulse * t), 0), "top": w == 0, ...: [w[1] == 0, p == 0]}
    problem = ps.Problem(equations, ps.Rectangle((0, 0), (gap, gap)), bc)
    found = ps.evolve(problem, 0, [0.025], max_seconds=SECONDS)[0][w](gap / 2, gap / 4)[0]
    k, m = np.sqrt(1j * pulse / nu), np.pi * np.arange(1, 60)
    steady = (np.exp(0.025j * pulse) * np.sinh(0.75 * k * gap) / np.sinh(k * gap)).imag
    rates = nu * (m / gap) ** 2
    early = 2 / m * rates * pulse / (rates**2 + pulse**2) * np.exp(-0.025 * rates) @ np.sin(m / 4)
    return [("speed", found, 0.2 * (steady + early), 1e-3)]


def squeeze_film_damper():
    """The drag of 2 microns of air under a plate of 200 microns at 1 MHz, where it is springy."""
    side, gap, viscosity, ambient, pulse = 2e-4, 2e-6, 1.8e-5, 1e5, 2e6 * np.pi
    number = 12 * viscosity * pulse / (ambient * gap**2)
    equation = -laplacian(u) + 1j * number * u == -1j * number * ambient * 1e-3
    found = ps.solve(ps.Problem(equation, ps.Rectangle((0, 0), (side, side)), u == 0))
    m = np.pi * np.arange(1, 4000, 2) / side
    q = np.sqrt(m**2 + 1j * number)
    exact = (
        -1j
        * number
        * ambient
        * 1e-3
        * (8 / (m * q) ** 2 * (1 - 2 * np.tanh(q * side / 2) / (q * side))).sum()
    )
    return [("force", found.integrate(u), exact, 1e-5)]
