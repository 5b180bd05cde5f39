"""Max-min sharing of one of the server's links on a star: keeps the compiled solver's arrays and its timer."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from math import inf
from operator import attrgetter
from typing import Any

import numpy as np

from mpfl_sim.base.compiled import bound
from mpfl_sim.base.looping_rate import Trace
from mpfl_sim.network.clock import TIE, Clock, Timer
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.layout import Playback
from mpfl_sim.network.message import Flow
from mpfl_sim.network.water_level import ADD, FINISH, FLOW, LINK, REMOVE, RESIZE, TREES, act

_MOST_CHANGES = 50_000  # of traces, to catch up with in one call, which Ctrl-C cannot stop


@lru_cache(maxsize=4)
def _segments(traces: tuple[Trace, ...]) -> tuple[np.ndarray, dict[Trace, int]]:
    """The traces side by side, and where each begins. The trials of a run share them."""
    tables = [np.array([(*trace.starts, trace.period_s), (*trace.rates, 0.0), trace.before]) for trace in traces]
    firsts = np.cumsum([0, *(table.shape[1] for table in tables)]).tolist()
    return np.hstack([np.empty((3, 0)), *tables]), dict(zip(traces, firsts, strict=False))


class Hub:
    """A flow's `links` are its access link and the hub's. It follows the traces of access links by itself."""

    follows_traces = True

    def __init__(self, clock: Clock, conditions: Conditions, link: int, done: Callable[[Any], None]) -> None:
        self._clock, self._link, self._done = clock, link, done
        self._capacities, self._traces = conditions.capacities, conditions.traces
        self._timer = Timer(clock, self._finish)
        self._state = np.zeros(1, LINK)
        self._state["capacity"] = self._capacities[link]
        traces = dict.fromkeys(playback.trace for playback in conditions.layout.traces.values())
        self._segments, self._firsts = _segments(tuple(traces))
        self._stride = _MOST_CHANGES * min((trace.period_s / len(trace.rates) for trace in traces), default=inf)
        self._flows, self._trees = np.zeros(0, FLOW), np.empty((len(TREES), 0))
        self._free: list[int] = []
        self._active: dict[int, tuple[int, Flow]] = {}  # by slot, each with its place in the order of starting
        self._by_access: defaultdict[int, list[Flow]] = defaultdict(list)
        self._started = count()
        self._grow()
        self._solve = bound(act, self._flows, self._state, self._trees, self._segments, 0.0, ADD, 0, 0.0, 0.0)

    def _grow(self) -> None:
        old, slots = len(self._flows), max(2 * len(self._flows), 8)
        self._flows = np.append(self._flows, np.zeros(slots - old, FLOW))
        levels = [np.pad(self._trees[:, old:], ((0, 0), (0, slots - old)), constant_values=inf)]
        while levels[0].shape[1] > 1:
            levels.insert(0, np.minimum(levels[0][:, ::2], levels[0][:, 1::2]))
        self._trees = np.hstack([levels[0], *levels])
        self._free += reversed(range(old, slots))

    def _act(self, action: int, slot: int = -1, amount: float = 0.0, limit: float = inf) -> int:
        now = self._clock.now
        due, slot = self._solve(self._flows, self._state, self._trees, self._segments, now, action, slot, amount, limit)
        if self._traces and due < inf:
            due = min(due, now + self._stride / (len(self._active) or 1))
        self._timer.set(due)
        return slot

    def add(self, flow: Flow) -> None:
        flows = self._by_access[access := flow.links[0]]
        flows.append(flow)
        if len(flows) > 1:
            self._share(access)
        else:
            self._admit(flow, self._capacities[access], 1.0)

    def remove(self, flow: Flow) -> float:
        self._withdraw(flow)
        self._leave(flow)
        return flow.size

    def capacity_changed(self, link: int) -> None:
        if link == self._link:
            self._act(RESIZE, amount=self._capacities[link])
        elif self._by_access.get(link):
            self._share(link)

    def _share(self, access: int) -> None:
        """The flows on an access link get equal shares of it. What one's own limit leaves goes to the others."""
        flows, room = self._by_access[access], self._capacities[access]
        for place, flow in enumerate(sorted(flows, key=attrgetter("limit"))):
            if flow.handle is not None:
                self._withdraw(flow)
            self._admit(flow, fair := room / (len(flows) - place), 1 / len(flows))
            room -= min(flow.limit, fair) if room < inf else 0

    def _admit(self, flow: Flow, rate: float, share: float) -> None:
        """The flow may have this `rate` of its access link, or this `share` of that link's trace."""
        if not self._free:
            self._grow()
        flow.handle = slot = self._free.pop()
        self._active[slot] = next(self._started), flow
        if playback := self._traces.get(flow.links[0]):
            self._follow(self._flows[slot], playback, share)
        self._act(ADD, slot, flow.size, flow.limit if playback or flow.limit < rate else rate)

    def _follow(self, record: np.void, playback: Playback, share: float) -> None:
        trace, first = playback.trace, self._firsts[playback.trace]
        record["loop"], segment = trace.locate(self._clock.now + playback.offset_s)
        record["first"], record["segment"], record["last"] = first, first + segment, first + len(trace.rates)
        record["offset"], record["share"] = playback.offset_s, share

    def _withdraw(self, flow: Flow) -> None:
        slot, flow.handle = self._act(REMOVE, flow.handle), None
        flow.size = float(self._flows["left"][slot])
        self._free.append(slot)
        del self._active[slot]

    def _finish(self) -> None:
        finished, instant_ends = [], self._clock.now * (1 + TIE)
        while (slot := self._act(FINISH)) >= 0:
            self._free.append(slot)
            finished.append(started_flow := self._active.pop(slot))
            self._leave(started_flow[1])
            if self._timer.due > instant_ends:
                break
        finished.sort()
        for _, flow in finished:
            self._done(flow)

    def _leave(self, flow: Flow) -> None:
        others, flow.handle = self._by_access[flow.links[0]], None
        others.remove(flow)
        if others:
            self._share(flow.links[0])
