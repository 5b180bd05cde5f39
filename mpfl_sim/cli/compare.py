"""`mpfl-sim compare`"""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mpfl_sim.cli.options import Parallel
from mpfl_sim.cli.terminal import FINAL_ERROR, STEPS, cost_headings, say, say_answer, show_frame

if TYPE_CHECKING:
    from mpfl_sim.studies.compare.result import Comparison


def compare(
    *scenarios: Annotated[str, Parameter(help="Scenario files or bundled names. One alone needs variants.")],
    baseline: Annotated[str | None, Parameter(help="The entry that speed-ups refer to. By default, the first.")] = None,
    tune_step: Annotated[bool, Parameter(help="Give each entry its own best step size first.")] = False,
    instances: Annotated[int | None, Parameter(help="Repeat on so many values of game.seed, and average.")] = None,
    options: Parallel = Parallel(),
) -> None:
    """Run scenarios or variants on the same seeds, and rank them by time to ε, or to the last round."""
    asked: dict[str, Any] = {"baseline": baseline, "tune_step": tune_step, "instances": instances}
    asked |= options.workers | {"overrides": options.overrides(*scenarios)}
    from mpfl_sim.studies.compare import study

    options.answer(study.Comparison, lambda show: study.compare(*scenarios, **asked, progress=show), _show)


def _show(result: "Comparison") -> None:
    from mpfl_sim.report.cells import told_apart, with_steps
    from mpfl_sim.results.goal import Goal
    from mpfl_sim.studies.compare.result import ratio_text

    goal = Goal.of(result.summary)

    def speedup(row: dict[str, Any]) -> str:
        if row["speedup"]:
            return ratio_text(row["speedup"], row["speedup_ci_low"], row["speedup_ci_high"])
        return "other target" if row["outcome"] == "reached" and goal.is_apart(row["target"]) else ""

    table = told_apart(result.ranking, goal.time).fillna({goal.time: result.ranking["outcome"]})
    table = table.assign(speedup=[speedup(row) for row in result.summary["ranking"]])
    say_answer(result.describe())
    say()
    costs = cost_headings(goal, "rounds", "bytes", "money", "energy") | FINAL_ERROR
    show_frame(with_steps(table), {"rank": "Rank", "name": "Name"} | costs | {"speedup": "Speed-up"} | STEPS)
