"""Problems of groundwater, as an engineer would write them: in SI units."""

import numpy as np
import sympy as sp
from common import DAY, SECONDS, YEAR
from scipy import integrate, optimize, special

import pdesolve as ps
from pdesolve import diff, div, dn, grad, laplacian, t, u, x, y


def island_well():
    """An unconfined aquifer under rain, with a well of 15 cm off the centre of an island."""
    K, rain, R, shore, pumped, at = 2e-4, 0.3 / YEAR, 2000, 20, 0.02, 600
    island = ps.Disk((0, 0), R, name="shore") - ps.Disk((at, 0), 0.15, name="well")
    bc = {"shore": u == shore, "well": K * u * dn(u) == -pumped / (0.3 * np.pi)}
    found = ps.solve(ps.Problem(-div(K * u * grad(u)) == rain, island, bc), max_seconds=SECONDS)

    def head(z):
        well = pumped / (np.pi * K) * np.log(abs(R * (z - at) / (R**2 - at * z)))
        return np.sqrt(shore**2 + rain / (2 * K) * (R**2 - abs(z) ** 2) + well)

    return [
        ("head in the well", found.mean(u, "well"), head(at + 0.15j), 1e-5),
        ("mound", found(-500, 0) - shore, head(-500) - shore, 1e-5),
        ("to the sea", -found.flux("shore"), rain * island.measure - pumped, 2e-5),
    ]


def pumping_test():
    """Theis: a point well pumps for a day and then recovers, in 20 km of aquifer."""
    T, S, pumped = 5e-3, 2e-4, 0.03
    well = pumped * ps.piecewise({t < DAY: 1, ...: 0}) * ps.delta((0, 0))
    aquifer = ps.Rectangle((-1e4, -1e4), (1e4, 1e4))
    problem = ps.Problem(S * diff(u, t) == div(T * grad(u)) - well, aquifer, u == 85)
    times = np.array([60, 600, 3600, 0.99 * DAY, 1.5 * DAY])
    drawdown = 85 - ps.evolve(problem, 85, times, max_seconds=SECONDS)(50, 0)

    def theis(time):
        return pumped / (4 * np.pi * T) * special.exp1(2500 * S / (4 * T * time)) if time > 0 else 0

    return [(f"at {s:g} s", d, theis(s) - theis(s - DAY), 1e-2) for s, d in zip(times, drawdown)]


def landfill_plume():
    """Ogata and Banks: a sorbing solute moves for 30 years, at a Peclet number of 1,000."""
    v, D, R, c, time = 30 / YEAR, 30 / YEAR, 2.0, 5e-3, 30 * YEAR
    equation = R * diff(u, t) + v * diff(u, x) == D * laplacian(u)
    problem = ps.Problem(equation, ps.Interval(0, 1000), {"left": u == c, "right": dn(u) == 0})
    history = ps.evolve(problem, 0, np.linspace(1, 30, 30) * YEAR, max_seconds=SECONDS)

    def exact(s):
        behind, ahead = (np.array([-1, 1]) * v * time + R * s) / (2 * np.sqrt(D * R * time))
        return c / 2 * (special.erfc(behind) + np.exp(v * s / D - ahead**2) * special.erfcx(ahead))

    mass = integrate.quad(exact, 0, 1000, points=[450])[0]
    rows = [(f"at {s} m", history[-1](s), exact(s), 1e-3) for s in (400, 450, 470)]
    return [*rows, ("mass", history[-1].integrate(u), mass, 1e-4)]


