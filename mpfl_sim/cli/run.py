"""`mpfl-sim run`"""

from mpfl_sim.base.units import Seconds, short
from mpfl_sim.cli.options import (
    Force,
    Json,
    Out,
    Plugins,
    ScenarioName,
    Sets,
    Variant,
    check_out,
    load_plugins,
    read_scenario,
)
from mpfl_sim.cli.terminal import deliver, note, say_answer, status_line


def run(
    scenario: ScenarioName,
    /,
    *,
    sets: Sets = None,
    variant: Variant = None,
    out: Out = None,
    force: Force = False,
    plugin: Plugins = None,
    as_json: Json = False,
) -> int:
    """Simulate a scenario, and say how long it takes to reach ε."""
    load_plugins(plugin)
    loaded = read_scenario(scenario, sets, variant)

    from mpfl_sim.results import Result
    from mpfl_sim.results.text import describe_run
    from mpfl_sim.scenario.model import Model
    from mpfl_sim.studies.run import run_model

    model = Model.of(loaded)
    check_out(Result, out, force)
    warned: list[str] = []

    def warn(warning: str) -> None:
        warned.append(warning)
        note(f"Warning: {warning}")

    with status_line() as show:

        def progress(rounds: float, time: float, error: float) -> None:
            show(f"Round {rounds:,.0f}, {Seconds(time).human()} simulated, error {short(error)}")

        result = run_model(model, progress, warn, keep_on_interrupt=True)
    unsaid = {"warnings": [warning for warning in result.warnings if warning not in warned]}
    deliver(result, lambda result: say_answer(describe_run(result.summary | unsaid)), as_json, out, force)
    return 130 if result.interrupted else 0
