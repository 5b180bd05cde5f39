"""A server that draws the players who work: a sample for each round, or one for each place that falls free."""

from collections.abc import Callable
from math import inf

from simpy.events import ProcessGenerator

from mpfl_sim.base.lazy import LazyList
from mpfl_sim.base.timeline import GONE
from mpfl_sim.network.clock import TIE, Timer
from mpfl_sim.network.message import Message
from mpfl_sim.protocols.node import Node
from mpfl_sim.protocols.pool import Pool
from mpfl_sim.protocols.protocol import Comings, Protocol
from mpfl_sim.protocols.regions import HeadServer, Regional
from mpfl_sim.protocols.server import Client, Served, Server


class DrawingServer(Server):
    """It sleeps until something could change its mind. A party is at work from its draw until its answer is in."""

    _protocol: "Drawn"

    def __init__(self, protocol: Protocol) -> None:
        super().__init__(protocol)
        self._places, self._refills = self.schedule.places, self.schedule.refills
        self.pool = Pool(self.roster.players, self.roster.rng, self._protocol.back_at)
        self._working: set[int] = set()
        self._invited: set[int] = set()  # those of them that are of this round's sample
        self._answered = self._lost = 0  # of that sample. The places of the lost are yet to be filled
        self._held = 0  # places that wait for the publication under way
        self._due = inf  # the deadline, or the end of that publication
        self._alarm, self._asleep, self._short = Timer(self.clock, self.rouse), False, False

    def play(self) -> ProcessGenerator:
        """Draw, wait for enough answers, give up on the rest if so told, and publish."""
        yield self.yield_turn()
        self._protocol.close_idle_round()
        self.needed = self.schedule.needed(self.roster)
        while not self._protocol.finished:
            self._answered = self._lost = self._held = 0
            self._due = self.clock.now + self.schedule.patience()
            self._fill(self._vacancies() if self._refills else self._places)
            yield from self._serve_until(self._content)
            arrivals, decided_at = self.take(), self.clock.now
            self._invited.clear()
            for party in sorted(self._working) if self.schedule.drops else ():
                self._protocol.abandon(party)
            if self._aggregate_time:
                self._held = min(self._places - len(self._working), len(arrivals))
                self._aggregating, self._due = True, decided_at + self._aggregate_time
                yield from self._serve_until(self._overdue)
                self._aggregating = False
            self._publish(arrivals, decided_at)

    def _serve_until(self, done: Callable[[], bool]) -> ProcessGenerator:
        while True:
            yield self.yield_turn()
            if done():
                return
            self._fill(self._vacancies())
            if done():  # a place that nobody could fill is not waited for
                return
            self._alarm.set(min(inf if self._overdue() else self._due, self.pool.next_return if self._short else inf))
            self._asleep = True
            yield self._signal

    def rouse(self) -> None:
        if self._asleep:
            self._asleep = False
            self._signal.fire()

    def _overdue(self) -> bool:
        return self.clock.now >= self._due * (1 - TIE)

    def _content(self) -> bool:
        """In a sample, late answers count only in place of players that were too busy to be drawn."""
        heard = len(self.inbox)
        if self._refills:
            return heard >= self.needed
        sampled = self._answered >= self.needed or not (self._invited or self._lost)
        return heard > 0 and ((sampled and (heard >= self.needed or not self._working)) or self._overdue())

    def _vacancies(self) -> int:
        if self._refills:
            return self._places - len(self._working) - self._held
        if self._aggregating:
            return 0
        return self._places if not self.inbox and self._nobody_can_answer() else self._lost

    def _nobody_can_answer(self) -> bool:
        """Until the deadline, a sample is waited for wherever it is."""
        if self._invited and not self._overdue():
            return False
        ends = (end for each in self.network.parked for end in (each.channel.source, each.channel.target))
        cut = {self.party_of(end) for end in ends if end != self.index}
        return all(party in self.roster.offline or party in cut for party in self._working)

    def _fill(self, vacancies: int) -> None:
        drawn = self.pool.draw(vacancies, self.clock.now) if vacancies and not self._protocol.finished else []
        if drawn and not (self._refills or self._working or self.inbox):  # only now does the round begin
            self._due = self.clock.now + self.schedule.patience()
        self._working.update(drawn)
        if not self._refills:
            self._invited.update(drawn)
        for party in drawn:
            self._protocol.engage(party)
            self._answer(party)
        self._lost = 0
        self._short = self._vacancies() > 0

    def accept(self, message: Message) -> None:
        self.inbox.append(message)
        self._answered += self._release(self.party_of(message.channel.source))
        if self._refills or self._content():
            self.rouse()

    def lose(self, party: int) -> None:
        self._lost += self._release(party)
        self.pool.add(party)
        self.rouse()

    def _release(self, party: int) -> bool:
        """Says whether it was of this round's sample."""
        invited = party in self._invited
        self._invited.discard(party)
        self._working.remove(party)
        self._protocol.release(party)
        return invited

    def _enrol(self, parties: list[int]) -> None:
        self.roster.round += 1
        for party in parties:
            self.pool.add(party)

    def came_or_went(self, party: int) -> None:
        self.pool.recall(party)
        self.rouse()

    @property
    def busy(self) -> bool:
        return self._process.is_alive and (not self._asleep or self._alarm.due < inf)

    def awaits(self) -> set[int]:
        return self.pool.away if self._short else set()


class Drawn(Served):
    """A player's process is made when it is first drawn, and it comes and goes only while it is at work."""

    _server: type[Server] = DrawingServer
    server: DrawingServer

    def _start(self) -> None:
        self._comings: list[Comings] = []
        self.server = DrawingServer(self)
        self.players, self.nodes = LazyList(len(self.setup.step_times), self._hire), list[Node]([self.server])

    def _hire(self, player: int) -> Client:
        self.nodes.append(client := Client(self.network, player, self.setup))
        client.connect(self.server)
        self.server.connect(client)
        return client

    def add_comings(self, comings: Comings) -> None:
        self._comings.append(comings)

    def back_at(self, party: int) -> float:
        if party in self.server.roster.offline:
            return inf
        back_at = 0.0
        for comings in self._comings:
            back_at = max(back_at, comings.back_at(party))
        if back_at == inf:
            self.network.recorder.record(GONE, party)
            self.network.conditions.gone.add(party)
        return back_at

    def engage(self, party: int) -> None:
        self.players[party]
        for comings in self._comings:
            comings.follow(party)

    def release(self, party: int) -> None:
        for comings in self._comings:
            comings.release(party)

    def state(self) -> list[float] | None:
        return None


class DrawingHead(DrawingServer, HeadServer):
    pass


class DrawnRegions(Regional, Drawn):
    """A region needs all its players, so all are made at once, and followed."""

    _server = DrawingHead

    def _start(self) -> None:
        self._comings = []
        Served._start(self)

    def add_comings(self, comings: Comings) -> None:
        Protocol.add_comings(self, comings)

    def engage(self, party: int) -> None:
        pass
