"""`mpfl-sim tune`"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from mpfl_sim.cli.options import Parallel, ScenarioName, Variant, read_grid
from mpfl_sim.cli.terminal import FINAL_ERROR, STEPS, cost_headings, note, say, say_answer, show_frame

if TYPE_CHECKING:
    from mpfl_sim.results.goal import Goal
    from mpfl_sim.studies.tune.result import Tuning

_MOST_ROWS, _MOST_CHOICES = 8, 20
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


def _show_choices(result: "Tuning", goal: "Goal") -> None:
    from mpfl_sim.report.cells import told_apart

    table = result.candidates.sort_values([goal.column(result.objective), goal.time], kind="stable")
    table = table.assign(choice=table["choice"].replace("", "as it stands"))
    say()
    headings = {"choice": "Choice"} | cost_headings(goal, "bytes", "money") | FINAL_ERROR
    show_frame(told_apart(table, goal.time).head(_MOST_CHOICES), headings)
    if len(table) > _MOST_CHOICES:
        say(f"These are the best {_MOST_CHOICES} of {len(table)}. --out has them all.")


def _show_frontier(result: "Tuning", goal: "Goal") -> None:
    """A long frontier is thinned evenly, and keeps its ends. The winner may lie just off it, as near ties count."""
    table = result.candidates.sort_values(goal.time).dropna(subset=goal.time)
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
    costs = cost_headings(goal, "rounds", "bytes", "money")
    show_frame(rows.drop(columns=list(goal.spread)), {"choice": "Choice"} | STEPS | costs | {"chosen": ""})


def _show(result: "Tuning") -> None:
    from mpfl_sim.results.goal import Goal
    from mpfl_sim.studies.values import written

    say_answer(result.describe())
    goal = Goal.of(result.summary)
    (_show_frontier if goal.to_epsilon else _show_choices)(result, goal)
    if result.best[goal.time] is not None and result.best["settings"]:
        say()
        say("To use it, change these keys:")
        for key, value in result.best["settings"].items():
            say(f"  {key} = {written(value, 0)}")
