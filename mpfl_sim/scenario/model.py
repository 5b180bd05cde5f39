"""A scenario with every value resolved and every check made, in three frozen parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

from mpfl_sim.base.errors import at_key, in_source
from mpfl_sim.base.notes import Note
from mpfl_sim.games.base import Game
from mpfl_sim.learning.state import LearningState, Training
from mpfl_sim.learning.step_sizes import StepRule
from mpfl_sim.network.layout import Layout
from mpfl_sim.scenario import checks
from mpfl_sim.scenario.deployment import Deployment, Workload
from mpfl_sim.scenario.learning import Learning, fingerprint
from mpfl_sim.scenario.schema import Scenario

Change = Callable[["Model"], Deployment]  # it must pickle


class Stop(NamedTuple):
    epsilon: float | None
    rounds: int
    time: float | None
    trials: int  # with a `precision`, the most that may be run
    precision: float | None


class Problem(NamedTuple):
    """Times compare only between models whose problems are equal."""

    game: str
    goal: tuple[float | None, str]  # ε, and the kind of error
    target: str


@dataclass(frozen=True, eq=False)
class Model:
    """What concerns one part alone is found in it. Here is what takes several."""

    scenario: Scenario
    learning: Learning
    deployment: Deployment
    stop: Stop
    own_timelines: bool  # whether each trial has one
    changes: tuple[Change, ...] = ()  # to the deployment, for which a scenario has no keys

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        with in_source(scenario._source):
            checks.refuse_combinations(scenario)
            learning = Learning.of(scenario)
            deployment = Deployment.of(scenario, Workload.of(learning.game, learning.training))
            checks.refuse_schedule(deployment)
            random = learning.noisy or deployment.random or scenario.compression.random
            trials = checks.count_trials(scenario, learning.game, random, deployment.random)
            for number, event in enumerate(scenario.events):
                layout = deployment.first.layout
                with at_key(f"events[{number}]"):
                    event.check(layout, learning.game.players)
            checks.refuse_gaps(deployment)
        stop = Stop(scenario.stop.epsilon, learning.training.rounds, scenario.stop.time, trials, scenario.precision)
        return cls(scenario, learning, deployment, stop, deployment.random)

    def with_step(self, step: float, searched: bool = False, warning: Note | None = None) -> Self:
        algorithm = self.scenario.algorithm.model_copy(update={"step_size": StepRule.read(step)})
        with in_source(self.scenario._source):
            learning = Learning.of(scenario := self.scenario.model_copy(update={"algorithm": algorithm}))
        learning = replace(learning, step_was_searched=searched, search_warning=warning)
        return replace(self, scenario=scenario, learning=learning)

    def with_trials(self, trials: int) -> Self:
        """With no `precision` left to ask for more. A model in which nothing is random needs one trial."""
        if not self.stop.precision and (trials == self.trials or not self.random):
            return self
        stop = self.stop._replace(trials=trials if self.random else 1, precision=None)
        scenario = self.scenario.model_copy(update={"trials": stop.trials, "precision": None})
        return replace(self, scenario=scenario, stop=stop)

    def apart(self) -> Self:
        """With a timeline for each trial."""
        checks.count_trials(self.scenario.model_copy(update={"trials": self.trials}), self.game, True, True)
        return replace(self, own_timelines=True)

    def with_draws(self) -> "Model":
        """With the trials that its method needs, now that it has turned out to be random."""
        scenario = self.scenario.model_copy(update={"algorithm": self.scenario.algorithm.as_random()})
        return _rebuilt(scenario, self.learning.step_was_searched, self.learning.search_warning, self.changes)

    def redeployed(self, change: Change) -> Self:
        return replace(self, deployment=change(self), changes=(*self.changes, change))

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its scenario, which is far smaller."""
        return _rebuilt, (self.scenario, self.learning.step_was_searched, self.learning.search_warning, self.changes)

    @property
    def game(self) -> Game:
        return self.learning.game

    @property
    def training(self) -> Training:
        return self.learning.training

    @property
    def layout(self) -> Layout:
        """Trial 0's."""
        return self.deployment.first.layout

    @property
    def trials(self) -> int:
        return self.stop.trials

    @property
    def random(self) -> bool:
        return self.learning.noisy or self.own_timelines or self.scenario.compression.random

    @property
    def replicas(self) -> list[range]:
        """The trials that each carries."""
        return [range(trial, trial + 1) for trial in range(self.trials)] if self.own_timelines else [range(self.trials)]

    def learning_state(self, trials: range) -> LearningState:
        """The values behind that replica's versions."""
        deployment = self.deployment
        setup = deployment.setup(trials[0]) if deployment.peers and trials[0] else deployment.first
        return deployment.protocol.state(self.training, trials, setup)

    @cached_property
    def problem(self) -> Problem:
        """The constants that a scenario overrides change only its theorem steps."""
        game = {key: value for key, value in self.scenario.game if key not in ("mu", "ell", "l_max")}
        target = "shared model" if self.scenario.algorithm.shares_model else "equilibrium"
        return Problem(fingerprint(game), (self.stop.epsilon, self.training.measure.kind), target)

    @property
    def same_on_any_network(self) -> bool:
        """Whether each round's iterates are the same however long things take, on one timeline for all trials."""
        timed = self.own_timelines or self.scenario.algorithm.local_steps.timed
        return self.deployment.synchronous and self.learning.timing_is_blind and not timed

    @property
    def may_batch(self) -> bool:
        """Whether `BatchReplay` serves it."""
        plain = self.learning.plain_steps and self.scenario.compression.exact and self.training.measure.distance
        return plain and self.deployment.protocol.one_view

    @property
    def drifts(self) -> bool:
        """Whether local steps pull a shared model away from its target."""
        return self.scenario.algorithm.shares_model and max(self.local_steps) > 1

    @cached_property
    def local_steps(self) -> list[int]:
        """Each player's τ in its first round, at its typical step time."""
        step_times = self.deployment.first.step_times
        return [self.training.step_count(player, 0, time.value) for player, time in enumerate(step_times)]

    @property
    def fixed_steps(self) -> bool:
        """Whether each player keeps that τ, in every round and trial."""
        schedule = self.scenario.algorithm.local_steps
        return schedule.steady and not (schedule.timed and self.own_timelines)

    @cached_property
    def step_sizes(self) -> list[float]:
        return [self.training.step_size(steps, 0) for steps in self.local_steps]

    @cached_property
    def slowest_pace(self) -> float:
        """The least by which an update lowers the error's logarithm, if the step is small. 0 where μ does not say."""
        if self.learning.own_method:
            return 0.0
        return min(2 * max(self.learning.constants.mu or 0, 0) * min(self.step_sizes) * min(self.local_steps), 1)


def _rebuilt(scenario: Scenario, searched: bool, warning: Note | None, changes: tuple[Change, ...]) -> Model:
    model = reduce(Model.redeployed, changes, Model.of(scenario))
    return replace(model, learning=replace(model.learning, step_was_searched=searched, search_warning=warning))
