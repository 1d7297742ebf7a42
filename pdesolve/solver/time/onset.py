"""The far tail of a pulse that reaches a body at rest need not be followed digit by digit."""

from __future__ import annotations

import numpy as np

from pdesolve.arrays import Array
from pdesolve.solver.systems.linearisation import Linearisation
from pdesolve.solver.systems.norms import by_unknown
from pdesolve.solver.systems.tables import Tables
from pdesolve.solver.time.setup import Setup

_FAINT = 1e-3
"""Until the data reach this share of their peak, errors count as if they had."""
_MOST = 1e10


class Onset:
    """How hard the data have pushed on the initial `state` so far, against the most they will."""

    def __init__(self, setup: Setup, tables: Tables, state: Array) -> None:
        whole, moved = setup.sizes(tables, state[:, :, :1])
        is_still = (moved <= 1e-12 * whole).all() and not state[:, :, 1:].any()
        self._is_over = not (is_still and setup.has_timed_data)
        if self._is_over:
            return
        self._state, self._tables = state[:, :, :1], tables
        setup.model.move_to(0.0, setup.unit)
        self._form = Linearisation(tables, self._state, setup.survey.sizes)
        edges = setup.edges[:33]
        times = np.r_[np.linspace(0, setup.end, 33), edges, (edges[1:] + edges[:-1]) / 2]
        self._peaks = np.max([self._push(each) for each in times], axis=0)
        self._felt = self._push(0.0)

    def lenience(self, time: float) -> float:
        """The factor on the errors that a step to this time may leave."""
        if self._is_over or not self._peaks.any():
            return 1.0
        pushes = np.maximum(self._felt, self._push(time))
        share = (pushes / (self._peaks + 1e-300)).max()
        return float(np.clip(_FAINT / (share + 1e-300), 1, _MOST)) if np.isfinite(share) else 1.0

    def passed(self, time: float) -> None:
        if not self._is_over:
            self._is_over = self.lenience(time) == 1
            self._felt = np.maximum(self._felt, self._push(time))

    @np.errstate(all="ignore")
    def _push(self, time: float) -> Array:
        """(unknowns,): the size of the residual of the state, at rest."""
        tables, form = self._tables, self._form
        tables.model.move_to(time, 0.0)
        tables.past = ()
        inside, jumps, _ = form.residual(self._state)
        found = tables.measure @ np.linalg.norm(inside[:, :, 0], axis=2)
        values, flows = np.split(jumps, 2, axis=2)
        loads = (abs(form.penalty @ values) + abs(flows))[..., 0]
        totals = np.einsum("sq,sqv->v", tables.weights[: tables.count], loads)
        np.add.at(found, [slot.field for slot in form.traced], totals)
        return by_unknown(tables.model, found)
