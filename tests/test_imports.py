"""Imports run one way, in the order of the map in the docs."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAP = (ROOT / "docs/code.md").read_text("utf-8").partition("\n## ")[0]
ORDER = [
    name
    for row in re.findall(r"^\| (`.*?) \|", MAP, re.M)
    for name in re.findall(r"`(\w+)(?:/|\.py)`", row)
]
MODULES = sorted(p for p in (ROOT / "pdesolve").rglob("*.py") if not p.name.startswith("__"))


def imported(path):
    """The modules of pdesolve that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = [f"{node.module}.{each.name}" for each in node.names]
        else:
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1:] for name in names if name.startswith("pdesolve."))


def top(path):
    return path.relative_to(ROOT).parts[1].removesuffix(".py")


def test_the_map_lists_every_part():
    assert sorted(ORDER) == sorted({top(path) for path in MODULES})


@pytest.mark.parametrize("part", ORDER)
def test_a_part_imports_only_those_before_it(part):
    used = {name[0] for path in MODULES if top(path) == part for name in imported(path)}
    assert used <= set(ORDER[: ORDER.index(part) + 1])


@pytest.mark.parametrize("ours, other", [("energy", "least_squares"), ("least_squares", "energy")])
def test_the_forms_do_not_import_each_other(ours, other):
    paths = list((ROOT / "pdesolve/solver" / ours).glob("*.py"))
    assert paths
    assert not [path for path in paths for name in imported(path) if name[:2] == ["solver", other]]


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        path.with_suffix("")
        .relative_to(ROOT / "pdesolve")
        .as_posix()
        .removesuffix("/__init__"): path
        for path in (ROOT / "pdesolve").rglob("*.py")
    }

    def home(name):
        return "/".join(name) if "/".join(name) in paths else "/".join(name[:-1])

    graph = {module: set(map(home, imported(path))) for module, path in paths.items()}
    assert "results/patchwork" in graph["results/solution"]
    TopologicalSorter(graph).prepare()  # Its error names a circle.
