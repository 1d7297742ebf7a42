"""How the cost of `eigen` and `evolve` grows with what is asked, and that of elasticity."""

import time

import numpy as np
import sympy as sp

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, t, u, y, z

SQUARE = ps.Rectangle((0, 0), (1, 1))


def seconds(job):
    """The less of two runs."""
    found = []
    for _ in range(2):
        start = time.perf_counter()
        job()
        found.append(time.perf_counter() - start)
    return min(found)


def show(title, first, second):
    low, high = seconds(first), seconds(second)
    print(f"{title:44}{low:7.3f} s {high:7.3f} s {high / low:6.1f}x", flush=True)


def spectrum(domain, count):
    return lambda: ps.eigen(ps.Problem(-laplacian(u) == ps.eigenvalue * u, domain, u == 0), count)


def driven(times):
    bc = {"right": u == sp.sin(20 * t) * sp.sin(sp.pi * y), ...: u == 0}
    return lambda: ps.evolve(ps.Problem(diff(u, t) == laplacian(u), SQUARE, bc), 0, times)(0.7, 0.5)


def quenched(times):
    return lambda: ps.evolve(ps.Problem(diff(u, t) == laplacian(u), SQUARE, u == 0), 1, times)


def heat_sink():
    """Six fins, heated through a pad."""
    body = ps.Box((0, 0, 0), (40, 40, 4)) | ps.Box((13, 13, -1), (27, 27, 0))
    for left in np.linspace(0, 38, 6):
        body |= ps.Box((left, 0, 4), (left + 2, 40, 24))
    bc = {ps.Eq(z, -1): 0.2 * dn(u) == 0.1, ...: 0.2 * dn(u) + 5e-5 * u == 0}
    return ps.Problem(-div(0.2 * grad(u)) == 0, body, bc)


def angle_bracket():
    """Heat passes from two bolts in its foot to two in the wall."""
    body = ps.Box((0, 0, 0), (60, 40, 6)) | ps.Box((0, 0, 0), (6, 40, 50))
    for side in (10, 30):
        body -= ps.Cylinder((45, side, -1), (45, side, 7), 4, name="foot")
        body -= ps.Cylinder((-1, side, 36), (7, side, 36), 4, name="wall")
    bc = {"foot": u == 60, "wall": u == 0, ...: 0.05 * dn(u) + 1e-5 * u == 0}
    return ps.Problem(-div(0.05 * grad(u)) == 0, body, bc)


def warming(steady, end):
    """Aluminium, in millimetres."""
    problem = ps.Problem(2.43e-3 * diff(u, t) == div(0.2 * grad(u)), steady.domain, dict(steady.bc))
    return lambda: ps.evolve(problem, 0, np.linspace(end / 20, end, 20), progress=False)


def bent(domain):
    d = ps.unknown("d", 3)
    stress = ps.Elastic(210e3, 0.3).stress(d)
    traction = stress @ (ps.nx, ps.ny, ps.nz)
    bc = {"foot": d == 0, "wall": traction == (1, 0.3, -1), ...: traction == 0}
    return lambda: ps.solve(ps.Problem(div(stress) == 0, domain, bc), 1e-2, progress=False)


def main():
    shapes = {"square": SQUARE, "disk": ps.Disk((0, 0), 1)}
    shapes["L-shape"] = ps.Rectangle((-1, -1), (1, 1)) - ps.Rectangle((0, 0), (2, 2))
    for name, shape in shapes.items():
        show(f"10 and 100 values, {name}", spectrum(shape, 10), spectrum(shape, 100))
    for job, first in (driven, 0.02), (quenched, 0.02), (quenched, 0.0002):
        few, many = job(np.linspace(0.02, 0.2, 10)), job(np.linspace(first, 0.2, 1000))
        show(f"10 and 1,000 times, {job.__name__}, from {first}", few, many)
    sink, bracket = heat_sink(), angle_bracket()
    for end in (300, 30):
        show(f"The sink, steady and for {end} s", lambda: ps.solve(sink), warming(sink, end))
    show("The bracket, in heat and in elasticity", lambda: ps.solve(bracket), bent(bracket.domain))


if __name__ == "__main__":
    main()
