"""A Python game's own measures."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mpfl_sim.base.errors import InputError, listed, quoted
from mpfl_sim.base.scores import VANISHING
from mpfl_sim.base.user_code import Mistake, UserFunction, blaming, read_only
from mpfl_sim.games.base import Game

_GLANCE = 64  # coordinates, which mostly show that a large joint action is new
_TAKEN = (*VANISHING, "trial", "round", "time_s", "error", "bytes_total")  # by other errors, or in a run's history


class OwnMetrics:
    """It keeps its last answer, since a round's error and its history ask for the same."""

    def __init__(self, function: Callable[[np.ndarray], Any], game: Game) -> None:
        with blaming("metrics"):
            first = function(game.start.copy())
        if not isinstance(first, Mapping) or not first or not all(isinstance(name, str) for name in first):
            raise InputError(f'it returned {quoted(first)}. Return a dictionary, as in {{"loss": 0.3}}.', "metrics")
        for name in (name for name in first if name in _TAKEN):
            raise InputError(f"mpfl-sim has its own use for the name {quoted(name)}. Choose another.", "metrics")
        self.names: tuple[str, ...] = tuple(first)
        self._function, self._last = function, (np.empty((0, 0)), np.empty(0))
        self._numbers = UserFunction(self._in_order, game.blown_up)
        self(game.start[None])

    def _in_order(self, joint: np.ndarray) -> list[float]:
        found = self._function(joint)
        try:
            if len(found) == len(self.names):
                return [float(found[name]) for name in self.names]
        except (LookupError, TypeError, ValueError):
            pass
        raise Mistake(f"it returned {quoted(found)}. Return one number for each of {listed(self.names)}.")

    def __call__(self, joints: np.ndarray) -> np.ndarray:
        last = self._last[0]
        if not (np.array_equal(joints[:, :_GLANCE], last[:, :_GLANCE]) and np.array_equal(joints, last)):
            kept = read_only(joints.copy())
            self._last = kept, np.array([self._numbers("metrics", len(self.names), joint) for joint in kept])
        return self._last[1]
