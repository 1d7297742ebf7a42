"""Matplotlib axes whose ticks stay short and apart, at any size and any distance from zero."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import Formatter, MaxNLocator, ScalarFormatter

from pdesolve.arrays import Array

LONGEST_ASPECT = 12
"""Of a picture that is drawn to scale."""
_SETTERS = [
    f"set_{name}" for name in ("scientific", "powerlimits", "useOffset", "useMathText", "useLocale")
]
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def is_to_scale(widths: Array) -> bool:
    return bool(widths.max() <= LONGEST_ASPECT * widths.min())


def fit_flat(ax: Any, lower: Array, upper: Array, names: Sequence[str], margin: float) -> None:
    """Show a rectangle and a share of its size around it, to scale unless it would be a line."""
    to_scale = is_to_scale(widths := upper - lower)
    margins = margin * (widths.max() if to_scale else widths)
    xlim, ylim = zip(lower - margins, upper + margins)
    ax.set(xlim=xlim, ylim=ylim, aspect=1 if to_scale else "auto")
    for axis, name in zip((ax.xaxis, ax.yaxis), names):
        label_axis(axis, name)


def fit_solid(ax: Any, lower: Array, upper: Array, zoom: float) -> None:
    """Show a box to scale, on 3D axes."""
    widths = upper - lower
    zoom *= 0.8 if widths[2] > 2 * widths[:2].max() else 1  # A tall box leaves no room below it.
    ax.set_box_aspect(widths, zoom=zoom)
    for name, low, high, share in zip("xyz", lower, upper, widths / np.linalg.norm(widths)):
        ax.set(**{f"{name}lim": (low, high)})
        axis = getattr(ax, f"{name}axis")
        label_axis(axis, name, (1.3 if name == "z" else 0.8) * zoom * share)
        # Matplotlib moves texts away by 8 and 21 points, as a cube would be scaled across the axis.
        stretch = 0.85 / zoom / math.sqrt(max(1 - share**2, 1e-6))
        clear = 12 * (name == "z" and share < 0.2)  # Of the last label of y.
        axis.set_tick_params(pad=(11 + clear) * stretch - 8)
        axis.labelpad = (26 + clear) * stretch - 21


def label_axis(axis: Any, name: str, share: float = 1.0) -> None:
    """`name` stays plain text. share: how much of the room of its axes the axis takes up."""
    axis.set_label_text(name, parse_math=False)
    axis.set_major_locator(_Ticks(share))
    axis.set_major_formatter(_Labels(name))


def _shortened(ticks: Array) -> tuple[float, int, int]:
    """An offset, a power of ten and a number of decimals, with which even ticks get few digits."""
    size, span = abs(ticks).max(), np.ptp(ticks)
    step, offset = span / (len(ticks) - 1) if span else size or 1.0, 0.0
    if size > 2000 * step:
        # The roundest number near the ticks.
        digits = math.floor(-math.log10(20 * span))
        offset = round(float(ticks.mean()), digits)
        if abs(offset - ticks.mean()) > 5 * span:
            offset = round(float(ticks.mean()), digits + 2)
        size = abs(ticks - offset).max()
    order = math.floor(math.log10(size or 1) + 1e-4)
    power = 0 if -1 <= order <= 3 or 0.0099 < step < 1 else 3 * ((order + 1) // 3)
    scaled = (ticks - offset) / 10.0**power
    slack = (1e-6 * step + 1e-15 * abs(ticks).max()) / 10.0**power
    decimals = next((n for n in range(6) if abs(scaled.round(n) - scaled).max() < slack), 6)
    return offset, power, decimals


def _texts(values: Array, offset: float, power: int, decimals: int) -> list[str]:
    return [f"{(value - offset) / 10.0**power:z.{decimals}f}" for value in values]


def _ten_to(power: int) -> str:
    return f"10{str(power).translate(_RAISED)}"


def _within(ticks: Any, limits: Sequence[float]) -> Array:
    ticks, (low, high) = np.asarray(ticks, float), sorted(limits)
    return ticks[abs(ticks - ticks.clip(low, high)) <= 1e-10 * (high - low)]


class _Ticks(MaxNLocator):
    """As many as leave a gap between their labels."""

    axis: Any

    def __init__(self, share: float) -> None:
        super().__init__(steps=[1, 2, 5, 10], min_n_ticks=1)
        self._share = share

    def tick_values(self, vmin: float, vmax: float) -> Any:
        # Matplotlib counts the room in threes of the font size, and on a y axis in twos.
        is_upright = self.axis.axis_name == "y" and self.axis.axes.name != "3d"
        room = self._share * (self.axis.get_tick_space() + 0.5) * (2 if is_upright else 3)
        for count in range(9, 0, -1):
            self.set_params(nbins=count)
            ticks = _within(super().tick_values(vmin, vmax), (vmin, vmax))
            if len(ticks) < 2:
                return ticks
            letters = max(map(len, _texts(ticks, *_shortened(ticks))))
            needed = 1.5 if is_upright else 0.65 * letters + 1
            if room * (ticks[1] - ticks[0]) >= needed * abs(vmax - vmin):
                return ticks
        return ticks[-1:]


class _Labels(Formatter):
    """Moves an offset and a power of ten to the name of the axis, as in (x − 100) / 10⁻³.

    If that name has been replaced, they go to the end of the axis instead.
    """

    axis: Any

    def __init__(self, name: str) -> None:
        self._name = self._label = name
        self._form = 0.0, 0, 0

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(_texts(np.array([x]), *self._form)[0])

    def format_data_short(self, value: float) -> str:
        return f"{value:.12g}"

    def set_locs(self, locs: Any) -> None:
        limits = self.axis.get_view_interval()
        if len(ticks := _within(locs, limits)) == 1:  # It takes the digits of the whole axis.
            step = 10.0 ** math.floor(math.log10(np.ptp(limits)) - 1)
            ticks = np.append(ticks, ticks + 10 * step)
        self._form = _shortened(ticks) if len(ticks) else (0.0, 0, 0)
        self._relabel()

    def _relabel(self) -> None:
        ours, self._label = (self._name, self._label), self._scaled()
        for axis in self._sharing():
            if axis.get_label_text() in ours:
                axis.label.set_text(self._label)

    def __getattr__(self, name: str) -> Any:
        """`ticklabel_format` hands the axis back to Matplotlib's own formatter."""
        if name not in _SETTERS:
            raise AttributeError(name)
        self._form = 0.0, 0, 0
        self._relabel()
        self.axis.set_major_formatter(formatter := ScalarFormatter())
        return getattr(formatter, name)

    def _sharing(self) -> list[Any]:
        name, axes = self.axis.axis_name, self.axis.axes
        if name == "z":
            return [self.axis]
        siblings = getattr(axes, f"get_shared_{name}_axes")().get_siblings(axes)
        return [getattr(each, f"{name}axis") for each in siblings]

    def get_offset(self) -> str:
        offset, power, _ = self._form
        if all(axis.get_label_text() == self._label for axis in self._sharing()):
            return ""
        return (f"×{_ten_to(power)}" if power else "") + (f" {offset:+.15g}" if offset else "")

    def _scaled(self) -> str:
        name, (offset, power, _) = self._name, self._form
        if offset:
            name += f" {'−' if offset > 0 else '+'} {abs(offset):.15g}"
        if power:
            name = f"({name})" if " + " in name or " - " in name or offset else name
            name += f" / {_ten_to(power)}"
        return name
