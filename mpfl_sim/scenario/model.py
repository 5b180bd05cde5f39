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
from mpfl_sim.scenario.trials import count_trials, fewest_beyond

Change = Callable[["Model"], Deployment]  # it must pickle


class Stop(NamedTuple):
    epsilon: float | None
    rounds: int
    time: float | None
    percentile: float
    # Timelines where the timing is random, and otherwise draws of the noise. With a `precision`, the most that may be
    # run. None for as many timelines as the answer needs.
    trials: int | None
    precision: float | None
    draws: int  # of the noise, on one timeline

    @property
    def fewest_timelines(self) -> int:
        """So that one lies beyond the percentile."""
        return fewest_beyond(self.percentile)


class Problem(NamedTuple):
    """Times compare only between models whose problems are equal."""

    game: str
    goal: tuple[float | None, str, float]  # ε, the kind of error, and the percentile
    target: str


@dataclass(frozen=True, eq=False)
class Model:
    """What concerns one part alone is found in it. Here is what takes several."""

    scenario: Scenario
    learning: Learning
    deployment: Deployment
    stop: Stop
    parted: bool = False  # whether the draws of a user's method have turned out to take different times
    changes: tuple[Change, ...] = ()  # to the deployment, for which a scenario has no keys

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        with in_source(scenario._source):
            checks.refuse_combinations(scenario)
            learning = Learning.of(scenario)
            sized = learning.training.stands_in and scenario.players.sized
            deployment = Deployment.of(scenario, Workload.of(learning.game, learning.training, sized))
            checks.refuse_schedule(deployment)
            for number, event in enumerate(scenario.events):
                setup = deployment.first
                with at_key(f"events[{number}]"):
                    event.check(setup)
            checks.refuse_gaps(deployment)
            return cls(scenario, learning, deployment, _stop(scenario, learning, deployment))

    def with_step(self, step: float, searched: bool = False, warning: Note | None = None) -> Self:
        algorithm = self.scenario.algorithm.model_copy(update={"step_size": StepRule.read(step)})
        with in_source(self.scenario._source):
            learning = Learning.of(scenario := self.scenario.model_copy(update={"algorithm": algorithm}))
        learning = replace(learning, step_was_searched=searched, search_warning=warning)
        return replace(self, scenario=scenario, learning=learning)

    def with_trials(self, trials: int | None, draws: int | None = None) -> Self:
        """With no `precision` left to ask for more. A model in which nothing is random needs one trial."""
        if not self.random:
            trials = self.scenario.trials and 1
        elif trials is None:
            return self
        fixed = {"trials": trials, "precision": None, "draws": draws or self.scenario.draws}
        with in_source(self.scenario._source):
            scenario = self.scenario.model_copy(update=fixed)
            return replace(self, scenario=scenario, stop=_stop(scenario, self.learning, self.deployment, self.parted))

    def apart(self) -> Self:
        """With a timeline for each draw."""
        return replace(self, stop=_stop(self.scenario, self.learning, self.deployment, True), parted=True)

    def as_random(self) -> "Model":
        """With the trials that its method needs, now that it has turned out to be random."""
        scenario = self.scenario.model_copy(update={"algorithm": self.scenario.algorithm.as_random()})
        return _rebuilt(scenario, self.learning.step_was_searched, self.learning.search_warning, self.changes)

    def redeployed(self, change: Change) -> Self:
        return replace(self, deployment=change(self), changes=(*self.changes, change))

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its scenario, which is far smaller."""
        searched = self.learning.step_was_searched, self.learning.search_warning
        return _rebuilt, (self.scenario, *searched, self.changes, self.parted)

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
    def draws(self) -> int:
        return self.stop.draws

    @property
    def own_timelines(self) -> bool:
        """Whether each trial has one."""
        return self.deployment.random or self.parted

    @property
    def random(self) -> bool:
        return self.learning.random or self.own_timelines

    def learning_state(self, trial: int) -> LearningState:
        """All timelines have the same draws of the noise, unless those decide their timing."""
        deployment, draws = self.deployment, range(trial, trial + 1) if self.parted else range(self.draws)
        setup = deployment.setup(trial) if deployment.peers and trial else deployment.first
        return deployment.protocol.state(self.training, draws, setup)

    @cached_property
    def problem(self) -> Problem:
        """The constants that a scenario overrides change only its theorem steps. A score judges any model alike."""
        spec, measure = self.scenario.game, self.training.measure
        target, free = "shared model" if self.scenario.algorithm.shares_model else "equilibrium", ("mu", "ell", "l_max")
        if not measure.vanishes:
            target = "score"
        game = {key: value for key, value in spec if key not in free + (() if measure.vanishes else spec.model_keys)}
        return Problem(fingerprint(game), (self.stop.epsilon, measure.kind, self.stop.percentile), target)

    @property
    def same_on_any_network(self) -> bool:
        """Whether each round's iterates are the same however long things take."""
        return _same_iterates(self.learning, self.deployment)

    @property
    def timelines_share_rounds(self) -> bool:
        """Whether they all end in the same round too. A time budget or an endless event could cut one short."""
        return _share_rounds(self.scenario, self.learning, self.deployment)

    @property
    def may_batch(self) -> bool:
        """Whether `BatchReplay` serves it."""
        plain = self.learning.plain_steps and self.scenario.compression.exact and self.training.measure.distance
        return plain and self.deployment.protocol.one_view

    @property
    def drifts(self) -> bool:
        """Whether a shared model is held off its target: by local steps, by partial rounds, or by compression."""
        return self.scenario.algorithm.shares_model and (max(self.local_steps) > 1 or not self.deployment.lockstep)

    @cached_property
    def local_steps(self) -> list[int]:
        """Each player's τ in its first round, at its typical step time."""
        step_times = self.deployment.first.step_times.values.tolist()
        return [self.training.step_count(player, 0, time) for player, time in enumerate(step_times)]

    @property
    def fixed_steps(self) -> bool:
        """Whether each player keeps that τ, in every round and trial."""
        schedule = self.scenario.algorithm.local_steps
        return schedule.steady and not (schedule.timed and self.own_timelines)

    @cached_property
    def step_sizes(self) -> list[float]:
        return [self.training.step_size(player, steps, 0) for player, steps in enumerate(self.local_steps)]

    @cached_property
    def slowest_pace(self) -> float:
        """The least by which an update lowers the error's logarithm, if the step is small. 0 where μ does not say."""
        if self.learning.own_method:
            return 0.0
        pace = min(2 * max(self.learning.constants.mu or 0, 0) * min(self.step_sizes) * min(self.local_steps), 1)
        return pace * min(getattr(self.scenario.algorithm, "server_step", None) or 1, 1)


