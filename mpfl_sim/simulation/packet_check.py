"""What packets would show and cost: the check of a `tcp` answer, and the estimate of a `packet` run's length.

Both count work and never read a clock, so a scenario gives the same result on any machine.
"""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from simpy.core import EmptySchedule

from mpfl_sim.base.notes import Note
from mpfl_sim.base.timeline import ROUND, SENT, Recorder, Timeline
from mpfl_sim.base.units import Seconds
from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.linux import SEGMENT_BYTES
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.forecasting import predict

# What each thing takes to simulate, in seconds of one core. A segment's includes its share of the acknowledgements.
_SEGMENT_HOP_S, _MESSAGE_S, _CONNECTION_S = 0.3e-6, 100e-6, 400e-6
_EVENT_S, _SHARER_S = 5e-6, 1e-6  # of the fluid model: an event, and each message that a trace's change affects
_ALLOWANCE_S = 0.6
_UPDATES = 40  # for each player, so that the first rounds' slow start does not rule the ratio
_MOST_TRIALS = 8
_LONG_S, _LONG_BUDGET_S = 120, 900


class _Workload:
    """The step times that a user's method takes in one trial. It runs once, so both transports carry the same work."""

    def __init__(self, model: Model, trial: int) -> None:
        self.live = LiveReplay([model.learning_state(range(trial, trial + 1))], model.training.measure.scale)
        self._taken: defaultdict[int, list[float]] = defaultdict(list)

    def measure(self, player: int, version: int, steps: int) -> float:
        with np.errstate(all="ignore"):
            self._taken[player].append(self.live.work(0, player, version, steps))
        return self._taken[player][-1]

    def recall(self, player: int, version: int, steps: int) -> float:
        """A player that gets further than it did repeats its latest update."""
        taken = self._taken[player] or [steps]
        return taken[min(version, len(taken) - 1)]


class _Opening(Recorder):
    """The first rounds of one trial's timing. It keeps their times, and what they cost to simulate."""

    def __init__(self, model: Model, transport: str, trial: int, workload: _Workload | None = None) -> None:
        self._live = workload.live if workload and transport == "tcp" else None
        super().__init__(self._live.timeline if self._live else Timeline(), Clock(), 0)
        self._work = (workload.measure if self._live else workload.recall) if workload else None
        network = model.deployment.network.model_copy(update={"transport": transport})
        self._deployment, self._trial = replace(model.deployment, network=network), trial
        self.times: list[float] = []
        self.costs: list[float] = []  # of the packets, up to each round
        self.packets_s, self.events_s = 0.0, _CONNECTION_S * len(model.deployment.first.pairs)
        self._hops: dict[tuple[int, int], int] = {}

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
        if self._live:
            super().record(kind, node, peer, count, start, size, overhead)
        if kind == SENT:
            if (node, peer) not in self._hops:
                self._hops[node, peer] = len(self._deployment.first.layout.links(node, peer))
            self.packets_s += _MESSAGE_S + math.ceil(size / SEGMENT_BYTES) * self._hops[node, peer] * _SEGMENT_HOP_S

    def round(self, number: int, closer: int, held: float, parts: tuple[float, ...]) -> None:
        self.record(ROUND, closer)
        self.times.append(self._clock.now)
        self.costs.append(self.packets_s)

    def play(self, rounds: int, allowance: float, packets_count: bool = True) -> "_Opening":
        """Up to that round, or until the allowance is spent."""
        if self.events_s > allowance:
            return self
        clock: Any = self._clock
        network = self._deployment.start(clock, self, self._trial, self._work).network
        traced = any(link.trace for link in network.layout.access_links) and network.layout.transport.checked
        with suppress(EmptySchedule):
            while len(self.times) <= rounds and self.events_s + packets_count * self.packets_s <= allowance:
                clock.step()
                self.events_s += _EVENT_S + traced * _SHARER_S * len(network.moving)
                if clock.packet_engine:  # the messages' sizes do not foretell resends
                    self.packets_s = max(self.packets_s, float(clock.packet_engine.status["packets"]) * _SEGMENT_HOP_S)
        return self


def _rounds_for(model: Model, updates: int) -> int:
    """Enough for so many updates of each player."""
    whole = model.scenario.peers or model.scenario.sync.in_lockstep(model.game.players)
    return updates * (1 if whole else model.game.players)


def _ratio(model: Model, rounds: int) -> dict[str, Any] | None:
    """Where timing is random, of the mean times of as many trials as the allowance covers."""
    rounds, left, totals = min(rounds, _rounds_for(model, _UPDATES)), _ALLOWANCE_S, [0.0, 0.0]
    for trial in range(_MOST_TRIALS if model.own_timelines or model.layout.lossy else 1):
        workload = _Workload(model, trial) if model.learning.own_method else None
        fluid = _Opening(model, "tcp", trial, workload).play(rounds, left)
        reach = min(len(fluid.times) - 1, rounds)
        if reach < (rounds if trial else 1):
            break
        packets = _Opening(model, "packet", trial, workload).play(reach, 1.25 * left)
        reach = min(len(packets.times) - 1, reach)
        if reach < (rounds if trial else 1):
            break
        rounds, left = reach, left - fluid.events_s - packets.events_s - packets.packets_s
        totals = [totals[0] + packets.times[rounds], totals[1] + fluid.times[rounds]]
    return {"rounds": rounds, "ratio": totals[0] / totals[1]} if totals[1] else None


def packet_check(model: Model, rounds: float) -> dict[str, Any] | None:
    """Of a run that had so many rounds."""
    network = model.scenario.network
    return _ratio(model, int(rounds)) if network.kind.checked and network.packet_check and rounds >= 1 else None


def length_warnings(model: Model) -> list[Note]:
    """For a `packet` run that will take minutes or more."""
    if not model.scenario.network.kind.packets:
        return []
    stop, budget = model.scenario.stop, model.stop.rounds
    opening = _Opening(model, "tcp", 0).play(min(_rounds_for(model, 3), budget), _ALLOWANCE_S / 2, False)
    played = len(opening.times) - 1
    each = (opening.costs[-1] - opening.costs[0]) / played if played > 0 else opening.packets_s
    each = max(each, 2 * _MESSAGE_S * len(model.deployment.first.pairs) / _rounds_for(model, 1)) * len(model.replicas)
    prediction = None if model.learning.searched else predict(model)
    needed = prediction.rounds_to(stop.epsilon) if prediction and stop.epsilon else None
    rounds = min(needed or budget, budget)
    if stop.time and played > 0 and opening.times[-1] > opening.times[0]:
        rounds = min(rounds, math.ceil(played * stop.time / (opening.times[-1] - opening.times[0])))
    known = needed or not stop.epsilon
    if each * rounds < (_LONG_S if known else _LONG_BUDGET_S):
        return []
    length = Seconds(float(f"{each * rounds:.2g}")).human()
    estimate = f"will be slow to simulate: about {length} for {rounds:,} rounds"
    if not known:
        estimate = f"may be slow to simulate: about {length}, if it needs its whole budget of {rounds:,} rounds"
    sooner = "" if model.own_timelines else " (less if they come to repeat)"
    text = (
        f"Packet by packet, this run {estimate}{sooner}. "
        'network.transport = "tcp" is far quicker, and checks its first rounds against packets.'
    )
    return [Note("slow-run", text)]
