"""Sweeps whose fluxes, integrals and means are interpolated."""

import pickle

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x
from pdesolve.solver.sweeps import echoes, readings

SQUARE = ps.Rectangle((0, 0), (1, 1))
WALL = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
RADII = np.linspace(0.1, 0.9, 60)


@pytest.fixture
def solves(monkeypatch):
    """The problems that are solved for the interpolation, or for a stand-in."""
    found, solve = [], readings.solve_group
    for module in readings, echoes:
        monkeypatch.setattr(module, "solve_group", lambda *given: found.append(1) or solve(*given))
    return found


def ring(radius, level=0):
    domain = ps.Disk((0, 0), 1) - ps.Disk((0, 0), radius, name="core")
    return ps.Problem(laplacian(u) == 0, domain, {"core": u == level + 1, ...: u == level})


def rod(length, rate=1.0):
    return ps.Problem(laplacian(u) == rate * u, ps.Interval(0, length), WALL)


def outflow(solution):
    return solution.flux("right")


@pytest.mark.parametrize("level", [0, 300])
def test_few_values_are_solved_and_all_are_measured_in_order(solves, level):
    seen = []

    def measure(solution):
        seen.append(solution.domain.measure)
        return solution.flux("core"), solution.mean() - level, solution.error_estimate

    fluxes, means, estimates = zip(*ps.sweep(lambda r: ring(r, level), RADII, measure=measure))
    assert 0 < len(solves) < 22 and max(estimates) <= 1e-6
    assert seen == approx(np.pi * (1 - RADII**2))
    assert fluxes == approx(-2 * np.pi / np.log(RADII), rel=2e-6)
    assert means == approx(-0.5 / np.log(RADII) - RADII**2 / (1 - RADII**2), abs=2e-7)


@pytest.mark.parametrize("seed", range(4))
def test_a_shell_keeps_the_promise_for_values_in_any_order(solves, seed):
    random = np.random.default_rng(seed)
    tol, values = 10.0 ** -(2 + 2 * seed), random.uniform(-2, 2, 80).round(2)

    def build(value):
        k = ps.piecewise({ps.Rectangle((0, -1), (0.5, 2)): 10**value, ...: 1})
        shell = ps.Rectangle((0.2, 0), (1, 1))
        return ps.Problem(div(k * grad(u)) == 0, shell, WALL, axisymmetric=True)

    found = ps.sweep(build, values, tol, measure=outflow)
    assert 0 < len(solves) < 20
    assert found == approx(2 * np.pi / (np.log(2.5) / 10**values + np.log(2)), rel=10 * tol)


def test_a_layer_at_one_end_of_the_values_is_resolved():
    lengths = np.linspace(0.03, 3, 100)
    found = ps.sweep(lambda length: rod(length, 1e4), lengths, 1e-5, measure=outflow)
    assert found == approx(100 / np.tanh(100 * lengths), rel=2e-5)


@pytest.mark.parametrize("odd", [1, 17, 38])
@pytest.mark.parametrize("spaced", [np.linspace, np.geomspace])
def test_one_odd_value_is_not_passed_over(odd, spaced):
    lengths, rates = spaced(0.1, 10, 40), 1 + 1e-3 * (np.arange(40) == odd)
    found = ps.sweep(lambda pair: rod(*pair), zip(lengths, rates), measure=outflow)
    assert found == approx(rates**0.5 / np.tanh(rates**0.5 * lengths), rel=2e-6)


def test_a_value_that_fails_spoils_no_other():
    with pytest.raises(ps.SweepError, match="1 of 61") as caught:
        ps.sweep(ring, np.insert(RADII, 30, -1), measure=lambda s: s.flux("core"))
    assert np.delete(caught.value.results, 30).tolist() == approx(-2 * np.pi / np.log(RADII))


