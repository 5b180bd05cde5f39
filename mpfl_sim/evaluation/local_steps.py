"""The search over τ for one choice of the other settings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mpfl_sim.base.progress import Show, reporting
from mpfl_sim.evaluation.costs import NEVER, OBJECTIVES, Costs, timeline_costs
from mpfl_sim.evaluation.forecast_step import forecast_step, guess_step, largest_step, trusted
from mpfl_sim.evaluation.step_size import simulated_step
from mpfl_sim.learning.forecast import Estimate
from mpfl_sim.scenario import override
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import window
from mpfl_sim.simulation.forecasting import barrier_forecaster, obstacle

MOST_LOCAL_STEPS = 1 << 17
MOST_ROUNDS = 5_000_000  # that tune runs unless stop.rounds asks for more
NEAR = 1.05
_TIE = 1.01


@dataclass(frozen=True, eq=False)
class Choice:
    label: str  # empty for the scenario as it stands
    changes: dict[str, Any]
    model: Model


@dataclass(frozen=True)
class Candidate:
    """What the search expects of one τ at its best step. Where ε is out of reach, rounds and costs are infinite."""

    choice: Choice
    local_steps: int | None  # None for the choice's own schedule
    step_size: float
    rounds: float
    smooth_rounds: float
    costs: Costs
    method: str

    @property
    def steps(self) -> dict[str, Any]:
        """Its τ and step, as changes to the scenario."""
        own = {"algorithm.local_steps": self.local_steps} if self.local_steps else {}
        return own | {"algorithm.step_size": self.step_size}

    def cost(self, objective: str) -> float:
        return self.costs[list(OBJECTIVES).index(objective)] or 0.0

    @property
    def fits(self) -> bool:
        """Whether the user's budget lets it cross ε and confirm that."""
        model = self.choice.model
        stop, longer = model.scenario.stop, 1 + model.learning.noisy * window(self.rounds) / max(self.rounds, 1)
        return self.rounds * longer <= (stop.rounds or math.inf) and self.costs[0] * longer <= (stop.time or math.inf)


def pick(candidates: list[Candidate], objective: str) -> Candidate:
    """Estimates within 1% are ties, which go to the quicker, and then to the smaller τ."""
    near = [candidate for candidate in candidates if candidate.fits] or candidates
    for criterion in (objective, "time")[objective == "time" :]:
        least = min(candidate.cost(criterion) for candidate in near)
        near = [candidate for candidate in near if candidate.cost(criterion) <= _TIE * least]
    return min(near, key=lambda candidate: (candidate.local_steps or math.inf, candidate.cost(objective)))


