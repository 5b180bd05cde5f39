"""The result of `tune`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from mpfl_sim.base.errors import counted, printable, quoted
from mpfl_sim.base.units import Bytes, short
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import amount, duration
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
        summary = self.summary
        lines = [self._answer(), self._side("best"), self._side("baseline")]
        if span := summary["local_steps_range"]:
            within = f"τ from {span[0]:,} to {span[1]:,} is" if span[0] < span[1] else f"only τ = {span[0]:,} is"
            lines.append(
                f"By the search's estimates, of those tried, {within} within 5% of the least {summary['objective']}."
            )
        return [*lines, *filter(None, [summary["advice"]])]

    def _answer(self) -> str:
        summary = self.summary
        best, goal, saving = summary["best"], f"ε = {short(summary['epsilon'])}", summary["saving"]
        if best["outcome"] != "reached":
            return f"Nothing that was tried reached {goal}."
        setting = _setting(best)
        reach = f"{goal} in {duration(best['time_to_epsilon_s'])}"
        if best == summary["baseline"]:
            return (
                f"τ = 1 is best here, so there is no saving: at step size {best['step_size']:.4g} it reaches {reach}."
            )
        if saving is None:
            missed = (
                "" if summary["baseline"]["outcome"] == "reached" else " The baseline did not, so there is no ratio."
            )
            return f"Use {setting}: it reaches {reach}.{missed}"
        low, high = summary["saving_ci"] or (None, None)
        verb = {"time": "as fast as", "bytes": "fewer bytes than", "money": "cheaper than"}[summary["objective"]]
        gain = f"{reach}, {ratio_text(saving, low, high)} {verb} the baseline"
        if saving < SLIGHT:
            return f"There is almost no saving here: {setting} reaches {gain}."
        if low is not None and low <= 1:
            return f"There is no clear saving here: {setting} reaches {gain}."
        return f"Use {setting}: it reaches {gain}."

    def _side(self, name: str) -> str:
        side = self.summary[name]
        start = f"{name.capitalize()} ({_setting(side)})"
        if side["outcome"] != "reached":
            return f"{start}: did not reach ε ({side['outcome']}). {side['advice'] or ''}".strip()
        facts = [
            duration(side["time_to_epsilon_s"]),
            counted(side["rounds_to_epsilon"], "round"),
            Bytes(side["bytes_to_epsilon"]).human(),
        ]
        if side["money_to_epsilon"] is not None:
            facts.append(amount(side["money_to_epsilon"], side.get("currency")))
        return f"{start}: {', '.join(facts)}."


def _setting(side: dict[str, Any]) -> str:
    choice = f"{printable(side['choice'])}, " if side["choice"] else ""
    steps = f"τ = {side['local_steps']:,}" if side["local_steps"] else "the scenario's own τ"
    rule = side["settings"]["algorithm.step_size"]
    return f"{choice}{steps}, step size {quoted(rule) if isinstance(rule, str) else format(rule, '.4g')}"
