"""The simulator against Linux's own TCP: first the stored cases, then some of them afresh on this machine's kernel."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from common import legend_below, show
from linux_cases import CASES, Case, compare, measure, predict, scenario
from matplotlib.figure import Figure
from validate_pilot import STARS, run_pilots

import mpfl_sim

# One of each kind, among those whose packets a Python forwarder keeps up with.
AFRESH = ("host00", "host20", "random00", "random69", "random01", "random25", "idle1_on", "idle1_off", "loss3")
AFRESH += ("bbr03", "bbr19", "bbr24", "streams07", "streams15")
TRUTHS = {
    "clouds": "real paths",
    "hosts": "stars with hosts' own interfaces",
    "modems": "stars with modems' queues",
    "loss": "stars with random loss",
    "bbr": "stars under BBR",
    "bbr loss": "the same with loss",
    "streams": "stars with streams",
    "cloud streams": "real paths with streams",
}


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 3.6))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, transport in zip(panels, ("packet", "tcp"), strict=True):
        axes.axhspan(0.9, 1.1, color="0.92", linewidth=0)
        for (truth, label), marker in zip(TRUTHS.items(), "Dos^Pv*X", strict=True):
            rows = table[(table["transport"] == transport) & (table["truth"] == truth)]
            axes.plot(rows["measured_s"], rows["time_s"] / rows["measured_s"], marker, label=label, markersize=4.5)
        axes.set(xscale="log", xlabel="Measured time (s)", title=f'transport = "{transport}"', ylim=(0.6, 1.4))
        axes.set_xticks([1, 3, 10, 30], ["1", "3", "10", "30"])
        axes.xaxis.set_minor_formatter("")
    panels[0].set_ylabel("Simulated time over measured")
    legend_below(figure, 3)
    return figure


def conclude(table: pd.DataFrame) -> list[str]:
    lines = ["The error in the last round's time, beyond the spread of the measured runs:"]
    for (transport, truth), rows in table.groupby(["transport", "truth"], sort=False):
        median, most, worst = rows["error"].quantile([0.5, 0.9, 1])
        figures = f"median {median:.2%}, 90th percentile {most:.1%}, worst {worst:.1%}"
        if truth.endswith("loss"):
            figures = ", ".join(f"{error:+.0%}" for error in rows["time_s"] / rows["measured_s"] - 1)
        lines.append(f"- {transport}, {len(rows)} {TRUTHS[truth]}: {figures}")
    return lines


def pearl_case() -> tuple[Case, SimpleNamespace]:
    """Five labs on the network of one of the pilots, with a quadratic game of 4 coordinates each."""
    network = next(case for case in CASES if case["name"] == "pilot3_a")
    rng, size = np.random.default_rng(0), 4 * len(network["players"])
    square, offset, start = rng.standard_normal((size, size)), rng.standard_normal(size), rng.standard_normal(size)
    matrix = np.eye(size) + (square - square.T) / size
    game = {"matrix": matrix, "offset": offset, "x0": start, "equilibrium": np.linalg.solve(matrix, -offset)}
    as_lists = {name: array.tolist() for name, array in game.items()} | {"step_size": 0.05, "epsilon": 1e-6}

    def gradient(player: int, joint: np.ndarray) -> np.ndarray:
        return (matrix @ joint + offset)[4 * player : 4 * player + 4]

    for_simulator = SimpleNamespace(
        dims=[4] * (size // 4), x0=start, equilibrium=game["equilibrium"], gradient=gradient
    )
    return network | {"tau": 4, "rounds": 100, "game": as_lists}, for_simulator


def predict_pearl(case: Case, game: Any, transport: str) -> mpfl_sim.Result:
    changes = {"algorithm.step_size": case["game"]["step_size"], "stop.epsilon": case["game"]["epsilon"]}
    tables = {name: table for name, table in scenario(case, transport).items() if name != "game"}
    return mpfl_sim.simulate(mpfl_sim.load(tables, changes, game=game))


def run_afresh() -> None:
    print(
        f"\nOn this kernel, in seconds:\n{'case':12}{'measured':>10}{'stored':>10}{'packet':>10}{'tcp':>10}", flush=True
    )
    for case in (case for name in AFRESH for case in CASES if case["name"] == name):
        times, remark = measure(case)
        predicted = (predict(case, transport) for transport in ("packet", "tcp"))
        cells = "".join(f"{time:10.3f}" for time in (times[-1], case["sync_times_s"][-1], *predicted))
        print(f"{case['name']:12}{cells}{remark}", flush=True)

    case, game = pearl_case()
    times, remark = measure(case)
    print(f"\nPEARL-SGD over real sockets reached ε after {times[-1]:.3f} s and {len(times) - 1} rounds.{remark}")
    for transport in ("packet", "tcp"):
        result = predict_pearl(case, game, transport)
        print(f"- {transport} predicts {result.time_to_epsilon_s:.3f} s and {result.rounds_to_epsilon} rounds.")


if __name__ == "__main__":
    show(__file__, compare(), draw, conclude)
    if sys.platform != "linux":
        sys.exit("The testbed cannot run here: it needs Linux, whose TCP it measures.")
    run_afresh()
    run_pilots(list(STARS))
