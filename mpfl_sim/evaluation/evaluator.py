"""Where every time is worked out: by a `run`, or as the `cost` on this network of `rounds` that are known."""

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mpfl_sim.base.errors import in_source
from mpfl_sim.base.notes import Note
from mpfl_sim.base.progress import Progress, Show, quiet, reporting
from mpfl_sim.base.scores import OUT_OF_REACH
from mpfl_sim.evaluation.costs import played_cost
from mpfl_sim.evaluation.estimate import Cost, Estimate, Interval
from mpfl_sim.evaluation.forecast_step import sure_forecast, with_forecast_step
from mpfl_sim.evaluation.interrupt import stopping_on_interrupt
from mpfl_sim.evaluation.precision import Tried, grow, refine, wants_precision
from mpfl_sim.evaluation.retiming import ROUGH_SHARE
from mpfl_sim.evaluation.step_size import search_step
from mpfl_sim.evaluation.tcp_facts import with_tcp_facts
from mpfl_sim.evaluation.timelines import Timelines
from mpfl_sim.evaluation.workers import Job, Workers
from mpfl_sim.results import Result
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.learning import fingerprint
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.trials import MOST_DRAWS, draws_that_fit
from mpfl_sim.scenario.warnings import scenario_warnings
from mpfl_sim.simulation.engine import Observer, Run, reporter, restarting
from mpfl_sim.simulation.forecasting import forewarnings, predict
from mpfl_sim.simulation.packet_check import taught
from mpfl_sim.simulation.packet_length import length_warnings
from mpfl_sim.simulation.percentiles import width
from mpfl_sim.simulation.record import Learnt, Record, play
from mpfl_sim.simulation.stop_rule import StopRule
from mpfl_sim.simulation.summary import result_of

_WATCHED = 32
T = TypeVar("T")
Task = Callable[["Evaluator", Model], T]  # it must pickle, and so must its answer


class Rounds(NamedTuple):
    """An estimate from some network, of which all but the cost holds on any."""

    estimate: Estimate
    interval: Interval | None = None  # in rounds