class Search:
    def __init__(self, objective: str, show: Show, finest: float = 1.1) -> None:
        """`finest` is the least ratio between two τ that the forecast tries."""
        self._objective, self._show, self._finest = objective, show, finest
        # A barrier's iterates do not depend on the network, so the choices of one search share their forecasts.
        self._forecasts: dict[Any, tuple[float, Estimate] | None] = {}

    def explore(self, choice: Choice, start: int) -> list[Candidate]:
        """`start` is a guess at τ. The forecast is quick enough to need none."""
        if not obstacle(self._model(choice, 1)):
            dimension = len(choice.model.game.start)
            found = self._climb(choice, self._forecast, 1, 2, self._finest if dimension <= 100 else 1.5)
            hopeless = all(candidate.rounds == math.inf for candidate in found)  # further noise cannot help
            if hopeless or all(map(self._trusted, (found[0], pick(found, self._objective)))):
                return found + self._own(choice)
        return self._climb(choice, self._simulate, start, 4, 2) + self._own(choice)

    def glance(self, choice: Choice, start: int, enough: float) -> Candidate | None:
        """By the forecast alone, the quickest τ among a few: it ends at a time of `enough`, or once no τ gains.

        None where the forecast cannot be trusted.
        """
        best = self._forecast(choice, start, None)
        for factor in (4, 1 / 4):
            steps = start
            while best.cost("time") > enough and (other := max(int(steps * factor), 1)) != steps <= MOST_LOCAL_STEPS:
                steps, found = other, self._forecast(choice, other, best if best.rounds < math.inf else None)
                if not _TIE * found.cost("time") < best.cost("time"):
                    break
                best = found
        return best if self._trusted(best) else None

    def _own(self, choice: Choice) -> list[Candidate]:
        """A schedule of τ that no single number stands for is a candidate too."""
        model = choice.model
        schedule = model.scenario.algorithm.local_steps
        if schedule.steady and not schedule.timed and len(set(model.local_steps)) == 1:
            return []
        found = None if obstacle(self._model(choice, None)) else self._forecast(choice, None, None)
        return [found if found and self._trusted(found) else self._simulate(choice, None, None)]

    def _model(self, choice: Choice, local_steps: int | None) -> Model:
        scenario = choice.model.scenario
        changes: dict[str, Any] = {"stop.rounds": scenario.stop.rounds or MOST_ROUNDS}
        changes["algorithm.step_size"] = largest_step(choice.model)
        return Model.of(override(scenario, changes | ({"algorithm.local_steps": local_steps} if local_steps else {})))

    def _forecast(self, choice: Choice, local_steps: int | None, neighbour: Candidate | None) -> Candidate:
        self._show(f"Forecasting {_task(choice, local_steps)}")
        model = self._model(choice, local_steps)
        key = model.training.sgd, model.trials, largest_step(model), *model.local_steps
        if key not in self._forecasts:
            make = barrier_forecaster(model)
            assert make
            start = neighbour.step_size if neighbour else math.inf
            self._forecasts[key] = forecast_step(make, model, model.local_steps, start)
        if (found := self._forecasts[key]) is None:
            return Candidate(choice, local_steps, largest_step(model), math.inf, math.inf, NEVER, "forecast")
        step, (smooth, rounds) = found
        return Candidate(choice, local_steps, step, rounds, smooth, timeline_costs(model, rounds), "forecast")

    def _trusted(self, candidate: Candidate) -> bool:
        model = self._model(candidate.choice, candidate.local_steps)
        make = barrier_forecaster(model)
        if make is None or candidate.rounds == math.inf:
            return False
        return trusted(make, model, max(model.local_steps), candidate.step_size, candidate.smooth_rounds)

    def _simulate(self, choice: Choice, local_steps: int | None, neighbour: Candidate | None) -> Candidate:
        model = self._model(choice, local_steps)
        start = guess_step(model)
        if neighbour and neighbour.rounds < math.inf:  # it knows how far this schedule is from a barrier
            start *= neighbour.step_size / guess_step(self._model(choice, neighbour.local_steps))
        progress = reporting(self._show, f"Trying {_task(choice, local_steps)}")
        step, run = simulated_step(model, start, 2 if model.learning.noisy else 3, progress)
        costs = NEVER
        if dip := run.reached:
            costs = dip.time, dip.accounts.bytes, dip.accounts.money(model.deployment.prices)
        return Candidate(choice, local_steps, step, run.needed, run.needed, costs, "simulation")

    def _climb(
        self,
        choice: Choice,
        estimate: Callable[[Choice, int, Candidate | None], Candidate],
        start: int,
        factor: int,
        finest: float,
    ) -> list[Candidate]:
        """Go up and down from `start` by `factor`, then split the gaps that matter until they are `finest`."""
        found, objective = {start: estimate(choice, start, None)}, self._objective
        cheap = found[start].method == "forecast"

        def visit(local_steps: int, neighbour: int) -> Candidate:
            found[local_steps] = estimate(choice, local_steps, found[neighbour])
            return found[local_steps]

        steps = start
        while steps < MOST_LOCAL_STEPS and found[steps].rounds > 1:
            old, new = found[steps], visit(higher := min(steps * factor, MOST_LOCAL_STEPS), steps)
            steps = higher
            if old.rounds == math.inf:
                done = new.rounds == math.inf and steps >= 256
            elif cheap:  # go on while the rounds fall, for the sake of the frontier
                done = new.smooth_rounds > 0.99 * old.smooth_rounds and steps > 2
            else:
                done = _TIE * new.cost(objective) >= old.cost(objective)
            if done:
                break
        steps = start
        while steps > 1 and found[steps].cost(objective) <= NEAR * min(c.cost(objective) for c in found.values()):
            visit(lower := max(steps // factor, 1), steps)
            steps = lower

        def promising(low: int, high: int) -> bool:
            below, above = found[low], found[high]
            bound = min(below.cost(objective), above.cost(objective))
            if cheap and 0 < below.rounds < math.inf:  # in between, rounds are no shorter and no fewer
                bound = min(bound, below.cost(objective) * above.rounds / below.rounds)
            least = pick(list(found.values()), objective).cost(objective)
            return high > max(low + 1, finest * low) and bound <= NEAR * least < math.inf

        while gap := next((pair for pair in pairwise(sorted(found)) if promising(*pair)), None):
            visit(max(round(math.sqrt(gap[0] * gap[1])), gap[0] + 1), gap[0])
        return [found[steps] for steps in sorted(found)]


def _task(choice: Choice, local_steps: int | None) -> str:
    return ", ".join(filter(None, (choice.label, f"τ = {local_steps:,}" if local_steps else "its own τ")))
