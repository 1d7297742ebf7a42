"""Seeded systems and nonlinear problems, and their true errors.

Most have closed forms, whose data SymPy derives on its own. Those with singular corners have none,
and are held against a solve to a far tighter tolerance.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

import pdesolve as ps
from pdesolve import div, dn, dot, grad, laplacian, nx, ny, nz, u, x, y, z

d, w, v, p, c = (ps.unknown(*e) for e in [("d", 2), ("w", 2), ("v", 3), ("p",), ("c",)])
N, N3, KINDS = (nx, ny), (nx, ny, nz), {}


class Case(NamedTuple):
    """exact: by unknown, its components. fluxes: likewise, the rows of what is under div."""

    problem: ps.Problem
    tol: float
    exact: Any = None
    fluxes: Any = None
    goal: Any = None
    guess: Any = None


def kind(function):
    KINDS[function.__name__] = function
    return function


def make(name, seed):
    return KINDS[name](np.random.default_rng([seed, *name.encode()]))


def digits(random, least, most):
    return 10.0 ** -random.integers(least, most + 1)


def wave(random, dim=2):
    """Smooth, of size one, and no polynomial."""
    a, b = (sum(k * e for k, e in zip(random.uniform(-3, 3, dim), (x, y, z))) for _ in range(2))
    return sp.sin(a + random.uniform(0, 6)) * sp.exp(b / 4)


def shape(random):
    """Within the unit square, with a side named "held" and more besides."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * 0.8 + random.uniform(0, 0.2, (4, 2))
    body = ps.Polygon(corners, names=["held", None, "loaded", None])
    middle = random.uniform(0.45, 0.55, 2)
    match random.integers(4):
        case 0:
            return body - ps.Disk(middle, random.uniform(0.08, 0.2))
        case 1:
            return body - ps.Rectangle((middle[0], 0.4), (2, random.uniform(0.5, 0.7)))
        case 2:
            return body - ps.Disk((1, 0.5), random.uniform(0.22, 0.28))
    return body


def slopes(vector, dim=2):
    return sp.Matrix(vector).jacobian((x, y, z)[:dim])


def spread(matrix):
    return tuple(sum(e.diff(a) for e, a in zip(row, (x, y, z))) for row in matrix.tolist())


def across(matrix):
    return tuple(matrix * sp.Matrix(N3[: matrix.shape[1]]))


def hooke(displacement, modulus, nu):
    strain = slopes(displacement, len(displacement))
    bulk = 2 * nu / (1 - 2 * nu) * strain.trace() * sp.eye(len(displacement))
    return modulus / (2 + 2 * nu) * (strain + strain.T + bulk)


def kelvin(point, force, nu):
    """The displacement of a point force, which has no more volume change than ν allows."""
    r, force = sp.Matrix((x, y, z)[: len(point)]) - sp.Matrix(point), sp.Matrix(force)
    square = r.dot(r)
    green, power = (-sp.log(square) / 2, 1) if len(point) == 2 else (square**-0.5, 1.5)
    return list((3 - 4 * nu) * green * force + r * r.dot(force) / square**power)


@kind
def rubber(random):
    nu, modulus = random.choice([0.3, 0.49, 0.499, 0.4999, 0.4999]), 10 ** random.uniform(0, 11)
    exact = kelvin((random.uniform(-0.4, -0.1), random.random()), random.normal(size=2), nu)
    stress, given = ps.Elastic(modulus, nu, plane="strain").stress(d), hooke(exact, modulus, nu)
    bc = {"held": d == exact, ...: stress @ N == across(given)}
    return Case(
        ps.Problem(div(stress) == 0, shape(random), bc),
        digits(random, 3, 7),
        {d: exact},
        {d: given},
    )


@kind
def cantilever(random):
    length, nu = 10 ** random.uniform(1, 2.5), random.choice([0.0, 0.3, 0.45, 0.4999])
    stress = ps.Elastic(2e11, nu, plane="strain").stress(d)
    body = ps.Polygon(
        [(0, 0), (length, 0), (length, random.uniform(0.5, 1)), (0, 1)],
        names=[None, "tip", None, "root"],
    )
    tip = [d[1] == 0, stress[0, 0] == 0] if random.integers(2) else stress @ N == 0
    bc = {"root": d == 0, "tip": tip, ...: stress @ N == 0}
    return Case(ps.Problem(-div(stress) == (0, -7.7e4), body, bc), digits(random, 2, 4))