def _same_iterates(learning: Learning, deployment: Deployment) -> bool:
    redrawn = (
        deployment.random and deployment.peers and deployment.peers.graph == "mst" and not deployment.protocol.fresh
    )
    timed = learning.training.algorithm.local_steps.timed or redrawn
    return deployment.synchronous and learning.timing_is_blind and not timed


def _share_rounds(scenario: Scenario, learning: Learning, deployment: Deployment) -> bool:
    ending = scenario.stop.time or any(event.until is None for event in deployment.scripted)
    return _same_iterates(learning, deployment) and not ending


def _stop(scenario: Scenario, learning: Learning, deployment: Deployment, parted: bool = False) -> Stop:
    given, shared = scenario.stop, _share_rounds(scenario, learning, deployment)
    trials, draws = count_trials(scenario, learning, deployment.random or parted, shared)
    budget = given.epsilon, deployment.workload.rounds, given.time
    return Stop(*budget, given.percentile or 50, trials, scenario.precision, 1 if parted else draws)


_last_built: dict[str, Model] = {}


def _model_of(scenario: Scenario) -> Model:
    """A worker is sent one model again with each batch of timelines, and a fleet's is slow to build."""
    tables = scenario.game, scenario.algorithm, scenario.sync, scenario.compression, *scenario.events
    if scenario.game.runs_user_code or not all(table.built_in() for table in tables):
        return Model.of(scenario)
    if (key := f"{scenario._source} {fingerprint(scenario)}") not in _last_built:
        _last_built.clear()
        _last_built[key] = Model.of(scenario)
    return replace(_last_built[key], scenario=scenario)


def _rebuilt(
    scenario: Scenario, searched: bool, warning: Note | None, changes: tuple[Change, ...], parted: bool = False
) -> Model:
    model = reduce(Model.redeployed, changes, _model_of(scenario))
    model = replace(model, learning=replace(model.learning, step_was_searched=searched, search_warning=warning))
    return model.apart() if parted else model
