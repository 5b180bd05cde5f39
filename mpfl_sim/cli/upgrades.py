"""`mpfl-sim upgrades`"""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mpfl_sim.cli.options import Parallel, ScenarioName, Variant
from mpfl_sim.cli.terminal import cost_headings, say, say_answer, show_frame

if TYPE_CHECKING:
    from mpfl_sim.studies.upgrades.result import Upgrades

_MOST_ROWS = 12
_FACTOR = Parameter(show_default=True, help="By how much a change betters a rate, a latency or a step time.")


def upgrades(
    scenario: ScenarioName,
    /,
    *,
    factor: Annotated[float, _FACTOR] = 2.0,
    variant: Variant = None,
    options: Parallel = Parallel(),
) -> None:
    """Rank what is worth making faster: links, latencies and machines, alone and together."""
    loaded = options.read(scenario, variant)

    from mpfl_sim.studies.upgrades import study

    options.answer(
        study.Upgrades, lambda show: study.upgrades(loaded, factor=factor, **options.workers, progress=show), _show
    )


def _show(result: "Upgrades") -> None:
    from mpfl_sim.results.goal import Goal
    from mpfl_sim.studies.upgrades.result import speedup_text

    goal = Goal.of(result.summary)
    say_answer(result.describe())
    if rows := result.summary["upgrades"]:
        table = result.priced().assign(
            speedup=[speedup_text(goal, row) for row in rows], count=[f"{r['count']:,}" for r in rows]
        )
        headings = {"label": "Upgrade", "count": "Changes", "speedup": "Speed-up"} | cost_headings(goal)
        if "price" in table:
            headings["price"] = "Costs"
        say()
        show_frame(table.head(_MOST_ROWS), headings)
    if len(rows) > _MOST_ROWS:
        say(f"These are the best {_MOST_ROWS} of {len(rows)}. --json and --out have them all.")
