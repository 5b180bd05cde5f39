"""Players that come and go. A player's absences are worked out only as far as it is asked about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf

from mpfl_sim.base.lazy import Lazy
from mpfl_sim.network.clock import TIE
from mpfl_sim.protocols.protocol import Protocol

Absence = tuple[float, float]  # from when to when


@dataclass(slots=True)
class _Cursor:
    """A player's absence that holds now, or else its next."""

    later: Iterator[Absence]
    start: float = 0.0
    end: float = 0.0


@dataclass(slots=True)
class _Watch:
    player: int
    away: bool = False


class Presence:
    """Of one event. Only the players that it `follow`s leave and return on the timeline."""

    def __init__(self, protocol: Protocol, absences: Callable[[int], Iterator[Absence]], abandon: bool) -> None:
        self._protocol, self._clock, self._abandon = protocol, protocol.clock, abandon
        self._cursors = Lazy(lambda player: _Cursor(absences(player)))
        self._watches: dict[int, _Watch] = {}

    def back_at(self, player: int) -> float:
        """0 if it is online."""
        cursor, now = self._cursors[player], self._clock.now * (1 + TIE)
        while cursor.end <= now:
            cursor.start, cursor.end = next(cursor.later, (inf, inf))
        return cursor.end if cursor.start <= now else 0.0

    def follow(self, player: int) -> None:
        self._watches[player] = watch = _Watch(player)
        self._look(watch)

    def release(self, player: int) -> None:
        """It has no work in hand, so until it is drawn again nothing depends on where it is."""
        if self._watches.pop(player).away:
            self._protocol.set_online(player, True)

    def _look(self, watch: _Watch) -> None:
        protocol, player = self._protocol, watch.player
        if self._watches.get(player) is not watch or protocol.finished:
            return
        back_at = self.back_at(player)
        if back_at and not watch.away:
            if self._clock.now > protocol.last_event_at and not protocol.active():
                return  # coming and going alone must not keep a stalled run going
            watch.away = True
            protocol.take_offline(player, self._abandon, for_good=back_at == inf)
        elif watch.away and not back_at:
            watch.away = False
            protocol.set_online(player, True)
        if (due := back_at or self._cursors[player].start) < inf:
            self._clock.call_first(due, self._look, watch)