def rain_on_dry_loam():
    """Richards' equation with van Genuchten's curves, for a day of infiltration."""
    Ks, alpha, n, cells = 2.9e-6, 3.6, 1.56, 2000
    m = 1 - 1 / n

    def soil(h):
        saturation = (1 + (-alpha * h) ** n) ** -m
        K = Ks * saturation**0.5 * (1 - (1 - saturation ** (1 / m)) ** m) ** 2
        return K, 0.352 * alpha * m * n * (-alpha * h) ** (n - 1) * saturation ** (1 + 1 / m)

    K, C = soil(u)
    equation = C * diff(u, t) == diff(K * (diff(u, x) + 1), x)
    problem = ps.Problem(equation, ps.Interval(-1, 0), {"left": u == -5, "right": u == -0.1})
    history = ps.evolve(problem, -5, [DAY / 4, DAY], max_seconds=SECONDS)

    def flows(h):
        h = np.r_[-5, h, -0.1]
        return soil((h[1:] + h[:-1]) / 2)[0] * (np.diff(h) * cells + 1)

    options = {"rtol": 1e-7, "atol": 1e-8, "lband": 1, "uband": 1, "t_eval": [DAY]}
    exact = integrate.solve_ivp(
        lambda _, h: np.diff(flows(h)) * cells / soil(h)[1],
        (0, DAY),
        np.full(cells - 1, -5.0),
        "LSODA",
        **options,
    ).y[:, 0]
    return [
        ("head at 10 cm", history[1](-0.1), exact[1799], 1e-2),
        ("infiltration", history[1].integrate(K * (dn(u) + 1), "right"), flows(exact)[-1], 5e-3),
    ]


def slug_test():
    """A well's own storage as a rate in its condition, against Cooper's integral."""
    T, S, a, times = 1e-4, 1e-4, 0.05, [5, 30, 120]
    bc = {"left": T * dn(u) == -a / 2 * diff(u, t), "right": u == 0}
    equation = S * x * diff(u, t) == diff(T * x * diff(u, x), x)
    start = sp.exp(-(x - a) / 1e-4)
    problem = ps.Problem(equation, ps.Interval(a, 500), bc)
    history = ps.evolve(problem, start, times, max_seconds=SECONDS)

    def level(time):
        def term(z):
            z = np.exp(z)
            first = z * special.j0(z) - 2 * S * special.j1(z)
            second = z * special.y0(z) - 2 * S * special.y1(z)
            return np.exp(-T * time / (a**2 * S) * z**2) / (first**2 + second**2)

        return 8 * S / np.pi**2 * integrate.quad(term, -20, 2, limit=400)[0]

    return [(f"level at {s} s", history[i](a), level(s), 1e-3) for i, s in enumerate(times)]


def leaky_layers():
    """A well in the lower of two aquifers, 5 km wide and 50 m thick, with clay between them."""
    sand, clay, pumped = 3e-4, 1e-9, 0.01
    K = ps.piecewise({y > 20: clay, ...: sand})
    bc = {
        "top": u == 40,
        "right": u == 40,
        ps.Eq(x, 0.1) & (y < 20): K * dn(u) == -pumped / (2 * np.pi * 0.1 * 20),
        ...: dn(u) == 0,
    }
    section = ps.Rectangle((0.1, 0), (5e4, 25))
    problem = ps.Problem(div(K * grad(u)) == 0, section, bc, axisymmetric=True)
    found = ps.solve(problem, max_seconds=SECONDS)
    reach = np.sqrt(sand * 20 * 5 / clay)
    exact = pumped / (2 * np.pi * sand * 20) * special.k0(100 / reach)
    return [
        ("drawdown", 40 - found(100, 10), exact, 1e-4),
        ("recharge", found.flux(("top", "right")), pumped, 2e-5),
    ]


def bank_storage():
    """Boussinesq: a river rises by 4 m beside a thin unconfined aquifer."""
    K, porosity, times = 1e-4, 0.2, np.array([1, 10, 100]) * DAY
    equation = porosity * diff(u, t) == div(K * u * grad(u))
    bc = {"left": u == 5, ...: dn(u) == 0}
    problem = ps.Problem(equation, ps.Rectangle((0, 0), (2000, 500)), bc)
    history = ps.evolve(problem, 1, times, max_seconds=SECONDS)

    def shot(flux):
        def slopes(s, state):
            slope = state[1] / (K * max(state[0], 0.1))
            return slope, -s / 2 * porosity * slope

        return integrate.solve_ivp(slopes, (0, 0.4), (5, flux), rtol=1e-10, atol=1e-14).y[0, -1] - 1

    flux = optimize.brentq(shot, -0.05, -1e-3)
    return [
        ("stored", porosity * history[2].integrate(u - 1), -1000 * flux * times[2] ** 0.5, 1e-3),
        ("inflow", history[1].flux("left"), -500 * flux / times[1] ** 0.5, 1e-3),
        ("first inflow", history[0].flux("left"), -500 * flux / times[0] ** 0.5, 1e-3),
    ]


