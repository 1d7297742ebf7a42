"""Materials, point sources, and Neumann, periodic, floating and outgoing conditions."""

import numpy as np
import pytest
import sympy as sp
from scipy import special
from solver_checks import DISK, SQUARE, checked, laplace

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, u, x, y

R2 = x**2 + y**2
ACROSS = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
RIPPLE = sp.cos(2 * sp.pi * x) * sp.cos(sp.pi * y)


@pytest.mark.parametrize("contrast", [1e-6, 7, 1e6])
@pytest.mark.parametrize("thickness", [0.3, 1e-3])
def test_layers_conduct_in_series(contrast, thickness):
    k = ps.piecewise({ps.Rectangle((0.2, 0), (0.2 + thickness, 1)): contrast, ...: 1})
    resistance = np.cumsum([0, 0.2, thickness / contrast, 0.8 - thickness])

    def exact(x, y):
        return np.interp(x, [0, 0.2, 0.2 + thickness, 1], resistance / resistance[-1])

    checked(ps.Problem(div(k * grad(u)) == 0, SQUARE, ACROSS), exact, 1e-7)


@pytest.mark.parametrize("contrast", [1e-6, 1e6, 2 + 5j])
def test_a_heated_core(contrast):
    k = ps.piecewise({ps.Disk((0, 0), 0.6): contrast, ...: 1})
    exact = sp.Piecewise((0.64 + (0.36 - R2) / contrast, R2 < 0.36), (1 - R2, True))
    checked(ps.Problem(-div(k * grad(u)) == 4, DISK, u == 0), exact, 1e-7)


def test_a_checkerboard_conducts_as_the_geometric_mean():
    dark = ps.Rectangle((0, 0.5), (0.5, 1)), ps.Rectangle((0.5, 0), (1, 0.5))
    k = ps.piecewise({dark[0]: 25, dark[1]: 25, ...: 1})
    solution = ps.solve(ps.Problem(div(k * grad(u)) == 0, SQUARE, ACROSS), 1e-7)
    assert solution.integrate(k * dn(u), over="left") == pytest.approx(-5, rel=1e-5)


def test_a_source_on_part_of_the_domain():
    source = ps.piecewise({ps.Disk((0, 0), 0.1): 400, ...: 0})
    exact = sp.Piecewise((1 - 100 * R2 - np.log(0.01), R2 < 0.01), (-sp.log(R2), True))
    checked(ps.Problem(-laplacian(u) == source, DISK, u == 0), exact, 1e-8)


@pytest.mark.parametrize("drift", [0, 4])
def test_an_insulated_body_gets_mean_zero(drift):
    equation = laplacian(u) + drift * diff(u, x) == laplace(RIPPLE) + drift * RIPPLE.diff(x)
    checked(ps.Problem(equation, SQUARE, dn(u) == 0), RIPPLE, 1e-8)


def test_each_insulated_body_gets_its_own_mean_zero():
    bodies = DISK | ps.Disk((3, 0), 0.5)
    problem = ps.Problem(laplacian(u) == 0, bodies, dn(u) == ps.nx)
    checked(problem, lambda x, y: x - 3 * (x > 2), 1e-9)


@pytest.mark.parametrize("phase", [0, np.pi, 0.8])
def test_periodic_sides_with_a_factor(phase):
    k = 2 * np.pi + phase
    exact = sp.exp(sp.I * k * x - k * y)
    bc = {"left": ps.periodic("right", factor=np.exp(1j * phase)), ...: u == exact}
    checked(ps.Problem(laplacian(u) == 0, SQUARE, bc), exact, 1e-8)


def test_a_doubly_periodic_cell():
    exact = sp.sin(2 * sp.pi * (x + y) + 1)
    bc = {"left": ps.periodic("right"), "top": ps.periodic("bottom")}
    checked(ps.Problem(laplacian(u) == laplace(exact), SQUARE, bc), exact, 1e-8)


