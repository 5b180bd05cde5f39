"""`mpfl-sim tune`"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from mpfl_sim.cli.options import Parallel, ScenarioName, Variant, read_grid
from mpfl_sim.cli.terminal import STEPS, TO_EPSILON, note, say, say_answer, show_frame

if TYPE_CHECKING:
    from mpfl_sim.studies.tune.result import Tuning

_MOST_ROWS = 8
_CHOOSE = (
    "Also choose a key's value, as KEY=V1,V2 or a range: sync.kind=barrier,async or sync.count=1..4. Repeat for more."
)
_MINIMISE = Parameter(alias="--minimize", show_default=True, help="What to spend least of.")


def tune(
    scenario: ScenarioName,
    /,
    *,
    minimise: Annotated[Literal["time", "bytes", "money"], _MINIMISE] = "time",
    variants: Annotated[bool, Parameter(help="Also choose among the scenario's variants.")] = False,
    choose: Annotated[list[str] | None, Parameter(help=_CHOOSE)] = None,
    sites: Annotated[bool, Parameter(help="Also choose the server's site, from the whole map.")] = False,
    methods: Annotated[bool, Parameter(help="Also choose pearl-sgd or pearl-svrg, and the extrapolation.")] = False,
    variant: Variant = None,
    options: Parallel = Parallel(),
) -> None:
    """Find the τ and step size that reach ε soonest, and say what they save over τ = 1."""
    values = read_grid(choose or [], "--choose")
    loaded = options.read(scenario, variant)

    from mpfl_sim.studies.tune import study

    asked: dict[str, Any] = {"minimise": minimise, "variants": variants, "choose": values, "sites": sites}
    asked |= {"methods": methods} | options.workers
    options.answer(study.Tuning, lambda show: study.tune(loaded, **asked, progress=show), _show)
    if options.out:
        note(f"The winning scenario is {options.out / 'best.toml'}.")


def _show_frontier(result: "Tuning") -> None:
    """A long frontier is thinned evenly, and keeps its ends. The winner may lie just off it, as near ties count."""
    table = result.candidates.sort_values("time_to_epsilon_s").dropna(subset="time_to_epsilon_s")
    front = table.index[table["frontier"]]
    if front.empty:
        return
    kept = {front[round(row * (len(front) - 1) / (_MOST_ROWS - 1))] for row in range(_MOST_ROWS)}
    rows = table[table.index.isin(kept) | table["chosen"]].astype(object)
    rows["local_steps"] = rows["local_steps"].where(rows["local_steps"].notna(), "own")
    rows["chosen"] = (
        rows["frontier"].map({True: "chosen", False: "chosen (a near tie)"}).where(rows["chosen"].astype(bool), "")
    )
    say()
    say("The frontier of time against bytes, as estimated:")
    show_frame(rows, {"choice": "Choice"} | STEPS | TO_EPSILON | {"money_to_epsilon": "Money", "chosen": ""})


def _show(result: "Tuning") -> None:
    from mpfl_sim.studies.values import written

    say_answer(result.describe())
    _show_frontier(result)
    if result.best["outcome"] == "reached":
        say()
        say("To use it, change these keys:")
        for key, value in result.best["settings"].items():
            say(f"  {key} = {written(value, 0)}")
