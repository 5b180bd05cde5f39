"""A sweep: compute the points that the folder lacks, and keep its table up to date."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpfl_sim.base.documents import locate
from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.files import expanded
from mpfl_sim.base.migration import drift
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.base.store import older_summary
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario.loading import Source
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.packet_check import add_check
from mpfl_sim.studies.run import announce_length
from mpfl_sim.studies.sweep.cluster import run_on_cluster
from mpfl_sim.studies.sweep.grid import Agenda, Point, plan
from mpfl_sim.studies.sweep.point_store import PointStore
from mpfl_sim.studies.sweep.result import Row, Sweep, contest, scalars
from mpfl_sim.studies.sweep.tally import Publisher
from mpfl_sim.studies.sweep.tally import SweepInterrupted as SweepInterrupted
from mpfl_sim.studies.sweep.workers import Answers, run_here, run_on_cores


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
    check_jobs(jobs)
    if jobs is not None and scheduler is not None:
        raise InputError("a cluster runs a point on each of its workers. Leave out --jobs or --scheduler.", "--jobs")
    planned = plan(scenario, grid or {}, overrides or {}, progress)
    store = None if out is None else PointStore(expanded(out), force)
    earlier = _older_rows(scenario) or _older_rows(out and expanded(out) / "scenario.toml")
    tally = _Sweeping(planned, store, earlier)
    with tally.kept_on_failure():
        if missing := tally.missing():
            slow = [point.scenario for point in missing.values() if point.scenario.network.kind.packets]
            # The first, the last and a few between, as a grid's heaviest point is mostly at one end.
            announce_length(*map(Model, slow[: -1 : len(slow) // 4 + 1] + slow[-1:]))
            tally.gather(start_points(missing, jobs, scheduler), progress)
        tally.check_against_packets()
    return tally.publish()


def _older_rows(source: Source | None) -> dict[str | None, Row]:
    """The table of a sweep of an earlier format, by today's keys. Its points came from another model."""
    with suppress(ValueError):
        if isinstance(source, str | Path) and older_summary(folder := locate(source).parent):
            rows = strict(Sweep.load(folder).results.to_dict("records"))
            pairs = zip(plan(source, {}, {}, quiet).points, rows, strict=True)
            return {point.key: row for point, row in pairs if row.get("outcome") not in ("pending", "failed")}
    return {}


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"{quoted(jobs)} is not allowed. Give 1 or more, or leave it out to use all cores.", "--jobs")


def start_points(missing: Mapping[int, Point], jobs: int | None, scheduler: str | None = None) -> Answers:
    if scheduler is not None:
        return run_on_cluster({number: point.scenario for number, point in missing.items()}, scheduler)
    work = {number: point.job or point.scenario for number, point in missing.items()}
    if jobs == 1 and any(point.key is None for point in missing.values()):
        return run_here(work)  # where the user's own code needs no pickling, and can be debugged
    from joblib import cpu_count

    return run_on_cores(work, jobs or cpu_count())


class _Sweeping(Publisher[Sweep]):
    def __init__(self, planned: Agenda, store: PointStore | None, earlier: Mapping[str | None, Row]) -> None:
        self._plan, self._earlier = planned, earlier
        super().__init__(planned.points, store)

    def _amend(self, point: Point, answer: Row) -> Row:
        return answer | {"warnings": answer["warnings"] + drift(self._earlier.get(point.key), answer)}

    def _row(self, answer: Row) -> Row:
        return scalars(answer)

    def check_against_packets(self) -> None:
        """The best point and the first. That depends on the whole grid, so it is no part of a stored point."""
        best = contest([self._rows[number] for number in sorted(self._rows)])["best"]
        for number, row in self._rows.items():
            scenario = self._plan.points[number].scenario
            if (row is best or number == 0) and "rounds" in row and scenario.network.kind.checked:
                add_check(Model.of(scenario), row)
                row |= scalars({"packet_check": row.pop("packet_check")})

    def _result(self) -> Sweep:
        facts = header("sweep", self._plan.name) | {"reused": self.reused, "warnings": self._plan.warnings}
        facts["same_problem"] = self._plan.same_problem
        return Sweep.of(facts, self._plan.saved, [point.cells for point in self._plan.points], self.rows)
