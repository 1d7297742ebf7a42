"""Real parts to 1e-3, beside NGSolve, as a Markdown table.

    python benchmarks/parts.py [NAME ...] [--max-seconds 60]

Each solve has a fresh process, warmed on a small block. Times are wall times from the description
to the answer. Memory is the peak resident size. Errors are against the stored
references: of u as the promise measures it, and of the worst flux over the integral of |flux|.
NGSolve runs if it is installed, with the first of six rising settings that reached 1e-3; it has no
estimate of its own. Its time, mostly that of meshing, is the better of one thread and all.
The exit status is 1 if a solve fails or breaks the promise.
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from importlib.util import find_spec
from math import inf
from multiprocessing import get_context
from typing import NamedTuple

import psutil
from part_model import Block, Film, Held, Insert, Part, Plane, Rod, references
from scale import peak_memory, reset_peak
from tables import print_header, print_machine, print_row

import pdesolve as ps

TOL = 1e-3
PITCH = 6


def flange():
    """A steel pipe's end, with hot water inside and four bolts to a cold wall."""
    bodies = [Rod((0, 0, 0), (0, 0, 14), 60), Rod((0, 0, 14), (0, 0, 50), 30)]
    bolts = [Rod((a, b, -1), (a, b, 15), 7, "bolts") for a in (-32, 32) for b in (-32, 32)]
    bc = {"bore": Film(3e-3, 90), "bolts": Held(20), ...: Film(1e-5, 20)}
    return Part(bodies, [Rod((0, 0, -1), (0, 0, 51), 22, "bore"), *bolts], bc, k=0.045)


def pin_sink():
    """Nine aluminium pins on a base that takes 20 W."""
    pins = [Rod((a, b, 4), (a, b, 22), 2) for a in (6, 15, 24) for b in (6, 15, 24)]
    bc = {Plane(2, 0): Film(inflow=20 / 900), ...: Film(1e-4, 25)}
    return Part([Block((0, 0, 0), (30, 30, 4)), *pins], [], bc, k=0.2)


def busbar():
    """The potential in a bent copper bar, from its cut end to a bolt. k is in S/mm."""
    bodies = [Block((0, 0, 0), (80, 30, 6)), Block((0, 0, 0), (6, 30, 50))]
    bc = {"bolt": Held(0), Plane(2, 50): Held(0.01), ...: Film()}
    return Part(bodies, [Rod((64, 15, -1), (64, 15, 7), 5.5, "bolt")], bc, k=5.8e4)


def mould():
    """A steel block whose pocket takes heat from the melt, over two water channels."""
    channels = [Rod((a, -1, 14), (a, 61, 14), 4, "water") for a in (28, 62)]
    cuts = [Block((20, 15, 30), (70, 45, 46), "pocket"), *channels]
    bc = {"pocket": Film(1e-3, 220), "water": Film(8e-3, 30), ...: Film(1e-5, 25)}
    return Part([Block((0, 0, 0), (90, 60, 45))], cuts, bc, k=0.03)


def wall_corner():
    """Two walls of aerated concrete, cut through by a concrete floor. Lengths are in m."""
    floor = Block((0, 0, 0), (1.2, 1.2, 0.2))
    bc = {"room": Film(7.7, 20), Plane(0, 0): Film(25, -5), Plane(1, 0): Film(25, -5), ...: Film()}
    walls = [Block((0, 0, 0), (1.2, 1.2, 1.2))]
    room = Block((0.3, 0.3, 0.2), (2, 2, 2), "room")
    return Part(walls, [room], bc, k=0.15, inserts=(Insert(floor, 2.3),))


def plate_sink(count):
    """Aluminium fins on a base that is heated from below and insulated at its ends.

    So the answer repeats from fin to fin.
    """
    fins = [Block((PITCH * i + 2, 0, 4), (PITCH * i + 4, 40, 24)) for i in range(count)]
    ends = {Plane(0, at): Film() for at in (0, PITCH * count)}
    bc = {Plane(2, 0): Film(inflow=0.02), **ends, ...: Film(5e-5, 25)}
    return Part([Block((0, 0, 0), (PITCH * count, 40, 4)), *fins], [], bc, k=0.2)


