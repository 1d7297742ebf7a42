"""Every feature's time, in Python and on the command line, at its usual size and ten times that.

python benchmarks/timings.py [SUBJECT]... [--sizes 1 10] [--profile STEP]

Each subject is a problem file, whose size is a count of holes, layers, fins, modes or times. The
points to evaluate grow with it. A step is timed once, in a process that has run it on a small case.
"""

import argparse
import cProfile
import pstats
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tables import print_header, print_machine, print_row

import pdesolve as ps


def perforated(count):
    """A plate of 0.1 m by 0.1 m with at least that many holes."""
    side = int(np.ceil(count**0.5))
    centres = [
        (0.1 * (i % side + 0.5) / side, 0.1 * (i // side + 0.5) / side) for i in range(count)
    ]
    holes = " - ".join(f"Disk(({a}, {b}), {0.02 / side})" for a, b in centres)
    return f'domain = "Rectangle((0, 0), (0.1, 0.1)) - {holes}"\n'


def wall(size):
    layers = ", ".join(
        f"x < {(i + 1) / (5 * size)}: {1 + 7 * (i % 3)}" for i in range(5 * size - 1)
    )
    return f"""domain = "Interval(0, 1)"
equation = "-div(piecewise({{{layers}, ...: 2}})*grad(u)) = 1"
boundary = {{ left = "u = 0", right = "dn(u) + 5*u = 1" }}"""


def plate(size):
    return f"""{perforated(4 * size)}equation = "-div(200*grad(u)) = 1e6"
boundary = {{ left = "u = 293", rest = "200*dn(u) + 500*(u - 280) = 0" }}"""


def radiating(size):
    return f"""{perforated(2 * size)}equation = "-div((10 + u/50)*grad(u)) = 1e6"
tol = 1e-5
boundary = {{ left = "u = 293", rest = "(10 + u/50)*dn(u) = 5e-8*(280^4 - u^4)" }}"""


def elastic(size):
    return f"""{perforated(2 * size)}unknowns = {{ u = "vector" }}
equation = "-div(stress) = 0"
tol = 1e-4
parameters = {{ stress = "Elastic(70e9, 0.33, plane='stress').stress(u)" }}
boundary = {{ left = "u = 0", right = "stress @ n = (1e7, 0)", rest = "stress @ n = 0" }}"""


def sink(size):
    pitch = 0.06 / (3 * size)
    fins = " | ".join(
        f"Box(({(i + 0.25) * pitch}, 0, 0), ({(i + 0.75) * pitch}, 0.04, 0.03))"
        for i in range(3 * size)
    )
    return f"""domain = "Box((0, 0, 0), (0.06, 0.04, 0.005)) | {fins}"
equation = "-div(200*grad(u)) = 0"
boundary = {{ "z = 0" = "u = 350", rest = "200*dn(u) + 25*(u - 293) = 0" }}"""


def modes(size):
    return f"""{perforated(2)}equation = "-laplacian(u) = eigenvalue*u"
boundary = "u = 0"
count = {6 * size}"""


def history(size):
    return f"""{perforated(2)}equation = "2.4e6*diff(u, t) = div(200*grad(u))"
initial = 293
times = {{ stop = 100, count = {10 * size} }}
boundary = {{ left = "u = 350", rest = "dn(u) = 0" }}"""


SUBJECTS = {f.__name__: f for f in (wall, plate, radiating, elastic, sink, modes, history)}


def command(*words):
    subprocess.run(
        [sys.executable, "-m", "pdesolve", *map(str, words)], check=True, stdout=subprocess.DEVNULL
    )


def steps(path, size):
    """Does each step, and yields its name after it."""
    file = ps.read_problem(path)
    yield "build"
    answer = file.solver(file.problem, tol=file.tol, **file.options)
    yield "solve"
    one = answer if isinstance(answer, ps.Solution) else answer[-1]
    lower, upper = map(np.array, file.problem.domain.bounds)
    points = np.random.default_rng(0).uniform(lower, upper, (10_000 * size, len(lower))).T
    one(*points)
    yield "evaluate"
    quantity = ps.u if one(*points[:, :1]).ndim == 1 else ps.unknown("u", 2)[0]
    answer.integrate(quantity**2)
    yield "integrate"
    answer.flux(...)
    yield "flux"
    answer.max(quantity)
    yield "max"
    answer.plot()
    plt.savefig(path.with_suffix(".png"))
    plt.close("all")
    yield "plot"
    answer.export(path.with_suffix(".pvd" if isinstance(answer, ps.History) else ".vtu"))
    yield "export"
    answer.save(path.with_suffix(".npz"))
    yield "save"
    ps.load(path.with_suffix(".npz"))
    yield "load"
    command("solve", path, "--out", path.with_suffix(".npz"))
    yield "command"


def timed(name, size, profiled):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.toml")
        path.write_text(SUBJECTS[name](size), "utf-8")
        run = steps(path, size)
        while True:
            profile, start = cProfile.Profile(), time.perf_counter()
            step = profile.runcall(next, run, None) if profiled else next(run, None)
            if step is None:
                return seconds
            seconds[step] = time.perf_counter() - start
            if step in profiled:
                pstats.Stats(profile).sort_stats("cumulative").print_stats("pdesolve", 40)


def starts():
    print_header("A new process", "Seconds")
    for title, words in {
        "`import pdesolve`": ["-c", "import pdesolve"],
        "`from pdesolve import Problem, solve`": ["-c", "from pdesolve import Problem, solve"],
        "`pdesolve --help`": ["-m", "pdesolve", "--help"],
        "`pdesolve solve lshape`": ["-m", "pdesolve", "solve", "lshape"],
    }.items():
        start = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
        print_row(title, f"{time.perf_counter() - start:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--profile", nargs="+", default=[], metavar="STEP")
    options = parser.parse_args()
    plt.switch_backend("Agg")
    print_machine()
    print_header("Subject", "Size", *map(str.capitalize, timed("plate", 1, [])))
    for name in options.subjects:
        for size in options.sizes:
            seconds = timed(name, size, options.profile)
            print_row(name, size, *(f"{each:.2g}" for each in seconds.values()))
    starts()


if __name__ == "__main__":
    main()
