"""What figures share: axes in human units, labelled bars, and labels that keep out of each other's way."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.path import Path
from matplotlib.ticker import Formatter, Locator, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.report.labels import key_title
from mpfl_sim.report.style import GREY, INK, SMALL, WIDTH, Look, wrapped
from mpfl_sim.results.goal import GOALS
from mpfl_sim.results.text import percentile_name

_TIME_UNITS = {unit: float(Seconds.units[unit]) for unit in ("d", "h", "min", "s", "ms", "μs", "ns")}
_SIZE_UNITS = {unit: float(Bytes.units[unit]) for unit in Bytes.shown}
_RATE_UNITS = {unit: float(BitRate.units[unit]) for unit in BitRate.shown}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (-1, 1), (1, -1))
_TITLES = {
    "time_s": "Simulated time",
    "round": "Rounds",
    "bytes_total": "Data moved",
    **{goal.time: goal.title for goal in GOALS},
    **{f"time_p{percent:02}_s": f"Time, {percentile_name(percent)}" for percent in (5, 50, 95)},
    "money": "Money",
    "rounds_to_epsilon": "Rounds to ε",
    "bytes_to_epsilon": "Data moved to ε",
    "money_to_epsilon": "Money to ε",
    "final_error": "Final squared error",
    "local_steps": "Local steps τ",
}


def positive(values: Any) -> np.ndarray:
    """Those that a logarithmic axis can show."""
    values = np.asarray(values, dtype=float)
    return values[np.isfinite(values) & (values > 0)]


def spread(values: Any) -> float:
    shown = positive(values)
    return float(shown.max()) / float(shown.min()) if len(shown) else 1.0


def wants_log(values: Any, ratio: float = 30) -> bool:
    return spread(values) > ratio and not (np.asarray(values, dtype=float) <= 0).any()


def in_units(column: str, values: Any, title: str | None = None, log: bool = False) -> tuple[float, str]:
    """What to divide a column by, and the axis label that says so. A column's name holds its unit."""
    title = title or _TITLES.get(column) or key_title(re.sub(r"_(s|bps)$", "", column).replace("_to_epsilon", " to ε"))
    units = _TIME_UNITS if column.endswith("_s") else _SIZE_UNITS if column.startswith("bytes") else None
    units = _RATE_UNITS if column.endswith("_bps") else units
    if units is None:
        return 1.0, title
    shown = positive(values)
    typical = 3.0 if not len(shown) else np.sqrt(shown.max() * shown.min()) if log else shown.max()
    unit = next((unit for unit, size in units.items() if typical >= 2 * size), list(units)[-1])
    return units[unit], f"{title} ({unit})"


def _tick(value: float, in_powers: bool) -> str:
    if value == 1 or not value or not in_powers:
        return f"{value:,.6g}"
    mantissa, exponent = f"{value:.3e}".split("e")
    return f"{float(mantissa):g}×".removeprefix("1×") + f"10{str(int(exponent)).translate(_RAISED)}"


class _Numbers(Formatter):
    """Plain numbers, or powers of ten along the whole axis once any tick needs them."""

    def __call__(self, value: float, _: int | None = None) -> str:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        ticks = [abs(tick) for tick in self.axis.get_majorticklocs() if tick and low <= tick <= high]
        return _tick(value, any(not 0.000999 < tick < 1e6 for tick in ticks))


class _LogTicks(Locator):
    """Powers of ten where there is room for several, and round numbers between them where not."""

    def __call__(self) -> Sequence[float]:
        assert self.axis
        low, high = sorted(self.axis.get_view_interval())
        decades = np.log10(high) - np.log10(low)
        if decades < 1:
            return MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        if decades < 2.2:
            return LogLocator(subs=(1, 2, 5), numticks=8).tick_values(low, high)
        powers = MaxNLocator(7, steps=[1, 2, 4, 5, 10], integer=True).tick_values(*np.log10([low, high]))
        return list(10.0 ** np.array(powers))


