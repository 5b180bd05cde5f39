"""PEARL with variance reduction: a step uses g(x) − g(x̃) + ḡ, where ḡ is the full gradient at an anchor x̃."""

import math
from dataclasses import replace
from itertools import count
from typing import Literal

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.games.base import Constants, Game
from mpfl_sim.games.data import DataGame
from mpfl_sim.games.quadratic import Cost
from mpfl_sim.learning.algorithm import Pearl
from mpfl_sim.learning.learner import Improve, QuadraticLearner, RowLearner, Sgd
from mpfl_sim.learning.local_steps import StepCount
from mpfl_sim.learning.oracle import FULL, oracles
from mpfl_sim.spec import Count


class PearlSvrg(Pearl):
    kind: Literal["pearl-svrg"] = "pearl-svrg"
    refresh: Count = 1

    def sgd(self, game: Game, constants: Constants) -> Sgd:
        if not game.has_exact:
            raise InputError(
                "pearl-svrg needs an exact gradient, and this game's is always random. "
                "Write gradient(player, joint, rng), exact where rng is None.",
                "kind",
            )
        return replace(super().sgd(game, constants), refresh=self.refresh)

    def bind_steps(self, game: Game, sgd: Sgd, rounds: int | None) -> StepCount:
        """A window must hold the full gradient too, and two gradients for each step."""
        fit = super().bind_steps(game, sgd, rounds)
        if not self.local_steps.timed:
            return fit
        return lambda player, update, time: max(int((fit(player, update, time) - sgd.work(player, update, 0)) / 2), 1)

    def descent(self, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
        if game.quadratic:
            return _compiled_steps(game.quadratic.costs[player], sgd, states)
        if game.on_rows:
            return _row_steps(game.on_rows, player, sgd, states)
        return _python_steps(game, player, sgd, states)


def _from_anchor(cost: Cost, moving: bool) -> Cost:
    """g(x) − g(x̃) + ḡ as a cost in x − x̃. Its view is ḡ, after the others' move if they can have moved since."""
    if moving not in cost.anchored:
        identity = np.broadcast_to(np.eye(cost.own.shape[1]), cost.own.shape)
        cross = np.concatenate([cost.cross, identity], axis=2) if moving else identity
        cost.anchored[moving] = Cost(cost.own, cross, np.zeros_like(cost.offset))
    return cost.anchored[moving]


def _compiled_steps(cost: Cost, sgd: Sgd, states: np.ndarray) -> Improve:
    from mpfl_sim.learning.kernel import normals

    moving, updates, anchor = sgd.refresh > 1, count(), list[np.ndarray]()
    # Each of a step's two gradients has noise of its own.
    descend = QuadraticLearner(_from_anchor(cost, moving), replace(sgd, noise_std=math.sqrt(2) * sgd.noise_std), states)

    def improve(action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        if next(updates) % sgd.refresh == 0:
            full = cost.mean_gradient(action, view)
            anchor[:] = action, view, full + sgd.noise_std * normals(states, full.shape[1]) if sgd.noise_std else full
        own, others, full = anchor
        pushes = np.concatenate([view - others, full], axis=1) if moving else full
        return own + descend.improve(action - own, pushes, steps, step_size)

    return improve


def _row_steps(game: DataGame, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
    """The penalties are the same on any minibatch, so only the loss needs an anchor."""
    from mpfl_sim.learning.kernel import normals

    learner = RowLearner(game, player, replace(sgd, noise_std=math.sqrt(2) * sgd.noise_std), states)
    updates, anchor = count(), list[np.ndarray]()

    def improve(action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        if next(updates) % sgd.refresh == 0:
            full = np.array([game.loss_gradient(*game.train.of(player), own) for own in action])
            anchor[:] = action, full + sgd.noise_std * normals(states, full.shape[1]) if sgd.noise_std else full
        return learner.descend(action, game.cross_weight * view - anchor[1], anchor[0], steps, step_size)

    return improve


def _python_steps(game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
    trials, updates = oracles(game, player, sgd, states), count()
    anchors: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def improve(action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        points = list(zip(trials, action, view, strict=True))
        if next(updates) % sgd.refresh == 0:
            anchors[:] = [(x, others, oracle.gradient(x, others, FULL)) for oracle, x, others in points]
        improved = []
        for (oracle, x, others), (anchor, others_then, full) in zip(points, anchors, strict=True):
            for _ in range(steps):
                samples = oracle.draw()
                change = oracle.gradient(x, others, samples) - oracle.gradient(anchor, others_then, samples)
                x = game.project(player, x - step_size * (change + full))
            improved.append(x)
        return np.array(improved)

    return improve
