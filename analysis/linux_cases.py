"""Transfers between clouds, stars that were run through Linux's own TCP, and what the simulator says of them."""

import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import mpfl_sim

Case = dict[str, Any]
LATEST_S, MEAN_LATE_S, ATTEMPTS = 0.01, 0.0002, 2
_FOLDER = Path(__file__).parents[1] / "tests" / "data" / "timing"


def _read(name: str) -> list[Case]:
    return json.loads((_FOLDER / name).read_text())


def _as_star(path: Case) -> Case:
    """One transfer between clouds is round 0 of a lone player."""
    sender = {"uplink_bps": path["uplink_bps"], "latency_s": path["rtt_s"] / 2, "action_bytes": path["bytes"]}
    kind = "clouds" if path["streams"] == 1 else "cloud streams"
    star = {"set": kind, "players": [sender | {"step_time_s": 0}], "server": {}, "tau": 1, "rounds": 0}
    return path | star | {"sync_times_s": [path["seconds"]], "loss": 0, "restart_after_idle": True}


CASES = [
    *map(_as_star, _read("clouds.json")),
    *_read("linux-hosts.json"),
    *_read("linux.json"),
]
TRANSPORTS = ("packet", "tcp", "formula", "ideal")  # "formula" is tcp without its packet check
# By set. The other sets have a modem's queue on every uplink.
TRUTHS = {"host": "hosts"} | {name: name for name in ("clouds", "cloud streams", "bbr", "streams")}


def scenario(case: Case, transport: str) -> dict[str, Any]:
    players = case["players"]
    columns = {"step_time": "step_time_s", "latency": "latency_s", "action_size": "action_bytes"}
    units = {"s": "s", "bytes": "B"}
    tables: dict[str, Any] = {
        "game": {"kind": "cournot", "players": len(players)},
        "algorithm": {"local_steps": case["tau"]},
        "server": {},
        "players": {key: [f"{p[name]} {units[name.split('_')[-1]]}" for p in players] for key, name in columns.items()},
        "network": {"packet_check": False} if transport == "formula" else {"transport": transport},
        "stop": {"rounds": max(case["rounds"], 1)},
    }
    for link in ("uplink", "downlink"):
        keys = {link: f"{link}_bps"} | ({} if transport == "ideal" else {f"{link}_queue": f"{link}_queue_packets"})
        for key, name in keys.items():
            written = "{} bit/s".format if key == link else int
            if case["server"].get(name):
                tables["server"][key] = written(case["server"][name])
            if players[0].get(name):
                tables["players"][key] = [written(player[name]) for player in players]
    if transport != "ideal":
        tables["network"] |= {"loss": case["loss"], "restart_after_idle": case["restart_after_idle"]}
        tables["network"] |= {key: case[key] for key in ("congestion_control", "streams") if key in case}
    return tables


def predict(case: Case, transport: str) -> float:
    return mpfl_sim.simulate(scenario(case, transport)).history["time_s"][case["rounds"]]


def measure(case: Case) -> tuple[list[float], str]:
    """The rounds' times through the kernel, and a remark if the forwarder was too late for them to be trusted.

    A pilot writes its log, and gives its own warnings in place of the times.
    """
    for _ in range(ATTEMPTS):
        if "pilot" in case:
            Path(case["pilot"]["out"]).unlink(missing_ok=True)  # that of an attempt that was late
        command, folder = [sys.executable, "-m", "testbed"], Path(__file__).parent
        done = subprocess.run(command, input=json.dumps(case), cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"The testbed cannot run here: {done.stderr.strip()}")
        found = json.loads(done.stdout)
        if "skipped" in found:
            return [math.nan], f"  Not measured: {found['skipped']}"
        if found["latest_s"] < LATEST_S and found["mean_late_s"] < MEAN_LATE_S:
            return found["remarks" if "pilot" in case else "sync_times_s"], ""
    late = f"{1e3 * found['mean_late_s']:.2f} ms on average and {1e3 * found['latest_s']:.0f} ms at worst"
    return found[
        "remarks" if "pilot" in case else "sync_times_s"
    ], f"  Not to be trusted: the forwarder was late, by {late}. Is the machine busy?"


def compare(transports: tuple[str, ...] = TRANSPORTS, cases: list[Case] = CASES) -> pd.DataFrame:
    """A row for each case and transport. `error` is what lies beyond the spread of the kernel's own runs."""
    rows = []
    for case in cases:
        measured, spread = case["sync_times_s"][-1], 0 if case["loss"] else case.get("spread") or 0
        truth = TRUTHS.get(case["set"], "modems")
        if case["loss"]:
            truth = "bbr loss" if truth == "bbr" else "loss"
        for transport in transports:
            time = predict(case, transport)
            rows.append(
                {"name": case["name"], "truth": truth, "transport": transport, "measured_s": measured, "time_s": time}
                | {"error": max(abs(time / measured - 1) - spread, 0), "standard_error": case.get("standard_error")}
            )
    return pd.DataFrame(rows)
