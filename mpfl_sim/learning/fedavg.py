"""FedAvg (Local SGD), the classical baseline. It minimises a sum of costs, and seeks no equilibrium."""

from typing import Literal

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.games.base import Constants, Game
from mpfl_sim.games.measures import Measure
from mpfl_sim.games.quadratic import Cost, QuadraticGame, is_singular
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.learning.joint_action import JointAction
from mpfl_sim.learning.learner import Improve, Sgd
from mpfl_sim.learning.step_sizes import StepSize, Theory


class SharedModel(QuadraticGame):
    """The players' own costs, without their coupling. Every block of `start` is the one model."""

    summed = True

    def __init__(self, game: QuadraticGame) -> None:
        super().__init__(game.dims, np.tile(game.total(game.start[None])[0] / game.players, game.players))
        self._mean = np.mean([cost.mean.own[0] for cost in game.costs], axis=0)
        if is_singular(self._mean):
            raise InputError("the players' own costs have no single minimiser. Use pearl-sgd.", "kind")
        self.set_costs([Cost(cost.own, cost.cross[:, :, :0], cost.offset) for cost in game.costs])

    def solve(self, offset: np.ndarray) -> np.ndarray:
        return np.tile(np.linalg.solve(self._mean, -offset.reshape(self.players, -1).mean(axis=0)), self.players)

    @property
    def distance(self) -> float:
        return super().distance / self.players

    def monotonicity(self) -> tuple[float, float | None]:
        values = np.linalg.eigvalsh((self._mean + self._mean.T) / 2)
        return float(values[0]), float(values[-1])

    def view_at_equilibrium(self, player: int) -> np.ndarray:
        return np.empty(0)


class Average(JointAction):
    """The model is the mean of the latest that each player sent."""

    def view(self, player: int) -> np.ndarray:
        assert self._total is not None
        return self._total / self.game.players

    def squared_errors(self) -> list[float]:
        return ((self.view(0) - self.game.equilibrium[self.game.blocks[0]]) ** 2).sum(axis=1).tolist()


class FedAvg(Algorithm):
    kind: Literal["fedavg"] = "fedavg"
    shares_model = timing_is_blind = True

    def problem(self, game: Game) -> Game:
        if not game.quadratic or len(set(game.dims)) > 1:
            raise InputError(
                "fedavg shares one model, so it needs a quadratic game whose players have equal dimensions. "
                "Change the game, or use pearl-sgd.",
                "kind",
            )
        return SharedModel(game.quadratic)

    def bind_step(self, constants: Constants, rounds: int | None) -> StepSize:
        self._refuse_theorem_steps()
        if not isinstance(self.step_size, Theory):
            return super().bind_step(constants, rounds)
        _, _, l_max = constants.require("theory step")
        return lambda player, local_steps, update: 1 / (local_steps * l_max)

    def joint_action(self, game: Game, trials: int, measure: Measure) -> JointAction:
        return Average(game, trials, measure)

    def learner(self, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
        descend, nothing = super().learner(game, player, sgd, states), np.empty((len(states), 0))
        return lambda action, model, steps, step_size: descend(model, nothing, steps, step_size)
