"""A player's side: it takes a download, runs its own local steps, and sends an upload, as the server asks."""

from __future__ import annotations

import socket
import sys
import time
import types
from pathlib import Path
from typing import Callable

from mpfl_sim.pilot.wire import (
    HANDSHAKE_S,
    LONGEST_S,
    MOST_STEPS,
    ORDER,
    PING_BYTES,
    REPORT,
    Link,
    PilotError,
    bounded,
    explain,
    plain_name,
    prove_as_player,
)

_RETRY_S = 3.0  # for a server that was started at the same moment
_MOST_ROUNDS, _TRIAL_STEPS, _TRIAL_S = 10_000, 20, 0.2


class Step:
    """The user's own local step. Only this machine's user names it."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self.take(1)  # the first call may compile or load, and a fault should show before the others wait for us
        start, count = time.perf_counter(), 0
        while not count or (count < _TRIAL_STEPS and time.perf_counter() < start + _TRIAL_S):
            self.take(1)
            count += 1
        self.seconds = max((time.perf_counter() - start) / count, 1e-9)

    @classmethod
    def load(cls, text: str) -> Step:
        file, _, name = text.rpartition(":")
        if not name.isidentifier() or not Path(file).expanduser().is_file():
            raise PilotError(f"--step: {text!r} is not a file and a function in it. Write it as in train.py:step.")
        path, module = Path(file).expanduser().resolve(), types.ModuleType("pilot_step")
        module.__file__, sys.modules[module.__name__] = str(path), module
        sys.path.insert(0, str(path.parent))
        try:
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise PilotError(f"--step: {file!r} failed with {error!r}. Correct it.") from None
        if not callable(function := getattr(module, name, None)):
            raise PilotError(f"--step: {file!r} has no function {name!r}. Name one that takes no arguments.")
        return cls(function)

    def take(self, count: int, deadline: float = float("inf")) -> None:
        try:
            for _ in range(count):
                if time.monotonic() < deadline:
                    self._function()
        except (Exception, SystemExit) as error:
            raise PilotError(f"--step: the function failed with {error!r}. It must run with no arguments.") from None


def connect(host: str, port: int) -> socket.socket:
    give_up = time.monotonic() + _RETRY_S
    while True:
        try:
            return socket.create_connection((host, port), HANDSHAKE_S)
        except (OSError, ValueError) as error:
            if not isinstance(error, ConnectionRefusedError) or time.monotonic() > give_up:
                cause = explain(error) if isinstance(error, OSError) else "that is no address"
                remedy = "Start `pilot serve` there, with a --host that this machine can reach."
                raise PilotError(f"Cannot reach {host!r}, port {port}: {cause}. {remedy}") from None
        time.sleep(0.2)


def join(
    connection: socket.socket,
    token: str,
    name: str,
    budget: int,
    step: Step | None,
    tell: Callable[[str], None],
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[int, int]:
    """Returns the rounds played and the bytes moved."""
    link = Link(connection, HANDSHAKE_S)
    try:
        try:
            link.tune()
            prove_as_player(link, token)
            step_s = step.seconds if step else 0
            link.send_note(name=plain_name(name), control=link.congestion_control, budget=budget, step_s=step_s)
            welcome = link.receive_note()
        except OSError as error:
            remedy = "Check the address and --token, and that the pilot has not begun."
            raise PilotError(f"The server did not let us in: {explain(error)}. {remedy}") from None
        if welcome.get("refused") == "name":
            raise PilotError("--name: another player has this name. Choose another.")
        if "refused" in welcome:
            raise PilotError("The pilot has all its players. Start it again with more --players.")
        tell(f"Joined as {plain_name(welcome.get('name'))}. The pilot begins when all have come.")
        link.allow(bounded(welcome.get("seconds"), 2 * LONGEST_S) + HANDSHAKE_S)
        try:
            return _follow(link, budget, step, clock)
        except OSError as error:
            raise PilotError(f"The pilot broke off: {explain(error)}. The server keeps the rounds so far.") from None
    finally:
        link.close()


def _follow(link: Link, budget: int, step: Step | None, clock: Callable[[], float]) -> tuple[int, int]:
    moved = 0
    for rounds in range(_MOST_ROUNDS):
        download, upload, steps = ORDER.unpack(link.receive(ORDER.size))
        if not download:
            return rounds, moved
        moved += download + upload
        if moved > budget or min(download, upload) < PING_BYTES or steps > (MOST_STEPS if step else 0):
            break
        link.discard(download - ORDER.size)
        arrived = clock()
        if step:
            step.take(steps, link.deadline)
        left = clock()
        link.send(REPORT.pack(arrived, left, left - arrived), upload)
    raise ConnectionError("the server asked for more than --budget, or than any pilot would")
