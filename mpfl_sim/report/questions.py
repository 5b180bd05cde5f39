"""The figures of `solve`, `upgrades` and `calibrate`."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mpfl_sim.report.axes import in_units, labelled_bars, number_ticks, positive, remark, wants_log
from mpfl_sim.report.labels import key_title, value_texts
from mpfl_sim.report.style import (
    BEST,
    BLUE,
    COLOURS,
    FAINT,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
    Chart,
    legend_below,
    new_chart,
    plain,
    plain_names,
    style,
)
from mpfl_sim.results.goal import Goal
from mpfl_sim.studies.calibrate.result import Calibration
from mpfl_sim.studies.solve.result import Solution
from mpfl_sim.studies.upgrades.result import Upgrades, is_clear, is_free, speedup_text

_MOST_BARS, _MOST_PLAYERS = 12, 6
_SUFFIXES = {"s": "value_s", "B": "bytes", "bit/s": "value_bps", None: "value"}  # a column's name holds its unit
_KINDS = {"download": ("v", BLUE), "upload": ("^", ORANGE), "compute": ("o", COLOURS[2])}


def _set_axis(axes: Axes, name: str, column: str, values: object, title: str | None, ratio: float = 8) -> float:
    """Returns the unit."""
    log, axis = wants_log(values, ratio), getattr(axes, f"{name}axis")
    unit, label = in_units(column, values, title, log)
    axes.set(**{f"{name}scale": "log" if log else "linear", f"{name}label": label})
    number_ticks(axis)
    return unit


@style()
def solution(result: Solution) -> Chart:
    """The time at each value tried, against the target or the other variant."""
    points, target, goal = result.points, result.target_s, Goal.of(result.summary)
    chart, axes = new_chart(3.2)
    x = _set_axis(axes, "x", _SUFFIXES[result.unit], points["value"], plain(key_title(result.key), 50))
    y = _set_axis(axes, "y", goal.time, [*points[goal.time], target or np.nan], goal.title)
    entries: list[tuple[Artist, str]] = []
    names = result.variants or ["runs"]
    for number, (name, label) in enumerate(zip(names, plain_names(names), strict=True)):
        own = points[points["name"] == name] if result.variants else points
        times, colour = own[goal.time].to_numpy(float), COLOURS[number]
        entries.append((axes.plot(own["value"] / x, times / y, color=colour, marker=MARKERS[number])[0], label))
        if len(missed := own["value"][np.isnan(times)] / x):
            top = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            mark = axes.plot(missed, np.ones(len(missed)), "x", color=colour, **top)[0]  # type: ignore[arg-type]
            entries.append((mark, f"{label}: {goal.missed}" if result.variants else goal.missed))
    if target:
        entries.append((axes.axhline(target / y, color=GREY, linestyle="--", linewidth=1), "target"))
    if result.outcome == "found" and result.summary[goal.time] is not None:
        (star,) = axes.plot(result.value / x, result.summary[goal.time] / y, **BEST)
        entries.append((star, plain(value_texts(result.key, [result.setting])[0])))
    if result.value_ci:
        ends = [edge if end is None else end for end, edge in zip(result.value_ci, result.between, strict=True)]
        entries.append((axes.axvspan(ends[0] / x, ends[1] / x, color=FAINT, zorder=0), "95% interval"))
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    legend_below(chart, entries)
    chart.caption = "Each mark is a run, and all share their random numbers. The lines only join them."
    return chart


@style()
def gains(result: Upgrades) -> Chart:
    """The share of the time that each of the best upgrades saves."""
    rows, goal = result.summary["upgrades"][:_MOST_BARS], Goal.of(result.summary)
    chart, axes = new_chart(0.8 + 0.36 * max(len(rows), 2))
    if not rows:
        remark(axes, "There is nothing to rank.")
        return chart
    columns = ("speedup", "speedup_ci_low", "speedup_ci_high")
    speedups = np.array([[row[key] or np.nan for row in rows] for key in columns], float)  # 0 is an open end
    saved, low, high = 100 * (1 - 1 / speedups)
    colours = [PALE if not is_clear(row) else BLUE if row["count"] == 1 else ORANGE for row in rows]
    remarks = [speedup_text(goal, row).partition(" (")[0] for row in rows]
    labelled_bars(axes, plain_names((row["label"] for row in rows), 130), saved, remarks, colours)
    axes.hlines(range(len(rows)), low, high, color=INK, linewidth=1)
    ends = np.nan_to_num([saved, low, high])
    axes.set(
        xlim=(min(1.04 * ends.min(), 0), max(1.04 * ends.max(), 1)), xlabel=f"{Goal(goal.end).title} saved{goal.at} (%)"
    )
    chart.caption = f"Each change is by {result.factor:g}×. Blue is one change, orange a set, and grey no clear gain."
    chart.explain(any(map(is_free, rows)) and "A setting, written with =, has no factor and costs nothing.")
    chart.explain((low < high).any() and "Whiskers are 95% intervals.")
    return chart


@style()
def rounds(result: Calibration) -> Chart:
    """Each whole round's logged time, and what the fitted scenario predicts for it."""
    assert result.rounds is not None
    table = result.rounds[result.rounds["logged_s"] > 0]
    chart, first = new_chart(4.0)
    first.remove()
    axes, below = chart.subplots(2, sharex=True, height_ratios=(5, 2))
    unit = _set_axis(axes, "y", "logged_s", table[["logged_s", "fitted_s"]].to_numpy().ravel(), "Round's time")
    logged = axes.plot(table["round"], table["logged_s"] / unit, "o", color=BLUE, ms=6, mfc="none")[0]
    predicted = axes.plot(table["round"], table["fitted_s"] / unit, ".", color=INK, ms=4)[0]
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    errors = 100 * (table["fitted_s"] / table["logged_s"] - 1)
    below.axhspan(-5, 5, color=FAINT, zorder=0)
    below.vlines(table["round"], 0, errors, color=ORANGE, linewidth=1)
    below.plot(table["round"], errors, ".", color=ORANGE, ms=4)
    reach = max(1.15 * errors.abs().max(), 8) if len(errors) else 8
    below.set(xlabel="Round", ylabel="Off by (%)", ylim=(-min(reach, 105), reach))
    below.locator_params(axis="x", integer=True)
    legend_below(chart, [(logged, "logged"), (predicted, "predicted")])
    chart.caption = "A round lasts until its slowest player has downloaded, computed and uploaded. The band is ±5%."
    chart.explain(bool(result.scattered) and "Transfers scatter, so a prediction is the mean of such rounds.")
    return chart


