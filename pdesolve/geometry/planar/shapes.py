"""The planar shapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdesolve.arrays import Array
from pdesolve.errors import InputError
from pdesolve.geometry.checks import as_length, as_point
from pdesolve.geometry.names import check_name
from pdesolve.geometry.planar.curves import EPSILON, Conic
from pdesolve.geometry.planar.domains import PlanarDomain, anchor_for
from pdesolve.geometry.planar.edges import Edge, Side, area
from pdesolve.geometry.planar.loops import merge_collinear
from pdesolve.geometry.planar.outlines import check_simple

_UNNAMED = Side()
_RECTANGLE_SIDES = [Side(((name, 1),)) for name in ("bottom", "right", "top", "left")]


def _side(name: object) -> Side:
    return _UNNAMED if name is None else Side(((check_name(name), 0),))


def _label(shape: str, name: str | None, *arguments: object) -> str:
    return f"{shape}({', '.join(map(str, arguments))}{'' if name is None else f', name={name!r}'})"


def _ring(points: Sequence[complex], sides: Sequence[Side]) -> list[Edge]:
    return [
        Edge(a, b, side) for a, b, side in zip(points, [*points[1:], points[0]], sides) if a != b
    ]


def _anticlockwise(edges: list[Edge], signed_area: float) -> list[Edge]:
    return edges if signed_area > 0 else [edge.reversed(edge.side) for edge in reversed(edges)]


class Rectangle(PlanarDomain):
    """The rectangle between the corners `lower` and `upper`, each a point (x, y).

    Its sides are `left`, `right`, `bottom` and `top`. As for every shape, `name` names the whole
    boundary instead.
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike, *, name: str | None = None) -> None:
        x0, y0 = as_point(lower, 2, "A Rectangle's lower corner")
        x1, y1 = as_point(upper, 2, "A Rectangle's upper corner")
        label = _label("Rectangle", name, (x0, y0), (x1, y1))
        if x0 >= x1 or y0 >= y1:
            raise InputError(
                f"{label} is empty. Give the lower left corner, then the upper right one, like "
                "Rectangle((0, 0), (2, 1))."
            )
        anchor = anchor_for((x0, y0, x1, y1))
        corners = [complex(*point) - anchor for point in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))]
        sides = _RECTANGLE_SIDES if name is None else [_side(name)] * 4
        super().__init__(_ring(corners, sides), anchor, label)


class Ellipse(PlanarDomain):
    """The ellipse about `center`, with semi-axes `radii` along x and y. `name` names its rim."""

    def __init__(self, center: ArrayLike, radii: ArrayLike, *, name: str | None = None) -> None:
        middle = as_point(center, 2, "An Ellipse's center")
        sizes = as_point(radii, 2, "An Ellipse's radii")
        for radius in sizes:
            as_length(radius, "Each radius of an Ellipse")
        super().__init__(*_quarters(middle, sizes, name), _label("Ellipse", name, middle, sizes))


class Disk(PlanarDomain):
    """The disk of this `center` and `radius`. `name` names its boundary."""

    def __init__(self, center: ArrayLike, radius: float, *, name: str | None = None) -> None:
        middle, size = as_point(center, 2, "A Disk's center"), as_length(radius, "A Disk's radius")
        super().__init__(*_quarters(middle, (size, size), name), _label("Disk", name, middle, size))


def _quarters(
    center: Sequence[float], radii: Sequence[float], name: str | None
) -> tuple[list[Edge], complex]:
    (x, y), (wide, tall) = center, radii
    anchor = anchor_for((x - wide, y - tall, x + wide, y + tall))
    anchor = complex(anchor.real and x, anchor.imag and y)
    curve, side = Conic(complex(x, y) - anchor, complex(wide), 1j * tall), _side(name)
    tips = [curve.center + arm for arm in (wide, 1j * tall, -wide, -1j * tall, wide)]
    quarter = math.pi / 2
    edges = [
        Edge(tips[k], tips[k + 1], side, curve, k * quarter, (k + 1) * quarter) for k in range(4)
    ]
    return edges, anchor


