"""Where each player's time went: up to ε, and span by span in a few rounds."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from mpfl_sim.base.errors import InputError
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.report.axes import in_units, number_ticks, remark
from mpfl_sim.report.names import node_names, player_names
from mpfl_sim.report.style import GREY, SMALL, STATE_COLOURS, Chart, legend_below, new_chart, plain_names, style
from mpfl_sim.results import Result
from mpfl_sim.results.chrome_trace import by_node
from mpfl_sim.results.goal import Goal
from mpfl_sim.scenario.loading import read
from mpfl_sim.scenario.model import Model

_MOST_ROWS, _MOST_REGIONS = 20, 8
# Under overlap a player may do all three at once, so each has a lane of its row: from where to where.
_LANES = {"send": (-0.35, -0.14), "compute": (-0.14, 0.14), "receive": (0.14, 0.35)}
_UPDATES_SHOWN, _MOST_ROUNDS = 4, 500
_ASK_FOR_SPANS = "Run it with output.spans = 5 to store its spans."


def accounts(result: Result, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The players' or the links' table, with each figure up to ε in the whole run's place, and the words for which."""
    names = {name: name.replace("_to_epsilon", "") for name in table if "_to_epsilon" in name}
    if table[list(names)].isna().all(axis=None):
        return table, "over the whole run"
    return table.drop(columns=list(names.values())).rename(columns=names), f"up to {Goal.of(result.summary).mark}"


def rows_chart(names: "pd.Series | list[str]") -> tuple[Chart, Axes]:
    chart, axes = new_chart(max(2.2, 1.0 + 0.17 * len(names)))
    axes.set_yticks(range(len(names)), plain_names(names, 26), size=SMALL)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(False)
    return chart, axes


def _state_legend(chart: Chart) -> None:
    legend_below(chart, [(Patch(color=colour), state) for state, colour in STATE_COLOURS.items()])


@style()
def time_split(result: Result) -> Chart:
    """Each player's seconds of computing, sending, receiving and waiting."""
    players, period = accounts(result, result.players)
    crowd = len(players) > _MOST_ROWS
    if crowd:
        players = players.sort_values(["wait_s", "compute_s"], kind="stable")
    seconds = players[[f"{state}_s" for state in STATE_COLOURS]].to_numpy(dtype=float).T
    unit, label = in_units("time_s", seconds.sum(axis=0))
    ends = seconds.cumsum(axis=0) / unit
    chart, axes = new_chart(3.2) if crowd else rows_chart(player_names(result))
    for end, length, colour in zip(ends, seconds / unit, STATE_COLOURS.values(), strict=True):
        if crowd:
            edges = np.arange(len(players) + 1)
            axes.stairs(end, edges, baseline=end - length, orientation="horizontal", fill=True, color=colour, lw=0)
        else:
            axes.barh(range(len(players)), length, left=end - length, height=0.7, color=colour)
    if crowd:
        axes.set(ylim=(len(players), 0), ylabel="Players, least waiting first")
        number_ticks(axes.yaxis, whole=True)
    axes.set(xlim=(0, ends.max() or 1), xlabel=label)
    number_ticks(axes.xaxis)
    if not ends.any():
        remark(axes, "The run took no time.")
    _state_legend(chart)
    chart.explain(
        f"Each player's own time {period}{', as a mean over the trials' if len(result.trials) > 1 else ''}.",
        "The critical path has other shares, as it follows whichever player each round waited for.",
        "Sending and receiving include latency. Time offline is waiting.",
    )
    if result.overlap:
        chart.caption += " What overlaps with computing counts as computing."
    return chart


