"""The one simulation loop: the timing writes the timeline, and the learning, the accounts and the stop rule read it."""

import gc
from functools import cached_property
from time import monotonic
from typing import Literal, Self

import numpy as np

from mpfl_sim.base.progress import Progress
from mpfl_sim.base.timeline import BEGAN, DROPPED, ROUND, SENT, SPENT, USED, Chunk
from mpfl_sim.learning.batch import BatchReplay
from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.learning.method import TrialsPart
from mpfl_sim.learning.randomness import TurnsRandom
from mpfl_sim.learning.replay import Played, Replay
from mpfl_sim.protocols.events import ScriptedEvent
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import Crossing, Dip
from mpfl_sim.simulation.history import History, Spans
from mpfl_sim.simulation.ledger import Accounts, Ledger
from mpfl_sim.simulation.settling import Trend, settled_level
from mpfl_sim.simulation.timing import Timing

DIVERGENCE = 1e12
_FIRST_REVIEW = 1024
_MOST_ERRORS = 1 << 20  # rounds × trials, at a time
_PAUSE_S = 0.1  # between two chances to report or to stop
Ending = Literal["reached", "diverged", "stalled", "rounds", "time", "interrupted", "hopeless", "settled"]


class Run:
    """One simulation of a model: all its trials, until the stop rule or a budget ends them.

    The timeline is read in pieces, each of which ends no later than the next round at which a decision is due.
    """

    def __init__(
        self,
        model: Model,
        progress: Progress | None = None,
        prediction: Forecast | None = None,
        timing: Timing | None = None,
    ) -> None:
        self.model, self._progress, self.prediction = model, progress, prediction
        scenario, trials, output = model.scenario, model.trials, model.scenario.output
        self._replicas = replicas = len(model.replicas)
        self.replay = replay = self._replay()
        self.timing = Timing(model, live=replay) if isinstance(replay, LiveReplay) else timing or Timing(model)
        self.ledger = Ledger(replicas, model.game.players, len(model.sites))
        self.history = History(replicas, trials, output.every)
        self.spans = Spans(model.first.layout, range(output.spans_from, output.spans_from + output.spans))
        self.trend = Trend(model.start_error)
        epsilon = scenario.stop.epsilon
        self.crossing = Crossing(epsilon, trials, model.random, model.noisy, self.accounts) if epsilon else None
        # The forecast's floor is exact for additive noise, and a little low for minibatches.
        if self.crossing and prediction and prediction.stable and prediction.floor > self.crossing.epsilon:
            self.crossing.impossible = lambda rounds: prediction.error(int(rounds)) > (epsilon or 0)

        self.ending: Ending | None = None
        self.now, self.errors = 0.0, np.full(trials, model.start_error)
        self.own_rounds, self.own_times = np.full((2, trials), np.nan)  # of each trial's first crossing
        self.cut_short = False  # whether a budget ended a trial before the crossing and its interval were certain
        self.ceiling = DIVERGENCE * (model.start_error or 1)
        self._count, self._unstarted = 0, replicas  # the rounds of all replicas, and the replicas without round 0
        self._review_at, self._reviews_settled = _FIRST_REVIEW, 0
        self._pace, self._report_at = 16, monotonic()  # the entries in a piece, which change no result

    def _replay(self) -> Replay | BatchReplay:
        model = self.model
        if model.may_batch:
            return BatchReplay(model.training, self._replicas, model.trials, model.scale)
        replicas = [model.learning_state(block) for block in model.replicas]
        return (Replay if model.timing_is_blind else LiveReplay)(replicas, model.scale)

    def stop(self, ending: Ending) -> None:
        self.ending = self.ending or ending

    def restart(self, model: Model) -> None:
        Run.__init__(self, model, self._progress, self.prediction)

    def execute(self) -> Self:
        """The trials of a user's method share a timeline, unless they turn out to take different times."""
        while True:
            try:
                return self._execute()
            except TrialsPart:
                self.restart(self.model.apart())
            except TurnsRandom:
                self.restart(self.model.with_draws())

    def _execute(self) -> Self:
        thresholds = gc.get_threshold()
        if self.model.timing_is_blind and not self.model.game.runs_user_code:  # a user's code may make some
            gc.set_threshold(1_000_000)  # the processes make no cycles, and scanning 10,000 of them is slow
        try:
            with np.errstate(all="ignore"):  # overflow is divergence, which is an outcome
                for chunk in self.timing:
                    while len(chunk.entries) and not self.ending:
                        chunk = self._read(chunk)
                    self._report()
                    if self.ending:
                        self._read_replies(chunk)
                        break
                else:
                    self._run_out()
        finally:
            gc.set_threshold(*thresholds)
        if self.crossing and self.crossing.confirmed and self.ending not in ("diverged", "interrupted"):
            self.ending = "reached"
        return self

    def _read_replies(self, rest: Chunk) -> None:
        """What the last round sets off at once is in flight when the run ends."""
        at_once = np.isin(rest.entries["kind"], (SENT, DROPPED, USED, BEGAN)) & (rest.entries["time"] == self.now)
        self.ledger.read(rest.split(int(np.append(at_once, False).argmin()))[0], 0)

    def _run_out(self) -> None:
        self.ending, limit = self.timing.ending, self.model.scenario.stop.time
        if self.ending != "stalled":
            self._spend_budget()
        self.now = float(limit) if limit and self.ending != "rounds" else self.now

    def _spend_budget(self) -> None:
        """From now on the trials are not what they would have been, so no new crossing counts."""
        if self.crossing and not self.crossing.closed:
            high = (self.crossing.interval() or (None, None))[1]
            self.cut_short = self.model.noisy or high is None or bool(np.isnan(self.own_times).any())
            self.crossing.closed = True

    def _read(self, chunk: Chunk) -> Chunk:
        """Read a piece off the front, and return the rest."""
        started, crossing = monotonic(), self.crossing
        low = crossing.epsilon if crossing and not self._unstarted and crossing.admits(self.rounds) else -1.0
        played = self.play(chunk.entries[: self._piece(chunk)], low)
        piece, rest = chunk.split(played.entries)
        delivered = self.ledger.read(piece, len(self.timing.timeline.routes))
        self.spans.add(piece.entries)
        self.now = float(piece.entries["time"][-1])
        if len(piece.rounds):
            self._note(piece.rounds, delivered, played)
            self.decide(piece.rounds["time"], played)
        if piece.entries["kind"][-1] == SPENT:
            self._spend_budget()
        if (seconds := monotonic() - started) > _PAUSE_S or played.entries == self._pace:
            self._pace = max(int(played.entries * min(_PAUSE_S / 2 / (seconds or 1e-9), 4)), 1)
        self._report()
        return rest

    def play(self, entries: np.ndarray, low: float) -> Played:
        return self.replay.play(entries, low, self.ceiling)

    def _piece(self, chunk: Chunk) -> int:
        """How many entries can be read before a decision is due."""
        kinds, rounds = chunk.entries["kind"][: self._pace], self.rounds
        places = np.flatnonzero(kinds == ROUND)
        first = chunk.rounds["number"][: len(places)] == 0
        counts = (self._count + np.cumsum(~first)) / self._replicas
        due = counts >= min(due for due in self.due() if due > rounds)
        due |= first & (np.cumsum(first) == self._unstarted)
        due[_MOST_ERRORS // self.model.trials :] = True
        ends = [len(kinds) - 1, *places[due][:1]]
        if self.crossing and not self.crossing.closed:
            ends += list(np.flatnonzero(kinds == SPENT)[:1])
        return int(min(ends)) + 1

    def due(self) -> list[float]:
        """The rounds after which `decide` must be called, besides those of a dip or of divergence."""
        return [self._review_at, *(self.crossing.due() if self.crossing else ())]

    def _note(self, rounds: np.ndarray, delivered: np.ndarray, played: Played) -> None:
        rows, block = np.arange(len(rounds)), self.model.trials // self._replicas
        own = played.errors.reshape(len(rounds), -1, block)[rows, rounds["replica"]]
        self.history.add(rounds, delivered, own)
        self.trend.add(played.means)
        self.errors, started = played.errors[-1], int(np.count_nonzero(rounds["number"] == 0))
        self._count, self._unstarted = self._count + len(rounds) - started, self._unstarted - started
        if self.crossing and np.isnan(self.own_times).any():
            rows, places = np.nonzero(own <= self.crossing.epsilon)
            trials, firsts = np.unique(rounds["replica"][rows] * block + places, return_index=True)
            new = np.isnan(self.own_times[trials])
            crossed = rounds[rows[firsts[new]]]
            self.own_rounds[trials[new]], self.own_times[trials[new]] = crossed["number"], crossed["time"]

    def decide(self, times: np.ndarray, played: Played) -> None:
        crossing = None if self._unstarted else self.crossing
        if not played.means[-1] <= self.ceiling:
            self.stop("diverged")
        elif crossing and crossing.see(self.rounds, times, played.means, played.errors):
            self.stop("reached")
        if self.rounds >= self._review_at:  # a run that has been settled for three quarters of its length ends
            self._review_at *= 2
            self._reviews_settled = self._reviews_settled + 1 if self._may_give_up() else 0
            if self._reviews_settled == 3:
                self.stop("settled")

    def _may_give_up(self) -> bool:
        """Whether the error has settled well above ε, with nothing to come that could move it, and no budget to use."""
        stop, schedule = self.model.scenario.stop, self.model.scenario.algorithm.local_steps
        if not stop.epsilon or stop.rounds or stop.time or schedule.rounds or not schedule.steady:
            return False
        return self.now >= self.model.last_event_at and self.trend.level >= 1.5 * stop.epsilon and bool(self.settled())

    def _report(self) -> None:
        if self._progress and monotonic() >= self._report_at:
            self._report_at = monotonic() + 2 * _PAUSE_S
            self._progress(self.rounds, self.now, self.error)

    def accounts(self) -> Accounts:
        """Up to now. Those of a replica that has had its rounds, or is stuck, end with its last entry."""
        times = np.where(self.ledger.replicas["round"] < self.model.training.rounds, self.now, 0.0)
        if self.ending == "stalled":
            times[self.timing.stuck] = 0.0
        return self.ledger.accounts(times)

    def settled(self) -> float | None:
        """The level above ε at which the error has settled. Across a scripted event, the past tells nothing."""
        updates = 0 if self.disturbed else self.ledger.fewest_updates()[0]
        return settled_level(self.model, self.trend, self.rounds, updates, self.prediction, bool(self.absent))

    @property
    def reached(self) -> Dip | None:
        return self.crossing.confirmed if self.crossing and self.ending == "reached" else None

    @cached_property
    def final(self) -> Accounts:
        return self.accounts()

    @property
    def explained(self) -> Accounts:
        """What explains the answer: the accounts up to ε, or of the whole run where that was missed."""
        return self.reached.accounts if self.reached else self.final

    @property
    def rounds(self) -> float:
        return self._count / self._replicas

    @property
    def error(self) -> float:
        return float(self.errors.mean())

    @property
    def absent(self) -> list[tuple[int, int]]:
        """The pairs of nodes that are cut off from each other for good. A player that is gone is paired with itself."""
        over = self.now >= self.model.last_event_at or self.ending == "stalled"
        parked = (message.channel for replica in self.timing.replicas for message in replica.network.parked if over)
        cut = {(min(channel.source, channel.target), max(channel.source, channel.target)) for channel in parked}
        return sorted(cut | {(player, player) for player in self.ledger.who("gone")})

    @property
    def disturbed(self) -> bool:
        """Whether a scripted event lies in the run's latter half, or holds now and will end."""
        spells = (event for event in self.model.scenario.events if isinstance(event, ScriptedEvent))
        return any(spell.at <= self.now and self.now / 2 < (spell.until or spell.at) for spell in spells)
