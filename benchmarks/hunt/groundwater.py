"""Problems of groundwater in SI units. Each gives rows of (what, value, reference, allowed)."""

import tempfile
from pathlib import Path

import numpy as np
import sympy as sp
from scipy import integrate, optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, t, u, x, y

CASES = {}
SECONDS = 40
DAY = 86400.0
YEAR = 365.25 * DAY


def case(function):
    CASES[function.__name__] = function
    return function


@case
def island_well():
    """An unconfined aquifer under rain, with a well of 15 cm off the centre of an island."""
    K, rain, R, shore, pumped, at = 2e-4, 0.3 / YEAR, 2000, 20, 0.02, 600
    island = ps.Disk((0, 0), R, name="shore") - ps.Disk((at, 0), 0.15, name="well")
    bc = {"shore": u == shore, "well": K * u * dn(u) == -pumped / (0.3 * np.pi)}
    found = ps.solve(ps.Problem(-div(K * u * grad(u)) == rain, island, bc), max_seconds=SECONDS)

    def head(z):
        well = pumped / (np.pi * K) * np.log(abs(R * (z - at) / (R**2 - at * z)))
        return np.sqrt(shore**2 + rain / (2 * K) * (R**2 - abs(z) ** 2) + well)

    return [
        ("head in the well", found.mean(u, "well"), head(at + 0.15j), 1e-5),
        ("mound", found(-500, 0) - shore, head(-500) - shore, 1e-5),
        ("to the sea", -found.flux("shore"), rain * island.measure - pumped, 2e-5),
    ]


@case
def pumping_test():
    """Theis: a point well pumps for a day and then recovers, in 20 km of aquifer."""
    T, S, pumped = 5e-3, 2e-4, 0.03
    well = pumped * ps.piecewise({t < DAY: 1, ...: 0}) * ps.delta((0, 0))
    aquifer = ps.Rectangle((-1e4, -1e4), (1e4, 1e4))
    problem = ps.Problem(S * diff(u, t) == div(T * grad(u)) - well, aquifer, u == 85)
    times = np.array([60, 600, 3600, 0.99 * DAY, 1.5 * DAY])
    drawdown = 85 - ps.evolve(problem, 85, times, max_seconds=SECONDS)(50, 0)

    def theis(time):
        return pumped / (4 * np.pi * T) * special.exp1(2500 * S / (4 * T * time)) if time > 0 else 0

    return [(f"at {s:g} s", d, theis(s) - theis(s - DAY), 1e-2) for s, d in zip(times, drawdown)]


@case
def landfill_plume():
    """Ogata and Banks: a sorbing solute moves for 30 years, at a Peclet number of 1,000."""
    v, D, R, c, time = 30 / YEAR, 30 / YEAR, 2.0, 5e-3, 30 * YEAR
    equation = R * diff(u, t) + v * diff(u, x) == D * laplacian(u)
    problem = ps.Problem(equation, ps.Interval(0, 1000), {"left": u == c, "right": dn(u) == 0})
    history = ps.evolve(problem, 0, np.linspace(1, 30, 30) * YEAR, max_seconds=SECONDS)

    def exact(s):
        behind, ahead = (np.array([-1, 1]) * v * time + R * s) / (2 * np.sqrt(D * R * time))
        return c / 2 * (special.erfc(behind) + np.exp(v * s / D - ahead**2) * special.erfcx(ahead))

    mass = integrate.quad(exact, 0, 1000, points=[450])[0]
    rows = [(f"at {s} m", history[-1](s), exact(s), 1e-3) for s in (400, 450, 470)]
    return [*rows, ("mass", history[-1].integrate(u), mass, 1e-4)]
