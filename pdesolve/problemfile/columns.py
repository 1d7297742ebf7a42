"""Two columns of numbers from a CSV file, for a table."""

from __future__ import annotations

import csv
import re
from pathlib import Path
from typing import Any

from pdesolve.errors import InputError

MOST_CHARACTERS = 10_000_000
_COMMENT = re.compile(r'\s*"?#(?!N/A|[A-Z/0]+[!?])')  # A spreadsheet's #DIV/0! is none.


def read_columns(path: Path, names: Any) -> tuple[list[float], list[float]]:
    """Those that `names` picks by the file's first line, or else the only two."""
    rows = _rows(path)
    has_header = bool(rows) and all(_number(cell) is None for cell in rows[0][1])
    header = [cell.strip() for cell in rows.pop(0)[1]] if has_header else []
    if names is None and all(len(cells) == 2 for _, cells in rows[:1]):
        chosen = [0, 1]
    elif isinstance(names, tuple) and len(names) == 2 and all(each in header for each in names):
        chosen = list(map(header.index, names))
    else:
        raise InputError(
            f"{path} needs two columns, or two names from its first line, as in "
            f"columns=('T', 'k'). That line names: {', '.join(header)[:200] or 'nothing'}."
        )
    pairs: list[list[Any]] = []
    for line, cells in rows:
        is_whole = max(chosen) < len(cells) <= len(header or rows[0][1])
        if None in (pair := [_number(cells[index]) if is_whole else None for index in chosen]):
            raise InputError(
                f"Line {line} of {path} lacks a number, or has another count of columns. Write "
                "decimals with a point, and only one line of names."
            )
        pairs.append(pair)
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """With their line numbers, less comments and empty lines."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MOST_CHARACTERS + 1)
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"{path} is too large: over 10 MB. Thin out its rows.")
        lines = ["" if _COMMENT.match(line) else line.rstrip("\t;, ") for line in text.split("\n")]
        first = next(filter(None, lines), "")
        separator = next((each for each in "\t;" if each in first), ",")
        rows = enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), start=1)
        return [(line, cells) for line, cells in rows if "".join(cells).strip()]
    except (OSError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def _number(cell: str) -> Any:
    try:
        return float(cell)
    except ValueError:
        return None
