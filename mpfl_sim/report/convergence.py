"""The error against seconds, rounds or bytes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.scores import TEST_ERROR, TEST_LOSS, goal_text, is_score
from mpfl_sim.report import coinciding
from mpfl_sim.report.axes import in_units, number_ticks, positive, remark, spread
from mpfl_sim.report.cells import steps_label
from mpfl_sim.report.style import GREY, INK, Chart, Look, legend_below, line_look, new_chart, plain, plain_names, style
from mpfl_sim.results import Result
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.mean_curve import TINY, drawable, mean_curve
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import percentile_name

Against = Literal["time", "rounds", "bytes"]
_COLUMNS = {"time": "time_s", "rounds": "round", "bytes": "bytes_total"}  # of a history


@dataclass(frozen=True)
class _Series:
    name: str
    curve: pd.DataFrame
    facts: Mapping[str, Any]  # whichever keys of a run's summary are known
    goal: Goal
    trials: int = 1  # behind the curve, where that is known

    @property
    def meaning(self) -> str:
        if percentile := self.goal.percentile:
            return f"{percentile_name(percentile)} of {self.trials:,} timelines"
        return f"mean of {self.trials:,} trials" if self.trials > 1 else self.noun

    @property
    def noun(self) -> str:
        return "accuracy" if self.facts.get("error") == TEST_ERROR else "error"


def _labels(lines: list[_Series]) -> list[str]:
    labels, mixed = [], len({line.facts.get("target") for line in lines}) > 1
    for line, name in zip(lines, plain_names((line.name for line in lines), 44), strict=True):
        remarks = [outcome] if (outcome := line.facts.get("outcome")) in ("diverged", "stalled") else []
        if mixed and line.facts.get("target") == "shared model":
            remarks.append("other target")
        labels.append(name + (f" ({', '.join(remarks)})" if remarks else ""))
    return labels


def _series(source: Stored | Mapping[Any, Result], column: str) -> list[_Series]:
    if isinstance(source, Result):
        source = {source.name: source}
    if isinstance(source, Mapping) and source:
        return [
            _Series(
                str(name),
                mean_curve(run, against=column),
                run.summary,
                Goal.of(run.summary),
                run.history["trial"].nunique(),
            )
            for name, run in source.items()
        ]
    if not isinstance(source, Stored) or source.command not in ("compare", "tune"):
        raise InputError("there are no error curves in this. Give a run, runs by name, a comparison or a tuning.")
    summary, goal, table = source.summary, Goal.of(source.summary), source.curves
    if (own := f"error_by_{column}") in table:  # only random timing needs them
        table = table.assign(error=table[own].fillna(table["error"]))
    shared = {key: summary.get(key) for key in ("epsilon", "error", "target")}
    curves = table.groupby("name", sort=False)
    if source.command == "compare":
        rows = {row["name"]: row for row in summary["ranking"]}
        return [_Series(name, curve, shared | rows[name], goal) for name, curve in curves]
    labels = {
        name: steps_label(summary[name]["local_steps"]) if goal.to_epsilon else summary[name]["choice"]
        for name, _ in curves
    }
    return [
        _Series(f"{name}, {labels[name] or 'as it stands'}", curve, shared | summary[name], goal)
        for name, curve in curves
    ]


@style()
def error(source: Stored | Mapping[Any, Result], against: Against = "time", *, log_x: bool | None = None) -> Chart:
    """The error of a run, of several runs given by name, or of a comparison or a tuning. A test error is an accuracy.

    The x axis is logarithmic where the curves differ greatly in length, unless `log_x` says otherwise.
    """
    if against not in _COLUMNS:
        raise InputError(f"{quoted(against)} is unknown. {suggest(str(against), _COLUMNS)}", "against")
    column = _COLUMNS[against]
    lines = _series(source, column)
    alone, percentiles = isinstance(source, Result), {line.goal.percentile or 0 for line in lines} - {0}
    band = "timelines' range" if percentiles else "trials' range"
    ends = [line.curve[column].max() for line in lines]
    converging = [end for end, line in zip(ends, lines, strict=True) if line.facts.get("outcome") != "diverged"]
    log = bool(len(positive(ends))) and (spread(converging) > 20 if log_x is None else log_x)
    unit, label = in_units(column, ends, log=log)
    chart, axes = new_chart(3.2)
    kinds = {line.facts.get("error") for line in lines}
    kind = kinds.pop() if len(kinds) == 1 else None
    shown, scale = (_percent_right, "linear") if kind == TEST_ERROR else (drawable, "log")
    axes.set(xscale="log" if log else "linear", yscale=scale, xlabel=label, ylabel=_error_label(lines, kind))
    epsilons = sorted({line.facts["epsilon"] for line in lines if line.facts.get("epsilon")})
    axes.set_ylim((_accuracy_limits if kind == TEST_ERROR else _limits)(lines, epsilons))

    entries: list[tuple[Line2D, str]] = []
    keys: dict[str, Artist] = {}
    for number, (line, name) in enumerate(zip(lines, _labels(lines), strict=True)):
        handle, extras = _draw(axes, line, column, unit, look := line_look(number), alone, band, shown)
        entries.append((handle, line.meaning if alone else name))
        keys = extras | keys
        if line.goal.to_epsilon and pd.notna(at := line.facts[line.goal.column(against)]):
            axes.plot(at / unit, shown(line.facts["epsilon"]), "o", color=look["color"], mec="white", ms=6.5, zorder=5)
            keys["reached"] = Line2D([], [], marker="o", linestyle="", color=look["color"] if alone else GREY)
    for epsilon in epsilons:
        text = plain(goal_text(kind, epsilon), 40) if len(epsilons) == 1 else "ε"
        keys[text] = axes.axhline(float(shown(epsilon)), color=GREY, lw=1, ls="--")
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
    name = percentile_name(min(percentiles)) if len(percentiles) == 1 else "reported percentile"
    place = {"time": "instant", "rounds": "round", "bytes": "amount of data"}[against]
    what = f"the {name} of the timelines' errors" if percentiles else f"the trials' mean {lines[0].noun}"
    chart.explain(
        f"A line is {what} at each {place}.",
        percentiles and "A timeline's error is its mean over the gradient noise, if there is any.",
        striped and coinciding.CAPTION,
        isinstance(source, Stored)
        and source.summary.get("instances")
        and "These are of the first instance of the game.",
        band in keys and "The band runs from the lowest to the highest, and is not a confidence interval.",
        "reached" in keys and f"A dot marks the reported crossing of {lines[0].goal.mark}.",
    )
    return chart


def scored(result: Result, kind: str) -> Result:
    """A run on data, as if it had been judged by this kind of error."""
    if result.error == kind:
        return result
    summary = result.summary | {"error": kind, "epsilon": None, "outcome": None}
    history = result.history.assign(error=result.history[kind.replace("-", "_")])
    return replace(result, summary=summary, history=history, forecast=None)


def _draw(
    axes: Axes, line: _Series, column: str, unit: float, look: Look, alone: bool, band: str, shown: Callable[[Any], Any]
) -> tuple[Line2D, dict[str, Artist]]:
    """The line, and whatever else needs a key in the legend."""
    curve, keys = line.curve, dict[str, Artist]()
    if axes.get_xscale() == "log":
        curve = curve[curve[column] > 0]
    x, y = curve[column].to_numpy() / unit, shown(curve["error"])
    every_round = len(curve) < 60 and not (curve["round"].diff() > 1).any()
    marker = "." if len(set(x)) < 3 else ""
    (handle,) = axes.plot(x, y, drawstyle="steps-post" if every_round else "default", marker=marker, **look)
    if "low" in curve and (curve["low"] < curve["high"]).any():
        shade = {"color": look["color"], "alpha": 0.2, "linewidth": 0, "step": "post" if every_round else None}
        keys[band] = axes.fill_between(x, shown(curve["low"]), shown(curve["high"]), **shade)
    if "forecast" in curve and curve["forecast"].notna().any():
        dotted: Look = {"color": INK, "linestyle": ":", "linewidth": 1.2 if alone else 0.8}
        expected = curve["forecast"].clip(TINY, 1 / TINY)
        (keys["forecast"],) = axes.plot(x, expected, drawstyle=handle.get_drawstyle(), **dotted)
    if line.facts.get("outcome") in ("diverged", "stalled") and len(curve):
        bottom, top = axes.get_ylim()
        last = int(np.argmax(y >= top)) if (y >= top).any() else -1
        axes.plot(
            x[last], np.clip(y[last], bottom, top), "X", color=look["color"], mec="white", ms=8, clip_on=False, zorder=5
        )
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


def _percent_right(errors: Any) -> np.ndarray:
    return 100 * (1 - np.minimum(drawable(errors), 1))


def _accuracy_limits(lines: list[_Series], epsilons: list[float]) -> tuple[float, float]:
    """The start, which is a guess, lies below. It would flatten all that matters."""
    later = [error for line in lines for error in line.curve.loc[line.curve["round"] > 0, "error"] if error <= 1]
    values = _percent_right((later or [0, 1]) + epsilons)
    margin = max(0.1 * np.ptp(values), 1)
    return max(values.min() - margin, 0), min(values.max() + margin, 100.5)


def _error_label(lines: list[_Series], kind: str | None) -> str:
    if is_score(kind):
        return {TEST_ERROR: "Test accuracy (%)", TEST_LOSS: "Test loss"}.get(str(kind), plain(kind, 40))
    if kind == "residual":
        return "Relative squared residual"
    shared = all(line.facts.get("target") == "shared model" for line in lines)
    label = (f"{kind} squared error" if kind else "squared error").capitalize()
    return f"{label} (FedAvg's target)" if shared else label
