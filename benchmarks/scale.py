"""Time and memory on large problems, as a Markdown table.

    python benchmarks/scale.py                        # every named measurement
    python benchmarks/scale.py lshape holes           # names, or their beginnings
    python benchmarks/scale.py --meshes FOLDER --fem  # read and solve each mesh file there

Each measurement has a fresh process, warmed on a small problem of its kind. It runs up to three
times, within five seconds, and the best wall time counts. Building the domain, adaptation and the
error estimate are timed. Memory is the first run's peak resident size, and its growth over the
warm process. The exit status is 1 if a solve fails or an answer is wrong or unconfirmed.
With --fem, the finite elements' own estimate and their distance from the answer must both be within
the tolerance.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from math import inf, isqrt
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import meshio
import numpy as np
import psutil
import sympy as sp
from race_cases import CUBE, PLANAR, relative_distance, square_wave
from scipy.stats import qmc
from tables import print_header, print_machine, print_row

import pdesolve as ps
from pdesolve import laplacian, u, x, y
from pdesolve.fem.convergence import sample_points

MILLION = 1_000_000
POINTWISE = 30  # tol bounds no point value, but one that is this many times off is wrong
MESH_GOALS = {2: (1e-5, 2, inf), 3: (1e-3, 120, 8e9)}  # tol, seconds, bytes
FEM_ESTIMATE = "FEM's own estimate"
RATIOS = [  # the larger, the smaller, the figure and its goal
    ("holes-200", "holes-20", "seconds", 20),
    ("holes-200", "holes-20", "growth", 15),
    ("sources-100", "sources-1", "seconds", 10),
]
solve = partial(ps.solve, progress=False)


class Check(NamedTuple):
    """A relative error and what it is measured against. With no `tol` it is only an indication."""

    against: str
    error: float
    tol: float = inf


class Job(NamedTuple):
    """`run` is measured, after `warm`. `check` takes its result and gives a list of Checks."""

    warm: Callable
    run: Callable
    check: Callable
    torsion: Callable | None = None  # the problem, if finite elements should check the answer
    tol: float = inf  # to which they must agree


class Goal(NamedTuple):
    title: str
    job: Callable
    seconds: float = inf
    peak: float = inf


class Figures(NamedTuple):
    first: float
    seconds: float
    peak: float
    growth: float
    checks: list


def torsion(domain):
    return ps.Problem(-laplacian(u) == 1, domain, u == 0)


def interior_points(domain, count=4000):
    unit = qmc.Halton(domain.dim, seed=0).random(count)
    points = qmc.scale(unit, *domain.bounds).T
    return points[:, domain.contains(*points)]


def warm_torsion(dim):
    if dim == 2:
        solve(torsion(ps.Rectangle((0, 0), (2, 1)) - ps.Disk((0.7, 0.5), 0.2)), 1e-6)
    else:
        solve(torsion(ps.Box((0, 0, 0), (1, 1, 1))), 1e-2)


def race_case(case, tol, small=None):
    return Job(
        lambda: solve((small or case).problem(), 1e-4),
        lambda: solve(case.problem(), tol),
        lambda solution: [Check("reference", case.error(solution), tol)],
    )


def l_shape(tol):
    return race_case(PLANAR["lshape"], tol)


def wave(wavenumber, tol):
    return race_case(square_wave(wavenumber), tol, small=square_wave(30))


def million_values(name, tol):
    """At random points of the domain, among them the sample points that check the values."""
    case = PLANAR[name]
    solution, known = solve(case.problem(), tol), case.points.shape[1]
    points = np.random.default_rng(0).uniform(*case.box, (3 * MILLION // 2, 2)).T
    points = np.hstack([case.points, points[:, case.inside(*points)][:, : MILLION - known]])

    def check(values):
        error = relative_distance(values[:known], case.reference)
        return [Check("reference", error if np.isfinite(values).all() else inf, tol)]

    return Job(lambda: solution(*case.points), lambda: solution(*points), check)


def torsion_job(domain, tol, boundary):
    """`boundary` holds points where u should vanish, as complex numbers."""

    def check(solution):
        inside = solution(*interior_points(domain()))
        edge = solution(boundary.real, boundary.imag)
        return [Check("u = 0", np.sqrt(np.mean(edge**2) / np.mean(inside**2)), POINTWISE * tol)]

    def problem():
        return torsion(domain())

    return Job(partial(warm_torsion, 2), lambda: solve(problem(), tol), check, problem, tol)


def outline(jagged, count=2000):
    """A flower, or a coast whose radius is a random walk: rough down to the single side."""
    angles = 2 * np.pi * np.arange(count) / count
    radii = 1 + 0.2 * np.cos(3 * angles) + 0.1 * np.sin(7 * angles)
    if jagged:
        steps = np.random.default_rng(0).normal(0, 2 * np.pi / count, count)
        radii *= np.exp(np.cumsum(steps - steps.mean()))
    corners = radii * np.exp(1j * angles)
    vertices = np.column_stack([corners.real, corners.imag])
    on_sides = 0.63 * corners + 0.37 * np.roll(corners, 1)
    return torsion_job(lambda: ps.Polygon(vertices), 1e-4, on_sides)


def holes(count):
    """One hole in each unit cell of a plate. No two agree in size or in place within the cell."""
    rows = max(n for n in range(1, isqrt(count) + 1) if count % n == 0)
    rng = np.random.default_rng(0)
    centers = np.indices((count // rows, rows)).reshape(2, -1).T + rng.uniform(0.4, 0.6, (count, 2))
    radii = rng.uniform(0.15, 0.3, count)

    def plate():
        domain = ps.Rectangle((0, 0), (count // rows, rows))
        for center, radius in zip(centers, radii):
            domain = domain - ps.Disk(center, radius)
        return domain

    rims = centers @ [1, 1j] + radii * np.exp(2j * np.pi * rng.random((10, count)))
    return torsion_job(plate, 1e-6, rims.ravel())


def fichera():
    known = {(-0.4, -0.4, -0.4): 0.134315, (0.5, -0.5, -0.5): 0.102858}  # reference_values.py

    def problem():
        return torsion(ps.Box(*CUBE) - ps.Box((0, 0, 0), (1, 1, 1), name="notch"))

    def check(solution):
        values = solution(*np.transpose(list(known)))
        error = relative_distance(values, list(known.values()))
        return [Check("two hp values", error, POINTWISE * 1e-3)]

    return Job(partial(warm_torsion, 3), lambda: solve(problem(), 1e-3), check, problem, 1e-3)


def sources(count, tol=1e-8):
    """Waves of one length in `count` directions: each has its own source and boundary data."""
    angles = 0.4 + 2.4 * np.arange(count)
    answers = [sp.sin(6 * np.cos(angle) * x + 6 * np.sin(angle) * y + angle) for angle in angles]
    statements = [(-laplacian(u) == 36 * answer, u == answer) for answer in answers]

    def plate():
        return ps.Rectangle((0, 0), (2, 1)) - ps.Disk((0.7, 0.5), 0.2)

    def run():
        domain = plate()
        problems = [ps.Problem(equation, domain, bc) for equation, bc in statements]
        return ps.solve_many(problems, tol, progress=False)

    def check(solutions):
        points = interior_points(plate(), 500)
        errors = [
            relative_distance(solution(*points), sp.lambdify((x, y), answer)(*points))
            for solution, answer in zip(solutions, answers, strict=True)
        ]
        return [Check("reference", np.max(errors), tol)]

    return Job(partial(warm_torsion, 2), run, check)


def mesh_file(path, dim):
    def problem():
        return torsion(ps.read_domain(path))

    return Job(
        partial(warm_torsion, dim),
        lambda: solve(problem(), MESH_GOALS[dim][0]),
        lambda solution: [Check("own estimate", solution.error_estimate)],
        problem,
        MESH_GOALS[dim][0],
    )


GOALS = {
    "lshape": Goal("L-shape to 1e-10", partial(l_shape, 1e-10), 0.3),
    "wave-200": Goal("k = 200 to 1e-9", partial(wave, 200, 1e-9), 1.5, 1e9),
    "values-lshape-10": Goal(
        "A million values, L-shape at 1e-10", partial(million_values, "lshape", 1e-10), 3, 5e8
    ),
    "values-lshape-8": Goal(
        "A million values, L-shape at 1e-8", partial(million_values, "lshape", 1e-8), 1
    ),
    "values-wave": Goal(
        "A million values, k = 200 at 1e-9", partial(million_values, "helm200", 1e-9), 3
    ),
    "outline-smooth": Goal("2,000 vertices, smooth, to 1e-4", partial(outline, False), 10),
    "outline-jagged": Goal("2,000 vertices, jagged, to 1e-4", partial(outline, True), 10),
    "fichera": Goal("Fichera corner to 1e-3", fichera, 30),
    "wave-1000": Goal("k = 1000 to 1e-6", partial(wave, 1000, 1e-6), 15, 4e9),
    "holes-20": Goal("20 holes to 1e-6", partial(holes, 20)),
    "holes-200": Goal("200 holes to 1e-6", partial(holes, 200)),
    "sources-1": Goal("One right-hand side to 1e-8", partial(sources, 1)),
    "sources-100": Goal("100 right-hand sides to 1e-8", partial(sources, 100)),
}


def mesh_goals(folder):
    """A goal for each file with a mesh format's extension."""
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in meshio.extension_to_filetypes:
            try:
                dim = ps.read_domain(path).dim
            except ps.InputError:
                dim = 2  # its measurement reports the refusal
            tol, *limits = MESH_GOALS[dim]
            yield (
                path.name,
                Goal(f"Read, solve to {tol:.0e}", partial(mesh_file, path, dim), *limits),
            )


