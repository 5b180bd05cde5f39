"""The result of `tune`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from mpfl_sim.base.errors import counted, printable, quoted
from mpfl_sim.base.units import Bytes, short
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import amount, duration, local_work
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.studies.compare.result import ratio_text

SLIGHT = 1.1  # a saving under this is called almost none


@dataclass(frozen=True, repr=False, eq=False)
class Tuning(Stored):
    """`scenario` is the baseline's, and `best_scenario` the winner's. Each reruns to its reported numbers.

    `speedup` is always a ratio of times. `saving` is the ratio of the objective, so for time the two are equal.
    """

    command = "tune"
    scenario_files: ClassVar[dict[str, str]] = {"scenario": "scenario.toml", "best_scenario": "best.toml"}

    best_scenario: SavedScenario
    candidates: pd.DataFrame
    curves: pd.DataFrame

    def sentences(self) -> list[str]:
        summary, goal = self.summary, Goal.of(self.summary)
        lines = [self._answer(goal), self._side(goal, "best"), self._side(goal, "baseline")]
        if (span := summary["local_steps_range"]) and not summary["best"].get("own_steps"):
            within = f"τ from {span[0]:,} to {span[1]:,} is" if span[0] < span[1] else f"only τ = {span[0]:,} is"
            lines.append(
                f"By the search's estimates, of those tried, {within} within 5% of the least {summary['objective']}."
            )
        return [*lines, *filter(None, [summary["advice"]])]

    def _answer(self, goal: Goal) -> str:
        summary = self.summary
        best, saving = summary["best"], summary["saving"]
        if best[goal.time] is None:
            return f"Nothing that was tried {goal.reached} {goal.name}."
        setting, reaches = _setting(goal, best), f"{goal.reaches} in {goal.took(best[goal.time])}"
        if best == summary["baseline"] and not goal.to_epsilon:
            return f"The scenario as it stands is best here, so there is no saving: it {reaches}."
        if best == summary["baseline"] and best.get("own_steps"):
            return f"The method does not use τ, so there is no saving: with {setting} it {reaches}."
        if best == summary["baseline"]:
            return f"τ = 1 is best here, so there is no saving: at step size {best['step_size']:.4g} it {reaches}."
        if saving is None:
            missed = " The baseline did not, so there is no ratio." if summary["baseline"][goal.time] is None else ""
            return f"Use {setting}: it {reaches}.{missed}"
        low, high = summary["saving_ci"] or (None, None)
        verb = {"time": "as fast as", "bytes": "fewer bytes than", "money": "cheaper than"}[summary["objective"]]
        gain = f"{reaches}, {ratio_text(saving, low, high)} {verb} the baseline"
        if saving < SLIGHT:
            return f"There is almost no saving here: {setting} {gain}."
        if low is not None and low <= 1:
            return f"There is no clear saving here: {setting} {gain}."
        return f"Use {setting}: it {gain}."

    def _side(self, goal: Goal, name: str) -> str:
        side = self.summary[name]
        start = f"{name.capitalize()} ({_setting(goal, side)})"
        time, rounds, size, money = (side[goal.column(name)] for name in ("time", "rounds", "bytes", "money"))
        if time is None:
            return f"{start}: did not {goal.get_there} ({side['outcome']}). {side['advice'] or ''}".strip()
        facts = [duration(time), counted(rounds, "round"), Bytes(size).human()]
        if money is not None:
            facts.append(amount(money, side.get("currency")))
        if not goal.to_epsilon:
            facts.append(f"final error {short(side['final_error'])}")
        return f"{start}: {', '.join(facts)}."


def _setting(goal: Goal, side: dict[str, Any]) -> str:
    if not goal.to_epsilon:
        return printable(side["choice"]) or "as it stands"
    choice = f"{printable(side['choice'])}, " if side["choice"] else ""
    steps = f"τ = {side['local_steps']:,}" if side["local_steps"] else "the scenario's own τ"
    if side.get("own_steps"):
        steps = local_work(side)
    rule = side["settings"]["algorithm.step_size"]
    return f"{choice}{steps}, step size {format(rule, '.4g') if isinstance(rule, float | int) else quoted(rule)}"
