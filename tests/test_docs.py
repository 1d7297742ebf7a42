"""The Python blocks of each page run and print what they say, and its links lead somewhere.

docs/manual.md gives the rules for the comment that follows a `print`.
"""

import ast
import inspect
import io
import re
import sys
import tokenize
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

import matplotlib.pyplot as plt
import pytest
from pictures import FENCED, program

import pdesolve as ps

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TOKEN = re.compile(r"(?:< )?[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|\S")
REFERENCE = re.compile(r"^::: (\S+)$", re.MULTILINE)


def text_of(page):
    return page.read_text("utf-8")


def page_name(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def promised_output(code):
    """By the line of each `print`: its comment, or else the comment lines just below it."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {each.start[0]: each for each in tokens if each.type == tokenize.COMMENT}
    below = {line for line, each in comments.items() if each.line.lstrip().startswith("#")}
    promised = {}
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "print":
            lines = [node.end_lineno]
            while node.end_lineno not in comments and lines[-1] + 1 in below:
                lines.append(lines[-1] + 1)
            promised[node.lineno] = "".join(comments[n].string[1:] for n in lines if n in comments)
    return promised


def token_matches(shown, printed):
    if not (re.search(r"\d", shown) and re.search(r"\d", printed)):
        return shown == printed
    value = Decimal(printed.removeprefix("< "))
    if shown.startswith("< "):
        return abs(value) < Decimal(shown[2:])
    if not re.search(r"[.e]", shown):
        return value == Decimal(shown)
    return abs(value - Decimal(shown)) <= Decimal(10) ** Decimal(shown).as_tuple().exponent


def matches(shown, printed):
    shown, printed = TOKEN.findall(shown), TOKEN.findall(printed)
    return len(shown) == len(printed) > 0 and all(map(token_matches, shown, printed))


def wrong_prints(code, name, namespace):
    """Run the code, and describe each `print` that does not give what its comment shows."""
    printed = defaultdict(io.StringIO)

    def record(*values, **options):
        print(*values, **options, file=printed[inspect.currentframe().f_back.f_lineno])

    namespace["print"] = record
    exec(compile(code, name, "exec"), namespace)
    shown = promised_output(code)
    return [
        f"line {line} shows {shown.get(line)!r}, but prints {printed[line].getvalue()!r}"
        for line in sorted({*shown, *printed})
        if not matches(shown.get(line, ""), printed[line].getvalue())
    ]


@pytest.mark.parametrize("page", [p for p in PAGES if program(text_of(p))], ids=page_name)
def test_the_python_blocks_print_what_they_show(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    plt.switch_backend("Agg")
    try:
        wrong = wrong_prints(program(text_of(page)), str(page), vars(module))
    finally:
        plt.close("all")
    assert not wrong, "\n".join(wrong)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "code",
    [
        "print(0.28714, 'W')  # 0.2871 W",
        "print([1.99999999, 3e-9])  # [2.0000, < 1e-8]",
        "print(-1.91649e-3)  # -1.916e-3",
        "for n in (1, 2):\n    print(n)\n# 1\n# 2",
    ],
)
def test_a_true_comment_passes(code):
    assert wrong_prints(code, "page", {}) == []


@pytest.mark.parametrize(
    "code",
    [
        "print(0.2873)  # 0.2871",
        "print(-0.2871)  # 0.2871",
        "print(289)  # 288",
        "print(float('nan'))  # 0.2871",
        "print(2e-8)  # < 1e-8",
        "print(1, 'W')  # 1 K",
        "print(1, 2)  # 1",
        "print(0.5)",
        "print(0.5)  # The middle",
        "if False:\n    print(1)  # 1",
        "show = print\nshow(1)  # 1",
    ],
)
def test_a_false_or_missing_comment_fails(code):
    assert len(wrong_prints(code, "page", {})) == 1


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`]*`", "code", FENCED.sub("", text_of(page)))
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_each_public_name():
    paths = REFERENCE.findall("\n".join(map(text_of, (ROOT / "docs/api").glob("*.md"))))
    listed = [(path.rpartition(".")[2], id(resolve_name(path))) for path in paths]
    assert [name for name in ps.__all__ if (name, id(getattr(ps, name))) not in listed] == []
