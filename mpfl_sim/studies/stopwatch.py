"""The times to ε of many scenarios that differ a little, on common random numbers."""

import math
from dataclasses import dataclass, replace

from mpfl_sim.base.documents import map_leaves
from mpfl_sim.base.progress import Show, reporting
from mpfl_sim.evaluation.precision import with_trials
from mpfl_sim.evaluation.step_size import settle_step
from mpfl_sim.results import Result
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.packet_check import add_check
from mpfl_sim.simulation.timing import Timing
from mpfl_sim.spec import to_document
from mpfl_sim.studies.run import announce_length, run_model

# The tables that say how long things take, and nothing of what is learnt in a lockstep round.
TIMING_TABLES = ("players", "server", "regions", "network", "events", "scale", "cost")


@dataclass(frozen=True)
class Reading:
    """`time` is infinite where ε was missed. A reading of the timing alone has no `result`."""

    model: Model  # with its step and its trials settled
    outcome: str
    time: float
    rounds: float | None
    result: Result | None

    @classmethod
    def of(cls, model: Model, result: Result) -> "Reading":
        time = result.time_to_epsilon_s
        return cls(model, result.outcome, math.inf if time is None else time, result.rounds_to_epsilon, result)


def same_on_any_network(model: Model) -> bool:
    """Whether each round's iterates are the same however long things take, on one timeline for all trials."""
    scenario, peers = model.scenario, model.scenario.peers
    calm = not (model.deployment.events or model.deployment.regions or scenario.sync.overlaps)
    if peers:
        in_step = scenario.compression.exact and (peers.protocol == "relay" or (peers.wait and calm))
    else:
        in_step = scenario.sync.in_lockstep(model.deployment.parties) and (scenario.compression.exact or calm)
    return in_step and model.learning.timing_is_blind and not (model.own_timelines or scenario.algorithm.local_steps.timed)


def lesson(model: Model) -> str:
    """All else that decides the iterates. A user's objects count by identity, so it holds only while they live."""
    scenario = model.scenario
    tables = {key: value for key, value in scenario if key not in (*TIMING_TABLES, "name", "variants")}
    plain = map_leaves(
        lambda item: item if isinstance(item, str | int | float) else (item, id(item)),
        to_document(tables, lambda file: file.digest),
    )
    sent = scenario.compression.exact or scenario.server.sends
    return repr((model.trials, model.deployment.regions, model.deployment.first.neighbours, sent, plain))


def _learning(model: Model) -> str | None:
    """What decides the rounds to ε, where the network does not."""
    return lesson(model) if same_on_any_network(model) and not model.scenario.stop.time else None


def _time_of_round(model: Model, number: int) -> float | None:
    for chunk in Timing(model):
        if len(times := chunk.rounds["time"][chunk.rounds["number"] == number]):
            return float(times[0])
    return None


class Stopwatch:
    """Every random scenario gets the same number of trials, and a trial's draws depend only on the seed.

    Where the network cannot change the iterates, the rounds to ε are found once, and after that the timing runs alone.
    """

    def __init__(self, show: Show) -> None:
        self._show, self.runs = show, 0
        self.trials: int | None = None
        self.warnings: list[str] = []
        self._learnt: dict[str | None, Reading] = {}

    def start(self, *models: Model) -> None:
        """Take the most trials that any of these asks for. `precision` takes a run to say how many that is."""
        announce_length(*models)
        counts = []
        for model in (model for model in models if model.random):
            if model.scenario.precision:
                self.runs += 1
                result = run_model(model, reporting(self._show, "Counting the trials"), alone=False)
                self.warnings += [text for text in result.warnings if "precision asked for" in text]
            counts.append(result.summary["trials"] if model.scenario.precision else model.trials)
        self.trials = max(counts, default=None)

    def read(self, model: Model, task: str) -> Reading:
        model = with_trials(model, self.trials or model.trials)
        self.runs += 1
        if (learning := _learning(model)) and (known := self._learnt.get(learning)):
            self._show(task)
            model = with_step_of(known.model, model)
            if (time := _time_of_round(model, int(known.rounds or 0))) is not None:
                return replace(known, model=model, time=time, result=None)
        model = settle_step(model, reporting(self._show, task))
        reading = Reading.of(model, run_model(model, reporting(self._show, task), alone=False))
        if reading.outcome == "reached":
            self._learnt[learning] = reading
        return reading

    def in_full(self, reading: Reading, task: str) -> Result:
        """The whole run behind a reading, with its interval, its warnings and its packet check."""
        if (result := reading.result) is None:
            self.runs += 1
            result = run_model(reading.model, reporting(self._show, task), alone=False)
        add_check(reading.model, result.summary)
        return result


def with_step_of(settled: Model, model: Model) -> Model:
    """`model`, spared the search for a step that `settled` has made."""
    if not model.learning.searched:
        return model
    changed = Model.of(model.scenario.model_copy(update={"algorithm": settled.scenario.algorithm}))
    changed.step_was_searched, changed.search_warning = True, settled.search_warning
    return changed
