"""The result of a sweep: a row for each point."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from mpfl_sim.base.errors import counted, printable
from mpfl_sim.results.folder import strict
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import headline
from mpfl_sim.scenario.saving import SavedScenario

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

# These lead the table, and are there even while no point has finished.
_LEADING = (
    *("outcome", "time_to_epsilon_s", "time_to_epsilon_ci_low_s", "time_to_epsilon_ci_high_s", "rounds_to_epsilon"),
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
            row["time_to_epsilon_ci_low_s"], row["time_to_epsilon_ci_high_s"] = value or (None, None)
        elif key in ("game", "time_split", "graph", "forecast", "packet_check"):
            row |= {f"{key}.{inner}": item for inner, item in (value or {}).items()}
        elif key in ("bottleneck", "busiest_link", "slowest_queue"):
            row[key] = value and value["name"]
        elif key in ("warnings", "assumptions") or not (key in _NOT_PER_POINT or isinstance(value, list | dict)):
            row[key] = value
    return row


def label(cells: Mapping[str, Any]) -> str:
    """A point's name in a message."""
    return printable(", ".join(f"{key} = {cell}" for key, cell in cells.items()))


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Stored):
    """`results` has a row a point, in grid order: the varied keys, then the scalars of a run."""

    command = "sweep"

    results: "pd.DataFrame"

    @classmethod
    def of(cls, facts: dict[str, Any], scenario: SavedScenario, cells: Sequence[Row], rows: Sequence[Row]) -> Self:
        """`facts` start the summary. Each point has its varied `cells`, and a row of scalars."""
        import pandas as pd

        keys = list(cells[0])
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
            "warnings": facts["warnings"] + _warnings(cells, rows),
        }
        others = (key for row in rows for key in row if key not in (*_TRAILING, "assumptions"))
        records = (row | {"warnings": " ".join(row.get("warnings", ())) or None} for row in whole)
        columns = list(dict.fromkeys([*keys, *_LEADING, *others, *_TRAILING]))
        table = pd.DataFrame(list(records), columns=columns)
        empty = table.columns[table.isna().all()]
        return cls(strict(summary), scenario, table.astype(dict.fromkeys(empty, float)))

    @classmethod
    def _text_columns(cls, summary: dict[str, Any]) -> tuple[str, ...]:
        return tuple(key for key, cells in summary["grid"].items() if isinstance(cells[0], str))

    def describe(self) -> list[str]:
        summary = self.summary
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in summary["outcomes"].items())
        lines = [_headline(summary), f"{counted(summary['points'], 'point')}: {counts}."]
        if not summary["same_problem"]:
            lines.append("The points differ in ε or in the game, so the first is not a better design than the others.")
        elif summary["close_to_best"]:
            others = counted(summary["close_to_best"], "other point")
            if summary["best"]["time_to_epsilon_ci_high_s"] is None:
                lines.append("Its interval has no upper end, so its lead is not proven. Raise trials to bound it.")
            else:
                lines.append(f"The fastest point's 95% interval overlaps that of {others}.")
        if "pending" in summary["outcomes"]:
            lines.append("This sweep is partly finished. Run it again to compute the rest.")
        return lines + [f"Warning: {text}" for text in summary["warnings"]]


def _shared(lists: Sequence[list[str]]) -> list[str]:
    return [text for first in lists[:1] for text in first if all(text in other for other in lists)]


def contest(rows: Sequence[Row]) -> dict[str, Any]:
    """The soonest to ε, or else the lowest error. FedAvg has another target, so it competes only with itself."""
    ran = [row for row in rows if "target" in row]
    rivals = [row for row in ran if row["target"] == "equilibrium"] or ran
    if reached := [row for row in rivals if row["outcome"] == "reached"]:
        best = min(reached, key=lambda row: (row["time_to_epsilon_s"], row["rounds_to_epsilon"]))
        high = best["time_to_epsilon_ci_high_s"]
        others = [row for row in reached if row is not best and (row["random"] or best["random"])]
        close = sum(high is None or (row["time_to_epsilon_ci_low_s"] or 0) <= high for row in others)
        return {"best": best, "close_to_best": close}
    settled = [row for row in rivals if row["outcome"] != "diverged" and row["final_error"] is not None]
    return {"best": min(settled, key=lambda row: row["final_error"], default=None), "close_to_best": 0}


def _headline(summary: dict[str, Any]) -> str:
    best, so_far = summary["best"], " so far" * ("pending" in summary["outcomes"])
    if best is None:
        return f"Every point that ran{so_far} diverged." if summary["finished"] else f"No point has a result{so_far}."
    name = label({key: best[key] for key in summary["keys"]})
    interval = best["time_to_epsilon_ci_low_s"], best["time_to_epsilon_ci_high_s"]
    story = headline(best | {"time_to_epsilon_ci_s": interval, "interrupted": False})
    return f"{'Fastest' if best['outcome'] == 'reached' else 'Lowest error'}{so_far}: {name}. {story}"


def _warnings(cells: Sequence[Row], rows: Sequence[Row]) -> list[str]:
    """Each distinct failure and warning once, with the points that it concerns."""
    failures: dict[str, list[Row]] = {}
    doubts: dict[str, list[Row]] = {}
    for own, row in zip(cells, rows, strict=True):
        if row["outcome"] == "failed":
            failures.setdefault(row["advice"], []).append(own)
        for text in row.get("warnings", ()):
            doubts.setdefault(text, []).append(own)
    found = []
    for text, points in [*failures.items(), *doubts.items()]:
        more = f" and {len(points) - 1:,} more" * (len(points) > 1)
        found.append(text if len(points) == len(rows) else f"At {label(points[0])}{more}: {text}")
    if len(found) > _MAX_WARNINGS:
        found[_MAX_WARNINGS:] = [f"The table's advice and warnings columns hold {len(found) - _MAX_WARNINGS:,} more."]
    return found
