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
from mpfl_sim.protocols.replies import Formed, Replies
from mpfl_sim.protocols.schedules.base import Roster
from mpfl_sim.protocols.server import Served, Server, cycle, last_in, replies_of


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
    whole: bool  # whether it is a sum or a model, and the region had missed the last


class RegionalServer(Node):
    def __init__(self, network: Network, region: Region, setup: Setup) -> None:
        super().__init__(network, region.node)
        self._region, self._server, self._setup = region, len(setup.step_times), setup
        # After the first barrier its players hold the outside actions, and are sent only each other's.
        self._first = replies_of(self, setup, setup.in_step)
        self._later = self._first if setup.formed else Replies(setup, True, region.players)
        if not setup.formed:
            self._later.adopt([0.0] * self._server, self._later.versions)
        self._barrier = self._barriers = self._publications = 0

    def play(self) -> ProcessGenerator:
        """Send our players' actions on, wait for the outside ones, and hold our barriers against those."""
        players = self._region.players
        uploads: list[Message] = []
        if not self._setup.schedule.places:  # a server that draws knows where each starts
            uploads = yield self.receive(len(players))
            self._send_on(uploads, [last_in(uploads)], None)
        while True:
            (news,) = yield self.receive()
            lasts: list[Message] = []
            while len(lasts) < self._region.rounds:
                self._barrier, self._barriers = len(lasts), self._barriers + 1
                replies = self._note_inside(uploads) if lasts else self._note_outside(news.content)
                for player in players:
                    self.send(player, replies.size(player, self._barriers), None)
                uploads = yield self.receive(len(players))
                lasts.append(last_in(uploads))
            self._send_on(uploads, lasts, news)

    def _note_outside(self, news: Bulletin) -> Replies:
        self._publications += 1
        versions = news.versions.copy()
        versions[list(self._region.players)] = self._publications  # they have missed only each other's last update
        self._first.adopt(news.sizes, versions)
        for player in self._region.players if news.whole else ():
            self._first.forget(player)
        return self._first

    def _note_inside(self, uploads: list[Message]) -> Replies:
        for upload in uploads:
            self._later.note(upload.channel.source, upload.content[0])
        return self._later

    def _send_on(self, uploads: list[Message], lasts: list[Message], news: Message | None) -> None:
        """A shared model goes as one. Otherwise each player's differences do, or its action if that is smaller."""
        sizes = {upload.channel.source: upload.content[0] for upload in uploads}
        if self._setup.sends == "model":
            size = max(each.bytes for each in uploads)
        else:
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
        self._party = numbers | {player: numbers[parent] for player, parent in enumerate(parents) if parent in numbers}
        self.roster, self.needed = Roster(len(numbers), set(), self.roster.rng), len(numbers)

    def party_of(self, node: int) -> int:
        return self._party[node]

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
        node, replies, round = self._parties[party], self._replies, self.roster.round
        if node in self._regions:
            whole = isinstance(replies, Formed) and not replies.holds(node, round)
            self.send(
                node, replies.size(node, round), Bulletin(round, list(replies.sizes), replies.versions.copy(), whole)
            )
        else:
            super()._answer(node)


class Regional(Served):
    _server = HeadServer

    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        self._away: Counter[int] = Counter()  # the absences in each party

    def _between(self) -> list[Node]:
        return [RegionalServer(self.network, region, self.setup) for region in self.setup.regions]

    def set_online(self, player: int, online: bool) -> None:
        """A region cannot answer while any of its players is away."""
        party, offline = self.server.party_of(player), self.server.roster.offline
        self._away[party] += -1 if online else 1
        (offline.add if self._away[party] else offline.discard)(party)
        super().set_online(player, online)
