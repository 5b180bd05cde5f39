"""The result of `upgrades`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import printable
from mpfl_sim.results.goal import WITH_ENDS, Goal
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import duration
from mpfl_sim.studies.compare.result import ratio_text

GAIN = 1.01  # a speed-up under this is called none
COLUMNS = {"label": object, "changes": object, "count": int}
COLUMNS |= dict.fromkeys(("speedup", "speedup_ci_low", "speedup_ci_high", *WITH_ENDS), float)
COLUMNS |= {"outcome": object, "equal_players": int, "free": bool}


def speedup_text(goal: Goal, row: dict[str, Any]) -> str:
    if row["speedup"] is None:
        return f"{goal.missed}: {row['outcome']}"
    return ratio_text(row["speedup"], row["speedup_ci_low"], row["speedup_ci_high"])


def is_free(row: dict[str, Any]) -> bool:
    """Older results do not say, and have no such row."""
    return bool(row.get("free"))


def is_clear(row: dict[str, Any]) -> bool:
    """Whether it gains anything that luck does not explain."""
    return (row["speedup"] or 0) >= GAIN and (row["speedup_ci_low"] is None or row["speedup_ci_low"] > 1)


@dataclass(frozen=True, repr=False, eq=False)
class Upgrades(Stored):
    """`scenario` is the one without an upgrade. `summary["upgrades"]` holds the rows of the table `ranking`."""

    command = "upgrades"

    ranking: pd.DataFrame

    def priced(self) -> pd.DataFrame:
        """The ranking, with a column `price` if any upgrade costs nothing."""
        free = list(map(is_free, self.summary["upgrades"]))
        return self.ranking.assign(price=["nothing" if own else "" for own in free]) if any(free) else self.ranking

    @classmethod
    def _text_columns(cls, summary: dict[str, Any]) -> tuple[str, ...]:
        return "label", "changes"

    def sentences(self) -> list[str]:
        summary = self.summary
        goal = Goal.of(summary)
        if summary[goal.time] is None:
            missed = f"The scenario does not {goal.reach} ({summary['outcome']}), so there is no time to shorten."
            return [missed, *filter(None, [summary["advice"]])]
        return [*self._answer(goal), "Each upgrade was simulated, on the same seed."]

    def _answer(self, goal: Goal) -> list[str]:
        summary = self.summary
        by, now = f"by {summary['factor']:g}×", duration(summary[goal.time])
        clear = list(filter(is_clear, summary["upgrades"]))
        if not clear:
            part, share = max(summary["time_split"].items(), key=lambda item: item[1])
            return [
                f"No upgrade {by} that was tried clearly shortens the {now}{goal.at} to {goal.until}.",
                f"Along the critical path, the largest share of that time is {part}, at {share:.0%}.",
            ]
        best, single = clear[0], next((row for row in clear if row["count"] == 1), None)
        comes = f"{goal.name} comes after" if goal.to_epsilon else f"it {goal.reaches} in"
        do = (
            f"Set {best['label']}, which costs nothing" if is_free(best) else f"Upgrade {printable(best['label'])} {by}"
        )
        lines = [f"{do}: {comes} {goal.took(best[goal.time])} instead of {now}, {speedup_text(goal, best)} as fast."]
        if single is None:
            lines.append("No single change that was tried clearly gains 1%.")
        elif single is not best:
            free = ", at no cost" if is_free(single) else ""
            lines.append(f"The best single change is {printable(single['label'])}: {speedup_text(goal, single)}{free}.")
        # Whichever of the two kinds has not been named.
        other = next((row for row in clear if is_free(row) != is_free(best)), None)
        if other and other is not single:
            kind = "that costs nothing" if is_free(other) else f"upgrade {by}"
            lines.append(f"The best {kind} is {printable(other['label'])}: {speedup_text(goal, other)}.")
        return lines
