"""What an evaluation gives: the way to ε, how sure that is, and how it was found."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from mpfl_sim.base.notes import Note, warnings_of
from mpfl_sim.evaluation.ratios import Resampled
from mpfl_sim.evaluation.ties import Ratio
from mpfl_sim.results import Result
from mpfl_sim.results.folder import OBJECTIVES, TIME
from mpfl_sim.simulation.crossing import Interval


class Cost(NamedTuple):
    time: float = math.inf
    bytes: float = math.inf
    money: float | None = math.inf  # None without prices

    def of(self, objective: str) -> float:
        return getattr(self, objective) or 0.0


NEVER = Cost()


@dataclass(frozen=True, eq=False)
class Estimate:
    """Where ε is missed, its rounds and its cost are infinite."""

    method: Literal["forecast", "simulation"]  # by which the rounds were found
    local_steps: int | None  # None where no one number stands for them
    step_size: float
    rounds: float = math.inf
    cost: Cost = NEVER
    interval: Interval | None = None  # of the time
    outcome: str = "reached"
    advice: str | None = None
    warnings: tuple[Note, ...] = ()
    length: float = 0.0  # the rounds of the whole run, with the confirmation
    budget: int | None = None  # the stop.rounds that its run needs, where the scenario's own would not do
    result: Result | None = None  # of that run, if it was made on this very model
    learning: str = ""  # equal for runs whose draws of the noise have the same effect
    resampled: Resampled | None = None  # once it is `paired`

    @classmethod
    def of(cls, result: Result) -> Self:
        summary = result.summary
        ran = cls(
            "simulation",
            summary["local_steps"],
            summary["step_size"],
            outcome=summary["outcome"],
            advice=summary["advice"],
            warnings=tuple(warnings_of(summary)),
            length=summary["rounds"],
            result=result,
        )
        if summary["outcome"] != "reached":
            return ran
        cost, interval = Cost(*(summary[key] for key in OBJECTIVES.values())), tuple(summary["time_to_epsilon_ci_s"])
        return replace(ran, rounds=summary["rounds_to_epsilon"], cost=cost, interval=interval)

    @property
    def reached(self) -> bool:
        return self.rounds < math.inf

    @property
    def time(self) -> float:
        return self.cost.time

    @property
    def run(self) -> Result:
        assert self.result is not None
        return self.result

    @property
    def settings(self) -> dict[str, Any]:
        """The changes that make a scenario run so."""
        given = {"algorithm.local_steps": self.local_steps, "algorithm.step_size": self.step_size}
        return {key: value for key, value in (given | {"stop.rounds": self.budget}).items() if value}

    def paired(self) -> Self:
        """Ready for ratios, which its run is then no longer needed for."""
        return (
            replace(self, resampled=Resampled(self.run, self.learning)) if self.result and not self.resampled else self
        )

    def over(self, other: "Estimate", objective: str = "time") -> Ratio:
        """This one's cost over the other's. The interval is that of paired trials."""
        above, below = self.cost.of(objective), other.cost.of(objective)
        if self is other and self.reached:
            return Ratio(1.0, (1.0, 1.0))
        if not (0 < above < math.inf and 0 < below < math.inf):
            return Ratio()
        one, another = self.paired().resampled, other.paired().resampled
        return Ratio(above / below, one.interval_over(another, above / below, objective) if one and another else None)

    def figures(self, *keys: str) -> dict[str, Any]:
        """These of them, under the names that summaries and tables have. What is missed or unknown is None."""
        low, high = self.interval or (None, None)
        known: dict[str, Any] = dict(zip(OBJECTIVES.values(), self.cost, strict=True)) | {
            "rounds_to_epsilon": self.rounds
        }
        known = {key: value if self.reached else None for key, value in known.items()}
        known |= {"time_to_epsilon_ci_s": self.interval and [low, high]}
        known |= {"time_to_epsilon_ci_low_s": low, "time_to_epsilon_ci_high_s": high}
        known |= {key: getattr(self, key) for key in ("outcome", "advice", "method", "local_steps", "step_size")}
        return {key: known[key] if key in known else self.run.summary[key] for key in keys}


WITH_INTERVAL = TIME, "time_to_epsilon_ci_s"  # in a summary
WITH_ENDS = TIME, "time_to_epsilon_ci_low_s", "time_to_epsilon_ci_high_s"  # in a table
