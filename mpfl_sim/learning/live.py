"""The replay of a user's method, which keeps step with the timing, since only its values say how long it takes."""

from collections import deque

import numpy as np

from mpfl_sim.base.timeline import ABANDONED, BEGAN, COUNTED, ROUND, SENT, USED, WHOLE, Timeline, unpack_entry
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.games.base import Game
from mpfl_sim.learning.method import Method, MethodLearner, TrialsPart
from mpfl_sim.learning.randomness import TurnsRandom, Watch
from mpfl_sim.learning.replay import Played, Replay
from mpfl_sim.learning.state import LearningState

_MOST_FREE_UPDATES = 100_000  # in one round, for each player


class LiveReplay(Replay):
    """An update is worked out as it begins. Nobody sees the new action before it is sent or counted.

    What it finds waits for `play`: each round's errors and joint action, and a mistake. So a run that has ended
    owes nothing to what came after.
    """

    def __init__(self, state: LearningState, scored: Game | None = None) -> None:
        super().__init__(state, scored)
        self.timeline = Timeline()
        self._joint = state.joint().copy()
        self._waiting: deque[tuple[list[float], np.ndarray]] = deque()
        self._failure: tuple[int, Exception] | None = None  # after so many entries
        self._seen = self._followed = self._played = self._free = 0
        self._low, self._high = np.inf, np.inf
        method, sgd = state.training.algorithm, state.training.sgd
        self._watch = Watch(method) if isinstance(method, Method) and method.is_watched(sgd) else None

    def work(self, player: int, version: int, steps: int) -> float:
        """The step times that the update which has just begun will take."""
        begun = len(self.timeline.entries) > self._seen  # a run that has had its rounds records nothing
        self.follow(steps)
        learner = self._state.learners[player]
        assert isinstance(learner, MethodLearner)
        return learner.work if begun and not self._failure else steps

    def follow(self, steps: int = 0) -> bool:
        """Catch up with the timeline. Says whether the run may have ended, so that the timing should pause."""
        state, entries, pause = self._state, self.timeline.entries[self._seen :], False
        self._seen += len(entries)
        if self._failure:
            return True
        try:
            for entry in entries:
                kind, node, peer = unpack_entry(entry)
                if kind == SENT:
                    state.sent(node, peer)
                elif kind == BEGAN:
                    state.updated(node, steps)
                    self._count_free(state, node)
                elif kind == COUNTED:
                    state.counted(node)
                elif kind == USED:
                    state.used(node, peer)
                elif kind == WHOLE:
                    state.whole(node)
                elif kind == ABANDONED:
                    state.abandoned(node)
                elif kind == ROUND:
                    errors, self._free = [value / self._scale for value in state.round()], 0
                    self._waiting.append((errors, state.joint().copy()))
                    pause |= not self._low < sum(errors) / len(errors) <= self._high
                self._followed += 1
        except (Mistake, TrialsPart, TurnsRandom) as error:
            self._failure = self._followed, error
        return pause or bool(self._failure)

    def _count_free(self, state: LearningState, player: int) -> None:
        """A peer that never waits, and takes no gradient, would stop the clock."""
        self._free = 0 if getattr(state.learners[player], "work", 1) else self._free + 1
        if self._free > _MOST_FREE_UPDATES + len(state.trials) * state.game.players:
            problem = "its updates take no gradient, so no time passes. Take one, or set peers.wait = true."
            raise Mistake(problem, f"player {player}, round {state.rounds:,}")

    def finish_chunk(self) -> None:
        """Before the timeline's entries are taken."""
        self.follow()
        self._seen = 0

    def play(self, entries: np.ndarray, low: float, high: float) -> Played:
        self._low, self._high = low, high
        if self._watch and self._watch.moved():
            raise TurnsRandom
        sound = min(len(entries), self._failure[0] - self._played) if self._failure else len(entries)
        if self._failure and not sound:
            raise self._failure[1]
        rows, means, metrics, read = [], [], [], sound
        for place in np.flatnonzero(entries["kind"][:sound] == ROUND).tolist():
            errors, self._joint = self._waiting.popleft()
            rows.append(errors)
            means.append(sum(errors) / len(errors))
            if self._scored:
                metrics.append(self._metrics(self._joint))
            if not low < means[-1] <= high:
                read = place + 1
                break
        self._played += read
        return self._answer(read, rows, means, metrics)

    @property
    def took_full(self) -> bool:
        """Whether any update took a full gradient."""
        return any(getattr(learner, "took_full", False) for learner in self._state.learners.values())

    @property
    def own_steps(self) -> bool:
        """Whether there have been updates, and none has looked at τ."""
        learners = [learner for learner in self._state.learners.values() if isinstance(learner, MethodLearner)]
        return any(self._state.versions) and not any(learner.read_steps for learner in learners)

    def actions(self) -> np.ndarray:
        return self._joint
