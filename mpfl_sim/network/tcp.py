"""The formula of the `tcp` transport: the ideal one, with each message put through its connection's arithmetic."""

from pkgutil import resolve_name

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
        self._hand_on = deliver
        super().__init__(clock, conditions, recorder, self.drained, give_back)
        self._connections: list[Connection] = []
        self._connect: type[Connection] = resolve_name(self.layout.control.formula)

    def carry(self, message: Message, latency: float) -> None:
        fresh = message.wire == message.bytes  # and not sent again on another route
        super().carry(message, latency + self.segment(message, latency) if fresh else latency)

    def segment(self, message: Message, latency: float) -> float:
        """Give a message its bytes on the wire and the limit on its rate, and return its stalls."""
        channel, layout, plan = message.channel, self.layout, message.route.plan or self.plan(message)
        round_trip = 2 * latency + message.route.skew
        if channel.connection is None:
            channel.connection = self._connect(
                layout.window or REFILL_BYTES, layout.restarts, round_trip, layout.streams
            )
            self._connections.append(channel.connection)
        loss = layout.draw_loss(channel.source, channel.target)
        stalls, message.wire, message.limit = channel.connection.carry(
            message.bytes, round_trip, plan.rate, plan.forwarding, loss, self.clock.now
        )
        message.size = message.wire
        return stalls

    def drained(self, message: Message) -> None:
        if not message.abandoned:
            message.channel.connection.arrived(self.clock.now)
            self._hand_on(message)

    def abandon(self, message: Message) -> None:
        super().abandon(message)
        message.channel.connection = None

    def state(self) -> tuple[float, ...] | None:
        return tuple(value for connection in self._connections for value in connection.state(self.clock.now))
