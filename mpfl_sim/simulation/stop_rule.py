"""When a run ends before its timeline does: at a confirmed crossing of ε, on divergence, or once it has settled."""

from typing import Literal, Protocol

import numpy as np

from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.learning.replay import Played
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import Crossing
from mpfl_sim.simulation.ledger import Accounts, Ledger
from mpfl_sim.simulation.settling import Trend, settled_level

DIVERGENCE = 1e12
_FIRST_REVIEW = 1024

Ending = Literal["reached", "diverged", "stalled", "rounds", "time", "interrupted", "hopeless", "settled"]


class Status(Protocol):
    """What a stop rule sees of its run."""

    now: float
    rounds: float
    begun: bool  # whether every replica has had its round 0
    ledger: Ledger

    def accounts(self) -> Accounts: ...

    def absent(self) -> list[tuple[int, int]]: ...


class StopRule:
    """It serves one run, and sees every round."""

    def __init__(self, model: Model, prediction: Forecast | None = None) -> None:
        self.model, self.prediction = model, prediction
        epsilon, start = model.stop.epsilon, model.learning.start_error
        self.trend, self.ceiling = Trend(start), DIVERGENCE * (start or 1)
        self.crossing = Crossing(epsilon, model.trials, model.random, model.learning.noisy) if epsilon else None
        # The forecast's floor is exact for additive noise, and a little low for minibatches.
        if self.crossing and prediction and prediction.stable and prediction.floor > self.crossing.epsilon:
            self.crossing.impossible = lambda rounds: prediction.error(int(rounds)) > (epsilon or 0)
        self.own_rounds, self.own_times = np.full((2, model.trials), np.nan)  # of each trial's first crossing
        self.cut_short = False  # whether a budget ended a trial before the crossing and its interval were certain
        self._review_at, self._reviews_settled = _FIRST_REVIEW, 0

    def low(self, run: Status) -> float:
        """The mean error at or under which `decide` must be called."""
        return self.crossing.epsilon if self.crossing and run.begun and self.crossing.admits(run.rounds) else -1.0

    def due(self) -> list[float]:
        """The rounds after which it must be, besides those of a low error or of one above the `ceiling`."""
        return [self._review_at, *(self.crossing.due() if self.crossing else ())]

    def decide(self, run: Status, rounds: np.ndarray, played: Played, own: np.ndarray) -> Ending | None:
        """Take in these rounds. `own` are the errors of each one's own trials."""
        self.trend.add(played.means)
        self._note_trials(rounds, own)
        if not played.means[-1] <= self.ceiling:
            return "diverged"
        if self.crossing and run.begun and self.crossing.see(run.rounds, rounds["time"], played, run.accounts):
            return "reached"
        if run.rounds >= self._review_at:  # a run that has been settled for three quarters of its length ends
            self._review_at *= 2
            self._reviews_settled = self._reviews_settled + 1 if self._may_give_up(run) else 0
        return "settled" if self._reviews_settled == 3 else None

    def _note_trials(self, rounds: np.ndarray, own: np.ndarray) -> None:
        if self.crossing and np.isnan(self.own_times).any():
            rows, places = np.nonzero(own <= self.crossing.epsilon)
            trials, firsts = np.unique(rounds["replica"][rows] * own.shape[1] + places, return_index=True)
            new = np.isnan(self.own_times[trials])
            crossed = rounds[rows[firsts[new]]]
            self.own_rounds[trials[new]], self.own_times[trials[new]] = crossed["number"], crossed["time"]

    def spend_budget(self) -> None:
        """From now on the trials are not what they would have been, so no new crossing counts."""
        if self.crossing and not self.crossing.closed:
            high = (self.crossing.interval() or (None, None))[1]
            self.cut_short = self.model.learning.noisy or high is None or bool(np.isnan(self.own_times).any())
            self.crossing.closed = True

    def _may_give_up(self, run: Status) -> bool:
        """Whether the error has settled well above ε, with nothing to come that could move it, and no budget to use."""
        stop, schedule = self.model.scenario.stop, self.model.scenario.algorithm.local_steps
        if not stop.epsilon or stop.rounds or stop.time or schedule.rounds or not schedule.steady:
            return False
        calm = run.now >= self.model.deployment.last_event_at
        return calm and self.trend.level >= 1.5 * stop.epsilon and bool(self.settled(run))

    def settled(self, run: Status) -> float | None:
        """The level above ε at which the error has settled. Across a scripted event, the past tells nothing."""
        updates = 0 if self.disturbed(run) else run.ledger.fewest_updates()[0]
        return settled_level(self.model, self.trend, run.rounds, updates, self.prediction, bool(run.absent()))

    def disturbed(self, run: Status) -> bool:
        """Whether a scripted event lies in the run's latter half, or holds now and will end."""
        events = self.model.deployment.scripted
        return any(event.at <= run.now and run.now / 2 < (event.until or event.at) for event in events)
