"""`load`, of what any release has saved."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.layout import Branch, Layout, leaves
from pdesolve.equations.fields import LONE, Fields, Unknown
from pdesolve.geometry.domain import Domain
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.records import restore
from pdesolve.results import archive
from pdesolve.results.history import History
from pdesolve.results.modes import Modes
from pdesolve.results.piece import PatchPiece, Piece, WholePiece
from pdesolve.results.polynomial import PolynomialPiece
from pdesolve.results.report import Report, Round
from pdesolve.results.saving import COUNTS, FIGURES, ROUND
from pdesolve.results.series import Stack
from pdesolve.results.solution import Solution
from pdesolve.results.spots import KINDS, Spot
from pdesolve.results.stored_functions import (
    Move,
    Record,
    bounded,
    checked,
    family_from,
    field_from,
    network_from,
    polynomial_from,
)
from pdesolve.spaces.legendre import degrees


def load(path: str | os.PathLike[str]) -> Solution | History | Modes:
    """The solution, history or modes that `save` wrote. Nothing in the file is run."""
    with archive.reading(archive.as_path(path)) as contents:
        domain = restore(contents["domain"])
        if "stacks" not in contents:
            return _solution_from(contents, domain, {})
        stacks = [_stack_from(record, domain) for record in contents["stacks"]]
        if len({each.first.fields.unknowns for each in stacks}) != 1:
            raise ValueError("its members do not have the same unknowns")
        count = sum(len(each.coefficients) for each in stacks)
        report = _report_from(contents["report"])
        if "times" in contents:
            return History(checked(contents["times"], count), stacks, report)
        (stack,), values = stacks, checked(contents["values"], count, kinds="fc")
        return Modes(values, np.asarray(contents["errors"], float).reshape(count), stack, report)


def _stack_from(record: Record, domain: Domain) -> Stack:
    members: dict[Branch, Array] = {}
    first = _solution_from(record, domain, members)
    (degree,) = {piece.degree for piece in first.patches}
    wanted = np.array(degrees(domain.dim, degree))
    stored = checked(record["terms"], *wanted.shape, kinds="i")
    order = np.lexsort(stored)[np.argsort(np.lexsort(wanted))]
    if not first.lags or (stored[:, order] != wanted).any():
        raise ValueError("its members are no Legendre series of the degree of their patches")
    shape, kinds = (first.fields.count, len(order)), "fc" if first.is_complex else "f"
    rows = [checked(members[each], None, *shape, kinds=kinds)[..., order] for each in first.pieces]
    found = np.stack(rows, axis=1, dtype=complex if first.is_complex else float)
    return Stack(first, found if first.field_axis else found[:, :, 0])


def _solution_from(contents: Record, domain: Domain, members: dict[Branch, Array]) -> Solution:
    dtype = complex if contents["complex"] else float
    regions = [each if isinstance(each, str) else restore(each) for each in contents["regions"]]
    angle = float(checked(contents.get("angle", 0.0))) if domain.dim == 2 else 0.0
    partition, layout = domain.partition(regions, angle=angle), None
    frame, roots = partition.frame, [Branch(c, root) for root, c in enumerate(partition.cells)]
    report = _report_from(contents["report"])
    fields, lags = _unknowns_from(contents)
    pieces: list[Piece]
    if "network" in contents:
        network = network_from(contents["network"], domain.dim, dtype)
        pieces = [WholePiece(frame, partition.cells, network)] * len(roots)
    else:
        pieces = _patches(contents, frame, roots, dtype, len(lags), members)
        plans = tuple(root.plan() for root in roots)
        layout = Layout(
            domain.dim,
            plans,
            bool(contents["bends"]),
            bool(contents["mild"]),
            report.form,
            angle,
        )
    solution = Solution(domain, regions, roots, pieces, layout, report, dtype is complex)
    solution.axisymmetric = bool(contents.get("axisymmetric")) and domain.dim == 2
    solution.has_contacts = bool(contents.get("contacts"))
    solution.fields, solution.lags = fields, lags
    for piece in pieces if solution.axisymmetric else ():
        piece.radial = fields.radial
    if "spots" in contents:
        solution.spots = [_spot_from(record, frame) for record in contents["spots"]]
    if "t" in contents:
        solution.time = float(checked(contents["t"]))
    if "eigenvalue" in contents:
        solution.eigenvalue = checked(contents["eigenvalue"], kinds="fc").item()
    return solution


def _unknowns_from(contents: Record) -> tuple[Fields, tuple[int, ...]]:
    """With their `Solution.lags`."""
    unknowns = [Unknown(each["name"], each["size"]) for each in contents.get("unknowns", ())]
    for name, size in unknowns:
        if not (isinstance(name, str) and name and (size is None or bounded(size, 3))):
            raise ValueError("an unknown has no name or no components")
    if len({each.name for each in unknowns}) < len(unknowns):
        raise ValueError("two unknowns have one name")
    fields = Fields(unknowns) if unknowns else LONE
    lags = tuple(bounded(each, 2) for each in contents.get("lags", ()))
    if fields.count != max(len(lags), 1) or (lags and "network" in contents):
        raise ValueError("its unknowns do not fit its functions")
    return fields, lags


def _spot_from(record: Record, frame: Frame) -> Spot:
    if record["kind"] not in KINDS:
        raise ValueError("a singular place is of no known kind")
    point, axis = (checked(record[name], len(frame.origin)) for name in ("point", "axis"))
    exponent, radius = (float(checked(record[name])) for name in ("exponent", "radius"))
    point = frame.to_unit(point[:, None])[:, 0]
    return Spot(record["kind"], exponent, point, axis / frame.scale, radius / frame.scale)


def _patches(
    contents: Record,
    frame: Frame,
    roots: list[Branch],
    dtype: type,
    count: int,
    members: dict[Branch, Array],
) -> list[Piece]:
    """Split `roots` as the stored cells were, and give each leaf its function.

    count: how many Legendre series that has; none for a ridge function.
    members: gains the coefficients of a stack on each leaf.
    """
    pieces: dict[Branch, Piece] = {}
    shift = frame.to_unit(checked(contents["origin"], len(frame.origin))[:, None])[:, 0]
    move = Move(float(contents["scale"]) / frame.scale, shift)
    pending = _matched(contents["cells"], roots, move)
    while pending:
        record, branch = pending.pop()
        if "cells" in record:
            axis = bounded(record["axis"], len(shift) - 1)
            position = move.factor * float(checked(record["position"])) + shift[axis]
            pending += _matched(record["cells"], branch.split(axis, position), move)
            continue
        branch.degree, function = bounded(record["degree"]), record["function"]
        if "members" in record:
            members[branch] = record["members"]
        if count:
            series = polynomial_from(function, move, dtype, count, branch.degree)
            pieces[branch] = PolynomialPiece(frame, branch.cell, family_from(function), series, ())
        else:
            field = field_from(function, move, dtype)
            pieces[branch] = PatchPiece(frame, branch.cell, branch.degree, field)
    return [pieces[branch] for branch in leaves(roots)]


def _matched(
    records: Sequence[Record], branches: Sequence[Branch], move: Move
) -> list[tuple[Record, Branch]]:
    """Each stored cell with the branch that has its box and, if several have, its inner point."""
    boxes = np.array([(branch.cell.lower, branch.cell.upper) for branch in branches])
    pairs = []
    for record in records:
        box, inside = move.points(record["box"], 2), move.points(record["inside"])[:, None]
        gaps = abs(boxes - box).max(axis=(1, 2))
        alike = np.flatnonzero(gaps <= 1e-6 * (box[1] - box[0]).max() + 1e-13).tolist()
        if len(alike) > 1:
            alike = [index for index in alike if branches[index].cell.contains(inside, 0.0)[0]]
        pairs += [(record, branches[index]) for index in alike[:1]]
    if not len(records) == len(branches) == len({branch for _, branch in pairs}):
        raise ValueError("its patches do not fit its domain")
    return pairs


def _report_from(record: Record) -> Report:
    numbers: Record = {name: int(record[name]) for name in COUNTS}
    numbers.update({name: float(record[name]) for name in FIGURES})
    low, high = map(int, record["degrees"])
    rounds = [
        {name: kind(each[name]) for name, kind in ROUND.items()} for each in record["history"]
    ]
    return Report(
        degrees=(low, high),
        residual=None if record["residual"] is None else float(record["residual"]),
        history=tuple(Round(**each) for each in rounds),
        tol=None if record.get("tol") is None else float(record["tol"]),
        form="energy" if record.get("form") == "energy" else "least_squares",
        goal_errors=tuple(map(float, record.get("goal_errors", ()))),
        **numbers,
    )