def _lug(random):
    soft = ps.piecewise({x < random.uniform(0.3, 0.4): 10 ** random.uniform(-1.5, 1.5), ...: 1})
    plane, nu = random.choice(["stress", "strain"]), random.choice([0.2, 0.3, 0.45])
    stress = ps.Elastic(soft if random.integers(2) else 1, nu, plane=str(plane)).stress(d)
    bc = {
        "held": d == 0,
        "loaded": stress @ N == tuple(random.normal(size=2)),
        ...: stress @ N == 0,
    }
    return ps.Problem(-div(stress) == 0, shape(random), bc), stress


@kind
def lug(random):
    return Case(_lug(random)[0], digits(random, 2, 5))


@kind
def lug_goal(random):
    (problem, stress), point = _lug(random), random.uniform(0.22, 0.28, 2)
    goals = [
        lambda s: s[dot(d, d) ** 0.5](*point),
        lambda s: s[dot(stress, stress) ** 0.5](*point),
        lambda s: s.mean(dot(d, d), "loaded"),
    ]
    return Case(problem, digits(random, 2, 5), goal=goals[random.integers(3)])


@kind
def hot_plate(random):
    stress = ps.Elastic(7e10, 0.33, plane="stress").stress(d, thermal=2.3e-5 * (u - 293))
    free, film = stress @ N == 0, 200 * dn(u) == 10 ** random.uniform(1, 3) * (293 - u)
    bc = {"held": [d == 0 if random.integers(2) else free, u == 400], ...: [free, film]}
    return Case(
        ps.Problem([div(stress) == 0, div(200 * grad(u)) == 0], shape(random), bc),
        digits(random, 2, 5),
    )


@kind
def flow(random):
    stream, pressure, nu = wave(random), wave(random), 10 ** random.uniform(-1.5, 1)
    exact, inertia = [stream.diff(y), -stream.diff(x)], random.integers(2)
    given, stress = nu * slopes(exact) - pressure * sp.eye(2), nu * grad(w) - p * ps.eye(2)
    is_open = not inertia or nu > 1
    source = sp.Matrix(spread(-given)) + inertia * slopes(exact) * sp.Matrix(exact)
    bc = {
        "loaded": stress @ N == across(given) if is_open else w == exact,
        ...: w == exact,
    }
    left = -div(stress) + grad(w) @ w if inertia else -div(stress)
    problem = ps.Problem([left == tuple(source), div(w) == 0], shape(random), bc)
    return Case(
        problem, digits(random, 3, 8), {w: exact, p: [pressure]}, {w: given} if is_open else None
    )


@kind
def step(random):
    height, stress = random.uniform(0.3, 0.6), 10 ** random.uniform(-2, 0) * grad(w) - p * ps.eye(2)
    channel = ps.Rectangle((0, 0), (4, 1)) - ps.Rectangle((-1, -1), (1, height), name="step")
    inflow = 4 * (y - height) * (1 - y) / (1 - height) ** 2
    bc = {"left": w == (inflow, 0), "right": stress @ N == 0, ...: w == 0}
    problem = ps.Problem([grad(w) @ w == div(stress), div(w) == 0], channel, bc)
    goal = (lambda s: s.flux("step", of=w)[0]) if random.integers(2) else None
    return Case(problem, digits(random, 2, 3), goal=goal)


@kind
def plate(random):
    exact = wave(random) + wave(random)
    bending = laplacian(exact)
    resting = [u == exact, laplacian(u) == bending]
    clamped = [u == exact, dn(u) == across(slopes([exact]))[0]]
    problem = ps.Problem(
        laplacian(laplacian(u)) == laplacian(bending),
        shape(random),
        {"loaded": resting, ...: clamped},
    )
    return Case(problem, digits(random, 3, 6), {u: [exact]})


@kind
def slab(random):
    load = ps.delta(random.uniform(0.24, 0.3, 2)) if random.integers(2) else 1
    bc = {"loaded": [u == 0, laplacian(u) == 0], ...: [u == 0, dn(u) == 0]}
    return Case(
        ps.Problem(laplacian(laplacian(u)) == load, shape(random), bc), digits(random, 2, 4)
    )


