"""The `packet` transport: gives the engine this network's links and connections, and hands back what arrives."""

from dataclasses import dataclass, field

from mpfl_sim.base.streams import stream
from mpfl_sim.base.timeline import Recorder
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.linux import REFILL_BYTES, SEND_BUFFER_BYTES
from mpfl_sim.network.message import Message
from mpfl_sim.network.packet.engine import Engine, whole_ticks
from mpfl_sim.network.packet.tables import CLOSE, FOLLOW_TRACE, OPEN, SET_RATE, WRITE
from mpfl_sim.network.transport import Deliver, Transport


@dataclass(slots=True, eq=False)
class Direction:
    """One direction of the connections between two nodes. Each carries an equal part of every message."""

    source: int
    target: int
    flows: range  # the engine's, one for each stream
    ahead: list[int]  # each stream's parts that are in, of the messages that are not
    opposite: "Direction" = field(init=False)
    links: tuple[int, ...] = ()
    hops: slice = field(init=False)
    delays: tuple[float, ...] = ()  # of the hops
    timed_for: object = None  # the route and latency of the message that these were set for
    held_in_core: bool = False  # whether its second link stands for its host's interface
    loss: float = 0.0
    seeded: bool = False
    carrying: list[tuple[Message, float]] = field(default_factory=list)  # in order, each with its latency


