"""The `tcp` transport where packets matter: each message takes what packets showed that it would.

A message that the packets played arrives exactly as it did there. A later one repeats an earlier one's time, if the
network no longer changes. Any other goes by the formula, with a correction for its channel.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isclose
from typing import NamedTuple

from mpfl_sim.base.timeline import Recorder
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.message import Message
from mpfl_sim.network.tcp import Tcp
from mpfl_sim.network.transport import Deliver

Pair = tuple[int, int]  # a channel's source and target
Cycles = Mapping[Pair, Sequence["Trip"]]
POOLED = -1  # in a pair, any of the players that share their factors
_SAME = 1e-9  # of a time


class Trip(NamedTuple):
    """A message that has arrived."""

    pair: Pair
    sent_at: float
    arrived_at: float
    bytes: float
    overhead: float

    @property
    def seconds(self) -> float:
        return self.arrived_at - self.sent_at


@dataclass(frozen=True)
class Correction:
    """A message's time by packets over its time by the formula. First rounds are not typical, so it has stages."""

    ends: Sequence[int] = ()  # the arrivals with which each stage ends. The last stage does not
    factors: Sequence[Mapping[Pair, float]] = ({},)
    others: Sequence[float] = (1.0,)  # for a channel that a stage did not see
    restarts: bool = True  # whether the formula lets idle windows decay, or the factors stand for that too

    def factor(self, pair: Pair, arrivals: int) -> float:
        stage = bisect_right(self.ends, arrivals)
        own = self.factors[stage]
        return own.get(pair) or own.get((POOLED, pair[1])) or own.get((pair[0], POOLED)) or self.others[stage]


class Guide:
    """What packets showed of one timeline. This one knows only a correction."""

    def __init__(self, correction: Correction) -> None:
        self._correction = correction

    def trip(self, pair: Pair, number: int) -> Trip | None:
        """That message of the channel, if the packets played it."""
        return None

    def ends_at(self) -> float:
        """The time up to which the packets played."""
        return 0.0

    def cycles(self) -> Cycles | None:
        """The trips that each channel repeats from there on, if it may."""
        return None

    def correction(self, now: float) -> Correction:
        return self._correction


class Corrected(Tcp):
    """A factor under 1 shrinks a message. One above holds it back once it has drained, and so takes no bandwidth."""

    def __init__(
        self, guide: Guide, clock: Clock, conditions: Conditions, recorder: Recorder, *handlers: Deliver
    ) -> None:
        super().__init__(clock, conditions, recorder, *handlers)
        self._guide, self._following, self._arrivals = guide, True, 0
        self._played, self._repeated = Counter[Pair](), Counter[Pair]()
        self._holds: dict[Message, tuple[float, float]] = {}  # each one's factor, and when it set out
        self._last_due: dict[Pair, float] = {}
        self._correction: Correction | None = None

    @cached_property
    def _cycles(self) -> Cycles | None:
        return self._guide.cycles()

    def carry(self, message: Message, latency: float) -> None:
        pair, now = (message.channel.source, message.channel.target), self.clock.now
        if message.wire != message.bytes:  # it is sent again on another route
            self._holds[message] = self._holds.get(message, (1.0,))[0], now
            super().carry(message, latency)
        elif self._following and (trip := self._trip(pair, message)):
            self.segment(message, latency)  # the formula's window must be as warm when it takes over
            message.wire = message.bytes + trip.overhead
            self._arrive_at(trip.arrived_at, pair, message)
        elif self._cycles and (cycle := self._cycles.get(pair)):
            trip = cycle[place := self._repeated[pair]]
            self._repeated[pair] = (place + 1) % len(cycle)
            message.wire = message.bytes + trip.overhead
            self._arrive_at(now + trip.seconds, pair, message)
        else:
            self._correction = Correction() if self._cycles else self._guide.correction(now)
            if connection := message.channel.connection:
                connection.restarts = self.layout.restarts and self._correction.restarts
            stalls, factor = self.segment(message, latency), self._correction.factor(pair, self._arrivals)
            if factor < 1:
                message.size, stalls = factor * message.size, factor * stalls
            self._holds[message] = factor, now
            super().carry(message, latency + stalls)

    def _trip(self, pair: Pair, message: Message) -> Trip | None:
        """A timeline that has once strayed from the packets' own does not come back to it."""
        trip = self._guide.trip(pair, self._played[pair])
        self._played[pair] += 1
        if trip is None:
            self._following = self.clock.now < (end := self._guide.ends_at())
            if self._following:  # it was still on its way when the packets ended
                self._last_due[pair] = end * (1 + _SAME)
            return None
        self._following = trip.bytes == message.bytes and isclose(trip.sent_at, message.sent_at, rel_tol=_SAME)
        return trip if self._following else None

    def abandon(self, message: Message) -> None:
        super().abandon(message)
        self._holds.pop(message, None)
        self._last_due.pop((message.channel.source, message.channel.target), None)

    def drained(self, message: Message) -> None:
        if message.abandoned:
            return
        (factor, since), now = self._holds.pop(message), self.clock.now
        pair = message.channel.source, message.channel.target
        if factor > 1:
            self._arrive_at(now + (factor - 1) * self.conditions.time_online([*pair], since, now), pair, message)
        elif self._last_due.get(pair, -1.0) >= now:
            self._arrive_at(now, pair, message)
        else:
            self._arrive(message)

    def _arrive_at(self, time: float, pair: Pair, message: Message) -> None:
        """But not before the one ahead of it."""
        self._last_due[pair] = due = max(time, self.clock.now, self._last_due.get(pair, 0.0))
        self.clock.call_at(due, self._arrive, message)  # a solver may have left the message itself in the queue

    def _arrive(self, message: Message) -> None:
        channel, gone = message.channel, self.conditions.gone
        if gone and not gone.isdisjoint((channel.source, channel.target)):
            self.give_back(message)
            return
        self._arrivals += not message.abandoned
        super().drained(message)

    def state(self) -> tuple[float, ...] | None:
        if self._following:
            return None
        if self._cycles:
            return None if self._holds else tuple(self._repeated.values())
        last_stage = self._correction and self._arrivals >= max(self._correction.ends, default=0)
        return super().state() if last_stage else None
