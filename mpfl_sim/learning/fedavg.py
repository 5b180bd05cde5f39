"""FedAvg (McMahan et al., 2017), and its buffered form FedBuff (Nguyen et al., 2022). It seeks no equilibrium."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from mpfl_sim.base.errors import InputError
from mpfl_sim.games.base import Constants, Game
from mpfl_sim.games.shared import SharedQuadratic, shared_model
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.learning.learner import Improve, Sgd
from mpfl_sim.learning.step_sizes import StepSize, Theory
from mpfl_sim.spec import Positive

_MOST_PACKED = 1000  # players


class FedAvg(Algorithm):
    kind: Literal["fedavg"] = "fedavg"
    server_step: Annotated[Positive, Field(le=1e6)] | None = None
    shares_model = timing_is_blind = True

    def problem(self, game: Game) -> Game:
        if len(set(game.dims)) > 1:
            raise InputError(
                "fedavg shares one model, so its players need equal dimensions. Change the game, or use pearl-sgd.",
                "kind",
            )
        return shared_model(game)

    def bind_step(self, constants: Constants, rounds: int | None) -> StepSize:
        self._refuse_theorem_steps()
        if not isinstance(self.step_size, Theory):
            return super().bind_step(constants, rounds)
        if not (l_max := constants.l_max):
            raise InputError('there is no theory step, as the game\'s Lmax is unknown. Give a number, or "tuned".')
        return lambda player, local_steps, update: 1 / (local_steps * l_max)

    def learner(self, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
        """Its steps start from the model, and see nothing else."""
        if isinstance(game, SharedQuadratic) and game.players > _MOST_PACKED and not sgd.noisy:
            from mpfl_sim.learning import unpacked

            matrix, offset = game.means[player], game.mean_offsets[player]
            return lambda model, _, steps, step_size: unpacked.descend(matrix, offset, model, steps, step_size)
        descend, seen = super().learner(game, player, sgd, states), 0 if game.quadratic else game.dims[0]
        return lambda model, _, steps, step_size: descend(model, np.zeros((len(model), seen)), steps, step_size)
