"""When do BBR and parallel streams pay, and when do they hurt? Each is tried packet by packet on six networks."""

from typing import Any

import pandas as pd
from common import digits, legend_below, mean_and_margin, show, simulate_all
from matplotlib.figure import Figure

import mpfl_sim

SCENARIO = {
    "game": {"kind": "cournot", "players": 4},
    "server": {"uplink": "10 Gbit/s", "downlink": "10 Gbit/s", "sends": "needed"},
    "players": {"latency": "75 ms", "uplink": "1 Gbit/s", "downlink": "1 Gbit/s", "action_size": "20 MB"},
    "network": {"transport": "packet"},
}
# Steps take about as long each time, but not exactly, or one chance order of drops would repeat in every round.
_PAUSE = {"distribution": "uniform", "low": "0.99 s", "high": "1.01 s", "per": "use"}
_SLOW = {"players.latency": "10 ms", "players.uplink": "50 Mbit/s", "players.downlink": "50 Mbit/s"}
CASES: dict[str, dict[str, Any]] = {
    "20 MB, far": {},
    "20 MB, far, 0.1% loss": {"network.loss": 0.001},
    "5 MB, near, slow links": _SLOW | {"players.action_size": "5 MB"},
    "200 kB, far": {"players.action_size": "200 kB"},
    "14 kB, far": {"players.action_size": "14 kB"},
    "100 kB, near, short queues": _SLOW | {"players.action_size": "100 kB", "players.downlink_queue": 20},
}
RIVALS: dict[str, dict[str, Any]] = {
    "CUBIC": {},
    "BBR": {"network.congestion_control": "bbr"},
    "CUBIC, 8 streams": {"network.streams": 8},
    "BBR, 8 streams": {"network.congestion_control": "bbr", "network.streams": 8},
}


def run(small: bool = False) -> pd.DataFrame:
    """A round's time without its computing, over all the rounds but round 0, which only sends."""
    cases, (trials, rounds) = (["20 MB, far", "14 kB, far"], (2, 2)) if small else (CASES, (6, 20))
    common = {"trials": trials, "stop.rounds": rounds, "players.step_time": _PAUSE}
    tried = {(case, rival): CASES[case] | own for case in cases for rival, own in RIVALS.items()}
    results = simulate_all({key: mpfl_sim.load(SCENARIO, common | own) for key, own in tried.items()}, small)
    rows = []
    for (case, rival), result in results.items():
        times = result.history.groupby("trial")["time_s"]
        mean, margin = mean_and_margin((times.last() - times.first()) / rounds)
        rows.append({"case": case, "rival": rival, "network_s": mean - 1, "margin_s": margin})
    table = pd.DataFrame(rows)
    return table.assign(speedup=table.groupby("case")["network_s"].transform("first") / table["network_s"])


def draw(table: pd.DataFrame) -> Figure:
    figure, cases = Figure(figsize=(7, 3.4)), list(table["case"].unique())
    axes = figure.subplots()
    axes.grid(False, axis="y")
    for place in range(0, len(cases), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.axvline(1, color="0.6", linewidth=1)
    for shift, rival, marker in zip((-0.2, 0, 0.2), list(RIVALS)[1:], "osD", strict=True):
        rows = table[table["rival"] == rival]
        errors = rows["speedup"] * rows["margin_s"] / rows["network_s"]
        places = [cases.index(case) + shift for case in rows["case"]]
        axes.errorbar(rows["speedup"], places, xerr=errors, fmt=marker, markersize=5, label=rival)
    axes.set(xscale="log", xlabel="Speed-up of a round's messages over one CUBIC connection")
    axes.set_yticks(range(len(cases)), cases)
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100], [f"{tick:g}×" for tick in ticks])
    axes.xaxis.set_minor_formatter("")
    axes.set_ylim(len(cases) - 0.5, -0.5)
    legend_below(figure)
    return figure


def conclude(table: pd.DataFrame) -> list[str]:
    lines = []
    for case, rows in table.groupby("case", sort=False):
        stock, *others = rows.itertuples()
        gains = "; ".join(f"{row.rival} {row.speedup:.2f}× ± {row.margin_s / row.network_s:.0%}" for row in others)
        lines.append(f"{case}: {digits(stock.network_s)} s ± {stock.margin_s / stock.network_s:.0%} by CUBIC; {gains}.")
    return lines


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)
