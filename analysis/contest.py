"""A fair race between rival designs, in several cases.

Every rival gets its own tuned step and its own best τ. All run on the same seeds, each of which draws another instance
of the game and other delays. The intervals are over those seeds, so one lucky instance cannot decide a race.
"""

import sys
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from common import TAU, digits, jobs, legend_below, mean_and_margin
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

import mpfl_sim
from mpfl_sim.scenario.loading import Source

TIME, ROUNDS = "time_to_epsilon_s", "rounds_to_epsilon"

Overrides = Mapping[str, dict[str, Any]]


def race(scenario: Source, cases: Overrides, rivals: Overrides, taus: Sequence[int], small: bool) -> pd.DataFrame:
    """A row for each case and rival, with its speed-up over the first rival. Both map names to overrides."""
    entries = list(product(cases, rivals, range(2 if small else 5)))
    variants = {
        f"{case}, {rival}, seed {seed}": cases[case] | rivals[rival] | {"seed": seed, "game.seed": seed}
        for case, rival, seed in entries
    }
    scenario = mpfl_sim.load(scenario, {"algorithm.step_size": "tuned", "variants": variants})
    sweep = mpfl_sim.sweep(scenario, grid={TAU: taus}, jobs=jobs(small))
    if sweep.failed:
        raise RuntimeError("\n".join(sweep.warnings))
    for warning in sweep.warnings:
        print("Warning:", warning, file=sys.stderr)
    labels = pd.DataFrame(entries, index=list(variants), columns=["case", "rival", "seed"])
    return score(labels.join(sweep.results.set_index("variant")[[TAU, TIME, ROUNDS]]))


def score(runs: pd.DataFrame) -> pd.DataFrame:
    """Times, rounds and speed-ups are geometric means over the seeds, and NaN for a rival that missed ε on any."""
    rows, baselines = [], {}
    for (case, rival), own in runs.groupby(["case", "rival"], sort=False):
        logs = np.log(own.set_index([TAU, "seed"])[[TIME, ROUNDS]])
        tau = logs[TIME].fillna(np.inf).groupby(TAU).sum().idxmin()  # one τ serves all seeds
        best = logs.loc[tau]
        mean, margin = mean_and_margin((baselines.setdefault(case, best) - best)[TIME].to_numpy())
        rows.append((case, rival, tau, *np.exp([*best.mean(skipna=False), mean, mean - margin, mean + margin])))
    return pd.DataFrame(rows, columns=["case", "rival", "tau", "time_s", "rounds", "speedup", "low", "high"])


def draw(table: pd.DataFrame) -> Figure:
    """A row for each case, with a dot and a 95% interval for each rival."""
    cases, (baseline, *rivals) = table["case"].unique(), table["rival"].unique()
    figure = Figure(figsize=(6, 1.2 + len(cases) * (0.2 + 0.1 * len(rivals))))
    axes = figure.subplots()
    for number, (rival, marker) in enumerate(zip(rivals, "osD^vP*", strict=False)):
        rows = table[table["rival"] == rival]
        places = np.arange(len(cases)) + (number + 1) / (len(rivals) + 1)
        whiskers = rows["speedup"] - rows["low"], rows["high"] - rows["speedup"]
        axes.errorbar(rows["speedup"], places, xerr=whiskers, fmt=marker, color=f"C{number}", label=rival)
        for place in places[rows["time_s"].isna()]:
            axes.text(1, place, f" {rival} missed ε", color=f"C{number}", va="center", size="small")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", xlabel=f"Speed-up over {baseline} (×, with 95% interval)", ylim=(len(cases), 0))
    span = table["high"].max() / table["low"].min()
    decades = LogLocator(subs=(1, 2, 5) if span < 300 else (1,))
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5]) if span < 5 else decades)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(np.arange(len(cases)) + 0.5, cases)
    axes.set_yticks(range(len(cases)), minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(False, axis="y")
    axes.grid(True, axis="y", which="minor", color="lightgrey")
    legend_below(figure, 5 if len(rivals) < 6 else 4)
    return figure


def conclude(table: pd.DataFrame) -> list[str]:
    """For each case: who wins, if any interval lies clear of 1, and then every rival's figures."""
    lines = []
    for case, rows in table.groupby("case", sort=False):
        baseline, winners = rows.iloc[0], rows[rows["low"] > 1]
        if np.isnan(baseline["time_s"]):
            verdict = f"{baseline['rival']} missed ε, so there are no speed-ups"
        elif len(winners):
            winner = winners.loc[winners["speedup"].idxmax()]
            verdict = f"{winner['rival']} is {winner['speedup']:.2f}× as fast as {baseline['rival']}"
        else:
            verdict = f"nothing clearly beats {baseline['rival']}"
        lines += [f"{case}: {verdict}.", *(f"- {row.rival}: {_figures(row)}" for row in rows.itertuples())]
    return lines


def _figures(row: Any) -> str:
    if np.isnan(row.time_s):
        return "missed ε"
    ratio = f"{digits(row.speedup)}× (95%: {digits(row.low)} to {digits(row.high)})"
    return f"{digits(row.time_s)} s and {row.rounds:.0f} rounds at τ = {row.tau}, {ratio}"
