"""Where residuals are sampled: enough points for the functions of a patch, and few more."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pdesolve.arrays import Array, gauss
from pdesolve.discretisation.probes import joined
from pdesolve.discretisation.weights import BALANCE, CONSERVATION, Samples
from pdesolve.geometry.interface import Face, Rule
from pdesolve.solver.least_squares.patch import Patch
from pdesolve.spaces import legendre
from pdesolve.spaces.profiles import chebyshev_values
from pdesolve.spaces.singular.enrichment import Anchor

Side = tuple[Patch, Array | float]
"""A patch, and the shift that carries a face onto it."""


def interior_rule(patch: Patch, fresh: bool) -> Rule:
    degree, dim = patch.degree, len(patch.center)
    count = degree + (not patch.cell.full and dim == 3)
    if not patch.medium.uniform or dim == 1:
        count += 1 + bool(patch.enrichment.anchors) * (degree // 4 + 2) * (dim == 2)
    return patch.cell.rule(count + fresh * (count * 2 // 5 if dim < 3 else 2))


def is_small(face: Face, patch: Patch) -> bool:
    return face.measure < (0.4 * patch.size) ** (len(patch.center) - 1)


def sample_face(face: Face, sides: Sequence[Side], fresh: bool, least: int = 0) -> list[Samples]:
    """Rules that cover a face, with all their modes on a curve and the lowest ones on a surface."""
    finest = max(patch.frequency for patch, _ in sides)
    lowest = max(1 / patch.size + patch.medium.wavenumber for patch, _ in sides)
    balance = BALANCE if face.flat and all(_is_plain(patch) for patch, _ in sides) else 1.0
    if len(face.lower) == 1:  # A gain on its one mode would hide the adjoints' values there.
        return [Samples(face.rule(1), None, np.full(1, lowest), 1.0, finest, 1 / CONSERVATION)]
    if len(face.lower) == 3:
        count = max(least, *(_surface_count(face, patch) for patch, _ in sides))
        radii = [h.radius for patch, _ in sides for h in patch.enrichment.hollows if h.points(face)]
        if radii:  # on the wall of a small hollow, even a constant has a short wavelength
            lowest, finest = max(lowest, 1 / min(radii)), max(finest, 2 / min(radii))
        richest = max((patch for patch, _ in sides), key=lambda each: len(each.enrichment.rims))
        rule = _surface_rule(face, richest, count, fresh)
        return [_scattered(rule, min(count // 2, 5), lowest, finest)._replace(balance=balance)]
    found = []
    for panel in panels_of(face, sides, 0.0, 1.0):
        width = panel.stop - panel.start
        count = max(panel.points, math.ceil(least * width))
        rule, speeds = _curve_rule(
            face, panel, count + fresh * (2 + count // (4 * len(sides) ** 2))
        )
        frequencies = lowest + np.arange(len(speeds)) * (np.pi / (width * face.measure))
        crowding = width * face.measure / speeds if any(panel.crowded) or not face.flat else 1.0
        found.append(Samples(rule, None, frequencies, crowding, finest, balance))
    return found


def _is_plain(patch: Patch) -> bool:
    """A heavy row would magnify the quadrature error of singular functions, and unsettle a flow."""
    is_diffusive = (patch.medium.drift + patch.medium.wavenumber) * patch.size < 2
    return is_diffusive and not (patch.enrichment.free or patch.enrichment.known)


def sample_faces(faces: Sequence[Face], patch: Patch, fresh: bool) -> Samples:
    """One rule on many small faces, as on a single rough one."""
    if len(patch.center) == 3:
        rules = [_surface_rule(face, patch, _surface_count(face, patch), fresh) for face in faces]
    else:
        panels = [
            (face, each) for face in faces for each in panels_of(face, [(patch, 0.0)], 0.0, 1.0)
        ]
        rules = [_curve_rule(face, panel, panel.points + 2 * fresh)[0] for face, panel in panels]
    return _scattered(joined(rules), 4, 1 / patch.size + patch.medium.wavenumber, patch.frequency)


class Panel(NamedTuple):
    """A range of a curve's parameter, its number of points, and the ends that they crowd to."""

    start: float
    stop: float
    points: int
    crowded: tuple[bool, bool]


def panels_of(face: Face, sides: Sequence[Side], start: float, stop: float) -> list[Panel]:
    """Panels that shrink towards each singular centre that the face passes closely.

    Otherwise singular functions could combine to a spike that falls between the points.
    """
    length, most, crowded = (stop - start) * face.measure, 0.0, [False, False]
    for patch, shift in sides:
        ratio = length / (2 * patch.size)
        count = patch.degree * max(ratio, ratio**0.5) * (1 if face.flat else 1.3)
        # Singular functions extend the basis much as higher degrees would.
        count += 0.4 * min(patch.singular_count, 6 * patch.degree) * min(1.0, ratio)
        ends, shares = [0.0, 0.0], [0.0]
        for anchor, gap, place in _anchors_near(face, start, stop, patch, shift):
            is_on = gap * length < 1e-15 + 1e-9 * length
            if is_on and min(place, 1 - place) * length < 1e-15 + 1e-6 * length:
                ends[place > 0.5] += 0.35 * anchor.functions + 1 + anchor.strong
                crowded[place > 0.5] |= anchor.strong
            elif gap < (0.2 if anchor.weight > 2 else 0.07) and length > 1e-12:
                cuts = [0.0, *(t for t in (place - 0.1, place + 0.1) if 0.05 < t < 0.95), 1.0]
                cuts = [0.0, place, 1.0] if is_on else cuts
                cuts = [start + (stop - start) * t for t in cuts]
                return [each for pair in pairwise(cuts) for each in panels_of(face, sides, *pair)]
            else:  # points in proportion to the angle that the panel subtends
                shares.append(anchor.weight * min(0.25 / (gap + 1e-3), 1) + 0.4 / max(gap, 0.07))
        beside = min(sum(shares) / 2, max(shares) + 60 * ratio)
        most = max(most, count * (1 + 0.3 * sum(crowded)) + sum(ends) + beside)
    return [Panel(start, stop, math.ceil(most) + 3, (crowded[0], crowded[1]))]


