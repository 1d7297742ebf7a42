"""A line on the terminal that follows a long solve."""

from __future__ import annotations

import sys
from threading import Timer
from typing import TYPE_CHECKING

from pdesolve.results.report import Round

if TYPE_CHECKING:
    from rich.status import Status

PATIENCE = 1.0
"""Seconds before a display that was not asked for appears."""


class Display:
    """Shows the latest round, or any other text, on standard error.

    wanted: always, never, or (None) on a terminal once the solve has run for a while.
    """

    def __init__(self, wanted: bool | None, title: str) -> None:
        self._wanted, self._title, self._text = wanted, title, title
        self._status: Status | None = None
        self._timer: Timer | None = None

    def __enter__(self) -> Display:
        if self._wanted is not False and sys.stderr is not None and sys.stderr.isatty():
            if self._wanted:
                self._start()
            else:
                self._timer = Timer(PATIENCE, self._start)
                self._timer.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()
        if self._status is not None:
            self._status.stop()

    def _start(self) -> None:
        from rich.console import Console

        self._status = Console(stderr=True, highlight=False).status(self._text)
        self._status.start()

    def show(self, latest: Round) -> None:
        self.say(
            f"estimate {latest.estimate:.1e} on {latest.patches:,} patches with "
            f"{latest.unknowns:,} unknowns after {latest.seconds:.1f} s"
        )

    def say(self, news: str) -> None:
        self._text = f"{self._title}: {news}"
        if self._status is not None:
            self._status.update(self._text)
        elif self._wanted:
            print(self._text, file=sys.stderr)
