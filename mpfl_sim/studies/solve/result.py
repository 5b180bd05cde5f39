"""The result of `solve`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import counted, printable, quoted
from mpfl_sim.evaluation.ties import tied
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import duration_beside, exact_duration
from mpfl_sim.studies.solve.unknown import describe_value


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Stored):
    """`points` has each run. `scenario` has the value found, or else the nearest one, and is the first variant's."""

    command = "solve"

    points: pd.DataFrame

    @classmethod
    def _text_columns(cls, summary: dict[str, Any]) -> tuple[str, ...]:
        return "name", "setting"

    def sentences(self) -> list[str]:
        summary, goal = self.summary, Goal.of(self.summary)
        if summary["outcome"] == "budget":
            lines = self._cut_short(goal)
        else:
            lines = self._break_even(goal) if summary["variants"] else self._target(goal)
        low, high = summary["value_ci"] or (None, None)
        if low is not None and high is not None and low < high:
            lines.append(f"The value's 95% interval is {self._text(low)} to {self._text(high)}.")
        if summary["tuned"] and summary["outcome"] == "found" and not summary["variants"]:
            steps = f"τ = {summary['local_steps']:,}" if summary["local_steps"] else "the scenario's own τ"
            lines.append(f"That is with {steps} and step size {summary['step_size']:.4g}, as tuned for this value.")
        seeds = f", each on the same {summary['trials']:,} trials" if summary["trials"] > 1 else ""
        return [*lines, f"The search tried {counted(self.points['value'].nunique(), 'value')}{seeds}."]

    def judged(self) -> pd.DataFrame:
        """The points, with a `verdict` on each, and each time in the digits that tell it from its rival or target."""
        goal, target = Goal.of(self.summary), self.summary["target_s"]
        times, texts, verdicts = self.points[goal.time], [], []
        for value, time, outcome in zip(self.points["value"], times, self.points["outcome"], strict=True):
            there = times[self.points["value"] == value].dropna()
            texts.append(outcome if pd.isna(time) else duration_beside(time, [target] if target else there))
            if target:
                verdicts.append("in time" if time <= target or tied(time, target) else "late" if time > target else "")
            else:
                verdicts.append("faster" if time == there.min() and (len(there) < 2 or not tied(*there)) else "")
        return self.points.assign(**{goal.time: texts}, verdict=verdicts)

    def time_text(self, seconds: float) -> str:
        return duration_beside(seconds, [self.summary["target_s"]])

    def _text(self, value: float) -> str:
        return describe_value(value, self.summary["unit"])

    def _range(self) -> str:
        low, high = map(self._text, self.summary["between"])
        return f"{printable(self.summary['key'])} from {low} to {high}"

    def _cut_short(self, goal: Goal) -> list[str]:
        time, setting = (self.summary["nearest"][key] for key in (goal.time, "setting"))
        lines = [f"There is no answer for {self._range()}: the budget ended runs before they could decide it."]
        if time is not None and time <= (self.summary["target_s"] or 0):
            lines.append(f"{setting} does meet the time, in {self.time_text(time)}{goal.at}.")
        return [*lines, f"Raise {'stop.rounds or stop.time' if goal.to_epsilon else 'stop.time'}."]

    def _target(self, goal: Goal) -> list[str]:
        summary = self.summary
        if summary["key"] in ("stop.epsilon", "stop.rounds"):
            goal = goal._replace(epsilon=None, rounds=None)
        within = f"within {exact_duration(summary['target_s'])}{goal.at}"
        if summary["outcome"] == "found":
            bound = "at most" if summary["meets"] == "below" else "at least"
            return [
                f"To {goal.reach} {within}, {printable(summary['key'])} must be {bound} {summary['setting']}."
                if summary["monotone"]
                else f"{printable(summary['key'])} = {summary['setting']} just {goal.reaches} {within}.",
                f"There it takes {self.time_text(summary[goal.time])}.",
            ]
        nearest, always = summary["nearest"], summary["outcome"] == "always"
        time = nearest[goal.time]
        return [
            f"{'Every' if always else 'No'} value tried of {self._range()} {goal.reaches} {within}.",
            f"The {'slowest' if always else 'quickest'} is {nearest['setting']}, which takes {self.time_text(time)}."
            if time is not None
            else f"None {Goal(goal.end).reaches} at all.",
        ]

    def _break_even(self, goal: Goal) -> list[str]:
        summary = self.summary
        below, above = quoted(summary["winner_below"]), quoted(summary["winner_above"])
        if summary["outcome"] == "found":
            return [
                f"{below} is faster below {printable(summary['key'])} = {summary['setting']}, and {above} above it.",
                f"There the faster takes {goal.took(summary[goal.time])} to {goal.until}.",
            ]
        names = " and ".join(map(quoted, summary["variants"]))
        if summary["winner_below"] is not None:
            return [f"{names} do not change places for {self._range()}: {below} is never the slower{goal.at}."]
        missed = "miss ε" if goal.to_epsilon else "fail to finish"
        verdict = missed if summary["nearest"][goal.time] is None else "take the same time"
        return [f"{names} both {verdict} at every value tried of {self._range()}."]
