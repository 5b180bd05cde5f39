"""The result of a sweep: a row for each point."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from mpfl_sim.base.errors import counted
from mpfl_sim.base.notes import Note, grouped, warning_keys, warnings_of
from mpfl_sim.evaluation.ties import in_order, tied
from mpfl_sim.results.folder import strict
from mpfl_sim.results.goal import EPSILON, GOALS, WITH_ENDS, Goal
from mpfl_sim.results.gridded import Gridded, Row, label
from mpfl_sim.results.text import headline
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.studies.contest import unequal_work

_ENDS = {goal.interval: goal.ends for goal in GOALS}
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
        if key in _ENDS:
            row |= zip(_ENDS[key], value or (None, None), strict=True)
        elif key in ("game", "time_split", "graph", "forecast", "packet_check"):
            row |= {f"{key}.{inner}": item for inner, item in (value or {}).items()}
        elif key == "metrics":
            row |= {f"final_{name}": item for name, item in value.items()}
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
    def of(
        cls, facts: dict[str, Any], scenario: SavedScenario, cells: Sequence[Row], summaries: Sequence[Row], timed: bool
    ) -> Self:
        """`facts` start the summary. Each point has its varied `cells`, and the summary of its run."""
        import pandas as pd

        keys, rows = list(cells[0]), list(map(scalars, summaries))
        whole = [row | own for own, row in zip(cells, rows, strict=True)]
        outcomes = Counter(row["outcome"] for row in rows)
        goal = Goal.of(facts)
        arrived = [row for row in rows if timed and row.get(goal.time) is not None]
        summary = facts | {
            "keys": keys,
            "grid": {key: list(dict.fromkeys(own[key] for own in cells)) for key in keys},
            "points": len(rows),
            "finished": len(rows) - outcomes["pending"] - outcomes["failed"],
            "failed": outcomes["failed"],
            "outcomes": dict(outcomes.most_common()),
            "ranked_by": goal.time if arrived else "final_error",
            **contest(whole, goal, bool(arrived)),
            "assumptions": _shared([row["assumptions"] for row in rows if "assumptions" in row]),
            **warning_keys(_warnings(cells, summaries) + unequal_work(goal, arrived)),
        }
        others = (key for row in rows for key in row if key not in (*_TRAILING, "assumptions"))
        records = (row | {"warnings": " ".join(row.get("warnings", ())) or None} for row in whole)
        columns = list(dict.fromkeys([*keys, *_LEADING, *others, *_TRAILING]))
        table = pd.DataFrame(list(records), columns=columns)
        empty = table.columns[table.isna().all()]
        return cls(strict(summary), scenario, table.astype(dict.fromkeys(empty, float)))

    def sentences(self) -> list[str]:
        summary = self.summary
        lines = [_headline(summary), f"{counted(summary['points'], 'point')}: {self._tally()}."]
        if not summary["same_problem"]:
            lines.append("The points differ in ε or in the game, so the first is not a better design than the others.")
        elif summary["close_to_best"]:
            others = counted(summary["close_to_best"], "other point")
            if summary["best"][Goal.of(summary).ends[1]] is None:
                lines.append("Its interval has no upper end, so its lead is not proven. Raise trials to bound it.")
            else:
                lines.append(f"The fastest point cannot be told apart from {others}.")
        if "pending" in summary["outcomes"]:
            lines.append("This sweep is partly finished. Run it again to compute the rest.")
        return lines


def _shared(lists: Sequence[list[str]]) -> list[str]:
    return [text for first in lists[:1] for text in first if all(text in other for other in lists)]


def contest(rows: Sequence[Row], goal: Goal = EPSILON, timed: bool = True) -> dict[str, Any]:
    """The soonest, or else the lowest error. FedAvg has another target, so it competes only with itself."""
    ran, (low, high) = [row for row in rows if "target" in row], goal.ends
    rivals = [row for row in ran if not (goal if timed else EPSILON).is_apart(row["target"])] or ran
    if reached := [row for row in rivals if timed and row[goal.time] is not None]:
        reached.sort(key=lambda row: row[goal.column("rounds")])
        best, *others = in_order(reached, lambda row: row[goal.time])
        latest = math.inf if best[high] is None else best[high]
        return {"best": best, "close_to_best": sum(tied(max(row[low] or 0, latest), latest) for row in others)}
    settled = [row for row in rivals if row["outcome"] != "diverged" and row["final_error"] is not None]
    return {"best": min(settled, key=lambda row: row["final_error"], default=None), "close_to_best": 0}


def _headline(summary: dict[str, Any]) -> str:
    best, so_far = summary["best"], " so far" if "pending" in summary["outcomes"] else ""
    if best is None:
        return f"Every point that ran{so_far} diverged." if summary["finished"] else f"No point has a result{so_far}."
    name = label({key: best[key] for key in summary["keys"]})
    intervals = {key: [best[end] for end in ends] for key, ends in _ENDS.items()}
    fastest = summary["ranked_by"] != "final_error" and best[summary["ranked_by"]] is not None
    story = headline(best | intervals | {"interrupted": False})
    return f"{'Fastest' if fastest else 'Lowest error'}{so_far}: {name}. {story}"


def _warnings(cells: Sequence[Row], summaries: Sequence[Row]) -> list[Note]:
    """Each distinct failure and warning once, with the points that it concerns."""

    def name(numbers: list[int]) -> str:
        return f"At {label(cells[numbers[0]])}" + (f" and {len(numbers) - 1:,} more" if numbers[1:] else "")

    each = ([Note("failed", row["advice"])] if row["outcome"] == "failed" else warnings_of(row) for row in summaries)
    found = sorted(grouped(dict(enumerate(each)), name), key=lambda note: note.code != "failed")
    if (more := len(found) - _MAX_WARNINGS) > 0:
        found[_MAX_WARNINGS:] = [Note("more", f"The table's advice and warnings columns hold {more:,} more.")]
    return found
