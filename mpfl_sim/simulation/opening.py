"""The first rounds of a timeline, played on a clock of their own. Their work is counted, and never timed."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from simpy.core import EmptySchedule

from mpfl_sim.base.timeline import ARRIVED, SENT, Recorder, Timeline
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.corrected import Pair, Trip
from mpfl_sim.network.network import Carrier
from mpfl_sim.network.transport import Transport
from mpfl_sim.network.transports import TransportKind
from mpfl_sim.scenario.deployment import Deployment

# What each takes to simulate, in seconds of one core. The packets count their own.
EVENT_S, CONNECTION_S = 6e-6, 400e-6


class Mark(NamedTuple):
    """The totals at the end of a round."""

    time: float
    arrivals: int
    drops: int
    work_s: float
    network_s: float  # the latency and transfer on the critical path


def on(transport: TransportKind, deployment: Deployment) -> Deployment:
    return replace(deployment, network=deployment.network.model_copy(update={"transport": transport.name}))


class Opening(Recorder):
    """It shows only whole rounds. A user's method is taken to use so many `gradients` a step."""

    def __init__(
        self, deployment: Deployment, trial: int = 0, gradients: float = 1.0, carrier: Carrier | None = None
    ) -> None:
        self.clock = Clock()
        super().__init__(Timeline(), self.clock)
        self.marks: list[Mark] = []
        self.trips: list[Trip] = []  # in the order of their arrival
        self.by_channel: defaultdict[Pair, list[Trip]] = defaultdict(list)
        self.largest: defaultdict[Pair, float] = defaultdict(float)  # of the messages sent
        self._arrived: list[Trip] = []  # in this round
        self._events = self._drops = 0
        self._network_s = 0.0
        self._transport: Transport | None = None  # peers close round 0 as they start
        protocol = deployment.start(self.clock, self, trial, lambda player, version, steps: gradients * steps, carrier)
        self._most_busy = 2 * deployment.at_work if deployment.sync.places else 0
        self._transport = protocol.network.transport
        self.channels, self.layout, self._rounds = (
            protocol.network.channels,
            protocol.network.layout,
            protocol.setup.rounds,
        )

    def record(
        self,
        kind: int,
        node: int,
        peer: int = 0,
        count: int = 0,
        start: float = 0.0,
        size: float = 0.0,
        overhead: float = 0.0,
    ) -> None:
        if kind == ARRIVED:
            self._arrived.append(Trip((node, peer), start, self.clock.now, size, overhead))
        elif kind == SENT and size >= self.largest[node, peer]:
            self.largest[node, peer] = size

    def queue(self, link: int, passed: int, dropped: int, waited_s: float, longest_wait_s: float) -> None:
        self._drops += dropped

    def round(self, number: int, closer: int, held: float, parts: tuple[float, ...]) -> None:
        for trip in self._arrived:
            self.by_channel[trip.pair].append(trip)
        self.trips += self._arrived
        self._arrived = []
        self._network_s += parts[0] + parts[1]
        self.marks.append(Mark(self.clock.now, len(self.trips), self._drops, self.work_s, self._network_s))

    @property
    def work_s(self) -> float:
        packets_s = self._transport.work_s if self._transport else 0.0
        return EVENT_S * self._events + (packets_s + CONNECTION_S * len(self.largest) / 2 if packets_s else 0.0)

    @property
    def width(self) -> int:
        """The channels in use at a time."""
        return self._most_busy or len(self.channels)

    @property
    def turns(self) -> float:
        """The messages that a channel has carried on average. Rounds do not compare between schedules, but these do."""
        return len(self.trips) / (self.width or 1)

    @property
    def finished(self) -> bool:
        return len(self.marks) > self._rounds

    def next_round(self, budget_s: float) -> bool:
        """False if there is none, or if the work so far comes to more than the budget before it ends."""
        marks, before, step = self.marks, len(self.marks), self.clock.step
        try:
            while len(marks) == before:
                if self.finished or (not self._events % 4 and self.work_s > budget_s):
                    return False
                self._events += 1
                step()
        except EmptySchedule:
            return False
        return True

    def play(self, arrivals: float, budget_s: float) -> bool:
        """Until so many messages are in, or the last round is over. Says whether it got there."""
        while len(self.trips) < arrivals and self.next_round(budget_s):
            pass
        return len(self.trips) >= arrivals or self.finished