class Polygon(PlanarDomain):
    """The polygon through `vertices` (n, 2), in either direction.

    `names` has one name, or None, for each side from the first vertex on. Equal names merge.
    `name` names the whole boundary instead.
    """

    def __init__(
        self,
        vertices: ArrayLike,
        names: Sequence[str | None] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        table = _vertex_table(vertices)
        (x0, y0), (x1, y1) = table.min(axis=0).tolist(), table.max(axis=0).tolist()
        anchor = anchor_for((x0, y0, x1, y1))
        points = (table.view(complex)[:, 0] - anchor).tolist()
        noise = EPSILON * max(-x0, -y0, x1, y1)
        for index in range(1, len(points)):
            # A vertex repeated but for rounding, as at the end of a sampled circle, makes no side.
            for other in (points[index - 1], points[0]):
                if abs(points[index] - other) <= 8 * noise:
                    points[index] = other
        edges = _ring(points, _polygon_sides(points, names, name))
        shown = list(map(tuple, table.tolist())) if len(table) <= 8 else f"<{len(table)} vertices>"
        label = _label("Polygon", name, shown)
        if len(edges) >= 3:
            check_simple(np.array([edge.a for edge in edges]), anchor, label)
        size = area(edges) if edges else 0.0
        if abs(size) <= 16 * noise * max(x1 - x0, y1 - y0):
            raise InputError(f"{label} has no area. Give three or more vertices not on one line.")
        super().__init__(merge_collinear(_anticlockwise(edges, size), 4 * noise), anchor, label)


def _vertex_table(vertices: Any) -> Array:
    try:
        table = np.array(vertices if hasattr(vertices, "__len__") else list(vertices))
        if table.dtype.kind not in "iufO":
            raise TypeError
        table = table.astype(float, order="C")
    except (TypeError, ValueError, OverflowError):
        table = np.empty(0)
    if table.ndim != 2 or table.shape[1] != 2 or len(table) < 3:
        raise InputError(
            "A Polygon takes three or more (x, y) pairs of real numbers, like [(0, 0), (1, 0), "
            f"(0, 1)]; got {vertices!r:.100}. Join separate arrays with np.column_stack([x, y])."
        )
    if not abs(table).max() < 1e60:
        index = np.flatnonzero(~(abs(table) < 1e60).all(axis=1))[0]
        raise InputError(
            f"Vertex {index} of the Polygon is {tuple(table[index].tolist())}. Coordinates must be "
            "finite, and below 1e60."
        )
    return table


def _polygon_sides(points: list[complex], names: Any, name: str | None) -> list[Side]:
    if names is None:
        return [_side(name)] * len(points)
    if name is not None:
        raise InputError("Give a Polygon either names= for its sides or name= for all, not both.")
    if isinstance(names, str | dict | set) or not hasattr(names, "__len__"):
        raise InputError(f"names= is a list with one name per side; got {names!r}. Try name=.")
    count = len(points) - (points[-1] == points[0])
    if len(names) not in (count, len(points)):
        raise InputError(
            f"The Polygon has {count} sides but {len(names)} names. Give one per side from the "
            "first vertex on, with None for a side that needs no name."
        )
    return [_side(entry) for entry in names]


class Curve(PlanarDomain):
    """The inside of the closed curve (`x_of_t`, `y_of_t`), given as SymPy expressions.

    `parameter` is (t, start, stop). Corners may be written with Abs, Min, Max or Piecewise.
    `name` names the curve.
    """

    def __init__(
        self, x_of_t: Any, y_of_t: Any, parameter: Any, *, name: str | None = None
    ) -> None:
        from pdesolve.geometry.planar.fitting import fit_outline
        from pdesolve.geometry.planar.formulas import compile_curve

        formula, start, stop = compile_curve(x_of_t, y_of_t, parameter)
        label = _label(
            "Curve", name, formula.text, f"({formula.variable}, {start:.9g}, {stop:.9g})"
        )
        edges, anchor, signed_area = fit_outline(formula, start, stop, _side(name), label)
        super().__init__(_anticlockwise(edges, signed_area), anchor, label)