def test_a_stand_in_that_is_asked_for_more_is_solved(solves):
    def measure(solution):
        return solution, solution.flux("core") > 55 and solution.max(u)

    kept, peaks = zip(*ps.sweep(ring, RADII, measure=measure))
    assert len(solves) < 22 and peaks[-1] == approx(1) and not any(peaks[:-1])
    assert kept[7](0.95, 0) == approx(np.log(0.95) / np.log(RADII[7]))
    copy = pickle.loads(pickle.dumps(kept[9]))
    assert type(copy) is ps.Solution and copy(0.95, 0) == approx(np.log(0.95) / np.log(RADII[9]))


@pytest.mark.parametrize(
    "measure",
    [
        lambda s: s(0.95, 0),
        lambda s: s.flux(ps.outline(ps.Disk((0, 0), 0.95))),
        lambda s: s.integrate(u, ps.section((0.95, 0), (1, 0))),
        lambda s: s.integrate(u * sp.exp(x), "core"),
    ],
)
def test_what_may_not_be_smooth_is_read_from_solutions(solves, measure):
    found = ps.sweep(ring, RADII[:30], 1e-4, measure=measure)
    assert len(solves) == 1 and found[11] == approx(measure(ps.solve(ring(RADII[11]))), rel=1e-3)


def test_waves_are_interpolated_through_their_resonances(solves):
    lengths = np.linspace(1, 7, 100)
    found = ps.sweep(lambda length: rod(length, -1), lengths, measure=outflow)
    assert 1 < len(solves) < 35 and found == approx(1 / np.tan(lengths), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_faint_resonance_between_solves_is_found(solves, seed):
    random = np.random.default_rng(seed)
    faint, place = 10 ** random.uniform(-7.5, -7), random.integers(10, 90)
    k = 2 * np.pi + 2e-5 + 0.03 * (np.arange(100) - place)

    def build(k):
        equation = laplacian(u) + k**2 * u == k**2 * x * (x - 1) + 2
        return ps.Problem(equation, ps.Interval(0, 1), {"left": u == 1, "right": u == 1 + faint})

    found = ps.sweep(build, k, 1e-4, measure=outflow)
    exact = 1 + k * (faint / np.tan(k) - np.tan(k / 2))
    assert 1 < len(solves) < 50 and found == approx(exact, rel=1e-3, abs=1e-4)


def test_a_radiating_duct(solves):
    def build(k):
        bc = {"left": u == 1, "right": dn(u) == 2j * k * u, ...: dn(u) == 0}
        return ps.Problem(laplacian(u) + k**2 * u == 0, SQUARE, bc)

    k = np.linspace(1, 5, 80)
    found = ps.sweep(build, k, measure=outflow)
    assert 1 < len(solves) < 30 and found == approx(2j * k / (np.cos(k) - 2j * np.sin(k)), rel=1e-5)


def test_an_ellipse_that_turns(solves):
    def build(angle):
        hole = ps.Ellipse((0, 0), (0.3, 0.1)).rotated(angle).translated((0.5, 0.5))
        return ps.Problem(laplacian(u) == 0, SQUARE - hole, WALL)

    angles = np.linspace(0.1, 1.4, 60)
    found = ps.sweep(build, angles, 1e-4, measure=outflow)
    assert 1 < len(solves) < 20 and found[21] == approx(outflow(ps.solve(build(angles[21]))), 1e-4)


def test_a_flux_that_fades_is_held_to_the_whole_flux(solves):
    def build(speed):
        return ps.Problem(laplacian(u) == speed * u.diff(x), ps.Interval(0, 1), WALL)

    speeds = np.linspace(-40, 40, 100)
    found = ps.sweep(build, speeds, measure=outflow)
    assert 1 < len(solves) < 35 and found == approx(speeds / -np.expm1(-speeds), rel=1e-5, abs=4e-6)


def test_a_hole_that_breaks_through_a_side():
    def build(radius):
        return ps.Problem(laplacian(u) == 0, SQUARE - ps.Disk((0.5, 0.7), radius), WALL)

    radii = np.linspace(0.1, 0.4, 45)
    found = ps.sweep(build, radii, 1e-3, measure=outflow)
    assert found[2::5] == approx([outflow(ps.solve(build(r), 1e-4)) for r in radii[2::5]], rel=5e-3)
