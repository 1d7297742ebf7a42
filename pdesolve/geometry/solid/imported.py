"""What the solids of mesh files and of CAD files share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pdesolve.arrays import Array
from pdesolve.geometry.interface import Frame
from pdesolve.geometry.solid.assembly import Pieces
from pdesolve.geometry.solid.domain import Primitive, Solid
from pdesolve.geometry.solid.shell import Shell, reframed


class Imported(Primitive):
    """A solid that comes with its faces and its named regions, in a frame of its own."""

    quick = False
    _frame: Frame
    _regions: list[list[str]]

    def _shells(self, names: Sequence[str]) -> tuple[list[Shell], list[tuple[bool, ...]]]:
        """Those of the pieces that the named regions make, and which regions hold each."""
        raise NotImplementedError

    def _pieces(self, names: Sequence[str], bodies: Array) -> tuple[Array, list[tuple[bool, ...]]]:
        """The piece of each of the `bodies`, or -1 outside, and which named regions hold each."""
        held = [tuple(name in each for name in names) for each in self._regions]
        memberships = sorted({held[body] for body in np.unique(bodies) if body >= 0}, reverse=True)
        numbers = [memberships.index(each) if each in memberships else -1 for each in held]
        return np.array([*numbers, -1])[bodies], memberships

    @cached_property
    def _shell(self) -> Shell:
        return self._shells(())[0][0]

    @cached_property
    def hull(self) -> tuple[Array, Array]:  # type: ignore[override]
        lower, upper = self._frame.origin + self._frame.scale * np.array(self._shell.bounds)
        return lower, upper

    def shell(self, frame: Frame) -> Shell:
        return reframed(self._shell, self._frame, frame)

    def cut_along(self, regions: Sequence[Solid | str]) -> Pieces:
        names = [region for region in regions if isinstance(region, str)]
        if not names or len(names) < len(regions):
            return super().cut_along(regions)
        frame, (shells, memberships) = self.whole.frame, self._shells(names)
        shells = [reframed(shell, self._frame, frame) for shell in shells]
        return Pieces(frame, shells, memberships, self.names)
