"""A finished run as a result: its tables, and the summary that `--json` prints."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.notes import Note, warning_keys
from mpfl_sim.base.timeline import PARTS
from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.results import Result
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario.cost import CostSpec
from mpfl_sim.scenario.peers import describe_graph
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.scenario.warnings import unpriced_gradient
from mpfl_sim.simulation import tables
from mpfl_sim.simulation.bottleneck import bottleneck
from mpfl_sim.simulation.description import assumptions, describe_game, describe_method
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.forecasting import describe_forecast
from mpfl_sim.simulation.history import MAX_SPANS, History, Spans
from mpfl_sim.simulation.ledger import Accounts
from mpfl_sim.simulation.spread import Spread
from mpfl_sim.simulation.verdict import judge


def _count(value: float) -> float:
    """Rounds and bytes are whole numbers, unless they are means or scaled."""
    return int(value) if value == int(value) else value


def _costs(run: Run, accounts: Accounts, time: float) -> tuple[float | None, float | None]:
    cost, compute = run.model.scenario.cost or CostSpec(), float(accounts.computing.sum())
    return accounts.money(run.model.deployment.prices), cost.energy_j(compute, time * run.model.game.players)


def _to_epsilon(run: Run, spread: Spread) -> dict[str, Any]:
    keys = ["time_to_epsilon_s", "time_to_epsilon_ci_s", "rounds_to_epsilon", "bytes_to_epsilon"]
    keys += ["money_to_epsilon", "energy_to_epsilon_j"]
    if not run.rule.crossing or not (dip := run.reached):
        return dict.fromkeys(keys)
    figures = (
        dip.time,
        spread.widen(dip.time, run.rule.crossing.interval()),
        _count(dip.rounds),
        _count(dip.accounts.bytes),
    )
    return dict(zip(keys, (*figures, *_costs(run, dip.accounts, dip.time)), strict=True))


def _own_crossing(run: Run, quantile: float) -> float | None:
    """A trial that has not crossed counts as later than all that have. Sorted last, its NaN gives a null."""
    times, place = np.sort(run.rule.own_times), quantile * (run.model.trials - 1)
    return None if np.isnan(times[math.ceil(place)]) else float(np.interp(place, range(len(times)), times))


def _busiest_link(run: Run, links: pd.DataFrame) -> dict[str, Any] | None:
    size, used = ("bytes_to_epsilon", "utilisation_to_epsilon") if run.reached else ("bytes", "utilisation")
    real = links[(links["kind"] != "peer") & (links[size] > 0)].sort_values([used, size], kind="stable")
    names = "name", "bytes", "utilisation"
    return None if real.empty else dict(zip(names, real.iloc[-1][["link", size, used]], strict=True))


def _bytes_up_and_down(run: Run, players: pd.DataFrame) -> tuple[float, float]:
    """Towards the server and away from it. Between peers, all is up."""
    model, server = run.model, run.model.game.players
    up, down = players["bytes_up"].sum(), 0.0 if model.scenario.peers else players["bytes_down"].sum()
    sizes = tables.by_channel(run, run.final) if model.deployment.regions else {}
    for region in model.deployment.regions:
        up, down = up + sizes[region.node, server], down + sizes[server, region.node]
    return up, down


def _queues(run: Run, links: pd.DataFrame) -> dict[str, Any]:
    """The drops, and the queue in which packets waited longest on average."""
    if "packets_dropped" not in links:
        return dict.fromkeys(("packets_dropped", "packets_dropped_to_epsilon", "slowest_queue"))
    until = "_to_epsilon" if run.reached else ""
    slowest = links.loc[links[f"queue_delay_mean{until}_s"].idxmax()]
    delays = {f"delay_{kind}_s": slowest[f"queue_delay_{kind}{until}_s"] for kind in ("mean", "max")}
    return {
        "packets_dropped": _count(links["packets_dropped"].sum()),
        "packets_dropped_to_epsilon": _count(links["packets_dropped_to_epsilon"].sum()) if run.reached else None,
        "slowest_queue": {"name": slowest["link"], **delays} if delays["delay_max_s"] else None,
    }


def _late_warnings(run: Run, spans: Spans) -> Iterator[Note]:
    """Those that only a finished run can give."""
    stop = run.model.scenario.stop
    if run.ending == "rounds" and stop.time and not (stop.rounds or stop.epsilon):
        yield Note(
            "short-budget", f"The budget of {run.rounds:,.0f} rounds ran out before stop.time. Raise stop.rounds."
        )
    if run.reached and run.rule.cut_short:
        what = (
            "confirmed, so it may be a lucky dip and far too early"
            if run.model.learning.noisy
            else "given its interval"
        )
        budget = "stop.time" if run.timing.ending == "time" else "stop.rounds"
        yield Note("unconfirmed", f"The budget ran out before the crossing was fully {what}. Raise {budget}.")
    if isinstance(run.replay, LiveReplay) and run.replay.took_full:
        yield from unpriced_gradient(run.model)
    if run.model.scenario.output.spans and not spans.rows:
        yield Note(
            "no-spans", "The run ended before the spans were to begin, so there are none. Lower output.spans_from."
        )
    if len(spans.rows) >= MAX_SPANS:
        yield Note("many-spans", f"Only the first {MAX_SPANS:,} spans were kept. Lower output.spans.")


def result_of(run: Run, history: History, spans: Spans, warnings: list[Note]) -> Result:
    players, links = tables.players_table(run), tables.links_table(run)
    model, replicas, prediction = run.model, run.final.replicas, run.rule.prediction
    verdict, spread = judge(run), Spread.of(run)
    time = run.final.times.mean()
    up, down = _bytes_up_and_down(run, players)
    money, energy = _costs(run, run.final, time)
    parts = run.explained.replicas["parts"].sum(axis=0)
    summary = {
        **header("run", model.scenario.name),
        "outcome": verdict.outcome,
        "advice": verdict.advice,
        **_to_epsilon(run, spread),
        "slow_trial_allowance": spread.allowance,
        "rare_delay_allowance": spread.rare,
        "trial_crossing_median_s": _own_crossing(run, 0.5),
        "trial_crossing_p95_s": _own_crossing(run, 0.95),
        "time_s": time,
        "rounds": _count(run.rounds),
        "bytes_total": _count(up + down),
        "bytes_up": _count(up),
        "bytes_down": _count(down),
        "bytes_overhead": _count(replicas["overhead"].mean()),
        "bytes_in_flight": _count(replicas["in_flight"].mean()),
        "bytes_dropped": _count(replicas["dropped"].mean()),
        "money": money,
        "currency": model.deployment.currency,
        "energy_j": energy,
        "final_error": run.error,
        "error_level": verdict.level,
        "staleness_mean": replicas["staleness_sum"].mean() / (run.final.updates.sum() or 1),
        "staleness_max": replicas["staleness_max"].max(),
        "interrupted": run.ending == "interrupted",
        **describe_method(model),
        "game": describe_game(model),
        "time_split": dict(zip(PARTS, parts / (parts.sum() or 1), strict=True)),
        "bottleneck": bottleneck(run, players),
        "busiest_link": _busiest_link(run, links),
        **_queues(run, links),
        "packet_check": None,
        "graph": describe_graph(model.deployment.first.neighbours) if model.deployment.first.neighbours else None,
        "forecast": prediction and describe_forecast(model, prediction),
        "assumptions": assumptions(model),
        **warning_keys([*warnings, *spread.warnings, *_late_warnings(run, spans)]),
    }
    return Result(
        strict(summary),
        SavedScenario.of(model),
        tables.history_table(history),
        players,
        tables.trials_table(run),
        links,
        tables.sites_table(run),
        tables.forecast_table(run),
        tables.spans_table(run, spans),
        run.replay.actions(),
    )
