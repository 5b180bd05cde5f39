"""From a scenario to its result."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mpfl_sim.base.errors import InputError, in_source
from mpfl_sim.base.migration import drift, stored_run
from mpfl_sim.base.progress import Progress
from mpfl_sim.evaluation.forecast_step import foretold
from mpfl_sim.evaluation.precision import Tried, refine, width, with_trials
from mpfl_sim.evaluation.step_size import settle_step
from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.results import Result
from mpfl_sim.scenario import Scenario, load
from mpfl_sim.scenario.loading import Source
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.scenario.warnings import doubts
from mpfl_sim.simulation import tables
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.forecasting import TOO_NOISY, forewarning, obstacle, predict
from mpfl_sim.simulation.packet_check import add_check, length_warning
from mpfl_sim.simulation.summary import summarise

_PATIENCE_S = 0.8
_STILL_BUSY = "Stopping once the work under way is done. Press Ctrl-C again to stop now, which may cost the results."


def simulate(scenario: Source) -> Result:
    """Run a scenario: one that `load` returned, or anything that `load` takes."""
    return run_model(_model(scenario))


def forecast(scenario: Source) -> Forecast:
    """The expected error in closed form: `.stable`, `.floor`, `.error(rounds)` and `.rounds_to(epsilon)`."""
    model = _model(scenario)
    if (reason := obstacle(model)) or (prediction := predict(settle_step(model))) is None:
        problem = f"there is no forecast, as {reason or TOO_NOISY}. Simulate it instead."
        raise InputError(problem, source=model.scenario._source)
    return prediction


def _model(scenario: Source) -> Model:
    return Model.of(scenario if isinstance(scenario, Scenario) else load(scenario))


def announce_length(*models: Model) -> None:
    """Of the first slow one. It goes to the log, which reaches a Python program before the result does."""
    packets = (foretold(model) for model in models if model.scenario.network.kind.packets)
    if warning := next(filter(None, map(length_warning, packets)), None):
        logging.getLogger("mpfl_sim").warning("Warning: %s", warning)


def run_model(
    model: Model,
    progress: Progress | None = None,
    warn: Callable[[str], None] = lambda warning: None,
    keep_on_interrupt: bool = False,
    alone: bool = True,
) -> Result:
    """`warn` hears of each warning that is known before the run starts.

    A run that is not `alone` leaves it to its study to foretell its length, and to check it against packets.
    """
    stored = model.scenario._stored
    with in_source(model.scenario._source):
        if alone:
            announce_length(model)
        model = settle_step(model, progress)
        prediction = predict(model)
        warnings = list(filter(None, (*doubts(model), forewarning(model, prediction))))
        for warning in warnings:
            warn(warning)

        def attempt(trials: int) -> Tried[Result]:
            run = Run(with_trials(model, trials), progress, prediction)
            with _stopping_on_interrupt(run, keep_on_interrupt):
                result = _result(run.execute(), warnings)
            return result, width(result.time_to_epsilon_s, result.time_to_epsilon_ci_s), [result.summary]

        result, shortfall = refine([model], attempt, "The time to ε")
    if alone:
        add_check(model, result.summary)
    result.warnings.extend(shortfall + drift(stored and stored_run(stored), result.summary))
    return result


def _result(run: Run, warnings: list[str]) -> Result:
    players, links = tables.players_table(run), tables.links_table(run)
    return Result(
        summarise(run, warnings, players, links),
        SavedScenario.of(run.model),
        tables.history_table(run),
        players,
        tables.trials_table(run),
        links,
        tables.sites_table(run),
        tables.forecast_table(run),
        tables.spans_table(run),
        run.replay.actions(),
    )


@contextmanager
def _stopping_on_interrupt(run: Run, wanted: bool) -> Iterator[None]:
    """Ctrl-C ends the run between two events, where its accounts are whole. A user's code may never get there."""
    if not wanted or threading.current_thread() is not threading.main_thread():
        yield
        return
    reminder = threading.Timer(_PATIENCE_S, logging.getLogger("mpfl_sim").warning, [_STILL_BUSY])

    def interrupt(*_: object) -> None:
        if reminder.finished.is_set():
            raise KeyboardInterrupt
        run.stop("interrupted")
        with suppress(RuntimeError):  # it has started already
            reminder.start()

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        reminder.cancel()
        signal.signal(signal.SIGINT, previous)
