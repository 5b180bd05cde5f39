"""Which rounds to play. Each one's sizes follow from the rates that the earlier ones showed."""

from __future__ import annotations

import math
import statistics
from typing import Callable, Iterator, NamedTuple

from mpfl_sim.pilot.amounts import show_bytes
from mpfl_sim.pilot.lobby import Guest
from mpfl_sim.pilot.wire import MOST_STEPS, PING_BYTES

_PINGS = 3  # at each end
_FIRST_SIZES, _GROWTH = (3000, 12_000), 4  # those fit in TCP's first window
_LONGEST_TRANSFER_S = 1.5  # long enough to leave slow start behind on most paths
_TRANSFERS = 18  # of the largest size, that a player's budget is to last for
_REPEATS = 4  # of a round that is like a real job's


class Order(NamedTuple):
    download_bytes: int = PING_BYTES
    upload_bytes: int = PING_BYTES
    steps: int = 0


class Round(NamedTuple):
    purpose: str
    orders: dict[Guest, Order]
    expected_s: float


class Plan:
    """`left` gives the seconds that remain of `time_s`. `size` is that of the real messages, if it is known."""

    def __init__(self, guests: list[Guest], time_s: float, left: Callable[[], float], size: int | None) -> None:
        self._guests, self._time_s, self._left, self._size = guests, time_s, left, size
        self.remarks: list[str] = []
        # Bytes a second, down and up, in its latest large transfer: with all the others, and in its own turn.
        self._together: dict[Guest, list[float]] = {}
        self._alone: dict[Guest, list[float]] = {}

    @property
    def _present(self) -> list[Guest]:
        return [guest for guest in self._guests if not guest.gone]

    @property
    def _spare_s(self) -> float:
        """With a margin for a round that overruns, and for the last pings."""
        slowest = max((guest.round_trip_s for guest in self._present), default=0.0)
        return self._left() - 0.08 * self._time_s - _PINGS * slowest

    def rounds(self) -> Iterator[Round]:
        # The turns come before any crowd, whose drops would leave a connection timid for many seconds.
        stages = self._steps, self._first_rates, self._turns, self._ramp, self._crowds, self._jobs
        for stage in (self._pings, *stages, self._pings):
            if self._present:
                yield from stage()

    def _pings(self) -> Iterator[Round]:
        for _ in range(_PINGS):
            yield from self._round("latency", dict.fromkeys(self._present, Order()), self._left())

    def _steps(self) -> Iterator[Round]:
        """Two values of tau in turn, which tell a step's time from an update's overhead."""
        steppers = [guest for guest in self._present if guest.step_s]
        until = 0.65 * self._spare_s
        most = {guest: int(max(2, min(0.025 * self._time_s / guest.step_s, MOST_STEPS))) for guest in steppers}
        for share in (0.25, 1) * 4 if steppers else ():
            steps = {guest: max(int(share * most[guest]), 1) for guest in steppers}
            room_s = self._spare_s - until
            steps = {g: count for g, count in steps.items() if count * g.step_s + g.round_trip_s <= room_s}
            if steps:
                yield from self._round("local steps", {g: Order(steps=steps.get(g, 0)) for g in self._present}, room_s)
            for guest in steps:
                if guest.exchanges and (last := guest.exchanges[-1]).steps:
                    guest.step_s = last.compute_s / last.steps  # it may be slower than it was on its own
        for guest in steppers:
            if not guest.gone and len({each.steps for each in guest.exchanges} - {0}) < 2:
                needed = f'--time "{max(12 * guest.step_s, 2 * self._time_s):.0f} s"'
                self.remarks.append(f"The step of {guest.name} was too slow to time at two counts. Allow {needed}.")

    def _first_rates(self) -> Iterator[Round]:
        for size in _FIRST_SIZES:
            orders = {guest: self._order(guest, size, size) for guest in self._present}
            yield from self._round("small sizes", orders)
            self._learn(self._together, orders)

    def _ramp(self) -> Iterator[Round]:
        """Equal messages grow until they are slow. The server's rates are not known yet, so none grows by much."""
        size, until = _GROWTH * _FIRST_SIZES[-1], 0.8 * self._spare_s
        while self._present and size <= max(self._largest(guest) for guest in self._present) / 2:
            orders = {guest: self._order(guest, size, size) for guest in self._present}
            played = list(self._round("growing sizes", orders, self._spare_s - until))
            if not played:
                return
            yield from played
            self._learn(self._together, orders)
            size *= _GROWTH

    def _turns(self) -> Iterator[Round]:
        """Each player alone, so that its own link shows. Where there are too many for that, a few at a time."""
        guests, share_s = [guest for guest in self._present if guest in self._together], 0.45 * self._spare_s
        if not guests:
            return
        shortest_s = max(5 * statistics.median(guest.round_trip_s for guest in guests), self._time_s / 200)
        turns = min(max(int(share_s / (5 * shortest_s)), 2), len(guests))
        seconds = min(share_s / (5 * turns), _LONGEST_TRANSFER_S)
        if turns < len(guests):
            self.remarks.append(
                f"The players took turns in {turns} groups, which may hide their own rates behind the server's. "
                f'To try each alone, allow --time "{self._time_s * 1.2 * len(guests) / turns + 1:.0f} s".'
            )
        self._alone = {guest: list(self._together[guest]) for guest in guests}
        for share, growth in ((0.5, 16), (1, 256), (1, math.inf)):  # a rate from a short transfer may be far off
            for turn in range(turns):
                orders = {}
                for guest in (guest for guest in guests[turn::turns] if not guest.gone):
                    sizes = (min(rate * share * seconds, growth * _FIRST_SIZES[-1]) for rate in self._alone[guest])
                    orders[guest] = self._order(guest, *sizes)
                yield from self._round("each in turn", orders, rates=self._alone)
                self._learn(self._alone, orders)

    def _crowds(self) -> Iterator[Round]:
        """All at once in one direction, each with as much as keeps it busy, so that the server's link shows."""
        guests = [guest for guest in self._present if guest in self._alone]
        seconds = min(0.1 * self._spare_s, _LONGEST_TRANSFER_S)
        for way in (0, 1, 0, 1) if len(guests) > 1 else ():
            # A slow player that drags on alone would hide how long the others took. So sizes go by the rates alone,
            # and all shrink by what the server's link may take from them.
            slowdown = sum(self._alone[g][way] for g in guests) / sum(self._together[g][way] for g in guests)
            room_s = min(self._largest(guest) / self._alone[guest][way] for guest in guests)
            orders = {}
            for guest in (guest for guest in guests if not guest.gone):
                size = self._alone[guest][way] * min(seconds / max(slowdown, 1), _GROWTH * room_s)
                orders[guest] = self._order(guest, 0 if way else size, size if way else 0)
            yield from self._round("all together", orders)
            self._learn(self._together, orders)

    def _jobs(self) -> Iterator[Round]:
        """Runs of equal rounds, as a real job has them. They show the queues, and how much transfers scatter."""
        if self._size:
            if (size := min(self._size, self._affordable(1))) < self._size:
                limit = "--budget" if 2 * size + 1000 > min(g.bytes_left for g in self._present) else "--time"
                self.remarks.append(
                    f"{limit} allowed messages of only {show_bytes(size)}, not {show_bytes(self._size)}. "
                    "Raise it to try the real size."
                )
            yield from self._equal(size, _REPEATS)
        size = self._affordable(2 * _REPEATS)
        for share in (1, 1 / _GROWTH, 1 / _GROWTH**2):
            yield from self._equal(int(share * size), _REPEATS + (share < 1))
        yield from self._equal(min(self._affordable(_REPEATS), size // 2), 2 * _REPEATS)  # with what time is left

    def _equal(self, size: int, count: int) -> Iterator[Round]:
        for _ in range(count if size >= PING_BYTES else 0):
            yield from self._round("equal sizes", dict.fromkeys(self._present, Order(size, size)))

    def _affordable(self, rounds: int) -> int:
        """The largest equal messages of which so many rounds fit the time and the budgets."""
        sizes = []
        for guest in self._present:
            each_s = 0.95 * self._spare_s / rounds - guest.round_trip_s
            if rounds > 1:
                each_s = min(each_s, 2 * _LONGEST_TRANSFER_S)
            rates = self._together.get(guest)
            by_time = each_s / sum(1 / rate for rate in rates) if rates else _FIRST_SIZES[0]
            sizes.append(min(by_time, self._unspent(guest) / (2 * rounds)))
        return max(int(min(sizes, default=0)), 0)

    def _unspent(self, guest: Guest) -> float:
        return guest.bytes_left - 2 * _PINGS * PING_BYTES

    def _largest(self, guest: Guest) -> float:
        """What leaves room for the real size, or else for most of it."""
        kept = min(2 * _REPEATS * (self._size or 0), max(0.6 * guest.budget, 2.05 * (self._size or 0)))
        return max(guest.budget - kept, 0.1 * guest.budget) / _TRANSFERS

    def _order(self, guest: Guest, download: float, upload: float) -> Order:
        return Order(*(int(max(min(size, self._largest(guest)), PING_BYTES)) for size in (download, upload)))

    def _learn(self, rates: dict[Guest, list[float]], orders: dict[Guest, Order]) -> None:
        for guest, order in orders.items():
            if guest.exchanges and (last := guest.exchanges[-1])[1:3] == order[:2]:
                own = rates.setdefault(guest, [1.0, 1.0])
                for way, seconds in enumerate(guest.seconds(last)):
                    if order[way] > PING_BYTES:
                        # The latency is no part of a rate. But what is left of a short transfer is mostly noise.
                        own[way] = order[way] / max(seconds - guest.round_trip_s / 2, seconds / 2)

    def _round(
        self,
        purpose: str,
        orders: dict[Guest, Order],
        room_s: float | None = None,
        rates: dict[Guest, list[float]] | None = None,
    ) -> Iterator[Round]:
        """That round, for those whose budget allows it, if the time does."""
        expected, kept = 0.0, {}
        for guest, order in orders.items():
            room = guest.bytes_left if order == Order() else self._unspent(guest)
            if order.download_bytes + order.upload_bytes <= room:
                down, up = (rates or self._together).get(guest, (math.inf, math.inf))
                transfers = order.download_bytes / down + order.upload_bytes / up
                expected = max(expected, guest.round_trip_s + order.steps * guest.step_s + transfers)
                kept[guest] = order
        if kept and expected <= (self._spare_s if room_s is None else room_s):
            yield Round(purpose, kept, expected)
