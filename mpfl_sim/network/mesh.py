"""Max-min sharing on routed and serverless networks: keeps the compiled solver's arrays and its timer."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from mpfl_sim.base.compiled import bound
from mpfl_sim.network import filling
from mpfl_sim.network.clock import TIE, Clock, Timer
from mpfl_sim.network.message import Flow


@lru_cache(maxsize=1 << 16)
def _as_array(links: tuple[int, ...]) -> np.ndarray:
    return np.array(links, np.int64)


class Mesh:
    follows_traces = False

    def __init__(self, clock: Clock, capacities: list[float], done: Callable[[Any], None]) -> None:
        self._clock, self._capacities, self._done = clock, capacities, done
        self._timer = Timer(clock, self._reshare)
        self._active: dict[int, Flow] = {}
        self._allocate(slots=8, width=2)

    def _allocate(self, slots: int, width: int) -> None:
        """Start again with larger arrays. `slots` is a power of two."""
        carried = list(self._active.values())
        for flow in carried:
            flow.size = self._left(flow.handle)
        links = np.zeros(len(self._capacities), filling.LINK)
        links["capacity"], links["first"] = self._capacities, -1
        work = np.zeros((6, max(slots, len(links)) + 1), np.int32)
        self._arrays = np.zeros(slots, filling.FLOW), links, np.zeros(slots * width, filling.HOP), work
        self._tree = np.full(2 * slots, np.inf)
        self._slots, self._width = slots, width
        self._free = list(range(slots))[::-1]
        self._active = {}
        self._attach_to = partial(bound(filling.attach, *self._arrays, 0, _as_array(()), 0.0, 0.0), *self._arrays)
        self._solve = partial(bound(filling.reshare, *self._arrays, self._tree, 0.0, 0.0), *self._arrays, self._tree)
        for flow in carried:
            self._attach(flow)

    def _attach(self, flow: Flow) -> None:
        flow.handle = slot = self._free.pop()
        self._active[slot] = flow
        # The solver takes a size of 0 for a flow that has been given its rate.
        self._attach_to(slot, _as_array(flow.links), flow.size or 1e-300, flow.limit)

    def _left(self, slot: int) -> float:
        flow = self._arrays[0][slot]
        return max(float(flow["left"] - min(flow["rate"], 1e300) * (self._clock.now - flow["since"])), 0.0)

    def add(self, flow: Flow) -> None:
        if not self._free or len(flow.links) > self._width:
            self._allocate(self._slots * (1 if self._free else 2), max(self._width, len(flow.links)))
        self._attach(flow)
        self._timer.set(self._clock.now)  # all the changes of one instant are solved together

    def remove(self, flow: Flow) -> float:
        left = self._left(flow.handle)
        filling.detach(*self._arrays, self._tree, flow.handle)
        self._release(flow.handle)
        self._timer.set(self._clock.now)
        return left

    def capacity_changed(self, link: int) -> None:
        _, links, _, work = self._arrays
        links["capacity"][link] = self._capacities[link]
        filling.open_link(links, work, link)
        self._timer.set(self._clock.now)

    def _release(self, slot: int) -> Flow:
        self._free.append(slot)
        flow = self._active.pop(slot)
        flow.handle = None
        return flow

    def _reshare(self) -> None:
        now = self._clock.now
        # A scripted event also catches a flow that would end at its instant.
        count, due = self._solve(now, now if now == self._clock.first_at else now * (1 + TIE))
        self._timer.set(due)
        if count:
            for flow in [self._release(slot) for slot in self._arrays[3][filling.FINISHED, :count].tolist()]:
                self._done(flow)