def number_ticks(axis: Axis, whole: bool = False) -> None:
    """Call it once the axis has its scale."""
    log = axis.get_scale() == "log"
    axis.set_major_locator(_LogTicks() if log else MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
    axis.set_major_formatter(_Numbers())
    axis.set_minor_formatter(NullFormatter())


def text_ticks(axes: Axes, places: np.ndarray, labels: Sequence[str]) -> None:
    """Labels along an x axis that has its limits: slanted if they would touch, and thinned if they still would."""
    shares = (axes.transScale + axes.transLimits).transform(np.column_stack([places, np.ones(len(places))]))[:, 0]
    kept, width = [0], axes.figure.figure.get_figwidth() / WIDTH
    shares = shares * width
    for place, share in enumerate(shares):
        if share - shares[kept[-1]] > 0.06:
            kept.append(place)
    crowded = any(len(labels[a] + labels[b]) / 2 + 1 > 44 * (shares[b] - shares[a]) for a, b in pairwise(kept))
    slant: Look = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(places[kept], [labels[place] for place in kept], size=SMALL, **slant)
    axes.set_xticks([], minor=True)


def remark(axes: Axes, text: str) -> None:
    """Says why a plot is empty."""
    axes.text(0.5, 0.55, text, transform=axes.transAxes, ha="center", color=GREY)


def labelled_bars(axes: Axes, names: Sequence[str], lengths: Any, remarks: Sequence[str], colours: Any) -> None:
    """Bars from the top down. Each has its name above it, where a long one has room, and a remark to the right."""
    figure = axes.figure.figure
    room = figure.get_figwidth() - 0.3 - 0.25 * bool(axes.get_ylabel())
    names = [wrapped(name, room - len(aside) / 15 - 0.1) for name, aside in zip(names, remarks, strict=True)]
    more = max((name.count("\n") for name in names), default=0)
    figure.set_figheight(figure.get_figheight() + 0.16 * more * len(names))
    height = 0.3 / (1 + 0.45 * more)
    axes.barh(range(len(names)), np.nan_to_num(lengths), height=height, color=colours)
    for row, (name, aside) in enumerate(zip(names, remarks, strict=True)):
        place: Look = {"transform": axes.get_yaxis_transform(), "va": "bottom", "size": SMALL, "in_layout": False}
        axes.text(0.008, row - height / 1.5, name, **place)
        axes.text(1, row - height / 1.5, aside, ha="right", color=GREY, **place)
    axes.set(
        yticks=[],
        ylim=(len(names) - 1 + 1.5 * height, 0.7 * height - 1),
        xlim=(0, None if len(positive(lengths)) else 1),
    )
    axes.grid(False)
    number_ticks(axes.xaxis)


def bar_intervals(axes: Axes, lengths: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[object]:
    """Whiskers on `labelled_bars`, and an x axis that holds them. Returns what the caption should add."""
    end = 1.04 * np.nan_to_num([lengths, high]).max(initial=0) or 1
    is_open = ~np.isnan(low) & np.isnan(high)
    unsure = np.flatnonzero((low < high) | is_open)
    for row in unsure:
        ends = low[row], end if is_open[row] else high[row]
        axes.plot(ends, [row, row], color=INK, linewidth=1, marker="|", ms=5, markevery=[0] if is_open[row] else None)
        if is_open[row]:
            axes.plot(end, row, ">", color=INK, ms=4, clip_on=False)
    axes.set_xlim(1.04 * np.nan_to_num(lengths).min(initial=0), end)
    return [
        len(unsure) and "Whiskers are 95% intervals.",
        is_open.any() and "An arrow is an interval without an upper end.",
    ]


def place_labels(axes: Axes, labels: Iterable[tuple[str, Any]], lines: Any = ()) -> None:
    """Name points, most important first, once all else is drawn. `lines` are pairs of ends, best left uncovered.

    A label stands nearer to its own point than to any other. One that finds no such side keeps only its first line,
    or is left out.
    """
    figure = axes.figure.figure
    figure.draw_without_rendering()
    labels, room = list(labels), axes.get_window_extent()
    marked = (line for line in axes.lines if line.get_marker() != "None")
    marks = [point for line in marked for point in np.asarray(line.get_xydata())[:500]]
    named = axes.transData.transform(np.reshape([point for _, point in labels], (-1, 2)))
    taken = [Bbox([spot - 4, spot + 4]) for spot in (*named, *map(axes.transData.transform, marks))]
    paths = [Path(axes.transData.transform(ends)) for ends in lines]
    backing = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": "none", "alpha": 0.8}

    def fits(box: Bbox, own: int) -> bool:
        gaps = np.hypot(*(named - np.clip(named, box.min, box.max)).T)
        inside = room.contains(*box.min) and room.contains(*box.max)
        return inside and not box.count_overlaps(taken) and gaps[own] <= gaps.min() + 0.5

    for own, (text, point) in enumerate(labels):
        label = axes.annotate(
            text, point, (0, 0), textcoords="offset points", size=SMALL, bbox=backing, in_layout=False
        )
        outward = named[own] - room.get_points().mean(axis=0)
        free = []
        for wording, (dx, dy) in product(dict.fromkeys((text, text.partition("\n")[0])), _SIDES):
            look: Look = {"text": wording, "position": (8 * dx, 7 * dy) if not dx * dy else (5 * dx, 5 * dy)}
            look |= {"ha": ("center", "left", "right")[dx], "va": ("center", "bottom", "top")[dy]}
            label.set(**look)
            if fits(box := label.get_window_extent().padded(1), own):
                covered = sum(path.intersects_bbox(box, filled=False) for path in paths)
                free.append(((wording != text, covered, -np.dot((dx, dy), outward) / np.hypot(dx, dy)), look, box))
        if free:
            _, look, box = min(free, key=lambda side: side[0])
            label.set(**look)
            taken.append(box)
        else:
            label.remove()
