"""The part of a model that decides the iterates, given a timeline."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from mpfl_sim.base.documents import map_leaves
from mpfl_sim.base.errors import at_key
from mpfl_sim.base.notes import Note
from mpfl_sim.games.base import Constants, Game
from mpfl_sim.learning.method import InFull, Method
from mpfl_sim.learning.state import Training
from mpfl_sim.learning.step_sizes import Searched
from mpfl_sim.scenario.goal import measure
from mpfl_sim.scenario.schema import DEFAULT_ROUNDS, Scenario
from mpfl_sim.spec import to_document


def fingerprint(tables: Any) -> str:
    """Equal for equal tables. A user's objects count by identity, so it holds only while they live."""
    document = to_document(tables, lambda file: file.digest)
    return repr(map_leaves(lambda item: item if isinstance(item, str | int | float) else (item, id(item)), document))


@dataclass(frozen=True, eq=False)
class Learning:
    given: Game
    game: Game  # what the algorithm solves
    constants: Constants
    training: Training
    tables: dict[str, Any]  # all of the scenario that bears on it
    step_was_searched: bool = False
    search_warning: Note | None = None

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        algorithm, compressor = scenario.algorithm, scenario.compression
        with at_key("game"):
            given = scenario.game.build()
        with at_key("algorithm"):
            game = algorithm.problem(given)
            constants = game.constants if algorithm.shares_model else scenario.game.constants(game)
            sgd = algorithm.sgd(game, constants)
            horizon = scenario.stop.rounds or algorithm.local_steps.rounds
            with at_key("local_steps"):
                step_count = algorithm.bind_steps(game, sgd, horizon)
            with at_key("step_size"):
                algorithm.step_size.check(game.players)
                slope = game.slope(sgd.batch)
                step_size = algorithm.bind_step(replace(constants, slope=slope and slope + sgd.prox_weight), horizon)
        # A method sees all that its player was sent, which may be more than the player's cost depends on.
        in_full = isinstance(algorithm, Method) and (scenario.peers or scenario.server.sends != "needed")
        seen, rounds = InFull(game) if in_full else game, horizon or DEFAULT_ROUNDS
        steps = sgd, step_count, step_size
        with at_key("players.file"):
            stands_in = not compressor.exact and (scenario.players.sized or scenario.scale.action_size != 1)
        training = Training(
            scenario.seed, seen, algorithm, *steps, compressor, rounds, measure(scenario, game), stands_in
        )
        tables = {key: getattr(scenario, key) for key in ("seed", "game", "algorithm", "sync", "compression", "peers")}
        tables["regions"] = [(region.players, region.rounds) for region in scenario.regions]
        tables["sends"] = compressor.exact or (scenario.server.sends, stands_in)
        return cls(given, game, constants, training, tables | {"stop": scenario.stop})

    @cached_property
    def key(self) -> str:
        """What is learnt in lockstep rounds is kept under it."""
        return fingerprint(self.tables)

    @property
    def start_error(self) -> float:
        return self.training.measure.first / self.training.measure.scale

    @property
    def searched(self) -> bool:
        """Whether the step size has yet to be found."""
        return isinstance(self.training.algorithm.step_size, Searched)

    @property
    def own_method(self) -> bool:
        """Whether the algorithm is a user's, of which nothing is known."""
        return isinstance(self.training.algorithm, Method)

    @property
    def timing_is_blind(self) -> bool:
        """Whether no value affects the timing, so that a timeline can be simulated alone, repeated and reused."""
        return self.training.algorithm.timing_is_blind

    @property
    def noisy(self) -> bool:
        return self.training.sgd.noisy

    @property
    def random(self) -> bool:
        """Whether draws differ, on one timeline."""
        return self.noisy or self.training.compressor.random

    @property
    def has_floor(self) -> bool:
        """Whether noise is known to keep the error from vanishing at a constant step."""
        sgd = self.training.sgd
        return not self.own_method and (bool(sgd.noise_std) if sgd.refresh else self.noisy)

    @property
    def plain_steps(self) -> bool:
        """Whether an update is τ steps of the kernel, on a quadratic cost."""
        return self.training.algorithm.plain_steps and self.game.quadratic is not None
