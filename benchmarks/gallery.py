"""Write docs/gallery.md from the built-in suite, drawing the named problems or else all.

python benchmarks/gallery.py [NAME]...
"""

import sys
from pathlib import Path

import matplotlib

import pdesolve as ps
from pdesolve.suite.catalogue import bundled
from pdesolve.suite.pictures import png

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLUMNS = 4
TOLERANCE = 1e-2  # Finer than a small picture can show.
INTRODUCTION = """# Gallery

The built-in suite. Each name links to its file, which says where its answer comes from.
Run one with `pdesolve bench NAME`. `python benchmarks/gallery.py` draws this page.

The `nist` problems and `peak` are from W. F. Mitchell's collection for adaptive methods (NISTIR
7668): each scalar problem with a known solution, in some of its variants. These are left out:

| Variant | Reason |
|---|---|
| Problem 8 with α = 1/(50π) | pdesolve does not reach 1e-2 in 20 s. |
| Problem 10 with α = 1.1 | Its source, like distance^-0.9, is far from square-integrable. |
"""


def picture(case):
    return DOCS / "gallery" / f"{case.name}.png"


def draw(case):
    print(case.name, flush=True)
    try:
        solution = case.solver(
            case.problem, tol=TOLERANCE, max_memory=2e9, progress=False, **case.options
        )
    except ps.ToleranceError as error:
        print(f"No picture: {error}")
        picture(case).unlink(missing_ok=True)
        return
    if case.problem.kind != "steady":
        solution = solution[-1]
    figure = solution.plot(**case.plot)
    figure.suptitle("")
    for axis in figure.axes:
        axis.set_title("")
    picture(case).write_bytes(png(figure, width=280))


def entry(case):
    image = f"![](gallery/{case.name}.png)" if picture(case).exists() else "(not solved)"
    link = f"[{case.name}](../problems/{case.name}.toml)"
    return f"{image}<br>{link}<br>{case.title}"


def table(entries):
    rows = [entries[start : start + COLUMNS] for start in range(0, len(entries), COLUMNS)]
    lines = ["| " * COLUMNS + "|", "|---" * COLUMNS + "|"]
    return "\n".join(lines + [f"| {' | '.join(row)} |" for row in rows])


def main():
    matplotlib.use("Agg")
    (DOCS / "gallery").mkdir(exist_ok=True)
    cases = [ps.read_problem(path) for path in bundled()]
    for case in cases:
        if case.name in sys.argv[1:] or len(sys.argv) == 1:
            draw(case)
    page = [INTRODUCTION]
    for dim, heading in ((1, "On a line"), (2, "Planar"), (3, "Solid, in section")):
        entries = [entry(case) for case in cases if case.problem.domain.dim == dim]
        page.append(f"## {heading}\n\n{table(entries)}\n")
    (DOCS / "gallery.md").write_text("\n".join(page), encoding="utf-8")


if __name__ == "__main__":
    main()
