"""The figures of a comparison and of a tuning: which choice wins, and what it trades."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mpfl_sim.base.errors import InputError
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
from mpfl_sim.report.cells import cell, steps_label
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
    plain_names,
    style,
)
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.gridded import Row
from mpfl_sim.results.text import amount, duration_beside
from mpfl_sim.studies.compare.result import Comparison
from mpfl_sim.studies.tune.result import Tuning

_ESTIMATES = "Small marks are the search's estimates. The best and the baseline were then simulated."
_MOST_BARS = 25


def _with_error(text: str, row: Row) -> str:
    """Only the rows of a fixed number of rounds have one."""
    return f"{text}, error {short(row['final_error'])}" if "final_error" in row else text


@style()
def ranking(result: Comparison | Tuning) -> Chart:
    """Each scenario's time, with its 95% interval, in order of rank. Or the choices of a tuning without an ε."""
    if isinstance(result, Tuning):
        return _ranked_choices(result)
    table, goal = result.ranking, Goal.of(result.summary)
    times, low, high = (table[column].to_numpy(float) for column in (goal.time, *goal.ends))
    unit, label = in_units(goal.time, times, goal.title)
    names, remarks = [], []
    for row, name in zip(result.summary["ranking"], plain_names(table["name"], 46), strict=True):
        apart = goal.is_apart(row["target"]) and table["target"].nunique() > 1
        notes = {"baseline": row["name"] == result.baseline, "other target": apart}
        suffix = f" ({', '.join(filter(notes.get, notes))})" if any(notes.values()) else ""
        names.append(name + suffix)
        speedup = f", {short(row['speedup'])}×" if row["speedup"] and not notes["baseline"] else ""
        if (time := row[goal.time]) is None:
            remarks.append(f"{goal.missed}: {row['outcome']}")
        else:
            remarks.append(_with_error(duration_beside(time, times) + speedup, row))
    chart, axes = new_chart(0.8 + 0.36 * len(table))
    labelled_bars(axes, names, times / unit, remarks, np.where(table["name"] == result.baseline, PALE, BLUE))
    chart.explain(
        "Shorter is better. A ratio is the speed-up over the baseline.",
        goal.percentile and not goal.to_epsilon and "The error is the mean over the timelines.",
        result.instances is not None and "Both are geometric means over the instances.",
        *bar_intervals(axes, times / unit, low / unit, high / unit),
    )
    axes.set_xlabel(label)
    return chart


def _ranked_choices(result: Tuning) -> Chart:
    goal = _goal(result, searched=False)
    column = goal.column(result.objective)
    table = result.candidates.fillna({"choice": ""}).sort_values([column, goal.time], kind="stable").head(_MOST_BARS)
    unit, label = in_units(column, table[column], goal.title if column == goal.time else None)
    remarks = []
    for row in table.to_dict("records"):
        if pd.isna(value := row[column]):
            remarks.append(goal.missed)
        else:
            currency = result.best["currency"]
            remarks.append(
                _with_error(amount(value, currency) if result.objective == "money" else cell(column, value), row)
            )
    chart, axes = new_chart(0.8 + 0.36 * len(table))
    names = plain_names(table["choice"].replace("", "as it stands"), 40)
    labelled_bars(axes, names, table[column] / unit, remarks, np.where(table["chosen"], BLUE, PALE))
    axes.set_xlabel(label)
    chart.explain("Shorter is better, and blue is the one chosen. Each bar is a full run.")
    return chart


def _goal(result: Tuning, searched: bool) -> Goal:
    if (goal := Goal.of(result.summary)).to_epsilon != searched:
        other = "searched no τ. Use figures.ranking" if searched else "searched τ. Use figures.local_steps"
        raise InputError(f"this tuning {other}.")
    return goal


def _draw_candidates(result: Tuning, x: str, y: str, joined: bool) -> tuple[Chart, Axes, np.ndarray, list]:
    """Also returns the units of the two axes, and the entries of the legend."""
    table, goal = result.candidates.fillna({"choice": ""}), Goal.of(result.summary)
    sides = pd.DataFrame([result.best, result.baseline])[[x, y]].astype(float)
    chart, axes = new_chart(3.2)
    units = np.ones(2)
    for number, (column, axis, name) in enumerate(((x, axes.xaxis, "x"), (y, axes.yaxis, "y"))):
        values = pd.concat([table[column], sides[column]]).astype(float)
        log = wants_log(values, 8)
        units[number], label = in_units(column, values, goal.title if column == goal.time else None, log)
        if column == goal.column("money") and result.best.get("currency"):
            label += f" ({plain(result.best['currency'])})"
        axes.set(**{f"{name}scale": "log" if log else "linear"})
        if not log:  # from zero, or a small saving would look large
            axes.set(**{f"{name}lim": (0, 1.1 * max(positive(values), default=units[number]) / units[number])})
        axis.set_label_text(label)
        number_ticks(axis, whole=column == "local_steps")
    entries: list[tuple[Artist, str]] = []
    ranked = table.sort_values(goal.column(result.objective), kind="stable").groupby("choice", sort=False)
    names = plain_names((choice for choice, _ in ranked), 50)
    for number, (_, own) in enumerate(ranked):
        spots = own.sort_values("local_steps")[[x, y]].to_numpy(dtype=float) / units
        look: Look = {"color": PALE, "marker": ".", "zorder": 1.8}
        if number < len(MARKERS):
            look = {"color": COLOURS[number], "marker": MARKERS[number], "ms": 3.5}
        (line,) = axes.plot(*spots.T, linestyle="-" if joined else "", linewidth=1, **look)
        if number <= len(MARKERS):
            name = names[number] or ("unchanged" if len(ranked) > 1 else "candidates")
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
    column = _goal(result, searched=True).column(result.objective)
    chart, axes, _, entries = _draw_candidates(result, "local_steps", column, joined=True)
    striped = coinciding.stripe(axes, [line for line in axes.lines if line.get_linestyle() == "-"][: len(MARKERS)])
    legend_below(chart, entries)
    chart.explain("Each τ has its own best step size.", _ESTIMATES, striped and coinciding.CAPTION)
    return chart


@style()
def frontier(result: Tuning) -> Chart:
    """Time against bytes for each candidate, and the frontier of those that no other beats on both."""
    size, time = map(_goal(result, searched=True).column, ("bytes", "time"))
    chart, axes, units, entries = _draw_candidates(result, size, time, joined=False)
    front = result.candidates[result.candidates["frontier"].astype(bool)].sort_values(size)
    spots = front[[size, time]].to_numpy(dtype=float) / units
    if len(front):
        look: Look = {"drawstyle": "steps-post", "marker": "o", "mfc": "none", "ms": 7, "linewidth": 1, "zorder": 1.9}
        entries.append((axes.plot(*spots.T, color=GREY, **look)[0], "frontier"))
    legend_below(chart, entries)
    named = np.unique(np.linspace(0, len(front) - 1, min(len(front), 6)).round().astype(int))
    # A label beside the star would be taken for the winner's.
    star = axes.transData.transform(np.array([result.best[size], result.best[time]], float) / units)
    clear = (place for place in named if not np.hypot(*(axes.transData.transform(spots[place]) - star)) < chart.dpi / 4)
    place_labels(axes, [(steps_label(front["local_steps"].iloc[place]), spots[place]) for place in clear])
    chart.caption = f"On the frontier, time can be saved only by moving more data. {_ESTIMATES}"
    return chart
