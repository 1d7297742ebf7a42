"""How the cost of `eigen` and `evolve` grows with what is asked, and that of elasticity.

python benchmarks/dynamics.py PATH_OF_THE_YARDSTICK
"""

import sys
import time

import numpy as np
import sympy as sp

import pdesolve as ps
from pdesolve import diff, div, grad, laplacian, t, u, y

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
    sys.path.insert(0, sys.argv[1])
    import parts

    shapes = {"square": SQUARE, "disk": ps.Disk((0, 0), 1)}
    shapes["L-shape"] = ps.Rectangle((-1, -1), (1, 1)) - ps.Rectangle((0, 0), (2, 2))
    for name, shape in shapes.items():
        show(f"10 and 100 values, {name}", spectrum(shape, 10), spectrum(shape, 100))
    for job, first in (driven, 0.02), (quenched, 0.02), (quenched, 0.0002):
        few, many = job(np.linspace(0.02, 0.2, 10)), job(np.linspace(first, 0.2, 1000))
        show(f"10 and 1,000 times, {job.__name__}, from {first}", few, many)
    sink, bracket = parts.problem("sink"), parts.problem("bracket")
    for end in (300, 30):
        show(f"The sink, steady and for {end} s", lambda: ps.solve(sink), warming(sink, end))
    show("The bracket, in heat and in elasticity", lambda: ps.solve(bracket), bent(bracket.domain))


if __name__ == "__main__":
    main()
