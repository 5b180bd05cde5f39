"""How each thing is timed. Start-up is left out by subtracting a short run from a long one."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy_loop import PLAYERS, pearl_sgd

import mpfl_sim
from mpfl_sim.scenario.deployment import Deployment

# getrusage would report the parent's peak where that is higher.
_PEAK = """
import json, sys, mpfl_sim
mpfl_sim.simulate(json.load(sys.stdin))
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


def timed(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work()
    return clock() - start


def seconds_a_round(scenario: dict, rounds: int) -> float:
    def run(rounds: int) -> float:
        loaded = mpfl_sim.load(scenario, {"stop.rounds": rounds})
        start = time.process_time()
        result = mpfl_sim.simulate(loaded)
        seconds = time.process_time() - start
        if result.rounds != rounds:
            raise SystemExit(f"A benchmark run ended early: {result}")
        return seconds

    return (run(1 + rounds) - run(1)) / rounds


def seconds_a_simulated_round(scenario: dict, rounds: int) -> float:
    """A steady timeline would otherwise be replayed, which says nothing of the cost of a message."""
    with patch.object(Deployment, "may_repeat", False), patch.object(Deployment, "replies_repeat", False):
        return seconds_a_round(scenario, rounds)


def numpy_seconds_a_step(local_steps: int, steps: int) -> float:
    rounds = steps // (PLAYERS * local_steps)
    spent = timed(lambda: pearl_sgd(rounds, local_steps)) - timed(lambda: pearl_sgd(0, local_steps))
    return spent / (rounds * PLAYERS * local_steps)


@cache
def simgrid_python() -> str | None:
    """Debian's python3-simgrid is installed for the system's Python, not for a virtual environment."""
    for python in (sys.executable, "/usr/bin/python3"):
        if (
            Path(python).exists()
            and not subprocess.run([python, "-c", "import simgrid"], capture_output=True).returncode
        ):
            return python
    return None


def simgrid_seconds_a_round(scenario: dict, case: dict, rounds: int) -> float:
    command = [str(simgrid_python()), str(Path(__file__).with_name("simgrid_peer.py"))]
    done = subprocess.run(command, input=json.dumps(case | {"rounds": rounds}), text=True, capture_output=True)
    if done.returncode:
        raise SystemExit(f"SimGrid failed:\n{done.stderr}")
    theirs = json.loads(done.stdout)
    ours = mpfl_sim.simulate(scenario | {"stop": {"rounds": rounds}}).history["time_s"]
    np.testing.assert_allclose(ours, theirs["times_s"], rtol=1e-6, err_msg="SimGrid's round times are not ours")
    return theirs["seconds"] / rounds


def peak_bytes(scenario: dict, rounds: int) -> int:
    text = json.dumps(scenario | {"stop": {"rounds": rounds}})
    return int(
        subprocess.run([sys.executable, "-c", _PEAK], input=text, text=True, capture_output=True, check=True).stdout
    )


def _resident_bytes(pid: int) -> int:
    """Of a process and its workers, with the pages that they share counted once."""
    with suppress(OSError, IndexError):  # it has just ended
        own = 1024 * int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = (file.read_text().split() for file in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(_resident_bytes(int(child)) for some in children for child in some)
    return 0


def command_seconds_and_bytes(*arguments: str) -> tuple[float, int]:
    """Its wall time, and the peak memory of all its processes together."""
    start, peak, command = time.perf_counter(), 0, [sys.executable, "-m", "mpfl_sim", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.returncode is None:
            peak = max(peak, _resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    if process.returncode:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - start, peak


def command_seconds(*arguments: str, env: dict[str, str] | None = None) -> float:
    command = [sys.executable, "-m", "mpfl_sim", *arguments]
    return timed(lambda: subprocess.run(command, capture_output=True, check=True, env=env), time.perf_counter)
