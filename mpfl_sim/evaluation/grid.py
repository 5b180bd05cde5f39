"""The answers of a grid so far: those that its folder held, and those that come in from the workers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from time import monotonic
from typing import Any, Generic, TypeVar

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.progress import Show
from mpfl_sim.results.folder import VERSION
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import duration
from mpfl_sim.studies.sweep.grid import Point
from mpfl_sim.studies.sweep.point_store import PointStore
from mpfl_sim.studies.sweep.result import Row
from mpfl_sim.studies.sweep.workers import Answer, Answers

Kind = TypeVar("Kind", bound=Stored)


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C. `result` has the points that had finished."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result


class Tally:
    """The row of each point so far. Points with one key are computed once, under the number of the first."""

    def __init__(self, points: Sequence[Point], store: PointStore | None) -> None:
        self._points, self._store = points, store
        firsts: dict[str | int, int] = {}
        self._first = [firsts.setdefault(point.key or number, number) for number, point in enumerate(points)]
        self._rows: dict[int, Row] = {}
        for number in firsts.values():
            key = points[number].key
            if store and key and (summary := store.get(key)):
                self._rows[number] = self._row(summary)
        self.reused = sum(first in self._rows for first in self._first)
        self.answered = self._failed = 0

    def _amend(self, point: Point, answer: Row) -> Row:
        """A worker's answer, as it is to be stored."""
        return answer

    def _row(self, answer: Row) -> Row:
        return answer

    @property
    def rows(self) -> list[Row]:
        return [self._rows.get(first, {"outcome": "pending"}) for first in self._first]

    def missing(self) -> dict[int, Point]:
        return {number: self._points[number] for number in self._first if number not in self._rows}

    def gather(self, arrivals: Answers, progress: Show) -> None:
        wanted, started = len(self.missing()), monotonic()
        with closing(arrivals):
            for answers in arrivals:
                self._record(answers)
                progress(self._status(wanted, monotonic() - started))

    def _record(self, answers: Mapping[int, Answer]) -> None:
        """A failure is never stored, since its cause may pass."""
        for number, answer in answers.items():
            if not isinstance(answer, str) and answer["version"] != VERSION:
                answer = f"Its worker runs mpfl-sim {answer['version']}, not {VERSION}. Restart the worker."
            if isinstance(answer, str):
                self._rows[number] = {"outcome": "failed", "advice": answer}
                self._failed += 1
            else:
                answer = self._amend(point := self._points[number], answer)
                if self._store and point.key:
                    self._store.put(point.key, answer)
                self._rows[number] = self._row(answer)
            self.answered += 1

    def _status(self, wanted: int, elapsed: float) -> str:
        parts = [f"Computed {self.answered:,} of {wanted:,} points"]
        parts += [f"{self._failed:,} failed"] * bool(self._failed)
        if 0 < self.answered < wanted:
            parts.append(f"about {duration(math.ceil(elapsed * (wanted / self.answered - 1)))} left")
        return ", ".join(parts)


class Publisher(Tally, Generic[Kind]):
    """A tally that keeps its folder's table up to date."""

    _published, _publish_at = -1, -math.inf

    def _result(self) -> Kind:
        raise NotImplementedError

    def _record(self, answers: Mapping[int, Answer]) -> None:
        super()._record(answers)
        # An old table stays until there is a point to show in its place.
        news = self._store and self._store.live and self.answered > max(self._published, self._store.has_results - 1)
        if news and monotonic() >= self._publish_at:
            self.publish(last=False)

    def publish(self, last: bool = True) -> Kind:
        """The folder shows how far a sweep had come even after a kill, for 3% of one core at most."""
        started, result = monotonic(), self._result()
        if self._store:
            self._store.publish(result, last)
        if self._published >= 0:  # the first time is spent importing pandas
            self._publish_at = started + 30 * (monotonic() - started)
        self._published = self.answered
        return result

    @contextmanager
    def kept_on_failure(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            raise SweepInterrupted(self.publish()) from None
        except InputError:
            if self.answered and self._store and self._store.live:
                self.publish()
            raise
