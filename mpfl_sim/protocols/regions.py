"""Regional servers, each between some players and the server. To the server's schedule, a region is one party."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from simpy.events import ProcessGenerator

from mpfl_sim.base.timeline import COUNTED
from mpfl_sim.network.clock import TIE
from mpfl_sim.network.message import Message
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.node import Node
from mpfl_sim.protocols.protocol import Cycle, Protocol, Region, Setup
from mpfl_sim.protocols.replies import RegionReplies, Replies
from mpfl_sim.protocols.schedules.base import Roster
from mpfl_sim.protocols.server import Served, Server, cycle, last_in


class Bundle(NamedTuple):
    """What a region sends on."""

    sizes: dict[int, float]  # of each player's whole action
    inside: np.ndarray  # the parts of the cycles on the critical path of its barriers
    slowest: int  # the player that held those up for longest


class Bulletin(NamedTuple):
    """What a region is sent."""

    round: int
    sizes: list[float]
    versions: np.ndarray


class RegionalServer(Node):
    def __init__(self, network: Network, region: Region, setup: Setup, lockstep: bool) -> None:
        super().__init__(network, region.node)
        self._region, self._server = region, len(setup.step_times)
        # After the first barrier its players hold the outside actions, and are sent only each other's.
        self._first, self._later = Replies(setup, lockstep), Replies(setup, True, region.players)
        self._barrier = self._publications = 0

    def play(self) -> ProcessGenerator:
        """Send our players' actions on, wait for the outside ones, and hold our barriers against those."""
        players, news = self._region.players, None
        uploads = yield self.receive(len(players))
        lasts = [last_in(uploads)]
        while True:
            self._send_on(uploads, lasts, news)
            (news,) = yield self.receive()
            lasts = []
            while len(lasts) < self._region.rounds:
                self._barrier = len(lasts)
                replies = self._note_inside(uploads) if lasts else self._note_outside(news.content)
                for player in players:
                    self.send(player, replies.size(player), None)
                uploads = yield self.receive(len(players))
                lasts.append(last_in(uploads))

    def _note_outside(self, news: Bulletin) -> Replies:
        self._publications += 1
        versions = news.versions.copy()
        versions[list(self._region.players)] = self._publications  # they have missed only each other's last update
        self._first.adopt(news.sizes, versions)
        return self._first

    def _note_inside(self, uploads: list[Message]) -> Replies:
        for upload in uploads:
            self._later.note(upload.channel.source, upload.content[0])
        return self._later

    def _send_on(self, uploads: list[Message], lasts: list[Message], news: Message | None) -> None:
        """Under compression it sends each player's differences, or its whole action if that is smaller."""
        sizes = {upload.channel.source: upload.content[0] for upload in uploads}
        size = sum(max(each.bytes, min(len(lasts) * each.bytes, each.content[0])) for each in uploads)
        cycles, held = np.array([cycle(self.network, last) for last in lasts]), dict.fromkeys(sizes, 0.0)
        for last, seconds in zip(lasts, cycles.sum(axis=1).tolist(), strict=True):
            held[last.channel.source] += seconds
        longest = max(held.values()) - TIE * self.clock.now * len(lasts)
        slowest = max(last.channel.source for last in lasts if held[last.channel.source] >= longest)
        self.send(self._server, size, (Bundle(sizes, cycles.sum(axis=0), slowest), news, 0.0, 0.0))

    def state(self) -> tuple[float, ...]:
        return *super().state(), self._barrier


class HeadServer(Server):
    """Its parties are the regions and the players outside them."""

    def __init__(self, protocol: Protocol) -> None:
        super().__init__(protocol)
        setup, parents = protocol.setup, protocol.setup.parents
        self._regions = {region.node: region for region in setup.regions}
        self._parties = [player for player, parent in enumerate(parents) if parent == self.index] + list(self._regions)
        numbers = {node: party for party, node in enumerate(self._parties)}
        self.party = numbers | {player: numbers[parent] for player, parent in enumerate(parents) if parent in numbers}
        self.roster, self.needed = Roster(len(numbers), set(), self.roster.rng), len(numbers)
        self._replies = RegionReplies(setup, in_step(setup))

    def _count(self, message: Message) -> None:
        if (region := self._regions.get(message.channel.source)) is None:
            super()._count(message)
            return
        bundle, news, *_ = message.content
        for player, size in bundle.sizes.items():
            for _ in range(region.rounds if news else 1):
                self._replies.note(player, size)
                if news:
                    self.record(COUNTED, player, 0, self._protocol.round - news.content.round)

    def _closer(self, upload: Message) -> int:
        return upload.content[0].slowest if upload.channel.source in self._regions else upload.channel.source

    def _cycle(self, upload: Message) -> Cycle:
        outside = super()._cycle(upload)
        return tuple(upload.content[0].inside + outside) if upload.channel.source in self._regions else outside

    def _answer(self, party: int) -> None:
        node, replies = self._parties[party], self._replies
        if node in self._regions:
            self.send(
                node, replies.size(node), Bulletin(self.roster.round, list(replies.sizes), replies.versions.copy())
            )
        else:
            super()._answer(node)


def in_step(setup: Setup) -> bool:
    """Whether each publication holds exactly one new update from every player."""
    parties = setup.parents.count(len(setup.step_times)) + len(setup.regions)
    return setup.schedule.in_lockstep(parties) and all(region.rounds == 1 for region in setup.regions)


class Regional(Served):
    _server = HeadServer

    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        self._away: Counter[int] = Counter()  # the absences in each party

    def _between(self) -> list[Node]:
        setup, lockstep = self.setup, in_step(self.setup)
        return [RegionalServer(self.network, region, setup, lockstep) for region in setup.regions]

    def set_online(self, player: int, online: bool) -> None:
        """A region cannot answer while any of its players is away."""
        party, offline = self.server.party[player], self.server.roster.offline
        self._away[party] += -1 if online else 1
        (offline.add if self._away[party] else offline.discard)(party)
        super().set_online(player, online)
