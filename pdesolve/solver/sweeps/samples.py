"""Problems and their solutions on one set of points, which covers every material and face."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, landmarks, leaves, locate, stretches
from pdesolve.discretisation.norms import given_levels, value_scales
from pdesolve.discretisation.probes import joined
from pdesolve.discretisation.setting import local_form
from pdesolve.equations.interface import Coefficients, Statement
from pdesolve.geometry.interface import Rule
from pdesolve.results.jets import jet
from pdesolve.results.piece import Piece

_INSIDE, _INTERFACE = -2, -1
_COUNTS = {1: (64, 1), 2: (16, 16), 3: (12, 5)}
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

    The points lie in the patches below `branches`, and follow the landmarks to any other geometry.

    roots: those of the weights of the points.
    """

    def __init__(self, statement: Statement, branches: Sequence[Branch]) -> None:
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
        self._points = np.hstack([rule.points for *_, rule in self._blocks])
        self._marks, self._scale = landmarks(cells), partition.frame.scale
        places = {branch: place for place, branch in enumerate(leaves(branches))}
        held: dict[int, list[Array]] = defaultdict(list)
        start = 0
        for _, root, _, rule in self._blocks:
            for branch, indices in locate([branches[root]], rule.points, 1e-9):
                held[places[branch]].append(start + indices)
            start += len(rule.weights)
        self._held = {place: np.concatenate(runs) for place, runs in held.items()}
        self.roots, self._inside, self._outer = np.sqrt(weights), kinds == _INSIDE, kinds >= 0
        self._parts = (weights * (kinds == np.unique(kinds[self._outer])[:, None]))[:, self._outer]

    def of_problem(self, statement: Statement) -> Sampled:
        tables = stretches(self._marks, landmarks(statement.partition.cells))
        factors, data, fluxes = [], [], []
        ratio = statement.partition.frame.scale / self._scale
        for kind, _, region, (points, _, normals) in self._blocks:
            points = np.array(
                [np.interp(each, *table) for each, table in zip(points, tables or ())]
            )
            if kind >= 0:
                form = local_form(statement, kind, region)
                flux = statement.fluxes[region].coefficients(points, normals)
                fluxes.append(_factors(flux, points, ratio))
            else:
                form = (statement.equations if kind == _INSIDE else statement.fluxes)[region]
            terms = form.operator(points) if kind == _INSIDE else form.coefficients(points, normals)
            factors.append(_factors(terms, points, ratio))
            data.append(form.data(points, normals))
        levels = np.array([given_levels(statement)])
        return Sampled(np.hstack(factors), np.concatenate(data), np.hstack(fluxes), levels)

    def of_pieces(self, pieces: Sequence[Piece]) -> Array:
        """u and its derivatives (terms, m). NaN at a point that no patch holds."""
        dim, count = self._points.shape
        found = np.full((1 + dim + dim**2, count), np.nan)
        for place, own in self._held.items():
            derivatives = jet(pieces[place], self._points[:, own], 2)
            found[:, own] = np.vstack([each.reshape(-1, len(own)) for each in derivatives])
        return found

    def values(self, jets: Array) -> Array:
        """Inside the domain, times the roots of their weights."""
        return (jets[..., 0, :] * self.roots)[..., self._inside]

    def scales(self, problem: Sampled, jets: Array, tol: float) -> Array:
        """(2, n): for n functions, the norm that `tol` bounds, and the integral of |flux|."""
        roots = self.roots[self._inside]
        norms = value_scales(self.values(jets).T, roots, problem.levels, tol)
        return np.array([norms, abs(self._fluxes(problem, jets)) @ self._parts.sum(axis=0)])

    def errors(self, problem: Sampled, gap: Array) -> Array:
        """The L² norm of a difference of two functions, and its greatest flux through a part."""
        norm = np.linalg.norm(self.values(gap))
        return np.array([norm, abs(self._parts @ self._fluxes(problem, gap)).max()])

    def _fluxes(self, problem: Sampled, jets: Array) -> Array:
        return (jets[..., self._outer] * problem.fluxes).sum(axis=-2)


def _factors(terms: Coefficients, points: Array, ratio: float) -> Array:
    """For derivatives in a frame that is smaller by this `ratio`."""
    dim, count = points.shape
    rows = np.zeros((1 + dim + dim**2, count))
    for order, term in enumerate(terms):
        if term is not None:
            start = (0, 1, 1 + dim)[order]
            rows[start : start + dim**order] = ratio**order * term.reshape(dim**order, -1)
    return rows
