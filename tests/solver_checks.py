"""Domains, problems and an error measure for the solver's tests."""

import numpy as np
import sympy as sp
from scipy.stats import qmc

import pdesolve as ps
from pdesolve import laplacian, nx, ny, nz, u, x, y, z
from pdesolve.comparison.distances import largest_distance, values_of

SQUARE = ps.Rectangle((0, 0), (1, 1))
DISK = ps.Disk((0, 0), 1)
CUBE = ps.Box((0, 0, 0), (1, 1, 1))
BALL = ps.Ball((0, 0, 0), 1)
L_SHAPE = ps.Polygon([(-1, -1), (0, -1), (0, 0), (1, 0), (1, 1), (-1, 1)])
SMOOTH = sp.sin(4 * x - y + 0.5) * sp.exp(y) + 1 / (2 + x * y)
SMOOTH_SOLID = sp.cos(2 * x + y) * sp.exp(z / 2) + x * y * z


def laplace(expression):
    return sum(expression.diff(v, 2) for v in (x, y, z))


def normal(expression):
    return sum(expression.diff(v) * n for v, n in zip((x, y, z), (nx, ny, nz)))


def opaque(function):
    """The same function in a form that has no formula, so that it can only be sampled."""
    return lambda *coordinates: function(*(np.asarray(each, float) for each in coordinates))


def planted(exact, domain=SQUARE, shift=0):
    """The Dirichlet problem for Δ + shift that `exact` solves."""
    equation = laplacian(u) + shift * u == laplace(exact) + shift * exact
    return ps.Problem(equation, domain, bc=u == exact)


def torsion(domain):
    return ps.Problem(-laplacian(u) == 1, domain, bc=u == 0)


def samples(domain, count=2000):
    """Evenly spread points (d, m) in the domain, which owe nothing to the solver's."""
    lower, upper = np.asarray(domain.bounds, float)
    points = (lower + (upper - lower) * qmc.Halton(domain.dim, seed=0).random(count)).T
    return points[:, domain.contains(*points)]


def numeric(function, dim):
    if isinstance(function, sp.Expr):
        return sp.lambdify((x, y, z)[:dim], function, ["scipy", "numpy"])
    return function


def distance(function, exact, domain=None):
    """The relative L² distance to a callable or an expression; NaN if a value is missing."""
    points = samples(domain or function.domain)
    wanted = numeric(exact, len(points))(*points)
    return np.linalg.norm(function(*points) - wanted) / np.linalg.norm(wanted)


def checked(problem, exact, tol, **options):
    """The solution, once its error and its estimate are seen to be within `tol`."""
    solution = ps.solve(problem, tol, **options)
    assert distance(solution, exact) <= tol
    assert solution.error_estimate <= tol
    return solution


def rectangle_torsion(length):
    """The Fourier series that solves -Δu = 1 on (0, length) × (0, 1), with u = 0 around it."""

    def series(x, y):
        k = np.pi * np.arange(1, 2000, 2)[:, None]
        ends = (np.exp(-k * x) + np.exp(k * (x - length))) / (1 + np.exp(-k * length))
        return y * (1 - y) / 2 - (4 / k**3 * np.sin(k * y) * ends).sum(axis=0)

    return series


def relative_distance(function, reference, points):
    """In L², as `compare` takes it. Each is a callable, a formula, a number or its values."""
    return largest_distance([values_of(function, points)], [values_of(reference, points)], [0])
