"""Checks of the numbers and names that describe a feature space."""

import math
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from pdesolve.arrays import Array, read_only
from pdesolve.errors import InputError


def checked_count(name: str, value: Any) -> int:
    """A positive integer."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a positive integer, like 8; got {value!r}.")
    return int(value)


def checked_size(name: str, value: Any, *, zero: bool = False) -> float:
    """A finite number above zero or, with `zero`, not below it."""
    try:
        size = math.nan if isinstance(value, bool | str | complex) else float(value)
    except (TypeError, ValueError):
        size = math.nan
    if not (0 < size < math.inf or (zero and size == 0)):
        bound = "zero or more" if zero else "above zero"
        raise InputError(f"{name} must be a finite number, {bound}; got {value!r}.")
    return size


def checked_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}.")
    return value


def checked_reals(name: str, value: Any, shape: tuple[int, ...] | None = None) -> Array:
    """A read-only copy, finite and of `shape`; by default a point."""
    try:
        array = np.array(np.nan if np.iscomplexobj(value) else value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    fits = array.shape == shape if shape else array.ndim == 1 and len(array) >= 1
    if not (fits and np.isfinite(array).all()):
        wanted = f"of shape {shape}" if shape else "like (0, 0)"
        raise InputError(f"{name} must be finite real numbers {wanted}; got {value!r}.")
    return read_only(array)
