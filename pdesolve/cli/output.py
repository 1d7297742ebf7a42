"""Tables, progress and JSON for the terminal. Users' text is never read as markup."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_COLOURS = {"passed": "green", "failed": "bold red", "invalid": "bold red"}


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def shown(value: Any, digits: int = 13) -> str:
    """A number, a tuple of them, or None for one that could not be had."""
    if isinstance(value, tuple):
        return f"({', '.join(shown(each, digits) for each in value)})"
    return "failed" if value is None else f"{value:.{digits}g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> None:
    """The first `words` columns are aligned left. No cell is cut short to fit the terminal."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="left" if index < words else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell), style=_COLOURS.get(cell, "")) for cell in row))
    Console(width=1000).print(table)


def print_json(data: Any) -> None:
    """Strict JSON: a complex number is [re, im], and one that is not finite is null."""
    print(json.dumps(_plain(data), indent=2))


def _plain(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_plain, data))
    if isinstance(data, complex):
        return _plain([data.real, data.imag])
    return None if isinstance(data, float) and not math.isfinite(data) else data


def progress_bar() -> Progress:
    """A bar on standard error, if that is a terminal, which vanishes at the end."""
    return Progress(
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
