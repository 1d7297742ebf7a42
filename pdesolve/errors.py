"""The errors that pdesolve raises."""

from collections.abc import Mapping, Sequence
from typing import Any


class PDESolveError(Exception):
    """The base of every pdesolve error."""


class InputError(PDESolveError, ValueError):
    """Something the user wrote cannot be used."""


class IllPosedError(PDESolveError):
    """The problem has no unique solution."""


class ToleranceError(PDESolveError):
    """The tolerance is out of reach. `solution` is the best attempt, or None if none fitted."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class ConvergenceError(PDESolveError):
    """No solution of a nonlinear problem was found.

    solution: the last iterate. reached: how far continuation got, from 0 to 1.
    """

    def __init__(self, message: str, solution: Any = None, reached: float = 0.0) -> None:
        super().__init__(message)
        self.solution, self.reached = solution, reached


class SweepError(PDESolveError):
    """Some values of a sweep failed.

    results: one for each value, with None where it failed.
    errors: by the index of each such value, what it raised.
    """

    def __init__(
        self, message: str, results: Sequence[Any] = (), errors: Mapping[int, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.results, self.errors = list(results), dict(errors or {})
