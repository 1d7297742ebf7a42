"""`eigen`."""

from __future__ import annotations

import time
from dataclasses import replace
from numbers import Complex

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.norms import DEFAULT_TOL
from pdesolve.equations.model import Model
from pdesolve.equations.problem import Problem, check_kind
from pdesolve.errors import IllPosedError, InputError
from pdesolve.features.checks import checked_count
from pdesolve.memory import memory_budget
from pdesolve.results.modes import Modes
from pdesolve.solver.loop import COARSEST
from pdesolve.solver.progress import Display
from pdesolve.solver.runs import Options, deadline_of, short_of
from pdesolve.solver.spectra.method import Spectra
from pdesolve.solver.systems.pairs import stack_of
from pdesolve.threads import one_thread

MOST_VALUES = 1000


def eigen(
    problem: Problem,
    count: int = 10,
    near: complex | None = None,
    tol: float | None = None,
    *,
    max_memory: float | None = None,
    max_seconds: float | None = None,
    progress: bool | None = None,
) -> Modes:
    """The `count` lowest eigenvalues, or those nearest to `near`, with their modes.

    tol: on the relative error of each value; for a zero, relative to the next. By default 1e-6 in
        1D and 2D, and 1e-3 in 3D.
    max_memory, max_seconds, progress: as in `solve`.

    Raises a `ToleranceError`, which carries the best attempt, if `tol` is out of reach.
    """
    check_kind(problem, "eigen")
    tol = Options(tol).tol or DEFAULT_TOL[problem.domain.dim]
    if checked_count("count", count) > MOST_VALUES:
        raise InputError(f"count is {count}; the most is {MOST_VALUES}. Use several near=.")
    if near is not None and not (isinstance(near, Complex) and np.isfinite(complex(near))):
        raise InputError(f"near= is a number near the wanted eigenvalues; got {near!r}.")
    if not problem.is_linear:
        raise InputError("An eigenproblem must be linear in its unknowns. Linearise it first.")
    start, display = time.perf_counter(), Display(progress, f"Eigenvalues to {tol:.0e}")
    with deadline_of(max_seconds), one_thread(), display:
        model = Model(problem)
        target = None if near is None else np.real_if_close(complex(near), 1.1).item()
        model.is_complex |= isinstance(target, complex)
        try:
            method = Spectra(model, count, target, min(tol, COARSEST), memory_budget(max_memory))
            level, errors, roots, report, obstacle = method.run(display)
        except np.linalg.LinAlgError as error:
            raise IllPosedError(
                f"Every number is an eigenvalue: {error}. Check that the conditions hold each "
                "unknown."
            ) from None
        values = level.values if method.kind.powers != (2,) else np.emath.sqrt(_tidy(level.values))
        is_real = (abs(values.imag) <= 0.1 * tol * level.scales).all()
        order = np.lexsort(
            [values.imag, values.real.astype(np.float32)] if not is_real else [values.real]
        )
        functions = _upright(level.functions[:, :, order], level.tables.measure)
        if is_real and not model.is_complex:  # The sum keeps a conjugate pair independent.
            functions = functions.real + functions.imag
        stack = stack_of(problem, method.grader, roots, level.tables, functions)
    stack.first.report = report = replace(report, seconds=time.perf_counter() - start, tol=tol)
    modes = Modes((values.real if is_real else values)[order], errors[order], stack, report)
    if obstacle:
        raise short_of(tol, modes, obstacle)
    return modes


def _tidy(squares: Array) -> Array:
    """Rounding must not make the root of a zero imaginary."""
    return np.where(abs(squares) < 1e-11 * abs(squares).max(), 0, squares)


def _upright(functions: Array, measure: Array) -> Array:
    """With the largest part of each made positive."""
    parts = np.moveaxis(functions * np.sqrt(measure)[:, None, None, None], 2, 0)
    parts = parts.reshape(len(parts), -1)
    largest = parts[np.arange(len(parts)), abs(parts).argmax(axis=1)]
    return functions * (abs(largest) / largest)[:, None]
