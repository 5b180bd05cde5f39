"""The `[algorithm]` table, and PEARL-SGD, from which the other algorithms differ in a method or two."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.games.base import Constants, Game
from mpfl_sim.games.measures import Measure
from mpfl_sim.learning.joint_action import JointAction
from mpfl_sim.learning.learner import Improve, QuadraticLearner, RowLearner, Sgd, extrapolating, python_learner
from mpfl_sim.learning.local_steps import Fixed, LocalSteps, StepCount
from mpfl_sim.learning.step_sizes import StepRule, StepSize, Theory
from mpfl_sim.spec import Family, NonNegative, read_count


def _read_batch(value: Any) -> int | str:
    try:
        return value if value == "full" else read_count(value)
    except InputError:
        raise InputError(f'{quoted(value)} is not allowed. Give a whole number of 1 or more, or "full".') from None


class Algorithm(Family):
    default_kind: ClassVar[str] = "pearl-sgd"
    unknown_hint: ClassVar[str] = " For a method of your own, pass its file with --plugin."
    # Whether all players train one model, in place of seeking an equilibrium.
    shares_model: ClassVar[bool] = False
    # Whether an update is just τ steps of the kernel. Each class must say so itself.
    plain_steps: ClassVar[bool] = False
    # Whether no value affects how long an update takes, so that a timeline can be simulated alone and reused.
    timing_is_blind: ClassVar[bool] = False

    local_steps: Annotated[LocalSteps, PlainValidator(LocalSteps.read)] = Fixed(steps=1)
    step_size: Annotated[StepRule, PlainValidator(StepRule.read)] = Theory()
    batch: Annotated[int | str, PlainValidator(_read_batch)] = "full"
    noise_std: Annotated[NonNegative, Field(le=1e100)] = 0.0

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.plain_steps = vars(cls).get("plain_steps", False)
        super().__pydantic_init_subclass__(**kwargs)

    def problem(self, game: Game) -> Game:
        """What this algorithm solves, given the game."""
        return game

    def sgd(self, game: Game, constants: Constants) -> Sgd:
        batch = game.samples if isinstance(self.batch, str) else self.batch
        if batch > game.samples and not game.on_rows:  # there, a batch is the most that a player takes
            raise InputError(
                f'a batch of {batch:,} is larger than the game\'s {game.samples:,} samples. Lower it, or write "full".',
                "batch",
            )
        noisy = bool(batch < game.samples or self.noise_std or game.stochastic)
        counts = map(game.samples_of, range(game.players if game.on_rows else 1))
        full_costs = tuple(game.exact_cost or max(count / batch, 1) for count in counts)
        return Sgd(min(batch, game.samples), self.noise_std, self.pull(constants), full_costs, noisy=noisy)

    def as_random(self) -> Self:
        """The same, once it has been seen to draw numbers of its own."""
        raise NotImplementedError

    def pull(self, constants: Constants) -> float:
        """The weight of the proximal term."""
        return 0.0

    def step_limit(self, constants: Constants) -> float:
        """The largest step that may be asked for."""
        return np.inf

    def bind_steps(self, game: Game, sgd: Sgd, rounds: int | None) -> StepCount:
        return self.local_steps.bind(game.players, rounds)

    def bind_step(self, constants: Constants, rounds: int | None) -> StepSize:
        return self.step_size.bind(constants, rounds)

    def joint_action(self, game: Game, trials: int, measure: Measure) -> JointAction:
        return JointAction(game, trials, measure)

    def learner(self, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
        if game.quadratic:
            return QuadraticLearner(game.quadratic.costs[player], sgd, states).improve
        if game.on_rows:
            return RowLearner(game.on_rows, player, sgd, states).improve
        return python_learner(game, player, sgd, states)

    def _refuse_theorem_steps(self) -> None:
        if self.step_size.from_theorem and not isinstance(self.step_size, Theory):
            raise InputError(
                f'{quoted(self.step_size.shorthand())} is a step for pearl-sgd. Give a number, "theory" or "tuned".'
            )


class Pearl(Algorithm):
    """The built-in algorithms that seek the equilibrium."""

    extrapolation: Annotated[NonNegative, Field(le=1e6)] = 0.0
    timing_is_blind = True

    def sgd(self, game: Game, constants: Constants) -> Sgd:
        return replace(super().sgd(game, constants), extrapolation=self.extrapolation)

    def descent(self, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
        """The local steps themselves."""
        return super().learner(game, player, sgd, states)

    def learner(self, game: Game, player: int, sgd: Sgd, states: np.ndarray) -> Improve:
        descend = self.descent(game, player, sgd, states)
        return extrapolating(descend, self.extrapolation) if self.extrapolation else descend


class PearlSgd(Pearl):
    kind: Literal["pearl-sgd"] = "pearl-sgd"
    plain_steps = True