def unconfined_pumping_test():
    """A point well draws down a water table for a month, against its similarity solution."""
    K, porosity, start, pumped = 3e-4, 0.15, 25, 0.02
    aquifer = ps.Rectangle((0, 0), (3000, 3000)) - ps.Disk((0, 0), 0.2, name="well")
    bc = {"well": K * u * dn(u) == -pumped / (0.4 * np.pi), ...: dn(u) == 0}
    problem = ps.Problem(porosity * diff(u, t) == div(K * u * grad(u)), aquifer, bc)
    history = ps.evolve(problem, start, [DAY, 30 * DAY], max_seconds=SECONDS)

    def shot(head):
        def slopes(z, state):
            slope = state[1] / (K * state[0])
            return slope, -np.exp(2 * z) / 2 * porosity * slope

        options = {"rtol": 1e-10, "atol": 1e-13, "dense_output": True}
        return integrate.solve_ivp(slopes, (-10, 1), (head, pumped / (2 * np.pi)), **options).sol

    exact = shot(optimize.brentq(lambda head: shot(head)(1)[0] - start, 5, start))
    heads = {r: exact(np.log(r / np.sqrt(30 * DAY)))[0] for r in (0.2, 30)}
    rows = [(f"at {r} m", start - history[1](r, 0), start - h, 1e-3) for r, h in heads.items()]
    drained = 4 * porosity * history[1].integrate(start - u)
    return [*rows, ("drained", drained, pumped * 30 * DAY, 1e-3)]


def tide_in_an_aquifer():
    """A month of tides enters 5 km of a coastal aquifer; the flux at the shore is wanted."""
    T, S, omega = 2e-3, 0.05, 2 * np.pi / 44712
    k = np.sqrt(omega * S / (2 * T))
    bc = {"left": u == 1.2 * sp.cos(omega * t), "right": u == 3, ...: dn(u) == 0}
    coast = ps.Rectangle((0, 0), (5000, 1000))
    problem = ps.Problem(S * diff(u, t) == div(T * grad(u)), coast, bc)
    start = 3 * x / 5000 + 1.2 * sp.exp(-k * x) * sp.cos(k * x)
    history = ps.evolve(problem, start, 44712 * np.arange(1, 61), max_seconds=SECONDS)
    head = 3 * 20 / 5000 + 1.2 * np.exp(-20 * k) * np.cos(20 * k)
    return [
        ("head at 20 m", history[-1](20, 500), head, 1e-3),
        ("inflow", history.flux("left")[-1], 1000 * T * (1.2 * k - 3 / 5000), 1e-3),
    ]


def well_field():
    """Twelve wells in an anisotropic leaky aquifer of 60 km, with a drawdown as the goal."""
    Tx, Ty, leakance = 8e-3, 2e-3, 2e-9
    wells = [(150 * i, 200 * j) for i in range(4) for j in range(3)]
    pumped = sum(0.01 * ps.delta(each) for each in wells)
    equation = div([[Tx, 0], [0, Ty]] @ grad(u)) + leakance * (120 - u) == pumped
    problem = ps.Problem(equation, ps.Rectangle((-3e4, -3e4), (3e4, 3e4)), u == 120)
    found = ps.solve(problem, goals=[lambda s: 120 - s(150.2, 200)], max_seconds=SECONDS)
    gaps = np.linalg.norm((np.array(wells) - (150.2, 200)) / np.sqrt([Tx, Ty]), axis=1)
    exact = 0.01 / (2 * np.pi * np.sqrt(Tx * Ty)) * special.k0(gaps * np.sqrt(leakance)).sum()
    return [("drawdown", 120 - found(150.2, 200), exact, 1e-6)]


