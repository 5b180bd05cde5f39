"""`mpfl-sim sweep`"""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mpfl_sim.cli.options import Resuming, ScenarioName, read_grid
from mpfl_sim.cli.terminal import FINAL_ERROR, cost_headings, say, say_answer, show_frame

if TYPE_CHECKING:
    from mpfl_sim.studies.sweep.result import Sweep

_MAX_ROWS = 40
_VARY = "Add a key to the grid, as KEY=V1,V2 or a range: 1..8, 1ms..100ms:5 or 1ms..100ms:5:log. Repeat for more."


def sweep(
    scenario: ScenarioName,
    /,
    *,
    vary: Annotated[list[str] | None, Parameter(help=_VARY)] = None,
    options: Resuming,
) -> int:
    """Run a grid of scenarios into one table, on all cores or on a cluster."""
    asked: dict[str, Any] = {"grid": read_grid(vary or [], "--vary"), "overrides": options.overrides(scenario)}
    from mpfl_sim.studies.sweep import study

    return options.grid(partial(study.sweep, scenario, **asked), _show, "results.csv")


def _show(result: "Sweep") -> None:
    """A long table is cut to its best rows."""
    from mpfl_sim.results.goal import Goal

    goal, keys = Goal.of(result.summary), result.summary["keys"]
    table = result.results.assign(outcome=goal.outcomes(result.results))
    shown = table if len(table) <= _MAX_ROWS else table.sort_values([result.ranked_by, "final_error"])[: _MAX_ROWS // 2]
    say_answer(result.describe())
    say()
    headings = (
        {key: key for key in keys} | {"outcome": "Outcome"} | cost_headings(goal, "rounds", "bytes") | FINAL_ERROR
    )
    show_frame(shown.astype(dict.fromkeys(keys, str)), headings)
    if len(shown) < len(table):
        say(f"These are the best {len(shown)} of {len(table):,} rows.")
