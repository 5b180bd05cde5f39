"""Who and what was busy, in one timeline or summed over several."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.ledger import QUEUE, STATES, Accounts

Pair = tuple[int, int]


@dataclass(frozen=True)
class Usage:
    time: float
    overhead: float  # these four are bytes
    in_flight: float
    dropped: float
    wasted: float  # delivered, for updates that were then abandoned
    abandoned: float  # updates
    staleness: float  # summed over the updates
    parts: np.ndarray  # of the critical path
    seconds: np.ndarray  # a row for each player, a column for each of `STATES`
    updates: np.ndarray  # that were counted
    computed: np.ndarray  # the updates that were finished, and next the step times that they took
    gradients: np.ndarray
    held: np.ndarray  # the seconds of the rounds that each player closed
    loads: np.ndarray  # each link's payload. A rerouted message counts on its last route
    busy: np.ndarray  # each link's utilisation
    queues: np.ndarray  # under packets, a row for each link: those passed and dropped, and the seconds that they waited
    bytes_between: dict[Pair, float]
    seconds_between: dict[Pair, float]  # that the messages took
    longest_waits: np.ndarray  # in each link's queue. This and the next are maxima
    stalest: int

    @classmethod
    def of(cls, run: Run, accounts: Accounts) -> Self:
        network, totals, players = run.timing.protocol.network, accounts.totals, accounts.players
        sizes = {(channel.source, channel.target): 0.0 for channel in network.channels}
        seconds, loads = dict(sizes), defaultdict[int, float](float)
        for (source, target, links), (size, taken) in zip(
            run.timing.timeline.routes, accounts.carried.tolist(), strict=False
        ):
            sizes[source, target] += size
            seconds[source, target] += taken
            for link in links:
                loads[link] += size
        carried, busy = np.zeros((2, len(network.conditions.nominal)))
        carried[list(loads)] = list(loads.values())
        for link, size in loads.items():
            if size and (room := network.conditions.could_carry(link, accounts.time)):
                busy[link] = min(size / room, 1)
        rows = len(busy) if network.layout.transport.packets else len(accounts.queues)
        queues = np.append(accounts.queues, np.zeros(rows - len(accounts.queues), QUEUE))
        return cls(
            time=accounts.time,
            **{name: totals[name].copy() for name in ("overhead", "in_flight", "dropped", "wasted", "parts")},
            seconds=players["seconds"].copy(),
            updates=players["updates"].astype(float),
            computed=players["computed"].copy(),
            gradients=players["gradients"].copy(),
            held=players["held"].copy(),
            staleness=float(totals["staleness_sum"]),
            abandoned=float(totals["abandoned"]),
            loads=carried,
            busy=busy,
            queues=np.column_stack([queues["passed"], queues["dropped"], queues["waited"]]),
            bytes_between=sizes,
            seconds_between=seconds,
            longest_waits=queues["longest_wait"].copy(),
            stalest=int(totals["staleness_max"]),
        )

    def __add__(self, other: Self) -> Self:
        sums = {name: getattr(self, name) + getattr(other, name) for name in _SUMMED}
        for name in _BY_PAIR:
            ours = getattr(self, name)
            sums[name] = ours | {pair: ours.get(pair, 0.0) + value for pair, value in getattr(other, name).items()}
        longest = np.maximum(self.longest_waits, other.longest_waits)
        return replace(self, **sums, longest_waits=longest, stalest=max(self.stalest, other.stalest))

    def mean(self, timelines: int) -> Self:
        if timelines == 1:
            return self
        means = {name: getattr(self, name) / timelines for name in _SUMMED}
        for name in _BY_PAIR:
            means[name] = {pair: value / timelines for pair, value in getattr(self, name).items()}
        return replace(self, **means)

    def state(self, name: str) -> np.ndarray:
        """Each player's seconds in one of `STATES`."""
        return self.seconds[:, STATES.index(name)]

    def bytes_by_node(self, nodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Sent and received."""
        pairs, sizes = np.array(list(self.bytes_between), int).reshape(-1, 2), list(self.bytes_between.values())
        return np.bincount(pairs[:, 0], sizes, nodes), np.bincount(pairs[:, 1], sizes, nodes)


_BY_PAIR = ("bytes_between", "seconds_between")
_SUMMED = [field.name for field in fields(Usage) if field.name not in (*_BY_PAIR, "longest_waits", "stalest")]
