"""The results of a suite as rows of text, and as one self-contained HTML page."""

from __future__ import annotations

import base64
import os
import platform
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

from pdesolve.suite.confirmation import LEVELS
from pdesolve.suite.runner import Result

GROUPS = {"": 3, "pdesolve": 4, "prescribed": 4, "scikit-fem": 4}
HEADER = (
    *("problem", "status", "tol"),
    *("error", "estimate", "unknowns", "seconds"),
    *("error", "unknowns", "seconds", "status"),
    *("error", "unknowns", "seconds", "verdict"),
)
LEGEND = (
    "Errors are relative: in L² where the exact solution is known. Elsewhere pdesolve's is that of "
    "the first reference value, and scikit-fem's is its L² distance to pdesolve. pdesolve's time "
    "includes adaptation and its estimate; scikit-fem's is that of its last mesh. scikit-fem "
    "confirms an answer when its error has fallen on each of its last two refinements, to "
    f"{LEVELS[1]:.0e} in 1D, {LEVELS[2]:.0e} in 2D and {LEVELS[3]:.0e} in 3D. "
    "In time an L² error is that of the worst time, and eigenvalues show their largest. "
    "The prescribed columns are "
    "pdesolve's in the features of Bi and Deng; stopped means short of the tolerance."
)
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; max-width: 76em; margin: 2em auto;
       padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #dde2ea }
th:first-child, td:first-child { text-align: left }
th[colspan] { text-align: center; border-bottom: 2px solid #8a94a6 }
section { border-top: 1px solid #8a94a6; margin-top: 2em }
.wide { overflow-x: auto }
.pictures { display: flex; flex-wrap: wrap; gap: 1em; align-items: flex-end }
figure { margin: 1em 0; flex: 0 1 24em; text-align: center }
img { max-width: 100%; max-height: 21em }
pre { background: #f3f5f8; padding: 1em; overflow-x: auto }
small, figcaption, .note { color: #566074; font-weight: normal }
.passed { color: #17702e } .failed, .invalid { color: #b3261e; font-weight: bold }
"""


def summary(results: Sequence[Result]) -> str:
    """Such as "31 passed, 1 failed; scikit-fem confirms 30"."""
    counts = Counter(result.status for result in results)
    text = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    if others := [result.prescribed.status for result in results if result.prescribed]:
        text += "; prescribed: " + ", ".join(f"{n} {s}" for s, n in Counter(others).most_common())
    verdicts = [result.fem_verdict for result in results if result.fem]
    return f"{text}; scikit-fem confirms {verdicts.count('confirms')}" if verdicts else text


def cells(result: Result) -> list[str]:
    """One row under `HEADER`."""
    last = result.fem[-1] if result.fem else None
    other = result.prescribed or Result(result.name, status="not run")
    numbers = [
        (result.tol, ".0e"),
        (result.error, ".1e"),
        (result.error_estimate, ".1e"),
        (result.unknowns, ","),
        (result.seconds, ".2f"),
        (other.error, ".1e"),
        (other.unknowns, ","),
        (other.seconds, ".2f"),
        (last and last.error, ".1e"),
        (last and last.unknowns, ","),
        (last and last.seconds, ".2f"),
    ]
    shown = ["-" if value is None else format(value, style) for value, style in numbers]
    return [result.name, result.status, *shown[:-3], other.status, *shown[-3:], result.fem_verdict]


def html_report(results: Sequence[Result]) -> str:
    """A page with no script and no outside resource. All text from problem files is escaped."""
    groups = "".join(f'<th colspan="{span}">{name}</th>' for name, span in GROUPS.items())
    rows = []
    for index, result in enumerate(results):
        name, _, *rest = map(escape, cells(result))
        rows.append(_row([f'<a href="#problem-{index}">{name}</a>', _status(result), *rest]))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>pdesolve benchmark</title>
<style>{_STYLE}</style>
<h1>pdesolve beside scikit-fem</h1>
<p>{summary(results)}. Written on {escape(machine)}, Python {platform.python_version()}.</p>
<div class="wide"><table><tr>{groups}</tr>{_row(HEADER, "th")}{"".join(rows)}</table></div>
<p class="note">{escape(LEGEND)}</p>
{"".join(_section(index, result) for index, result in enumerate(results))}
</html>
"""


def _status(result: Result) -> str:
    return f'<span class="{result.status}">{result.status}</span>'


def _row(contents: Iterable[str], tag: str = "td") -> str:
    return f"<tr>{''.join(f'<{tag}>{each}</{tag}>' for each in contents)}</tr>\n"


def _section(index: int, result: Result) -> str:
    parts = [f"<h2>{escape(result.name)} <small>{escape(result.title)}</small></h2>"]
    parts.append(f"<p>{_status(result)}. {escape(result.message)}</p>")
    if result.prescribed and result.prescribed.message:
        parts.append(f"<p>The prescribed basis: {escape(result.prescribed.message)}</p>")
    if result.fem_message:
        parts.append(f"<p>scikit-fem stopped: {escape(result.fem_message)}</p>")
    figures = (
        f'<figure><img alt="{name}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f"<figcaption>{name}</figcaption></figure>"
        for name, png in result.pictures.items()
    )
    parts.append(f'<div class="pictures">{"".join(figures)}</div>')
    if result.checks:
        header = _row(("check", "relative error", "allowed"), "th")
        rows = (
            _row((escape(c.label), f"{c.error:.1e}", f"{c.allowed:.1e}")) for c in result.checks
        )
        parts.append(f"<table>{header}{''.join(rows)}</table>")
    if result.source:
        parts.append(f'<p class="note">The answer: {escape(result.source)}</p>')
    if result.text:
        parts.append(f"<details><summary>File</summary><pre>{escape(result.text)}</pre></details>")
    return f'<section id="problem-{index}">{"".join(parts)}</section>\n'
