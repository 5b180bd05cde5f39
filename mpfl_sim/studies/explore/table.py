"""From the workers' answers to the tables and the summary."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from mpfl_sim.base.notes import Note, warning_keys, warnings_of
from mpfl_sim.evaluation.ties import in_order
from mpfl_sim.results.folder import strict
from mpfl_sim.results.goal import WITH_ENDS, Goal
from mpfl_sim.results.gridded import Row, label
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.studies.contest import unequal_work
from mpfl_sim.studies.explore.result import Exploration

_TRAILING = ("advice", "baseline_advice", "warnings", "baseline_warnings", "command")
_NO_COLUMN = ("warning_codes", "settings", "curve", "rival", "work")


def _answered(goal: Goal) -> list[str]:
    first = "local_steps", "step_size", goal.time, goal.column("bytes"), "baseline_time_s", "speedup", "method"
    then = "baseline_method", "outcome", "rank", *goal.columns("rounds", "bytes"), *WITH_ENDS
    return list(dict.fromkeys(first + then))


def leader(rows: Sequence[Row]) -> Row:
    """Among the variants at one point. While one is pending, the winner is not known."""
    return min(rows, key=lambda row: (row["outcome"] != "pending", row["rank"] or math.inf))


def _ranked(rows: list[Row], goal: Goal) -> list[Row]:
    """Times that differ only by round-off tie, and then the earlier variant leads."""
    racing = [row for row in rows if row["rival"] and row[goal.time] is not None]
    for rank, row in enumerate(in_order(racing, lambda row: row[goal.time]), 1):
        row["rank"] = rank
    return rows


def _frame(rows: list[Row], columns: Sequence[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=list(columns))
    whole = {name: "Int64" for name in ("local_steps", "rank") if name in table}
    return table.astype(dict.fromkeys(table.columns[table.isna().all()], float) | whole)


def tabulate(facts: dict[str, Any], scenario: SavedScenario, answers: Sequence[Row], home: int) -> Exploration:
    """The `answers` go point by point, and variant by variant within a point. `home` is the point to lead with."""
    keys, count, goal = facts["keys"], len(facts["variants"]), Goal.of(facts)
    rows = [dict.fromkeys((*_answered(goal), *_TRAILING)) | strict(answer) for answer in answers]
    points = [_ranked(rows[start : start + count], goal) for start in range(0, len(rows), count)]
    outcomes = Counter(row["outcome"] for row in rows)
    done = [row for row in rows if row["method"]]
    everywhere = [
        note for row in done[:1] for note in warnings_of(row) if all(note.text in r["warnings"] for r in done)
    ]
    uneven = [note for point in points for note in unequal_work(goal, (row["work"] for row in point if row["rank"]))]
    summary = facts | {
        "points": len(points),
        "outcomes": dict(outcomes.most_common()),
        "best": {key: value for key, value in leader(points[home]).items() if key not in _NO_COLUMN},
        "wins": dict(Counter(row["variant"] for row in map(leader, points) if row["rank"]).most_common()),
        "estimates": sum(row["method"] == "forecast" for row in rows),
        "rows_with_own_warnings": sum(bool({*warnings_of(r)} - {*everywhere} or r["baseline_warnings"]) for r in rows),
        **warning_keys(warnings_of(facts) + uneven + everywhere + _failure(rows, [*keys, "variant"])),
    }
    leading = [*keys, "variant", *_answered(goal)]
    others = [key for key in rows[0] if key not in (*leading, *_TRAILING, *_NO_COLUMN)]
    records = [row | {"warnings": " ".join(row["warnings"]) or None} for row in rows]
    curve = ("local_steps", goal.time, "method")
    curves = [row | dict(zip(curve, item, strict=True)) for row in rows for item in row.get("curve", ())]
    tables = _frame(records, [*leading, *others, *_TRAILING]), _frame(curves, [*keys, "variant", *curve])
    return Exploration(strict(summary), scenario, *tables)


def _failure(rows: list[Row], keys: list[str]) -> list[Note]:
    failed = [row for row in rows if row["outcome"] == "failed"]
    return [
        Note("failed", row["advice"]).about(
            f"{len(failed):,} of the rows failed. At {label({key: row[key] for key in keys})}"
        )
        for row in failed[:1]
    ]
