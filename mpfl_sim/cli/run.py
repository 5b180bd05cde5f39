"""`mpfl-sim run`"""

from mpfl_sim.base.notes import Note
from mpfl_sim.base.progress import Show
from mpfl_sim.base.scores import OUT_OF_REACH
from mpfl_sim.base.units import Seconds, short
from mpfl_sim.cli.options import Parallel, ScenarioName, Variant
from mpfl_sim.cli.terminal import note, say_answer


def run(
    scenario: ScenarioName,
    /,
    *,
    variant: Variant = None,
    options: Parallel = Parallel(),
) -> int:
    """Simulate a scenario, and say how long it takes to reach ε."""
    loaded = options.read(scenario, variant)

    from mpfl_sim.evaluation.evaluator import Evaluator
    from mpfl_sim.evaluation.workers import Workers
    from mpfl_sim.results import Result
    from mpfl_sim.scenario.model import Model
    from mpfl_sim.studies.run import run_model

    model, workers, warned = Model.of(loaded), Workers(**options.workers), []

    def warn(warning: Note) -> None:
        warned.append(warning.text)
        if warning.code != OUT_OF_REACH:  # which the log has shown
            note(f"Warning: {warning.text}")

    def simulate(show: Show) -> Result:
        def progress(rounds: float, time: float, error: float) -> None:
            show(f"Round {rounds:,.0f}, {Seconds(time).human()} simulated, error {short(error)}")

        return run_model(Evaluator(show, workers), model, task=progress, warn=warn, keep_on_interrupt=True)

    def show(result: Result) -> None:
        say_answer([*result.sentences(), *(f"Warning: {text}" for text in result.warnings if text not in warned)])

    return 130 if options.answer(Result, simulate, show).interrupted else 0
