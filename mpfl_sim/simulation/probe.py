"""An opening by packets. It is played only as far as it is asked about, and ends once it has shown enough."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from math import isclose
from operator import attrgetter

import numpy as np

from mpfl_sim.network.corrected import Cycles, Pair, Trip
from mpfl_sim.network.transports import PACKET
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.simulation.opening import Mark, Opening, on

# Turns. With drops, rounds wander and the first few dozen are not typical.
FEWEST_TURNS, MOST_TURNS = 40, 640
_FIRST_SHARE = 0.2  # of the budget, where the timing is random: one timeline's luck says little of the others'
_WHOLE_ROUNDS = 2  # rounds 0 and 1, in which a compressed action may still go whole
_STEADY = 0.01  # the most by which the pace of the last two quarters may differ


class Probe:
    """Where it ends depends on nothing but the deployment and the budget, so no result depends on who asked first.

    `reserve_s` is the work that is set aside for each of its messages, to learn from them.
    """

    def __init__(self, deployment: Deployment, gradients: float, budget_s: float, reserve_s: float) -> None:
        self.opening, self.over = Opening(on(PACKET, deployment), 0, gradients), False
        self._budget_s, self._reserve_s, self._look_at = budget_s, reserve_s, FEWEST_TURNS
        self._random, self._last_event_at, layout = deployment.random, deployment.last_event_at, self.opening.layout
        self.restless = layout.lossy or bool(layout.traces)
        self._compressed = deployment.workload.compressed is not None

    def _advance(self) -> None:
        opening, budget_s = self.opening, self._budget_s - self._reserve_s * len(self.opening.trips)
        if not opening.next_round(budget_s):
            self.over = True
        elif len(marks := opening.marks) > 1 and 2 * marks[-1].work_s - marks[-2].work_s > budget_s:
            self.over = True  # half a round would be wasted
        elif self._random and opening.turns > 2 and opening.work_s > budget_s * _FIRST_SHARE:
            self.over = True
        elif self._turns(self._calm) >= self._look_at:
            self._look_at *= 2
            self.over = self._look_at > (MOST_TURNS / 4 if self._random else MOST_TURNS) or self._steady()

    @property
    def _calm(self) -> int:
        """The first round that ended after the last scripted event."""
        return bisect_left(self.opening.marks, self._last_event_at, key=attrgetter("time"))

    def _turns(self, since: int) -> float:
        marks = self.opening.marks
        arrivals = marks[-1].arrivals - marks[since].arrivals if since < len(marks) else 0
        return arrivals / (self.opening.width or 1)

    def _mark(self, quarters: int) -> Mark:
        """So far through the rounds since the last event."""
        marks, calm = self.opening.marks, self._calm
        return marks[calm + (len(marks) - 1 - calm) * quarters // 4]

    def _steady(self) -> bool:
        half, middle, end = map(self._mark, (2, 3, 4))
        if self.restless or end.drops > half.drops:
            return False
        before = (middle.time - half.time) * (end.arrivals - middle.arrivals)
        after = (end.time - middle.time) * (middle.arrivals - half.arrivals)
        return self._random or isclose(before, after, rel_tol=_STEADY)

    def trip(self, pair: Pair, number: int) -> Trip | None:
        trips = self.opening.by_channel[pair]
        while number >= len(trips) and not self.over:
            self._advance()
        return trips[number] if number < len(trips) else None

    def play(self, rounds: float = np.inf) -> Opening:
        while len(self.opening.marks) <= rounds and not self.over:
            self._advance()
        return self.opening

    def cycles(self) -> Cycles | None:
        """Each channel's trips in the later half of the rounds since the last event. None if those are too few."""
        opening, later = self.play(), defaultdict(list)
        if self._turns(self._calm) < (FEWEST_TURNS / 2 if self._last_event_at else 1):
            return None
        for trip in opening.trips[self._mark(2).arrivals :]:
            later[trip.pair].append(trip)
        if len(later) < len(opening.channels) and not self._last_event_at:  # an event may have silenced some
            return None
        firsts = (trips[0] is opening.by_channel[pair][0] for pair, trips in later.items())
        if self._compressed and (self._mark(2) in opening.marks[:_WHOLE_ROUNDS] or any(firsts)):
            return None  # the first messages go whole, and say nothing of the others' times
        return {pair: _period(trips) for pair, trips in later.items()}


def _period(trips: Sequence[Trip]) -> Sequence[Trip]:
    """The fewest of the last that say as much, so that the timeline soon repeats."""
    seconds = np.array([trip.seconds for trip in trips])
    tolerance = 1e-6 * seconds.mean()
    for period in np.flatnonzero(abs(seconds[1 : len(trips) // 2 + 1] - seconds[0]) <= tolerance) + 1:
        if abs(seconds[period:] - seconds[:-period]).max() <= tolerance:
            return trips[-int(period) :]
    return trips