class Evaluator:
    """It serves one study, and remembers what it has learnt.

    A `rough` one, for a grid, also takes the rounds from a forecast that is sure, and a miss from another network.
    """

    def __init__(self, show: Show = quiet, workers: Workers | None = None, rough: bool = False) -> None:
        self.show, self.workers, self.rough = show, workers or Workers(1), rough
        self._known: dict[Hashable, Any] = {}

    def run(
        self,
        model: Model,
        task: str | Progress = "",
        warn: Callable[[Note], None] = lambda warning: None,
        keep_on_interrupt: bool = False,
    ) -> Estimate:
        """The whole simulation. `warn` hears of each warning that is known before it starts."""
        progress = reporting(self.show, task) if isinstance(task, str) else task
        model = self.with_step(model, progress)
        prediction = predict(model)
        for warning in (warnings := [*scenario_warnings(model), *forewarnings(model, prediction)]):
            warn(warning)

        def first(model: Model, learnt: Learnt | None = None) -> Record:
            around = partial(stopping_on_interrupt, wanted=keep_on_interrupt)
            return play(model, 0, prediction, learnt, [reporter(progress)], around)

        def simulate(ran: Model) -> Result:
            own = warnings if ran.random == model.random else scenario_warnings(ran)
            if ran.own_timelines:
                return self._on_timelines(ran, first, own, task if isinstance(task, str) else "", keep_on_interrupt)
            if not wants_precision([ran]):
                return result_of(ran.with_trials(ran.stop.trials), first(ran), prediction, own)

            def attempt(trials: int) -> Tried[Result]:
                found = Estimate.of(result_of(fixed := ran.with_trials(trials), first(fixed), prediction, own))
                return found.run, width(found.time, found.interval)

            result, shortfall = refine([ran], attempt, "The time to ε")
            return result.warned(shortfall)

        with in_source(model.scenario._source):
            found = Estimate.of(restarting(lambda ran: with_tcp_facts(ran, simulate(ran)), model))
        return replace(found, learning=fingerprint(model.learning.tables | {"game": None, "stop": None}))

    def _on_timelines(
        self, model: Model, first: Callable[..., Record], warnings: list[Note], task: str, keep_on_interrupt: bool
    ) -> Result:
        def attempt(draws: int) -> Tried[tuple[Model, Record]]:
            drawn = replace(
                model,
                scenario=model.scenario.model_copy(update={"draws": draws}),
                stop=model.stop._replace(draws=draws),
            )
            key = ("learnt", _learning_key(drawn)) if drawn.timelines_share_rounds else None
            record = first(drawn, self._known.get(key))
            if key and "interrupted" not in record.verdicts:
                self._known[key] = record.learnt
            (timeline,) = record.timelines
            return (drawn, record), width(timeline.to_epsilon.rounds, timeline.noise)

        # A precision is shared between the draws of the noise and the timelines.
        free = model.stop.precision and model.learning.random and not (model.scenario.draws or model.parted)
        cap = min(draws_that_fit(model.scenario, model.learning), MOST_DRAWS) if free else model.draws
        (model, record), _ = grow(attempt, model.draws, cap, 0.7 * (model.stop.precision or 1))
        interrupted = False
        try:
            if "interrupted" not in record.verdicts:
                warnings = warnings + Timelines(taught(model), record, self.workers, self.show, task).play()
        except KeyboardInterrupt:
            if not (interrupted := keep_on_interrupt):
                raise
        played = replace(
            model,
            scenario=model.scenario.model_copy(update={"precision": None}),
            stop=model.stop._replace(trials=len(record.timelines)),
        )
        result = result_of(played, record, predict(model), warnings)
        result.summary["interrupted"] |= interrupted
        return result

    def rounds(self, model: Model) -> Rounds | None:
        """Those to ε, if they are known without a run: a run of the same learning has found them, or a forecast."""
        if not (model.stop.epsilon and shares_rounds(model)):
            return None
        key = _learning_key(model)
        forecast = self.once(("forecast", key), partial(sure_forecast, model)) if self.rough else None
        return Rounds(forecast) if forecast else self._known.get(("rounds", key))

    def cost(self, deployment: Deployment, rounds: float, exactly: bool = True) -> Cost:
        """Of so many rounds, from the timing alone."""
        return played_cost(
            deployment if exactly else replace(deployment, packet_budget=ROUGH_SHARE), int(rounds), exactly
        )

    def estimate(
        self, model: Model, task: str = "", run: Task[Estimate] | None = None, pace: Estimate | None = None
    ) -> Estimate:
        """The way to the goal, with no more simulation than it needs.

        `run` stands in for a plain run. `pace` is an earlier estimate on this network, whose time a round will do.
        """
        model = self.with_step(model, reporting(self.show, task))
        self.show(task)
        if (known := self.rounds(model)) and (found := self._on_network(known, model, pace)):
            return found
        found = run(self, model) if run else self.run(model, task)
        # A rehearsal goes on past its last round, so it would not end as a run of fixed rounds does.
        if not (model.stop.epsilon and shares_rounds(model) and (found.reached or self.rough)):
            return found
        if not (again := self._on_network(known := _rounds_of(found, model), model, pace, found.cost)):
            return found
        self._known["rounds", _learning_key(model)] = known
        return replace(again, result=found.result)  # so no answer depends on which network came first

    def _on_network(
        self, known: Rounds, model: Model, pace: Estimate | None, cost: Cost | None = None
    ) -> Estimate | None:
        """None where an event or the time budget could change how the run ends."""
        found, limit, events = known.estimate, model.stop.time, model.deployment.events
        if not found.reached:
            return None if limit or events else found
        if pace and not events:
            cost = pace.cost._replace(time=pace.time * found.rounds / pace.rounds) if pace.reached else pace.cost
        cost = cost or self.cost(model.deployment, found.rounds, exactly=found.method == "simulation")
        each = cost.time / (found.rounds or 1)
        if each == math.inf or 1.1 * each * found.length > (limit or math.inf):
            return None
        low, high = known.interval or (None, None)
        return replace(found, cost=cost, interval=known.interval and (low and each * low, high and each * high))

    def with_step(self, model: Model, progress: Progress) -> Model:
        """The model with a searched step replaced by the number found."""
        if not model.learning.searched:
            return model
        with in_source(model.scenario._source):
            step, warning = self.once_a_learning("step", model, partial(search_step, model, progress))
        return model.with_step(step, True, warning)

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]

    def once_a_learning(self, what: str, model: Model, find: Callable[[], T]) -> T:
        return self.once((what, _learning_key(model)), find) if shares_searches(model) else find()

    def map(self, work: Iterable[tuple[Task[T], Model]]) -> list[T]:
        """Each task on its model, shared out among the workers. None learns from another, so their order is free."""
        work = list(work)
        if len(work) == 1 and work[0][1].own_timelines:  # then it is its timelines that are shared out
            return [task(self, model) for task, model in work]
        answers = self.workers.map([Job(model, partial(_apart, task, self._known)) for task, model in work], self.show)
        self._known = {key: value for _, known in reversed(answers) for key, value in known.items()} | self._known
        return [answer for answer, _ in answers]

    def estimates(self, models: Sequence[Model], tasks: Sequence[str]) -> list[Estimate]:
        """Of several at once. The first goes ahead if the others could use its rounds."""
        work = [(partial(Evaluator.estimate, task=task), model) for model, task in zip(models, tasks, strict=True)]
        keys = [model.stop.epsilon and shares_rounds(model) and _learning_key(model) for model in models]
        ahead = int(bool(keys and keys[0]) and keys[0] in keys[1:] and ("rounds", keys[0]) not in self._known)
        return self.map(work[:ahead]) + self.map(work[ahead:])

    def watch(self, model: Model, observer: Observer, task: str) -> None:
        """Run its first few timelines up to ε, for the observer's sake alone."""
        observers = [observer, reporter(reporting(self.show, task))]

        def simulate(model: Model) -> None:
            for trial in range(min(model.stop.trials or _WATCHED, _WATCHED) if model.own_timelines else 1):
                Run(StopRule(model), observers, trial).execute()

        restarting(simulate, model)


