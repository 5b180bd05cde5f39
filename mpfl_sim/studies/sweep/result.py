"""The result of a sweep: a row for each point."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from mpfl_sim.base.errors import counted
from mpfl_sim.base.notes import Note, grouped, warning_keys, warnings_of
from mpfl_sim.evaluation.estimate import WITH_ENDS
from mpfl_sim.evaluation.ties import in_order, tied
from mpfl_sim.results.folder import TIME, strict
from mpfl_sim.results.gridded import Gridded, Row, label
from mpfl_sim.results.text import headline
from mpfl_sim.scenario.saving import SavedScenario

_, _LOW, _HIGH = WITH_ENDS
# These lead the table, and are there even while no point has finished.
_LEADING = (
    *("outcome", *WITH_ENDS, "rounds_to_epsilon"),
    *("bytes_to_epsilon", "final_error", "step_size", "time_s", "rounds", "bytes_total", "bytes_up", "bytes_down"),
)
_TRAILING = ("advice", "warnings")
_NOT_PER_POINT = ("format", "command", "version", "name", "interrupted")
_MAX_WARNINGS = 8


def scalars(summary: Mapping[str, Any]) -> Row:
    """A run's summary as one flat row. Only its warnings and assumptions stay lists."""
    row: Row = {}
    for key, value in summary.items():
        if key == "time_to_epsilon_ci_s":
            row[_LOW], row[_HIGH] = value or (None, None)
        elif key in ("game", "time_split", "graph", "forecast", "packet_check"):
            row |= {f"{key}.{inner}": item for inner, item in (value or {}).items()}
        elif key in ("bottleneck", "busiest_link", "slowest_queue"):
            row[key] = value and value["name"]
        elif key in ("warnings", "assumptions") or not (key in _NOT_PER_POINT or isinstance(value, list | dict)):
            row[key] = value
    return row


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Gridded):
    """`results` has a row a point, in grid order: the varied keys, then the scalars of a run."""

    command = "sweep"

    @classmethod
    def of(cls, facts: dict[str, Any], scenario: SavedScenario, cells: Sequence[Row], summaries: Sequence[Row]) -> Self:
        """`facts` start the summary. Each point has its varied `cells`, and the summary of its run."""
        import pandas as pd

        keys, rows = list(cells[0]), list(map(scalars, summaries))
        whole = [row | own for own, row in zip(cells, rows, strict=True)]
        outcomes = Counter(row["outcome"] for row in rows)
        summary = facts | {
            "keys": keys,
            "grid": {key: list(dict.fromkeys(own[key] for own in cells)) for key in keys},
            "points": len(rows),
            "finished": len(rows) - outcomes["pending"] - outcomes["failed"],
            "failed": outcomes["failed"],
            "outcomes": dict(outcomes.most_common()),
            **contest(whole),
            "assumptions": _shared([row["assumptions"] for row in rows if "assumptions" in row]),
            **warning_keys(_warnings(cells, summaries)),
        }
        others = (key for row in rows for key in row if key not in (*_TRAILING, "assumptions"))
        records = (row | {"warnings": " ".join(row.get("warnings", ())) or None} for row in whole)
        columns = list(dict.fromkeys([*keys, *_LEADING, *others, *_TRAILING]))
        table = pd.DataFrame(list(records), columns=columns)
        empty = table.columns[table.isna().all()]
        return cls(strict(summary), scenario, table.astype(dict.fromkeys(empty, float)))

    def sentences(self) -> list[str]:
        summary = self.summary
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in summary["outcomes"].items())
        lines = [_headline(summary), f"{counted(summary['points'], 'point')}: {counts}."]
        if not summary["same_problem"]:
            lines.append("The points differ in ε or in the game, so the first is not a better design than the others.")
        elif summary["close_to_best"]:
            others = counted(summary["close_to_best"], "other point")
            if summary["best"][_HIGH] is None:
                lines.append("Its interval has no upper end, so its lead is not proven. Raise trials to bound it.")
            else:
                lines.append(f"The fastest point cannot be told apart from {others}.")
        if "pending" in summary["outcomes"]:
            lines.append("This sweep is partly finished. Run it again to compute the rest.")
        return lines


def _shared(lists: Sequence[list[str]]) -> list[str]:
    return [text for first in lists[:1] for text in first if all(text in other for other in lists)]


def contest(rows: Sequence[Row]) -> dict[str, Any]:
    """The soonest to ε, or else the lowest error. FedAvg has another target, so it competes only with itself."""
    ran = [row for row in rows if "target" in row]
    rivals = [row for row in ran if row["target"] == "equilibrium"] or ran
    if reached := [row for row in rivals if row["outcome"] == "reached"]:
        best, *others = in_order(sorted(reached, key=lambda row: row["rounds_to_epsilon"]), lambda row: row[TIME])
        high = math.inf if best[_HIGH] is None else best[_HIGH]
        close = sum(tied(max(row[_LOW] or 0, high), high) for row in others)
        return {"best": best, "close_to_best": close}
    settled = [row for row in rivals if row["outcome"] != "diverged" and row["final_error"] is not None]
    return {"best": min(settled, key=lambda row: row["final_error"], default=None), "close_to_best": 0}


def _headline(summary: dict[str, Any]) -> str:
    best, so_far = summary["best"], " so far" if "pending" in summary["outcomes"] else ""
    if best is None:
        return f"Every point that ran{so_far} diverged." if summary["finished"] else f"No point has a result{so_far}."
    name = label({key: best[key] for key in summary["keys"]})
    interval = best[_LOW], best[_HIGH]
    story = headline(
        {"percentile": None, "time_to_finish_s": None, "time_to_finish_ci_s": None}
        | best
        | {"time_to_epsilon_ci_s": interval, "interrupted": False}
    )
    return f"{'Fastest' if best['outcome'] == 'reached' else 'Lowest error'}{so_far}: {name}. {story}"


def _warnings(cells: Sequence[Row], summaries: Sequence[Row]) -> list[Note]:
    """Each distinct failure and warning once, with the points that it concerns."""

    def name(numbers: list[int]) -> str:
        return f"At {label(cells[numbers[0]])}" + (f" and {len(numbers) - 1:,} more" if numbers[1:] else "")

    each = ([Note("failed", row["advice"])] if row["outcome"] == "failed" else warnings_of(row) for row in summaries)
    found = sorted(grouped(dict(enumerate(each)), name), key=lambda note: note.code != "failed")
    if (more := len(found) - _MAX_WARNINGS) > 0:
        found[_MAX_WARNINGS:] = [Note("more", f"The table's advice and warnings columns hold {more:,} more.")]
    return found
