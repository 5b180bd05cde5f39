"""What a scenario's error is, and what it is divided by."""

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.scores import TEST_ERROR, TEST_LOSS
from mpfl_sim.games.base import Game
from mpfl_sim.games.measures import Measure
from mpfl_sim.scenario.schema import Scenario


def measure(scenario: Scenario, game: Game) -> Measure:
    kind = scenario.stop.error or scenario.game.default_measure(game, scenario.stop.epsilon)
    if kind not in game.measures:
        hint = 'It goes with game.kind = "data".' if kind in (TEST_ERROR, TEST_LOSS) else suggest(kind, game.measures)
        raise InputError(f"{quoted(kind)} is not one of this game's errors. {hint}", "stop.error")
    return game.measures[kind].on(game, kind, scenario.stop.epsilon)
