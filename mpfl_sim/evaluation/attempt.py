"""A run made by a search. It is cut off as soon as it is seen not to reach ε in time."""

import math
from copy import copy
from typing import Self

import numpy as np

from mpfl_sim.base.progress import Progress
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.learning.forecast import Forecaster
from mpfl_sim.learning.fusion import fuse, one_step_each
from mpfl_sim.learning.replay import Played
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import MIN_WINDOW
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.timing import Timing

_BLOCKS = 16
_BLOWN_UP = 1e4
_FEWEST_UPDATES = 200  # a shorter run is mostly transient, and cheap to finish


class Attempt(Run):
    """`limit` is the round by which ε must be crossed. Where the step changes the timing, `seconds` is the limit.

    After a transient, the error's logarithm falls ever more slowly, as its quick modes die and its floor nears. So
    a straight line through its latest rounds is optimistic, and a run that misses the limit on that line is dropped.
    """

    def __init__(
        self,
        model: Model,
        progress: Progress | None,
        limit: float,
        timing: Timing | None = None,
        seconds: float = math.inf,
    ) -> None:
        super().__init__(model, progress, timing=timing)
        self._last_round, self._goal = limit, float(model.stop.epsilon or 0)
        self.ceiling = _BLOWN_UP * (model.learning.start_error or 1)
        self._seconds = seconds
        self._look_at, self._stay_by = 2.0 * _BLOCKS, math.inf
        self.projected = math.inf  # the optimistic rounds to ε, when last looked at
        self.too_large = False  # whether the error grew or settled, which only a smaller step can cure

    def restart(self, model: Model) -> None:
        Attempt.__init__(self, model, self._progress, self._last_round, seconds=self._seconds)

    def execute(self) -> Self:
        """Too large a step may take a user's code where it fails. The run that is reported forgives nothing."""
        try:
            return super().execute()
        except Mistake as mistake:
            if not mistake.numerical:
                raise
        self.ending, self.too_large = "diverged", True
        return self

    @property
    def needed(self) -> float:
        """The confirmed rounds to ε, or infinity."""
        return self.reached.rounds if self.reached else math.inf

    @property
    def score(self) -> float:
        """`needed`, smoothed so that a search can tell steps apart where it ties."""
        if not self.reached:
            return math.inf
        pace = 1.0 if self.model.learning.timing_is_blind else self.reached.time / (self.needed or 1) or 1.0
        if self.model.own_timelines:  # one unlucky trial can hold the mean up equally at every step
            return pace * (self.needed + float(np.nan_to_num(self.own_rounds, nan=self.rounds).mean())) / 2
        return pace * (self.needed - 1 + self.reached.error / self._goal)

    @property
    def level(self) -> float:
        return math.inf if self.ending == "diverged" else self.trend.level

    def due(self) -> list[float]:
        return [*super().due(), self._look_at, self._stay_by, self._last_round + 1]

    def decide(self, times: np.ndarray, played: Played) -> None:
        super().decide(times, played)
        assert self.crossing
        rounds, pending = self.rounds, self.crossing.pending
        if self._seconds < math.inf and rounds and self.now:
            self._last_round = min(rounds * self._seconds / self.now * (1 + 1e-9), self.model.stop.rounds)
        if pending:
            self._stay_by = min(self._stay_by, 2 * (pending[0].rounds + MIN_WINDOW))
        if self.ending:
            self.too_large = self.ending != "reached"
        elif self.crossing.confirmed and not self.model.learning.noisy:  # a search has no use for the interval
            self.stop("reached")
        elif rounds >= self._stay_by and not self.crossing.confirmed:
            self.too_large, self.projected = True, math.inf  # it dips under ε, and does not stay there
            self.stop("hopeless")
        elif pending and pending[0].rounds <= self._last_round:
            self.projected = pending[0].rounds
        elif rounds >= self._last_round + 1 or (rounds >= self._look_at and self._hopeless()):
            self.stop("hopeless")

    def _hopeless(self) -> bool:
        model, rounds, updates = self.model, self.rounds, self.ledger.fewest_updates()[0]
        self._look_at = math.ceil(1.1 * rounds)
        if updates < _FEWEST_UPDATES or self.disturbed:  # across a scripted event, the past says nothing of the future
            return False
        means = self.trend.means
        size = len(means) // (2 * _BLOCKS)
        blocks = np.reshape(means[-size * _BLOCKS :], (_BLOCKS, size)).mean(axis=1) + 1e-300
        span = rounds * size * _BLOCKS / 2 / len(means)
        before, last = blocks.reshape(2, -1).mean(axis=1)
        drop, jitter = math.log(before / last), float(np.diff(np.log(blocks)).std())
        slope = (max(drop, 0) + 3 * jitter) / span
        self.projected = rounds - span / 2 + max(math.log(last / self._goal), 0) / slope if slope else math.inf

        mu = model.learning.constants.mu
        unruly = mu is not None and mu <= 0 and updates > 10 * _FEWEST_UPDATES
        growing = drop < -2 * jitter and last > (1 if unruly else 10) * model.learning.start_error
        self.too_large = growing or bool(self.settled())
        if self.too_large:
            self.projected = math.inf
        # With a small step, the slowest mode has by then begun to fall.
        past_transient = model.slowest_pace * updates > 2 or rounds > self._last_round / 5
        return self.too_large or (past_transient and self.projected > 1.05 * self._last_round)


class Sketch(Attempt):
    """An attempt on fused updates, which cost about one step each. Its timeline is the real one."""

    def __init__(self, model: Model, progress: Progress | None, limit: float, timing: Timing, make: Forecaster) -> None:
        training = fuse(model.training, make, model.local_steps, model.step_sizes)
        fused = copy(model)  # with those steps worked out, so that it is judged by them
        fused.training = training
        super().__init__(fused, progress, limit, timing)

    def play(self, entries: np.ndarray, low: float) -> Played:
        return super().play(one_step_each(entries), low)
