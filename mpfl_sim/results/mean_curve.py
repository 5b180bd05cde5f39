"""One error curve for a run's trials, which may each have a timeline of their own, and those timelines' times."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.results.goal import Goal
from mpfl_sim.results.result import Result

TINY, _HUGE = 1e-200, 1e200


def drawable(errors: Any) -> np.ndarray:
    """Zero runs off the bottom of a logarithmic axis, and overflow off the top."""
    return np.clip(np.nan_to_num(np.asarray(errors, dtype=float), nan=_HUGE), TINY, _HUGE)


def _error_at(rounds: np.ndarray, kept: pd.DataFrame, **options: Any) -> np.ndarray:
    errors = np.exp(np.interp(rounds, kept["round"], np.log(drawable(kept["error"])), **options))
    return np.select([errors < 2 * TINY, errors > _HUGE / 2], [0, np.inf], errors)


def _instants(result: Result, clock: str, most: int) -> np.ndarray:
    instants = np.unique(result.history[clock])
    if len(instants) > most:  # dense at the start too, for a logarithmic axis
        places = [np.linspace(1, len(instants), most - most // 6), np.geomspace(1, len(instants), most // 6)]
        instants = instants[np.unique(np.concatenate(places).round().astype(int)) - 1]
    if clock == "time_s" and (answer := result.summary[Goal.of(result.summary).time]) is not None:
        return np.union1d(instants, [answer])
    return instants


def mean_curve(result: Result, most: int = 1200, against: str = "time_s", at: Any = None) -> pd.DataFrame:
    """The trials' error, with their lowest and highest, at `most` values of the column `against`, or `at` these.

    Timelines have their percentile, and the draws on one timeline a mean. A trial's error holds until its next
    round, and rounds that were thinned out are interpolated.
    """
    history, forecast = result.history, result.forecast
    if history.empty:
        return history.astype(float)
    # Rounds name the instants of a shared timeline, and tell apart those that take no time.
    clock = against if result.own_timelines and history[against].any() else "round"
    instants = _instants(result, clock, most) if at is None else np.asarray(at)
    trials = [trial for _, trial in history.groupby("trial")]
    names = ("round", "time_s", "bytes_total", "error", "forecast")
    values = np.empty((len(trials), len(names), len(instants)))
    for place, trial in enumerate(trials):
        rounds, times, sizes = (np.interp(instants, trial[clock], trial[name]) for name in names[:3])
        errors = _error_at(rounds := np.floor(rounds), trial)
        expected = np.full(len(instants), np.nan)
        if forecast is not None:  # its first stride is too coarse to interpolate
            expected = _error_at(rounds, forecast, right=np.nan)
            expected[(rounds > 0) & (rounds < forecast["round"].iloc[:2].max())] = np.nan
        values[place] = rounds, times, sizes, errors, expected
    percent = result.own_timelines and result.percentile
    middle = np.percentile(values, percent, axis=0, method="inverted_cdf") if percent else values.mean(axis=0)
    band = {"low": values[:, 3].min(axis=0), "high": values[:, 3].max(axis=0)}
    return pd.DataFrame(dict(zip(names, middle, strict=True)) | {clock: instants} | band)


def _stored_curve(result: Result) -> pd.DataFrame:
    """The timelines that are worst at an instant need not be so at a round, so each axis has its own errors."""
    curve = mean_curve(result)[["round", "time_s", "bytes_total", "error"]]
    if not result.own_timelines:
        return curve
    axes = (axis for axis in ("round", "bytes_total") if curve[axis].any())
    return curve.assign(**{f"error_by_{x}": mean_curve(result, against=x, at=curve[x])["error"] for x in axes})


def mean_curves(results: Mapping[str, Result]) -> pd.DataFrame:
    return _by_name({name: _stored_curve(result) for name, result in results.items()})


def _by_name(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["name"]).reset_index("name").reset_index(drop=True)


def _own_times(result: Result) -> pd.DataFrame:
    goal, trials = Goal.of_run(result), result.trials
    if not result.own_timelines:
        return pd.DataFrame({"trial": [0], "time_s": [result.summary[goal.time]]}).astype({"time_s": float})
    if goal.to_epsilon:
        return pd.DataFrame({"trial": trials["trial"], "time_s": trials["crossing_time_s"].astype(float)})
    finished = (trials["outcome"] == "budget") & (trials["rounds"] == goal.rounds)
    times = pd.DataFrame({"trial": trials["trial"], "time_s": trials["time_s"].where(finished)})
    return times if goal.rounds else times[:0]  # where the percentile did not finish, the furthest may not have


def timeline_times(results: Mapping[str, Result]) -> pd.DataFrame | None:
    """Each timeline's own time, blank where it never got there. None unless some timing is random."""
    if not any(Goal.of(result.summary).percentile for result in results.values()):
        return None
    times = _by_name({name: _own_times(result) for name, result in results.items()})
    return times if times["time_s"].notna().any() else None