PARTS = {build.__name__: build() for build in (flange, pin_sink, busbar, mould, wall_corner)}
FINS = {"fins_6": 6, "fins_60": 60}
PARTS |= {name: plate_sink(count) for name, count in FINS.items()}
SETTINGS = {  # NGSolve's order, layers, size and curvature
    "flange": (4, 1, 0.3, 1),
    "pin_sink": (3, 0, 0.3, 1),
    "busbar": (3, 1, 0.3, 1),
    "mould": (4, 1, 0.3, 1),
    "wall_corner": (3, 2, 0.14, 1.4),
} | dict.fromkeys(FINS, (2, 0, 0.3, 1))
WARM_UP = Part([Block((0, 0, 0), (1, 1, 1))], [], {Plane(2, 0): Held(1), ...: Film(1)})


class Figures(NamedTuple):
    seconds: float
    peak: float
    growth: float
    error: float
    flux_error: float


def _measured(name, run, results):
    """`run` solves a part, and `results` gives the values and fluxes of what it returns."""
    part, reference = PARTS[name], references()[name]
    run(WARM_UP)
    reset_peak()
    warm_size, start = psutil.Process().memory_info().rss, time.perf_counter()
    answer = run(part)
    seconds, peak = time.perf_counter() - start, peak_memory()
    errors = results(part, answer, reference)
    return Figures(seconds, peak, peak - warm_size, *errors)


def with_pdesolve(name, max_seconds):
    """The Figures, or the text of a refusal."""

    def run(part):
        return ps.solve(part.problem(), TOL, max_seconds=max_seconds, progress=False)

    try:
        return _measured(name, run, Part.errors)
    except ps.PDESolveError as error:
        return f"{type(error).__name__}: {error}"


def with_ngsolve(name, threads):
    import ngsolve
    from part_ngsolve import Answer

    def run(part):
        with ngsolve.TaskManager() if threads else nullcontext():
            return Answer(part, *(SETTINGS[name] if part is not WARM_UP else (2, 1)))

    return _measured(name, run, lambda _, answer, reference: answer.errors(reference))


def best_of_ngsolve(name):
    """With one thread or with all, which wait for each other on a busy machine."""
    if not find_spec("ngsolve"):
        return "not installed"
    runs = [in_fresh_process(with_ngsolve, name, threads) for threads in (False, True)]
    return min(runs, key=lambda run: run.seconds if is_right(run) else inf)


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            return "the process died"


def is_right(figures):
    return isinstance(figures, Figures) and figures.error <= TOL and figures.flux_error <= 10 * TOL


def cells(figures):
    if not isinstance(figures, Figures):
        return ["-", "-", figures]
    errors = f"{figures.error:.1e}, {figures.flux_error:.1e}" + " **wrong**" * (
        not is_right(figures)
    )
    return [f"{figures.seconds:.3g}", f"{figures.peak / 1e6:.0f}", errors]


def print_growth(results):
    """From 6 fins to 60, for each solver that did both."""
    pairs = zip(("pdesolve", "NGSolve"), results["fins_6"], results["fins_60"])
    print_header("60 fins over 6", "Time", "Growth of memory")
    for solver, few, many in pairs:
        if is_right(few) and is_right(many):
            ratios = many.seconds / few.seconds, many.growth / max(few.growth, 1)
            print_row(solver, *(f"{ratio:.1f}" for ratio in ratios))


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--max-seconds", type=float, default=60)
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; there is {', '.join(PARTS)}")
    print_machine("ngsolve")
    titles = "MB", "Error of u, of flux"
    print_header("Part", "pdesolve, s", *titles, "NGSolve, s", *titles, "Our time over theirs")
    results = {}
    for name in options.names or PARTS:
        ours = in_fresh_process(with_pdesolve, name, options.max_seconds)
        theirs = best_of_ngsolve(name)
        both = is_right(ours) and is_right(theirs)
        ratio = f"{ours.seconds / theirs.seconds:.2g}" if both else "-"
        print_row(name, *cells(ours), *cells(theirs), ratio)
        results[name] = ours, theirs
    if FINS.keys() <= results.keys():
        print_growth(results)
    return 0 if all(is_right(ours) for ours, _ in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