@kind
def species(random):
    dim, size, rate = random.integers(1, 3), 10 ** random.uniform(-6, 6), 10 ** random.uniform(0, 2)
    first, second = 2 + wave(random, dim), size * (2 + wave(random, dim))
    body, k = shape(random) if dim == 2 else ps.Interval(0, 2), 1 + x

    def sides(a, b, diffusion):
        reaction = rate * a * b / size
        return -diffusion(a) + 5 * a.diff(x) + reaction, -diffusion(b) / size + reaction

    ours = sides(u, c, lambda e: div(k * grad(e)))
    theirs = sides(first, second, lambda e: spread(k * slopes([e], dim))[0])
    problem = ps.Problem([a == b for a, b in zip(ours, theirs)], body, [u == first, c == second])
    fluxes = {u: k * slopes([first], dim), c: k * slopes([second], dim)}
    return Case(problem, digits(random, 3, 8), {u: [first], c: [second]}, fluxes)


@kind
def material(random):
    exact = 600 + 200 * wave(random)
    laws = [
        lambda value, square: sp.exp(value / 300),
        lambda value, square: 2000 / value,
        lambda value, square: 1 + square / 1e5,
        lambda value, square: (1 + square / 1e4) ** -0.3,
    ]
    law, gradient = laws[random.integers(4)], slopes([exact])
    k, given = law(u, dot(grad(u), grad(u))), law(exact, gradient.dot(gradient)) * gradient
    bc = {"held": u == exact, ...: k * dn(u) + 5e-8 * u**4 == across(given)[0] + 5e-8 * exact**4}
    problem = ps.Problem(div(k * grad(u)) == spread(given)[0], shape(random), bc)
    return Case(problem, digits(random, 3, 7), {u: [exact]}, {u: given})


@kind
def fold(random):
    """Bratu's problem on a disk, whose two branches meet at b = 1."""
    b = 1 + random.choice([-1, 1]) * 10 ** random.uniform(-2.3, -0.3)
    exact, factor = 2 * sp.log((1 + b) / (1 + b * (x**2 + y**2))), 8 * b / (1 + b) ** 2
    problem = ps.Problem(-laplacian(u) == factor * sp.exp(u), ps.Disk((0, 0), 1), u == 0)
    guess = 1.3 * exact if b > 1 else None
    return Case(problem, digits(random, 3, 8), {u: [exact]}, {u: slopes([exact])}, guess=guess)


@kind
def vessel(random):
    """A point force on the axis, outside a body of revolution."""
    nu, top = random.choice([0.3, 0.45, 0.4999]), random.uniform(0.3, 1)
    whole = kelvin((0, top + random.uniform(0.2, 0.5), 0), (0, 1, 0), nu)
    exact, given = [e.subs(z, 0) for e in whole[:2]], hooke(whole, 1e9, nu)[:2, :2].subs(z, 0)
    body = ps.Rectangle((random.choice([0, 0, 0.2]), -1), (1, top)) - ps.Disk((0, -0.4), 0.3)
    stress = ps.Elastic(1e9, nu).stress(d)
    bc = {"bottom": d == exact, ...: stress @ N == across(given)}
    problem = ps.Problem(div(stress) == 0, body, bc, axisymmetric=True)
    return Case(problem, digits(random, 3, 6), {d: exact}, {d: 2 * sp.pi * x * given})


@kind
def solid(random):
    body = ps.Box((0, 0, 0), (1, random.uniform(0.4, 1), random.uniform(0.2, 1)))
    body = (
        body - ps.Cylinder((0.5, -1, 0), (0.5, 2, 0), 0.15, name="groove")
        if random.integers(2)
        else body
    )
    if random.integers(3):
        nu = random.choice([0.3, 0.45, 0.4999])
        exact = kelvin((-0.6, *random.random(2)), random.normal(size=3), nu)
        stress, given = ps.Elastic(1, nu).stress(v), hooke(exact, 1, nu)
        bc = {"right": v == exact, ...: stress @ N3 == across(given)}
        return Case(
            ps.Problem(div(stress) == 0, body, bc), digits(random, 2, 3), {v: exact}, {v: given}
        )
    exact = wave(random, 3)
    given = (1 + exact**2) * slopes([exact], 3)
    problem = ps.Problem(div((1 + u**2) * grad(u)) == spread(given)[0], body, u == exact)
    return Case(problem, digits(random, 2, 4), {u: [exact]}, {u: given})


