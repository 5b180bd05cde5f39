"""How one deployment may go: the distribution of the time over a run's timelines."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from mpfl_sim.base.errors import InputError
from mpfl_sim.report.axes import in_units, number_ticks, wants_log
from mpfl_sim.report.style import GREY, Chart, legend_below, line_look, new_chart, plain_names, style
from mpfl_sim.results import Result
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.mean_curve import timeline_times
from mpfl_sim.results.text import percentile_name
from mpfl_sim.studies.compare.result import Comparison

Source = Result | Comparison | Mapping[Any, Result]


def _read(source: Source) -> tuple[pd.DataFrame | None, Goal, dict[str, float | None]]:
    """The timelines' times, and the one that was reported for each name."""
    if isinstance(source, Comparison):
        goal = Goal.of(source.summary)
        rows = source.summary["ranking"] if source.instances is None else ()  # those are means over other games too
        return source.times, goal, {row["name"]: row[goal.time] for row in rows}
    if isinstance(source, Result):
        source = {source.name: source}
    if not (isinstance(source, Mapping) and source):
        raise InputError("there are no timelines in this. Give a run, runs by name or a comparison.")
    runs = {str(name): run for name, run in source.items()}
    goals = [Goal.of_run(run) for run in runs.values()]
    if len({goal.end for goal in goals}) > 1:
        raise InputError("some of these runs have an ε and some have none, so their times do not compare.")
    goal = Goal.among(goals)
    return timeline_times(runs), goal, {name: run.summary[goal.time] for name, run in runs.items()}


@style()
def distribution(source: Source) -> Chart:
    """The share of timelines that are done by each time, for a run, several runs given by name, or a comparison."""
    table, goal, answers = _read(source)
    if table is None:
        raise InputError("the time has no distribution here: the timing is not random, or no timeline got there.")
    log = wants_log(table["time_s"].dropna(), 10)
    unit, label = in_units("time_s", table["time_s"], goal._replace(percentile=None).title, log)
    chart, axes = new_chart(3.0)
    axes.set(xscale="log" if log else "linear", xlabel=label, ylabel="Timelines done (%)", ylim=(0, 102))
    axes.plot(table["time_s"].agg(["min", "max"]) / unit, [0, 0], linestyle="")
    left, right = axes.get_xlim()
    axes.set_xlim(left if log else max(left, 0), right)

    lines: list[tuple[Line2D, str]] = []
    keys: dict[str, Artist] = {}
    labels = plain_names(table["name"].unique(), 44)
    for number, (name, own) in enumerate(table.groupby("name", sort=False)):
        times, look = np.sort(own["time_s"].dropna()) / unit, line_look(number)
        shares = 100 * np.arange(len(times) + 1) / len(own)
        (line,) = axes.plot([left, *times, right], [*shares, shares[-1]], drawstyle="steps-post", **look)
        lines.append((line, f"{len(own):,} timelines" if isinstance(source, Result) else labels[number]))
        if goal.percentile and (answer := answers.get(name)) is not None:
            axes.plot(answer / unit, goal.percentile, "o", color=look["color"], mec="white", ms=6.5, zorder=5)
    if goal.percentile:
        keys[percentile_name(goal.percentile)] = axes.axhline(goal.percentile, color=GREY, lw=1, ls="--", zorder=1.9)
    number_ticks(axes.xaxis)
    legend_below(chart, [*lines, *((handle, text) for text, handle in keys.items())])
    chart.explain(
        f"A line is the share of timelines that {goal.reach} by that time. Each timeline is one way that a deployment "
        "may go.",
        goal.percentile and answers and "A dot marks the reported time.",
        table["time_s"].isna().any() and "A line that ends under 100% has timelines that never got there.",
        not answers and "These are of the first instance of the game.",
    )
    return chart
