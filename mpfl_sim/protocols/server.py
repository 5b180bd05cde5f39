"""The server and its clients. One server process serves every schedule."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from simpy.events import ProcessGenerator

from mpfl_sim.base.streams import stream
from mpfl_sim.base.timeline import ABANDONED, COUNTED, WHOLE
from mpfl_sim.network.clock import TIE
from mpfl_sim.network.message import Message, last_of
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.node import Node, Player
from mpfl_sim.protocols.protocol import Cycle, Protocol, Setup
from mpfl_sim.protocols.replies import Formed, Replies
from mpfl_sim.protocols.schedules.base import Roster

# Between uploads that arrive together, the largest of each in turn. Only those whose cycles are alike go by number.
_TIE_BREAKS: tuple[Callable[[Message], float], ...] = (
    lambda upload: upload.sent_at,
    lambda upload: upload.content[2],  # the time that it took to compute
    lambda upload: upload.content[1].sent_at if upload.content[1] else 0.0,  # the reply that it answers
    lambda upload: upload.latency,
    lambda upload: upload.channel.source,
)
# The updates lost in one round, and more for each player at work, after which none is taken ever to get through.
FUTILE, _FUTILE_EACH = 20_000, 100


class Client(Player):
    """An upload holds the action's whole size, the reply that it answers, and its compute time and overhead."""

    def __init__(self, network: Network, index: int, setup: Setup) -> None:
        super().__init__(network, index, setup.step_times[index], setup.overheads[index], setup.step_count)
        self._server, self._size = setup.parents[index], setup.action_sizes[index]
        self._compressed, self._drawn, self.work = setup.compressed, bool(setup.schedule.places), setup.work
        self._upload: Message | None = None
        self._kept = 0  # its version before the work in hand

    def play(self) -> ProcessGenerator:
        """Wait for the others' actions, improve ours against them, and send it."""
        if not self._drawn:  # a server that draws knows where each starts
            self.upload(None)
        while True:
            (others,) = yield self.receive()
            self._kept = self.version
            if not (yield self.improve()):
                self.upload(others)

    def abandon(self, reply: Message) -> bool:
        """Give up the work that this reply set off. False if its answer is in."""
        upload = self._upload if self._upload and self._upload.content[1] is reply else None
        if reply.abandoned or (upload and upload.arrived_at < inf):
            return False
        if delivered := reply.arrived_at < inf:
            self.version = self._kept
            self.break_off()
        for message in filter(None, (reply, upload)):
            self.network.abandon(message)
        self.record(ABANDONED, self.index, size=reply.bytes if delivered else 0.0)
        return True

    def upload(self, others: Message | None) -> None:
        whole = self._size.next()
        size = self._compressed(whole) if others and self._compressed else whole
        self._upload = self.send(self._server, size, (whole, others, self.duration, self.overhead))


