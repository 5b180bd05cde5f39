"""The replay of a user's method, which keeps step with the timing, since only its values say how long it takes."""

from collections import deque

import numpy as np

from mpfl_sim.base.timeline import BEGAN, COUNTED, ROUND, SENT, USED, Timeline, unpack_entry
from mpfl_sim.base.user_code import Mistake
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

    def __init__(self, replicas: list[LearningState], scale: float) -> None:
        super().__init__(replicas, scale)
        self.timeline = Timeline()
        self._joints = [replica.joint_action.joint.copy() for replica in replicas]
        self._waiting: deque[tuple[list[float], np.ndarray]] = deque()
        self._failure: tuple[int, Exception] | None = None  # after so many entries
        self._seen = self._followed = self._played = self._free = 0
        self._low, self._high, self._ahead = np.inf, np.inf, list(self._errors)
        method, sgd = replicas[0].training.algorithm, replicas[0].training.sgd
        self._watch = Watch(method) if isinstance(method, Method) and method.is_watched(sgd) else None

    def work(self, replica: int, player: int, version: int, steps: int) -> float:
        """The step times that the update which has just begun will take."""
        begun = len(self.timeline.entries) > self._seen  # a replica that has had its rounds records nothing
        self.follow(steps)
        learner = self._replicas[replica].learners[player]
        assert isinstance(learner, MethodLearner)
        return learner.work if begun and not self._failure else steps

    def follow(self, steps: int = 0) -> bool:
        """Catch up with the timeline. Says whether the run may have ended, so that the timing should pause."""
        entries, pause = self.timeline.entries[self._seen :], False
        self._seen += len(entries)
        if self._failure:
            return True
        try:
            for entry in entries:
                kind, number, node, peer = unpack_entry(entry)
                replica = self._replicas[number]
                if kind == SENT:
                    replica.sent(node, peer)
                elif kind == BEGAN:
                    replica.updated(node, steps)
                    self._count_free(replica, node)
                elif kind == COUNTED:
                    replica.counted(node)
                elif kind == USED:
                    replica.used(node, peer)
                elif kind == ROUND:
                    errors, self._free = [value / self._scale for value in replica.round()], 0
                    self._waiting.append((errors, replica.joint_action.joint.copy()))
                    self._ahead[replica.trials.start : replica.trials.stop] = errors
                    pause |= not self._low < sum(self._ahead) / len(self._ahead) <= self._high
                self._followed += 1
        except (Mistake, TrialsPart, TurnsRandom) as error:
            self._failure = self._followed, error
        return pause or bool(self._failure)

    def _count_free(self, replica: LearningState, player: int) -> None:
        """A peer that never waits, and takes no gradient, would stop the clock."""
        self._free = 0 if getattr(replica.learners[player], "work", 1) else self._free + 1
        if self._free > _MOST_FREE_UPDATES + len(self._errors) * replica.game.players:
            problem = "its updates take no gradient, so no time passes. Take one, or set peers.wait = true."
            raise Mistake(problem, f"player {player}, round {replica.rounds:,}")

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
        errors, rows, means, read = self._errors, [], [], sound
        for place in np.flatnonzero(entries["kind"][:sound] == ROUND).tolist():
            number = int(entries["replica"][place])
            trials = self._replicas[number].trials
            errors[trials.start : trials.stop], self._joints[number] = self._waiting.popleft()
            rows.append(errors.copy())
            means.append(sum(errors) / len(errors))
            if not low < means[-1] <= high:
                read = place + 1
                break
        self._played += read
        return Played(read, np.array(rows).reshape(len(rows), len(errors)), np.array(means))

    @property
    def took_full(self) -> bool:
        """Whether any update took a full gradient."""
        return any(getattr(learner, "took_full", False) for replica in self._replicas for learner in replica.learners)

    def actions(self) -> np.ndarray:
        return np.concatenate(self._joints)
