"""`mpfl-sim solve`"""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mpfl_sim.base.documents import read_value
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
    read_sets,
)
from mpfl_sim.cli.terminal import STEPS, deliver, say, say_answer, show_frame, status_line

if TYPE_CHECKING:
    from mpfl_sim.studies.solve.result import Solution


def solve(
    scenario: ScenarioName,
    /,
    *,
    key: Annotated[str, Parameter(name="--for", help="The key to solve for, such as players.uplink.")],
    between: Annotated[str, Parameter(help='Its range, as LOW,HIGH: "1 Mbit/s,1 Gbit/s".')],
    time: Annotated[str | None, Parameter(help='The time to ε that must be met, such as "10 min".')] = None,
    break_even: Annotated[str | None, Parameter(help="Instead, two variants as A,B. One may be base.")] = None,
    tune: Annotated[bool, Parameter(help="Give each value its own best τ and step size.")] = False,
    sets: Sets = None,
    variant: Variant = None,
    out: Out = None,
    force: Force = False,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Find the value of a key that just meets a time, or at which two variants change places."""
    load_plugins(plugin)
    loaded = read_scenario(scenario, sets, variant)
    ends = [read_value(end) for end in between.strip("[] ").split(",")]
    names = None if break_even is None else [name.strip() for name in break_even.split(",")]

    from mpfl_sim.studies.solve import study

    check_out(study.Solution, out, force)
    with status_line() as show:
        result = study.solve(
            loaded, key.strip(), ends, time=time, break_even=names, tune=tune, overrides=read_sets(sets), progress=show
        )
    deliver(result, _show, as_json, out, force)


def _show(result: "Solution") -> None:
    table = result.points.astype(object)
    table["time_to_epsilon_s"] = table["time_to_epsilon_s"].where(table["outcome"] == "reached", table["outcome"])
    headings = {"setting": result.key, "name": "Variant", "time_to_epsilon_s": "Time to ε"}
    say_answer(result.describe())
    say()
    show_frame(table, headings | {"rounds_to_epsilon": "Rounds"} | (STEPS if result.tuned else {}))
