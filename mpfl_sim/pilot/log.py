"""The log. Each machine reads only its own clock, and the smallest messages say how the clocks differ."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import NamedTuple

from mpfl_sim.pilot.wire import PING_BYTES, PilotError, explain

_HEADER = (
    "round,player,local_steps,download_bytes,download_s,compute_s,upload_bytes,upload_s,"
    "congestion_control,server_congestion_control,streams"
)
_TICK_S = 1e-6
_MOST_DRIFT = 5e-4  # the most by which NTP slews a clock


class Exchange(NamedTuple):
    """One player's round. `sent` and `received` are by the server's clock, `arrived` and `left` by the player's."""

    round: int
    download_bytes: int
    upload_bytes: int
    steps: int
    compute_s: float
    sent: float
    arrived: float
    left: float
    received: float

    @property
    def travel_s(self) -> float:
        """Of both messages together, which no difference between the clocks affects."""
        return max(self.received - self.sent - (self.left - self.arrived), 2 * _TICK_S)

    @property
    def is_ping(self) -> bool:
        return self.download_bytes == self.upload_bytes == PING_BYTES


class Timings:
    """All that one player has done."""

    def __init__(self, name: str, control: str) -> None:
        self.name, self.control = name, control
        self.exchanges: list[Exchange] = []

    @property
    def round_trip_s(self) -> float:
        return min((each.travel_s for each in self.exchanges), default=0.0)

    def _lead(self, instant: float) -> float:
        """How far its clock is ahead. As in NTP, the quickest ping is taken to be as long each way (RFC 5905).

        Clocks also drift, by milliseconds in a minute, so there is one such ping from each half of the pilot.
        """
        pings = [each for each in self.exchanges if each.is_ping]
        middle = (pings[0].sent + pings[-1].sent) / 2
        halves = [each for each in pings if each.sent <= middle], [each for each in pings if each.sent >= middle]
        first, last = (min(half, key=lambda each: each.travel_s) for half in halves)
        early, late = (each.arrived - each.sent - each.travel_s / 2 for each in (first, last))
        best, lead = (first, early) if first.travel_s <= last.travel_s else (last, late)
        # A ping that was held up is off by up to half of the delay, which must not pass for drift.
        if abs(late - early) <= abs(last.travel_s - first.travel_s) / 2:
            return lead
        drift = max(-_MOST_DRIFT, min((late - early) / (last.sent - first.sent), _MOST_DRIFT))
        return lead + drift * (max(first.sent, min(instant, last.sent)) - best.sent)  # it is too rough to extrapolate

    def seconds(self, exchange: Exchange) -> tuple[float, float]:
        """Of its download and its upload."""
        download = exchange.arrived - self._lead(exchange.sent) - exchange.sent
        download = max(_TICK_S, min(download, exchange.travel_s - _TICK_S))
        return download, exchange.travel_s - download


class Log:
    """Rows are on disk as soon as their round ends. Closing writes them again, with the clocks' drift known."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = path.open("x", newline="", encoding="utf-8")
        except FileExistsError:
            raise PilotError(f"--out: {str(path)!r} exists already. Name another file, or remove it.") from None
        except OSError as error:
            raise PilotError(f"--out: cannot write {str(path)!r}: {explain(error)}. Name another file.") from None
        self.path, self.control = path, ""
        self.rows: list[tuple[Timings, Exchange]] = []
        self._write(self.rows)

    def add(self, rows: list[tuple[Timings, Exchange]]) -> None:
        self.rows += rows
        self._write(rows)

    def _write(self, rows: list[tuple[Timings, Exchange]]) -> None:
        lines: list[list[object]] = [] if self._file.tell() else [[*_HEADER.split(",")]]
        for player, row in rows:
            download, upload = (f"{seconds:.7f}" for seconds in player.seconds(row))
            steps, compute = (row.steps, f"{row.compute_s:.9f}") if row.steps else ("", "")
            times = [steps, row.download_bytes, download, compute, row.upload_bytes, upload]
            lines.append([row.round, player.name, *times, player.control, self.control, 1])
        csv.writer(self._file, lineterminator="\n").writerows(lines)
        self._file.flush()

    def close(self) -> None:
        """An empty log would only stand in the way of the next try."""
        with self._file:
            self._file.seek(0)
            self._write(self.rows)
            self._file.truncate()
        if not self.rows:
            self.path.unlink()
