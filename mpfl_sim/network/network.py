"""Messages on their way: each gets a route, or waits for one, and a transport carries it."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from mpfl_sim.base.timeline import ARRIVED, DROPPED, SENT, Recorder
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.layout import Layout
from mpfl_sim.network.message import Channel, Message, Route
from mpfl_sim.network.transport import Deliver, Transport

Carrier = Callable[[Clock, Conditions, Recorder, Deliver, Deliver], Transport]


class Network:
    def __init__(self, clock: Clock, layout: Layout, recorder: Recorder, carrier: Carrier | None = None) -> None:
        """`carrier` makes the transport, in place of the layout's own."""
        self.clock, self.layout, self.recorder = clock, layout, recorder
        self._record = recorder.record
        self.conditions = Conditions(clock, layout, lambda link: self.transport.capacity_changed(link))
        self.transport: Transport = (carrier or resolve_name(layout.transport.home))(
            clock, self.conditions, recorder, self._deliver, self._relaunch
        )
        self.channels: list[Channel] = []
        self.moving: dict[Message, float] = {}  # each with the one-way latencies that it has met
        self.parked: list[Message] = []  # waiting for any route

    def channel(self, source: int, target: int, deliver: Deliver) -> Channel:
        ends = self.layout.nodes[source].latency, self.layout.nodes[target].latency
        steady = sum(end.value for end in ends if not end.draws)
        self.channels.append(Channel(source, target, deliver, steady, tuple(end.draws for end in ends if end.draws)))
        return self.channels[-1]

    def send(self, channel: Channel, size: float, content: Any) -> Message:
        self._record(SENT, channel.source, channel.target, 0, 0.0, size)
        message = Message(channel, size, content, now := self.clock.now)
        if (precedent := channel.precedent) is None:
            self._launch(message)
        else:
            message.route, self.moving[message] = precedent.route, precedent.latency
            self.clock.put(now + (precedent.arrived_at - precedent.sent_at), self._deliver, message)
        return message

    def abandon(self, message: Message) -> None:
        """If it is still on its way, it will never arrive, and from now on takes no bandwidth."""
        message.abandoned = True
        if message in self.moving:
            del self.moving[message]
            self.transport.abandon(message)
        elif message in self.parked:
            self.parked.remove(message)
        else:
            return
        self._record(DROPPED, message.channel.source, message.channel.target, size=message.bytes)

    def time_once(self, channel: Channel) -> None:
        """For a channel whose messages are all alike and meet the same traffic: only the first needs the transport."""
        deliver = channel.deliver

        def first(message: Message) -> None:
            channel.precedent, channel.deliver = message, deliver
            deliver(message)

        channel.deliver = first

    def _launch(self, message: Message) -> None:
        channel, conditions = message.channel, self.conditions
        if conditions.gone and not conditions.gone.isdisjoint((channel.source, channel.target)):
            self._record(DROPPED, channel.source, channel.target, size=message.bytes)
            return
        if (route := channel.route or self._find_route(channel)) is None:
            self.parked.append(message)
            return
        if conditions.overrides:
            latency = conditions.latency(channel.source) + conditions.latency(channel.target) + route.latency
        else:
            latency = channel.latency + route.latency
            for draws in channel.jitter:
                latency += next(draws)
        message.route = route
        self.moving[message] = message.latency = message.latency + latency
        self.transport.carry(message, latency)

    def _relaunch(self, message: Message) -> None:
        if not message.abandoned:
            del self.moving[message]
            self._launch(message)

    def _find_route(self, channel: Channel) -> Route | None:
        if found := self.conditions.path(channel.source, channel.target):
            latency, links = found
            number = self.recorder.route(channel.source, channel.target, links)
            channel.route = Route(number, latency, links, self.conditions.skew(links))
        return channel.route

    def _deliver(self, message: Message) -> None:
        if message.abandoned:
            return
        message.latency = self.moving.pop(message)  # on any transport, the rest of its time is transfer
        channel, size, message.arrived_at = message.channel, message.bytes, self.clock.now
        overhead = message.wire - size
        self._record(ARRIVED, channel.source, channel.target, message.route.number, message.sent_at, size, overhead)
        channel.deliver(message)

    def reroute(self) -> None:
        """After a change of conditions. What is left of a blocked message sets out again, on its new route."""
        for channel in self.channels:
            channel.route = None
        self.transport.conditions_changed()
        parked, self.parked = self.parked, []
        blocked = [message for message in self.moving if self.conditions.blocks(message)]
        recalled = list(filter(self.transport.recall, blocked))
        for message in parked:
            self._launch(message)
        for message in recalled:
            self._relaunch(message)
