"""The one simulation loop: the timing writes the timeline, and the learning, the accounts and the stop rule read it."""

import gc
from collections.abc import Callable, Sequence
from functools import cached_property
from time import monotonic
from typing import NamedTuple, Self, TypeVar

import numpy as np

from mpfl_sim.base.progress import Progress
from mpfl_sim.base.timeline import BEGAN, DROPPED, ROUND, SENT, SPENT, USED, Chunk
from mpfl_sim.learning.batch import BatchReplay
from mpfl_sim.learning.fusion import Surrogate
from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.learning.method import TrialsPart
from mpfl_sim.learning.randomness import TurnsRandom
from mpfl_sim.learning.replay import Replay
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import Dip
from mpfl_sim.simulation.ledger import Accounts, Ledger
from mpfl_sim.simulation.stop_rule import Ending, StopRule
from mpfl_sim.simulation.timing import Timing

_MOST_ERRORS = 1 << 20  # rounds × trials, at a time
_PAUSE_S = 0.1  # between two chances to report or to stop
T = TypeVar("T")


class Piece(NamedTuple):
    """A part of the timeline that has just been read. For each of its rounds, its own replica's bytes and errors."""

    entries: np.ndarray
    rounds: np.ndarray
    delivered: np.ndarray
    errors: np.ndarray


Observer = Callable[["Run", Piece], None]


def replay_of(model: Model) -> Replay | BatchReplay:
    scale = model.training.measure.scale
    if model.may_batch:
        return BatchReplay(model.training, len(model.replicas), model.trials, scale)
    states = [model.learning_state(trials) for trials in model.replicas]
    return (Replay if model.learning.timing_is_blind else LiveReplay)(states, scale)


def restarting(simulate: Callable[[Model], T], model: Model) -> T:
    """A user's method is taken not to be random, and its trials to take equal times, until a run shows otherwise."""
    while True:
        try:
            return simulate(model)
        except TrialsPart:
            model = model.apart()
        except TurnsRandom:
            model = model.with_draws()


def reporter(progress: Progress) -> Observer:
    due = monotonic()

    def report(run: "Run", piece: Piece) -> None:
        nonlocal due
        if monotonic() >= due:
            due = monotonic() + 2 * _PAUSE_S
            progress(run.rounds, run.now, run.error)

    return report


