"""A finished run as a result: its tables, and the summary that `--json` prints."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.notes import Note, warning_keys
from mpfl_sim.base.timeline import PARTS
from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.results import Result
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.peers import describe_graph
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.simulation import tables
from mpfl_sim.simulation.answer import Answer
from mpfl_sim.simulation.bottleneck import bottleneck
from mpfl_sim.simulation.description import assumptions, describe_game, describe_method
from mpfl_sim.simulation.forecasting import describe_forecast
from mpfl_sim.simulation.percentiles import percentile, shown_percentile
from mpfl_sim.simulation.record import Record, Spent
from mpfl_sim.simulation.stop_rule import Ending
from mpfl_sim.simulation.usage import Usage
from mpfl_sim.simulation.verdict import Verdict


def _count(value: float) -> float:
    """Rounds and bytes are whole numbers, unless they are means or scaled."""
    return int(value) if math.isfinite(value) and value == int(value) else value


def _verdict(model: Model, record: Record, answer: Answer) -> Verdict:
    """Where the percentile missed ε, that of the commonest miss."""
    endings = Counter(timeline.ending for timeline in record.timelines)
    success: Ending = "reached" if model.stop.epsilon else "rounds"
    if answer.spent.time < math.inf:
        return record.verdicts[success]
    del endings[success]
    return record.verdicts[endings.most_common(1)[0][0]]


def _times(model: Model, record: Record, answer: Answer) -> dict[str, Any]:
    spent, epsilon, (low, high) = answer.spent, model.stop.epsilon, answer.interval
    early = spent if epsilon else Spent()
    if not model.own_timelines:  # every deployment takes the same time
        low, high = record.interval if epsilon else (spent.time, spent.time)
    interval = [low, high] if spent.time < math.inf else None
    shown = {
        percent: shown_percentile(answer.times, percent) if model.own_timelines else spent.time
        for percent in (5, 50, 95)
    }
    own = (
        [one.to_epsilon.time for one in record.timelines]
        if model.own_timelines
        else np.nan_to_num(record.crossings[1], nan=math.inf)
    )
    return {
        "time_to_epsilon_s": early.time,
        "time_to_epsilon_ci_s": interval if epsilon else None,
        "rounds_to_epsilon": _count(early.rounds),
        "bytes_to_epsilon": _count(early.bytes),
        "money_to_epsilon": early.money,
        "energy_to_epsilon_j": early.energy,
        "time_to_finish_s": None if epsilon else spent.time,
        "time_to_finish_ci_s": None if epsilon else interval,
        "percentile": model.stop.percentile,
        **{f"time_p{percent:02}_s": time for percent, time in shown.items()},
        "share_reached": np.isfinite(answer.times).mean() if epsilon else None,
        "noise_factors": answer.noise if model.own_timelines and interval else None,
        "trial_crossing_median_s": percentile(own, 50),
        "trial_crossing_p95_s": shown_percentile(own, 95) if model.random else percentile(own, 95),
    }


def _busiest_link(links: pd.DataFrame, reached: bool) -> dict[str, Any] | None:
    size, used = ("bytes_to_epsilon", "utilisation_to_epsilon") if reached else ("bytes", "utilisation")
    real = links[(links["kind"] != "peer") & (links[size] > 0)].sort_values([used, size], kind="stable")
    names = "name", "bytes", "utilisation"
    return None if real.empty else dict(zip(names, real.iloc[-1][["link", size, used]], strict=True))


def _bytes_up_and_down(model: Model, whole: Usage, players: pd.DataFrame) -> tuple[float, float]:
    """Towards the server and away from it. Between peers, all is up."""
    server, sizes = model.game.players, whole.bytes_between
    up, down = players["bytes_up"].sum(), 0.0 if model.scenario.peers else players["bytes_down"].sum()
    for region in model.deployment.regions:
        up, down = up + sizes[region.node, server], down + sizes[server, region.node]
    return up, down


def _queues(links: pd.DataFrame, reached: bool) -> dict[str, Any]:
    """The drops, and the queue in which packets waited longest on average."""
    if "packets_dropped" not in links:
        return dict.fromkeys(("packets_dropped", "packets_dropped_to_epsilon", "slowest_queue"))
    until = "_to_epsilon" if reached else ""
    slowest = links.loc[links[f"queue_delay_mean{until}_s"].idxmax()]
    delays = {f"delay_{kind}_s": slowest[f"queue_delay_{kind}{until}_s"] for kind in ("mean", "max")}
    return {
        "packets_dropped": _count(links["packets_dropped"].sum()),
        "packets_dropped_to_epsilon": _count(links["packets_dropped_to_epsilon"].sum()) if reached else None,
        "slowest_queue": {"name": slowest["link"], **delays} if delays["delay_max_s"] else None,
    }


def result_of(model: Model, record: Record, prediction: Forecast | None, warnings: list[Note]) -> Result:
    """`model` has the trials that were played."""
    count, answer = len(record.timelines), Answer.of(model, record.timelines)
    verdict, whole, neighbours = (
        _verdict(model, record, answer),
        record.whole.mean(count),
        model.deployment.first.neighbours,
    )
    reached = verdict.outcome == "reached"
    to_epsilon = record.explained.mean(count) if reached else None
    players, links = tables.players_table(model, whole, to_epsilon), tables.links_table(model, whole, to_epsilon)
    spent = Spent._make(
        None if None in own else float(np.mean(own))
        for own in zip(*(one.whole for one in record.timelines), strict=True)
    )
    actions, explained, (up, down) = (
        np.concatenate(record.actions),
        to_epsilon or whole,
        _bytes_up_and_down(model, whole, players),
    )
    if model.game.has_costs:
        players["final_cost"] = tables.final_costs(model, actions, spent.rounds)
    with np.errstate(all="ignore"):
        metrics = dict(zip(model.game.metric_names, model.game.metrics(actions).mean(axis=0), strict=True))
        players = players.assign(**model.game.player_columns(actions))
    if own_steps := bool(record.learnt and record.learnt.own_steps):
        players["local_steps"] = math.nan
    summary = {
        **header("run", model.scenario.name),
        "outcome": verdict.outcome,
        "advice": verdict.advice,
        **_times(model, record, answer),
        "time_s": spent.time,
        "rounds": _count(spent.rounds),
        "bytes_total": _count(up + down),
        "bytes_up": _count(up),
        "bytes_down": _count(down),
        "bytes_overhead": _count(whole.overhead),
        "bytes_in_flight": _count(whole.in_flight),
        "bytes_dropped": _count(whole.dropped),
        "bytes_wasted": _count(whole.wasted),
        "updates": _count(whole.updates.sum()),
        "updates_dropped": _count(whole.abandoned),
        "money": spent.money,
        "currency": model.deployment.currency,
        "energy_j": spent.energy,
        "final_error": np.mean([timeline.error for timeline in record.timelines]),
        "metrics": metrics,
        "error_level": verdict.level,
        "staleness_mean": whole.staleness / (whole.updates.sum() or 1),
        "staleness_max": whole.stalest,
        "interrupted": "interrupted" in record.verdicts,
        **describe_method(model) | ({"local_steps": None} if own_steps else {}),
        "own_steps": own_steps,
        "gradients_per_update": whole.gradients.sum() / (whole.computed.sum() or math.nan),
        "game": describe_game(model),
        "time_split": dict(zip(PARTS, explained.parts / (explained.parts.sum() or 1), strict=True)),
        "bottleneck": bottleneck(model, explained, players),
        "busiest_link": _busiest_link(links, reached),
        **_queues(links, reached),
        "transport": model.scenario.network.transport,
        "packet_check": record.packet_check,
        "tcp_slowdown": None,
        "graph": describe_graph(neighbours) if neighbours else None,
        "forecast": prediction and describe_forecast(model, prediction),
        "assumptions": assumptions(model),
        **warning_keys([*warnings, *record.warnings]),
    }
    return Result(
        strict(summary),
        SavedScenario.of(model),
        tables.history_table(model, record),
        players,
        tables.trials_table(model, record),
        links,
        tables.sites_table(model),
        tables.forecast_table(prediction, spent.rounds),
        tables.spans_table(model, record),
        actions,
    )
