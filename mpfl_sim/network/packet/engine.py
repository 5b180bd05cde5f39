"""Keeps the compiled loop's tables, and runs it in the gaps of SimPy's agenda."""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil, inf

import numpy as np

from mpfl_sim.base.compiled import bound
from mpfl_sim.base.looping_rate import Trace
from mpfl_sim.network.clock import Clock, Timer
from mpfl_sim.network.controls import ControlKind
from mpfl_sim.network.layout import Playback
from mpfl_sim.network.linux import BURST_SEGMENTS, INITIAL_WINDOW
from mpfl_sim.network.packet import tables
from mpfl_sim.network.packet.congestion import state_of
from mpfl_sim.network.packet.fields import TICK_S
from mpfl_sim.network.packet.loop import SHORT_OF_ROWS, advance
from mpfl_sim.network.packet.snapshot import glance, snapshot
from mpfl_sim.network.packet.tables import NO_LIMIT, NONE, Tables

_NO_ORDERS = np.zeros(0, tables.ORDER)
_POOLED = {tables.PACKETS: "packets", tables.SEGMENTS: "segments", tables.MESSAGES: "messages"}
# What each takes of one core: a segment, a step of the loop, an order, and describing a row in a snapshot.
_PACKET_S, _STEP_S, _ORDER_S, _SNAPSHOT_S = 25e-9, 70e-9, 35e-6, 15e-6
# Once the unacknowledged segments outgrow the processor's cache, each takes longer, by so much for each one beyond.
_CACHED_SEGMENTS, _CROWDING_S, _MOST_CROWDING_S = 16_000, 10e-12, 400e-9


def whole_ticks(seconds: float) -> float:
    """Rounded up, but for what is only round-off."""
    return ceil(seconds / TICK_S - 1 / 16) * TICK_S


@cache
def _compiled_loop(control: str) -> Callable[[Tables, np.ndarray, float, float], float]:
    return bound(advance, tables.empty(control, *state_of(control)), _NO_ORDERS, 0.0, 0.0)