def _apart(task: Task[T], known: dict[Hashable, Any], model: Model, show: Show) -> tuple[T, dict[Hashable, Any]]:
    evaluator = Evaluator(show)
    evaluator._known = dict(known)
    return task(evaluator, model), evaluator._known


def shares_rounds(model: Model) -> bool:
    """Whether its rounds are the same on any network, and one timeline gives their time."""
    return model.same_on_any_network and not (model.own_timelines or model.stop.precision)


def _learning_key(model: Model) -> str:
    """A spanning tree is part of it, as that follows the network."""
    return f"{model.learning.key} {model.draws} {model.deployment.first.neighbours}"


def shares_searches(model: Model) -> bool:
    """Whether a search's runs end alike on any network. An event or a time budget could come in between."""
    return shares_rounds(model) and not (model.stop.time or model.deployment.events)


def _rounds_of(found: Estimate, model: Model) -> Rounds:
    of_network, history = scenario_warnings(model), found.run.history
    bare = replace(found, result=None, warnings=tuple(note for note in found.warnings if note not in of_network))
    if not (found.interval and model.random and model.stop.epsilon):
        return Rounds(bare)
    low, high = (end and round(np.interp(end, history["time_s"], history["round"])) for end in found.interval)
    return Rounds(bare, (low, high))


def announce_length(models: Iterable[Model]) -> None:
    """Of the first slow one, and of a target out of reach. The log reaches a Python program before the result does."""
    models = list(models)
    notes = (note for model in models for note in model.training.measure.reach_warnings(model.stop.epsilon))
    for text in dict.fromkeys(note.text for note in notes if note.code == OUT_OF_REACH):
        logging.getLogger("mpfl_sim").warning("Warning: %s", text)
    slow = (with_forecast_step(model) for model in models if model.scenario.network.kind.packets)
    if warning := next((warning for model in slow for warning in length_warnings(model)), None):
        logging.getLogger("mpfl_sim").warning("Warning: %s", warning.text)
