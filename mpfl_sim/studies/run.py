"""From a scenario to its result."""

from typing import Any

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.progress import quiet, reporting
from mpfl_sim.evaluation.evaluator import Evaluator, announce_length
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.results import Result
from mpfl_sim.scenario.loading import Source, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.forecasting import TOO_NOISY, obstacle, predict
from mpfl_sim.studies.contest import drift


def simulate(scenario: Source, *, jobs: int | None = None, scheduler: str | None = None) -> Result:
    """Run a scenario: one that `load` returned, or anything that `load` takes.

    Under random timing, the timelines are shared out as `jobs` and `scheduler` say in `sweep`.
    """
    return run_model(Evaluator(workers=Workers(jobs, scheduler)), Model.of(read(scenario)))


def forecast(scenario: Source) -> Forecast:
    """The expected error in closed form: `.stable`, `.floor`, `.error(rounds)` and `.rounds_to(epsilon)`."""
    model = Model.of(read(scenario))
    if (reason := obstacle(model)) or not (prediction := predict(Evaluator().with_step(model, reporting(quiet, "")))):
        problem = f"there is no forecast, as {reason or TOO_NOISY}. Simulate it instead."
        raise InputError(problem, source=model.scenario._source)
    return prediction


def run_model(evaluator: Evaluator, model: Model, **options: Any) -> Result:
    """The options are those of `Evaluator.run`."""
    announce_length([model])
    result = evaluator.run(model, **options).run
    return result.warned(drift(model.scenario, result.summary))
