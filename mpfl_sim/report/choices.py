"""The figures of a comparison and of a tuning: which choice wins, and what it trades."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mpfl_sim.base.units import short
from mpfl_sim.report import coinciding
from mpfl_sim.report.axes import (
    bar_intervals,
    in_units,
    labelled_bars,
    number_ticks,
    place_labels,
    positive,
    remark,
    wants_log,
)
from mpfl_sim.report.cells import steps_label
from mpfl_sim.report.style import (
    BEST,
    BLUE,
    COLOURS,
    GREY,
    MARKERS,
    PALE,
    Chart,
    Look,
    legend_below,
    new_chart,
    plain,
    style,
)
from mpfl_sim.results.folder import OBJECTIVES
from mpfl_sim.results.text import duration
from mpfl_sim.studies.compare.result import Comparison
from mpfl_sim.studies.tune.result import Tuning

_TIME, _BYTES = OBJECTIVES["time"], OBJECTIVES["bytes"]
_ESTIMATES = "Small marks are the search's estimates. The best and the baseline were then simulated."


@style()
def ranking(result: Comparison) -> Chart:
    """Each scenario's time to ε, with its 95% interval, in order of rank."""
    table = result.ranking
    times = table[_TIME].astype(float)
    low, high = (table[f"time_to_epsilon_ci_{end}_s"].astype(float) for end in ("low", "high"))
    unit, label = in_units(_TIME, times)
    names, remarks = [], []
    for row in table.itertuples():
        notes = ["baseline"] * (row.name == result.baseline) + ["other target"] * (row.target == "shared model")
        suffix = f" ({', '.join(notes)})" * bool(notes)
        names.append(plain(row.name, 46 - len(suffix)) + suffix)
        speedup = f", {short(row.speedup)}×" if pd.notna(row.speedup) and row.name != result.baseline else ""
        reached = row.outcome == "reached"
        remarks.append(duration(row.time_to_epsilon_s) + speedup if reached else f"missed ε: {row.outcome}")
    chart, axes = new_chart(0.8 + 0.36 * len(table))
    labelled_bars(axes, names, times / unit, remarks, np.where(table["name"] == result.baseline, PALE, BLUE))
    chart.caption = "Shorter is better. A ratio is the speed-up over the baseline."
    chart.caption += " Both are geometric means over the instances." * (result.instances is not None)
    chart.caption += bar_intervals(axes, *(column.to_numpy() / unit for column in (times, low, high)))
    axes.set_xlabel(label)
    return chart


def _draw_candidates(result: Tuning, x: str, y: str, joined: bool) -> tuple[Chart, Axes, np.ndarray, list]:
    """Also returns the units of the two axes, and the entries of the legend."""
    table = result.candidates.fillna({"choice": ""})
    sides = pd.DataFrame([result.best, result.baseline])[[x, y]].astype(float)
    chart, axes = new_chart(3.2)
    units = np.ones(2)
    for number, (column, axis, name) in enumerate(((x, axes.xaxis, "x"), (y, axes.yaxis, "y"))):
        values = pd.concat([table[column], sides[column]]).astype(float)
        log = wants_log(values, 8)
        units[number], label = in_units(column, values, log=log)
        if column == OBJECTIVES["money"] and result.best.get("currency"):
            label += f" ({plain(result.best['currency'])})"
        axes.set(**{f"{name}scale": "log" if log else "linear"})
        if not log:  # from zero, or a small saving would look large
            axes.set(**{f"{name}lim": (0, 1.1 * max(positive(values), default=units[number]) / units[number])})
        axis.set_label_text(label)
        number_ticks(axis, whole=column == "local_steps")
    entries: list[tuple[Artist, str]] = []
    ranked = table.sort_values(OBJECTIVES[result.objective], kind="stable").groupby("choice", sort=False)
    for number, (choice, own) in enumerate(ranked):
        spots = own.sort_values("local_steps")[[x, y]].to_numpy(dtype=float) / units
        look: Look = {"color": PALE, "marker": ".", "zorder": 1.8}
        if number < len(MARKERS):
            look = {"color": COLOURS[number], "marker": MARKERS[number], "ms": 3.5}
        (line,) = axes.plot(*spots.T, linestyle="-" if joined else "", linewidth=1, **look)
        if number <= len(MARKERS):
            name = plain(choice, 50) or ("unchanged" if len(ranked) > 1 else "candidates")
            entries.append((line, "other choices" if number == len(MARKERS) < len(ranked) - 1 else name))
    diamond = BEST | {"marker": "D", "ms": 6.5, "zorder": 5}
    for name, spot, look in zip(("best", "baseline"), sides.to_numpy() / units, (BEST, diamond), strict=True):
        if np.isfinite(spot).all():
            (mark,) = axes.plot(*spot, clip_on=False, **look)
            entries.append((mark, f"{name}, {steps_label(result.summary[name]['local_steps'])}"))
    if table[y].isna().all() and sides[y].isna().all():
        remark(axes, "No candidate reaches ε.")
    axes.margins(0.09)
    return chart, axes, units, entries


@style()
def local_steps(result: Tuning) -> Chart:
    """What was minimised against τ, each τ at its own best step size."""
    chart, axes, _, entries = _draw_candidates(result, "local_steps", OBJECTIVES[result.objective], joined=True)
    striped = coinciding.stripe(axes, [line for line in axes.lines if line.get_linestyle() == "-"][: len(MARKERS)])
    legend_below(chart, entries)
    chart.caption = f"Each τ has its own best step size. {_ESTIMATES}" + coinciding.CAPTION * bool(striped)
    return chart


@style()
def frontier(result: Tuning) -> Chart:
    """Time against bytes for each candidate, and the frontier of those that no other beats on both."""
    chart, axes, units, entries = _draw_candidates(result, _BYTES, _TIME, joined=False)
    front = result.candidates[result.candidates["frontier"].astype(bool)].sort_values(_BYTES)
    spots = front[[_BYTES, _TIME]].to_numpy(dtype=float) / units
    if len(front):
        look: Look = {"drawstyle": "steps-post", "marker": "o", "mfc": "none", "ms": 7, "linewidth": 1, "zorder": 1.9}
        entries.append((axes.plot(*spots.T, color=GREY, **look)[0], "frontier"))
    legend_below(chart, entries)
    named = np.unique(np.linspace(0, len(front) - 1, min(len(front), 6)).round().astype(int))
    # A label beside the star would be taken for the winner's.
    star = axes.transData.transform(np.array([result.best[_BYTES], result.best[_TIME]], float) / units)
    clear = (place for place in named if not np.hypot(*(axes.transData.transform(spots[place]) - star)) < chart.dpi / 4)
    place_labels(axes, [(steps_label(front["local_steps"].iloc[place]), spots[place]) for place in clear])
    chart.caption = f"On the frontier, time can be saved only by moving more data. {_ESTIMATES}"
    return chart
