"""Options as the keys of a problem file, which checks their values."""

from typing import Any

from pdesolve.errors import InputError


def assignments(option: str, given: list[str] | None) -> dict[str, str]:
    """The text under each name, from arguments like k=2."""
    found = {}
    for each in given or ():
        name, _, text = map(str.strip, each.partition("="))
        if not name or not text:
            raise InputError(f"{option} takes a name, = and what it stands for, not {each!r}.")
        if name in found:
            raise InputError(f"{option} names {name} twice. Keep one.")
        found[name] = text
    return found


def times_key(text: str | None) -> Any:
    if text is None or ":" not in text:
        return None if text is None else f"[{text}]"
    if text.count(":") != 2:
        raise InputError(f"--times takes 0.1,0.5,1 or FIRST:LAST:COUNT, not {text!r}.")
    return dict(zip(("start", "stop", "count"), text.split(":")))


def plot_keys(window: str | None, contours: str | None, **keys: Any) -> dict[str, Any]:
    if window is not None:
        ends = window.split(",")
        if len(ends) not in (2, 4, 6):
            raise InputError(f"--window takes two corners, like --window 0,0,1,1, not {window!r}.")
        keys["window"] = [ends[: len(ends) // 2], ends[len(ends) // 2 :]]
    if contours is not None:
        keys["contours"] = contours if contours.isdigit() else f"[{contours}]"
    return {key: value for key, value in keys.items() if value is not None}
