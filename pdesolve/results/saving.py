"""`save`, of a solution or a series.

Files must open in every later release. So they hold the mathematics, with the names that
docs/formats.md gives, and rely on no order or scaling that the geometry happens to choose.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch
from pdesolve.equations.fields import LONE
from pdesolve.geometry.interface import Frame
from pdesolve.results import archive
from pdesolve.results.patchwork import Patchwork
from pdesolve.results.piece import WholePiece
from pdesolve.results.report import Report
from pdesolve.results.spots import Spot
from pdesolve.results.stored_functions import (
    Record,
    field_record,
    network_record,
    polynomial_record,
)
from pdesolve.spaces.legendre import degrees

COUNTS = ("patches", "unknowns", "singular", "coupled")
FIGURES = ("memory", "seconds", "error_estimate")
ROUND = {"patches": int, "unknowns": int, "estimate": float, "seconds": float}


def save(solution: Patchwork, path: str | os.PathLike[str]) -> None:
    contents = {"domain": solution.domain.record(), **_solution_record(solution, {})}
    archive.write(archive.as_path(path), contents)


def save_series(
    stacks: Sequence[tuple[Patchwork, Array]],
    report: Report,
    labels: dict[str, Array],
    path: str | os.PathLike[str],
) -> None:
    """labels: the times of a `History`, or the values and errors of `Modes`."""
    if report.error_estimate is None:
        report = replace(report, error_estimate=np.inf)
    contents: Record = {"domain": stacks[0][0].domain.record(), "report": _report_record(report)}
    contents |= {name: np.asarray(each) + 0.0 for name, each in labels.items()}
    contents["stacks"] = [_stack_record(*each) for each in stacks]
    archive.write(archive.as_path(path), contents, version=3)


def _stack_record(first: Patchwork, coefficients: Array) -> Record:
    count, patches, *_, size = coefficients.shape
    rows = coefficients.reshape(count, patches, -1, size).swapaxes(0, 1)
    record = _solution_record(first, dict(zip(first.pieces, rows)))
    return {**record, "terms": np.array(degrees(first.domain.dim, first.patches[0].degree))}


def _solution_record(solution: Patchwork, members: dict[Branch, Array]) -> Record:
    """All but its domain. members: for each patch of a stack, the coefficients of all."""
    first = solution.patches[0]
    _ = solution.error_estimate  # A loaded solution has no equation to compute it from.
    contents: Record = {
        "regions": [each if isinstance(each, str) else each.record() for each in solution.regions],
        "complex": bool(solution.is_complex),
        "axisymmetric": solution.axisymmetric,
        "contacts": solution.has_contacts,
        "report": _report_record(solution.report),
        **{name: np.array(value + 0.0) for name, value in solution.now.items()},
    }
    if solution.fields.unknowns != LONE.unknowns:
        contents["unknowns"] = [each._asdict() for each in solution.fields.unknowns]
    if solution.lags:
        contents["lags"] = solution.lags
    if solution.spots is not None:
        contents["spots"] = [_spot_record(spot, solution.frame) for spot in solution.spots]
    if isinstance(first, WholePiece):
        contents["network"] = network_record(first.network)
    else:
        assert solution.layout is not None
        contents.update(solution.frame._asdict())
        contents.update(bends=bool(solution.layout.bends), mild=bool(solution.layout.mild))
        contents.update(cells=[_cell_record(root, solution, members) for root in solution.roots])
    return contents


def _spot_record(spot: Spot, frame: Frame) -> Record:
    return {
        "kind": spot.kind,
        "exponent": float(spot.exponent),
        "point": frame.to_physical(spot.point[:, None])[:, 0],
        "axis": spot.axis * frame.scale,
        "radius": float(spot.radius * frame.scale),
    }


def _cell_record(branch: Branch, solution: Patchwork, members: dict[Branch, Array]) -> Record:
    cell = branch.cell
    points, weights, _ = cell.rule(3)
    record: Record = {
        "box": np.array([cell.lower, cell.upper]),
        "inside": points[:, weights.argmax()],
    }
    if branch.children:
        parts = [_cell_record(child, solution, members) for child in branch.children]
        return {**record, "axis": branch.axis, "position": branch.position, "cells": parts}
    if members:
        record["members"] = members[branch]
    piece: Any = solution.pieces[branch]
    function = polynomial_record(piece) if solution.lags else field_record(piece.field)
    return {**record, "degree": piece.degree, "function": function}


def _report_record(report: Report) -> Record:
    record = {name: getattr(report, name) for name in (*COUNTS, *FIGURES, "degrees", "residual")}
    rounds = [{name: getattr(each, name) for name in ROUND} for each in report.history]
    record["goal_errors"] = list(report.goal_errors)
    return {**record, "history": rounds, "tol": report.tol, "form": report.form}
