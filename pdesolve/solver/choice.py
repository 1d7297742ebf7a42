"""Which form solves a problem, and along which axes.

Least squares has singular functions and waves, and wins where one or a few patches will do. The
energy form costs ten times less for each patch, and wins where many are needed anyway.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdesolve.discretisation.setting import Setting
from pdesolve.equations.interface import Local, Statement
from pdesolve.geometry.interface import Cell
from pdesolve.spaces.singular.wedges import Wedge

FORMS = ("least_squares", "energy")
_TIGHTEST = {1: 1e-10, 2: 1e-8, 3: 1e-4}  # Beyond it, grading costs more than singular functions.
_SHARPEST = 0.3  # Kellogg's exponent of 0.1 would take 40 levels of patches.
_MOST_FACES = 7  # A block with a hole.
_STRONG = 25  # The ratio of conductivities along and across fibres.


def fibre_angle(statements: Sequence[Statement]) -> float:
    """The slant of the axes of all strong anisotropy in the plane, or zero if they share none.

    Its layers run along the fibres, where a few thin patches can then follow them.
    """
    statement, doubled = statements[0], []
    if statement.dim != 2 or statement.axisymmetric or any(each.lines for each in statements):
        return 0.0
    for cell in {cell.region: cell for cell in statement.partition.cells}.values():
        form = statement.equations[cell.region]
        second = form.coefficients(cell.lower[:, None] if form.constant else cell.rule(4).points)[2]
        assert second is not None
        shear = ((second[0, 0] - second[1, 1]) / second.trace()).real
        shear = shear + 2j * (second[0, 1] / second.trace()).real
        doubled += shear[abs(shear) > (_STRONG - 1) / (_STRONG + 1)].tolist()
    turns = np.sign(doubled) ** 2
    if not doubled or abs(turns - turns[0]).max() > 1e-6 or abs(turns[0] - 1) < 1e-9:
        return 0.0
    return float(np.angle(turns[0]) / 4)


def forms_for(setting: Setting, tol: float, form: str | None) -> list[str]:
    """The forms to try in turn."""
    if form is not None:
        return [form]
    if not setting.prescribed and _needs_many_patches(setting, tol):
        return ["energy", "least_squares"]
    return ["least_squares"]


def _needs_many_patches(setting: Setting, tol: float) -> bool:
    if setting.lines:
        return True
    if tol < _TIGHTEST[setting.dim]:
        return False
    cells, wedges = setting.partition.cells, setting.singularities.wedges
    if any(0 < wedge.exponents[0] < _SHARPEST for wedge in wedges):
        return False
    varies = [cell for cell in cells if not setting.media.is_constant(cell.region)]
    if (
        setting.dim == len(cells) == 1 and not varies
    ):  # Any layer then lies at an end, where a strip holds it.
        return False
    # The logarithm of a ring is no exact solution, so either form must grade towards it.
    if setting.statement.axisymmetric and any(s.dim == 2 for s in setting.singularities.sources):
        return True
    media = list(map(setting.medium, cells))
    if any(medium.drift > 30 or np.linalg.cond(medium.whiten) ** 2 > _STRONG for medium in media):
        return True
    if any(_spans_scales(setting, cell) for cell in varies):
        return True
    if setting.dim == 3:
        return _is_a_real_part(setting, bool(varies))
    sharp = list({id(wedge.corner): wedge for wedge in wedges if not wedge.is_mild}.values())
    joints = [wedge for wedge in sharp if len(wedge.corner.sectors) > 1]
    if len(joints) > 4 or (joints and setting.statement.sheets):
        return True
    is_crowded = len(sharp) > 1 and min(wedge.corner.reach for wedge in sharp) < 0.02
    # On a rough outline, a few functions for each corner cost less than grading towards it.
    is_rough = sum(wedge.exponents[0] < 0.97 for wedge in sharp) > 24
    has_layers = any(medium.decay > 15 for medium in media)
    return (is_crowded and not is_rough) or bool(
        (varies and (sharp or len(cells) > 1)) or (has_layers and joints)
    )


def _is_a_real_part(setting: Setting, varies: bool) -> bool:
    """Whether a solid has re-entrant edges, many faces, or detail that one patch cannot follow."""
    wedges, partition = setting.singularities.wedges, setting.partition
    rims = [wedge for _, wedge in setting.singularities.rims.sharp]
    if any(each.exponents[0] < 0.97 and not _is_on_a_plain_body(each) for each in wedges + rims):
        return True
    # The functions of an edge end at the corners of a pad.
    lines = [each.corner.axes[2] for each in wedges if _is_on_a_plain_body(each) and each.sweep > 3]
    if partition.seams or any(abs(each @ lines[0]) < 0.99 for each in lines):
        return True
    faces = sum(len(cell.boundary) for cell in partition.cells)
    is_drilled = len(partition.bores) > (0 if varies else 1)
    return faces > _MOST_FACES or is_drilled or any(_has_spots(setting, c) for c in partition.cells)


def _is_on_a_plain_body(wedge: Wedge) -> bool:
    """Whether only the conditions make an edge singular. One patch with its functions will do."""
    return len(wedge.corner.sectors) == 1 and wedge.sweep < np.pi + 1e-6


def _has_spots(setting: Setting, cell: Cell) -> bool:
    """Whether a face has narrow data."""
    for face in cell.boundary:
        condition = setting.statement.conditions[face.part]
        if isinstance(condition, Local) and not condition.forms[cell.region].constant_data:
            areas = condition.forms[cell.region].suspects_on(face).weights
            if 0 < len(areas) < 64 and areas.min() < 1e-3:
                return True
    return False


def _spans_scales(setting: Setting, cell: Cell) -> bool:
    points = np.hstack([cell.rule(6).points, setting.suspects(cell).points])
    second = setting.statement.equations[cell.region].coefficients(points).second
    assert second is not None
    sizes = abs(second.trace())
    return bool(sizes.max() > 20 * sizes.min())
