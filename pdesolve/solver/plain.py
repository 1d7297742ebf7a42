"""A problem applied to one feature space, with no patches and no singular functions."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdesolve.arrays import Array, chunks
from pdesolve.deadline import check_time
from pdesolve.discretisation.setting import free_bodies
from pdesolve.discretisation.weights import INTERIOR_WEIGHT, boundary_weights, interior_weights
from pdesolve.equations.interface import Coefficients, Form, Local
from pdesolve.equations.problem import Problem
from pdesolve.equations.statement import compile_problem
from pdesolve.errors import InputError
from pdesolve.features.least_squares import BLOCK_ROWS, LeastSquares, require_memory
from pdesolve.features.ridge import Network, RidgeFeatures
from pdesolve.geometry.interface import Frame, Rule
from pdesolve.memory import memory_budget, readable_size
from pdesolve.spaces.media import Media


@dataclass(frozen=True, repr=False)
class Block:
    """One operator, as written, on each feature at `points` (d, m).

    The solve minimises the sum of |weights × (matrix @ coefficients - rhs)|² over all blocks.
    """

    features: RidgeFeatures
    points: Array
    operator: Coefficients
    rhs: Array
    weights: Array

    @cached_property
    def matrix(self) -> Array:
        """(m, N). It is built on first use; the solve streams its rows instead."""
        needed = 16 * len(self.rhs) * len(self.features)
        if needed > memory_budget():
            raise InputError(f"This matrix needs {readable_size(needed)}. Lower the resolution.")
        return self.rows(slice(None))

    def rows(self, run: slice) -> Array:
        operator = (None if term is None else term[..., run] for term in self.operator)
        return self.features.apply(self.points[:, run], *operator)

    def __repr__(self) -> str:
        return f"<Block of {len(self.rhs)} points by {len(self.features)} features>"


class ResidualSystem:
    """The collocation and boundary residuals of a problem.

    interior: the equation's block. boundary: a block for each key of `bc`.
    """

    def __init__(
        self, problem: Problem, features: RidgeFeatures, max_memory: float | None = None
    ) -> None:
        if not isinstance(problem, Problem) or not isinstance(features, RidgeFeatures):
            raise InputError(
                f"Expected a Problem and RidgeFeatures; got {type(problem).__name__} and "
                f"{type(features).__name__}. Try ps.RidgeFeatures.around(domain, 8)."
            )
        self.features, self._max_memory = features, max_memory
        self.statement = statement = compile_problem(problem.uncut())
        self._dtype = complex if statement.is_complex else float
        self._check_fit(problem)
        require_memory(len(features), self._dtype, max_memory)
        cells, frame, media = statement.partition.cells, statement.partition.frame, Media(statement)
        count = math.ceil(1.6 * len(features) ** (1 / statement.dim)) + 2
        resolved = (len(features) / statement.dim) ** (1 / statement.dim)
        size = features.radius / frame.scale
        inside, outside = [], defaultdict(list)
        for cell in cells:
            rule, equation = cell.rule(count), statement.equations[cell.region]
            frequency = resolved / size + media.at(cell.region, rule.points).wavenumber
            operator = equation.operator(rule.points)
            weights = INTERIOR_WEIGHT * interior_weights(operator, rule, frequency)
            inside.append((equation, rule, weights))
            for face in (face for face in cell.boundary if face.part != statement.axis):
                condition = statement.conditions[face.part]
                assert isinstance(condition, Local)
                share = face.measure ** (1 / max(statement.dim - 1, 1)) / size
                form, rule = condition.forms[cell.region], face.rule(3 + int(count * share**0.7))
                weights = boundary_weights(form.coefficients(*rule[::2]), rule, frequency)
                outside[face.part].append((form, rule, weights))
        self.interior = _block(features, frame, inside)
        self.boundary: dict[Hashable, Block] = {
            statement.keys[part]: _block(features, frame, outside[part]) for part in sorted(outside)
        }

    def _check_fit(self, problem: Problem) -> None:
        statement = self.statement
        if self.features.dim != statement.dim:
            raise InputError(
                f"The features are {self.features.dim}D and the domain is {statement.dim}D. "
                "Make them with ps.RidgeFeatures.around(domain, resolution)."
            )
        nonlocal_ = not all(isinstance(each, Local) for each in statement.conditions)
        if (
            nonlocal_
            or statement.sources
            or getattr(problem.domain, "slits", ())
            or statement.partition.interfaces(statement.partition.cells)
        ):
            raise InputError(
                "One plain network cannot hold materials, slits, point sources, or periodic, "
                'floating or outgoing conditions. In place of features=, give basis="prescribed" '
                "to ps.solve: it puts the same kind of features on each patch."
            )

    def _means(self) -> Iterator[Array]:
        """For each body whose level is free, the row that makes its mean zero."""
        partition = self.statement.partition
        for (root,) in free_bodies(self.statement):
            points, weights, _ = partition.cells[root].rule(4 * self.features.resolution)
            physical = partition.frame.to_physical(points)
            runs = chunks(len(weights), len(self.features))
            weights = weights * self.statement.girths(points)
            yield np.sum([weights[None, run] @ self.features(*physical[:, run]) for run in runs], 0)

    def solve(self, regularization: float | None = None) -> Network:
        """The network with the least weighted residuals.

        `regularization` weighs the coefficients' norm, relative to that of the matrix.
        """
        squares = LeastSquares(len(self.features), self._dtype, self._max_memory)
        for block in (self.interior, *self.boundary.values()):
            for run in chunks(len(block.rhs), 1, BLOCK_ROWS):
                check_time()
                squares.add(block.rows(run), block.rhs[run], block.weights[run])
        for row in self._means():
            squares.add(row, np.zeros(1))
        return Network(self.features, squares.solve(regularization))

    def __repr__(self) -> str:
        rows = sum(len(block.rhs) for block in (self.interior, *self.boundary.values()))
        return f"<ResidualSystem of {rows} rows by {len(self.features)} features>"


def assemble(problem: Problem, features: RidgeFeatures) -> ResidualSystem:
    """Apply `problem` to each of the `features`, for study or for your own linear algebra."""
    return ResidualSystem(problem, features)


def _block(
    features: RidgeFeatures, frame: Frame, pieces: Sequence[tuple[Form, Rule, Array]]
) -> Block:
    """Pieces of one operator, joined and brought back to physical coordinates."""
    forms, rules, weights = zip(*pieces)
    operators = [
        form.operator(points) if normals is None else form.coefficients(points, normals)
        for form, (points, _, normals) in zip(forms, rules)
    ]
    terms = []
    for order, parts in enumerate(zip(*operators)):
        spread = [
            np.broadcast_to(0 if part is None else part, (*[features.dim] * order, len(each)))
            for part, each in zip(parts, weights)
        ]
        is_absent = all(part is None for part in parts)
        terms.append(None if is_absent else np.concatenate(spread, axis=-1) * frame.scale**order)
    return Block(
        features,
        frame.to_physical(np.hstack([rule.points for rule in rules])),
        Coefficients(*terms),
        np.concatenate([form.data(rule.points, rule.normals) for form, rule in zip(forms, rules)]),
        np.concatenate(weights),
    )
