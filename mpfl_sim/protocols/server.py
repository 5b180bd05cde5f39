"""The server and its clients. One server process serves every schedule."""

from collections.abc import Callable
from functools import partial
from math import inf

from simpy.events import ProcessGenerator

from mpfl_sim.base.streams import stream
from mpfl_sim.base.timeline import COUNTED, WHOLE
from mpfl_sim.network.message import Message, last_of
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.node import Node, Player
from mpfl_sim.protocols.protocol import Protocol, Setup
from mpfl_sim.protocols.replies import Formed, Replies
from mpfl_sim.protocols.schedules.base import Roster

Cycle = tuple[float, float, float]  # seconds of latency, transfer and compute
# Between uploads that arrive together, the largest of each in turn. Only those whose cycles are alike go by number.
_TIE_BREAKS: tuple[Callable[[Message], float], ...] = (
    lambda upload: upload.sent_at,
    lambda upload: upload.content[2],  # the time that it took to compute
    lambda upload: upload.content[1].sent_at if upload.content[1] else 0.0,  # the reply that it answers
    lambda upload: upload.latency,
    lambda upload: upload.channel.source,
)


class Client(Player):
    """An upload holds the action's whole size, the reply that it answers, and the seconds that it took to compute."""

    def __init__(self, network: Network, index: int, setup: Setup) -> None:
        super().__init__(network, index, setup.step_times[index], setup.step_count)
        self._server, self._size = setup.parents[index], setup.action_sizes[index]
        self._compressed = setup.compressed

    def play(self) -> ProcessGenerator:
        """Send our action, wait for the others', improve ours against them."""
        others = None
        while True:
            self.upload(others)
            (others,) = yield self.receive()
            yield self.improve()

    def upload(self, others: Message | None) -> None:
        whole = self._size.next()
        size = self._compressed(whole) if others and self._compressed else whole
        self.send(self._server, size, (whole, others, self.duration))


class Server(Node):
    """A reply holds the number of its round."""

    def __init__(self, protocol: Protocol) -> None:
        setup, count = protocol.setup, len(protocol.players)
        super().__init__(protocol.network, count)
        self._protocol, self.schedule, self._aggregate_time = protocol, setup.schedule, setup.aggregate_time
        self._replies = replies_of(self, setup, setup.in_step)
        rng = stream(setup.seed, setup.trial, count, "schedule")
        self.roster = Roster(count, self.network.conditions.offline, rng)
        self.needed = count  # round 0 waits for everyone
        self.party = {player: player for player in range(count)}  # each node's place on the roster
        self._invited: list[int] = []
        self._overdue = False  # whether a canvass is past its deadline

    def play(self) -> ProcessGenerator:
        """Collect actions until the schedule is content, publish, and reply."""
        arrivals = yield self.receive(self.needed)
        while True:
            yield self.yield_turn()
            arrivals, decided_at = arrivals + self.take(), self.clock.now
            if self._aggregate_time:
                yield self.compute(self._aggregate_time)
                yield self.yield_turn()
            self._publish(arrivals, decided_at)
            if self._protocol.finished:
                return
            while not self._reply():  # nobody can be invited until somebody is back
                yield self.receive()
                yield self.yield_turn()
            if (patience := self.schedule.patience()) < inf and self.schedule.canvasses:
                arrivals = yield from self._canvass(patience)
            else:
                arrivals = yield self.receive(self.needed, patience, self.schedule.least())

    def _canvass(self, patience: float) -> ProcessGenerator:
        """Wait for those invited, then past the deadline for anyone. If nobody at work can answer, invite others."""
        due = self.clock.now + patience
        arrivals: list[Message] = []
        while (missing := self._missing(arrivals)) > 0 and self.clock.now < due:
            arrivals += yield self.receive(missing, due - self.clock.now, 0)
        self._overdue = True
        while not arrivals:
            if self._nobody_can_answer():
                self._reply()
            arrivals = yield self.receive()
            if not arrivals:  # somebody has come or gone
                yield self.yield_turn()
        self._overdue = False
        return arrivals

    def _missing(self, arrivals: list[Message]) -> int:
        """Late answers count only in place of players that were too busy to be invited."""
        unheard = set(self._invited).difference(self.party[message.channel.source] for message in arrivals)
        return max(len(unheard), self.needed - len(arrivals))

    def _nobody_can_answer(self) -> bool:
        cut = {
            self.party.get(end) for each in self.network.parked for end in (each.channel.source, each.channel.target)
        }
        return len(cut.union(self.roster.waiting, self.roster.offline) - {None}) == self.roster.players

    @property
    def inviting(self) -> bool:
        """Whether it may invite a player that comes online."""
        return not self.needed or self._overdue

    def _publish(self, arrivals: list[Message], decided_at: float) -> None:
        for message in arrivals:
            self._count(message)
        last, party = last_in(arrivals), self.party
        self.roster.publish(self._protocol.round + 1, sorted([party[message.channel.source] for message in arrivals]))
        idle = max(decided_at - max(last.arrived_at, self._protocol.round_at), 0.0)
        self._protocol.close_round(self._closer(last), self._cycle(last), self._aggregate_time, idle)

    def _count(self, message: Message) -> None:
        player, (whole, reply, _) = message.channel.source, message.content
        self._replies.note(player, whole)
        if reply:
            self.record(COUNTED, player, 0, self._protocol.round - reply.content)

    def _closer(self, upload: Message) -> int:
        return upload.channel.source

    def _cycle(self, upload: Message) -> Cycle:
        return cycle(self.network, upload)

    def _reply(self) -> int:
        roster = self.roster
        self._invited = self.schedule.recipients(roster)
        for party in self._invited:
            del roster.waiting[party]
            self._answer(party)
        outstanding = roster.players - len(roster.waiting)
        self.needed = min(max(self.schedule.needed(roster), 1), outstanding)
        return self.needed

    def _answer(self, player: int) -> None:
        self.send(player, self._replies.size(player, self.roster.round), self.roster.round)


def replies_of(sender: Node, setup: Setup, lockstep: bool) -> Replies:
    return Formed(setup, partial(sender.record, WHOLE)) if setup.formed else Replies(setup, lockstep)


def last_in(arrivals: list[Message]) -> Message:
    """Of those that arrive together, the last is the one that set out last."""
    return last_of(arrivals, _TIE_BREAKS)


def cycle(network: Network, upload: Message) -> Cycle:
    """From a reply to its answer. Time spent offline is waiting."""
    (_, reply, compute), ends = upload.content, [upload.channel.source]
    latency, seconds = 0.0, 0.0
    for message in (reply, upload) if reply else (upload,):
        latency += message.latency
        seconds += network.conditions.time_online(ends, message.sent_at, message.arrived_at)
    return latency, max(seconds - latency, 0.0), compute


class Served(Protocol):
    """A round ends when the server publishes."""

    _client: type[Client] = Client
    _server: type[Server] = Server

    def __init__(self, network: Network, setup: Setup) -> None:
        super().__init__(network, setup)
        self.players = [self._client(network, index, setup) for index in range(len(setup.step_times))]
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
        if self.server.inviting and not self.server.busy:
            self.server.wake()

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
        if super().active() or self.finished or not self.server.inviting:
            return super().active()
        gone = {self.server.party[player] for player in self.network.conditions.gone}
        return bool(self.server.roster.waiting.keys() - gone)
