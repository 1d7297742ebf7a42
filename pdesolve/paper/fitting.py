"""The best approximation of a function by a network, on any domain."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sympy as sp

from pdesolve.arrays import Array, chunks
from pdesolve.equations.expression import Expression, as_expression
from pdesolve.equations.integrands import integrand
from pdesolve.equations.language import dot, grad
from pdesolve.errors import InputError, ToleranceError
from pdesolve.features.checks import checked_choice, checked_count, checked_size
from pdesolve.features.least_squares import BLOCK_ROWS, LeastSquares, require_memory
from pdesolve.features.ridge import (
    Network,
    RidgeFeatures,
    check_match,
    sampling_count,
)
from pdesolve.memory import memory_budget, readable_size

if TYPE_CHECKING:
    from pdesolve.geometry.domain import Domain

Function = Callable[..., Any]
LEAST_COUNT = {2: 64, 3: 16}
REFINEMENTS = {2: 6, 3: 3}
AGREEMENT = 1.1
"""The ratio allowed between the errors on the fit's own points and on finer ones."""


class Samples(NamedTuple):
    """Points (d, m), roots of their weights (m,), and the target's value and derivatives (r, m)."""

    points: Array
    roots: Array
    values: Array


def fit(
    target: Function | sp.Expr | complex,
    domain: Domain,
    features: RidgeFeatures,
    norm: str = "L2",
    gradient: Function | Sequence[Function | sp.Expr | complex] | None = None,
    *,
    points: int | None = None,
    regularization: float | None = None,
    max_memory: float | None = None,
) -> Network:
    """The network of `features` nearest to `target` on `domain`, by stabilised least squares.

    target: a NumPy function of the coordinates, a SymPy expression or a number; real or complex.
    norm: "L2", or "H1", which adds ∫ |∇(network - target)|².
    gradient: for "H1", a function that returns the d derivatives, or a list of them. By default
        the target is differentiated: exactly if it is an expression, numerically if a function.
    points: Gauss points per direction. By default they are raised until the error on finer points
        is within 10% of that on the fit's own; a `ToleranceError` says if that fails.
    regularization: the Tikhonov damping of the coefficients, relative to the matrix's norm.
    max_memory: bytes; the solve needs about 16 N², and is refused at once if that is more.
    """
    check_match(features, domain)
    require_memory(len(features), max_memory=max_memory)
    if regularization is not None:
        checked_size("regularization", regularization, zero=True)
    components = _components(target, gradient, norm, features.dim)

    def samples(count: int) -> Samples:
        _require_room(count, features.dim, max_memory)
        nodes, weights, _ = domain.rule(count)
        values = np.stack([_sample(*component, domain, nodes) for component in components])
        return Samples(nodes, np.sqrt(weights / weights.sum()), values + 0.0)

    if points is not None:
        own = samples(checked_count("points", points))
        return _solve(features, own, regularization, max_memory)
    count = max(sampling_count(features), LEAST_COUNT[features.dim])
    fresh = samples(count)
    for _ in range(1 + REFINEMENTS[features.dim]):
        count = math.ceil(1.4 * count)
        own, fresh = fresh, samples(count)
        network = _solve(features, own, regularization, max_memory)
        seen, error = _relative_errors(network, own, fresh)
        if max(seen, error) <= AGREEMENT * min(seen, error) + 1e-13:
            return network
    raise ToleranceError(
        f"The fit has not settled: its relative error is {seen:.2g} on its own points and "
        f"{error:.2g} on {count} per direction. The target is too narrow for them, or not in "
        f"{norm}. Choose the sampling with points=.",
        network,
    )


def _solve(
    features: RidgeFeatures,
    samples: Samples,
    regularization: float | None,
    max_memory: float | None,
) -> Network:
    # The matrix is real, so a complex target is two right-hand sides.
    sides = samples.values[..., None].view(float)
    system = LeastSquares(len(features), max_memory=max_memory, sides=sides.shape[-1])
    for rows in chunks(len(samples.roots), 1, BLOCK_ROWS):
        points, roots = samples.points[:, rows], samples.roots[rows]
        system.add(features(*points), sides[0, rows], roots)
        for axis, side in zip(np.eye(features.dim), sides[1:]):
            system.add(features.apply(points, first=axis[:, None]), side[rows], roots)
    solution = system.solve(regularization)
    return Network(features, solution if solution.ndim == 1 else solution @ (1, 1j))


def _relative_errors(network: Network, *sets: Samples) -> list[float]:
    """The error on each set of samples, over the largest norm that the target has on any."""
    # Dividing first keeps the squares of very large or small targets in range.
    top = max(np.abs(samples.values).max() for samples in sets) or 1.0
    size = max(np.linalg.norm(samples.values / top * samples.roots) for samples in sets) or 1.0
    errors = []
    for points, roots, wanted in sets:
        values = network(*points)[None]
        if len(wanted) > 1:
            values = np.vstack([values, network.grad(*points)])
        errors.append(float(np.linalg.norm((values - wanted) / top * roots) / size))
    return errors


def _require_room(count: int, dim: int, max_memory: float | None) -> None:
    needed = 32 * (1 + dim) * count**dim
    if needed > memory_budget(max_memory):
        raise InputError(
            f"{count:,} points per direction need {readable_size(needed)} of memory. "
            "Choose fewer with points=, or raise max_memory."
        )


def _components(target: Any, gradient: Any, norm: str, dim: int) -> list[tuple[str, Expression]]:
    """The target and, for "H1", each of its derivatives, with their names for messages."""
    value = as_expression(target)
    if checked_choice("norm", norm, ("L2", "H1")) == "L2":
        return [("target", value)]
    if gradient is None and isinstance(target, Network):
        gradient = target.grad
    vector = grad(value) if gradient is None else as_expression(gradient, rank=1)
    slopes = [("gradient", dot(axis, vector)) for axis in np.eye(dim, dtype=int)]
    return [("target", value), *slopes]


def _sample(name: str, expression: Expression, domain: Domain, points: Array) -> Array:
    """Finite values (m,), taken a few thousand at a time to spare the user's function memory."""
    try:
        compiled = integrand(expression, domain)
        function = None if compiled.regions else compiled.within((), ())
        if function is None or function.order >= 0 or function.uses_normals:
            raise InputError("It may depend on the coordinates only, not on u, n or regions.")
        return np.concatenate([function(points[:, c]) for c in chunks(points.shape[1], 1, 4096)])
    except InputError as error:
        raise InputError(f"The {name} cannot be fitted. {error}") from error
