"""The learning follows the timeline, and gives the trials' errors after each round."""

from typing import NamedTuple

import numpy as np

from mpfl_sim.base.timeline import COUNTED, ROUND, SENT, UPDATED, USED
from mpfl_sim.learning.state import LearningState

_MATTERS = np.isin(np.arange(64), (SENT, UPDATED, COUNTED, USED, ROUND))  # by kind


class Played(NamedTuple):
    entries: int  # how many were read
    errors: np.ndarray  # a row for each round among them, a column for each trial of all replicas
    means: np.ndarray


class Replay:
    """Errors are ‖x − x*‖² / `scale`. A trial's error holds until its next round."""

    def __init__(self, replicas: list[LearningState], scale: float) -> None:
        self._replicas, self._scale = replicas, scale
        self._errors = [replicas[0].training.measure.first / scale] * replicas[-1].trials.stop

    def play(self, entries: np.ndarray, low: float, high: float) -> Played:
        """It halts after a round whose mean error is not in (low, high], so that it never passes a run's end."""
        errors, rows, means, read = self._errors, [], [], len(entries)
        places = np.flatnonzero(_MATTERS[entries["kind"]])
        columns = (entries[name][places].tolist() for name in ("kind", "replica", "node", "peer", "count"))
        for place, kind, number, node, peer, count in zip(places.tolist(), *columns, strict=True):
            replica = self._replicas[number]
            if kind == SENT:
                replica.sent(node, peer)
            elif kind == UPDATED:
                replica.updated(node, count)
            elif kind == COUNTED:
                replica.counted(node)
            elif kind == USED:
                replica.used(node, peer)
            elif kind == ROUND:
                errors[replica.trials.start : replica.trials.stop] = [value / self._scale for value in replica.round()]
                rows.append(errors.copy())
                means.append(sum(errors) / len(errors))
                if not low < means[-1] <= high:
                    read = place + 1
                    break
        return Played(read, np.array(rows).reshape(len(rows), len(errors)), np.array(means))

    def actions(self) -> np.ndarray:
        """The latest round's joint action, with a row for each trial."""
        return np.concatenate([replica.joint_action.joint for replica in self._replicas])
