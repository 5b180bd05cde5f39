"""The record of who did what when. The processes write it, and the learning and the accounts read it.

It holds bytes and seconds, and no values.
"""

from struct import Struct
from typing import NamedTuple, Self

import numpy as np
from simpy import Environment

SENT = 0  # `node` sends `peer` what it now knows, in `size` bytes
ARRIVED = 1  # that message, sent at `start`, is in. It took route `count`, and `overhead` more bytes
DROPPED = 2  # it never will be
USED = 3  # `node` now works from the oldest version that `peer` sent it and that it had yet to use
BEGAN = 4  # `node` starts on its local steps, from versions up to `count` updates old
UPDATED = 5  # it has taken `count` steps since `start`, in `overhead` step times, which make its next version
COUNTED = 6  # its oldest uncounted version joins the joint action, `count` rounds stale
LEFT = 7  # it goes offline. Absences may overlap
RETURNED = 8
GONE = 9  # it will not return
ROUND = 10  # the next row of the rounds
SPENT = 11  # the budget of rounds has stopped a node, so what follows is not what would have been
# Since its last such entry, link `peer` has dropped `count` packets and passed `overhead`. Those waited for `size`
# seconds in all, and the longest wait was as long as from `start` to now.
QUEUED = 12
ABANDONED = 13  # `node`'s work in hand is lost. The messages that were delivered for it came to `size` bytes
WHOLE = 14  # `node` does not hold the last publication, so the sum or model that it is sent next is not compressed

ENTRY = np.dtype(
    [(name, "i4") for name in ("kind", "node", "peer", "spare")]
    + [("count", "i8")]
    + [(name, "f8") for name in ("time", "start", "size", "overhead")],
)
PARTS = ("latency", "transfer", "compute", "server", "waiting")
# `closer` was the last to be waited for. `parts` are the seconds on its critical path, of which it `held` the round up.
ROUNDS = np.dtype([("closer", "i8"), ("number", "i8"), ("time", "f8"), ("held", "f8"), ("parts", "f8", len(PARTS))])
_pack_entry, _pack_round = Struct("iii4xqdddd").pack, Struct("qqdd5d").pack
unpack_entry = Struct("iii").unpack_from  # its kind, node and peer


class Chunk(NamedTuple):
    entries: np.ndarray
    rounds: np.ndarray  # a row for each ROUND among them

    def split(self, entries: int) -> tuple[Self, Self]:
        """After so many entries."""
        rounds = np.count_nonzero(self.entries["kind"][:entries] == ROUND)
        first = type(self)(self.entries[:entries], self.rounds[:rounds])
        return first, type(self)(self.entries[entries:], self.rounds[rounds:])


class Timeline:
    """It keeps only what has yet to be read."""

    def __init__(self) -> None:
        self.entries: list[bytes] = []
        self.rounds: list[bytes] = []
        self.routes: dict[tuple[int, int, tuple[int, ...]], int] = {}  # (source, target, links)

    def take(self) -> Chunk:
        entries, rounds = bytearray().join(self.entries), bytearray().join(self.rounds)
        self.entries.clear()
        self.rounds.clear()
        return Chunk(np.frombuffer(entries, ENTRY), np.frombuffer(rounds, ROUNDS))


class Recorder:
    """The processes' hand on the timeline."""

    def __init__(self, timeline: Timeline, clock: Environment) -> None:
        self._timeline, self._clock = timeline, clock
        self._append = timeline.entries.append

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
        self._append(_pack_entry(kind, node, peer, count, self._clock.now, start, size, overhead))

    def round(self, number: int, closer: int, held: float, parts: tuple[float, ...]) -> None:
        self.record(ROUND, closer)
        self._timeline.rounds.append(_pack_round(closer, number, self._clock.now, held, *parts))

    def queue(self, link: int, passed: int, dropped: int, waited_s: float, longest_wait_s: float) -> None:
        self.record(QUEUED, 0, link, dropped, self._clock.now - longest_wait_s, waited_s, passed)

    def route(self, source: int, target: int, links: tuple[int, ...]) -> int:
        """The number by which entries name this route."""
        routes = self._timeline.routes
        return routes.setdefault((source, target, links), len(routes))

    def close(self) -> None:
        """The run has had all its rounds. Nothing that it does from now on counts."""
        self.record(SPENT, 0)
        self._append = lambda entry: None
