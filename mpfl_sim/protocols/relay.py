"""Relay: each action is forwarded along shortest paths to the players that need it. The iterates are the barrier's."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache

from simpy.events import ProcessGenerator

from mpfl_sim.network.message import Message
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.peers import News, Peer, Peers
from mpfl_sim.protocols.protocol import Setup

# For each player: the neighbours to which it passes an action on, by that action's origin.
Forwarding = list[dict[int, list[int]]]


@lru_cache(maxsize=1)  # the trials mostly share one graph
def plan_forwarding(needs: Callable[[int], list[int]], neighbours: tuple[tuple[int, ...], ...]) -> Forwarding:
    """One tree of fewest hops from each origin, cut back to the players whose cost depends on it."""
    readers: list[set[int]] = [set() for _ in neighbours]
    for player in range(len(neighbours)):
        for origin in needs(player):
            readers[origin].add(player)
    plan: Forwarding = [{} for _ in neighbours]
    for origin, wanted in enumerate(readers):
        parents, frontier, missing = {origin: origin}, deque([origin]), len(wanted)
        while missing:
            node = frontier.popleft()
            for other in neighbours[node]:
                if other not in parents:
                    parents[other] = node
                    frontier.append(other)
                    missing -= other in wanted
        joined = {origin}
        for node in sorted(wanted):
            while node not in joined:
                joined.add(node)
                plan[parents[node]].setdefault(origin, []).append(node)
                node = parents[node]
    return plan


class RelayPeer(Peer):
    def __init__(self, protocol: Peers, index: int, forwarding: dict[int, list[int]]) -> None:
        super().__init__(protocol, index)
        self._forwarding, self._needs = forwarding, set(self.setup.needs(index))

    def play(self) -> ProcessGenerator:
        """Spread our action, wait for those we need, improve ours against them."""
        size, compressed = self.setup.action_sizes[self.index], self.setup.compressed
        while self.version < self.setup.rounds:
            own = compressed(size.next()) if compressed and self.version else size.next()
            self._pass_on(own, News(self.index, self.version, self.clock.now))
            yield from self.gather(len(self._needs))
            yield from self.update()
        yield from self.retire()

    def _pass_on(self, size: float, news: News) -> None:
        for other in self._forwarding.get(news.origin, ()):
            self.send(other, size, news)

    def accept(self, message: Message) -> None:
        origin, version, sent_at, latency = message.content
        if origin in self._forwarding:
            self._pass_on(message.bytes, News(origin, version, sent_at, latency + message.latency))
        if origin in self._needs:
            super().accept(message)


class Relay(Peers):
    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        forwarding = plan_forwarding(setup.needs, tuple(map(tuple, setup.neighbours)))
        targets = (sorted({other for others in plan.values() for other in others}) for plan in forwarding)
        self.start([RelayPeer(self, index, plan) for index, plan in enumerate(forwarding)], targets)
