"""The timing of one trial: the processes on their clock, which write the timeline a chunk at a time."""

import logging
from collections.abc import Iterator
from time import monotonic
from typing import Literal

import numpy as np
from simpy.core import EmptySchedule

from mpfl_sim.base.timeline import ARRIVED, LEFT, ROUND, UPDATED, Chunk, Recorder, Timeline
from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.network.clock import TIE, Clock
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.simulation.packet_check import Follower
from mpfl_sim.simulation.repetition import Repetition

_FEWEST_EVENTS, _MOST_EVENTS = 128, 16_384  # in a chunk
_BURST = 16  # events between two looks at the time
_PAUSE_S = 0.1  # the longest that a chunk should take
MOST_KEPT = 1 << 22  # entries: 235 MB
_IDLE_EVENTS = 200_000  # so many with hardly an update or a message mean a run of minutes or hours
_CHURN = "players come and go thousands of times in each update. Lengthen the churn's mean_online and mean_offline"
_TRACE = "a trace changes thousands of times in each message on a shared link. Use its mean rate, or longer periods"


class Timing:
    """It runs a little ahead of its readers, so they must not look at the nodes or the networks.

    With `keep` it can be read again from the start, as by runs that differ only in their step, while it is `kept`.
    `live` follows it entry by entry, to say how long each update takes.
    """

    def __init__(
        self,
        deployment: Deployment,
        trial: int = 0,
        until: float | None = None,
        keep: bool = False,
        live: LiveReplay | None = None,
    ) -> None:
        self.clock, self.timeline, self._live = Clock(), live.timeline if live else Timeline(), live
        self.follower = follower = Follower.of(deployment, trial)
        work = None if live is None else follower.watching(live.work) if follower else live.work
        recorder, carrier = Recorder(self.timeline, self.clock), follower.carrier if follower else None
        self.protocol = deployment.start(self.clock, recorder, trial, work, carrier)
        self.ending: Literal["rounds", "time", "stalled"] | None = None
        self.kept: list[Chunk] | None = [] if keep else None
        self._time, self._last_event_at = until or np.inf, deployment.last_event_at
        self._limit, self._rounds = self._time * (1 + 4 * TIE), deployment.workload.rounds  # what is on time counts
        self._repetition = Repetition(self.protocol) if deployment.may_repeat else None
        self._events = self._idle = self.entries = 0
        self._simulation = self._simulate()

    def __iter__(self) -> Iterator[Chunk]:
        yield from self.kept or ()
        for chunk in self._simulation:
            self.entries += len(chunk.entries)
            if self.kept is not None:
                self.kept = [*self.kept, chunk] if self.entries <= MOST_KEPT else None
            yield chunk
        if self._repetition and self._repetition.period:
            yield from self._repeat(self._repetition)

    def _simulate(self) -> Iterator[Chunk]:
        while not self.ending and not (self._repetition and self._repetition.period):
            events, started = min(max(self._events // 8, _FEWEST_EVENTS), _MOST_EVENTS), monotonic()
            at_boundary = self._advance(events, started + _PAUSE_S)
            if self._live:
                self._live.finish_chunk()
            chunk = self.timeline.take()
            events = events if monotonic() < started + _PAUSE_S else _MOST_EVENTS
            self._watch_pace(len(chunk.entries) if self._live else events, chunk.entries["kind"])
            if self._repetition and not self.ending:
                self._repetition.note(chunk, at_boundary)
            yield chunk

    def _advance(self, events: int, pause_at: float) -> bool:
        """Returns whether it stopped at the boundary of a period. Where a chunk ends changes no result."""
        self._events += events
        step, peek, limit, rounds, seen = self.clock.step, self.clock.peek, self._limit, self.timeline.rounds, 0
        repetition, live, limited = self._repetition, self._live, limit < np.inf
        burst = range(1 if repetition or live or limited else _BURST)
        try:
            for done in range(0, events, len(burst)):
                if limited and peek() > limit:
                    self.ending = "time"
                    break
                for _ in burst:
                    step()
                if repetition and len(rounds) > seen:
                    seen = len(rounds)
                    if self.clock.now >= self._last_event_at and repetition.look():
                        return True
                elif live and len(rounds) > seen:
                    seen = len(rounds)
                    if live.follow():
                        break
                if not done % _BURST and monotonic() > pause_at:
                    break
        except EmptySchedule:
            self.ending = "stalled"
        if self.protocol.finished:
            self.ending = "stalled" if self.protocol.futile else "rounds"
        elif self.ending and self._time >= self._last_event_at and not self.protocol.active():
            self.ending = "stalled"
        return False

    def _repeat(self, repetition: Repetition) -> Iterator[Chunk]:
        for chunk in repetition:
            if chunk.rounds["number"][-1] < self._rounds and chunk.entries["time"][-1] <= self._limit:
                yield chunk
                continue
            on_time = chunk.split(int(np.searchsorted(chunk.entries["time"], self._limit, "right")))[0]
            last = np.flatnonzero(on_time.entries["kind"] == ROUND)[on_time.rounds["number"] == self._rounds]
            self.ending = "rounds" if len(last) else "time"
            yield on_time.split(int(last[0]) + 1)[0] if len(last) else on_time
            return

    def _watch_pace(self, events: int, kinds: np.ndarray) -> None:
        work = np.count_nonzero((kinds == UPDATED) | (kinds == ARRIVED))
        before, self._idle = self._idle, max(self._idle + events - 1000 * int(work), 0)
        churning = 8 * np.count_nonzero(kinds == LEFT) > max(len(kinds), 8)
        network = self.protocol.network
        tracing = network.conditions.traces and not network.layout.transport.packets  # which has its own estimate
        if before < _IDLE_EVENTS <= self._idle and (churning or tracing):
            self._idle, cause = 1 << 62, _CHURN if churning else _TRACE  # once is enough
            logging.getLogger("mpfl_sim").warning("Warning: This run will be slow to simulate, as %s.", cause)
