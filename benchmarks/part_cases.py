"""Seeded parts with edges, bores and materials, for the benchmark of the promise.

Lengths are in mm, conductivities in W/(mm K) and film coefficients in W/(mm² K). The answers are
stored by `part_references.py`.
"""

import numpy as np
from part_model import Block, Film, Held, Insert, Part, Plane, Prism, Rod, Sphere, Spot

TOLS = (1e-3, 1e-3, 1e-2, 1e-3, 3e-4, 1e-3, 1e-3, 1e-2, 1e-3, 3e-4)
OWN_TOLS = {
    "electrode-4": 1e-2,
    "electrode-5": 3e-4,
    "electrode-6": 3e-3,
    "electrode-7": 1e-3,
    "electrode-8": 1e-2,
    "finned_block-9": 3e-3,
}
"""Tight tolerances go to the parts whose references can be computed in 5 GB."""
SEEDS = range(len(TOLS))
KINDS = {}


def kind(build):
    KINDS[build.__name__] = build
    return build


class Draw:
    """Random numbers with the few digits of a drawing."""

    def __init__(self, name, seed):
        self._rng = np.random.default_rng([seed, *name.encode()])

    def __call__(self, low, high):
        return round(float(self._rng.uniform(low, high)), 1)

    def log(self, low, high):
        return float(f"{low * (high / low) ** self._rng.random():.2g}")

    def ripple(self, length):
        return tuple(round(self(-4, 4) / length, 3) for _ in range(3))


@kind
def finned_block(draw, seed):
    """Fins, steps or a boss on a base that is heated from below."""
    a, b, t, k = draw(24, 40), draw(16, 30), draw(3, 6), draw.log(0.015, 0.2)
    bodies, height = [Block((0, 0, 0), (a, b, t))], t + draw(8, 18)
    if seed % 3 == 0:
        width, starts = draw(2, 3.5), [draw(2, 4), draw(10, 13), draw(17, 19)][: 2 + seed % 2]
        bodies += [Block((at, 0, t), (at + width, b, height)) for at in starts]
    elif seed % 3 == 1:
        bodies += [Block((0, 0, t), (draw(14, 19), b, t + draw(3, 5)))]
        bodies += [Block((0, 0, t), (draw(5, 10), draw(7, 12), height))]
    else:
        center = draw(9, 15), draw(7, 9)
        bodies += [Rod((*center, t), (*center, height), draw(2.5, 4.5))]
    base = Held(draw(60, 90)) if seed % 2 else Film(inflow=draw.log(0.005, 0.05))
    return Part(bodies, [], {Plane(2, 0): base, ...: Film(draw.log(5e-5, 1e-3), 20)}, k)


@kind
def bored_plate(draw, seed):
    """Two bores held at values. One may be blind or slanted, and a third one cooled."""
    a, b, t = draw(50, 80), draw(28, 40), draw(6, 14)
    t = 6.9 if t == 6.8 else t  # In a plate of 6.8, Netgen's search misses half of the points.
    hot, cold = (draw(10, 15), draw(10, 18)), (a - draw(11, 15), draw(10, 18))
    floor, lean = round(0.45 * t, 1) if seed % 3 == 1 else -3, draw(1, 3) * (seed % 5 == 3)
    cuts = [
        Rod((*hot, floor), (*hot, t + 3), draw(3, 6), "hot"),
        Rod((*cold, -3), (cold[0] - lean, cold[1], t + 3), draw(2, 5), "cold"),
    ]
    bc = {"hot": Held(draw(330, 400)), "cold": Held(draw(280, 300))}
    if seed % 3 == 2:
        middle = a / 2, draw(8, 20)
        cuts.append(Rod((*middle, -3), (*middle, t + 3), draw(1.5, 4), "duct"))
        bc["duct"] = Film(draw.log(1e-3, 1e-2), 285)
    bc |= {Plane(2, t): Film(draw.log(2e-5, 5e-4), 293), ...: Film()}
    ripple = draw.ripple(b) if seed % 4 == 0 else None
    return Part([Block((0, 0, 0), (a, b, t))], cuts, bc, draw.log(0.015, 0.2), ripple=ripple)


@kind
def heated_insert(draw, seed):
    """A source in another material: sunk flush, standing on top or buried."""
    a, b, t, k = draw(20, 30), draw(18, 26), draw(7, 10), draw.log(0.002, 0.1)
    bodies, (p, q), size = [Block((0, 0, 0), (a, b, t))], (draw(8, 12), draw(8, 10)), draw(2.5, 5)
    low, high = [(draw(3, 5), t), (t, t + draw(1.5, 4)), (draw(2, 3), t - 2)][seed % 3]
    if seed == 8:
        shape = Sphere((p, q, t / 2), round(0.3 * t, 1))
    elif seed % 2:
        shape = Rod((p, q, low), (p, q, high), size)
    else:
        shape = Block((p - size, q - size, low), (p + size, q + draw(2, 5), high))
    contrast = draw.log(3, 100) ** (-1 if seed in (1, 3, 4, 8) else 1)
    insert = Insert(shape, float(f"{k * contrast:.2g}"), draw.log(0.002, 0.05))
    base = Held(25) if seed % 4 < 2 else Film(draw.log(1e-3, 1e-2), 25)
    bc = {Plane(2, 0): base, ...: Film(1e-5 * (seed % 2), 25)}
    return Part(bodies + [shape] * (low == t), [], bc, k, inserts=(insert,))


