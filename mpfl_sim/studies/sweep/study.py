"""A sweep: compute the points that the folder lacks, and keep its table up to date."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mpfl_sim.base.files import expanded
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.evaluation.evaluator import announce_length
from mpfl_sim.evaluation.grid import Grid
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.results.folder import header
from mpfl_sim.results.gridded import Row
from mpfl_sim.scenario.loading import Source
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.sweep.grid import plan
from mpfl_sim.studies.sweep.result import Sweep


def sweep(
    scenario: Source,
    out: str | Path | None = None,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Show = quiet,
) -> Sweep:
    """Run every point of the scenario's `[sweep]`, crossed with its `[variants]`.

    `grid` adds dotted keys and their values to `[sweep]`, and `overrides` gives keys one value throughout. The points
    run in `jobs` processes (by default one a core), or on the Dask cluster at the address `scheduler`. Each is stored
    in the folder `out` as it finishes, and is not computed again unless `force` is set. `progress` hears lines of text.
    """
    workers, planned = Workers(jobs, scheduler), plan(scenario, grid or {}, overrides or {}, progress)

    def tabulate(summaries: list[Row], facts: Row) -> Sweep:
        facts = header("sweep", planned.name) | facts
        facts |= {"goal": planned.goal._asdict(), "same_problem": planned.same_problem}
        cells = [point.cells for point in planned.points]
        return Sweep.of(facts, planned.saved, cells, summaries, planned.timed).warned(planned.warnings)

    table = Grid(Sweep, planned.points, planned.saved, tabulate, None if out is None else expanded(out), force)
    with table.kept_on_failure():
        missing = (planned.points[number].scenario for number in table.progress.missing())
        slow = [scenario for scenario in missing if scenario.network.kind.packets]
        # The first, the last and a few between, as a grid's heaviest point is mostly at one end.
        announce_length(map(Model.of, slow[: -1 : len(slow) // 4 + 1] + slow[-1:]))
        table.compute(workers, progress)
    return table.publish()
