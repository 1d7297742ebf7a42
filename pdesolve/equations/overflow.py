"""Programs whose steps overflow though their results do not, as in cosh(1000 x) / cosh(1000).

Here each value is a pair (m, s) that stands for m exp(s), with s real.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

GROWING = (sp.exp, sp.sinh, sp.cosh, sp.besseli)
Scaled = tuple[Any, Any]


def rescaled_run(
    steps: Sequence[Any], start: Sequence[Any], exact: Mapping[int, sp.Expr], outputs: Sequence[int]
) -> list[Any]:
    """The `outputs` of a `Program`, whose memory holds its constants and inputs at the `start`."""
    memory: list[Scaled] = [(value, 0.0) for value in start]
    for place, constant in exact.items():
        size = sp.Abs(value := constant.evalf(20))
        phase = complex(value / size)
        memory[place] = phase if phase.imag else phase.real, float(sp.log(size))
    for place, kind, function, arguments in steps:
        given = [memory[argument] for argument in arguments]
        if kind in _RULES:
            memory[place] = _RULES[kind](*given)
        else:
            memory[place] = function(*map(_plain, given)), 0.0
    return [_plain(memory[place]) for place in outputs]


def _plain(value: Scaled) -> Any:
    mantissa, scale = value
    return np.where(mantissa == 0, 0, mantissa * np.exp(scale))[()] if np.any(scale) else mantissa


def _sum(first: Scaled, second: Scaled) -> Scaled:
    scale = np.maximum(first[1], second[1])
    return first[0] * np.exp(first[1] - scale) + second[0] * np.exp(second[1] - scale), scale


def _exponentials(argument: Scaled, rising: float, falling: float) -> Scaled:
    """rising exp(a) + falling exp(-a)."""
    value = _plain(argument)
    if not falling:
        return np.exp(value - value.real), value.real
    scale = abs(value.real)
    return rising * np.exp(value - scale) + falling * np.exp(-value - scale), scale


def _power(base: Scaled, exponent: Scaled) -> Scaled:
    power = _plain(exponent)
    phase, scale = _exponentials((base[1] * power, 0.0), 1, 0)
    return base[0] ** power * phase, scale


_RULES: dict[Any, Any] = {
    sp.Add: _sum,
    sp.Mul: lambda first, second: (first[0] * second[0], first[1] + second[1]),
    sp.Pow: _power,
    np.reciprocal: lambda value: (1 / value[0], -value[1]),
    sp.sqrt: lambda value: (np.sqrt(value[0]), value[1] / 2),
    sp.log: lambda value: (np.log(value[0]) + value[1], 0.0),
    sp.exp: lambda value: _exponentials(value, 1, 0),
    sp.cosh: lambda value: _exponentials(value, 0.5, 0.5),
    sp.sinh: lambda value: _exponentials(value, 0.5, -0.5),
    sp.besseli: lambda n, value: (special.ive(_plain(n), _plain(value)), abs(_plain(value).real)),
}
