"""Fluxes and means, also over sections and outlines, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from numpy import pi
from pytest import approx
from test_extremes import CUBE, DISK, ELL, SQUARE, WALL, dome, ell, forms, solve

import pdesolve as ps
from pdesolve import diff, div, dn, dot, grad, laplacian, nx, nz, u, x, y, z


@forms
def test_the_flux_uses_the_conductivity_of_the_equation(form):
    matrix = np.array([[3, 1], [1, 2]])
    solution = solve(div((1 + y) * (matrix @ grad(u))) == 1, SQUARE, u == x, form=form)
    assert solution.flux("right") == approx(4.5, rel=1e-6)
    assert solution.flux(...) == approx(1, rel=1e-5)
    assert solution.flux(ps.section((0, 0.25), (0, -2))) == approx(-1.25, rel=1e-6)
    assert solution.mean() == approx(0.5, rel=1e-6)
    assert solution.mean(u**2, over="top") == approx(1 / 3, rel=1e-6)


def test_slanted_fibres():
    matrix = np.array([[50.5, 49.5], [49.5, 50.5]])
    solution = solve(div(matrix @ grad(u)) == 0, SQUARE, u == x)
    assert solution.frame.angle
    assert solution.flux("top") == approx(49.5)
    assert solution.flux(ps.section((0.3, 0), (1, 0))) == approx(50.5)
    assert solution.argmax(u - y) == approx((1, 0), abs=1e-6)


def test_a_complex_flux():
    solution = solve(div(2 * grad(u)) == 0, SQUARE, {**WALL, "right": u == 0.5 + 1j})
    assert solution.flux("left") == approx(-1 - 2j)
    assert solution.mean(1j * u, over=ps.section((0, 0), (1, -1))) == approx(0.25j - 0.5)


@forms
def test_an_infinite_flux(form):
    solution = solve(laplacian(u) == 0, SQUARE, {"top": u == 1, ...: u == 0}, form=form)
    for over in "top", "left", ..., ps.section((0, 1), (1, 1)):
        with pytest.raises(ps.InputError, match=r"\([01], 1\).*infinite.*jump"):
            solution.flux(over)
    with pytest.raises(ps.InputError, match="infinite"):
        solution.integrate(dot(grad(u), grad(u)))
    n = np.arange(1, 30, 2)
    assert solution.flux("bottom") == approx(-(8 / (n * pi * np.sinh(n * pi))).sum(), rel=1e-4)
    assert solution.integrate(diff(u, y)) == approx(1, rel=1e-4)
    assert solution.integrate((1 - y) * dn(u), over="left") < 0


@forms
def test_an_infinite_flux_in_a_solid(form):
    bc = {"top": u == 1, ("front", "back"): dn(u) == 0, ...: u == 0}
    solution = solve(laplacian(u) == 0, CUBE, bc, 1e-2, form=form)
    with pytest.raises(ps.InputError, match=r"\([01], .*, 1\).*infinite"):
        solution.flux("top")
    assert solution.flux("front") == approx(0, abs=0.05)
    assert solution.flux("bottom") == approx(-0.2206, abs=0.02)


@forms
def test_sections_and_outlines_in_the_plane(form):
    solution, chord = dome(form), ps.section((0.36, 0.48), (3, 4))
    assert solution.integrate(1, over=chord) == approx(1.6)
    assert solution.flux(chord) == approx(-1.2 * 1.6)
    assert solution.mean(u, over=chord) == approx(0.64 * 2 / 3)
    assert solution.argmax(u, over=chord) == approx((0.36, 0.48), abs=1e-4)
    assert solution.min(u, over=ps.outline(ps.Disk((0.3, 0), 0.2))) == approx(0.75)
    assert solution.integrate(1, over=ps.outline(ps.Disk((1, 0), 1))) == approx(2 * pi / 3)
    assert solution.flux(ps.outline(DISK)) == approx(-4 * pi)


@forms
def test_outlines_across_patches_and_along_the_boundary(form):
    for shape in ps.Disk((0.7, 0.7), 0.4), ps.Rectangle((0, 0.5), (1, 1.5)), ELL:
        assert ell(form).flux(ps.outline(shape)) == approx(-shape.measure, rel=1e-4)
    assert ell(form).integrate(nx, over=ps.section((1, 0), (-1, 0))) == approx(-2)
    assert ell(form).integrate(nx, over=ps.section((0, 0), (1, 0))) == approx(2)


def test_the_outline_of_a_material():
    core = ps.Disk((0, 0), 0.5)
    solution = solve(-div(ps.piecewise({core: 5, ...: 2}) * grad(u)) == 4, DISK, u == 0)
    assert solution.flux(ps.outline(core)) == approx(-pi, rel=1e-6)
    assert solution.mean(dn(u), over=ps.outline(core)) == approx(-0.2, rel=1e-6)
    assert solution.mean(dn(u), over=ps.outline(DISK - core)) == approx(-0.5, rel=1e-6)


@forms
def test_sections_and_outlines_in_a_solid(form, tmp_path):
    exact = sp.exp(x) * sp.cos(y) + z**2
    solution = solve(laplacian(u) == 2, CUBE, u == exact, 1e-5, form=form)
    for shape in ps.Ball((0.5, 0.4, 0.5), 0.3), ps.Box((0, 0.2, 0.2), (0.5, 0.7, 1)):
        assert solution.flux(ps.outline(shape)) == approx(2 * shape.measure, abs=1e-4)
    assert solution.flux(ps.section((0, 0, 0.5), (0, 0, -1))) == approx(-1, rel=1e-4)
    assert solution.integrate(nz, over=ps.section((0, 0, 0), (0, 0, 1))) == approx(1)
    solution.save(tmp_path / "cube.npz")
    loaded, hexagon = ps.load(tmp_path / "cube.npz"), ps.section((0.5, 0.5, 0.5), (1, 1, 1))
    assert loaded.integrate(1, over=hexagon) == approx(0.75 * 3**0.5)
    assert loaded.max(u, over=hexagon) == approx(np.e + 0.25, rel=1e-4)
    with pytest.raises(ps.InputError, match=r"loaded.*k \* dn\(u\)"):
        loaded.flux("top")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dome().flux(None), "boundary or a surface"),
        (lambda: dome().flux(DISK), "ps.outline"),
        (lambda: dome().flux(ps.section((1.2, 0), (1, 0))), "does not overlap"),
        (lambda: dome().flux(ps.section((-9, 0), (1, 0))), "does not overlap"),
        (lambda: dome().mean(over=ps.outline(ps.Disk((0, 0), 2))), "does not overlap"),
        (lambda: dome().max(over=ps.section((0, 0, 0), (0, 0, 1))), "is 3D"),
        (lambda: ps.section((0, 0), (0, 0)), "normal is zero"),
        (lambda: ps.section((0, 0), (0, 0, 1)), "2 finite"),
        (lambda: ps.outline("hole"), "takes a shape"),
    ],
)
def test_bad_ranges(call, message):
    with pytest.raises(ps.InputError, match=message):
        call()
