"""Griffe extensions, which prepare the package's docstrings for the API reference."""

import re
from typing import Any

import griffe

from pdesolve import _HOMES

ENTRY = re.compile(r"^([a-z_]+(?:, [a-z_]+)*): ", re.MULTILINE)


def listed(paragraph: str) -> str:
    if not ENTRY.match(paragraph):
        return paragraph
    return ENTRY.sub(r"- **\1**: ", paragraph)


class PublicNames(griffe.Extension):
    """Leads each public name to its module. They load lazily, so the source does not show that."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for name, module in _HOMES.items():
            if name != module:
                pkg.set_member(name, griffe.Alias(name, f"pdesolve.{module}.{name}"))


class Lists(griffe.Extension):
    """Shows the `name: meaning` lines of a docstring as a list."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(listed, obj.docstring.value.split("\n\n")))
