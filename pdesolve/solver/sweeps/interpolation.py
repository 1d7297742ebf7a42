"""Rational interpolation of the numbers that are read from a family of solves.

The estimate is the disagreement of the last three interpolants, the first of which must also have
foretold the last two solves. Each solve beside an interpolated value must be foretold by the other
solves, too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.norms import FLUX_SLACK

_SAFETY = 2.5
_LEAST_NODES = 7
_PATIENCE = 8
"""So many solves must lower the disagreement tenfold, or the others are left to other means."""
_ECHO_ACCURACY = 0.1


class Row(NamedTuple):
    """A problem's readings and its estimate.

    share: of an integral, what `tol` is relative to. flux: no flux is held to less than this.
    echo: its response to a source that excites every mode, if it may resonate.
    """

    numbers: Sequence[complex]
    estimate: float
    share: float = 1.0
    flux: float = 0.0
    echo: Any = ()


def fill(
    rows: dict[int, Row],
    family: dict[int, float],
    row_of: Callable[[int], Row],
    is_flux: Array,
    tol: float,
) -> None:
    """Adds to `rows` those that are solved, and the others if they can be interpolated."""
    places = list(family)
    points, firsts, indices = np.unique(list(family.values()), True, True)
    nodes, solved, history = list[int](), list[Row](), list[float]()
    errors = np.zeros(len(points))
    while len(nodes) < len(points) * (0.75 if solved and len(solved[0].echo) else 0.5):
        # First come Leja points among the values, whose own spacing may be geometric.
        gaps = abs(np.arange(len(points))[:, None] - np.array(nodes, float))
        wants = np.minimum(errors, 1) * gaps.min(axis=1, initial=len(points)) ** 2 * (errors > tol)
        nodes.append(int(np.lexsort([gaps.prod(axis=1), wants])[-1]))
        place = places[firsts[nodes[-1]]]
        rows[place] = row_of(place)
        solved.append(rows[place])
        if len(nodes) < _LEAST_NODES:
            continue
        numbers, errors = _interpolants(points, np.array(nodes), solved, is_flux, tol)
        if (errors <= tol).all():
            for place, index in zip(places, indices):
                rows.setdefault(place, Row(numbers[index].tolist(), float(errors[index])))
            return
        history.append(float(np.median(errors)))
        # A wave needs solves for each of its resonances before anything converges.
        is_stuck = len(history) > _PATIENCE and history[-1] > history[-1 - _PATIENCE] / 10
        if is_stuck and history[-1] > tol and not len(solved[0].echo):
            return


@np.errstate(all="ignore")
def _interpolants(
    points: Array, nodes: Array, solved: Sequence[Row], is_flux: Array, tol: float
) -> tuple[Array, Array]:
    """The readings at all `points`, and their estimates."""
    numbers, estimates, shares, fluxes, echoes = map(np.array, zip(*solved))
    order, after = nodes.argsort(), np.searchsorted(np.sort(nodes), np.arange(1, len(points)))

    def least_beside(values: Array) -> Array:
        return np.minimum(values[order[np.r_[0, after]]], values[order[np.r_[0, after - 1]]])

    def fit(used: Any) -> Array:
        return np.hstack([_rational(points, nodes[used], each[used, None]) for each in numbers.T])

    def errors(other: Array) -> Array:
        gaps = np.nan_to_num(abs(other - best) / (scales + 1e-300), nan=np.inf, posinf=np.inf)
        return estimates.max() + _SAFETY * gaps.max(axis=1)

    best = fit(slice(None))
    best[nodes] = numbers
    flux = np.maximum(abs(best[:, is_flux]).max(axis=1, initial=0), least_beside(fluxes))
    scales = np.where(is_flux, FLUX_SLACK * flux[:, None], (abs(best.T) * least_beside(shares)).T)
    latest = [slice(len(nodes) - back) for back in range(3)]
    found = np.max([errors(fit(used)) for used in latest], axis=0)
    if found.max() <= tol:
        # A pole can hide one odd value. So the others must foretell each node next to a gap.
        gaps = np.setdiff1d(np.arange(len(points)), nodes)
        for node in nodes:
            beside = gaps[abs(gaps - node) == 1]
            found[beside] = np.maximum(found[beside], errors(fit(nodes != node))[node])
    if echoes.size:
        # A mode that is too faint to show in the solves may still be loud at its resonance.
        echo, *earlier = (_rational(points, nodes[used], echoes[used]) for used in latest)
        sizes = np.linalg.norm(echo, axis=1)
        gains = np.maximum(1, sizes / least_beside(np.linalg.norm(echoes, axis=1)))
        gains[nodes] = 1
        doubts = np.linalg.norm(echo - earlier, axis=2).max(axis=0) / sizes / _ECHO_ACCURACY
        found = np.nan_to_num(np.maximum(found * gains, tol * doubts), nan=np.inf, posinf=np.inf)
    return best, found


@np.errstate(all="ignore")
def _rational(points: Array, nodes: Array, values: Array) -> Array:
    """At all `points`, the barycentric form on every other node that best fits those between.

    The columns of `values` share their poles.
    """
    order = nodes.argsort()
    x, f = points[nodes[order]], values[order]
    loewner = (f.T[:, 1::2, None] - f.T[:, None, ::2]) / (x[1::2, None] - x[::2])
    weights = np.linalg.svd(np.vstack([*loewner, np.zeros(len(x[::2]))]), False)[2][-1].conj()
    cauchy = weights / (points[:, None] - x[::2])
    found = cauchy @ f[::2] / cauchy.sum(axis=1, keepdims=True)
    found[nodes[order][::2]] = f[::2]
    return found
