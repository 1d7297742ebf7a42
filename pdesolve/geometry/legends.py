"""The colours and the legend that show a domain's names."""

from collections.abc import Collection, Mapping
from typing import Any

from matplotlib import colormaps
from matplotlib.patches import Patch

UNNAMED = (0.85, 0.85, 0.85, 1.0)
_LONGEST = 60
_STRONG, _PALE = (
    [colormaps["tab20"](index + shade) for index in range(0, 20, 2) if index != 14]  # No grey.
    for shade in (0, 1)
)


def label_of(names: Collection[str], ambiguous: Collection[str] = ()) -> str:
    """For a piece that has all of these names."""
    return " / ".join(name + " (ambiguous)" * (name in ambiguous) for name in sorted(set(names)))


def colours(labels: Collection[str], pale: bool = False) -> dict[str, Any]:
    """A colour of its own for each label, as far as there are enough."""
    return dict(zip(labels, _PALE + _STRONG if pale else _STRONG + _PALE))


def add_legend(owner: Any, handles: Mapping[str, Any], total: int, **place: Any) -> None:
    """On axes or a figure, for some of `total` labels. Names stay plain text."""
    labels = [text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..." for text in handles]
    marks = list(handles.values())
    if total > len(labels):
        labels.append(f"and {total - len(labels)} more")
        marks.append(Patch(color=UNNAMED))
    # Matplotlib may skip a label that starts with an underscore, so the texts are set afterwards.
    size, columns = ("small", 1 + len(marks) // 24) if len(marks) > 16 else (None, 1)
    blanks = ["."] * len(marks)
    legend = owner.legend(marks, blanks, frameon=False, fontsize=size, ncols=columns, **place)
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, parse_math=False, usetex=False)
