"""The progress of a grid: the answers that its folder held, and those that come in from the workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, Generic, NamedTuple, TypeVar

from mpfl_sim.base.errors import InputError, printable
from mpfl_sim.base.migration import drift
from mpfl_sim.base.notes import Note, warning_keys, warnings_of
from mpfl_sim.base.progress import Show
from mpfl_sim.base.store import older_summary
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.jobs import Job
from mpfl_sim.evaluation.point_store import PointStore
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.results.gridded import UNFINISHED, Cells, Gridded, Row
from mpfl_sim.results.text import duration
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.saving import SavedScenario

Kind = TypeVar("Kind", bound=Gridded)
TABLE_KEPT = Note("table-kept", "The folder keeps its earlier table, as this one lacks some of its finished rows.")


class GridInterrupted(KeyboardInterrupt):
    """Ctrl-C. `result` has the points that had finished."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result


def summary_of_run(model: Model, show: Show) -> Row:
    return Evaluator(show).run(model).run.summary


class Point(NamedTuple):
    cells: Row  # the varied keys, as the table shows them
    scenario: Scenario
    key: str | None  # None where it runs the user's own code, which may change unseen
    task: Callable[[Model, Show], Row] = summary_of_run

    @property
    def place(self) -> Cells:
        return frozenset(self.cells.items())


class GridProgress:
    """The answer of each point so far. Points with one key are computed once, under the number of the first."""

    def __init__(self, points: Sequence[Point], store: PointStore | None) -> None:
        self.points, self._store = points, store
        firsts: dict[str | int, int] = {}
        self._first = [firsts.setdefault(point.key or number, number) for number, point in enumerate(points)]
        stored = ((number, store.get(key)) for key, number in firsts.items() if store and isinstance(key, str))
        self._rows = {number: row for number, row in stored if row}
        self.reused = sum(first in self._rows for first in self._first)
        self.answered = 0

    @property
    def rows(self) -> list[Row]:
        return [self._rows.get(first, {"outcome": "pending"}) for first in self._first]

    def missing(self) -> list[int]:
        return [number for number in dict.fromkeys(self._first) if number not in self._rows]

    def compute(self, workers: Workers, show: Show, after_each: Callable[[], None] = lambda: None) -> None:
        """A failure is never stored, since its cause may pass."""
        if not (missing := self.missing()):
            return
        started, failed = monotonic(), 0
        with closing(workers.stream([Job(self.points[k].scenario, self.points[k].task) for k in missing])) as arrivals:
            for answers in arrivals:
                for place, answer in answers.items():
                    if isinstance(answer, InputError):
                        answer, failed = {"outcome": "failed", "advice": printable(str(answer))}, failed + 1
                    elif self._store and (key := self.points[missing[place]].key):
                        self._store.put(key, answer)
                    self._rows[missing[place]] = answer
                    self.answered += 1
                after_each()
                status = f"Computed {self.answered:,} of {len(missing):,} points"
                if failed:
                    status += f", {failed:,} failed"
                if 0 < self.answered < len(missing):
                    left = (monotonic() - started) * (len(missing) / self.answered - 1)
                    status += f", about {duration(math.ceil(left))} left"
                show(status)


class Grid(Generic[Kind]):
    """Computes the points that the folder `out` lacks, and keeps its table up to date.

    `tabulate` makes the result from the rows so far, and the facts that its summary starts with.
    """

    def __init__(
        self,
        kind: type[Kind],
        points: Sequence[Point],
        saved: SavedScenario,
        tabulate: Callable[[list[Row], Row], Kind],
        out: Path | None,
        force: bool,
    ) -> None:
        self.store = PointStore(out, force, kind, saved, (point.place for point in points)) if out else None
        self.progress, self._tabulate = GridProgress(points, self.store), tabulate
        self._published, self._publish_at = -1, -math.inf
        self._older: dict[Cells, Row] = {}  # the same points in an earlier format, to say which answers have moved
        for folder in filter(None, (out, points[0].scenario._folder)):
            with suppress(InputError, LookupError):
                if older_summary(folder) and (older := kind.load(folder)).scenario.same_base(saved):
                    self._older |= older.finished_rows()

    def compute(self, workers: Workers, show: Show) -> None:
        self.progress.compute(workers, show, self._keep_up)

    def _keep_up(self) -> None:
        """The folder shows how far a grid had come even after a kill, for 3% of one core at most."""
        store, started = self.store, monotonic()
        if not store or (store.has_results and (store.force or not self.progress.answered)):
            return  # an old table stays until there is a point to show in its place, or a forced one is whole
        if self.progress.answered > self._published and started >= self._publish_at and self._has_all_held():
            self.publish(last=False)
            if self._published >= 0:  # the first time is spent importing pandas
                self._publish_at = started + 30 * (monotonic() - started)
            self._published = self.progress.answered

    def _has_all_held(self) -> bool:
        if not (self.store and self.store.unrestorable):
            return True
        pairs = zip(self.progress.points, self.progress.rows, strict=True)
        return self.store.unrestorable.keys() <= {
            point.place for point, row in pairs if row["outcome"] not in UNFINISHED
        }

    def publish(self, last: bool = True) -> Kind:
        points, rows = self.progress.points, self.progress.rows
        for number, row in enumerate(rows if self._older else ()):
            if row["outcome"] not in UNFINISHED:
                rows[number] = row | warning_keys(
                    [*warnings_of(row), *drift(self._older.get(points[number].place), row)]
                )
        result = self._tabulate(
            rows, {"reused": self.progress.reused, "restorable": all(point.key for point in points)}
        )
        if not self._has_all_held():
            return result.warned([TABLE_KEPT])
        if self.store:
            self.store.publish(result, last)
        return result

    @contextmanager
    def kept_on_failure(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            raise GridInterrupted(self.publish()) from None
        except InputError:
            if self.progress.answered and self.store and not (self.store.has_results and self.store.force):
                self.publish()
            raise
