"""Small problems with closed forms, which between them use all that a solution can hold.

`python tests/solved_cases.py FOLDER` saves them. A new format gets a new folder in tests/stored;
the files there are never written again.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import sympy as sp
from scipy.special import hankel1

import pdesolve as ps
from pdesolve import div, grad, laplacian, u
from pdesolve.geometry.solid.facets import solid_from_facets

L_SHAPE = ps.Polygon([(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)], names=list("abcdef"))
INCLUSION = ps.Disk((0, 0), 0.4)


def wedge(x, y, z=0):
    angle = np.arctan2(-x - y, y - x) + 0.75 * np.pi
    return np.hypot(x, y) ** (2 / 3) * np.sin(2 * angle / 3) * (1 + z)


def around_inclusion(x, y):
    """A uniform field of strength 1 + 2i, round a disk that conducts nine times better."""
    return (1 + 2j) * x * (1 - 0.8 * 0.16 / np.maximum(x**2 + y**2, 0.16))


def radiating(x, y):
    return 0.25j * hankel1(0, 6 * np.hypot(x - 0.5, y - 0.25))


def monopole(x, y, z):
    return 1 / (4 * np.pi * np.sqrt((x - 0.4) ** 2 + (y - 0.5) ** 2 + (z - 0.5) ** 2))


def layered(x, y, z):
    return np.minimum(z, z / 4) + 0 * x


def saddle(x, y):
    return x * y + 1


def corner():
    return ps.solve(ps.Problem(laplacian(u) == 0, L_SHAPE, bc=u == wedge), 1e-6)


def materials():
    t = sp.Symbol("t")
    radius = 1 + sp.cos(3 * t) / 10
    domain = ps.Curve(radius * sp.cos(t), radius * sp.sin(t), (t, 0, 2 * sp.pi), name="rim")
    k = ps.piecewise({INCLUSION: 9, ...: 1})
    return ps.solve(ps.Problem(div(k * grad(u)) == 0, domain, bc=u == around_inclusion), 1e-6)


def waves():
    domain = ps.Rectangle((0, 0), (3, 1)) - ps.Rectangle((1.2, 0.4), (1.5, 0.6), name="hole")
    equation = -laplacian(u) - 36 * u == ps.delta((0.5, 0.25))
    return ps.solve(ps.Problem(equation, domain, bc=u == radiating), 1e-3)


def sheared(x, y):
    return x * y - 47.52 / 64.36 * x**2


def fibres():
    """They run along (0.8, 0.6), and conduct a hundred times better than across."""
    k = np.array([[64.36, 47.52], [47.52, 36.64]])
    domain = ps.Rectangle((0, 0), (1, 1)) - ps.Disk((1, 1), 0.4, name="bite")
    return ps.solve(
        ps.Problem(div(k @ grad(u)) == 0, domain, bc=u == sheared), form="least_squares"
    )


def plain():
    domain = ps.Ellipse((2, 1), (1, 0.5), name="rim")
    features = ps.RidgeFeatures.around(domain, 5, "tanh_difference", "gauss_legendre")
    return ps.solve(ps.Problem(laplacian(u) == 0, domain, bc=u == saddle), features=features)


def drilled():
    bore = ps.Cylinder((1.5, 0.5, -1), (1.5, 0.5, 2), 0.25, name="bore")
    domain = ps.Box((0, 0, 0), (2, 1, 1)) - bore - ps.Ball((2, 0, 0), 0.3, name="dent")
    equation = -laplacian(u) == ps.delta((0.4, 0.5, 0.5))
    return ps.solve(ps.Problem(equation, domain, bc=u == monopole), 1e-3)


def prism():
    problem = ps.Problem(laplacian(u) == 0, ps.extrude(L_SHAPE, 1), bc=u == wedge)
    return ps.solve(problem, 1e-3, form="least_squares")


def faceted():
    """Two tetrahedra on a common base, each a named region."""
    points = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0.2, 0.2, 1), (0.3, 0.3, -1)])
    triangles = [(0, 1, 3), (1, 2, 3), (2, 0, 3), (1, 0, 4), (2, 1, 4), (0, 2, 4), (0, 1, 2)]
    skin, upper, lower = (frozenset([name]) for name in ("skin", "upper", "lower"))
    names, inside = [skin] * 6 + [frozenset()], [upper] * 3 + [lower] * 4
    domain = solid_from_facets(points, np.array(triangles), names, inside, [None] * 6 + [upper])
    k = ps.piecewise({"upper": 4, "lower": 1})
    return ps.solve(ps.Problem(div(k * grad(u)) == 0, domain, bc=u == layered), 1e-3)


CASES = {
    "corner": (corner, wedge),
    "materials": (materials, around_inclusion),
    "waves": (waves, radiating),
    "fibres": (fibres, sheared),
    "plain": (plain, saddle),
    "drilled": (drilled, monopole),
    "prism": (prism, wedge),
    "faceted": (faceted, layered),
}


@cache
def solved(name):
    return CASES[name][0]()


def scattered(domain, count=200):
    """Points (d, m) inside the domain."""
    points = np.random.default_rng(0).uniform(*domain.bounds, (count, domain.dim)).T
    return points[:, domain.contains(*points)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for case in CASES:
        solved(case).save(folder / f"{case}.npz")
