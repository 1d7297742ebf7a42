"""Problems and their solutions on one set of points, which covers every material and face."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, locate
from pdesolve.discretisation.norms import given_levels, value_scales
from pdesolve.discretisation.probes import joined
from pdesolve.discretisation.setting import local_form
from pdesolve.equations.interface import Form, Statement
from pdesolve.geometry.interface import Rule
from pdesolve.results.solution import Solution, jet

_INSIDE, _INTERFACE = -2, -1
_COUNTS = {2: (16, 16), 3: (12, 5)}
"""Points along each axis of a cell, and of a face."""


class Sampled(NamedTuple):
    """A problem, as the factors (terms, m) of u and its derivatives, and its data (m,).

    fluxes: the like factors of the flux, on the boundary. levels: its `given_levels`.
    """

    factors: Array
    data: Array
    fluxes: Array
    levels: Array


class Samples:
    """Each point has the equation, a boundary condition or the flux into an interface.

    roots: those of the weights of the points.
    """

    def __init__(self, statement: Statement) -> None:
        partition, (across, along) = statement.partition, _COUNTS[statement.dim]
        rules: dict[tuple[int, int], list[Rule]] = defaultdict(list)
        for root, cell in enumerate(cells := partition.cells):
            rules[_INSIDE, root].append(cell.rule(across))
            for face in cell.boundary:
                rules[face.part, root].append(face.rule(along))
        for *pair, face in partition.interfaces(cells):
            for root in pair:
                rules[_INTERFACE, root].append(face.rule(along))
        self._blocks = [(*key, cells[key[1]].region, joined(own)) for key, own in rules.items()]
        kinds = np.concatenate([[kind] * len(rule.weights) for kind, *_, rule in self._blocks])
        weights = np.concatenate([abs(rule.weights) for *_, rule in self._blocks])
        self.roots, self._inside, self._outer = np.sqrt(weights), kinds == _INSIDE, kinds >= 0
        self._parts = (weights * (kinds == np.unique(kinds[self._outer])[:, None]))[:, self._outer]

    def of_problem(self, statement: Statement) -> Sampled:
        factors, data, fluxes = [], [], []
        for kind, _, region, rule in self._blocks:
            if kind >= 0:
                form = local_form(statement, kind, region)
                fluxes.append(_factors(statement.fluxes[region], rule))
            else:
                form = (statement.equations if kind == _INSIDE else statement.fluxes)[region]
            factors.append(_factors(form, rule))
            data.append(form.data(rule.points, rule.normals))
        levels = np.array([given_levels(statement)])
        return Sampled(np.hstack(factors), np.concatenate(data), np.hstack(fluxes), levels)

    def of_solution(self, solution: Solution) -> Array:
        """u and its derivatives (terms, m). NaN at a point that no patch holds."""
        points = np.hstack([rule.points for *_, rule in self._blocks])
        held: dict[Branch, list[Array]] = defaultdict(list)
        start, dim = 0, len(points)
        for _, root, _, rule in self._blocks:
            for branch, indices in locate([solution.roots[root]], rule.points, 1e-9):
                held[branch].append(start + indices)
            start += len(rule.weights)
        found = np.full((1 + dim + dim**2, start), np.nan)
        for branch, runs in held.items():
            own = np.concatenate(runs)
            derivatives = jet(solution.pieces[branch], points[:, own], 2)
            found[:, own] = np.vstack([each.reshape(-1, len(own)) for each in derivatives])
        return found

    def scales(self, problem: Sampled, jets: Array, tol: float) -> Array:
        """(2, n): for n functions, the norm that `tol` bounds, and the integral of |flux|."""
        roots = self.roots[self._inside]
        norms = value_scales((jets[:, 0, self._inside] * roots).T, roots, problem.levels, tol)
        return np.array([norms, abs(self._fluxes(problem, jets)) @ self._parts.sum(axis=0)])

    def errors(self, problem: Sampled, gap: Array) -> Array:
        """The L² norm of a difference of two functions, and its greatest flux through a part."""
        norm = np.linalg.norm((gap[0] * self.roots)[self._inside])
        return np.array([norm, abs(self._parts @ self._fluxes(problem, gap)).max()])

    def _fluxes(self, problem: Sampled, jets: Array) -> Array:
        return (jets[..., self._outer] * problem.fluxes).sum(axis=-2)


def _factors(form: Form, rule: Rule) -> Array:
    dim, count = rule.points.shape
    rows = np.zeros((1 + dim + dim**2, count))
    for order, term in enumerate(form.coefficients(rule.points, rule.normals)):
        if term is not None:
            rows[(0, 1, 1 + dim)[order] :][: dim**order] = term.reshape(dim**order, -1)
    return rows