def _anchors_near(
    face: Face, start: float, stop: float, patch: Patch, shift: Array | float
) -> list[tuple[Anchor, float, float]]:
    """The anchors near a panel, their distance in its lengths, and their place from 0 to 1."""
    if not (anchors := patch.enrichment.anchors):
        return []
    nodes = face.at(start + (stop - start) * _NODES[face.flat]).points
    nodes = nodes if isinstance(shift, float) else nodes + shift[:, None]
    line = nodes[0] + 1j * nodes[1]
    steps = (line[1:] - line[:-1])[:, None] + 1e-300
    local = (patch.anchors - line[:-1, None]) / steps
    places = local.real.clip(0, 1)
    gaps = abs((local - places) * steps) / ((stop - start) * face.measure)
    if face.flat:
        found = zip(anchors, gaps[0].tolist(), places[0].tolist())
    else:
        nearest = gaps.argmin(axis=0), range(len(anchors))
        places = (nearest[0] + places[nearest]) / len(steps)
        found = zip(anchors, gaps[nearest].tolist(), places.tolist())
    return [each for each in found if each[1] < 2]


_NODES = {True: np.array([0.0, 1.0]), False: np.linspace(0, 1, 9)}


def _curve_rule(face: Face, panel: Panel, count: int) -> tuple[Rule, Array]:
    """Gauss points in a parameter that crowds at the panel's ends, and the speed in it."""
    parameters, slopes = graded_nodes(count, *panel.crowded)
    width = panel.stop - panel.start
    points, speeds, normals = face.at(
        parameters if width == 1 else panel.start + width * parameters
    )
    speeds = speeds * (width * slopes)
    return Rule(points, speeds * gauss(count)[1], normals), speeds


@lru_cache(maxsize=1024)
def graded_nodes(count: int, start: bool, stop: bool) -> tuple[Array, Array | float]:
    nodes = gauss(count)[0]
    if start and stop:
        return nodes**2 * (3 - 2 * nodes), 6 * nodes * (1 - nodes)
    if start or stop:
        return (nodes**2, 2 * nodes) if start else (nodes * (2 - nodes), 2 - 2 * nodes)
    return nodes, 1.0


def _surface_rule(face: Face, patch: Patch, count: int, fresh: bool) -> Rule:
    rule = face.rule(count + fresh)
    for rim in patch.enrichment.rims:
        rule = rim.graded(face, rule, patch.degree, fresh)
    for source in patch.enrichment.sources:  # One on the face may fall on a point of the rule.
        if not (is_off := abs(rule.points.T - source).max(axis=1) > 1e-9).all():
            rule = Rule(*(np.asarray(each)[..., is_off] for each in rule))
    return rule


def _surface_count(face: Face, patch: Patch) -> int:
    ratio = (face.measure / (4 * patch.size * sorted(patch.half.tolist())[1])) ** 0.5
    across = math.sqrt((patch.degree + 1) ** 2 + patch.singular_count)
    # The rings of one edge pass the faces of another, where no collar follows them.
    across *= (1, 1.15, 1.5, 1.8)[min(len(patch.enrichment.rims), 3)]
    count = math.ceil(across * min(ratio**0.8, ratio**0.3) + min(1.0, 4 * ratio))
    for rim in patch.enrichment.rims:  # a small disc inside a rim sees all of its functions
        share = min(1.0, face.measure / (math.pi * rim.circle.radius**2))
        count = max(
            count,
            math.ceil((1.2 + 0.2 * len(patch.enrichment.rims)) * (patch.degree + 2) * share**0.35),
        )
    return max([count, *(hollow.points(face) for hollow in patch.enrichment.hollows)])


def _scattered(rule: Rule, count: int, lowest: float, finest: float) -> Samples:
    """A rule with its modes: polynomials of degree below `count` along its widest axes."""
    roots, dim = np.sqrt(rule.weights), len(rule.points)
    if count <= 1 or len(roots) < 2 * count ** (dim - 1):
        return Samples(
            rule, (roots / np.linalg.norm(roots))[:, None], np.full(1, lowest), 1.0, finest
        )
    lower, upper = rule.points.min(axis=1), rule.points.max(axis=1)
    axes = np.sort(np.argsort((lower - upper).round(14), kind="stable")[: dim - 1])
    middles, spans = (lower + upper)[axes, None] / 2, (upper - lower)[axes, None] / 2 + 1e-300
    lookups = chebyshev_values((rule.points[axes] - middles) / spans, count - 1)
    degrees = legendre.degrees(dim - 1, count - 1).T
    modes = np.linalg.qr((lookups[degrees, range(dim - 1)].prod(axis=1) * roots).T)[0]
    return Samples(
        rule, modes, lowest + degrees.sum(axis=1) * (np.pi / 2 / spans.max()), 1.0, finest
    )
