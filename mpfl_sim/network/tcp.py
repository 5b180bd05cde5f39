"""The `tcp` transport: the ideal one, with each message corrected by its connection's formula."""

from mpfl_sim.base.timeline import Recorder
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.connection import Connection
from mpfl_sim.network.ideal import Ideal
from mpfl_sim.network.linux import REFILL_BYTES
from mpfl_sim.network.message import Message
from mpfl_sim.network.transport import Deliver


class Tcp(Ideal):
    paced = True

    def __init__(
        self, clock: Clock, conditions: Conditions, recorder: Recorder, deliver: Deliver, give_back: Deliver
    ) -> None:
        def arrived(message: Message) -> None:
            message.channel.connection.arrived(clock.now)
            deliver(message)

        super().__init__(clock, conditions, recorder, arrived if conditions.layout.restarts else deliver, give_back)
        self._connections: list[Connection] = []

    def carry(self, message: Message, latency: float) -> None:
        if message.size == message.bytes:  # not yet put into segments
            channel, layout, plan = message.channel, self.layout, message.route.plan or self.plan(message)
            round_trip = 2 * latency + message.route.skew
            if channel.connection is None:
                channel.connection = Connection(layout.window or REFILL_BYTES, layout.restarts, round_trip)
                self._connections.append(channel.connection)
            loss = layout.draw_loss(channel.source, channel.target)
            delay, message.wire, message.limit = channel.connection.carry(
                message.bytes, round_trip, plan.rate, plan.forwarding, loss, self.clock.now
            )
            message.size = message.wire
            latency += delay
        super().carry(message, latency)

    def state(self) -> tuple[float, ...] | None:
        return tuple(value for connection in self._connections for value in connection.state(self.clock.now))
