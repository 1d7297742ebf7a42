"""Users' NumPy functions: their values, and their gradients from values inside a region."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from pdesolve.arrays import Array
from pdesolve.errors import InputError

Inside = Callable[[Array], Array]
"""Which physical points (d, m) lie in a closed region."""

_NODES = 14
_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Timed:
    """A callable whose parameter `t` is the time. In a steady problem that name means nothing."""

    __wrapped__: Callable[..., Any] = field(hash=False)

    def __call__(self, *coordinates: Any, **options: Any) -> Any:
        return self.__wrapped__(*coordinates, **options)

    @property
    def __name__(self) -> str:
        return getattr(self.__wrapped__, "__name__", "<callable>")


def timed(function: Callable[..., Any]) -> Callable[..., Any]:
    with suppress(TypeError, ValueError):
        if "t" in inspect.signature(function).parameters and not isinstance(function, Timed):
            return Timed(function)
    return function


@dataclass(unsafe_hash=True)
class Sampled:
    """One component of what a callable returns. It gets the normals if it has room for them.

    stacks: whether it takes one array of points (m, d), as SciPy's interpolators do.
    time: what it gets as `t`, or None unless it is `Timed`.
    """

    function: Callable[..., Any] = field(hash=False)
    component: tuple[int, ...]
    takes_normals: bool
    stacks: bool = False
    _options: dict[str, bool] = field(default_factory=dict, compare=False)
    time: Any = field(default=None, compare=False)
    _is_uniform: bool = field(default=False, compare=False)
    _unchecked: int = field(default=64, compare=False)
    _is_pointwise: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, function: Callable[..., Any], component: tuple[int, ...], dim: int) -> Sampled:
        if isinstance(function, np.ufunc) and function.nin != dim:
            # It would take the second coordinate for its output array.
            name = function.__name__
            raise InputError(f"Say what {name} acts on, as in lambda x, y: np.{name}(x).")
        try:
            parameters = inspect.signature(function).parameters
        except (TypeError, ValueError):
            return cls(function, component, False)
        is_timed = isinstance(function, Timed)
        others = [p for p in parameters.values() if not (is_timed and p.name == "t")]
        kinds = [p.kind for p in others if p.default is p.empty]
        required = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)
        is_open = inspect.Parameter.VAR_POSITIONAL in kinds or "y" in parameters
        # SciPy's bivariate splines would evaluate on the grid of all pairs.
        has_grid = "grid" in parameters and parameters["grid"].default is True
        if dim == 1 and required == 2 and "y" in parameters:
            raise InputError("A callable takes y, but the domain is one-dimensional. Write f(x).")
        options = {"grid": False} if has_grid else {}
        stacks = required == 1 and dim > 1 and not is_open
        time, is_uniform = 0.0 if is_timed else None, is_timed and not kinds
        return cls(function, component, required == 2 * dim, stacks, options, time, is_uniform)

    @property
    def name(self) -> str:
        return f"The callable {getattr(self.function, '__name__', type(self.function).__name__)}"

    def call(self, coordinates: Any) -> Any:
        """What the function returns for one array or number per coordinate."""
        options = self._options if self.time is None else {**self._options, "t": self.time}
        if self._is_uniform:
            return self.function(**options) + 0 * coordinates[0]
        return self.function(
            *([np.array(coordinates).T] if self.stacks else coordinates), **options
        )

    def __call__(self, points: Array, normals: Array | None = None) -> Array:
        """Real or complex values (m,). A function of one point is called point by point."""
        dim, count = points.shape
        if not count:
            return np.empty(0)
        if (self.component or self.stacks) and count == dim:  # Or points could pass for components.
            twice = None if normals is None else np.tile(normals, 2)
            return self(np.tile(points, 2), twice)[:count]
        given = [points] if normals is None or not self.takes_normals else [points, normals]
        arguments = np.vstack(given)
        try:
            values = None if self._is_pointwise else self._at_once(arguments, dim)
            if values is None:
                each = (self._pick(self.call(point), dim) for point in arguments.T.tolist())
                values = np.array([value.squeeze() for value in each])
        except Exception as error:
            form = f"f({', '.join('xyz'[:dim])}), with one NumPy array per coordinate"
            raise InputError(
                f"{self.name} failed with {type(error).__name__}: {error}. It is called as "
                f"{form}, or if it has one argument, with an array of points (m, {dim})."
            ) from error
        if values.dtype.kind not in "biufc" or values.shape != (count,):
            raise InputError(
                f"{self.name} returned {values.dtype} values of shape {values.shape} for {count} "
                f"points. It must return one number per point ({', '.join('xyz'[:dim])}); give a "
                "matrix as nested lists."
            )
        return values.astype(complex if values.dtype.kind == "c" else float, copy=False)

    def _at_once(self, arguments: Array, dim: int) -> Array | None:
        """The values from one call, unless they are not those of the points taken alone.

        np.linalg.norm([x, y]), for one, sums over all the points.
        """
        count = arguments.shape[1]
        try:  # With a copy, because the callable may change its arguments.
            values = self._pick(result := self.call(arguments.copy()), dim)
        except (TypeError, ValueError, IndexError):
            return None
        if not values.ndim and self.component and _holds_an_array(result):
            values = np.full(count, values)  # A constant entry of a vector or matrix.
        values = values.reshape(-1) if values.shape == (count, 1) else values
        if values.shape != (count,) or values.dtype.kind not in "biufc":
            return None
        checks = min(count, self._unchecked, 16)
        self._unchecked -= checks
        slack = 1e-5 * np.fmax.reduce(abs(values + 0.0))
        for index in np.linspace(0, count - 1, checks).astype(int):
            with suppress(TypeError, ValueError, IndexError):
                alone = self._pick(self.call(arguments[:, [index]]), dim) + 0.0
                self._is_pointwise |= bool((abs(alone - values[index]) > slack).any())
        return None if self._is_pointwise else values

    def _pick(self, result: Any, dim: int) -> Array:
        if self.stacks and self.component and isinstance(result, np.ndarray):
            result = np.moveaxis(result, 0, -1) if result.ndim > len(self.component) else result
        for index in self.component:
            if np.isscalar(result) or len(result) != dim:
                kind = "a vector" if len(self.component) == 1 else "a matrix"
                raise ValueError(f"it must return {kind} here, with {dim} entries along each axis")
            result = result[index]
        if isinstance(result, sp.Expr):
            result = float(result) if result.is_real else complex(result)
        values = np.asarray(result)
        if isinstance(result, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(result), np.nan, values)
        if values.dtype == object:
            raise TypeError(f"it returned {type(result).__name__}, not numbers")
        return values


def _holds_an_array(result: Any) -> bool:
    if isinstance(result, list | tuple):
        return any(map(_holds_an_array, result))
    return np.size(result) > 9


def gradient(function: Sampled, points: Array, inside: Inside, size: float) -> Array:
    """The gradient (d, m), by Chebyshev differentiation along d segments through each point.

    Segments stay in the region, of diameter about `size`, and shrink until the function is resolved
    on them. Long ones are best: rounding errors grow as the inverse of the length.
    """
    if function.takes_normals:
        raise InputError(f"{function.name} uses the normal, so it cannot be differentiated.")
    result = np.full(points.shape, np.nan, dtype=complex)
    errors = np.full(points.shape[1], np.inf)
    pending, is_complex = np.arange(points.shape[1]), False
    for length in size / 8 / 4.0 ** np.arange(16):
        done = np.zeros(len(pending), dtype=bool)
        for which, directions, nodes, centred in _segments(points[:, pending], length, inside):
            values = function(nodes.reshape(len(points), -1)).reshape(nodes.shape[1:])
            is_complex |= np.iscomplexobj(values)
            _, slope_row, tail_rows = _stencil(centred)
            changes = values - values[..., :1]
            tail = np.abs(changes @ tail_rows.T).max(axis=(1, 2))
            magnitude = np.abs(values).max(axis=(1, 2))
            error = (tail + _EPSILON * magnitude) * np.abs(slope_row).sum() / length
            better = error < errors[pending[which]]
            slopes = (changes[better] @ slope_row)[..., None] / length
            improved = pending[which[better]]
            result[:, improved] = np.linalg.solve(directions[better], slopes)[..., 0].T
            errors[improved] = error[better]
            # A small tail that has stopped paying for shorter segments is the function's own noise.
            done[which] = tail <= np.where(better, 16 * _EPSILON, 1e-9) * magnitude
        pending = pending[~done]
        if not len(pending):
            break
    return result if is_complex else result.real


@functools.cache
def _stencil(centred: bool) -> tuple[Array, Array, Array]:
    """Nodes on a unit segment; rows that give the slope at 0, and the last two coefficients."""
    nodes = chebyshev.chebpts2(_NODES)
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))
    origin = 0 if centred else -1
    slope = 2 * chebyshev.chebval(origin, chebyshev.chebder(to_series))
    return (nodes - origin) / 2, slope, to_series[-2:]


@functools.cache
def _compass(dim: int) -> Array:
    """Unit vectors (n, d) in all directions: 48 in 2D and 98 in 3D."""
    reach = 6 if dim == 2 else 2
    steps = np.array(list(itertools.product(range(-reach, reach + 1), repeat=dim)))
    steps = steps[np.abs(steps).max(axis=1) == reach]
    return steps / np.linalg.norm(steps, axis=1, keepdims=True)


def _segments(
    points: Array, length: float, inside: Inside
) -> list[tuple[Array, Array, Array, bool]]:
    """Groups of (point indices, directions (n, d, d), nodes (d, n, d, nodes), centred).

    Segments are centred along the axes where they fit, and otherwise start at the point.
    """
    dim, groups = len(points), []
    left = np.arange(points.shape[1])
    for centred in (True, False):
        if centred:
            directions = np.broadcast_to(np.eye(dim), (len(left), dim, dim))
        else:
            directions = _open_directions(points[:, left], length, inside)
        steps = length * np.moveaxis(directions, 2, 0)[..., None] * _stencil(centred)[0]
        nodes = points[:, left, None, None] + steps
        fits = inside(nodes.reshape(dim, -1)).reshape(len(left), -1).all(axis=1)
        fits &= np.abs(np.linalg.det(directions)) > 1e-3
        if fits.any():
            groups.append((left[fits], directions[fits], nodes[:, fits], centred))
        left = left[~fits]
        if not len(left):
            break
    return groups


def _open_directions(points: Array, length: float, inside: Inside) -> Array:
    """For each point, d directions (m, d, d) that end inside and are far from parallel."""
    dim, count = points.shape
    compass = _compass(dim)
    ends = points[:, :, None] + length * compass.T[:, None]
    candidates = compass * inside(ends.reshape(dim, -1)).reshape(count, -1, 1)
    scores = np.einsum("mnd,md->mn", candidates, candidates.sum(axis=1)) + 1e-3 * (
        candidates**2
    ).sum(2)
    remainders, chosen, rows = candidates, [], np.arange(count)
    for _ in range(dim):
        best = scores.argmax(axis=1)
        chosen.append(candidates[rows, best])
        axis = remainders[rows, best]
        axis = axis / np.maximum(np.linalg.norm(axis, axis=1, keepdims=True), _EPSILON)
        remainders = remainders - (remainders @ axis[..., None]) * axis[:, None]
        scores = (remainders**2).sum(axis=2)
    return np.stack(chosen, axis=1)