@kind
def block(random):
    length, thickness = random.uniform(1, 6), random.uniform(0.2, 0.6)
    body = ps.Box((0, 0, 0), (length, 1, 1))
    body = (
        body - ps.Box((thickness, -1, thickness), (9, 2, 2), name="cut")
        if random.integers(2)
        else body
    )
    stress = ps.Elastic(2e11, 0.3).stress(v)
    bc = {
        "left": v == 0,
        "right": stress @ N3 == tuple(random.normal(size=3)),
        ...: stress @ N3 == 0,
    }
    return Case(ps.Problem(div(stress) == 0, body, bc), 1e-2)


def reference(case):
    """The best that a far tighter solve gives."""
    tol = case.tol / (8 if case.problem.domain.dim == 3 else 50)
    try:
        return ps.solve(case.problem, tol, goals=case.goal and [case.goal], progress=False)
    except ps.ToleranceError as error:
        assert max(error.solution.goal_errors or [error.solution.error_estimate]) < case.tol / 5
        return error.solution


def errors(case, solution, finer=None):
    """The worst relative error of an unknown, or that of the goal; and that of a flux, if known."""
    finer = finer or (None if case.exact else reference(case))
    if case.goal:
        return abs(case.goal(solution) / case.goal(finer) - 1), None
    frame = solution.frame
    rules = [each.cells[0].rule(each.degree // 2 * 2 + 4) for each in (finer or solution).patches]
    points = frame.to_physical(np.hstack([rule.points for rule in rules]))
    weights = np.concatenate([rule.weights for rule in rules])
    weights, found = weights * (points[0] if solution.axisymmetric else 1), []
    for unknown in solution.fields.expressions:
        ours = np.atleast_2d(solution[unknown](*points))
        wanted = (
            np.atleast_2d(finer[unknown](*points))
            if finer
            else _numeric(_by_name(case.exact)[str(unknown)], points)
        )
        means = [np.average(each, 1, weights)[:, None] for each in (ours, wanted)]
        gap = ours - wanted - (means[0] - means[1]) * (str(unknown) == "p" and not finer)
        found.append(np.sqrt((gap**2 @ weights).sum() / ((wanted - means[1]) ** 2 @ weights).sum()))
    fluxes = [_flux_error(solution, *each) for each in (case.fluxes or {}).items()]
    return max(found), max(fluxes, default=None)


def _by_name(given):
    return {str(key): value for key, value in given.items()}


def _numeric(formulas, points):
    values = _compiled(tuple(formulas), len(points))(*points)
    return np.array(np.broadcast_arrays(points[0], *values)[1:])


@cache
def _compiled(formulas, dim):
    return sp.lambdify((x, y, z)[:dim], list(formulas), cse=True)


def _through(face, frame, matrix):
    def across(row, points, normals):
        return (_numeric(matrix[row, :], frame.to_physical(points)) * normals).sum(axis=0)

    found = [face.integral(partial(across, row), 20, 1e-10) for row in range(matrix.rows)]
    return np.real(found) * frame.scale ** (len(face.lower) - 1)


def _flux_error(solution, unknown, matrix):
    """The largest of a part's, over the integral of |flux|."""
    frame, keys = solution.frame, [key for key, _ in solution.problem.parts]
    faces = [face for piece in solution.patches for face in piece.cells[0].boundary]
    rules = [face.rule(6) for face in faces]
    points, weights, normals = (np.concatenate(each, -1) for each in zip(*rules))
    parts = np.array([face.part for face in faces])
    values = _numeric(matrix, frame.to_physical(points)).reshape(*matrix.shape, -1)
    flux = (values * normals).sum(axis=1) * weights * frame.scale ** (len(points) - 1)
    each_face = np.array([_through(face, frame, matrix) for face in faces])
    gaps = [each_face.sum(axis=0) - solution.flux(..., of=unknown)]
    for part, key in enumerate(keys):
        if isinstance(key, str):
            gaps.append(each_face[parts == part].sum(axis=0) - solution.flux(key, of=unknown))
    return max(map(np.linalg.norm, gaps)) / np.linalg.norm(flux, axis=0).sum()
