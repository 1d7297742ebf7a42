"""A Griffe extension that shows the `name: meaning` lines of a docstring as a list."""

import re
from typing import Any

import griffe

ENTRY = re.compile(r"^([a-z_]+(?:, [a-z_]+)*): ", re.MULTILINE)


def listed(paragraph: str) -> str:
    if not ENTRY.match(paragraph):
        return paragraph
    return ENTRY.sub(r"- **\1**: ", paragraph)


class Lists(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(listed, obj.docstring.value.split("\n\n")))
