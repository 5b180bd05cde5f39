"""What do local steps save on real data? The time to 95% accuracy on the digits, each τ at its own tuned step."""

import pandas as pd
from common import TAU, digits, jobs, legend_below, show
from matplotlib.figure import Figure

import mpfl_sim
from mpfl_sim import figures

KIND, LATENCY, TIME = "algorithm.kind", "players.latency", "time_to_epsilon_s"
NEAR, FAR = "0.1 ms", "20 ms"  # the second is the scenario's own
NAMES = {"pearl-sgd": "PEARL-SGD", "fedavg": "FedAvg"}
SMALL = {"stop.epsilon": 0.15, "algorithm.batch": "full", "algorithm.step_size": 0.05, "network.transport": "ideal"}


def run(small: bool = False) -> pd.DataFrame:
    """A row for each split of the rows, method, τ and latency. A barrier's best step is the same on any network."""
    grid = {"game.seed": [0] if small else range(3), KIND: list(NAMES), TAU: [1, 4] if small else [1, 2, 4, 8, 16]}
    overrides = {"variants": None} | (SMALL if small else {"algorithm.step_size": "tuned"})
    far = mpfl_sim.sweep("digits", grid=grid, overrides=overrides, jobs=jobs(small)).results
    if small:
        return far.assign(**{LATENCY: FAR})

    def near(row: dict) -> float | None:
        changes = {key: row[key] for key in grid} | {"algorithm.step_size": row["step_size"], LATENCY: NEAR}
        return mpfl_sim.simulate(mpfl_sim.load("digits", changes)).time_to_epsilon_s

    quick = far.assign(**{LATENCY: NEAR, TIME: list(map(near, far.to_dict("records")))})
    return pd.concat([quick, far.assign(**{LATENCY: FAR})], ignore_index=True)


def times(rows: pd.DataFrame) -> pd.DataFrame:
    """By τ and split. A split on which a method misses the target at any τ is left out for both."""
    missed = rows.loc[rows[TIME].isna(), "game.seed"]
    return rows[~rows["game.seed"].isin(missed)].pivot(index=[LATENCY, KIND, TAU], columns="game.seed", values=TIME)


def draw(rows: pd.DataFrame) -> Figure:
    table = times(rows)
    with figures.style():
        figure = Figure(figsize=(6.5, 3))
        panels = figure.subplots(1, rows[LATENCY].nunique(), sharey=True, squeeze=False)[0]
        for axes, latency in zip(panels, rows[LATENCY].unique(), strict=True):
            for kind, name in NAMES.items():
                own = table.loc[latency].loc[kind]
                axes.loglog(own.median(axis=1), "o-", label=name)
                axes.fill_between(own.index, own.min(axis=1), own.max(axis=1), alpha=0.15, linewidth=0)
            axes.set(title=f"Latency {latency}", xlabel="Local steps τ")
            axes.set_xticks(own.index, map(str, own.index))
            axes.set_xticks([], minor=True)
            axes.yaxis.set_major_formatter("{x:g}")
        panels[0].set_ylabel("Time to 95% accuracy (s)")
        legend_below(figure)
    return figure


def conclude(rows: pd.DataFrame) -> list[str]:
    table = times(rows)
    lines = [f"Medians over {table.shape[1]} of {rows['game.seed'].nunique()} splits, on which all reached the target:"]
    for (latency, kind), own in table.groupby(level=[0, 1]):
        own = own.droplevel([0, 1])
        best = own.median(axis=1).idxmin()
        gains = own.loc[1] / own.loc[best]
        lines.append(
            f"- {latency}, {kind}: τ = 1 takes {digits(own.loc[1].median())} s, and τ = {best} is best at "
            f"{digits(own.loc[best].median())} s: {gains.median():.1f}× ({gains.min():.1f} to {gains.max():.1f})."
        )
    return lines


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)
