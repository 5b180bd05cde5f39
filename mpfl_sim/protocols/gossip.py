"""Gossip: each player keeps an estimate of the joint action, and averages it with its neighbours'."""

from collections.abc import Iterable

from simpy.events import ProcessGenerator

from mpfl_sim.base.timeline import USED
from mpfl_sim.network.message import Message
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.peers import News, Peer, Peers
from mpfl_sim.protocols.protocol import Setup


class GossipPeer(Peer):
    protocol: "Gossip"

    def play(self) -> ProcessGenerator:
        """Send our estimate, wait for the neighbours', improve our own block against their average."""
        while self.version < self.setup.rounds:
            self.spread(self.channels)
            yield from self.gather(len(self.channels))
            for other in self.channels:
                self.record(USED, self.index, other)
            yield from self.update()
        yield from self.retire()

    def spread(self, others: Iterable[int]) -> None:
        whole, compressed = self.protocol.message_sizes()
        news = News(self.index, self.version, self.clock.now)
        for other in others:
            self.send(other, compressed if self.version else whole, news)


class NonBlockingPeer(GossipPeer):
    """Never waits. It keeps one message in flight to each neighbour, so that a slow link builds no queue."""

    protocol: "NonBlockingGossip"

    def play(self) -> ProcessGenerator:
        """Send our estimate, and improve our own block against the latest that we have from each neighbour."""
        heard: dict[int, int] = {}
        in_flight, players = self.protocol.in_flight[self.index], self.protocol.players
        while not self.protocol.finished:
            self.spread(free := [other for other in self.channels if other not in in_flight])
            in_flight.update(free)
            yield self.yield_turn()
            for message in self.take():
                heard[message.content.origin] = message.content.version
                self.record(USED, self.index, message.content.origin)
            yield from self.update(max((players[other].version - seen for other, seen in heard.items()), default=0))

    def accept(self, message: Message) -> None:
        self.inbox.append(message)
        self.protocol.in_flight[message.channel.source].remove(self.index)


class Gossip(Peers):
    peer: type[GossipPeer] = GossipPeer

    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        self._sizes: tuple[float, float] | None = None
        self.start([self.peer(self, index) for index in range(len(setup.neighbours))], setup.neighbours)

    def message_sizes(self) -> tuple[float, float]:
        """An estimate carries every action. Its bytes whole, and compressed."""
        if self._sizes:
            return self._sizes
        wholes = [size.next() for size in self.setup.action_sizes]
        sizes = sum(wholes), sum(map(self.setup.compressed or float, wholes))
        if not any(size.draws for size in self.setup.action_sizes):
            self._sizes = sizes
        return sizes


class NonBlockingGossip(Gossip):
    """A round does not wait for a player that is offline."""

    peer = NonBlockingPeer

    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        self.in_flight: list[set[int]] = [set() for _ in setup.neighbours]

    def awaited(self) -> set[int]:
        return super().awaited() - self.network.conditions.offline

    def set_online(self, player: int, online: bool) -> None:
        super().set_online(player, online)
        # A lead over the slowest player would otherwise end many rounds at once when that one leaves.
        self.ahead = [min(count, 1) for count in self.ahead]
        self.behind = self.awaited()
        self.clock.process(self._excuse(player))

    def _excuse(self, player: int) -> ProcessGenerator:
        yield self.players[player].yield_turn()
        if any(self.ahead):
            self.close_if_due(player, (0.0, 0.0, self.players[player].duration, self.players[player].overhead))
