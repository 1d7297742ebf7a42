"""The edges and slits of a planar domain as plain data, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pdesolve.geometry.planar.curves import Conic, Path, Spline
from pdesolve.geometry.planar.edges import Edge, Side


def to_record(edges: Sequence[Edge], slits: Sequence[Edge]) -> dict[str, Any]:
    """Arrays and JSON values. An edge's `links` number its side and its curve.

    Curve 0 is a line; the conics follow, and then the splines, whose arrays are laid end to end.
    """
    curves = dict.fromkeys(edge.curve for edge in edges)
    conics = [curve for curve in curves if isinstance(curve, Conic)]
    splines = [curve for curve in curves if isinstance(curve, Spline)]
    ordered: list[Path | None] = [None, *conics, *splines]
    numbers = {curve: number for number, curve in enumerate(ordered)}
    sides = {side: number for number, side in enumerate(dict.fromkeys(e.side for e in edges))}
    return {
        "slits": [[e.a.real, e.a.imag, e.b.real, e.b.imag, list(e.names)] for e in slits],
        "sides": [
            [list(map(list, names)), sorted(left), None if right is None else sorted(right)]
            for names, left, right in sides
        ],
        "ends": np.array([(edge.a, edge.b) for edge in edges]),
        "ranges": np.array([(edge.t0, edge.t1) for edge in edges]),
        "links": np.array([(sides[edge.side], numbers[edge.curve]) for edge in edges]),
        "conics": np.array([(c.center, c.first, c.second) for c in conics], dtype=complex),
        "spline_shapes": np.array([s.coefficients.shape for s in splines], dtype=int),
        "breaks": np.concatenate([[], *(s.breaks for s in splines)]),
        "coefficients": np.concatenate([[], *(s.coefficients.ravel() for s in splines)]),
    }


def edges_from(record: Mapping[str, Any]) -> tuple[list[Edge], list[Edge]]:
    """The inverse of `to_record`, bit for bit."""
    for key in ("anchor", "noise", "ends", "ranges", "conics", "breaks", "coefficients"):
        if not np.isfinite(record[key]).all():
            raise ValueError(f"its {key} are not finite")
    curves: list[Path | None] = [None, *(Conic(*row) for row in record["conics"].tolist())]
    breaks, coefficients = record["breaks"], record["coefficients"]
    for panels, terms in record["spline_shapes"].tolist():
        table = coefficients[: panels * terms].reshape(panels, terms)
        curves.append(Spline(breaks[: panels + 1].reshape(panels + 1), table))
        breaks, coefficients = breaks[panels + 1 :], coefficients[panels * terms :]
    sides = [
        Side(
            tuple((str(name), int(owner)) for name, owner in names),
            frozenset(left),
            None if right is None else frozenset(right),
        )
        for names, left, right in record["sides"]
    ]
    rows = zip(*(record[key].tolist() for key in ("ends", "ranges", "links")), strict=True)
    edges = [
        Edge(a, b, sides[side], curves[curve], t0, t1) for (a, b), (t0, t1), (side, curve) in rows
    ]
    outline = [edge for edge in edges if edge.side.right is None]
    if {edge.a for edge in outline} != {edge.b for edge in outline}:
        raise ValueError("its outline is open")
    slits = [
        Edge(complex(x0, y0), complex(x1, y1), Side(tuple((str(name), 0) for name in names)))
        for x0, y0, x1, y1, names in record.get("slits", ())
    ]
    if not all(0 < slit.measure < np.inf for slit in slits):
        raise ValueError("a slit has no finite length")
    return edges, slits
