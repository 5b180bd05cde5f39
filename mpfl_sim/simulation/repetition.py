"""A shortcut for `Timing`: once a timeline repeats, its period is played again in place of being simulated."""

from collections.abc import Iterator

import numpy as np

from mpfl_sim.base.timeline import ENTRY, ROUND, ROUNDS, Chunk
from mpfl_sim.network.clock import TIE
from mpfl_sim.protocols.protocol import Protocol

_LONGEST = 1 << 21  # entries in a period, which bounds the memory
_MOST_ENTRIES = 1 << 15  # in a chunk of several periods, which then fits in a cache


class Repetition:
    """Brent's cycle search on the protocol's state after each round. Two more periods are then simulated and compared.

    The state leaves out how much of each message is left. That follows from who sent when, so it repeats if they do.
    """

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._mark: tuple[tuple[int, ...], np.ndarray | None] = ((), None)
        self._marked_at, self._patience = -1, 1
        self._rounds = self._due = 0  # in a period, and the round at which the one being recorded ends
        self._parts: list[Chunk] = []
        self._before: Chunk | None = None
        self._matched = self._given_up = False
        self.period: Chunk | None = None

    def look(self) -> bool:
        """After each round. Says whether a period begins or ends here, so that the chunk must too."""
        protocol = self._protocol
        if protocol.finished or self._given_up:
            return False
        if self._due:
            self._matched = protocol.round == self._due and self._is_marked()
            return protocol.round == self._due
        if self._is_marked():
            self._rounds = protocol.round - self._marked_at
            return True
        if protocol.round - self._marked_at >= self._patience:
            self._mark, self._marked_at = (self._glance(), self._state()), protocol.round
            self._patience *= 2
        return False

    def _glance(self) -> tuple[int, ...]:
        """A little of the state, which rules out most rounds at no cost."""
        moving, carried = self._protocol.network.moving, self._protocol.network.transport.glance()
        return carried, len(moving), *(next(ends).channel.target for ends in (iter(moving), reversed(moving)) if moving)

    def _state(self) -> np.ndarray | None:
        state = None if self._protocol.clock.has_guests() else self._protocol.state()
        return None if state is None else np.array(state, float)

    def _is_marked(self) -> bool:
        glance, marked = self._mark
        if marked is None or glance != self._glance() or (state := self._state()) is None:
            return False
        return state.shape == marked.shape and self._same_times(state, marked)

    def _same_times(self, one: np.ndarray, other: np.ndarray) -> bool:
        tolerance = min(TIE * self._protocol.clock.now, 0.5)  # counts are among them
        return np.allclose(one, other, rtol=0, atol=tolerance)

    def note(self, chunk: Chunk, at_boundary: bool) -> None:
        """Take in each chunk as it is written. `at_boundary` is what `look` last said."""
        if self._due:
            self._parts.append(chunk)
        self._given_up |= sum(len(part.entries) for part in self._parts) > _LONGEST
        if self._given_up or (at_boundary and self._due and not self._matched):
            self._due, self._parts, self._before, self._mark = 0, [], None, ((), None)
        elif at_boundary:
            period = Chunk(*map(np.concatenate, zip(*self._parts, strict=True))) if self._parts else None
            if period and self._before and self._alike(self._before, period):
                self.period, self._seconds = period, period.rounds["time"][-1] - self._before.rounds["time"][-1]
            self._due, self._parts, self._before = self._protocol.round + self._rounds, [], period

    def _alike(self, one: Chunk, other: Chunk) -> bool:
        a, b = one.entries, other.entries
        if len(a) != len(b) or not all(
            (a[name] == b[name]).all() for name in ("kind", "node", "peer", "count", "size")
        ):
            return False
        return self._same_times(a["time"] - one.rounds["time"][-1], b["time"] - other.rounds["time"][-1])

    def __iter__(self) -> Iterator[Chunk]:
        """The period again and again, for ever."""
        assert self.period
        done, now = 0, self._protocol.clock.now
        while True:
            copies = max(min(done, _MOST_ENTRIES // len(self.period.entries)), 1)
            turns = np.arange(done + 1, done + 1 + copies)[:, None]
            entries, rounds = (
                np.frombuffer(bytearray(part) * copies, kind).reshape(copies, -1)
                for part, kind in zip(self.period, (ENTRY, ROUNDS), strict=True)
            )
            entries["start"] += turns * self._seconds
            times = (self.period.entries["time"] + turns * self._seconds).clip(now)
            entries["time"] = times = np.maximum.accumulate(times.ravel()).reshape(times.shape)  # despite round-off
            rounds["time"] = times[:, self.period.entries["kind"] == ROUND]
            rounds["number"] += turns * self._rounds
            done, now = done + copies, times[-1, -1]
            yield Chunk(entries.ravel(), rounds.ravel())
