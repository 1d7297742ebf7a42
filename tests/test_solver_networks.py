"""Solutions are ridge networks, and one network's residual operators are open to inspection."""

import numpy as np
import pytest
import sympy as sp
from solver_checks import (
    CUBE,
    DISK,
    L_SHAPE,
    SMOOTH,
    SMOOTH_SOLID,
    SQUARE,
    checked,
    distance,
    laplace,
    normal,
    planted,
    samples,
    torsion,
)

import pdesolve as ps
from pdesolve import diff, dn, laplacian, u, x, y, z

ACTIVATIONS = {
    "gaussian": lambda t: np.exp(-(t**2)),
    "tanh_difference": lambda t: np.tanh(t + 1) - np.tanh(t - 1),
}
FAMILIES = [(each, rule) for each in ACTIVATIONS for rule in ("midpoint", "gauss_legendre")]


def preactivations(features, points):
    return points.T @ features.weights.T + features.biases


def case(kind, dim):
    """A problem whose operator and source call for one kind of patch, and its solution."""
    domain, smooth = (DISK, SMOOTH) if dim == 2 else (CUBE, SMOOTH_SOLID)
    wave = sp.sin(3 * x + 4 * (y if dim == 2 else z))
    exact, shift = {
        "general": (smooth, -1 - x),
        "harmonic": (sp.exp(x) * sp.cos(y), 0),
        "helmholtz": (wave, 25),
        "constant source": (sp.exp(x) * sp.cos(y) + x**2, 0),
        "smooth source": (smooth, 0),
        "helmholtz with a source": (wave + smooth, 25),
    }[kind]
    return planted(exact, domain, shift), exact


def assert_is_network_plus_singular_part(solution, activation, count):
    points = samples(solution.domain, count)
    values, covered = solution(*points), np.zeros(points.shape[1], bool)
    for patch in solution.patches:
        held, network = patch.contains(*points), patch.network
        hidden = ACTIVATIONS[activation](preactivations(network.features, points[:, held]))
        rebuilt = hidden @ network.coefficients + patch.singular_part(*points[:, held])
        np.testing.assert_allclose(rebuilt, values[held], rtol=0, atol=1e-10 * abs(values).max())
        covered |= held
    assert covered.all()


@pytest.mark.parametrize(("activation", "offsets"), FAMILIES)
@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(
    "kind",
    [
        "general",
        "harmonic",
        "helmholtz",
        "constant source",
        "smooth source",
        "helmholtz with a source",
    ],
)
def test_a_smooth_solution_is_a_network_on_each_patch(kind, dim, activation, offsets):
    problem, exact = case(kind, dim)
    tol, count = (1e-8, 100) if dim == 2 else (1e-3, 12)
    solution = checked(problem, exact, tol, activation=activation, offsets=offsets)
    assert_is_network_plus_singular_part(solution, activation, count)
    for patch in solution.patches:
        features = patch.network.features
        assert (features.activation, features.offsets) == (activation, offsets)
        assert dim == 3 or not np.any(patch.singular_part(*np.mean(patch.bounds, axis=0)))


@pytest.mark.parametrize(("activation", "offsets"), FAMILIES)
@pytest.mark.parametrize("dim", [2, 3])
def test_corners_add_a_singular_part(dim, activation, offsets):
    domain = L_SHAPE if dim == 2 else ps.extrude(L_SHAPE, 1)
    bc = {abs(z - 0.5) > 0.5 - 1e-12: dn(u) == 0, ...: u == x**2} if dim == 3 else u == x**2
    problem = ps.Problem(laplacian(u) == 0, domain, bc)
    solution = ps.solve(
        problem,
        2e-7 if dim == 2 else 1e-2,
        activation=activation,
        offsets=offsets,
        form="least_squares",
    )
    assert_is_network_plus_singular_part(solution, activation, 100 if dim == 2 else 12)
    near = (-0.01, 0.01, 0.5)[:dim]
    assert all(each.singular_part(*near) != 0 for each in solution.patches if each.contains(*near))


@pytest.mark.parametrize(("activation", "offsets"), FAMILIES)
@pytest.mark.parametrize("dim", [2, 3])
def test_the_network_of_a_helmholtz_patch_solves_the_equation(dim, activation, offsets):
    """Even at a loose tolerance: only the boundary conditions are met approximately."""
    problem, _ = case("helmholtz", dim)
    points = samples(problem.domain, 20)
    for patch in ps.solve(problem, 1e-2, activation=activation, offsets=offsets).patches:
        features, coefficients = patch.network.features, patch.network.coefficients
        t = preactivations(features, points[:, patch.contains(*points)])
        if activation == "gaussian":
            curvature = (4 * t**2 - 2) * np.exp(-(t**2))
        else:
            up, down = np.tanh(t + 1), np.tanh(t - 1)
            curvature = 2 * (up**3 - up - down**3 + down)
        operator = curvature * (features.weights**2).sum(axis=1) + 25 * ACTIVATIONS[activation](t)
        assert np.all(abs(operator @ coefficients) <= 25e-8)