def reset_peak():
    """Forget the peak of the warm-up. Only Linux can; elsewhere growth is an upper bound."""
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory():
    if sys.platform == "linux":  # getrusage would count the peak of the parent too
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def against_elements(problem, solution, tol):
    """The finite elements' own error and the distance to them. Both must be within `tol`."""
    try:
        elements = ps.fem.converge(problem, tol / 2)
    except ps.ToleranceError as error:
        elements = error.solution
    points = sample_points(problem.domain)
    return [
        Check(FEM_ESTIMATE, elements.error_estimate, tol),
        Check(
            f"FEM with {elements.dofs:,} unknowns",
            relative_distance(solution(*points), elements(*points)),
            tol,
        ),
    ]


def measure(make_job, fem=False):
    """The Figures of one job, in this process."""
    job, times = make_job(), []
    job.warm()
    reset_peak()
    warm_size = psutil.Process().memory_info().rss
    while len(times) < 3 and sum(times) < 5:
        result = None
        start = time.perf_counter()
        result = job.run()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = peak_memory()
    checks = job.check(result)
    if fem and job.torsion:
        checks += against_elements(job.torsion(), result, job.tol)
    return Figures(times[0], min(times), peak, peak - warm_size, checks)


def attempt(make_job, fem):
    """The Figures, or the text of a refusal: its best attempt need not cross processes."""
    try:
        return measure(make_job, fem)
    except ps.PDESolveError as error:
        return f"{type(error).__name__}: {error}"