def sheet_pile_in_varved_clay():
    """Seepage under a pile that reaches half way down a layer with an anisotropy of 25."""
    ground = ps.Rectangle((-400, -12), (400, 0)) - ps.Segment((0, 0), (0, -6))
    upstream, downstream = ps.Eq(y, 0) & (x < 0), ps.Eq(y, 0) & (x > 0)
    bc = {upstream: u == 104, downstream: u == 100, ...: dn(u) == 0}
    problem = ps.Problem(div([[2.5e-8, 0], [0, 1e-9]] @ grad(u)) == 0, ground, bc)
    return [("seepage", ps.solve(problem, max_seconds=SECONDS).flux(upstream), 1e-8, 2e-5)]


def consolidation():
    """Terzaghi: a clay layer drains upwards for fifty years, read from one day on."""
    cv, depth, load, times = 2e-8, 8, 1e5, np.geomspace(DAY, 50 * YEAR, 12)
    bc = {"top": u == 0, ...: dn(u) == 0}
    problem = ps.Problem(diff(u, t) == cv * laplacian(u), ps.Rectangle((0, 0), (100, depth)), bc)
    history = ps.evolve(problem, load, times, max_seconds=SECONDS)
    m = np.pi * (np.arange(5000) + 0.5)
    decays = np.exp(-np.outer(cv * times / depth**2, m**2))
    settled, drained = 1 - history.mean() / load, -history.flux("top")
    return [
        ("first settlement", settled[0], 1 - decays[0] @ (2 / m**2), 1e-3),
        ("last settlement", settled[-1], 1 - decays[-1] @ (2 / m**2), 1e-3),
        ("first outflow", drained[0], 200 * load / depth * decays[0].sum(), 1e-3),
    ]


def capillary_fringe():
    """Steady evaporation from a water table through Gardner's soil, over four decades of K."""
    Ks, alpha, depth, top = 1e-6, 3, 2, -3.5
    K = Ks * sp.exp(alpha * u)
    bc = {"bottom": u == 0, "top": u == top, ...: dn(u) == 0}
    problem = ps.Problem(div(K * (grad(u) + (0, 1))) == 0, ps.Rectangle((0, 0), (1, depth)), bc)
    found = ps.solve(problem, max_seconds=SECONDS)
    share = (np.exp(-alpha * depth) - np.exp(alpha * top)) / (1 - np.exp(-alpha * depth))
    head = np.log((1 + share) * np.exp(-alpha * 1.9) - share) / alpha
    return [
        ("evaporation", -found.integrate(K * (dn(u) + 1), "top"), Ks * share, 1e-3),
        ("head", found(0.5, 1.9), head, 1e-5),
    ]


def regional_basin():
    """Tóth's basin of 20 km by 300 m, with bedding and a rolling water table."""
    length, depth, across, down = 2e4, 300, 1e-5, 1e-7
    k, heights = np.pi / length * np.array([1, 14]), np.array([50, 5])
    table = 400 + sum(h * sp.cos(each * x) for h, each in zip(heights, k))
    equation = div([[across, 0], [0, down]] @ grad(u)) == 0
    basin = ps.Rectangle((0, 0), (length, depth))
    found = ps.solve(ps.Problem(equation, basin, {"top": u == table, ...: dn(u) == 0}))
    exact = heights @ (np.cos(k * 3e3) / np.cosh(10 * k * depth))
    return [("head at the base", found(3e3, 0) - 400, exact, 1e-5)]


