"""A sweep's results against one key."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import Transform, offset_copy

from mpfl_sim.report import coinciding
from mpfl_sim.report.axes import (
    bar_intervals,
    in_units,
    labelled_bars,
    number_ticks,
    remark,
    spread,
    text_ticks,
    wants_log,
)
from mpfl_sim.report.cells import cell
from mpfl_sim.report.labels import TAU
from mpfl_sim.report.points import GAPS, Key, Points, best_of_each, lowest
from mpfl_sim.report.style import (
    BEST,
    BLUE,
    COLOURS,
    MARKERS,
    PALE,
    SHADES,
    SMALL,
    Chart,
    Look,
    blank_chart,
    legend_below,
    new_chart,
    style,
)
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.text import duration_beside
from mpfl_sim.studies.sweep.result import Sweep

_MOST_KEYS_IN_LEGEND, _MOST_BARS = 14, 25
_MORE_COLOURS = "#882255", "#999933", "#332288"  # of Paul Tol's muted scheme, which also suits colour-blind readers
_ARROW = [(0, 0), (0, 1), (-0.18, 0.72), (0, 1), (0.18, 0.72), (0, 1)]  # a marker that rises from its point


@style()
def sweep(
    result: Sweep, x: str | None = None, *, value: str | None = None, where: Mapping[str, Any] | None = None
) -> Chart:
    """The time, or another column, against the key `x`, with a line for each value of the other keys.

    A key that is not a number gets ranked bars instead, each at its best τ.
    `where` holds keys at given values. Keys that would make too many lines are held at the best point's values.
    """
    points = Points(result, value, where)
    free = points.free or list(points.keys.values())
    across = points.key(x) if x else max(free, key=lambda key: (key.name == TAU, bool(key.sizes)))
    return _lines(points, across) if across.sizes else _bars(points, across)


def _bars(points: Points, across: Key) -> Chart:
    tau = next((key for key in points.free if key.name == TAU and key is not across), None)
    title = points.keep([across, *filter(None, [tau])])
    ranked = best_of_each(points.table, [across])
    apart = (ranked["target"] == "shared model") & (ranked["target"] == "equilibrium").any()
    ranked = ranked.assign(apart=apart, missed=ranked["gap"] != "").sort_values(["missed", "apart"], kind="stable")
    shown = ranked.head(_MOST_BARS)
    labels = across.labels(34)
    steps = [f", τ = {best}" for best in np.array(tau.labels(8))[tau.places(shown)]] if tau else [""] * len(shown)
    remarks = [
        points.said(gap)
        or (duration_beside(value, shown["value"]) if points.timed else cell(points.column, value)) + best
        for gap, value, best in zip(shown["gap"], shown["value"], steps, strict=True)
    ]
    unit, label = in_units(points.column, shown["value"], points.title)
    lengths = shown["value"].to_numpy() / unit
    chart, axes = new_chart(1.0 + 0.36 * len(shown) + 0.15 * len(title.splitlines()))
    names = [labels[place] for place in across.places(shown)]
    axes.set(title=title, xlabel=label, ylabel=across.title)
    labelled_bars(axes, names, lengths, remarks, np.where(shown["apart"], PALE, BLUE))
    low = high = lengths
    if points.timed:
        low, high = (shown[end].to_numpy(dtype=float) / unit for end in points.goal.ends)
    chart.explain(
        f"A bar is a point of the sweep{', at its best τ' if tau else ''}. The lowest comes first.",
        *bar_intervals(axes, lengths, low, high),
        len(shown) < len(ranked) and f"These are the first {len(shown)} of {len(ranked):,}.",
    )
    return chart


def _lines(points: Points, across: Key) -> Chart:
    others = [key for key in points.free if key is not across]
    while len(others) > 1 and math.prod(len(key.cells) for key in others) > len(COLOURS):
        others.pop()
    title, table = points.keep([across, *others]), points.table
    gaps = [gap for gap in GAPS if (table["gap"] == gap).any()]
    heights = [0.17 * len(gaps) + 0.05, 2.6] if gaps else [2.6]
    chart = blank_chart(sum(heights) + 0.6)
    panels = chart.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    axes, strip = panels[-1], panels[0]
    strip.set_title(title)
    log = wants_log(table["value"])
    unit, label = in_units(points.column, table["value"], points.title, log)
    axes.set(yscale="log" if log else "linear", ylabel=label)
    places = _key_axis(axes, across)

    order = np.zeros(len(table), dtype=int)
    for key in others:
        order = order * len(key.cells) + key.places(table)
    table = table.assign(line=order, x=places[across.places(table)], y=table["value"] / unit).sort_values("x")
    lines = [line for _, line in table.groupby("line")]
    looks: list[Look] = []
    for number, (line, colour) in enumerate(zip(lines, _colours(len(lines), others), strict=True)):
        looks.append({"color": colour, "marker": MARKERS[number % len(MARKERS)], "ms": 4.5 if len(line) < 30 else 2.5})
        axes.plot(line["x"], line["y"], color=colour)
    timed, ends = points.timed, table[list(points.goal.ends)].to_numpy(dtype=float) / unit
    _value_axis(axes, np.append(table["y"], ends if timed else []), places[0])
    groups = coinciding.stripe(axes, axes.lines)

    def aside(panel: Axes, number: int, among: Sequence[int]) -> Transform:
        """Marks that would share a spot stand side by side."""
        step = min(5, min(30, 160 / len(places)) / len(among))
        return offset_copy(
            panel.transData, chart, x=(among.index(number) - (len(among) - 1) / 2) * step, units="points"
        )

    entries: list[tuple[Artist, str]] = []
    best, whiskers = lowest(table), False
    for number, (line, look) in enumerate(zip(lines, looks, strict=True)):
        own = aside(axes, number, next((group for group in groups if number in group), [number]))
        axes.plot(line["x"], line["y"], linestyle="", transform=own, clip_on=False, **look)
        whiskers |= timed and _draw_intervals(axes, line, points.goal, unit, color=look["color"], transform=own)
        if len(star := line[line.index.isin(best.index)]):
            starred = (axes.plot(star["x"], star["y"], transform=own, clip_on=False, **BEST)[0], "lowest")
        if len(absent := line[line["gap"] != ""]):
            rows, shifted = absent["gap"].map(gaps.index), aside(strip, number, range(len(lines)))
            strip.plot(absent["x"], rows, linestyle="", mfc="white", transform=shifted, **look)
        names = [key.labels(40 // len(others))[key.places(line)[0]] for key in others]
        entries.append((Line2D([], [], **look), ", ".join(names)))
    if table["value"].isna().all():
        remark(axes, "No point has a value.")
    if gaps:
        strip.set_yticks(range(len(gaps)), list(map(points.said, gaps)), size=SMALL)
        strip.set(ylim=(-0.6, len(gaps) - 0.4), facecolor="#f4f5f7")
        strip.tick_params(which="both", length=0)
        strip.spines[:].set_visible(False)
    entries = entries[:: math.ceil(len(entries) / _MOST_KEYS_IN_LEGEND)] if others else []
    legend_below(chart, entries + ([starred] if len(best) else []), ", ".join(key.title for key in others) or None)
    chart.explain(
        "A mark is a point of the sweep.",
        groups and f"{coinciding.CAPTION} Their marks stand side by side.",
        whiskers and "Whiskers are 95% intervals, and an arrow is one with no upper end.",
        gaps and "Hollow marks above the plot are points without a value.",
    )
    return chart


def _colours(count: int, keys: Sequence[Key]) -> Sequence[Any]:
    """No two alike. Many values of a number go along a scale."""
    distinct = COLOURS if all(key.sizes for key in keys) else COLOURS + _MORE_COLOURS
    return distinct[:count] if count <= len(distinct) else [SHADES(number / (count - 1)) for number in range(count)]


def _value_axis(axes: Axes, values: np.ndarray, x: float) -> None:
    """Fixes its limits. A linear one starts at zero, or a small saving would look large."""
    values = values[np.isfinite(values)]
    axes.update_datalim([(x, value) for value in values])
    axes.autoscale_view(scalex=False)
    low, high = axes.get_ylim()
    if axes.get_yscale() == "linear":
        low, high = low if (values < 0).any() else 0, max(high, 1.08 * values.max()) if (values > 0).any() else 1.0
    axes.set_ylim(low, high)
    number_ticks(axes.yaxis)


def _key_axis(axes: Axes, key: Key) -> np.ndarray:
    """Where each of the key's cells stands: to scale, unless "unlimited" or a stray zero is among them."""
    sizes = np.array(key.sizes)
    log = spread(sizes) >= 8
    to_scale = np.isfinite(sizes).all() and len(set(sizes)) == len(sizes) > 1 and not (log and sizes[0] <= 0)
    places = sizes if to_scale else np.arange(len(key.cells), dtype=float)
    log = log and to_scale
    axes.set(xscale="log" if log else "linear", xlabel=key.title)
    low, high = np.log(places[[0, -1]]) if log else places[[0, -1]]
    margin = 0.06 * (high - low) if to_scale else 0.5
    limits = np.array([low - margin, high + margin])
    axes.set_xlim(*(np.exp(limits) if log else limits))
    if to_scale and len(places) > 10 and not isinstance(key.cells[0], str):
        number_ticks(axes.xaxis, whole=isinstance(key.cells[0], int))
        axes.set_xlabel(key.title + " (×)" * key.name.startswith("scale."))
    else:
        text_ticks(axes, places, key.labels(20))
    return places


def _draw_intervals(axes: Axes, line: pd.DataFrame, goal: Goal, unit: float, **look: Any) -> bool:
    unbounded = line[line[goal.ends[0]].notna() & line[goal.ends[1]].isna()]
    axes.plot(
        unbounded["x"], unbounded["value"] / unit, linestyle="", marker=_ARROW, ms=26, mfc="none", mew=0.9, **look
    )
    low, high = (line[end].fillna(line["value"]) for end in goal.ends)
    wide = high > low
    for x, *ends in zip(line["x"][wide], low[wide] / unit, high[wide] / unit, strict=True):
        axes.plot([x, x], ends, marker="_", linewidth=0.9, **look)
    return bool(wide.any() or len(unbounded))