def in_fresh_process(make_job, fem):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(attempt, make_job, fem).result()
        except BrokenProcessPool:
            return "the process died"


def is_right(figures):
    return isinstance(figures, Figures) and all(c.error <= c.tol for c in figures.checks)


def print_figures(name, goal, figures):
    limits = [f"{goal.seconds:g} s"] * (goal.seconds < inf)
    limits += [f"{goal.peak / 1e6:.0f} MB"] * (goal.peak < inf)
    if isinstance(figures, str):
        print_row(name, goal.title, *"-" * 4, figures, ", ".join(limits), "**failed**")
        return
    met = figures.seconds < goal.seconds and figures.peak < goal.peak
    verdict = ("met" if met else "**missed**") if limits else ""
    settled = all(c.error <= c.tol for c in figures.checks if c.against == FEM_ESTIMATE)
    print_row(
        name,
        goal.title,
        *(f"{seconds:.3g}" for seconds in (figures.first, figures.seconds)),
        *(f"{size / 1e6:.0f}" for size in (figures.peak, figures.growth)),
        "; ".join(f"{check.against}: {check.error:.1e}" for check in figures.checks),
        ", ".join(limits),
        verdict if is_right(figures) else "**wrong**" if settled else "**unconfirmed**",
    )


def print_ratios(results):
    ratios = [row for row in RATIOS if all(is_right(results.get(name)) for name in row[:2])]
    if ratios:
        print_header("Ratio", "Of", "Measured", "Goal", "Verdict")
    for large, small, figure, goal in ratios:
        ratio = getattr(results[large], figure) / max(getattr(results[small], figure), 1e-9)
        verdict = "met" if ratio <= goal else "**missed**"
        print_row(f"{large} / {small}", figure, f"{ratio:.1f}", goal, verdict)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="\n".join(GOALS))
    parser.add_argument("--meshes", type=Path, metavar="FOLDER", help="names then select its files")
    parser.add_argument("--fem", action="store_true", help="check -Δu = 1 against ps.fem.converge")
    options = parser.parse_args(arguments)
    if options.meshes and not options.meshes.is_dir():
        parser.error(f"{options.meshes} is no folder")
    goals, chosen = dict(mesh_goals(options.meshes)) if options.meshes else GOALS, []
    for name in options.names or [""]:
        matches = [name] if name in goals else [each for each in goals if each.startswith(name)]
        if not matches:
            parser.error(f"nothing to measure for {name!r}; there is {', '.join(goals) or 'none'}")
        chosen += matches
    print_machine()
    figures = ("First, s", "Best, s", "Peak, MB", "Growth, MB")
    print_header("Name", "Measurement", *figures, "Relative error against", "Goal", "Verdict")
    results = {}
    for name in dict.fromkeys(chosen):
        results[name] = in_fresh_process(goals[name].job, options.fem)
        print_figures(name, goals[name], results[name])
    print_ratios(results)
    return 0 if all(map(is_right, results.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
