"""What a scenario's error is, and what it is divided by."""

from typing import NamedTuple

import numpy as np

from mpfl_sim.base.errors import InputError, at_key
from mpfl_sim.games.base import Game
from mpfl_sim.games.claim import check_equilibrium
from mpfl_sim.games.python import PythonGame, PythonSpec
from mpfl_sim.scenario.schema import Scenario

_NO_EXACT = "the game's gradient is always random"


class Measure(NamedTuple):
    kind: str
    first: float  # the squared distance or residual at the start
    scale: float
    warning: str | None


def error_kind(scenario: Scenario, game: Game | None = None) -> str:
    if scenario.stop.error or not isinstance(scenario.game, PythonSpec):
        return scenario.stop.error or "relative"
    return "relative" if (game or scenario.game.build()).solved else "residual"


def measure(scenario: Scenario, game: Game) -> Measure:
    kind, epsilon, warning = error_kind(scenario, game), scenario.stop.epsilon, None
    if kind != "residual" and not game.solved:
        raise InputError(
            'the game has no `equilibrium` to measure from. Give it one, or write "residual".', "stop.error"
        )
    if kind == "residual" and not game.has_exact:
        remedy = "Give the game an `equilibrium`, or a gradient(player, joint, rng) that is exact where rng is None."
        if epsilon:
            raise InputError(f"{_NO_EXACT}, so its residual never vanishes. {remedy}", "stop.error")
        warning = f"The error includes the noise of one gradient, as {_NO_EXACT}. {remedy}"

    first = float(np.sum(game.residuals(game.start[None]) ** 2)) if kind == "residual" else game.distance
    size = float(game.equilibrium @ game.equilibrium) if game.solved else 0.0
    at_rest = not first or (game.solved and game.distance <= 1e-28 * size)
    if at_rest and kind != "absolute":
        other_way = ', or write "absolute"' * game.solved
        raise InputError(
            f"the game starts at its equilibrium, so there is no relative error. Move x0{other_way}.", "stop.error"
        )
    if isinstance(game, PythonGame) and game.solved:
        with at_key("game"):
            warning = check_equilibrium(game, epsilon, 1.0 if kind == "absolute" else game.distance) or warning
    return Measure(kind, first, 1.0 if kind == "absolute" else first, warning)
