"""The result of `explore`: a row for each point and variant, and the sentences that say what a row means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mpfl_sim.base.errors import counted, printable
from mpfl_sim.base.units import Bytes, short
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.gridded import Gridded, label

if TYPE_CHECKING:
    import pandas as pd

TOLERANCE = 0.1  # of an estimate, against a full run


@dataclass(frozen=True, repr=False, eq=False)
class Exploration(Gridded):
    """`results` has a row for each point and variant, at its best τ and step, or without an ε at its own.

    `curves` has their times at other τ.
    """

    command = "explore"

    curves: "pd.DataFrame"

    def sentences(self) -> list[str]:
        summary, best = self.summary, self.summary["best"]
        several = len(summary["variants"]) > 1
        lines = [
            answer(Goal.of(summary), best, several),
            f"That is at {label({key: best[key] for key in summary['keys']})}.",
        ]
        lines += filter(
            None, (best["advice"], best["baseline_advice"] and f"τ = 1 misses ε. {best['baseline_advice']}")
        )
        lines.append(f"{counted(summary['points'], 'point')}, {counted(len(self.results), 'row')}: {self._tally()}.")
        if several and summary["wins"]:
            wins = ", ".join(f'"{printable(name)}" at {counted(n, "point")}' for name, n in summary["wins"].items())
            lines.append(f"The quickest variant is {wins}.")
        lines.append(trust(summary))
        if "pending" in summary["outcomes"]:
            lines.append("This grid is partly finished. Run it again to compute the rest.")
        if count := summary["rows_with_own_warnings"]:
            lines.append(f"The page and the table give warnings beside the numbers of {counted(count, 'row')}.")
        own = [text for text in best["warnings"] if text not in summary["warnings"]]
        if best["baseline_warnings"]:
            own.append(f"At τ = 1: {best['baseline_warnings']}")
        return lines + [f"Warning: {text}" for text in own]


def steps_text(row: Mapping[str, Any]) -> str:
    return f"τ = {row['local_steps']:,.0f}" if row["local_steps"] else "its own schedule of τ"


def answer(goal: Goal, row: Mapping[str, Any], named: bool) -> str:
    """For a point, from the row that leads there."""
    goal = goal._replace(epsilon=row["epsilon"]) if goal.to_epsilon else goal._replace(rounds=row["rounds"])
    variant = f'"{printable(row["variant"])}"'
    if row["outcome"] == "pending":
        return "This point is not computed yet."
    if row["outcome"] == "failed":
        return "This point could not be computed."
    if row[goal.time] is None:
        tried = "τ and step that the search tried" if goal.to_epsilon else "run"
        return f"No {'variant' if named else tried} {goal.reaches} here."
    about = "about " if row["method"] == "forecast" else ""
    cost = f"{about}{goal.took(row[goal.time])} and {Bytes(row[goal.column('bytes')]).human()}"
    if not goal.to_epsilon:
        who = f"{variant} is the quickest: it" if named else "It"
        return f"{who} {goal.reaches} in {cost}, at an error of {short(row['final_error'])}."
    use = f"{variant} with {steps_text(row)}" if named else steps_text(row)
    if row["local_steps"] == 1:
        saving = "and more local steps do not pay"
    elif row["speedup"] is None:
        saving = "which τ = 1 does not"
    else:
        saving = f"{short(row['speedup'])}× as fast as with τ = 1"
    return f"Use {use}: it {goal.reaches} in {cost}, {saving}."


def trust(summary: Mapping[str, Any]) -> str:
    estimates, checks = summary["estimates"], summary["confirmations"]
    verb = "is an estimate" if estimates == 1 else "are estimates"
    text = f"{counted(estimates, 'row')} {verb} from the forecast." if estimates else "No row is an estimate."
    errors = [check["error"] for check in checks]
    if not errors:
        return text
    runs = f"Full runs of {counted(len(errors), 'row')}"
    if None in errors:
        return f"{text} {runs} did not all reach ε."
    worst = max(map(abs, errors))
    return f"{text} {runs} {'gave the same times' if worst < 5e-4 else f'differ by at most {worst:.1%}'}."
