"""Personalized learning: each player fits its own data and is pulled towards the mean model."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from mpfl_sim.games.base import Game, GameSpec, PlayerCount, check_size
from mpfl_sim.games.quadratic import random_symmetric
from mpfl_sim.games.summed import SummedGame
from mpfl_sim.spec import Count, NonNegative


class Personalized(GameSpec):
    """fᵢ = ½⟨xᵢ, Aᵢxᵢ⟩ + ⟨aᵢ, xᵢ⟩ + (λ/2)‖xᵢ − x̄‖², where λ is `coupling` and x̄ includes xᵢ."""

    kind: Literal["personalized"] = "personalized"
    players: PlayerCount = 5
    dim: Count = 10
    samples: Count = 100
    coupling: Annotated[NonNegative, Field(le=1e6)] = 1.0

    def create(self, rng: np.random.Generator) -> Game:
        players, dim, samples = self.players, self.dim, self.samples
        check_size(2 * players * samples * dim * (dim + 1), "players", "Lower players, dim or samples.")
        start = rng.standard_normal(players * dim)
        own = random_symmetric(rng, samples, dim, 0.01, 1, players).reshape(players, samples, dim, dim)
        share = 1 - 1 / players
        own += self.coupling * share**2 * np.eye(dim)
        offsets = rng.standard_normal((players, samples, dim))
        game = SummedGame(own, -self.coupling * share / players, offsets, start)
        game.model_start = start[:dim]  # the mean of many starts would be at the minimiser already
        return game