class Engine:
    """A node can send only when something on the agenda is due, or a message arrives. So the loop runs ahead to
    the first of those, and no further.
    """

    def __init__(self, clock: Clock, control: ControlKind, arrived: Callable[[int], None]) -> None:
        """`arrived` is called with the flow, for each message."""
        self._clock, self._timer, self._control, self._arrived = clock, Timer(clock, self._wake), control, arrived
        self.net = tables.empty(control.name, *state_of(control.name))
        self._take_columns()
        self.status = self.net.status[0]
        self.status["reserve"] = 2 * (BURST_SEGMENTS + INITIAL_WINDOW)  # a paced sender's most, whatever its window
        self._used = dict.fromkeys(("links", "steps", "hops", "routes"), 0)
        self._traces: dict[Trace, int] = {}  # where each one's steps start
        self._orders: list[tuple[float, int, int]] = []
        self._ordered = self._packets = 0
        self._crowding_s = 0.0
        self._due = inf  # when a message has arrived, or else the loop's next alarm

    def _take_columns(self) -> None:
        """Those that each message reads. Finding one by its name takes longer than reading it."""
        links, status = self.net.links, self.net.status
        self._queue_counts, self._overheads = links["counts"], self.net.senders["overhead"]
        self._finished_messages, self._finished_flows = self.net.receivers["finished"], status["finished"]

    def _resize(self, name: str, rows: int, fill: int = 0) -> None:
        old = getattr(self.net, name)
        if rows > len(old):
            new = np.zeros((max(rows, 2 * len(old), 16), *old.shape[1:]), old.dtype)
            new[: len(old)] = old
            if fill:
                new[len(old) :] = fill
            self.net = self.net._replace(**{name: new})
            self._take_columns()

    def _add_rows(self, name: str, count: int) -> int:
        first = self._used[name]
        self._used[name] += count
        if first + count > len(getattr(self.net, name)):
            self._resize(name, first + count)
            links, hops, flows = len(self.net.links), len(self.net.hops), len(self.net.routes)
            for by_flow in ("senders", "receivers", "finished"):
                self._resize(by_flow, flows)
            self._resize("places", max(links, hops, flows), NONE)
            self._resize("alarms", links + hops + 3 * flows)
        return first

    def _refill_pools(self) -> None:
        for which, name in _POOLED.items():
            pool, before = self.net.pools[which], len(getattr(self.net, name))
            wanted = 1 if which == tables.MESSAGES else self.status["reserve"]
            if pool["free"] < wanted:
                self._resize(name, before + wanted)
                following = getattr(self.net, name)["next"]
                following[before:] = np.arange(before + 1, len(following) + 1)
                following[-1], pool["first"] = pool["first"], before
                pool["free"] += len(following) - before

    def add_link(self, playback: Playback | None) -> int:
        """A link has no rate until one is ordered."""
        trace = playback.trace if playback else None
        if trace and trace not in self._traces:
            self._traces[trace] = start = self._add_rows("steps", len(trace.starts))
            steps = self.net.steps[start : start + len(trace.starts)]
            steps["start"], steps["rate"] = trace.starts, trace.rates
        number = self._add_rows("links", 1)
        link = self.net.links[number]
        link["first"] = NONE
        if playback and trace:
            link["trace_start"], link["trace_end"] = self._traces[trace], self._traces[trace] + len(trace.starts)
            link["trace_period"], link["trace_offset"] = trace.period_s, playback.offset_s
        return number

    def add_connections(self, count: int, buffer: float, refill: float, restarts: bool) -> tuple[range, range]:
        """Return their flows in one direction, and in the other."""
        first = self._add_rows("routes", 2 * count)
        senders = self.net.senders[first : (end := first + 2 * count)]
        senders["buffer"], senders["refill"] = buffer, refill
        senders["restarts"], senders["rate_based"] = restarts, self._control.rate_based
        return range(first, end, 2), range(first + 1, end, 2)

    def set_route(self, flows: range, links: Sequence[int], queues: Sequence[int | None]) -> slice:
        """Return the new route's hops, which these flows share. Packets on their way keep to the old one."""
        first = self._add_rows("hops", len(links))
        rows = slice(first, first + len(links))
        hops = self.net.hops[rows]
        hops["link"], hops["next"], hops["first"] = links, [*range(first + 1, rows.stop), NONE], NONE
        held = queues.count(None)  # these come first
        hops["limit"] = [queue or NO_LIMIT for queue in queues]
        if held:
            hops["holds"][held - 1] = True
        routes = self.net.routes[flows.start : flows.stop : flows.step]
        routes["first_hop"], routes["held"] = first, held > 0
        return rows

    def take_overhead(self, flow: int) -> float:
        """The bytes of headers and of segments sent again, since this was last asked."""
        overhead, self._overheads[flow] = self._overheads.item(flow), 0.0
        return overhead

    def take_queue_counts(self, link: int) -> tuple[int, int, float, float] | None:
        """Since this was last asked: the packets passed and dropped, and their total and longest wait."""
        taken, self._queue_counts[link] = self._queue_counts.item(link), (0, 0, 0.0, 0.0)
        return taken if taken[0] or taken[1] else None

    def order(self, kind: int, subject: int, value: float = 0.0) -> None:
        self._orders.append((value, kind, subject))
        self._ordered += 1
        self._timer.set(self._clock.now)

    @property
    def work_s(self) -> float:
        """What has been simulated so far, in seconds of one core. It is counted, so it is the same on any machine."""
        loop_s = self.status["packets"] * _PACKET_S + self.status["steps"] * _STEP_S
        return float(self._control.work * loop_s + self._crowding_s + self._ordered * _ORDER_S)

    def worth_a_snapshot(self) -> bool:
        """Whether that would cost little beside the packets simulated so far."""
        in_use = len(self.net.packets) + len(self.net.segments) - self.net.pools["free"][: tables.MESSAGES].sum()
        return bool(self.work_s >= 15 * _SNAPSHOT_S * in_use)

    def glance(self) -> int:
        return glance(self.net, self._control.name)

    def state(self, flows: list[int]) -> tuple[float, ...]:
        pending = (value for order in self._orders for value in order)
        return *snapshot(self.net, self._control.name, flows, whole_ticks(self._clock.now)), *pending

    def _wake(self) -> None:
        now = whole_ticks(self._clock.now)
        if self._finished_flows.item() and self._due <= now:
            self._deliver()
        self._run(now)

    def _deliver(self) -> None:
        arrived = []
        for flow in self.net.finished[: self._finished_flows.item()].tolist():
            arrived += [flow] * self._finished_messages.item(flow)
            self._finished_messages[flow] = 0
        self._finished_flows[0] = 0
        for flow in arrived:
            self._arrived(flow)

    def _count_crowding(self) -> None:
        before, self._packets = self._packets, int(self.status["packets"])
        beyond = len(self.net.segments) - int(self.net.pools["free"][tables.SEGMENTS]) - _CACHED_SEGMENTS
        self._crowding_s += (self._packets - before) * min(max(beyond, 0) * _CROWDING_S, _MOST_CROWDING_S)

    def _run(self, start: float) -> None:
        horizon, orders = self._clock.peek(), _NO_ORDERS
        until = max(start, whole_ticks(horizon) - TICK_S) if horizon < inf else inf
        if self._orders:
            orders, self._orders = np.array(self._orders, tables.ORDER), []
        while (due := _compiled_loop(self._control.name)(self.net, orders, start, until)) == SHORT_OF_ROWS:
            self._refill_pools()
        if len(self.net.segments) > _CACHED_SEGMENTS:
            self._count_crowding()
        self._due = due
        if due < inf:
            self._timer.set(due)
