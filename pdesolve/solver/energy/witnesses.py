"""Checks of the data between the points of a solve: on finer rules, and at narrow features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from pdesolve.arrays import Array, sums
from pdesolve.discretisation.layout import Branch, leaves, locate
from pdesolve.discretisation.probes import joined
from pdesolve.discretisation.setting import Setting, local_form
from pdesolve.geometry.interface import Rule
from pdesolve.solver.energy.attempt import Attempt
from pdesolve.solver.energy.residuals import FaceResiduals, Indicators
from pdesolve.solver.energy.tables import Faces, sampled_faces
from pdesolve.solver.energy.traces import residuals, traces


class Witnesses:
    """A residual counts here only where it is far beyond what its patch's own points show."""

    def __init__(self, attempt: Attempt, setting: Setting, roots: Sequence[Branch]) -> None:
        self._attempt, self._setting, self._roots = attempt, setting, roots
        self._rows = {branch: row for row, branch in enumerate(leaves(roots))}

    def add_interior(self, found: Indicators, rows: Array) -> None:
        attempt, patches, setting = self._attempt, self._attempt.patches, self._setting
        located = [self._located(rule, region) for region, rule in setting.scanned.items()]
        for row in rows[np.isin(patches.region[rows], setting.narrow_regions)].tolist():
            points, widths = setting.suspects(patches.cells[row])
            located.append((np.full(points.shape[1], row), Rule(points, widths.prod(axis=0))))
        if not any(len(owners) for owners, _ in located):
            return
        owners = np.concatenate([owners for owners, _ in located])
        points, weights, _ = joined([rule for _, rule in located])
        interior = patches.at(owners, points[..., None], weights[:, None])
        applied = interior.combined(attempt.operator.volume(patches, owners, interior.points).terms)
        sources = attempt.sources(owners, interior.points)
        sizes = abs(attempt.solved.polynomials[owners] @ applied - sources)[..., 0]
        weights = np.minimum(weights, patches.measure[owners] / patches.degree**patches.dim)
        masses = sizes * (sizes > 3 * found.highest[owners]) * weights[:, None]
        adjoints = abs(attempt.adjoint_polynomials(owners) @ interior.table(0)).mT
        np.add.at(found.hidden, owners, masses[..., None] * adjoints)

    def add_boundary(self, found: Indicators, on_faces: FaceResiduals) -> None:
        patches, outer = self._attempt.patches, self._attempt.assembly.outer
        owners, statements = patches.faces.left[outer], self._setting.statements
        keys = list(zip(patches.faces.part[outer].tolist(), patches.region[owners].tolist()))
        forms = {key: [local_form(each, *key) for each in statements] for key in set(keys)}
        is_fixed = {key: all(f.constant and f.constant_data for f in forms[key]) for key in forms}
        is_enriched = np.zeros(len(patches), bool)  # and with a face that takes a singular flux
        is_enriched[owners[~self._attempt.assembly.sides.held.all(axis=1)]] = True
        is_enriched &= self._attempt.enrichment.is_on
        if not len(rows := np.flatnonzero(is_enriched[owners] | [not is_fixed[k] for k in keys])):
            return
        owners, weights = owners[rows], patches.faces.weights[outer][rows, :, None]
        tests = on_faces.tests[rows] / (weights.mT + 1e-300)
        varying = [
            each
            for each in patches.outline
            if is_enriched[each[0]]
            or not is_fixed.get((each[2].part, patches.region[each[0]]), True)
        ]
        finer = sampled_faces(varying, patches.upper - patches.lower, 2 * patches.count + 1)
        checked, count = self._on(finer), len(patches)
        # Sums over each patch's faces on one part.
        pairs = [
            each.part * count + each.left
            for each in (patches.faces.taken(outer.start + rows), finer)
        ]
        codes, groups = np.unique(np.concatenate(pairs), return_inverse=True)
        coarse, fine = (
            partial(sums, each, count=len(codes)) for each in np.split(groups, [len(rows)])
        )
        missed = fine(checked @ finer.weights[..., None]) - coarse(on_faces.edge[rows] @ weights)
        means = coarse(tests @ weights) / (coarse(weights.sum(axis=1, keepdims=True)) + 1e-300)
        found.missed += sums(codes % count, missed * means.mT, count)
        highest, strongest = np.zeros(found.local.shape), np.zeros(found.dual.shape[1:])
        np.maximum.at(highest, finer.left, abs(checked).max(axis=2))
        np.maximum.at(strongest, owners, abs(tests).max(axis=2))
        for (part, region), rule in self._setting.boundary_witnesses.items():
            owners, rule = self._located(rule, region)
            if len(owners):
                points, lengths, normals = (np.asarray(each)[..., None] for each in rule)
                parts = np.full(len(owners), part)
                sizes = abs(self._on(Faces(owners, owners[:0], parts, points, lengths, normals)))
                lengths = np.minimum(
                    lengths, patches.half[owners].max(axis=1)[:, None] ** (patches.dim - 1)
                )
                masses = sizes * (sizes > 3 * highest[owners, :, None]) * lengths[:, None]
                np.add.at(found.hidden, owners, masses * strongest[owners, None])

    def _on(self, faces: Faces) -> Array:
        operator, patches = self._attempt.operator, self._attempt.patches
        sides = operator.on_sides(patches, faces)
        found = traces(patches, faces, self._attempt.solved.polynomials, sides.conormals)
        if self._attempt.enrichment.edges:
            found = found + self._attempt.enrichment.traces(faces, sides)
        return residuals(found, sides, operator.face_data(patches, faces, sides)).sum(axis=2)

    def _located(self, rule: Rule, region: int) -> tuple[Array, Rule]:
        """The points that lie in a region, with their patches."""
        owners = np.full(len(rule.weights), -1)
        roots = [root for root in self._roots if root.cell.region == region]
        for branch, held in locate(roots, rule.points, 1e-12):
            owners[held] = self._rows[branch]
        kept = owners >= 0
        normals = None if rule.normals is None else rule.normals[:, kept]
        return owners[kept], Rule(rule.points[:, kept], rule.weights[kept], normals)