def _replay(result: Result, history: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Trial 0's first spans, and the rounds to show. It stops by the clock: a limit on rounds can change τ."""
    if result.game["kind"] == "python":
        raise InputError(f"a game written in Python is not saved, so its run cannot be replayed. {_ASK_FOR_SPANS}")
    if result.own_method:
        raise InputError(f"a method written in Python is not saved, so its run cannot be replayed. {_ASK_FOR_SPANS}")
    # Where a round takes in few players, it takes more rounds to see each of them at work.
    rounds_per_update = result.rounds / max(result.players["updates"].mean(), 1)
    wanted = min(math.ceil(_UPDATES_SHOWN * max(rounds_per_update, 1)), _MOST_ROUNDS)
    # Twice as many are traced, since a span is recorded only when it ends.
    until = min(2 * np.interp(2 * wanted, history["round"], history["time_s"]), history["time_s"].iloc[-1])
    changes = {"trials": 1, "stop.epsilon": None, "stop.percentile": None, "stop.time": f"{float(until)!r} s"}
    output = {"every": 1, "spans": 2 * wanted, "spans_from": 0}
    again = Evaluator().run(Model.of(read(result.scenario.document(), changes | {"output": output}))).run
    both = again.history.merge(history, on="round")
    if both.empty or not np.allclose(both["time_s_x"], both["time_s_y"], rtol=1e-9, atol=0):
        raise InputError(f"the saved scenario no longer gives this run's times. {_ASK_FOR_SPANS}")
    return again.spans, again.history[again.history["round"] <= wanted]


def some_players(result: Result) -> pd.DataFrame:
    """All, or an even sample by time spent waiting, with the player that held up the rounds most."""
    players = accounts(result, result.players)[0]
    if len(players) <= _MOST_ROWS:
        return players
    ranks = np.linspace(0, len(players) - 1, _MOST_ROWS - 1).round().astype(int)
    return players.loc[sorted({*players["wait_s"].sort_values().index[ranks], players["last_share"].idxmax()})]


@style()
def gantt(result: Result) -> Chart:
    """Trial 0 span by span: the rounds that `output.spans` stored, or else a replay of the first few."""
    rounds = result.history[result.history["trial"] == 0]
    if result.spans is not None and len(result.spans):
        spans = result.spans
        start, end = spans["start_s"].min(), spans["end_s"].max()
        source = f"The stored spans of rounds {spans['round'].min():,} to {spans['round'].max():,}"
    elif rounds["time_s"].any():
        spans, rounds = _replay(result, rounds)
        start, end = 0.0, rounds["time_s"].iloc[-1]
        source = f"Rounds 0 to {rounds['round'].iloc[-1]:,}, replayed from the saved scenario"
    else:
        raise InputError("there is no timeline to draw, as no round was completed or none took any time.")
    # A late window is drawn from its own start, or the ticks would all read alike.
    origin = start if start > 10 * (end - start) else 0.0
    unit, label = in_units("time_s", [end - origin], f"Time since {origin:,.9g} s" if origin else None)
    players = some_players(result)
    spans, names = by_node(spans, result.players)
    names = [*player_names(result), *map(node_names(result).__getitem__, names[len(result.players) :])]
    nodes = [*players["player"], *range(len(result.players), len(names))[:_MOST_REGIONS]]
    chart, axes = rows_chart([names[node] for node in nodes])
    shown = spans.assign(row=spans["node"].map({node: row for row, node in enumerate(nodes)}))
    shown = shown.dropna(subset="row")
    recorded = shown.groupby("row", as_index=False).agg({"start_s": "min", "end_s": "max"})
    lanes = _LANES if result.overlap else {}
    for state, colour in reversed(STATE_COLOURS.items()):  # as in the accounts, the first state that applies wins
        bars = recorded if state == "wait" else shown[shown["kind"] == state]
        x = (bars[["start_s", "start_s", "end_s", "end_s"]].to_numpy(dtype=float) - origin) / unit
        top, bottom = lanes.get(state, (-0.35, 0.35))
        y = bars[["row"]].to_numpy(dtype=float) + np.array([top, bottom, bottom, top])
        corners = list(np.stack([x, y], axis=2))
        axes.add_collection(PolyCollection(corners, color=colour, lw=0, label=state, rasterized=len(bars) > 2000))
    axes.set(xlim=((start - origin) / unit, (end - origin) / unit if end > start else 1), xlabel=label)
    number_ticks(axes.xaxis)
    _mark_rounds(axes, rounds["round"].to_numpy(), (rounds["time_s"].to_numpy() - origin) / unit)
    _state_legend(chart)
    sample = (
        f", for {len(players)} of the {len(result.players):,} players" if len(players) < len(result.players) else ""
    )
    chart.caption = f"{source}, in trial 0{sample}. A blank is time outside the record."
    chart.explain(lanes and "Each row has three lanes, as a player sends and receives while it computes.")
    chart.explain(len(nodes) > len(players) and "A region's row has its messages to and from the server.")
    return chart


def _mark_rounds(axes: Axes, rounds: np.ndarray, times: np.ndarray) -> None:
    start, end = axes.get_xlim()
    ticks: dict[float, str] = {}
    for round, time in zip(rounds, times, strict=True):
        if start <= time <= end and time - max(ticks, default=-math.inf) > 0.1 * (end - start):
            ticks[time] = f"{round:,}"
            axes.axvline(time, color=GREY, linewidth=0.7, linestyle=":", clip_on=False)
    if ticks:
        top = axes.secondary_xaxis("top")
        top.set_xticks(list(ticks), list(ticks.values()), size=SMALL)
        top.set_xlabel("End of round", size=SMALL)
