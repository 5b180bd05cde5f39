"""What an evaluation gives: the way to the goal, how sure that is, and how it was found."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from mpfl_sim.base.notes import Note, warnings_of
from mpfl_sim.evaluation.ratios import Resampled
from mpfl_sim.evaluation.ties import Ratio
from mpfl_sim.results import Result
from mpfl_sim.results.folder import OBJECTIVES
from mpfl_sim.results.goal import EPSILON, PERCENTILES, SPREAD, WITH_ENDS, WITH_INTERVAL, Goal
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
    """Where the goal is missed, its rounds and its cost are infinite."""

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
    goal: Goal = EPSILON

    @classmethod
    def of(cls, result: Result) -> Self:
        summary, goal = result.summary, Goal.of_run(result)
        ran = cls(
            "simulation",
            summary["local_steps"],
            summary["step_size"],
            outcome=summary["outcome"],
            advice=summary["advice"],
            warnings=tuple(warnings_of(summary)),
            length=summary["rounds"],
            result=result,
            goal=goal,
        )
        if summary[goal.time] is None:
            return ran
        cost, interval = Cost(*(summary[goal.column(name)] for name in OBJECTIVES)), tuple(summary[goal.interval])
        return replace(ran, rounds=goal.rounds or summary[goal.column("rounds")], cost=cost, interval=interval)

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
        """The changes that make a scenario run so. Without an ε nothing is searched, so there are none."""
        if not self.goal.to_epsilon:
            return {}
        given = {"algorithm.local_steps": self.local_steps, "algorithm.step_size": self.step_size}
        return {key: value for key, value in (given | {"stop.rounds": self.budget}).items() if value}

    def paired(self) -> Self:
        """Ready for ratios, which its run is then no longer needed for."""
        return (
            replace(self, resampled=Resampled(self.run, self.learning)) if self.result and not self.resampled else self
        )

    def without_tables(self) -> Self:
        return replace(self, result=self.result and self.result.without_tables())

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
        goal, (low, high) = self.goal, self.interval or (None, None)
        known: dict[str, Any] = dict.fromkeys([*WITH_INTERVAL, *WITH_ENDS, *goal.columns("rounds", *OBJECTIVES)])
        if self.reached:
            known |= zip(map(goal.column, ("rounds", *OBJECTIVES)), (self.rounds, *self.cost), strict=True)
        known |= {goal.interval: self.interval and [low, high]} | dict(zip(goal.ends, (low, high), strict=True))
        if self.result and (self.result.own_timelines or not goal.to_epsilon):
            known |= {key: self.result.summary[key] for key in (*SPREAD, "final_error")}
        elif not goal.percentile:  # every deployment takes the same time, however that was found
            known |= dict.fromkeys(PERCENTILES, known[goal.time]) | {"share_reached": float(self.reached)}
        known |= {key: getattr(self, key) for key in ("outcome", "advice", "method", "local_steps", "step_size")}
        return {key: known[key] if key in known else self.run.summary[key] for key in keys}
