"""A barrier whose players compute while their last action is still on its way."""

from simpy.events import ProcessGenerator

from mpfl_sim.network.clock import TIE
from mpfl_sim.network.message import Message
from mpfl_sim.protocols.protocol import Cycle, Protocol
from mpfl_sim.protocols.server import Client, Served, Server


class EagerClient(Client):
    def play(self) -> ProcessGenerator:
        """Update p + 1 works from publication p − 1. The first two both work from publication 0."""
        self.upload(None)
        (others,) = yield self.receive()
        yield self.improve()
        self.upload(others)
        while True:
            yield self.improve()
            self.upload(others)
            (others,) = yield self.receive()

    def take(self) -> list[Message]:
        """A later publication stays for the next update."""
        return [self.inbox.pop(0)]


class OverlapServer(Server):
    """A quick player's next action may come before this round has ended, and then waits for its own."""

    def __init__(self, protocol: Protocol) -> None:
        super().__init__(protocol)
        self._current: dict[int, Message] = {}
        self._previous: dict[int, Message] = {}
        self._early: list[Message] = []

    def accept(self, message: Message) -> None:
        if self._current.setdefault(message.channel.source, message) is message:
            super().accept(message)
        else:
            self._early.append(message)

    def _publish(self, arrivals: list[Message], decided_at: float) -> None:
        super()._publish(arrivals, decided_at)
        early, self._early, self._previous, self._current = self._early, [], self._current, {}
        for message in early:
            self.accept(message)

    def _cycle(self, upload: Message) -> Cycle:
        """Only what the upload really waited for is on the critical path. The rest was hidden behind it."""
        (_, reply, compute, overhead), before = upload.content, self._previous.get(upload.channel.source)
        if before is None or (earlier_reply := before.content[1]) is None:
            return super()._cycle(upload)
        if _queued(upload, before):
            return 0.0, self._seconds(upload, before), 0.0, 0.0
        if reply.arrived_at < before.sent_at * (1 - TIE):
            return 0.0, 0.0, compute, overhead
        if reply is not earlier_reply and _queued(reply, earlier_reply):
            return 0.0, self._seconds(reply, earlier_reply), 0.0, 0.0
        return super()._cycle(upload)

    def _seconds(self, message: Message, ahead: Message) -> float:
        ends = [message.channel.source, message.channel.target]
        return self.network.conditions.time_online(ends, ahead.arrived_at, message.arrived_at)

    def state(self) -> tuple[float, ...]:
        return *super().state(), len(self._early), *(message.channel.source for message in self._early)


def _queued(message: Message, ahead: Message) -> bool:
    return message.sent_at + message.latency < ahead.arrived_at * (1 - TIE)


class Overlapping(Served):
    _client, _server = EagerClient, OverlapServer
