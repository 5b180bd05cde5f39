"""The idle parties, from which a server draws. A draw costs in proportion to those drawn, not to all."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import chain, count
from math import inf

import numpy as np

from mpfl_sim.network.clock import TIE


class Pool:
    """One that is drawn and found to be offline is set aside until it is back, so the draw is even among the rest.

    `back_at` gives 0 for a party that is online, and infinity where its return is not known.
    """

    def __init__(self, parties: int, rng: np.random.Generator, back_at: Callable[[int], float]) -> None:
        self._idle, self._back_at = list(range(parties)), back_at
        self._uniforms = chain.from_iterable(rng.random(256).tolist() for _ in count())
        self._returning: list[tuple[float, int]] = []  # a heap
        self.away: set[int] = set()  # until they are recalled

    def add(self, party: int) -> None:
        self._idle.append(party)

    def recall(self, party: int) -> None:
        if party in self.away:
            self.away.remove(party)
            self._idle.append(party)

    @property
    def next_return(self) -> float:
        return self._returning[0][0] if self._returning else inf

    def draw(self, wanted: int, now: float) -> list[int]:
        """Fewer, if too few are online."""
        idle, drawn = self._idle, list[int]()
        while self.next_return <= now * (1 + TIE):
            idle.append(heappop(self._returning)[1])
        while idle and len(drawn) < wanted:
            place = int(next(self._uniforms) * len(idle))
            idle[place], idle[-1] = idle[-1], idle[place]
            if not (back_at := self._back_at(party := idle.pop())):
                drawn.append(party)
            elif back_at < inf:
                heappush(self._returning, (back_at, party))
            else:
                self.away.add(party)
        return sorted(drawn)
