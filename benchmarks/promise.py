"""The promise: no answer outside its tolerance, and nearly always an answer.

python benchmarks/promise.py [planar|physics|solid|offset|step|narrow|models|parts|systems
                              |spectra|histories|KIND]...
                             [--seeds 10] [--first 0] [--basis prescribed] [--activation A]
                             [--offsets O] [--max-seconds S] [--form energy]

With --form, the problems that it cannot take are left out. The parts have stored references, so
their seeds always start at 0 and end by 9; one of them can be named, as in `electrode-3`. Spectra
and histories have no choice of basis or form, and are left out if one is made.
"""

import argparse
import sys
import time
from collections import defaultdict
from functools import partial
from itertools import product

import history_cases
import model_cases  # noqa: F401, as it adds to KINDS
import numpy as np
import part_cases
import spectrum_cases
import system_cases
from part_model import references
from promise_cases import KINDS, make

import pdesolve as ps
from pdesolve.equations.statement import compile_problem

SERIES = {"spectra": spectrum_cases, "histories": history_cases}


def true_error(solution, case):
    """The L² error over the norm of u, or of u - c if smaller.

    The Gauss points follow the patches, but are not the solver's.
    """
    frame = solution.frame
    count = 18 if len(frame.origin) < 3 else 8
    # An even count keeps the points off a source at the centre of a patch.
    rules = [p.cells[0].rule(count + p.degree // 4 * 2) for p in solution.patches]
    points = frame.to_physical(np.hstack([rule.points for rule in rules]))
    weights = np.concatenate([rule.weights for rule in rules])
    weights = weights * (points[0] if solution.problem.axisymmetric else 1)
    wanted = case.exact(*points)
    level = np.average(wanted, weights=weights) if case.level is None else case.level
    error, *norms = np.sqrt(
        abs(np.array([solution(*points) - wanted, wanted, wanted - level])) ** 2 @ weights
    )
    return error / min(norms)


def flux_error(solution, case):
    """The largest error of a part's total flux, over the integral of |flux|.

    A boundary flux below 10 tol of the flux inside counts as zero, and is held against that one.
    """
    frame, forms = solution.frame, compile_problem(case.problem).fluxes
    axes = [(axis,) for axis in range(len(frame.origin))]

    def slopes(points):
        components = np.broadcast_arrays(*case.gradient(*frame.to_physical(points)), points[0])
        return frame.scale * np.array(components[:-1])

    def flux(region, gradient, points, normals):
        return (forms[region].coefficients(points, normals).first * gradient).sum(axis=0)

    def wrong(piece, floor, points, normals):
        gradient = piece.derivatives(points, axes) - slopes(points)
        return flux(piece.cells[0].region, gradient, points, normals) + floor

    total, inner, faces = 0.0, 0.0, []
    for piece in solution.patches:
        cell = piece.cells[0]
        points, weights, _ = cell.rule(10)
        gradient = slopes(points)
        along = abs(gradient) / (np.linalg.norm(gradient, axis=0) + 1e-300)
        inner += abs(flux(cell.region, abs(gradient), points, along)) @ weights
        for face in cell.boundary:
            points, weights, normals = face.rule(piece.degree + 8)
            total += abs(flux(cell.region, slopes(points), points, normals)) @ weights
            faces.append((piece, face))
    total = total if total > 10 * case.tol * inner else inner
    # The quadrature aims at a share of the integral's modulus, which this constant keeps up.
    floor, errors = 10 * case.tol * total / sum(f.measure for _, f in faces), defaultdict(complex)
    for piece, face in faces:
        points, _, normals = face.rule(8)
        accuracy = 0.01 * floor / abs(wrong(piece, floor, points, normals)).mean()
        error = face.integral(partial(wrong, piece, floor), piece.degree, min(accuracy, 0.01))
        errors[face.part] += error - floor * face.measure
    return max(map(abs, errors.values())) / total


def closed_form_errors(case, solution):
    if case.goal:
        return abs(case.goal(solution) / case.exact - 1), None
    return true_error(solution, case), flux_error(solution, case) if case.gradient else None


def chosen(which, first, seeds):
    """Each name, seed, problem, tol and keywords, and the function that gives the two errors."""
    for name, (group, _) in KINDS.items():
        for seed in range(first, first + seeds) if {name, group} & which else ():
            case = make(name, seed)
            yield (
                name,
                seed,
                case.problem,
                case.tol,
                _keywords(case.goal),
                partial(closed_form_errors, case),
            )
    for name, seed in product(part_cases.KINDS, part_cases.SEEDS[:seeds]):
        if {name, "parts", key := f"{name}-{seed}"} & which:
            part = part_cases.make(name, seed)
            errors = partial(part.errors, reference=references()[key])
            yield name, seed, part.problem(), part.tol, {}, errors
    for name, seed in product(system_cases.KINDS, range(first, first + seeds)):
        if {name, "systems"} & which:
            case = system_cases.make(name, seed)
            keywords = _keywords(case.goal) | {"guess": case.guess}
            yield name, seed, case.problem, case.tol, keywords, partial(system_cases.errors, case)


def runs(options):
    """Each name, seed and tol, the call that solves, and the one that judges its answer."""
    which, first, seeds = {*options.which}, options.first, options.seeds
    limits = {"progress": False, "max_seconds": options.max_seconds}
    choices = {key: vars(options)[key] for key in ("basis", "form", "activation", "offsets")}
    for name, seed, problem, tol, keywords, errors in chosen(which, first, seeds):
        solve = partial(ps.solve, problem, tol, **keywords, **choices, **limits)
        yield name, seed, tol, solve, partial(_judge_solution, errors)
    if options.form or options.basis != "polynomial":
        return
    for group, cases in SERIES.items():
        for name, seed in product(cases.KINDS, range(first, first + seeds)):
            if {name, group} & which:
                case = cases.make(name, seed)
                yield (
                    name,
                    seed,
                    case.tol,
                    partial(case.solve, **limits),
                    partial(_judge_series, case),
                )


def _judge_solution(errors, solution):
    estimate = max(solution.goal_errors or [solution.error_estimate])
    return *errors(solution), estimate, len(solution.patches)


def _judge_series(case, series):
    estimate = (
        max(series.errors) if isinstance(case, spectrum_cases.Case) else series.error_estimate
    )
    return case.error(series), None, estimate, len(series[-1].patches)


def _keywords(goal):
    return {"goals": goal and [goal]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", nargs="*", default=[*KINDS, "parts", "systems", *SERIES])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--basis", default="polynomial")
    parser.add_argument("--form")
    parser.add_argument("--activation", default="gaussian")
    parser.add_argument("--offsets", default="midpoint")
    parser.add_argument("--max-seconds", type=float)
    options = parser.parse_args()
    rows, times, refused, missed = [], [], 0, 0
    for name, seed, tol, solve, judge in runs(options):
        label, start = f"{name:18}{seed:4}  tol {tol:.0e}", time.process_time()
        try:
            answer = solve()
        except ps.PDESolveError as error:
            if "form cannot take" in str(error):
                continue
            refused += 1
            print(f"{label}  REFUSED: {error}", flush=True)
            continue
        times.append(time.process_time() - start)
        error, flux, estimate, patches = judge(answer)
        is_miss = not (error <= tol and (flux is None or flux <= 10 * tol))
        missed += is_miss
        flux = np.nan if flux is None else flux
        rows.append((estimate / np.fmax(max(error, 1e-16), flux / 10), error / tol, flux / tol))
        print(
            f"{label}  error {error:.1e}  flux {flux:.1e}  estimate {estimate:.1e}  patches "
            f"{patches:4}  {times[-1]:6.2f} s{'  MISSED' * is_miss}",
            flush=True,
        )
    print(f"{len(rows) + refused} problems: {len(rows)} returned, {missed} outside tolerance")
    if not rows:
        return 1
    for name, ratios in zip(("estimate / error", "error / tol", "flux error / tol"), zip(*rows)):
        if np.isnan(ratios).all():
            continue
        spread = np.nanpercentile(ratios, [0, 10, 50, 90, 100])
        print(f"{name} (least, 10%, median, 90%, most):", *(f"{r:.3g}" for r in spread))
    print(
        f"CPU seconds: median {np.median(times):.2f}, most {max(times):.1f}, total {sum(times):.0f}"
    )
    return 1 if missed or refused > 0.02 * (len(rows) + refused) else 0


if __name__ == "__main__":
    sys.exit(main())
