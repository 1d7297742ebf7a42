"""Fine scans of boundary conditions, for their jumps and for witnesses of narrow features."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array
from pdesolve.discretisation.probes import OFFSET, batches, find_peaks, joined
from pdesolve.equations.interface import Form, Local, Statement
from pdesolve.geometry.interface import Cell, Corner, Face, Partition, Rule, Sector

# For formulas, whose narrow features are also read off them, and for callables.
_BOUNDARY_SPACING = (1 / 128, 1 / 8192)


def probe_boundary(
    statements: Sequence[Statement],
) -> tuple[list[Corner], dict[tuple[int, int], Rule]]:
    """The jumps in boundary data, and the witnesses by part and region."""
    corners: list[Corner] = []
    found: dict[tuple[int, int], list[Rule]] = defaultdict(list)
    for batch in batches(statements):
        scans = _scans(batch)
        _add_jumps(statements[0].partition, scans, corners)
        _add_witnesses(batch, scans, found)
    return corners, {key: joined(rules) for key, rules in found.items()}


class Scan(NamedTuple):
    """The data and coefficients (n, m) that vary along a planar face, at sorted `parameters`.

    regular: which parameters are evenly spaced. The others crowd at features of the formulas.
    """

    cell: Cell
    face: Face
    forms: Sequence[Form]
    parameters: Array
    regular: Array
    values: Array

    def at(self, parameters: Array) -> Array:
        return _on_boundary(self.forms, self.face.at(parameters))


def _scans(statements: Sequence[Statement]) -> list[Scan]:
    scans = []
    for cell, face, forms in _varying_faces(statements) if statements[0].dim == 2 else ():
        spacing = _BOUNDARY_SPACING[any(form.opaque for form in forms)]
        count = max(8, math.ceil(face.measure / spacing))
        even = (np.arange(count) + OFFSET) / count
        spots = np.concatenate([form.suspects_along(face) for form in forms])
        clusters = spots[:: 1 + len(spots) // 64, None] + _CLUSTER / count
        near = np.concatenate([spots, clusters.ravel()])
        parameters = np.concatenate([even, [1e-9, 1 - 1e-9], near[(near > 0) & (near < 1)]])
        parameters, origins = np.unique(parameters, return_index=True)
        values = _on_boundary(forms, face.at(parameters))
        scans.append(Scan(cell, face, forms, parameters, origins < count, values))
    return scans


_CLUSTER = np.outer([-1, 1], 0.7 * 3.0 ** -np.arange(16)).ravel()


def _add_witnesses(
    statements: Sequence[Statement], scans: Sequence[Scan], found: dict[tuple[int, int], list[Rule]]
) -> None:
    """Add the witnesses of boundary data and coefficients, by part and region."""
    for cell, face, _, parameters, regular, values in scans:
        peaks = np.flatnonzero(regular)[find_peaks(values[:, regular])[0]]
        chosen = np.concatenate([peaks, np.flatnonzero(~regular)[1:-1]])
        if len(chosen):
            points, speeds, normals = face.at(parameters[chosen])
            found[face.part, cell.region].append(
                Rule(points, speeds * np.gradient(parameters)[chosen], normals)
            )
    for cell, face, forms in _varying_faces(statements) if statements[0].dim == 3 else ():
        rule = face.rule(math.ceil((24 << any(form.opaque for form in forms)) * face.measure**0.5))
        values = _on_boundary(forms, rule)
        peaks = abs(values - values.mean(axis=1, keepdims=True)).argmax(axis=1)
        found[face.part, cell.region].append(
            Rule(*(each[..., peaks] for each in rule if each is not None))
        )
        found[face.part, cell.region] += [form.suspects_on(face) for form in forms]


def _add_jumps(partition: Partition, scans: Sequence[Scan], corners: list[Corner]) -> None:
    """Add the points of smooth planar sides where boundary data jump, as corners of angle π."""
    # Steps below this are rounding errors, of the data or of the coordinates.
    noise = 1e-9 + 1e-13 * abs(partition.frame.origin).max() / partition.frame.scale
    sizes = [(abs(s.values - s.values[:, :1]).max(), abs(s.values).max()) for s in scans]
    floor = max((noise * variation + 1e-13 * size for variation, size in sizes), default=0)
    starts = {_place(scan.face.at(np.zeros(1)).points[:, 0]): scan for scan in scans}
    for corner in partition.corners if scans else ():
        starts.pop(_place(corner.point), None)
    for scan in scans:
        face = scan.face
        inner = (each for each in _jumps(scan, floor) if 1e-9 < each < 1 - 1e-9)
        found = [(each, face.measure * min(each, 1 - each)) for each in inner]
        after = starts.get(_place(face.at(np.ones(1)).points[:, 0]))
        if after and after.cell is scan.cell and after.face.part == face.part:
            # The ends of a scan lie a little inside, so smooth data differ there too.
            step = scan.at(np.array([1 - 1e-9, 1 - 1e-7])) - after.at(np.array([1e-9, 1e-7]))
            if (abs(step[:, 0]) > floor + abs(step[:, 1]) / 2).any():
                found.append((1.0, min(face.measure, after.face.measure)))
        for parameter, reach in found:
            points, _, normals = face.at(np.array([parameter]))
            assert normals is not None
            if any(abs(corner.point - points[:, 0]).max() < 1e-12 for corner in corners):
                continue
            sector = Sector(scan.cell.region, math.atan2(normals[0, 0], -normals[1, 0]), math.pi)
            parts, curved = (face.part, face.part), not face.flat
            corners.append(Corner(points[:, 0], np.eye(2), (sector,), parts, curved, reach))


def _place(point: Array) -> tuple[float, ...]:
    return tuple(np.floor(point * 1e9 + OFFSET).tolist())


def _varying_faces(statements: Sequence[Statement]) -> Iterator[tuple[Cell, Face, list[Form]]]:
    for cell in statements[0].partition.cells:
        for face in cell.boundary:
            conditions = [statement.conditions[face.part] for statement in statements]
            forms = [each.forms[cell.region] for each in conditions if isinstance(each, Local)]
            forms = forms[: bool(forms and not forms[0].constant)] + [
                form for form in forms if not form.constant_data
            ]
            if forms:
                yield cell, face, list(dict.fromkeys(forms))


def _on_boundary(forms: Sequence[Form], rule: Rule) -> Array:
    """The data of each form, and the coefficients of the first if they vary."""
    points, _, normals = rule
    rows = [form.data(points, normals) for form in forms]
    if not forms[0].constant:
        zeroth, first, _ = forms[0].coefficients(points, normals)
        terms = [zeroth, None if first is None else (first * normals).sum(axis=0)]
        rows += [np.broadcast_to(term, len(rows[0])) for term in terms if term is not None]
    return np.array(rows)


def _jumps(scan: Scan, floor: float) -> Iterator[float]:
    """The parameters, to rounding error, where a scan jumps by more than `floor`."""
    widths = np.diff(scan.parameters)
    slopes = np.diff(scan.values) / widths
    ahead = np.concatenate([slopes[:, 1:], slopes[:, -2:-1]], axis=1)
    behind = np.concatenate([slopes[:, 1:2], slopes[:, :-1]], axis=1)
    excess = np.minimum(abs(slopes - ahead), abs(slopes - behind))
    lone = (excess > 4 * abs(ahead - behind)) & (excess * widths > floor)
    if lone.any():
        lone &= excess > 8 * np.median(excess, axis=1, keepdims=True)
    for row, index in np.argwhere(lone)[:64]:
        grid, size = scan.parameters[index : index + 2], 0.0
        while grid[1] - grid[0] >= 4e-16:
            grid = np.linspace(grid[0], grid[1], 33)
            steps = np.diff(scan.at(grid)[row])
            sizes = abs(steps - np.median(steps.real) - 1j * np.median(steps.imag))
            # What fades is continuous. But a step may take half its height at one point.
            if sizes.max() <= max(0.45 * size, floor):
                break
            grid, size = grid[sizes.argmax() :], sizes.max()
        else:
            yield float(grid[1])
