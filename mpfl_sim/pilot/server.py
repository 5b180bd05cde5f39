"""The server's side: it plays the plan's rounds under a barrier, and logs them."""

from __future__ import annotations

import math
import socket
import threading
import time
from contextlib import suppress
from typing import Callable, NamedTuple

from mpfl_sim.pilot.lobby import Guest, Lobby
from mpfl_sim.pilot.log import Exchange, Log
from mpfl_sim.pilot.plan import Order, Plan, Round
from mpfl_sim.pilot.wire import ORDER, REPORT, PilotError, explain

_PATIENCE_S, _OVERRUN = 10.0, 4  # a player has stalled after this long, beyond so many times what was expected


class Terms(NamedTuple):
    players: int
    token: str
    wait_s: float
    time_s: float
    budget: int
    size: int | None = None


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except (OSError, TypeError, ValueError) as error:
        cause = explain(error).partition(" (")[0] if isinstance(error, OSError) else "that is no address"
        raise PilotError(f"Cannot listen on {host!r}, port {port}: {cause}. Change --host or --port.") from None


def serve(listener: socket.socket, terms: Terms, log: Log, tell: Callable[[str], None]) -> list[str]:
    """Returns what the user should know of the log."""
    lobby = Lobby(terms.token, terms.players, terms.budget, terms.time_s, tell)
    try:
        with listener:
            lobby.fill(listener, terms.wait_s)
        guests = sorted(lobby.guests, key=lambda guest: guest.name)
        if not guests:
            raise PilotError("No player came. Check --host, the firewall and the token, or raise --wait.")
        log.control = guests[0].link.congestion_control
        absent = f"Only {len(guests)} of the {terms.players} players came within --wait."
        remarks = _measure(guests, terms, log, tell)
        return [absent, *remarks] if len(guests) < terms.players else remarks
    finally:
        for guest in lobby.guests:
            with suppress(OSError):
                guest.link.allow(0.01)
                if not guest.gone:
                    guest.link.send(ORDER.pack(0, 0, 0))
            guest.link.close()


def _measure(guests: list[Guest], terms: Terms, log: Log, tell: Callable[[str], None]) -> list[str]:
    end, purpose = time.monotonic() + terms.time_s, ""

    def left() -> float:
        return end - time.monotonic()

    plan = Plan(guests, terms.time_s, left, terms.size)
    for number, planned in enumerate(plan.rounds(), 1):
        if planned.purpose != purpose:
            purpose = planned.purpose
            tell(f"Round {number}, {terms.time_s - left():.0f} s of at most {terms.time_s:g}: {purpose}.")
        allowed_s = min(_OVERRUN * planned.expected_s + min(terms.time_s / 4, _PATIENCE_S), left())
        for guest, error in _play(number, planned, allowed_s, log).items():
            cause = "--time ran out" if left() <= 0 else explain(error)
            plan.remarks.append(f"{guest.name} has no rows from round {number} on: {cause}.")
            tell(plan.remarks[-1])
    return plan.remarks


def _play(number: int, planned: Round, allowed_s: float, log: Log) -> dict[Guest, OSError]:
    """Returns those who failed in it."""
    done: dict[Guest, Exchange] = {}
    failed: dict[Guest, OSError] = {}

    def attend(guest: Guest, order: Order) -> None:
        try:
            done[guest] = _exchange(number, guest, order)
        except OSError as error:
            failed[guest] = error
            guest.link.close()

    threads = [threading.Thread(target=attend, args=each, daemon=True) for each in planned.orders.items()]
    for guest in planned.orders:
        guest.link.allow(allowed_s)
        guest.gone = True  # until it answers, so that nothing else is written into an unfinished message
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(0.2)  # Windows sees Ctrl-C only between waits
    for guest, exchange in done.items():
        guest.gone = False
        guest.exchanges.append(exchange)
    log.add([(guest, done[guest]) for guest in planned.orders if guest in done])
    return failed


def _exchange(number: int, guest: Guest, order: Order) -> Exchange:
    link, sent = guest.link, time.perf_counter()
    link.send(ORDER.pack(*order), order.download_bytes)
    arrived, left, compute_s = REPORT.unpack(link.receive(REPORT.size))
    link.discard(order.upload_bytes - REPORT.size)
    received = time.perf_counter()
    if not (math.fabs(arrived) < 1e12 and 0 <= compute_s <= left - arrived <= 1.01 * (received - sent) + 1e-3):
        raise ConnectionError("it reported times that cannot be true")
    return Exchange(number, *order, compute_s, sent, arrived, left, received)