def solvent_chain():
    """Three chlorinated solvents decay into each other down a flow line, for 60 years."""
    speed, spread, rates = 30 / YEAR, 300 / YEAR, np.array([0.7, 0.4, 0.25]) / YEAR
    species = [ps.unknown(name) for name in ("pce", "tce", "dce")]
    made = [0, rates[0] * species[0], rates[1] * species[1]]
    equations = [
        diff(c, t) + speed * diff(c, x) == spread * laplacian(c) - rate * c + source
        for c, rate, source in zip(species, rates, made)
    ]
    inlet = [c == given for c, given in zip(species, (1e-3, 0, 0))]
    bc = {"left": inlet, "right": [dn(c) == 0 for c in species]}
    history = ps.evolve(ps.Problem(equations, ps.Interval(0, 2000), bc), 0, [YEAR, 60 * YEAR])
    decays = np.exp((speed - np.sqrt(speed**2 + 4 * spread * rates)) / (2 * spread) * 200)
    gaps = np.prod(rates - rates[:, None] + np.eye(3), axis=1)
    exact = 1e-3 * rates[0] * rates[1] * np.sum(decays / gaps)
    return [("the third at 200 m", history[-1][species[2]](200), exact, 1e-3)]


def weir_on_sand():
    """The seepage under a flat floor on a layer, after Pavlovsky, and the uplift on it."""
    K, half, depth, head = 3e-5, 12, 15, 6
    ground = ps.Rectangle((-200, -depth), (200, 0))
    upstream, downstream = ps.Eq(y, 0) & (x < -half), ps.Eq(y, 0) & (x > half)
    bc = {upstream: u == head, downstream: u == 0, ...: dn(u) == 0}
    found = ps.solve(ps.Problem(div(K * grad(u)) == 0, ground, bc))
    m = np.tanh(np.pi * half / (2 * depth)) ** 2
    return [
        (
            "flow",
            found.flux(upstream),
            K * head * special.ellipk(1 - m) / special.ellipk(m) / 2,
            1e-5,
        ),
        ("uplift", found.integrate(u, ps.Eq(y, 0) & (abs(x) < half)), head * half, 1e-5),
    ]


def fresh_water_lens():
    """The lens of fresh water under a strip island, with rain, by Ghyben and Herzberg."""
    half, rain, K = 600, 0.4 / YEAR, 2e-4
    equation = -div(K * 41 * u * grad(u)) == rain
    problem = ps.Problem(
        equation,
        ps.Rectangle((-half, 0), (half, 3000)),
        {("left", "right"): u == 0.05, ...: dn(u) == 0},
    )
    found = ps.solve(problem, max_seconds=SECONDS)
    return [("head", found(0, 1500), np.sqrt(0.05**2 + rain * half**2 / (41 * K)), 1e-5)]


def radon_under_a_slab():
    """Radon from 5 m of soil that leaves through 10 cm of concrete."""
    decay, soil, slab, depth, thick = 2.1e-6, 2e-6, 2e-8, 5.0, 0.1
    D = ps.piecewise({x < 0: soil, ...: slab})
    equation = -div(D * grad(u)) + decay * u == ps.piecewise({x < 0: decay * 4e4, ...: 0})
    problem = ps.Problem(
        equation, ps.Interval(-depth, thick), {"left": dn(u) == 0, "right": u == 0}
    )
    found = ps.solve(problem, goals=[lambda s: s.flux("right")])
    a, b = np.sqrt(decay / soil), np.sqrt(decay / slab)
    below, above = soil * a * np.tanh(a * depth), slab * b / np.tanh(b * thick)
    exact = 4e4 * below / (below + above) * slab * b / np.sinh(b * thick)
    return [("flux", abs(found.flux("right")), exact, 2e-6)]


def well_by_a_river():
    """The share of a well's water that a river gives, as the days pass: Glover and Balmer."""
    distance, transmissivity, storage, rate = 150, 5e-3, 0.15, 0.02
    well = rate * ps.delta((distance, 0))
    equation = storage * diff(u, t) == div(transmissivity * grad(u)) - well
    land = ps.Rectangle((0, -6000), (6000, 6000))
    times = DAY * np.array([3, 30, 120])
    history = ps.evolve(ps.Problem(equation, land, u == 0), 0, times, max_seconds=SECONDS)
    exact = rate * special.erfc(distance * np.sqrt(storage / (4 * transmissivity * times)))
    return [("depletion", abs(history.flux("left")), exact, 2e-3)]
