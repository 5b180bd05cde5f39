"""`mpfl-sim solve`"""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mpfl_sim.base.documents import read_value
from mpfl_sim.cli.options import Parallel, ScenarioName, Variant
from mpfl_sim.cli.terminal import FINAL_ERROR, STEPS, cost_headings, say, say_answer, show_frame

if TYPE_CHECKING:
    from mpfl_sim.studies.solve.result import Solution


def solve(
    scenario: ScenarioName,
    /,
    *,
    key: Annotated[str, Parameter(name="--for", help="The key to solve for, such as players.uplink.")],
    between: Annotated[str, Parameter(help='Its range, as LOW,HIGH: "1 Mbit/s,1 Gbit/s".')],
    time: Annotated[str | None, Parameter(help='The time that must be met, such as "10 min".')] = None,
    break_even: Annotated[str | None, Parameter(help="Instead, two variants as A,B. One may be base.")] = None,
    tune: Annotated[bool, Parameter(help="Give each value its own best τ and step size.")] = False,
    variant: Variant = None,
    options: Parallel = Parallel(),
) -> None:
    """Find the value of a key that just meets a time, or at which two variants change places."""
    loaded = options.read(scenario, variant)
    ends = [read_value(end) for end in between.strip("[] ").split(",")]
    names = None if break_even is None else [name.strip() for name in break_even.split(",")]

    from mpfl_sim.studies.solve import study

    asked: dict[str, Any] = {"time": time, "break_even": names, "tune": tune} | options.workers
    options.answer(study.Solution, lambda show: study.solve(loaded, key.strip(), ends, **asked, progress=show), _show)


def _show(result: "Solution") -> None:
    from mpfl_sim.results.goal import Goal

    goal = Goal.of(result.summary)
    headings = {"setting": result.key, "name": "Variant"} | cost_headings(goal, "rounds") | FINAL_ERROR
    say_answer(result.describe())
    say()
    show_frame(result.judged(), headings | (STEPS if result.tuned else {}) | {"verdict": ""})
