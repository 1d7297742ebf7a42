"""Sweeps: their answers, their reuse of layouts, their failures and their executors."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import pdesolve as ps
from pdesolve import div, dn, grad, laplacian, u, x, y
from pdesolve.discretisation.layout import Layout, moved
from pdesolve.errors import SweepError

SQUARE = ps.Rectangle((0, 0), (1, 1))
WALL = {"left": u == 0, "right": u == 1, ...: dn(u) == 0}


def eccentric(offset):
    domain = ps.Disk((0, 0), 1) - ps.Disk((offset, 0), 0.3, name="core")
    return ps.Problem(laplacian(u) == 0, domain, {"core": u == 1, ...: u == 0})


def charge(solution):
    return solution.integrate(dn(u), over="core")


def capacitance(offset):
    return 2 * np.pi / np.arccosh((1.09 - offset**2) / 0.6)


def rounds(solutions):
    return sum(len(each.report.history) for each in solutions)


def test_a_dimension_in_any_order():
    offsets = np.array([0.6, 0.61, 0.62, 0.63, 0.1, -0.65, 0.69, 0, 0.69])
    found = ps.sweep(eccentric, iter(offsets), 1e-8)
    assert list(map(charge, found)) == approx(capacitance(offsets), rel=1e-7)
    assert all(each.error_estimate <= each.report.tol == 1e-8 for each in found)
    assert 0 < rounds(found[:4]) < rounds(ps.solve(eccentric(each), 1e-8) for each in offsets[:4])


def test_a_coefficient_in_the_energy_form():
    def build(rate):
        return ps.Problem(div(sp.exp(rate * x) * grad(u)) == 0, SQUARE, WALL)

    rates = np.array([8, 8.5, 9, 30, 4, 1])
    found = ps.sweep(build, rates)
    assert {each.report.form for each in found} == {"energy", "least_squares"}
    assert [each(0.1, 0.5) for each in found] == approx(
        np.expm1(-0.1 * rates) / np.expm1(-rates), rel=1e-5
    )


@pytest.mark.parametrize("contrast", [0, 50])
def test_a_narrow_source_that_moves_is_not_missed(contrast):
    def build(place):
        peak = sp.exp(-((x - place) ** 2 + (y - 0.4) ** 2) / 1e-4) / (1e-4 * sp.pi)
        k = 1 + (contrast + place) * x
        return ps.Problem(-div(k * grad(u)) == peak + 1, SQUARE, {"left": u == 0, ...: dn(u) == 0})

    def outflow(solution):
        return solution.integrate(-dn(u), over="left")

    assert ps.sweep(build, [0.2, 0.71], 1e-3, measure=outflow) == approx([2, 2], rel=1e-2)


def is_blend(solution):
    return not solution.report.history


def is_resumed(solution):
    return len(solution.report.history) == 1


def test_most_conductivities_are_blends_within_their_estimates(tmp_path):
    def build(k):
        conductivity = ps.piecewise({ps.Disk((0, 0), 0.5): k, ...: 1})
        return ps.Problem(div(conductivity * grad(u)) == 0, ps.Disk((0, 0), 1), u == x)

    contrasts = np.geomspace(1e-3, 1e3, 40)
    found = ps.sweep(build, contrasts, 1e-8)
    assert sum(map(is_blend, found)) > 30
    (across, up), weights, _ = ps.Disk((0, 0), 1).rule(20)
    for k, solution in zip(contrasts, found):
        dipole = (1 - k) / (1 + k) / 4
        exact = across * (1 + dipole / np.maximum(across**2 + up**2, 0.25)) / (1 + dipole)
        error = (weights @ (solution(across, up) - exact) ** 2 / (weights @ exact**2)) ** 0.5
        assert error <= solution.error_estimate + 1e-14 and solution.error_estimate <= 1e-8
    blend = next(filter(is_blend, found))
    blend.save(tmp_path / "u.npz")
    for copy in (ps.load(tmp_path / "u.npz"), pickle.loads(pickle.dumps(blend))):
        assert copy(across, up) == approx(blend(across, up), abs=1e-12)


def test_blends_of_the_energy_form_that_are_not_affine():
    def build(rate):
        return ps.Problem(div(sp.exp(rate * x) * grad(u)) == 0, SQUARE, WALL)

    rates = np.linspace(4, 7, 36)
    found = ps.sweep(build, rates, 1e-5)
    assert sum(each.report.form == "energy" for each in filter(is_blend, found)) > 20
    wanted = np.expm1(-0.1 * rates) / np.expm1(-rates)
    assert [each(0.1, 0.5) for each in found] == approx(wanted, rel=2e-5)


def test_the_residual_finds_values_that_leave_the_family():
    def build(index):
        source, k = (sp.log(x - 2) if index == 9 else 0), 1 + index / 30
        bc = {"left": u == 1e-4 * (index == 20), "right": k * dn(u) == 1 - u, ...: dn(u) == 0}
        return ps.Problem(div(k * grad(u)) == source, SQUARE, bc)

    order = []
    with pytest.raises(SweepError, match="1 of 30") as caught:
        ps.sweep(build, range(30), measure=lambda s: order.append(s) or s(1, 0.5))
    assert sum(map(is_blend, order)) > 15
    assert [each(1, 0.5) for each in order] == [r for r in caught.value.results if r is not None]
    wanted = [(1 + (1 + i / 30) * 1e-4 * (i == 20)) / (2 + i / 30) for i in range(30)]
    assert caught.value.results == [*map(approx, wanted[:9]), None, *map(approx, wanted[10:])]


def test_a_resonance_among_the_values_is_found():
    def build(share):
        return ps.Problem(laplacian(u) + 2 * np.pi**2 * share * u == 1, SQUARE, u == 0)

    with pytest.raises(SweepError, match="1 of 25") as caught:
        ps.sweep(build, np.linspace(0.3, 1.5, 25), 1e-4)
    assert list(caught.value.errors) == [14]


def errors(solution, exact):
    """That of the values, over the tolerance."""
    points, weights, _ = solution.domain.rule(24 // solution.domain.dim)
    wanted = exact(*points)
    variance = weights @ (wanted - np.average(wanted, weights=weights)) ** 2
    return (weights @ (solution(*points) - wanted) ** 2 / variance) ** 0.5 / solution.tol


def test_most_offsets_of_a_cable_take_one_round(tmp_path):
    offsets = np.linspace(0, 0.6, 40)
    found = ps.sweep(eccentric, offsets, 1e-7)
    assert sum(map(is_resumed, found)) > 20 and all(each.error_estimate <= 1e-7 for each in found)
    assert [each.flux("core") for each in found] == approx(capacitance(offsets), rel=1e-6)
    found[-2].save(tmp_path / "u.npz")
    for copy in (ps.load(tmp_path / "u.npz"), pickle.loads(pickle.dumps(found[-2]))):
        assert copy(-0.5, 0.1) == approx(found[-2](-0.5, 0.1), abs=1e-12)
    again = ps.solve(eccentric(offsets[-2]), layout=found[-2].layout)
    assert again(-0.5, 0.1) == approx(found[-2](-0.5, 0.1), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_shapes_keep_the_promise_in_any_order(seed):
    random = np.random.default_rng(seed)
    k, level, tol = 10 ** random.uniform(-1, 1), 300 * (seed % 2), 10.0 ** -(3 + seed)

    def build(size):
        domain = SQUARE - ps.Rectangle((size, 0.7), (2, 2), name="step")
        if size > 0.6:
            domain -= ps.Disk((0.8, 0.3), size / 8)
        conductivity = ps.piecewise({ps.Disk((0.35, 0.3), size / 3): k, ...: 1})
        bc = {"left": u == level, "step": dn(u) + 2 * u == 2 * level + x, ...: dn(u) == 0}
        return ps.Problem(-div(conductivity * grad(u)) == 1, domain, bc)

    sizes = np.r_[np.linspace(0.45, 0.65, 6), random.uniform(0.3, 0.7, 3), 0.5, 0.5]
    found = ps.sweep(build, sizes, tol)
    for each in found[1::3]:
        exact = ps.solve(each.problem, tol / 100)
        assert errors(each, exact) <= 1
        assert each.flux("left") == approx(exact.flux("left"), rel=10 * tol)


def test_blends_follow_a_layer_and_miss_no_odd_value():
    def build(index):
        width, source = 0.3 + index / 100 + 3e-4 * (index == 11), 0.01 * (index == 25)
        k = ps.piecewise({ps.Rectangle((-1, -1), (width, 2)): sp.exp(4 * x), ...: 1})
        return ps.Problem(-div(k * grad(u)) == source, SQUARE, WALL)

    found = ps.sweep(build, range(40), 1e-5)
    assert sum(map(is_blend, found)) > 24
    for index, each in enumerate(found):
        width = 0.3 + index / 100 + 3e-4 * (index == 11)

        def resistance(x, width=width):
            return -np.expm1(-4 * np.minimum(x, width)) / 4 + np.maximum(x - width, 0)

        if index == 25:
            assert errors(each, ps.solve(each.problem, 1e-7)) <= 1
        else:
            assert errors(each, lambda x, y, r=resistance: r(x) / r(1)) <= 1
            assert each.flux("right") == approx(1 / resistance(1), rel=1e-4)


def test_blends_follow_a_groove_in_a_solid():
    def build(depth):
        block = ps.Box((0, 0, 0), (2, 1, 1)) - ps.Box((0.8, -1, -1), (1.2, 2, depth), name="groove")
        return ps.Problem(laplacian(u) == 0, block, WALL)

    found = ps.sweep(build, np.linspace(0.3, 0.6, 30), 3e-3)
    assert sum(map(is_blend, found)) > 18
    for each in list(filter(is_blend, found))[::9]:
        depth = each.domain.measure / -0.4 + 5
        plate = ps.Rectangle((0, 0), (2, 1)) - ps.Rectangle((0.8, -1), (1.2, depth), name="groove")
        exact = ps.solve(ps.Problem(laplacian(u) == 0, plate, WALL))
        assert errors(each, lambda x, y, z, exact=exact: exact(x, z)) <= 1


@pytest.mark.parametrize("axisymmetric", [False, True])
def test_a_contact_resistance(axisymmetric):
    def build(resistance):
        bc = {"bottom": u == 0, "top": u == 1, ...: dn(u) == 0}
        joint = {sp.Eq(y, 0.4): ps.contact(resistance)}
        return ps.Problem(
            laplacian(u) == 0, SQUARE, bc, axisymmetric=axisymmetric, interfaces=joint
        )

    resistances = np.r_[np.geomspace(1e-3, 10, 35), 1e-3]
    found = ps.sweep(build, resistances)
    assert sum(map(is_blend, found)) > 20
    area = np.pi if axisymmetric else 1
    assert [each.flux("top") for each in found] == approx(area / (1 + resistances), rel=1e-5)


def test_bodies_of_revolution_are_not_taken_for_plates():
    def build(index):
        shell = ps.Rectangle((0.5 + index // 30 / 100, 0), (1, 1))
        equation = div((1 + index) * grad(u)) == 0
        return ps.Problem(equation, shell, WALL, axisymmetric=index % 7 == 3)

    found = ps.sweep(build, range(33), measure=lambda s: s(0.75, 0.5))
    inner, is_round = 0.5 + np.arange(33) // 30 / 100, np.arange(33) % 7 == 3
    wanted = np.where(is_round, 1 - np.log(0.75) / np.log(inner), (0.75 - inner) / (1 - inner))
    assert found == approx(wanted, rel=1e-5)


@pytest.mark.parametrize("moves", [False, True])
def test_a_line(moves):
    def build(rate):
        rod, speed = ps.Interval(0, rate / 50 if moves else 1), 50 if moves else rate
        return ps.Problem(laplacian(u) == speed * u.diff(x), rod, {"left": u == 0, "right": u == 1})

    rates = np.linspace(40, 60, 25)
    found = ps.sweep(build, rates, measure=lambda s: s.flux("right"))
    assert found == approx(np.full(25, 50) if moves else rates, rel=1e-5)


def test_a_slit_that_grows():
    def build(length):
        return ps.Problem(laplacian(u) == 0, SQUARE - ps.Segment((0.5, 0), (0.5, length)), WALL)

    found = ps.sweep(build, np.linspace(0.4, 0.6, 9))
    assert sum(map(is_resumed, found)) > 5
    assert errors(found[-1], ps.solve(build(0.6), 1e-8)) <= 1


@pytest.mark.parametrize("count", [2, 24])
def test_a_fault_in_the_solver_is_not_passed_over(monkeypatch, count):
    def build(rate):
        return ps.Problem(laplacian(u) == rate * u.diff(x), SQUARE, WALL)

    monkeypatch.setattr("pdesolve.solver.sweeps.neighbours._method", lambda *_: 1 / 0)
    with pytest.raises((ZeroDivisionError, SweepError), match="division by zero"):
        ps.sweep(build, np.linspace(80, 81, count))


def test_holes_may_come_and_go():
    def build(count):
        domain = SQUARE
        for index in range(count):
            domain -= ps.Disk((0.2 + 0.3 * index, 0.5), 0.1)
        return ps.Problem(laplacian(u) == 0, domain, u == sp.exp(9 * x) * sp.sin(9 * y))

    found = ps.sweep(build, [2, 3, 0, 1], 1e-9, measure=lambda s: s(0.9, 0.1))
    assert found == approx([np.exp(8.1) * np.sin(0.9)] * 4, rel=1e-7)


def test_splits_follow_the_corners():
    layout = Layout(2, ((0, 0.5, (3,), ((1, 0.25, (4,), (5,)),)),))
    before, after = (np.array([[0, a, 1], [0, b, 1]]) for a, b in ((0.5, 0.5), (0.7, 0.2)))
    assert moved(layout, before, after).plans == ((0, 0.7, (3,), ((1, 0.1, (4,), (5,)),)),)
    assert moved(layout, before, after[:, :2]) is None
    assert moved(layout, before, after[:, [1, 0, 2]]) is None


def test_data_share_a_solve_and_a_bad_value_spoils_no_other():
    def build(source):
        return ps.Problem(-laplacian(u) == source, ps.Disk((0, 0), 1), u == 0)

    found = ps.sweep(build, [4, 8e-9, 0])
    assert [each(0, 0) for each in found] == approx([1, 2e-9, 0], rel=1e-6, abs=1e-20)
    assert found[0].layout is found[2].layout
    with pytest.raises(SweepError, match="not finite") as caught:
        ps.sweep(build, [4, sp.log(x), 8], measure=lambda s: s(0, 0))
    assert caught.value.results == [approx(1), None, approx(2)]


def test_a_callable_is_read_before_the_next_value_is_built():
    state = {}

    def build(value):
        state["source"] = value
        return ps.Problem(-laplacian(u) == source, ps.Disk((0, 0), 1), u == 0)

    def source(x, y):
        return state["source"] + 0 * x

    assert ps.sweep(build, [4, 8], measure=lambda s: s(0, 0)) == approx([1, 2])


@pytest.mark.parametrize("spread", [False, True])
def test_failures_are_named_and_lose_nothing(spread):
    def measure(solution):
        return charge(solution) / int(solution.domain.contains(0.45, 0))

    with ThreadPoolExecutor(2) as pool, pytest.raises(SweepError) as caught:
        values = [0.1, "wide", 0.5, 7, -0.2]
        ps.sweep(eccentric, values, measure=measure, executor=pool if spread else None)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.results[::4] == approx(capacitance(np.array([0.1, -0.2])), rel=1e-5)
    assert (error.results[1:4], list(error.errors)) == ([None] * 3, [1, 2, 3])
    assert all(each in str(error) for each in ("3 of 5", "'wide': ", "0.5: ZeroDiv", "7: Input"))


def test_a_missed_tolerance_keeps_its_best_attempt():
    with pytest.raises(SweepError, match="out of reach") as caught:
        ps.sweep(eccentric, [0.1], 1e-17)
    assert charge(caught.value.errors[0].solution) == approx(capacitance(0.1))


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((1, [1]), {}, "takes functions"),
        ((eccentric, 0.1), {}, "list of values"),
        ((eccentric, [0.1], 2), {}, "between 0 and 1"),
        ((eccentric, [0.1]), {"measure": "flux"}, "takes functions"),
        ((eccentric, [0.1]), {"executor": 2}, "get_executor"),
    ],
)
def test_bad_arguments(arguments, options, cause):
    with pytest.raises(ps.InputError, match=cause):
        ps.sweep(*arguments, **options)


def test_progress_counts_the_values(capsys):
    assert ps.sweep(eccentric, []) == []
    ps.sweep(eccentric, [0.1, 0.2], progress=True)
    assert "2 of 2" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cluster_loses_no_value_when_a_worker_stops(tmp_path):
    distributed = pytest.importorskip("distributed")
    offsets, stopped = np.linspace(0, 0.6, 25), tmp_path / "stopped"

    def build(offset):
        if offset == offsets[13] and not stopped.exists():
            stopped.touch()
            os._exit(1)
        domain = ps.Disk((0, 0), 1) - ps.Disk((offset, 0), 0.3, name="core")
        return ps.Problem(laplacian(u) == 0, domain, {"core": u == 1, ...: u == 0})

    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        executor = client.get_executor()
        found = ps.sweep(
            build,
            offsets,
            measure=lambda s: (s.integrate(dn(u), over="core"), os.getpid()),
            executor=executor,
        )
        (solution,) = ps.sweep(build, [0.2], executor=executor)
    charges, processes = zip(*found)
    assert stopped.exists() and os.getpid() not in processes
    assert charges == approx(capacitance(offsets), rel=1e-5)
    assert charge(solution) == approx(capacitance(0.2), rel=1e-5)