def test_materials_meet_across_periodic_sides():
    k = ps.piecewise({ps.Rectangle((0, 0), (0.5, 1)): 10, ...: 1})
    wave = sp.sin(2 * sp.pi * x)
    bc = {"left": ps.periodic("right"), ...: dn(u) == 0}
    problem = ps.Problem(-div(k * grad(u)) == 4 * sp.pi**2 * wave, SQUARE, bc)
    exact = sp.Piecewise((wave / 10, x < 0.5), (wave, True)) + 0.9 / sp.pi
    checked(problem, exact, 1e-7)


@pytest.mark.parametrize(("factor", "conductivity"), [(1, 1), (-2, 5)])
def test_a_floating_conductor_carries_its_flux(factor, conductivity):
    ring = DISK - ps.Disk((0, 0), 0.2, name="rod")
    exact = y * (1 - 0.04 / R2) - 3 * sp.log(R2) / (4 * sp.pi * conductivity)
    equation = factor * div(conductivity * grad(u)) == 0
    checked(ps.Problem(equation, ring, {"rod": ps.floating(flux=3), ...: u == exact}), exact, 1e-9)


def test_two_floating_conductors_with_opposite_charges():
    rods = ps.Disk((-1, 0), 0.6, name="plus") | ps.Disk((1, 0), 0.6, name="minus")
    exact = sp.log(((x - 0.8) ** 2 + y**2) / ((x + 0.8) ** 2 + y**2)) / (4 * sp.pi)
    bc = {"plus": ps.floating(flux=1), "minus": ps.floating(flux=-1), ...: u == exact}
    checked(ps.Problem(laplacian(u) == 0, ps.Disk((0, 0.2), 2.5) - rods, bc), exact, 1e-7)


@pytest.mark.parametrize("place", [0, 0.7, 0.999])
def test_the_green_function_of_a_disk(place):
    image = (place * y - 1) ** 2 + (place * x) ** 2
    exact = sp.log(image / (x**2 + (y - place) ** 2)) / (2 * sp.pi)
    checked(ps.Problem(-laplacian(u) == 2 * ps.delta((0, place)), DISK, u == 0), exact, 1e-7)


def test_a_point_source_in_an_anisotropic_medium():
    exact = -sp.log(x**2 / 4 + y**2) / (8 * sp.pi)
    equation = -4 * diff(u, x, x) - diff(u, y, y) == ps.delta((0, 0))
    checked(ps.Problem(equation, ps.Disk((0.3, 0), 1), u == exact), exact, 1e-8)


def test_a_point_source_beside_another_material():
    k = ps.piecewise({ps.Rectangle((-2, -2), (2, 0)): 3, ...: 1})
    direct, mirrored = (sp.log(x**2 + (y - height) ** 2) / (-4 * sp.pi) for height in (0.1, -0.1))
    exact = sp.Piecewise((direct - mirrored / 2, y > 0), (direct / 2, True))
    checked(ps.Problem(-div(k * grad(u)) == ps.delta((0, 0.1)), DISK, u == exact), exact, 1e-6)


def test_a_point_source_radiates_into_open_space():
    problem = ps.Problem(-laplacian(u) - 64 * u == ps.delta((0.2, -0.5)), DISK, ps.outgoing())
    checked(problem, lambda x, y: 0.25j * special.hankel1(0, 8 * np.hypot(x - 0.2, y + 0.5)), 1e-8)


def test_scattering_by_a_soft_disk():
    air = ps.Disk((0, 0), 1, name="far") - ps.Disk((0, 0), 0.4)
    bc = {"far": ps.outgoing(), ...: u == -sp.exp(15 * sp.I * x)}

    def series(x, y):
        n = np.arange(-30, 31)[:, None]
        strengths = -(1j**n) * special.jv(n, 6) / special.hankel1(n, 6)
        waves = special.hankel1(n, 15 * np.hypot(x, y)) * np.exp(1j * n * np.arctan2(y, x))
        return (strengths * waves).sum(axis=0)

    checked(ps.Problem(laplacian(u) + 225 * u == 0, air, bc), series, 1e-8)


def test_a_complex_conductivity_with_real_data():
    bc = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}
    solution = ps.solve(ps.Problem(div((1 + 2j) * grad(u)) == 0, SQUARE, bc))
    assert solution(0.3, 0.5) == pytest.approx(0.3)
