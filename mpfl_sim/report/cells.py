"""A result's tables as people read them: chosen columns, plain headings and human units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import printable
from mpfl_sim.base.units import BitRate, Bytes, short
from mpfl_sim.results.goal import GOALS
from mpfl_sim.results.text import amount, duration, duration_beside, step_sizes
from mpfl_sim.studies.calibrate.result import FITTED, Calibration

_SHARES = ("last_share", "utilisation", "fit_error", "share_reached", "accuracy")
FITTED_HEADINGS = {"name": "Player", "latency_s": "Latency", "uplink_bps": "Uplink", "downlink_bps": "Downlink"}
FITTED_HEADINGS |= {"step_time_s": "Step time", "overhead_s": "Overhead", "fit_error": "Fit error"}


@dataclass(frozen=True)
class Listing:
    title: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    remark: str
    marked: int | None = None  # the row that is the answer


def cell(column: str, value: Any) -> str:
    """A column's name holds its unit."""
    if isinstance(value, str):
        return printable(value)
    if pd.isna(value):
        return "–"
    if column.endswith("_s"):
        return duration(value)
    if column.startswith("bytes"):
        return Bytes(value).human()
    if column.endswith("_bps"):
        return BitRate(value).human()
    if column.endswith("_j"):
        return f"{short(value / 3600)} Wh"
    if column in _SHARES:
        return f"{value:.1%}"
    if column == "step_size":
        return f"{value:.4g}"
    if column.startswith("speedup"):
        return f"{short(value)}×"
    if column.startswith("packets") and value < 10:  # a mean over the trials, which must not round to none
        return short(value)
    counts = any(word in column for word in ("round", "updates", "steps", "trial", "packets"))
    return f"{value:,.0f}" if counts else short(value)


def steps_label(count: float | None) -> str:
    return "its own τ" if pd.isna(count) else f"τ = {count:,.0f}"


def with_steps(frame: pd.DataFrame) -> pd.DataFrame:
    """τ and the step size in words, where no one number stands for them."""

    def steps(row: Any) -> Any:
        if row.get("own_steps") is True:
            return f"{cell('', row['gradients_per_update'])} gradients"
        return "varies" if pd.isna(row["local_steps"]) else row["local_steps"]

    rows = frame.to_dict("records")
    sizes = [
        step_sizes(row) if (row.get("step_size_max") or 0) > row["step_size"] else row["step_size"] for row in rows
    ]
    return frame.assign(local_steps=list(map(steps, rows)), step_size=sizes)


def interval(column: str, low: float | None, high: float | None) -> str:
    if pd.isna(low) or low == high:
        return "–"
    if pd.isna(high) or high == math.inf:
        return f"{cell(column, low)} or more" if low else "unknown"
    return f"{cell(column, low)} to {cell(column, high)}"


def with_currency(frame: pd.DataFrame) -> pd.DataFrame:
    """Money as text, where the rows name its currency."""
    for column in frame.columns.intersection([goal.column("money") for goal in GOALS]) if "currency" in frame else ():
        pairs = zip(frame[column], frame["currency"], strict=True)
        sums = [amount(money, name) if isinstance(name, str) and pd.notna(money) else money for money, name in pairs]
        frame = frame.assign(**{column: sums})
    return frame


def with_intervals(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds the columns `time_interval` and `speedup_interval`, where the frame has any that are not mere points."""
    times = (("time_interval", goal.ends) for goal in GOALS)
    for name, (low, high) in (*times, ("speedup_interval", ("speedup_ci_low", "speedup_ci_high"))):
        if low in frame and (frame[low].notna() & frame[low].ne(frame[high])).any():
            pairs = zip(frame[low], frame[high], strict=True)
            frame = frame.assign(**{name: [interval(low, *pair) for pair in pairs]})
    return frame


def told_apart(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """A ranking's times as text, with the digits that its order rests on."""
    times = frame[column].astype(float)
    return frame.assign(
        **{column: times.map(lambda time: duration_beside(time, times), na_action="ignore").astype(object)}
    )


def fitted_players(result: Calibration) -> pd.DataFrame:
    """In words, with each value marked that the log did not fix on its own."""
    marks = dict.fromkeys(result.undetermined, " (kept)") | dict.fromkeys(result.conditional, " (conditional)")
    frame = result.players.copy()
    if "overhead_s" in frame and not frame["overhead_s"].any():
        del frame["overhead_s"]
    for key, column in FITTED.items():
        texts = (cell(column, value) if pd.notna(value) else "unlimited" for value in frame[column])
        frame[column] = [text + marks.get(f"players.{key}[{player}]", "") for player, text in enumerate(texts)]
    return frame


def table(title: str, frame: pd.DataFrame, headings: Mapping[str, str], file: str, most: int = 25) -> Listing:
    """The first rows of the columns in `headings`. A column that is absent or empty is left out."""
    shown = with_currency(frame.head(most))
    columns = {name: [cell(name, value) for value in shown[name]] for name in headings if name in shown}
    columns = {name: cells for name, cells in columns.items() if set(cells) - {"–", ""}}
    return Listing(
        title,
        [printable(headings[name]).replace(" ε", "\xa0ε") for name in columns],
        [pd.api.types.is_numeric_dtype(frame[name]) or name.endswith(("_interval", "_s", "_bps")) for name in columns],
        [list(row) for row in zip(*columns.values(), strict=True)],
        f"These are the first {most:,} of {len(frame):,}. All are in {file}." if len(frame) > most else "",
    )