def test_assembled_blocks_hold_the_operators_as_written():
    domain = ps.Rectangle((1, 2), (4, 4))
    bc = {"right": 2 * dn(u) + 1j * u == y, ...: u == 5}
    problem = ps.Problem(-laplacian(u) + x * diff(u, y) == x * y, domain, bc)
    features = ps.RidgeFeatures.around(domain, 4)
    system = ps.assemble(problem, features)
    assert set(system.boundary) == set(bc)
    inside, right, rest = system.interior, system.boundary["right"], system.boundary[...]
    across, up = features.weights.T

    t = preactivations(features, inside.points)
    rows = (2 - 4 * t**2) * (across**2 + up**2) - 2 * t * up * inside.points[0, :, None]
    np.testing.assert_allclose(inside.matrix, rows * np.exp(-(t**2)), atol=1e-12)
    np.testing.assert_allclose(inside.rhs, inside.points.prod(axis=0))

    t = preactivations(features, right.points)
    np.testing.assert_allclose(right.matrix, (1j - 4 * t * across) * np.exp(-(t**2)), atol=1e-12)
    np.testing.assert_allclose(right.points, [np.full(len(t), 4), right.rhs.real])
    np.testing.assert_allclose(rest.matrix, features(*rest.points), atol=1e-14)
    np.testing.assert_allclose(rest.rhs, 5)


def test_the_assembled_solve_minimises_the_weighted_residuals():
    bc = {"top": dn(u) == normal(SMOOTH), ...: u == SMOOTH}
    problem = ps.Problem(laplacian(u) == laplace(SMOOTH), SQUARE, bc)
    system = ps.assemble(problem, ps.RidgeFeatures.around(SQUARE, 3))
    blocks = [system.interior, *system.boundary.values()]
    matrix = np.vstack([block.weights[:, None] * block.matrix for block in blocks])
    rhs = np.concatenate([block.weights * block.rhs for block in blocks])
    least = np.linalg.norm(matrix @ np.linalg.lstsq(matrix, rhs, rcond=1e-12)[0] - rhs)
    free, damped = system.solve().coefficients, system.solve(regularization=1e-3).coefficients
    assert np.linalg.norm(matrix @ free - rhs) <= 1.01 * least
    assert np.linalg.norm(damped) < np.linalg.norm(free)


@pytest.mark.parametrize(("activation", "offsets"), FAMILIES)
def test_one_network_converges_faster_than_any_low_order(activation, offsets):
    resolutions, errors = [3, 5, 7], []
    for resolution in resolutions:
        features = ps.RidgeFeatures.around(SQUARE, resolution, activation, offsets)
        solution = ps.solve(planted(SMOOTH), features=features)
        (patch,) = solution.patches
        assert patch.network.features is features
        errors.append(distance(solution, SMOOTH))
    assert -np.polyfit(np.log(resolutions), np.log(errors), 1)[0] > 6
    assert errors[-1] < 1e-4


def test_one_network_converges_in_three_dimensions():
    problem = planted(SMOOTH_SOLID, CUBE)
    coarse, fine = (
        distance(ps.solve(problem, features=ps.RidgeFeatures.around(CUBE, size)), SMOOTH_SOLID)
        for size in (2, 3)
    )
    assert fine < min(coarse / 10, 1e-3)


def test_one_network_owns_up_to_its_error_at_a_corner():
    problem, features = torsion(L_SHAPE), ps.RidgeFeatures.around(L_SHAPE, 7)
    plain = ps.solve(problem, features=features)
    error = distance(plain, ps.solve(problem, 1e-7))
    assert 1e-2 < error <= plain.error_estimate < 3 * error
    with pytest.raises(ps.ToleranceError, match="these features"):
        ps.solve(problem, 1e-3, features=features)


def test_one_network_refuses_materials():
    k = ps.piecewise({ps.Disk((0, 0), 0.5): 2, ...: 1})
    problem = ps.Problem(ps.div(k * ps.grad(u)) == 1, DISK, u == 0)
    with pytest.raises(ps.InputError, match='basis="prescribed"'):
        ps.solve(problem, features=ps.RidgeFeatures.around(DISK, 4))
