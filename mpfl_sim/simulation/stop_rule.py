"""When a run ends before its timeline does: at a confirmed crossing of ε, on divergence, or once it has settled."""

import math
from typing import Literal, Protocol

import numpy as np

from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.learning.replay import Played
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import Crossing, Dip
from mpfl_sim.simulation.ledger import Accounts, Ledger
from mpfl_sim.simulation.settling import Trend, settled_level

DIVERGENCE = 1e12
_FIRST_REVIEW, _EARLY_REVIEW = 1024, 128  # the second, where even the equilibrium misses ε

Ending = Literal["reached", "diverged", "stalled", "rounds", "time", "interrupted", "hopeless", "settled"]


class Status(Protocol):
    """What a stop rule sees of its run."""

    now: float
    rounds: float
    ledger: Ledger

    def accounts(self) -> Accounts: ...

    def absent(self) -> list[tuple[int, int]]: ...


class StopRule:
    """It serves one run, and sees every round."""

    wary = True  # of a lucky dip, where no forecast rules one out

    def __init__(self, model: Model, prediction: Forecast | None = None) -> None:
        self.model, self.prediction = model, prediction
        epsilon, start = model.stop.epsilon, model.learning.start_error
        self.trend, self.ceiling = Trend(start), DIVERGENCE * (abs(start) or 1)
        self.crossing = Crossing(epsilon, model.draws, model.learning.random, model.learning.noisy) if epsilon else None
        # The forecast's floor is exact for additive noise, and a little low for minibatches.
        if self.crossing and prediction and prediction.stable and prediction.floor > self.crossing.epsilon:
            self.crossing.impossible = lambda rounds: prediction.error(int(rounds)) > (epsilon or 0)
        if self.crossing and not prediction and self.wary:
            self.crossing.wary_from = start
        self.own_rounds, self.own_times = np.full((2, model.draws), np.nan)  # of each draw's first crossing
        self.cut_short = False  # whether a budget ended the run before the crossing and its interval were certain
        self._review_at = _EARLY_REVIEW if model.training.measure.misses(epsilon) else _FIRST_REVIEW
        self._reviews_settled = 0

    @property
    def confirmed(self) -> Dip | None:
        return self.crossing.confirmed if self.crossing else None

    def low(self, run: Status) -> float:
        """The mean error at or under which `decide` must be called."""
        return self.crossing.epsilon if self.crossing and self.crossing.admits(run.rounds) else -math.inf

    def due(self) -> list[float]:
        """The rounds after which it must be, besides those of a low error or of one above the `ceiling`."""
        return [self._review_at, *(self.crossing.due() if self.crossing else ())]

    def decide(self, run: Status, rounds: np.ndarray, played: Played) -> Ending | None:
        """Take in these rounds."""
        self.trend.add(played.means)
        self._note_draws(rounds, played.errors)
        if not played.means[-1] <= self.ceiling:
            return "diverged"
        if self.crossing and self.crossing.see(run.rounds, rounds, played, run.accounts):
            return "reached"
        if run.rounds >= self._review_at:  # a run that has been settled for three quarters of its length ends
            self._review_at *= 2
            self._reviews_settled = self._reviews_settled + 1 if self._may_give_up(run) else 0
        return "settled" if self._reviews_settled == 3 else None

    def _note_draws(self, rounds: np.ndarray, errors: np.ndarray) -> None:
        if self.crossing and (waiting := np.isnan(self.own_times)).any():
            new = waiting & (under := errors <= self.crossing.epsilon).any(axis=0)
            crossed = rounds[under.argmax(axis=0)[new]]
            self.own_rounds[new], self.own_times[new] = crossed["number"], crossed["time"]

    def spend_budget(self) -> None:
        """From now on the run is not what it would have been, so no new crossing counts."""
        if self.crossing and not self.crossing.closed:
            high = self.crossing.interval()[1]
            self.cut_short = self.model.learning.noisy or high is None or bool(np.isnan(self.own_times).any())
            self.crossing.closed = True

    def _may_give_up(self, run: Status) -> bool:
        """Whether the error has settled well above ε, with nothing to come that could move it, and no budget to use."""
        stop, schedule = self.model.scenario.stop, self.model.scenario.algorithm.local_steps
        if not stop.epsilon or stop.rounds or stop.time or schedule.rounds or not schedule.steady:
            return False
        calm = run.now >= self.model.deployment.last_event_at
        clear = self.trend.level >= 1.5 * stop.epsilon or self.model.training.measure.misses(stop.epsilon)
        return calm and clear and bool(self.settled(run))

    def settled(self, run: Status) -> float | None:
        """The level above ε at which the error has settled. Across a scripted event, the past tells nothing."""
        updates = 0 if self.disturbed(run) else run.ledger.fewest_updates()[0]
        if self.model.scenario.algorithm.shares_model and self.model.deployment.sync.places and not self.disturbed(run):
            updates = int(run.ledger.players["updates"].sum()) // self.model.deployment.at_work  # any player moves it
        return settled_level(self.model, self.trend, run.rounds, updates, self.prediction, bool(run.absent()))

    def disturbed(self, run: Status) -> bool:
        """Whether a scripted event lies in the run's latter half, or holds now and will end."""
        events = self.model.deployment.scripted
        return any(event.at <= run.now and run.now / 2 < (event.until or event.at) for event in events)


class KnownRounds(StopRule):
    """For a timeline that shares its rounds with one that has been run: it crosses ε and ends where that one did."""

    def __init__(self, model: Model, crossing: float, length: float, ending: Ending) -> None:
        super().__init__(model)
        self.crossing, self._at, self._length, self._ending = None, crossing, length, ending
        self._dip: Dip | None = None

    @property
    def confirmed(self) -> Dip | None:
        return self._dip

    def due(self) -> list[float]:
        return [self._at, self._length, math.inf]

    def decide(self, run: Status, rounds: np.ndarray, played: Played) -> Ending | None:
        if run.rounds == self._at:
            self._dip = Dip(run.now, run.rounds, math.nan, run.accounts(), np.zeros(0), 0, np.zeros(0))
        return self._ending if run.rounds >= self._length else None
