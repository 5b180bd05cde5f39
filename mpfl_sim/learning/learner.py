"""One player's local steps, against a frozen view of the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpfl_sim.games.base import Game
from mpfl_sim.games.data import DataGame
from mpfl_sim.games.quadratic import Cost, QuadraticGame

# (action, view, steps, step_size) -> the improved action, as a new array
Improve = Callable[[np.ndarray, np.ndarray, int, float], np.ndarray]


@dataclass(frozen=True)
class Sgd:
    """How a local gradient is formed."""

    batch: int
    noise_std: float
    prox_weight: float
    full_costs: tuple[float, ...] = (1.0,)  # of a full gradient, in step times: one for all players, or each one's
    extrapolation: float = 0.0
    refresh: int = 0  # the updates between two full gradients, where variance is reduced
    noisy: bool = False  # whether two updates from one point may differ, by the gradients or by the method's own draws

    def full_cost(self, player: int) -> float:
        return self.full_costs[player % len(self.full_costs)]

    def work(self, player: int, update: int, steps: int) -> float:
        """The step times that a player's update takes."""
        return 2 * steps + self.full_cost(player) * (update % self.refresh == 0) if self.refresh else steps


def _aligned(parts: list[np.ndarray]) -> np.ndarray:
    """The parts end to end, from the start of a cache line. Vectors that straddle two lines load a fifth slower."""
    from mpfl_sim.learning.kernel import LINE

    size = sum(map(len, parts))
    room = np.empty(size + LINE)
    start = -(room.ctypes.data // room.itemsize) % LINE
    return np.concatenate(parts, out=room[start : start + size])


def pack(cost: Cost, freeze: bool) -> np.ndarray:
    """A cost as one flat table, in the order in which the kernel reads it.

    After five sizes come the offsets, then for each sample the columns of the matrix that is applied at every
    step. With `freeze` that is the player's own matrix alone, and the coupling follows, in strips of LANES rows,
    to be applied once to all samples.
    """
    from mpfl_sim.learning.kernel import LANES, LINE

    if freeze not in cost.packed:
        matrices, dim, seen = cost.cross.shape
        live = cost.own if freeze else np.concatenate([cost.own, cost.cross], axis=2)
        frozen = np.zeros((-(-matrices * dim // LANES), LANES, seen * freeze))
        if freeze and seen:
            frozen.reshape(-1, seen)[: matrices * dim] = cost.cross.reshape(-1, seen)
        columns = live.transpose(0, 2, 1).reshape(matrices, -1)
        if columns.shape[1] > 4 * LANES:
            columns = np.pad(columns, ((0, 0), (0, -columns.shape[1] % LINE)))
        head = np.zeros(LANES + cost.offset.size + -cost.offset.size % LINE)
        head[:5] = len(cost.offset), matrices, live.shape[2], columns.shape[1], len(head)
        head[LANES : LANES + cost.offset.size] = cost.offset.ravel()
        spare = np.zeros(LANES + -columns.size % LINE)
        cost.packed[freeze] = _aligned([head, columns.ravel(), frozen.transpose(0, 2, 1).ravel(), spare])
    return cost.packed[freeze]


def pack_all(game: QuadraticGame, full: bool, freeze: bool) -> tuple[np.ndarray, np.ndarray]:
    """All players' tables end to end, and where each begins. With `full`, those of their mean costs."""
    if (full, freeze) not in game.packed:
        costs = [cost.mean if full else cost for cost in game.costs]
        ends = np.cumsum([len(pack(cost, freeze)) for cost in costs])
        tables = _aligned([cost.packed[freeze] for cost in costs])
        for cost, table in zip(costs, np.split(tables, ends[:-1]), strict=True):
            cost.packed[freeze] = table  # one copy serves both
        game.packed[full, freeze] = tables, np.append(0, ends[:-1])
    return game.packed[full, freeze]


class QuadraticLearner:
    __slots__ = ("_cost", "_freeze_above", "_kernel", "_settings", "_states", "_steps", "_table")

    def __init__(self, cost: Cost, sgd: Sgd, states: np.ndarray) -> None:
        from mpfl_sim.learning.kernel import local_steps

        full = sgd.batch == len(cost.offset)
        self._cost, self._kernel, self._states = cost.mean if full else cost, local_steps, states
        self._settings = 1 if full else sgd.batch, float(sgd.noise_std), float(sgd.prox_weight)
        # Freezing pays once the steps would read more samples than there are.
        self._freeze_above = len(self._cost.own) / self._settings[0]
        self._steps = 0  # for which `_table` is packed
        self._table: np.ndarray

    def improve(self, action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        if steps != self._steps:
            self._steps, self._table = steps, pack(self._cost, steps > self._freeze_above)
        action, (batch, noise_std, prox_weight) = action.copy(), self._settings
        self._kernel(self._table, self._states, action, view, steps, step_size, batch, noise_std, prox_weight)
        return action


class RowLearner:
    """A player with fewer rows than the batch takes all of its own."""

    def __init__(self, game: DataGame, player: int, sgd: Sgd, states: np.ndarray) -> None:
        from mpfl_sim.learning.row_steps import row_steps

        self._game, self._sgd, self._kernel, rows = game, sgd, row_steps, game.samples_of(player)
        self._batch = min(sgd.batch, rows)
        self._data = *game.train.of(player), np.arange(rows if self._batch < rows else 0), states

    def improve(self, action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        return self.descend(action, self._game.cross_weight * view, action[:0], steps, step_size)

    def descend(
        self, action: np.ndarray, push: np.ndarray, anchor: np.ndarray, steps: int, step_size: float
    ) -> np.ndarray:
        """See `row_steps`."""
        prox_weight, moved = self._sgd.prox_weight, action.copy()
        push = push + prox_weight * action if prox_weight else push
        settings = self._batch, float(self._game.own_weight + prox_weight), float(self._sgd.noise_std)
        self._kernel(*self._data, moved, np.ascontiguousarray(push), anchor.copy(), steps, float(step_size), *settings)
        return moved


def python_learner(game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
    from mpfl_sim.learning.kernel import normals
    from mpfl_sim.learning.row_steps import stepped

    dim = game.dims[player]
    rngs = [np.random.default_rng(state) if game.takes_rng else None for state in states]

    def improve(action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        improved = []
        for trial, (x, rng) in enumerate(zip(action, rngs, strict=True)):
            gradient_of = game.against(player, view[trial])
            for _ in range(steps):
                gradient = gradient_of(x, rng)
                if sgd.prox_weight:
                    gradient = gradient + sgd.prox_weight * (x - action[trial])
                if sgd.noise_std:
                    gradient = gradient + sgd.noise_std * normals(states[trial : trial + 1], dim)[0]
                x = stepped(x, gradient, float(step_size))  # a new array, since the game may keep the last
                if game.constrained:
                    x = game.project(player, x)
            improved.append(x)
        return np.array(improved) if improved[1:] else improved[0][None]

    return improve


def extrapolating(descend: Improve, weight: float) -> Improve:
    """The steps are taken against the others' latest actions, carried on by `weight` times their last move."""
    before: np.ndarray | None = None

    def improve(action: np.ndarray, view: np.ndarray, steps: int, step_size: float) -> np.ndarray:
        nonlocal before
        ahead, before = view if before is None else view + weight * (view - before), view
        return descend(action, ahead, steps, step_size)

    return improve
