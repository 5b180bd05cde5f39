"""`mpfl-sim explore`"""

from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from mpfl_sim.cli.options import Resuming, ScenarioName, read_grid
from mpfl_sim.cli.terminal import say_answer

_VARY = "An axis, as KEY=V1,V2 or a range. Repeat for more. By default, factors on latency, bandwidth and step time."


def explore(
    scenario: ScenarioName,
    /,
    *,
    vary: Annotated[list[str] | None, Parameter(help=_VARY)] = None,
    options: Resuming,
) -> int:
    """Write a what-if page: the best variant and τ as the latency, bandwidth and compute speed move."""
    asked: dict[str, Any] = {"grid": read_grid(vary or [], "--vary"), "overrides": options.overrides(scenario)}
    from mpfl_sim.report import explorer

    study = partial(explorer.explore, scenario, **asked)
    return options.grid(study, lambda result: say_answer(result.describe()), explorer.PAGE)
