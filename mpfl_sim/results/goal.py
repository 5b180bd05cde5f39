"""What a time is the time to: ε or, without one, the end of the rounds. Each has its own columns and its own words."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from mpfl_sim.base.errors import counted
from mpfl_sim.base.scores import goal_text, is_score
from mpfl_sim.results.text import duration, percentile_name

if TYPE_CHECKING:
    import pandas as pd

    from mpfl_sim.results.result import Result
    from mpfl_sim.scenario.model import Model

_FIGURES = "rounds", "bytes", "money", "energy"
_COLUMNS = {
    "epsilon": ("rounds_to_epsilon", "bytes_to_epsilon", "money_to_epsilon", "energy_to_epsilon_j"),
    "finish": ("rounds", "bytes_total", "money", "energy_j"),
}


class Goal(NamedTuple):
    """A study's summary holds it as `goal`. A number that differs between its entries is None."""

    end: Literal["epsilon", "finish"] = "epsilon"
    epsilon: float | None = None
    rounds: float | None = None  # only without an ε
    percentile: float | None = None  # only where the timing is random
    score: str | None = None  # the kind of error, where that is no distance from a solution

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        """Of a study or of a run."""
        if "goal" in summary:
            return cls(**summary["goal"])
        percentile = summary["percentile"] if summary["own_timelines"] and summary["trials"] > 1 else None
        if summary["epsilon"]:
            return cls("epsilon", summary["epsilon"], None, percentile, _score(summary["error"]))
        return cls("finish", None, None, percentile)

    @classmethod
    def of_run(cls, result: "Result") -> Self:
        """With its rounds, if it finished them. The summary's are a mean, which `stop.time` may have lowered."""
        goal = cls.of(result.summary)
        finished = result.summary[FINISH.time] is not None
        return goal._replace(rounds=int(result.trials["rounds"].max())) if finished else goal

    @classmethod
    def asked(cls, model: "Model") -> Self:
        stop = model.stop
        percentile = stop.percentile if model.own_timelines and stop.trials != 1 else None
        if stop.epsilon:
            return cls("epsilon", stop.epsilon, None, percentile, _score(model.training.measure.kind))
        return cls("finish", None, model.scenario.stop.rounds, percentile)

    @classmethod
    def among(cls, goals: Iterable["Goal"]) -> Self:
        goals = list(goals)
        if len({goal.score for goal in goals if goal.to_epsilon}) > 1:  # no one name fits
            goals = [goal._replace(epsilon=None, score=None) for goal in goals]
        ends, *numbers = ({value for value in column if value} for column in zip(*goals, strict=True))
        return cls("epsilon" if "epsilon" in ends else "finish", *(None if len(n) != 1 else min(n) for n in numbers))

    @property
    def to_epsilon(self) -> bool:
        return self.end == "epsilon"

    def is_apart(self, target: str) -> bool:
        """Whether a time answers another question than the equilibrium's. Rounds are the same for any target."""
        return self.to_epsilon and target == "shared model"

    @property
    def time(self) -> str:
        return f"time_to_{self.end}_s"

    @property
    def interval(self) -> str:
        """In a summary. A table has its `ends`."""
        return f"time_to_{self.end}_ci_s"

    @property
    def ends(self) -> tuple[str, str]:
        return f"time_to_{self.end}_ci_low_s", f"time_to_{self.end}_ci_high_s"

    def column(self, figure: str) -> str:
        """Of the "time", "rounds", "bytes", "money" or "energy"."""
        return self.time if figure == "time" else _COLUMNS[self.end][_FIGURES.index(figure)]

    def columns(self, *figures: str) -> list[str]:
        """For a row, which always has those to ε. So many rounds mean little without the error that they left."""
        own = [] if self.to_epsilon else [*map(self.column, figures), "final_error"]
        return [*map(EPSILON.column, figures), *own]

    def outcomes(self, table: "pd.DataFrame") -> "pd.Series":
        """For people, to whom a run that has had all its rounds is not out of budget."""
        return table["outcome"].where(table[self.time].isna(), self.reached)

    @property
    def name(self) -> str:
        if self.to_epsilon:
            return goal_text(self.score, self.epsilon) if self.epsilon else "ε"
        return counted(self.rounds, "round") if self.rounds else "the rounds"

    @property
    def mark(self) -> str:
        """Its name in a heading."""
        return self.name if self.score else "ε"

    @property
    def reach(self) -> str:
        return f"{'reach' if self.to_epsilon else 'finish'} {self.name}"

    @property
    def until(self) -> str:
        """What follows "the time to"."""
        return self.name if self.to_epsilon else self.reach

    @property
    def reaches(self) -> str:
        return self.reach.replace(" ", "es ", 1)

    @property
    def reached(self) -> str:
        return "reached" if self.to_epsilon else "finished"

    @property
    def get_there(self) -> str:
        return f"reach {self.mark}" if self.to_epsilon else "finish"

    @property
    def missed(self) -> str:
        return f"missed {self.mark}" if self.to_epsilon else "unfinished"

    @property
    def at(self) -> str:
        return f" at the {percentile_name(self.percentile)}" if self.percentile else ""

    def took(self, seconds: float | None) -> str:
        return duration(seconds) + self.at

    @property
    def title(self) -> str:
        what = f"Time to {self.mark}" if self.to_epsilon else "Time to finish"
        return f"{what}, {percentile_name(self.percentile)}" if self.percentile else what

    @property
    def spread(self) -> dict[str, str]:
        """The headings of the other percentiles that a table shows."""
        others = [percent for percent in (50, 95) if self.percentile not in (None, percent)]
        return {f"time_p{percent}_s": percentile_name(percent).capitalize() for percent in others}


def _score(kind: str) -> str | None:
    return kind if is_score(kind) else None


EPSILON, FINISH = GOALS = Goal("epsilon"), Goal("finish")
PERCENTILES = "time_p05_s", "time_p50_s", "time_p95_s"
SPREAD = (*PERCENTILES, "share_reached")
# What every answer in a summary has, and every row of a table. Those of the other goal are null.
WITH_INTERVAL = (*(key for goal in GOALS for key in (goal.time, goal.interval)), *SPREAD)
WITH_ENDS = (*(key for goal in GOALS for key in (goal.time, *goal.ends)), *SPREAD)
