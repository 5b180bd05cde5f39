"""Admits the players. A stranger gets no byte, and holds up nobody."""

from __future__ import annotations

import socket
import threading
import time
from contextlib import suppress
from typing import Callable

from mpfl_sim.pilot.amounts import LEAST_BUDGET, MOST_BYTES
from mpfl_sim.pilot.log import Timings
from mpfl_sim.pilot.wire import HANDSHAKE_S, LONGEST_S, Link, bounded, plain_name, prove_as_server

_MOST_STRANGERS = 64
_GLANCE_S = 0.05  # between looks at who has come. Windows also sees Ctrl-C only between waits


class Guest(Timings):
    """A player, as the server knows it."""

    def __init__(self, link: Link, name: str, control: str, budget: float, step_s: float) -> None:
        super().__init__(name, control)
        self.link, self.budget, self.step_s, self.gone = link, budget, step_s, False

    @property
    def bytes_left(self) -> float:
        return self.budget - sum(each.download_bytes + each.upload_bytes for each in self.exchanges)

    def has_left(self) -> bool:
        """Before the first round a player sends nothing, so anything to read is its end."""
        try:
            self.link.socket.settimeout(0)
            self.link.socket.recv(1)
        except BlockingIOError:
            return False
        except OSError:
            pass
        return True


class Lobby:
    def __init__(self, token: str, places: int, budget: float, time_s: float, tell: Callable[[str], None]) -> None:
        self._token, self._places, self._budget, self._time_s, self._tell = token, places, budget, time_s, tell
        self.guests: list[Guest] = []
        self._unproven: list[Link] = []
        self._lock, self._open, self._closes_at = threading.Lock(), True, 0.0

    def fill(self, listener: socket.socket, wait_s: float) -> None:
        """Until every place is taken, or the wait is over."""
        self._closes_at = time.monotonic() + wait_s
        listener.settimeout(_GLANCE_S)
        try:
            while time.monotonic() < self._closes_at and not self._is_full():
                try:
                    connection = listener.accept()[0]
                except (socket.timeout, ConnectionError):
                    continue
                except OSError:  # out of descriptors, until a handshake ends
                    time.sleep(_GLANCE_S)
                    continue
                self._greet(Link(connection, HANDSHAKE_S))
        finally:
            with self._lock:
                self._open = False
                for link in self._unproven:
                    link.close()

    def _is_full(self) -> bool:
        with self._lock:
            self._see_off()
            return len(self.guests) == self._places

    def _see_off(self) -> None:
        for guest in [guest for guest in self.guests if guest.has_left()]:
            self.guests.remove(guest)
            guest.link.close()
            self._tell(f"{guest.name} has left, and its place is free again.")

    def _greet(self, link: Link) -> None:
        with self._lock:
            self._unproven.append(link)
            # The oldest goes, or else silent peers could keep every player out.
            if len(self._unproven) > self._places + _MOST_STRANGERS:
                self._unproven.pop(0).close()
        threading.Thread(target=self._admit, args=(link,), daemon=True).start()

    def _admit(self, link: Link) -> None:
        admitted = False
        with suppress(OSError):
            link.tune()
            prove_as_server(link, self._token)
            note = link.receive_note()
            budget = min(max(bounded(note.get("budget"), MOST_BYTES), LEAST_BUDGET), self._budget)
            name, control = plain_name(note.get("name")), plain_name(note.get("control"))
            admitted = self._seat(Guest(link, name, control, budget, bounded(note.get("step_s"), LONGEST_S)))
        if not admitted:
            with self._lock, suppress(ValueError):
                self._unproven.remove(link)
            link.close()

    def _seat(self, guest: Guest) -> bool:
        with self._lock:
            if not self._open or guest.link not in self._unproven:
                return False
            self._see_off()
            taken = {other.name.casefold() for other in self.guests}
            if len(self.guests) == self._places or guest.name.casefold() in taken:
                guest.link.send_note(refused="name" if guest.name.casefold() in taken else "full")
                return False
            numbered = (f"player {number}" for number in range(self._places))
            guest.name = guest.name or next(name for name in numbered if name not in taken)
            guest.link.send_note(name=guest.name, seconds=self._closes_at - time.monotonic() + self._time_s)
            self._unproven.remove(guest.link)
            self.guests.append(guest)
            self._tell(f"{guest.name} has joined: {len(self.guests)} of {self._places}.")
            return True
