"""What the serverless protocols share: channels along a graph's edges, and a count of rounds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from simpy.events import ProcessGenerator

from mpfl_sim.base.timeline import COUNTED, SPENT
from mpfl_sim.network.message import Message, last_of
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.node import Player
from mpfl_sim.protocols.protocol import Cycle, Protocol, Setup


class News(NamedTuple):
    """What a message between peers holds."""

    origin: int
    version: int
    sent_at: float  # by its origin
    latency: float = 0.0  # on earlier hops


# Between messages that arrive together: the one that set out last, then that with the most latency.
_TIE_BREAKS = (lambda message: message.content.sent_at, lambda message: message.content.latency + message.latency)


class Peers(Protocol):
    """Round R ends when the last player has computed its R-th action."""

    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        self.ahead = [0] * len(setup.step_times)  # each player's updates beyond the latest round
        self.behind = set(range(len(self.ahead)))  # those for whom the next one waits

    def start(self, players: Sequence[Player], targets: Iterable[Iterable[int]]) -> None:
        self.players, self.nodes = players, list(players)
        for player, others in zip(players, targets, strict=True):
            for other in others:
                player.connect(players[other])
        self.close_round(0, (0.0, 0.0, 0.0, 0.0))

    def updated(self, player: int, cycle: Cycle) -> None:
        self.ahead[player] += 1
        self.behind.discard(player)
        self.close_if_due(player, cycle)

    def close_if_due(self, closer: int, cycle: Cycle) -> None:
        if not self.behind and not self.finished:
            self.ahead = [max(count - 1, 0) for count in self.ahead]
            self.behind = self.awaited()
            self.close_round(closer, cycle)

    def awaited(self) -> set[int]:
        return {player for player, count in enumerate(self.ahead) if not count}


class Peer(Player):
    """It works through the versions in order, and keeps one that comes early until its turn."""

    def __init__(self, protocol: Peers, index: int) -> None:
        self.protocol, self.setup = protocol, protocol.setup
        work = self.setup.step_times[index], self.setup.overheads[index], self.setup.step_count
        super().__init__(protocol.network, index, *work)
        self.work = self.setup.work
        self._awaited = 0
        self._early: defaultdict[int, list[Message]] = defaultdict(list)
        self._journey = (0.0, 0.0)  # the latency and transfer time of the message last waited for

    def accept(self, message: Message) -> None:
        if message.content.version == self._awaited:
            super().accept(message)
        else:
            self._early[message.content.version].append(message)

    def gather(self, count: int) -> ProcessGenerator:
        """Wait for so many messages of this version."""
        self._journey, waits = (0.0, 0.0), len(self.inbox) < count
        messages = (yield self.receive(count)) if waits else self.take()
        self._awaited += 1
        self.inbox = self._early.pop(self._awaited, [])
        if waits:
            news = (last := last_of(messages, _TIE_BREAKS)).content
            nodes, latency = [news.origin, last.channel.source, self.index], news.latency + last.latency
            seconds = self.network.conditions.time_online(nodes, news.sent_at, last.arrived_at)
            self._journey = latency, max(seconds - latency, 0.0)

    def update(self, age: int = 0) -> ProcessGenerator:
        """Improve our action, which may end a round."""
        yield self.improve(age)
        self.record(COUNTED, self.index)
        # Of those that end together, the last to begin closes the round.
        yield self.yield_turn(-self.duration - self.overhead)
        self.protocol.updated(self.index, (*self._journey, self.duration, self.overhead))

    def retire(self) -> ProcessGenerator:
        """We have had all our rounds. One that ends at this instant still owes nothing to that."""
        yield self.yield_turn()
        self.record(SPENT, self.index)
