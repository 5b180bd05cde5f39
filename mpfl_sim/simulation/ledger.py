"""The accounts of seconds and bytes, read from the timeline up to any instant."""

from dataclasses import dataclass

import numpy as np

from mpfl_sim.base.compiled import compiled
from mpfl_sim.base.timeline import (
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
    + [(name, "i8") for name in ("updates", "computing", "sending", "receiving", "absences", "gone")]
)
_REPLICA = np.dtype(
    [(name, "f8") for name in ("delivered", "overhead", "in_flight", "dropped", "round_at")]
    + [(name, "i8") for name in ("messages", "staleness_sum", "staleness_max", "round")]
    + [("parts", "f8", len(PARTS))]
)
_ROUTE = np.dtype([("bytes", "f8"), ("seconds", "f8")])
_QUEUE = np.dtype([(name, "f8") for name in ("passed", "dropped", "waited", "longest_wait")])


@compiled
def _book(node: np.record, time: float) -> None:
    """At each moment a node is offline, or else in the first of `STATES` that applies."""
    state = _COMPUTE if node.computing else _SEND if node.sending else _RECEIVE if node.receiving else _WAIT
    node.seconds[_OFFLINE if node.absences else state] += time - node.since
    node.since = time


@compiled
def _book_all(nodes: np.ndarray, times: np.ndarray) -> None:
    for replica, time in enumerate(times):
        for node in range(nodes.shape[1]):
            _book(nodes[replica, node], time)


@compiled
def _read(
    entries: np.ndarray, rounds: np.ndarray, replicas: np.ndarray, nodes: np.ndarray, carried: np.ndarray
) -> np.ndarray:
    delivered, row = np.empty(len(rounds)), 0
    for entry in entries:
        kind, replica, node = entry.kind, replicas[entry.replica], nodes[entry.replica, entry.node]
        if kind == QUEUED:
            continue
        _book(node, entry.time)
        if kind in (SENT, ARRIVED):
            peer, change = nodes[entry.replica, entry.peer], 1 if kind == SENT else -1
            _book(peer, entry.time)
            node.sending += change
            peer.receiving += change
        if kind in (SENT, ARRIVED, DROPPED):
            replica.messages += 1 if kind == SENT else -1
            change_bytes = entry["size"] if kind == SENT else -entry["size"]
            replica.in_flight = replica.in_flight + change_bytes if replica.messages else 0.0  # sheds round-off
        if kind == ARRIVED:
            replica.delivered += entry["size"]
            node.sent += entry["size"]
            replica.overhead += entry.overhead
            route = carried[entry["count"]]
            route["bytes"] += entry["size"]
            route.seconds += entry.time - entry.start
        elif kind == DROPPED:
            replica.dropped += entry["size"]
        elif kind == UPDATED:
            node.computing = 0
        elif kind in (BEGAN, COUNTED):
            node.computing += kind == BEGAN
            node.updates += kind == COUNTED
            replica.staleness_sum += entry["count"]
            replica.staleness_max = max(replica.staleness_max, entry["count"])
        elif kind in (LEFT, RETURNED):
            node.absences += 1 if kind == LEFT else -1
        elif kind == GONE:
            node.gone = 1
        elif kind == ROUND:
            replica["round"], replica.round_at, delivered[row] = rounds[row].number, entry.time, replica.delivered
            node.held += rounds[row].held
            for part in range(len(replica.parts)):
                replica.parts[part] += rounds[row].parts[part]
            row += 1
    return delivered


@dataclass(frozen=True)
class Accounts:
    """What had been spent by some instant. A player's figures are means over the replicas."""

    times: np.ndarray  # each replica's own end
    replicas: np.ndarray
    carried: np.ndarray  # for each of the timeline's routes, the `bytes` delivered and the `seconds` that they took
    sent: np.ndarray  # the payload delivered from each node
    seconds: np.ndarray  # a row for each player, a column for each of `STATES`
    updates: np.ndarray
    held: np.ndarray  # the seconds of the rounds that each player closed
    queues: np.ndarray  # by link, over all the replicas together. Empty without packets

    @property
    def bytes(self) -> float:
        return float(self.replicas["delivered"].mean())

    @property
    def computing(self) -> np.ndarray:
        return self.seconds[:, _COMPUTE]

    def money(self, prices: Prices | None) -> float | None:
        return prices.money(self.sent, self.computing) if prices else None


class Ledger:
    def __init__(self, replicas: int, players: int, nodes: int) -> None:
        self.replicas, self._nodes = np.zeros(replicas, _REPLICA), np.zeros((replicas, nodes), _NODE)
        self.replicas["round"], self.players = -1, self._nodes[:, :players]
        self._carried, self._queues = np.zeros(0, _ROUTE), np.zeros(0, _QUEUE)

    def read(self, chunk: Chunk, routes: int) -> np.ndarray:
        """Returns, for each round, the bytes that its replica had delivered by then."""
        if routes > len(self._carried):
            self._carried = np.append(self._carried, np.zeros(routes - len(self._carried), _ROUTE))
        self._read_queues(chunk.entries[chunk.entries["kind"] == QUEUED])
        return _read(*chunk, self.replicas, self._nodes, self._carried)

    def _read_queues(self, entries: np.ndarray) -> None:
        if len(entries):
            links = entries["peer"]
            if (missing := links.max() + 1 - len(self._queues)) > 0:
                self._queues = np.append(self._queues, np.zeros(missing, _QUEUE))
            for name, column in (("passed", "overhead"), ("dropped", "count"), ("waited", "size")):
                np.add.at(self._queues[name], links, entries[column])
            np.maximum.at(self._queues["longest_wait"], links, entries["time"] - entries["start"])

    def accounts(self, times: np.ndarray) -> Accounts:
        """Up to each replica's time, or to its latest entry if that is later."""
        players = self.players.copy()
        times = np.maximum(times, players["since"].max(axis=1))
        _book_all(players, times)
        seconds, updates, held = (players[name].mean(axis=0) for name in ("seconds", "updates", "held"))
        carried, sent = self._carried.copy(), self._nodes["sent"].mean(axis=0)
        return Accounts(times, self.replicas.copy(), carried, sent, seconds, updates, held, self._queues.copy())

    def fewest_updates(self) -> tuple[int, int]:
        """How many the slowest player has contributed, and who that is. Those gone for good do not count."""
        counts = np.where(self.players["gone"], np.inf, self.players["updates"]).min(axis=0)
        return (int(counts.min()), int(counts.argmin())) if counts.min() < np.inf else (0, 0)

    def who(self, field: str) -> list[int]:
        """The players that, in any replica, are "gone" or have "absences"."""
        return np.flatnonzero(self.players[field].any(axis=0)).tolist()
