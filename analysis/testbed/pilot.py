"""`mpfl-sim pilot` as the programs of a case. Only its sockets are the testbed's."""

import socket
import time
from pathlib import Path

from mpfl_sim.pilot.log import Log
from mpfl_sim.pilot.player import Step, join
from mpfl_sim.pilot.server import Terms, serve

PORT, _TOKEN, _BUDGET, _WAIT_S = 7464, "testbed", 200_000_000, 10


class Listener(socket.socket):
    def accept(self):
        connection, address = super().accept()
        priority = socket.SOL_SOCKET, socket.SO_PRIORITY  # which older kernels do not pass on
        connection.setsockopt(*priority, self.getsockopt(*priority))
        return connection, address


def _sleeper(seconds):
    """A step of that length. Each in a row makes up for the last one's oversleeping."""
    due = woke = 0.0

    def step():
        nonlocal due, woke
        now = time.monotonic()
        due = (due if now - woke < 1e-3 else now) + seconds
        time.sleep(max(due - now, 0.0))
        woke = time.monotonic()

    return step


def play(connection, server, player, step_time_s):
    step = Step(_sleeper(step_time_s))
    connection.connect((server, PORT))
    join(connection, _TOKEN, f"player {player}", _BUDGET, step, lambda text: None)


def lead(listener, case, results):
    log, terms = (
        Log(Path(case["pilot"]["out"])),
        Terms(len(case["players"]), _TOKEN, _WAIT_S, case["pilot"]["time_s"], _BUDGET),
    )
    remarks = serve(Listener(fileno=listener.detach()), terms, log, lambda text: None)
    log.close()
    results.send(remarks)
