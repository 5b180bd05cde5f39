"""The one simulation loop: the timing writes the timeline, and the learning, the accounts and the stop rule read it."""

import gc
from collections.abc import Callable, Sequence
from functools import cached_property
from time import monotonic
from typing import NamedTuple, Self, TypeVar

import numpy as np

from mpfl_sim.base.progress import Progress
from mpfl_sim.base.timeline import BEGAN, DROPPED, ROUND, SENT, SPENT, USED, WHOLE, Chunk
from mpfl_sim.learning.batch import BatchReplay
from mpfl_sim.learning.fusion import Surrogate
from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.learning.method import TrialsPart
from mpfl_sim.learning.randomness import TurnsRandom
from mpfl_sim.learning.replay import NoReplay, Replay
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import Dip
from mpfl_sim.simulation.ledger import Accounts, Ledger
from mpfl_sim.simulation.stop_rule import Ending, StopRule
from mpfl_sim.simulation.timing import Timing

_MOST_ERRORS = 1 << 20  # rounds × draws, at a time
_PAUSE_S = 0.1  # between two chances to report or to stop
T = TypeVar("T")


class Piece(NamedTuple):
    """A part of the timeline that has just been read. For each of its rounds, the bytes delivered and the errors."""

    entries: np.ndarray
    rounds: np.ndarray
    delivered: np.ndarray
    errors: np.ndarray
    metrics: np.ndarray | None = None


Observer = Callable[["Run", Piece], None]


def replay_of(model: Model, trial: int = 0, metrics: bool = False) -> Replay | BatchReplay:
    """With `metrics`, it also gives those of the game, if that has any."""
    if model.may_batch:
        return BatchReplay(model.training, model.draws)
    scored = model.game if metrics and model.game.metric_names else None
    return (Replay if model.learning.timing_is_blind else LiveReplay)(model.learning_state(trial), scored)


def restarting(simulate: Callable[[Model], T], model: Model) -> T:
    """A user's method is taken not to be random, and its trials to take equal times, until a run shows otherwise."""
    while True:
        try:
            return simulate(model)
        except TrialsPart:
            model = model.apart()
        except TurnsRandom:
            model = model.as_random()


def reporter(progress: Progress) -> Observer:
    due = monotonic()

    def report(run: "Run", piece: Piece) -> None:
        nonlocal due
        if monotonic() >= due:
            due = monotonic() + 2 * _PAUSE_S
            progress(run.rounds, run.now, run.error)

    return report


class Run:
    """One timeline of the rule's model, with all its draws of the noise, until the rule or a budget ends it.

    The timeline is read in pieces, each of which ends no later than the next round at which a decision is due.
    """

    def __init__(
        self,
        rule: StopRule,
        observers: Sequence[Observer] = (),
        trial: int = 0,
        timing: Timing | None = None,
        replay: Replay | BatchReplay | Surrogate | NoReplay | None = None,
    ) -> None:
        self.rule, self._observers, self.trial = rule, observers, trial
        self.model = model = rule.model
        self.replay = replay or replay_of(model, trial)
        live = self.replay if isinstance(self.replay, LiveReplay) else None
        self.timing = timing or Timing(model.deployment, trial, model.stop.time, live=live)
        self.ledger = Ledger(model.game.players, len(model.deployment.sites))
        self.ending: Ending | None = None
        self.now, self.rounds, self.errors = 0.0, 0.0, np.full(model.draws, model.learning.start_error)
        self.entries = 0  # that have been read
        self._pace = 16  # the entries in a piece, which change no result

    def stop(self, ending: Ending | None) -> None:
        self.ending = self.ending or ending

    def execute(self) -> Self:
        thresholds = gc.get_threshold()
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
        if self.rule.confirmed and self.ending not in ("diverged", "interrupted"):
            self.ending = "reached"
        return self

    def _read_replies(self, rest: Chunk) -> None:
        """What the last round sets off at once is in flight when the run ends."""
        at_once = np.isin(rest.entries["kind"], (SENT, DROPPED, USED, BEGAN, WHOLE)) & (
            rest.entries["time"] == self.now
        )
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
        delivered = self.ledger.read(piece, len(self.timing.timeline.routes))
        self.now, self.entries = float(piece.entries["time"][-1]), self.entries + played.entries
        if len(piece.rounds):
            self.rounds, self.errors = float(piece.rounds["number"][-1]), played.errors[-1]
            self.stop(rule.decide(self, piece.rounds, played))
        if piece.entries["kind"][-1] == SPENT:
            rule.spend_budget()
        self._notify(Piece(*piece, delivered, played.errors, played.metrics))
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
        numbers = chunk.rounds["number"][: len(places)]
        due = (numbers == 0) | (numbers >= min(due for due in self.rule.due() if due > self.rounds))
        due[_MOST_ERRORS // self.model.draws :] = True
        ends = [len(kinds) - 1, *places[due][:1]]
        if crossing and not crossing.closed:
            ends += list(np.flatnonzero(kinds == SPENT)[:1])
        return int(min(ends)) + 1

    def accounts(self) -> Accounts:
        """Up to now. Once it has had its rounds, or is stuck, they end with its last entry."""
        over = self.ledger.totals["round"] >= self.model.stop.rounds or self.ending == "stalled"
        return self.ledger.accounts(0.0 if over else self.now)

    def absent(self) -> list[tuple[int, int]]:
        """The pairs of nodes that are cut off from each other for good. A player that is gone is paired with itself."""
        over = self.now >= self.model.deployment.last_event_at or self.ending == "stalled"
        parked = (message.channel for message in self.timing.protocol.network.parked if over)
        cut = {(min(channel.source, channel.target), max(channel.source, channel.target)) for channel in parked}
        return sorted(cut | {(player, player) for player in self.ledger.who("gone")})

    @property
    def reached(self) -> Dip | None:
        return self.rule.confirmed if self.ending == "reached" else None

    @cached_property
    def final(self) -> Accounts:
        return self.accounts()

    @property
    def error(self) -> float:
        return float(self.errors.mean())
