"""Should a fleet's round wait for its slowest phone? Waiting, a deadline, over-selection and buffered updates."""

import pandas as pd
from common import digits, jobs, legend_below, show
from matplotlib.figure import Figure

import mpfl_sim

NAMES = {
    "wait": "wait for all 50",
    "deadline": "35 s deadline",
    "extra": "draw 65, keep 50",
    "buffered": "buffer of 10",
}


def run(small: bool = False) -> pd.DataFrame:
    fleet, rows = mpfl_sim.load("fleet"), {}
    for variant in NAMES:
        scenario = mpfl_sim.load(fleet, fleet.variants[variant] | {"trials": 40})
        if small:
            less = {"trials": 20, "stop.rounds": scenario.stop.rounds // 30, "network.packet_check": False}
            scenario = mpfl_sim.load(scenario, less)
        result = mpfl_sim.simulate(scenario, jobs=jobs(small))
        keys = "time_p50_s", "time_p95_s", "updates", "updates_dropped", "bytes_total", "final_error"
        rows[variant] = {key: result.summary[key] for key in keys}
    return pd.DataFrame(rows).T


def draw(table: pd.DataFrame) -> Figure:
    figure, names = Figure((9, 2.9), layout="constrained"), [NAMES[variant] for variant in table.index]
    times, work, errors = figure.subplots(1, 3, sharey=True, width_ratios=(3, 2, 2))
    times.barh(names, table["time_p50_s"] / 60, 0.6, label="median")
    times.plot(table["time_p95_s"] / 60, names, "k|", markersize=16, label="95th percentile")
    work.barh(names, table["updates"], 0.6, color="C2", label="counted")
    work.barh(names, table["updates_dropped"], 0.6, table["updates"], color="C1", label="thrown away")
    errors.barh(names, table["final_error"], 0.6, color="0.55")
    for axes, label in ((times, "Time to finish (min)"), (work, "Updates"), (errors, "Mean final error")):
        axes.set_xlabel(label)
        axes.grid(False, axis="y")
    times.invert_yaxis()
    legend_below(figure)
    return figure


def conclude(table: pd.DataFrame) -> list[str]:
    return [
        f"{NAMES[row.Index]}: median {digits(row.time_p50_s / 60)} min, 95th percentile {digits(row.time_p95_s / 60)}; "
        f"{row.updates_dropped / (row.updates + row.updates_dropped):.0%} of updates thrown away; "
        f"{digits(row.bytes_total / 1e9)} GB; error {digits(row.final_error)}."
        for row in table.itertuples()
    ]


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)
