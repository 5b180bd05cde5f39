"""An opening by packets. It is played only as far as it is asked about, and ends once it has shown enough."""

from collections.abc import Sequence
from math import isclose

import numpy as np

from mpfl_sim.network.corrected import Cycles, Pair, Trip
from mpfl_sim.network.transports import PACKET
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.simulation.opening import Opening, on

# Turns. With drops, rounds wander and the first few dozen are not typical.
FEWEST_TURNS, MOST_TURNS = 40, 640
_STEADY = 0.01  # the most by which the pace of the last two quarters may differ


class Probe:
    """Where it ends depends on nothing but the deployment and the budget, so no result depends on who asked first.

    `reserve_s` is the work that is set aside for each of its messages, to learn from them.
    """

    def __init__(self, deployment: Deployment, gradients: float, budget_s: float, reserve_s: float) -> None:
        self.opening, self.over = Opening(on(PACKET, deployment), 0, gradients), False
        self._budget_s, self._reserve_s, self._look_at = budget_s, reserve_s, FEWEST_TURNS
        self._random, layout = deployment.random, self.opening.layout
        self.restless = layout.lossy or any(link.trace for link in layout.access_links)

    def _advance(self) -> None:
        opening, budget_s = self.opening, self._budget_s - self._reserve_s * len(self.opening.trips)
        if not opening.next_round(budget_s):
            self.over = True
        elif len(marks := opening.marks) > 1 and 2 * marks[-1].work_s - marks[-2].work_s > budget_s:
            self.over = True  # half a round would be wasted
        elif opening.turns >= self._look_at:
            self._look_at *= 2
            self.over = self._look_at > (MOST_TURNS / 4 if self._random else MOST_TURNS) or self._steady()

    def _steady(self) -> bool:
        marks = self.opening.marks
        half, middle, end = (marks[(len(marks) - 1) * quarters // 4] for quarters in (2, 3, 4))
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
        """Each channel's trips in the later half of the rounds. None unless each has some."""
        marks = (opening := self.play()).marks
        if len(marks) < 2:
            return None
        later: dict[Pair, list[Trip]] = {(channel.source, channel.target): [] for channel in opening.channels}
        for trip in opening.trips[marks[(len(marks) - 1) // 2].arrivals :]:
            later[trip.pair].append(trip)
        return {pair: _period(trips) for pair, trips in later.items()} if all(later.values()) else None


def _period(trips: Sequence[Trip]) -> Sequence[Trip]:
    """The fewest of the last that say as much, so that the timeline soon repeats."""
    seconds = np.array([trip.seconds for trip in trips])
    tolerance = 1e-6 * seconds.mean()
    for period in np.flatnonzero(abs(seconds[1 : len(trips) // 2 + 1] - seconds[0]) <= tolerance) + 1:
        if abs(seconds[period:] - seconds[:-period]).max() <= tolerance:
            return trips[-period:]
    return trips
