"""The messages that are draining. They go to the solver only once they could fill a link between them.

Until then each runs at its own pace, and its end is known at its start. That is exact, and it spares the solver
every change of a trace, of which a cellular one has hundreds a second.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Protocol

from mpfl_sim.network.clock import Clock
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.message import Flow, Message
from mpfl_sim.network.transport import Deliver


class Sharing(Protocol):
    """Unweighted max-min fairness. A solver calls back with each flow as its last byte drains."""

    follows_traces: bool  # by itself, so that their changes need not be events

    def add(self, flow: Flow) -> None: ...

    def remove(self, flow: Flow) -> float:
        """Take out an unfinished flow, and return the bytes that it has left."""

    def capacity_changed(self, link: int) -> None: ...


class Plan:
    """How the messages of one route drain."""

    __slots__ = ("_nominal", "forwarding", "meeting", "rate", "shared", "traced", "traffic", "varying")

    def __init__(self, links: tuple[int, ...], conditions: Conditions) -> None:
        self.rate, *others = sorted(map(conditions.typical_rate, links))
        self.forwarding = sum(1 / rate for rate in others)  # the seconds that a byte takes over the quicker links
        self.varying = tuple(filter(conditions.varies, links))  # those whose rate a trace or a distribution sets
        setting = conditions.access[self.varying[0]] if len(self.varying) == 1 else None
        self.traced = setting and setting.trace  # where that is one link, and a trace
        self.traffic: Traffic | None = None  # None where no other flow or event can affect a message
        self.shared: tuple[int, ...] = ()  # the links that the solver must know of
        self.meeting: Sequence[tuple[int, float]] = ()  # those where others may be met, and their fixed capacities
        self._nominal = conditions.nominal

    def meet(self, links: tuple[int, ...], traffic: "Traffic | None") -> None:
        self.meeting = [(link, inf if link in self.varying else self._nominal[link]) for link in links]
        self.traffic = traffic

    def alone(self, message: Message, start: float) -> float:
        """When the message would end if nothing but its slowest link, or its trace, held it back."""
        if self.traced:
            return self.traced.finish(start, message.size)
        return start + message.size / (self.rate if self.rate < message.limit else message.limit)


class Traffic:
    """Where there are events, any rate may change at any time, so every message goes to the solver."""

    def __init__(
        self, clock: Clock, conditions: Conditions, solver: Callable[[Deliver], Sharing], done: Deliver
    ) -> None:
        self._clock, self._conditions, self._done = clock, conditions, done
        self._eventful = conditions.layout.eventful
        self._make_solver = solver
        self._solver: Sharing | None = None  # many runs need none, and are spared its loading
        self._solved = 0  # how many the solver holds
        self._unhindered: dict[Message, tuple[float, float]] = {}  # each one's start and peak rate
        self._reserved: dict[int, float] = {}  # the sum of those peaks on each link

    def capacity_changed(self, link: int) -> None:
        if self._solver:
            self._solver.capacity_changed(link)

    def add(self, message: Message) -> None:
        if message.abandoned:  # while it waited out its latency
            return
        if not self._solved and not self._eventful:
            if self._reserve(message):
                return
            self._hand_over()
        self._solve(message)

    def remove(self, message: Message) -> None:
        """Take a message out of the solver, with its `size` as what is left."""
        assert self._solver
        message.size = self._solver.remove(message)
        self._solved -= 1
        self._leave(message)

    def abandon(self, message: Message) -> None:
        if not self._release(message) and message.handle is not None:
            self.remove(message)

    def _reserve(self, message: Message) -> bool:
        plan, now, reserved = message.route.plan, self._clock.now, self._reserved
        peak = plan.rate if plan.rate < message.limit else message.limit
        if plan.varying:
            if not plan.traced or plan.varying[0] in reserved:
                return False
            end = plan.alone(message, now)
            peak = plan.traced.peak_between(now, end)
            if peak > message.limit:
                return False
        else:
            end = now + message.size / peak
        for link, capacity in plan.meeting:
            reserved[link] = taken = reserved.get(link, 0.0) + peak
            if taken > capacity:
                return False
        self._unhindered[message] = now, peak
        self._clock.put(end, self._arrive, message)
        return True

    def _arrive(self, message: Message) -> None:
        if self._release(message):
            self._done(message)

    def _release(self, message: Message) -> bool:
        """Give up its reservation. False if it has none."""
        if not (booking := self._unhindered.pop(message, None)):
            return False
        if self._unhindered:
            for link, _ in message.route.plan.meeting:
                self._reserved[link] -= booking[1]
            for link in message.route.plan.varying:
                self._reserved.pop(link, None)
        else:
            self._reserved.clear()  # sheds round-off
        return True

    def _hand_over(self) -> None:
        now = self._clock.now
        for message, (start, peak) in self._unhindered.items():
            trace = message.route.plan.traced
            gone = trace.carried(start, now) if trace else peak * (now - start)
            message.size = max(message.size - gone, 0.0)
            self._solve(message)
        self._unhindered.clear()
        self._reserved.clear()

    def _solve(self, message: Message) -> None:
        plan = message.route.plan
        self._solver = solver = self._solver or self._make_solver(self._drained)
        for link in plan.varying:
            self._conditions.enter(link, not solver.follows_traces)
        message.links = plan.shared
        self._solved += 1
        solver.add(message)

    def _leave(self, message: Message) -> None:
        for link in message.route.plan.varying:
            self._conditions.leave(link)

    def _drained(self, message: Message) -> None:
        self._solved -= 1
        if message.route.plan.varying:
            self._leave(message)
        self._done(message)
