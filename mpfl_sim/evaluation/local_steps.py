"""The search over τ for one choice of the other settings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from mpfl_sim.base.progress import reporting
from mpfl_sim.evaluation.attempt import Attempt
from mpfl_sim.evaluation.costs import sampled_cost
from mpfl_sim.evaluation.estimate import Cost, Estimate
from mpfl_sim.evaluation.evaluator import Evaluator, shares_searches
from mpfl_sim.evaluation.forecast_step import MOST_ROUNDS, forecast_step, guess_step, largest_step, trusted
from mpfl_sim.evaluation.retiming import ROUGH_SHARE, SEARCH_SHARE, checked_cost, needs_packets, retimed
from mpfl_sim.evaluation.step_size import simulated_step
from mpfl_sim.evaluation.ties import tied
from mpfl_sim.results.goal import Goal
from mpfl_sim.scenario import override
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import window
from mpfl_sim.simulation.forecasting import barrier_forecaster, obstacle
from mpfl_sim.simulation.packet_check import with_budget

MOST_LOCAL_STEPS = 1 << 17
NEAR = 1.05
_SLACK = 1.01  # by which two of the search's estimates may be off
_PACKETS_S, _GRID_PACKETS_S = 10.0, 1.0  # counted, for timing a search's candidates


@dataclass(frozen=True, eq=False)
class Candidate(Estimate):
    """What the search expects of one τ at its best step."""

    choice: str = ""  # the other settings. Empty for the scenario as it stands
    smooth_rounds: float = math.inf
    fits: bool = True  # whether the user's budget lets it cross ε and confirm that


def pick(candidates: Sequence[Candidate], objective: str) -> Candidate:
    """Ties go to the quicker, and then to the smaller τ."""
    near = [candidate for candidate in candidates if candidate.fits] or list(candidates)
    slack = _SLACK if near[0].goal.to_epsilon else 1.0  # without an ε they are full runs
    for criterion in dict.fromkeys((objective, "time")):
        least = min(candidate.cost.of(criterion) for candidate in near)
        near = [candidate for candidate in near if tied(candidate.cost.of(criterion), least, slack)]
    return min(near, key=lambda candidate: (candidate.local_steps or math.inf, candidate.cost.of(objective)))


class Search:
    """Over the τ of one model. `choice` names its other settings."""

    def __init__(self, evaluator: Evaluator, model: Model, objective: str = "time", choice: str = "") -> None:
        self._evaluator, self._base, self._objective, self._choice = evaluator, model, objective, choice
        self._share = ROUGH_SHARE if evaluator.rough else SEARCH_SHARE

    def explore(self, start: int, finest: float = 1.1) -> list[Candidate]:
        """`start` is a guess at τ, which the forecast is quick enough not to need. It tries ratios down to `finest`.

        Without an ε, fewer steps would always win. So the only candidate is a run as it stands.
        """
        if not self._base.stop.epsilon:
            return [Candidate(**vars(self._evaluator.run(self._base, self._choice)), choice=self._choice)]
        if not obstacle(self._model(1)):
            found = self._climb(self._forecast, 1, 2, finest if len(self._base.game.start) <= 100 else 1.5)
            hopeless = not any(candidate.reached for candidate in found)  # further noise cannot help
            if hopeless or all(map(self._trusted, (found[0], pick(found, self._objective)))):
                return self._retimed(found) + self._own()
        found = self._climb(self._simulate, start, 4, 2)
        return (self._retimed(found) if self._model(1).same_on_any_network else found) + self._own()

    def glance(self, start: int, enough: float) -> Candidate | None:
        """By the forecast alone, the quickest τ among a few: it ends at a time of `enough`, or once no τ gains.

        None where the forecast cannot be trusted.
        """
        best = self._checked(self._forecast(start, None))
        for factor in (4, 1 / 4):
            steps = start
            while best.time > enough and (other := max(int(steps * factor), 1)) != steps <= MOST_LOCAL_STEPS:
                steps, found = other, self._checked(self._forecast(other, best if best.reached else None))
                if not _gains(found.time, best.time):
                    break
                best = found
        return best if self._trusted(best) else None

    def _own(self) -> list[Candidate]:
        """A schedule of τ that no single number stands for is a candidate too."""
        schedule = self._base.scenario.algorithm.local_steps
        if schedule.steady and not schedule.timed and len(set(self._base.local_steps)) == 1:
            return []
        found = None if obstacle(self._model(None)) else self._forecast(None, None)
        if found and self._trusted(found):
            return [self._checked(found)]
        found = self._simulate(None, None)
        return [self._checked(found) if self._model(None).same_on_any_network else found]

    def _at_time(self, found: Candidate, time: float) -> Candidate:
        timed = replace(found, cost=found.cost._replace(time=time))
        return replace(timed, fits=self._fits(timed))

    def _checked(self, found: Candidate) -> Candidate:
        """With the transport's own time, in place of the formula's."""
        if not found.reached or not needs_packets(model := self._model(found.local_steps), self._share):
            return found
        return self._at_time(found, checked_cost(model, found.rounds, self._share)[0].time)

    def _retimed(self, found: list[Candidate]) -> list[Candidate]:
        """The same for a whole climb."""
        reached = {own.local_steps: own for own in found if own.reached and own.local_steps}
        if not reached or not needs_packets(self._model(min(reached)), self._share):
            return found

        def measure(steps: int) -> tuple[Cost, float]:
            self._evaluator.show(f"Timing {self._task(steps)} by packets")
            return checked_cost(self._model(steps), reached[steps].rounds, self._share)

        def choose(times: dict[int, float]) -> int:
            return (
                pick([self._at_time(reached[steps], times[steps]) for steps in times], self._objective).local_steps or 1
            )

        formula = {steps: (own.rounds, own.time) for steps, own in reached.items()}
        times = retimed(formula, measure, choose, _GRID_PACKETS_S if self._evaluator.rough else _PACKETS_S)
        return [self._at_time(own, times[own.local_steps]) if own.local_steps in times else own for own in found]

    def _model(self, local_steps: int | None) -> Model:
        scenario = self._base.scenario
        changes = Estimate(
            "forecast", local_steps, largest_step(self._base), budget=scenario.stop.rounds or MOST_ROUNDS
        )
        return Model.of(override(scenario, changes.settings))

    def _task(self, local_steps: int | None) -> str:
        return ", ".join(filter(None, (self._choice, f"τ = {local_steps:,}" if local_steps else "its own τ")))

    def _fits(self, found: Estimate) -> bool:
        stop, rounds = self._base.scenario.stop, found.rounds
        longer = 1 + self._base.learning.noisy * window(rounds) / max(rounds, 1)
        return rounds * longer <= (stop.rounds or math.inf) and found.time * longer <= (stop.time or math.inf)

    def _candidate(self, found: Estimate, smooth_rounds: float) -> Candidate:
        found = replace(found, goal=Goal.asked(self._base))
        return Candidate(**vars(found), choice=self._choice, smooth_rounds=smooth_rounds, fits=self._fits(found))

    def _forecast(self, local_steps: int | None, neighbour: Candidate | None) -> Candidate:
        """A barrier's iterates depend neither on the network nor on the protocol, so all choices share these."""
        self._evaluator.show(f"Forecasting {self._task(local_steps)}")
        model, start = self._model(local_steps), neighbour.step_size if neighbour else math.inf
        key = model.problem, model.training.sgd, model.draws, largest_step(model), *model.local_steps
        if (found := self._evaluator.once(key, partial(forecast_step, model, model.local_steps, start))) is None:
            return self._candidate(Estimate("forecast", local_steps, largest_step(model)), math.inf)
        step, (smooth, rounds) = found
        cost = sampled_cost(with_budget(model, 0.0), rounds)
        return self._candidate(Estimate("forecast", local_steps, step, rounds, cost), smooth)

    def _trusted(self, candidate: Candidate) -> bool:
        model = self._model(candidate.local_steps)
        if not (make := barrier_forecaster(model)) or not candidate.reached:
            return False
        return trusted(make, model, max(model.local_steps), candidate.step_size, candidate.smooth_rounds)

    def _simulate(self, local_steps: int | None, neighbour: Candidate | None) -> Candidate:
        model = self._model(local_steps)

        def search() -> tuple[float, Attempt]:
            start = guess_step(model)
            if neighbour and neighbour.reached:  # it knows how far this schedule is from a barrier
                start *= neighbour.step_size / guess_step(self._model(neighbour.local_steps))
            progress = reporting(self._evaluator.show, f"Trying {self._task(local_steps)}")
            return simulated_step(model, start, 2 if model.learning.noisy else 3, progress)

        shared = self._evaluator.rough and shares_searches(model)  # a grid's points all start from the same τ
        step, attempt = self._evaluator.once_a_learning("candidate", model, search) if shared else search()
        rounds = attempt.rounds
        timed_apart = shared or (model.own_timelines and model.timelines_share_rounds)
        cost = sampled_cost(with_budget(model, 0.0), rounds) if timed_apart and rounds < math.inf else attempt.cost
        return self._candidate(Estimate("simulation", local_steps, step, rounds, cost), rounds)

    def _climb(
        self, estimate: Callable[[int, Candidate | None], Candidate], start: int, factor: int, finest: float
    ) -> list[Candidate]:
        """Go up and down from `start` by `factor`, then split the gaps that matter until they are `finest`."""
        found, objective = {start: estimate(start, None)}, self._objective
        cheap = found[start].method == "forecast"

        def cost(local_steps: int) -> float:
            return found[local_steps].cost.of(objective)

        steps = start
        while steps < MOST_LOCAL_STEPS and (old := found[steps]).rounds > 1:
            steps = min(steps * factor, MOST_LOCAL_STEPS)
            found[steps] = new = estimate(steps, old)
            if not old.reached:
                done = not new.reached and steps >= 256
            elif cheap:  # go on while the rounds fall, for the sake of the frontier
                done = new.smooth_rounds > 0.99 * old.smooth_rounds and steps > 2
            else:
                done = not _gains(cost(steps), old.cost.of(objective))
            if done:
                break
        steps = start
        while steps > 1 and cost(steps) <= NEAR * min(map(cost, found)):
            steps, above = max(steps // factor, 1), found[steps]
            found[steps] = estimate(steps, above)

        def promising(low: int, high: int) -> bool:
            bound = min(cost(low), cost(high))
            if cheap and 0 < found[low].rounds < math.inf:  # in between, rounds are no shorter and no fewer
                bound = min(bound, cost(low) * found[high].rounds / found[low].rounds)
            least = pick(list(found.values()), objective).cost.of(objective)
            return high > max(low + 1, finest * low) and bound <= NEAR * least < math.inf

        while gap := next((pair for pair in pairwise(sorted(found)) if promising(*pair)), None):
            steps = max(round(math.sqrt(gap[0] * gap[1])), gap[0] + 1)
            found[steps] = estimate(steps, found[gap[0]])
        return [found[steps] for steps in sorted(found)]


def _gains(new: float, old: float) -> bool:
    return new < old and not tied(new, old, _SLACK)
