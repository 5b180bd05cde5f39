"""The SimPy environment, with what it lacks: cheap callbacks, ties that survive round-off, and a movable timer."""

from collections.abc import Callable
from heapq import heappush
from math import inf
from operator import attrgetter, itemgetter
from typing import Any

from simpy import Environment, Event
from simpy.events import NORMAL, EventPriority

# Two times this close, relative to their size, are one instant: 0.1 + 0.2 meets 0.3.
TIE = 1e-13
_LAST = EventPriority(NORMAL + 1)


class Due:
    """As little of an event as SimPy's `step` needs. A message is one, which spares an object for each hop."""

    __slots__ = ("callbacks",)
    _ok = True

    callbacks: tuple[Callable[[Any], None]]


class Signal(Event):
    """An event that one process may wait on again and again. `fire` resumes that process at once."""

    _ok = True

    def fire(self, value: Any = None) -> None:
        self._value = value
        if self.callbacks:
            self.callbacks.pop()(self)


class Clock(Environment):
    """It only adds to SimPy's queue, so any other process may run on it."""

    now: float = property(attrgetter("_now"))  # type: ignore[assignment]  # SimPy's own, without a Python call

    def __init__(self) -> None:
        super().__init__()
        self._settling: list[tuple[tuple[float, ...], Signal]] = []
        self._instant_ends = 0.0
        self.first_at = -inf  # of the latest `call_first`, a hair before the rest of its instant

    def put(self, time: float, callback: Callable[[Any], None], due: Any, priority: EventPriority = NORMAL) -> None:
        """Call back with `due`, a `Due` that is not in the queue already."""
        due.callbacks = (callback,)
        heappush(self._queue, (time, priority, next(self._eid), due))

    def call_at(self, time: float, callback: Callable[[Any], None], argument: Any = None) -> None:
        self.put(time, lambda _: callback(argument), Due())

    def call_first(self, time: float, callback: Callable[[Any], None], argument: Any = None) -> None:
        """Before all else at that instant, however round-off has placed it."""

        def first(_: Due) -> None:
            self.first_at = self._now
            callback(argument)

        self.put(time * (1 - TIE / 2), first, Due())

    def end_of_instant(self, rank: tuple[float, ...] = ()) -> Event:
        """An event that follows all else at this instant, including what that sets off. Low ranks resume first."""
        if not self._settling:
            self._instant_ends = self._now * (1 + TIE)
            self.put(self._now, self._probe, Due(), _LAST)
        self._settling.append((rank, signal := Signal(self)))
        return signal

    def has_guests(self) -> bool:
        """Whether the queue holds any event but our own calls, as that of a user's process."""
        return not all(isinstance(event, Due) for *_, event in self._queue)

    def _probe(self, _: Due) -> None:
        if self.peek() <= self._instant_ends:
            self.put(self.peek(), self._probe, Due(), _LAST)
            return
        settling, self._settling = self._settling, []
        for _rank, signal in sorted(settling, key=itemgetter(0)):
            signal.fire()


class Timer:
    """Calls back once at the time last set. Nothing in the queue can be cancelled, so stale calls are ignored."""

    __slots__ = ("_armed", "_callback", "_clock", "_ring", "due")

    def __init__(self, clock: Clock, callback: Callable[[], None]) -> None:
        self._clock, self._callback, self._ring = clock, callback, self._fire
        self.due = inf
        self._armed = [inf]  # the times of this timer's calls in the queue, the earliest last

    def set(self, due: float) -> None:
        """Infinity cancels."""
        self.due = due
        if due < self._armed[-1]:
            self._armed.append(due)
            now = self._clock.now
            self._clock.put(due if due > now else now, self._ring, Due())

    def _fire(self, _: Due) -> None:
        if self.due <= self._armed.pop():
            self.due = inf
            self._callback()
        else:
            self.set(self.due)
