"""The error against seconds, rounds or bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.units import short
from mpfl_sim.report import coinciding
from mpfl_sim.report.axes import in_units, number_ticks, positive, remark, spread
from mpfl_sim.report.cells import steps_label
from mpfl_sim.report.style import COLOURS, GREY, INK, Chart, Look, legend_below, new_chart, plain, style
from mpfl_sim.results import Result
from mpfl_sim.results.mean_curve import TINY, drawable, mean_curve
from mpfl_sim.results.stored import Stored

Against = Literal["time", "rounds", "bytes"]
# The column of a history, and the figure that reports where it crossed ε.
_COLUMNS = {
    "time": ("time_s", "time_to_epsilon_s"),
    "rounds": ("round", "rounds_to_epsilon"),
    "bytes": ("bytes_total", "bytes_to_epsilon"),
}
_BAND = "trials' range"
_DASHES = ("-", (0, (5, 1.5)), (0, (3, 1, 1, 1)))


@dataclass(frozen=True)
class _Series:
    name: str
    curve: pd.DataFrame
    facts: Mapping[str, Any]  # whichever keys of a run's summary are known

    @property
    def label(self) -> str:
        outcome = self.facts.get("outcome")
        remarks = [outcome] if outcome in ("diverged", "stalled") else []
        remarks += ["other target"] * (self.facts.get("target") == "shared model")
        return plain(self.name, 44) + f" ({', '.join(remarks)})" * bool(remarks)


def _series(source: Stored | Mapping[Any, Result], column: str) -> list[_Series]:
    if isinstance(source, Result):
        source = {source.name: source}
    if isinstance(source, Mapping) and source:
        return [_Series(str(name), mean_curve(run, against=column), run.summary) for name, run in source.items()]
    if not isinstance(source, Stored) or source.command not in ("compare", "tune"):
        raise InputError("there are no error curves in this. Give a run, runs by name, a comparison or a tuning.")
    summary = source.summary
    shared = {key: summary.get(key) for key in ("epsilon", "error", "target")}
    curves = source.curves.groupby("name", sort=False)
    if source.command == "compare":
        rows = {row["name"]: row for row in summary["ranking"]}
        return [_Series(name, curve, shared | rows[name]) for name, curve in curves]
    return [
        _Series(f"{name}, {steps_label(summary[name]['local_steps'])}", curve, shared | summary[name])
        for name, curve in curves
    ]


@style()
def error(source: Stored | Mapping[Any, Result], against: Against = "time", *, log_x: bool | None = None) -> Chart:
    """The mean error of a run, of several runs given by name, or of a comparison or a tuning.

    The x axis is logarithmic where the curves differ greatly in length, unless `log_x` says otherwise.
    """
    if against not in _COLUMNS:
        raise InputError(f"{quoted(against)} is unknown. {suggest(str(against), _COLUMNS)}", "against")
    column, crossing = _COLUMNS[against]
    lines = _series(source, column)
    alone = isinstance(source, Result)
    ends = [line.curve[column].max() for line in lines]
    converging = [end for end, line in zip(ends, lines, strict=True) if line.facts.get("outcome") != "diverged"]
    log = bool(len(positive(ends))) and (spread(converging) > 20 if log_x is None else log_x)
    unit, label = in_units(column, ends, log=log)
    chart, axes = new_chart(3.2)
    axes.set(xscale="log" if log else "linear", yscale="log", xlabel=label, ylabel=_error_label(lines))
    epsilons = sorted({line.facts["epsilon"] for line in lines if line.facts.get("epsilon")})
    axes.set_ylim(_limits(lines, epsilons))

    entries: list[tuple[Line2D, str]] = []
    keys: dict[str, Artist] = {}
    for number, line in enumerate(lines):
        look: Look = {
            "color": COLOURS[number % len(COLOURS)],
            "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)],
        }
        handle, extras = _draw(axes, line, column, unit, look, alone)
        trials = line.facts.get("trials", 1)
        entries.append((handle, (f"mean of {trials:,} trials" if trials > 1 else "error") if alone else line.label))
        keys = extras | keys
        if pd.notna(at := line.facts.get(crossing, np.nan)) and line.facts.get("epsilon"):
            axes.plot(at / unit, line.facts["epsilon"], "o", color=look["color"], mec="white", ms=6.5, zorder=5)
            keys["reached"] = Line2D([], [], marker="o", linestyle="", color=look["color"] if alone else GREY)
    for epsilon in epsilons:
        keys[f"ε = {short(epsilon)}" if len(epsilons) == 1 else "ε"] = axes.axhline(epsilon, color=GREY, lw=1, ls="--")
    if not log:
        axes.set_xlim(0, 1.03 * max(positive(ends), default=unit) / unit)
    number_ticks(axes.xaxis, whole=against == "rounds")
    number_ticks(axes.yaxis)
    if not len(positive(ends)):
        axes.set_xlim(-0.03, 1)
        started = any(len(line.curve) for line in lines)
        remark(axes, f"The run took no {against}." if started else "No round was completed.")
    striped = coinciding.stripe(axes, [handle for handle, _ in entries])
    legend_below(chart, [*entries, *((handle, text) for text, handle in keys.items())])
    chart.caption = "A line is the trials' mean error at each instant." + coinciding.CAPTION * bool(striped)
    if isinstance(source, Stored) and source.summary.get("instances"):
        chart.caption += " These are of the first instance of the game."
    if _BAND in keys:
        chart.caption += " The band runs from the lowest trial to the highest, and is not a confidence interval."
    if "reached" in keys:
        chart.caption += " A dot marks the reported crossing of ε."
    return chart


def _draw(
    axes: Axes, line: _Series, column: str, unit: float, look: Look, alone: bool
) -> tuple[Line2D, dict[str, Artist]]:
    """The line, and whatever else needs a key in the legend."""
    curve, keys = line.curve, dict[str, Artist]()
    if axes.get_xscale() == "log":
        curve = curve[curve[column] > 0]
    x, y = curve[column].to_numpy() / unit, drawable(curve["error"])
    every_round = len(curve) < 60 and not (curve["round"].diff() > 1).any()
    marker = "." if len(set(x)) < 3 else ""
    (handle,) = axes.plot(x, y, drawstyle="steps-post" if every_round else "default", marker=marker, **look)
    if "low" in curve and (curve["low"] < curve["high"]).any():
        shade = {"color": look["color"], "alpha": 0.2, "linewidth": 0, "step": "post" if every_round else None}
        keys[_BAND] = axes.fill_between(x, drawable(curve["low"]), drawable(curve["high"]), **shade)
    if "forecast" in curve and curve["forecast"].notna().any():
        dotted: Look = {"color": INK, "linestyle": ":", "linewidth": 1.2 if alone else 0.8}
        expected = curve["forecast"].clip(TINY, 1 / TINY)
        (keys["forecast"],) = axes.plot(x, expected, drawstyle=handle.get_drawstyle(), **dotted)
    if line.facts.get("outcome") in ("diverged", "stalled") and len(curve):
        top = axes.get_ylim()[1]
        last = int(np.argmax(y >= top)) if (y >= top).any() else -1
        axes.plot(x[last], min(y[last], top), "X", color=look["color"], mec="white", ms=8, clip_on=False, zorder=5)
        if alone:
            keys[line.facts["outcome"]] = axes.lines[-1]
    return handle, keys


def _limits(lines: list[_Series], epsilons: list[float]) -> tuple[float, float]:
    """A curve that diverges leaves by the top, so that it does not flatten the others."""
    values: list[float] = []
    headroom = 1e13 if all(line.facts.get("outcome") == "diverged" for line in lines) else 1e2
    for line in lines:
        errors = drawable(line.curve.filter(["error", "low", "high"]))
        errors = np.minimum(errors, headroom * max(errors[:1].max(initial=0), 1e-100))
        errors = np.maximum(errors, errors[:, 0].min(initial=np.inf) / 100)  # nor may the luckiest trial
        values += list(errors[errors > 2 * TINY])
    values = (values or [0.1, 1.0]) + epsilons
    low, high = min(values), max(values)
    margin = max((high / low) ** 0.05, 1.1)
    return low / margin, high * margin


def _error_label(lines: list[_Series]) -> str:
    kinds = {line.facts.get("error") for line in lines}
    kind = kinds.pop() if len(kinds) == 1 else None
    if kind == "residual":
        return "Relative squared residual"
    shared = all(line.facts.get("target") == "shared model" for line in lines)
    return (f"{kind} squared error" if kind else "squared error").capitalize() + " (FedAvg's target)" * shared
