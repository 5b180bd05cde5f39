"""The learning follows the timeline, and gives the trials' errors after each round."""

from typing import NamedTuple

import numpy as np

from mpfl_sim.base.timeline import ABANDONED, COUNTED, ROUND, SENT, UPDATED, USED, WHOLE
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.games.base import Game
from mpfl_sim.learning.state import LearningState

_MATTERS = np.isin(np.arange(64), (SENT, UPDATED, COUNTED, USED, WHOLE, ABANDONED, ROUND))  # by kind


class Played(NamedTuple):
    entries: int  # how many were read
    errors: np.ndarray  # a row for each round among them, a column for each draw of the noise
    means: np.ndarray
    metrics: np.ndarray | None = None  # by round, draw and name, where they are asked for


class Replay:
    def __init__(self, state: LearningState, scored: Game | None = None) -> None:
        """It also gives the `metrics` of the game that is `scored`."""
        self._state, self._scale, self._scored = state, state.training.measure.scale, scored

    def _metrics(self, joint: np.ndarray) -> np.ndarray:
        assert self._scored
        try:
            return self._scored.metrics(joint)
        except Mistake as mistake:
            mistake.when(f"round {self._state.rounds - 1:,}")
            raise

    def _answer(self, read: int, rows: list[list[float]], means: list[float], metrics: list[np.ndarray]) -> Played:
        errors = np.array(rows).reshape(len(rows), len(self._state.trials))
        return Played(read, errors, np.array(means), np.array(metrics) if metrics else None)

    def play(self, entries: np.ndarray, low: float, high: float) -> Played:
        """It halts after a round whose mean error is not in (low, high], so that it never passes a run's end."""
        state, rows, means, metrics, read = self._state, [], [], [], len(entries)
        places = np.flatnonzero(_MATTERS[entries["kind"]])
        columns = (entries[name][places].tolist() for name in ("kind", "node", "peer", "count"))
        for place, kind, node, peer, count in zip(places.tolist(), *columns, strict=True):
            if kind == SENT:
                state.sent(node, peer)
            elif kind == UPDATED:
                state.updated(node, count)
            elif kind == COUNTED:
                state.counted(node)
            elif kind == USED:
                state.used(node, peer)
            elif kind == WHOLE:
                state.whole(node)
            elif kind == ABANDONED:
                state.abandoned(node)
            elif kind == ROUND:
                rows.append(errors := [value / self._scale for value in state.round()])
                means.append(sum(errors) / len(errors))
                if self._scored:
                    metrics.append(self._metrics(state.joint()))
                if not low < means[-1] <= high:
                    read = place + 1
                    break
        return self._answer(read, rows, means, metrics)

    def actions(self) -> np.ndarray:
        """The latest round's joint action, with a row for each draw."""
        return self._state.joint().copy()


class NoReplay:
    """For a timeline whose errors are known from another."""

    def play(self, entries: np.ndarray, low: float, high: float) -> Played:
        unknown = np.full(np.count_nonzero(entries["kind"] == ROUND), np.nan)
        return Played(len(entries), unknown[:, None], unknown)

    def actions(self) -> np.ndarray:
        raise NotImplementedError
