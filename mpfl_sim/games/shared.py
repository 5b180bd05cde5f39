"""The problem of one shared model: each player's cost with all the others at its own action.

A penalty on the differences between players then vanishes. Every block of a joint action here is the one model.
"""

from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.lazy import LazyList
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.games.base import SHARED_SOLUTION, Constants, Game
from mpfl_sim.games.quadratic import Cost, QuadraticGame, is_singular

_MOST_SOLVED = 200  # coordinates: the search for a Python game's minimiser takes a gradient for each


def shared_model(game: Game) -> Game:
    """The players' dimensions must be equal."""
    return game.shared or (_shared_quadratic(game.quadratic) if game.quadratic else SharedGradients(game))


def _pulls(blocks: np.ndarray) -> np.ndarray:
    """For each coupling, whether it only draws a player towards the other, as a penalty does."""
    transposed, slack = blocks.transpose(0, 2, 1), 1e-12 * abs(blocks).max(axis=(1, 2))
    symmetric = abs(blocks - transposed).max(axis=(1, 2)) <= slack
    return symmetric & (np.linalg.eigvalsh(blocks + transposed)[:, -1] <= slack)


def _coupling(game: QuadraticGame) -> np.ndarray:
    """For each player and sample, the sum of its couplings without their antisymmetric part.

    Two players that pull on each other keep all of it, as their penalties may differ in weight.
    """
    players, dim = game.players, game.dims[0]
    if game.summed:
        cross = game.stacked("cross")
        if (cross == cross[0]).all() and (cross[0] == cross[0].transpose(0, 2, 1)).all():
            return (players - 1) * cross[:1]
        if _pulls(cross.mean(axis=1)).all():
            return (players - 1) * cross
        return ((players - 1) * cross + (cross.sum(axis=0) - cross).transpose(0, 1, 3, 2)) / 2
    needs = [game.needs(player) for player in range(players)]
    ours, theirs = np.repeat(np.arange(players), list(map(len, needs))), np.concatenate(needs).astype(int)
    parts = (
        cost.cross.reshape(len(cost.cross), dim, len(own), dim) for cost, own in zip(game.costs, needs, strict=True)
    )
    blocks = np.concatenate([part.transpose(2, 0, 1, 3) for part in parts])
    pulls = _pulls(blocks.mean(axis=1))
    whole = pulls & ~np.isin(theirs * players + ours, (ours * players + theirs)[~pulls])
    blocks[~whole] /= 2
    total = np.zeros((players, *blocks.shape[1:]))
    np.add.at(total, ours, blocks)
    np.add.at(total, theirs[~whole], blocks[~whole].transpose(0, 1, 3, 2))
    return total


class SharedQuadratic(QuadraticGame):
    summed = True

    def __init__(self, game: QuadraticGame) -> None:
        super().__init__(game.dims, np.tile(game.model_start, game.players))
        self.weights, self.samples, self.packed = game.weights, game.samples, {}
        own, offsets = game.stacked("own"), game.stacked("offset")
        own = own if game.antisymmetric else own + _coupling(game)
        self._own, self._offsets = own, offsets
        self.means, self.mean_offsets = own.mean(axis=1), offsets.mean(axis=1)
        self._mean = np.average(self.means, axis=0, weights=self.weights)
        if is_singular(self._mean):
            raise InputError("the sum of the players' costs has no single minimiser. Use pearl-sgd.", "kind")
        self.costs = LazyList(self.players, self._cost)
        offset = np.average(self.mean_offsets, axis=0, weights=self.weights)
        self.equilibrium = np.tile(np.linalg.solve(self._mean, -offset), self.players)

    def _cost(self, player: int) -> Cost:
        own, mean = self._own[player], self.means[player, None]
        cost = Cost(own, own[:, :, :0], self._offsets[player])
        cost.mean = Cost(mean, mean[:, :, :0], self.mean_offsets[player, None])  # found for all at once
        return cost

    @property
    def distance(self) -> float:
        return super().distance / self.players

    def residuals(self, joints: np.ndarray) -> np.ndarray:
        """The mean of the players' gradients."""
        return (joints[:, self.blocks[0]] - self.equilibrium[self.blocks[0]]) @ self._mean.T

    def jacobian(self) -> np.ndarray:
        return self._mean

    def own_norm(self) -> float:
        return float(np.linalg.norm(self.means, 2, axis=(1, 2)).max())

    def monotonicity(self) -> tuple[float, float | None]:
        values = np.linalg.eigvalsh((self._mean + self._mean.T) / 2)
        return float(values[0]), float(values[-1])

    def view_at_equilibrium(self, player: int) -> np.ndarray:
        return np.empty(0)


_shared_quadratic = lru_cache(maxsize=2)(SharedQuadratic)  # the points of a study mostly share one game


class SharedGradients(Game):
    """Of a game that gives only its gradients. Where that knows its equilibrium, the minimiser is searched for."""

    summed = True
    repels = False  # which is not known
    solution = SHARED_SOLUTION

    def __init__(self, game: Game) -> None:
        super().__init__(game.dims, np.tile(game.model_start, game.players))
        self._game, self.weights, self.solved = game, game.weights, False
        self.samples, self.exact_cost, self.takes_rng = game.samples, game.exact_cost, game.takes_rng
        self.stochastic, self.has_exact, self.runs_user_code = game.stochastic, game.has_exact, game.runs_user_code
        self.constrained, self.has_costs = game.constrained, game.has_costs
        self.measures, self.metric_names = game.measures, game.metric_names
        self.constants = Constants(None, None, game.constants.l_max)
        if game.solved and game.has_exact and self.dims[0] <= _MOST_SOLVED:
            with suppress(Mistake), np.errstate(all="ignore"):  # no run need come where the search went
                self._solve()

    def _solve(self) -> None:
        from scipy.optimize import root

        def residual(model: np.ndarray) -> np.ndarray:
            return self.residuals(model[None])[0]

        start = self.start[self.blocks[0]]
        found = root(residual, start, tol=1e-14).x
        if np.linalg.norm(residual(found)) <= 1e-11 * np.linalg.norm(residual(start)):
            self.solved, self.equilibrium = True, np.tile(found, self.players)

    def gradient(self, player: int, joint: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.gradient_at(player, joint[self.blocks[player]], joint[:0], rng)

    def gradient_at(
        self, player: int, action: np.ndarray, view: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        others = self.players - 1
        view = others * action if self._game.summed else np.tile(action, others)
        return self._game.gradient_at(player, action, view, rng)

    def metrics(self, joints: np.ndarray) -> np.ndarray:
        return self._game.metrics(joints)

    def project(self, player: int, action: np.ndarray) -> np.ndarray:
        return self._game.project(player, action)

    def cost(self, player: int, joint: np.ndarray) -> float:
        return self._game.cost(player, joint)

    @property
    def distance(self) -> float:
        return super().distance / self.players

    def residuals(self, joints: np.ndarray) -> np.ndarray:
        """How far one full step of all the players would move the model: without constraints, their mean gradient."""
        joints = np.tile(joints[:, self.blocks[0]], self.players)
        moves = super().residuals(joints).reshape(len(joints), self.players, -1)
        return np.average(moves, axis=1, weights=self.weights)

    @cached_property
    def curvature(self) -> float | None:
        return self._game.curvature