class Server(Node):
    """A reply holds the number of its round."""

    def __init__(self, protocol: Protocol) -> None:
        setup, count = protocol.setup, len(protocol.setup.step_times)
        super().__init__(protocol.network, count)
        self._protocol, self.schedule, self._aggregate_time = protocol, setup.schedule, setup.aggregate_time
        self._replies = replies_of(self, setup, setup.in_step)
        rng = stream(setup.seed, setup.trial, count, "schedule")
        self.roster = Roster(count, self.network.conditions.offline, rng)
        self.needed = count
        self._sent: dict[int, Message] = {}  # each player's latest reply
        self._unheard: set[int] = set()  # the parties without which round 0 went on
        self._owed: set[int] = set()  # those that are to be sent the latest publication, once they can be
        self._aggregating = self._calling = False

    def party_of(self, node: int) -> int:
        """Its place on the roster."""
        return node

    def play(self) -> ProcessGenerator:
        """Collect actions until the schedule is content, publish, and reply."""
        arrivals = yield from self._call_roll()
        while True:
            decided_at = self.clock.now
            if self._aggregate_time:
                self._aggregating = True
                yield self.compute(self._aggregate_time)
                yield self.yield_turn()
                self._aggregating = False
            self._publish(arrivals, decided_at)
            if self._protocol.finished:
                return
            while not self._reply():  # nobody can be invited until somebody is back
                yield self.receive()
                yield self.yield_turn()
            arrivals = yield self.receive(self.needed, self.schedule.patience(), self.schedule.least())
            yield self.yield_turn()
            arrivals += self.take()

    def _call_roll(self) -> ProcessGenerator:
        """Round 0 collects the starting actions. A schedule that hurries waits only for those online, in its time."""
        unheard, arrivals = set(range(self.roster.players)), list[Message]()
        self._calling = self.schedule.hurries and not self.schedule.in_lockstep(len(unheard))
        due, excused = (self.schedule.patience(), self.roster.offline) if self._calling else (inf, set())
        while True:
            awaited = len(unheard) - len(unheard & excused)
            new = (yield self.receive(awaited, due - self.clock.now, 0)) if awaited else []
            yield self.yield_turn()
            arrivals += (new := new + self.take())
            unheard.difference_update(self.party_of(message.channel.source) for message in new)
            if unheard <= excused or self.clock.now >= due * (1 - TIE):
                self._unheard, self._calling = unheard, False
                return arrivals

    def accept(self, message: Message) -> None:
        if message.content[1] is None and (party := self.party_of(message.channel.source)) in self._unheard:
            self._count(message)  # a start that comes late is no update
            self._owe(party)
        else:
            super().accept(message)

    def abandon(self, client: Client) -> bool:
        """False if it has no work in hand."""
        if not (reply := self._sent.get(client.index)) or not client.abandon(reply):
            return False
        if reply.arrived_at == inf:
            self._replies.forget(client.index)
        self.lose(client.index)
        return True

    def lose(self, party: int) -> None:
        """It starts afresh when it is back."""
        self._owed.add(party)

    def came_or_went(self, party: int) -> None:
        if party in self._owed:
            self._owe(party)
        if (self._calling or not self.needed) and self._wanted < inf:
            self.wake()

    def awaits(self) -> set[int]:
        """The parties whose return would set it going."""
        return self._owed if self.needed else self._owed | self.roster.waiting.keys()

    def _owe(self, party: int) -> None:
        self._owed.add(party)
        self.yield_turn(1.0).callbacks.append(lambda _: self._repay())  # after a publication at this instant

    def _repay(self) -> None:
        if not (self._aggregating or self._protocol.finished):
            for party in sorted(self._owed - self.roster.offline):
                self._owed.remove(party)
                self._answer(party)

    def _publish(self, arrivals: list[Message], decided_at: float) -> None:
        for message in arrivals:
            self._count(message)
        self._enrol(sorted([self.party_of(message.channel.source) for message in arrivals]))
        if not arrivals:
            self._protocol.close_idle_round(self._aggregate_time)
            return
        last = last_in(arrivals)
        idle = max(decided_at - max(last.arrived_at, self._protocol.round_at), 0.0)
        self._protocol.close_round(self._closer(last), self._cycle(last), self._aggregate_time, idle)

    def _enrol(self, parties: list[int]) -> None:
        """Those whose actions join this publication."""
        round = self._protocol.round + 1
        self.roster.publish(round, parties, () if round else self._unheard)

    def _count(self, message: Message) -> None:
        player, (whole, reply, *_) = message.channel.source, message.content
        self._replies.note(player, whole)
        if reply:
            self.record(COUNTED, player, 0, self._protocol.round - reply.content)

    def _closer(self, upload: Message) -> int:
        return upload.channel.source

    def _cycle(self, upload: Message) -> Cycle:
        return cycle(self.network, upload)

    def _reply(self) -> int:
        roster = self.roster
        for party in self.schedule.recipients(roster):
            del roster.waiting[party]
            if party in roster.offline and self._protocol.setup.abandons:
                self._owed.add(party)
            else:
                self._answer(party)
        if self._owed:
            self._repay()
        outstanding = roster.players - len(roster.waiting)
        self.needed = min(max(self.schedule.needed(roster), 1), outstanding)
        return self.needed

    def _answer(self, player: int) -> None:
        self._sent[player] = self.send(player, self._replies.size(player, self.roster.round), self.roster.round)


def replies_of(sender: Node, setup: Setup, lockstep: bool) -> Replies:
    return Formed(setup, partial(sender.record, WHOLE)) if setup.formed else Replies(setup, lockstep)


def last_in(arrivals: list[Message]) -> Message:
    """Of those that arrive together, the last is the one that set out last."""
    return last_of(arrivals, _TIE_BREAKS)


def cycle(network: Network, upload: Message) -> Cycle:
    """From a reply to its answer. Time spent offline is waiting."""
    (_, reply, compute, overhead), ends = upload.content, [upload.channel.source]
    latency, seconds = 0.0, 0.0
    for message in (reply, upload) if reply else (upload,):
        latency += message.latency
        seconds += network.conditions.time_online(ends, message.sent_at, message.arrived_at)
    return latency, max(seconds - latency, 0.0), compute, overhead


class Served(Protocol):
    """A round ends when the server publishes."""

    players: Sequence[Client]
    _client: type[Client] = Client
    _server: type[Server] = Server

    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        self._lost = (-1, 0)  # the updates abandoned since a round
        self._start()

    def _start(self) -> None:
        setup = self.setup
        self.players = [self._client(self.network, index, setup) for index in range(len(setup.step_times))]
        self.server = self._server(self)
        self.nodes = [*self.players, self.server, *self._between()]
        for child, parent in setup.pairs:
            self.nodes[child].connect(self.nodes[parent])
            self.nodes[parent].connect(self.nodes[child])

    def _between(self) -> list[Node]:
        """The nodes between the players and the server."""
        return []

    def set_online(self, player: int, online: bool) -> None:
        super().set_online(player, online)
        self.server.came_or_went(self.server.party_of(player))

    def abandon(self, player: int) -> None:
        if self.server.abandon(self.players[player]):
            self._lost = self.round, (self._lost[1] + 1 if self._lost[0] == self.round else 1)
            if self._lost[1] > FUTILE + _FUTILE_EACH * (self.setup.schedule.places or len(self.players)):
                self.finished = self.futile = True
                self.network.recorder.close()

    def state(self) -> list[float] | None:
        roster, now = self.server.roster, self.clock.now
        memory, carried = self.server.schedule.memory(roster), self.network.transport.state()
        if carried is None:
            return None
        state = [*memory, *carried, *roster.waiting]
        for node in self.nodes:
            state += node.state()
        for message in self.network.moving:
            state += message.channel.source, message.channel.target, message.sent_at - now
        return state

    def active(self) -> bool:
        if self.finished or super().active():
            return not self.finished
        return bool(self.server.awaits() - set(map(self.server.party_of, self.network.conditions.gone)))
