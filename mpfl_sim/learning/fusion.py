"""A cheap stand-in for searches: a player's τ local steps as one linear map, plus noise of the forecast's covariance.

It is exact without noise. Like the forecast, it ignores the growth of a minibatch's noise away from the equilibrium.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from mpfl_sim.base.timeline import UPDATED
from mpfl_sim.games.quadratic import Cost
from mpfl_sim.learning.batch import BatchReplay
from mpfl_sim.learning.forecast import Forecaster
from mpfl_sim.learning.learner import Sgd
from mpfl_sim.learning.replay import Played, Replay
from mpfl_sim.learning.state import Training

_DRAWS = 256


def fuse(training: Training, make: Forecaster, local_steps: Sequence[int], step_sizes: Sequence[float]) -> Training:
    """One step of size 1 on the game that this gives is a whole update. Its samples are the draws of the noise."""
    game, rng = copy(training.game.quadratic), np.random.default_rng(0)
    assert game
    drift, noise = make.update(local_steps, step_sizes)
    draws = max(_DRAWS, 4 * max(game.dims)) if noise.any() else 0
    costs = []
    for block, cost in zip(game.blocks, game.costs, strict=True):
        pull, mean = drift[block, block], cost.mean
        kicks = _draws(rng, np.nan_to_num(noise[block, block]), draws) if draws else 0
        costs.append(Cost(pull @ mean.own, pull @ mean.cross, mean.offset @ pull.T + kicks))
    game.costs, game.samples, game.packed = costs, draws or 1, {}
    sgd = Sgd(1, 0.0, 0.0, extrapolation=training.sgd.extrapolation)
    return replace(training, game=game, sgd=sgd, step_size=lambda player, local_steps, update: 1.0)


def _draws(rng: np.random.Generator, covariance: np.ndarray, count: int) -> np.ndarray:
    """Nearly normal rows, whose mean is exactly 0 and whose covariance is exactly this."""
    values, vectors = np.linalg.eigh(covariance)
    white = np.linalg.qr(rng.standard_normal((count // 2, len(values))))[0] * np.sqrt(count // 2)
    return np.vstack([white, -white]) * np.sqrt(values.clip(0)) @ vectors.T


class Surrogate:
    """The replay of a fused training on the real timeline, whose updates it takes as one step each."""

    def __init__(self, replay: Replay | BatchReplay) -> None:
        self._replay, self.actions = replay, replay.actions

    def play(self, entries: np.ndarray, low: float, high: float) -> Played:
        entries = entries.view(np.uint8).copy().view(entries.dtype)  # far quicker than field by field
        entries["count"][entries["kind"] == UPDATED] = 1
        return self._replay.play(entries, low, high)
