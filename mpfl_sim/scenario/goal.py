"""What a scenario's error is, and what it is divided by."""

from mpfl_sim.games.base import Game
from mpfl_sim.games.measures import Measure
from mpfl_sim.scenario.schema import Scenario


def measure(scenario: Scenario, game: Game) -> Measure:
    kind = scenario.stop.error or scenario.game.default_measure(game)
    return game.measures[kind].on(game, kind, scenario.stop.epsilon)