@style()
def fit(result: Calibration) -> Chart:
    """How far each fitted time is from the logged one."""
    table = result.fit[result.fit["logged_s"] > 0]
    chart, axes = new_chart(3.0)
    unit = _set_axis(axes, "x", "logged_s", table["logged_s"], "Logged time")
    axes.axhline(0, color=GREY, linewidth=1)
    entries: list[tuple[Artist, str]] = []
    for kind, own in table.groupby("kind"):
        marker, colour = _KINDS[kind]
        errors = 100 * (own["fitted_s"] / own["logged_s"] - 1)
        entries.append((axes.plot(own["logged_s"] / unit, errors, marker, color=colour, mfc="none")[0], kind))
    reach = max(*np.abs(axes.get_ylim()), 5)
    axes.set(ylim=(-min(reach, 100), reach), ylabel="Fitted time, off the logged (%)")
    legend_below(chart, entries)
    chart.caption = "A good fit scatters evenly about zero. A slope or a curve means that the model misses something."
    return chart


@style()
def transfers(result: Calibration) -> Chart:
    """The logged and the fitted time of each transfer against its size, for the players that fit worst."""
    table = result.fit[result.fit["bytes"] > 0]
    worst = result.players[result.players["player"].isin(table["player"])].nlargest(_MOST_PLAYERS, "fit_error")
    rows = max((len(worst) + 1) // 2, 1)
    chart, first = new_chart(0.5 + 1.5 * rows)
    if worst.empty:
        remark(first, "The log has no usable transfer.")
        return chart
    first.remove()
    x, x_label = in_units("bytes", table["bytes"], "Message size", log=True)
    y, y_label = in_units("logged_s", table["logged_s"], "Time", log=True)
    entries: dict[str, Artist] = {}
    worst = worst.assign(name=plain_names(worst["name"], 20))
    for place, player in enumerate(worst.sort_values("player").itertuples(), 1):
        axes = chart.add_subplot(rows, min(len(worst), 2), place, xscale="log", yscale="log", title=player.name)
        for kind, own in table[table["player"] == player.player].groupby("kind"):
            (marker, colour), sizes = _KINDS[kind], own["bytes"] / x
            logged = axes.plot(sizes, own["logged_s"] / y, marker, color=colour, ms=6, mfc="none")
            entries[f"{kind}, logged"] = logged[0]
            entries["fitted"] = axes.plot(sizes, own["fitted_s"] / y, ".", color=INK, ms=3)[0]
            means = own.groupby("bytes")["fitted_s"].mean()
            axes.plot(means.index / x, means / y, color=colour, linewidth=0.7, zorder=1)
        times = positive(table[["logged_s", "fitted_s"]]) / y
        sizes = table["bytes"] / x
        axes.set(xlim=(sizes.min() / 2, 2 * sizes.max()), ylim=(times.min() / 1.5, 1.5 * times.max()))
        axes.set(xlabel=x_label if place > len(worst) - 2 else "", ylabel=y_label if place % 2 else "")
        number_ticks(axes.xaxis)
        number_ticks(axes.yaxis)
    legend_below(chart, [(entries[name], name) for name in sorted(entries, key=len)])
    chart.caption = "Under TCP, equal messages can take unequal times, as a connection's window grows and decays."
    chart.explain(len(worst) < table["player"].nunique() and f"These are the {len(worst)} players that fit worst.")
    return chart
