"""Stars that were run through Linux's own TCP, and what the simulator says of them."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

import mpfl_sim

Case = dict[str, Any]
CASES: list[Case] = json.loads((Path(__file__).parents[1] / "tests" / "data" / "timing" / "linux.json").read_text())
TRANSPORTS = ("packet", "tcp", "ideal")


def scenario(case: Case, transport: str) -> dict[str, Any]:
    server, players = case["server"], case["players"]
    columns = {"step_time": "step_time_s", "latency": "latency_s", "action_size": "action_bytes"}
    units = {"s": "s", "bytes": "B"}
    tables: dict[str, Any] = {
        "game": {"kind": "cournot", "players": len(players)},
        "algorithm": {"local_steps": case["tau"]},
        "server": {},
        "players": {key: [f"{p[name]} {units[name.split('_')[-1]]}" for p in players] for key, name in columns.items()},
        "network": {"transport": transport},
        "stop": {"rounds": case["rounds"]},
    }
    for link in ("uplink", "downlink"):
        tables["server"][link] = f"{server[f'{link}_bps']} bit/s"
        tables["players"][link] = [f"{player[f'{link}_bps']} bit/s" for player in players]
        if transport != "ideal":
            tables["server"][f"{link}_queue"] = server[f"{link}_queue_packets"]
            tables["players"][f"{link}_queue"] = [player[f"{link}_queue_packets"] for player in players]
    if transport != "ideal":
        tables["network"] |= {"loss": case["loss"], "restart_after_idle": case["restart_after_idle"]}
    return tables


def compare(transports: tuple[str, ...] = TRANSPORTS) -> pd.DataFrame:
    """A row for each case and transport. `error` is what lies beyond the spread of the kernel's own runs."""
    rows = []
    for case in CASES:
        measured, spread = case["sync_times_s"][-1], 0 if case["loss"] else case["spread"] or 0
        for transport in transports:
            result = mpfl_sim.simulate(scenario(case, transport))
            rows.append(
                {"name": case["name"], "transport": transport, "measured_s": measured, "time_s": result.time_s}
                | {"error": max(abs(result.time_s / measured - 1) - spread, 0), "warned": bool(result.warnings)}
                | {"kind": "loss" if case["loss"] else "drops" if case["dropped_packets"] else "no drops"}
                | {"standard_error": case.get("standard_error")}
            )
    return pd.DataFrame(rows)
