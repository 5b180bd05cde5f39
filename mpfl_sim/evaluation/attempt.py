"""A run made by a search. It is cut off as soon as it is seen not to reach ε in time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpfl_sim.base.user_code import Mistake
from mpfl_sim.evaluation.costs import cost_percentile, sampled_timelines
from mpfl_sim.evaluation.estimate import Cost
from mpfl_sim.learning.replay import Played
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import MIN_WINDOW
from mpfl_sim.simulation.engine import Run, restarting
from mpfl_sim.simulation.percentiles import percentile
from mpfl_sim.simulation.stop_rule import Ending, Status, StopRule

_BLOCKS = 16
_BLOWN_UP = 1e4
_TIMELINES, _ROOM = 4, 1.15  # a better step may be so much slower on one of them
_FEWEST_UPDATES = 200  # a shorter run is mostly transient, and cheap to finish


class Race(StopRule):
    """`limit` is the round by which ε must be crossed. Where the step changes the timing, `seconds` is the limit.

    After a transient, the error's logarithm falls ever more slowly, as its quick modes die and its floor nears. So
    a straight line through its latest rounds is optimistic, and a run that misses the limit on that line is dropped.
    """

    wary = False  # the run that is reported is

    def __init__(self, model: Model, limit: float, seconds: float) -> None:
        super().__init__(model)
        self._last_round, self._seconds = limit, seconds
        self.ceiling = _BLOWN_UP * (abs(model.learning.start_error) or 1)
        self._look_at, self._stay_by = 2.0 * _BLOCKS, math.inf
        self.projected = math.inf  # the optimistic rounds to ε, when last looked at
        self.too_large = False  # whether the error grew or settled, which only a smaller step can cure

    def due(self) -> list[float]:
        return [*super().due(), self._look_at, self._stay_by, self._last_round + 1]

    def decide(self, run: Status, rounds: np.ndarray, played: Played) -> Ending | None:
        if ending := super().decide(run, rounds, played):
            self.too_large = ending != "reached"
            return ending
        assert self.crossing
        pending, confirmed = self.crossing.pending, self.crossing.confirmed
        if self._seconds < math.inf and run.rounds and run.now:
            self._last_round = min(run.rounds * self._seconds / run.now * (1 + 1e-9), self.model.stop.rounds)
        if pending:
            self._stay_by = min(self._stay_by, 2 * (pending[0].rounds + MIN_WINDOW))
        if confirmed and not self.model.learning.noisy:  # a search has no use for the interval
            return "reached"
        if run.rounds >= self._stay_by and not confirmed:
            self.too_large, self.projected = True, math.inf  # it dips under ε, and does not stay there
            return "hopeless"
        if pending and pending[0].rounds <= self._last_round:
            self.projected = pending[0].rounds
            return None
        late = run.rounds >= self._last_round + 1
        return "hopeless" if late or (run.rounds >= self._look_at and self._hopeless(run)) else None

    def _hopeless(self, run: Status) -> bool:
        model, rounds, updates = self.model, run.rounds, run.ledger.fewest_updates()[0]
        self._look_at = math.ceil(1.1 * rounds)
        if updates < _FEWEST_UPDATES or self.disturbed(run):  # across an event, the past says nothing of the future
            return False
        means = self.trend.means
        size = len(means) // (2 * _BLOCKS)
        blocks = np.reshape(means[-size * _BLOCKS :], (_BLOCKS, size)).mean(axis=1).clip(0) + 1e-300
        span = rounds * size * _BLOCKS / 2 / len(means)
        before, last = blocks.reshape(2, -1).mean(axis=1)
        drop, jitter = math.log(before / last), float(np.diff(np.log(blocks)).std())
        slope, left = (max(drop, 0) + 3 * jitter) / span, max(math.log(last / (model.stop.epsilon or 0)), 0)
        self.projected = rounds - span / 2 + left / slope if slope else math.inf

        mu = model.learning.constants.mu
        unruly = mu is not None and mu <= 0 and updates > 10 * _FEWEST_UPDATES
        growing = drop < -2 * jitter and last > (1 if unruly else 10) * model.learning.start_error
        self.too_large = growing or bool(self.settled(run))
        if self.too_large:
            self.projected = math.inf
        # With a small step, the slowest mode has by then begun to fall.
        past_transient = model.slowest_pace * updates > 2 or rounds > self._last_round / 5
        return self.too_large or (past_transient and self.projected > 1.05 * self._last_round)


class Attempt(NamedTuple):
    """How a race ended. By default, it diverged."""

    score: float = math.inf  # `rounds`, smoothed so that a search can tell steps apart where it ties
    projected: float = math.inf
    level: float = math.inf
    too_large: bool = True
    stalled: bool = False
    rounds: float = math.inf  # to ε, confirmed
    cost: Cost = Cost()
    updates: float = 0.0  # of each player, by then
    slowest: tuple[float, float] = (math.inf, math.inf)  # the most rounds and seconds that any timeline took


def race(model: Model, start: Callable[[StopRule, int], Run], limit: float, seconds: float = math.inf) -> Attempt:
    """On a few timelines, of which each must reach ε. The first that does not is the answer.

    Too large a step may take a user's code where it fails. The run that is reported forgives nothing.
    """

    def on_one(model: Model, trial: int) -> Attempt:
        run = start(rule := Race(model, limit, seconds), trial).execute()
        level = math.inf if run.ending == "diverged" else rule.trend.level
        ended = Attempt(math.inf, rule.projected, level, rule.too_large, run.ending == "stalled")
        if not (dip := run.reached):
            return ended
        pace = 1.0 if model.learning.timing_is_blind else dip.time / (dip.rounds or 1) or 1.0
        score = pace * (dip.rounds - 1 + dip.error / (model.stop.epsilon or 0))
        cost = Cost(dip.time, dip.accounts.bytes, dip.accounts.money(model.deployment.prices))
        return Attempt(
            score, *ended[1:5], dip.rounds, cost, dip.accounts.players["updates"].mean(), (dip.rounds, dip.time)
        )

    def on_all(model: Model) -> Attempt:
        found = []
        for trial in range(1 if model.timelines_share_rounds else sampled_timelines(model, _TIMELINES)):
            found.append(on_one(model, trial))
            if found[-1].rounds == math.inf:
                return found[-1]
        percent, room = model.stop.percentile, _ROOM if found[1:] else 1
        return found[0]._replace(
            score=float(np.mean([one.score for one in found])),
            rounds=percentile([one.rounds for one in found], percent),
            cost=cost_percentile([one.cost for one in found], percent),
            slowest=(room * max(one.rounds for one in found), room * max(one.cost.time for one in found)),
        )

    try:
        return restarting(on_all, model)
    except Mistake as mistake:
        if not mistake.numerical:
            raise
    return Attempt()