@kind
def electrode(draw, seed):
    """A disc or a square pad in a can, a rod dipped in a tank, or a contact on a block."""
    a, b, c, live = draw(12, 18), draw(12, 18), draw(14, 22), Held(draw(1, 24))
    tank, (p, q) = Block((-a, -b, 0), (a, b, c)), (draw(-3, 3), draw(-3, 3))
    low, size, earthed = draw(4, 7), draw(3, 6), {Plane(2, 0): Held(0), ...: Film()}
    if seed % 4 == 0:
        disc = Rod((p, q, low), (p, q, low + draw(2, 4)), size, "live")
        return Part([tank], [disc], {"live": live, ...: Held(0)})
    if seed % 4 == 1:
        rod = Rod((p, q, low), (p, q, c + 1), size / 2, "live")
        return Part([tank], [rod], {"live": live, **earthed})
    if seed % 4 == 2:
        pad = Block((p - size, q - size, low), (p + size, q + size, low + draw(2, 4)), "live")
        return Part([tank], [pad], {"live": live, **earthed})
    return Part([tank], [], {Spot((p, q, c), size): live, **earthed})


@kind
def profile(draw, seed):
    """An extruded bend, notched bar or dovetail slot, with a film on one end."""
    a, b, t = draw(30, 45), draw(16, 24), draw(5, 8)
    if seed % 3 == 0:
        lean = draw(-4, 8)
        outline = (0, 0), (a, 0), (a, t), (t + 2, t), (t + lean, b), (lean, b)
        sides = {1: "hot", 4: "cold"}
    elif seed % 3 == 1:
        tip, half = draw(12, 18), draw(3, 7)
        outline = (0, 0), (a, 0), (a, b), (tip + half, b), (tip, t), (tip - half + 1, b), (0, b)
        sides = {1: "hot", 6: "cold"}
    else:
        left, right, cut = draw(9, 12), draw(18, 21), draw(1, 4)
        slot = (right, b), (right + cut, t), (left - cut, t), (left, b)
        outline, sides = ((0, 0), (a, 0), (a, b), *slot, (0, b)), {1: "hot", 7: "cold"}
    k, length = draw.log(0.015, 0.2), draw(12, 40)
    cold = Held(10) if seed % 2 else Film(draw.log(2e-3, 2e-2), 10)
    bc = {"hot": Held(draw(40, 90)), "cold": cold, Plane(2, 0): Film(draw.log(2e-4, 3e-3), 20)}
    source, ripple = k * draw.log(0.02, 0.2) * (seed % 4 == 1), draw.ripple(b)
    body = Prism(outline, length, sides)
    return Part([body], [], bc | {...: Film()}, k, source, ripple=None if seed % 4 else ripple)


@kind
def chamber(draw, seed):
    """A duct that opens into a chamber: sound, or a species that diffuses and decays."""
    a, b, length, pipe = draw(70, 100), draw(60, 80), draw(90, 140), draw(30, 50)
    p, q, size = draw(-8, 8), draw(-5, 5), draw(14, 19)
    if seed % 3 == 0:
        bodies = [Rod((0, 0, 0), (0, 0, length), a / 2), Rod((p, q, -pipe), (p, q, 0), size)]
    elif seed % 3 == 1:
        duct = Block((-a / 2, -b / 2, -pipe), (p, b / 2, 0))
        bodies = [Block((-a / 2, -b / 2, 0), (a / 2, b / 2, length)), duct]
    else:
        duct = Block((-a / 2, -b / 2, -pipe), (p, q, 0))
        bodies = [Block((-a / 2, -b / 2, 0), (a / 2, b / 2, length)), duct]
    inlet, outlet = Plane(2, -pipe), Plane(2, length)
    if seed % 2:
        bc = {inlet: Held(1), outlet: Film(draw.log(0.01, 0.1)), ...: Film()}
        ripple = draw.ripple(b) if seed % 4 == 1 else None
        return Part(bodies, [], bc, reaction=draw.log(1e-4, 2e-3), ripple=ripple)
    wavenumber = draw.log(0.025, 0.06)  # 1.4 to 3.3 kHz in air
    bc = {inlet: Film(-1j * wavenumber, 2), outlet: Film(-1j * wavenumber), ...: Film()}
    return Part(bodies, [], bc, reaction=-wavenumber * wavenumber)


def make(name, seed):
    tol = OWN_TOLS.get(f"{name}-{seed}", TOLS[seed])
    return KINDS[name](Draw(name, seed), seed)._replace(tol=tol)


def seeded():
    """All the parts, by the names of their references."""
    return {f"{name}-{seed}": make(name, seed) for seed in SEEDS for name in KINDS}
