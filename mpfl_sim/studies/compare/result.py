"""The result of `compare`."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import counted, quoted
from mpfl_sim.base.units import short
from mpfl_sim.evaluation.ties import tied
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.stored import Stored


def ratio_text(ratio: float, low: float | None, high: float | None) -> str:
    """A ratio, with its interval unless it has none or that is too narrow to show."""
    if not low or high is None or short(low) == short(high):
        return f"{short(ratio)}×"
    return f"{short(ratio)}× (95%: {short(low)}× to {short(high)}×)"


def ranking_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    numbers = table.columns.difference(["rank", "name", "outcome", "advice", "target", "tied_with_next", "currency"])
    table[numbers] = table[numbers].apply(pd.to_numeric)  # a column of None alone would stay text
    return table


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Stored):
    """`scenario` is the baseline's. `summary["ranking"]` holds the rows of the table `ranking`."""

    command = "compare"

    ranking: pd.DataFrame
    curves: pd.DataFrame
    instances: pd.DataFrame | None = None  # the ranking on each, where there were several
    times: pd.DataFrame | None = None  # of each timeline, where some timing is random

    def sentences(self) -> list[str]:
        rows, goal = self.summary["ranking"], Goal.of(self.summary)
        time = goal.time
        pairs = [(ahead, behind) for ahead, behind in pairwise(rows) if ahead["tied_with_next"]]
        ties, count = [], self.summary.get("instances")
        evidence = "instances" if count else "trials"
        for same, remark in ((True, "take the same time"), (False, f"cannot be told apart with these {evidence}")):
            names = [f"{quoted(a['name'])} and {quoted(b['name'])}" for a, b in pairs if tied(a[time], b[time]) == same]
            if names:
                ties.append(f"These {remark}: {'; '.join(names)}.")
        misses = [
            f"{quoted(row['name'])} did not {goal.get_there} ({row['outcome']}). {row['advice'] or ''}".strip()
            for row in rows
            if row[time] is None
        ]
        means = (
            [f"Figures are geometric means over {counted(count, 'instance')}, and the intervals are over those."]
            if count
            else []
        )
        return [self._answer(goal), *means, *ties, *misses]

    def _answer(self, goal: Goal) -> str:
        rows = self.summary["ranking"]
        first, baseline = rows[0], next(row for row in rows if row["name"] == self.summary["baseline"])
        if first[goal.time] is None:
            return f"None of the {len(rows)} scenarios {goal.reached} {goal.name}."
        place = "joint first" if first["tied_with_next"] else "first"
        lead = f"{quoted(first['name'])} is {place} to {goal.until}, after {goal.took(first[goal.time])}"
        if goal.is_apart(first["target"]):
            lead += " (to fedavg's own target, not to the equilibrium)"
        if first is baseline:
            return f"{lead}. It is the baseline."
        if baseline[goal.time] is None:
            return f"{lead}; the baseline, {quoted(baseline['name'])}, did not{' reach it' if goal.to_epsilon else ''}."
        if first["speedup"] is None:
            return f"{lead}."
        if short(first["speedup"]) == "1":
            return f"{lead}, which is within 0.5% of {quoted(baseline['name'])}."
        speedup = ratio_text(first["speedup"], first["speedup_ci_low"], first["speedup_ci_high"])
        return f"{lead}: {speedup} as fast as {quoted(baseline['name'])}."