class Packets(Transport):
    def __init__(self, clock: Clock, conditions: Conditions, recorder: Recorder, *handlers: Deliver) -> None:
        super().__init__(clock, conditions, recorder, *handlers)
        self.engine = Engine(clock, self.layout.control, self._part_arrived)
        self.flows: dict[tuple[int, int], Direction] = {}
        self._streams: dict[int, tuple[Direction, int]] = {}  # by the engine's flow
        self.links: dict[int, int] = {}  # the engine's number for each link in use

    def carry(self, message: Message, latency: float) -> None:
        channel, conditions = message.channel, self.conditions
        flow = self.flows.get((channel.source, channel.target)) or self._connect(channel.source, channel.target)
        if flow.timed_for != (message.route, latency):
            self._lay_routes(flow, message, latency)
        for link in (flow.links[0], flow.links[-1]):
            if conditions.access[link].draws:
                conditions.enter(link)
                conditions.leave(link)
        loss = self.layout.draw_loss(flow.source, flow.target)
        for direction in (flow, flow.opposite):
            if loss != direction.loss:
                self._set_loss(direction, loss)
        flow.carrying.append((message, latency))
        for number in flow.flows:
            self.engine.order(WRITE, number, message.size / len(flow.flows))

    def _connect(self, source: int, target: int) -> Direction:
        window, count = self.layout.window, self.layout.streams
        buffer = window or SEND_BUFFER_BYTES, window or REFILL_BYTES
        out, home = self.engine.add_connections(count, *buffer, self.layout.restarts)
        there, back = Direction(source, target, out, [0] * count), Direction(target, source, home, [0] * count)
        there.opposite, back.opposite = back, there
        for flow in (there, back):
            self.flows[flow.source, flow.target] = flow
            self._streams |= {number: (flow, place) for place, number in enumerate(flow.flows)}
        return there

    def _lay_routes(self, flow: Direction, message: Message, latency: float) -> None:
        """The messages ahead of this one follow it, as they share its connection. So do the acknowledgements."""
        route, back, new = message.route, flow.opposite, not flow.links
        access = max(latency - route.latency, 0.0)
        if route.links != flow.links:
            self._set_links(flow, route.links)
            for earlier, _ in flow.carrying:
                earlier.route = route
        self._set_delays(flow, access)
        flow.timed_for = route, latency
        if not back.carrying and (found := self.conditions.path(back.source, back.target)):
            if found[1] != back.links:
                self._set_links(back, found[1])
            self._set_delays(back, access)
        for number in (*flow.flows, *back.flows) if new else ():
            self.engine.order(OPEN, number, sum(flow.delays + back.delays))

    def _set_links(self, flow: Direction, links: tuple[int, ...]) -> None:
        for link in links:
            if link not in self.links:
                playback = None if self.layout.owner(link) is None else self.conditions.access[link].trace
                self.links[link] = self.engine.add_link(playback)
                self.capacity_changed(link)
        queues = self.layout.queues(links)
        flow.hops = self.engine.set_route(flow.flows, [self.links[link] for link in links], queues)
        flow.links, flow.delays, flow.held_in_core = links, (), queues[1] is None

    def _set_delays(self, flow: Direction, access: float) -> None:
        """Each link's latency follows it. The two ends share theirs as they typically do."""
        ends = [self.conditions.typical_latency(node) for node in (flow.source, flow.target)]
        first = access * ends[0] / sum(ends) if sum(ends) else access
        delays = [first, *map(self.conditions.core_latency, flow.links[1:-1]), max(access - first, 0.0)]
        if flow.held_in_core:  # no latency lies between a socket and its interface
            delays[:2] = 0.0, first + delays[1]
        if (ticks := tuple(map(whole_ticks, delays))) != flow.delays:
            self.engine.net.hops["delay"][flow.hops] = flow.delays = ticks
            flow.timed_for = None

    def _set_loss(self, flow: Direction, loss: float) -> None:
        routes = self.engine.net.routes[flow.flows.start : flow.flows.stop : flow.flows.step]
        if not flow.seeded:
            purpose = f"loss towards {flow.target} from {self.clock.now}"
            rng = stream(*self.layout.seed_and_trial, flow.source, purpose)
            routes["random"] = rng.integers(2**63, size=len(routes))
        flow.loss, flow.seeded, routes["loss"] = loss, True, loss

    def _part_arrived(self, number: int) -> None:
        flow, place = self._streams[number]
        flow.ahead[place] += 1
        if all(flow.ahead):
            flow.ahead = [count - 1 for count in flow.ahead]
            self._arrived(flow)

    def _arrived(self, flow: Direction) -> None:
        if not flow.carrying:  # its connection was cut at this very instant
            return
        message, _ = flow.carrying.pop(0)
        message.wire += sum(map(self.engine.take_overhead, flow.flows))
        for link in flow.links:
            if counts := self.engine.take_queue_counts(self.links[link]):
                self.recorder.queue(link, *counts)
        self.deliver(message)

    def capacity_changed(self, link: int) -> None:
        if link in self.links:
            kind = FOLLOW_TRACE if link in self.conditions.traces else SET_RATE
            self.engine.order(kind, self.links[link], self.conditions.capacities[link])

    def conditions_changed(self) -> None:
        """A connection that is cut is closed. What is left of its messages goes on a new one."""
        blocks, gone = self.conditions.blocks, self.conditions.gone
        cut = [flow for flow in self.flows.values() if flow.target in gone or any(blocks(m) for m, _ in flow.carrying)]
        self._cut(cut)

    def abandon(self, message: Message) -> None:
        if flow := self.flows.get((message.channel.source, message.channel.target)):
            self._cut([flow])

    def _cut(self, cut: list[Direction]) -> None:
        closed = list(dict.fromkeys(direction for flow in cut for direction in (flow, flow.opposite)))
        for flow in closed:
            del self.flows[flow.source, flow.target]
            self._close(flow)
        for flow in closed:
            carrying, flow.carrying = flow.carrying, []
            for message, latency in carrying:
                if not (message.abandoned or self.conditions.blocks(message)):
                    self.carry(message, latency)

    def _close(self, flow: Direction) -> None:
        """Leave of each message what has not arrived in order."""
        left, received = [message.size for message, _ in flow.carrying], self.engine.net.receivers["bytes"]
        for number, ahead in zip(flow.flows, flow.ahead, strict=True):
            self.engine.order(CLOSE, number)
            for place, (message, _) in enumerate(flow.carrying[: ahead + 1]):
                left[place] -= message.size / len(flow.flows) if place < ahead else received.item(number)
        for (message, _), size in zip(flow.carrying, left, strict=True):
            message.size = max(size, 0.0)
            message.wire += sum(map(self.engine.take_overhead, flow.flows))

    def recall(self, message: Message) -> bool:
        return True

    @property
    def work_s(self) -> float:
        return self.engine.work_s

    def glance(self) -> int:
        return self.engine.glance()

    def state(self) -> tuple[float, ...] | None:
        if self.layout.lossy or self.conditions.traces or not self.engine.worth_a_snapshot():
            return None
        flows = list(self.flows.values())
        ahead = (count for flow in flows for count in flow.ahead)
        return *self.engine.state([number for flow in flows for number in flow.flows]), *ahead
