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
from pdesolve.solver.energy.limits import is_made_of_boxes
from pdesolve.spaces.singular.wedges import Wedge

FORMS = ("least_squares", "energy")
_TIGHTEST = {2: 1e-8, 3: 1e-4}  # Beyond it, grading costs more than singular functions.
_SHARPEST = 0.3  # Kellogg's exponent of 0.1 would take 40 levels of patches.
_STRONG = 25  # The ratio of conductivities along and across fibres.


def fibre_angle(statements: Sequence[Statement]) -> float:
    """The slant of the axes of all strong anisotropy in the plane, or zero if they share none.

    Its layers run along the fibres, where a few thin patches can then follow them.
    """
    statement, doubled = statements[0], []
    if statement.dim != 2 or any(each.lines for each in statements):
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
    media = list(map(setting.medium, cells))
    if any(medium.drift > 30 or np.linalg.cond(medium.whiten) ** 2 > _STRONG for medium in media):
        return True
    if any(_spans_scales(setting, cell) for cell in varies):
        return True
    if setting.dim == 3 and not is_made_of_boxes(setting.partition):
        return _has_edges_to_grade(setting, bool(varies))
    sharp = list({id(wedge.corner): wedge for wedge in wedges if not wedge.is_mild}.values())
    joints = [wedge for wedge in sharp if len(wedge.corner.sectors) > 1]
    if len(joints) > 6 - setting.dim or (joints and setting.statement.sheets):
        return True
    if setting.dim == 3:
        is_crowded = len(cells) > 4 and any(wedge.corner.reach < 0.05 for wedge in wedges)
        has_spots = not sharp and any(_has_spots(setting, cell) for cell in cells)
        free = [wedge for wedge in sharp if not wedge.is_held]
        are_mild = 0 < len(free) == len(sharp) and tol >= 3e-4 and not any(map(_is_contact, free))
        return is_crowded or has_spots or are_mild or len(free) > 6
    is_crowded = len(sharp) > 1 and min(wedge.corner.reach for wedge in sharp) < 0.02
    # On a rough outline, a few functions for each corner cost less than grading towards it.
    is_rough = sum(wedge.exponents[0] < 0.97 for wedge in sharp) > 24
    has_layers = any(medium.decay > 15 for medium in media)
    return (is_crowded and not is_rough) or bool(
        (varies and (sharp or len(cells) > 1)) or (has_layers and joints)
    )


def _has_edges_to_grade(setting: Setting, varies: bool) -> bool:
    """In a solid with curved or slanted faces.

    Only least squares has the functions of straight edges, and of the rims of electrodes.
    """
    wedges, partition = setting.singularities.wedges, setting.partition
    sharp = [wedge for wedge in wedges if wedge.exponents[0] < 0.9]
    rims = [wedge for _, wedge in setting.singularities.rims.sharp]
    held = [wedge for wedge in rims if wedge.is_held and len(wedge.corner.sectors) == 1]
    if len(held) > 1 or any(w.is_held for w in sharp) or any(map(_is_contact, sharp + rims)):
        return False
    return bool(sharp or rims) or len(wedges) > 100 or (varies and bool(partition.bores))


def _is_contact(wedge: Wedge) -> bool:
    """Whether it is as sharp as where the condition changes its kind on a flat face."""
    return bool(wedge.exponents[0] < 0.51 and len(wedge.corner.sectors) == 1)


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
