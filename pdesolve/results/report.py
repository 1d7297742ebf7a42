"""Sizes, residuals and timings of a solve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pdesolve.memory import readable_size


class Round(NamedTuple):
    """One solve of an adaptive run, and the seconds since the run began."""

    patches: int
    unknowns: int
    estimate: float
    seconds: float


@dataclass(frozen=True, repr=False)
class Report:
    """What a solve took.

    degrees: the lowest and the highest among the patches.
    unknowns: all of them. `singular` multiply singular functions; `coupled` join the global solve.
    memory: a bound on the bytes in the solve's own arrays.
    residual: the weighted residual on fresh points, relative to the solution's L² norm.
    error_estimate, residual: None until the estimate has been computed.
    tol: the tolerance that the solve was held to, if any.
    goal_errors: the estimate for each of the `goals`, if there were any.
    form: "least_squares" or "energy".
    """

    patches: int
    degrees: tuple[int, int]
    unknowns: int
    singular: int
    coupled: int
    memory: float
    seconds: float
    error_estimate: float | None = None
    residual: float | None = None
    history: Sequence[Round] = ()
    tol: float | None = None
    form: str = "least_squares"
    goal_errors: tuple[float, ...] = ()

    def __repr__(self) -> str:
        low, high = self.degrees
        goals = ", ".join(map(_figure, self.goal_errors))
        rows = {
            "form": self.form.replace("_", " "),
            "patches": f"{self.patches:,}, of degree {low}" + f" to {high}" * (high > low),
            "unknowns": f"{self.unknowns:,} ({self.singular:,} singular, {self.coupled:,} coupled)",
            "error estimate": _figure(self.error_estimate),
            **({"goal errors": goals} if goals else {}),
            "residual": _figure(self.residual),
            "rounds": max(1, len(self.history)),
            "memory": readable_size(self.memory),
            "time": f"{self.seconds:.3g} s",
        }
        return "\n".join(f"{name:16}{value}" for name, value in rows.items())


def _figure(value: float | None) -> str:
    return "not computed" if value is None else f"{value:.1e}"
