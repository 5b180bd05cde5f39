"""The accounts of seconds and bytes, read from the timeline up to any instant."""

from dataclasses import dataclass

import numpy as np

from mpfl_sim.base.compiled import compiled
from mpfl_sim.base.timeline import (
    ABANDONED,
    ARRIVED,
    BEGAN,
    COUNTED,
    DROPPED,
    GONE,
    LEFT,
    PARTS,
    QUEUED,
    RETURNED,
    ROUND,
    SENT,
    UPDATED,
    Chunk,
)
from mpfl_sim.scenario.cost import Prices

STATES = ("compute", "send", "receive", "wait", "offline")
_COMPUTE, _SEND, _RECEIVE, _WAIT, _OFFLINE = range(len(STATES))
_NODE = np.dtype(
    [("since", "f8"), ("held", "f8"), ("sent", "f8"), ("seconds", "f8", len(STATES))]
    + [("computed", "f8"), ("gradients", "f8")]
    + [(name, "i8") for name in ("updates", "computing", "sending", "receiving", "absences", "gone")]
)
_TOTALS = np.dtype(
    [(name, "f8") for name in ("delivered", "overhead", "in_flight", "dropped", "wasted")]
    + [(name, "i8") for name in ("messages", "abandoned", "staleness_sum", "staleness_max", "round")]
    + [("parts", "f8", len(PARTS))]
)
_ROUTE = np.dtype([("bytes", "f8"), ("seconds", "f8")])
QUEUE = np.dtype([(name, "f8") for name in ("passed", "dropped", "waited", "longest_wait")])


@compiled
def _book(node: np.record, time: float) -> None:
    """At each moment a node is offline, or else in the first of `STATES` that applies."""
    state = _COMPUTE if node.computing else _SEND if node.sending else _RECEIVE if node.receiving else _WAIT
    node.seconds[_OFFLINE if node.absences else state] += time - node.since
    node.since = time


@compiled
def _book_all(nodes: np.ndarray, time: float) -> None:
    for node in range(len(nodes)):
        _book(nodes[node], time)


@compiled
def _read(
    entries: np.ndarray, rounds: np.ndarray, record: np.ndarray, nodes: np.ndarray, carried: np.ndarray
) -> np.ndarray:
    delivered, row, totals = np.empty(len(rounds)), 0, record[0]
    for entry in entries:
        kind, node = entry.kind, nodes[entry.node]
        if kind == QUEUED:
            continue
        _book(node, entry.time)
        if kind in (SENT, ARRIVED, DROPPED):
            peer, change = nodes[entry.peer], 1 if kind == SENT else -1
            _book(peer, entry.time)
            node.sending += change
            peer.receiving += change
            totals.messages += change
            change_bytes = entry["size"] if kind == SENT else -entry["size"]
            totals.in_flight = totals.in_flight + change_bytes if totals.messages else 0.0  # sheds round-off
        if kind == ARRIVED:
            totals.delivered += entry["size"]
            node.sent += entry["size"]
            totals.overhead += entry.overhead
            route = carried[entry["count"]]
            route["bytes"] += entry["size"]
            route.seconds += entry.time - entry.start
        elif kind == DROPPED:
            totals.dropped += entry["size"]
        elif kind == ABANDONED:
            node.computing = 0
            totals.abandoned += 1
            totals.wasted += entry["size"]
        elif kind == UPDATED:
            node.computing = 0
            node.computed += 1
            node.gradients += entry.overhead
        elif kind in (BEGAN, COUNTED):
            node.computing += kind == BEGAN
            node.updates += kind == COUNTED
            totals.staleness_sum += entry["count"]
            totals.staleness_max = max(totals.staleness_max, entry["count"])
        elif kind in (LEFT, RETURNED):
            node.absences += 1 if kind == LEFT else -1
        elif kind == GONE:
            node.gone = 1
        elif kind == ROUND:
            totals["round"], delivered[row] = rounds[row].number, totals.delivered
            node.held += rounds[row].held
            for part in range(len(totals.parts)):
                totals.parts[part] += rounds[row].parts[part]
            row += 1
    return delivered


@dataclass(frozen=True)
class Accounts:
    """What had been spent by some instant."""

    time: float
    totals: np.record
    carried: np.ndarray  # for each of the timeline's routes, the `bytes` delivered and the `seconds` that they took
    sent: np.ndarray  # the payload delivered from each node
    players: np.ndarray  # their `seconds` in each of `STATES`, `updates`, and the seconds of the rounds they `held` up
    queues: np.ndarray  # by link. Empty without packets

    @property
    def bytes(self) -> float:
        return float(self.totals["delivered"])

    @property
    def computing(self) -> np.ndarray:
        return self.players["seconds"][:, _COMPUTE]

    def money(self, prices: Prices | None) -> float | None:
        return prices.money(self.sent, self.computing) if prices else None


class Ledger:
    def __init__(self, players: int, nodes: int) -> None:
        self._totals, self._nodes = np.zeros(1, _TOTALS), np.zeros(nodes, _NODE)
        self._totals["round"], self.players = -1, self._nodes[:players]
        self._carried, self._queues = np.zeros(0, _ROUTE), np.zeros(0, QUEUE)

    @property
    def totals(self) -> np.record:
        return self._totals[0]

    def read(self, chunk: Chunk, routes: int) -> np.ndarray:
        """Returns, for each round, the bytes delivered by then."""
        if routes > len(self._carried):
            self._carried = np.append(self._carried, np.zeros(routes - len(self._carried), _ROUTE))
        self._read_queues(chunk.entries[chunk.entries["kind"] == QUEUED])
        return _read(*chunk, self._totals, self._nodes, self._carried)

    def _read_queues(self, entries: np.ndarray) -> None:
        if len(entries):
            links = entries["peer"]
            if (missing := links.max() + 1 - len(self._queues)) > 0:
                self._queues = np.append(self._queues, np.zeros(missing, QUEUE))
            for name, column in (("passed", "overhead"), ("dropped", "count"), ("waited", "size")):
                np.add.at(self._queues[name], links, entries[column])
            np.maximum.at(self._queues["longest_wait"], links, entries["time"] - entries["start"])

    def accounts(self, time: float = 0.0) -> Accounts:
        """Up to that time, or to the latest entry if that is later."""
        players = self.players.copy()
        _book_all(players, time := max(time, float(players["since"].max())))
        return Accounts(
            time, self._totals.copy()[0], self._carried.copy(), self._nodes["sent"].copy(), players, self._queues.copy()
        )

    def fewest_updates(self) -> tuple[int, int]:
        """How many the slowest player has contributed, and who that is. Those gone for good do not count."""
        counts = np.where(self.players["gone"], np.inf, self.players["updates"])
        return (int(counts.min()), int(counts.argmin())) if counts.min() < np.inf else (0, 0)

    def who(self, field: str) -> list[int]:
        """The players that are "gone", or have "absences"."""
        return np.flatnonzero(self.players[field]).tolist()