class Run:
    """One simulation of the rule's model: all its trials, until the rule or a budget ends them.

    The timeline is read in pieces, each of which ends no later than the next round at which a decision is due.
    """

    def __init__(
        self,
        rule: StopRule,
        observers: Sequence[Observer] = (),
        timing: Timing | None = None,
        replay: Surrogate | None = None,
    ) -> None:
        self.rule, self._observers = rule, observers
        self.model = model = rule.model
        self._replicas = replicas = len(model.replicas)
        self.replay = replay or replay_of(model)
        self.timing = timing or Timing.of(model, live=self.replay if isinstance(self.replay, LiveReplay) else None)
        self.ledger = Ledger(replicas, model.game.players, len(model.deployment.sites))
        self.ending: Ending | None = None
        self.now, self.rounds, self.errors = 0.0, 0.0, np.full(model.trials, model.learning.start_error)
        self.begun = False
        self._count, self._unstarted = 0, replicas  # the rounds of all replicas, and the replicas without round 0
        self._pace = 16  # the entries in a piece, which change no result

    def stop(self, ending: Ending | None) -> None:
        self.ending = self.ending or ending

    def execute(self) -> Self:
        thresholds, crossing = gc.get_threshold(), self.rule.crossing
        if self.model.learning.timing_is_blind and not self.model.game.runs_user_code:  # a user's code may make some
            gc.set_threshold(1_000_000)  # the processes make no cycles, and scanning 10,000 of them is slow
        try:
            with np.errstate(all="ignore"):  # overflow is divergence, which is an outcome
                for chunk in self.timing:
                    if not len(chunk.entries):  # packets may take long over one message
                        self._notify(Piece(*chunk, np.zeros(0), np.zeros(0)))
                    while len(chunk.entries) and not self.ending:
                        chunk = self._read(chunk)
                    if self.ending:
                        self._read_replies(chunk)
                        break
                else:
                    self._run_out()
        finally:
            gc.set_threshold(*thresholds)
        if crossing and crossing.confirmed and self.ending not in ("diverged", "interrupted"):
            self.ending = "reached"
        return self

    def _read_replies(self, rest: Chunk) -> None:
        """What the last round sets off at once is in flight when the run ends."""
        at_once = np.isin(rest.entries["kind"], (SENT, DROPPED, USED, BEGAN)) & (rest.entries["time"] == self.now)
        self.ledger.read(rest.split(int(np.append(at_once, False).argmin()))[0], 0)

    def _run_out(self) -> None:
        self.ending, limit = self.timing.ending, self.model.stop.time
        if self.ending != "stalled":
            self.rule.spend_budget()
        self.now = float(limit) if limit and self.ending != "rounds" else self.now

    def _read(self, chunk: Chunk) -> Chunk:
        """Read a piece off the front, and return the rest."""
        started, rule = monotonic(), self.rule
        played = self.replay.play(chunk.entries[: self._piece(chunk)], rule.low(self), rule.ceiling)
        piece, rest = chunk.split(played.entries)
        delivered, rounds, own = self.ledger.read(piece, len(self.timing.timeline.routes)), piece.rounds, played.errors
        self.now = float(piece.entries["time"][-1])
        if len(rounds):
            own = played.errors.reshape(len(rounds), self._replicas, -1)[np.arange(len(rounds)), rounds["replica"]]
            self.errors, firsts = played.errors[-1], int(np.count_nonzero(rounds["number"] == 0))
            self._count, self._unstarted = self._count + len(rounds) - firsts, self._unstarted - firsts
            self.rounds, self.begun = self._count / self._replicas, not self._unstarted
            self.stop(rule.decide(self, rounds, played, own))
        if piece.entries["kind"][-1] == SPENT:
            rule.spend_budget()
        self._notify(Piece(*piece, delivered, own))
        if (seconds := monotonic() - started) > _PAUSE_S or played.entries == self._pace:
            self._pace = max(int(played.entries * min(_PAUSE_S / 2 / (seconds or 1e-9), 4)), 1)
        return rest

    def _notify(self, piece: Piece) -> None:
        for observe in self._observers:
            observe(self, piece)

    def _piece(self, chunk: Chunk) -> int:
        """How many entries can be read before a decision is due."""
        kinds, crossing = chunk.entries["kind"][: self._pace], self.rule.crossing
        places = np.flatnonzero(kinds == ROUND)
        first = chunk.rounds["number"][: len(places)] == 0
        counts = (self._count + np.cumsum(~first)) / self._replicas
        due = counts >= min(due for due in self.rule.due() if due > self.rounds)
        due |= first & (np.cumsum(first) == self._unstarted)
        due[_MOST_ERRORS // self.model.trials :] = True
        ends = [len(kinds) - 1, *places[due][:1]]
        if crossing and not crossing.closed:
            ends += list(np.flatnonzero(kinds == SPENT)[:1])
        return int(min(ends)) + 1

    def accounts(self) -> Accounts:
        """Up to now. Those of a replica that has had its rounds, or is stuck, end with its last entry."""
        times = np.where(self.ledger.replicas["round"] < self.model.stop.rounds, self.now, 0.0)
        if self.ending == "stalled":
            times[self.timing.stuck] = 0.0
        return self.ledger.accounts(times)

    def absent(self) -> list[tuple[int, int]]:
        """The pairs of nodes that are cut off from each other for good. A player that is gone is paired with itself."""
        over = self.now >= self.model.deployment.last_event_at or self.ending == "stalled"
        parked = (message.channel for replica in self.timing.replicas for message in replica.network.parked if over)
        cut = {(min(channel.source, channel.target), max(channel.source, channel.target)) for channel in parked}
        return sorted(cut | {(player, player) for player in self.ledger.who("gone")})

    @property
    def reached(self) -> Dip | None:
        return self.rule.crossing.confirmed if self.rule.crossing and self.ending == "reached" else None

    @cached_property
    def final(self) -> Accounts:
        return self.accounts()

    @property
    def explained(self) -> Accounts:
        """What explains the answer: the accounts up to ε, or of the whole run where that was missed."""
        return self.reached.accounts if self.reached else self.final

    @property
    def error(self) -> float:
        return float(self.errors.mean())
